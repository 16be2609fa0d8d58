//! Whether each client finds a host among a certificate's names.

use super::cert::Cert;
use super::san::{San, address, spelt_address};
use crate::client::chain::{CommonName, HostRules};
use crate::model::text::list;
use crate::model::trust::CertFault;
use crate::model::{Client, Host};

/// Whether the client takes the certificate for the host's.
pub(super) fn accepts(cert: &Cert<'_>, host: &Host, rules: &HostRules) -> bool {
    !(rules.refuses_underscores && host.bare().contains('_'))
        && (covers(cert, host, rules) || is_common_name(cert, host, rules))
}

/// Why a client does not find the host in this certificate.
pub fn mismatch(cert: &Cert<'_>, host: &Host) -> CertFault {
    let is_host = |name| matches!(host, Host::Ip(ip) if spelt_address(name) == Some(*ip));
    let mut rules = Client::ALWAYS_JUDGED.iter().map(|client| &client.profile().chain.hosts);
    if cert.dns_names().any(is_host) {
        CertFault::IpAsDnsName
    } else if rules.any(|rules| is_common_name(cert, host, rules)) {
        CertFault::NoSan
    } else {
        CertFault::NameMismatch(near_miss(cert, &host.bare()))
    }
}

/// Whether the certificate has a name as a user writes it: a host, a wildcard, a URI or a mailbox,
/// with or without OpenSSL's `DNS:` and the like.
pub fn has(cert: &Cert<'_>, wanted: &str, client: Client) -> bool {
    let labels = ["dns", "ip", "ip address", "uri", "email"];
    let wanted = match wanted.trim().split_once(':') {
        Some((label, rest)) if labels.contains(&label.to_lowercase().as_str()) => rest.trim(),
        _ => wanted.trim(),
    };
    let (star, name) = wanted.strip_prefix("*.").map_or(("", wanted), |name| ("*.", name));
    match name.parse::<Host>() {
        Ok(host) if star.is_empty() => covers(cert, &host, &client.profile().chain.hosts),
        Ok(parent) => {
            let wildcard = format!("{star}{}", parent.bare());
            cert.dns_names().any(|name| name.eq_ignore_ascii_case(wildcard.as_bytes()))
        }
        Err(_) => cert.sans().any(|san| match san {
            San::Uri(uri) => uri == wanted.as_bytes(),
            San::Dns(name) | San::Email(name) => name.eq_ignore_ascii_case(wanted.as_bytes()),
            _ => false,
        }),
    }
}

fn covers(cert: &Cert<'_>, host: &Host, rules: &HostRules) -> bool {
    match host {
        Host::Name(_) => {
            let host = host.bare();
            cert.dns_names().any(|pattern| matches(pattern, &host, rules))
        }
        Host::Ip(wanted) => cert.sans().any(|san| match san {
            San::Ip(octets) if rules.maps_ipv4 => {
                address(octets).is_some_and(|ip| ip.to_canonical() == wanted.to_canonical())
            }
            San::Ip(octets) => address(octets) == Some(*wanted),
            _ => false,
        }),
    }
}

fn is_common_name(cert: &Cert<'_>, host: &Host, rules: &HostRules) -> bool {
    let counts = match rules.common_name {
        CommonName::Ignored => false,
        CommonName::WithoutHosts => !cert.sans().any(|san| matches!(san, San::Dns(_) | San::Ip(_))),
        CommonName::WithoutNames => matches!(host, Host::Name(_)) && cert.dns_names().count() == 0,
    };
    counts
        && cert.subject.common_name().is_some_and(|name| match host {
            Host::Name(_) => matches(name.as_bytes(), &host.bare(), rules),
            Host::Ip(_) => name.eq_ignore_ascii_case(&host.bare()),
        })
}

/// `host` has no trailing dot.
fn matches(pattern: &[u8], host: &str, rules: &HostRules) -> bool {
    let pattern = pattern.strip_suffix(b".").filter(|_| rules.drops_last_dot).unwrap_or(pattern);
    let by_wildcard = |(label, parent): (&str, &str)| {
        let pattern = String::from_utf8_lossy(pattern).to_ascii_lowercase();
        let Some((first, rest)) = pattern.split_once('.') else { return false };
        let Some((start, end)) = first.split_once('*') else { return false };
        let is_whole = first == "*";
        (is_whole || rules.partial_wildcards && !first.contains("xn--"))
            && label.strip_prefix(start).is_some_and(|label| label.ends_with(end))
            && rest.eq_ignore_ascii_case(parent)
            && (rules.wildcard_covers)(label, parent)
    };
    pattern.eq_ignore_ascii_case(host.as_bytes()) || host.split_once('.').is_some_and(by_wildcard)
}

/// Why a name that looks right to a person does not count.
fn near_miss(cert: &Cert<'_>, host: &str) -> Option<String> {
    let parent = host.split_once('.').map_or("", |(_, parent)| parent);
    let lenient =
        Client::ALWAYS_JUDGED.iter().filter(|client| client.profile().chain.hosts.drops_last_dot);
    let last_dot = format!("ends in a dot, which is ignored only by {}", list(lenient));
    let among_sans = cert.dns_names().find_map(|bytes| {
        let name = String::from_utf8_lossy(bytes).to_ascii_lowercase();
        let reason = match name.split_once('.') {
            _ if name.strip_suffix('.') == Some(host) => last_dot.as_str(),
            _ if name == host => {
                "has an underscore, which some clients do not allow in a host name"
            }
            _ if name.trim() == host => "has a space around it",
            _ if name.starts_with(&format!("{host}\0")) => "continues after a NUL byte",
            Some(("*", rest)) if rest == host => "does not cover the domain itself",
            Some(("*", rest)) if rest == parent && !rest.contains('.') => {
                "covers a whole top-level domain, which some clients do not allow"
            }
            Some(("*", rest)) if rest == parent => {
                "is a wildcard, which some clients match only with letters, digits and inner \
                 hyphens"
            }
            Some(("*", rest)) if host.ends_with(&format!(".{rest}")) => "covers one label only",
            Some((first, rest)) if first.contains('*') && rest == parent => {
                "has a partial wildcard; * must be the whole first label"
            }
            _ => return None,
        };
        Some(format!("{} {reason}", San::Dns(bytes)))
    });
    among_sans.or_else(|| {
        cert.subject.common_name().filter(|name| name.eq_ignore_ascii_case(host))?;
        Some(format!("the common name is {host}, but clients ignore it when there are SANs"))
    })
}
