use std::sync::Arc;

use proptest::prelude::*;
use rustls::{ClientConfig, ClientConnection, RootCertStore};

use super::dns::DnsReader;
use super::*;
use crate::model::Host;
use crate::trace::facts::{LookupResult, SeenAlert};

const CONNECT: &[u8] = b"CONNECT a.test:443 HTTP/1.1\r\n\r\n";
const GRANT: &[u8] = b"HTTP/1.1 200 OK\r\n\r\n";

/// The program sends the first part, receives the second, and so on, `size` bytes at a time.
fn read_in_pieces(turns: &[&[u8]], size: usize) -> Transcript {
    let mut reader = StreamReader::default();
    for (turn, bytes) in turns.iter().enumerate() {
        match turn % 2 {
            0 => drop(reader.sent(bytes)),
            _ => bytes.chunks(size).for_each(|piece| reader.received(piece)),
        }
    }
    reader.transcript
}

fn read(turns: &[&[u8]]) -> Transcript {
    read_in_pieces(turns, usize::MAX)
}

fn name(text: &str) -> Host {
    text.parse().unwrap()
}

fn client_hello() -> Vec<u8> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let mut config =
        builder.unwrap().with_root_certificates(RootCertStore::empty()).with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into()];
    let mut client = ClientConnection::new(config.into(), "a.test".try_into().unwrap()).unwrap();
    let mut hello = Vec::new();
    client.write_tls(&mut hello).unwrap();
    hello
}

fn record(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind, 3, 3][..], &(body.len() as u16).to_be_bytes(), body].concat()
}

fn server_hello(suite: [u8; 2]) -> Vec<u8> {
    record(22, &[&[2, 0, 0, 38, 3, 3][..], &[7; 32], &[0], &suite, &[0]].concat())
}

fn encrypted(length: usize) -> Vec<u8> {
    record(23, &vec![9; length])
}

#[test]
fn tls13_tells_an_alert_from_finished_by_its_length() {
    let (hello, flight) = (client_hello(), [server_hello([0x13, 1]), encrypted(900)].concat());
    for (lengths, finished, alert, sent) in [
        (&[19][..], false, true, 0),
        (&[35], false, true, 0),
        (&[53, 19], true, true, 0),
        (&[25, 69], true, false, 0),
        (&[53, 120], true, false, 120),
    ] {
        let reply: Vec<u8> = lengths.iter().flat_map(|length| encrypted(*length)).collect();
        let transcript = read(&[&hello, &flight, &reply]);
        let tls = transcript.tls.unwrap();
        let got = (tls.finished, tls.client_alert.is_some(), transcript.sent, transcript.received);
        assert_eq!(got, (finished, alert, sent, 0), "{lengths:?}");
    }
}

#[test]
fn empty_settings_and_their_acknowledgement_are_no_alert() {
    let (hello, flight) = (client_hello(), [server_hello([0x13, 1]), encrypted(900)].concat());
    let request = [53, 87, 62, 26].map(encrypted).concat();
    let answered = |lengths: &[usize]| {
        let answer: Vec<u8> = lengths.iter().flat_map(|length| encrypted(*length)).collect();
        read(&[&hello, &flight, &request, &answer]).has_response()
    };
    assert!(!answered(&[282, 282, 35]));
    assert!(answered(&[282, 282, 35, 51]));
}

#[test]
fn tls12_shows_its_alerts_and_its_finished() {
    let (hello, flight) = (client_hello(), server_hello([0xc0, 0x2f]));
    let refused = read(&[&hello, &flight, &record(21, &[2, 48])]).tls.unwrap();
    assert_eq!((refused.client_alert, refused.finished), (Some(SeenAlert::Plain(48)), false));
    let rest = [record(22, &[16; 37]), record(20, &[1]), record(22, &[9; 40]), encrypted(35)];
    assert_eq!(read(&[&hello, &flight, &rest.concat()]).sent, 35);
    assert!(read(&[&hello, GRANT]).tls.unwrap().not_tls);
}

#[test]
fn a_hello_is_read_from_pieces() {
    let mut reader = StreamReader::default();
    client_hello().chunks(100).for_each(|piece| drop(reader.sent(piece)));
    let tls = reader.transcript.tls.unwrap();
    assert_eq!((tls.server_name, tls.alpn), (Some(name("a.test")), vec!["h2".into()]));
}

#[test]
fn credentials_after_407_are_noted_and_not_kept() {
    let challenge = b"HTTP/1.1 407 No\r\nContent-Length: 4\r\n\r\npage";
    let again = b"CONNECT a.test:443 HTTP/1.1\r\nProxy-Authorization: Basic c2VjcmV0\r\n\r\n";
    assert_eq!(read(&[CONNECT, challenge]).proxy.unwrap().reply, Some(ProxyReply::Status(407)));
    let transcript = read(&[CONNECT, challenge, again, GRANT]);
    assert!(!format!("{transcript:?}").contains("c2VjcmV0"));
    let proxy = transcript.proxy.unwrap();
    assert_eq!((proxy.sent_credentials, proxy.reply), (true, Some(ProxyReply::Granted)));
    assert_eq!(transcript.received, 0);
}

#[test]
fn one_connection_to_a_proxy_may_serve_several_hosts() {
    let mut reader = StreamReader::default();
    reader.sent(b"GET http://a.test/x?y HTTP/1.1\r\n\r\n");
    reader.received(b"HTTP/1.1 404 No\r\n\r\n");
    let first = reader.sent(b"GET http://b.test:81/ HTTP/1.1\r\n\r\n").unwrap();
    reader.received(b"HTTP/1.1 403 No\r\nX-Squid-Error: ERR_ACCESS_DENIED 0\r\n\r\n");
    let got =
        [first, reader.transcript].map(|it| it.proxy.map(|p| (p.asked_for, p.reply)).unwrap());
    assert_eq!(got[0], (Some((name("a.test"), 80)), Some(ProxyReply::Granted)));
    assert_eq!(got[1], (Some((name("b.test"), 81)), Some(ProxyReply::Status(403))));
}

#[test]
fn socks_refusals_are_read() {
    let reply = |turns: &[&[u8]]| read(turns).proxy.unwrap().reply.unwrap();
    assert_eq!(reply(&[&[5, 1, 0], &[5, 255]]), ProxyReply::AuthFailed);
    assert_eq!(reply(&[&[5, 1, 2], &[5, 2], b"\x01\x01u\x01p", &[1, 1]]), ProxyReply::AuthFailed);
    let request = [5, 1, 0, 1, 192, 0, 2, 1, 0, 22];
    assert_eq!(reply(&[&[5, 1, 0], &[5, 0], &request, &[5, 2, 0]]), ProxyReply::SocksCode(2));
    assert_eq!(
        reply(&[b"\x04\x01\0\x16\0\0\0\x01\0a.test\0", &[0, 91]]),
        ProxyReply::SocksCode(91)
    );
}

#[test]
fn a_dns_answer_is_read_from_udp_and_from_pieces_of_tcp() {
    let answer = b"id\x81\x80\0\x01\0\x01\0\0\0\0\x01A\x04test\0\0\x01\0\x01\
                   \xc0\x0c\0\x01\0\x01\0\0\0\x09\0\x04\xc0\0\x02\x01";
    let (mut tcp, framed) =
        (DnsReader::Tcp(Vec::new()), [&[0, answer.len() as u8], &answer[..]].concat());
    let from_tcp = framed.chunks(3).flat_map(|piece| tcp.read(piece)).collect();
    for messages in [DnsReader::Udp.read(answer), from_tcp] {
        let got: Vec<_> = messages.into_iter().map(|it| (it.name, it.result)).collect();
        let addresses = LookupResult::Addresses(vec![[192, 0, 2, 1].into()]);
        assert_eq!(got, [(name("a.test"), Some(addresses))]);
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_size_of_reads_changes_nothing(size in 1..200_usize, by_socks: bool) {
        let socks: [&[u8]; 4] =
            [&[5, 1, 0], &[5, 0], b"\x05\x01\0\x03\x06a.test\x01\xbb", b"\x05\0\0\x01abcdef"];
        let (hello, flight) = (client_hello(), [server_hello([0x13, 1]), encrypted(900)].concat());
        let (request, answer) = ([encrypted(53), encrypted(80)].concat(), encrypted(300));
        let proxy = if by_socks { &socks[..] } else { &[CONNECT, GRANT] };
        let got = read_in_pieces(&[proxy, &[&hello, &flight, &request, &answer]].concat(), size);
        prop_assert_eq!(got.proxy.unwrap().asked_for, Some((name("a.test"), 443)));
        prop_assert_eq!((got.sent, got.received), (80, 300));
    }

    #[test]
    fn no_bytes_cause_a_panic(
        start in prop::sample::select(vec![&b""[..], &[22, 3, 1], &[5, 1, 0], &[4, 1], CONNECT]),
        turns in prop::collection::vec(prop::collection::vec(0..24_u8, 0..40), 0..8),
    ) {
        let turns: Vec<&[u8]> = [start].into_iter().chain(turns.iter().map(|it| &it[..])).collect();
        let transcript = read(&turns);
        prop_assert!(transcript.sent + transcript.received <= turns.concat().len());
        DnsReader::Tcp(Vec::new()).read(&turns.concat());
    }
}
