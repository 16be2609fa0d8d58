//! Starts each probe when it is due. A waiting probe has no task, a running one has its own, and
//! a probe is put back in the queue only when its run has ended.

use std::collections::HashMap;
use std::rc::Rc;

use tokio::task::{AbortHandle, Id, JoinError, JoinSet, yield_now};
use tokio::time::{Instant, sleep_until};
use tracing::{Instrument, debug_span};

use super::events;
use super::record::Slot;
use super::shared::Daemon;
use super::start_queue::{self, StartQueue};
use super::stored_run::SharedParts;
use crate::engine::RunHistory;
use crate::model::{Probe, ProbeResult};

#[derive(Default)]
pub struct Schedule {
    /// In the config's order.
    jobs: Vec<ProbeJob>,
    queue: StartQueue,
    runs: JoinSet<Box<(ProbeResult, RunHistory)>>,
    /// The job that each run belongs to.
    places: HashMap<Id, usize>,
    shared: SharedParts,
}

struct ProbeJob {
    slot: Rc<Slot>,
    /// `None` while a run has it.
    history: Option<RunHistory>,
    has_run: bool,
    /// When the next run starts, or the current one did.
    due: Instant,
    run: Option<AbortHandle>,
}

impl Schedule {
    /// An unchanged probe goes on, and only makes its trials anew. A changed one keeps its history
    /// and runs afresh.
    pub fn replace(&mut self, probes: Vec<Probe>) -> Vec<Rc<Slot>> {
        let by_name = self.jobs.drain(..).map(|job| (job.slot.probe.name.clone(), job));
        let mut old: HashMap<String, ProbeJob> = by_name.collect();
        let is_kept =
            |probe: &&Probe| old.get(&probe.name).is_some_and(|job| job.slot.probe == **probe);
        let new = probes.len() - probes.iter().filter(is_kept).count();
        self.queue = StartQueue::for_intervals(probes.iter().map(|probe| probe.interval));
        self.places.clear();
        self.jobs.reserve_exact(probes.len());
        let (now, mut nth) = (Instant::now(), 0);
        for (place, probe) in probes.into_iter().enumerate() {
            let job = match old.remove(&probe.name) {
                Some(mut job) if job.slot.probe == probe => {
                    // The new probe has the lines of the new file.
                    let slot = Slot::new(probe, job.slot.record.clone());
                    slot.running_since.set(job.slot.running_since.get());
                    job.slot = Rc::new(slot);
                    job.history = Some(RunHistory::default());
                    job
                }
                earlier => {
                    let due = now + start_queue::stagger(nth, new, probe.interval);
                    nth += 1;
                    let record = earlier.map(|job| job.slot.record.clone()).unwrap_or_default();
                    let slot = Rc::new(Slot::new(probe, record));
                    ProbeJob { slot, history: None, has_run: false, due, run: None }
                }
            };
            match &job.run {
                Some(run) => self.places.extend([(run.id(), place)]),
                None => self.queue.add(place, job.due),
            }
            self.jobs.push(job);
        }
        self.jobs.iter().map(|job| job.slot.clone()).collect()
    }

    /// Starts or ends one run. Nothing is lost if it is cancelled.
    pub async fn step(&mut self, daemon: &Rc<Daemon>) {
        let next = self.queue.next_start();
        let turn = async {
            let Some(next) = next else { return std::future::pending().await };
            sleep_until(next).await;
            // What is under way goes first. Short of CPU, runs then start late; they would
            // otherwise pile up, miss their deadlines and starve the scrapes.
            yield_now().await;
        };
        tokio::select! {
            biased;
            Some(ended) = self.runs.join_next_with_id() => self.end(ended, daemon),
            () = turn => self.start(daemon),
        }
    }

    pub fn forget_unused_results(&mut self) {
        self.shared.forget_unused();
    }

    fn start(&mut self, daemon: &Rc<Daemon>) {
        let now = Instant::now();
        let Some(place) = self.queue.take(now) else { return };
        let job = &mut self.jobs[place];
        job.slot.running_since.set(Some(now));
        let (daemon, slot) = (daemon.clone(), job.slot.clone());
        let mut history = job.history.take().unwrap_or_default();
        let run = self.runs.spawn_local(async move {
            let span =
                debug_span!("run", probe = slot.probe.name, labels.json = events::labels(&slot));
            let result = daemon.engine.run(&slot.probe, &mut history).instrument(span).await;
            Box::new((result, history))
        });
        self.places.insert(run.id(), place);
        (job.due, job.run) = (now, Some(run));
    }

    fn end(
        &mut self,
        ended: Result<(Id, Box<(ProbeResult, RunHistory)>), JoinError>,
        daemon: &Daemon,
    ) {
        let (id, outcome) = match ended {
            Ok(ended) => ended,
            Err(error) if error.is_cancelled() => return,
            // A probe that just stopped reporting would look healthy for ever.
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        };
        // A run that has no place was of a probe that a reload changed or removed.
        let Some(place) = self.places.remove(&id) else { return };
        let (job, (result, history)) = (&mut self.jobs[place], *outcome);
        events::record(daemon, &job.slot, result, &mut self.shared);

        let gap = start_queue::gap(job.slot.probe.interval, !job.has_run, fastrand::f64());
        job.due = Instant::now().max(job.due + gap);
        job.history.get_or_insert(history);
        (job.has_run, job.run) = (true, None);
        self.queue.add(place, job.due);
    }
}

impl Drop for ProbeJob {
    fn drop(&mut self) {
        self.run.iter().for_each(AbortHandle::abort);
    }
}
