//! The hop to the proxy: whether it is one, in the protocol that its URL says.

use super::facts::Facts;
use super::page;
use crate::model::observation::{Fault, Response};
use crate::model::report::Phase;
use crate::model::route::{Proxy, ProxyScheme};
use crate::model::text::list;
use crate::model::trial::Change;
use crate::model::{Code, Finding, Remedy, Severity, Verdict};

/// `None` where the fault lies beyond the proxy.
pub fn hop(facts: &Facts<'_>, phase: Phase, fault: &Fault) -> Option<Finding> {
    let proxy = facts.route.proxy()?;
    if let Some(page) = page_instead_of_tunnel(facts) {
        return Some(got_a_page(facts, page));
    }
    if !is_unanswered(facts, phase) {
        return None;
    }
    if let Some(finding) = wrong_scheme(facts) {
        return Some(finding);
    }
    let what = facts.describe(fault);
    if facts.seen.proxy_tls.as_ref().and_then(|tls| tls.session.as_ref()?.alpn.as_deref())
        == Some("h2")
    {
        return Some(agreed_on_http2(facts, proxy).evidence(what));
    }
    let (address, target) = (proxy.authority(), facts.check.target.authority());
    let spoken = facts.protocol_spoken();
    let finding = match (phase, fault) {
        _ if spoken.is_none() && facts.seen.traffic.received > 0 => {
            not_a_proxy(facts).evidence(format!("its response starts with {}", facts.first_bytes()))
        }
        // If a plain HTTP request gets no response, the origin may be the cause.
        (Phase::Response, _) => return None,
        (Phase::ProxyTls, Fault::TimedOut) => Finding::fail(
            Code::ProxyStalled,
            format!(
                "The proxy at {address} accepts the connection, but does not complete its own TLS \
                 handshake."
            ),
        )
        .evidence(what)
        .fix(
            "Check the scheme and port in the proxy's URL, then ask its owner whether it is \
             overloaded.",
        ),
        (_, Fault::TimedOut) => Finding::fail(
            Code::ProxyStalled,
            format!(
                "The proxy at {address} accepts the connection, but does not respond. It is \
                 stuck, or still trying to reach the target."
            ),
        )
        .evidence(format!("asked for a tunnel to {target}: {what}"))
        .fix(format!(
            "Probe another host through it. If that fails too, tell the proxy's owner that it is \
             stuck. If it works, a firewall behind the proxy may drop connections to {target}."
        ))
        .fix(Remedy::GoDirectIfInternal { entry: facts.host() }),
        (Phase::Tunnel, Fault::Closed | Fault::Reset) if facts.seen.traffic.received == 0 => {
            Finding::fail(
                Code::ProxyNotAProxy,
                format!(
                    "The server at {address} closes the connection without a response. It is not \
                     a proxy, or it blocks this client or this target."
                ),
            )
            .evidence(format!("asked for a tunnel to {target}: {what}"))
            .fix(format!(
                "Check the host and port in the proxy's URL. If they are right, ask its owner: \
                 \"Does the proxy drop connections from {}, or to {target}?\"",
                facts.source()
            ))
        }
        _ => Finding::fail(
            Code::ProxyFailed,
            format!(
                "The connection to the proxy at {address} failed before a valid response arrived."
            ),
        )
        .evidence(format!("in the {} phase: {what}", phase.name()))
        .fix(format!(
            "Check the proxy's URL, then ask its owner to find the connection from {} in its log.",
            facts.source()
        )),
    };
    Some(finding.evidence_from(facts.intermittent()))
}

fn agreed_on_http2(facts: &Facts<'_>, proxy: &Proxy) -> Finding {
    let client = facts.check.workload.choice.client;
    let summary = format!(
        "The proxy at {} negotiates HTTP/2. {client} offers HTTP/2 to a proxy, but then sends \
         HTTP/1.1.",
        proxy.authority()
    );
    let verdicts = facts.check.workload.choice.by_profile(|profile| {
        match profile.wire.proxy_alpn.contains(&"h2") {
            true => Verdict::Fail,
            false => Verdict::Unknown,
        }
    });
    Finding { verdicts, ..Finding::fail(Code::ProxyFailed, summary) }
        .evidence("the proxy selected ALPN h2, and an HTTP/1.1 request got no valid response")
        .fix("Disable HTTP/2 on the proxy's TLS port, or use its plain port with http://.")
}

/// Whether the attempt ended while it waited for the proxy's first proper answer.
pub fn is_unanswered(facts: &Facts<'_>, phase: Phase) -> bool {
    let Some(proxy) = facts.route.proxy() else { return false };
    match phase {
        Phase::ProxyTls | Phase::Tunnel => {
            facts.seen.connect_reply.is_none() && facts.seen.socks_reply.is_none()
        }
        Phase::Response => {
            facts.check.target.scheme.is_plain_http() && proxy.scheme == ProxyScheme::Http
        }
        _ => false,
    }
}

fn got_a_page(facts: &Facts<'_>, page: &Response) -> Finding {
    not_a_proxy(facts).evidence(format!(
        "CONNECT returned a web page instead of a tunnel: {}",
        facts.status_line(page)
    ))
}

pub fn not_a_proxy(facts: &Facts<'_>) -> Finding {
    let address = facts.route.proxy().map(Proxy::authority).unwrap_or_default();
    wrong_scheme(facts).unwrap_or_else(|| {
        Finding::fail(
            Code::ProxyNotAProxy,
            format!("The server at {address} does not act as a forward proxy."),
        )
        .fix(
            "Check the host and port in the proxy's URL. Common mistakes are the address of a web \
             server, of a PAC file, or of the proxy's admin port.",
        )
    })
}

/// The other protocols that a proxy's port may speak.
pub fn other_schemes(proxy: &Proxy) -> impl Iterator<Item = ProxyScheme> + use<> {
    let own = if proxy.scheme.is_socks() { ProxyScheme::Socks5 } else { proxy.scheme };
    [ProxyScheme::Http, ProxyScheme::Https, ProxyScheme::Socks5]
        .into_iter()
        .filter(move |scheme| *scheme != own)
}

fn wrong_scheme(facts: &Facts<'_>) -> Option<Finding> {
    let proxy = facts.route.proxy()?;
    // Past its own handshake, an https:// proxy has shown that the scheme is right.
    if facts.seen.proxy_tls.as_ref().is_some_and(|handshake| handshake.chain.is_some()) {
        return None;
    }
    let (right, evidence) = other_schemes(proxy).find_map(|scheme| {
        if facts.protocol_spoken() == Some(scheme) {
            return Some((scheme, format!("its response starts with {}", facts.first_bytes())));
        }
        let trial = facts.works_with(Change::ProxyScheme(scheme))?;
        Some((
            scheme,
            format!(
                "with {scheme}://, {}; with {}://, it failed twice",
                trial.summary, proxy.scheme
            ),
        ))
    })?;
    let (spoken, note) = match right {
        ProxyScheme::Http => (
            "plain HTTP",
            " This applies to HTTPS_PROXY too: the scheme describes the proxy, not the target.",
        ),
        ProxyScheme::Https => ("TLS", " Or use the proxy's plain port."),
        _ => ("SOCKS5", ""),
    };
    let corrected = Proxy { scheme: right, ..proxy.clone() };
    let finding = Finding::fail(
        Code::ProxyWrongScheme,
        format!(
            "The proxy's URL says {}://, but {} speaks {spoken}.",
            proxy.scheme,
            proxy.authority()
        ),
    )
    .evidence(evidence)
    .fix(format!("Change the URL's scheme to {right}://.{note}\n  {corrected}"));
    Some(finding)
}

/// A web server that answers every method with 200 and a page.
fn page_instead_of_tunnel<'a>(facts: &Facts<'a>) -> Option<&'a Response> {
    let reply = facts.seen.connect_reply.as_ref()?;
    let announces_page = reply.header("content-type").is_some()
        || reply.header("content-length").is_some_and(|length| length != "0")
        || facts.seen.traffic.first.starts_with(b"<");
    let sent_something_else = facts.protocol_spoken() != Some(ProxyScheme::Https)
        && (facts.seen.traffic.received > 0 || !reply.body.trim_ascii().is_empty());
    (announces_page
        && sent_something_else
        && facts.seen.session().is_none()
        && facts.check.target.scheme.uses_tls())
    .then_some(reply)
}

/// RFC 9110 allows any 2xx reply to CONNECT, after any 1xx. Go and Python require the first reply
/// to be 200.
pub fn unusual_connect_status(facts: &Facts<'_>) -> Option<Finding> {
    let reply = facts.seen.connect_reply.as_ref().filter(|reply| reply.status.is_success())?;
    let first = facts.seen.connect_interim.unwrap_or(reply.status.as_u16());
    let verdicts =
        facts.check.workload.choice.by_profile(|profile| match facts.seen.connect_interim {
            Some(_) => profile.wire.tunnel_after_1xx,
            None => profile.wire.tunnel_without_200,
        });
    let refusers = list(verdicts.with(Verdict::Fail));
    let summary = format!("The proxy accepts CONNECT, but its reply is rejected by {refusers}.");
    (first != 200).then(|| {
        Finding::by_client(Code::ProxyFailed, verdicts, facts.check.workload.choice, summary)
            .evidence(format!("its first reply to CONNECT has status {first}; they need 200"))
            .fix("Ask the proxy's owner to make it reply to CONNECT with a single 200.")
    })
}

/// curl treats any bytes after the reply's headers as the start of the tunnel.
pub fn bytes_after_connect_reply(facts: &Facts<'_>) -> Option<Finding> {
    facts.seen.session()?;
    let reply = facts.seen.connect_reply.as_ref().filter(|reply| reply.is_padded())?;
    let verdicts =
        facts.check.workload.choice.by_profile(|profile| profile.wire.tunnel_with_padding);
    let summary = format!(
        "The proxy sends extra bytes after its CONNECT reply, which break the TLS handshake for \
         {}.",
        list(verdicts.with(Verdict::Fail))
    );
    let finding =
        Finding::by_client(Code::ProxyFailed, verdicts, facts.check.workload.choice, summary)
            .evidence(format!(
                "{} bytes follow the headers of its reply to CONNECT",
                reply.body.len()
            ))
            .fix("Ask the proxy's owner to make it reply to CONNECT with headers only.");
    Some(finding)
}

/// The answer for a `tcp://` target, which sends nothing that a proxy could refuse.
pub fn granted_tunnel(facts: &Facts<'_>) -> Option<Finding> {
    facts.route.proxy()?;
    let target = facts.check.target.authority();
    let reply = facts.seen.connect_reply.as_ref();
    if let Some(page) = reply.filter(|reply| page::title(&page::page(reply)).is_some()) {
        return Some(got_a_page(facts, page));
    }
    let summary = "This shows only that the proxy accepted the tunnel. An intercepting proxy \
                   accepts every tunnel, and may still block the traffic in it.";
    let finding = Finding::new(Code::ProxyTunnelOnly, Severity::Info, summary)
        .evidence(format!("nothing was sent to {target} through the tunnel"))
        .fix(format!("If the service speaks TLS, probe tls://{target}."));
    Some(finding.per_host(()))
}

/// Rewords the findings on an `https://` proxy's own chain, so that they are not mistaken for the
/// origin's.
pub fn own_certificate(proxy: &Proxy, findings: Vec<Finding>) -> impl Iterator<Item = Finding> {
    let address = proxy.authority();
    findings.into_iter().map(move |finding| {
        if finding.code.group() == "bundle" {
            finding
        } else if finding.severity == Severity::Fail {
            let evidence = [format!("{}: {}", finding.code, finding.summary)]
                .into_iter()
                .chain(finding.evidence)
                .collect();
            let summary = format!(
                "The certificate of the proxy itself, at {address}, failed verification. No \
                 credentials were sent to it."
            );
            Finding { code: Code::ProxyUntrusted, summary, evidence, ..finding }
        } else {
            Finding {
                summary: format!("The proxy's own certificate, at {address}: {}", finding.summary),
                ..finding
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::fixture::Case;
    use crate::model::Client;

    #[test]
    fn a_proxy_that_takes_gos_offer_of_http2_fails_go_alone() {
        let mut case =
            Case::proxied("a.test").with_scheme(ProxyScheme::Https).public_chain().http2();
        case.seen.proxy_tls = case.seen.tls.take();
        let case =
            case.received(&[0, 0, 0, 4]).fails(Phase::Tunnel, Fault::Protocol("version".into()));
        let verdicts = case.only(Code::ProxyFailed).verdicts;
        assert_eq!(
            [verdicts[Client::Go], verdicts[Client::Curl]],
            [Verdict::Fail, Verdict::Unknown]
        );
    }

    #[test]
    fn a_ports_first_bytes_show_its_protocol() {
        let broken = || Fault::Protocol("invalid".into());
        for (scheme, phase, first, fix) in [
            (
                ProxyScheme::Https,
                Phase::ProxyTls,
                &b"HTTP/1.1 400 Bad Request"[..],
                "http://proxy.test:3128",
            ),
            (
                ProxyScheme::Socks5h,
                Phase::Tunnel,
                b"HTTP/1.1 400 Bad Request",
                "http://proxy.test:3128",
            ),
            (ProxyScheme::Http, Phase::Tunnel, b"\x15\x03\x03\x00\x02", "https://proxy.test:3128"),
            (ProxyScheme::Http, Phase::Tunnel, b"\x05\xff", "socks5://proxy.test:3128"),
        ] {
            let case =
                Case::proxied("a.test").with_scheme(scheme).received(first).fails(phase, broken());
            assert!(case.only(Code::ProxyWrongScheme).fix_text().ends_with(fix));
        }
        let ssh = Case::proxied("a.test")
            .received(b"SSH-2.0-OpenSSH_9.2\r\n")
            .fails(Phase::Tunnel, broken());
        assert_eq!(
            ssh.only(Code::ProxyNotAProxy).evidence,
            ["its response starts with \"SSH-2.0-OpenSSH_9.2\""]
        );
    }

    #[test]
    fn a_silent_port_is_stalled_unless_another_scheme_answers() {
        let silent = || {
            Case::proxied("a.test")
                .fails(Phase::Tunnel, Fault::TimedOut)
                .trial(Change::Nothing, false)
        };
        let socks = Change::ProxyScheme(ProxyScheme::Socks5);
        silent().trial(socks, false).only(Code::ProxyStalled);
        silent().trial(socks, true).only(Code::ProxyWrongScheme);
    }

    #[test]
    fn a_plain_request_without_an_answer_is_not_blamed_on_the_proxy() {
        Case::proxied("http://a.test")
            .fails(Phase::Response, Fault::TimedOut)
            .only(Code::HttpResponseStalled);
    }

    #[test]
    fn a_page_in_place_of_a_tunnel_is_no_proxy() {
        let case =
            Case::proxied("a.test").grants("200\nContent-Type: text/html").received(b"<html>");
        case.fails(Phase::Tls, Fault::Protocol("corrupt".into())).only(Code::ProxyNotAProxy);
        let unannounced = Case::proxied("a.test").grants("200").received(b"<html>");
        unannounced.fails(Phase::Tls, Fault::Protocol("corrupt".into())).only(Code::ProxyNotAProxy);
        let whole = Case::proxied("a.test").grants("200\nContent-Length: 2\n\nok");
        whole.fails(Phase::Tls, Fault::Closed).only(Code::ProxyNotAProxy);
    }

    #[test]
    fn only_curl_fails_on_bytes_after_the_connect_reply() {
        for reply in ["200\n\n\r\n", "200\nContent-Length: 2\n\nok"] {
            let finding =
                Case::proxied("a.test").grants(reply).public_chain().only(Code::ProxyFailed);
            assert_eq!(
                (finding.severity, finding.verdicts[Client::Curl]),
                (Severity::Warn, Verdict::Fail)
            );
        }
    }

    #[test]
    fn only_curl_takes_a_grant_other_than_200() {
        let finding = Case::proxied("a.test").grants("204").only(Code::ProxyFailed);
        assert_eq!(
            (finding.verdicts[Client::Go], finding.verdicts[Client::Curl]),
            (Verdict::Fail, Verdict::Pass)
        );
        assert_eq!(Case::proxied("a.test").grants("200\nContent-Length: 9").codes(), []);

        let mut after_interim = Case::proxied("a.test").grants("200");
        after_interim.seen.connect_interim = Some(100);
        assert_eq!(after_interim.only(Code::ProxyFailed).verdicts[Client::Curl], Verdict::Unknown);
    }

    #[test]
    fn a_tcp_pass_by_proxy_says_how_little_it_shows() {
        let granted = |reply| Case::proxied("tcp://a.test:22").grants(reply);
        assert_eq!(granted("200\n\nSSH-2.0").only(Code::ProxyTunnelOnly).severity, Severity::Info);
        granted("200\n\n<html><title>Welcome</title>").only(Code::ProxyNotAProxy);
        assert_eq!(Case::direct("tcp://a.test:22").codes(), []);
    }

    #[test]
    fn faults_of_the_proxys_certificate_are_named_as_the_proxys() {
        let case = Case::proxied("a.test");
        let findings = vec![
            Finding::fail(Code::CertExpired, "It expired."),
            Finding::fail(Code::BundleDamaged, ""),
        ];
        let codes: Vec<_> = own_certificate(case.route.proxy().unwrap(), findings)
            .map(|finding| finding.code)
            .collect();
        assert_eq!(codes, [Code::ProxyUntrusted, Code::BundleDamaged]);
    }
}
