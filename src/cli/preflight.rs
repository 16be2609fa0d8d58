//! `preflight`: probe what an OpenShift install will need. `profiles`: list and print profiles.

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use super::output::{self, Output};
use crate::config::profile::{self, BUILT_IN, Profile};
use crate::config::values;
use crate::engine::Engine;
use crate::input::Error;
use crate::model::probe::DEFAULT_DEADLINE;
use crate::model::text::printable;
use crate::model::trust::TrustSettings;
use crate::model::{Target, Workload};
use crate::preflight::{self, install_config};

#[derive(clap::Args)]
pub struct PreflightArgs {
    /// The install-config.yaml, or the ConfigMap cluster-config-v1 that holds one
    #[arg(long, value_name = "FILE")]
    install_config: PathBuf,
    /// An agent config, whose NTP servers are probed [default: agent-config.yaml beside the file]
    #[arg(long, value_name = "FILE")]
    agent_config: Option<PathBuf>,
    /// OpenStack's clouds.yaml, with Keystone's URL [default: where the installer looks]
    #[arg(long, value_name = "FILE")]
    clouds: Option<PathBuf>,
    /// Pull the start of this image, or of its mirror, with the file's pull secret. Take its name
    /// from `openshift-install version`. Without this flag the secret is never sent
    #[arg(long, value_name = "IMAGE", value_parser = install_config::release_image::parse)]
    release_image: Option<Target>,
    /// Show the plan and what to ask of the network team, and send nothing
    #[arg(long)]
    dry_run: bool,
    /// Also probe a built-in profile (see `profiles`), or one in a file
    #[arg(long, value_name = "NAME")]
    profile: Vec<String>,
    /// A profile's parameter, such as storage_account=ours
    #[arg(long, value_name = "KEY=VALUE", value_parser = profile::parameter)]
    set: Vec<(String, String)>,
    /// A node's default CAs [default: Mozilla's, built in]
    #[arg(long, value_name = "FILE")]
    public_roots: Option<PathBuf>,
    /// Each probe's deadline, such as 500ms, 10s or 2m [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    deadline: Option<Duration>,
    /// Warn if a probe takes longer than this [default: 5s, or half the deadline if that is less]
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    slow_after: Option<Duration>,
    /// After a failure, try direct in place of the proxy, or the reverse. It may trigger alerts
    #[arg(long)]
    try_other_route: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct ProfilesArgs {
    /// Print this one as YAML, to read or to copy: a built-in name, or a file to validate
    name: Option<String>,
}

impl PreflightArgs {
    pub async fn run(self) -> Result<ExitCode, Error> {
        let workload = Workload {
            trust: TrustSettings { public_roots: self.public_roots, ..TrustSettings::default() },
            deadline: self.deadline.unwrap_or(DEFAULT_DEADLINE),
            slow_after: self.slow_after,
            try_other_route: self.try_other_route,
            ..Workload::default()
        };
        let (profiles, set) =
            (profile::load_all(&self.profile, None)?, self.set.into_iter().collect());
        let beside = self.install_config.with_file_name("agent-config.yaml");
        let agent_config = self.agent_config.or_else(|| beside.exists().then_some(beside));
        let clouds = self.clouds.or_else(usual_clouds_file);
        let plan = install_config::load(
            &self.install_config,
            install_config::PlanOptions {
                workload,
                profiles,
                set,
                agent_config,
                clouds,
                release_image: self.release_image,
            },
        )?;
        let probes = plan.probes(self.dry_run);
        let outcomes = output::with_progress(&Engine::once(), probes.iter().collect()).await;
        Ok(self.output.print(&preflight::conclude(&plan, outcomes, self.dry_run, output::report)))
    }
}

fn usual_clouds_file() -> Option<PathBuf> {
    let places = [
        env::var_os("OS_CLIENT_CONFIG_FILE").map(PathBuf::from),
        Some("clouds.yaml".into()),
        env::home_dir().map(|home| home.join(".config/openstack/clouds.yaml")),
        Some("/etc/openstack/clouds.yaml".into()),
    ];
    places.into_iter().flatten().find(|file| file.exists())
}

impl ProfilesArgs {
    pub fn run(self) -> Result<ExitCode, Error> {
        let text = match self.name {
            Some(name) => Profile::load(&name, None)?.text,
            None => listing()?,
        };
        let lines: String = text.lines().map(|line| printable(line).into_owned() + "\n").collect();
        output::emit(&lines).map(|()| ExitCode::SUCCESS)
    }
}

fn listing() -> Result<String, Error> {
    let mut text = String::new();
    for (name, _) in BUILT_IN {
        let profile = Profile::load(name, None)?;
        let needed = profile.parameters.iter().filter(|(_, p)| !p.optional && p.default.is_none());
        let flags: String = needed.map(|(key, _)| format!(" (--set {key}=…)")).collect();
        text += &format!("{name:14}{}{flags}\n", profile.description);
    }
    text += "\nPrint one: egress-probe profiles NAME. \
             Probe it: egress-probe check --profile NAME\n";
    Ok(text)
}
