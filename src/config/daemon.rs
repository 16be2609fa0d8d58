//! The config's keys that only `run` uses.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::str::FromStr;

use ipnet::IpNet;
use serde::de::{self, Deserialize, Deserializer};
use url::Url;

use super::keys::keys;
use super::values::{Commas, FilePath, OneOf, SecretFile};
use crate::input::yaml::Parsed;
use crate::model::secret::SecretPath;
use crate::model::{Host, Secret};

keys! {
    pub struct DaemonKeys {
        listen: Listen => Parsed<Listen>,
        log_format: LogFormat => OneOf<LogFormat>,
        log_level: LogLevel => OneOf<LogLevel>,
        probe_endpoint_allow: AllowList => Commas<AllowList>,
        state_dir: PathBuf,
        webhook: Webhook,
    }
}

keys! {
    struct WebhookKeys {
        url: WebhookUrl => Parsed<WebhookUrl>,
        url_file: SecretPath => SecretFile,
        after_failures: FailureCount => Parsed<FailureCount>,
        proxy: WebhookProxy => Parsed<WebhookProxy>,
        trust_bundle: PathBuf => FilePath,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listen {
    At(SocketAddr),
    /// This port on every address, IPv4 and IPv6.
    Everywhere(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum LogFormat {
    /// A message, then key=value pairs
    Text,
    /// One object a line
    Json,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

/// The hosts that `/probe` may probe.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AllowList(Vec<Allowed>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Allowed {
    Name(String),
    Subdomains(String),
    Network(IpNet),
}

/// Its paths are relative to the config's folder.
#[derive(Clone, Debug, PartialEq)]
pub struct Webhook {
    pub receiver: Receiver,
    pub after_failures: u32,
    /// `None` means direct. The probes' proxy is not used, since it may be what is broken.
    pub proxy: Option<Secret>,
    pub trust_bundle: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Receiver {
    Url(WebhookUrl),
    /// Holds the URL.
    File(SecretPath),
}

/// A chat service's webhook URL contains its token, so it is a secret.
#[derive(Clone, Debug, PartialEq)]
pub struct WebhookUrl(pub Secret);

#[derive(Clone, Debug, PartialEq)]
struct WebhookProxy(Secret);

#[derive(Clone, Debug, PartialEq)]
struct FailureCount(u32);

impl Default for Listen {
    fn default() -> Self {
        Self::At((Ipv4Addr::LOCALHOST, 9477).into())
    }
}

impl FromStr for Listen {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase().replace("localhost:", "127.0.0.1:");
        let everywhere = text.strip_prefix(':').and_then(|port| port.parse().ok());
        let listen = text.parse().map(Self::At).ok().or(everywhere.map(Self::Everywhere));
        listen.ok_or(
            "expected an IP address and a port, such as 127.0.0.1:9477 or [::1]:9477, or :9477 \
             for every address",
        )
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::At(address) => address.fmt(f),
            Self::Everywhere(port) => write!(f, ":{port}"),
        }
    }
}

impl AllowList {
    /// A name is never resolved to be matched with a network: its owner could point it anywhere.
    pub fn permits(&self, host: &Host) -> bool {
        let bare = host.bare();
        self.0.iter().any(|entry| match (entry, host) {
            (Allowed::Name(name), Host::Name(_)) => bare == *name,
            (Allowed::Subdomains(domain), Host::Name(_)) => {
                host.is_within(domain) && bare != *domain
            }
            (Allowed::Network(network), Host::Ip(ip)) => network.contains(&ip.to_canonical()),
            _ => false,
        })
    }
}

impl FromStr for AllowList {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let entries = text.split([',', ';', ' ', '\t', '\n']).filter(|entry| !entry.is_empty());
        entries.map(allowed).collect::<Option<_>>().map(Self).ok_or(
            "expected names, .suffixes, IP addresses or CIDRs, with no scheme or port, such as \
             api.example.com, .example.com or 192.0.2.0/24",
        )
    }
}

fn allowed(entry: &str) -> Option<Allowed> {
    if let Ok(network) = entry.parse() {
        return Some(Allowed::Network(network));
    }
    let domain = entry.strip_prefix('.').or(entry.strip_prefix("*."));
    match (domain.unwrap_or(entry).parse().ok()?, domain) {
        (name @ Host::Name(_), Some(_)) => Some(Allowed::Subdomains(name.bare())),
        (name @ Host::Name(_), None) => Some(Allowed::Name(name.bare())),
        // A URL parser reads `10.1` as 10.0.0.1, which is not what its author meant.
        (Host::Ip(_), _) => {
            let address: IpAddr = entry.trim_matches(['[', ']']).parse().ok()?;
            Some(Allowed::Network(address.to_canonical().into()))
        }
    }
}

impl<'de> Deserialize<'de> for Webhook {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let keys = WebhookKeys::deserialize(deserializer)?;
        let receiver = match (keys.url, keys.url_file) {
            (Some(url), None) => Receiver::Url(url),
            (None, Some(file)) => Receiver::File(file),
            _ => return Err(de::Error::custom("expected either `url` or `url_file` in `webhook`")),
        };
        Ok(Self {
            receiver,
            after_failures: keys.after_failures.map_or(3, |runs| runs.0),
            proxy: keys.proxy.map(|proxy| proxy.0),
            trust_bundle: keys.trust_bundle,
        })
    }
}

impl FromStr for WebhookUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = secret_url(text.trim(), &["http", "https"]);
        url.map(Self).ok_or("expected the webhook's http:// or https:// URL")
    }
}

impl FromStr for WebhookProxy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let scheme = if text.contains("://") { "" } else { "http://" };
        let url = format!("{scheme}{}", text.trim());
        let url = secret_url(&url, &["http", "https", "socks5", "socks5h"]);
        url.map(Self).ok_or("expected a proxy's URL, such as http://proxy.example.com:3128")
    }
}

fn secret_url(text: &str, schemes: &[&str]) -> Option<Secret> {
    let url = Url::parse(text).ok().filter(|_| !text.contains(char::is_whitespace))?;
    (url.has_host() && schemes.contains(&url.scheme())).then(|| Secret::new(url))
}

impl FromStr for FailureCount {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let runs = text.trim().parse::<NonZeroU32>();
        runs.map(|runs| Self(runs.get())).or(Err("expected a number of runs, 1 or more"))
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use proptest::prelude::*;

    use super::*;
    use crate::input::yaml;

    fn parse(text: &str) -> Result<DaemonKeys, String> {
        yaml::parse(Path::new("a.yaml"), text).map_err(|error| error.to_string())
    }

    fn permits(list: &str, host: &str) -> bool {
        list.parse::<AllowList>().unwrap().permits(&host.parse().unwrap())
    }

    #[test]
    fn listen_takes_an_address_or_a_port_for_all() {
        let shown =
            [":80", "LocalHost:80", "[::1]:80"].map(|l| l.parse::<Listen>().unwrap().to_string());
        assert_eq!(shown, [":80", "127.0.0.1:80", "[::1]:80"]);
        for wrong in ["9477", "127.0.0.1", ":99999", "example.com:80", ""] {
            assert!(wrong.parse::<Listen>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn the_allow_list_permits_only_what_it_names() {
        for (list, host, permitted) in [
            ("", "localhost", false),
            ("", "127.0.0.1", false),
            ("API.example.com", "api.example.com.", true),
            ("example.com", "api.example.com", false),
            (".example.com", "a.b.example.com", true),
            ("*.example.com", "a.example.com", true),
            (".example.com", "example.com", false),
            (".example.com", "notexample.com", false),
            ("127.0.0.0/8", "localhost", false),
            ("localhost", "127.0.0.1", false),
            ("a; 192.0.2.0/24", "192.0.2.7", true),
            ("192.0.2.7", "192.0.2.8", false),
            ("::/0", "[::ffff:127.0.0.1]", false),
            ("[::1]", "::1", true),
        ] {
            assert_eq!(permits(list, host), permitted, "{list} and {host}");
        }
        for wrong in ["*", "10.*", "10.1", ".1", "a:443", "https://a", "10.0.0.0/33", "."] {
            assert!(wrong.parse::<AllowList>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_wrong_webhook_gives_its_line_and_not_its_url() {
        for (keys, message) in [
            ("  url: hooks.example/s3cret", "line 2: expected the webhook's http://"),
            ("  url: http://a/s3cret\n  after_failures: 0", "line 3: expected a number of runs"),
            ("  url: http://a/s3cret\n  proxy: ftp://s3cret@b", "line 3: expected a proxy's URL"),
            ("  url: http://a/s3cret\n  url_file: b", "expected either `url` or `url_file`"),
            ("  urls: http://a/s3cret", "the nearest known key is `url`"),
            ("  http://a/s3cret", "line 2"),
        ] {
            let error = parse(&format!("webhook:\n{keys}")).unwrap_err();
            assert!(error.contains(message) && !error.contains("s3cret"), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_suffix_matches_whole_labels(
            above in "[a-z]{1,8}",
            domain in "[a-w]{1,8}\\.[a-w]{2,3}",
        ) {
            let list = format!(".{domain}");
            let hosts = [[&above, ".", &domain], [&above, "", &domain], [&domain, ".x", &above]];
            prop_assert_eq!(hosts.map(|host| permits(&list, &host.concat())), [true, false, false]);
        }
    }
}
