//! NO_PROXY entries that cannot do what they seem to.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpNet, Ipv4Net};

use crate::client::no_proxy::{entries, range};
use crate::model::Host;

/// An entry that was misread, or that no client reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    /// Without the credentials, if the entry is a URL that has some.
    pub entry: String,
    pub why: &'static str,
    /// Entries that say what this one seems to mean; none where that is not clear.
    pub meant: Vec<String>,
}

pub fn mistakes(list: &str) -> impl Iterator<Item = Mistake> {
    entries(list).filter_map(|entry| {
        let why = fault(entry)?;
        let entry = entry.rsplit('@').next().unwrap_or(entry);
        Some(Mistake { entry: entry.into(), why, meant: meaning(entry) })
    })
}

/// The same for a JVM's `http.nonProxyHosts`.
pub fn mistakes_in_property(list: &str) -> impl Iterator<Item = Mistake> {
    list.split('|').filter_map(|entry| {
        let why = match entry {
            _ if entry.contains([',', ';', ' ']) => "only | separates entries, with no space",
            _ if entry.contains(QUOTES) => "the quotes are part of the entry",
            _ if entry.contains(['/', '@']) => "an entry is a host, not a range or a URL",
            _ if entry.starts_with('.') => "a domain needs a * before its dot",
            _ if entry.trim_matches('*').contains('*') => "a * counts only at either end",
            _ => return None,
        };
        let entry = entry.rsplit('@').next().unwrap_or(entry);
        Some(Mistake { entry: entry.into(), why, meant: meaning(&entry.replace(',', " ")) })
    })
}

/// A plain entry as a JVM needs it. It has no form for most ranges.
pub fn as_property_entry(entry: &str) -> Option<String> {
    match range(entry) {
        Some(IpNet::V4(range)) if matches!(range.prefix_len(), 8 | 16 | 24) => {
            let octets = range.network().octets().map(|octet| octet.to_string());
            Some(octets[..usize::from(range.prefix_len() / 8)].join(".") + ".*")
        }
        Some(_) => None,
        None if entry.starts_with('.') => Some(format!("*{entry}")),
        None if entry.contains(':') => Some(format!("[{entry}]")),
        None => Some(entry.into()),
    }
}

/// A range that seems meant for this name: one that holds the address which the name spells out,
/// as `ip-10-0-1-5.ec2.internal` does.
pub fn range_for_spelt_address(list: &str, host: &Host) -> Option<IpNet> {
    let Host::Name(name) = host else { return None };
    let words: Vec<&str> = name.split(['.', '-']).collect();
    let address: IpAddr = words.windows(4).find_map(|octets| octets.join(".").parse().ok())?;
    entries(list).filter_map(range).find(|range| range.contains(&address))
}

/// The first range of the list, if the host is a name, to which no client applies it.
pub fn range_beside_name(list: &str, host: &Host) -> Option<IpNet> {
    entries(list).find_map(range).filter(|_| matches!(host, Host::Name(_)))
}

/// Whether a name is of a kind that only a private network's DNS knows.
pub fn is_internal_name(host: &Host) -> bool {
    const DOMAINS: &[&str] =
        &["internal", "local", "localdomain", "lan", "corp", "intranet", "svc", "home.arpa"];
    matches!(host, Host::Name(name) if !name.contains('.'))
        || DOMAINS.iter().any(|domain| host.is_within(domain))
}

impl Mistake {
    pub fn seems_to_cover(&self, host: &Host) -> bool {
        self.meant.iter().any(|entry| match (host, range(entry)) {
            (Host::Ip(address), Some(range)) => range.contains(address),
            _ => entry == "*" || *entry == host.bare() || host.is_within(entry.trim_matches('.')),
        })
    }
}

const QUOTES: [char; 6] = ['"', '\'', '“', '”', '‘', '’'];

fn is_separator(c: char) -> bool {
    c == ';' || c == '|' || c.is_whitespace()
}

fn fault(entry: &str) -> Option<&'static str> {
    let is_numeric = entry.chars().all(|c| c.is_ascii_digit() || ".*/-".contains(c));
    let is_ipv4 = entry.parse::<Ipv4Addr>().is_ok();
    Some(match entry {
        "*" => return None,
        _ if is_ipv4 || range(entry).is_some() => return None,
        _ if entry.contains(is_separator) => "only commas separate entries for every client",
        _ if entry.contains(QUOTES) => "the quotes are part of the entry",
        _ if entry.contains("://") || entry.contains('@') => "an entry is a host, not a URL",
        _ if is_numeric => "addresses are matched whole, or by a range such as 10.0.0.0/8",
        _ if entry.contains('/') => "an entry has no path, and a range needs a valid prefix length",
        _ if entry.strip_prefix("*.").unwrap_or(entry).contains('*') => {
            "no client expands a wildcard there"
        }
        _ if entry.starts_with('[') && entry.ends_with(']') => "an entry has no brackets",
        _ if entry.starts_with('<') => "only Windows and browsers know this keyword",
        _ => return None,
    })
}

/// Plain entries for what this one seems to name.
pub fn meaning(entry: &str) -> Vec<String> {
    entry.split(is_separator).filter_map(|word| corrected(word.trim_matches(QUOTES))).collect()
}

fn corrected(word: &str) -> Option<String> {
    if word == "*" || range(word).is_some() {
        return Some(word.into());
    }
    if let Some(range) = loose_range(word) {
        return Some(range.to_string());
    }
    let address = word.split_once("://").map_or(word, |(_, rest)| rest).split('/').next()?;
    let is_port = |(host, _): &(&str, &str)| !host.contains(':') || host.ends_with(']');
    let host = address.rsplit_once(':').filter(is_port).map_or(address, |(host, _)| host);
    let name = host.trim_start_matches(['*', '.']);
    match name.parse().ok()? {
        Host::Name(name) if !name.contains(char::is_alphabetic) => None,
        Host::Name(name) if host.trim_start_matches('*').starts_with('.') => {
            Some(format!(".{name}"))
        }
        Host::Name(name) => Some(name),
        // What is left of a broken range is not what was meant.
        Host::Ip(_) if word.contains('/') && !word.contains("://") => None,
        host @ Host::Ip(_) => Some(host.bare()),
    }
}

/// `10.*`, `192.168.`, `169.254/16` and `10.0.0.0/255.0.0.0`.
fn loose_range(word: &str) -> Option<Ipv4Net> {
    let (start, length) = word.split_once('/').map_or((word, None), |(a, b)| (a, Some(b)));
    let octets = start.trim_end_matches(['*', '.']).split('.').map(|octet| octet.parse().ok());
    let mut octets: Vec<u8> =
        octets.collect::<Option<_>>().filter(|all: &Vec<u8>| all.len() <= 4)?;
    let bits = match length {
        None if octets.len() == 4 => return None,
        None => 8 * octets.len() as u8,
        Some(length) => match length.parse() {
            Ok(mask) => ipnet::ipv4_mask_to_prefix(mask).ok()?,
            Err(_) => length.parse().ok()?,
        },
    };
    octets.resize(4, 0);
    Ipv4Net::new(<[u8; 4]>::try_from(octets).ok()?.into(), bits).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mistake_comes_with_what_was_meant() {
        for (entry, meant) in [
            ("a.test;*.b.test; 10.*", "a.test,.b.test,10.0.0.0/8"),
            ("a.test b.test", "a.test,b.test"),
            ("192.168.*.*", "192.168.0.0/16"),
            ("192.168.", "192.168.0.0/16"),
            ("169.254/16", "169.254.0.0/16"),
            ("10.0.0.0/255.255.0.0", "10.0.0.0/16"),
            ("https://a.test:8443/x", "a.test"),
            ("http://u:p@a.test", "a.test"),
            ("a.test/", "a.test"),
            ("\"a.test", "a.test"),
            ("*a.test", "a.test"),
            ("[fd00::1]", "fd00::1"),
            ("10.0.0.0/33", ""),
            ("10.0.0.1-10.0.0.9", ""),
            ("api.*.test", ""),
            ("<local>", ""),
        ] {
            let found: Vec<_> = mistakes(entry).map(|mistake| mistake.meant.join(",")).collect();
            assert_eq!(found, [meant], "{entry}");
        }
    }

    #[test]
    fn entries_that_some_client_reads_are_no_mistake() {
        let list =
            "*, .svc,*.a.test,a.test.,b.test:8443,10.0.0.1,10.0.0.0/8,::1,fd00::/8,[::1]:80,";
        assert_eq!(mistakes(list).collect::<Vec<_>>(), []);
    }

    #[test]
    fn a_range_is_linked_to_a_name_that_spells_an_address_in_it() {
        let found =
            |host: &str| range_for_spelt_address(".svc,10.0.0.0/16", &host.parse().unwrap());
        assert_eq!(found("ip-10-0-1-5.ec2.internal"), range("10.0.0.0/16"));
        assert_eq!([found("ip-10-1-1-5.ec2.internal"), found("10.0.1.5")], [None, None]);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_offered_in_place_of_a_mistake_is_none(list in "[ab01.*:/\\[\\]é ;,\"-]{0,16}") {
            for mistake in mistakes(&list) {
                assert_eq!(mistakes(&mistake.meant.join(",")).next(), None);
            }
        }
    }
}
