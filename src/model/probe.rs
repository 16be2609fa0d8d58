//! What to check, and as which workload.

use std::fmt;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, Method};

use super::identity::IdentityCheck;
use super::image::PullSettings;
pub use super::pattern::Pattern;
use super::program::{ClientOptions, ProbedFrom, Program};
use super::route::{ProxySettings, Via};
use super::secret::{SecretPath, SecretSource, is_harmless_header};
use super::time::TimeCheck;
use super::trust::{BundleCheck, CertCheck, TrustSettings};
use super::{ClientChoice, Host, Labels, Scheme, Secret, Target};

pub const DEFAULT_DEADLINE: Duration = Duration::from_secs(10);
pub const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    pub name: String,
    pub check: Check,
    pub interval: Duration,
    /// How long a check other than of the network may take to read its files.
    pub read_limit: Duration,
    /// A failure only warns.
    pub optional: bool,
    /// Who needs this, and when.
    pub purpose: Option<String>,
    pub labels: Labels,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Check {
    Network(NetworkCheck),
    /// Works out the route and sends nothing.
    Route(NetworkCheck),
    Cert(Box<CertCheck>),
    Bundle(Box<BundleCheck>),
    Identity(Box<IdentityCheck>),
    Time(Box<TimeCheck>),
}

/// Probes with the same settings share them, which keeps a large config small.
#[derive(Clone, Debug, PartialEq)]
pub struct NetworkCheck {
    pub target: Target,
    pub workload: Arc<Workload>,
    pub request: Arc<Request>,
    pub expect: Arc<Expect>,
}

/// The program that the probe imitates.
#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub proxies: ProxySettings,
    pub trust: TrustSettings,
    pub choice: ClientChoice,
    /// Those of the chosen client.
    pub options: ClientOptions,
    /// Known where the workload is a running process.
    pub program: Option<Arc<Program>>,
    pub network: ProbedFrom,
    pub deadline: Duration,
    pub slow_after: Option<Duration>,
    pub expect_route: Option<Via>,
    pub try_other_route: bool,
    pub family: Option<Family>,
    /// In FIPS mode, TLS 1.2 needs the extended master secret.
    pub fips: bool,
    pub pull: PullSettings,
    pub block_pages: Arc<[BlockPage]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Family {
    #[value(name = "4", alias = "ipv4")]
    V4,
    #[value(name = "6", alias = "ipv6")]
    V6,
}

/// What is sent, and to which address and name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub method: Method,
    pub headers: Vec<(HeaderName, SecretSource)>,
    pub body: Option<Secret>,
    /// This many zero bytes are the body.
    pub upload: Option<u64>,
    /// The response body is read past the usual limit.
    pub whole_body: bool,
    /// How long the connection is kept after the response starts.
    pub hold: Option<Duration>,
    pub follow_redirects: bool,
    pub client_cert: Option<ClientCert>,
    /// Sent as SNI and looked for in the certificate, in place of the target's host.
    pub server_name: Option<Host>,
    /// Connected to, or asked of the proxy, in place of the target's host.
    pub address: Option<IpAddr>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientCert {
    pub cert: SecretPath,
    pub key: SecretPath,
}

/// The expected response.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expect {
    /// Any status under 500 where `None`.
    pub status: Option<Statuses>,
    pub body: Option<Pattern>,
    pub answer: Option<ExpectedAnswer>,
    /// gRPC's health check must say SERVING.
    pub serving: bool,
}

/// The real service's response, to tell it from a block page. All given parts must match.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExpectedAnswer {
    pub status: Option<Statuses>,
    pub header: Option<(HeaderName, Pattern)>,
    pub body: Option<Pattern>,
}

/// The block page of a site's own filter.
#[derive(Clone, Debug, PartialEq)]
pub struct BlockPage {
    pub name: String,
    pub answer: ExpectedAnswer,
}

/// A list such as `200,401`, `2xx` or `200-399`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statuses(Vec<RangeInclusive<u16>>);

impl Probe {
    pub fn new(name: impl Into<String>, check: Check) -> Self {
        Self {
            name: name.into(),
            check,
            interval: DEFAULT_INTERVAL,
            read_limit: DEFAULT_DEADLINE,
            optional: false,
            purpose: None,
            labels: Labels::default(),
        }
    }
}

impl Check {
    /// The roots that its runs load.
    pub fn trust(&self) -> Option<&TrustSettings> {
        match self {
            Self::Network(check) => Some(&check.workload.trust),
            Self::Cert(check) => check.trust.as_ref(),
            Self::Identity(check) => match &**check {
                IdentityCheck::Oidc(check) => Some(&check.workload.trust),
                _ => None,
            },
            Self::Route(_) | Self::Bundle(_) | Self::Time(_) => None,
        }
    }
}

impl NetworkCheck {
    /// A plain GET, with any status under 500 as a pass.
    pub fn new(target: Target, workload: Arc<Workload>) -> Self {
        Self { target, workload, request: Arc::default(), expect: Arc::default() }
    }

    /// Whether the request holds a secret, which the response could echo.
    pub fn carries_secret(&self) -> bool {
        let Request { headers, body, .. } = &*self.request;
        self.target.holds_secret()
            || body.as_ref().is_some_and(|body| !body.expose().is_empty())
            || headers.iter().any(|(name, source)| {
                matches!(source, SecretSource::File(_)) || !is_harmless_header(name)
            })
    }

    /// The name that is sent as SNI and looked for in the certificate.
    pub fn server_name(&self) -> &Host {
        self.request.server_name.as_ref().unwrap_or(&self.target.host)
    }
}

impl Request {
    /// An upload or a hold that was silently left out would make a false pass.
    pub fn suits(&self, target: &Target) -> Result<(), String> {
        let (can_upload, can_hold) = match target.scheme {
            Scheme::Https | Scheme::Http => (true, true),
            Scheme::Grpc | Scheme::GrpcPlaintext | Scheme::Wss | Scheme::Ws => (false, true),
            Scheme::Tls | Scheme::Tcp | Scheme::Image => (false, false),
        };
        if self.upload.is_some() && !can_upload {
            Err(format!("upload (--upload) needs an https:// or http:// target, not {target}"))
        } else if self.hold.is_some() && !can_hold {
            Err(format!("hold (--hold) needs an HTTP, gRPC or WebSocket target, not {target}"))
        } else {
            Ok(())
        }
    }
}

impl Workload {
    pub fn slow_after(&self) -> Duration {
        self.slow_after.unwrap_or_else(|| (self.deadline / 2).min(Duration::from_secs(5)))
    }
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            proxies: ProxySettings::default(),
            trust: TrustSettings::default(),
            choice: ClientChoice::default(),
            options: ClientOptions::default(),
            program: None,
            network: ProbedFrom::Here,
            deadline: DEFAULT_DEADLINE,
            slow_after: None,
            expect_route: None,
            try_other_route: false,
            family: None,
            fips: false,
            pull: PullSettings::default(),
            block_pages: Arc::default(),
        }
    }
}

impl Family {
    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }
}

impl Statuses {
    pub fn contains(&self, status: u16) -> bool {
        self.0.iter().any(|range| range.contains(&status))
    }
}

impl FromStr for Statuses {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |item: &str| {
            let item = item.to_ascii_lowercase();
            let (low, high) = item.split_once('-').unwrap_or((&item, &item));
            let low: u16 = low.replace("xx", "00").parse().ok()?;
            let high: u16 = high.replace("xx", "99").parse().ok()?;
            (100 <= low && low <= high && high <= 599).then_some(low..=high)
        };
        let items = text.split([',', ';', ' ']).filter(|item| !item.is_empty());
        match items.map(range).collect::<Option<Vec<_>>>() {
            Some(ranges) if !ranges.is_empty() => Ok(Self(ranges)),
            _ => Err("expected HTTP statuses, such as 200,401 or 2xx or 200-399".into()),
        }
    }
}

impl fmt::Display for Statuses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self.0.iter().map(|range| match (*range.start(), *range.end()) {
            (low, high) if low == high => low.to_string(),
            (low, high) if low % 100 == 0 && high == low + 99 => format!("{}xx", low / 100),
            (low, high) => format!("{low}-{high}"),
        });
        f.write_str(&shown.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statuses_take_lists_classes_and_ranges() {
        let statuses: Statuses = "2XX, 401;500-502".parse().unwrap();
        assert_eq!(statuses.to_string(), "2xx,401,500-502");
        assert_eq!(
            [299, 300, 401, 502, 503].map(|s| statuses.contains(s)),
            [true, false, true, true, false]
        );
        for wrong in ["", "20", "600", "ok", "300-200", "2x"] {
            assert!(wrong.parse::<Statuses>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn slow_is_five_seconds_or_half_the_deadline() {
        let slow = |seconds| {
            Workload { deadline: Duration::from_secs(seconds), ..Workload::default() }.slow_after()
        };
        assert_eq!([slow(120), slow(2)], [Duration::from_secs(5), Duration::from_secs(1)]);
    }
}
