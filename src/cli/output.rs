//! Running probes with a progress line, and printing the report.

use std::io::{ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::atomic::Ordering;

use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use jiff::Timestamp;
use serde::Serialize;

use crate::engine::{Engine, Repeats};
use crate::input::Error;
use crate::log;
use crate::model::{Probe, ProbeResult, Report, Status};
use crate::outcome::Outcome;
use crate::outcome::request::{self, NeededRule};
use crate::report::{self, Format};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "The report", about = None, long_about = None)]
pub struct Output {
    /// The report's format [default: text]
    #[arg(
        long = "output",
        short = 'o',
        ignore_case = true,
        hide_possible_values = true,
        value_name = "text|json|junit|html"
    )]
    pub(super) format: Option<Format>,
    /// Show every phase and the certificate chain, also for probes that passed
    #[arg(long, short)]
    pub(super) verbose: bool,
}

impl Output {
    pub async fn probe(&self, probes: &[Probe]) -> Report {
        report(with_progress(&Engine::once(), probes.iter().collect()).await)
    }

    /// Gives the report's exit status.
    pub fn print(&self, report: &Report) -> ExitCode {
        let options = self.options();
        match emit(&report::render(report, self.format.unwrap_or_default(), options)) {
            Ok(()) => ExitCode::from(u8::from(report.status == Status::Fail)),
            Err(error) => super::refuse(&error),
        }
    }

    /// For output that is not a report, and has only two formats.
    pub fn print_other(
        &self,
        value: &impl Serialize,
        text: impl FnOnce(report::Options) -> String,
        has_failed: bool,
    ) -> Result<ExitCode, Error> {
        emit(&match self.format.unwrap_or_default() {
            Format::Text => text(self.options()),
            Format::Json => report::json(value),
            _ => {
                return Err(Error::new(
                    "expected --output text or json: this command has no other format",
                ));
            }
        })?;
        Ok(ExitCode::from(u8::from(has_failed)))
    }

    fn options(&self) -> report::Options {
        let size = terminal_size::terminal_size_of(std::io::stdout());
        report::Options { verbose: self.verbose, width: size.map(|(width, _)| width.0.into()) }
    }
}

/// Shows a progress line while the probes run, on a terminal that shows no debug log.
pub(super) async fn with_progress<T: From<Outcome>>(
    engine: &Engine,
    probes: Vec<&Probe>,
) -> Vec<T> {
    if !std::io::stderr().is_terminal() || tracing::enabled!(tracing::Level::DEBUG) {
        return engine.run_all(probes, T::from).await;
    }
    let style = ProgressStyle::with_template("{spinner} {pos} of {len} done, {made}{elapsed}");
    let repeats = engine.repeats.clone();
    let made = move |_: &ProgressState, line: &mut dyn std::fmt::Write| {
        if let Some(Repeats { made, .. }) = &repeats {
            let _ = write!(line, "{} attempts made, ", made.load(Ordering::Relaxed));
        }
    };
    let line = ProgressBar::new(probes.len() as u64).with_finish(ProgressFinish::AndClear);
    line.set_style(
        style.unwrap_or_else(|_| ProgressStyle::default_spinner()).with_key("made", made),
    );
    line.enable_steady_tick(std::time::Duration::from_millis(100));
    engine
        .run_all(probes, |outcome| {
            line.inc(1);
            outcome.into()
        })
        .await
}

/// What a report needs of a probe's outcome, which is far larger.
pub(super) struct Finished {
    /// One for each host, so never empty.
    results: Vec<ProbeResult>,
    rules: Vec<NeededRule>,
}

impl From<Outcome> for Finished {
    fn from(outcome: Outcome) -> Self {
        let hosts = outcome.into_hosts();
        let rules = hosts.iter().filter_map(NeededRule::of).collect();
        Self { results: hosts.into_iter().map(ProbeResult::from).collect(), rules }
    }
}

impl Finished {
    pub fn worst(&self) -> &ProbeResult {
        self.results.iter().max_by_key(|result| result.status).unwrap_or(&self.results[0])
    }
}

/// The report, with what to ask of the network team.
pub(super) fn report_with_request(probes: impl IntoIterator<Item = Finished>) -> Report {
    let (mut results, mut rules) = (Vec::new(), Vec::new());
    for finished in probes {
        results.extend(finished.results);
        rules.extend(finished.rules);
    }
    Report { network_request: request::for_workload(&rules), ..report(results) }
}

/// The report of a run on this host that has just ended.
pub fn report(results: Vec<ProbeResult>) -> Report {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    Report::new(results, Some(host), Timestamp::now())
}

/// Writes to stdout, with styles only where they are wanted. A closed pipe is not an error.
pub fn emit(text: &str) -> Result<(), Error> {
    // On a terminal, the log ends before the report starts.
    log::flush(log::BRIEFLY);
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::new(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}
