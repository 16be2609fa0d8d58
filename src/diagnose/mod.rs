//! Facts to findings, and which trials would tell more. No I/O.

pub mod alert;
mod attempt;
mod attribution;
mod diagnosis;
mod facts;
#[cfg(test)]
mod fixture;
mod grpc;
mod head;
mod headers;
mod hold;
pub mod http;
pub mod inputs;
mod mtu;
pub mod names;
pub mod ntp;
pub mod oidc;
mod own_lookup;
mod page;
pub mod pool;
pub mod process;
mod proxy;
mod reach;
mod redact;
mod refusal;
pub mod registry;
pub mod repeated;
pub mod route;
mod tls;
mod transfer;
pub mod trials;
pub mod trust;
mod websocket;

pub use self::attempt::attempt;
pub use self::attribution::Attribution;
pub use self::diagnosis::Diagnosis;
pub use self::facts::Facts;
pub use self::refusal::{LoginVerdict, denied_by_hanging_up, login_verdict};
