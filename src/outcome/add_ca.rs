//! How a CA's certificate gets into a workload's roots.

use crate::model::remedy::CaDestination;
use crate::model::text::quoted;

const RED_HAT: &str = "cp ca.crt /etc/pki/ca-trust/source/anchors/ && update-ca-trust";
const DEBIAN: &str = "cp ca.crt /usr/local/share/ca-certificates/ && update-ca-certificates";
const SUSE: &str = "cp ca.crt /etc/pki/trust/anchors/ && update-ca-certificates";
const OPENSHIFT: &str = "On OpenShift, the cluster's Proxy object adds it to every injected CA \
    bundle. If its trustedCA already names a ConfigMap, add the CA there. If not:\n  \
    oc create configmap proxy-ca -n openshift-config --from-file=ca-bundle.crt=ca.crt\n  \
    oc patch proxy/cluster --type=merge -p '{\"spec\":{\"trustedCA\":{\"name\":\"proxy-ca\"}}}'";

pub fn words(to: &CaDestination, has_fingerprint: bool, can_try: bool, is_proxys: bool) -> String {
    let save = match has_fingerprint {
        true => {
            "Save it as ca.crt. This must print the same fingerprint:\n  \
             openssl x509 -in ca.crt -outform DER | sha256sum\n"
        }
        false => "Save it as ca.crt. ",
    };
    let trial =
        if can_try { "To try it first, run this again with --extra-ca ca.crt. " } else { "" };
    let is_injected = matches!(to, CaDestination::File(_) | CaDestination::System(_));
    let cluster = if is_proxys && is_injected { format!("\n{OPENSHIFT}") } else { String::new() };
    format!("{save}{trial}{}{cluster}", install(to))
}

fn install(to: &CaDestination) -> String {
    match to {
        CaDestination::Key(label) => format!("Then add it to {label}."),
        CaDestination::File(path) => format!(
            "Then add it to {}, or to the ConfigMap behind that file, and restart the workload.",
            quoted(path)
        ),
        CaDestination::Folder(path) => format!(
            "Then put it in the folder, and restart the workload:\n  \
             cp -i ca.crt {path} && openssl rehash {path}",
            path = quoted(path)
        ),
        CaDestination::KeyStore(path) => format!(
            "Then import it and restart the JVM. keytool asks for the store's password, which is \
             changeit for a JDK's own:\n  \
             keytool -importcert -alias NAME -file ca.crt -keystore {}",
            quoted(path)
        ),
        CaDestination::System(path) => {
            let (systems, commands) = match path {
                _ if path.starts_with("/etc/pki") => ("", RED_HAT.into()),
                _ if path.ends_with("ca-bundle.pem") => ("", SUSE.into()),
                _ => (
                    ". The first command is for Red Hat, the second for Debian",
                    format!("{RED_HAT}\n  {DEBIAN}"),
                ),
            };
            format!(
                "Then add it to the system's trust store and restart the workload{systems}:\n  \
                 {commands}"
            )
        }
        CaDestination::Variable { name, adds: true } => format!(
            "Then set this variable, and restart the workload. By default this client reads \
             neither the system's trust store nor SSL_CERT_FILE.\n  \
             {name}=/path/to/ca.crt"
        ),
        CaDestination::Variable { name, adds: false } => format!(
            "Then add it to a CA bundle that also has the public roots, and set {name} to that \
             file.{}",
            if *name == "SSL_CERT_FILE" { "" } else { " This client does not read SSL_CERT_FILE." }
        ),
        CaDestination::Unknown => "Then add it to a CA bundle that the workload loads, and give \
                                   the probe that file with --trust-bundle."
            .into(),
    }
}
