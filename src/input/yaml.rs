//! YAML (and so JSON) within limits, with errors that name the line and never quote a value.

use std::fmt::{self, Display};
use std::path::Path;
use std::str::FromStr;

use serde::de::{self, Deserialize, DeserializeOwned, Deserializer};
pub use serde_saphyr::Spanned;
use serde_saphyr::{MessageFormatter, Options, UserMessageFormatter};

use super::{Error, pasted};
use crate::model::text::{excerpt, nearest};

const MAX_DEPTH: usize = 64;
const MAX_NODES: usize = 1_000_000;
const MAX_DOCUMENTS: usize = 20_000;
const MAX_ANCHORED_NODES: usize = 100_000;
const MAX_ALIASES: usize = 50_000;

pub fn parse<T: DeserializeOwned>(file: &Path, text: &str) -> Result<T, Error> {
    // Read as a stream, so that a final `---` does not count as a second document.
    let parsed = match serde_saphyr::from_str_multiple_with_options(text, options()) {
        Ok(Documents::One(document)) => Ok(document),
        Ok(_) => serde_saphyr::from_str_with_options(text, options()),
        Err(error) => Err(error),
    };
    parsed.map_err(|error| explain(file, text, &error))
}

/// Keeps no more than one, so that a stream of many is refused in little memory.
#[derive(Default)]
enum Documents<T> {
    #[default]
    None,
    One(T),
    Several,
}

impl<T> Extend<T> for Documents<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, documents: I) {
        for document in documents {
            *self = if matches!(self, Self::None) { Self::One(document) } else { Self::Several };
        }
    }
}

/// Every document of a stream, except the empty ones.
pub fn parse_all<T: DeserializeOwned>(file: &Path, text: &str) -> Result<Vec<T>, Error> {
    serde_saphyr::from_multiple_with_options(text, options())
        .map_err(|error| explain(file, text, &error))
}

/// A scalar that is read by `FromStr`, so that its error gets the line.
#[derive(Clone, Debug, PartialEq)]
pub struct Parsed<T>(pub T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, str::parse).map(Self)
    }
}

/// Reads a scalar with `parse`, whose error then gets the line.
pub fn scalar<'de, D: Deserializer<'de>, T, E: Display>(
    deserializer: D,
    parse: fn(&str) -> Result<T, E>,
) -> Result<T, D::Error> {
    struct ScalarVisitor<T, E>(fn(&str) -> Result<T, E>);

    impl<T, E: Display> de::Visitor<'_> for ScalarVisitor<T, E> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a single value")
        }

        fn visit_str<F: de::Error>(self, text: &str) -> Result<T, F> {
            self.0(text).map_err(F::custom)
        }
    }

    deserializer.deserialize_string(ScalarVisitor(parse))
}

pub fn unknown_key<'a>(key: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    // A missing space after the colon makes the value part of the key.
    let key = excerpt(key.split([':', '=']).next().unwrap_or_default().trim());
    match nearest(&key, known) {
        Some(known) if known == key => format!("expected a colon and a space after `{key}`"),
        Some(known) => format!("unknown key `{key}`; the nearest known key is `{known}`"),
        None => format!("unknown key `{key}`"),
    }
}

fn options() -> Options {
    serde_saphyr::options! {
        // A snippet would show the password on a neighbouring line.
        with_snippet: false,
        // As Kubernetes reads them: 0644 is octal, and a hash such as 12e45678 is text.
        legacy_octal_numbers: true,
        non_finite_float_policy: serde_saphyr::options::NonFiniteFloatPolicy::AsString,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_documents: MAX_DOCUMENTS,
            max_recorded_anchor_events: MAX_ANCHORED_NODES,
            max_aliases: MAX_ALIASES,
            max_merge_keys: MAX_ALIASES,
            // It is normal for every probe to refer to the same anchor.
            enforce_alias_anchor_ratio: false,
        },
    }
}

fn explain(file: &Path, text: &str, error: &serde_saphyr::Error) -> Error {
    let known_cause = pasted::damage(file, text).or_else(|| title(file, text));
    known_cause.unwrap_or_else(|| match error.location().map(|location| location.line()) {
        Some(line) if is_indented_with_tab(text, line) && message(error).contains("tab") => {
            Error::at(file, line, "this line is indented with a tab; YAML needs spaces")
        }
        Some(line) => Error::at(file, line, message(error)),
        None => Error::in_file(file, message(error)),
    })
}

/// A first line of plain words, where every file that is read here has keys or a list.
fn title(file: &Path, text: &str) -> Option<Error> {
    let mut lines = text.lines().map(str::trim).zip(1..);
    let (first, number) = lines.find(|(line, _)| !line.is_empty() && !line.starts_with('#'))?;
    let is_title = first.starts_with(char::is_alphanumeric) && !first.contains(':');
    let why = "expected `key: value`; start a title or a comment with #";
    is_title.then(|| Error::at(file, number, why))
}

fn is_indented_with_tab(text: &str, number: u64) -> bool {
    let mut lines = text.lines().zip(1..);
    lines.any(|(line, at)| at == number && line.trim_start_matches(' ').starts_with('\t'))
}

fn message(error: &serde_saphyr::Error) -> String {
    use serde_saphyr::Error as Yaml;
    match error {
        Yaml::AliasError { error, .. } => message(error),
        Yaml::SerdeUnknownField { field, expected, .. } => {
            unknown_key(field, expected.iter().copied())
        }
        Yaml::SerdeInvalidType { expected, .. } | Yaml::SerdeInvalidValue { expected, .. } => {
            format!("expected {expected}")
        }
        Yaml::MultipleDocuments { .. } => {
            "expected one YAML document, and another starts here".into()
        }
        other => UserMessageFormatter.format_message(other).into_owned(),
    }
}
