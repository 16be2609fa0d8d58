//! Clients' error messages, and what causes each. `docs/symptoms.md` is the one source.

use super::Code;

const PAGE: &str = include_str!("../../docs/symptoms.md");

pub struct KnownError {
    /// The phrase that matched the message.
    pub phrase: &'static str,
    pub causes: Vec<Code>,
    pub command: &'static str,
}

impl KnownError {
    /// Letter case and line breaks do not matter.
    pub fn of(message: &str) -> Option<Self> {
        let message = message.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        rows().find_map(|[phrases, causes, command]| {
            let phrase = quoted(phrases).find(|phrase| message.contains(&phrase.to_lowercase()))?;
            let causes = quoted(causes).filter_map(Code::named).collect();
            Some(Self { phrase, causes, command: quoted(command).next()? })
        })
    }
}

fn rows() -> impl Iterator<Item = [&'static str; 3]> {
    let rows = PAGE.lines().filter(|line| line.starts_with("| `"));
    rows.filter_map(|row| row.split(" | ").collect::<Vec<_>>().try_into().ok())
}

fn quoted(cell: &str) -> impl Iterator<Item = &str> {
    cell.split('`').skip(1).step_by(2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_phrase_leads_to_its_own_row_and_every_cause_is_a_code() {
        for [phrases, causes, _] in rows() {
            for phrase in quoted(phrases) {
                let found = KnownError::of(&format!("Error: {}.", phrase.to_uppercase())).unwrap();
                let names: Vec<_> = found.causes.iter().map(|code| code.name()).collect();
                assert_eq!(names, Vec::from_iter(quoted(causes)), "{phrase}");
            }
        }
    }

    #[test]
    fn real_clients_messages_lead_to_their_cause() {
        for (message, cause) in [
            ("x509: certificate signed by\n  unknown authority", Code::TrustProxyCaMissing),
            ("(certificate_unknown) PKIX path building failed: sun", Code::TrustProxyCaMissing),
            ("certificate verify failed: Hostname mismatch, certif", Code::CertNameMismatch),
            ("proxyconnect tcp: dial tcp: connect: connection refused", Code::ProxyRefused),
            (
                "Tunnel connection failed: 407 Proxy Authentication Required",
                Code::ProxyAuthRequired,
            ),
            (
                "Unable to connect to proxy', OSError('Tunnel connection failed: 403",
                Code::ProxyDenied,
            ),
            ("getaddrinfo ENOTFOUND a.test", Code::DnsNotFound),
            (
                "Unable to connect to proxy. Your proxy appears to only use HTTP and not HTTPS",
                Code::ProxyWrongScheme,
            ),
            ("certificate verify failed: IP address mismatch, cert", Code::CertNameMismatch),
            (r#"Get "https://a.test/": EOF"#, Code::TlsReset),
            (r#"Get "https://a.test/": unexpected EOF"#, Code::HttpTruncated),
            (r#"Get "https://a.test/": Service Unavailable"#, Code::ProxyUpstreamDns),
        ] {
            assert_eq!(KnownError::of(message).unwrap().causes[0], cause, "{message}");
        }
        assert!(KnownError::of("out of memory").is_none());
    }
}
