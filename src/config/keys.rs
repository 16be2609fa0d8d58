//! Groups of config keys.
//!
//! serde's `flatten` loses both the line of an error and the check for unknown keys, so groups
//! are declared with `keys!`, which reads them straight from the parser.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess};

use crate::input::yaml;

/// Declares a struct with an `Option` for each key, and its `Deserialize`.
///
/// `name: T => Wire` reads the key as `Wire`, a newtype around `T` (see `values`). An `include`
/// block after the struct adds other groups' keys at the same level.
macro_rules! keys {
    (
        $(#[$meta:meta])*
        $visibility:vis struct $name:ident {
            $($(#[$key_meta:meta])* $key:ident: $value:ty $(=> $wire:ty)?,)*
        }
        $(include { $($group:ident: $group_type:ty,)* })?
    ) => {
        #[derive(Clone, Debug, Default, PartialEq)]
        $(#[$meta])*
        $visibility struct $name {
            $($(#[$key_meta])* pub $key: Option<$value>,)*
            $($(pub $group: $group_type,)*)?
        }

        const _: () = {
            use serde::de::{Deserialize, Deserializer, MapAccess};
            use $crate::config::keys::{Keys, name, read};

            impl Keys for $name {
                fn names() -> impl Iterator<Item = &'static str> {
                    [$(name(stringify!($key))),*].into_iter()
                        $($(.chain(<$group_type>::names()))*)?
                }

                fn given(&self) -> impl Iterator<Item = &'static str> {
                    [$(self.$key.as_ref().map(|_| name(stringify!($key)))),*].into_iter().flatten()
                        $($(.chain(self.$group.given()))*)?
                }

                fn take<'de, A>(&mut self, key: &str, map: &mut A) -> Result<(), A::Error>
                where A: MapAccess<'de> {
                    $(if key == name(stringify!($key)) {
                        self.$key = keys!(@read map $($wire)?);
                    })*
                    $($(self.$group.take(key, map)?;)*)?
                    Ok(())
                }

                fn or(self, defaults: &Self) -> Self {
                    Self {
                        $($key: self.$key.or_else(|| defaults.$key.clone()),)*
                        $($($group: self.$group.or(&defaults.$group),)*)?
                    }
                }
            }

            impl<'de> Deserialize<'de> for $name {
                fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    read(deserializer)
                }
            }
        };
    };
    (@read $map:ident) => { $map.next_value()? };
    (@read $map:ident $wire:ty) => { $map.next_value::<Option<$wire>>()?.map(|wire| wire.0) };
}

pub(crate) use keys;

pub trait Keys: Default {
    fn names() -> impl Iterator<Item = &'static str>;

    /// The names of the keys that have a value.
    fn given(&self) -> impl Iterator<Item = &'static str>;

    /// Reads the key's value if the key is one of this group's.
    fn take<'de, A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<(), A::Error>;

    /// Fills each key that was not given from `defaults`.
    fn or(self, defaults: &Self) -> Self;

    fn is_empty(&self) -> bool {
        self.given().next().is_none()
    }
}

/// A field's key. `as` can only be a field as `r#as`.
pub fn name(field: &'static str) -> &'static str {
    field.trim_start_matches("r#")
}

pub fn read<'de, K: Keys, D: Deserializer<'de>>(deserializer: D) -> Result<K, D::Error> {
    deserializer.deserialize_map(KeysVisitor(PhantomData))
}

struct KeysVisitor<K>(PhantomData<K>);

impl<'de, K: Keys> de::Visitor<'de> for KeysVisitor<K> {
    type Value = K;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("keys with values")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<K, A::Error> {
        let mut keys = K::default();
        while let Some(key) = map.next_key_seed(KnownKey::<K>(PhantomData))? {
            keys.take(key, &mut map)?;
        }
        Ok(keys)
    }
}

/// Refuses an unknown key while the parser is still at its line.
struct KnownKey<K>(PhantomData<K>);

impl<'de, K: Keys> DeserializeSeed<'de> for KnownKey<K> {
    type Value = &'static str;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        yaml::scalar(deserializer, |key| {
            K::names().find(|name| *name == key).ok_or_else(|| yaml::unknown_key(key, K::names()))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::time::Duration;

    use super::*;
    use crate::config::values::{List, Time};

    keys! {
        struct Inner {
            deadline: Duration => Time,
        }
    }

    keys! {
        struct Outer {
            name: String,
            hosts: Vec<String> => List<String>,
        }
        include { inner: Inner, }
    }

    fn parse(text: &str) -> Result<Outer, String> {
        yaml::parse(Path::new("a.yaml"), text).map_err(|error| error.to_string())
    }

    #[test]
    fn included_keys_are_at_the_same_level() {
        let outer = parse("name: 007\nhosts: a\ndeadline: 1m 30s\n").unwrap();
        assert_eq!(outer.name.as_deref(), Some("007"));
        assert_eq!(outer.hosts, Some(vec!["a".into()]));
        assert_eq!(outer.inner.deadline, Some(Duration::from_secs(90)));
    }

    #[test]
    fn errors_give_the_line_and_never_a_value() {
        for (text, message) in [
            (
                "name: a\n\ndedline: 2m",
                "a.yaml, line 3: unknown key `dedline`; the nearest known key is `deadline`",
            ),
            (
                "name: a\ndeadline: hunter2",
                "a.yaml, line 2: expected a time with its unit, such as 500ms, 10s or 2m",
            ),
            (
                "{hosts: a,\n name:hunter2}",
                "a.yaml, line 2: expected a colon and a space after `name`",
            ),
        ] {
            assert_eq!(parse(text).unwrap_err(), message);
        }
    }
}
