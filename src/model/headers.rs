//! Response headers as a report holds them.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::text::printable;

/// In JSON, each name once with its values. Here it is one string, since the daemon holds one for
/// every probe.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ShownHeaders(Box<str>);

impl ShownHeaders {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once('\t'))
    }
}

impl<N: AsRef<str>, V: AsRef<str>> FromIterator<(N, V)> for ShownHeaders {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(headers: I) -> Self {
        let mut lines = String::new();
        for (name, value) in headers {
            lines.extend([&*printable(name.as_ref()), "\t", &printable(value.as_ref()), "\n"]);
        }
        Self(lines.into())
    }
}

impl Serialize for ShownHeaders {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for ShownHeaders {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::<String, String>::deserialize(deserializer).map(Self::from_iter)
    }
}
