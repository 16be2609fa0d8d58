//! What to ask of the network team.

use std::collections::BTreeSet;

use super::Outcome;
use crate::model::report::NetworkRequest;
use crate::model::route::Via;
use crate::model::{Code, Finding, Host, Remedy, Scheme, Severity};
use crate::route::Destination;

/// The symptoms of a firewall. A failure of the connection to the proxy says nothing about the
/// host, and is not among these.
const FILTERED: &[Code] = &[
    Code::TcpTimeout,
    Code::TcpUnreachable,
    Code::ProxyDenied,
    Code::ProxyPortDenied,
    Code::TlsSniBlocked,
    Code::TlsReset,
    Code::TlsHandshakeStalled,
];

/// A misspelt name or a server that is down causes these too. So they count only for a host that is
/// known to be in service.
const NOT_REACHED: &[Code] = &[
    Code::DnsNotFound,
    Code::DnsTimeout,
    Code::TcpRefused,
    Code::ProxyStalled,
    Code::ProxyUpstreamDns,
    Code::ProxyUpstreamUnreachable,
    Code::ProxyFailed,
    Code::TlsNotTls,
    Code::HttpOriginUnconfirmed,
];

const INSPECTION_BREAKS: &[Code] = &[
    Code::ProxyNoHttp2,
    Code::ProxyUpstreamTls,
    Code::ProxyReplacesCa,
    Code::TlsNoExtendedMasterSecret,
];

/// What one host needs of a proxy or a firewall.
pub struct NeededRule {
    to: Destination,
    /// The domain that the host represents.
    domain: Option<Host>,
    /// It goes through a proxy, and no product other than Squid is known to block it.
    may_be_squid: bool,
    allow: bool,
    exempt: bool,
}

impl NeededRule {
    /// For a target that a user or a program chose.
    pub fn of(outcome: &Outcome) -> Option<Self> {
        // The workload's own settings send it the wrong way, and that is for its owner to change.
        let is_misrouted = faults(outcome).any(|finding| {
            finding.severity == Severity::Fail
                && matches!(finding.code.group(), "route" | "workload")
        });
        Self::new(outcome, has_any(outcome, FILTERED)).filter(|_| !is_misrouted)
    }

    /// For a host that an install needs. In a dry run every one needs a rule.
    pub fn of_install(outcome: &Outcome, domain: Option<&Host>) -> Option<Self> {
        let allow = outcome.skipped || has_any(outcome, FILTERED) || has_any(outcome, NOT_REACHED);
        Some(Self { domain: domain.cloned(), ..Self::new(outcome, allow)? })
    }

    /// Once allowed, a host whose clients have their own CA would still fail on interception.
    pub fn with_own_ca(self, has_own_ca: bool) -> Self {
        Self { exempt: self.exempt || has_own_ca && self.allow, ..self }
    }

    fn new(outcome: &Outcome, is_stopped: bool) -> Option<Self> {
        let routing = outcome.routing.as_ref()?;
        let intercepted = outcome.attempt.as_ref().and_then(|attempt| attempt.intercepted);
        let steps = || faults(outcome).flat_map(|finding| &finding.fix);
        let is_by_filter =
            steps().any(|step| matches!(step, Remedy::AllowHost { filter: Some(_), .. }));
        let allow = is_stopped
            || steps().any(|step| matches!(step, Remedy::AllowHost { .. } | Remedy::AllowPort(_)));
        let breaks = has_any(outcome, INSPECTION_BREAKS);
        // Once allowed, a gRPC host would still fail on interception.
        let would_break = allow && routing.destination.scheme == Scheme::Grpc;
        let exempt = intercepted != Some(false) && (breaks || would_break);
        (allow || exempt).then(|| Self {
            to: routing.destination.clone(),
            domain: None,
            may_be_squid: routing.chosen().via() == Via::Proxy && !is_by_filter,
            allow,
            exempt,
        })
    }

    /// With a leading dot, as Squid writes a domain and all below it.
    fn name(&self) -> String {
        match &self.domain {
            Some(domain) => format!(".{}", domain.bare()),
            None => self.to.host.bare(),
        }
    }

    fn name_and_port(&self) -> String {
        match (self.to.port, &self.to.host) {
            (443, _) => self.name(),
            (port, address @ Host::Ip(_)) => format!("{address}:{port}"),
            (port, Host::Name(_)) => format!("{}:{port}", self.name()),
        }
    }
}

/// `None` where there is nothing to ask.
pub fn for_workload(rules: &[NeededRule]) -> Option<NetworkRequest> {
    (!rules.is_empty()).then(|| request(rules, "egress", "the workload"))
}

pub fn for_cluster(rules: &[NeededRule]) -> NetworkRequest {
    request(rules, "openshift", "the cluster")
}

/// The names of Squid's ACLs start with `acl`.
fn request(rules: &[NeededRule], acl: &str, client: &str) -> NetworkRequest {
    let allow = rules.iter().filter(|rule| rule.allow);
    let exempt = rules.iter().filter(|rule| rule.exempt);
    let [proxy_allows, proxy_exempts]: [Vec<_>; 2] = [
        allow.clone().filter(|rule| rule.may_be_squid).collect(),
        exempt.clone().filter(|rule| rule.may_be_squid).collect(),
    ];
    NetworkRequest {
        allow: sorted(allow.map(NeededRule::name_and_port)),
        exempt: sorted(exempt.map(|rule| rule.to.host.bare())),
        squid: [squid_allow(&proxy_allows, acl, client), squid_splice(&proxy_exempts, acl)]
            .concat(),
    }
}

fn faults(outcome: &Outcome) -> impl Iterator<Item = &Finding> {
    outcome.findings.iter().filter(|finding| finding.severity > Severity::Info)
}

fn has_any(outcome: &Outcome, codes: &[Code]) -> bool {
    faults(outcome).any(|finding| codes.contains(&finding.code))
}

fn squid_allow(rules: &[&NeededRule], acl: &str, client: &str) -> Vec<String> {
    if rules.is_empty() {
        return Vec::new();
    }
    // Squid refuses a name together with a domain that contains it.
    let domains = sorted(rules.iter().filter_map(|rule| Some(rule.domain.as_ref()?.bare())));
    let stands_alone = |rule: &&&NeededRule| {
        rule.domain.is_some() || !domains.iter().any(|domain| rule.to.host.is_within(domain))
    };
    let names = sorted(rules.iter().filter(stands_alone).map(|rule| rule.name()));
    let ports = sorted(rules.iter().map(|rule| rule.to.port.to_string()));
    let access = [
        format!("acl {acl}_ports port {}", ports.join(" ")),
        format!("# Add your src or proxy_auth ACL to the next line, to limit it to {client}."),
        format!("http_access allow {acl}_hosts {acl}_ports"),
    ];
    names.iter().map(|name| format!("acl {acl}_hosts dstdomain -n {name}")).chain(access).collect()
}

fn squid_splice(rules: &[&NeededRule], acl: &str) -> Vec<String> {
    if rules.is_empty() {
        return Vec::new();
    }
    let names = sorted(rules.iter().map(|rule| rule.to.host.bare()));
    let acls = names.iter().map(|name| format!("acl {acl}_uninspected ssl::server_name {name}"));
    let title = "# The rest is only for a Squid that uses ssl_bump.".into();
    [title].into_iter().chain(acls).chain([format!("ssl_bump splice {acl}_uninspected")]).collect()
}

fn sorted(items: impl Iterator<Item = String>) -> Vec<String> {
    items.collect::<BTreeSet<_>>().into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::route::ProxySettings;
    use crate::model::{Client, Secret};

    fn failed(target: &str, proxy: &str, codes: &[Code]) -> Outcome {
        let settings = ProxySettings { proxy: Some(Secret::new(proxy)), ..Default::default() };
        let routing = crate::route::resolve(&settings, &target.parse().unwrap(), Client::Go);
        let findings = codes.iter().map(|code| Finding::fail(*code, ""));
        Outcome { routing: Some(routing), ..Outcome::of(findings) }
    }

    #[test]
    fn squids_lines_cover_every_host_that_goes_by_proxy() {
        let outcomes = [
            failed("b.test", "p.test:1", &[Code::ProxyDenied]),
            failed("a.test:6443", "p.test:1", &[Code::ProxyPortDenied]),
            failed("grpc://b.test", "p.test:1", &[Code::ProxyDenied]),
            failed("tcp://[2001:db8::1]:22", "", &[Code::TcpTimeout]),
            failed("fine.test", "p.test:1", &[]),
        ];
        let rules: Vec<_> = outcomes.iter().filter_map(NeededRule::of).collect();
        let request = for_workload(&rules).unwrap();
        assert_eq!(request.allow, ["[2001:db8::1]:22", "a.test:6443", "b.test"]);
        assert_eq!(request.exempt, ["b.test"]);
        assert_eq!(
            request.squid.iter().filter(|line| !line.starts_with('#')).collect::<Vec<_>>(),
            [
                "acl egress_hosts dstdomain -n a.test",
                "acl egress_hosts dstdomain -n b.test",
                "acl egress_ports port 443 6443",
                "http_access allow egress_hosts egress_ports",
                "acl egress_uninspected ssl::server_name b.test",
                "ssl_bump splice egress_uninspected",
            ]
        );
    }

    #[test]
    fn a_name_that_may_be_misspelt_or_a_wrong_route_is_not_for_the_network_team() {
        for codes in [&[Code::DnsNotFound][..], &[Code::TcpTimeout, Code::RouteProxyNeeded]] {
            let outcome = failed("a.test", "", codes);
            assert!(NeededRule::of(&outcome).is_none(), "{codes:?}");
            assert!(NeededRule::of_install(&outcome, None).is_some(), "{codes:?}");
        }
        assert_eq!(for_workload(&[]), None);
    }
}
