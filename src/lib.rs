//! TensorFlow 1's execution model in Rust, without TensorFlow.
//!
//! Build a [`Graph`] of placeholders, variables and ops, then have a [`Session`] run the parts that you ask for.
//!
//! ```
//! use tensorweir::prelude::*;
//!
//! let g = tensorweir::graph();
//! let x = g.placeholder::<f32>("x", [-1]);
//! let slope = g.variable("slope", 0f32);
//! let loss = ops::mean(ops::square(x * slope - 3.0 * x));
//! let step = train::GradientDescent::new(0.1).minimize(loss)?;
//!
//! let session = Session::new(&g)?;
//! session.run(&[], g.initializer())?;
//! for _ in 0..50 {
//!     session.run(&[x.feed([1f32, 2.0])], step)?;
//! }
//! assert_eq!(format!("{:.3}", session.run(&[], slope)?), "3.000");
//! # Ok::<(), tensorweir::Error>(())
//! ```
//!
//! Items that this documentation does not show are internal, and may change in any release.

pub use tensorweir_core::op::{Grad, IndexedSlices};
pub use tensorweir_core::runtime::{CancelRegistration, CancelToken, ResourceHandle};
pub use tensorweir_core::tensor::Literal;
pub use tensorweir_core::{
    Bytes, Code, Complex, DType, DTypes, DeviceSpec, Dim, Element, Endpoint, Error, Feed, Graph, GraphDef,
    ImportOptions, Limit, Operand, Operation, Output, PartialShape, Result, Shape, Target, Tensor, Variant, bf16, f16,
};
pub use tensorweir_ops::state::{
    Initializer, LOCAL_VARIABLES, PartitionedVariable, Partitioner, SharedVariable, TRAINABLE_VARIABLES, Variable,
    Variables,
};
pub use tensorweir_ops::{Differentiable, gradients, graph, weighted_gradients};
pub use tensorweir_ops::{image, lists, lookup, nn, queues, ragged, random, sparse, strings};
pub use tensorweir_session::{
    Callable, DeviceInfo, Fetched, Fetches, NamedTarget, PartialRun, Pass, Placement, RunOptions, Scheduling, Session,
    SessionOptions, TensorId, target,
};
pub use tensorweir_session::{ConcreteFunction, Function, TensorSpec, run_functions_eagerly};
pub use tensorweir_train::{fit, layers, losses, metrics};

/// Builders for arithmetic, reductions, linear algebra, shaping and slicing, and control flow.
pub mod ops {
    pub use tensorweir_ops::array::*;
    pub use tensorweir_ops::basic::*;
    pub use tensorweir_ops::control::{
        LoopOptions, Nest, cond, map_fn, scan, switch_case, while_loop, while_loop_with,
    };
    pub use tensorweir_ops::math::*;
}

/// Input pipelines. Start at [`Dataset`](data::Dataset).
pub mod data {
    pub use tensorweir_ops::data::{
        Count, Dataset, DatasetIterator, DatasetOptions, FixedLengthLayout, InterleaveOptions, IteratorStatistics,
        MapOptions, Padding, ReadOptions, Remainder, ShuffleOptions, StageStatistics, Statistics, Structure,
    };
    pub use tensorweir_session::{Elements, Pipeline};

    /// TensorFlow's name for [`Count::Autotune`].
    pub const AUTOTUNE: Count = Count::Autotune;
}

/// Graphs that run across processes and machines. Start at [`Server`](distributed::Server).
#[cfg(feature = "distributed")]
pub mod distributed {
    pub use tensorweir_distributed::*;
}

/// One program for one device, several cores, or a cluster. Start at [`Strategy`](strategy::Strategy).
pub mod strategy {
    #[cfg(feature = "distributed")]
    pub use tensorweir_distributed::strategy::{best_available, best_available_with, parameter_server, remote, tpu};
    pub use tensorweir_train::strategy::{
        Aggregation, Batch, Distributable, DistributedDataset, DistributedIterator, InputContext, PerReplica, ReduceOp,
        Replica, ShardedTable, Steps, Strategy, SyncOnRead, accelerator, compute_average_loss, for_topology, mirrored,
        one_device,
    };
}

/// Seeing inside a run. Start at [`Tracer`](trace::Tracer).
pub mod trace {
    pub use tensorweir_session::{Activity, NodeTrace, Trace, Tracer, Transfer};
}

/// TPUs, GPUs and compiled graphs, through XLA. Start at [`Accelerator`](xla::Accelerator).
pub mod xla {
    #[cfg(feature = "distributed")]
    pub use tensorweir_distributed::tpu::{TpuClusterResolver, initialize_tpu_system};
    pub use tensorweir_ops::control::{cross_replica_sum, cross_replica_sum_in_groups, replica_id, replicate};
    pub use tensorweir_session::{CompiledCluster, CompiledStep, HostOp, Report, compile_for_tpu};
    #[doc(hidden)]
    pub use tensorweir_xla::Wheel;
    pub use tensorweir_xla::{Accelerator, Core, MemoryUse, Plugin, Topology, TpuCompiler};
}

/// What it takes to define an op of your own. Start at [`Op`](custom::Op).
pub mod custom {
    pub use tensorweir_core::graph::{FunctionBody, Input, NodeBuilder};
    pub use tensorweir_core::op::{
        Attr, AttrValue, Attrs, Differentiation, Done, FromAttr, GradientContext, GradientFn, Kernel, KernelContext,
        KernelFn, KernelSetup, Known, KnownFn, Op, OpaqueAttr, Registry, ShapeContext, ShapeFn,
    };
    pub use tensorweir_core::runtime::ThreadPool;
    pub use tensorweir_core::{bail, dispatch, ensure, error};
    pub use tensorweir_ops::registry;
}

/// Optimizers, learning-rate schedules, checkpoints, freezing, and training on a cluster.
pub mod train {
    pub use tensorweir_train::{
        Adadelta, Adagrad, Adam, CheckpointHook, CheckpointReader, Every, Ftrl, GradientDescent, Hook, HookContext,
        Momentum, MonitorOptions, MonitoredSession, MovingAverage, MultiOptimizer, NanHook, Optimizer, PsStrategy,
        ReplicaDeviceSetter, RmsProp, Saver, StepCounterHook, StopAtStepHook, SummaryHook, SyncReplicas,
        SyncReplicasHook, clip_by_global_norm, clip_by_norm, count_step, freeze, global_norm, global_step,
        latest_checkpoint, load_checkpoint, replica_device_setter, schedule,
    };
}

/// Stored models: GraphDefs, MetaGraphs and SavedModels. Start at [`Model`](model::Model).
pub mod model {
    pub use tensorweir_core::graph::Unsupported;
    pub use tensorweir_train::{Export, LoadOptions, MetaGraph, Model, Outputs, Signature, TensorInfo};
}

/// Recording values and graphs for TensorBoard.
pub mod summary {
    pub use tensorweir_core::formats::event::{EventKind, EventReader, LoggedEvent};
    pub use tensorweir_ops::summary::*;
    pub use tensorweir_train::{Embedding, Experiment, FileWriter, HParamValue, Trial, TrialStatus};
}

/// Files: records, tensors, and the file systems that hold them.
pub mod io {
    pub use tensorweir_core::formats::example::{Example, Feature, FeatureValue};
    pub use tensorweir_core::formats::record::{RecordReader, RecordWriter, ShardedWriter};
    pub use tensorweir_core::formats::{Compression, FileKind, idx, npy};
    pub use tensorweir_core::storage;
    pub use tensorweir_ops::example::*;
    pub use tensorweir_ops::files::{matching_files, read_file, write_file};
}

/// The names that most programs use: `use tensorweir::prelude::*`.
pub mod prelude {
    pub use crate::data::Dataset;
    pub use crate::train::Optimizer;
    pub use crate::{
        DType, Feed, Grad, Graph, GraphDef, Initializer, Operation, Output, Session, SessionOptions, Tensor, Variable,
        Variables, gradients, nn, ops, random, summary, train,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/guide.md")]
#[doc = include_str!("../docs/data.md")]
#[cfg_attr(feature = "distributed", doc = include_str!("../docs/cluster.md"))]
#[cfg_attr(feature = "distributed", doc = include_str!("../docs/cluster-training.md"))]
#[doc = include_str!("../docs/xla.md")]
#[cfg_attr(feature = "distributed", doc = include_str!("../docs/strategies.md"))]
#[doc = include_str!("../docs/layers.md")]
#[doc = include_str!("../docs/models.md")]
#[doc = include_str!("../docs/debugging.md")]
#[doc = include_str!("../docs/tensorboard.md")]
#[doc = include_str!("../docs/storage.md")]
#[doc = include_str!("../docs/records.md")]
#[doc = include_str!("../docs/testing.md")]
#[doc = include_str!("../docs/custom-ops.md")]
#[doc = include_str!("../docs/limits.md")]
struct Manual;
