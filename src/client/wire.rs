//! What a client offers on a connection, how long it waits, and what it accepts from a peer.

use std::time::Duration;

use crate::model::Verdict;

pub struct WireRules {
    /// It tries the first IPv4 and the first IPv6 address in parallel (Happy Eyeballs).
    pub races_ip_versions: bool,
    /// How long it waits for a silent address before it tries the next; `None` if it never does.
    /// `left` counts that address and those after it.
    pub address_wait: fn(deadline: Duration, left: u32) -> Option<Duration>,
    /// What it offers an `https://` proxy. It then speaks HTTP/1.1, whatever was agreed.
    pub proxy_alpn: &'static [&'static str],
    /// When CONNECT is answered with a 2xx other than 200.
    pub tunnel_without_200: Verdict,
    /// When a 1xx comes before that response.
    pub tunnel_after_1xx: Verdict,
    /// When blank lines or a body follow it.
    pub tunnel_with_padding: Verdict,
    /// What it offers an `https://` target.
    pub alpn: &'static [&'static str],
    /// For the handshake of an `https://` request, whatever the deadline.
    pub handshake_limit: Option<Duration>,
    /// On a path that drops the large ClientHello of post-quantum TLS.
    pub large_hello_dropped: Verdict,
    /// With a TLS 1.2 peer that lacks secure renegotiation (RFC 5746).
    pub legacy_renegotiation: Verdict,
    pub answer: fn(HeadOddity) -> Verdict,
    pub head_limits: HeadLimits,
    pub most_redirects: usize,
}

/// What may be irregular in the headers of an HTTP/1 response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeadOddity {
    BareLineFeed,
    FoldedLine,
    NoColon,
    SpaceInName,
    /// It is empty, or has another character that a name may not.
    InvalidName,
    ControlInValue,
    NulInValue,
    IdentityEncoding,
    /// A transfer encoding that is neither that nor a single `chunked`.
    OtherEncoding,
}

/// The most that it reads of an HTTP/1 response's headers.
pub struct HeadLimits {
    pub fields: usize,
    pub line_bytes: usize,
    pub bytes: usize,
}

impl HeadLimits {
    pub const fn bytes(bytes: usize) -> Self {
        Self { fields: usize::MAX, line_bytes: bytes, bytes }
    }
}
