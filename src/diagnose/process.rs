//! What a running process shows, and which of its settings a probe could not use.

use std::net::SocketAddr;

use crate::model::observation::AddressAttempt;
use crate::model::program::ProbedFrom;
use crate::model::route::Via;
use crate::model::text::{excerpt, list};
use crate::model::{Client, Code, Finding, NetworkCheck, PerClient, Severity, Verdict, Workload};
use crate::route::Routing;

pub fn not_covered(workload: &Workload) -> impl Iterator<Item = Finding> {
    other_network(&workload.network).into_iter().chain(unmodelled(workload))
}

fn unmodelled(workload: &Workload) -> Option<Finding> {
    let program = workload.program.as_ref().filter(|_| !workload.choice.named)?;
    let summary = format!(
        "The process is not a client that the probe knows. This result is for {}, and may not \
         apply to the process.",
        workload.choice.client
    );
    let finding = Finding::warn(Code::WorkloadUnmodelled, summary)
        .evidence(format!("it runs {}", excerpt(&program.executable.to_string_lossy())))
        .evidence(format!("the probe knows {}", list(Client::ALL)))
        .fix(
            "If it is a shell or an init program, use the PID of the child process that makes the \
             requests. Otherwise name the closest client with --client.",
        );
    Some(finding)
}

fn other_network(network: &ProbedFrom) -> Option<Finding> {
    let (summary, evidence) = match network {
        ProbedFrom::Here | ProbedFrom::Process => return None,
        ProbedFrom::HereInstead(why) => (
            "The process has another network namespace, which the probe could not enter. This \
             result is about the probe's own network and name servers.",
            format!("entering the namespace: {why}"),
        ),
        ProbedFrom::ProcessWithOwnNames(why) => (
            "The probe could not use the process's resolv.conf and hosts file. Names may resolve \
             differently for the process.",
            format!("mounting copies of them: {why}"),
        ),
    };
    Some(Finding::warn(Code::WorkloadOtherNetwork, summary).evidence(evidence).fix(
        "Run the probe as root with CAP_SYS_ADMIN, or in the process's own pod, as an ephemeral \
         container.",
    ))
}

/// By the process's own settings, and not by a flag.
pub fn should_use_proxy(routing: &Routing) -> bool {
    let chosen = routing.chosen();
    chosen.via() == Via::Proxy && chosen.proxy.as_ref().is_some_and(|proxy| !proxy.given)
}

/// The process waits for the target's own address, although its settings name a proxy.
pub fn goes_direct(peer: SocketAddr, check: &NetworkCheck, routing: &Routing) -> Finding {
    let summary = format!(
        "The process ignores its proxy: it connects to {} directly, and gets no response.",
        check.target.host
    );
    let mut verdicts = PerClient::PASS;
    verdicts[routing.client] = Verdict::Fail;
    Finding::by_client(Code::WorkloadIgnoresProxy, verdicts, check.workload.choice, summary)
        .evidence(waits_for(peer))
        .evidence(format!("{} would use the proxy: {}", routing.client, routing.chosen().reason()))
        .fix(format!(
            "Look for a proxy setting in the program's own configuration. If it has none, its code \
             must take the proxy from the environment, or the firewall must allow {peer}."
        ))
}

/// The process waits for an address that the probe tried too.
pub fn also_waits(own: &AddressAttempt, routing: &Routing, findings: &mut Vec<Finding>) {
    let peer = own.address;
    if own.outcome != Some(Ok(())) {
        let cause = findings.iter_mut().find(|finding| finding.severity == Severity::Fail);
        return cause.into_iter().for_each(|cause| cause.evidence.push(waits_for(peer)));
    }
    let code = match routing.chosen().via() {
        Via::Proxy => Code::ProxyUnreachable,
        Via::Direct => Code::TcpTimeout,
    };
    let summary = format!("The probe reached {peer}, but the process's own connection hangs.");
    let mut finding = Finding::warn(code, summary).evidence(waits_for(peer)).fix(
        "Run this again. If it still hangs, look for firewall rules that match a user or a \
         cgroup, as those of a service mesh and of systemd's IPAddressDeny do.",
    );
    finding.verdicts[routing.client] = Verdict::Unknown;
    findings.push(finding);
}

fn waits_for(peer: SocketAddr) -> String {
    format!("the process has a connection to {peer} in SYN_SENT, unanswered for over a second")
}

/// A warning, since the binary does not show how the program creates its channel.
pub fn resolves_locally(library: &str, check: &NetworkCheck, evidence: String) -> Finding {
    let summary = format!(
        "The process uses {library}. Its grpc.NewClient resolves {} locally and connects to the \
         address, which fails here. grpc.Dial is not affected.",
        check.target.host
    );
    let mut finding =
        Finding::warn(Code::WorkloadResolvesLocally, summary).evidence(evidence).fix(format!(
            "Build the program with grpc-go 1.71 or later, or give it this target:\n  \
             passthrough:///{}",
            check.target.authority()
        ));
    finding.verdicts[check.workload.choice.client] = Verdict::Unknown;
    finding
}
