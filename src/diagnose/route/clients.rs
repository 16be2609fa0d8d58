//! Where clients that share an environment do not share a route.

use std::collections::BTreeSet;

use super::wording::{entry_for, goes, way};
use crate::client::no_proxy;
use crate::client::profile::GrpcLibrary;
use crate::client::setting::{self, ProxyVariable, Setting};
use crate::model::route::{Proxy, ProxyScheme, Route, Via};
use crate::model::text::{excerpt, list};
use crate::model::{Client, ClientChoice, Code, Finding, Severity, Target, Verdict, Workload};
use crate::route::{Routing, Rule, grpc, proxy_url};

pub fn ambiguous(routing: &Routing, target: &Target, choice: ClientChoice) -> Option<Finding> {
    let others = routed_differently(routing);
    let other = &routing.by_client[*others.first()?];
    let kind = ProxyVariable::for_target(target);
    let is_unset = |rule: &Rule| matches!(rule, Rule::NoProxySet { .. });
    let fix = if is_unset(&other.rule) || is_unset(&routing.chosen().rule) {
        format!("Set both {} and {}, to the same URL.", kind.upper(), kind.lower())
    } else if other.via() == routing.chosen().via() {
        format!("Give {} and {} the same URL, with its port.", kind.upper(), kind.lower())
    } else {
        format!(
            "If it should go direct, add this entry to NO_PROXY and no_proxy, in a form that \
             every client understands. If not, remove the entry that matches.\n  \
             {}",
            entry_for(target)
        )
    };
    let summary = format!(
        "{} would reach {} by a different route than {}.",
        list(&others),
        target.host,
        routing.client
    );
    let finding = Finding::new(Code::RouteNoProxyAmbiguous, choice.about_others(), summary);
    Some(
        finding
            .evidence_from(choice.judged().map(|client| way(routing, client)))
            .fix(fix)
            .per_host((&others, is_unset(&other.rule), other.via() == routing.chosen().via())),
    )
}

pub fn case_conflict(routing: &Routing, target: &Target, workload: &Workload) -> Option<Finding> {
    let settings = &workload.proxies;
    let uses_a_proxy = routing.by_client.iter().any(|(_, choice)| choice.proxy.is_some());
    let in_force = [
        settings.proxy.is_none().then(|| ProxyVariable::for_target(target)),
        (settings.no_proxy.is_none() && uses_a_proxy).then_some(ProxyVariable::No),
    ];
    let (mut pairs, mut evidence) = (Vec::new(), Vec::new());
    for kind in in_force.into_iter().flatten() {
        let both = [kind.upper(), kind.lower()].map(|name| setting::named(settings, name));
        let [Some(upper), Some(lower)] = both else { continue };
        // Most clients treat an empty variable as unset.
        if !(upper.is_set() && lower.is_set()) && routed_differently(routing).is_empty() {
            continue;
        }
        let lines = match kind {
            ProxyVariable::No => list_differences(&upper, &lower),
            _ => proxy_differences(&upper, &lower, routing.client),
        };
        pairs.extend((!lines.is_empty()).then(|| format!("{} and {}", upper.name, lower.name)));
        evidence.extend(lines);
    }
    let summary = format!("{} disagree.", pairs.join(" disagree, and "));
    let finding = Finding::new(Code::RouteCaseConflict, workload.choice.about_others(), summary)
        .evidence_from(evidence)
        .evidence("Go prefers the upper-case name; curl and Python prefer the lower-case one")
        .fix("Give both spellings the same value.");
    (!pairs.is_empty()).then_some(finding)
}

/// grpc-go takes net/http's proxy, and speaks plain CONNECT to it whatever its scheme.
pub fn grpc_go(routing: &Routing, target: &Target, choice: ClientChoice) -> Option<Finding> {
    let client = Client::ALL.into_iter().find(|client| uses(*client, GrpcLibrary::Go))?;
    let proxy = routing.by_client[client].route.as_ref().ok()?.proxy()?;
    if !target.scheme.is_grpc() || proxy.scheme == ProxyScheme::Http {
        return None;
    }
    let severity = if choice.client == client { Severity::Warn } else { Severity::Info };
    let summary = format!(
        "grpc-go cannot use a proxy with the scheme {}://, so a Go gRPC client may fail where \
         this probe and net/http pass.",
        proxy.scheme
    );
    let mut finding = Finding::new(Code::RouteGrpcDiffers, severity, summary)
        .evidence(format!("the proxy is {proxy}"))
        .evidence("grpc-go sends CONNECT in plain text, whatever the proxy's scheme")
        .fix("Give the workload the proxy's plain HTTP port, as an http:// URL in HTTPS_PROXY.");
    // It passes if the program has a dialer of its own, or the port also takes plain HTTP.
    finding.verdicts[client] = Verdict::Unknown;
    Some(finding)
}

pub fn grpc_core(routing: &Routing, target: &Target, workload: &Workload) -> Option<Finding> {
    let taken = routing.route().filter(|_| target.scheme.is_grpc())?;
    let (route, reason) = grpc::core_route(&workload.proxies, target);
    if hop(&route) == hop(taken) {
        return None;
    }
    let severity =
        if uses(routing.client, GrpcLibrary::Core) { Severity::Warn } else { Severity::Info };
    let summary =
        "gRPC for Python, C++, Ruby and PHP would take a different route than this probe.";
    let fix = match routing.chosen().via() {
        Via::Proxy => "For those, set https_proxy in lower case to an http:// URL, and remove any \
                       no_proxy entry that is a suffix of the host's name."
            .into(),
        Via::Direct => {
            format!("For those, add to no_proxy in lower case:\n  {}", entry_for(target))
        }
    };
    let finding = Finding::new(Code::RouteGrpcDiffers, severity, summary)
        .evidence(way(routing, routing.client))
        .evidence(format!("gRPC's C core {}: {reason}", goes(&route)));
    Some(finding.fix(fix))
}

fn uses(client: Client, library: GrpcLibrary) -> bool {
    client.profile().route.grpc == Some(library)
}

/// The clients that have a route, and not the chosen client's.
fn routed_differently(routing: &Routing) -> Vec<Client> {
    let Some(taken) = routing.route() else { return Vec::new() };
    let differs = |route: &Route| hop(route) != hop(taken);
    // A client with settings of its own is not expected to take the same route as the others.
    let clients = Client::ALWAYS_JUDGED.into_iter().filter(|_| routing.client.is_always_judged());
    clients.filter(|client| routing.by_client[*client].route.as_ref().is_ok_and(differs)).collect()
}

fn hop(route: &Route) -> Option<(ProxyScheme, String)> {
    route.proxy().map(|proxy| (proxy.scheme, proxy.authority()))
}

fn list_differences(upper: &Setting, lower: &Setting) -> Vec<String> {
    let entries = |list: &Setting| -> BTreeSet<String> {
        // A URL that was pasted in may contain credentials.
        let hosts = no_proxy::entries(list.text()).filter_map(|entry| entry.rsplit('@').next());
        hosts.map(str::to_lowercase).collect()
    };
    let only_in = |one: &Setting, other: &Setting| {
        let extra: Vec<String> = entries(one).difference(&entries(other)).cloned().collect();
        (!extra.is_empty()).then(|| format!("only {} has {}", one.name, excerpt(&extra.join(","))))
    };
    only_in(upper, lower).into_iter().chain(only_in(lower, upper)).collect()
}

fn proxy_differences(upper: &Setting, lower: &Setting, client: Client) -> Vec<String> {
    let [first, second] = [upper, lower].map(|setting| proxy_url::parse(setting, client));
    let shown = |setting: &Setting, url: &Result<Proxy, _>| match url {
        Ok(proxy) => proxy.to_string(),
        Err(_) if setting.is_set() => "not a valid URL".into(),
        Err(_) => "empty".into(),
    };
    match (shown(upper, &first), shown(lower, &second)) {
        _ if first == second => Vec::new(),
        (one, other) if first.is_ok() && one == other => {
            vec![format!("both are {one}, with different passwords")]
        }
        (one, other) => {
            vec![format!("{} is {one}", upper.name), format!("{} is {other}", lower.name)]
        }
    }
}
