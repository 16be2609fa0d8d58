//! Stalled peers and files, a pause, a log that nobody reads, and a lack of descriptors.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::*;

/// A daemon whose output goes to pipes.
struct Piped {
    child: Child,
    address: SocketAddr,
}

impl Piped {
    fn start(file: &str) -> Self {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, free_port()));
        let mut call = egress_probe(["run", "--config", file, "--listen", &address.to_string()]);
        let child = call.command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let piped = Self { child, address };
        eventually("the listener", || TcpStream::connect(address).ok());
        piped
    }

    fn wait_for_more(&self, metric: &str) {
        let value = || get(self.address, "/metrics").metric(metric, &[]).unwrap();
        let before = value();
        eventually(metric, || (value() > before + 1.0).then_some(()));
    }

    fn stop(&mut self) -> Option<i32> {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        eventually("the exit", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Piped {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn a_stalled_probe_holds_up_nothing_and_never_overlaps_itself() {
    let (stalled, origin) = (Server::start(script::stall()), Origin::answering(200));
    let probes = [("stalled", &*stalled.target("http")), ("api", &origin.url())];
    let (mut daemon, _folder) = start(&probes, json!({}));
    wait_for_more_runs(&daemon, "api", 5);
    assert_eq!(stalled.connections(), 1);
    assert_eq!([daemon.get("/healthz").status, daemon.get("/readyz").status], [200, 503]);
    assert_eq!(daemon.metric(SUCCESS, &[("probe", "stalled")]), None);
    daemon.status().named("stalled").is("/status", "skip");
    assert_eq!(daemon.stop(), Some(0));
}

#[test]
fn a_blocked_log_costs_lines_and_nothing_else() {
    let folder = Folder::new();
    let probe = |n| json!({"name": format!("{n:0>100}"), "cert": "absent.crt"});
    let settings = json!({"probes": (0..100).map(probe).collect::<Vec<_>>()});
    let mut daemon = Piped::start(&folder.write("probes.yaml", config(&[], settings)));
    daemon.wait_for_more("egress_probe_log_lines_dropped_total");
    daemon.wait_for_more("egress_probe_duration_seconds_count");
    assert_eq!(daemon.stop(), Some(0));
}

/// Puts a pipe with no writer in a file's place. Opening it blocks, as on a hung mount.
fn block(folder: &Folder, name: &str) -> String {
    assert!(program("mkfifo").arg(folder.path("pipe")).status().unwrap().success());
    std::fs::rename(folder.path("pipe"), folder.path(name)).unwrap();
    folder.path(name)
}

#[test]
fn a_config_that_blocks_is_read_once_and_stops_nothing() {
    let origin = Origin::answering(200);
    let (mut daemon, folder) = start(&[("api", &origin.url())], json!({}));
    let pipe = block(&folder, "probes.yaml");
    for _ in 0..3 {
        daemon.reload();
        wait_for_more_runs(&daemon, "api", 2);
    }
    daemon.wait_for_log("still waiting to read the config file");
    wait_for_more_runs(&daemon, "api", 5);
    assert_eq!(daemon.log().matches("still waiting").count(), 1);

    std::fs::write(pipe, config(&[("new", &origin.url())], json!({}))).unwrap();
    daemon.wait_for_metric(SUCCESS, &[("probe", "new")], 1.0);
    // The later signals have started another read, which blocks too.
    assert_eq!(daemon.stop(), Some(0));
}

#[test]
fn sigterm_ends_a_start_whose_config_blocks() {
    let folder = Folder::new();
    let mut process = egress_probe(["run", "--config", &block(&folder, "probes.yaml")]).spawn();
    eventually("the warning", || process.stderr().contains("still waiting").then_some(()));
    process.signal(Signal::TERM);
    assert_eq!(process.wait().code(), Some(0));
}

#[test]
fn closed_output_does_not_end_it() {
    let (folder, origin) = (Folder::new(), Origin::answering(200));
    let file = folder.write("probes.yaml", config(&[("api", &origin.url())], json!({})));
    let mut daemon = Piped::start(&file);
    (daemon.child.stdout, daemon.child.stderr) = (None, None);
    daemon.wait_for_more("egress_probe_duration_seconds_count");
    assert_eq!(daemon.stop(), Some(0));
}

#[cfg(target_os = "linux")]
#[test]
fn out_of_descriptors_it_blames_itself_and_recovers() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let origin = Origin::answering(200);
    let (daemon, _folder) = start(&[("api", &origin.url())], json!({}));
    let daemon = daemon.ready();
    let (pid, limit) = (Pid::from_raw(daemon.process.id() as i32), getrlimit(Resource::Nofile));
    prlimit(pid, Resource::Nofile, Rlimit { current: Some(3), ..limit }).unwrap();
    let _waiting = TcpStream::connect(daemon.address).unwrap();
    assert!(daemon.wait_for_log("status=fail").contains("cause=probe.cannot_run"));
    prlimit(pid, Resource::Nofile, limit).unwrap();
    daemon.wait_for_metric(SUCCESS, &[], 1.0);
    assert!(!daemon.log().contains("reload"));
}

#[cfg(target_os = "linux")]
#[test]
fn it_still_answers_when_stalled_probes_hold_every_descriptor() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let (stalled, limit) = (Server::start(script::stall()), getrlimit(Resource::Nofile));
    let (daemon, folder) = start(&[], json!({}));
    let daemon = daemon.ready();
    let pid = Pid::from_raw(daemon.process.id() as i32);
    prlimit(pid, Resource::Nofile, Rlimit { current: Some(32), ..limit }).unwrap();
    let probes = vec![json!({"target": stalled.target("http")}); 60];
    folder.write("probes.yaml", config(&[], json!({"probes": probes})));
    daemon.wait_for_log("cause=probe.cannot_run");
    let _idle = [(); 3].map(|()| TcpStream::connect(daemon.address).unwrap());
    assert_eq!([(); 3].map(|()| daemon.get("/healthz").status), [200; 3]);
}

#[test]
fn a_file_that_never_opens_fails_its_probe_and_holds_one_thread() {
    let (folder, origin) = (Folder::new(), Origin::answering(204));
    let (pipe, issuer) = (block(&folder, "file"), format!("https://127.0.0.1:{}", free_port()));
    let mut probes = vec![
        json!({"oidc": issuer, "signing_key": pipe}),
        json!({"oidc": issuer, "token": pipe}),
        json!({"need": "get:pods", "kubeconfig": pipe}),
        json!({"manifests": pipe}),
        json!({"rbac": pipe}),
        json!({"cert": pipe}),
        json!({"bundle": pipe}),
        json!({"target": origin.url(), "header_files": {"X-Key": pipe}}),
    ];
    let blocked = probes.len();
    for (place, probe) in probes.iter_mut().enumerate() {
        (probe["name"], probe["deadline"]) = (place.to_string().into(), "100ms".into());
    }
    probes.push(json!({"name": "other", "target": origin.url()}));
    let daemon = start(&[], json!({"probes": probes}));
    let (mut daemon, _folder) = (daemon.0.ready(), daemon.1);
    wait_for_more_runs(&daemon, "2", 30);
    daemon.wait_for_metric(SUCCESS, &[("probe", "other")], 1.0);
    for place in 0..blocked {
        daemon.status().named(&place.to_string()).fails("probe.cannot_run");
    }
    #[cfg(target_os = "linux")]
    {
        let threads = std::fs::read_dir(format!("/proc/{}/task", daemon.process.id())).unwrap();
        assert!(threads.count() < 25);
    }
    assert_eq!(daemon.stop(), Some(0));
}

#[test]
fn its_own_pause_is_not_blamed_on_the_peer() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let target = format!("http://{}/", listener.local_addr().unwrap());
    // Only the second may be sent again.
    for (method, ending) in [("POST", "cause=probe.cannot_run"), ("GET", "status=pass")] {
        let settings = json!({"deadline": "2s", "interval": "1h", "method": method});
        let (daemon, _folder) = start(&[("api", &target)], settings);
        let _unanswered = listener.accept().unwrap();
        daemon.process.signal(Signal::STOP);
        std::thread::sleep(Duration::from_secs(3));
        daemon.process.signal(Signal::CONT);
        let _answered = (method == "GET").then(|| {
            let mut again = listener.accept().unwrap().0;
            again.read_exact(&mut [0]).unwrap();
            again.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
            again
        });
        assert!(daemon.wait_for_log("probe ran").contains(ending), "{}", daemon.log());
    }
}

#[test]
fn its_own_pause_does_not_hide_who_intercepts() {
    const PAGE: &[u8] = b"HTTP/1.1 403 Forbidden\r\nVia: 1.1 proxy (squid/5.7)\r\n\
        X-Squid-Error: ERR_ACCESS_DENIED 0\r\nContent-Length: 0\r\n\r\n";
    let world = World::new();
    for (scheme, mut settings) in [("tls", json!({})), ("https", json!({"method": "POST"}))] {
        let (asked, first_head) = std::sync::mpsc::channel();
        let origin = Server::start(world.tls(script::Script::new(move |mut connection| {
            let asked = asked.clone();
            async move {
                connection.read_some().await?;
                if connection.number > 0 {
                    return connection.send(PAGE).await;
                }
                asked.send(()).unwrap();
                std::future::pending().await
            }
        })));
        let proxy = Proxy::setup().route(HOST, origin.address).start();
        (settings["interval"], settings["proxy"]) = ("1h".into(), proxy.url().into());
        let (daemon, _folder) = start(&[("api", &format!("{scheme}://{HOST}:443"))], settings);
        first_head.recv_timeout(Duration::from_secs(90)).unwrap();
        daemon.process.signal(Signal::STOP);
        std::thread::sleep(Duration::from_secs(3));
        daemon.process.signal(Signal::CONT);
        daemon.wait_for_log("probe ran");
        daemon.status().named("api").is("/intercepted", true).has("proxy.denied");
    }
}
