//! How OpenSSL 3 judges a certificate, whichever client calls it and with whichever flags.

use super::chain::Reaction::{Accepts, CannotParse, Refuses, Unknown};
use super::chain::*;

pub const CONSTRAINTS: ConstraintRules = ConstraintRules {
    covers_subject: true,
    covers_mailboxes_beside_sans: true,
    compares_spelling: false,
    skips_malformed_ranges: false,
    covers_common_name: true,
    spares_self_issued: true,
    hosts_cover_subdomains: false,
    wildcard_meets_excluded: false,
};

/// With its default flags, at security level 2.
pub fn reaction(condition: ChainCondition, position: Position) -> Reaction {
    use ChainCondition::*;
    match condition {
        Content(content) => self::content(content, position),
        Usage(usage) => self::usage(usage),
        Constraint(constraint) => self::constraint(constraint),
        OutsideDates | WrongHost | NotCa | EmptyIssuer => Refuses,
        SmallRsaKey { .. } | Md5Signature | Sha1Signature => Refuses,
        Version1Issuer { self_signed: seems_ca }
        | NoBasicConstraints { has_other_sign: seems_ca } => {
            Reaction::refuses_if(position != Position::Root || !seems_ca)
        }
        PathTooLong { by_self_issued } => Reaction::refuses_if(!by_self_issued),
        UncheckedSignature { .. } | Unchecked => Unknown,
        RareSignature | NotStrict | CertSignWithoutBasicConstraints | ExtensionsBeforeVersion3 => {
            Accepts
        }
    }
}

/// crypto/x509/v3_purp.c.
pub fn content(content: Content, position: Position) -> Reaction {
    use Content::*;
    match content {
        Malformed(_, Malformation::NotDer) => Accepts,
        Malformed(Part::Certificate, _) | MalformedSerial | UndecodableName => CannotParse,
        Malformed(part, _) | Repeated(part) => Reaction::refuses_if(decodes(part)),
        Critical(Part::NetscapeType | Part::Resources | Part::OcspNoCheck) => Accepts,
        Critical(_) | MalformedKey | PointOffCurve | EmptyCrlPoint | ProxyCertificate => Refuses,
        TwoAlgorithms => {
            Reaction::refuses_if(matches!(position, Position::Leaf | Position::Intermediate))
        }
        ExplicitCurve => Reaction::refuses_if(position != Position::Alone),
        Resources => match position {
            Position::Leaf | Position::Alone => Unknown,
            Position::Intermediate | Position::Root => Accepts,
        },
        MalformedAndCritical | NoSubject | StrictSanSyntax => Accepts,
        NegativeSerial | UnknownVersion | ForbiddenCharacter | RareCurve | CompressedKey
        | RareKey | OddRsaKey | HugeRsaKey | SanSyntax | ConstraintSyntax | CriticalRareNames
        | RepeatedPolicy | MapsAnyPolicy | RelativeCrlPoint => Accepts,
    }
}

pub fn usage(usage: Usage) -> Reaction {
    match usage {
        Usage::NoServerAuth { has_gated_crypto, .. } => Reaction::refuses_if(!has_gated_crypto),
        Usage::NoCertSign { .. } | Usage::KeyNotForTls | Usage::NetscapeType => Refuses,
        Usage::KeyNotForSigning => Accepts,
    }
}

/// crypto/x509/v3_ncons.c. Policies are checked only on request.
pub fn constraint(constraint: Constraint) -> Reaction {
    use Constraint::*;
    match constraint {
        Outside | Incomparable | Bounded => Refuses,
        Ambiguous => Unknown,
        NameWithoutDomain
        | OtherNameOfAnotherType
        | PolicyMissing
        | PolicyRules
        | PolicyUnreadable => Accepts,
    }
}

fn decodes(part: Part) -> bool {
    use Part::*;
    match part {
        Certificate | SubjectKeyId | AuthorityKeyId | KeyUsage | Purposes | San
        | BasicConstraints | NameConstraints | CrlPoints | NetscapeType | Resources | ProxyInfo => {
            true
        }
        AuthorityInfo | Policies | PolicyMappings | PolicyConstraints | InhibitAnyPolicy
        | OcspNoCheck | OtherExtension => false,
    }
}
