//! One protocol on a dialled stream.

mod body_search;
mod grpc;
mod hold;
mod http;
mod legacy_hello;
mod tls;
mod transport;
pub mod websocket;

use super::dial::Dialled;
use super::recorder::Recorder;
use crate::model::Scheme;
use crate::model::observation::Fault;
use crate::model::report::Phase;

pub async fn run(recorder: &mut Recorder<'_>, dialled: Dialled<'_>) -> Result<(), Fault> {
    let Dialled { stream, forward } = dialled;
    if forward.is_none() && recorder.attempt.stops_before(Phase::Tls) {
        return Ok(());
    }
    match recorder.attempt.check.target.scheme {
        Scheme::Tcp => Ok(()),
        Scheme::Http | Scheme::GrpcPlaintext => http::plain(recorder, stream, forward).await,
        Scheme::Https | Scheme::Image => tls::https(recorder, stream).await,
        Scheme::Tls => tls::handshake_only(recorder, stream).await,
        Scheme::Wss => websocket::secure(recorder, stream).await,
        Scheme::Ws => websocket::plain(recorder, stream, forward).await,
        Scheme::Grpc => grpc::call(recorder, stream).await,
    }
}
