//! Arguments, output and exit status.

mod arguments;
mod check;
mod curl;
mod daemon;
mod explain;
mod files;
mod identity;
mod manual;
mod output;
mod preflight;
mod route;
mod saved;
pub mod targets;
#[cfg(feature = "trace")]
mod trace;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, Parser, Subcommand};
use rustix::process::{Resource, getrlimit, setrlimit};

pub use self::output::Output;
use crate::config::Environment;
use crate::config::daemon::LogLevel;
use crate::input::Error;

use crate::{log, observe};

/// Takes a workload's own route to an API, and says what is broken, on what evidence, and how
/// to fix it
#[derive(Parser)]
#[command(version, max_term_width = 110)]
#[command(after_help = "Exit status: 0 all passed or warned; 1 something failed; 2 a usage or \
    config error.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log to stderr; debug shows each phase as it happens [default: info for run, else no log]
    #[arg(long, global = true, ignore_case = true, hide_possible_values = true)]
    #[arg(value_name = "error|warn|info|debug", help_heading = "The log")]
    log_level: Option<LogLevel>,
}

#[derive(Subcommand)]
enum Command {
    /// Probe once, concurrently, and report
    Check(Box<check::CheckArgs>),
    /// Probe what an OpenShift install will need, by the route that the cluster will take
    Preflight(Box<preflight::PreflightArgs>),
    /// Run a command, and explain each connection that it makes
    #[cfg(feature = "trace")]
    Trace(Box<trace::TraceArgs>),
    /// Probe on a schedule; serve metrics and status
    Run(Box<daemon::RunArgs>),
    /// Print a running daemon's latest report
    Status(Box<daemon::StatusArgs>),
    /// Print a saved JSON report in any format. Sends nothing
    Show(saved::ShowArgs),
    /// Compare two saved JSON reports
    Diff(saved::DiffArgs),
    /// Show which clients go direct and which use the proxy, and by which rule. Sends nothing
    Route(Box<route::RouteArgs>),
    /// Check a certificate file: validity, names, its key, and who can read it
    Cert(Box<files::CertArgs>),
    /// Check a trust bundle, and that a copy of it is current
    Bundle(Box<files::BundleArgs>),
    /// Check a service-account issuer as a cloud's token service reads it
    Oidc(Box<identity::OidcArgs>),
    /// Lint roles for `update` without `patch`, or ask the API server what a user may do
    Rbac(Box<identity::RbacArgs>),
    /// Compare manifests with the live cluster and its ClusterOperator
    Cluster(Box<identity::ClusterArgs>),
    /// List the built-in profiles, or print one
    Profiles(preflight::ProfilesArgs),
    /// Explain a finding's code, or a client's error message
    Explain(explain::ExplainArgs),
    /// Print a shell's completion script
    Completions(manual::CompletionsArgs),
    /// Print or write the manual pages
    Man(manual::ManArgs),
}

/// Runs the command that this process was started with.
pub fn main() -> ExitCode {
    #[cfg(all(feature = "trace", has_tracer))]
    if let Some(failure) = crate::trace::tracer::launch() {
        return failure;
    }
    let cli =
        arguments::parse::<Cli>(std::env::args_os().collect()).unwrap_or_else(|error| error.exit());
    match cli.command {
        // The traced command must inherit the limit as it was.
        #[cfg(feature = "trace")]
        Command::Trace(_) => {}
        _ => allow_more_sockets(),
    }
    cli.run().unwrap_or_else(|error| refuse(&error))
}

impl Cli {
    fn run(self) -> Result<ExitCode, Error> {
        let is_daemon = matches!(self.command, Command::Run(_));
        if is_daemon || self.log_level.is_some() {
            log::start(self.log_level.unwrap_or_default())?;
        }
        if !is_daemon {
            tracing::debug!(event = "start", version = env!("CARGO_PKG_VERSION"), "started");
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Error::new(format!("cannot start: {error}")))?;
        let ended = runtime.block_on(self.command.run(self.log_level));
        // A name lookup or a file's read cannot be cancelled, and is not waited for.
        runtime.shutdown_background();
        // SIGTERM must end the daemon even if nothing reads its log.
        log::flush(if is_daemon { log::BRIEFLY } else { Duration::MAX });
        ended
    }
}

impl Command {
    async fn run(self, log_level: Option<LogLevel>) -> Result<ExitCode, Error> {
        match self {
            Self::Check(args) => args.run().await,
            Self::Preflight(args) => args.run().await,
            #[cfg(feature = "trace")]
            Self::Trace(args) => args.run().await,
            Self::Run(args) => args.run(log_level).await,
            Self::Status(args) => args.run().await,
            Self::Show(args) => args.run(),
            Self::Diff(args) => args.run(),
            Self::Route(args) => args.run(),
            Self::Cert(args) => args.run().await,
            Self::Bundle(args) => args.run().await,
            Self::Oidc(args) => args.run().await,
            Self::Rbac(args) => args.run().await,
            Self::Cluster(args) => args.run().await,
            Self::Profiles(args) => args.run(),
            Self::Explain(args) => args.run(),
            Self::Completions(args) => args.run(Cli::command()),
            Self::Man(args) => args.run(Cli::command()),
        }
    }
}

/// This process's own variables.
pub fn environment() -> Environment {
    let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
    let variables = std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
    Environment { variables, from: "the environment".into(), ..Environment::default() }
}

/// The program, variables and root of the process that `--pid` names, else this one's.
pub fn environment_of(pid: Option<u32>) -> Result<Environment, Error> {
    let Some(pid) = pid else { return Ok(environment()) };
    let unreadable = |error| Error::new(format!("--pid {pid}: {error}"));
    let (process, variables) = observe::process::inspect(pid).map_err(unreadable)?;
    Ok(Environment {
        variables,
        from: format!("process {pid}"),
        process: Some(process),
        program: Some(observe::process::program(pid).map_err(unreadable)?.into()),
        callers_variables: environment().variables,
        ..Environment::default()
    })
}

fn refuse(error: &Error) -> ExitCode {
    let _ = writeln!(std::io::stderr(), "error: {error}");
    ExitCode::from(2)
}

/// The usual soft limit of 1024 is for programs that call select(). Go raises it too.
fn allow_more_sockets() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = Some(limit.maximum.unwrap_or(10_240));
    // Where it stays low, a probe that runs out says so.
    let _ = setrlimit(Resource::Nofile, limit);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commands_are_consistent() {
        Cli::command().debug_assert();
    }
}
