//! The lowerings of arithmetic, optimizers and random ops.

use tensorweir::ops::{Order, ScanOptions, Side};
use tensorweir::xla::replicate;
use tensorweir::{Code, random};

use super::*;

const EDGES: [f64; 16] =
    [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 2.0, 3.0, -20.25, 40.0, 1e-30, 300.7, -3e9, INFINITY, -INFINITY, f64::NAN];
const INFINITY: f64 = f64::INFINITY;

/// Gives constants to the program as feeds, so that they are not computed ahead of it.
struct Fed<'g> {
    graph: &'g Graph,
    feeds: Vec<Feed>,
}

impl<'g> Fed<'g> {
    fn new(graph: &'g Graph) -> Self {
        Fed { graph, feeds: Vec::new() }
    }

    fn of(&mut self, value: impl Into<Tensor>) -> Output<'g> {
        let value = value.into();
        let node = self.graph.node_of("Placeholder").attr("dtype", value.dtype());
        let input = node.attr("shape", tensorweir::PartialShape::from(value.shape())).output();
        self.feeds.push(input.feed(value));
        input
    }

    fn check(&self, fetches: &[Output<'g>]) {
        assert_as_on_host(self.graph, &[&self.feeds, &self.feeds], fetches);
    }

    /// Holds each element to its own size, so that a huge one hides no other.
    fn check_each(&self, fetches: &[(&str, Output<'g>)]) {
        let outputs: Vec<_> = fetches.iter().map(|fetch| ops::cast(fetch.1, DType::F64)).collect();
        let expected = Session::new(self.graph).unwrap().run(&self.feeds, &outputs).unwrap();
        let (found, report) =
            reported(&Session::with_options(self.graph, &jit()).unwrap(), &self.feeds, &outputs).unwrap();
        assert!(report.host_ops().is_empty(), "{report}");
        let mut faults = Vec::new();
        for ((found, expected), (name, fetch)) in found.iter().zip(&expected).zip(fetches) {
            let [found, expected] = [found, expected].map(|values| values.to_vec::<f64>().unwrap());
            let typed = |x: f64| {
                if fetch.dtype().is_float() { Tensor::from(x).convert(fetch.dtype()).unwrap() } else { x.into() }
            };
            let differing =
                found.into_iter().zip(expected).enumerate().filter(|&(_, (a, b))| !are_close(&typed(a), &typed(b)));
            faults.extend(
                differing.map(|(at, (a, b))| format!("{name} of {} at {at} is {a:e}, not {b:e}", fetch.dtype())),
            );
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}

fn applied<'a, 'g>(names: &'a str, inputs: &[Output<'g>]) -> Vec<(&'a str, Output<'g>)> {
    let node = |name| inputs.iter().fold(inputs[0].graph().node_of(name), |node, &input| node.input(input));
    names.split_whitespace().map(|name| (name, node(name).output())).collect()
}

#[test]
#[ignore = "needs the CPU plugin"]
fn functions_of_floats_at_their_edges() {
    const UNARY: &str = "Sign Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Tanh Sigmoid Round Sin Tan Asin Acos Atan Sinh \
        Cosh Asinh Acosh Atanh Erf Erfc Erfinv Ndtri Lgamma Digamma IsInf";
    const BINARY: &str =
        "Pow Maximum Minimum FloorDiv FloorMod TruncateDiv Mod DivNoNan MulNoNan Xlogy Atan2 NextAfter";
    const OF_GAMMA: &str = "Zeta Polygamma Igamma Igammac IgammaGradA RandomGammaGrad";
    let g = tensorweir::graph();
    let mut fed = Fed::new(&g);
    let (double, single) = (fed.of(EDGES), fed.of(EDGES.map(|x| x as f32)));
    let mut fetches = applied(OF_GAMMA, &[ops::expand_dims(double, 1), double]);
    for x in [double, single] {
        fetches.extend([applied(UNARY, &[x]), applied(BINARY, &[ops::expand_dims(x, 1), x])].concat());
    }
    let targets = [DType::I8, DType::U8, DType::I32, DType::U32, DType::U64, DType::Bool, DType::F16];
    fetches.extend(targets.map(|dtype| ("Cast", ops::cast(single, dtype))));
    fetches.push(("Rounding", ops::cast(ops::cast(single, DType::BF16), DType::F32)));
    fed.check_each(&fetches);
}

#[test]
#[ignore = "needs the CPU plugin"]
fn integers_wrap_and_round_as_on_the_host() {
    let g = tensorweir::graph();
    let mut fed = Fed::new(&g);
    let (x, y) = (fed.of([[i32::MIN], [-7], [0], [3], [i32::MAX]]), fed.of([-1, -2, 2, 100, i32::MIN]));
    let pairs = applied("Div FloorDiv FloorMod Mod LeftShift RightShift SquaredDifference", &[x, y]);
    let powers = [ops::pow(x, fed.of([0, 1, 5, 64, 1 << 30])), ops::pow(x, 67), ops::mean(x), ops::abs(x)];
    fed.check(&Vec::from_iter(pairs.into_iter().map(|pair| pair.1).chain(powers)));
}

#[test]
#[ignore = "needs the CPU plugin"]
fn rankings_scans_and_segments() {
    let g = tensorweir::graph();
    let mut fed = Fed::new(&g);
    let x = fed.of([[1.0, -f32::NAN, 0.0, -0.0, 1.0, f32::INFINITY], [-0.0, 0.0, -2.0, 0.0, -2.0, -1.0]]);
    let (long, ids) = (fed.of(Vec::from_iter((0..3000).map(|n| (n * 37 % 101) as f32 / 50.0))), fed.of([-1, 2]));
    let (values, positions) = ops::top_k(x, 4);
    let backward = ScanOptions::default().exclusive(true).reverse(true);
    let fetches = [
        ops::reciprocal(values),
        positions,
        ops::argsort(long, 0, Order::Ascending),
        ops::argsort(ops::cast(long, DType::U8), 0, Order::Descending),
        ops::argmax(x, 1),
        ops::argmin(x, 1),
        ops::reduce_max(x, 1),
        ops::reduce_min(x, 0),
        ops::nth_element(x, fed.of(1), Order::Descending),
        ops::in_top_k(x, fed.of([0, 5]), fed.of(4)),
        ops::searchsorted(ops::sort(long, 0, Order::Ascending), x, Side::Right),
        ops::cumsum_with(long, 0, backward),
        ops::cumulative_logsumexp_with(long, 0, backward),
        ops::unsorted_segment_max(x, ids, 3),
        ops::segment_mean(x, [2, 2]),
        ops::segment_min(x, [0, 2]),
        ops::histogram_fixed_width(long, [0.5f32, 1.5], 7),
        ops::bincount(positions, 5),
    ];
    fed.check(&fetches);
}

#[test]
#[ignore = "needs the CPU plugin"]
fn products_and_their_gradients() -> Result<()> {
    let g = tensorweir::graph();
    let mut fed = Fed::new(&g);
    let numbers = fed.of(Vec::from_iter((0..36).map(|n| (n * 7 % 11) as f32 - 5.0)));
    let (a, b) = (ops::reshape(numbers, [4, 1, 3, 3]), ops::reshape(numbers, [2, 3, 6]));
    let mut fetches = vec![ops::matmul(a, b), ops::einsum("aeii->iai", &[a])];
    fetches
        .extend(["...ij,...jk->...ki", "aeii,bik->kab", "aeij,bik->"].map(|equation| ops::einsum(equation, &[a, b])));
    for result in fetches.clone() {
        fetches.push(tensorweir::gradients(ops::sum(ops::square(result)), &[numbers])?[0].to_dense().unwrap());
    }
    fetches.extend(
        [DType::BF16, DType::F16, DType::I8].map(|dtype| ops::matmul(ops::cast(a, dtype), ops::cast(b, dtype))),
    );
    fed.check(&fetches);
    Ok(())
}

/// The op, its number of variables, and its scalars before and after the gradient.
const UPDATES: [(&str, usize, &[f32], &[f32]); 11] = [
    ("Momentum", 2, &[0.1], &[0.9]),
    ("KerasMomentum", 2, &[0.1], &[0.9]),
    ("Adagrad", 2, &[0.1], &[]),
    ("AdagradV2", 2, &[0.1, 0.01], &[]),
    ("Adadelta", 3, &[0.1, 0.9, 0.01], &[]),
    ("RMSProp", 3, &[0.1, 0.9, 0.5, 0.01], &[]),
    ("CenteredRMSProp", 4, &[0.1, 0.9, 0.5, 2.0], &[]),
    ("Ftrl", 3, &[], &[0.1, 0.3, 0.2, -0.5]),
    ("FtrlV2", 3, &[], &[0.1, 0.3, 0.2, 0.1, -0.25]),
    ("ProximalGradientDescent", 1, &[0.1, 0.3, 0.2], &[]),
    ("ProximalAdagrad", 2, &[0.1, 0.3, 0.2], &[]),
];

#[test]
#[ignore = "needs the CPU plugin"]
fn updates_take_repeated_rows_in_turn() {
    let g = tensorweir::graph();
    let mut fed = Fed::new(&g);
    let (gradient, indices) =
        (fed.of([[1f32, -2.0], [0.5, 3.0], [-1.0, 0.0], [2.0, 2.0], [0.1, -0.3]]), fed.of([3, 0, 3, 0, 3]));
    let mut fetches = Vec::new();
    for (name, count, before, after) in UPDATES {
        let variables =
            Vec::from_iter((0..count).map(|slot| g.variable(&format!("{name}{slot}"), [[0.5f32, 0.75]; 5])));
        for (prefix, operands) in [("ResourceSparseApply", &[gradient, indices][..]), ("ResourceApply", &[gradient])] {
            let scalars = |values: &[f32]| Vec::from_iter(values.iter().map(|&value| g.constant(value)));
            let inputs = [
                variables.iter().map(|variable| variable.handle()).collect(),
                scalars(before),
                operands.to_vec(),
                scalars(after),
            ];
            inputs
                .concat()
                .into_iter()
                .fold(g.node_of(&format!("{prefix}{name}")), |node, input| node.input(input))
                .operation();
        }
        fetches.extend(variables.iter().map(|variable| variable.read()));
    }
    fed.check(&fetches);
}

#[test]
#[ignore = "needs the CPU plugin"]
fn a_bad_row_changes_nothing() -> Result<()> {
    let g = tensorweir::graph();
    let (weights, sums, rows) =
        (g.variable("w", [1f32, 2.0]), g.variable("s", [1f32, 1.0]), g.placeholder::<i32>("rows", [2]));
    let node = g.node_of("ResourceSparseApplyAdagrad").input(weights.handle()).input(sums.handle());
    let update = node.input(0.5f32).input([1f32, 1.0]).input(rows).operation();
    let session = Session::with_options(&g, &jit())?;
    session.run(&[], g.initializer())?;
    assert_eq!(session.run(&[rows.feed([0, 2])], update).unwrap_err().code(), Code::InvalidArgument);
    assert_eq!(session.run(&[], weights)?, [1f32, 2.0].into());
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn seeded_draws_are_those_of_the_host() {
    let g = tensorweir::graph();
    g.set_seed(7);
    let mut fed = Fed::new(&g);
    let (seed, parameters) = (fed.of([-3, 9]), fed.of([0.3, 1.0, 4.5, 25.0]));

    let fetches = [
        random::uniform(&g, [5, 3], DType::BF16),
        random::normal(&g, [101], DType::F32),
        random::truncated_normal(&g, [301], DType::F32),
        random::stateless_truncated_normal(&g, [51], DType::F64, seed),
        random::uniform_int(&g, [9], i64::MIN, 5_i64),
        random::categorical(ops::expand_dims(ops::log(parameters), 0), 40),
        random::shuffle(ops::range(&g, 0, 30, 1)),
        random::gamma(parameters, [50]),
        random::poisson(parameters, [50]),
        ops::while_loop(
            &g,
            (fed.of(0), g.constant([0f32; 3])),
            |(step, _)| ops::less(step, 3),
            |(step, total)| (step + 1, total + random::uniform(&g, [3], DType::F32)),
        )
        .1,
    ];
    fed.check(&fetches);
}

#[test]
#[ignore = "needs the CPU plugin"]
fn replicas_draw_different_numbers() -> Result<()> {
    let g = tensorweir::graph();
    let options = random::RandomOptions::default().seed(3);
    let draw = || random::uniform_with(&g, [4], DType::F32, options);
    let (alone, replicated) = (draw(), replicate(&g, &[0, 1], &[g.constant(0f32); 2], |zero| zero + draw()));
    let (host, session) = (Session::with_options(&g, &on_tpu())?, Session::with_options(&g, &on_tpu())?);
    for _ in 0..2 {
        let draws = session.run(&[], &replicated)?;
        assert_eq!(draws[0], host.run(&[], alone)?);
        assert_ne!(draws[0], draws[1]);
    }
    Ok(())
}
