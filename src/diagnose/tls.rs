//! TLS handshakes with the target that do not complete.

use super::alert::{HANDSHAKE_FAILURE, INSUFFICIENT_SECURITY, PROTOCOL_VERSION};
use super::facts::Facts;
use super::page::page;

use crate::model::observation::{Fault, Handshake, ServerHello, TlsVersion};
use crate::model::report::Phase;

use crate::model::text::{duration, list};
use crate::model::trial::{Change, Hello};
use crate::model::{Code, Finding, PerClient, Severity, Verdict};

const TLS_1_2: u16 = 0x0303;

pub fn handshake(facts: &Facts<'_>, fault: &Fault) -> Option<Finding> {
    if facts.alpn_refused() {
        return None;
    }
    let finding = by_trial(facts).unwrap_or_else(|| with_own_limit(facts, by_fault(facts, fault)));
    let traffic = &facts.seen.traffic;
    let what = format!(
        "{} bytes sent and {} received: {}",
        traffic.sent,
        traffic.received,
        facts.describe(fault)
    );
    let what = if facts.is_not_tls() {
        format!("its response starts with {}", facts.first_bytes())
    } else {
        what
    };
    Some(Finding {
        evidence: [what].into_iter().chain(finding.evidence).chain(facts.intermittent()).collect(),
        ..finding
    })
}

fn by_trial(facts: &Facts<'_>) -> Option<Finding> {
    let (name, target) = (facts.check.server_name(), facts.check.target.authority());
    let works = |hello| facts.works_with(Change::Hello(hello));
    // The small hello still has the name, so if it passes the name is not what is blocked.
    if works(Hello::Small).is_some() {
        let summary = "Something on the path cannot handle the large ClientHello of post-quantum \
                       TLS. Go 1.23 and later sends it, as do curl and Python with OpenSSL 3.5 \
                       and later.";
        let finding = Finding::fail(Code::TlsLargeHelloDropped, summary)
            .evidence(
                "without the X25519MLKEM768 key share the peer responds; with it the handshake \
                 failed again",
            )
            .fix(format!(
                "Ask the firewall's owner: \"A ClientHello larger than one packet does not reach \
                 {target}. Please update the device that inspects TLS.\" Until then, for Go 1.24 \
                 and later:\n  \
                 GODEBUG=tlsmlkem=0"
            ));
        return Some(Finding {
            verdicts: facts
                .check
                .workload
                .choice
                .by_profile(|profile| profile.wire.large_hello_dropped),
            ..finding
        });
    }
    if works(Hello::NoName).is_some() {
        let finding = Finding::fail(
            Code::TlsSniBlocked,
            format!(
                "TLS handshakes with the server name (SNI) {name} fail. A firewall filters by \
                 SNI, or the server does not serve that name."
            ),
        )
        .evidence(
            "the same address responds to a handshake without SNI; with it the handshake failed \
             again",
        )
        .fix(format!(
            "Ask the firewall's owner: \"Please allow TLS from {} with the server name {name}, to \
             port {}.\"",
            facts.source(),
            facts.check.target.port
        ));
        return Some(finding);
    }
    match works(Hello::Legacy)?.server_hello? {
        ServerHello { version: version @ ..TLS_1_2, .. } => {
            let name = if version > 0x0300 {
                format!("TLS 1.{}", version - 0x0301)
            } else {
                "SSL 3.0".into()
            };
            Some(
                too_old(&target)
                    .evidence(format!("when old versions were offered too, it chose {name}")),
            )
        }
        ServerHello { cipher, cipher_is_usual: false, .. } => {
            Some(no_cipher(&target).evidence(format!(
                "when old ciphers were offered too, it chose TLS 1.2 with cipher suite \
                 0x{cipher:04X}"
            )))
        }
        ServerHello { .. } => None,
    }
}

fn by_fault(facts: &Facts<'_>, fault: &Fault) -> Finding {
    let target = facts.check.target.authority();
    let ask = format!(
        "\"TLS from {} to {target} does not get through, though TCP does. Does a rule or a TLS \
         inspection device block it?\"",
        facts.source()
    );
    let owner = if facts.route.proxy().is_some() { "proxy" } else { "firewall" };
    let before_certificate = facts.seen.chain().is_none();
    match fault {
        _ if facts.is_not_tls() => {
            Finding::fail(Code::TlsNotTls, format!("The response from {target} is not TLS.")).fix(
                "Check the port; for plain HTTP, write the target with http://. If the port is \
                 right, something on the path responds instead of the server.",
            )
        }
        Fault::TimedOut => Finding::fail(
            Code::TlsHandshakeStalled,
            format!("The connection to {target} opens, but the TLS handshake times out."),
        )
        .fix(format!(
            "Check the path MTU, and that the server is not stuck. Then ask the {owner}'s owner: \
             {ask}"
        )),
        Fault::Reset | Fault::Closed | Fault::Unreachable(_) => Finding::fail(
            Code::TlsReset,
            format!("The connection to {target} is reset or closed during the TLS handshake."),
        )
        .fix(format!(
            "Check that the port serves TLS and that its backends are up. Then ask the {owner}'s \
             owner: {ask}"
        )),
        Fault::OldTls | Fault::Alert(PROTOCOL_VERSION) => too_old(&target),
        Fault::Alert(HANDSHAKE_FAILURE | INSUFFICIENT_SECURITY) if before_certificate => no_cipher(
            &target,
        )
        .evidence("some servers send the same alert for a name that they have no certificate for"),
        Fault::NoExtendedMasterSecret => {
            let summary = format!(
                "The peer at {target} speaks TLS 1.2 without the extended master secret, which a \
                 client in FIPS mode requires."
            );
            Finding::fail(Code::TlsNoExtendedMasterSecret, summary).fix(
                "Enable TLS 1.3 or the extended master secret (RFC 7627) on the server, or on the \
                 proxy that intercepts TLS.",
            )
        }
        Fault::ShortKey => short_key(facts),
        _ => Finding::fail(
            Code::TlsFailed,
            format!(
                "The TLS handshake with {target} fails, for a reason that this probe cannot \
                 identify."
            ),
        )
        .fix(format!(
            "Look for the handshake in the log of the server or the {owner}, and compare:\n  \
             openssl s_client -connect {target} -servername {}",
            facts.check.server_name()
        )),
    }
}

fn too_old(target: &str) -> Finding {
    Finding::fail(
        Code::TlsVersionUnsupported,
        format!(
            "The peer at {target} supports only TLS 1.1 or older, which current clients reject."
        ),
    )
    .fix("Enable TLS 1.2 or 1.3 on the server, or on the device that terminates TLS.")
}

fn no_cipher(target: &str) -> Finding {
    let summary = format!(
        "The peer at {target} seems to support none of this probe's cipher suites. A real client \
         may still connect: some support CBC, DHE or RSA key exchange, and the probe does not."
    );
    let finding = Finding::fail(Code::TlsNoSharedCipher, summary).fix(
        "Enable TLS 1.3 on the peer, or an ECDHE suite with AES-GCM or ChaCha20 on X25519 or \
         P-256.",
    );
    Finding { verdicts: PerClient::all(Verdict::Unknown), ..finding }
}

fn short_key(facts: &Facts<'_>) -> Finding {
    let client = facts.check.workload.choice.client;
    let is_refused_anyway =
        facts.seen.chain().is_some_and(|chain| chain.verdicts[client] == Verdict::Fail);
    let severity = if is_refused_anyway { Severity::Info } else { Severity::Fail };
    let summary = "The handshake is signed with an RSA key shorter than 2048 bits, which this \
                   probe cannot verify. A real client may still connect: Go accepts 1024 bits.";
    let finding = Finding::new(Code::CertWeakKey, severity, summary)
        .fix("Reissue the certificate with an RSA key of 2048 bits or more, or an ECDSA key.");
    Finding { verdicts: PerClient::all(Verdict::Unknown), ..finding }
}

/// The target's handshake, or an `https://` proxy's, completed without secure renegotiation.
pub fn legacy_renegotiation(facts: &Facts<'_>) -> Option<Finding> {
    let lacks = |handshake: &Option<Handshake>| {
        handshake
            .as_ref()
            .and_then(|own| own.session.as_ref())
            .is_some_and(|session| session.lacks_secure_renegotiation)
    };
    let peer = match facts.route.proxy() {
        Some(proxy) if lacks(&facts.seen.proxy_tls) => proxy.authority(),
        _ => lacks(&facts.seen.tls).then(|| facts.check.target.authority())?,
    };
    let verdicts =
        facts.check.workload.choice.by_profile(|profile| profile.wire.legacy_renegotiation);
    let summary = format!(
        "The peer at {peer} lacks secure renegotiation (RFC 5746), so it is rejected by {}.",
        list(verdicts.with(Verdict::Fail))
    );
    let finding = Finding::by_client(
        Code::TlsLegacyRenegotiation,
        verdicts,
        facts.check.workload.choice,
        summary,
    )
    .evidence("it chose TLS 1.2, and its ServerHello has no renegotiation_info extension")
    .evidence("OpenSSL 3 reports this as \"unsafe legacy renegotiation disabled\"")
    .fix(
        "Update the server, or the proxy or firewall that intercepts TLS, or enable TLS 1.3 \
         there. Until then, this line in the system_default section of openssl.cnf allows it, \
         which is less safe:\n  \
         Options = UnsafeLegacyServerConnect",
    );
    Some(finding.per_host(facts.check.target.port))
}

/// The handshake completed, but after another client's handshake timeout.
pub fn too_slow(facts: &Facts<'_>) -> Option<Finding> {
    facts.seen.session()?;
    let (_, took) = facts.seen.phases.iter().find(|(phase, _)| *phase == Phase::Tls)?;
    let verdicts = facts.check.workload.choice.verdicts(|client| {
        match client.handshake_limit(facts.check.target.scheme) {
            Some(limit) if *took > limit => Verdict::Fail,
            _ => Verdict::Pass,
        }
    });
    let refusers = list(verdicts.with(Verdict::Fail));
    let summary = format!(
        "The TLS handshake exceeds the handshake timeout of {refusers}, which does not depend on \
         the deadline."
    );
    (verdicts != PerClient::PASS).then(|| {
        Finding::by_client(
            Code::TlsHandshakeStalled,
            verdicts,
            facts.check.workload.choice,
            summary,
        )
        .evidence(format!("it took {}", duration(*took)))
        .fix(
            "Check for packet loss, and the load on the server or device that terminates or \
             inspects TLS.",
        )
    })
}

/// Where the chosen client gave up before the deadline, the others may get further.
fn with_own_limit(facts: &Facts<'_>, finding: Finding) -> Finding {
    let (client, scheme) = (facts.check.workload.choice.client, facts.check.target.scheme);
    let waited = facts.seen.phases.last().map(|(_, time)| *time).unwrap_or_default();
    let Some(limit) = client.handshake_limit(scheme).filter(|limit| waited >= *limit) else {
        return finding;
    };
    let verdicts = PerClient::from_fn(|other| match other.handshake_limit(scheme) {
        Some(own) if own <= limit => Verdict::Fail,
        _ => Verdict::Unknown,
    });
    let evidence = format!(
        "{client} has a TLS handshake timeout of {}, which does not depend on the deadline",
        duration(limit)
    );
    Finding { verdicts, ..finding }.evidence(evidence)
}

/// The peer asked for a client certificate, and then refused to continue.
pub fn client_certificate(facts: &Facts<'_>) -> Option<Finding> {
    let handshake = facts.seen.tls.as_ref().filter(|handshake| handshake.client_cert_requested)?;
    // A configured certificate that was withheld from an unverified peer is not missing.
    if facts.check.request.client_cert.is_some() && !handshake.client_cert_offered {
        return None;
    }
    let ended = facts
        .seen
        .failure
        .as_ref()
        .filter(|failure| failure.phase != Phase::Body)
        .map(|failure| &failure.fault);
    // In TLS 1.2, a completed handshake means that the peer accepted the client.
    let was_accepted =
        handshake.session.as_ref().is_some_and(|session| session.version == TlsVersion::V1_2);
    let then = match (ended.or(facts.seen.bare_head_fault.as_ref()), &facts.seen.response) {
        (Some(fault @ (Fault::Alert(_) | Fault::Reset)), _) if !was_accepted => {
            facts.describe(fault)
        }
        (Some(fault @ Fault::Closed), _) if handshake.session.is_none() => facts.describe(fault),
        // nginx completes the handshake, and refuses the request.
        (_, Some(response))
            if response.status == 400 && page(response).contains("SSL certificate") =>
        {
            format!("it returned {}", facts.status_line(response))
        }
        _ => return None,
    };
    let target = facts.check.target.authority();
    let (summary, fix) = if handshake.client_cert_offered {
        (
            "does not accept the client certificate",
            "Check that the certificate is valid now, allows client authentication, and comes \
             from a CA that the server trusts.",
        )
    } else {
        (
            "requires a client certificate",
            "Configure one in the workload, and give it to the probe with --client-cert and \
             --client-key. A client certificate cannot pass through a proxy that intercepts TLS.",
        )
    };
    let finding =
        Finding::fail(Code::TlsClientCertRequired, format!("The peer at {target} {summary}."));
    let finding = finding.evidence(format!("it asked for one in the handshake; then {then}"));
    Some(finding.fix(fix).per_host((handshake.client_cert_offered, facts.check.target.port)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::fixture::Case;
    use crate::model::Client;

    fn failing(fault: Fault) -> Case {
        Case::direct("a.test").fails(Phase::Tls, fault)
    }

    #[test]
    fn only_gos_http_client_gives_up_on_a_handshake_after_ten_seconds() {
        let taking = |seconds, mut case: Case| {
            case.seen.phases = vec![(Phase::Tls, std::time::Duration::from_secs(seconds))];
            case
        };
        let of_go_and_curl = |case: Case| {
            let verdicts = case.only(Code::TlsHandshakeStalled).verdicts;
            [verdicts[Client::Go], verdicts[Client::Curl]]
        };
        let ended = |target| Case::direct(target).public_chain();
        assert_eq!(of_go_and_curl(taking(12, ended("a.test"))), [Verdict::Fail, Verdict::Pass]);
        assert_eq!(
            of_go_and_curl(taking(10, failing(Fault::TimedOut))),
            [Verdict::Fail, Verdict::Unknown]
        );
        assert_eq!(of_go_and_curl(taking(3, failing(Fault::TimedOut))), [Verdict::Fail; 2]);
        assert_eq!(taking(12, ended("tls://a.test:1")).codes(), []);
    }

    #[test]
    fn a_peer_without_secure_renegotiation_fails_curl_and_not_go() {
        let mut case = Case::direct("a.test").public_chain();
        case.seen.tls.as_mut().unwrap().session.as_mut().unwrap().lacks_secure_renegotiation = true;
        let Finding { severity, verdicts, .. } = case.only(Code::TlsLegacyRenegotiation);
        assert_eq!(
            (severity, verdicts[Client::Go], verdicts[Client::Curl]),
            (Severity::Warn, Verdict::Pass, Verdict::Fail)
        );
    }

    #[test]
    fn each_end_of_a_handshake_has_its_code() {
        for (fault, code) in [
            (Fault::TimedOut, Code::TlsHandshakeStalled),
            (Fault::Reset, Code::TlsReset),
            (Fault::Closed, Code::TlsReset),
            (Fault::OldTls, Code::TlsVersionUnsupported),
            (Fault::Alert(70), Code::TlsVersionUnsupported),
            (Fault::Alert(40), Code::TlsNoSharedCipher),
            (Fault::Alert(80), Code::TlsFailed),
            (Fault::BadSignature, Code::TlsFailed),
            (Fault::NoExtendedMasterSecret, Code::TlsNoExtendedMasterSecret),
        ] {
            failing(fault).only(code);
        }
        failing(Fault::TimedOut).received(b"+OK\r\n").only(Code::TlsNotTls);
        failing(Fault::TimedOut).received(b"\x16\x03\x03").only(Code::TlsHandshakeStalled);
    }

    #[test]
    fn what_only_the_probe_lacks_leaves_the_clients_unknown() {
        assert_eq!(
            failing(Fault::ShortKey).only(Code::CertWeakKey).verdicts[Client::Go],
            Verdict::Unknown
        );
        assert_eq!(
            failing(Fault::Alert(40)).only(Code::TlsNoSharedCipher).verdicts[Client::Go],
            Verdict::Unknown
        );
    }

    #[test]
    fn a_trial_explains_a_fault_only_if_the_control_fails_again() {
        for (control, small, no_name, code) in [
            (false, true, false, Code::TlsLargeHelloDropped),
            (false, true, true, Code::TlsLargeHelloDropped),
            (false, false, true, Code::TlsSniBlocked),
            (false, false, false, Code::TlsReset),
            (true, true, true, Code::TlsReset),
        ] {
            let case = failing(Fault::Reset).trial(Change::Nothing, control);
            case.trial(Change::Hello(Hello::Small), small)
                .trial(Change::Hello(Hello::NoName), no_name)
                .only(code);
        }
    }

    #[test]
    fn the_peers_choice_among_old_offers_tells_version_from_cipher() {
        for (version, cipher_is_usual, code) in [
            (0x0302, false, Code::TlsVersionUnsupported),
            (0x0303, false, Code::TlsNoSharedCipher),
            (0x0303, true, Code::TlsReset),
        ] {
            let mut case = failing(Fault::Reset)
                .trial(Change::Nothing, false)
                .trial(Change::Hello(Hello::Legacy), true);
            case.trials[1].server_hello =
                Some(ServerHello { version, cipher: 0x2f, cipher_is_usual });
            case.only(code);
        }
    }

    #[test]
    fn a_request_for_a_client_certificate_matters_only_if_the_peer_then_refuses() {
        let asked = || {
            let mut case = Case::direct("a.test").public_chain();
            case.seen.tls.as_mut().unwrap().client_cert_requested = true;
            case
        };
        asked().fails(Phase::Response, Fault::Alert(116)).only(Code::TlsClientCertRequired);
        asked()
            .answers("400\n\nNo required SSL certificate was sent")
            .only(Code::TlsClientCertRequired);
        asked().fails(Phase::Response, Fault::TimedOut).only(Code::HttpResponseStalled);
        assert_eq!(asked().answers("200").codes(), []);

        let mut older = asked().fails(Phase::Response, Fault::Reset);
        older.seen.tls.as_mut().unwrap().session.as_mut().unwrap().version = TlsVersion::V1_2;
        older.only(Code::HttpTruncated);
    }
}
