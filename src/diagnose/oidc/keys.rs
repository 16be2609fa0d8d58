//! Signing keys, from a file or from a key set, in one form that can be compared.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa;
use aws_lc_rs::signature::{
    self as algorithms, ParsedPublicKey, RsaPublicKeyComponents, UnparsedPublicKey,
};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::PrivateKeyDer;
use serde_json::Value;

use crate::pki::cert::Cert;
use crate::pki::sha256;

/// Each with a token's `alg` for it.
static CURVES: [(&str, &algorithms::EcdsaVerificationAlgorithm); 3] = [
    ("ES256", &algorithms::ECDSA_P256_SHA256_FIXED),
    ("ES384", &algorithms::ECDSA_P384_SHA384_FIXED),
    ("ES512", &algorithms::ECDSA_P521_SHA512_FIXED),
];

/// The kinds that Kubernetes signs tokens with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TokenKey {
    /// Big-endian, with no zeros in front.
    Rsa { n: Vec<u8>, e: Vec<u8> },
    /// A SubjectPublicKeyInfo.
    Ec(Vec<u8>),
}

/// The public half of a key that the cluster signs with.
#[derive(Debug, PartialEq, Eq)]
pub struct SigningKey {
    pub(super) key: TokenKey,
    /// The `kid` that Kubernetes derives from it.
    pub(super) id: String,
}

#[derive(Debug)]
pub struct PublishedKey {
    pub key: TokenKey,
    pub id: Option<String>,
}

impl SigningKey {
    /// Every key of a PEM file: public or private, alone or in a certificate.
    pub fn read_all(text: &str) -> Result<Vec<Self>, String> {
        const EXPECTED: &str = "expected an RSA or EC key in PEM, not encrypted";
        let mut keys = Vec::new();
        for (number, block) in (1..).zip(text.split("-----BEGIN ").skip(1)) {
            // `openssl ecparam -genkey` writes the curve's name first.
            if block.starts_with("EC PARAMETERS") {
                continue;
            }
            // The other labels are unreliable: ccoctl writes "RSA PUBLIC KEY" above another format.
            let body: String =
                block.split("-----").nth(1).unwrap_or_default().split_whitespace().collect();
            let key = BASE64_STANDARD.decode(body).ok().and_then(|der| Self::from_der(&der));
            keys.push(key.ok_or_else(|| format!("PEM block {number}: {EXPECTED}"))?);
        }
        if keys.is_empty() { Err(EXPECTED.into()) } else { Ok(keys) }
    }

    fn from_der(der: &[u8]) -> Option<Self> {
        let in_certificate = || Self::from_public(Cert::parse(der)?.key.info);
        let private = || {
            let pair = any_supported_type(&PrivateKeyDer::try_from(der).ok()?).ok()?;
            Self::from_public(&pair.public_key()?)
        };
        Self::from_public(der).or_else(in_certificate).or_else(private)
    }

    /// From a SubjectPublicKeyInfo, or from RSA's own PKCS #1 form.
    fn from_public(der: &[u8]) -> Option<Self> {
        let id = |info: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(sha256(info));
        let Ok(key) = rsa::PublicKey::from_der(der) else {
            return Some(Self { key: TokenKey::ec(der)?, id: id(der) });
        };
        let [n, e] = [key.modulus(), key.exponent()].map(|it| it.big_endian_without_leading_zero());
        Some(Self { key: TokenKey::rsa(n, e)?, id: id(key.as_der().ok()?.as_ref()) })
    }
}

impl PublishedKey {
    /// `None` for a key that is malformed, of another kind, or not for signatures.
    pub fn read(jwk: &Value) -> Option<Self> {
        let number = |name: &str| decode(jwk[name].as_str()?);
        let key = match jwk["kty"].as_str()? {
            "RSA" => TokenKey::rsa(&number("n")?, &number("e")?)?,
            "EC" => TokenKey::ec(&[vec![4], number("x")?, number("y")?].concat())?,
            _ => return None,
        };
        let signs = jwk["use"].is_null() || jwk["use"] == "sig";
        signs.then(|| Self { key, id: jwk["kid"].as_str().map(String::from) })
    }
}

impl TokenKey {
    fn rsa(n: &[u8], e: &[u8]) -> Option<Self> {
        let trimmed =
            |number: &[u8]| Some(number[number.iter().position(|&byte| byte != 0)?..].to_vec());
        Some(Self::Rsa { n: trimmed(n)?, e: trimmed(e)? })
    }

    /// From a point or a SubjectPublicKeyInfo.
    fn ec(bytes: &[u8]) -> Option<Self> {
        let key = CURVES.iter().find_map(|(_, curve)| ParsedPublicKey::new(*curve, bytes).ok())?;
        Some(Self::Ec(key.as_der().ok()?.as_ref().into()))
    }

    /// `algorithm` is a token's `alg`. Neither `none` nor a shared secret ever verifies.
    pub fn verifies(&self, algorithm: &str, message: &[u8], signature: &[u8]) -> bool {
        match self {
            Self::Rsa { n, e } => {
                let parameters = match algorithm {
                    "RS256" => &algorithms::RSA_PKCS1_2048_8192_SHA256,
                    "RS384" => &algorithms::RSA_PKCS1_2048_8192_SHA384,
                    "RS512" => &algorithms::RSA_PKCS1_2048_8192_SHA512,
                    "PS256" => &algorithms::RSA_PSS_2048_8192_SHA256,
                    "PS384" => &algorithms::RSA_PSS_2048_8192_SHA384,
                    "PS512" => &algorithms::RSA_PSS_2048_8192_SHA512,
                    _ => return false,
                };
                RsaPublicKeyComponents { n, e }.verify(parameters, message, signature).is_ok()
            }
            Self::Ec(info) => CURVES.iter().any(|(name, curve)| {
                *name == algorithm
                    && UnparsedPublicKey::new(*curve, info).verify(message, signature).is_ok()
            }),
        }
    }
}

/// Base64 for URLs. Some tools pad it, which parsers accept.
pub fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

#[cfg(test)]
pub mod tests {
    use aws_lc_rs::rand::SystemRandom;
    use aws_lc_rs::signature::{EcdsaKeyPair, KeyPair};
    use serde_json::json;

    use super::*;

    pub enum Signer {
        Rsa(rsa::KeyPair),
        Ec(EcdsaKeyPair),
    }

    impl Signer {
        pub fn rsa() -> Self {
            Self::Rsa(rsa::KeyPair::generate(rsa::KeySize::Rsa2048).unwrap())
        }

        pub fn ec() -> Self {
            Self::Ec(EcdsaKeyPair::generate(&algorithms::ECDSA_P256_SHA256_FIXED_SIGNING).unwrap())
        }

        fn key_info(&self) -> Vec<u8> {
            match self {
                Self::Rsa(pair) => pair.public_key().as_der().unwrap().as_ref().into(),
                Self::Ec(pair) => pair.public_key().as_der().unwrap().as_ref().into(),
            }
        }

        pub fn signing_keys(&self) -> Vec<SigningKey> {
            SigningKey::read_all(&pem("PUBLIC KEY", &self.key_info())).unwrap()
        }

        pub fn jwk(&self) -> Value {
            let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
            let kid = encode(&sha256(&self.key_info()));
            match self {
                Self::Rsa(pair) => {
                    let n = encode(pair.public_key().modulus().big_endian_without_leading_zero());
                    json!({"kty": "RSA", "alg": "RS256", "kid": kid, "n": n, "e": "AQAB"})
                }
                Self::Ec(pair) => {
                    let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
                    json!({"kty": "EC", "alg": "ES256", "kid": kid, "x": encode(x), "y": encode(y)})
                }
            }
        }

        pub fn sign(&self, message: &[u8]) -> Vec<u8> {
            let (random, mut signature) = (SystemRandom::new(), vec![0; 256]);
            match self {
                Self::Rsa(pair) => pair
                    .sign(&algorithms::RSA_PKCS1_SHA256, &random, message, &mut signature)
                    .unwrap(),
                Self::Ec(pair) => signature = pair.sign(&random, message).unwrap().as_ref().into(),
            }
            signature
        }
    }

    fn pem(label: &str, der: &[u8]) -> String {
        format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
    }

    #[test]
    fn every_form_of_an_rsa_key_is_the_same_key() {
        let signer = Signer::rsa();
        let Signer::Rsa(pair) = &signer else { unreachable!() };
        let pkcs8 = pair.as_der().unwrap();
        // PKCS #8 wraps the PKCS #1 form in a header of this length.
        let pkcs1 = &pkcs8.as_ref()[26..];
        let private = pem("PRIVATE KEY", pkcs8.as_ref());
        let key = rcgen::KeyPair::from_pem(&private).unwrap();
        for text in [
            pem("RSA PUBLIC KEY", pair.public_key().as_ref()),
            pem("RSA PUBLIC KEY", &signer.key_info()),
            pem("RSA PRIVATE KEY", pkcs1).replace('\n', "\r"),
            private.replace('\n', " "),
            rcgen::CertificateParams::default().self_signed(&key).unwrap().pem(),
            format!("A title\r\n\r\n  {}", private.replace('\n', " \r\n  ")),
        ] {
            assert_eq!(
                SigningKey::read_all(&text),
                Ok(signer.signing_keys()),
                "{:?}",
                text.lines().next()
            );
        }
        assert_eq!(PublishedKey::read(&signer.jwk()).unwrap().key, signer.signing_keys()[0].key);
    }

    #[test]
    fn an_ec_key_is_read_as_openssl_writes_it() {
        let signer = Signer::ec();
        let Signer::Ec(pair) = &signer else { unreachable!() };
        let curve = pem("EC PARAMETERS", b"\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07");
        let text = curve + &pem("EC PRIVATE KEY", pair.private_key().as_der().unwrap().as_ref());
        assert_eq!(SigningKey::read_all(&text), Ok(signer.signing_keys()));
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_key_that_is_cut_short_is_refused(length in 0..91_usize) {
            let text = pem("PUBLIC KEY", &Signer::ec().key_info()[..length]);
            proptest::prop_assert!(SigningKey::read_all(&text).is_err());
        }
    }

    #[test]
    fn a_block_that_is_no_key_is_named() {
        let text = pem("PUBLIC KEY", &Signer::ec().key_info()) + &pem("PUBLIC KEY", b"\x30\x00");
        assert!(SigningKey::read_all(&text).unwrap_err().starts_with("PEM block 2: expected"));
        assert!(SigningKey::read_all("ssh-rsa AAAA").unwrap_err().starts_with("expected"));
    }
}
