//! The status page: what is wrong now, the recent incidents on one time axis, and then each probe,
//! the worst first.

mod overview;
mod plot;
mod timeline;

use std::iter::once;

use maud::{Markup, PreEscaped, html};

use self::overview::{Overview, ProbeView};
use super::record::Slot;
use super::shared::Daemon;
use super::status;
use crate::model::text::{count, duration};
use crate::model::{ProbeResult, Report, Status};
use crate::report::group::Group;
use crate::report::html::{self, Shown};
use crate::report::wording;

const REFRESH_SECONDS: u32 = 20;
/// The query that stops the refresh, which closes whatever the reader has opened.
const PAUSED: &str = "paused";

pub fn render(daemon: &Daemon, query: Option<&str>) -> impl Iterator<Item = String> + use<> {
    let (frame, overview) = (status::frame(daemon), Overview::of(&daemon.setup().slots));
    let (now, is_paused) = (frame.generated.unwrap_or_default(), query == Some(PAUSED));
    let head = html! {
        @if !is_paused { meta http-equiv="refresh" content=(REFRESH_SECONDS); }
        style { (PreEscaped(include_str!("status.css"))) }
    };
    let (mut worst, mut title) = overview.heading();
    if !frame.notes.is_empty() && worst != Status::Fail {
        (worst, title) = (Status::Warn, format!("{title}, with a warning"));
    }
    let top = html! {
        (links(is_paused))
        @for warning in &frame.notes {
            p.card.warn.warning { (html::mark(Status::Warn)) " " (Shown(warning)) }
        }
        (overview.wrong_now(&daemon.incidents.borrow(), now))
    };
    let opening = html::opening(&Report { notes: Vec::new(), ..frame }, worst, &title, head);
    let incidents = timeline::render(daemon.incidents_at(now), now);
    let probes = html! { @if !overview.groups.is_empty() { h2.part { "Probes" } } };
    let cards = overview.groups.into_iter().enumerate().flat_map(|(nth, group)| cards(nth, group));
    let parts =
        once(opening + &top.into_string()).chain(incidents).chain(once(probes.into_string()));
    parts.chain(cards).chain(once(html::CLOSING.into()))
}

fn links(is_paused: bool) -> Markup {
    let paths = ["status", "incidents", "failures", "history", "metrics"];
    html! {
        nav {
            @for path in paths { a href=(path) { "/" (path) } }
            span.quiet.refresh {
                @if is_paused {
                    "Paused. " a href="." { "Resume" }
                } @else {
                    "Refreshes every " (REFRESH_SECONDS) " s. " a href={ "?" (PAUSED) } { "Pause" }
                }
            }
        }
    }
}

/// The card of the first probe, with the others that have its cause folded into it.
fn cards(nth: usize, group: Vec<ProbeView>) -> impl Iterator<Item = String> {
    let size = group.len();
    let findings =
        Group::of(group.iter().map(|probe| &*probe.run.common).collect()).statement().findings;
    group.into_iter().enumerate().map(move |(at, probe)| {
        let mut part = String::new();
        if at == 0 {
            let status = probe.status().name();
            let lead = ProbeResult { findings: findings.clone(), ..probe.run.whole() };
            part += &format!(r#"<section class="card {status}" id="probe-{nth}">"#);
            part += &(html! { (headline(&probe)) (body(&probe.slot, &lead)) }).into_string();
        } else {
            if at == 1 {
                let more = count(size - 1, "more probe");
                part += &format!("<details class=others><summary>{more} with this cause</summary>");
            }
            let body = body(&probe.slot, &probe.run.whole());
            let member = html! { details.member { summary { (headline(&probe)) } (body) } };
            part += &member.into_string();
        }
        if at + 1 == size {
            part += if at == 0 { "</section>" } else { "</details></section>" };
        }
        part
    })
}

fn headline(ProbeView { run, slot, hanging_for }: &ProbeView) -> Markup {
    let Some(time) = hanging_for else { return html::headline(&run.whole()) };
    let deadline = slot.deadline().map(|time| format!(" (deadline {})", duration(time)));
    html! {
        div.headline {
            h2 { (html::mark(Status::Warn)) " " (Shown(&run.name)) }
            @if let Some(target) = wording::target(&run.whole()) { span.target { (Shown(target)) } }
            span.verdict {
                code.warn { "hanging" } " no result after " (wording::span(*time))
                (deadline.unwrap_or_default())
            }
        }
    }
}

fn body(slot: &Slot, result: &ProbeResult) -> Markup {
    html! {
        @if result.cause.is_some() {
            (html::diagnosis(result))
            (history(slot))
        } @else if result.status != Status::Skip {
            (history(slot))
            details { summary { "Last run" } (html::diagnosis(result)) }
        }
        (last_failure(slot))
    }
}

fn history(slot: &Slot) -> Markup {
    let record = slot.record.borrow();
    html! {
        @if let Some(deadline) = slot.deadline() { (plot::render(&record.samples, deadline)) }
        ul.legend {
            li {
                "Every " (duration(slot.probe.interval)) "; " (record.runs(Status::Fail)) " of "
                (count(record.all_runs() as usize, "run")) " failed"
            }
            @for (name, value) in slot.probe.labels.iter() {
                li { code { (Shown(name)) "=" (Shown(value)) } }
            }
            @if let Some(deadline) = slot.deadline() {
                li.total { "Latency on a log scale. Dashed: the deadline, " (duration(deadline)) }
            }
        }
    }
}

fn last_failure(slot: &Slot) -> Markup {
    let record = slot.record.borrow();
    let failure = record.last_failure.as_ref().filter(|_| record.state().status != Status::Fail);
    html! {
        @if let Some(failure) = failure {
            details.last-failure {
                summary { "Last failure, " (wording::time(failure.started())) }
                (html::diagnosis(&failure.whole()))
            }
        }
    }
}
