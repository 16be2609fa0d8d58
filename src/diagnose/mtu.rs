//! A path that loses full-size packets, and does not tell their sender.

use http::Method;

use super::facts::Facts;
use crate::model::observation::{Failure, Fault, Observation};
use crate::model::report::Phase;
use crate::model::trial::{Change, SMALL_SEGMENT_BYTES};
use crate::model::{Code, Finding};

/// A connection that has carried this much in one direction has carried full-size packets.
const MANY_PACKETS: u64 = 32 << 10;
/// A longer chain has needed a full-size packet.
const ONE_PACKET: usize = 1500;

/// What a trial in small packets has to repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    Handshake,
    /// The request's own packets are lost. The kernel's retransmissions replace the control trial.
    Sending,
    /// The answer's packets may be lost.
    Receiving,
}

/// `None` where packet size cannot be the cause, or the request is not safe to send again.
pub fn stall(facts: &Facts<'_>) -> Option<Stall> {
    let (seen, request) = (facts.seen, &facts.check.request);
    let Some(Failure { phase, fault: Fault::TimedOut }) = &seen.failure else { return None };
    let only_reads = matches!(request.method, Method::GET | Method::HEAD)
        && request.body.is_none()
        && request.upload.is_none()
        && !facts.check.target.scheme.is_grpc();
    match phase {
        Phase::ProxyTls | Phase::Tls => Some(Stall::Handshake),
        Phase::Response if seen.is_retransmitting() => {
            let is_large = seen.send_queue?.unacknowledged > SMALL_SEGMENT_BYTES.into();
            (is_large && (only_reads || request.upload.is_some())).then_some(Stall::Sending)
        }
        Phase::Response | Phase::Body => {
            (only_reads && !has_received_full_packets(seen)).then_some(Stall::Receiving)
        }
        _ => None,
    }
}

fn has_received_full_packets(seen: &Observation) -> bool {
    let chains = seen.tls.iter().chain(&seen.proxy_tls).filter_map(|tls| tls.chain.as_ref());
    let mut sizes =
        chains.map(|chain| chain.certificates.iter().map(|c| c.der.len()).sum::<usize>());
    sizes.any(|size| size > ONE_PACKET)
        || seen.traffic.received as u64 > MANY_PACKETS
        || (seen.response.is_some() && seen.is_flowing())
}

/// A large body need not end within a trial's time, if it gets well past where it had stopped.
pub fn got_further(first: &Observation, trial: &Observation) -> bool {
    let Some(failure) = &trial.failure else { return true };
    let moved = |seen: &Observation| seen.delivered() + seen.traffic.received as u64;
    let has_started = trial.response.is_some() || trial.send_queue.is_some();
    failure.phase >= Phase::Response
        && has_started
        && !trial.is_retransmitting()
        && moved(trial) > moved(first) + MANY_PACKETS
}

pub fn black_hole(facts: &Facts<'_>) -> Option<Finding> {
    let (seen, stall) = (facts.seen, stall(facts)?);
    let trial = match stall {
        Stall::Sending => facts.trial(Change::SmallPackets).filter(|trial| trial.passed),
        Stall::Handshake | Stall::Receiving => facts.works_with(Change::SmallPackets),
    }?;
    let hop = match facts.route.proxy() {
        Some(proxy) => format!("the proxy at {}", proxy.authority()),
        None => facts.check.target.authority(),
    };
    let address = seen.remote.map_or_else(|| facts.host(), |remote| remote.ip().to_string());
    let again = facts.unacknowledged().unwrap_or("repeated unchanged, it stalled again".into());
    let summary = format!(
        "The path to {hop} drops large packets, but delivers small ones. Its MTU is lower than \
         the endpoints assume."
    );
    let finding = Finding::fail(Code::PathMtuBlackHole, summary)
        .evidence(format!(
            "it stalled in the {} phase, with {} bytes written and {} received",
            seen.failure.as_ref()?.phase.name(),
            seen.traffic.sent,
            seen.traffic.received
        ))
        .evidence(again)
        .evidence(format!("with TCP segments of {SMALL_SEGMENT_BYTES} bytes, {}", trial.summary))
        .fix(format!(
            "Lower the MTU of this host's or the cluster's network to the path MTU. Or ask the \
             network's owner: \"Large packets to or from {address} are lost. Please clamp the TCP \
             MSS at the tunnel, or allow ICMP 'fragmentation needed'.\" To find the largest size \
             that works, lower -s until you get replies:\n  \
             ping -M do -s 1472 {address}"
        ));
    Some(finding)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::diagnose::fixture::Case;
    use crate::model::observation::SendQueue;
    use crate::model::trial::Hello;

    fn losing(method: Method, upload: Option<u64>) -> Case {
        let mut case = Case::direct("http://a.test").fails(Phase::Response, Fault::TimedOut);
        let request = Arc::make_mut(&mut case.check.request);
        (request.method, request.upload) = (method, upload);
        case.seen.send_queue = Some(SendQueue { unacknowledged: 9000, retransmissions: 3 });
        case
    }

    #[test]
    fn small_packets_outrank_a_small_hello_if_the_control_fails() {
        for (control, small_packets, code) in [
            (false, true, Code::PathMtuBlackHole),
            (false, false, Code::TlsLargeHelloDropped),
            (true, true, Code::TlsHandshakeStalled),
        ] {
            Case::direct("a.test")
                .fails(Phase::Tls, Fault::TimedOut)
                .trial(Change::Nothing, control)
                .trial(Change::Hello(Hello::Small), true)
                .trial(Change::SmallPackets, small_packets)
                .only(code);
        }
    }

    #[test]
    fn only_a_read_or_an_upload_is_sent_again() {
        assert_eq!(stall(&losing(Method::GET, None).facts()), Some(Stall::Sending));
        assert_eq!(stall(&losing(Method::POST, Some(9000)).facts()), Some(Stall::Sending));
        assert_eq!(stall(&losing(Method::DELETE, None).facts()), None);
        let mut delivered = losing(Method::POST, Some(9000));
        delivered.seen.send_queue = Some(SendQueue::default());
        assert_eq!(stall(&delivered.facts()), None);
    }

    #[test]
    fn a_lost_packet_that_is_already_small_gets_no_trial() {
        let mut case = losing(Method::GET, None);
        case.seen.send_queue = Some(SendQueue { unacknowledged: 90, retransmissions: 3 });
        assert_eq!(stall(&case.facts()), None);
    }

    #[test]
    fn a_request_that_is_not_acknowledged_is_not_called_sent() {
        let finding = losing(Method::DELETE, None).only(Code::HttpResponseStalled);
        assert!(!finding.summary.contains("was sent"), "{finding:?}");
        assert!(finding.evidence.concat().contains("9000 bytes"), "{finding:?}");
        let upload = losing(Method::POST, Some(9000)).trial(Change::SmallPackets, true);
        upload.only(Code::PathMtuBlackHole);
    }
}
