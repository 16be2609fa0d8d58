//! A manifest: the desired state of one object.

use std::path::PathBuf;

use serde_json::Value;

use super::placeholders::{IMAGE_LIST, Placeholders};
use crate::cluster::api::{Resource, object_path};
use crate::cluster::sources::{self, Document, Skipped, is_template};
use crate::input::Error;
use crate::model::text::excerpt;

const MAX_MANIFESTS: usize = 20_000;

#[derive(Debug)]
pub struct Manifest {
    /// `file:line`.
    pub place: String,
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    pub content: Value,
}

/// A manifest whose kind the server has.
pub struct LocatedManifest<'a> {
    pub manifest: &'a Manifest,
    pub resource: Resource,
    /// Where its object should be; `None` for a cluster-scoped kind.
    pub namespace: Option<&'a str>,
    /// Nothing named the namespace, so it is only the credentials' default.
    pub guessed: bool,
}

pub fn read(paths: &[PathBuf]) -> Result<(Vec<Manifest>, Placeholders, Skipped), Error> {
    let (mut manifests, mut skipped) = (Vec::new(), Skipped::default());
    let mut sources = sources::find(paths, &mut skipped)?;
    let image_lists: Vec<_> = sources.extract_if(.., |it| it.path.ends_with(IMAGE_LIST)).collect();
    let placeholders = Placeholders::read(image_lists.iter().map(|list| list.path.as_path()))?;
    for source in sources {
        let mut templated = false;
        source.documents(&mut skipped, |document| {
            match Manifest::new(document, source.place(document.node.line)) {
                Some(manifest) if manifest.is_template() => templated = true,
                Some(manifest) => manifests.push(manifest),
                None => return Ok(false),
            }
            Ok(true)
        })?;
        if templated {
            skipped.template(&source.path);
        }
        if manifests.len() > MAX_MANIFESTS {
            return Err(Error::in_file(
                &source.path,
                format!("more than {MAX_MANIFESTS} manifests in all"),
            ));
        }
    }
    Ok((manifests, placeholders, skipped))
}

impl Manifest {
    /// `None` for what has no object to compare with, such as a kustomization.
    fn new(document: &Document<'_>, place: String) -> Option<Self> {
        let annotations = document.node.get("metadata").get("annotations");
        let local = annotations.get("config.kubernetes.io/local-config").text() == Some("true");
        if local || document.api_version.starts_with("kustomize.config.k8s.io/") {
            return None;
        }
        Some(Self {
            place,
            api_version: document.api_version.into(),
            kind: document.kind.into(),
            name: document.metadata("name")?.into(),
            namespace: document.metadata("namespace").map(String::from),
            content: document.node.to_json(),
        })
    }

    fn is_template(&self) -> bool {
        let mut names = [&self.name].into_iter().chain(&self.namespace);
        names.any(|name| is_template(name) || name.contains("${"))
    }

    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn title(&self, namespace: Option<&str>) -> String {
        let within = namespace.map(|name| format!("{name}/")).unwrap_or_default();
        excerpt(&format!("{} {within}{}", self.kind, self.name))
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.content["metadata"]["annotations"][key].as_str()
    }

    /// Whether it names a profile of OpenShift, and so is the cluster-version operator's to apply.
    pub fn is_of_a_release(&self) -> bool {
        let mut annotations =
            self.content["metadata"]["annotations"].as_object().into_iter().flatten();
        annotations.any(|(key, _)| key.starts_with("include.release.openshift.io/"))
    }

    /// OpenShift's releases use such a manifest to remove its object.
    pub fn deletes(&self) -> bool {
        self.annotation("release.openshift.io/delete") == Some("true")
    }

    /// OpenShift's releases create such an object once, and leave it to the administrator.
    pub fn only_creates(&self) -> bool {
        self.annotation("release.openshift.io/create-only") == Some("true")
    }

    #[cfg(test)]
    pub fn parse(text: &str) -> Self {
        let node: crate::input::tree::Node =
            crate::input::yaml::parse("a.yaml".as_ref(), text).unwrap();
        let api_version = node.get("apiVersion").text().unwrap_or("v1");
        let document =
            Document { api_version, kind: node.get("kind").text().unwrap(), node: &node };
        Self::new(&document, "a.yaml:1".into()).unwrap()
    }
}

impl<'a> LocatedManifest<'a> {
    pub fn path(&self) -> String {
        let Manifest { api_version, name, .. } = self.manifest;
        object_path(api_version, self.namespace, &self.resource.plural, name)
    }

    /// Such as "ConfigMap default/settings".
    pub fn title(&self) -> String {
        self.manifest.title(self.namespace)
    }

    /// Assumes that only kinds that start with "Cluster" are cluster-scoped.
    #[cfg(test)]
    pub fn for_test(manifest: &'a Manifest) -> Self {
        let (kind, named) = (&manifest.kind, manifest.namespace.as_deref());
        let namespaced = !kind.starts_with("Cluster");
        let plural = format!("{}s", kind.to_lowercase());
        let (group, kind) = (manifest.group().into(), kind.clone());
        let resource = Resource { group, kind, plural, namespaced };
        let namespace = namespaced.then_some(named.unwrap_or("default"));
        Self { manifest, resource, namespace, guessed: namespaced && named.is_none() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::sources::tests::tree;

    #[test]
    fn a_stray_document_among_manifests_is_named() {
        let text = "{apiVersion: v1, kind: A, metadata: {name: a}}\n---\n{apiVersion: v1, kind: \
                    A}\n---\nkind: A\n";
        let folder = tree(&[("a.yaml", text)]);
        let (manifests, _, skipped) = read(&[folder.path().into()]).unwrap();
        let places = skipped.findings().remove(0).evidence;
        let places: Vec<_> = places.iter().filter_map(|place| place.rsplit('/').next()).collect();
        assert_eq!((manifests.len(), places), (1, vec!["a.yaml:3", "a.yaml:5"]));
    }

    #[test]
    fn what_names_no_object_is_skipped() {
        let folder = tree(&[
            ("a.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: a, namespace: ''}\n"),
            ("b.yaml", "apiVersion: v1\nkind: Secret\nmetadata:\n  name: b-{{ .Name }}\n"),
            ("c.yaml", "apiVersion: v1\nkind: Config\nclusters: []\n"),
            (
                "d.yaml",
                "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nmetadata: \
                 {name: d}",
            ),
        ]);
        let (manifests, _, skipped) = read(&[folder.path().into()]).unwrap();
        let [only] = &manifests[..] else { panic!("{manifests:?}") };
        assert_eq!((only.name.as_str(), &only.namespace), ("a", &None));
        assert_eq!(skipped.remark(), "; skipped 3 files that are not manifests");
    }
}
