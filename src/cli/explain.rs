//! `explain`: the catalogue of findings, and the causes of clients' error messages.

use std::fmt::Write;
use std::process::ExitCode;

use anstyle::Style;

use super::output::emit;
use crate::input::Error;
use crate::model::Code;
use crate::model::known_error::KnownError;
use crate::model::text::nearest;

const BOLD: Style = Style::new().bold();

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// A code such as proxy.no_http2, or a client's error message. Without it, all codes are listed
    #[arg(value_name = "CODE|MESSAGE")]
    words: Vec<String>,
}

impl ExplainArgs {
    pub fn run(self) -> Result<ExitCode, Error> {
        let text = self.words.join(" ");
        let name = text.trim().to_lowercase().replace('-', "_");
        emit(&match (Code::named(&name), KnownError::of(&text)) {
            _ if name.is_empty() => all_codes(),
            (Some(code), _) => page(code),
            (None, Some(symptom)) => causes(symptom),
            (None, None) => return Err(unknown(&name)),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// A message is not echoed, since it may hold a URL with a password.
fn unknown(name: &str) -> Error {
    if !name.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c)) {
        return Error::new(
            "this message is not known. To see what the program's connections do, run: \
             egress-probe trace -- COMMAND",
        );
    }
    let near = nearest(name, Code::ALL.iter().map(|code| code.name())).unwrap_or_default();
    Error::new(format!(
        "unknown code `{name}`; the nearest is `{near}`, and `explain` alone lists them all"
    ))
}

fn causes(KnownError { phrase, causes, command }: KnownError) -> String {
    format!(
        "Likely causes of \"{phrase}\":\n\n{}\nTo find out which it is, run:\n  {command}\n\
         Or trace the program itself:\n  egress-probe trace -- COMMAND\n",
        list(&causes)
    )
}

fn all_codes() -> String {
    let mut codes = Code::ALL.to_vec();
    codes.sort_by_key(|code| code.name());
    list(&codes)
}

fn list(codes: &[Code]) -> String {
    let width = codes.iter().map(|code| code.name().len()).max().unwrap_or_default();
    codes.iter().fold(String::new(), |mut text, code| {
        let _ = writeln!(text, "{BOLD}{code:width$}{BOLD:#}  {}", code.meaning());
        text
    })
}

fn page(code: Code) -> String {
    let text = ["Causes.", "Confirm.", "Fix."]
        .iter()
        .fold(code.explanation().to_owned(), |text, label| {
            text.replace(&format!("**{label}**"), &format!("{BOLD}{label}{BOLD:#}"))
        });
    format!("{BOLD}{code}{BOLD:#}\n\n{text}\n")
}
