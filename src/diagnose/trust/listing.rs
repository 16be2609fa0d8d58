//! A bundle on its own: its contents, their state, and whether a copy of it is current.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use super::bundle::damage_finding;
use super::wording::{quoted, span};
use crate::model::report::CertReport;
use crate::model::text::{count, list};
use crate::model::{Client, ClientChoice, Code, Finding, Severity};
use crate::pki::bundle::{Bundle, BundleForm};
use crate::pki::cert::Cert;
use crate::pki::trust::BundleSource;

const MOST_LISTED: usize = 10;
/// A system's bundle keeps roots for years after they expire, long after anything needed them.
const LONG_AGO: SignedDuration = SignedDuration::from_hours(30 * 24);
/// Public roots, retired ones too, are made to last at least this long.
const PUBLIC_LIFETIME: SignedDuration = SignedDuration::from_hours(19 * 365 * 24);

pub fn contents(bundle: &Bundle, choice: ClientChoice, now: Timestamp) -> Vec<CertReport> {
    let mut seen = HashSet::new();
    let reports = bundle.certs().map(|(entry, cert)| {
        let marks = [
            (now > cert.not_after, "expired"),
            (now < cert.not_before, "not yet valid"),
            (cert.expires_soon(now), "expires soon"),
            (!seen.insert(cert.der), "duplicate"),
            (!cert.is_authority(), "not a CA"),
        ];
        let marks = marks.into_iter().filter(|(holds, _)| *holds).map(|(_, mark)| mark.to_owned());
        let losers = list(choice.judged().filter(|client| !entry.loaded[*client]));
        let lost = (!losers.is_empty()).then(|| format!("lost to {losers}"));
        let line = (bundle.form == BundleForm::Text).then_some(entry.line);
        CertReport { line, marks: marks.chain(lost).collect(), ..cert.report() }
    });
    reports.collect()
}

pub fn findings(source: &BundleSource, choice: ClientChoice, now: Timestamp) -> Vec<Finding> {
    let lapses = source.bundle().map(|bundle| validity_findings(bundle, now));
    damage_finding(source, choice).into_iter().chain(lapses.into_iter().flatten()).collect()
}

pub fn of_copy(original: &BundleSource, copy: &BundleSource, choice: ClientChoice) -> Vec<Finding> {
    damage_finding(copy, choice)
        .into_iter()
        .chain(stale_copy(original, copy, choice.client))
        .collect()
}

/// When the first certificate that somebody has to renew expires.
pub fn expires(bundle: &Bundle, now: Timestamp) -> Option<Timestamp> {
    let all = || bundle.certs().map(|(_, cert)| cert.not_after);
    let own = self_managed(bundle, now).iter().map(|(_, cert)| cert.not_after).min();
    own.or_else(|| all().filter(|end| *end >= now).min()).or_else(|| all().max())
}

/// Compares the two as sets of certificates.
fn stale_copy(original: &BundleSource, copy: &BundleSource, client: Client) -> Option<Finding> {
    let (theirs, ours) = (original.bundle()?, copy.bundle()?);
    let missing = only_in(theirs, ours, client);
    let extra = only_in(ours, theirs, client);
    let lines = |certs: &[Cert<'_>], place: &str| {
        let shown = certs.iter().take(MOST_LISTED);
        shown
            .map(|cert| {
                format!(
                    "only in {place}: \"{}\", SHA-256 {}",
                    cert.subject.short(),
                    cert.fingerprint()
                )
            })
            .collect::<Vec<_>>()
    };
    let summary = match (missing.len(), extra.len()) {
        (0, 0) => return None,
        (0, extra) => format!(
            "The copy {copy} has {} that {original} does not have.",
            count(extra, "certificate")
        ),
        (missing, _) => {
            format!("The copy {copy} lacks {} of {original}.", count(missing, "certificate"))
        }
    };
    let [from, to] =
        [original, copy].map(|source| source.path.as_deref().map(quoted).unwrap_or_default());
    let finding = Finding::fail(Code::BundleStaleCopy, summary)
        .evidence_from(lines(&missing, "the original"))
        .evidence_from(lines(&extra, "the copy"))
        .fix(format!(
            "If an entrypoint makes the copy, restart the pod. Otherwise copy it again, and \
             restart what reads it:\n  cp {from} {to}"
        ));
    Some(finding)
}

fn only_in<'a>(one: &'a Bundle, other: &Bundle, client: Client) -> Vec<Cert<'a>> {
    // What the other has and the client cannot load is damage, which has its own finding.
    let mut seen: HashSet<&[u8]> = other.entries.iter().map(|entry| entry.der.as_ref()).collect();
    let loaded = one.certs().filter(|(entry, _)| entry.loaded[client]);
    loaded.map(|(_, cert)| cert).filter(|cert| seen.insert(cert.der)).collect()
}

fn validity_findings(bundle: &Bundle, now: Timestamp) -> Vec<Finding> {
    let none_valid = bundle.certs().all(|(_, cert)| cert.lapse(now).is_some());
    let watched = if none_valid {
        bundle.certs().map(|(entry, cert)| (entry.line, cert)).collect()
    } else {
        self_managed(bundle, now)
    };
    let finding = |code, state: &str, fix: &str, holds: &dyn Fn(&Cert<'_>) -> bool| {
        let certs: Vec<_> = watched.iter().filter(|(_, cert)| holds(cert)).collect();
        let (_, first) = certs.first()?;
        let summary = match certs.len() {
            1 => format!("The bundle's \"{}\" {state}.", first.subject.short()),
            all => format!(
                "The bundle's \"{}\" {state}. The same applies to {} more.",
                first.subject.short(),
                all - 1
            ),
        };
        let evidence = certs.iter().take(MOST_LISTED).map(|(line, cert)| {
            let end = if now > cert.not_after { "ago" } else { "from now" };
            format!(
                "{}\"{}\" is valid from {:.0} to {:.0}, {} {end}",
                if bundle.form == BundleForm::Text {
                    format!("line {line}: ")
                } else {
                    String::new()
                },
                cert.subject.short(),
                cert.not_before,
                cert.not_after,
                span(now, cert.not_after)
            )
        });
        let severity = if none_valid { Severity::Fail } else { Severity::Warn };
        Some(Finding::new(code, severity, summary).evidence_from(evidence).fix(fix))
    };
    let renew =
        "Get its replacement from its owner and add that, or remove it if nothing needs it.";
    let clock = "Check this host's clock, then the clock of the CA's host:\n  timedatectl status";
    let findings = [
        finding(Code::TrustCaExpired, "has expired", renew, &|cert| now > cert.not_after),
        finding(Code::CertNotYetValid, "is not valid yet", clock, &|cert| now < cert.not_before),
        finding(Code::CertExpiresSoon, "expires soon", renew, &|cert| cert.expires_soon(now)),
    ];
    findings.into_iter().flatten().collect()
}

/// The latest certificate of each name, except those that a distribution maintains.
fn self_managed(bundle: &Bundle, now: Timestamp) -> Vec<(usize, Cert<'_>)> {
    let is_public = |cert: &Cert<'_>| {
        Bundle::built_in().named(cert.subject).any(|(_, root)| root.key.info == cert.key.info)
    };
    let is_system_bundle = bundle.certs().any(|(_, cert)| is_public(&cert));
    let mut latest: HashMap<&[u8], (usize, Cert<'_>)> = HashMap::new();
    let rank = |cert: &Cert<'_>| (cert.lapse(now).is_none(), cert.not_after);
    for (entry, cert) in bundle.certs() {
        if latest.get(cert.subject.0).is_none_or(|(_, known)| rank(known) < rank(&cert)) {
            latest.insert(cert.subject.0, (entry.line, cert));
        }
    }
    let is_left_over = |cert: &Cert<'_>| {
        let is_retired = cert.not_after.duration_since(cert.not_before) > PUBLIC_LIFETIME
            && (now > cert.not_after || cert.expires_soon(now));
        is_system_bundle && (is_retired || now.duration_since(cert.not_after) > LONG_AGO)
    };
    let mut own: Vec<_> =
        latest.into_values().filter(|(_, cert)| !is_public(cert) && !is_left_over(cert)).collect();
    own.sort_by_key(|(line, cert)| (*line, cert.der));
    own
}
