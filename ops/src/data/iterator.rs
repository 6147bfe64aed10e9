//! The ops that hold a pass over a dataset in a session, and take its elements.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tensorweir_core::Variant;
use tensorweir_core::proto::PortableVariant;
use tensorweir_core::runtime::{CancelToken, ResourceHandle};

use super::engine::{Context, Function, Item, Next, Pass, Stage, on_own_thread, on_own_thread_until};
use super::spec::Spec;
use super::stages::prelude::{SHAPES, TYPES};
use crate::lists::Optional;
use crate::lists::pieces::handle_of;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[
    &ITERATOR,
    &ITERATOR.renamed("Iterator"),
    &ANONYMOUS,
    &ANONYMOUS.renamed("AnonymousIterator"),
    &ANONYMOUS_WITH_DELETER,
    &DELETE,
    &ONE_SHOT,
    &MAKE_ITERATOR,
    &GET_NEXT,
    &GET_NEXT.renamed("IteratorGetNextSync"),
    &GET_NEXT_AS_OPTIONAL,
    &TO_STRING_HANDLE,
    &FROM_STRING_HANDLE,
    &FROM_STRING_HANDLE.renamed("IteratorFromStringHandle"),
    &SERIALIZE,
    &DESERIALIZE,
    &STATISTICS,
];

/// Not TensorFlow's name, since neither can read the other's positions.
const POSITION_TYPE: &str = "tensorweir::Iterator";

#[derive(Default)]
struct IteratorCell(Mutex<Option<Arc<Pass>>>);

impl IteratorCell {
    fn of(handle: &Tensor) -> Result<&IteratorCell> {
        handle_of(handle)?.get()
    }

    fn pass(handle: &Tensor) -> Result<Arc<Pass>> {
        let (name, pass) = (handle_of(handle)?.name(), IteratorCell::of(handle)?.0.lock().clone());
        pass.ok_or_else(|| {
            error!(FailedPrecondition, "iterator {name:?} is not initialized; run its initializer first")
        })
    }

    fn replace(&self, pass: Option<Pass>) {
        let old = std::mem::replace(&mut *self.0.lock(), pass.map(Arc::new));
        old.inspect(|old| old.stop());
    }
}

impl Drop for IteratorCell {
    fn drop(&mut self) {
        self.replace(None);
    }
}

const fn handle_op(name: &'static str) -> Op {
    Op::new(name).outputs(&["handle: resource"]).shape(shapes::scalars).stateful().no_gradient()
}

pub(super) static ITERATOR: Op = handle_op("IteratorV2")
    .attrs(&[Attr::string("shared_name"), Attr::string("container"), TYPES, SHAPES])
    .kernel(|setup| Ok(Kernel::constant(setup.resource(IteratorCell::default)?.into())));

static ANONYMOUS: Op = handle_op("AnonymousIteratorV3").attrs(&[TYPES, SHAPES]).kernel(|setup| {
    let name = setup.name().to_owned();
    Ok(Kernel::single(move |_| Ok(ResourceHandle::new(&name, IteratorCell::default()).into())))
});

/// An iterator ends with its last handle here, so the deleter holds nothing.
static ANONYMOUS_WITH_DELETER: Op =
    ANONYMOUS.renamed("AnonymousIteratorV2").outputs(&["handle: resource", "deleter: variant"]).kernel(|setup| {
        let name = setup.name().to_owned();
        Ok(Kernel::new(move |cx| {
            set_outputs(
                cx,
                [Tensor::from(ResourceHandle::new(&name, IteratorCell::default())), Variant::new(()).into()],
            )
        }))
    });

static DELETE: Op = Op::new("DeleteIterator")
    .inputs(&["handle: resource", "deleter: variant"])
    .kernel(|_| Ok(Kernel::new(|cx| IteratorCell::of(cx.input(0)).map(|cell| cell.replace(None)))))
    .stateful()
    .no_gradient();

pub(super) static ONE_SHOT: Op = handle_op("OneShotIterator")
    .attrs(&[
        Attr::function("dataset_factory"),
        TYPES,
        SHAPES,
        Attr::string_or("container", ""),
        Attr::string_or("shared_name", ""),
    ])
    .kernel(|setup| {
        let factory = Function::of(setup, "dataset_factory")?.capturing(Vec::new());
        let handle = Tensor::from(setup.resource(IteratorCell::default)?);
        Ok(Kernel::single(move |cx| {
            let mut pass = IteratorCell::of(&handle)?.0.lock();
            if pass.is_none() {
                let stage = factory.stage(Vec::new(), &Context::new(&Default::default(), cx.cancellation()))?;
                *pass = Some(Arc::new(Pass::new(&stage)?));
            }
            Ok(handle.clone())
        }))
    });

pub(super) static MAKE_ITERATOR: Op = Op::new("MakeIterator")
    .inputs(&["dataset: variant", "iterator: resource"])
    .kernel(|_| {
        Ok(Kernel::new(|cx| {
            IteratorCell::of(cx.input(1))?.replace(Some(Pass::new(&Stage::of(cx.input(0))?)?));
            Ok(())
        }))
    })
    .stateful()
    .no_gradient();

pub(super) static GET_NEXT: Op = Op::new("IteratorGetNext")
    .inputs(&["iterator: resource"])
    .outputs(&["components: output_types"])
    .attrs(&[TYPES, SHAPES])
    .shape(Spec::shapes)
    .kernel(|setup| get_next(setup, |item| item.ok_or_else(|| error!(OutOfRange, "the end of the data was reached"))))
    .waits_for_input()
    .no_gradient();

static GET_NEXT_AS_OPTIONAL: Op = GET_NEXT
    .renamed("IteratorGetNextAsOptional")
    .outputs(&["optional: variant"])
    .shape(shapes::scalars)
    .kernel(|setup| get_next(setup, |item| Ok(vec![Variant::new(Optional(item.map(Into::into))).into()])));

fn get_next(setup: &KernelSetup<'_>, outputs: fn(Option<Item>) -> Result<Vec<Tensor>>) -> Result<Kernel> {
    let spec = Arc::new(Spec::of(setup.attrs())?);
    Ok(Kernel::waiting(move |cx, done| {
        let spec = Arc::clone(&spec);
        let answer = move |next: Next| {
            done.finish(next.and_then(|item| item.map(|item| spec.checked(item)).transpose()).and_then(outputs))
        };
        match IteratorCell::pass(cx.input(0)) {
            Ok(pass) => pass.ask(&cx.cancellation(), answer),
            Err(error) => answer(Err(error)),
        }
    }))
}

/// The iterators of a device that have been given a string handle.
#[derive(Default)]
struct Directory(Mutex<HashMap<Bytes, ResourceHandle>>);

pub(super) static TO_STRING_HANDLE: Op = handle_op("IteratorToStringHandle")
    .inputs(&["resource_handle: resource"])
    .outputs(&["string_handle: string"])
    .kernel(|setup| {
        let directory = setup.device_state::<Directory>()?;
        Ok(Kernel::single(move |cx| {
            let handle = IteratorCell::of(cx.input(0)).and_then(|_| handle_of(cx.input(0)))?;
            let key = Bytes::from(format!("iterator {}", handle.name()));
            directory.0.lock().insert(key.clone(), handle.clone());
            Ok(key.into())
        }))
    })
    .only_reads();

pub(super) static FROM_STRING_HANDLE: Op = handle_op("IteratorFromStringHandleV2")
    .inputs(&["string_handle: string"])
    .outputs(&["resource_handle: resource"])
    .attrs(&[TYPES.or_empty(), SHAPES.or_empty()])
    .kernel(|setup| {
        let directory = setup.device_state::<Directory>()?;
        Ok(Kernel::single(move |cx| {
            let key: Bytes = cx.input(0).scalar()?;
            let handle = directory.0.lock().get(&key).cloned().map(Tensor::from);
            handle.ok_or_else(|| {
                error!(InvalidArgument, "{key:?} is not the string handle of an iterator on this device")
            })
        }))
    })
    .only_reads();

pub(super) static SERIALIZE: Op = Op::new("SerializeIterator")
    .inputs(&["resource_handle: resource"])
    .outputs(&["serialized: variant"])
    .attrs(&[Attr::int_or("external_state_policy", 0)])
    .shape(|_| Ok(vec![PartialShape::of_rank(1)]))
    .kernel(|_| {
        Ok(Kernel::waiting(|cx, done| {
            let pass = IteratorCell::pass(cx.input(0));
            // The pipeline may never come to rest, and then only dropping its iterator ends the wait.
            on_own_thread_until(&cx.cancellation(), done, move || {
                let (type_name, metadata) = (POSITION_TYPE.to_owned(), pass?.position()?);
                let position = Variant::new(PortableVariant { type_name, metadata, tensors: Vec::new() });
                Ok(vec![Tensor::from(position).reshape([1])?])
            });
        }))
    })
    .waits_for_input()
    .no_gradient();

pub(super) static DESERIALIZE: Op = Op::new("DeserializeIterator")
    .inputs(&["resource_handle: resource", "serialized: variant"])
    .kernel(|_| {
        Ok(Kernel::waiting(|cx, done| {
            let (handle, saved, run) = (cx.take_input(0), cx.take_input(1), cx.cancellation());
            on_own_thread(done, move || restore(&handle, &saved, &run).map(|()| Vec::new()));
        }))
    })
    .waits_for_input()
    .no_gradient();

fn restore(handle: &Tensor, saved: &Tensor, run: &CancelToken) -> Result<()> {
    let position = saved.as_slice()?.first().and_then(|variant| PortableVariant::of(variant, POSITION_TYPE).ok());
    let Some(position) = position else {
        bail!(InvalidArgument, "this is no position that tensorweir saved; those of TensorFlow cannot be restored here")
    };
    let pass = Pass::resumed(IteratorCell::pass(handle)?.stage(), position.metadata.clone())?;
    if !run.is_cancelled() {
        IteratorCell::of(handle)?.replace(Some(pass));
    }
    Ok(())
}

/// Our own op, which TensorFlow does not have.
pub(super) static STATISTICS: Op = Op::new("WeirIteratorStatistics")
    .inputs(&["iterator: resource"])
    .outputs(&["labels: string", "numbers: uint64", "times: uint64"])
    .kernel(|_| {
        Ok(Kernel::new(|cx| {
            let tensors = IteratorCell::pass(cx.input(0))?.statistics().to_tensors()?;
            tensors.into_iter().enumerate().for_each(|(index, tensor)| cx.output(index, tensor));
            Ok(())
        }))
    })
    .only_reads()
    .no_gradient();
