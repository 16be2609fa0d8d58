//! How the JDK's PKIX validator judges a chain, with the defaults of its java.security.

use super::chain::Reaction::{Accepts, CannotParse, Refuses, Unknown};
use super::chain::*;

pub const RULES: ChainRules = ChainRules {
    // It reads no PEM. A bundle that is given to the probe stands for a store with those CAs.
    pem: PemReader::SkipsBadBlocks,
    survives_bad_bundle: false,
    paths: PathBuilding::SentOrderFirst,
    hosts: HostRules {
        common_name: CommonName::WithoutNames,
        partial_wildcards: true,
        refuses_underscores: true,
        drops_last_dot: false,
        maps_ipv4: true,
        wildcard_covers: |_, _| true,
    },
    constraints: ConstraintRules {
        covers_subject: true,
        covers_mailboxes_beside_sans: false,
        compares_spelling: true,
        skips_malformed_ranges: true,
        covers_common_name: true,
        spares_self_issued: true,
        hosts_cover_subdomains: false,
        wildcard_meets_excluded: false,
    },
    root_is_only_a_key: true,
    reaction,
};

/// sun.security.validator.PKIXValidator and EndEntityChecker.
fn reaction(condition: ChainCondition, position: Position) -> Reaction {
    use ChainCondition::*;
    let is_trusted = matches!(position, Position::Root | Position::Alone);
    match condition {
        Content(content) => to_content(content, position),
        Usage(usage) => to_usage(usage, position),
        Constraint(_) if is_trusted => Accepts,
        Constraint(constraint) => to_constraint(constraint),
        WrongHost | NotCa | NoBasicConstraints { .. } | Md5Signature => Refuses,
        EmptyIssuer | ExtensionsBeforeVersion3 => CannotParse,
        OutsideDates | Version1Issuer { .. } => Reaction::refuses_if(!is_trusted),
        PathTooLong { by_self_issued } => Reaction::refuses_if(!is_trusted && !by_self_issued),
        SmallRsaKey { bits } => Reaction::refuses_if(bits < 1024),
        UncheckedSignature { .. } | Unchecked => Unknown,
        Sha1Signature | RareSignature | NotStrict | CertSignWithoutBasicConstraints => Accepts,
    }
}

/// sun.security.x509.X509CertInfo, which ignores a malformed extension that is not critical.
fn to_content(content: Content, position: Position) -> Reaction {
    use Content::*;
    use Position::*;
    match content {
        Malformed(Part::Certificate, _)
        | MalformedAndCritical
        | Repeated(_)
        | UnknownVersion
        | TwoAlgorithms
        | ExplicitCurve
        | CompressedKey
        | MalformedKey
        | NoSubject => CannotParse,
        Malformed(_, Malformation::NotDer) => Accepts,
        // Java decodes these again when it needs them.
        Malformed(Part::San, _) | StrictSanSyntax => {
            Reaction::refuses_if(matches!(position, Leaf | Alone))
        }
        Malformed(Part::Purposes | Part::NetscapeType, _) => Reaction::refuses_if(position == Leaf),
        Malformed(Part::BasicConstraints, Malformation::Outline) => {
            Reaction::refuses_if(matches!(position, Intermediate | Root))
        }
        Critical(_) | MapsAnyPolicy => {
            Reaction::refuses_if(matches!(position, Leaf | Intermediate))
        }
        RareCurve | PointOffCurve => Reaction::refuses_if(position != Alone),
        RareKey | HugeRsaKey => Unknown,
        Malformed(..) | NegativeSerial | MalformedSerial | ForbiddenCharacter | UndecodableName
        | OddRsaKey | SanSyntax | ConstraintSyntax | CriticalRareNames | RepeatedPolicy
        | RelativeCrlPoint | EmptyCrlPoint | ProxyCertificate | Resources => Accepts,
    }
}

fn to_usage(usage: Usage, position: Position) -> Reaction {
    match usage {
        Usage::NoCertSign { .. } => Refuses,
        _ if position != Position::Leaf => Accepts,
        Usage::NoServerAuth { has_any, has_gated_crypto, .. } => {
            Reaction::refuses_if(!has_any && !has_gated_crypto)
        }
        Usage::KeyNotForTls | Usage::KeyNotForSigning | Usage::NetscapeType => Refuses,
    }
}

fn to_constraint(constraint: Constraint) -> Reaction {
    use Constraint::*;
    match constraint {
        Outside | Incomparable | OtherNameOfAnotherType | Bounded | PolicyMissing => Refuses,
        Ambiguous | PolicyRules => Unknown,
        NameWithoutDomain | PolicyUnreadable => Accepts,
    }
}
