//! The phrases that every form of a report shares. They are not escaped yet.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::incident::IncidentOutline;
use crate::model::report::{
    CertReport, ChosenBy, Latencies, NetworkOf, NetworkRequest, Phase, RouteReport, TracedUse,
    TrialReport, WorkloadReport,
};
use crate::model::route::Via;
use crate::model::text::{count, duration, list};
use crate::model::{Client, ProbeResult, Status, Verdict};

/// A phase as a report shows it.
pub struct PhaseStep {
    pub phase: Phase,
    pub label: &'static str,
    pub millis: Option<f64>,
    pub failed: bool,
}

/// How many results have each status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally([usize; 4]);

pub fn mark(status: Status) -> &'static str {
    match status {
        Status::Skip => "-",
        Status::Pass => "✓",
        Status::Warn => "!",
        Status::Fail => "✗",
    }
}

/// The target, unless the name already says it.
pub fn target(result: &ProbeResult) -> Option<&str> {
    result.target.as_deref().filter(|target| *target != result.name)
}

/// The route of a result that only says which route a target would take.
pub fn bare_route(result: &ProbeResult) -> Option<&RouteReport> {
    let was_sent = result.timings_ms.is_some() || !result.traced.is_empty();
    result.route.as_ref().filter(|_| !was_sent && result.status != Status::Skip)
}

/// The clients that a table of routes has columns for: those that some result has judged.
pub fn clients(results: &[&ProbeResult]) -> BTreeSet<Client> {
    let routes = results.iter().filter_map(|result| result.route.as_ref());
    let judged = routes.flat_map(|route| {
        let clients = route.by_client.keys().copied();
        clients.filter(|client| client.is_always_judged() || route.reasons.contains_key(client))
    });
    judged.collect()
}

/// `401 in 38 ms (deadline 2m), intercepted by Corp Inspection CA`.
pub fn outcome(result: &ProbeResult) -> String {
    let skipped = (result.status == Status::Skip).then_some("not probed");
    let what = result.outcome.as_deref().or(skipped);
    let what = match (what, latency(result)) {
        (Some(what), Some(latency)) => Some(format!("{what} in {latency}")),
        (what, latency) => what.map(String::from).or(latency),
    };
    let way = match (interceptor(result), &result.route) {
        (Some(name), _) => Some(format!("intercepted by {name}")),
        (None, Some(route)) => Some(via(route.via).into()),
        (None, None) => None,
    };
    what.into_iter().chain(way).collect::<Vec<_>>().join(", ")
}

/// `38 ms (deadline 2m)`.
pub fn latency(result: &ProbeResult) -> Option<String> {
    let timings = result.timings_ms?;
    Some(format!("{} (deadline {})", millis(timings.total), millis(timings.deadline as f64)))
}

pub fn millis(millis: f64) -> String {
    duration(Duration::try_from_secs_f64(millis / 1000.0).unwrap_or_default())
}

/// A long time to the minute, and a shorter one to the second.
pub fn span(time: Duration) -> String {
    match time.as_secs() {
        ..10 => duration(time),
        seconds @ ..3600 => duration(Duration::from_secs(seconds)),
        seconds => duration(Duration::from_secs(seconds / 60 * 60)),
    }
}

/// `for 2m 10s`, or `for 2m 10s so far`.
pub fn lasted(incident: &IncidentOutline, now: Timestamp) -> String {
    let time = incident.ended.unwrap_or(now).duration_since(incident.started);
    let so_far = if incident.ended.is_none() { " so far" } else { "" };
    format!("for {}{so_far}", span(time.try_into().unwrap_or_default()))
}

/// `4 failed or slow runs, worst latency 10 s`, and the causes if there were several.
pub fn course(incident: &IncidentOutline) -> String {
    let (runs, worst) =
        (count(incident.bad_runs as usize, "failed or slow run"), incident.worst_latency_ms);
    let causes = match &incident.causes[..] {
        [] | [_] => String::new(),
        causes => format!("; the causes were {}", list(causes)),
    };
    format!("{runs}, worst latency {}{causes}", millis(worst))
}

pub fn time(time: Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}

/// The phases that started, and the one that failed.
pub fn steps(result: &ProbeResult) -> Vec<PhaseStep> {
    let Some(mut timings) = result.timings_ms else { return Vec::new() };
    let grpc = result.target.as_ref().is_some_and(|target| target.starts_with("grpc://"));
    let step = |phase: Phase| {
        let (millis, failed) = (*timings.of(phase), result.failed_phase == Some(phase));
        let label = if grpc && phase == Phase::Response { "grpc" } else { phase.name() };
        (millis.is_some() || failed).then_some(PhaseStep { phase, label, millis, failed })
    };
    Phase::ALL.into_iter().filter_map(step).collect()
}

/// A full sentence. Scripts may match on `change`, so the JSON keeps its short form.
pub fn trial(TrialReport { change, passed, outcome }: &TrialReport) -> String {
    let (condition, again) = match change.as_str() {
        "nothing (the control)" => ("Repeated unchanged".into(), "again"),
        "no post-quantum key share" => ("Without the post-quantum key share".into(), "too"),
        "no server name (SNI)" => ("Without the server name (SNI)".into(), "too"),
        "no ALPN" => ("Without ALPN".into(), "too"),
        "the other route" => ("On the other route".into(), "too"),
        other => (format!("With {other}"), "too"),
    };
    match (passed, outcome.as_str()) {
        // How release 0.1.0 wrote it.
        (true, "the handshake ended") => format!("{condition}, the handshake succeeded"),
        (true, _) => format!("{condition}, {outcome}"),
        (false, _) => format!("{condition}, it failed {again}: {outcome}"),
    }
}

/// A certificate's marks. Scripts may match on `lost to`, so the JSON keeps that form.
pub fn marks(certificate: &CertReport) -> Vec<String> {
    certificate.marks.iter().map(|mark| mark.replacen("lost to ", "ignored by ", 1)).collect()
}

/// The share that passed, their latencies, and the failures by cause and by address.
pub fn attempts(result: &ProbeResult) -> Vec<String> {
    let Some(attempts) = &result.attempts else { return Vec::new() };
    let passed = attempts.count.saturating_sub(attempts.failed);
    let share = format!("{passed} of {} passed", attempts.count);
    let latencies = attempts.latency_ms.as_ref().map(|&Latencies { min, p50, p90, p99, max }| {
        let all = [("min", min), ("p50", p50), ("p90", p90), ("p99", p99), ("max", max)];
        all.map(|(name, time)| format!("{name} {}", millis(time))).join(", ")
    });
    let causes =
        attempts.by_cause.iter().map(|(cause, times)| format!("{times} failed with {cause}"));
    let addresses = attempts.by_address.iter().filter(|_| attempts.by_address.len() > 1);
    let addresses =
        addresses.map(|at| format!("{}: {} of {} failed", at.address, at.failed, at.count));
    [share].into_iter().chain(latencies).chain(causes).chain(addresses).collect()
}

/// Each client's verdict, where they differ.
pub fn disagreement(result: &ProbeResult) -> Option<String> {
    let mut clients = result.clients.clone()?;
    let chosen = result.workload.as_ref().map(|workload| workload.client);
    let is_known = result.workload.as_ref().is_some_and(|it| it.chosen_by == ChosenBy::Process);
    // Nobody has asked about the others.
    clients.retain(|client, verdict| {
        client.is_always_judged() && !is_known
            || chosen == Some(*client)
            || *verdict != Verdict::Unknown
    });
    let of = |verdict, label| {
        let names = clients.iter().filter(|(_, v)| **v == verdict).map(|(client, _)| client);
        Some(list(names)).filter(|names| !names.is_empty()).map(|names| format!("{label} {names}"))
    };
    let kinds = [
        of(Verdict::Fail, "fails for"),
        of(Verdict::Unknown, "unknown for"),
        of(Verdict::Pass, "works for"),
    ];
    let kinds: Vec<String> = kinds.into_iter().flatten().collect();
    (kinds.len() > 1 || clients.values().any(|verdict| *verdict == Verdict::Unknown))
        .then(|| kinds.join("; "))
}

/// What identifies the request in a proxy's or a firewall's log.
pub fn request(result: &ProbeResult) -> Vec<String> {
    let Some(connection) = &result.connection else { return Vec::new() };
    let time = result.started.map(|started| started.strftime("%F %T%.3f UTC").to_string());
    let from = connection.local.map(|address| format!("from {address}"));
    let to = connection.remote.map(|address| format!("to {address}"));
    let event = [time, from, to].into_iter().flatten().collect::<Vec<_>>().join(" ");
    let agent = Some(&connection.user_agent).filter(|agent| !agent.is_empty());
    std::iter::once(event).chain(agent.map(|agent| format!("User-Agent {agent}"))).collect()
}

/// The route that was taken, and where the settings came from.
pub fn route(route: &RouteReport) -> String {
    let way = match (route.via, &route.proxy) {
        (Via::Proxy, Some(proxy)) => proxy,
        (way, _) => via(way),
    };
    let rule = route.rule.as_ref().map(|rule| format!(" by the NO_PROXY entry {rule}"));
    let source = (!route.source.is_empty()).then(|| format!(" ({})", route.source));
    format!("{way}{}{}", rule.unwrap_or_default(), source.unwrap_or_default())
}

/// `Go (the default client), from the probe's own network, with one HTTP request`.
pub fn covers(workload: &WorkloadReport) -> String {
    let WorkloadReport { client, runtime, exchange, .. } = workload;
    let client = match (workload.chosen_by, runtime) {
        (ChosenBy::Default, _) => format!("{client} (the default client)"),
        (ChosenBy::Process, Some(runtime)) => format!("{runtime} (the workload's client)"),
        (ChosenBy::Process, None) => format!("{client} (the workload's client)"),
        (ChosenBy::Flag, _) => client.to_string(),
    };
    let network = match workload.network {
        NetworkOf::Probe => "the probe's own network",
        NetworkOf::Process => "the process's network",
    };
    format!("{client}, from {network}, with {exchange}")
}

/// Why each client takes its route: one line if they agree, else one for each reason.
pub fn reasons(route: &RouteReport) -> Vec<String> {
    let mut distinct: Vec<&String> = Vec::new();
    for reason in route.reasons.values() {
        if !distinct.contains(&reason) {
            distinct.push(reason);
        }
    }
    let clients = |reason| list(route.reasons.iter().filter(|(_, r)| *r == reason).map(|(c, _)| c));
    match distinct[..] {
        [only] if only.is_empty() => route.rule.iter().cloned().collect(),
        [only] => vec![only.clone()],
        _ => distinct.iter().map(|reason| format!("{}: {reason}", clients(*reason))).collect(),
    }
}

/// `a, b, c and 9 more`.
pub fn some_of(names: &[impl AsRef<str>], most: usize) -> String {
    let shown: Vec<_> = names.iter().take(most).map(AsRef::as_ref).collect();
    match names.len() - shown.len() {
        0 => list(shown),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// One probe's name, or how many they are.
pub fn probes(names: &[&str]) -> String {
    if let [only] = names { (*only).into() } else { count(names.len(), "probe") }
}

/// Everything else that is known of a result, each with its label.
pub fn facts(result: &ProbeResult) -> Vec<(&'static str, String)> {
    let tls = result.tls.as_ref().map(|tls| {
        let alpn = format!("ALPN {}", tls.alpn.as_deref().unwrap_or("none"));
        let parts = [Some(&tls.version), Some(&tls.cipher), tls.key_exchange.as_ref(), Some(&alpn)];
        parts.into_iter().flatten().cloned().collect::<Vec<_>>().join(", ")
    });
    let answer = result.response.as_ref().map(|response| {
        let grpc = response.grpc_status.map(|status| format!(", gRPC status {status}"));
        let (version, status, bytes) =
            (&response.http_version, response.status, response.body_bytes);
        format!("HTTP/{version} {status}{}, {bytes} bytes of body", grpc.unwrap_or_default())
    });
    let facts = [
        ("Covers", result.workload.as_ref().map(covers)),
        ("Route", result.route.as_ref().map(route)),
        ("Roots", result.roots.clone()),
        ("Request", result.connection.as_ref().map(|_| request(result).join(", "))),
        ("Redirects", (!result.redirects.is_empty()).then(|| result.redirects.join(" → "))),
        ("TLS", tls),
        ("Response", answer),
        ("Attempts", result.attempts.as_ref().map(|_| attempts(result).join("; "))),
        ("Expires", result.expires.map(time)),
    ];
    let facts = facts.into_iter().filter_map(|(label, fact)| Some((label, fact?)));
    result.traced.iter().map(|used| ("Traced", traced(used))).chain(facts).collect()
}

/// `curl (pid 7): looked up a.test; to 192.0.2.1:443; ALPN h2; closed by the program`.
fn traced(used: &TracedUse) -> String {
    let listed =
        |label, all: &[String]| (!all.is_empty()).then(|| format!("{label} {}", list(all)));
    let steps = [
        used.looked_up.as_ref().map(|name| format!("looked up {name}")),
        used.remote.map(|address| format!("{} to {address}", via(used.via))),
        used.proxy_reply.as_ref().map(|reply| format!("the proxy's reply: {reply}")),
        used.server_name.as_ref().map(|name| format!("SNI {name}")),
        listed("ALPN", &used.alpn),
        listed("roots from", &used.trust_files),
        Some(used.ended.clone()),
    ];
    let steps: Vec<_> = steps.into_iter().flatten().collect();
    format!("{} (pid {}): {}", used.program, used.pid, steps.join("; "))
}

/// The answer's headers, a line for each.
pub fn headers(result: &ProbeResult) -> Vec<String> {
    let headers = result.response.iter().flat_map(|response| response.headers.iter());
    headers.map(|(name, value)| format!("{name}: {value}")).collect()
}

/// The parts of a request to the network team that have something in them, each with its title.
pub fn network_request(request: &NetworkRequest) -> Vec<(&'static str, &[String])> {
    let sections = [
        ("Allow these hosts:", &request.allow[..]),
        ("Exempt these hosts from TLS interception:", &request.exempt),
        ("For Squid, put these lines above the existing rules in squid.conf:", &request.squid),
    ];
    sections.into_iter().filter(|(_, lines)| !lines.is_empty()).collect()
}

pub fn validity(certificate: &CertReport) -> String {
    let shown = |end: Option<Timestamp>| end.map_or_else(|| "unknown".into(), time);
    format!("{} to {}", shown(certificate.not_before), shown(certificate.not_after))
}

/// The common name of a distinguished name, or else all of it.
pub fn short_name(name: &str) -> &str {
    let Some(start) = name.find("CN=") else { return name };
    let rest = &name[start + 3..];
    // A comma ends the name only where another attribute follows it.
    let is_attribute = |text: &str| {
        text.split_once('=').is_some_and(|(key, _)| !key.trim_start().contains([' ', ',']))
    };
    let mut commas = rest.match_indices(',').map(|(at, _)| at);
    commas.find(|at| is_attribute(&rest[at + 1..])).map_or(rest, |end| &rest[..end])
}

fn interceptor(result: &ProbeResult) -> Option<&str> {
    let issuer = result.chain.first().map_or("the proxy", |leaf| short_name(&leaf.issuer));
    (result.intercepted == Some(true)).then_some(issuer)
}

fn via(via: Via) -> &'static str {
    match via {
        Via::Proxy => "via proxy",
        Via::Direct => "direct",
    }
}

impl Tally {
    pub fn of(statuses: impl IntoIterator<Item = Status>) -> Self {
        let mut tally = Self::default();
        statuses.into_iter().for_each(|status| tally.0[status as usize] += 1);
        tally
    }

    pub fn worst(self) -> Status {
        self.parts().map(|(status, _)| status).max().unwrap_or_default()
    }

    /// `1 passed`, `2 failed`: one for each status that occurs.
    pub fn parts(self) -> impl Iterator<Item = (Status, String)> {
        let words = [
            (Status::Pass, "passed"),
            (Status::Warn, "warned"),
            (Status::Fail, "failed"),
            (Status::Skip, "not probed"),
        ];
        words.into_iter().filter_map(move |(status, word)| {
            let count = self.0[status as usize];
            (count > 0).then(|| (status, format!("{count} {word}")))
        })
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts: Vec<String> = self.parts().map(|(_, part)| part).collect();
        if parts.is_empty() {
            f.write_str("Nothing to check")
        } else {
            f.write_str(&parts.join(", "))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::trial::{Change, Hello};

    #[test]
    fn each_trial_is_a_sentence() {
        let line = |change: Change, passed| {
            trial(&TrialReport { change: change.to_string(), passed, outcome: "X".into() })
        };
        assert_eq!(line(Change::Nothing, false), "Repeated unchanged, it failed again: X");
        assert_eq!(line(Change::Port(443), false), "With port 443, it failed too: X");
        for (change, sentence) in [
            (Change::Hello(Hello::Small), "Without the post-quantum key share, X"),
            (Change::Hello(Hello::NoName), "Without the server name (SNI), X"),
            (Change::Hello(Hello::NoAlpn), "Without ALPN, X"),
            (Change::Hello(Hello::Legacy), "With old TLS versions and ciphers, X"),
            (Change::SmallPackets, "With small packets, X"),
            (Change::OtherRoute, "On the other route, X"),
        ] {
            assert_eq!(line(change, true), sentence);
        }
    }

    #[test]
    fn a_certificate_that_a_client_does_not_load_is_shown_as_ignored() {
        let stored = vec!["expired".into(), "lost to Go and curl".into()];
        let certificate = CertReport { marks: stored, ..CertReport::default() };
        assert_eq!(marks(&certificate), ["expired", "ignored by Go and curl"]);
    }

    #[test]
    fn a_short_name_is_the_whole_common_name() {
        for (name, short) in [
            ("C=US, O=Corp, CN=Corp CA", "Corp CA"),
            ("CN=Corp, Inc. CA, O=Corp", "Corp, Inc. CA"),
            ("CN=Corp CA,OU=IT", "Corp CA"),
            ("O=Corp", "O=Corp"),
        ] {
            assert_eq!(short_name(name), short);
        }
    }
}
