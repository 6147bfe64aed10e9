//! Batch, layer and instance normalization.

use tensorweir_core::runtime::ThreadPool;

use super::chain::{ALPHA, Chain, EPSILON, FLOAT, FUSED_OPS};
use super::part::Part;
use crate::nn::batch_norm::NORM_V3;
use crate::nn::layout::FORMAT_2D;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&BATCH_NORM, &LAYER_NORM, &INSTANCE_NORM];

static BATCH_NORM: Op = NORM_V3
    .renamed("_FusedBatchNormEx")
    .inputs(&["x: T", "scale: U", "offset: U", "mean: U", "variance: U", "side_input: num_side_inputs * T"])
    .attrs(&[
        Attr::dtype("T", DTypes::of(&[DType::F32, DType::F16, DType::BF16])),
        Attr::dtype("U", DTypes::of(&[DType::F32])),
        EPSILON,
        Attr::float_or("exponential_avg_factor", 1.0),
        Attr::int_or("num_side_inputs", 0).at_least(0),
        Attr::choice_or("activation_mode", &["Identity", "Relu"], "Identity"),
        FORMAT_2D,
        Attr::flag("is_training", true),
    ])
    .kernel(|setup| {
        let (norm, chain) = batch_parts(setup.attrs())?;
        Ok(Kernel::new(move |cx| {
            for (index, output) in norm.run_all(cx.pool(), cx.inputs().take(5).cloned())?.into_iter().enumerate() {
                let output = if index == 0 { chain.run(cx.pool(), output, cx.inputs().skip(5))? } else { output };
                cx.output(index, output);
            }
            Ok(())
        }))
    })
    .lowering_all(|cx| {
        let ((norm, chain), (own, sides)) = (batch_parts(cx.attrs())?, cx.items().split_at(5));
        let mut outputs = norm.lower_all(cx, own)?;
        outputs[0] = chain.lower(cx, outputs[0].value(cx.builder()).convert(cx.output_dtype(0)), sides)?.into();
        Ok(outputs)
    })
    .no_gradient();

fn batch_parts(attrs: &Attrs) -> Result<(Part, Chain)> {
    let (sides, activation): (usize, String) = (attrs.get("num_side_inputs")?, attrs.get("activation_mode")?);
    let norm = Part::new("FusedBatchNormV3", attrs)?;
    Ok((norm, Chain::new(&["Add", &activation][usize::from(sides == 0)..], attrs, sides)?))
}

static LAYER_NORM: Op = Op::new("_MklLayerNorm")
    .inputs(&["x: T", "scale: T", "offset: T"])
    .outputs(&["y: T"])
    .attrs(&[FLOAT, Attr::float_or("epsilon", 1e-3)])
    .shape(|cx| Ok(vec![cx.input(0).clone()]))
    .kernel(|setup| {
        let norm = Standardizer::new(setup.attrs(), &[-1])?;
        let chain = Chain::new(&["Mul", "Add"], setup.attrs(), 2)?;
        Ok(Kernel::single(move |cx| chain.run(cx.pool(), norm.run(cx.pool(), cx.input(0))?, cx.inputs().skip(1))))
    })
    .lowering(|cx| {
        let standardized = Standardizer::new(cx.attrs(), &[-1])?.lower(cx)?;
        Chain::new(&["Mul", "Add"], cx.attrs(), 2)?.lower(cx, standardized, &cx.items()[1..])
    });

static INSTANCE_NORM: Op = LAYER_NORM
    .renamed("_MklFusedInstanceNorm")
    .inputs(&["x: T", "gamma: T", "beta: T"])
    .attrs(&[FLOAT, FUSED_OPS, EPSILON, ALPHA, Attr::ints("reduction_axes")])
    .kernel(|setup| {
        let (norm, chain, after_channels) = instance_parts(setup.attrs())?;
        Ok(Kernel::single(move |cx| {
            let per_channel = |values: &Tensor| values.clone().reshape(channel_shape(values.len(), after_channels));
            let arguments = [per_channel(cx.input(1))?, per_channel(cx.input(2))?];
            chain.run(cx.pool(), norm.run(cx.pool(), cx.input(0))?, arguments.iter())
        }))
    })
    .lowering(|cx| {
        let (norm, chain, after_channels) = instance_parts(cx.attrs())?;
        let per_channel = |values: hlo::Value<'_>| channel_shape(values.len(), after_channels);
        let arguments = [cx.input(1), cx.input(2)].map(|values| values.reshape(per_channel(values)).into());
        chain.lower(cx, norm.lower(cx)?, &arguments)
    });

/// Also gives the number of axes after the channels, which come either last or before all the reduced axes.
fn instance_parts(attrs: &Attrs) -> Result<(Standardizer, Chain, usize)> {
    let axes: Vec<i64> = attrs.get("reduction_axes")?;
    let names = [vec!["Mul".to_owned(), "Add".to_owned()], attrs.get("fused_ops")?].concat();
    Ok((
        Standardizer::new(attrs, &axes)?,
        Chain::new(&names, attrs, 2)?,
        if axes.contains(&1) { 0 } else { axes.len() },
    ))
}

fn channel_shape(channels: usize, axes_after: usize) -> Shape {
    [channels].into_iter().chain(std::iter::repeat_n(1, axes_after)).collect()
}

/// Gives values a mean of 0 and a variance of 1 along some axes.
struct Standardizer {
    parts: [Part; 6],
    axes: Tensor,
    epsilon: Tensor,
}

impl Standardizer {
    fn new(node: &Attrs, axes: &[i64]) -> Result<Standardizer> {
        let mut attrs = node.clone();
        attrs.set("keep_dims", true);
        attrs.set("Tidx", DType::I64);
        let part = |op| Part::new(op, &attrs);
        let parts = [part("Mean")?, part("Sub")?, part("Square")?, part("AddV2")?, part("Rsqrt")?, part("Mul")?];
        let epsilon = Tensor::from(node.get::<f32>("epsilon")?).convert(node.get("T")?)?;
        Ok(Standardizer { parts, axes: axes.into(), epsilon })
    }

    fn run(&self, pool: &ThreadPool, x: &Tensor) -> Result<Tensor> {
        let [mean, subtract, square, add, rsqrt, multiply] = &self.parts;
        let centered = subtract.run(pool, [x.clone(), mean.run(pool, [x.clone(), self.axes.clone()])?])?;
        let variance = mean.run(pool, [square.run(pool, [centered.clone()])?, self.axes.clone()])?;
        let inverse = rsqrt.run(pool, [add.run(pool, [variance, self.epsilon.clone()])?])?;
        multiply.run(pool, [centered, inverse])
    }

    /// Of the node's first input.
    fn lower<'b>(&self, cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
        let (x, mean) =
            (cx.wide(0), |x: hlo::Value<'b>| self.parts[0].lower(cx, &[x.into(), self.axes.clone().into()]));
        let centered = x - mean(x)?.widened();
        let variance = mean(centered * centered)?.widened() + cx.builder().constant(&self.epsilon).widened();
        Ok((centered * variance.rsqrt()).convert(cx.output_dtype(0)))
    }
}
