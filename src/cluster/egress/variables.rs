//! A container's environment, worked out as the kubelet does it.

use std::collections::HashSet;

use serde_json::Value;

use super::data::{DataKind, Entries, NamespaceData};
use crate::cluster::{items, text};
use crate::input::Error;
use crate::model::Client;

/// What Linux allows for one variable. References to references could otherwise grow without end.
const MAX_VALUE_BYTES: usize = 128 << 10;

/// Whether some client's route, roots or handshake depend on the variable.
pub fn is_read(name: &str) -> bool {
    let reads = |client: Client| {
        let profile = client.profile();
        // These only find a runtime's folder in the image, which cannot be seen.
        let is_about_roots =
            profile.roots.variables.contains(&name) && !["PATH", "JAVA_HOME"].contains(&name);
        is_about_roots || profile.program.variables.contains(&name)
    };
    name.to_ascii_lowercase().ends_with("_proxy") || Client::ALL.into_iter().any(reads)
}

/// Of `env`, resolves only what affects the route and the roots, so no other Secret is read.
/// `options` are arguments that do, and that may refer to variables.
pub async fn resolve(
    pod: &Value,
    container: &Value,
    options: &[&str],
    data: &NamespaceData<'_>,
) -> Result<Entries, Error> {
    let mut variables = Entries::new();
    for source in items(&container["envFrom"]) {
        let Some((kind, reference)) = reference(source, "configMapRef", "secretRef") else {
            continue;
        };
        let entries = read(data, kind, reference).await?;
        let prefix = text(&source["prefix"]);
        variables.extend(entries.into_iter().map(|(key, value)| (format!("{prefix}{key}"), value)));
    }
    for entry in relevant(items(&container["env"]), options) {
        let name = text(&entry["name"]);
        let value = match reference(&entry["valueFrom"], "configMapKeyRef", "secretKeyRef") {
            Some((kind, reference)) => {
                read(data, kind, reference).await?.remove(text(&reference["key"]))
            }
            None if entry["valueFrom"].is_object() => {
                let path = text(&entry["valueFrom"]["fieldRef"]["fieldPath"]);
                Some(field(pod, data.namespace, path).map(String::from).ok_or_else(|| {
                    Error::new(format!(
                        "{name} gets its value only when the pod starts; name a running pod, as \
                         NAMESPACE/pod/NAME, or use --pid"
                    ))
                })?)
            }
            None => {
                let too_long =
                    || Error::new(format!("{name} is longer than {MAX_VALUE_BYTES} bytes"));
                Some(expand(text(&entry["value"]), &variables).ok_or_else(too_long)?)
            }
        };
        variables.extend(value.map(|value| (name.to_owned(), value)));
    }
    Ok(variables)
}

/// The proxy and trust settings, and the earlier entries that they refer to.
fn relevant<'a>(env: &'a [Value], options: &[&'a str]) -> Vec<&'a Value> {
    let references =
        |text: &'a str| text.split("$(").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
    let mut needed: HashSet<_> = options.iter().copied().flat_map(references).collect();
    let mut entries = Vec::new();
    for entry in env.iter().rev() {
        let name = text(&entry["name"]);
        if is_read(name) || needed.contains(name) {
            needed.extend(references(text(&entry["value"])));
            entries.push(entry);
        }
    }
    entries.reverse();
    entries
}

/// A field of the downward API, such as `status.podIP` or `metadata.labels['app']`.
fn field<'a>(pod: &'a Value, namespace: &'a str, path: &str) -> Option<&'a str> {
    let (fields, key) = path.split_once("['").map_or((path, None), |(a, b)| (a, Some(b)));
    let value = fields.split('.').fold(pod, |value, name| &value[name]);
    match key {
        Some(key) => Some(text(&value[key.trim_end_matches("']")])),
        None if path == "metadata.namespace" => Some(namespace),
        None => value.as_str(),
    }
}

fn reference<'a>(
    source: &'a Value,
    config_map: &str,
    secret: &str,
) -> Option<(DataKind, &'a Value)> {
    let either = [(DataKind::ConfigMap, &source[config_map]), (DataKind::Secret, &source[secret])];
    either.into_iter().find(|(_, reference)| reference.is_object())
}

/// The object that `reference` names. Its `key`, if it has one, must be there too.
async fn read(
    data: &NamespaceData<'_>,
    kind: DataKind,
    reference: &Value,
) -> Result<Entries, Error> {
    let (name, key) = (text(&reference["name"]), reference["key"].as_str());
    match (data.read(kind, name).await?, key) {
        (entries, _) if reference["optional"] == true => Ok(entries.unwrap_or_default()),
        (None, _) => Err(cannot_start(&data.title(kind, name))),
        (Some(entries), Some(key)) if !entries.contains_key(key) => {
            Err(cannot_start(&format!("key {key} of {}", data.title(kind, name))))
        }
        (Some(entries), _) => Ok(entries),
    }
}

fn cannot_start(missing: &str) -> Error {
    Error::new(format!(
        "the container cannot start, since its environment needs {missing}, which does not exist"
    ))
}

/// `$(NAME)` gives an earlier variable or stays as it is, and `$$` gives `$`.
pub fn expand(template: &str, variables: &Entries) -> Option<String> {
    let (mut value, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once('$') {
        value.push_str(before);
        match after.strip_prefix('(').and_then(|inner| inner.split_once(')')) {
            Some((name, following)) => {
                value.push_str(
                    &variables.get(name).cloned().unwrap_or_else(|| format!("$({name})")),
                );
                rest = following;
            }
            None => {
                value.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
            }
        }
        if value.len() > MAX_VALUE_BYTES {
            return None;
        }
    }
    Some(value + rest)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn references_expand_as_in_the_kubelet() {
        let variables = Entries::from([("A".into(), "$(A)x".into())]);
        assert_eq!(
            expand("$(A) $(B) $$(A) $A $$ $(", &variables).unwrap(),
            "$(A)x $(B) $(A) $A $ $("
        );
        assert_eq!(expand(&"$(A)".repeat(30_000), &variables), None);
    }

    #[test]
    fn only_what_the_route_depends_on_is_resolved() {
        let env = json!([
            {"name": "DATABASE_PASSWORD"}, {"name": "PASSWORD"},
            {"name": "LOGIN", "value": "me:$(PASSWORD)"},
            {"name": "https_proxy", "value": "http://$(LOGIN)@$(LATER)"}, {"name": "LATER"},
        ]);
        let names: Vec<_> =
            relevant(items(&env), &[]).iter().map(|entry| text(&entry["name"])).collect();
        assert_eq!(names, ["PASSWORD", "LOGIN", "https_proxy"]);
    }

    #[test]
    fn a_field_is_known_where_the_object_has_it() {
        let pod = json!({"metadata": {"labels": {"a.b/c": "d"}}, "status": {"podIP": "192.0.2.1"}});
        let paths =
            ["status.podIP", "metadata.labels['a.b/c']", "metadata.namespace", "metadata.name", ""];
        assert_eq!(
            paths.map(|path| field(&pod, "shop", path)),
            [Some("192.0.2.1"), Some("d"), Some("shop"), None, None]
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn doubling_each_dollar_keeps_any_text(text in "[$()Aé]{0,12}") {
            let variables = Entries::from([("A".into(), "x".into())]);
            prop_assert_eq!(expand(&text.replace('$', "$$"), &variables), Some(text));
        }
    }
}
