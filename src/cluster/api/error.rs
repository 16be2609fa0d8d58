//! Failed requests to the API server. A failure must never be treated as a result.

use std::collections::BTreeSet;
use std::fmt;

use crate::cluster::abridged;
use crate::model::{Code, Finding};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApiError {
    Unreachable(String),
    Unexpected(String),
    Unauthenticated,
    Forbidden(String),
}

/// The failures of one check, each once.
#[derive(Debug, Default)]
pub struct ApiErrors(BTreeSet<ApiError>);

impl ApiErrors {
    /// Passes an answer on, and keeps a failure for `findings`.
    pub fn note<T>(&mut self, answer: Result<T, ApiError>) -> Option<T> {
        answer.map_err(|failure| self.0.insert(failure)).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One finding for each kind of failure.
    pub fn findings(&self, server: &str) -> Vec<Finding> {
        let failures: Vec<_> = self.0.iter().collect();
        let kinds =
            failures.chunk_by(|a, b| std::mem::discriminant(*a) == std::mem::discriminant(*b));
        let finding = |kind: &[&ApiError]| {
            kind[0].finding(server).evidence_from(abridged(kind.iter().map(ToString::to_string)))
        };
        kinds.map(finding).collect()
    }
}

impl ApiError {
    fn finding(&self, server: &str) -> Finding {
        let (code, summary, fix) = match self {
            Self::Unreachable(_) => (
                Code::ClusterUnreachable,
                format!("The API server at {server} did not respond, so the check is incomplete."),
                format!(
                    "Check the kubeconfig's context, server and CA. To diagnose the \
                     connection:\n  egress-probe check {server}/readyz"
                ),
            ),
            Self::Unexpected(_) => (
                Code::ClusterUnreachable,
                format!(
                    "{server} did not respond as a healthy API server, so the check is incomplete."
                ),
                "Check that this is the API server's address, and that it and its aggregated APIs \
                 are ready:\n  kubectl get --raw '/readyz?verbose'\n  kubectl get apiservices"
                    .into(),
            ),
            Self::Unauthenticated => (
                Code::ClusterForbidden,
                format!("The API server at {server} does not accept these credentials."),
                "Log in again, or renew the kubeconfig's token or client certificate.".into(),
            ),
            Self::Forbidden(_) => (
                Code::ClusterForbidden,
                "This user lacks permission for part of the check, so that part is unknown.".into(),
                "Grant this user the permissions in the evidence, or use another user's \
                 credentials. The project's deploy/rbac.yaml has the minimal role for each check."
                    .into(),
            ),
        };
        Finding::fail(code, summary).fix(fix)
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable(why) | Self::Unexpected(why) | Self::Forbidden(why) => {
                f.write_str(why)
            }
            Self::Unauthenticated => {
                f.write_str("401 Unauthorized: the credentials are not accepted")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_of_a_kind_share_a_finding() {
        let mut failures = ApiErrors::default();
        let (refused, no) = (ApiError::Unreachable("refused".into()), |text: &str| {
            ApiError::Forbidden(text.into())
        });
        for failure in [no("b"), refused.clone(), no("a"), refused] {
            assert_eq!(failures.note::<()>(Err(failure)), None);
        }
        let findings = failures.findings("https://api.example:6443");
        let got: Vec<_> = findings.iter().map(|f| (f.code, f.evidence.join("+"))).collect();
        assert_eq!(
            got,
            [(Code::ClusterUnreachable, "refused".into()), (Code::ClusterForbidden, "a+b".into())]
        );
    }
}
