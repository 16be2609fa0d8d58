//! A chain's defects, as findings.

use super::anchor;
use super::wording::{ChainContext, identified, named, sentence, span};
use crate::model::text::{count, excerpt};
use crate::model::trust::{CertFault, CertRole, CertSummary, Defect};
use crate::model::{Code, Finding, Verdict};

/// How many further certificates with the same kind of defect one finding lists.
const MOST_EVIDENCE: usize = 12;
const MOST_NAMES: usize = 10;

/// One finding for each code and severity, led by the defect nearest the leaf.
pub(super) fn findings(case: &ChainContext<'_>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for finding in case.chain.defects.iter().filter_map(|defect| finding(case, defect)) {
        let kind = (finding.code, finding.severity);
        match findings.iter_mut().find(|known| (known.code, known.severity) == kind) {
            Some(known) => {
                known.verdicts = known.verdicts.worst(finding.verdicts);
                if known.evidence.len() < MOST_EVIDENCE {
                    known.evidence.push(format!("also: {}", finding.summary));
                }
            }
            None => findings.push(finding),
        }
    }
    findings
}

fn finding(case: &ChainContext<'_>, defect: &Defect) -> Option<Finding> {
    let finding = match &defect.fault {
        CertFault::Unanchored(gap) => anchor::finding(case, defect, gap)?,
        CertFault::Expired | CertFault::NotYetValid | CertFault::ExpiresSoon => {
            validity(case, defect)
        }
        CertFault::NoSan | CertFault::IpAsDnsName | CertFault::NameMismatch(_) => {
            names(case, defect)
        }
        _ => content(case, defect)?.evidence(identified(&defect.cert)),
    };
    let [refusing, accepting] = [Verdict::Fail, Verdict::Pass].map(|it| case.clients(defect, it));
    let split = (!refusing.is_empty() && !accepting.is_empty())
        .then(|| format!("rejected by {refusing}, but not by {accepting}"));
    Some(finding.evidence_from(split))
}

fn validity(case: &ChainContext<'_>, defect: &Defect) -> Finding {
    let (cert, now) = (&defect.cert, case.now);
    let renew = match cert.place {
        CertRole::Leaf => {
            format!("{}.{}", reissue(case, cert, "a later expiry date"), copied_by_proxy_hint(case))
        }
        CertRole::Sent => format!(
            "Get a renewed \"{}\" from that CA's owner, and install it on the server or proxy.",
            cert.name
        ),
        CertRole::Trusted => format!(
            "Get the replacement for \"{}\" from its owner, and add it to the CA bundle.",
            cert.name
        ),
    };
    let finding = match (&defect.fault, cert.place) {
        (CertFault::ExpiresSoon, _) => {
            let summary = format!("{} expires in {}", named(cert), span(now, cert.not_after));
            Finding::warn(Code::CertExpiresSoon, sentence(&summary)).fix(renew)
        }
        (CertFault::Expired, place) => {
            let code =
                if place == CertRole::Leaf { Code::CertExpired } else { Code::TrustCaExpired };
            refused(case, defect, code, &format!("expired {} ago", span(now, cert.not_after)))
                .fix(renew)
        }
        _ => {
            let what = format!("is not valid for another {}", span(now, cert.not_before));
            refused(case, defect, Code::CertNotYetValid, &what).fix(
                "Check this host's clock, then the clock of the CA that issued it:\n  timedatectl \
                 status",
            )
        }
    };
    let dates =
        format!("valid from {:.0} to {:.0}; it is now {now:.0}", cert.not_before, cert.not_after);
    finding.evidence(dates).evidence(identified(cert))
}

fn names(case: &ChainContext<'_>, defect: &Defect) -> Finding {
    let host = case.host.map(|host| host.bare()).unwrap_or_default();
    let cert = &defect.cert;
    let sans = sans(case.chain.certificates.first().map_or(&[], |leaf| &leaf.sans));
    match &defect.fault {
        CertFault::NoSan => {
            refused(case, defect, Code::CertNoSan, "names the host only in its common name")
                .evidence(sans)
                .evidence(
                    "Go has ignored the common name since 1.15, and requests since urllib3 2.0",
                )
                .fix(format!(
                    "{}.{}",
                    reissue(case, cert, &format!("{host} as a SAN")),
                    copied_by_proxy_hint(case)
                ))
        }
        CertFault::IpAsDnsName => refused(
            case,
            defect,
            Code::CertIpAsDnsName,
            &format!("has {host} as a DNS name, not as an IP address"),
        )
        .evidence(sans)
        .fix(format!(
            "{}:\n  subjectAltName = IP:{host}",
            reissue(case, cert, "an IP address SAN")
        )),
        fault => {
            let near = if let CertFault::NameMismatch(near) = fault { near.clone() } else { None };
            let fix = format!(
                "Connect with a name that is in the certificate. If {host} is correct, check that \
                 it resolves to the right server. If it does: {}.",
                reissue(case, cert, "that name as a SAN")
            );
            refused(case, defect, Code::CertNameMismatch, &format!("is not valid for {host}"))
                .evidence(sans)
                .evidence_from(near)
                .fix(fix)
        }
    }
}

fn content(case: &ChainContext<'_>, defect: &Defect) -> Option<Finding> {
    let cert = &defect.cert;
    let with = |change: &str| format!("{}.", reissue(case, cert, change));
    let (code, what, fix) = match &defect.fault {
        CertFault::NotCa(why) => (
            Code::TrustIssuerNotCa,
            format!("signs other certificates, but {why}"),
            with("basicConstraints = critical,CA:TRUE and keyUsage = keyCertSign"),
        ),
        CertFault::NameConstraint(how) => (
            Code::TrustNameConstraint,
            how.clone(),
            "Use a CA that may sign for this name, or drop the name from the certificate. If a \
             proxy signs with this CA, exempt the host from interception."
                .into(),
        ),
        CertFault::PathTooLong { allowed, found } => (
            Code::TrustPathTooLong,
            format!("allows {} below it, but the chain has {found}", count(*allowed, "CA")),
            format!(
                "Get the lower CA signed by a CA that is allowed to sign other CAs. Or: {}",
                with("a longer path length")
            ),
        ),
        CertFault::WrongUsage(why) => (
            Code::CertWrongUsage,
            format!("is not valid for TLS servers: {why}"),
            with("extendedKeyUsage = serverAuth and a key usage that allows signing"),
        ),
        CertFault::WeakSignature(hash) => (
            Code::CertWeakSignature,
            format!(
                "is signed with {hash}, which is rejected by OpenSSL 3, and by Go 1.18 and later"
            ),
            with("a SHA-256 signature"),
        ),
        CertFault::WeakKey { bits } => (
            Code::CertWeakKey,
            format!("has an RSA key of {bits} bits, but OpenSSL's security level 2 requires 2048"),
            with("a new key: RSA of 2048 bits or more, or ECDSA P-256"),
        ),
        CertFault::NegativeSerial => (
            Code::CertNegativeSerial,
            "has a negative serial number, which Go 1.23 and later rejects".into(),
            format!(
                "{} Until then a Go workload can run with:\n  GODEBUG=x509negativeserial=1",
                with("a positive serial number")
            ),
        ),
        CertFault::NotStrict(what) => (
            Code::CertNotStrict,
            format!("{what}, which Python 3.13 and later rejects"),
            with("the extensions that RFC 5280 requires"),
        ),
        CertFault::Invalid(what) => (
            Code::CertInvalid,
            what.clone(),
            format!(
                "Check that the right chain is installed. If it is: {}",
                with("this defect corrected")
            ),
        ),
        CertFault::Unchecked(what) => (
            Code::CertInvalid,
            format!(
                "{what}, so the verdict of {} is unknown",
                case.clients(defect, Verdict::Unknown)
            ),
            "This is a limitation of the probe. Test with the real client.".into(),
        ),
        _ => return None,
    };
    Some(refused(case, defect, code, &what).fix(fix))
}

fn refused(case: &ChainContext<'_>, defect: &Defect, code: Code, what: &str) -> Finding {
    let summary = sentence(&format!("{} {what}", named(&defect.cert)));
    Finding::by_client(code, defect.verdicts, case.choice, summary)
}

/// Says who can reissue the certificate.
fn reissue(case: &ChainContext<'_>, cert: &CertSummary, change: &str) -> String {
    match (cert.place, case.intercepted) {
        (CertRole::Leaf, Some(true)) => {
            format!("Ask the proxy's owner for certificates with {change}")
        }
        (CertRole::Leaf, _) => format!("Reissue the certificate with {change}"),
        _ => format!("Ask the owner of \"{}\" to reissue it with {change}", cert.name),
    }
}

fn copied_by_proxy_hint(case: &ChainContext<'_>) -> &'static str {
    match case.intercepted {
        Some(true) => {
            " A proxy often copies this from the server's certificate, so check that too."
        }
        _ => "",
    }
}

pub(super) fn sans(sans: &[String]) -> String {
    let shown: Vec<_> = sans.iter().take(MOST_NAMES).map(|san| excerpt(san)).collect();
    match sans.len() - shown.len() {
        0 if sans.is_empty() => "it has no SANs".into(),
        0 => format!("its SANs: {}", shown.join(", ")),
        more => format!("its SANs: {} and {more} more", shown.join(", ")),
    }
}
