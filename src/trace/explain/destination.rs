//! One host and port, and what happened when each program used it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::symptom::{ConnectionVerdict, LONG_WAIT, Symptom};
use crate::model::route::Via;
use crate::model::target::HiddenPart;
use crate::model::{Host, Scheme, Target};
use crate::trace::facts::{ClosedBy, EncryptedAnswer, ProxyReply, TracedConnection};

/// Further programs are counted with the last.
const MOST_PROGRAMS: usize = 8;
/// How soon after one address a client tries the next.
const NEXT_ADDRESS: Duration = Duration::from_secs(2);
/// A proxy's error page is shorter.
const LONG_ANSWER: usize = 16 << 10;

pub struct TracedDestination {
    pub host: Host,
    pub port: u16,
    /// It is a proxy, and so is reported only if it failed.
    pub is_proxy: bool,
    pub first_use: Duration,
    /// Known only if the traffic has shown it.
    scheme: Option<Scheme>,
    pub uses: Vec<ProgramUse>,
}

/// The connections of the programs with one name, by one route.
pub struct ProgramUse {
    pub connections: usize,
    /// The last that worked, if one did.
    pub latest: Arc<TracedConnection>,
    pub has_worked: bool,
    has_long_answer: bool,
    /// A process failed, and this was its last destination.
    pub ended_a_failed_process: bool,
    pub failure: Option<TracedFailure>,
}

pub struct TracedFailure {
    pub connection: Arc<TracedConnection>,
    pub symptom: Symptom,
    pub state: FailureState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FailureState {
    /// A later connection worked.
    Recovered,
    Doubtful,
    Certain,
}

impl TracedDestination {
    pub fn new(host: Host, port: u16) -> Self {
        Self { host, port, is_proxy: false, first_use: Duration::MAX, scheme: None, uses: vec![] }
    }

    pub fn add(&mut self, connection: &Arc<TracedConnection>, verdict: ConnectionVerdict) {
        self.first_use = self.first_use.min(connection.started);
        let has_worked = verdict == ConnectionVerdict::Worked;
        self.scheme = match (&connection.transcript.tls, &connection.transcript.http) {
            (Some(_), _) => Some(Scheme::Https),
            (_, Some(_)) => Some(Scheme::Http),
            _ => self.scheme.or(has_worked.then_some(Scheme::Tcp)),
        };
        self.use_of(connection).add(connection, verdict);
    }

    /// `last` was the last connection of a process that failed, so a doubtful failure of it is now
    /// certain.
    pub fn note_failed_process(&mut self, last: &Arc<TracedConnection>) {
        let used = self.use_of(last);
        used.ended_a_failed_process = true;
        if let Some(failure) = used.failure.as_mut().filter(|it| Arc::ptr_eq(&it.connection, last))
        {
            failure.state = FailureState::Certain;
        }
    }

    /// Where no bytes have shown the protocol, the port of a failed connection suggests it.
    pub fn target(&self) -> Target {
        let scheme = self.scheme.unwrap_or(match (self.port, self.failure()) {
            (443, Some(_)) => Scheme::Https,
            (80, Some(_)) => Scheme::Http,
            _ => Scheme::Tcp,
        });
        Target {
            scheme,
            host: self.host.clone(),
            port: self.port,
            port_given: scheme.default_port() != Some(self.port),
            path: if scheme == Scheme::Tcp { "" } else { "/" }.into(),
            login: None,
            hidden: HiddenPart::NamedSecrets,
        }
    }

    /// Each name once.
    pub fn programs(&self) -> BTreeSet<&str> {
        self.uses.iter().map(|used| used.latest.program.name.as_str()).collect()
    }

    /// The first of the most certain failures.
    pub fn failure(&self) -> Option<(&ProgramUse, &TracedFailure)> {
        let all = self.uses.iter().filter_map(|used| Some((used, used.failure.as_ref()?)));
        all.rev().max_by_key(|(_, failure)| failure.state)
    }

    /// A use that seems to have worked, and whose answer may have been a proxy's error page.
    pub fn possible_error_page(&self) -> Option<&ProgramUse> {
        self.uses.iter().find(|used| {
            let (latest, failed) = (&used.latest, used.ended_a_failed_process);
            let is_cut = latest.closed_by == ClosedBy::Timeout;
            let is_suspect = match (&latest.transcript.tls, &latest.transcript.http) {
                (Some(_), _) => {
                    failed || is_cut || via(latest) == Via::Proxy || used.is_unconfirmed()
                }
                (_, Some(http)) => failed && http.status >= Some(300),
                _ => false,
            };
            used.has_worked && !used.has_long_answer && is_suspect
        })
    }

    fn use_of(&mut self, connection: &Arc<TracedConnection>) -> &mut ProgramUse {
        // For a proxy, all of a program's connections count as one route, however far they got.
        let is_alike = |used: &ProgramUse| {
            used.latest.program.name == connection.program.name
                && (self.is_proxy || via(&used.latest) == via(connection))
        };
        let index = self.uses.iter().position(is_alike).unwrap_or(self.uses.len());
        if index == self.uses.len() && index < MOST_PROGRAMS {
            self.uses.push(ProgramUse {
                connections: 0,
                latest: Arc::clone(connection),
                has_worked: false,
                has_long_answer: false,
                ended_a_failed_process: false,
                failure: None,
            });
        }
        &mut self.uses[index.min(MOST_PROGRAMS - 1)]
    }
}

impl ProgramUse {
    /// The connection that a report describes.
    pub fn shown(&self) -> &TracedConnection {
        self.failure.as_ref().map_or(&self.latest, |failure| &failure.connection)
    }

    /// It got what may be a response, and then waited: for the response, or for its next request.
    pub fn is_unconfirmed(&self) -> bool {
        self.latest.transcript.has_only(EncryptedAnswer::Unclear)
            && self.latest.silence() >= LONG_WAIT
    }

    fn add(&mut self, connection: &Arc<TracedConnection>, verdict: ConnectionVerdict) {
        self.connections += usize::from(connection.remote.is_some());
        self.has_long_answer |= connection.transcript.received >= LONG_ANSWER;
        let has_worked = verdict == ConnectionVerdict::Worked;
        let (symptom, state) = match verdict {
            ConnectionVerdict::Failed(symptom) => (symptom, FailureState::Certain),
            ConnectionVerdict::Doubtful(symptom) => (symptom, FailureState::Doubtful),
            ConnectionVerdict::Worked | ConnectionVerdict::Unused => {
                self.failure = self.failure.take().and_then(|it| it.after(connection, has_worked));
                if has_worked || !self.has_worked {
                    (self.latest, self.has_worked) = (Arc::clone(connection), has_worked);
                }
                return;
            }
        };
        let mut new = TracedFailure { connection: Arc::clone(connection), symptom, state };
        let is_cut = connection.closed_by == ClosedBy::Timeout;
        let is_same_process = self.latest.program.pid == connection.program.pid;
        let is_spare = state == FailureState::Doubtful
            && new.symptom != Symptom::ResetMidway
            && (is_same_process || is_cut);
        if is_spare && self.has_worked || new.is_excused_by(&self.latest) {
            return;
        }
        if is_cut && new.symptom != Symptom::ClosedAtHandshake {
            new.state = FailureState::Certain;
        }
        if self.failure.as_ref().is_none_or(|old| old.state <= new.state) {
            self.failure = Some(new);
        }
    }
}

impl TracedFailure {
    /// The failure that remains, if any, once `later` has connected.
    fn after(self, later: &TracedConnection, has_worked: bool) -> Option<Self> {
        let is_same_process = later.program.pid == self.connection.program.pid;
        let got_further = has_worked || self.symptom.is_before_connecting();
        let was_just_started =
            self.connection.closed_by == ClosedBy::Timeout && self.connection.silence() < LONG_WAIT;
        match self.state {
            _ if self.is_excused_by(later) => None,
            _ if !got_further || self.symptom.is_permanent() && !is_same_process => Some(self),
            FailureState::Doubtful => None,
            _ if was_just_started => None,
            // One that was open all along does not show that the fault is over.
            _ if later.started < self.connection.started => Some(self),
            _ => Some(Self { state: FailureState::Recovered, ..self }),
        }
    }

    /// It is normal for one of several addresses to fail, and for a proxy to ask for credentials.
    fn is_excused_by(&self, other: &TracedConnection) -> bool {
        let sent_credentials =
            self.connection.transcript.proxy.iter().any(|proxy| proxy.sent_credentials);
        match self.symptom {
            Symptom::Connect(_) => lost_race(&self.connection, other),
            Symptom::ProxyRefused(ProxyReply::Status(407)) => {
                other.program.pid == self.connection.program.pid
                    && !sent_credentials
                    && other.transcript.proxy.iter().any(|p| p.reply == Some(ProxyReply::Granted))
            }
            _ => false,
        }
    }
}

/// Whether the same process reached another address at about the same time.
pub fn lost_race(loser: &TracedConnection, winner: &TracedConnection) -> bool {
    winner.connect == Some(Ok(()))
        && winner.program.pid == loser.program.pid
        && winner.remote != loser.remote
        && loser.started <= winner.ended
        && winner.started <= loser.ended + NEXT_ADDRESS
}

pub fn via(connection: &TracedConnection) -> Via {
    if connection.transcript.proxy.is_some() { Via::Proxy } else { Via::Direct }
}
