//! The JSON that a receiver gets: `text` for a chat, and `changes` for a program.

use serde_json::{Value, json};

use crate::daemon::outbox::Notification;
use crate::model::text::{excerpt, printable};
use crate::model::{FindingReport, ProbeResult, Status};
use crate::report::wording;

/// How many changes `text` lists.
const MAX_LINES: usize = 10;

pub fn compose(host: &str, changes: &[Notification]) -> Value {
    let mut lines = vec![format!("egress-probe on {}", escape_for_chat(host))];
    lines.extend(changes.iter().take(MAX_LINES).map(line));
    if changes.len() > MAX_LINES {
        lines.push(format!("and {} more", changes.len() - MAX_LINES));
    }
    if let [only] = changes
        && let Some(cause) = cause(&only.run.common)
    {
        lines.extend(format!("Fix: {}", cause.fix).lines().map(escape_for_chat));
    }
    let changes: Vec<Value> = changes.iter().map(details).collect();
    json!({"text": lines.join("\n"), "host": host, "changes": changes})
}

fn line(Notification { run, before, .. }: &Notification) -> String {
    let (mark, name) = (wording::mark(run.common.status), &run.name);
    let after = before.map(|before| format!(", after {before}")).unwrap_or_default();
    escape_for_chat(&match cause(&run.common) {
        Some(cause) => format!("{mark} {name}: {}. {}", run.state(), excerpt(&cause.summary)),
        None if run.common.status == Status::Skip => {
            format!("{mark} {name}: is no longer probed{after}")
        }
        None => format!("{mark} {name}: passes again{after}"),
    })
}

fn details(Notification { run, labels, before, .. }: &Notification) -> Value {
    let result = &run.common;
    json!({
        "probe": run.name,
        "target": run.target,
        "labels": labels,
        "time": run.ended,
        "status": result.status,
        "cause": result.cause,
        "previous_status": before.map(|before| before.status),
        "previous_cause": before.and_then(|before| before.cause),
        "finding": cause(result),
    })
}

fn cause(result: &ProbeResult) -> Option<&FindingReport> {
    result.findings.first().filter(|_| result.cause.is_some())
}

/// A peer's text must not become a link or notify the whole channel. Slack does that with `<…>`,
/// and Mattermost with `[…](…)` and `@all`.
fn escape_for_chat(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('@', "@\u{200b}").replace("](", "]\u{200b}(")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use jiff::Timestamp;

    use super::*;
    use crate::daemon::stored_run::SharedParts;
    use crate::model::{Code, Finding, Labels};
    use crate::outcome::Outcome;

    fn change(summary: &str) -> Notification {
        let findings = vec![Finding::fail(Code::ProxyDenied, summary).fix("Add:\n  acl ok")];
        let result = Outcome { name: "iam".into(), ..Outcome::of(findings) }.into();
        let run = SharedParts::default().keep(result, Duration::ZERO, Timestamp::UNIX_EPOCH);
        Notification { run, labels: Labels::default(), before: None, was_given_up: false }
    }

    #[test]
    fn a_peers_text_makes_no_link_and_notifies_nobody() {
        let message = compose("node", &[change("<!channel> @all\n[a](b)")]);
        assert_eq!(
            message["text"],
            "egress-probe on node\n✗ iam: fail (proxy.denied). &lt;!channel&gt; \
             @\u{200b}all\\n[a]\u{200b}(b)\nFix: Add:\n  acl ok"
        );
    }

    #[test]
    fn many_changes_make_a_short_text() {
        let message = compose("node", &(0..50).map(|_| change("Denied.")).collect::<Vec<_>>());
        assert!(message["text"].as_str().unwrap().ends_with("Denied.\nand 40 more"));
        assert_eq!(message["changes"].as_array().unwrap().len(), 50);
    }
}
