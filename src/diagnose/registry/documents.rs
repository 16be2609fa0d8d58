//! What a registry sends: challenges, tokens, manifests and errors.

use serde::Deserialize;

use crate::diagnose::page::split_unquoted;
use crate::model::Secret;
use crate::model::image::is_digest;
use crate::model::observation::Response;

/// How a registry asks a client to authenticate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Challenge {
    Basic,
    Bearer { realm: String, service: Option<String> },
}

/// An image's manifest, or an index of manifests.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ImageManifest {
    schema_version: u8,
    pub manifests: Option<Vec<Descriptor>>,
    layers: Option<Vec<Descriptor>>,
    /// The layers in Docker's schema 1.
    fs_layers: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
}

/// A manifest's pointer to a layer, or an index's to a manifest.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    #[serde(alias = "blobSum")]
    pub digest: String,
    pub size: Option<u64>,
    platform: Option<ImagePlatform>,
    /// The location of a layer that is stored outside the registry.
    urls: Option<Vec<String>>,
}

#[derive(Clone, Debug, Deserialize)]
struct ImagePlatform {
    os: String,
    architecture: String,
}

/// The first of Basic and Bearer that is offered.
pub fn challenge(response: &Response) -> Option<Challenge> {
    let items = response.values("www-authenticate").flat_map(|list| split_unquoted(list, ','));
    let mut offers: Vec<(&str, Vec<(&str, &str)>)> = Vec::new();
    for item in items {
        let (word, rest) = item.split_once(' ').unwrap_or((item, ""));
        let is_scheme = !word.contains('=') && !rest.trim_start().starts_with('=');
        if is_scheme {
            offers.push((word, Vec::new()));
        }
        if let Some((_, parameters)) = offers.last_mut() {
            parameters.extend(if is_scheme { rest } else { item }.split_once('='));
        }
    }
    offers.into_iter().find_map(|(scheme, parameters)| {
        let value = |name: &str| {
            let found = parameters.iter().find(|(key, _)| key.trim().eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.trim().trim_matches('"').to_owned())
        };
        match scheme.to_ascii_lowercase().as_str() {
            "basic" => Some(Challenge::Basic),
            "bearer" => Some(Challenge::Bearer {
                realm: value("realm").unwrap_or_default(),
                service: value("service"),
            }),
            _ => None,
        }
    })
}

pub fn token(body: &[u8]) -> Option<Secret> {
    let answer: serde_json::Value = serde_json::from_slice(body).ok()?;
    let tokens = ["token", "access_token"].into_iter().filter_map(|key| answer[key].as_str());
    let mut usable = tokens.filter(|token| !token.is_empty() && !token.contains(char::is_control));
    usable.next().map(Secret::new)
}

/// The first error of an answer, as `CODE: message`.
pub fn error(body: &[u8]) -> Option<(String, Option<String>)> {
    let answer: serde_json::Value = serde_json::from_slice(body).ok()?;
    let first = &answer["errors"][0];
    Some((first["code"].as_str()?.into(), first["message"].as_str().map(Into::into)))
}

impl ImageManifest {
    /// Digests go into a URL, so a manifest with a malformed one is refused.
    pub fn read(body: &[u8]) -> Option<Self> {
        let manifest: Self = serde_json::from_slice(body).ok()?;
        let lists = [&manifest.manifests, &manifest.layers, &manifest.fs_layers];
        let listed = lists.into_iter().flatten().flatten();
        let is_sound = listed.chain(&manifest.config).all(|entry| is_digest(&entry.digest));
        is_sound.then_some(manifest)
    }

    pub fn is_first_format(&self) -> bool {
        self.schema_version == 1
    }

    /// A limit on size would stop the largest layer. An image without layers has its config.
    pub fn largest_layer(&self) -> Option<&Descriptor> {
        let layers = [&self.layers, &self.fs_layers].into_iter().flatten().flatten();
        let own = layers.filter(|layer| layer.urls.as_ref().is_none_or(Vec::is_empty));
        own.max_by_key(|layer| layer.size).or(self.config.as_ref())
    }
}

impl Descriptor {
    /// Such as `linux/amd64`. An entry without one is for any platform.
    pub fn platform(&self) -> Option<String> {
        self.platform.as_ref().map(|platform| format!("{}/{}", platform.os, platform.architecture))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn challenge_in(header: &str) -> Option<Challenge> {
        let mut response = Response::default();
        response.headers.insert("www-authenticate", header.parse().unwrap());
        challenge(&response)
    }

    #[test]
    fn parameters_belong_to_the_scheme_before_them() {
        let bearer = Challenge::Bearer { realm: "https://t/".into(), service: Some("a b".into()) };
        for (header, expected) in [
            (r#"Bearer realm="https://t/",service="a b""#, Some(bearer.clone())),
            (r#"NTLM realm="x", bearer Service = "a b", REALM=https://t/"#, Some(bearer)),
            (r#"Basic realm="Bearer, x", Bearer realm="https://t/""#, Some(Challenge::Basic)),
            ("Negotiate", None),
        ] {
            assert_eq!(challenge_in(header), expected, "{header}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn quoted_text_never_poses_as_the_realm(scope in "([a, =]|realm=x|Basic){0,8}") {
            let header = format!("Bearer scope=\"{scope}\",realm=\"r\"");
            let expected = Challenge::Bearer { realm: "r".into(), service: None };
            assert_eq!(challenge_in(&header), Some(expected));
        }
    }
}
