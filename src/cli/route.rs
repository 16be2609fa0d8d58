//! `route`: which route each client would take. Nothing is sent.

use std::process::ExitCode;

use super::output::{self, Output};
use crate::config::Settings;
use crate::engine;
use crate::input::Error;
use crate::model::{Check, Code, NetworkCheck, Probe, ProbeResult, Severity, Target};
use crate::outcome::Outcome;

#[derive(clap::Args)]
#[command(mut_args = hide_unless_about_routes)]
pub struct RouteArgs {
    /// A URL as for `check`, or host[:port] for https
    #[arg(value_name = "TARGET", required = true)]
    targets: Vec<Target>,
    /// Take the client and the proxy settings of this running process
    #[arg(long)]
    pid: Option<u32>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    output: Output,
}

impl RouteArgs {
    pub fn run(self) -> Result<ExitCode, Error> {
        let workload = self.settings.workload(&super::environment_of(self.pid)?);
        let results = self.targets.into_iter().map(|target| {
            let name = target.to_string();
            let check = Check::Route(NetworkCheck::new(target, workload.clone()));
            warn_of_every_entry(engine::plan(&Probe::new(name, check)))
        });
        Ok(self.output.print(&output::report(results.collect())))
    }
}

/// In `check`, an ineffective entry that does not affect the target is only a note. Here it warns.
fn warn_of_every_entry(mut outcome: Outcome) -> ProbeResult {
    let entries = outcome.findings.iter_mut().filter(|f| f.code == Code::RouteNoProxyIneffective);
    entries.for_each(|finding| finding.severity = Severity::Warn);
    outcome.into()
}

/// The other flags of `check` are taken too, so that its command line can be reused as it is.
fn hide_unless_about_routes(arg: clap::Arg) -> clap::Arg {
    let is_of_workload = arg.get_help_heading() == Some("The workload");
    let matters = ["proxy", "no_proxy", "client", "expect_route"].contains(&arg.get_id().as_str());
    arg.hide(is_of_workload && !matters)
}
