//! A scheduled network probe, which gives back its memory while its peer is silent.
//!
//! The run is dropped, and only its socket waits for the deadline. If the peer stays silent, the
//! run goes on from what it had seen. If anything comes, it is made again from the start.

use std::sync::Mutex;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::network::{FirstAttempt, NetworkRun, should_repeat};
use super::trials::TrialCache;
use crate::diagnose;
use crate::model::observation::Failure;
use crate::model::report::Timings;
use crate::model::{NetworkCheck, Severity};
use crate::observe::suspend::{Resumed, Suspended, Suspender};
use crate::outcome::Outcome;
use crate::outcome::network::add_time;

/// How many silent runs keep their state. Only those beyond are suspended.
pub const UNSUSPENDED_RUNS: usize = 16;
const LEAST_PATIENCE: Duration = Duration::from_millis(300);
const REMEMBERED_RUNS: u32 = 64;
/// In one run. The attempt after these keeps its state, so that the run ends.
const MOST_SUSPENSIONS: usize = 2;

/// What a probe's earlier runs have shown.
#[derive(Default)]
pub struct RunHistory {
    pub trials: TrialCache,
    /// The slowest recent answer. A path that is slow, even now and then, is not suspended for it.
    slowest: Duration,
    runs_since_slowest: u32,
}

impl RunHistory {
    fn patience(&self) -> Duration {
        LEAST_PATIENCE.max(2 * self.slowest)
    }

    fn note_answer(&mut self, after: Duration) {
        if after >= self.slowest || self.runs_since_slowest > REMEMBERED_RUNS {
            (self.slowest, self.runs_since_slowest) = (after, 0);
        }
    }
}

/// It can be made twice without harm, and waits for nothing but its peer.
pub fn can_suspend(NetworkCheck { request, expect, .. }: &NetworkCheck) -> bool {
    request.method.is_safe()
        && request.body.is_none()
        && request.upload.is_none()
        && request.hold.is_none()
        && expect.body.is_none()
}

pub async fn probe(
    mut run: NetworkRun<'_>,
    room: &Semaphore,
    check: &NetworkCheck,
    history: &mut RunHistory,
) -> Outcome {
    history.runs_since_slowest = history.runs_since_slowest.saturating_add(1);
    let (mut may_repeat, mut interrupted) = (true, Vec::new());
    let mut outcome = loop {
        let (patience, trials) = (history.patience(), &mut history.trials);
        let ended = match interrupted.len() < MOST_SUSPENSIONS {
            true => until_suspended(run, room, patience, check, trials).boxed().await,
            false => Ok(run.all_hops(check, trials).map(Box::new).boxed().await),
        };
        let outcome = match ended {
            Ok(outcome) => outcome,
            Err(suspended) if suspended.wait().await == Resumed::TimedOut => {
                resume(run, suspended, check, trials).boxed().await
            }
            Err(suspended) => {
                interrupted.push(UnreadAttempt::of(suspended));
                history.note_answer(run.started.elapsed());
                run.started = Instant::now();
                continue;
            }
        };
        if let Some(seen) = outcome.seen()
            && !seen.failure.as_ref().is_some_and(Failure::is_timeout)
        {
            history.note_answer(seen.elapsed());
        }
        if !(may_repeat && should_repeat(check, &outcome)) {
            break outcome;
        }
        (may_repeat, run.started) = (false, Instant::now());
    };
    if let Some(slowest) =
        interrupted.iter().max_by(|a, b| a.timings.total.total_cmp(&b.timings.total))
    {
        slowest.add_to(&mut outcome, check);
    }
    *outcome
}

/// A suspended attempt to which something came.
struct UnreadAttempt {
    timings: Timings,
    lag: Duration,
}

impl UnreadAttempt {
    fn of(suspended: Box<Suspended>) -> Self {
        let (seen, mut timings) = (suspended.into_seen(), Timings::default());
        add_time(&mut timings, &seen);
        Self { timings, lag: seen.lag }
    }

    fn add_to(&self, outcome: &mut Outcome, check: &NetworkCheck) {
        let has_failed = outcome.findings.iter().any(|it| it.severity == Severity::Fail);
        diagnose::repeated::note(&mut outcome.findings, self.timings, self.lag, &check.workload);
        if let Some(own) = &mut outcome.timings
            && !has_failed
            && own.total < self.timings.total
        {
            *own = Timings { deadline: own.deadline, ..self.timings };
        }
    }
}

async fn until_suspended(
    run: NetworkRun<'_>,
    room: &Semaphore,
    patience: Duration,
    check: &NetworkCheck,
    trials: &mut TrialCache,
) -> Result<Box<Outcome>, Box<Suspended>> {
    let suspender = Suspender::new(room, patience);
    let run = NetworkRun { first: FirstAttempt::MaySuspend(&suspender), ..run };
    tokio::select! {
        outcome = run.all_hops(check, trials) => Ok(Box::new(outcome)),
        suspended = suspender.suspended() => Err(suspended),
    }
}

async fn resume(
    run: NetworkRun<'_>,
    suspended: Box<Suspended>,
    check: &NetworkCheck,
    trials: &mut TrialCache,
) -> Box<Outcome> {
    let mut seen = suspended.into_seen();
    run.connector.network.note_send_queue(&mut seen, &check.request).await;
    let first = FirstAttempt::Made(&Mutex::new(Some(seen)));
    Box::new(NetworkRun { first, ..run }.all_hops(check, trials).await)
}
