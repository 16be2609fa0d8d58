//! The outcome of a network probe, from its facts and their diagnosis.

use http::Version;

use super::{Outcome, workload};
use crate::diagnose::{self, Diagnosis};
use crate::model::headers::ShownHeaders;
use crate::model::observation::{Fault, Observation, TlsVersion, USER_AGENT};
use crate::model::report::{Connection, Phase, ResponseReport, Timings, TlsReport, TrialReport};
use crate::model::route::Route;
use crate::model::text::{duration, millis};
use crate::model::trial::{Change, TrialResult};
use crate::model::{Client, Code, NetworkCheck, PerClient, Scheme, Severity, Verdict};
use crate::pki::Trust;
use crate::route::Routing;

const GRPC_STATUSES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

/// The connection that a result describes: after redirects, the last.
pub struct LastAttempt {
    pub seen: Observation,
    pub trials: Vec<TrialResult>,
    pub intercepted: Option<bool>,
    pub failed_phase: Option<Phase>,
    pub headers: ShownHeaders,
}

impl Outcome {
    pub fn of_attempt(
        check: &NetworkCheck,
        route: &Route,
        trust: &Trust,
        seen: Observation,
        trials: Vec<TrialResult>,
        diagnosis: Diagnosis,
    ) -> Self {
        let Diagnosis { findings, intercepted, failed_phase, headers } = diagnosis;
        let of_proxy = seen.proxy_tls.as_ref().and_then(|handshake| handshake.chain.as_deref());
        // Where the attempt ends at an https:// proxy's handshake, that is the chain to look at.
        let shown = seen.chain().or(of_proxy.filter(|_| failed_phase == Some(Phase::ProxyTls)));
        let uses_roots = check.target.scheme.uses_tls() || seen.proxy_tls.is_some();
        let verdicts = seen.chain().into_iter().chain(of_proxy).map(|chain| chain.verdicts);
        // What a proxy does with a protocol that it was not offered is not known.
        let offered = check.workload.choice.client.profile().wire.proxy_alpn;
        let by_offer = PerClient::from_profiles(|profile| {
            let is_covered =
                profile.wire.proxy_alpn.iter().all(|protocol| offered.contains(protocol));
            if is_covered || seen.proxy_tls.is_none() { Verdict::Pass } else { Verdict::Unknown }
        });
        Self {
            summary: summary(check.target.scheme, route, &seen).map(|what| match &seen.hold {
                Some(hold) => format!("{what} (held for {})", duration(hold.lasted)),
                None => what,
            }),
            findings,
            clients: Some(verdicts.fold(by_offer, PerClient::worst)),
            roots: uses_roots.then(|| trust.source(check.workload.choice.client)),
            chain: shown.map(|chain| chain.certificates.clone()).unwrap_or_default(),
            expires: shown.and_then(|chain| chain.expires),
            attempt: Some(Box::new(LastAttempt {
                seen,
                trials,
                intercepted,
                failed_phase,
                headers,
            })),
            ..Self::default()
        }
    }

    /// Adds the route that was taken, and its findings.
    #[must_use]
    pub fn by_route(mut self, routing: Routing, check: &NetworkCheck) -> Self {
        if self.never_got_through() {
            self.findings.extend(diagnose::route::ignores_proxy(&routing, &check.target));
        }
        // What was seen on this route says nothing of a client that takes another.
        let clients = self.clients.get_or_insert(PerClient::all(Verdict::Unknown));
        for client in Client::ALL {
            if routing.by_client[client].route.as_ref().ok() != routing.route() {
                clients[client] = Verdict::Unknown;
                self.findings.iter_mut().for_each(|f| f.verdicts[client] = Verdict::Unknown);
            }
        }
        // A small ClientHello does not show what happens to a large one, and one resolver does not
        // show what another returns.
        let has_small_hello = check.workload.options.small_hello && check.target.scheme.uses_tls();
        let by_own_resolver = self.attempt.as_ref().is_some_and(|it| it.seen.own_lookup.was_made());
        for client in Client::ALL.into_iter().filter(|client| *client != routing.client) {
            let may_send_large = client.profile().wire.large_hello_dropped != Verdict::Pass;
            if by_own_resolver || has_small_hello && may_send_large {
                clients[client] = clients[client].max(Verdict::Unknown);
            }
        }
        let has_failed = self.has_failed();
        for mut finding in diagnose::route::findings(&routing, &check.target, &check.workload) {
            if has_failed && finding.code == Code::RouteMetadataProxied {
                finding.severity = Severity::Fail;
            }
            self.findings.push(finding);
        }
        if self.has_failed()
            && check.workload.try_other_route
            && !self.has_tried(Change::OtherRoute)
        {
            let why =
                diagnose::route::other_route_not_tried(&routing, &check.target, &self.findings);
            self.findings.push(why);
        }
        Self { routing: Some(routing), workload: Some(workload::covered(check)), ..self }
    }

    /// The attempt failed before the target had sent anything.
    fn never_got_through(&self) -> bool {
        let Some(seen) = self.seen() else { return false };
        seen.failure.as_ref().is_some_and(|failure| {
            !matches!(failure.fault, Fault::Local(_))
                && failure.phase <= Phase::Tls
                && seen.traffic.received == 0
        })
    }

    fn has_tried(&self, change: Change) -> bool {
        self.attempt.iter().flat_map(|attempt| &attempt.trials).any(|trial| trial.change == change)
    }

    pub fn seen(&self) -> Option<&Observation> {
        self.attempt.as_ref().map(|attempt| &attempt.seen)
    }
}

impl LastAttempt {
    pub(super) fn connection(&self) -> Connection {
        let seen = &self.seen;
        Connection {
            local: seen.local,
            remote: seen.remote.or(seen.addresses.first().map(|tried| tried.address)),
            user_agent: seen.user_agent.clone().unwrap_or_else(|| USER_AGENT.into()),
        }
    }

    pub(super) fn tls(&self) -> Option<TlsReport> {
        let session = self.seen.session()?.clone();
        Some(TlsReport {
            version: version_name(session.version).into(),
            cipher: session.cipher,
            key_exchange: session.key_exchange,
            alpn: session.alpn,
        })
    }

    pub(super) fn response(&self) -> Option<ResponseReport> {
        let answer = self.seen.answer()?;
        let http_version = match answer.version {
            Version::HTTP_2 => "2",
            Version::HTTP_10 => "1.0",
            _ => "1.1",
        };
        Some(ResponseReport {
            status: answer.status.as_u16(),
            http_version: http_version.into(),
            grpc_status: answer.grpc_status(),
            body_bytes: answer.body_bytes,
            body_complete: Some(answer.complete),
            headers: self.headers.clone(),
        })
    }

    pub(super) fn trials(&self) -> Vec<TrialReport> {
        let report = |trial: &TrialResult| TrialReport {
            change: trial.change.to_string(),
            passed: trial.passed,
            outcome: trial.summary.clone(),
        };
        self.trials.iter().map(report).collect()
    }
}

pub fn add_time(timings: &mut Timings, seen: &Observation) {
    for &(phase, time) in &seen.phases {
        let mut own = Timings { total: millis(time), ..Timings::default() };
        *own.of(phase) = Some(own.total);
        *timings = timings.plus(own);
    }
}

fn summary(scheme: Scheme, route: &Route, seen: &Observation) -> Option<String> {
    Some(match scheme {
        Scheme::Tcp if seen.failure.is_some() => return None,
        Scheme::Tcp if route.proxy().is_some() => "tunnel granted".into(),
        Scheme::Tcp => "connected".into(),
        Scheme::Tls => version_name(seen.session()?.version).into(),
        Scheme::Https
        | Scheme::Image
        | Scheme::Http
        | Scheme::Grpc
        | Scheme::GrpcPlaintext
        | Scheme::Wss
        | Scheme::Ws => match seen.answer()?.grpc_status() {
            Some(status) => match GRPC_STATUSES.get(status as usize) {
                Some(name) => format!("gRPC {name}"),
                None => format!("gRPC {status}"),
            },
            None => seen.answer()?.status.as_u16().to_string(),
        },
    })
}

fn version_name(version: TlsVersion) -> &'static str {
    match version {
        TlsVersion::V1_2 => "TLS 1.2",
        TlsVersion::V1_3 => "TLS 1.3",
    }
}
