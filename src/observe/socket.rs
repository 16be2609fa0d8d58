//! Options of a TCP socket.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use rustix::io::Errno;
use socket2::{Domain, Socket, TcpKeepalive, Type};
use tokio::net::TcpStream;

use crate::model::trial::SMALL_SEGMENT_BYTES;

const KEEP_ALIVES: u32 = 3;
/// By then the kernel has ended a connection whose keep-alives get no answer.
pub const KEEP_ALIVE_WAIT: Duration = Duration::from_millis(1000 * KEEP_ALIVES as u64 + 1500);

/// Sends the SYN. The segment size is announced in it, so it holds in both directions.
pub fn start_connecting(address: SocketAddr, small_packets: bool) -> io::Result<TcpStream> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    if small_packets {
        socket.set_tcp_mss(SMALL_SEGMENT_BYTES)?;
    }
    match socket.connect(&address.into()) {
        Err(error) if Errno::from_io_error(&error) != Some(Errno::INPROGRESS) => Err(error),
        _ => TcpStream::from_std(socket.into()),
    }
}

pub async fn connected(stream: TcpStream) -> io::Result<TcpStream> {
    stream.writable().await?;
    stream.take_error()?.map_or(Ok(stream), Err)
}

/// One each second. An answer shows only in that the connection does not fail.
pub fn send_keep_alives(socket: &Socket) -> io::Result<()> {
    let second = Duration::from_secs(1);
    let timing = TcpKeepalive::new().with_time(second).with_interval(second);
    socket.set_tcp_keepalive(&timing.with_retries(KEEP_ALIVES))
}
