//! What a pull needs from files: its login, and the registry's folder under `certs.d`.

use std::sync::Arc;

use crate::config::pull_secret::{self, RegistryLogin};
use crate::diagnose::inputs::{bad_file, cannot_run};
use crate::engine::inputs::InputReader;
use crate::model::image::registry_name;
use crate::model::observation::BadFile;
use crate::model::secret::{SecretPath, SecretSource};
use crate::model::{Finding, NetworkCheck};
use crate::observe::files::registry_certs;

const KEY: &str = "authfile";

/// Adds the registry's certificates to the check. A runtime trusts its CAs for the whole pull.
pub async fn read(
    files: &InputReader,
    check: &mut NetworkCheck,
    repository: &str,
) -> Result<Option<RegistryLogin>, Finding> {
    let registry = check.target.written_authority();
    let folders = check.workload.pull.cert_folders.iter();
    let folders = folders.map(|folder| folder.join(registry_name(&registry))).collect();
    let place = (folders, check.workload.trust.process.clone());
    let certs = files
        .registry_certs
        .call(&place, |(folders, process)| registry_certs::find(folders, process.as_ref()));
    let certs = certs.await.map_err(|why| cannot_run(&why))?;
    Arc::make_mut(&mut check.workload).trust.registry_cas.extend(certs.cas);
    let request = Arc::make_mut(&mut check.request);
    request.client_cert = request.client_cert.take().or(certs.client);

    let (path, text) = match &check.workload.pull.secret {
        None => return Ok(None),
        Some(SecretSource::Inline(text)) => (&SecretPath::new("the pull secret"), text.clone()),
        Some(SecretSource::File(path)) => {
            (path, files.secrets.text(path, KEY).await.map_err(|file| bad_file(&file))?)
        }
    };
    pull_secret::login_for(&text, &registry, repository)
        .map_err(|why| bad_file(&BadFile::invalid(path, KEY, &why)))
}
