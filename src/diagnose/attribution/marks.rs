//! Tells a proxy's own response from the origin's, by the headers and pages that proxies use.

use super::filters;
use super::interception::{Interception, proxys_via, same_machine};
use super::reason::{Reason, Refusal};
use crate::diagnose::facts::Facts;
use crate::diagnose::page::{contains, page, split_unquoted, title};
use crate::model::observation::{Response, SocksReply};

/// Proxies whose own responses can always be recognized.
const MARKING_PROXIES: &[&str] = &["squid", "tinyproxy", "mitmproxy", "zscaler"];
/// These add `Via` in front of an origin, so what they relay has passed every forward proxy.
const CDNS: &[&str] = &["akamai", "cloudfront", "google", "varnish", "vegur"];

pub fn refusal(facts: &Facts<'_>, interception: &Interception) -> Option<Refusal> {
    if let Some(refusal) = facts.seen.socks_reply.and_then(socks) {
        return Some(refusal);
    }
    if let Some(reply) =
        facts.seen.connect_reply.as_ref().filter(|reply| !reply.status.is_success())
    {
        return forward_proxy(facts, reply)
            .or_else(|| proxy_status(reply))
            .or_else(|| envoy(reply))
            .or_else(|| unmarked_connect(facts, reply));
    }
    // Some filters give their page status 200, even in reply to CONNECT.
    let grant = facts.seen.connect_reply.as_ref().filter(|_| facts.seen.session().is_none());
    let page_instead_of_tunnel = grant.filter(|reply| !reply.body.trim_ascii().is_empty());
    if let Some(refusal) = page_instead_of_tunnel.and_then(|page| filters::refusal(facts, page)) {
        return Some(refusal);
    }
    // 400 is how any HTTP port answers a ClientHello, a proxy's too.
    if let Some(answer) = facts.seen.plain_answer.as_deref().filter(|answer| answer.status != 400) {
        return forward_proxy(facts, answer);
    }
    // Behind a public chain even Squid's page is the origin's, which may run Squid itself.
    let response = facts.seen.response.as_ref().filter(|_| *interception != Interception::No)?;
    forward_proxy(facts, response).or_else(|| any_proxy(facts, response, interception))
}

/// Whether every proxy that is known to have relayed this answer marks its own.
pub fn proxy_marks_its_own(facts: &Facts<'_>, response: &Response) -> bool {
    let on_connect = facts
        .seen
        .connect_reply
        .iter()
        .flat_map(|reply| ["proxy-agent", "server", "via"].map(|name| reply.header(name)));
    let issuer = facts.seen.chain().map(|chain| chain.issuer.as_str());
    let mut names = on_connect.chain([issuer]).flatten().chain(response.values("via"));
    let is_among = |name: &str, known: &[&str]| known.iter().any(|word| contains(name, word));
    // Any other hop may be a parent proxy, whose page is relayed like an origin's.
    let mut hops = response.values("via").flat_map(|list| split_unquoted(list, ','));
    names.any(|name| is_among(name, MARKING_PROXIES))
        && hops.all(|hop| is_among(hop, MARKING_PROXIES) || is_among(hop, CDNS))
        || members(response)
            .last()
            .is_some_and(|member| parameter(member, "received-status").is_some())
}

/// Whether the nearest hop in `Proxy-Status` generated this response itself.
pub fn is_from_intermediary(response: &Response) -> bool {
    members(response).last().is_some_and(|member| parameter(member, "error").is_some())
}

/// Marks that only a forward proxy sets.
fn forward_proxy(facts: &Facts<'_>, response: &Response) -> Option<Refusal> {
    squid(response)
        .or_else(|| by_server_header(response))
        .or_else(|| filters::refusal(facts, response))
        .or_else(|| {
            (response.status == 407)
                .then(|| Refusal::new(Reason::Login, "only a proxy sends this status"))
        })
}

/// Marks that an origin's own load balancer sets too. They count only if no other hop can have set
/// them.
fn any_proxy(
    facts: &Facts<'_>,
    response: &Response,
    interception: &Interception,
) -> Option<Refusal> {
    let proxy = facts.route.proxy().filter(|proxy| !proxy.scheme.is_socks());
    let is_plain = facts.check.target.scheme.is_plain_http();
    let is_visible_to_proxy =
        (is_plain && proxy.is_some()) || matches!(interception, Interception::Yes(_));
    let was_relayed = proxys_via(facts, response).is_some();
    let nearest = members(response).last();
    let is_ours = nearest
        .zip(proxy)
        .is_some_and(|(member, proxy)| same_machine(member_name(member), &proxy.host.bare()));
    if is_from_intermediary(response) && (is_ours || (is_visible_to_proxy && !was_relayed)) {
        return proxy_status(response);
    }
    // A URL rewriter's redirect has no X-Squid-Error, and Squid may be set to strip it from errors.
    // It passes an origin's `Server` on.
    let is_squids = response.header("server").is_some_and(|server| server.starts_with("squid"));
    let is_error = response.status.as_u16() >= 400 && response.status != 401;
    if is_squids && is_visible_to_proxy && (response.location().is_some() || is_error) {
        return Some(Refusal::new(
            by_status(response),
            "the Server header shows that Squid generated this response",
        ));
    }
    if response.status == 511 && (is_plain || is_visible_to_proxy || proxy.is_some()) {
        return Some(Refusal::new(
            Reason::LoginPage,
            "only a network's own gateway sends this status",
        ));
    }
    let proxy_is_envoy = facts
        .seen
        .connect_reply
        .as_ref()
        .map_or(is_plain && proxy.is_some() && !was_relayed, is_envoy);
    envoy(response).filter(|_| proxy_is_envoy && is_visible_to_proxy)
}

fn squid(response: &Response) -> Option<Refusal> {
    let (name, mark) = match response.header("x-squid-error") {
        Some(value) => (value.split(' ').next()?.into(), format!("X-Squid-Error: {value}")),
        None => squids_page(response)
            .map(|name| (name.clone(), format!("Squid's error page {name}")))?,
    };
    let reason = match name.as_str() {
        _ if response.status == 407 => Reason::Login,
        "ERR_CACHE_ACCESS_DENIED" => Reason::Login,
        "ERR_ACCESS_DENIED" | "ERR_FORWARDING_DENIED" => Reason::Denied,
        "ERR_TOO_BIG" => Reason::TooLarge,
        "ERR_DNS_FAIL" => Reason::UpstreamDns,
        "ERR_CONNECT_FAIL" => Reason::UpstreamUnreachable,
        "ERR_SECURE_CONNECT_FAIL" => Reason::UpstreamTls,
        "ERR_CANNOT_FORWARD"
        | "ERR_READ_ERROR"
        | "ERR_READ_TIMEOUT"
        | "ERR_WRITE_ERROR"
        | "ERR_ZERO_SIZE_OBJECT" => Reason::Upstream,
        "ERR_ICAP_FAILURE" | "ERR_SHUTTING_DOWN" | "ERR_SOCKET_FAILURE" => Reason::Other,
        // deny_info gives a site's own pages any name.
        _ => by_status(response),
    };
    let page = page(response);
    let detail = page.split_once("TLS code: ").and_then(|(_, rest)| rest.split([')', '<']).next());
    Some(Refusal::new(
        reason,
        format!("{mark}{}", detail.map(|code| format!(", {code}")).unwrap_or_default()),
    ))
}

/// Each default error page has its name as the id of its body.
fn squids_page(response: &Response) -> Option<String> {
    let page = (response.status.as_u16() >= 400).then(|| page(response))?;
    let (_, id) = page.split_once("<body id=").filter(|_| contains(&page, "squid"))?;
    let name = id.trim_start_matches('"').split(['"', '>', ' ']).next()?;
    name.starts_with("ERR_").then(|| name.into())
}

/// These pass the origin's `Server` on, and set their own only on their own answers.
fn by_server_header(response: &Response) -> Option<Refusal> {
    let server = response.header("server")?;
    let product = ["tinyproxy", "mitmproxy", "Zscaler"]
        .into_iter()
        .find(|product| contains(server, product))?;
    let page = page(response);
    let reason = match (by_status(response), title(&page)) {
        (_, Some(title)) if response.status.is_success() && contains(title, product) => {
            if contains(title, "authentication") { Reason::LoginPage } else { Reason::Denied }
        }
        _ if response.status.is_success() => return None,
        (Reason::Upstream | Reason::Other, _) if response.status.is_server_error() => {
            by_wording(&page).unwrap_or(by_status(response))
        }
        (reason, _) => reason,
    };
    Some(Refusal::new(
        reason,
        format!("the Server header shows that {product} generated this response"),
    ))
}

/// RFC 9209.
fn proxy_status(response: &Response) -> Option<Refusal> {
    let (member, error) = members(response)
        .filter_map(|member| Some((member, parameter(member, "error")?)))
        .last()?;
    let reason = match error {
        // A gRPC call's errors come with HTTP status 200.
        _ if response.status.is_success() && response.grpc_status().unwrap_or(0) == 0 => {
            return None;
        }
        "dns_timeout" | "dns_error" => Reason::UpstreamDns,
        "destination_ip_prohibited" | "http_request_denied" => Reason::Denied,
        "destination_not_found"
        | "destination_unavailable"
        | "destination_ip_unroutable"
        | "connection_refused"
        | "connection_terminated"
        | "connection_timeout"
        | "connection_read_timeout"
        | "connection_write_timeout"
        | "http_response_timeout" => Reason::UpstreamUnreachable,
        "tls_protocol_error" | "tls_certificate_error" | "tls_alert_received" => {
            Reason::UpstreamTls
        }
        "http_request_error" | "proxy_internal_response" => by_status(response),
        _ => Reason::Other,
    };
    Some(Refusal::new(reason, format!("Proxy-Status: {member}")))
}

/// Envoy sets `Server` on every response, and its timing header only on those from upstream.
fn envoy(response: &Response) -> Option<Refusal> {
    if !is_envoy(response) || response.header("x-envoy-upstream-service-time").is_some() {
        return None;
    }
    // For a gRPC call its error text is in grpc-message, with HTTP status 200.
    let words = match response.grpc_field("grpc-message") {
        Some(message) => message.replace("%20", " "),
        None if response.status.as_u16() >= 400 => page(response),
        None => return None,
    };
    Some(Refusal::new(
        by_wording(&words)?,
        format!("Envoy's own reply \"{}\"", words.trim().replace('"', "'")),
    ))
}

fn is_envoy(response: &Response) -> bool {
    response.header("server").is_some_and(|server| contains(server, "envoy"))
}

/// Whatever answers CONNECT is the proxy, or something at its address.
fn unmarked_connect(facts: &Facts<'_>, reply: &Response) -> Option<Refusal> {
    let server = reply.header("server").unwrap_or_default();
    let is_web_server =
        ["nginx", "apache", "microsoft-", "caddy"].iter().any(|name| contains(server, name));
    let is_proxy = ["proxy-agent", "proxy-connection", "proxy-authenticate", "proxy-status"]
        .iter()
        .any(|name| reply.headers.contains_key(*name));
    let next = reply.location().and_then(|location| facts.check.target.join(location).ok());
    let reason = match (by_status(reply), reply.status.as_u16()) {
        (Reason::Login, 401) if is_web_server && !is_proxy => Reason::NotAProxy,
        (_, 400 | 404 | 405 | 501) if !is_proxy => Reason::NotAProxy,
        // A web server redirects from its plain port to HTTPS.
        (Reason::Denied, _) if next.is_some_and(|next| next.host == facts.check.target.host) => {
            Reason::NotAProxy
        }
        (reason, 500..) => by_wording(&page(reply)).unwrap_or(reason),
        (reason, _) => reason,
    };
    Some(Refusal::new(reason, String::new()))
}

fn by_status(response: &Response) -> Reason {
    let leads_to_login = |to: &str| {
        ["login", "logon", "signin", "sign-in", "auth", "sso", "saml", "portal", "gateway.zs"]
            .iter()
            .any(|word| contains(to, word))
    };
    match response.status.as_u16() {
        401 | 407 => Reason::Login,
        511 => Reason::LoginPage,
        300..=399 if response.location().is_some_and(leads_to_login) => Reason::LoginPage,
        300..=399 | 403 | 451 => Reason::Denied,
        502..=504 => Reason::Upstream,
        _ => Reason::Other,
    }
}

/// The error texts of tinyproxy, mitmproxy and Envoy, and of the system errors that proxies pass
/// on.
fn by_wording(page: &str) -> Option<Reason> {
    let wordings: [(&[&str], Reason); 5] = [
        (&["rbac: access denied"], Reason::Denied),
        (
            &[
                "name or service not known",
                "dns resolution failure",
                "no such host",
                "nodename nor servname",
                "in name resolution",
            ],
            Reason::UpstreamDns,
        ),
        (
            &[
                "certificate verify failed",
                "certificate_verify_failed",
                "tls_error",
                "tls error",
                "tls handshake failed",
            ],
            Reason::UpstreamTls,
        ),
        (
            &[
                "connection refused",
                "connect call failed",
                "no route to host",
                "upstream connect error",
                "upstream request timeout",
            ],
            Reason::UpstreamUnreachable,
        ),
        (&["unable to connect", "no healthy upstream"], Reason::Upstream),
    ];
    let page = page.to_ascii_lowercase();
    wordings
        .into_iter()
        .find(|(phrases, _)| phrases.iter().any(|phrase| page.contains(phrase)))
        .map(|(_, reason)| reason)
}

fn socks(reply: SocksReply) -> Option<Refusal> {
    let code = match reply {
        SocksReply::Greeted | SocksReply::Code(0) => return None,
        SocksReply::NoMethod => {
            return Some(Refusal::new(
                Reason::Login,
                "SOCKS5: it accepts none of the offered authentication methods",
            ));
        }
        SocksReply::LoginRejected => {
            return Some(Refusal::new(
                Reason::Login,
                "SOCKS5: the user name or password was rejected",
            ));
        }
        SocksReply::Code(code) => code,
    };
    let (reason, meaning) = match code {
        1 => (Reason::Upstream, "general failure"),
        2 => (Reason::Denied, "not allowed by its rules"),
        3 => (Reason::UpstreamUnreachable, "network unreachable"),
        4 => (Reason::Upstream, "host unreachable"),
        5 => (Reason::UpstreamUnreachable, "connection refused"),
        6 => (Reason::UpstreamUnreachable, "timed out"),
        7 => (Reason::Other, "CONNECT is not supported"),
        8 => (Reason::Other, "this kind of address is not supported"),
        _ => (Reason::Other, "unknown code"),
    };
    Some(Refusal::new(reason, format!("SOCKS5 reply {code}: {meaning}")))
}

/// The hops in `Proxy-Status`. The last is nearest to the client.
fn members(response: &Response) -> impl Iterator<Item = &str> {
    response.values("proxy-status").flat_map(|list| split_unquoted(list, ','))
}

fn member_name(member: &str) -> &str {
    split_unquoted(member, ';').next().unwrap_or_default().trim_matches('"')
}

fn parameter<'a>(member: &'a str, name: &str) -> Option<&'a str> {
    let mut pairs = split_unquoted(member, ';').skip(1).filter_map(|pair| pair.split_once('='));
    pairs.find(|(key, _)| *key == name).map(|(_, value)| value.trim_matches('"'))
}

#[cfg(test)]
mod tests;
