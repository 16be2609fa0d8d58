//! A request that gets no response, from a server that sends session tickets and HTTP/2 settings.

use super::{command, python, report, trace};
use crate::support::{Process, World, free_port, program};

/// Answers `/`, which a probe asks for too, and nothing else.
const SERVER: &str = "
const [cert, key, maxVersion, port] = process.argv.slice(1);
const answer = (request, response) => request.url == '/' && response.end('ok');
const settings = { cert: fs.readFileSync(cert), key: fs.readFileSync(key), maxVersion };
http2.createSecureServer({ ...settings, allowHTTP1: true }, answer).listen(+port, '127.0.0.1');";

/// Each waits two seconds with its connection open, for the response or after it, and exits with 0.
fn clients(url: &str) -> [Vec<String>; 3] {
    let requests = format!(
        "import contextlib, requests, time
session, end = requests.Session(), time.time() + 2
with contextlib.suppress(requests.Timeout): session.get({url:?}, timeout=2, verify=False)
time.sleep(max(0, end - time.time()))"
    );
    let fetch = format!("fetch({url:?}).then(it => it.text()); setTimeout(process.exit, 2000)");
    let http2 = format!(
        "const url = new URL({url:?}), session = http2.connect(url);
const request = session.request({{ ':path': url.pathname, 'user-agent': 'a'.repeat(200) }});
request.on('error', () => {{}}).resume();
setTimeout(() => session.destroy(), 2000)"
    );
    [python(&requests), command("node", &["-e", &fetch]), command("node", &["-e", &http2])]
}

fn tells_a_response_from_none(version: &str) {
    let (world, port) = (World::new(), free_port());
    let cert = world.folder.write("cert.pem", world.leaf.chain_pem());
    let key = world.folder.write("key.pem", world.leaf.key_pem());
    let roots = world.folder.write("roots.pem", world.public_root.pem());
    let arguments = ["-e", SERVER, &cert, &key, version, &port.to_string()];
    let mut server = Process::start(program("node").args(arguments));
    server.wait_for_port(port);
    let traced = |client: &[String]| report(trace(&[], client).env("NODE_EXTRA_CA_CERTS", &roots));
    let [answered, stalled] = ["", "stall"].map(|path| format!("https://127.0.0.1:{port}/{path}"));

    for client in clients(&answered) {
        traced(&client).passes();
    }
    for client in clients(&stalled) {
        let report = traced(&client);
        assert_eq!(report["command"]["exit_code"], 0, "{report}");
        report.worst().is("/cause", "http.response_stalled");
    }
    for protocol in ["--http1.1", "--http2"] {
        let curl = |url| traced(&command("curl", &[protocol, "-m", "2", "--cacert", &roots, url]));
        curl(&answered).passes();
        curl(&stalled).fails("http.response_stalled");
    }
}

#[test]
fn in_tls13() {
    tells_a_response_from_none("TLSv1.3");
}

#[test]
fn in_tls12() {
    tells_a_response_from_none("TLSv1.2");
}
