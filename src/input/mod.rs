//! Reading what users give: files up to a limit, and YAML.

pub mod background;
pub mod pasted;
pub mod pasted_values;
mod threads;
pub mod tree;
pub mod yaml;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::model::secret::{SecretPath, key_with_line};
use crate::model::text::{duration, printable};

/// The largest config, install-config, manifest, bundle or certificate file.
pub const MAX_FILE_BYTES: u64 = 16 << 20;

/// A usage error or an invalid file, worded for the user. It ends a command with status 2.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    pub fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }

    pub fn in_file(file: &Path, message: impl fmt::Display) -> Self {
        Self(format!("{}: {message}", file.display()))
    }

    /// For a file of secrets that the config names under `key`.
    pub fn in_secret(file: &SecretPath, key: &str, message: impl fmt::Display) -> Self {
        let key = key_with_line(key, file.line);
        Self::in_file(&existing_part(&file.path), format!("{message}; check {key}"))
    }

    pub fn at(file: &Path, line: u64, message: impl fmt::Display) -> Self {
        Self(format!("{}, line {line}: {message}", file.display()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.0))
    }
}

impl std::error::Error for Error {}

/// A file past the limit gives `ErrorKind::FileTooLarge`.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    // A pipe or a device has no size, so the limit is also applied while reading.
    let size = file.metadata()?.len();
    let mut bytes = Vec::new();
    if size <= MAX_FILE_BYTES {
        bytes.reserve_exact(size as usize + 1);
        file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) > MAX_FILE_BYTES {
        let message = format!("larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

pub fn read_text(path: &Path) -> Result<String, Error> {
    read(path).map(|bytes| text(&bytes)).map_err(|error| Error::in_file(path, error))
}

/// As `read_text`, for a file of secrets that the config names under `key`.
pub fn read_secret(file: &SecretPath, key: &str) -> Result<String, Error> {
    read(&file.path).map(|bytes| text(&bytes)).map_err(|why| Error::in_secret(file, key, why))
}

/// The path of a file of secrets, as far as it exists. The rest may be the secret itself, given by
/// mistake instead of its path.
pub fn existing_part(path: &Path) -> PathBuf {
    match path.ancestors().find(|part| part.symlink_metadata().is_ok()) {
        Some(part) if part == path => path.into(),
        part => part.unwrap_or(Path::new("")).join("***"),
    }
}

tokio::task_local! {
    static CURRENT: ProbeReads;
}

/// Limits the time and the threads that all file reads of one probe may use.
#[derive(Clone)]
pub struct ProbeReads {
    /// Held by the read in progress. The probe's runs share it, so a file that blocks uses one
    /// thread in total, not one for each run.
    pub lock: Arc<Mutex<()>>,
    pub limit: Duration,
}

impl ProbeReads {
    /// Applies to each `off_thread` that `run` calls.
    pub async fn during<T>(self, run: impl Future<Output = T>) -> T {
        CURRENT.scope(self, run).await
    }
}

/// Runs `work` on another thread, so that a slow file system stalls no other probe.
pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let Ok(ProbeReads { lock, limit }) = CURRENT.try_with(Clone::clone) else {
        return background::call(work).await.map_err(Error::new)?;
    };
    let locked_call = async {
        let guard = lock.lock_owned().await;
        background::call(move || (work(), guard).0).await
    };
    let timed_out = |_| Err(format!("reading its files took over {}", duration(limit)));
    timeout(limit, locked_call).await.unwrap_or_else(timed_out).map_err(Error::new)?
}

/// UTF-8, or the encoding that a byte-order mark names.
pub fn text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// As `text`, but `None` where a byte is not valid in that encoding.
pub fn exact_text(bytes: &[u8]) -> Option<String> {
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
    (!has_errors).then(|| text.into_owned())
}

/// Each line with its number. A line ends with LF, CRLF or CR.
pub fn numbered_lines(text: &str) -> impl Iterator<Item = (&str, u64)> {
    text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r')).zip(1..)
}

/// The only line that is not blank, in a file that holds one value. Spaces around it are kept,
/// since a password may have them. An error never quotes the text.
pub fn only_line(text: &str) -> Result<&str, String> {
    if text.contains(['\0', char::REPLACEMENT_CHARACTER]) {
        return Err(pasted::NOT_UTF8.into());
    }
    let mut lines = numbered_lines(text).filter(|(line, _)| !pasted::trim(line).is_empty());
    match (lines.next(), lines.next()) {
        (None, _) => Err("it is empty".into()),
        (Some((line, _)), None) => Ok(line.trim_matches(pasted::ZERO_WIDTH)),
        (Some((_, first)), Some((_, second))) => Err(format!(
            "lines {first} and {second} both have text; expected only the value, with no title \
             or comment"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn blank_lines_around_a_value_do_not_change_it(
            before in "([ \t]{0,2}(\n|\r\n|\r)){0,2}",
            value in " ?[!-~é][ -~]{0,9}",
            after in "\u{200b}?((\n|\r\n|\r)[ \t\u{a0}]{0,2}){0,3}",
        ) {
            assert_eq!(only_line(&format!("{before}{value}{after}")), Ok(&*value));
        }
    }
}
