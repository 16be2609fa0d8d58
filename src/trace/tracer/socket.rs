//! What the calls on one socket show.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;

use super::procfs::{SocketKind, SocketState};
use crate::model::Host;
use crate::model::observation::Fault;
use crate::trace::facts::{
    BlindSpot, BlindSpotKind, ClosedBy, LookupResult, TraceEvent, TracedConnection, TracedLookup,
    TracedProgram,
};
use crate::trace::wire::StreamReader;
use crate::trace::wire::dns::DnsReader;

const MOST_QUESTIONS: usize = 64;

pub struct TracedSocket {
    /// The descriptor that was last used.
    pub fd: i32,
    /// How many descriptors the process has for it.
    pub copies: usize,
    pub role: SocketRole,
}

pub enum SocketRole {
    Stream(Box<OpenStream>),
    Resolver(ResolverSocket),
    /// UDP to another port. Resolvers connect such sockets only to sort addresses.
    Datagrams {
        program: Arc<TracedProgram>,
        is_used: bool,
    },
}

pub struct OpenStream {
    connection: TracedConnection,
    reader: StreamReader,
    is_shut_down: bool,
}

pub struct ResolverSocket {
    program: Arc<TracedProgram>,
    questions: DnsReader,
    answers: DnsReader,
    /// Each query's id, name and time.
    waiting: Vec<(u16, Host, Duration)>,
}

/// What a call did to a socket.
pub enum SocketEvent<'a> {
    Connected,
    Sent(&'a [u8]),
    Received(&'a [u8]),
    PeerClosed,
    ShutDown,
    Failed(Errno),
    State(SocketState),
}

impl SocketRole {
    pub fn stream(connection: TracedConnection) -> Self {
        let reader = StreamReader::default();
        Self::Stream(Box::new(OpenStream { connection, reader, is_shut_down: false }))
    }

    pub fn resolver(program: Arc<TracedProgram>, kind: SocketKind) -> Self {
        let [questions, answers] = [(); 2].map(|()| match kind {
            SocketKind::Tcp => DnsReader::Tcp(Vec::new()),
            SocketKind::Udp => DnsReader::Udp,
        });
        Self::Resolver(ResolverSocket { program, questions, answers, waiting: Vec::new() })
    }

    pub fn record(&mut self, event: SocketEvent<'_>, now: Duration) -> Vec<TraceEvent> {
        match (self, event) {
            (Self::Stream(stream), event) => stream.record(event, now).into_iter().collect(),
            (Self::Resolver(resolver), event) => resolver.record(event, now),
            (Self::Datagrams { program, is_used }, SocketEvent::Sent(_)) => {
                *is_used = true;
                let program = program.name.clone();
                vec![TraceEvent::Unseen(BlindSpot { kind: BlindSpotKind::Udp, program })]
            }
            (Self::Datagrams { .. }, _) => Vec::new(),
        }
    }

    /// Whether its further calls would tell nothing new.
    pub fn has_enough(&self) -> bool {
        match self {
            Self::Stream(stream) => stream.reader.has_enough(),
            Self::Resolver(_) => false,
            Self::Datagrams { is_used, .. } => *is_used,
        }
    }

    pub fn has_failed_to_connect(&self) -> bool {
        matches!(self, Self::Stream(stream) if matches!(stream.connection.connect, Some(Err(_))))
    }

    pub fn awaits_an_answer(&self) -> bool {
        match self {
            Self::Stream(stream) => !stream.reader.is_answered() && !self.has_failed_to_connect(),
            Self::Resolver(resolver) => !resolver.waiting.is_empty(),
            Self::Datagrams { .. } => false,
        }
    }

    pub fn end(self, now: Duration, timed_out: bool) -> Vec<TraceEvent> {
        match self {
            Self::Stream(stream) => {
                let OpenStream { mut connection, reader, .. } = *stream;
                (connection.transcript, connection.ended) = (reader.transcript, now);
                if timed_out && connection.closed_by == ClosedBy::Program {
                    connection.closed_by = ClosedBy::Timeout;
                }
                vec![TraceEvent::Connection(connection.into())]
            }
            Self::Resolver(mut resolver) => resolver.give_up(&LookupResult::Unanswered, now),
            Self::Datagrams { .. } => Vec::new(),
        }
    }
}

impl OpenStream {
    fn record(&mut self, event: SocketEvent<'_>, now: Duration) -> Option<TraceEvent> {
        let connection = &mut self.connection;
        let is_connecting = connection.connect.is_none();
        let (mut closed_by, mut earlier, mut has_moved) = (None, None, false);
        match event {
            SocketEvent::Failed(errno) if is_connecting => {
                connection.connect = Some(Err(connect_fault(errno)?));
                return None;
            }
            SocketEvent::Failed(Errno::ECONNRESET) => closed_by = Some(ClosedBy::Reset),
            SocketEvent::Failed(Errno::EPIPE) => closed_by = Some(ClosedBy::Peer),
            SocketEvent::Failed(_) => return None,
            SocketEvent::ShutDown => {
                self.is_shut_down = true;
                return None;
            }
            SocketEvent::State(state) => {
                connection.local = state.local.filter(|local| !local.ip().is_unspecified());
                if is_connecting && !state.is_connected {
                    return None;
                }
                let how = if state.is_dead { ClosedBy::Reset } else { ClosedBy::Peer };
                closed_by = state.peer_closed.then_some(how);
            }
            SocketEvent::PeerClosed => closed_by = Some(ClosedBy::Peer),
            SocketEvent::Connected => has_moved = is_connecting,
            SocketEvent::Sent(bytes) => {
                earlier = self.reader.sent(bytes);
                // Many servers close in reply, before the program does.
                self.is_shut_down |= self.reader.has_ended_tls_first();
                has_moved = !self.reader.was_only_control();
            }
            SocketEvent::Received(bytes) => {
                self.reader.received(bytes);
                has_moved = !self.reader.was_only_control();
            }
        }
        if has_moved {
            connection.last_active = now;
        }
        connection.connect.get_or_insert(Ok(()));
        if connection.closed_by == ClosedBy::Program && !self.is_shut_down {
            connection.closed_by = closed_by.unwrap_or_default();
        }
        let earlier = TracedConnection { transcript: earlier?, ended: now, ..connection.clone() };
        Some(TraceEvent::Connection(earlier.into()))
    }
}

/// `None` for what only says that there is no answer yet.
fn connect_fault(errno: Errno) -> Option<Fault> {
    match errno {
        Errno::ECONNREFUSED => Some(Fault::Refused),
        Errno::ECONNRESET => Some(Fault::Reset),
        Errno::ETIMEDOUT => Some(Fault::TimedOut),
        Errno::ENETUNREACH
        | Errno::EHOSTUNREACH
        | Errno::EHOSTDOWN
        | Errno::EADDRNOTAVAIL
        | Errno::EAFNOSUPPORT
        | Errno::EINVAL
        | Errno::EACCES
        | Errno::EPERM => Some(Fault::Unreachable(errno.desc().to_lowercase())),
        _ => None,
    }
}

impl ResolverSocket {
    fn record(&mut self, event: SocketEvent<'_>, now: Duration) -> Vec<TraceEvent> {
        match event {
            SocketEvent::Sent(bytes) => {
                let asked = self.questions.read(bytes).into_iter();
                self.waiting.extend(asked.map(|question| (question.id, question.name, now)));
                self.waiting.truncate(MOST_QUESTIONS);
                Vec::new()
            }
            SocketEvent::Received(bytes) => {
                let answers = self.answers.read(bytes).into_iter();
                let lookups = answers.filter_map(|answer| {
                    let is_for = |(id, name, _): &mut (u16, Host, _)| {
                        *id == answer.id && *name == answer.name
                    };
                    let asked = self.waiting.extract_if(.., is_for).map(|(.., at)| at).min();
                    Some(self.lookup(answer.name, answer.result?, asked.unwrap_or(now), now))
                });
                lookups.collect()
            }
            SocketEvent::Failed(errno) if connect_fault(errno).is_some() => {
                self.give_up(&LookupResult::ServerFailed, now)
            }
            _ => Vec::new(),
        }
    }

    fn give_up(&mut self, result: &LookupResult, now: Duration) -> Vec<TraceEvent> {
        let waiting = mem::take(&mut self.waiting).into_iter();
        waiting.map(|(_, name, asked)| self.lookup(name, result.clone(), asked, now)).collect()
    }

    fn lookup(
        &self,
        name: Host,
        result: LookupResult,
        asked: Duration,
        ended: Duration,
    ) -> TraceEvent {
        let program = Arc::clone(&self.program);
        TraceEvent::Lookup(TracedLookup { program, name, result, asked, ended })
    }
}
