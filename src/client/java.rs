//! The JDK's HttpsURLConnection, as of Java 21.

use std::path::{Path, PathBuf};

use super::java_chain;
use super::no_proxy::Exemption;
use super::profile::*;
use super::program::{self, ClientRelease, NamedValues, ProgramRules};
use super::setting::{self, ProxyVariable, Setting};
use super::wire::{HeadLimits, HeadOddity, WireRules};
use crate::model::Verdict::{Fail, Pass, Unknown};
use crate::model::program::{ClientOptions, Program};
use crate::model::route::{ProxyScheme, ProxySettings};
use crate::model::trust::TrustSettings;
use crate::model::{Host, Secret, Target};

const HOME: &str = "java.home";
const TRUST_STORE: &str = "javax.net.ssl.trustStore";
const DIRECT_HOSTS: &str = "http.nonProxyHosts";
/// Java adds these to any list that is not empty.
const OWN_HOSTS: &str = "localhost|127.*|[::1]|0.0.0.0|[::0]";
/// Those under `jre` are Java 8's. A named store that is missing falls back to `cacerts` alone.
const STORES: [&str; 4] = [
    "lib/security/jssecacerts",
    "jre/lib/security/jssecacerts",
    "lib/security/cacerts",
    "jre/lib/security/cacerts",
];

pub static PROFILE: ClientProfile = ClientProfile {
    program: ProgramRules {
        recognise: |program| {
            Some(ClientRelease::InFile(home(program)?.join("release"), &["JAVA_VERSION=\""]))
        },
        reads_argument_files: true,
        variables: &["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"],
        // Java 21 has no post-quantum key exchange.
        options: |_, _| ClientOptions { small_hello: true, ..ClientOptions::default() },
        settings: properties,
    },
    route: RouteRules {
        proxy,
        exemption,
        bypasses_loopback: false,
        grpc: None,
        style: ProxyStyle::Properties,
        logs_in_for_tunnels,
    },
    proxy_url: ProxyUrlRules {
        default_port: 80,
        reads_login: |_| true,
        recodes_login: true,
        needs_scheme: NeedsScheme::Never,
        speaks: |scheme| scheme != ProxyScheme::Https,
        ignores_path: true,
        ignores_errors: false,
        socks4: Unknown,
        resolves_for_socks5: false,
    },
    roots: RootRules {
        variables: &["JAVA_HOME", "PATH"],
        locate: roots,
        takes_a_folder: false,
        needs_hashed_names: false,
        needs_trust_mark: true,
        proxy_has_system_roots: false,
        own_roots_variable: None,
    },
    chain: java_chain::RULES,
    wire: WireRules {
        races_ip_versions: false,
        // It connects to a name's first address only.
        address_wait: |_, _| None,
        proxy_alpn: &[],
        tunnel_without_200: Fail,
        tunnel_after_1xx: Fail,
        // It depends on whether the extra bytes come in the same packet as the reply.
        tunnel_with_padding: Unknown,
        alpn: &[],
        handshake_limit: None,
        large_hello_dropped: Pass,
        legacy_renegotiation: Pass,
        answer: |oddity| if oddity == HeadOddity::OtherEncoding { Unknown } else { Pass },
        // jdk.http.maxHeaderSize.
        head_limits: HeadLimits::bytes(384 << 10),
        // It stops at the twentieth.
        most_redirects: 19,
    },
};

/// The folder of the JDK that the program runs on.
fn home(program: &Program) -> Option<&Path> {
    let by_library = || {
        let (library, _) = program.library("libjvm.so")?;
        library.ancestors().find(|folder| folder.ends_with("lib"))?.parent()
    };
    let by_launcher = || program.executable.parent()?.parent().filter(|_| program.name() == "java");
    by_library().or_else(by_launcher)
}

/// The `-D` options that decide a route or the roots, in the order in which the JVM reads them.
fn properties(program: Option<&Program>, variables: &[(String, String)]) -> NamedValues {
    let takes_a_value = |option: &str| {
        let is_about_modules = ["--add-", "--module-path", "--upgrade-", "--limit-", "--patch-"]
            .iter()
            .any(|start| option.starts_with(start));
        is_about_modules && !option.contains('=')
            || ["-cp", "-classpath", "--class-path", "-p", "--source", "--enable-native-access"]
                .contains(&option)
    };
    let options = [
        program::options_in(variables, "JAVA_TOOL_OPTIONS"),
        program::options_in(variables, "JDK_JAVA_OPTIONS"),
        program::leading_options(program, takes_a_value),
        program::options_in(variables, "_JAVA_OPTIONS"),
    ];
    let given = options.iter().flatten().filter_map(|option| {
        let property = option.strip_prefix("-D")?;
        Some(property.split_once('=').unwrap_or((property, "")))
    });
    let is_read = |name: &str| {
        let starts = ["http", "proxy", "socks", "jdk.http.", TRUST_STORE];
        starts.iter().any(|start| name.starts_with(start))
    };
    let home = program.and_then(home).and_then(Path::to_str).map(|home| (HOME, home));
    let all = given.filter(|(name, _)| is_read(name)).chain(home);
    all.map(|(name, value)| (name.into(), Secret::new(value))).collect()
}

/// sun.net.spi.DefaultProxySelector, with its host and port written as a URL.
fn proxy(settings: &ProxySettings, kind: ProxyVariable) -> Option<Setting> {
    let (own, usual_port) = match kind {
        ProxyVariable::Http => ("http.proxy", 80),
        _ => ("https.proxy", 443),
    };
    let port = |prefix: &str| {
        let port = settings.runtime.get(&format!("{prefix}Port"))?.parse::<i32>().ok();
        port.filter(|port| *port != 0)
    };
    [own, "proxy", "socksProxy"].into_iter().find_map(|prefix| {
        let host =
            setting::of_runtime(settings, &format!("{prefix}Host")).filter(Setting::is_set)?;
        let (scheme, port) = match (prefix, settings.runtime.get("socksProxyVersion")) {
            ("socksProxy", Some("4")) => ("socks4", port(prefix).unwrap_or(1080)),
            ("socksProxy", _) => ("socks5h", port(prefix).unwrap_or(1080)),
            _ => ("http", [prefix, own, "proxy"].into_iter().find_map(port).unwrap_or(usual_port)),
        };
        // Java resolves the whole text, so a scheme, a port or credentials make it invalid.
        let text = host.text();
        let name = match text.parse() {
            Ok(address) => Host::Ip(address).to_string(),
            Err(_) if text.contains(['/', '@', '?', '#']) => String::new(),
            Err(_) if text.contains(':') && !text.ends_with(']') => String::new(),
            Err(_) => text.into(),
        };
        Some(Setting { value: Secret::new(format!("{scheme}://{name}:{port}")), ..host })
    })
}

fn exemption(settings: &ProxySettings, target: &Target) -> Exemption {
    // A proxy from a flag or the config is a java.net.Proxy, which has no rule for loopback.
    let own = if settings.proxy.is_some() { "" } else { OWN_HOSTS };
    let unset = || Setting { name: DIRECT_HOSTS.into(), value: Secret::new(own), given: false };
    let list = setting::no_proxy(settings, || {
        setting::of_runtime(settings, DIRECT_HOSTS).or_else(|| Some(unset()))
    });
    let list = list.filter(Setting::is_set);
    let host = target.host.to_string();
    let separators: &[char] = if settings.no_proxy.is_some() { &['|', ','] } else { &['|'] };
    let entry = list.as_ref().and_then(|list| {
        let mut entries = list.text().split(separators).chain(own.split('|'));
        entries.find(|entry| matches(&entry.to_lowercase(), &host)).map(str::to_owned)
    });
    Exemption { list, entry, caveat: None }
}

/// A `*` counts only at either end.
fn matches(entry: &str, host: &str) -> bool {
    match (entry.strip_prefix('*'), entry.strip_suffix('*')) {
        (Some(end), Some(_)) => host.contains(end.strip_suffix('*').unwrap_or(end)),
        (Some(end), None) => host.ends_with(end),
        (None, Some(start)) => host.starts_with(start),
        (None, None) => host == entry,
    }
}

/// The JDK's net.properties has turned Basic off for tunnels since 8u111.
fn logs_in_for_tunnels(settings: &ProxySettings) -> bool {
    let off = settings.runtime.get("jdk.http.auth.tunneling.disabledSchemes").unwrap_or("Basic");
    !off.split(',').any(|scheme| scheme.trim().eq_ignore_ascii_case("basic"))
}

/// sun.security.ssl.TrustStoreManager.
fn roots(settings: &TrustSettings) -> RootLocations {
    let named = settings.runtime.get(TRUST_STORE).map(|path| (TRUST_STORE, PathBuf::from(path)));
    let password = settings.runtime.get("javax.net.ssl.trustStorePassword");
    let folders = settings.variable("PATH").unwrap_or_default().split(':');
    let location = KeyStoreLocation {
        defaults: if named.is_some() { &STORES[2..] } else { &STORES },
        named,
        password: password.filter(|password| !password.is_empty()).map(Secret::new),
        home: settings.runtime.get(HOME).or(settings.variable("JAVA_HOME")).map(PathBuf::from),
        launchers: folders.map(|folder| Path::new(folder).join("java")).collect(),
    };
    RootLocations { main: RootFile::KeyStore(location), extra: None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::setting::settings_of;
    use crate::model::Client;
    use crate::model::program::{Runtime, RuntimeSettings};

    fn jvm(options: &str) -> ProxySettings {
        settings_of(&[&format!("JAVA_TOOL_OPTIONS={options}")])
    }

    #[test]
    fn later_options_win_and_the_programs_own_arguments_do_not_count() {
        let line = "-cp a.jar -Dhttps.proxyHost=line -Dhttps.proxyPort=1 Main -Dhttp.proxyHost=own";
        let program = Program {
            executable: "/opt/jdk/bin/java".into(),
            arguments: line.split(' ').map(Secret::new).collect(),
            runtime: Some(Runtime { client: Client::Java, version: None }),
            ..Program::default()
        };
        let variables = [
            ("JAVA_TOOL_OPTIONS", "-Dhttps.proxyHost=tool\t-Dhttp.nonProxyHosts=\"a b|c\""),
            ("_JAVA_OPTIONS", "-Dhttps.proxyPort=2"),
        ];
        let found =
            RuntimeSettings::of(Some(&program), &variables.map(|(n, v)| (n.into(), v.into())));
        assert_eq!(
            ["https.proxyHost", "https.proxyPort", "http.proxyHost", DIRECT_HOSTS, HOME]
                .map(|name| found.get(name)),
            [Some("line"), Some("2"), None, Some("a b|c"), Some("/opt/jdk")]
        );
    }

    #[test]
    fn the_proxy_is_a_host_and_a_port() {
        for (options, url) in [
            ("-Dhttps.proxyHost=p.test", Some("http://p.test:443")),
            ("-Dhttp.proxyHost=p.test", None),
            ("-DproxyHost=fd00::1 -Dhttps.proxyPort=8", Some("http://[fd00::1]:8")),
            ("-DsocksProxyHost=p.test", Some("socks5h://p.test:1080")),
            ("-Dhttps.proxyHost=http://u:secret@p.test", Some("http://:443")),
        ] {
            let found = proxy(&jvm(options), ProxyVariable::Https);
            assert_eq!(found.as_ref().map(Setting::text), url, "{options}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_hosts_own_name_exempts_it_among_any_other_entries(
            others in "[a-c0-9.*:|é,]{0,24}",
            host in "[a-c]{1,3}(\\.[a-c]{1,3}){0,2}",
        ) {
            let settings = jvm(&format!("-Dhttp.nonProxyHosts={others}|{host}"));
            assert!(exemption(&settings, &host.parse().unwrap()).entry.is_some());
        }
    }
}
