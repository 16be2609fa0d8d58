//! The roots that a client finds among a container's mounted ConfigMaps and Secrets.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::data::{DataKind, Files, NamespaceData, public_roots};
use crate::client::profile::{ExtraLocation, KeyStoreLocation, RootFile, RootLocations};
use crate::cluster::{items, text};
use crate::input::Error;
use crate::model::Client;
use crate::model::text::{excerpt, list};
use crate::model::trust::{Roots, TrustSettings};

/// The bundle of a Red Hat image, to which its other paths are links.
const IMAGE_BUNDLE: &str = "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem";
/// OpenShift's operators copy one of these over the image's bundle, unless it is empty.
const COPIED_BUNDLES: [&str; 2] = [
    "/var/run/configmaps/trusted-ca-bundle/tls-ca-bundle.pem",
    "/var/run/configmaps/trusted-ca/tls-ca-bundle.pem",
];
const DEFAULT_FOLDERS: &str = "/etc/ssl/certs:/etc/pki/tls/certs";
/// Distributions link a JDK's own store to a path that ends so.
const LINKED_STORE: &str = "java/cacerts";

/// Where the client looks.
#[derive(Default)]
pub struct RootPaths {
    /// Those that its settings name.
    named: Vec<PathBuf>,
    /// With roots in one of these, it has none of the image's.
    replacing: Vec<PathBuf>,
    folders: Vec<PathBuf>,
    key_store: Option<KeyStoreLocation>,
}

/// With a note, where the client's settings name a file that cannot be seen.
pub async fn roots(
    pod: &Value,
    container: &Value,
    paths: &RootPaths,
    data: &NamespaceData<'_>,
) -> Result<(Roots, Option<String>), Error> {
    let (mut titles, mut pem, mut with_public) = (Vec::new(), Vec::new(), true);
    for mount in items(&container["volumeMounts"]).iter().filter(|mount| paths.may_be_in(mount)) {
        let volume = items(&pod["volumes"]).iter().find(|volume| volume["name"] == mount["name"]);
        for (kind, name, source) in volume.map(sources).unwrap_or_default() {
            let (title, entries) = (data.title(kind, name), data.files(kind, name).await?);
            let hides = hides_image_bundle(mount) && paths.replacing.contains(&IMAGE_BUNDLE.into());
            with_public &= !hides;
            let Some(entries) = entries else {
                if hides || source["optional"] != true {
                    titles.push(format!("{title} (which does not exist)"));
                }
                continue;
            };
            let mut files = files(mount, source, &entries);
            files.retain(|(path, content)| paths.include(path) && !content.trim_ascii().is_empty());
            if let (Some(store), Some((path, bytes))) = (&paths.key_store, files.last()) {
                let (bytes, password) = ((*bytes).into(), store.password.clone());
                return Ok((
                    Roots::KeyStore { label: title, path: path.clone(), bytes, password },
                    None,
                ));
            }
            if hides || !files.is_empty() {
                titles.push(title);
            }
            for (path, content) in files {
                with_public &= !paths.replacing.contains(&path);
                pem.extend([content, b"\n"].concat());
            }
        }
    }
    titles.dedup();
    if !titles.is_empty() {
        return Ok((
            Roots::Inline { label: list(titles), pem: Some(pem.into()), with_public },
            None,
        ));
    }
    let Some(file) = paths.named.first().map(|file| excerpt(&file.to_string_lossy())) else {
        return Ok((public_roots("a bundle mounted in the container"), None));
    };
    let note = format!(
        "The container reads its CAs from {file}, which is in no ConfigMap or Secret. The probe \
         used the public roots instead, so the container's verdict on a certificate may differ."
    );
    Ok((public_roots(&format!("a ConfigMap or Secret at {file}")), Some(note)))
}

impl RootPaths {
    pub fn of(client: Client, settings: &TrustSettings) -> Self {
        let RootLocations { main, extra } = (client.profile().roots.locate)(settings);
        let system = || COPIED_BUNDLES.into_iter().chain([IMAGE_BUNDLE]).map(PathBuf::from);
        let mut paths = Self::default();
        match main {
            RootFile::System => paths.replacing.extend(system()),
            RootFile::Public => {}
            RootFile::Named { path, .. } => {
                paths.replacing.extend(extra.is_none().then(|| path.clone()));
                paths.named.push(path);
            }
            RootFile::KeyStore(store) => {
                paths.named.extend(store.named.iter().map(|(_, path)| path.clone()));
                paths.key_store = Some(store);
            }
        }
        match extra {
            None => {}
            Some(ExtraLocation::Files(files)) => {
                paths.named.extend(files.into_iter().filter_map(|file| match file {
                    RootFile::Named { path, .. } => Some(path),
                    _ => None,
                }));
            }
            Some(folders) => {
                let named =
                    settings.variable("SSL_CERT_DIR").filter(|_| folders == ExtraLocation::Folders);
                paths
                    .folders
                    .extend(named.unwrap_or(DEFAULT_FOLDERS).split(':').map(PathBuf::from));
                paths.replacing.extend(system());
            }
        }
        paths
    }

    fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.named.iter().chain(&self.replacing)
    }

    fn include(&self, file: &Path) -> bool {
        let own_store = self.key_store.as_ref().filter(|store| store.named.is_none());
        let mut endings = own_store.iter().flat_map(|it| it.defaults.iter().chain(&[LINKED_STORE]));
        self.files().any(|it| it == file)
            || self.folders.iter().any(|it| Some(&**it) == file.parent())
            || endings.any(|ending| file.ends_with(ending))
    }

    fn may_be_in(&self, mount: &Value) -> bool {
        let path = Path::new(text(&mount["mountPath"]));
        let is_one_file = !text(&mount["subPath"]).is_empty();
        (is_one_file && self.include(path))
            || self.key_store.is_some() && self.include(&path.join("cacerts"))
            || self.files().chain(&self.folders).any(|it| it.starts_with(path))
    }
}

/// Such a mount leaves none of the image's roots, even while it holds none itself.
fn hides_image_bundle(mount: &Value) -> bool {
    let mounted = Path::new(text(&mount["mountPath"]));
    Path::new(IMAGE_BUNDLE).ancestors().take(2).any(|path| path == mounted)
}

/// What a volume is made of, each with its name and its description.
fn sources(volume: &Value) -> Vec<(DataKind, &str, &Value)> {
    let holders = items(&volume["projected"]["sources"]).iter().chain([volume]);
    let both = holders.flat_map(|holder| {
        [(DataKind::ConfigMap, &holder["configMap"]), (DataKind::Secret, &holder["secret"])]
    });
    let named = both.filter_map(|(kind, source)| {
        Some((kind, source["name"].as_str().or(source["secretName"].as_str())?, source))
    });
    named.collect()
}

/// The files that a source puts into the container, with their contents.
fn files<'a>(mount: &Value, source: &Value, entries: &'a Files) -> Vec<(PathBuf, &'a [u8])> {
    let chosen: Vec<(&str, &str)> = match items(&source["items"]) {
        [] => entries.keys().map(|key| (key.as_str(), key.as_str())).collect(),
        chosen => chosen.iter().map(|item| (text(&item["key"]), text(&item["path"]))).collect(),
    };
    let file = |(key, path): (&str, &str)| {
        let below = Path::new(path).strip_prefix(text(&mount["subPath"])).ok()?;
        Some((Path::new(text(&mount["mountPath"])).join(below), entries.get(key)?.as_slice()))
    };
    chosen.into_iter().filter_map(file).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bundle_counts_only_where_the_program_looks() {
        let entries = Files::from([("ca.crt".into(), "pem".into())]);
        let (all, renamed) =
            (json!({}), json!({"items": [{"key": "ca.crt", "path": "tls-ca-bundle.pem"}]}));
        for (path, sub_path, source, variable, found) in [
            ("/etc/pki/ca-trust/extracted/pem/", "", &renamed, None, true),
            ("/etc/pki/ca-trust/extracted/pem", "", &all, None, false),
            ("/etc/ssl/certs/corp.pem", "ca.crt", &all, None, true),
            ("/etc/ssl/certs/corp", "", &all, None, false),
            ("/var/run/configmaps/trusted-ca/", "", &renamed, None, true),
            ("/ca", "", &all, None, false),
            ("/ca", "", &all, Some(("SSL_CERT_FILE", "/ca/ca.crt")), true),
            ("/ca", "", &all, Some(("SSL_CERT_DIR", "/other:/ca")), true),
        ] {
            let variables = variable.into_iter().map(|(k, v)| (k.into(), v.into())).collect();
            let paths =
                RootPaths::of(Client::Go, &TrustSettings { variables, ..Default::default() });
            let mount = json!({"mountPath": path, "subPath": sub_path});
            let included =
                files(&mount, source, &entries).iter().any(|(file, _)| paths.include(file));
            assert_eq!(paths.may_be_in(&mount) && included, found, "{mount} with {variable:?}");
        }
    }

    #[test]
    fn a_mount_on_the_images_bundle_or_its_folder_hides_it() {
        let hides = |path| hides_image_bundle(&json!({"mountPath": path}));
        assert!(hides(IMAGE_BUNDLE) && hides("/etc/pki/ca-trust/extracted/pem/"));
        assert!(!hides(COPIED_BUNDLES[0]) && !hides("/etc/pki/ca-trust/extracted/pem/corp.pem"));
    }

    #[test]
    fn a_projected_volume_has_several_sources() {
        let both = json!([{"configMap": {"name": "a"}}, {"secret": {"name": "b"}}]);
        let volume = json!({"projected": {"sources": both}});
        let names = |volume| {
            sources(volume).iter().map(|&(kind, name, _)| (kind, name)).collect::<Vec<_>>()
        };
        assert_eq!(names(&volume), [(DataKind::ConfigMap, "a"), (DataKind::Secret, "b")]);
        let secret = json!({"secret": {"secretName": "c"}});
        assert_eq!(names(&secret), [(DataKind::Secret, "c")]);
    }
}
