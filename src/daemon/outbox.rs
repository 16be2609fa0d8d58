//! What the webhook's receiver has been told, and the changes of state that wait for it.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::probe_state::ProbeState;
use super::stored_run::StoredRun;
use super::unsaved::Unsaved;
use crate::model::{Labels, Status};

/// Beyond one for each probe.
const MOST_QUEUED_CHANGES: usize = 1000;
const MOST_CHANGES_IN_A_MESSAGE: usize = 100;
/// Changes that come together go in one message, and chat services take one message a second.
const GATHER_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Outbox {
    queue: RefCell<VecDeque<Notification>>,
    /// The queue's length when it last held only each probe's newest change.
    shortest: Cell<usize>,
    /// The message that is being sent.
    batch: RefCell<Vec<Notification>>,
    /// What the receiver has once all is delivered. A probe that is not listed is healthy, or is
    /// no longer probed.
    reported: RefCell<HashMap<String, ProbeState>>,
    has_news: Notify,
    dropped: Cell<u64>,
    pub unsaved: Unsaved,
}

#[derive(Clone)]
pub struct Notification {
    pub run: Arc<StoredRun>,
    pub labels: Labels,
    /// What was reported before, if that is known.
    pub before: Option<ProbeState>,
    pub was_given_up: bool,
}

/// The state that the receiver has for a probe.
#[derive(Serialize, Deserialize)]
pub struct Delivered {
    probe: String,
    #[serde(flatten)]
    state: ProbeState,
}

impl Outbox {
    /// The state that the receiver has or is about to get.
    pub fn reported(&self, probe: &str) -> ProbeState {
        self.reported.borrow().get(probe).copied().unwrap_or(ProbeState::HEALTHY)
    }

    /// The probes that the receiver may take for broken.
    pub fn reported_unhealthy(&self) -> Vec<String> {
        self.reported.borrow().keys().cloned().collect()
    }

    pub fn post(&self, run: Arc<StoredRun>, labels: Labels) {
        let probe = &run.name;
        let before = Some(self.reported(probe)).filter(|state| *state != ProbeState::UNKNOWN);
        match run.common.status {
            Status::Skip | Status::Pass => self.reported.borrow_mut().remove(probe),
            _ => self.reported.borrow_mut().insert(probe.clone(), run.state()),
        };
        self.queue.borrow_mut().push_back(Notification {
            run,
            labels,
            before,
            was_given_up: false,
        });
        if self.queue.borrow().len() > self.shortest.get() + MOST_QUEUED_CHANGES {
            self.keep_newest();
        }
        self.unsaved.save_soon();
        self.has_news.notify_one();
    }

    /// `confirm`, `put_back` or `discard` must follow.
    pub async fn next_batch(&self) -> Vec<Notification> {
        while self.queue.borrow().is_empty() {
            self.has_news.notified().await;
        }
        sleep(GATHER_TIME).await;
        let mut queue = self.queue.borrow_mut();
        let size = queue.len().min(MOST_CHANGES_IN_A_MESSAGE);
        self.batch.replace(queue.drain(..size).collect());
        self.batch.borrow().clone()
    }

    pub fn confirm(&self) {
        self.batch.take();
        self.unsaved.save_soon();
    }

    /// The receiver has missed the batch. From now on it needs each probe's present state, and not
    /// the way there. Waits for `pause`, or for a new change.
    pub async fn put_back(&self, pause: Duration) {
        for change in self.batch.take().into_iter().rev() {
            self.count_dropped(&change);
            self.queue.borrow_mut().push_front(Notification { was_given_up: true, ..change });
        }
        let _ = timeout(pause, self.has_news.notified()).await;
        self.keep_newest();
    }

    /// For when the config has no webhook any more.
    pub fn discard(&self) {
        for change in self.batch.take().into_iter().chain(self.queue.take()) {
            self.count_dropped(&change);
            self.reported.borrow_mut().insert(change.run.name.clone(), ProbeState::UNKNOWN);
        }
    }

    pub fn dropped(&self) -> u64 {
        self.dropped.get()
    }

    /// A change that is not confirmed may have arrived all the same. So its probe's state is
    /// unknown, and the next process reports whatever it finds.
    pub fn delivered(&self) -> Vec<Delivered> {
        let mut states = self.reported.borrow().clone();
        for change in self.batch.borrow().iter().chain(&*self.queue.borrow()) {
            states.insert(change.run.name.clone(), ProbeState::UNKNOWN);
        }
        states.into_iter().map(|(probe, state)| Delivered { probe, state }).collect()
    }

    /// Adds what an earlier process delivered.
    pub fn restore(&self, saved: Vec<Delivered>) {
        for Delivered { probe, state } in saved {
            self.reported.borrow_mut().entry(probe).or_insert(state);
        }
    }

    fn keep_newest(&self) {
        let (mut queue, mut seen) = (self.queue.borrow_mut(), HashSet::new());
        for change in std::mem::take(&mut *queue).into_iter().rev() {
            if seen.insert(change.run.name.clone()) {
                queue.push_front(change);
            } else {
                self.count_dropped(&change);
            }
        }
        self.shortest.set(queue.len());
    }

    fn count_dropped(&self, change: &Notification) {
        self.dropped.update(|dropped| dropped + u64::from(!change.was_given_up));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ProbeResult;
    use crate::model::Status::{Fail, Pass, Warn};

    const PAUSE: Duration = Duration::from_secs(60);

    fn post(outbox: &Outbox, changes: &[(&str, Status)]) {
        for &(name, status) in changes {
            let result = ProbeResult { name: name.into(), status, ..ProbeResult::default() };
            outbox.post(StoredRun::stand_in(result), Labels::default());
        }
    }

    async fn next(outbox: &Outbox) -> Vec<String> {
        let words = |change: Notification| format!("{} {}", change.run.name, change.run.state());
        outbox.next_batch().await.into_iter().map(words).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_receiver_that_was_down_gets_the_present_state() {
        let outbox = Outbox::default();
        post(&outbox, &[("down", Fail), ("blip", Fail), ("worse", Warn)]);
        for _ in 0..3 {
            outbox.next_batch().await;
            outbox.put_back(PAUSE).await;
        }
        outbox.next_batch().await;
        post(&outbox, &[("blip", Pass), ("worse", Fail)]);
        outbox.put_back(PAUSE).await;
        assert_eq!(next(&outbox).await, ["down fail", "blip pass", "worse fail"]);
        assert_eq!(outbox.dropped(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn a_restart_trusts_only_what_was_confirmed() {
        let (outbox, restarted) = (Outbox::default(), Outbox::default());
        post(&outbox, &[("confirmed", Fail), ("queued", Fail)]);
        outbox.next_batch().await;
        outbox.confirm();
        post(&outbox, &[("in flight", Fail)]);
        outbox.next_batch().await;
        post(&outbox, &[("queued", Pass)]);
        restarted.restore(outbox.delivered());
        assert_eq!(restarted.reported("confirmed").status, Fail);
        assert_eq!(
            ["in flight", "queued", "other"].map(|probe| restarted.reported(probe)),
            [ProbeState::UNKNOWN, ProbeState::UNKNOWN, ProbeState::HEALTHY]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_queue_loses_no_probes_newest_change() {
        let outbox = Outbox::default();
        post(&outbox, &[("down", Fail)]);
        post(&outbox, &[("flapping", Fail), ("flapping", Pass)].repeat(5000));
        assert!(outbox.queue.borrow().len() <= MOST_QUEUED_CHANGES + 2);
        assert_eq!(next(&outbox).await[0], "down fail");
    }
}
