//! Findings about a JKS or PKCS#12 store that gives no roots.

use std::io;

use crate::model::text::quoted;
use crate::model::{Code, Finding, PerClient, Verdict};
use crate::pki::bundle::key_store::StoreError;
use crate::pki::trust::{BundleSource, Origin};

/// `None` where the error is that of any file.
pub fn unopened(source: &BundleSource, error: &io::Error) -> Option<Finding> {
    if source.origin == Origin::Runtime && source.path.is_none() {
        let finding = Finding::fail(Code::BundleMissing, "The JDK's cacerts cannot be read.");
        return Some(match error.kind() {
            io::ErrorKind::NotFound => finding
                .evidence("neither the process, JAVA_HOME nor PATH leads to a JDK that has it")
                .fix("Set JAVA_HOME, or name the workload's store with --trust-bundle."),
            _ => finding.evidence(error.to_string()).fix("Check --trust-store-password-file."),
        });
    }
    let error = error.get_ref()?.downcast_ref::<StoreError>()?;
    let path = source.path.as_deref().map(quoted).unwrap_or_default();
    let list = format!("This shows whether it opens:\n  keytool -list -keystore {path}");
    let give_password = match source.origin {
        Origin::Given => {
            "Put its password in a file, and name that with --trust-store-password-file."
        }
        _ => "Give the JVM its password in -Djavax.net.ssl.trustStorePassword.",
    };
    let (code, state, fix) = match error {
        StoreError::WrongPassword => (
            Code::BundleDamaged,
            "does not open with the password",
            format!("{give_password} {list}"),
        ),
        StoreError::Locked => (
            Code::BundleEmpty,
            "provides no trusted roots without its password",
            format!("{give_password} {list}"),
        ),
        StoreError::Damaged => (
            Code::BundleDamaged,
            "is damaged",
            format!(
                "Copy it from its source again, as a binary file: in a ConfigMap it belongs under \
                 binaryData. {list}"
            ),
        ),
        StoreError::NotAStore => (
            Code::BundleDamaged,
            "is not a JKS or PKCS#12 file, and a JVM does not read PEM",
            "Import each CA into a new store, and use that store instead:\n  \
             keytool -importcert -storetype JKS -alias NAME -file ca.crt -keystore truststore.jks"
                .into(),
        ),
        StoreError::Unsupported(_) => (
            Code::ProbeCannotRun,
            "is in a format that the probe does not read",
            format!(
                "This is a limitation of the probe. Export the certificates, and pass them with \
                 --trust-bundle:\n  \
                 keytool -list -rfc -keystore {path} > roots.pem"
            ),
        ),
    };
    let mut finding = Finding::fail(code, format!("The key store {source} {state}."));
    if code == Code::ProbeCannotRun {
        finding.verdicts = PerClient::all(Verdict::Unknown);
    }
    Some(finding.evidence(error.to_string()).fix(fix))
}

pub fn import(source: &BundleSource) -> String {
    format!(
        "Import each CA with keytool:\n  keytool -importcert -alias NAME -file ca.crt -keystore {}",
        source.path.as_deref().map(quoted).unwrap_or_default()
    )
}
