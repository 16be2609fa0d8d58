//! `--pid`, against real processes.

mod names;
mod pod;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use self::pod::{Pod, path_of};
use crate::support::script::{self, by_first_bytes};
use crate::support::{
    Cert, ClosedPort, HOST, PASSWORD, Proxy, Reply, Server, SilentPort, TOKEN, egress_probe,
    eventually, program,
};

const SHELL: &[&str] = &["sh", "-c", "echo ready; sleep 600"];

fn url_of(origin: &Server) -> String {
    format!("https://{HOST}:{}/", origin.port())
}

#[test]
fn the_process_chooses_the_client_and_gives_its_hosts_file() {
    let mut pod = Pod::new();
    pod.variables.push(("REQUESTS_CA_BUNDLE", "/etc/ssl/certs/ca-certificates.crt".into()));
    let (origin, go, python) = (pod.world.origin(|_| Reply::ok()), pod.go(&[]), path_of("python3"));
    let wait = "import time; print('ready', flush=True); time.sleep(600)";
    for (words, client, runtime) in
        [(&[&*go][..], "go", "Go 1.26."), (&[&python, "-c", wait], "python", "Python 3.13")]
    {
        let process = pod.start(words);
        let result = pod.check(&process, &url_of(&origin)).report().passes();
        let result = result.is("/workload/client", client).is("/workload/chosen_by", "process");
        assert!(result["workload"]["runtime"].as_str().unwrap().starts_with(runtime), "{result}");
        result.is("/workload/network", "process");
        let text = pod.check(&process, &url_of(&origin)).run().stdout;
        assert!(text.contains("from the process's network, with one HTTP request"), "{text}");
    }
    assert!(!std::fs::read_to_string("/etc/hosts").unwrap().contains(HOST));
}

#[test]
fn an_unknown_program_warns_until_a_client_is_named() {
    let pod = Pod::new();
    let (origin, process) = (pod.world.origin(|_| Reply::ok()), pod.start(SHELL));
    let check = || pod.check(&process, &url_of(&origin));
    check().report().warns("workload.unmodelled").is("/workload/chosen_by", "default");
    check().flag("--client", "curl").report().passes().is("/workload/chosen_by", "flag");
}

#[test]
fn the_probe_enters_the_processs_network_or_says_that_it_could_not() {
    let mut pod = Pod::new();
    pod.is_cut_off = true;
    let (origin, go) = (pod.world.origin(|_| Reply::ok()), pod.go(&[]));
    let (url, process) = (origin.url("/"), pod.start(&[&go]));
    assert!(!pod.gets(&go, &url));
    pod.check(&process, &url).report().fails("tcp.unreachable").is("/workload/network", "process");

    let mut unprivileged = program("setpriv");
    unprivileged.args(["--bounding-set=-sys_admin", "--inh-caps=-sys_admin"]);
    let report = pod.check(&process, &url).under(unprivileged).report();
    report.warns("workload.other_network").is("/workload/network", "probe");
}

#[test]
fn godebug_and_go_mod_turn_the_post_quantum_key_share_off() {
    let mut pod = Pod::new();
    let open = pod.world.tls(script::http(|_| Reply::ok()));
    let firewall =
        move |hello: &[u8]| if hello.len() > 1200 { script::reset() } else { open.clone() };
    let origin = Server::start(by_first_bytes(firewall));
    let (url, new) = (url_of(&origin), pod.go(&[]));
    let old = pod.go(&[("go.mod", "module get\ngo 1.22\n")]);
    for (go, godebug, works) in [
        (&new, "", false),
        (&new, "tlsmlkem=0", true),
        (&old, "", true),
        (&old, "tlsmlkem=1", false),
    ] {
        pod.variables = vec![("GODEBUG", godebug.into())];
        assert_eq!(pod.gets(go, &url), works, "{godebug}");
        let report = pod.check(&pod.start(&[go]), &url).report();
        match works {
            true => report.passes().is("/clients/curl", "unknown"),
            false => report.fails("tls.large_hello_dropped"),
        };
    }
}

#[test]
fn the_callers_own_proxy_is_the_other_route() {
    let pod = Pod::new();
    let (origin, closed) = (pod.world.origin(|_| Reply::ok()), ClosedPort::new());
    let proxy = Proxy::setup().route(HOST, origin.address).start();
    let process = pod.start(&[&pod.go(&[])]);
    let target = closed.target("https").replace("127.0.0.1", HOST);
    let check = || pod.check(&process, &target);
    check().via(&proxy.url()).report().fails("tcp.refused");
    assert_eq!(proxy.connections(), 0);
    let tried = check().via(&proxy.url()).arg("--try-other-route").report();
    tried.fails("route.proxy_needed").mentions("your own HTTPS_PROXY");
    let without = check().arg("--try-other-route").report().fails("tcp.refused");
    without.has("route.other_not_tried").mentions("sudo");
}

#[test]
fn built_in_roots_do_not_stand_in_for_those_that_the_process_lacks() {
    let pod = Pod::new();
    let (origin, go) = (pod.world.origin(|_| Reply::ok()), pod.go(&[]));
    let (url, bundle) = (url_of(&origin), pod.folder.path("etc/ssl/certs/ca-certificates.crt"));
    std::fs::rename(bundle, pod.folder.path("etc/ssl/certs/only.pem")).unwrap();
    assert!(pod.gets(&go, &url));
    pod.check(&pod.start(&[&go]), &url).report().passes();

    std::fs::remove_file(pod.folder.path("etc/ssl/certs/only.pem")).unwrap();
    assert!(!pod.gets(&go, &url));
    pod.check(&pod.start(&[&go]), &url)
        .report()
        .fails("bundle.missing")
        .mentions("ca-certificates");
    let public = pod.folder.path("public.pem");
    let inside = egress_probe(["check", &url, "--public-roots", &public]).under(pod.command(&[]));
    inside.report().warns("bundle.missing").mentions("uses the public roots instead");
}

#[test]
fn godebug_lets_go_take_negative_serial_numbers() {
    let mut pod = Pod::new();
    // rcgen writes only positive ones.
    let key = pod.folder.write("key.pem", pod.world.leaf.key_pem());
    let mut openssl = program("openssl");
    openssl.args(["req", "-x509", "-key", &key, "-subj", "/CN=Negative", "-set_serial", "-7"]);
    let pem =
        openssl.args(["-addext", &format!("subjectAltName=DNS:{HOST}")]).output().unwrap().stdout;
    let chain = vec![CertificateDer::from_pem_slice(&pem).unwrap()];
    let config = pod.world.leaf.server_config_with(rustls::ALL_VERSIONS, chain, None);
    let origin = Server::start(script::tls(config, script::http(|_| Reply::ok())));
    let bundle = Cert::root("Other").pem() + str::from_utf8(&pem).unwrap();
    pod.folder.write("etc/ssl/certs/ca-certificates.crt", bundle);
    let (url, go) = (url_of(&origin), pod.go(&[]));
    for (godebug, works) in [("", false), ("x509negativeserial=1", true)] {
        pod.variables = vec![("GODEBUG", godebug.into())];
        assert_eq!(pod.gets(&go, &url), works, "{godebug}");
        let result = pod.check(&pod.start(&[&go]), &url).report().worst();
        match works {
            true => result.passes(),
            false => result.is("/status", "fail").has("cert.negative_serial"),
        };
    }
}

#[test]
fn a_connection_that_hangs_shows_that_the_process_ignores_its_proxy() {
    let mut pod = Pod::new();
    let (origin, silent) = (pod.world.origin(|_| Reply::ok()), SilentPort::new());
    let proxy = Proxy::setup().route(HOST, origin.address).start();
    pod.variables.push(("HTTPS_PROXY", proxy.url()));
    let url = silent.target("https").replace("127.0.0.1", HOST);
    let go = pod.go(&[]);
    let (idle, stuck) = (pod.start(&[&go]), pod.start(&[&go, "dial", &silent.target("tcp")[6..]]));
    let failed = eventually("the SYN to be sent again", || {
        Some(pod.check(&stuck, &url).report()).filter(|report| report["status"] == "fail")
    });
    failed.fails("workload.ignores_proxy").mentions("SYN_SENT");
    pod.check(&idle, &url).report().passes();
}

#[test]
fn grpc_go_that_resolves_locally_is_a_warning_where_that_fails() {
    let mut pod = Pod::new();
    let origin = pod.world.origin(|_| Reply::grpc(0));
    let proxy = Proxy::setup().route(HOST, origin.address).deny("127.0.0.9").start();
    pod.variables.push(("HTTPS_PROXY", proxy.url()));
    pod.folder.write("etc/hosts", "");
    // Only the module's path and version matter, so an empty package stands in for it.
    let with_grpc = |version| {
        let path = "google.golang.org/grpc";
        pod.go(&[
            ("go.mod", &format!("module get\ngo 1.26\nrequire {path} {version}\n")),
            ("grpc.go", &format!("package main\nimport _ \"{path}\"\n")),
            ("vendor/modules.txt", &format!("# {path} {version}\n## explicit\n{path}\n")),
            (&format!("vendor/{path}/grpc.go"), "package grpc\n"),
        ])
    };
    let (old, new) = (pod.start(&[&with_grpc("v1.65.0")]), pod.start(&[&with_grpc("v1.71.0")]));
    let target = format!("grpc://{HOST}");
    let warned = || pod.check(&old, &target).report().warns("workload.resolves_locally");
    warned().mentions("grpc-go 1.65.0").mentions("does not resolve").is("/clients/go", "unknown");
    pod.check(&new, &target).report().passes();
    pod.folder.write("etc/hosts", format!("127.0.0.9 {HOST}\n"));
    // Go sends loopback direct, unless the proxy is named outright.
    warned().mentions("by its address 127.0.0.9, direct");
    let by_proxy = pod.check(&old, &target).flag("--proxy", proxy.url()).report();
    by_proxy.warns("workload.resolves_locally").mentions("proxy.denied");
}

#[test]
fn a_jvm_and_node_are_judged_by_their_command_lines() {
    let mut pod = Pod::new();
    let origin = pod.world.origin(|_| Reply::ok());
    let proxy = Proxy::setup().route(HOST, origin.address).start();
    let (url, java, node) = (url_of(&origin), path_of("java"), path_of("node"));
    let source = r#"class Wait { public static void main(String[] all) throws Exception {
        System.out.println("ready"); Thread.sleep(600_000); } }"#;
    let options = format!(
        "# The proxy\n-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={}\n",
        proxy.address.port()
    );
    let file = format!("@{}", pod.folder.write("options", options));
    let secrets = [format!("-Ddb.password={PASSWORD}"), format!("-Dhttps.proxyPassword={TOKEN}")];
    let jvm = pod.start(&[
        &java,
        &secrets[0],
        &secrets[1],
        &file,
        &pod.folder.write("Wait.java", source),
    ]);
    // The JDK's own roots count, and not the system's.
    let result = pod.check(&jvm, &url).args(["--log-level", "debug"]).report().worst();
    let result = result.is("/status", "fail").is("/route/via", "proxy").mentions("cacerts");
    assert!(result["workload"]["runtime"].as_str().unwrap().starts_with("Java 21."), "{result}");

    pod.variables.push(("HTTPS_PROXY", proxy.url()));
    pod.variables.push(("NODE_EXTRA_CA_CERTS", "/etc/ssl/certs/ca-certificates.crt".into()));
    let wait = "console.log('ready'); setTimeout(() => {}, 600e3)";
    for (flag, via) in [("--no-warnings", "direct"), ("--use-env-proxy", "proxy")] {
        let process = pod.start(&[&node, flag, "-e", wait]);
        let result = pod.check(&process, &url).report().passes().is("/route/via", via);
        assert!(
            result["workload"]["runtime"].as_str().unwrap().starts_with("Node 24."),
            "{result}"
        );
    }
}
