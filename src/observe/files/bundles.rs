//! Reads bundles from files and folders.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::paths::inside;
use super::snapshot::{ContentHash, Snapshot, is_stream};
use crate::input;
use crate::model::trust::Process;
use crate::model::{PerClient, Secret};
use crate::pki::bundle::Bundle;
use crate::pki::bundle::key_store::StoreError;
use crate::pki::trust::{BundleSource, Origin};

/// The most files that are read from one folder.
const MOST_FILES: usize = 10_000;

/// What a file may be.
#[derive(Clone, Copy)]
pub enum Expected<'a> {
    Pem,
    /// Each of these passwords is tried.
    KeyStore(&'a [Option<Secret>]),
    /// Either of those, or a folder of PEM files.
    Any(&'a [Option<Secret>]),
}

/// The bundles in use, by the hash of their content, so that each is parsed once.
#[derive(Default)]
pub struct BundleCache(Mutex<HashMap<ContentHash, Weak<Bundle>>>);

/// Remembers every path that it was asked about.
pub struct BundleReader {
    cache: Arc<BundleCache>,
    process: Option<Process>,
    seen: Mutex<Vec<(PathBuf, Snapshot)>>,
}

impl BundleReader {
    /// With a process, paths are as that process sees them.
    pub fn new(cache: Arc<BundleCache>, process: Option<Process>) -> Self {
        Self { cache, process, seen: Mutex::default() }
    }

    pub fn is_current(&self) -> bool {
        lock(&self.seen).iter_mut().all(|(path, snapshot)| snapshot.is_current(&self.reach(path)))
    }

    pub fn source(&self, origin: Origin, path: &Path, expected: Expected<'_>) -> Arc<BundleSource> {
        let (metadata, content) = self.read(path);
        let is_folder = metadata.as_ref().is_some_and(Metadata::is_dir);
        let modified = metadata.and_then(|metadata| metadata.modified().ok()?.try_into().ok());
        let content = match (content, expected) {
            (Ok((bytes, _)), Expected::KeyStore(passwords) | Expected::Any(passwords))
                if Bundle::is_key_store(&bytes) =>
            {
                Bundle::of_key_store(&bytes, passwords).map(Arc::new).map_err(io::Error::other)
            }
            (Ok(_), Expected::KeyStore(_)) => Err(io::Error::other(StoreError::NotAStore)),
            (Ok((bytes, hash)), _) => Ok(self.cache.bundle(hash, &bytes)),
            (Err(error), Expected::Any(_)) if is_folder => self.whole_folder(path).ok_or(error),
            (Err(error), _) => Err(error),
        };
        Arc::new(BundleSource { origin, path: Some(path.into()), content, modified })
    }

    /// A file's first line.
    pub fn password(&self, path: &Path) -> io::Result<Secret> {
        let (bytes, _) = self.read(path).1?;
        match input::text(&bytes) {
            text if text.trim().is_empty() => Ok(Secret::default()),
            text => input::only_line(&text).map(Secret::new).map_err(io::Error::other),
        }
    }

    /// Where the links of a file lead.
    pub fn real_path(&self, path: &Path) -> Option<PathBuf> {
        let reached = Some(self.reach(path)).filter(|path| path.is_file())?;
        match &self.process {
            Some(process) => Some(Path::new("/").join(reached.strip_prefix(&process.root).ok()?)),
            None => reached.canonicalize().ok(),
        }
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        let metadata = fs::metadata(self.reach(path)).ok();
        lock(&self.seen).push((path.into(), Snapshot::of_metadata(metadata.as_ref())));
        metadata.is_some_and(|metadata| metadata.is_dir())
    }

    /// What each client finds in these folders by its own rules.
    pub fn folders(&self, folders: &[PathBuf]) -> Bundle {
        let files = folders.iter().flat_map(|folder| self.files(folder)).map(|(path, bundle)| {
            let is_hashed = is_hashed_name(&path);
            (bundle, PerClient::from_profiles(|it| is_hashed || !it.roots.needs_hashed_names))
        });
        // Such folders hold much that is not meant as a root.
        Bundle { damage: Vec::new(), ..Bundle::merge(files) }
    }

    /// A folder that the user names counts whole, but for the client certificates of a `certs.d`.
    /// `None` where it has no trace of a certificate, as after a mount that went wrong.
    fn whole_folder(&self, folder: &Path) -> Option<Arc<Bundle>> {
        // Its error was noted by the read, and its stamp shows a file that is added.
        self.is_folder(folder);
        let is_a_clients = |path: &Path| {
            path.extension().is_some_and(|it| it == "cert")
                && self.reach(&path.with_extension("key")).exists()
        };
        let files = self.files(folder).filter(|(path, _)| !is_a_clients(path));
        let bundle = Bundle::merge(files.map(|(path, mut bundle)| {
            let name = path.file_name().map(|name| name.to_string_lossy().into_owned());
            bundle.damage.iter_mut().for_each(|damage| damage.file.clone_from(&name));
            (bundle, PerClient::all(true))
        }));
        (!bundle.entries.is_empty() || !bundle.damage.is_empty()).then(|| bundle.into())
    }

    fn files(&self, folder: &Path) -> impl Iterator<Item = (PathBuf, Bundle)> {
        let entries = fs::read_dir(self.reach(folder)).into_iter().flatten().flatten();
        let mut paths: Vec<_> =
            entries.take(MOST_FILES).map(|entry| folder.join(entry.file_name())).collect();
        paths.sort();
        paths.into_iter().filter(|path| self.reach(path).is_file()).filter_map(|path| {
            let (bytes, _) = self.read(&path).1.ok()?;
            Some((path, Bundle::parse(&bytes)))
        })
    }

    fn read(&self, path: &Path) -> (Option<Metadata>, io::Result<(Vec<u8>, ContentHash)>) {
        let reached = self.reach(path);
        let metadata = fs::metadata(&reached).ok();
        let (snapshot, content) = Snapshot::read(&reached);
        if content.is_err() || !metadata.as_ref().is_some_and(is_stream) {
            lock(&self.seen).push((path.into(), snapshot));
        }
        (metadata, content)
    }

    fn reach(&self, path: &Path) -> PathBuf {
        match &self.process {
            Some(process) => inside(process, path),
            None => path.into(),
        }
    }
}

impl BundleCache {
    fn bundle(&self, hash: ContentHash, bytes: &[u8]) -> Arc<Bundle> {
        let mut known = lock(&self.0);
        known.get(&hash).and_then(Weak::upgrade).unwrap_or_else(|| {
            let bundle = Arc::new(Bundle::parse(bytes));
            known.retain(|_, bundle| bundle.strong_count() > 0);
            known.insert(hash, Arc::downgrade(&bundle));
            bundle
        })
    }
}

/// Such as `5ad8a5d6.0`.
fn is_hashed_name(path: &Path) -> bool {
    let parts = path.file_name().and_then(|name| name.to_str()?.split_once('.'));
    parts.is_some_and(|(hash, number)| {
        hash.len() == 8
            && hash.bytes().all(|c| c.is_ascii_hexdigit())
            && number.parse::<u8>().is_ok()
    })
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
