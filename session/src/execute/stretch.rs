//! Running consecutive tasks on a few rows at a time, so that what passes between them stays in the cache.
//!
//! The tasks are those whose rows, all axes but the last, do not affect each other. They run their usual kernels, so
//! results have the same bits.

use std::ops::Range;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use smallvec::SmallVec;
use tensorweir_core::op::{InputSlot, KernelContext, catch_panic};
use tensorweir_core::runtime::{StepContext, ThreadPool};
use tensorweir_core::{Result, Shape, Tensor, bail, error};

use super::{Body, Program, Task};
use crate::plan::StepNode;

/// Smaller tensors stay in the second-level cache anyway.
const LEAST_ELEMENTS: usize = 1 << 18;
const BLOCK_ELEMENTS: usize = 1 << 14;
const MOST_TASKS: usize = 48;

const ELEMENTWISE: &str = "Abs Add AddN AddV2 Cast Ceil ClipByValue Cos Div DivNoNan Elu EluGrad Equal Erf Erfc Exp Expm1 \
    Floor Greater GreaterEqual LeakyRelu LeakyReluGrad Less LessEqual Log Log1p LogSoftmax LogicalAnd LogicalNot LogicalOr \
    Maximum Minimum Mul MulNoNan Neg NotEqual Pow RealDiv Reciprocal Relu Relu6 Relu6Grad ReluGrad Round Rsqrt RsqrtGrad \
    SelectV2 Selu Sigmoid SigmoidGrad Sign Sin Softmax Softplus Softsign Sqrt SqrtGrad Square SquaredDifference Sub Tanh TanhGrad";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    RowWise,
    /// Row-wise if its second input names the last axis.
    Reduction,
}

fn kind_of(node: &StepNode) -> Option<Kind> {
    static OPS: LazyLock<HashSet<&str>> = LazyLock::new(|| ELEMENTWISE.split_whitespace().collect());
    let (op, is) = (node.op(), |name, value: bool| node.attrs().get(name) == Ok(value));
    let has_channels_last = || node.attrs().get::<String>("data_format").is_ok_and(|format| format.ends_with('C'));
    let kind = match op.name() {
        "Mean" | "Sum" | "Max" | "Min" if is("keep_dims", true) => Kind::Reduction,
        "BiasAdd" if has_channels_last() => Kind::RowWise,
        "FusedBatchNorm" | "FusedBatchNormV2" | "FusedBatchNormV3"
            if is("is_training", false) && has_channels_last() =>
        {
            Kind::RowWise
        }
        name if OPS.contains(name) => Kind::RowWise,
        _ => return None,
    };
    node.has_standard_op().then_some(kind)
}

/// The ranges of row-wise tasks in which each shares a value with an earlier one.
pub(super) fn find(tasks: &[Task], nodes: &[StepNode], constants: &Range<usize>) -> Vec<Range<usize>> {
    let (mut found, mut values) = (Vec::<Range<usize>>::new(), SmallVec::<[u32; 64]>::new());
    for (position, task) in tasks.iter().enumerate() {
        if !matches!(task.body, Body::Immediate(_)) || kind_of(&nodes[task.node as usize]).is_none() {
            continue;
        }
        let is_linked = task.inputs.iter().any(|input| values.contains(input));
        match found.last_mut().filter(|last| last.end == position && last.len() < MOST_TASKS && is_linked) {
            Some(last) => last.end += 1,
            None => {
                values.clear();
                found.push(position..position + 1);
            }
        }
        values.extend(task.inputs.iter().copied().filter(|&input| !constants.contains(&(input as usize))));
        values.push(task.first_output);
    }
    found.retain(|range| range.len() >= 3);
    found
}

/// Whether tasks that start with these inputs may be worth running as a stretch.
#[inline]
pub(super) fn is_large(frame: &[Option<Tensor>], inputs: &[InputSlot]) -> bool {
    inputs.iter().any(|input| frame[input.index as usize].as_ref().is_some_and(|tensor| tensor.len() >= LEAST_ELEMENTS))
}

/// Some tasks, with slots of their own. The values from outside have the first ones.
pub(super) struct Stretch {
    members: Vec<Member>,
    slot_count: usize,
    /// The executor's slot of each value from outside.
    given: Vec<u32>,
    /// For each value that is needed afterwards, its own slot and the executor's.
    results: Vec<(usize, u32)>,
}

struct Member {
    task: usize,
    kind: Kind,
    inputs: SmallVec<[InputSlot; 2]>,
    outputs: SmallVec<[u32; 4]>,
}

impl Stretch {
    /// `slots` gives the executor's slots of a task's inputs and outputs, and those that it frees.
    pub fn new<'a>(
        program: &Program,
        tasks: Range<usize>,
        slots: impl Fn(usize) -> (&'a [InputSlot], &'a [u32], &'a [u32]),
    ) -> Stretch {
        let first_made = program.tasks[tasks.start].first_output;
        let (mut own, mut given) = (HashMap::<u32, u32>::default(), Vec::new());
        for task in tasks.clone() {
            for (&value, slot) in
                program.tasks[task].inputs.iter().zip(slots(task).0).filter(|input| *input.0 < first_made)
            {
                own.entry(value).or_insert_with(|| (given.len() as u32, given.push(slot.index)).0);
            }
        }
        let slot_of =
            |value: u32| own.get(&value).copied().unwrap_or_else(|| given.len() as u32 + (value - first_made));
        let (mut members, mut results) = (Vec::new(), Vec::new());
        for position in tasks {
            let (task, (inputs, outputs, freed)) = (&program.tasks[position], slots(position));
            let input = |(&value, outer): (&u32, &InputSlot)| InputSlot {
                index: slot_of(value),
                is_last_use: outer.is_last_use && value >= first_made,
            };
            results.extend(task.outputs().map(|value| slot_of(value) as usize).zip(outputs.iter().copied()));
            results.retain(|(_, outer)| !freed.contains(outer));
            members.push(Member {
                task: position,
                kind: kind_of(program.node_of(task)).unwrap_or(Kind::RowWise),
                inputs: task.inputs.iter().zip(inputs).map(input).collect(),
                outputs: task.outputs().map(slot_of).collect(),
            });
        }
        let slot_count = members.iter().flat_map(|member| &member.outputs).max().map_or(0, |&last| last as usize + 1);
        Stretch { members, slot_count, given, results }
    }

    /// The results with the executor's slots for them, unless the tasks had better run as usual. That includes any failure,
    /// which they then report in their own terms.
    pub fn run(&self, program: &Program, frame: &[Option<Tensor>]) -> Option<Vec<(u32, Tensor)>> {
        let given: Vec<_> = self.given.iter().map(|&slot| frame[slot as usize].as_ref()).collect::<Option<_>>()?;
        let largest = given.iter().max_by_key(|tensor| tensor.len())?;
        let (&width, leading) = largest.shape().split_last()?;
        let (rows, block_rows) = (leading.iter().product::<usize>(), (BLOCK_ELEMENTS / width.max(1)).max(2));
        let has_rows = self.slots_with_rows(&given, leading).filter(|_| rows >= 8 * block_rows)?;
        // Copying a result out costs about as much as a task does.
        let count = |slots: &mut dyn Iterator<Item = usize>| slots.filter(|&slot| has_rows[slot]).count();
        let passes = count(&mut self.members.iter().map(|member| member.outputs[0] as usize));
        if passes < count(&mut self.results.iter().map(|result| result.0)) + 2 {
            return None;
        }
        let blocks = Blocks { stretch: self, program, given, has_rows, leading, rows, block_rows };
        let results = blocks.compute_all().ok()?;
        Some(self.results.iter().map(|result| result.1).zip(results).collect())
    }

    /// Says for each slot whether its value has the `leading` axes. All others must be the same for every row.
    fn slots_with_rows(&self, given: &[&Tensor], leading: &[usize]) -> Option<Vec<bool>> {
        let has_rows = |tensor: &&Tensor| match tensor.shape().split_last() {
            _ if tensor.dtype().width().is_none() => None,
            Some((_, own)) if own == leading => Some(true),
            Some((_, own)) => (own.len() <= leading.len() && own.iter().all(|&size| size == 1)).then_some(false),
            None => Some(false),
        };
        let mut flags: Vec<_> = given.iter().map(has_rows).collect::<Option<_>>()?;
        flags.resize(self.slot_count, false);
        for Member { kind, inputs, outputs, .. } in &self.members {
            let has_rows = inputs.iter().any(|input| flags[input.index as usize]);
            if has_rows && *kind == Kind::Reduction {
                let axes = given.get(inputs[1].index as usize)?.to_i64s().ok()?;
                (axes == [-1] || axes == [leading.len() as i64]).then_some(())?;
            }
            flags[outputs[0] as usize] = has_rows;
        }
        Some(flags)
    }
}

/// One run of a stretch.
struct Blocks<'a> {
    stretch: &'a Stretch,
    program: &'a Program,
    given: Vec<&'a Tensor>,
    has_rows: Vec<bool>,
    leading: &'a [usize],
    rows: usize,
    block_rows: usize,
}

impl Blocks<'_> {
    fn compute_all(&self) -> Result<Vec<Tensor>> {
        // The first block shows the results' types and widths.
        let mut results = self.compute(0..self.block_rows)?;
        let mut wholes = Vec::new();
        for (position, first) in results.iter_mut().enumerate() {
            if self.has_rows[self.stretch.results[position].0] {
                let shape: Shape = self.leading.iter().chain(first.shape().last()).copied().collect();
                let first = std::mem::replace(first, Tensor::for_overwrite(first.dtype(), shape)?);
                wholes.push((position, first));
            }
        }
        let mut rests = Vec::new();
        let targets =
            results.iter_mut().enumerate().filter(|(position, _)| wholes.iter().any(|own| own.0 == *position));
        for ((position, whole), (_, first)) in targets.zip(&wholes) {
            let (head, rest) = bytes_of(whole)?.split_at_mut(first.as_bytes()?.len());
            head.copy_from_slice(first.as_bytes()?);
            rests.push((position, rest.chunks_mut(head.len().max(1))));
        }
        let targets_of_next = |_| {
            let targets = rests.iter_mut().filter_map(|(position, rest)| Some((*position, rest.next()?)));
            Mutex::new(targets.collect::<SmallVec<[_; 4]>>())
        };
        let later_blocks = Vec::from_iter((1..self.rows.div_ceil(self.block_rows)).map(targets_of_next));
        let fill = |later: usize| {
            let start = (later + 1) * self.block_rows;
            let block = self.compute(start..self.rows.min(start + self.block_rows))?;
            for (position, target) in later_blocks[later].lock().iter_mut() {
                target.copy_from_slice(block[*position].as_bytes()?);
            }
            Ok(())
        };
        let failure = Mutex::new(Ok(()));
        self.program.pool.for_each(later_blocks.len(), &|later| {
            if let Err(error) = catch_panic(|| fill(later)) {
                *failure.lock() = Err(error);
            }
        });
        drop(later_blocks);
        failure.into_inner().map(|()| results)
    }

    /// The results for some rows.
    fn compute(&self, rows: Range<usize>) -> Result<Vec<Tensor>> {
        static ALONE: LazyLock<ThreadPool> = LazyLock::new(|| ThreadPool::new(1));
        let mut frame = vec![None; self.stretch.slot_count];
        for ((slot, &whole), &has_rows) in frame.iter_mut().zip(&self.given).zip(&self.has_rows) {
            *slot = Some(if has_rows { self.part_of(whole, rows.clone())? } else { whole.clone() });
        }
        for Member { task, inputs, outputs, .. } in &self.stretch.members {
            let Body::Immediate(kernel) = &self.program.tasks[*task].body else { bail!(Internal, "the task waits") };
            let step = StepContext { pool: &ALONE, abort: None };
            catch_panic(|| kernel(&mut KernelContext::new(&mut frame, inputs, outputs, step)))?;
            inputs.iter().filter(|input| input.is_last_use).for_each(|input| frame[input.index as usize] = None);
        }
        let result =
            |&(slot, _): &(usize, u32)| frame[slot].take().ok_or_else(|| error!(Internal, "a result is missing"));
        self.stretch.results.iter().map(result).collect()
    }

    /// Some rows, with as many axes as the whole.
    fn part_of(&self, whole: &Tensor, rows: Range<usize>) -> Result<Tensor> {
        let width = whole.len() / self.rows;
        let shape: Shape = std::iter::repeat_n(1, self.leading.len() - 1).chain([rows.len(), width]).collect();
        whole.clone().reshape([self.rows, width])?.rows(rows)?.reshape(shape)
    }
}

fn bytes_of(tensor: &mut Tensor) -> Result<&mut [u8]> {
    if tensor.dtype() == tensorweir_core::DType::Bool { tensor.cells_mut() } else { tensor.as_bytes_mut() }
}
