//! A service-account issuer, judged as a cloud's token service reads it.

mod keys;
mod token;

use http::{HeaderMap, StatusCode, header};
use serde_json::Value;

use self::keys::PublishedKey;
pub use self::keys::SigningKey;
pub use self::token::Token;
use crate::model::identity::Issuer;
use crate::model::text::{count, excerpt, list};
use crate::model::{Code, Finding, Host, Scheme, Target};

/// What OpenID Connect Discovery requires of an issuer that only signs tokens, beside its URLs.
const REQUIRED_LISTS: &[&str] = &[
    "response_types_supported",
    "subject_types_supported",
    "id_token_signing_alg_values_supported",
];

const REPUBLISH: &str = "Publish the documents again. The API server has both, to compare \
                         with:\n  kubectl get --raw /.well-known/openid-configuration\n  \
                         kubectl get --raw /openid/v1/jwks";

/// What came back for one of the two documents.
pub struct FetchedDocument<'a> {
    pub url: &'a Target,
    pub status: u16,
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
    /// The body is longer than the probe's limit.
    pub cut_off: bool,
}

/// The keys that an issuer publishes.
#[derive(Debug)]
pub struct KeySet {
    url: String,
    keys: Vec<PublishedKey>,
}

/// Returns where the keys are, if the document says so.
pub fn discovery(issuer: &Issuer, answer: &FetchedDocument<'_>) -> (Option<Target>, Vec<Finding>) {
    let document = match answer.json("discovery document") {
        Ok(document) => document,
        Err(finding) => return (None, vec![*finding]),
    };
    let lacks = |what: &str| answer.invalid(format!("The discovery document has no {what}."));
    let mut findings = Vec::new();
    if issuer.discovery.scheme != Scheme::Https {
        findings.push(
            Finding::fail(
                Code::OidcInvalid,
                "The issuer is not an https:// URL, so token services reject it.",
            )
            .evidence(format!("the issuer is {}", issuer.url))
            .fix("Serve the documents over HTTPS, and use that URL as the issuer."),
        );
    }
    match document["issuer"].as_str() {
        Some(stated) if stated == issuer.url => {}
        Some(stated) => {
            findings.push(issuer_mismatch("discovery document", stated, &issuer.url).fix(
                "Use exactly the same URL everywhere: in the document's `issuer`, in the \
                 cluster's serviceAccountIssuer, and in the cloud's identity provider.",
            ))
        }
        None => findings.push(lacks("`issuer`")),
    }
    let missing: Vec<_> = REQUIRED_LISTS.iter().filter(|key| !document[key].is_array()).collect();
    if !missing.is_empty() {
        let summary = format!(
            "The discovery document lacks {}, which a token service may require.",
            list(missing)
        );
        findings
            .push(Finding::warn(Code::OidcInvalid, summary).evidence(answer.line()).fix(REPUBLISH));
    }
    let location = document["jwks_uri"]
        .as_str()
        .filter(|url| url.to_ascii_lowercase().starts_with("https://"));
    let keys = location.and_then(|url| url.parse::<Target>().ok());
    match &keys {
        Some(keys) if is_internal(&keys.host) && keys.host != issuer.discovery.host => {
            findings.push(internal_keys(keys));
        }
        Some(_) => {}
        None => findings.push(lacks("https:// URL in `jwks_uri`")),
    }
    (keys, findings)
}

/// Returns the keys, if the document is a key set.
pub fn key_set(
    answer: &FetchedDocument<'_>,
    signing: &[SigningKey],
) -> (Option<KeySet>, Vec<Finding>) {
    let document = match answer.json("key set") {
        Ok(document) => document,
        Err(finding) => return (None, vec![*finding]),
    };
    let Some(entries) = document["keys"].as_array() else {
        return (None, vec![answer.invalid("The key set has no list called `keys`.".into())]);
    };
    let set = KeySet {
        url: answer.url.to_string(),
        keys: entries.iter().filter_map(PublishedKey::read).collect(),
    };
    let mut findings = Vec::new();
    if entries.iter().any(|entry| !entry["d"].is_null()) {
        findings.push(
            Finding::fail(
                Code::OidcInvalid,
                "The key set exposes a private key, so anyone can forge tokens.",
            )
            .evidence(format!("a key in {} has the parameter `d`", set.url))
            .fix("Rotate the signing key now, and publish only the new public key."),
        );
    }
    if set.keys.is_empty() && !entries.is_empty() {
        findings
            .push(answer.invalid("The key set contains no valid RSA or EC signing key.".into()));
    } else if set.keys.is_empty() && signing.is_empty() {
        findings.push(set.lacks("The issuer publishes no keys, so every token is rejected.", None));
    }
    findings.extend(signing.iter().filter_map(|key| set.check(key)));
    (Some(set), findings)
}

impl KeySet {
    pub fn outcome(&self) -> String {
        format!("{} published", count(self.keys.len(), "key"))
    }

    fn check(&self, signing: &SigningKey) -> Option<Finding> {
        let ids: Vec<_> = self
            .keys
            .iter()
            .filter(|it| it.key == signing.key)
            .map(|it| it.id.as_deref())
            .collect();
        let own = format!("Kubernetes gives the signing key the kid {}", signing.id);
        if ids.is_empty() {
            let summary =
                "The signing key is not among the issuer's keys, so its tokens are rejected.";
            return Some(self.lacks(summary, Some(own)));
        }
        let summary = "The signing key is published under a key ID (kid) that differs from the \
                       one in Kubernetes tokens.";
        (!ids.contains(&Some(&signing.id))).then(|| {
            Finding::warn(Code::OidcKeyMissing, summary).evidence(own).evidence(self.listing()).fix(
                "Token services look a key up by kid. Publish it under the kid that Kubernetes \
                 uses, or try a real token with --token.",
            )
        })
    }

    fn lacks(&self, summary: &str, wanted: Option<String>) -> Finding {
        Finding::fail(Code::OidcKeyMissing, summary)
            .evidence_from(wanted)
            .evidence(self.listing())
            .fix(format!(
                "Publish the cluster's current keys at {}, and keep the old ones there until \
                 their tokens have expired. To get them:\n  kubectl get --raw /openid/v1/jwks",
                excerpt(&self.url)
            ))
    }

    fn listing(&self) -> String {
        let ids = list(self.keys.iter().map(|key| key.id.as_deref().unwrap_or("(no kid)")));
        format!("{} has {}: {}", excerpt(&self.url), count(self.keys.len(), "key"), excerpt(&ids))
            .trim_end_matches([':', ' '])
            .into()
    }
}

impl FetchedDocument<'_> {
    fn json(&self, what: &str) -> Result<Value, Box<Finding>> {
        let denied =
            |how| self.fail(Code::OidcDiscoveryDenied, format!("The {what} is not {how}."));
        let finding = match self.status {
            200 if self.cut_off => {
                self.invalid(format!("The {what} is larger than this probe reads."))
            }
            200 => match serde_json::from_slice::<Value>(self.body) {
                Ok(document) if document.is_object() => return Ok(document),
                Ok(_) => self.invalid(format!("The {what} is not a JSON object.")),
                Err(error) => {
                    self.invalid(format!("The {what} is not JSON.")).evidence(error.to_string())
                }
            },
            401 | 403 => denied("public").fix(
                "A token service reads it with no credentials. Allow anonymous reads of this \
                 file, and check that it exists: a bucket also returns 403 for a missing file.",
            ),
            404 | 410 => denied("published")
                .fix("Check the issuer's URL, its path included, and upload the document there."),
            300..=399 => {
                let summary = format!("The server returns a redirect instead of the {what}.");
                self.fail(Code::OidcInvalid, summary).evidence_from(self.location()).fix(
                    "OpenID Connect requires status 200 at exactly this URL. Serve the document \
                     here, or use the final URL, such as the bucket's regional endpoint, as the \
                     issuer.",
                )
            }
            _ => self.invalid(format!("The server returns an error instead of the {what}.")),
        };
        Err(finding.into())
    }

    fn invalid(&self, summary: String) -> Finding {
        self.fail(Code::OidcInvalid, summary).fix(REPUBLISH)
    }

    fn fail(&self, code: Code, summary: String) -> Finding {
        Finding::fail(code, summary).evidence(self.line())
    }

    fn line(&self) -> String {
        let status =
            StatusCode::from_u16(self.status).map_or(self.status.to_string(), |it| it.to_string());
        let kind = self.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let kind = kind.map(|kind| format!(" of {}", excerpt(kind))).unwrap_or_default();
        format!(
            "GET {}: {status}, {}{kind}",
            excerpt(&self.url.to_string()),
            count(self.body.len(), "byte")
        )
    }

    fn location(&self) -> Option<String> {
        let next = self.url.join(self.headers.get(header::LOCATION)?.to_str().ok()?).ok()?;
        Some(format!("it redirects to {}", excerpt(&next.to_string())))
    }
}

fn issuer_mismatch(what: &str, stated: &str, expected: &str) -> Finding {
    let how = if stated.trim_end_matches('/') == expected.trim_end_matches('/') {
        ": they differ only by a trailing slash"
    } else if stated.eq_ignore_ascii_case(expected) {
        ": they differ only in letter case"
    } else {
        ""
    };
    Finding::fail(Code::OidcIssuerMismatch, format!("The {what} names another issuer{how}."))
        .evidence(format!("the {what} says \"{}\"", excerpt(stated)))
        .evidence(format!("expected exactly \"{expected}\""))
}

fn is_internal(host: &Host) -> bool {
    match host {
        Host::Ip(std::net::IpAddr::V4(address)) => address.is_private(),
        Host::Ip(std::net::IpAddr::V6(address)) => address.is_unique_local(),
        Host::Name(_) => {
            let name = host.bare();
            name.starts_with("api-int.")
                || [".svc", ".local", ".internal"].iter().any(|end| name.ends_with(end))
        }
    }
}

fn internal_keys(keys: &Target) -> Finding {
    Finding::warn(
        Code::OidcDiscoveryDenied,
        "The keys are at an internal address, which a cloud's token service cannot reach.",
    )
    .evidence(format!("jwks_uri is {}", excerpt(&keys.to_string())))
    .fix("Publish the keys beside the discovery document, and put that URL in `jwks_uri`.")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::keys::tests::Signer;
    use super::*;
    use crate::model::Severity::{self, Fail, Warn};

    const ISSUER: &str = "https://id.example/a";

    fn answered<T>(status: u16, body: &str, judge: impl Fn(&FetchedDocument<'_>) -> T) -> T {
        let headers =
            HeaderMap::from_iter([(header::LOCATION, "/login?token=x".try_into().unwrap())]);
        judge(&FetchedDocument {
            url: &ISSUER.parse().unwrap(),
            status,
            headers: &headers,
            body: body.as_bytes(),
            cut_off: false,
        })
    }

    fn discovered(status: u16, body: &str) -> Vec<Finding> {
        answered(status, body, |answer| discovery(&ISSUER.parse().unwrap(), answer).1)
    }

    pub fn published(keys: &[Value], signing: &[SigningKey]) -> (Option<KeySet>, Vec<Finding>) {
        answered(200, &json!({"keys": keys}).to_string(), |answer| key_set(answer, signing))
    }

    pub fn kinds(findings: &[Finding]) -> Vec<(Code, Severity)> {
        findings.iter().map(|finding| (finding.code, finding.severity)).collect()
    }

    #[test]
    fn each_fault_of_the_discovery_document_has_its_code() {
        let mut healthy = json!({"issuer": ISSUER, "jwks_uri": "https://keys.example/k"});
        REQUIRED_LISTS.iter().for_each(|key| healthy[key] = json!(["x"]));
        assert_eq!(discovered(200, &healthy.to_string()), []);
        for (key, value, expected) in [
            ("issuer", json!("https://id.example/a/"), (Code::OidcIssuerMismatch, Fail)),
            ("issuer", json!("https://ID.example/a"), (Code::OidcIssuerMismatch, Fail)),
            ("issuer", json!(null), (Code::OidcInvalid, Fail)),
            ("jwks_uri", json!("/keys.json"), (Code::OidcInvalid, Fail)),
            ("jwks_uri", json!("http://id.example/k"), (Code::OidcInvalid, Fail)),
            ("jwks_uri", json!("https://10.0.0.1:6443/k"), (Code::OidcDiscoveryDenied, Warn)),
            ("subject_types_supported", json!(null), (Code::OidcInvalid, Warn)),
        ] {
            let mut document = healthy.clone();
            document[key] = value;
            assert_eq!(kinds(&discovered(200, &document.to_string())), [expected], "{document}");
        }
    }

    #[test]
    fn only_a_json_object_with_status_200_is_a_document() {
        for (status, body, code) in [
            (403, "{}", Code::OidcDiscoveryDenied),
            (404, "{}", Code::OidcDiscoveryDenied),
            (400, "{}", Code::OidcInvalid),
            (302, "{}", Code::OidcInvalid),
            (200, "<html>", Code::OidcInvalid),
            (200, "[]", Code::OidcInvalid),
        ] {
            assert_eq!(kinds(&discovered(status, body)), [(code, Fail)], "{status} {body}");
        }
        assert_eq!(
            discovered(302, "")[0].evidence[1],
            "it redirects to https://id.example/login?token=***"
        );
    }

    #[test]
    fn the_signing_key_is_found_by_its_numbers_and_not_its_name() {
        let (signer, other) = (Signer::ec(), Signer::ec());
        let judged = |keys: &[Value]| kinds(&published(keys, &signer.signing_keys()).1);
        let with = |mut jwk: Value, key: &str, value: &Value| {
            jwk[key] = value.clone();
            jwk
        };
        assert_eq!(judged(&[other.jwk(), signer.jwk()]), []);
        assert_eq!(judged(&[]), [(Code::OidcKeyMissing, Fail)]);
        assert_eq!(
            judged(&[with(other.jwk(), "kid", &signer.jwk()["kid"])]),
            [(Code::OidcKeyMissing, Fail)]
        );
        assert_eq!(
            judged(&[with(signer.jwk(), "kid", &json!("a"))]),
            [(Code::OidcKeyMissing, Warn)]
        );
        assert_eq!(judged(&[with(signer.jwk(), "d", &json!("AQ"))]), [(Code::OidcInvalid, Fail)]);
        assert_eq!(
            judged(&[other.jwk(), with(signer.jwk(), "use", &json!("enc"))]),
            [(Code::OidcKeyMissing, Fail)]
        );
    }

    #[test]
    fn a_key_set_without_a_usable_key_fails_by_itself() {
        assert_eq!(kinds(&published(&[], &[]).1), [(Code::OidcKeyMissing, Fail)]);
        let broken = json!({"kty": "RSA", "n": "!", "e": "AQAB"});
        assert_eq!(kinds(&published(&[broken], &[]).1), [(Code::OidcInvalid, Fail)]);
    }
}
