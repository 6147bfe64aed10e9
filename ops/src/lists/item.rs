//! Ops that make lists, measure them, and read or change one item.

use super::list::{List, spelled_out};
use super::lowered::LoweredList;
use super::pieces::count_of;
use super::statics::*;
use crate::array::zeros_like;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] =
    &[&EMPTY, &RESERVE, &PUSH_BACK, &POP_BACK, &GET_ITEM, &SET_ITEM, &RESIZE, &LENGTH, &ELEMENT_SHAPE];

pub(super) static EMPTY: Op = MAKER
    .renamed("EmptyTensorList")
    .inputs(&["element_shape: shape_type", "max_num_elements: int32"])
    .outputs(&["handle: variant"])
    .known(new_contents::<0>)
    .kernel(|setup| {
        let dtype = setup.attr("element_dtype")?;
        Ok(Kernel::single(move |cx| {
            Ok(List { most_items: limit_of(cx.input(1))?, ..List::new(dtype, cx.input(0), 0)? }.into_handle())
        }))
    })
    .lowering_all(|cx| {
        let mut list = LoweredList::new(cx, 0, 0)?;
        list.facts.limit = limit_of(cx.constant(1)?)?;
        Ok(list.into_outputs())
    })
    .no_gradient();

fn limit_of(max_num_elements: &Tensor) -> Result<Option<usize>> {
    int_of(max_num_elements, "max_num_elements").map(|most| (most != -1).then_some(most.max(0) as usize))
}

pub(super) static RESERVE: Op = EMPTY
    .renamed("TensorListReserve")
    .inputs(&["element_shape: shape_type", "num_elements: int32"])
    .kernel(|setup| {
        let dtype = setup.attr("element_dtype")?;
        Ok(Kernel::single(move |cx| {
            Ok(List::new(dtype, cx.input(0), count_of(cx.input(1), "num_elements")?)?.into_handle())
        }))
    })
    .lowering_all(|cx| Ok(LoweredList::new(cx, 0, count_of(cx.constant(1)?, "num_elements")?)?.into_outputs()));

/// A kernel that changes its first input, in place unless something else holds it, and passes it on.
pub(super) fn changing(
    change: impl Fn(&mut List, &mut KernelContext<'_>) -> Result<()> + Send + Sync + 'static,
) -> Result<Kernel> {
    Ok(Kernel::single(move |cx| {
        let mut handle = cx.take_input(0);
        change(List::of_mut(&mut handle)?, cx)?;
        Ok(handle)
    }))
}

/// The lowering that goes with [`changing`].
pub(super) fn changed<'a, 'b>(
    cx: &'a Lowering<'a, 'b>,
    change: impl FnOnce(&mut LoweredList<'a, 'b>) -> Result<()>,
) -> Result<Vec<Item<'b>>> {
    let mut list = LoweredList::input(cx)?;
    change(&mut list).map(|()| list.into_outputs())
}

/// A kernel whose first output is read from a list of the node's `element_dtype`.
pub(super) fn reading(
    setup: &KernelSetup<'_>,
    read: impl Fn(&List, &KernelContext<'_>) -> Result<Tensor> + Send + Sync + 'static,
) -> Result<Kernel> {
    let dtype = setup.attr("element_dtype")?;
    Ok(Kernel::single(move |cx| {
        let list = List::of(cx.input(0))?;
        list.check_dtype(dtype)?;
        read(list, cx)
    }))
}

pub(super) static PUSH_BACK: Op = CHANGER
    .renamed("TensorListPushBack")
    .inputs(&["input_handle: variant", "tensor: element_dtype"])
    .kernel(|_| changing(|list, cx| list.push(cx.take_input(1))))
    .lowering_all(|cx| changed(cx, |list| list.push(&cx.items()[1])))
    .gradient(|cx| {
        let pop = cx.upstream(0).apply(&POP_BACK).input(shape_after(cx.input(1), 0));
        Ok(pop.attrs_like(cx.node()).outputs::<2>().map(Grad::from).into())
    });

pub(super) static POP_BACK: Op = CHANGER
    .renamed("TensorListPopBack")
    .inputs(&["input_handle: variant", "element_shape: int32"])
    .outputs(&["output_handle: variant", "tensor: element_dtype"])
    .shape(|cx| Ok(vec![PartialShape::SCALAR, read_shape(cx, 1)?]))
    .kernel(|setup| {
        let dtype = setup.attr("element_dtype")?;
        changing(move |list, cx| {
            list.check_dtype(dtype)?;
            let Some(item) = list.items.pop() else { bail!(InvalidArgument, "cannot pop from an empty list") };
            let item = list.read(item, cx.input(1), std::iter::empty())?;
            cx.output(1, item);
            Ok(())
        })
    })
    .lowering_all(|cx| {
        let mut list = LoweredList::input(cx)?;
        let item = list.pop(1)?;
        Ok([list.into_outputs(), vec![item]].concat())
    })
    .gradient(|cx| {
        let rest = cx.upstream_grad(0).to_dense().unwrap_or_else(|| unset_like(cx.output(0), cx.output(1).dtype()));
        Ok(vec![rest.apply(&PUSH_BACK).input(cx.upstream(1)).output().into()])
    });

pub(super) static GET_ITEM: Op = Op::new("TensorListGetItem")
    .inputs(&["input_handle: variant", "index: int32", "element_shape: Tshape"])
    .outputs(&["item: element_dtype"])
    .attrs(&[ELEMENT_DTYPE, Attr::dtype_or("Tshape", DTypes::INDEX, DType::I32)])
    .shape(|cx| Ok(vec![read_shape(cx, 2)?]))
    .kernel(|setup| {
        reading(setup, |list, cx| {
            let item = list.items.get(list.position(int_of(cx.input(1), "index")?)?);
            list.read(item.cloned(), cx.input(2), list.items.values())
        })
    })
    .lowering_all(|cx| LoweredList::input(cx).and_then(|list| Ok(vec![list.get(list.positions(1)?, 2)?])))
    .gradient(|cx| {
        let unset = unset_like(cx.input(0), cx.output(0).dtype());
        Ok(vec![unset.apply(&SET_ITEM).input(cx.input(1)).input(cx.upstream(0)).output().into()])
    });

const GROWS: &str = "resize_if_index_out_of_bounds";

pub(super) static SET_ITEM: Op = CHANGER
    .renamed("TensorListSetItem")
    .inputs(&["input_handle: variant", "index: int32", "item: element_dtype"])
    .attrs(&[ELEMENT_DTYPE, Attr::flag(GROWS, false)])
    .kernel(|setup| {
        let grows: bool = setup.attr(GROWS)?;
        changing(move |list, cx| {
            let index = int_of(cx.input(1), "index")?;
            let position = if grows && index >= 0 { index as usize } else { list.position(index)? };
            list.set(position, cx.take_input(2))
        })
    })
    .lowering_all(|cx| {
        changed(cx, |list| {
            if cx.attr(GROWS)? {
                list.reach(1)?;
            }
            list.set(list.positions(1)?, &cx.items()[2])
        })
    })
    .gradient(|cx| {
        let (grad, index, item, grows) = (cx.upstream(0), cx.input(1), cx.input(2), cx.attr::<bool>(GROWS)?);
        // Built first, so that it has read the list by the time that the other node changes it.
        let own = cx.if_wanted(2, || {
            grad.apply(&GET_ITEM).input(index).input(shape_after(item, 0)).attrs_like(cx.node()).output()
        });
        let rest = cx.if_wanted(0, || {
            let rest = grad.apply(&SET_ITEM).input(index).input(zeros_shaped_like(item)).output();
            if grows { resized_like(rest, cx.input(0)) } else { rest }
        });
        Ok(vec![rest, Grad::Absent, own])
    });

static RESIZE: Op = CHANGER
    .renamed("TensorListResize")
    .inputs(&["input_handle: variant", "size: int32"])
    .attrs(&[])
    .kernel(|_| changing(|list, cx| count_of(cx.input(1), "size").map(|len| list.items.resize(len))))
    .lowering_all(|cx| changed(cx, |list| list.resize(count_of(cx.constant(1)?, "size")?)))
    .gradient(|cx| Ok(vec![resized_like(cx.upstream(0), cx.input(0)).into()]));

pub(super) static LENGTH: Op = Op::new("TensorListLength")
    .inputs(&["input_handle: variant"])
    .outputs(&["length: int32"])
    .shape(shapes::scalars)
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let len = List::of(cx.input(0))?.items.len();
            Ok(i32::try_from(len).map_err(|_| error!(InvalidArgument, "length {len} does not fit int32"))?.into())
        }))
    })
    .lowering_all(|cx| Ok(vec![LoweredList::input(cx)?.len]))
    .no_gradient();

static ELEMENT_SHAPE: Op = LENGTH
    .renamed("TensorListElementShape")
    .outputs(&["element_shape: shape_type"])
    .attrs(&[SHAPE_TYPE])
    .shape(|cx| Ok(held_shape(cx)?.rank().map(|rank| PartialShape::new([rank])).into_iter().collect()))
    .known(|cx, _| match held_shape(cx).as_ref().map(PartialShape::dims) {
        Ok(Some(dims)) => Known::Ints(dims.iter().map(|dim| dim.get().map(|size| size as i64)).collect()),
        _ => Known::Nothing,
    })
    .kernel(|setup| {
        let dtype = setup.attr("shape_type")?;
        Ok(Kernel::single(move |cx| spelled_out(&List::of(cx.input(0))?.item_shape).convert(dtype)))
    })
    .lowering_all(|cx| {
        Ok(vec![spelled_out(&LoweredList::input(cx)?.facts.item_shape).convert(cx.output_dtype(0))?.into()])
    });

/// The `element_shape` of a list, as a constant if all of it is known.
pub(super) fn element_shape(list: Output<'_>) -> Output<'_> {
    match list.known() {
        Known::Contents(_, shape) if shape.to_shape().is_some() => list.graph().constant(spelled_out(&shape)),
        _ => list.apply(&ELEMENT_SHAPE).attr("shape_type", DType::I32).output(),
    }
}

/// A list as long as `list` with no item set, which stands for zeros.
pub(super) fn unset_like(list: Output<'_>, dtype: DType) -> Output<'_> {
    element_shape(list).apply(&RESERVE).input(list.apply(&LENGTH).output()).attr("element_dtype", dtype).output()
}

pub(super) fn resized_like<'g>(list: Output<'g>, model: Output<'g>) -> Output<'g> {
    list.apply(&RESIZE).input(model.apply(&LENGTH).output()).output()
}

/// Zeros that need no more of `tensor` than its shape, so that a loop's backward pass need not keep it.
pub(super) fn zeros_shaped_like(tensor: Output<'_>) -> Output<'_> {
    match Tensor::try_zeros(tensor.dtype(), []) {
        Ok(zero) if tensor.dtype().is_float() => crate::array::fill(tensor.graph(), shape_after(tensor, 0), zero),
        _ => zeros_like(tensor),
    }
}
