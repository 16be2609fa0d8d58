use super::*;
use crate::client::setting::settings_of;
use crate::model::{ClientChoice, Verdict};
use crate::route::resolve;

const PROXY: &str = "HTTPS_PROXY=http://proxy.test:3128";

fn workload(lines: &[&str], client: Option<Client>) -> Workload {
    Workload {
        proxies: settings_of(lines),
        choice: ClientChoice::of(client),
        ..Workload::default()
    }
}

fn judge(workload: &Workload, target: &str) -> Vec<Finding> {
    let target = target.parse().unwrap();
    let routing = resolve(&workload.proxies, &target, workload.choice.client);
    let found = findings(&routing, &target, workload);
    assert!(found.iter().all(|f| !f.evidence.is_empty() && !f.fix.is_empty()), "{found:?}");
    found
}

fn found(lines: &[&str], target: &str) -> Vec<Finding> {
    judge(&workload(lines, None), target)
}

fn codes(findings: &[Finding]) -> Vec<(Code, Severity)> {
    findings.iter().map(|finding| (finding.code, finding.severity)).collect()
}

#[test]
fn ordinary_settings_have_no_finding() {
    let lines = [PROXY, "NO_PROXY=.svc,10.0.0.0/8", "no_proxy=10.0.0.0/8, .SVC"];
    for target in ["api.example.test", "a.svc", "10.1.1.1", "http://a.test"] {
        assert_eq!(found(&lines, target), []);
    }
    assert_eq!(found(&[PROXY, "https_proxy=http://proxy.test:3128/"], "a.test"), []);
    assert_eq!(found(&["NO_PROXY=a;b", "no_proxy=c"], "http://169.254.169.254"), []);
}

#[test]
fn an_unescaped_password_fails_and_is_not_quoted() {
    let findings = found(&["HTTPS_PROXY=http://jo:Xq@Zv/Wk#Yj@proxy.test:3128"], "a.test");
    assert_eq!(codes(&findings), [(Code::ProxyUrlInvalid, Severity::Fail)]);
    assert_eq!(findings[0].evidence[0], "the intended URL seems to be http://***@proxy.test:3128");
    let text = format!("{findings:?}").to_lowercase();
    assert!(["xq", "zv", "wk", "yj"].iter().all(|part| !text.contains(part)), "{text}");
}

#[test]
fn a_url_that_only_another_client_refuses_warns() {
    let lines = ["HTTPS_PROXY=http://jo:a@b@proxy.test:3128"];
    for (client, severity) in [
        (None, Severity::Warn),
        (Some(Client::Go), Severity::Info),
        (Some(Client::Curl), Severity::Fail),
    ] {
        let findings = judge(&workload(&lines, client), "a.test");
        assert_eq!(codes(&findings), [(Code::ProxyUrlInvalid, severity)]);
        assert_eq!(findings[0].verdicts[Client::Curl], Verdict::Fail);
    }
}

#[test]
fn a_broken_url_does_not_trouble_an_exempt_target() {
    assert_eq!(found(&["HTTPS_PROXY=http://:1", "NO_PROXY=a.test"], "a.test"), []);
}

#[test]
fn a_pac_script_is_not_a_proxy() {
    let findings = found(&["HTTPS_PROXY=http://wpad.test:80/proxy.pac"], "a.test");
    assert_eq!(codes(&findings), [(Code::ProxyUrlInvalid, Severity::Warn)]);
}

#[test]
fn the_unexpected_route_fails_with_its_fix() {
    for (lines, expected, fix) in [
        (&[][..], Via::Proxy, "Set HTTPS_PROXY and https_proxy in the workload's own"),
        (&[PROXY, "NO_PROXY=.test"], Via::Proxy, "Remove `.test` from NO_PROXY"),
        (&["HTTP_PROXY=p.test:1"], Via::Proxy, "to the URL in HTTP_PROXY"),
        (&[PROXY], Via::Direct, "no_proxy:\n  a.test"),
    ] {
        let workload = Workload { expect_route: Some(expected), ..workload(lines, None) };
        let findings = judge(&workload, "a.test");
        assert_eq!(codes(&findings), [(Code::RouteUnexpected, Severity::Fail)]);
        assert!(findings[0].fix_text().contains(fix), "{}", findings[0].fix_text());
    }
}

#[test]
fn the_metadata_service_by_proxy_warns() {
    for (target, entry) in [
        ("http://169.254.169.254/", "169.254.169.254"),
        ("http://[fd00:ec2::254]/", "fd00:ec2::254"),
        ("http://metadata.google.internal./", "metadata.google.internal."),
    ] {
        let findings = found(&["http_proxy=http://p.test:1"], target);
        assert_eq!(codes(&findings), [(Code::RouteMetadataProxied, Severity::Warn)]);
        assert!(findings[0].fix_text().ends_with(&format!("\n  {entry}")));
        assert_eq!(
            found(&["http_proxy=http://p.test:1", &format!("no_proxy={entry}")], target),
            []
        );
    }
}

#[test]
fn clients_with_different_routes_warn_until_one_is_named() {
    for (lines, target, fix) in [
        (&[PROXY, "NO_PROXY=*.b.test"][..], "a.b.test", "\n  a.b.test"),
        (&["HTTP_PROXY=http://p.test:1"], "http://a.test", "Set both HTTP_PROXY and http_proxy"),
        (&["HTTPS_PROXY=http://p.test"], "a.test", "with its port"),
    ] {
        let findings = found(lines, target);
        assert_eq!(codes(&findings), [(Code::RouteNoProxyAmbiguous, Severity::Warn)]);
        assert!(findings[0].fix_text().contains(fix), "{}", findings[0].fix_text());
        let named = judge(&workload(lines, Some(Client::Curl)), target);
        assert_eq!(codes(&named), [(Code::RouteNoProxyAmbiguous, Severity::Info)]);
    }
}

#[test]
fn a_case_conflict_says_what_differs() {
    for (lines, evidence) in [
        (&[PROXY, "NO_PROXY=b.test,c.test", "no_proxy=b.test"][..], "only NO_PROXY has c.test"),
        (&[PROXY, "https_proxy="], "https_proxy is empty"),
        (
            &["HTTPS_PROXY=http://u:old@p.test:1", "https_proxy=http://u:new@p.test:1"],
            "both are http://u:***@p.test:1, with different passwords",
        ),
    ] {
        let findings = found(lines, "a.test");
        assert_eq!(codes(&findings)[0], (Code::RouteCaseConflict, Severity::Warn));
        assert!(findings[0].evidence.contains(&evidence.to_owned()), "{findings:?}");
    }
}

#[test]
fn a_mistaken_entry_warns_for_the_targets_that_it_seems_to_name() {
    let lines = [PROXY, "NO_PROXY=10.*,a.test;b.test"];
    for (target, severity) in
        [("10.1.1.1", Severity::Warn), ("b.test", Severity::Warn), ("c.test", Severity::Info)]
    {
        assert_eq!(codes(&found(&lines, target)), [(Code::RouteNoProxyIneffective, severity)]);
    }
    assert!(found(&lines, "10.1.1.1")[0].fix_text().ends_with("\n  10.0.0.0/8,a.test,b.test"));
}

#[test]
fn a_range_does_not_cover_a_name() {
    let lines = [PROXY, "NO_PROXY=10.0.0.0/16"];
    for (target, severity) in [("ip-10-0-1-5.test", Severity::Warn), ("db.corp", Severity::Info)] {
        assert_eq!(codes(&found(&lines, target)), [(Code::RouteNoProxyIneffective, severity)]);
    }
}

#[test]
fn grpc_clients_have_rules_of_their_own() {
    let tls_proxy = ["https_proxy=https://proxy.test:3130"];
    let findings = found(&tls_proxy, "grpc://a.test");
    assert_eq!(codes(&findings)[0], (Code::RouteGrpcDiffers, Severity::Warn));
    assert_eq!(findings[0].verdicts[Client::Go], Verdict::Unknown);
    assert_eq!(found(&tls_proxy, "https://a.test"), []);
    assert_eq!(found(&["https_proxy=http://proxy.test:3128"], "grpc://a.test"), []);

    let python = judge(&workload(&[PROXY], Some(Client::Python)), "grpc://a.test");
    assert_eq!(codes(&python), [(Code::RouteGrpcDiffers, Severity::Warn)]);
}

#[test]
fn a_pass_by_the_other_route_names_the_entry_to_add_or_remove() {
    let works = |lines: &[&str]| {
        let target = "api.b.test".parse().unwrap();
        other_route_works(&resolve(&settings_of(lines), &target, Client::Go), &target)
    };
    let bypass = works(&[PROXY, "NO_PROXY=10.0.0.0/8"]);
    assert_eq!(bypass.code, Code::RouteBypassNeeded);
    assert!(
        bypass.fix_text().ends_with("\n  api.b.test") && bypass.evidence[1].contains("10.0.0.0/8")
    );
    let proxy = works(&[PROXY, "NO_PROXY=.b.test"]);
    assert_eq!(proxy.code, Code::RouteProxyNeeded);
    assert!(proxy.fix_text().starts_with("Remove `.b.test` from NO_PROXY"));
}
