//! Which retries of a failed attempt would help to explain it, and what each one showed.

use std::time::Duration;

use super::diagnosis::Diagnosis;
use super::facts::Facts;
use super::mtu::{self, Stall};
use super::{pool, proxy, refusal};
use crate::model::observation::{Asked, Failure, Fault};
use crate::model::report::Phase;
use crate::model::route::ProxyScheme;
use crate::model::trial::{Change, Hello, Trial, TrialResult};
use crate::model::{Code, Host, Scheme};

/// Empty, or at least one change, with a control unless the first attempt has shown enough.
pub fn plan(facts: &Facts<'_>, diagnosis: &Diagnosis, has_other_route: bool) -> Vec<Trial> {
    let Some(failed) = diagnosis.failed_phase else { return Vec::new() };
    let must_not_repeat =
        [Code::ProxyAuthRejected, Code::ProxyAuthUnsupported, Code::ProbeCannotRun];
    if must_not_repeat.into_iter().any(|code| diagnosis.has(code)) {
        return Vec::new();
    }
    let failure = facts.seen.failure.as_ref();
    let through = failure.map_or(Phase::Response, |failure| failure.phase.min(Phase::Response));
    let mut trials: Vec<Trial> =
        changes(facts, diagnosis).into_iter().map(|change| Trial { change, through }).collect();
    if facts.alpn_refused() {
        trials.push(Trial { change: Change::Hello(Hello::NoAlpn), through: Phase::Response });
    }
    // A trial sends no request of the user's, so it cannot show another route's answer to one.
    let is_about_the_request =
        failed >= Phase::Response && diagnosis.failures().all(|code| code.group() == "http");
    if !is_about_the_request || failure.is_some_and(|failure| failure.phase == Phase::Response) {
        let tries_route = has_other_route && facts.check.workload.try_other_route;
        let addresses = pool::other_addresses(facts).into_iter().map(Change::ProxyAddress);
        let other_ways = addresses.chain(tries_route.then_some(Change::OtherRoute));
        trials.extend(other_ways.map(|change| Trial { change, through: Phase::Response }));
    }
    let with_request = |change| Trial { change, through: Phase::Body };
    match mtu::stall(facts) {
        Some(Stall::Handshake) => trials.push(Trial { change: Change::SmallPackets, through }),
        Some(Stall::Sending) => return vec![with_request(Change::SmallPackets)],
        // A control that sends the request cannot be compared with trials that do not.
        Some(Stall::Receiving) if trials.is_empty() => {
            return [Change::Nothing, Change::SmallPackets, Change::Nothing]
                .map(with_request)
                .into();
        }
        _ => {}
    }
    let control = Trial { change: Change::Nothing, through };
    // A peer that fails at random would soon let one of these pass while a single control failed.
    let may_pass_by_chance = |trial: &Trial| match trial.change {
        Change::Hello(hello) => matches!(hello, Hello::Small | Hello::Legacy),
        change => matches!(change, Change::SmallPackets | Change::ProxyAddress(_)),
    };
    if trials.iter().any(may_pass_by_chance) {
        trials.push(control);
    }
    if !trials.is_empty() {
        trials.insert(0, control);
    }
    trials
}

fn changes(facts: &Facts<'_>, diagnosis: &Diagnosis) -> Vec<Change> {
    let target = &facts.check.target;
    let usual_port = refusal::usual_port(target.scheme);
    if diagnosis.has(Code::ProxyDenied) {
        // A redirect in answer to a request is a URL filter's, which sees only what was reached.
        let is_filtered =
            facts.seen.response.as_ref().is_some_and(|answer| answer.location().is_some());
        let may_be_the_port = target.port != usual_port && !is_filtered;
        return Vec::from_iter(may_be_the_port.then_some(Change::Port(usual_port)));
    }
    let Some(Failure { phase, fault }) = &facts.seen.failure else { return Vec::new() };
    let is_silent = facts.seen.traffic.received == 0;
    match facts.route.proxy() {
        // TLS servers answer plain HTTP with a plain 400.
        Some(proxy)
            if proxy.scheme == ProxyScheme::Http
                && facts.seen.connect_reply.as_ref().is_some_and(|reply| reply.status == 400) =>
        {
            vec![Change::ProxyScheme(ProxyScheme::Https)]
        }
        Some(proxy) if proxy::is_unanswered(facts, *phase) && is_silent => {
            let has_shown_its_scheme =
                proxy.scheme == ProxyScheme::Https && *phase != Phase::ProxyTls;
            proxy::other_schemes(proxy)
                .filter(|_| !has_shown_its_scheme)
                .map(Change::ProxyScheme)
                .collect()
        }
        _ if *phase == Phase::Tls && facts.seen.chain().is_none() && !facts.alpn_refused() => {
            hellos(facts, fault)
        }
        _ => Vec::new(),
    }
}

fn hellos(facts: &Facts<'_>, fault: &Fault) -> Vec<Change> {
    let has_name = matches!(facts.check.server_name(), Host::Name(_));
    let hellos: &[Hello] = match fault {
        // A filter may answer a name that it blocks with a plain page.
        _ if facts.is_not_tls() => &[Hello::NoName],
        Fault::TimedOut => &[Hello::Small, Hello::NoName],
        Fault::Reset | Fault::Closed | Fault::Alert(_) => {
            &[Hello::Small, Hello::NoName, Hello::Legacy]
        }
        _ => &[],
    };
    hellos
        .iter()
        .filter(|hello| has_name || **hello != Hello::NoName)
        .filter(|hello| !facts.check.workload.options.small_hello || **hello != Hello::Small)
        .copied()
        .map(Change::Hello)
        .collect()
}

/// The time that all trials share: enough for a path as slow as this one, and under one deadline.
pub fn time_allowed(facts: &Facts<'_>) -> Duration {
    const BASE: Duration = Duration::from_secs(2);
    let seen = facts.seen;
    let stalled = seen.failure.as_ref().is_some_and(|failure| failure.fault == Fault::TimedOut);
    let stall = seen.phases.last().filter(|_| stalled).map_or(Duration::ZERO, |(_, time)| *time);
    let working_time = seen.elapsed() - stall;
    let wanted = if stalled || facts.check.workload.try_other_route { BASE } else { BASE / 2 }
        + 4 * working_time;
    wanted.min(BASE.max(seen.elapsed())).min(facts.check.workload.deadline.mul_f32(0.8))
}

/// Whether the trials that are still running could not change the diagnosis.
pub fn are_conclusive(planned: &[Trial], done: &[TrialResult]) -> bool {
    let passed =
        |change| done.iter().find(|outcome| outcome.change == change).map(|outcome| outcome.passed);
    let waits_for_route = planned.iter().any(|trial| trial.change == Change::OtherRoute)
        && passed(Change::OtherRoute).is_none();
    let is_decisive =
        |outcome: &TrialResult| outcome.passed && matches!(outcome.change, Change::ProxyScheme(_));
    passed(Change::Nothing) == Some(false) && done.iter().any(is_decisive) && !waits_for_route
}

/// `first` is the attempt that failed; `facts` and `diagnosis` are the trial's.
pub fn outcome(
    change: Change,
    first: &Facts<'_>,
    facts: &Facts<'_>,
    diagnosis: &Diagnosis,
) -> TrialResult {
    let seen = facts.seen;
    let fault = seen.failure.as_ref().map(|failure| &failure.fault);
    let cause = diagnosis.failures().min();
    let is_alert = |fault: Option<&Fault>| matches!(fault, Some(Fault::Alert(_)));
    let passed = match change {
        _ if seen.asked == Some(Asked::Request) => mtu::got_further(first.seen, seen),
        Change::SmallPackets => fault.is_none(),
        Change::Nothing => fault.is_none() && (first.seen.failure.is_some() || cause.is_none()),
        Change::Hello(Hello::Legacy) => seen.server_hello.is_some(),
        // A server that needs a name rejects a handshake without one, which still shows that it was
        // reached.
        Change::Hello(Hello::NoName) if is_alert(fault) => first.seen.traffic.received == 0,
        Change::Hello(_) => seen.chain().is_some(),
        Change::Port(_) => {
            let was_answered = (fault.is_none() && seen.bare_head_fault.is_none())
                || fault == Some(&Fault::Declined);
            was_answered && !diagnosis.has(Code::ProxyDenied)
        }
        Change::ProxyScheme(ProxyScheme::Https) => {
            is_alert(fault) || seen.proxy_tls.as_ref().is_some_and(|tls| tls.chain.is_some())
        }
        Change::ProxyScheme(_) => seen.connect_reply.is_some() || seen.socks_reply.is_some(),
        Change::OtherRoute | Change::ProxyAddress(_) => {
            cause.is_none()
                && (seen.bare_head_fault.is_none() || facts.check.target.scheme == Scheme::Tls)
        }
    };
    TrialResult {
        change,
        passed,
        summary: summary(facts, change, cause),
        server_hello: seen.server_hello,
        intercepted: diagnosis.intercepted,
    }
}

/// A clause, which a report puts after the change.
fn summary(facts: &Facts<'_>, change: Change, cause: Option<Code>) -> String {
    let seen = facts.seen;
    let answer = seen.response.as_ref().or(seen
        .connect_reply
        .as_ref()
        .filter(|_| seen.tls.is_none() && seen.server_hello.is_none()));
    let what = match (&seen.failure, answer) {
        (None | Some(Failure { fault: Fault::Declined, .. }), Some(answer)) => {
            format!("the response was {}", facts.status_line(answer))
        }
        (Some(Failure { fault: Fault::Untrusted, .. }), _) => "the peer sent a certificate".into(),
        (Some(Failure { phase, fault }), _) => {
            format!("{}, in the {} phase", facts.describe(fault), phase.name())
        }
        (None, None) if seen.server_hello.is_some() => {
            "the peer chose a version and a cipher".into()
        }
        (None, None) if seen.tls.is_some() || seen.proxy_tls.is_some() => {
            "the handshake succeeded".into()
        }
        (None, None) if seen.socks_reply.is_some() => "the proxy replied in SOCKS5".into(),
        (None, None) => "the connection opened".into(),
    };
    match cause {
        Some(cause) if matches!(change, Change::OtherRoute | Change::ProxyAddress(_)) => {
            format!("{what}; {cause}")
        }
        _ => what,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::diagnose::fixture::Case;

    fn planned(case: &Case) -> Vec<Change> {
        plan(&case.facts(), &case.diagnosis(), true).into_iter().map(|trial| trial.change).collect()
    }

    fn trying_the_other_route(mut case: Case) -> Case {
        Arc::make_mut(&mut case.check.workload).try_other_route = true;
        case
    }

    #[test]
    fn each_failure_gets_the_trials_that_could_explain_it() {
        use Change::{Nothing, Port, ProxyScheme as As};
        let hello = Change::Hello;
        assert_eq!(
            planned(&Case::direct("a.test").fails(Phase::Tls, Fault::TimedOut)),
            [Nothing, hello(Hello::Small), hello(Hello::NoName), Change::SmallPackets, Nothing]
        );
        assert_eq!(
            planned(&Case::direct("192.0.2.1").fails(Phase::Tls, Fault::Reset)),
            [Nothing, hello(Hello::Small), hello(Hello::Legacy), Nothing]
        );
        assert_eq!(planned(&Case::proxied("a.test:6443").declines("403")), [Nothing, Port(443)]);
        assert_eq!(
            planned(&Case::proxied("a.test").fails(Phase::Tunnel, Fault::Closed)),
            [Nothing, As(ProxyScheme::Https), As(ProxyScheme::Socks5)]
        );
        assert_eq!(planned(&Case::proxied("a.test").declines("403")), []);
        let filtered = "302\nServer: squid/5.7\nLocation: http://filter.test/";
        assert_eq!(planned(&Case::proxied("http://a.test:8080").answers(filtered)), []);
        assert_eq!(planned(&Case::direct("a.test").public_chain().answers("200")), []);
    }

    #[test]
    fn the_other_route_is_tried_only_when_asked_and_never_after_a_rejected_password() {
        assert_eq!(planned(&Case::proxied("a.test").declines("503")), []);
        assert_eq!(
            planned(&trying_the_other_route(Case::proxied("a.test").declines("503"))),
            [Change::Nothing, Change::OtherRoute]
        );
        assert_eq!(
            planned(&trying_the_other_route(Case::proxied("a.test").with_login().declines("407"))),
            []
        );
        assert_eq!(
            planned(&trying_the_other_route(Case::proxied("a.test").public_chain().answers("500"))),
            []
        );
    }

    #[test]
    fn trials_take_two_seconds_at_most_after_a_quick_path_and_never_a_whole_deadline() {
        let allowed = |deadline, phases: &[(Phase, u64)], fault| {
            let mut case = Case::direct("a.test").fails(Phase::Tls, fault);
            Arc::make_mut(&mut case.check.workload).deadline = Duration::from_secs(deadline);
            case.seen.phases =
                phases.iter().map(|&(phase, ms)| (phase, Duration::from_millis(ms))).collect();
            time_allowed(&case.facts()).as_millis()
        };
        assert_eq!(allowed(120, &[(Phase::Tls, 5)], Fault::Reset), 1020);
        assert_eq!(allowed(120, &[(Phase::Tls, 400)], Fault::Reset), 2000);
        assert_eq!(
            allowed(120, &[(Phase::Connect, 1000), (Phase::Tls, 119_000)], Fault::TimedOut),
            6000
        );
        assert_eq!(allowed(1, &[(Phase::Tls, 1000)], Fault::TimedOut), 800);
    }

    #[test]
    fn a_host_without_the_usual_port_still_shows_that_only_the_port_is_denied() {
        let first = Case::proxied("a.test:6443").declines("403");
        let passed = |trial: Case| {
            outcome(Change::Port(443), &first.facts(), &trial.facts(), &trial.diagnosis()).passed
        };
        assert!(passed(
            Case::proxied("a.test").declines("503\nX-Squid-Error: ERR_CONNECT_FAIL 111")
        ));
        assert!(!passed(Case::proxied("a.test").declines("403")));
        assert!(!passed(Case::proxied("a.test").fails(Phase::Tunnel, Fault::TimedOut)));
    }
}
