//! Reads the first bytes each way on a socket into facts. A message is held only until it is whole.

pub mod dns;
mod http;
mod records;
mod socks;
#[cfg(test)]
mod tests;
mod tls;

use std::mem;

use self::http::{Head, RequestHead, ResponseHead};
use self::socks::SocksReader;
use self::tls::TlsReader;
use super::facts::{HttpExchange, ProxyProtocol, ProxyReply, Transcript};

/// After this many bytes of the application's own, a connection has shown that it works.
pub const ENOUGH_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct StreamReader {
    pub transcript: Transcript,
    stage: StreamStage,
}

enum StreamStage {
    /// At the start of the connection, or of its tunnel.
    Start(Vec<u8>),
    Socks(SocksReader),
    /// An HTTP request or a CONNECT was sent.
    Waiting(Vec<u8>),
    /// The next request may follow.
    Answered,
    Tls(Box<TlsReader>),
    /// A protocol that is not read.
    Other,
}

impl Default for StreamStage {
    fn default() -> Self {
        Self::Start(Vec::new())
    }
}

impl StreamReader {
    /// Gives the transcript so far where these bytes ask the same proxy for another host.
    pub fn sent(&mut self, bytes: &[u8]) -> Option<Transcript> {
        match &mut self.stage {
            StreamStage::Start(held) => {
                held.extend(bytes);
                let held = mem::take(held);
                self.start(held);
            }
            StreamStage::Socks(reader) => {
                if let Some(proxy) = &mut self.transcript.proxy {
                    reader.sent(bytes, proxy);
                }
            }
            StreamStage::Tls(reader) => reader.sent(bytes, &mut self.transcript),
            StreamStage::Answered => match http::request(bytes) {
                Head::Whole(request, _) => return self.next_request(request),
                _ => self.transcript.sent += bytes.len(),
            },
            StreamStage::Waiting(_) | StreamStage::Other => self.transcript.sent += bytes.len(),
        }
        None
    }

    pub fn received(&mut self, bytes: &[u8]) {
        match &mut self.stage {
            StreamStage::Start(held) => {
                self.transcript.sent += held.len();
                self.transcript.received += bytes.len();
                self.stage = StreamStage::Other;
            }
            StreamStage::Socks(reader) => {
                let proxy = self.transcript.proxy.as_mut();
                if let Some(rest) = proxy.and_then(|proxy| reader.received(bytes, proxy)) {
                    self.enter_tunnel(&rest);
                }
            }
            StreamStage::Waiting(held) => {
                held.extend(bytes);
                let held = mem::take(held);
                self.response(held);
            }
            StreamStage::Tls(reader) => reader.received(bytes, &mut self.transcript),
            StreamStage::Answered | StreamStage::Other => self.transcript.received += bytes.len(),
        }
    }

    /// Whether more bytes would tell nothing new.
    pub fn has_enough(&self) -> bool {
        let Transcript { sent, received, .. } = self.transcript;
        matches!(self.stage, StreamStage::Other) || sent.max(received) >= ENOUGH_BYTES
    }

    /// Whether the peer has answered in the application's own protocol.
    pub fn is_answered(&self) -> bool {
        let refused = self.transcript.proxy.as_ref().and_then(|proxy| proxy.reply);
        self.transcript.has_response() && refused.is_none_or(|reply| reply == ProxyReply::Granted)
    }

    /// Whether the last bytes were only an alert or an HTTP/2 control frame. With those a client
    /// gives up or keeps the connection alive, so they do not end a wait.
    pub fn was_only_control(&self) -> bool {
        matches!(&self.stage, StreamStage::Tls(reader) if reader.was_only_control)
    }

    pub fn has_ended_tls_first(&self) -> bool {
        let tls = self.transcript.tls.as_ref();
        tls.is_some_and(|tls| tls.client_alert.is_some() && tls.server_alert.is_none())
    }

    fn start(&mut self, held: Vec<u8>) {
        if held.starts_with(&[22, 3]) {
            let mut reader = Box::<TlsReader>::default();
            reader.sent(&held, &mut self.transcript);
            self.stage = StreamStage::Tls(reader);
            return;
        }
        if self.transcript.proxy.is_none()
            && let Some((reader, proxy)) = SocksReader::start(&held)
        {
            self.transcript.proxy = Some(proxy);
            self.stage = StreamStage::Socks(reader);
            return;
        }
        match http::request(&held) {
            Head::Whole(request, _) => self.request(request),
            Head::Partial => self.stage = StreamStage::Start(held),
            Head::Invalid => {
                self.transcript.sent += held.len();
                self.stage = StreamStage::Other;
            }
        }
    }

    fn request(&mut self, RequestHead { host, proxy }: RequestHead) {
        if proxy.as_ref().is_none_or(|proxy| proxy.protocol == ProxyProtocol::Forward) {
            self.transcript.http = Some(HttpExchange { host, status: None });
        }
        if proxy.is_some() {
            self.transcript.proxy = proxy;
        }
        self.stage = StreamStage::Waiting(Vec::new());
    }

    /// A request to a proxy starts a new transcript: it has the credentials that were asked for, or
    /// is for another host.
    fn next_request(&mut self, request: RequestHead) -> Option<Transcript> {
        let asked_for = &request.proxy.as_ref()?.asked_for;
        let is_same = self.transcript.proxy.as_ref().is_some_and(|old| old.asked_for == *asked_for);
        if is_same && self.is_answered() {
            return None;
        }
        let earlier = mem::take(&mut self.transcript);
        self.request(request);
        (!is_same).then_some(earlier)
    }

    fn response(&mut self, mut held: Vec<u8>) {
        let head = loop {
            match http::response(&held) {
                Head::Whole(ResponseHead { status: 100 | 102..200, .. }, length) => {
                    held.drain(..length);
                }
                Head::Whole(head, length) => break Some((head, length)),
                Head::Partial => return self.stage = StreamStage::Waiting(held),
                Head::Invalid => break None,
            }
        };
        let Transcript { proxy, http, received, .. } = &mut self.transcript;
        if let Some(proxy) = proxy.as_mut().filter(|proxy| proxy.reply.is_none()) {
            let is_connect = proxy.protocol == ProxyProtocol::Connect;
            proxy.reply = Some(match &head {
                None => ProxyReply::Malformed,
                Some((head, _)) if head.is_proxys_own || is_connect && head.status >= 300 => {
                    ProxyReply::Status(head.status)
                }
                Some(_) => ProxyReply::Granted,
            });
            if let (true, Some(ProxyReply::Granted), Some((_, length))) =
                (is_connect, proxy.reply, &head)
            {
                return self.enter_tunnel(&held[*length..]);
            }
        }
        *received += held.len();
        if let Some(http) = http {
            http.status = head.map(|(head, _)| head.status);
        }
        self.stage = StreamStage::Answered;
    }

    /// `first` came with the proxy's reply.
    fn enter_tunnel(&mut self, first: &[u8]) {
        self.stage = StreamStage::default();
        if !first.trim_ascii().is_empty() {
            self.received(first);
        }
    }
}
