//! `show` and `diff`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::Output;
use super::output::emit;
use crate::input::{self, Error};
use crate::model::{Report, Status};
use crate::report::diff::ReportDiff;
use crate::report::{self, Format};

#[derive(clap::Args)]
pub struct ShowArgs {
    /// A report that was saved with --output json; - for stdin
    file: PathBuf,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 1 if a status is worse in NEW, else 0; 2 if a file is not a report."
)]
pub struct DiffArgs {
    /// The report to compare with, such as one from before a change or from a node that works
    old: PathBuf,
    /// The newer report; - for stdin
    new: PathBuf,
    /// The output format
    #[arg(long = "output", short = 'o', ignore_case = true, hide_possible_values = true)]
    #[arg(value_name = "text|json", default_value = "text")]
    format: Format,
}

impl ShowArgs {
    pub fn run(self) -> Result<ExitCode, Error> {
        let (report, json) = read(&self.file)?;
        if self.output.format != Some(Format::Json) {
            return Ok(self.output.print(&report));
        }
        // As it was saved: this release would drop a later one's fields, and add its own.
        emit(&(report::inert_json(&json.trim().replace('\r', "")) + "\n"))?;
        Ok(ExitCode::from(u8::from(report.status == Status::Fail)))
    }
}

impl DiffArgs {
    pub fn run(self) -> Result<ExitCode, Error> {
        let diff = ReportDiff::between(&read(&self.old)?.0, &read(&self.new)?.0);
        let text = |options| report::text::diff::render(&diff, options);
        let output = Output { format: Some(self.format), verbose: false };
        output.print_other(&diff, text, diff.worse() > 0)
    }
}

/// The report, and its JSON.
fn read(file: &Path) -> Result<(Report, String), Error> {
    let file = if file == Path::new("-") { Path::new("/dev/stdin") } else { file };
    let json = input::read_text(file)?;
    Ok((report::saved::parse(&json).map_err(|why| Error::in_file(file, why))?, json))
}
