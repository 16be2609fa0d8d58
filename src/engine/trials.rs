//! Runs the trials that a diagnosis asks for, and remembers what they showed.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};

use super::connector::Connector;
use super::login::LONGEST_WAIT;
use crate::diagnose::{self, Diagnosis, Facts, trials};
use crate::model::Code;
use crate::model::observation::is_much_lag;
use crate::model::report::Phase;
use crate::model::route::{Proxy, Route};
use crate::model::trial::{Change, Trial, TrialResult};
use crate::observe::{Attempt, FirstHop, Goal};

/// The reason for a failure can change while the failure looks the same.
const VALID_FOR: Duration = Duration::from_secs(10 * 60);

/// A scheduled probe's last trials. They stand for a while if it fails in the same way, so that the
/// cause does not flap and a broken path is not hit with several connections on every run.
#[derive(Default)]
pub struct TrialCache(Option<Box<CachedTrials>>);

struct CachedTrials {
    /// The failures before trials.
    failures: Vec<Code>,
    outcomes: Vec<TrialResult>,
    made: Instant,
}

pub(super) struct Round<'a> {
    pub connector: &'a Connector,
    pub first: Attempt<'a>,
    pub facts: Facts<'a>,
    pub other_route: Option<Route>,
    pub most: Duration,
    /// How many of `Connector::trial_rounds` it counts as.
    pub weight: u32,
}

impl TrialCache {
    pub(super) async fn get_or_run(
        &mut self,
        round: Round<'_>,
        diagnosis: &Diagnosis,
    ) -> &[TrialResult] {
        let failures: Vec<Code> = diagnosis.failures().collect();
        self.0.take_if(|known| !known.explains(&failures));
        if self.0.is_none()
            && let Some(outcomes) = round.run(diagnosis).await
        {
            self.0 = Some(Box::new(CachedTrials { failures, outcomes, made: Instant::now() }));
        }
        self.0.as_ref().map_or(&[], |known| &known.outcomes)
    }
}

impl CachedTrials {
    fn explains(&self, failures: &[Code]) -> bool {
        // A control that passed explains nothing about a fault that has come back.
        let is_fluke = |outcome: &TrialResult| outcome.change == Change::Nothing && outcome.passed;
        self.failures == failures
            && self.made.elapsed() < VALID_FOR
            && !self.outcomes.iter().any(is_fluke)
    }
}

impl Round<'_> {
    /// `None` where there is nothing to try, or no fair trial can be made now.
    async fn run(&self, diagnosis: &Diagnosis) -> Option<Vec<TrialResult>> {
        let planned = trials::plan(&self.facts, diagnosis, self.other_route.is_some());
        let time = trials::time_allowed(&self.facts).min(self.most);
        // A control that is given no time would fail for that reason alone.
        if planned.is_empty() || self.most < Duration::from_millis(100) {
            return None;
        }
        let _permit = self.connector.trial_rounds.try_acquire_many(self.weight).ok()?;
        let (end, watch) = (Instant::now() + time, self.connector.watch_lag());
        let mut running: FuturesUnordered<_> =
            planned.iter().map(|&trial| self.trial(trial, end)).collect();
        let mut done = Vec::new();
        while !trials::are_conclusive(&planned, &done)
            && let Some(outcome) = running.next().await
        {
            done.extend(outcome);
        }
        // Of two controls, one that passed is the one that counts.
        let place = |change| planned.iter().position(|trial| trial.change == change);
        done.sort_by_key(|outcome| (place(outcome.change), !outcome.passed));
        done.dedup_by_key(|outcome| outcome.change);
        (!is_much_lag(watch.lag(), time)).then_some(done)
    }

    /// `None` where it was not made, as its credentials were rejected or its turn came too late.
    async fn trial(&self, Trial { change, through }: Trial, end: Instant) -> Option<TrialResult> {
        let (mut check, mut route) = (self.first.check.clone(), self.first.route.clone());
        let (mut hello, mut goal) = (self.first.hello, Goal::Through(through));
        if through == Phase::Body {
            goal = self.first.goal;
        }
        if check.request.hold.is_some() {
            Arc::make_mut(&mut check.request).hold = None;
        }
        // Another lookup could give another member of a pool, which would be a second change.
        let address = self.facts.seen.remote.map(|remote| remote.ip());
        let mut first_hop = FirstHop { address, small_packets: change == Change::SmallPackets };
        match change {
            Change::Nothing | Change::SmallPackets => {}
            Change::ProxyAddress(other) => first_hop.address = Some(other),
            Change::Hello(other) => hello = other,
            Change::Port(port) => check.target.port = port,
            Change::OtherRoute => (route, first_hop.address) = (self.other_route.clone()?, None),
            Change::ProxyScheme(scheme) => {
                route = Route::Proxy(Proxy { scheme, login: None, ..route.proxy()?.clone() });
                goal = Goal::GreetProxy;
            }
        }
        // What asks the proxy the same again has waited for its login already.
        let is_repeat = matches!(change, Change::Nothing | Change::Hello(_) | Change::SmallPackets);
        let wait = if is_repeat { Duration::ZERO } else { LONGEST_WAIT };
        let permit = timeout_at(end, self.connector.admit(&route, wait)).await.ok()?.ok()?;
        let time = end.saturating_duration_since(Instant::now());
        let attempt =
            Attempt { check: &check, route: &route, first_hop, hello, goal, time, ..self.first };
        let (seen, who) = self.connector.observe(attempt, permit, self.facts.secrets).await;
        let facts = Facts { check: &check, route: &route, seen: &seen, ..self.facts };
        let diagnosis = diagnose::attempt(&facts, &who, self.first.trust, Timestamp::now());
        Some(trials::outcome(change, &self.facts, &facts, &diagnosis))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn trials_explain_the_same_failure_for_ten_minutes() {
        let failures = vec![Code::ProxyDenied];
        let known =
            CachedTrials { failures: failures.clone(), outcomes: Vec::new(), made: Instant::now() };
        tokio::time::advance(Duration::from_secs(599)).await;
        assert!(known.explains(&failures) && !known.explains(&[Code::ProxyStalled]));
        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(!known.explains(&failures));
    }
}
