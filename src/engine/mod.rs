//! Runs a probe from start to end.

mod connector;
pub mod files;
mod identity;
mod inputs;
mod login;
mod names;
mod network;
mod process;
mod pull;
mod redirect;
pub mod roots;
mod suspension;
mod trials;
pub mod trust_store;

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use futures_util::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use self::connector::Connector;
use self::inputs::InputReader;
use self::login::LoginLimiter;
use self::names::Surveyor;
use self::network::{FirstAttempt, NetworkRun};
use self::redirect::RedirectFilter;
pub use self::suspension::RunHistory;
use self::suspension::{UNSUSPENDED_RUNS, can_suspend};
use self::trials::TrialCache;
use crate::model::time::TimeCheck;
use crate::model::{Check, NetworkCheck, Probe, ProbeResult, Scheme, Workload};
use crate::outcome::Outcome;
use crate::outcome::attempts::Series;
use crate::outcome::tunnels::PassedTunnels;
use crate::{diagnose, input, route};

/// How many probes of a one-off run are under way together.
const AT_ONCE: usize = 128;
/// How many scheduled probes make trials together. A round holds up to five connections, and in an
/// outage every probe wants one. The others make theirs on a later run.
const SCHEDULED_TRIAL_ROUNDS: usize = 16;

/// What probes share: parsed bundles, name lookups, and what proxies said of credentials.
pub struct Engine {
    connector: Connector,
    files: InputReader,
    names: Surveyor,
    /// Of all calls of `run_all`, since a later one may repeat only what failed.
    tunnels: Mutex<PassedTunnels>,
    pub repeats: Option<Repeats>,
    /// A permit for each silent run that keeps its state. `None` where all do.
    unsuspended: Option<Semaphore>,
}

/// Several attempts for each target, one after the other.
#[derive(Clone)]
pub struct Repeats {
    pub count: u32,
    /// Of all targets, for a progress line.
    pub made: Arc<AtomicU64>,
}

impl Engine {
    /// Never sends a proxy the credentials that it has rejected.
    pub fn once() -> Self {
        Self {
            connector: Connector::new(LoginLimiter::default(), AT_ONCE),
            files: InputReader::patient(),
            names: Surveyor::thorough(),
            unsuspended: None,
            repeats: None,
            tunnels: Mutex::default(),
        }
    }

    /// Tries rejected credentials again, at long and growing intervals.
    pub fn scheduled() -> Self {
        Self {
            connector: Connector::new(LoginLimiter::retrying(), SCHEDULED_TRIAL_ROUNDS),
            files: InputReader::default(),
            names: Surveyor::default(),
            unsuspended: Some(Semaphore::new(UNSUSPENDED_RUNS)),
            repeats: None,
            tunnels: Mutex::default(),
        }
    }

    /// Drops the bundles that a new config does not use, and reads those that `bundle_loaded_once`
    /// compares with, as they are now.
    pub async fn note_config(&self, probes: &[Probe], defaults: &Workload) {
        let of_probes = probes.iter().filter_map(|probe| probe.check.trust());
        let in_use: HashSet<_> = of_probes.chain([&defaults.trust]).collect();
        self.files.store.keep_only(&in_use);
        let loaded_once = in_use.into_iter().filter(|settings| settings.loaded_once);
        let reads = join_all(loaded_once.map(|settings| self.files.roots(settings, false)));
        // A bundle that blocks is reported by its probes' runs, and must not hold up the others.
        let _ = timeout(Duration::from_secs(2), reads).await;
    }

    #[must_use]
    pub fn repeating(self, count: Option<u32>) -> Self {
        Self { repeats: count.map(|count| Repeats { count, made: Arc::default() }), ..self }
    }

    pub async fn run(&self, probe: &Probe, history: &mut RunHistory) -> ProbeResult {
        self.outcome(probe, history).await.into()
    }

    /// Runs the probes concurrently, and gives what `keep` makes of each in the same order.
    pub async fn run_all<'a, T>(
        &self,
        probes: impl IntoIterator<Item = &'a Probe>,
        mut keep: impl FnMut(Outcome) -> T,
    ) -> Vec<T> {
        let runs = probes
            .into_iter()
            .enumerate()
            .map(|(index, probe)| async move { (index, self.repeated(probe).await) });
        // Unordered, so that a stalled probe holds only its own place.
        let mut ended = pin!(stream::iter(runs).buffer_unordered(AT_ONCE));
        let tunnels = || self.tunnels.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut kept, mut waiting) = (Vec::new(), Vec::new());
        while let Some((index, outcome)) = ended.next().await {
            tunnels().note(&outcome);
            if PassedTunnels::may_explain(&outcome) {
                waiting.push((index, outcome));
            } else {
                kept.push((index, keep(outcome)));
            }
        }
        for (index, mut outcome) in waiting {
            tunnels().reassess(&mut outcome);
            kept.push((index, keep(outcome)));
        }
        kept.sort_by_key(|(index, _)| *index);
        kept.into_iter().map(|(_, value)| value).collect()
    }

    /// For a caller who waits: redirects go only where `allowed` says, and trials get only what
    /// is left of the deadline.
    pub async fn run_confined(
        &self,
        check: &NetworkCheck,
        allowed: RedirectFilter<'_>,
    ) -> ProbeResult {
        let run = NetworkRun { confined_to: Some(allowed), ..self.network_run() };
        surviving_panics(run.probe(check, &mut TrialCache::default()).boxed()).await.into()
    }

    async fn repeated(&self, probe: &Probe) -> Outcome {
        let mut history = RunHistory::default();
        let (Some(repeats), Check::Network(_)) = (&self.repeats, &probe.check) else {
            return self.outcome(probe, &mut history).await;
        };
        let mut series = Series::default();
        for _ in 0..repeats.count {
            series.add(self.outcome(probe, &mut history).await);
            repeats.made.fetch_add(1, Ordering::Relaxed);
        }
        series.into()
    }

    async fn outcome(&self, probe: &Probe, history: &mut RunHistory) -> Outcome {
        let started = Timestamp::now();
        let reads = || self.files.reads_of(probe);
        let run = match &probe.check {
            Check::Network(check) if check.target.scheme == Scheme::Image => {
                pull::run(self.network_run(), check, &mut history.trials).boxed()
            }
            Check::Network(check) => match self.unsuspended.as_ref().filter(|_| can_suspend(check))
            {
                Some(room) => suspension::probe(self.network_run(), room, check, history).boxed(),
                None => self.network_run().probe(check, &mut history.trials).boxed(),
            },
            Check::Route(check) => async { route_only(check) }.boxed(),
            Check::Cert(check) => {
                let (check, store) = (check.clone(), Arc::clone(&self.files.store));
                reads().during(of_files(move || files::cert(&check, &store, started))).boxed()
            }
            Check::Bundle(check) => {
                let check = check.clone();
                reads().during(of_files(move || files::bundle(&check, started))).boxed()
            }
            Check::Identity(check) => {
                reads().during(identity::run(self.network_run(), check)).boxed()
            }
            Check::Time(check) => self.time(check).boxed(),
        };
        Outcome { started: Some(started), ..named(probe, surviving_panics(run).await) }
    }

    async fn time(&self, check: &TimeCheck) -> Outcome {
        let answer = self.connector.network.ask_time(check).await;
        let outcome = Outcome::of(diagnose::ntp::finding(check, &answer));
        let summary = answer.ok().map(|answer| format!("stratum {}", answer.stratum));
        Outcome { target: Some(check.to_string()), summary, ..outcome }
    }

    fn network_run(&self) -> NetworkRun<'_> {
        let Self { connector, files, names, .. } = self;
        NetworkRun {
            connector,
            files,
            names,
            confined_to: None,
            keeps_body: false,
            started: Instant::now(),
            first: FirstAttempt::Usual,
        }
    }
}

/// What a probe would do, with nothing sent or read.
pub fn plan(probe: &Probe) -> Outcome {
    let skipped = |target| Outcome { target: Some(target), skipped: true, ..Outcome::default() };
    let outcome = match &probe.check {
        Check::Route(check) => route_only(check),
        Check::Network(check) => Outcome { skipped: true, ..route_only(check) },
        Check::Cert(check) => skipped(check.file.display().to_string()),
        Check::Bundle(check) => skipped(check.file.display().to_string()),
        Check::Identity(check) => skipped(check.target()),
        Check::Time(check) => skipped(check.to_string()),
    };
    named(probe, outcome)
}

/// A bug that one probe meets fails that run, and not the process.
async fn surviving_panics(run: BoxFuture<'_, Outcome>) -> Outcome {
    let outcome = AssertUnwindSafe(run).catch_unwind().await;
    outcome.unwrap_or_else(|_| Outcome::of([diagnose::inputs::bug()]))
}

async fn of_files(check: impl FnOnce() -> Outcome + Send + 'static) -> Outcome {
    let outcome = input::off_thread(|| Ok(check())).await;
    outcome.unwrap_or_else(|why| Outcome::of([diagnose::inputs::cannot_run(&why.to_string())]))
}

fn route_only(NetworkCheck { target, workload, .. }: &NetworkCheck) -> Outcome {
    let routing = route::resolve(&workload.proxies, target, workload.choice.client);
    let findings = diagnose::route::findings(&routing, target, workload);
    Outcome { target: Some(target.to_string()), routing: Some(routing), ..Outcome::of(findings) }
}

fn named(probe: &Probe, outcome: Outcome) -> Outcome {
    let (name, purpose) = (probe.name.clone(), probe.purpose.clone());
    Outcome { name, purpose, optional: probe.optional, ..outcome }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Code;

    #[tokio::test]
    async fn a_panic_fails_only_its_run() {
        let result = ProbeResult::from(surviving_panics(async { panic!() }.boxed()).await);
        assert_eq!(result.cause, Some(Code::ProbeCannotRun));
    }
}
