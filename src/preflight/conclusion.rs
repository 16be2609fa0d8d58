//! From the outcomes of a plan's probes to the report.

use std::collections::HashSet;

use super::install_config::{Extent, Plan, PlannedProbe};
use super::{advice, bundle, unverified};
use crate::config::profile::Verifies;
use crate::model::report::NetworkRequest;
use crate::model::route::Via;
use crate::model::time::TimeCheck;
use crate::model::{Code, Finding, PerClient, Probe, ProbeResult, Remedy, Report, Severity};
use crate::outcome::Outcome;
use crate::outcome::request::{self, NeededRule};

const FROM_HERE: &str = "These probes ran from this host, which may not be on the cluster's \
                         network. Its own proxy variables and trust store were not used.";
const DRY_RUN: &str = "This is a dry run: nothing was sent. The probes would run from this host, \
                       which may not be on the cluster's network.";

/// There is an outcome for each of `plan.probes(dry_run)`.
pub fn conclude(
    plan: &Plan,
    mut outcomes: Vec<Outcome>,
    dry_run: bool,
    report: impl FnOnce(Vec<ProbeResult>) -> Report,
) -> Report {
    for (step, outcome) in plan.steps.iter().zip(&mut outcomes) {
        unverified::judge(step, outcome);
        if step.extent == Extent::Request || dry_run && step.extent == Extent::Probe {
            outcome.findings.clear();
            outcome.skipped = true;
            continue;
        }
        outcome.findings.retain(concerns_the_cluster);
        outcome.findings.extend(ingress_proxied(plan, step, outcome));
        advice::name_the_fields(plan, step, outcome);
        for host in &mut outcome.more_hosts {
            host.findings.retain(concerns_the_cluster);
            advice::name_the_fields(plan, step, host);
        }
    }
    let times = outcomes.split_off(plan.steps.len());
    let times = if dry_run { plan.time_servers.iter().map(skipped).collect() } else { times };
    downgrade_redundant_failures(plan, &mut outcomes);
    let network_request = Some(network_request(plan, &outcomes, &times));
    let hosts = outcomes.into_iter().flat_map(Outcome::into_hosts);
    let results = about_the_file(plan).into_iter().chain(hosts).chain(times).map(ProbeResult::from);
    let place = String::from(if dry_run { DRY_RUN } else { FROM_HERE });
    let notes = [place].into_iter().chain(plan.notes.iter().cloned()).collect();
    Report { network_request, notes, ..report(results.collect()) }
}

fn network_request(plan: &Plan, outcomes: &[Outcome], times: &[Outcome]) -> NetworkRequest {
    let mut rules = Vec::new();
    for (step, outcome) in plan.steps.iter().zip(outcomes) {
        if step.extent != Extent::Route && !step.waived {
            let has_own_ca = matches!(step.need.verifies, Verifies::OwnCa(_));
            let rule = NeededRule::of_install(outcome, step.need.domain.as_ref());
            rules.extend(rule.map(|rule| rule.with_own_ca(has_own_ca)));
            rules.extend(
                outcome.more_hosts.iter().filter_map(|it| NeededRule::of_install(it, None)),
            );
        }
    }
    let mut request = request::for_cluster(&rules);
    let servers = plan.time_servers.iter().zip(times);
    let silent = servers.filter(|(_, outcome)| outcome.skipped || outcome.has_failed());
    request.allow.extend(silent.map(|(server, _)| format!("{}:{}/udp", server.host, server.port)));
    request
}

fn skipped(server: &TimeCheck) -> Outcome {
    let Probe { name, purpose, .. } = server.probe();
    Outcome { name, purpose, target: Some(server.to_string()), skipped: true, ..Outcome::default() }
}

fn about_the_file(plan: &Plan) -> Option<Outcome> {
    let mut findings = plan.findings.clone();
    findings.extend(plan.bundle.as_ref().and_then(|bundle| bundle::check(&plan.file, bundle)));
    let (name, target) = ("install-config".into(), Some(plan.file.clone()));
    let matters = findings.iter().any(|finding| finding.severity > Severity::Info);
    matters.then(|| Outcome { name, target, ..Outcome::of(findings) })
}

/// A cluster's clients are written in Go, so notes about other clients are left out.
fn concerns_the_cluster(finding: &Finding) -> bool {
    let is_about_others = finding.verdicts != PerClient::PASS || finding.code.group() == "route";
    finding.severity > Severity::Info || !is_about_others
}

fn ingress_proxied(plan: &Plan, step: &PlannedProbe, outcome: &Outcome) -> Option<Finding> {
    let host = &step.need.target.host;
    let domain =
        plan.apps_domain.as_ref().filter(|d| step.extent == Extent::Route && host.is_within(d))?;
    outcome.routing.as_ref().filter(|routing| routing.chosen().via() == Via::Proxy)?;
    let summary = format!(
        "The cluster will call its own {host} through the proxy. The install stalls unless the \
         proxy can resolve and reach the cluster's ingress, and does not intercept TLS."
    );
    let finding = Finding::warn(Code::RouteIngressProxied, summary)
        .evidence(format!("the installer exempts api-int, and no entry matches *.{domain}"))
        .fix(Remedy::GoDirect { entry: format!(".{domain}"), list: None });
    Some(finding.per_host(()))
}

/// Mirrors and signature stores are tried in turn, so a failure only warns while another works.
fn downgrade_redundant_failures(plan: &Plan, outcomes: &mut [Outcome]) {
    let failed = outcomes.iter().filter(|outcome| outcome.has_failed() && !outcome.optional);
    let failed: HashSet<String> = failed.map(|outcome| outcome.name.clone()).collect();
    let (lost, served): (Vec<_>, Vec<_>) =
        plan.alternatives.iter().partition(|group| group.iter().all(|name| failed.contains(name)));
    let lost: HashSet<&String> = lost.into_iter().flatten().collect();
    let spare: HashSet<&String> =
        served.into_iter().flatten().filter(|n| !lost.contains(n)).collect();
    for outcome in
        outcomes.iter_mut().filter(|o| spare.contains(&o.name) && failed.contains(&o.name))
    {
        outcome.optional = true;
        for finding in outcome.findings.iter_mut().filter(|f| f.severity == Severity::Fail) {
            finding.evidence.push("another source of the same content works".into());
        }
    }
}
