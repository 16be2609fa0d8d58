//! What may be irregular in a certificate chain, and the rules by which a client verifies one.
//! `pki` finds the conditions; each client's file has a reaction to every one.

use crate::model::Verdict;

pub struct ChainRules {
    pub pem: PemReader,
    /// Whether it still uses its other trusted CAs when its bundle is missing or unusable.
    pub survives_bad_bundle: bool,
    pub paths: PathBuilding,
    pub hosts: HostRules,
    pub constraints: ConstraintRules,
    /// It checks neither the dates and constraints of a trusted certificate, nor any CA's purposes.
    pub root_is_only_a_key: bool,
    pub reaction: fn(ChainCondition, Position) -> Reaction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PemReader {
    /// Skips whatever is not exactly a certificate, as Go's encoding/pem does.
    SkipsBadBlocks,
    /// Takes more forms, and refuses the whole file for one bad block, as OpenSSL does.
    StopsAtBadBlock,
    /// Reads as OpenSSL does, and keeps what it has read before a bad block.
    KeepsUntilBadBlock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathBuilding {
    /// Tries every issuer whose name is identical byte for byte.
    EveryPath,
    /// Takes the first issuer that it can decode and that matches by name and key identifier, and
    /// never backtracks. `needs_root`: only a self-signed certificate may end the path.
    FirstPath { needs_root: bool },
    /// Takes the chain as it was sent, if that is in order and leads to a trusted name. Else it
    /// tries every issuer that matches by name and key identifier.
    SentOrderFirst,
}

pub struct HostRules {
    pub common_name: CommonName,
    /// A `*` may stand for a part of the first label.
    pub partial_wildcards: bool,
    /// It refuses a host with an underscore, even if the certificate has exactly that name.
    pub refuses_underscores: bool,
    /// It ignores a trailing dot on a name in the certificate.
    pub drops_last_dot: bool,
    /// An IPv4 address and its IPv6 form are the same.
    pub maps_ipv4: bool,
    /// Whether `*.PARENT` stands for `LABEL.PARENT`.
    pub wildcard_covers: fn(label: &str, parent: &str) -> bool,
}

/// When a leaf's common name counts as a host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CommonName {
    Ignored,
    /// Where no SAN is a name or an address.
    WithoutHosts,
    /// Where no SAN is a name, and never for an address.
    WithoutNames,
}

/// How a CA's name constraints are applied.
pub struct ConstraintRules {
    /// They also apply to directory names, and to the subject with its email addresses.
    pub covers_subject: bool,
    /// They apply to those email addresses even if the certificate has SANs.
    pub covers_mailboxes_beside_sans: bool,
    /// An email address or a registered ID matches a constraint with exactly the same text.
    pub compares_spelling: bool,
    /// They are ignored if they are not critical and an address range has the wrong length.
    pub skips_malformed_ranges: bool,
    /// They also apply to the common name of a leaf without DNS names.
    pub covers_common_name: bool,
    /// They do not apply to a self-issued CA certificate (key rollover).
    pub spares_self_issued: bool,
    /// For email addresses and URIs, a constraint without a leading dot also covers subdomains.
    pub hosts_cover_subdomains: bool,
    /// A wildcard is excluded if it could match an excluded name.
    pub wildcard_meets_excluded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reaction {
    Accepts,
    /// It refuses a path with this certificate.
    Refuses,
    /// It aborts any handshake that includes the certificate, even if the path does not need it,
    /// and cannot load it from a bundle. This does not depend on the position.
    CannotParse,
    Unknown,
}

/// Where a certificate stands on a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Leaf,
    Intermediate,
    Root,
    /// A leaf that is its own root.
    Alone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChainCondition {
    Content(Content),
    Usage(Usage),
    Constraint(Constraint),
    OutsideDates,
    /// By the client's own `HostRules`.
    WrongHost,
    /// An issuer with CA:FALSE.
    NotCa,
    /// An issuer too old to have extensions.
    Version1Issuer {
        self_signed: bool,
    },
    /// An issuer without them. The other signs of a CA are a key usage and a Netscape type.
    NoBasicConstraints {
        has_other_sign: bool,
    },
    /// `by_self_issued`: it is within the limit if self-issued certificates are not counted.
    PathTooLong {
        by_self_issued: bool,
    },
    /// Under 2048 bits.
    SmallRsaKey {
        bits: usize,
    },
    Md5Signature,
    Sha1Signature,
    /// Such as SHA-224, SHA-3, Ed448, or RSA-PSS with an unusual salt.
    RareSignature,
    /// The probe cannot verify it. `is_rare`: it is a `RareSignature` too.
    UncheckedSignature {
        is_rare: bool,
    },
    /// The chain is past a limit of the probe.
    Unchecked,
    /// It breaks a rule that RFC 5280 has for issuers, and that verifiers need not enforce.
    NotStrict,
    /// A leaf that may sign certificates and has no basic constraints.
    CertSignWithoutBasicConstraints,
    ExtensionsBeforeVersion3,
    /// A server's leaf with an empty issuer name.
    EmptyIssuer,
}

/// A property of one certificate, whatever its position in the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Malformed(Part, Malformation),
    /// Beside `Malformed`, for a critical extension whose main fields are wrong.
    MalformedAndCritical,
    Repeated(Part),
    /// Only for a part that `is_rarely_critical`.
    Critical(Part),
    NegativeSerial,
    /// Empty, or with a needless leading byte.
    MalformedSerial,
    UnknownVersion,
    /// The signed algorithm and the outer one differ.
    TwoAlgorithms,
    /// A name has a character that its string type forbids, or has a rare string type.
    ForbiddenCharacter,
    /// A name is not text at all.
    UndecodableName,
    /// A named curve other than P-224, P-256, P-384 and P-521.
    RareCurve,
    ExplicitCurve,
    CompressedKey,
    /// Such as DSA, Ed448, or RSA that is only for PSS.
    RareKey,
    /// No NULL for its parameters, or a number that is negative or a huge exponent.
    OddRsaKey,
    /// Over 8192 bits, in a certificate that a peer sent.
    HugeRsaKey,
    MalformedKey,
    PointOffCurve,
    /// It has neither a subject nor a critical SAN extension.
    NoSubject,
    /// A URI that breaks RFC 2396, or an address of the wrong length.
    StrictSanSyntax,
    /// A name that is not ASCII, a malformed URI, or an address of the wrong length.
    SanSyntax,
    /// No constraint at all, or one that is not a domain, email address or IP range.
    ConstraintSyntax,
    /// Critical SANs or constraints of a kind other than host, address, mailbox and URI.
    CriticalRareNames,
    RepeatedPolicy,
    /// In a certificate that has policies.
    MapsAnyPolicy,
    RelativeCrlPoint,
    /// With neither a name nor an issuer.
    EmptyCrlPoint,
    /// RFC 3820.
    ProxyCertificate,
    /// The address blocks and AS numbers of RFC 3779.
    Resources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// An issuer's key usage lacks keyCertSign.
    NoCertSign { is_empty: bool },
    /// The extended key usage lacks serverAuth. `has_any`: it has anyExtendedKeyUsage.
    NoServerAuth { has_any: bool, is_empty: bool, has_gated_crypto: bool },
    /// The leaf's key may neither sign, encrypt nor agree on keys.
    KeyNotForTls,
    /// The leaf's key may encrypt or agree on keys, but not sign.
    KeyNotForSigning,
    /// The leaf's Netscape type is not server.
    NetscapeType,
}

/// What is wrong below a CA that has constraints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constraint {
    /// A name is excluded or not permitted, by the client's own `ConstraintRules`.
    Outside,
    /// A DNS name, mailbox or URI has no well-formed domain, whatever kinds are constrained.
    NameWithoutDomain,
    /// A name cannot be compared with a constraint of its type, as for an otherName.
    Incomparable,
    /// An otherName is under a constraint on otherNames of another type.
    OtherNameOfAnotherType,
    /// A constraint of a name's kind has a minimum or a maximum.
    Bounded,
    /// An internationalized mailbox, or a URI with a user or a colon in its path.
    Ambiguous,
    /// A policy is required, and none holds along the whole path.
    PolicyMissing,
    /// The probe cannot read whether a policy is required.
    PolicyUnreadable,
    /// A policy is required, under rules that the probe does not follow.
    PolicyRules,
}

/// The certificate's own fields, or one of its extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Certificate,
    SubjectKeyId,
    AuthorityKeyId,
    KeyUsage,
    Purposes,
    San,
    BasicConstraints,
    NameConstraints,
    CrlPoints,
    AuthorityInfo,
    Policies,
    PolicyMappings,
    PolicyConstraints,
    InhibitAnyPolicy,
    NetscapeType,
    Resources,
    ProxyInfo,
    OcspNoCheck,
    OtherExtension,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformation {
    /// Its main fields are wrong.
    Outline,
    /// Its main fields are right, and a name in it is wrong or a field is unknown.
    Detail,
    /// It is right but for a value that is not in canonical DER, or is huge.
    NotDer,
}

impl Reaction {
    pub fn refuses_if(holds: bool) -> Self {
        if holds { Self::Refuses } else { Self::Accepts }
    }

    pub fn verdict(self) -> Verdict {
        match self {
            Self::Accepts => Verdict::Pass,
            Self::Refuses | Self::CannotParse => Verdict::Fail,
            Self::Unknown => Verdict::Unknown,
        }
    }
}

impl Part {
    /// The others are the ones that RFC 5280 has every verifier understand, and CRL points.
    pub fn is_rarely_critical(self) -> bool {
        use Part::*;
        !matches!(
            self,
            KeyUsage
                | Purposes
                | San
                | BasicConstraints
                | NameConstraints
                | CrlPoints
                | Policies
                | PolicyMappings
                | PolicyConstraints
                | InhibitAnyPolicy
        )
    }
}

/// Whether a label of a host has only letters, digits and these symbols.
pub(super) fn is_plain_label(label: &str, signs: &[u8]) -> bool {
    !label.is_empty() && label.bytes().all(|c| c.is_ascii_alphanumeric() || signs.contains(&c))
}
