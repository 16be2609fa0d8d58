//! A container image's name, and what a pull needs besides.

use std::fmt;
use std::path::PathBuf;

use super::secret::SecretSource;

/// Docker Hub's name in a reference, and the host that serves it.
pub const DOCKER_HUB: &str = "docker.io";
pub const DOCKER_HUB_HOST: &str = "registry-1.docker.io";

pub const EXPECTED_IMAGE: &str = "expected image://registry/repository[:tag|@digest]";

/// An image within its registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageName<'a> {
    pub repository: &'a str,
    /// A tag, or a digest such as `sha256:…`.
    pub reference: &'a str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PullSettings {
    /// The JSON of `auth.json`, with the credentials of any number of registries.
    pub secret: Option<SecretSource>,
    /// The `certs.d` folders. The first that has a folder for the registry counts.
    pub cert_folders: Vec<PathBuf>,
    /// As an image index names it; this host's where `None`.
    pub architecture: Option<String>,
}

impl<'a> ImageName<'a> {
    /// `path` is what follows the registry. A digest takes precedence over a tag.
    pub fn parse(path: &'a str) -> Result<Self, String> {
        let path = path.strip_prefix('/').unwrap_or(path);
        let (named, digest) = path.split_once('@').map_or((path, None), |(a, b)| (a, Some(b)));
        let (repository, tag) = named.split_once(':').unwrap_or((named, "latest"));
        let is_part = |part: &str| {
            let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
            part.starts_with(is_plain)
                && part.ends_with(is_plain)
                && part.chars().all(|c| is_plain(c) || "._-".contains(c))
        };
        let is_tag = (1..=128).contains(&tag.len())
            && !tag.starts_with(['.', '-'])
            && tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if repository.len() > 255 || !repository.split('/').all(is_part) {
            Err(format!("{EXPECTED_IMAGE}, with a repository in lower case"))
        } else if !is_tag {
            Err(format!("{EXPECTED_IMAGE}, with a tag of letters, digits and . _ -"))
        } else if !digest.is_none_or(is_digest) {
            Err(format!("{EXPECTED_IMAGE}, with a digest of sha256: and 64 hex digits"))
        } else {
            Ok(Self { repository, reference: digest.unwrap_or(tag) })
        }
    }
}

impl fmt::Display for ImageName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if is_digest(self.reference) { '@' } else { ':' };
        write!(f, "{}{separator}{}", self.repository, self.reference)
    }
}

/// Images use Go's names, and `uname -m` prints others.
pub fn go_architecture(name: &str) -> &str {
    match name {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        "x86" => "386",
        same => same,
    }
}

/// The name by which a pull secret and `certs.d` know a registry's `host[:port]`.
pub fn registry_name(authority: &str) -> &str {
    if matches!(authority, DOCKER_HUB_HOST | "index.docker.io") { DOCKER_HUB } else { authority }
}

pub fn is_digest(text: &str) -> bool {
    text.split_once(':').is_some_and(|(algorithm, hex)| {
        matches!((algorithm, hex.len()), ("sha256", 64) | ("sha512", 128))
            && hex.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reference_is_the_digest_else_the_tag_else_latest() {
        let digest = format!("sha256:{}", "0f".repeat(32));
        for (path, reference) in
            [("/a/b-c", "latest"), ("/a:V1.2", "V1.2"), (&format!("/a:1@{digest}"), &digest)]
        {
            assert_eq!(ImageName::parse(path).unwrap().reference, reference);
        }
        for (path, words) in [
            ("/", "repository"),
            ("/Team/app", "lower case"),
            ("/a//b", "repository"),
            ("/a:", "a tag of"),
            ("/a:1?x=y", "a tag of"),
            ("/a@sha256:0f", "64 hex digits"),
        ] {
            assert!(ImageName::parse(path).unwrap_err().contains(words), "{path}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_name_cannot_leave_its_place_in_a_url(path in "[ab./:@?%_-]{0,9}") {
            if let Ok(name) = ImageName::parse(&path) {
                let path = format!("/v2/{}/manifests/{}", name.repository, name.reference);
                assert_eq!(url::Url::parse(&format!("https://a{path}")).unwrap().path(), path);
                assert_eq!(ImageName::parse(&name.to_string()), Ok(name));
            }
        }
    }
}
