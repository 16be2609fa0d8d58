//! The key `labels`.

use std::collections::BTreeMap;

use serde::de::{self, Deserialize, Deserializer};

use crate::input::yaml;
use crate::model::Labels;

const MAX_LABELS: usize = 32;
const MAX_NAME_BYTES: usize = 48;
const MAX_VALUE_BYTES: usize = 256;
/// The labels of the metrics and of the alert rules, and the keys of the log.
const RESERVED: &str = "probe code severity status phase le version job instance namespace \
                        vantage cause target event level time message";

pub struct LabelKeys(pub Labels);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LabelName(String);

struct LabelValue(String);

impl<'de> Deserialize<'de> for LabelKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pairs = BTreeMap::<LabelName, LabelValue>::deserialize(deserializer)?;
        if pairs.len() > MAX_LABELS {
            return Err(de::Error::custom(format!("more than the limit of {MAX_LABELS} labels")));
        }
        Ok(Self(pairs.into_iter().map(|(name, value)| (name.0, value.0)).collect()))
    }
}

impl<'de> Deserialize<'de> for LabelName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        yaml::scalar(deserializer, |name| {
            let is_valid = name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                && name.len() <= MAX_NAME_BYTES;
            if !is_valid {
                return Err(format!(
                    "expected a label's name: a letter, then letters, digits and underscores, \
                     at most {MAX_NAME_BYTES} characters"
                ));
            }
            if RESERVED.split(' ').any(|reserved| reserved == name) {
                return Err(format!("egress-probe itself uses the label `{name}`; choose another"));
            }
            Ok(Self(name.into()))
        })
    }
}

impl<'de> Deserialize<'de> for LabelValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        yaml::scalar(deserializer, |value| match value.len() {
            ..=MAX_VALUE_BYTES => Ok(Self(value.into())),
            _ => Err(format!("expected a label's value of at most {MAX_VALUE_BYTES} bytes")),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn parse(text: &str) -> Result<Labels, String> {
        let keys = yaml::parse::<LabelKeys>(Path::new("a.yaml"), text);
        keys.map(|keys| keys.0).map_err(|error| error.to_string())
    }

    #[test]
    fn a_probes_labels_add_to_the_top_level_ones_and_any_scalar_is_a_value() {
        let top = parse("site: fra-2\nrack: 007").unwrap();
        let all = top.with(parse("site: ams\npaged: true").unwrap());
        assert!(all.iter().eq([("paged", "true"), ("rack", "007"), ("site", "ams")]));
        assert_eq!(top.with(Labels::default()), top);
    }

    #[test]
    fn a_wrong_label_gives_its_line() {
        for (text, message) in [
            ("a: b\nprobe: c", "line 2: egress-probe itself uses the label `probe`"),
            ("a: b\nvantage: c", "line 2: egress-probe itself uses the label `vantage`"),
            ("a: b\nmy-team: c", "line 2: expected a label's name"),
            ("__name__: c", "line 1: expected a label's name"),
            (&format!("a: {}", "b".repeat(257)), "line 1: expected a label's value"),
            (&(0..33).map(|n| format!("a{n}: b\n")).collect::<String>(), "limit of 32 labels"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(message), "{error}");
        }
    }
}
