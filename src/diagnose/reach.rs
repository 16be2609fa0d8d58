//! The first hop's name and port: the target's on a direct route, else the proxy's.

use std::time::Duration;

use super::facts::Facts;
use super::own_lookup;
use crate::client::wire::WireRules;
use crate::model::observation::{AddressAttempt, Fault};
use crate::model::text::list;
use crate::model::{Code, Finding, Host, Remedy, Severity, Verdict};

pub fn name(facts: &Facts<'_>, fault: &Fault) -> Finding {
    let name = facts.seen.looked_up.as_ref().unwrap_or(&facts.check.target.host);
    let confirm = format!(
        "To compare, run this where the workload runs:\n  \
         getent ahosts {name}\n  \
         cat /etc/resolv.conf"
    );
    let other_way = match facts.route.proxy() {
        None => Remedy::UseProxyIfAny,
        Some(_) => "To let the proxy resolve the name, use socks5h:// instead of socks5://.".into(),
    };
    let finding = match (facts.route.proxy(), fault) {
        (Some(proxy), _) if proxy.host == *name => Finding::fail(
            Code::ProxyDnsFailed,
            format!("The proxy's own name, {name}, does not resolve here."),
        )
        .fix(format!(
            "Correct the host in the proxy's URL, or use a name server that knows it. {confirm}"
        )),
        (_, Fault::NoSuchName(_)) => {
            Finding::fail(Code::DnsNotFound, format!("The name {name} does not resolve here."))
                .fix("Check its spelling.")
                .fix(other_way)
                .fix(confirm)
        }
        _ => Finding::fail(
            Code::DnsTimeout,
            format!("The name servers gave no usable answer for {name}."),
        )
        .fix("Check that they are up, and that port 53 to them is open for UDP and TCP.")
        .fix(other_way)
        .fix(confirm),
    };
    let whose = if facts.seen.own_lookup.was_made() { "Go's own" } else { "the system's" };
    let evidence = format!("{whose} resolver, asked for {name}: {}", facts.describe(fault));
    own_lookup::explain(facts, finding.evidence(evidence))
}

pub fn port(facts: &Facts<'_>, fault: &Fault) -> Finding {
    let addresses = list(facts.seen.addresses.iter().map(|attempt| attempt.address));
    let ask = format!(
        "Ask the firewall's owner: \"Please allow TCP from this workload to {addresses}.\""
    );
    let finding = match (facts.route.proxy().map(|proxy| proxy.authority()), fault) {
        (Some(proxy), Fault::Refused | Fault::Reset) => Finding::fail(
            Code::ProxyRefused,
            format!("The proxy's port, {proxy}, refuses connections."),
        )
        .fix(
            "Check the port in the proxy's URL, and that the proxy is running and listens on that \
             address.",
        ),
        (Some(proxy), _) => Finding::fail(
            Code::ProxyUnreachable,
            format!("The proxy at {proxy} cannot be reached."),
        )
        .fix(format!(
            "Check that the proxy's host is up, and that no NetworkPolicy or security group \
             blocks it. {ask}"
        )),
        (None, _) => {
            direct(&facts.check.target.authority(), fault, &ask).fix(Remedy::UseProxyIfAny)
        }
    };
    finding
        .evidence_from(facts.seen.addresses.iter().map(|attempt| outcome(facts, attempt)))
        .evidence_from(facts.intermittent())
}

fn direct(target: &str, fault: &Fault, ask: &str) -> Finding {
    match fault {
        Fault::Refused | Fault::Reset => Finding::fail(
            Code::TcpRefused,
            format!(
                "Connections to {target} are refused: nothing listens there, or a firewall \
                 rejects them."
            ),
        )
        .fix("Check the port, and that the service is running."),
        Fault::TimedOut => Finding::fail(
            Code::TcpTimeout,
            format!(
                "Connections to {target} time out: a firewall drops them, or the host is down."
            ),
        )
        .fix(ask),
        _ => {
            Finding::fail(Code::TcpUnreachable, format!("{target} is unreachable from this host."))
                .fix("Check this host's routes (ip route get ADDRESS) and its own firewall.")
        }
    }
}

/// Addresses that were tried before the one that worked.
pub fn partly(facts: &Facts<'_>) -> Option<Finding> {
    let addresses = &facts.seen.addresses;
    let winner = addresses
        .iter()
        .position(|attempt| attempt.outcome == Some(Ok(())))
        .filter(|&index| index > 0)?;
    let name = facts.route.proxy().map_or(&facts.check.target.host, |proxy| &proxy.host);
    // No IPv6 route, or a local server on one family only, is ordinary and costs a client nothing.
    let is_ordinary = |attempt: &AddressAttempt| match attempt.outcome {
        Some(Err(Fault::Unreachable(_))) => {
            attempt.address.is_ipv6() != addresses[winner].address.is_ipv6()
        }
        Some(_) => Host::is_within(name, "localhost"),
        None => false,
    };
    let severity =
        if addresses[..winner].iter().all(is_ordinary) { Severity::Info } else { Severity::Warn };
    let dead = list(addresses[..winner].iter().map(|attempt| attempt.address));
    let (workload, earlier) = (&facts.check.workload, &addresses[..winner]);
    let verdicts = facts.check.workload.choice.by_profile(|profile| {
        match time_lost(facts, winner, &profile.wire) {
            Some(lost) if lost < workload.deadline => Verdict::Pass,
            _ => Verdict::Fail,
        }
    });
    let summary = match list(verdicts.with(Verdict::Fail)) {
        none if none.is_empty() => format!("Only some addresses of {name} work."),
        clients => format!(
            "Only some addresses of {name} work. With {clients}, the request fails before a \
             working address is tried."
        ),
    };
    let fails = verdicts[workload.choice.client] == Verdict::Fail;
    let finding = Finding::new(
        Code::TcpSomeAddressesFailed,
        if fails { Severity::Fail } else { severity },
        summary,
    )
    .evidence_from(
        earlier.iter().chain([&addresses[winner]]).map(|attempt| outcome(facts, attempt)),
    )
    .fix(format!("Allow connections to {dead}, or remove it from DNS."));
    Some(Finding { verdicts, ..finding })
}

/// The time that a client waits for unresponsive addresses before it tries the working one. `None`
/// if it never tries that one.
fn time_lost(facts: &Facts<'_>, winner: usize, rules: &WireRules) -> Option<Duration> {
    let (addresses, deadline) = (&facts.seen.addresses, facts.check.workload.deadline);
    let is_in_the_way = |(_, earlier): &(usize, &AddressAttempt)| {
        !rules.races_ip_versions || earlier.address.is_ipv6() == addresses[winner].address.is_ipv6()
    };
    let mut lost = Duration::ZERO;
    for (at, earlier) in addresses[..winner].iter().enumerate().filter(is_in_the_way) {
        let left = facts.seen.resolved.len().max(addresses.len()) - at;
        let wait = (rules.address_wait)(deadline, left as u32)?;
        lost += if earlier.outcome.is_none() { wait } else { Duration::ZERO };
    }
    Some(lost)
}

fn outcome(facts: &Facts<'_>, attempt: &AddressAttempt) -> String {
    let outcome = match &attempt.outcome {
        None => "no response".into(),
        Some(Ok(())) => "connected".into(),
        Some(Err(fault)) => facts.describe(fault),
    };
    format!("{}: {outcome}", attempt.address)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::fixture::Case;
    use crate::model::Client;
    use crate::model::report::Phase;

    fn tried(mut case: Case, outcomes: &[(&str, Option<Result<(), Fault>>)]) -> Case {
        let attempts = outcomes.iter().map(|(address, outcome)| AddressAttempt {
            address: address.parse().unwrap(),
            outcome: outcome.clone(),
        });
        case.seen.addresses = attempts.collect();
        case
    }

    #[test]
    fn a_name_that_fails_is_the_targets_or_the_proxys() {
        let gone = || Fault::NoSuchName("Name or service not known".into());
        for (mut case, name, fault, code) in [
            (Case::direct("a.test"), "a.test", gone(), Code::DnsNotFound),
            (Case::direct("a.test"), "a.test", Fault::TimedOut, Code::DnsTimeout),
            (
                Case::direct("a.test"),
                "a.test",
                Fault::ResolverFailed("Temporary failure".into()),
                Code::DnsTimeout,
            ),
            (Case::proxied("a.test"), "proxy.test", gone(), Code::ProxyDnsFailed),
            (Case::proxied("a.test"), "proxy.test", Fault::TimedOut, Code::ProxyDnsFailed),
            (Case::proxied("a.test"), "a.test", gone(), Code::DnsNotFound),
        ] {
            case.seen.looked_up = name.parse().ok();
            assert!(case.fails(Phase::Dns, fault).only(code).summary.contains(name));
        }
    }

    #[test]
    fn a_port_that_fails_is_the_targets_or_the_proxys() {
        for (fault, direct, proxied) in [
            (Fault::Refused, Code::TcpRefused, Code::ProxyRefused),
            (Fault::TimedOut, Code::TcpTimeout, Code::ProxyUnreachable),
            (
                Fault::Unreachable("No route to host".into()),
                Code::TcpUnreachable,
                Code::ProxyUnreachable,
            ),
        ] {
            let outcomes = [("192.0.2.1:443", Some(Err(fault.clone())))];
            tried(Case::direct("a.test"), &outcomes)
                .fails(Phase::Connect, fault.clone())
                .only(direct);
            tried(Case::proxied("a.test"), &outcomes).fails(Phase::Connect, fault).only(proxied);
        }
    }

    #[test]
    fn a_silent_address_fails_the_clients_that_wait_for_it_past_the_deadline() {
        let verdicts = |first, seconds| {
            let mut case = tried(Case::direct("a.test"), &[first, ("192.0.2.2:443", Some(Ok(())))]);
            std::sync::Arc::make_mut(&mut case.check.workload).deadline =
                Duration::from_secs(seconds);
            let verdicts = case.only(Code::TcpSomeAddressesFailed).verdicts;
            [Client::Go, Client::Curl, Client::Python]
                .map(|client| verdicts[client] == Verdict::Pass)
        };
        assert_eq!(verdicts(("192.0.2.1:443", None), 10), [false, true, false]);
        assert_eq!(verdicts(("192.0.2.1:443", None), 16), [true, true, false]);
        assert_eq!(verdicts(("[2001:db8::1]:443", None), 10), [true, true, false]);
        assert_eq!(verdicts(("192.0.2.1:443", Some(Err(Fault::Refused))), 1), [true; 3]);
    }

    #[test]
    fn a_dead_address_warns_only_where_it_came_before_the_live_one() {
        let (live, dead) = (("192.0.2.1:443", Some(Ok(()))), ("[2001:db8::1]:443", None));
        let finding = tried(Case::direct("a.test"), &[dead.clone(), live.clone()])
            .only(Code::TcpSomeAddressesFailed);
        assert_eq!(
            (finding.severity, &*finding.evidence[0]),
            (Severity::Warn, "[2001:db8::1]:443: no response")
        );
        assert_eq!(tried(Case::direct("a.test"), &[live.clone(), dead]).codes(), []);

        let no_ipv6 =
            ("[2001:db8::1]:443", Some(Err(Fault::Unreachable("Network is unreachable".into()))));
        assert_eq!(
            tried(Case::direct("a.test"), &[no_ipv6, live])
                .only(Code::TcpSomeAddressesFailed)
                .severity,
            Severity::Info
        );
    }
}
