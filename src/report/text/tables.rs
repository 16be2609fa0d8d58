//! The text report's tables.

use std::collections::BTreeSet;

use super::sheet::{DIM, PLAIN, Sheet, colour, columns, mark, pad, paint};
use crate::model::report::{CertReport, RouteReport};
use crate::model::{Client, ProbeResult, Status};
use crate::report::wording;

/// A longer target pushes its own row out, and leaves the others aligned.
const WIDEST_TARGET: usize = 64;

/// Each client's route to each target.
pub fn routes(sheet: &mut Sheet, results: &[&ProbeResult]) {
    if results.is_empty() {
        return;
    }
    let widths = results.iter().map(|result| columns(target(result)));
    let width = widths.filter(|width| *width <= WIDEST_TARGET).fold("TARGET".len(), usize::max);
    let shown = wording::clients(results);
    let clients: String = shown.iter().map(|client| format!("{client:8}").to_uppercase()).collect();
    sheet.line(&paint(DIM, &format!("  {:width$}  {clients}RULE", "TARGET")));
    for result in results {
        let start =
            format!("{} {}", mark(result.status), pad(&paint(PLAIN, target(result)), width));
        result.route.iter().for_each(|route| route_row(sheet, &start, route, &shown));
    }
    sheet.gap();
}

fn route_row(sheet: &mut Sheet, start: &str, route: &RouteReport, clients: &BTreeSet<Client>) {
    let ways = clients.iter().filter_map(|client| route.by_client.get(client)).map(|&way| {
        let style = if way == route.via { PLAIN } else { colour(Status::Warn) };
        pad(&paint(style, &way.to_string()), 8)
    });
    let ways: String = ways.collect();
    let row = |rule: &str| format!("{start}  {}{}", ways, paint(PLAIN, rule));
    match &wording::reasons(route)[..] {
        [only] if sheet.fits(&row(only)) => sheet.line(&row(only)),
        reasons => {
            sheet.line(&row(route.rule.as_deref().unwrap_or_default()));
            sheet.indented(|sheet| reasons.iter().for_each(|reason| sheet.prose(DIM, reason)));
        }
    }
}

fn target(result: &ProbeResult) -> &str {
    result.target.as_ref().unwrap_or(&result.name)
}

/// The certificates in a file.
pub fn certificates<'a>(sheet: &mut Sheet, certificates: impl Iterator<Item = &'a CertReport>) {
    for (row, certificate) in certificates.enumerate() {
        if row == 0 {
            sheet.line(&paint(DIM, " LINE  EXPIRES     SHA-256           SUBJECT"));
        }
        let line = certificate.line.map_or_else(|| "-".into(), |line| line.to_string());
        let expires = certificate.not_after.map(|time| time.strftime("%F").to_string());
        sheet.line(&format!(
            "{line:>5}  {:10}  {}  {}  {}",
            expires.unwrap_or_default(),
            paint(DIM, &format!("{:16.16}", certificate.sha256)),
            paint(PLAIN, wording::short_name(&certificate.subject)),
            paint(colour(Status::Warn), &wording::marks(certificate).join(", ")),
        ));
    }
}
