//! `preflight` and profiles. Every host goes to a stand-in proxy, or the run is a dry one.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

const OWN_CA: &str = "cert-api.access.redhat.com";

/// A cloud that answers for every name, behind a proxy.
struct World {
    folder: Folder,
    public: Cert,
    corp: Cert,
    origin: Server,
}

impl World {
    fn new() -> Self {
        let public = Cert::root("Public Root");
        #[rustfmt::skip]
        let names = [
            "*.googleapis.com", "accounts.google.com", "quay.io", "*.quay.io", "*.s3.amazonaws.com",
            "*.redhat.io", "*.redhat.com", "*.access.redhat.com", "*.openshift.com",
            "*.mirror.openshift.com", "*.api.openshift.com", "*.corp.test",
        ];
        let origin =
            Server::https(&public.leaf(&names), |request| match request.header("content-type") {
                Some(kind) if kind.starts_with("application/grpc") => Reply::grpc(16),
                _ => Reply::status(401).body(r#"{"error": {"code": 401}}"#),
            });
        Self { folder: Folder::new(), public, corp: Cert::root("Corp CA"), origin }
    }

    fn proxy(&self) -> ProxySetup {
        Proxy::setup().route("*", self.origin.address).login("user", PASSWORD)
    }

    fn interceptor(&self) -> Proxy {
        self.proxy().intercept(&self.corp, &self.public).start()
    }

    fn bundle(&self) -> String {
        let lines: String = self.corp.pem().lines().map(|line| format!("  {line}\n")).collect();
        format!("additionalTrustBundle: |\n{lines}")
    }

    /// This host has the company's CA and a proxy setting of its own, and neither may count.
    fn preflight(&self, text: impl AsRef<[u8]>) -> Call {
        egress_probe(["preflight", "--deadline", "60s", "--slow-after", "60s"])
            .flag("--install-config", self.folder.write("install-config.yaml", text))
            .flag("--public-roots", self.folder.write("public.pem", self.public.pem()))
            .env("SSL_CERT_FILE", self.folder.write("corp.pem", self.corp.pem()))
            .env("HTTPS_PROXY", ClosedPort::new().target("http"))
    }
}

fn config(proxy: &Proxy) -> String {
    format!(
        "apiVersion: v1
baseDomain: example.test
metadata:
  name: demo
platform:
  gcp: {{projectID: demo, region: us-central1}}
proxy:
  httpsProxy: {}
  noProxy: .apps.demo.example.test
pullSecret: '{{\"auths\": {{\"quay.io\": {{\"auth\": \"{TOKEN}\"}}}}}}'
",
        proxy.url()
    )
}

#[test]
fn an_open_proxy_passes() {
    let world = World::new();
    let proxy = world.proxy().start();
    let report = world.preflight(config(&proxy)).report();
    report.passes();
    report.named("gcp-iam-grpc").passes().is("/route/via", "proxy");
    report.named("metadata").passes().is("/route/via", "direct");
    assert_eq!(report["network_request"]["squid"], serde_json::json!([]));
}

#[test]
fn the_bastions_own_trust_does_not_hide_a_forgotten_bundle() {
    let world = World::new();
    let proxy = world.interceptor();
    let report = world.preflight(config(&proxy)).report();
    report.named("quay").fails("trust.proxy_ca_missing").mentions("additionalTrustBundle");
}

#[test]
fn interception_fails_grpc_unless_credentials_are_manual() {
    let world = World::new();
    let proxy = world.interceptor();
    let text = config(&proxy) + &world.bundle();
    let report = world.preflight(&text).report();
    report.fails("proxy.no_http2").is("/name", "gcp-iam-grpc");
    assert_eq!(
        report["network_request"]["exempt"],
        serde_json::json!([OWN_CA, "iam.googleapis.com"])
    );
    report.named("telemetry-cert-api").warns("proxy.replaces_ca").mentions("Corp CA");
    // Google's error is the real answer for one, and is no registry's challenge.
    report.named("gcp-iam-rest").passes().is("/intercepted", true);
    report.named("quay").warns("http.origin_unconfirmed");

    let manual = world.preflight(text + "credentialsMode: Manual\n").report();
    assert_eq!(manual["status"], "warn");
}

#[test]
fn a_host_that_the_cluster_does_not_verify_by_its_roots_needs_only_its_path() {
    let world = World::new();
    let serve = |ca, host| Server::https(&Cert::root(ca).leaf(&[host]), |_| Reply::ok());
    let (vcenter, red_hat) = (serve("VMCA", "vc.test"), serve("Red Hat Entitlement Test", OWN_CA));
    let setup = || world.proxy().route("vc.test", vcenter.address).route(OWN_CA, red_hat.address);
    let report = |proxy: Proxy| {
        let platform = "vsphere: {vcenters: [{server: vc.test}]}";
        let text = config(&proxy).replace("gcp: {projectID: demo, region: us-central1}", platform);
        world.preflight(text + &world.bundle()).report()
    };
    let open = report(setup().start());
    open.named("vcenter-vc.test")
        .passes()
        .is("/target", "tcp://vc.test:443")
        .mentions("not verified");
    open.named("telemetry-cert-api").passes().mentions("not verified");

    let down = Server::https(&Cert::root("VMCA").leaf(&["vc.test"]), |_| Reply::status(503));
    let unavailable = report(world.proxy().route("vc.test", down.address).start());
    unavailable.named("vcenter-vc.test").warns("http.origin_unconfirmed").mentions("503");

    let denying = setup().deny("vc.test").deny(OWN_CA).intercept(&world.corp, &world.public);
    let denied = report(denying.start());
    denied.named("vcenter-vc.test").fails("proxy.denied").mentions("proxy.noProxy");
    assert_eq!(denied["network_request"]["exempt"], serde_json::json!([OWN_CA]));
    assert!(denied["network_request"]["allow"].as_array().unwrap().contains(&OWN_CA.into()));
}

#[test]
fn keystone_and_ntp_servers_come_from_the_installs_other_files() {
    let world = World::new();
    let proxy = world.proxy().start();
    let text = config(&proxy)
        .replace("gcp: {projectID: demo, region: us-central1}", "openstack: {cloud: ours}");
    let preflight = |cloud: &str| {
        let auth = format!("auth: {{auth_url: 'https://id.corp.test/v3', password: '{PASSWORD}'}}");
        let clouds = format!("clouds: {{{cloud}: {{{auth}, cacert: corp.pem}}}}");
        world.preflight(&text).flag("--clouds", world.folder.write("clouds.yaml", clouds))
    };
    // The cloud's own CA file is all that its clients trust.
    preflight("ours")
        .report()
        .named("keystone-id.corp.test")
        .is("/status", "fail")
        .mentions("corp.pem");
    preflight("other").report().warns("install.not_covered").mentions("--clouds");

    world.folder.write("agent-config.yaml", "kind: AgentConfig\nadditionalNTPSources: [ntp.test]");
    let planned = preflight("ours").arg("--dry-run").report();
    planned.named("ntp-ntp.test").is("/target", "ntp://ntp.test").is("/status", "skip");
    world.folder.write("agent-config.yaml", "kind: AgentConfig\nadditionalNTPSources: ntp.test");
    preflight("ours").arg("--dry-run").is_refused(&["agent-config.yaml, line 2", "a list"]);
}

#[test]
fn the_pull_secret_is_sent_only_with_the_flag() {
    let world = World::new();
    let login = BASE64_STANDARD.encode(format!("user:{PASSWORD}"));
    let basic = format!("Basic {login}");
    let mirror = Server::https(&world.corp.leaf(&["mirror.test"]), move |request| {
        let layers =
            serde_json::json!([{"digest": format!("sha256:{}", "0".repeat(64)), "size": 2}]);
        match &*request.target {
            _ if request.header("authorization") != Some(&basic) => {
                Reply::status(401).header("www-authenticate", "Basic realm=\"a\"")
            }
            "/v2/ocp/manifests/1" => {
                Reply::json(&serde_json::json!({"schemaVersion": 2, "layers": layers}))
            }
            path if path.contains("/blobs/") => {
                Reply::status(206).header("content-range", "bytes 0-1/2").body("ab")
            }
            _ => Reply::ok(),
        }
    });
    let proxy = world.proxy().route("mirror.test", mirror.address).start();
    let text = |login: &str| {
        let mirrors = "imageDigestSources: [{source: quay.io/a/b, mirrors: [mirror.test/ocp]}]\n";
        config(&proxy).replace("quay.io", "mirror.test").replace(TOKEN, login)
            + mirrors
            + &world.bundle()
    };
    world.preflight(text(&login)).report();
    assert!(mirror.requests().iter().all(|request| request.header("authorization").is_none()));

    let pull =
        |login| world.preflight(text(login)).flag("--release-image", "quay.io/a/b:1").report();
    pull(&login).named("release-image").passes();
    assert!(mirror.requests().iter().any(|request| request.target.contains("/blobs/")));
    pull("dXNlcjpvbGQ=").fails("registry.denied").mentions("pullSecret");
}

#[test]
fn the_text_ends_with_what_to_ask_for() {
    let world = World::new();
    let proxy = world.proxy().deny("cdn03.quay.io").start();
    let output = world.preflight(config(&proxy)).run();
    let (_, request) = output.stdout.split_once("Request for the network team").unwrap();
    assert!(
        request.contains("dstdomain -n cdn03.quay.io\n") && !request.contains("cdn02"),
        "{request}"
    );
    assert_eq!(output.code, 1);
}

#[test]
fn hosts_that_hang_are_waited_for_together() {
    let (world, silent) = (World::new(), Server::start(script::stall()));
    let hosts: Vec<_> = (0..10).map(|n| format!("m{n}.corp.test")).collect();
    let proxy =
        hosts.iter().fold(world.proxy(), |setup, host| setup.route(host, silent.address)).start();
    let mirrors =
        format!("imageDigestSources: [{{source: a.test, mirrors: [{}]}}]", hosts.join(", "));
    let file = world.folder.write("stalls.yaml", config(&proxy) + &mirrors);
    // No probe can have ended, so the ten connections are open at once.
    let _running =
        egress_probe(["preflight", "--install-config", &file, "--deadline", "1h"]).spawn();
    eventually("ten connections", || (silent.connections() == 10).then_some(()));
}

#[test]
fn a_dry_run_sends_nothing_and_reads_a_file_however_it_was_saved() {
    let world = World::new();
    let proxy = world.proxy().start();
    let text = config(&proxy) + &world.bundle();
    let plan = |bytes: Vec<u8>| {
        let report = world.preflight(bytes).arg("--dry-run").report();
        let row = |result: &Outcome| ["name", "status", "route"].map(|key| result[key].to_string());
        (report.results().iter().map(row).collect::<Vec<_>>(), report["notes"].clone())
    };
    let clean = plan(text.clone().into());
    assert_eq!(clean.0[0][..2], ["\"gcp-iam-rest\"", "\"skip\""]);
    let indented: String = text.lines().map(|line| format!("    {line}\n")).collect();
    for variant in [
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("# Production\n---\n\n{text}\n\n---\n").into(),
        format!("kind: ConfigMap\ndata:\n  install-config: |\n{indented}").into(),
    ] {
        assert_eq!(plan(variant), clean);
    }
    assert_eq!(proxy.connections(), 0);
}

#[test]
fn a_wrong_file_is_named_with_its_line_and_without_its_secrets() {
    let world = World::new();
    let text = config(&world.proxy().start());
    let dry_run = |text: String| world.preflight(text).arg("--dry-run");
    dry_run(text.replace(".apps.demo.example.test", "a: b: ["))
        .is_refused(&["install-config.yaml, line 9"]);
    dry_run(text.replace("}}}'", "}}}")).is_refused(&["install-config.yaml, line "]);
    let wildcard = dry_run(text.replace(".apps.demo.example.test", "'*.corp.test'")).report();
    wildcard.fails("install.invalid").mentions("line 9").mentions("noProxy: .corp.test");
}

#[test]
fn a_printed_profile_can_be_changed_and_used() {
    let folder = Folder::new();
    assert!(egress_probe(["profiles"]).run().stdout.contains("aws-us-gov"));
    let text =
        egress_probe(["profiles", "aws"]).run().stdout.replace("amazonaws.com", "cloud.test");
    let file = folder.write("ours.yaml", text);
    let check = || egress_probe(["check", "--dry-run", "--profile", &file]);
    let planned = check().flag("--set", "region=eu-west-1").report();
    planned.named("aws-s3").is("/target", "https://s3.eu-west-1.cloud.test/");
    check().is_refused(&["ours.yaml", "--set region="]);
    egress_probe(["profiles", "nimbus"]).is_refused(&["openshift, gcp"]);
}

#[test]
fn a_users_profile_joins_the_preflight() {
    let world = World::new();
    let proxy = world.proxy().deny("git.corp.test").start();
    let own =
        "parameters: {site: {}}\nprobes:\n- {name: git, target: 'git.{site}.test', optional: true}";
    let call =
        world.preflight(config(&proxy)).flag("--profile", world.folder.write("own.yaml", own));
    call.flag("--set", "site=corp").report().warns("proxy.denied").is("/name", "git");
    world.preflight(config(&proxy)).flag("--profile", "gcp").is_refused(&["gcp-iam-rest"]);
}

#[test]
fn the_profile_in_the_docs_loads() {
    let (_, rest) = include_str!("../../docs/profiles.md").split_once("```yml\n").unwrap();
    let folder = Folder::new();
    let file = folder.write("corp.yaml", rest.split_once("```").unwrap().0);
    let planned = egress_probe(["check", "--dry-run", "--profile", &file]).report();
    planned.named("corp-registry").is("/target", "https://registry.fra.corp.example/v2/");
}
