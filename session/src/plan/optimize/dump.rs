//! A step as text, with a line for each node.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use tensorweir_core::op::AttrValue;
use tensorweir_core::{Error, Result};

use crate::plan::{StepGraph, StepNode, Value};

const MOST_ELEMENTS_SHOWN: usize = 8;

/// The files of one step. They are named by numbers, since a node's name could lead out of the folder.
pub(super) struct Dump<'a> {
    folder: &'a Path,
    caller: Option<&'a StepNode>,
    number: usize,
    stages: usize,
}

impl<'a> Dump<'a> {
    pub fn new(folder: &'a Path, caller: Option<&'a StepNode>) -> Dump<'a> {
        // Sessions may share a folder.
        static STEPS: AtomicUsize = AtomicUsize::new(0);
        Dump { folder, caller, number: STEPS.fetch_add(1, Ordering::Relaxed), stages: 0 }
    }

    pub fn write(&mut self, stage: &str, step: &StepGraph) -> Result<()> {
        let path = self.folder.join(format!("{:04}-{}-{stage}.txt", self.number, self.stages));
        self.stages += 1;
        let heading = self.caller.map(|caller| format!("a function of {:?}", caller.name()));
        let lines = heading
            .into_iter()
            .chain(step.nodes.iter().map(|node| describe(step, node)))
            .chain(step.fetches.iter().map(|&fetch| format!("fetch {}", tensor_name(step, fetch))))
            .chain(step.targets.iter().map(|&target| format!("target {:?}", step.nodes[target].name())));
        let text: String = lines.map(|line| printable(&line) + "\n").collect();
        fs::create_dir_all(self.folder).and_then(|()| fs::write(&path, text)).map_err(|cause| Error::io(&path, &cause))
    }
}

fn describe(step: &StepGraph, node: &StepNode) -> String {
    let inputs = node.inputs.iter().map(|&input| tensor_name(step, input));
    let controls = node.controls.iter().map(|&control| format!("^{:?}", step.nodes[control].name()));
    let edges = inputs.chain(controls).collect::<Vec<_>>().join(", ");
    let mut line = format!("{:?} = {}({edges}) device={}", node.name(), node.op().name(), node.device);
    for (name, value) in node.attrs().iter().filter(|(name, _)| !name.starts_with('_')) {
        let _ = write!(line, " {name}={value}");
        if let AttrValue::Tensor(tensor) = value {
            let _ = write!(line, " {}", tensor.summary(MOST_ELEMENTS_SHOWN));
        }
    }
    line
}

fn tensor_name(step: &StepGraph, value: Value) -> String {
    match value {
        Value::Fed(position) => format!("fed {:?}", step.feeds[position].name()),
        Value::Output { node, index: 0 } => format!("{:?}", step.nodes[node].name()),
        Value::Output { node, index } => format!("{:?}:{index}", step.nodes[node].name()),
    }
}

fn printable(line: &str) -> String {
    let mut text = String::with_capacity(line.len());
    line.chars().for_each(|c| if c.is_control() { text.extend(c.escape_debug()) } else { text.push(c) });
    text
}
