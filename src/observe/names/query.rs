//! Questions to one name server, over UDP.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use simple_dns::rdata::{OPT, RData};
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, TYPE};
use tokio::io::Interest;
use tokio::net::UdpSocket;
use tokio::time::timeout;

use crate::model::dns::{DnsReply, FORMAT_ERROR};
use crate::model::probe::Family;

pub const PORT: u16 = 53;
/// The size of reply that Go offers to take.
const EDNS_BYTES: u16 = 1232;
/// Each question is sent this often, so that one lost packet is not taken for a dead server.
const TRIES: u32 = 2;

#[derive(Clone, Copy)]
pub struct QuestionForm {
    pub family: Family,
    pub has_edns: bool,
}

impl From<Family> for QuestionForm {
    fn from(family: Family) -> Self {
        Self { family, has_edns: false }
    }
}

/// One reply for each name, which gets no search domain. The error is this host's own.
pub async fn ask(
    server: SocketAddr,
    names: &[String],
    form: impl Into<QuestionForm>,
    time: Duration,
) -> io::Result<Vec<DnsReply>> {
    let form = form.into();
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    let (first_id, mut replies) = (fastrand::u16(..), vec![DnsReply::Silent; names.len()]);
    for _ in 0..TRIES {
        let round = async {
            socket.connect(server).await?;
            send(&socket, names, form, first_id, &mut replies).await?;
            receive(&socket, first_id, &mut replies).await
        };
        match timeout(time / TRIES, round).await {
            Ok(Ok(())) => break,
            Ok(Err(error)) => {
                let unanswered = replies.iter_mut().filter(|reply| **reply == DnsReply::Silent);
                unanswered.for_each(|reply| *reply = DnsReply::Refused(error.kind().to_string()));
                break;
            }
            Err(_) => {}
        }
    }
    Ok(replies)
}

async fn send(
    socket: &UdpSocket,
    names: &[String],
    form: QuestionForm,
    first_id: u16,
    replies: &mut [DnsReply],
) -> io::Result<()> {
    let unanswered =
        replies.iter_mut().enumerate().filter(|(_, reply)| **reply == DnsReply::Silent);
    for (index, reply) in unanswered {
        match question(first_id.wrapping_add(index as u16), &names[index], form) {
            Some(bytes) => drop(socket.send(&bytes).await?),
            None => *reply = DnsReply::NoSuchName,
        }
    }
    Ok(())
}

async fn receive(socket: &UdpSocket, first_id: u16, replies: &mut [DnsReply]) -> io::Result<()> {
    let mut bytes = vec![0; 1500];
    while replies.contains(&DnsReply::Silent) {
        // A closed port makes the socket report an error, and does not make it readable.
        let length = tokio::select! {
            length = socket.recv(&mut bytes) => length?,
            ready = socket.ready(Interest::ERROR) => {
                ready?;
                return Err(socket.take_error()?.unwrap_or(io::ErrorKind::ConnectionRefused.into()));
            }
        };
        if let Some((id, reply)) = read_reply(&bytes[..length])
            && let Some(place) = replies.get_mut(usize::from(id.wrapping_sub(first_id)))
        {
            *place = reply;
        }
    }
    Ok(())
}

/// `None` for a name that DNS cannot carry.
fn question(id: u16, name: &str, form: QuestionForm) -> Option<Vec<u8>> {
    let kind = if form.family == Family::V4 { TYPE::A } else { TYPE::AAAA };
    let mut packet = Packet::new_query(id);
    packet.set_flags(PacketFlag::RECURSION_DESIRED);
    packet.questions.push(Question::new(
        Name::new(name).ok()?,
        kind.into(),
        CLASS::IN.into(),
        false,
    ));
    *packet.opt_mut() = form.has_edns.then(|| OPT {
        opt_codes: Vec::new(),
        udp_packet_size: EDNS_BYTES,
        version: 0,
    });
    packet.build_bytes_vec().ok()
}

pub fn read_reply(bytes: &[u8]) -> Option<(u16, DnsReply)> {
    let packet =
        Packet::parse(bytes).ok().filter(|packet| packet.has_flags(PacketFlag::RESPONSE))?;
    let addresses = packet.answers.iter().filter_map(|record| match &record.rdata {
        RData::A(a) => Some(Ipv4Addr::from(a.address).into()),
        RData::AAAA(aaaa) => Some(Ipv6Addr::from(aaaa.address).into()),
        _ => None,
    });
    let addresses: Vec<IpAddr> = addresses.collect();
    let reply = match packet.rcode() {
        RCODE::NoError if !addresses.is_empty() => DnsReply::Addresses(addresses),
        RCODE::NoError if packet.has_flags(PacketFlag::TRUNCATION) => DnsReply::Truncated,
        RCODE::NoError => DnsReply::NoAddress,
        RCODE::NameError => DnsReply::NoSuchName,
        RCODE::FormatError => DnsReply::Refused(FORMAT_ERROR.into()),
        RCODE::ServerFailure => DnsReply::Refused("it fails (SERVFAIL)".into()),
        RCODE::Refused => DnsReply::Refused("it refuses (REFUSED)".into()),
        other => DnsReply::Refused(format!("it answers with error {}", other as u16)),
    };
    Some((packet.id(), reply))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(60);

    /// The query itself as a reply with this code, and with an A record if the code is 0.
    fn reply_to(query: &[u8], code: u8) -> Vec<u8> {
        let mut reply = query.to_vec();
        reply[2..4].copy_from_slice(&[0x81, 0x80 | code]);
        if code == 0 {
            reply[7] = 1;
            reply.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 192, 0, 2, 7]);
        }
        reply
    }

    #[tokio::test]
    async fn replies_are_matched_to_their_names_in_any_order() {
        let server = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let answer = async {
            let mut replies = Vec::new();
            for code in [0, 3, 2] {
                let mut query = [0; 512];
                let (length, client) = server.recv_from(&mut query).await.unwrap();
                replies.push((reply_to(&query[..length], code), client));
            }
            for (reply, client) in replies.iter().rev() {
                server.send_to(reply, client).await.unwrap();
            }
        };
        let names = ["a.test", "b_b.test.", "c.test"].map(String::from);
        let asking = ask(server.local_addr().unwrap(), &names, Family::V4, LONG);
        let replies = tokio::join!(asking, answer).0.unwrap();
        assert_eq!(
            replies.iter().map(ToString::to_string).collect::<Vec<_>>(),
            ["192.0.2.7", "no such name (NXDOMAIN)", "it fails (SERVFAIL)"]
        );
    }

    #[tokio::test]
    async fn a_closed_port_refuses_and_an_open_one_can_be_silent() {
        let (server, names) = (UdpSocket::bind("127.0.0.1:0").await.unwrap(), ["a.test".into()]);
        let address = server.local_addr().unwrap();
        let silent = ask(address, &names, Family::V4, Duration::from_millis(20)).await;
        assert_eq!(silent.unwrap(), [DnsReply::Silent]);
        drop(server);
        let closed = ask(address, &names, Family::V4, LONG).await;
        assert_eq!(closed.unwrap(), [DnsReply::Refused("connection refused".into())]);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_reply_is_read_or_dropped(
            changes in proptest::collection::vec((2..40usize, 0..=255u8), 0..6),
            length in 0..=40usize,
        ) {
            let mut reply = reply_to(&question(7, "a.test", Family::V4.into()).unwrap(), 0);
            changes.into_iter().for_each(|(at, byte)| reply[at] = byte);
            assert!(read_reply(&reply[..length]).is_none_or(|(id, _)| id == 7));
        }
    }
}
