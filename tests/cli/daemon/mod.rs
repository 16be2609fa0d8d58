//! `run` and `status`.

mod endpoint;
mod faults;
mod incidents;
mod outage;
mod reload;
mod reporting;
mod webhook;

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use serde_json::{Value, json};

use crate::support::*;

const SUCCESS: &str = "egress_probe_success";
const FINDING: &str = "egress_probe_finding";
const RELOADED: &str = "egress_probe_config_reload_success";

/// An origin whose status a test can change.
struct Origin {
    server: Server,
    status: Arc<AtomicU16>,
}

impl Origin {
    fn answering(status: u16) -> Self {
        let status = Arc::new(AtomicU16::new(status));
        let shared = status.clone();
        Self { server: Server::http(move |_| Reply::status(shared.load(Ordering::SeqCst))), status }
    }

    fn answer(&self, status: u16) {
        self.status.store(status, Ordering::SeqCst);
    }

    fn url(&self) -> String {
        self.server.url("/")
    }
}

/// Quick runs, with limits that a loaded machine does not reach.
fn config(probes: &[(&str, &str)], mut settings: Value) -> String {
    let probes = probes.iter().map(|(name, target)| json!({"name": name, "target": target}));
    let keys = settings.as_object_mut().unwrap();
    keys.entry("probes").or_insert(probes.collect());
    for (key, value) in [("interval", "100ms"), ("deadline", "10m"), ("slow_after", "5m")] {
        keys.entry(key).or_insert(value.into());
    }
    format!("{settings:#}")
}

fn start(probes: &[(&str, &str)], settings: Value) -> (Daemon, Folder) {
    let folder = Folder::new();
    (Daemon::start(&folder.write("probes.yaml", config(probes, settings))), folder)
}

fn runs(daemon: &Daemon, probe: &str) -> f64 {
    daemon.metric("egress_probe_duration_seconds_count", &[("probe", probe)]).unwrap()
}

#[track_caller]
fn wait_for_more_runs(daemon: &Daemon, probe: &str, more: u32) {
    let wanted = runs(daemon, probe) + f64::from(more);
    eventually("more runs", || (runs(daemon, probe) >= wanted).then_some(()));
}

#[track_caller]
fn logged(daemon: &Daemon, words: &str) -> Value {
    serde_json::from_str(&daemon.wait_for_log(words)).unwrap()
}
