//! The daemon's main loop: its start, reloads and stop.

use std::panic::PanicHookInfo;
use std::path::PathBuf;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{MissedTickBehavior, interval, timeout};
use tracing::{error, info, warn};

use super::config_file::{ConfigFile, ConfigReader};
use super::schedule::Schedule;
use super::shared::{Daemon, Setup};
use super::store::StateStore;
use super::systemd::Systemd;
use super::{connections, events, webhook};
use crate::config::Config;
use crate::config::daemon::{Listen, LogFormat, LogLevel};
use crate::input::Error;
use crate::log;
use crate::model::text::count;

/// How often the config file is looked at, and systemd is notified.
const TICK: Duration = Duration::from_secs(1);

/// What the command line says in place of the config.
pub struct Overrides {
    pub listen: Option<Listen>,
    pub log_format: Option<LogFormat>,
    pub log_level: Option<LogLevel>,
    pub state_dir: Option<PathBuf>,
}

/// Starts the probes and also notifies the watchdog, so a schedule that hangs is noticed.
struct Supervisor {
    daemon: Rc<Daemon>,
    schedule: Schedule,
    /// The listener and the webhook.
    services: JoinSet<()>,
    systemd: Systemd,
    overrides: Overrides,
    listen: Listen,
    store: StateStore,
}

/// Runs until SIGTERM or SIGINT.
pub async fn run(file: ConfigFile, overrides: Overrides) -> Result<(), Error> {
    LocalSet::new().run_until(supervise(file, overrides)).await
}

async fn supervise(file: ConfigFile, overrides: Overrides) -> Result<(), Error> {
    // First of all: as PID 1, a process is not even sent the signals that it has no handler for.
    let handle = |kind| signal(kind).map_err(|e| Error::new(format!("cannot handle signals: {e}")));
    let mut terminate = handle(SignalKind::terminate())?;
    let mut interrupt = handle(SignalKind::interrupt())?;
    let hangup = handle(SignalKind::hangup())?;
    let mut stop = pin!(async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    });

    log::configure(overrides.log_level.unwrap_or_default(), overrides.log_format);
    std::panic::set_hook(Box::new(log_panic));
    let (mut supervisor, file) = tokio::select! {
        () = &mut stop => return Ok(()),
        started = Supervisor::start(file, overrides) => started?,
    };
    let mut reloads = pin!(reloads(file, hangup, supervisor.daemon.clone()));
    let mut tick = interval(supervisor.systemd.watchdog_interval().unwrap_or(TICK).min(TICK));
    tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            () = &mut stop => break,
            Some(loaded) = reloads.next() => supervisor.reload(loaded),
            // Without one of these it would only look alive, and a restart brings it back.
            Some(Err(_)) = supervisor.services.join_next() => {
                return Err(Error::new("a bug ended the listener or the webhook; see the log"));
            }
            _ = tick.tick() => supervisor.tick(),
            () = supervisor.schedule.step(&supervisor.daemon) => {}
        }
    }
    supervisor.systemd.stopping();
    info!(event = "stop", "stopping");
    supervisor.store.close().await;
    Ok(())
}

/// The usual hook may block on stderr, and prints a message that may quote a secret.
fn log_panic(panic: &PanicHookInfo<'_>) {
    let place = panic.location().map(ToString::to_string);
    error!(event = "bug", place, "a part of egress-probe panicked");
}

/// The config, after each SIGHUP and each change of its file.
fn reloads(
    file: ConfigReader,
    hangup: Signal,
    daemon: Rc<Daemon>,
) -> impl Stream<Item = Result<Config, Error>> {
    stream::unfold((file, hangup, daemon), async |(mut file, mut hangup, daemon)| {
        let mut is_due = false;
        while !is_due && timeout(TICK, hangup.recv()).await.is_err() {
            is_due = file.has_changed().await;
        }
        Some((load(&mut file, &daemon).await, (file, hangup, daemon)))
    })
}

async fn load(file: &mut ConfigReader, daemon: &Daemon) -> Result<Config, Error> {
    let config = file.load().await?;
    daemon.engine.note_config(&config.probes, &config.defaults).await;
    Ok(config)
}

impl Supervisor {
    async fn start(file: ConfigFile, overrides: Overrides) -> Result<(Self, ConfigReader), Error> {
        let daemon = Rc::new(Daemon::new(file.path.clone()));
        let mut file = ConfigReader::new(file);
        let config = load(&mut file, &daemon).await?;
        let listen = overrides.listen.or(config.daemon.listen).unwrap_or_default();
        let cannot_listen = |error| Error::new(format!("cannot listen on {listen}: {error}"));
        let listener = connections::bind(listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let state_dir = config.daemon.state_dir.as_ref().map(|folder| config.base.join(folder));
        let store = StateStore::open(&daemon, overrides.state_dir.clone().or(state_dir)).await;
        let mut services = JoinSet::new();
        services.spawn_local(connections::serve(listener, daemon.clone()));
        services.spawn_local(webhook::deliver(daemon.clone()));
        let (schedule, systemd) = (Schedule::default(), Systemd::from_environment());
        let mut supervisor = Self { daemon, schedule, services, systemd, overrides, listen, store };
        let (probes, version) = (supervisor.apply(config), env!("CARGO_PKG_VERSION"));
        info!(event = "start", listen = %address, version, "started with {probes}");
        Ok((supervisor, file))
    }

    fn tick(&mut self) {
        self.schedule.forget_unused_results();
        self.systemd.alive(|| self.daemon.summary());
    }

    fn reload(&mut self, loaded: Result<Config, Error>) {
        self.systemd.reloading();
        let applied = loaded.map(|config| {
            let listen = self.overrides.listen.or(config.daemon.listen).unwrap_or_default();
            if listen != self.listen {
                let old = self.listen;
                warn!(event = "reload", "still listening on {old}: {listen} needs a restart");
            }
            if config.daemon.state_dir != self.daemon.setup().keys.state_dir {
                warn!(event = "reload", "a new state_dir needs a restart");
            }
            self.apply(config)
        });
        match &applied {
            Ok(probes) => info!(event = "reload", "reloaded, with {probes}"),
            Err(error) => {
                error!(event = "reload", %error, "the config is wrong; the old one stays");
            }
        }
        self.daemon.reload_error.replace(applied.err());
        self.systemd.alive(|| self.daemon.summary());
    }

    /// Puts a config to use, and says how many probes it has.
    fn apply(&mut self, config: Config) -> String {
        let Config { probes, daemon: keys, defaults, base, warning, .. } = config;
        let level = self.overrides.log_level.or(keys.log_level).unwrap_or_default();
        log::configure(level, self.overrides.log_format.or(keys.log_format));
        let slots = self.schedule.replace(probes);
        let probes = count(slots.len(), "probe");
        let before = self.daemon.setup.replace(Rc::new(Setup { slots, keys, defaults, base }));
        events::close_removed_probes(&self.daemon, &before.slots);
        for warning in warning.map(|it| it.to_string()).into_iter().chain(self.daemon.idle_note()) {
            warn!(event = "config", "{warning}");
        }
        probes
    }
}
