//! What a Go program's build information and GODEBUG change in Go's behaviour.

use std::time::Duration;

use super::program::ClientRelease;
use crate::model::program::{ClientOptions, GoBuild, OwnResolver, Program};

const KNOWN_OPTIONS: &[&str] = &[
    "ndots:",
    "timeout:",
    "attempts:",
    "rotate",
    "single-request",
    "use-vc",
    "trust-ad",
    "edns0",
    "no-reload",
];
/// The last is a criterion, such as `[NOTFOUND=return]`.
const KNOWN_SOURCES: &[&str] = &["files", "dns", "myhostname", "mdns", "["];
const GLIBC_VARIABLES: &[&str] = &["LOCALDOMAIN", "RES_OPTIONS", "HOSTALIASES"];
const MAX_ATTEMPTS: u32 = 5;

pub fn recognise(program: &Program) -> Option<ClientRelease> {
    let toolchain = &program.go_build.as_ref()?.toolchain;
    let version = toolchain.split_once("go").map_or("", |(_, version)| version);
    Some(ClientRelease::at_start_of(version))
}

/// Without a program, the current Go release is assumed.
pub fn options(program: Option<&Program>, variables: &[(String, String)]) -> ClientOptions {
    let build = program.and_then(|program| program.go_build.as_ref());
    // Only Go before 1.18 leaves its version unreadable.
    let minor = build.map_or(u32::MAX, |build| minor_of(&build.toolchain, "go1.").unwrap_or(17));
    let godebug = |name| godebug(build, variables, name);
    let module = |path| module_version(build?, path);
    let grpc = module("google.golang.org/grpc")
        .filter(|version| matches!(minor_of(version, "v1."), Some(63..=70)));
    ClientOptions {
        small_hello: match minor {
            ..23 => true,
            23 => godebug("tlskyber") == Some("0"),
            _ => godebug("tlsmlkem") == Some("0"),
        },
        accepts_negative_serial: minor < 23 || godebug("x509negativeserial") == Some("1"),
        has_fallback_roots: module("golang.org/x/crypto/x509roots/fallback").is_some(),
        grpc_resolves_locally: grpc.map(|version| format!("grpc-go {}", &version[1..])),
        own_resolver: program.and_then(|program| own_resolver(program, minor, variables)),
    }
}

/// net/conf.go. A program with cgo leaves to the C library what it does not understand.
fn own_resolver(
    program: &Program,
    minor: u32,
    variables: &[(String, String)],
) -> Option<OwnResolver> {
    let (build, [resolv_conf, nsswitch]) = (program.go_build.as_ref()?, &program.resolver_files);
    let (options, sources) = (words_after("options", resolv_conf), words_after("hosts:", nsswitch));
    let has_tag =
        |tag| build_setting(build, "-tags").is_some_and(|tags| tags.split(',').any(|it| it == tag));
    let asks_for = |resolver| {
        let setting = godebug(Some(build), variables, "netdns");
        setting.is_some_and(|words| words.split('+').any(|word| word == resolver))
    };
    let starts_with_any = |word: &str, all: &[&str]| all.iter().any(|it| word.starts_with(it));
    let is_understood = options.iter().all(|option| starts_with_any(option, KNOWN_OPTIONS))
        && sources.iter().all(|source| starts_with_any(source, KNOWN_SOURCES))
        && !variables.iter().any(|(name, _)| GLIBC_VARIABLES.contains(&name.as_str()));
    let is_own = build_setting(build, "CGO_ENABLED")? == "0"
        || has_tag("netgo")
        || asks_for("go")
        || is_understood && !has_tag("netcgo") && !asks_for("cgo");
    // The probe's copy of that resolver has only UDP.
    let needs_tcp = options.iter().any(|option| ["use-vc", "usevc", "tcp"].contains(option));
    let number = |name: &str| -> Option<u32> {
        options.iter().rev().find_map(|option| option.strip_prefix(name))?.parse().ok()
    };
    (is_own && !needs_tcp && (sources.is_empty() || sources.contains(&"dns"))).then(|| {
        OwnResolver {
            sends_edns: minor >= 19
                && (minor < 21 || godebug(Some(build), variables, "netedns0") != Some("0")),
            timeout: Duration::from_secs(number("timeout:").unwrap_or(5).max(1).into()),
            attempts: number("attempts:").unwrap_or(2).clamp(1, MAX_ATTEMPTS),
        }
    })
}

/// The other words of the lines that start with this one.
fn words_after<'a>(key: &str, text: &'a str) -> Vec<&'a str> {
    let lines = text.lines().filter_map(|line| line.trim_start().strip_prefix(key));
    lines.flat_map(|rest| rest.split('#').next().unwrap_or_default().split_whitespace()).collect()
}

/// The last value of a setting in GODEBUG, else the default that go.mod gave the binary.
fn godebug<'a>(
    build: Option<&'a GoBuild>,
    variables: &'a [(String, String)],
    name: &str,
) -> Option<&'a str> {
    let variable = variables.iter().find(|(name, _)| name == "GODEBUG");
    let defaults = build.and_then(|build| build_setting(build, "DefaultGODEBUG"));
    let lists = variable.map(|(_, list)| list.as_str()).into_iter().chain(defaults);
    let mut settings = lists.flat_map(|list| list.rsplit(','));
    settings.find_map(|setting| setting.strip_prefix(name)?.strip_prefix('='))
}

fn build_setting<'a>(build: &'a GoBuild, name: &str) -> Option<&'a str> {
    let mut settings = build.modules.lines().filter_map(|line| line.strip_prefix("build\t"));
    settings.find_map(|setting| setting.strip_prefix(name)?.strip_prefix('='))
}

/// If the module is replaced, this is the replacement's version.
fn module_version<'a>(build: &'a GoBuild, path: &str) -> Option<&'a str> {
    let start = format!("dep\t{path}\t");
    let mut lines = build.modules.lines().skip_while(|line| !line.starts_with(&start));
    let own = lines.next()?;
    lines.next().filter(|line| line.starts_with("=>\t")).unwrap_or(own).split('\t').nth(2)
}

fn minor_of(version: &str, major: &str) -> Option<u32> {
    let rest = version.split(' ').find_map(|word| word.strip_prefix(major))?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn program(toolchain: &str, modules: &str) -> Program {
        let build = GoBuild { toolchain: toolchain.into(), modules: modules.into() };
        Program { go_build: Some(build), ..Program::default() }
    }

    fn options_of(toolchain: &str, modules: &str, godebug: &str) -> ClientOptions {
        options(Some(&program(toolchain, modules)), &[("GODEBUG".into(), godebug.into())])
    }

    #[test]
    fn godebug_overrides_the_binarys_defaults_and_those_its_release() {
        let old_go_mod = "build\tDefaultGODEBUG=tlsmlkem=0,x509negativeserial=1\n";
        for (toolchain, modules, godebug, small_hello, negative_serial) in [
            ("go1.26.3", "", "", false, false),
            ("go1.26.3", "", "tlsmlkem=0,x509negativeserial=1", true, true),
            ("go1.26.3", "", "tlsmlkem=0,tlsmlkem=1", false, false),
            ("go1.26.3", "", "tlskyber=0, tlsmlkem=0", false, false),
            ("go1.24.0", old_go_mod, "", true, true),
            ("go1.24.0", old_go_mod, "tlsmlkem=1,x509negativeserial=0", false, false),
            ("go1.23.4", "", "tlsmlkem=0", false, false),
            ("go1.23.4", "", "tlskyber=0", true, false),
            ("go1.22.9 (Red Hat 1.22.9-2.el9) X:strictfipsruntime", "", "tlsmlkem=1", true, true),
            ("devel go1.27-0123abc", "", "", false, false),
            ("", "", "", true, true),
        ] {
            let found = options_of(toolchain, modules, godebug);
            assert_eq!(
                (found.small_hello, found.accepts_negative_serial),
                (small_hello, negative_serial),
                "{toolchain} {modules} {godebug}"
            );
        }
    }

    #[test]
    fn grpc_go_resolves_locally_from_1_63_to_1_70() {
        let grpc = |rest: &str| {
            let modules = format!("dep\tgoogle.golang.org/grpc\t{rest}\nbuild\tGOOS=linux\n");
            options_of("go1.24.0", &modules, "").grpc_resolves_locally
        };
        assert_eq!(grpc("v1.63.0\th1:a").as_deref(), Some("grpc-go 1.63.0"));
        assert_eq!(grpc("v1.70.0\th1:a").as_deref(), Some("grpc-go 1.70.0"));
        assert_eq!([grpc("v1.62.2\th1:a"), grpc("v1.71.0\th1:a")], [None, None]);
        assert_eq!(grpc("v1.65.0\n=>\tgoogle.golang.org/grpc\tv1.56.3\th1:a"), None);
    }

    #[test]
    fn a_program_with_cgo_resolves_by_itself_only_what_it_understands() {
        let (pure, cgo) = ("build\tCGO_ENABLED=0\n", "build\tCGO_ENABLED=1\n");
        let netgo = "build\t-tags=osusergo,netgo\nbuild\tCGO_ENABLED=1\n";
        for (modules, resolv_conf, nsswitch, godebug, sends_edns) in [
            (pure, "options no-aaaa", "hosts: files resolve dns", "netdns=cgo", Some(true)),
            (pure, "", "", "netedns0=0", Some(false)),
            (pure, "options use-vc", "", "", None),
            (pure, "", "hosts: files", "", None),
            (cgo, "options ndots:5", "hosts: files dns myhostname", "", Some(true)),
            (cgo, "options no-aaaa", "", "", None),
            (cgo, "options no-aaaa", "", "netdns=go+2", Some(true)),
            (cgo, "", "hosts: files sss dns", "", None),
            (cgo, "", "", "netdns=cgo", None),
            (netgo, "options no-aaaa", "", "", Some(true)),
        ] {
            let resolver_files = [resolv_conf.into(), nsswitch.into()];
            let program = Program { resolver_files, ..program("go1.26.3", modules) };
            let own = options(Some(&program), &[("GODEBUG".into(), godebug.into())]).own_resolver;
            assert_eq!(own.map(|own| own.sends_edns), sends_edns, "{program:?} {godebug}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_build_information_gives_more_than_a_plain_version(
            toolchain in "(go|1|\\.|é| |\u{1b}){0,12}",
            modules in "(dep\tgoogle.golang.org/grpc\t|=>\t|v1.65|é|\t|\n){0,8}",
        ) {
            options_of(&toolchain, &modules, "");
            if let Some(ClientRelease::Known(version)) = recognise(&program(&toolchain, &modules)) {
                prop_assert!(version.chars().all(|c| c == '.' || c.is_ascii_digit()));
            }
        }
    }
}
