//! What the two formats of Java's key stores have in common.

use std::fmt;

pub(super) struct StoredCert {
    pub der: Vec<u8>,
    /// A JVM counts it among the roots.
    pub is_marked: bool,
}

/// Why no certificate can be read from a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreError {
    /// Or the store was changed, which its checksum cannot tell apart.
    WrongPassword,
    /// Its certificates are encrypted, and no password is known.
    Locked,
    Damaged,
    /// A JVM was told to load a file of another kind, such as PEM.
    NotAStore,
    /// It has this, which the probe does not read.
    Unsupported(&'static str),
}

/// Both formats hash a password as UTF-16.
pub(super) fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WrongPassword => f.write_str(
                "its checksum does not match: the password is wrong, or the file was modified",
            ),
            Self::Locked => f.write_str("its certificates are encrypted"),
            Self::Damaged => f.write_str("it is truncated or corrupt"),
            Self::NotAStore => f.write_str("it has neither a JKS nor a PKCS#12 header"),
            Self::Unsupported(what) => write!(f, "it has {what}"),
        }
    }
}

impl std::error::Error for StoreError {}
