//! What executors and kernels do to save time, none of which may show in a result or an error.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tensorweir::prelude::*;
use tensorweir::{Code, Result, Scheduling};

fn noise(rng: &mut SmallRng, shape: &[usize]) -> Tensor {
    Tensor::from_vec(shape, (0..shape.iter().product()).map(|_| rng.random_range(-2f32..2.0)).collect()).unwrap()
}

/// A session that takes every shortcut, and one that takes none.
fn sessions(g: &Graph) -> Result<[Session; 2]> {
    let options = SessionOptions::new().threads(3).scheduling(Scheduling::Sequential);
    Ok([Session::with_options(g, &options)?, Session::with_options(g, &options.optimize(false))?])
}

#[test]
fn row_wise_ops_on_large_tensors_give_the_same_bits_in_blocks() -> Result<()> {
    for seed in 0..8 {
        let (g, rng) = (tensorweir::graph(), &mut SmallRng::seed_from_u64(seed));
        let width = [3, 40, 700, 5000][seed as usize % 4];
        let (x, rows) = (g.placeholder::<f32>("x", [2, 1, -1, width as i64]), 140_000 / width + 1);
        let (per_channel, per_image) = (g.constant(noise(rng, &[width])), g.constant(noise(rng, &[2, 1, 1, width])));
        let (mut values, keep) = (vec![x], ops::ReduceOptions::default().keep_dims(true));
        let mut fetches = Vec::new();
        for _ in 0..9 {
            let (last, other) = (values[values.len() - 1], values[rng.random_range(0..values.len())]);
            values.push(match rng.random_range(0..17) {
                0..3 => last * other + 0.5,
                3..5 => last - ops::reduce_mean_with(other, -1, keep),
                5..7 => nn::relu(nn::bias_add(last, per_channel)),
                7..9 => ops::tanh(last) + ops::sigmoid(per_channel),
                9 => nn::softmax(last),
                10 => {
                    fetches.push(ops::greater(last, other));
                    ops::select(fetches[fetches.len() - 1], last, per_channel)
                }
                11 => ops::cast(ops::cast(last, DType::BF16), DType::F32),
                12 => last - ops::reduce_max_with(last, 2, keep),
                13 => last + per_image,
                14 => ops::add_n(&[last, other, last]),
                _ => {
                    let norm = [last, per_channel, per_channel, per_channel, g.constant(vec![2f32; width])];
                    let node = norm.into_iter().fold(g.node_of("FusedBatchNormV3"), |node, input| node.input(input));
                    let outputs = node.attr("is_training", false).all_outputs();
                    fetches.push(outputs[1]);
                    outputs[0]
                }
            });
        }
        fetches.extend([values[9], values[rng.random_range(0..9)]]);
        let feeds = [x.feed(noise(rng, &[2, 1, rows, width]))];
        let [fast, plain] = sessions(&g)?.map(|session| session.run(&feeds, &fetches).unwrap());
        let is_same = |(a, b): (&Tensor, &Tensor)| a.shape() == b.shape() && a.as_bytes() == b.as_bytes();
        assert!(fast.iter().zip(&plain).all(is_same), "seed {seed}");
    }
    Ok(())
}

#[test]
fn a_failure_in_a_late_block_names_its_node_and_whole_shapes() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<i32>("x", [-1, 4]);
    let y = g.node_of("Div").named("quotient").input(x + 1).input(x * 2).output() - 3;
    let mut values = vec![1; 400_000];
    values[399_999] = 0;
    let [fast, plain] =
        sessions(&g)?.map(|session| session.run(&[x.feed(Tensor::from_slice([100_000, 4], &values).unwrap())], y));
    assert!(fast.as_ref().is_err_and(|error| error.node() == Some("quotient")) && fast == plain, "{fast:?}");
    Ok(())
}

#[test]
fn prepared_weights_follow_their_variable() -> Result<()> {
    let (g, rng) = (tensorweir::graph(), &mut SmallRng::seed_from_u64(0));
    let x = g.placeholder::<f32>("x", [-1, 12, 12, 32]);
    let (filter, matrix) =
        (g.variable("filter", noise(rng, &[3, 3, 32, 32])), g.variable("matrix", noise(rng, &[384, 70])));
    let features = ops::reshape(nn::conv2d(x, filter, 1, nn::Padding::Same), [-1, 384]);
    let (y, change) =
        (ops::matmul(features, matrix), [filter, matrix].map(|own| own.assign_add(ops::ones_like(own.read()))));
    let session = Session::new(&g)?;
    session.run(&[], g.initializer())?;
    for batch in [1, 4, 1] {
        let feeds = [x.feed(noise(rng, &[batch, 12, 12, 32]))];
        let first = session.run(&feeds, y)?;
        assert_eq!([session.run(&feeds, y)?, session.run(&feeds, y)?], [first.clone(), first.clone()]);
        // This step writes the variables after using them, so it prepares nothing.
        assert_eq!(session.run(&feeds, (y, change))?.0, first);
    }
    Ok(())
}

#[test]
fn a_product_that_is_only_waited_for_still_fails_on_shapes_that_do_not_fit() -> Result<()> {
    let g = tensorweir::graph();
    let (x, total) = (g.placeholder::<f32>("x", [-1, -1]), g.variable("total", 0));
    let counted = g.control_dependencies([ops::matmul(x, x)], || total.assign_add(1));
    let session = Session::new(&g)?;
    session.run(&[], g.initializer())?;
    let run =
        |shape: [usize; 2]| session.run(&[x.feed(Tensor::zeros::<f32>(shape))], counted).map_err(|error| error.code());
    assert_eq!(
        [[2, 2], [2, 2], [2, 3], [2, 3], [2, 2]].map(run),
        [Ok(()), Ok(()), Err(Code::InvalidArgument), Err(Code::InvalidArgument), Ok(())]
    );
    assert_eq!(session.run(&[], total)?, 3.into());
    Ok(())
}
