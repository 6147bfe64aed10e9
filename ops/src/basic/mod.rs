//! Ops that compute nothing: sources, identities and control.

mod control;
mod identity;
mod report;
mod source;

pub use control::{assert, group};
pub(crate) use identity::{IDENTITY, pass_gradient};
pub use identity::{identity, identity_n, stop_gradient};
pub use report::{print, timestamp};
pub use source::placeholder_with_default;

pub(crate) static FAMILY: crate::Family = &[control::OPS, identity::OPS, report::OPS, source::OPS];
