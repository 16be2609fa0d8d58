//! A route becomes a stream to the target.

pub mod connect;
mod dns;
mod socks;
mod tcp;

use std::net::IpAddr;
use std::time::Duration;

use socket2::SockRef;

pub use self::dns::Resolver;
use super::attempt::{Attempt, Goal};
use super::message::{Forward, Recipient};
use super::recorder::Recorder;
use super::tap::Stream;
use super::tls::{HandshakeRecorder, Offer};
use crate::model::Host;
use crate::model::observation::{Fault, SocksReply};
use crate::model::probe::Family;
use crate::model::report::Phase;
use crate::model::route::{Proxy, ProxyScheme, Route};
use crate::model::secret::Login;

/// Linux sends a lost SYN again after a second.
const LONGEST_SILENCE_WAIT: Duration = Duration::from_millis(1200);

pub struct Dialled<'a> {
    pub stream: Stream,
    /// Set where the stream ends at a proxy, which takes plain HTTP requests on to the target.
    pub forward: Option<Forward<'a>>,
}

/// `None` where the attempt's goal lies before the target.
pub async fn dial<'a>(
    recorder: &mut Recorder<'a>,
    resolver: &Resolver,
) -> Result<Option<Dialled<'a>>, Fault> {
    let attempt = recorder.attempt;
    let (target, client) = (&attempt.check.target, attempt.check.workload.choice.client);
    let mut host = attempt.check.request.address.map_or_else(|| target.host.clone(), Host::Ip);
    let Route::Proxy(proxy) = attempt.route else {
        let stream = open(recorder, resolver, &host, target.port).await?;
        return Ok(Some(Dialled { stream, forward: None }));
    };
    if proxy.scheme == ProxyScheme::Socks5 && client.profile().proxy_url.resolves_for_socks5 {
        host = Host::Ip(resolve(recorder, resolver, &host).await?[0]);
    }
    let stream = open(recorder, resolver, &proxy.host, proxy.port).await?;
    if attempt.stops_before(Phase::ProxyTls) {
        return Ok(None);
    }
    let (stream, recipient) = match proxy.scheme {
        ProxyScheme::Https => secure_proxy(recorder, stream, proxy).await?,
        _ => (stream, Recipient::Unencrypted),
    };
    let login = recipient.login_of(proxy);
    match attempt.goal {
        Goal::GreetProxy => greet(recorder, stream, proxy, &host).await.map(|()| None),
        _ if attempt.stops_before(Phase::Tunnel) => Ok(None),
        _ if target.scheme.is_plain_http() && !proxy.scheme.is_socks() => {
            Ok(Some(Dialled { stream, forward: Some(Forward { host, login }) }))
        }
        _ => {
            let stream = tunnel(recorder, stream, proxy.scheme, login, &host).await?;
            attempt.granted.inspect(|granted| granted.notify_one());
            Ok(Some(Dialled { stream, forward: None }))
        }
    }
}

/// Never empty.
async fn resolve(
    recorder: &mut Recorder<'_>,
    resolver: &Resolver,
    host: &Host,
) -> Result<Vec<IpAddr>, Fault> {
    let name = match host {
        Host::Ip(address) => return Ok(vec![*address]),
        Host::Name(name) => name,
    };
    recorder.enter(Phase::Dns);
    recorder.seen.looked_up = Some(host.clone());
    let workload = &recorder.attempt.check.workload;
    let mut addresses = resolver.lookup(name, workload, &mut recorder.seen.own_lookup).await?;
    let family = workload.family;
    addresses.retain(|&address| family.is_none_or(|family| family == Family::of(address)));
    if addresses.is_empty() {
        return Err(Fault::NoSuchName("it has no address of the IP version asked for".into()));
    }
    Ok(addresses)
}

async fn open(
    recorder: &mut Recorder<'_>,
    resolver: &Resolver,
    host: &Host,
    port: u16,
) -> Result<Stream, Fault> {
    let first_hop = recorder.attempt.first_hop;
    recorder.seen.resolved = match first_hop.address {
        Some(address) => vec![address],
        None => resolve(recorder, resolver, host).await?,
    };
    recorder.enter(Phase::Connect);
    let (seen, workload) = (&mut recorder.seen, &recorder.attempt.check.workload);
    let wait = tcp::SilenceWait {
        time: LONGEST_SILENCE_WAIT.min(recorder.attempt.time / 3),
        for_other_ip_version: !workload.choice.client.profile().wire.races_ip_versions,
    };
    let (small_packets, suspender) = (first_hop.small_packets, recorder.attempt.suspender);
    let stream =
        tcp::connect(&seen.resolved, port, wait, small_packets, suspender, &mut seen.addresses)
            .await?;
    (seen.local, seen.remote) = (stream.local_addr().ok(), stream.peer_addr().ok());
    if recorder.attempt.check.request.hold.is_some() {
        recorder.socket = Some(SockRef::from(&stream).try_clone()?);
    }
    Ok(Box::new(stream))
}

async fn secure_proxy(
    recorder: &mut Recorder<'_>,
    stream: Stream,
    proxy: &Proxy,
) -> Result<(Stream, Recipient), Fault> {
    let stream = recorder.start(Phase::ProxyTls, stream);
    let Attempt { check, trust, .. } = recorder.attempt;
    let trust = trust.of_proxy.as_ref().unwrap_or(trust);
    let offer = Offer::usual(
        &check.workload,
        trust,
        &proxy.host,
        check.workload.choice.client.profile().wire.proxy_alpn,
    );
    let handshake = recorder.proxy_tls.insert(HandshakeRecorder::new(offer));
    let (stream, peer) = handshake.run(stream, &recorder.tap, recorder.verifier).await?;
    Ok((stream, Recipient::Verified(peer.ok_or(Fault::Untrusted)?)))
}

async fn tunnel(
    recorder: &mut Recorder<'_>,
    stream: Stream,
    scheme: ProxyScheme,
    login: Option<&Login>,
    host: &Host,
) -> Result<Stream, Fault> {
    let mut stream = recorder.start(Phase::Tunnel, stream);
    let (port, seen) = (recorder.attempt.check.target.port, &mut recorder.seen);
    if !scheme.is_socks() {
        return connect::tunnel(stream, &format!("{host}:{port}"), login, seen).await;
    }
    match seen.socks_reply.insert(socks::request(&mut stream, host, port, login).await?) {
        SocksReply::Code(0) => Ok(stream),
        _ => Err(Fault::Declined),
    }
}

async fn greet(
    recorder: &mut Recorder<'_>,
    stream: Stream,
    proxy: &Proxy,
    host: &Host,
) -> Result<(), Fault> {
    match proxy.scheme {
        ProxyScheme::Https => {}
        ProxyScheme::Http => drop(tunnel(recorder, stream, proxy.scheme, None, host).await?),
        ProxyScheme::Socks5 | ProxyScheme::Socks5h => {
            socks::greet(&mut recorder.start(Phase::Tunnel, stream), true).await?;
            recorder.seen.socks_reply = Some(SocksReply::Greeted);
        }
    }
    Ok(())
}
