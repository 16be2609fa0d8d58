//! What happened to a connection that was kept open.

use std::time::Duration;

use super::attribution::Interception;
use super::facts::Facts;
use crate::model::observation::{Fault, Hold, HoldEnd};
use crate::model::text::duration;
use crate::model::{Code, Finding, Severity};

/// A close this soon after the last data is not an idle timeout.
const AT_ONCE: Duration = Duration::from_millis(400);

pub fn finding(facts: &Facts<'_>, interception: &Interception) -> Option<Finding> {
    let Hold { lasted, quiet, is_stream, end } = facts.seen.hold.as_ref()?;
    let (was_quiet, after) = (*quiet >= AT_ONCE, duration(*lasted));
    let is_intercepted = matches!(interception, Interception::Yes(_));
    let is_websocket = facts.check.target.scheme.is_websocket();
    let cut = |how: String| Some(idle_cut(facts, *quiet).evidence(how));
    match end {
        HoldEnd::Alive => None,
        HoldEnd::KeptAlive => facts.route.proxy().map(|_| {
            partly(
                "The connection to the proxy is still open. A TCP keep-alive cannot test the path \
                 beyond the proxy.",
            )
            .evidence(format!("no data was received in the last {}", duration(*quiet)))
        }),
        HoldEnd::Dead(fault) => {
            let sent = match (is_websocket, is_stream) {
                (true, _) => "a WebSocket ping",
                (false, true) => "a TCP keep-alive",
                (false, false) => "a second request",
            };
            cut(format!("{sent} was sent on it, and {}", what_happened(facts, fault)))
        }
        HoldEnd::Cut(fault) if was_quiet => {
            let may_be_the_origin = (*fault == Fault::Closed).then(|| {
                "there was no TLS close_notify, so it is unknown whether the server itself closed \
                 it"
                .into()
            });
            Some(cut(what_happened(facts, fault))?.evidence_from(may_be_the_origin))
        }
        HoldEnd::Closed if was_quiet && is_intercepted && !is_websocket => {
            cut("the proxy that intercepts TLS closed it, or passed on the server's close".into())
        }
        HoldEnd::Cut(fault) if *is_stream => Some(stream_ended(facts, fault, &after)),
        HoldEnd::Closed if *is_stream && !is_websocket => {
            Some(stream_ended(facts, &Fault::Closed, &after))
        }
        HoldEnd::Cut(_) | HoldEnd::Closed => Some(
            partly(format!(
                "The peer closed the connection after {after}, before the --hold time was over."
            ))
            .evidence("no response was truncated"),
        ),
    }
}

fn idle_cut(facts: &Facts<'_>, quiet: Duration) -> Finding {
    let (target, quiet) = (facts.check.target.authority(), duration(quiet));
    let summary = format!("An idle connection to {target} was dropped or closed.");
    Finding::fail(Code::PathIdleCut, summary)
        .evidence(format!("the connection had been idle for {quiet}"))
        .fix(format!(
            "Raise the idle timeout of the NAT gateway, firewall, load balancer or proxy on the \
             path. Or make the workload send keep-alives or pings at an interval well under \
             {quiet}. To find the timeout, retry with a shorter --hold."
        ))
        .per_host(())
}

fn stream_ended(facts: &Facts<'_>, fault: &Fault, after: &str) -> Finding {
    let summary = format!("The stream from {} ended unexpectedly.", facts.check.target.authority());
    Finding::fail(Code::HttpTruncated, summary)
        .evidence(format!("after {after} of --hold, {}", what_happened(facts, fault)))
        .fix("Look for a request timeout or a size limit in the server, and in each proxy.")
}

fn partly(summary: impl Into<String>) -> Finding {
    Finding::new(Code::PathHoldIncomplete, Severity::Info, summary).fix(
        "For a complete test, use --hold on a URL that keeps the connection open and sends data \
         periodically.",
    )
}

/// `Facts::describe` would add the time of the last phase, which had ended before the hold.
fn what_happened(facts: &Facts<'_>, fault: &Fault) -> String {
    match fault {
        Fault::TimedOut => "no response came".into(),
        Fault::Reset => "the connection was reset".into(),
        Fault::Closed => "the connection was closed".into(),
        other => facts.describe(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::fixture::Case;

    fn held(case: Case, is_stream: bool, quiet: u64, end: HoldEnd) -> Vec<Code> {
        let (mut case, quiet) = (case.answers("200"), Duration::from_secs(quiet));
        case.seen.hold = Some(Hold { lasted: Duration::from_secs(60), quiet, is_stream, end });
        case.codes()
    }

    #[test]
    fn only_an_end_after_quiet_and_not_by_the_origin_is_an_idle_cut() {
        use HoldEnd::{Alive, Closed, Cut, Dead, KeptAlive};
        for (is_stream, quiet, end, code) in [
            (false, 60, Alive, None),
            (true, 60, KeptAlive, None),
            (false, 60, Dead(Fault::TimedOut), Some(Code::PathIdleCut)),
            (true, 30, Cut(Fault::Reset), Some(Code::PathIdleCut)),
            (true, 0, Cut(Fault::Reset), Some(Code::HttpTruncated)),
            (true, 30, Closed, Some(Code::HttpTruncated)),
            (false, 30, Closed, Some(Code::PathHoldIncomplete)),
            (false, 0, Cut(Fault::Closed), Some(Code::PathHoldIncomplete)),
        ] {
            let case = Case::direct("a.test").public_chain();
            assert_eq!(held(case, is_stream, quiet, end), Vec::from_iter(code));
        }
    }

    #[test]
    fn a_proxy_limits_what_a_hold_shows() {
        let intercepted = Case::proxied("quay.io").private_chain();
        assert_eq!(held(intercepted, false, 30, HoldEnd::Closed), [Code::PathIdleCut]);
        let tunnelled = Case::proxied("a.test").public_chain();
        assert_eq!(held(tunnelled, true, 60, HoldEnd::KeptAlive), [Code::PathHoldIncomplete]);
    }
}
