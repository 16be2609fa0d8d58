//! What follows from a run: it is stored and logged, and a change goes to the webhook.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use jiff::Timestamp;
use serde_json::json;
use tracing::{error, info, warn};

use super::probe_state::ProbeState;
use super::record::Slot;
use super::shared::Daemon;
use super::stored_run::{SharedParts, StoredRun};
use crate::model::{Check, Labels, ProbeResult, Status};

/// Logs at the level of the run's status. `tracing` takes only a constant level.
macro_rules! log_result {
    ($run:expr, $($rest:tt)+) => {
        match $run.common.status {
            Status::Skip | Status::Pass => log_result!(@info, $run, $($rest)+),
            Status::Warn => log_result!(@warn, $run, $($rest)+),
            Status::Fail => log_result!(@error, $run, $($rest)+),
        }
    };
    (@$level:ident, $run:expr, $($rest:tt)+) => {
        $level!(
            probe = $run.name,
            status = $run.common.status.name(),
            cause.json = %json!($run.common.cause),
            $($rest)+
        )
    };
}

pub fn record(daemon: &Daemon, slot: &Slot, mut result: ProbeResult, known: &mut SharedParts) {
    slot.record.borrow_mut().recent_failures.assess(&mut result);
    let run = known.keep(result, slot.running_for(), Timestamp::now());
    slot.running_since.set(None);
    daemon.change_incidents(|log| log.observe(&run, slot.probe.interval));
    let before = slot.record.borrow().state();
    slot.record.borrow_mut().add(run.clone());
    let deadline_ms = slot.deadline().map(|deadline| deadline.as_millis() as u64);
    log_result!( run,
        event = "run",
        latency_ms = run.latency_ms,
        deadline_ms.json = %json!(deadline_ms),
        labels.json = labels(slot),
        "probe ran"
    );

    let starts_well = before.status == Status::Skip && run.common.status == Status::Pass;
    if run.state() != before && !starts_well {
        log_state_change(slot, &run, before);
    }

    let mut record = slot.record.borrow_mut();
    // A bundle's certificates are no chain.
    let has_issuer = !matches!(slot.probe.check, Check::Bundle(_));
    if let Some((before, now)) = has_issuer.then(|| record.issuer_change(&run)).flatten() {
        warn!(
            event = "issuer_change",
            probe = run.name,
            issuer = now,
            previous_issuer = before,
            intercepted.json = %json!(run.common.intercepted),
            labels.json = labels(slot),
            "the issuing CA changed"
        );
    }

    if let Some(webhook) = &daemon.setup().keys.webhook {
        let reported = daemon.outbox.reported(&slot.probe.name);
        if record.filter.is_due(run.state(), reported, webhook.after_failures) {
            daemon.outbox.post(run, slot.probe.labels.clone());
        }
    }
}

/// A probe that has left the config will never recover, so its incident ends now, and a receiver
/// that takes it for broken is told.
pub fn close_removed_probes(daemon: &Daemon, before: &[Rc<Slot>]) {
    let setup = daemon.setup();
    let probed: HashSet<&str> = setup.slots.iter().map(|slot| &*slot.probe.name).collect();
    daemon.change_incidents(|log| log.end_unless(|probe| probed.contains(probe)));
    let labels: HashMap<&str, &Labels> =
        before.iter().map(|slot| (&*slot.probe.name, &slot.probe.labels)).collect();
    for name in daemon.outbox.reported_unhealthy() {
        if setup.keys.webhook.is_some() && !probed.contains(&*name) {
            let labels = labels.get(&*name).copied().cloned().unwrap_or_default();
            let run = StoredRun::stand_in(ProbeResult { name, ..ProbeResult::default() });
            daemon.outbox.post(run, labels);
        }
    }
}

/// The probe's labels as a field of the log, if it has any.
pub fn labels(slot: &Slot) -> Option<String> {
    (!slot.probe.labels.is_empty()).then(|| json!(slot.probe.labels).to_string())
}

fn log_state_change(slot: &Slot, run: &StoredRun, before: ProbeState) {
    let result = &run.common;
    let before = Some(before).filter(|before| before.status != Status::Skip);
    let cause = result.findings.first().filter(|_| result.cause.is_some());
    let codes: Vec<_> = result.findings.iter().map(|finding| finding.code).collect();
    log_result!( run,
        event = "state_change",
        previous_status.json = %json!(before.map(|before| before.status)),
        previous_cause.json = %json!(before.and_then(|before| before.cause)),
        target.json = %json!(run.target),
        summary = cause.map(|cause| &cause.summary),
        evidence.json = cause.map(|cause| display(json!(cause.evidence))),
        fix = cause.map(|cause| &cause.fix),
        findings.json = cause.map(|_| display(json!(codes))),
        labels.json = labels(slot),
        "state changed"
    );
}
