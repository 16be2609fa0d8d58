//! What a running process shows that its client's profile does not.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::timeout;

use super::connector::Connector;
use super::inputs::{InputReader, Inputs};
use super::login::LONGEST_WAIT;
use crate::diagnose::{self, Facts};
use crate::input::background;
use crate::model::probe::Request;
use crate::model::report::Phase;
use crate::model::{Finding, Host, NetworkCheck, Scheme, Target};
use crate::observe::{self, Attempt, Goal};
use crate::outcome::Outcome;
use crate::route::{self, Routing};

/// The most for a lookup or a connection that is made after the probe's own.
const LONGEST_STEP: Duration = Duration::from_secs(3);

pub(super) struct ProcessRun<'a> {
    pub connector: &'a Connector,
    pub files: &'a InputReader,
    pub check: &'a NetworkCheck,
    pub routing: &'a Routing,
    pub pid: u32,
}

impl ProcessRun<'_> {
    pub async fn add_findings(self, outcome: &mut Outcome) {
        if !outcome.has_failed() {
            outcome.findings.extend(self.by_address().await);
        }
        let Self { check, routing, pid, .. } = self;
        let waiting = background::call(move || observe::process::unanswered(pid)).await;
        for peer in waiting.iter().flatten() {
            let mut tried = outcome.seen().into_iter().flat_map(|seen| &seen.addresses);
            if let Some(own) = tried.find(|own| own.address == *peer).cloned() {
                return diagnose::process::also_waits(&own, routing, &mut outcome.findings);
            }
        }
        let is_port = |peer: &SocketAddr| peer.port() == check.target.port;
        let direct: Vec<_> = waiting.into_iter().flatten().filter(is_port).collect();
        if !direct.is_empty() && diagnose::process::should_use_proxy(routing) {
            let addresses = self.lookup().await.unwrap_or_default();
            let peer = direct.iter().find(|peer| addresses.contains(&peer.ip()));
            let finding = peer.map(|peer| diagnose::process::goes_direct(*peer, check, routing));
            outcome.findings.extend(finding);
        }
    }

    /// Connects as a gRPC library that looks the name up first: the address then decides the
    /// route, and is what the proxy is asked for.
    async fn by_address(&self) -> Option<Finding> {
        let NetworkCheck { target, workload, request, .. } = self.check;
        let library = workload.options.grpc_resolves_locally.as_ref()?;
        let has_name = matches!(target.host, Host::Name(_)) && request.address.is_none();
        if target.scheme != Scheme::Grpc || !has_name || self.routing.chosen().proxy.is_none() {
            return None;
        }
        let found = |why| diagnose::process::resolves_locally(library, self.check, why);
        let address = match self.lookup().await {
            Ok(addresses) => *addresses.first()?,
            Err(why) => return Some(found(format!("looking it up here: {why}"))),
        };
        let numeric = Target { host: Host::Ip(address), ..target.clone() };
        let routing = route::resolve(&workload.proxies, &numeric, workload.choice.client);
        let request = Request { address: Some(address), ..Request::clone(request) }.into();
        let check = &NetworkCheck { request, ..self.check.clone() };
        let Inputs { route, trust, secrets, .. } =
            &self.files.read(check, routing.route()?, false).await.ok()?;
        let permit = self.connector.admit(route, LONGEST_WAIT).await.ok()?;
        let attempt =
            Attempt::usual(check, route, trust, Goal::Through(Phase::Response), self.time());
        let (seen, who) = self.connector.observe(attempt, permit, secrets).await;
        let facts = Facts { check, route, seen: &seen, trials: &[], secrets };
        let cause = diagnose::attempt(&facts, &who, trust, Timestamp::now()).failures().min()?;
        let way = route.proxy().map_or("direct".into(), |proxy| format!("through {proxy}"));
        Some(found(format!("by name it passed; by its address {address}, {way}, it got {cause}")))
    }

    async fn lookup(&self) -> Result<Vec<IpAddr>, &'static str> {
        match &self.check.target.host {
            Host::Ip(address) => Ok(vec![*address]),
            Host::Name(name) => {
                let lookup =
                    timeout(self.time(), self.connector.lookup(name, &self.check.workload));
                let addresses = lookup.await.map_err(|_| "no answer in time")?;
                addresses.map_err(|_| "the name does not resolve")
            }
        }
    }

    fn time(&self) -> Duration {
        LONGEST_STEP.min(self.check.workload.deadline / 2)
    }
}
