//! Works out which roots each client loads.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::client::profile::{ExtraLocation, KeyStoreLocation, RootFile, RootLocations};
use crate::input::Error;
use crate::model::secret::SecretPath;
use crate::model::trust::{Roots, TrustSettings, WithoutSystemRoots};
use crate::model::{Client, PerClient, Secret};
use crate::observe::files::bundles::{BundleReader, Expected};
use crate::pki::Trust;
use crate::pki::bundle::Bundle;
use crate::pki::bundle::key_store::StoreError;
use crate::pki::trust::{BundleSource, ClientRoots, FallbackRoots, Origin};

/// Go takes the first of these that it can read. curl is built to use its distribution's.
pub const SYSTEM_FILES: [&str; 6] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/tls/cacert.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
pub const SYSTEM_FOLDERS: [&str; 2] = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

/// `watch` reads the workload's files, and `own` those of the caller.
pub fn load(settings: &TrustSettings, watch: &Arc<BundleReader>, own: &BundleReader) -> Trust {
    Loader { settings, watch, own }.trust()
}

/// Reads one file or folder as a bundle, once.
pub fn read_bundle(path: &Path, password_file: Option<&SecretPath>) -> Arc<BundleSource> {
    let reader = BundleReader::new(Arc::default(), None);
    given(&reader, &reader, path, password_file)
}

/// A bundle that a flag or a key names.
fn given(
    watch: &BundleReader,
    own: &BundleReader,
    path: &Path,
    password_file: Option<&SecretPath>,
) -> Arc<BundleSource> {
    match passwords(own, password_file, vec![Some(Secret::new("changeit")), None]) {
        Ok(passwords) => watch.source(Origin::Given, path, Expected::Any(&passwords)),
        Err(error) => unread(Origin::Given, Some(path.into()), error),
    }
}

/// The one in the file, if there is a file: as it is, then without the spaces around it.
fn passwords(
    own: &BundleReader,
    file: Option<&SecretPath>,
    otherwise: Vec<Option<Secret>>,
) -> io::Result<Vec<Option<Secret>>> {
    let Some(file) = file else { return Ok(otherwise) };
    let password = own.password(&file.path).map_err(|why| {
        let error = Error::in_secret(file, "trust_store_password_file", why);
        io::Error::other(format!("cannot use its password file {error}"))
    })?;
    let trimmed = Some(Secret::new(password.expose().trim())).filter(|it| *it != password);
    Ok([password].into_iter().chain(trimmed).map(Some).collect())
}

fn unread(origin: Origin, path: Option<PathBuf>, error: io::Error) -> Arc<BundleSource> {
    Arc::new(BundleSource { origin, path, content: Err(error), modified: None })
}

struct Loader<'a> {
    settings: &'a TrustSettings,
    watch: &'a Arc<BundleReader>,
    own: &'a BundleReader,
}

impl Loader<'_> {
    fn trust(&self) -> Trust {
        let given_public = self.settings.public_roots.as_ref();
        let public_roots =
            given_public.map(|path| self.watch.source(Origin::Public, path, Expected::Pem));
        let public = || {
            let built_in =
                || BundleSource::in_memory(Origin::Public, Arc::clone(Bundle::built_in()));
            public_roots.clone().unwrap_or_else(built_in)
        };
        let mut trust = match &self.settings.roots {
            Roots::System => self.system(public()),
            Roots::File(path) => {
                let source =
                    given(self.watch, self.own, path, self.settings.password_file.as_ref());
                if self.settings.optional && is_absent(&source) {
                    let mut trust = self.system(public());
                    trust.passed_over = Some(source);
                    trust
                } else {
                    Trust::only(source)
                }
            }
            Roots::KeyStore { label, path, bytes, password } => {
                let (origin, own) =
                    (Origin::Inline { label: label.clone(), is_set: true }, vec![password.clone()]);
                let passwords = passwords(self.own, self.settings.password_file.as_ref(), own);
                let content = passwords.and_then(|passwords| {
                    let store = Bundle::is_key_store(bytes)
                        .then(|| Bundle::of_key_store(bytes, &passwords));
                    store
                        .unwrap_or(Err(StoreError::NotAStore))
                        .map(Arc::new)
                        .map_err(io::Error::other)
                });
                let path = Some(path.clone());
                Trust::only(Arc::new(BundleSource { origin, path, content, modified: None }))
            }
            Roots::Inline { label, pem, with_public } => {
                let origin = Origin::Inline { label: label.clone(), is_set: pem.is_some() };
                let bundle = Bundle::parse(pem.as_deref().unwrap_or_default());
                let main = BundleSource::in_memory(origin, Arc::new(bundle));
                let reserve = with_public.then(|| in_reserve(vec![public()], true));
                Trust::new(PerClient::all(ClientRoots::new(main, reserve)))
            }
        };
        if !self.settings.registry_cas.is_empty() {
            trust.stores =
                PerClient::from_fn(|client| self.with_registry_cas(&trust.stores[client]));
        }
        let extra_ca = self.settings.extra_ca.as_ref();
        let extra_ca = extra_ca.map(|path| given(self.own, self.own, path, None));
        let complete = |trust: &mut Trust| {
            trust.public_roots.clone_from(&public_roots);
            trust.also_judged = self.settings.also_judged;
            for client in &self.settings.accept_negative_serial {
                trust.accept_negative_serials(*client);
            }
            trust.process_started = self.settings.process.as_ref().and_then(|it| it.started);
            for client in Client::ALL {
                trust.stores[client].extra_ca.clone_from(&extra_ca);
            }
        };
        complete(&mut trust);
        trust.of_proxy.iter_mut().filter_map(Arc::get_mut).for_each(complete);
        trust
    }

    /// What each client loads by its own rules.
    fn system(&self, public: Arc<BundleSource>) -> Trust {
        let read = |origin, path: &Path| self.watch.source(origin, path, Expected::Pem);
        let mut files = SYSTEM_FILES.iter().map(|path| read(Origin::System, Path::new(path)));
        let system = files.find(|source| source.content.is_ok()).or_else(|| self.system_folders());
        let lacking = || match self.settings.without_system_roots {
            WithoutSystemRoots::BuiltIn => Arc::clone(&public),
            WithoutSystemRoots::StandIn => Arc::new(BundleSource {
                origin: Origin::StandIn,
                path: public.path.clone(),
                content: Ok(public.content.as_ref().cloned().unwrap_or_default()),
                modified: None,
            }),
            WithoutSystemRoots::Nothing => read(Origin::System, Path::new(SYSTEM_FILES[0])),
        };
        let (mut known, mut passed_over) = (Vec::<(RootFile, Arc<BundleSource>)>::new(), None);
        // Clients that read one file share it, so that its faults are reported once.
        let mut load = |file: RootFile| {
            if let Some((_, source)) = known.iter().find(|(known, _)| *known == file) {
                return Arc::clone(source);
            }
            let source = match &file {
                RootFile::System => system.clone().unwrap_or_else(lacking),
                RootFile::Public => Arc::clone(&public),
                RootFile::Named { variable, path } => read(Origin::Variable(variable), path),
                RootFile::KeyStore(location) => self.key_store(location, &mut passed_over),
            };
            known.push((file, Arc::clone(&source)));
            source
        };
        let named_folders = self.settings.variable("SSL_CERT_DIR");
        // Without any roots in the system, its folders are known to be empty.
        let folders =
            self.folders(named_folders).filter(|_| system.is_some() || named_folders.is_some());
        let unjudged =
            ClientRoots::new(BundleSource::in_memory(Origin::Given, Arc::default()), None);
        let (mut stores, mut of_proxy) = (PerClient::all(unjudged), Vec::new());
        for client in self.settings.also_judged.unwrap_or_default().judged_with() {
            let rules = &client.profile().roots;
            let RootLocations { main, extra } = (rules.locate)(self.settings);
            if rules.proxy_has_system_roots && main != RootFile::System {
                of_proxy.push((client, load(RootFile::System)));
            }
            let main =
                if rules.takes_a_folder { self.file_or_folder(load(main)) } else { load(main) };
            let reserve = extra.and_then(|extra| match extra {
                ExtraLocation::SystemFolders if named_folders.is_some() => self.folders(None),
                ExtraLocation::Folders | ExtraLocation::SystemFolders => folders.clone(),
                ExtraLocation::SystemIfPackaged => {
                    system.clone().map(|it| in_reserve(vec![it], false))
                }
                ExtraLocation::Files(files) => {
                    Some(in_reserve(files.into_iter().map(&mut load).collect(), true))
                }
            });
            stores[client] = ClientRoots::new(main, reserve);
        }
        let mut trust = Trust::new(stores.clone());
        trust.passed_over = passed_over;
        trust.of_proxy = (!of_proxy.is_empty()).then(|| {
            of_proxy.into_iter().for_each(|(client, main)| stores[client].main = main);
            Arc::new(Trust::new(stores))
        });
        trust
    }

    fn with_registry_cas(&self, store: &ClientRoots) -> ClientRoots {
        let files = &self.settings.registry_cas;
        let extra: Vec<_> = files
            .iter()
            .map(|file| self.watch.source(Origin::Given, file, Expected::Pem))
            .collect();
        let own = store.reserve.clone().filter(|reserve| reserve.certain);
        let labels = own.iter().map(|reserve| reserve.label.clone());
        let label = crate::model::text::list(labels.chain(extra.iter().map(ToString::to_string)));
        let load = move || {
            let bundles = own.iter().map(|reserve| reserve.bundle());
            let bundles = bundles.chain(extra.iter().filter_map(|source| source.bundle()));
            let entries = bundles.flat_map(|bundle| bundle.entries.clone()).collect();
            Arc::new(Bundle { entries, ..Bundle::default() })
        };
        ClientRoots::new(Arc::clone(&store.main), Some(FallbackRoots::new(label, true, load)))
    }

    /// A named store that cannot be opened as a file is passed over in silence.
    fn key_store(
        &self,
        location: &KeyStoreLocation,
        passed_over: &mut Option<Arc<BundleSource>>,
    ) -> Arc<BundleSource> {
        let own_password = vec![location.password.clone()];
        let passwords =
            match passwords(self.own, self.settings.password_file.as_ref(), own_password) {
                Ok(passwords) => passwords,
                Err(error) => return unread(Origin::Runtime, None, error),
            };
        let read =
            |origin, path: &Path| self.watch.source(origin, path, Expected::KeyStore(&passwords));
        let is_there = |source: &Arc<BundleSource>| {
            source.content.as_ref().err().is_none_or(|error| error.raw_os_error().is_none())
        };
        let named = location.named.as_ref().map(|(name, path)| read(Origin::Variable(name), path));
        if let Some(named) = named.clone().filter(is_there) {
            return named;
        }
        let home = location.home.clone().or_else(|| {
            let launcher = location.launchers.iter().find_map(|it| self.watch.real_path(it))?;
            Some(launcher.parent()?.parent()?.into())
        });
        let paths = home.iter().flat_map(|home| location.defaults.iter().map(|it| home.join(it)));
        match paths.map(|path| read(Origin::Runtime, &path)).find(is_there) {
            Some(default) => {
                *passed_over = named;
                default
            }
            None => named
                .unwrap_or_else(|| unread(Origin::Runtime, None, io::ErrorKind::NotFound.into())),
        }
    }

    /// For a system with no bundle, whose roots are single files.
    fn system_folders(&self) -> Option<Arc<BundleSource>> {
        SYSTEM_FOLDERS.into_iter().map(PathBuf::from).find_map(|folder| {
            let bundle = self
                .watch
                .is_folder(&folder)
                .then(|| self.watch.folders(std::slice::from_ref(&folder)));
            let content = Ok(bundle.filter(|bundle| !bundle.entries.is_empty())?.into());
            let (origin, path) = (Origin::System, Some(folder));
            Some(Arc::new(BundleSource { origin, path, content, modified: None }))
        })
    }

    /// Those in a list, or else the distribution's.
    fn folders(&self, list: Option<&str>) -> Option<Arc<FallbackRoots>> {
        let mut folders: Vec<PathBuf> = match list {
            Some(list) => {
                list.split(':').filter(|folder| !folder.is_empty()).map(PathBuf::from).collect()
            }
            None => SYSTEM_FOLDERS.map(PathBuf::from).into(),
        };
        folders.retain(|folder| self.watch.is_folder(folder));
        let label = crate::model::text::list(folders.iter().map(|folder| folder.display()));
        let watch = Arc::clone(self.watch);
        (!folders.is_empty())
            .then(|| FallbackRoots::new(label, true, move || Arc::new(watch.folders(&folders))))
    }

    fn file_or_folder(&self, source: Arc<BundleSource>) -> Arc<BundleSource> {
        let Some(folder) = source.path.clone().filter(|path| self.watch.is_folder(path)) else {
            return source;
        };
        let content = Ok(Arc::new(self.watch.folders(std::slice::from_ref(&folder))));
        Arc::new(BundleSource {
            origin: source.origin.clone(),
            path: Some(folder),
            content,
            modified: None,
        })
    }
}

/// What an entrypoint's `[ -s FILE ]` passes over. A file with anything in it gets copied.
fn is_absent(source: &BundleSource) -> bool {
    match &source.content {
        Ok(bundle) => bundle.bytes == 0 && source.is_empty(),
        Err(error) => {
            matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
        }
    }
}

fn in_reserve(sources: Vec<Arc<BundleSource>>, certain: bool) -> Arc<FallbackRoots> {
    FallbackRoots::new(crate::model::text::list(&sources), certain, move || match &sources[..] {
        [only] => only.content.as_ref().cloned().unwrap_or_default(),
        all => {
            let entries = all.iter().filter_map(|it| it.bundle()).flat_map(|it| it.entries.clone());
            Arc::new(Bundle { entries: entries.collect(), ..Bundle::default() })
        }
    })
}
