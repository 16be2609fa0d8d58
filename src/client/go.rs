//! Go's net/http, crypto/tls and crypto/x509.

use std::net::IpAddr;
use std::time::Duration;

use super::chain::Reaction::{Accepts, CannotParse, Refuses};
use super::chain::*;
use super::no_proxy::{Exemption, entries, is_below, is_within, range};
use super::profile::*;
use super::program::{ProgramRules, no_settings};
use super::wire::{HeadLimits, HeadOddity, WireRules};
use super::{go_build, setting};
use crate::model::Verdict::{Fail, Pass};
use crate::model::route::ProxySettings;
use crate::model::{Host, Target, Verdict};

pub static PROFILE: ClientProfile = ClientProfile {
    program: ProgramRules {
        recognise: go_build::recognise,
        reads_argument_files: false,
        variables: &["GODEBUG"],
        options: go_build::options,
        settings: no_settings,
    },
    route: RouteRules {
        proxy: |settings, kind| setting::first(settings, &[kind.upper(), kind.lower()]),
        exemption,
        bypasses_loopback: true,
        grpc: Some(GrpcLibrary::Go),
        style: ProxyStyle::Variables,
        logs_in_for_tunnels: |_| true,
    },
    proxy_url: ProxyUrlRules {
        default_port: 80,
        reads_login,
        recodes_login: false,
        needs_scheme: NeedsScheme::Never,
        speaks: |_| true,
        ignores_path: true,
        ignores_errors: true,
        socks4: Fail,
        resolves_for_socks5: false,
    },
    roots: RootRules {
        variables: &["SSL_CERT_FILE", "SSL_CERT_DIR"],
        locate: |settings| RootLocations {
            main: RootFile::named(settings, &["SSL_CERT_FILE"]).unwrap_or(RootFile::System),
            extra: Some(ExtraLocation::Folders),
        },
        takes_a_folder: false,
        needs_hashed_names: false,
        needs_trust_mark: false,
        proxy_has_system_roots: false,
        own_roots_variable: None,
    },
    chain: ChainRules {
        pem: PemReader::SkipsBadBlocks,
        survives_bad_bundle: true,
        paths: PathBuilding::EveryPath,
        hosts: HostRules {
            common_name: CommonName::Ignored,
            refuses_underscores: false,
            drops_last_dot: false,
            partial_wildcards: false,
            maps_ipv4: true,
            wildcard_covers: |label, parent| {
                let is_valid = |part: &str| is_plain_label(part, b"-_") && !part.starts_with('-');
                is_valid(label) && parent.split('.').all(is_valid)
            },
        },
        constraints: ConstraintRules {
            covers_subject: false,
            covers_mailboxes_beside_sans: false,
            compares_spelling: false,
            skips_malformed_ranges: false,
            covers_common_name: false,
            spares_self_issued: false,
            hosts_cover_subdomains: true,
            wildcard_meets_excluded: true,
        },
        root_is_only_a_key: false,
        reaction,
    },
    wire: WireRules {
        races_ip_versions: true,
        // The default transport shares 30 s among the addresses.
        address_wait: |_, left| Some((Duration::from_secs(30) / left).max(Duration::from_secs(2))),
        proxy_alpn: &["h2", "http/1.1"],
        handshake_limit: Some(Duration::from_secs(10)),
        legacy_renegotiation: Pass,
        answer,
        head_limits: HeadLimits::bytes(10 << 20),
        // It stops at the tenth.
        most_redirects: 9,
        alpn: &["h2", "http/1.1"],
        large_hello_dropped: Fail,
        tunnel_without_200: Fail,
        tunnel_after_1xx: Fail,
        tunnel_with_padding: Pass,
    },
};

fn answer(oddity: HeadOddity) -> Verdict {
    use HeadOddity::*;
    match oddity {
        BareLineFeed | FoldedLine | SpaceInName => Pass,
        NoColon | InvalidName | ControlInValue | NulInValue | IdentityEncoding | OtherEncoding => {
            Fail
        }
    }
}

/// crypto/x509/verify.go and constraints.go.
fn reaction(condition: ChainCondition, position: Position) -> Reaction {
    use ChainCondition::*;
    match condition {
        Content(content) => to_content(content, position),
        Usage(usage) => to_usage(usage),
        Constraint(constraint) => to_constraint(constraint),
        OutsideDates | WrongHost | NotCa | NoBasicConstraints { .. } | PathTooLong { .. } => {
            Refuses
        }
        Md5Signature | Sha1Signature | RareSignature => Refuses,
        // It reads no extension of these, so it accepts one only as a root.
        Version1Issuer { .. } | ExtensionsBeforeVersion3 => {
            Reaction::refuses_if(position != Position::Root)
        }
        SmallRsaKey { bits } => Reaction::refuses_if(bits < 1024),
        UncheckedSignature { is_rare: false } | Unchecked => Reaction::Unknown,
        // It is refused as a `RareSignature`.
        UncheckedSignature { is_rare: true } => Accepts,
        NotStrict | CertSignWithoutBasicConstraints | EmptyIssuer => Accepts,
    }
}

/// crypto/x509/parser.go.
fn to_content(content: Content, position: Position) -> Reaction {
    use Content::*;
    match content {
        Malformed(_, Malformation::Detail) => Accepts,
        Malformed(part, _) if decodes(part) => CannotParse,
        Critical(Part::SubjectKeyId | Part::AuthorityKeyId | Part::AuthorityInfo) => CannotParse,
        Repeated(_) | NegativeSerial | MalformedSerial | UnknownVersion | TwoAlgorithms
        | ForbiddenCharacter | UndecodableName | RareCurve | ExplicitCurve | CompressedKey
        | OddRsaKey | HugeRsaKey | MalformedKey | PointOffCurve | SanSyntax | ConstraintSyntax
        | RepeatedPolicy | RelativeCrlPoint => CannotParse,
        Critical(_) | CriticalRareNames | RareKey => Refuses,
        MapsAnyPolicy => Reaction::refuses_if(position == Position::Intermediate),
        Malformed(..) | MalformedAndCritical | NoSubject | StrictSanSyntax | EmptyCrlPoint
        | ProxyCertificate | Resources => Accepts,
    }
}

fn to_usage(usage: Usage) -> Reaction {
    match usage {
        Usage::NoCertSign { is_empty } => Reaction::refuses_if(!is_empty),
        Usage::NoServerAuth { has_any, is_empty, .. } => {
            Reaction::refuses_if(!has_any && !is_empty)
        }
        Usage::KeyNotForTls | Usage::KeyNotForSigning | Usage::NetscapeType => Accepts,
    }
}

fn to_constraint(constraint: Constraint) -> Reaction {
    use Constraint::*;
    match constraint {
        Outside | NameWithoutDomain | PolicyMissing => Refuses,
        PolicyRules | PolicyUnreadable => Reaction::Unknown,
        Incomparable | OtherNameOfAnotherType | Bounded | Ambiguous => Accepts,
    }
}

fn decodes(part: Part) -> bool {
    use Part::*;
    match part {
        Certificate | SubjectKeyId | AuthorityKeyId | KeyUsage | Purposes | San
        | BasicConstraints | NameConstraints | CrlPoints | AuthorityInfo | Policies
        | PolicyMappings | PolicyConstraints | InhibitAnyPolicy => true,
        NetscapeType | Resources | ProxyInfo | OcspNoCheck | OtherExtension => false,
    }
}

fn reads_login(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || "-._:~!$&'()*+,;=%@".contains(c))
        && setting::has_whole_escapes(text)
}

/// golang.org/x/net/http/httpproxy, which net/http and grpc-go use.
fn exemption(settings: &ProxySettings, target: &Target) -> Exemption {
    let list = setting::no_proxy(settings, || setting::first(settings, &["NO_PROXY", "no_proxy"]));
    Exemption::in_list(list, |list| entries(list).find(|e| *e == "*" || matches(e, target)))
}

fn matches(entry: &str, target: &Target) -> bool {
    let (host, port) = host_and_port(entry).unwrap_or((entry, ""));
    let port_fits = || port.is_empty() || port == target.port.to_string();
    match &target.host {
        Host::Ip(address) => {
            let address = address.to_canonical();
            let is_same = host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical() == address);
            is_same && port_fits() || range(entry).is_some_and(|range| range.contains(&address))
        }
        Host::Name(name) => {
            let domain = host.strip_prefix("*.").or_else(|| host.strip_prefix('.'));
            let matches = match domain {
                Some(domain) => is_below(name, &a_labels(domain)),
                None => !host.is_empty() && is_within(name, &a_labels(host)),
            };
            matches && port_fits()
        }
    }
}

fn host_and_port(entry: &str) -> Option<(&str, &str)> {
    let (host, port) = entry.rsplit_once(':')?;
    match host.strip_prefix('[') {
        Some(inner) => Some((inner.strip_suffix(']')?, port)),
        None => (!host.contains(':')).then_some((host, port)),
    }
}

fn a_labels(name: &str) -> String {
    match name.is_ascii() {
        true => name.to_ascii_lowercase(),
        false => url::Host::parse(name).map_or_else(|_| name.into(), |host| host.to_string()),
    }
}
