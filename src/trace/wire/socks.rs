//! A SOCKS client's request, and the proxy's reply. Credentials are not kept, only that they were
//! sent.

use std::net::IpAddr;

use crate::model::Host;
use crate::trace::facts::{ProxyExchange, ProxyProtocol, ProxyReply};

const SOCKS4_GRANTED: u8 = 90;
const NO_METHOD: u8 = 0xff;

#[derive(Default)]
pub struct SocksReader {
    /// The start of the proxy's next message.
    held: Vec<u8>,
}

impl SocksReader {
    /// `None` unless `first` is exactly a client's first message.
    pub fn start(first: &[u8]) -> Option<(Self, ProxyExchange)> {
        let exchange = match *first {
            [5, count @ 1..=8, ref methods @ ..] if methods.len() == usize::from(count) => {
                ProxyExchange::new(ProxyProtocol::Socks5)
            }
            [4, 1, high, low, a, b, c, d, ref texts @ .., 0] => {
                let host = match [a, b, c] {
                    [0, 0, 0] => name(texts.split(|byte| *byte == 0).nth(1)?)?,
                    _ => Host::Ip([a, b, c, d].into()),
                };
                let asked_for = Some((host, u16::from_be_bytes([high, low])));
                ProxyExchange { asked_for, ..ProxyExchange::new(ProxyProtocol::Socks4) }
            }
            _ => return None,
        };
        Some((Self::default(), exchange))
    }

    pub fn sent(&mut self, bytes: &[u8], exchange: &mut ProxyExchange) {
        match bytes {
            [5, 1, 0, rest @ ..] => exchange.asked_for = address(rest),
            [1, ..] => exchange.sent_credentials = true,
            _ => {}
        }
    }

    /// Once the tunnel is granted, gives the bytes that followed the reply.
    pub fn received(&mut self, bytes: &[u8], exchange: &mut ProxyExchange) -> Option<Vec<u8>> {
        if exchange.reply.is_some() {
            return None;
        }
        self.held.extend(bytes);
        let (reply, length) = match (exchange.protocol, &exchange.asked_for, &self.held[..]) {
            (_, _, [] | [_]) => return None,
            (ProxyProtocol::Socks4, _, [0, SOCKS4_GRANTED, ..]) => (Some(ProxyReply::Granted), 8),
            (ProxyProtocol::Socks4, _, [0, code, ..]) => (Some(ProxyReply::SocksCode(*code)), 2),
            (_, None, [5, NO_METHOD, ..] | [1, 1..=255, ..]) => (Some(ProxyReply::AuthFailed), 2),
            (_, None, [5 | 1, ..]) => (None, self.held.len()),
            (_, _, [5, 0, rest @ ..]) => match rest {
                [_, 1, ..] => (Some(ProxyReply::Granted), 10),
                [_, 4, ..] => (Some(ProxyReply::Granted), 22),
                [_, _, length, ..] => (Some(ProxyReply::Granted), 7 + usize::from(*length)),
                _ => return None,
            },
            (_, _, [5, code, ..]) => (Some(ProxyReply::SocksCode(*code)), 2),
            _ => (Some(ProxyReply::Malformed), 2),
        };
        let rest = self.held.get(length..)?.to_vec();
        self.held = Vec::new();
        (exchange.reply, exchange.has_greeted) = (reply, true);
        (reply == Some(ProxyReply::Granted)).then_some(rest)
    }
}

fn address(bytes: &[u8]) -> Option<(Host, u16)> {
    let (host, port) = bytes.split_last_chunk()?;
    let host = match host {
        [1, octets @ ..] => Host::Ip(IpAddr::from(<[u8; 4]>::try_from(octets).ok()?)),
        [4, octets @ ..] => Host::Ip(IpAddr::from(<[u8; 16]>::try_from(octets).ok()?)),
        [3, _, text @ ..] => name(text)?,
        _ => return None,
    };
    Some((host, u16::from_be_bytes(*port)))
}

fn name(bytes: &[u8]) -> Option<Host> {
    std::str::from_utf8(bytes).ok()?.parse().ok()
}
