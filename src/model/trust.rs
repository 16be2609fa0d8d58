//! Where roots come from, what is wrong with a chain, and the checks on certificate files.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

use super::program::RuntimeSettings;
use super::report::CertReport;
use super::secret::SecretPath;
use super::{Client, ClientChoice, PerClient, Secret, Verdict};

/// Everything that decides which roots a workload trusts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TrustSettings {
    pub roots: Roots,
    /// The CAs in a registry's certs.d folder, which are trusted on top of `roots`.
    pub registry_cas: Vec<PathBuf>,
    /// The roots that count as public; the built-in list where `None`.
    pub public_roots: Option<PathBuf>,
    /// The workload's variables that say where a client finds its roots.
    pub variables: Vec<(String, String)>,
    pub runtime: RuntimeSettings,
    /// The chosen client, where it is not one of those that are always judged.
    pub also_judged: Option<Client>,
    /// Holds the password of a key store.
    pub password_file: Option<SecretPath>,
    /// Trusted on top of each client's roots. Like `password_file`, this file is outside the
    /// process's root.
    pub extra_ca: Option<PathBuf>,
    /// The process that is asked about: paths are then inside its root.
    pub process: Option<Process>,
    pub without_system_roots: WithoutSystemRoots,
    /// The clients whose release or settings take a certificate with a negative serial number.
    pub accept_negative_serial: Vec<Client>,
    /// A missing or empty bundle falls back to the system's roots.
    pub optional: bool,
    /// The workload read its roots once, when it started.
    pub loaded_once: bool,
}

impl TrustSettings {
    /// Only this bundle, for a check with these rules.
    pub fn only(bundle: PathBuf, choice: ClientChoice) -> Self {
        Self { roots: Roots::File(bundle), ..Self::default() }.judging(choice)
    }

    #[must_use]
    pub fn judging(self, choice: ClientChoice) -> Self {
        Self { also_judged: Some(choice.client).filter(|one| !one.is_always_judged()), ..self }
    }

    /// An empty value counts as none.
    pub fn variable(&self, name: &str) -> Option<&str> {
        let (_, value) = self.variables.iter().find(|(own, _)| own == name)?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }
}

/// What a client that uses the system's roots has, on a file system without any.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum WithoutSystemRoots {
    /// This may not be the workload's file system, so the public roots are used, with a warning.
    #[default]
    StandIn,
    Nothing,
    /// The program has the public roots built in.
    BuiltIn,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Roots {
    /// What each client would load here.
    #[default]
    System,
    /// This file or folder and nothing else.
    File(PathBuf),
    /// A key store that came inside another document, and the password that the workload has.
    KeyStore { label: String, path: PathBuf, bytes: Arc<[u8]>, password: Option<Secret> },
    /// A bundle that came inside another document.
    Inline {
        /// What reports call it, such as "additionalTrustBundle".
        label: String,
        /// `None` where the document has no bundle.
        pem: Option<Arc<[u8]>>,
        /// Whether the public roots are trusted as well.
        with_public: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Process {
    pub pid: u32,
    /// Its root and its working directory, as this process can reach them.
    pub root: PathBuf,
    pub cwd: PathBuf,
    pub started: Option<Timestamp>,
}

/// A chain, as each client judges it.
#[derive(Clone, Debug)]
pub struct Chain {
    /// As the peer sent them.
    pub certificates: Vec<CertReport>,
    pub verdicts: PerClient<Verdict>,
    /// Its signatures lead to a public root, whatever else is wrong.
    pub public: bool,
    /// When the first certificate on the path expires, the root included.
    pub expires: Option<Timestamp>,
    /// The short name of the leaf's issuer.
    pub issuer: String,

    pub defects: Vec<Defect>,
}

/// One thing that is wrong with one certificate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Defect {
    pub fault: CertFault,
    pub cert: CertSummary,
    pub verdicts: PerClient<Verdict>,
}

/// Enough about a certificate for a person to find it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CertSummary {
    pub name: String,
    pub sha256: String,
    pub place: CertRole,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CertRole {
    #[default]
    Leaf,
    /// It came along with the leaf.
    Sent,
    /// It is among the trusted roots.
    Trusted,
}

/// The texts complete a sentence that starts with the certificate's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CertFault {
    /// The path ends at this certificate, without reaching a trusted root.
    Unanchored(Gap),
    Expired,
    NotYetValid,
    ExpiresSoon,
    NotCa(&'static str),
    NameConstraint(String),
    PathTooLong {
        allowed: usize,
        found: usize,
    },
    /// It has the host only as its common name.
    NoSan,
    IpAsDnsName,
    /// With the reason, where a name almost matches.
    NameMismatch(Option<String>),
    WrongUsage(&'static str),
    WeakSignature(&'static str),
    WeakKey {
        bits: usize,
    },
    NegativeSerial,
    Invalid(String),
    NotStrict(&'static str),
    /// The probe cannot check what some client can.
    Unchecked(String),
}

/// Why a path reaches no trusted root.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gap {
    /// The client cannot use its bundle at all.
    NoRoots,
    /// The bundle was meant to hold the CA at this line.
    Lost {
        line: usize,
    },
    SelfSigned,
    /// The roots have this certificate, with the issuer's name and another key.
    Rotated {
        held: CertSummary,
        wanted_key_id: Option<String>,
    },
    IntermediateMissing {
        issuer: String,
        url: Option<String>,
    },
    /// `sha256` is known where the root was sent or is public.
    UnknownRoot {
        name: String,
        sha256: Option<String>,
        key_id: Option<String>,
    },
    /// The client trusts the root or not, depending on how it was installed.
    DependsOnInstall,
}

impl Default for Chain {
    fn default() -> Self {
        Self {
            certificates: Vec::new(),
            verdicts: PerClient::all(Verdict::Unknown),
            public: false,
            expires: None,
            issuer: String::new(),

            defects: Vec::new(),
        }
    }
}

impl Chain {
    /// An intermediate is missing, so where the chain would end is not known.
    pub fn is_incomplete(&self) -> bool {
        let missing = |gap: &Gap| matches!(gap, Gap::IntermediateMissing { .. });
        Client::ALL.into_iter().filter_map(|client| self.gap(client)).any(missing)
    }

    pub fn gap(&self, client: Client) -> Option<&Gap> {
        self.defects.iter().find_map(|defect| match &defect.fault {
            CertFault::Unanchored(gap) if defect.verdicts[client] != Verdict::Pass => Some(gap),
            _ => None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CertCheck {
    pub file: PathBuf,
    pub sans: Vec<String>,
    pub key: Option<SecretPath>,
    /// `USER[:GROUP]`, as names or numbers.
    pub readable_by: Option<String>,
    /// The chain is checked where this is given.
    pub trust: Option<TrustSettings>,
    pub choice: ClientChoice,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BundleCheck {
    pub file: PathBuf,
    pub copy: Option<PathBuf>,
    /// Holds the password of a key store.
    pub password_file: Option<SecretPath>,
    pub choice: ClientChoice,
}

/// Whether a user may read a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    Granted,
    Blocked(Blocker),
    NoSuchUser(String),
    /// This process cannot look far enough along the path.
    Unknown(String),
}

/// The element of a path that denies a user access.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blocker {
    pub element: PathBuf,
    pub is_folder: bool,
    pub mode: u32,
    /// Its user and group.
    pub owner: (u32, u32),
    pub has_acl: bool,
    /// The user who was denied.
    pub uid: u32,
    pub groups: Vec<u32>,
}
