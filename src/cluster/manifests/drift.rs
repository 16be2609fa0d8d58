//! The findings on one manifest and its live object.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use super::compare::{Difference, differences};
use super::fields::ManifestField;
use super::manifest::{LocatedManifest, Manifest};
use super::placeholders::Placeholders;
use crate::cluster::{abridged, items, some_of, text};
use crate::model::text::{excerpt, list};
use crate::model::{Code, Finding, Severity};

/// A manifest that was saved from a cluster has these. They are not part of the desired state.
const SERVERS_ANNOTATIONS: &[&str] =
    &["kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision"];

const RELEASE_MANIFEST_FIX: &str = "Check that the manifest is from this cluster's release. If it \
                                    is, see why the cluster-version operator has not applied \
                                    it:\n  oc describe clusterversion version";

/// `None` where the cluster matches the manifest. Adds to `replaced` the fields in which the
/// release has replaced a placeholder.
pub fn judge(
    placed: &LocatedManifest<'_>,
    live: Option<&Value>,
    placeholders: &Placeholders,
    replaced: &mut Vec<String>,
) -> Option<Finding> {
    let (manifest, title) = (placed.manifest, placed.title());
    match (live, manifest.deletes()) {
        (Some(live), false) => changed(placed, live, placeholders, replaced),
        (None, true) => None,
        (None, false) => Some(
            Finding::fail(
                Code::ClusterManifestDrift,
                format!("{title} is missing from the cluster."),
            )
            .evidence(format!(
                "{}: the API server has nothing at {}",
                manifest.place,
                placed.path()
            ))
            .fix(if manifest.is_of_a_release() {
                RELEASE_MANIFEST_FIX
            } else {
                "Apply the manifest, or find out what should have applied it, or deleted the \
                 object."
            }),
        ),
        (Some(_), true) => Some(
            Finding::fail(
                Code::ClusterManifestDrift,
                format!("{title} should be deleted, but still exists."),
            )
            .evidence(format!("{}: the manifest has release.openshift.io/delete", manifest.place))
            .fix("Look for a finalizer that holds the object, or for what creates it again."),
        ),
    }
}

pub fn not_compared(replaced: Vec<String>) -> Option<Finding> {
    let summary =
        "The manifests have placeholders for images and versions, so those were not compared.";
    (!replaced.is_empty()).then(|| {
        Finding::new(Code::ClusterNotCompared, Severity::Info, summary)
            .evidence_from(abridged(replaced))
            .fix(
                "To compare them too, take the manifests from the release:\n  oc adm release \
                 extract --to manifests",
            )
    })
}

pub fn unknown_kind(manifest: &Manifest, served: &[String]) -> Finding {
    let (kind, api_version) = (excerpt(&manifest.kind), excerpt(&manifest.api_version));
    let title = manifest.title(manifest.namespace.as_deref());
    let group = match served {
        [] => "the server has no such API group".into(),
        served => format!("the server has {}", excerpt(&list(served))),
    };
    Finding::fail(
        Code::ClusterManifestDrift,
        format!("{title} is of a kind that the cluster does not know."),
    )
    .evidence(format!("{}: discovery lists no {kind} in {api_version}", manifest.place))
    .evidence(group)
    .fix(
        "Correct the manifest's apiVersion and kind, or install the kind's \
         CustomResourceDefinition.",
    )
}

pub fn scope_mismatch(placed: &LocatedManifest<'_>, found: bool) -> Option<Finding> {
    let LocatedManifest { manifest, resource, .. } = placed;
    let (title, place) = (manifest.title(None), &manifest.place);
    if placed.guessed {
        let result = if found { "compared with the one" } else { "not compared: found none" };
        let finding = Finding::warn(
            Code::ClusterScopeMismatch,
            format!("{title} names no namespace, and needs one."),
        )
        .evidence(format!("{place}: discovery says that {} are namespaced", resource.plural))
        .evidence(format!("{result} in {}, the credentials' default namespace", placed.namespace?))
        .fix("Set metadata.namespace, or say with --namespace where the manifest was applied.");
        return Some(finding);
    }
    let namespace = excerpt(manifest.namespace.as_ref().filter(|_| !resource.namespaced)?);
    Some(
        Finding::warn(
            Code::ClusterScopeMismatch,
            format!("{title} is cluster-scoped, but names a namespace."),
        )
        .evidence(format!("{place}: metadata.namespace is {namespace}"))
        .evidence(format!("discovery says that {} are cluster-scoped", resource.plural))
        .fix(
            "Remove metadata.namespace. The server ignores it, and tools that read it are misled.",
        ),
    )
}

fn changed(
    placed: &LocatedManifest<'_>,
    live: &Value,
    placeholders: &Placeholders,
    replaced: &mut Vec<String>,
) -> Option<Finding> {
    let manifest = placed.manifest;
    let wanted = as_stored(manifest);
    let mut found = differences(&wanted, live, ManifestField::root(manifest.group()));
    let explained = found.extract_if(.., |it| {
        manifest.is_of_a_release() && placeholders.explain(it.wanted, it.live)
    });
    replaced.extend(explained.map(|it| format!("{}: {}", manifest.place, excerpt(&it.path))));
    if found.is_empty() {
        return None;
    }
    let fields = some_of(found.iter().map(|difference| excerpt(&difference.path)));
    let summary = format!("{} differs from its manifest in {fields}.", placed.title());
    let (severity, fix) = if manifest.only_creates() {
        let fix = "The manifest is create-only, so nothing will update the object. Unless \
                   the change is intended, set these fields by hand.";
        (Severity::Warn, fix)
    } else if manifest.is_of_a_release() {
        (Severity::Fail, RELEASE_MANIFEST_FIX)
    } else {
        let fix = "Apply the manifest again, or correct it. An installer skips a manifest whose \
                   object already exists, so look for whatever else creates or changes this one.";
        (Severity::Fail, fix)
    };
    let shown = found.iter().map(|difference| describe(difference, manifest.kind == "Secret"));
    let finding = Finding::new(Code::ClusterManifestDrift, severity, summary)
        .evidence_from(abridged(shown))
        .evidence(format!("the manifest is at {}", manifest.place));
    Some(finding.evidence_from(writers(live)).fix(fix))
}

/// What the manifest sets, in the form in which the server keeps it.
fn as_stored(manifest: &Manifest) -> Value {
    let mut wanted = manifest.content.as_object().cloned().unwrap_or_default();
    wanted.retain(|key, _| !matches!(key.as_str(), "apiVersion" | "kind" | "status"));
    if let Some(Value::Object(metadata)) = wanted.get_mut("metadata") {
        metadata.retain(|key, _| matches!(key.as_str(), "labels" | "annotations" | "finalizers"));
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.retain(|key, _| !SERVERS_ANNOTATIONS.contains(&key.as_str()));
        }
    }
    match (manifest.group(), manifest.kind.as_str()) {
        ("", "Secret") => store_secret(&mut wanted),
        ("rbac.authorization.k8s.io", "Role" | "ClusterRole") => store_role(&mut wanted),
        ("apps", "StatefulSet") => drop_claim_statuses(&mut wanted),
        _ => {}
    }
    wanted.into()
}

fn store_secret(secret: &mut Map<String, Value>) {
    let mut entries = |key| match secret.remove(key) {
        Some(Value::Object(entries)) => entries,
        _ => Map::new(),
    };
    let (mut data, plain) = (entries("data"), entries("stringData"));
    for value in data.values_mut() {
        if let Value::String(encoded) = value {
            encoded.retain(|c| !c.is_ascii_whitespace());
        }
    }
    for (key, value) in plain {
        data.insert(
            key,
            value.as_str().map_or(value.clone(), |it| BASE64_STANDARD.encode(it).into()),
        );
    }
    secret.insert("data".into(), data.into());
}

fn store_role(role: &mut Map<String, Value>) {
    // A controller writes an aggregated role's rules.
    if role.get("aggregationRule").is_some_and(Value::is_object) {
        role.remove("rules");
    }
    // Names that only the live rule has would narrow it.
    let rules = role.get_mut("rules").and_then(Value::as_array_mut).into_iter().flatten();
    for rule in rules.filter_map(Value::as_object_mut) {
        rule.entry("resourceNames").or_insert(json!([]));
    }
}

fn drop_claim_statuses(set: &mut Map<String, Value>) {
    let claims = set.get_mut("spec").and_then(|spec| spec.get_mut("volumeClaimTemplates"));
    for claim in
        claims.and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
    {
        claim.remove("status");
    }
}

/// The field managers that created or changed the object.
fn writers(live: &Value) -> Option<String> {
    let entries = items(&live["metadata"]["managedFields"]).iter();
    let writers: Vec<String> = (entries.filter(|entry| entry["subresource"] != "status"))
        .map(|entry| format!("{} ({})", text(&entry["manager"]), text(&entry["time"])))
        .collect();
    (!writers.is_empty()).then(|| format!("the object was written by {}", excerpt(&list(writers))))
}

fn describe(difference: &Difference<'_>, secret: bool) -> String {
    let path = excerpt(&difference.path);
    let [wanted, live] = [difference.wanted, difference.live]
        .map(|value| without_secrets(value.clone()).to_string());
    match (difference.wanted.is_null(), difference.live.is_null()) {
        (_, true) if secret => format!("{path}: not set in the cluster"),
        _ if secret => format!("{path}: differs (a Secret's values are not shown)"),
        (_, true) => {
            format!("{path}: {} in the manifest, not set in the cluster", excerpt(&wanted))
        }
        (true, _) => format!("{path}: not in the manifest, {} in the cluster", excerpt(&live)),
        _ if wanted == live => format!("{path}: differs in a password or key, which is not shown"),
        _ => {
            let [wanted, live] = from_first_difference(&wanted, &live);
            format!("{path}: {wanted} in the manifest, {live} in the cluster")
        }
    }
}

/// Objects other than Secrets hold some too: a Route's key, the password in a proxy's URL.
fn without_secrets(value: Value) -> Value {
    match value {
        Value::String(text) if text.contains("PRIVATE KEY") => "***".into(),
        Value::String(text) => {
            text.split_inclusive(char::is_whitespace).map(without_login).collect::<String>().into()
        }
        Value::Array(items) => items.into_iter().map(without_secrets).collect(),
        Value::Object(entries) => {
            entries.into_iter().map(|(key, it)| (key, without_secrets(it))).collect()
        }
        other => other,
    }
}

/// Hides all between `://` and the last `@`, since a password may hold any unescaped character.
fn without_login(word: &str) -> String {
    let Some((before, host)) = word.rsplit_once('@') else { return word.into() };
    match before.split_once("://") {
        Some((scheme, _)) => format!("{scheme}://***@{host}"),
        None if before.contains(':') && !host.starts_with("sha256:") => format!("***@{host}"),
        None => word.into(),
    }
}

/// Long values are cut, so they are shown from just before the first difference.
fn from_first_difference(wanted: &str, live: &str) -> [String; 2] {
    const SHORT: usize = 120;
    const CONTEXT: usize = 40;
    let shared = wanted.chars().zip(live.chars()).take_while(|(a, b)| a == b).count();
    [wanted, live].map(|value| match shared {
        ..SHORT => excerpt(value),
        _ => excerpt(&"…".chars().chain(value.chars().skip(shared - CONTEXT)).collect::<String>()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(manifest: &str, live: Option<Value>) -> Option<Finding> {
        let (manifest, placeholders) = (Manifest::parse(manifest), Placeholders::of(&[]).unwrap());
        judge(&LocatedManifest::for_test(&manifest), live.as_ref(), &placeholders, &mut Vec::new())
    }

    fn evidence(manifest: &str, live: Value) -> Vec<String> {
        let mut lines =
            judged(manifest, Some(live)).map(|finding| finding.evidence).unwrap_or_default();
        lines.retain(|line| !line.starts_with("the manifest is at"));
        lines
    }

    #[test]
    fn drift_names_the_field_both_values_and_the_writer() {
        let manifest = "{kind: ClusterA, metadata: {name: a}, spec: {issuer: x, type: b}}";
        let writer = json!({"manager": "other-operator", "time": "2026-01-02T03:04:05Z"});
        let live = json!({"metadata": {"managedFields": [writer]}, "spec": {"type": "c"}});
        let finding = judged(manifest, Some(live)).unwrap();
        assert_eq!((finding.code, finding.severity), (Code::ClusterManifestDrift, Severity::Fail));
        assert_eq!(
            finding.summary,
            "ClusterA a differs from its manifest in spec.issuer and spec.type."
        );
        assert_eq!(
            finding.evidence,
            [
                r#"spec.issuer: "x" in the manifest, not set in the cluster"#,
                r#"spec.type: "b" in the manifest, "c" in the cluster"#,
                "the manifest is at a.yaml:1",
                "the object was written by other-operator (2026-01-02T03:04:05Z)",
            ]
        );
    }

    #[test]
    fn what_belongs_to_the_server_is_not_compared() {
        let saved = "{kind: A, status: {a: 1}, metadata: {name: a, uid: u, resourceVersion: '1', \
                     annotations: {deployment.kubernetes.io/revision: '1'}}}";
        assert_eq!(judged(saved, Some(json!({}))), None);
    }

    #[test]
    fn a_secret_is_compared_as_stored_and_never_shown() {
        let manifest = r#"{kind: Secret, metadata: {name: a, annotations: {note: private}},
            data: {a: "b2\nxk", b: b2xk}, stringData: {b: new, c: new}}"#;
        let live =
            |b| json!({"metadata": {"annotations": {"note": b}}, "data": {"a": "b2xk", "b": b}});
        assert_eq!(
            evidence(manifest, live("b2xk")),
            [
                "data.b: differs (a Secret's values are not shown)",
                "data.c: not set in the cluster",
                "metadata.annotations.note: differs (a Secret's values are not shown)",
            ]
        );
        assert!(!evidence(manifest, live("bmV3")).concat().contains("data.b"));
    }

    #[test]
    fn passwords_and_keys_outside_secrets_stay_hidden() {
        let manifest = "{kind: A, metadata: {name: a}, a: 'http://u:p/w@d@one:1', b: 'u:pw@one', \
                        c: [{key: '-BEGIN PRIVATE KEY- abc'}], d: 'image:1@sha256:1'}";
        let live = json!({"a": "http://u:pw@two:1", "b": "u:other@one", "d": "image"});
        assert_eq!(
            evidence(manifest, live),
            [
                r#"a: "http://***@one:1" in the manifest, "http://***@two:1" in the cluster"#,
                "b: differs in a password or key, which is not shown",
                r#"c: [{"key":"***"}] in the manifest, not set in the cluster"#,
                r#"d: "image:1@sha256:1" in the manifest, "image" in the cluster"#,
            ]
        );
    }

    #[test]
    fn long_values_are_shown_from_their_first_difference() {
        let start = "é".repeat(500);
        let line = evidence(
            &format!("{{kind: A, metadata: {{name: a}}, a: {start}one}}"),
            json!({"a": start + "two"}),
        );
        assert!(
            line[0].contains("éone\" in the manifest, …é") && line[0].contains("étwo"),
            "{line:?}"
        );
    }

    #[test]
    fn a_role_may_be_aggregated_but_not_narrowed() {
        let head =
            "apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a}";
        let live =
            json!({"aggregationRule": {}, "rules": [{"verbs": ["get"], "resourceNames": ["x"]}]});
        assert_eq!(
            evidence(&format!("{{{head}, aggregationRule: {{}}, rules: []}}"), live.clone()),
            [""; 0]
        );
        assert_eq!(
            evidence(&format!("{{{head}, rules: [{{verbs: [get]}}]}}"), live),
            [r#"rules[0].resourceNames: [] in the manifest, ["x"] in the cluster"#]
        );
    }

    #[test]
    fn a_release_may_ask_to_delete_or_only_to_create() {
        let marked = |mark| {
            format!(
                "{{kind: A, a: 1, metadata: {{name: a, annotations: \
                 {{release.openshift.io/{mark}: 'true'}}}}}}"
            )
        };
        let severity = |mark, live| judged(&marked(mark), live).map(|finding| finding.severity);
        assert_eq!(severity("delete", None), None);
        assert_eq!(severity("delete", Some(json!({}))), Some(Severity::Fail));
        assert_eq!(severity("create-only", None), Some(Severity::Fail));
        assert_eq!(severity("create-only", Some(json!({}))), Some(Severity::Warn));
    }

    #[test]
    fn scope_mistakes_warn_both_ways() {
        for (kind, namespace, summary) in [
            ("ClusterA", "x", Some("ClusterA a is cluster-scoped, but names a namespace.")),
            ("A", "''", Some("A a names no namespace, and needs one.")),
            ("ClusterA", "''", None),
            ("A", "x", None),
        ] {
            let manifest = Manifest::parse(&format!(
                "{{kind: {kind}, metadata: {{name: a, namespace: {namespace}}}}}"
            ));
            let finding = scope_mismatch(&LocatedManifest::for_test(&manifest), true);
            let got = finding.as_ref().map(|it| (it.code, it.summary.as_str()));
            assert_eq!(got, summary.map(|summary| (Code::ClusterScopeMismatch, summary)));
        }
    }
}
