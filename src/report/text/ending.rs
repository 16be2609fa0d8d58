//! What the text report says of the whole run, below its results.

use std::collections::BTreeSet;

use super::sheet::{BOLD, PLAIN, Sheet, colour, paint};
use crate::model::report::{NetworkRequest, RouteReport, WorkloadReport};
use crate::model::{ProbeResult, Report};
use crate::report::wording::{self, Tally};

/// The routes, and the sets of roots, that are named.
const MOST_SOURCES: usize = 4;

pub fn write(sheet: &mut Sheet, report: &Report) {
    sheet.gap();
    sheet.field("Covers", distinct(covers(&report.results)));
    sheet.field("Route", distinct(report.results.iter().filter_map(route)));
    sheet.field("Roots", distinct(report.results.iter().filter_map(|result| result.roots.clone())));
    report.notes.iter().for_each(|note| sheet.field("Note", [note]));
    sheet.gap();
    report.network_request.iter().for_each(|request| network_request(sheet, request));
    sheet.gap();
    tally(sheet, report);
}

/// One line for each client and network, with all of its exchanges.
fn covers(results: &[ProbeResult]) -> impl Iterator<Item = String> {
    let mut lines: Vec<(WorkloadReport, BTreeSet<&str>)> = Vec::new();
    for workload in results.iter().filter_map(|result| result.workload.as_ref()) {
        let key = WorkloadReport { exchange: "".into(), ..workload.clone() };
        match lines.iter_mut().find(|(known, _)| *known == key) {
            Some((_, exchanges)) => exchanges.extend([&*workload.exchange]),
            None => lines.push((key, BTreeSet::from([&*workload.exchange]))),
        }
    }
    lines.into_iter().map(|(workload, exchanges)| {
        let exchange = Vec::from_iter(exchanges).join(" or ").into();
        wording::covers(&WorkloadReport { exchange, ..workload })
    })
}

fn route(result: &ProbeResult) -> Option<String> {
    match wording::bare_route(result) {
        // The table has shown the rule.
        Some(route) => Some(wording::route(&RouteReport { rule: None, ..route.clone() })),
        None => result.route.as_ref().map(wording::route),
    }
}

fn distinct(sources: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = Vec::new();
    for source in sources {
        match (seen.contains(&source), seen.len()) {
            (true, _) => {}
            (false, MOST_SOURCES) => {
                return [seen, vec!["and others, which -v shows".into()]].concat();
            }
            (false, _) => seen.push(source),
        }
    }
    seen
}

fn network_request(sheet: &mut Sheet, request: &NetworkRequest) {
    let sections = wording::network_request(request);
    if !sections.is_empty() {
        sheet.line(&paint(BOLD, "Request for the network team"));
    }
    sheet.indented(|sheet| {
        for (title, lines) in sections {
            sheet.prose(PLAIN, title);
            lines.iter().for_each(|line| sheet.line(&format!("  {}", paint(PLAIN, line))));
        }
    });
}

fn tally(sheet: &mut Sheet, report: &Report) {
    let tally = Tally::of(report.results.iter().map(|result| result.status));
    let parts: Vec<_> = tally.parts().map(|(status, part)| paint(colour(status), &part)).collect();
    let counts = if parts.is_empty() { tally.to_string() } else { parts.join(", ") };
    let worst = report.results.iter().find(|result| result.status == report.status);
    let more = worst.and_then(|result| result.cause);
    let more = more.map(|cause| format!(" More: egress-probe explain {cause}"));
    sheet.line(&format!("{counts}.{}", more.unwrap_or_default()));
}
