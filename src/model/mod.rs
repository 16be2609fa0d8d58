//! The data types that all other modules share. No I/O.

mod assessment;
pub mod catalogue;
pub mod client;
pub mod code;
pub mod dns;
pub mod finding;
pub mod headers;
pub mod identity;
pub mod image;
pub mod incident;
pub mod known_error;
pub mod labels;
mod later_code;
pub mod observation;
pub mod pattern;
pub mod probe;
pub mod program;
pub mod remedy;
pub mod report;
pub mod route;
pub mod secret;
pub mod target;
pub mod text;
pub mod time;
pub mod trial;
pub mod trust;

pub use assessment::Assessment;
pub use client::{Client, ClientChoice, PerClient, Verdict};
pub use code::Code;
pub use finding::{Finding, Severity};
pub use labels::Labels;
pub use probe::{Check, NetworkCheck, Probe, Workload};
pub use remedy::Remedy;
pub use report::{FindingReport, ProbeResult, Report, Status};
pub use secret::Secret;
pub use target::{Host, Scheme, Target};
