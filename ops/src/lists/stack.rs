//! Stacks, on which a loop of Switch and Merge nodes leaves values for its gradient.

use parking_lot::Mutex;
use tensorweir_core::runtime::ResourceHandle;

use super::pieces::handle_of;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&STACK, &PUSH, &POP, &CLOSE];

struct Stack {
    dtype: DType,
    most_items: usize,
    /// Absent once the stack is closed.
    items: Mutex<Option<Vec<Tensor>>>,
}

impl Stack {
    fn of(handle: &Tensor) -> Result<&Stack> {
        handle_of(handle)?.get()
    }

    fn change<T>(&self, dtype: DType, change: impl FnOnce(&mut Vec<Tensor>) -> Result<T>) -> Result<T> {
        ensure!(dtype == self.dtype, InvalidArgument, "the stack holds {}, not {dtype}", self.dtype);
        change(self.items.lock().as_mut().ok_or_else(|| error!(InvalidArgument, "the stack is closed"))?)
    }
}

const ELEM_TYPE: Attr = Attr::dtype("elem_type", DTypes::ANY);

static STACK: Op = Op::new("StackV2")
    .inputs(&["max_size: int32"])
    .outputs(&["handle: resource"])
    .attrs(&[ELEM_TYPE, Attr::string_or("stack_name", "")])
    .shape(shapes::scalars)
    .kernel(|setup| {
        let (name, dtype) = (setup.name().to_owned(), setup.attr("elem_type")?);
        Ok(Kernel::single(move |cx| {
            let most_items = int_of(cx.input(0), "max_size")?.try_into().unwrap_or(usize::MAX);
            Ok(ResourceHandle::new(&name, Stack { dtype, most_items, items: Mutex::new(Some(Vec::new())) }).into())
        }))
    })
    .stateful()
    .no_gradient();

/// Everything is in main memory already, so `swap_memory` has nothing to do.
static PUSH: Op = STACK
    .renamed("StackPushV2")
    .inputs(&["handle: resource", "elem: T"])
    .outputs(&["output: T"])
    .attrs(&[Attr::dtype("T", DTypes::ANY), Attr::flag("swap_memory", false)])
    .shape(|cx| Ok(vec![cx.input(1).clone()]))
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let item = cx.take_input(1);
            let stack = Stack::of(cx.input(0))?;
            stack.change(item.dtype(), |items| {
                ensure!(items.len() < stack.most_items, InvalidArgument, "the stack is full at {} items", items.len());
                items.push(item.clone());
                Ok(item)
            })
        }))
    });

static POP: Op = Op::new("StackPopV2")
    .inputs(&["handle: resource"])
    .outputs(&["elem: elem_type"])
    .attrs(&[ELEM_TYPE])
    .kernel(|setup| {
        let dtype = setup.attr("elem_type")?;
        let pop = |items: &mut Vec<Tensor>| items.pop().ok_or_else(|| error!(InvalidArgument, "the stack is empty"));
        Ok(Kernel::single(move |cx| Stack::of(cx.input(0))?.change(dtype, pop)))
    })
    .stateful()
    .no_gradient();

static CLOSE: Op = POP
    .renamed("StackCloseV2")
    .outputs(&[])
    .attrs(&[])
    .kernel(|_| Ok(Kernel::new(|cx| Stack::of(cx.input(0)).map(|stack| *stack.items.lock() = None))));
