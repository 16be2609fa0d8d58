//! Results as the daemon keeps them. Most of a result is the same from run to run and from probe to
//! probe, and is stored once.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::probe_state::ProbeState;
use crate::model::ProbeResult;
use crate::model::report::{CertReport, Connection, ResponseReport, Timings};
use crate::model::text::millis;

pub struct StoredRun {
    pub name: String,
    pub target: Option<String>,
    started: Option<Timestamp>,
    pub timings: Option<Timings>,
    connection: Option<Box<Connection>>,
    response: Option<Box<ResponseReport>>,
    pub chain: Box<[Arc<CertReport>]>,
    /// The result without the fields above.
    pub common: Arc<ProbeResult>,
    pub latency_ms: f64,
    pub ended: Timestamp,
}

/// The parts that stored runs share.
#[derive(Default)]
pub struct SharedParts {
    certificates: Interner<CertReport>,
    results: Interner<ProbeResult>,
}

/// Values by the hash of their JSON.
#[derive(Default)]
struct Interner<T>(HashMap<u64, Arc<T>>);

impl StoredRun {
    /// For a probe that has not run, or runs no more.
    pub fn stand_in(result: ProbeResult) -> Arc<Self> {
        SharedParts::default().keep(result, Duration::ZERO, Timestamp::now())
    }

    pub fn started(&self) -> Timestamp {
        self.started.unwrap_or(self.ended)
    }

    pub fn state(&self) -> ProbeState {
        ProbeState { status: self.common.status, cause: self.common.cause }
    }

    pub fn whole(&self) -> ProbeResult {
        ProbeResult {
            name: self.name.clone(),
            target: self.target.clone(),
            started: self.started,
            timings_ms: self.timings,
            connection: self.connection.as_deref().cloned(),
            response: self.response.as_deref().cloned(),
            chain: self.chain.iter().map(|certificate| CertReport::clone(certificate)).collect(),
            ..ProbeResult::clone(&self.common)
        }
    }
}

impl SharedParts {
    /// `took` is the latency of a check that has no timings of its own.
    pub fn keep(
        &mut self,
        mut result: ProbeResult,
        took: Duration,
        ended: Timestamp,
    ) -> Arc<StoredRun> {
        let share = |whole| self.certificates.share(&CertReport { der: Arc::default(), ..whole });
        Arc::new(StoredRun {
            name: take(&mut result.name),
            target: result.target.take(),
            started: result.started.take(),
            latency_ms: result.timings_ms.map_or(millis(took), |timings| timings.total),
            timings: result.timings_ms.take(),
            connection: result.connection.take().map(Box::new),
            response: result.response.take().map(Box::new),
            chain: take(&mut result.chain).into_iter().map(share).collect(),
            common: self.results.share(&result),
            ended,
        })
    }

    pub fn forget_unused(&mut self) {
        self.certificates.forget_unused();
        self.results.forget_unused();
    }
}

impl<T: Clone + PartialEq + Serialize> Interner<T> {
    fn share(&mut self, value: &T) -> Arc<T> {
        let mut hasher = DefaultHasher::new();
        hasher.write(&serde_json::to_vec(value).unwrap_or_default());
        let known = self.0.get(&hasher.finish()).filter(|known| ***known == *value).cloned();
        known.unwrap_or_else(|| {
            // A copy has no spare capacity in its strings.
            let shared = Arc::new(value.clone());
            self.0.insert(hasher.finish(), Arc::clone(&shared));
            shared
        })
    }

    fn forget_unused(&mut self) {
        self.0.retain(|_, value| Arc::strong_count(value) > 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Report;

    #[test]
    fn a_result_comes_back_whole_and_what_two_have_in_common_is_stored_while_it_is_used() {
        let saved = include_str!("../../tests/reports/interception.json");
        let first = serde_json::from_str::<Report>(saved).unwrap().results.remove(0);
        let mut second = ProbeResult { name: "other".into(), timings_ms: None, ..first.clone() };
        second.chain[0].sha256 = "another leaf".into();
        let mut parts = SharedParts::default();
        let [one, other] =
            [&first, &second].map(|it| parts.keep(it.clone(), Duration::ZERO, Timestamp::MIN));
        assert_eq!((one.whole(), other.whole()), (first, second));
        assert!(Arc::ptr_eq(&one.common, &other.common));
        assert!(Arc::ptr_eq(&one.chain[1], &other.chain[1]));
        drop(one);
        parts.forget_unused();
        assert_eq!((parts.certificates.0.len(), parts.results.0.len()), (other.chain.len(), 1));
    }
}
