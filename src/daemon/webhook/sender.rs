//! One attempt to post a message, which reads the URL and the roots from their files again.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use reqwest::{Certificate, Client, Proxy, StatusCode, header};
use tokio::time::timeout;

use crate::config::daemon::{Receiver, Webhook, WebhookUrl};
use crate::config::values;
use crate::daemon::client;
use crate::input::{self, Error, background, pasted};
use crate::model::Secret;
use crate::model::secret::SecretPath;
use crate::pki::bundle::Bundle;

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct WebhookSender {
    /// The reads in progress, by file. A read cannot be cancelled, so a file that blocks is not
    /// read a second time.
    reads: HashMap<String, Weak<()>>,
}

/// Its reason never holds the URL.
pub struct DeliveryError {
    pub reason: String,
    pub is_temporary: bool,
}

impl WebhookSender {
    pub async fn send(
        &mut self,
        webhook: &Webhook,
        base: &Path,
        body: &str,
    ) -> Result<(), DeliveryError> {
        let posted = self.post(webhook, base, body).await;
        let status = posted.map_err(|reason| DeliveryError { reason, is_temporary: true })?;
        let is_temporary = status.is_server_error()
            || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        let reason = format!("the receiver answered {status}");
        if status.is_success() { Ok(()) } else { Err(DeliveryError { reason, is_temporary }) }
    }

    async fn post(
        &mut self,
        hook: &Webhook,
        base: &Path,
        body: &str,
    ) -> Result<StatusCode, String> {
        let WebhookUrl(url) = match &hook.receiver {
            Receiver::Url(url) => url.clone(),
            Receiver::File(file) => {
                let file = values::secret_path_from(base, file);
                let what = file.path.display().to_string();
                self.read(what, move || url_in(&file).map_err(|error| error.to_string())).await?
            }
        };
        let (proxy, bundle) =
            (hook.proxy.clone(), hook.trust_bundle.as_ref().map(|f| base.join(f)));
        let uses_tls = proxy.iter().chain([&url]).any(|url| url.expose().starts_with("https:"));
        let roots =
            bundle.as_ref().map_or("the system's roots".into(), |f| f.display().to_string());
        let client = self.read(roots, move || http_client(proxy, bundle, uses_tls)).await?;
        let request = client.post(url.expose()).header(header::CONTENT_TYPE, "application/json");
        Ok(request.body(body.to_owned()).send().await.map_err(client::explain)?.status())
    }

    async fn read<T: Send + 'static>(
        &mut self,
        what: String,
        read: impl FnOnce() -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        self.reads.retain(|_, read| read.strong_count() > 0);
        let blocked = format!("still waiting to read {what}");
        if self.reads.contains_key(&what) {
            return Err(blocked);
        }
        let in_progress = Arc::new(());
        self.reads.insert(what, Arc::downgrade(&in_progress));
        let call = background::call(move || (read(), in_progress).0);
        timeout(ATTEMPT_TIMEOUT, call).await.map_err(|_| blocked)??
    }
}

fn url_in(file: &SecretPath) -> Result<WebhookUrl, Error> {
    const KEY: &str = "url_file";
    let text = input::read_secret(file, KEY)?;
    let url = input::only_line(&text).and_then(|line| Ok(pasted::unquoted(line).parse()?));
    url.map_err(|why| Error::in_secret(file, KEY, why))
}

/// Every certificate that can be recovered, however the file was saved.
fn roots_in(file: &Path) -> Result<Vec<Certificate>, Error> {
    let bundle = Bundle::parse(&input::read(file).map_err(|why| Error::in_file(file, why))?);
    if bundle.entries.is_empty() {
        return Err(Error::in_file(file, "expected certificates in PEM"));
    }
    Ok(bundle.entries.iter().filter_map(|root| Certificate::from_der(&root.der).ok()).collect())
}

/// Built for each message, so a changed bundle takes effect and no roots stay in memory.
fn http_client(
    proxy: Option<Secret>,
    bundle: Option<PathBuf>,
    uses_tls: bool,
) -> Result<Client, String> {
    let mut builder = client::builder().timeout(ATTEMPT_TIMEOUT);
    if let Some(proxy) = proxy {
        builder = builder.proxy(Proxy::all(proxy.expose()).map_err(client::explain)?);
    }
    builder = match bundle {
        Some(file) => builder.tls_certs_only(roots_in(&file).map_err(|error| error.to_string())?),
        // The system's roots, and the built-in ones for an image that has none.
        None if uses_tls => {
            let public = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
            builder.tls_certs_merge(public.filter_map(|root| Certificate::from_der(root).ok()))
        }
        None => builder.tls_certs_only([]),
    };
    builder.build().map_err(client::explain)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_file_that_blocks_is_read_once_and_delays_no_other() {
        let (mut sender, (_unblock, blocked)) = (WebhookSender::default(), mpsc::channel::<()>());
        let first = sender.read("a".into(), move || blocked.recv().map_err(|e| e.to_string()));
        let (first, ()) = tokio::join!(biased; first, tokio::time::advance(2 * ATTEMPT_TIMEOUT));
        assert_eq!(first, Err("still waiting to read a".into()));
        assert_eq!(sender.read("a".into(), || Ok(())).await, first);
        tokio::time::resume();
        assert_eq!(sender.read("b".into(), || Ok(())).await, Ok(()));
    }
}
