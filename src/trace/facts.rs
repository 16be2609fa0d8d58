//! What the tracer saw. Facts only: no verdict, and no payload.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::model::observation::Fault;
use crate::model::{Host, Workload};

pub enum TraceEvent {
    Lookup(TracedLookup),
    /// Reported when it ends.
    Connection(Box<TracedConnection>),
    /// A process ended or became another program. `failed` is for an exit status other than 0.
    Exit {
        pid: u32,
        failed: bool,
    },
    Unseen(BlindSpot),
}

/// A process, as it was at its first use of the network.
#[derive(Debug, Default)]
pub struct TracedProgram {
    pub pid: u32,
    pub name: String,
    /// Its proxy and trust settings, and the client whose rules are nearest to its own.
    pub workload: Arc<Workload>,
    /// It has another network namespace than the tracer.
    pub has_own_network: bool,
}

/// One DNS query for a name's addresses.
#[derive(Clone, Debug)]
pub struct TracedLookup {
    pub program: Arc<TracedProgram>,
    pub name: Host,
    pub result: LookupResult,
    /// Since the command started, as all times here are.
    pub asked: Duration,
    pub ended: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LookupResult {
    /// Empty where the name has none of the family that was asked for.
    Addresses(Vec<IpAddr>),
    NoSuchName,
    /// Another response code, or the server's port is closed.
    ServerFailed,
    Unanswered,
}

/// One TCP connection, or the attempt at one.
#[derive(Clone, Debug, Default)]
pub struct TracedConnection {
    pub program: Arc<TracedProgram>,
    /// The files and folders of roots that the program had opened by the end.
    pub trust_files: Arc<Vec<PathBuf>>,
    /// `None` where the lookup gave no address.
    pub remote: Option<SocketAddr>,
    pub local: Option<SocketAddr>,
    /// The name in the last DNS answer that had this address.
    pub looked_up: Option<Host>,
    /// The address's names in /etc/hosts, if the program read that file.
    pub listed_as: Vec<Host>,
    /// `None` while there is no answer. Without `remote` it is the lookup's.
    pub connect: Option<Result<(), Fault>>,
    pub transcript: Transcript,
    pub closed_by: ClosedBy,
    pub started: Duration,
    pub last_active: Duration,
    pub ended: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClosedBy {
    /// Also where the tracer could not tell.
    #[default]
    Program,
    Peer,
    Reset,
    /// It was still open at `--timeout`.
    Timeout,
}

/// What the first bytes each way show.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Transcript {
    pub proxy: Option<ProxyExchange>,
    pub tls: Option<TlsExchange>,
    pub http: Option<HttpExchange>,
    /// Bytes of the application's own protocol: after the proxy's reply and the TLS handshake.
    pub sent: usize,
    pub received: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProxyExchange {
    pub protocol: ProxyProtocol,
    pub asked_for: Option<(Host, u16)>,
    pub sent_credentials: bool,
    /// A SOCKS proxy has answered the greeting.
    pub has_greeted: bool,
    pub reply: Option<ProxyReply>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyProtocol {
    Connect,
    /// A plain HTTP request with a whole URL.
    Forward,
    Socks4,
    Socks5,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyReply {
    Granted,
    Status(u16),
    /// A SOCKS proxy requires credentials, or rejects those that were sent.
    AuthFailed,
    SocksCode(u8),
    Malformed,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsExchange {
    pub server_name: Option<Host>,
    /// What the client offered.
    pub alpn: Vec<String>,
    pub server_hello: bool,
    /// The client did its part of the handshake.
    pub finished: bool,
    pub client_alert: Option<SeenAlert>,
    pub server_alert: Option<SeenAlert>,
    /// The answer was not a TLS record.
    pub not_tls: bool,
    pub answer: EncryptedAnswer,
}

/// What the bytes received after the handshake are, as far as the lengths of their records show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EncryptedAnswer {
    #[default]
    Response,
    /// Session tickets and HTTP/2 settings, which come without a request too.
    Setup,
    /// They may be either, or there may have been no request.
    Unclear,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SeenAlert {
    Plain(u8),
    Encrypted,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HttpExchange {
    pub host: Option<Host>,
    pub status: Option<u16>,
}

/// Something that the tracer could not follow.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlindSpot {
    pub kind: BlindSpotKind,
    pub program: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BlindSpotKind {
    IoUring,
    HttpsProxy,
    Setuid,
    OtherArchitecture,
    Unreadable,
    TooMany,
    Udp,
    LookupService,
}

/// How the command ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct CommandEnd {
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub timed_out: bool,
    /// This process got a signal such as Ctrl-C's while the command ran.
    pub interrupted: bool,
    /// How many of its processes outlived it, and were ended.
    pub left_behind: usize,
}

impl TracedConnection {
    /// How long it had been idle when it ended.
    pub fn silence(&self) -> Duration {
        self.ended.saturating_sub(self.last_active)
    }

    /// The destination's, also behind a proxy.
    pub fn port(&self) -> Option<u16> {
        let asked_for = self.transcript.proxy.as_ref().and_then(|proxy| proxy.asked_for.as_ref());
        asked_for.map(|(_, port)| *port).or(self.remote.map(|remote| remote.port()))
    }

    /// The name of the address that it connected to.
    pub fn peer_name(&self) -> Option<&Host> {
        self.looked_up.as_ref().or(self.listed_as.first())
    }
}

impl Transcript {
    pub fn has_response(&self) -> bool {
        self.received > 0 && !self.has_only(EncryptedAnswer::Setup)
    }

    pub fn has_only(&self, answer: EncryptedAnswer) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.answer == answer)
    }
}

impl ProxyExchange {
    pub fn new(protocol: ProxyProtocol) -> Self {
        Self { protocol, asked_for: None, sent_credentials: false, has_greeted: false, reply: None }
    }
}
