//! What the kernel has still to deliver on a connection.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::input::background;
use crate::model::observation::SendQueue;

/// The kernel's table is long on a busy host.
const LONGEST_WAIT: Duration = Duration::from_millis(350);
/// Between two reads. In an outage every probe asks, and each adds a row.
const PAUSE: Duration = Duration::from_millis(100);

/// By the local and the remote address, as the table lists them.
type Questions = HashMap<String, oneshot::Sender<SendQueue>>;

/// One read of the table answers all who are waiting.
#[derive(Default)]
pub struct SocketTable {
    /// For IPv4 and for IPv6.
    questions: Mutex<[Questions; 2]>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

impl SocketTable {
    /// The kernel lists a closed socket for as long as it has something to send.
    pub async fn send_queue(&self, local: SocketAddr, remote: SocketAddr) -> Option<SendQueue> {
        let questions = || self.questions.lock().unwrap_or_else(PoisonError::into_inner);
        let (sender, answer) = oneshot::channel();
        {
            let questions = &mut questions()[usize::from(local.is_ipv6())];
            questions.retain(|_, sender| !sender.is_closed());
            questions.insert(format!("{} {}", as_listed(local), as_listed(remote)), sender);
        }
        let read = async {
            let turn = Arc::clone(&self.turn).lock_owned().await;
            let all = std::mem::take(&mut *questions());
            let _ = background::call(move || {
                ["tcp", "tcp6"]
                    .into_iter()
                    .zip(all)
                    .for_each(|(table, all)| answer_from(table, all));
                std::thread::sleep(PAUSE);
                drop(turn);
            })
            .await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            answer = timeout(LONGEST_WAIT, answer) => answer.ok()?.ok(),
            never = read => never,
        }
    }
}

fn answer_from(table: &str, mut questions: Questions) {
    let file = (!questions.is_empty()).then(|| File::open(format!("/proc/self/net/{table}")).ok());
    let lines = file.flatten().into_iter().flat_map(|file| BufReader::new(file).lines());
    for line in lines.map_while(Result::ok) {
        let row = line.split_once(": ").map_or("", |(_, row)| row);
        let end = row.match_indices(' ').nth(1).map_or(0, |(end, _)| end);
        if let Some(sender) = questions.remove(&row[..end])
            && let Some(queue) = read_row(row[end..].trim_start())
        {
            // The caller may have given up.
            let _ = sender.send(queue);
        }
        if questions.is_empty() {
            break;
        }
    }
}

fn as_listed(address: SocketAddr) -> String {
    let octets = match address.ip() {
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    let words =
        octets.as_chunks().0.iter().map(|word| format!("{:08X}", u32::from_ne_bytes(*word)));
    format!("{}:{:04X}", words.collect::<String>(), address.port())
}

/// The columns after the two addresses: state, both queues, timer and its time, retransmissions.
fn read_row(row: &str) -> Option<SendQueue> {
    const RETRANSMISSION_TIMER: u64 = 1;
    let numbers = row.split([' ', ':']).map_while(|field| u64::from_str_radix(field, 16).ok());
    let [state, queued, _, timer, _, retries] = numbers.take(6).collect::<Vec<_>>()[..] else {
        return None;
    };
    // In FIN_WAIT1, LAST_ACK and CLOSING the probe's own FIN counts as a byte.
    let unacknowledged = queued.saturating_sub(matches!(state, 4 | 9 | 11).into());
    let is_in_flight = unacknowledged > 0 && timer == RETRANSMISSION_TIMER;
    Some(SendQueue { unacknowledged, retransmissions: if is_in_flight { retries } else { 0 } })
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use futures_util::future::join_all;

    use super::*;

    #[test]
    fn a_row_tells_lost_packets_from_a_peer_that_does_not_read() {
        let read = |row| read_row(row).map(|queue| (queue.unacknowledged, queue.retransmissions));
        assert_eq!(read("01 00001000:00000000 01:00000050 00000003     0"), Some((4096, 3)));
        assert_eq!(read("04 00001001:00000000 04:00000050 00000002     0"), Some((4096, 0)));
        assert_eq!(read("04 00000001:00000000 01:00000050 00000001     0"), Some((0, 0)));
        assert_eq!(read("01 nonsense"), None);
    }

    #[tokio::test]
    async fn many_connections_are_answered_together_and_an_unknown_one_is_not() {
        let (table, listener) = (SocketTable::default(), TcpListener::bind("127.0.0.1:0").unwrap());
        let remote = listener.local_addr().unwrap();
        let streams = [(); 50].map(|()| TcpStream::connect(remote).unwrap());
        let locals = streams.iter().map(|stream| stream.local_addr().unwrap()).chain([remote]);
        let mut answers = join_all(locals.map(|local| table.send_queue(local, remote))).await;
        assert_eq!((answers.pop(), answers), (Some(None), vec![Some(SendQueue::default()); 50]));
    }
}
