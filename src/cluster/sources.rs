//! Finds the Kubernetes objects in files and trees, and counts what it skips.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::abridged;
use crate::input::tree::{Node, NodeValue};
use crate::input::{self, Error, pasted_values, yaml};
use crate::model::text::count;
use crate::model::{Code, Finding, Severity};

const MAX_FILES: usize = 200_000;
/// Other people's code and test fixtures, which are not what a project ships.
const SKIPPED_FOLDERS: &[&str] = &["vendor", "node_modules", "testdata"];

pub struct SourceFile {
    pub path: PathBuf,
    /// The position of the folder that it was found in; `None` for a file given as an argument.
    pub tree: Option<usize>,
}

/// One object of a file, with Lists unpacked. Anything but a Kubernetes object has an empty kind.
pub struct Document<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub node: &'a Node,
}

/// What was not checked.
#[derive(Debug, Default)]
pub struct Skipped {
    others: usize,
    templates: Vec<PathBuf>,
    /// The places of documents that are not manifests, in files that hold some.
    non_manifests: Vec<String>,
    unreadable: Vec<Error>,
}

/// The files at and below `paths`, in a stable order.
pub fn find(paths: &[PathBuf], skipped: &mut Skipped) -> Result<Vec<SourceFile>, Error> {
    let mut sources = Vec::new();
    let mut seen = HashSet::new();
    for (tree, path) in paths.iter().enumerate() {
        if !path.metadata().map_err(|error| Error::in_file(path, error))?.is_dir() {
            sources.push(SourceFile { path: path.clone(), tree: None });
            continue;
        }
        for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_own) {
            match entry {
                // A link to a file counts, since a mounted ConfigMap has nothing else.
                Ok(entry) if entry.path().is_file() => {
                    sources.push(SourceFile { path: entry.into_path(), tree: Some(tree) });
                }
                Ok(_) => {}
                Err(error) => skipped.unreadable.push(Error::new(error)),
            }
            if sources.len() > MAX_FILES {
                return Err(Error::in_file(path, format!("more than {MAX_FILES} files")));
            }
        }
    }
    sources.retain(|source| seen.insert(source.path.clone()));
    Ok(sources)
}

fn is_own(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.depth() == 0 || !(name.starts_with('.') || SKIPPED_FOLDERS.contains(&&*name))
}

impl SourceFile {
    pub fn has_extension(&self, extensions: &[&str]) -> bool {
        let own = self.path.extension().unwrap_or_default();
        extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension))
    }

    /// `file:line`, as editors and terminals take it.
    pub fn place(&self, line: u64) -> String {
        format!("{}:{line}", self.path.display())
    }

    /// Hands each object of the file to `take`, which says whether it counts as a manifest.
    pub fn documents(
        &self,
        skipped: &mut Skipped,
        mut take: impl FnMut(&Document<'_>) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let is_data = self.has_extension(&["yaml", "yml", "json"]);
        if !is_data && self.tree.is_some() {
            skipped.other();
            return Ok(());
        }
        let text = match input::read_text(&self.path) {
            Ok(text) => text,
            Err(error) => return skipped.unreadable(self, error),
        };
        let (mut any_taken, mut non_manifests) = (false, Vec::new());
        let read = yaml::parse_all::<Node>(&self.path, &text).and_then(|nodes| {
            nodes.iter().try_for_each(|node| pasted_values::check_keys(&self.path, node))?;
            let mut documents = Vec::new();
            nodes.iter().for_each(|node| unpack(node, None, &mut documents));
            for document in documents {
                if !document.kind.is_empty() && take(&document)? {
                    any_taken = true;
                } else {
                    non_manifests.push(document.node.line);
                }
            }
            Ok(())
        });
        // A pipe has no extension. A README may quote a manifest, but is not one.
        let looks_like_one = (is_data || self.path.extension().is_none())
            && text.contains("apiVersion")
            && text.contains("kind");
        match read {
            Ok(()) if any_taken => {
                skipped.non_manifests.extend(non_manifests.iter().map(|&line| self.place(line)))
            }
            Err(_) if looks_like_one && is_template(&text) => skipped.template(&self.path),
            Err(error) if looks_like_one || (is_data && self.tree.is_none()) => {
                return skipped.unreadable(self, error);
            }
            _ => skipped.other(),
        }
        Ok(())
    }
}

/// Go's or Jinja's placeholders.
pub fn is_template(text: &str) -> bool {
    ["{{", "{%"].iter().any(|mark| text.contains(mark))
}

/// `implied` is for the items of a typed list, to which the API server gives no kind.
fn unpack<'a>(node: &'a Node, implied: Option<(&'a str, &'a str)>, into: &mut Vec<Document<'a>>) {
    if let NodeValue::List(items) = &node.value {
        return items.iter().for_each(|item| unpack(item, None, into));
    }
    let stated = node.get("apiVersion").text().zip(node.get("kind").text());
    let (api_version, kind) = stated.or(implied).unwrap_or_default();
    match kind.strip_suffix("List") {
        Some(item_kind) if !node.get("items").is_null() => {
            let implied = (!item_kind.is_empty()).then_some((api_version, item_kind));
            node.get("items").items().iter().for_each(|item| unpack(item, implied, into));
        }
        _ => into.push(Document { api_version, kind, node }),
    }
}

impl<'a> Document<'a> {
    pub fn metadata(&self, key: &str) -> Option<&'a str> {
        self.node.get("metadata").get(key).text().filter(|text| !text.is_empty())
    }

    /// The objects that an OpenShift Template holds.
    pub fn nested(&self) -> Vec<Document<'a>> {
        let mut documents = Vec::new();
        unpack(self.node.get("objects"), None, &mut documents);
        documents
    }
}

impl Skipped {
    pub fn other(&mut self) {
        self.others += 1;
    }

    pub fn template(&mut self, path: &Path) {
        self.templates.push(path.into());
    }

    /// A broken file is an error if the user named it, and a warning if it was found in a folder.
    pub fn unreadable(&mut self, source: &SourceFile, error: Error) -> Result<(), Error> {
        if source.tree.is_none() {
            return Err(error);
        }
        self.unreadable.push(error);
        Ok(())
    }

    /// The end of an outcome, such as "; skipped 3 files that are not manifests".
    pub fn remark(&self) -> String {
        match self.others + self.templates.len() {
            0 => String::new(),
            1 => "; skipped 1 file that is not a manifest".into(),
            files => format!("; skipped {files} files that are not manifests"),
        }
    }

    pub fn findings(&self) -> Vec<Finding> {
        let finding = |severity, summary: &str, lines: Vec<String>, fix: &str| {
            let finding = Finding::new(Code::ProbeCannotRun, severity, summary).fix(fix);
            (!lines.is_empty()).then(|| finding.evidence_from(abridged(lines)))
        };
        let unreadable = finding(
            Severity::Warn,
            "Some of the input could not be read, so it was not checked.",
            self.unreadable.iter().map(Error::to_string).collect(),
            "Fix these files, or name only the paths that should be checked.",
        );
        let templates = finding(
            Severity::Info,
            &format!("Skipped {}.", count(self.templates.len(), "template")),
            self.templates.iter().map(|path| path.display().to_string()).collect(),
            "To check them, render them first, as with `helm template`.",
        );
        let documents = count(self.non_manifests.len(), "document");
        let non_manifests = finding(
            Severity::Info,
            &format!("Skipped {documents} among the manifests."),
            self.non_manifests.clone(),
            "A manifest needs apiVersion, kind and metadata.name.",
        );
        [unreadable, templates, non_manifests].into_iter().flatten().collect()
    }
}

/// A check that found nothing to check has not passed.
pub fn nothing_found(what: &str, paths: &[PathBuf]) -> Finding {
    let searched = paths.iter().map(|path| format!("searched {}", path.display()));
    Finding::warn(Code::ProbeCannotRun, format!("Found no {what}, so nothing was checked."))
        .evidence_from(abridged(searched))
        .fix(format!(
            "Check the path. In a folder, manifests must end in .yaml, .yml or .json, and hidden \
             files and the folders {} are left out.",
            crate::model::text::list(SKIPPED_FOLDERS)
        ))
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// A folder that holds these files.
    pub fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        folder
    }

    fn kinds(path: &Path) -> Result<(Vec<String>, Skipped), Error> {
        let (mut kinds, mut skipped) = (Vec::new(), Skipped::default());
        for source in find(&[path.into()], &mut skipped)? {
            source.documents(&mut skipped, |document| {
                kinds.push(format!("{}:{}", document.kind, document.node.line));
                Ok(true)
            })?;
        }
        Ok((kinds, skipped))
    }

    #[test]
    fn streams_lists_and_json_are_unpacked() {
        let folder = tree(&[
            (
                "a.yaml",
                "# title\n---\napiVersion: v1\nkind: A\n---\n---\napiVersion: v1\nkind: B\n",
            ),
            ("b.JSON", r#"{"apiVersion": "v1", "kind": "CList", "items": [{}, {}]}"#),
            ("c/d.yml", "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: D}\n"),
            ("e.json", "[\n\t{\"apiVersion\": \"v1\", \"kind\": \"AllowList\"}\n]"),
        ]);
        let (kinds, skipped) = kinds(folder.path()).unwrap();
        assert_eq!(kinds, ["A:3", "B:7", "C:1", "C:1", "D:4", "AllowList:2"]);
        assert_eq!(skipped.remark(), "");
    }

    #[test]
    fn what_is_no_manifest_is_counted_and_a_broken_one_warns() {
        let manifest = "apiVersion: v1\nkind: A\n";
        let folder = tree(&[
            ("README.md", "Apply this: a: b\n\napiVersion: v1\nkind: A\n"),
            ("values.yaml", "replicas: 1\n"),
            ("tsconfig.json", "{ /* no JSON */ ]"),
            ("chart.yaml", "apiVersion: v1\nkind: A\nmetadata:\n  name: {{ .Values.name }}\n"),
            ("broken.yaml", "apiVersion: v1\nkind: A\nspec: [1\nother: ${HOME}\n"),
            ("vendor/a.yaml", manifest),
            (".git/a.yaml", manifest),
        ]);
        let (found, skipped) = kinds(folder.path()).unwrap();
        assert_eq!(found, [""; 0]);
        assert_eq!(skipped.remark(), "; skipped 4 files that are not manifests");
        let [broken, template] = &skipped.findings()[..] else { panic!("{skipped:?}") };
        assert_eq!((broken.severity, template.severity), (Severity::Warn, Severity::Info));
        assert!(broken.evidence[0].contains("broken.yaml, line "), "{broken:?}");
        assert!(template.evidence[0].ends_with("chart.yaml"), "{template:?}");

        let named = kinds(&folder.path().join("broken.yaml")).unwrap_err();
        assert_eq!(named.to_string(), broken.evidence[0]);
        assert_eq!(kinds(&folder.path().join("README.md")).unwrap().1.others, 1);
    }

    #[cfg(unix)]
    #[test]
    fn a_mounted_config_map_is_read_once() {
        let folder = tree(&[("..2026/a.yaml", "apiVersion: v1\nkind: A\n")]);
        std::os::unix::fs::symlink("..2026", folder.path().join("..data")).unwrap();
        std::os::unix::fs::symlink("..data/a.yaml", folder.path().join("a.yaml")).unwrap();
        std::os::unix::fs::symlink(".", folder.path().join("loop")).unwrap();
        assert_eq!(kinds(folder.path()).unwrap().0, ["A:1"]);
    }
}
