//! A kubeconfig's `certificate-authority`, as Go takes it: the server's certificate is issued by
//! one of its certificates, or is one of them.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::{ParsedCertificate, VerifierBuilderError};
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

#[derive(Debug)]
pub struct AuthorityVerifier {
    listed: Vec<CertificateDer<'static>>,
    issued: Arc<WebPkiServerVerifier>,
}

impl AuthorityVerifier {
    pub fn new(certificates: &[Vec<u8>]) -> Result<Self, VerifierBuilderError> {
        let listed: Vec<_> = certificates.iter().cloned().map(CertificateDer::from).collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed.iter().cloned());
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let issued = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build()?;
        Ok(Self { listed, issued })
    }
}

impl ServerCertVerifier for AuthorityVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.listed.contains(leaf) {
            return self.issued.verify_server_cert(leaf, intermediates, name, ocsp, now);
        }
        check_dates_and_usage(leaf, now)?;
        verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.issued.verify_tls12_signature(message, cert, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.issued.verify_tls13_signature(message, cert, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.issued.supported_verify_schemes()
    }
}

fn check_dates_and_usage(der: &[u8], now: UnixTime) -> Result<(), CertificateError> {
    let (_, cert) =
        x509_parser::parse_x509_certificate(der).map_err(|_| CertificateError::BadEncoding)?;
    let usage = cert.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
    let (validity, now) = (cert.validity(), now.as_secs().cast_signed());
    if now < validity.not_before.timestamp() {
        Err(CertificateError::NotValidYet)
    } else if now > validity.not_after.timestamp() {
        Err(CertificateError::Expired)
    } else if usage.is_some_and(|usage| !usage.value.server_auth && !usage.value.any) {
        Err(CertificateError::InvalidPurpose)
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_listed_certificate_still_needs_its_name_and_its_dates() {
        let make = || rcgen::generate_simple_self_signed(["api.test".into()]).unwrap().cert;
        let (listed, other) = (make(), make());
        let verifier = AuthorityVerifier::new(&[listed.der().to_vec()]).unwrap();
        let accepts = |cert: &rcgen::Certificate, name: &str, year: u64| {
            let now = UnixTime::since_unix_epoch(Duration::from_hours((year - 1970) * 8766));
            verifier
                .verify_server_cert(cert.der(), &[], &name.try_into().unwrap(), &[], now)
                .is_ok()
        };
        assert!(accepts(&listed, "api.test", 2030));
        assert!(!accepts(&other, "api.test", 2030));
        assert!(!accepts(&listed, "other.test", 2030));
        assert!(!accepts(&listed, "api.test", 1971) && !accepts(&listed, "api.test", 5000));
    }
}
