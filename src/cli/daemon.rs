//! `run` and `status`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::Output;
use crate::config::Settings;
use crate::config::daemon::{Listen, LogFormat, LogLevel};
use crate::daemon::{self, ConfigFile, Overrides};
use crate::input::Error;
use crate::model::incident::IncidentList;
use crate::report;

#[derive(clap::Args)]
pub struct RunArgs {
    /// The probes to run. It is read again when it changes, and on SIGHUP
    #[arg(long, short, value_name = "FILE")]
    config: PathBuf,
    /// Where to serve metrics and status; :PORT means every address [default: 127.0.0.1:9477]
    #[arg(long, value_name = "ADDR")]
    listen: Option<Listen>,
    /// The format of the log on stderr [default: journald's fields under systemd, else text]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    log_format: Option<LogFormat>,
    /// Store incidents and the webhook's state in this folder [default: $STATE_DIRECTORY]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(clap::Args)]
pub struct StatusArgs {
    /// Where the daemon listens
    #[arg(long, value_name = "ADDR", default_value_t)]
    listen: Listen,
    /// Print each probe's last failure, in place of its last run
    #[arg(long)]
    failures: bool,
    /// Print the incidents, newest first, as text or JSON
    #[arg(long, conflicts_with = "failures")]
    incidents: bool,
    #[command(flatten)]
    output: Output,
}

impl RunArgs {
    pub async fn run(self, log_level: Option<LogLevel>) -> Result<ExitCode, Error> {
        let Self { config, listen, log_format, state_dir, settings } = self;
        let file = ConfigFile::new(config, settings, super::environment());
        daemon::run(file, Overrides { listen, log_format, log_level, state_dir }).await?;
        Ok(ExitCode::SUCCESS)
    }
}

impl StatusArgs {
    pub async fn run(self) -> Result<ExitCode, Error> {
        if self.incidents {
            let list: IncidentList = daemon::client::report(self.listen, "/incidents").await?;
            let text = |options| report::text::incidents::render(&list, options);
            return self.output.print_other(&list, text, list.is_failing_now());
        }
        let path = if self.failures { "/failures" } else { "/status" };
        Ok(self.output.print(&daemon::client::report(self.listen, path).await?))
    }
}
