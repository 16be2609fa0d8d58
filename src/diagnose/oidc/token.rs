//! A projected service-account token. Findings quote its claims, and never the token.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::keys::decode;
use super::{KeySet, issuer_mismatch};
use crate::model::identity::Issuer;
use crate::model::text::{excerpt, list};
use crate::model::{Code, Finding, Severity};

/// A token may be used just after it is issued, on a host whose clock is slightly behind.
const LEEWAY: SignedDuration = SignedDuration::from_secs(60);
const PROJECT_ONE: &str =
    "Use the file that a projected volume's serviceAccountToken source writes.";

/// Has no `Debug`, since the token can be put together from its parts.
pub struct Token {
    header: Value,
    claims: Value,
    signed: String,
    signature: Vec<u8>,
}

impl Token {
    /// `content` is the file's text, or why there is none.
    pub fn read(content: Result<&str, String>) -> Result<Self, Box<Finding>> {
        let not_a_token = || "the file is not a JWT (three base64 parts separated by dots)".into();
        content.and_then(|text| Self::parse(text.trim()).ok_or_else(not_a_token)).map_err(|why| {
            let finding =
                Finding::fail(Code::OidcTokenInvalid, "The token file contains no readable token.");
            finding.evidence(why).fix(PROJECT_ONE).into()
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let (signed, signature) = text.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        let json = |part| serde_json::from_slice(&decode(part)?).ok().filter(Value::is_object);
        Some(Self {
            header: json(header)?,
            claims: json(claims)?,
            signed: signed.into(),
            signature: decode(signature)?,
        })
    }

    /// `keys` is `None` where they could not be fetched, which is a failure of its own.
    pub fn findings(
        &self,
        issuer: &Issuer,
        audience: Option<&str>,
        keys: Option<&KeySet>,
        now: Timestamp,
    ) -> Vec<Finding> {
        let signature = keys.and_then(|keys| self.signature(keys));
        [self.issuer(issuer), self.audience(audience), self.lifetime(now), signature]
            .into_iter()
            .flatten()
            .collect()
    }

    fn issuer(&self, issuer: &Issuer) -> Option<Finding> {
        let stated = self.claims["iss"].as_str().unwrap_or_default();
        (stated != issuer.url).then(|| {
            issuer_mismatch("token", stated, &issuer.url).fix(format!(
                "Make {} the cluster's issuer, wait for the API servers to restart, and restart \
                 the pod. That is --service-account-issuer, or on OpenShift the field that this \
                 shows:\n  oc get authentication cluster -o \
                 jsonpath='{{.spec.serviceAccountIssuer}}'",
                issuer.url
            ))
        })
    }

    fn audience(&self, expected: Option<&str>) -> Option<Finding> {
        let claim = &self.claims["aud"];
        let claimed = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
        let audiences: Vec<&str> = claimed.iter().filter_map(Value::as_str).collect();
        let evidence = format!("the token's audience is {}", excerpt(&list(&audiences)));
        match expected {
            _ if audiences.is_empty() => {
                Some(invalid("names no audience", "it has no `aud` claim".into(), PROJECT_ONE))
            }
            Some(expected) if audiences.contains(&expected) => None,
            Some(expected) => Some(invalid(
                &format!("is not meant for the audience {expected}"),
                evidence,
                "Set `audience` in the volume's serviceAccountToken source to one that the \
                 cloud's identity provider lists.",
            )),
            None => Some(
                Finding::new(
                    Code::OidcTokenInvalid,
                    Severity::Info,
                    "The token's audience was not compared.",
                )
                .evidence(evidence)
                .fix("Set --audience to the value that the cloud's identity provider expects."),
            ),
        }
    }

    fn lifetime(&self, now: Timestamp) -> Option<Finding> {
        let time = |claim: &str| Timestamp::from_second(self.claims[claim].as_f64()? as i64).ok();
        let clock = format!("this host's clock says {now:.0}");
        match (time("exp"), time("nbf").or(time("iat"))) {
            (None, _) => Some(invalid(
                "has no expiry, which token services require",
                "it has no `exp` claim".into(),
                PROJECT_ONE,
            )),
            (Some(end), _) if end <= now => Some(invalid(
                "has expired",
                format!("it expired at {end}, and {clock}"),
                "The kubelet renews the file in place. Read it from the volume each time: a copy \
                 or a subPath mount is not renewed.",
            )),
            (_, Some(start)) if start.duration_since(now) > LEEWAY => Some(invalid(
                "is not valid yet",
                format!("it is valid from {start}, and {clock}"),
                "Synchronize the clocks of this host and of the control plane.",
            )),
            _ => None,
        }
    }

    fn signature(&self, set: &KeySet) -> Option<Finding> {
        let algorithm = self.header["alg"].as_str().unwrap_or_default();
        let id = self.header["kid"].as_str().filter(|id| !id.is_empty());
        let named = format!(
            "the token has alg {} and kid {}",
            excerpt(algorithm),
            excerpt(id.unwrap_or("(none)"))
        );
        let mut candidates =
            set.keys.iter().filter(|key| id.is_none() || key.id.as_deref() == id).peekable();
        if candidates.peek().is_none() {
            return Some(set.lacks(
                "The key that signed the token is not among the issuer's keys.",
                Some(named),
            ));
        }
        let verified = candidates
            .any(|it| it.key.verifies(algorithm, self.signed.as_bytes(), &self.signature));
        let fix = "Get a fresh token. If that fails too, the published key is not the cluster's: \
                   compare it with\n  kubectl get --raw /openid/v1/jwks";
        (!verified).then(|| {
            invalid("has a signature that does not verify with the issuer's keys", named, fix)
                .evidence(set.listing())
        })
    }
}

fn invalid(fault: &str, evidence: String, fix: &str) -> Finding {
    Finding::fail(Code::OidcTokenInvalid, format!("The token {fault}.")).evidence(evidence).fix(fix)
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
    use proptest::prelude::*;
    use serde_json::json;

    use super::super::keys::tests::Signer;
    use super::super::tests::published;
    use super::*;

    const NOW: i64 = 1_800_000_000;

    /// A valid token, except for `changes` to its header and claims.
    fn token(signer: &Signer, changes: &Value) -> String {
        let mut header = json!({"alg": signer.jwk()["alg"], "kid": signer.jwk()["kid"]});
        let mut claims =
            json!({"iss": "https://id.example", "aud": ["sts"], "nbf": NOW + 30, "exp": NOW + 600});
        for (key, value) in changes.as_object().unwrap() {
            (if header.get(key).is_some() { &mut header } else { &mut claims })[key] =
                value.clone();
        }
        let signed =
            [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        format!("{signed}.{}\r\n", BASE64_URL_SAFE_NO_PAD.encode(signer.sign(signed.as_bytes())))
    }

    fn judged(text: &str, known: &Signer) -> Vec<Finding> {
        let keys = published(&[known.jwk()], &[]).0;
        let (issuer, now) =
            ("https://id.example".parse().unwrap(), Timestamp::from_second(NOW).unwrap());
        match Token::read(Ok(text)) {
            Ok(token) => token.findings(&issuer, Some("sts"), keys.as_ref(), now),
            Err(finding) => vec![*finding],
        }
    }

    #[test]
    fn a_healthy_token_passes_with_either_kind_of_key() {
        for signer in [Signer::rsa(), Signer::ec()] {
            for changes in [json!({}), json!({"aud": "sts", "kid": null})] {
                assert_eq!(judged(&token(&signer, &changes), &signer), []);
            }
        }
    }

    #[test]
    fn each_fault_of_a_token_is_named() {
        let signer = Signer::ec();
        for (changes, code, words) in [
            (
                json!({"iss": "https://kubernetes.default.svc"}),
                Code::OidcIssuerMismatch,
                "another issuer",
            ),
            (json!({"aud": ["other"]}), Code::OidcTokenInvalid, "not meant for the audience sts"),
            (json!({"aud": null}), Code::OidcTokenInvalid, "no audience"),
            (json!({"exp": NOW}), Code::OidcTokenInvalid, "has expired"),
            (json!({"exp": null}), Code::OidcTokenInvalid, "no expiry"),
            (json!({"nbf": NOW + 61}), Code::OidcTokenInvalid, "not valid yet"),
            (json!({"alg": "none"}), Code::OidcTokenInvalid, "signature"),
            (json!({"kid": "rotated"}), Code::OidcKeyMissing, "not among"),
        ] {
            let [finding] = &judged(&token(&signer, &changes), &signer)[..] else {
                panic!("{changes}")
            };
            assert!(finding.code == code && finding.summary.contains(words), "{finding:?}");
        }
    }

    #[test]
    fn another_keys_signature_fails_under_the_right_kid() {
        let known = Signer::ec();
        let text = token(&Signer::ec(), &json!({"kid": known.jwk()["kid"]}));
        let findings = judged(&text, &known);
        assert_eq!(findings[0].code, Code::OidcTokenInvalid);
        assert!(text.trim().split('.').all(|part| !format!("{findings:?}").contains(part)));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_changed_token_passes(at in 0..300_usize, letter in "[A-Za-z.é]") {
            let signer = Signer::ec();
            let mut text = token(&signer, &json!({})).trim().to_owned();
            let at = at % text.len();
            prop_assume!(text[at..=at] != letter);
            text.replace_range(at..=at, &letter);
            prop_assert!(judged(&text, &signer).iter().any(|it| it.severity == Severity::Fail));
        }
    }
}
