//! curl on OpenSSL 3, at security level 2.

use std::net::IpAddr;

use percent_encoding::percent_decode_str;

use super::chain::*;
use super::no_proxy::{Exemption, entries, is_within, range, unbracketed};
use super::openssl;
use super::profile::*;
use super::program::{ClientRelease, ProgramRules, no_options, no_settings};
use super::setting::{self, ProxyVariable, Setting};
use super::wire::{HeadLimits, HeadOddity, WireRules};
use crate::model::Verdict::{Fail, Pass, Unknown};
use crate::model::route::ProxySettings;
use crate::model::{Host, Target, Verdict};

pub static PROFILE: ClientProfile = ClientProfile {
    program: ProgramRules {
        // Other programs with libcurl find their roots by rules of their own.
        recognise: |program| (program.name() == "curl").then_some(ClientRelease::Unknown),
        reads_argument_files: false,
        variables: &[],
        options: no_options,
        settings: no_settings,
    },
    route: RouteRules {
        proxy,
        exemption,
        bypasses_loopback: false,
        grpc: None,
        style: ProxyStyle::Variables,
        logs_in_for_tunnels: |_| true,
    },
    proxy_url: ProxyUrlRules {
        default_port: 1080,
        reads_login: |text| {
            !text.contains(['@', ' ']) && percent_decode_str(text).all(|byte| byte >= b' ')
        },
        recodes_login: false,
        needs_scheme: NeedsScheme::Never,
        speaks: |_| true,
        ignores_path: true,
        ignores_errors: false,
        socks4: Unknown,
        resolves_for_socks5: true,
    },
    roots: RootRules {
        variables: &["CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"],
        locate: |settings| RootLocations {
            // In curl 7.88, SSL_CERT_DIR turns SSL_CERT_FILE off.
            main: match settings.variable("SSL_CERT_DIR") {
                Some(_) => RootFile::named(settings, &["CURL_CA_BUNDLE"]),
                None => RootFile::named(settings, &["CURL_CA_BUNDLE", "SSL_CERT_FILE"]),
            }
            .unwrap_or(RootFile::System),
            extra: Some(match settings.variable("CURL_CA_BUNDLE") {
                Some(_) => ExtraLocation::SystemFolders,
                None => ExtraLocation::Folders,
            }),
        },
        takes_a_folder: false,
        needs_hashed_names: true,
        needs_trust_mark: false,
        proxy_has_system_roots: true,
        own_roots_variable: None,
    },
    chain: ChainRules {
        pem: PemReader::StopsAtBadBlock,
        survives_bad_bundle: false,
        paths: PathBuilding::FirstPath { needs_root: false },
        hosts: HostRules {
            common_name: CommonName::WithoutHosts,
            refuses_underscores: false,
            drops_last_dot: true,
            partial_wildcards: false,
            maps_ipv4: false,
            wildcard_covers: |_, parent| parent.contains('.'),
        },
        constraints: openssl::CONSTRAINTS,
        root_is_only_a_key: false,
        reaction: openssl::reaction,
    },
    wire: WireRules {
        races_ip_versions: true,
        // With the deadline as its --max-time.
        address_wait: |deadline, _| Some(deadline / 2),
        proxy_alpn: &["http/1.1"],
        handshake_limit: None,
        legacy_renegotiation: Fail,
        answer,
        head_limits: HeadLimits { line_bytes: 100 << 10, ..HeadLimits::bytes(300 << 10) },
        most_redirects: 50,
        alpn: &["h2", "http/1.1"],
        // It sends a large ClientHello from OpenSSL 3.5 on.
        large_hello_dropped: Unknown,
        tunnel_without_200: Pass,
        // 7.88 fails, and other releases are untested.
        tunnel_after_1xx: Unknown,
        tunnel_with_padding: Fail,
    },
};

fn answer(oddity: HeadOddity) -> Verdict {
    use HeadOddity::*;
    match oddity {
        BareLineFeed | FoldedLine | SpaceInName | InvalidName | ControlInValue
        | IdentityEncoding => Pass,
        NoColon | NulInValue => Fail,
        // curl decodes some encodings, and the probe does not.
        OtherEncoding => Unknown,
    }
}

fn proxy(settings: &ProxySettings, kind: ProxyVariable) -> Option<Setting> {
    match kind {
        // A CGI program's caller can set HTTP_PROXY, so curl never reads it.
        ProxyVariable::Http => setting::first(settings, &[kind.lower(), "all_proxy", "ALL_PROXY"]),
        _ => setting::first(settings, &[kind.lower(), kind.upper(), "all_proxy", "ALL_PROXY"]),
    }
}

fn exemption(settings: &ProxySettings, target: &Target) -> Exemption {
    let list = setting::no_proxy(settings, || setting::first(settings, &["no_proxy", "NO_PROXY"]));
    let found = Exemption::in_list(list, |list| matching_entry(list, &target.host));
    Exemption { caveat: caveat(found.text(), &target.host, found.entry.as_deref()), ..found }
}

/// lib/noproxy.c, from curl 7.86 to 8.8.
fn matching_entry<'a>(list: &'a str, host: &Host) -> Option<&'a str> {
    if list == "*" {
        return Some(list);
    }
    let name = unbracketed(host);
    let name = name.strip_suffix('.').unwrap_or(&name);
    list.split([',', ' ', '\t']).filter(|entry| !entry.is_empty()).find(|entry| match host {
        Host::Ip(IpAddr::V4(address)) => lenient_range(entry).is_some_and(|r| r.contains(address)),
        // An IPv6 address is compared as text, like a name.
        _ => {
            let domain = entry.strip_suffix('.').unwrap_or(entry);
            is_within(name, &domain.strip_prefix('.').unwrap_or(domain).to_ascii_lowercase())
        }
    })
}

/// Whatever follows the digits of the length is ignored, and a length of 0 means one address.
fn lenient_range(entry: &str) -> Option<ipnet::Ipv4Net> {
    let (address, bits) = entry.split_once('/').unwrap_or((entry, ""));
    let digits = bits.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    let bits = match digits.trim_start_matches('0') {
        "" => 32,
        digits => digits.parse().ok()?,
    };
    ipnet::Ipv4Net::new(address.parse().ok()?, bits).ok()
}

fn caveat(list: &str, host: &Host, entry: Option<&str>) -> Option<&'static str> {
    let Some(entry) = entry else {
        let Host::Ip(address @ IpAddr::V6(_)) = host else { return None };
        let covers = |entry: &str| {
            entry.parse() == Ok(*address) || range(entry).is_some_and(|r| r.contains(address))
        };
        return entries(list)
            .any(covers)
            .then_some("direct from curl 8.18, which reads IPv6 ranges");
    };
    // Later releases stop reading at the first space that is used as a separator.
    let mut read = Vec::new();
    for piece in entries(list) {
        let mut words = piece.split([' ', '\t']);
        read.extend(words.next());
        if words.next().is_some() {
            break;
        }
    }
    if !read.contains(&entry) {
        Some("only before curl 8.9, which needs commas")
    } else {
        entry.contains('/').then_some("ranges work from curl 7.86")
    }
}
