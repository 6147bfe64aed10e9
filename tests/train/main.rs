//! Optimizers, schedules, checkpoints, summaries and freezing.

mod checkpoints;
#[cfg(feature = "image-codecs")]
mod file_writer;
mod fixtures;
mod freezing;
mod models;
mod optimizers;
mod schedules;
mod summaries;
#[cfg(feature = "image-codecs")]
mod summary_ops;
mod update_ops;
