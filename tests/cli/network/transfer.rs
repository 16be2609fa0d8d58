//! Large bodies, uploads, held connections and WebSockets.

use std::time::Duration;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::AsyncReadExt;
use tokio::time::sleep;

use super::{proxy_to, wire};
use crate::support::script::{close, raw, reply_then, stall};
use crate::support::{Folder, HOST, Reply, Script, Server, World};

const EMPTY: &str = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";
const STREAM: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n";

fn after_a_pause(next: Script) -> Script {
    Script::new(move |connection| {
        let next = next.clone();
        async move {
            sleep(Duration::from_secs(2)).await;
            next.run(connection).await
        }
    })
}

/// Without a close_notify.
fn hang_up() -> Script {
    Script::new(|_| async { Ok(()) })
}

fn websocket(next: Script) -> Script {
    Script::new(move |mut connection| {
        let next = next.clone();
        async move {
            let head = String::from_utf8(connection.read_some().await?).unwrap();
            let key = head.lines().find_map(|line| line.strip_prefix("Sec-Websocket-Key: "));
            let hashed = format!("{}258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key.unwrap());
            let accept =
                BASE64_STANDARD.encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, hashed.as_bytes()));
            let answer = format!(
                "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
                 Sec-WebSocket-Accept: {accept}\r\n\r\n"
            );
            connection.send(answer.as_bytes()).await?;
            next.run(connection).await
        }
    })
}

#[test]
fn a_large_body_is_read_whole_only_when_asked() {
    let world = World::new();
    let origin = world.origin(|_| Reply::ok().body(vec![0; 3_000_000]));
    let partly = world.check(&origin.url("/")).report().passes();
    partly.has("http.body_not_read").is("/response/body_complete", false);
    let whole = world.check(&origin.url("/")).arg("--whole-body").report().passes();
    let whole = whole.lacks("http.body_not_read").is("/response/body_complete", true);
    whole.is("/response/body_bytes", 3_000_000);
}

#[test]
fn a_cut_past_the_first_mebibyte_is_found_with_the_whole_body() {
    let head = "HTTP/1.1 200 OK\r\nContent-Length: 9000000\r\n\r\n";
    let origin = Server::start(raw(format!("{head}{}", "x".repeat(2_000_000))));
    let report = World::new().check(&origin.url("/")).arg("--whole-body").report();
    report.fails("http.truncated").mentions("2000000 of 9000000");
}

#[test]
fn an_upload_arrives_whole_and_once() {
    let world = World::new();
    for origin in [world.origin(|_| Reply::ok()), Server::http(|_| Reply::ok())] {
        world.check(&origin.url("/")).flag("--upload", "1.5 MiB").report().passes();
        let sent: Vec<_> =
            origin.requests().into_iter().map(|r| (r.method, r.body.len())).collect();
        assert_eq!(sent, [("POST".into(), 1_572_864)]);
    }
}

#[test]
fn an_upload_that_is_not_taken_does_not_pass() {
    let world = World::new();
    let deaf = || {
        Script::new(|connection| async move {
            let _open = connection;
            std::future::pending().await
        })
    };
    let early = Server::start(reply_then(wire("401 Unauthorized", &[], ""), deaf()));
    world.check(&early.url("/")).flag("--upload", "1GiB").report().warns("http.upload_not_sent");
    let never = Server::start(deaf());
    let report = world.check_briefly(&never.url("/")).flag("--upload", "1GiB").report();
    report.fails("http.response_stalled").mentions("not fully delivered");
    let limited = Server::http(|_| Reply::status(413));
    world.check(&limited.url("/")).flag("--upload", "9").report().fails("http.unexpected_status");
}

#[test]
fn a_held_connection_carries_a_second_request() {
    let world = World::new();
    for origin in [world.origin(|_| Reply::ok()), Server::http(|_| Reply::ok())] {
        let report = world.check(&origin.url("/x")).flag("--hold", "300ms").report();
        report.passes().lacks("path.hold_incomplete");
        let asked: Vec<_> = origin.requests().into_iter().map(|r| r.method + &r.target).collect();
        assert_eq!((asked, origin.connections()), (vec!["GET/x".into(), "HEAD/".into()], 1));
    }
}

#[test]
fn only_the_origin_may_close_a_quiet_connection() {
    let world = World::new();
    let hold = |answer: &str, then| {
        let origin = Server::start(world.tls(reply_then(answer, then)));
        world.check(&origin.url("/")).flag("--hold", "1m").report()
    };
    hold(EMPTY, after_a_pause(close())).passes().has("path.hold_incomplete");
    hold(&wire("200 OK", &["Connection: close"], ""), stall()).passes().has("path.hold_incomplete");
    hold(EMPTY, after_a_pause(hang_up())).fails("path.idle_cut");
    hold(STREAM, after_a_pause(hang_up())).fails("path.idle_cut");
    hold(STREAM, after_a_pause(close())).fails("http.truncated");
}

#[test]
fn an_answer_that_fails_is_not_held() {
    let origin = Server::http(|_| Reply::status(503));
    let report = World::new().check(&origin.url("/")).flag("--hold", "1h").report();
    report.fails("http.unexpected_status");
}

#[test]
fn a_quiet_stream_outlasts_the_deadline() {
    let world = World::new();
    let origin = Server::start(world.tls(reply_then(STREAM, stall())));
    let report = world.check_briefly(&origin.url("/")).flag("--hold", "4s").report();
    report.passes().is("/outcome", "200 (held for 4 s)");
}

#[test]
fn a_websocket_passes_only_on_its_own_101() {
    let world = World::new();
    let origin = Server::start(world.tls(websocket(stall())));
    world.check(&origin.target("wss")).report().passes().is("/response/status", 101);
    let proxy = proxy_to(&origin).start();
    let report = world.check(&format!("wss://{HOST}/events")).via(&proxy.url()).report();
    report.passes().is("/route/via", "proxy");
    let page = world.origin(|_| Reply::ok());
    world.check(&page.target("wss")).report().fails("http.unexpected_status");
    let wrong = Server::start(raw("HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n"));
    world.check(&wrong.target("ws")).report().fails("http.malformed");
}

#[test]
fn a_held_websocket_answers_pings_and_sends_one() {
    let pinging = Script::new(|mut connection| async move {
        connection.send(b"\x89\x01a").await?;
        let mut frames = [0; 13];
        connection.stream.read_exact(&mut frames).await?;
        if (frames[0], frames[2] ^ frames[6], frames[7]) == (0x8a, b'a', 0x89) {
            connection.send(b"\x8a\x00").await?;
        }
        Ok(())
    });
    let (world, alive) = (World::new(), Server::start(websocket(pinging)));
    world.check(&alive.target("ws")).flag("--hold", "2s").report().passes();
    let silent = Server::start(websocket(stall()));
    let report = world.check_briefly(&silent.target("ws")).flag("--hold", "1s").report();
    report.fails("path.idle_cut").mentions("ping");
}

#[test]
fn the_flags_are_keys_too() {
    let (world, folder, origin) = (World::new(), Folder::new(), Server::http(|_| Reply::ok()));
    let probe =
        format!("{{target: {}, upload: 512, hold: 10ms, whole_body: true}}", origin.url("/"));
    let config = folder.write("probes.yaml", format!("count: 2\nprobes: [{probe}]"));
    world.call(["check", "--config", &config, "--deadline", "2m"]).report().passes();
    let sizes: Vec<_> = origin.requests().iter().map(|request| request.body.len()).collect();
    assert_eq!(sizes, [512, 0, 512, 0]);
}

#[test]
fn what_cannot_be_done_is_refused() {
    let world = World::new();
    for (target, flags, words) in [
        ("http://127.0.0.1:1", "--upload 11GiB", "10.0 GiB"),
        ("http://127.0.0.1:1", "--upload lots", "100KiB"),
        ("http://127.0.0.1:1", "--upload 1 --body a", "not both"),
        ("http://127.0.0.1:1", "--count 10001", "10000"),
        ("http://127.0.0.1:1", "--count 0", "from 1"),
        ("grpc://127.0.0.1:1", "--upload 1", "https://"),
        ("tcp://127.0.0.1:1", "--hold 1s", "gRPC or WebSocket"),
    ] {
        world.check(target).args(flags.split(' ')).is_refused(&[words]);
    }
}
