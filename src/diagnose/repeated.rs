//! A run that was made again, because the answer to its suspended attempt could not be read.

use std::time::Duration;

use super::http::slow;
use crate::model::report::Timings;
use crate::model::text::duration;
use crate::model::{Code, Finding, Severity, Workload};

/// Adds to the second attempt's findings. The first may have been slow or have failed, so a good
/// second attempt is not a pass.
pub fn note(findings: &mut Vec<Finding>, first: Timings, lag: Duration, workload: &Workload) {
    let waited = duration(Duration::from_secs_f64(first.total / 1000.0));
    let evidence = format!("the first attempt got a reply, or was closed, after {waited}");
    let says_enough =
        |known: &Finding| known.severity == Severity::Fail || known.code == Code::DeadlineAtRisk;
    if !findings.iter().any(says_enough) {
        let slow = slow(first, lag, workload).filter(|it| it.code == Code::DeadlineAtRisk);
        findings.extend(slow.map(|finding| finding.evidence("that was the first of two attempts")));
    }
    let summary = "The first attempt's result is unknown, so the run was repeated. Many probes \
                   were waiting at once, and it had freed the memory needed to read a reply.";
    let severity = if findings.iter().any(says_enough) { Severity::Info } else { Severity::Warn };
    let finding = Finding::new(Code::ProbeCannotRun, severity, summary).evidence(evidence);
    findings.push(finding.fix("See the next runs, which wait longer and read such a reply."));
}
