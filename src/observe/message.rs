//! What a probe sends, and to whom it may go.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, Version};
use rustls::sign::CertifiedKey;

use super::files::secrets::SecretFiles;
use super::payload::Payload;
use crate::model::observation::{BadFile, USER_AGENT};
use crate::model::route::Proxy;
use crate::model::secret::{Login, SecretSource, is_harmless_header};
use crate::model::{Host, NetworkCheck, Secret, Target};
use crate::pki::VerifiedPeer;

pub const MAX_HEADERS: usize = 500;
/// An answer that goes on past this has shown that the path works.
pub const MAX_BODY_BYTES: usize = 1 << 20;
/// Enough of a body to tell a proxy's page by.
pub const ERROR_PAGE_BYTES: usize = 16 << 10;
/// An uncompressed message of no bytes, which every protobuf type accepts.
const EMPTY_GRPC_MESSAGE: &[u8] = &[0; 5];

pub type HttpRequest = http::Request<Payload>;

/// Someone who may be sent secrets.
pub enum Recipient {
    Verified(VerifiedPeer),
    /// The user chose a scheme without TLS, so there is nothing to verify.
    Unencrypted,
}

/// The user's request. Its path, headers and body are out of reach until there is a `Recipient`.
pub struct Confidential {
    message: Message,
    client_cert: Option<Arc<CertifiedKey>>,
}

/// A request, less what depends on the connection.
pub struct Message {
    method: Method,
    path: String,
    headers: HeaderMap,
    body: Payload,

    /// How much of the answer's body to keep.
    pub(super) keep: usize,
}

/// A plain HTTP request that goes to a proxy, which is told where to take it.
#[derive(Clone)]
pub struct Forward<'a> {
    pub host: Host,
    pub login: Option<&'a Login>,
}

impl Recipient {
    pub(super) fn login_of<'a>(&self, proxy: &'a Proxy) -> Option<&'a Login> {
        proxy.login.as_ref()
    }
}

impl Confidential {
    pub async fn prepare(
        check: &NetworkCheck,
        keeps_body: bool,
        files: &SecretFiles,
    ) -> Result<Self, BadFile> {
        let NetworkCheck { target, request, .. } = check;
        let client_cert = match &request.client_cert {
            Some(pair) => Some(files.client_cert(pair).await?),
            None => None,
        };
        let mut message = Message {
            method: request.method.clone(),
            path: target.request_path().into(),
            headers: HeaderMap::new(),
            body: match &request.body {
                Some(text) => Payload::of(Bytes::from_owner(text.clone())),
                None => request.upload.map(Payload::zeros).unwrap_or_default(),
            },

            keep: if keeps_body { MAX_BODY_BYTES } else { ERROR_PAGE_BYTES },
        };
        for (name, source) in &request.headers {
            message.headers.append(name, header_value(name.as_str(), source, files).await?);
        }
        if let Some(value) = target.login.as_deref().and_then(basic) {
            message.headers.entry(header::AUTHORIZATION).or_insert(value);
        }
        if target.scheme.is_grpc() {
            message.method = Method::POST;
            message.body = Payload::of(EMPTY_GRPC_MESSAGE);
            message
                .headers
                .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
            message.headers.insert(header::TE, HeaderValue::from_static("trailers"));
        }
        Ok(Self { message, client_cert })
    }

    /// The header values, which a peer may echo.
    pub fn secrets(&self) -> impl Iterator<Item = Secret> {
        let headers = self.message.headers.iter().filter(|(name, _)| !is_harmless_header(name));
        let values = headers.filter_map(|(_, value)| value.to_str().ok());
        // A short token after its scheme is too short to be found as a part of the whole.
        values.flat_map(|value| value.rsplit(' ').take(1).chain([value])).map(Secret::new)
    }

    pub(super) fn release(&self, _to: &Recipient) -> &Message {
        &self.message
    }

    /// TLS 1.3 asks for it before it shows the server's chain. So a handshake that is given it ends
    /// at a chain that does not verify, before it is sent.
    pub(super) fn client_cert(&self) -> Option<Arc<CertifiedKey>> {
        self.client_cert.clone()
    }
}

impl Message {
    /// Holds nothing of the user's.
    pub(super) fn bare_head() -> Self {
        Self {
            method: Method::HEAD,
            path: "/".into(),
            headers: HeaderMap::new(),
            body: Payload::default(),

            keep: 0,
        }
    }

    /// A GET for the same path, with these headers on top of the user's.
    pub(super) fn as_get_with(
        &self,
        more: impl Iterator<Item = (HeaderName, HeaderValue)>,
    ) -> Self {
        let mut headers = self.headers.clone();
        headers.extend(more.collect::<HeaderMap>());
        let (method, path) = (Method::GET, self.path.clone());
        Self { method, path, headers, body: Payload::default(), keep: self.keep }
    }

    pub(super) fn user_agent(&self) -> Option<String> {
        self.headers.get(header::USER_AGENT)?.to_str().ok().map(Into::into)
    }

    pub(super) fn to(
        &self,
        target: &Target,
        version: Version,
        forward: Option<Forward<'_>>,
    ) -> http::Result<HttpRequest> {
        let authority = |host: &Host| match target.port {
            port if port == target.scheme.default_port().unwrap_or(443) => host.to_string(),
            port => format!("{host}:{port}"),
        };
        let mut headers = self.headers.clone();
        let host =
            headers.remove(header::HOST).map_or_else(|| authority(&target.host).try_into(), Ok)?;
        let uri = http::Uri::builder().path_and_query(&self.path);
        let uri = match &forward {
            _ if version == Version::HTTP_2 => {
                let scheme = if target.scheme.uses_tls() { "https" } else { "http" };
                uri.scheme(scheme).authority(host.as_bytes())
            }
            Some(forward) => uri.scheme("http").authority(authority(&forward.host)),
            None => uri,
        };
        let mut request =
            http::Request::builder().method(&self.method).uri(uri.build()?).version(version);
        if version != Version::HTTP_2 {
            request = request.header(header::HOST, host);
        }
        if let Some(value) = forward.and_then(|forward| basic(forward.login?)) {
            request = request.header(header::PROXY_AUTHORIZATION, value);
        }
        headers.entry(header::USER_AGENT).or_insert(HeaderValue::from_static(USER_AGENT));
        let mut request = request.body(self.body.clone())?;
        request.headers_mut().extend(headers);
        Ok(request)
    }
}

async fn header_value(
    name: &str,
    source: &SecretSource,
    files: &SecretFiles,
) -> Result<HeaderValue, BadFile> {
    const KEY: &str = "header_files";
    let file = match source {
        // The config has checked it.
        SecretSource::Inline(text) => {
            return Ok(sensitive(text.expose()).unwrap_or(HeaderValue::from_static("")));
        }
        SecretSource::File(file) => file,
    };
    let line = files.line(file, KEY).await?;
    // A file for curl's `-H @FILE` has the name too.
    let named = line.expose().split_once(':').filter(|it| it.0.trim().eq_ignore_ascii_case(name));
    sensitive(named.map_or(line.expose(), |(_, value)| value).trim())
        .ok_or_else(|| BadFile::invalid(file, KEY, "expected only printable ASCII characters"))
}

fn basic(login: &Login) -> Option<HeaderValue> {
    sensitive(&format!("Basic {}", login.basic_token().expose()))
}

fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
