//! What differs between two reports.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, VecDeque};

use jiff::Timestamp;
use serde::Serialize;

use super::wording;
use crate::model::text::list;
use crate::model::{ProbeResult, Report, Status};

/// A latency differs if it has doubled or halved, and by at least this much.
const LEAST_LATENCY_MS: f64 = 50.0;

/// A field's name, and a function that gives its value as text. The texts are compared.
type Aspect = (&'static str, fn(&ProbeResult) -> Option<String>);

const ASPECTS: [Aspect; 12] = [
    ("status", |result| Some(result.status.name().into())),
    ("cause", |result| result.cause.map(|cause| cause.name().into())),
    ("also", other_findings),
    ("target", |result| result.target.clone()),
    ("outcome", |result| result.outcome.clone()),
    ("route", |result| result.route.as_ref().map(wording::route)),
    ("redirects", |result| Some(result.redirects.join(" → ")).filter(|all| !all.is_empty())),
    ("address", |result| Some(result.connection.as_ref()?.remote?.to_string())),
    ("source", |result| Some(result.connection.as_ref()?.local?.ip().to_string())),
    ("issuer", |result| Some(result.timings_ms.and(result.chain.first())?.issuer.clone())),
    ("roots", |result| result.roots.clone()),
    ("tls", |result| {
        let tls = result.tls.as_ref()?;
        Some(format!("{}, ALPN {}", tls.version, tls.alpn.as_deref().unwrap_or("none")))
    }),
];

#[derive(Serialize)]
pub struct ReportDiff {
    schema: u32,
    pub old: ReportOrigin,
    pub new: ReportOrigin,
    /// Those that differ, the worse ones first.
    pub results: Vec<ResultDiff>,
    /// How many do not.
    pub same: usize,
}

#[derive(Serialize)]
pub struct ReportOrigin {
    pub version: String,
    pub host: Option<String>,
    pub generated: Option<Timestamp>,
}

#[derive(Serialize)]
pub struct ResultDiff {
    pub name: String,
    /// Null where that report lacks the result.
    pub old_status: Option<Status>,
    pub new_status: Option<Status>,
    pub worse: bool,
    /// The summary of the cause, if the cause has changed.
    pub summary: Option<String>,
    pub differences: Vec<AspectDiff>,
}

#[derive(Serialize)]
pub struct AspectDiff {
    pub what: &'static str,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl ReportDiff {
    /// Results are paired by their names, and in order where a name occurs twice.
    pub fn between(old: &Report, new: &Report) -> Self {
        let mut unpaired = HashMap::<_, VecDeque<_>>::new();
        for result in &old.results {
            unpaired.entry(&result.name).or_default().push_back(result);
        }
        let mut take = |result: &ProbeResult| unpaired.get_mut(&result.name)?.pop_front();
        let mut results: Vec<_> =
            new.results.iter().map(|new| compare(take(new), Some(new))).collect();
        results.extend(old.results.iter().filter_map(take).map(|old| compare(Some(old), None)));
        let all = results.len();
        results.retain(|result| !result.differences.is_empty());
        results.sort_by_key(|result| Reverse((result.worse, result.new_status)));
        let [old, new] = [old, new].map(|Report { version, host, generated, .. }| ReportOrigin {
            version: version.clone(),
            host: host.clone(),
            generated: *generated,
        });
        Self { schema: 1, old, new, same: all - results.len(), results }
    }

    pub fn worse(&self) -> usize {
        self.results.iter().filter(|result| result.worse).count()
    }
}

fn compare(old: Option<&ProbeResult>, new: Option<&ProbeResult>) -> ResultDiff {
    let [old_status, new_status] = [old, new].map(|result| result.map(|result| result.status));
    let pair = old.zip(new);
    // For a result that is in only one report, the status and cause are enough.
    let aspects = ASPECTS.iter().take(if pair.is_some() { ASPECTS.len() } else { 2 });
    let mut differences: Vec<_> = aspects
        .map(|&(what, words)| AspectDiff {
            what,
            old: old.and_then(words),
            new: new.and_then(words),
        })
        .collect();
    if let Some((old, new)) = pair {
        differences.extend(
            [clients(old, new), certificates(old, new), latency(old, new)].into_iter().flatten(),
        );
    }
    differences.retain(|aspect| aspect.old != aspect.new);
    let changed =
        new.filter(|new| new.cause.is_some() && new.cause != old.and_then(|old| old.cause));
    ResultDiff {
        name: new.or(old).map(|result| result.name.clone()).unwrap_or_default(),
        old_status,
        new_status,
        worse: new_status > old_status.max(Some(Status::Pass)),
        summary: changed.and_then(|new| new.findings.first()).map(|cause| cause.summary.clone()),
        differences,
    }
}

fn other_findings(result: &ProbeResult) -> Option<String> {
    let codes = result.findings.iter().filter(|finding| Some(finding.code) != result.cause);
    let codes: BTreeSet<_> = codes.map(|finding| finding.code.name()).collect();
    (!codes.is_empty()).then(|| list(codes))
}

/// The clients that both reports judge, where a change of status does not already show the
/// difference.
fn clients(old: &ProbeResult, new: &ProbeResult) -> Option<AspectDiff> {
    let (before, after) = (old.clients.as_ref()?, new.clients.as_ref()?);
    let both = before.iter().filter_map(|(client, old)| Some((client, [old, after.get(client)?])));
    let changed: Vec<_> = both.filter(|(_, [old, new])| old != new).collect();
    let words = |side: usize| {
        let verdicts = changed.iter().map(|(client, both)| {
            format!("{client}: {}", format!("{:?}", both[side]).to_lowercase())
        });
        Some(verdicts.collect::<Vec<_>>().join(", "))
    };
    (old.status == new.status).then(|| AspectDiff { what: "clients", old: words(0), new: words(1) })
}

/// The certificates that only one side has: all of a file's, and the CAs of a peer's chain, since
/// a CA that was rotated keeps its name.
fn certificates(old: &ProbeResult, new: &ProbeResult) -> Option<AspectDiff> {
    let is_peers = new.timings_ms.is_some();
    let issuer = |result: &ProbeResult| result.chain.first().map(|leaf| leaf.issuer.clone());
    if is_peers && issuer(old) != issuer(new) {
        return None;
    }
    let only_in = |one: &ProbeResult, other: &ProbeResult| {
        let others: BTreeSet<_> = other.chain.iter().map(|cert| &cert.sha256).collect();
        let own = one.chain.iter().skip(is_peers.into()).filter(|c| !others.contains(&c.sha256));
        let names: Vec<_> = own
            .map(|cert| format!("{} ({:.16})", wording::short_name(&cert.subject), cert.sha256))
            .collect();
        (!names.is_empty()).then(|| wording::some_of(&names, 5))
    };
    Some(AspectDiff { what: "chain", old: only_in(old, new), new: only_in(new, old) })
}

fn latency(old: &ProbeResult, new: &ProbeResult) -> Option<AspectDiff> {
    let [old, new] = [old.timings_ms?.total, new.timings_ms?.total];
    let differs = (old - new).abs() >= LEAST_LATENCY_MS.max(old.min(new));
    let [old, new] = [old, new].map(|millis| Some(wording::millis(millis)));
    differs.then_some(AspectDiff { what: "latency", old, new })
}
