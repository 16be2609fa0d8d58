//! Compares manifests with the live cluster and its ClusterOperator.

mod compare;
mod drift;
mod fields;
pub mod manifest;
mod operator;
mod placeholders;
mod quantity;
mod release;

use self::manifest::{LocatedManifest, Manifest};
use self::placeholders::Placeholders;
use self::release::ReleaseSettings;
use super::api::{
    Api, ApiError, ApiErrors, Discovery, REQUESTS_AT_ONCE, concurrently, object_path,
};
use super::{CheckOutput, sources};
use crate::input::{Error, off_thread};
use crate::model::Finding;
use crate::model::identity::ManifestCheck;
use crate::model::text::count;

struct Comparison<'a> {
    api: &'a Api,
    discovery: Discovery<'a>,
    failures: ApiErrors,
    findings: Vec<Finding>,
}

pub async fn compare(check: &ManifestCheck) -> Result<CheckOutput, Error> {
    let paths = check.paths.clone();
    let (mut manifests, placeholders, skipped) = off_thread(move || manifest::read(&paths)).await?;
    let api = Api::new(&check.server).await?;
    let mut comparison = Comparison {
        api: &api,
        discovery: Discovery::new(&api),
        failures: ApiErrors::default(),
        findings: skipped.findings(),
    };
    if manifests.is_empty() {
        comparison.findings.push(sources::nothing_found("manifest", &check.paths));
    }
    if manifests.iter().any(Manifest::is_of_a_release) {
        let settings = ReleaseSettings::read(&api, &mut comparison.failures).await;
        comparison.findings.extend(settings.select(&mut manifests));
    }
    let placed = comparison.place(&manifests, check.namespace.as_deref()).await;
    let matching = comparison.with_live_objects(&placed, &placeholders).await;
    let mut outcome = format!("{matching} of {} in place", count(manifests.len(), "manifest"));
    if let Some(name) = &check.operator {
        outcome.extend(comparison.with_operator(name, &placed).await);
    }
    let Comparison { mut findings, failures, .. } = comparison;
    findings.extend(failures.findings(api.address()));
    Ok(CheckOutput { outcome: failures.is_empty().then(|| outcome + &skipped.remark()), findings })
}

impl<'a> Comparison<'a> {
    async fn place(
        &mut self,
        manifests: &'a [Manifest],
        namespace: Option<&'a str>,
    ) -> Vec<LocatedManifest<'a>> {
        let mut placed = Vec::new();
        for manifest in manifests {
            let answer = self.discovery.kind(&manifest.api_version, &manifest.kind).await;
            match self.failures.note(answer) {
                Some(Some(resource)) => {
                    let named = manifest.namespace.as_deref().or(namespace);
                    let guessed = resource.namespaced && named.is_none();
                    let namespace =
                        resource.namespaced.then(|| named.unwrap_or(self.api.default_namespace()));
                    placed.push(LocatedManifest { manifest, resource, namespace, guessed });
                }
                Some(None) if !manifest.deletes() => {
                    let versions = self.discovery.versions(manifest.group()).await;
                    self.findings
                        .push(drift::unknown_kind(manifest, &versions.unwrap_or_default()));
                }
                _ => {}
            }
        }
        placed
    }

    /// Returns how many manifests the cluster agrees with.
    async fn with_live_objects(
        &mut self,
        placed: &[LocatedManifest<'_>],
        placeholders: &Placeholders,
    ) -> usize {
        let (mut matching, mut replaced) = (0, Vec::new());
        // Batches keep only a few live objects in memory at a time.
        for batch in placed.chunks(REQUESTS_AT_ONCE) {
            let paths: Vec<String> = batch.iter().map(LocatedManifest::path).collect();
            let answers = concurrently(paths.iter().map(|path| self.api.get(path)).collect()).await;
            for (placed, answer) in batch.iter().zip(answers) {
                self.findings.extend(drift::scope_mismatch(placed, matches!(answer, Ok(Some(_)))));
                match self.failures.note(answer) {
                    // It may well be in another namespace.
                    Some(None) if placed.guessed => {}
                    Some(live) => {
                        match drift::judge(placed, live.as_ref(), placeholders, &mut replaced) {
                            Some(finding) => self.findings.push(finding),
                            None => matching += 1,
                        }
                    }
                    None => {}
                }
            }
        }
        self.findings.extend(drift::not_compared(replaced));
        matching
    }

    /// Returns what to add to the outcome.
    async fn with_operator(
        &mut self,
        name: &str,
        placed: &[LocatedManifest<'_>],
    ) -> Option<String> {
        let path = object_path("config.openshift.io/v1", None, "clusteroperators", name);
        let Some(live) = self.failures.note(self.api.get(&path).await)? else {
            self.findings.push(operator::absent(name));
            return None;
        };
        let mut related = operator::related_objects(&live);
        for entry in &mut related {
            let served = match self.discovery.group(&entry.group).await {
                // An operator may list a kind whose API server is down, which is not this
                // operator's fault.
                Err(ApiError::Unexpected(_)) => Vec::new(),
                answer => self.failures.note(answer).unwrap_or_default(),
            };
            entry.served = served.into_iter().find(|resource| resource.is_called(&entry.resource));
        }
        self.findings.extend(operator::findings(name, &live, &related, placed));
        Some(format!(", {}", operator::health(&live)))
    }
}
