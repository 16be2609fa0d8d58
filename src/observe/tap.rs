//! A stream that notes what passes through it.
//!
//! TLS and HTTP libraries report "invalid message" where the useful facts are the peer's first
//! bytes and the socket's own error.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustls::PeerIncompatible;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use crate::model::observation::{Fault, Traffic, end_of_head};

pub const MAX_HEAD_BYTES: usize = 256 << 10;
/// Enough for the headers of an error page that comes in place of a handshake.
const FIRST_BYTES: usize = 1024;
/// hyper doubles its buffer, which starts at 8 KiB, whenever a read fills it. A stalled connection
/// would hold on to all of that.
const LONGEST_READ: u64 = (8 << 10) - 1;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub type Stream = Box<dyn Io>;

/// A handle on the notes, which outlives the stream.
#[derive(Clone, Default)]
pub struct Tap(Arc<Mutex<Notes>>);

#[derive(Default)]
struct Notes {
    traffic: Traffic,
    fault: Option<Fault>,
    ended: bool,
    has_first: bool,
    lacks_close_notify: bool,
    last_byte: Option<Instant>,
}

struct Tapped {
    stream: Stream,
    tap: Tap,
}

impl Tap {
    pub fn on(&self, stream: Stream) -> Stream {
        Box::new(Tapped { stream, tap: self.clone() })
    }

    pub fn traffic(&self) -> Traffic {
        let quiet = self.quiet();
        Traffic { quiet, ..self.notes().traffic.clone() }
    }

    /// How long ago the last byte passed.
    pub fn quiet(&self) -> Duration {
        self.last_byte().map_or(Duration::ZERO, |time| time.elapsed())
    }

    pub fn last_byte(&self) -> Option<Instant> {
        self.notes().last_byte
    }

    /// Whether TLS underneath ended with the connection, and not by an alert.
    pub fn lacks_close_notify(&self) -> bool {
        self.notes().lacks_close_notify
    }

    /// The first error that the stream gave.
    pub fn fault(&self) -> Option<Fault> {
        self.notes().fault.clone()
    }

    /// Whether the peer has closed its side.
    pub fn ended(&self) -> bool {
        self.notes().ended
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note_written(&self, result: io::Result<usize>) -> Poll<io::Result<usize>> {
        if let Ok(length @ 1..) = result {
            let mut notes = self.notes();
            notes.traffic.sent += length;
            notes.last_byte = Some(Instant::now());
        }
        self.note(result)
    }

    fn note<T>(&self, result: io::Result<T>) -> Poll<io::Result<T>> {
        if let Err(error) = &result {
            self.notes().fault.get_or_insert_with(|| fault(error));
        }
        Poll::Ready(result)
    }
}

impl AsyncRead for Tapped {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let mut stream = (&mut self.stream).take(LONGEST_READ);
        let result = match ready!(Pin::new(&mut stream).poll_read(cx, buffer)) {
            // Many servers close without TLS's close_notify, and real clients take that as the end.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                self.tap.notes().lacks_close_notify = true;
                Ok(())
            }
            other => other,
        };
        let new = &buffer.filled()[before..];
        {
            let Notes { traffic, ended, has_first, last_byte, .. } = &mut *self.tap.notes();
            *ended |= new.is_empty() && buffer.remaining() > 0;
            *last_byte = (!new.is_empty()).then(Instant::now).or(*last_byte);
            traffic.received += new.len();
            if !*has_first {
                *has_first = keep_first(&mut traffic.first, new);
            }
        }
        self.tap.note(result)
    }
}

/// Says whether enough has been kept. hyper passes over irregular header lines that some clients
/// refuse, so the headers of HTTP/1 are kept whole.
fn keep_first(first: &mut Vec<u8>, new: &[u8]) -> bool {
    // Once there are enough bytes, they are known to hold no end of the headers.
    let searched = if first.len() < FIRST_BYTES { 0 } else { first.len() - 2 };
    first.extend(new.iter().take(MAX_HEAD_BYTES - first.len()));
    let wanted = match first.starts_with(b"HTTP/1.") {
        true => end_of_head(&first[searched..]).map_or(MAX_HEAD_BYTES, |end| searched + end),
        false => 0,
    };
    let is_enough = first.len() >= wanted.max(FIRST_BYTES);
    if is_enough {
        first.truncate(wanted.max(FIRST_BYTES));
        first.shrink_to_fit();
    }
    is_enough
}

impl AsyncWrite for Tapped {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let result = ready!(Pin::new(&mut self.stream).poll_write(cx, bytes));
        self.tap.note_written(result)
    }

    // Passed on so that a flight of TLS records leaves in one packet.
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let result = ready!(Pin::new(&mut self.stream).poll_write_vectored(cx, parts));
        self.tap.note_written(result)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let result = ready!(Pin::new(&mut self.stream).poll_flush(cx));
        self.tap.note(result)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        fault(&error)
    }
}

fn fault(error: &io::Error) -> Fault {
    if let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref()) {
        return tls_fault(error);
    }
    match (error.kind(), Errno::from_io_error(error)) {
        (ErrorKind::ConnectionRefused, _) => Fault::Refused,
        (ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted | ErrorKind::BrokenPipe, _) => {
            Fault::Reset
        }
        (ErrorKind::UnexpectedEof | ErrorKind::WriteZero, _) => Fault::Closed,
        (ErrorKind::TimedOut, _) => Fault::TimedOut,
        (_, Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOBUFS)) => {
            Fault::Local(error.to_string())
        }
        (_, Some(_)) => Fault::Unreachable(error.to_string()),
        (_, None) => Fault::Protocol(error.to_string()),
    }
}

fn tls_fault(error: &rustls::Error) -> Fault {
    match error {
        rustls::Error::AlertReceived(alert) => Fault::Alert((*alert).into()),
        rustls::Error::PeerIncompatible(PeerIncompatible::ServerDoesNotSupportTls12Or13) => {
            Fault::OldTls
        }
        rustls::Error::PeerIncompatible(
            PeerIncompatible::ExtendedMasterSecretExtensionRequired,
        ) => Fault::NoExtendedMasterSecret,
        other => Fault::Protocol(other.to_string()),
    }
}
