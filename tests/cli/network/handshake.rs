//! TLS with the origin, and the trials that explain its failures.

use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};

use super::{contains, trial_passed, wire};
use crate::support::script::{self, by_first_bytes, raw, reset, stall};
use crate::support::{Call, Cert, HOST, Reply, Script, Server, TOKEN, World};

fn ok() -> Script {
    script::http(|_| Reply::ok())
}

/// By name, so that the ClientHello carries one.
fn by_name(check: impl FnOnce(&str) -> Call, origin: &Server) -> Call {
    check(&format!("https://{HOST}:{}/private", origin.port())).flag("--address", "127.0.0.1")
}

fn alert(description: u8) -> Script {
    raw([21, 3, 1, 0, 2, 2, description])
}

#[test]
fn both_current_versions_pass() {
    let world = World::new();
    for (version, name) in [(&TLS12, "TLS 1.2"), (&TLS13, "TLS 1.3")] {
        let config = world.leaf.server_config_with(&[version], world.leaf.chain(), None);
        let origin = Server::start(script::tls(config, ok()));
        world.check(&origin.url("/")).report().passes().is("/tls/version", name);
    }
}

#[test]
fn a_tls_target_with_a_public_chain_gets_no_request() {
    let world = World::new();
    let origin = world.origin(|_| Reply::status(500));
    world.check(&origin.target("tls")).report().passes().is("/chain/0/sans/0", HOST);
    assert!(origin.requests().is_empty());
}

#[test]
fn silence_after_the_hello_is_a_stall() {
    let origin = Server::start(stall());
    let report = World::new().check_briefly(&origin.target("https")).report();
    let result = report.fails("tls.handshake_stalled").is("/failed_phase", "tls");
    assert!(!trial_passed(&result, "control"));
}

#[test]
fn a_reset_or_a_close_after_the_hello_is_a_reset() {
    for cut in [reset(), raw("")] {
        let (world, origin) = (World::new(), Server::start(cut));
        by_name(|target| world.check(target), &origin).report().fails("tls.reset");
    }
}

#[test]
fn another_protocol_on_the_port_is_not_tls() {
    let ssh = script::send_then("SSH-2.0-OpenSSH_9.2\r\n", stall());
    for (peer, words) in [(raw(wire("400 Bad Request", &[], "")), "HTTP"), (ssh, "SSH")] {
        let origin = Server::start(peer);
        World::new().check(&origin.target("https")).report().fails("tls.not_tls").mentions(words);
    }
}

#[test]
fn a_peer_with_only_old_versions_is_named() {
    const PROTOCOL_VERSION: u8 = 70;
    // A ServerHello for TLS 1.0 with TLS_RSA_WITH_AES_128_CBC_SHA.
    let hello = [&[22, 3, 1, 0, 42, 2, 0, 0, 38, 3, 1][..], &[7; 32], &[0, 0, 0x2f, 0]].concat();
    for peer in [alert(PROTOCOL_VERSION), raw(hello)] {
        let origin = Server::start(peer);
        World::new().check(&origin.target("https")).report().fails("tls.version_unsupported");
    }
}

#[test]
fn a_peer_that_likes_no_cipher_is_named() {
    const INSUFFICIENT_SECURITY: u8 = 71;
    let origin = Server::start(alert(INSUFFICIENT_SECURITY));
    World::new().check(&origin.target("https")).report().fails("tls.no_shared_cipher");
}

#[test]
fn an_alert_that_tells_nothing_is_quoted_and_not_explained() {
    const INTERNAL_ERROR: u8 = 80;
    let origin = Server::start(alert(INTERNAL_ERROR));
    World::new().check(&origin.target("https")).report().fails("tls.failed");
}

#[test]
fn a_firewall_that_reads_the_name_is_found_by_a_trial() {
    for block in [reset(), stall()] {
        let world = World::new();
        let open = world.tls(ok());
        let origin = Server::start(by_first_bytes(move |hello| {
            if contains(hello, HOST) { block.clone() } else { open.clone() }
        }));
        let report = by_name(|target| world.check_briefly(target), &origin).report();
        let result = report.fails("tls.sni_blocked").mentions(HOST);
        assert!(!trial_passed(&result, "control"));
        assert!(origin.requests().is_empty(), "a trial sent a request");
    }
}

#[test]
fn a_firewall_that_drops_large_hellos_is_found_by_a_trial() {
    for block in [reset(), stall()] {
        let world = World::new();
        let open = world.tls(ok());
        let origin = Server::start(by_first_bytes(move |hello| {
            if hello.len() > 1200 { block.clone() } else { open.clone() }
        }));
        let report = by_name(|target| world.check_briefly(target), &origin).report();
        report.fails("tls.large_hello_dropped").lacks("tls.sni_blocked");
    }
}

#[test]
fn a_trial_explains_nothing_when_the_control_passes_too() {
    let world = World::new();
    let open = world.tls(ok());
    let origin = Server::start(Script::new(move |connection| match connection.number {
        0 => reset().run(connection),
        _ => open.run(connection),
    }));
    let result = by_name(|target| world.check(target), &origin).report().fails("tls.reset");
    let result = result.lacks("tls.sni_blocked").lacks("tls.large_hello_dropped");
    assert!(trial_passed(&result, "control"));
    assert!(origin.requests().is_empty(), "a trial sent a request");
}

#[test]
fn a_trusted_chain_without_its_key_never_passes() {
    let world = World::new();
    let other_key = Cert::root("Impostor").key_pem();
    let key = any_supported_type(&PrivateKeyDer::from_pem_slice(other_key.as_bytes()).unwrap());
    let stolen = CertifiedKey::new(world.leaf.chain(), key.unwrap());
    for version in [&TLS12, &TLS13] {
        let mut config = world.leaf.server_config_with(&[version], world.leaf.chain(), None);
        config.cert_resolver = std::sync::Arc::new(SingleCertAndKey::from(stolen.clone()));
        let origin = Server::start(script::tls(config, ok()));
        world.check(&origin.url("/")).report().fails("tls.failed");
        assert!(origin.requests().is_empty());
    }
}

#[test]
fn an_unverified_peer_gets_only_a_bare_head_request() {
    let (world, client) = (World::new(), Cert::root("Client CA").leaf(&["client"]));
    let origin = Server::https(&Cert::root("Stranger").local_leaf(), |_| Reply::ok());
    let call = world.check(&origin.url(&format!("/hooks/private?token={TOKEN}")));
    let call = call.flag("--method", "POST").flag("--body", "private");
    let call = with_client_cert(call.flag("--header", "X-Key: private"), &world, &client);
    call.report().fails("trust.unknown_authority").is("/chain/0/sans/0", "localhost");
    for request in origin.requests() {
        assert_eq!((request.method.as_str(), request.target.as_str()), ("HEAD", "/"));
        assert!(request.header("x-key").is_none() && request.body.is_empty());
    }
}

#[test]
fn a_server_name_replaces_the_host_in_the_handshake() {
    let world = World::new();
    let origin = Server::https(&world.public_root.leaf(&["inner.test"]), |_| Reply::ok());
    world.check(&origin.url("/")).report().fails("cert.name_mismatch");
    world.check(&origin.url("/")).flag("--server-name", "inner.test").report().passes();
    let session = origin.requests().pop().unwrap().session.unwrap();
    assert_eq!(session.server_name.as_deref(), Some("inner.test"));
}

fn with_client_cert(call: Call, world: &World, client: &Cert) -> Call {
    call.flag("--client-cert", world.folder.write("client.pem", client.chain_pem()))
        .flag("--client-key", world.folder.write("client.key", client.key_pem()))
}

/// In TLS 1.3 the refusal comes after the client's side of the handshake has ended.
#[test]
fn a_demand_for_a_client_certificate_is_named_and_can_be_met() {
    let (world, client_ca) = (World::new(), Cert::root("Client CA"));
    for version in [&TLS12, &TLS13] {
        let config =
            world.leaf.server_config_with(&[version], world.leaf.chain(), Some(&client_ca));
        let origin = Server::start(script::tls(config, script::http(|_| Reply::grpc(0))));
        for scheme in ["https", "grpc", "tls"] {
            let check = || world.check(&origin.target(scheme));
            check().report().fails("tls.client_cert_required");
            with_client_cert(check(), &world, &client_ca.leaf(&["client"])).report().passes();
            let stranger = Cert::root("Other CA").leaf(&["client"]);
            with_client_cert(check(), &world, &stranger).report().fails("tls.client_cert_required");
        }
    }
}

#[test]
fn a_client_certificate_is_kept_from_an_unverified_peer() {
    let (world, client_ca) = (World::new(), Cert::root("Client CA"));
    let leaf = Cert::root("Stranger").local_leaf();
    for version in [&TLS12, &TLS13] {
        let config = leaf.server_config_with(&[version], leaf.chain(), Some(&client_ca));
        let origin = Server::start(script::tls(config, ok()));
        let call = with_client_cert(world.check(&origin.url("/")), &world, &client_ca.leaf(&["c"]));
        call.report().fails("trust.unknown_authority");
        // This origin takes requests only from a client that has shown its certificate.
        assert!(origin.requests().is_empty());
    }
}

#[test]
fn a_chain_past_any_limit_fails_without_harm() {
    let world = World::new();
    let chain = world.leaf.chain().into_iter().cycle().take(1000).collect();
    let config = world.leaf.server_config_with(&[&TLS13], chain, None);
    let origin = Server::start(script::tls(config, ok()));
    world.check(&origin.url("/")).report().fails("tls.failed");
}

#[test]
fn noise_in_place_of_a_handshake_always_fails_in_good_order() {
    let origin = Server::start(Script::new(|connection| {
        let mut random = fastrand::Rng::with_seed(connection.number as u64);
        let length = random.u8(4..);
        let mut record = vec![random.u8(20..24), 3, 3, 0, length, 2, 0, 0, length - 4];
        record.extend((4..length).map(|_| random.u8(..)));
        raw(record).run(connection)
    }));
    let targets: Vec<_> = (0..40).map(|n| format!("{}/{n}", origin.target("https"))).collect();
    for result in World::new().check(&targets[0]).args(&targets[1..]).report().results() {
        assert!(result["cause"].as_str().unwrap().starts_with("tls."), "{result}");
    }
}

#[test]
fn a_peer_that_cuts_two_connections_is_not_taken_for_a_filter() {
    let (world, count) = (World::new(), std::sync::atomic::AtomicUsize::new(0));
    let healthy = script::tls(world.leaf.server_config(), script::http(|_| Reply::ok()));
    let origin = Server::start(script::by_first_bytes(move |_| {
        let is_cut = count.fetch_add(1, std::sync::atomic::Ordering::Relaxed) < 2;
        if is_cut { script::close() } else { healthy.clone() }
    }));
    world.check(&origin.target("https")).report().fails("tls.reset").mentions("is intermittent");
}
