//! The executor for plans that gain nothing from running nodes side by side: a loop over the tasks, with no atomics.

use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;

use crossbeam_utils::CachePadded;
use smallvec::SmallVec;
use tensorweir_core::op::{InputSlot, KernelContext, catch_panic};
use tensorweir_core::runtime::StepContext;
use tensorweir_core::{Result, Tensor};
use thread_local::ThreadLocal;

use super::stretch::{self, Stretch};
use super::{Body, Feeds, Limits, Program, Task};

type Frame = Box<[Option<Tensor>]>;

/// Values live in the slots of a frame. Feeds and constants have the slots of their own numbers; the others are reused
/// as values die, which keeps the frame in the cache.
pub(super) struct StraightLine {
    instructions: Vec<Instruction>,
    slot_count: usize,
    fetch_slots: Vec<u32>,
    /// The frame of each thread's last run, which holds the constants and nothing else.
    idle_frames: ThreadLocal<CachePadded<Cell<Option<Frame>>>>,
}

struct Instruction {
    inputs: SmallVec<[InputSlot; 2]>,
    outputs: SmallVec<[u32; 4]>,
    /// The slots whose values die with this task.
    freed: SmallVec<[u32; 4]>,
    /// If row-wise tasks start here, where they end, and their stretch once large tensors have come.
    stretch: Option<Box<(usize, OnceLock<Stretch>)>>,
}

impl StraightLine {
    pub fn new(tasks: &[Task], fetches: &[u32], constants: Range<usize>, value_count: usize) -> StraightLine {
        let mut uses_left = vec![0_u32; value_count];
        let uses = tasks.iter().flat_map(|task| &task.inputs).chain(fetches).map(|&value| value as usize);
        uses.chain(constants.clone()).for_each(|value| uses_left[value] += 1);
        let mut slot_of: Vec<u32> = (0..value_count as u32).collect();
        let (mut slot_count, mut vacant) = (constants.end as u32, Vec::new());
        let mut instruction = |task: &Task| {
            // A value that a task takes twice must stay in place, so only a sole remaining use may move it.
            let input = |&value: &u32| InputSlot {
                index: slot_of[value as usize],
                is_last_use: uses_left[value as usize] == 1,
            };
            let inputs = task.inputs.iter().map(input).collect();
            let mut freed = SmallVec::new();
            for value in task.inputs.iter().map(|&value| value as usize) {
                uses_left[value] -= 1;
                freed.extend((uses_left[value] == 0).then_some(slot_of[value]));
            }
            for value in task.outputs().map(|value| value as usize) {
                slot_of[value] = vacant.pop().unwrap_or_else(|| {
                    slot_count += 1;
                    slot_count - 1
                });
                freed.extend((uses_left[value] == 0).then_some(slot_of[value]));
            }
            vacant.extend(freed.iter().copied());
            Instruction {
                inputs,
                outputs: task.outputs().map(|value| slot_of[value as usize]).collect(),
                freed,
                stretch: None,
            }
        };
        StraightLine {
            instructions: tasks.iter().map(&mut instruction).collect(),
            slot_count: slot_count as usize,
            fetch_slots: fetches.iter().map(|&value| slot_of[value as usize]).collect(),
            idle_frames: ThreadLocal::new(),
        }
    }

    pub fn with_stretches(mut self, ranges: Vec<Range<usize>>) -> StraightLine {
        ranges
            .into_iter()
            .for_each(|range| self.instructions[range.start].stretch = Some(Box::new((range.end, OnceLock::new()))));
        self
    }

    /// Gives the number of tasks that it has run, if it has.
    #[inline(never)]
    fn run_stretch(&self, program: &Program, start: usize, frame: &mut Frame) -> Option<usize> {
        let (end, stretch) = self.instructions[start].stretch.as_deref()?;
        let slots = |task: usize| {
            let Instruction { inputs, outputs, freed, .. } = &self.instructions[task];
            (&inputs[..], &outputs[..], &freed[..])
        };
        let results = stretch.get_or_init(|| Stretch::new(program, start..*end, slots)).run(program, frame)?;
        self.instructions[start..*end]
            .iter()
            .flat_map(|done| &done.freed)
            .for_each(|&slot| frame[slot as usize] = None);
        results.into_iter().for_each(|(slot, result)| frame[slot as usize] = Some(result));
        Some(end - start)
    }

    pub fn run(&self, program: &Program, feeds: Feeds<'_>, limits: &Limits) -> Result<Vec<Tensor>> {
        let constants = program.feeds.len()..program.feeds.len() + program.constants.len();
        let idle = self.idle_frames.get_or_default();
        let mut frame = idle.take().unwrap_or_else(|| {
            let mut frame = vec![None; self.slot_count];
            frame[constants.clone()].iter_mut().zip(&program.constants).for_each(|(slot, c)| *slot = Some(c.clone()));
            frame.into()
        });
        frame[..constants.start].iter_mut().enumerate().for_each(|(position, slot)| *slot = Some(feeds(position)));
        let step = StepContext { pool: &program.pool, abort: None };
        let mut rest = program.tasks.iter().zip(&self.instructions);
        while let Some((task, Instruction { inputs, outputs, freed, stretch })) = rest.next() {
            if limits.are_reached() {
                return Err(limits.error(&format!("before node {:?}", program.node_of(task).name())));
            }
            if stretch.is_some()
                && stretch::is_large(&frame, inputs)
                && let Some(count) = self.run_stretch(program, program.tasks.len() - rest.len() - 1, &mut frame)
            {
                rest.nth(count - 2);
                continue;
            }
            let outcome = catch_panic(|| {
                let cx = &mut KernelContext::new(&mut frame, inputs, outputs, step);
                match &task.body {
                    Body::Immediate(kernel) => kernel(cx)?,
                    Body::Nested(nested) => nested.run_in(cx, limits)?,
                    Body::Launch(launch) => launch.run_in(cx, limits)?,
                    _ => unreachable!("plans that wait or branch have no straight line"),
                }
                outputs
                    .iter()
                    .enumerate()
                    .try_for_each(|(index, &slot)| task.check_output(index, &frame[slot as usize]))
            });
            if let Err(error) = outcome {
                return Err(program.blame(error, task, inputs.iter().map(|input| &frame[input.index as usize])));
            }
            freed.iter().for_each(|&slot| frame[slot as usize] = None);
        }
        let results = self.fetch_slots.iter().filter_map(|&slot| frame[slot as usize].clone()).collect();
        let leftovers = self.fetch_slots.iter().map(|&slot| slot as usize).filter(|slot| !constants.contains(slot));
        leftovers.chain(0..constants.start).for_each(|slot| frame[slot] = None);
        idle.set(Some(frame));
        Ok(results)
    }
}
