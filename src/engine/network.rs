//! One network probe: each hop is routed, observed and diagnosed afresh.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use jiff::Timestamp;
use tokio::time::Instant;

use super::connector::Connector;
use super::inputs::{InputReader, Inputs};
use super::login::{FIRST_GAP, LONGEST_WAIT, LoginPermit};
use super::names::Surveyor;
use super::process::ProcessRun;
use super::redirect::{self, RedirectFilter};
use super::trials::{Round, TrialCache};
use crate::diagnose::{self, Attribution, Facts};
use crate::model::observation::{Asked, Failure, Fault, Observation};
use crate::model::report::{Phase, Timings};
use crate::model::route::Route;
use crate::model::trial::Change;
use crate::model::{Finding, NetworkCheck, PerClient, Secret};
use crate::observe::suspend::Suspender;
use crate::observe::{Attempt, Goal};
use crate::outcome::Outcome;
use crate::outcome::network::add_time;
use crate::route::{self, Routing};

/// Runs are suspended only in a wide outage, when memory is short and few trials say enough.
const RESUMED_TRIALS_WEIGHT: u32 = 8;

#[derive(Clone, Copy)]
pub(super) struct NetworkRun<'a> {
    pub connector: &'a Connector,
    pub files: &'a InputReader,
    pub names: &'a Surveyor,
    /// Set where a caller waits for the result, and so has only the one deadline.
    pub confined_to: Option<RedirectFilter<'a>>,
    pub keeps_body: bool,
    pub started: Instant,
    pub first: FirstAttempt<'a>,
}

/// How the first hop's attempt comes about.
#[derive(Clone, Copy)]
pub(super) enum FirstAttempt<'a> {
    Usual,
    MaySuspend(&'a Suspender<'a>),
    /// It was suspended, and has timed out.
    Made(&'a Mutex<Option<Observation>>),
}

/// A run whose result the probe's own lag may have changed is made once more, if that is harmless.
pub(super) fn should_repeat(check: &NetworkCheck, first: &Outcome) -> bool {
    let is_safe = check.request.method.is_safe();
    first.seen().is_some_and(|seen| {
        // The bare `HEAD /` goes in place of the user's request.
        let is_unsent = first.redirects.is_empty() && seen.asked != Some(Asked::Request);
        seen.failed_while_lagging() && is_safe
            || seen.missed_bare_head_while_lagging() && (is_safe || is_unsent)
    })
}

impl NetworkRun<'_> {
    pub async fn probe(self, check: &NetworkCheck, cache: &mut TrialCache) -> Outcome {
        match self.all_hops(check, cache).await {
            first if self.confined_to.is_none() && should_repeat(check, &first) => {}
            first => return first,
        }
        Self { started: Instant::now(), ..self }.all_hops(check, cache).await
    }

    pub async fn all_hops(mut self, check: &NetworkCheck, cache: &mut TrialCache) -> Outcome {
        let deadline = check.workload.deadline;
        let mut timings = Timings { deadline: deadline.as_millis() as u64, ..Timings::default() };
        let (mut hop, mut left) = (check.clone(), deadline);
        let (mut redirects, mut earlier, mut clients) = (Vec::new(), Vec::new(), PerClient::PASS);
        let choice = check.workload.choice;
        let (most_redirects, mut is_past_limit) =
            (choice.client.profile().wire.most_redirects, false);
        let mut lag = Duration::ZERO;
        let mut outcome = loop {
            let mut outcome = self.hop(&hop, left, cache).await;
            self.first = FirstAttempt::Usual;
            clients = outcome.clients.into_iter().fold(clients, PerClient::worst);
            let Some(seen) = outcome.seen() else { break outcome };
            left = left.saturating_sub(seen.elapsed());
            add_time(&mut timings, seen);
            lag += seen.lag;
            let answer = seen.answer().filter(|_| !outcome.has_failed());
            match answer.and_then(|to| redirect::follow(&hop, to, self.confined_to)) {
                Some(Ok(_)) if redirects.len() == most_redirects => is_past_limit = true,
                Some(Ok(next)) => {
                    redirects.push(next.target.to_string());
                    earlier.append(&mut outcome.findings);
                    hop = next;
                    continue;
                }
                Some(Err(why)) => outcome.findings.push(diagnose::http::redirect_failed(why)),
                None => {}
            }
            break outcome;
        };
        outcome.findings.append(&mut earlier);
        let count = redirects.len() + usize::from(is_past_limit);
        outcome.findings.extend(diagnose::http::too_many_redirects(count, is_past_limit, choice));
        if !outcome.has_failed() {
            *cache = TrialCache::default();
            let names = outcome.seen().map(diagnose::names::evidence).unwrap_or_default();
            let slow = diagnose::http::slow(timings, lag, &check.workload);
            outcome.findings.extend(slow.map(|finding| finding.evidence_from(names)));
        }
        outcome.findings.extend(diagnose::process::not_covered(&check.workload));
        let (target, timings) = (Some(check.target.to_string()), Some(timings));
        Outcome { target, timings, redirects, clients: Some(clients), ..outcome }
    }

    pub async fn hop(
        self,
        check: &NetworkCheck,
        time: Duration,
        cache: &mut TrialCache,
    ) -> Outcome {
        let NetworkCheck { target, workload, .. } = check;
        let routing = route::resolve(&workload.proxies, target, workload.choice.client);
        let outcome = match routing.route() {
            Some(route) => self.attempt(check, &routing, route, time, cache).await,
            // The route's own findings say why nothing is sent.
            None => Ok(Outcome::default()),
        };
        let mut outcome = outcome.unwrap_or_else(|reason| Outcome::of([reason]));
        if let Some(process) = workload.trust.process.as_ref().filter(|_| outcome.seen().is_some())
        {
            let (Self { connector, files, .. }, pid) = (self, process.pid);
            let run = ProcessRun { connector, files, check, routing: &routing, pid };
            run.add_findings(&mut outcome).boxed().await;
        }
        outcome.by_route(routing, check)
    }

    /// The error says why nothing was sent.
    async fn attempt(
        self,
        check: &NetworkCheck,
        routing: &Routing,
        route: &Route,
        time: Duration,
        cache: &mut TrialCache,
    ) -> Result<Outcome, Finding> {
        let workload = &check.workload;
        let Inputs { route, message, trust, secrets } =
            &self.files.read(check, route, self.keeps_body).boxed().await?;
        let mut first = Attempt::usual(check, route, trust, Goal::Send(message), time);
        let (mut seen, who) = self.first_attempt(&mut first, secrets).await?;
        let facts = Facts { check, route, seen: &seen, trials: &[], secrets };
        let mut diagnosis = diagnose::attempt(&facts, &who, trust, Timestamp::now());
        let most = time_left(workload.deadline, self.started.elapsed(), self.confined_to.is_some());
        if seen.failed_while_lagging() {
            return Ok(Outcome::of_attempt(check, route, trust, seen, Vec::new(), diagnosis));
        }
        if diagnosis.failed_phase.is_none() {
            seen.dns = self.names.survey(&facts, &diagnosis, most).await;
            let facts = Facts { check, route, seen: &seen, trials: &[], secrets };
            diagnose::names::explain(&facts, &mut diagnosis);
            return Ok(Outcome::of_attempt(check, route, trust, seen, Vec::new(), diagnosis));
        }
        let other_route = match routing.other_route().filter(|_| workload.try_other_route) {
            Some(other) => self.files.with_password(other, &workload.proxies).await.ok(),
            None => None,
        };
        let is_resumed = matches!(self.first, FirstAttempt::Made(_));
        let weight = if is_resumed { RESUMED_TRIALS_WEIGHT } else { 1 };
        let round = Round { connector: self.connector, first, facts, other_route, most, weight };
        let survey = self.names.survey(&facts, &diagnosis, most).boxed();
        let (trials, dns) = tokio::join!(cache.get_or_run(round, &diagnosis).boxed(), survey);
        seen.dns = dns;
        let facts = Facts { check, route, seen: &seen, trials, secrets };
        let mut diagnosis = diagnose::attempt(&facts, &who, trust, Timestamp::now());
        diagnosis.findings.extend(facts.works_with(Change::OtherRoute).map(|trial| {
            diagnose::route::other_route_works(routing, &check.target).evidence(format!(
                "by the other route: {}; by this one it failed again",
                trial.summary
            ))
        }));
        Ok(Outcome::of_attempt(check, route, trust, seen, trials.to_vec(), diagnosis))
    }

    /// Leaves in `attempt` the time that it was given.
    async fn first_attempt(
        self,
        attempt: &mut Attempt<'_>,
        secrets: &[Secret],
    ) -> Result<(Observation, Attribution), Finding> {
        let Attempt { check, route, .. } = *attempt;
        if let FirstAttempt::Made(made) = self.first
            && let Some(seen) = made.lock().unwrap_or_else(PoisonError::into_inner).take()
        {
            let who = Attribution::of(&Facts { check, route, seen: &seen, trials: &[], secrets });
            return Ok((seen, who));
        }
        let (permit, time) =
            self.wait_for_login(route, check.workload.deadline, attempt.time).await?;
        attempt.time = time;
        let suspender = match self.first {
            // The proxy's verdict on a password must be read.
            _ if permit.as_ref().is_some_and(LoginPermit::is_asking) => None,
            FirstAttempt::MaySuspend(suspender) => Some(suspender),
            FirstAttempt::Usual | FirstAttempt::Made(_) => None,
        };
        Ok(self.observe(Attempt { suspender, ..*attempt }, permit, secrets).boxed().await)
    }

    /// Where the handshake was ended to protect a client certificate, one without it shows who
    /// answers.
    async fn observe(
        self,
        attempt: Attempt<'_>,
        permit: Option<LoginPermit>,
        secrets: &[Secret],
    ) -> (Observation, Attribution) {
        let first = self.connector.observe(attempt, permit, secrets).boxed().await;
        if first.0.failure != Some(Failure { phase: Phase::Tls, fault: Fault::Untrusted }) {
            return first;
        }
        let Ok(permit) = self.connector.admit(attempt.route, Duration::ZERO).await else {
            return first;
        };
        let time = attempt.time.saturating_sub(first.0.elapsed());
        let again =
            Attempt { goal: Goal::Through(Phase::Response), time, suspender: None, ..attempt };
        let second = self.connector.observe(again, permit, secrets).boxed().await;
        let [one, other] = [&first, &second].map(|(seen, _)| Some(&seen.chain()?.certificates));
        if one == other { second } else { first }
    }

    /// Waits for permission to send the proxy's password, and gives the time for the attempt. The
    /// wait is no part of a probe's latency, but a caller who waits has only the one deadline.
    async fn wait_for_login(
        self,
        route: &Route,
        deadline: Duration,
        time: Duration,
    ) -> Result<(Option<LoginPermit>, Duration), Finding> {
        let left = || match self.confined_to {
            Some(_) => deadline.saturating_sub(self.started.elapsed()),
            None => Duration::MAX,
        };
        // An attempt ends at its deadline, with or without a verdict.
        let wait = deadline.clamp(FIRST_GAP, LONGEST_WAIT).min(left() / 2);
        let permit = self.connector.admit(route, wait).await?;
        Ok((permit, time.min(left())))
    }
}

/// The most that trials may take. A probe ends within two deadlines, its wait for a login included,
/// unless that wait alone would leave them no time.
fn time_left(deadline: Duration, elapsed: Duration, is_awaited: bool) -> Duration {
    if is_awaited {
        deadline.saturating_sub(elapsed)
    } else {
        deadline.mul_f32(1.875).saturating_sub(elapsed).max(deadline / 4)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Engine;
    use crate::model::Target;
    use crate::model::route::{Proxy, ProxyScheme};
    use crate::model::secret::Login;

    #[tokio::test(start_paused = true)]
    async fn a_caller_who_waits_gets_one_deadline_with_the_login_wait_included() {
        let login = Some(Login::new("user", "secret"));
        let host = "proxy.test".parse().unwrap();
        let route = Route::Proxy(Proxy { scheme: ProxyScheme::Http, host, port: 3128, login });
        for (is_awaited, deadline, left) in
            [(false, 3000, 3000), (true, 3000, 2000), (true, 1000, 500)]
        {
            let (engine, deadline) = (Engine::once(), Duration::from_millis(deadline));
            let _first = engine.connector.admit(&route, LONGEST_WAIT).await.unwrap();
            let confined_to = is_awaited.then_some(&(|_: &Target| true) as _);
            let run = NetworkRun { confined_to, ..engine.network_run() };
            let (_, time) = run.wait_for_login(&route, deadline, deadline).await.unwrap();
            assert_eq!(time.as_millis(), left);
        }
    }

    #[test]
    fn a_wait_for_a_login_is_taken_from_the_trials() {
        let left = |deadline, elapsed, is_awaited| {
            time_left(Duration::from_secs(deadline), Duration::from_secs(elapsed), is_awaited)
                .as_millis()
        };
        assert_eq!([left(2, 2, false), left(2, 3, false), left(1, 2, false)], [1750, 750, 250]);
        assert_eq!([left(2, 1, true), left(2, 3, true)], [1000, 0]);
    }
}
