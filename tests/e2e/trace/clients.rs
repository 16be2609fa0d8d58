//! curl, Go, Python, Node, Java and git, through Squid.

use super::{command, python, report, trace};
use crate::support::{
    Call, Cert, HOST, NameServer, PASSWORD, Reply, Report, Server, Squid, SquidSetup, TOKEN, World,
    egress_probe, program, script,
};

struct Site {
    world: World,
    squid: Squid,
    url: String,
    _origin: Server,
}

impl Site {
    fn new(setup: SquidSetup) -> Self {
        let world = World::new();
        let squid = setup.host(HOST).trusts(&world.public_root).start();
        // To git, an empty answer is an empty repository.
        let origin = world.origin(|_| Reply::status(200));
        let url = format!("https://{HOST}:{}/", origin.port());
        Self { world, squid, url, _origin: origin }
    }

    /// Traces a client that trusts only `root`, by each one's own setting.
    fn trace(&self, client: &str, proxy: &str, root: &Cert) -> Report {
        let (folder, url) = (&self.world.folder, self.url.as_str());
        let roots = folder.write("roots.pem", root.pem());
        let command = match client {
            "curl" => command("curl", &["-fsS", "--cacert", &roots, url]),
            "git" => command("git", &["-c", &format!("http.sslCAInfo={roots}"), "ls-remote", url]),
            "python" => {
                python(&format!("import requests; requests.get({url:?}, verify={roots:?})"))
            }
            "node" => command("node", &["-e", &format!("fetch({url:?}).then(it => it.text())")]),
            "go" => vec![self.build_go(), url.into()],
            _ => self.java(proxy, &roots),
        };
        let call = trace(&[], &command).via(proxy).env("NODE_USE_ENV_PROXY", "1");
        report(match client {
            "go" => call.env("SSL_CERT_FILE", &roots),
            "node" => call.env("NODE_EXTRA_CA_CERTS", &roots),
            _ => call,
        })
    }

    fn build_go(&self) -> String {
        let source = self.world.folder.write("get.go", include_str!("../process/get.go"));
        let binary = self.world.folder.path("get");
        let mut build = program("go");
        build.args(["build", "-o", &binary, &source]).env("CGO_ENABLED", "0");
        assert!(build.status().unwrap().success());
        binary
    }

    fn java(&self, proxy: &str, roots: &str) -> Vec<String> {
        let store = self.world.folder.path(&format!("{}.jks", fastrand::u32(..)));
        let mut keytool = program("keytool");
        keytool.args(["-importcert", "-noprompt", "-storetype", "JKS", "-storepass", "changeit"]);
        assert!(
            keytool.args(["-keystore", &store, "-file", roots]).output().unwrap().status.success()
        );
        let port = format!("-Dhttps.proxyPort={}", proxy.rsplit(':').next().unwrap());
        let store = format!("-Djavax.net.ssl.trustStore={store}");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/rig/Get.java");
        command("java", &["-Dhttps.proxyHost=127.0.0.1", &port, &store, source, &self.url])
    }

    /// With a name server that knows no name.
    fn in_pod(&self, call: Call) -> Report {
        let (folder, server) = (&self.world.folder, NameServer::denying());
        folder
            .write("etc/resolv.conf", format!("nameserver {}\nsearch corp.test\n", server.address));
        let mut unshare = program("unshare");
        let script = r#"mount --bind "$0" /etc && exec "$@""#;
        unshare.args(["--mount", "sh", "-c", script, &folder.path("etc")]);
        report(call.under(unshare))
    }
}

/// It works with the interceptor's CA, and without it the CA is named.
fn through_squid(client: &str) {
    // Java sends no login unless the program has code for it.
    let site = Site::new(if client == "java" { Squid::setup() } else { Squid::setup().login() });
    let working = site.trace(client, &site.squid.bump(), &site.squid.ca);
    assert_eq!(
        (working.results().len(), &working["command"]["exit_code"]),
        (1, &0.into()),
        "{working}"
    );
    let result = working.passes().is("/target", &*site.url).is("/route/via", "proxy");
    let result = result.is("/traced/0/server_name", HOST).is("/traced/0/proxy_reply", "granted");
    let own_folder = site.world.folder.root().to_str().unwrap();
    assert!(result["traced"][0]["trust_files"].to_string().contains(own_folder), "{result}");

    let refusing = site.trace(client, &site.squid.bump(), &site.world.public_root).worst();
    assert!(refusing["cause"].as_str().unwrap().starts_with("trust."), "{refusing}");
    assert!(!refusing.to_string().contains("--extra-ca"), "{refusing}");
    refusing.is("/status", "fail").mentions("Squid Test CA").mentions(own_folder);
}

#[test]
fn curl() {
    through_squid("curl");
}

#[test]
fn go() {
    through_squid("go");
}

#[test]
fn python_requests() {
    through_squid("python");
}

#[test]
fn node() {
    through_squid("node");
}

#[test]
fn java() {
    through_squid("java");
}

#[test]
fn git() {
    through_squid("git");
}

#[test]
fn a_denial_is_found_in_the_reply_to_connect_and_inside_tls() {
    let site = Site::new(Squid::setup().config("http_access deny all"));
    for proxy in [site.squid.plain(), site.squid.bump()] {
        let report = site.trace("curl", &proxy, &site.squid.ca);
        report.fails("proxy.denied");
        assert!(report["network_request"]["allow"][0].as_str().unwrap().starts_with(HOST));
    }
}

#[test]
fn node_ignores_the_proxy_unless_told() {
    let [up, down] = [45, 46].map(|net| format!("127.{net}.{}.1", fastrand::u8(..)));
    let setup = Squid::setup().host_at("up.cloud.test", &up).host_at("down.cloud.test", &down);
    let site = Site::new(setup);
    let answer = site.world.tls(script::http(|_| Reply::ok()));
    let _origin = Server::start_at(format!("{up}:443").parse().unwrap(), answer);
    let fetch = |host: &str| {
        let node = command("node", &["-e", &format!("fetch('https://{host}.cloud.test/')")]);
        site.in_pod(trace(&[], &node).via(&site.squid.plain()))
    };
    let result = fetch("up").fails("workload.ignores_proxy");
    result.is("/route/via", "direct").mentions("NODE_USE_ENV_PROXY");
    // Where the proxy cannot reach it either, the proxy is not the fix.
    fetch("down").fails("dns.not_found");
}

#[test]
fn a_failed_lookup_is_one_destination_for_glibc_and_for_go() {
    let site = Site::new(Squid::setup());
    for command in [command("curl", &[&site.url]), vec![site.build_go(), site.url.clone()]] {
        let report = site.in_pod(trace(&[], &command));
        assert_eq!(report.results().len(), 1, "{report}");
        report.fails("dns.not_found").is("/target", format!("https://{HOST}/"));
    }
}

#[test]
fn an_https_proxy_hides_the_hosts_and_the_report_says_so() {
    let site = Site::new(Squid::setup());
    let roots = site.world.folder.write("proxy.pem", site.squid.ca.pem());
    let curl = command("curl", &["-k", "--proxy-cacert", &roots, &site.url]);
    report(trace(&[], &curl).via(&site.squid.tls())).warns("trace.incomplete").mentions("https://");
}

#[test]
fn the_saved_profile_has_no_secret_and_goes_into_check() {
    let site = Site::new(Squid::setup().login());
    let (folder, proxy) = (&site.world.folder, site.squid.plain());
    let curl = command("curl", &["-k", "--proxy", &proxy, &format!("{}?token={TOKEN}", site.url)]);
    report(trace(&["--save-profile", &folder.path("seen.yaml")], &curl)).passes();
    assert!(![TOKEN, PASSWORD].iter().any(|secret| folder.read("seen.yaml").contains(secret)));
    let check = egress_probe(["check", "--profile", &folder.path("seen.yaml"), "--dry-run"]);
    check.report().worst().is("/target", &*site.url).is("/purpose", "Needed by curl.");
}
