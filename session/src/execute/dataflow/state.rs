//! The bookkeeping of one dataflow run: which values exist, and which tasks can start.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use smallvec::SmallVec;
use tensorweir_core::op::InputSlot;
use tensorweir_core::{Error, Tensor};

use crate::execute::{Feeds, Program, Task};

/// What the dataflow executor works out once per plan.
pub(in crate::execute) struct Dataflow {
    successors: Vec<SmallVec<[u32; 4]>>,
    /// How often each value is an input or a fetch.
    uses: Vec<u32>,
    /// A task runs on slots of its own, inputs first. These are the slots' numbers, for the widest task.
    pub(super) own_inputs: Vec<InputSlot>,
    pub(super) own_slots: Vec<u32>,
}

impl Dataflow {
    pub fn new(tasks: &[Task], fetches: &[u32], value_count: usize) -> Dataflow {
        let mut successors = vec![SmallVec::new(); tasks.len()];
        for (position, task) in tasks.iter().enumerate() {
            task.predecessors.iter().for_each(|&earlier| successors[earlier as usize].push(position as u32));
        }
        let mut uses = vec![0; value_count];
        tasks.iter().flat_map(|task| &task.inputs).chain(fetches).for_each(|&value| uses[value as usize] += 1);
        let widest = tasks.iter().map(|task| task.inputs.len() + task.output_dtypes.len()).max().unwrap_or(0) as u32;
        let own_inputs = (0..widest).map(|index| InputSlot { index, is_last_use: true }).collect();
        Dataflow { successors, uses, own_inputs, own_slots: (0..widest).collect() }
    }
}

pub(super) struct State {
    values: Vec<Option<Tensor>>,
    uses_left: Vec<u32>,
    predecessors_left: Vec<u32>,
    /// Oldest first, which needs about as little memory as the straight line does.
    ready: BinaryHeap<Reverse<u32>>,
    unfinished: usize,
    /// Tasks whose kernels have returned, or will, without their results.
    pub waiting: BTreeSet<usize>,
    /// The first error. No task starts after it.
    pub failure: Option<Error>,
    /// Threads inside a kernel.
    pub computing: usize,
    /// Pool threads that have been asked to help and have not left yet.
    pub helpers: usize,
    pub is_caller_idle: bool,
}

impl State {
    pub fn new(program: &Program, feeds: Feeds<'_, '_>) -> State {
        let fed = (0..program.feeds.len()).map(feeds).cloned();
        let mut values: Vec<_> = fed.chain(program.constants.iter().cloned()).map(Some).collect();
        values.resize(program.dataflow.uses.len(), None);
        let predecessors_left: Vec<u32> = program.tasks.iter().map(|task| task.predecessors.len() as u32).collect();
        State {
            values,
            uses_left: program.dataflow.uses.clone(),
            ready: (0..)
                .zip(&predecessors_left)
                .filter(|(_, left)| **left == 0)
                .map(|(task, _)| Reverse(task))
                .collect(),
            predecessors_left,
            unfinished: program.tasks.len(),
            waiting: BTreeSet::new(),
            failure: None,
            computing: 0,
            helpers: 0,
            is_caller_idle: false,
        }
    }

    pub fn next_ready(&self) -> Option<usize> {
        self.ready.peek().filter(|_| self.failure.is_none()).map(|&Reverse(task)| task as usize)
    }

    /// Whether the caller can return. After a failure it does not wait for waiting tasks.
    pub fn is_over(&self) -> bool {
        self.computing == 0 && (self.unfinished == 0 || self.failure.is_some())
    }

    /// Takes the task that `next_ready` gave, and fills `slots` with its inputs and room for its outputs.
    pub fn start(&mut self, task: &Task, slots: &mut Vec<Option<Tensor>>) {
        self.ready.pop();
        slots.extend(task.inputs.iter().map(|&value| self.use_value(value)));
        slots.resize(task.inputs.len() + task.output_dtypes.len(), None);
    }

    /// Takes those of a task's outputs that something needs, and readies its successors.
    pub fn finish(&mut self, program: &Program, position: usize, outputs: &mut [Option<Tensor>]) {
        for (value, output) in program.tasks[position].outputs().zip(outputs) {
            self.values[value as usize] = output.take_if(|_| self.uses_left[value as usize] > 0);
        }
        for &successor in &program.dataflow.successors[position] {
            self.predecessors_left[successor as usize] -= 1;
            if self.predecessors_left[successor as usize] == 0 {
                self.ready.push(Reverse(successor));
            }
        }
        self.unfinished -= 1;
    }

    /// The last user gets the value itself, so its buffer is unshared once the earlier users are done.
    pub fn use_value(&mut self, value: u32) -> Option<Tensor> {
        let value = value as usize;
        self.uses_left[value] -= 1;
        if self.uses_left[value] == 0 { self.values[value].take() } else { self.values[value].clone() }
    }

    /// A helper or a waiting kernel may hold on to the run after it is over, but must not keep its tensors alive.
    pub fn release_values(&mut self) -> Vec<Option<Tensor>> {
        std::mem::take(&mut self.values)
    }
}
