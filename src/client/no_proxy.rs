//! NO_PROXY parsing that the clients share. Each client's file has its own differences, and
//! tests/e2e/routes.rs checks them against the real programs.

use ipnet::IpNet;

use super::setting::Setting;
use crate::model::Host;

/// What a client finds in its list.
pub struct Exemption {
    pub list: Option<Setting>,
    /// The first entry that matches, as it was written.
    pub entry: Option<String>,
    /// What other releases do instead.
    pub caveat: Option<&'static str>,
}

impl Exemption {
    pub(super) fn in_list(list: Option<Setting>, find: impl Fn(&str) -> Option<&str>) -> Self {
        let entry = list.as_ref().and_then(|list| find(list.text())).map(str::to_owned);
        Self { list, entry, caveat: None }
    }

    pub(super) fn text(&self) -> &str {
        self.list.as_ref().map_or("", Setting::text)
    }
}

/// The entries of a list with commas between them.
pub fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

/// `address/bits`, as strictly as Go's `net.ParseCIDR` reads it.
pub fn range(text: &str) -> Option<IpNet> {
    let (address, bits) = text.split_once('/')?;
    let bits = bits.parse().ok().filter(|_| !bits.starts_with('+'))?;
    IpNet::new(address.parse().ok()?, bits).ok()
}

/// Unlike `Host::bare`, this keeps a trailing dot, which matters to Go and Python.
pub(super) fn unbracketed(host: &Host) -> String {
    match host {
        Host::Name(name) => name.clone(),
        Host::Ip(address) => address.to_string(),
    }
}

pub(super) fn is_within(name: &str, domain: &str) -> bool {
    name == domain || is_below(name, domain)
}

pub(super) fn is_below(name: &str, domain: &str) -> bool {
    name.strip_suffix(domain).is_some_and(|above| above.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::setting::settings_of;
    use crate::model::Client;

    fn found(list: &str, target: &str, client: Client) -> Exemption {
        let settings = settings_of(&[&format!("NO_PROXY={list}")]);
        (client.profile().route.exemption)(&settings, &target.parse().unwrap())
    }

    /// `d` (direct) or `p` (proxy) for Go, curl and Python.
    fn ways(list: &str, target: &str) -> String {
        let way = |client| if found(list, target, client).entry.is_some() { 'd' } else { 'p' };
        Client::ALWAYS_JUDGED.map(way).iter().collect()
    }

    #[test]
    fn each_client_has_its_own_reading() {
        for (list, target, expected) in [
            ("example.test", "a.b.example.test", "ddd"),
            ("example.test", "myexample.test", "ppp"),
            (".example.test", "example.test", "pdd"),
            ("*.example.test", "a.example.test", "dpp"),
            ("*example.test", "a.example.test", "ppp"),
            ("*", "10.0.0.1", "ddd"),
            ("a.test,*", "b.test", "dpp"),
            ("A.Test", "a.test", "ddd"),
            ("bücher.test", "xn--bcher-kva.test", "dpp"),
            ("a.test", "a.test.", "pdp"),
            ("a.test.", "a.test", "pdp"),
            ("a.test.", "a.test.", "ddd"),
            ("a.test:8443", "a.test:8443", "dpd"),
            ("a.test:443", "a.test", "dpp"),
            ("a.test:8443", "a.test", "ppp"),
            (" a.test ,, b.test ", "b.test", "ddd"),
            ("a.test b.test", "b.test", "pdp"),
            ("a.test;b.test", "b.test", "ppp"),
            ("a.test\r", "a.test", "dpd"),
            ("10.0.0.0/14", "10.3.255.255", "ddd"),
            ("10.0.0.0/14", "10.4.0.0", "ppp"),
            ("10.0.0.9/24", "10.0.0.1", "ddd"),
            ("0.0.0.0/0", "10.0.0.1", "dpp"),
            ("10.0/16", "10.0.0.1", "ppd"),
            ("10.0.0.0/8;a.test", "10.0.0.1", "pdp"),
            ("10.0.0.1:443", "10.0.0.1:443", "dpp"),
            (".0.1", "10.0.0.1", "ppd"),
            ("fd00::1", "[fd00::1]", "ddd"),
            ("fd00:0::1", "[fd00::1]", "dpp"),
            ("[fd00::1]", "[fd00::1]", "ppp"),
            ("[fd00::1]:443", "[fd00::1]", "dpp"),
            ("fd00::/8", "[fd00::1]", "dpp"),
        ] {
            assert_eq!(ways(list, target), expected, "{list:?} for {target}");
        }
    }

    #[test]
    fn a_reading_that_depends_on_the_release_names_it() {
        for (list, target, client, release) in [
            ("10.0.0.0/8", "10.0.0.1", Client::Curl, "7.86"),
            ("a.test b.test,c.test", "c.test", Client::Curl, "8.9"),
            ("fd00::/8", "[fd00::1]", Client::Curl, "8.18"),
            ("example.test", "myexample.test", Client::Python, "2.34"),
        ] {
            assert!(found(list, target, client).caveat.unwrap().contains(release), "{list}");
        }
        assert_eq!(found("a.test b.test", "a.test", Client::Curl).caveat, None);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_hosts_own_name_exempts_it_among_any_other_entries(
            others in "[a-c0-9.*:/\\[\\]é ;,]{0,24}",
            host in "[a-c]{1,3}(\\.[a-c]{1,3}){0,2}|10\\.[0-9]\\.0\\.[0-9]",
        ) {
            assert_eq!(ways(&format!("{others},{host}"), &host), "ddd");
        }
    }
}
