//! What is refused, when a pipeline is built or when it starts.

use tensorweir::data::InterleaveOptions;
use tensorweir::prelude::*;
use tensorweir::{Code, Result};

use crate::{Numbers, elements};

fn assert_refused(words: &str, build: impl for<'g> Fn(&'g Graph, Numbers<'g>) -> Numbers<'g>) {
    let g = tensorweir::graph();
    let error = elements(&build(&g, Dataset::range(&g, 0..4)).map(|n| n).batch(1)).unwrap_err();
    assert_eq!(error.code(), Code::InvalidArgument, "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

#[test]
fn mistakes_name_their_cause() {
    assert_refused("mistakes.rs", |_, numbers| numbers.map(|n| ops::matmul(n, n)));
    assert_refused("must give a bool scalar", |_, numbers| numbers.filter(|n| n));
    assert_refused("has no rows", |_, numbers| numbers.unbatch());
    assert_refused("[int64], the other of [float32]", |g, numbers| {
        numbers.concatenate(&Dataset::from_tensors(g, g.constant(1f32)))
    });
    assert_refused("first dimensions", |g, _| {
        Dataset::from_tensor_slices(g, [g.constant([1]), g.constant([1, 2])]).map(|[a, _]| a)
    });
    assert_refused("batch_size is 0", |_, numbers| numbers.batch(0));
    assert_refused("buffer_size is 0", |_, numbers| numbers.shuffle(0));
    assert_refused("index 2 is not below", |_, numbers| numbers.shard(2, 2));
    assert_refused("cycle_length is 0", |_, numbers| {
        numbers.interleave(InterleaveOptions::cycle(0), |_| numbers.clone())
    });
    assert_refused("use padded_batch", |g, numbers| numbers.map(|n| ops::range(g, 0, n, 1)).batch(2));
    assert_refused("declared as (int64[2])", |g, _| {
        Dataset::from_iterator(g, [(DType::I64, [2].into())], || [[Tensor::from(1_i64)]]).map(|[n]| n)
    });
}

#[test]
fn a_one_shot_iterator_takes_no_feeds() {
    let g = tensorweir::graph();
    let next = Dataset::range(&g, 0..4).take(g.placeholder::<i64>("count", [])).one_shot_iterator().get_next();
    assert!(next.check().unwrap_err().message().contains("cannot depend on \"count\""));
}

#[test]
fn a_panic_in_a_rust_iterator_is_an_error_that_ends_it() -> Result<()> {
    let g = tensorweir::graph();
    let numbers = crate::generated(&g, || (0..5).inspect(|&n| assert!(n < 1, "out of luck"))).prefetch(2);
    let outcomes: Vec<_> = Session::new(&g)?.run(&[], numbers)?.into_iter().collect();
    assert_eq!((outcomes.len(), &outcomes[0]), (2, &Ok(0_i64.into())));
    assert!(outcomes[1].clone().unwrap_err().message().contains("out of luck"));
    Ok(())
}
