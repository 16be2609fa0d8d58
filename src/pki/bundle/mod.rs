//! A file of certificates: what its author meant it to hold, and what each client loads from it.

mod built_in;
mod damage;
mod jks;
pub mod key_store;
mod pem;
mod pkcs12;
mod salvage;

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use rustls::pki_types::CertificateDer;

pub use self::damage::{Damage, DamageKind};
use self::key_store::{StoreError, StoredCert};
pub use self::pem::to_pem;
use super::cert::Cert;
use super::content::Conditions;
use super::digest::sha256;
use super::name::Name;
use crate::client::chain::PemReader;
use crate::model::trust::CertFault;
use crate::model::{Client, PerClient, Secret};

#[derive(Clone, Debug, Default)]
pub struct Bundle {
    /// Every certificate that can be made out, in the file's order.
    pub entries: Vec<BundleEntry>,
    pub damage: Vec<Damage>,
    /// The line of the block for which a client refuses the whole file, for each that does.
    pub refusals: Vec<(Client, usize)>,
    /// The labels of the blocks that are no certificates, such as "PRIVATE KEY".
    pub other_blocks: Vec<String>,
    pub bytes: usize,
    pub form: BundleForm,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BundleForm {
    #[default]
    Text,
    /// A `line` is then the number of an entry.
    KeyStore,
    Folder,
}

#[derive(Clone, Debug)]
pub struct BundleEntry {
    pub der: CertificateDer<'static>,
    pub line: usize,
    /// Whether the client ends up with this certificate, from this copy of it or another.
    pub loaded: PerClient<bool>,
    subject_index: u64,
}

impl Bundle {
    pub fn parse(bytes: &[u8]) -> Self {
        let found = salvage::scan(bytes);
        // Every client reads a flawless file alike, which saves more passes over it.
        let decoded = PerClient::from_profiles(|profile| {
            (!found.flawless).then(|| pem::decode(bytes, profile.chain.pem))
        });
        let mut bundle =
            Self { other_blocks: found.other_blocks, bytes: bytes.len(), ..Self::default() };
        let mut lines = Lines { bytes, offset: 0, line: 1 };
        let mut stops = PerClient::from_fn(|client| {
            Some(lines.clone().at(decoded[client].as_ref()?.stops_at?))
        });
        for piece in found.pieces {
            let is_decoded = PerClient::from_fn(|client| {
                decoded[client].as_ref().is_none_or(|own| own.certs.contains(&piece.der))
            });
            let line = lines.at(piece.offset);
            bundle.add(piece, line, is_decoded, &mut stops);
        }
        for (client, line) in stops.iter().filter_map(|(client, line)| Some((client, (*line)?))) {
            bundle.refuse(client, line);
        }
        bundle
    }

    /// The trusted certificates of a JKS or PKCS#12 store. Each password is tried in turn.
    pub fn of_key_store(bytes: &[u8], passwords: &[Option<Secret>]) -> Result<Self, StoreError> {
        let open = |password: &Option<Secret>| {
            let password = password.as_ref().map(Secret::expose);
            if jks::is_one(bytes) {
                jks::read(bytes, password)
            } else {
                pkcs12::read(bytes, password)
            }
        };
        let mut opened = open(passwords.first().unwrap_or(&None));
        for password in passwords.iter().skip(1) {
            if matches!(opened, Err(StoreError::WrongPassword)) {
                opened = open(password);
            }
        }
        let mut bundle = Self { bytes: bytes.len(), form: BundleForm::KeyStore, ..Self::default() };
        for (index, StoredCert { der, is_marked }) in opened?.into_iter().enumerate() {
            Cert::parse(&der).ok_or(StoreError::Damaged)?;
            let flaw = (!is_marked).then_some(DamageKind::NotMarkedTrusted);
            let is_read = PerClient::from_profiles(|it| is_marked || !it.roots.needs_trust_mark);
            let piece = salvage::Piece { offset: 0, der, flaw };
            bundle.add(piece, index + 1, is_read, &mut PerClient::all(None));
        }
        Ok(bundle)
    }

    /// Whether the bytes start as a JKS or PKCS#12 store does.
    pub fn is_key_store(bytes: &[u8]) -> bool {
        jks::is_one(bytes) || pkcs12::is_one(bytes)
    }

    /// Mozilla's roots, as of this build.
    pub fn built_in() -> &'static Arc<Self> {
        static ROOTS: LazyLock<Arc<Bundle>> = LazyLock::new(|| {
            let entries = built_in::ROOTS.iter().map(|&(der, subject_index)| BundleEntry {
                der: der.into(),
                line: 0,
                loaded: PerClient::all(true),
                subject_index,
            });
            Arc::new(Bundle { entries: entries.collect(), ..Bundle::default() })
        });
        &ROOTS
    }

    /// The certificates of several files, each once, for the clients that read that file.
    pub fn merge(files: impl Iterator<Item = (Self, PerClient<bool>)>) -> Self {
        let mut seen = HashSet::new();
        let (mut entries, mut damage) = (Vec::new(), Vec::new());
        for (file, readers) in files {
            damage.extend(file.damage);
            for entry in file.entries {
                let loaded = PerClient::from_fn(|client| readers[client] && entry.loaded[client]);
                if seen.insert((sha256(&entry.der), loaded)) {
                    entries.push(BundleEntry { loaded, ..entry });
                }
            }
        }
        Self { entries, damage, form: BundleForm::Folder, ..Self::default() }
    }

    /// The bundle for a client that is set to load these too. `None` where it has none.
    pub fn with_negative_serials(&self, client: Client) -> Option<Self> {
        let kind = DamageKind::Unparsable(CertFault::NegativeSerial);
        let lost = self.damage.iter().filter(|it| it.flaw == kind && it.lost_by[client]);
        let lines: HashSet<usize> = lost.map(|damage| damage.line).collect();
        let mut bundle = (!lines.is_empty()).then(|| self.clone())?;
        for entry in bundle.entries.iter_mut().filter(|entry| lines.contains(&entry.line)) {
            entry.loaded[client] = true;
        }
        bundle.damage.retain_mut(|damage| {
            let is_loaded_now = lines.contains(&damage.line);
            damage.lost_by[client] &= !is_loaded_now;
            !is_loaded_now || damage.lost_by.iter().any(|(_, is_lost)| *is_lost)
        });
        Some(bundle)
    }

    pub fn certs(&self) -> impl Iterator<Item = (&BundleEntry, Cert<'_>)> {
        self.entries.iter().filter_map(|entry| Some((entry, Cert::parse(&entry.der)?)))
    }

    pub fn named<'a>(
        &'a self,
        subject: Name<'_>,
    ) -> impl Iterator<Item = (&'a BundleEntry, Cert<'a>)> {
        let index = subject.index();
        let entries = self.entries.iter().filter(move |entry| entry.subject_index == index);
        let certs = entries.filter_map(|entry| Some((entry, Cert::parse(&entry.der)?)));
        certs.filter(move |(_, cert)| cert.subject.resembles(subject))
    }

    pub fn loaded_by(&self, client: Client) -> usize {
        self.entries.iter().filter(|entry| entry.loaded[client]).count()
    }

    /// `stops` has the line at which each client refuses the file. This piece may be earlier.
    fn add(
        &mut self,
        piece: salvage::Piece,
        line: usize,
        is_decoded: PerClient<bool>,
        stops: &mut PerClient<Option<usize>>,
    ) {
        let known = built_in::find(&piece.der);
        let cert = if known.is_some() { None } else { Cert::parse(&piece.der) };
        let conditions = cert.as_ref().map(Conditions::of);
        let subject_index =
            known.map(|(_, index)| index).or(cert.as_ref().map(|it| it.subject.index()));
        let mut flaw = piece.flaw.or(subject_index.is_none().then_some(DamageKind::Corrupt));
        let loaded = PerClient::from_fn(|client| {
            let fault = conditions.as_ref().and_then(|all| all.unparsable_by(client).next());
            flaw = flaw.take().or(fault.cloned().map(DamageKind::Unparsable));
            let is_parsed = subject_index.is_some() && fault.is_none();
            let is_strict = client.profile().chain.pem == PemReader::StopsAtBadBlock;
            if is_strict && is_decoded[client] && !is_parsed {
                stops[client] = Some(stops[client].map_or(line, |stop| stop.min(line)));
            }
            is_decoded[client] && is_parsed
        });
        if Client::ALL.into_iter().any(|client| !loaded[client] || stops[client] == Some(line)) {
            self.damage.push(Damage {
                line,
                file: None,
                flaw: flaw.unwrap_or(DamageKind::Swallowed),
                lost_by: PerClient::from_fn(|client| !loaded[client]),
                subject: Cert::subject_of_remains(&piece.der).map(|subject| subject.0.into()),
            });
        }
        if let Some(subject_index) = subject_index {
            let der = known.map_or_else(|| piece.der.into(), |(der, _)| der.into());
            self.entries.push(BundleEntry { der, line, loaded, subject_index });
        }
    }

    /// The block that the client stops at need not be a certificate.
    fn refuse(&mut self, client: Client, line: usize) {
        let at = self.damage.partition_point(|damage| damage.line < line);
        if self.damage.get(at).is_none_or(|damage| damage.line != line) {
            let lost_by = PerClient::all(false);
            self.damage.insert(
                at,
                Damage { line, file: None, flaw: DamageKind::Corrupt, lost_by, subject: None },
            );
        }
        self.damage[at].lost_by[client] = true;
        self.entries.iter_mut().for_each(|entry| entry.loaded[client] = false);
        self.refusals.push((client, line));
    }
}

/// Turns rising offsets into line numbers, in one pass.
#[derive(Clone)]
struct Lines<'a> {
    bytes: &'a [u8],
    offset: usize,
    line: usize,
}

impl Lines<'_> {
    fn at(&mut self, offset: usize) -> usize {
        let passed = self.bytes.get(self.offset..offset).unwrap_or_default();
        self.line += memchr::memchr_iter(b'\n', passed).count();
        self.offset += passed.len();
        self.line
    }
}
