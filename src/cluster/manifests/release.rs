//! Which manifests of an OpenShift release the cluster-version operator applies to a cluster.
//! The rules are those of `pkg/manifest` in openshift/library-go.

use serde_json::Value;

use super::manifest::Manifest;
use crate::cluster::api::{Api, ApiError, ApiErrors, object_path};
use crate::cluster::{abridged, items, text};
use crate::model::text::{count, excerpt};
use crate::model::{Code, Finding, Severity};

const SELF_MANAGED: &str = "self-managed-high-availability";
/// The profile of every cluster whose control plane is hosted elsewhere.
const HOSTED: &str = "ibm-cloud-managed";
const NOT_HOSTED: &str = "exclude.release.openshift.io/internal-openshift-hosted";
const FEATURE_SET: &str = "release.openshift.io/feature-set";
const FEATURE_GATE: &str = "release.openshift.io/feature-gate";
const MAJOR_VERSION: &str = "release.openshift.io/major-version";
const CAPABILITY: &str = "capability.openshift.io/name";

/// The objects by which a cluster chooses among manifests. One that it lacks is null.
#[derive(Default)]
pub struct ReleaseSettings {
    infrastructure: Value,
    feature_gate: Value,
    cluster_version: Value,
    /// What this user may not read.
    forbidden: Vec<String>,
}

impl ReleaseSettings {
    pub async fn read(api: &Api, failures: &mut ApiErrors) -> Self {
        let mut forbidden = Vec::new();
        let mut get = async |resource, name| match api
            .get(&object_path("config.openshift.io/v1", None, resource, name))
            .await
        {
            Err(ApiError::Forbidden(why)) => {
                forbidden.push(why);
                Value::Null
            }
            answer => failures.note(answer).flatten().unwrap_or_default(),
        };
        let infrastructure = get("infrastructures", "cluster").await;
        let feature_gate = get("featuregates", "cluster").await;
        let cluster_version = get("clusterversions", "version").await;
        Self { infrastructure, feature_gate, cluster_version, forbidden }
    }

    /// Removes the manifests that are not applied to this cluster, and says which.
    pub fn select(&self, manifests: &mut Vec<Manifest>) -> Vec<Finding> {
        let mut left_out = Vec::new();
        manifests.retain(|manifest| {
            let Some(reason) = self.exclusion(manifest) else { return true };
            let title = manifest.title(manifest.namespace.as_deref());
            left_out.push(format!("{}: {title} {reason}", manifest.place));
            false
        });
        let severity = if manifests.is_empty() { Severity::Warn } else { Severity::Info };
        let not_applied = (!left_out.is_empty()).then(|| {
            let summary = format!(
                "Skipped {} that the cluster-version operator does not apply to this cluster.",
                count(left_out.len(), "manifest")
            );
            Finding::new(Code::ClusterNotCompared, severity, summary)
                .evidence(self.describe())
                .evidence_from(abridged(left_out))
                .fix("If one of them should be applied, correct its annotations.")
        });
        not_applied.into_iter().chain(self.unreadable()).collect()
    }

    fn unreadable(&self) -> Option<Finding> {
        let summary = "This user may not read which manifests apply to the cluster, so the \
                       defaults were assumed.";
        (!self.forbidden.is_empty()).then(|| {
            Finding::warn(Code::ClusterForbidden, summary)
                .evidence_from(self.forbidden.clone())
                .evidence(self.describe())
                .fix("Grant this user the permissions in the evidence, as deploy/rbac.yaml does.")
        })
    }

    fn describe(&self) -> String {
        let assumed = |object: &Value| if object.is_null() { " (assumed)" } else { "" };
        format!(
            "the cluster has the profile {}{} and the feature set {}{}",
            self.profile(),
            assumed(&self.infrastructure),
            excerpt(self.feature_set()),
            assumed(&self.feature_gate)
        )
    }

    /// Why the manifest is not applied, as the rest of a sentence about it.
    fn exclusion(&self, manifest: &Manifest) -> Option<String> {
        if !manifest.is_of_a_release() {
            return None;
        }
        let profile = format!("include.release.openshift.io/{}", self.profile());
        if manifest.annotation(&profile) != Some("true")
            || self.profile() == HOSTED && manifest.annotation(NOT_HOSTED) == Some("true")
        {
            return Some("is for another profile".into());
        }
        self.by_features(manifest)
            .or_else(|| self.by_major_version(manifest))
            .or_else(|| self.by_capabilities(manifest))
            .or_else(|| self.by_overrides(manifest))
    }

    fn by_features(&self, manifest: &Manifest) -> Option<String> {
        match (manifest.annotation(FEATURE_SET), manifest.annotation(FEATURE_GATE)) {
            (Some(_), Some(_)) => Some("names both a feature set and a feature gate".into()),
            (Some(sets), None) => (!sets.split(',').any(|set| set == self.feature_set()))
                .then(|| format!("is for the feature set {}", excerpt(sets))),
            (None, gates) => requirements(gates?).find_map(|(gate, wanted)| {
                let state = if wanted { "on" } else { "off" };
                (self.has_gate(gate) != wanted)
                    .then(|| format!("needs the feature gate {} to be {state}", excerpt(gate)))
            }),
        }
    }

    fn by_major_version(&self, manifest: &Manifest) -> Option<String> {
        let (versions, (major, _)) =
            (manifest.annotation(MAJOR_VERSION)?, self.version()?.split_once('.')?);
        if !matches!(manifest.kind.as_str(), "FeatureGate" | "CustomResourceDefinition") {
            return Some("names a major version, which its kind may not".into());
        }
        let named: Vec<_> = requirements(versions).collect();
        let applies = !named.contains(&(major, false))
            && (named.contains(&(major, true)) || named.iter().all(|(_, wanted)| !wanted));
        (!applies).then(|| format!("is not for OpenShift {}", excerpt(major)))
    }

    /// A cluster that lists no capabilities is from before they could be turned off.
    fn by_capabilities(&self, manifest: &Manifest) -> Option<String> {
        let listed = self.cluster_version["status"].get("capabilities")?;
        let mut needed = manifest.annotation(CAPABILITY).filter(|it| !it.is_empty())?.split('+');
        let enabled = items(&listed["enabledCapabilities"]);
        let missing = needed.find(|name| !enabled.iter().any(|it| it == name))?;
        Some(format!("needs the capability {}, which is not enabled", excerpt(missing)))
    }

    fn by_overrides(&self, manifest: &Manifest) -> Option<String> {
        let first = items(&self.cluster_version["spec"]["overrides"]).iter().find(|entry| {
            [manifest.group(), &manifest.kind, &manifest.name]
                == ["group", "kind", "name"].map(|key| text(&entry[key]))
                && manifest.namespace.as_ref().is_none_or(|own| own == text(&entry["namespace"]))
        })?;
        (first["unmanaged"] == true)
            .then(|| "is unmanaged, by an override in ClusterVersion".into())
    }

    fn profile(&self) -> &'static str {
        let topology = &self.infrastructure["status"]["controlPlaneTopology"];
        if topology == "External" { HOSTED } else { SELF_MANAGED }
    }

    fn feature_set(&self) -> &str {
        match text(&self.feature_gate["spec"]["featureSet"]) {
            "" => "Default",
            set => set,
        }
    }

    fn version(&self) -> Option<&str> {
        self.cluster_version["status"]["desired"]["version"].as_str()
    }

    /// During an update the gates of two versions are listed.
    fn has_gate(&self, gate: &str) -> bool {
        let mut by_version = items(&self.feature_gate["status"]["featureGates"]).iter();
        let gates = by_version.find(|it| self.version().is_none_or(|own| it["version"] == own));
        gates.is_some_and(|gates| items(&gates["enabled"]).iter().any(|it| it["name"] == gate))
    }
}

/// `A, -B` as `(A, true)` and `(B, false)`.
fn requirements(list: &str) -> impl Iterator<Item = (&str, bool)> {
    let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    entries.map(|entry| entry.strip_prefix('-').map_or((entry, true), |name| (name, false)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn manifest(kind: &str, profile: &str, more: &str) -> Manifest {
        Manifest::parse(&format!(
            "{{kind: {kind}, metadata: {{name: a, namespace: ns, annotations: \
             {{include.release.openshift.io/{profile}: 'true', {more}}}}}}}"
        ))
    }

    fn cluster() -> ReleaseSettings {
        let gates = |version, gate| json!({"version": version, "enabled": [{"name": gate}]});
        let entry = |kind, space, unmanaged| {
            let mut entry = json!({"kind": kind, "name": "a", "namespace": space});
            entry["unmanaged"] = Value::Bool(unmanaged);
            entry
        };
        ReleaseSettings {
            feature_gate: json!({
                "status": {"featureGates": [gates("4.20.1", "Old"), gates("4.21.0", "On")]},
            }),
            cluster_version: json!({
                "spec": {"overrides": [
                    entry("Secret", "ns", true),
                    entry("Service", "other", true),
                    entry("Pod", "ns", false),
                ]},
                "status": {
                    "desired": {"version": "4.21.0"},
                    "capabilities": {"enabledCapabilities": ["Ingress", "Console"]},
                },
            }),
            ..ReleaseSettings::default()
        }
    }

    #[test]
    fn annotations_choose_the_manifests() {
        for (key, value, applies) in [
            (FEATURE_SET, "TechPreviewNoUpgrade,Default", true),
            (FEATURE_SET, "TechPreviewNoUpgrade", false),
            (FEATURE_GATE, "On, -Off,", true),
            (FEATURE_GATE, "On,Off", false),
            (FEATURE_GATE, "-On", false),
            (FEATURE_GATE, "Old", false),
            (MAJOR_VERSION, "4,5", true),
            (MAJOR_VERSION, "-5", true),
            (MAJOR_VERSION, "5", false),
            (MAJOR_VERSION, "-4", false),
            (CAPABILITY, "Ingress+Console", true),
            (CAPABILITY, "", true),
            (CAPABILITY, "Ingress+Build", false),
            (NOT_HOSTED, "true", true),
        ] {
            let more = format!("{key}: '{value}'");
            let manifest = manifest("CustomResourceDefinition", SELF_MANAGED, &more);
            assert_eq!(cluster().exclusion(&manifest).is_none(), applies, "{more}");
        }
        let both = format!("{FEATURE_SET}: Default, {FEATURE_GATE}: 'On'");
        assert!(cluster().exclusion(&manifest("A", SELF_MANAGED, &both)).is_some());
    }

    #[test]
    fn a_hosted_control_plane_has_its_own_profile() {
        let infrastructure = json!({"status": {"controlPlaneTopology": "External"}});
        let hosted = ReleaseSettings { infrastructure, ..cluster() };
        let applied = |profile, more: &str| {
            [&cluster(), &hosted].map(|it| it.exclusion(&manifest("A", profile, more)).is_none())
        };
        assert_eq!(applied(SELF_MANAGED, ""), [true, false]);
        assert_eq!(applied(HOSTED, ""), [false, true]);
        assert_eq!(applied(HOSTED, &format!("{NOT_HOSTED}: 'true'")), [false, false]);
    }

    #[test]
    fn only_an_unmanaged_override_of_the_same_object_counts() {
        let applies = |kind| cluster().exclusion(&manifest(kind, SELF_MANAGED, "")).is_none();
        assert_eq!(["Secret", "Service", "Pod"].map(applies), [false, true, true]);
    }

    #[test]
    fn skipping_every_manifest_is_no_pass() {
        let own = Manifest::parse("{kind: Secret, metadata: {name: a, namespace: ns}}");
        let mut manifests = vec![manifest("A", HOSTED, ""), own];
        assert_eq!(cluster().select(&mut manifests)[0].severity, Severity::Info);
        assert_eq!(manifests.len(), 1);
        let findings = cluster().select(&mut vec![manifest("A", HOSTED, "")]);
        assert_eq!(findings[0].severity, Severity::Warn);
        assert_eq!(findings[0].evidence[1], "a.yaml:1: A ns/a is for another profile");
    }
}
