//! The code that runs a node.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use super::{Attrs, FromAttr, KernelContext};
use crate::graph::FunctionBody;
use crate::runtime::{Device, ResourceHandle, Routine, RoutineMaker};
use crate::{Result, Tensor, error};

/// What a kernel factory sees: the node, and the state of the device that it is placed on.
pub struct KernelSetup<'a> {
    name: &'a str,
    attrs: &'a Attrs,
    device: &'a Device,
    routines: Option<&'a RoutineMaker<'a>>,
    /// A bit for each of the first inputs.
    steady_inputs: u8,
}

impl<'a> KernelSetup<'a> {
    #[doc(hidden)]
    pub fn new(name: &'a str, attrs: &'a Attrs, device: &'a Device) -> KernelSetup<'a> {
        KernelSetup { name, attrs, device, routines: None, steady_inputs: 0 }
    }

    pub(super) fn with_attrs(&self, attrs: &'a Attrs) -> KernelSetup<'a> {
        KernelSetup::new(self.name, attrs, self.device)
    }

    #[doc(hidden)]
    pub fn with_routines(self, routines: &'a RoutineMaker<'a>) -> KernelSetup<'a> {
        KernelSetup { routines: Some(routines), ..self }
    }

    #[doc(hidden)]
    pub fn with_steady_inputs(self, flags: impl Iterator<Item = bool>) -> KernelSetup<'a> {
        KernelSetup {
            steady_inputs: (0..u8::BITS).zip(flags).map(|(input, flag)| u8::from(flag) << input).sum(),
            ..self
        }
    }

    /// Whether an input is likely to be the same tensor in each run. That is a hint, and no promise.
    #[doc(hidden)]
    pub fn is_steady(&self, input: usize) -> bool {
        input < u8::BITS as usize && self.steady_inputs >> input & 1 == 1
    }

    /// Plans a function for the kernel to call.
    #[doc(hidden)]
    pub fn routine(&self, function: &FunctionBody) -> Result<Arc<dyn Routine>> {
        self.routines.ok_or_else(|| error!(Unimplemented, "the op runs a function, which needs a session"))?(function)
    }

    /// The one `T` that all nodes on the device share.
    #[doc(hidden)]
    pub fn device_state<T: Any + Default + Send + Sync>(&self) -> Result<Arc<T>> {
        // No node has such a name.
        self.device.node_state(&format!("<{}>", std::any::type_name::<T>()), T::default)
    }

    /// The node's name.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// The node's attributes.
    pub fn attrs(&self) -> &'a Attrs {
        self.attrs
    }

    /// One attribute, as [`Attrs::get`] reads it.
    pub fn attr<T: FromAttr>(&self, name: &str) -> Result<T> {
        self.attrs.get(name)
    }

    /// State of this node alone, made on first use. It lasts as long as the session, and all plans share it.
    pub fn state<T: Any + Send + Sync>(&self, create: impl FnOnce() -> T) -> Result<Arc<T>> {
        self.device.node_state(self.name, create)
    }

    /// The object that the node's `container` and `shared_name` attributes name, made on first use.
    /// Without a shared name it goes by the node's name, and on a server it then ends with the session.
    pub fn resource<T: Any + Send + Sync>(&self, create: impl FnOnce() -> T) -> Result<ResourceHandle> {
        self.resource_shared_if(self.attr("use_node_name_sharing").unwrap_or(false), create)
    }

    /// Like [`resource`](KernelSetup::resource), but the node's name may serve as a shared one, as a variable's does.
    #[doc(hidden)]
    pub fn resource_shared_if<T: Any + Send + Sync>(
        &self,
        shares_by_node: bool,
        create: impl FnOnce() -> T,
    ) -> Result<ResourceHandle> {
        let text = |attr| self.attr::<String>(attr).unwrap_or_default();
        let (name, is_shared) = match &*text("shared_name") {
            "" => (self.name.to_owned(), shares_by_node),
            // TensorFlow 2 marks a resource that is not to be shared with this name.
            "cd2c89b7-88b7-44c8-ad83-06c2a9158347" => (self.name.to_owned(), false),
            shared_name => (shared_name.to_owned(), true),
        };
        self.device.resource(&text("container"), &name, is_shared, create)
    }
}

/// The code that runs one node. Several runs may call it at once. A panic in it fails that run with `Internal`.
pub struct Kernel(KernelBody);

type Immediate = dyn Fn(&mut KernelContext<'_>) -> Result<()> + Send + Sync;
type Waiting = dyn Fn(&mut KernelContext<'_>, Done) + Send + Sync;

#[doc(hidden)]
pub enum KernelBody {
    Constant(Tensor),
    Immediate(Box<Immediate>),
    Waiting(Box<Waiting>),
}

impl Kernel {
    /// A kernel that sets each output with [`KernelContext::output`].
    pub fn new(run: impl Fn(&mut KernelContext<'_>) -> Result<()> + Send + Sync + 'static) -> Kernel {
        Kernel(KernelBody::Immediate(Box::new(run)))
    }

    /// A kernel that returns its only output.
    pub fn single(run: impl Fn(&mut KernelContext<'_>) -> Result<Tensor> + Send + Sync + 'static) -> Kernel {
        Kernel::new(move |cx| {
            let result = run(cx)?;
            cx.output(0, result);
            Ok(())
        })
    }

    /// A kernel whose only output never changes. It costs a run nothing.
    pub fn constant(value: Tensor) -> Kernel {
        Kernel(KernelBody::Constant(value))
    }

    /// A kernel that returns at once, and hands its outputs to [`Done`] later from any thread.
    pub fn waiting(start: impl Fn(&mut KernelContext<'_>, Done) + Send + Sync + 'static) -> Kernel {
        Kernel(KernelBody::Waiting(Box::new(start)))
    }

    #[doc(hidden)]
    pub fn into_body(self) -> KernelBody {
        self.0
    }
}

type Continuation = Box<dyn FnOnce(Result<Vec<Tensor>>) + Send>;

/// The end of a [`Kernel::waiting`] call. Dropping it unused fails the run, so a lost one cannot cause a hang.
pub struct Done(Option<Continuation>);

impl Done {
    #[doc(hidden)]
    pub fn new(continuation: impl FnOnce(Result<Vec<Tensor>>) + Send + 'static) -> Done {
        Done(Some(Box::new(continuation)))
    }

    /// Delivers all outputs, or the failure.
    pub fn finish(mut self, outputs: Result<Vec<Tensor>>) {
        if let Some(continuation) = self.0.take() {
            continuation(outputs);
        }
    }
}

impl Drop for Done {
    fn drop(&mut self) {
        if let Some(continuation) = self.0.take() {
            continuation(Err(error!(Internal, "the kernel ended without a result")));
        }
    }
}

/// Turns a panic in an op's code into an `Internal` error.
#[doc(hidden)]
#[inline]
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        if payload.downcast_ref::<std::io::Error>().is_some_and(|cause| cause.kind() == std::io::ErrorKind::OutOfMemory)
        {
            return Err(error!(ResourceExhausted, "not enough memory for the op's temporary buffers"));
        }
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(error!(Internal, "the op panicked: {}", text.unwrap_or("no message")))
    })
}
