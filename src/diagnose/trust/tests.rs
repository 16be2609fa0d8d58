use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use super::*;
use crate::model::trust::{Access, Blocker};
use crate::model::{Assessment, Client, Status};
use crate::pki::bundle::Bundle;
use crate::pki::cert::Cert;
use crate::pki::forge::{self, Built, CA, Key, LEAF, Plan, ROOT, chains, files};
use crate::pki::trust::{BundleSource, Origin};

#[test]
fn each_oddity_of_a_chain_has_its_cause_and_its_refusers() {
    let wrong = chains::all().filter_map(|(name, refusers, cause, make)| {
        let result = Scene::of(*make).result();
        let got = (refusing(&result), result.cause.map_or("", Code::name));
        (got != (refusers.to_string(), cause)).then(|| format!("{name}: {got:?}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn each_way_to_save_a_bundle_is_named_with_who_loses_the_ca() {
    let wrong = files::SAVINGS.iter().filter_map(|(name, losers, words, save)| {
        let mut scene = Scene::of(|_| {});
        scene.trust = trust(&save(&files::bystander(), &scene.built.bundle()));
        let result = scene.result();
        let cause = (!words.is_empty()).then_some(Code::BundleDamaged);
        let fails = result.status == Status::Fail;
        let right =
            refusing(&result) == *losers && result.cause == cause && fails == losers.contains('g');
        (!right || !text(&result).contains(words)).then(|| format!("{name}: {:?}", result.findings))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn independent_defects_are_all_listed() {
    let scene = Scene::of(|plan| {
        plan.leaf().sans(&[forge::dns("other.test")]).purposes(&[forge::CLIENT_AUTH]).days =
            (-9, -1);
        plan.ca().days = (-9, -1);
        plan.trusted = vec![plan.add_root("Stranger")];
    });
    let expected = [
        "trust.unknown_authority",
        "trust.ca_expired",
        "cert.expired",
        "cert.name_mismatch",
        "cert.wrong_usage",
    ];
    assert_eq!(codes(&scene.result().findings), expected);
}

#[test]
fn weak_hashes_and_keys_are_named() {
    let sha1 = Scene::of(|plan| {
        let algorithm = forge::sequence(&[forge::oid("1.2.840.10045.4.1")]);
        plan.ca().key = Key { algorithm, ..Key::p384() };
    });
    assert_eq!(
        (sha1.result().cause, refusing(&sha1.result())),
        (Some(Code::CertWeakSignature), "gcp".into())
    );
    let small = Scene::of(|plan| {
        let numbers = forge::sequence(&[
            forge::der(2, &[&[0], &[0xff; 128][..]].concat()),
            forge::der(2, &[3]),
        ]);
        plan.leaf().key.public = forge::sequence(&[forge::pkcs1(1), forge::bits(&numbers)]);
    });
    assert_eq!(
        (small.result().cause, refusing(&small.result())),
        (Some(Code::CertWeakKey), "cp".into())
    );
}

#[test]
fn a_signature_that_the_probe_cannot_check_is_unknown_and_no_pass() {
    let mut scene =
        Scene::of(|plan| plan.ca().key = Key { algorithm: forge::pss(20), ..Key::rsa(CA) });
    scene.choice = ClientChoice::of(Some(Client::Curl));
    let result = scene.result();
    let clients = Client::ALWAYS_JUDGED.map(|client| result.clients[client]);
    let expected = [Verdict::Fail, Verdict::Unknown, Verdict::Unknown];
    assert_eq!((result.status, clients), (Status::Fail, expected));
}

#[test]
fn an_interceptors_ca_is_named_with_its_fingerprint() {
    let mut scene = Scene::of(|plan| {
        plan.sent.push(ROOT);
        plan.trusted = vec![plan.add_root("Stranger")];
    });
    scene.intercepted = Some(true);
    let result = scene.result();
    assert_eq!(codes(&result.findings), ["trust.proxy_ca_missing"]);
    assert!(text(&result).contains(&Cert::parse(&scene.built.sent[2]).unwrap().fingerprint()));
}

#[test]
fn a_firewalls_untrust_ca_is_never_one_to_add() {
    let cause = |issuer: &str, intercepted| {
        let mut scene = Scene::of(|plan| {
            plan.leaf().issuer = plan.add_root(issuer);
            plan.sent = vec![LEAF];
        });
        scene.intercepted = intercepted;
        scene.result().cause.unwrap().name()
    };
    assert_eq!(cause("Corp Forward-Untrust", None), "proxy.upstream_tls");
    assert_eq!(cause("Corp Untrusted CA", Some(true)), "proxy.upstream_tls");
    assert_eq!(cause("Corp Untrusted CA", None), "trust.unknown_authority");
}

#[test]
fn a_clock_fails_the_probe_only_where_it_explains_the_dates() {
    let with_peer = |days: (i64, i64), minutes: i64| {
        let mut scene = Scene::of(|plan| plan.leaf().days = days);
        scene.peer_date = Some(Timestamp::now() + SignedDuration::from_mins(minutes));
        let result = scene.result();
        (result.status, result.cause.map_or("", Code::name))
    };
    assert_eq!(with_peer((-9, 90), 4), (Status::Pass, ""));
    assert_eq!(with_peer((-9, 90), -6), (Status::Warn, "clock.skew"));
    assert_eq!(with_peer((2, 90), 3 * 1440), (Status::Fail, "clock.skew"));
    assert_eq!(with_peer((-90, -2), -3 * 1440), (Status::Fail, "clock.skew"));
    assert_eq!(with_peer((-90, -2), 60), (Status::Fail, "cert.expired"));
}

#[test]
fn a_missing_or_empty_bundle_is_the_only_finding() {
    let mut scene = Scene::of(|_| {});
    scene.trust = trust(b"# to be filled\n");
    assert_eq!(codes(&scene.result().findings), ["bundle.empty"]);
    scene.trust = Trust::only(source(Err(ErrorKind::NotFound.into())));
    assert_eq!(codes(&scene.result().findings), ["bundle.missing"]);
}

#[test]
fn damage_to_another_ca_does_not_hide_the_missing_one() {
    let mut scene = Scene::of(|_| {});
    scene.trust = trust(format!("{} {}", files::bystander(), files::bystander()).as_bytes());
    assert_eq!(codes(&scene.result().findings), ["trust.unknown_authority", "bundle.damaged"]);
}

#[test]
fn a_ca_that_lost_its_first_line_is_damaged_not_missing() {
    let mut scene = Scene::of(|_| {});
    let root = forge::pem("CERTIFICATE", &scene.built.trusted[0][48..]);
    scene.trust = trust((files::bystander() + &root).as_bytes());
    assert_eq!(codes(&scene.result().findings), ["bundle.damaged"]);
}

#[test]
fn an_unused_root_that_go_cannot_parse_is_not_reported() {
    let scene = Scene::of(|plan| {
        let odd = plan.add_root("Odd");
        plan.certs[odd].serial = vec![0xf9];
        plan.trusted.push(odd);
    });
    assert_eq!(scene.result().findings, []);
}

#[test]
fn a_fixed_bundle_still_needs_a_restart() {
    let mut scene = Scene::of(|_| {});
    scene.trust.at_start = Some(Arc::new(trust(scene.built.bundle().as_bytes())));
    assert_eq!(scene.result().cause, None);
    scene.trust.at_start = Some(Arc::new(trust(files::bystander().as_bytes())));
    assert_eq!(scene.result().cause, Some(Code::BundleRestartNeeded));
}

#[test]
fn a_bundle_newer_than_the_process_needs_a_restart() {
    let mut scene = Scene::of(|_| {});
    for (minutes, cause) in [(-1, Some(Code::BundleRestartNeeded)), (1, None)] {
        scene.trust.process_started = Some(Timestamp::now() + SignedDuration::from_mins(minutes));
        assert_eq!(scene.result().cause, cause);
    }
}

#[test]
fn a_bundles_entries_are_marked() {
    let built = Plan::changed(|plan| {
        plan.ca().days = (-9, -1);
        plan.trusted = vec![ROOT, CA, ROOT, LEAF];
    });
    let source = file_of(built.build().bundle().as_bytes());
    let entries =
        listing::contents(source.bundle().unwrap(), ClientChoice::default(), Timestamp::now());
    let marks: Vec<_> = entries.iter().map(|entry| entry.marks.join(",")).collect();
    assert_eq!(marks, ["", "expired", "duplicate", "not a CA"]);
    let findings = listing::findings(&source, ClientChoice::default(), Timestamp::now());
    assert_eq!(
        (codes(&findings), findings[0].severity),
        (vec!["trust.ca_expired"], Severity::Warn)
    );
}

#[test]
fn among_public_roots_only_a_recently_expired_private_ca_is_reported() {
    let public = forge::pem("CERTIFICATE", &webpki_root_certs::TLS_SERVER_ROOT_CERTS[0]);
    let severities = |beside: &str, days| {
        let own = Plan::changed(|plan| plan.root().days = days).build().bundle();
        let source = file_of((own + beside).as_bytes());
        let findings = listing::findings(&source, ClientChoice::default(), Timestamp::now());
        findings.iter().map(|finding| finding.severity).collect::<Vec<_>>()
    };
    assert_eq!(severities(&public, (-900, -90)), []);
    assert_eq!(severities(&public, (-7305, -2)), []);
    assert_eq!(severities(&public, (-900, -2)), [Severity::Warn]);
    assert_eq!(severities("", (-900, -90)), [Severity::Fail]);
}

#[test]
fn a_copy_is_compared_as_a_set() {
    let (one, other) = (files::bystander(), Plan::default().build().bundle());
    let compare = |original: &[&str], copy: &[&str]| {
        let [original, copy] = [original, copy].map(|parts| file_of(parts.concat().as_bytes()));
        codes(&listing::of_copy(&original, &copy, ClientChoice::default()))
    };
    assert_eq!(compare(&[&one, &other], &[&other, "# copied\n", &one, &one]), [""; 0]);
    assert_eq!(compare(&[&one, &other], &[&one]), ["bundle.stale_copy"]);
    assert_eq!(compare(&[&one], &[&one, &other]), ["bundle.stale_copy"]);
}

#[test]
fn a_files_faults_have_their_codes() {
    let (plan, path) = (Plan::default(), Path::new("peer.crt"));
    let built = plan.build();
    let certs: Vec<_> = built.sent.iter().map(|der| Cert::parse(der).unwrap()).collect();
    let blocker = Blocker {
        element: "/etc/etcd".into(),
        is_folder: true,
        mode: 0o700,
        owner: (0, 0),
        has_acl: false,
        uid: 7,
        groups: vec![7],
    };
    let findings = [
        Some(file::not_read("certificate", path, &ErrorKind::NotFound.into())),
        Some(file::no_certificate(path, &Bundle::parse(b"hello"))),
        file::missing_sans(
            &certs,
            &[forge::HOST.into(), "db.test".into()],
            ClientChoice::default(),
        ),
        file::of_key(path, &plan.certs[LEAF].key.pkcs8, &certs),
        file::of_key(path, &plan.certs[CA].key.pkcs8, &certs),
        file::of_access("key", path, "etcd", &Access::Blocked(blocker)),
    ];
    let findings: Vec<_> = findings.into_iter().flatten().collect();
    assert_eq!(
        codes(&findings),
        [
            "file.missing",
            "file.invalid",
            "file.san_missing",
            "file.key_mismatch",
            "file.unreadable"
        ]
    );
    assert_eq!(findings[2].summary, "The certificate has no SAN for db.test.");
    assert!(findings[4].summary.contains("/etc/etcd"));
}

#[test]
fn a_chain_in_reverse_is_to_be_reordered_not_issued_again() {
    let built = Plan::default().build();
    let certs: Vec<_> = built.sent.iter().rev().map(|der| Cert::parse(der).unwrap()).collect();
    let finding =
        file::missing_sans(&certs, &[forge::HOST.into()], ClientChoice::default()).unwrap();
    assert_eq!(finding.severity, Severity::Fail);
    assert_eq!(finding.fix_text(), "Put number 2 first in the file, and its issuers after it.");
}

struct Scene {
    built: Built,
    host: Host,
    trust: Trust,
    choice: ClientChoice,
    intercepted: Option<bool>,
    peer_date: Option<Timestamp>,
}

impl Scene {
    fn of(change: impl FnOnce(&mut Plan)) -> Self {
        let plan = Plan::changed(change);
        let built = plan.build();
        let (host, trust) = (plan.host.parse().unwrap(), trust(built.bundle().as_bytes()));
        Self {
            built,
            host,
            trust,
            choice: ClientChoice::default(),
            intercepted: None,
            peer_date: None,
        }
    }

    fn result(&self) -> Assessment {
        let Self { ref host, ref trust, choice, intercepted, peer_date, .. } = *self;
        let now = Timestamp::now();
        let sent: Vec<_> = self.built.sent.iter().map(|der| der.as_slice().into()).collect();
        let chain = trust.judge(&sent, host, now);
        let findings = findings(&TrustFacts {
            chain: Some(&chain),
            trust,
            host,
            choice,
            intercepted,
            peer_date,
            now,
        });
        assert!(
            findings.iter().all(|finding| !finding.evidence.is_empty() && !finding.fix.is_empty())
        );
        let result = Assessment::of(findings);
        let is_told = |client| result.clients[client] == chain.verdicts[client];
        assert!(self.choice.judged().all(is_told), "every refusal has a finding");
        result
    }
}

fn trust(file: &[u8]) -> Trust {
    Trust::only(file_of(file))
}

fn file_of(bytes: &[u8]) -> Arc<BundleSource> {
    source(Ok(Arc::new(Bundle::parse(bytes))))
}

fn source(content: std::io::Result<Arc<Bundle>>) -> Arc<BundleSource> {
    Arc::new(BundleSource {
        origin: Origin::Given,
        path: Some("ca.pem".into()),
        content,
        modified: Some(Timestamp::now()),
    })
}

fn refusing(result: &Assessment) -> String {
    let verdicts = result.clients;
    let refusers = verdicts.iter().zip("gcp".chars()).filter(|((_, v), _)| **v == Verdict::Fail);
    refusers.map(|(_, initial)| initial).collect()
}

fn codes(findings: &[Finding]) -> Vec<&'static str> {
    findings.iter().map(|finding| finding.code.name()).collect()
}

fn text(result: &Assessment) -> String {
    result.findings.iter().map(|f| format!("{} {}", f.summary, f.evidence.join(" "))).collect()
}
