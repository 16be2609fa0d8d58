//! Whether a live value holds all that a manifest sets, and where it does not.

use std::cmp::Reverse;

use serde_json::Value;

use super::fields::{ManifestField, item_key};
use super::quantity::thousandths;
use crate::cluster::items;

/// Null stands for what is not there.
#[derive(Debug, PartialEq)]
pub struct Difference<'a> {
    /// Such as `spec.containers[name=manager].image`.
    pub path: String,
    pub wanted: &'a Value,
    pub live: &'a Value,
}

pub fn differences<'a>(
    wanted: &'a Value,
    live: &'a Value,
    root: ManifestField<'a>,
) -> Vec<Difference<'a>> {
    let mut found = Vec::new();
    explain(String::new(), wanted, live, root, &mut found);
    found
}

fn holds(wanted: &Value, live: &Value, field: ManifestField<'_>) -> bool {
    match (wanted, live) {
        (Value::Null, _) => true,
        _ if field.leaves_open(wanted) => true,
        (Value::Object(set), Value::Null) if set.is_empty() => !field.counts_when_empty(),
        (Value::Object(set), Value::Object(has)) if set.is_empty() => {
            has.is_empty() || !field.empty_means_all()
        }
        (Value::Object(set), Value::Object(_) | Value::Null) => {
            set.iter().all(|(key, value)| holds(value, &live[key], field.child(key)))
        }
        (Value::Array(_), Value::Array(_) | Value::Null) => {
            list_holds(items(wanted), items(live), field)
        }
        (Value::Object(_) | Value::Array(_), _) => false,
        (_, Value::Null) => field.omits(wanted),
        _ => same_scalar(wanted, live, field),
    }
}

fn same_scalar(wanted: &Value, live: &Value, field: ManifestField<'_>) -> bool {
    let same_as = |read: fn(&str) -> Option<i128>| {
        let number =
            |value: &Value| read(&value.as_str().map_or_else(|| value.to_string(), String::from));
        number(wanted).is_some_and(|wanted| Some(wanted) == number(live))
    };
    wanted == live
        || (wanted.is_f64() != live.is_f64()
            && wanted.is_number()
            && wanted.as_f64() == live.as_f64())
        || (field.is_quantity() && same_as(thousandths))
        || (field.is_int_or_string() && same_as(|text| text.parse().ok()))
}

fn list_holds(wanted: &[Value], live: &[Value], field: ManifestField<'_>) -> bool {
    if wanted.len() > live.len() || (wanted.len() < live.len() && !field.may_grow(live)) {
        return false;
    }
    if field.is_ordered() {
        return wanted.iter().zip(live).all(|(wanted, live)| holds(wanted, live, field));
    }
    unmatched(wanted, live, field).0.is_empty()
}

/// Pairs each wanted item with a live one that holds it, in any order, and returns the positions
/// that are left over on each side.
fn unmatched(
    wanted: &[Value],
    live: &[Value],
    field: ManifestField<'_>,
) -> (Vec<usize>, Vec<usize>) {
    // The most specific items are matched first, so that a less specific one does not take their
    // only match.
    let mut order: Vec<usize> = (0..wanted.len()).collect();
    order.sort_by_cached_key(|&at| Reverse(size(&wanted[at])));
    let (mut free, mut missing) = (vec![true; live.len()], Vec::new());
    for at in order {
        // Starting at the same position makes a list that is in order cost one pass.
        let mut candidates = (at..live.len()).chain(0..at.min(live.len()));
        match candidates.find(|&other| free[other] && holds(&wanted[at], &live[other], field)) {
            Some(other) => free[other] = false,
            None => missing.push(at),
        }
    }
    missing.sort_unstable();
    (missing, (0..live.len()).filter(|&at| free[at]).collect())
}

fn size(value: &Value) -> usize {
    match value {
        Value::Object(entries) => entries.values().map(size).sum(),
        Value::Array(items) => items.iter().map(size).sum(),
        _ => 1,
    }
}

fn explain<'a>(
    path: String,
    wanted: &'a Value,
    live: &'a Value,
    field: ManifestField<'a>,
    found: &mut Vec<Difference<'a>>,
) {
    if holds(wanted, live, field) {
        return;
    }
    match (wanted, live) {
        (Value::Object(set), Value::Object(_) | Value::Null) if !set.is_empty() => {
            for (key, value) in set {
                explain(below(&path, key), value, &live[key], field.child(key), found);
            }
        }
        (Value::Array(wanted), Value::Array(live))
            if wanted.iter().any(Value::is_object) && !field.is_ordered() =>
        {
            explain_items(&path, wanted, live, field, found);
        }
        _ => found.push(Difference { path, wanted, live }),
    }
}

/// Compares each unmatched item with its counterpart: the one with its key, or else the
/// next that is left over.
fn explain_items<'a>(
    path: &str,
    wanted: &'a [Value],
    live: &'a [Value],
    field: ManifestField<'a>,
    found: &mut Vec<Difference<'a>>,
) {
    let (missing, mut extra) = unmatched(wanted, live, field);
    let may_grow = field.may_grow(live);
    for at in missing {
        let (item, key) = (&wanted[at], item_key(&wanted[at]));
        let counterpart = extra.iter().position(|&other| match key {
            Some((name, value)) => live[other][name] == *value,
            None => !may_grow || live[other]["key"] == item["key"],
        });
        match counterpart.map(|position| extra.remove(position)) {
            Some(other) => explain(within(path, item, at), item, &live[other], field, found),
            None => found.push(Difference {
                path: within(path, item, at),
                wanted: item,
                live: &Value::Null,
            }),
        }
    }
    for at in extra.into_iter().filter(|_| !may_grow) {
        found.push(Difference {
            path: within(path, &live[at], at),
            wanted: &Value::Null,
            live: &live[at],
        });
    }
}

fn below(path: &str, key: &str) -> String {
    match path {
        "" => key.into(),
        _ if key.contains(['.', '/', ' ']) => format!("{path}[{key}]"),
        _ => format!("{path}.{key}"),
    }
}

fn within(path: &str, item: &Value, position: usize) -> String {
    match item_key(item) {
        Some((key, Value::String(value))) => format!("{path}[{key}={value}]"),
        Some((key, value)) => format!("{path}[{key}={value}]"),
        None => format!("{path}[{position}]"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn paths(group: &str, wanted: &str, live: &str) -> String {
        let read = |text| {
            crate::input::yaml::parse::<Value>("a".as_ref(), &format!("{{{text}}}")).unwrap()
        };
        let (wanted, live) = (read(wanted), read(live));
        let found = differences(&wanted, &live, ManifestField::root(group));
        found.into_iter().map(|difference| difference.path).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn what_the_server_adds_drops_or_respells_is_no_difference() {
        for (wanted, live) in [
            ("a: {b: 1}", "a: {b: 1.0, c: 2}, d: 3"),
            ("a: null, b: '', c: [], d: {}, e: {f: ''}", "a: 1"),
            ("hostNetwork: false, minReadySeconds: 0", ""),
            ("clusterIP: '', targetPort: 0", "clusterIP: 10.0.0.1, targetPort: 80"),
            (
                "limits: {cpu: 0.5, memory: 1024Mi, pods: 2}",
                "limits: {cpu: 500m, memory: 1Gi, pods: '2'}",
            ),
            ("type: '', httpGet: {path: ''}", "type: Opaque, httpGet: {path: /}"),
            ("policyTypes: []", "policyTypes: [Ingress]"),
            ("targetPort: '8080'", "targetPort: 8080"),
            ("verbs: [get, list]", "verbs: [list, get]"),
            ("finalizers: [a]", "finalizers: [b, a]"),
            ("env: [{name: a}, {name: b}]", "env: [{name: c}, {name: b, value: x}, {name: a}]"),
            ("secrets: []", "secrets: [{name: a}]"),
            ("tolerations: [{key: a}]", "tolerations: [{key: b}, {key: a}]"),
            ("rules: [{a: 1}, {a: 1, b: 2}]", "rules: [{a: 1, b: 2}, {a: 1}]"),
        ] {
            assert_eq!(paths("apps", wanted, live), "", "{wanted} against {live}");
        }
    }

    #[test]
    fn a_difference_names_its_field() {
        for (wanted, live, path) in [
            ("spec: {issuer: a, same: 1}", "spec: {same: 1}", "spec.issuer"),
            ("spec: {a: {b: 1}}", "", "spec.a.b"),
            ("a: {b: 1}", "a: 1", "a"),
            ("allowPrivilegeEscalation: false", "", "allowPrivilegeEscalation"),
            ("replicas: 0", "replicas: 1", "replicas"),
            ("value: ''", "value: x", "value"),
            ("labels: {a.io/b: ''}", "labels: {}", "labels[a.io/b]"),
            ("data: {a: 1000m, port: '080'}", "data: {a: '1', port: '80'}", "data.a data.port"),
            ("limits: {memory: 1G}", "limits: {memory: 1Gi}", "limits.memory"),
            ("a: 9007199254740993", "a: 9007199254740992", "a"),
            ("args: [a, b]", "args: [b, a]", "args"),
            ("verbs: [get]", "verbs: [get, delete]", "verbs"),
            ("verbs: [get, get]", "verbs: [get, list]", "verbs"),
            ("egress: [{}]", "egress: [{ports: [{port: 53}]}]", "egress[0]"),
            ("podSelector: {}", "podSelector: {matchLabels: {a: b}}", "podSelector"),
            ("v: [{name: a, emptyDir: {}}]", "v: [{name: a, secret: {}}]", "v[name=a].emptyDir"),
            ("env: [{name: a, value: x}]", "env: [{name: b}, {name: a}]", "env[name=a].value"),
            ("env: [{name: a}]", "env: [{name: b}]", "env[name=a]"),
            ("subjects: [{name: a}]", "subjects: [{name: b}, {name: a}]", "subjects[name=b]"),
            (
                "rules: [{a: 1}, {verbs: [patch]}]",
                "rules: [{verbs: [get]}, {a: 1}]",
                "rules[1].verbs",
            ),
            ("rules: [{a: 1}]", "rules: [{a: 1}, {a: 2}]", "rules[1]"),
        ] {
            assert_eq!(paths("apps", wanted, live), path, "{wanted} against {live}");
        }
    }

    #[test]
    fn a_custom_resource_keeps_its_zero_values() {
        let wanted = "paused: false, protocol: '', type: ''";
        assert_eq!(paths("example.com", wanted, "protocol: TCP"), "paused protocol");
    }

    fn any_value() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            (0..2).prop_map(Value::from),
            "a?".prop_map(Value::from)
        ];
        leaf.prop_recursive(4, 24, 3, |inner| {
            let keys = "name|args|limits|podSelector|tolerations|x";
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::btree_map(keys, inner, 0..3).prop_map(|map| json!(map)),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_value_holds_itself(value in any_value()) {
            prop_assert!(holds(&value, &value, ManifestField::root("")));
        }

        #[test]
        fn whatever_does_not_hold_is_explained(wanted in any_value(), live in any_value()) {
            let root = ManifestField::root("");
            let explained = differences(&wanted, &live, root);
            prop_assert_eq!(explained.is_empty(), holds(&wanted, &live, root));
        }
    }
}
