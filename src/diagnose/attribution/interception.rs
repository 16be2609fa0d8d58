//! Whether something between the client and the origin terminates TLS.

use crate::diagnose::facts::Facts;
use crate::model::Host;
use crate::model::observation::Response;

/// Domains whose every host has a certificate from a public CA. Providers' domains that also
/// serve private CAs (managed databases and clusters under amazonaws.com or azure.com, for
/// example) are narrowed by `PRIVATE_LABELS`.
const PUBLIC_DOMAINS: &[&str] = &[
    "amazonaws.com",
    "amazonaws.com.cn",
    "api.aws",
    "azure.com",
    "azurecr.io",
    "chinacloudapi.cn",
    "cloud.ibm.com",
    "cloudflare.com",
    "cloudfront.net",
    "core.windows.net",
    "docker.com",
    "docker.io",
    "ecr.aws",
    "gcr.io",
    "ghcr.io",
    "github.com",
    "githubusercontent.com",
    "gitlab.com",
    "golang.org",
    "google.com",
    "googleapis.com",
    "gstatic.com",
    "k8s.io",
    "microsoft.com",
    "microsoftonline.com",
    "microsoftonline.us",
    "npmjs.org",
    "openshift.com",
    "pkg.dev",
    "pypi.org",
    "pythonhosted.org",
    "quay.io",
    "redhat.com",
    "redhat.io",
    "usgovcloudapi.net",
    "vault.azure.net",
];

/// Below a provider's domain, these hold customers' own servers or a provider's private CA.
const PRIVATE_LABELS: &[&str] =
    &["cloudapp", "compute", "compute-1", "containers", "docdb", "eks", "elb", "rds", "vpce"];

/// Red Hat's entitlement services are signed by Red Hat's own CA.
const PRIVATE_DOMAINS: &[&str] = &[
    "cdn.redhat.com",
    "cert-api.access.redhat.com",
    "cert.cloud.redhat.com",
    "cert.console.redhat.com",
    "rhsm.redhat.com",
];

/// Products that name themselves in `Via` and are run as forward proxies.
const FORWARD_PROXIES: &[&str] = &[
    "squid",
    "tinyproxy",
    "mitmproxy",
    "zscaler",
    "bluecoat",
    "proxysg",
    "web gateway",
    "cisco-wsa",
];

/// Products whose default CA has their name, and signs only intercepted sessions.
const INTERCEPTORS: &[&str] = &["mitmproxy", "zscaler intermediate"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Interception {
    /// With the evidence.
    Yes(String),
    No,
    Unknown,
}

/// From the chain and `Via`. A proxy's page inside the session is judged in `marks`.
pub fn assess(facts: &Facts<'_>) -> Interception {
    let Some(chain) = facts.seen.chain() else { return Interception::Unknown };
    let name = facts.check.server_name();
    if chain.public {
        Interception::No
    } else if is_public_name(name) && !chain.is_incomplete() {
        Interception::Yes(format!(
            "{name} is a public service, but its certificate chain does not lead to a public root \
             CA"
        ))
    } else if let Some(via) =
        facts.seen.response.as_ref().and_then(|response| proxys_via(facts, response))
    {
        Interception::Yes(format!(
            "the proxy added \"Via: {}\" inside the TLS session",
            facts.quote_field(via)
        ))
    } else if INTERCEPTORS
        .iter()
        .any(|product| chain.issuer.to_ascii_lowercase().starts_with(product))
    {
        Interception::Yes(format!(
            "its issuer, {}, is the default CA of an intercepting proxy",
            chain.issuer
        ))
    } else {
        Interception::Unknown
    }
}

/// The entry of `Via` that the route's proxy added. Origins' load balancers add entries too.
pub fn proxys_via<'a>(facts: &Facts<'_>, response: &'a Response) -> Option<&'a str> {
    let proxy = facts.route.proxy()?.host.bare();
    let on_connect = facts.seen.connect_reply.iter().flat_map(|reply| reply.values("via"));
    let names: Vec<&str> = on_connect.filter_map(hop_name).chain([proxy.as_str()]).collect();
    response.values("via").flat_map(|list| list.split(',')).map(str::trim).find(|entry| {
        let lower = entry.to_ascii_lowercase();
        let is_named =
            hop_name(entry).is_some_and(|hop| names.iter().any(|name| same_machine(hop, name)));
        is_named || FORWARD_PROXIES.iter().any(|product| lower.contains(product))
    })
}

/// `proxy.corp:3128`, `proxy.corp` and `proxy` are one machine.
pub fn same_machine(said: &str, host: &str) -> bool {
    let said = said.split(':').next().unwrap_or_default();
    said.eq_ignore_ascii_case(host)
        || host.split('.').next().is_some_and(|short| said.eq_ignore_ascii_case(short))
}

/// The public domain that a host belongs to.
pub fn provider_domain(host: &Host) -> Option<&'static str> {
    PUBLIC_DOMAINS.iter().copied().find(|domain| host.is_within(domain))
}

fn is_public_name(host: &Host) -> bool {
    let Some(domain) = provider_domain(host) else { return false };
    // The first label is the service's own API, as in eks.us-east-1.amazonaws.com.
    let bare = host.bare();
    let mut inner_labels = bare[..bare.len() - domain.len()].split('.').skip(1);
    !inner_labels.any(|label| PRIVATE_LABELS.contains(&label))
        && !PRIVATE_DOMAINS.iter().any(|domain| host.is_within(domain))
}

fn hop_name(via_entry: &str) -> Option<&str> {
    via_entry.split_whitespace().nth(1)
}

impl Interception {
    pub fn verdict(&self) -> Option<bool> {
        match self {
            Self::Yes(_) => Some(true),
            Self::No => Some(false),
            Self::Unknown => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::diagnose::fixture::Case;

    #[test]
    fn a_private_chain_is_evidence_only_on_a_providers_own_name() {
        for (host, intercepted) in [
            ("iam.googleapis.com", Some(true)),
            ("quay.io.", Some(true)),
            ("eks.us-east-1.amazonaws.com", Some(true)),
            ("0a1b.gr7.us-east-1.eks.amazonaws.com", None),
            ("db.c9.us-east-1.rds.amazonaws.com", None),
            ("vpce-0a1b-c2d3.vpce-svc-4e5f.us-east-1.vpce.amazonaws.com", None),
            ("subscription.rhsm.redhat.com", None),
            ("notgoogleapis.com", None),
            ("api.corp.example.com", None),
        ] {
            assert_eq!(
                Case::direct(host).private_chain().diagnosis().intercepted,
                intercepted,
                "{host}"
            );
        }
    }

    #[test]
    fn a_signers_name_is_evidence_only_where_it_is_an_interceptors_stock_ca() {
        for (issuer, intercepted) in [("mitmproxy", Some(true)), ("Corp Inspection CA", None)] {
            assert_eq!(
                Case::proxied("a.test").signed_by(issuer).diagnosis().intercepted,
                intercepted
            );
        }
    }

    #[test]
    fn via_is_evidence_only_where_it_is_the_forward_proxys() {
        let intercepted =
            |case: Case, via| case.answers(&format!("200\nVia: {via}")).diagnosis().intercepted;
        let proxied = || Case::proxied("a.test").private_chain();
        assert_eq!(intercepted(proxied(), "1.1 ingress, 1.1 PROXY.test:3128"), Some(true));
        assert_eq!(intercepted(proxied(), "1.1 gw7 (squid/5.7)"), Some(true));
        assert_eq!(intercepted(proxied(), "1.1 ingress"), None);
        assert_eq!(
            intercepted(Case::direct("a.test").private_chain(), "1.1 gw7 (squid/5.7)"),
            None
        );
        assert_eq!(
            intercepted(Case::proxied("a.test").public_chain(), "1.1 gw7 (squid/5.7)"),
            Some(false)
        );
    }
}
