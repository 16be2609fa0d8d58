//! `cert` and `bundle`, and the files that they and `check` write on request.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::Output;
use crate::input::Error;
use crate::model::secret::SecretPath;
use crate::model::text::{count, printable};
use crate::model::trust::{BundleCheck, CertCheck, TrustSettings};
use crate::model::{Check, Client, ClientChoice, Probe, Report};
use crate::observe::files::access;
use crate::pki::bundle::to_pem;

#[derive(clap::Args)]
pub struct CertArgs {
    /// The certificate, in PEM or DER, with any intermediates after it
    file: PathBuf,
    /// A name or an address that it must be valid for. Repeat it, or separate several by commas
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = name)]
    san: Vec<String>,
    /// The private key that must belong to it
    #[arg(long, value_name = "FILE")]
    key: Option<SecretPath>,
    /// The user who must be able to read the certificate and the key, as a name or an ID
    #[arg(long, value_name = "USER[:GROUP]", value_parser = account)]
    readable_by: Option<String>,
    /// Verify its chain against this CA bundle
    #[arg(long, value_name = "FILE")]
    trust_bundle: Option<PathBuf>,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct BundleArgs {
    /// The trust bundle: PEM, a JKS or PKCS#12 store, or a folder
    file: PathBuf,
    /// A copy that must hold the same certificates, in any order
    #[arg(long, value_name = "FILE")]
    copy: Option<PathBuf>,
    /// Write the bundle's complete certificates to this new file, as PEM without duplicates
    #[arg(long, value_name = "FILE")]
    save_repaired: Option<PathBuf>,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
struct Rules {
    /// The client whose rules decide the status: go, curl, python, java or node [default: go]
    #[arg(long, ignore_case = true, hide_possible_values = true, value_name = "NAME")]
    client: Option<Client>,
    /// A file with the password of a JKS or PKCS#12 store [default: changeit, or none]
    #[arg(long, value_name = "FILE")]
    trust_store_password_file: Option<SecretPath>,
}

impl CertArgs {
    pub async fn run(self) -> Result<ExitCode, Error> {
        let name = self.file.display().to_string();
        let choice = ClientChoice::of(self.rules.client);
        let password_file = self.rules.trust_store_password_file;
        let only = |bundle| TrustSettings { password_file, ..TrustSettings::only(bundle, choice) };
        let check = CertCheck {
            file: self.file,
            sans: self.san,
            key: self.key,
            readable_by: self.readable_by,
            trust: self.trust_bundle.map(only),
            choice,
        };
        let report = self.output.probe(&[Probe::new(name, Check::Cert(Box::new(check)))]).await;
        Ok(self.output.print(&report))
    }
}

impl BundleArgs {
    pub async fn run(self) -> Result<ExitCode, Error> {
        let name = self.file.display().to_string();
        let choice = ClientChoice::of(self.rules.client);
        let password_file = self.rules.trust_store_password_file;
        let check = BundleCheck { file: self.file, copy: self.copy, password_file, choice };
        let mut report =
            self.output.probe(&[Probe::new(name, Check::Bundle(Box::new(check)))]).await;
        if let Some(path) = &self.save_repaired {
            let note = save_repaired(&report, path).map_err(|error| Error::in_file(path, error))?;
            report.notes.push(note);
        }
        Ok(self.output.print(&report))
    }
}

/// Writes each result's chain to `NAME.chain.pem` in the folder, as the peer sent it.
pub fn save_chains(report: &Report, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let mut taken = HashSet::new();
    for (index, result) in report.results.iter().enumerate().filter(|(_, r)| !r.chain.is_empty()) {
        let mut name = file_name(&result.name);
        while !taken.insert(name.to_lowercase()) {
            name += &format!("-{}", index + 1);
        }
        let seen = result.started.map(|time| format!(" at {time:.0}")).unwrap_or_default();
        let target = printable(result.target.as_deref().unwrap_or(&result.name));
        let mut text = format!(
            "# Seen for {target}{seen}. For diagnosis only: do not use it as a CA bundle.\n"
        );
        for cert in &result.chain {
            text += &format!(
                "# Subject: {}\n# Issuer: {}\n# SHA-256: {}\n",
                cert.subject, cert.issuer, cert.sha256
            );
            text += &to_pem(&cert.der);
        }
        fs::write(folder.join(format!("{name}.chain.pem")), text)?;
    }
    Ok(())
}

/// A probe's name may be a URL, and must not lead out of the folder.
fn file_name(probe: &str) -> String {
    let words = probe.split(|c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '_');
    let words = words.map(|word| word.trim_matches('.')).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-");
    name.truncate(100);
    if name.is_empty() { "probe".into() } else { name }
}

/// Never replaces a file: the damaged original is the only record of what could not be saved.
fn save_repaired(report: &Report, path: &Path) -> io::Result<String> {
    let mut seen = HashSet::new();
    let certs = report.results.iter().flat_map(|result| &result.chain);
    let blocks = certs.filter(|cert| seen.insert(&cert.sha256));
    let text: String =
        blocks.map(|cert| format!("# {}\n{}", cert.subject, to_pem(&cert.der))).collect();
    if text.is_empty() {
        return Ok(format!(
            "No complete certificate was found, so {} was not written.",
            path.display()
        ));
    }
    fs::File::create_new(path)?.write_all(text.as_bytes())?;
    Ok(format!("Wrote {} to {}.", count(seen.len(), "certificate"), path.display()))
}

/// An unset shell variable must not turn into "SAN missing".
fn name(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| !name.is_empty()).ok_or("expected a name")
}

/// A misspelt user is a usage error. As a finding, it could make a script change a correct file.
fn account(text: &str) -> Result<String, String> {
    let user = name(text)?;
    access::look_up(&user)
        .map_err(|reason| format!("{reason}; numeric IDs work too, as in 1001:1001"))?;
    Ok(user)
}
