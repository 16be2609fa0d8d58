//! The second verifier. It confirms a path with rustls-webpki, and uses nothing else of `pki`, so
//! that one mistake there cannot release a secret.

use std::collections::HashSet;
use std::net::IpAddr;
use std::time::Duration;

use aws_lc_rs::signature::{self as lc, UnparsedPublicKey, VerificationAlgorithm};
use jiff::Timestamp;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use webpki::{ALL_VERIFICATION_ALGS, EndEntityCert, Error, KeyUsage};
use x509_parser::asn1_rs::oid;
use x509_parser::nom::Parser;
use x509_parser::prelude::{
    ExtendedKeyUsage, FromDer, GeneralName, NameConstraints, SubjectAlternativeName,
    X509Certificate, X509CertificateParser, X509Error,
};
use x509_parser::public_key::PublicKey;

use crate::client::chain::{CommonName, HostRules};
use crate::model::Host;

// The last numbers of extensions' identifiers, under 2.5.29.
const SAN: u8 = 17;
const BASIC_CONSTRAINTS: u8 = 19;
const NAME_CONSTRAINTS: u8 = 30;
const PURPOSES: u8 = 37;

/// What clients verify and webpki does not.
const MORE_ALGORITHMS: [&dyn VerificationAlgorithm; 5] = [
    &lc::RSA_PKCS1_1024_8192_SHA1_FOR_LEGACY_USE_ONLY,
    &lc::ECDSA_P256_SHA1_ASN1,
    &lc::RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY,
    &lc::RSA_PKCS1_1024_8192_SHA512_FOR_LEGACY_USE_ONLY,
    &lc::ECDSA_P256K1_SHA256_ASN1,
];

/// The reasons for which webpki refuses a path that some real client accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tolerated {
    LeafIsTrusted,
    LeafIsCa,
    OldVersion,
    /// As from a program that left the start date unset.
    DateBefore1970,
    /// Such as the certificate policies.
    CriticalExtension,
    /// anyExtendedKeyUsage, server gated cryptography, or an empty list.
    PurposeInPlaceOfServerAuth,
    IssuerInOtherBytes,
    /// Two CAs have one name. webpki counts both in a path length, and once it has refused the
    /// path, it reports that the other one's signature does not fit.
    KeyRollover,
    OverSixIntermediates,
    /// RSA of 1024 bits, SHA-1, secp256k1, or keys that are only for RSA-PSS.
    Algorithm,
    /// One on a kind of name that webpki cannot compare, or an exclusion that a wildcard reaches.
    NameConstraint,
    /// Such as unique identifiers, or a malformed name that is not the host's.
    Encoding,
}

/// `path` has the leaf first, and last a certificate that the caller found among the client's
/// roots. The error completes the sentence "the second verifier found that".
pub(super) fn path(
    path: &[&[u8]],
    host: &Host,
    now: Timestamp,
    root_is_only_a_key: bool,
) -> Result<Option<Tolerated>, String> {
    let refusal = match by_webpki(path, now, root_is_only_a_key) {
        Ok(()) => return Ok(None),
        Err(refusal) => refusal,
    };
    let certs: Option<Vec<_>> = path.iter().map(|der| parse(der)).collect();
    let certs = certs.ok_or("a certificate cannot be read")?;
    let Some(reason) = tolerated(&refusal, &certs, root_is_only_a_key) else {
        // Its fields would repeat the peer's bytes.
        let name = refusal.to_string();
        let name = name.split(|c: char| !c.is_alphanumeric()).next().unwrap_or_default();
        return Err(format!("the path has the error {name}"));
    };
    // webpki stopped at its first error, so it has checked none of this for certain.
    let is_valid = |cert: &X509Certificate<'_>| {
        let dates = &cert.validity;
        (dates.not_before.timestamp()..=dates.not_after.timestamp()).contains(&now.as_second())
    };
    let checked = &certs[..certs.len() - usize::from(root_is_only_a_key)];
    let essentials = [
        (certs.windows(2).all(|pair| is_signed_by(&pair[0], &pair[1])), "a signature is wrong"),
        (certs.iter().skip(1).rev().skip(1).all(is_ca), "an issuer is not a CA"),
        (checked.iter().all(is_valid), "a certificate is outside its validity period"),
        (checked.iter().skip(1).all(|ca| may_sign_for(ca, host)), "a CA may not sign for the host"),
    ];
    match essentials.into_iter().find(|(holds, _)| !holds) {
        Some((_, why)) => Err(why.into()),
        None => Ok(Some(reason)),
    }
}

/// Whether the leaf is for the host. Beyond webpki's rules, this allows what some client does: a
/// trailing dot, a wildcard over any parent or in a label, IPv4 in IPv6 form, and the common name.
pub(super) fn name(leaf: &[u8], host: &Host, rules: &HostRules) -> bool {
    let (der, host) = (CertificateDer::from(leaf), host.bare());
    if let (Ok(leaf), Ok(name)) = (EndEntityCert::try_from(&der), ServerName::try_from(&*host))
        && leaf.verify_is_valid_for_subject_name(&name).is_ok()
    {
        return true;
    }
    let Some(leaf) = parse(leaf) else { return false };
    let address = host.parse::<IpAddr>().ok().map(|address| address.to_canonical());
    let covers = |name: &str| {
        let name = name.strip_suffix('.').unwrap_or(name);
        let name = name.to_ascii_lowercase();
        let by_wildcard = name.split_once('*').is_some_and(|(start, end)| {
            let middle = host.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
            let is_whole = start.is_empty() && end.starts_with('.');
            (is_whole || rules.partial_wildcards && !start.contains('.'))
                && middle.is_some_and(|middle| !middle.contains('.'))
        });
        name == host || by_wildcard && address.is_none()
    };
    let sans = parsed::<SubjectAlternativeName<'_>>(&leaf, SAN).map(|sans| sans.general_names);
    let matches = sans.iter().flatten().filter_map(|san| match *san {
        GeneralName::DNSName(name) => Some(address.is_none() && covers(name)),
        GeneralName::IPAddress(_)
            if address.is_none() && rules.common_name == CommonName::WithoutNames =>
        {
            None
        }
        GeneralName::IPAddress(octets) => {
            let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
            let own = v4.or(<[u8; 16]>::try_from(octets).map(IpAddr::from));
            Some(own.is_ok_and(|own| Some(own.to_canonical()) == address))
        }
        _ => None,
    });
    matches.max().unwrap_or_else(|| {
        // Without its zeros, ASCII in a BMPString reads as in any other type.
        let text = |bytes| String::from_utf8_lossy(bytes).replace('\0', "");
        let common_name = leaf.subject.iter_common_name().last();
        rules.common_name != CommonName::Ignored
            && common_name.is_some_and(|name| covers(&text(name.as_slice())))
    })
}

fn by_webpki(path: &[&[u8]], now: Timestamp, root_is_only_a_key: bool) -> Result<(), Error> {
    let path: Vec<_> = path.iter().map(|der| CertificateDer::from(*der)).collect();
    let [leaf, between @ .., root] = &path[..] else { return Err(Error::UnknownIssuer) };
    let mut roots = [webpki::anchor_from_trusted_cert(root)?];
    roots[0].name_constraints.take_if(|_| root_is_only_a_key);
    let seconds = now.as_second().try_into().map_err(|_| Error::BadDerTime)?;
    let now = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
    let (leaf, usage) = (EndEntityCert::try_from(leaf)?, KeyUsage::server_auth());
    leaf.verify_for_usage(ALL_VERIFICATION_ALGS, &roots, between, now, usage, None, None).map(drop)
}

fn tolerated(
    refusal: &Error,
    certs: &[X509Certificate<'_>],
    root_is_only_a_key: bool,
) -> Option<Tolerated> {
    let with_purposes = if root_is_only_a_key { &certs[..1] } else { certs };
    let any = |test: fn(&X509Certificate<'_>) -> bool| certs.iter().any(test);
    let is_respelt =
        |pair: &[X509Certificate<'_>]| pair[0].issuer.as_raw() != pair[1].subject.as_raw();
    let subjects: HashSet<_> = certs.iter().map(|cert| cert.subject.as_raw()).collect();
    Some(match refusal {
        _ if certs.len() == 1 => Tolerated::LeafIsTrusted,
        Error::CaUsedAsEndEntity => Tolerated::LeafIsCa,
        Error::UnsupportedCertVersion => Tolerated::OldVersion,
        Error::BadDerTime => Tolerated::DateBefore1970,
        Error::UnsupportedCriticalExtension if !any(has_private_critical_extension) => {
            Tolerated::CriticalExtension
        }
        Error::EmptyEkuExtension => Tolerated::PurposeInPlaceOfServerAuth,
        Error::RequiredEkuNotFoundContext(_)
            if !with_purposes.iter().any(is_only_for_other_purposes) =>
        {
            Tolerated::PurposeInPlaceOfServerAuth
        }
        Error::UnknownIssuer if certs.windows(2).any(is_respelt) => Tolerated::IssuerInOtherBytes,
        Error::PathLenConstraintViolated | Error::InvalidSignatureForPublicKey
            if subjects.len() < certs.len() =>
        {
            Tolerated::KeyRollover
        }
        Error::MaximumPathDepthExceeded => Tolerated::OverSixIntermediates,
        Error::InvalidSignatureForPublicKey if any(has_small_rsa_key) => Tolerated::Algorithm,
        Error::UnsupportedSignatureAlgorithmContext(_)
        | Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => Tolerated::Algorithm,
        Error::NameConstraintViolation => Tolerated::NameConstraint,
        Error::BadDer
        | Error::TrailingData(_)
        | Error::MalformedDnsIdentifier
        | Error::MalformedNameConstraint
        | Error::InvalidNetworkMaskConstraint => Tolerated::Encoding,
        _ => return None,
    })
}

fn is_signed_by(cert: &X509Certificate<'_>, issuer: &X509Certificate<'_>) -> bool {
    let key = &*issuer.subject_pki.subject_public_key.data;
    let (signed, signature) = (cert.tbs_certificate.as_ref(), &*cert.signature_value.data);
    ALL_VERIFICATION_ALGS.iter().any(|one| one.verify_signature(key, signed, signature).is_ok())
        || (MORE_ALGORITHMS.iter())
            .any(|one| UnparsedPublicKey::new(*one, key).verify(signed, signature).is_ok())
}

fn is_ca(cert: &X509Certificate<'_>) -> bool {
    matches!(extension(cert, BASIC_CONSTRAINTS), Some([0x30, _, 0x01, 1, 1..=0xff, ..]))
}

/// Whether the CA's name constraints allow the host itself.
fn may_sign_for(ca: &X509Certificate<'_>, host: &Host) -> bool {
    let Some(constraints) = parsed::<NameConstraints<'_>>(ca, NAME_CONSTRAINTS) else {
        return extension(ca, NAME_CONSTRAINTS).is_none();
    };
    let dotted = format!(".{}", host.bare().to_ascii_lowercase());
    let holds_host = |base: &GeneralName<'_>| match (base, host) {
        (GeneralName::DNSName(base), Host::Name(_)) => {
            let suffix = format!(".{}", base.trim_start_matches('.').to_ascii_lowercase());
            Some(base.is_empty() || dotted[usize::from(base.starts_with('.'))..].ends_with(&suffix))
        }
        (GeneralName::IPAddress(range), Host::Ip(address)) => {
            let own = match address {
                IpAddr::V4(address) => address.octets().to_vec(),
                IpAddr::V6(address) => address.octets().to_vec(),
            };
            let fits = |at: usize| (own[at] ^ range[at]) & range[own.len() + at] == 0;
            Some(range.len() == 2 * own.len() && (0..own.len()).all(fits))
        }
        _ => None,
    };
    let [permitted, excluded] = [constraints.permitted_subtrees, constraints.excluded_subtrees]
        .map(|trees| trees.iter().flatten().filter_map(|tree| holds_host(&tree.base)).max());
    permitted != Some(false) && excluded != Some(true)
}

/// One outside the arcs of X.509, PKIX and Netscape.
fn has_private_critical_extension(cert: &X509Certificate<'_>) -> bool {
    let arcs: [&[u8]; 3] =
        [b"\x55\x1d", b"\x2b\x06\x01\x05\x05\x07", b"\x60\x86\x48\x01\x86\xf8\x42"];
    let is_public = |id: &[u8]| arcs.iter().any(|arc| id.starts_with(arc));
    cert.extensions().iter().any(|one| one.critical && !is_public(one.oid.as_bytes()))
}

fn is_only_for_other_purposes(cert: &X509Certificate<'_>) -> bool {
    let gated_crypto = [oid!(2.16.840.1.113730.4.1), oid!(1.3.6.1.4.1.311.10.3.3)];
    let is_empty = extension(cert, PURPOSES).is_some_and(|list| list.len() == 2);
    parsed::<ExtendedKeyUsage<'_>>(cert, PURPOSES).is_some_and(|purposes| {
        let is_gated = purposes.other.iter().any(|id| gated_crypto.contains(id));
        !(purposes.server_auth || purposes.any || is_gated || is_empty)
    })
}

fn has_small_rsa_key(cert: &X509Certificate<'_>) -> bool {
    matches!(cert.subject_pki.parsed(), Ok(PublicKey::RSA(key)) if key.key_size() < 2048)
}

fn parse(der: &[u8]) -> Option<X509Certificate<'_>> {
    Some(X509CertificateParser::new().with_deep_parse_extensions(false).parse(der).ok()?.1)
}

fn parsed<'a, T: FromDer<'a, X509Error>>(cert: &X509Certificate<'a>, number: u8) -> Option<T> {
    Some(T::from_der(extension(cert, number)?).ok()?.1)
}

fn extension<'a>(cert: &X509Certificate<'a>, number: u8) -> Option<&'a [u8]> {
    let mut all = cert.extensions().iter();
    all.find(|one| one.oid.as_bytes() == [0x55, 29, number]).map(|one| one.value)
}
