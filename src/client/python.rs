//! requests on Python 3.13.

use std::net::{IpAddr, Ipv4Addr};

use super::chain::Reaction::{Accepts, Refuses};
use super::chain::*;
use super::no_proxy::{Exemption, entries, is_within, unbracketed};
use super::openssl;
use super::profile::*;
use super::program::{ClientRelease, ProgramRules, no_options, no_settings};
use super::setting::{self, ProxyVariable, Setting, spellings};
use super::wire::{HeadLimits, HeadOddity, WireRules};
use crate::model::Verdict::{Fail, Pass, Unknown};
use crate::model::program::Program;
use crate::model::route::ProxySettings;
use crate::model::trust::TrustSettings;
use crate::model::{Host, Target, Verdict};

const BUNDLE_VARIABLES: &[&str] = &["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];

pub static PROFILE: ClientProfile = ClientProfile {
    program: ProgramRules {
        recognise,
        reads_argument_files: false,
        variables: &[],
        options: no_options,
        settings: no_settings,
    },
    route: RouteRules {
        proxy: |settings, kind| {
            as_urllib(settings, kind).or_else(|| as_urllib(settings, ProxyVariable::All))
        },
        exemption,
        bypasses_loopback: false,
        grpc: Some(GrpcLibrary::Core),
        style: ProxyStyle::Variables,
        logs_in_for_tunnels: |_| true,
    },
    proxy_url: ProxyUrlRules {
        default_port: 80,
        reads_login: |text| !text.contains(['\\', '[', ']']),
        recodes_login: true,
        needs_scheme: NeedsScheme::BeforeAWord,
        speaks: |_| true,
        ignores_path: true,
        ignores_errors: false,
        socks4: Fail,
        resolves_for_socks5: true,
    },
    roots: RootRules {
        variables: BUNDLE_VARIABLES,
        locate: roots,
        takes_a_folder: true,
        needs_hashed_names: true,
        needs_trust_mark: false,
        proxy_has_system_roots: false,
        own_roots_variable: Some(("REQUESTS_CA_BUNDLE", false)),
    },
    chain: ChainRules {
        pem: PemReader::StopsAtBadBlock,
        survives_bad_bundle: false,
        paths: PathBuilding::FirstPath { needs_root: false },
        hosts: HostRules {
            common_name: CommonName::Ignored,
            refuses_underscores: false,
            drops_last_dot: false,
            partial_wildcards: false,
            maps_ipv4: false,
            wildcard_covers: |label, parent| {
                let is_valid =
                    |part: &str| is_plain_label(part, b"-") && part.trim_matches('-') == part;
                parent.contains('.')
                    && is_plain_label(label, b"-")
                    && parent.split('.').all(is_valid)
            },
        },
        constraints: ConstraintRules { covers_common_name: false, ..openssl::CONSTRAINTS },
        root_is_only_a_key: false,
        reaction,
    },
    wire: WireRules {
        races_ip_versions: false,
        // Each address gets the whole timeout.
        address_wait: |deadline, _| Some(deadline),
        proxy_alpn: &["http/1.1"],
        handshake_limit: None,
        legacy_renegotiation: Fail,
        answer,
        head_limits: HeadLimits { fields: 99, line_bytes: 64 << 10, bytes: usize::MAX },
        most_redirects: 30,
        alpn: &["http/1.1"],
        // It sends a large ClientHello from OpenSSL 3.5 on.
        large_hello_dropped: Unknown,
        tunnel_without_200: Fail,
        tunnel_after_1xx: Fail,
        tunnel_with_padding: Pass,
    },
};

/// The interpreter, or a server such as uWSGI that has it as a library.
fn recognise(program: &Program) -> Option<ClientRelease> {
    let is_version = |rest: &&str| !rest.starts_with(|c: char| !c.is_ascii_digit());
    let own = program.name().trim_start_matches("platform-").strip_prefix("python");
    let version = own.filter(is_version).or_else(|| Some(program.library("libpython")?.1))?;
    Some(ClientRelease::at_start_of(version))
}

fn answer(oddity: HeadOddity) -> Verdict {
    use HeadOddity::*;
    match oddity {
        BareLineFeed | FoldedLine | SpaceInName | NoColon | InvalidName | ControlInValue
        | NulInValue | IdentityEncoding | OtherEncoding => Pass,
    }
}

/// OpenSSL with X509_V_FLAG_X509_STRICT, which does not apply to a path of one certificate.
fn reaction(condition: ChainCondition, position: Position) -> Reaction {
    use ChainCondition::*;
    match condition {
        Content(content) => openssl::content(content, position),
        Usage(usage) => openssl::usage(usage),
        Constraint(constraint) => openssl::constraint(constraint),
        OutsideDates | WrongHost | NotCa | Version1Issuer { .. } | NoBasicConstraints { .. } => {
            Refuses
        }
        SmallRsaKey { .. } | Md5Signature | Sha1Signature => Refuses,
        CertSignWithoutBasicConstraints => Refuses,
        NotStrict | ExtensionsBeforeVersion3 => Reaction::refuses_if(position != Position::Alone),
        PathTooLong { by_self_issued } => Reaction::refuses_if(!by_self_issued),
        UncheckedSignature { .. } | Unchecked => Reaction::Unknown,
        RareSignature | EmptyIssuer => Accepts,
    }
}

/// requests brings certifi's roots, which distributions replace with the system's.
fn roots(settings: &TrustSettings) -> RootLocations {
    match RootFile::named(settings, BUNDLE_VARIABLES) {
        Some(main) => RootLocations { main, extra: None },
        None => {
            RootLocations { main: RootFile::Public, extra: Some(ExtraLocation::SystemIfPackaged) }
        }
    }
}

/// Any letter case counts, but a name that ends in lower case wins, even with an empty value.
fn as_urllib(settings: &ProxySettings, kind: ProxyVariable) -> Option<Setting> {
    let lower = spellings(settings, kind).filter(|found| found.name.ends_with("_proxy")).last();
    let any = || spellings(settings, kind).filter(Setting::is_set).last();
    lower.or_else(any).filter(Setting::is_set)
}

/// requests looks through its own list, and then has urllib look through its.
fn exemption(settings: &ProxySettings, target: &Target) -> Exemption {
    let list = setting::no_proxy(settings, || setting::first(settings, &["no_proxy", "NO_PROXY"]));
    let own = Exemption::in_list(list, |list| requests(list, target));
    let list = setting::no_proxy(settings, || as_urllib(settings, ProxyVariable::No));
    let second = Exemption::in_list(list, |list| urllib(list, &target.host));
    match (&own.entry, &second.entry) {
        (Some(_), _) => own,
        (None, Some(_)) => second,
        (None, None) => Exemption { caveat: requests_caveat(own.text(), &target.host), ..own },
    }
}

/// `should_bypass_proxies` of requests 2.34. It is case-sensitive, and urllib is not.
fn requests<'a>(list: &'a str, target: &Target) -> Option<&'a str> {
    let name = unbracketed(&target.host);
    let with_port = target.port_given.then(|| format!("{name}:{}", target.port));
    let matches = |entry: &str| match target.host {
        Host::Ip(IpAddr::V4(address)) => {
            entry == name || requests_range(entry).is_some_and(|range| range.contains(&address))
        }
        _ => {
            let domain = entry.trim_start_matches('.');
            is_within(&name, domain) || with_port.as_ref().is_some_and(|n| is_within(n, domain))
        }
    };
    let entries = list.split(',').map(|entry| entry.trim_matches(' '));
    entries.filter(|entry| !entry.is_empty()).find(|entry| matches(&entry.replace(' ', "")))
}

fn requests_range(entry: &str) -> Option<ipnet::Ipv4Net> {
    let (address, bits) = entry.split_once('/')?;
    let bits = bits.trim().parse().ok().filter(|bits| *bits > 0)?;
    ipnet::Ipv4Net::new(inet_aton(address)?, bits).ok()
}

/// C's lenient reading, by which `169.254` is 169.0.0.254.
fn inet_aton(text: &str) -> Option<Ipv4Addr> {
    match url::Host::parse(text) {
        Ok(url::Host::Ipv4(address)) if !text.ends_with('.') => Some(address),
        _ => None,
    }
}

fn requests_caveat(list: &str, host: &Host) -> Option<&'static str> {
    let Host::Name(name) = host else { return None };
    let ends_alike = entries(list).any(|entry| name.ends_with(entry));
    ends_alike.then_some("direct before requests 2.34, which matched any suffix")
}

/// `proxy_bypass_environment` of urllib.request.
fn urllib<'a>(list: &'a str, host: &Host) -> Option<&'a str> {
    if list == "*" {
        return Some(list);
    }
    let name = unbracketed(host);
    // It takes the last group of an IPv6 address for a port.
    let is_port = |(_, port): &(&str, &str)| port.bytes().all(|byte| byte.is_ascii_digit());
    let without_port = name.rsplit_once(':').filter(is_port).map_or(&*name, |(start, _)| start);
    entries(list).find(|entry| {
        let domain = entry.trim_start_matches('.').to_lowercase();
        is_within(&name, &domain) || is_within(without_port, &domain)
    })
}
