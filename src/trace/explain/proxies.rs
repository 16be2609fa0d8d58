//! The proxies that a program's settings name, and the one that a connection really went to.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::model::route::{Proxy, ProxyScheme, ProxySettings, Route};
use crate::model::{Client, Host, Secret, Target, Workload};
use crate::route::{self, Rule};
use crate::trace::facts::{ProxyProtocol, TracedConnection};

/// For any client and any host.
pub fn configured(workload: &Workload) -> Vec<Proxy> {
    let settings = ProxySettings { no_proxy: Some(String::new()), ..workload.proxies.clone() };
    let mut all = Vec::new();
    for target in ["https://any.invalid", "http://any.invalid"].iter().flat_map(|url| url.parse()) {
        let routing = route::resolve(&settings, &target, workload.choice.client);
        let ways = [routing.chosen()].into_iter().chain(routing.by_client.iter().map(|it| it.1));
        all.extend(ways.filter_map(|way| way.route.as_ref().ok()?.proxy()).cloned());
    }
    all.dedup();
    all
}

/// Whether the connection was made to this proxy's address.
pub fn leads_to(connection: &TracedConnection, proxy: &Proxy) -> bool {
    let Some(remote) = connection.remote.filter(|to| to.port() == proxy.port) else { return false };
    let server_name = connection.transcript.tls.iter().flat_map(|tls| &tls.server_name);
    let mut names = connection.looked_up.iter().chain(&connection.listed_as).chain(server_name);
    let own = proxy.host.bare();
    // A short name may have been found under a search domain.
    let is_own = |name: &Host| name.bare() == own || name.bare().starts_with(&format!("{own}."));
    proxy.host == Host::Ip(remote.ip())
        || names.any(is_own)
        || own == "localhost" && remote.ip().is_loopback()
}

/// The credentials on the wire are not kept. They are taken from the settings, if they name this
/// proxy.
pub fn taken(connection: &TracedConnection) -> Option<Proxy> {
    let (exchange, remote) = (connection.transcript.proxy.as_ref()?, connection.remote?);
    let scheme = match (exchange.protocol, &exchange.asked_for) {
        (ProxyProtocol::Connect | ProxyProtocol::Forward, _) => ProxyScheme::Http,
        (_, Some((Host::Ip(_), _))) => ProxyScheme::Socks5,
        _ => ProxyScheme::Socks5h,
    };
    let mut all = configured(&connection.program.workload).into_iter();
    Some(match all.find(|proxy| leads_to(connection, proxy)) {
        Some(proxy) => {
            Proxy { scheme, login: proxy.login.filter(|_| exchange.sent_credentials), ..proxy }
        }
        None => {
            let host = connection.looked_up.clone().unwrap_or(Host::Ip(remote.ip()));
            Proxy { scheme, host, port: remote.port(), login: None }
        }
    })
}

/// The proxy that is set for the target, with the setting's name. `None` for an exempt host.
pub fn meant_for(workload: &Workload, target: &Target) -> Option<(String, Proxy)> {
    if route::is_this_machines(&target.host) {
        return None;
    }
    let routing = route::resolve(&workload.proxies, target, workload.choice.client);
    let is_exempt = |client| matches!(routing.by_client[client].rule, Rule::Entry(_));
    match (routing.route()?, &routing.chosen().proxy) {
        (Route::Proxy(proxy), Some(setting)) => Some((setting.name.clone(), proxy.clone())),
        _ if Client::ALL.into_iter().any(is_exempt) => None,
        _ => routing.unused_proxy.and_then(|(name, route)| Some((name, route.proxy()?.clone()))),
    }
}

/// Settings that give this route: the program's own, if they do.
pub fn settings_for(workload: &Workload, target: &Target, proxy: Option<&Proxy>) -> ProxySettings {
    let own = &workload.proxies;
    let routing = route::resolve(own, target, workload.choice.client);
    if routing.route().map(Route::proxy) == Some(proxy) {
        return own.clone();
    }
    let has_login = proxy.is_some_and(|proxy| proxy.login.is_some());
    ProxySettings {
        proxy: Some(proxy.map(url).unwrap_or_default()),
        no_proxy: Some(String::new()),
        given_in: "trace".into(),
        password_file: own.password_file.clone().filter(|_| has_login),
        ..ProxySettings::default()
    }
}

fn url(proxy: &Proxy) -> Secret {
    let escaped = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
    let login = proxy.login.as_ref();
    let login = login.map(|it| format!("{}:{}@", escaped(&it.user), escaped(it.password.expose())));
    Secret::new(format!("{}://{}{}", proxy.scheme, login.unwrap_or_default(), proxy.authority()))
}
