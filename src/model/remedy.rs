//! The steps of a fix. A step that depends on where the workload keeps its settings, or that can
//! be put together for many hosts, is data. `outcome::remedy` has its usual words.

use std::path::PathBuf;

use super::Host;
use super::route::ProxyScheme;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// The same for every workload. Lines that start with two spaces are to be copied as they are.
    Advice(String),
    /// `list` is the flag or key that overrides the workload's own list.
    GoDirect {
        entry: String,
        list: Option<String>,
    },
    /// The evidence does not show whether the direct route works.
    GoDirectIfInternal {
        entry: String,
    },
    /// `like` is a variable that names a proxy, and that this client does not read.
    SetProxy {
        for_plain_http: bool,
        like: Option<String>,
    },
    RemoveExemption {
        entry: String,
        list: String,
        host: Host,
    },
    /// The evidence does not show whether the network has a proxy.
    UseProxyIfAny,
    /// `filter` names what blocks it, where that is known not to be Squid.
    AllowHost {
        host: Host,
        port: u16,
        filter: Option<String>,
    },
    AllowPort(u16),
    ExemptFromInterception(Host),
    /// `proxy` is its scheme, and its host and port.
    SetProxyLogin {
        proxy: (ProxyScheme, String),
    },
    /// The steps once the CA's certificate is available.
    AddCa {
        to: CaDestination,
        /// The evidence has its fingerprint.
        has_fingerprint: bool,
        /// The command takes --extra-ca.
        can_try: bool,
        /// It is a proxy's CA, so the whole cluster needs it.
        is_proxys: bool,
    },
}

/// Where a client takes its roots from, and so where a CA has to go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CaDestination {
    /// A key of another document.
    Key(String),
    File(PathBuf),
    Folder(PathBuf),
    KeyStore(PathBuf),
    /// The distribution's bundle, at this path.
    System(PathBuf),
    /// The client has only roots of its own. `adds`: the file that this variable names is trusted
    /// beside them, not in their place.
    Variable {
        name: &'static str,
        adds: bool,
    },
    Unknown,
}

impl From<String> for Remedy {
    fn from(advice: String) -> Self {
        Self::Advice(advice)
    }
}

impl From<&str> for Remedy {
    fn from(advice: &str) -> Self {
        Self::Advice(advice.into())
    }
}
