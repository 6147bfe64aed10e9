//! Which loop the outputs of each node are in.

use foldhash::HashMap;
use tensorweir_core::Result;

use crate::execute::Flow;
use crate::plan::StepGraph;

pub(super) struct Loop {
    pub name: String,
    pub parallel_iterations: i64,
    pub parent: Option<usize>,
    /// Its LoopCond node.
    pub condition: Option<usize>,
}

pub(super) struct Loops {
    pub all: Vec<Loop>,
    pub of_outputs: Vec<Option<usize>>,
}

impl Loops {
    pub fn of(step: &StepGraph) -> Result<Loops> {
        let (mut all, mut of_outputs): (Vec<Loop>, Vec<Option<usize>>) =
            (Vec::new(), Vec::with_capacity(step.nodes.len()));
        let mut by_name = HashMap::default();
        for (position, node) in step.nodes.iter().enumerate() {
            let own = node.predecessors().find_map(|earlier| *of_outputs.get(earlier)?);
            if let (Some(own), "LoopCond") = (own, node.op().name()) {
                all[own].condition = Some(position);
            }
            of_outputs.push(match Flow::of(node)? {
                Some(Flow::Enter { .. }) => {
                    let (name, parallel_iterations): (String, _) =
                        (node.attrs().get("frame_name")?, node.attrs().get("parallel_iterations")?);
                    Some(*by_name.entry((own, name.clone())).or_insert_with(|| {
                        all.push(Loop { name, parallel_iterations, parent: own, condition: None });
                        all.len() - 1
                    }))
                }
                Some(Flow::Exit) => own.and_then(|own| all[own].parent),
                _ => own,
            });
        }
        Ok(Loops { all, of_outputs })
    }
}
