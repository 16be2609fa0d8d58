//! The daemon's reports, incidents and history as JSON, a probe at a time.

use std::iter::once;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use super::shared::{Daemon, Setup};
use super::stored_run::StoredRun;
use crate::model::Report;
use crate::model::incident::IncidentList;
use crate::model::text::count;
use crate::report::{inert_json, wording};

/// `/status`: each probe's last run.
pub fn latest(daemon: &Daemon) -> impl Iterator<Item = String> + use<> {
    let (mut frame, setup) = (frame(daemon), daemon.setup());
    frame.notes.extend(hanging_note(&setup));
    report(frame, setup.slots.iter().map(|slot| slot.latest()).collect())
}

/// `/failures`: each probe's last failing run, if it has had one.
pub fn failures(daemon: &Daemon) -> impl Iterator<Item = String> + use<> {
    let mut frame = frame(daemon);
    frame.notes.push("This is each probe's last failure. It may have passed since.".into());
    let setup = daemon.setup();
    let failures = setup.slots.iter().filter_map(|slot| slot.record.borrow().last_failure.clone());
    report(frame, failures.collect())
}

/// `/incidents`.
pub fn incidents(daemon: &Daemon) -> impl Iterator<Item = String> + use<> {
    let (host, generated, notes) = (host_name(), Timestamp::now(), warnings(daemon));
    let incidents = daemon.incidents_at(generated).into_iter().map(|incident| incident.json());
    let frame = IncidentList { schema: 1, host, generated, notes, incidents: Vec::new() };
    filled(&serde_json::to_string(&frame).unwrap_or_default(), "incidents", incidents)
}

/// `/history`: each probe's last changes of state, and its last runs.
pub fn history(daemon: &Daemon) -> impl Iterator<Item = String> + use<> {
    let setup = daemon.setup();
    let probes = (0..setup.slots.len()).map(move |at| {
        let (name, record) = (&setup.slots[at].probe.name, setup.slots[at].record.borrow());
        // As text, since a `Value` would widen each latency and show digits that mean nothing.
        let runs = serde_json::to_string(&record.samples).unwrap_or_default();
        format!(r#"{{"name":{},"changes":{},"runs":{runs}}}"#, json!(name), json!(record.changes))
    });
    filled(r#"{"schema":1,"probes":[]}"#, "probes", probes)
}

/// A report that still lacks its results.
pub fn frame(daemon: &Daemon) -> Report {
    Report {
        notes: warnings(daemon),
        ..Report::new(Vec::new(), Some(host_name()), Timestamp::now())
    }
}

/// What is wrong with the daemon itself.
fn warnings(daemon: &Daemon) -> Vec<String> {
    let reload = daemon.reload_error.borrow();
    let reload = reload.as_ref().map(|error| format!("The config was not reloaded: {error}"));
    let store = daemon.store_error().map(|error| format!("The state is not being saved: {error}"));
    [daemon.idle_note(), reload, store].into_iter().flatten().collect()
}

/// A result is of the last run that ended, so it does not show this.
fn hanging_note(setup: &Setup) -> Option<String> {
    let hanging = || setup.slots.iter().filter_map(|slot| Some((slot.hanging_for()?, slot)));
    let (time, slot) = hanging().max_by_key(|(time, _)| *time)?;
    let (runs, time) = (count(hanging().count(), "run"), wording::span(time));
    Some(format!("Hanging now: {runs}. The longest is of {}, for {time}.", slot.probe.name))
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn report(mut frame: Report, runs: Vec<Arc<StoredRun>>) -> impl Iterator<Item = String> {
    frame.status = runs.iter().map(|run| run.common.status).max().unwrap_or_default();
    let results =
        runs.into_iter().map(|run| serde_json::to_string(&run.whole()).unwrap_or_default());
    filled(&serde_json::to_string(&frame).unwrap_or_default(), "results", results)
}

/// `frame`, with `items` in the empty array that it has under `key`.
fn filled<I: Iterator<Item = String>>(
    frame: &str,
    key: &str,
    items: I,
) -> impl Iterator<Item = String> + use<I> {
    // No string can hold this, as its quotes would be escaped.
    let place = format!(r#""{key}":["#);
    let (start, end) = frame.split_once(&place).unwrap_or((frame, ""));
    let items =
        items.enumerate().map(|(at, item)| format!("{}\n{item}", if at == 0 { "" } else { "," }));
    let whole = once(format!("{start}{place}")).chain(items).chain(once(format!("{end}\n")));
    whole.map(|json| inert_json(&json))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::daemon::stored_run::SharedParts;
    use crate::model::{ProbeResult, Status};

    #[test]
    fn a_streamed_report_is_the_report() {
        let result =
            |status| ProbeResult { name: "\u{9b}".into(), status, ..ProbeResult::default() };
        for results in [vec![], vec![result(Status::Warn), result(Status::Pass)]] {
            let mut whole = Report::new(results.clone(), None, Timestamp::UNIX_EPOCH);
            whole.notes.push(r#""results":[]"#.into());
            let frame = Report { results: Vec::new(), status: Status::Skip, ..whole.clone() };
            let keep = |result| SharedParts::default().keep(result, Duration::ZERO, Timestamp::MIN);
            let json: String = report(frame, results.into_iter().map(keep).collect()).collect();
            assert_eq!(serde_json::from_str::<Report>(&json).unwrap(), whole);
        }
    }
}
