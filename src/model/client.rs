//! The real clients whose rules decide a verdict.

use std::fmt;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

use super::Severity;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    clap::ValueEnum,
)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Client {
    /// Go's net/http and crypto/tls
    #[default]
    Go,
    /// curl on OpenSSL 3, security level 2
    Curl,
    /// requests on Python 3.13
    Python,
    /// The JDK's HttpsURLConnection
    Java,
    /// Node's fetch and https
    Node,
}

impl Client {
    pub const ALL: [Self; 5] = [Self::Go, Self::Curl, Self::Python, Self::Java, Self::Node];
    /// These share an environment's proxy and roots, and are judged in every probe. The others
    /// have settings of their own, and are judged only when chosen.
    pub const ALWAYS_JUDGED: [Self; 3] = [Self::Go, Self::Curl, Self::Python];

    pub fn is_always_judged(self) -> bool {
        Self::ALWAYS_JUDGED.contains(&self)
    }

    /// The clients that are judged where this one is chosen.
    pub fn judged_with(self) -> impl Iterator<Item = Self> + Clone {
        Self::ALL.into_iter().filter(move |client| *client == self || client.is_always_judged())
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Go => "Go",
            Self::Curl => "curl",
            Self::Python => "Python",
            Self::Java => "Java",
            Self::Node => "Node",
        })
    }
}

/// The client that decides the status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClientChoice {
    pub client: Client,
    /// The user or the process has said that this is the workload's client.
    pub named: bool,
    pub by_process: bool,
}

impl ClientChoice {
    pub fn of(named: Option<Client>) -> Self {
        Self { client: named.unwrap_or_default(), named: named.is_some(), by_process: false }
    }

    /// Where the user has named no client, the process's own counts as named.
    #[must_use]
    pub fn or_recognised(self, recognised: Option<Client>) -> Self {
        match recognised {
            Some(client) if !self.named => Self { client, named: true, by_process: true },
            _ => self,
        }
    }

    pub fn judges(self, client: Client) -> bool {
        client == self.client || client.is_always_judged()
    }

    pub fn judged(self) -> impl Iterator<Item = Client> + Clone {
        self.client.judged_with()
    }

    /// A finding's verdicts. A client that is not judged gets `Pass`, which changes nothing.
    pub fn verdicts(self, mut verdict: impl FnMut(Client) -> Verdict) -> PerClient<Verdict> {
        PerClient::from_fn(|one| if self.judges(one) { verdict(one) } else { Verdict::Pass })
    }

    /// The severity of something that affects only the other clients.
    pub fn about_others(self) -> Severity {
        if self.named { Severity::Info } else { Severity::Warn }
    }
}

/// What a client would make of the same path. `unknown` where the probe cannot tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Unknown,
    Fail,
}

/// One value for each client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PerClient<T>([T; Client::ALL.len()]);

impl<T> PerClient<T> {
    pub fn from_fn(value: impl FnMut(Client) -> T) -> Self {
        Self(Client::ALL.map(value))
    }

    pub fn all(value: T) -> Self
    where
        T: Clone,
    {
        Self::from_fn(|_| value.clone())
    }

    pub fn iter(&self) -> impl Iterator<Item = (Client, &T)> {
        Client::ALL.into_iter().map(|client| (client, &self[client]))
    }
}

impl PerClient<Verdict> {
    pub const PASS: Self = Self([Verdict::Pass; Client::ALL.len()]);

    /// The clients with this verdict.
    pub fn with(self, verdict: Verdict) -> impl Iterator<Item = Client> {
        Client::ALL.into_iter().filter(move |client| self[*client] == verdict)
    }

    /// Each client's worse verdict.
    #[must_use]
    pub fn worst(self, other: Self) -> Self {
        Self::from_fn(|client| self[client].max(other[client]))
    }
}

impl<T> Index<Client> for PerClient<T> {
    type Output = T;

    fn index(&self, client: Client) -> &T {
        &self.0[client as usize]
    }
}

impl<T> IndexMut<Client> for PerClient<T> {
    fn index_mut(&mut self, client: Client) -> &mut T {
        &mut self.0[client as usize]
    }
}
