//! Facts for tests, put together without a socket.

use std::sync::Arc;

use super::{Attribution, Diagnosis, Facts};
use crate::model::observation::{
    Asked, Failure, Fault, Handshake, Observation, Response, Session, TlsVersion,
};
use crate::model::report::Phase;
use crate::model::route::{Proxy, ProxyScheme, Route};
use crate::model::secret::Login;
use crate::model::trial::{Change, TrialResult};
use crate::model::trust::Chain;
use crate::model::{Code, Finding, NetworkCheck, Secret};

pub struct Case {
    pub check: NetworkCheck,
    pub route: Route,
    pub seen: Observation,
    pub trials: Vec<TrialResult>,
    secrets: Vec<Secret>,
}

impl Case {
    pub fn direct(target: &str) -> Self {
        let check = NetworkCheck::new(target.parse().unwrap(), Arc::default());
        Self {
            check,
            route: Route::Direct,
            seen: Observation::default(),
            trials: Vec::new(),
            secrets: Vec::new(),
        }
    }

    pub fn proxied(target: &str) -> Self {
        let proxy = Proxy {
            scheme: ProxyScheme::Http,
            host: "proxy.test".parse().unwrap(),
            port: 3128,
            login: None,
        };
        Self { route: Route::Proxy(proxy), ..Self::direct(target) }
    }

    pub fn with_login(mut self) -> Self {
        self.secrets.push(Secret::new("hunter2"));
        self.proxy().login = Some(Login::new("user", "hunter2"));
        self
    }

    pub fn with_scheme(mut self, scheme: ProxyScheme) -> Self {
        self.proxy().scheme = scheme;
        self
    }

    pub fn fails(mut self, phase: Phase, fault: Fault) -> Self {
        self.seen.failure = Some(Failure { phase, fault });
        self
    }

    pub fn received(mut self, bytes: &[u8]) -> Self {
        (self.seen.traffic.first, self.seen.traffic.received) = (bytes.into(), bytes.len());
        self
    }

    /// Answers are written as a status, header lines, and a body after a blank line.
    pub fn grants(mut self, answer: &str) -> Self {
        self.seen.connect_reply = Some(response(answer));
        self
    }

    pub fn declines(self, answer: &str) -> Self {
        self.grants(answer).received(b"HTTP/1.1").fails(Phase::Tunnel, Fault::Declined)
    }

    pub fn answers_the_hello(mut self, answer: &str) -> Self {
        self.seen.plain_answer = Some(response(answer).into());
        self.received(b"HTTP/1.1").fails(Phase::Tls, Fault::Protocol("corrupt".into()))
    }

    pub fn answers(mut self, answer: &str) -> Self {
        (self.seen.asked, self.seen.response) = (Some(Asked::Request), Some(response(answer)));
        self
    }

    pub fn public_chain(self) -> Self {
        self.chain(true, "Public CA")
    }

    pub fn private_chain(self) -> Self {
        self.signed_by("Private CA")
    }

    pub fn signed_by(self, issuer: &str) -> Self {
        self.chain(false, issuer)
    }

    pub fn http2(mut self) -> Self {
        self.seen.tls.as_mut().unwrap().session.as_mut().unwrap().alpn = Some("h2".into());
        self
    }

    pub fn trial(mut self, change: Change, passed: bool) -> Self {
        self.trials.push(TrialResult {
            change,
            passed,
            summary: String::new(),
            server_hello: None,
            intercepted: None,
        });
        self
    }

    pub fn facts(&self) -> Facts<'_> {
        Facts {
            check: &self.check,
            route: &self.route,
            seen: &self.seen,
            trials: &self.trials,
            secrets: &self.secrets,
        }
    }

    pub fn diagnosis(&self) -> Diagnosis {
        super::attempt::path(&self.facts(), &Attribution::of(&self.facts()))
    }

    pub fn codes(&self) -> Vec<Code> {
        self.diagnosis().findings.iter().map(|finding| finding.code).collect()
    }

    /// The one finding, which must have this code, evidence and a fix.
    #[track_caller]
    pub fn only(&self, code: Code) -> Finding {
        assert_eq!(self.codes(), [code], "{:?}", self.seen);
        let finding = self.diagnosis().findings.remove(0);
        assert!(!finding.evidence.is_empty() && !finding.fix.is_empty(), "{finding:?}");
        finding
    }

    fn chain(mut self, public: bool, issuer: &str) -> Self {
        let chain = Chain {
            public,
            verdicts: crate::model::PerClient::PASS,
            issuer: issuer.into(),
            ..Chain::default()
        };
        self.seen.tls = Some(Handshake {
            chain: Some(Arc::new(chain)),
            session: Some(Session {
                version: TlsVersion::V1_3,
                cipher: String::new(),
                key_exchange: None,
                alpn: None,
                lacks_secure_renegotiation: false,
            }),
            ..Handshake::default()
        });
        self
    }

    fn proxy(&mut self) -> &mut Proxy {
        let Route::Proxy(proxy) = &mut self.route else { panic!("the route is direct") };
        proxy
    }
}

fn response(text: &str) -> Response {
    let (head, body) = text.split_once("\n\n").unwrap_or((text, ""));
    let mut lines = head.lines();
    let status = lines.next().unwrap().parse().unwrap();
    let headers = lines
        .map(|line| line.split_once(": ").unwrap())
        .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    Response {
        status,
        headers: headers.collect(),
        body: body.into(),
        body_bytes: body.len() as u64,
        ..Response::default()
    }
}
