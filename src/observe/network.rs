//! One connection along a route, until it ends or time is up.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::attempt::Attempt;
use super::dial::{self, Resolver};
use super::exchange;
use super::lag::LagMeter;
use super::ntp;
use super::recorder::Recorder;
use super::send_queue::SocketTable;
use super::tls::{PROVIDER, Verifier};
use crate::model::Host;
use crate::model::observation::{Asked, Failure, Fault, Observation};
use crate::model::probe::Request;
use crate::model::report::Phase;
use crate::model::time::{TimeAnswer, TimeCheck};

/// How long a chain that came before the deadline may still take to be judged.
const LATE_VERDICT_WAIT: Duration = Duration::from_secs(1);

/// What attempts share.
pub struct Network {
    pub resolver: Resolver,
    verifier: Verifier,
    sockets: SocketTable,
    pub lag: LagMeter,
}

impl Network {
    pub fn new() -> Self {
        // Seeding the generator can take tens of milliseconds, which is not a probe's latency.
        let _ = PROVIDER.secure_random.fill(&mut [0]);
        Self {
            resolver: Resolver::default(),
            verifier: Verifier::default(),
            sockets: SocketTable::default(),
            lag: LagMeter::default(),
        }
    }

    pub async fn ask_time(&self, check: &TimeCheck) -> Result<TimeAnswer, Fault> {
        let whole = async {
            let addresses = match &check.host {
                Host::Ip(address) => vec![*address],
                Host::Name(name) => self.resolver.by_system(name).await?,
            };
            ntp::ask(&addresses, check.port).await
        };
        timeout(check.deadline, whole).await.unwrap_or(Err(Fault::TimedOut))
    }

    pub async fn observe(&self, attempt: Attempt<'_>) -> Observation {
        let is_holding = AtomicBool::new(false);
        let mut recorder = Recorder::new(attempt, &self.verifier, &is_holding);
        let (watch, started) = (self.lag.watch(), Instant::now());
        let mut whole = Box::pin(async {
            match dial::dial(&mut recorder, &self.resolver).await? {
                Some(connection) => Box::pin(exchange::run(&mut recorder, connection)).await,
                None => Ok(()),
            }
        });
        let is_silent = async {
            let Some(suspender) = attempt.suspender else { return std::future::pending().await };
            suspender.is_due().await;
            suspender
        };
        let (ended, suspender) = tokio::select! {
            biased;
            ended = timeout(attempt.time, &mut whole) => (ended.ok(), None),
            suspender = is_silent => (None, Some(suspender)),
        };
        let ended = match ended {
            Some(ended) => ended,
            None if is_holding.load(Ordering::Relaxed) => (&mut whole).await,
            None => Err(Fault::TimedOut),
        };
        drop(whole);
        recorder.end(ended);
        let (seen, now) = (&mut recorder.seen, Instant::now());
        let search_time = seen.response.as_ref().map(|response| response.search_time);
        seen.lag = watch.lag().max(search_time.unwrap_or_default());
        if suspender.is_none() {
            attempt.suspender.inspect(|suspender| suspender.close_sockets());
            Box::pin(self.note_send_queue(seen, &attempt.check.request)).await;
        }
        for handshake in recorder.proxy_tls.iter().chain(&recorder.tls) {
            if timeout(LATE_VERDICT_WAIT, self.verifier.verify(handshake)).await.is_err() {
                let blocked = Fault::Local("reading the folders of trusted roots blocks".into());
                recorder.seen.failure.iter_mut().for_each(|failed| failed.fault = blocked.clone());
            }
        }
        let seen = recorder.into_observation();
        let Some(suspender) = suspender else { return seen };
        let mut left = attempt.time.saturating_sub(now - started);
        if let Some(&(Phase::Tls, so_far)) = seen.phases.last() {
            left = left.min(attempt.handshake_limit().saturating_sub(so_far));
        }
        suspender.receive(seen, now, now + left, watch);
        std::future::pending().await
    }

    /// For an attempt that has ended.
    pub async fn note_send_queue(&self, seen: &mut Observation, request: &Request) {
        let stalled = Failure { phase: Phase::Response, fault: Fault::TimedOut };
        if seen.asked == Some(Asked::Request)
            && (seen.failure == Some(stalled) || request.upload.is_some())
            && let Some((local, remote)) = seen.local.zip(seen.remote)
        {
            seen.send_queue = self.sockets.send_queue(local, remote).await;
        }
    }
}
