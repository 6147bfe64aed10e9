//! File systems, and the records, checkpoints and event files kept in them.

#[cfg(feature = "cloud")]
mod cloud;
#[cfg(unix)]
mod confinement;
mod events;
mod failures;
mod harness;
mod paths;
mod records;
mod scenarios;
#[cfg(feature = "cloud")]
mod servers;
