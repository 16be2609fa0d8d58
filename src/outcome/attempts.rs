//! Several attempts at one target, as one outcome.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use super::Outcome;
use crate::diagnose;
use crate::model::report::{AddressAttempts, AttemptsReport, Latencies};
use crate::model::{Code, Severity};

/// It keeps one complete attempt, and only the statistics of the others.
#[derive(Default)]
pub struct Series {
    count: u32,
    passed_millis: Vec<f64>,
    by_cause: BTreeMap<Code, u32>,
    /// How many attempts there were, and how many failed.
    by_address: BTreeMap<SocketAddr, (u32, u32)>,
    /// The first attempt with the worst severity.
    shown: Option<Outcome>,
}

impl Series {
    pub fn add(&mut self, outcome: Outcome) {
        let failing = hosts(&outcome).find_map(|host| Some((cause(host)?, host)));
        self.count += 1;
        match failing {
            Some((cause, _)) => *self.by_cause.entry(cause).or_default() += 1,
            None => {
                let totals = hosts(&outcome).filter_map(|host| Some(host.timings?.total));
                self.passed_millis.push(totals.sum());
            }
        }
        let last = failing.map_or(&outcome, |(_, host)| host).attempt.as_ref();
        if let Some(address) = last.and_then(|last| last.connection().remote) {
            let (count, failed) = self.by_address.entry(address).or_default();
            (*count, *failed) = (*count + 1, *failed + u32::from(failing.is_some()));
        }
        let severity = |outcome: &Outcome| {
            hosts(outcome).flat_map(|host| &host.findings).map(|finding| finding.severity).max()
        };
        if self.shown.as_ref().is_none_or(|shown| severity(&outcome) > severity(shown)) {
            self.shown = Some(outcome);
        }
    }
}

impl From<Series> for Outcome {
    fn from(series: Series) -> Self {
        let by_address = series.by_address.into_iter();
        let attempts = AttemptsReport {
            count: series.count,
            failed: series.by_cause.values().sum(),
            latency_ms: latencies(series.passed_millis),
            by_cause: series.by_cause,
            by_address: by_address
                .map(|(address, (count, failed))| AddressAttempts { address, count, failed })
                .collect(),
        };
        let mut outcome = series.shown.unwrap_or_default();
        outcome.findings.extend(diagnose::pool::intermittent(&attempts));
        Self { attempts: Some(Box::new(attempts)), ..outcome }
    }
}

/// An image pull has several hosts.
fn hosts(outcome: &Outcome) -> impl Iterator<Item = &Outcome> {
    [outcome].into_iter().chain(&outcome.more_hosts)
}

fn cause(host: &Outcome) -> Option<Code> {
    let failures = host.findings.iter().filter(|finding| finding.severity == Severity::Fail);
    failures.map(|finding| finding.code).min()
}

/// By nearest rank, so each is the latency of a real attempt.
fn latencies(mut millis: Vec<f64>) -> Option<Latencies> {
    millis.sort_by(f64::total_cmp);
    let at = |percent: usize| millis[(millis.len() * percent).div_ceil(100) - 1];
    Some(Latencies { min: *millis.first()?, p50: at(50), p90: at(90), p99: at(99), max: at(100) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let of = |count: u32| {
            let latencies = latencies((1..=count).rev().map(f64::from).collect());
            latencies.map(|all| [all.min, all.p50, all.p90, all.p99, all.max])
        };
        assert_eq!(of(200), Some([1.0, 100.0, 180.0, 198.0, 200.0]));
        assert_eq!(of(3), Some([1.0, 2.0, 3.0, 3.0, 3.0]));
        assert_eq!(of(0), None);
    }
}
