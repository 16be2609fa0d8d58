//! Every finding about one attempt.

use jiff::Timestamp;

use super::attribution::Attribution;
use super::diagnosis::Diagnosis;
use super::facts::Facts;
use super::{
    grpc, head, headers, hold, http, inputs, mtu, names, pool, proxy, reach, refusal, tls,
    transfer, trust, websocket,
};
use crate::model::observation::{Failure, Fault};
use crate::model::report::Phase;
use crate::model::trust::Chain;
use crate::model::{Code, Finding, Host, Scheme, Severity, Verdict};
use crate::pki::Trust;

pub fn attempt(facts: &Facts<'_>, who: &Attribution, trust: &Trust, now: Timestamp) -> Diagnosis {
    let Facts { check, seen, .. } = facts;
    let mut diagnosis = path(facts, who);
    let judge = |trust, chain: Option<&Chain>, host: &Host, intercepted, peer_date| {
        let choice = check.workload.choice;
        trust::findings(&trust::TrustFacts {
            chain,
            trust,
            host,
            choice,
            intercepted,
            peer_date,
            now,
        })
    };
    if let (Some(proxy), Some(handshake)) = (facts.route.proxy(), &seen.proxy_tls) {
        let roots = trust.of_proxy.as_deref().unwrap_or(trust);
        let about_proxy = judge(roots, handshake.chain.as_deref(), &proxy.host, Some(false), None);
        diagnosis.findings.extend(proxy::own_certificate(proxy, about_proxy));
    }
    if check.target.scheme.uses_tls() {
        // A proxy that distrusts the origin makes its own certificate fail on purpose.
        let chain = seen.chain().filter(|_| !diagnosis.has(Code::ProxyUpstreamTls));
        let mut findings =
            judge(trust, chain, check.server_name(), diagnosis.intercepted, facts.peer_date());
        if who.refusal.is_some() {
            // The certificate was made for the error page, so its minor flaws may not apply to
            // normal traffic.
            findings.retain(|finding| {
                finding.severity == Severity::Fail || finding.code.group() != "cert"
            });
        }
        diagnosis.findings.extend(findings);
        if chain.is_some_and(|chain| chain.verdicts[check.workload.choice.client] != Verdict::Pass)
        {
            diagnosis.failed_phase = Some(Phase::Tls);
        }
    }
    names::explain(facts, &mut diagnosis);
    diagnosis
}

/// Everything but the certificates.
pub(super) fn path(facts: &Facts<'_>, who: &Attribution) -> Diagnosis {
    let interception = who.interception_after_trials(facts);
    // A client stops at the first of these that it rejects, though the probe continues.
    let on_the_way = [
        (Phase::Connect, reach::partly(facts)),
        (Phase::Tunnel, proxy::unusual_connect_status(facts)),
        (Phase::Tunnel, proxy::bytes_after_connect_reply(facts)),
        (Phase::Tls, tls::legacy_renegotiation(facts)),
        (Phase::Tls, tls::too_slow(facts)),
        (Phase::Response, head::refused(facts)),
    ];
    let refused = on_the_way
        .iter()
        .find(|(_, found)| found.as_ref().is_some_and(|f| f.severity == Severity::Fail));
    let refused_in = refused.map(|(phase, _)| *phase);
    let mut findings: Vec<Finding> =
        on_the_way.into_iter().filter_map(|(_, found)| found).collect();
    let scheme = facts.check.target.scheme;
    if scheme == Scheme::Grpc {
        findings.extend(grpc::no_http2(facts, &interception));
    }
    match (&who.refusal, tls::client_certificate(facts), &facts.seen.failure) {
        (Some(refusal), ..) => findings.push(refusal::finding(facts, refusal)),
        (None, Some(finding), _) => findings.push(finding),
        (None, None, Some(failure)) => {
            let known = grpc::other_protocol(facts).or_else(|| mtu::black_hole(facts));
            findings.extend(known.or_else(|| broken(facts, failure)))
        }
        (None, None, None) => {
            findings.extend(match scheme {
                Scheme::Grpc | Scheme::GrpcPlaintext => grpc::answer(facts),
                Scheme::Wss | Scheme::Ws => websocket::answer(facts, &interception),
                Scheme::Tcp => proxy::granted_tunnel(facts),
                Scheme::Https | Scheme::Image | Scheme::Http | Scheme::Tls => http::answer(facts),
            });
            findings.extend(http::unconfirmed(facts, who));
            findings.extend(transfer::unproven(facts));
        }
    }
    let failed = findings.iter().any(|finding| finding.severity == Severity::Fail);
    let failed_phase = facts.seen.failure.as_ref().map(|failure| failure.phase);
    // `--hold` comes after every phase, and no trial repeats it.
    findings.extend(hold::finding(facts, &interception).filter(|_| !failed));
    findings.extend(pool::some_addresses_failed(facts));
    Diagnosis {
        findings,
        intercepted: interception.verdict(),
        headers: facts
            .seen
            .answer()
            .map(|answer| headers::shown(facts, answer))
            .unwrap_or_default(),
        failed_phase: refused_in.or(failed_phase).or(failed.then_some(Phase::Response)),
    }
}

fn broken(facts: &Facts<'_>, Failure { phase, fault }: &Failure) -> Option<Finding> {
    let finding = match (phase, fault) {
        (_, Fault::Local(why)) => Some(inputs::cannot_run(why)),
        _ if facts.seen.failed_while_lagging() => {
            Some(inputs::lagged(facts.seen.lag, facts.seen.elapsed()))
        }
        // The chain's own findings say why.
        (_, Fault::Untrusted) => None,
        (Phase::Dns, _) => Some(reach::name(facts, fault)),
        (Phase::Connect, _) => Some(reach::port(facts, fault)),
        _ => proxy::hop(facts, *phase, fault).or_else(|| match phase {
            Phase::Tls => tls::handshake(facts, fault),
            _ => Some(http::broken(facts, *phase, fault)),
        }),
    }?;
    // These cannot be grouped by host: they do not name the target, or they list its addresses.
    let is_ungrouped = matches!(finding.code, Code::TcpTimeout | Code::ProbeCannotRun)
        || *phase <= Phase::ProxyTls && finding.code.group() == "proxy";
    let kind = (phase, std::mem::discriminant(fault), facts.check.target.port);
    Some(if is_ungrouped { finding } else { finding.per_host(kind) })
}
