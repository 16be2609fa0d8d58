//! An attempt's facts and the time of its phases. They are held outside the future that the
//! deadline cancels.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use socket2::Socket;
use tokio::time::Instant;
use tracing::debug;

use super::attempt::Attempt;
use super::tap::{Stream, Tap};
use super::tls::{HandshakeRecorder, Verifier};
use crate::model::observation::{Failure, Fault, Observation};
use crate::model::report::Phase;
use crate::model::text::millis;

pub struct Recorder<'a> {
    pub attempt: Attempt<'a>,
    pub verifier: &'a Verifier,
    pub seen: Observation,
    /// On the innermost protocol that is spoken.
    pub tap: Tap,
    pub proxy_tls: Option<Arc<HandshakeRecorder>>,
    pub tls: Option<Arc<HandshakeRecorder>>,
    /// A second handle on the connection, where it is to be held.
    pub socket: Option<Socket>,
    running: Option<(Phase, Instant)>,
    is_holding: &'a AtomicBool,
}

impl<'a> Recorder<'a> {
    pub fn new(attempt: Attempt<'a>, verifier: &'a Verifier, is_holding: &'a AtomicBool) -> Self {
        let (seen, tap, proxy_tls, tls, socket, running) = Default::default();
        Self { attempt, verifier, seen, tap, proxy_tls, tls, socket, running, is_holding }
    }

    pub fn enter(&mut self, phase: Phase) {
        self.end(Ok(()));
        self.running = Some((phase, Instant::now()));
        let target = &self.attempt.check.target;
        debug!(event = "phase", %target, phase = phase.name(), "phase started");
    }

    /// Enters a phase that speaks a new protocol on `stream`.
    pub fn start(&mut self, phase: Phase, stream: Stream) -> Stream {
        self.enter(phase);
        self.watch(stream)
    }

    pub fn watch(&mut self, stream: Stream) -> Stream {
        self.tap = Tap::default();
        self.attempt.suspender.inspect(|suspender| suspender.note_tap(&self.tap));
        self.tap.on(stream)
    }

    /// What follows is not the workload's time, and a fault in it is not the workload's.
    pub fn stop_clock(&mut self) {
        self.attempt.suspender.inspect(|suspender| suspender.close_sockets());
        self.end(Ok(()));
    }

    /// Starts a hold, which is on top of the deadline and so must end by itself.
    pub fn lift_deadline(&mut self) -> Instant {
        self.stop_clock();
        self.is_holding.store(true, Ordering::Relaxed);
        Instant::now()
    }

    /// Ends the phase that is running.
    pub fn end(&mut self, ended: Result<(), Fault>) {
        let Some((phase, since)) = self.running.take() else {
            self.seen.bare_head_fault = ended.err();
            return;
        };
        let took = since.elapsed();
        // A fault's text may quote the peer, and with it a secret, so the report alone shows it.
        debug!(
            event = "phase",
            target = %self.attempt.check.target,
            phase = phase.name(),
            failed = ended.is_err(),
            latency_ms = millis(took),
            remote = self.seen.remote.map(tracing::field::display),
            "phase ended",
        );
        self.seen.phases.push((phase, took));
        self.seen.failure = ended.err().map(|fault| Failure { phase, fault });
    }

    pub fn into_observation(self) -> Observation {
        Observation {
            proxy_tls: self.proxy_tls.as_deref().map(HandshakeRecorder::handshake),
            tls: self.tls.as_deref().map(HandshakeRecorder::handshake),
            traffic: self.tap.traffic(),
            ..self.seen
        }
    }
}
