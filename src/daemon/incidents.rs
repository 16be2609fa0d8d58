//! The incidents that go on, and those that have ended, within bounds on their size and age.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::stored_run::StoredRun;
use crate::model::incident::{Incident, IncidentOutline};
use crate::model::{Code, ProbeResult, Status};

/// Of the incidents that have ended, as JSON. Each probe may also have one that goes on.
const MOST_BYTES: usize = 3 << 19;
const LONGEST_KEPT: SignedDuration = SignedDuration::from_hours(30 * 24);
/// After a restart, an incident goes on only if the probe has missed no more than this.
const LONGEST_GAP: Duration = Duration::from_secs(15 * 60);
/// What an outline adds to an incident's size, without its probe's name.
const OUTLINE_BYTES: usize = 256;

#[derive(Default)]
pub struct IncidentLog {
    /// By probe. Boxed, since the table has room for up to twice as many.
    ongoing: HashMap<String, Box<StoredIncident>>,
    ended: Vec<StoredIncident>,
    ended_bytes: usize,
    /// A config is in use, so probes may have run.
    has_started: bool,
}

#[derive(Clone, Deserialize)]
#[serde(from = "Incident")]
pub struct StoredIncident {
    pub outline: IncidentOutline,
    /// The proxy of its first run.
    pub proxy: Option<Box<str>>,
    first: FirstRun,
    /// No run has been seen since it was read from the store.
    is_restored: bool,
}

#[derive(Clone)]
enum FirstRun {
    /// Shares most of its memory with the probe's later runs, and with other probes'.
    Ongoing(Arc<StoredRun>),
    /// Has a known size, and is what both the store and `/incidents` need.
    Json(Arc<str>),
}

/// What a run did to the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogChange {
    Nothing,
    /// Only the counts of an incident.
    Counts,
    /// An incident began, ended or got another cause.
    Event,
}

impl IncidentLog {
    pub fn observe(&mut self, run: &Arc<StoredRun>, interval: Duration) -> LogChange {
        let (probe, cause) = (&run.name, trouble(&run.common));
        let mut change = LogChange::Nothing;
        if let Some(known) = self.ongoing.get_mut(probe) {
            let last_seen = known.outline.last_seen;
            let gap = run.started().duration_since(last_seen).unsigned_abs();
            let is_broken_off = known.is_restored && gap > LONGEST_GAP + interval;
            if let Some(cause) = cause.filter(|_| !is_broken_off) {
                return known.extend(run, cause);
            }
            // Nobody saw what happened while the daemon was down.
            let ended = if known.is_restored { last_seen } else { run.ended };
            self.end(probe, ended);
            change = LogChange::Event;
        }
        let Some(cause) = cause else { return change };
        self.ongoing.insert(probe.clone(), StoredIncident::open(run, cause).into());
        LogChange::Event
    }

    /// Ends the incidents of probes that are no longer in the config.
    pub fn end_unless(&mut self, is_probed: impl Fn(&str) -> bool) -> LogChange {
        self.has_started = true;
        let outlines = self.ongoing.values().map(|incident| &incident.outline);
        let gone = outlines.filter(|outline| !is_probed(&outline.probe));
        let gone: Vec<_> = gone.map(|outline| (outline.probe.clone(), outline.last_seen)).collect();
        gone.iter().for_each(|(probe, last_seen)| self.end(probe, *last_seen));
        if gone.is_empty() { LogChange::Nothing } else { LogChange::Event }
    }

    /// Adds what an earlier process saved. If probes have started meanwhile, none of it goes on.
    pub fn restore(&mut self, saved: Vec<StoredIncident>) {
        for mut incident in saved {
            let IncidentOutline { probe, ended, last_seen, .. } = &mut incident.outline;
            if ended.is_none() && !self.has_started && !self.ongoing.contains_key(probe) {
                self.ongoing.insert(probe.clone(), incident.into());
            } else {
                ended.get_or_insert(*last_seen);
                self.add_ended(incident);
            }
        }
    }

    pub fn forget_old(&mut self, now: Timestamp) -> LogChange {
        let before = self.ended.len();
        self.ended.retain(|incident| now.duration_since(incident.outline.last_seen) < LONGEST_KEPT);
        self.ended_bytes = self.ended.iter().map(StoredIncident::bytes).sum();
        if self.ended.len() == before { LogChange::Nothing } else { LogChange::Counts }
    }

    pub fn newest_first(&self) -> Vec<StoredIncident> {
        let mut all: Vec<_> =
            self.ongoing.values().map(Box::as_ref).chain(&self.ended).cloned().collect();
        all.sort_by_key(|incident| Reverse(incident.outline.started));
        all
    }

    /// When the probe's present incident began.
    pub fn since(&self, probe: &str) -> Option<Timestamp> {
        self.ongoing.get(probe).map(|incident| incident.outline.started)
    }

    fn end(&mut self, probe: &str, time: Timestamp) {
        if let Some(mut incident) = self.ongoing.remove(probe) {
            // The clock may have been set back.
            incident.outline.ended = Some(time.max(incident.outline.started));
            self.add_ended(*incident);
        }
    }

    fn add_ended(&mut self, mut incident: StoredIncident) {
        incident.first = FirstRun::Json(incident.first.json());
        self.ended_bytes += incident.bytes();
        self.ended.push(incident);
        if self.ended_bytes > MOST_BYTES {
            self.make_room();
        }
    }

    /// Keeps each probe's newest incident, then each one's second newest, and so on. So a probe
    /// that flaps pushes out its own incidents, and not another's only one.
    fn make_room(&mut self) {
        self.ended.sort_by_key(|incident| Reverse(incident.outline.started));
        let mut seen = HashMap::<String, usize>::new();
        let mut ranked: Vec<_> = std::mem::take(&mut self.ended)
            .into_iter()
            .map(|incident| {
                let rank = seen.entry(incident.outline.probe.clone()).or_default();
                *rank += 1;
                (*rank, incident)
            })
            .collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        self.ended_bytes = 0;
        for (_, incident) in ranked {
            // Some room is left, so that not every new incident needs this.
            if self.ended_bytes + incident.bytes() <= MOST_BYTES / 16 * 15 {
                self.ended_bytes += incident.bytes();
                self.ended.push(incident);
            }
        }
    }
}

/// The cause, if the run failed or was slow. An optional probe's failure has the status `warn`.
fn trouble(result: &ProbeResult) -> Option<Code> {
    match result.status {
        Status::Skip | Status::Pass => None,
        Status::Warn if result.failed_phase.is_none() => {
            let mut codes = result.findings.iter().map(|finding| finding.code);
            codes.find(|code| *code == Code::DeadlineAtRisk)
        }
        Status::Warn | Status::Fail => result.cause,
    }
}

impl StoredIncident {
    fn open(run: &Arc<StoredRun>, cause: Code) -> Self {
        let outline = IncidentOutline {
            probe: run.name.clone(),
            status: run.common.status,
            started: run.started(),
            ended: None,
            last_seen: run.ended,
            bad_runs: 1,
            causes: vec![cause],
            worst_latency_ms: run.latency_ms,
        };
        let first = FirstRun::Ongoing(Arc::clone(run));
        Self { outline, proxy: proxy(&run.common), first, is_restored: false }
    }

    fn extend(&mut self, run: &StoredRun, cause: Code) -> LogChange {
        let outline = &mut self.outline;
        let is_new = outline.add_cause(cause);
        outline.status = outline.status.max(run.common.status);
        outline.worst_latency_ms = outline.worst_latency_ms.max(run.latency_ms);
        outline.bad_runs = outline.bad_runs.saturating_add(1);
        (outline.last_seen, self.is_restored) = (run.ended, false);
        if is_new { LogChange::Event } else { LogChange::Counts }
    }

    pub fn first(&self) -> ProbeResult {
        serde_json::from_str(&self.first.json()).unwrap_or_default()
    }

    /// The `Incident`, on one line.
    pub fn json(&self) -> String {
        let outline = serde_json::to_string(&self.outline).unwrap_or_default();
        format!(r#"{},"first":{}}}"#, outline.trim_end_matches('}'), self.first.json())
    }

    fn bytes(&self) -> usize {
        OUTLINE_BYTES + self.outline.probe.len() + self.first.json().len()
    }
}

impl From<Incident> for StoredIncident {
    fn from(Incident { outline, first }: Incident) -> Self {
        Self {
            outline,
            proxy: proxy(&first),
            first: FirstRun::Json(json(&first)),
            is_restored: true,
        }
    }
}

impl FirstRun {
    fn json(&self) -> Arc<str> {
        match self {
            Self::Ongoing(run) => json(&run.whole()),
            Self::Json(json) => Arc::clone(json),
        }
    }
}

fn json(result: &ProbeResult) -> Arc<str> {
    serde_json::to_string(result).unwrap_or_default().into()
}

fn proxy(result: &ProbeResult) -> Option<Box<str>> {
    result.route.as_ref()?.proxy.as_deref().map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::daemon::stored_run::SharedParts;
    use crate::model::Finding;
    use crate::outcome::Outcome;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// A run of ten seconds. A letter is a pass, a slow run, another warning, or a failure.
    fn observe(log: &mut IncidentLog, probe: &str, letter: char, second: i64) -> LogChange {
        let finding = match letter {
            'p' => None,
            's' => Some(Finding::warn(Code::DeadlineAtRisk, "Slow.")),
            'w' => Some(Finding::warn(Code::CertExpiresSoon, "Soon.")),
            _ => Some(Finding::fail(Code::ProxyStalled, "Stalled.")),
        };
        let (name, started) = (probe.into(), Some(at(second)));
        let result = Outcome { name, started, ..Outcome::of(finding) }.into();
        let run = SharedParts::default().keep(result, Duration::from_secs(10), at(second + 10));
        log.observe(&run, Duration::from_secs(30))
    }

    fn after(runs: &str) -> IncidentLog {
        let mut log = IncidentLog::default();
        for (nth, letter) in (0..).zip(runs.chars()) {
            observe(&mut log, "a", letter, nth * 30);
        }
        log
    }

    fn restarted(log: &IncidentLog) -> IncidentLog {
        let reread = |incident: StoredIncident| serde_json::from_str(&incident.json()).unwrap();
        let mut next = IncidentLog::default();
        next.restore(log.newest_first().into_iter().map(reread).collect());
        next
    }

    fn spans(log: &IncidentLog) -> Vec<(i64, Option<i64>)> {
        let outlines = log.newest_first().into_iter().map(|incident| incident.outline);
        outlines.map(|o| (o.started.as_second(), o.ended.map(Timestamp::as_second))).collect()
    }

    #[test]
    fn a_slow_run_opens_one_a_failure_continues_it_and_another_warning_ends_it() {
        let log = after("pwsffwpf");
        assert_eq!(spans(&log), [(210, None), (60, Some(160))]);
        let incident: Incident = serde_json::from_str(&log.newest_first()[1].json()).unwrap();
        assert_eq!(incident.outline.causes, [Code::DeadlineAtRisk, Code::ProxyStalled]);
        assert_eq!((incident.outline.status, incident.outline.bad_runs), (Status::Fail, 3));
        assert_eq!(incident.first.cause, Some(Code::DeadlineAtRisk));
    }

    #[test]
    fn an_incident_does_not_claim_the_time_that_the_daemon_was_down() {
        for (letter, second, expected) in [
            ('f', 100, &[(0, None)][..]),
            ('p', 100, &[(0, Some(40))]),
            ('f', 9000, &[(9000, None), (0, Some(40))]),
        ] {
            let mut log = restarted(&after("ff"));
            observe(&mut log, "a", letter, second);
            assert_eq!(spans(&log), expected);
        }
    }

    #[test]
    fn a_removed_probes_incident_ends_and_an_old_one_is_forgotten() {
        let mut log = after("ff");
        assert_eq!(log.end_unless(|probe| probe == "a"), LogChange::Nothing);
        assert_eq!(log.end_unless(|probe| probe == "b"), LogChange::Event);
        log.forget_old(at(30 * 86_400));
        assert_eq!(spans(&log), [(0, Some(40))]);
        log.forget_old(at(31 * 86_400));
        assert_eq!(spans(&log), []);
    }

    #[test]
    fn a_probe_that_flaps_pushes_out_only_its_own() {
        let mut log = after("fp");
        for (second, letter) in (100..).zip("fp".repeat(3000).chars()) {
            observe(&mut log, "flapping", letter, second);
        }
        let kept = log.newest_first();
        assert!(kept.iter().map(|incident| incident.json().len()).sum::<usize>() <= MOST_BYTES);
        assert!((1000..3000).contains(&kept.len()), "{}", kept.len());
        assert_eq!(
            (kept[0].outline.started, &*kept[kept.len() - 1].outline.probe),
            (at(6098), "a")
        );
    }
}
