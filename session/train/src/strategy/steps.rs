//! Many steps in one run.

use tensorweir_core::{DType, Operand, Operation, Output, Result, Tensor};
use tensorweir_ops::control::{cond, while_loop};
use tensorweir_ops::data::{Dataset, Structure};
use tensorweir_ops::{array, math};

use super::{Batch, DistributedDataset, Replica, Strategy};

/// A loop of steps over a dataset. See [`Strategy::run_steps`].
#[derive(Clone, Copy, Debug)]
pub struct Steps<'g> {
    initializer: Operation<'g>,
    taken: Output<'g>,
}

impl<'g> Steps<'g> {
    /// Starts the dataset from its beginning. Run it once before the loop.
    pub fn initializer(self) -> Operation<'g> {
        self.initializer
    }

    /// Fetching this runs the loop, and gives the number of steps taken as `int32`. It is fewer than were asked for if
    /// a pass over the dataset has ended. The next run then starts the next pass, with its caches and a new shuffle.
    pub fn taken(self) -> Output<'g> {
        self.taken
    }
}

impl Strategy {
    /// Builds a loop that [`run`](Strategy::run)s `step` on the next `count` elements of `dataset`, with no return to the
    /// client between them. `count` is an `int32`, and may be fed. Results leave the step through variables, such as metrics.
    #[track_caller]
    pub fn run_steps<'g, E: Structure<'g> + Batch<'g>>(
        &self,
        dataset: &DistributedDataset<'g, E>,
        count: impl Operand<'g>,
        step: impl FnOnce(Replica<'g>, E) -> Result<()>,
    ) -> Result<Steps<'g>> {
        let graph = dataset.steps.handle().check()?.graph();
        let (mut step, mut outcome, count) = (Some(step), Ok(()), graph.operand(count));
        let steps = self.scope(graph, || {
            // A step without batches marks the end of each pass.
            let none = graph.node_of("OptionalNone").output();
            let end = Dataset::from_tensors(graph, array::gather(array::reshape(none, [1]), Tensor::zeros::<i32>([0])));
            let iterator = dataset.steps.concatenate(&end).repeat_forever().iterator();
            let body = |(taken, _): (Output<'g>, Output<'g>)| {
                let boxes = iterator.get_next();
                let has_input = math::greater(array::size(boxes), 0);
                let mut run =
                    || outcome = step.take().map_or(Ok(()), |step| self.run(&dataset.unboxed(boxes), step).map(drop));
                let stepped = cond(has_input, || (run(), taken + 1).1, || taken);
                (stepped, has_input)
            };
            let goes_on =
                |(taken, has_input)| math::logical_and(has_input, math::less(taken, math::cast(count, DType::I32)));
            let (taken, _) = while_loop(graph, (graph.constant(0), graph.constant(true)), goes_on, body);
            Steps { initializer: iterator.initializer(), taken }
        });
        outcome.and(steps.taken.check()).map(|_| steps)
    }
}
