//! How an op is described: signature, shape function, kernel, gradient and lowering, side by side.

mod attr;
mod attr_value;
mod gradient;
mod kernel;
mod kernel_context;
pub mod lowering;
mod registry;
mod shape_context;
pub(crate) mod signature;
mod stacked;

use std::fmt;

pub use attr::Attr;
pub use attr_value::{AttrValue, Attrs, FromAttr, OpaqueAttr};
pub use gradient::{Grad, GradientContext, IndexedSlices};
pub use kernel::{Done, Kernel, KernelBody, KernelSetup, catch_panic};
pub use kernel_context::{InputSlot, KernelContext};
pub use lowering::{Item, Lowering};
use lowering::{Lower, LowerFn, LowerOneFn};
pub use registry::Registry;
pub use shape_context::{Known, ShapeContext};

use crate::{PartialShape, Result, bail};

/// Gives the static shape of each output. Outputs left off the end are unknown.
pub type ShapeFn = fn(&ShapeContext<'_>) -> Result<Vec<PartialShape>>;
/// Says what is known, before the graph runs, about the value of the output with this index.
pub type KnownFn = fn(&ShapeContext<'_>, usize) -> Known;
/// Makes a node's kernel. It runs once per plan.
pub type KernelFn = fn(&KernelSetup<'_>) -> Result<Kernel>;
/// Builds the gradient of each input. Inputs left off the end have none.
pub type GradientFn = for<'g> fn(&GradientContext<'g>) -> Result<Vec<Grad<'g>>>;

/// One type of op. Declare it as a `static`, and add nodes of it with [`Graph::node`](crate::Graph::node).
///
/// Inputs and outputs are written as in TensorFlow: `"x: float32"`, `"x: T"` for a dtype attribute or a list of them,
/// `"values: N * T"` for `N` tensors, and `"ref: Ref(T)"` for a reference variable.
///
/// ```
/// use tensorweir_core::op::{Attr, Kernel, Op};
/// use tensorweir_core::Tensor;
///
/// static COUNT_ABOVE: Op = Op::new("CountAbove")
///     .inputs(&["x: float32"])
///     .outputs(&["count: int64"])
///     .attrs(&[Attr::float_or("limit", 0.0)])
///     .shape(|_| Ok(vec![[].into()]))
///     .kernel(|setup| {
///         let limit: f32 = setup.attr("limit")?;
///         Ok(Kernel::single(move |cx| {
///             Ok(Tensor::from(cx.input(0).as_slice::<f32>()?.iter().filter(|&&x| x > limit).count()))
///         }))
///     })
///     .no_gradient();
/// assert_eq!(COUNT_ABOVE.name(), "CountAbove");
/// ```
#[derive(Clone, Copy)]
pub struct Op {
    name: &'static str,
    pub(crate) inputs: &'static [&'static str],
    pub(crate) outputs: &'static [&'static str],
    pub(crate) attrs: &'static [Attr],
    pub(crate) shape: ShapeFn,
    pub(crate) known: Option<KnownFn>,
    kernel: KernelFn,
    gradient: Differentiation,
    lowering: Option<Lower>,
    is_lowered_when_empty: bool,
    stateful: bool,
    waits: bool,
    needs_no_other_node: bool,
    is_random: bool,
    only_reads: bool,
}

/// What [`Op::differentiation`] answers.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Differentiation {
    /// Differentiating through the op is an error.
    Missing,
    /// No gradient flows through the op, by its nature.
    Blocked,
    /// This function builds the gradient.
    By(GradientFn),
}

impl Op {
    /// An op with no inputs, outputs, attributes, kernel or gradient yet.
    pub const fn new(name: &'static str) -> Op {
        Op {
            name,
            inputs: &[],
            outputs: &[],
            attrs: &[],
            shape: |_| Ok(Vec::new()),
            known: None,
            kernel: |_| bail!(Unimplemented, "the op has no kernel"),
            gradient: Differentiation::Missing,
            lowering: None,
            is_lowered_when_empty: false,
            stateful: false,
            waits: false,
            needs_no_other_node: false,
            is_random: false,
            only_reads: false,
        }
    }

    /// The same op under another name, as a start for a sibling.
    pub const fn renamed(self, name: &'static str) -> Op {
        Op { name, ..self }
    }

    /// Sets the inputs.
    pub const fn inputs(self, inputs: &'static [&'static str]) -> Op {
        Op { inputs, ..self }
    }

    /// Sets the outputs.
    pub const fn outputs(self, outputs: &'static [&'static str]) -> Op {
        Op { outputs, ..self }
    }

    /// Sets the attributes. A node with any other is refused, unless its name starts with an underscore.
    pub const fn attrs(self, attrs: &'static [Attr]) -> Op {
        Op { attrs, ..self }
    }

    /// Sets the shape function.
    pub const fn shape(self, shape: ShapeFn) -> Op {
        Op { shape, ..self }
    }

    /// Lets shape functions further on see into the outputs. Small integer results of constants need no such help.
    pub const fn known(self, known: KnownFn) -> Op {
        Op { known: Some(known), ..self }
    }

    /// Sets the kernel factory. An op that began as a sibling of a standard one then no longer runs in XLA as that does.
    pub const fn kernel(self, kernel: KernelFn) -> Op {
        Op { kernel, lowering: None, ..self }
    }

    /// Sets the gradient.
    pub const fn gradient(self, gradient: GradientFn) -> Op {
        Op { gradient: Differentiation::By(gradient), ..self }
    }

    /// Declares that no gradient flows through the op, as for a comparison or a shape.
    pub const fn no_gradient(self) -> Op {
        Op { gradient: Differentiation::Blocked, ..self }
    }

    /// Sets how XLA computes the op's only output.
    #[doc(hidden)]
    pub const fn lowering(self, lowering: LowerOneFn) -> Op {
        Op { lowering: Some(Lower::One(lowering)), ..self }
    }

    /// Sets how XLA computes the op, whatever its outputs are.
    #[doc(hidden)]
    pub const fn lowering_all(self, lowering: LowerFn) -> Op {
        Op { lowering: Some(Lower::All(lowering)), ..self }
    }

    /// Has the lowering run even if all outputs are empty, since it checks the values of its inputs.
    #[doc(hidden)]
    pub const fn lowered_when_empty(self) -> Op {
        Op { is_lowered_when_empty: true, ..self }
    }

    #[doc(hidden)]
    pub fn is_lowered_when_empty(&self) -> bool {
        self.is_lowered_when_empty
    }

    /// Declares that the op has effects or depends on more than its inputs, so it is never computed ahead of time.
    /// An op that takes a resource or a reference is taken to change it, unless it [`only_reads`](Op::only_reads).
    pub const fn stateful(self) -> Op {
        Op { stateful: true, ..self }
    }

    /// Declares a stateful op that leaves the resources and references it takes unchanged.
    pub const fn only_reads(self) -> Op {
        Op { stateful: true, only_reads: true, ..self }
    }

    /// Declares a stateful op whose only state is its stream of random numbers, so it need not run if nothing uses it.
    #[doc(hidden)]
    pub const fn random(self) -> Op {
        Op { is_random: true, ..self.stateful() }
    }

    #[doc(hidden)]
    pub const fn is_random(&self) -> bool {
        self.is_random
    }

    /// Declares a stateful op whose kernel is [`Kernel::waiting`].
    pub const fn waits(self) -> Op {
        Op { stateful: true, waits: true, ..self }
    }

    /// Like [`waits`](Op::waits), for an op that waits for input and never for another node of its own run.
    #[doc(hidden)]
    pub const fn waits_for_input(self) -> Op {
        Op { needs_no_other_node: true, ..self.waits() }
    }

    #[doc(hidden)]
    pub const fn needs_no_other_node(&self) -> bool {
        self.needs_no_other_node
    }

    /// The op type, such as `MatMul`.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// The inputs and the outputs, as declared.
    pub const fn signature(&self) -> (&'static [&'static str], &'static [&'static str]) {
        (self.inputs, self.outputs)
    }

    /// The attributes, as declared.
    pub const fn declared_attrs(&self) -> &'static [Attr] {
        self.attrs
    }

    /// Whether and how gradients flow through the op.
    pub const fn differentiation(&self) -> Differentiation {
        self.gradient
    }

    /// See [`stateful`](Op::stateful).
    pub const fn is_stateful(&self) -> bool {
        self.stateful
    }

    /// See [`only_reads`](Op::only_reads).
    pub const fn is_read_only(&self) -> bool {
        self.only_reads || !self.stateful
    }

    /// See [`waits`](Op::waits).
    pub const fn may_wait(&self) -> bool {
        self.waits
    }

    /// Whether nodes of the op can be part of an XLA cluster.
    pub fn runs_in_xla(&self) -> bool {
        self.lowering.is_some() || self.is_control() || self.name == "WeirReplicate"
    }

    /// Whether the op is a call, a conditional or a loop, which the session carries out.
    #[doc(hidden)]
    pub fn is_control(&self) -> bool {
        let name = self.name.trim_start_matches("Stateless").trim_start_matches("Stateful");
        matches!(name, "PartitionedCall" | "If" | "Case" | "While")
    }

    #[doc(hidden)]
    pub fn lower<'b>(&self, cx: &Lowering<'_, 'b>) -> Result<Vec<Item<'b>>> {
        let outputs = catch_panic(|| match self.lowering {
            Some(Lower::One(lower)) => Ok(vec![lower(cx)?.into()]),
            Some(Lower::All(lower)) => lower(cx),
            None => bail!(Unimplemented, "the op has no lowering"),
        });
        // A stand-in for a mistake may be what has made the lowering fail.
        cx.builder().check().and(outputs)
    }

    #[doc(hidden)]
    pub fn make_kernel(&self, setup: &KernelSetup<'_>) -> Result<Kernel> {
        catch_panic(|| (self.kernel)(setup))
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({}) -> ({})", self.name, self.inputs.join(", "), self.outputs.join(", "))
    }
}
