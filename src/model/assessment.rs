//! The status, cause and verdicts that follow from a set of findings.

use std::cmp::Reverse;

use super::{Code, Finding, PerClient, Severity, Status, Verdict};

pub struct Assessment {
    /// The cause first.
    pub findings: Vec<Finding>,
    pub status: Status,
    pub cause: Option<Code>,
    /// Each client's worst verdict over all findings.
    pub clients: PerClient<Verdict>,
}

impl Assessment {
    pub fn of(mut findings: Vec<Finding>) -> Self {
        findings.sort_by_key(|finding| (Reverse(finding.severity), finding.code));
        findings.dedup();
        let worst = findings.first().filter(|finding| finding.severity > Severity::Info);
        Self {
            status: match worst.map(|finding| finding.severity) {
                Some(Severity::Fail) => Status::Fail,
                Some(_) => Status::Warn,
                None => Status::Pass,
            },
            cause: worst.map(|finding| finding.code),
            clients: findings.iter().map(|f| f.verdicts).fold(PerClient::PASS, PerClient::worst),
            findings,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Client, ClientChoice};

    #[test]
    fn the_cause_is_the_root_of_the_worst_findings() {
        let Assessment { status, cause, .. } = Assessment::of(vec![
            Finding::fail(Code::ProxyNoHttp2, ""),
            Finding::warn(Code::BundleDamaged, ""),
            Finding::fail(Code::TrustProxyCaMissing, ""),
        ]);
        assert_eq!((status, cause), (Status::Fail, Some(Code::TrustProxyCaMissing)));
    }

    #[test]
    fn another_clients_refusal_warns_until_a_client_is_named() {
        let mut verdicts = PerClient::PASS;
        verdicts[Client::Python] = Verdict::Fail;
        for (named, expected) in [(None, Status::Warn), (Some(Client::Go), Status::Pass)] {
            let finding =
                Finding::by_client(Code::CertNotStrict, verdicts, ClientChoice::of(named), "");
            let Assessment { status, clients, .. } = Assessment::of(vec![finding]);
            assert_eq!((status, clients), (expected, verdicts));
        }
    }
}
