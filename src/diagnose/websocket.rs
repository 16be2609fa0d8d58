//! The answer to a request for a WebSocket.

use super::attribution::Interception;
use super::facts::Facts;
use super::http::describe;
use crate::model::{Code, Finding};

pub fn answer(facts: &Facts<'_>, interception: &Interception) -> Option<Finding> {
    let (response, host) = (facts.seen.answer()?, facts.host());
    let status = response.status.as_u16();
    let expected = facts.check.expect.status.as_ref();
    let is_expected = expected.map_or(status == 101, |expected| expected.contains(status));
    if is_expected && (status != 101 || facts.seen.websocket_accepted) {
        return None;
    }
    let reader = match interception {
        Interception::Yes(evidence) => Some(evidence.clone()),
        _ => facts.is_forwarded().then(|| "the proxy can modify a plain HTTP request".into()),
    };
    let finding = match (status, &reader) {
        (101, _) if is_expected => Finding::fail(
            Code::HttpMalformed,
            format!(
                "The response from {host} has status 101, but is not a valid WebSocket handshake."
            ),
        )
        .evidence("its Upgrade or Sec-WebSocket-Accept header is missing or wrong")
        .fix(
            "Check that the server speaks WebSocket, and that no proxy in front of it removes \
             headers.",
        ),
        // These are how servers answer a request that has lost its Upgrade header.
        (400 | 426, Some(_)) => Finding::fail(
            Code::ProxyNoUpgrade,
            format!(
                "The proxy seems to remove the Upgrade header: {host} responds as if it got no \
                 WebSocket upgrade."
            ),
        )
        .fix(format!(
            "Ask the proxy's owner: \"Please pass WebSocket upgrades to {host}, or tunnel it \
             without interception.\" For Squid 5 and later:\n  \
             http_upgrade_request_protocols websocket allow all"
        )),
        _ => Finding::fail(
            Code::HttpUnexpectedStatus,
            format!(
                "The response has status {status}; expected {}.",
                expected.map_or("101, which opens a WebSocket".into(), ToString::to_string)
            ),
        )
        .fix(
            "Check the path and the credentials, and that each proxy and load balancer on the \
             path passes the Upgrade header.",
        ),
    };
    Some(finding.evidence_from(describe(facts, response).chain(reader)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::fixture::Case;

    #[test]
    fn only_a_proxy_that_reads_the_request_is_blamed() {
        let tunnelled = |answer| Case::proxied("wss://a.test").public_chain().answers(answer);
        let intercepted = |answer| Case::proxied("wss://quay.io").private_chain().answers(answer);
        tunnelled("426").only(Code::HttpUnexpectedStatus);
        tunnelled("200").only(Code::HttpUnexpectedStatus);
        intercepted("426").only(Code::ProxyNoUpgrade);
        intercepted("401").only(Code::HttpUnexpectedStatus);
        Case::proxied("ws://a.test").answers("400").only(Code::ProxyNoUpgrade);
        Case::direct("ws://a.test").answers("400").only(Code::HttpUnexpectedStatus);
    }

    #[test]
    fn a_101_passes_only_with_the_right_accept_value() {
        let mut case = Case::direct("ws://a.test").answers("101");
        case.only(Code::HttpMalformed);
        case.seen.websocket_accepted = true;
        assert_eq!(case.codes(), []);
    }
}
