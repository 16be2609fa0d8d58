//! The text of a response's body and headers.

use super::facts::Facts;
use crate::model::observation::Response;
use crate::model::probe::ExpectedAnswer;

/// A page's title, or all of a short plain-text body.
pub fn page_says(facts: &Facts<'_>, response: &Response) -> Option<String> {
    let page = page(response);
    let plain = Some(page.trim())
        .filter(|text| (1..200).contains(&text.len()) && !text.contains(['<', '{', '\n']));
    title(&page).or(plain).map(|words| format!("the page says \"{}\"", facts.quote(words)))
}

/// Splits a header's list, except inside quoted strings.
pub fn split_unquoted(list: &str, separator: char) -> impl Iterator<Item = &str> {
    let (mut quoted, mut escaped) = (false, false);
    let parts = list.split(move |c| {
        quoted ^= c == '"' && !escaped;
        escaped = quoted && c == '\\' && !escaped;
        c == separator && !quoted
    });
    parts.map(str::trim)
}

pub fn page(response: &Response) -> String {
    String::from_utf8_lossy(&response.body).into_owned()
}

pub fn title(page: &str) -> Option<&str> {
    let start = page.to_ascii_lowercase().find("<title>")? + "<title>".len();
    page[start..].split('<').next().map(str::trim).filter(|title| !title.is_empty())
}

/// In any letter case.
pub fn contains(text: &str, word: &str) -> bool {
    text.to_ascii_lowercase().contains(&word.to_ascii_lowercase())
}

/// The first part of the expected response that this one lacks.
pub fn unlike(response: &Response, answer: &ExpectedAnswer) -> Option<String> {
    let status = answer.status.as_ref().filter(|status| !status.contains(response.status.as_u16()));
    let header = answer.header.as_ref().filter(|(name, pattern)| {
        !response.values(name.as_str()).any(|value| pattern.is_in(value.as_bytes()))
    });
    let body = answer.body.as_ref().filter(|pattern| !pattern.is_in(&response.body));
    let lacks = status.map(|status| format!("status {status}"));
    let lacks = lacks.or_else(|| {
        header.map(|(name, pattern)| format!("a header {name} that matches /{pattern}/"))
    });
    lacks.or_else(|| body.map(|pattern| format!("a body that matches /{pattern}/")))
}
