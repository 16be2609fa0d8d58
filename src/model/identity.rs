//! The checks on a workload's credential path: its token issuer, permissions and manifests.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use super::secret::SecretPath;
use super::text::list;
use super::{Target, Workload};

#[derive(Clone, Debug, PartialEq)]
pub enum IdentityCheck {
    Oidc(OidcCheck),
    /// Files or trees that hold roles or markers.
    Lint(Vec<PathBuf>),
    Access(AccessCheck),
    Manifests(ManifestCheck),
}

#[derive(Clone, Debug, PartialEq)]
pub struct OidcCheck {
    pub issuer: Issuer,
    /// The route, roots and deadline that the documents are fetched with.
    pub workload: Arc<Workload>,
    pub signing_key: Option<SecretPath>,
    pub token: Option<SecretPath>,
    /// What the token's `aud` must include.
    pub audience: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issuer {
    /// As it was written, since token services compare it byte for byte.
    pub url: String,
    pub discovery: Target,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccessCheck {
    pub server: ApiServer,
    /// The caller itself where `None`.
    pub user: Option<String>,
    /// The user's groups, beyond those that its name implies.
    pub groups: Vec<String>,
    pub needs: Vec<RequiredAccess>,
    /// Every namespace where `None`.
    pub namespace: Option<String>,
}

/// `VERB[,VERB]:RESOURCE[.GROUP][/SUBRESOURCE][:NAME]`, or `VERB:/PATH`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequiredAccess {
    pub verbs: Vec<String>,
    pub on: Object,
}

/// What a permission is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Object {
    Resource { group: String, resource: String, subresource: Option<String>, name: Option<String> },
    Path(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ManifestCheck {
    pub server: ApiServer,
    pub paths: Vec<PathBuf>,
    /// The ClusterOperator that should own the manifests.
    pub operator: Option<String>,
    /// Where manifests that name no namespace were applied.
    pub namespace: Option<String>,
}

/// How to reach a cluster. What is `None` is found as kubectl finds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiServer {
    pub kubeconfig: Option<SecretPath>,
    pub context: Option<String>,
    /// For all of a check's requests together.
    pub deadline: Duration,
}

impl IdentityCheck {
    /// What is checked, for a result's `target`.
    pub fn target(&self) -> String {
        let files = |paths: &[PathBuf]| match paths {
            [first, rest @ ..] if rest.len() > 2 => {
                format!("{} and {} more", first.display(), rest.len())
            }
            _ => list(paths.iter().map(|path| path.display())),
        };
        match self {
            Self::Oidc(check) => check.issuer.url.clone(),
            Self::Lint(paths) => files(paths),
            Self::Access(check) => check.user.clone().unwrap_or_else(|| "own permissions".into()),
            Self::Manifests(check) => files(&check.paths),
        }
    }
}

impl FromStr for Issuer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const DISCOVERY: &str = "/.well-known/openid-configuration";
        let text = text.trim();
        let text = text.strip_suffix(DISCOVERY).unwrap_or(text);
        // AWS shows an issuer without its scheme.
        let url = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
        let base: Target = url.parse()?;
        let web = matches!(base.scheme, super::Scheme::Https | super::Scheme::Http);
        if !web || base.login.is_some() || url.contains(['?', '#']) {
            return Err("expected an https:// URL with no user, query or fragment".into());
        }
        let discovery = format!("{}{DISCOVERY}", url.trim_end_matches('/')).parse()?;
        Ok(Self { url, discovery })
    }
}

impl FromStr for RequiredAccess {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (verbs, rest) = text.split_once(':')?;
            let verbs = verbs.split([',', ';']).map(word).collect::<Option<_>>()?;
            Some(Self { verbs, on: Object::parse(rest.trim())? })
        };
        parse().ok_or_else(|| {
            "expected VERB:RESOURCE[.GROUP], such as patch:serviceaccounts or get:deployments.apps"
                .into()
        })
    }
}

impl Object {
    fn parse(text: &str) -> Option<Self> {
        if text.starts_with('/') {
            return Some(Self::Path(text.into()));
        }
        let (text, name) = match text.split_once(':') {
            Some((_, "")) => return None,
            Some((text, name)) => (text, Some(name.to_owned())),
            None => (text, None),
        };
        // The group may follow either the resource or its subresource.
        let (main, sub) = text.split_once('/').map_or((text, None), |(a, b)| (a, Some(b)));
        let (resource, sub, group) =
            match (main.split_once('.'), sub.and_then(|s| s.split_once('.'))) {
                (Some(_), Some(_)) => return None,
                (Some((resource, group)), None) => (resource, sub, word(group)?),
                (None, Some((sub, group))) => (main, Some(sub), word(group)?),
                (None, None) => (main, sub, String::new()),
            };
        Some(Self::Resource {
            group: if group == "core" { String::new() } else { group },
            resource: word(resource)?,
            subresource: match sub {
                Some(sub) => Some(word(sub)?),
                None => None,
            },
            name,
        })
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => f.write_str(path),
            Self::Resource { group, resource, subresource, name } => {
                f.write_str(resource)?;
                subresource.iter().try_for_each(|sub| write!(f, "/{sub}"))?;
                if !group.is_empty() {
                    write!(f, ".{group}")?;
                }
                name.iter().try_for_each(|name| write!(f, " named {name}"))
            }
        }
    }
}

/// A verb, a resource or a group, all of which Kubernetes writes in lower case.
fn word(text: &str) -> Option<String> {
    let text = text.trim();
    let fits = |c: char| c.is_ascii_alphanumeric() || "-.*".contains(c);
    (!text.is_empty() && text.chars().all(fits)).then(|| text.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn needs_name_groups_subresources_objects_and_paths() {
        for (text, shown) in [
            ("patch:serviceaccounts", "patch serviceaccounts"),
            ("GET, list: Deployments.apps", "get+list deployments.apps"),
            ("update:deployments/scale.apps", "update deployments/scale.apps"),
            ("update:deployments.apps/scale", "update deployments/scale.apps"),
            ("create:serviceaccounts.core/token", "create serviceaccounts/token"),
            ("bind:clusterroles.a.io:system:Node", "bind clusterroles.a.io named system:Node"),
            ("get:/metrics", "get /metrics"),
            ("*:*.*", "* *.*"),
        ] {
            let need: RequiredAccess = text.parse().unwrap();
            assert_eq!(format!("{} {}", need.verbs.join("+"), need.on), shown);
        }
        for wrong in ["patch", ":pods", "get:", "get:pods.", "get:pods/", "get:pods:", "a:b.c/d.e"]
        {
            assert!(wrong.parse::<RequiredAccess>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn an_issuer_stays_as_written() {
        for (text, url, path) in [
            ("https://A.example/id/", "https://A.example/id/", "/id"),
            ("a.example/id", "https://a.example/id", "/id"),
            ("https://a.example/.well-known/openid-configuration", "https://a.example", ""),
        ] {
            let issuer: Issuer = text.parse().unwrap();
            assert_eq!(issuer.url, url);
            assert_eq!(issuer.discovery.path, format!("{path}/.well-known/openid-configuration"));
        }
        for wrong in ["", "grpc://a.example", "https://u:p@a.example", "https://a.example/?x"] {
            assert!(wrong.parse::<Issuer>().is_err(), "{wrong}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_need_reads_back_as_it_is_shown(text in "get:[a-c./]{1,8}") {
            if let Ok(need) = text.parse::<RequiredAccess>() {
                prop_assert_eq!(format!("get:{}", need.on).parse(), Ok(need));
            }
        }
    }
}
