//! Findings about chains, bundles and certificate files.

mod anchor;
pub mod bundle;
mod defect;
pub mod file;
mod key_store;
pub mod listing;
#[cfg(test)]
mod tests;
mod wording;

use jiff::{SignedDuration, Timestamp};

use self::wording::{ChainContext, named, span};
use crate::model::trust::{CertFault, CertSummary, Chain};
use crate::model::{ClientChoice, Code, Finding, Host, Severity, Verdict};
use crate::pki::Trust;

const TOLERATED_SKEW: SignedDuration = SignedDuration::from_mins(5);
/// A process's start is known only to a clock tick, and an entrypoint may copy the bundle first.
const START_UP: SignedDuration = SignedDuration::from_millis(100);

/// All that is known about a peer's chain.
pub struct TrustFacts<'a> {
    /// `None` where no handshake got that far.
    pub chain: Option<&'a Chain>,
    pub trust: &'a Trust,
    pub host: &'a Host,
    pub choice: ClientChoice,
    pub intercepted: Option<bool>,
    /// The `Date` header of its answer.
    pub peer_date: Option<Timestamp>,
    pub now: Timestamp,
}

/// Every finding about a network probe's chain, its roots and the clock.
pub fn findings(seen: &TrustFacts<'_>) -> Vec<Finding> {
    let &TrustFacts { trust, host, choice, intercepted, now, .. } = seen;
    let mut findings = bundle::of_roots(trust, seen.chain, choice);
    if let Some(chain) = seen.chain {
        findings.extend(defect::findings(&ChainContext {
            chain,
            trust,
            host: Some(host),
            choice,
            intercepted,
            now,
        }));
        findings.extend(restart_needed(seen, chain));
    }
    findings.extend(clock_skew(seen));
    findings
}

fn restart_needed(seen: &TrustFacts<'_>, chain: &Chain) -> Option<Finding> {
    let client = seen.choice.client;
    if chain.verdicts[client] != Verdict::Pass {
        return None;
    }
    let source = &seen.trust.stores[client].main;
    let restart = "Restart the workload, so that it loads the bundle again. In Kubernetes:\n  \
                   kubectl rollout restart deployment/NAME";
    if let Some(at_start) = &seen.trust.at_start {
        let sent: Vec<_> = chain.certificates.iter().map(|cert| (&*cert.der).into()).collect();
        if at_start.judge(&sent, seen.host, seen.now).verdicts[client] == Verdict::Fail {
            let summary = "The certificate chain is valid with the current roots, but not with \
                           the roots that the workload loaded when it started.";
            let finding = Finding::warn(Code::BundleRestartNeeded, summary)
                .evidence(format!("at the start: {}", at_start.source(client)))
                .evidence(format!("now: {}", seen.trust.source(client)));
            return Some(finding.fix(format!(
                "{restart}\nRestart this daemon too, because it compares with the roots that it \
                 loaded at its own start."
            )));
        }
    }
    let (started, modified) = seen.trust.process_started.zip(source.modified)?;
    (modified.duration_since(started) > START_UP).then(|| {
        let summary = "The CA bundle changed after the process started, so the process may still \
                       use the old roots.";
        Finding::warn(Code::BundleRestartNeeded, summary)
            .evidence(format!(
                "{source} was written at {modified:.0}; the process started at {started:.0}"
            ))
            .fix(restart)
    })
}

/// A skew fails the probe only where it is what makes a certificate invalid.
fn clock_skew(seen: &TrustFacts<'_>) -> Option<Finding> {
    let theirs = seen.peer_date?;
    let ahead = seen.now.duration_since(theirs);
    if ahead.abs() <= TOLERATED_SKEW {
        return None;
    }
    let direction = if ahead.is_positive() { "ahead of" } else { "behind" };
    let summary =
        format!("This host's clock is {} {direction} the peer's.", span(seen.now, theirs));
    let mut finding = Finding::warn(Code::ClockSkew, summary)
        .evidence(format!(
            "it is {:.0} here; the response's Date header says {theirs:.0}",
            seen.now
        ))
        .fix(
            "Find out which clock is wrong. If it is this host's, fix its time \
             synchronization:\n  \
             chronyc tracking\n  \
             timedatectl status",
        );
    let defects = seen.chain.into_iter().flat_map(|chain| &chain.defects);
    let lapses: Vec<_> = defects
        .filter(|d| matches!(d.fault, CertFault::Expired | CertFault::NotYetValid))
        .collect();
    let valid_there = |cert: &CertSummary| (cert.not_before..=cert.not_after).contains(&theirs);
    for lapse in lapses.iter().filter(|lapse| valid_there(&lapse.cert)).take(4) {
        finding.evidence.push(format!("by the peer's clock, {} is valid", named(&lapse.cert)));
        finding.verdicts = finding.verdicts.worst(lapse.verdicts);
    }
    if finding.verdicts[seen.choice.client] == Verdict::Fail {
        finding.severity = Severity::Fail;
    }
    Some(finding)
}
