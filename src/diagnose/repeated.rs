//! A run that was made again, because the answer to its suspended attempt could not be read.

use std::time::Duration;

use super::http::slow;
use crate::model::report::Timings;
use crate::model::text::duration;
use crate::model::{Code, Finding, Severity, Workload};

/// Adds to the second attempt's findings. A quick second attempt must not hide a slow first one.
pub fn note(findings: &mut Vec<Finding>, first: Timings, lag: Duration, workload: &Workload) {
    let waited = duration(Duration::from_secs_f64(first.total / 1000.0));
    let evidence = format!("the first attempt got a reply, or was closed, after {waited}");
    let says_enough =
        |known: &Finding| known.severity == Severity::Fail || known.code == Code::DeadlineAtRisk;
    if !findings.iter().any(says_enough) {
        let slow = slow(first, lag, workload).filter(|it| it.code == Code::DeadlineAtRisk);
        findings.extend(slow.map(|finding| finding.evidence("that was the first of two attempts")));
    }
    let summary = "This is the result of a second attempt. Many probes were waiting at once, so \
                   the first had freed its memory and could not read its reply.";
    let finding = Finding::new(Code::ProbeCannotRun, Severity::Info, summary).evidence(evidence);
    findings.push(finding.fix("Nothing to do. The probe's next run waits longer for its reply."));
}
