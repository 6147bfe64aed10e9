//! The steps that a `fused_ops` attribute lists.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use tensorweir_core::runtime::ThreadPool;

use super::part::Part;
use crate::support::prelude::*;

pub(super) const FLOAT: Attr = Attr::dtype("T", DTypes::FLOAT);
pub(super) const FUSED_OPS: Attr = Attr::strings("fused_ops").or_empty();
pub(super) const EPSILON: Attr = Attr::float_or("epsilon", 1e-4);
pub(super) const ALPHA: Attr = Attr::float_or("leakyrelu_alpha", 0.2);

/// The ops that are used as they are, on the value so far.
const UNARY: &str = "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Exp Expm1 Floor Inv LeakyRelu Log Log1p Neg \
    Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sin Sinh Sqrt Square Tan Tanh";

/// What an op of a chain takes besides the value so far.
#[derive(Clone)]
enum With {
    Nothing,
    Constant(Tensor),
    /// The value from before the activation that this op is a part of.
    Start,
    /// The node's next arguments.
    Arguments(usize),
    /// The node's next argument, which may have further dimensions of size 1.
    Bias,
}

/// Kernels that each change one value and keep its shape, grouped by the listed op that they make up.
pub(super) struct Chain(Vec<Vec<(Part, With)>>);

impl Chain {
    pub fn new(names: &[impl AsRef<str>], node: &Attrs, argument_count: usize) -> Result<Chain> {
        let (attrs, mut needed, mut steps) = (part_attrs(node)?, 0, Vec::new());
        for name in names {
            let recipe = recipe(name.as_ref(), node.get("T")?)?;
            for (_, with) in &recipe {
                needed += if let With::Arguments(count) = with { *count } else { matches!(with, With::Bias).into() };
            }
            steps.push(recipe.into_iter().map(|(op, with)| Ok((Part::new(op, &attrs)?, with))).collect::<Result<_>>()?);
        }
        ensure!(
            needed == argument_count,
            InvalidArgument,
            "the fused ops take {needed} arguments, not {argument_count}"
        );
        Ok(Chain(steps))
    }

    pub fn run<'t>(
        &self,
        pool: &ThreadPool,
        mut value: Tensor,
        mut arguments: impl Iterator<Item = &'t Tensor>,
    ) -> Result<Tensor> {
        let shape = value.shape().clone();
        for step in &self.0 {
            let start = step.iter().any(|(_, with)| matches!(with, With::Start)).then(|| value.clone());
            for (part, with) in step {
                let others: smallvec::SmallVec<[Tensor; 1]> = match with {
                    With::Nothing => <_>::default(),
                    With::Constant(constant) => [constant.clone()].into(),
                    With::Start => start.iter().cloned().collect(),
                    With::Arguments(count) => arguments.by_ref().take(*count).cloned().collect(),
                    With::Bias => {
                        arguments.next().map(|it| it.clone().reshape([it.len()])).into_iter().collect::<Result<_>>()?
                    }
                };
                value = part.run(pool, [value].into_iter().chain(others))?;
            }
            require_unwidened(value.shape(), &shape)?;
        }
        Ok(value)
    }

    pub fn lower<'b>(
        &self,
        cx: &Lowering<'_, 'b>,
        first: hlo::Value<'b>,
        arguments: &[Item<'b>],
    ) -> Result<hlo::Value<'b>> {
        let (mut value, mut arguments) = (first, arguments.iter());
        for step in &self.0 {
            let start = value;
            for (part, with) in step {
                let mut inputs = vec![value.into()];
                match with {
                    With::Nothing => {}
                    With::Constant(constant) => inputs.push(constant.clone().into()),
                    With::Start => inputs.push(start.into()),
                    With::Arguments(count) => inputs.extend(arguments.by_ref().take(*count).cloned()),
                    With::Bias => {
                        let bias = arguments.next().map(|bias| bias.value(cx.builder()));
                        inputs.extend(bias.map(|bias| Item::from(bias.reshape([bias.len()]))));
                    }
                }
                value = part.lower(cx, &inputs)?;
            }
            require_unwidened(&value.shape(), &first.shape())?;
        }
        Ok(value)
    }
}

fn require_unwidened(after: &Shape, before: &Shape) -> Result<()> {
    ensure!(after == before, InvalidArgument, "an argument widens shape {before} to {after}");
    Ok(())
}

/// A fused node's attributes under the names that its parts know.
fn part_attrs(node: &Attrs) -> Result<Attrs> {
    let mut attrs = node.clone();
    let channels_first = node.get::<String>("data_format").is_ok_and(|format| format.starts_with("NC"));
    attrs.set("data_format", if channels_first { "NCHW" } else { "NHWC" });
    attrs.set("alpha", node.get::<f32>("leakyrelu_alpha").unwrap_or(0.2));
    attrs.set("U", node.get::<DType>("T")?);
    attrs.set("is_training", false);
    Ok(attrs)
}

fn recipe(name: &str, dtype: DType) -> Result<Vec<(&str, With)>> {
    let number = |value: f64| Tensor::from(value).convert(dtype).map(With::Constant);
    let (plus, times) = (|x| number(x).map(|x| ("AddV2", x)), |x| number(x).map(|x| ("Mul", x)));
    let (unary, times_start) = (|op| (op, With::Nothing), || ("Mul", With::Start));
    Ok(match name {
        "Identity" => Vec::new(),
        "BiasAdd" => vec![(name, With::Bias)],
        "Add" | "Mul" => vec![(name, With::Arguments(1))],
        "FusedBatchNorm" => vec![("FusedBatchNormV3", With::Arguments(4))],
        "GeluExact" => vec![times(FRAC_1_SQRT_2)?, unary("Erf"), plus(1.0)?, times(0.5)?, times_start()],
        "GeluApproximate" => vec![
            unary("Square"),
            times(0.044715)?,
            plus(1.0)?,
            times_start(),
            times(FRAC_2_SQRT_PI * FRAC_1_SQRT_2)?,
            unary("Tanh"),
            plus(1.0)?,
            times(0.5)?,
            times_start(),
        ],
        "_MklSwish" => vec![unary("Sigmoid"), times_start()],
        "Mish" => vec![unary("Softplus"), unary("Tanh"), times_start()],
        "_FusedHardSwish" => vec![plus(3.0)?, unary("Relu6"), times(1.0 / 6.0)?, times_start()],
        _ if UNARY.split_whitespace().any(|op| op == name) => vec![unary(name)],
        _ => bail!(Unimplemented, "the fused op {name:?} is not supported"),
    })
}
