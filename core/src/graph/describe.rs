//! The lines that an error gains about the node at fault.

use std::fmt::Write;

use super::{Node, Nodes};
use crate::op::AttrValue;
use crate::op::signature::expand;
use crate::{Error, Shape};

const MOST_INPUTS_SHOWN: usize = 6;

impl Nodes {
    /// Adds the node, its attributes and its inputs to an error.
    pub fn blame(&self, error: Error, node: &Node) -> Error {
        self.blame_with_shapes(error, node, &[])
    }

    /// Like [`blame`](Nodes::blame), with the actual shapes of those inputs for which they are at hand.
    pub fn blame_with_shapes(&self, error: Error, node: &Node, actual: &[Option<Shape>]) -> Error {
        let mut heading = format!("node {:?} (op {}", node.name, node.op_name());
        for (name, value) in node.attrs.iter().filter(|&(name, value)| is_telling(node, name, value)) {
            let _ = write!(heading, ", {name}={value}");
        }
        let mut error = error.at_node(&node.name).note(format!("{heading}), {}", node.origin));
        let args = expand(node.op.inputs, &node.attrs).unwrap_or_default();
        for (index, &port) in node.inputs.iter().enumerate().take(MOST_INPUTS_SHOWN) {
            let (info, source) = (self.output(port), &self[port.node]);
            let label = args.get(index).map_or_else(|| format!("input {index}"), |arg| arg.name.to_owned());
            let shape = match actual.get(index) {
                Some(Some(shape)) if !node.takes_ref(index) => shape.to_string(),
                _ => info.shape.to_string(),
            };
            let dtype = if info.is_typed { info.dtype.name() } else { "" };
            let origin =
                if let super::Origin::Code(_) = source.origin { format!(", {}", source.origin) } else { "".into() };
            error = error.note(format!("  {label}: {dtype}{shape} from {:?}{origin}", self.tensor_name(port)));
        }
        match node.inputs.len().saturating_sub(MOST_INPUTS_SHOWN) {
            0 => error,
            rest => error.note(format!("  and {rest} more inputs")),
        }
    }
}

/// Defaults, hints for the runtime, and types that the inputs show anyway would only lengthen the message.
fn is_telling(node: &Node, name: &str, value: &AttrValue) -> bool {
    let is_default = node.op.attr_named(name).and_then(|attr| attr.default_value()).as_ref() == Some(value);
    let types_an_input = node.op.inputs.iter().any(|input| input.ends_with(&format!(" {name}")));
    !name.starts_with('_') && !is_default && !types_an_input
}
