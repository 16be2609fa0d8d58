//! Stores that keytool and openssl have made.

use std::fs;
use std::process::Command;

use crate::support::*;

const OLD_ALGORITHMS: [&str; 1] = ["-J-Dkeystore.pkcs12.legacy"];
const NO_ENCRYPTION: [&str; 2] =
    ["-J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE", "-J-Dkeystore.pkcs12.macAlgorithm=NONE"];

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn by_keytool(folder: &Folder, kind: &str, options: &[&str]) -> String {
    let (ca, store) = (folder.write("ca.pem", Cert::root("CA").pem()), folder.path("store"));
    let import = ["-importcert", "-noprompt", "-storepass", PASSWORD, "-storetype", kind];
    run(program("keytool").args(import).args(options).args(["-file", &ca, "-keystore", &store]));
    store
}

fn listed(folder: &Folder, store: &str, password: Option<&str>) -> Report {
    let file = password.map(|password| folder.write("password", format!("\u{feff}{password}\r\n")));
    let flag = file.iter().flat_map(|file| ["--trust-store-password-file", file]);
    egress_probe(["bundle", store, "--client", "java"]).args(flag).report()
}

#[test]
fn each_kind_of_store_opens_as_it_does_for_java() {
    for (kind, options, needs_password, checks_it) in [
        ("JKS", &[][..], false, true),
        ("PKCS12", &[], true, true),
        ("PKCS12", &OLD_ALGORITHMS, true, true),
        ("PKCS12", &NO_ENCRYPTION, false, false),
    ] {
        let folder = Folder::new();
        let store = by_keytool(&folder, kind, options);
        listed(&folder, &store, Some(PASSWORD)).passes().is("/outcome", "1 certificate");
        listed(&folder, &store, Some(&format!("\r\n{PASSWORD} "))).passes();
        for (password, fails) in [(None, needs_password), (Some(TOKEN), checks_it)] {
            let report = listed(&folder, &store, password);
            assert_eq!(report["status"] == "fail", fails, "{kind} {options:?} {password:?}");
            fails.then(|| report.worst().mentions("password"));
        }
        let bytes = fs::read(&store).unwrap();
        let cut = folder.write("cut", &bytes[..bytes.len() - 40]);
        listed(&folder, &cut, Some(PASSWORD)).fails("bundle.damaged").mentions("truncated");
    }
}

#[test]
fn a_store_from_openssl_has_no_roots_for_java() {
    let folder = Folder::new();
    let (ca, store) = (folder.write("ca.pem", Cert::root("CA").pem()), folder.path("store"));
    let export = ["pkcs12", "-export", "-nokeys", "-passout", "pass:changeit", "-in", &ca];
    run(program("openssl").args(export).args(["-out", &store]));
    listed(&folder, &store, None).fails("bundle.damaged").mentions("not marked as trusted");
    run(program("openssl").args(export).args(["-out", &store, "-iter", "1000001"]));
    listed(&folder, &store, None).fails("probe.cannot_run").mentions("rounds");
}
