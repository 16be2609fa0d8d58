//! Keeps a wrong proxy password from going out again and again, which locks accounts.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{Notify, OwnedMutexGuard};
use tokio::time::{Instant, timeout_at};

use crate::diagnose::LoginVerdict;
use crate::model::Finding;
use crate::model::route::Proxy;
use crate::model::text::duration;

/// The longest that an attempt waits for another's verdict. PAM takes seconds to reject a password,
/// and a proxy whose first directory server is down takes tens of seconds.
pub const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// The attempt that went first may be stalled by its host. So another goes after this long, and
/// further ones at doubling gaps.
pub const FIRST_GAP: Duration = Duration::from_secs(1);
/// After this long without news of a password, one attempt goes first again: it may have expired.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
/// Directories commonly lock an account at five failures in half an hour.
const FIRST_RETRY: Duration = Duration::from_secs(15 * 60);
const LONGEST_RETRY: Duration = Duration::from_secs(4 * 3600);

#[derive(Default)]
pub struct LoginLimiter {
    retries: bool,
    accounts: Mutex<Vec<(Proxy, Arc<ProxyAccount>)>>,
}

#[derive(Default)]
struct ProxyAccount {
    state: Mutex<LoginState>,
    changed: Notify,
    /// Held by the one attempt that waits for a verdict beyond its deadline.
    late_verdict: Arc<tokio::sync::Mutex<()>>,
}

enum LoginState {
    /// When each of the attempts that are finding out went.
    Asking(Vec<Instant>),
    Accepted {
        at: Instant,
    },
    Rejected {
        finding: Box<Finding>,
        at: Timestamp,
        pause: Duration,
        retry: Instant,
    },
}

impl Default for LoginState {
    fn default() -> Self {
        Self::Asking(Vec::new())
    }
}

/// Permission to send the credentials. Dropping it without a verdict lets the next attempt go
/// first.
pub struct LoginPermit {
    account: Arc<ProxyAccount>,
    asking_since: Option<Instant>,
}

impl LoginLimiter {
    pub fn retrying() -> Self {
        Self { retries: true, ..Self::default() }
    }

    /// The error is the finding of the attempt that was rejected.
    pub async fn permit(&self, proxy: &Proxy, wait: Duration) -> Result<LoginPermit, Finding> {
        let account = self.account(proxy);
        let give_up = Instant::now() + wait;
        loop {
            let mut changed = pin!(account.changed.notified());
            changed.as_mut().enable();
            let now = Instant::now();
            let permit =
                |asking_since| Ok(LoginPermit { account: Arc::clone(&account), asking_since });
            let until = match &mut *account.state() {
                LoginState::Accepted { at } if now < *at + TRUSTED_FOR => return permit(None),
                LoginState::Rejected { pause, retry, .. } if self.retries && now >= *retry => {
                    *pause = (*pause * 2).min(LONGEST_RETRY);
                    *retry = now + *pause;
                    return permit(Some(now));
                }
                LoginState::Rejected { finding, at, retry, .. } => {
                    return Err(self.held_back(finding, *at, *retry - now));
                }
                LoginState::Asking(asking) => match next_turn(asking) {
                    Some(_) if now >= give_up => return permit(None),
                    Some(turn) if now < turn => turn.min(give_up),
                    _ => {
                        asking.push(now);
                        return permit(Some(now));
                    }
                },
                state => {
                    *state = LoginState::Asking(vec![now]);
                    return permit(Some(now));
                }
            };
            // Woken or timed out, the state says what to do next.
            let _ = timeout_at(until, changed).await;
        }
    }

    /// For one more attempt that waits `LONGEST_WAIT`, after a timeout without a verdict.
    /// Only a daemon would go on sending the password, and one such attempt at a time is enough.
    pub fn turn_to_wait_longer(&self, permit: &LoginPermit) -> Option<OwnedMutexGuard<()>> {
        let has_no_verdict = matches!(*permit.account.state(), LoginState::Asking(_));
        let turn = || Arc::clone(&permit.account.late_verdict).try_lock_owned().ok();
        (self.retries && has_no_verdict).then(turn)?
    }

    fn account(&self, proxy: &Proxy) -> Arc<ProxyAccount> {
        let mut accounts = self.accounts.lock().unwrap_or_else(PoisonError::into_inner);
        let is_same = |known: &Proxy| {
            (&known.host, known.port, &known.login) == (&proxy.host, proxy.port, &proxy.login)
        };
        let index = accounts.iter().position(|(known, _)| is_same(known)).unwrap_or_else(|| {
            accounts.retain(|(_, account)| Arc::strong_count(account) > 1 || account.is_recent());
            accounts.push((proxy.clone(), Arc::default()));
            accounts.len() - 1
        });
        Arc::clone(&accounts[index].1)
    }

    fn held_back(&self, finding: &Finding, at: Timestamp, wait: Duration) -> Finding {
        let next = if self.retries {
            format!(" until they change, or for {}", duration(wait))
        } else {
            String::new()
        };
        finding.clone().evidence(format!(
            "that was at {at:.0}; to keep the account from being locked, they are not sent \
             again{next}"
        ))
    }
}

/// `None` where no attempt is finding out.
fn next_turn(asking: &[Instant]) -> Option<Instant> {
    Some(*asking.last()? + FIRST_GAP.saturating_mul(2u32.saturating_pow(asking.len() as u32 - 1)))
}

impl ProxyAccount {
    /// Whether it is worth keeping while no attempt uses it. Passwords are rotated.
    fn is_recent(&self) -> bool {
        match *self.state() {
            LoginState::Asking(_) => false,
            LoginState::Accepted { at } => at.elapsed() < TRUSTED_FOR,
            LoginState::Rejected { retry, .. } => retry.elapsed() < Duration::from_hours(24),
        }
    }

    fn state(&self) -> MutexGuard<'_, LoginState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl LoginPermit {
    /// Whether others wait for the verdict that this attempt gets.
    pub fn is_asking(&self) -> bool {
        self.asking_since.is_some()
    }

    pub fn report(&self, verdict: LoginVerdict) {
        let now = Instant::now();
        let mut state = self.account.state();
        *state = match (verdict, &*state) {
            (LoginVerdict::Unknown, _) => return,
            // A slow attempt that set out before the rejection does not undo it.
            (LoginVerdict::Accepted, LoginState::Rejected { pause: FIRST_RETRY, .. }) => return,
            (LoginVerdict::Accepted, _) => LoginState::Accepted { at: now },
            (LoginVerdict::Rejected(finding), before) => {
                let pause = if let LoginState::Rejected { pause, .. } = before {
                    *pause
                } else {
                    FIRST_RETRY
                };
                LoginState::Rejected {
                    finding: Box::new(finding),
                    at: Timestamp::now(),
                    pause,
                    retry: now + pause,
                }
            }
        };
        self.account.changed.notify_waiters();
    }

    /// Lets the next attempt go first.
    pub fn stop_asking(&mut self) {
        let asking_since = self.asking_since.take();
        if let LoginState::Asking(asking) = &mut *self.account.state()
            && let Some(own) = asking.iter().position(|since| Some(*since) == asking_since)
        {
            asking.remove(own);
            self.account.changed.notify_waiters();
        }
    }
}

impl Drop for LoginPermit {
    fn drop(&mut self) {
        self.stop_asking();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tokio::time::sleep;

    use super::*;
    use crate::model::Code;
    use crate::model::route::ProxyScheme;
    use crate::model::secret::Login;

    fn proxy(password: &str) -> Proxy {
        let login = Some(Login::new("user", password));
        Proxy { scheme: ProxyScheme::Http, host: "proxy.test".parse().unwrap(), port: 3128, login }
    }

    fn rejected() -> LoginVerdict {
        LoginVerdict::Rejected(Finding::fail(Code::ProxyAuthRejected, ""))
    }

    /// The millisecond at which each of five attempts got to send, where the proxy takes `ms`.
    async fn many_attempts(
        limiter: &LoginLimiter,
        ms: u64,
        verdict: fn() -> LoginVerdict,
    ) -> Vec<Option<u128>> {
        let start = Instant::now();
        let attempt = async |_| {
            let permit = limiter.permit(&proxy("old"), LONGEST_WAIT).await.ok()?;
            let sent = start.elapsed().as_millis();
            sleep(Duration::from_millis(ms)).await;
            permit.report(verdict());
            Some(sent)
        };
        join_all((0..5).map(attempt)).await
    }

    #[tokio::test(start_paused = true)]
    async fn one_attempt_goes_first_and_a_few_follow_while_it_has_no_verdict() {
        assert_eq!(
            many_attempts(&LoginLimiter::default(), 100, rejected).await,
            [Some(0), None, None, None, None]
        );
        assert_eq!(
            many_attempts(&LoginLimiter::default(), 100, || LoginVerdict::Accepted).await,
            [0, 100, 100, 100, 100].map(Some)
        );
        assert_eq!(
            many_attempts(&LoginLimiter::default(), 400, || LoginVerdict::Unknown).await,
            [0, 400, 800, 1200, 1600].map(Some)
        );
        assert_eq!(
            many_attempts(&LoginLimiter::default(), 9000, rejected).await,
            [Some(0), Some(1000), Some(3000), Some(7000), None]
        );
        assert_eq!(
            many_attempts(&LoginLimiter::default(), 90_000, || LoginVerdict::Unknown).await,
            [0, 1000, 3000, 7000, 15_000].map(Some)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_rejection_that_takes_half_a_minute_costs_five_of_many_attempts() {
        let limiter = LoginLimiter::default();
        let groups = join_all((0..20).map(|_| many_attempts(&limiter, 30_000, rejected))).await;
        assert_eq!(groups.into_iter().flatten().flatten().count(), 5);
    }

    #[tokio::test(start_paused = true)]
    async fn an_attempt_that_may_not_wait_goes_at_once_unless_the_password_was_rejected() {
        let (limiter, proxy, start) = (LoginLimiter::default(), proxy("old"), Instant::now());
        let first = limiter.permit(&proxy, LONGEST_WAIT).await.unwrap();
        assert!(limiter.permit(&proxy, Duration::ZERO).await.is_ok());
        assert_eq!(start.elapsed(), Duration::ZERO);
        first.report(rejected());
        assert!(limiter.permit(&proxy, Duration::ZERO).await.is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn the_daemon_retries_ever_less_often_and_a_new_password_goes_at_once() {
        let (limiter, start) = (LoginLimiter::retrying(), Instant::now());
        let mut minutes = Vec::new();
        for _ in 0..12 * 60 {
            let sent = many_attempts(&limiter, 0, rejected).await.into_iter().flatten();
            minutes.extend(sent.map(|_| start.elapsed().as_secs() / 60));
            sleep(Duration::from_secs(60)).await;
        }
        assert_eq!(minutes, [0, 15, 45, 105, 225, 465, 705]);
        assert!(limiter.permit(&proxy("new"), LONGEST_WAIT).await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn an_accepted_retry_lets_others_follow_and_a_single_run_never_retries() {
        for (limiter, passes) in [(LoginLimiter::retrying(), 5), (LoginLimiter::default(), 0)] {
            many_attempts(&limiter, 10, rejected).await;
            sleep(FIRST_RETRY).await;
            many_attempts(&limiter, 10, || LoginVerdict::Accepted).await;
            assert_eq!(
                many_attempts(&limiter, 10, || LoginVerdict::Accepted)
                    .await
                    .into_iter()
                    .flatten()
                    .count(),
                passes
            );
        }
    }
}
