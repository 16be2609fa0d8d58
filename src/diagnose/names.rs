//! Which name server or search domain is at fault.

use std::net::IpAddr;
use std::time::Duration;

use super::diagnosis::Diagnosis;
use super::facts::Facts;
use crate::model::dns::{DnsReply, DnsSurvey, SearchName};
use crate::model::observation::{Fault, Observation};
use crate::model::report::Phase;
use crate::model::text::{duration, excerpt, list};
use crate::model::{Code, Finding, Severity};

/// A resolver waits at least a second for a silent server.
const SLOW_LOOKUP: Duration = Duration::from_millis(900);

/// Why each name server should be queried separately.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspicion {
    /// The lookup failed, or was slow.
    Servers,
    /// It may have led to the wrong host.
    Search,
}

pub fn suspicion(facts: &Facts<'_>, diagnosis: &Diagnosis) -> Option<Suspicion> {
    if diagnosis.has(Code::ProbeCannotRun) {
        None
    } else if lookup_fault(facts.seen).is_some() || lookup_time(facts.seen) > SLOW_LOOKUP {
        Some(Suspicion::Servers)
    } else {
        let is_unproven = is_for_another_name(facts, diagnosis) || is_unidentified(facts.seen);
        (diagnosis.failed_phase.is_some() && is_unproven).then_some(Suspicion::Search)
    }
}

/// Adds each server's reply, and removes the findings that are only symptoms of a DNS fault.
pub fn explain(facts: &Facts<'_>, diagnosis: &mut Diagnosis) {
    let Some(survey) = &facts.seen.dns else { return };
    let down = server_down(facts, survey);
    let captured = search_captured(facts, survey, is_for_another_name(facts, diagnosis));
    let disagreement = servers_disagree(facts.seen, survey);
    let is_of_the_lookup = |finding: &Finding| {
        matches!(finding.code, Code::DnsNotFound | Code::DnsTimeout | Code::ProxyDnsFailed)
    };
    let findings = &mut diagnosis.findings;
    if captured.is_some() {
        // The other findings are about the wrong host, and its certificate must not be trusted.
        findings.retain(|finding| finding.code.group() == "bundle");
        diagnosis.intercepted = None;
    } else if down.iter().chain(&disagreement).any(|found| found.severity == Severity::Fail) {
        findings.retain(|finding| !is_of_the_lookup(finding));
    }
    for finding in findings.iter_mut().filter(|finding| is_of_the_lookup(finding)) {
        finding.evidence.extend(evidence(facts.seen));
    }
    findings.extend([down, disagreement, captured].into_iter().flatten());
}

/// The replies for the name itself, and for each search name that no server answers.
pub fn evidence(seen: &Observation) -> Vec<String> {
    let Some(survey) = &seen.dns else { return Vec::new() };
    let is_stuck = |name: &&SearchName| name.taken().is_none();
    let itself = survey.candidates.iter().filter(|name| name.domain.is_none());
    let stuck = tried(survey).iter().filter(|name| name.domain.is_some()).find(is_stuck);
    let lines = stuck.into_iter().chain(itself).flat_map(|name| replies(survey, name));
    lines.chain(search_list(survey)).collect()
}

fn server_down(facts: &Facts<'_>, survey: &DnsSurvey) -> Option<Finding> {
    let (seen, settings) = (facts.seen, &survey.settings);
    // After a quick lookup the servers are not given enough time to count as unresponsive.
    let counts_silence = lookup_time(seen) > SLOW_LOOKUP || lookup_fault(seen).is_some();
    let (name, down) = tried(survey).iter().find_map(|name| {
        let answering = name.taken()?.0;
        let asked_first = if settings.rotate { name.replies.len() } else { answering };
        let replies = settings.servers.iter().zip(&name.replies).take(asked_first);
        let down = replies.filter(|(_, reply)| match reply {
            DnsReply::Silent => counts_silence,
            reply => !reply.is_an_answer(),
        });
        let down: Vec<IpAddr> = down.map(|(server, _)| *server).collect();
        (!down.is_empty()).then_some((name, down))
    })?;
    let is_silent = name.replies.contains(&DnsReply::Silent);
    let timed_out = seen.failure.as_ref().is_some_and(|failure| failure.fault == Fault::TimedOut);
    let lost_deadline = is_silent && timed_out && lookup_time(seen) > seen.elapsed() * 3 / 4;
    let (severity, effect) = match (lost_deadline, is_silent) {
        (true, _) => (Severity::Fail, "The DNS timeout uses up the deadline."),
        (false, true) => {
            (Severity::Warn, "Lookups time out there before they try the next server.")
        }
        (false, false) => (Severity::Warn, "Lookups depend on the next server."),
    };
    let servers = list(&down);
    let summary = format!("DNS queries go first to {servers}, and fail there. {effect}");
    let finding = Finding::new(Code::DnsServerDown, severity, summary)
        .evidence(format!("the lookup took {}", duration(lookup_time(seen))))
        .evidence_from(replies(survey, name).chain(search_list(survey)))
        .fix(format!(
            "Fix {servers}, allow port 53 to it, or remove it from /etc/resolv.conf (for a pod, \
             from its dnsConfig or its node's file)."
        ));
    Some(finding.per_host(down))
}

fn servers_disagree(seen: &Observation, survey: &DnsSurvey) -> Option<Finding> {
    lookup_fault(seen).filter(|fault| matches!(fault, Fault::NoSuchName(_)))?;
    let (name, denying, knowing) = survey.candidates.iter().find_map(|name| {
        let denies = |reply: &DnsReply| matches!(reply, DnsReply::NoSuchName | DnsReply::NoAddress);
        let denying = name.replies.iter().position(denies)?;
        let knowing = name.replies.iter().position(|reply| !reply.addresses().is_empty())?;
        let [one, other] = [denying, knowing].map(|index| survey.settings.servers[index]);
        (denying < knowing || survey.settings.rotate).then_some((name, one, other))
    })?;
    let summary = format!(
        "The name server {denying} says that {} has no address, but {knowing} returns one. A \
         resolver uses the first answer.",
        survey.name
    );
    let finding = Finding::fail(Code::DnsServersDisagree, summary)
        .evidence_from(replies(survey, name).chain(search_list(survey)))
        .fix(format!(
            "Configure {denying} to forward this zone to {knowing}, or list only servers that \
             resolve the same names in /etc/resolv.conf."
        ));
    Some(finding.per_host((denying, knowing)))
}

fn search_captured(facts: &Facts<'_>, survey: &DnsSurvey, is_mismatch: bool) -> Option<Finding> {
    let (seen, name, taken) = (facts.seen, &survey.name, tried(survey).last()?);
    let domain = excerpt(taken.domain.as_deref()?);
    let itself = survey.candidates.iter().find(|name| name.domain.is_none())?;
    let is_taken = |address: &IpAddr| taken.addresses().contains(address);
    let went_there = seen.addresses.iter().any(|tried| is_taken(&tried.address.ip()));
    let is_elsewhere = !itself.addresses().is_empty() && !itself.addresses().iter().any(is_taken);
    // A search domain is meant to complete short names, so each case needs two pieces of evidence.
    let is_wildcard = taken.is_wildcard && name.contains('.');
    let is_captured = match (is_mismatch, is_elsewhere) {
        (true, true) => true,
        (true, false) => is_wildcard && itself.addresses().is_empty(),
        (false, true) => is_wildcard && is_unidentified(seen) && has_failed(seen),
        (false, false) => false,
    };
    if !went_there || !is_captured {
        return None;
    }
    let summary = format!(
        "{name} resolves under the search domain {domain}, to another host: {}.",
        list(taken.addresses().iter().take(4))
    );
    let signs = [
        is_mismatch.then(|| format!("that host's certificate is not for {name}")),
        taken.is_wildcard.then(|| format!("a random name under {domain} resolves too")),
    ];
    let step = if is_elsewhere {
        format!(
            "Or set ndots to {} or less (for a pod, in dnsConfig.options), or write the name with \
             a trailing dot.",
            name.matches('.').count()
        )
    } else {
        "The name itself has no address here, so it also needs a proxy or a DNS record.".into()
    };
    let finding = Finding::fail(Code::DnsSearchCaptured, summary)
        .evidence_from(replies(survey, taken).chain(replies(survey, itself)))
        .evidence_from(signs.into_iter().flatten().chain(search_list(survey)))
        .fix(format!(
            "Remove {domain} from the search list, or remove its wildcard record. {step}"
        ));
    Some(finding.per_host(domain))
}

/// The names that a lookup tries, up to the first that has an address.
fn tried(survey: &DnsSurvey) -> &[SearchName] {
    let found = survey.candidates.iter().position(|name| !name.addresses().is_empty());
    found.map_or(&survey.candidates, |index| &survey.candidates[..=index])
}

fn replies<'a>(survey: &'a DnsSurvey, name: &'a SearchName) -> impl Iterator<Item = String> + 'a {
    let domain = name.domain.as_deref().map(|domain| format!(".{}", excerpt(domain)));
    let full = format!("{}{}", survey.name, domain.unwrap_or_default());
    let replies = survey.settings.servers.iter().zip(&name.replies);
    replies.map(move |(server, reply)| format!("{server}, asked for {full}: {reply}"))
}

fn search_list(survey: &DnsSurvey) -> Option<String> {
    let settings = &survey.settings;
    let place = if survey.candidates.first()?.domain.is_some() { "before" } else { "after" };
    (survey.candidates.len() > 1).then(|| {
        format!(
            "with ndots:{}, the search list ({}) is tried {place} the name itself",
            settings.ndots,
            excerpt(&settings.search.join(" "))
        )
    })
}

fn is_for_another_name(facts: &Facts<'_>, diagnosis: &Diagnosis) -> bool {
    facts.route.proxy().is_none() && diagnosis.has(Code::CertNameMismatch)
}

/// No certificate or established tunnel shows that the first hop is the intended host.
fn is_unidentified(seen: &Observation) -> bool {
    seen.chain().is_none()
        && !seen.connect_reply.as_ref().is_some_and(|reply| reply.status.is_success())
}

fn has_failed(seen: &Observation) -> bool {
    seen.failure.is_some() || seen.answer().is_some_and(|answer| !answer.status.is_success())
}

fn lookup_fault(seen: &Observation) -> Option<&Fault> {
    Some(&seen.failure.as_ref().filter(|failure| failure.phase == Phase::Dns)?.fault)
}

fn lookup_time(seen: &Observation) -> Duration {
    let last = seen.phases.iter().rfind(|(phase, _)| *phase == Phase::Dns);
    last.map_or(Duration::ZERO, |(_, time)| *time)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::fixture::Case;
    use crate::model::dns::DnsReply::{NoSuchName, Silent};
    use crate::model::dns::ResolverSettings;
    use crate::model::observation::AddressAttempt;

    const SEARCHED: &str = "apps.corp.test";

    fn at(host: u8) -> DnsReply {
        DnsReply::Addresses(vec![[192, 0, 2, host].into()])
    }

    /// Two servers' replies for the name under the search domain, and for the name itself.
    fn surveyed(mut case: Case, millis: u64, under: [DnsReply; 2], itself: [DnsReply; 2]) -> Case {
        let servers = vec![[10, 0, 0, 1].into(), [10, 0, 0, 2].into()];
        let search = vec![SEARCHED.into()];
        let name = |domain: Option<&str>, replies: [DnsReply; 2]| SearchName {
            domain: domain.map(Into::into),
            replies: replies.into(),
            is_wildcard: false,
        };
        case.seen.dns = Some(Box::new(DnsSurvey {
            name: "a.test".into(),
            settings: ResolverSettings { servers, search, ndots: 5, rotate: false },
            candidates: vec![name(Some(SEARCHED), under), name(None, itself)],
        }));
        case.seen.phases = vec![(Phase::Dns, Duration::from_millis(millis))];
        let address = ([192, 0, 2, 9], 443).into();
        case.seen.addresses = vec![AddressAttempt { address, outcome: Some(Ok(())) }];
        case
    }

    fn found(case: &Case, more: Option<Code>) -> Vec<(Code, Severity)> {
        let mut diagnosis = case.diagnosis();
        diagnosis.findings.extend(more.map(|code| Finding::fail(code, "")));
        explain(&case.facts(), &mut diagnosis);
        diagnosis.findings.iter().map(|finding| (finding.code, finding.severity)).collect()
    }

    #[test]
    fn a_server_that_is_down_fails_only_if_the_deadline_is_lost_to_it() {
        let (works, denied) = (|| Case::direct("a.test"), || [NoSuchName, NoSuchName]);
        let down = |severity| [(Code::DnsServerDown, severity)];
        let lost =
            surveyed(works().fails(Phase::Dns, Fault::TimedOut), 2000, denied(), [Silent, at(1)]);
        assert_eq!(found(&lost, None), down(Severity::Fail));
        let slow = surveyed(works(), 5000, denied(), [Silent, at(1)]);
        assert_eq!(found(&slow, None), down(Severity::Warn));
        let refused = surveyed(works(), 1, denied(), [DnsReply::Refused(String::new()), at(1)]);
        assert_eq!(found(&refused, None), down(Severity::Warn));
        assert_eq!(found(&surveyed(works(), 1, denied(), [Silent, at(1)]), None), []);
        assert_eq!(found(&surveyed(works(), 5000, denied(), [at(1), Silent]), None), []);
    }

    #[test]
    fn a_search_domain_that_no_server_answers_for_is_named() {
        let failed = Case::direct("a.test").fails(Phase::Dns, Fault::TimedOut);
        let case = surveyed(failed, 2000, [Silent, Silent], [at(1), at(1)]);
        assert_eq!(found(&case, None), [(Code::DnsTimeout, Severity::Fail)]);
        let lines = evidence(&case.seen);
        assert_eq!(lines[0], "10.0.0.1, asked for a.test.apps.corp.test: no answer");
        assert!(lines[4].starts_with("with ndots:5"), "{lines:?}");
    }

    #[test]
    fn servers_disagree_only_if_a_later_one_knows_the_name() {
        for (second, code) in [(at(1), Code::DnsServersDisagree), (NoSuchName, Code::DnsNotFound)] {
            let gone = Case::direct("a.test").fails(Phase::Dns, Fault::NoSuchName(String::new()));
            let case = surveyed(gone, 1, [NoSuchName, NoSuchName], [NoSuchName, second]);
            assert_eq!(found(&case, None), [(code, Severity::Fail)]);
        }
    }

    #[test]
    fn a_search_domain_is_blamed_only_on_two_signs() {
        let mismatch = Some(Code::CertNameMismatch);
        for (itself, is_wildcard, more, code) in [
            (at(1), false, mismatch, Code::DnsSearchCaptured),
            (NoSuchName, true, mismatch, Code::DnsSearchCaptured),
            (NoSuchName, false, mismatch, Code::CertNameMismatch),
            (at(9), true, mismatch, Code::CertNameMismatch),
            (at(1), true, None, Code::DnsSearchCaptured),
            (at(1), false, None, Code::TlsReset),
            (NoSuchName, true, None, Code::TlsReset),
        ] {
            let case = match more {
                Some(_) => Case::direct("a.test").private_chain(),
                None => Case::direct("a.test").fails(Phase::Tls, Fault::Reset),
            };
            let mut case = surveyed(case, 1, [at(9), at(9)], [itself.clone(), itself]);
            case.seen.dns.as_mut().unwrap().candidates[0].is_wildcard = is_wildcard;
            assert_eq!(found(&case, more), [(code, Severity::Fail)]);
        }
    }
}
