//! Non-maximum suppression for each class of each image of a batch, as object detectors end.

use tensorweir_cpu::for_each_chunk;

use super::lower_suppression;
use super::suppression::{Candidate, Rules};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&COMBINED];

static COMBINED: Op = Op::new("CombinedNonMaxSuppression")
    .inputs(&[
        "boxes: float32",
        "scores: float32",
        "max_output_size_per_class: int32",
        "max_total_size: int32",
        "iou_threshold: float32",
        "score_threshold: float32",
    ])
    .outputs(&["nmsed_boxes: float32", "nmsed_scores: float32", "nmsed_classes: float32", "valid_detections: int32"])
    .attrs(&[Attr::flag("pad_per_class", false), Attr::flag("clip_boxes", true)])
    .shape(|cx| {
        let ([batch, ..], [_, _, classes]) = (cx.input(0).with_rank::<4>()?, cx.input(1).with_rank()?);
        let [per_class, mut length] = [2, 3].map(|index| Dim::from_signed(cx.int(index).unwrap_or(-1)));
        if cx.attr("pad_per_class")? {
            length = length.get().zip((per_class * classes).get()).map(|(total, all)| total.min(all)).into();
        }
        let table = PartialShape::new([batch.merge(cx.input(1).dim(0))?, length]);
        Ok(vec![table.concat(&[4].into()), table.clone(), table.clone(), PartialShape::new([table.dim(0)])])
    })
    .kernel(|setup| {
        let (pads_per_class, clips) = (setup.attr("pad_per_class")?, setup.attr("clip_boxes")?);
        Ok(Kernel::new(move |cx| detect(cx, pads_per_class, clips)))
    })
    .lowering_all(lower_suppression::combined)
    .no_gradient();

pub(super) fn limit(tensor: &Tensor, what: &str) -> Result<usize> {
    let limit = int_of(tensor, what)?;
    ensure!(limit > 0, InvalidArgument, "{what} must be positive, not {limit}");
    Ok(limit as usize)
}

/// The numbers of images, of boxes in each, and of classes.
pub(super) fn detection_sizes(of_boxes: &Shape, of_scores: &Shape) -> Result<[usize; 3]> {
    match of_scores[..] {
        [batch, count, classes] if [1, classes].iter().any(|&each| *of_boxes == [batch, count, each, 4]) => {
            Ok([batch, count, classes])
        }
        _ => bail!(InvalidArgument, "boxes of shape {of_boxes} do not fit scores of shape {of_scores}"),
    }
}

fn detect(cx: &mut KernelContext<'_>, pads_per_class: bool, clips: bool) -> Result<()> {
    let of_boxes = cx.input(0).shape();
    let [batch, count, classes] = detection_sizes(of_boxes, cx.input(1).shape())?;
    let (per_class, total) = (limit(cx.input(2), "max_output_size_per_class")?, limit(cx.input(3), "max_total_size")?);
    let length = if pads_per_class { total.min(per_class.saturating_mul(classes)) } else { total };
    let rules = Rules::new(cx.input(4).scalar()?, cx.input(5).scalar()?, 0.0)?;
    let (boxes, scores) = (cx.input(0).as_slice::<f32>()?.as_chunks::<4>().0, cx.input(1).as_slice::<f32>()?);
    let edges = |image, index, class| boxes[(image * count + index) * of_boxes[2] + class % of_boxes[2]];

    let mut kept: Vec<Vec<Candidate>> = (0..scores.len() / count.max(1)).map(|_| Vec::new()).collect();
    for_each_chunk(&workers(cx), kept.len(), count.saturating_mul(50), &mut kept[..], |own, kept| {
        for ((image, class), kept) in own.map(|at| (at / classes, at % classes)).zip(kept) {
            let own_scores = scores[image * count * classes + class..].iter().step_by(classes).take(count);
            *kept = rules.select(|index| edges(image, index, class), own_scores.copied(), per_class);
        }
    });

    let mut best_boxes = Tensor::try_zeros(DType::F32, [batch, length, 4])?;
    let mut best_scores = Tensor::try_zeros(DType::F32, [batch, length])?;
    let mut best_classes = Tensor::try_zeros(DType::F32, [batch, length])?;
    let mut counts = Tensor::try_zeros(DType::I32, [batch])?;
    for (image, kept) in kept.chunks(classes.max(1)).enumerate() {
        let mut found: Vec<_> =
            kept.iter().enumerate().flat_map(|(class, kept)| kept.iter().map(move |one| (class, one))).collect();
        found.sort_by(|(_, a), (_, b)| b.score.total_cmp(&a.score));
        found.truncate(length);
        counts.as_mut_slice()?[image] = found.len() as i32;
        for (at, (class, candidate)) in (image * length..).zip(found) {
            let edges =
                edges(image, candidate.index, class).map(|edge| if clips { edge.clamp(0.0, 1.0) } else { edge });
            best_boxes.as_mut_slice()?[4 * at..][..4].copy_from_slice(&edges);
            best_scores.as_mut_slice()?[at] = candidate.score;
            best_classes.as_mut_slice()?[at] = class as f32;
        }
    }
    set_outputs(cx, [best_boxes, best_scores, best_classes, counts])
}

/// The best boxes of each image, from the highest score down, and padded with zeros.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Detections<'g> {
    /// `[batch, most, 4]`, clipped to the unit square.
    pub boxes: Output<'g>,
    /// `[batch, most]`.
    pub scores: Output<'g>,
    /// `[batch, most]`, as `float32`.
    pub classes: Output<'g>,
    /// For each image, the `int32` number of boxes that are not padding.
    pub counts: Output<'g>,
}

/// [`non_max_suppression`](super::non_max_suppression) for each class of each image, among the boxes that score more
/// than `score_threshold`. `scores` is `[batch, n, classes]`, and `boxes` is `[batch, n, classes or 1, 4]`.
#[track_caller]
pub fn combined_non_max_suppression<'g>(
    boxes: Output<'g>,
    scores: impl Operand<'g>,
    most_per_class: impl Operand<'g>,
    most: impl Operand<'g>,
    iou_threshold: impl Operand<'g>,
    score_threshold: impl Operand<'g>,
) -> Detections<'g> {
    let node = boxes.apply(&COMBINED).input(scores).input(most_per_class).input(most);
    let [boxes, scores, classes, counts] = node.input(iou_threshold).input(score_threshold).outputs();
    Detections { boxes, scores, classes, counts }
}
