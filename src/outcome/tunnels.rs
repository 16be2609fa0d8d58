//! A server that closes the connection on CONNECT may not be a proxy. Another target of the same
//! run can show that it is one, and that it denies this host.

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;

use super::Outcome;
use crate::diagnose;
use crate::model::Code;
use crate::model::observation::{Failure, Fault};
use crate::model::report::Phase;
use crate::model::trial::Change;
use crate::route::Destination;

/// The address that was connected to, and the proxy's URL with its user.
type ProxyInUse = (SocketAddr, String);

/// The targets that have passed through each proxy.
#[derive(Default)]
pub struct PassedTunnels(HashMap<ProxyInUse, BTreeSet<String>>);

impl PassedTunnels {
    pub fn note(&mut self, outcome: &Outcome) {
        outcome.more_hosts.iter().for_each(|host| self.note(host));
        let is_granted = outcome.seen().is_some_and(|seen| seen.connect_reply.is_some());
        let has_passed = is_granted && !outcome.has_failed_itself();
        if let Some((proxy, to)) = tunnel(outcome).filter(|_| has_passed) {
            self.0.entry(proxy).or_default().insert(authority(to));
        }
    }

    /// Whether `reassess` may change it, so that it must wait for the other targets.
    pub fn may_explain(outcome: &Outcome) -> bool {
        has_hung_up(outcome) || outcome.more_hosts.iter().any(has_hung_up)
    }

    pub fn reassess(&self, outcome: &mut Outcome) {
        outcome.more_hosts.iter_mut().for_each(|host| self.reassess(host));
        let Some((proxy, to)) = tunnel(outcome).filter(|_| has_hung_up(outcome)) else { return };
        let passed = self.0.get(&proxy).filter(|passed| !passed.contains(&authority(to)));
        let (Some(other), to) = (passed.and_then(BTreeSet::first), to.clone()) else { return };
        for finding in outcome.findings.iter_mut().filter(|f| f.code == Code::ProxyNotAProxy) {
            *finding = diagnose::denied_by_hanging_up(finding, &to, other);
        }
    }
}

fn tunnel(outcome: &Outcome) -> Option<(ProxyInUse, &Destination)> {
    let routing = outcome.routing.as_ref()?;
    // A SOCKS proxy that closes the connection at the greeting has not received the host's name.
    let proxy = routing.route()?.proxy().filter(|proxy| !proxy.scheme.is_socks())?;
    Some(((outcome.seen()?.remote?, proxy.to_string()), &routing.destination))
}

/// False if an identical retry got through.
fn has_hung_up(outcome: &Outcome) -> bool {
    if outcome.attempts.as_ref().is_some_and(|attempts| attempts.failed < attempts.count) {
        return false;
    }
    outcome.attempt.as_ref().is_some_and(|attempt| {
        let is_cut = matches!(
            attempt.seen.failure,
            Some(Failure { phase: Phase::Tunnel, fault: Fault::Reset | Fault::Closed })
        );
        let mut controls = attempt.trials.iter().filter(|trial| trial.change == Change::Nothing);
        is_cut && attempt.seen.traffic.received == 0 && controls.all(|control| !control.passed)
    })
}

fn authority(to: &Destination) -> String {
    format!("{}:{}", to.host, to.port)
}
