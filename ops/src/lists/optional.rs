//! Optionals: some tensors, or none. One branch of a conditional hands them to its gradient.

use tensorweir_core::Variant;

use super::list::variant_of;
use super::lowered::parts_of;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&NONE, &FROM_VALUE, &HAS_VALUE, &GET_VALUE];

#[derive(Clone)]
pub(crate) struct Optional(pub Option<smallvec::SmallVec<[Tensor; 1]>>);

/// In XLA an optional is a bundle: whether it has a value, and a bundle of its tensors or else an unset item.
fn lowered(values: Item<'_>) -> Vec<Item<'_>> {
    vec![Item::Bundle([Tensor::from(!matches!(values, Item::Unset)).into(), values].into())]
}

fn lowered_input<'a, 'b>(cx: &Lowering<'a, 'b>) -> Result<&'a [Item<'b>; 2]> {
    parts_of(&cx.items()[0]).try_into().map_err(|_| error!(Unimplemented, "the input is not an optional"))
}

static NONE: Op = Op::new("OptionalNone")
    .outputs(&["optional: variant"])
    .shape(shapes::scalars)
    .kernel(|_| Ok(Kernel::constant(Variant::new(Optional(None)).into())))
    .lowering_all(|_| Ok(lowered(Item::Unset)))
    .no_gradient();

static FROM_VALUE: Op = NONE
    .renamed("OptionalFromValue")
    .inputs(&["components: Toutput_types"])
    .attrs(&[Attr::dtypes("Toutput_types", DTypes::ANY)])
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let components = (0..cx.input_count()).map(|index| cx.take_input(index)).collect();
            Ok(Variant::new(Optional(Some(components))).into())
        }))
    })
    .lowering_all(|cx| Ok(lowered(Item::Bundle(cx.items().into()))))
    .gradient(|cx| {
        let (dtypes, shapes): (Vec<_>, Vec<_>) = cx.node().inputs().iter().map(|x| (x.dtype(), x.shape())).unzip();
        let get = cx.upstream(0).apply(&GET_VALUE).attr("output_types", dtypes).attr("output_shapes", shapes);
        Ok(get.all_outputs().into_iter().map(Grad::from).collect())
    });

static HAS_VALUE: Op = NONE
    .renamed("OptionalHasValue")
    .inputs(&["optional: variant"])
    .outputs(&["has_value: bool"])
    .kernel(|_| Ok(Kernel::single(|cx| Ok(variant_of(cx.input(0))?.get::<Optional>()?.0.is_some().into()))))
    .lowering_all(|cx| Ok(vec![lowered_input(cx)?[0].clone()]));

static GET_VALUE: Op = Op::new("OptionalGetValue")
    .inputs(&["optional: variant"])
    .outputs(&["components: output_types"])
    .attrs(&[Attr::dtypes("output_types", DTypes::ANY), Attr::shapes("output_shapes")])
    .shape(|cx| {
        let (shapes, count) = (cx.attr::<Vec<PartialShape>>("output_shapes")?, cx.output_count());
        ensure!(shapes.len() == count, InvalidArgument, "there are {} shapes for {count} types", shapes.len());
        Ok(shapes)
    })
    .kernel(|setup| {
        let dtypes: Vec<DType> = setup.attr("output_types")?;
        let shapes: Vec<PartialShape> = setup.attr("output_shapes")?;
        Ok(Kernel::new(move |cx| {
            let handle = cx.take_input(0);
            let Optional(Some(components)) = variant_of(&handle)?.get()? else {
                bail!(InvalidArgument, "the optional has no value");
            };
            let count = components.len();
            ensure!(count == dtypes.len(), InvalidArgument, "the optional has {count} tensors, not {}", dtypes.len());
            for (index, (value, (&dtype, shape))) in components.iter().zip(dtypes.iter().zip(&shapes)).enumerate() {
                let fits = value.dtype() == dtype && shape.admits(value.shape());
                ensure!(
                    fits,
                    InvalidArgument,
                    "tensor {index} is {}{}, not {dtype}{shape}",
                    value.dtype(),
                    value.shape()
                );
                cx.output(index, value.clone());
            }
            Ok(())
        }))
    })
    .lowering_all(lower_get)
    .gradient(|cx| {
        let grads = (0..cx.node().outputs().len()).map(|index| cx.upstream(index));
        Ok(vec![cx.graph().node(&FROM_VALUE).inputs(grads).output().into()])
    });

fn lower_get<'b>(cx: &Lowering<'_, 'b>) -> Result<Vec<Item<'b>>> {
    let [has_value, Item::Bundle(values)] = lowered_input(cx)? else {
        bail!(InvalidArgument, "the optional has no value")
    };
    if has_value.known() != Some(&true.into()) {
        cx.require(has_value.value(cx.builder()), "the optional has no value");
    }
    let shapes: Vec<PartialShape> = cx.attr("output_shapes")?;
    let fits = |(index, value): (usize, &Item<'b>)| {
        let kind = value.shape().map(|_| value.value(cx.builder()).kind());
        kind.is_none_or(|kind| kind.dtype == cx.output_dtype(index) && shapes[index].admits(&kind.shape))
    };
    let is_expected = values.len() == shapes.len() && values.iter().enumerate().all(fits);
    ensure!(is_expected, InvalidArgument, "the optional does not hold tensors of the expected types and shapes");
    Ok(values.to_vec())
}
