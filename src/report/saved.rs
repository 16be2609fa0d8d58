//! Reading a report that was saved as JSON, by this release or by another.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use crate::input::pasted;
use crate::model::text::{excerpt, list};
use crate::model::{Client, Report};

/// The objects of a result that have a key for each client.
const BY_CLIENT: [&str; 3] = ["/clients", "/route/by_client", "/route/reasons"];

#[derive(Deserialize)]
struct SchemaOnly {
    schema: u32,
}

/// The error says what was expected, and where.
pub fn parse(text: &str) -> Result<Report, String> {
    let wrong = |error: serde_json::Error| {
        // serde quotes a value of the wrong type, and this may be any file.
        let detail = error.to_string();
        let detail = if detail.contains('"') {
            format!("a wrong value at line {} column {}", error.line(), error.column())
        } else {
            excerpt(&detail)
        };
        let cause = pasted::in_json(text, &error).map(|cause| format!("; {cause}"));
        let cause = cause.unwrap_or_default();
        format!("expected a report that was saved with --output json: {detail}{cause}")
    };
    match serde_json::from_str(text).map_err(wrong)? {
        SchemaOnly { schema: 1 } => {}
        SchemaOnly { schema } => return Err(format!("this release cannot read schema {schema}")),
    }
    serde_json::from_str(text)
        .or_else(|error| without_later_clients(text).ok_or_else(|| wrong(error)))
}

fn without_later_clients(text: &str) -> Option<Report> {
    let (mut json, mut later) = (text.parse::<Value>().ok()?, BTreeSet::new());
    let mut is_known = |name: &str| {
        let is_known = Client::deserialize(Value::from(name)).is_ok();
        later.extend((!is_known).then(|| excerpt(name)));
        is_known
    };
    for result in json.get_mut("results")?.as_array_mut()? {
        for pointer in BY_CLIENT {
            if let Some(Value::Object(by_client)) = result.pointer_mut(pointer) {
                by_client.retain(|name, _| is_known(name));
            }
        }
        if result["workload"]["client"].as_str().is_some_and(|name| !is_known(name)) {
            result["workload"].take();
        }
    }
    let mut report = Report::deserialize(json).ok()?;
    let later = list(later);
    report.notes.push(format!(
        "This release does not know the client {later}. --output json shows the whole report."
    ));
    Some(report)
}
