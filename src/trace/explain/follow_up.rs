//! Which probes would explain a destination.

use std::sync::Arc;

use super::destination::{FailureState, TracedDestination};
use super::proxies;
use super::symptom::Symptom;
use crate::model::observation::Fault;
use crate::model::probe::Request;
use crate::model::route::{Proxy, ProxyScheme};
use crate::model::trust::TrustSettings;
use crate::model::{Check, ClientChoice, NetworkCheck, Probe, Scheme, Target, Workload};
use crate::trace::facts::{ProxyProtocol, TracedConnection};

/// The probes for one destination, and later their outcomes.
pub struct FollowUp<T> {
    /// By the route that the program took.
    pub same_route: Option<T>,
    /// By the proxy that is set, and that it did not use.
    pub by_proxy: Option<T>,
}

/// `roots` gives the trust settings for the files that a connection's program had opened.
pub fn plan(
    destination: &TracedDestination,
    roots: &mut dyn FnMut(&TracedConnection) -> TrustSettings,
) -> FollowUp<Probe> {
    let (connection, symptom) = match (destination.failure(), destination.possible_error_page()) {
        (Some((_, failure)), _) if failure.state > FailureState::Recovered => {
            (&failure.connection, Some(&failure.symptom))
        }
        (None, Some(used)) if !lacks_credentials(&used.latest) => (&used.latest, None),
        _ => return FollowUp::default(),
    };
    if destination.is_proxy || why_not_probed(connection).is_some() {
        return FollowUp::default();
    }
    let (target, trust) = (target(destination, connection), roots(connection));
    let (own, taken) = (&connection.program.workload, proxies::taken(connection));
    let probe = |proxy: Option<&Proxy>, address| {
        let workload = Workload {
            proxies: proxies::settings_for(own, &target, proxy),
            trust: trust.clone(),
            // Findings that affect only other clients do not matter here.
            choice: ClientChoice { named: true, ..own.choice },
            ..Workload::clone(own)
        };
        let request = Arc::new(Request { address, ..Request::default() });
        let check = NetworkCheck { request, ..NetworkCheck::new(target.clone(), workload.into()) };
        Probe::new(target.to_string(), Check::Network(check))
    };
    // The name may have other addresses, or none for the probe.
    let has_connected = !symptom.is_some_and(Symptom::is_before_connecting);
    let address = connection.remote.filter(|_| has_connected && taken.is_none()).map(|to| to.ip());
    let is_cut_off = match symptom {
        // The service is likely down, and a proxy may grant a tunnel without trying.
        Some(Symptom::Connect(Fault::Refused)) => target.scheme != Scheme::Tcp,
        _ => !has_connected || symptom == Some(&Symptom::HandshakeUnfinished),
    };
    let unused = proxies::meant_for(own, &target).filter(|_| taken.is_none() && is_cut_off);
    FollowUp {
        same_route: Some(probe(taken.as_ref(), address)),
        by_proxy: unused.map(|(_, mut proxy)| {
            if proxy.scheme == ProxyScheme::Socks5 {
                proxy.scheme = ProxyScheme::Socks5h;
            }
            probe(Some(&proxy), None)
        }),
    }
}

pub fn why_not_probed(connection: &TracedConnection) -> Option<&'static str> {
    if connection.program.has_own_network {
        return Some("the program had a network namespace of its own");
    }
    let is_socks4 = connection.transcript.proxy.as_ref()?.protocol == ProxyProtocol::Socks4;
    is_socks4.then_some("the probe does not support SOCKS4")
}

/// The program sent the proxy credentials that are not in its variables, so the probe does not have
/// them.
pub fn lacks_credentials(connection: &TracedConnection) -> bool {
    connection.transcript.proxy.as_ref().is_some_and(|proxy| proxy.sent_credentials)
        && proxies::taken(connection).is_some_and(|proxy| proxy.login.is_none())
}

/// A client that offers only HTTP/2 is probed with that offer.
fn target(destination: &TracedDestination, connection: &TracedConnection) -> Target {
    let offered = connection.transcript.tls.as_ref().map_or(&[][..], |tls| &tls.alpn);
    match offered.iter().any(|id| id == "h2") && !offered.iter().any(|id| id.starts_with("http/")) {
        true => Target { scheme: Scheme::Grpc, path: String::new(), ..destination.target() },
        false => destination.target(),
    }
}

impl<T> Default for FollowUp<T> {
    fn default() -> Self {
        Self { same_route: None, by_proxy: None }
    }
}
