//! One thing that is wrong, with its evidence and its fix.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use serde::{Deserialize, Serialize};

use super::text::list;
use super::{Client, ClientChoice, Code, PerClient, Remedy, Verdict};

/// One thing that is wrong or worth knowing. Its text may quote a peer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub summary: String,
    pub evidence: Vec<String>,
    pub fix: Vec<Remedy>,
    /// Each client's verdict from this finding alone. `pass` means only that it is not affected.
    pub verdicts: PerClient<Verdict>,
    /// See `per_host`.
    pub group: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Warn,
    Fail,
}

impl Finding {
    /// A finding that is the same for every client.
    pub fn new(code: Code, severity: Severity, summary: impl Into<String>) -> Self {
        let verdict = if severity == Severity::Fail { Verdict::Fail } else { Verdict::Pass };
        Self {
            code,
            severity,
            summary: summary.into(),
            evidence: Vec::new(),
            fix: Vec::new(),
            group: None,
            verdicts: PerClient::all(verdict),
        }
    }

    pub fn fail(code: Code, summary: impl Into<String>) -> Self {
        Self::new(code, Severity::Fail, summary)
    }

    pub fn warn(code: Code, summary: impl Into<String>) -> Self {
        Self::new(code, Severity::Warn, summary)
    }

    /// A finding on which clients differ. It fails unless the chosen client is known to pass.
    pub fn by_client(
        code: Code,
        verdicts: PerClient<Verdict>,
        choice: ClientChoice,
        summary: impl Into<String>,
    ) -> Self {
        let finding = Self { verdicts, ..Self::fail(code, summary) };
        match verdicts[choice.client] {
            Verdict::Pass => finding.about_others(choice),
            Verdict::Unknown | Verdict::Fail => finding,
        }
    }

    /// For a finding that does not affect the chosen client. The summary names the affected ones.
    #[must_use]
    pub fn about_others(mut self, choice: ClientChoice) -> Self {
        let is_affected = |client: &Client| self.verdicts[*client] != Verdict::Pass;
        let others: Vec<_> = choice.judged().filter(is_affected).collect();
        let is_unjudged = others.is_empty() && self.verdicts != PerClient::PASS;
        self.severity = if is_unjudged { Severity::Info } else { choice.about_others() };
        if !others.iter().all(|client| self.summary.contains(&client.to_string())) {
            self.summary = format!("For {}: {}", list(others), self.summary);
        }
        self
    }

    #[must_use]
    pub fn evidence(self, line: impl Into<String>) -> Self {
        self.evidence_from([line.into()])
    }

    #[must_use]
    pub fn evidence_from(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(lines);
        self
    }

    /// Adds a step to the fix.
    #[must_use]
    pub fn fix(mut self, step: impl Into<Remedy>) -> Self {
        self.fix.push(step.into());
        self
    }

    /// For a finding whose words name its target. Those with the same code and the same `facts` are
    /// one fault on several hosts.
    #[must_use]
    pub fn per_host(self, facts: impl Hash) -> Self {
        Self { group: Some(BuildHasherDefault::<DefaultHasher>::new().hash_one(facts)), ..self }
    }
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warn => "warn",
            Self::Fail => "fail",
        }
    }
}
