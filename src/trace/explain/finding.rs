//! Findings from what the program did, used when no probe shows the same fault.

use super::destination::{TracedDestination, TracedFailure};
use super::symptom::Symptom;
use super::wording;
use crate::model::observation::Fault;
use crate::model::remedy::CaDestination;
use crate::model::route::{Proxy, ProxyScheme};
use crate::model::{Code, Finding, Remedy, Scheme, Target, Workload};
use crate::trace::facts::{ClosedBy, ProxyReply, SeenAlert};
use crate::{diagnose, route};

/// The alerts with which a client refuses a certificate.
const ABOUT_CERTIFICATES: [u8; 6] = [42, 43, 44, 45, 46, 48];

pub fn of(destination: &TracedDestination, failure: &TracedFailure) -> Finding {
    let (connection, name) = (&failure.connection, &failure.connection.program.name);
    let peer = format!("{}:{}", destination.host, destination.port);
    let code = if destination.is_proxy { proxy_code(failure) } else { code(failure) };
    let summary = match code {
        _ if destination.is_proxy => format!(
            "{name} could not use its proxy, {peer}. The hosts that it wanted to reach are \
             unknown."
        ),
        Code::WorkloadRejectsChain => {
            format!("{name} aborted the TLS handshake after it received the certificate of {peer}.")
        }
        Code::DnsNotFound | Code::DnsTimeout => {
            format!("{name} could not resolve {}.", destination.host)
        }
        _ => format!("The connection from {name} to {peer} failed."),
    };
    let fix = match code {
        Code::ProxyDenied => Remedy::AllowHost {
            host: destination.host.clone(),
            port: destination.port,
            filter: None,
        },
        Code::ProxyAuthRequired | Code::ProxyAuthRejected => {
            format!("Give {name} a user name and password that the proxy accepts.").into()
        }
        _ if destination.is_proxy => format!(
            "Check the proxy's URL in the settings of {name}, and that the proxy is running. To \
             test the proxy, run `egress-probe check` on any host with the same variables."
        )
        .into(),
        Code::WorkloadRejectsChain => format!(
            "Look at the error that {name} printed. It may have its own CA list, a pinned key or \
             stricter validation. Add the CA in its own settings, or exempt the host from \
             interception."
        )
        .into(),
        _ => format!(
            "Look at the error that {name} printed, and at its own timeouts and network settings. \
             To see whether the failure is intermittent, run this several times:\n  \
             egress-probe check {}",
            destination.target()
        )
        .into(),
    };
    let roots = (code == Code::WorkloadRejectsChain).then(|| wording::roots(connection));
    Finding::fail(code, summary)
        .evidence(wording::what_happened(connection, &failure.symptom))
        .evidence_from(roots)
        .fix(fix)
}

/// The program's direct connection failed, and a probe got through the proxy that `setting` names.
pub fn unused_proxy(
    failure: &TracedFailure,
    target: &Target,
    setting: &str,
    proxy: &Proxy,
) -> Finding {
    let (connection, name) = (&failure.connection, &failure.connection.program.name);
    let is_lookup = matches!(failure.symptom, Symptom::Lookup(_));
    let finding = if is_lookup && proxy.scheme == ProxyScheme::Socks5 {
        let summary =
            format!("{name} resolves the name locally, which fails. Its proxy can resolve it.");
        Finding::fail(Code::WorkloadResolvesLocally, summary)
            .fix(format!("In {setting}, write socks5h:// instead of socks5://."))
    } else {
        let summary = format!(
            "{name} does not use the proxy for this host, though {setting} is set. Its direct \
             connection fails, but the proxy allows the host."
        );
        let fix = use_the_proxy(&connection.program.workload, target, is_lookup);
        Finding { fix, ..Finding::fail(Code::WorkloadIgnoresProxy, summary) }
    };
    finding
        .evidence(wording::what_happened(connection, &failure.symptom))
        .evidence(format!("{setting} is {proxy}"))
        .per_host(name)
}

/// Adapts a probe's fix for an untrusted CA. The probe's flags do not change the traced program,
/// so the fix names only what the program itself reads.
pub fn add_ca_to_the_program(fix: &mut Vec<Remedy>) {
    let mut assumes_defaults = false;
    for step in fix.iter_mut() {
        let Remedy::AddCa { to, can_try, .. } = step else { continue };
        *can_try = false;
        assumes_defaults = matches!(to, CaDestination::System(_) | CaDestination::Unknown);
        if *to == CaDestination::Unknown {
            *to = CaDestination::Variable { name: "SSL_CERT_FILE", adds: false };
        }
    }
    let own_setting = "Go, curl and most programs that use OpenSSL read a CA bundle from \
                       SSL_CERT_FILE. If this program has its own CA setting, add the CA there.";
    fix.extend(assumes_defaults.then(|| own_setting.into()));
}

/// The client's own switch, where its rules explain the direct connection.
fn use_the_proxy(workload: &Workload, target: &Target, is_lookup: bool) -> Vec<Remedy> {
    let routing = route::resolve(&workload.proxies, target, workload.choice.client);
    if let Some(by_its_rules) = diagnose::route::ignores_proxy(&routing, target) {
        return by_its_rules.fix;
    }
    let step = match target.scheme {
        Scheme::Tcp => {
            "Proxy settings usually apply only to HTTP and HTTPS. Use the service's HTTPS address, \
             or give the program a proxy command of its own."
        }
        _ => {
            "Set the proxy in the settings of the program, or of the library that makes this \
             request."
        }
    };
    let names = "If it already uses the proxy, configure it to let the proxy resolve names too.";
    [step].into_iter().chain(is_lookup.then_some(names)).map(Remedy::from).collect()
}

fn code(TracedFailure { connection, symptom, .. }: &TracedFailure) -> Code {
    let peer_ended = matches!(connection.closed_by, ClosedBy::Peer | ClosedBy::Reset);
    let sent_credentials =
        connection.transcript.proxy.as_ref().is_some_and(|proxy| proxy.sent_credentials);
    match symptom {
        Symptom::Lookup(Fault::NoSuchName(_)) => Code::DnsNotFound,
        Symptom::Lookup(_) => Code::DnsTimeout,
        Symptom::Connect(Fault::Refused | Fault::Reset) => Code::TcpRefused,
        Symptom::Connect(Fault::TimedOut) => Code::TcpTimeout,
        Symptom::Connect(_) => Code::TcpUnreachable,
        Symptom::ProxySilent if peer_ended => Code::ProxyFailed,
        Symptom::ProxySilent => Code::ProxyStalled,
        Symptom::ProxyRefused(reply) => match reply {
            ProxyReply::Status(407) | ProxyReply::AuthFailed => match sent_credentials {
                true => Code::ProxyAuthRejected,
                false => Code::ProxyAuthRequired,
            },
            ProxyReply::Status(403) | ProxyReply::SocksCode(2) => Code::ProxyDenied,
            ProxyReply::Malformed => Code::ProxyNotAProxy,
            _ => Code::ProxyFailed,
        },
        Symptom::NotTls => Code::TlsNotTls,
        Symptom::HandshakeUnfinished if peer_ended => Code::TlsReset,
        Symptom::HandshakeUnfinished => Code::TlsHandshakeStalled,
        Symptom::ClientAlert(SeenAlert::Plain(alert)) if !ABOUT_CERTIFICATES.contains(alert) => {
            Code::TlsFailed
        }
        Symptom::PeerAlert(_) => Code::TlsFailed,
        Symptom::ClientAlert(_) | Symptom::ClosedAtHandshake => Code::WorkloadRejectsChain,
        Symptom::NoResponse if !peer_ended => Code::HttpResponseStalled,
        Symptom::NoResponse | Symptom::ResetMidway => Code::HttpTruncated,
        Symptom::Status(_) => Code::HttpUnexpectedStatus,
    }
}

fn proxy_code(failure: &TracedFailure) -> Code {
    match code(failure) {
        Code::DnsNotFound | Code::DnsTimeout => Code::ProxyDnsFailed,
        Code::TcpRefused => Code::ProxyRefused,
        Code::TcpTimeout | Code::TcpUnreachable => Code::ProxyUnreachable,
        Code::TlsNotTls => Code::ProxyWrongScheme,
        Code::WorkloadRejectsChain => Code::ProxyUntrusted,
        code if code.group() == "proxy" => code,
        _ => Code::ProxyFailed,
    }
}
