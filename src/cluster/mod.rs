//! Roles and manifests, in files and in a live cluster. Nothing here changes a cluster.
//!
//! Only the client in `api` depends on the `cluster` feature.

mod api;
pub mod egress;
pub mod manifests;
pub mod rbac;
mod sources;

use crate::model::Finding;

/// The evidence lines of one finding. Past this, a last line counts the rest.
const MAX_EVIDENCE: usize = 200;

/// What a check found.
#[derive(Debug)]
pub struct CheckOutput {
    pub outcome: Option<String>,
    pub findings: Vec<Finding>,
}

fn abridged(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut lines = lines.into_iter();
    let mut shown: Vec<String> = lines.by_ref().take(MAX_EVIDENCE).collect();
    match lines.count() {
        0 => {}
        rest => shown.push(format!("and {rest} more")),
    }
    shown
}

/// `a`, `a, b and c`, `a, b and 5 more`: short enough for a summary.
fn some_of(items: impl IntoIterator<Item = String>) -> String {
    let mut items: Vec<String> = items.into_iter().collect();
    if items.len() > 3 {
        let rest = items.split_off(2).len();
        items.push(format!("{rest} more"));
    }
    crate::model::text::list(items)
}

/// A server's own explanation, which is longer than `excerpt` allows and is needed in full.
fn long_excerpt(text: &str) -> String {
    const LONGEST: usize = 1000;
    let text: String = text.chars().take(LONGEST).collect();
    crate::model::text::printable(&text).into_owned()
}

/// The items of what should be a JSON array.
fn items(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of what should be a JSON string. Kubernetes makes no difference between "" and unset.
fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}
