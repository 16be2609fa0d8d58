//! What a CA says about the certificates below it: name constraints and required policies.

use x509_parser::asn1_rs::Tag;
use x509_parser::prelude::PolicyConstraints;

use super::cert::Cert;
use super::der::{Element, OID, Reader, SEQUENCE, explicit, implicit};
use super::san::{self, San, address};
use crate::client::chain::{ChainCondition, Constraint, ConstraintRules, Part};
use crate::model::text::{excerpt, list};
use crate::model::trust::CertFault;

pub(super) const ANY_POLICY: &[u8] = &[0x55, 29, 32, 0];
const INTERNATIONAL_MAILBOX: San<'_> = San::Other(0xa0, &[0x2b, 6, 1, 5, 5, 7, 8, 9]);
/// The most pairs of a name and a constraint that are compared on one path.
const MOST_COMPARISONS: usize = 250_000;

/// The index of a CA on the path, and what is wrong below it.
type Breach = (usize, ChainCondition, CertFault);

pub(super) struct Subtrees<'a> {
    permitted: Vec<San<'a>>,
    excluded: Vec<San<'a>>,
    /// Those of either kind that have a minimum or a maximum.
    bounded: Vec<San<'a>>,
    has_leftovers: bool,
}

/// For each CA on the path, the first name below it with each condition.
pub(super) fn of_names(path: &[Cert<'_>], rules: &ConstraintRules) -> Vec<Breach> {
    let is_skipped = |ca: &Cert<'_>| {
        let is_malformed =
            |base: &San<'_>| matches!(base, San::Ip(it) if !matches!(it.len(), 8 | 32));
        rules.skips_malformed_ranges
            && !ca.is_critical(Part::NameConstraints)
            && Subtrees::of(ca).is_some_and(|subtrees| subtrees.all().any(is_malformed))
    };
    let constrained = path.iter().enumerate().skip(1).filter(|(_, ca)| !is_skipped(ca));
    let constrained: Vec<_> =
        constrained.filter_map(|(at, ca)| Some((at, Subtrees::of(ca)?))).collect();
    let Some((last, _)) = constrained.last() else { return Vec::new() };
    let in_subject =
        |cert: &Cert<'_>| cert.subject.mailboxes().count() + cert.subject.common_names().count();
    let names: usize = path.iter().map(|cert| cert.sans().count() + in_subject(cert) + 1).sum();
    let bases: usize = constrained.iter().map(|(_, subtrees)| subtrees.all().count()).sum();
    if names.saturating_mul(bases) > MOST_COMPARISONS {
        let fault =
            CertFault::Unchecked("has more name constraints than the probe can check".into());
        return vec![(*last, ChainCondition::Unchecked, fault)];
    }
    let mut found: Vec<Breach> = Vec::new();
    for (at, subtrees) in &constrained {
        let mut note = |constraint, fault| {
            let condition = ChainCondition::Constraint(constraint);
            if !found.iter().any(|known| (known.0, known.1) == (*at, condition)) {
                found.push((*at, condition, fault));
            }
        };
        for (depth, cert) in path[..*at].iter().enumerate() {
            if depth == 0 || !rules.spares_self_issued || !cert.is_self_issued() {
                subtrees.check(cert, depth == 0, rules, &mut note);
            }
        }
    }
    found
}

/// Under `requireExplicitPolicy`, some policy must hold all along the path.
pub(super) fn of_policies(below_root: &[Cert<'_>]) -> Option<Breach> {
    let unchecked = |at, constraint| {
        let how = "requires a policy under rules that the probe does not implement";
        Some((at, ChainCondition::Constraint(constraint), CertFault::Unchecked(how.into())))
    };
    let stated = |cert: &Cert<'_>| cert.parsed::<PolicyConstraints>(Part::PolicyConstraints);
    let at = below_root.iter().enumerate().position(|(depth, cert)| match stated(cert) {
        Some(stated) => stated.require_explicit_policy.is_some_and(|skip| skip as usize <= depth),
        None => cert.has(Part::PolicyConstraints),
    })?;
    let mut common: Option<Vec<&[u8]>> = None;
    for own in below_root.iter().map(policies).filter(|own| !own.contains(&ANY_POLICY)) {
        common.get_or_insert_with(|| own.clone()).retain(|id| own.binary_search(id).is_ok());
    }
    let has = |part| below_root.iter().any(|cert| cert.has(part));
    let is_met = common.is_none_or(|common| !common.is_empty());
    if stated(&below_root[at]).is_none() {
        return unchecked(at, Constraint::PolicyUnreadable);
    }
    if has(Part::PolicyMappings) || is_met && has(Part::InhibitAnyPolicy) {
        return unchecked(at, Constraint::PolicyRules);
    }
    let how = "requires a certificate policy, but none is valid for the whole chain";
    let condition = ChainCondition::Constraint(Constraint::PolicyMissing);
    (!is_met).then(|| (at, condition, CertFault::Invalid(how.into())))
}

/// Their identifiers, sorted.
pub(super) fn policies<'a>(cert: &Cert<'a>) -> Vec<&'a [u8]> {
    let policies = cert.inside(Part::Policies).unwrap_or_default();
    let mut ids: Vec<_> = policies.filter_map(|policy| Reader(policy.body).body(OID)).collect();
    ids.sort_unstable();
    ids
}

impl<'a> Subtrees<'a> {
    /// Read here because x509-parser leaves out a subtree's minimum and maximum.
    pub fn of(ca: &Cert<'a>) -> Option<Self> {
        let mut value = Reader(ca.extension(Part::NameConstraints)?.value);
        let mut parts = value.enter(SEQUENCE)?;
        let mut bounded = Vec::new();
        let mut base = |subtree: Element<'a>| {
            let mut fields = Reader(subtree.body);
            let base = San::from(fields.next()?);
            if fields.any(|bound| (bound.tag, bound.body) != (implicit(0), &[0])) {
                bounded.push(base);
            }
            Some(base)
        };
        let [permitted, excluded] = [0, 1].map(|number| {
            parts.enter(explicit(number)).unwrap_or_default().filter_map(&mut base).collect()
        });
        let has_leftovers = !value.0.is_empty() || !parts.0.is_empty();
        Some(Self { permitted, excluded, bounded, has_leftovers })
    }

    pub fn all(&self) -> impl Iterator<Item = &San<'a>> {
        self.permitted.iter().chain(&self.excluded)
    }

    pub fn has_bad_syntax(&self) -> bool {
        let is_domain =
            |base: &[u8]| base != b"." && san::is_domain(base.strip_prefix(b".").unwrap_or(base));
        let is_sound = |base: &San<'_>| match *base {
            San::Email(mailbox) if mailbox.contains(&b'@') => san::is_mailbox(mailbox),
            San::Dns(domain) | San::Email(domain) => is_domain(domain),
            San::Uri(domain) => is_domain(domain) && san::spelt_address(domain).is_none(),
            San::Ip(range) => matches!(range.len(), 8 | 32) && is_mask(&range[range.len() / 2..]),
            San::Directory(_) | San::Other(..) => true,
        };
        self.has_leftovers || self.all().next().is_none() || !self.all().all(is_sound)
    }

    fn check(
        &self,
        cert: &Cert<'_>,
        is_leaf: bool,
        rules: &ConstraintRules,
        note: &mut impl FnMut(Constraint, CertFault),
    ) {
        let subject = Some(cert.subject).filter(|name| rules.covers_subject && !name.is_empty());
        let has_mail = rules.covers_mailboxes_beside_sans || !cert.has(Part::San);
        let mailboxes: Vec<_> =
            subject.filter(|_| has_mail).into_iter().flat_map(|name| name.mailboxes()).collect();
        if !rules.compares_spelling && mailboxes.iter().any(|it| it.tag() != Tag::Ia5String) {
            let how = "has name constraints, and an emailAddress below it is not an IA5String";
            note(Constraint::Incomparable, CertFault::NameConstraint(how.into()));
        }
        let reads_them = rules.covers_common_name && is_leaf && cert.dns_names().next().is_none();
        let hosts: Vec<_> =
            cert.subject.common_names().filter(|n| reads_them && is_host(n)).collect();
        let names = (cert.sans().chain(subject.map(San::Directory)))
            .chain(mailboxes.iter().map(|mailbox| San::Email(mailbox.data)))
            .chain(hosts.iter().map(|host| San::Dns(host.as_bytes())));
        for name in names.filter(|name| rules.covers_subject || !matches!(name, San::Directory(_)))
        {
            self.check_name(name, rules, note);
        }
    }

    fn check_name(
        &self,
        name: San<'_>,
        rules: &ConstraintRules,
        note: &mut impl FnMut(Constraint, CertFault),
    ) {
        let shown = || excerpt(&name.to_string());
        let mut refuse = |constraint, how| note(constraint, CertFault::NameConstraint(how));
        let malformed = || {
            format!("has name constraints, and {} is malformed, so it cannot satisfy them", shown())
        };
        if !has_sound_domain(name) {
            refuse(Constraint::NameWithoutDomain, malformed());
        }
        let of_its_kind = |base: &&San<'_>| name.is_same_kind(**base);
        let is_within = |base: &San<'_>| within(name, *base, rules);
        if self.bounded.iter().any(|base| of_its_kind(&base)) {
            let how = format!("has a minimum or a maximum in its name constraint on {}", shown());
            refuse(Constraint::Bounded, how);
        }
        let is_other_name = |name: &San<'_>| matches!(name, San::Other(0xa0, _));
        if is_other_name(&name) && self.all().any(|it| is_other_name(it) && !of_its_kind(&it)) {
            let how = format!("has a name constraint with which {} cannot be compared", shown());
            refuse(Constraint::OtherNameOfAnotherType, how);
        }
        let reaches = |base: San<'_>| rules.wildcard_meets_excluded && wildcard_reaches(name, base);
        let permitted = || self.permitted.iter().filter(of_its_kind);
        if self.all().filter(of_its_kind).any(|base| is_within(base).is_none()) {
            let how = format!("has a name constraint with which {} cannot be compared", shown());
            refuse(Constraint::Incomparable, how);
        } else if let Some(base) = (self.excluded.iter().filter(of_its_kind))
            .find(|base| is_within(base) == Some(true) || reaches(**base))
        {
            let how = format!("may not sign for {}: it excludes {}", shown(), subtree(base));
            refuse(Constraint::Outside, how);
        } else if permitted().next().is_some() && permitted().all(|b| is_within(b) == Some(false)) {
            let only = excerpt(&list(permitted().take(20).map(subtree)));
            refuse(
                Constraint::Outside,
                format!("may not sign for {}: it permits only {only}", shown()),
            );
        }
        let is_ambiguous = |base: &San<'_>| match (name, base) {
            (San::Uri(uri), San::Uri(_)) => has_odd_authority(uri),
            (_, San::Email(_)) => name == INTERNATIONAL_MAILBOX,
            _ => false,
        };
        if self.all().any(is_ambiguous) {
            let how = format!("has a name constraint that the probe cannot apply to {}", shown());
            note(Constraint::Ambiguous, CertFault::Unchecked(how));
        }
    }
}

/// For two names of one kind. `None` where they cannot be compared.
fn within(name: San<'_>, base: San<'_>, rules: &ConstraintRules) -> Option<bool> {
    let host_within = |host: &[u8], base: &[u8]| {
        if rules.hosts_cover_subdomains || base.starts_with(b".") {
            in_domain(host, base)
        } else {
            host.eq_ignore_ascii_case(base)
        }
    };
    Some(match (name, base) {
        (San::Dns(name), San::Dns(base)) => in_domain(name, base),
        (San::Ip(ip), San::Ip(range)) if address(ip).is_some() && matches!(range.len(), 8 | 32) => {
            let (network, mask) = range.split_at(range.len() / 2);
            ip.len() == network.len() && (0..ip.len()).all(|i| (ip[i] ^ network[i]) & mask[i] == 0)
        }
        (San::Email(name), San::Email(base))
            if rules.compares_spelling && name.eq_ignore_ascii_case(base) =>
        {
            true
        }
        (San::Other(0x88, name), San::Other(_, base)) if rules.compares_spelling => name == base,
        (San::Email(mailbox), San::Email(base)) => {
            let (local, host) = san::split_mailbox(mailbox)?;
            match san::split_mailbox(base) {
                Some((only, at)) => {
                    (only.is_empty() || only == local) && host.eq_ignore_ascii_case(at)
                }
                None => host_within(host, base),
            }
        }
        (San::Uri(uri), San::Uri(base)) => {
            let start = uri.iter().position(|c| *c == b':')?;
            let authority =
                uri[start..].strip_prefix(b"://")?.split(|c| b"/?#".contains(c)).next()?;
            let host = authority.rsplit(|c| *c == b'@').next()?.split(|c| *c == b':').next();
            host_within(host.filter(|host| !host.is_empty())?, base)
        }
        (San::Directory(name), San::Directory(base)) => name.is_under(base),
        _ => return None,
    })
}

fn has_sound_domain(name: San<'_>) -> bool {
    match name {
        San::Dns(name) => san::is_domain(name),
        San::Email(mailbox) => san::is_mailbox(mailbox),
        San::Uri(uri) => san::uri_host(uri).map(str::as_bytes).is_some_and(|host| {
            !host.is_empty() && san::is_domain(host) && san::spelt_address(host).is_none()
        }),
        San::Ip(_) | San::Directory(_) | San::Other(..) => true,
    }
}

/// Versions of one library differ on where the host of such a URI is.
fn has_odd_authority(uri: &[u8]) -> bool {
    let mut parts = uri.splitn(4, |c| *c == b'/');
    let (authority, path) = (parts.nth(2), parts.next());
    authority.is_some_and(|text| text.iter().any(|c| b"@?#".contains(c)))
        || path.is_some_and(|text| text.iter().any(|c| b"@:".contains(c)))
}

fn is_mask(mask: &[u8]) -> bool {
    let mut rest = mask.iter().skip_while(|byte| **byte == 0xff);
    rest.next().is_none_or(|edge| edge.leading_ones() == edge.count_ones()) && rest.all(|b| *b == 0)
}

fn in_domain(name: &[u8], base: &[u8]) -> bool {
    let Some(extra) = name.len().checked_sub(base.len()) else { return false };
    let at_a_label =
        extra == 0 || base.first().is_none_or(|c| *c == b'.') || name[extra - 1] == b'.';
    at_a_label && name[extra..].eq_ignore_ascii_case(base)
}

/// Whether a wildcard could stand for the excluded name.
fn wildcard_reaches(name: San<'_>, base: San<'_>) -> bool {
    let (San::Dns(name @ [b'*', ..]), San::Dns(base)) = (name, base) else { return false };
    let parent =
        |name: &[u8]| Some(name[name.iter().position(|c| *c == b'.')?..].to_ascii_lowercase());
    parent(name).is_some_and(|own| Some(own) == parent(base))
}

fn is_host(name: &str) -> bool {
    let plain = |c: u8| c.is_ascii_alphanumeric() || b"-_".contains(&c);
    let sound = |label: &str| {
        !label.is_empty() && label.bytes().all(plain) && label.trim_matches('-') == label
    };
    name.contains('.') && name.split('.').all(sound)
}

fn subtree(base: &San<'_>) -> String {
    let range = |bytes: &[u8]| {
        let (network, mask) = bytes.split_at(bytes.len() / 2);
        let prefix: u32 = mask.iter().map(|byte| byte.count_ones()).sum();
        Some(format!("{}/{prefix}", address(network)?))
    };
    match base {
        San::Dns([]) => "every DNS name".into(),
        San::Ip(bytes) => range(bytes).unwrap_or_else(|| base.to_string()),
        _ => excerpt(&base.to_string()),
    }
}
