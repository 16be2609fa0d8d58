//! The conditions on a path whose links are known. Each client's profile says what it refuses.

use jiff::Timestamp;
use x509_parser::prelude::ExtendedKeyUsage;

use super::cert::Cert;
use super::content::Conditions;
use super::path::Path;
use super::signature::{Hash, Signature, SignatureAlgorithm};
use super::{constraints, host};
use crate::client::chain::{ChainCondition, ChainRules, Part, Position, Usage};
use crate::model::trust::CertFault;
use crate::model::{Host, Verdict};

// Key usage flags.
const DIGITAL_SIGNATURE: u8 = 0x80;
const KEY_ENCIPHERMENT: u8 = 0x20;
const KEY_AGREEMENT: u8 = 0x08;
const CERT_SIGN: u8 = 0x04;
// Netscape's certificate types.
const SSL_SERVER: u8 = 0x40;
const SSL_CA: u8 = 0x04;
/// Netscape's and Microsoft's purposes for "server gated cryptography".
const GATED_CRYPTO: [&[u8]; 2] =
    [b"\x60\x86\x48\x01\x86\xf8\x42\x04\x01", b"\x2b\x06\x01\x04\x01\x82\x37\x0a\x03\x03"];

/// What a client does not accept about the certificate with this index on its path.
pub(super) struct Objection {
    pub at: usize,
    pub fault: CertFault,
    pub verdict: Verdict,
}

/// Without a host the leaf need not be a server's.
pub(super) fn objections(
    path: &Path<'_>,
    host: Option<&Host>,
    now: Timestamp,
    rules: &ChainRules,
) -> Vec<Objection> {
    let mut found = constraints::of_names(&path.certs, &rules.constraints);
    let below_root = &path.certs[..path.certs.len() - usize::from(path.anchored)];
    found.extend(constraints::of_policies(below_root));
    for (at, cert) in path.certs.iter().enumerate() {
        let mut check = CertOnPath { path, at, cert, found: &mut found };
        if let Some(lapse) = cert.lapse(now) {
            check.note(ChainCondition::OutsideDates, lapse);
        }
        check.authority();
        check.path_length();
        check.strength();
        for (condition, fault) in Conditions::of(cert).0 {
            check.note(condition, fault);
        }
        check.strictness();
        if let Some(host) = host {
            check.server_use();
            if at == 0 && !host::accepts(cert, host, &rules.hosts) {
                check.note(ChainCondition::WrongHost, host::mismatch(cert, host));
            }
        }
    }
    let judged = found.into_iter().map(|(at, condition, fault)| Objection {
        at,
        fault,
        verdict: (rules.reaction)(condition, position(path, at)).verdict(),
    });
    judged.filter(|objection| objection.verdict != Verdict::Pass).collect()
}

fn position(path: &Path<'_>, at: usize) -> Position {
    let is_root = at + 1 == path.certs.len() && (path.anchored || path.top().is_self_signed());
    match (at, is_root) {
        (0, true) => Position::Alone,
        (0, false) => Position::Leaf,
        (_, true) => Position::Root,
        (_, false) => Position::Intermediate,
    }
}

struct CertOnPath<'s, 'a> {
    path: &'s Path<'a>,
    at: usize,
    cert: &'s Cert<'a>,
    found: &'s mut Vec<(usize, ChainCondition, CertFault)>,
}

impl CertOnPath<'_, '_> {
    fn authority(&mut self) {
        if self.at == 0 {
            return;
        }
        let cert = self.cert;
        let usage = cert.flags(Part::KeyUsage);
        match cert.basic_constraints() {
            Some(constraints) if constraints.is_ca => {}
            Some(_) => {
                self.note(
                    ChainCondition::NotCa,
                    CertFault::NotCa("its basic constraints say CA:FALSE"),
                );
            }
            None if cert.version() < 3 => self.note(
                ChainCondition::Version1Issuer { self_signed: cert.is_self_signed() },
                CertFault::NotCa("as an X.509 version 1 certificate it cannot say CA:TRUE"),
            ),
            None => {
                let old_style = cert.flags(Part::NetscapeType).is_some_and(|t| t & SSL_CA != 0);
                self.note(
                    ChainCondition::NoBasicConstraints {
                        has_other_sign: usage.is_some() || old_style,
                    },
                    CertFault::NotCa("it has no basic constraints"),
                );
            }
        }
        if let Some(usage) = usage.filter(|usage| usage & CERT_SIGN == 0) {
            let condition = ChainCondition::Usage(Usage::NoCertSign { is_empty: usage == 0 });
            self.note(condition, CertFault::NotCa("its key usage lacks keyCertSign"));
        }
    }

    fn path_length(&mut self) {
        let between = self.path.certs.get(1..self.at).unwrap_or_default();
        let allowed = self.cert.basic_constraints().and_then(|c| c.path_length);
        if let Some(allowed) = allowed.filter(|allowed| between.len() > *allowed) {
            let by_self_issued =
                between.iter().filter(|ca| !ca.is_self_issued()).count() <= allowed;
            let fault = CertFault::PathTooLong { allowed, found: between.len() };
            self.note(ChainCondition::PathTooLong { by_self_issued }, fault);
        }
    }

    fn strength(&mut self) {
        if let Some(bits @ ..2048) = self.cert.key.rsa_bits() {
            self.note(ChainCondition::SmallRsaKey { bits }, CertFault::WeakKey { bits });
        }
        // No client looks at the signature on a root.
        if matches!(position(self.path, self.at), Position::Root | Position::Alone) {
            return;
        }
        let scheme = SignatureAlgorithm::of(&self.cert.x509);
        let weak = match scheme.hash() {
            Some(Hash::Md5) => Some((ChainCondition::Md5Signature, "MD5 or an older hash")),
            Some(Hash::Sha1) => Some((ChainCondition::Sha1Signature, "SHA-1")),
            _ => None,
        };
        if let Some((condition, hash)) = weak {
            return self.note(condition, CertFault::WeakSignature(hash));
        }
        let is_rare = scheme.hash() == Some(Hash::Other)
            || matches!(
                scheme,
                SignatureAlgorithm::Other | SignatureAlgorithm::Pss { usual: false, .. }
            );
        if is_rare {
            let how = "is signed with an algorithm, or with RSA-PSS parameters, that not every \
                       client supports";
            self.note(ChainCondition::RareSignature, CertFault::Invalid(how.into()));
        }
        if self.path.links.get(self.at) == Some(&Signature::Unchecked) {
            let how = "is signed with an algorithm or a key size that the probe does not support";
            self.note(
                ChainCondition::UncheckedSignature { is_rare },
                CertFault::Unchecked(how.into()),
            );
        }
    }

    /// What RFC 5280 asks of those who issue certificates.
    fn strictness(&mut self) {
        let cert = self.cert;
        let is_ca = cert.is_marked_ca();
        let signs = cert.flags(Part::KeyUsage).is_some_and(|usage| usage & CERT_SIGN != 0);
        let has_length = cert.basic_constraints().is_some_and(|c| c.path_length.is_some());
        let is_root = position(self.path, self.at) == Position::Root;
        let breaches = [
            (
                cert.version() >= 3 && !is_root && !cert.has(Part::AuthorityKeyId),
                "has no authority key identifier",
            ),
            (is_ca && !cert.has(Part::SubjectKeyId), "is a CA without a subject key identifier"),
            (is_ca && !cert.has(Part::KeyUsage), "is a CA without a key usage extension"),
            (
                is_ca && !cert.is_critical(Part::BasicConstraints),
                "is a CA whose basic constraints are not critical",
            ),
            (self.at == 0 && signs && !is_ca, "has keyCertSign but is not a CA"),
            (self.at == 0 && has_length && !(is_ca && signs), "has a path length but may not sign"),
            (cert.issuer.is_empty(), "has an empty issuer"),
            (
                cert.subject.is_empty() && (is_ca || !cert.is_critical(Part::San)),
                "has neither a subject nor a critical SAN extension",
            ),
            (cert.has(Part::San) && cert.sans().next().is_none(), "has an empty SAN extension"),
        ];
        for (_, breach) in breaches.into_iter().filter(|(holds, _)| *holds) {
            self.note(ChainCondition::NotStrict, CertFault::NotStrict(breach));
        }
        if self.at == 0 && signs && !cert.has(Part::BasicConstraints) {
            let fault = CertFault::NotStrict("has keyCertSign but is not a CA");
            self.note(ChainCondition::CertSignWithoutBasicConstraints, fault);
        }
        if cert.version() < 3 && cert.extensions().next().is_some() {
            let how = "has extensions, which need X.509 version 3";
            self.note(ChainCondition::ExtensionsBeforeVersion3, CertFault::Invalid(how.into()));
        }
    }

    fn server_use(&mut self) {
        let cert = self.cert;
        let purposes = cert.parsed::<ExtendedKeyUsage<'_>>(Part::Purposes);
        let has = |test: fn(&ExtendedKeyUsage<'_>) -> bool| purposes.as_ref().is_some_and(test);
        // What is no list at all is a malformed extension.
        if let Some(list) = cert.inside(Part::Purposes).filter(|_| !has(|all| all.server_auth)) {
            let usage = Usage::NoServerAuth {
                has_any: has(|all| all.any),
                is_empty: list.0.is_empty(),
                has_gated_crypto: has(|all| {
                    all.other.iter().any(|id| GATED_CRYPTO.contains(&id.as_bytes()))
                }),
            };
            self.wrong_usage(usage, "its extended key usage lacks serverAuth");
        }
        if self.at > 0 {
            return;
        }
        if cert.issuer.is_empty() {
            self.note(
                ChainCondition::EmptyIssuer,
                CertFault::Invalid("has an empty issuer".into()),
            );
        }
        let for_tls = DIGITAL_SIGNATURE | KEY_ENCIPHERMENT | KEY_AGREEMENT;
        if let Some(usage) = cert.flags(Part::KeyUsage).filter(|it| it & DIGITAL_SIGNATURE == 0) {
            let usage =
                if usage & for_tls == 0 { Usage::KeyNotForTls } else { Usage::KeyNotForSigning };
            self.wrong_usage(usage, "its key usage lacks digitalSignature");
        }
        if cert.flags(Part::NetscapeType).is_some_and(|kind| kind & SSL_SERVER == 0) {
            self.wrong_usage(Usage::NetscapeType, "its Netscape certificate type is not server");
        }
    }

    fn wrong_usage(&mut self, usage: Usage, why: &'static str) {
        self.note(ChainCondition::Usage(usage), CertFault::WrongUsage(why));
    }

    fn note(&mut self, condition: ChainCondition, fault: CertFault) {
        self.found.push((self.at, condition, fault));
    }
}
