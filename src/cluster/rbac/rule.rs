//! RBAC rules, and Kubernetes' way of matching a request against them.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use crate::model::text::excerpt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyRule {
    pub file: Arc<Path>,
    pub line: u64,
    pub groups: Vec<String>,
    pub resources: Vec<String>,
    /// Every object where empty.
    pub names: Vec<String>,
    pub verbs: Vec<String>,
}

/// One of the things that a rule is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope<'a> {
    pub group: &'a str,
    /// With its subresource, as in `pods/status`.
    pub resource: &'a str,
    pub name: Option<&'a str>,
}

/// Everything that some rules grant one verb on.
pub struct Grants<'a>(HashSet<Scope<'a>>);

impl PolicyRule {
    pub fn allows(&self, verb: &str) -> bool {
        self.verbs.iter().any(|own| own == verb || own == "*")
    }

    pub fn scopes(&self) -> impl Iterator<Item = Scope<'_>> {
        self.groups.iter().flat_map(move |group| {
            self.resources.iter().flat_map(move |resource| {
                let named = self.names.iter().map(|name| Some(name.as_str()));
                let names = named.chain(self.names.is_empty().then_some(None));
                names.map(move |name| Scope { group, resource, name })
            })
        })
    }

    pub fn scope_count(&self) -> usize {
        let sizes = [self.groups.len(), self.resources.len(), self.names.len().max(1)];
        sizes.into_iter().fold(1, usize::saturating_mul)
    }
}

impl<'a> Grants<'a> {
    pub fn of(verb: &str, rules: impl IntoIterator<Item = &'a PolicyRule>) -> Self {
        Self(
            rules
                .into_iter()
                .filter(|rule| rule.allows(verb))
                .flat_map(PolicyRule::scopes)
                .collect(),
        )
    }

    /// A wildcard in `scope` is covered only by a wildcard. `pods/*` is not one: RBAC knows only
    /// `*` and `*/subresource`.
    pub fn cover(&self, scope: Scope<'_>) -> bool {
        let of_any = scope.resource.split_once('/').map(|(_, sub)| format!("*/{sub}"));
        let mut resources = [scope.resource, "*"].into_iter().chain(of_any.as_deref());
        resources.any(|resource| {
            [scope.group, "*"].into_iter().any(|group| {
                let granted = |name| self.0.contains(&Scope { group, resource, name });
                granted(None) || granted(scope.name)
            })
        })
    }
}

impl Scope<'_> {
    /// An item for a role's `rules`, to be copied from a fix.
    pub fn as_yaml(&self, verbs: &[&str]) -> String {
        let list = |items: &[&str]| Value::from(items).to_string().replace("\",\"", "\", \"");
        let names = self.name.map(|name| format!(", resourceNames: {}", list(&[name])));
        format!(
            "  - {{apiGroups: {}, resources: {}{}, verbs: {}}}",
            list(&[self.group]),
            list(&[self.resource]),
            names.unwrap_or_default(),
            list(verbs)
        )
    }
}

impl fmt::Display for Scope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&excerpt(self.resource))?;
        if !self.group.is_empty() {
            write!(f, ".{}", excerpt(self.group))?;
        }
        self.name.iter().try_for_each(|name| write!(f, " named {}", excerpt(name)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rule(group: &str, resource: &str, name: Option<&str>) -> PolicyRule {
        PolicyRule {
            file: Path::new("role.yaml").into(),
            line: 1,
            groups: vec![group.into()],
            resources: vec![resource.into()],
            names: name.into_iter().map(String::from).collect(),
            verbs: vec!["patch".into()],
        }
    }

    fn covers(granted: &PolicyRule, asked: &PolicyRule) -> bool {
        asked.scopes().all(|scope| Grants::of("patch", [granted]).cover(scope))
    }

    #[test]
    fn wildcards_match_as_the_api_server_matches_them() {
        for (granted, asked, covered) in [
            ("*", "pods/status", true),
            ("*/status", "pods/status", true),
            ("*/status", "pods", false),
            ("pods", "pods/status", false),
            ("pods/*", "pods/status", false),
            ("pods", "*", false),
            ("*", "*/status", true),
        ] {
            let got = covers(&rule("", granted, None), &rule("", asked, None));
            assert_eq!(got, covered, "{granted} for {asked}");
        }
        assert!(covers(&rule("*", "a", None), &rule("apps", "a", Some("x"))));
        assert!(!covers(&rule("", "a", None), &rule("apps", "a", None)));
        assert!(!covers(&rule("", "a", Some("x")), &rule("", "a", None)));
        assert!(!covers(&rule("", "a", Some("*")), &rule("", "a", Some("x"))));
    }

    fn any_rule() -> impl Strategy<Value = PolicyRule> {
        ("[a*]", "[a*](/s)?", proptest::option::of("[xy]"))
            .prop_map(|(group, resource, name)| rule(&group, &resource, name.as_deref()))
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn covering_is_reflexive_and_transitive(a in any_rule(), b in any_rule(), c in any_rule()) {
            prop_assert!(covers(&a, &a));
            prop_assert!(!(covers(&a, &b) && covers(&b, &c)) || covers(&a, &c));
        }
    }
}
