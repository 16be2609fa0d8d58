//! The flags and keys that describe the workload: its route, its roots and its deadline.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::answer::BlockPages;
use super::keys::keys;
use super::values::{self, Commas, FilePath, OneOf, SecretFile, Time};
use crate::client::setting;
use crate::input::yaml::Parsed;
use crate::model::image::{PullSettings, go_architecture};
use crate::model::probe::{BlockPage, DEFAULT_DEADLINE, Family};
use crate::model::program::{ClientOptions, ProbedFrom, Program, RuntimeSettings};
use crate::model::route::{ProxySettings, Via};
use crate::model::secret::{SecretPath, SecretSource};
use crate::model::trust::{Process, Roots, TrustSettings, WithoutSystemRoots};
use crate::model::{Client, ClientChoice, Secret, Workload};

keys! {
    #[derive(clap::Args)]
    #[command(next_help_heading = "The workload", about = None, long_about = None)]
    pub struct Settings {
        /// The proxy: http, https, socks5 or socks5h; '' for none [default: the *_PROXY variables]
        #[arg(long, short = 'x', value_name = "URL")]
        proxy: Secret => Parsed<Secret>,
        /// Holds the password for the user in the proxy's URL
        #[arg(long, value_name = "FILE")]
        proxy_password_file: SecretPath => SecretFile,
        /// Hosts that go direct [default: NO_PROXY]
        #[arg(long, alias = "noproxy", value_name = "LIST")]
        no_proxy: String => Commas<String>,
        /// The only roots trusted: PEM, a key store or a folder [default: each client's own]
        #[arg(long, aliases = ["cacert", "capath"], value_name = "PATH")]
        trust_bundle: PathBuf => FilePath,
        /// Holds the password of a JKS or PKCS#12 store [default: changeit, or none]
        #[arg(long, value_name = "FILE")]
        trust_store_password_file: SecretPath => SecretFile,
        /// Trusted on top of the workload's roots, to try a CA before installing it
        #[arg(long, value_name = "FILE")]
        extra_ca: PathBuf => FilePath,
        /// A missing or empty bundle falls back to the system's roots, with a warning
        #[arg(long, num_args = 0, default_missing_value = "true")]
        bundle_optional: bool,
        /// The workload read its bundle once, when the daemon started
        #[arg(skip)]
        bundle_loaded_once: bool,
        /// The roots that count as public [default: Mozilla's, built in]
        #[arg(long, value_name = "FILE")]
        public_roots: PathBuf => FilePath,
        /// The workload's deadline, such as 500ms, 10s or 2m [default: 10s]
        #[arg(long, value_name = "TIME", value_parser = values::time)]
        deadline: Duration => Time,
        /// A pass that takes longer warns [default: 5s, or half the deadline if that is less]
        #[arg(long, value_name = "TIME", value_parser = values::time)]
        slow_after: Duration => Time,
        /// Whose rules decide the status: go, curl, python, java or node [default: go]
        #[arg(long, ignore_case = true, hide_possible_values = true, value_name = "NAME")]
        client: Client => OneOf<Client>,
        /// Fail if the target does not take this route
        #[arg(long, ignore_case = true, hide_possible_values = true, value_name = "proxy|direct")]
        expect_route: Via => OneOf<Via>,
        /// After a failure, try direct instead of the proxy, or the reverse. May trigger alerts
        #[arg(long, num_args = 0, default_missing_value = "true")]
        try_other_route: bool,
        /// Use only IPv4 or only IPv6 addresses of a name
        #[arg(long, ignore_case = true, hide_possible_values = true, value_name = "4|6")]
        ip_version: Family => OneOf<Family>,
        /// The workload is in FIPS mode: TLS 1.2 needs the extended master secret
        #[arg(long, num_args = 0, default_missing_value = "true")]
        fips: bool,
        /// The pull secret for image:// targets, as `podman login` writes it
        #[arg(long, value_name = "FILE")]
        authfile: SecretPath => SecretFile,
        /// Holds a folder of certificates for each registry [default: the runtimes' certs.d]
        #[arg(long, value_name = "DIR")]
        certs_d: PathBuf,
        /// The architecture to pull, such as amd64 or arm64 [default: this host's]
        #[arg(long, value_name = "NAME")]
        arch: String,
        /// The block pages of this site's own web filters
        #[arg(skip)]
        block_pages: Arc<[BlockPage]> => BlockPages,
    }
}

/// The workload's settings that apply unless a flag or a key overrides them.
#[derive(Clone, Default)]
pub struct Environment {
    pub variables: Vec<(String, String)>,
    /// Whose variables these are: "the environment", "process 4242".
    pub from: String,
    pub process: Option<Process>,
    /// Known where the workload is a running process.
    pub program: Option<Arc<Program>>,
    pub network: ProbedFrom,
    /// The caller's own variables, when `variables` are those of another process.
    pub callers_variables: Vec<(String, String)>,
    /// In place of the roots that each client would load.
    pub roots: Option<Roots>,
}

impl Environment {
    fn options(&self, client: Client) -> ClientOptions {
        (client.profile().program.options)(self.program.as_deref(), &self.variables)
    }

    fn without_system_roots(&self) -> WithoutSystemRoots {
        let has_own = |client| self.options(client).has_fallback_roots;
        match self.program {
            None => WithoutSystemRoots::StandIn,
            Some(_) if Client::ALL.into_iter().any(has_own) => WithoutSystemRoots::BuiltIn,
            Some(_) => WithoutSystemRoots::Nothing,
        }
    }
}

impl Settings {
    /// The workload that these flags describe.
    pub fn workload(&self, environment: &Environment) -> Arc<Workload> {
        self.workload_from("flags", environment)
    }

    pub(super) fn workload_from(&self, given_in: &str, environment: &Environment) -> Arc<Workload> {
        let runtime = environment.program.as_ref().and_then(|program| program.runtime.as_ref());
        let choice = ClientChoice::of(self.client).or_recognised(runtime.map(|it| it.client));
        let runtime = RuntimeSettings::of(environment.program.as_deref(), &environment.variables);
        Arc::new(Workload {
            proxies: ProxySettings {
                runtime: runtime.clone(),
                variables: setting::variables(&environment.variables),
                variables_from: environment.from.clone(),
                callers_variables: setting::variables(&environment.callers_variables),
                proxy: self.proxy.clone(),
                no_proxy: self.no_proxy.clone(),
                given_in: given_in.into(),
                password_file: self.proxy_password_file.clone(),
            },
            trust: TrustSettings { runtime, ..self.trust(environment, choice) },
            choice,
            options: environment.options(choice.client),
            // Its arguments may hold passwords, and `runtime` has those that a client reads.
            program: environment
                .program
                .as_deref()
                .map(|program| Arc::new(Program { arguments: Vec::new(), ..program.clone() })),
            network: environment.network.clone(),
            deadline: self.deadline.unwrap_or(DEFAULT_DEADLINE),
            slow_after: self.slow_after,
            expect_route: self.expect_route,
            try_other_route: self.try_other_route.unwrap_or_default(),
            family: self.ip_version,
            fips: self.fips.unwrap_or_default(),
            pull: self.pull(environment),
            block_pages: self.block_pages.clone().unwrap_or_default(),
        })
    }

    fn pull(&self, environment: &Environment) -> PullSettings {
        let home = environment.variables.iter().find(|(name, _)| name == "HOME");
        let own = home.map(|(_, home)| Path::new(home).join(".config/containers/certs.d"));
        let system = ["/etc/containers/certs.d", "/etc/docker/certs.d"].map(PathBuf::from);
        let architecture = self.arch.as_ref().map(|name| name.trim().to_lowercase());
        PullSettings {
            secret: self.authfile.clone().map(SecretSource::File),
            cert_folders: match &self.certs_d {
                Some(folder) => vec![folder.clone()],
                None => own.into_iter().chain(system).collect(),
            },
            architecture: architecture.map(|name| go_architecture(&name).into()),
        }
    }

    fn trust(&self, environment: &Environment, choice: ClientChoice) -> TrustSettings {
        let is_about_trust = |(name, _): &&(String, String)| {
            choice.judged().any(|client| client.profile().roots.variables.contains(&name.as_str()))
        };
        TrustSettings {
            roots: self
                .trust_bundle
                .clone()
                .map(Roots::File)
                .or_else(|| environment.roots.clone())
                .unwrap_or_default(),
            registry_cas: Vec::new(),
            public_roots: self.public_roots.clone(),
            variables: environment.variables.iter().filter(is_about_trust).cloned().collect(),
            process: environment.process.clone(),
            without_system_roots: environment.without_system_roots(),
            accept_negative_serial: Client::ALL
                .into_iter()
                .filter(|client| environment.options(*client).accepts_negative_serial)
                .collect(),
            optional: self.bundle_optional.unwrap_or_default(),
            loaded_once: self.bundle_loaded_once.unwrap_or_default(),
            password_file: self.trust_store_password_file.clone(),
            extra_ca: self.extra_ca.clone(),
            ..TrustSettings::default()
        }
        .judging(choice)
    }

    pub(super) fn sets_route(&self) -> bool {
        self.proxy.is_some() || self.no_proxy.is_some()
    }

    /// The lines of the keys that name files of secrets. `==` does not compare them.
    pub(super) fn secret_lines(&self) -> [Option<u64>; 3] {
        [&self.proxy_password_file, &self.trust_store_password_file, &self.authfile]
            .map(|file| file.as_ref()?.line)
    }

    /// Makes relative paths start at `base`.
    pub(super) fn resolve_paths(&mut self, base: &Path) {
        let secrets = self.proxy_password_file.iter_mut().chain(&mut self.authfile);
        values::resolve_secret_paths(base, secrets.chain(&mut self.trust_store_password_file));
        values::resolve_paths(
            base,
            [&mut self.certs_d, &mut self.trust_bundle, &mut self.extra_ca, &mut self.public_roots],
        );
    }
}
