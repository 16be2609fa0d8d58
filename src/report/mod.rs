//! A report in each of its forms. Any string in a report may hold a peer's bytes, so every form
//! escapes on output.

pub mod diff;
pub mod group;
pub mod html;
mod junit;
pub mod saved;
pub mod text;
pub mod wording;

use crate::model::Report;
use crate::model::text::printable;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    #[default]
    Text,
    /// For scripts
    Json,
    /// For a CI system's list of tests
    Junit,
    /// One self-contained page, to attach to a ticket
    Html,
}

/// How the text form is laid out. The other forms always hold everything.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Every phase and the whole chain, for each result by itself.
    pub verbose: bool,
    /// The terminal's columns. Without them no line is wrapped or cut.
    pub width: Option<usize>,
}

/// The text form carries ANSI styles, for the caller's stream to keep or strip.
pub fn render(report: &Report, format: Format, options: Options) -> String {
    match format {
        Format::Text => text::render(report, options),
        Format::Json => json(report),
        Format::Junit => junit::render(report),
        Format::Html => html::render(report),
    }
}

pub fn json(value: &impl serde::Serialize) -> String {
    inert_json(&serde_json::to_string_pretty(value).expect("a report has only string keys")) + "\n"
}

/// The same JSON value, safe to show in a terminal: JSON itself lets C1 controls and the marks that
/// reorder text stay unescaped.
pub fn inert_json(json: &str) -> String {
    let mut inert = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if c < '\x7f' || printable(c.encode_utf8(&mut [0; 4])).len() == c.len_utf8() {
            inert.push(c);
        } else {
            inert.push_str(&format!("\\u{:04x}", u32::from(c)));
        }
    }
    inert
}

#[cfg(test)]
mod tests;
