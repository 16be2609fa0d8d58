//! What a diagnosis works from, and the ways in which findings quote it.

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;

use super::{alert, redact};
use crate::model::observation::{Asked, Fault, Observation, Response};
use crate::model::report::Phase;
use crate::model::route::{ProxyScheme, Route};
use crate::model::target::HiddenPart;
use crate::model::text::{count, duration, excerpt};
use crate::model::trial::{Change, TrialResult};
use crate::model::{NetworkCheck, Scheme, Secret, Target};

const NOT_QUOTED: &str = "[not shown, because the request carried a secret]";

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub check: &'a NetworkCheck,
    pub route: &'a Route,
    pub seen: &'a Observation,
    pub trials: &'a [TrialResult],
    /// The secrets that were sent. Error pages may echo them.
    pub secrets: &'a [Secret],
}

impl Facts<'_> {
    /// The trial of this change, if it passed while the control failed again.
    pub fn works_with(&self, change: Change) -> Option<&TrialResult> {
        let failed_again = self.trial(Change::Nothing).is_some_and(|control| !control.passed);
        self.trial(change).filter(|trial| trial.passed && failed_again)
    }

    pub(super) fn trial(&self, change: Change) -> Option<&TrialResult> {
        self.trials.iter().find(|trial| trial.change == change)
    }

    /// Evidence that the failure is intermittent.
    pub(super) fn intermittent(&self) -> Option<String> {
        let control = self.trial(Change::Nothing).filter(|control| control.passed);
        control
            .map(|_| "an identical retry did not fail here, so the failure is intermittent".into())
    }

    /// Some servers abort a handshake that offers only h2, instead of selecting no protocol.
    pub(super) fn alpn_refused(&self) -> bool {
        let alert = Fault::Alert(alert::NO_APPLICATION_PROTOCOL);
        self.check.target.scheme == Scheme::Grpc
            && self.seen.failure.as_ref().is_some_and(|failure| failure.fault == alert)
    }

    /// The protocol that the peer's first bytes start, among those that proxies speak.
    pub(super) fn protocol_spoken(&self) -> Option<ProxyScheme> {
        match &self.seen.traffic.first[..] {
            [20..=23] | [20..=23, 3, ..] => Some(ProxyScheme::Https),
            [5, ..] => Some(ProxyScheme::Socks5),
            first @ [_, ..] if b"HTTP/".starts_with(&first[..first.len().min(5)]) => {
                Some(ProxyScheme::Http)
            }
            _ => None,
        }
    }

    pub(super) fn is_not_tls(&self) -> bool {
        self.seen.traffic.received > 0 && self.protocol_spoken() != Some(ProxyScheme::Https)
    }

    /// Whether whoever answered was sent a secret: the user's request, or the proxy's password.
    pub(super) fn peer_knows_secret(&self) -> bool {
        let seen = self.seen;
        let has_login = self.route.proxy().is_some_and(|proxy| proxy.login.is_some());
        let ended_earlier = seen.failure.as_ref().is_some_and(|f| f.phase < Phase::Tunnel);
        (has_login && !ended_earlier && !seen.is_tunnelled())
            || (seen.asked == Some(Asked::Request) && self.check.carries_secret())
    }

    /// A peer's free text, safe to show. A peer can repeat a secret in too many spellings to mask
    /// them, so one that was sent a secret is not quoted.
    pub(super) fn quote(&self, text: &str) -> String {
        if self.peer_knows_secret() { NOT_QUOTED.into() } else { self.quote_field(text) }
    }

    /// A name or a code from a peer, such as its `Server` header, safe to show.
    pub(super) fn quote_field(&self, field: &str) -> String {
        let emptied = self.peer_knows_secret().then(|| redact::without_quoted_text(field));
        excerpt(redact::without_secrets(emptied.as_deref().unwrap_or(field), self.secrets).trim())
    }

    /// The start of what the peer sent, where it was not the protocol expected.
    pub(super) fn first_bytes(&self) -> String {
        let first = &self.seen.traffic.first;
        // Enough to recognize a protocol.
        let most = if self.peer_knows_secret() { 4 } else { first.len() };
        let first = &first[..most.min(first.len())];
        let line = first.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
        match std::str::from_utf8(line) {
            Ok(line) if !line.is_empty() && !line.contains(char::is_control) => {
                format!("\"{}\"", self.quote_field(line))
            }
            _ => {
                first.iter().take(8).map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(" ")
                    + " (hex)"
            }
        }
    }

    /// `403 Forbidden (Server: squid/5.7)`.
    pub(super) fn status_line(&self, response: &Response) -> String {
        let status = response.status;
        let line = format!("{} {}", status.as_u16(), status.canonical_reason().unwrap_or_default());
        match response.header("server") {
            Some(server) => format!("{} (Server: {})", line.trim_end(), self.quote_field(server)),
            None => line.trim_end().into(),
        }
    }

    /// A redirect's destination, without the query, in which login pages carry tokens.
    pub(super) fn destination(&self, location: &str) -> String {
        match self.check.target.join(location) {
            Ok(next) if self.peer_knows_secret() => {
                self.quote_field(&Target { hidden: HiddenPart::Everything, ..next }.to_string())
            }
            Ok(mut next) => {
                next.path.truncate(next.path.find(['?', ';']).unwrap_or(next.path.len()));
                self.quote_field(&next.to_string())
            }
            Err(_) => "a location that is not an HTTP URL".into(),
        }
    }

    /// What ended the attempt, as a clause.
    pub fn describe(&self, fault: &Fault) -> String {
        let waited = duration(self.seen.last_phase_time());
        match fault {
            Fault::TimedOut => format!("no response in {waited}"),
            Fault::Refused => "the connection was refused".into(),
            Fault::Reset => format!("the connection was reset after {waited}"),
            Fault::Closed => format!("the peer closed the connection after {waited}"),
            Fault::Alert(alert) => {
                format!("the peer sent TLS alert {alert} ({})", alert::name(*alert))
            }
            Fault::OldTls => "the peer chose a version older than TLS 1.2".into(),
            Fault::NoExtendedMasterSecret => {
                "the peer chose TLS 1.2 without the extended master secret".into()
            }
            Fault::Untrusted => "the peer's certificate failed verification".into(),
            Fault::BadSignature => "the handshake is not signed by the certificate's key".into(),
            Fault::ShortKey => {
                "the handshake is signed by an RSA key shorter than 2048 bits".into()
            }
            Fault::Cancelled(why) => {
                format!("the peer cancelled the HTTP/2 request: {}", self.quote_field(why))
            }
            Fault::Declined => "the proxy refused the tunnel".into(),
            Fault::NoSuchName(why)
            | Fault::ResolverFailed(why)
            | Fault::Unreachable(why)
            | Fault::Protocol(why)
            | Fault::Local(why) => self.quote_field(why),
        }
    }

    /// Evidence that part of the request has not reached the first hop.
    pub(super) fn unacknowledged(&self) -> Option<String> {
        let queue = self.seen.send_queue.filter(|queue| queue.unacknowledged > 0)?;
        let bytes = format!("{} bytes were never acknowledged", queue.unacknowledged);
        Some(match queue.retransmissions {
            0 => bytes,
            times => format!("{bytes}, after {}", count(times as usize, "retransmission")),
        })
    }

    /// Whether the request went to a proxy as plain HTTP, for it to pass on.
    pub(super) fn is_forwarded(&self) -> bool {
        self.check.target.scheme.is_plain_http()
            && self.route.proxy().is_some_and(|proxy| !proxy.scheme.is_socks())
    }

    /// The peer's clock. A cached answer carries the time at which it was stored.
    pub(super) fn peer_date(&self) -> Option<Timestamp> {
        let response =
            self.seen.response.as_ref().filter(|response| response.header("age").is_none())?;
        DateTimeParser::new().parse_timestamp(response.header("date")?).ok()
    }

    /// The target's host, as an ACL names it.
    pub(super) fn host(&self) -> String {
        self.check.target.host.bare()
    }

    /// This side of the connection, for a message to a firewall's owner. They rarely see a pod's
    /// own address.
    pub(super) fn source(&self) -> String {
        match self.seen.local {
            Some(local) => format!("this host ({}, or its address after NAT)", local.ip()),
            None => "this host".into(),
        }
    }
}
