//! Each name server's reply for a name, when it is queried directly.

use std::fmt;
use std::net::IpAddr;

use super::text::list;

pub const FORMAT_ERROR: &str = "it cannot parse the query (FORMERR)";

/// The part of /etc/resolv.conf that decides which servers and names are queried.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResolverSettings {
    /// Never empty.
    pub servers: Vec<IpAddr>,
    pub search: Vec<String>,
    pub ndots: usize,
    /// The servers take turns at being asked first.
    pub rotate: bool,
}

/// Every server's reply for every name that a lookup may try.
#[derive(Clone, Debug)]
pub struct DnsSurvey {
    pub name: String,
    pub settings: ResolverSettings,
    /// In the order in which a resolver tries them.
    pub candidates: Vec<SearchName>,
}

/// The name as it was written, or under one search domain.
#[derive(Clone, Debug)]
pub struct SearchName {
    pub domain: Option<String>,
    /// One for each server.
    pub replies: Vec<DnsReply>,
    /// A made-up name under the domain has an address too.
    pub is_wildcard: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DnsReply {
    /// Never empty.
    Addresses(Vec<IpAddr>),
    NoSuchName,
    /// The name exists, with no address of the IP version asked for.
    NoAddress,
    /// The answer needs TCP, which was not tried.
    Truncated,
    /// An error code or a closed port, after which a resolver goes on to the next server.
    Refused(String),
    Silent,
}

/// The questions of a lookup that was made as the workload's own resolver would, in order.
#[derive(Clone, Debug, Default)]
pub struct OwnLookup {
    pub v4: Vec<AskedQuestion>,
    pub v6: Vec<AskedQuestion>,
}

#[derive(Clone, Debug)]
pub struct AskedQuestion {
    pub name: String,
    pub server: IpAddr,
    pub reply: DnsReply,
}

impl OwnLookup {
    pub fn was_made(&self) -> bool {
        !self.v4.is_empty()
    }
}

impl ResolverSettings {
    /// The domains that a lookup appends to `name`, in order. `None` is the name as it is.
    pub fn search_order(&self, name: &str) -> Vec<Option<&str>> {
        let domains = self.search.iter().map(|domain| Some(domain.as_str()));
        if name.ends_with('.') {
            vec![None]
        } else if name.matches('.').count() >= self.ndots {
            [None].into_iter().chain(domains).collect()
        } else {
            domains.chain([None]).collect()
        }
    }
}

impl SearchName {
    /// The reply that a resolver takes, with its server's place in the list.
    pub fn taken(&self) -> Option<(usize, &DnsReply)> {
        self.replies.iter().enumerate().find(|(_, reply)| reply.is_an_answer())
    }

    pub fn addresses(&self) -> &[IpAddr] {
        self.taken().map_or(&[], |(_, reply)| reply.addresses())
    }
}

impl DnsReply {
    pub fn is_an_answer(&self) -> bool {
        !matches!(self, Self::Refused(_) | Self::Silent)
    }

    pub fn addresses(&self) -> &[IpAddr] {
        if let Self::Addresses(addresses) = self { addresses } else { &[] }
    }
}

impl fmt::Display for DnsReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Addresses(addresses) => f.write_str(&list(addresses.iter().take(4))),
            Self::NoSuchName => f.write_str("no such name (NXDOMAIN)"),
            Self::NoAddress => f.write_str("the name has no address"),
            Self::Truncated => f.write_str("an answer that needs TCP"),
            Self::Refused(how) => f.write_str(how),
            Self::Silent => f.write_str("no answer"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn search_domains_come_first_for_a_name_with_fewer_dots_than_ndots() {
        let search = vec!["corp.test".into()];
        let settings = ResolverSettings { search, ndots: 2, ..ResolverSettings::default() };
        assert_eq!(settings.search_order("a.test"), [Some("corp.test"), None]);
        assert_eq!(settings.search_order("a.b.test"), [None, Some("corp.test")]);
        assert_eq!(settings.search_order("a."), [None]);
    }
}
