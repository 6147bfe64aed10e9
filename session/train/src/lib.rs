//! What training needs around a graph and a session.

mod clip;
mod device_setter;
mod file_writer;
pub mod fit;
mod freeze;
mod global_step;
pub mod layers;
pub mod losses;
pub mod metrics;
mod model;
mod monitored;
mod moving_average;
mod optimizer;
mod saver;
pub mod schedule;
mod slots;
pub mod strategy;
mod sync_replicas;
mod tables;

pub use clip::{clip_by_global_norm, clip_by_norm, global_norm};
pub use device_setter::{PsStrategy, ReplicaDeviceSetter, replica_device_setter};
pub use file_writer::{Embedding, Experiment, FileWriter, HParamValue, Trial, TrialStatus};
pub use freeze::freeze;
pub use global_step::{count_step, global_step};
pub use model::{Export, LoadOptions, MetaGraph, Model, Outputs, Signature, TensorInfo};
pub use monitored::{
    CheckpointHook, Every, Hook, HookContext, MonitorOptions, MonitoredSession, NanHook, StepCounterHook,
    StopAtStepHook, SummaryHook,
};
pub use moving_average::MovingAverage;
pub use optimizer::{Adadelta, Adagrad, Adam, Ftrl, GradientDescent, Momentum, MultiOptimizer, Optimizer, RmsProp};
pub use saver::Saver;
pub use sync_replicas::{SyncReplicas, SyncReplicasHook};
pub use tensorweir_core::formats::checkpoint::{CheckpointReader, latest_checkpoint, load_checkpoint};
