//! A pull secret: the JSON that `podman login` and `docker login` write.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use crate::input::pasted;
use crate::model::Secret;
use crate::model::image::registry_name;
use crate::model::secret::Login;

/// What a pull secret holds for one repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegistryLogin {
    /// The entry's key: a registry, or a path within one.
    pub entry: String,
    pub login: Login,
    /// An OAuth refresh token, which is used instead of the password.
    pub identity_token: Option<Secret>,
}

#[derive(Deserialize)]
struct AuthFile {
    #[serde(alias = "Auths")]
    auths: BTreeMap<String, AuthEntry>,
}

/// The runtimes are written in Go, which reads these keys in any letter case.
#[derive(Default, Deserialize)]
#[serde(default)]
struct AuthEntry {
    #[serde(alias = "Auth")]
    auth: Option<String>,
    #[serde(alias = "identityToken", alias = "IdentityToken")]
    identitytoken: Option<String>,
}

/// The entry whose key is the longest prefix of the repository. Errors never quote a value.
pub fn login_for(
    secret: &Secret,
    registry: &str,
    repository: &str,
) -> Result<Option<RegistryLogin>, String> {
    let file: AuthFile = serde_json::from_str(secret.expose()).map_err(|error| {
        let expected = r#"expected JSON of the form {"auths": {REGISTRY: {"auth": …}}}"#;
        let why = pasted::in_json(secret.expose(), &error).unwrap_or(expected);
        format!("line {}: {why}", error.line())
    })?;
    let wanted = format!("{}/{repository}/", registry_name(registry));
    let entries = file.auths.into_iter().map(|(key, entry)| (scope(&key), key, entry));
    let best = entries
        .filter(|(scope, ..)| wanted.starts_with(scope))
        .max_by_key(|(scope, key, _)| (scope.len(), !key.contains("://")));
    // An entry without `auth` uses a credential helper, which is not run.
    let Some((_, entry, AuthEntry { auth: Some(auth), identitytoken })) = best else {
        return Ok(None);
    };
    let decoded = BASE64_STANDARD.decode(auth.replace(['\r', '\n'], "")).ok();
    let decoded = decoded.and_then(|bytes| String::from_utf8(bytes).ok());
    match decoded.as_deref().map(|text| text.split_once(':')) {
        _ if auth.is_empty() => Ok(None),
        Some(Some((user, password))) => Ok(Some(RegistryLogin {
            entry,
            login: Login::new(user, password),
            identity_token: identitytoken.filter(|token| !token.is_empty()).map(Secret::new),
        })),
        _ => {
            Err(format!("the entry for {registry}: expected `auth` to be USER:PASSWORD in base64"))
        }
    }
}

/// `registry/` or `registry/path/`. A key in the form of a URL is for its whole registry.
fn scope(key: &str) -> String {
    let url = key.strip_prefix("https://").or(key.strip_prefix("http://"));
    let (registry, path) = url.unwrap_or(key).split_once('/').unwrap_or((url.unwrap_or(key), ""));
    let registry = registry.to_ascii_lowercase();
    match (registry_name(&registry), path.trim_end_matches('/')) {
        (registry, path) if path.is_empty() || url.is_some() => format!("{registry}/"),
        (registry, path) => format!("{registry}/{path}/"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry_for(keys: &[&str], image: &str) -> Option<String> {
        let auth = serde_json::json!({"auth": BASE64_STANDARD.encode("user:pass:word")});
        let auths: BTreeMap<_, _> = keys.iter().map(|key| (key, &auth)).collect();
        let secret = Secret::new(serde_json::json!({"auths": auths}).to_string());
        let (registry, repository) = image.split_once('/').unwrap();
        let found = login_for(&secret, registry, repository).unwrap()?;
        assert_eq!(found.login.password.expose(), "pass:word");
        Some(found.entry)
    }

    #[test]
    fn the_longest_prefix_is_used_and_never_another_registrys() {
        let keys = ["r.test", "r.test/team", "r.test:5000", "https://index.docker.io/v1/"];
        for (image, entry) in [
            ("r.test/team/app", Some("r.test/team")),
            ("r.test/teams/app", Some("r.test")),
            ("r.test:5000/team/app", Some("r.test:5000")),
            ("registry-1.docker.io/library/app", Some("https://index.docker.io/v1/")),
            ("r.test:50/app", None),
            ("r.test.other.test/app", None),
        ] {
            assert_eq!(entry_for(&keys, image).as_deref(), entry, "{image}");
        }
    }

    #[test]
    fn an_error_gives_the_place_and_no_value() {
        for (text, words) in [
            ("{\n\"auths\": \"hunter2\"}", "line 2: expected JSON"),
            ("{\n“auths”: “hunter2”}", "line 2: this line has typographic quotes"),
            (r#"{"Auths": {"r.test": {"Auth": "hunter2"}}}"#, "in base64"),
            ("hunter2", "line 1: expected JSON"),
            (r#"{"auths": {"r.test": {"auth": "hunter2"}}}"#, "in base64"),
        ] {
            let error = login_for(&Secret::new(text), "r.test", "app").unwrap_err();
            assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_entry_is_only_for_the_host_that_it_names(
            key in "(https://)?[ab.:]{0,3}(/[ab/]{0,3})?",
            registry in "[ab.:]{1,3}",
        ) {
            if entry_for(&[&key], &format!("{registry}/a")).is_some() {
                assert_eq!(key.trim_start_matches("https://").split('/').next(), Some(&*registry));
            }
        }
    }
}
