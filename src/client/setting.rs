//! The variables, flags and keys that a route is worked out from.

use crate::model::route::ProxySettings;
use crate::model::{Secret, Target};

/// A variable, or the flag or config key that overrides it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub name: String,
    pub value: Secret,
    /// Given to egress-probe, and not found in the workload's environment.
    pub given: bool,
}

/// A variable, in whatever letter case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyVariable {
    Http,
    Https,
    All,
    No,
    Grpc,
    NoGrpc,
}

impl ProxyVariable {
    const ALL: [Self; 6] = [Self::Http, Self::Https, Self::All, Self::No, Self::Grpc, Self::NoGrpc];

    pub fn for_target(target: &Target) -> Self {
        if target.scheme.is_plain_http() { Self::Http } else { Self::Https }
    }

    pub fn lower(self) -> &'static str {
        self.names().0
    }

    pub fn upper(self) -> &'static str {
        self.names().1
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Http => ("http_proxy", "HTTP_PROXY"),
            Self::Https => ("https_proxy", "HTTPS_PROXY"),
            Self::All => ("all_proxy", "ALL_PROXY"),
            Self::No => ("no_proxy", "NO_PROXY"),
            Self::Grpc => ("grpc_proxy", "GRPC_PROXY"),
            Self::NoGrpc => ("no_grpc_proxy", "NO_GRPC_PROXY"),
        }
    }
}

/// The proxy variables of an environment, in its order.
pub fn variables(environment: &[(String, String)]) -> Vec<(String, Secret)> {
    let is_read =
        |name: &str| ProxyVariable::ALL.iter().any(|kind| name.eq_ignore_ascii_case(kind.lower()));
    let read = environment.iter().filter(|(name, _)| is_read(name));
    read.map(|(name, value)| (name.clone(), Secret::new(value))).collect()
}

/// The proxy that a flag or key gives, and else the one that the client `reads` by itself.
pub fn proxy(settings: &ProxySettings, reads: impl FnOnce() -> Option<Setting>) -> Option<Setting> {
    settings.proxy.as_ref().map_or_else(reads, |proxy| given(settings, "proxy", proxy.expose()))
}

/// The same for the list of hosts that go direct.
pub fn no_proxy(
    settings: &ProxySettings,
    reads: impl FnOnce() -> Option<Setting>,
) -> Option<Setting> {
    settings.no_proxy.as_ref().map_or_else(reads, |list| given(settings, "no_proxy", list))
}

/// A proxy that is set for any client or scheme, the likeliest for `kind` first.
pub fn any_proxy(settings: &ProxySettings, kind: ProxyVariable) -> Option<Setting> {
    let kinds = [kind, ProxyVariable::All, ProxyVariable::Https, ProxyVariable::Http].into_iter();
    let mut all = kinds.flat_map(|kind| spellings(settings, kind));
    all.find(Setting::is_set).filter(|_| settings.proxy.is_none())
}

/// A runtime's setting of exactly this name, even if it is empty.
pub(super) fn of_runtime(settings: &ProxySettings, name: &str) -> Option<Setting> {
    settings.runtime.0.iter().rfind(|(own, _)| own == name).map(Setting::inherited)
}

/// The variable of exactly this name, even if it is empty.
pub fn named(settings: &ProxySettings, name: &str) -> Option<Setting> {
    settings.variables.iter().find(|(found, _)| found == name).map(Setting::inherited)
}

pub fn spellings(settings: &ProxySettings, kind: ProxyVariable) -> impl Iterator<Item = Setting> {
    let variables = settings.variables.iter();
    variables
        .filter(move |(name, _)| name.eq_ignore_ascii_case(kind.lower()))
        .map(Setting::inherited)
}

impl Setting {
    pub fn text(&self) -> &str {
        self.value.expose()
    }

    pub fn is_set(&self) -> bool {
        !self.text().is_empty()
    }

    fn inherited((name, value): &(String, Secret)) -> Self {
        Self { name: name.clone(), value: value.clone(), given: false }
    }
}

/// A flag's or a key's value is trimmed. A variable is not, since the workload sees it untrimmed.
fn given(settings: &ProxySettings, key: &str, value: &str) -> Option<Setting> {
    let name = match settings.given_in.as_str() {
        "flags" => format!("--{}", key.replace('_', "-")),
        "trace" => format!("the {key} that the program used"),
        _ => format!("the config's {key}"),
    };
    Some(Setting { name, value: Secret::new(value.trim()), given: true }).filter(Setting::is_set)
}

/// Whether two hexadecimal digits follow each `%`.
pub fn has_whole_escapes(text: &str) -> bool {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    text.split('%').skip(1).all(is_escape)
}

/// The first of these variables that is not empty.
pub(super) fn first(settings: &ProxySettings, names: &[&str]) -> Option<Setting> {
    names.iter().filter_map(|name| named(settings, name)).find(Setting::is_set)
}

/// Settings from `NAME=value` lines.
#[cfg(test)]
pub fn settings_of(lines: &[&str]) -> ProxySettings {
    let pairs = lines.iter().map(|line| line.split_once('=').unwrap());
    let pairs: Vec<_> = pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    ProxySettings {
        variables: variables(&pairs),
        runtime: crate::model::program::RuntimeSettings::of(None, &pairs),
        variables_from: "the environment".into(),
        given_in: "flags".into(),
        ..ProxySettings::default()
    }
}
