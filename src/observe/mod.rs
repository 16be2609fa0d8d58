//! The network and files. It records what happened and never decides.

mod attempt;
mod dial;
mod exchange;
pub mod files;
pub mod lag;
pub mod message;
pub mod names;
mod network;
mod ntp;
mod payload;
pub mod process;
mod recorder;
mod send_queue;
mod server_hello;
mod socket;
pub mod suspend;
mod tap;
mod tls;

pub use attempt::{Attempt, FirstHop, Goal};
pub use network::Network;
pub use socket::KEEP_ALIVE_WAIT;
#[cfg(fuzzing)]
pub use {dial::connect::plain_answer, exchange::websocket::read_frame};
