//! Passes that make a step cheaper and change no bit of its results.
//!
//! They run before the accesses to variables are ordered, and never move a node past another, so that order stays the
//! same. A rewritten node still waits for all that it waited for, so every node that can fail or has an effect runs.

mod dead_nodes;
mod dump;
mod duplicates;
mod facts;
mod fold;
mod identities;
mod inline;
mod pass;
mod rewrite;
mod simplify;

pub(super) use dead_nodes::remove_dead_nodes;
use dump::Dump;
pub(super) use inline::inline_calls;
pub use pass::Pass;
use tensorweir_core::Result;

use super::{Planning, StepGraph, StepNode, clusters};

/// Identities go twice: they hide patterns from the passes between, and those leave new ones.
const SEQUENCE: [Pass; 7] =
    [Pass::Inline, Pass::Identities, Pass::Fold, Pass::Simplify, Pass::Identities, Pass::Duplicates, Pass::DeadNodes];

/// `caller` is the node that runs the step, if it is that of a function.
pub(super) fn optimize(mut step: StepGraph, caller: Option<&StepNode>, planning: &Planning) -> Result<StepGraph> {
    let options = &planning.options;
    let mut dump = options.dump_folder.as_deref().map(|folder| Dump::new(folder, caller));
    let mut show = |stage: &str, step: &StepGraph| dump.as_mut().map_or(Ok(()), |dump| dump.write(stage, step));
    show("start", &step)?;
    // Nothing checks the arguments of a function against their static shapes.
    let feeds_are_checked = caller.is_none();
    for pass in SEQUENCE.into_iter().filter(|pass| options.optimize && !options.disabled_passes.contains(pass)) {
        // XLA does all this itself, and what is meant for it must not be computed here instead.
        let is_for_xla = || step.nodes.iter().any(|node| clusters::is_bound_for_xla(node, planning));
        match pass {
            Pass::Identities | Pass::Fold | Pass::Simplify if is_for_xla() => continue,
            Pass::Inline => inline_calls(&mut step, planning),
            Pass::Identities => identities::bypass_identities(&mut step),
            Pass::Fold => fold::fold(&mut step, feeds_are_checked, planning),
            Pass::Simplify => simplify::simplify(&mut step, feeds_are_checked),
            Pass::Duplicates => duplicates::merge_duplicates(&mut step),
            Pass::DeadNodes => remove_dead_nodes(&mut step),
        }
        show(pass.name(), &step)?;
    }
    Ok(step)
}
