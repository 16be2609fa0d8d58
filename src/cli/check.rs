//! `check`: probe once, or until all pass.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::curl::{self, CurlFlags};
use super::files;
use super::identity::ClusterSource;
use super::output::{self, Finished, Output};
use super::targets::{self, TargetArgument};
use crate::config::{self, Environment, RequestKeys, Settings, profile, values};
use crate::engine::{self, Engine};
use crate::input::Error;
use crate::model::text::{list, printable};
use crate::model::{Check, Code, NetworkCheck, Probe, ProbeResult, Report, Severity, Status};
use crate::observe;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct CheckArgs {
    /// A host or a URL (https, http, grpc, grpc+plaintext, wss, ws, tls, tcp, image); - for stdin
    #[arg(value_name = "TARGET")]
    #[arg(required_unless_present_any = ["config", "profile", "targets_file"])]
    targets: Vec<TargetArgument>,
    /// Also probe the targets in this file, one per line
    #[arg(long, value_name = "FILE")]
    targets_file: Vec<PathBuf>,
    /// Also run the probes of this YAML file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also probe a built-in profile (see `profiles`), or one in a file
    #[arg(long, value_name = "NAME")]
    profile: Vec<String>,
    /// A profile's parameter, such as region=us-east-2
    #[arg(long, value_name = "KEY=VALUE", value_parser = profile::parameter)]
    set: Vec<(String, String)>,
    /// Retry failed probes until all pass or this time has elapsed
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    wait: Option<Duration>,
    /// Make this many attempts for each target, each with a new lookup and connection
    #[arg(long, value_name = "N", value_parser = values::attempts)]
    count: Option<u32>,
    /// Show each probe and its route, and send nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    /// Save each certificate chain in this folder, as PEM
    #[arg(long, value_name = "DIR")]
    save_chain: Option<PathBuf>,
    /// Probe as this running process: its client, proxy, CAs, network and DNS
    #[arg(long, conflicts_with_all = ["from_cluster", "from_workload"])]
    pid: Option<u32>,
    #[command(flatten)]
    cluster: ClusterSource,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    request: RequestKeys,
    /// The request body, from a text file
    #[arg(long, value_name = "FILE", conflicts_with = "body", help_heading = "The request")]
    body_file: Option<PathBuf>,
    #[command(flatten)]
    curl: CurlFlags,
    #[command(flatten)]
    output: Output,
}

impl CheckArgs {
    pub async fn run(mut self) -> Result<ExitCode, Error> {
        let (mut environment, mut notes) =
            match self.cluster.environment(self.settings.client).await? {
                Some(of_cluster) => of_cluster,
                None => (super::environment_of(self.pid)?, Vec::new()),
            };
        // Enter before a lookup starts a thread, which would stay in the old namespace.
        if let Some(process) = environment.process.as_ref().filter(|_| !self.dry_run) {
            environment.network = observe::process::enter(process);
        }
        let probes = self.probes(&environment, &mut notes)?;
        // It holds all of the process's variables and arguments, which may be secrets.
        drop(environment);
        if probes.is_empty() {
            return Err(Error::new(
                "nothing to check: the config has no `probes`, and no target is given",
            ));
        }
        let results = if self.dry_run {
            probes.iter().map(|probe| engine::plan(probe).into()).collect()
        } else {
            until_all_pass(&Engine::once().repeating(self.count), &probes, self.wait).await
        };
        if self.settings.try_other_route.is_some()
            && results.iter().all(|it| has_not_failed(it.worst()))
        {
            notes.push("Nothing failed, so --try-other-route tried no other route.".into());
        }
        let report = Report { notes, ..output::report_with_request(results) };
        if let Some(folder) = &self.save_chain {
            files::save_chains(&report, folder).map_err(|error| Error::in_file(folder, error))?;
        }
        Ok(self.output.print(&report))
    }

    /// Targets, then the config's probes, then profiles. Top-level keys fill in unset flags.
    fn probes(
        &mut self,
        environment: &Environment,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Probe>, Error> {
        let targets = targets::gather(std::mem::take(&mut self.targets), &self.targets_file)?;
        if let Some(file) = self.body_file.take() {
            self.request.body = Some(curl::body_in(file)?);
        }
        self.curl.apply(&targets, &mut self.settings, &mut self.request)?;
        let set = BTreeMap::from_iter(self.set.clone());
        let (workload, (request, expect), listed) = match &self.config {
            None => (
                self.settings.workload(environment),
                self.request.build().map_err(Error::new)?,
                Vec::new(),
            ),
            Some(file) => {
                let for_file = if self.profile.is_empty() { &set } else { &BTreeMap::new() };
                let config =
                    config::load_with(file, &self.settings, &self.request, for_file, environment)?;
                notes.extend(config.warning.map(|warning| warning.to_string()));
                let format = config.run.output.map(|name| {
                    values::one_of(&name.value)
                        .map_err(|why| Error::at(file, name.referenced.line(), why))
                });
                self.output.format = self.output.format.or(format.transpose()?);
                self.count = self.count.or(config.run.count);
                self.wait = self.wait.or(config.run.wait);
                self.save_chain = self.save_chain.take().or(config.run.save_chain);
                (config.defaults, (config.request, config.expect), config.probes)
            }
        };
        targets.iter().try_for_each(|target| request.suits(target)).map_err(Error::new)?;
        let given = targets.into_iter().map(|target| {
            let check = NetworkCheck {
                target,
                workload: Arc::clone(&workload),
                request: Arc::clone(&request),
                expect: Arc::clone(&expect),
            };
            Probe::new(check.target.to_string(), Check::Network(check))
        });
        let mut probes: Vec<Probe> = given.chain(listed).collect();
        if !self.profile.is_empty() || (self.config.is_none() && !set.is_empty()) {
            let follows = request.follow_redirects;
            probes.extend(profile::expand(&self.profile, &set, None, &workload, follows)?);
        }
        Ok(probes)
    }
}

/// The first round always runs to its end, so that there is a diagnosis to print.
async fn until_all_pass(
    engine: &Engine,
    probes: &[Probe],
    wait: Option<Duration>,
) -> Vec<Finished> {
    let start = Instant::now();
    let mut results: Vec<Finished> = output::with_progress(engine, probes.iter().collect()).await;
    let Some(end) = wait.map(|wait| start + wait) else { return results };
    let (mut pause, mut last_message) = (FIRST_PAUSE, String::new());
    loop {
        let failed: Vec<usize> = (0..probes.len())
            .filter(|&index| results[index].worst().status == Status::Fail)
            .collect();
        if failed.is_empty()
            || failed
                .iter()
                .any(|&index| is_permanent_failure(&probes[index], results[index].worst()))
        {
            return results;
        }
        let causes: std::collections::BTreeSet<Code> =
            failed.iter().filter_map(|&index| results[index].worst().cause).collect();
        let message =
            format!("waiting: {} of {} fail, with {}", failed.len(), probes.len(), list(causes));
        if message != last_message {
            let _ = writeln!(std::io::stderr(), "{}", printable(&message));
            last_message = message;
        }
        let round = async {
            sleep(pause).await;
            output::with_progress(engine, failed.iter().map(|&index| &probes[index]).collect())
                .await
        };
        let Ok(again) = timeout_at(end, round).await else { return results };
        failed.into_iter().zip(again).for_each(|(index, result)| results[index] = result);
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// An optional probe that fails has only a warning for its status.
fn has_not_failed(result: &ProbeResult) -> bool {
    result.failed_phase.is_none() && result.findings.iter().all(|it| it.severity < Severity::Fail)
}

/// Rejected credentials are not sent again, and only those in a file can change.
fn is_permanent_failure(probe: &Probe, result: &ProbeResult) -> bool {
    let can_change = matches!(&probe.check, Check::Network(check)
        if check.workload.proxies.password_file.is_some());
    result.cause == Some(Code::ProxyAuthRejected) && !can_change
}
