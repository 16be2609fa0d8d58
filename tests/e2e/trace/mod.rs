//! `trace` on real programs.

mod clients;
mod command;
mod responses;
mod sockets;

use std::ffi::OsStr;

use crate::support::{Call, Report, egress_probe, program};

fn trace(flags: &[&str], command: &[impl AsRef<OsStr>]) -> Call {
    egress_probe(["trace", "--output", "json"]).args(flags).arg("--").args(command)
}

#[track_caller]
fn report(call: Call) -> Report {
    let output = call.run();
    assert!(output.code < 2, "exit status {}: {}", output.code, output.stderr);
    let report = Report::parse(&output.stdout);
    assert_eq!(output.code == 1, report["status"] == "fail", "exit status of {report}");
    report
}

/// A program's path and its arguments.
fn command(name: &str, arguments: &[&str]) -> Vec<String> {
    let path = program(name).get_program().to_str().unwrap().to_owned();
    [path].into_iter().chain(arguments.iter().map(|word| (*word).into())).collect()
}

fn python(code: &str) -> Vec<String> {
    command("python3", &["-c", code])
}
