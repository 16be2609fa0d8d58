use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::client::setting::settings_of;
use crate::model::observation::Fault;
use crate::model::remedy::CaDestination;
use crate::model::trust::TrustSettings;
use crate::model::{Check, Code, Finding, ProbeResult, Remedy, Status, Workload};
use crate::outcome::Outcome;
use crate::trace::facts::*;

const PROXY: &str = "HTTPS_PROXY=http://user:hunter2@192.0.2.8:3128";

fn program(pid: u32, name: &str, variables: &[&str]) -> Arc<TracedProgram> {
    let workload = Workload { proxies: settings_of(variables), ..Workload::default() }.into();
    TracedProgram { pid, name: name.into(), workload, has_own_network: false }.into()
}

/// To a.test, which got no answer within `millis`.
fn unanswered(of: &Arc<TracedProgram>, remote: &str, millis: u64) -> TracedConnection {
    TracedConnection {
        program: Arc::clone(of),
        remote: remote.parse().ok(),
        looked_up: "a.test".parse().ok(),
        ended: Duration::from_millis(millis),
        ..TracedConnection::default()
    }
}

fn refused(of: &Arc<TracedProgram>, remote: &str) -> TracedConnection {
    TracedConnection { connect: Some(Err(Fault::Refused)), ..unanswered(of, remote, 1) }
}

fn tls(of: &Arc<TracedProgram>, change: impl FnOnce(&mut Transcript)) -> TracedConnection {
    let server_name = "a.test".parse().ok();
    let tls = TlsExchange { server_name, server_hello: true, finished: true, ..Default::default() };
    let mut transcript =
        Transcript { tls: Some(tls), sent: 90, received: 900, ..Default::default() };
    change(&mut transcript);
    TracedConnection { connect: Some(Ok(())), transcript, ..unanswered(of, "192.0.2.1:443", 5) }
}

fn working(of: &Arc<TracedProgram>) -> TracedConnection {
    tls(of, |_| {})
}

fn proxied(of: &Arc<TracedProgram>, sent_credentials: bool, reply: ProxyReply) -> TracedConnection {
    let exchange = ProxyExchange {
        asked_for: Some(("a.test".parse().unwrap(), 443)),
        sent_credentials,
        reply: Some(reply),
        ..ProxyExchange::new(ProxyProtocol::Connect)
    };
    let connection = tls(of, |transcript| transcript.proxy = Some(exchange));
    TracedConnection { remote: "192.0.2.8:3128".parse().ok(), looked_up: None, ..connection }
}

fn log(connections: impl IntoIterator<Item = TracedConnection>, failed: bool) -> DestinationLog {
    let mut log = DestinationLog::default();
    connections.into_iter().for_each(|it| log.record(TraceEvent::Connection(it.into())));
    (1..=2).for_each(|pid| log.record(TraceEvent::Exit { pid, failed }));
    log
}

/// The only result, where any probe by the same route fails with `codes`.
#[track_caller]
fn result(log: &DestinationLog, codes: &[Code]) -> ProbeResult {
    let [destination] = log.destinations()[..] else { panic!("expected one destination") };
    let planned = plan(destination, &mut |_| TrustSettings::default());
    let probed = Outcome::of(codes.iter().map(|code| Finding::fail(*code, "")));
    let same_route = planned.same_route.map(|_| probed);
    conclude(destination, FollowUp { same_route, by_proxy: None }).into()
}

#[track_caller]
fn verdict(log: &DestinationLog, codes: &[Code]) -> (Status, Option<Code>) {
    let result = result(log, codes);
    (result.status, result.cause)
}

const PASS: (Status, Option<Code>) = (Status::Pass, None);

fn fail(code: Code) -> (Status, Option<Code>) {
    (Status::Fail, Some(code))
}

#[test]
fn a_lost_address_is_no_failure_in_either_order_and_without_a_seen_lookup() {
    let curl = program(1, "curl", &[]);
    let pair = [refused(&curl, "[2001:db8::1]:443"), working(&curl)];
    let unnamed = pair.clone().map(|it| TracedConnection { looked_up: None, ..it });
    for [loser, winner] in [pair, unnamed] {
        assert_eq!(verdict(&log([loser.clone(), winner.clone()], false), &[]), PASS);
        assert_eq!(verdict(&log([winner, loser], false), &[]), PASS);
    }
}

#[test]
fn one_programs_success_does_not_hide_anothers_failure() {
    let (node, curl) = (program(1, "node", &[]), program(2, "curl", &[]));
    let log = log([unanswered(&node, "192.0.2.1:443", 2000), working(&curl)], false);
    assert_eq!(verdict(&log, &[]), fail(Code::TcpTimeout));
}

#[test]
fn a_failure_that_a_retry_overcomes_warns() {
    let [first, second] = [1, 2].map(|pid| program(pid, "curl", &[]));
    let log = log([refused(&first, "192.0.2.1:443"), working(&second)], false);
    assert_eq!(verdict(&log, &[]), (Status::Warn, Some(Code::TcpRefused)));
}

#[test]
fn a_connection_dropped_at_once_fails_only_with_its_process_or_a_probe() {
    let dropped = || [unanswered(&program(1, "app", &[]), "192.0.2.1:443", 20)];
    assert_eq!(verdict(&log(dropped(), false), &[]), PASS);
    assert_eq!(verdict(&log(dropped(), false), &[Code::TcpTimeout]), fail(Code::TcpTimeout));
    assert_eq!(verdict(&log(dropped(), true), &[]), fail(Code::TcpTimeout));
}

#[test]
fn a_probe_gives_the_cause_only_if_it_met_the_same_fault() {
    let closed = log([tls(&program(1, "app", &[]), |it| it.sent = 0)], true);
    assert_eq!(verdict(&closed, &[Code::CertExpired]), fail(Code::CertExpired));
    assert_eq!(verdict(&closed, &[Code::TcpRefused]), fail(Code::WorkloadRejectsChain));
    assert_eq!(verdict(&closed, &[]), fail(Code::WorkloadRejectsChain));
}

#[test]
fn the_fix_for_an_untrusted_ca_names_what_the_program_reads_and_no_flag_of_the_probe() {
    let closed = log([tls(&program(1, "app", &[]), |it| it.sent = 0)], true);
    for (to, setting) in [
        (CaDestination::System("/etc/ssl/cert.pem".into()), "SSL_CERT_FILE"),
        (CaDestination::Unknown, "set SSL_CERT_FILE"),
        (CaDestination::Variable { name: "NODE_EXTRA_CA_CERTS", adds: true }, "EXTRA_CA_CERTS="),
        (CaDestination::KeyStore("/jdk/cacerts".into()), "-keystore /jdk/cacerts"),
        (CaDestination::File("/app/ca.pem".into()), "add it to /app/ca.pem"),
    ] {
        let add = Remedy::AddCa { to, has_fingerprint: true, can_try: true, is_proxys: false };
        let probed = Outcome::of([Finding::fail(Code::TrustUnknownAuthority, "").fix(add)]);
        let probes = FollowUp { same_route: Some(probed), by_proxy: None };
        let fix = conclude(closed.destinations()[0], probes).findings[0].fix_text();
        assert!(fix.contains(setting), "{fix}");
        assert!(!fix.contains("--extra-ca") && !fix.contains("--trust-bundle"), "{fix}");
    }
}

#[test]
fn what_worked_is_not_failed_by_a_probe_but_a_page_inside_tls_is_found() {
    let curl = program(1, "curl", &[PROXY]);
    let granted = |failed| log([proxied(&curl, true, ProxyReply::Granted)], failed);
    assert_eq!(verdict(&granted(true), &[Code::TrustUnknownAuthority]), PASS);
    assert_eq!(verdict(&granted(true), &[Code::ProxyDenied]), fail(Code::ProxyDenied));
    assert_eq!(verdict(&granted(false), &[Code::ProxyDenied]).0, Status::Warn);
}

#[test]
fn tickets_and_then_silence_never_pass() {
    let after_a_wait = |answer, failed| {
        let got = tls(&program(1, "app", &[]), |it| it.tls.as_mut().unwrap().answer = answer);
        log([TracedConnection { ended: Duration::from_secs(5), ..got }], failed)
    };
    let (stalled, warned) =
        (Code::HttpResponseStalled, (Status::Warn, Some(Code::HttpResponseStalled)));
    assert_eq!(verdict(&after_a_wait(EncryptedAnswer::Setup, false), &[]), warned);
    assert_eq!(verdict(&after_a_wait(EncryptedAnswer::Setup, false), &[stalled]), fail(stalled));
    assert_eq!(verdict(&after_a_wait(EncryptedAnswer::Setup, true), &[]), fail(stalled));
    assert_eq!(verdict(&after_a_wait(EncryptedAnswer::Response, false), &[stalled]), PASS);

    let unclear = after_a_wait(EncryptedAnswer::Unclear, false);
    assert_eq!(verdict(&unclear, &[stalled]), warned);
    assert!(format!("{:?}", result(&unclear, &[])).contains("response not confirmed"));
}

#[test]
fn a_407_is_not_a_failure_once_credentials_are_accepted() {
    let git = program(1, "git", &[PROXY]);
    let asked = proxied(&git, false, ProxyReply::Status(407));
    assert_eq!(verdict(&log([asked.clone()], true), &[]), fail(Code::ProxyAuthRequired));
    assert_eq!(verdict(&log([asked, proxied(&git, true, ProxyReply::Granted)], false), &[]), PASS);
}

#[test]
fn a_probe_without_the_programs_credentials_does_not_blame_them() {
    let denied = log([proxied(&program(1, "curl", &[]), true, ProxyReply::Status(403))], true);
    assert_eq!(verdict(&denied, &[Code::ProxyAuthRequired]), fail(Code::ProxyDenied));
}

#[test]
fn a_proxy_that_is_down_is_named_and_is_no_destination() {
    let log = log([refused(&program(1, "curl", &[PROXY]), "192.0.2.8:3128")], true);
    let result = result(&log, &[]);
    assert_eq!((result.cause, result.target), (Some(Code::ProxyRefused), None));
    assert_eq!(profile("curl", &log), None);
}

#[test]
fn the_unused_proxy_is_tried_unless_the_host_is_exempt() {
    let proxy_tried = |variables: &[&str]| {
        let log = log([refused(&program(1, "app", variables), "192.0.2.1:443")], true);
        let planned = plan(log.destinations()[0], &mut |_| TrustSettings::default());
        [planned.same_route, planned.by_proxy].map(|probe| {
            let Check::Network(check) = probe?.check else { return None };
            let proxies = &check.workload.proxies;
            crate::route::resolve(proxies, &check.target, Default::default()).report().proxy
        })
    };
    assert_eq!(proxy_tried(&[PROXY]), [None, Some("http://user:***@192.0.2.8:3128".into())]);
    assert_eq!(proxy_tried(&[PROXY, "NO_PROXY=a.test"]), [None, None]);
}

#[test]
fn a_name_fails_once_and_only_if_no_search_domain_has_it() {
    let search = SearchList { domains: vec!["corp.test".into()], host_name: "own".into() };
    let (mut log, program) = (DestinationLog::new(search), program(1, "app", &[]));
    let found = LookupResult::Addresses(vec![[192, 0, 2, 1].into()]);
    for (name, result) in [
        ("a.test.corp.test", LookupResult::NoSuchName),
        ("a.test", found),
        ("a.test", LookupResult::Addresses(Vec::new())),
        ("b.test.corp.test", LookupResult::NoSuchName),
        ("b.test", LookupResult::NoSuchName),
        ("own.corp.test", LookupResult::NoSuchName),
    ] {
        let (program, name, time) = (Arc::clone(&program), name.parse().unwrap(), Duration::ZERO);
        let lookup = TracedLookup { program, name, result, asked: time, ended: time };
        log.record(TraceEvent::Lookup(lookup));
    }
    log.record(TraceEvent::Exit { pid: 1, failed: false });
    let result = result(&log, &[]);
    assert_eq!((&*result.name, result.cause), ("https://b.test/", Some(Code::DnsNotFound)));
}

#[test]
fn past_the_limit_failures_are_still_added_and_the_report_says_so() {
    let app = program(1, "app", &[]);
    let on_port = |port| format!("192.0.2.1:{port}").parse().ok();
    let many = (1000..4000).map(|port| TracedConnection { remote: on_port(port), ..working(&app) });
    let log = log(many.chain([refused(&app, "192.0.2.1:22")]), false);
    assert_eq!(log.destinations().len(), 1001);
    let end = CommandEnd { exit_code: Some(0), ..CommandEnd::default() };
    let about = ProbeResult::from(about_the_command("app", end, &log, true).unwrap());
    assert_eq!(about.cause, Some(Code::TraceIncomplete));
}
