//! What a probe found, and the one place where that becomes a result of the report.

mod add_ca;
pub mod attempts;
mod hosts;
pub mod network;
mod remedy;
pub mod request;
pub mod tunnels;
pub mod workload;

use std::collections::BTreeMap;

use jiff::Timestamp;

use self::network::LastAttempt;
use crate::model::report::{
    AttemptsReport, CertReport, RouteReport, Timings, TracedUse, WorkloadReport,
};
use crate::model::{
    Assessment, Client, Finding, FindingReport, PerClient, ProbeResult, Severity, Status, Verdict,
};
use crate::route::Routing;

/// It holds no status and no cause, since both are derived from its findings.
#[derive(Default)]
pub struct Outcome {
    pub name: String,
    pub purpose: Option<String>,
    /// A failure only warns.
    pub optional: bool,
    /// Nothing was sent, so it can fail but not pass.
    pub skipped: bool,
    pub target: Option<String>,
    pub started: Option<Timestamp>,
    /// What came back or was found, in a few words.
    pub summary: Option<String>,
    pub findings: Vec<Finding>,
    /// Whose rules decide the status, where no route says so.
    pub client: Client,
    /// The best that the evidence allows for each client, where clients apply.
    pub clients: Option<PerClient<Verdict>>,
    pub workload: Option<WorkloadReport>,
    pub routing: Option<Routing>,
    /// What a traced program did, which is reported in place of `routing`.
    pub route_taken: Option<RouteReport>,
    pub traced: Vec<TracedUse>,
    pub roots: Option<String>,
    pub chain: Vec<CertReport>,
    pub expires: Option<Timestamp>,
    pub timings: Option<Timings>,
    pub redirects: Vec<String>,
    pub attempt: Option<Box<LastAttempt>>,
    pub attempts: Option<Box<AttemptsReport>>,
    /// The further hosts of a pull, each with its role as its name. See `into_hosts`.
    pub more_hosts: Vec<Outcome>,
}

impl Outcome {
    pub fn of(findings: impl IntoIterator<Item = Finding>) -> Self {
        Self { findings: findings.into_iter().collect(), ..Self::default() }
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed_itself() || self.more_hosts.iter().any(Self::has_failed)
    }

    fn has_failed_itself(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Fail)
    }
}

impl From<Outcome> for ProbeResult {
    fn from(outcome: Outcome) -> Self {
        let outcome = outcome.into_one();
        // Assessed first, so that what failed stays ahead of what only warned.
        let Assessment { findings, status, cause, clients } = Assessment::of(outcome.findings);
        let (status, worst) = match status {
            Status::Fail if outcome.optional => (Status::Warn, Severity::Warn),
            status => (status, Severity::Fail),
        };
        let is_skipped = outcome.skipped && status != Status::Fail;
        let chosen = outcome.routing.as_ref().map_or(outcome.client, |routing| routing.client);
        let by_client = |best: PerClient<Verdict>| {
            let mut all = BTreeMap::from(Client::ALL.map(|client| (client, Verdict::Unknown)));
            all.extend(chosen.judged_with().map(|it| (it, best[it].max(clients[it]))));
            all
        };
        let attempt = outcome.attempt.as_deref();
        Self {
            name: outcome.name,
            target: outcome.target,
            purpose: outcome.purpose,
            status: if is_skipped { Status::Skip } else { status },
            cause: cause.filter(|_| !is_skipped),
            outcome: outcome.summary,
            findings: findings.into_iter().map(|finding| publish(finding, worst, chosen)).collect(),
            workload: outcome.workload,
            route: outcome.route_taken.or_else(|| outcome.routing.as_ref().map(Routing::report)),
            traced: outcome.traced,
            roots: outcome.roots,
            intercepted: attempt.and_then(|attempt| attempt.intercepted),
            clients: outcome.clients.map(by_client),
            started: outcome.started,
            timings_ms: outcome.timings,
            failed_phase: attempt.and_then(|attempt| attempt.failed_phase),
            connection: attempt.map(LastAttempt::connection),
            tls: attempt.and_then(LastAttempt::tls),
            response: attempt.and_then(LastAttempt::response),
            chain: outcome.chain,
            expires: outcome.expires,
            redirects: outcome.redirects,
            attempts: outcome.attempts,
            trials: attempt.map(LastAttempt::trials).unwrap_or_default(),
        }
    }
}

fn publish(finding: Finding, worst: Severity, client: Client) -> FindingReport {
    FindingReport {
        code: finding.code,
        severity: finding.severity.min(worst),
        fix: remedy::words(&finding.fix, client),
        summary: finding.summary,
        evidence: finding.evidence,
        group: finding.group.map(|group| format!("{group:016x}")),
    }
}
