//! A ClusterOperator's related objects and its Degraded condition.

use std::collections::HashSet;

use serde_json::Value;

use super::manifest::LocatedManifest;
use crate::cluster::api::Resource;
use crate::cluster::{MAX_EVIDENCE, abridged, items, long_excerpt, some_of, text};
use crate::model::text::excerpt;
use crate::model::{Code, Finding};

/// An entry of `status.relatedObjects`. An empty name means every object of the resource.
#[derive(Debug)]
pub struct Related {
    pub group: String,
    pub resource: String,
    namespace: String,
    name: String,
    /// What discovery says of the resource.
    pub served: Option<Resource>,
}

pub fn related_objects(operator: &Value) -> Vec<Related> {
    let related = |entry: &Value| {
        let [group, resource, namespace, name] =
            ["group", "resource", "namespace", "name"].map(|key| text(&entry[key]).to_owned());
        Related { group, resource, namespace, name, served: None }
    };
    items(&operator["status"]["relatedObjects"]).iter().map(related).collect()
}

pub fn findings(
    name: &str,
    operator: &Value,
    related: &[Related],
    placed: &[LocatedManifest<'_>],
) -> Vec<Finding> {
    let mut findings: Vec<_> =
        related.iter().filter_map(|entry| entry.scope_mismatch(name)).collect();
    findings.extend(unlisted(name, related, placed));
    findings.extend(degraded(name, operator));
    findings
}

pub fn absent(name: &str) -> Finding {
    let summary =
        format!("The cluster has no ClusterOperator {name}, so nothing lists these objects.");
    Finding::fail(Code::ClusterRelatedObjectMissing, summary)
        .evidence(format!(
            "the API server has no clusteroperators.config.openshift.io named {name}"
        ))
        .fix(
            "Check the name, which often lacks the word \"operator\":\n  kubectl get \
             clusteroperators",
        )
}

/// Such as "Degraded=False".
pub fn health(operator: &Value) -> String {
    match degraded_condition(operator) {
        Some(condition) => format!("Degraded={}", excerpt(text(&condition["status"]))),
        None => "no Degraded condition".into(),
    }
}

fn degraded_condition(operator: &Value) -> Option<&Value> {
    items(&operator["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == "Degraded")
}

fn degraded(name: &str, operator: &Value) -> Option<Finding> {
    let condition =
        degraded_condition(operator).filter(|condition| condition["status"] == "True")?;
    let details = [("since", "lastTransitionTime"), ("reason", "reason"), ("message", "message")];
    let details = details.into_iter().filter_map(|(label, key)| {
        Some(format!("{label}: {}", long_excerpt(condition[key].as_str()?)))
    });
    Some(
        Finding::warn(
            Code::ClusterOperatorDegraded,
            format!("ClusterOperator {name} reports that it is degraded."),
        )
        .evidence("Degraded=True")
        .evidence_from(details)
        .fix(format!(
            "Act on the operator's message. If it names a host or a timeout, probe that host with \
             `check --from-cluster`. To collect its logs:\n  oc adm inspect clusteroperator/{name}"
        )),
    )
}

fn unlisted(name: &str, related: &[Related], placed: &[LocatedManifest<'_>]) -> Option<Finding> {
    let listed: HashSet<_> = related.iter().map(Related::key).collect();
    let is_listed = |placed: &LocatedManifest<'_>| {
        let (group, resource) = (placed.resource.group.as_str(), placed.resource.plural.as_str());
        let (namespace, own) =
            (placed.namespace.unwrap_or_default(), placed.manifest.name.as_str());
        let entries = [(namespace, own), (namespace, ""), ("", own), ("", "")];
        entries.iter().any(|&(namespace, own)| listed.contains(&(group, resource, namespace, own)))
            || placed.namespace.is_some_and(|it| listed.contains(&("", "namespaces", "", it)))
            || (resource == "clusteroperators" && own == name)
            || (placed.guessed && related.iter().any(|entry| entry.may_cover(placed)))
    };
    let missing: Vec<_> =
        placed.iter().filter(|it| !it.manifest.deletes() && !is_listed(it)).collect();
    if missing.is_empty() {
        return None;
    }
    let titles = some_of(missing.iter().map(|placed| placed.title()));
    let summary = format!(
        "ClusterOperator {name} leaves {titles} out of relatedObjects, and so out of support \
         bundles."
    );
    let evidence = missing.iter().map(|placed| {
        let nor = if placed.namespace.is_some() { ", and nor is its namespace" } else { "" };
        format!("{}: {} is not listed{nor}", placed.manifest.place, placed.title())
    });
    let entries: Vec<_> =
        missing.iter().take(MAX_EVIDENCE).map(|placed| entry_for(placed)).collect();
    let fix =
        format!("Have the operator add these to status.relatedObjects:\n{}", entries.join("\n"));
    Some(
        Finding::fail(Code::ClusterRelatedObjectMissing, summary)
            .evidence_from(abridged(evidence))
            .fix(fix),
    )
}

fn entry_for(placed: &LocatedManifest<'_>) -> String {
    let Resource { group, plural, .. } = &placed.resource;
    let namespace =
        placed.namespace.map(|name| format!(", namespace: {name:?}")).unwrap_or_default();
    format!(
        "  - {{group: {group:?}, resource: {plural}{namespace}, name: {:?}}}",
        placed.manifest.name
    )
}

impl Related {
    /// An entry with a scope mistake still counts as listed, so that one fault gives one finding.
    fn key(&self) -> (&str, &str, &str, &str) {
        let resource = self.served.as_ref().map_or(&self.resource, |served| &served.plural);
        let cluster_scoped = self.served.as_ref().is_some_and(|served| !served.namespaced);
        (&self.group, resource, if cluster_scoped { "" } else { &self.namespace }, &self.name)
    }

    /// For a manifest whose namespace is not known, and so may be this entry's.
    fn may_cover(&self, placed: &LocatedManifest<'_>) -> bool {
        let (group, resource, _, name) = self.key();
        (group, resource) == ("", "namespaces")
            || (group == placed.resource.group
                && resource == placed.resource.plural
                && (name.is_empty() || name == placed.manifest.name))
    }

    fn scope_mismatch(&self, operator: &str) -> Option<Finding> {
        let Self { namespace, name, .. } = self;
        let served = self.served.as_ref()?;
        let (mistake, scope, fix) = match (served.namespaced, namespace.is_empty()) {
            (false, false) => (
                format!("in namespace {}", excerpt(namespace)),
                "cluster-scoped",
                "Remove the namespace from",
            ),
            (true, true) if !name.is_empty() => {
                ("without a namespace".into(), "namespaced", "Add the namespace to")
            }
            _ => return None,
        };
        let object = excerpt(format!("{}/{name}", served.plural).trim_end_matches('/'));
        Some(
            Finding::warn(
                Code::ClusterScopeMismatch,
                format!("ClusterOperator {operator} lists {object} {mistake}."),
            )
            .evidence(format!("discovery says that {} are {scope}", served.plural))
            .fix(format!(
                "{fix} that entry of status.relatedObjects, in the operator's code or manifest."
            )),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::manifest::Manifest;
    use super::*;

    fn codes(kind: &str, entries: &str) -> Vec<Code> {
        codes_in("ns", kind, entries)
    }

    fn codes_in(namespace: &str, kind: &str, entries: &str) -> Vec<Code> {
        let manifest = Manifest::parse(&format!(
            "{{kind: {kind}, metadata: {{name: a, namespace: '{namespace}'}}}}"
        ));
        let placed = LocatedManifest::for_test(&manifest);
        let entries: Value =
            crate::input::yaml::parse("a".as_ref(), &format!("[{entries}]")).unwrap();
        let operator = json!({"status": {"relatedObjects": entries}});
        let mut related = related_objects(&operator);
        for entry in &mut related {
            let same = entry.group.is_empty() && placed.resource.is_called(&entry.resource);
            entry.served = same.then(|| placed.resource.clone());
        }
        findings("a", &operator, &related, &[placed]).iter().map(|finding| finding.code).collect()
    }

    #[test]
    fn an_object_is_covered_by_its_name_its_resource_or_its_namespace() {
        for (kind, entry) in [
            ("Pod", "{resource: pods, namespace: ns, name: a}"),
            ("Pod", "{resource: Pod, namespace: ns}"),
            ("Pod", "{resource: pods, name: ''}"),
            ("Pod", "{resource: namespaces, name: ns}"),
            ("ClusterRole", "{resource: clusterroles, name: a}"),
            ("ClusterOperator", ""),
        ] {
            assert_eq!(codes(kind, entry), [], "{entry}");
        }
    }

    #[test]
    fn a_near_miss_covers_nothing() {
        for (kind, entry) in [
            ("Pod", "{resource: pods, namespace: other, name: a}"),
            ("Pod", "{resource: pods, namespace: ns, name: b}"),
            ("Pod", "{group: apps, resource: pods, namespace: ns, name: a}"),
            ("Pod", "{resource: namespaces, name: other}"),
            ("ClusterRole", "{resource: namespaces, name: ns}"),
        ] {
            assert_eq!(codes(kind, entry), [Code::ClusterRelatedObjectMissing], "{entry}");
        }
    }

    #[test]
    fn a_manifest_without_a_namespace_may_be_in_any_that_is_listed() {
        let codes = |entry| codes_in("", "Pod", entry);
        assert_eq!(codes("{resource: namespaces, name: ns}"), []);
        assert_eq!(codes("{resource: pods, namespace: ns, name: a}"), []);
        let other = "{resource: pods, namespace: ns, name: b}";
        assert_eq!(codes(other), [Code::ClusterRelatedObjectMissing]);
    }

    #[test]
    fn an_entry_in_the_wrong_scope_only_warns() {
        assert_eq!(codes("Pod", "{resource: pods, name: a}"), [Code::ClusterScopeMismatch]);
        let entry = "{resource: clusterroles, namespace: ns, name: a}";
        assert_eq!(codes("ClusterRole", entry), [Code::ClusterScopeMismatch]);
    }

    #[test]
    fn the_degraded_condition_is_shown() {
        let operator = |status| {
            let degraded = json!({"type": "Degraded", "status": status, "message": "1 of 5\nfail"});
            json!({"status": {"conditions": [{"type": "Available", "status": "True"}, degraded]}})
        };
        let finding = degraded("a", &operator("True")).unwrap();
        assert_eq!(finding.code, Code::ClusterOperatorDegraded);
        assert_eq!(finding.evidence, ["Degraded=True", "message: 1 of 5\\nfail"]);
        assert_eq!(degraded("a", &operator("False")), None);
        assert_eq!(health(&operator("False")), "Degraded=False");
    }
}
