//! `oidc`, `rbac` and `cluster`, against stand-ins. tests/e2e/cluster.rs has the real API server.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::support::*;

const ISSUER: &str = "https://id.test/cluster";
const DISCOVERY: &str = "/cluster/.well-known/openid-configuration";
const ROLE: &str = "apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: manager
rules:
  - apiGroups: [\"\"]
    resources: [serviceaccounts]
    verbs: [get, update]
";

/// A bucket behind a proxy. It holds a healthy issuer's documents until they are changed.
struct Issuer {
    key: EcdsaKeyPair,
    documents: Arc<Mutex<HashMap<String, Value>>>,
    folder: Folder,
    bucket: Server,
    proxy: Proxy,
}

impl Issuer {
    fn start() -> Self {
        let (ca, folder) = (Cert::root("Public Root"), Folder::new());
        folder.write("ca.pem", ca.pem());
        let documents = Arc::new(Mutex::new(HashMap::<String, Value>::new()));
        let served = documents.clone();
        let bucket = Server::https(&ca.leaf(&["id.test"]), move |request| {
            match served.lock().unwrap().get(&request.target) {
                Some(Value::String(elsewhere)) => Reply::redirect(elsewhere),
                Some(document) => Reply::json(document),
                None => Reply::status(403),
            }
        });
        let proxy = Proxy::setup().route("id.test", bucket.address).deny("keys.test").start();
        let issuer = Self { key: new_key(), documents, folder, bucket, proxy };
        issuer.publish_discovery("https://id.test/keys.json");
        issuer.publish("/keys.json", json!({"keys": [jwk(&issuer.key)]}));
        issuer
    }

    fn publish(&self, path: &str, document: Value) {
        self.documents.lock().unwrap().insert(path.into(), document);
    }

    fn publish_discovery(&self, jwks_uri: &str) {
        let document = json!({
            "issuer": ISSUER,
            "jwks_uri": jwks_uri,
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["ES256"],
        });
        self.publish(DISCOVERY, document);
    }

    fn key_file(&self) -> String {
        let key = BASE64_STANDARD.encode(self.key.public_key().as_der().unwrap().as_ref());
        self.folder.write(
            "key.pub",
            format!("-----BEGIN PUBLIC KEY-----\n{key}\n-----END PUBLIC KEY-----\n"),
        )
    }

    fn token(&self, issuer: &str) -> String {
        let header = json!({"alg": "ES256", "kid": jwk(&self.key)["kid"]});
        let claims =
            json!({"iss": issuer, "aud": ["openshift"], "exp": days_from_now(1).unix_timestamp()});
        let signed = [header, claims].map(|part| encode(part.to_string())).join(".");
        format!(
            "{signed}.{}",
            encode(self.key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap())
        )
    }

    fn call(&self) -> Call {
        egress_probe(["oidc", ISSUER, "--deadline", "60s", "--slow-after", "60s"])
            .flag("--trust-bundle", self.folder.path("ca.pem"))
            .env("HTTPS_PROXY", self.proxy.url())
            .env("https_proxy", self.proxy.url())
    }
}

fn new_key() -> EcdsaKeyPair {
    EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap()
}

fn jwk(key: &EcdsaKeyPair) -> Value {
    let kid = encode(digest(&SHA256, key.public_key().as_der().unwrap().as_ref()));
    let (x, y) = key.public_key().as_ref()[1..].split_at(32);
    json!({"kty": "EC", "crv": "P-256", "kid": kid, "x": encode(x), "y": encode(y)})
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

#[test]
fn an_issuer_is_read_by_the_workloads_route() {
    let issuer = Issuer::start();
    let call = || issuer.call().flag("--signing-key", issuer.key_file());
    call()
        .report()
        .passes()
        .is("/outcome", "1 key published")
        .is("/route/via", "proxy")
        .is("/target", ISSUER);
    issuer.publish("/keys.json", json!({"keys": [jwk(&new_key())]}));
    call().report().fails("oidc.key_missing");
}

#[test]
fn the_keys_can_fail_apart_from_the_discovery_document() {
    let issuer = Issuer::start();
    issuer.publish_discovery("https://id.test/private.json");
    issuer.call().report().fails("oidc.discovery_denied").mentions("private.json: 403");
    issuer.publish_discovery("https://keys.test/keys.json");
    issuer
        .call()
        .report()
        .fails("proxy.denied")
        .mentions("while fetching https://keys.test/keys.json");
}

#[test]
fn a_redirect_is_no_document() {
    let issuer = Issuer::start();
    issuer.publish(DISCOVERY, "/login".into());
    issuer.call().report().fails("oidc.invalid").mentions("https://id.test/login");
    assert_eq!(issuer.bucket.requests().len(), 1);
}

#[test]
fn a_token_is_checked_and_neither_printed_nor_sent() {
    let issuer = Issuer::start();
    let with = |token: &str| issuer.call().flag("--token", issuer.folder.write("token", token));
    with(&issuer.token(ISSUER)).flag("--audience", "openshift").report().passes();
    with(&issuer.token(ISSUER)).flag("--audience", "sts").report().fails("oidc.token_invalid");
    with(TOKEN).report().fails("oidc.token_invalid");

    let token = issuer.token("https://kubernetes.default.svc");
    with(&token).report().fails("oidc.issuer_mismatch").mentions("serviceAccountIssuer");
    let (shown, refused) =
        (with(&token).arg("-v").run(), issuer.call().flag("--token", &token).run());
    assert_eq!((shown.code, refused.code), (1, 2));
    let sent: Vec<_> = issuer
        .bucket
        .requests()
        .iter()
        .map(|it| format!("{} {:?}", it.target, it.headers))
        .collect();
    let all = [shown.stdout, shown.stderr, refused.stderr, sent.concat()].concat();
    assert!(token.split('.').all(|part| !all.contains(part)), "{all}");
}

#[test]
fn a_signing_key_that_is_none_is_a_wrong_call() {
    let issuer = Issuer::start();
    let file = issuer.folder.write("key", PASSWORD);
    issuer.call().flag("--signing-key", &file).is_refused(&[&file, "expected an RSA or EC key"]);
}

#[test]
fn the_lint_names_file_and_line_and_counts_what_it_skips() {
    let folder = Folder::new();
    folder.write("config/role.yaml", format!("\u{feff}{}", ROLE.replace('\n', "\r\n")));
    folder.write(
        "main.go",
        "package main\n\n//+kubebuilder:rbac:groups=apps,resources=deployments,verbs=update\n",
    );
    folder.write("README.md", "# An operator");
    let report = egress_probe(["rbac", "."]).in_folder(folder.root()).report();
    report
        .fails("rbac.update_without_patch")
        .is("/outcome", "2 rules in 2 roles; skipped 1 file that is not a manifest")
        .mentions("config/role.yaml:6: update without patch on serviceaccounts")
        .mentions("main.go:3: update without patch on deployments.apps");
    let text = egress_probe(["rbac", "."]).in_folder(folder.root()).run().stdout;
    assert!(text.contains("skipped 1 file"), "{text}");
}

#[test]
fn the_lint_reads_a_pipe_and_refuses_what_is_broken() {
    egress_probe(["rbac", "-"]).stdin(ROLE.replace("get", "patch")).report().passes();
    let folder = Folder::new();
    let broken = folder.write("role.yaml", ROLE.replace("[get, update]", "update"));
    egress_probe(["rbac", &broken])
        .is_refused(&["role.yaml, line 8: expected a list after `verbs`"]);
    egress_probe(["rbac", &folder.path("absent")]).is_refused(&["absent"]);
    egress_probe(["rbac", "--need", "patch"]).is_refused(&["VERB:RESOURCE"]);
}

#[test]
fn scheduled_probes_read_their_files_anew() {
    let issuer = Issuer::start();
    let config = format!(
        "interval: 1s\nproxy: {}\ntrust_bundle: ca.pem\nprobes:\n- {{name: roles, rbac: \
         role.yaml}}\n- {{name: issuer, oidc: '{ISSUER}', signing_key: '{}'}}\n",
        issuer.proxy.url(),
        issuer.key_file()
    );
    let daemon = Daemon::start(&issuer.folder.write("config.yaml", config)).ready();
    daemon.status().named("roles").fails("probe.cannot_run");
    issuer.folder.write("role.yaml", ROLE);
    let finding = [("probe", "roles"), ("code", "rbac.update_without_patch"), ("severity", "fail")];
    daemon.wait_for_metric("egress_probe_finding", &finding, 1.0);
    daemon.wait_for_metric("egress_probe_success", &[("probe", "issuer")], 1.0);
}

#[cfg(not(feature = "cluster"))]
#[test]
fn a_build_without_the_client_says_so() {
    let folder = Folder::new();
    let role = folder.write("role.yaml", ROLE);
    for args in [
        ["rbac", "--need", "get:pods"],
        ["cluster", "--manifests", &role],
        ["check", "a.test", "--from-cluster"],
    ] {
        egress_probe(args).is_refused(&["without the cargo feature `cluster`"]);
    }
}

#[cfg(feature = "cluster")]
mod api_server {
    use super::*;

    const REVIEW: [&str; 3] = ["rbac", "--need", "get:pods"];

    fn kubeconfig(folder: &Folder, server: &str, user: &str) -> String {
        let (ca, context) =
            (folder.write("ca.pem", Cert::root("Cluster CA").pem()), "{cluster: a, user: a}");
        let text = format!(
            "clusters: [{{name: a, cluster: {{server: '{server}', certificate-authority: \
             {ca}}}}}]\nusers: [{{name: a, user: {user}}}]\ncontexts: [{{name: a, context: \
             {context}}}]\ncurrent-context: a\n"
        );
        folder.write("kubeconfig", text)
    }

    /// Both checks that need a server, with a token that must not show.
    fn reports(server: &str, deadline: &str) -> [Report; 2] {
        let folder = Folder::new();
        let kubeconfig = kubeconfig(&folder, server, &format!("{{token: {TOKEN}}}"));
        [REVIEW, ["cluster", "--manifests", &folder.write("role.yaml", ROLE)]].map(|args| {
            egress_probe(args).flag("--deadline", deadline).env("KUBECONFIG", &kubeconfig).report()
        })
    }

    #[test]
    fn what_is_no_working_api_server_never_gives_a_verdict() {
        let closed = ClosedPort::new();
        let untrusted = Server::https(&Cert::root("Other CA").local_leaf(), |_| Reply::ok());
        let [page, absent, down] = [200, 404, 503]
            .map(|status| Server::http(move |_| Reply::status(status).body("<html>")));
        for (server, words) in [
            (closed.target("https"), "refused"),
            (untrusted.url(""), "certificate"),
            (page.url(""), "no JSON"),
            (absent.url(""), "404"),
            (down.url(""), "503"),
        ] {
            for report in reports(&server, "60s") {
                assert_eq!(report.fails("cluster.unreachable").mentions(words).codes().len(), 1);
            }
        }
    }

    #[test]
    fn a_silent_server_is_given_up_at_the_deadline() {
        let silent = Server::start(script::stall());
        for report in reports(&silent.target("http"), "2s") {
            report.fails("cluster.unreachable").mentions("deadline of 2 s");
        }
    }

    #[test]
    fn a_refusal_is_reported_as_that() {
        let status = json!({"kind": "Status", "message": "User \"me\" cannot"});
        let server = Server::http(move |_| Reply::status(403).body(status.to_string()));
        for report in reports(&server.url(""), "60s") {
            assert_eq!(
                report.fails("cluster.forbidden").mentions("User \"me\" cannot").codes().len(),
                1
            );
        }
    }

    #[test]
    fn related_objects_do_not_pass_where_their_discovery_is_forbidden() {
        for (status, forbidden) in [(403, true), (503, false)] {
            let server = Server::http(move |request| match request.target.as_str() {
                "/apis/hidden.test" => Reply::status(status).body(r#"{"kind": "Status"}"#),
                _ => Reply::json(&json!({
                    "resources": [{"kind": "Node", "name": "nodes"}],
                    "status": {"relatedObjects": [{"resource": "nodes"}, {"group": "hidden.test"}]},
                })),
            });
            let folder = Folder::new();
            let node = folder.write("a.yaml", "{apiVersion: v1, kind: Node, metadata: {name: a}}");
            let report = egress_probe(["cluster", "--manifests", &node, "--operator", "a"])
                .flag("--kubeconfig", kubeconfig(&folder, &server.url(""), "{}"))
                .flag("--deadline", "60s")
                .report();
            if forbidden {
                report.fails("cluster.forbidden");
            } else {
                report.passes();
            }
        }
    }

    #[test]
    fn a_config_asks_about_another_user_and_outlasts_throttling() {
        let (folder, throttled) = (Folder::new(), Mutex::new(true));
        let server = Server::http(move |request| match request.method.as_str() {
            "POST" if std::mem::take(&mut *throttled.lock().unwrap()) => Reply::status(429),
            _ => Reply::json(&json!({"status": {"allowed": true}})),
        });
        kubeconfig(&folder, &server.url(""), "{}");
        let config = "kubeconfig: kubeconfig\ndeadline: 60s\nprobes:\n- {need: ['get:pods'], as: \
                      me, as_group: team}";
        let closed = ClosedPort::new();
        let call = egress_probe(["check", "--config", &folder.write("config.yaml", config)]);
        call.env("HTTPS_PROXY", closed.target("http")).report().passes();
        let review: Value = serde_json::from_slice(&server.requests().pop().unwrap().body).unwrap();
        assert_eq!(review["spec"]["user"], "me");
        assert_eq!(review["spec"]["groups"], json!(["system:authenticated", "team"]));
    }

    #[test]
    fn unusable_credentials_are_a_wrong_call_and_stay_secret() {
        let (folder, closed) = (Folder::new(), ClosedPort::new());
        let with = |user: &str| {
            egress_probe(REVIEW)
                .flag("--kubeconfig", kubeconfig(&folder, &closed.target("https"), user))
        };
        egress_probe(REVIEW).is_refused(&["found no cluster"]);
        with("{}").flag("--context", "b").is_refused(&["no context `b`"]);
        with(&format!("{{token: {TOKEN}, exec: 1}}")).is_refused(&["kubeconfig, line 2"]);
        // Linux takes this address for loopback. Go does not, and so looks for a proxy.
        let server = format!("https://0.0.0.0:{}", closed.address.port());
        egress_probe(REVIEW)
            .flag("--kubeconfig", kubeconfig(&folder, &server, "{}"))
            .env("HTTPS_PROXY", format!("http://me:{PASSWORD} @{}", closed.address))
            .is_refused(&["HTTPS_PROXY"]);
        for ending in ["exit 1", "exit 0"] {
            let plugin = format!(
                "{{exec: {{command: sh, args: [-c, 'echo {TOKEN}; {ending}'], interactiveMode: \
                 Never}}}}"
            );
            with(&plugin).is_refused(&["credential plugin"]);
        }
    }
}
