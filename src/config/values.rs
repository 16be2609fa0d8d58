//! Values as people type them. In `keys!`, each newtype says how a key's value is parsed.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use clap::ValueEnum;
use serde::de::{self, Deserialize, Deserializer, SeqAccess};

use crate::input::yaml::{self, Parsed, Spanned};
use crate::model::secret::SecretPath;

const MAX_TIME: Duration = Duration::from_secs(30 * 86_400);
const MAX_SIZE: ByteSize = ByteSize::gib(10);
const MAX_ATTEMPTS: u32 = 10_000;

/// A length of time, such as `500ms` or `1m30s`.
pub fn time(text: &str) -> Result<Duration, String> {
    // humantime reads `M` as months, which nobody means here.
    match humantime::parse_duration(&text.trim().to_lowercase()) {
        Ok(time) if (Duration::from_millis(1)..=MAX_TIME).contains(&time) => Ok(time),
        Ok(_) => Err("expected a time from 1ms to 30 days".into()),
        Err(_) => Err("expected a time with its unit, such as 500ms, 10s or 2m".into()),
    }
}

/// A number of bytes, such as `100KiB`, `2 MB` or `512`.
pub fn size(text: &str) -> Result<u64, String> {
    match text.trim().parse::<ByteSize>() {
        Ok(size) if (ByteSize(1)..=MAX_SIZE).contains(&size) => Ok(size.as_u64()),
        Ok(_) => Err(format!("expected a size from 1 B to {MAX_SIZE}")),
        Err(_) => Err("expected a size, such as 512, 100KiB or 2MB".into()),
    }
}

pub fn attempts(text: &str) -> Result<u32, String> {
    let count = text.trim().parse().ok().filter(|count| (1..=MAX_ATTEMPTS).contains(count));
    count.ok_or_else(|| format!("expected a number from 1 to {MAX_ATTEMPTS}"))
}

/// A kubeconfig and Helm's values hold private keys inline, so people paste them where this config
/// expects a path. An error about a missing file would then print the key.
pub fn is_file_content(text: &str) -> bool {
    const PEM_IN_BASE64: &str = "LS0tLS1CRUdJTi";
    text.trim().contains('\n')
        || text.contains("-----BEGIN")
        || text.contains(PEM_IN_BASE64)
        || is_der_in_base64(text)
}

/// A PEM block's lines without its markers. The shortest private key, Ed25519's, has 64 digits.
fn is_der_in_base64(text: &str) -> bool {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/= ".contains(c);
    let starts_a_sequence =
        ["MC", "MD", "ME", "MF", "MG", "MH", "MI"].iter().any(|it| text.trim().starts_with(it));
    starts_a_sequence && text.len() >= 64 && text.chars().all(is_base64)
}

fn file_path(text: &str) -> Result<PathBuf, &'static str> {
    if is_file_content(text) {
        return Err("expected the path of a file, and not its content");
    }
    Ok(text.into())
}

/// One of an enum's names, in any letter case.
pub fn one_of<T: ValueEnum>(text: &str) -> Result<T, String> {
    T::from_str(text.trim(), true).map_err(|_| {
        let values = T::value_variants().iter().filter_map(ValueEnum::to_possible_value);
        let names: Vec<_> = values.map(|value| value.get_name().to_owned()).collect();
        format!("expected one of {}", names.join(", "))
    })
}

/// Declares newtypes that are each read from one YAML scalar by a function.
macro_rules! scalars {
    ($($name:ident($value:ty) = $parse:ident;)*) => {$(
        pub struct $name(pub $value);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                yaml::scalar(deserializer, $parse).map(Self)
            }
        }
    )*};
}

scalars! {
    Time(Duration) = time;
    Size(u64) = size;
    AttemptCount(u32) = attempts;
    FilePath(PathBuf) = file_path;
}

pub struct OneOf<T>(pub T);

/// A `FilePath` with its line in the config.
pub struct SecretFile(pub SecretPath);

/// One value, or a list of them.
pub struct List<T>(pub Vec<T>);

/// Text with commas, or a list that means the same.
pub struct Commas<T>(pub T);

impl<'de> Deserialize<'de> for SecretFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value: FilePath(path), referenced, .. } = Spanned::deserialize(deserializer)?;
        Ok(Self(SecretPath { path, line: Some(referenced.line()) }))
    }
}

impl<'de, T: ValueEnum> Deserialize<'de> for OneOf<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        yaml::scalar(deserializer, one_of).map(Self)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OneOrMany(PhantomData)).map(Self)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Commas<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = List::<String>::deserialize(deserializer)?.0;
        items.join(",").parse().map(Self).map_err(de::Error::custom)
    }
}

struct OneOrMany<T>(PhantomData<T>);

impl<'de, T: FromStr<Err: Display>> de::Visitor<'de> for OneOrMany<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value, or a list of values")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
        Ok(vec![text.parse().map_err(E::custom)?])
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Vec<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Vec<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.map(|item| item.map(|Parsed(value)| value)).collect()
    }
}

/// Makes relative paths start at `base`.
pub fn resolve_paths<'a>(base: &Path, paths: impl IntoIterator<Item = &'a mut Option<PathBuf>>) {
    for path in paths.into_iter().flatten() {
        *path = base.join(&path);
    }
}

pub fn resolve_secret_paths<'a>(base: &Path, files: impl IntoIterator<Item = &'a mut SecretPath>) {
    files.into_iter().for_each(|file| *file = secret_path_from(base, file));
}

pub fn secret_path_from(base: &Path, file: &SecretPath) -> SecretPath {
    SecretPath { path: base.join(&file.path), line: file.line }
}
