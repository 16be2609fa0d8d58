//! Permissions: what the roles in files grant, and what the API server says that a user may do.

mod access;
mod binding;
mod lint;
mod marker;
mod patches;
mod roles;
mod rule;

pub use access::review;
pub use lint::lint;
