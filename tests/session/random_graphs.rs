//! Random graphs give the same bits in every executor mode, under any split over devices, and with any passes.

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use tensorweir::prelude::*;
use tensorweir::{Pass, Result, Scheduling};

use crate::{call, every_mode, switch};

/// The graph depends on `seed` alone, and its devices on `split`. The variables are updated with no control edges at
/// all, so any race between their reads and writes would show.
fn results(seed: u64, split: Option<u64>, options: &SessionOptions) -> Result<Vec<Vec<u8>>> {
    let (mut rng, mut devices) = (SmallRng::seed_from_u64(seed), split.map(SmallRng::seed_from_u64));
    let mut device = || format!("/cpu:{}", devices.as_mut().map_or(0, |devices| devices.random_range(0..4)));
    let g = tensorweir::graph();
    g.set_seed(seed as i64);
    let side = *[1, 3, 8, 40].choose(&mut rng).unwrap();
    let x = g.placeholder::<f32>("x", [side as i64; 2]);
    let variable = |name| g.device(&device(), || g.get_variable::<f32>(name, [side; 2], Initializer::normal(0.0, 0.5)));
    let variables = ["a", "b", "c"].map(variable);
    let (mut values, mut branched, mut updates) = (vec![x], Vec::new(), Vec::new());
    for _ in 0..rng.random_range(5..60) {
        let [a, b, c] = [(); 3].map(|()| *values[values.len().saturating_sub(8)..].choose(&mut rng).unwrap());
        let (variable, kind) = (*variables.choose(&mut rng).unwrap(), rng.random_range(0..20));
        g.device(&device(), || match kind {
            0 => updates.push(variable.assign(ops::tanh(a))),
            1 => updates.push(variable.assign_sub(a * 0.1)),
            2 | 3 => values.push(variable.read() + a),
            4 => values.push(ops::tanh(ops::matmul(a, b))),
            5 => values.push(ops::add_n(&[a, b, c]) / 3),
            6 => values.push(a * ops::sigmoid(a)),
            7 => values.push(nn::softmax(a) - ops::reduce_mean(b, 0)),
            8 => values.push(ops::stack(&ops::unstack(a, 0), 1)),
            9 => values.push(nn::dropout(a, 0.25)),
            10 => values.push(g.control_dependencies([b], || g.constant(Tensor::full([side; 2], 0.5_f32)))),
            11 => {
                values.push(a * ops::tanh(ops::fill(&g, ops::shape(b), 0.3_f32) + ops::cast(ops::size(c), DType::F32)))
            }
            12 => values.push(ops::tanh(a * 0.5) - ops::tanh(a * 0.5) * ops::tanh(b * 0.5)),
            13 => values.push(g.control_dependencies([c], || ops::identity(ops::identity_n(&[a, b])[0]))),
            14 => values.push(-(-((a - b) * 1 - 0)) / 1 + 0),
            15 => values.push(ops::transpose(ops::reshape(ops::reshape(a, [-1]), ops::shape(a)), [0, 1])),
            16 => {
                let (args, update) = ([a, variable.handle()], variable.assign_sub(a * 0.1));
                let result = call(&args, &[nn::dropout(variable.read(), 0.25)], &[update], &args).output();
                values.push(ops::stop_gradient(result));
            }
            17 => values.push(ops::stop_gradient(call(&[a], &[ops::tanh(a) * 1], &[], &[b]).output())),
            18 => {
                let [no, yes] = switch(a, ops::greater(ops::mean(b), 0.1)).map(ops::identity);
                let one = g.control_dependencies([yes], || g.constant(Tensor::full([side; 2], 1_f32)));
                branched.push(g.node_of("Merge").inputs([ops::identity(no) * no, one + one]).outputs::<2>()[0]);
            }
            _ => values.push(ops::maximum(a, -b)),
        });
    }
    let loss = ops::mean(ops::square(ops::add_n(&values) + variables[0]));
    updates.push(train::Momentum::new(0.01, 0.9).minimize(loss)?);
    let fetches = (
        values.choose_multiple(&mut rng, 4).copied().chain([loss]).chain(branched).collect::<Vec<_>>(),
        variables,
        updates,
    );

    let session = Session::with_options(&g, options)?;
    session.run(&[], g.initializer())?;
    let mut bits = Vec::new();
    for _ in 0..4 {
        let fed = Tensor::build([side; 2], |cells: &mut [f32]| cells.fill_with(|| rng.random()))?;
        let (tensors, variables, _) = session.run(&[x.feed(fed)], &fetches)?;
        bits.extend(tensors.iter().chain(&variables).map(|tensor| tensor.as_bytes().unwrap().to_vec()));
    }
    Ok(bits)
}

#[test]
fn every_mode_and_split_gives_the_same_bits() -> Result<()> {
    for seed in 0..25 {
        let expected =
            results(seed, None, &SessionOptions::new().optimize(false).threads(1).scheduling(Scheduling::Sequential))?;
        for (number, options) in (0..).zip(every_mode()) {
            for split in [None, Some(seed * 3 + number)] {
                assert!(results(seed, split, &options)? == expected, "seed {seed}, split {split:?}, {options:?}");
            }
        }
    }
    Ok(())
}

#[test]
fn each_pass_alone_gives_the_same_bits() -> Result<()> {
    for seed in 100..115 {
        let expected = results(seed, None, &SessionOptions::new().optimize(false))?;
        for &pass in Pass::ALL {
            let others = Pass::ALL.iter().copied().filter(|&other| other != pass);
            let options = others.fold(SessionOptions::new(), SessionOptions::disable_pass);
            assert!(results(seed, None, &options)? == expected, "seed {seed}, {pass}");
        }
    }
    Ok(())
}
