//! A node as the graph stores it.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::op::{Attrs, Known, Op};
use crate::{DType, DeviceSpec, Error, PartialShape};

/// A node's position in its graph. Inputs come before their consumers, but for the back edges of imported loops and
/// the inputs that a gradient adds to a loop.
pub type NodeId = usize;

/// One output of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Port {
    /// The producer.
    pub node: NodeId,
    /// Which of its outputs.
    pub index: usize,
}

/// What is known of an output before the graph runs.
#[derive(Clone, Debug)]
pub struct OutputInfo {
    /// The element type; for a reference, that of the variable.
    pub dtype: DType,
    /// False for an output of an unsupported op whose type no consumer reveals. `dtype` then means nothing.
    pub is_typed: bool,
    /// Whether this is a reference variable. At run time such an edge carries a handle.
    pub is_ref: bool,
    /// The static shape.
    pub shape: PartialShape,
    pub(crate) known: Option<Box<Known>>,
}

impl OutputInfo {
    pub(crate) const UNTYPED: OutputInfo =
        OutputInfo { dtype: DType::F32, is_typed: false, is_ref: false, shape: PartialShape::UNKNOWN, known: None };

    /// An output of which only the type is known.
    pub fn new(dtype: DType, is_ref: bool) -> OutputInfo {
        OutputInfo { dtype, is_typed: true, is_ref, shape: PartialShape::UNKNOWN, known: None }
    }

    /// The same output, with this much known of its value.
    #[must_use]
    pub fn knowing(self, known: Known) -> OutputInfo {
        OutputInfo { known: Some(Box::new(known)), ..self }
    }

    /// What is known of the value.
    pub fn known(&self) -> &Known {
        self.known.as_deref().unwrap_or(&Known::Nothing)
    }
}

/// Where a node came from.
#[derive(Clone, Debug)]
pub enum Origin {
    /// A line of the user's program.
    Code(&'static Location<'static>),
    /// An imported graph, with the name of its file if it had one.
    Import(Option<Arc<str>>),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Origin::Code(location) => write!(f, "built at {location}"),
            Origin::Import(Some(file)) => write!(f, "imported from {file}"),
            Origin::Import(None) => f.write_str("imported"),
        }
    }
}

/// Why an imported node cannot run. Only runs that need the node fail.
#[derive(Clone, Debug)]
pub struct Defect {
    /// The op type in the file, which may not be registered.
    pub op_name: String,
    /// The cause alone.
    pub error: Error,
}

/// A node. Once it is in a graph, the meaning of its outputs never changes.
#[derive(Clone, Debug)]
pub struct Node {
    /// The full name, unique in the graph.
    pub name: Arc<str>,
    /// The op. For an unregistered one, a stand-in.
    pub op: &'static Op,
    /// The attributes, with defaults filled in.
    pub attrs: Attrs,
    /// The data inputs.
    pub inputs: SmallVec<[Port; 2]>,
    /// The nodes that must end before this one starts.
    pub controls: Vec<NodeId>,
    /// The requested device.
    pub device: Arc<DeviceSpec>,
    /// The outputs.
    pub outputs: SmallVec<[OutputInfo; 1]>,
    /// Where the node came from.
    pub origin: Origin,
    /// Why the node cannot run.
    pub defect: Option<Box<Defect>>,
    /// Zero, or the number of the closure that built the node. Only its copy in a function runs.
    pub(crate) enclosure: u32,
    /// Bit `i` is set if input `i` must be a reference.
    pub(crate) ref_inputs: u64,
}

impl Node {
    /// The op type, registered or not.
    pub fn op_name(&self) -> &str {
        self.defect.as_ref().map_or(self.op.name(), |defect| &defect.op_name)
    }

    /// Whether the op takes this input as a reference, and not as the value behind one.
    pub fn takes_ref(&self, input: usize) -> bool {
        input < 64 && self.ref_inputs >> input & 1 == 1
    }

    /// Whether the node asks to be compiled by XLA, or asks not to be.
    pub fn wants_jit(&self) -> Option<bool> {
        let flag = |name| self.attrs.value(name).map(|value| *value == true.into());
        flag("_XlaMustCompile").filter(|&must| must).or(flag(JIT_ATTR))
    }

    /// The names of the nodes that this one must share a device with.
    pub fn colocated_with(&self) -> Vec<String> {
        if self.attrs.value(COLOCATION_ATTR).is_none() {
            return Vec::new();
        }
        let classes = self.attrs.get::<Vec<String>>(COLOCATION_ATTR).unwrap_or_default();
        classes.iter().filter_map(|class| class.strip_prefix(COLOCATION_PREFIX)).map(str::to_owned).collect()
    }
}

pub(crate) const JIT_ATTR: &str = "_XlaCompile";
pub(crate) const COLOCATION_ATTR: &str = "_class";
pub(crate) const COLOCATION_PREFIX: &str = "loc:@";
