//! Running each node as it is built.

use std::cell::RefCell;
use std::sync::{Arc, mpsc};

use foldhash::HashMap;

use super::{Graph, Node, NodeId, Output, Port};
use crate::op::{Done, InputSlot, KernelBody, KernelContext, KernelSetup, Known, Op, Registry, catch_panic};
use crate::runtime::{Device, FlushDenormals, StepContext, ThreadPool};
use crate::{DType, Result, Tensor, error};

/// The value of every output so far. They all stay, so the graph is also a tape that gradients can use.
pub(super) struct Eager {
    device: Arc<Device>,
    values: RefCell<HashMap<Port, Tensor>>,
}

impl Graph {
    /// A graph whose nodes run at once, with their state on `device`.
    #[doc(hidden)]
    pub fn eager(registry: Arc<Registry>, device: Arc<Device>) -> Graph {
        Graph { eager: Some(Eager { device, values: RefCell::default() }), ..Graph::new(registry) }
    }

    /// Whether nodes run as they are built, as they do in a function that is called eagerly.
    pub fn is_eager(&self) -> bool {
        self.eager.is_some() && self.scope.borrow().enclosures.is_empty()
    }

    /// Runs a node that is about to get this id, if the graph is eager. Its static shapes become the actual ones.
    pub(super) fn run_if_eager(&self, id: NodeId, node: &mut Node) -> Result<()> {
        let Some(eager) = self.eager.as_ref().filter(|_| self.is_eager()) else { return Ok(()) };
        let input = |port| {
            eager.values.borrow().get(port).cloned().ok_or_else(|| error!(FailedPrecondition, "an input has no value"))
        };
        let inputs = node.inputs.iter().map(input).collect::<Result<_>>()?;
        let _mode = FlushDenormals::begin();
        let values = run_alone(node, inputs, &eager.device)?;
        for (index, (output, value)) in node.outputs.iter_mut().zip(values).enumerate() {
            if !matches!(value.dtype(), DType::Resource | DType::Variant) {
                (output.shape, output.known) = (value.shape().into(), Some(Box::new(Known::Value(value.clone()))));
            }
            eager.values.borrow_mut().insert(Port { node: id, index }, value);
        }
        Ok(())
    }
}

impl Output<'_> {
    /// The value, in a function that runs eagerly. Elsewhere only constants have one, and the rest is an error.
    pub fn value(self) -> Result<Tensor> {
        let port = self.port()?;
        let computed = self.graph.eager.as_ref().and_then(|eager| eager.values.borrow().get(&port).cloned());
        let remedy = "run it in a session, or call its function eagerly";
        computed
            .or_else(|| self.static_value())
            .ok_or_else(|| error!(FailedPrecondition, "{self:?} has no value yet; {remedy}"))
    }
}

pub(super) fn run_alone(node: &Node, inputs: Vec<Tensor>, device: &Device) -> Result<Vec<Tensor>> {
    let dtypes: Vec<_> =
        node.outputs.iter().map(|output| if output.is_ref { DType::Resource } else { output.dtype }).collect();
    node.op.run_once(&KernelSetup::new(&node.name, &node.attrs, device), inputs, &dtypes, ThreadPool::global())
}

impl Op {
    /// Makes a kernel and runs it once on this thread, for outputs of these types.
    #[doc(hidden)]
    pub fn run_once(
        &self,
        setup: &KernelSetup<'_>,
        inputs: Vec<Tensor>,
        dtypes: &[DType],
        pool: &ThreadPool,
    ) -> Result<Vec<Tensor>> {
        let (first_output, end) = (inputs.len() as u32, (inputs.len() + dtypes.len()) as u32);
        let mut slots: Vec<_> = inputs.into_iter().map(Some).chain(dtypes.iter().map(|_| None)).collect();
        let input_slots: Vec<_> = (0..first_output).map(|index| InputSlot { index, is_last_use: true }).collect();
        let output_slots: Vec<_> = (first_output..end).collect();
        let step = StepContext { pool, abort: None };
        let cx = &mut KernelContext::new(&mut slots, &input_slots, &output_slots, step);
        let outputs = match self.make_kernel(setup)?.into_body() {
            KernelBody::Constant(value) => vec![value],
            KernelBody::Immediate(run) => {
                catch_panic(|| run(cx))?;
                slots.into_iter().skip(first_output as usize).flatten().collect()
            }
            KernelBody::Waiting(start) => catch_panic(|| {
                let (sender, receiver) = mpsc::channel();
                start(cx, Done::new(move |outputs| _ = sender.send(outputs)));
                receiver.recv().map_err(|cause| error!(Internal, "{cause}"))?
            })?,
        };
        let fits = outputs.iter().map(Tensor::dtype).eq(dtypes.iter().copied());
        if fits { Ok(outputs) } else { Err(error!(Internal, "the kernel's results do not fit the op's outputs")) }
    }
}
