//! A proxy's URL, as each client reads it. A URL library would take part of an unescaped password
//! for the host and print it, so this reads the URL as its writer meant it, and its errors quote
//! none of it.

use crate::client::profile::NeedsScheme;
use crate::client::setting::Setting;
use crate::model::route::{Proxy, ProxyScheme};
use crate::model::secret::Login;
use crate::model::{Client, Host, Secret};

/// Why a client cannot use a proxy's URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyUrlFlaw {
    /// A space or a line break, outside the credentials.
    Space,
    Quoted,
    /// The credentials have a character that must be percent-encoded.
    Unescaped,
    /// The client must read the credentials as UTF-8 and send them as Latin-1, and cannot.
    NotLatin1,
    UnknownScheme,
    /// This probe does not speak it.
    Socks4,
    SchemeNeeded,
    /// The probe speaks this scheme, and the client does not.
    NotSpoken,
    Host,
    Port,
    Path,
}

pub fn parse(setting: &Setting, client: Client) -> Result<Proxy, ProxyUrlFlaw> {
    let (text, rules) = (setting.text(), &client.profile().proxy_url);
    if text.trim() != text || text.contains(char::is_control) {
        return Err(ProxyUrlFlaw::Space);
    }
    if text.starts_with(['"', '\'', '“', '‘']) {
        return Err(ProxyUrlFlaw::Quoted);
    }
    let parts = Parts::of(text);
    let login = parts.login.map(|login| read_login(login, rules.reads_login)).transpose()?;
    let (host, port) = host_and_port(parts.address)?;
    let needs_scheme = match rules.needs_scheme {
        NeedsScheme::Never => false,
        NeedsScheme::BeforeAWord => starts_like_a_scheme(text),
        NeedsScheme::Always => true,
    };
    let scheme = match parts.scheme.map(str::to_ascii_lowercase).as_deref() {
        None if needs_scheme && !setting.given => {
            return Err(ProxyUrlFlaw::SchemeNeeded);
        }
        None | Some("http") => ProxyScheme::Http,
        Some("https") => ProxyScheme::Https,
        Some("socks5") => ProxyScheme::Socks5,
        Some("socks5h") => ProxyScheme::Socks5h,
        Some("socks" | "socks4" | "socks4a") => return Err(ProxyUrlFlaw::Socks4),
        Some(_) if rules.ignores_errors && !setting.given && port.is_some() => ProxyScheme::Http,
        Some(_) => return Err(ProxyUrlFlaw::UnknownScheme),
    };
    if !rules.ignores_path && !matches!(parts.path, "" | "/") {
        return Err(ProxyUrlFlaw::Path);
    }
    if !(rules.speaks)(scheme) {
        return Err(ProxyUrlFlaw::NotSpoken);
    }
    let port = port.unwrap_or(match scheme {
        ProxyScheme::Https => 443,
        ProxyScheme::Http => rules.default_port,
        ProxyScheme::Socks5 | ProxyScheme::Socks5h => 1080,
    });
    let login = match login.flatten() {
        Some(login) if rules.recodes_login && !scheme.is_socks() => Some(as_latin1(login)?),
        login => login,
    };
    Ok(Proxy { scheme, host, port, login })
}

fn as_latin1(login: Login) -> Result<Login, ProxyUrlFlaw> {
    let highest = login.user.chars().chain(login.password.expose().chars()).max();
    match highest.map(u8::try_from) {
        Some(Ok(highest)) if !login.is_latin1 => {
            Ok(Login { is_latin1: !highest.is_ascii(), ..login })
        }
        None => Ok(login),
        Some(_) => Err(ProxyUrlFlaw::NotLatin1),
    }
}

/// The part of an invalid URL that cannot belong to a password.
pub fn outline(setting: &Setting) -> Option<String> {
    let parts = Parts::of(setting.text().trim().trim_matches(['"', '\'']));
    let (host, Some(port)) = host_and_port(parts.address).ok()? else { return None };
    let scheme = parts.scheme.map(|scheme| format!("{scheme}://")).unwrap_or_default();
    Some(format!("{scheme}{}{host}:{port}", if parts.login.is_some() { "***@" } else { "" }))
}

/// Whether the URL has a user name, and leaves the password to a file.
pub fn names_only_a_user(url: &Secret) -> bool {
    Parts::of(url.expose()).login.is_some_and(|login| !login.trim_end_matches(':').contains(':'))
}

/// Whether the URL is that of a browser's auto-configuration script.
pub fn is_script(setting: &Setting) -> bool {
    let path = Parts::of(setting.text()).path.to_ascii_lowercase();
    let file = path.split('?').next().unwrap_or_default();
    file.ends_with(".pac") || file.ends_with("/wpad.dat")
}

/// `[scheme://][login@]address[path]`, where the login runs to the last `@`.
struct Parts<'a> {
    scheme: Option<&'a str>,
    login: Option<&'a str>,
    address: &'a str,
    path: &'a str,
}

impl<'a> Parts<'a> {
    fn of(text: &'a str) -> Self {
        let (scheme, rest) = match text.split_once("://") {
            Some((scheme, rest)) if is_scheme(scheme) => (Some(scheme), rest),
            _ => (None, text),
        };
        let (login, rest) = match rest.rsplit_once('@') {
            Some((login, rest)) => (Some(login), rest),
            None => (None, rest),
        };
        let (address, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        Self { scheme, login, address, path }
    }
}

fn is_scheme(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphabetic())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '+' || c == '-')
}

fn starts_like_a_scheme(text: &str) -> bool {
    text.split_once(':').is_some_and(|(word, _)| is_scheme(word))
}

fn read_login(text: &str, is_readable: fn(&str) -> bool) -> Result<Option<Login>, ProxyUrlFlaw> {
    if !is_readable(text) || text.contains(['/', '?', '#']) {
        return Err(ProxyUrlFlaw::Unescaped);
    }
    let (user, password) = text.split_once(':').unwrap_or((text, ""));
    Ok((!text.is_empty()).then(|| Login::from_escaped(user, password)))
}

fn host_and_port(address: &str) -> Result<(Host, Option<u16>), ProxyUrlFlaw> {
    if address.contains(' ') {
        return Err(ProxyUrlFlaw::Space);
    }
    let end_of_host = match address.starts_with('[') {
        true => address.find(']').map(|bracket| bracket + 1),
        false => address.find(':'),
    };
    let (host, port) = address.split_at(end_of_host.unwrap_or(address.len()));
    // `http//proxy:3128` and `http://http://proxy:3128` leave a scheme where the host belongs.
    let is_a_scheme = matches!(host, "http" | "https") && port.len() <= 1;
    let host = host
        .parse()
        .ok()
        .filter(|_| !is_a_scheme && !host.contains('%'))
        .ok_or(ProxyUrlFlaw::Host)?;
    match port.strip_prefix(':').unwrap_or(port) {
        "" => Ok((host, None)),
        digits if port.starts_with(':') && digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            let port = digits.parse().ok().filter(|port| *port != 0).ok_or(ProxyUrlFlaw::Port)?;
            Ok((host, Some(port)))
        }
        _ => Err(ProxyUrlFlaw::Port),
    }
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

    use super::*;

    fn variable(text: &str) -> Setting {
        Setting { name: "HTTPS_PROXY".into(), value: Secret::new(text), given: false }
    }

    #[test]
    fn urls_are_read_with_each_clients_default_port() {
        for (text, go, curl) in [
            ("proxy.test:3128", "http://proxy.test:3128", "http://proxy.test:3128"),
            ("HTTP://Proxy.test/", "http://proxy.test:80", "http://proxy.test:1080"),
            ("https://u:p@[fd00::1]", "https://u:***@[fd00::1]:443", "https://u:***@[fd00::1]:443"),
            ("socks5h://token@p.test:", "socks5h://***@p.test:1080", "socks5h://***@p.test:1080"),
        ] {
            let shown = |client| parse(&variable(text), client).unwrap().to_string();
            assert_eq!([shown(Client::Go), shown(Client::Curl)], [go, curl]);
        }
    }

    #[test]
    fn flaws_are_each_clients_own() {
        use ProxyUrlFlaw::*;
        for (text, flaws) in [
            ("http://u:a/b@p.test:1", [Some(Unescaped); 3]),
            ("http://u:12#b@p.test:1", [Some(Unescaped); 3]),
            ("http://u:a@b@p.test:1", [None, Some(Unescaped), None]),
            ("http://u:100%@p.test:1", [Some(Unescaped), None, None]),
            ("http://CORP\\u:a@p.test:1", [Some(Unescaped), None, Some(Unescaped)]),
            ("http://p.test:1\r", [Some(Space); 3]),
            ("\"http://p.test:1\"", [Some(Quoted); 3]),
            ("htp://p.test:1", [None, Some(UnknownScheme), Some(UnknownScheme)]),
            ("socks4://p.test:1", [Some(Socks4); 3]),
            ("u:a@p.test:1", [None, None, Some(SchemeNeeded)]),
            ("http://:3128", [Some(Host); 3]),
            ("http://http://p.test:1", [Some(Host); 3]),
            ("http://p.test:70000", [Some(Port); 3]),
            ("http://p.test:1:u:a", [Some(Port); 3]),
        ] {
            let found = Client::ALWAYS_JUDGED.map(|client| parse(&variable(text), client).err());
            assert_eq!(found, flaws, "{text}");
        }
    }

    #[test]
    fn a_password_is_sent_in_each_clients_own_bytes() {
        let sent = |password: &str, client| {
            let proxy = parse(&variable(&format!("http://u:{password}@p.test:1")), client);
            proxy.map(|proxy| proxy.login.unwrap().bytes()[1].clone())
        };
        assert_eq!(sent("%E4", Client::Go), Ok(vec![0xe4]));
        assert_eq!(sent("%C3%A4", Client::Curl), Ok(vec![0xc3, 0xa4]));
        assert_eq!(sent("%C3%A4", Client::Python), Ok(vec![0xe4]));
        for refused in ["%E4", "%E2%82%AC"] {
            assert_eq!(sent(refused, Client::Python), Err(ProxyUrlFlaw::NotLatin1));
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_escaped_password_comes_back_whole(password in "[ -~é]{1,12}") {
            let escaped = utf8_percent_encode(&password, NON_ALPHANUMERIC);
            for client in Client::ALWAYS_JUDGED {
                let proxy = parse(&variable(&format!("http://u:{escaped}@p.test:1")), client);
                assert_eq!(proxy.unwrap().login.unwrap().password.expose(), password);
            }
        }

        #[test]
        fn no_part_of_an_unescaped_password_is_shown(
            scheme in "(http://)?",
            password in "[Zz7][Zz7@:/?#%\\\\\\[\\] .]{0,12}",
        ) {
            let setting = variable(&format!("{scheme}u:{password}@p.test:1"));
            assert_eq!(outline(&setting).unwrap(), format!("{scheme}***@p.test:1"));
            for proxy in Client::ALWAYS_JUDGED.iter().flat_map(|client| parse(&setting, *client)) {
                assert_eq!(proxy.to_string(), "http://u:***@p.test:1");
            }
        }
    }
}
