//! Finding codes.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::later_code::LaterCode;

macro_rules! codes {
    ($($variant:ident = $name:literal,)*) => {
        /// What a finding is about. `egress-probe explain CODE` describes each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Code {
            $($variant,)*
            /// Read from what a later release wrote.
            Later(LaterCode),
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Later(code) => code.name(),
                }
            }
        }
    };
}

// Causes come before their symptoms: of equally severe findings, the first here is the one to act
// on.
codes! {
    // The settings are wrong before a packet is sent.
    ProbeCannotRun = "probe.cannot_run",
    InstallInvalid = "install.invalid",
    InstallUnknownKey = "install.unknown_key",
    ProxyUrlInvalid = "proxy.url_invalid",
    RouteUnexpected = "route.unexpected",
    RouteMetadataProxied = "route.metadata_proxied",
    RouteProxyNeeded = "route.proxy_needed",
    RouteBypassNeeded = "route.bypass_needed",
    WorkloadIgnoresProxy = "workload.ignores_proxy",
    // What only a repeat shows, and explains the failure of one attempt.
    ProxySomeAddressesFailed = "proxy.some_addresses_failed",
    PathIntermittent = "path.intermittent",
    PathMtuBlackHole = "path.mtu_black_hole",
    // The first hop, then what the proxy itself says.
    DnsSearchCaptured = "dns.search_captured",
    DnsServersDisagree = "dns.servers_disagree",
    DnsServerDown = "dns.server_down",
    DnsNotFound = "dns.not_found",
    DnsTimeout = "dns.timeout",
    TcpRefused = "tcp.refused",
    TcpTimeout = "tcp.timeout",
    TcpUnreachable = "tcp.unreachable",
    ProxyDnsFailed = "proxy.dns_failed",
    ProxyRefused = "proxy.refused",
    ProxyUnreachable = "proxy.unreachable",
    ProxyWrongScheme = "proxy.wrong_scheme",
    ProxyNotAProxy = "proxy.not_a_proxy",
    ProxyStalled = "proxy.stalled",
    ProxyAuthRequired = "proxy.auth_required",
    ProxyAuthRejected = "proxy.auth_rejected",
    ProxyAuthUnsupported = "proxy.auth_unsupported",
    ProxyPortDenied = "proxy.port_denied",
    ProxyDenied = "proxy.denied",
    ProxyBodyLimit = "proxy.body_limit",
    ProxyUpstreamDns = "proxy.upstream_dns",
    ProxyUpstreamUnreachable = "proxy.upstream_unreachable",
    ProxyUpstreamTls = "proxy.upstream_tls",
    ProxyReplacesCa = "proxy.replaces_ca",
    ProxyFailed = "proxy.failed",
    // Files and the clock, which explain a chain that fails.
    FileMissing = "file.missing",
    FileInvalid = "file.invalid",
    BundleMissing = "bundle.missing",
    BundleEmpty = "bundle.empty",
    BundleDamaged = "bundle.damaged",
    BundleStaleCopy = "bundle.stale_copy",
    ProxyUntrusted = "proxy.untrusted",
    ClockSkew = "clock.skew",
    // The chain.
    TrustCaRotated = "trust.ca_rotated",
    TrustProxyCaMissing = "trust.proxy_ca_missing",
    CertSelfSigned = "cert.self_signed",
    TrustIntermediateMissing = "trust.intermediate_missing",
    TrustUnknownAuthority = "trust.unknown_authority",
    TrustCaExpired = "trust.ca_expired",
    TrustIssuerNotCa = "trust.issuer_not_ca",
    TrustNameConstraint = "trust.name_constraint",
    TrustPathTooLong = "trust.path_too_long",
    CertExpired = "cert.expired",
    CertNotYetValid = "cert.not_yet_valid",
    CertNoSan = "cert.no_san",
    CertIpAsDnsName = "cert.ip_as_dns_name",
    CertNameMismatch = "cert.name_mismatch",
    CertWrongUsage = "cert.wrong_usage",
    CertWeakSignature = "cert.weak_signature",
    CertWeakKey = "cert.weak_key",
    CertNegativeSerial = "cert.negative_serial",
    CertInvalid = "cert.invalid",
    FileSanMissing = "file.san_missing",
    FileKeyMismatch = "file.key_mismatch",
    FileUnreadable = "file.unreadable",
    WorkloadRejectsChain = "workload.rejects_chain",
    // The handshake and the exchange.
    TlsSniBlocked = "tls.sni_blocked",
    TlsLargeHelloDropped = "tls.large_hello_dropped",
    TlsVersionUnsupported = "tls.version_unsupported",
    TlsNoSharedCipher = "tls.no_shared_cipher",
    TlsNoExtendedMasterSecret = "tls.no_extended_master_secret",
    TlsLegacyRenegotiation = "tls.legacy_renegotiation",
TlsClientCertRequired = "tls.client_cert_required",
    TlsNotTls = "tls.not_tls",
    TlsReset = "tls.reset",
    TlsHandshakeStalled = "tls.handshake_stalled",
    TlsFailed = "tls.failed",
    ProxyNoHttp2 = "proxy.no_http2",
    ProxyNoUpgrade = "proxy.no_upgrade",
    GrpcNoHttp2 = "grpc.no_http2",
    GrpcNotGrpc = "grpc.not_grpc",
    RegistryDenied = "registry.denied",
    RegistryNotFound = "registry.not_found",
    RegistryRateLimited = "registry.rate_limited",
    HttpUnexpectedStatus = "http.unexpected_status",
    HttpUnexpectedBody = "http.unexpected_body",
    HttpRedirectFailed = "http.redirect_failed",
    HttpMalformed = "http.malformed",
    HttpResponseStalled = "http.response_stalled",
    HttpBodyStalled = "http.body_stalled",
    HttpBodySlow = "http.body_slow",
    HttpTruncated = "http.truncated",
    PathIdleCut = "path.idle_cut",
    HttpOriginUnconfirmed = "http.origin_unconfirmed",
    HttpUploadNotSent = "http.upload_not_sent",
    HttpBodyNotRead = "http.body_not_read",
    PathHoldIncomplete = "path.hold_incomplete",
    NtpNoTime = "ntp.no_time",
    // The credential path.
    OidcDiscoveryDenied = "oidc.discovery_denied",
    OidcInvalid = "oidc.invalid",
    OidcIssuerMismatch = "oidc.issuer_mismatch",
    OidcKeyMissing = "oidc.key_missing",
    OidcTokenInvalid = "oidc.token_invalid",
    ClusterUnreachable = "cluster.unreachable",
    ClusterForbidden = "cluster.forbidden",
    RbacUpdateWithoutPatch = "rbac.update_without_patch",
    RbacDenied = "rbac.denied",
    ClusterManifestDrift = "cluster.manifest_drift",
    ClusterRelatedObjectMissing = "cluster.related_object_missing",
    ClusterScopeMismatch = "cluster.scope_mismatch",
    ClusterOperatorDegraded = "cluster.operator_degraded",
    // What the verdict does not cover.
    WorkloadResolvesLocally = "workload.resolves_locally",
    WorkloadOtherNetwork = "workload.other_network",
    WorkloadUnmodelled = "workload.unmodelled",
    RouteOtherNotTried = "route.other_not_tried",
    ClusterNotCompared = "cluster.not_compared",
    // What works today and may not tomorrow, or not for every client.
    BundleRestartNeeded = "bundle.restart_needed",
    CertExpiresSoon = "cert.expires_soon",
    TcpSomeAddressesFailed = "tcp.some_addresses_failed",
    DeadlineAtRisk = "deadline.at_risk",
    RouteCaseConflict = "route.case_conflict",
    RouteNoProxyAmbiguous = "route.no_proxy_ambiguous",
    RouteNoProxyIneffective = "route.no_proxy_ineffective",
    RouteGrpcDiffers = "route.grpc_differs",
    RouteIngressProxied = "route.ingress_proxied",
    CertNotStrict = "cert.not_strict",
    ProxyTunnelOnly = "proxy.tunnel_only",
    InstallNotVerified = "install.not_verified",
    InstallNotCovered = "install.not_covered",
    TraceIncomplete = "trace.incomplete",
    TraceCommandFailed = "trace.command_failed",
}

impl Code {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|code| code.name() == name)
    }

    /// The part before the dot.
    pub fn group(self) -> &'static str {
        self.name().split('.').next().unwrap_or_default()
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Code {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        let known = Self::ALL.iter().copied().find(|code| code.name() == name);
        let code = known.or_else(|| LaterCode::named(&name).map(Self::Later));
        code.ok_or_else(|| de::Error::custom("expected a finding's code, such as proxy.denied"))
    }
}
