//! curl's flags. Those that mean the same as ours are aliases; these need translating, and the rest
//! get an error that says what to use.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use crate::config::{RequestKeys, Settings, values};
use crate::input::{self, Error};
use crate::model::probe::Family;
use crate::model::{Host, Secret, Target};

#[derive(clap::Args)]
#[command(next_help_heading = "As in curl", about = None, long_about = None)]
pub struct CurlFlags {
    /// The same as --body, or with @FILE as --body-file
    #[arg(short, long, alias = "data-binary", value_name = "TEXT|@FILE")]
    #[arg(conflicts_with_all = ["body", "body_file"])]
    data: Option<Secret>,
    /// The same as --deadline; a number without a unit is seconds
    #[arg(short, long, alias = "timeout", value_name = "SECONDS", value_parser = seconds)]
    #[arg(conflicts_with = "deadline")]
    max_time: Option<Duration>,
    /// The same as --ip-version 4
    #[arg(short = '4', long, conflicts_with_all = ["ip_version", "ipv6"])]
    ipv4: bool,
    /// The same as --ip-version 6
    #[arg(short = '6', long, conflicts_with = "ip_version")]
    ipv6: bool,
    /// The same as --address; every target must have this host and port
    #[arg(long, value_name = "HOST:PORT:IP", value_parser = pinned_address)]
    #[arg(conflicts_with_all = ["address", "config", "profile"])]
    resolve: Option<(Host, u16, IpAddr)>,
}

impl CurlFlags {
    pub fn apply(
        &self,
        targets: &[Target],
        settings: &mut Settings,
        request: &mut RequestKeys,
    ) -> Result<(), Error> {
        settings.deadline = settings.deadline.or(self.max_time);
        let family = self.ipv4.then_some(Family::V4).or(self.ipv6.then_some(Family::V6));
        settings.ip_version = settings.ip_version.or(family);
        if let Some(data) = &self.data {
            let from_file = data.expose().strip_prefix('@').map(|file| body_in(file.into()));
            request.body = Some(from_file.transpose()?.unwrap_or_else(|| data.clone()));
        }
        if let Some((host, port, address)) = &self.resolve {
            if let Some(other) = targets.iter().find(|it| (&it.host, it.port) != (host, *port)) {
                return Err(Error::new(format!(
                    "--resolve is for {host}:{port}, and {other} has another host or port. Check \
                     it in a separate command"
                )));
            }
            request.address = Some(*address);
        }
        Ok(())
    }
}

/// The file's text, with its line ends as they are.
pub fn body_in(file: PathBuf) -> Result<Secret, Error> {
    let bytes = input::read(&file).map_err(|error| Error::in_file(&file, error))?;
    let text = input::exact_text(&bytes).map(Secret::new);
    text.ok_or_else(|| {
        Error::in_file(&file, "expected UTF-8 text; to send other bytes, use --upload")
    })
}

/// What to use in place of one of curl's flags that `check` lacks.
pub fn advice(flag: &str) -> Option<&'static str> {
    Some(match flag {
        "-k" | "--insecure" | "--proxy-insecure" => {
            "is not needed: the chain and who responded are shown even if the certificate does not \
             verify. The path, headers and body are never sent to such a peer, since they may \
             hold secrets. To trust a CA for one check, use --extra-ca FILE"
        }
        "--json" => {
            "is not a flag here. For the report as JSON, use --output json. To send JSON, use \
             --body TEXT -H 'Content-Type: application/json'"
        }
        "--http1.1" | "--http1.0" | "--http2" => {
            "is not a flag here: the client decides what is offered. --client python offers only \
             HTTP/1.1, and a grpc:// target needs HTTP/2"
        }
        "-I" | "--head" => "is --method HEAD here",
        "-i" | "--include" => "is --verbose here",
        "-f" | "--fail" => "is --expect-status 200-399 here",
        "-s" | "-S" | "--silent" | "--show-error" => "is not needed: only the report is printed",
        "-E" | "--cert" => "is --client-cert here",
        "--key" => "is --client-key here",
        "-u" | "--user" => {
            "is not a flag here. Write https://USER:PASSWORD@HOST, or use --header-file"
        }
        "-U" | "--proxy-user" => {
            "is not a flag here. Write --proxy http://USER@HOST:PORT, with --proxy-password-file"
        }
        "-A" | "--user-agent" => "is -H 'User-Agent: NAME' here",
        "--connect-timeout" => "is not a flag here: --deadline covers the whole request",
        "--connect-to" => "is --address here, with --server-name for another name",
        _ => return None,
    })
}

fn seconds(text: &str) -> Result<Duration, String> {
    values::time(text).or_else(|why| values::time(&format!("{text}s")).map_err(|_| why))
}

fn pinned_address(text: &str) -> Result<(Host, u16, IpAddr), &'static str> {
    let parse = || {
        let (host, rest) = text.split_once(':')?;
        let (port, address) = rest.split_once(':')?;
        Some((
            host.parse().ok()?,
            port.parse().ok()?,
            address.trim_matches(['[', ']']).parse().ok()?,
        ))
    };
    parse().ok_or("expected HOST:PORT:IP; for an address alone, use --address")
}
