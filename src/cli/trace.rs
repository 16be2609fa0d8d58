//! `trace`: run a command, and report on each destination that it tried.

// Elsewhere there is no tracer, and the command only says so.
#![cfg_attr(not(has_tracer), allow(dead_code, unused_imports))]

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use super::output::{self, Finished, Output};
use crate::config::{Environment, Settings, values};
use crate::engine::Engine;
use crate::input::{self, Error};
use crate::model::program::Program;
use crate::model::report::CommandReport;
use crate::model::text::printable;
use crate::model::{Report, Workload};
use crate::outcome::Outcome;
use crate::trace::explain::{self, DestinationLog, FollowUp, SearchList};
use crate::trace::facts::{CommandEnd, TracedConnection};
use crate::trace::{self, roots};

#[derive(clap::Args)]
pub struct TraceArgs {
    /// The command and its arguments. Its output goes to stderr
    #[arg(value_name = "COMMAND", last = true, required = true)]
    command: Vec<OsString>,
    /// End the command and its children after this time, and report on what was seen
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    timeout: Option<Duration>,
    /// Write the destinations as a profile, for --profile
    #[arg(long, value_name = "FILE")]
    save_profile: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    output: Output,
}

impl TraceArgs {
    #[cfg(not(has_tracer))]
    pub async fn run(self) -> Result<ExitCode, Error> {
        Err(Error::new("trace needs Linux on x86-64 or ARM64. Here, use `egress-probe check`"))
    }

    #[cfg(has_tracer)]
    pub async fn run(self) -> Result<ExitCode, Error> {
        let Self { command, timeout, save_profile, settings, output } = self;
        let program = printable(&command[0].to_string_lossy()).into_owned();
        let (describe, log) = (move |pid| workload(&settings, pid), DestinationLog::new(search()));
        let traced = trace::tracer::run(command, timeout, describe, log, DestinationLog::record);
        let (log, end) = traced.await?;
        super::allow_more_sockets();
        let mut report = report(program.clone(), end, &log).await;
        let saved = match (&save_profile, explain::profile(&program, &log)) {
            (Some(file), Some(text)) => {
                std::fs::write(file, text).map_err(|error| Error::in_file(file, error))
            }
            (file, _) => {
                report.notes.extend(
                    file.iter().map(|_| "No profile was written: there is no destination.".into()),
                );
                Ok(())
            }
        };
        // The command has run, so its report is printed in any case.
        let status = output.print(&report);
        saved.map(|()| status)
    }
}

async fn report(program: String, end: CommandEnd, log: &DestinationLog) -> Report {
    let (destinations, mut known_roots) = (log.destinations(), HashMap::new());
    let mut roots = |of: &TracedConnection| {
        let workload = &of.program.workload;
        let key = (Arc::clone(&of.trust_files), workload.trust.clone(), workload.choice.client);
        known_roots.entry(key).or_insert_with(|| roots::used_by(of)).clone()
    };
    let plans: Vec<_> = destinations.iter().map(|to| explain::plan(to, &mut roots)).collect();
    let probes = plans.iter().flat_map(|plan| plan.same_route.iter().chain(&plan.by_proxy));
    let (engine, mut notes) = (Engine::once(), explain::notes(&program, end, log));
    let probed: Vec<Outcome> = tokio::select! {
        probed = output::with_progress(&engine, probes.collect()) => probed,
        Ok(()) = interrupt() => {
            notes.push("A signal stopped the probes that look for each failure's cause.".into());
            Vec::new()
        }
    };
    let (mut probed, mut is_explained) = (probed.into_iter(), false);
    let mut finished = Vec::new();
    for (destination, FollowUp { same_route, by_proxy }) in destinations.into_iter().zip(plans) {
        let [same_route, by_proxy] =
            [same_route, by_proxy].map(|it| it.and_then(|_| probed.next()));
        let outcome = explain::conclude(destination, FollowUp { same_route, by_proxy });
        is_explained |= outcome.has_failed();
        finished.push(Finished::from(outcome));
    }
    finished.extend(explain::about_the_command(&program, end, log, is_explained).map(Into::into));
    let command = Some(CommandReport { program, exit_code: end.exit_code, signal: end.signal });
    Report { command, notes, ..output::report_with_request(finished) }
}

async fn interrupt() -> std::io::Result<()> {
    let (mut interrupt, mut end) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = end.recv() => Ok(()),
    }
}

/// Of the process, only what a later probe needs is kept. Its files are then gone from /proc.
fn workload(settings: &Settings, pid: u32) -> Arc<Workload> {
    let environment = super::environment_of(Some(pid)).unwrap_or_else(|_| super::environment());
    let environment = Environment { process: None, callers_variables: Vec::new(), ..environment };
    let mut workload = Arc::unwrap_or_clone(settings.workload(&environment));
    workload.program = workload.program.map(|program| {
        let Program { executable, runtime, .. } = Arc::unwrap_or_clone(program);
        Program { executable, runtime, ..Program::default() }.into()
    });
    workload.into()
}

/// Without a search list, a resolver takes the domain of the host's name.
fn search() -> SearchList {
    let file = input::read("/etc/resolv.conf".as_ref()).unwrap_or_default();
    let (config, _) = resolv_conf::Config::parse_with_errors(&file);
    let host_name = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    let given = std::env::var("LOCALDOMAIN").unwrap_or_default();
    let domains = config.get_last_search_or_domain().map(String::as_str);
    let domains =
        domains.chain(given.split_whitespace()).chain(host_name.split_once('.').map(|it| it.1));
    let domains = domains.map(|domain| domain.trim_matches('.').to_lowercase()).collect();
    SearchList { domains, host_name }
}
