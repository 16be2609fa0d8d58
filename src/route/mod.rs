//! Which route each client takes to a target, and why. The environment is an argument.

pub mod grpc;
pub mod lint;

pub mod proxy_url;

use self::proxy_url::ProxyUrlFlaw;
use crate::client::setting::{self, ProxyVariable, Setting};
use crate::model::report::RouteReport;
use crate::model::route::{Proxy, ProxySettings, Route, Via};
use crate::model::text::excerpt;
use crate::model::{Client, Host, PerClient, Scheme, Target};

/// Every client's route to one target.
#[derive(Clone, Debug)]
pub struct Routing {
    pub destination: Destination,
    /// The client whose route the probe takes.
    pub client: Client,
    pub by_client: PerClient<ClientRoute>,
    /// A proxy to try where the chosen client goes direct, and the setting that names it.
    pub unused_proxy: Option<(String, Route)>,
    /// The same among the caller's own variables, where the workload has no proxy.
    pub callers_proxy: Option<(String, Route)>,
    source: String,
}

/// As much of a target as a proxy's or a firewall's rule names.
#[derive(Clone, Debug)]
pub struct Destination {
    pub scheme: Scheme,
    pub host: Host,
    pub port: u16,
}

/// One client's route.
#[derive(Clone, Debug)]
pub struct ClientRoute {
    pub route: Result<Route, ProxyUrlFlaw>,
    pub rule: Rule,
    /// The settings that this client reads.
    pub proxy: Option<Setting>,
    pub no_proxy: Option<Setting>,
    /// What other releases of this client do instead.
    pub caveat: Option<&'static str>,
}

/// What decided between the proxy and the direct route.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    /// No proxy is set, or only in a variable that this client does not read.
    NoProxySet {
        unread: Option<String>,
    },
    Entry(String),
    Loopback,
    NotExempt,
}

pub fn resolve(settings: &ProxySettings, target: &Target, client: Client) -> Routing {
    let by_client = PerClient::from_fn(|client| choose(settings, target, client));
    let unused_proxy = unused_proxy(settings, target, client, &by_client[client]);
    let destination =
        Destination { scheme: target.scheme, host: target.host.clone(), port: target.port };
    let callers_proxy = callers_proxy(settings, target).filter(|_| unused_proxy.is_none());
    Routing {
        destination,
        client,
        by_client,
        unused_proxy,
        callers_proxy,
        source: source(settings),
    }
}

impl Routing {
    pub fn chosen(&self) -> &ClientRoute {
        &self.by_client[self.client]
    }

    /// `None` where the chosen client cannot use its proxy's URL, so that nothing is to be sent.
    pub fn route(&self) -> Option<&Route> {
        self.chosen().route.as_ref().ok()
    }

    /// Direct in place of the proxy, or the reverse.
    pub fn other_route(&self) -> Option<Route> {
        match self.route()? {
            Route::Proxy(_) => Some(Route::Direct),
            Route::Direct => self.other_proxy().map(|(_, route)| route.clone()),
        }
    }

    /// The proxy to try in place of the direct route, and the setting that names it.
    pub fn other_proxy(&self) -> Option<&(String, Route)> {
        self.unused_proxy.as_ref().or(self.callers_proxy.as_ref())
    }

    pub fn report(&self) -> RouteReport {
        let chosen = self.chosen();
        RouteReport {
            via: chosen.via(),
            proxy: self.route().and_then(Route::proxy).map(ToString::to_string),
            rule: match &chosen.rule {
                Rule::Entry(entry) => Some(entry.clone()),
                _ => None,
            },
            by_client: self.by_client.iter().map(|(client, way)| (client, way.via())).collect(),
            reasons: self
                .client
                .judged_with()
                .map(|it| (it, self.by_client[it].reason()))
                .collect(),
            source: self.source.clone(),
        }
    }
}

impl ClientRoute {
    pub fn via(&self) -> Via {
        if self.rule == Rule::NotExempt { Via::Proxy } else { Via::Direct }
    }

    /// A few words, such as `NO_PROXY has .svc`.
    pub fn reason(&self) -> String {
        let [proxy, list] = [&self.proxy, &self.no_proxy].map(|s| s.as_ref().map(|s| &*s.name));
        let proxy = proxy.unwrap_or_default();
        let reason = match (&self.rule, list) {
            (Rule::NoProxySet { unread: Some(name) }, _) => format!("does not use {name} for this"),
            (Rule::NoProxySet { unread: None }, _) => "no proxy is set".into(),
            (Rule::Entry(entry), _) => {
                format!("{} has {}", list.unwrap_or("NO_PROXY"), excerpt(entry))
            }
            (Rule::Loopback, _) => "never proxies localhost or a loopback address".into(),
            (Rule::NotExempt, _) if self.route.is_err() => format!("cannot use the URL in {proxy}"),
            (Rule::NotExempt, Some(list)) => {
                format!("{proxy} is set, and nothing in {list} matches")
            }
            (Rule::NotExempt, None) => format!("{proxy} is set"),
        };
        match self.caveat {
            Some(caveat) => format!("{reason} ({caveat})"),
            None => reason,
        }
    }
}

/// Whether this is where a cloud hands a machine or a pod its identity and credentials.
pub fn is_metadata_service(host: &Host) -> bool {
    const SERVICES: &[&str] = &[
        "169.254.169.254",
        "metadata",
        "metadata.google.internal",
        "fd20:ce::254",    // Google Cloud
        "fd00:ec2::254",   // EC2
        "169.254.170.2",   // ECS task credentials
        "169.254.170.23",  // EKS Pod Identity
        "fd00:ec2::23",    // EKS Pod Identity
        "168.63.129.16",   // Azure's WireServer
        "100.100.100.200", // Alibaba Cloud
    ];
    SERVICES.contains(&host.bare().as_str())
}

fn choose(settings: &ProxySettings, target: &Target, client: Client) -> ClientRoute {
    let kind = ProxyVariable::for_target(target);
    let rules = &client.profile().route;
    let Some(proxy) = setting::proxy(settings, || (rules.proxy)(settings, kind)) else {
        let unread = unread_proxy(settings, kind, client).map(|setting| setting.name);
        let rule = Rule::NoProxySet { unread };
        return ClientRoute {
            route: Ok(Route::Direct),
            rule,
            proxy: None,
            no_proxy: None,
            caveat: None,
        };
    };
    let exemption = (rules.exemption)(settings, target);
    // A proxy from a flag or the config is Go's http.ProxyURL, which has no rule for loopback.
    let rule = match exemption.entry {
        Some(entry) => Rule::Entry(entry),
        None if rules.bypasses_loopback && !proxy.given && is_loopback(&target.host) => {
            Rule::Loopback
        }
        None => Rule::NotExempt,
    };
    let route = match rule {
        Rule::NotExempt => proxy_url::parse(&proxy, client).map(|proxy| {
            let is_tunnel = !target.scheme.is_plain_http() && !proxy.scheme.is_socks();
            let login = proxy.login.filter(|_| !is_tunnel || (rules.logs_in_for_tunnels)(settings));
            Route::Proxy(Proxy { login, ..proxy })
        }),
        _ => Ok(Route::Direct),
    };
    ClientRoute {
        route,
        rule,
        proxy: Some(proxy),
        no_proxy: exemption.list,
        caveat: exemption.caveat,
    }
}

/// A proxy that is set for another client, or for this one and another scheme.
fn unread_proxy(settings: &ProxySettings, kind: ProxyVariable, client: Client) -> Option<Setting> {
    let mut kinds = [ProxyVariable::Https, ProxyVariable::Http].into_iter();
    let own = kinds.find_map(|kind| (client.profile().route.proxy)(settings, kind));
    setting::any_proxy(settings, kind).or(own.filter(|_| settings.proxy.is_none()))
}

fn unused_proxy(
    settings: &ProxySettings,
    target: &Target,
    client: Client,
    choice: &ClientRoute,
) -> Option<(String, Route)> {
    if choice.via() == Via::Proxy || is_this_machines(&target.host) {
        return None;
    }
    let any = || unread_proxy(settings, ProxyVariable::for_target(target), client);
    let setting = choice.proxy.clone().or_else(any)?;
    let proxy = proxy_url::parse(&setting, client).ok()?;
    Some((setting.name, Route::Proxy(proxy)))
}

fn callers_proxy(settings: &ProxySettings, target: &Target) -> Option<(String, Route)> {
    let variables = settings.callers_variables.clone();
    let callers = ProxySettings { variables, ..ProxySettings::default() };
    let setting = setting::any_proxy(&callers, ProxyVariable::for_target(target))?;
    let proxy = proxy_url::parse(&setting, Client::default()).ok()?;
    let name = format!("your own {}", setting.name);
    (!is_this_machines(&target.host)).then_some((name, Route::Proxy(proxy)))
}

/// Through a proxy these addresses reach the proxy's own host, so a pass would show nothing.
pub fn is_this_machines(host: &Host) -> bool {
    is_loopback(host) || is_metadata_service(host)
}

pub fn is_loopback(host: &Host) -> bool {
    match host {
        Host::Name(name) => name == "localhost",
        Host::Ip(address) => address.to_canonical().is_loopback(),
    }
}

fn source(settings: &ProxySettings) -> String {
    let (given, inherited) = (&settings.given_in, &settings.variables_from);
    let inherits = |kind| setting::spellings(settings, kind).next().is_some();
    match (&settings.proxy, &settings.no_proxy) {
        (None, None) => inherited.clone(),
        (Some(_), None) if inherits(ProxyVariable::No) => {
            format!("{given}, and NO_PROXY from {inherited}")
        }
        (Some(_), _) => given.clone(),
        (None, Some(_)) => format!("{inherited}, and NO_PROXY from {given}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::setting::settings_of;
    use crate::model::Secret;

    const PROXY: &str = "HTTPS_PROXY=http://user:hunter2@proxy.test:3128";

    fn routing(settings: &ProxySettings, target: &str) -> Routing {
        resolve(settings, &target.parse().unwrap(), Client::Go)
    }

    /// `p` or `d` for Go, curl and Python.
    fn ways(settings: &ProxySettings, target: &str) -> String {
        let by_client = routing(settings, target).report().by_client;
        Client::ALWAYS_JUDGED.iter().map(|it| by_client[it].to_string().remove(0)).collect()
    }

    #[test]
    fn each_client_reads_its_own_variables() {
        for (lines, target, expected) in [
            (&["HTTP_PROXY=p.test:1"][..], "http://a.test", "pdp"),
            (&["HTTP_PROXY=p.test:1"], "https://a.test", "ddd"),
            (&["http_proxy=p.test:1"], "http://a.test", "ppp"),
            (&["ALL_PROXY=p.test:1"], "https://a.test", "dpp"),
            (&["Https_Proxy=p.test:1"], "https://a.test", "ddp"),
            (&[PROXY, "https_proxy="], "https://a.test", "ppd"),
            (&["HTTPS_PROXY=", "https_proxy=p.test:1"], "https://a.test", "ppp"),
            (&[PROXY], "tcp://a.test:22", "ppp"),
            (&[PROXY, "NO_PROXY=a.test", "no_proxy=b.test"], "a.test", "dpp"),
            (&[PROXY, "NO_PROXY=a.test", "no_proxy="], "a.test", "ddd"),
            (&[PROXY, "NO_PROXY=*", "no_proxy="], "a.test", "ddp"),
            (&[PROXY], "127.0.0.2", "dpp"),
            (&[PROXY], "[::1]", "dpp"),
            (&[PROXY], "a.localhost", "ppp"),
        ] {
            assert_eq!(ways(&settings_of(lines), target), expected, "{lines:?} {target}");
        }
    }

    #[test]
    fn a_proxy_that_is_named_outright_carries_loopback_and_still_obeys_no_proxy() {
        let given = |proxy: &str, lines| ProxySettings {
            proxy: Some(Secret::new(proxy)),
            ..settings_of(lines)
        };
        assert_eq!(ways(&given("p.test:1", &[]), "http://localhost"), "ppp");
        assert_eq!(ways(&given("p.test:1", &["NO_PROXY=localhost"]), "localhost"), "ddd");
        assert_eq!(ways(&given("", &[PROXY]), "a.test"), "ddd");
        let emptied =
            ProxySettings { no_proxy: Some(String::new()), ..given("p.test:1", &["NO_PROXY=*"]) };
        assert_eq!(ways(&emptied, "a.test"), "ppp");
    }
    #[test]
    fn java_withholds_the_proxys_password_only_from_a_tunnel() {
        let proxy = Some(Secret::new("http://user:hunter2@p.test:1"));
        let settings = ProxySettings { proxy, ..settings_of(&[]) };
        let sends_password = |target: &str| {
            let routing = resolve(&settings, &target.parse().unwrap(), Client::Java);
            routing.route().and_then(Route::proxy).unwrap().login.is_some()
        };
        assert!(sends_password("http://a.test") && sends_password("ws://a.test"));
        assert!(!sends_password("https://a.test") && !sends_password("wss://a.test"));
    }

    #[test]
    fn the_report_names_the_rule_and_hides_the_password() {
        let settings = settings_of(&[PROXY, "NO_PROXY=.svc,10.0.0.0/8"]);
        let direct = routing(&settings, "10.1.2.3").report();
        assert_eq!((direct.rule.as_deref(), direct.proxy), (Some("10.0.0.0/8"), None));
        assert_eq!(direct.reasons[&Client::Go], "NO_PROXY has 10.0.0.0/8");
        let proxied = routing(&settings, "a.test");
        assert_eq!(proxied.report().proxy.unwrap(), "http://user:***@proxy.test:3128");
        assert!(!format!("{proxied:?}").contains("hunter2"));
    }

    #[test]
    fn the_other_route_is_any_proxy_at_hand_but_never_for_this_machines_own_addresses() {
        let other = |lines, target| routing(&settings_of(lines), target).other_route();
        assert_eq!(other(&[PROXY], "a.test"), Some(Route::Direct));
        for lines in [&[PROXY, "NO_PROXY=*"][..], &["ALL_PROXY=proxy.test:3128"]] {
            let route = other(lines, "a.test").unwrap();
            assert_eq!(route.proxy().unwrap().authority(), "proxy.test:3128");
            assert_eq!((other(lines, "localhost"), other(lines, "169.254.169.254")), (None, None));
        }
        assert_eq!(other(&[], "a.test"), None);
    }
}
