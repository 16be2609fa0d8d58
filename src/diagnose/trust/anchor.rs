//! Findings about a path that reaches no trusted root.

use super::wording::{ChainContext, grouped, identified};
use crate::model::remedy::CaDestination;
use crate::model::text::list;
use crate::model::trust::{CertRole, Defect, Gap};
use crate::model::{Client, Code, Finding, Remedy, Severity, Verdict};
use crate::pki::bundle::BundleForm;
use crate::pki::trust::Origin;

/// Firewalls' names for the CA that they sign with when they do not trust the origin.
const UNTRUST_NAMES: [&str; 4] =
    ["forwarduntrust", "fortinetuntrusted", "fortinetcauntrusted", "nottrustedby"];

/// `None` where the bundle's own finding explains it.
pub(super) fn finding(case: &ChainContext<'_>, defect: &Defect, gap: &Gap) -> Option<Finding> {
    let by_client =
        |code, summary: String| Finding::by_client(code, defect.verdicts, case.choice, summary);
    let finding =
        match gap {
            Gap::NoRoots | Gap::Lost { .. } => return None,
            Gap::DependsOnInstall => return Some(depends_on_install(case, defect)),
            _ if is_untrust_ca(case) => return Some(untrust_ca(case, defect)),
            Gap::SelfSigned => {
                let summary = format!(
                    "The certificate \"{}\" is self-signed, and is not among the trusted roots.",
                    defect.cert.name
                );
                by_client(Code::CertSelfSigned, summary)
                .evidence(identified(&defect.cert))
                .fix(
                    "Get a certificate from a trusted CA. If it is meant to be self-signed, get a \
                     copy from its owner.",
                )
                .fix(add_it(case, defect, true))
            }
            Gap::Rotated { held, wanted_key_id } => {
                let summary = format!(
                    "The trusted roots include \"{}\", but a different key signed this certificate \
                 chain.",
                    held.name
                );
                by_client(Code::TrustCaRotated, summary)
                    .evidence(format!(
                        "the trusted {}, and is valid from {:.0}",
                        identified(held),
                        held.not_before
                    ))
                    .evidence_from(wanted_key_id.iter().map(|id| {
                        format!("the chain is signed by the key with the identifier {id}")
                    }))
                    .evidence_from(
                        (defect.cert.name == held.name)
                            .then(|| format!("the chain's {}", identified(&defect.cert))),
                    )
                    .fix(format!(
                        "Ask the owner of \"{}\" whether its key was replaced, and get the current \
                     certificate from them.",
                        held.name
                    ))
                    .fix(add_it(case, defect, defect.cert.name == held.name))
            }
            Gap::IntermediateMissing { issuer, .. } if case.intercepted == Some(true) => {
                unknown_root(case, defect, issuer, None, None)
            }
            Gap::IntermediateMissing { issuer, url } => {
                let summary = format!(
                    "The certificate chain lacks \"{issuer}\", which issued \"{}\".",
                    defect.cert.name
                );
                let published = url.iter().map(|url| {
                    format!(
                        "the issuer is published at {url}; browsers fetch it from there, but these \
                     clients do not"
                    )
                });
                by_client(Code::TrustIntermediateMissing, summary)
                .evidence("neither the chain nor the trusted roots have that issuer")
                .evidence_from(published)
                .fix(format!(
                    "Put \"{issuer}\" after the certificate in the server's certificate file. If \
                     it is a root CA, get it from its owner and add it to the CA bundle instead."
                ))
            }
            Gap::UnknownRoot { name, sha256, key_id } => {
                unknown_root(case, defect, name, sha256.as_deref(), key_id.as_deref())
            }
        };
    Some(finding.evidence_from(roots_of_refusers(case, defect)))
}

fn unknown_root(
    case: &ChainContext<'_>,
    defect: &Defect,
    name: &str,
    sha256: Option<&str>,
    key_id: Option<&str>,
) -> Finding {
    let whose = match (case.intercepted, case.chain.public) {
        (Some(true), _) => "the proxy's owner",
        (_, true) => "the system's ca-certificates package",
        _ => "its owner",
    };
    let (code, summary) = match (case.intercepted, case.chain.public) {
        (Some(true), _) => (
            Code::TrustProxyCaMissing,
            format!(
                "TLS is intercepted, and the interceptor's CA \"{name}\" is not among the trusted \
                 roots."
            ),
        ),
        (_, true) => (
            Code::TrustUnknownAuthority,
            format!(
                "The certificate chain leads to the public root \"{name}\", which is not among \
                 the trusted roots."
            ),
        ),
        _ => (
            Code::TrustUnknownAuthority,
            format!(
                "The certificate chain leads to \"{name}\", which is not among the trusted roots."
            ),
        ),
    };
    let (identity, check) = match (sha256, key_id) {
        (Some(sha256), _) => (format!("\"{name}\" has the SHA-256 fingerprint {sha256}"), ""),
        (None, Some(id)) => (
            format!("\"{name}\" is not in the chain; its key identifier is {id}"),
            " and compare the key identifier",
        ),
        (None, None) => (format!("\"{name}\" is not in the chain"), ""),
    };
    let below = (sha256.is_none() && defect.cert.place == CertRole::Sent)
        .then(|| format!("it signed the chain's last CA: {}", identified(&defect.cert)));
    let mut finding = Finding::by_client(code, defect.verdicts, case.choice, summary)
        .evidence(identity)
        .evidence_from(below)
        .fix(format!("Get \"{name}\" from {whose}{check}."))
        .fix(add_it(case, defect, sha256.is_some()));
    if sha256.is_none() && defect.cert.place == CertRole::Leaf {
        finding = finding.fix(
            "If that CA is an intermediate under a trusted root, configure the server or proxy to \
             send it instead.",
        );
    }
    finding
}

fn depends_on_install(case: &ChainContext<'_>, defect: &Defect) -> Finding {
    let unsure = defect.verdicts.with(Verdict::Unknown).next().unwrap_or(case.choice.client);
    let is_chosen = defect.verdicts[case.choice.client] == Verdict::Unknown;
    let severity = if is_chosen { Severity::Warn } else { Severity::Info };
    let summary = format!(
        "{unsure} trusts \"{}\" only if requests is the distribution's package: the one from pip \
         trusts only public roots.",
        defect.cert.name
    );
    let system = case.trust.stores[unsure].reserve.as_ref().map_or("FILE", |more| &more.label);
    Finding {
        verdicts: defect.verdicts,
        ..Finding::new(Code::TrustUnknownAuthority, severity, summary)
    }
    .evidence(format!("it is in {system}, and is not a public root"))
    .fix(format!("Set this for Python workloads:\n  REQUESTS_CA_BUNDLE={system}"))
}

fn is_untrust_ca(case: &ChainContext<'_>) -> bool {
    let letters = case.chain.issuer.chars().filter(char::is_ascii_alphabetic);
    let name = letters.collect::<String>().to_ascii_lowercase();
    let is_firewall_ca = UNTRUST_NAMES.iter().any(|known| name.contains(known));
    case.host.is_some()
        && !case.chain.public
        && (is_firewall_ca || case.intercepted == Some(true) && name.contains("untrust"))
}

fn untrust_ca(case: &ChainContext<'_>, defect: &Defect) -> Finding {
    let issuer = &case.chain.issuer;
    let summary = "A proxy or firewall intercepts TLS, and signals that it does not trust the \
                   server's certificate.";
    Finding::by_client(Code::ProxyUpstreamTls, defect.verdicts, case.choice, summary)
        .evidence(format!(
            "the certificate is signed by \"{issuer}\", a name that firewalls give to the CA for \
             servers that they do not trust"
        ))
        .fix(format!(
            "Do not add \"{issuer}\" to any CA bundle: clients would then trust every server that \
             the firewall rejects. Ask the firewall's owner why it does not trust the server. \
             They can add the server's CA there, or exempt the host from interception."
        ))
}

/// Where a CA has to go for the client that matters most.
fn add_it(case: &ChainContext<'_>, defect: &Defect, has_fingerprint: bool) -> Remedy {
    let refuses = |client: &Client| defect.verdicts[*client] == Verdict::Fail;
    let client =
        [case.choice.client].into_iter().chain(Client::ALL).find(refuses).unwrap_or_default();
    let source = &case.trust.stores[client].main;
    let form = source.bundle().map(|bundle| bundle.form);
    let to = match (&source.origin, source.path.clone(), form) {
        (Origin::Inline { label, .. }, None, _) => CaDestination::Key(label.clone()),
        (Origin::Public | Origin::StandIn, ..) => match client.profile().roots.own_roots_variable {
            Some((name, adds)) => CaDestination::Variable { name, adds },
            None => CaDestination::Unknown,
        },
        (_, None, _) => CaDestination::Unknown,
        (Origin::System, Some(path), _) => CaDestination::System(path),
        (_, Some(path), Some(BundleForm::KeyStore)) => CaDestination::KeyStore(path),
        (_, Some(path), Some(BundleForm::Folder)) => CaDestination::Folder(path),
        (_, Some(path), _) => CaDestination::File(path),
    };
    let can_try = case.host.is_some() && !matches!(to, CaDestination::Key(_));
    Remedy::AddCa { to, has_fingerprint, can_try, is_proxys: case.intercepted == Some(true) }
}

fn roots_of_refusers(case: &ChainContext<'_>, defect: &Defect) -> Vec<String> {
    let sources = defect.verdicts.with(Verdict::Fail).map(|one| (one, case.trust.source(one)));
    let line =
        |(source, clients): (String, Vec<Client>)| match case.choice.judged().eq(clients.clone()) {
            true => format!("trusted roots: {source}"),
            false => format!("trusted roots of {}: {source}", list(clients)),
        };
    grouped(sources).into_iter().map(line).collect()
}
