//! Asks the API server, by access review, whether a user may do what a workload needs.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::binding::implied_groups;
use super::rule::Scope;
use crate::cluster::api::{Api, ApiError, ApiErrors, Discovery, Resource, concurrently};
use crate::cluster::{CheckOutput, abridged, long_excerpt, some_of, text};
use crate::input::Error;
use crate::model::identity::{AccessCheck, Object};
use crate::model::text::{count, excerpt, nearest};
use crate::model::{Code, Finding};

const REVIEWS: &str = "/apis/authorization.k8s.io/v1";
/// The verbs of requests. Others, such as `use` and `bind`, are asked in whatever namespace.
const REQUEST_VERBS: &[&str] =
    &["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection", "*"];

#[derive(Debug)]
struct AccessQuery<'a> {
    verb: &'a str,
    on: &'a Object,
    namespace: Option<&'a str>,
    /// Why the resource may be misspelt.
    spelling_hint: Option<String>,
}

pub async fn review(check: &AccessCheck) -> Result<CheckOutput, Error> {
    let api = Api::new(&check.server).await?;
    let queries = queries(&api, check).await;
    let answers = concurrently(queries.iter().map(|query| ask(&api, check, query)).collect()).await;
    let (mut failures, mut denied, mut allowed) = (ApiErrors::default(), Vec::new(), 0);
    for (query, answer) in queries.iter().zip(answers) {
        match failures.note(answer) {
            Some(status) if status["allowed"] == true => allowed += 1,
            Some(status) => denied.push((query, status)),
            None => {}
        }
    }
    let mut findings = failures.findings(api.address());
    if !denied.is_empty() {
        let user = match &check.user {
            Some(user) => user.clone(),
            None => own_name(&api).await.unwrap_or_else(|| "This user".into()),
        };
        findings.push(denial(&user, &denied));
    }
    let outcome = format!("{allowed} of {} granted", count(queries.len(), "permission"));
    Ok(CheckOutput { outcome: failures.is_empty().then_some(outcome), findings })
}

async fn queries<'a>(api: &Api, check: &'a AccessCheck) -> Vec<AccessQuery<'a>> {
    let (mut discovery, mut queries) = (Discovery::new(api), Vec::new());
    for need in &check.needs {
        // Roles may name resources that the server lacks, so a review goes on without discovery.
        let served = match &need.on {
            Object::Resource { group, .. } => discovery.group(group).await.ok(),
            Object::Path(_) => None,
        };
        let namespace = check.namespace.as_deref();
        let query =
            |verb: &'a String| AccessQuery::new(verb, &need.on, namespace, served.as_deref());
        queries.extend(need.verbs.iter().map(query));
    }
    queries
}

impl<'a> AccessQuery<'a> {
    fn new(
        verb: &'a str,
        on: &'a Object,
        namespace: Option<&'a str>,
        served: Option<&[Resource]>,
    ) -> Self {
        let Object::Resource { group, resource, .. } = on else {
            return Self { verb, on, namespace: None, spelling_hint: None };
        };
        let known = served.and_then(|served| served.iter().find(|it| it.plural == *resource));
        // A real request for a cluster-scoped object has no namespace, so no RoleBinding can grant
        // it. A request for one Namespace is the exception: it counts as inside that namespace.
        let is_one_namespace =
            resource == "namespaces" && !matches!(verb, "list" | "watch" | "create");
        let cluster_scoped = known.is_some_and(|it| !it.namespaced)
            && REQUEST_VERBS.contains(&verb)
            && !is_one_namespace;
        let unknown = known.is_none() && resource != "*" && group != "*";
        let spelling_hint =
            served.filter(|_| unknown).map(|served| spelling_hint(group, resource, served));
        Self { verb, on, namespace: namespace.filter(|_| !cluster_scoped), spelling_hint }
    }
}

fn spelling_hint(group: &str, resource: &str, served: &[Resource]) -> String {
    let place = if group.is_empty() { "the core group".into() } else { format!("group {group}") };
    let near = nearest(resource, served.iter().map(|it| it.plural.as_str()));
    let hint = match near.filter(|near| strsim::levenshtein(near, resource) <= 2) {
        Some(near) => format!("; the nearest there is {}", excerpt(near)),
        None if served.is_empty() => ", nor that group".into(),
        None if group.is_empty() => format!("; for another group, write {resource}.GROUP"),
        None => String::new(),
    };
    format!("the server has no {resource} in {place}{hint}")
}

/// The review's `status`.
async fn ask(api: &Api, check: &AccessCheck, query: &AccessQuery<'_>) -> Result<Value, ApiError> {
    let AccessQuery { verb, namespace, .. } = query;
    let mut spec = match query.on {
        Object::Path(path) => json!({"nonResourceAttributes": {"verb": verb, "path": path}}),
        Object::Resource { group, resource, subresource, name } => json!({"resourceAttributes": {
            "verb": verb, "group": group, "resource": resource, "subresource": subresource,
            "name": name, "namespace": namespace,
        }}),
    };
    let mut kind = "SelfSubjectAccessReview";
    if let Some(user) = &check.user {
        kind = "SubjectAccessReview";
        spec["user"] = user.as_str().into();
        spec["groups"] = [implied_groups(user), check.groups.clone()].concat().into();
    }
    let path = format!("{REVIEWS}/{}s", kind.to_lowercase());
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec});
    let status = api.review(&path, &review).await?["status"].take();
    if status["allowed"].is_boolean() {
        Ok(status)
    } else {
        Err(ApiError::Unexpected(format!("POST {path}: the response has no verdict")))
    }
}

/// Servers before Kubernetes 1.28 cannot tell.
async fn own_name(api: &Api) -> Option<String> {
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let answer =
        api.review("/apis/authentication.k8s.io/v1/selfsubjectreviews", &review).await.ok()?;
    answer["status"]["userInfo"]["username"].as_str().map(excerpt)
}

fn denial(user: &str, denied: &[(&AccessQuery<'_>, Value)]) -> Finding {
    let actions = some_of(denied.iter().map(|(it, _)| format!("{} {}", it.verb, it.on)));
    let evidence = denied.iter().map(|(query, status)| {
        let place =
            query.namespace.map_or("cluster-wide".into(), |name| format!("in namespace {name}"));
        let reasons = [text(&status["reason"]), text(&status["evaluationError"])];
        let reasons = reasons.into_iter().filter(|reason| !reason.is_empty());
        let reasons: String = reasons.map(|reason| format!("; {}", long_excerpt(reason))).collect();
        format!("access review: {} {} {place} is not allowed{reasons}", query.verb, query.on)
    });
    let spelling_hints: BTreeSet<_> =
        denied.iter().filter_map(|(it, _)| it.spelling_hint.clone()).collect();
    let mut fix = rules_to_add(denied.iter().map(|(query, _)| *query));
    if !spelling_hints.is_empty() {
        fix.insert_str(0, "First check the spelling of the unknown resources. ");
    }
    Finding::fail(Code::RbacDenied, format!("{user} may not {actions}."))
        .evidence_from(abridged(evidence.chain(spelling_hints)))
        .fix(fix)
}

fn rules_to_add<'a>(denied: impl Iterator<Item = &'a AccessQuery<'a>>) -> String {
    let mut places = BTreeMap::<_, BTreeMap<_, Vec<&str>>>::new();
    for query in denied {
        places.entry(query.namespace).or_default().entry(query.on).or_default().push(query.verb);
    }
    let mut lines = Vec::new();
    for (namespace, objects) in places {
        lines.push(match namespace {
            Some(name) => format!("Add to a role that is bound to this user in namespace {name}:"),
            None => "Add to a ClusterRole that a ClusterRoleBinding gives this user:".into(),
        });
        lines.extend(objects.iter().map(|(object, verbs)| rule(object, verbs)));
    }
    lines.join("\n")
}

fn rule(object: &Object, verbs: &[&str]) -> String {
    match object {
        Object::Path(path) => {
            format!("  - {{nonResourceURLs: {}, verbs: {}}}", json!([path]), json!(verbs))
        }
        Object::Resource { group, resource, subresource, name } => {
            let resource =
                subresource.as_ref().map_or(resource.clone(), |sub| format!("{resource}/{sub}"));
            Scope { group, resource: &resource, name: name.as_deref() }.as_yaml(verbs)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::identity::RequiredAccess;

    fn core() -> Vec<Resource> {
        let resource = |(plural, namespaced): (&str, bool)| Resource {
            group: String::new(),
            kind: String::new(),
            plural: plural.into(),
            namespaced,
        };
        [("pods", true), ("nodes", false), ("namespaces", false)].map(resource).into()
    }

    #[test]
    fn a_service_account_has_groups_that_nobody_types() {
        assert_eq!(
            implied_groups("system:serviceaccount:storage:a"),
            ["system:authenticated", "system:serviceaccounts", "system:serviceaccounts:storage"]
        );
        assert_eq!(implied_groups("developer"), ["system:authenticated"]);
        assert_eq!(implied_groups("system:anonymous"), ["system:unauthenticated"]);
    }

    #[test]
    fn the_namespace_is_dropped_where_a_real_request_has_none() {
        for (text, namespace) in [
            ("get:pods", Some("a")),
            ("get:nodes", None),
            ("use:nodes", Some("a")),
            ("get:namespaces", Some("a")),
            ("list:namespaces", None),
            ("get:widgets", Some("a")),
            ("get:/metrics", None),
        ] {
            let need: RequiredAccess = text.parse().unwrap();
            let query = AccessQuery::new(&need.verbs[0], &need.on, Some("a"), Some(&core()));
            assert_eq!(query.namespace, namespace, "{text}");
        }
    }

    #[test]
    fn a_resource_that_is_like_no_other_may_lack_its_group() {
        assert!(spelling_hint("", "deployments", &core()).ends_with("write deployments.GROUP"));
        assert_eq!(
            spelling_hint("a.io", "bs", &[]),
            "the server has no bs in group a.io, nor that group"
        );
    }

    #[test]
    fn a_denial_gives_the_rules_to_add() {
        let needs = ["get,patch:pods/status:x", "list:nodes", "get:/metrics", "get:pod"];
        let needs: Vec<RequiredAccess> = needs.iter().map(|need| need.parse().unwrap()).collect();
        let queries: Vec<_> = (needs.iter())
            .flat_map(|need| {
                need.verbs
                    .iter()
                    .map(|verb| AccessQuery::new(verb, &need.on, Some("a"), Some(&core())))
            })
            .collect();
        let denied: Vec<_> = queries.iter().map(|query| (query, json!({}))).collect();
        let finding = denial("developer", &denied);
        assert_eq!(finding.code, Code::RbacDenied);
        assert!(
            finding.evidence[5].contains("no pod in the core group; the nearest there is pods")
        );
        assert_eq!(
            finding.fix_text().lines().skip(1).collect::<Vec<_>>(),
            [
                r#"  - {apiGroups: [""], resources: ["nodes"], verbs: ["list"]}"#,
                r#"  - {nonResourceURLs: ["/metrics"], verbs: ["get"]}"#,
                "Add to a role that is bound to this user in namespace a:",
                r#"  - {apiGroups: [""], resources: ["pod"], verbs: ["get"]}"#,
                concat!(
                    r#"  - {apiGroups: [""], resources: ["pods/status"], resourceNames: ["x"], "#,
                    r#"verbs: ["get", "patch"]}"#
                ),
            ]
        );
    }
}
