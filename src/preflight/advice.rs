//! Fixes in the install-config's terms: a cluster that does not exist yet has no variable to set
//! and no file to edit.

use super::install_config::{Plan, PlannedProbe};
use crate::config::profile::RunsOn;
use crate::model::route::Via;
use crate::model::{Code, Finding, Remedy};
use crate::outcome::Outcome;
use crate::route::{ClientRoute, Routing, Rule};

const POLICY: &str = "  additionalTrustBundlePolicy: Always";

pub fn name_the_fields(plan: &Plan, step: &PlannedProbe, outcome: &mut Outcome) {
    let Some(routing) = &outcome.routing else { return };
    let route = routing.chosen();
    for finding in &mut outcome.findings {
        let more = addition(plan, step, routing, finding).map(Remedy::Advice);
        let steps = finding.fix.drain(..).map(|remedy| reword(plan, step, route, remedy));
        finding.fix = steps.chain(more).collect();
    }
}

fn reword(plan: &Plan, step: &PlannedProbe, route: &ClientRoute, remedy: Remedy) -> Remedy {
    Remedy::Advice(match remedy {
        Remedy::GoDirect { entry, .. } => {
            format!("To bypass the proxy for it, add this entry to proxy.noProxy:\n  {entry}")
        }
        Remedy::GoDirectIfInternal { entry } => direct_if_possible(&entry),
        Remedy::SetProxy { .. } | Remedy::RemoveExemption { .. } | Remedy::UseProxyIfAny => {
            match &route.rule {
                Rule::Entry(entry) if plan.own_no_proxy.contains(entry) => {
                    format!("To send it through the proxy, remove `{entry}` from proxy.noProxy.")
                }
                Rule::Entry(entry) => format!(
                    "The installer sends `{entry}` direct, whatever the install-config says."
                ),
                _ => format!("If the cluster must use a proxy, set {}.", proxy_field(step)),
            }
        }
        Remedy::Advice(_)
        | Remedy::AddCa { .. }
        | Remedy::SetProxyLogin { .. }
        | Remedy::AllowHost { .. }
        | Remedy::AllowPort(_)
        | Remedy::ExemptFromInterception(_) => return remedy,
    })
}

fn addition(
    plan: &Plan,
    step: &PlannedProbe,
    routing: &Routing,
    finding: &Finding,
) -> Option<String> {
    use Code::*;
    match finding.code {
        TrustProxyCaMissing
        | TrustUnknownAuthority
        | TrustCaRotated
        | TrustCaExpired
        | TrustIntermediateMissing
        | CertSelfSigned
        | ProxyUntrusted => trust(plan, step),
        ProxyUrlInvalid | ProxyDnsFailed | ProxyRefused | ProxyUnreachable | ProxyWrongScheme
        | ProxyNotAProxy | ProxyAuthRequired | ProxyAuthRejected | ProxyAuthUnsupported
        | RouteGrpcDiffers => Some(format!(
            "In the install-config, the proxy's URL and credentials are in {}.",
            proxy_field(step)
        )),
        ProxyDenied | ProxyUpstreamTls | ProxyNoHttp2 if routing.chosen().via() == Via::Proxy => {
            Some(direct_if_possible(&routing.destination.host.bare()))
        }
        RegistryDenied => Some("In the install-config, the credentials are in pullSecret.".into()),
        TlsNoExtendedMasterSecret => Some("`fips: true` in the install-config requires it.".into()),
        _ => None,
    }
}

fn direct_if_possible(host: &str) -> String {
    format!("Or, if the cluster can reach {host} direct, add it to proxy.noProxy.")
}

fn proxy_field(step: &PlannedProbe) -> &'static str {
    if step.need.target.scheme.is_plain_http() { "proxy.httpProxy" } else { "proxy.httpsProxy" }
}

/// The trust findings name additionalTrustBundle themselves, as the source of the roots.
fn trust(plan: &Plan, step: &PlannedProbe) -> Option<String> {
    let has_proxy = !step.workload.proxies.variables.is_empty();
    let in_pod = step.need.runs_on == RunsOn::Pod;
    match &plan.bundle {
        Some(bundle) if in_pod && !bundle.reaches_pods => Some(format!(
            "A pod makes this request, and pods do not get additionalTrustBundle without a proxy \
             stanza. Put the CA in that bundle, and add:\n{POLICY}"
        )),
        None if in_pod && !has_proxy => {
            Some(format!("So that pods get additionalTrustBundle as well as nodes, add:\n{POLICY}"))
        }
        _ => None,
    }
}
