//! Which frame each task belongs to, and where its outputs go.

use foldhash::HashMap;
use smallvec::SmallVec;
use tensorweir_core::{Result, bail, ensure, error};

use super::Flow;
use crate::execute::transfer::hash_of_name;
use crate::execute::{Body, Task};
use crate::plan::StepNode;

/// More iterations than this at once would only cost memory.
const MOST_PARALLEL_ITERATIONS: usize = 64;
pub(super) const ROOT: usize = 0;

pub(in crate::execute) struct FrameLayout {
    pub(super) tasks: Vec<TaskLayout>,
    pub(super) frames: Vec<Frame>,
}

#[derive(Default)]
pub(super) struct TaskLayout {
    pub frame: usize,
    /// The frame of its consumers, which is another for Enter and Exit.
    pub output_frame: usize,
    /// The position of its counters, and of its first input, in each iteration of its frame.
    pub counters: usize,
    pub first_input: usize,
    pub edges: SmallVec<[Edge; 2]>,
    /// Which of its outputs are fetched, and at which positions.
    pub fetches: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub consumer: usize,
    /// The producer's output and the consumer's input; none for a control edge.
    pub ports: Option<(usize, usize)>,
    /// Whether no later edge carries the same output.
    pub is_last: bool,
}

#[derive(Default)]
pub(super) struct Frame {
    parent: usize,
    name: String,
    pub name_hash: u64,
    pub parallel_iterations: usize,
    /// How each iteration starts.
    pub counters: Vec<Counters>,
    pub input_count: usize,
    pub enter_count: usize,
    pub exits: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Counters {
    /// The edges yet to arrive. For a Merge, only control edges count.
    pub missing: u32,
    /// For a Merge, how many more inputs must arrive dead for it to be dead. A loop's back edge never does.
    pub until_dead: u32,
    pub has_dead_input: bool,
    pub has_live_input: bool,
    pub is_started: bool,
}

impl Counters {
    pub fn is_ready(&self, is_merge: bool) -> bool {
        let is_decided = self.has_live_input || (self.has_dead_input && self.until_dead == 0);
        !self.is_started && self.missing == 0 && (!is_merge || is_decided)
    }
}

impl FrameLayout {
    /// `controls` gives the tasks that a task has control edges from.
    pub fn new(
        tasks: &[Task],
        nodes: &[StepNode],
        controls: impl Fn(&Task) -> Vec<usize>,
        fetches: &[u32],
    ) -> Result<Self> {
        let outputs = tasks.iter().enumerate().flat_map(|(producer, task)| {
            task.outputs().enumerate().map(move |(index, value)| (value, (producer, index)))
        });
        let producers: HashMap<u32, (usize, usize)> = outputs.collect();
        let mut layout = FrameLayout {
            tasks: tasks.iter().map(|_| TaskLayout::default()).collect(),
            frames: vec![Frame::default()],
        };
        let blame = |position: usize, error| nodes[tasks[position].node as usize].source.blame(error, &[]);
        let (mut frame_ids, mut back_edges) = (HashMap::default(), Vec::new());
        for (position, task) in tasks.iter().enumerate() {
            let is_merge = matches!(task.body, Body::Flow(Flow::Merge));
            let mut counters = Counters {
                has_live_input: task.inputs.iter().any(|value| !producers.contains_key(value)),
                ..Counters::default()
            };
            let data = task.inputs.iter().enumerate().filter_map(|(input, value)| {
                producers.get(value).map(|&(producer, output)| (producer, Some((output, input))))
            });
            let mut frames: SmallVec<[usize; 4]> = SmallVec::new();
            for (producer, ports) in data.chain(controls(task).into_iter().map(|producer| (producer, None))) {
                layout.tasks[producer].edges.push(Edge { consumer: position, ports, is_last: false });
                if producer >= position {
                    back_edges.push((producer, position));
                    continue;
                }
                frames.push(layout.tasks[producer].output_frame);
                *if is_merge && ports.is_some() { &mut counters.until_dead } else { &mut counters.missing } += 1;
            }
            let node = &nodes[task.node as usize];
            layout
                .add(position, task, node, &frames, counters, &mut frame_ids)
                .map_err(|error| blame(position, error))?;
        }
        if let Some(&(_, merge)) =
            back_edges.iter().find(|&&(next, merge)| layout.tasks[next].frame != layout.tasks[merge].frame)
        {
            return Err(blame(merge, error!(InvalidArgument, "its back edge comes from another loop")));
        }
        for (position, &(producer, output)) in
            fetches.iter().enumerate().filter_map(|(position, value)| Some((position, producers.get(value)?)))
        {
            if layout.tasks[producer].output_frame != ROOT {
                return Err(blame(producer, error!(InvalidArgument, "a tensor inside a loop cannot be fetched")));
            }
            layout.tasks[producer].fetches.push((output, position));
        }
        for (task, TaskLayout { edges, .. }) in tasks.iter().zip(&mut layout.tasks) {
            let mut is_seen = vec![false; task.output_dtypes.len()];
            for edge in edges.iter_mut().rev() {
                edge.is_last = edge.ports.is_some_and(|(output, _)| !std::mem::replace(&mut is_seen[output], true));
            }
        }
        Ok(layout)
    }

    fn add(
        &mut self,
        position: usize,
        task: &Task,
        node: &StepNode,
        input_frames: &[usize],
        counters: Counters,
        frame_ids: &mut HashMap<(usize, String), usize>,
    ) -> Result<()> {
        let frame = input_frames.first().copied().unwrap_or(ROOT);
        if let Some(&other) = input_frames.iter().find(|&&other| other != frame) {
            let [first, second] = [frame, other].map(|frame| &self.frames[frame].name);
            bail!(InvalidArgument, "its inputs come from different loops, {first:?} and {second:?}");
        }
        let output_frame = match task.body {
            Body::Flow(Flow::Enter { .. }) => {
                let (name, parallel): (String, usize) =
                    (node.attrs().get("frame_name")?, node.attrs().get("parallel_iterations")?);
                let child = *frame_ids.entry((frame, name.clone())).or_insert_with(|| {
                    let parallel_iterations = parallel.clamp(1, MOST_PARALLEL_ITERATIONS);
                    self.frames.push(Frame {
                        parent: frame,
                        name_hash: hash_of_name(&name),
                        name,
                        parallel_iterations,
                        ..Frame::default()
                    });
                    self.frames.len() - 1
                });
                self.frames[child].enter_count += 1;
                child
            }
            Body::Flow(flow @ (Flow::Exit | Flow::NextIteration)) => {
                ensure!(frame != ROOT, InvalidArgument, "the node is not inside a loop");
                self.frames[frame].exits.extend((flow == Flow::Exit).then_some(position));
                if flow == Flow::Exit { self.frames[frame].parent } else { frame }
            }
            _ => frame,
        };
        let (own, layout) = (&mut self.frames[frame], &mut self.tasks[position]);
        (layout.frame, layout.output_frame) = (frame, output_frame);
        (layout.counters, layout.first_input) = (own.counters.len(), own.input_count);
        own.counters.push(counters);
        own.input_count += task.inputs.len();
        Ok(())
    }
}
