//! Files as people save and paste them, and files of secrets that are missing.

use serde_json::json;

use crate::support::*;

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}\n")).collect()
}

fn targets(list: &str) -> Call {
    egress_probe(["check", "--dry-run", "-"]).stdin(list)
}

#[test]
fn a_pasted_list_gives_the_same_targets() {
    for list in [
        "a.test\rb.test/c,d\r",
        "---\n- “a.test”\n- “b.test/c,d”\n",
        "```text\n• `a.test`\n• b.test/c,d\u{200b}\n```\n",
        "a.test,,\r\n,,\r\n\u{feff}https://b.test/c,d\r\n",
    ] {
        let results = targets(list).report().results();
        let found: Vec<_> = results.iter().map(|result| result["target"].clone()).collect();
        assert_eq!(found, ["https://a.test/", "https://b.test/c,d"], "{list:?}");
    }
    for list in ["vault\n", "vault\nconsul\na.test\n", "localhost\nu:p,w@a.test/?a,http://b\n"] {
        assert_eq!(targets(list).report().results().len(), list.lines().count(), "{list:?}");
    }
}

#[test]
fn a_title_or_two_targets_on_a_line_are_not_probed_as_one_target() {
    for (list, words) in [
        ("\nHost\n----\na.test\n", "line 2: this word may be a title"),
        ("a.test\nhttps://b.test/,https://c.test/\n", "line 2: expected one target"),
        ("a.test;b.test\n", "line 1: expected one target"),
        ("a\0.\0b\0", "line 1: the text is not UTF-8"),
    ] {
        targets(list).is_refused(&[words]);
    }
}

#[test]
fn yaml_that_does_not_parse_names_the_cause() {
    for (text, words) in [
        ("\nProduction\nprobes: [a.test]\n", "line 2: expected `key: value`; start a title"),
        ("probes:\n\t- a.test\n", "line 2: this line is indented with a tab"),
        ("probes:\n- 'a.test'\u{a0}\n", "line 2: this line has a no-break space"),
    ] {
        for [command, flag] in [["check", "--config"], ["preflight", "--install-config"]] {
            let call = egress_probe([command, "--dry-run", flag, "/dev/stdin"]);
            call.stdin(text).is_refused(&[words]);
        }
    }
    egress_probe(["show", "-"]).stdin("```json\n{}\n```\n").is_refused(&["line 1", "code fence"]);
}

#[test]
fn a_value_in_typographic_quotes_is_kept_and_pointed_out() {
    let words = "line 2: this value is in typographic quotes";
    let folder = Folder::new();
    let closed = ClosedPort::new().target("tcp");
    let config = folder.write("a.yaml", format!("probes:\n- {{name: “a”, target: '{closed}'}}\n"));
    let report = egress_probe(["check", "--dry-run", "--config", &config]).report();
    report.named("“a”").is("/status", "skip");
    assert!(report["notes"].to_string().contains(words));
    Daemon::start(&config).wait_for_log(words);

    let install = "baseDomain: a.test\nplatform: {aws: {region: “us-east-2”}}\nmetadata: {name: a}";
    let call = egress_probe(["preflight", "--dry-run", "--install-config", "/dev/stdin"]);
    assert!(call.stdin(install).report()["notes"].to_string().contains(words));
}

#[test]
fn a_pasted_role_does_not_pass_the_lint() {
    let top = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: a}\n";
    for (rules, words) in [
        ("rules:\n- {resources: [pods], verbs: [“update”]}", "line 5: this value is in typo"),
        ("rules:\n- {resources: [pods], verbs: [update\u{a0}]}", "line 5: this value starts"),
        ("\u{200b}rules:\n- {resources: [pods], verbs: [update]}", "line 4: this key starts"),
    ] {
        egress_probe(["rbac", "-"]).stdin(format!("{top}{rules}")).is_refused(&[words]);
    }
}

#[test]
fn a_header_and_a_body_are_the_same_however_their_files_were_saved() {
    let (origin, folder) = (Server::http(|_| Reply::ok()), Folder::new());
    for (header, body) in [
        (format!("{TOKEN}\n  \n").into_bytes(), "\u{feff}{é}".into()),
        (format!("x-key: {TOKEN}\u{200b}\n").into_bytes(), "{é}".into()),
        (utf16(&format!("\r\n{TOKEN} \r\n")), utf16("{é}")),
    ] {
        let header = format!("X-Key: {}", folder.write("header", header));
        let call = egress_probe(["check", &origin.url("/"), "--header-file", &header]);
        call.flag("--body-file", folder.write("body", body)).report().passes();
        let request = origin.requests().pop().unwrap();
        assert_eq!((request.header("x-key"), &*request.text()), (Some(TOKEN), "{é}"));
    }
}

#[test]
fn a_password_file_that_is_not_as_expected_names_the_cause() {
    let (origin, folder) = (Server::http(|_| Reply::ok()), Folder::new());
    let proxy = Proxy::setup().route(HOST, origin.address).login("user", PASSWORD).start();
    let check = |content: &[u8]| {
        let call = egress_probe(["check", &format!("http://{HOST}/"), "-x", &proxy.url_as("user")]);
        call.flag("--proxy-password-file", folder.write("password", content)).report()
    };
    check(format!("\n{PASSWORD}\r\n \r\n").as_bytes()).passes();
    for around in [format!("{PASSWORD} \r\n"), format!("\"{PASSWORD}\"\n")] {
        check(around.as_bytes()).fails("proxy.auth_rejected").mentions("spaces or quotes");
    }
    check(b"P\xe4ss\n").fails("file.invalid").mentions("not UTF-8");
    check(format!("# Proxy\n\n{PASSWORD}").as_bytes()).fails("file.invalid").mentions("1 and 3");
}

#[test]
fn a_key_that_was_copied_out_of_yaml_names_the_cause() {
    let (leaf, folder) = (Cert::root("Root").local_leaf(), Folder::new());
    let (cert, closed) = (folder.write("cert", leaf.pem()), ClosedPort::new());
    for (key, words) in [
        (indented(&leaf.key_pem()), "line 1 is indented"),
        (leaf.key_pem().replace('\n', " "), "line 1 has both BEGIN and END"),
    ] {
        let key = folder.write("key", key);
        let client = egress_probe(["check", &closed.target("https"), "--client-cert", &cert]);
        client.flag("--client-key", &key).report().fails("file.invalid").mentions(words);
        egress_probe(["cert", &cert, "--key", &key]).report().fails("file.invalid").mentions(words);
    }
}

#[test]
fn a_key_without_its_markers_is_not_taken_for_a_path() {
    let (pem, folder) = (Cert::root("Root").key_pem(), Folder::new());
    let lines: Vec<_> = pem.lines().filter(|line| !line.starts_with("-----")).collect();
    for key in [lines.concat(), lines.join(" ")] {
        let config = json!({"trust_bundle": key, "probes": [{"target": "127.0.0.1:1"}]});
        let file = folder.write("probes.yaml", config.to_string());
        let output = egress_probe(["check", "--config", &file]).run();
        assert!(output.stderr.contains("and not its content"), "{}", output.stderr);
        assert!(!output.stderr.contains(lines[1]) && output.stdout.is_empty());
    }
}

#[test]
fn a_kubeconfigs_token_that_cannot_be_sent_is_refused() {
    let (closed, folder) = (ClosedPort::new(), Folder::new());
    for token in [format!("“{TOKEN}”"), format!("{TOKEN}\n")] {
        let config = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": closed.target("https")}}],
            "users": [{"name": "a", "user": {"token": token}}],
        });
        let file = folder.write("kubeconfig", config.to_string());
        egress_probe(["rbac", "--need", "get:pods", "--kubeconfig", &file])
            .is_refused(&[&file, "the user's token has"]);
    }
}

#[test]
fn a_webhooks_files_may_be_pasted() {
    let (root, folder, closed) = (Cert::root("Root"), Folder::new(), ClosedPort::new());
    let receiver = Server::https(&root.local_leaf(), |_| Reply::ok());
    folder.write("url", format!("\"{}\u{200b}\"\r\n", receiver.url("/hook")));
    folder.write("ca.pem", indented(&root.pem()));
    let webhook = json!({"url_file": "url", "trust_bundle": "ca.pem", "after_failures": 1});
    let config = json!({"webhook": webhook, "probes": [closed.target("tcp")]});
    let _daemon = Daemon::start(&folder.write("probes.yaml", config.to_string()));
    assert_eq!(eventually("a message", || receiver.requests().pop()).target, "/hook");
}

#[test]
fn every_missing_file_of_secrets_is_named_by_its_key_and_line() {
    let (leaf, folder, closed) =
        (Cert::root("Root").local_leaf(), Folder::new(), ClosedPort::new());
    folder.write("cert", leaf.pem());
    let (url, registry) = (closed.target("https"), closed.address);
    let target = format!("target: '{url}'");
    for (others, key) in [
        (format!("{target}, proxy: 'http://user@{registry}', no_proxy: ''"), "proxy_password_file"),
        (format!("{target}, trust_bundle: cert"), "trust_store_password_file"),
        (format!("{target}, client_cert: cert"), "client_key"),
        (target.clone(), "client_cert"),
        (format!("target: 'image://{registry}/a'"), "authfile"),
        ("bundle: cert".into(), "trust_store_password_file"),
        ("cert: cert".into(), "key"),
        (format!("oidc: '{url}'"), "token"),
        (format!("oidc: '{url}'"), "signing_key"),
        ("need: 'get:pods'".into(), "kubeconfig"),
    ] {
        // Two, since probes with the same settings share them.
        let probe = |name| format!("- {{name: {name}, {others},\n   {key}: '{TOKEN}'}}\n");
        let config = folder.write("probes.yaml", format!("probes:\n{}{}", probe("a"), probe("b")));
        let report = egress_probe(["check", "--config", &config]).report();
        for (name, line) in [("a", 3), ("b", 5)] {
            let place = format!("{key} on line {line} of the config");
            report.named(name).mentions(&place).mentions(&folder.path("***"));
        }
    }
}

#[test]
fn a_missing_url_file_is_named_by_its_key_and_line() {
    let (folder, closed) = (Folder::new(), ClosedPort::new().target("tcp"));
    let text = format!("probes: ['{closed}']\nwebhook:\n  after_failures: 1\n  url_file: {TOKEN}");
    let line = Daemon::start(&folder.write("a.yaml", text)).wait_for_log("the webhook failed");
    assert!(line.contains("url_file on line 4 of the config"), "{line}");
    assert!(line.contains(&folder.path("***")), "{line}");
}
