//! How far a TLS connection got, from its ClientHello and the types and lengths of its records.

use std::mem;

use rustls::server::Acceptor;

use super::records::FirstRecords;
use crate::model::text::excerpt;
use crate::trace::facts::{EncryptedAnswer, SeenAlert, TlsExchange, Transcript};

const CHANGE_CIPHER_SPEC: u8 = 20;
const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;

const HEADER: usize = 5;
/// How much of a record's body is kept: up to a ServerHello's cipher suite.
const KEPT: usize = 80;
const LONGEST_HELLO: usize = 32 << 10;
const MOST_PROTOCOLS: usize = 8;

/// TLS 1.3 hides a record's type. An alert is 2 bytes, the type and a tag of 16. Java pads by 16.
const ALERT_LENGTHS: [usize; 2] = [19, 35];
/// The same, around a header of 4 and a SHA-256 hash.
const SHORTEST_FINISHED: usize = 53;

#[derive(Default)]
pub struct TlsReader {
    client: RecordSplitter,
    server: RecordSplitter,
    /// The client's first bytes, until they are a whole ClientHello.
    hello: Vec<u8>,
    has_read_hello: bool,
    client_changed_cipher: bool,
    first: FirstRecords,
    pub was_only_control: bool,
}

#[derive(Default)]
struct RecordSplitter {
    /// The header and first bytes of the record that is under way.
    start: Vec<u8>,
    /// How much of that record has passed.
    passed: usize,
}

struct TlsRecord {
    kind: u8,
    length: usize,
    /// The first bytes of its body.
    start: Vec<u8>,
}

impl TlsReader {
    pub fn sent(&mut self, bytes: &[u8], transcript: &mut Transcript) {
        let tls = transcript.tls.get_or_insert_default();
        if !self.has_read_hello {
            self.hello.extend(bytes);
        }
        let Some(records) = self.client.split(bytes) else {
            // The kernel encrypts from here on.
            (self.was_only_control, tls.answer) = (false, EncryptedAnswer::Response);
            return transcript.sent += bytes.len();
        };
        if !self.has_read_hello && !records.is_empty() {
            self.read_hello(tls);
        }
        self.was_only_control = self.are_control(&records, tls);
        for record in records {
            match (record.kind, record.alert(self.first.is_tls13)) {
                (_, Some(alert)) => tls.client_alert = tls.client_alert.or(Some(alert)),
                (CHANGE_CIPHER_SPEC, _) => self.client_changed_cipher = true,
                (HANDSHAKE, _) => {
                    tls.finished |=
                        tls.server_hello && !self.first.is_tls13 && self.client_changed_cipher
                }
                _ if tls.finished => {
                    transcript.sent += record.length;
                    self.first.add_sent(record.length);
                    tls.answer = self.first.answer();
                }
                _ => tls.finished = tls.server_hello && record.length >= SHORTEST_FINISHED,
            }
        }
    }

    pub fn received(&mut self, bytes: &[u8], transcript: &mut Transcript) {
        let tls = transcript.tls.get_or_insert_default();
        let Some(records) = self.server.split(bytes) else {
            tls.not_tls = !tls.server_hello;
            (self.was_only_control, tls.answer) = (false, EncryptedAnswer::Response);
            return transcript.received += bytes.len();
        };
        self.was_only_control = self.are_control(&records, tls);
        for record in records {
            let may_be_hidden =
                self.first.is_tls13 && tls.finished && !self.first.is_control_frame(record.length);
            match (record.kind, record.alert(may_be_hidden)) {
                (_, Some(alert)) => tls.server_alert = tls.server_alert.or(Some(alert)),
                (HANDSHAKE, _) if !tls.server_hello => {
                    // The cipher suite follows the session's id, and those of TLS 1.3 start with
                    // 0x13.
                    let suite = record.start.get(38).map(|id| 39 + usize::from(*id));
                    self.first.is_tls13 = suite.and_then(|at| record.start.get(at)) == Some(&0x13);
                    tls.server_hello = true;
                }
                (APPLICATION_DATA, _) if tls.finished => {
                    transcript.received += record.length;
                    self.first.add_received(record.length);
                    tls.answer = self.first.answer();
                }
                _ => {}
            }
        }
    }

    /// OpenSSL reads a record's header by itself, so after the handshake only whole records count.
    fn are_control(&self, records: &[TlsRecord], tls: &TlsExchange) -> bool {
        let is_control = |record: &TlsRecord| {
            record.alert(self.first.is_tls13).is_some()
                || tls.finished && self.first.is_control_frame(record.length)
        };
        (tls.finished || !records.is_empty()) && records.iter().all(is_control)
    }

    fn read_hello(&mut self, tls: &mut TlsExchange) {
        let (mut acceptor, mut rest) = (Acceptor::default(), &self.hello[..]);
        while acceptor.read_tls(&mut rest).is_ok_and(|count| count > 0) {
            match acceptor.accept() {
                Ok(None) if rest.is_empty() && self.hello.len() < LONGEST_HELLO => return,
                Ok(None) => continue,
                Ok(Some(accepted)) => {
                    let hello = accepted.client_hello();
                    tls.server_name = hello.server_name().and_then(|name| name.parse().ok());
                    let offered = hello.alpn().into_iter().flatten().take(MOST_PROTOCOLS);
                    tls.alpn = offered.map(|id| excerpt(&String::from_utf8_lossy(id))).collect();
                    self.first.offers_http2 = tls.alpn.iter().any(|id| id == "h2");
                }
                Err(_) => {}
            }
            break;
        }
        (self.hello, self.has_read_hello) = (Vec::new(), true);
    }
}

impl RecordSplitter {
    /// The records that end within `bytes`. `None` from the first that is not a TLS record.
    fn split(&mut self, mut bytes: &[u8]) -> Option<Vec<TlsRecord>> {
        let mut records = Vec::new();
        loop {
            let length = match self.start[..] {
                [20..=23, 3, _, high, low, ..] => usize::from(u16::from_be_bytes([high, low])),
                [] | [20..=23] | [20..=23, 3, ..] => 0,
                _ => return None,
            };
            if self.passed == HEADER + length {
                let start = mem::take(&mut self.start);
                records.push(TlsRecord { kind: start[0], length, start: start[HEADER..].into() });
                self.passed = 0;
            } else if bytes.is_empty() {
                return Some(records);
            } else {
                let (part, rest) = bytes.split_at(bytes.len().min(HEADER + length - self.passed));
                self.start.extend(part.iter().take(HEADER + KEPT - self.start.len()));
                self.passed += part.len();
                bytes = rest;
            }
        }
    }
}

impl TlsRecord {
    fn alert(&self, may_be_hidden: bool) -> Option<SeenAlert> {
        match (self.kind, &self.start[..]) {
            (ALERT, [_, description]) => Some(SeenAlert::Plain(*description)),
            (ALERT, _) => Some(SeenAlert::Encrypted),
            (APPLICATION_DATA, _) if may_be_hidden && ALERT_LENGTHS.contains(&self.length) => {
                Some(SeenAlert::Encrypted)
            }
            _ => None,
        }
    }
}
