//! The rules that every client must define. No field has a default.

use std::path::PathBuf;

use super::chain::ChainRules;
use super::no_proxy::Exemption;
use super::program::ProgramRules;
use super::setting::{ProxyVariable, Setting};
use super::wire::WireRules;
use crate::model::route::{ProxyScheme, ProxySettings};
use crate::model::trust::TrustSettings;
use crate::model::{Secret, Target, Verdict};

pub struct ClientProfile {
    pub program: ProgramRules,
    pub route: RouteRules,
    pub proxy_url: ProxyUrlRules,
    pub roots: RootRules,
    pub chain: ChainRules,
    pub wire: WireRules,
}

pub struct RouteRules {
    /// The setting that names its proxy for this kind of target.
    pub proxy: fn(&ProxySettings, ProxyVariable) -> Option<Setting>,
    pub exemption: fn(&ProxySettings, &Target) -> Exemption,
    /// It takes no proxy from its environment for localhost or a loopback address.
    pub bypasses_loopback: bool,
    pub grpc: Option<GrpcLibrary>,
    pub style: ProxyStyle,
    /// Whether it sends the proxy's password with CONNECT.
    pub logs_in_for_tunnels: fn(&ProxySettings) -> bool,
}

/// How a client is told about a proxy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProxyStyle {
    Variables,
    /// The proxy variables are read only if this one is set too.
    VariablesAfter(&'static str),
    /// A JVM's system properties.
    Properties,
}

/// The gRPC library of the client's language.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GrpcLibrary {
    /// grpc-go, which takes the client's own route.
    Go,
    /// gRPC's C core, which has its own rules.
    Core,
}

pub struct ProxyUrlRules {
    /// For an `http://` proxy.
    pub default_port: u16,
    /// Whether it can read `user:password` as it is written.
    pub reads_login: fn(&str) -> bool,
    /// It converts the credentials from UTF-8 to Latin-1 for an HTTP proxy.
    pub recodes_login: bool,
    pub needs_scheme: NeedsScheme,
    pub speaks: fn(ProxyScheme) -> bool,
    pub ignores_path: bool,
    /// It speaks HTTP to a proxy whose scheme it does not know, and reports no error in a URL.
    pub ignores_errors: bool,
    /// `unknown` where it speaks SOCKS 4, since the probe does not.
    pub socks4: Verdict,
    /// With `socks5://` it looks the target's name up itself.
    pub resolves_for_socks5: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NeedsScheme {
    Never,
    /// It takes a leading `word:` for the scheme.
    BeforeAWord,
    Always,
}

pub struct RootRules {
    /// The variables that `locate` reads.
    pub variables: &'static [&'static str],
    pub locate: fn(&TrustSettings) -> RootLocations,
    /// A variable may name a folder in place of a file.
    pub takes_a_folder: bool,
    /// In a folder it looks only under the names that `openssl rehash` makes.
    pub needs_hashed_names: bool,
    /// Of a PKCS#12 store, it trusts only the certificates that are marked so, as keytool does.
    pub needs_trust_mark: bool,
    /// It checks an `https://` proxy with the distribution's bundle, whichever file is named.
    pub proxy_has_system_roots: bool,
    /// For a client with built-in roots: the variable that gives it a CA, and whether the built-in
    /// roots are then still trusted.
    pub own_roots_variable: Option<(&'static str, bool)>,
}

/// Where a client finds its roots.
pub struct RootLocations {
    pub main: RootFile,
    pub extra: Option<ExtraLocation>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum RootFile {
    /// The distribution's bundle.
    System,
    /// Mozilla's roots, built into the client.
    Public,
    Named {
        variable: &'static str,
        path: PathBuf,
    },
    KeyStore(KeyStoreLocation),
}

/// A key store that a setting names, or else one in the runtime's own folder.
#[derive(Clone, PartialEq, Eq)]
pub struct KeyStoreLocation {
    /// The setting, and its path.
    pub named: Option<(&'static str, PathBuf)>,
    pub password: Option<Secret>,
    /// The runtime's folder, where it is known.
    pub home: Option<PathBuf>,
    /// If `home` is unknown, the first of these that exists is a link into its `bin` folder.
    pub launchers: Vec<PathBuf>,
    /// The default stores, relative to `home`. The first that can be read is used.
    pub defaults: &'static [&'static str],
}

#[derive(Clone, PartialEq, Eq)]
pub enum ExtraLocation {
    /// Those that `SSL_CERT_DIR` names, or else the distribution's.
    Folders,
    /// The distribution's folders, whatever is named.
    SystemFolders,
    Files(Vec<RootFile>),
    /// The distribution's bundle, if the client is the distribution's package.
    SystemIfPackaged,
}

impl RootFile {
    /// The file that the first of these variables names.
    pub(super) fn named(settings: &TrustSettings, variables: &[&'static str]) -> Option<Self> {
        variables.iter().find_map(|&variable| {
            Some(Self::Named { variable, path: settings.variable(variable)?.into() })
        })
    }
}
