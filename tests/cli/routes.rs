//! `route`, and the route that `check` takes.

use crate::support::*;

const PROXY: &str = "http://proxy.test:3128";

#[test]
fn the_table_has_each_clients_route_and_the_rule() {
    let output = egress_probe(["route", "a.svc", "a.corp.test", "api.test"])
        .env("HTTPS_PROXY", format!("http://user:{PASSWORD}@proxy.test:3128"))
        .env("NO_PROXY", ".svc,*.corp.test")
        .run();
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let rows: Vec<_> = output.stdout.lines().map(words).collect();
    for row in [
        "✓ https://a.svc/ direct direct direct NO_PROXY has .svc",
        "! https://a.corp.test/ direct proxy proxy *.corp.test",
        "✓ https://api.test/ proxy proxy proxy HTTPS_PROXY is set, and nothing in NO_PROXY matches",
    ] {
        assert!(rows.iter().any(|found| found == row), "no {row:?} in\n{}", output.stdout);
    }
    assert_eq!(output.code, 0);
}

#[test]
fn the_named_client_decides_the_route() {
    let route = || egress_probe(["route", "a.test"]).env("ALL_PROXY", PROXY);
    route().report().warns("route.no_proxy_ambiguous").is("/route/via", "direct");
    route().flag("--client", "curl").report().passes().is("/route/proxy", PROXY);
    route()
        .flag("--expect-route", "proxy")
        .report()
        .fails("route.unexpected")
        .mentions("ALL_PROXY");
}

#[test]
fn route_warns_of_an_entry_that_bears_on_no_target_and_sends_nothing() {
    let proxy = Proxy::setup().start();
    let call = egress_probe(["route", "a.test", "--proxy", &proxy.url(), "--no-proxy", "10.*"]);
    call.report().warns("route.no_proxy_ineffective").mentions("10.0.0.0/8");
    assert_eq!(proxy.connections(), 0);
}

#[test]
fn loopback_takes_a_proxy_from_the_flag_and_not_from_a_variable() {
    let (origin, proxy) = (Server::http(|_| Reply::ok()), Proxy::setup().start());
    let check = || egress_probe(["check", &origin.url("/"), "--slow-after", "10s"]);
    let by_variable = check().env("http_proxy", proxy.url()).report();
    by_variable.warns("route.no_proxy_ambiguous").is("/route/via", "direct").mentions("loopback");
    assert_eq!(proxy.connections(), 0);
    check().flag("--proxy", proxy.url()).report().passes().is("/route/via", "proxy");
    assert_eq!(proxy.requests().len(), 1);
}

#[test]
fn an_unescaped_password_is_neither_sent_nor_shown() {
    let (origin, proxy) = (Server::http(|_| Reply::ok()), Proxy::setup().start());
    let url = proxy.url_as(&format!("user:{PASSWORD}/#@{TOKEN}"));
    let check = || egress_probe(["check", &origin.url("/"), "--proxy", &url]);
    check().report().fails("proxy.url_invalid").mentions("%2F");
    for format in ["text", "junit", "html"] {
        assert_eq!(check().args(["-v", "--output", format]).run().code, 1);
    }
    assert_eq!((proxy.connections(), origin.connections()), (0, 0));
}

#[test]
fn the_other_route_is_named_when_it_works() {
    let origin = Server::http(|_| Reply::ok());
    let proxy = Proxy::setup().deny("127.0.0.1").start();
    egress_probe(["check", &origin.url("/"), "--proxy", &proxy.url(), "--try-other-route"])
        .report()
        .fails("route.bypass_needed")
        .mentions("\n  127.0.0.1");
}

#[test]
fn the_other_route_is_tried_or_the_report_says_why_not() {
    let (origin, closed) = (Server::http(|_| Reply::ok()), crate::support::ClosedPort::new());
    let proxy = Proxy::setup().start();
    let check = |target: &str| egress_probe(["check", target, "--try-other-route"]);
    let by = |url: &str| check(&origin.url("/")).flag("--proxy", url);
    for (call, why) in [
        (check(&closed.target("http")), "its own machine"),
        (
            check(&closed.target("http").replace("127.0.0.1", "a.test"))
                .flag("--address", "127.0.0.1"),
            "no usable proxy URL",
        ),
        (by("http://proxy:port"), "URL cannot be used"),
        (by(&proxy.url()).flag("--expect-status", "204"), "a trial does not send"),
    ] {
        call.report().worst().is("/status", "fail").has("route.other_not_tried").mentions(why);
    }
    let passed = check(&origin.url("/")).report();
    assert!(passed["notes"][0].as_str().unwrap().starts_with("Nothing failed"), "{passed}");
}

#[test]
fn a_pass_says_what_it_covers() {
    let origin = Server::http(|_| Reply::ok());
    let check = || egress_probe(["check", &origin.url("/"), &origin.target("tcp")]);
    let result = check().report().passes().is("/workload/client", "go");
    result.is("/workload/chosen_by", "default").is("/workload/network", "probe");
    let line = "Go (the default client), from the probe's own network, with one HTTP request or \
                one TCP connection";
    assert!(check().run().stdout.contains(line));
}

#[cfg(target_os = "linux")]
#[test]
fn pid_takes_that_processs_variables_in_place_of_its_own() {
    let workload = Process::start(
        program("sleep").arg("600").env_clear().env("HTTPS_PROXY", PROXY).env("NO_PROXY", ".svc"),
    );
    let pid = workload.id().to_string();
    let report =
        egress_probe(["route", "a.test", "a.svc", "--pid", &pid]).env("NO_PROXY", "*").report();
    let [proxied, exempt] = report.results().try_into().unwrap();
    proxied.passes().is("/route/proxy", PROXY).is("/route/source", format!("process {pid}"));
    exempt.passes().is("/route/rule", ".svc");
    egress_probe(["route", "a.test", "--pid", "4294967295"]).is_refused(&["no such process"]);
}
