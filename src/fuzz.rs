//! Entry points for `scripts/fuzz`. Each feeds bytes to a parser and on through to the reports.

use std::fs::File;
use std::io::Cursor;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use clap::ValueEnum;
use http::HeaderMap;
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use crate::cli::targets;
use crate::config::{self, Environment, Settings};
use crate::diagnose::registry::{PullAnswer, PullLogin, PullStep};
use crate::diagnose::{Facts, oidc, trust};
use crate::engine::trust_store::TrustStore;
use crate::engine::{self, Engine};
use crate::model::image::ImageName;
use crate::model::known_error::KnownError;
use crate::model::observation::Observation;
use crate::model::route::Route;
use crate::model::secret::SecretPath;
use crate::model::trust::{BundleCheck, CertCheck, Roots, TrustSettings};
use crate::model::{
    Check, Client, ClientChoice, Finding, NetworkCheck, Probe, ProbeResult, Report, Secret,
};
use crate::outcome::Outcome;
use crate::pki::Trust;
use crate::pki::bundle::Bundle;
use crate::pki::trust::{BundleSource, Origin};
use crate::preflight::{self, install_config};
use crate::report::diff::ReportDiff;
use crate::trace::explain::{self, DestinationLog, FollowUp};
use crate::trace::facts::{TraceEvent, TracedConnection};
use crate::trace::wire::StreamReader;
use crate::trace::wire::dns::DnsReader;
use crate::{cluster, input, observe, report};

const OPTIONS: report::Options = report::Options { verbose: true, width: Some(80) };

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().expect("a runtime"));

/// Gives `bytes` to the parser of this name.
pub fn run(parser: &str, bytes: &[u8]) {
    let results = match parser {
        "certificates" => certificates(bytes),
        "key-store" => key_store(bytes),
        "chain" => chain(bytes),
        "config" => config(bytes),
        "install-config" => install_config(bytes),
        "routes" => routes(bytes),
        "peer" => peer(bytes),
        "roles" => roles(bytes),
        "oidc" => issuer(bytes),
        "trace" => traced(bytes),
        "report" => saved_report(bytes),
        "lists" => lists(bytes),
        "registry" => registry(bytes),
        "binary" => binary(bytes),
        _ => panic!("no parser is named {parser}"),
    };
    let report = Report::new(results, None, Timestamp::UNIX_EPOCH);
    for &format in report::Format::value_variants() {
        expect_inert(&report::render(&report, format, OPTIONS));
    }
}

fn certificates(bytes: &[u8]) -> Vec<ProbeResult> {
    let (file, choice, now) = (written("pem", bytes), ClientChoice::default(), Timestamp::now());
    let trust =
        Some(TrustSettings { roots: Roots::File(file.clone()), ..TrustSettings::default() });
    let sans = vec!["a.test".into(), "127.0.0.1".into()];
    let cert = CertCheck {
        file: file.clone(),
        sans,
        key: Some(SecretPath::new(&file)),
        readable_by: None,
        trust,
        choice,
    };
    let bundle = BundleCheck { file, copy: None, password_file: None, choice };
    vec![
        engine::files::cert(&cert, &TrustStore::default(), now).into(),
        engine::files::bundle(&bundle, now).into(),
    ]
}

/// As a JVM's roots. Without a password no checksum stands between the bytes and the parser.
fn key_store(bytes: &[u8]) -> Vec<ProbeResult> {
    let _ = Bundle::of_key_store(bytes, &[None]);
    let (file, choice) = (written("jks", bytes), ClientChoice::of(Some(Client::Java)));
    let check = BundleCheck { file, copy: None, password_file: None, choice };
    vec![engine::files::bundle(&check, Timestamp::now()).into()]
}

/// Certificates in DER with `====` between them. The last is the trusted root.
fn chain(bytes: &[u8]) -> Vec<ProbeResult> {
    let mut parts = parts(bytes);
    let rest = parts.pop().unwrap_or_default();
    let sent: Vec<CertificateDer<'_>> = parts.into_iter().map(Into::into).collect();
    let roots = Bundle::parse(crate::pki::bundle::to_pem(rest).as_bytes());
    let trust = &Trust::only(BundleSource::in_memory(Origin::Given, Arc::new(roots)));
    let (host, now) = (&"a.test".parse().expect("a name"), Timestamp::now());
    let chain = trust.judge(&sent, host, now);
    let choice = ClientChoice::default();
    holding(trust::findings(&trust::TrustFacts {
        chain: Some(&chain),
        trust,
        host,
        choice,
        intercepted: None,
        peer_date: None,
        now,
    }))
}

fn config(bytes: &[u8]) -> Vec<ProbeResult> {
    let config =
        config::load(&written("yaml", bytes), &Settings::default(), &Environment::default());
    config
        .iter()
        .flat_map(|config| &config.probes)
        .map(|probe| engine::plan(probe).into())
        .collect()
}

fn install_config(bytes: &[u8]) -> Vec<ProbeResult> {
    let Ok(plan) =
        install_config::load(&written("yaml", bytes), install_config::PlanOptions::default())
    else {
        return Vec::new();
    };
    let outcomes = plan.probes(true).iter().map(engine::plan).collect();
    let report = |results| Report::new(results, None, Timestamp::UNIX_EPOCH);
    preflight::conclude(&plan, outcomes, true, report).results
}

/// Lines of a target, HTTPS_PROXY, NO_PROXY and so on.
fn routes(bytes: &[u8]) -> Vec<ProbeResult> {
    let text = input::text(bytes);
    let mut lines = text.lines().map(String::from);
    let Some(Ok(target)) = lines.next().map(|line| line.parse()) else { return Vec::new() };
    let names = ["HTTPS_PROXY", "NO_PROXY", "http_proxy", "no_proxy", "https_proxy", "ALL_PROXY"];
    let variables = names.map(String::from).into_iter().zip(lines).collect();
    let settings = Settings {
        client: Some(Client::ALL[bytes.len() % Client::ALL.len()]),
        ..Settings::default()
    };
    let workload = settings.workload(&Environment { variables, ..Environment::default() });
    let check = Check::Route(NetworkCheck::new(target, workload));
    vec![engine::plan(&Probe::new("routes", check)).into()]
}

/// A server on loopback says these bytes. The first chooses whether it is a proxy or an origin.
fn peer(bytes: &[u8]) -> Vec<ProbeResult> {
    static LISTENER: LazyLock<TcpListener> =
        LazyLock::new(|| RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).expect("a port"));
    let listener = &*LISTENER;
    let Some((role, reply)) = bytes.split_first() else { return Vec::new() };
    let here = listener.local_addr().expect("an address");
    let (target, proxy) = match role % 4 {
        0 => ("https://a.test:8443".into(), format!("http://user:secret@{here}")),
        1 => ("http://a.test".into(), format!("http://{here}")),
        2 => ("grpc://a.test".into(), format!("socks5h://user:secret@{here}")),
        _ => (format!("https://{here}"), String::new()),
    };
    let roots = Some(Roots::Inline { label: String::new(), pem: None, with_public: true });
    let settings = Settings {
        proxy: Some(Secret::new(proxy)),
        deadline: Some(Duration::from_secs(1)),
        ..Settings::default()
    };
    let workload = settings.workload(&Environment { roots, ..Environment::default() });
    let probe = Probe::new(
        "peer",
        Check::Network(NetworkCheck::new(target.parse().expect("a target"), workload)),
    );
    let serve = async {
        let mut open = Vec::new();
        loop {
            let Ok((mut stream, _)) = listener.accept().await else { continue };
            // The probe may hang up at any point.
            let _ = (
                stream.read(&mut [0; 4096]).await,
                stream.write_all(reply).await,
                stream.shutdown().await,
            );
            open.push(stream);
        }
    };
    let (engine, probes) = (Engine::once(), [probe]);
    RUNTIME.block_on(async {
        tokio::select! {
            results = engine.run_all(&probes, ProbeResult::from) => results,
            never = serve => never,
        }
    })
}

fn roles(bytes: &[u8]) -> Vec<ProbeResult> {
    let lint = |kind| RUNTIME.block_on(cluster::rbac::lint(&[written(kind, bytes)])).ok();
    holding(
        ["go", "yaml"].into_iter().filter_map(lint).flat_map(|checked| checked.findings).collect(),
    )
}

fn issuer(bytes: &[u8]) -> Vec<ProbeResult> {
    let (text, headers) = (input::text(bytes), HeaderMap::new());
    let (issuer, url) =
        ("https://a.test".parse().expect("an issuer"), "a.test".parse().expect("a target"));
    let answer = oidc::FetchedDocument {
        url: &url,
        status: 200,
        headers: &headers,
        body: bytes,
        cut_off: false,
    };
    let (keys, of_keys) =
        oidc::key_set(&answer, &oidc::SigningKey::read_all(&text).unwrap_or_default());
    let of_token = match oidc::Token::read(Ok(&text)) {
        Ok(token) => token.findings(&issuer, Some("audience"), keys.as_ref(), Timestamp::now()),
        Err(finding) => vec![*finding],
    };
    holding([oidc::discovery(&issuer, &answer).1, of_keys, of_token].concat())
}

fn saved_report(bytes: &[u8]) -> Vec<ProbeResult> {
    let read = |part| report::saved::parse(&input::text(part)).ok();
    let mut reports: Vec<Report> = parts(bytes).into_iter().filter_map(read).collect();
    if let [old, new, ..] = &reports[..] {
        expect_inert(&report::text::diff::render(&ReportDiff::between(old, new), OPTIONS));
    }
    reports.pop().map(|report| report.results).unwrap_or_default()
}

/// As a list of targets, a profile, a folder's manifest and a message for `explain`.
fn lists(bytes: &[u8]) -> Vec<ProbeResult> {
    let files = [written("yaml", bytes)];
    let _ = (targets::gather(Vec::new(), &files), KnownError::of(&input::text(bytes)));
    let _ = cluster::manifests::manifest::read(&files);
    let (names, workload) = (
        files.map(|file| file.display().to_string()),
        Settings::default().workload(&Environment::default()),
    );
    let probes = config::profile::expand(&names, &Default::default(), None, &workload, false);
    probes.iter().flatten().map(|probe| engine::plan(probe).into()).collect()
}

/// As a pull secret, and as a registry's response to each request of a pull.
fn registry(bytes: &[u8]) -> Vec<ProbeResult> {
    let _ = config::pull_secret::login_for(&Secret::new(input::text(bytes)), "a.test", "b/c");
    let Some(response) = &observe::plain_answer(bytes) else { return Vec::new() };
    let workload = Settings::default().workload(&Environment::default());
    let check = &NetworkCheck::new("a.test".parse().expect("a target"), workload);
    let seen = &Observation::default();
    let facts = Facts { check, route: &Route::Direct, seen, trials: &[], secrets: &[] };
    let (image, login) = (ImageName::parse("b/c").expect("an image"), &PullLogin::NoSecret);
    let step = PullStep::Manifest;
    let answer = PullAnswer { facts, response, step, image, login, is_redirected: false };
    let faults =
        [answer.ping().err(), answer.token().err(), answer.manifest("1", "arm64", true).err()];
    holding(faults.into_iter().flatten().map(|finding| *finding).collect())
}

/// As a Go program, a name server's reply and a WebSocket's frame.
fn binary(bytes: &[u8]) -> Vec<ProbeResult> {
    let program = File::open(written("bin", bytes)).expect("the file that was written");
    let _ =
        (observe::process::go_binary::build(&program), observe::names::query::read_reply(bytes));
    let stream = tokio::io::join(Cursor::new(bytes.to_vec()), tokio::io::sink());
    let _ = RUNTIME.block_on(observe::read_frame(&mut BufReader::new(Box::new(stream))));
    Vec::new()
}

fn expect_inert(shown: &str) {
    assert!(!shown.contains(['\0', '\r', '\u{9b}', '\u{202e}']), "input acts in {shown:?}");
}

fn holding(findings: Vec<Finding>) -> Vec<ProbeResult> {
    vec![Outcome::of(findings).into()]
}

fn written(extension: &str, bytes: &[u8]) -> PathBuf {
    let path = std::env::temp_dir().join(format!("input-{}.{extension}", std::process::id()));
    std::fs::write(&path, bytes).expect("a writable temporary folder");
    path
}

/// What a program sends and receives by turns, with `====` between them.
fn traced(bytes: &[u8]) -> Vec<ProbeResult> {
    let (mut reader, mut transcripts) = (StreamReader::default(), Vec::new());
    let mut resolvers = [DnsReader::Udp, DnsReader::Tcp(Vec::new())];
    for (turn, part) in parts(bytes).into_iter().enumerate() {
        resolvers.iter_mut().for_each(|resolver| drop(resolver.read(part)));
        match turn % 2 {
            0 => transcripts.extend(reader.sent(part)),
            _ => reader.received(part),
        }
    }
    let mut log = DestinationLog::default();
    for transcript in transcripts.into_iter().chain([reader.transcript]) {
        let (remote, connect) = (Some(([192, 0, 2, 1], 443).into()), Some(Ok(())));
        let connection = TracedConnection { remote, connect, transcript, ..Default::default() };
        log.record(TraceEvent::Connection(connection.into()));
    }
    log.record(TraceEvent::Exit { pid: 0, failed: true });
    let destinations = log.destinations().into_iter();
    destinations.map(|to| explain::conclude(to, FollowUp::default()).into()).collect()
}

/// The pieces between `====`.
fn parts(mut rest: &[u8]) -> Vec<&[u8]> {
    let mut parts = Vec::new();
    while let Some(end) = rest.windows(4).position(|window| window == b"====") {
        parts.push(&rest[..end]);
        rest = &rest[end + 4..];
    }
    parts.push(rest);
    parts
}
