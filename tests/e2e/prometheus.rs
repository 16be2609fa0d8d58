//! A real Prometheus scrapes real daemons, with the shipped rules and the dashboard's queries.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use regex_lite::Regex;
use serde_json::{Value, json};
use url::form_urlencoded::byte_serialize;

use crate::support::*;

const RULES: &str = include_str!("../../deploy/monitoring/alerts.yaml");
const DASHBOARD: &str = include_str!("../../deploy/monitoring/dashboard.json");

#[test]
fn alerts_tell_one_node_from_all_and_notice_silence() {
    let mended = Arc::new(AtomicBool::new(false));
    let shared = Server::http({
        let mended = mended.clone();
        move |_| Reply::status(if mended.load(Ordering::Relaxed) { 200 } else { 503 })
    });
    let (healthy, closed) = (Server::http(|_| Reply::ok()), ClosedPort::new());
    let node = |registry: String| {
        Node::start(json!({"probes": [
            {"name": "iam", "target": shared.url("/")},
            {"name": "registry", "target": registry},
        ]}))
    };
    let (a, mut b) = (node(healthy.url("/")), node(closed.target("http")));
    let prometheus = Prometheus::start(&[("a", &a), ("b", &b)]);

    let on_one_node = "EgressProbeFailingOnNode: registry fails on b: tcp.refused";
    prometheus.wait_for_alerts(&[
        "EgressProbeFailingEverywhere: iam passes on no node: http.unexpected_status on 2",
        on_one_node,
    ]);

    mended.store(true, Ordering::Relaxed);
    prometheus.wait_for_alerts(&[on_one_node]);

    b.daemon.stop();
    a.folder.write("config.yaml", "probes: [");
    prometheus.wait_for_alerts(&[
        "EgressProbeConfigRejected: egress-probe on a rejected its new config",
        "EgressProbeDown: egress-probe on b cannot be scraped",
    ]);
}

#[test]
fn every_panel_and_every_rule_reads_metrics_that_exist() {
    let (ca, folder, closed) = (Cert::root("Test Root"), Folder::new(), ClosedPort::new());
    let origin = Server::https(&ca.local_leaf(), |_| Reply::ok());
    let node = Node::start(json!({
        "trust_bundle": folder.write("ca.pem", ca.pem()),
        "probes": [
            {"name": "up", "target": origin.url("/")},
            {"name": "down", "target": closed.target("https")},
        ],
        "labels": {"site": "fra-2"},
    }));
    let prometheus = Prometheus::start(&[("a", &node)]);

    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let variable = Regex::new(r"\$[a-z]+").unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter().map(|panel| {
        let query = panel["targets"][0]["expr"].as_str().unwrap();
        variable.replace_all(&query.replace("$__rate_interval", "1m"), ".*").into_owned()
    });
    let metric = Regex::new(r"[\w:]*egress_probe_[\w:]+").unwrap();
    let in_rules = metric.find_iter(RULES).map(|name| name.as_str().to_owned());
    for query in panels.chain(in_rules) {
        let path = format!("query?query={}", byte_serialize(query.as_bytes()).collect::<String>());
        eventually(&format!("data for {query}"), || {
            prometheus.api(&path)["result"].get(0).map(drop)
        });
    }
}

struct Node {
    daemon: Daemon,
    folder: Folder,
}

impl Node {
    fn start(mut config: Value) -> Self {
        config["interval"] = "1s".into();
        let folder = Folder::new();
        Self { daemon: Daemon::start(&folder.write("config.yaml", config.to_string())), folder }
    }
}

struct Prometheus {
    address: SocketAddr,
    _process: Process,
    _folder: Folder,
}

impl Prometheus {
    fn start(nodes: &[(&str, &Node)]) -> Self {
        let folder = Folder::new();
        // The rules as shipped, with each minute a second.
        let rules = Regex::new(r"\b(\d+)m\b").unwrap().replace_all(RULES, "${1}s");
        let targets = nodes.iter().map(|(name, node)| {
            json!({"targets": [node.daemon.address.to_string()], "labels": {"instance": name}})
        });
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
            "rule_files": [folder.write("alerts.yaml", rules.as_bytes())],
            "scrape_configs": [
                {"job_name": "egress-probe", "static_configs": targets.collect::<Vec<_>>()},
            ],
        });
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()));
        let mut process = Process::start(program("prometheus").args([
            format!("--config.file={}", folder.write("prometheus.yaml", config.to_string())),
            format!("--storage.tsdb.path={}", folder.path("data")),
            format!("--web.listen-address={address}"),
        ]));
        process.wait_for_port(address.port());
        eventually("Prometheus", || (get(address, "/-/ready").status == 200).then_some(()));
        Self { address, _process: process, _folder: folder }
    }

    fn api(&self, path: &str) -> Value {
        let page = get(self.address, &format!("/api/v1/{path}"));
        assert_eq!(page.status, 200, "{path}: {}", page.text);
        serde_json::from_str::<Value>(&page.text).unwrap()["data"].take()
    }

    /// Waits until these fire, each as its name and summary, and no others do.
    #[track_caller]
    fn wait_for_alerts(&self, expected: &[&str]) {
        let mut last = BTreeSet::new();
        eventually(&format!("the alerts {expected:#?}"), || {
            let firing = self.firing();
            if firing != last {
                eprintln!("firing: {firing:#?}");
                last = firing;
            }
            last.iter().eq(BTreeSet::from_iter(expected.iter().copied())).then_some(())
        });
    }

    fn firing(&self) -> BTreeSet<String> {
        let answer = self.api("alerts");
        let alerts = answer["alerts"].as_array().unwrap().iter();
        let shown = alerts.filter(|alert| alert["state"] == "firing").map(|alert| {
            let text = |pointer| alert.pointer(pointer).and_then(Value::as_str).unwrap();
            format!("{}: {}", text("/labels/alertname"), text("/annotations/summary"))
        });
        shown.collect()
    }
}
