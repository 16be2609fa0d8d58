//! Hosts whose clients do not check the certificate against the cluster's roots. Such a host is
//! reported as `tcp://`, since the probe cannot verify it either. It is still sent a handshake
//! and a bare request: an intercepting proxy grants any tunnel, and only these show what follows.

use super::install_config::PlannedProbe;
use crate::config::profile::Verifies;
use crate::model::text::excerpt;
use crate::model::{Code, Finding, Host, Remedy, Severity};
use crate::outcome::Outcome;

pub fn judge(step: &PlannedProbe, outcome: &mut Outcome) {
    if step.need.verifies == Verifies::Roots {
        return;
    }
    outcome.workload = None;
    outcome.target = Some(step.need.target.to_string());
    let Some(chain) = outcome.seen().and_then(|seen| seen.chain()) else { return };
    let (host, is_public) = (&step.need.target.host, chain.public);
    let signer = format!("the certificate names {} as its issuer", excerpt(&chain.issuer));
    let (is_replaced, unverified) = match &step.need.verifies {
        Verifies::OwnCa(name) => (
            !is_public && !name.is_in(chain.issuer.as_bytes()),
            "Its clients bring their own CA, which this probe does not have.",
        ),
        _ => (false, "The cluster does not verify it either."),
    };
    // Such a host may treat a request without its clients' certificate in any way.
    let is_confirmed = step.need.verifies != Verifies::Nothing && !is_replaced;
    outcome
        .findings
        .retain(|it| !(is_about_trust(it) || is_confirmed && it.code.group() == "http"));
    (outcome.clients, outcome.roots) = (None, None);
    if is_replaced {
        let summary = format!(
            "The certificate for {host} is not from the CA that its clients trust, so they \
             will refuse it. additionalTrustBundle does not help."
        );
        let finding = Finding::fail(Code::ProxyReplacesCa, summary).evidence(signer);
        outcome.findings.push(finding.fix(Remedy::ExemptFromInterception(host.clone())));
    } else if !outcome.has_failed() {
        outcome.findings.extend(unanswered(outcome, host).filter(|_| !is_confirmed));
        let summary = format!("The certificate of {host} was not verified. {unverified}");
        outcome
            .findings
            .push(Finding::new(Code::InstallNotVerified, Severity::Info, summary).evidence(signer));
        outcome.summary = Some("connected".into());
        outcome.attempt.iter_mut().for_each(|attempt| attempt.failed_phase = None);
    }
}

/// A request to a peer that is not verified raises no finding by itself.
fn unanswered(outcome: &Outcome, host: &Host) -> Option<Finding> {
    let got = match &outcome.seen()?.response {
        Some(response) if response.status.is_server_error() => response.status.to_string(),
        Some(_) => return None,
        None => "no response".into(),
    };
    let summary =
        format!("The TLS handshake with {host} succeeded, but its API was not confirmed.");
    let finding = Finding::warn(Code::HttpOriginUnconfirmed, summary)
        .evidence(format!("a bare HEAD / got {got}"))
        .fix("Check that the service is up, and that no proxy or firewall responds in its place.");
    Some(finding)
}

fn is_about_trust(finding: &Finding) -> bool {
    matches!(finding.code.group(), "trust" | "cert" | "clock" | "bundle")
        || finding.code == Code::TlsClientCertRequired
}
