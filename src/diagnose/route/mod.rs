//! What is wrong with a route before a packet is sent, and what a pass by the other route means.

mod clients;
mod not_tried;
mod proxy_url;
mod wording;

pub use self::not_tried::other_route_not_tried;
use self::wording::{entry_for, way};

use crate::client::profile::ProxyStyle;
use crate::client::setting::ProxyVariable;
use crate::model::route::Via;
use crate::model::text::{excerpt, list};
use crate::model::{Client, Code, Finding, Remedy, Severity, Target, Workload};
use crate::route::{Routing, Rule, is_metadata_service, lint};

/// How many of a list's mistakes are quoted.
const MAX_MISTAKES: usize = 10;
const RANGES_AND_NAMES: &str =
    "clients match an IP range only against an IP address in the URL, not against a resolved name";

pub fn findings(routing: &Routing, target: &Target, workload: &Workload) -> Vec<Finding> {
    [
        proxy_url::invalid(routing, workload.choice),
        proxy_url::script(routing),
        unexpected(routing, target, workload),
        metadata_proxied(routing, target, workload),
        clients::case_conflict(routing, target, workload),
        clients::ambiguous(routing, target, workload.choice),
        clients::grpc_go(routing, target, workload.choice),
        clients::grpc_core(routing, target, workload),
        mistaken_entries(routing, target),
        range_for_a_name(routing, target),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// The configured route failed, and `Routing::other_route` passed.
pub fn other_route_works(routing: &Routing, target: &Target) -> Finding {
    let (chosen, host) = (routing.chosen(), &target.host);
    if chosen.via() == Via::Proxy {
        let summary =
            format!("{host} fails through the proxy, but works with a direct connection.");
        let range = chosen.no_proxy.as_ref().and_then(|l| lint::range_beside_name(l.text(), host));
        return Finding::fail(Code::RouteBypassNeeded, summary)
            .evidence(way(routing, routing.client))
            .evidence_from(
                range.map(|range| format!("the list has {range}, but {RANGES_AND_NAMES}")),
            )
            .fix(add_entry(routing, target))
            .per_host(());
    }
    let unused = routing.other_proxy();
    Finding::fail(
        Code::RouteProxyNeeded,
        format!("{host} fails with a direct connection, but works through the proxy."),
    )
    .evidence(way(routing, routing.client))
    .evidence_from(unused.and_then(|(name, r)| Some(format!("{name} is {}", r.proxy()?))))
    .fix(send_by_proxy(routing, target))
    .per_host(&chosen.rule)
}

/// For a direct connection that has failed. `None` unless a proxy is set that the client does not
/// read, and that is meant for this host.
pub fn ignores_proxy(routing: &Routing, target: &Target) -> Option<Finding> {
    let Rule::NoProxySet { unread: Some(unread) } = &routing.chosen().rule else { return None };
    let is_exempt = routing.by_client.iter().any(|(_, way)| matches!(way.rule, Rule::Entry(_)));
    if is_exempt || crate::route::is_this_machines(&target.host) {
        return None;
    }
    let summary = format!(
        "A proxy is set in {unread}, but {} does not use it, and the direct connection fails.",
        routing.client
    );
    let unused = routing.unused_proxy.as_ref().and_then(|(_, route)| route.proxy());
    let finding = Finding::fail(Code::WorkloadIgnoresProxy, summary)
        .evidence(way(routing, routing.client))
        .evidence_from(unused.map(|proxy| format!("{unread} is {proxy}")));
    Some(finding.fix(send_by_proxy(routing, target)))
}

fn unexpected(routing: &Routing, target: &Target, workload: &Workload) -> Option<Finding> {
    let expected = workload.expect_route.filter(|via| *via != routing.chosen().via())?;
    let (summary, fix) = match expected {
        Via::Proxy => (
            "goes direct, but was expected to go through the proxy",
            send_by_proxy(routing, target),
        ),
        Via::Direct => {
            ("goes through the proxy, but was expected to go direct", add_entry(routing, target))
        }
    };
    let finding = Finding::fail(Code::RouteUnexpected, format!("{} {summary}.", target.host))
        .evidence(way(routing, routing.client))
        .evidence(format!("the settings are from {}", routing.report().source));
    Some(finding.fix(fix).per_host(&routing.chosen().rule))
}

fn metadata_proxied(routing: &Routing, target: &Target, workload: &Workload) -> Option<Finding> {
    let is_proxied = |client: &Client| routing.by_client[*client].via() == Via::Proxy;
    let clients: Vec<Client> = workload.choice.judged().filter(is_proxied).collect();
    if clients.is_empty() || !is_metadata_service(&target.host) {
        return None;
    }
    let severity = match is_proxied(&routing.client) {
        true => Severity::Warn,
        false => workload.choice.about_others(),
    };
    let summary = format!(
        "{} would send requests for the cloud's metadata service to the proxy. The proxy cannot \
         reach this machine's metadata service, and may return its own identity instead.",
        list(&clients)
    );
    let finding = Finding::new(Code::RouteMetadataProxied, severity, summary)
        .evidence_from(clients.iter().map(|client| way(routing, *client)));
    Some(finding.fix(add_entry(routing, target)).per_host(clients))
}

/// A warning where the target goes through the proxy although a mistaken entry seems to name it.
fn mistaken_entries(routing: &Routing, target: &Target) -> Option<Finding> {
    let chosen = routing.chosen();
    let list = chosen.no_proxy.as_ref()?;
    let is_property = routing.client.profile().route.style == ProxyStyle::Properties;
    let all: Vec<_> = match is_property {
        true if list.given => lint::mistakes_in_property(&list.text().replace(',', "|")).collect(),
        true => lint::mistakes_in_property(list.text()).collect(),
        false => lint::mistakes(list.text()).collect(),
    };
    let (mut mistakes, others): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|mistake| mistake.seems_to_cover(&target.host));
    let (severity, summary) = match !mistakes.is_empty() && chosen.via() == Via::Proxy {
        true => (
            Severity::Warn,
            format!("has an entry that seems meant for {}, but does not match it", target.host),
        ),
        false => (Severity::Info, "has entries that do not work as written".into()),
    };
    mistakes.extend(others);
    mistakes.truncate(MAX_MISTAKES);
    let evidence = mistakes.iter().map(|m| format!("`{}`: {}", excerpt(&m.entry), m.why));
    let meant: Vec<&str> = mistakes.iter().flat_map(|m| &m.meant).map(String::as_str).collect();
    let fix = match meant.is_empty() {
        _ if is_property => {
            let meant = Vec::from_iter(meant.into_iter().filter_map(lint::as_property_entry));
            let example = if meant.is_empty() { "*.DOMAIN|10.*".into() } else { meant.join("|") };
            format!("Replace them with hosts separated by |:\n  {example}")
        }
        true => "Use a comma-separated list of host names, .domains, IP addresses and CIDR ranges."
            .into(),
        false => format!("Replace them with:\n  {}", meant.join(",")),
    };
    let finding =
        Finding::new(Code::RouteNoProxyIneffective, severity, format!("{} {summary}.", list.name));
    (!mistakes.is_empty()).then(|| finding.evidence_from(evidence).fix(fix))
}

/// The name is not looked up, so only its spelling can link it to a range.
fn range_for_a_name(routing: &Routing, target: &Target) -> Option<Finding> {
    let (chosen, host) = (routing.chosen(), &target.host);
    let list = chosen.no_proxy.as_ref().filter(|_| chosen.via() == Via::Proxy)?;
    let (severity, range) = match lint::range_for_spelt_address(list.text(), host) {
        Some(range) => (Severity::Warn, range),
        None if lint::is_internal_name(host) => {
            (Severity::Info, lint::range_beside_name(list.text(), host)?)
        }
        None => return None,
    };
    let summary = format!(
        "{host} goes through the proxy, even if its address is in a range of {}.",
        list.name
    );
    let finding = Finding::new(Code::RouteNoProxyIneffective, severity, summary)
        .evidence(format!("{} has {range}, but {RANGES_AND_NAMES}", list.name));
    Some(finding.fix(add_entry(routing, target)).per_host(range))
}

fn add_entry(routing: &Routing, target: &Target) -> Remedy {
    let given = routing.chosen().no_proxy.as_ref().filter(|list| list.given);
    Remedy::GoDirect { entry: entry_for(target), list: given.map(|list| list.name.clone()) }
}

fn send_by_proxy(routing: &Routing, target: &Target) -> Remedy {
    let chosen = routing.chosen();
    let for_plain_http = ProxyVariable::for_target(target) == ProxyVariable::Http;
    match &chosen.rule {
        Rule::Entry(entry) => Remedy::RemoveExemption {
            entry: entry.clone(),
            list: chosen.no_proxy.as_ref().map_or("NO_PROXY", |list| &list.name).into(),
            host: target.host.clone(),
        },
        Rule::Loopback => Remedy::Advice(format!(
            "{} ignores the proxy variables for loopback addresses. Probe the service by another \
             name or address, or name the proxy with --proxy.",
            routing.client
        )),
        Rule::NoProxySet { unread } => Remedy::SetProxy { for_plain_http, like: unread.clone() },
        Rule::NotExempt => Remedy::SetProxy { for_plain_http, like: None },
    }
}

#[cfg(test)]
mod tests;
