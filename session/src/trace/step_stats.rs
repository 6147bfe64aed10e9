//! A trace in TensorFlow's own form, which TensorBoard shows and tasks exchange.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use tensorweir_core::proto::{
    AllocationDescription, AllocatorMemoryUsed, DeviceStepStats, Message, NodeExecStats, NodeOutput, RunMetadata,
    StepStats, TensorDescription, dtype_from_number,
};
use tensorweir_core::{DType, Shape};

use super::{Activity, NodeTrace, Trace};

const ALLOCATOR: &str = "cpu";

impl Trace {
    /// The trace as a serialised `RunMetadata` message.
    pub fn to_run_metadata(&self) -> Vec<u8> {
        RunMetadata { step_stats: Some(self.to_step_stats()), ..RunMetadata::default() }.encode_to_vec()
    }

    #[doc(hidden)]
    pub fn to_step_stats(&self) -> StepStats {
        let mut by_device: BTreeMap<&str, Vec<NodeExecStats>> = BTreeMap::new();
        self.nodes.iter().for_each(|node| by_device.entry(&node.device).or_default().push(stats_of(node)));
        let device = |(device, node_stats): (&str, _)| DeviceStepStats { device: device.to_owned(), node_stats };
        StepStats { dev_stats: by_device.into_iter().map(device).collect() }
    }

    #[doc(hidden)]
    pub fn from_step_stats(stats: &StepStats) -> Trace {
        let nodes = stats.dev_stats.iter().flat_map(|on| on.node_stats.iter().map(|node| node_of(&on.device, node)));
        let mut nodes: Vec<_> = nodes.collect();
        nodes.sort_by_key(|node| node.start + node.duration);
        Trace { nodes, left_out: 0 }
    }
}

fn stats_of(node: &NodeTrace) -> NodeExecStats {
    let start = node.start.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as i64;
    let (nanos, bytes) = (node.duration.as_nanos() as i64, node.bytes as i64);
    // TensorBoard takes a duration of zero for none at all.
    let micros = ((nanos + 500) / 1000).max(1);
    let output = |(slot, (dtype, shape)): (i32, &(DType, Shape))| {
        let plain = dtype.width().map(|width| (width * shape.iter().product::<usize>()) as i64);
        let allocation_description =
            AllocationDescription { requested_bytes: plain.unwrap_or(0), allocator_name: ALLOCATOR.into() };
        let tensor_description =
            TensorDescription { dtype: dtype.number(), shape: shape.into(), allocation_description };
        NodeOutput { slot, tensor_description }
    };
    let edge = node.edge.as_ref().map(|edge| format!("{edge} @{}", node.device));
    NodeExecStats {
        node_name: node.name.clone(),
        all_start_micros: start / 1000,
        op_end_rel_micros: micros,
        all_end_rel_micros: micros,
        memory: vec![AllocatorMemoryUsed { allocator_name: ALLOCATOR.into(), total_bytes: bytes, peak_bytes: bytes }],
        output: (0..).zip(&node.outputs).map(output).collect(),
        timeline_label: format!("{} = {}({})", node.name, node.op, edge.unwrap_or_default()),
        thread_id: node.thread,
        all_start_nanos: start,
        op_end_rel_nanos: nanos,
        all_end_rel_nanos: nanos,
    }
}

/// The op type, and the edge of a Send or Recv, are only in the label: `name = Op(edge @device)`.
fn node_of(device: &str, stats: &NodeExecStats) -> NodeTrace {
    let call = stats.timeline_label.split_once(" = ").and_then(|(_, call)| call.split_once('('));
    let (op, args) = call.unwrap_or((&stats.node_name, ""));
    let time = |nanos: i64, micros: i64| {
        Duration::from_nanos(if nanos > 0 { nanos } else { micros.saturating_mul(1000).max(0) } as u64)
    };
    let descriptions = stats.output.iter().map(|output| &output.tensor_description);
    let output =
        |tensor: &TensorDescription| Some((dtype_from_number(tensor.dtype).ok()?, tensor.shape.to_shape().ok()?));
    let sizes = descriptions.clone().map(|tensor| tensor.allocation_description.requested_bytes.max(0) as usize);
    let declared = tensorweir_ops::registry().get(op);
    let activity = match op {
        _ if op.ends_with("Recv") || declared.is_some_and(|op| op.may_wait()) => Activity::Waiting,
        _ if ["Call", "If", "Case", "While"].iter().any(|ending| op.ends_with(ending)) => Activity::Calling,
        _ => Activity::Computing,
    };
    NodeTrace {
        name: stats.node_name.clone(),
        op: op.to_owned(),
        device: device.to_owned(),
        thread: stats.thread_id % (1 << 30),
        start: SystemTime::UNIX_EPOCH + time(stats.all_start_nanos, stats.all_start_micros),
        duration: time(stats.all_end_rel_nanos, stats.all_end_rel_micros),
        activity,
        outputs: descriptions.filter_map(output).collect(),
        bytes: sizes.fold(0, usize::saturating_add),
        edge: args.split_once(" @").map(|(edge, _)| edge.to_owned()),
    }
}
