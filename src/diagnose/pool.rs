//! Faults of only some attempts, or of only some of a proxy's addresses.

use std::net::IpAddr;

use super::facts::Facts;
use crate::model::report::AttemptsReport;
use crate::model::text::list;
use crate::model::trial::Change;
use crate::model::{Code, Finding};

const MOST_OTHER_ADDRESSES: usize = 4;

/// The addresses of the proxy's name that the failed attempt did not try.
pub(super) fn other_addresses(facts: &Facts<'_>) -> Vec<IpAddr> {
    let seen = facts.seen;
    let mut others = Vec::new();
    if facts.route.proxy().is_some() && seen.remote.is_some() {
        for address in &seen.resolved {
            let was_tried = seen.addresses.iter().any(|tried| tried.address.ip() == *address);
            if !was_tried && !others.contains(address) && others.len() < MOST_OTHER_ADDRESSES {
                others.push(*address);
            }
        }
    }
    others
}

pub(super) fn some_addresses_failed(facts: &Facts<'_>) -> Option<Finding> {
    let trials = facts.trials.iter().filter_map(|trial| match trial.change {
        Change::ProxyAddress(address) => Some((address, trial)),
        _ => None,
    });
    trials.clone().find_map(|(_, trial)| facts.works_with(trial.change))?;
    let (proxy, bad) = (&facts.route.proxy()?.host, facts.seen.remote?.ip());
    let control = facts.trial(Change::Nothing)?;
    let summary =
        format!("The proxy {proxy} has several addresses. {bad} fails, and another one works.");
    let finding = Finding::fail(Code::ProxySomeAddressesFailed, summary)
        .evidence(format!("{bad} failed again: {}", control.summary))
        .evidence_from(trials.map(|(address, trial)| {
            let verdict = if trial.passed { "works" } else { "fails too" };
            format!("{address} {verdict}: {}", trial.summary)
        }))
        .fix(format!(
            "Ask the proxy's owner: \"Requests through {bad} fail, and work through another \
             address of {proxy}. Please fix that server, or remove it from DNS.\""
        ));
    Some(finding.per_host(bad))
}

pub fn intermittent(attempts: &AttemptsReport) -> Option<Finding> {
    let AttemptsReport { count, failed, by_cause, by_address, .. } = attempts;
    if !(1..*count).contains(failed) {
        return None;
    }
    let causes = by_cause.iter().map(|(cause, times)| format!("{times} with {cause}"));
    let always: Vec<_> = by_address.iter().filter(|at| at.failed == at.count).collect();
    let fix = if always.iter().map(|at| at.failed).sum::<u32>() == *failed {
        let addresses = list(always.iter().map(|at| at.address));
        format!("Only attempts to {addresses} failed. Fix that server, or remove it from DNS.")
    } else {
        "Look for one faulty server behind a load balancer or in a pool of proxies, for a rate \
         limit, and for packet loss. The next finding describes the first failure."
            .into()
    };
    let finding = Finding::fail(Code::PathIntermittent, "Some attempts fail and some pass.");
    Some(finding.evidence(format!("{failed} of {count} failed: {}", list(causes))).fix(fix))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::fixture::Case;

    #[test]
    fn an_address_is_blamed_only_if_it_fails_again_and_another_passes() {
        for (control, other, is_blamed) in
            [(false, true, true), (true, true, false), (false, false, false)]
        {
            let mut case = Case::proxied("a.test")
                .declines("503")
                .trial(Change::Nothing, control)
                .trial(Change::ProxyAddress([192, 0, 2, 2].into()), other);
            case.seen.remote = Some(([192, 0, 2, 1], 3128).into());
            assert_eq!(case.codes().contains(&Code::ProxySomeAddressesFailed), is_blamed);
        }
    }
}
