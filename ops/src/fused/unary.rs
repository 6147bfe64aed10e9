//! Several elementwise ops in one.

use super::chain::{Chain, FLOAT};
use super::part::Part;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&COMPOSITION, &SWISH, &MISH, &HASH_BUCKET];

static COMPOSITION: Op = Op::new("_UnaryOpsComposition")
    .inputs(&["x: T"])
    .outputs(&["y: T"])
    .attrs(&[FLOAT, Attr::strings("op_names")])
    .shape(|cx| Ok(vec![cx.input(0).clone()]))
    .kernel(|setup| kernel(setup, &setup.attr::<Vec<String>>("op_names")?))
    .lowering(|cx| lower(cx, &cx.attr::<Vec<String>>("op_names")?));

static MISH: Op = COMPOSITION
    .renamed("_MklFusedMish")
    .inputs(&["features: T"])
    .outputs(&["activations: T"])
    .attrs(&[FLOAT])
    .kernel(|setup| kernel(setup, &["Mish"]))
    .lowering(|cx| lower(cx, &["Mish"]));

static SWISH: Op = MISH
    .renamed("_MklSwish")
    .attrs(&[Attr::dtype_or("T", DTypes::FLOAT, DType::F32)])
    .kernel(|setup| kernel(setup, &["_MklSwish"]))
    .lowering(|cx| lower(cx, &["_MklSwish"]));

fn kernel(setup: &KernelSetup<'_>, names: &[impl AsRef<str>]) -> Result<Kernel> {
    let chain = Chain::new(names, setup.attrs(), 0)?;
    Ok(Kernel::single(move |cx| chain.run(cx.pool(), cx.take_input(0), std::iter::empty())))
}

fn lower<'b>(cx: &Lowering<'_, 'b>, names: &[impl AsRef<str>]) -> Result<hlo::Value<'b>> {
    Chain::new(names, cx.attrs(), 0)?.lower(cx, cx.input(0), &[])
}

static HASH_BUCKET: Op = COMPOSITION
    .renamed("_TensorToHashBucketFast")
    .inputs(&["input: T"])
    .outputs(&["output: int64"])
    .attrs(&[Attr::dtype("T", DTypes::INTEGER), Attr::int("num_buckets").at_least(1)])
    .kernel(|setup| {
        let (spell, hash) =
            (Part::new("AsString", setup.attrs())?, Part::new("StringToHashBucketFast", setup.attrs())?);
        Ok(Kernel::single(move |cx| hash.run(cx.pool(), [spell.run(cx.pool(), [cx.take_input(0)])?])))
    });
