//! Passwords, header values and client certificates in files. They are read on every run, so that
//! a changed file takes effect without a restart.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use crate::input;
use crate::input::background::SharedCalls;
use crate::model::Secret;
use crate::model::observation::{BadFile, Fault, FileProblem};
use crate::model::probe::ClientCert;
use crate::model::secret::SecretPath;
use crate::observe::tls::PROVIDER;

#[derive(Default)]
pub struct SecretFiles(SharedCalls<PathBuf, Result<Secret, (PathBuf, FileProblem)>>);

impl SecretFiles {
    /// The value in a file of one line.
    pub async fn line(&self, path: &SecretPath, key: &'static str) -> Result<Secret, BadFile> {
        let line = input::only_line(self.text(path, key).await?.expose()).map(Secret::new);
        line.map_err(|why| BadFile::invalid(path, key, &why))
    }

    pub async fn client_cert(&self, files: &ClientCert) -> Result<Arc<CertifiedKey>, BadFile> {
        let ClientCert { cert, key } = files;
        let pem = self.text(cert, "client_cert").await?;
        let chain: Result<Vec<_>, _> =
            CertificateDer::pem_slice_iter(pem.expose().as_bytes()).collect();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain
            .ok_or_else(|| bad_pem(cert, "client_cert", &pem, "expected certificates in PEM"))?;
        let pem = self.text(key, "client_key").await?;
        let private = PrivateKeyDer::from_pem_slice(pem.expose().as_bytes()).ok();
        let signer = private.and_then(|key| PROVIDER.key_provider.load_private_key(key).ok());
        let expected =
            "expected an unencrypted RSA (2048 bits or more), ECDSA or Ed25519 key in PEM";
        let signer = signer.ok_or_else(|| bad_pem(key, "client_key", &pem, expected))?;
        let pair = CertifiedKey::new(chain, signer);
        if pair.keys_match() == Err(rustls::InconsistentKeys::KeyMismatch.into()) {
            let problem = FileProblem::KeyMismatch;
            return Err(BadFile {
                path: key.path.clone(),
                key: "client_key",
                line: key.line,
                problem,
            });
        }
        Ok(Arc::new(pair))
    }

    pub async fn text(&self, file: &SecretPath, key: &'static str) -> Result<Secret, BadFile> {
        let text = self.0.call(&file.path, |path| read(path)).await;
        let text = text.unwrap_or_else(|why| Err((PathBuf::new(), FileProblem::Local(why))));
        text.map_err(|(path, problem)| BadFile { path, key, line: file.line, problem })
    }
}

fn bad_pem(file: &SecretPath, key: &'static str, pem: &Secret, expected: &str) -> BadFile {
    let cause = input::pasted::in_pem(pem.expose()).map(|cause| format!("; {cause}"));
    BadFile::invalid(file, key, &format!("{expected}{}", cause.unwrap_or_default()))
}

/// The error has only the part of the path that is safe to show.
fn read(path: &Path) -> Result<Secret, (PathBuf, FileProblem)> {
    input::read(path).map(|bytes| Secret::new(input::text(&bytes))).map_err(|error| {
        let (kind, why) = (error.kind(), error.to_string());
        let problem = match error.into() {
            Fault::Local(_) => FileProblem::Local(why),
            _ => FileProblem::Io(kind, why),
        };
        (input::existing_part(path), problem)
    })
}
