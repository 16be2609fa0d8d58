//! The TLS handshake, with the peer's chain captured whether or not it verifies.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

use jiff::Timestamp;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, Resumption};
use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
use rustls::crypto::{CryptoProvider, SupportedKxGroup};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::sign::CertifiedKey;
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, ProtocolVersion, SignatureScheme,
};
use tokio::sync::Semaphore;
use tokio_rustls::TlsConnector;

use super::server_hello;
use super::tap::{Stream, Tap};
use crate::input::background;
use crate::model::observation::{Fault, Handshake, Session, TlsVersion};
use crate::model::trial::Hello;
use crate::model::trust::Chain;
use crate::model::{Client, Host, Workload};
use crate::pki::cert::Cert;
use crate::pki::{Trust, VerifiedPeer};

/// How many threads may judge chains by the same roots at once.
const MOST_VERIFYING: usize = 2;
const RENEGOTIATION_INFO: u16 = 0xff01;
/// The length of an RSA-2048 key's SubjectPublicKeyInfo, less some slack for its exponent.
const SHORTEST_RSA_KEY_INFO: usize = 290;

// In Go's order. X25519 comes before the NIST curves, which cost far more where a peer picks them.
pub static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    provider(&[
        kx_group::X25519MLKEM768,
        kx_group::X25519,
        kx_group::SECP256R1,
        kx_group::SECP384R1,
    ])
});
static CLASSICAL: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| provider(&PROVIDER.kx_groups[1..]));

/// One handshake: what to offer, and what has been seen of it so far.
pub struct HandshakeRecorder {
    offer: Offer,
    seen: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    handshake: Handshake,
    /// The peer's chain, until it is judged.
    sent: Option<Arc<[CertificateDer<'static>]>>,
    peer: Option<VerifiedPeer>,
    /// Why the probe itself ended the handshake.
    stopped: Option<Fault>,
}

/// Judges chains off the runtime's thread, since that may read a folder of roots.
/// Each set of roots has its own limit, so a folder that blocks holds up only its own probes.
#[derive(Default)]
pub struct Verifier(Mutex<Vec<(Weak<Trust>, Weak<Semaphore>)>>);

pub struct Offer {
    pub host: Host,
    pub trust: Arc<Trust>,
    pub client: Client,
    pub hello: Hello,
    /// The workload itself sends no post-quantum key share.
    pub small_hello: bool,
    pub alpn: &'static [&'static str],
    pub require_ems: bool,
    pub client_cert: Option<Arc<CertifiedKey>>,
}

impl Offer {
    pub fn usual(
        workload: &Workload,
        trust: &Arc<Trust>,
        host: &Host,
        alpn: &'static [&'static str],
    ) -> Self {
        Self {
            host: host.clone(),
            trust: Arc::clone(trust),
            client: workload.choice.client,
            hello: Hello::Usual,
            small_hello: workload.options.small_hello,
            alpn,
            require_ems: workload.fips,
            client_cert: None,
        }
    }
}

impl Verifier {
    /// Does nothing where no chain has come, or it is judged already.
    pub async fn verify(&self, handshake: &Arc<HandshakeRecorder>) {
        let Some(sent) = handshake.seen().sent.clone() else { return };
        let Offer { trust, host, client, .. } = &handshake.offer;
        if let Some(verdict) = trust.remembered(&sent, host, *client, Timestamp::now()) {
            return handshake.note_verdict(verdict);
        }
        let (handshake, permit) = (Arc::clone(handshake), self.limit(trust).acquire_owned().await);
        // Without a verdict there is no `VerifiedPeer`.
        let _ = background::call(move || {
            handshake.verify(&sent);
            drop(permit);
        })
        .await;
    }

    fn limit(&self, trust: &Arc<Trust>) -> Arc<Semaphore> {
        let mut in_use = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.retain(|(_, limit)| limit.strong_count() > 0);
        let known = in_use.iter().find(|(known, _)| known.as_ptr() == Arc::as_ptr(trust));
        known.and_then(|(_, limit)| limit.upgrade()).unwrap_or_else(|| {
            let limit = Arc::new(Semaphore::new(MOST_VERIFYING));
            in_use.push((Arc::downgrade(trust), Arc::downgrade(&limit)));
            limit
        })
    }
}

impl HandshakeRecorder {
    pub fn new(offer: Offer) -> Arc<Self> {
        Arc::new(Self { offer, seen: Mutex::default() })
    }

    /// It goes on with a peer that does not verify, to learn who answers, unless a client
    /// certificate would then be sent.
    pub async fn run(
        self: &Arc<Self>,
        stream: Stream,
        tap: &Tap,
        verifier: &Verifier,
    ) -> Result<(Stream, Option<VerifiedPeer>), Fault> {
        let name = ServerName::try_from(self.offer.host.bare());
        let name = name.map_err(|_| Fault::Local("TLS cannot carry this host name".into()))?;
        let config = self.config().map_err(|error| Fault::Local(error.to_string()))?;
        let ended = TlsConnector::from(Arc::new(config)).connect(name, stream).await;
        let stream =
            ended.map_err(|error| self.seen().stopped.take().unwrap_or_else(|| error.into()))?;
        self.seen().handshake.session = Some(session(stream.get_ref().1, &tap.traffic().first));
        verifier.verify(self).await;
        let seen = self.seen();
        seen.handshake
            .chain
            .as_ref()
            .ok_or_else(|| Fault::Local("the chain could not be judged".into()))?;
        Ok((Box::new(stream), seen.peer.clone()))
    }

    pub fn handshake(&self) -> Handshake {
        self.seen().handshake.clone()
    }

    fn verify(&self, sent: &[CertificateDer<'_>]) {
        let Offer { trust, host, client, .. } = &self.offer;
        self.note_verdict(trust.verify(sent, host, *client, Timestamp::now()));
    }

    fn note_verdict(&self, (chain, peer): (Arc<Chain>, Option<VerifiedPeer>)) {
        let mut seen = self.seen();
        (seen.handshake.chain, seen.peer, seen.sent) = (Some(chain), peer, None);
    }

    fn config(self: &Arc<Self>) -> Result<ClientConfig, rustls::Error> {
        let Offer { hello, small_hello, alpn, require_ems, .. } = self.offer;
        let provider = if small_hello || hello == Hello::Small { &CLASSICAL } else { &PROVIDER };
        let mut config = ClientConfig::builder_with_provider(Arc::clone(provider))
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::clone(self) as _)
            .with_client_cert_resolver(Arc::clone(self) as _);
        // A resumed session would hide a changed certificate.
        config.resumption = Resumption::disabled();
        config.enable_sni = hello != Hello::NoName;
        config.require_ems = require_ems;
        if hello != Hello::NoAlpn {
            config.alpn_protocols = alpn.iter().map(|&protocol| protocol.into()).collect();
        }
        Ok(config)
    }

    fn seen(&self) -> MutexGuard<'_, Progress> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stop(&self, fault: Fault) -> rustls::Error {
        self.seen().stopped = Some(fault);
        rustls::CertificateError::ApplicationVerificationFailure.into()
    }

    /// Checks against the bare key: webpki would not parse some certificates that clients accept.
    fn check_signature(
        &self,
        leaf: &[u8],
        scheme: SignatureScheme,
        holds: impl FnOnce(&SubjectPublicKeyInfoDer<'_>) -> bool,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = Cert::parse(leaf).map_or(&[][..], |cert| cert.key.info);
        if holds(&key.into()) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        let is_rsa = scheme.as_str().is_some_and(|name| name.starts_with("RSA"));
        let short = is_rsa && (1..SHORTEST_RSA_KEY_INFO).contains(&key.len());
        Err(self.stop(if short { Fault::ShortKey } else { Fault::BadSignature }))
    }
}

impl ServerCertVerifier for HandshakeRecorder {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let sent = std::iter::once(leaf).chain(others).map(|der| der.clone().into_owned());
        let sent: Arc<[_]> = sent.collect();
        if self.offer.client_cert.is_none() {
            // It is judged after the handshake, and only that verdict releases anything.
            self.seen().sent = Some(sent);
            return Ok(ServerCertVerified::assertion());
        }
        // All roots are loaded before a client certificate is offered, so this reads no file.
        self.verify(&sent);
        let peer = self.seen().peer.clone();
        peer.map(|_| ServerCertVerified::assertion()).ok_or_else(|| self.stop(Fault::Untrusted))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.check_signature(leaf, signed.scheme, |key| {
            let Ok(key) = webpki::RawPublicKeyEntity::try_from(key) else { return false };
            let known = PROVIDER.signature_verification_algorithms.mapping.iter();
            let mut algorithms =
                known.filter(|(scheme, _)| *scheme == signed.scheme).flat_map(|(_, all)| *all);
            algorithms.any(|&algorithm| {
                key.verify_signature(algorithm, message, signed.signature()).is_ok()
            })
        })
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &PROVIDER.signature_verification_algorithms;
        self.check_signature(leaf, signed.scheme, |key| {
            rustls::crypto::verify_tls13_signature_with_raw_key(message, key, signed, algorithms)
                .is_ok()
        })
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}

impl ResolvesClientCert for HandshakeRecorder {
    fn resolve(
        &self,
        _issuers: &[&[u8]],
        _schemes: &[SignatureScheme],
    ) -> Option<Arc<CertifiedKey>> {
        let handshake = &mut self.seen().handshake;
        handshake.client_cert_requested = true;
        handshake.client_cert_offered = self.has_certs();
        self.offer.client_cert.clone()
    }

    fn has_certs(&self) -> bool {
        self.offer.client_cert.is_some()
    }
}

impl std::fmt::Debug for HandshakeRecorder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "handshake with {}", self.offer.host)
    }
}

fn provider(groups: &[&'static dyn SupportedKxGroup]) -> Arc<CryptoProvider> {
    Arc::new(CryptoProvider { kx_groups: groups.to_vec(), ..default_provider() })
}

fn session(connection: &ClientConnection, received: &[u8]) -> Session {
    let is_13 = connection.protocol_version() == Some(ProtocolVersion::TLSv1_3);
    let cipher = connection.negotiated_cipher_suite().and_then(|suite| suite.suite().as_str());
    let group = connection.negotiated_key_exchange_group().and_then(|group| group.name().as_str());
    Session {
        version: if is_13 { TlsVersion::V1_3 } else { TlsVersion::V1_2 },
        cipher: cipher.unwrap_or_default().replace("TLS13_", "TLS_"),
        lacks_secure_renegotiation: !is_13
            && server_hello::has_extension(received, RENEGOTIATION_INFO) == Some(false),
        key_exchange: group.map(Into::into),
        alpn: connection.alpn_protocol().map(|name| String::from_utf8_lossy(name).into_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pki::trust::{BundleSource, Origin};

    #[test]
    fn roots_whose_threads_are_all_blocked_hold_up_no_others() {
        let roots = || Trust::only(BundleSource::in_memory(Origin::Given, Arc::default())).into();
        let (verifier, blocked, other) = (Verifier::default(), roots(), roots());
        let take = |trust| verifier.limit(trust).try_acquire_owned().ok();
        let held: Vec<_> = std::iter::from_fn(|| take(&blocked)).take(100).collect();
        assert_eq!((held.len(), take(&other).is_some()), (MOST_VERIFYING, true));
    }
}
