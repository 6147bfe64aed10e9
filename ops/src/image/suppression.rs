//! Non-maximum suppression: keeping the best of boxes that overlap.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use tensorweir_cpu::Serial;

use super::lower_suppression;
use crate::support::prelude::*;
use crate::support::reals::{narrowed, widened};

pub(super) static OPS: &[&Op] = &[&V1, &V2, &V3, &V4, &V5];

const HALF_OR_SINGLE: DTypes = DTypes::of(&[DType::F16, DType::F32]);
const DATA: Attr = Attr::dtype_or("T", HALF_OR_SINGLE, DType::F32);
const THRESHOLD: Attr = Attr::dtype_or("T_threshold", HALF_OR_SINGLE, DType::F32);
const PAD: Attr = Attr::flag("pad_to_max_output_size", false);

static V1: Op = Op::new("NonMaxSuppression")
    .inputs(&["boxes: float32", "scores: float32", "max_output_size: int32"])
    .outputs(&["selected_indices: int32"])
    .attrs(&[Attr::float_or("iou_threshold", 0.5)])
    .shape(|cx| {
        let [count] = cx.input(1).with_rank()?;
        cx.input(0).merge(&PartialShape::new([count, 4.into()])).map_err(|error| error.context("boxes"))?;
        let most = cx.int(2).filter(|_| cx.attr("pad_to_max_output_size").unwrap_or(false));
        let mut shapes = vec![PartialShape::from([most.unwrap_or(-1)]); cx.output_count()];
        if let [_, .., valid_outputs] = &mut shapes[..] {
            *valid_outputs = PartialShape::SCALAR;
        }
        Ok(shapes)
    })
    .kernel(|setup| {
        let (overlap, is_padded) = (setup.attr("iou_threshold"), setup.attr("pad_to_max_output_size"));
        let (overlap, is_padded) = (overlap.unwrap_or_default(), is_padded.unwrap_or_default());
        Ok(Kernel::new(move |cx| suppress(cx, overlap, is_padded)))
    })
    .no_gradient();

static V2: Op = V1
    .renamed("NonMaxSuppressionV2")
    .inputs(&["boxes: T", "scores: T", "max_output_size: int32", "iou_threshold: T_threshold"])
    .attrs(&[DATA, THRESHOLD]);

static V3: Op = V2.renamed("NonMaxSuppressionV3").inputs(&[
    "boxes: T",
    "scores: T",
    "max_output_size: int32",
    "iou_threshold: T_threshold",
    "score_threshold: T_threshold",
]);

static V4: Op = V3
    .renamed("NonMaxSuppressionV4")
    .outputs(&["selected_indices: int32", "valid_outputs: int32"])
    .attrs(&[DATA, THRESHOLD, PAD])
    .lowering_all(lower_suppression::padded);

static V5: Op = V4
    .renamed("NonMaxSuppressionV5")
    .inputs(&[
        "boxes: T",
        "scores: T",
        "max_output_size: int32",
        "iou_threshold: T",
        "score_threshold: T",
        "soft_nms_sigma: T",
    ])
    .outputs(&["selected_indices: int32", "selected_scores: T", "valid_outputs: int32"])
    .attrs(&[DATA, PAD]);

/// Serves every version: each later one has one more scalar input.
fn suppress(cx: &mut KernelContext<'_>, overlap: f32, is_padded: bool) -> Result<()> {
    let scalar = |index: usize, default: f32| match cx.inputs().nth(index) {
        Some(input) => widened::<f32>(&Serial, input)?.scalar::<f32>(),
        None => Ok(default),
    };
    let rules = Rules::new(scalar(3, overlap)?, scalar(4, f32::MIN)?, scalar(5, 0.0)?)?;
    let most = int_of(cx.input(2), "max_output_size")?;
    let most = usize::try_from(most).map_err(|_| error!(InvalidArgument, "max_output_size cannot be {most}"))?;
    let (boxes, scores) = (widened::<f32>(&Serial, cx.input(0))?, widened::<f32>(&Serial, cx.input(1))?);
    let fits = scores.rank() == 1 && *boxes.shape() == [scores.len(), 4];
    ensure!(fits, InvalidArgument, "boxes {} and scores {} must be [n, 4] and [n]", boxes.shape(), scores.shape());
    let boxes = boxes.as_slice::<f32>()?.as_chunks().0;
    let kept = rules.select(|index| boxes[index], scores.as_slice()?.iter().copied(), most);
    let length = if is_padded { most } else { kept.len() };
    let (mut indices, mut scores) =
        (Tensor::try_zeros(DType::I32, [length])?, Tensor::try_zeros(DType::F32, [length])?);
    for ((index, score), kept) in indices.as_mut_slice()?.iter_mut().zip(scores.as_mut_slice()?).zip(&kept) {
        (*index, *score) = (kept.index as i32, kept.score);
    }
    cx.output(0, indices);
    if cx.output_count() == 3 {
        cx.output(1, narrowed(&Serial, scores, cx.input(1).dtype())?);
    }
    if cx.output_count() > 1 {
        cx.output(cx.output_count() - 1, (kept.len() as i32).into());
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub(super) struct Rules {
    overlap: f32,
    score: f32,
    /// If positive, an overlap lowers a box's score instead of removing it.
    sigma: f32,
}

/// Ordered by score, and then with the earlier box ahead. The score is never NaN.
#[derive(PartialEq)]
pub(super) struct Candidate {
    pub score: f32,
    pub index: usize,
    /// How many of the kept boxes the score accounts for.
    compared: usize,
}

impl Eq for Candidate {}

impl Ord for Candidate {
    fn cmp(&self, other: &Self) -> Ordering {
        self.score.partial_cmp(&other.score).unwrap_or(Ordering::Equal).then(other.index.cmp(&self.index))
    }
}

impl PartialOrd for Candidate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Rules {
    pub fn new(overlap: f32, score: f32, sigma: f32) -> Result<Rules> {
        ensure!((0.0..=1.0).contains(&overlap), InvalidArgument, "iou_threshold must be in [0, 1], not {overlap}");
        ensure!(sigma >= 0.0, InvalidArgument, "soft_nms_sigma cannot be {sigma}");
        Ok(Rules { overlap, score, sigma })
    }

    pub fn select(
        self,
        edges: impl Fn(usize) -> [f32; 4],
        scores: impl Iterator<Item = f32>,
        most: usize,
    ) -> Vec<Candidate> {
        let candidates = scores.enumerate().map(|(index, score)| Candidate { score, index, compared: 0 });
        let mut queue: BinaryHeap<_> = candidates.filter(|candidate| candidate.score > self.score).collect();
        let mut kept: Vec<Candidate> = Vec::new();
        while let Some(next) = queue.pop().filter(|_| kept.len() < most) {
            let rivals = kept[next.compared..].iter().rev();
            let mut overlaps = rivals.map(|rival| intersection_over_union(edges(next.index), edges(rival.index)));
            let score = if self.sigma > 0.0 {
                overlaps.fold(next.score, |score, overlap| score * (-0.5 / self.sigma * overlap * overlap).exp())
            } else if overlaps.any(|overlap| overlap > self.overlap) {
                continue;
            } else {
                next.score
            };
            if score == next.score {
                kept.push(next);
            } else if score > self.score {
                queue.push(Candidate { score, compared: kept.len(), ..next });
            }
        }
        kept
    }
}

/// Either pair of opposite corners describes a box.
fn intersection_over_union(a: [f32; 4], b: [f32; 4]) -> f32 {
    let span = |edges: [f32; 4], axis: usize| (edges[axis].min(edges[axis + 2]), edges[axis].max(edges[axis + 2]));
    let area = |edges: [f32; 4]| ((edges[2] - edges[0]) * (edges[3] - edges[1])).abs();
    let shared = |axis| (span(a, axis).1.min(span(b, axis).1) - span(a, axis).0.max(span(b, axis).0)).max(0.0);
    let intersection = shared(0) * shared(1);
    if intersection > 0.0 { intersection / (area(a) + area(b) - intersection) } else { 0.0 }
}

/// The rarely needed settings of [`non_max_suppression_with`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct SuppressionOptions {
    score_threshold: f32,
    sigma: f32,
}

impl Default for SuppressionOptions {
    fn default() -> Self {
        SuppressionOptions { score_threshold: f32::NEG_INFINITY, sigma: 0.0 }
    }
}

impl SuppressionOptions {
    /// Keeps only boxes that score more than this.
    pub fn score_threshold(self, score_threshold: f32) -> Self {
        SuppressionOptions { score_threshold, ..self }
    }

    /// Instead of removing a box, each overlap multiplies its score by `exp(-iou² / (2 * sigma))`.
    pub fn soft(self, sigma: f32) -> Self {
        SuppressionOptions { sigma, ..self }
    }
}

/// The indices of at most `most` of `boxes`, `[n, 4]`, best first. A box is left out if its intersection with a better
/// one that is kept is more than `iou_threshold` of their union.
#[track_caller]
pub fn non_max_suppression<'g>(
    boxes: Output<'g>,
    scores: impl Operand<'g>,
    most: impl Operand<'g>,
    iou_threshold: impl Operand<'g>,
) -> Output<'g> {
    non_max_suppression_with(boxes, scores, most, iou_threshold, SuppressionOptions::default()).0
}

/// [`non_max_suppression`] with options. It also returns the scores of the boxes that are kept.
#[track_caller]
pub fn non_max_suppression_with<'g>(
    boxes: Output<'g>,
    scores: impl Operand<'g>,
    most: impl Operand<'g>,
    iou_threshold: impl Operand<'g>,
    options: SuppressionOptions,
) -> (Output<'g>, Output<'g>) {
    let node = boxes.apply(&V5).input(scores).input(most).input(iou_threshold);
    node.input(options.score_threshold).input(options.sigma).outputs().into()
}
