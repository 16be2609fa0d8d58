//! Findings about a certificate file, its key, and who may read them.

use std::io::{self, ErrorKind};
use std::path::Path;

use jiff::Timestamp;

use super::bundle::{describe, judged_damage};
use super::defect;
use super::wording::{ChainContext, quoted};
use crate::client::chain::CommonName;
use crate::input;
use crate::model::text::{count, excerpt, list};
use crate::model::trust::{Access, Blocker, CertFault, Chain};
use crate::model::{Client, ClientChoice, Code, Finding, Host, PerClient, Verdict};
use crate::pki::bundle::Bundle;
use crate::pki::cert::Cert;
use crate::pki::key::{self, PrivateKey};
use crate::pki::{Trust, host};

/// `what` is "certificate" or "key".
pub fn not_read(what: &str, path: &Path, error: &io::Error) -> Finding {
    let path = quoted(path);
    let (code, state, fix) = match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => {
            (Code::FileMissing, "does not exist", "Check the path, and the targets of its symlinks")
        }
        ErrorKind::PermissionDenied => (
            Code::FileUnreadable,
            "is not readable by the user that runs this check",
            "Run the check as a user that can read it. This shows each folder's mode",
        ),
        _ => (Code::FileInvalid, "cannot be read", "Check that this is the right file"),
    };
    Finding::fail(code, format!("The {what} file {path} {state}."))
        .evidence(format!("reading it: {error}"))
        .fix(format!("{fix}:\n  namei -l {path}"))
}

pub fn no_certificate(path: &Path, content: &Bundle) -> Finding {
    let holds = match (content.damage.first(), &content.other_blocks[..]) {
        (Some(damage), _) => describe(damage, content.form, ClientChoice::default()),
        (None, []) => {
            format!("it has {}, which are neither PEM nor DER", count(content.bytes, "byte"))
        }
        (None, labels) => format!("it contains only PEM blocks labelled {}", list(labels)),
    };
    Finding::fail(
        Code::FileInvalid,
        format!("{} does not start with a certificate that can be read.", quoted(path)),
    )
    .evidence(holds)
    .fix(
        "Check that this is the certificate, not its key or its signing request (CSR). If it is, \
         copy it from its source again.",
    )
}

/// A certificate that the probe can recover, but a client would not load.
pub fn mangled(path: &Path, content: &Bundle, choice: ClientChoice) -> Option<Finding> {
    use crate::pki::bundle::DamageKind;
    let places: Vec<_> = judged_damage(content, choice)
        .into_iter()
        .filter(|d| !matches!(d.flaw, DamageKind::Der | DamageKind::Unparsable(_)))
        .collect();
    let loses = |client| places.iter().any(|damage| damage.lost_by[client]);
    let verdicts =
        choice.verdicts(|client| if loses(client) { Verdict::Fail } else { Verdict::Pass });
    let path = quoted(path);
    (!places.is_empty()).then(|| {
        Finding::by_client(
            Code::FileInvalid,
            verdicts,
            choice,
            format!("{path} is not PEM that every program can load."),
        )
        .evidence_from(places.iter().take(10).map(|damage| describe(damage, content.form, choice)))
        .fix(format!(
            "Write its complete certificates, without any key, to a clean file:\n  \
             egress-probe bundle {path} --save-repaired repaired.pem"
        ))
    })
}

/// Drops the defects that matter only in a check against roots.
pub fn without_roots(mut chain: Chain) -> Chain {
    chain.defects.retain(|defect| {
        !matches!(defect.fault, CertFault::Unanchored(_) | CertFault::NotStrict(_))
    });
    chain
}

pub fn of_chain(
    chain: &Chain,
    trust: &Trust,
    choice: ClientChoice,
    now: Timestamp,
) -> Vec<Finding> {
    defect::findings(&ChainContext { chain, trust, host: None, choice, intercepted: None, now })
}

pub fn missing_sans(
    certs: &[Cert<'_>],
    wanted: &[String],
    choice: ClientChoice,
) -> Option<Finding> {
    let leaf = certs.first()?;
    let lacks =
        |name: &str| {
            choice.verdicts(|client| {
                if host::has(leaf, name, client) { Verdict::Pass } else { Verdict::Fail }
            })
        };
    let mut missing: Vec<_> = wanted
        .iter()
        .map(|name| (name, lacks(name)))
        .filter(|(_, v)| *v != PerClient::PASS)
        .collect();
    let verdicts = missing.iter().map(|(_, verdicts)| *verdicts).reduce(PerClient::worst)?;
    if verdicts[choice.client] == Verdict::Fail {
        missing.retain(|(_, verdicts)| verdicts[choice.client] == Verdict::Fail);
    }
    let names = list(missing.iter().map(|(name, _)| excerpt(name)));
    let has_all = |cert| wanted.iter().all(|name| host::has(cert, name, choice.client));
    if let Some(at @ 1..) = certs.iter().position(has_all) {
        let summary = format!(
            "The certificate for {names} is not the first in the file, and servers present the \
             first."
        );
        let [first, meant] = [leaf, &certs[at]].map(|cert| cert.subject.short());
        let finding = Finding::by_client(Code::FileSanMissing, verdicts, choice, summary)
            .evidence(format!("the first is \"{first}\"; {}", defect::sans(&leaf.report().sans)))
            .evidence(format!(
                "\"{meant}\", number {} in the file, has every name asked for",
                at + 1
            ))
            .fix(format!("Put number {} first in the file, and its issuers after it.", at + 1));
        return Some(finding);
    }
    let for_whom = if verdicts[choice.client] == Verdict::Fail {
        String::new()
    } else {
        format!(", as {} would read it", list(verdicts.with(Verdict::Fail)))
    };
    let near_misses = missing.iter().filter_map(|(name, _)| {
        match host::mismatch(leaf, &name.parse::<Host>().ok()?) {
            CertFault::NameMismatch(reason) => reason,
            CertFault::IpAsDnsName => {
                Some(format!("{name} is there as a DNS name, and must be an IP address entry"))
            }
            _ => {
                let ignores = |client: &Client| {
                    client.profile().chain.hosts.common_name == CommonName::Ignored
                };
                let clients = list(Client::ALL.into_iter().filter(ignores));
                Some(format!("{name} is only the common name, which {clients} ignore"))
            }
        }
    });
    let finding = Finding::by_client(
        Code::FileSanMissing,
        verdicts,
        choice,
        format!("The certificate has no SAN for {names}{for_whom}."),
    )
    .evidence(defect::sans(&leaf.report().sans))
    .evidence_from(near_misses)
    .fix(format!(
        "Reissue it with {names} in addition to its current SANs. Give the new files the owner \
         and mode of the old ones."
    ));
    Some(finding)
}

pub fn of_key(path: &Path, bytes: &[u8], certs: &[Cert<'_>]) -> Option<Finding> {
    let (leaf, path) = (certs.first()?, quoted(path));
    let compare = format!(
        "Compare the two public keys:\n  openssl pkey -in {path} -pubout\n  openssl x509 -in \
         CERTIFICATE -noout -pubkey"
    );
    let key = match PrivateKey::read(bytes) {
        Ok(key) => key,
        Err(key::Unreadable::Absent) => {
            let finding = Finding::fail(
                Code::FileInvalid,
                format!("{path} contains no private key that can be read."),
            );
            return Some(
                finding
                    .evidence("expected PKCS#8, PKCS#1 or SEC 1, as PEM or DER")
                    .evidence_from(input::pasted::in_pem(&input::text(bytes)))
                    .fix("Check that this is the key, and copy it from its source again."),
            );
        }
        Err(reason) => {
            let why = if reason == key::Unreadable::Encrypted {
                "it is encrypted, and Go's servers cannot load such a key"
            } else {
                "the probe does not support its algorithm"
            };
            let finding = Finding::warn(
                Code::FileInvalid,
                format!("The probe cannot tell whether the key {path} matches the certificate."),
            );
            return Some(finding.evidence(why).fix(compare));
        }
    };
    let position = certs.iter().position(|cert| key.matches(&cert.key));
    let finding = Finding::fail(
        Code::FileKeyMismatch,
        format!("The key {path} does not belong to the certificate \"{}\".", leaf.subject.short()),
    );
    match position {
        Some(0) => None,
        Some(at) => Some(
            finding
                .evidence(format!(
                    "it belongs to \"{}\", number {} in the file",
                    certs[at].subject.short(),
                    at + 1
                ))
                .fix("Put the key's own certificate first in the file, and its issuers after it."),
        ),
        None => Some(
            finding
                .evidence(format!(
                    "its public key is not the one in the certificate with the SHA-256 \
                     fingerprint {}",
                    leaf.fingerprint()
                ))
                .fix(format!(
                    "Install the key that the certificate was issued for, or get a certificate \
                     for this key. {compare}"
                )),
        ),
    }
}

/// `user` as it was given.
pub fn of_access(what: &str, path: &Path, user: &str, access: &Access) -> Option<Finding> {
    let (path, user) = (quoted(path), excerpt(user));
    let finding = match access {
        Access::Granted => return None,
        Access::NoSuchUser(reason) => Finding::fail(
            Code::FileUnreadable,
            format!("The probe cannot tell whether {user} can read {path}."),
        )
        .evidence(reason.clone())
        .fix(
            "Check the name, or give the UID and GID that the service runs with, as in 1001:1001.",
        ),
        Access::Unknown(reason) => Finding::fail(
            Code::FileUnreadable,
            format!("The probe cannot tell whether {user} can read {path}."),
        )
        .evidence(reason.clone())
        .fix("Run the check as root, or as that user."),
        Access::Blocked(blocker) => blocked(what, &path, &user, blocker),
    };
    Some(finding)
}

fn blocked(what: &str, path: &str, user: &str, blocker: &Blocker) -> Finding {
    let Blocker { element, is_folder, mode, owner: (owner, group), uid, groups, has_acl } = blocker;
    let element = quoted(element);
    let acl = if *has_acl { ", and an ACL that does not grant access" } else { "" };
    let (summary, fix) = if *is_folder {
        (
            format!(
                "{user} cannot reach the {what} {path}: that user has no permission to enter the \
                 folder {element}."
            ),
            format!(
                "Give the user execute permission on the folder:\n  setfacl -m u:{uid}:x {element}"
            ),
        )
    } else {
        (
            format!("{user} has no permission to read the {what} {path}."),
            format!(
                "Make the user the file's owner, and keep it unreadable for others:\n  \
                 chown {uid} {element} && chmod u+r {element}"
            ),
        )
    };
    let groups =
        if groups.is_empty() { "no group".into() } else { format!("the groups {}", list(groups)) };
    Finding::fail(Code::FileUnreadable, summary)
        .evidence(format!("{element} has the owner {owner}:{group} and the mode {mode:04o}{acl}"))
        .evidence(format!("the user has the UID {uid} and {groups}"))
        .fix(fix)
}
