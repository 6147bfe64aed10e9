//! What planning knows about one node and XLA.

use std::sync::Arc;

use tensorweir_core::graph::{Node, Origin};
use tensorweir_core::op::Attrs;
use tensorweir_xla::Accelerator;

use crate::SessionOptions;

/// How a master tells its tasks, whose placement is always soft, that a node must not leave its accelerator.
const IS_STRICT: &str = "_is_strict";

#[derive(Clone, Default)]
pub(crate) struct Marks {
    /// Whether XLA is to run it although it is on a CPU.
    pub is_jit: bool,
    /// Whether it is an error if it is on an accelerator that cannot run it.
    pub is_strict: bool,
    /// Whether it is in a function that a kernel calls by itself, where nothing is clustered.
    pub is_barred: bool,
    /// Why XLA cannot run it.
    pub refusal: Option<Arc<str>>,
    /// The inputs that must come from outside its cluster, since XLA needs their values to compile it.
    pub cut_inputs: Vec<usize>,
}

impl Marks {
    pub fn of_session(options: &SessionOptions) -> Marks {
        Marks { is_jit: options.jit, is_strict: !options.soft_placement, ..Marks::default() }
    }

    /// What the nodes in this one's functions start from.
    pub fn inherited(&self) -> Marks {
        Marks { refusal: None, cut_inputs: Vec::new(), ..*self }
    }

    pub fn for_node(&self, node: &Node) -> Marks {
        // A model that someone else has marked still runs where there is no plugin.
        let is_honoured =
            |&wants: &bool| !wants || matches!(node.origin, Origin::Code(_)) || Accelerator::for_jit().is_ok();
        let is_jit = node.wants_jit().filter(is_honoured).unwrap_or(self.is_jit);
        Marks { is_jit, is_strict: self.is_strict || node.attrs.value(IS_STRICT).is_some(), ..self.inherited() }
    }

    pub fn write_to(&self, attrs: &mut Attrs) {
        if self.is_strict {
            attrs.set(IS_STRICT, true);
        }
    }
}
