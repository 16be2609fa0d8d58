//! Lets an attempt whose peer has gone silent wait with nothing but its socket.
//!
//! A connection's TLS and HTTP state is some 50 KB, and in an outage every probe holds it until its
//! deadline. If the peer stays silent, none of it was needed.

use std::future::pending;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::select_all;
use socket2::{SockRef, Socket};
use tokio::io::Interest;

use tokio::net::TcpStream;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep, timeout_at};

use super::lag::LagWatch;
use super::tap::Tap;
use crate::model::observation::Observation;
use crate::model::report::Phase;

/// Decides when one attempt is suspended, and receives it.
pub struct Suspender<'a> {
    /// A permit lets a silent attempt keep its state.
    room: &'a Semaphore,
    /// How long the peer must have been silent.
    patience: Duration,
    awaited: Mutex<Awaited>,
    suspended: Mutex<Option<Box<Suspended>>>,
    has_suspended: Notify,
}

/// What the attempt waits for.
#[derive(Default)]
struct Awaited {
    /// A second handle for each address, which keeps it open once the attempt is dropped.
    sockets: Vec<Option<Socket>>,
    tap: Tap,
    /// `None` while it also waits for something else, such as a lookup.
    since: Option<Instant>,
}

pub struct Suspended {
    /// As if time had run out at `since`.
    seen: Observation,
    /// Empty if one of them cannot be watched.
    sockets: Vec<TcpStream>,
    since: Instant,
    end: Instant,
    watch: LagWatch,
}

/// How the wait of a suspended attempt ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resumed {
    /// The peer stayed silent, so the whole attempt would have seen the same.
    TimedOut,
    /// Something came, which can no longer be read.
    Interrupted,
}

impl<'a> Suspender<'a> {
    pub fn new(room: &'a Semaphore, patience: Duration) -> Self {
        let (awaited, suspended, has_suspended) = Default::default();
        Self { room, patience, awaited, suspended, has_suspended }
    }

    /// The attempt is then to be dropped, since it makes no more progress.
    pub async fn suspended(&self) -> Box<Suspended> {
        loop {
            if let Some(suspended) = lock(&self.suspended).take() {
                return suspended;
            }
            self.has_suspended.notified().await;
        }
    }

    /// Starts to watch a socket that is connecting. One that cannot be watched, for lack of
    /// descriptors, is `None`.
    pub(super) fn note_socket(&self, stream: Option<&TcpStream>) {
        let handle = stream.and_then(|stream| SockRef::from(stream).try_clone().ok());
        lock(&self.awaited).sockets.push(handle);
    }

    /// From now on the attempt waits only for these, by the order in which they were noted.
    pub(super) fn waits_for(&self, is_awaited: impl Fn(usize) -> bool) {
        let mut awaited = lock(&self.awaited);
        let mut is_complete = true;
        for (index, socket) in awaited.sockets.iter_mut().enumerate() {
            socket.take_if(|_| !is_awaited(index));
            is_complete &= socket.is_some() == is_awaited(index);
        }
        awaited.since = is_complete.then(Instant::now);
    }

    pub(super) fn note_tap(&self, tap: &Tap) {
        lock(&self.awaited).tap = tap.clone();
    }

    /// Ends when the attempt is to be suspended, which may be never.
    pub(super) async fn is_due(&self) {
        // In several steps, since after a pause of this process bytes may wait in its buffers.
        const STEPS: u32 = 3;
        let (mut steps, mut activity) = (0, None);
        while steps < STEPS {
            sleep(self.patience / STEPS).await;
            let before = std::mem::replace(&mut activity, self.last_activity());
            steps = if activity.is_some() && activity == before { steps + 1 } else { 0 };
        }
        if let Ok(_permit) = self.room.try_acquire() {
            self.close_sockets();
            pending().await
        }
    }

    pub(super) fn close_sockets(&self) {
        *lock(&self.awaited) = Awaited::default();
    }

    /// `seen` is as of `since`, and `end` is when the attempt would have given up.
    pub(super) fn receive(&self, seen: Observation, since: Instant, end: Instant, watch: LagWatch) {
        let handles = std::mem::take(&mut lock(&self.awaited).sockets).into_iter().flatten();
        let sockets: Result<_, _> =
            handles.map(|handle| TcpStream::from_std(handle.into())).collect();
        let sockets = sockets.unwrap_or_default();
        *lock(&self.suspended) = Some(Box::new(Suspended { seen, sockets, since, end, watch }));
        self.has_suspended.notify_one();
    }

    fn last_activity(&self) -> Option<Instant> {
        let Awaited { tap, since, .. } = &*lock(&self.awaited);
        since.map(|since| tap.last_byte().map_or(since, Instant::from_std))
    }
}

impl Suspended {
    pub async fn wait(&self) -> Resumed {
        let Some(event) = self.awaited_event().filter(|_| !self.sockets.is_empty()) else {
            return Resumed::Interrupted;
        };
        // A close or an error ends each of these too.
        let first = select_all(self.sockets.iter().map(|socket| Box::pin(socket.ready(event))));
        timeout_at(self.end, first).await.map_or(Resumed::TimedOut, |_| Resumed::Interrupted)
    }

    /// What the attempt has seen until now. This closes its connections.
    pub fn into_seen(self) -> Observation {
        let Self { mut seen, since, watch, .. } = self;
        seen.phases.last_mut().into_iter().for_each(|(_, time)| *time += since.elapsed());
        if seen.traffic.sent + seen.traffic.received > 0 {
            seen.traffic.quiet += since.elapsed();
        }
        Observation { lag: watch.lag(), ..seen }
    }

    /// `None` where it was not the peer's turn: a chain was being judged, for example.
    fn awaited_event(&self) -> Option<Interest> {
        let seen = &self.seen;
        let phase = seen.failure.as_ref().filter(|failure| failure.is_timeout())?.phase;
        let is_peers_turn = match phase {
            Phase::Dns => false,
            Phase::Connect => return Some(Interest::WRITABLE),
            Phase::ProxyTls => seen.proxy_tls.as_ref().is_some_and(|tls| tls.session.is_none()),
            Phase::Tunnel => seen.connect_reply.is_none(),
            Phase::Tls => seen.session().is_none(),
            Phase::Response | Phase::Body => true,
        };
        is_peers_turn.then_some(Interest::READABLE)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
