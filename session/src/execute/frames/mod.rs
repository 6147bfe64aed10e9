//! Scheduling for graphs with Switch, Merge and loop frames, in which a node may run many times or be dead.
//!
//! A Switch gives one of its outputs a value and makes the other *dead*. A node with a dead input does not run, and its
//! outputs are dead too, until a Merge picks a live input. Enter takes a value into a loop's *frame*, NextIteration
//! into the frame's next iteration, and Exit out again.

mod layout;
mod state;

pub(super) use layout::FrameLayout;
pub(super) use state::FrameState;
use tensorweir_core::Result;

use crate::plan::StepNode;

/// The ops that the scheduler carries out itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    Switch,
    Merge,
    Enter {
        is_constant: bool,
    },
    Exit,
    NextIteration,
    /// Runs whether or not its control inputs are dead.
    Trigger,
}

impl Flow {
    pub fn of(node: &StepNode) -> Result<Option<Flow>> {
        let name = node.op().name();
        Ok(Some(match name.strip_prefix("Ref").unwrap_or(name) {
            "Switch" => Flow::Switch,
            "Merge" => Flow::Merge,
            "Enter" => Flow::Enter { is_constant: node.attrs().get("is_constant")? },
            "Exit" => Flow::Exit,
            "NextIteration" => Flow::NextIteration,
            "ControlTrigger" => Flow::Trigger,
            _ => return Ok(None),
        }))
    }
}
