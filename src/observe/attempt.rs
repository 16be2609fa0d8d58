//! What one connection is to do.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use super::message::Confidential;
use super::suspend::Suspender;
use crate::model::NetworkCheck;
use crate::model::report::Phase;
use crate::model::route::Route;
use crate::model::trial::Hello;
use crate::pki::Trust;

#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub check: &'a NetworkCheck,
    pub route: &'a Route,
    pub trust: &'a Arc<Trust>,
    pub first_hop: FirstHop,
    pub hello: Hello,
    pub goal: Goal<'a>,
    pub time: Duration,
    /// Told when a proxy grants the tunnel.
    pub granted: Option<&'a Notify>,
    pub suspender: Option<&'a Suspender<'a>>,
}

/// What a trial may change about the TCP connection.
#[derive(Clone, Copy, Default)]
pub struct FirstHop {
    /// Connected to without a lookup.
    pub address: Option<IpAddr>,
    pub small_packets: bool,
}

#[derive(Clone, Copy)]
pub enum Goal<'a> {
    /// Sends this, if the peer is verified.
    Send(&'a Confidential),
    /// Stops after this phase. The only request is a bare `HEAD /`.
    Through(Phase),
    /// Stops at the first sign that the proxy speaks its scheme's protocol.
    GreetProxy,
}

impl<'a> Attempt<'a> {
    /// As the workload would make it.
    pub fn usual(
        check: &'a NetworkCheck,
        route: &'a Route,
        trust: &'a Arc<Trust>,
        goal: Goal<'a>,
        time: Duration,
    ) -> Self {
        let (first_hop, hello) = (FirstHop::default(), Hello::Usual);
        Self { check, route, trust, first_hop, hello, goal, time, granted: None, suspender: None }
    }

    /// The client's own limit on the handshake with the target.
    pub(super) fn handshake_limit(&self) -> Duration {
        let limit = self.check.workload.choice.client.handshake_limit(self.check.target.scheme);
        limit.unwrap_or(Duration::MAX)
    }

    pub(super) fn stops_before(&self, phase: Phase) -> bool {
        matches!(self.goal, Goal::Through(last) if last < phase)
    }

    pub(super) fn message(&self) -> Option<&'a Confidential> {
        if let Goal::Send(message) = self.goal { Some(message) } else { None }
    }
}
