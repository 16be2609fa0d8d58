//! The heads of HTTP/1 messages, without anything that could be a secret.

use httparse::{EMPTY_HEADER, Header, Status};

use crate::model::{Host, Target};
use crate::trace::facts::{ProxyExchange, ProxyProtocol};

const LONGEST_HEAD: usize = 32 << 10;
const MOST_HEADERS: usize = 128;

pub enum Head<T> {
    /// With its length.
    Whole(T, usize),
    Partial,
    Invalid,
}

pub struct RequestHead {
    pub host: Option<Host>,
    /// Set where the request is addressed to a proxy.
    pub proxy: Option<ProxyExchange>,
}

pub struct ResponseHead {
    pub status: u16,
    /// An error that a proxy marks as its own.
    pub is_proxys_own: bool,
}

pub fn request(bytes: &[u8]) -> Head<RequestHead> {
    let mut headers = [EMPTY_HEADER; MOST_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    head(request.parse(bytes), bytes, || {
        let path = request.path.unwrap_or_default();
        let protocol = match request.method {
            Some("CONNECT") => Some(ProxyProtocol::Connect),
            _ => path.starts_with("http://").then_some(ProxyProtocol::Forward),
        };
        // The path may be one that a target cannot have.
        let origin = &path[..path.match_indices('/').nth(2).map_or(path.len(), |(at, _)| at)];
        let proxy = protocol.map(|protocol| ProxyExchange {
            asked_for: host_and_port(origin),
            sent_credentials: value(request.headers, "proxy-authorization").is_some(),
            ..ProxyExchange::new(protocol)
        });
        let host = value(request.headers, "host").and_then(host_and_port);
        RequestHead { host: host.map(|(host, _)| host), proxy }
    })
}

pub fn response(bytes: &[u8]) -> Head<ResponseHead> {
    let mut headers = [EMPTY_HEADER; MOST_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    head(response.parse(bytes), bytes, || {
        let status = response.code.unwrap_or_default();
        let is_marked = value(response.headers, "x-squid-error").is_some()
            || value(response.headers, "proxy-status").is_some_and(|list| list.contains("error="));
        ResponseHead { status, is_proxys_own: status == 407 || status >= 400 && is_marked }
    })
}

fn head<T>(parsed: httparse::Result<usize>, bytes: &[u8], read: impl FnOnce() -> T) -> Head<T> {
    match parsed {
        Ok(Status::Complete(length)) => Head::Whole(read(), length),
        Ok(Status::Partial) if bytes.len() < LONGEST_HEAD => Head::Partial,
        _ => Head::Invalid,
    }
}

fn value<'a>(headers: &[Header<'a>], name: &str) -> Option<&'a str> {
    let header = headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
    std::str::from_utf8(header.value).ok()
}

fn host_and_port(text: &str) -> Option<(Host, u16)> {
    text.parse().ok().map(|target: Target| (target.host, target.port))
}
