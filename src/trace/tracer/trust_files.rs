//! Which of the files that a program opens hold roots.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const EXTENSIONS: [&str; 10] =
    ["pem", "crt", "cer", "cert", "ca", "jks", "p12", "pfx", "truststore", "keystore"];
const WORDS: [&str; 6] = ["cert", "trust", "bundle", "root", "ca", "ssl"];

const MOST_FILES: usize = 32;
/// With more files of one folder, the folder is recorded instead.
const MOST_OF_A_FOLDER: usize = 4;

/// By the name alone, which avoids a second stop for all other files.
pub fn may_hold_roots(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    match name.rsplit_once('.') {
        // OpenSSL finds a root in a folder by a hash of its name.
        Some((hash, "0" | "1")) => hash.len() == 8 && u32::from_str_radix(hash, 16).is_ok(),
        Some((_, extension)) if EXTENSIONS.contains(&extension) => true,
        Some((stem, "txt" | "ca-bundle")) => WORDS.iter().any(|word| stem.contains(word)),
        Some(_) => false,
        None => WORDS.iter().any(|word| name.contains(word)),
    }
}

/// Adds `path`, which the program has open as `descriptor`, if it has certificates.
pub fn add(files: &mut Arc<Vec<PathBuf>>, path: &Path, descriptor: &Path) {
    let path = match path.is_absolute() && !path.starts_with("/proc") {
        true => path.to_owned(),
        false => fs::read_link(descriptor).unwrap_or_default(),
    };
    let is_known = files.iter().any(|known| *known == path || path.parent() == Some(known));
    if is_known || files.len() == MOST_FILES || !has_certificates(descriptor) {
        return;
    }
    let files = Arc::make_mut(files);
    let is_sibling = |known: &PathBuf| known.parent() == path.parent();
    match path
        .parent()
        .filter(|_| files.iter().filter(|f| is_sibling(f)).count() == MOST_OF_A_FOLDER)
    {
        Some(folder) => {
            files.retain(|known| !is_sibling(known));
            files.push(folder.into());
        }
        None => files.push(path),
    }
}

/// A file with a private key is the program's own identity.
fn has_certificates(descriptor: &Path) -> bool {
    let mut start = Vec::new();
    // Reading a pipe would take the program's bytes.
    let is_read = descriptor.is_file()
        && File::open(descriptor)
            .and_then(|file| file.take(16 << 10).read_to_end(&mut start))
            .is_ok();
    let text = String::from_utf8_lossy(&start);
    let is_key_store = matches!(start[..], [0xfe, 0xed, 0xfe, 0xed, ..] | [0x30, 0x80..=0x84, ..]);
    is_read && (is_key_store || text.contains("CERTIFICATE-----") && !text.contains("PRIVATE KEY"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_names_of_roots_are_looked_at_and_code_is_not() {
        for name in ["a/cacerts", "CA.PEM", "certs/5ed36f99.0", "truststore", "ca-bundle.trust.crt"]
        {
            assert!(may_hold_roots(name.as_ref()), "{name}");
        }
        for name in ["certifi/core.py", "libssl.so.3", "libz.so.1", "/etc/hosts", "tls.key"] {
            assert!(!may_hold_roots(name.as_ref()), "{name}");
        }
    }

    #[test]
    fn keys_are_left_out_and_many_files_become_their_folder() {
        let (folder, mut files) = (tempfile::tempdir().unwrap(), Arc::default());
        let mut open = |name: &str, content: &str| {
            let path = folder.path().join(name);
            fs::write(&path, content).unwrap();
            add(&mut files, &path, &path);
            Vec::clone(&files)
        };
        let root = "-----BEGIN CERTIFICATE-----";
        assert!(open("own.pem", &format!("{root}\n-----BEGIN PRIVATE KEY-----")).is_empty());
        assert_eq!(open("0.pem", root), [folder.path().join("0.pem")]);
        let all = (0..9).map(|n| open(&format!("{n}.pem"), root)).last();
        assert_eq!(all.unwrap(), [folder.path()]);
    }
}
