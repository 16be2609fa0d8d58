//! A proxy's refusal, and its reason.

/// An answer that is the proxy's own, and is not what was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub reason: Reason,
    /// What shows that it is the proxy's, and why it refused. It may quote the peer.
    pub mark: String,
    /// The filter's name, if a known block page matched.
    pub filter: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    Login,
    LoginPage,
    Denied,
    /// The answer, or the request's body, is over a limit.
    TooLarge,
    UpstreamDns,
    UpstreamUnreachable,
    UpstreamTls,
    /// It could not reach the origin, and does not say why.
    Upstream,
    NotAProxy,
    Other,
}

impl Refusal {
    pub(super) fn new(reason: Reason, mark: impl Into<String>) -> Self {
        Self { reason, mark: mark.into(), filter: None }
    }

    pub(super) fn by_filter(name: &str, reason: Reason, mark: String) -> Self {
        Self { reason, mark, filter: Some(name.into()) }
    }
}
