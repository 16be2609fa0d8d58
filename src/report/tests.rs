//! The reports in `tests/reports` stand for what earlier releases wrote: add to them, and never
//! change them. `INSTA_UPDATE=always cargo test report` rewrites the golden files and the schema.

use std::path::Path;

use anstream::adapter::strip_str;
use serde_json::Value;

use super::*;
use crate::model::report::RouteReport;
use crate::model::route::Via;
use crate::model::{Code, Finding, ProbeResult, Status};
use crate::outcome::Outcome;

const SAVED: [&str; 5] = ["interception", "proxy-down", "routes", "bundle", "dry-run"];
const TERMINAL: Options = Options { verbose: false, width: Some(100) };
const HOSTILE: &str = "<script>\x1b[2J\u{9b}\u{202e}\0\r]]>&\"\u{ffff}";

fn saved_json(name: &str) -> Value {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/reports/{name}.json"));
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

fn saved(name: &str) -> Report {
    serde_json::from_value(saved_json(name)).unwrap()
}

fn text(report: &Report, options: Options) -> String {
    strip_str(&render(report, Format::Text, options)).to_string()
}

#[test]
fn text_matches_its_golden_files() {
    for name in SAVED {
        insta::assert_snapshot!(name, text(&saved(name), TERMINAL));
    }
    let report = saved("interception");
    insta::assert_snapshot!("verbose", text(&report, Options { verbose: true, width: None }));
    insta::assert_snapshot!("narrow", text(&report, Options { width: Some(60), ..TERMINAL }));
}

#[test]
fn junit_matches_its_golden_file() {
    let mut report = saved("proxy-down");
    report.results.truncate(2);
    report.results.extend(saved("dry-run").results.pop());
    report.network_request = saved("dry-run").network_request;
    insta::assert_snapshot!("junit", render(&report, Format::Junit, TERMINAL));
}

#[test]
fn html_matches_its_golden_file() {
    let page = render(&saved("proxy-down"), Format::Html, TERMINAL);
    let body = page.split_once("<body>").unwrap().1;
    insta::assert_snapshot!("html", body.replace("<d", "\n<d").replace("<section", "\n\n<section"));
}

#[test]
fn a_saved_report_loads_whole() {
    fn assert_within(saved: &Value, written: &Value, path: &str) {
        match saved {
            Value::Object(fields) => fields.iter().for_each(|(key, value)| {
                let kept = written.get(key).unwrap_or_else(|| panic!("{path}/{key} is lost"));
                assert_within(value, kept, &format!("{path}/{key}"));
            }),
            Value::Array(items) => items.iter().enumerate().for_each(|(at, item)| {
                assert_within(item, &written[at], &format!("{path}/{at}"));
            }),
            _ => assert_eq!(saved, written, "{path}"),
        }
    }
    for name in SAVED {
        let written = serde_json::from_str(&render(&saved(name), Format::Json, TERMINAL)).unwrap();
        assert_within(&saved_json(name), &written, name);
    }
}

#[test]
fn the_published_schema_is_current() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/report.schema.json");
    let schema = serde_json::to_string_pretty(&schemars::schema_for!(Report)).unwrap() + "\n";
    if std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
        std::fs::write(&file, &schema).unwrap();
    }
    let published = std::fs::read_to_string(file).unwrap();
    assert!(published == schema, "run: INSTA_UPDATE=always cargo test published_schema");
}

/// Puts hostile text into every string that the report's types let it into.
fn poisoned(name: &str) -> Report {
    fn strings(value: &Value, path: String) -> Vec<String> {
        let below = |key: &dyn std::fmt::Display, value| strings(value, format!("{path}/{key}"));
        match value {
            Value::Object(fields) => fields.iter().flat_map(|(key, v)| below(key, v)).collect(),
            Value::Array(items) => {
                items.iter().zip(0..).flat_map(|(v, at)| below(&at, v)).collect()
            }
            Value::String(_) => vec![path],
            _ => Vec::new(),
        }
    }
    let mut json = saved_json(name);
    for path in strings(&json, String::new()) {
        let mut tried = json.clone();
        let string = tried.pointer_mut(&path).unwrap();
        *string = format!("{HOSTILE}{}{HOSTILE}", string.as_str().unwrap()).into();
        if serde_json::from_value::<Report>(tried.clone()).is_ok() {
            json = tried;
        }
    }
    serde_json::from_value(json).unwrap()
}

#[test]
fn no_string_of_a_report_acts_in_any_form() {
    let acts = |c: char| c != '\n' && (c.is_control() || matches!(c, '\u{202e}' | '\u{ffff}'));
    for report in SAVED.map(poisoned) {
        for options in [TERMINAL, Options { verbose: true, width: None }] {
            let styled = render(&report, Format::Text, options);
            let styles = regex_lite::Regex::new("\x1b\\[[0-9;]*m").unwrap();
            assert!(!styles.replace_all(&styled, "").contains(acts), "{styled:?}");
            assert!(styled.contains("<script>\\u{1b}[2J"), "{styled}");
        }
        let [json, junit, html] =
            [Format::Json, Format::Junit, Format::Html].map(|form| render(&report, form, TERMINAL));
        assert!(![&json, &junit, &html].iter().any(|output| output.contains(acts)));
        assert_eq!(serde_json::from_str::<Report>(&json).unwrap(), report);
        let xml = roxmltree::Document::parse(&junit).unwrap();
        assert!(!xml.descendants().any(|node| node.has_tag_name("script")));
        assert!(!html.contains("<script") && html.contains("&lt;script&gt;"));
    }
}

fn failing(host: &str, proxy: &str, mark: &str) -> ProbeResult {
    let route = RouteReport {
        via: Via::Proxy,
        proxy: Some(proxy.into()),
        rule: None,
        by_client: Default::default(),
        reasons: Default::default(),
        source: String::new(),
    };
    let finding = Finding::fail(Code::ProxyDenied, format!("Policy blocks {host}."));
    let outcome = Outcome::of([finding.fix(format!("Allow {host}.")).per_host(mark)]);
    ProbeResult { name: host.into(), route: Some(route), ..outcome.into() }
}

#[test]
fn results_share_a_cause_only_if_it_differs_in_nothing_but_their_host() {
    let results = [
        failing("a.example", "http://one", "policy"),
        failing("b.example", "http://one", "policy"),
        failing("c.example", "http://two", "policy"),
        failing("d.example", "http://one", "category"),
        ProbeResult::default(),
        ProbeResult::default(),
    ];
    assert_eq!(group::leads(results.iter()), [0, 0, 2, 3, 4, 5]);
    let caveat = group::by_cause(&results)[0].caveat();
    assert_eq!(caveat, "Shown for the first of them. The same applies to the other hosts.");
}

#[test]
fn a_line_to_copy_is_never_wrapped() {
    let narrow = text(&saved("interception"), Options { width: Some(1), ..TERMINAL });
    assert!(narrow.contains("  acl grpc_apis ssl::server_name iam.googleapis.com\n"), "{narrow}");
}

#[test]
fn a_wide_terminal_breaks_the_request_between_its_parts() {
    let report = saved("interception");
    for width in 80..140 {
        let shown = text(&report, Options { width: Some(width), ..TERMINAL });
        assert!(shown.contains("User-Agent egress-probe/0.1.0"), "{shown}");
    }
}

#[test]
fn a_name_that_is_its_own_target_spans_both_columns() {
    let passed = |name: &str, target: &str| ProbeResult {
        name: name.into(),
        target: Some(target.into()),
        outcome: Some("200".into()),
        status: Status::Pass,
        ..ProbeResult::default()
    };
    let results =
        vec![passed("a", "https://a.example/"), passed("https://b.test/", "https://b.test/")];
    let shown = text(&Report { results, ..saved("bundle") }, TERMINAL);
    let lines: Vec<_> = shown.lines().take(2).collect();
    assert_eq!(lines, ["✓ a   https://a.example/   200", "✓ https://b.test/          200"]);
}
