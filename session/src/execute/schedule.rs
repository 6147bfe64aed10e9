//! What tells the dataflow executor which tasks can start, and the simple kind for graphs whose tasks all run once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;
use tensorweir_core::{Result, Tensor};

use super::{Program, Task};

/// One execution of a task.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    pub task: usize,
    pub instance: usize,
    pub iteration: usize,
}

/// The values and the progress of one run.
pub(super) trait Schedule: Send + 'static {
    fn next_ready(&self) -> Option<Ticket>;

    /// Takes the ticket that `next_ready` gave, and puts the task's inputs in `slots`.
    /// Returns whether the task's kernel has to run; if not, the task is finished.
    fn start(&mut self, program: &Program, ticket: Ticket, slots: &mut Vec<Option<Tensor>>) -> Result<bool>;

    /// Takes those of a task's outputs that something needs, and readies its successors.
    fn finish(&mut self, program: &Program, ticket: Ticket, outputs: &mut [Option<Tensor>]);

    /// The number of the loop's execution that a ticket is in, and its iteration.
    fn place(&self, _: Ticket) -> (u64, usize) {
        (0, 0)
    }

    fn is_done(&self) -> bool;

    fn results(&mut self, program: &Program) -> Result<Vec<Tensor>>;
}

/// What [`Countdown`] works out once per plan.
pub(super) struct Dependents {
    successors: Vec<SmallVec<[u32; 4]>>,
    /// How often each value is an input or a fetch.
    uses: Vec<u32>,
}

impl Dependents {
    pub fn new(tasks: &[Task], fetches: &[u32], value_count: usize) -> Dependents {
        let mut successors = vec![SmallVec::new(); tasks.len()];
        for (position, task) in tasks.iter().enumerate() {
            task.predecessors.iter().for_each(|&earlier| successors[earlier as usize].push(position as u32));
        }
        let mut uses = vec![0; value_count];
        tasks.iter().flat_map(|task| &task.inputs).chain(fetches).for_each(|&value| uses[value as usize] += 1);
        Dependents { successors, uses }
    }
}

/// Starts a task when the count of its unfinished predecessors reaches zero.
pub(super) struct Countdown {
    values: Vec<Option<Tensor>>,
    uses_left: Vec<u32>,
    predecessors_left: Vec<u32>,
    /// Oldest first, which needs about as little memory as the straight line does.
    ready: BinaryHeap<Reverse<u32>>,
    unfinished: usize,
}

impl Countdown {
    pub fn new(program: &Program, given: Vec<Tensor>) -> Countdown {
        let mut values: Vec<_> = given.into_iter().map(Some).collect();
        values.resize(program.dependents.uses.len(), None);
        let predecessors_left: Vec<u32> = program.tasks.iter().map(|task| task.predecessors.len() as u32).collect();
        Countdown {
            values,
            uses_left: program.dependents.uses.clone(),
            ready: (0..)
                .zip(&predecessors_left)
                .filter(|(_, left)| **left == 0)
                .map(|(task, _)| Reverse(task))
                .collect(),
            predecessors_left,
            unfinished: program.tasks.len(),
        }
    }

    /// The last user gets the value itself, so its buffer is unshared once the earlier users are done.
    fn use_value(&mut self, value: u32) -> Option<Tensor> {
        let value = value as usize;
        self.uses_left[value] -= 1;
        if self.uses_left[value] == 0 { self.values[value].take() } else { self.values[value].clone() }
    }
}

impl Schedule for Countdown {
    fn next_ready(&self) -> Option<Ticket> {
        self.ready.peek().map(|&Reverse(task)| Ticket { task: task as usize, instance: 0, iteration: 0 })
    }

    fn start(&mut self, program: &Program, ticket: Ticket, slots: &mut Vec<Option<Tensor>>) -> Result<bool> {
        self.ready.pop();
        slots.extend(program.tasks[ticket.task].inputs.iter().map(|&value| self.use_value(value)));
        Ok(true)
    }

    fn finish(&mut self, program: &Program, ticket: Ticket, outputs: &mut [Option<Tensor>]) {
        for (value, output) in program.tasks[ticket.task].outputs().zip(outputs) {
            self.values[value as usize] = output.take_if(|_| self.uses_left[value as usize] > 0);
        }
        for &successor in &program.dependents.successors[ticket.task] {
            self.predecessors_left[successor as usize] -= 1;
            if self.predecessors_left[successor as usize] == 0 {
                self.ready.push(Reverse(successor));
            }
        }
        self.unfinished -= 1;
    }

    fn is_done(&self) -> bool {
        self.unfinished == 0
    }

    fn results(&mut self, program: &Program) -> Result<Vec<Tensor>> {
        Ok(program.fetches.iter().filter_map(|&value| self.use_value(value)).collect())
    }
}
