//! Requests and bodies that are slow, stop, or are not transferred completely.

use std::time::Duration;

use bytesize::ByteSize;
use http::header;

use super::facts::Facts;
use crate::model::observation::{Fault, Response};
use crate::model::text::duration;
use crate::model::{Code, Finding, Remedy, Severity};

/// What may be unacknowledged after a whole upload: the last frames and the closing alert.
const TRAILING_BYTES: u64 = 1024;

const THROTTLED: &str = "Look for a bandwidth limit or a content scanner in the proxy (in Squid, \
                         delay_pools), and for packet loss. If this rate is normal, raise the \
                         workload's deadline.";

/// The deadline passed before the response headers arrived.
pub fn no_answer(facts: &Facts<'_>) -> Finding {
    let (seen, target) = (facts.seen, facts.check.target.authority());
    let unsent = upload_progress(facts);
    let stalled = |summary: String, fix: &str| {
        Finding::fail(Code::HttpResponseStalled, summary)
            .evidence(facts.describe(&Fault::TimedOut))
            .fix(fix)
    };
    let finding = if seen.is_retransmitting() {
        stalled(
            format!("The request to {target} does not arrive: its packets are not acknowledged."),
            "Check the path MTU, and whether a firewall drops the connection once it has seen the \
             request.",
        )
    } else if unsent.is_some() && seen.is_flowing() {
        let summary =
            format!("The upload to {target} is making progress, but too slowly for the deadline.");
        Finding::fail(Code::HttpBodySlow, summary)
            .evidence(rate(facts, seen.delivered(), facts.check.request.upload))
            .fix(THROTTLED)
    } else if unsent.is_some() || facts.unacknowledged().is_some() {
        stalled(
            format!("The request to {target} was not fully delivered before the deadline."),
            "Check whether the server reads the request, and whether a proxy scans or limits \
             uploads.",
        )
    } else if facts.is_forwarded() {
        let summary = format!(
            "The proxy gave no response for {target} before the deadline. It may still be trying \
             to reach the server."
        );
        stalled(summary, "Look for the request in the logs of the proxy and of the server.")
            .fix(Remedy::GoDirectIfInternal { entry: facts.host() })
    } else {
        let summary = match seen.send_queue {
            Some(_) => {
                format!(
                    "The request to {target} was sent, and no response came before the deadline."
                )
            }
            None => format!("No response came from {target} before the deadline."),
        };
        stalled(
            summary,
            "Look for the request in the logs of the server, and of any proxy or load balancer in \
             front of it. If the server is only slow, raise the workload's deadline.",
        )
    };
    finding.evidence_from(unsent.into_iter().chain(facts.unacknowledged()))
}

/// The deadline passed while the response body was being read.
pub fn no_end(facts: &Facts<'_>, response: &Response) -> Finding {
    const STREAM: &str = "For an endless stream, probe with --hold.";
    let target = facts.check.target.authority();
    if response.body_bytes > 0 && facts.seen.is_flowing() {
        let length = response.header("content-length").and_then(|length| length.parse().ok());
        let summary = format!(
            "The response from {target} is making progress, but too slowly for the deadline."
        );
        return Finding::fail(Code::HttpBodySlow, summary)
            .evidence(rate(facts, response.body_bytes, length))
            .fix(format!("{THROTTLED} {STREAM}"));
    }
    let summary = format!("The response from {target} stalls before the end of its body.");
    Finding::fail(Code::HttpBodyStalled, summary).fix(format!(
        "Check the path MTU, and whether a proxy buffers responses to scan them. {STREAM}"
    ))
}

/// What an answer that came in time leaves unproven.
pub fn unproven(facts: &Facts<'_>) -> impl Iterator<Item = Finding> + use<> {
    let unread = facts.seen.answer().filter(|answer| answer.cut_off && !answer.complete);
    // A Range request does not want the rest.
    let wants_all = !facts.check.request.headers.iter().any(|(name, _)| name == header::RANGE);
    let unread = unread.filter(|_| wants_all).map(|answer| {
        let read = ByteSize(answer.body_bytes);
        let summary =
            format!("Only the first {read} of the body was read; --whole-body reads all of it.");
        Finding::new(Code::HttpBodyNotRead, Severity::Info, summary)
            .evidence(format!("reading stopped after {} bytes", answer.body_bytes))
            .fix("To detect a size limit or truncation later in the body, probe with --whole-body.")
    });
    let unsent = upload_progress(facts).filter(|_| facts.seen.answer().is_some()).map(|progress| {
        let summary = "The response came before the upload finished, so it does not show that an \
                       upload of this size works.";
        Finding::warn(Code::HttpUploadNotSent, summary)
            .evidence(progress)
            .fix("Upload to a URL that reads the body, with the credentials that it needs.")
    });
    unread.into_iter().chain(unsent)
}

/// `None` unless part of an upload is missing.
fn upload_progress(facts: &Facts<'_>) -> Option<String> {
    let (size, delivered) = (facts.check.request.upload?, facts.seen.delivered());
    (delivered + TRAILING_BYTES < size)
        .then(|| format!("about {} of {} arrived", ByteSize(delivered), ByteSize(size)))
}

fn rate(facts: &Facts<'_>, bytes: u64, of: Option<u64>) -> String {
    let took = facts.seen.last_phase_time().max(Duration::from_millis(1));
    let per_second = bytes as f64 / took.as_secs_f64();
    let whole = of.and_then(|size| {
        let needs = Duration::try_from_secs_f64(size as f64 / per_second).ok()?;
        Some(format!("; at that rate, {} would take {}", ByteSize(size), duration(needs)))
    });
    format!("{} per second{}", ByteSize(per_second as u64), whole.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::diagnose::fixture::Case;
    use crate::model::observation::SendQueue;
    use crate::model::report::Phase;

    fn timed_out(case: Case, phase: Phase, quiet: u64) -> Case {
        let mut case = case.fails(phase, Fault::TimedOut);
        case.seen.phases = vec![(phase, Duration::from_secs(9))];
        case.seen.traffic.quiet = Duration::from_secs(quiet);
        case
    }

    fn uploading(sent: usize, unacknowledged: u64) -> Case {
        let mut case = Case::direct("http://a.test");
        Arc::make_mut(&mut case.check.request).upload = Some(90_000);
        case.seen.traffic.sent = sent;
        case.seen.send_queue = Some(SendQueue { unacknowledged, retransmissions: 0 });
        case
    }

    #[test]
    fn a_body_that_still_flows_is_slow() {
        let body = || Case::direct("http://a.test").answers("200\nContent-Length: 90\n\n123456789");
        timed_out(body(), Phase::Body, 8).only(Code::HttpBodyStalled);
        let slow = timed_out(body(), Phase::Body, 1).only(Code::HttpBodySlow);
        assert_eq!(slow.evidence[0], "1 B per second; at that rate, 90 B would take 1m 30s");
    }

    #[test]
    fn an_upload_is_slow_stalled_or_sent() {
        timed_out(uploading(60_000, 9000), Phase::Response, 0).only(Code::HttpBodySlow);
        for (unacknowledged, words) in [(9000, "not fully delivered"), (0, "was sent")] {
            let case = timed_out(uploading(90_100, unacknowledged), Phase::Response, 8);
            assert!(case.only(Code::HttpResponseStalled).summary.contains(words));
        }
    }

    #[test]
    fn a_proxy_that_forwards_may_not_reach_an_internal_host() {
        let case = timed_out(Case::proxied("http://10.0.0.7"), Phase::Response, 9);
        let bypass = Remedy::GoDirectIfInternal { entry: "10.0.0.7".into() };
        assert!(case.only(Code::HttpResponseStalled).fix.contains(&bypass));
    }

    #[test]
    fn an_answer_before_the_uploads_end_proves_nothing_of_it() {
        uploading(90_100, 80_000).answers("401").only(Code::HttpUploadNotSent);
        assert_eq!(uploading(90_100, 24).answers("200").codes(), []);
        uploading(90_100, 0).answers("413").only(Code::HttpUnexpectedStatus);
    }
}
