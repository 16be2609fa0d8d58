//! Runs the `oidc`, `rbac`, `need` and `manifests` checks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::network::NetworkRun;
use super::trials::TrialCache;
use crate::cluster::{self, CheckOutput};
use crate::diagnose::inputs::lagged;
use crate::diagnose::oidc::{self, FetchedDocument, KeySet, SigningKey, Token};
use crate::input::{self, Error};
use crate::model::identity::{ApiServer, IdentityCheck, OidcCheck};
use crate::model::observation::{Response, is_much_lag};
use crate::model::report::Timings;
use crate::model::secret::SecretPath;
use crate::model::text::millis;
use crate::model::{Code, Finding, NetworkCheck, Severity, Target, Workload};
use crate::outcome::Outcome;

/// Input that cannot be used fails the result with `probe.cannot_run`.
pub(super) async fn run(run: NetworkRun<'_>, check: &IdentityCheck) -> Outcome {
    let result = match check {
        IdentityCheck::Oidc(check) => issuer(run, check).await,
        IdentityCheck::Lint(paths) => cluster::rbac::lint(paths).await.map(Outcome::from),
        IdentityCheck::Access(check) => {
            timed(run, &check.server, cluster::rbac::review(check)).await
        }
        IdentityCheck::Manifests(check) => {
            timed(run, &check.server, cluster::manifests::compare(check)).await
        }
    };
    let result = result.unwrap_or_else(|error| {
        let finding = Finding::fail(
            Code::ProbeCannotRun,
            "The probe's input cannot be used, so nothing was checked.",
        )
        .evidence(error.to_string())
        .fix("Fix the error that the evidence shows. Each run reads the input again.");
        Outcome { findings: vec![finding], ..Outcome::default() }
    });
    Outcome { target: Some(check.target()), ..result }
}

async fn timed(
    run: NetworkRun<'_>,
    server: &ApiServer,
    check: impl Future<Output = Result<CheckOutput, Error>>,
) -> Result<Outcome, Error> {
    let (started, watch) = (Instant::now(), run.connector.watch_lag());
    let mut result = Outcome::from(check.await?);
    let (lag, elapsed) = (watch.lag(), started.elapsed());
    if elapsed >= server.deadline && is_much_lag(lag, elapsed) {
        let timeouts = result.findings.iter_mut().filter(|f| f.code == Code::ClusterUnreachable);
        timeouts.for_each(|finding| *finding = lagged(lag, elapsed));
    }
    Ok(Outcome {
        timings: Some(with_total(Timings::default(), started, server.deadline)),
        ..result
    })
}

async fn issuer(run: NetworkRun<'_>, check: &OidcCheck) -> Result<Outcome, Error> {
    let signing = match check.signing_key.clone() {
        Some(file) => input::off_thread(move || signing_keys(&file)).await?,
        None => Vec::new(),
    };
    let started = Instant::now();
    let (mut result, keys) = documents(run, check, &signing).await;
    result.timings =
        result.timings.map(|phases| with_total(phases, started, check.workload.deadline));
    if let Some(file) = check.token.clone() {
        let text = input::off_thread(move || Ok(input::read_secret(&file, "token"))).await?;
        result.findings.extend(match Token::read(text.as_deref().map_err(Error::to_string)) {
            Ok(token) => token.findings(
                &check.issuer,
                check.audience.as_deref(),
                keys.as_ref(),
                Timestamp::now(),
            ),
            Err(finding) => vec![*finding],
        });
    }
    Ok(Outcome { summary: keys.map(|keys| keys.outcome()).or(result.summary), ..result })
}

fn signing_keys(file: &SecretPath) -> Result<Vec<SigningKey>, Error> {
    const KEY: &str = "signing_key";
    SigningKey::read_all(&input::read_secret(file, KEY)?)
        .map_err(|why| Error::in_secret(file, KEY, why))
}

/// The result describes the last request that was made, and has the findings of both.
async fn documents(
    run: NetworkRun<'_>,
    check: &OidcCheck,
    signing: &[SigningKey],
) -> (Outcome, Option<KeySet>) {
    let (OidcCheck { issuer, workload, .. }, started) = (check, Instant::now());
    let (mut first, response) = fetch(run, &issuer.discovery, workload.clone()).await;
    let Some(response) = response else { return (first, None) };
    let (location, of_discovery) = oidc::discovery(issuer, &answer(&issuer.discovery, &response));
    let Some(location) = location else {
        first.findings.extend(of_discovery);
        return (first, None);
    };

    let deadline = workload.deadline.saturating_sub(started.elapsed());
    let remaining =
        Workload { deadline, slow_after: Some(workload.slow_after()), ..Workload::clone(workload) };
    let (mut last, response) = fetch(run, &location, Arc::new(remaining)).await;
    // Both requests usually take the same path, and would give the same warnings.
    first.findings.retain(|earlier| last.findings.iter().all(|later| later.code != earlier.code));
    last.findings.extend(first.findings.into_iter().chain(of_discovery));
    let Some(response) = response else { return (last, None) };
    let (keys, of_keys) = oidc::key_set(&answer(&location, &response), signing);
    last.findings.extend(of_keys);
    (last, keys)
}

/// Gives no response where the path failed, since it may then be a proxy's page.
async fn fetch(
    run: NetworkRun<'_>,
    url: &Target,
    workload: Arc<Workload>,
) -> (Outcome, Option<Response>) {
    let run = NetworkRun { keeps_body: true, started: tokio::time::Instant::now(), ..run };
    let check = NetworkCheck::new(url.clone(), workload);
    let mut outcome = Box::pin(run.probe(&check, &mut TrialCache::default())).await;
    let response =
        outcome.seen().and_then(|seen| seen.answer()).filter(|_| !outcome.has_failed()).cloned();
    let failures = outcome.findings.iter_mut().filter(|finding| finding.severity == Severity::Fail);
    if let Some(cause) = failures.min_by_key(|finding| finding.code) {
        cause.evidence.push(format!("while fetching {url}"));
    }
    (outcome, response)
}

fn answer<'a>(url: &'a Target, response: &'a Response) -> FetchedDocument<'a> {
    FetchedDocument {
        url,
        status: response.status.into(),
        headers: &response.headers,
        body: &response.body,
        cut_off: response.cut_off,
    }
}

fn with_total(phases: Timings, started: Instant, deadline: Duration) -> Timings {
    Timings { total: millis(started.elapsed()), deadline: deadline.as_millis() as u64, ..phases }
}

impl From<CheckOutput> for Outcome {
    fn from(CheckOutput { outcome, findings }: CheckOutput) -> Self {
        Self { summary: outcome, findings, ..Self::default() }
    }
}
