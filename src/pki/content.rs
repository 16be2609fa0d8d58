//! The conditions that a certificate has by itself, wherever it stands.

use x509_parser::asn1_rs::{Any, Class, Tag};
use x509_parser::prelude::FromDer;
use x509_parser::public_key::RSAPublicKey;

use super::cert::Cert;
use super::constraints::{ANY_POLICY, Subtrees, policies};
use super::der::{Element, Reader, explicit};
use super::name::dotted;
use super::san::{self, San};
use super::shape;
use super::signature::{Curve, KeyKind};
use crate::client::chain::{ChainCondition, Content, Malformation, Part, Position, Reaction};
use crate::model::Client;
use crate::model::text::excerpt;
use crate::model::trust::CertFault;

/// How many extensions of one kind are named in a certificate's faults.
const MOST_NAMED: usize = 4;

#[derive(Default)]
pub(super) struct Conditions(pub Vec<(ChainCondition, CertFault)>);

impl Conditions {
    pub fn of(cert: &Cert<'_>) -> Self {
        let mut found = Self::default();
        found.fields(cert);
        found.key(cert);
        found.extensions(cert);
        found.general_names(cert);
        found
    }

    /// With the checks that only a peer's certificates get.
    pub fn of_sent(cert: &Cert<'_>) -> Self {
        let mut found = Self::of(cert);
        let is_huge = cert.key.rsa_bits().is_some_and(|bits| bits > 8192);
        found.note_if(is_huge, Content::HugeRsaKey, "has an RSA key of over 8192 bits");
        found.note_if(!cert.key.is_on_its_curve(), Content::PointOffCurve, "has a malformed key");
        found
    }

    /// Why the client cannot parse the certificate.
    pub fn unparsable_by(&self, client: Client) -> impl Iterator<Item = &CertFault> {
        let reaction = client.profile().chain.reaction;
        let stops = move |condition| reaction(condition, Position::Leaf) == Reaction::CannotParse;
        self.0.iter().filter(move |(condition, _)| stops(*condition)).map(|(_, fault)| fault)
    }

    /// Whether the client can decode every extension that it reads.
    pub fn is_decodable_by(&self, client: Client) -> bool {
        use Content::{EmptyCrlPoint, Malformed, Repeated};
        let reaction = client.profile().chain.reaction;
        !self.0.iter().any(|(condition, _)| {
            matches!(
                condition,
                ChainCondition::Content(Malformed(..) | Repeated(_) | EmptyCrlPoint)
            ) && reaction(*condition, Position::Intermediate) != Reaction::Accepts
        })
    }

    fn fields(&mut self, cert: &Cert<'_>) {
        let (x509, serial) = (&cert.x509, cert.x509.raw_serial());
        if serial.first().is_some_and(|byte| *byte >= 0x80) {
            self.0.push((
                ChainCondition::Content(Content::NegativeSerial),
                CertFault::NegativeSerial,
            ));
        }
        if let Some(how) = shape::malformation(Part::Certificate, cert.der) {
            self.note(Content::Malformed(Part::Certificate, how), "has a malformed field");
        }
        let is_padded = !shape::is_integer(serial);
        self.note_if(is_padded, Content::MalformedSerial, "has a malformed serial number");
        let how = "has an X.509 version that does not exist";
        self.note_if(cert.version() > 3, Content::UnknownVersion, how);
        let differ = x509.signature != x509.signature_algorithm;
        self.note_if(differ, Content::TwoAlgorithms, "names two different signature algorithms");
        for attribute in x509.subject.iter_attributes().chain(x509.issuer.iter_attributes()) {
            if let Some(content) = odd_text(attribute.attr_value()) {
                let how = "has a character in a name that the name's string type does not allow";
                self.note(content, how);
            }
        }
    }

    fn key(&mut self, cert: &Cert<'_>) {
        let (key, parameters) = (&cert.key, &cert.x509.subject_pki.algorithm.parameters);
        let is_plain_rsa = || {
            let is_positive =
                |number: &[u8]| matches!(number, [1..0x80, ..] | [0, 0x80..=0xff, ..]);
            parameters.as_ref().is_some_and(|null| null.tag() == Tag::Null)
                && RSAPublicKey::from_der(key.bytes).is_ok_and(|(_, key)| {
                    is_positive(key.modulus) && is_positive(key.exponent) && key.exponent.len() <= 8
                })
        };
        match key.kind {
            KeyKind::Ec(Curve::Secp256k1 | Curve::OtherNamed) => {
                self.note(
                    Content::RareCurve,
                    "has a key on a curve that not every client supports",
                );
            }
            KeyKind::Ec(Curve::Explicit) => {
                let how = "has explicit curve parameters instead of a named curve";
                self.note(Content::ExplicitCurve, how);
            }
            KeyKind::Ec(_) if key.bytes.first() != Some(&4) => {
                self.note(Content::CompressedKey, "has a key in compressed form");
            }
            KeyKind::Rsa { .. } if !is_plain_rsa() => {
                self.note(Content::OddRsaKey, "has an RSA key in an unusual encoding");
            }
            KeyKind::Ed25519 if parameters.is_some() || key.bytes.len() != 32 => {
                self.note(Content::MalformedKey, "has a malformed key");
            }
            KeyKind::RsaPss { .. } | KeyKind::Other => {
                self.note(Content::RareKey, "has a kind of key that not every client supports");
            }
            KeyKind::Ec(_) | KeyKind::Rsa { .. } | KeyKind::Ed25519 => {}
        }
    }

    fn extensions(&mut self, cert: &Cert<'_>) {
        let mut sorted: Vec<_> = cert.extensions().collect();
        sorted.sort_by_key(|(_, extension)| extension.oid.as_bytes());
        for same in sorted.chunk_by(|(_, one), (_, other)| one.oid == other.oid) {
            let (part, extension) = same[0];
            self.note_if(same.len() > 1, Content::Repeated(part), "has the same extension twice");
            if let Some(how) = shape::malformation(part, extension.value) {
                let text = format!("has a malformed extension, {}", dotted(&extension.oid));
                self.note(Content::Malformed(part, how), &text);
                // A negative path length is the usual fault there, and that can be decoded.
                let is_unread = how == Malformation::Outline && part != Part::BasicConstraints;
                self.note_if(is_unread && extension.critical, Content::MalformedAndCritical, &text);
            }
            if part.is_rarely_critical() && same.iter().any(|(_, extension)| extension.critical) {
                let text = format!(
                    "has a critical extension that is not understood, {}",
                    dotted(&extension.oid)
                );
                self.note(Content::Critical(part), &text);
            }
        }
        let is_repeated = policies(cert).windows(2).any(|pair| pair[0] == pair[1]);
        self.note_if(is_repeated, Content::RepeatedPolicy, "has the same policy twice");
        let mappings = cert.inside(Part::PolicyMappings).unwrap_or_default();
        let maps_any = mappings.flat_map(|pair| Reader(pair.body)).any(|id| id.body == ANY_POLICY);
        let how = "maps a policy to or from anyPolicy";
        self.note_if(maps_any && cert.has(Part::Policies), Content::MapsAnyPolicy, how);
        let is_proxy = cert.has(Part::ProxyInfo);
        self.note_if(is_proxy, Content::ProxyCertificate, "is an RFC 3820 proxy certificate");
        if cert.has(Part::Resources) {
            let how = "lists RFC 3779 resources, which the probe does not check";
            self.0.push((
                ChainCondition::Content(Content::Resources),
                CertFault::Unchecked(how.into()),
            ));
        }
        for point in cert.inside(Part::CrlPoints).unwrap_or_default() {
            let name = Reader(point.body).body(explicit(0));
            let is_relative = name.is_some_and(|name| name.first() == Some(&explicit(1)));
            let how = "has a CRL distribution point with a relative name";
            self.note_if(is_relative, Content::RelativeCrlPoint, how);
            let is_issuer = |field: Element<'_>| field.tag == explicit(2) && !field.body.is_empty();
            let is_empty = name.is_none() && !Reader(point.body).any(is_issuer);
            self.note_if(is_empty, Content::EmptyCrlPoint, "has an empty CRL distribution point");
        }
    }

    fn general_names(&mut self, cert: &Cert<'_>) {
        let odd_san = cert.sans().find(|san| match san {
            San::Dns(text) | San::Email(text) => !text.is_ascii(),
            San::Uri(uri) => san::uri_host(uri).is_none(),
            San::Ip(octets) => san::address(octets).is_none(),
            San::Directory(_) | San::Other(..) => false,
        });
        if let Some(san) = odd_san {
            let how = format!("has a malformed SAN, {}", excerpt(&san.to_string()));
            self.note(Content::SanSyntax, &how);
        }
        let is_odd = |san: &San<'_>| match san {
            San::Uri(uri) => !san::is_strict_uri(uri),
            San::Ip(octets) => san::address(octets).is_none(),
            _ => false,
        };
        if let Some(san) = cert.sans().find(is_odd) {
            let how = format!("has a malformed SAN, {}", excerpt(&san.to_string()));
            self.note(Content::StrictSanSyntax, &how);
        }
        let is_nameless = cert.subject.is_empty() && !cert.is_critical(Part::San);
        let how = "has neither a subject nor a critical SAN extension";
        self.note_if(is_nameless, Content::NoSubject, how);
        let is_rare = |name: &San<'_>| matches!(name, San::Directory(_) | San::Other(..));
        if cert.is_critical(Part::San) && cert.sans().all(|name| is_rare(&name)) {
            let how = "has a critical SAN extension with no host, email address or URI";
            self.note(Content::CriticalRareNames, how);
        }
        let Some(subtrees) = Subtrees::of(cert) else { return };
        let how = "has a malformed name constraint";
        self.note_if(subtrees.has_bad_syntax(), Content::ConstraintSyntax, how);
        if cert.is_critical(Part::NameConstraints) && subtrees.all().any(is_rare) {
            let how = "has critical constraints on a kind of name that not every client can check";
            self.note(Content::CriticalRareNames, how);
        }
    }

    fn note_if(&mut self, holds: bool, content: Content, how: &str) {
        if holds {
            self.note(content, how);
        }
    }

    fn note(&mut self, content: Content, how: &str) {
        let condition = ChainCondition::Content(content);
        if self.0.iter().filter(|(known, _)| *known == condition).count() < MOST_NAMED {
            self.0.push((condition, CertFault::Invalid(how.into())));
        }
    }
}

fn odd_text(value: &Any<'_>) -> Option<Content> {
    let bytes = value.data;
    let units = || bytes.as_chunks().0.iter().map(|pair| u16::from_be_bytes(*pair));
    let is_allowed = match value.tag() {
        _ if value.class() != Class::Universal => return Some(Content::UndecodableName),
        _ if value.header.is_constructed() => false,
        Tag::PrintableString => {
            bytes.iter().all(|c| c.is_ascii_alphanumeric() || b" '()+,-./:=?*&".contains(c))
        }
        Tag::NumericString => bytes.iter().all(|c| c.is_ascii_digit() || *c == b' '),
        Tag::Ia5String => bytes.is_ascii(),
        Tag::T61String => true,
        Tag::Utf8String if str::from_utf8(bytes).is_ok() => true,
        Tag::BmpString
            if bytes.len().is_multiple_of(2) && !units().any(|c| matches!(c, 0xd800..0xe000)) =>
        {
            !units().any(|c| matches!(c, 0xfdd0..0xfdf0 | 0xfffe..))
        }
        Tag::UniversalString if bytes.len().is_multiple_of(4) => false,
        Tag::BitString => false,
        _ => return Some(Content::UndecodableName),
    };
    (!is_allowed).then_some(Content::ForbiddenCharacter)
}
