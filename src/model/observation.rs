//! What an attempt saw. Facts only: nothing here is a verdict.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;

use super::Host;
use super::dns::{DnsSurvey, OwnLookup};
use super::report::Phase;
use super::secret::SecretPath;
use super::trust::Chain;

pub const USER_AGENT: &str = concat!("egress-probe/", env!("CARGO_PKG_VERSION"));

/// One connection, from the name lookup to wherever it ended.
#[derive(Debug, Default)]
pub struct Observation {
    /// The phases that started, in order. A bare `HEAD /` inside TLS is not the workload's time.
    pub phases: Vec<(Phase, Duration)>,
    pub failure: Option<Failure>,
    /// The name that was looked up last.
    pub looked_up: Option<Host>,
    pub own_lookup: OwnLookup,
    /// What each name server said of it afterwards, where they were asked.
    pub dns: Option<Box<DnsSurvey>>,
    /// All addresses of the first hop.
    pub resolved: Vec<IpAddr>,
    /// The addresses of the first hop that were tried, in the order in which they were started.
    pub addresses: Vec<AddressAttempt>,
    pub local: Option<SocketAddr>,
    pub remote: Option<SocketAddr>,
    pub proxy_tls: Option<Handshake>,
    /// The proxy's final answer to CONNECT.
    pub connect_reply: Option<Response>,
    /// The status of an interim (1xx) answer that came before it.
    pub connect_interim: Option<u16>,
    pub socks_reply: Option<SocksReply>,
    pub tls: Option<Handshake>,
    /// A plain HTTP answer that came in reply to the ClientHello.
    pub plain_answer: Option<Box<Response>>,
    /// The answer to a hello that offers old versions and ciphers.
    pub server_hello: Option<ServerHello>,
    pub asked: Option<Asked>,
    /// The user's own, where their request had one.
    pub user_agent: Option<String>,
    pub response: Option<Response>,
    /// Why a bare `HEAD /` inside TLS got no answer. The workload would not have sent it.
    pub bare_head_fault: Option<Fault>,
    /// The bytes of the innermost protocol that was spoken.
    pub traffic: Traffic,
    /// Read after an upload, and after a request that got no answer in time.
    pub send_queue: Option<SendQueue>,
    /// A 101 came with the headers that accept this WebSocket.
    pub websocket_accepted: bool,
    pub hold: Option<Hold>,
    /// The most of this time in which the probe itself was paused, throttled or busy.
    pub lag: Duration,
}

/// What the kernel still had to deliver when the attempt ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SendQueue {
    pub unacknowledged: u64,
    /// How often in a row the oldest packet has been sent again.
    pub retransmissions: u64,
}

/// A connection that was kept after its answer had started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub lasted: Duration,
    /// How long nothing had passed by then.
    pub quiet: Duration,
    /// The answer had not ended.
    pub is_stream: bool,
    pub end: HoldEnd,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HoldEnd {
    /// Data came at the end, by itself or as an answer.
    Alive,
    /// The first hop answers TCP keep-alives.
    KeptAlive,
    /// The peer said that it closes: by a close_notify, a GOAWAY, a header or a close frame.
    Closed,
    /// It ended early in any other way.
    Cut(Fault),
    /// It seemed open, and what was sent at the end failed.
    Dead(Fault),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub phase: Phase,
    pub fault: Fault,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    TimedOut,
    NoSuchName(String),
    /// The resolver gave up without an answer either way.
    ResolverFailed(String),
    Refused,
    /// The kernel has no route, or was told that there is none.
    Unreachable(String),
    Reset,
    Closed,
    /// A TLS alert, by its number.
    Alert(u8),
    /// The peer chose a version before TLS 1.2.
    OldTls,
    NoExtendedMasterSecret,
    /// The probe ended the handshake, since a secret would have gone to an unverified peer.
    Untrusted,
    /// The handshake is not signed by the certificate's key.
    BadSignature,
    /// The handshake is signed by an RSA key too short for this TLS stack.
    ShortKey,
    /// The peer reset the HTTP/2 stream, or sent GOAWAY.
    Cancelled(String),
    /// The peer broke the protocol's rules, or a limit.
    Protocol(String),
    /// The proxy answered, and gave no tunnel.
    Declined,
    /// This process ran out of something.
    Local(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AddressAttempt {
    pub address: SocketAddr,
    /// `None` while there is no answer.
    pub outcome: Option<Result<(), Fault>>,
}

#[derive(Clone, Debug, Default)]
pub struct Handshake {
    pub chain: Option<Arc<Chain>>,
    /// Set once the handshake has ended.
    pub session: Option<Session>,
    pub client_cert_requested: bool,
    pub client_cert_offered: bool,
}

/// What a handshake agreed on.
#[derive(Clone, Debug)]
pub struct Session {
    pub version: TlsVersion,
    pub cipher: String,
    pub key_exchange: Option<String>,
    pub alpn: Option<String>,
    /// The ServerHello of TLS 1.2 came without the extension of RFC 5746.
    pub lacks_secure_renegotiation: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsVersion {
    V1_2,
    V1_3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServerHello {
    pub version: u16,
    pub cipher: u16,
    /// Whether the usual hello offers this cipher too.
    pub cipher_is_usual: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SocksReply {
    /// It takes none of the ways to log in that were offered.
    NoMethod,
    LoginRejected,
    /// It answered the greeting, and was asked nothing more.
    Greeted,
    /// The reply to the request; 0 grants it.
    Code(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asked {
    /// The user's own request.
    Request,
    /// `HEAD /` with nothing of the user's, to learn who answers.
    BareHead,
}

#[derive(Clone, Debug, Default)]
pub struct Response {
    pub version: http::Version,
    pub status: http::StatusCode,
    pub headers: HeaderMap,
    pub trailers: Option<Box<HeaderMap>>,
    /// The start of the body.
    pub body: Vec<u8>,
    pub body_bytes: u64,
    /// Whether the expected pattern is in the body, once reading has ended.
    pub has_pattern: Option<bool>,
    /// What the search for it took, which is not the peer's time.
    pub search_time: Duration,
    /// Reading stopped at the limit.
    pub cut_off: bool,
    /// The body was read to its end.
    pub complete: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub sent: usize,
    pub received: usize,
    /// The first bytes received, which tell what the peer speaks. Of HTTP/1, all its headers.
    pub first: Vec<u8>,
    /// How long before the end the last byte passed, in either direction.
    pub quiet: Duration,
}

/// A password, header or client certificate file that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadFile {
    /// As far as it exists.
    pub path: PathBuf,
    /// The setting that names it, and its line in the config.
    pub key: &'static str,
    pub line: Option<u64>,
    pub problem: FileProblem,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileProblem {
    Io(std::io::ErrorKind, String),
    Invalid(String),
    KeyMismatch,
    /// This process ran out of something, and the file may be fine.
    Local(String),
}

impl BadFile {
    /// For a file that was read, and so exists.
    pub fn invalid(file: &SecretPath, key: &'static str, why: &str) -> Self {
        let problem = FileProblem::Invalid(why.into());
        Self { path: file.path.clone(), key, line: file.line, problem }
    }
}

/// Whether so much of `elapsed` was lost that a timeout says nothing about the peer.
pub fn is_much_lag(lag: Duration, elapsed: Duration) -> bool {
    lag > (elapsed / 4).max(Duration::from_millis(250))
}

impl Failure {
    pub fn is_timeout(&self) -> bool {
        self.fault == Fault::TimedOut
    }
}

impl Observation {
    pub fn elapsed(&self) -> Duration {
        self.phases.iter().map(|(_, time)| *time).sum()
    }

    pub fn last_phase_time(&self) -> Duration {
        self.phases.last().map_or(Duration::ZERO, |(_, time)| *time)
    }

    /// Whether bytes still passed late in the last phase.
    pub fn is_flowing(&self) -> bool {
        self.traffic.quiet < (self.last_phase_time() / 3).min(Duration::from_secs(5))
    }

    pub fn is_retransmitting(&self) -> bool {
        self.send_queue.is_some_and(|queue| queue.retransmissions > 0)
    }

    /// The bytes written, less those that the first hop is known not to have acknowledged.
    pub fn delivered(&self) -> u64 {
        let unacknowledged = self.send_queue.map_or(0, |queue| queue.unacknowledged);
        (self.traffic.sent as u64).saturating_sub(unacknowledged)
    }

    pub fn failed_while_lagging(&self) -> bool {
        self.lag_may_explain(self.failure.as_ref().map(|failure| &failure.fault))
    }

    /// The answer to the bare `HEAD /` might have shown an intercepting proxy, or its error page.
    pub fn missed_bare_head_while_lagging(&self) -> bool {
        self.lag_may_explain(self.bare_head_fault.as_ref())
    }

    /// A peer also hangs up on a client that goes quiet.
    fn lag_may_explain(&self, fault: Option<&Fault>) -> bool {
        use Fault::{Closed, Reset, ResolverFailed, TimedOut};
        matches!(fault, Some(TimedOut | Reset | Closed | ResolverFailed(_)))
            && is_much_lag(self.lag, self.elapsed())
    }

    /// Whether a proxy has opened a tunnel, so that what follows is not its answer to the login.
    pub fn is_tunnelled(&self) -> bool {
        self.connect_reply.as_ref().is_some_and(|reply| reply.status.is_success())
            || self.socks_reply == Some(SocksReply::Code(0))
    }

    pub fn chain(&self) -> Option<&Chain> {
        self.tls.as_ref()?.chain.as_deref()
    }

    pub fn session(&self) -> Option<&Session> {
        self.tls.as_ref()?.session.as_ref()
    }

    /// The answer to the user's own request.
    pub fn answer(&self) -> Option<&Response> {
        self.response.as_ref().filter(|_| self.asked == Some(Asked::Request))
    }

    pub fn speaks_http2(&self) -> bool {
        self.session().is_some_and(|session| session.alpn.as_deref() == Some("h2"))
    }
}

impl Response {
    /// Each value of a header, where it is text.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        let values = self.headers.get_all(name).into_iter();
        values.filter_map(|value| std::str::from_utf8(value.as_bytes()).ok())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.values(name).next()
    }

    /// A field of the trailers, or of the headers where the answer is "trailers only".
    pub fn grpc_field(&self, name: &str) -> Option<&str> {
        let trailer = self.trailers.as_ref().and_then(|trailers| trailers.get(name));
        trailer.or_else(|| self.headers.get(name))?.to_str().ok()
    }

    pub fn grpc_status(&self) -> Option<u32> {
        self.grpc_field("grpc-status")?.parse().ok()
    }

    /// Whether a reply to CONNECT came with blank lines or a whole body, which Go and Python drop.
    pub fn is_padded(&self) -> bool {
        let length = self.header("content-length").and_then(|length| length.parse().ok());
        let is_last_chunk = self.body == b"0\r\n\r\n";
        let is_whole = length == Some(self.body.len()) || is_last_chunk;
        !self.body.is_empty() && (self.body.trim_ascii().is_empty() || is_whole)
    }

    /// Its headers say all, and other probes wait for them. So its page is not waited for.
    pub fn asks_for_proxy_login(&self) -> bool {
        self.status == http::StatusCode::PROXY_AUTHENTICATION_REQUIRED
    }

    /// Where a redirect leads.
    pub fn location(&self) -> Option<&str> {
        let redirects = matches!(self.status.as_u16(), 301..=303 | 307 | 308);
        self.header("location").filter(|_| redirects)
    }
}

/// Where the first blank line of an HTTP/1 message ends.
pub fn end_of_head(bytes: &[u8]) -> Option<usize> {
    (0..bytes.len()).find_map(|at| match bytes[at..] {
        [b'\n', b'\n', ..] => Some(at + 2),
        [b'\n', b'\r', b'\n', ..] => Some(at + 3),
        _ => None,
    })
}
