//! Each client's verdict on a chain, and the defects behind it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::RangeInclusive;

use jiff::Timestamp;

use super::bundle::Bundle;
use super::cert::Cert;
use super::confirm;
use super::content::Conditions;
use super::digest::{hex, sha256};
use super::name::Name;
use super::path::{Anchors, Graph, Path};
use super::roots::ClientRoots;
use super::rules::{self, Objection};
use super::signature::Signature;
use crate::client::chain::PathBuilding;
use crate::model::report::CertReport;
use crate::model::text::excerpt;
use crate::model::trust::{CertFault, CertRole, CertSummary, Chain, Defect, Gap};
use crate::model::{Client, Host, PerClient, Verdict};

/// The judgement, and the time for which it holds. Without a host, the leaf need not be a server's,
/// and there is no peer for the second verifier to confirm.
pub(super) fn judge(
    stores: &PerClient<ClientRoots>,
    accept_negative_serial: &[Client],
    chosen: Client,
    public: &Bundle,
    sent: &[&[u8]],
    host: Option<&Host>,
    now: Timestamp,
) -> (Chain, RangeInclusive<Timestamp>) {
    let parsed: Vec<_> =
        sent.iter().map(|der| Cert::parse(der).filter(|cert| cert.der == *der)).collect();
    let mut chain = Chain::default();
    for (index, (der, cert)) in sent.iter().zip(&parsed).enumerate() {
        receive(&mut chain, chosen, index, der, cert.as_ref());
    }
    for defect in chain.defects.iter_mut().filter(|it| it.fault == CertFault::NegativeSerial) {
        accept_negative_serial.iter().for_each(|client| defect.verdicts[*client] = Verdict::Pass);
    }
    chain.defects.retain(|defect| defect.verdicts != PerClient::PASS);
    let Some(Some(leaf)) = parsed.first() else {
        chain.verdicts = PerClient::all(Verdict::Fail);
        return (chain, Timestamp::MIN..=Timestamp::MAX);
    };
    let graph = Graph::new(leaf.clone(), parsed[1..].iter().flatten().cloned());
    let public_root = public_root(&graph, public);
    let check = ChainCheck {
        graph: &graph,
        public_root: public_root.as_ref(),
        accept_negative_serial,
        host,
        now,
    };
    let own = |client| (client, check.for_client(&stores[client], client));
    let taken: Vec<_> = chosen.judged_with().map(own).collect();
    let mut confirmations = Confirmations::new();
    for &(client, ref own) in &taken {
        for Objection { at, fault, verdict } in &own.objections {
            record(&mut chain, fault.clone(), summary(&own.path, *at), only(client, *verdict));
        }
        let worst = chain.defects.iter().map(|defect| defect.verdicts[client]).max();
        chain.verdicts[client] = match worst {
            Some(objected @ (Verdict::Fail | Verdict::Unknown)) => objected,
            _ => match check.prove(own, client, sent[0], &mut confirmations) {
                Ok(()) => Verdict::Pass,
                Err(why) => {
                    let fault = CertFault::Unchecked(format!("could not be confirmed: {why}"));
                    record(
                        &mut chain,
                        fault,
                        summary(&own.path, 0),
                        only(client, Verdict::Unknown),
                    );
                    Verdict::Unknown
                }
            },
        };
    }
    // The first client tries every path, and so has the one that lasts longest.
    let anchored = taken.iter().map(|(_, own)| &own.path).find(|path| path.anchored);
    let path = anchored.unwrap_or(&taken[0].1.path);
    for (at, _) in path.certs.iter().enumerate().filter(|(_, cert)| cert.expires_soon(now)) {
        record(&mut chain, CertFault::ExpiresSoon, summary(path, at), PerClient::PASS);
    }
    chain.expires = path.expires();
    chain.public = public_root.is_some();
    chain.issuer = leaf.issuer.short();

    (chain, steady_around(now, &graph.dates.borrow()))
}

/// Clients parse all that they are sent, whether or not the path needs it.
fn receive(chain: &mut Chain, chosen: Client, index: usize, der: &[u8], cert: Option<&Cert<'_>>) {
    let place = if index == 0 { CertRole::Leaf } else { CertRole::Sent };
    let Some(cert) = cert else {
        let (name, sha256) = (format!("number {} of the chain", index + 1), hex(&sha256(der)));
        let subject = "(not a certificate)".into();
        chain.certificates.push(CertReport {
            subject,
            sha256: sha256.clone(),
            der: der.into(),
            ..CertReport::default()
        });
        let fault = CertFault::Invalid("is not a well-formed certificate".into());
        let cert = CertSummary { name, sha256, place, ..CertSummary::default() };
        return record(chain, fault, cert, PerClient::all(Verdict::Fail));
    };
    chain.certificates.push(cert.report());
    let conditions = Conditions::of_sent(cert);
    for client in chosen.judged_with() {
        for fault in conditions.unparsable_by(client) {
            record(chain, fault.clone(), cert.summary(place), only(client, Verdict::Fail));
        }
    }
}

fn record(chain: &mut Chain, fault: CertFault, cert: CertSummary, verdicts: PerClient<Verdict>) {
    let same = |known: &&mut Defect| known.cert.sha256 == cert.sha256 && known.fault == fault;
    match chain.defects.iter_mut().find(same) {
        Some(known) => known.verdicts = known.verdicts.worst(verdicts),
        None => chain.defects.push(Defect { fault, cert, verdicts }),
    }
}

/// The verdicts on a defect that concerns one client.
fn only(client: Client, verdict: Verdict) -> PerClient<Verdict> {
    PerClient::from_fn(|other| if other == client { verdict } else { Verdict::Pass })
}

fn summary(path: &Path<'_>, at: usize) -> CertSummary {
    path.certs[at].summary(match at {
        0 => CertRole::Leaf,
        _ if path.anchored && at + 1 == path.certs.len() => CertRole::Trusted,
        _ => CertRole::Sent,
    })
}

fn public_root<'a>(graph: &Graph<'a>, public: &'a Bundle) -> Option<Cert<'a>> {
    let search = graph.every_path(Anchors { bundles: &[public], client: None });
    search.paths.iter().find(|path| path.is_proven()).map(|path| path.top().clone())
}

/// The span around `now` in which none of the dates passes.
fn steady_around(now: Timestamp, dates: &[Timestamp]) -> RangeInclusive<Timestamp> {
    let second = jiff::SignedDuration::from_secs(1);
    let last = dates.iter().filter(|date| **date <= now).max();
    let next = dates.iter().filter(|date| **date >= now).min();
    last.and_then(|last| last.checked_add(second).ok()).unwrap_or(Timestamp::MIN)
        ..=next.and_then(|next| next.checked_sub(second).ok()).unwrap_or(Timestamp::MAX)
}

/// What is the same for every client.
struct ChainCheck<'s, 'a> {
    graph: &'s Graph<'a>,
    public_root: Option<&'s Cert<'a>>,
    accept_negative_serial: &'s [Client],
    host: Option<&'s Host>,
    now: Timestamp,
}

/// The path that one client takes, and what it refuses there.
struct ClientPath<'a> {
    path: Path<'a>,
    objections: Vec<Objection>,
    /// Where the client's roots are.
    bundles: Vec<&'a Bundle>,
}

/// The second verifier's answer on each path, since clients mostly take the same one.
type Confirmations<'a> = HashMap<(Vec<&'a [u8]>, bool), Result<(), String>>;

impl<'a> ChainCheck<'_, 'a> {
    /// What a pass takes beyond a lack of objections: a path of good signatures to one of the
    /// client's roots, which the second verifier confirms.
    fn prove(
        &self,
        own: &ClientPath<'a>,
        client: Client,
        leaf: &'a [u8],
        confirmations: &mut Confirmations<'a>,
    ) -> Result<(), String> {
        if !own.path.is_proven() {
            return Err("not every signature on its path was verified".into());
        }
        let Some(host) = self.host else { return Ok(()) };
        let rules = &client.profile().chain;
        let is_trusted = |der: &[u8]| {
            let mut entries = own.bundles.iter().flat_map(|bundle| &bundle.entries);
            entries.any(|entry| entry.loaded[client] && *entry.der == *der)
        };
        let issuers = own.path.certs[1..].iter().map(|cert| cert.der).filter(|_| !is_trusted(leaf));
        let path: Vec<_> = [leaf].into_iter().chain(issuers).collect();
        let second = if !path.last().is_some_and(|top| is_trusted(top)) {
            Err("its root is not trusted by the client".into())
        } else if !confirm::name(leaf, host, &rules.hosts) {
            Err("it is not valid for the host".into())
        } else {
            let ask = |(path, lax): &(Vec<&[u8]>, bool)| {
                confirm::path(path, host, self.now, *lax).map(drop)
            };
            confirmations.entry((path, rules.root_is_only_a_key)).or_insert_with_key(ask).clone()
        };
        second
            .map_err(|why| format!("the probe's second verifier, rustls-webpki, found that {why}"))
    }

    fn for_client(&self, store: &'a ClientRoots, client: Client) -> ClientPath<'a> {
        let usable = store.main.is_usable_by(client);
        let main = store.main.bundle().filter(|_| usable);
        let goes_on = usable || client.profile().chain.survives_bad_bundle;
        let extra = store.extra_ca.as_ref().and_then(|extra| extra.bundle()).filter(|_| goes_on);
        let main = main.into_iter().chain(extra);
        let mut own = self.attempt(main.clone().collect(), client);
        // More roots cannot fix the leaf itself.
        let wants_more = own.objections.iter().any(|found| found.at > 0) || !own.path.anchored;
        if let Some(reserve) = store.reserve.as_ref().filter(|_| wants_more && goes_on) {
            let was_anchored = own.path.anchored;
            own = self.attempt(main.chain([reserve.bundle()]).collect(), client);
            if !reserve.certain && own.path.anchored && !was_anchored {
                own.object_to_top(CertFault::Unanchored(Gap::DependsOnInstall), Verdict::Unknown);
            }
        }
        if !own.path.anchored {
            let anchors = Anchors { bundles: &own.bundles, client: Some(client) };
            let fault = self.dead_end(&own.path, store, anchors, client);
            own.object_to_top(fault, Verdict::Fail);
        }
        own
    }

    fn attempt(&self, bundles: Vec<&'a Bundle>, client: Client) -> ClientPath<'a> {
        let rules = &client.profile().chain;
        let anchors = Anchors { bundles: &bundles, client: Some(client) };
        // Whether the client gave up the order that was sent, and searched by stricter rules.
        let mut has_searched = false;
        let (paths, gave_up) = match rules.paths {
            PathBuilding::FirstPath { needs_root } => {
                let is_usable = |issuer: &Cert<'_>| Conditions::of(issuer).is_decodable_by(client);
                let path = Some(self.graph.first_path(anchors, self.now, needs_root, is_usable));
                // An issuer that was passed over explains a dead end best.
                let with_any = || self.graph.first_path(anchors, self.now, needs_root, |_| true);
                (vec![path.filter(|path| path.anchored).unwrap_or_else(with_any)], false)
            }
            PathBuilding::SentOrderFirst => {
                let search = self.graph.sent_order_first(anchors);
                has_searched = !search.is_as_sent;
                (search.paths, search.gave_up)
            }
            PathBuilding::EveryPath => {
                let search = self.graph.every_path(anchors);
                (search.paths, search.gave_up)
            }
        };
        let judged = paths.into_iter().map(|path| {
            let mut objections = rules::objections(&path, self.host, self.now, rules);
            if has_searched {
                objections.extend(self.limits_of_search(&path, client));
            }
            if self.accept_negative_serial.contains(&client) {
                objections.retain(|objection| objection.fault != CertFault::NegativeSerial);
            }
            (objections, path)
        });
        let judged: Vec<_> = judged.collect();
        let is_sound_root = |(objections, path): &(Vec<Objection>, Path<'_>)| {
            let at = path.certs.len() - 1;
            !objections.iter().any(|it| it.at == at && matches!(it.fault, CertFault::NotCa(_)))
        };
        let has_unsound_root = !judged.iter().all(is_sound_root);
        let best = judged.into_iter().min_by_key(|(objections, path)| {
            let worst = objections.iter().map(|objection| objection.verdict).max();
            (worst, objections.len(), Reverse(path.expires()))
        });
        let (mut objections, path) = best.expect("a search ends in a path or a dead end");
        if rules.paths == PathBuilding::SentOrderFirst && has_unsound_root && objections.is_empty()
        {
            let why = "has a duplicate among the trusted roots that is not allowed to sign, and \
                       the client may use either";
            let (at, fault) = (path.certs.len() - 1, CertFault::Unchecked(why.into()));
            objections.push(Objection { at, fault, verdict: Verdict::Unknown });
        }
        if gave_up && !path.anchored {
            let how = format!("comes with more possible issuers than {client} will try");
            objections.push(Objection {
                at: 0,
                fault: CertFault::Invalid(how),
                verdict: Verdict::Fail,
            });
        }
        ClientPath { path, objections, bundles }
    }

    /// The JDK's search passes over a root outside its dates, and ends after five intermediates.
    /// It has also been seen to miss a version 1 root.
    fn limits_of_search(&self, path: &Path<'a>, client: Client) -> Vec<Objection> {
        const MOST_INTERMEDIATES: usize = 5;
        let top = path.certs.len() - 1;
        let lapse = path.top().lapse(self.now).filter(|_| top > 0).map(|fault| (top, fault));
        let between = path.certs[..top].iter().skip(1).filter(|ca| !ca.is_self_issued());
        let too_long = (between.count() > MOST_INTERMEDIATES).then(|| {
            let how =
                format!("comes out of order, with more intermediates than {client} will sort");
            (0, CertFault::Invalid(how))
        });
        let faults = lapse.into_iter().chain(too_long);
        let refusals = faults.map(|(at, fault)| Objection { at, fault, verdict: Verdict::Fail });
        let doubt = (top > 0 && !path.top().is_marked_ca()).then(|| {
            let why = "is not marked as a CA, and the chain is sent out of order";
            Objection {
                at: top,
                fault: CertFault::Unchecked(why.into()),
                verdict: Verdict::Unknown,
            }
        });
        refusals.chain(doubt).collect()
    }

    /// Why the path goes no further.
    fn dead_end(
        &self,
        path: &Path<'a>,
        store: &'a ClientRoots,
        anchors: Anchors<'_, 'a>,
        client: Client,
    ) -> CertFault {
        if let Some(gap) = self.lost(path, store, client) {
            return CertFault::Unanchored(gap);
        }
        let top = path.top();
        let by_bytes = client.profile().chain.paths == PathBuilding::EveryPath;
        let namesakes = anchors.named(top.issuer).chain(self.graph.sent(top.issuer));
        for issuer in namesakes.filter(|issuer| !path.has_twin_of(issuer)).take(8) {
            let claims_it = top.issuer_key_id().is_some() && top.issuer_key_id() == issuer.key_id();
            let how = match self.graph.signature(top, &issuer) {
                Signature::Bad if claims_it => {
                    "has a signature that does not verify with the key of"
                }
                Signature::Bad => continue,
                _ if by_bytes && issuer.subject == top.issuer => continue,
                _ if by_bytes => {
                    "has an issuer name that is encoded differently from the subject of"
                }
                _ if !top.points_to(&issuer) => {
                    "has an authority key identifier that does not match"
                }
                _ => {
                    "lacks the key identifier or chain position that the client needs to choose \
                     among the CAs named"
                }
            };
            return CertFault::Invalid(format!("{how} \"{}\"", issuer.subject.short()));
        }
        CertFault::Unanchored(self.rotated(path, anchors).unwrap_or_else(|| self.missing(path)))
    }

    /// Whether the bundle's own state is the reason.
    fn lost(&self, path: &Path<'a>, store: &'a ClientRoots, client: Client) -> Option<Gap> {
        let Some(bundle) = store.main.bundle() else { return Some(Gap::NoRoots) };
        let needed = |subject: Name<'_>| {
            path.certs.iter().any(|cert| subject.resembles(cert.issuer))
                || subject == path.certs[0].subject
        };
        let mut losses = bundle.damage.iter().filter(|damage| damage.lost_by[client]);
        let loss = losses.find(|damage| damage.subject().is_some_and(needed));
        let unusable = (!store.main.is_usable_by(client)).then_some(Gap::NoRoots);
        let is_empty = store.main.is_empty();
        let lost = loss.map(|damage| Gap::Lost { line: damage.line });
        // Further roots may still be loaded, so what is missing there is worth saying too.
        lost.or(unusable.filter(|_| !client.profile().chain.survives_bad_bundle || is_empty))
    }

    fn rotated(&self, path: &Path<'a>, anchors: Anchors<'_, 'a>) -> Option<Gap> {
        path.certs.iter().rev().take(8).find_map(|cert| {
            let namesakes: Vec<_> = anchors.named(cert.issuer).take(8).collect();
            let another_key = |held| self.graph.signature(cert, held) == Signature::Bad;
            let held = namesakes.last().filter(|_| namesakes.iter().all(another_key))?;
            Some(Gap::Rotated {
                held: held.summary(CertRole::Trusted),
                wanted_key_id: cert.issuer_key_id().map(key_id),
            })
        })
    }

    fn missing(&self, path: &Path<'a>) -> Gap {
        let top = path.top();
        let is_root = top.is_self_signed() && self.graph.signature(top, top) != Signature::Bad;
        if is_root && path.certs.len() == 1 {
            return Gap::SelfSigned;
        }
        if let Some(root) = self.public_root.or(is_root.then_some(top)) {
            return Gap::UnknownRoot {
                name: root.subject.short(),
                sha256: Some(root.fingerprint()),
                key_id: None,
            };
        }
        // The absent issuer is taken for an intermediate if the peer sent an earlier one of that
        // name, if it is called one, or if a leaf says where to download it.
        let (issuer, url) = (top.issuer.short(), top.issuer_url());
        let sent_another = self.graph.sent(top.issuer).any(|ca| !ca.is_self_issued());
        let is_called = |word| issuer.to_lowercase().contains(word);
        let is_published = path.certs.len() == 1 && url.is_some();
        let seems_one = is_published || is_called("intermediate") || is_called("issuing");
        if sent_another || seems_one && !is_called("root") {
            let url = url.map(|url| excerpt(&url.as_bytes().escape_ascii().to_string()));
            return Gap::IntermediateMissing { issuer, url };
        }
        Gap::UnknownRoot { name: issuer, sha256: None, key_id: top.issuer_key_id().map(key_id) }
    }
}

impl ClientPath<'_> {
    fn object_to_top(&mut self, fault: CertFault, verdict: Verdict) {
        self.objections.push(Objection { at: self.path.certs.len() - 1, fault, verdict });
    }
}

fn key_id(bytes: &[u8]) -> String {
    excerpt(&hex(bytes))
}
