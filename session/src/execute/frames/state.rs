//! The frames and iterations of one run.

use std::collections::VecDeque;

use smallvec::SmallVec;
use tensorweir_core::{Result, Tensor, ensure, error};

use super::Flow;
use super::layout::{Counters, FrameLayout, ROOT};
use crate::execute::schedule::{Schedule, Ticket};
use crate::execute::transfer::frame_id;
use crate::execute::{Body, Program};

pub(in crate::execute) struct FrameState {
    /// The feeds and constants, which every iteration can use.
    given: Vec<Tensor>,
    /// Each execution of a loop, after the root. Those that have ended are listed in `vacant`.
    instances: Vec<Instance>,
    vacant: Vec<usize>,
    ready: VecDeque<Ticket>,
    unfinished: usize,
    fetched: Vec<Option<Tensor>>,
}

#[derive(Default)]
struct Instance {
    frame: usize,
    id: u64,
    /// The instance and the iteration that it runs in.
    parent: (usize, usize),
    /// The iterations that have begun and not ended. They end in order, so memory does not grow with their number.
    iterations: VecDeque<Iteration>,
    first_iteration: usize,
    enters_missing: usize,
    /// What the constant Enters gave, for each new iteration.
    invariants: Vec<(usize, Option<Tensor>)>,
    /// What NextIteration gave while no more iterations were allowed.
    deferred: Vec<(usize, Option<Tensor>)>,
    exits_taken: Vec<usize>,
}

struct Iteration {
    counters: Vec<Counters>,
    inputs: Vec<Option<Tensor>>,
    unfinished: usize,
    /// The loops that run inside it, by frame.
    children: SmallVec<[(usize, usize); 2]>,
}

fn layout_of(program: &Program) -> &FrameLayout {
    program.frames.as_ref().expect("only a program with frames is scheduled by frames")
}

impl Instance {
    fn iteration(&mut self, number: usize) -> &mut Iteration {
        &mut self.iterations[number - self.first_iteration]
    }

    fn next_iteration(&self) -> usize {
        self.first_iteration + self.iterations.len()
    }
}

impl FrameState {
    pub fn new(program: &Program, given: Vec<Tensor>) -> FrameState {
        let fetched = program.fetches.iter().map(|&value| given.get(value as usize).cloned()).collect();
        let mut state = FrameState {
            given,
            instances: vec![Instance::default()],
            vacant: Vec::new(),
            ready: VecDeque::new(),
            unfinished: 0,
            fetched,
        };
        state.begin_iteration(program, ROOT);
        for (task, _) in layout_of(program).tasks.iter().enumerate().filter(|(_, task)| task.frame == ROOT) {
            state.start_if_ready(program, Ticket { task, instance: ROOT, iteration: 0 });
        }
        state
    }

    fn start_if_ready(&mut self, program: &Program, ticket: Ticket) {
        let iteration = self.instances[ticket.instance].iteration(ticket.iteration);
        let counters = &mut iteration.counters[layout_of(program).tasks[ticket.task].counters];
        if counters.is_ready(matches!(program.tasks[ticket.task].body, Body::Flow(Flow::Merge))) {
            counters.is_started = true;
            iteration.unfinished += 1;
            self.unfinished += 1;
            self.ready.push_back(ticket);
        }
    }

    /// Hands the outputs of `to.task` to its consumers in the iteration that `to` names. A missing output is dead.
    fn deliver(&mut self, program: &Program, to: Ticket, outputs: &mut [Option<Tensor>], is_dead: bool) {
        let layout = layout_of(program);
        layout.tasks[to.task]
            .fetches
            .iter()
            .for_each(|&(output, position)| self.fetched[position] = outputs[output].clone());
        for edge in &layout.tasks[to.task].edges {
            let (iteration, consumer) =
                (self.instances[to.instance].iteration(to.iteration), &layout.tasks[edge.consumer]);
            let counters = &mut iteration.counters[consumer.counters];
            let is_merge = matches!(program.tasks[edge.consumer].body, Body::Flow(Flow::Merge));
            let value = edge
                .ports
                .and_then(|(output, _)| if edge.is_last { outputs[output].take() } else { outputs[output].clone() });
            match (edge.ports, is_merge) {
                _ if counters.is_started => continue,
                (Some(_), true) if value.is_some() => counters.has_live_input = true,
                (Some(_), true) => {
                    (counters.has_dead_input, counters.until_dead) = (true, counters.until_dead.saturating_sub(1))
                }
                (None, true) => counters.missing -= 1,
                (ports, false) => {
                    counters.missing -= 1;
                    counters.has_dead_input |= if ports.is_some() { value.is_none() } else { is_dead };
                }
            }
            if let Some((_, input)) = edge.ports {
                iteration.inputs[consumer.first_input + input] = value;
            }
            self.start_if_ready(program, Ticket { task: edge.consumer, ..to });
        }
    }

    fn deliver_one(&mut self, program: &Program, to: Ticket, value: Option<Tensor>) {
        let is_dead = value.is_none();
        self.deliver(program, to, &mut [value], is_dead);
    }

    fn begin_iteration(&mut self, program: &Program, instance: usize) {
        let own = &mut self.instances[instance];
        let (frame, iteration) = (&layout_of(program).frames[own.frame], own.next_iteration());
        let (counters, inputs) = (frame.counters.clone(), vec![None; frame.input_count]);
        own.iterations.push_back(Iteration { counters, inputs, unfinished: 0, children: SmallVec::new() });
        for (task, value) in [own.invariants.clone(), std::mem::take(&mut own.deferred)].into_iter().flatten() {
            self.deliver_one(program, Ticket { task, instance, iteration }, value);
        }
    }

    /// Gives the instance that was entered.
    fn enter(&mut self, program: &Program, from: Ticket, value: Option<Tensor>, is_constant: bool) -> usize {
        let frame = layout_of(program).tasks[from.task].output_frame;
        let running =
            self.instances[from.instance].iteration(from.iteration).children.iter().find(|child| child.0 == frame);
        let instance = running.map(|child| child.1).unwrap_or_else(|| {
            let instance = self.vacant.pop().unwrap_or(self.instances.len());
            self.instances.resize_with(self.instances.len().max(instance + 1), Instance::default);
            let (parent, enters_missing) =
                ((from.instance, from.iteration), layout_of(program).frames[frame].enter_count);
            let id = frame_id(self.place(from), layout_of(program).frames[frame].name_hash);
            self.instances[instance] = Instance { frame, id, parent, enters_missing, ..Instance::default() };
            self.instances[from.instance].iteration(from.iteration).children.push((frame, instance));
            self.begin_iteration(program, instance);
            instance
        });
        let own = &mut self.instances[instance];
        own.enters_missing -= 1;
        own.invariants.extend(is_constant.then(|| (from.task, value.clone())));
        // No iteration ends before every Enter has come, so the first is still there.
        for iteration in 0..if is_constant { own.next_iteration() } else { 1 } {
            self.deliver_one(program, Ticket { task: from.task, instance, iteration }, value.clone());
        }
        instance
    }

    fn carry_out(
        &mut self,
        program: &Program,
        ticket: Ticket,
        flow: Flow,
        inputs: &mut [Option<Tensor>],
        is_dead: bool,
    ) -> Result<()> {
        let (live, own) = (inputs.iter().position(Option::is_some), &mut self.instances[ticket.instance]);
        let value =
            inputs.get_mut(live.unwrap_or(0)).and_then(Option::take).filter(|_| !is_dead || flow == Flow::Merge);
        match flow {
            Flow::Trigger => self.deliver(program, ticket, &mut [], false),
            Flow::Merge => self.deliver(
                program,
                ticket,
                &mut [value, live.map(|index| Tensor::from(index as i32))],
                live.is_none(),
            ),
            Flow::Switch => {
                let mut outputs = [None, None];
                if let Some(choice) = inputs[1].as_ref().filter(|_| !is_dead) {
                    ensure!(
                        choice.rank() == 0,
                        InvalidArgument,
                        "pred must be a scalar, but has shape {}",
                        choice.shape()
                    );
                    outputs[usize::from(choice.scalar::<bool>()?)] = value;
                }
                self.deliver(program, ticket, &mut outputs, is_dead);
            }
            Flow::Enter { is_constant } => {
                let entered = self.enter(program, ticket, value, is_constant);
                self.end_iterations(program, entered);
            }
            // An Exit is dead in every iteration but the last. Whether it stays dead shows when the loop has ended.
            Flow::Exit if is_dead || own.exits_taken.contains(&ticket.task) => {}
            Flow::Exit => {
                own.exits_taken.push(ticket.task);
                let (instance, iteration) = own.parent;
                self.deliver_one(program, Ticket { task: ticket.task, instance, iteration }, value);
            }
            Flow::NextIteration if is_dead => {}
            Flow::NextIteration if ticket.iteration + 1 < own.next_iteration() => {
                self.deliver_one(program, Ticket { iteration: ticket.iteration + 1, ..ticket }, value);
            }
            Flow::NextIteration => {
                own.deferred.push((ticket.task, value));
                if own.iterations.len() < layout_of(program).frames[own.frame].parallel_iterations {
                    self.begin_iteration(program, ticket.instance);
                }
            }
        }
        Ok(())
    }

    fn retire(&mut self, program: &Program, ticket: Ticket) {
        self.unfinished -= 1;
        self.instances[ticket.instance].iteration(ticket.iteration).unfinished -= 1;
        self.end_iterations(program, ticket.instance);
    }

    /// Ends the iterations that have nothing left to do, and with the last of them the loop.
    fn end_iterations(&mut self, program: &Program, mut instance: usize) {
        while instance != ROOT {
            let own = &mut self.instances[instance];
            match own.iterations.front() {
                Some(oldest) if oldest.unfinished > 0 || !oldest.children.is_empty() || own.enters_missing > 0 => {
                    return;
                }
                Some(_) => {
                    own.iterations.pop_front();
                    own.first_iteration += 1;
                    if !own.deferred.is_empty() {
                        self.begin_iteration(program, instance);
                    }
                }
                None => {
                    let Instance { frame, parent: (parent, iteration), exits_taken, .. } = std::mem::take(own);
                    for &task in
                        layout_of(program).frames[frame].exits.iter().filter(|exit| !exits_taken.contains(exit))
                    {
                        self.deliver_one(program, Ticket { task, instance: parent, iteration }, None);
                    }
                    self.instances[parent].iteration(iteration).children.retain(|child| child.0 != frame);
                    self.vacant.push(instance);
                    instance = parent;
                }
            }
        }
    }
}

impl Schedule for FrameState {
    fn next_ready(&self) -> Option<Ticket> {
        self.ready.front().copied()
    }

    fn start(&mut self, program: &Program, ticket: Ticket, slots: &mut Vec<Option<Tensor>>) -> Result<bool> {
        self.ready.pop_front();
        let (task, layout) = (&program.tasks[ticket.task], &layout_of(program).tasks[ticket.task]);
        let iteration = self.instances[ticket.instance].iteration(ticket.iteration);
        let inputs = task.inputs.iter().zip(&mut iteration.inputs[layout.first_input..]);
        slots.extend(inputs.map(|(&value, sent)| self.given.get(value as usize).cloned().or(sent.take())));
        let is_dead = iteration.counters[layout.counters].has_dead_input;
        match task.body {
            Body::Flow(flow) => self
                .carry_out(program, ticket, flow, slots, is_dead)
                .map_err(|error| program.blame(error, task, slots.iter()))?,
            // The other end must hear of a dead tensor too.
            Body::Transfer(_) => {
                slots.iter_mut().filter(|_| is_dead).for_each(|sent| *sent = None);
                return Ok(true);
            }
            _ if is_dead => self.deliver(program, ticket, &mut vec![None; task.output_dtypes.len()], true),
            _ => return Ok(true),
        }
        self.retire(program, ticket);
        Ok(false)
    }

    fn finish(&mut self, program: &Program, ticket: Ticket, outputs: &mut [Option<Tensor>]) {
        self.deliver(program, ticket, outputs, false);
        self.retire(program, ticket);
    }

    fn place(&self, ticket: Ticket) -> (u64, usize) {
        (self.instances[ticket.instance].id, ticket.iteration)
    }

    fn is_done(&self) -> bool {
        self.unfinished == 0
    }

    fn results(&mut self, program: &Program) -> Result<Vec<Tensor>> {
        let dead = |value: u32| {
            let error =
                error!(InvalidArgument, "the fetched tensor has no value, since it is on a branch that was not taken");
            let producer = program.tasks.iter().find(|task| task.outputs().contains(&value));
            producer.map_or(error.clone(), |task| program.blame(error, task, std::iter::empty()))
        };
        self.fetched
            .iter_mut()
            .zip(&program.fetches)
            .map(|(tensor, &value)| tensor.take().ok_or_else(|| dead(value)))
            .collect()
    }
}
