//! Java and Node, a proxy that a client ignores, and further kinds of roots.

use crate::support::*;

/// A JKS store without its checksum, which only a password would check.
fn jks(root: &Cert) -> Vec<u8> {
    let der = root.der();
    let numbers = [0xfeed_feed_u32, 2, 1, 2].map(u32::to_be_bytes).concat();
    let length = u32::try_from(der.len()).unwrap().to_be_bytes();
    [&numbers, &b"\0\x02ca"[..], &[0; 8], b"\0\x05X.509", &length, &der, &[0; 20]].concat()
}

fn check(origin: &Server, client: &str) -> Call {
    egress_probe(["check", &origin.url("/"), "--client", client, "--deadline", "2m"])
}

#[test]
fn nobody_hears_of_java_and_node_without_asking() {
    let world = World::new();
    let origin = world.origin(|_| Reply::ok());
    let proxy = Proxy::setup().route(HOST, origin.address).start();
    let call = || {
        let options = "-Djavax.net.ssl.trustStore=/missing";
        world.check(HOST).env("HTTPS_PROXY", proxy.url()).env("JAVA_TOOL_OPTIONS", options)
    };
    call().report().passes().is("/clients/java", "unknown").is("/route/by_client/node", "direct");
    for call in [call(), call().arg("--dry-run")] {
        let text = call.run().stdout.to_lowercase();
        assert!(text.contains(HOST) && !text.contains("java") && !text.contains("node"), "{text}");
    }
}

#[test]
fn java_takes_its_roots_from_its_jdk_or_its_property() {
    let world = World::new();
    let origin = world.origin(|_| Reply::ok());
    let cacerts = world.folder.write("jdk/lib/security/cacerts", jks(&world.corp_ca));
    std::os::unix::fs::symlink(world.folder.write("jdk/bin/java", ""), world.folder.path("java"))
        .unwrap();
    let java = || check(&origin, "java").env("PATH", world.folder.root());
    let with = |store: &str| {
        java().env("JAVA_TOOL_OPTIONS", format!("-Djavax.net.ssl.trustStore={store}")).report()
    };
    java().report().fails("trust.unknown_authority").mentions("keytool").mentions(&cacerts);
    with(&world.folder.write("own.jks", jks(&world.public_root))).passes();
    with(&world.folder.write("own.pem", world.public_root.pem())).fails("bundle.damaged");
    world.folder.write("jdk/lib/security/cacerts", jks(&world.public_root));
    with("/missing").warns("bundle.missing").mentions("silently loads");
    check(&origin, "java").env("PATH", "").report().fails("bundle.missing").mentions("JAVA_HOME");
}

#[test]
fn go_cannot_read_a_key_store_that_a_variable_names() {
    let world = World::new();
    let origin = world.origin(|_| Reply::ok());
    let store = world.folder.write("own.jks", jks(&world.public_root));
    check(&origin, "go").env("SSL_CERT_FILE", store).report().fails("bundle.damaged");
}

#[test]
fn node_adds_one_file_to_its_own_roots() {
    let world = World::new();
    let origin = world.origin(|_| Reply::ok());
    let [root, other] = [("a", &world.public_root), ("b", &world.corp_ca)]
        .map(|(name, cert)| world.folder.write(name, cert.pem()));
    let node = || check(&origin, "node");
    let by_another = node().env("SSL_CERT_FILE", &root).report();
    by_another.fails("trust.unknown_authority").mentions("NODE_EXTRA_CA_CERTS");
    node().env("NODE_EXTRA_CA_CERTS", &root).report().passes();
    node().env("NODE_EXTRA_CA_CERTS", other).flag("--public-roots", &root).report().passes();
    node().env("SSL_CERT_FILE", &root).env("NODE_OPTIONS", "--use-openssl-ca").report().passes();
}

#[test]
fn a_proxy_that_the_client_ignores_is_the_cause() {
    let (world, closed) = (World::new(), ClosedPort::new());
    let target = format!("{HOST}:{}", closed.address.port());
    let call = |client, variable| {
        let call = world.check(&target).flag("--address", "127.0.0.1").flag("--client", client);
        call.env(variable, "http://127.0.0.1:1")
    };
    for (client, variable, fix) in [
        ("go", "ALL_PROXY", "HTTPS_PROXY"),
        ("curl", "HTTP_PROXY", "HTTPS_PROXY"),
        ("java", "HTTPS_PROXY", "-Dhttps.proxyHost"),
        ("node", "HTTPS_PROXY", "NODE_USE_ENV_PROXY=1"),
    ] {
        call(client, variable).report().fails("workload.ignores_proxy").mentions(fix);
    }
    call("java", "HTTPS_PROXY").env("NO_PROXY", HOST).report().fails("tcp.refused");
}

#[test]
fn java_sends_no_password_for_a_tunnel_until_basic_is_allowed() {
    let world = World::new();
    let origin = world.origin(|_| Reply::ok());
    let proxy = Proxy::setup().route(HOST, origin.address).login("user", PASSWORD).start();
    let java = || world.check(HOST).flag("--client", "java").flag("--proxy", proxy.url());
    let option = "-Djdk.http.auth.tunneling.disabledSchemes=";
    java().report().fails("proxy.auth_required").mentions(option);
    java().env("JAVA_TOOL_OPTIONS", option).report().passes();
}

#[test]
fn a_jvms_list_with_commas_is_written_anew() {
    let options = "-Dhttps.proxyHost=p.test -Dhttp.nonProxyHosts=.cloud.test,10.0.0.0/8";
    let report =
        egress_probe(["route", HOST, "--client", "java"]).env("JAVA_TOOL_OPTIONS", options);
    report.report().warns("route.no_proxy_ineffective").mentions("*.cloud.test|10.*");
}

#[test]
fn an_extra_ca_is_trusted_on_top() {
    let world = World::new();
    let origin = world.origin(|_| Reply::ok());
    let call = || world.check(&origin.url("/"));
    let other = world.folder.write("other.pem", Cert::root("Other").pem());
    call().flag("--extra-ca", &other).report().passes();
    call().flag("--extra-ca", "/missing").report().fails("bundle.missing");
    world.trust_only(&[&world.corp_ca]);
    call().flag("--extra-ca", &other).report().fails("trust.unknown_authority");
    call().flag("--extra-ca", world.folder.write("ca", world.public_root.pem())).report().passes();
}

#[test]
fn an_interceptors_ca_comes_with_every_command() {
    let world = World::new();
    let origin = world.origin(|_| Reply::ok());
    let proxy = Proxy::setup().route(HOST, origin.address);
    let proxy = proxy.intercept(&world.corp_ca, &world.public_root).start();
    world.trust_only(&[&world.public_root]);
    let report = world.check(HOST).via(&proxy.url()).report();
    report.worst().mentions("--extra-ca").mentions("oc patch proxy/cluster");
}

#[test]
fn a_folder_is_a_bundle_and_its_damage_names_the_file() {
    let world = World::new();
    let (origin, folder) = (world.origin(|_| Reply::ok()), Folder::new());
    let call = || check(&origin, "curl").flag("--trust-bundle", folder.root()).report();
    call().fails("bundle.missing");
    folder.write("ca.crt", world.public_root.pem());
    call().passes();
    folder.write("cut.crt", &world.corp_ca.pem()[..300]);
    let listed = egress_probe(["bundle", folder.root().to_str().unwrap()]).report();
    listed.fails("bundle.damaged").mentions("cut.crt");
}

#[test]
fn curl_checks_its_proxy_without_the_bundle_in_its_variable() {
    let world = World::new();
    let origin = world.origin(|_| Reply::ok());
    let proxy = Proxy::setup().route(HOST, origin.address).tls(&world.leaf).start();
    let root = world.folder.write("root.pem", world.public_root.pem());
    let call = |client| {
        let call = egress_probe(["check", HOST, "--client", client]).env("SSL_CERT_FILE", &root);
        call.via(&proxy.url()).report()
    };
    call("curl").fails("proxy.untrusted");
    call("go").passes().is("/clients/curl", "fail").mentions("For curl and Python:");
}

#[test]
fn curl_drops_its_folder_for_its_own_bundle() {
    let world = World::new();
    let (origin, folder) = (world.origin(|_| Reply::ok()), Folder::new());
    folder.write("0a1b2c3d.0", world.public_root.pem());
    let other = world.folder.write("other.pem", world.corp_ca.pem());
    let curl = |name| check(&origin, "curl").env("SSL_CERT_DIR", folder.root()).env(name, &other);
    curl("SSL_CERT_FILE").report().passes();
    curl("CURL_CA_BUNDLE").report().fails("trust.unknown_authority");
}

#[test]
fn curl_ignores_ssl_cert_file_where_ssl_cert_dir_is_set() {
    let world = World::new();
    let (origin, empty) = (world.origin(|_| Reply::ok()), Folder::new());
    let root = world.folder.write("root.pem", world.public_root.pem());
    let curl = || check(&origin, "curl").env("SSL_CERT_FILE", &root);
    curl().report().passes();
    curl().env("SSL_CERT_DIR", empty.root()).report().fails("trust.unknown_authority");
}
