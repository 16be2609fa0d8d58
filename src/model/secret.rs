//! Text that must appear in no output.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use http::HeaderName;
use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};

/// Has no `Display` or `Serialize`, and its `Debug` hides the text. Its clones share the text.
#[derive(Clone, Debug, Default)]
pub struct Secret(Arc<SecretString>);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(Arc::new(text.into().into()))
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl std::str::FromStr for Secret {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self::new(text))
    }
}

impl AsRef<[u8]> for Secret {
    fn as_ref(&self) -> &[u8] {
        self.expose().as_bytes()
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

impl Eq for Secret {}

impl std::hash::Hash for Secret {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.expose().hash(state);
    }
}

/// A secret in the config itself, or in a file that is read on every run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SecretSource {
    Inline(Secret),
    File(SecretPath),
}

/// The path of a secret's file. People put the secret itself here by mistake, so `Debug` hides it.
#[derive(Clone, Eq)]
pub struct SecretPath {
    pub path: PathBuf,
    /// Of its key in the config. It is not compared: a probe that only moves is the same probe.
    pub line: Option<u64>,
}

impl SecretPath {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), line: None }
    }
}

/// `token on line 7 of the config`, or only the key where a flag gave the value.
pub fn key_with_line(key: &str, line: Option<u64>) -> String {
    line.map_or_else(|| key.into(), |line| format!("{key} on line {line} of the config"))
}

impl From<OsString> for SecretPath {
    fn from(path: OsString) -> Self {
        Self::new(path)
    }
}

impl PartialEq for SecretPath {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}

impl std::hash::Hash for SecretPath {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.path.hash(state);
    }
}

impl fmt::Debug for SecretPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretPath").field("line", &self.line).finish_non_exhaustive()
    }
}

/// Whether a request's header is one that carries no credentials. Any other may.
pub fn is_harmless_header(name: &HeaderName) -> bool {
    const HARMLESS: &str = "accept accept-charset accept-encoding accept-language cache-control \
        connection content-encoding content-length content-type host metadata metadata-flavor \
        origin pragma range sec-websocket-key sec-websocket-version te upgrade user-agent";
    HARMLESS.split(' ').any(|harmless| name == harmless)
}

/// A user name and password, with percent-escapes undone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Login {
    pub user: String,
    pub password: Secret,
    /// Each character is sent as one byte. That also holds bytes which are not UTF-8.
    pub is_latin1: bool,
}

impl Login {
    pub fn new(user: &str, password: &str) -> Self {
        Self { user: user.into(), password: Secret::new(password), is_latin1: false }
    }

    /// From the parts of a URL, so that percent-escapes are sent as their exact bytes.
    pub fn from_escaped(user: &str, password: &str) -> Self {
        let parts = [user, password].map(|part| percent_decode_str(part).collect::<Vec<u8>>());
        if let [Ok(user), Ok(password)] = parts.each_ref().map(|part| str::from_utf8(part)) {
            return Self::new(user, password);
        }
        let [user, password] =
            parts.map(|part| part.into_iter().map(char::from).collect::<String>());
        Self { is_latin1: true, ..Self::new(&user, &password) }
    }

    /// The user name and the password, as they are sent.
    pub fn bytes(&self) -> [Vec<u8>; 2] {
        [&self.user, self.password.expose()].map(|text| {
            let latin1 =
                self.is_latin1.then(|| text.chars().map(|c| u8::try_from(c).ok()).collect());
            latin1.flatten().unwrap_or_else(|| text.into())
        })
    }

    /// The credentials of HTTP's Basic scheme, without the scheme's name.
    pub fn basic_token(&self) -> Secret {
        use base64::prelude::{BASE64_STANDARD, Engine};
        Secret::new(BASE64_STANDARD.encode(self.bytes().join(&b':')))
    }
}
