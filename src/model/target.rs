//! The target of a probe.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use url::Url;

use super::image::{DOCKER_HUB, DOCKER_HUB_HOST, EXPECTED_IMAGE, ImageName, registry_name};
use super::secret::Login;

const HEALTH_CHECK: &str = "/grpc.health.v1.Health/Check";

/// `Display` and `Debug` hide the password and any query value that looks like a secret.
#[derive(Clone, PartialEq, Eq)]
pub struct Target {
    pub scheme: Scheme,
    pub host: Host,
    pub port: u16,
    /// Whether the port was written out, which some clients' NO_PROXY rules depend on.
    pub port_given: bool,
    /// The path and the query; empty for `tls://` and `tcp://`.
    pub path: String,
    pub login: Option<Box<Login>>,
    pub hidden: HiddenPart,
}

/// What of a target's path and query is not shown, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum HiddenPart {
    /// The values of the query whose names suggest a secret.
    NamedSecrets,
    /// Every value: a peer wrote them, and login pages pass tokens under any name.
    Values,
    /// All of it: a peer wrote it after it was sent a secret.
    Everything,
    /// The same, where the origin stands for many requests. A server may have signed any part.
    AllButOrigin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Https,
    Http,
    Grpc,
    /// gRPC over HTTP/2 without TLS.
    GrpcPlaintext,
    Tls,
    Tcp,
    Wss,
    Ws,
    /// A pull, which is made of `Https` requests. The path is an `ImageName`.
    Image,
}

/// A name is lower-case ASCII (IDNs as A-labels) and keeps a trailing dot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Host {
    Name(String),
    Ip(IpAddr),
}

impl FromStr for Target {
    type Err = String;

    /// Errors never repeat the text, which may hold a password.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (scheme, rest) = match text.split_once("://") {
            Some((name, rest)) if !name.contains(['/', '?', '@', ':']) => (name.parse()?, rest),
            _ => (Scheme::Https, text),
        };
        let authority = rest.split(['/', '\\', '?', '#']).next().unwrap_or_default();
        if authority.is_empty() || text.contains(|c: char| c.is_control()) {
            return Err("expected a host, as in https://host/path or host:port".into());
        }
        let names_registry = rest.contains('/')
            && (authority.contains(['.', ':']) || authority.eq_ignore_ascii_case("localhost"));
        if scheme == Scheme::Image && !names_registry {
            return Err(format!("{EXPECTED_IMAGE}, such as image://docker.io/library/alpine"));
        }
        let expected =
            |error| format!("{error}; expected a URL or host[:port], with IPv6 in brackets");
        let url = Url::parse(&format!("https://{rest}")).map_err(expected)?;
        let host: Host = url.host_str().unwrap_or_default().parse()?;
        let written_port = authority.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
        let port = match written_port.or(scheme.default_port()) {
            Some(0) => return Err("port 0 cannot be reached; expected 1 to 65535".into()),
            Some(port) => port,
            None => return Err(format!("expected a port, as in {scheme}://host:443")),
        };
        let login = (!url.username().is_empty() || url.password().is_some()).then(|| {
            Box::new(Login::from_escaped(url.username(), url.password().unwrap_or_default()))
        });
        let path = scheme.path(&url[url::Position::BeforePath..url::Position::AfterQuery])?;
        let (port_given, hidden) = (written_port.is_some(), HiddenPart::NamedSecrets);
        let target = Self { scheme, host, port, port_given, path, login, hidden };
        if scheme == Scheme::Image { target.at_registry() } else { Ok(target) }
    }
}

impl Target {
    /// `host:port`, as CONNECT wants it.
    pub fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// `host`, with the port if it was written out.
    pub fn written_authority(&self) -> String {
        if self.port_given { self.authority() } else { self.host.to_string() }
    }

    /// An image of Docker Hub's has another host than its name says, and may leave out `library/`.
    fn at_registry(mut self) -> Result<Self, String> {
        if self.login.is_some() {
            return Err("expected the registry's credentials in a pull secret (--authfile)".into());
        }
        if registry_name(&self.written_authority()) == DOCKER_HUB {
            self.host = Host::Name(DOCKER_HUB_HOST.into());
            if self.path.matches('/').count() == 1 {
                self.path.insert_str(0, "/library");
            }
        }
        Ok(self)
    }

    /// The path that a request asks for.
    pub fn request_path(&self) -> &str {
        match (self.path.as_str(), self.scheme) {
            ("", scheme) if scheme.is_grpc() => HEALTH_CHECK,
            ("", _) => "/",
            (path, _) => path,
        }
    }

    /// Where a `Location` header leads from here. Credentials are kept only for the same origin.
    pub fn join(&self, location: &str) -> Result<Self, String> {
        let scheme = if self.scheme.is_plain_http() { "http" } else { "https" };
        let here = format!("{scheme}://{}{}", self.authority(), self.request_path());
        let url =
            Url::parse(&here).and_then(|here| here.join(location)).map_err(|e| e.to_string())?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err("it is neither an http:// nor an https:// URL".into());
        }
        let mut next: Self = url.as_str().parse()?;
        if next.same_origin(self) && next.login.is_none() {
            next.login.clone_from(&self.login);
        }
        Ok(Self { hidden: self.hidden.max(HiddenPart::Values), ..next })
    }

    /// The values of the query that are not shown.
    pub fn secret_values(&self) -> impl Iterator<Item = &str> {
        let pairs = self.path.split(['?', '&']).skip(1).filter_map(|pair| pair.split_once('='));
        // A hidden path's short parts are ordinary words, and would garble what is quoted.
        let parts = self.path.split(['/', '?', '&', '=']);
        let signed = parts.filter(|part| self.hidden >= HiddenPart::Everything && part.len() >= 16);
        pairs.filter(|(key, _)| self.hides(key)).map(|(_, value)| value).chain(signed)
    }

    pub fn holds_secret(&self) -> bool {
        self.login.is_some()
            || self.hidden == HiddenPart::Everything
            || self.secret_values().next().is_some()
    }

    fn hides(&self, key: &str) -> bool {
        self.hidden != HiddenPart::NamedSecrets || names_a_secret(key)
    }

    pub fn same_origin(&self, other: &Self) -> bool {
        (self.scheme, &self.host, self.port) == (other.scheme, &other.host, other.port)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://", self.scheme)?;
        if self.hidden == HiddenPart::AllButOrigin {
            return write!(f, "{}/", self.written_authority());
        }
        if self.login.is_some() {
            // A token is often given as the user name, so that is hidden too.
            f.write_str("***@")?;
        }
        f.write_str(&self.written_authority())?;
        if self.hidden == HiddenPart::Everything && self.path != "/" {
            return f.write_str("/***");
        }
        let (path, query) = self.path.split_once('?').unzip();
        let path = path.unwrap_or(&self.path);
        match path.split_once(';').filter(|_| self.hidden == HiddenPart::Values) {
            Some((start, _)) => write!(f, "{start};***")?,
            None => f.write_str(path)?,
        }
        let Some(query) = query else { return Ok(()) };
        for (index, pair) in query.split('&').enumerate() {
            f.write_str(if index == 0 { "?" } else { "&" })?;
            match pair.split_once('=') {
                Some((key, _)) if self.hides(key) => write!(f, "{key}=***")?,
                None if self.hidden == HiddenPart::Values => f.write_str("***")?,
                _ => f.write_str(pair)?,
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn names_a_secret(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["token", "key", "sig", "secret", "pass", "pwd", "credential", "auth", "code", "jwt", "session"]
        .iter()
        .any(|word| key.contains(word))
}

impl Scheme {
    pub fn uses_tls(self) -> bool {
        match self {
            Self::Https | Self::Grpc | Self::Tls | Self::Image | Self::Wss => true,
            Self::Http | Self::GrpcPlaintext | Self::Tcp | Self::Ws => false,
        }
    }

    /// Whether an HTTP proxy is given the request itself, and no tunnel is asked for.
    pub fn is_plain_http(self) -> bool {
        matches!(self, Self::Http | Self::Ws)
    }

    pub fn is_grpc(self) -> bool {
        matches!(self, Self::Grpc | Self::GrpcPlaintext)
    }

    pub fn is_websocket(self) -> bool {
        matches!(self, Self::Wss | Self::Ws)
    }

    pub fn default_port(self) -> Option<u16> {
        match self {
            Self::Https | Self::Grpc | Self::Image | Self::Wss => Some(443),
            Self::Http | Self::GrpcPlaintext | Self::Ws => Some(80),
            Self::Tls | Self::Tcp => None,
        }
    }

    fn path(self, path: &str) -> Result<String, String> {
        let is_method = || {
            let parts = path.split('/').skip(1);
            !path.contains('?') && parts.map(str::is_empty).eq([false, false])
        };
        match self {
            Self::Https | Self::Http | Self::Wss | Self::Ws => {
                match path.parse::<http::uri::PathAndQuery>() {
                    Ok(_) => Ok(path.into()),
                    Err(_) => {
                        Err("the path is too long, or has a character to percent-encode".into())
                    }
                }
            }
            Self::Image => ImageName::parse(path).map(|_| path.into()),
            _ if path == "/" => Ok(String::new()),
            Self::Grpc | Self::GrpcPlaintext if is_method() => Ok(path.into()),
            Self::Grpc | Self::GrpcPlaintext => {
                Err(format!("expected {self}://host[:port][/package.Service/Method]"))
            }
            Self::Tls | Self::Tcp => Err(format!("expected {self}://host:port, with no path")),
        }
    }
}

impl FromStr for Scheme {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        [
            Self::Https,
            Self::Http,
            Self::Grpc,
            Self::GrpcPlaintext,
            Self::Tls,
            Self::Tcp,
            Self::Image,
            Self::Wss,
            Self::Ws,
        ]
        .into_iter()
        .find(|scheme| scheme.to_string().eq_ignore_ascii_case(name))
        .or(name.eq_ignore_ascii_case("docker").then_some(Self::Image))
        .ok_or_else(|| match &*name.to_ascii_lowercase() {
            "git" => skips_the_proxy("git", 9418),
            "ssh" | "git+ssh" => skips_the_proxy("ssh", 22),
            _ => format!(
                "unknown scheme {name:?}; expected https, http, grpc, grpc+plaintext, wss, ws, \
                 tls, tcp or image"
            ),
        })
    }
}

fn skips_the_proxy(scheme: &str, port: u16) -> String {
    format!(
        "{scheme}:// ignores HTTPS_PROXY and connects direct. To test that, check \
         tcp://HOST:{port} with --proxy ''. To go through an HTTP proxy, use the repository's \
         https:// URL"
    )
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Https => "https",
            Self::Http => "http",
            Self::Grpc => "grpc",
            Self::GrpcPlaintext => "grpc+plaintext",
            Self::Tls => "tls",
            Self::Tcp => "tcp",
            Self::Wss => "wss",
            Self::Ws => "ws",
            Self::Image => "image",
        })
    }
}

impl Host {
    /// The host as certificates, SNI and NO_PROXY write it: no brackets and no trailing dot.
    pub fn bare(&self) -> String {
        match self {
            Self::Name(name) => name.trim_end_matches('.').to_owned(),
            Self::Ip(address) => address.to_string(),
        }
    }

    /// Whether this is `domain` or a name below it.
    pub fn is_within(&self, domain: &str) -> bool {
        let Self::Name(name) = self else { return false };
        let above = name.trim_end_matches('.').strip_suffix(domain);
        above.is_some_and(|above| above.is_empty() || above.ends_with('.'))
    }
}

impl FromStr for Host {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(address) = text.parse() {
            return Ok(Self::Ip(address));
        }
        let is_label = |label: &str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
            (1..=63).contains(&label.len()) && label.chars().all(allowed)
        };
        let is_name = |name: &str| name.len() <= 253 && name.split('.').all(is_label);
        match url::Host::parse(text) {
            Ok(url::Host::Ipv4(address)) => Ok(Self::Ip(address.into())),
            Ok(url::Host::Ipv6(address)) => Ok(Self::Ip(address.into())),
            Ok(url::Host::Domain(name)) if is_name(name.strip_suffix('.').unwrap_or(&name)) => {
                Ok(Self::Name(name))
            }
            _ => Err("expected a host name or an IP address".into()),
        }
    }
}

/// As in a URL: IPv6 in brackets.
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Ip(IpAddr::V4(address)) => write!(f, "{address}"),
            Self::Ip(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_shown_in_full_form_without_secrets() {
        for (given, shown, port) in [
            ("API.example.test", "https://api.example.test/", 443),
            ("api.example.test:6443", "https://api.example.test:6443/", 6443),
            (" HTTP://a.test/x?y=1 ", "http://a.test/x?y=1", 80),
            ("http://a.test:443", "http://a.test:443/", 443),
            ("grpc://a.test", "grpc://a.test", 443),
            ("grpc://a.test/p.S/M", "grpc://a.test/p.S/M", 443),
            ("tls://[::1]:443", "tls://[::1]:443", 443),
            ("docker://Docker.io/alpine:3", "image://registry-1.docker.io/library/alpine:3", 443),
            ("image://r.test:5000/a/b", "image://r.test:5000/a/b", 5000),
            ("bücher.test.", "https://xn--bcher-kva.test./", 443),
            ("a.test/?next=http://b.test", "https://a.test/?next=http://b.test", 443),
            (
                "https://u:80@a.test/?a=1&X-Amz-Signature=f0",
                "https://***@a.test/?a=1&X-Amz-Signature=***",
                443,
            ),
        ] {
            let target: Target = given.parse().unwrap();
            assert_eq!((target.to_string().as_str(), target.port), (shown, port));
        }
    }

    #[test]
    fn wrong_targets_say_what_was_expected() {
        for (given, words) in [
            ("gopher://a.test", "gopher"),
            ("tcp://a.test", "expected a port"),
            ("tls://a.test:1/x", "no path"),
            ("grpc://a.test/OnlyService", "Service/Method"),
            ("docker://alpine:3", "image://docker.io/library/alpine"),
            ("image://library/alpine", "image://registry/repository"),
            ("image://u:p@r.test/a", "--authfile"),
            ("a.test:99999", "port"),
            ("a.test:0", "port 0"),
            ("*.a.test", "host name"),
            ("https:///x", "expected a host"),
        ] {
            let error = given.parse::<Target>().unwrap_err();
            assert!(error.contains(words), "{given}: {error}");
        }
    }

    #[test]
    fn a_login_does_not_follow_a_redirect_to_another_origin() {
        let start: Target = "https://u:p@a.test/x/y".parse().unwrap();
        assert_eq!(start.join("z").unwrap().to_string(), "https://***@a.test/x/z");
        for elsewhere in ["//b.test/", "http://a.test/", "https://a.test:8443/"] {
            assert_eq!(start.join(elsewhere).unwrap().login, None);
        }
        assert!(start.join("tcp://a.test:22").is_err());
    }

    #[test]
    fn no_value_that_a_peer_put_in_a_location_is_shown() {
        let start: Target = "https://a.test/".parse().unwrap();
        let next = start.join("/in;jsessionid=1?next=/?token=2&3").unwrap();
        assert_eq!(next.to_string(), "https://a.test/in;***?next=***&***");
        assert_eq!(next.request_path(), "/in;jsessionid=1?next=/?token=2&3");
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_shown_target_parses_to_itself(
            text in "(https?|grpc|tls|tcp)://[a-c.\\[\\]:1]{1,9}(:[0-9]{1,5})?(/[a-c/?=% ]{0,9})?",
        ) {
            if let Ok(target) = text.parse::<Target>() {
                assert_eq!(target.to_string().parse::<Target>(), Ok(target));
            }
        }
    }
}
