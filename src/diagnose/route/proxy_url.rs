//! A proxy URL that does not parse as intended. No message here quotes the credentials, or says
//! which of its characters is at fault.

use crate::client::profile::ProxyStyle;
use crate::model::text::list;
use crate::model::{Client, ClientChoice, Code, Finding, Severity, Verdict};
use crate::route::Routing;
use crate::route::proxy_url::{ProxyUrlFlaw, is_script, outline};

pub fn invalid(routing: &Routing, choice: ClientChoice) -> Option<Finding> {
    let flaw_of = |client: Client| routing.by_client[client].route.as_ref().err().copied();
    let mut clients = [routing.client].into_iter().chain(choice.judged());
    let (client, flaw) = clients.find_map(|client| Some((client, flaw_of(client)?)))?;
    let setting = routing.by_client[client].proxy.as_ref()?;
    let verdicts = choice.verdicts(|client| match flaw_of(client) {
        Some(ProxyUrlFlaw::Socks4) => client.profile().proxy_url.socks4,
        Some(_) => Verdict::Fail,
        None => Verdict::Pass,
    });
    let refusers = list(verdicts.with(Verdict::Fail));
    let (problem, fix) = describe(flaw);
    let (summary, fix) = match client.profile().route.style {
        ProxyStyle::Properties if !setting.given && flaw != ProxyUrlFlaw::Socks4 => (
            format!("{} and its port are not a plain host and a port number.", setting.name),
            "Give the host alone, with no scheme, port or credentials:\n  \
             -Dhttps.proxyHost=HOST -Dhttps.proxyPort=PORT",
        ),
        _ => (format!("The proxy URL in {} {problem}.", setting.name), fix),
    };
    let silent = verdicts.with(Verdict::Fail).filter(|c| c.profile().proxy_url.ignores_errors);
    let silent = silent.map(|client| {
        format!(
            "{client} reports no such error: it goes direct, or connects to a wrong part of the \
             URL"
        )
    });
    let mut finding = Finding::by_client(Code::ProxyUrlInvalid, verdicts, choice, summary)
        .evidence(match outline(setting) {
            Some(outline) => format!("the intended URL seems to be {outline}"),
            None => "the value is not shown, since any part of it may be a password".into(),
        })
        .evidence_from((!refusers.is_empty()).then(|| format!("{refusers} cannot use it")))
        .evidence_from(silent)
        .fix(fix);
    // A URL without a scheme is a documented form, and only Python's users need to act.
    if flaw == ProxyUrlFlaw::SchemeNeeded && client != routing.client {
        finding.severity = Severity::Info;
    }
    Some(finding)
}

/// Only a warning: some proxies serve their script on the proxy port itself.
pub fn script(routing: &Routing) -> Option<Finding> {
    let proxy = routing.route()?.proxy()?;
    let setting = routing.chosen().proxy.as_ref().filter(|setting| is_script(setting))?;
    let summary =
        format!("{} names an auto-configuration (PAC) script, not a proxy.", setting.name);
    let finding = Finding::warn(Code::ProxyUrlInvalid, summary)
        .evidence(format!(
            "clients do not run the script; they use {} as the proxy",
            proxy.authority()
        ))
        .fix("Download the script, and use the host and port that follow the word PROXY in it.");
    Some(finding)
}

fn describe(flaw: ProxyUrlFlaw) -> (&'static str, &'static str) {
    const FORM: &str = "Write it in this form, with an IPv6 address in brackets:\n  \
                        http://USER:PASSWORD@HOST:PORT";
    match flaw {
        ProxyUrlFlaw::Space => (
            "has a space or a line break in it",
            "Remove it. A file with Windows line endings, or a Secret made with `echo` and no -n, \
             leaves one at the end.",
        ),
        ProxyUrlFlaw::Quoted => (
            "has quotes as part of its value",
            "Remove the quotes. Unlike a shell, `--env-file` and a ConfigMap keep them.",
        ),
        ProxyUrlFlaw::Unescaped => (
            "has a user name or password that is not percent-encoded",
            "In the user name and the password, percent-encode every character except letters, \
             digits and -._~: %40 for @, %2F for /, %23 for #, %25 for %, %5C for \\. This \
             command asks for the text and prints it encoded:\n  \
             python3 -c 'import getpass, urllib.parse as u; print(u.quote(getpass.getpass(), \
             \"\"))'",
        ),
        ProxyUrlFlaw::NotLatin1 => (
            "has a user name or password that cannot be read as UTF-8 and sent as Latin-1",
            "Use a password of ASCII characters. Clients encode other characters differently.",
        ),
        ProxyUrlFlaw::UnknownScheme => (
            "has a scheme other than http, https, socks5 or socks5h",
            "Start it with http://, which is what most proxies speak, also for HTTPS targets.",
        ),
        ProxyUrlFlaw::Socks4 => (
            "asks for SOCKS 4, which curl supports, but Go and this probe do not",
            "Start it with socks5h://, if the proxy speaks SOCKS 5.",
        ),
        ProxyUrlFlaw::SchemeNeeded => {
            ("has no scheme, which some clients need", "Start it with http://.")
        }
        ProxyUrlFlaw::NotSpoken => (
            "has a scheme that this client does not support for a proxy",
            "Use the proxy's plain HTTP port, with http://.",
        ),
        ProxyUrlFlaw::Path => ("has a path after its host", FORM),
        ProxyUrlFlaw::Host => ("has no valid host", FORM),
        ProxyUrlFlaw::Port => {
            ("has something other than a port from 1 to 65535 after its host", FORM)
        }
    }
}
