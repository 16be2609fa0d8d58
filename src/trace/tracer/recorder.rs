//! What all traced processes share: the clock, the names of addresses, and the event sink.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use super::names::{AddressNames, HOSTS_FILE};
use super::procfs;
use crate::input;
use crate::model::Workload;
use crate::trace::facts::{LookupResult, TraceEvent, TracedLookup, TracedProgram};

/// How many sockets are followed at one time.
const MOST_SOCKETS: usize = 16_384;

pub struct EventRecorder<'a> {
    pub names: AddressNames,
    pub state: &'a CommandState,
    /// The settings of the process with this id, which is stopped.
    describe: &'a dyn Fn(u32) -> Arc<Workload>,
    sink: &'a mut dyn FnMut(TraceEvent),
    started: Instant,
    sockets: usize,
}

/// What the tracer's thread shares with the one that has the timers and the signals.
#[derive(Default)]
pub struct CommandState {
    pub timed_out: AtomicBool,
    processes: Mutex<HashSet<Pid>>,
    /// When the command itself last got each of the ordinary signals.
    signalled: Mutex<[Option<Instant>; 32]>,
}

impl<'a> EventRecorder<'a> {
    pub fn new(
        state: &'a CommandState,
        describe: &'a dyn Fn(u32) -> Arc<Workload>,
        sink: &'a mut dyn FnMut(TraceEvent),
    ) -> Self {
        let hosts = input::read_text(HOSTS_FILE.as_ref()).unwrap_or_default();
        let names = AddressNames::with_hosts_file(&hosts);
        Self { names, state, describe, sink, started: Instant::now(), sockets: 0 }
    }

    pub fn report(&mut self, event: TraceEvent) {
        if let TraceEvent::Lookup(TracedLookup { name, result, .. }) = &event
            && let LookupResult::Addresses(addresses) = result
        {
            self.names.learn(name, addresses);
        }
        (self.sink)(event);
    }

    pub fn program(&self, process: Pid, thread: Pid, name: &str) -> Arc<TracedProgram> {
        let pid = process.as_raw() as u32;
        let (workload, has_own_network) = ((self.describe)(pid), procfs::has_own_network(thread));
        Arc::new(TracedProgram { pid, name: name.into(), workload, has_own_network })
    }

    pub fn now(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn has_timed_out(&self) -> bool {
        self.state.timed_out.load(Ordering::Relaxed)
    }

    pub fn admit_socket(&mut self) -> bool {
        let has_room = self.sockets < MOST_SOCKETS;
        self.sockets += usize::from(has_room);
        has_room
    }

    pub fn release_socket(&mut self) {
        self.sockets -= 1;
    }
}

impl CommandState {
    /// Those that have not ended.
    pub fn processes(&self) -> MutexGuard<'_, HashSet<Pid>> {
        self.processes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn signalled(&self) -> MutexGuard<'_, [Option<Instant>; 32]> {
        self.signalled.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
