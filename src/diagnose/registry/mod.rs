//! The answers that a pull gets, and what each one leads to.

mod documents;
#[cfg(test)]
mod tests;

use aws_lc_rs::digest::{SHA256, digest};

use self::documents::ImageManifest;
pub use self::documents::{Challenge, Descriptor};
use super::facts::Facts;
use super::http::describe;
use crate::model::image::ImageName;
use crate::model::observation::Response;
use crate::model::text::list;
use crate::model::{Code, Finding, Secret};

/// The requests of a pull, in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullStep {
    /// `GET /v2/`, which shows how to authenticate.
    Ping,
    Token,
    Manifest,
    Layer,
}

/// Which credentials a pull has used so far.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PullLogin {
    NoSecret,
    /// The pull secret has none for this registry.
    NoEntry(String),
    NotAskedFor,
    /// The token service has no TLS.
    Withheld,
    /// With the key of its entry.
    Sent(String),
}

/// The answer to one request, after any redirects.
pub struct PullAnswer<'a> {
    pub facts: Facts<'a>,
    pub response: &'a Response,
    pub step: PullStep,
    pub image: ImageName<'a>,
    pub login: &'a PullLogin,
    /// It comes from another origin than the one that was asked.
    pub is_redirected: bool,
}

/// Where the answer to a request for a manifest leads.
#[derive(Debug)]
pub enum AfterManifest {
    /// A registry may ask for credentials only at this step.
    LogIn(Challenge),
    /// It is an index, and this is the digest of the manifest to take.
    Manifest(String),
    Layer(Descriptor),
}

type Judged<T> = Result<T, Box<Finding>>;

impl PullAnswer<'_> {
    pub fn ping(&self) -> Judged<Option<Challenge>> {
        if self.response.status != 401 {
            self.succeeded()?;
        }
        Ok(self.challenge())
    }

    pub fn token(&self) -> Judged<Secret> {
        self.succeeded()?;
        documents::token(&self.response.body).ok_or_else(|| self.is_not("it contains no token"))
    }

    /// `reference` is the tag or digest that was asked for.
    pub fn manifest(
        &self,
        reference: &str,
        architecture: &str,
        may_log_in: bool,
    ) -> Judged<AfterManifest> {
        if let Some(challenge) = self.challenge().filter(|_| may_log_in) {
            return Ok(AfterManifest::LogIn(challenge));
        }
        self.succeeded()?;
        let body = &self.response.body;
        if self.response.body_bytes > body.len() as u64 {
            let why = format!("the manifest is larger than the limit of {} bytes", body.len());
            return Err(super::inputs::cannot_run(&why).into());
        }
        let manifest =
            ImageManifest::read(body).ok_or_else(|| self.is_not("it is not an image manifest"))?;
        // The digest of Docker's schema 1 leaves out the signatures.
        if !manifest.is_first_format() && differs(reference, body) {
            return Err(self.is_not("its content does not have the digest that was asked for"));
        }
        let Some(index) = &manifest.manifests else {
            let layer = manifest.largest_layer().ok_or_else(|| self.is_not("it lists no layer"));
            return layer.cloned().map(AfterManifest::Layer);
        };
        let wanted = format!("linux/{architecture}");
        let fits = index.iter().find(|entry| entry.platform().as_ref() == Some(&wanted));
        match fits.or_else(|| index.iter().find(|entry| entry.platform().is_none())) {
            Some(entry) => Ok(AfterManifest::Manifest(entry.digest.clone())),
            None => Err(self.no_platform(&wanted, index).into()),
        }
    }

    /// An error page that replaces the layer has a different size.
    pub fn layer(&self, layer: &Descriptor) -> Judged<()> {
        self.succeeded()?;
        let response = self.response;
        let stated = match response.header("content-range") {
            Some(range) => range.rsplit('/').next(),
            None => response.header("content-length"),
        };
        let is_whole = response.status == 200 && !response.cut_off;
        let size = stated.and_then(|size| size.parse().ok());
        match (size.or(is_whole.then_some(response.body_bytes)), layer.size) {
            (Some(got), Some(listed)) if got != listed => {
                Err(self.is_not(&format!("it has {got} bytes, and the manifest lists {listed}")))
            }
            _ if is_whole
                && response.body_bytes == response.body.len() as u64
                && differs(&layer.digest, &response.body) =>
            {
                Err(self.is_not("its content does not have the layer's digest"))
            }
            _ => Ok(()),
        }
    }

    /// Only the registry itself may say where credentials go.
    fn challenge(&self) -> Option<Challenge> {
        documents::challenge(self.response)
            .filter(|_| self.response.status == 401 && !self.is_redirected)
    }

    fn succeeded(&self) -> Judged<()> {
        let (host, image, what) = (self.facts.host(), self.image, self.step.asks_for());
        let finding = match (self.response.status.as_u16(), self.step) {
            (200, _) | (206, PullStep::Layer) => return Ok(()),
            (429, _) => self.rate_limited(),
            (401 | 403, _) if self.is_redirected => Finding::fail(
                Code::HttpUnexpectedStatus,
                format!("The request for {what} is redirected to {host}, which refuses it."),
            )
            .fix(
                "A pull sends no credentials there. Check whether a filter on the path, the \
                 storage's access policy or its private endpoint blocks this network.",
            ),
            (401 | 403, _) => self.denied(),
            (404, PullStep::Manifest) => Finding::fail(
                Code::RegistryNotFound,
                format!("{host} has no manifest for {image}."),
            )
            .fix(
                "Check the repository and the tag or digest. On a mirror, check that this image \
                 was copied. Some registries also return 404 if the account has no access to it.",
            ),
            (404, PullStep::Layer) => Finding::fail(
                Code::RegistryNotFound,
                format!("{host} lacks a layer that the manifest of {image} lists."),
            )
            .fix("Push or mirror the image again, and check the registry's storage."),
            (status, _) => Finding::fail(
                Code::HttpUnexpectedStatus,
                format!("{host} returns status {status} to the request for {what}."),
            )
            .fix(match status {
                500.. => "Check the service, its storage, and any load balancer in front of it.",
                _ => "Check that the host and port are those of a container registry.",
            }),
        };
        Err(self.with_evidence(finding))
    }

    fn denied(&self) -> Finding {
        let (evidence, fix) = match self.login {
            PullLogin::NoSecret => (
                "no pull secret is set".into(),
                "Give the pull secret with --authfile; an OpenShift node's is \
                 /var/lib/kubelet/config.json. If the image is public, check its name.",
            ),
            PullLogin::NoEntry(registry) => (
                format!("the pull secret has no credentials for {registry}"),
                "Add credentials for this registry to the pull secret, with the port if the \
                 image's name has one. Credential helpers are not run.",
            ),
            PullLogin::NotAskedFor => (
                "the pull secret was not sent, since the registry did not ask for Basic or Bearer \
                 authentication"
                    .into(),
                "Check whether the registry, or a filter on the path, blocks this network.",
            ),
            PullLogin::Withheld => (
                "the pull secret was not sent, since the token service's URL is http://".into(),
                "Configure the registry with an https:// URL as its token realm.",
            ),
            PullLogin::Sent(entry) => (
                format!(
                    "the pull secret's credentials for {} were used",
                    self.facts.quote_field(entry)
                ),
                "Check the repository's name, and that the credentials are current and may pull \
                 from it.",
            ),
        };
        let summary = format!("{} refuses the pull of {}.", self.facts.host(), self.image);
        Finding::fail(Code::RegistryDenied, summary).evidence(evidence).fix(fix)
    }

    fn rate_limited(&self) -> Finding {
        let limits = ["retry-after", "ratelimit-limit", "ratelimit-remaining"].into_iter();
        let limits = limits.filter_map(|name| {
            Some(format!("{name}: {}", self.facts.quote_field(self.response.header(name)?)))
        });
        let summary = format!("{} is rate-limiting pulls: too many requests.", self.facts.host());
        Finding::fail(Code::RegistryRateLimited, summary).evidence_from(limits).fix(
            "Wait, use an account that has a higher limit, or pull from a mirror. Hosts behind \
             one NAT or proxy may share a limit, and this probe counts against it.",
        )
    }

    fn no_platform(&self, wanted: &str, index: &[Descriptor]) -> Finding {
        let offered = list(index.iter().filter_map(Descriptor::platform));
        Finding::fail(Code::RegistryNotFound, format!("{} has no image for {wanted}.", self.image))
            .evidence(format!("its index lists: {}", self.facts.quote_field(&offered)))
            .fix(
                "Build or mirror the image for that platform. If the nodes have another \
                 architecture, set --arch.",
            )
    }

    fn is_not(&self, why: &str) -> Box<Finding> {
        let (host, what) = (self.facts.host(), self.step.asks_for());
        let summary = format!("The response from {host} is not {what} that was asked for.");
        self.with_evidence(Finding::fail(Code::HttpUnexpectedBody, summary).evidence(why).fix(
            "Check whether a proxy or filter responds instead of the registry, or modifies the \
             response.",
        ))
    }

    fn with_evidence(&self, mut finding: Finding) -> Box<Finding> {
        let said = documents::error(&self.response.body).map(|(code, message)| {
            let message = message.map(|message| format!(": {}", self.facts.quote(&message)));
            format!("it says \"{}{}\"", self.facts.quote_field(&code), message.unwrap_or_default())
        });
        finding.evidence.splice(..0, describe(&self.facts, self.response).chain(said));
        finding.into()
    }
}

impl PullStep {
    fn asks_for(self) -> &'static str {
        match self {
            Self::Ping => "the registry's API",
            Self::Token => "the token",
            Self::Manifest => "the manifest",
            Self::Layer => "the layer",
        }
    }
}

/// `host` is the registry.
pub fn unusable_realm(host: &str) -> Finding {
    Finding::fail(
        Code::HttpMalformed,
        format!("{host} requires a token, but gives no valid URL to get it from."),
    )
    .evidence("the realm in its WWW-Authenticate header is not an http:// or https:// URL")
    .fix("Correct the token service's URL in the registry's config.")
}

/// Whether `reference` is a SHA-256 digest, and not that of the content.
fn differs(reference: &str, content: &[u8]) -> bool {
    reference.strip_prefix("sha256:").is_some_and(|expected| {
        let own = digest(&SHA256, content);
        own.as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>() != expected
    })
}
