//! What an attempt needs from files: its password, its request and its roots.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use tokio::time::timeout;

use super::trust_store::TrustStore;
use crate::diagnose::inputs::{bad_file, cannot_run};
use crate::input::ProbeReads;
use crate::input::background::{self, SharedCalls};
use crate::model::observation::BadFile;
use crate::model::route::{ProxySettings, Route};
use crate::model::text::duration;
use crate::model::trust::{Process, TrustSettings};
use crate::model::{Check, Finding, NetworkCheck, Probe, Secret};
use crate::observe::files::registry_certs::RegistryCerts;
use crate::observe::files::secrets::SecretFiles;
use crate::observe::message::Confidential;
use crate::pki::Trust;
use crate::route::proxy_url::names_only_a_user;

#[derive(Default)]
pub struct InputReader {
    pub store: Arc<TrustStore>,
    /// With whether the folders of further roots are read at once, and the config's line that an
    /// error about the password file names.
    loading: SharedCalls<(TrustSettings, bool, Option<u64>), Arc<Trust>>,
    pub secrets: SecretFiles,
    pub registry_certs: SharedCalls<(Vec<PathBuf>, Option<Process>), RegistryCerts>,
    /// The checks that are running or still reading, each with its `ProbeReads::lock`.
    reading: Mutex<Vec<(Check, Weak<tokio::sync::Mutex<()>>)>>,
    /// Files get this long even where the deadline is shorter.
    least_wait: Duration,
}

pub struct Inputs {
    pub route: Route,
    pub message: Confidential,
    pub trust: Arc<Trust>,
    /// All that a peer might echo.
    pub secrets: Vec<Secret>,
}

impl InputReader {
    /// For a single run, whose bundle may come from a command by a pipe.
    pub fn patient() -> Self {
        Self { least_wait: Duration::from_secs(60), ..Self::default() }
    }

    pub fn reads_of(&self, probe: &Probe) -> ProbeReads {
        let mut reading = self.reading.lock().unwrap_or_else(PoisonError::into_inner);
        reading.retain(|(_, turn)| turn.strong_count() > 0);
        let known = reading.iter().find(|(check, _)| *check == probe.check);
        let turn = known.and_then(|(_, turn)| turn.upgrade()).unwrap_or_else(|| {
            let turn = Arc::default();
            reading.push((probe.check.clone(), Arc::downgrade(&turn)));
            turn
        });
        ProbeReads { lock: turn, limit: probe.read_limit.max(self.least_wait) }
    }

    pub async fn read(
        &self,
        check: &NetworkCheck,
        route: &Route,
        keeps_body: bool,
    ) -> Result<Inputs, Finding> {
        let workload = &check.workload;
        let all = async {
            let unusable = |file| bad_file(&file);
            let route =
                self.with_password(route.clone(), &workload.proxies).await.map_err(unusable)?;
            let message =
                Confidential::prepare(check, keeps_body, &self.secrets).await.map_err(unusable)?;
            // With a client certificate the chain is judged inside the handshake, which cannot
            // wait.
            let trust = self.roots(&workload.trust, check.request.client_cert.is_some()).await;
            let secrets = secrets(check, &route).chain(message.secrets()).collect();
            Ok(Inputs { route, message, trust: trust.map_err(|why| cannot_run(&why))?, secrets })
        };
        self.in_time(workload.deadline, all).await
    }

    pub async fn in_time<T>(
        &self,
        deadline: Duration,
        reading: impl Future<Output = Result<T, Finding>>,
    ) -> Result<T, Finding> {
        let wait = deadline.max(self.least_wait);
        timeout(wait, reading).await.unwrap_or_else(|_| {
            let wait = duration(wait);
            Err(cannot_run(&format!("reading its bundle or a file of secrets took over {wait}")))
        })
    }

    pub async fn roots(
        &self,
        settings: &TrustSettings,
        with_folders: bool,
    ) -> background::Called<Arc<Trust>> {
        let store = Arc::clone(&self.store);
        let load = move |(settings, with_folders, _): &(TrustSettings, bool, _)| {
            let trust = store.load(settings);
            if *with_folders {
                trust.load_reserves();
            }
            trust
        };
        let line = settings.password_file.as_ref().and_then(|file| file.line);
        self.loading.call(&(settings.clone(), with_folders, line), load).await
    }

    pub async fn with_password(
        &self,
        mut route: Route,
        settings: &ProxySettings,
    ) -> Result<Route, BadFile> {
        const KEY: &str = "proxy_password_file";
        if let (Route::Proxy(proxy), Some(file)) = (&mut route, &settings.password_file) {
            let why = "it holds the password for the user in the proxy's URL, which names none";
            // Read first, since the path of a file that does not exist is not to be shown.
            let password = self.secrets.line(file, KEY).await?;
            match &mut proxy.login {
                Some(login) => login.password = password,
                // The client sends no credentials on this route.
                None if settings.proxy.as_ref().is_some_and(names_only_a_user) => {}
                None => return Err(BadFile::invalid(file, KEY, why)),
            }
        }
        Ok(route)
    }
}

fn secrets<'a>(check: &'a NetworkCheck, route: &'a Route) -> impl Iterator<Item = Secret> + 'a {
    let logins = route
        .proxy()
        .and_then(|proxy| proxy.login.as_ref())
        .into_iter()
        .chain(check.target.login.as_deref());
    let query = check.target.secret_values().map(Secret::new);
    logins
        .flat_map(|login| [login.basic_token(), login.password.clone()])
        .chain(query)
        .chain(check.request.body.clone())
}
