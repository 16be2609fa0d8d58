//! One request and its answer, over HTTP/1.1 or HTTP/2.

use std::sync::{Arc, Mutex, PoisonError};

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::client::conn::{http1, http2};
use hyper::rt::Executor;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::task::JoinSet;

use super::body_search::BodySearch;
use crate::model::observation::{Fault, Response};
use crate::observe::message::{HttpRequest, MAX_HEADERS};
use crate::observe::payload::Payload;
use crate::observe::tap::{MAX_HEAD_BYTES, Stream, Tap};

/// An answer whose body is still to come. Dropping it closes the connection.
pub struct Pending {
    body: Incoming,
    tap: Tap,
    /// Without it, the connection is closed after the answer.
    sender: Option<RequestSender>,
    upgrade: Option<OnUpgrade>,
    /// Is given the body as it is read.
    pub search: Option<Box<BodySearch>>,
    _connection: Tasks,
}

enum RequestSender {
    Http1(http1::SendRequest<Payload>),
    Http2(http2::SendRequest<Payload>),
}

/// `tap` must be on `stream`. The request's version chooses the protocol.
pub async fn send(
    stream: Stream,
    tap: &Tap,
    request: HttpRequest,
    is_reused: bool,
) -> Result<(Response, Pending), Fault> {
    let tasks = Tasks::default();
    let sender = handshake(TokioIo::new(stream), request.version(), &tasks).await;
    let mut sender = sender.map_err(|error| fault(&error, tap))?;
    let (mut head, body) =
        sender.send(request).await.map_err(|error| fault(&error, tap))?.into_parts();
    let response = Response {
        version: head.version,
        status: head.status,
        headers: head.headers,
        ..Response::default()
    };
    let (sender, upgrade) = (is_reused.then_some(sender), head.extensions.remove());
    Ok((
        response,
        Pending { body, tap: tap.clone(), sender, upgrade, search: None, _connection: tasks },
    ))
}

async fn handshake(
    io: TokioIo<Stream>,
    version: http::Version,
    tasks: &Tasks,
) -> hyper::Result<RequestSender> {
    if version == http::Version::HTTP_2 {
        let (sender, connection) = http2::Builder::new(tasks.spawner())
            .max_header_list_size(MAX_HEAD_BYTES as u32)
            .handshake(io)
            .await?;
        tasks.spawner().execute(connection);
        Ok(RequestSender::Http2(sender))
    } else {
        let (sender, connection) = http1::Builder::new()
            .title_case_headers(true)
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .max_headers(MAX_HEADERS)
            .max_buf_size(MAX_HEAD_BYTES)
            .handshake(io)
            .await?;
        tasks.spawner().execute(connection.with_upgrades());
        Ok(RequestSender::Http1(sender))
    }
}

impl RequestSender {
    async fn send(&mut self, request: HttpRequest) -> hyper::Result<http::Response<Incoming>> {
        match self {
            Self::Http1(sender) => sender.send_request(request).await,
            Self::Http2(sender) => sender.send_request(request).await,
        }
    }
}

impl Pending {
    /// Reads to the body's end or past `limit`, and keeps its first `keep` bytes.
    pub async fn read_into(
        &mut self,
        response: &mut Response,
        keep: usize,
        limit: u64,
    ) -> Result<(), Fault> {
        while let Some(frame) = self.body.frame().await {
            match frame.map_err(|error| fault(&error, &self.tap))?.into_data() {
                Ok(data) => {
                    response.body_bytes += data.len() as u64;
                    let room = keep - response.body.len();
                    response.body.extend_from_slice(&data[..data.len().min(room)]);
                    if let Some(search) = &mut self.search {
                        search.feed(&data, &mut response.search_time).await;
                    }
                }
                Err(frame) => response.trailers = frame.into_trailers().ok().map(Box::new),
            }
            if response.body_bytes > limit && !self.body.is_end_stream() {
                return Ok(());
            }
        }
        response.complete = true;
        Ok(())
    }

    pub fn end_search(&mut self, response: &mut Response) {
        if let Some(search) = self.search.take() {
            response.has_pattern = Some(search.finish());
        }
    }

    pub fn has_known_length(&self) -> bool {
        self.body.size_hint().exact().is_some()
    }

    pub fn is_closed(&self) -> bool {
        self.sender.as_ref().is_none_or(|sender| match sender {
            RequestSender::Http1(sender) => sender.is_closed(),
            RequestSender::Http2(sender) => sender.is_closed(),
        })
    }

    /// Sends another request on the connection, and waits for its answer's headers.
    pub async fn ask_again(&mut self, request: HttpRequest) -> Result<(), Fault> {
        let sender = self.sender.as_mut().ok_or(Fault::Closed)?;
        if let RequestSender::Http1(sender) = sender {
            sender.ready().await.map_err(|error| fault(&error, &self.tap))?;
        }
        sender.send(request).await.map(drop).map_err(|error| fault(&error, &self.tap))
    }

    /// The connection itself, after a 101.
    pub async fn upgraded(&mut self) -> Result<Stream, Fault> {
        let upgraded = self.upgrade.take().ok_or(Fault::Closed)?.await;
        Ok(Box::new(TokioIo::new(upgraded.map_err(|error| fault(&error, &self.tap))?)))
    }
}

fn fault(error: &hyper::Error, tap: &Tap) -> Fault {
    let causes =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let root = causes.last().unwrap_or(error);
    if root.downcast_ref().is_some_and(h2::Error::is_remote) {
        Fault::Cancelled(root.to_string())
    } else if error.is_parse() {
        Fault::Protocol(root.to_string())
    } else if let Some(fault) = tap.fault() {
        fault
    } else if tap.ended() {
        Fault::Closed
    } else {
        Fault::Protocol(root.to_string())
    }
}

/// The tasks that drive a connection. They end with it, even when the peer never lets go.
#[derive(Default)]
struct Tasks(Arc<Mutex<JoinSet<()>>>);

#[derive(Clone)]
struct Spawner(std::sync::Weak<Mutex<JoinSet<()>>>);

impl Tasks {
    fn spawner(&self) -> Spawner {
        Spawner(Arc::downgrade(&self.0))
    }
}

impl<F: Future + Send + 'static> Executor<F> for Spawner {
    fn execute(&self, task: F) {
        if let Some(tasks) = self.0.upgrade() {
            // A connection's error also reaches the request or the body that waits on it.
            tasks.lock().unwrap_or_else(PoisonError::into_inner).spawn(async { drop(task.await) });
        }
    }
}
