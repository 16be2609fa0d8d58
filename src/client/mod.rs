//! One profile for each real client: how it chooses a route, where it finds roots, and what it
//! accepts from a peer. No other module has client-specific rules.

pub mod chain;
mod curl;
mod go;
mod go_build;
mod java;
mod java_chain;
pub mod no_proxy;
mod node;
mod openssl;
pub mod profile;
pub mod program;
mod python;
pub mod setting;
pub mod wire;

use std::time::Duration;

use self::profile::ClientProfile;
use self::program::ClientRelease;
use crate::model::program::{Program, RuntimeSettings};
use crate::model::{Client, ClientChoice, PerClient, Scheme, Verdict};

impl Client {
    pub fn profile(self) -> &'static ClientProfile {
        match self {
            Self::Go => &go::PROFILE,
            Self::Curl => &curl::PROFILE,
            Self::Python => &python::PROFILE,
            Self::Java => &java::PROFILE,
            Self::Node => &node::PROFILE,
        }
    }

    /// The first client that recognises the program as its own.
    pub fn of_program(program: &Program) -> Option<(Self, ClientRelease)> {
        let release = |client: Self| (client.profile().program.recognise)(program);
        Self::ALL.into_iter().find_map(|client| Some((client, release(client)?)))
    }

    /// The limit is that of its HTTP client, which other protocols do not go through.
    pub fn handshake_limit(self, scheme: Scheme) -> Option<Duration> {
        self.profile().wire.handshake_limit.filter(|_| scheme == Scheme::Https)
    }
}

impl ClientChoice {
    /// As `verdicts`, from each client's profile.
    pub fn by_profile(self, verdict: impl Fn(&ClientProfile) -> Verdict) -> PerClient<Verdict> {
        self.verdicts(|client| verdict(client.profile()))
    }
}

impl RuntimeSettings {
    /// A program's command line applies only to the client that the program runs.
    pub fn of(program: Option<&Program>, variables: &[(String, String)]) -> Self {
        let settings = Client::ALL.into_iter().flat_map(|client| {
            let own = program.filter(|it| it.runtime.as_ref().is_some_and(|r| r.client == client));
            (client.profile().program.settings)(own, variables)
        });
        Self(settings.collect())
    }
}

impl<T> PerClient<T> {
    pub fn from_profiles(mut value: impl FnMut(&'static ClientProfile) -> T) -> Self {
        Self::from_fn(|client| value(client.profile()))
    }
}
