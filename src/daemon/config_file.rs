//! The config file. It is read off the runtime's thread, one call at a time, so a file that blocks
//! uses one thread and blocks nothing else.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rustix::io::Errno;
use serde::de::IgnoredAny;
use tokio::time::timeout;
use tracing::warn;

use crate::config::{self, Config, Environment, Settings};
use crate::input::{self, Error, background, yaml};
use crate::observe::files::snapshot::{Snapshot, is_stream};

const SLOW_READ: Duration = Duration::from_secs(5);

pub struct ConfigFile {
    pub(super) path: PathBuf,
    settings: Settings,
    environment: Environment,
    /// `None` for a pipe.
    loaded: Option<Snapshot>,
    /// What the last poll found, if it differs from what is loaded.
    candidate: Option<Snapshot>,
    /// Whether the config in use has any probes.
    has_probes: bool,
}

/// The runtime's handle on the file.
pub(super) struct ConfigReader(Arc<Mutex<ConfigFile>>);

impl ConfigReader {
    pub fn new(file: ConfigFile) -> Self {
        Self(Arc::new(Mutex::new(file)))
    }

    pub async fn load(&mut self) -> Result<Config, Error> {
        self.off_thread(ConfigFile::load).await?
    }

    /// If the file cannot be polled now, it is polled at the next tick.
    pub async fn has_changed(&mut self) -> bool {
        self.off_thread(ConfigFile::has_changed).await.unwrap_or(false)
    }

    async fn off_thread<T: Send + 'static>(
        &mut self,
        read: fn(&mut ConfigFile) -> T,
    ) -> Result<T, Error> {
        let file = Arc::clone(&self.0);
        let mut call = pin!(background::call(move || {
            read(&mut file.lock().unwrap_or_else(PoisonError::into_inner))
        }));
        let ended = match timeout(SLOW_READ, &mut call).await {
            Ok(ended) => ended,
            Err(_) => {
                warn!(event = "reload", "still waiting to read the config file");
                call.await
            }
        };
        ended.map_err(|why| Error::new(format!("cannot read the config: {why}")))
    }
}

impl ConfigFile {
    pub fn new(path: PathBuf, settings: Settings, environment: Environment) -> Self {
        Self { path, settings, environment, loaded: None, candidate: None, has_probes: false }
    }

    fn load(&mut self) -> Result<Config, Error> {
        if !self.path.metadata().is_ok_and(|metadata| is_stream(&metadata)) {
            self.loaded = Some(Snapshot::read(&self.path).0);
        }
        let config = config::load(&self.path, &self.settings, &self.environment)?;
        // An emptied or truncated file must not stop all probes, and so silence their alerts. At
        // startup an empty `probes:` is accepted, because the packaged config has one.
        if config.probes.is_empty() && !config.lists_probes {
            let serves_probes = config.daemon.probe_endpoint_allow.is_some();
            if self.has_probes || !(serves_probes || self.has_key("probes")?) {
                let why = "expected the key `probes` with a list; for none, write `probes: []`";
                return Err(Error::in_file(&self.path, why));
            }
        }
        self.has_probes = !config.probes.is_empty();
        Ok(config)
    }

    /// New content counts once it is seen twice in a row, since half a file may be a valid config.
    fn has_changed(&mut self) -> bool {
        let before = self.candidate.take();
        let Some(loaded) = &mut self.loaded else { return false };
        if loaded.is_current(&self.path) {
            return false;
        }
        let (now, read) = Snapshot::read(&self.path);
        let is_new = !now.has_content_of(loaded) && !read.is_err_and(is_out_of_descriptors);
        self.candidate = is_new.then_some(now);
        before.zip(self.candidate.as_ref()).is_some_and(|(before, now)| before.has_content_of(now))
    }

    fn has_key(&self, key: &str) -> Result<bool, Error> {
        let documents: Vec<HashMap<String, IgnoredAny>> =
            yaml::parse_all(&self.path, &input::read_text(&self.path)?)?;
        Ok(documents.iter().any(|keys| keys.contains_key(key)))
    }
}

fn is_out_of_descriptors(error: io::Error) -> bool {
    matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn loaded(path: PathBuf) -> ConfigFile {
        fs::write(&path, "probes: []").unwrap();
        let mut file = ConfigFile::new(path, Settings::default(), Environment::default());
        assert!(file.load().is_ok());
        file
    }

    #[test]
    fn a_file_that_is_still_being_written_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = loaded(folder.path().join("a.yaml"));
        let polls = ["probes: []", "probes: []", "", "probes:", "probes: [a]", "probes: [a]"];
        let changed = polls.map(|content| {
            fs::write(&file.path, content).unwrap();
            file.has_changed()
        });
        assert_eq!(changed, [false, false, false, false, false, true]);
    }

    #[test]
    fn a_file_that_can_no_longer_be_read_changes_once() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = loaded(folder.path().join("a.yaml"));
        fs::remove_file(&file.path).and_then(|()| fs::create_dir(&file.path)).unwrap();
        let reloads = [(); 5].map(|()| file.has_changed() && file.load().is_err());
        assert_eq!(reloads, [false, true, false, false, false]);
    }
}
