//! A check on an NTP server.

use std::fmt;
use std::time::Duration;

use super::Host;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimeCheck {
    pub host: Host,
    pub port: u16,
    pub deadline: Duration,
}

/// The status in an NTP server's reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeAnswer {
    /// How far it is from a reference clock. 0 is a refusal, and 16 is no clock at all.
    pub stratum: u8,
    pub is_synchronized: bool,
}

impl fmt::Display for TimeCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ntp://{}", self.host)
    }
}
