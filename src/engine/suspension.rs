//! A scheduled network probe, which gives back its memory while its peer is silent.
//!
//! The run is dropped, and only its socket waits for the deadline. If the peer stays silent, the
//! run goes on from what it had seen. If anything comes, it is made again from the start.

use std::sync::Mutex;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::network::{FirstAttempt, NetworkRun};
use super::trials::TrialCache;
use crate::diagnose;
use crate::model::NetworkCheck;
use crate::model::observation::{Failure, Observation};
use crate::model::report::Timings;
use crate::observe::suspend::{Resumed, Suspended, Suspender};
use crate::outcome::Outcome;
use crate::outcome::network::add_time;

/// How many silent runs keep their state. Only those beyond are suspended.
pub const UNSUSPENDED_RUNS: usize = 16;
const LEAST_PATIENCE: Duration = Duration::from_millis(300);

/// What a probe's earlier runs have shown.
#[derive(Default)]
pub struct RunHistory {
    pub trials: TrialCache,
    /// Of the last run, unless it timed out. A path that is only slow is not tried twice each time.
    answered_in: Duration,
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
    let mut may_repeat = true;
    loop {
        let patience = LEAST_PATIENCE.max(2 * history.answered_in);
        let trials = &mut history.trials;
        let outcome = match until_suspended(run, room, patience, check, trials).boxed().await {
            Ok(outcome) => outcome,
            Err(suspended) => {
                let resumed = suspended.wait().await;
                resume(run, resumed, suspended.into_seen(), check, trials).boxed().await
            }
        };
        let failure = outcome.seen().and_then(|seen| seen.failure.as_ref());
        let has_timed_out = failure.is_some_and(Failure::is_timeout);
        history.answered_in = if has_timed_out { Duration::ZERO } else { run.started.elapsed() };
        if !(may_repeat && outcome.seen().is_some_and(Observation::failed_while_lagging)) {
            return *outcome;
        }
        (may_repeat, run.started) = (false, Instant::now());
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
    resumed: Resumed,
    mut seen: Observation,
    check: &NetworkCheck,
    trials: &mut TrialCache,
) -> Box<Outcome> {
    if resumed == Resumed::TimedOut {
        run.connector.network.note_send_queue(&mut seen, &check.request).await;
        let first = FirstAttempt::Made(&Mutex::new(Some(seen)));
        return Box::new(NetworkRun { first, ..run }.all_hops(check, trials).await);
    }
    let mut outcome = NetworkRun { started: Instant::now(), ..run }.all_hops(check, trials).await;
    let mut timings = Timings::default();
    add_time(&mut timings, &seen);
    diagnose::repeated::note(&mut outcome.findings, timings, seen.lag, &check.workload);
    Box::new(outcome)
}
