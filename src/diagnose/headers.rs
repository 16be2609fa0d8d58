//! What a report may show of an answer's headers.

use jiff::fmt::rfc2822::DateTimeParser;

use super::facts::Facts;
use crate::model::headers::ShownHeaders;
use crate::model::observation::Response;

const MASK: &str = "***";
const MOST_HEADERS: usize = 64;
/// The values of one header.
const MOST_VALUES: usize = 4;

/// A name with one of these in it suggests that the peer returns a secret.
const SECRET_WORDS: [&str; 10] =
    ["cookie", "token", "key", "secret", "sig", "session", "auth", "jwt", "credential", "pass"];
/// Their values come from a protocol or a product, and are not free text.
const FIELDS: [&str; 10] = [
    "cache-control",
    "connection",
    "content-encoding",
    "content-type",
    "grpc-status",
    "server",
    "transfer-encoding",
    "upgrade",
    "via",
    "x-squid-error",
];
/// Their values are a number or a date.
const MEASURES: [&str; 6] =
    ["age", "content-length", "date", "expires", "last-modified", "retry-after"];

/// Sorted by name.
pub fn shown(facts: &Facts<'_>, answer: &Response) -> ShownHeaders {
    let mut names: Vec<_> = answer.headers.keys().map(|name| name.as_str()).collect();
    names.truncate(MOST_HEADERS);
    names.sort_unstable();
    let header = |name| {
        let values = answer.values(name).take(MOST_VALUES).map(|text| value(facts, name, text));
        let mut values: Vec<_> = values.collect();
        values.dedup();
        (facts.quote_field(name), values.join(", "))
    };
    names.into_iter().map(header).collect()
}

fn value(facts: &Facts<'_>, name: &str, text: &str) -> String {
    if name == "location" {
        return facts.destination(text);
    }
    let is_safe = if facts.peer_knows_secret() {
        let is_measure =
            || text.parse::<u32>().is_ok() || DateTimeParser::new().parse_timestamp(text).is_ok();
        FIELDS.contains(&name) || MEASURES.contains(&name) && is_measure()
    } else {
        let is_challenge = name.ends_with("-authenticate");
        let is_named = !is_challenge && SECRET_WORDS.iter().any(|word| name.contains(word));
        // A JSON Web Token, or a URL that may have a password.
        !(is_named || text.contains("eyJ") || text.contains("://") && text.contains('@'))
    };
    match text.split_once('?') {
        _ if !is_safe => MASK.into(),
        // A signed URL's secret is in its query.
        Some((start, query)) if query.contains('=') => facts.quote_field(start) + "?" + MASK,
        _ => facts.quote_field(text),
    }
}
