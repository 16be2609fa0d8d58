//! Node 24's fetch, on OpenSSL 3 at security level 2. Its https module is named where it differs.

use std::time::Duration;

use percent_encoding::percent_decode_str;

use super::chain::Reaction::{Accepts, Refuses};
use super::chain::*;
use super::no_proxy::{Exemption, entries, is_within};
use super::openssl;
use super::profile::*;
use super::program::{self, ClientRelease, NamedValues, ProgramRules, no_options};
use super::setting::{self, ProxyVariable, Setting};
use super::wire::{HeadLimits, WireRules};
use crate::model::Verdict::{Fail, Unknown};
use crate::model::program::Program;
use crate::model::route::ProxySettings;
use crate::model::trust::TrustSettings;
use crate::model::{Secret, Target};

const EXTRA_CERTS: &str = "NODE_EXTRA_CA_CERTS";
const ENV_PROXY: &str = "use-env-proxy";
const SYSTEM_CA: &str = "use-system-ca";
const OPENSSL_CA: &str = "use-openssl-ca";

pub static PROFILE: ClientProfile = ClientProfile {
    program: ProgramRules {
        recognise: |program| {
            let is_node = matches!(program.name(), "node" | "nodejs")
                || program.library("libnode.so").is_some();
            let header = program.executable.with_file_name("../include/node/node_version.h");
            let markers = &["define NODE_MAJOR_VERSION ", "define NODE_MINOR_VERSION "];
            is_node.then_some(ClientRelease::InFile(header, markers))
        },
        reads_argument_files: false,
        variables: &["NODE_OPTIONS", "NODE_USE_ENV_PROXY", "NODE_USE_SYSTEM_CA"],
        options: no_options,
        settings: flags,
    },
    route: RouteRules {
        proxy,
        exemption,
        bypasses_loopback: false,
        grpc: None,
        style: ProxyStyle::VariablesAfter("NODE_USE_ENV_PROXY=1"),
        logs_in_for_tunnels: |_| true,
    },
    proxy_url: ProxyUrlRules {
        default_port: 80,
        reads_login,
        recodes_login: false,
        needs_scheme: NeedsScheme::Always,
        speaks: |scheme| !scheme.is_socks(),
        ignores_path: false,
        ignores_errors: false,
        socks4: Fail,
        resolves_for_socks5: false,
    },
    roots: RootRules {
        variables: &[EXTRA_CERTS, "SSL_CERT_FILE"],
        locate: roots,
        takes_a_folder: false,
        needs_hashed_names: true,
        needs_trust_mark: false,
        proxy_has_system_roots: false,
        own_roots_variable: Some((EXTRA_CERTS, true)),
    },
    chain: ChainRules {
        pem: PemReader::KeepsUntilBadBlock,
        survives_bad_bundle: true,
        paths: PathBuilding::FirstPath { needs_root: true },
        hosts: HostRules {
            common_name: CommonName::WithoutNames,
            partial_wildcards: true,
            refuses_underscores: false,
            drops_last_dot: true,
            maps_ipv4: false,
            wildcard_covers: |_, parent| parent.contains('.'),
        },
        constraints: openssl::CONSTRAINTS,
        root_is_only_a_key: false,
        reaction,
    },
    wire: WireRules {
        races_ip_versions: false,
        // autoSelectFamily, from Node 20 on.
        address_wait: |_, _| Some(Duration::from_millis(250)),
        proxy_alpn: &["http/1.1"],
        tunnel_without_200: Fail,
        tunnel_after_1xx: Fail,
        tunnel_with_padding: Unknown,
        alpn: &["http/1.1"],
        // fetch's limit on connecting, which includes the handshake.
        handshake_limit: Some(Duration::from_secs(10)),
        // It sends a large ClientHello from OpenSSL 3.5 on.
        large_hello_dropped: Unknown,
        legacy_renegotiation: Fail,
        answer: |_| Fail,
        head_limits: HeadLimits::bytes(16 << 10),
        most_redirects: 20,
    },
};

/// The flags that are on, each with "1", and those that are turned off again.
fn flags(program: Option<&Program>, variables: &[(String, String)]) -> NamedValues {
    let switches = [("NODE_USE_ENV_PROXY", ENV_PROXY), ("NODE_USE_SYSTEM_CA", SYSTEM_CA)];
    let is_on = |name: &str| variables.iter().any(|(own, value)| own == name && value == "1");
    let by_variable = switches.into_iter().filter(|(name, _)| is_on(name));
    let takes_a_value = |option: &str| {
        ["-r", "--require", "--import", "--loader", "-e", "--eval", "--env-file"].contains(&option)
    };
    let options = [
        program::options_in(variables, "NODE_OPTIONS"),
        program::leading_options(program, takes_a_value),
    ];
    let by_option = options.iter().flatten().filter_map(|option| {
        let (name, value) = match option.strip_prefix("--no-") {
            Some(name) => (name, ""),
            None => (option.strip_prefix("--")?, "1"),
        };
        [ENV_PROXY, SYSTEM_CA, OPENSSL_CA].contains(&name).then_some((name, value))
    });
    let all = by_variable.map(|(_, flag)| (flag, "1")).chain(by_option);
    all.map(|(name, value)| (name.into(), Secret::new(value))).collect()
}

/// undici's EnvHttpProxyAgent.
fn proxy(settings: &ProxySettings, kind: ProxyVariable) -> Option<Setting> {
    unusable_proxy(settings)
        .or_else(|| variable(settings, kind).or_else(|| variable(settings, ProxyVariable::Http)))
}

/// The lower-case name wins, even if it is empty.
fn variable(settings: &ProxySettings, kind: ProxyVariable) -> Option<Setting> {
    settings.runtime.get(ENV_PROXY).filter(|on| !on.is_empty())?;
    let found = [kind.lower(), kind.upper()].iter().find_map(|it| setting::named(settings, it))?;
    // At its start the http module refuses a line break in its own variable. fetch drops one.
    let is_dropped = |c: char| c == ' ' || kind != ProxyVariable::Http && c.is_ascii_whitespace();
    let value = Secret::new(found.text().trim_matches(is_dropped));
    Some(Setting { value, ..found }).filter(Setting::is_set)
}

/// Node fails at startup if either variable has such a URL, whatever the target.
fn unusable_proxy(settings: &ProxySettings) -> Option<Setting> {
    let is_usable = |text: &str| {
        !text.contains(['\r', '\n'])
            && url::Url::parse(text).is_ok_and(|url| {
                matches!(url.scheme(), "http" | "https" | "socks5" | "socks")
                    && matches!(url.path(), "" | "/")
                    && reads_login(url.username())
                    && url.password().is_none_or(reads_login)
            })
    };
    let both = [ProxyVariable::Https, ProxyVariable::Http].map(|kind| variable(settings, kind));
    both.into_iter().flatten().find(|it| settings.proxy.is_none() && !is_usable(it.text()))
}

/// decodeURIComponent.
fn reads_login(text: &str) -> bool {
    setting::has_whole_escapes(text) && percent_decode_str(text).decode_utf8().is_ok()
}

fn exemption(settings: &ProxySettings, target: &Target) -> Exemption {
    let list = setting::no_proxy(settings, || {
        setting::named(settings, "no_proxy").or_else(|| setting::named(settings, "NO_PROXY"))
    });
    if unusable_proxy(settings).is_some() {
        return Exemption { list, entry: None, caveat: None };
    }
    let host = target.host.to_string();
    let matches = |entry: &str| {
        let with_port = entry.rsplit_once(':').filter(|(name, _)| !name.is_empty());
        let with_port = with_port.and_then(|(name, port)| Some((name, port.parse().ok()?)));
        let (name, port): (_, u32) = with_port.unwrap_or((entry, 0));
        let domain = name.strip_prefix("*.").or(name.strip_prefix('.')).unwrap_or(name);
        (port == 0 || port == u32::from(target.port)) && is_within(&host, &domain.to_lowercase())
    };
    let found = Exemption::in_list(list, |list| {
        let mut words = entries(list).flat_map(str::split_whitespace);
        words.find(|entry| list == "*" || matches(entry))
    });
    let is_parent =
        |entry: &String| !entry.starts_with(['.', '*']) && !entry.to_lowercase().starts_with(&host);
    let caveat = found.entry.as_ref().is_some_and(is_parent);
    Exemption { caveat: caveat.then_some("for fetch; https needs a leading dot"), ..found }
}

/// A file in NODE_EXTRA_CA_CERTS is added to the other CAs, which remain if it cannot be read.
fn roots(settings: &TrustSettings) -> RootLocations {
    let is_on = |flag| settings.runtime.get(flag).is_some_and(|on| !on.is_empty());
    let system = RootFile::named(settings, &["SSL_CERT_FILE"]).unwrap_or(RootFile::System);
    let mut files = Vec::from_iter(RootFile::named(settings, &[EXTRA_CERTS]));
    files.extend((!is_on(OPENSSL_CA)).then_some(RootFile::Public));
    files.extend((is_on(OPENSSL_CA) || is_on(SYSTEM_CA)).then_some(system));
    let main = files.remove(0);
    RootLocations { main, extra: (!files.is_empty()).then_some(ExtraLocation::Files(files)) }
}

fn reaction(condition: ChainCondition, position: Position) -> Reaction {
    match condition {
        ChainCondition::EmptyIssuer => Accepts,
        // 24.16 crashes on a path with a key on secp256k1.
        ChainCondition::Content(Content::RareCurve) => Refuses,
        _ => openssl::reaction(condition, position),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::setting::settings_of;

    #[test]
    fn the_variables_count_only_once_it_is_told_so() {
        for (switch, is_used) in [
            ("NODE_USE_ENV_PROXY=1", true),
            ("NODE_USE_ENV_PROXY=true", false),
            ("NODE_OPTIONS=--trace-warnings --use-env-proxy", true),
            ("NODE_OPTIONS=--use-env-proxy --no-use-env-proxy", false),
        ] {
            let settings = settings_of(&["HTTP_PROXY=http://p.test:1", switch]);
            assert_eq!(proxy(&settings, ProxyVariable::Https).is_some(), is_used, "{switch}");
        }
    }
}
