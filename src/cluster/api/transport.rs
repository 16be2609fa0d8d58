//! Credentials and the connection, by the `kube` crate.
//!
//! Several of its errors quote a token or a password, so those are worded here.

use bytes::Bytes;
use http::{Request, StatusCode, Uri};
use http_body_util::{BodyExt, Limited};
use kube::Client;
use kube::client::AuthError;

use super::{connection, kubeconfig};
use crate::cluster::long_excerpt;
use crate::input::{self, Error};
use crate::model::identity::ApiServer;

/// Well above the 3 MiB to which the server limits an object.
const MAX_ANSWER_BYTES: usize = 16 << 20;

pub struct KubeClient {
    client: Client,
    pub address: String,
    pub namespace: String,
}

impl KubeClient {
    pub async fn new(server: &ApiServer) -> Result<Self, Error> {
        let server = server.clone();
        input::off_thread(move || Self::load(&server)).await
    }

    /// Reads every file that the connection needs, and may run a credential plugin.
    fn load(server: &ApiServer) -> Result<Self, Error> {
        let (config, proxy) = kubeconfig::load(server)?;
        let client = connection::client(&config, proxy.as_ref()).map_err(|error| {
            let why = error.downcast_ref().map_or_else(|| root_cause(&*error), describe);
            Error::new(format!("cannot use the credentials: {why}"))
        })?;
        Ok(Self {
            client,
            address: origin(&config.cluster_url),
            namespace: config.default_namespace,
        })
    }

    pub async fn send(&self, request: Request<Vec<u8>>) -> Result<(StatusCode, Bytes), String> {
        let response = self.client.send(request.map(Into::into)).await.map_err(|e| describe(&e))?;
        let status = response.status();
        let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await;
        Ok((status, body.map_err(|error| root_cause(&*error))?.to_bytes()))
    }
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Auth(AuthError::AuthExecRun { out, .. }) => {
            format!("the credential plugin failed ({}); run kubectl to see why", out.status)
        }
        kube::Error::Auth(AuthError::AuthExecParse(_) | AuthError::AuthExec(_)) => {
            "the credential plugin gave no credential; run kubectl to see why".into()
        }
        kube::Error::Auth(error) => error.to_string(),
        other => root_cause(other),
    }
}

/// The last two errors of the chain: the operation, and its cause.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    let links: Vec<String> = chain.map(ToString::to_string).collect();
    match &links[..] {
        [.., step, cause] if !step.contains(cause) => long_excerpt(&format!("{step}: {cause}")),
        links => long_excerpt(links.last().map_or("", String::as_str)),
    }
}

/// The URL without any user and password.
fn origin(url: &Uri) -> String {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    format!("{}://{}{port}", url.scheme_str().unwrap_or("https"), url.host().unwrap_or_default())
}
