//! What training needs around a graph and a session.

mod clip;
mod file_writer;
mod freeze;
mod global_step;
mod model;
mod moving_average;
mod optimizer;
mod saver;
pub mod schedule;
mod slots;
mod tables;

pub use clip::{clip_by_global_norm, clip_by_norm, global_norm};
pub use file_writer::{Embedding, Experiment, FileWriter, HParamValue, Trial, TrialStatus};
pub use freeze::freeze;
pub use global_step::{count_step, global_step};
pub use model::{Export, LoadOptions, MetaGraph, Model, Outputs, Signature, TensorInfo};
pub use moving_average::MovingAverage;
pub use optimizer::{Adadelta, Adagrad, Adam, Ftrl, GradientDescent, Momentum, Optimizer, RmsProp};
pub use saver::Saver;
pub use tensorweir_core::formats::checkpoint::{CheckpointReader, latest_checkpoint, load_checkpoint};
