//! What is found in an install-config while it is read.

use super::field::Field;
use crate::input::tree::NodeValue;
use crate::model::text::excerpt;
use crate::model::{Code, Finding};

/// Further findings are not listed.
const MAX_FINDINGS: usize = 50;

#[derive(Default)]
pub struct Remarks {
    pub file: String,
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
}

impl Remarks {
    /// `problem` follows the field's name in a sentence.
    pub fn refuse(&mut self, field: &Field, problem: &str, fix: impl Into<String>) {
        self.add(refusal(&self.file, &field.path, field.line, problem).fix(fix.into()));
    }

    pub fn not_covered(&mut self, field: &Field, summary: impl Into<String>, fix: &str) {
        self.warn(Code::InstallNotCovered, field, summary.into(), fix);
    }

    pub fn ignored(&mut self, field: &Field, fix: &str) {
        let summary = format!(
            "The installer does not know {}, at line {}, and will ignore that setting.",
            excerpt(&field.path),
            field.line
        );
        self.warn(Code::InstallUnknownKey, field, summary, fix);
    }

    fn warn(&mut self, code: Code, field: &Field, summary: String, fix: &str) {
        let place = format!("{}, line {}: {}", self.file, field.line, excerpt(&field.path));
        self.add(Finding::warn(code, summary).evidence(place).fix(fix));
    }

    /// The field's single value; a list or a map in its place is refused.
    pub fn text<'a>(&mut self, field: &Field<'a>) -> Option<&'a str> {
        if matches!(field.node.value, NodeValue::List(_) | NodeValue::Map(_)) {
            let fix = format!("Write {} as a single value, in quotes.", field.path);
            self.refuse(field, "is not a single value", fix);
        }
        field.text()
    }

    /// The field's items; anything but a list in its place is refused.
    pub fn items<'a>(&mut self, field: &Field<'a>) -> Vec<Field<'a>> {
        if field.is_given() && !field.is_list() {
            let fix = format!("Start each item of {} with a dash and a space.", field.path);
            self.refuse(field, "is not a list", fix);
        }
        field.items()
    }

    fn add(&mut self, finding: Finding) {
        if self.findings.len() < MAX_FINDINGS {
            self.findings.push(finding);
        }
    }
}

/// Something that the installer refuses, still without its fix.
pub fn refusal(file: &str, path: &str, line: u64, problem: &str) -> Finding {
    let summary =
        format!("The installer will refuse this file: {path}, at line {line}, {problem}.");
    Finding::fail(Code::InstallInvalid, summary).evidence(format!("{file}, line {line}: {path}"))
}
