//! Random programs with nested control flow give the same results however they are run.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tensorweir::prelude::*;
use tensorweir::{Function, Result, Scheduling, SharedVariable};

/// What is built follows from the seed alone, however often and in whichever order closures are called.
#[derive(Clone, Copy)]
struct Program<'g> {
    inputs: [Output<'g>; 2],
    total: Variable<'g>,
    is_split: bool,
}

impl<'g> Program<'g> {
    fn block(self, seed: u64, depth: u32, mut value: Output<'g>) -> Output<'g> {
        let (g, mut rng) = (value.graph(), SmallRng::seed_from_u64(seed));
        let mut other = self.inputs[0];
        for _ in 0..rng.random_range(1..4) {
            let (seeds, device): ([u64; 2], _) = (rng.random(), rng.random_range(0..4));
            let (kind, count, x) =
                (rng.random_range(0..if depth == 0 { 5 } else { 11 }), rng.random_range(0..4), value);
            let inner = |which: usize, value| self.block(seeds[which], depth - 1, value);
            let next = g.device(&format!("/cpu:{}", if self.is_split { device } else { 0 }), || match kind {
                0 => ops::tanh(x * other),
                1 => ops::sin(x) + self.inputs[1],
                2 => ops::identity(x * 1) * (g.constant(0.25) + 0.5),
                3 => x * ops::cos(self.total.read()),
                4 => {
                    self.total.assign_add(ops::stop_gradient(x) * 0.125);
                    x - other
                }
                5 | 6 => ops::cond(ops::greater(ops::sum(x), ops::sum(other)), || inner(0, x), || inner(1, other)),
                7 | 8 => {
                    ops::while_loop(g, (g.constant(0), x), |(i, _)| ops::less(i, count), |(i, x)| (i + 1, inner(0, x)))
                        .1
                }
                9 => ops::switch_case(ops::cast(ops::sum(x) * 2, DType::I32), &[&|| inner(0, x), &|| other], || {
                    inner(1, x)
                }),
                _ => {
                    ops::reduce_mean(ops::scan(g, ops::stack(&[x, other], 0), x, |state, row| inner(0, state * row)), 0)
                }
            });
            (other, value) = (value, next);
        }
        value
    }

    fn results(self, seed: u64) -> Result<Vec<Output<'g>>> {
        let y = self.block(seed, 3, self.inputs[1]);
        let grads = gradients(y, &self.inputs)?.into_iter().zip(self.inputs);
        Ok(grads
            .map(|(grad, x)| grad.to_dense().unwrap_or_else(|| ops::zeros_like(x)))
            .chain([y, self.total.read()])
            .collect())
    }
}

fn in_session(seed: u64, inputs: &[Tensor], is_split: bool, options: SessionOptions) -> Result<Vec<Tensor>> {
    let g = tensorweir::graph();
    let program = Program {
        inputs: ["a", "b"].map(|name| g.placeholder::<f64>(name, [2])),
        total: g.variable("total", [0.5, -0.5]),
        is_split,
    };
    let (results, session) = (program.results(seed)?, Session::with_options(&g, &options.cpu_devices(4))?);
    session.run(&[], g.initializer())?;
    // A function runs all its effects, but a session only those that it is asked for.
    let mut effects = g.operations();
    effects.retain(|node| ["AssignAddVariableOp", "If", "Case", "While"].contains(&&*node.op_type()));
    Ok(session.run(&[program.inputs[0].feed(&inputs[0]), program.inputs[1].feed(&inputs[1])], (results, effects))?.0)
}

#[test]
fn optimiser_tracing_scheduling_and_devices_change_no_result() -> Result<()> {
    for seed in 0..24 {
        let mut rng = SmallRng::seed_from_u64(seed);
        let inputs = [(); 2].map(|()| Tensor::from([(); 2].map(|()| rng.random_range(-1.0..1.0))));
        let expected = in_session(seed, &inputs, false, SessionOptions::new().threads(1).optimize(false))?;
        for (is_split, scheduling) in
            [(false, Scheduling::Auto), (true, Scheduling::Sequential), (true, Scheduling::Parallel)]
        {
            let options = SessionOptions::new().threads(3).scheduling(scheduling);
            assert_eq!(in_session(seed, &inputs, is_split, options)?, expected, "seed {seed}, {scheduling:?}");
        }
        let total = SharedVariable::new("total", [0.5, -0.5]);
        let captured = total.clone();
        let function = Function::new("program", move |g, x| {
            Program { inputs: [x[0], x[1]], total: captured.in_graph(g), is_split: false }.results(seed)
        });
        assert_eq!(function.call(&inputs)?, expected, "seed {seed}, traced");
        total.assign([0.5, -0.5])?;
        let eager = function.call_eagerly(&inputs, &())?;
        assert_eq!(eager[2..], expected[2..], "seed {seed}, eager");
        // An unrolled loop adds up the parts of a gradient in another order.
        for (eager, expected) in eager.iter().zip(&expected) {
            let mut pairs = eager.as_slice::<f64>()?.iter().zip(expected.as_slice::<f64>()?);
            assert!(
                pairs.all(|(a, b)| (a - b).abs() < 1e-12 * b.abs().max(1.0)),
                "seed {seed}: {eager} and {expected}"
            );
        }
    }
    Ok(())
}

#[cfg(feature = "xla")]
#[test]
#[ignore = "needs the CPU plugin"]
fn xla_changes_no_result() -> Result<()> {
    for seed in 0..std::env::var("WEIR_TRIALS").map_or(16, |count| count.parse().unwrap()) {
        let mut rng = SmallRng::seed_from_u64(seed);
        let inputs = [(); 2].map(|()| Tensor::from([(); 2].map(|()| rng.random_range(-1.0..1.0))));
        let expected = in_session(seed, &inputs, false, SessionOptions::new())?;
        for (found, expected) in
            in_session(seed, &inputs, seed % 2 == 0, SessionOptions::new().jit(true))?.iter().zip(&expected)
        {
            let mut pairs = found.as_slice::<f64>()?.iter().zip(expected.as_slice::<f64>()?);
            assert!(pairs.all(|(a, b)| (a - b).abs() < 1e-9 * b.abs().max(1.0)), "seed {seed}: {found} and {expected}");
        }
    }
    Ok(())
}
