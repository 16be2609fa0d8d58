//! Results that share one cause, so that a report states it once and loses nothing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use crate::model::{Code, FindingReport, ProbeResult, Severity, Target};

/// One result, or several with the same cause.
pub struct Group<'a> {
    pub members: Vec<&'a ProbeResult>,
    /// The lead's findings that every member has. Their lines to copy serve all members.
    pub shared: Vec<FindingReport>,
}

/// What a member has in addition to what is shown for its group's lead.
#[derive(Default)]
pub struct MemberExtras<'a> {
    /// These three come from the shared findings.
    pub summaries: Vec<&'a str>,
    pub evidence: Vec<&'a str>,
    pub fixes: Vec<&'a str>,
    /// Those that not every member has.
    pub findings: Vec<&'a FindingReport>,
    /// Its clients' verdicts or its trials are not the lead's.
    pub has_other_comparisons: bool,
}

/// What two findings must share to be one fault. The same code is not enough: two certificates
/// that have expired are two faults, with two fixes.
#[derive(PartialEq, Eq, Hash)]
struct FaultKey<'a> {
    code: Code,
    severity: Severity,
    proxy: Option<&'a str>,
    /// Its group, or else its exact text.
    identity: [&'a str; 2],
}

/// The worst first, and otherwise in the order in which they were asked for.
pub fn worst_first<'a>(results: impl IntoIterator<Item = &'a ProbeResult>) -> Vec<&'a ProbeResult> {
    let mut results: Vec<_> = results.into_iter().collect();
    results.sort_by_key(|result| Reverse(result.status));
    results
}

/// The worst first.
pub fn by_cause<'a>(results: impl IntoIterator<Item = &'a ProbeResult>) -> Vec<Group<'a>> {
    let results = worst_first(results);
    let mut groups = BTreeMap::<usize, Vec<_>>::new();
    for (lead, result) in leads(results.iter().copied()).into_iter().zip(results) {
        groups.entry(lead).or_default().push(result);
    }
    groups.into_values().map(Group::of).collect()
}

/// For each result, the index of the first result with the same cause, or its own index if it has
/// no cause.
pub fn leads<'a>(results: impl Iterator<Item = &'a ProbeResult>) -> Vec<usize> {
    let mut firsts = HashMap::new();
    let lead = |(place, result): (usize, &'a ProbeResult)| match result.findings.first() {
        Some(cause) if result.cause.is_some() => *firsts.entry(key(cause, result)).or_insert(place),
        _ => place,
    };
    results.enumerate().map(lead).collect()
}

impl<'a> Group<'a> {
    /// Of one or more results that have the same cause.
    pub fn of(members: Vec<&'a ProbeResult>) -> Self {
        Self { shared: shared(&members), members }
    }

    /// The member whose wording and evidence are shown for all.
    pub fn lead(&self) -> &'a ProbeResult {
        self.members[0]
    }

    /// The lead, with lines to copy that serve all members.
    pub fn statement(&self) -> ProbeResult {
        let mut lead = self.lead().clone();
        for joint in &self.shared {
            let is_it =
                |own: &&mut FindingReport| own.code == joint.code && own.summary == joint.summary;
            lead.findings.iter_mut().filter(is_it).for_each(|own| own.fix.clone_from(&joint.fix));
        }
        lead
    }

    pub fn extras(&self, member: &'a ProbeResult) -> MemberExtras<'a> {
        let lead = self.lead();
        let hosts = host(member).zip(host(lead));
        let is_like = |own: &str, stated: &str| {
            let for_lead = hosts.as_ref().map(|(host, leads)| own.replace(host, leads));
            own == stated
                || without_times(for_lead.as_deref().unwrap_or(own)).eq(without_times(stated))
        };
        let mut extras = MemberExtras::default();
        for own in &member.findings {
            let is_same = |other: &&FindingReport| key(other, lead) == key(own, member);
            let is_shared = self.shared.iter().any(|shared| is_same(&shared));
            let Some(stated) = lead.findings.iter().find(is_same).filter(|_| is_shared) else {
                extras.findings.push(own);
                continue;
            };
            let is_new = |line: &&String| !stated.evidence.iter().any(|other| is_like(line, other));
            extras.evidence.extend(own.evidence.iter().filter(is_new).map(String::as_str));
            extras
                .summaries
                .extend((!is_like(&own.summary, &stated.summary)).then_some(&*own.summary));
            extras.fixes.extend((!is_like(&own.fix, &stated.fix)).then_some(&*own.fix));
        }
        let mut trials = member.trials.iter().zip(&lead.trials);
        extras.has_other_comparisons = member.clients != lead.clients
            || member.trials.len() != lead.trials.len()
            || trials.any(|(own, leads)| {
                (&own.change, own.passed) != (&leads.change, leads.passed)
                    || !is_like(&own.outcome, &leads.outcome)
            });
        extras
    }

    /// Says whose wording is shown, where the reader must put in each member's own host.
    pub fn caveat(&self) -> &'static str {
        let fixes = |result: &'a ProbeResult| result.findings.first().map(|cause| &cause.fix);
        if self.members.iter().all(|member| fixes(member) == fixes(self.lead())) {
            "The evidence is from the first of them."
        } else {
            "Shown for the first of them. The same applies to the other hosts."
        }
    }
}

fn shared(members: &[&ProbeResult]) -> Vec<FindingReport> {
    let lead = members[0];
    let for_all = |finding: &FindingReport| {
        let wanted = key(finding, lead);
        let fixes = members.iter().map(|member| {
            let found = member.findings.iter().find(|own| key(own, member) == wanted);
            found.map(|own| own.fix.lines().collect())
        });
        let fix = joint_fix(&fixes.collect::<Option<Vec<_>>>()?);
        Some(FindingReport { fix, ..finding.clone() })
    };
    let mut seen = HashSet::new();
    let firsts = lead.findings.iter().filter(|finding| seen.insert(key(finding, lead)));
    firsts.filter_map(for_all).collect()
}

/// The first fix, where each line to copy is followed by the others' forms of it. So the proxy's
/// owner can paste once for all hosts.
fn joint_fix(fixes: &[Vec<&str>]) -> String {
    let mut joint = Vec::new();
    for (at, &line) in fixes[0].iter().enumerate() {
        let alike = fixes.iter().filter(|fix| fix.len() == fixes[0].len()).map(|fix| fix[at]);
        let mut seen = HashSet::new();
        match line.starts_with("  ") {
            true => joint.extend(alike.filter(|own| own.starts_with("  ") && seen.insert(*own))),
            false => joint.push(line),
        }
    }
    joint.join("\n")
}

fn host(result: &ProbeResult) -> Option<String> {
    let target = result.redirects.last().or(result.target.as_ref())?;
    Some(target.parse::<Target>().ok()?.host.bare())
}

/// The parts of a text between its times in milliseconds, which differ from run to run.
fn without_times(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(" ms").map(|part| match part.strip_suffix(" ms") {
        Some(timed) => timed.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'),
        None => part,
    })
}

fn key<'a>(finding: &'a FindingReport, result: &'a ProbeResult) -> FaultKey<'a> {
    FaultKey {
        code: finding.code,
        severity: finding.severity,
        proxy: result.route.as_ref().and_then(|route| route.proxy.as_deref()),
        identity: match &finding.group {
            Some(group) => [group, ""],
            None => [&finding.summary, &finding.fix],
        },
    }
}
