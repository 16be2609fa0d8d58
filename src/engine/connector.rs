//! Makes attempts, within the limits on sending a proxy's password.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};
use tokio::time::sleep;

use super::login::{LONGEST_WAIT, LoginLimiter, LoginPermit};
use crate::diagnose::{self, Attribution, Facts, LoginVerdict};
use crate::model::observation::{Fault, Observation};
use crate::model::report::Phase;
use crate::model::route::Route;
use crate::model::{Finding, Secret, Workload};
use crate::observe::lag::LagWatch;
use crate::observe::{Attempt, Goal, Network};

/// An intercepting proxy grants any tunnel, and denies a host inside it without having looked at
/// the password. It does so at once, so a tunnel that lasts this long had its password accepted.
const DENIAL_WAIT: Duration = Duration::from_millis(200);

pub struct Connector {
    pub network: Network,
    logins: LoginLimiter,
    /// A permit for each round of trials that may be under way.
    pub trial_rounds: Semaphore,
}

impl Connector {
    pub fn new(logins: LoginLimiter, trial_rounds: usize) -> Self {
        Self { network: Network::new(), logins, trial_rounds: Semaphore::new(trial_rounds) }
    }

    pub fn watch_lag(&self) -> LagWatch {
        self.network.lag.watch()
    }

    /// Permission to send the route's credentials, if any. The error is their earlier rejection.
    pub async fn admit(
        &self,
        route: &Route,
        wait: Duration,
    ) -> Result<Option<LoginPermit>, Finding> {
        match route.proxy().filter(|proxy| proxy.login.is_some()) {
            Some(proxy) => self.logins.permit(proxy, wait).await.map(Some),
            None => Ok(None),
        }
    }

    pub async fn lookup(&self, name: &String, workload: &Workload) -> Result<Vec<IpAddr>, Fault> {
        self.network.resolver.lookup(name, workload, &mut Default::default()).await
    }

    /// Makes an attempt, works out who answered, and notes what the proxy made of the credentials.
    pub async fn observe(
        &self,
        attempt: Attempt<'_>,
        permit: Option<LoginPermit>,
        secrets: &[Secret],
    ) -> (Observation, Attribution) {
        let granted = Notify::new();
        let accept_early = async {
            if let Some(permit) = &permit {
                granted.notified().await;
                sleep(DENIAL_WAIT).await;
                permit.report(LoginVerdict::Accepted);
            }
            std::future::pending().await
        };
        let seen = tokio::select! {
            seen = self.network.observe(Attempt { granted: Some(&granted), ..attempt }) => seen,
            never = accept_early => never,
        };
        let Attempt { check, route, .. } = attempt;
        let facts = Facts { check, route, seen: &seen, trials: &[], secrets };
        let who = Attribution::of(&facts);
        if let Some(permit) = permit {
            permit.report(diagnose::login_verdict(&facts, &who));
            self.await_late_verdict(attempt, &seen, permit, secrets);
        }
        (seen, who)
    }

    /// A proxy that rejects a password later than the deadline looks stalled, and would get it
    /// from every run. So one attempt in the background waits for longer.
    fn await_late_verdict(
        &self,
        attempt: Attempt<'_>,
        seen: &Observation,
        mut permit: LoginPermit,
        secrets: &[Secret],
    ) {
        let timeout = seen.failure.as_ref().filter(|it| it.is_timeout() && !seen.is_tunnelled());
        let Some(phase @ (Phase::Tunnel | Phase::Response)) = timeout.map(|it| it.phase) else {
            return;
        };
        let turn = self.logins.turn_to_wait_longer(&permit);
        let Some(turn) = turn.filter(|_| attempt.time < LONGEST_WAIT) else { return };
        permit.stop_asking();
        let (check, route) = (attempt.check.clone(), attempt.route.clone());
        let (trust, secrets) = (Arc::clone(attempt.trust), secrets.to_vec());
        tokio::spawn(async move {
            let (check, route) = (&check, &route);
            let attempt = Attempt::usual(check, route, &trust, Goal::Through(phase), LONGEST_WAIT);
            let seen = Network::new().observe(attempt).await;
            let facts = Facts { check, route, seen: &seen, trials: &[], secrets: &secrets };
            permit.report(diagnose::login_verdict(&facts, &Attribution::of(&facts)));
            drop(turn);
        });
    }
}
