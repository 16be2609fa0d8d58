//! What the daemon remembers of each probe. All of it is bounded, and in memory only.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tokio::time::Instant;

use super::change_filter::ChangeFilter;
use super::intermittent::RecentFailures;
use super::probe_state::ProbeState;
use super::stored_run::StoredRun;
use crate::model::probe::DEFAULT_DEADLINE;
use crate::model::report::CertReport;

use crate::model::{Check, Probe, ProbeResult, Status};
use crate::observe::KEEP_ALIVE_WAIT;

pub const MOST_SAMPLES: usize = 64;
const MOST_CHANGES: usize = 16;
/// The histogram's upper bounds, in seconds.
pub const BUCKETS: [f64; 12] = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30., 120.];

pub struct Slot {
    pub probe: Probe,
    /// Outlives a change of the probe's settings, and with it the slot.
    pub record: Rc<RefCell<Record>>,
    /// When the run that is in progress began.
    pub running_since: Cell<Option<Instant>>,
}

#[derive(Default)]
pub struct Record {
    pub latest: Option<Arc<StoredRun>>,
    pub last_failure: Option<Arc<StoredRun>>,
    /// Oldest first, as are the changes.
    pub samples: VecDeque<Sample>,
    pub changes: VecDeque<StateChange>,
    /// By `Status`.
    runs: [u64; 4],
    /// The runs that fell into each bucket and no lower one.
    pub buckets: [u64; BUCKETS.len()],
    pub total_seconds: f64,
    /// The leaf and its issuer, from the last run that saw a chain.
    signed: Vec<Arc<CertReport>>,
    pub filter: ChangeFilter,
    pub recent_failures: RecentFailures,
}

#[derive(Clone, Copy, Serialize)]
pub struct Sample {
    /// In seconds since 1970.
    #[serde(skip)]
    pub started: u32,
    pub latency_ms: f32,
    pub status: Status,
}

#[derive(Clone, Copy, Serialize)]
pub struct StateChange {
    pub time: Timestamp,
    #[serde(flatten)]
    pub state: ProbeState,
}

impl Slot {
    pub fn new(probe: Probe, record: Rc<RefCell<Record>>) -> Self {
        Self { probe, record, running_since: Cell::default() }
    }

    /// The last run, or a stand-in that says that there was none.
    pub fn latest(&self) -> Arc<StoredRun> {
        let latest = self.record.borrow().latest.clone();
        latest.unwrap_or_else(|| StoredRun::stand_in(pending(&self.probe)))
    }

    /// Zero between runs.
    pub fn running_for(&self) -> Duration {
        self.running_since.get().map(|since| since.elapsed()).unwrap_or_default()
    }

    /// A probe that holds its connection is not late for that.
    pub fn running_past_hold(&self) -> Duration {
        let held = match &self.probe.check {
            Check::Network(check) => check.request.hold.map(|time| time + KEEP_ALIVE_WAIT),
            _ => None,
        };
        self.running_for().saturating_sub(held.unwrap_or_default())
    }

    /// How long the present run has lasted, if it is too late for it to pass.
    pub fn hanging_for(&self) -> Option<Duration> {
        Some(self.running_past_hold()).filter(|time| *time > self.slow_after())
    }

    pub fn slow_after(&self) -> Duration {
        match &self.probe.check {
            Check::Network(check) => check.workload.slow_after(),
            _ => self.deadline().unwrap_or(DEFAULT_DEADLINE),
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        let timings = || self.record.borrow().latest.as_ref()?.timings;
        match &self.probe.check {
            Check::Network(check) => Some(check.workload.deadline),
            _ => timings().map(|timings| Duration::from_millis(timings.deadline)),
        }
    }
}

fn pending(probe: &Probe) -> ProbeResult {
    let target = match &probe.check {
        Check::Network(check) | Check::Route(check) => Some(check.target.to_string()),
        _ => None,
    };
    let (name, purpose) = (probe.name.clone(), probe.purpose.clone());
    let outcome = Some("its first run has not ended".into());
    ProbeResult { name, target, purpose, outcome, ..ProbeResult::default() }
}

impl Record {
    /// `Status::Skip` until the first run has ended.
    pub fn state(&self) -> ProbeState {
        self.latest.as_ref().map(|run| run.state()).unwrap_or_default()
    }

    pub fn runs(&self, status: Status) -> u64 {
        self.runs[status as usize]
    }

    pub fn all_runs(&self) -> u64 {
        self.runs.iter().sum()
    }

    pub fn add(&mut self, run: Arc<StoredRun>) {
        let (state, seconds) = (run.state(), run.latency_ms / 1000.0);
        if state != self.state() {
            push(&mut self.changes, StateChange { time: run.ended, state }, MOST_CHANGES);
        }
        let started = run.started().as_second().try_into().unwrap_or_default();
        let sample = Sample { started, latency_ms: run.latency_ms as f32, status: state.status };
        push(&mut self.samples, sample, MOST_SAMPLES);
        self.runs[state.status as usize] += 1;
        self.total_seconds += seconds;
        if let Some(bucket) = BUCKETS.iter().position(|bound| seconds <= *bound) {
            self.buckets[bucket] += 1;
        }
        if state.status == Status::Fail {
            self.last_failure = Some(run.clone());
        }
        self.latest = Some(run);
    }

    /// Notes who signed the run's certificate. If another CA signed the last one, gives both: a CA
    /// that was rotated keeps its name, so its fingerprint counts too, where the peer sends it.
    pub fn issuer_change(&mut self, run: &StoredRun) -> Option<(String, String)> {
        let leaf = run.chain.first()?;
        let issuer = run.chain[1..].iter().find(|cert| cert.subject == leaf.issuer);
        let signed = std::iter::once(leaf).chain(issuer).cloned().collect();
        let before = std::mem::replace(&mut self.signed, signed);
        let rotated = before.get(1).zip(issuer).is_some_and(|(old, new)| old.sha256 != new.sha256);
        let name = |signed: &[Arc<CertReport>]| match signed.get(1) {
            Some(issuer) => format!("{} (SHA-256 {})", issuer.subject, issuer.sha256),
            None => signed[0].issuer.clone(),
        };
        (before.first()?.issuer != leaf.issuer || rotated)
            .then(|| (name(&before), name(&self.signed)))
    }
}

fn push<T>(ring: &mut VecDeque<T>, item: T, most: usize) {
    if ring.len() == most {
        ring.pop_front();
    }
    ring.push_back(item);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::daemon::stored_run::SharedParts;

    fn run(status: Status, ms: u64, chain: &[(&str, &str, &str)]) -> Arc<StoredRun> {
        let chain = chain.iter().map(|&(subject, issuer, sha256)| CertReport {
            subject: subject.into(),
            issuer: issuer.into(),
            sha256: sha256.into(),
            ..CertReport::default()
        });
        let result = ProbeResult { status, chain: chain.collect(), ..ProbeResult::default() };
        SharedParts::default().keep(result, Duration::from_millis(ms), Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn a_blip_outlasts_its_sample() {
        let mut record = Record::default();
        record.add(run(Status::Fail, 200_000, &[]));
        (0..1000).for_each(|_| record.add(run(Status::Pass, 25, &[])));
        assert_eq!(record.last_failure.as_ref().unwrap().latency_ms, 200_000.0);
        assert_eq!((record.samples.len(), record.changes.len()), (MOST_SAMPLES, 2));
        assert_eq!((record.runs(Status::Fail), record.all_runs()), (1, 1001));
        assert_eq!((record.buckets[1], record.buckets.iter().sum()), (1000, 1000));
    }

    #[test]
    fn a_flapping_probe_keeps_only_its_last_changes() {
        let mut record = Record::default();
        for status in [Status::Fail, Status::Pass].repeat(100) {
            record.add(run(status, 1, &[]));
        }
        assert_eq!(record.changes.len(), MOST_CHANGES);
        assert_eq!(record.changes.back().unwrap().state.status, Status::Pass);
    }

    #[test]
    fn the_issuer_changes_with_its_name_or_its_certificate_and_not_with_the_leaf() {
        let mut record = Record::default();
        let mut see = |chain: &[_]| record.issuer_change(&run(Status::Pass, 1, chain));
        assert_eq!(see(&[("a", "Public", "01")]), None);
        assert_eq!(see(&[]), None);
        assert_eq!(see(&[("a", "Public", "02")]), None);
        let intercepted = see(&[("a", "Corp", "03"), ("Corp", "Corp", "c1")]);
        assert_eq!(intercepted, Some(("Public".into(), "Corp (SHA-256 c1)".into())));
        let rotated = see(&[("a", "Corp", "04"), ("Corp", "Corp", "c2")]);
        assert_eq!(rotated.unwrap().1, "Corp (SHA-256 c2)");
    }
}
