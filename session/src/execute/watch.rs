//! Looking at each node of a run: tracing, and checking for NaN and infinity.
//!
//! Only the dataflow executor does it, so the straight line pays nothing.

use std::time::Instant;

use tensorweir_core::{DType, Result, Tensor, bf16, error, f16};

use super::{Body, Program, Task};
use crate::RunOptions;
use crate::trace::{Activity, NodeTrace, Tracer, bytes_in, thread_number};

pub(super) struct Watch {
    tracer: Option<Tracer>,
    pub checks_numerics: bool,
}

/// When, and on which thread, a task began.
#[derive(Clone, Copy)]
pub(super) struct Began(Instant, u32);

impl Began {
    pub fn now() -> Began {
        Began(Instant::now(), thread_number())
    }
}

impl Watch {
    #[inline]
    pub fn of(options: &RunOptions) -> Option<Watch> {
        let RunOptions { tracer, checks_numerics, .. } = options;
        (tracer.is_some() || *checks_numerics)
            .then(|| Watch { tracer: tracer.clone(), checks_numerics: *checks_numerics })
    }

    /// Notes that a task has ended with these outputs.
    pub fn observe(&self, program: &Program, task: &Task, began: Began, outputs: &[Option<Tensor>]) -> Result<()> {
        let (node, duration) = (program.node_of(task), began.0.elapsed());
        if let Some(tracer) = &self.tracer {
            tracer.record(|| NodeTrace {
                name: node.name().to_owned(),
                op: node.op().name().to_owned(),
                device: program.device_label(node.device),
                thread: began.1,
                start: tracer.time_of(began.0),
                duration,
                activity: match task.body {
                    _ if task.body.waits() => Activity::Waiting,
                    Body::Nested(_) => Activity::Calling,
                    _ => Activity::Computing,
                },
                outputs: outputs.iter().flatten().map(|output| (output.dtype(), output.shape().clone())).collect(),
                bytes: outputs.iter().flatten().map(bytes_in).sum(),
                edge: node.attrs().value("send_device").and_then(|_| node.attrs().get("tensor_name").ok()),
            });
        }
        let checked = outputs.iter().enumerate().filter(|_| self.checks_numerics);
        checked
            .filter_map(|(index, output)| Some((index, output.as_ref()?)))
            .try_for_each(|(index, output)| check_finite(output, || format!("output {index} of {:?}", node.name())))
    }
}

impl Program {
    /// Checks the feeds, and what was computed while planning. An infinity that is written in the graph is meant.
    pub(super) fn check_given<'t>(&self, feeds: &dyn Fn(usize) -> &'t Tensor) -> Result<()> {
        for (position, feed) in self.feeds.iter().enumerate() {
            check_finite(feeds(position), || format!("the feed for {:?}", feed.name()))?;
        }
        self.nodes.iter().filter(|node| node.op().name() == "Const" && !node.is_original()).try_for_each(|node| {
            let checked = check_finite(&node.attrs().get("value")?, || format!("the value of {:?}", node.name()));
            checked.map_err(|error| node.source.blame(error, &[]))
        })
    }
}

fn check_finite(tensor: &Tensor, what: impl FnOnce() -> String) -> Result<()> {
    fn faults<T: tensorweir_core::Element + Copy + Into<f64>>(tensor: &Tensor) -> Option<(usize, f64, usize)> {
        let values = tensor.as_slice::<T>().ok()?.iter().map(|&value| value.into()).enumerate();
        let mut faults = values.filter(|(_, value): &(_, f64)| !value.is_finite());
        faults.next().map(|(position, value)| (position, value, 1 + faults.count()))
    }
    let found = match tensor.dtype() {
        DType::F16 => faults::<f16>(tensor),
        DType::BF16 => faults::<bf16>(tensor),
        DType::F32 => faults::<f32>(tensor),
        DType::F64 => faults::<f64>(tensor),
        _ => None,
    };
    let Some((mut position, value, count)) = found else { return Ok(()) };
    let mut place = tensor.shape().clone();
    place.iter_mut().rev().for_each(|size| (*size, position) = (position % *size, position / *size));
    let extent = match tensor.rank() {
        0 => String::new(),
        _ => format!(" at {place}; {count} of its {} values are not finite", tensor.len()),
    };
    Err(error!(InvalidArgument, "{} is {value}{extent}", what()))
}
