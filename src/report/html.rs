//! The report as one page that needs no script and loads nothing. The daemon's status page is
//! built from the same parts.

use maud::{DOCTYPE, Markup, PreEscaped, Render, html};

use super::group::{self, Group, MemberExtras};
use super::wording::{self, Tally};
use crate::model::report::CertReport;
use crate::model::text::{count, printable};
use crate::model::{FindingReport, ProbeResult, Report, Status};

/// Should escaping ever fail, the browser still runs and fetches nothing.
pub const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";
/// Ends what `opening` starts.
pub const CLOSING: &str = "</main></body></html>\n";

/// A peer's or a user's text: control characters become visible, and markup stays text.
pub struct Shown<T>(pub T);

impl<T: AsRef<str>> Render for Shown<T> {
    fn render_to(&self, buffer: &mut String) {
        printable(self.0.as_ref()).render_to(buffer);
    }
}

pub(super) fn render(report: &Report) -> String {
    let tally = Tally::of(report.results.iter().map(|result| result.status));
    let (routes, others): (Vec<_>, Vec<_>) =
        report.results.iter().partition(|result| wording::bare_route(result).is_some());
    let explained = routes.iter().copied().filter(|r| !r.findings.is_empty()).chain(others);
    let request = report.network_request.as_ref().map(wording::network_request).unwrap_or_default();
    let body = html! {
        @if !routes.is_empty() { (route_table(&routes)) }
        @for group in group::by_cause(explained) {
            @if group.members.len() > 1 { (shared_cause(&group)) } @else { (card(group.lead())) }
        }
        @if !request.is_empty() {
            section.card #network-request {
                h2 { "Request for the network team" }
                @for (title, lines) in request {
                    p { (title) }
                    pre { @for line in lines { (Shown(line)) "\n" } }
                }
            }
        }
    };
    opening(report, tally.worst(), &tally.to_string(), html! {}) + &body.into_string() + CLOSING
}

/// The page up to its first result. `head` is added to its head.
pub fn opening(report: &Report, status: Status, title: &str, head: Markup) -> String {
    let start = html! {
        (DOCTYPE)
        (PreEscaped("<html lang=\"en\">"))
        head {
            meta charset="utf-8";
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { "egress-probe: " (title) }
            style { (PreEscaped(include_str!("page.css"))) }
            (head)
        }
        (PreEscaped("<body><main>"))
        header {
            h1 { (mark(status)) " " (title) }
            p.quiet {
                "egress-probe " (Shown(&report.version))
                @if let Some(host) = &report.host { " on " (Shown(host)) }
                @if let Some(generated) = report.generated { ", " (wording::time(generated)) }
            }
            @for note in &report.notes { p.note { (Shown(note)) } }
        }
    };
    start.into_string()
}

pub fn mark(status: Status) -> Markup {
    html! {
        span class={ "mark " (status.name()) } role="img" aria-label=(status.name()) {
            (wording::mark(status))
        }
    }
}

pub fn headline(result: &ProbeResult) -> Markup {
    html! {
        div.headline {
            h2 { (mark(result.status)) " " (Shown(&result.name)) }
            @if let Some(target) = wording::target(result) { span.target { (Shown(target)) } }
            span.verdict {
                @if let Some(cause) = result.cause {
                    code class=(result.status.name()) { (cause) } " "
                }
                @if result.status != Status::Fail { (Shown(wording::outcome(result))) }
            }
        }
        @if let Some(purpose) = &result.purpose { p.quiet { (Shown(purpose)) } }
    }
}

/// All of a result below its headline.
pub fn diagnosis(result: &ProbeResult) -> Markup {
    html! {
        (timing_bar(result))
        @for each in &result.findings { (finding(each)) }
        (comparisons(result))
        // The details that identify a failed request in a log must be in a printout too.
        details open[result.status == Status::Fail || is_listing(result)] {
            summary { "Details" }
            (detail_list(result))
        }
    }
}

fn card(result: &ProbeResult) -> Markup {
    html! {
        section class={ "card " (result.status.name()) } { (headline(result)) (diagnosis(result)) }
    }
}

fn shared_cause(group: &Group) -> Markup {
    let lead = group.lead();
    html! {
        section class={ "card group " (lead.status.name()) } {
            h2 { (mark(lead.status)) " One cause for " (group.members.len()) " checks" }
            p.quiet { (Shown(group.caveat())) }
            @for each in &group.shared { (finding(each)) }
            (comparisons(lead))
            @for each in &group.members { (member(each, &group.extras(each))) }
        }
    }
}

fn member(result: &ProbeResult, extras: &MemberExtras) -> Markup {
    let request = wording::request(result).join(", ");
    html! {
        div.member {
            (headline(result))
            (timing_bar(result))
            @for summary in &extras.summaries { p { (Shown(summary)) } }
            dl {
                (evidence_and_fix(&extras.evidence, &extras.fixes.join("\n")))
                // A collapsed section is not printed.
                @if result.status == Status::Fail && !request.is_empty() {
                    dt { "Request" } dd { (Shown(request)) }
                }
            }
            @for each in &extras.findings { (finding(each)) }
            @if extras.has_other_comparisons { (comparisons(result)) }
            details { summary { "Details" } (detail_list(result)) }
        }
    }
}

/// The phases in proportion to one another, and their sum against the deadline.
fn timing_bar(result: &ProbeResult) -> Markup {
    let steps = wording::steps(result);
    let sum = steps.iter().filter_map(|step| step.millis).sum::<f64>().max(f64::MIN_POSITIVE);
    let class = |step: &wording::PhaseStep| if step.failed { "failed" } else { step.phase.name() };
    html! {
        @if let Some(latency) = wording::latency(result) {
            div.bar aria-hidden="true" {
                @for step in &steps {
                    @let share = 100.0 * step.millis.unwrap_or_default() / sum;
                    i class=(class(step)) style=(format!("flex-grow:{share:.1}"))
                        title=(step.label) {}
                }
            }
            ul.legend {
                @for step in &steps {
                    li {
                        i class=(class(step)) {} (step.label)
                        @if let Some(millis) = step.millis { " " (wording::millis(millis)) }
                        @if step.failed { " " (mark(Status::Fail)) }
                    }
                }
                li.total { (latency) }
            }
        }
    }
}

fn finding(finding: &FindingReport) -> Markup {
    html! {
        div.finding {
            p.summary {
                code class=(finding.severity.name()) { (finding.code) }
                " " (Shown(&finding.summary))
            }
            dl { (evidence_and_fix(&finding.evidence, &finding.fix)) }
        }
    }
}

fn evidence_and_fix(evidence: &[impl AsRef<str>], fix: &str) -> Markup {
    let fix: Vec<&str> = fix.lines().collect();
    let to_copy = |line: &str| line.starts_with("  ");
    html! {
        @if !evidence.is_empty() { dt { "Evidence" } }
        @for line in evidence { dd { (Shown(line)) } }
        @if !fix.is_empty() { dt { "Fix" } }
        @for lines in fix.chunk_by(|a, b| to_copy(a) && to_copy(b)) {
            @if to_copy(lines[0]) {
                dd { pre { @for line in lines { (Shown(&line[2..])) "\n" } } }
            } @else {
                dd { (Shown(lines[0])) }
            }
        }
    }
}

/// How other clients, and the same attempt with one thing changed, would do.
fn comparisons(result: &ProbeResult) -> Markup {
    html! {
        @if let Some(clients) = wording::disagreement(result) {
            dl { dt { "Clients" } dd { (clients) } }
        }
        @if !result.trials.is_empty() {
            dl.trials {
                dt { "Trials" }
                @for trial in &result.trials {
                    dd {
                        (mark(if trial.passed { Status::Pass } else { Status::Fail }))
                        " " (Shown(wording::trial(trial)))
                    }
                }
            }
        }
    }
}

fn detail_list(result: &ProbeResult) -> Markup {
    let headers = wording::headers(result);
    html! {
        dl { @for (label, fact) in wording::facts(result) { dt { (label) } dd { (Shown(fact)) } } }
        @if !headers.is_empty() {
            details {
                summary { (count(headers.len(), "header")) }
                pre { @for line in headers { (Shown(line)) "\n" } }
            }
        }
        @if !result.chain.is_empty() {
            details.chain open[is_listing(result)] {
                summary { (count(result.chain.len(), "certificate")) }
                ol { @for each in &result.chain { li { (certificate(each)) } } }
            }
        }
    }
}

/// Whether the result lists the contents of a file that was given by its path.
fn is_listing(result: &ProbeResult) -> bool {
    result.timings_ms.is_none() && !result.chain.is_empty() && wording::target(result).is_none()
}

fn certificate(certificate: &CertReport) -> Markup {
    html! {
        b { (Shown(&certificate.subject)) }
        @for mark in wording::marks(certificate) { " " code.warn { (Shown(mark)) } }
        dl {
            @if let Some(line) = certificate.line { dt { "Line" } dd { (line) } }
            dt { "Issuer" } dd { (Shown(&certificate.issuer)) }
            @if !certificate.sans.is_empty() {
                dt { "Names" } dd { (Shown(certificate.sans.join(", "))) }
            }
            dt { "Valid" } dd { (wording::validity(certificate)) }
            dt { "SHA-256" } dd { code { (Shown(&certificate.sha256)) } }
        }
    }
}

fn route_table(results: &[&ProbeResult]) -> Markup {
    let rows = results.iter().filter_map(|result| Some((result, result.route.as_ref()?)));
    let clients = wording::clients(results);
    html! {
        section.card.routes {
            table {
                tr {
                    th { "Target" }
                    @for client in &clients { th { (client) } }
                    th { "Rule" } th { "Route" }
                }
                @for (result, route) in rows {
                    tr {
                        td {
                            (mark(result.status)) " "
                            (Shown(result.target.as_ref().unwrap_or(&result.name)))
                        }
                        @for way in clients.iter().filter_map(|it| route.by_client.get(it)) {
                            td.way.warn[*way != route.via] { (way) }
                        }
                        td { @for reason in wording::reasons(route) { div { (Shown(reason)) } } }
                        td.quiet { (Shown(wording::route(route))) }
                    }
                }
            }
        }
    }
}
