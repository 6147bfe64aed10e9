//! Input pipelines.

mod files;
mod grouping;
mod imported;
mod iterators;
mod mistakes;
mod random_pipelines;
mod stages;
mod threads;

use tensorweir::prelude::*;
use tensorweir::{Bytes, Result};

type Numbers<'g> = Dataset<'g, Output<'g>>;

fn elements(dataset: &Numbers<'_>) -> Result<Vec<Tensor>> {
    Session::new(dataset.graph())?.run(&[], dataset)?.into_iter().collect()
}

fn numbers(dataset: &Numbers<'_>) -> Result<Vec<i64>> {
    elements(dataset)?.iter().map(Tensor::scalar).collect()
}

fn text_of(tensor: &Tensor) -> String {
    String::from_utf8(tensor.scalar::<Bytes>().unwrap().to_vec()).unwrap()
}

/// The numbers of a Rust iterator.
fn generated<I>(g: &Graph, start: impl Fn() -> I + Send + Sync + 'static) -> Numbers<'_>
where
    I: Iterator<Item = i64> + Send + 'static,
{
    Dataset::from_iterator(g, [(DType::I64, [].into())], move || start().map(|n| [n.into()])).map(|[n]| n)
}

/// The elements, after checking that a pass can be resumed before each.
fn resumable(dataset: &Numbers<'_>) -> Result<Vec<Tensor>> {
    let (all, pipeline) = (elements(dataset)?, Session::new(dataset.graph())?.run(&[], dataset)?);
    let mut pass = pipeline.iter();
    for done in 0..=all.len() {
        assert_eq!(pipeline.resume(pass.position()?)?.collect::<Result<Vec<_>>>()?, all[done..]);
        pass.next().transpose()?;
    }
    Ok(all)
}
