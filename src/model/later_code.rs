//! Finding codes that this release does not know, found in a saved report or in the daemon's store.

use std::sync::{Mutex, PoisonError};

const LONGEST_NAME: usize = 64;

/// At most 256, each kept once for the life of the process, so that a `Code` stays small and
/// `Copy`.
static NAMES: Mutex<Vec<&'static str>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LaterCode(u8);

impl LaterCode {
    /// Only what looks like a code, since codes are printed without escaping.
    pub(super) fn named(name: &str) -> Option<Self> {
        let is_plain = name.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'.'));
        if !is_plain || !name.contains('.') || name.len() > LONGEST_NAME {
            return None;
        }
        let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
        let place = names.iter().position(|known| *known == name);
        let code = Self(place.unwrap_or(names.len()).try_into().ok()?);
        if place.is_none() {
            names.push(name.to_owned().leak());
        }
        Some(code)
    }

    pub(super) fn name(self) -> &'static str {
        NAMES.lock().unwrap_or_else(PoisonError::into_inner)[usize::from(self.0)]
    }
}
