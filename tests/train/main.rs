//! Optimizers, schedules, checkpoints, summaries and freezing.

mod checkpoints;
mod freezing;
mod models;
mod optimizers;
mod schedules;
mod summaries;
mod update_ops;
