//! The report for a terminal: the cause and the next step on one screen.

pub mod diff;
mod ending;
pub mod incidents;
mod sheet;
mod tables;

use self::sheet::{BOLD, DIM, PLAIN, Sheet, colour, columns, pad, paint};
use super::Options;
use super::group::{self, Group};
use super::wording;
use crate::model::report::CertReport;
use crate::model::{FindingReport, ProbeResult, Report, Severity, Status};

/// A longer name or target pushes its own line out, and leaves the others aligned.
const WIDEST_COLUMN: usize = 48;

struct Writer {
    sheet: Sheet,
    verbose: bool,
    /// Whether a file's certificates are all listed, or only the marked ones. All are where the
    /// report is about that file alone.
    list_all: bool,
    name_width: usize,
    /// Of a name with its target. A name that is its own target spans both columns.
    whole_width: usize,
}

pub fn render(report: &Report, options: Options) -> String {
    let (routes, others): (Vec<_>, Vec<_>) =
        report.results.iter().partition(|result| wording::bare_route(result).is_some());
    let mut writer = Writer::new(&report.results, options);
    tables::routes(&mut writer.sheet, &routes);
    let explained = routes.into_iter().filter(|result| !result.findings.is_empty()).chain(others);
    if options.verbose {
        group::worst_first(explained).into_iter().for_each(|result| writer.result(result));
    } else {
        group::by_cause(explained).iter().for_each(|group| writer.group(group));
    }
    ending::write(&mut writer.sheet, report);
    writer.sheet.finish()
}

/// Everything about one result, without styles.
pub fn plain(result: &ProbeResult) -> String {
    let options = Options { verbose: true, width: None };
    let mut writer = Writer::new(std::slice::from_ref(result), options);
    writer.result(result);
    anstream::adapter::strip_str(writer.sheet.finish().trim_end()).to_string()
}

impl Writer {
    fn new(results: &[ProbeResult], options: Options) -> Self {
        let widest = |text: fn(&ProbeResult) -> Option<&str>| {
            let widths = results.iter().filter_map(text).map(columns);
            widths.filter(|width| *width <= WIDEST_COLUMN).max().unwrap_or(0)
        };
        let name_width = widest(|result| wording::target(result).and(Some(&result.name)));
        let both_width = match widest(wording::target) {
            0 => 0,
            target_width => name_width + "   ".len() + target_width,
        };
        let span_width = widest(|result| wording::target(result).is_none().then_some(&result.name));
        Self {
            sheet: Sheet::new(options.width),
            verbose: options.verbose,
            list_all: options.verbose
                || matches!(results, [only] if wording::target(only).is_none()),
            name_width,
            whole_width: both_width.max(span_width),
        }
    }

    fn group(&mut self, group: &Group) {
        let lead = group.lead();
        let Some(cause) = lead.cause.filter(|_| group.members.len() > 1) else {
            return self.result(lead);
        };
        let style = colour(lead.status);
        let title = paint(style, &format!("{} {cause}", wording::mark(lead.status)));
        self.sheet.gap();
        self.sheet.line(&format!("{title}   one cause for {} checks", group.members.len()));
        self.indented(|writer| {
            writer.sheet.prose(DIM, group.caveat());
            writer.diagnosis(lead, &group.shared);
            for member in &group.members {
                writer.headline(member, &paint(DIM, member.purpose.as_deref().unwrap_or_default()));
                writer.indented(|writer| writer.extras(group, member));
            }
        });
        self.sheet.gap();
    }

    fn extras<'a>(&mut self, group: &Group<'a>, member: &'a ProbeResult) {
        let extras = group.extras(member);
        self.sheet.field("Attempts", wording::attempts(member));
        extras.summaries.iter().for_each(|summary| self.sheet.prose(PLAIN, summary));
        self.sheet.field("Evidence", extras.evidence);
        extras.fixes.iter().for_each(|fix| self.sheet.instructions("Fix", fix));
        extras.findings.iter().for_each(|finding| self.finding(finding, member));
        if extras.has_other_comparisons {
            self.comparisons(member);
        }
        if member.status == Status::Fail && !std::ptr::eq(member, group.lead()) {
            let (own, stated) = (wording::request(member), wording::request(group.lead()));
            self.sheet
                .parts("Request", own.into_iter().filter(|part| !stated.contains(part)).collect());
        }
    }

    fn result(&mut self, result: &ProbeResult) {
        let cause = result.cause.map(|cause| paint(colour(result.status), cause.name()));
        let outcome = paint(PLAIN, &wording::outcome(result));
        let verdict = match cause {
            Some(cause) if result.status == Status::Fail => cause,
            Some(cause) => format!("{cause}   {outcome}"),
            None => outcome,
        };
        self.headline(result, &verdict);
        self.indented(|writer| {
            if writer.verbose || result.status != Status::Pass {
                writer.sheet.field("Purpose", &result.purpose);
            }
            if !writer.verbose && result.timings_ms.is_none() && result.route.is_none() {
                let listed = |cert: &&CertReport| writer.list_all || !cert.marks.is_empty();
                tables::certificates(&mut writer.sheet, result.chain.iter().filter(listed));
            }
            if !writer.verbose {
                writer.sheet.field("Attempts", wording::attempts(result));
            }
            writer.diagnosis(result, &result.findings);
        });
        if self.verbose || result.cause.is_some() {
            self.sheet.gap();
        }
    }

    /// Where the columns do not fit, the padding is dropped, and then the verdict moves to the next
    /// line.
    fn headline(&mut self, result: &ProbeResult, verdict: &str) {
        let mark = sheet::mark(result.status);
        let name = paint(if result.cause.is_some() { BOLD } else { PLAIN }, &result.name);
        let target = paint(DIM, wording::target(result).unwrap_or_default());
        let start = |name_width, whole_width| {
            let both = format!("{}   {target}", pad(&name, name_width));
            format!("{mark} {}", pad(if target.is_empty() { &name } else { &both }, whole_width))
        };
        let layouts =
            [start(self.name_width, self.whole_width), start(self.name_width, 0), start(0, 0)];
        let mut lines = layouts.iter().map(|start| format!("{start}   {verdict}"));
        if let Some(line) = lines.find(|line| self.sheet.fits(line.trim_end())) {
            return self.sheet.line(&line);
        }
        self.sheet.line(&layouts[if self.sheet.fits(&layouts[1]) { 1 } else { 2 }]);
        if !verdict.is_empty() {
            self.indented(|writer| writer.sheet.line(verdict));
        }
    }

    fn diagnosis(&mut self, result: &ProbeResult, findings: &[FindingReport]) {
        if self.verbose || result.cause.is_some() {
            self.steps(result);
        }
        findings.iter().for_each(|finding| self.finding(finding, result));
        self.comparisons(result);
        if self.verbose {
            wording::facts(result).iter().for_each(|(label, fact)| self.sheet.field(label, [fact]));
            self.sheet.field("Headers", wording::headers(result));
            result.chain.iter().enumerate().for_each(|(n, cert)| self.certificate(n + 1, cert));
        } else if result.status == Status::Fail {
            self.sheet.parts("Request", wording::request(result));
        }
    }

    fn comparisons(&mut self, result: &ProbeResult) {
        self.sheet.field("Clients", wording::disagreement(result));
        let trials = result.trials.iter().map(|trial| {
            let status = if trial.passed { Status::Pass } else { Status::Fail };
            format!("{} {}", wording::mark(status), wording::trial(trial))
        });
        self.sheet.field("Trials", trials);
    }

    fn steps(&mut self, result: &ProbeResult) {
        let mut steps = wording::steps(result);
        // What follows a failed phase only served to learn who answers.
        if let Some(failed) = steps.iter().position(|step| step.failed).filter(|_| !self.verbose) {
            steps.truncate(failed + 1);
        }
        self.sheet.flow(steps.iter().map(|step| {
            let status = if step.failed { Status::Fail } else { Status::Pass };
            let mark = sheet::mark(status);
            let time = step.millis.map(|millis| format!(" {}", wording::millis(millis)));
            format!("{} {mark}{}", step.label, paint(DIM, &time.unwrap_or_default()))
        }));
    }

    fn finding(&mut self, finding: &FindingReport, result: &ProbeResult) {
        let (style, label) = match finding.severity {
            Severity::Info if !self.verbose => {
                return self
                    .sheet
                    .field("Note", [format!("{} ({})", finding.summary, finding.code)]);
            }
            Severity::Info => (DIM, "Note"),
            Severity::Warn => (colour(Status::Warn), "Also"),
            Severity::Fail => (colour(Status::Fail), "Also"),
        };
        // The headline has named the cause.
        if result.cause.is_none()
            || result.findings.first().is_none_or(|cause| cause.summary != finding.summary)
        {
            self.sheet.line(&paint(style, &format!("{label}: {}", finding.code)));
        }
        self.sheet.prose(BOLD, &finding.summary);
        self.sheet.field("Evidence", &finding.evidence);
        self.sheet.instructions("Fix", &finding.fix);
    }

    fn certificate(&mut self, number: usize, certificate: &CertReport) {
        let CertReport { subject, issuer, sans, sha256, line, .. } = certificate;
        let marks = wording::marks(certificate);
        let lines = [
            Some(subject.clone()),
            line.map(|line| format!("line    {line}")),
            (!marks.is_empty()).then(|| format!("marks   {}", marks.join(", "))),
            Some(format!("issuer  {issuer}")),
            (!sans.is_empty()).then(|| format!("names   {}", sans.join(", "))),
            Some(format!("valid   {}", wording::validity(certificate))),
            Some(format!("sha256  {sha256}")),
        ];
        self.sheet.field(&format!("Cert {number}"), lines.into_iter().flatten());
    }

    fn indented(&mut self, write: impl FnOnce(&mut Self)) {
        self.sheet.indent += sheet::INDENT;
        write(self);
        self.sheet.indent -= sheet::INDENT;
    }
}
