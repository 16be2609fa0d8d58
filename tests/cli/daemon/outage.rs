//! So many silent peers at once that runs are suspended.

use std::time::Duration;

use super::*;

const MANY: usize = 30;

/// The first result of each of many probes of one target.
fn first_results(target: &str, mut settings: Value) -> Vec<Value> {
    let names: Vec<_> = (0..MANY).map(|n| format!("api-{n}")).collect();
    let probes: Vec<_> = names.iter().map(|name| (&**name, target)).collect();
    settings["interval"] = "1h".into();
    let (daemon, _folder) = start(&probes, settings);
    let status: Value = serde_json::from_str(&daemon.ready().get("/status").text).unwrap();
    status["results"].as_array().unwrap().clone()
}

fn codes(result: &Value) -> Vec<&str> {
    result["findings"].as_array().unwrap().iter().map(|it| it["code"].as_str().unwrap()).collect()
}

#[test]
fn a_suspended_run_ends_at_its_deadline_with_the_cause_that_any_other_has() {
    let (silent, dropping) = (Server::start(script::stall()), SilentPort::new());
    let head = "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n";
    let no_body = Server::start(script::reply_then(head, script::stall()));
    for (target, proxy, cause, phase) in [
        (dropping.target("https"), String::new(), "tcp.timeout", "connect"),
        ("https://api.test".into(), silent.target("http"), "proxy.stalled", "tunnel"),
        (silent.target("https"), String::new(), "tls.handshake_stalled", "tls"),
        (silent.target("http"), String::new(), "http.response_stalled", "response"),
        (no_body.target("http"), String::new(), "http.body_stalled", "body"),
    ] {
        let settings = json!({"proxy": proxy, "deadline": "4s", "slow_after": "3s"});
        for result in first_results(&target, settings) {
            assert_eq!((&result["cause"], &result["failed_phase"]), (&cause.into(), &phase.into()));
            assert!(result["timings_ms"]["total"].as_f64().unwrap() > 3990.0, "{result}");
            assert!(!codes(&result).contains(&"probe.cannot_run"), "{result}");
        }
    }
}

#[test]
fn a_late_answer_is_asked_for_again_and_stays_slow_though_the_second_is_quick() {
    let origin = Server::start(script::Script::new(async |mut connection| {
        connection.read_some().await?;
        if connection.number < MANY {
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
        connection.send(b"HTTP/1.1 204 No Content\r\n\r\n").await
    }));
    let results = first_results(&origin.target("http"), json!({"slow_after": "2s"}));
    assert!(results.iter().all(|result| result["cause"] == "deadline.at_risk"), "{results:?}");
    let repeated = results.iter().filter(|it| codes(it).contains(&"probe.cannot_run")).count();
    assert_eq!((repeated, origin.connections()), (MANY - 16, MANY + repeated));
    assert!(results.iter().all(|it| it["timings_ms"]["total"].as_f64().unwrap() > 4900.0));
}

#[test]
fn a_failure_that_came_while_suspended_is_no_pass_and_is_read_the_next_time() {
    let silent = Server::start(script::stall());
    let origin = Server::start(script::Script::new(async |mut connection| {
        connection.read_some().await?;
        if connection.number % 4 != 0 {
            return connection.send(b"HTTP/1.1 204 No Content\r\n\r\n").await;
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
        connection.send(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n").await
    }));
    let (stalled, flaky) = (silent.target("http"), origin.target("http"));
    let names: Vec<_> = (0..MANY).map(|n| format!("api-{n}")).collect();
    let mut probes: Vec<_> = names.iter().map(|name| (&**name, &*stalled)).collect();
    probes.push(("flaky", &flaky));
    let (daemon, _folder) = start(&probes, json!({"interval": "1s", "deadline": "2m"}));
    let statuses = || {
        let history: Value = serde_json::from_str(&daemon.get("/history").text).unwrap();
        let runs = history["probes"][MANY]["runs"].as_array().unwrap().clone();
        runs.iter().map(|run| run["status"].clone()).collect::<Vec<_>>()
    };
    eventually("a failed run", || statuses().contains(&"fail".into()).then_some(()));
    assert_ne!(statuses()[0], "pass");
}

#[test]
fn a_request_that_changes_something_is_never_sent_twice() {
    let origin = Server::start(script::Script::new(async |mut connection| {
        connection.read_some().await?;
        tokio::time::sleep(Duration::from_secs(3)).await;
        connection.send(b"HTTP/1.1 204 No Content\r\n\r\n").await
    }));
    let results = first_results(&origin.target("http"), json!({"method": "POST"}));
    assert!(results.iter().all(|result| result["status"] == "pass"), "{results:?}");
    assert_eq!(origin.connections(), MANY);
}
