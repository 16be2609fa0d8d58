//! The checks on certificate files and bundles. They change no file.

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use super::roots::read_bundle;
use super::trust_store::TrustStore;
use crate::diagnose::trust::{bundle::of_roots, file, listing};
use crate::input;
use crate::model::secret::key_with_line;
use crate::model::text::count;
use crate::model::trust::{Access, BundleCheck, CertCheck};
use crate::model::{ClientChoice, Finding, PerClient};
use crate::observe::files::access;
use crate::outcome::Outcome;
use crate::pki::Trust;
use crate::pki::bundle::Bundle;
use crate::pki::cert::Cert;
use crate::pki::trust::{BundleSource, Origin};

/// How many of a certificate file's entries count as its chain.
const MAX_CHAIN_LENGTH: usize = 100;

pub fn cert(check: &CertCheck, store: &TrustStore, now: Timestamp) -> Outcome {
    let mut outcome = outcome_for(&check.file, check.choice);
    let content = read(check, "certificate", &check.file, &mut outcome.findings)
        .map(|bytes| Bundle::parse(&bytes));
    let key = check
        .key
        .as_ref()
        .and_then(|key| Some((&key.path, read(check, "key", &key.path, &mut outcome.findings)?)));
    let Some(content) = content else { return outcome };
    let certs: Vec<_> = content.certs().map(|(_, cert)| cert).take(MAX_CHAIN_LENGTH).collect();
    // If the first block cannot be read, its issuer must not be taken for the file's certificate.
    let first_line = content.entries.first().map_or(usize::MAX, |entry| entry.line);
    let Some(leaf) = certs.first().filter(|_| content.damage.iter().all(|d| d.line >= first_line))
    else {
        outcome.findings.push(file::no_certificate(&check.file, &content));
        return outcome;
    };
    outcome.summary =
        Some(format!("{}, valid until {}", leaf.subject.short(), leaf.not_after.strftime("%F")));
    outcome.findings.extend(file::mangled(&check.file, &content, check.choice));
    outcome.findings.extend(file::missing_sans(&certs, &check.sans, check.choice));
    outcome.findings.extend(key.and_then(|(path, bytes)| file::of_key(path, &bytes, &certs)));
    judge_chain(check, store, &certs, now, &mut outcome);
    for (report, entry) in outcome.chain.iter_mut().zip(&content.entries) {
        report.line = Some(entry.line);
    }
    outcome
}

pub fn bundle(check: &BundleCheck, now: Timestamp) -> Outcome {
    let mut outcome = outcome_for(&check.file, check.choice);
    let read = |path| read_bundle(path, check.password_file.as_ref());
    let original = read(&check.file);
    outcome.findings = listing::findings(&original, check.choice, now);
    if let Some(bundle) = original.bundle() {
        outcome.summary = Some(count(bundle.entries.len(), "certificate"));
        outcome.chain = listing::contents(bundle, check.choice, now);
        outcome.expires = listing::expires(bundle, now);
    }
    if let Some(copy) = check.copy.as_deref().map(read) {
        outcome.findings.extend(listing::of_copy(&original, &copy, check.choice));
    }
    outcome
}

fn outcome_for(file: &Path, choice: ClientChoice) -> Outcome {
    let target = Some(file.display().to_string());
    Outcome { target, client: choice.client, clients: Some(PerClient::PASS), ..Outcome::default() }
}

/// Reads a file, and checks that the service's user could.
fn read(
    check: &CertCheck,
    what: &str,
    path: &Path,
    findings: &mut Vec<Finding>,
) -> Option<Vec<u8>> {
    let key = check.key.as_ref().filter(|key| key.path == path);
    let shown = if key.is_some() { &input::existing_part(path) } else { path };
    let named_by = key.map(|key| format!("the path is from {}", key_with_line("key", key.line)));
    let not_read = |error| file::not_read(what, shown, &error).evidence_from(named_by);
    let content = input::read(path).map_err(|error| findings.push(not_read(error))).ok();
    if let Some(user) = check.readable_by.as_ref().filter(|_| shown == path) {
        let access = access::of(user, path);
        // If the probe itself cannot read the file, that is already a finding.
        if content.is_some() || !matches!(access, Access::Unknown(_)) {
            findings.extend(file::of_access(what, path, user, &access));
        }
    }
    content
}

fn judge_chain(
    check: &CertCheck,
    store: &TrustStore,
    certs: &[Cert<'_>],
    now: Timestamp,
    outcome: &mut Outcome,
) {
    let no_roots = || {
        let mut trust = Trust::only(BundleSource::in_memory(Origin::Given, Arc::default()));
        trust.also_judged = Some(check.choice.client);
        Arc::new(trust)
    };
    let trust = check.trust.as_ref().map_or_else(no_roots, |settings| store.load(settings));
    let mut chain =
        trust.judge_for_any_use(&certs.iter().map(|cert| cert.der).collect::<Vec<_>>(), now);
    if check.trust.is_some() {
        outcome.roots = Some(trust.source(check.choice.client));
        outcome.findings.extend(of_roots(&trust, Some(&chain), check.choice));
    } else {
        chain = file::without_roots(chain);
    }
    outcome.findings.extend(file::of_chain(&chain, &trust, check.choice, now));
    outcome.expires = chain.expires;
    outcome.chain = chain.certificates;
}
