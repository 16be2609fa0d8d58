//! The real binary against stand-in servers on loopback. Needs no root and no network.

#[path = "../support/mod.rs"]
mod support;

mod clients;
mod config;
mod daemon;
mod files;
mod habits;
mod identity;
mod log;
mod network;
mod preflight;
mod reports;
mod routes;
mod saved;
mod trust;
