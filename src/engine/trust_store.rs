//! Keeps the loaded roots, and loads them again when one of their files changes.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use super::roots;
use crate::model::trust::TrustSettings;
use crate::observe::files::bundles::{BundleCache, BundleReader};
use crate::pki::Trust;

#[derive(Default)]
pub struct TrustStore {
    loaded: Mutex<HashMap<TrustSettings, Loaded>>,
    parsed: Arc<BundleCache>,
}

#[derive(Clone)]
struct Loaded {
    trust: Arc<Trust>,
    watch: Arc<BundleReader>,
    /// For the caller's own files, which are not inside a process's root.
    own: Arc<BundleReader>,
}

impl TrustStore {
    pub fn keep_only(&self, in_use: &HashSet<&TrustSettings>) {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        loaded.retain(|settings, _| in_use.contains(settings));
    }

    /// The roots as they are now. A file that is missing or damaged is a fact in the answer.
    pub fn load(&self, settings: &TrustSettings) -> Arc<Trust> {
        // Not held while files are read, so that one which blocks holds up only its own probes.
        let loaded = || self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let previous = loaded().get(settings).cloned();
        let previous = previous.as_ref();
        // The error for a missing password file has a line of the config, which may have moved.
        let can_reuse = settings.password_file.as_ref().is_none_or(|file| file.path.exists());
        let is_current = |it: &&Loaded| can_reuse && it.watch.is_current() && it.own.is_current();
        if let Some(current) = previous.filter(is_current) {
            return Arc::clone(&current.trust);
        }
        let watch = Arc::new(BundleReader::new(Arc::clone(&self.parsed), settings.process.clone()));
        let own = Arc::new(BundleReader::new(Arc::clone(&self.parsed), None));
        let mut trust = roots::load(settings, &watch, &own);
        if settings.loaded_once {
            let first =
                |old: &Loaded| Arc::clone(old.trust.at_start.as_ref().unwrap_or(&old.trust));
            trust.at_start = previous.map(first);
            // Read later, a folder would show what it holds then.
            trust.load_reserves();
        }
        let trust = Arc::new(trust);
        loaded().insert(settings.clone(), Loaded { trust: Arc::clone(&trust), watch, own });
        trust
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::model::Client;
    use crate::model::trust::{Process, Roots};
    use crate::pki::forge::files::bystander;

    #[test]
    fn a_bundle_is_loaded_again_only_when_its_content_changes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("ca.pem");
        let settings = TrustSettings { roots: Roots::File(path.clone()), ..Default::default() };
        let (store, pem) = (TrustStore::default(), bystander());
        let write_and_load = |content: &str| {
            fs::write(&path, content).unwrap();
            store.load(&settings)
        };
        assert!(store.load(&settings).stores[Client::Go].main.content.is_err());
        let first = write_and_load(&pem);
        assert!(first.stores[Client::Go].main.is_usable_by(Client::Go));
        assert!(Arc::ptr_eq(&first, &write_and_load(&pem)));
        // The same size, and likely the same tick of the clock.
        assert!(
            !write_and_load(&pem.replace("END", "AND")).stores[Client::Go]
                .main
                .is_usable_by(Client::Go)
        );
    }

    #[test]
    fn a_containers_absolute_links_stay_inside_its_root() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_owned();
        fs::create_dir_all(root.join("etc/ssl/certs")).unwrap();
        fs::write(root.join("own.pem"), bystander()).unwrap();
        symlink("/../own.pem", root.join("etc/ssl/certs/ca-certificates.crt")).unwrap();
        let process = Some(Process { pid: 1, cwd: root.clone(), root, started: None });
        let trust = TrustStore::default().load(&TrustSettings { process, ..Default::default() });
        let expected = "/etc/ssl/certs/ca-certificates.crt (1 certificate) and /etc/ssl/certs";
        assert_eq!(trust.source(Client::Go), expected);
    }

    #[test]
    fn the_bundles_of_an_old_config_are_let_go() {
        let settings =
            |path: &str| TrustSettings { roots: Roots::File(path.into()), ..Default::default() };
        let store = TrustStore::default();
        let loaded =
            ["/absent/old", "/absent/new"].map(|p| Arc::downgrade(&store.load(&settings(p))));
        store.keep_only(&[&settings("/absent/new")].into());
        assert_eq!(loaded.map(|trust| trust.upgrade().is_some()), [false, true]);
    }
}
