//! What people type out of habit: curl's flags, a bare host, a list on stdin, an error message.

use crate::support::*;

#[test]
fn curls_flags_do_what_they_do_in_curl() {
    let world = World::new();
    let origin = world.origin(|request| match request.target.as_str() {
        "/" => Reply::status(307).header("location", "/next"),
        _ => Reply::ok(),
    });
    let (body, roots) =
        (world.folder.write("body", "a\r\n"), world.folder.write("ca", world.public_root.pem()));
    let authority = format!("{HOST}:{}", origin.port());
    let call =
        egress_probe([&authority, "-4", "-L", "-XPUT", "-m", "90", "-x", "", "--cacert", &roots]);
    let call =
        call.flag("-d", format!("@{body}")).flag("--resolve", format!("{authority}:127.0.0.1"));
    call.report().passes().is("/timings_ms/deadline", 90_000);
    let last = origin.requests().pop().unwrap();
    assert_eq!([last.method.as_str(), &last.target, &last.text()], ["PUT", "/next", "a\r\n"]);
}

#[test]
fn what_cannot_work_says_what_does() {
    for (word, advice) in [
        ("-k", "--extra-ca"),
        ("--json", "--output json"),
        ("--http1.1", "--client python"),
        ("--resolve=b.test:443:127.0.0.1", "has another host or port"),
        ("git://a.test/a.git", "ignores HTTPS_PROXY"),
        ("ssh://a.test/a.git", "tcp://HOST:22"),
    ] {
        egress_probe(["check", "--dry-run", "a.test", word]).is_refused(&[advice]);
    }
    egress_probe(["chek", "--dry-run", "a.test"]).is_refused(&["similar subcommand"]);
}

#[test]
fn targets_come_from_stdin_or_a_file_however_it_was_saved() {
    let folder = Folder::new();
    let file = folder.write("hosts", "\u{feff}# Hosts\r\n\r\n- B.test,\r\n");
    let call = egress_probe(["check", "--dry-run", "-", "--targets-file", &file]);
    let report = call.stdin("a.test\n").report();
    assert_eq!(report.results().len(), 2);
    report.named("https://a.test/").is("/status", "skip");
    report.named("https://b.test/").is("/status", "skip");
    let titled = egress_probe(["check", "--dry-run", "-"]).stdin("\nOur hosts\na.test\n");
    titled.is_refused(&["line 2", "start a title or a comment with #"]);
}

#[test]
fn a_config_pasted_from_a_wiki_is_refused_for_that_reason() {
    let folder = Folder::new();
    for (text, cause) in [
        ("probes:\n\u{a0}\u{a0}- target: a.test\n", "no-break space"),
        ("```yaml\nprobes:\n  - target: a.test\n```\n", "code fence"),
    ] {
        let config = folder.write("config.yaml", text);
        egress_probe(["check", "--dry-run", "--config", &config]).is_refused(&[cause]);
        egress_probe(["preflight", "--dry-run", "--install-config", &config]).is_refused(&[cause]);
    }
}

#[test]
fn short_help_is_one_screen_with_an_example() {
    for words in [&["-h"][..], &["check", "-h"]] {
        let help = egress_probe(words).run().stdout;
        assert!(help.lines().count() <= 25 && help.contains("--pid 4711"), "{help}");
    }
    assert!(egress_probe(["check", "--help"]).run().stdout.contains("--follow-redirects"));
}

#[test]
fn explain_takes_an_error_message_and_never_repeats_an_unknown_one() {
    let causes = egress_probe(["explain", "context", "deadline", "exceeded"]).run().stdout;
    assert!(causes.contains("proxy.no_http2") && causes.contains("check HOST grpc://"), "{causes}");
    egress_probe(["explain", &format!("Get http://u:{PASSWORD}@a.test")]).is_refused(&["trace"]);
}
