//! Sorts events into destinations as they come, so that memory does not grow with their number.

use std::collections::{BTreeSet, HashMap};
use std::mem;
use std::sync::Arc;

use super::destination::{TracedDestination, lost_race};
use super::lookups::{LookupHistory, SearchList};
use super::proxies;
use super::symptom::{self, ConnectionVerdict};
use crate::model::route::{Proxy, ProxyScheme};
use crate::model::{Host, Workload};
use crate::trace::facts::{BlindSpot, BlindSpotKind, TraceEvent, TracedConnection, TracedProgram};

/// Past this, only those that failed are added, up to twice as many.
pub const MOST_DESTINATIONS: usize = 1000;
const MOST_BLIND_SPOTS: usize = 100;
const MOST_HELD: usize = 16;
/// A lookup shows no port.
const LIKELIEST_PORT: u16 = 443;

#[derive(Default)]
pub struct DestinationLog {
    search: SearchList,
    destinations: HashMap<(Host, u16), TracedDestination>,
    /// Those that have not ended.
    processes: HashMap<u32, ProcessHistory>,
    pub(super) blind_spots: BTreeSet<BlindSpot>,
}

#[derive(Default)]
struct ProcessHistory {
    proxies: Vec<Proxy>,
    lookups: LookupHistory,
    /// Failed attempts at addresses that DNS did not give. A later one may show their name.
    held: Vec<TracedConnection>,
    /// The connection that it started last, and its destination.
    last: Option<(Arc<TracedConnection>, (Host, u16))>,
}

impl DestinationLog {
    pub fn new(search: SearchList) -> Self {
        Self { search, ..Self::default() }
    }

    pub fn record(&mut self, event: TraceEvent) {
        match event {
            TraceEvent::Lookup(lookup) => {
                self.with_history(&Arc::clone(&lookup.program), |log, of| {
                    if let Some(oldest) = of.lookups.add(lookup, &log.search) {
                        log.file(oldest, of);
                    }
                });
            }
            TraceEvent::Connection(connection) => {
                let program = Arc::clone(&connection.program);
                self.with_history(&program, |log, of| log.connection(*connection, of));
            }
            TraceEvent::Exit { pid, failed } => self.exit(pid, failed),
            TraceEvent::Unseen(spot) => self.unseen(spot),
        }
    }

    /// In the order of first use.
    pub fn destinations(&self) -> Vec<&TracedDestination> {
        let is_shown = |to: &&TracedDestination| !to.is_proxy || to.failure().is_some();
        let mut all: Vec<_> = self.destinations.values().filter(is_shown).collect();
        all.sort_by_cached_key(|to| (to.first_use, to.host.to_string(), to.port));
        all
    }

    fn with_history(
        &mut self,
        program: &TracedProgram,
        change: impl FnOnce(&mut Self, &mut ProcessHistory),
    ) {
        let known = self.processes.remove(&program.pid);
        let mut history = known.unwrap_or_else(|| ProcessHistory::of(&program.workload));
        change(self, &mut history);
        self.processes.insert(program.pid, history);
    }

    fn connection(&mut self, connection: TracedConnection, of: &mut ProcessHistory) {
        if connection.connect == Some(Ok(())) {
            of.held.retain(|loser| !is_same_name(loser, &connection));
            // Earlier attempts at this same address are recorded first, to keep their order.
            let earlier = of.held.extract_if(.., |held| held.remote == connection.remote);
            for held in earlier.collect::<Vec<_>>() {
                self.file(held, of);
            }
            let (host, _) = destination_of(&connection);
            of.lookups.reach(host, connection.ended, &self.search);
        } else if connection.looked_up.is_none() && of.held.len() < MOST_HELD {
            let won = of.last.iter().any(|(winner, _)| is_same_name(&connection, winner));
            return of.held.extend((!won).then_some(connection));
        }
        self.file(connection, of);
    }

    fn exit(&mut self, pid: u32, failed: bool) {
        let Some(mut history) = self.processes.remove(&pid) else { return };
        let lookups = mem::take(&mut history.lookups).failures();
        for connection in mem::take(&mut history.held).into_iter().chain(lookups) {
            self.file(connection, &mut history);
        }
        if let Some((last, key)) = history.last.filter(|_| failed)
            && let Some(destination) = self.destinations.get_mut(&key)
        {
            destination.note_failed_process(&last);
        }
    }

    fn file(&mut self, connection: TracedConnection, of: &mut ProcessHistory) {
        let (verdict, connection) = (symptom::of(&connection), Arc::new(connection));
        let exchange = connection.transcript.proxy.as_ref();
        let configured = of.proxies.iter().find(|proxy| match connection.remote {
            Some(_) => proxies::leads_to(&connection, proxy),
            None => connection.looked_up.iter().any(|it| self.search.may_be_same(it, &proxy.host)),
        });
        let proxy = match (configured, exchange) {
            (Some(proxy), _) => Some((proxy.host.clone(), proxy.port)),
            (None, Some(_)) => Some(peer_of(&connection)),
            (None, None) => None,
        };
        if configured.is_some_and(|proxy| proxy.scheme == ProxyScheme::Https)
            && verdict == ConnectionVerdict::Worked
        {
            let program = connection.program.name.clone();
            self.unseen(BlindSpot { kind: BlindSpotKind::HttpsProxy, program });
        }
        let (key, is_proxy) = match proxy {
            Some(proxy) if exchange.is_some_and(|it| it.asked_for.is_some()) => {
                self.add(&proxy, true, &connection, ConnectionVerdict::Worked);
                (destination_of(&connection), false)
            }
            Some(proxy) => (proxy, true),
            None => (destination_of(&connection), false),
        };
        self.add(&key, is_proxy, &connection, verdict);
        if of.last.as_ref().is_none_or(|(last, _)| last.started <= connection.started) {
            of.last = Some((connection, key));
        }
    }

    fn add(
        &mut self,
        key: &(Host, u16),
        is_proxy: bool,
        connection: &Arc<TracedConnection>,
        verdict: ConnectionVerdict,
    ) {
        let has_failed = matches!(verdict, ConnectionVerdict::Failed(_));
        let most = if has_failed { 2 * MOST_DESTINATIONS } else { MOST_DESTINATIONS };
        if self.destinations.len() >= most && !self.destinations.contains_key(key) {
            let program = connection.program.name.clone();
            return self.unseen(BlindSpot { kind: BlindSpotKind::TooMany, program });
        }
        let new = || TracedDestination::new(key.0.clone(), key.1);
        let destination = self.destinations.entry(key.clone()).or_insert_with(new);
        destination.is_proxy |= is_proxy;
        destination.add(connection, verdict);
    }

    fn unseen(&mut self, spot: BlindSpot) {
        let is_new_kind = self.blind_spots.iter().all(|known| known.kind != spot.kind);
        if is_new_kind || self.blind_spots.len() < MOST_BLIND_SPOTS {
            self.blind_spots.insert(spot);
        }
    }
}

impl ProcessHistory {
    fn of(workload: &Workload) -> Self {
        Self { proxies: proxies::configured(workload), ..Self::default() }
    }
}

/// The name that the program itself gave, else the one that it looked up, else the address.
fn destination_of(connection: &TracedConnection) -> (Host, u16) {
    let transcript = &connection.transcript;
    let asked_for = transcript.proxy.as_ref().and_then(|proxy| proxy.asked_for.clone());
    let (address, port) = asked_for.clone().unwrap_or_else(|| peer_of(connection));
    let given = [
        asked_for.as_ref().map(|(host, _)| host),
        transcript.tls.as_ref().and_then(|tls| tls.server_name.as_ref()),
        transcript.http.as_ref().and_then(|http| http.host.as_ref()),
    ];
    let name = given.into_iter().flatten().find(|host| matches!(host, Host::Name(_)));
    (name.map_or(address, |name| Host::Name(name.bare())), port)
}

fn peer_of(connection: &TracedConnection) -> (Host, u16) {
    let remote = connection.remote.unwrap_or(([0; 4], LIKELIEST_PORT).into());
    (connection.peer_name().cloned().unwrap_or(Host::Ip(remote.ip())), remote.port())
}

/// Whether `loser` was another address of the name that `winner` reached, by a lookup that was
/// not seen.
fn is_same_name(loser: &TracedConnection, winner: &TracedConnection) -> bool {
    let is_named =
        winner.transcript.proxy.is_some() || matches!(destination_of(winner), (Host::Name(_), _));
    let is_listed_alike = match &winner.listed_as[..] {
        [] => loser.listed_as.is_empty() && winner.looked_up.is_none() && is_named,
        names => names.iter().any(|name| loser.listed_as.contains(name)),
    };
    let [one, other] = [loser, winner].map(|it| it.remote.map(|remote| remote.port()));
    is_listed_alike && one == other && lost_race(loser, winner)
}
