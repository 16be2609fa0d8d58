//! The system calls that the tracer reads, and their arguments.

use std::ffi::OsStr;
use std::net::{IpAddr, SocketAddr, SocketAddrV6};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use nix::libc::{self, c_long};
use nix::unistd::Pid;

use super::ptrace;

/// The filter always stops at these, and at `sendto` with an address.
pub const FILTERED: &[c_long] = &[
    libc::SYS_connect,
    libc::SYS_close,
    libc::SYS_shutdown,
    libc::SYS_openat,
    libc::SYS_openat2,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_open,
    libc::SYS_io_uring_setup,
];

/// The limit for one call. A connection that moves so much at once is not read further.
const MOST_BYTES: usize = 64 << 10;
const MOST_MESSAGES: usize = 16;
const LONGEST_PATH: usize = 1024;

pub enum SystemCall {
    Connect {
        fd: i32,
        address: u64,
    },
    Send {
        fd: i32,
        data: Buffers,
        address: u64,
    },
    Receive {
        fd: i32,
        data: Buffers,
    },
    /// `getsockopt` for SO_ERROR.
    AskError {
        fd: i32,
        value: u64,
    },
    AskPeer {
        fd: i32,
    },
    Duplicate {
        fd: i32,
    },
    Shutdown {
        fd: i32,
    },
    Close {
        fd: i32,
    },
    Open {
        path: u64,
    },
    SetUpRing,
    Other,
}

/// Where a call's bytes are in the thread's memory.
#[derive(Clone, Copy)]
pub enum Buffers {
    One(u64),
    /// A list of `iovec`, and its length.
    Vector(u64, u64),
    /// A `msghdr`.
    Message(u64),
    /// A list of `mmsghdr`.
    Messages(u64),
}

pub enum SocketAddress {
    Inet(SocketAddr),
    Unix(PathBuf),
    Other,
}

impl SystemCall {
    pub fn new(number: c_long, [first, second, third, fourth, fifth, _]: [u64; 6]) -> Self {
        let fd = first as i32;
        let send = |data| Self::Send { fd, data, address: 0 };
        // Bytes that are only peeked at come again.
        let receive = |data, flags: u64| match flags as i32 & (libc::MSG_PEEK | libc::MSG_ERRQUEUE)
        {
            0 => Self::Receive { fd, data },
            _ => Self::Other,
        };
        match number {
            libc::SYS_connect => Self::Connect { fd, address: second },
            libc::SYS_write => send(Buffers::One(second)),
            libc::SYS_writev => send(Buffers::Vector(second, third)),
            libc::SYS_sendto => Self::Send { fd, data: Buffers::One(second), address: fifth },
            libc::SYS_sendmsg => send(Buffers::Message(second)),
            libc::SYS_sendmmsg => send(Buffers::Messages(second)),
            libc::SYS_read if third > 0 => receive(Buffers::One(second), 0),
            libc::SYS_readv => receive(Buffers::Vector(second, third), 0),
            libc::SYS_recvfrom if third > 0 => receive(Buffers::One(second), fourth),
            libc::SYS_recvmsg => receive(Buffers::Message(second), third),
            libc::SYS_recvmmsg => receive(Buffers::Messages(second), fourth),
            libc::SYS_getsockopt
                if (second as i32, third as i32) == (libc::SOL_SOCKET, libc::SO_ERROR) =>
            {
                Self::AskError { fd, value: fourth }
            }
            libc::SYS_getpeername => Self::AskPeer { fd },
            libc::SYS_dup | libc::SYS_dup3 => Self::Duplicate { fd },
            #[cfg(target_arch = "x86_64")]
            libc::SYS_dup2 => Self::Duplicate { fd },
            libc::SYS_fcntl if matches!(second as i32, libc::F_DUPFD | libc::F_DUPFD_CLOEXEC) => {
                Self::Duplicate { fd }
            }
            libc::SYS_shutdown => Self::Shutdown { fd },
            libc::SYS_close => Self::Close { fd },
            libc::SYS_openat | libc::SYS_openat2 => Self::Open { path: second },
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => Self::Open { path: first },
            libc::SYS_io_uring_setup => Self::SetUpRing,
            _ => Self::Other,
        }
    }
}

impl Buffers {
    /// The messages that a call moved, given its result.
    pub fn read(self, thread: Pid, result: usize) -> nix::Result<Vec<Vec<u8>>> {
        const MMSGHDR: u64 = size_of::<libc::mmsghdr>() as u64;
        let length = result.min(MOST_BYTES);
        match self {
            Self::One(address) => Ok(vec![ptrace::read(thread, address, length)?]),
            Self::Vector(address, count) => {
                let mut bytes = Vec::new();
                for index in 0..count {
                    let [base, size] = words(thread, address.wrapping_add(16 * index))?;
                    let wanted = (size as usize).min(length - bytes.len());
                    bytes.extend(ptrace::read(thread, base, wanted)?);
                    if bytes.len() == length {
                        break;
                    }
                }
                Ok(vec![bytes])
            }
            Self::Message(address) => {
                let [_, _, vector, count] = words(thread, address)?;
                Self::Vector(vector, count).read(thread, length)
            }
            Self::Messages(address) => {
                let mut messages = Vec::new();
                for index in 0..result.min(MOST_MESSAGES) as u64 {
                    let header = address.wrapping_add(MMSGHDR * index);
                    let [.., moved] = words::<8>(thread, header)?;
                    messages.extend(Self::Message(header).read(thread, moved as u32 as usize)?);
                }
                Ok(messages)
            }
        }
    }
}

impl SocketAddress {
    pub fn read(thread: Pid, address: u64) -> nix::Result<Self> {
        let bytes = ptrace::read(thread, address, size_of::<libc::sockaddr_un>())?;
        Ok(Self::parse(&bytes).unwrap_or(Self::Other))
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (family, rest) = bytes.split_first_chunk()?;
        let port = u16::from_be_bytes(*rest.first_chunk()?);
        match u16::from_ne_bytes(*family).into() {
            libc::AF_INET => Some(Self::Inet((*rest.get(2..)?.first_chunk::<4>()?, port).into())),
            libc::AF_INET6 => {
                let (octets, scope) = rest.get(6..)?.split_first_chunk::<16>()?;
                let scope = u32::from_ne_bytes(*scope.first_chunk()?);
                // Java reaches IPv4 addresses from IPv6 sockets.
                Some(Self::Inet(match IpAddr::from(*octets).to_canonical() {
                    IpAddr::V6(address) if address.is_unicast_link_local() => {
                        SocketAddrV6::new(address, port, 0, scope).into()
                    }
                    address => (address, port).into(),
                }))
            }
            libc::AF_UNIX => Some(Self::Unix(until_nul(rest))),
            _ => None,
        }
    }
}

pub fn path(thread: Pid, address: u64) -> nix::Result<PathBuf> {
    Ok(until_nul(&ptrace::read(thread, address, LONGEST_PATH)?))
}

pub fn integer(thread: Pid, address: u64) -> nix::Result<i32> {
    let bytes = ptrace::read(thread, address, 4)?;
    Ok(i32::from_ne_bytes(*bytes.first_chunk().ok_or(nix::Error::EFAULT)?))
}

fn words<const N: usize>(thread: Pid, address: u64) -> nix::Result<[u64; N]> {
    let bytes = ptrace::read(thread, address, 8 * N)?;
    let words = bytes.as_chunks().0.first_chunk::<N>().ok_or(nix::Error::EFAULT)?;
    Ok(words.map(u64::from_ne_bytes))
}

fn until_nul(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into()
}
