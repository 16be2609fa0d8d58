//! The keys that describe an answer: a real service's in a profile, or a filter's block page.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::HeaderName;
use serde::Deserialize;

use super::values::Commas;
use crate::input::yaml::Parsed;
use crate::model::probe::{BlockPage, ExpectedAnswer, Pattern, Statuses};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AnswerKeys {
    status: Option<Commas<Statuses>>,
    #[serde(default)]
    header: BTreeMap<String, Parsed<Pattern>>,
    body: Option<Parsed<Pattern>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BlockPageKeys {
    name: String,
    status: Option<Commas<Statuses>>,
    #[serde(default)]
    header: BTreeMap<String, Parsed<Pattern>>,
    body: Option<Parsed<Pattern>>,
}

#[derive(Deserialize)]
#[serde(try_from = "BlockPageKeys")]
struct ValidBlockPage(BlockPage);

#[derive(Deserialize)]
#[serde(from = "Vec<ValidBlockPage>")]
pub struct BlockPages(pub Arc<[BlockPage]>);

impl AnswerKeys {
    pub fn answer(&self) -> Result<ExpectedAnswer, String> {
        if self.header.len() > 1 {
            return Err("expected one header at most".into());
        }
        let header = self.header.first_key_value().map(|(name, Parsed(pattern))| {
            let name = name.parse::<HeaderName>().map_err(|_| "expected a header's name");
            name.map(|name| (name, pattern.clone()))
        });
        Ok(ExpectedAnswer {
            status: self.status.as_ref().map(|statuses| statuses.0.clone()),
            header: header.transpose()?,
            body: self.body.as_ref().map(|pattern| pattern.0.clone()),
        })
    }
}

impl TryFrom<BlockPageKeys> for ValidBlockPage {
    type Error = String;

    fn try_from(
        BlockPageKeys { name, status, header, body }: BlockPageKeys,
    ) -> Result<Self, String> {
        let answer = AnswerKeys { status, header, body }.answer()?;
        if answer == ExpectedAnswer::default() {
            return Err(
                "expected `status`, `header` or `body`, so that the page can be recognised".into(),
            );
        }
        Ok(Self(BlockPage { name, answer }))
    }
}

impl From<Vec<ValidBlockPage>> for BlockPages {
    fn from(pages: Vec<ValidBlockPage>) -> Self {
        Self(pages.into_iter().map(|page| page.0).collect())
    }
}
