//! Whether one connection worked, as far as its own facts show.

use std::time::Duration;

use crate::model::observation::Fault;
use crate::trace::facts::{
    ClosedBy, ProxyReply, SeenAlert, TlsExchange, TracedConnection, Transcript,
};
use crate::trace::wire::ENOUGH_BYTES;

/// A program that closes sooner may simply no longer need the connection.
pub const LONG_WAIT: Duration = Duration::from_secs(1);
/// The alerts that end a connection without reporting an error.
const CLOSE_NOTIFY: u8 = 0;
const USER_CANCELED: u8 = 90;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConnectionVerdict {
    Worked,
    /// It was open, and the program sent nothing of its own.
    Unused,
    /// It looks the same where a program drops a connection that it no longer needs.
    Doubtful(Symptom),
    Failed(Symptom),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Symptom {
    Lookup(Fault),
    Connect(Fault),
    ProxySilent,
    ProxyRefused(ProxyReply),
    NotTls,
    /// The handshake stalled, or the peer closed the connection.
    HandshakeUnfinished,
    PeerAlert(u8),
    /// The program sent an alert in place of its part of the handshake.
    ClientAlert(SeenAlert),
    /// The program closed as soon as it had the certificate.
    ClosedAtHandshake,
    NoResponse,
    Status(u16),
    ResetMidway,
}

pub fn of(connection: &TracedConnection) -> ConnectionVerdict {
    use ConnectionVerdict::{Doubtful, Failed, Unused, Worked};
    let Transcript { proxy, tls, http, sent, received } = &connection.transcript;
    let stage = if connection.remote.is_some() { Symptom::Connect } else { Symptom::Lookup };
    match (&connection.connect, proxy) {
        (None, _) => return unanswered(connection, stage(Fault::TimedOut)),
        (Some(Err(fault)), _) => return Failed(stage(fault.clone())),
        (_, Some(proxy)) => match proxy.reply {
            Some(ProxyReply::Granted) => {}
            Some(refusal) => return Failed(Symptom::ProxyRefused(refusal)),
            None if http.is_some() => {}
            // A SOCKS client greets the proxy before it looks the name up.
            None if proxy.asked_for.is_none() && proxy.has_greeted => return Unused,
            None => return unanswered(connection, Symptom::ProxySilent),
        },
        _ => {}
    }
    match (tls, http) {
        _ if connection.closed_by == ClosedBy::Reset && *received >= ENOUGH_BYTES => {
            Doubtful(Symptom::ResetMidway)
        }
        (Some(tls), _) if *sent == 0 => handshake(connection, tls),
        (_, Some(http)) if http.status >= Some(500) => {
            Failed(Symptom::Status(http.status.unwrap_or_default()))
        }
        // A long upload is not followed as far as its answer.
        _ if connection.transcript.has_response() || *sent >= ENOUGH_BYTES => Worked,
        (Some(tls), _)
            if !is_https(connection, tls)
                && (*received > 0 || connection.closed_by != ClosedBy::Reset) =>
        {
            Worked
        }
        (None, None) if *sent > 0 => Worked,
        (None, None) => Unused,
        _ => unanswered(connection, Symptom::NoResponse),
    }
}

fn handshake(connection: &TracedConnection, tls: &TlsExchange) -> ConnectionVerdict {
    use ConnectionVerdict::{Doubtful, Failed, Unused};
    let blames =
        |alert: &SeenAlert| !matches!(alert, SeenAlert::Plain(CLOSE_NOTIFY | USER_CANCELED));
    let closed_at_once = connection.silence() < LONG_WAIT;
    match (tls.client_alert.filter(blames), tls.server_alert.filter(blames)) {
        _ if tls.not_tls => Failed(Symptom::NotTls),
        (_, Some(SeenAlert::Plain(alert))) => Failed(Symptom::PeerAlert(alert)),
        (Some(alert), _) if tls.server_hello && !tls.finished => {
            Failed(Symptom::ClientAlert(alert))
        }
        _ if tls.finished && closed_at_once => Doubtful(Symptom::ClosedAtHandshake),
        _ if tls.finished => Unused,
        _ if tls.server_hello && closed_at_once && connection.closed_by == ClosedBy::Program => {
            Doubtful(Symptom::ClosedAtHandshake)
        }
        _ => unanswered(connection, Symptom::HandshakeUnfinished),
    }
}

fn unanswered(connection: &TracedConnection, symptom: Symptom) -> ConnectionVerdict {
    let peer_ended = matches!(connection.closed_by, ClosedBy::Peer | ClosedBy::Reset);
    match peer_ended || connection.silence() >= LONG_WAIT {
        true => ConnectionVerdict::Failed(symptom),
        false => ConnectionVerdict::Doubtful(symptom),
    }
}

/// Other protocols, such as syslog, may never answer.
fn is_https(connection: &TracedConnection, tls: &TlsExchange) -> bool {
    connection.port() == Some(443)
        || tls.alpn.iter().any(|id| id == "h2" || id.starts_with("http/"))
}

impl Symptom {
    /// Nothing had been sent yet.
    pub fn is_before_connecting(&self) -> bool {
        matches!(self, Self::Lookup(_) | Self::Connect(_))
    }

    /// It follows from the program's settings or the proxy's rules, and waiting does not change it.
    pub fn is_permanent(&self) -> bool {
        matches!(
            self,
            Self::ClientAlert(_)
                | Self::ClosedAtHandshake
                | Self::ProxyRefused(ProxyReply::Status(..500) | ProxyReply::AuthFailed)
        )
    }
}
