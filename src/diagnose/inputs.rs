//! Faults of the probe's own host and files, which say nothing about the path.

use std::io::ErrorKind;
use std::time::Duration;

use crate::model::observation::{BadFile, FileProblem};
use crate::model::secret::key_with_line;
use crate::model::text::duration;
use crate::model::{Code, Finding, PerClient, Severity, Verdict};

const MORE_CPU: &str = "Give the probe more CPU (resources.limits.cpu, or CPUQuota= in the unit), \
                        or run fewer probes. Check whether its container or machine was paused.";

pub fn cannot_run(why: &str) -> Finding {
    let finding = Finding::fail(
        Code::ProbeCannotRun,
        "The probe could not run, so the path was not checked.",
    )
    .evidence(why)
    .fix(
        "Fix the error in the evidence. For open files or threads, raise the limit (LimitNOFILE= \
         or TasksMax= in the unit) or run fewer probes at once. For a slow read, check the mount.",
    );
    about_the_probe(finding)
}

pub fn bug() -> Finding {
    let summary = "A bug in egress-probe ended this run, so the result is unknown.";
    let finding = Finding::fail(Code::ProbeCannotRun, summary)
        .evidence("stderr or the log shows the source file and line")
        .fix("Report the bug, with that line and this probe's settings.");
    about_the_probe(finding)
}

/// Replaces a failure that the probe's own lag may have caused.
pub fn lagged(lag: Duration, elapsed: Duration) -> Finding {
    let summary = "The probe itself was paused or short of CPU, so the path is unknown.";
    let finding = Finding::fail(Code::ProbeCannotRun, summary);
    about_the_probe(finding.evidence(time_lost(lag, elapsed)).fix(MORE_CPU))
}

/// Replaces a warning that a pass was slow.
pub fn latency_unknown(lag: Duration, elapsed: Duration) -> Finding {
    let summary =
        "It works. The probe itself was paused or short of CPU, so the latency is unknown.";
    Finding::new(Code::ProbeCannotRun, Severity::Info, summary)
        .evidence(time_lost(lag, elapsed))
        .fix(MORE_CPU)
}

fn time_lost(lag: Duration, elapsed: Duration) -> String {
    let (lag, elapsed) = (duration(lag.min(elapsed)), duration(elapsed));
    format!("the probe was not running for up to {lag} of the {elapsed} that the attempt took")
}

pub fn bad_file(BadFile { path, key, line, problem }: &BadFile) -> Finding {
    let (code, why, fix) = match problem {
        FileProblem::Local(why) => return cannot_run(&format!("reading {key}: {why}")),
        FileProblem::Io(
            ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename,
            why,
        ) => (Code::FileMissing, why.as_str(), "Create or mount the file"),
        FileProblem::Io(ErrorKind::PermissionDenied, why) => {
            (Code::FileUnreadable, why.as_str(), "Let the probe's user read the file")
        }
        FileProblem::Io(_, why) | FileProblem::Invalid(why) => {
            (Code::FileInvalid, why.as_str(), "Replace the file's content")
        }
        FileProblem::KeyMismatch => (
            Code::FileKeyMismatch,
            "it is not the key of the client certificate",
            "Use the key that the certificate was issued for",
        ),
    };
    let finding =
        Finding::fail(
            code,
            format!("The file that {key} names cannot be used, so nothing was sent."),
        )
        .evidence(format!("{}: {why}", path.display()))
        .evidence_from(path.ends_with("***").then_some(
            "the rest of the path is not shown, since it may be the secret itself".into(),
        ))
        .fix(format!("{fix}, or correct {}.", key_with_line(key, *line)));
    about_the_probe(finding)
}

fn about_the_probe(finding: Finding) -> Finding {
    Finding { verdicts: PerClient::all(Verdict::Unknown), ..finding }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::fixture::Case;
    use crate::model::Client;
    use crate::model::observation::Fault;
    use crate::model::report::Phase;

    #[test]
    fn running_out_of_descriptors_is_not_blamed_on_the_network() {
        let case = Case::direct("a.test")
            .fails(Phase::Connect, Fault::Local("Too many open files".into()));
        assert_eq!(case.only(Code::ProbeCannotRun).verdicts[Client::Go], Verdict::Unknown);
    }

    #[test]
    fn each_problem_with_a_file_has_its_code() {
        for (problem, code) in [
            (FileProblem::Io(ErrorKind::NotFound, String::new()), Code::FileMissing),
            (FileProblem::Io(ErrorKind::PermissionDenied, String::new()), Code::FileUnreadable),
            (FileProblem::Invalid(String::new()), Code::FileInvalid),
            (FileProblem::KeyMismatch, Code::FileKeyMismatch),
        ] {
            assert_eq!(
                bad_file(&BadFile { path: "k".into(), key: "client_key", line: None, problem })
                    .code,
                code
            );
        }
    }

    #[test]
    fn a_timeout_is_not_the_peers_where_the_probe_lost_much_of_the_time() {
        let after = |lag, fault| {
            let mut case = Case::direct("a.test").public_chain().fails(Phase::Response, fault);
            case.seen.phases = vec![(Phase::Response, Duration::from_secs(8))];
            case.seen.lag = Duration::from_secs(lag);
            case
        };
        after(2, Fault::TimedOut).only(Code::HttpResponseStalled);
        after(3, Fault::TimedOut).only(Code::ProbeCannotRun);
        after(3, Fault::Closed).only(Code::ProbeCannotRun);
        after(8, Fault::Protocol(String::new())).only(Code::HttpMalformed);
    }
}
