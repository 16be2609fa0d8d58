//! Whether a gRPC client would get its call through.

use percent_encoding::percent_decode_str;

use super::attribution::Interception;
use super::facts::Facts;
use super::http;
use crate::model::route::ProxyScheme;
use crate::model::{Code, Finding, Remedy, Scheme};

const UNAVAILABLE: u32 = 14;
/// The health check's message with the status SERVING, after its length.
const SERVING: &[u8] = &[0, 0, 0, 0, 2, 8, 1];

pub fn no_http2(facts: &Facts<'_>, interception: &Interception) -> Option<Finding> {
    let got = match facts.seen.session() {
        // Some interceptors copy the origin's choice, but do not support it.
        Some(_)
            if facts.seen.speaks_http2() && facts.seen.traffic.first.starts_with(b"HTTP/1.") =>
        {
            "h2, but then an HTTP/1 response"
        }
        Some(_) if facts.seen.speaks_http2() => return None,
        Some(_) => "none",
        None if facts.alpn_refused() => "the alert \"no application protocol\"",
        None => return None,
    };
    let signer =
        facts.seen.chain().map(|chain| format!("; the certificate is signed by {}", chain.issuer));
    let evidence = format!("offered ALPN h2, got {got}{}", signer.unwrap_or_default());
    let host = facts.host();
    let exempt = Remedy::ExemptFromInterception(facts.check.target.host.clone());
    let serve =
        "Enable HTTP/2 and ALPN on the server, or on the load balancer that terminates TLS.";
    let of_origin = |summary: String| {
        Finding::fail(Code::GrpcNoHttp2, summary).evidence(&evidence).evidence(
            "grpc-go 1.67 and later rejects such a connection; older versions send HTTP/2 anyway",
        )
    };
    let finding = match interception {
        Interception::Yes(why) => Finding::fail(
            Code::ProxyNoHttp2,
            "The proxy intercepts TLS and offers no HTTP/2. gRPC clients will retry until their \
             deadline.",
        )
        .evidence(&evidence)
        .evidence(why)
        .fix(exempt),
        Interception::Unknown if facts.route.proxy().is_some() => of_origin(format!(
            "The TLS endpoint for {host} offers no HTTP/2, which gRPC needs. It is unknown \
             whether that endpoint is the server or the proxy."
        ))
        .fix(serve)
        .fix("If the proxy's CA issued the certificate, the proxy is the cause.")
        .fix(exempt),
        _ => of_origin(format!("The server at {host} offers no HTTP/2, which gRPC needs."))
            .fix(format!("Check the port. {serve}")),
    };
    Some(finding.per_host(interception.verdict()))
}

/// A call without TLS that was answered in TLS or in HTTP/1.
pub fn other_protocol(facts: &Facts<'_>) -> Option<Finding> {
    let target = &facts.check.target;
    if target.scheme != Scheme::GrpcPlaintext || facts.seen.asked.is_none() {
        return None;
    }
    let (spoken, fix) = match facts.protocol_spoken()? {
        ProxyScheme::Https => {
            ("TLS", "This port expects TLS. Enable TLS in the client, and probe with grpc://.")
        }
        ProxyScheme::Http => (
            "HTTP/1",
            "Check the port, and whether it expects TLS. The server, and any proxy or load \
             balancer that terminates the connection, must accept HTTP/2 without TLS (h2c).",
        ),
        ProxyScheme::Socks5 | ProxyScheme::Socks5h => return None,
    };
    let summary =
        format!("A gRPC call without TLS to {} got a response in {spoken}.", target.authority());
    let evidence = format!("the response starts with {}", facts.first_bytes());
    Some(Finding::fail(Code::GrpcNoHttp2, summary).evidence(evidence).fix(fix))
}

/// Any status but UNAVAILABLE proves the path: even "unauthenticated" had to come from the service.
pub fn answer(facts: &Facts<'_>) -> Option<Finding> {
    let response = facts.seen.answer()?;
    let kind = response.header("content-type").unwrap_or("none");
    let is_grpc = kind.starts_with("application/grpc");
    let finding = match response.grpc_status() {
        Some(UNAVAILABLE) => {
            let message =
                percent_decode_str(response.grpc_field("grpc-message").unwrap_or_default())
                    .decode_utf8_lossy();
            Finding::fail(
                Code::HttpUnexpectedStatus,
                "The call ends with gRPC status UNAVAILABLE, which clients retry until their \
                 deadline.",
            )
            .evidence(format!("grpc-status 14, with the message \"{}\"", facts.quote(&message)))
            .fix(
                "Check the service's backends: a load balancer sends this status when it cannot \
                 reach any.",
            )
        }
        Some(status) if facts.check.expect.serving && (status != 0 || response.body != SERVING) => {
            Finding::fail(
                Code::HttpUnexpectedStatus,
                "The gRPC health check does not return SERVING.",
            )
            .evidence(match status {
                0 => "grpc-status 0, but the health status is not SERVING".into(),
                _ => format!("grpc-status {status}"),
            })
            .fix(
                "The network path works. Check the server's health, and that it offers \
                 grpc.health.v1.Health without credentials.",
            )
        }
        Some(_) => return None,
        None if is_grpc && response.cut_off => return None,
        None if is_grpc => Finding::fail(
            Code::GrpcNotGrpc,
            "The response is gRPC, but its status is missing: something on the path drops HTTP/2 \
             trailers.",
        )
        .evidence(format!(
            "Content-Type is {}, and no grpc-status was received",
            facts.quote_field(kind)
        ))
        .fix(
            "Configure each proxy and load balancer on the path to use HTTP/2 on both sides, or \
             to use TLS passthrough for this host.",
        ),
        None => Finding::fail(
            Code::GrpcNotGrpc,
            "The response has no gRPC status: a web server answered, not the gRPC service.",
        )
        .evidence(format!("Content-Type is {}", facts.quote_field(kind)))
        .fix(
            "Check the host, port and method, and that the load balancer sends this path to the \
             gRPC backend.",
        ),
    };
    Some(finding.evidence_from(http::describe(facts, response)))
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::diagnose::fixture::Case;
    use crate::model::observation::Fault;
    use crate::model::report::Phase;
    use crate::model::trial::{Change, Hello};

    #[test]
    fn missing_http2_is_the_proxys_only_on_evidence_of_interception() {
        let fix = Case::proxied("grpc://iam.googleapis.com")
            .private_chain()
            .only(Code::ProxyNoHttp2)
            .fix_text();
        assert!(fix.contains("ssl::server_name iam.googleapis.com"), "{fix}");
        Case::proxied("grpc://iam.googleapis.com").public_chain().only(Code::GrpcNoHttp2);
        Case::proxied("grpc://a.test").private_chain().only(Code::GrpcNoHttp2);
    }

    #[test]
    fn choosing_h2_and_answering_in_http1_is_no_http2() {
        let case = Case::proxied("grpc://iam.googleapis.com").private_chain().http2();
        let case = case
            .received(b"HTTP/1.1 400")
            .fails(Phase::Response, Fault::Protocol("frame size".into()));
        assert_eq!(case.codes(), [Code::ProxyNoHttp2, Code::HttpMalformed]);
    }

    #[test]
    fn a_refused_alpn_is_judged_by_the_trial_without_it() {
        let refused = || {
            Case::proxied("grpc://a.test")
                .fails(Phase::Tls, Fault::Alert(120))
                .trial(Change::Hello(Hello::NoAlpn), true)
        };
        refused().only(Code::GrpcNoHttp2);
        let mut intercepted = refused();
        intercepted.trials[0].intercepted = Some(true);
        intercepted.only(Code::ProxyNoHttp2);
    }

    #[test]
    fn any_status_but_unavailable_proves_the_path() {
        let codes =
            |answer| Case::direct("grpc://a.test").public_chain().http2().answers(answer).codes();
        assert_eq!(codes("200\ngrpc-status: 16"), []);
        assert_eq!(codes("200\ngrpc-status: 14"), [Code::HttpUnexpectedStatus]);
        assert_eq!(codes("200\nContent-Type: application/grpc"), [Code::GrpcNotGrpc]);
        assert_eq!(codes("404"), [Code::GrpcNotGrpc]);
    }
}
