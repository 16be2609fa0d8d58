//! The names that a process could not resolve. A resolver asks for both families and under each
//! search domain, so most failed queries are not failures.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::time::Duration;

use crate::model::Host;
use crate::model::observation::Fault;
use crate::trace::facts::{LookupResult, TracedConnection, TracedLookup};

const MOST_NAMES: usize = 128;
/// The longest time between the queries of one lookup.
const ONE_LOOKUP: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct SearchList {
    pub domains: Vec<String>,
    /// This machine's own name, which programs look up without meaning to connect.
    pub host_name: String,
}

#[derive(Default)]
pub struct LookupHistory {
    reached: VecDeque<(Host, Duration)>,
    failed: VecDeque<TracedLookup>,
}

impl SearchList {
    /// Whether both may be the same name as a program gave it.
    pub fn may_be_same(&self, one: &Host, other: &Host) -> bool {
        let (one, other) = (one.bare(), other.bare());
        self.stems(&one).any(|stem| self.stems(&other).any(|theirs| theirs == stem))
    }

    fn stems<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let without = |domain: &String| name.strip_suffix(&**domain)?.strip_suffix('.');
        self.domains.iter().filter_map(without).chain([name])
    }
}

impl LookupHistory {
    /// Gives the oldest failure where there are too many to hold.
    pub fn add(&mut self, lookup: TracedLookup, search: &SearchList) -> Option<TracedConnection> {
        if matches!(&lookup.result, LookupResult::Addresses(found) if !found.is_empty()) {
            self.reach(lookup.name, lookup.ended, search);
            return None;
        }
        let is_same = |name: &Host| search.may_be_same(name, &lookup.name);
        let is_reached = |(name, time): &(_, _)| lookup.asked < *time + ONE_LOOKUP && is_same(name);
        if self.reached.iter().any(is_reached) || is_same(&Host::Name(search.host_name.clone())) {
            return None;
        }
        // The shortest is the name as it was given, and an empty answer says the least.
        let rank = |of: &TracedLookup| {
            let is_empty = matches!(of.result, LookupResult::Addresses(_));
            (of.name.bare().len(), is_empty, Reverse(of.ended - of.asked))
        };
        match self.failed.iter_mut().find(|known| is_same(&known.name)) {
            Some(known) if rank(&lookup) < rank(known) => *known = lookup,
            Some(_) => {}
            None => self.failed.push_back(lookup),
        }
        (self.failed.len() > MOST_NAMES).then(|| self.failed.pop_front().map(attempt)).flatten()
    }

    /// The name has an address, or a proxy was asked for it.
    pub fn reach(&mut self, name: Host, time: Duration, search: &SearchList) {
        self.failed.retain(|failed| !search.may_be_same(&failed.name, &name));
        self.reached.retain(|(known, _)| *known != name);
        self.reached.push_front((name, time));
        self.reached.truncate(MOST_NAMES);
    }

    pub fn failures(self) -> impl Iterator<Item = TracedConnection> {
        self.failed.into_iter().map(attempt)
    }
}

/// The connection that the program could not start.
fn attempt(TracedLookup { program, name, result, asked, ended }: TracedLookup) -> TracedConnection {
    let fault = match result {
        LookupResult::Addresses(_) => Some(Fault::NoSuchName("it has no address".into())),
        LookupResult::NoSuchName => Some(Fault::NoSuchName("there is no such name".into())),
        LookupResult::ServerFailed => Some(Fault::ResolverFailed("the name server failed".into())),
        LookupResult::Unanswered => None,
    };
    TracedConnection {
        program,
        looked_up: Some(name),
        connect: fault.map(Err),
        started: asked,
        last_active: asked,
        ended,
        ..TracedConnection::default()
    }
}
