//! A daemon's incidents for a terminal, newest first.

use std::collections::{HashMap, HashSet};

use super::Writer;
use super::sheet::{BOLD, colour, mark, paint};
use crate::model::incident::{Incident, IncidentList, IncidentOutline};
use crate::model::text::count;
use crate::report::group::{self, Group};
use crate::report::{Options, wording};

const MOST_NAMES: usize = 8;

pub fn render(list: &IncidentList, options: Options) -> String {
    let mut writer = Writer::new(&[], options);
    let outages = match options.verbose {
        true => list.incidents.iter().map(|incident| vec![incident]).collect(),
        false => outages(&list.incidents),
    };
    let mut explained = HashSet::new();
    for outage in &outages {
        let outlines: Vec<_> = outage.iter().map(|incident| &incident.outline).collect();
        let whole = IncidentOutline::of_all(&outlines);
        let first = &Group::of(outage.iter().map(|incident| &incident.first).collect()).statement();
        let names: Vec<_> = outlines.iter().map(|outline| &*outline.probe).collect();
        let cause = whole.main_cause().map_or("", |cause| cause.name());
        writer.sheet.line(&format!(
            "{} {}   {}   {}   {}",
            mark(whole.status),
            wording::time(whole.started),
            paint(BOLD, &wording::probes(&names)),
            paint(colour(whole.status), cause),
            wording::lasted(&whole, list.generated),
        ));
        // A probe that flaps would fill the screen with the same words.
        let is_repeat =
            !options.verbose && !explained.insert((names.clone(), whole.causes.clone()));
        writer.indented(|writer| {
            if names.len() > 1 {
                writer.sheet.field("Probes", [wording::some_of(&names, MOST_NAMES)]);
            }
            writer.sheet.field("Runs", [wording::course(&whole)]);
            if is_repeat {
                writer.sheet.field("Request", wording::request(first).first());
            } else {
                writer.diagnosis(first, &first.findings);
            }
        });
        writer.sheet.gap();
    }
    list.notes.iter().for_each(|note| writer.sheet.field("Note", [note]));
    let ongoing = list.incidents.iter().filter(|incident| incident.outline.ended.is_none()).count();
    let more = if options.verbose { "" } else { " -v shows each with its evidence." };
    writer.sheet.line(&match list.incidents.len() {
        0 => "No incidents.".into(),
        all => format!("{}, {ongoing} ongoing.{more}", count(all, "incident")),
    });
    writer.sheet.finish()
}

/// Incidents of one cause at one time together, each outage with its earliest incident first.
fn outages(newest_first: &[Incident]) -> Vec<Vec<&Incident>> {
    let oldest_first = || newest_first.iter().rev();
    let leads = group::leads(oldest_first().map(|incident| &incident.first));
    let (mut outages, mut latest) = (Vec::<Vec<&Incident>>::new(), HashMap::new());
    for (lead, incident) in leads.into_iter().zip(oldest_first()) {
        // It must overlap the one that ends first, or a long outage would absorb all later ones.
        let overlaps = |at: &usize| {
            let mut ends = outages[*at].iter().filter_map(|other| other.outline.ended);
            ends.all(|ended| incident.outline.started < ended)
        };
        match latest.get(&lead).copied().filter(overlaps) {
            Some(at) => outages[at].push(incident),
            None => {
                latest.insert(lead, outages.len());
                outages.push(vec![incident]);
            }
        }
    }
    outages.reverse();
    outages
}
