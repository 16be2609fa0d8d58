//! Runs a command under ptrace, and records what it does on the network. It decides nothing.

mod call;
mod launcher;
mod names;
mod process;
mod procfs;
mod ptrace;
mod recorder;
mod socket;
mod stops;
mod trust_files;

use std::ffi::OsString;
use std::future::{pending, poll_fn};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustix::process::WaitStatus;
use tokio::signal::unix::{self, SignalKind};
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};

pub use self::launcher::launch;
use self::recorder::{CommandState, EventRecorder};
use self::stops::StopHandler;
use super::facts::{CommandEnd, TraceEvent};
use crate::input::Error;
use crate::model::Workload;

const PASSED_ON: [Signal; 6] = [
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];
/// A terminal signals the command too. It is taken to have done so if the two come this close.
const SAME_SIGNAL: Duration = Duration::from_millis(200);
/// How long processes that outlive the command get to exit, before SIGTERM and again after it.
const GRACE: Duration = Duration::from_secs(1);

/// Runs `command` until it and all its children have ended. `describe` gives the settings of a
/// process, and `record` adds each event to `seen`.
pub async fn run<T: Send + 'static>(
    command: Vec<OsString>,
    limit: Option<Duration>,
    describe: impl Fn(u32) -> Arc<Workload> + Send + 'static,
    mut seen: T,
    record: fn(&mut T, TraceEvent),
) -> Result<(T, CommandEnd), Error> {
    let program = command.first().map(|name| name.to_string_lossy().into_owned());
    let state = Arc::new(CommandState::default());
    let (started, on_start) = oneshot::channel();
    let (ended, mut on_end) = watch::channel(None);
    let shared = Arc::clone(&state);
    // Only the thread that attached may use ptrace.
    let mut tracer = tokio::task::spawn_blocking(move || {
        let pid = launcher::start(&command)?;
        let _ = started.send(pid);
        let mut sink = |event| record(&mut seen, event);
        let mut stops = StopHandler::new(pid, EventRecorder::new(&shared, &describe, &mut sink));
        stops.run(|status| _ = ended.send(Some(status)));
        let has_started = stops.has_started;
        Ok::<_, Error>(has_started.then_some(seen))
    });
    let mut end = CommandEnd::default();
    if let Ok(pid) = on_start.await {
        let time_up = async {
            match limit {
                Some(limit) => sleep(limit).await,
                None => pending().await,
            }
        };
        tokio::select! {
            // A signal that ended the command is noted first.
            biased;
            () = pass_signals_on(pid, &state, &mut end.interrupted) => {}
            _ = on_end.changed() => {}
            () = time_up => end.timed_out = true,
        }
        state.timed_out.store(end.timed_out, Ordering::Relaxed);
    }
    let (mut wait, mut signal) =
        (if end.timed_out { Duration::ZERO } else { GRACE }, Signal::SIGTERM);
    let joined = loop {
        if let Ok(joined) = timeout(wait, &mut tracer).await {
            break joined;
        }
        let processes = state.processes();
        processes.iter().for_each(|process| _ = kill(*process, signal));
        end.left_behind = end.left_behind.max(if end.timed_out { 0 } else { processes.len() });
        wait = if signal == Signal::SIGTERM { GRACE } else { GRACE / 20 };
        signal = Signal::SIGKILL;
    };
    let status = *on_end.borrow();
    end.exit_code = status.and_then(WaitStatus::exit_status);
    end.signal = status.and_then(WaitStatus::terminating_signal);
    let seen = joined.map_err(Error::new)??;
    let seen =
        seen.ok_or_else(|| launcher::failure(&program.unwrap_or_default(), end.exit_code))?;
    Ok((seen, end))
}

/// Never returns. It starts after the command, so that the command inherits the signals that were
/// ignored.
async fn pass_signals_on(command: Pid, state: &CommandState, interrupted: &mut bool) {
    let listen = |signal| Some((signal, unix::signal(SignalKind::from_raw(signal as i32)).ok()?));
    let mut listeners: Vec<_> = PASSED_ON.into_iter().filter_map(listen).collect();
    loop {
        let signal = poll_fn(|context| {
            let mut all = listeners.iter_mut();
            let ready =
                all.find_map(|(signal, on)| on.poll_recv(context).is_ready().then_some(*signal));
            ready.map_or(Poll::Pending, Poll::Ready)
        })
        .await;
        *interrupted |= !matches!(signal, Signal::SIGUSR1 | Signal::SIGUSR2);
        let came = Instant::now();
        sleep(SAME_SIGNAL).await;
        let got_it = state.signalled()[signal as usize].take();
        if got_it.is_none_or(|time| time + SAME_SIGNAL < came) {
            let _ = kill(command, signal);
        }
    }
}
