//! A Kubernetes API server, asked in plain JSON within one deadline.

#[cfg(feature = "cluster")]
mod authority;
#[cfg(feature = "cluster")]
mod connection;
mod discovery;
mod error;
#[cfg(feature = "cluster")]
mod kubeconfig;
#[cfg(feature = "cluster")]
mod transport;

use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::{Method, Request, StatusCode, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

pub use self::discovery::{Discovery, Resource};
pub use self::error::{ApiError, ApiErrors};
use self::transport::KubeClient;
use super::text;
use crate::input::Error;
use crate::model::identity::ApiServer;
use crate::model::text::{duration, excerpt};

pub const REQUESTS_AT_ONCE: usize = 8;
const THROTTLED_PAUSE: Duration = Duration::from_millis(500);

pub struct Api {
    transport: KubeClient,
    deadline: Duration,
    ends: Instant,
}

impl Api {
    /// Finds the credentials, and sends nothing yet.
    pub async fn new(server: &ApiServer) -> Result<Self, Error> {
        let ends = Instant::now() + server.deadline;
        let too_slow =
            |_| Error::new("the kubeconfig's credentials were not ready by the deadline");
        let transport = timeout_at(ends, KubeClient::new(server)).await.map_err(too_slow)??;
        Ok(Self { transport, deadline: server.deadline, ends })
    }

    pub fn address(&self) -> &str {
        &self.transport.address
    }

    pub fn default_namespace(&self) -> &str {
        &self.transport.namespace
    }

    /// `None` where the server says that there is no such thing.
    pub async fn get(&self, path: &str) -> Result<Option<Value>, ApiError> {
        self.ask(Method::GET, path, Vec::new()).await
    }

    /// Reviews are posted, but the server only answers them and stores nothing.
    pub async fn review(&self, path: &str, review: &Value) -> Result<Value, ApiError> {
        let answer = self.ask(Method::POST, path, review.to_string().into_bytes()).await?;
        answer.ok_or_else(|| ApiError::Unexpected(format!("POST {path}: 404 Not Found")))
    }

    async fn ask(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> Result<Option<Value>, ApiError> {
        let exchange = async {
            loop {
                let request = Request::builder()
                    .method(&method)
                    .uri(path)
                    .header(header::ACCEPT, "application/json")
                    .header(header::CONTENT_TYPE, "application/json")
                    .header(header::USER_AGENT, concat!("egress-probe/", env!("CARGO_PKG_VERSION")))
                    .body(body.clone())
                    .map_err(|error| error.to_string())?;
                match self.transport.send(request).await? {
                    (StatusCode::TOO_MANY_REQUESTS, _) => sleep(THROTTLED_PAUSE).await,
                    answer => return Ok(answer),
                }
            }
        };
        let late =
            |_| Err(format!("no response within the deadline of {}", duration(self.deadline)));
        let answer = timeout_at(self.ends, exchange).await.unwrap_or_else(late);
        let (status, body) = answer.map_err(ApiError::Unreachable)?;
        interpret(&format!("{method} {}", excerpt(path)), status, &body)
    }
}

fn interpret(request: &str, status: StatusCode, body: &[u8]) -> Result<Option<Value>, ApiError> {
    let document = serde_json::from_slice::<Value>(body).ok().filter(Value::is_object);
    if status.is_success() {
        let not_json = || ApiError::Unexpected(format!("{request}: {status}, but no JSON object"));
        return document.map(Some).ok_or_else(not_json);
    }
    // Only the API server's own Status counts as a denial: a proxy's 403 says nothing about roles.
    let message =
        document.filter(|it| it["kind"] == "Status").map(|it| text(&it["message"]).to_owned());
    match (status, message) {
        (StatusCode::NOT_FOUND, _) => Ok(None),
        (StatusCode::UNAUTHORIZED, _) => Err(ApiError::Unauthenticated),
        (StatusCode::FORBIDDEN, Some(message)) => {
            Err(ApiError::Forbidden(super::long_excerpt(&message)))
        }
        (_, Some(message)) => {
            Err(ApiError::Unexpected(format!("{request}: {status}: {}", excerpt(&message))))
        }
        (_, None) => Err(ApiError::Unexpected(format!("{request}: {status}"))),
    }
}

/// The outputs of `requests` in their order, with a few of them under way at a time.
pub async fn concurrently<T>(requests: Vec<impl Future<Output = T>>) -> Vec<T> {
    stream::iter(requests).buffered(REQUESTS_AT_ONCE).collect().await
}

/// Where an object lives. No part of it can lead to another path.
pub fn object_path(
    api_version: &str,
    namespace: Option<&str>,
    resource: &str,
    name: &str,
) -> String {
    let within = namespace.map(|name| format!("/namespaces/{}", segment(name))).unwrap_or_default();
    format!("{}{within}/{}/{}", version_path(api_version), segment(resource), segment(name))
}

fn version_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group), segment(version)),
        None => format!("/api/{}", segment(api_version)),
    }
}

fn segment(text: &str) -> impl std::fmt::Display {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, ESCAPED)
}

#[cfg(not(feature = "cluster"))]
mod transport {
    use super::{ApiServer, Error, Request, StatusCode};

    const MISSING: &str = "this build cannot talk to a Kubernetes API server, since it was made \
                           without the cargo feature `cluster`; install a default build";

    pub struct KubeClient {
        pub address: String,
        pub namespace: String,
    }

    impl KubeClient {
        pub async fn new(_: &ApiServer) -> Result<Self, Error> {
            Err(Error::new(MISSING))
        }

        pub async fn send(
            &self,
            _: Request<Vec<u8>>,
        ) -> Result<(StatusCode, bytes::Bytes), String> {
            Err(MISSING.into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_path() {
        let path = object_path("apps/v1", Some("a/b"), "deployments", "../x?watch=1");
        assert_eq!(path, "/apis/apps/v1/namespaces/a%2Fb/deployments/..%2Fx%3Fwatch%3D1");
        assert_eq!(object_path("v1", None, "nodes", "a.b-c"), "/api/v1/nodes/a.b-c");
    }

    #[test]
    fn only_the_servers_own_403_is_a_missing_permission() {
        let read = |status, body: &str| {
            interpret("GET /", StatusCode::from_u16(status).unwrap(), body.as_bytes())
        };
        let status = r#"{"kind": "Status", "message": "no"}"#;
        assert_eq!(read(403, status), Err(ApiError::Forbidden("no".into())));
        assert_eq!(read(403, "<html>"), Err(ApiError::Unexpected("GET /: 403 Forbidden".into())));
        assert_eq!(read(404, status), Ok(None));
        assert_eq!(read(401, status), Err(ApiError::Unauthenticated));
        assert!(matches!(read(200, "<html>"), Err(ApiError::Unexpected(_))));
    }
}
