//! The flags and keys that say what a probe sends, and what it expects back.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Method};
use serde::de::{self, Deserialize, Deserializer};

use super::keys::keys;
use super::values::{self, Commas, SecretFile, Size, Time};
use crate::input::yaml::Parsed;
use crate::model::probe::{ClientCert, Expect, Pattern, Request, Statuses};
use crate::model::secret::{SecretPath, SecretSource};
use crate::model::{Host, Secret};

keys! {
    #[derive(clap::Args)]
    #[command(next_help_heading = "The request", about = None, long_about = None)]
    pub struct RequestKeys {
        /// The HTTP method [default: GET, or POST with a body]
        #[arg(long, short = 'X', alias = "request")]
        method: HttpMethod => Parsed<HttpMethod>,
        /// A header to send; repeat for more
        #[arg(long = "header", short = 'H', value_name = "NAME: VALUE")]
        headers: Vec<Header> => Headers,
        /// A header whose value is read from a file on every run
        #[arg(long = "header-file", value_name = "NAME: FILE")]
        header_files: Vec<HeaderFile> => HeaderFiles,
        /// The request's body
        #[arg(long, value_name = "TEXT")]
        body: Secret => Parsed<Secret>,
        /// Send this many zero bytes as the body, such as 100KiB. After a stall they may be sent
        /// once more, in small packets
        #[arg(long, value_name = "SIZE", value_parser = values::size)]
        upload: u64 => Size,
        /// Read the answer's body to its end, without keeping it [default: the first MiB]
        #[arg(long, num_args = 0, default_missing_value = "true")]
        whole_body: bool,
        /// Keep the connection this long after the answer starts, on top of the deadline
        #[arg(long, value_name = "TIME", value_parser = values::time)]
        hold: Duration => Time,
        /// Such as 200,401 or 2xx [default: any status under 500 from the origin itself]
        #[arg(long, value_name = "LIST")]
        expect_status: Statuses => Commas<Statuses>,
        /// A regular expression that the answer's body must match
        #[arg(long, value_name = "PATTERN")]
        expect_body: Pattern => Parsed<Pattern>,
        /// Follow redirects, each by its own route; no credentials go to another host
        #[arg(long, short = 'L', alias = "location", num_args = 0, default_missing_value = "true")]
        follow_redirects: bool,
        /// A client certificate and its intermediates, in PEM
        #[arg(long, value_name = "FILE")]
        client_cert: SecretPath => SecretFile,
        /// Its key, in PEM [default: in the certificate's file]
        #[arg(long, value_name = "FILE")]
        client_key: SecretPath => SecretFile,
        /// The name to send as SNI and to find in the certificate [default: the target's host]
        #[arg(long, value_name = "NAME")]
        server_name: Host => Parsed<Host>,
        /// Connect to this address, or ask the proxy to, without looking the host up
        #[arg(long, value_name = "IP")]
        address: IpAddr => Parsed<IpAddr>,
    }
}

/// A method in any letter case.
#[derive(Clone, Debug, PartialEq)]
pub struct HttpMethod(Method);

#[derive(Clone, Debug, PartialEq)]
pub struct Header(HeaderName, Secret);

/// A map from names to values.
struct Headers(Vec<Header>);

#[derive(Clone, Debug, PartialEq)]
pub struct HeaderFile(HeaderName, SecretPath);

struct HeaderFiles(Vec<HeaderFile>);

impl RequestKeys {
    pub fn build(&self) -> Result<(Arc<Request>, Arc<Expect>), &'static str> {
        let client_cert = match (self.client_cert.clone(), self.client_key.clone()) {
            (None, Some(_)) => {
                return Err("a client key needs its certificate: set client_cert (--client-cert)");
            }
            (cert, key) => {
                cert.map(|cert| ClientCert { key: key.unwrap_or_else(|| cert.clone()), cert })
            }
        };
        if self.body.is_some() && self.upload.is_some() {
            return Err("a request has one body: set body (--body) or upload (--upload), not both");
        }
        let has_body = self.body.is_some() || self.upload.is_some();
        let default_method = if has_body { Method::POST } else { Method::GET };
        let inline = self.headers.iter().flatten().cloned();
        let inline = inline.map(|Header(name, value)| (name, SecretSource::Inline(value)));
        let from_files = self.header_files.iter().flatten().cloned();
        let from_files = from_files.map(|HeaderFile(name, file)| (name, SecretSource::File(file)));
        let request = Request {
            method: self.method.clone().map_or(default_method, |method| method.0),
            headers: inline.chain(from_files).collect(),
            body: self.body.clone(),
            upload: self.upload,
            whole_body: self.whole_body.unwrap_or_default(),
            hold: self.hold,
            follow_redirects: self.follow_redirects.unwrap_or_default(),
            client_cert,
            server_name: self.server_name.clone(),
            address: self.address,
        };
        let expect = Expect {
            status: self.expect_status.clone(),
            body: self.expect_body.clone(),
            ..Expect::default()
        };
        Ok((Arc::new(request), Arc::new(expect)))
    }

    /// Makes relative paths start at `base`.
    pub(super) fn resolve_paths(&mut self, base: &Path) {
        let headers = self.header_files.iter_mut().flatten().map(|HeaderFile(_, file)| file);
        let files = headers.chain(&mut self.client_cert).chain(&mut self.client_key);
        values::resolve_secret_paths(base, files);
    }
}

impl FromStr for HttpMethod {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let method = text
            .trim()
            .to_ascii_uppercase()
            .parse()
            .ok()
            .filter(|method| method != Method::CONNECT);
        method.map(Self).ok_or("expected an HTTP method other than CONNECT, such as GET or POST")
    }
}

impl Header {
    fn new(name: &str, value: &str) -> Result<Self, &'static str> {
        let name: HeaderName = name
            .trim()
            .parse()
            .map_err(|_| "expected a header's name: letters, digits and hyphens")?;
        if name == http::header::PROXY_AUTHORIZATION {
            return Err(
                "this header would reach the origin; put the proxy's credentials in its URL",
            );
        }
        HeaderValue::from_str(value.trim()).map_err(|_| "expected a header's value on one line")?;
        Ok(Self(name, Secret::new(value.trim())))
    }
}

impl FromStr for Header {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, value) = text.split_once(':').ok_or("expected a name, a colon and a value")?;
        Self::new(name, value)
    }
}

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pairs = BTreeMap::<String, String>::deserialize(deserializer)?;
        let headers =
            pairs.iter().map(|(name, value)| Header::new(name, value).map_err(de::Error::custom));
        headers.collect::<Result<_, _>>().map(Self)
    }
}

impl FromStr for HeaderFile {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Header(name, path) = text.parse()?;
        Ok(Self(name, SecretPath::new(path.expose())))
    }
}

impl<'de> Deserialize<'de> for HeaderFiles {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pairs = BTreeMap::<String, SecretFile>::deserialize(deserializer)?;
        let files = pairs.into_iter().map(|(name, SecretFile(file))| {
            Ok(HeaderFile(Header::new(&name, "").map_err(de::Error::custom)?.0, file))
        });
        files.collect::<Result<_, _>>().map(Self)
    }
}
