//! The origin's answer, and the time that it took.

use std::time::Duration;

use super::attribution::{Attribution, Interception, provider_domain};
use super::facts::Facts;
use super::page::{self, page_says, unlike};
use super::transfer;
use crate::model::observation::{Fault, Response};
use crate::model::report::{Phase, Timings};
use crate::model::text::{duration, list};
use crate::model::{ClientChoice, Code, Finding, PerClient, Severity, Verdict, Workload};

const REDIRECT_FIX: &str = "Check where the redirects lead; a login page that needs cookies \
                            causes a redirect loop. Or probe without --follow-redirects.";

pub(super) fn broken(facts: &Facts<'_>, phase: Phase, fault: &Fault) -> Finding {
    let target = facts.check.target.authority();
    let what = facts.describe(fault);
    let look = "Look for the request in the logs of the server, and of any proxy or load balancer \
                in front of it.";
    let Some(response) = facts.seen.response.as_ref().filter(|_| phase == Phase::Body) else {
        return match fault {
            Fault::TimedOut => transfer::no_answer(facts),
            // Real clients accept more malformed responses than hyper does, and they differ.
            Fault::Protocol(_) if facts.seen.traffic.first.starts_with(b"HTTP/1.") => {
                let summary = format!(
                    "This probe cannot parse the response from {target}. It is invalid HTTP or \
                     exceeds the probe's limits, but a client may still accept it."
                );
                Finding {
                    verdicts: PerClient::all(Verdict::Unknown),
                    ..Finding::fail(Code::HttpMalformed, summary)
                }
                .evidence(what)
                .evidence(format!("its response starts with {}", facts.first_bytes()))
                .fix(
                    "Try the real client. If that fails too, correct the response on the server, \
                     or on the proxy that changes it.",
                )
            }
            Fault::Protocol(_) => Finding::fail(
                Code::HttpMalformed,
                format!(
                    "The response from {target} is invalid HTTP, or exceeds this probe's limits."
                ),
            )
            .evidence(what)
            .evidence_from(
                (!facts.seen.speaks_http2())
                    .then(|| format!("its response starts with {}", facts.first_bytes())),
            )
            .fix(
                "Check the target's scheme and port. For a service that is not HTTP, use tls:// \
                 or tcp://.",
            ),
            Fault::Cancelled(_) => Finding::fail(
                Code::HttpTruncated,
                format!("The request to {target} was cancelled by the peer, without a response."),
            )
            .evidence(what)
            .fix(look),
            _ => Finding::fail(
                Code::HttpTruncated,
                format!("The connection to {target} ended before the response headers arrived."),
            )
            .evidence(what)
            .fix(format!("Check that the port speaks {}. {look}", facts.check.target.scheme)),
        };
    };
    let length = response
        .header("content-length")
        .map(|length| format!(" of {}", facts.quote_field(length)))
        .unwrap_or_default();
    let what = match fault {
        Fault::TimedOut => {
            format!(
                "the last data arrived {} before the deadline",
                duration(facts.seen.traffic.quiet)
            )
        }
        _ => what,
    };
    let progress = format!(
        "{}, then {}{length} bytes of the body; {what}",
        facts.status_line(response),
        response.body_bytes
    );
    let finding = match fault {
        Fault::TimedOut => transfer::no_end(facts, response),
        _ => {
            Finding::fail(Code::HttpTruncated, format!("The response from {target} is truncated."))
                .fix(format!("{look} A proxy's content scanner or size limit can truncate a body."))
        }
    };
    finding.evidence(progress)
}

/// The answer to the user's own request, unless it is a redirect that will be followed.
fn final_answer<'a>(facts: &Facts<'a>) -> Option<&'a Response> {
    let response = facts.seen.answer()?;
    (!facts.check.request.follow_redirects || response.location().is_none()).then_some(response)
}

pub(super) fn answer(facts: &Facts<'_>) -> Option<Finding> {
    let (response, expect) = (final_answer(facts)?, &facts.check.expect);
    let status = response.status.as_u16();
    let is_too_large = status == 413 && facts.check.request.upload.is_some();
    let is_usual = status < 500 && !is_too_large;
    if !expect.status.as_ref().map_or(is_usual, |expected| expected.contains(status)) {
        let usual = if is_too_large { "the upload to be accepted" } else { "a status under 500" };
        let expected = expect.status.as_ref().map_or(usual.into(), ToString::to_string);
        let fix = match (status, response.location()) {
            _ if is_too_large => {
                "Raise the request size limit in the server, or in the proxy in front of it."
            }
            (500.., _) => {
                "Check the service, and any load balancer in front of it. If this status is normal \
                 here, set --expect-status."
            }
            (_, Some(_)) => "Probe the URL that it redirects to, or set --follow-redirects.",
            _ => {
                "Check the path, the method and the credentials, or add this status to \
                 --expect-status."
            }
        };
        let finding = Finding::fail(
            Code::HttpUnexpectedStatus,
            format!("The response has status {status}; expected {expected}."),
        );
        return Some(finding.evidence_from(describe(facts, response)).fix(fix));
    }
    let pattern = expect.body.as_ref().filter(|_| response.has_pattern != Some(true))?;
    let finding = Finding::fail(
        Code::HttpUnexpectedBody,
        format!("The response body does not match /{pattern}/."),
    )
    .evidence_from(describe(facts, response))
    .evidence(match response.body_bytes > 1 << 20 {
        true => "searched its first MiB".into(),
        false => format!("searched {} bytes", response.body_bytes),
    })
    .fix(
        "Check that the response comes from the service and is not a block or login page. Then \
         check the pattern.",
    );
    Some(finding)
}

/// A response that a proxy on the path may have generated itself.
pub(super) fn unconfirmed(facts: &Facts<'_>, who: &Attribution) -> Option<Finding> {
    let response = facts.seen.response.as_ref()?;
    let why = match &who.interception {
        Interception::Yes(evidence) => evidence.clone(),
        _ if facts.is_forwarded() => "a proxy can answer any plain HTTP request itself".into(),
        Interception::Unknown
            if facts.route.proxy().is_some()
                && response.status.is_client_error()
                && who.is_from_intermediary =>
        {
            "an intermediary generated it; that may be the proxy, or the server's own load balancer"
                .into()
        }
        _ => return None,
    };
    let expect = &facts.check.expect;
    let is_refusal =
        matches!(response.status.as_u16(), 403 | 451) || leads_elsewhere(facts, response);
    let (severity, doubt) = match (final_answer(facts), &expect.answer) {
        (Some(response), Some(answer)) => (
            Severity::Warn,
            format!("the real service responds with {}", unlike(response, answer)?),
        ),
        (Some(response), None) if response.has_pattern == Some(true) => return None,
        _ if response.grpc_status().is_some() => return None,
        _ if is_refusal && who.proxy_marks_its_own => {
            (Severity::Info, "a parent proxy that adds no Via header cannot be detected".into())
        }
        _ if is_refusal || response.status.is_server_error() && !who.proxy_marks_its_own => (
            Severity::Warn,
            "the probe may not recognize the error pages of a proxy on the path".into(),
        ),
        _ => return None,
    };
    let host = facts.host();
    let summary = match severity {
        Severity::Info => {
            format!("The proxy relayed this response, from {host} or from a parent proxy.")
        }
        _ if response.status.is_server_error() => {
            format!("This error may come from a proxy, and not from {host}.")
        }
        _ => format!("This response may be a proxy's block or login page, and not from {host}."),
    };
    let finding = Finding::new(Code::HttpOriginUnconfirmed, severity, summary)
        .evidence_from(describe(facts, response).chain([why, doubt]))
        .fix(format!(
            "Ask the proxy's owner: \"Is {host} allowed for this workload, and can the proxy \
             reach it?\" Or probe a URL whose response you know, with --expect-status and \
             --expect-body."
        ));
    Some(finding.per_host(()))
}

fn leads_elsewhere(facts: &Facts<'_>, response: &Response) -> bool {
    let here = &facts.check.target.host;
    let Some(next) =
        response.location().and_then(|location| facts.check.target.join(location).ok())
    else {
        return false;
    };
    let same_provider = provider_domain(here).is_some_and(|domain| next.host.is_within(domain));
    !(next.host == *here
        || next.host.is_within(&here.bare())
        || here.is_within(&next.host.bare())
        || same_provider)
}

pub(super) fn describe(
    facts: &Facts<'_>,
    response: &Response,
) -> impl Iterator<Item = String> + use<> {
    let location =
        response.location().map(|to| format!("it redirects to {}", facts.destination(to)));
    let hops = response
        .header("proxy-status")
        .map(|hops| format!("Proxy-Status: {}", facts.quote_field(hops)));
    // A successful answer's body may be what the user's token protects.
    let page = page_says(facts, response)
        .filter(|_| !response.status.is_success() || page::title(&page::page(response)).is_some());
    [Some(format!("got {}", facts.status_line(response))), location, hops, page]
        .into_iter()
        .flatten()
}

pub fn redirect_failed(why: String) -> Finding {
    Finding::fail(Code::HttpRedirectFailed, "A redirect cannot be followed.")
        .evidence(why)
        .fix(REDIRECT_FIX)
}

/// `is_last`: the chosen client follows no more, so the length of the whole redirect chain is
/// unknown.
pub fn too_many_redirects(count: usize, is_last: bool, choice: ClientChoice) -> Option<Finding> {
    let verdicts = choice.by_profile(|profile| match count > profile.wire.most_redirects {
        true => Verdict::Fail,
        false if is_last => Verdict::Unknown,
        false => Verdict::Pass,
    });
    let limits = verdicts
        .with(Verdict::Fail)
        .map(|client| format!("{client} follows at most {}", client.profile().wire.most_redirects));
    let summary =
        format!("There are too many redirects for {}.", list(verdicts.with(Verdict::Fail)));
    (verdicts != PerClient::PASS).then(|| {
        Finding::by_client(Code::HttpRedirectFailed, verdicts, choice, summary)
            .evidence(format!("{count} responses in a row were redirects"))
            .evidence_from(limits)
            .fix(REDIRECT_FIX)
    })
}

/// For a probe that has not failed. `lag` is the time that the probe itself lost.
pub fn slow(timings: Timings, lag: Duration, workload: &Workload) -> Option<Finding> {
    let from_millis = |millis: f64| Duration::from_secs_f64(millis / 1000.0);
    let total = Some(from_millis(timings.total)).filter(|total| *total > workload.slow_after())?;
    if total.saturating_sub(lag) <= workload.slow_after() {
        return Some(super::inputs::latency_unknown(lag, total));
    }
    let (phase, longest) = timings.phases().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let suspect = match phase {
        Phase::Dns => {
            "Check the name servers and the search list in /etc/resolv.conf; an unresponsive first \
             server adds seconds."
        }
        Phase::Connect => "Check for packet loss, and for addresses that do not respond.",
        Phase::ProxyTls | Phase::Tunnel => {
            "Ask the proxy's owner about its load, its name servers and its authentication backend."
        }
        Phase::Tls => {
            "Check for packet loss, and the load on the server or device that terminates or \
             inspects TLS."
        }
        Phase::Response | Phase::Body => {
            "Check the service's own latency, and whether a proxy scans its responses."
        }
    };
    let summary = format!(
        "It works, but took {} of the {} deadline.",
        duration(total),
        duration(workload.deadline)
    );
    let evidence = format!(
        "the {} phase took {}; the warning threshold is {} in total",
        phase.name(),
        duration(from_millis(longest)),
        duration(workload.slow_after())
    );
    Some(
        Finding::warn(Code::DeadlineAtRisk, summary)
            .evidence(evidence)
            .fix(format!("{suspect} If this is normal, raise --slow-after.")),
    )
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::diagnose::fixture::Case;
    use crate::model::probe::{Expect, ExpectedAnswer};

    fn expecting(mut case: Case, expect: Expect) -> Case {
        if let Some((response, pattern)) = case.seen.response.as_mut().zip(expect.body.as_ref()) {
            response.has_pattern = Some(pattern.is_in(&response.body));
        }
        case.check.expect = Arc::new(expect);
        case
    }

    #[test]
    fn each_broken_exchange_has_its_code() {
        let case = || Case::direct("a.test").public_chain();
        case().fails(Phase::Response, Fault::TimedOut).only(Code::HttpResponseStalled);
        case().fails(Phase::Response, Fault::Closed).only(Code::HttpTruncated);
        case()
            .received(b"220 mail")
            .fails(Phase::Response, Fault::Protocol("invalid version".into()))
            .only(Code::HttpMalformed);
        case().answers("200").fails(Phase::Body, Fault::TimedOut).only(Code::HttpBodyStalled);
        let cut = case()
            .answers("200\nContent-Length: 9\n\nabc")
            .fails(Phase::Body, Fault::Reset)
            .only(Code::HttpTruncated);
        assert!(cut.evidence[0].contains("3 of 9 bytes"), "{cut:?}");
    }

    #[test]
    fn the_status_and_body_are_held_against_what_is_expected() {
        let case = |answer| Case::direct("a.test").public_chain().answers(answer);
        assert_eq!(case("499").codes(), []);
        case("500").only(Code::HttpUnexpectedStatus);
        let strict = || Expect {
            status: "2xx,503".parse().ok(),
            body: "o+k".parse().ok(),
            ..Expect::default()
        };
        assert_eq!(expecting(case("503\n\nook"), strict()).codes(), []);
        expecting(case("401\n\nook"), strict()).only(Code::HttpUnexpectedStatus);
        let body =
            expecting(case("200\n\nthe vault's content"), strict()).only(Code::HttpUnexpectedBody);
        assert!(!format!("{body:?}").contains("vault"));
    }

    #[test]
    fn an_intercepted_refusal_is_doubted_unless_the_proxy_marks_its_own() {
        let intercepted =
            |answer| Case::direct("iam.googleapis.com").private_chain().answers(answer).codes();
        for doubtful in [
            "403",
            "451",
            "403\nVia: 1.1 parent, 1.1 gw (squid/5.7)",
            "302\nLocation: https://login.corp.test/",
        ] {
            assert_eq!(intercepted(doubtful), [Code::HttpOriginUnconfirmed], "{doubtful}");
        }
        for fine in ["401", "302\nLocation: /next", "302\nLocation: https://www.googleapis.com/"] {
            assert_eq!(intercepted(fine), [], "{fine}");
        }
        for hops in ["1.1 gw (squid/5.7)", "1.1 google, 1.1 gw (squid/5.7)"] {
            let relayed = Case::proxied("http://a.test").answers(&format!("403\nVia: {hops}"));
            assert_eq!(relayed.only(Code::HttpOriginUnconfirmed).severity, Severity::Info);
        }
        assert_eq!(intercepted("504"), [Code::HttpUnexpectedStatus, Code::HttpOriginUnconfirmed]);
        assert_eq!(intercepted("504\nVia: 1.1 gw (squid/5.7)"), [Code::HttpUnexpectedStatus]);
        assert_eq!(Case::direct("a.test").private_chain().answers("403").codes(), []);
        let by_a_gateway = Case::proxied("a.test")
            .private_chain()
            .answers("403\nProxy-Status: gw; error=http_request_denied");
        by_a_gateway.only(Code::HttpOriginUnconfirmed);
        Case::proxied("http://a.test").answers("403").only(Code::HttpOriginUnconfirmed);
    }

    #[test]
    fn a_known_answer_confirms_the_origin_and_any_other_does_not() {
        let header = Some((http::header::WWW_AUTHENTICATE, "^Bearer".parse().unwrap()));
        let registry = || Expect {
            answer: Some(ExpectedAnswer { header: header.clone(), ..ExpectedAnswer::default() }),
            ..Expect::default()
        };
        let intercepted = |answer| {
            expecting(Case::direct("quay.io").private_chain().answers(answer), registry()).codes()
        };
        assert_eq!(intercepted("403\nWWW-Authenticate: Bearer realm=x"), []);
        assert_eq!(intercepted("200"), [Code::HttpOriginUnconfirmed]);
        assert_eq!(
            expecting(Case::direct("quay.io").public_chain().answers("200"), registry()).codes(),
            []
        );
    }

    #[test]
    fn a_slow_pass_names_its_longest_phase() {
        let timings = |dns| Timings {
            dns: Some(dns),
            tls: Some(20.0),
            total: dns + 20.0,
            ..Timings::default()
        };
        let slow = |dns, lag| slow(timings(dns), Duration::from_millis(lag), &Workload::default());
        assert_eq!(slow(4980.0, 0), None);
        assert_eq!(slow(5100.0, 200).unwrap().code, Code::ProbeCannotRun);
        let finding = slow(5100.0, 100).unwrap();
        assert_eq!(
            (finding.code, &*finding.evidence[0]),
            (
                Code::DeadlineAtRisk,
                "the dns phase took 5.1 s; the warning threshold is 5 s in total"
            )
        );
    }
}
