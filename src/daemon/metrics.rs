//! `/metrics`. It is read from the records at each scrape, so what is gone from them is gone here.

use std::iter::once;

use super::exposition::{Metric, Samples, seconds};
use super::record::{BUCKETS, Record, Slot};
use super::shared::Daemon;
use super::stored_run::StoredRun;
use crate::log;
use crate::model::Status;
use crate::model::text::millis;

/// Where a metric's samples for one probe come from.
#[derive(Clone, Copy)]
enum Reading {
    Slot(fn(&mut Samples, &Slot)),
    AllRuns(fn(&mut Samples, &Record)),
    LastRun(fn(&mut Samples, &StoredRun)),
}

const PER_PROBE: &[(Metric, Reading)] = &[
    (
        Metric::gauge("egress_probe_success", "Whether the last run passed or warned."),
        Reading::LastRun(|out, run| out.value(Some(u8::from(run.common.status != Status::Fail)))),
    ),
    (
        Metric::gauge("egress_probe_cause", "The last run's finding to act on first."),
        Reading::LastRun(|out, run| out.cause(&run.common)),
    ),
    (
        Metric::gauge("egress_probe_finding", "Each finding of the last run."),
        Reading::LastRun(|out, run| out.findings(&run.common)),
    ),
    (
        Metric::counter("egress_probe_runs_total", "Runs, by how they ended."),
        Reading::AllRuns(runs),
    ),
    (
        Metric {
            name: "egress_probe_duration_seconds",
            kind: "histogram",
            help: "The time of each run.",
        },
        Reading::AllRuns(durations),
    ),
    (
        Metric::gauge("egress_probe_phase_seconds", "The time of each phase of the last run."),
        Reading::LastRun(phases),
    ),
    (
        Metric::gauge("egress_probe_deadline_seconds", "The workload's deadline."),
        Reading::Slot(|out, slot| out.value(slot.deadline().map(|time| time.as_secs_f64()))),
    ),
    (
        Metric::gauge("egress_probe_slow_after_seconds", "A run that takes longer is slow."),
        Reading::Slot(|out, slot| out.value(Some(slot.slow_after().as_secs_f64()))),
    ),
    (
        Metric::gauge(
            "egress_probe_run_in_progress_seconds",
            "How long the present run has lasted; 0 between runs.",
        ),
        Reading::Slot(|out, slot| out.value(Some(seconds(millis(slot.running_past_hold()))))),
    ),
    (
        Metric::gauge("egress_probe_interval_seconds", "The time between runs."),
        Reading::Slot(|out, slot| out.value(Some(slot.probe.interval.as_secs_f64()))),
    ),
    (
        Metric::gauge("egress_probe_last_run_timestamp_seconds", "When the last run ended."),
        Reading::LastRun(|out, run| out.value(Some(run.ended.as_millisecond() as f64 / 1000.0))),
    ),
    (
        Metric::gauge(
            "egress_probe_cert_expiry_timestamp_seconds",
            "When the first certificate expires.",
        ),
        Reading::LastRun(|out, run| out.value(run.common.expires.map(|time| time.as_second()))),
    ),
    (
        Metric::gauge(
            "egress_probe_intercepted",
            "Whether TLS is intercepted, where that is known.",
        ),
        Reading::LastRun(|out, run| out.value(run.common.intercepted.map(u8::from))),
    ),
];

pub fn render(daemon: &Daemon) -> impl Iterator<Item = String> + use<> {
    let setup = daemon.setup();
    let metrics = PER_PROBE.iter().flat_map(move |&(metric, reading)| {
        let setup = setup.clone();
        let samples =
            (0..setup.slots.len()).map(move |at| samples(metric, reading, &setup.slots[at]));
        once(metric.header()).chain(samples)
    });
    once(own(daemon)).chain(metrics)
}

fn own(daemon: &Daemon) -> String {
    let reloaded = u8::from(daemon.reload_error.borrow().is_none());
    [
        Metric::gauge("egress_probe_build_info", "The release that is running.")
            .written(|out| out.add("", &[("version", env!("CARGO_PKG_VERSION"))], 1)),
        Metric::gauge(
            "egress_probe_config_reload_success",
            "Whether the config file is the one in use.",
        )
        .written(|out| out.value(Some(reloaded))),
        Metric::gauge("egress_probe_state_save_success", "0 while state_dir cannot be written.")
            .written(|out| out.value(Some(u8::from(daemon.store_error().is_none())))),
        Metric::counter("egress_probe_log_lines_dropped_total", "Lines that nothing read in time.")
            .written(|out| out.value(Some(log::dropped()))),
        Metric::counter(
            "egress_probe_webhook_changes_dropped_total",
            "Changes that were given up, or replaced by a later one.",
        )
        .written(|out| out.value(Some(daemon.outbox.dropped()))),
    ]
    .concat()
}

fn samples(metric: Metric, reading: Reading, slot: &Slot) -> String {
    let (mut out, record) =
        (metric.of_probe(&slot.probe.name, &slot.probe.labels), slot.record.borrow());
    match reading {
        Reading::Slot(write) => write(&mut out, slot),
        Reading::AllRuns(write) => write(&mut out, &record),
        Reading::LastRun(write) => record.latest.iter().for_each(|run| write(&mut out, run)),
    }
    out.text
}

fn runs(out: &mut Samples, record: &Record) {
    for status in [Status::Pass, Status::Warn, Status::Fail] {
        out.add("", &[("status", status.name())], record.runs(status));
    }
}

fn durations(out: &mut Samples, record: &Record) {
    let mut below = 0;
    for (bound, runs) in BUCKETS.iter().zip(record.buckets) {
        below += runs;
        out.add("_bucket", &[("le", &bound.to_string())], below);
    }
    out.add("_bucket", &[("le", "+Inf")], record.all_runs());
    out.add("_sum", &[], record.total_seconds);
    out.add("_count", &[], record.all_runs());
}

fn phases(out: &mut Samples, run: &StoredRun) {
    for (phase, millis) in run.timings.into_iter().flat_map(|timings| timings.phases()) {
        out.add("", &[("phase", phase.name())], seconds(millis));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_docs_have_each_metric_with_its_type() {
        for (Metric { name, kind, .. }, _) in PER_PROBE {
            let row = format!("| `{name}` | {kind} |");
            assert!(include_str!("../../docs/metrics.md").contains(&row), "{row}");
        }
    }
}
