//! Posts changes of state to a receiver, in order, without the probes' proxy.

mod message;
mod sender;

use std::rc::Rc;
use std::time::Duration;

use tokio::time::sleep;
use tracing::{error, info, warn};

use self::sender::WebhookSender;
use super::shared::Daemon;
use super::status;

const RETRY_AFTER_SECONDS: [u64; 4] = [1, 4, 15, 60];
/// The wait after the last retry fails. The next message then has the current state.
const PAUSE_AFTER_LAST_RETRY: Duration = Duration::from_secs(60);

pub async fn deliver(daemon: Rc<Daemon>) {
    let (mut sender, outbox) = (WebhookSender::default(), &daemon.outbox);
    loop {
        let batch = outbox.next_batch().await;
        let body = message::compose(&status::host_name(), &batch).to_string();
        let changes = batch.len();
        match send_with_retries(&daemon, &mut sender, &body).await {
            Ok(()) => {
                outbox.confirm();
                info!(event = "webhook", changes, "the webhook was called");
            }
            Err(error) if daemon.setup().keys.webhook.is_none() => {
                outbox.discard();
                error!(event = "webhook", error, changes, "gave up on the webhook");
            }
            Err(error) => {
                error!(
                    event = "webhook",
                    error,
                    changes,
                    retry_in_s = PAUSE_AFTER_LAST_RETRY.as_secs(),
                    "gave up on this message; the next one will have the current state"
                );
                outbox.put_back(PAUSE_AFTER_LAST_RETRY).await;
            }
        }
    }
}

async fn send_with_retries(
    daemon: &Daemon,
    sender: &mut WebhookSender,
    body: &str,
) -> Result<(), String> {
    let mut pauses = RETRY_AFTER_SECONDS.into_iter();
    loop {
        // Read for each attempt, since a reload may have fixed it.
        let setup = daemon.setup();
        let webhook =
            setup.keys.webhook.as_ref().ok_or("the webhook is no longer in the config")?;
        let Err(failure) = sender.send(webhook, &setup.base, body).await else { return Ok(()) };
        let Some(retry_in_s) = pauses.next().filter(|_| failure.is_temporary) else {
            return Err(failure.reason);
        };
        warn!(event = "webhook", error = failure.reason, retry_in_s, "the webhook failed");
        sleep(Duration::from_secs(retry_in_s)).await;
    }
}
