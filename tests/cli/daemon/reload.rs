//! The daemon follows its config and its bundle.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::atomic::AtomicBool;

use super::*;

/// Updates a file as the kubelet updates a ConfigMap: only a symlink above it changes.
fn project(folder: &Folder, version: &str, name: &str, content: &str) -> String {
    folder.write(&format!("{version}/{name}"), content);
    symlink(version, folder.path("..data_tmp")).unwrap();
    fs::rename(folder.path("..data_tmp"), folder.path("..data")).unwrap();
    if !folder.root().join(name).is_symlink() {
        symlink(format!("..data/{name}"), folder.path(name)).unwrap();
    }
    folder.path(name)
}

#[test]
fn a_changed_config_is_loaded_without_a_signal() {
    let (folder, origin) = (Folder::new(), Origin::answering(200));
    let named = |name| config(&[(name, &origin.url())], json!({}));
    let daemon = Daemon::start(&project(&folder, "..1", "probes.yaml", &named("old"))).ready();
    project(&folder, "..2", "probes.yaml", &named("new"));
    daemon.wait_for_metric(SUCCESS, &[("probe", "new")], 1.0);
    assert!(!daemon.get("/metrics").text.contains("probe=\"old\""));
}

#[test]
fn with_no_probes_it_is_ready_and_says_that_it_is_idle() {
    // Null, as in the packaged config and in one that is truncated after the key.
    for none in [json!([]), Value::Null] {
        let (daemon, folder) = start(&[], json!({"probes": none}));
        let daemon = daemon.ready();
        let status = egress_probe(["status", "--listen", &daemon.address.to_string()]).run();
        let note = format!("No probes in {}", folder.path("probes.yaml"));
        assert!(status.code == 0 && status.stdout.contains(&note), "{status:?}");
        assert!(daemon.wait_for_log(&note).to_lowercase().contains("warn"));
        assert!(daemon.get("/").text.contains(&note));
    }
}

#[test]
fn a_bad_config_keeps_the_old_one_and_says_so() {
    let origin = Origin::answering(200);
    let (daemon, folder) = start(&[("api", &origin.url())], json!({}));
    let good = folder.read("probes.yaml");
    folder
        .write("probes.yaml", format!("proxy: http://user:{PASSWORD}@proxy.test\nintervall: 1s\n"));
    daemon.reload();
    assert!(daemon.wait_for_log("the old one stays").contains("line 2"));
    assert_eq!(daemon.metric(RELOADED, &[]), Some(0.0));
    assert!(daemon.status()["notes"][0].as_str().unwrap().contains("`interval`"));
    wait_for_more_runs(&daemon, "api", 2);

    folder.write("probes.yaml", good);
    daemon.wait_for_metric(RELOADED, &[], 1.0);
    assert_eq!(daemon.status()["notes"], json!([]));
}

#[test]
fn an_emptied_config_is_a_bad_one_unless_it_says_that_it_has_no_probes() {
    let origin = Origin::answering(200);
    for cut_short in
        ["", "interval: 30s\n", "probes:\n  # - quay.io\n", "probe_endpoint_allow: quay.io\n"]
    {
        let (daemon, folder) = start(&[("api", &origin.url())], json!({}));
        folder.write("probes.yaml", cut_short);
        daemon.reload();
        assert!(daemon.wait_for_log("the old one stays").contains("expected the key `probes`"));
        wait_for_more_runs(&daemon, "api", 1);

        folder.write("probes.yaml", "probes: []\n");
        daemon.reload();
        daemon.wait_for_log("reloaded, with 0 probes");
    }
}

#[test]
fn a_reload_disturbs_only_the_probes_that_changed() {
    let [kept, moved] = [(); 2].map(|()| Server::start(script::stall()));
    let (idle, origin) = (Origin::answering(200), Origin::answering(200));
    let settings = || json!({"interval": "1h"});
    let (kept_url, idle_url) = (kept.target("http"), idle.url());
    let before = [("moved", &*moved.target("http")), ("kept", &kept_url), ("idle", &idle_url)];
    let (daemon, folder) = start(&before, settings());
    daemon.wait_for_metric(SUCCESS, &[("probe", "idle")], 1.0);
    eventually("both to stall", || (kept.connections() + moved.connections() == 2).then_some(()));

    folder.write(
        "probes.yaml",
        config(&[before[2], before[1], ("moved", &origin.url())], settings()),
    );
    daemon.reload();
    daemon.wait_for_metric(SUCCESS, &[("probe", "moved")], 1.0);
    assert_eq!((kept.connections(), runs(&daemon, "idle"), runs(&daemon, "moved")), (1, 1.0, 1.0));
    let names: Vec<_> =
        daemon.status().results().iter().map(|result| result["name"].clone()).collect();
    assert_eq!(names, ["idle", "kept", "moved"]);
}

#[test]
fn a_bundle_is_followed_from_before_it_exists() {
    let (mount, root) = (Folder::new(), Cert::root("Test Root"));
    let origin = Server::https(&root.local_leaf(), |_| Reply::ok());
    let settings = json!({"trust_bundle": mount.path("ca.pem")});
    let (daemon, _folder) = start(&[("api", &origin.url("/"))], settings);
    daemon.wait_for_metric(FINDING, &[("code", "bundle.missing")], 1.0);
    project(&mount, "..1", "ca.pem", &Cert::root("Another Root").pem());
    daemon.wait_for_metric(FINDING, &[("code", "trust.unknown_authority")], 1.0);
    assert!(daemon.metric("egress_probe_cert_expiry_timestamp_seconds", &[]).is_some());
    project(&mount, "..2", "ca.pem", &root.pem());
    daemon.wait_for_metric(SUCCESS, &[], 1.0);
}

#[test]
fn a_rejected_password_is_not_sent_again_until_its_file_changes() {
    let (secrets, origin) = (Folder::new(), Origin::answering(200));
    let proxy = Proxy::setup().route("*", origin.server.address).login("user", PASSWORD).start();
    let settings = json!({
        "proxy": proxy.url_as("user"),
        "proxy_password_file": secrets.write("password", "wrong\n"),
    });
    let (daemon, _folder) = start(&[("a", "http://a.test/")], settings);
    wait_for_more_runs(&daemon, "a", 5);
    daemon.status().fails("proxy.auth_rejected");
    assert_eq!(proxy.requests().len(), 1);
    secrets.write("password", format!("{PASSWORD}\n"));
    daemon.wait_for_metric(SUCCESS, &[], 1.0);
}

#[test]
fn a_password_that_is_rejected_after_the_deadline_is_not_sent_again() {
    let proxy = Server::start(script::Script::new(async |mut connection| {
        connection.read_some().await?;
        tokio::time::sleep(std::time::Duration::from_secs(3)).await;
        connection.send(b"HTTP/1.1 407 No\r\nProxy-Authenticate: Basic\r\n\r\n").await
    }));
    for target in ["https://a.test/", "http://a.test/"] {
        let url = format!("http://user:{PASSWORD}@127.0.0.1:{}", proxy.port());
        let (daemon, _folder) = start(&[("a", target)], json!({"proxy": url, "deadline": "1s"}));
        daemon.wait_for_metric(FINDING, &[("code", "proxy.auth_rejected")], 1.0);
        let sent = proxy.connections();
        wait_for_more_runs(&daemon, "a", 5);
        assert_eq!(proxy.connections(), sent);
    }
}

#[test]
fn a_reload_forgets_what_trials_showed() {
    let denies_all = Arc::new(AtomicBool::new(false));
    let shared = denies_all.clone();
    let proxy = Server::start(script::by_first_bytes(move |request| {
        let is_denied =
            shared.load(Ordering::SeqCst) || request.starts_with(b"CONNECT a.test:6443");
        script::raw(format!("HTTP/1.1 {} X\r\n\r\n", if is_denied { 403 } else { 503 }))
    }));
    let (daemon, _folder) = start(&[("a", "a.test:6443")], json!({"proxy": proxy.target("http")}));
    daemon.wait_for_metric(FINDING, &[("code", "proxy.port_denied")], 1.0);
    denies_all.store(true, Ordering::SeqCst);
    daemon.reload();
    daemon.wait_for_metric(FINDING, &[("code", "proxy.denied")], 1.0);
}

#[test]
fn a_missing_secret_is_named_by_its_line_in_the_file_as_it_is_now() {
    let folder = Folder::new();
    let text = format!(
        "interval: 100ms\nprobes:\n  - target: http://127.0.0.1:1\n    header_files:\n      \
         X-Key: {TOKEN}\n"
    );
    let daemon = Daemon::start(&folder.write("probes.yaml", &text)).ready();
    daemon.status().fails("file.missing").mentions("header_files on line 5");
    folder.write("probes.yaml", format!("# A comment\n{text}"));
    eventually("the new line", || daemon.get("/status").text.contains("on line 6").then_some(()));
}
