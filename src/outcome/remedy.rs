//! A fix in words, for the way in which the workload's client is set up.

use super::add_ca;
use crate::client::profile::ProxyStyle;
use crate::client::setting::ProxyVariable;
use crate::model::text::excerpt;
use crate::model::{Client, Host, Remedy};
use crate::route::lint::as_property_entry;

const LISTS: &str = "NO_PROXY and no_proxy";

pub fn words(fix: &[Remedy], client: Client) -> String {
    let mut text = String::new();
    let steps = fix.iter().map(|it| in_own_style(it, client).unwrap_or_else(|| step(it)));
    for step in steps {
        // Nothing may follow on a line that is to be copied.
        text +=
            text.lines().last().map_or("", |last| if last.starts_with("  ") { "\n" } else { " " });
        text += &step;
    }
    text
}

/// `None` where the usual text applies.
fn in_own_style(remedy: &Remedy, client: Client) -> Option<String> {
    match client.profile().route.style {
        ProxyStyle::Variables => None,
        ProxyStyle::VariablesAfter(switch) => {
            let start = match remedy {
                Remedy::SetProxy { like: Some(name), .. }
                    if !name.eq_ignore_ascii_case("all_proxy") =>
                {
                    String::new()
                }
                Remedy::SetProxy { .. } | Remedy::UseProxyIfAny => step(remedy) + " ",
                _ => return None,
            };
            Some(format!(
                "{start}{client} reads the proxy variables only if this one is set too. That \
                 needs version 22.21, 24.5 or later; older versions need a proxy agent in the \
                 program.\n  \
                 {switch}"
            ))
        }
        ProxyStyle::Properties => for_a_jvm(remedy),
    }
}

fn for_a_jvm(remedy: &Remedy) -> Option<String> {
    const WHERE: &str = "on the JVM's command line or in JAVA_TOOL_OPTIONS";
    let exempt = |entry: &str| {
        let entry = as_property_entry(entry).unwrap_or_else(|| entry.into());
        format!("add it to -Dhttp.nonProxyHosts, whose entries are separated by |:\n  {entry}")
    };
    let options = |scheme: &str| format!("-D{scheme}.proxyHost=HOST -D{scheme}.proxyPort=PORT");
    Some(match remedy {
        Remedy::GoDirect { entry, list: None } => format!("To bypass the proxy, {}", exempt(entry)),
        Remedy::GoDirectIfInternal { entry } => {
            format!("If the host is internal, {}", exempt(entry))
        }
        Remedy::SetProxy { for_plain_http, .. } => format!(
            "A JVM ignores the proxy variables, and has separate proxy settings for HTTP and \
             HTTPS. Set these {WHERE}:\n  \
             {}",
            options(if *for_plain_http { "http" } else { "https" })
        ),
        Remedy::UseProxyIfAny => format!(
            "If this network has a proxy, keep the host out of http.nonProxyHosts, and set these \
             {WHERE}:\n  {}",
            options("https")
        ),
        Remedy::SetProxyLogin { .. } => format!(
            "A JVM sends a password only if the program installs a java.net.Authenticator; give \
             the probe those credentials with --proxy. For HTTPS, Basic must also be allowed, \
             with this empty option {WHERE}:\n  \
             -Djdk.http.auth.tunneling.disabledSchemes="
        ),
        _ => return None,
    })
}

fn step(remedy: &Remedy) -> String {
    match remedy {
        Remedy::Advice(advice) => advice.clone(),
        Remedy::GoDirect { entry, list } => {
            let list = list.as_deref().unwrap_or(LISTS);
            format!("To bypass the proxy, add this entry to {list}:\n  {entry}")
        }
        Remedy::GoDirectIfInternal { entry } => format!(
            "If the host is internal, add it to {LISTS} (--try-other-route tests that):\n  {entry}"
        ),
        Remedy::SetProxy { for_plain_http, like } => {
            let kind = if *for_plain_http { ProxyVariable::Http } else { ProxyVariable::Https };
            let variables = format!("{} and {}", kind.upper(), kind.lower());
            match like {
                Some(name) => format!("Set {variables} to the URL in {name}."),
                None => format!(
                    "Set {variables} in the workload's own environment. A container does not \
                     inherit them from its node, and a systemd unit does not inherit them from a \
                     shell."
                ),
            }
        }
        Remedy::RemoveExemption { entry, list, host } => format!(
            "Remove `{}` from {list}, or narrow it so that it no longer matches {host}.",
            excerpt(entry)
        ),
        Remedy::UseProxyIfAny => "If this network has a proxy, set HTTPS_PROXY or remove the host \
                                  from NO_PROXY; --try-other-route tests that."
            .into(),
        Remedy::AllowHost { host, port, filter: Some(filter) } => format!(
            "Ask the owner of the filter ({filter}): \"Please allow this workload to reach \
             {host}:{port}.\""
        ),
        Remedy::AllowHost { host, port, filter: None } => format!(
            "Ask the proxy's owner: \"Please allow this workload to reach {host}:{port}.\" In \
             squid.conf, before the rule that denies it:\n  acl needed_apis {} {}\n  \
             http_access allow needed_apis",
            if matches!(host, Host::Ip(_)) { "dst" } else { "dstdomain" },
            host.bare()
        ),
        Remedy::SetProxyLogin { proxy: (scheme, address) } => format!(
            "Put the credentials in the proxy's URL, and percent-encode any @ : / # ? or % in \
             them:\n  \
             {scheme}://USER:PASSWORD@{address}"
        ),
        Remedy::AddCa { to, has_fingerprint, can_try, is_proxys } => {
            add_ca::words(to, *has_fingerprint, *can_try, *is_proxys)
        }
        Remedy::AllowPort(port) => format!(
            "Ask the proxy's owner to allow the port. In squid.conf:\n  \
             acl SSL_ports port {port}\n  acl Safe_ports port {port}"
        ),
        Remedy::ExemptFromInterception(host) => format!(
            "Exempt {host} from interception. In squid.conf, before the bump rule:\n  \
             acl not_inspected ssl::server_name {host}\n  ssl_bump splice not_inspected",
            host = host.bare()
        ),
    }
}

#[cfg(test)]
impl crate::model::Finding {
    pub fn fix_text(&self) -> String {
        words(&self.fix, Client::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_to_copy_keeps_its_line_to_itself() {
        let fix = ["Look.", "Run:\n  ls", "Then wait."].map(Remedy::from);
        assert_eq!(words(&fix, Client::Go), "Look. Run:\n  ls\nThen wait.");
    }
}
