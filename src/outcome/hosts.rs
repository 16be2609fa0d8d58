//! A probe that reaches several hosts, as a pull does: one outcome for each, or one for all.

use super::Outcome;
use crate::model::report::Timings;
use crate::model::{Finding, PerClient, Verdict};

impl Outcome {
    /// Itself, then its further hosts, each named after it.
    pub fn into_hosts(mut self) -> Vec<Self> {
        let further = std::mem::take(&mut self.more_hosts).into_iter().map(|host| Self {
            name: format!("{} ({})", self.name, host.name),
            purpose: self.purpose.clone(),
            optional: self.optional,
            started: self.started,
            ..host
        });
        let mut hosts: Vec<Self> = further.collect();
        hosts.insert(0, self);
        hosts
    }

    /// It has every host's findings and time, and describes the host that failed, else the first.
    pub(super) fn into_one(self) -> Self {
        if self.more_hosts.is_empty() {
            return self;
        }
        let name = self.name.clone();
        let mut hosts = self.into_hosts();
        let mut one = hosts.remove(hosts.iter().position(Self::has_failed).unwrap_or(0));
        for host in hosts {
            let place = host.target.clone().map(|target| format!("this is about {target}"));
            let findings = host.findings.into_iter().map(|f| f.evidence_from(place.clone()));
            one.add(findings.collect(), host.clients, host.timings);
        }
        Self { name, ..one }
    }

    /// Replaces an earlier request's outcome, and keeps its findings.
    pub fn replace_with(&mut self, later: Self) {
        let mut earlier = std::mem::replace(self, later);
        earlier.findings.retain(|old| self.findings.iter().all(|new| new.code != old.code));
        self.name = earlier.name;
        self.add(earlier.findings, earlier.clients, earlier.timings);
    }

    fn add(
        &mut self,
        findings: Vec<Finding>,
        clients: Option<PerClient<Verdict>>,
        timings: Option<Timings>,
    ) {
        self.findings.extend(findings);
        self.clients = self.clients.into_iter().chain(clients).reduce(PerClient::worst);
        self.timings = self.timings.into_iter().chain(timings).reduce(Timings::plus);
    }
}
