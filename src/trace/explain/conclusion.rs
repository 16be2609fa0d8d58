//! A destination's outcome. What the program did decides the status, and a probe adds the cause.

use super::destination::{FailureState, ProgramUse, TracedDestination, TracedFailure, via};
use super::follow_up::{FollowUp, lacks_credentials, why_not_probed};
use super::symptom::{LONG_WAIT, Symptom};
use super::{finding, proxies, wording};
use crate::model::report::{ChosenBy, NetworkOf, Phase, RouteReport, TracedUse, WorkloadReport};
use crate::model::route::Via;
use crate::model::text::{count, list};
use crate::model::{Client, Code, Finding, Severity, Target};
use crate::outcome::Outcome;
use crate::trace::facts::{ClosedBy, TracedConnection};
use crate::{diagnose, route};

pub fn conclude(destination: &TracedDestination, probes: FollowUp<Outcome>) -> Outcome {
    let (used, outcome) = match (destination.failure(), destination.possible_error_page()) {
        (Some((used, failure)), _) => (used, with_failure(destination, used, failure, probes)),
        (None, Some(used)) => {
            (used, confirm_error_page(used, probes.same_route).unwrap_or_default())
        }
        (None, None) => (&destination.uses[0], Outcome::default()),
    };
    let target = destination.target();
    let outcome = Outcome {
        summary: Some(summary(destination)),
        clients: None,
        workload: covers(used.shown()),
        traced: destination.uses.iter().map(report).collect(),
        ..outcome
    };
    if destination.is_proxy {
        return Outcome { name: format!("the proxy {}", target.authority()), ..outcome };
    }
    let name = target.to_string();
    by_route(Outcome { target: Some(name.clone()), name, ..outcome }, used.shown(), &target)
}

fn with_failure(
    destination: &TracedDestination,
    used: &ProgramUse,
    failure: &TracedFailure,
    probes: FollowUp<Outcome>,
) -> Outcome {
    let TracedFailure { connection, symptom, state } = failure;
    let own = finding::of(destination, failure);
    if *state == FailureState::Recovered {
        let later = format!("a later connection of {} worked", wording::program(&used.latest));
        return Outcome::of([Finding { severity: Severity::Warn, ..own.evidence(later) }]);
    }
    let is_certain = *state == FailureState::Certain;
    let probe_said = probes.same_route.as_ref().map(result);
    let was_probed = probe_said.is_some();
    let mut seen = vec![wording::what_happened(connection, symptom)];
    if matches!(symptom, Symptom::ClientAlert(_) | Symptom::ClosedAtHandshake) {
        seen.push(wording::roots(connection));
    }
    let explains = |code| explains(code, connection, symptom);
    let confirmed = probes.same_route.and_then(|probe| confirmed(probe, explains, &seen));
    let meant = proxies::meant_for(&connection.program.workload, &destination.target());
    let by_proxy = probes.by_proxy.as_ref().zip(meant);
    // The lengths of records are too little evidence for a failure.
    let is_inferred = *symptom == Symptom::NoResponse
        && connection.transcript.received > 0
        && confirmed.is_none()
        && !used.ended_a_failed_process;
    let mut outcome = match (confirmed, &by_proxy) {
        (None, _) if !is_certain && was_probed => return Outcome::default(),
        (_, Some((probe, (setting, proxy)))) if gets_through(probe) => {
            let said = format!("a probe through the proxy {}", result(probe));
            let finding = finding::unused_proxy(failure, &destination.target(), setting, proxy);
            return Outcome::of([finding.evidence(said)]);
        }
        (Some(confirmed), _) => confirmed,
        (None, _) => Outcome::of([own.evidence_from(match probe_said {
            Some(said) if lacks_credentials(connection) => Some(format!(
                "a probe by the same route, without the program's credentials, {said}"
            )),
            Some(said) => Some(format!("a probe by the same route {said}")),
            None => why_not_probed(connection).map(|why| format!("it was not probed: {why}")),
        })]),
    };
    let by_proxy = by_proxy.map(|(probe, (setting, _))| {
        format!("{setting} is set and was not used, but a probe through it {}", result(probe))
    });
    failures(&mut outcome).for_each(|finding| finding.evidence.extend(by_proxy.clone()));
    // Only Node checks a chain after the handshake as a rule. Others may not have checked at all.
    let may_be_unused = *symptom == Symptom::ClosedAtHandshake
        && connection.program.workload.choice.client != Client::Node;
    if is_inferred || !is_certain && (may_be_unused || !was_probed) {
        failures(&mut outcome).for_each(|finding| finding.severity = Severity::Warn);
    }
    outcome
}

/// A proxy that intercepts TLS refuses inside it, where the tracer cannot see.
fn confirm_error_page(used: &ProgramUse, probe: Option<Outcome>) -> Option<Outcome> {
    let connection = &used.latest;
    let was_cut = connection.closed_by == ClosedBy::Timeout;
    let gave_up = (used.ended_a_failed_process || was_cut) && connection.silence() >= LONG_WAIT;
    let explains = |code: Code| {
        code.group() == "proxy" && is_about_the_request(code)
            || code == Code::HttpResponseStalled && (gave_up || used.is_unconfirmed())
    };
    let then = if used.ended_a_failed_process { "; then it failed" } else { "" };
    let seen = format!("{}, and got at most a short response{then}", wording::went_to(connection));
    let mut outcome = confirmed(probe?, explains, &[seen])?;
    if !used.ended_a_failed_process {
        let is_sure = |it: &Finding| it.code == Code::HttpResponseStalled && gave_up;
        let unsure = failures(&mut outcome).filter(|it| !is_sure(it));
        unsure.for_each(|finding| finding.severity = Severity::Warn);
    }
    Some(outcome)
}

/// The probe's outcome, if it failed in a way that `explains` what was `seen`.
fn confirmed(
    mut probe: Outcome,
    explains: impl Fn(Code) -> bool,
    seen: &[String],
) -> Option<Outcome> {
    probe.findings.retain(|finding| match finding.severity {
        Severity::Fail => explains(finding.code) || finding.code.group() == "route",
        Severity::Warn => true,
        Severity::Info => false,
    });
    let cause = failures(&mut probe).filter(|it| explains(it.code)).min_by_key(|it| it.code)?;
    cause.evidence.splice(..0, seen.iter().cloned());
    probe.findings.iter_mut().for_each(|it| finding::add_ca_to_the_program(&mut it.fix));
    // The probe's own times would be taken for the program's.
    Some(Outcome { timings: None, ..probe })
}

/// Whether a probe that fails with this code hit the same fault as the program.
fn explains(code: Code, connection: &TracedConnection, symptom: &Symptom) -> bool {
    let saw_certificate = connection.transcript.tls.as_ref().is_some_and(|tls| tls.server_hello);
    let is_about_auth = code.name().starts_with("proxy.auth");
    match (code.group(), symptom) {
        _ if is_about_auth && lacks_credentials(connection) => false,
        ("dns", _) => symptom.is_before_connecting() && connection.looked_up.is_some(),
        ("tcp", _) => matches!(symptom, Symptom::Connect(_)),
        (_, Symptom::Lookup(_) | Symptom::Connect(_)) => false,
        ("proxy", _) => is_about_the_request(code),
        (_, Symptom::ProxySilent | Symptom::ProxyRefused(_)) => false,
        ("tls" | "path" | "grpc", _) => code != Code::GrpcNotGrpc,
        ("http", _) => {
            matches!(symptom, Symptom::NoResponse | Symptom::Status(_) | Symptom::ResetMidway)
        }
        ("trust" | "cert" | "bundle" | "clock", _) => {
            saw_certificate && connection.transcript.sent == 0
        }
        _ => false,
    }
}

/// The others are about reaching the proxy, which the program did.
fn is_about_the_request(code: Code) -> bool {
    !matches!(code, Code::ProxyDnsFailed | Code::ProxyRefused | Code::ProxyUnreachable)
}

fn gets_through(probe: &Outcome) -> bool {
    let is_stopped = |it: &Finding| it.severity == Severity::Fail && it.code.group() == "proxy";
    let Some(attempt) = &probe.attempt else { return false };
    let has_reached = attempt.failed_phase.is_none_or(|phase| phase > Phase::Tls)
        || attempt.seen.chain().is_some();
    has_reached && !probe.findings.iter().any(is_stopped)
}

fn result(probe: &Outcome) -> String {
    let failed = probe.findings.iter().filter(|finding| finding.severity == Severity::Fail);
    match (failed.map(|finding| finding.code).min(), &probe.summary) {
        (Some(code), _) => format!("failed with {code}"),
        (None, Some(summary)) => format!("passed ({summary})"),
        (None, None) => "passed".into(),
    }
}

fn failures(outcome: &mut Outcome) -> impl Iterator<Item = &mut Finding> {
    outcome.findings.iter_mut().filter(|finding| finding.severity == Severity::Fail)
}

/// The route is the one that was taken. The route that each client's rules would give is shown
/// beside it.
fn by_route(mut outcome: Outcome, connection: &TracedConnection, target: &Target) -> Outcome {
    let (workload, proxy) = (&connection.program.workload, proxies::taken(connection));
    let resolve = |settings| route::resolve(settings, target, workload.choice.client);
    let settings = proxies::settings_for(workload, target, proxy.as_ref());
    let (by_rules, taken) = (resolve(&workload.proxies).report(), resolve(&settings));
    if outcome.routing.is_none() {
        let all = diagnose::route::findings(&taken, target, workload).into_iter();
        outcome.findings.extend(all.filter(|finding| finding.code == Code::RouteUnexpected));
    }
    outcome.route_taken = Some(RouteReport {
        via: via(connection),
        proxy: proxy.map(|proxy| proxy.to_string()),
        rule: by_rules.rule.clone().filter(|_| via(connection) == Via::Direct),
        source: "as traced".into(),
        ..by_rules
    });
    outcome.routing.get_or_insert(taken);
    outcome
}

fn covers(connection: &TracedConnection) -> Option<WorkloadReport> {
    let runtime = connection.program.workload.program.as_ref()?.runtime.as_ref()?;
    Some(WorkloadReport {
        client: runtime.client,
        chosen_by: ChosenBy::Process,
        runtime: Some(runtime.to_string()),
        network: NetworkOf::Process,
        exchange: "its own connections".into(),
    })
}

/// `curl and git, 3 connections`.
fn summary(destination: &TracedDestination) -> String {
    let connections = destination.uses.iter().map(|used| used.connections).sum();
    let status = destination.uses.iter().find_map(|it| it.latest.transcript.http.as_ref()?.status);
    let is_unused = destination
        .uses
        .iter()
        .all(|used| !used.has_worked && used.shown().transcript.received == 0);
    let is_unconfirmed = destination.uses.iter().any(ProgramUse::is_unconfirmed);
    let parts = [
        Some(list(destination.programs())),
        Some(count(connections, "connection")),
        status.map(|status| format!("status {status}")),
        is_unused.then(|| "no data exchanged".into()),
        is_unconfirmed.then(|| "response not confirmed".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn report(used: &ProgramUse) -> TracedUse {
    let connection = used.shown();
    let (transcript, tls) = (&connection.transcript, connection.transcript.tls.as_ref());
    TracedUse {
        program: connection.program.name.clone(),
        pid: connection.program.pid,
        via: via(connection),
        connections: used.connections,
        looked_up: connection.peer_name().map(ToString::to_string),
        local: connection.local,
        remote: connection.remote,
        proxy_reply: transcript.proxy.as_ref().and_then(|it| it.reply).map(wording::proxy_reply),
        server_name: tls.and_then(|tls| tls.server_name.as_ref()).map(ToString::to_string),
        alpn: tls.map(|tls| tls.alpn.clone()).unwrap_or_default(),
        ended: match (&connection.connect, connection.closed_by) {
            (Some(Err(_)), _) => "failed before it was open",
            (_, ClosedBy::Timeout) => "ended by --timeout",
            (None, _) => "abandoned without a response",
            (_, ClosedBy::Program) => "closed by the program",
            (_, ClosedBy::Peer) => "closed by the peer",
            (_, ClosedBy::Reset) => "reset",
        }
        .into(),
        trust_files: tls.map(|_| wording::trust_files(connection)).unwrap_or_default(),
    }
}
