//! Comparing gradients with finite differences.

use std::collections::BTreeSet;

use rand::Rng;
use rand::rngs::SmallRng;
use tensorweir::prelude::*;
use tensorweir::{PartialShape, Shape, weighted_gradients};

use crate::harness::{numbers, seeded};

/// A family's gradient cases. Each family has one function that lists them, which its own test runs with
/// [`GradientCheck::run`] and which `coverage.rs` only builds.
pub struct GradientCheck {
    rng: SmallRng,
    only_builds: bool,
    covered: BTreeSet<String>,
}

/// The range and shape of an input's random values.
#[derive(Clone)]
pub struct Sample {
    shape: Shape,
    range: std::ops::Range<f64>,
    dtype: DType,
}

/// `float64` values between -2 and 2.
pub fn any(shape: impl Into<Shape>) -> Sample {
    between(shape, -2.0, 2.0)
}

pub fn between(shape: impl Into<Shape>, low: f64, high: f64) -> Sample {
    Sample { shape: shape.into(), range: low..high, dtype: DType::F64 }
}

impl Sample {
    /// For an op that has no `float64` form. The check is then coarser.
    pub fn f32(self) -> Sample {
        Sample { dtype: DType::F32, ..self }
    }
}

type Function<'a> = &'a dyn for<'g> Fn(&[Output<'g>]) -> Output<'g>;

impl GradientCheck {
    pub fn run(cases: fn(&mut GradientCheck)) {
        cases(&mut GradientCheck { rng: seeded(7), only_builds: false, covered: BTreeSet::new() });
    }

    /// The op types whose gradient functions the cases call.
    pub fn coverage(cases: fn(&mut GradientCheck)) -> BTreeSet<String> {
        let mut check = GradientCheck { rng: seeded(7), only_builds: true, covered: BTreeSet::new() };
        cases(&mut check);
        check.covered
    }

    /// Checks the gradient of `function` for every input: once with static shapes, and once with only ranks known.
    #[track_caller]
    pub fn first_order(&mut self, inputs: &[Sample], function: impl for<'g> Fn(&[Output<'g>]) -> Output<'g>) {
        self.check(inputs, &function, 1);
    }

    /// Also checks the gradients of those gradients, which covers the ops that they are made of.
    #[track_caller]
    pub fn second_order(&mut self, inputs: &[Sample], function: impl for<'g> Fn(&[Output<'g>]) -> Output<'g>) {
        self.check(inputs, &function, 2);
    }

    #[track_caller]
    fn check(&mut self, inputs: &[Sample], function: Function<'_>, order: usize) {
        for is_static in [true, false] {
            let graph = tensorweir::graph();
            let shape = |input: &Sample| {
                if is_static { (&input.shape).into() } else { PartialShape::of_rank(input.shape.rank()) }
            };
            let mut xs: Vec<_> = inputs.iter().map(|input| placeholder(&graph, input.dtype, shape(input))).collect();
            let mut values: Vec<_> = inputs.iter().map(|input| self.draw(input)).collect();
            let mut ys = vec![function(&xs)];
            let session = Session::new(&graph).unwrap();
            session.run(&[], graph.initializer()).unwrap();
            for _ in 0..order {
                self.covered.extend(ops_between(&xs, &ys));
                ys = self.differentiate(&session, &ys, &mut xs, &mut values);
            }
        }
    }

    /// Checks the gradients of a randomly weighted sum of `ys`, and returns them. The weights become inputs too.
    #[track_caller]
    fn differentiate<'g>(
        &mut self,
        session: &Session,
        ys: &[Output<'g>],
        xs: &mut Vec<Output<'g>>,
        values: &mut Vec<Tensor>,
    ) -> Vec<Output<'g>> {
        let sources = xs.clone();
        let feeds = |xs: &[Output<'g>], values: &[Tensor]| -> Vec<Feed> {
            xs.iter().zip(values).map(|(x, v)| x.feed(v)).collect()
        };
        for (y, value) in ys.iter().zip(session.run(&feeds(xs, values), ys).unwrap()) {
            xs.push(placeholder(y.graph(), y.dtype(), y.shape()));
            values.push(self.draw(&Sample { dtype: y.dtype(), ..any(value.shape()) }));
        }
        let weighted: Vec<_> = ys.iter().copied().zip(xs[sources.len()..].iter().copied()).collect();
        let grads: Vec<_> = weighted_gradients(&weighted, &sources).unwrap().into_iter().map(Grad::to_dense).collect();
        assert!(grads.iter().any(Option::is_some), "no gradient reaches any input");
        let weights: Vec<f64> = values[sources.len()..].iter().flat_map(numbers).collect();
        let objective = |values: &[Tensor]| -> f64 {
            let results = session.run(&feeds(xs, values), ys).unwrap();
            results.iter().flat_map(numbers).zip(&weights).map(|(y, weight)| y * weight).sum()
        };
        let analytic = if self.only_builds { Vec::new() } else { session.run(&feeds(xs, values), &grads).unwrap() };
        for (input, analytic) in analytic.iter().enumerate() {
            let analytic = analytic.clone().unwrap_or_else(|| Tensor::zeros::<f64>(values[input].shape()));
            assert_eq!(analytic.shape(), values[input].shape(), "shape of the gradient of input {input} of {ys:?}");
            let is_coarse = xs.iter().any(|x| x.dtype() != DType::F64);
            let (step, tolerance) = if is_coarse { (2e-3, 2e-2) } else { (1e-6, 1e-5) };
            for (element, analytic) in numbers(&analytic).into_iter().enumerate() {
                let [above, below] = [step, -step].map(|step| objective(&nudged(values, input, element, step)));
                let numeric = (above - below) / (2.0 * step);
                let is_close = (analytic - numeric).abs() <= tolerance * numeric.abs().max(1.0);
                assert!(is_close, "{ys:?}, input {input}, element {element}: gradient {analytic}, measured {numeric}");
            }
        }
        grads.into_iter().flatten().collect()
    }

    fn draw(&mut self, sample: &Sample) -> Tensor {
        let fill = |cells: &mut [f64]| cells.fill_with(|| self.rng.random_range(sample.range.clone()));
        Tensor::build(&sample.shape, fill).unwrap().convert(sample.dtype).unwrap()
    }
}

fn placeholder(graph: &Graph, dtype: DType, shape: PartialShape) -> Output<'_> {
    graph.node_of("Placeholder").attr("dtype", dtype).attr("shape", shape).output()
}

fn nudged(values: &[Tensor], input: usize, element: usize, step: f64) -> Vec<Tensor> {
    let (mut values, mut cells) = (values.to_vec(), numbers(&values[input]));
    cells[element] += step;
    values[input] = Tensor::from_vec(values[input].shape(), cells).unwrap().convert(values[input].dtype()).unwrap();
    values
}

/// The op types on the floating-point paths from `xs` to `ys`.
fn ops_between<'g>(xs: &[Output<'g>], ys: &[Output<'g>]) -> Vec<String> {
    let can_vary =
        |tensor: &Output<'g>| tensor.dtype().is_float() || matches!(tensor.dtype(), DType::Resource | DType::Variant);
    let nodes = xs[0].graph().operations();
    let mut varying = xs.to_vec();
    for node in nodes.iter().filter(|node| !node.inputs().is_empty()) {
        if node.inputs().iter().any(|input| varying.contains(input)) {
            varying.extend(node.outputs().into_iter().filter(can_vary));
        }
    }
    let (mut reached, mut between) = (ys.to_vec(), Vec::new());
    for node in nodes.iter().rev() {
        if node.outputs().iter().any(|output| reached.contains(output) && varying.contains(output)) {
            reached.extend(node.inputs());
            between.push(node.op_type());
        }
    }
    between
}
