//! Collects the roles of files and trees: manifests, ClusterServiceVersions and markers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::binding::{Binding, RoleName};
use super::marker;
use super::rule::PolicyRule;
use crate::cluster::sources::{self, Document, Skipped, SourceFile};
use crate::cluster::{items, text};
use crate::input::tree::{Node, NodeValue};
use crate::input::{self, Error};
use crate::model::text::excerpt;

/// Groups times resources times names, over all rules.
const MAX_SCOPES: usize = 1_000_000;
/// Aggregated ClusterRoles times all ClusterRoles.
const MAX_PAIRS: usize = 250_000;
/// Over all bindings.
const MAX_SUBJECTS: usize = 10_000;

#[derive(Debug, Default)]
pub struct Roles {
    pub all: Vec<Role>,
    pub bindings: Vec<Binding>,
    pub skipped: Skipped,
}

/// Rules that are granted together.
#[derive(Debug)]
pub struct Role {
    /// Such as "ClusterRole manager".
    pub title: String,
    /// `None` where no binding can refer to it.
    pub name: Option<RoleName>,
    pub form: RoleKind,
    pub rules: Vec<PolicyRule>,
    /// The position of a cluster-wide role that whoever holds this one is sure to hold too.
    companion: Option<usize>,
}

#[derive(Debug)]
pub enum RoleKind {
    ClusterRole { labels: Value, selectors: Vec<Value> },
    Markers { namespace: Option<String> },
    Other,
}

impl Roles {
    pub fn read(paths: &[PathBuf]) -> Result<Self, Error> {
        let (mut roles, mut skipped) = (Self::default(), Skipped::default());
        let mut marked = BTreeMap::<_, Vec<PolicyRule>>::new();
        for source in sources::find(paths, &mut skipped)? {
            if source.has_extension(&["go"]) {
                for marker in read_markers(&source, &mut skipped)? {
                    marked.entry((source.tree, marker.namespace)).or_default().push(marker.rule);
                }
            } else {
                let file = source.path.as_path().into();
                source.documents(&mut skipped, |document| {
                    roles.add(document, &file).map(|()| true)
                })?;
            }
        }
        roles.add_markers(marked, paths);
        let rules = roles.all.iter().flat_map(|role| &role.rules);
        if rules.map(PolicyRule::scope_count).fold(0, usize::saturating_add) > MAX_SCOPES {
            let what = "combinations of group, resource and name";
            return Err(Error::new(format!("the rules hold more than {MAX_SCOPES} {what}")));
        }
        if roles.bindings.iter().map(|it| it.subjects.len().max(1)).sum::<usize>() > MAX_SUBJECTS {
            return Err(Error::new(format!("the bindings hold more than {MAX_SUBJECTS} subjects")));
        }
        Ok(Self { skipped, ..roles })
    }

    /// For each role, the positions of its companion or of the roles that it aggregates directly.
    pub fn included(&self) -> Result<Vec<Vec<usize>>, Error> {
        let cluster_roles =
            self.all.iter().enumerate().filter_map(|(position, role)| match &role.form {
                RoleKind::ClusterRole { labels, selectors } => Some((position, labels, selectors)),
                _ => None,
            });
        let cluster_roles: Vec<_> = cluster_roles.collect();
        let aggregates: Vec<_> =
            cluster_roles.iter().filter(|(.., selectors)| !selectors.is_empty()).collect();
        let (few, many) = (aggregates.len(), cluster_roles.len());
        if few.saturating_mul(many) > MAX_PAIRS {
            return Err(Error::new(format!(
                "{few} aggregated roles among {many} ClusterRoles make more than {MAX_PAIRS} \
                 pairs; lint fewer files"
            )));
        }
        let mut included: Vec<Vec<usize>> =
            self.all.iter().map(|role| role.companion.into_iter().collect()).collect();
        for (whole, _, selectors) in aggregates {
            let selected = cluster_roles
                .iter()
                .filter(|(_, labels, _)| selectors.iter().any(|it| selects(it, labels)));
            included[*whole].extend(selected.map(|(position, ..)| position));
        }
        Ok(included)
    }

    fn add(&mut self, document: &Document<'_>, file: &Arc<Path>) -> Result<(), Error> {
        let node = document.node;
        let name = document.metadata("name").unwrap_or("without a name");
        let form = match document.kind {
            "Role" => RoleKind::Other,
            "ClusterRole" => RoleKind::ClusterRole {
                labels: node.get("metadata").get("labels").to_json(),
                selectors: (node.get("aggregationRule").get("clusterRoleSelectors").items().iter())
                    .map(Node::to_json)
                    .collect(),
            },
            "ClusterServiceVersion" => return self.add_service_version(node, name, file),
            "Template" => return document.nested().iter().try_for_each(|one| self.add(one, file)),
            "RoleBinding" | "ClusterRoleBinding" => {
                self.bindings.push(Binding::read(document));
                return Ok(());
            }
            kind if document.api_version.starts_with("rbac.authorization.k8s.io/")
                && !kind.ends_with("List") =>
            {
                let message = format!(
                    "unknown kind `{}`; expected Role, ClusterRole or a binding",
                    excerpt(kind)
                );
                return Err(Error::at(file, node.get("kind").line.max(node.line), message));
            }
            _ => return Ok(()),
        };
        // Other APIs have a kind called Role too. OpenShift's own once lived in plain v1.
        if document.api_version.contains("authorization.") || !document.api_version.contains('/') {
            let title = format!("{} {}", document.kind, excerpt(name));
            let namespace = (document.kind == "Role")
                .then(|| document.metadata("namespace").unwrap_or_default().into());
            let name = Some(RoleName { namespace, name: name.into() });
            self.all.push(Role { title, name, form, rules: rules(node, file)?, companion: None });
        }
        Ok(())
    }

    fn add_service_version(
        &mut self,
        node: &Node,
        name: &str,
        file: &Arc<Path>,
    ) -> Result<(), Error> {
        let mut cluster_wide = BTreeMap::new();
        for key in ["clusterPermissions", "permissions"] {
            let mut accounts = BTreeMap::<&str, Vec<PolicyRule>>::new();
            for entry in list(node.get("spec").get("install").get("spec"), key, file)? {
                let account = entry.get("serviceAccountName").text().unwrap_or_default();
                accounts.entry(account).or_default().extend(rules(entry, file)?);
            }
            for (account, rules) in accounts {
                let title =
                    format!("Service account {} ({key} of {})", excerpt(account), excerpt(name));
                let companion = cluster_wide.insert(account, self.all.len());
                self.all.push(Role { title, name: None, form: RoleKind::Other, rules, companion });
            }
        }
        Ok(())
    }

    /// The map's order puts a tree's cluster-wide markers before its namespaced ones.
    fn add_markers(
        &mut self,
        marked: BTreeMap<(Option<usize>, Option<String>), Vec<PolicyRule>>,
        paths: &[PathBuf],
    ) {
        let mut cluster_wide = BTreeMap::new();
        for ((tree, namespace), rules) in marked {
            let mut title = String::from("The role from the markers");
            title.extend(tree.map(|tree| format!(" in {}", paths[tree].display())));
            title.extend(namespace.iter().map(|name| format!(" for namespace {}", excerpt(name))));
            let companion = cluster_wide.get(&tree).copied();
            if namespace.is_none() {
                cluster_wide.insert(tree, self.all.len());
            }
            self.all.push(Role {
                title,
                name: None,
                form: RoleKind::Markers { namespace },
                rules,
                companion,
            });
        }
    }
}

fn selects(selector: &Value, labels: &Value) -> bool {
    let mut pairs = selector["matchLabels"].as_object().into_iter().flatten();
    let holds = |expression: &Value| {
        let label = &labels[text(&expression["key"])];
        match text(&expression["operator"]) {
            "In" => items(&expression["values"]).contains(label),
            "NotIn" => !items(&expression["values"]).contains(label),
            "Exists" => !label.is_null(),
            "DoesNotExist" => label.is_null(),
            _ => false,
        }
    };
    pairs.all(|(key, value)| labels[key] == *value)
        && items(&selector["matchExpressions"]).iter().all(holds)
}

fn read_markers(
    source: &SourceFile,
    skipped: &mut Skipped,
) -> Result<Vec<marker::RbacMarker>, Error> {
    // controller-gen does not load tests, so their markers grant nothing.
    let is_test = source.path.to_string_lossy().ends_with("_test.go");
    let found = match input::read_text(&source.path) {
        Ok(_) if is_test => Vec::new(),
        Ok(text) => marker::markers(&source.path, &text),
        Err(error) => vec![Err(error)],
    };
    if found.is_empty() {
        skipped.other();
    }
    let mut markers = Vec::new();
    for marker in found {
        match marker {
            Ok(marker) => markers.push(marker),
            Err(error) => skipped.unreadable(source, error)?,
        }
    }
    Ok(markers)
}

fn rules(holder: &Node, file: &Arc<Path>) -> Result<Vec<PolicyRule>, Error> {
    let rule = |node: &Node| {
        input::pasted_values::check_values(file, node)?;
        let strings = |key| -> Result<Vec<String>, Error> {
            let string = |item: &Node| match item.text() {
                Some(text) => Ok(text.to_owned()),
                // Kubernetes reads a dash with nothing after it as "", the core group.
                None if item.is_null() => Ok(String::new()),
                None => Err(Error::at(file, item.line, format!("expected text in `{key}`"))),
            };
            list(node, key, file)?.iter().map(string).collect()
        };
        let (mut groups, verbs) = (strings("apiGroups")?, strings("verbs")?);
        if verbs.is_empty() {
            return Err(Error::at(file, node.line, "expected a rule with `verbs`"));
        }
        if groups.is_empty() {
            groups.push(String::new());
        }
        let (resources, names) = (strings("resources")?, strings("resourceNames")?);
        Ok(PolicyRule { file: file.clone(), line: node.line, groups, resources, names, verbs })
    };
    list(holder, "rules", file)?.iter().map(rule).collect()
}

fn list<'a>(holder: &'a Node, key: &str, file: &Path) -> Result<&'a [Node], Error> {
    let node = holder.get(key);
    match &node.value {
        NodeValue::List(items) => Ok(items),
        _ if node.is_null() => Ok(&[]),
        _ => Err(Error::at(file, node.line, format!("expected a list after `{key}`"))),
    }
}
