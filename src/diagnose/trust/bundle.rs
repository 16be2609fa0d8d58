//! Findings about a bundle that is missing, empty or damaged.

use std::io::ErrorKind;
use std::sync::Arc;

use super::key_store;
use super::wording::{grouped, quoted, sentence};
use crate::model::text::{count, list};
use crate::model::trust::{CertFault, Chain, Gap};
use crate::model::{Client, ClientChoice, Code, Finding, PerClient, Severity, Verdict};
use crate::pki::Trust;
use crate::pki::bundle::{Bundle, BundleForm, Damage, DamageKind};
use crate::pki::trust::{BundleSource, Origin};

/// How many damaged places one finding lists.
const MOST_PLACES: usize = 10;

/// What is wrong with the files that the clients take their roots from. It fails a client only if
/// that client then cannot verify the chain, or has no roots at all.
pub fn of_roots(trust: &Trust, chain: Option<&Chain>, choice: ClientChoice) -> Vec<Finding> {
    let mut sources: Vec<&Arc<BundleSource>> = Vec::new();
    for source in trust.judged().map(|client| &trust.stores[client].main) {
        if !sources.iter().any(|known| Arc::ptr_eq(known, source)) {
            sources.push(source);
        }
    }
    let unused_public =
        trust.public_roots.iter().filter(|public| !sources.iter().any(|s| Arc::ptr_eq(s, public)));
    let mut findings: Vec<_> = unused_public.filter_map(|public| absent(public)).collect();
    let extra_ca = trust.stores[choice.client].extra_ca.as_deref();
    findings.extend(extra_ca.and_then(|extra_ca| damage_finding(extra_ca, choice)));
    let main = &trust.stores[choice.client].main;
    let fallback = match main.origin {
        Origin::Runtime => format!("{} silently loads {main} instead", choice.client),
        _ => "The system's trusted roots are used instead".into(),
    };
    findings.extend(trust.passed_over.as_deref().and_then(absent).map(|finding| Finding {
        summary: format!("{} {fallback}.", finding.summary),
        severity: Severity::Warn,
        verdicts: PerClient::PASS,
        ..finding
    }));
    findings.extend((main.origin == Origin::StandIn).then(|| {
        let consequence = "The probe uses the public roots instead, but a workload here would \
                           trust no certificate.";
        Finding {
            severity: Severity::Warn,
            verdicts: PerClient::all(Verdict::Pass),
            ..no_system_roots(consequence)
        }
    }));
    findings.extend(sources.iter().filter_map(|source| of_source(trust, source, chain, choice)));
    findings
}

/// With no chain to say which certificates matter, a client fails if it ignores any of them.
pub(super) fn damage_finding(source: &BundleSource, choice: ClientChoice) -> Option<Finding> {
    let Some(bundle) = source.bundle().filter(|_| !source.is_empty()) else {
        return absent(source);
    };
    let mut places = judged_damage(bundle, choice);
    let is_mangled = |flaw: &DamageKind| !matches!(flaw, DamageKind::Unparsable(_));
    places.sort_by_key(|damage| (!damage.lost_by[choice.client], !is_mangled(&damage.flaw)));
    let verdicts = choice.verdicts(|client| {
        let loses = places.iter().any(|damage| damage.lost_by[client] && is_mangled(&damage.flaw));
        if loses || !source.is_usable_by(client) { Verdict::Fail } else { Verdict::Pass }
    });
    let finding = Finding { verdicts, ..damaged(source, bundle, &places, choice)? };
    Some(match verdicts[choice.client] {
        Verdict::Pass => finding.about_others(choice),
        _ => Finding { severity: Severity::Fail, ..finding },
    })
}

/// The places where one of the judged clients ignores a certificate.
pub(super) fn judged_damage(bundle: &Bundle, choice: ClientChoice) -> Vec<&Damage> {
    bundle.damage.iter().filter(|damage| choice.judged().any(|it| damage.lost_by[it])).collect()
}

/// A bundle that cannot be read, or has no trace of a certificate.
pub(super) fn absent(source: &BundleSource) -> Option<Finding> {
    let bundle = match &source.content {
        Ok(bundle) => bundle,
        Err(error) => {
            let finding = key_store::unopened(source, error);
            return finding.or_else(|| Some(unreadable(source, error)));
        }
    };
    let holds = match (bundle.bytes, &bundle.other_blocks[..]) {
        _ if bundle.form == BundleForm::KeyStore => "it is a key store with no certificate".into(),
        (0, _) => "it has 0 bytes".into(),
        (bytes, []) => {
            format!("it has {}, and no certificate in any known encoding", count(bytes, "byte"))
        }
        (_, labels) => format!("it contains only PEM blocks labelled {}", list(labels)),
    };
    source.is_empty().then(|| {
        Finding::fail(Code::BundleEmpty, format!("The CA bundle {source} contains no certificate."))
            .evidence(holds)
            .fix(match bundle.form {
                BundleForm::KeyStore => key_store::import(source),
                _ => "Fill it with the CAs' certificates in PEM form. On OpenShift, a ConfigMap \
                    is filled only while it has this label:\n  \
                    config.openshift.io/inject-trusted-cabundle: \"true\""
                    .into(),
            })
    })
}

/// `places` come worst first.
fn damaged(
    source: &BundleSource,
    bundle: &Bundle,
    places: &[&Damage],
    choice: ClientChoice,
) -> Option<Finding> {
    let first = places.first()?;
    let mut evidence: Vec<_> = places
        .iter()
        .take(MOST_PLACES)
        .map(|damage| describe(damage, bundle.form, choice))
        .collect();
    if places.len() > MOST_PLACES {
        evidence.push(format!("and {} more", places.len() - MOST_PLACES));
    }
    evidence.extend(grouped(bundle.refusals.iter().copied()).into_iter().map(|(line, clients)| {
        let verb = if clients.len() == 1 { "refuses" } else { "refuse" };
        format!("{} {verb} the whole file, because of the block at line {line}", list(clients))
    }));
    let summary =
        format!("the CA bundle {source} is damaged: {}", describe(first, bundle.form, choice));
    let finding = Finding::warn(Code::BundleDamaged, sentence(&summary));
    let loads = grouped(choice.judged().map(|client| (client, bundle.loaded_by(client))));
    let loads: Vec<_> = loads.iter().map(|(all, by)| format!("{all} by {}", list(by))).collect();
    let tally = format!("certificates loaded: {}", loads.join(", "));
    // The summary has the first place already.
    Some(
        finding
            .evidence_from(evidence.into_iter().skip(1))
            .evidence(tally)
            .fix(repair(source, places)),
    )
}

fn of_source(
    trust: &Trust,
    source: &Arc<BundleSource>,
    chain: Option<&Chain>,
    choice: ClientChoice,
) -> Option<Finding> {
    let uses = PerClient::from_fn(|client| {
        choice.judges(client) && Arc::ptr_eq(&trust.stores[client].main, source)
    });
    let gap = |client| chain.and_then(|chain| chain.gap(client)).filter(|_| uses[client]);
    let mut places: Vec<_> =
        source.bundle().into_iter().flat_map(|bundle| judged_damage(bundle, choice)).collect();
    let costs = |damage: &Damage, client| match gap(client) {
        Some(Gap::Lost { line }) => *line == damage.line,
        Some(Gap::NoRoots) => damage.lost_by[client],
        // What cannot be identified may be the CA that the chain needs.
        Some(_) => {
            damage.lost_by[client]
                && damage.subject().is_none()
                && damage.flaw != DamageKind::Corrupt
        }
        None => false,
    };
    let verdicts = PerClient::from_fn(|client| {
        let has_more =
            client.profile().chain.survives_bad_bundle && trust.stores[client].reserve.is_some();
        let has_none =
            uses[client] && !source.is_usable_by(client) && (!has_more || gap(client).is_some());
        if has_none || places.iter().any(|damage| costs(damage, client)) {
            Verdict::Fail
        } else {
            Verdict::Pass
        }
    });
    let is_costly = |damage: &Damage| Client::ALL.iter().any(|client| costs(damage, *client));
    // Distributions have shipped roots that a client cannot parse. That matters once one is used.
    places.retain(|damage| {
        !matches!(damage.flaw, DamageKind::Unparsable(_))
            || is_costly(damage)
            || choice.judged().any(|it| damage.lost_by[it] && !source.is_usable_by(it))
    });
    places.sort_by_key(|damage| (!costs(damage, choice.client), !is_costly(damage)));
    let finding = absent(source).or_else(|| damaged(source, source.bundle()?, &places, choice))?;
    let affects_chosen = uses[choice.client]
        && (places.is_empty() || places.iter().any(|d| d.lost_by[choice.client]));
    let finding = match verdicts[choice.client] {
        // The probe cannot open it, and the client may.
        _ if finding.code == Code::ProbeCannotRun => finding,
        Verdict::Fail => Finding { severity: Severity::Fail, verdicts, ..finding },
        _ if affects_chosen => Finding { severity: Severity::Warn, verdicts, ..finding },
        _ => Finding { verdicts, ..finding }.about_others(choice),
    };
    let needs =
        chain.filter(|_| gap(choice.client).is_some()).and_then(|chain| chain.certificates.last());
    let needs = needs.map(|top| format!("the chain needs the CA {}", top.issuer));
    Some(finding.evidence_from(needs))
}

fn no_system_roots(consequence: &str) -> Finding {
    let summary = format!("The file system has no trusted roots. {consequence}");
    Finding::fail(Code::BundleMissing, summary)
        .evidence(
            "there is no CA bundle at any of the usual paths, and /etc/ssl/certs and \
             /etc/pki/tls/certs contain no certificate",
        )
        .fix(
            "Install the package ca-certificates in the image, or mount a bundle at \
             /etc/ssl/certs/ca-certificates.crt. If the workload runs elsewhere, give its bundle \
             with --trust-bundle.",
        )
}

fn unreadable(source: &BundleSource, error: &std::io::Error) -> Finding {
    if source.origin == Origin::System && error.kind() == ErrorKind::NotFound {
        return no_system_roots("The workload cannot verify any certificate.");
    }
    let path = source.path.as_deref().map(quoted).unwrap_or_default();
    let (state, fix) = match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => (
            "does not exist",
            format!(
                "Check the path, and that the volume is mounted and has this key:\n  namei -l \
                 {path}"
            ),
        ),
        ErrorKind::IsADirectory => (
            "is a folder, not a file",
            format!(
                "Name the file inside it. A mount whose source or key is missing also leaves a \
                 folder:\n  ls -la {path}"
            ),
        ),
        ErrorKind::PermissionDenied => (
            "is not readable by this user",
            format!(
                "Let the workload's user read the file and enter every folder above it:\n  namei \
                 -l {path}"
            ),
        ),
        _ => ("cannot be read", format!("Check that this is the right file:\n  ls -lL {path}")),
    };
    Finding::fail(Code::BundleMissing, format!("The CA bundle {source} {state}."))
        .evidence(format!("reading {path}: {error}"))
        .fix(fix)
}

pub(super) fn describe(damage: &Damage, form: BundleForm, choice: ClientChoice) -> String {
    let losers = list(choice.judged().filter(|client| damage.lost_by[*client]));
    let what = damage.subject().map_or("a block".into(), |name| format!("\"{}\"", name.short()));
    let unit = if form == BundleForm::KeyStore { "entry" } else { "line" };
    let file = damage.file.as_ref().map(|file| format!(" of {file}")).unwrap_or_default();
    format!(
        "at {unit} {}{file}, {what} {}, so it is ignored by {losers}",
        damage.line,
        flaw(&damage.flaw)
    )
}

fn flaw(flaw: &DamageKind) -> String {
    match flaw {
        DamageKind::Der => "is in binary DER, not PEM",
        DamageKind::Pkcs7 => "is inside a PKCS#7 container",
        DamageKind::Utf16 => "is saved as UTF-16",
        DamageKind::Base64Twice => "is base64-encoded twice",
        DamageKind::NoMarkers => "is base64 with no BEGIN line",
        DamageKind::ByteOrderMark => "has a byte-order mark (BOM) before its BEGIN line",
        DamageKind::Indented => "is indented",
        DamageKind::Glued => {
            "has no newline between its BEGIN or END marker and the text beside it"
        }
        DamageKind::Folded => "is folded onto one line, as YAML does without |",
        DamageKind::EscapedNewlines => "has the two characters \\n in place of its newlines",
        DamageKind::CarriageReturns => "has lines that end in a carriage return alone",
        DamageKind::Label(label) => return format!("is labelled {label}, not CERTIFICATE"),
        DamageKind::Markers => "has a misspelt BEGIN or END line",
        DamageKind::BlankLine => "has a blank line inside it",
        DamageKind::StrayText => "has stray text inside it",
        DamageKind::NoEnd => "has no END line",
        DamageKind::Swallowed => "follows a block that does not end properly",
        DamageKind::NotMarkedTrusted => "is not marked as trusted, as OpenSSL leaves it",
        DamageKind::Truncated => "is truncated",
        DamageKind::Corrupt => "is corrupt",
        DamageKind::Unparsable(CertFault::Invalid(what)) => what,
        DamageKind::Unparsable(_) => {
            "has a negative serial number, which Go 1.23 and later rejects"
        }
    }
    .into()
}

fn repair(source: &BundleSource, places: &[&Damage]) -> String {
    let has = |test: fn(&DamageKind) -> bool| places.iter().any(|damage| test(&damage.flaw));
    if has(|flaw| *flaw == DamageKind::NotMarkedTrusted) {
        return key_store::import(source);
    }
    let mut steps = Vec::new();
    if has(|flaw| matches!(flaw, DamageKind::Truncated | DamageKind::Corrupt)) {
        steps.push("Copy each truncated or corrupt certificate from its source again.".into());
    }
    if has(|flaw| matches!(flaw, DamageKind::Unparsable(_))) {
        steps.push("Ask the owner of each certificate that cannot be parsed to reissue it.".into());
    }
    let has_whole = source.bundle().is_some_and(|bundle| !bundle.entries.is_empty());
    if has_whole && has(|flaw| !matches!(flaw, DamageKind::Unparsable(_))) {
        steps.push(match (&source.origin, &source.path) {
            (Origin::Inline { label, .. }, _) => format!(
                "Write {label} as a literal block, with each line of the PEM indented equally:\n  \
                 {label}: |\n    \
                 -----BEGIN CERTIFICATE-----"
            ),
            (_, path) => {
                let path = path.as_deref().map(quoted).unwrap_or_default();
                format!(
                    "Write the complete certificates to a clean file, then replace the bundle \
                     with it:\n  \
                     egress-probe bundle {path} --save-repaired repaired.pem"
                )
            }
        });
    }
    steps.join(" ")
}
