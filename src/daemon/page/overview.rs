//! The probes as they are at one moment, and the few lines that say what is wrong with them.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use maud::{Markup, html};

use crate::daemon::incidents::IncidentLog;
use crate::daemon::record::Slot;
use crate::daemon::stored_run::StoredRun;
use crate::model::Status;
use crate::report::group;
use crate::report::html::{self, Shown};
use crate::report::wording::{self, Tally};

/// More would push the incidents off the first screen.
const MOST_CAUSES: usize = 4;

pub struct Overview {
    /// The probes of each cause together, the worst and then the largest group first.
    pub groups: Vec<Vec<ProbeView>>,
}

pub struct ProbeView {
    pub slot: Rc<Slot>,
    pub run: Arc<StoredRun>,
    /// Not set for a probe that is failing already: its cause says more.
    pub hanging_for: Option<Duration>,
}

impl ProbeView {
    pub fn status(&self) -> Status {
        if self.hanging_for.is_some() { Status::Warn } else { self.run.common.status }
    }
}

impl Overview {
    pub fn of(slots: &[Rc<Slot>]) -> Self {
        let view = |slot: &Rc<Slot>| {
            let run = slot.latest();
            let hanging_for = slot.hanging_for().filter(|_| run.common.status != Status::Fail);
            ProbeView { slot: slot.clone(), run, hanging_for }
        };
        let views: Vec<_> = slots.iter().map(view).collect();
        let leads = group::leads(views.iter().map(|view| &*view.run.common));
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (lead, view) in leads.into_iter().zip(views) {
            groups.entry((view.hanging_for.is_none(), lead)).or_default().push(view);
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|all| Reverse((all[0].status(), all[0].hanging_for, all.len())));
        Self { groups }
    }

    /// A probe whose run hangs does not count as passed, whatever its last result.
    pub fn heading(&self) -> (Status, String) {
        let ended = self.groups.iter().flatten().filter(|view| view.hanging_for.is_none());
        let tally = Tally::of(ended.map(ProbeView::status));
        match self.hanging().count() {
            0 => (tally.worst(), tally.to_string()),
            hanging => {
                let parts = tally.parts().map(|(_, part)| part);
                let parts: Vec<_> = parts.chain([format!("{hanging} hanging")]).collect();
                (tally.worst().max(Status::Warn), parts.join(", "))
            }
        }
    }

    pub fn wrong_now(&self, incidents: &IncidentLog, now: Timestamp) -> Markup {
        let has_cause = |(_, group): &(usize, &Vec<ProbeView>)| {
            group[0].run.common.cause.is_some() && group[0].hanging_for.is_none()
        };
        let causes: Vec<_> = self.groups.iter().enumerate().filter(has_cause).collect();
        let hanging = self.groups.iter().position(|group| group[0].hanging_for.is_some());
        let (first, rest) = causes.split_at(causes.len().min(MOST_CAUSES));
        let (failing, warning) =
            first.split_at(first.partition_point(|(_, group)| group[0].status() == Status::Fail));
        html! {
            @if !causes.is_empty() || hanging.is_some() {
                section.card #now {
                    h2 { "Now" }
                    @for (nth, group) in failing { (cause_line(*nth, group, incidents, now)) }
                    @if let Some(nth) = hanging { (self.hanging_line(nth)) }
                    @for (nth, group) in warning { (cause_line(*nth, group, incidents, now)) }
                    @if let Some((nth, _)) = rest.first() {
                        p { a href={ "?paused#probe-" (nth) } { (rest.len()) " more below" } }
                    }
                }
            }
        }
    }

    fn hanging(&self) -> impl Iterator<Item = &ProbeView> {
        self.groups.iter().flatten().filter(|view| view.hanging_for.is_some())
    }

    fn hanging_line(&self, nth: usize) -> Markup {
        let longest = self.hanging().filter_map(|view| view.hanging_for).max();
        let words = "The present run has taken too long to pass, and has no result yet.";
        line(nth, Status::Warn, "hanging", &self.hanging().collect::<Vec<_>>(), longest, words)
    }
}

fn cause_line(nth: usize, group: &[ProbeView], incidents: &IncidentLog, now: Timestamp) -> Markup {
    let result = &group[0].run.common;
    let since = group.iter().filter_map(|view| incidents.since(&view.slot.probe.name)).min();
    let time = since.and_then(|since| now.duration_since(since).try_into().ok());
    let cause = result.findings.first().map(|cause| (cause.code.name(), &*cause.summary));
    let (code, summary) = cause.unwrap_or_default();
    line(nth, result.status, code, &group.iter().collect::<Vec<_>>(), time, summary)
}

/// It leads to the probe's card, on the page that stays as it is while it is read.
fn line(
    nth: usize,
    status: Status,
    cause: &str,
    probes: &[&ProbeView],
    time: Option<Duration>,
    summary: &str,
) -> Markup {
    let names: Vec<_> = probes.iter().map(|view| &*view.slot.probe.name).collect();
    html! {
        a.line href={ "?paused#probe-" (nth) } {
            span.what {
                (html::mark(status)) " " code class=(status.name()) { (cause) } " "
                b { (Shown(wording::probes(&names))) }
            }
            span.says { (Shown(summary)) }
            span.quiet.when { @if let Some(time) = time { "for " (wording::span(time)) } }
        }
    }
}
