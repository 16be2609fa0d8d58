//! `additionalTrustBundle`, by the installer's rule: every PEM block that Go can decode must be
//! a certificate that Go can parse, and nothing may follow the last.

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::install_config::{TrustBundle, refusal};
use crate::model::{Client, Code, Finding};
use crate::pki::bundle::{Bundle, DamageKind};
use crate::pki::cert::Cert;

const FIELD: &str = "additionalTrustBundle";
const FIX: &str = "Put only complete PEM certificates in additionalTrustBundle, with all lines \
                   equally indented:\n  additionalTrustBundle: |\n    \
                   -----BEGIN CERTIFICATE-----\n    ...\n    -----END CERTIFICATE-----";

pub fn check(file: &str, given: &TrustBundle) -> Option<Finding> {
    let bundle = Bundle::parse(&given.pem);
    let lost = bundle.damage.iter().find(|damage| damage.lost_by[Client::Go]);
    let line = match lost {
        Some(damage) if given.is_block => given.line + damage.line as u64,
        _ => given.line,
    };
    let finding = match problem(&given.pem, &bundle) {
        Some(problem) => refusal(file, FIELD, line, problem),
        None => {
            lost?;
            let summary =
                format!("The installer will silently drop a damaged certificate from {FIELD}.");
            Finding::warn(Code::BundleDamaged, summary)
                .evidence(format!("{file}, line {line}: {FIELD}"))
        }
    };
    Some(finding.fix(FIX))
}

fn problem(pem: &[u8], bundle: &Bundle) -> Option<&'static str> {
    let last_loaded =
        bundle.entries.iter().filter(|entry| entry.loaded[Client::Go]).map(|e| e.line).max();
    let mut lost = bundle.damage.iter().filter(|damage| damage.lost_by[Client::Go]);
    let mut blocks = CertificateDer::pem_slice_iter(pem).map_while(Result::ok);
    if bundle.loaded_by(Client::Go) == 0 {
        Some("has no certificate that parses")
    } else if !bundle.other_blocks.is_empty() {
        Some("has a block that is not a certificate, such as a key")
    } else if lost
        .any(|d| matches!(d.flaw, DamageKind::Unparsable(_)) || Some(d.line) > last_loaded)
        || blocks.any(|der| Cert::parse(&der).is_none())
    {
        Some("has a certificate that does not parse")
    } else {
        (!ends_with_a_block(pem)).then_some("has text or a blank line after its last certificate")
    }
}

fn ends_with_a_block(pem: &[u8]) -> bool {
    let last_line = pem.strip_suffix(b"\n").unwrap_or(pem).rsplit(|byte| *byte == b'\n').next();
    last_line.is_some_and(|line| line.starts_with(b"-----END "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Severity;

    fn found(pem: &str) -> Option<(Severity, String)> {
        let given = TrustBundle {
            pem: pem.as_bytes().into(),
            line: 10,
            is_block: true,
            reaches_pods: true,
        };
        check("a.yaml", &given).map(|finding| (finding.severity, finding.evidence[0].clone()))
    }

    #[test]
    fn only_what_the_installer_refuses_fails() {
        let made = rcgen::generate_simple_self_signed(["ca.test".into()]).unwrap();
        let (good, key) = (made.cert.pem(), made.signing_key.serialize_pem());
        let block =
            |body| format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n");
        let at = |severity, line: usize| Some((severity, format!("a.yaml, line {line}: {FIELD}")));
        let second = 11 + good.lines().count();

        assert_eq!(found(&format!("# Ours\n{good}\n# Theirs\n{}", good.trim_end())), None);
        assert_eq!(found("/etc/pki/ca.pem"), at(Severity::Fail, 10));
        assert_eq!(found(&format!("{good}{key}")), at(Severity::Fail, 10));
        assert_eq!(found(&format!("{good}# The end\n")), at(Severity::Fail, 10));
        assert_eq!(found(&format!("{good}{}", block("..."))), at(Severity::Fail, second));
        assert_eq!(found(&format!("{}{good}", block("AAAA"))), at(Severity::Fail, 11));
        assert_eq!(found(&format!("{}{good}", block("..."))), at(Severity::Warn, 11));
    }
}
