//! `show` and `diff`.

use serde_json::{Value, json};

use crate::support::*;

fn path(name: &str) -> String {
    format!("{}/tests/reports/{name}.json", env!("CARGO_MANIFEST_DIR"))
}

fn saved(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(path(name)).unwrap()).unwrap()
}

fn diff(old: &Value, new: &Value, form: &str) -> Output {
    let folder = Folder::new();
    let call = egress_probe(["diff", &folder.write("old.json", old.to_string()), "-", "-o", form]);
    call.stdin(new.to_string()).run()
}

#[test]
fn the_reports_of_the_first_release_open_whole() {
    for name in ["interception", "proxy-down", "routes", "bundle", "dry-run"] {
        let (file, report) = (path(name), saved(name));
        for form in ["text", "json", "junit", "html"] {
            let shown = egress_probe(["show", &file, "-v", "--output", form]).run();
            assert_eq!(shown.code, i32::from(report["status"] == "fail"), "{shown:?}");
            for result in report["results"].as_array().unwrap() {
                assert!(shown.stdout.contains(result["name"].as_str().unwrap()), "{shown:?}");
            }
            assert!(form != "json" || shown.stdout.parse::<Value>().unwrap() == report);
        }
        let same = egress_probe(["diff", &file, &file]).run();
        let results = report["results"].as_array().unwrap().len();
        assert!(same.code == 0 && same.stdout.ends_with(&format!("\n{results} the same.\n")));
    }
}

#[test]
fn a_later_releases_codes_clients_and_fields_open() {
    let mut later = saved("proxy-down");
    let result = &mut later["results"][0];
    result["cause"] = "proxy.on_fire".into();
    result["findings"][0]["code"] = "proxy.on_fire".into();
    result["clients"]["ruby"] = "fail".into();
    result["route"]["by_client"]["ruby"] = "direct".into();
    result["workload"] = json!({"client": "ruby", "chosen_by": "flag", "network": "probe"});
    result["weather"] = "fine".into();
    let show = |form| egress_probe(["show", "-", "-o", form]).stdin(later.to_string()).run().stdout;
    let text = show("text");
    assert!(text.contains("   proxy.on_fire\n") && text.contains("the client ruby"), "{text}");
    assert_eq!(show("json").parse::<Value>().unwrap(), later);
    let differences = diff(&saved("proxy-down"), &later, "text").stdout;
    assert!(differences.contains("proxy.refused → proxy.on_fire"), "{differences}");
}

#[test]
fn a_report_that_powershell_saved_opens_and_another_file_is_named() {
    let (folder, text) = (Folder::new(), format!("\u{feff}{:#}\n", saved("routes")));
    let utf16: Vec<u8> =
        text.replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let show = |file: &str| egress_probe(["show", file]);
    assert_eq!(
        show(&folder.write("a.json", utf16)).run().stdout,
        show(&path("routes")).run().stdout
    );
    for (content, words) in [
        (r#"{"kind": "Pod"}"#.into(), "missing field `schema` at line 1"),
        (r#"{"schema": 2}"#.into(), "cannot read schema 2"),
        (r#"{"schema": 1, "results": [1, {}]}"#.into(), "line 1"),
        ("✓ quay.io   200".into(), "saved with --output json"),
        (format!("\n\"{TOKEN}\""), "line 2"),
    ] {
        show(&folder.write("b.json", content)).is_refused(&["b.json", words]);
    }
}

#[test]
fn diff_fails_only_for_a_status_that_is_worse() {
    let report = |status: &str| {
        let results = (!status.is_empty()).then(|| json!({"name": "a", "status": status}));
        json!({"schema": 1, "status": "pass", "results": Vec::from_iter(results)})
    };
    for (old, new, code) in [
        ("pass", "warn", 1),
        ("warn", "fail", 1),
        ("skip", "fail", 1),
        ("", "fail", 1),
        ("fail", "fail", 0),
        ("fail", "warn", 0),
        ("skip", "pass", 0),
        ("", "pass", 0),
        ("fail", "", 0),
    ] {
        assert_eq!(diff(&report(old), &report(new), "text").code, code, "{old} to {new}");
    }
}

#[test]
fn diff_names_what_changed_and_ignores_what_always_does() {
    let report = |at: &str, port: u16, total: u32, ca: &str| {
        json!({"schema": 1, "status": "pass", "results": [{
            "name": "a", "status": "pass", "roots": at, "timings_ms": {"total": total},
            "connection": {"local": format!("192.0.2.1:{port}"), "remote": format!("{at}:443")},
            "chain": [
                {"issuer": "CN=CA", "sha256": port.to_string()},
                {"subject": "CN=CA", "sha256": ca},
            ],
        }]})
    };
    let old = report("192.0.2.7", 1, 20, "aa");
    let differences =
        |new| diff(&old, &new, "json").stdout.parse::<Value>().unwrap()["results"].take();
    assert_eq!(differences(report("192.0.2.7", 2, 60, "aa")), json!([]));
    assert_eq!(
        differences(report("192.0.2.8", 2, 900, "bb"))[0]["differences"],
        json!([
            {"what": "address", "old": "192.0.2.7:443", "new": "192.0.2.8:443"},
            {"what": "roots", "old": "192.0.2.7", "new": "192.0.2.8"},
            {"what": "chain", "old": "CA (aa)", "new": "CA (bb)"},
            {"what": "latency", "old": "20 ms", "new": "900 ms"},
        ])
    );
}
