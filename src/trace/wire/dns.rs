//! A resolver's queries for addresses, and their answers.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use simple_dns::rdata::RData;
use simple_dns::{Packet, PacketFlag, QTYPE, RCODE, TYPE};

use crate::model::Host;
use crate::trace::facts::LookupResult;

pub struct DnsMessage {
    pub id: u16,
    pub name: Host,
    /// `None` in a query.
    pub result: Option<LookupResult>,
}

/// One direction of a socket to a name server.
pub enum DnsReader {
    Udp,
    /// With the start of the next message, its length first.
    Tcp(Vec<u8>),
}

impl DnsReader {
    pub fn read(&mut self, bytes: &[u8]) -> Vec<DnsMessage> {
        let Self::Tcp(held) = self else { return message(bytes).into_iter().collect() };
        held.extend(bytes);
        let (mut messages, mut rest) = (Vec::new(), &held[..]);
        while let Some((length, after)) = rest.split_first_chunk()
            && let Some((whole, after)) = after.split_at_checked(u16::from_be_bytes(*length).into())
        {
            messages.extend(message(whole));
            rest = after;
        }
        *held = rest.to_vec();
        messages
    }
}

fn message(bytes: &[u8]) -> Option<DnsMessage> {
    let packet = Packet::parse(bytes).ok()?;
    let question = packet.questions.first()?;
    if !matches!(question.qtype, QTYPE::TYPE(TYPE::A | TYPE::AAAA)) {
        return None;
    }
    let addresses = packet.answers.iter().filter_map(|record| match &record.rdata {
        RData::A(a) => Some(IpAddr::from(Ipv4Addr::from(a.address))),
        RData::AAAA(aaaa) => Some(Ipv6Addr::from(aaaa.address).into()),
        _ => None,
    });
    let result = packet.has_flags(PacketFlag::RESPONSE).then(|| match packet.rcode() {
        RCODE::NoError => LookupResult::Addresses(addresses.collect()),
        RCODE::NameError => LookupResult::NoSuchName,
        _ => LookupResult::ServerFailed,
    });
    Some(DnsMessage { id: packet.id(), name: question.qname.to_string().parse().ok()?, result })
}
