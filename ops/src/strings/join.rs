//! Joining strings across tensors, along axes, and into n-grams.

use std::iter::repeat_n;

use super::texts::{ELEMENTWISE, Texts, check_length};
use crate::array::ints::{distinct_axes, index_tensor, ints, settled, vector};
use crate::array::rows::checked_rows;
use crate::array::transpose::permuted;
use crate::math::segment_count;
use crate::ragged::RaggedTensor;
use crate::support::list_node;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&JOIN, &REDUCE_JOIN, &SEGMENT_JOIN, &NGRAMS];

const SEPARATOR: Attr = Attr::string_or("separator", "");

static JOIN: Op = ELEMENTWISE
    .renamed("StringJoin")
    .inputs(&["inputs: N * string"])
    .attrs(&[Attr::int("N").at_least(0), SEPARATOR])
    .shape(|cx| {
        let shapes = || (0..cx.input_count()).map(|index| cx.input(index));
        if shapes().all(|shape| shape.rank() == Some(0)) {
            return shapes::scalars(cx);
        }
        let mut arrays = shapes().filter(|shape| shape.rank() > Some(0));
        Ok(vec![arrays.try_fold(PartialShape::UNKNOWN, |common, shape| common.merge(shape))?])
    })
    .kernel(|setup| {
        let separator: Bytes = setup.attr("separator")?;
        Ok(Kernel::single(move |cx| {
            let mut shapes = cx.inputs().map(Tensor::shape).filter(|shape| shape.rank() > 0);
            let shape = shapes.next().cloned().unwrap_or_default();
            if let Some(odd) = shapes.find(|&other| *other != shape) {
                bail!(InvalidArgument, "cannot join strings of shapes {shape} and {odd}");
            }
            let parts = cx.inputs().map(Tensor::as_slice::<Bytes>).collect::<Result<Vec<_>>>()?;
            Texts::tensor(&shape, |at, out| {
                out.join(parts.iter().map(|part| &part[at.min(part.len() - 1)]), &separator)
            })
        }))
    });

static REDUCE_JOIN: Op = ELEMENTWISE
    .renamed("ReduceJoin")
    .inputs(&["inputs: string", "reduction_indices: int32"])
    .attrs(&[Attr::flag("keep_dims", false), SEPARATOR])
    .shape(|cx| {
        let (Some(dims), Some(axes)) = (cx.input(0).dims(), cx.ints(1)) else { return Ok(Vec::new()) };
        Ok(vec![reduced(dims, &distinct_axes(&axes, dims.len())?, cx.attr("keep_dims")?)])
    })
    .kernel(|setup| {
        let (keep_dims, separator): (bool, Bytes) = (setup.attr("keep_dims")?, setup.attr("separator")?);
        Ok(Kernel::single(move |cx| {
            let x = cx.input(0);
            let axes = distinct_axes(&ints(cx.input(1))?, x.rank())?;
            let dims = PartialShape::from(x.shape());
            let shape = settled(&reduced(dims.dims().unwrap_or_default(), &axes, keep_dims))?;
            // The axes are joined in the order listed, so the first is innermost.
            let order: Shape =
                (0..x.rank()).filter(|axis| !axes.contains(axis)).chain(axes.iter().rev().copied()).collect();
            let (rows, width) = (permuted(&workers(cx), x, &order)?, x.len() / shape.element_count()?.max(1));
            let rows = rows.as_slice::<Bytes>()?;
            Texts::tensor(&shape, |at, out| out.join(&rows[at * width..][..width], &separator))
        }))
    });

fn reduced(dims: &[Dim], axes: &[usize], keep_dims: bool) -> PartialShape {
    let size = |(axis, &dim)| if axes.contains(&axis) { keep_dims.then(|| 1.into()) } else { Some(dim) };
    dims.iter().enumerate().filter_map(size).collect()
}

static SEGMENT_JOIN: Op = ELEMENTWISE
    .renamed("UnsortedSegmentJoin")
    .inputs(&["inputs: string", "segment_ids: Tindices", "num_segments: Tnumsegments"])
    .attrs(&[
        SEPARATOR,
        Attr::dtype("Tindices", DTypes::INDEX),
        Attr::dtype_or("Tnumsegments", DTypes::INDEX, DType::I32),
    ])
    .shape(|cx| {
        let Some(rank) = cx.input(1).rank() else { return Ok(Vec::new()) };
        Ok(vec![PartialShape::new([cx.int(2).map(segment_count).transpose()?]).concat(&cx.input(0).skip(rank))])
    })
    .kernel(|setup| {
        let separator: Bytes = setup.attr("separator")?;
        Ok(Kernel::single(move |cx| {
            let (x, ids, count) = (cx.input(0), cx.input(1), segment_count(int_of(cx.input(2), "num_segments")?)?);
            let Some(item) = x.shape().strip_prefix(&ids.shape()[..]) else {
                bail!(InvalidArgument, "ids of shape {} do not fit strings of shape {}", ids.shape(), x.shape());
            };
            let (ids, texts, width) = (checked_rows(ids, count)?, x.as_slice::<Bytes>()?, x.len() / ids.len().max(1));
            let mut members: Vec<_> = ids.iter().copied().zip(0..).collect();
            members.sort_unstable();
            Texts::tensor(&[&[count], item].concat().into(), |at, out| {
                let (segment, column) = (at / width.max(1), at % width.max(1));
                let own = members[members.partition_point(|&(id, _)| id < segment)..].iter();
                let own = own.take_while(|(id, _)| *id == segment).map(|(_, row)| &texts[row * width + column]);
                // As in TensorFlow, no separator comes before the first text that is not empty.
                out.join(own.skip_while(|text| text.is_empty()), &separator)
            })
        }))
    });

static NGRAMS: Op = Op::new("StringNGrams")
    .inputs(&["data: string", "data_splits: Tsplits"])
    .outputs(&["ngrams: string", "ngrams_splits: Tsplits"])
    .attrs(&[
        Attr::string("separator"),
        Attr::ints("ngram_widths").at_least(1),
        Attr::string("left_pad"),
        Attr::string("right_pad"),
        Attr::int("pad_width"),
        Attr::required_flag("preserve_short_sequences"),
        Attr::dtype_or("Tsplits", DTypes::INDEX, DType::I64),
    ])
    .shape(|cx| Ok(vec![[-1].into(), PartialShape::new(cx.input(1).with_rank::<1>()?)]))
    .kernel(|setup| {
        let ngrams = Ngrams {
            separator: setup.attr("separator")?,
            widths: setup.attr("ngram_widths")?,
            pads: [setup.attr("left_pad")?, setup.attr("right_pad")?],
            pad_width: usize::try_from(setup.attr::<i64>("pad_width")?).ok(),
            keeps_short: setup.attr("preserve_short_sequences")?,
        };
        Ok(Kernel::new(move |cx| ngrams.run(cx)))
    })
    .no_gradient();

struct Ngrams {
    separator: Bytes,
    widths: Vec<usize>,
    pads: [Bytes; 2],
    /// Without one, each width is padded as far as it can be.
    pad_width: Option<usize>,
    keeps_short: bool,
}

/// The n-grams of one width over one sequence, which has `padding` on either side.
#[derive(Clone, Copy)]
struct Windows<'a> {
    tokens: &'a [Bytes],
    padding: usize,
    width: usize,
}

impl Windows<'_> {
    fn count(&self) -> usize {
        (self.tokens.len() + 1).saturating_add(2 * self.padding).saturating_sub(self.width)
    }
}

impl Ngrams {
    fn run(&self, cx: &mut KernelContext<'_>) -> Result<()> {
        let (data, splits) = (cx.input(0), vector(cx.input(1), "data_splits")?);
        let covers = splits.first() == Some(&0) && splits.last() == Some(&(data.len() as i64)) && splits.is_sorted();
        ensure!(covers || splits.is_empty(), InvalidArgument, "data_splits must rise from 0 to {}", data.len());
        let (tokens, mut all) = (data.as_slice::<Bytes>()?, Vec::new());
        let (mut ends, mut count, mut items) = (vec![0; splits.len()], 0, 0_usize);
        for (row, bounds) in splits.windows(2).enumerate().filter(|_| !tokens.is_empty()) {
            for windows in self.windows(&tokens[bounds[0] as usize..bounds[1] as usize])? {
                items = items.saturating_add(windows.count().saturating_mul(windows.width));
                check_length(items)?;
                count += windows.count();
                all.push(windows);
            }
            ends[row + 1] = count;
        }
        let mut grams = all.iter().flat_map(|windows| (0..windows.count()).map(move |start| (windows, start)));
        let write =
            |_, out: &mut Texts| grams.next().map_or(Ok(()), |(windows, start)| self.write(windows, start, out));
        let (grams, dtype) = (Texts::tensor(&[count].into(), write)?, cx.input(1).dtype());
        cx.output(0, grams);
        cx.output(1, index_tensor(dtype, [ends.len()], &ends)?);
        Ok(())
    }

    fn windows<'a>(&self, tokens: &'a [Bytes]) -> Result<Vec<Windows<'a>>> {
        let padding = |width: usize| self.pad_width.unwrap_or(usize::MAX).min(width - 1);
        let each = self.widths.iter().map(|&width| Windows { tokens, padding: padding(width), width });
        if !self.keeps_short || tokens.is_empty() || each.clone().any(|windows| windows.count() > 0) {
            return Ok(each.collect());
        }
        let Some(padding) = self.pad_width else { bail!(InvalidArgument, "short sequences need a pad_width") };
        check_length(padding)?;
        Ok(vec![Windows { tokens, padding, width: tokens.len() + 2 * padding }])
    }

    fn write(&self, &Windows { tokens, padding, width }: &Windows<'_>, start: usize, out: &mut Texts) -> Result<()> {
        let padded = repeat_n(&self.pads[0], padding).chain(tokens).chain(repeat_n(&self.pads[1], padding));
        out.join(padded.skip(start).take(width), &self.separator)
    }
}

/// The tensors joined element by element, with `separator` between. Each is a scalar or has the shape of the result.
#[track_caller]
pub fn join<'g>(parts: &[Output<'g>], separator: &str) -> Output<'g> {
    list_node(&JOIN, parts.first()).inputs(parts.iter().copied()).attr("separator", separator).output()
}

/// The strings along `axes` joined, with `separator` between. Several axes are joined in the order listed.
#[track_caller]
pub fn reduce_join<'g>(x: Output<'g>, axes: impl Operand<'g>, separator: &str) -> Output<'g> {
    x.apply(&REDUCE_JOIN).input(axes).attr("separator", separator).output()
}

/// For each of `count` segments, the strings that have its id joined, with `separator` between.
#[track_caller]
pub fn unsorted_segment_join<'g>(
    x: Output<'g>,
    ids: impl Operand<'g>,
    count: impl Operand<'g>,
    separator: &str,
) -> Output<'g> {
    x.apply(&SEGMENT_JOIN).input(ids).input(count).attr("separator", separator).output()
}

/// For each row of `tokens` and each of `widths` in turn, every run of that many tokens, with `separator` between.
#[track_caller]
pub fn ngrams<'g>(tokens: RaggedTensor<'g>, widths: &[usize], separator: &str) -> RaggedTensor<'g> {
    let node = tokens.values.apply(&NGRAMS).input(tokens.row_splits).attr("ngram_widths", widths);
    let node = node.attr("separator", separator).attr("preserve_short_sequences", false);
    let [values, row_splits] = node.attr("left_pad", "").attr("right_pad", "").attr("pad_width", 0).outputs();
    RaggedTensor { values, row_splits }
}
