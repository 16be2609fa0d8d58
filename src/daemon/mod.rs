//! Probes on a schedule, and what reports on them: the log, metrics, a page, a webhook and systemd.
//!
//! Everything but files and the log runs on one thread, so state is shared by `Rc`
//! and `RefCell`, and no borrow is held across an `await`.

mod blackbox;
mod change_filter;
pub mod client;
mod config_file;
mod connections;
mod events;
mod exposition;
mod idle;
mod incidents;
mod intermittent;
mod metrics;
mod outbox;
mod page;
mod probe_query;
mod probe_state;
mod record;
mod schedule;
mod server;
mod shared;
mod start_queue;
mod status;
mod store;
mod stored_run;
mod supervisor;
mod systemd;
mod unsaved;
mod webhook;

pub use self::config_file::ConfigFile;
pub use self::supervisor::{Overrides, run};
