//! A WebSocket's opening handshake (RFC 6455), and as much of its frames as a hold needs.

use std::io;
use std::time::Duration;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, StatusCode, header};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::{Instant, timeout_at};

use super::{http as web, tls};
use crate::model::observation::{Asked, Fault, Hold, HoldEnd};
use crate::model::report::Phase;
use crate::observe::message::{Forward, Message, Recipient};
use crate::observe::recorder::Recorder;
use crate::observe::tap::Stream;

const ACCEPT_SUFFIX: &str = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
const CLOSE: u8 = 8;
const PING: u8 = 9;
const PONG: u8 = 10;

pub async fn secure(recorder: &mut Recorder<'_>, stream: Stream) -> Result<(), Fault> {
    let Some(secured) = tls::secure(recorder, stream, &["http/1.1"]).await? else { return Ok(()) };
    match tls::released(recorder, secured).await? {
        Some((stream, message)) => upgrade(recorder, stream, message, None).await,
        None => Ok(()),
    }
}

pub async fn plain(
    recorder: &mut Recorder<'_>,
    stream: Stream,
    forward: Option<Forward<'_>>,
) -> Result<(), Fault> {
    let Some(message) = recorder.attempt.message() else {
        return web::plain(recorder, stream, forward).await;
    };
    upgrade(recorder, stream, message.release(&Recipient::Unencrypted), forward).await
}

async fn upgrade(
    recorder: &mut Recorder<'_>,
    stream: Stream,
    message: &Message,
    forward: Option<Forward<'_>>,
) -> Result<(), Fault> {
    let key = BASE64_STANDARD.encode(fastrand::u128(..).to_ne_bytes());
    let headers = [
        (header::CONNECTION, "Upgrade"),
        (header::UPGRADE, "websocket"),
        (header::SEC_WEBSOCKET_VERSION, "13"),
        (header::SEC_WEBSOCKET_KEY, &key),
    ];
    let headers = headers.map(|(name, value)| Some((name, HeaderValue::from_str(value).ok()?)));
    let message = message.as_get_with(headers.into_iter().flatten());
    let stream = recorder.start(Phase::Response, stream);
    let mut pending = web::send(recorder, stream, &message, Asked::Request, forward).await?;
    let response = recorder.seen.response.get_or_insert_default();
    if response.status != StatusCode::SWITCHING_PROTOCOLS {
        return web::read_body(recorder, &mut pending, message.keep).await;
    }
    response.complete = true;
    let names_it =
        response.header("upgrade").is_some_and(|to| to.eq_ignore_ascii_case("websocket"));
    let is_accepted = names_it && response.header("sec-websocket-accept") == Some(&accept(&key));
    recorder.seen.websocket_accepted = is_accepted;
    if let Some(time) = recorder.attempt.check.request.hold.filter(|_| is_accepted) {
        let stream = pending.upgraded().await?;
        recorder.seen.hold = Some(hold(recorder, BufReader::new(stream), time).await);
    }
    Ok(())
}

/// What shows that the server read this very request.
fn accept(key: &str) -> String {
    let hashed = format!("{key}{ACCEPT_SUFFIX}");
    BASE64_STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, hashed.as_bytes()))
}

/// Sends only pongs while it waits, and a ping at the end, which goes all the way to the server.
async fn hold(recorder: &mut Recorder<'_>, mut stream: BufReader<Stream>, time: Duration) -> Hold {
    let (start, tap) = (recorder.lift_deadline(), &recorder.tap);
    let held = |end| Hold { lasted: start.elapsed(), quiet: tap.quiet(), is_stream: true, end };
    let last = start + time + recorder.attempt.check.workload.deadline;
    let waiting = timeout_at(last, stays_open(&mut stream, start + time)).await;
    match waiting.unwrap_or(Err(io::ErrorKind::TimedOut.into())) {
        Ok(true) => {}
        Ok(false) => return held(HoldEnd::Closed),
        Err(error) => return held(HoldEnd::Cut(error.into())),
    }
    let before = held(HoldEnd::Alive);
    let ping = async {
        send_frame(&mut stream, PING, &[]).await?;
        read_frame(&mut stream).await
    };
    match timeout_at(last, ping).await.unwrap_or(Err(io::ErrorKind::TimedOut.into())) {
        Ok(_) => before,
        Err(error) => Hold { end: HoldEnd::Dead(error.into()), ..before },
    }
}

/// False where the server closes the WebSocket before `end`.
async fn stays_open(stream: &mut BufReader<Stream>, end: Instant) -> io::Result<bool> {
    while Instant::now() < end
        && let Ok(filled) = timeout_at(end, stream.fill_buf()).await
    {
        filled?;
        if read_frame(stream).await? == CLOSE {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Gives the frame's opcode. It answers a ping, and keeps no data.
pub async fn read_frame(stream: &mut BufReader<Stream>) -> io::Result<u8> {
    let [first, second] = stream.read_u16().await?.to_be_bytes();
    let length = match second & 0x7f {
        126 => stream.read_u16().await?.into(),
        127 => stream.read_u64().await?,
        length => length.into(),
    };
    let opcode = first & 0xf;
    if opcode == PING && length < 126 {
        let mut data = vec![0; length as usize];
        stream.read_exact(&mut data).await?;
        send_frame(stream, PONG, &data).await?;
    } else {
        tokio::io::copy_buf(&mut stream.take(length), &mut tokio::io::sink()).await?;
    }
    Ok(opcode)
}

/// A client masks what it sends. `data` has at most 125 bytes.
async fn send_frame(stream: &mut BufReader<Stream>, opcode: u8, data: &[u8]) -> io::Result<()> {
    let mask = fastrand::u32(..).to_ne_bytes();
    let masked = data.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask);
    let head = [0x80 | opcode, 0x80 | data.len() as u8];
    stream.write_all(&head.into_iter().chain(mask).chain(masked).collect::<Vec<_>>()).await?;
    stream.flush().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_accept_value_is_the_one_in_rfc_6455() {
        assert_eq!(accept("dGhlIHNhbXBsZSBub25jZQ=="), "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=");
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_bytes_end_in_a_close_frame_or_an_error(bytes: Vec<u8>) {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
            let stream = tokio::io::join(io::Cursor::new(bytes), tokio::io::sink());
            let mut stream = BufReader::new(Box::new(stream) as Stream);
            let end = Instant::now() + Duration::from_secs(600);
            let ended = runtime.unwrap().block_on(stays_open(&mut stream, end));
            assert!(!matches!(ended, Ok(true)));
        }
    }
}
