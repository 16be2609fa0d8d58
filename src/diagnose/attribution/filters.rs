//! The block pages of web filters and firewalls, as rows of data. Users add rows in the config.
//!
//! Each row's source is in the comment above it. "OONI" gives the names of rows in
//! `fingerprints_http.csv` of <https://github.com/ooni/blocking-fingerprints>, which OONI, Citizen
//! Lab and Censored Planet compiled from measurements.

use self::Sign::{
    Failed, Header, NoHeader, RedirectsTo, Status, Title, TitleStarts, WholeBody, Words,
};
use super::reason::Reason::{
    self, Denied, LoginPage, UpstreamDns, UpstreamTls, UpstreamUnreachable,
};
use super::reason::Refusal;
use crate::diagnose::facts::Facts;
use crate::diagnose::page::{contains, page, title, unlike};
use crate::model::observation::Response;

/// A product, what its answer means, and the signs that the answer must all show.
type Mark = (&'static str, Reason, &'static [Sign]);

#[derive(Clone, Copy)]
enum Sign {
    Status(u16),
    /// Any status from 400 on.
    Failed,
    /// A header's name, and a part of its value.
    Header(&'static str, &'static str),
    NoHeader(&'static str),
    /// A part of a redirect's URL, before its query.
    RedirectsTo(&'static str),
    Title(&'static str),
    TitleStarts(&'static str),
    /// A part of the page. A wiki may quote it, so it needs `Failed` or markup of its own.
    Words(&'static str),
    WholeBody(&'static str),
}

const MARKS: &[Mark] = &[
    // https://github.com/MicrosoftDocs/SupportArticles-docs, apt-common-issues-in-ubuntu.md. Some
    // applications use the status too, so the second row is for CONNECT and HEAD.
    ("Azure Firewall", Denied, &[Status(470), Words("Action: Deny")]),
    ("Azure Firewall", Denied, &[Status(470), NoHeader("server"), WholeBody("")]),
    // OONI ooni.pa_0, cp.a_prod_barracuda_1 and ooni.zz_2.
    ("Barracuda", Denied, &[Words("<p>Redirecting you to Barracuda Web Filter.</p>")]),
    ("Barracuda", Denied, &[Words("<th>Barracuda NextGen Firewall:</th>")]),
    ("Barracuda", Denied, &[Status(403), Header("server", "Barracuda/NGFirewall")]),
    // OONI cl.prod_bluecoat_notify_forward and ooni.ae_1.
    ("Blue Coat ProxySG", Denied, &[RedirectsTo("://notify.bluecoat.com/")]),
    ("Blue Coat ProxySG", Denied, &[RedirectsTo(".bluecoat.com/notify-")]),
    // The ProxySG Content Policy Language Guide names the first two under "exception.id=". The
    // others have not been checked against a source.
    ("Blue Coat ProxySG", Denied, &[Failed, Words("(policy_denied)")]),
    ("Blue Coat ProxySG", Denied, &[Failed, Words("(content_filter_denied)")]),
    ("Blue Coat ProxySG", UpstreamDns, &[Failed, Words("(dns_unresolved_hostname)")]),
    ("Blue Coat ProxySG", UpstreamDns, &[Failed, Words("(dns_server_failure)")]),
    ("Blue Coat ProxySG", UpstreamUnreachable, &[Failed, Words("(tcp_error)")]),
    ("Blue Coat ProxySG", UpstreamTls, &[Failed, Words("(ssl_failed)")]),
    ("Blue Coat ProxySG", UpstreamTls, &[Failed, Words("(ssl_domain_invalid)")]),
    ("Blue Coat ProxySG", UpstreamTls, &[Failed, Words("(ssl_server_cert_expired)")]),
    ("Blue Coat ProxySG", UpstreamTls, &[Failed, Words("(ssl_server_cert_untrusted_issuer)")]),
    // OONI cl.prod_checkpoint_urlfilter_forward and _blockpage.
    ("Check Point", Denied, &[RedirectsTo("/UserCheck/PortalMain")]),
    ("Check Point", Denied, &[Title("Check Point UserCheck")]),
    // https://github.com/cilium/proxy, cilium/l7policy.cc. Envoy adds its timing header only to
    // what it relays.
    (
        "Cilium",
        Denied,
        &[
            Status(403),
            Header("server", "envoy"),
            NoHeader("x-envoy-upstream-service-time"),
            WholeBody("Access denied"),
        ],
    ),
    // OONI cl.prod_ciscomeraki_filter_forward.
    ("Cisco Meraki", Denied, &[RedirectsTo(".meraki.com:8090/blocked.cgi")]),
    // OONI cp.a_prod_opendns_1 and _2, and cl.prod_cisco_opendns_forward_2. The header is from
    // curl's output in users' public reports.
    ("Cisco Umbrella", Denied, &[RedirectsTo("://block.opendns.com")]),
    ("Cisco Umbrella", Denied, &[RedirectsTo("://malware.opendns.com")]),
    ("Cisco Umbrella", Denied, &[Failed, Words("https://block.opendns.com/?url=")]),
    ("Cisco Umbrella", Denied, &[Status(403), Header("server", "Cisco Umbrella")]),
    // OONI ooni.au_0, whose title continues with "URL Filtering".
    ("Cisco WSA", Denied, &[TitleStarts("Notification: Policy: ")]),
    // OONI cl.prod_forcepoint_websense_forward and _blockpage_2.
    ("Forcepoint", Denied, &[RedirectsTo(":15871/cgi-bin/blockpage.cgi")]),
    ("Forcepoint", Denied, &[Failed, Words(":15871/cgi-bin/block")]),
    // https://github.com/Ekultek/WhatWaf/issues/513 (status 403) and /34 (status 200); OONI
    // cp.a_prod_fortinet_1 and cl.prod_fortiguard_ips_block.
    ("FortiGate", Denied, &[Title("Web Filter Violation")]),
    ("FortiGate", Denied, &[Title("Application Control Violation")]),
    ("FortiGate", Denied, &[Failed, Words("FortiGuard Web Filtering")]),
    ("FortiGate", Denied, &[Failed, Words("FortiGuard Intrusion Prevention - Access Blocked")]),
    // OONI cp.a_prod_mcafee_2 and _3.
    ("McAfee Web Gateway", Denied, &[TitleStarts("McAfee Web Gateway - Notification - Blocked")]),
    // OONI cl.prod_paloaltonetworks_forward, cp.a_prod_paloalto_2 and _5. The login page's path is
    // from curl's output in users' public reports.
    ("PAN-OS", Denied, &[RedirectsTo("/php/urlblock.php")]),
    ("PAN-OS", Denied, &[Title("Web Page Blocked")]),
    ("PAN-OS", Denied, &[Failed, Title("Application Blocked")]),
    ("PAN-OS", Denied, &[Words("<p>Access to the application you were trying to use has been")]),
    ("PAN-OS", LoginPage, &[RedirectsTo(":6081/php/uid.php")]),
    ("PAN-OS", LoginPage, &[RedirectsTo(":6082/php/uid.php")]),
    // OONI cp.a_prod_sonicwall_2 and cl.prod_sonicwall_cfc.
    ("SonicWall", Denied, &[Title("SonicWall - Web Site Blocked")]),
    ("SonicWall", Denied, &[Failed, Words("://cfssupport.sonicwall.com")]),
    // OONI ooni.ug_cyber_roam_0. The redirect is from curl's output in users' public reports.
    ("Sophos Firewall", Denied, &[RedirectsTo(":8090/ips/block/")]),
    ("Sophos Firewall", Denied, &[Failed, Words("Cyberoam is securing you.")]),
    // OONI cp.a_prod_watchguard_1 and _3.
    ("WatchGuard", Denied, &[Failed, Words("denied by WatchGuard HTTP Proxy")]),
    ("WatchGuard", Denied, &[Title("Request denied by WatchGuard HTTP Proxy")]),
    ("WatchGuard", Denied, &[Title("Response denied by WatchGuard HTTP Proxy")]),
];

/// The user's rows come first.
pub fn refusal(facts: &Facts<'_>, response: &Response) -> Option<Refusal> {
    let mut own = facts.check.workload.block_pages.iter();
    if let Some(row) = own.find(|row| unlike(response, &row.answer).is_none()) {
        let mark = format!("it matches {} in the config's block_pages", row.name);
        return Some(Refusal::by_filter(&row.name, Denied, mark));
    }
    // A healthy API's answer is not searched.
    let may_be_a_page =
        !response.status.is_success() || response.body.trim_ascii_start().starts_with(b"<");
    let page = if may_be_a_page { page(response) } else { String::new() };
    let title = title(&page).unwrap_or_default();
    let (product, reason, signs) = MARKS
        .iter()
        .find(|(.., signs)| signs.iter().all(|sign| sign.is_in(response, &page, title)))?;
    let shown: Vec<_> = signs.iter().filter_map(|sign| sign.words()).collect();
    Some(Refusal::by_filter(
        product,
        *reason,
        format!("it matches {product}'s block page: {}", shown.join(", ")),
    ))
}

impl Sign {
    fn is_in(self, response: &Response, page: &str, title: &str) -> bool {
        match self {
            Status(status) => response.status == status,
            Failed => response.status.as_u16() >= 400,
            Header(name, part) => response.values(name).any(|value| contains(value, part)),
            NoHeader(name) => !response.headers.contains_key(name),
            RedirectsTo(part) => {
                let url = response.location().and_then(|url| url.split('?').next());
                url.is_some_and(|url| contains(url, part))
            }
            Title(whole) => title.eq_ignore_ascii_case(whole),
            TitleStarts(start) => title.starts_with(start),
            Words(part) => page.contains(part),
            WholeBody(whole) => page.trim() == whole,
        }
    }

    fn words(self) -> Option<String> {
        Some(match self {
            Failed | NoHeader(_) | WholeBody("") => return None,
            Status(status) => format!("status {status}"),
            Header(name, part) => format!("\"{part}\" in the {name} header"),
            RedirectsTo(part) => format!("a redirect with \"{part}\""),
            Title(text) | TitleStarts(text) => format!("the title \"{text}\""),
            Words(text) | WholeBody(text) => format!("the text \"{text}\""),
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::diagnose::fixture::Case;
    use crate::model::Code;

    const BLOCKS: &[(&str, &str)] = &[
        ("Azure Firewall", "470\n\nAction: Deny. Reason: No rule matched."),
        ("Azure Firewall", "470"),
        ("Barracuda", "200\n\n<html><p>Redirecting you to Barracuda Web Filter.</p>"),
        ("Blue Coat", "302\nLocation: http://notify.bluecoat.com/notify-Notify?http/a.test"),
        ("Check Point", "307\nLocation: https://192.0.2.1/UserCheck/PortalMain?IID=1"),
        ("Cilium", "403\nServer: envoy\n\nAccess denied\r\n"),
        ("Cisco Umbrella", "403\nServer: Cisco Umbrella"),
        ("Cisco WSA", "403\n\n<title>Notification: Policy: URL Filtering</title>"),
        ("Forcepoint", "302\nLocation: http://192.0.2.1:15871/cgi-bin/blockpage.cgi?ws-session=1"),
        ("FortiGate", "200\n\n<html><TITLE> Web Filter Violation </TITLE>"),
        ("McAfee", "403\n\n<title>McAfee Web Gateway - Notification - Blocked by URL filtering<"),
        ("PAN-OS", "302\nLocation: http://192.0.2.1:6080/php/urlblock.php?args=x"),
        ("SonicWall", "403\n\n<title>SonicWALL - Web Site Blocked</title>"),
        ("Sophos", "307\nLocation: https://192.0.2.1:8090/ips/block/webcat?cat=1"),
        ("WatchGuard", "403\n\n<h2>Request denied by WatchGuard HTTP Proxy.</h2>"),
    ];

    #[test]
    fn a_block_page_counts_with_or_without_a_proxy_and_never_behind_a_public_chain() {
        for (product, answer) in BLOCKS {
            for case in [
                Case::direct("http://a.test").answers(answer),
                Case::direct("a.test").private_chain().answers(answer),
                Case::proxied("a.test").private_chain().answers(answer),
            ] {
                let finding = case.only(Code::ProxyDenied);
                assert!(finding.summary.contains(product), "{finding:?}");
                assert!(!finding.fix_text().contains("squid"), "{finding:?}");
            }
            assert_eq!(Case::proxied("a.test").public_chain().answers(answer).codes(), []);
        }
        let in_place_of_a_tunnel = "200\n\n<title>Web Filter Violation</title>";
        Case::proxied("a.test").declines("470").only(Code::ProxyDenied);
        Case::proxied("a.test").grants(in_place_of_a_tunnel).only(Code::ProxyDenied);
    }

    #[test]
    fn an_origin_that_only_resembles_a_filter_is_not_one() {
        for answer in [
            "200\n\n<title>Web Page Blocked? Why</title>FortiGuard Web Filtering, Action: Deny",
            "200\n\n{\"page\": \"<title>Web Filter Violation</title>\"}",
            "302\nLocation: /help?about=http://notify.bluecoat.com/",
            "403\nServer: envoy\nx-envoy-upstream-service-time: 2\n\nAccess denied",
            "470\nServer: nginx\n\nquota",
        ] {
            assert_eq!(Case::direct("http://a.test").answers(answer).codes(), [], "{answer}");
        }
    }
}
