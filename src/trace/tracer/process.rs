//! One traced process: its sockets, the roots that it opened, and what each call does to them.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;
use nix::unistd::Pid;

use super::call::{self, Buffers, SocketAddress, SystemCall};
use super::names::HOSTS_FILE;
use super::procfs::{self, SocketKind};
use super::recorder::EventRecorder;
use super::socket::{SocketEvent, SocketRole, TracedSocket};
use super::trust_files;
use crate::trace::facts::{BlindSpot, BlindSpotKind, TraceEvent, TracedConnection, TracedProgram};

const DNS_PORT: u16 = 53;
/// Through these, glibc has another process look names up.
const LOOKUP_SERVICES: [&str; 2] = ["nscd/socket", "io.systemd.Resolve"];
/// After this many unrelated calls, sockets that expect no response are no longer watched.
const IDLE_CALLS: usize = 200;

pub struct TracedProcess {
    pid: Pid,
    name: String,
    /// Read at its first use of the network.
    program: Option<Arc<TracedProgram>>,
    trust_files: Arc<Vec<PathBuf>>,
    has_read_hosts: bool,
    /// By inode.
    sockets: HashMap<u64, TracedSocket>,
    /// The sockets whose bytes are read. While there is one, the process stops at every call.
    watched: HashSet<u64>,
    idle_calls: usize,
}

/// What is left to do when a call returns.
pub enum PendingCall {
    OnSocket(u64, SystemCall),
    Open(PathBuf),
    Unseen(BlindSpotKind),
    Nothing,
}

impl TracedProcess {
    /// For a process that has just become a program.
    pub fn new(pid: Pid, name: String) -> Self {
        Self {
            pid,
            name,
            program: None,
            trust_files: Arc::default(),
            has_read_hosts: false,
            sockets: HashMap::new(),
            watched: HashSet::new(),
            idle_calls: 0,
        }
    }

    pub fn child(&self, pid: Pid) -> Self {
        let (trust_files, has_read_hosts) = (Arc::clone(&self.trust_files), self.has_read_hosts);
        Self { trust_files, has_read_hosts, ..Self::new(pid, self.name.clone()) }
    }

    pub fn is_watched(&self) -> bool {
        !self.watched.is_empty()
    }

    pub fn enter(&mut self, thread: Pid, call: SystemCall, to: &mut EventRecorder) -> PendingCall {
        self.idle_calls += 1;
        if self.idle_calls > IDLE_CALLS {
            self.idle_calls = 0;
            let sockets = &self.sockets;
            self.watched.retain(|inode| sockets[inode].role.awaits_an_answer());
        }
        let pending = self.try_enter(thread, call, to);
        pending.map_err(|errno| self.unreadable(errno, to)).unwrap_or(PendingCall::Nothing)
    }

    pub fn leave(
        &mut self,
        thread: Pid,
        pending: PendingCall,
        result: nix::Result<usize>,
        to: &mut EventRecorder,
    ) {
        match (pending, result) {
            (PendingCall::OnSocket(inode, call), _) => {
                if let Err(errno) = self.leave_socket(thread, inode, call, result, to) {
                    self.unreadable(errno, to);
                }
            }
            (PendingCall::Open(path), Ok(fd)) => {
                let descriptor = procfs::descriptor(thread, fd as i32);
                trust_files::add(&mut self.trust_files, &path, &descriptor);
            }
            (PendingCall::Unseen(kind), Ok(_)) => self.unseen(kind, to),
            _ => {}
        }
    }

    /// Before its exit closes them.
    pub fn note_socket_states(&mut self, to: &mut EventRecorder) {
        for inode in self.sockets.keys().copied().collect::<Vec<_>>() {
            self.note_state(inode, to);
        }
    }

    pub fn end(mut self, failed: bool, to: &mut EventRecorder) {
        for inode in self.sockets.keys().copied().collect::<Vec<_>>() {
            self.close(inode, to);
        }
        if let Some(program) = self.program {
            to.report(TraceEvent::Exit { pid: program.pid, failed });
        }
    }

    pub fn unseen(&self, kind: BlindSpotKind, to: &mut EventRecorder) {
        to.report(TraceEvent::Unseen(BlindSpot { kind, program: self.name.clone() }));
    }

    fn try_enter(
        &mut self,
        thread: Pid,
        call: SystemCall,
        to: &mut EventRecorder,
    ) -> nix::Result<PendingCall> {
        let fd = match call {
            SystemCall::Other => return Ok(PendingCall::Nothing),
            SystemCall::SetUpRing => return Ok(PendingCall::Unseen(BlindSpotKind::IoUring)),
            SystemCall::Open { path } => {
                let path = call::path(thread, path)?;
                self.has_read_hosts |= path == Path::new(HOSTS_FILE);
                let matters = trust_files::may_hold_roots(&path);
                return Ok(if matters { PendingCall::Open(path) } else { PendingCall::Nothing });
            }
            SystemCall::Connect { fd, address } | SystemCall::Send { fd, address, .. } => {
                match (address != 0).then(|| SocketAddress::read(thread, address)).transpose()? {
                    Some(SocketAddress::Inet(remote)) => self.open(thread, fd, remote, to),
                    Some(SocketAddress::Unix(path))
                        if LOOKUP_SERVICES.iter().any(|service| path.ends_with(service)) =>
                    {
                        return Ok(PendingCall::Unseen(BlindSpotKind::LookupService));
                    }
                    _ => {}
                }
                fd
            }
            SystemCall::Receive { fd, .. }
            | SystemCall::AskError { fd, .. }
            | SystemCall::AskPeer { fd }
            | SystemCall::Duplicate { fd }
            | SystemCall::Shutdown { fd }
            | SystemCall::Close { fd } => fd,
        };
        let inode = (!self.sockets.is_empty()).then(|| procfs::socket_inode(thread, fd)).flatten();
        let Some((inode, socket)) = inode.and_then(|at| Some((at, self.sockets.get_mut(&at)?)))
        else {
            return Ok(PendingCall::Nothing);
        };
        socket.fd = fd;
        match call {
            SystemCall::Close { .. } if socket.copies > 1 => socket.copies -= 1,
            SystemCall::Close { .. } => {
                self.note_state(inode, to);
                self.close(inode, to);
            }
            SystemCall::Shutdown { .. } => {
                self.note_state(inode, to);
                self.record(inode, SocketEvent::ShutDown, to);
            }
            _ if self.watched.contains(&inode) => return Ok(PendingCall::OnSocket(inode, call)),
            _ => {}
        }
        Ok(PendingCall::Nothing)
    }

    fn leave_socket(
        &mut self,
        thread: Pid,
        inode: u64,
        call: SystemCall,
        result: nix::Result<usize>,
        to: &mut EventRecorder,
    ) -> nix::Result<()> {
        let mut each = |data: Buffers, count, event: fn(&[u8]) -> SocketEvent<'_>| {
            let messages = data.read(thread, count)?;
            messages.iter().for_each(|bytes| self.record(inode, event(bytes), to));
            Ok(())
        };
        let event = match (call, result) {
            (SystemCall::Send { data, .. }, Ok(count @ 1..)) => {
                return each(data, count, |bytes| SocketEvent::Sent(bytes));
            }
            (SystemCall::Receive { data, .. }, Ok(count @ 1..)) => {
                return each(data, count, |bytes| SocketEvent::Received(bytes));
            }
            (SystemCall::Receive { .. }, Ok(_)) => SocketEvent::PeerClosed,
            (SystemCall::Connect { .. } | SystemCall::AskPeer { .. }, Ok(_))
            | (SystemCall::Connect { .. }, Err(Errno::EISCONN)) => SocketEvent::Connected,
            (SystemCall::AskError { value, .. }, Ok(_)) => match call::integer(thread, value)? {
                // There is also no error while there is no answer, so the kernel is asked first.
                0 => self.state(inode).unwrap_or(SocketEvent::Connected),
                errno => SocketEvent::Failed(Errno::from_raw(errno)),
            },
            (SystemCall::Duplicate { .. }, Ok(_)) => {
                self.sockets.entry(inode).and_modify(|socket| socket.copies += 1);
                return Ok(());
            }
            (_, Err(errno)) => SocketEvent::Failed(errno),
            _ => return Ok(()),
        };
        self.record(inode, event, to);
        Ok(())
    }

    /// Starts to watch a socket that is given an address.
    fn open(&mut self, thread: Pid, fd: i32, remote: SocketAddr, to: &mut EventRecorder) {
        let Some(inode) = procfs::socket_inode(thread, fd) else { return };
        let Some(kind) = procfs::socket_kind(thread, fd) else { return };
        let is_dns = remote.port() == DNS_PORT;
        match self.sockets.get(&inode).map(|socket| &socket.role) {
            None => {}
            Some(SocketRole::Resolver(_)) => {
                self.watched.insert(inode);
                return;
            }
            Some(SocketRole::Datagrams { .. }) if is_dns => self.close(inode, to),
            // A socket may be tried again after its connect has failed.
            Some(role) if role.has_failed_to_connect() => self.close(inode, to),
            Some(_) => return,
        }
        if remote.port() == 0 {
            return;
        }
        if !to.admit_socket() {
            return self.unseen(BlindSpotKind::TooMany, to);
        }
        let program = self.program.get_or_insert_with(|| to.program(self.pid, thread, &self.name));
        let (program, now) = (Arc::clone(program), to.now());
        let role = match kind {
            _ if is_dns => SocketRole::resolver(program, kind),
            SocketKind::Udp => SocketRole::Datagrams { program, is_used: false },
            SocketKind::Tcp => SocketRole::stream(TracedConnection {
                program,
                remote: Some(remote),
                looked_up: to.names.looked_up(remote.ip()),
                listed_as: if self.has_read_hosts { to.names.listed(remote.ip()) } else { vec![] },
                started: now,
                last_active: now,
                ..TracedConnection::default()
            }),
        };
        self.sockets.insert(inode, TracedSocket { fd, copies: 1, role });
        self.watched.insert(inode);
        self.idle_calls = 0;
    }

    fn record(&mut self, inode: u64, event: SocketEvent<'_>, to: &mut EventRecorder) {
        let Some(socket) = self.sockets.get_mut(&inode) else { return };
        let events = socket.role.record(event, to.now());
        if socket.role.has_enough() {
            self.watched.remove(&inode);
        }
        self.idle_calls = 0;
        self.report(events, to);
    }

    fn state(&self, inode: u64) -> Option<SocketEvent<'static>> {
        let socket =
            self.sockets.get(&inode).filter(|s| matches!(s.role, SocketRole::Stream(_)))?;
        procfs::socket_state(self.pid, socket.fd, inode).map(SocketEvent::State)
    }

    fn note_state(&mut self, inode: u64, to: &mut EventRecorder) {
        if let Some(state) = self.state(inode) {
            self.record(inode, state, to);
        }
    }

    fn close(&mut self, inode: u64, to: &mut EventRecorder) {
        self.watched.remove(&inode);
        if let Some(socket) = self.sockets.remove(&inode) {
            to.release_socket();
            self.report(socket.role.end(to.now(), to.has_timed_out()), to);
        }
    }

    fn report(&self, events: Vec<TraceEvent>, to: &mut EventRecorder) {
        for mut event in events {
            if let TraceEvent::Connection(connection) = &mut event {
                connection.trust_files = Arc::clone(&self.trust_files);
            }
            to.report(event);
        }
    }

    /// Other errors are a bad pointer of the program's own, or a thread that was killed.
    fn unreadable(&self, errno: Errno, to: &mut EventRecorder) {
        if matches!(errno, Errno::EPERM | Errno::ENOSYS) {
            self.unseen(BlindSpotKind::Unreadable, to);
        }
    }
}

impl PendingCall {
    pub fn matters(&self) -> bool {
        !matches!(self, Self::Nothing)
    }
}
