//! Whether a node could set its clock by an NTP server.

use crate::model::observation::Fault;
use crate::model::text::duration;
use crate::model::time::{TimeAnswer, TimeCheck};
use crate::model::{Code, Finding};

pub fn finding(check: &TimeCheck, answer: &Result<TimeAnswer, Fault>) -> Option<Finding> {
    const ALLOW: &str = "Check the name, and allow UDP port 123 from the nodes to this server. NTP \
                         does not go through a proxy.";
    let (evidence, fix) = match answer {
        Ok(TimeAnswer { stratum: 1..16, is_synchronized: true }) => return None,
        Ok(TimeAnswer { stratum, .. }) => (
            format!(
                "it responds with stratum {stratum}: it is not synchronized, or it refuses this \
                 client"
            ),
            "Check the server's own time sources, and that it serves the nodes' network.",
        ),
        Err(Fault::NoSuchName(why) | Fault::ResolverFailed(why)) => {
            (format!("its name does not resolve: {why}"), "Correct the name, or add it to DNS.")
        }
        Err(Fault::Refused) => ("the port is closed, or a firewall rejects it".into(), ALLOW),
        Err(Fault::Unreachable(why)) => (why.clone(), ALLOW),
        Err(Fault::Local(why)) => return Some(super::inputs::cannot_run(why)),
        Err(_) => (format!("no response within {}", duration(check.deadline)), ALLOW),
    };
    let summary = format!("The NTP server {} does not provide the time.", check.host);
    Some(Finding::fail(Code::NtpNoTime, summary).evidence(evidence).fix(fix))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::probe::DEFAULT_DEADLINE;

    #[test]
    fn only_a_synchronized_server_gives_the_time() {
        let host = "ntp.test".parse().unwrap();
        let check = TimeCheck { host, port: 123, deadline: DEFAULT_DEADLINE };
        let passes = |(stratum, is_synchronized)| {
            finding(&check, &Ok(TimeAnswer { stratum, is_synchronized })).is_none()
        };
        let answers = [(2, true), (2, false), (0, true), (16, true)];
        assert_eq!(answers.map(passes), [true, false, false, false]);
        let silent = finding(&check, &Err(Fault::TimedOut)).unwrap();
        assert_eq!(silent.evidence, ["no response within 10 s"]);
        let local = finding(&check, &Err(Fault::Local("Too many open files".into()))).unwrap();
        assert_eq!(local.code, Code::ProbeCannotRun);
    }
}
