//! Connecting to every address of a name, raced as in RFC 8305.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};

use crate::model::observation::{AddressAttempt, Fault};
use crate::observe::socket;
use crate::observe::suspend::Suspender;

/// How long an address has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

/// How long earlier addresses may still answer once a later one has. A client that tries them in
/// turn fails at a silent one, so one lost packet must not pass for silence.
#[derive(Clone, Copy, Default)]
pub struct SilenceWait {
    pub time: Duration,
    pub for_other_ip_version: bool,
}

/// Notes each address in `tried` as it goes, so that they are known when the deadline cuts in.
pub async fn connect(
    addresses: &[IpAddr],
    port: u16,
    wait: SilenceWait,
    small_packets: bool,
    suspender: Option<&Suspender<'_>>,
    tried: &mut Vec<AddressAttempt>,
) -> Result<TcpStream, Fault> {
    let mut waiting = alternate_families(addresses).into_iter();
    let mut racing = FuturesUnordered::new();
    tried.reserve_exact(waiting.len());
    loop {
        if let Some(address) = waiting.next() {
            let (address, index) = (SocketAddr::new(address, port), tried.len());
            tried.push(AddressAttempt { address, outcome: None });
            let stream = socket::start_connecting(address, small_packets);
            suspender.inspect(|suspender| suspender.note_socket(stream.as_ref().ok()));
            racing.push(async move { (index, async { socket::connected(stream?).await }.await) });
        }
        if waiting.len() == 0 {
            suspender.inspect(|it| it.waits_for(|index| tried[index].outcome.is_none()));
        }
        let ended = tokio::select! {
            biased;
            ended = racing.next() => ended,
            () = tokio::time::sleep(HEAD_START), if waiting.len() > 0 => continue,
        };
        match ended {
            Some((index, Ok(stream))) => {
                tried[index].outcome = Some(Ok(()));
                let is_ipv6 = tried[index].address.is_ipv6();
                let is_awaited = |earlier: &AddressAttempt| {
                    earlier.outcome.is_none()
                        && (wait.for_other_ip_version || earlier.address.is_ipv6() == is_ipv6)
                };
                let end = Instant::now() + wait.time;
                while tried[..index].iter().any(is_awaited)
                    && let Ok(Some((other, ended))) = timeout_at(end, racing.next()).await
                {
                    tried[other].outcome = Some(ended.map(drop).map_err(Fault::from));
                }
                suspender.inspect(|suspender| suspender.waits_for(|other| other == index));
                stream.set_nodelay(true)?;
                return Ok(stream);
            }
            Some((index, Err(error))) => tried[index].outcome = Some(Err(error.into())),
            None => return Err(most_telling(tried)),
        }
    }
}

/// Keeps the resolver's order within each family.
fn alternate_families(addresses: &[IpAddr]) -> Vec<IpAddr> {
    let mut ranked = Vec::new();
    let mut counts = [0, 0];
    for &address in addresses {
        if ranked.iter().all(|&(_, known)| known != address) {
            let count = &mut counts[usize::from(address.is_ipv6())];
            ranked.push((*count, address));
            *count += 1;
        }
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, address)| address).collect()
}

/// A host without IPv6 has no route to half of most names, which says nothing about the target.
fn most_telling(tried: &[AddressAttempt]) -> Fault {
    let faults = tried.iter().filter_map(|attempt| attempt.outcome.clone()?.err());
    faults.min_by_key(|fault| matches!(fault, Fault::Unreachable(_))).unwrap_or(Fault::Closed)
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    fn addresses(text: &str) -> Vec<IpAddr> {
        text.split(' ').map(|address| address.parse().unwrap()).collect()
    }

    #[test]
    fn families_take_turns_and_repeats_are_dropped() {
        let given = addresses("::1 ::2 ::1 ::3 127.0.0.1 127.0.0.2");
        assert_eq!(alternate_families(&given), addresses("::1 127.0.0.1 ::2 127.0.0.2 ::3"));
    }

    #[tokio::test]
    async fn the_next_address_is_tried_when_one_fails() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let open = listener.local_addr().unwrap();
        let mut tried = Vec::new();
        let stream = connect(
            &addresses("::1 127.0.0.1"),
            open.port(),
            SilenceWait::default(),
            false,
            None,
            &mut tried,
        )
        .await
        .unwrap();
        assert_eq!(stream.peer_addr().unwrap(), open);
        assert!(matches!(tried[0].outcome, Some(Err(_))), "{tried:?}");
        assert_eq!(tried[1].outcome, Some(Ok(())));
    }
}
