//! Image pulls from a stand-in registry, its token service and its CDN.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::{Call, Cert, Daemon, PASSWORD, Reply, Request, Server, TOKEN, World};

const SIGNATURE: &str = "c2lnbmVkLWJ5LXRoZS1yZWdpc3RyeQ";

struct Site {
    world: World,
    registry: Server,
    tokens: Server,
    cdn: Server,
}

fn login() -> String {
    BASE64_STANDARD.encode(format!("user:{PASSWORD}"))
}

/// It gives a token for the login or for the refresh token, and repeats what it refuses.
fn token_service(request: &Request) -> Reply {
    let basic = request.header("authorization").unwrap_or_default();
    if basic.ends_with(&login()) || request.text().contains(&format!("refresh_token={PASSWORD}")) {
        return Reply::json(&json!({"access_token": TOKEN}));
    }
    let error = json!({"errors": [{"code": "UNAUTHORIZED", "message": format!("bad {basic}")}]});
    Reply::status(401).body(error.to_string())
}

fn layer(_: &Request) -> Reply {
    Reply::status(206).header("content-range", "bytes 0-1/5000").body("ab")
}

impl Site {
    fn new() -> Self {
        Self::with(|world| (world.origin(token_service), world.origin(layer)))
    }

    fn with(others: impl FnOnce(&World) -> (Server, Server)) -> Self {
        let world = World::new();
        let (tokens, cdn) = others(&world);
        let challenge = format!("Bearer realm=\"{}\",service=\"ours\"", tokens.url("/token"));
        let signed = cdn.url(&format!("/{SIGNATURE}/data?verify={SIGNATURE}"));
        let registry = world.origin(move |request| {
            let layers = json!([{"digest": format!("sha256:{}", "0".repeat(64)), "size": 5000}]);
            match request.header("authorization") {
                Some(bearer) if bearer.ends_with(TOKEN) => match &*request.target {
                    "/v2/team/app/manifests/1" => {
                        Reply::json(&json!({"schemaVersion": 2, "layers": layers}))
                    }
                    path if path.contains("/blobs/") => Reply::redirect(&signed),
                    _ => Reply::status(404),
                },
                _ => Reply::status(401).header("www-authenticate", &challenge),
            }
        });
        Self { world, registry, tokens, cdn }
    }

    fn image(&self) -> String {
        format!("image://{}/team/app:1", self.registry.address)
    }

    fn authfile(&self, entry: &serde_json::Value) -> String {
        let auths = json!({"auths": {self.registry.address.to_string(): entry}});
        self.world.folder.write("auth.json", format!("\u{feff}{auths:#}\r\n"))
    }

    fn pull(&self) -> Call {
        self.world.check(&self.image()).flag("--authfile", self.authfile(&json!({"auth": login()})))
    }
}

#[test]
fn each_host_has_a_result_and_gets_only_its_own_secret() {
    let site = Site::new();
    let results = site.pull().report().results();
    assert_eq!(results.len(), 3);
    for (result, host) in results.into_iter().zip([&site.registry, &site.tokens, &site.cdn]) {
        result.passes().is("/target", host.url("/"));
    }
    let asked = &site.tokens.requests()[0].target;
    assert!(asked.contains("service=ours&scope=repository%3Ateam%2Fapp%3Apull"), "{asked}");
    let download = &site.cdn.requests()[0];
    assert_eq!(download.header("authorization"), None);
    assert_eq!(download.header("range"), Some("bytes=0-1023"));
    let mut to_registry = site.registry.requests().into_iter();
    assert!(to_registry.all(|r| !r.header("authorization").unwrap_or_default().contains("Basic")));
}

#[test]
fn a_signed_url_is_in_no_output_even_where_its_host_repeats_it() {
    let echo = |request: &Request| Reply::status(403).body(format!("expired: {}", request.target));
    let site = Site::with(|world| (world.origin(token_service), world.origin(echo)));
    site.pull().report().fails("http.unexpected_status").is("/target", site.cdn.url("/"));
    let output = site.pull().args(["-v", "--log-level", "debug"]).run();
    assert!(output.stdout.contains("got 403 Forbidden"), "{}", output.stdout);
    assert!(!(output.stdout + &output.stderr).contains(SIGNATURE));
}

#[test]
fn a_token_service_that_is_not_verified_gets_no_login() {
    let stranger = Cert::root("Stranger").local_leaf();
    let site = Site::with(|world| (Server::https(&stranger, token_service), world.origin(layer)));
    site.pull().report().fails("trust.unknown_authority").is("/target", site.tokens.url("/"));
    let plain = Site::with(|world| (Server::http(token_service), world.origin(layer)));
    plain.pull().report().fails("registry.denied").mentions("was not sent");
    for request in [site.tokens.requests(), plain.tokens.requests()].concat() {
        assert!(request.header("authorization").is_none() && !request.target.contains("account"));
    }
}

#[test]
fn a_denial_says_which_login_was_used() {
    let site = Site::new();
    let pull = || site.world.check(&site.image());
    pull().report().fails("registry.denied").mentions("no pull secret is set");
    let with = |entry| pull().flag("--authfile", site.authfile(&entry)).report();
    with(json!({})).fails("registry.denied").mentions("has no credentials for 127.0.0.1:");
    let wrong = json!({"auth": BASE64_STANDARD.encode(format!("other:{PASSWORD}"))});
    with(wrong).fails("registry.denied").mentions("were used").mentions(": [not shown");
    with(json!({"auth": PASSWORD})).fails("file.invalid").mentions("in base64");
    with(json!({"auth": BASE64_STANDARD.encode("user:"), "identitytoken": PASSWORD})).passes();
}

#[test]
fn the_daemon_keeps_one_result_which_describes_the_host_that_failed() {
    let down = |_: &Request| Reply::status(503);
    let site = Site::with(|world| (world.origin(token_service), world.origin(down)));
    site.authfile(&json!({"auth": login()}));
    let probes = json!([{"name": "app", "target": site.image(), "authfile": "auth.json"}]);
    let config = json!({"trust_bundle": "bundle.pem", "deadline": "2m", "probes": probes});
    let daemon = Daemon::start(&site.world.folder.write("config.yaml", config.to_string())).ready();
    let results = daemon.status().results();
    assert_eq!(results.len(), 1);
    let result = results[0].clone().fails("http.unexpected_status");
    result.is("/name", "app").is("/target", site.cdn.url("/"));
}

#[test]
fn a_profile_pulls_images_and_follows_redirects_where_asked() {
    let site = Site::new();
    let moved = site.world.origin(|request| match &*request.target {
        "/" => Reply::redirect("/down"),
        _ => Reply::status(503),
    });
    let probes = json!([
        {"name": "app", "target": site.image()},
        {"name": "by-flag", "target": moved.url("/")},
        {"name": "always", "target": moved.url("/"), "follow_redirects": true},
    ]);
    let profile = site.world.folder.write("profile.yaml", json!({"probes": probes}).to_string());
    let authfile = site.authfile(&json!({"auth": login()}));
    let check = |source: [&str; 2]| {
        let patient = ["--deadline", "2m", "--slow-after", "2m"];
        site.world.call(["check", "--authfile", &authfile]).args(patient).args(source)
    };
    let report = check(["--profile", &profile]).report();
    report.named("app (layers)").passes();
    report.named("by-flag").passes();
    report.named("always").fails("http.unexpected_status");
    let config = "probes: [{profile: profile.yaml, follow_redirects: true}]";
    for call in [
        check(["--profile", &profile]).arg("--follow-redirects"),
        check(["--config", &site.world.folder.write("config.yaml", config)]),
    ] {
        call.report().named("by-flag").fails("http.unexpected_status");
    }
}

#[test]
fn the_whole_layer_is_read_only_where_asked() {
    let limited = |request: &Request| match request.header("range") {
        Some(_) => layer(request),
        None => Reply::status(200).body([0; 4000]),
    };
    let site = Site::with(|world| (world.origin(token_service), world.origin(limited)));
    site.pull().report().passes();
    let whole = site.pull().arg("--whole-body").report();
    whole.fails("http.unexpected_body").mentions("4000 bytes, and the manifest lists 5000");
}
