//! Findings for what a proxy refuses, and for what it cannot reach.

use super::attribution::{Attribution, Reason, Refusal};
use super::facts::Facts;
use super::page::{self, page_says};
use super::proxy::not_a_proxy;
use crate::input;
use crate::model::observation::{Response, SocksReply};
use crate::model::secret::Login;
use crate::model::text::{excerpt, list};
use crate::model::trial::Change;
use crate::model::{Code, Finding, Remedy, Scheme};
use crate::route::Destination;

/// What an attempt shows about the credentials that it carried.
pub enum LoginVerdict {
    Accepted,
    Rejected(Finding),
    /// A proxy may deny a host before it looks at the password.
    Unknown,
}

pub fn login_verdict(facts: &Facts<'_>, who: &Attribution) -> LoginVerdict {
    let seen = facts.seen;
    match who.refusal.as_ref().map(|refusal| (refusal, reason(facts, refusal))) {
        Some((refusal, Reason::Login)) if !is_from_beyond_the_proxy(facts) => {
            LoginVerdict::Rejected(finding(facts, refusal))
        }
        Some((
            _,
            Reason::Login
            | Reason::Denied
            | Reason::TooLarge
            | Reason::LoginPage
            | Reason::NotAProxy
            | Reason::Other,
        )) => LoginVerdict::Unknown,
        _ if seen.connect_reply.is_some()
            || seen.socks_reply.is_some()
            || seen.response.is_some() =>
        {
            LoginVerdict::Accepted
        }
        _ => LoginVerdict::Unknown,
    }
}

/// The proxy judges a password before it opens a tunnel or passes a request on. A challenge is for
/// one hop, so a proxy that relays another's removes it, and adds its `Via`.
fn is_from_beyond_the_proxy(facts: &Facts<'_>) -> bool {
    let is_relayed = |answer: &Response| {
        answer.header("via").is_some() && answer.header("proxy-authenticate").is_none()
    };
    facts.route.proxy().is_some()
        && (facts.seen.is_tunnelled() || facts.seen.response.as_ref().is_some_and(is_relayed))
}

/// Some proxies reject a password with 403, and say so only in the body.
fn reason(facts: &Facts<'_>, refusal: &Refusal) -> Reason {
    const REJECTIONS: [&str; 9] = [
        "authentication failed",
        "authentication failure",
        "invalid credentials",
        "invalid password",
        "incorrect password",
        "wrong password",
        "name or password",
        "password has expired",
        "account is locked",
    ];
    let says_so = |answer: &Response| {
        let page = page::page(answer);
        // A long block page may mention passwords in its advice.
        let words = if page.len() < 1024 { &page } else { page::title(&page).unwrap_or_default() };
        let words = words.to_ascii_lowercase();
        answer.status == 403 && REJECTIONS.iter().any(|rejection| words.contains(rejection))
    };
    let is_rejection = refusal.reason == Reason::Denied
        && facts.route.proxy().is_some_and(|proxy| proxy.login.is_some())
        && !is_from_beyond_the_proxy(facts)
        && answer(facts).is_some_and(says_so);
    if is_rejection { Reason::Login } else { refusal.reason }
}

pub fn finding(facts: &Facts<'_>, refusal: &Refusal) -> Finding {
    let (host, target) = (facts.host(), facts.check.target.authority());
    let bypass = || Remedy::GoDirectIfInternal { entry: host.clone() };
    let unreachable = |summary: String| {
        Finding::fail(Code::ProxyUpstreamUnreachable, summary)
            .fix(format!(
                "Check the host and port. Ask the proxy's owner: \"Can the proxy resolve and \
                 connect to {target}?\""
            ))
            .fix(bypass())
    };
    let reason = reason(facts, refusal);
    let finding = match reason {
        Reason::Login if is_from_beyond_the_proxy(facts) => Finding::fail(
            Code::ProxyAuthRequired,
            format!(
                "The proxy passed on the request for {target}, but a later hop asks for proxy \
                 credentials."
            ),
        )
        .fix(
            "Ask the owners of the server and of the proxy which other proxy is on the path. The \
             credentials in the proxy's URL do not reach it.",
        ),
        Reason::Login => login(facts),
        Reason::LoginPage => Finding::fail(
            Code::ProxyAuthRequired,
            "The proxy sends this request to a login page, which only a browser can use.",
        )
        .fix(format!(
            "Ask the proxy's owner: \"Please exempt {} from the browser login, or give it an \
             account for Basic authentication.\"",
            facts.source()
        )),
        Reason::Denied => denied(facts, refusal.filter.as_ref()),
        Reason::TooLarge => too_large(facts),
        Reason::UpstreamDns => {
            Finding::fail(Code::ProxyUpstreamDns, format!("The proxy cannot resolve {host}."))
                .fix("Check the name's spelling; the proxy uses its own name servers.")
                .fix(bypass())
        }
        Reason::UpstreamUnreachable => unreachable(format!("The proxy cannot reach {target}.")),
        Reason::Upstream => unreachable(format!(
            "The proxy could not reach {target}. It does not say whether the DNS lookup or the \
             connection failed."
        )),
        Reason::UpstreamTls => Finding::fail(
            Code::ProxyUpstreamTls,
            format!(
                "The proxy's own TLS connection to {target} fails. Changing this host's CA bundle \
                 will not help."
            ),
        )
        .fix(
            "Fix the server's certificate, or ask the proxy's owner to trust the server's CA. As \
             a workaround:",
        )
        .fix(Remedy::ExemptFromInterception(facts.check.target.host.clone())),
        Reason::NotAProxy => not_a_proxy(facts),
        Reason::Other => Finding::fail(
            Code::ProxyFailed,
            format!(
                "The proxy itself failed the request for {target}, for a reason that this probe \
                 does not know."
            ),
        )
        .fix(format!(
            "Ask the proxy's owner to find the request in its log: it came from {} at the time in \
             this report.",
            facts.source()
        )),
    };
    let evidence = evidence(facts, refusal).chain(finding.evidence).collect();
    let finding = Finding { evidence, ..finding };
    match reason {
        Reason::Login | Reason::LoginPage | Reason::NotAProxy => finding,
        reason => {
            finding.per_host((reason, facts.quote_field(&refusal.mark), facts.check.target.port))
        }
    }
}

fn answer<'a>(facts: &Facts<'a>) -> Option<&'a Response> {
    let seen = facts.seen;
    seen.response.as_ref().or(seen.plain_answer.as_deref()).or(seen.connect_reply.as_ref())
}

fn evidence(facts: &Facts<'_>, refusal: &Refusal) -> impl Iterator<Item = String> {
    let answer = answer(facts);
    let status = answer.map(|answer| {
        let status = facts.status_line(answer);
        match (&facts.seen.response, facts.seen.session()) {
            _ if facts.seen.plain_answer.is_some() => {
                format!("the TLS handshake got the plain HTTP response {status}")
            }
            (None, _) => format!("CONNECT {} got {status}", facts.check.target.authority()),
            (Some(_), Some(_)) => format!("inside the TLS session, the request got {status}"),
            (Some(_), None) => format!("the request got {status}"),
        }
    });
    // A filter's mark quotes the row that matched, and not the peer.
    let quoted = match refusal.filter {
        Some(_) => excerpt(&refusal.mark),
        None => facts.quote_field(&refusal.mark),
    };
    let mark = Some(quoted).filter(|mark| !mark.is_empty());
    let location = answer
        .and_then(Response::location)
        .map(|to| format!("it redirects to {}", facts.destination(to)));
    let page = answer
        .filter(|answer| answer.header("x-squid-error").is_none())
        .and_then(|answer| page_says(facts, answer));
    [status, mark, location, page].into_iter().flatten()
}

fn login(facts: &Facts<'_>) -> Finding {
    let proxy = facts.route.proxy();
    let schemes: Vec<String> = answer(facts)
        .into_iter()
        .flat_map(schemes)
        .map(|scheme| facts.quote_field(scheme))
        .collect();
    let offered = (!schemes.is_empty()).then(|| format!("it offers {}", list(&schemes)));
    let login = proxy.and_then(|proxy| proxy.login.as_ref());
    let lacks_basic =
        !schemes.is_empty() && !schemes.iter().any(|scheme| scheme.eq_ignore_ascii_case("basic"));
    let refuses_passwords = login.is_some() && facts.seen.socks_reply == Some(SocksReply::NoMethod);
    let finding = match (login, proxy) {
        _ if lacks_basic || refuses_passwords => unsupported(facts, &schemes),
        (Some(login), _) => rejected(login),
        (None, Some(proxy)) => Finding::fail(
            Code::ProxyAuthRequired,
            "The proxy requires credentials, and none were sent.",
        )
        .fix(Remedy::SetProxyLogin { proxy: (proxy.scheme, proxy.authority()) }),
        (None, None) => Finding::fail(
            Code::ProxyAuthRequired,
            "A proxy on the path requires credentials, although no proxy is configured.",
        )
        .fix(
            "Ask the network's owner for the proxy's address and an account, and set HTTPS_PROXY.",
        ),
    };
    finding.evidence_from(offered)
}

/// `schemes` is empty for a SOCKS proxy, which does not list its methods.
fn unsupported(facts: &Facts<'_>, schemes: &[String]) -> Finding {
    let is_for_windows = |scheme: &String| {
        ["negotiate", "kerberos", "ntlm"].iter().any(|name| scheme.eq_ignore_ascii_case(name))
    };
    let (summary, relay) = if !schemes.is_empty() && schemes.iter().all(is_for_windows) {
        ("The proxy requires Kerberos or NTLM authentication.", "such as px or cntlm")
    } else {
        (
            "The proxy does not accept a plain user name and password.",
            "that supports the proxy's authentication method",
        )
    };
    Finding::fail(Code::ProxyAuthUnsupported, summary).fix(format!(
        "Run a local relay {relay}, and use it as the workload's proxy. Or ask the proxy's owner: \
         \"Please allow Basic authentication for this workload, or exempt {} from \
         authentication.\"",
        facts.source()
    ))
}

fn rejected(login: &Login) -> Finding {
    // A user name that stands alone may be a token.
    let whose = if login.password.expose().is_empty() {
        "credentials, which have no password".into()
    } else {
        format!("password of user {}", login.user)
    };
    let is_ascii = login.user.is_ascii() && login.password.expose().is_ascii();
    let password = login.password.expose();
    let sent_as = if login.is_latin1 { "Latin-1" } else { "UTF-8" };
    Finding::fail(Code::ProxyAuthRejected, format!("The proxy rejects the {whose}."))
        .evidence_from((!is_ascii).then(|| {
            format!(
                "they are not ASCII and were sent as {sent_as}; the proxy may expect another \
                 encoding"
            )
        }))
        .evidence_from((input::pasted::unquoted(password) != password).then(|| {
            "the password has spaces or quotes around it, and they were sent as part of it".into()
        }))
        .fix(
            "Check that the password is current and the account is not locked. In a URL, write a \
             % in the password as %25, and DOMAIN\\user as DOMAIN%5Cuser. Stop workloads that \
             keep sending the old password, or they may lock the account.",
        )
}

/// The schemes of a challenge, such as `Negotiate, Basic realm="a, b", charset="UTF-8"`.
fn schemes(response: &Response) -> impl Iterator<Item = &str> {
    let challenges =
        response.values("proxy-authenticate").chain(response.values("www-authenticate"));
    let first_words = challenges
        .flat_map(|list| page::split_unquoted(list, ','))
        .filter_map(|item| item.split(' ').next());
    first_words.filter(|word| !word.is_empty() && !word.contains('='))
}

/// The port that every proxy allows for this kind of target.
pub fn usual_port(scheme: Scheme) -> u16 {
    scheme.default_port().unwrap_or(443)
}

/// Squid answers 413 for a request's body, and 403 for an answer's.
fn too_large(facts: &Facts<'_>) -> Finding {
    let (what, setting) = match answer(facts) {
        Some(answer) if answer.status == 413 => ("request to", "request_body_max_size"),
        _ => ("response from", "reply_body_max_size"),
    };
    let host = facts.host();
    Finding::fail(
        Code::ProxyBodyLimit,
        format!("The proxy rejects the {what} {host} as too large."),
    )
    .fix(format!(
        "Ask the proxy's owner to raise the limit. In squid.conf that is {setting}; no \
             http_access rule changes it."
    ))
}

/// For a proxy that gave no answer to CONNECT, and let the `other` target through.
pub fn denied_by_hanging_up(hang_up: &Finding, to: &Destination, other: &str) -> Finding {
    let Destination { host, port, .. } = to.clone();
    let summary =
        format!("The proxy closes the connection on CONNECT to {host}, but accepts other hosts.");
    let finding = Finding::fail(Code::ProxyDenied, summary)
        .evidence_from(hang_up.evidence.clone())
        .evidence(format!("{other} passed through the same proxy"))
        .fix(Remedy::AllowHost { host, port, filter: None })
        .fix("If the host is allowed already, ask whether the proxy can reach it.");
    Finding { verdicts: hang_up.verdicts, ..finding.per_host(port) }
}

fn denied(facts: &Facts<'_>, filter: Option<&String>) -> Finding {
    let target = &facts.check.target;
    let (host, port, usual) = (facts.host(), target.port, usual_port(target.scheme));
    if let Some(trial) = facts.works_with(Change::Port(usual)) {
        return Finding::fail(
            Code::ProxyPortDenied,
            format!("The proxy's policy blocks port {port}, not the host {host}."),
        )
        .evidence(format!(
            "port {port} was denied again, but port {usual} of the same host was not: {}",
            trial.summary
        ))
        .fix(Remedy::AllowPort(port))
        .fix(Remedy::GoDirectIfInternal { entry: host });
    }

    let summary = match filter {
        Some(filter) => format!("A filter on the path ({filter}) blocks this request to {host}."),
        None => format!("The proxy's policy blocks this request to {host}."),
    };
    Finding::fail(Code::ProxyDenied, summary)
        .evidence_from(
            facts
                .trial(Change::Port(usual))
                .map(|trial| format!("on port {usual}: {}", trial.summary)),
        )
        .fix(Remedy::AllowHost { host: target.host.clone(), port, filter: filter.cloned() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::fixture::Case;

    #[test]
    fn a_challenge_is_read_against_the_credentials_that_were_sent() {
        let basic = "407\nProxy-Authenticate: Negotiate, basic realm=\"a, b\", charset=\"UTF-8\"";
        let windows =
            "407\nProxy-Authenticate: Negotiate\nProxy-Authenticate: NTLM realm=\"x, Basic\"";
        Case::proxied("a.test").declines(basic).only(Code::ProxyAuthRequired);
        Case::proxied("a.test").with_login().declines(basic).only(Code::ProxyAuthRejected);
        Case::proxied("a.test")
            .with_login()
            .declines("401\nServer: tinyproxy/1.11")
            .only(Code::ProxyAuthRejected);
        for case in [Case::proxied("a.test"), Case::proxied("a.test").with_login()] {
            let finding = case.declines(windows).only(Code::ProxyAuthUnsupported);
            assert!(
                finding.evidence.contains(&"it offers Negotiate and NTLM".into()),
                "{finding:?}"
            );
        }
    }

    #[test]
    fn a_denial_says_nothing_about_the_password() {
        let verdict = |case: Case| {
            let case = case.with_login();
            login_verdict(&case.facts(), &Attribution::of(&case.facts()))
        };
        let inside = Case::proxied("a.test")
            .private_chain()
            .answers("403\nX-Squid-Error: ERR_ACCESS_DENIED 0");
        assert!(matches!(verdict(inside), LoginVerdict::Unknown));
        assert!(matches!(verdict(Case::proxied("a.test").declines("403")), LoginVerdict::Unknown));
        assert!(matches!(
            verdict(Case::proxied("a.test").declines("407")),
            LoginVerdict::Rejected(_)
        ));
        assert!(matches!(verdict(Case::proxied("a.test").declines("503")), LoginVerdict::Accepted));
    }

    #[test]
    fn only_the_proxys_own_answer_rejects_the_password() {
        let (words, https, http) = ("403\n\nAuthentication failed", "a.test", "http://a.test");
        let tunnelled = || Case::proxied(https).grants("200").private_chain();
        for (case, code) in [
            (tunnelled().answers("407\nProxy-Authenticate: Basic"), Code::ProxyAuthRequired),
            (Case::proxied(http).answers("407\nVia: 1.1 gw"), Code::ProxyAuthRequired),
            (
                Case::proxied(http).answers("407\nVia: 1.1 gw\nProxy-Authenticate: Basic"),
                Code::ProxyAuthRejected,
            ),
            (Case::proxied(https).declines(words), Code::ProxyAuthRejected),
            (Case::proxied(https).declines(&format!("{words}{:1024}", "")), Code::ProxyDenied),
        ] {
            let case = case.with_login();
            case.only(code);
            let verdict = login_verdict(&case.facts(), &Attribution::of(&case.facts()));
            assert_eq!(
                matches!(verdict, LoginVerdict::Rejected(_)),
                code == Code::ProxyAuthRejected
            );
        }
    }

    #[test]
    fn kerberos_and_ntlm_are_named_only_if_nothing_else_is_offered() {
        for (offer, is_named) in [("Negotiate, ntlm", true), ("NTLM, Digest", false)] {
            let case =
                Case::proxied("a.test").declines(&format!("407\nProxy-Authenticate: {offer}"));
            let finding = case.only(Code::ProxyAuthUnsupported);
            assert_eq!(finding.summary.contains("Kerberos or NTLM"), is_named, "{finding:?}");
            assert_eq!(finding.fix_text().contains("cntlm"), is_named, "{finding:?}");
        }
    }

    #[test]
    fn a_port_is_blamed_only_if_the_usual_one_passes_and_the_control_fails() {
        let case = || Case::proxied("a.test:6443").declines("403");
        case()
            .trial(Change::Nothing, false)
            .trial(Change::Port(443), true)
            .only(Code::ProxyPortDenied);
        case().trial(Change::Nothing, true).trial(Change::Port(443), true).only(Code::ProxyDenied);
        case()
            .trial(Change::Nothing, false)
            .trial(Change::Port(443), false)
            .only(Code::ProxyDenied);
    }

    #[test]
    fn the_page_of_a_proxy_that_was_sent_a_password_is_not_quoted() {
        let case = Case::proxied("a.test")
            .with_login()
            .declines("403\nLocation: x\n\nno access for user:hunter2");
        assert_eq!(
            case.only(Code::ProxyDenied).evidence[1],
            "the page says \"[not shown, because the request carried a secret]\""
        );
    }
}
