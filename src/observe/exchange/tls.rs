//! The handshake with the target, and what may be sent after it.

use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::{http, legacy_hello};
use crate::model::observation::Fault;
use crate::model::report::Phase;
use crate::model::trial::Hello;
use crate::observe::dial::connect::plain_answer;
use crate::observe::message::{Message, Recipient};
use crate::observe::recorder::Recorder;
use crate::observe::tap::Stream;
use crate::observe::tls::{HandshakeRecorder, Offer};
use crate::pki::VerifiedPeer;

/// The longest wait for the answer to a bare `HEAD /`, which may have gone to no HTTP server.
const BARE_HEAD_WAIT: Duration = Duration::from_millis(1500);
/// In TLS 1.3 a missing client certificate is refused only after the handshake.
const LATE_ALERT_WAIT: Duration = Duration::from_millis(500);

pub struct Secured {
    stream: Stream,
    peer: Option<VerifiedPeer>,
}

pub async fn https(recorder: &mut Recorder<'_>, stream: Stream) -> Result<(), Fault> {
    let alpn = recorder.attempt.check.workload.choice.client.profile().wire.alpn;
    let Some(secured) = secure(recorder, stream, alpn).await? else { return Ok(()) };
    request(recorder, secured).await
}

pub async fn handshake_only(recorder: &mut Recorder<'_>, stream: Stream) -> Result<(), Fault> {
    let Some(secured) = secure(recorder, stream, &[]).await? else { return Ok(()) };
    identify_peer(recorder, secured).await
}

/// `None` where the attempt's goal ends with the handshake.
pub async fn secure(
    recorder: &mut Recorder<'_>,
    stream: Stream,
    alpn: &'static [&'static str],
) -> Result<Option<Secured>, Fault> {
    let (attempt, mut stream) = (recorder.attempt, recorder.start(Phase::Tls, stream));
    let name = attempt.check.server_name();
    if attempt.hello == Hello::Legacy {
        recorder.seen.server_hello = Some(legacy_hello::exchange(&mut stream, name).await?);
        return Ok(None);
    }
    let client_cert = attempt.message().and_then(|message| message.client_cert());
    let offer = Offer {
        hello: attempt.hello,
        client_cert,
        ..Offer::usual(&attempt.check.workload, attempt.trust, name, alpn)
    };
    let handshake = recorder.tls.insert(HandshakeRecorder::new(offer));
    let ended = handshake.run(stream, &recorder.tap, recorder.verifier);
    let ended = timeout(attempt.handshake_limit(), ended).await.unwrap_or(Err(Fault::TimedOut));
    recorder.seen.tls = Some(handshake.handshake());
    let (stream, peer) = ended.inspect_err(|_| {
        recorder.seen.plain_answer = plain_answer(&recorder.tap.traffic().first).map(Box::new)
    })?;
    Ok((!attempt.stops_before(Phase::Response)).then_some(Secured { stream, peer }))
}

/// The user's request if the peer is verified, and else a bare `HEAD /`.
pub async fn request(recorder: &mut Recorder<'_>, secured: Secured) -> Result<(), Fault> {
    let Some((stream, message)) = released(recorder, secured).await? else { return Ok(()) };
    http::ask(recorder, stream, message, None).await
}

/// `None` where the user's request may not go to this peer, which is then only identified.
pub async fn released<'a>(
    recorder: &mut Recorder<'a>,
    secured: Secured,
) -> Result<Option<(Stream, &'a Message)>, Fault> {
    match recorder.attempt.message().zip(secured.peer.clone()) {
        Some((message, peer)) => {
            Ok(Some((secured.stream, message.release(&Recipient::Verified(peer)))))
        }
        None => identify_peer(recorder, secured).await.map(|()| None),
    }
}

/// Learns who answers, with nothing of the user's. A verified public chain has shown it already.
pub async fn identify_peer(recorder: &mut Recorder<'_>, secured: Secured) -> Result<(), Fault> {
    let Secured { mut stream, peer } = secured;
    recorder.stop_clock();
    if peer.is_none() || recorder.seen.chain().is_none_or(|chain| !chain.public) {
        let stream = recorder.watch(stream);
        let head = timeout(BARE_HEAD_WAIT, http::bare_head(recorder, stream, None));
        return head.await.unwrap_or(Err(Fault::TimedOut));
    }
    if recorder.seen.tls.as_ref().is_some_and(|tls| tls.client_cert_requested) {
        timeout(LATE_ALERT_WAIT, stream.read_u8()).await.unwrap_or(Ok(0))?;
    }
    Ok(())
}
