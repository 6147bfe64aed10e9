//! Cutting strings into tokens.

use super::texts::{is_space, pieces, text_of, trim_start};
use crate::sparse::SparseTensor;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&SPLIT, &SPLIT_V2];

static SPLIT: Op = Op::new("StringSplit")
    .inputs(&["input: string", "delimiter: string"])
    .outputs(&["indices: int64", "values: string", "shape: int64"])
    .attrs(&[Attr::flag("skip_empty", true)])
    .shape(|cx| cx.input(0).with_rank::<1>().map(|_| vec![[-1, 2].into(), [-1].into(), [2].into()]))
    .kernel(|setup| {
        let skip_empty: bool = setup.attr("skip_empty")?;
        Ok(splitting(move |text, delimiters, emit| match delimiters {
            _ if text.is_empty() => {}
            [] => text.chunks(1).for_each(emit),
            _ => text.split(|byte| delimiters.contains(byte)).filter(|t| !skip_empty || !t.is_empty()).for_each(emit),
        }))
    })
    .no_gradient();

static SPLIT_V2: Op = SPLIT
    .renamed("StringSplitV2")
    .inputs(&["input: string", "sep: string"])
    .attrs(&[Attr::int_or("maxsplit", -1)])
    .kernel(|setup| {
        let most = usize::try_from(setup.attr::<i64>("maxsplit")?).unwrap_or(usize::MAX);
        Ok(splitting(move |text, separator, emit| match separator {
            _ if most == 0 => emit(text),
            [] => words(text, most, emit),
            _ => pieces(text, separator, most).for_each(emit),
        }))
    });

/// Receives each token, which is a part of the string being split.
type Emit<'a> = &'a mut dyn FnMut(&[u8]);

fn words(text: &[u8], most: usize, emit: Emit<'_>) {
    let mut rest = trim_start(text);
    for _ in 0..most {
        if rest.is_empty() {
            return;
        }
        let (word, after) = rest.split_at(rest.iter().position(is_space).unwrap_or(rest.len()));
        emit(word);
        rest = trim_start(after);
    }
    emit(rest);
}

fn splitting(cut: impl Fn(&[u8], &[u8], Emit<'_>) + Send + Sync + 'static) -> Kernel {
    Kernel::new(move |cx| {
        let (x, separator) = (cx.input(0), text_of(cx.input(1), "the separator")?);
        ensure!(x.rank() == 1, InvalidArgument, "the input must be a vector, but has shape {}", x.shape());
        // A token takes many times the room of its bytes, so they are counted before that is asked for.
        let (texts, mut count, mut widest) = (x.as_slice::<Bytes>()?, 0, 0);
        texts.iter().for_each(|text| cut(text, separator, &mut |_| count += 1));
        let mut indices = Tensor::for_overwrite(DType::I64, [count, 2])?;
        let mut tokens = Tensor::for_overwrite(DType::String, [count])?;
        let mut cells =
            indices.as_mut_slice::<i64>()?.as_chunks_mut().0.iter_mut().zip(tokens.as_mut_slice::<Bytes>()?);
        for (row, text) in (0..).zip(texts) {
            let mut column = 0;
            cut(text, separator, &mut |token| {
                if let Some((index, cell)) = cells.next() {
                    (*index, *cell) = ([row, column], text.slice_ref(token));
                }
                column += 1;
            });
            widest = widest.max(column);
        }
        cx.output(2, [x.len() as i64, widest].into());
        cx.output(0, indices);
        cx.output(1, tokens);
        Ok(())
    })
}

/// Cuts each string of a vector at every `separator`, or with an empty one at runs of white space.
/// The result is a matrix with the tokens of one string in each row.
#[track_caller]
pub fn split<'g>(x: Output<'g>, separator: impl Operand<'g>) -> SparseTensor<'g> {
    let [indices, values, dense_shape] = x.apply(&SPLIT_V2).input(separator).outputs();
    SparseTensor { indices, values, dense_shape }
}
