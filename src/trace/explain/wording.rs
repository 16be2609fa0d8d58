//! What a program did on one connection, in words.

use super::destination::via;
use super::symptom::Symptom;
use crate::diagnose::alert;
use crate::model::observation::Fault;
use crate::model::route::Via;
use crate::model::text::{duration, excerpt, list};
use crate::trace::facts::{ClosedBy, ProxyReply, SeenAlert, TracedConnection};

/// `curl (pid 4711)`.
pub fn program(connection: &TracedConnection) -> String {
    format!("{} (pid {})", connection.program.name, connection.program.pid)
}

/// `curl (pid 4711) tried to connect directly to 192.0.2.1:443, and no response came in 2 s`.
pub fn what_happened(connection: &TracedConnection, symptom: &Symptom) -> String {
    let waited = duration(connection.silence());
    let nothing = |awaited: &str| match connection.closed_by {
        ClosedBy::Peer => format!("the peer closed the connection without {awaited}"),
        ClosedBy::Reset => format!("the connection was reset without {awaited}"),
        ClosedBy::Program | ClosedBy::Timeout => format!("waited {waited} for {awaited}"),
    };
    let end = match symptom {
        Symptom::Lookup(fault) | Symptom::Connect(fault) => match fault {
            Fault::Refused => "the connection was refused".into(),
            Fault::Reset => "the connection was reset".into(),
            Fault::NoSuchName(why) | Fault::ResolverFailed(why) => why.clone(),
            Fault::Unreachable(why) => format!("got the error \"{why}\""),
            _ => format!("no response came in {waited}"),
        },
        Symptom::ProxySilent => nothing("the proxy's reply"),
        Symptom::ProxyRefused(reply) => format!("the proxy's reply was {}", proxy_reply(*reply)),
        Symptom::NotTls => "the response to its ClientHello was not TLS".into(),
        Symptom::HandshakeUnfinished => nothing("the server's part of the TLS handshake"),
        Symptom::PeerAlert(number) => format!("the peer sent {}", tls_alert(*number)),
        Symptom::ClientAlert(SeenAlert::Plain(number)) => {
            format!("aborted the handshake with {}", tls_alert(*number))
        }
        Symptom::ClientAlert(SeenAlert::Encrypted) => {
            "aborted the handshake with an encrypted alert".into()
        }
        Symptom::ClosedAtHandshake => {
            "closed the connection at the end of the handshake, without a request".into()
        }
        Symptom::NoResponse if connection.transcript.received > 0 => format!(
            "{}. By their lengths, the only records that came were session tickets or HTTP/2 \
             settings",
            nothing("a response to its request")
        ),
        Symptom::NoResponse => nothing("a response to its request"),
        Symptom::Status(status) => format!("the response had status {status}"),
        Symptom::ResetMidway => "the connection was reset in the middle of the response".into(),
    };
    format!("{}, and {end}", went_to(connection))
}

pub fn went_to(connection: &TracedConnection) -> String {
    let way = match (connection.remote, via(connection)) {
        (None, _) => format!("looked up {}", list(&connection.looked_up)),
        (Some(remote), Via::Proxy) => format!("went through the proxy at {remote}"),
        (Some(remote), Via::Direct) if connection.connect == Some(Ok(())) => {
            format!("connected directly to {remote}")
        }
        (Some(remote), Via::Direct) => format!("tried to connect directly to {remote}"),
    };
    format!("{} {way}", program(connection))
}

pub fn roots(connection: &TracedConnection) -> String {
    match &trust_files(connection)[..] {
        [] => "it was not seen to open a CA file, so its trusted roots may be built in or set \
               another way"
            .into(),
        files => format!("it read its trusted roots from {}", list(files)),
    }
}

pub fn trust_files(connection: &TracedConnection) -> Vec<String> {
    connection.trust_files.iter().map(|path| excerpt(&path.to_string_lossy())).collect()
}

pub fn proxy_reply(reply: ProxyReply) -> String {
    match reply {
        ProxyReply::Granted => "granted".into(),
        ProxyReply::Status(status) => format!("status {status}"),
        ProxyReply::AuthFailed => "an authentication failure".into(),
        ProxyReply::SocksCode(code) => format!("SOCKS error {code}"),
        ProxyReply::Malformed => "not in the proxy's protocol".into(),
    }
}

fn tls_alert(number: u8) -> String {
    format!("TLS alert {number} ({})", alert::name(number))
}
