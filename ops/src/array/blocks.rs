//! Ops that move blocks of the spatial dimensions into the channels or the batch, and back.

use super::ints::{ANY_T, divided, index_type, settled, vector};
use super::pad::{Margins, edges, grown, interior, margins, padded, shrunk};
use super::rows::product;
use super::transpose::permuted;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] =
    &[&SPACE_TO_DEPTH, &DEPTH_TO_SPACE, &SPACE_TO_BATCH_ND, &BATCH_TO_SPACE_ND, &SPACE_TO_BATCH, &BATCH_TO_SPACE];

const BLOCK_SIZE: Attr = Attr::int("block_size").at_least(2);

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    FromSpace,
    ToSpace,
}

/// The gradient of each op is its inverse, given the same further inputs and attributes.
fn inverse<'g>(cx: &GradientContext<'g>, op: &'static Op) -> Result<Vec<Grad<'g>>> {
    let node = (1..cx.input_count()).fold(cx.upstream(0).apply(op), |node, index| node.input(cx.input(index)));
    Ok(vec![node.attrs_like(cx.node()).output().into()])
}

static SPACE_TO_DEPTH: Op = Op::new("SpaceToDepth")
    .inputs(&["input: T"])
    .outputs(&["output: T"])
    .attrs(&[ANY_T, BLOCK_SIZE, Attr::choice_or("data_format", &["NHWC", "NCHW", "NCHW_VECT_C"], "NHWC")])
    .shape(|cx| Ok(vec![DepthBlocks::of(cx.attrs(), Direction::FromSpace)?.result_shape(cx.input(0))?]))
    .kernel(|setup| DepthBlocks::of(setup.attrs(), Direction::FromSpace).map(DepthBlocks::kernel))
    .lowering(|cx| DepthBlocks::of(cx.attrs(), Direction::FromSpace)?.lower(cx))
    .gradient(|cx| inverse(cx, &DEPTH_TO_SPACE));

static DEPTH_TO_SPACE: Op = SPACE_TO_DEPTH
    .renamed("DepthToSpace")
    .shape(|cx| Ok(vec![DepthBlocks::of(cx.attrs(), Direction::ToSpace)?.result_shape(cx.input(0))?]))
    .kernel(|setup| DepthBlocks::of(setup.attrs(), Direction::ToSpace).map(DepthBlocks::kernel))
    .lowering(|cx| DepthBlocks::of(cx.attrs(), Direction::ToSpace)?.lower(cx))
    .gradient(|cx| inverse(cx, &SPACE_TO_DEPTH));

#[derive(Clone, Copy)]
struct DepthBlocks {
    side: usize,
    channel_axis: usize,
    direction: Direction,
}

impl DepthBlocks {
    fn of(attrs: &Attrs, direction: Direction) -> Result<DepthBlocks> {
        let format: String = attrs.get("data_format")?;
        ensure!(format != "NCHW_VECT_C", Unimplemented, "data_format {format} is not supported");
        Ok(DepthBlocks {
            side: attrs.get("block_size")?,
            channel_axis: if format == "NCHW" { 1 } else { 3 },
            direction,
        })
    }

    fn result_shape(self, input: &PartialShape) -> Result<PartialShape> {
        let mut dims = input.with_rank::<4>()?;
        for (axis, dim) in dims.iter_mut().enumerate().skip(1) {
            let is_depth = axis == self.channel_axis;
            let factor = if is_depth { self.side.saturating_mul(self.side) } else { self.side };
            let grows = is_depth == (self.direction == Direction::FromSpace);
            *dim = if grows { *dim * factor.into() } else { divided(*dim, factor)? };
        }
        Ok(PartialShape::new(dims))
    }

    /// The shape to see the input in, and the order that its axes then have in the result.
    fn moves(self, from: &Shape, to: &Shape) -> ([usize; 6], [usize; 6]) {
        let side = self.side;
        match (self.direction, self.channel_axis) {
            (Direction::FromSpace, 3) => ([to[0], to[1], side, to[2], side, from[3]], [0, 1, 3, 2, 4, 5]),
            (Direction::FromSpace, _) => ([to[0], from[1], to[2], side, to[3], side], [0, 3, 5, 1, 2, 4]),
            (Direction::ToSpace, 3) => ([to[0], from[1], from[2], side, side, to[3]], [0, 1, 3, 2, 4, 5]),
            (Direction::ToSpace, _) => ([to[0], side, side, to[1], from[2], from[3]], [0, 3, 4, 1, 5, 2]),
        }
    }

    fn lower<'b>(self, cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
        let shape = cx.output_shape(0)?;
        let (split, order) = self.moves(&cx.shape(0), &shape);
        Ok(cx.input(0).reshape(split).transpose(&order).reshape(shape))
    }

    fn kernel(self) -> Kernel {
        Kernel::single(move |cx| {
            let x = cx.take_input(0);
            let shape = settled(&self.result_shape(&x.shape().into())?)?;
            if x.is_empty() {
                return x.reshape(shape);
            }
            let (split, order) = self.moves(x.shape(), &shape);
            permuted(&workers(cx), &x.reshape(split)?, &order)?.reshape(shape)
        })
    }
}

static SPACE_TO_BATCH_ND: Op = Op::new("SpaceToBatchND")
    .inputs(&["input: T", "block_shape: Tblock_shape", "paddings: Tpaddings"])
    .outputs(&["output: T"])
    .attrs(&[ANY_T, index_type("Tblock_shape"), index_type("Tpaddings")])
    .shape(|cx| static_batch_shape(cx, Direction::FromSpace))
    .kernel(|setup| Ok(batch_kernel(setup, Direction::FromSpace)))
    .lowering(|cx| lower_batch(cx, Direction::FromSpace))
    .gradient(|cx| inverse(cx, &BATCH_TO_SPACE_ND));

static BATCH_TO_SPACE_ND: Op = Op::new("BatchToSpaceND")
    .inputs(&["input: T", "block_shape: Tblock_shape", "crops: Tcrops"])
    .outputs(&["output: T"])
    .attrs(&[ANY_T, index_type("Tblock_shape"), index_type("Tcrops")])
    .shape(|cx| static_batch_shape(cx, Direction::ToSpace))
    .kernel(|setup| Ok(batch_kernel(setup, Direction::ToSpace)))
    .lowering(|cx| lower_batch(cx, Direction::ToSpace))
    .gradient(|cx| inverse(cx, &SPACE_TO_BATCH_ND));

static SPACE_TO_BATCH: Op = SPACE_TO_BATCH_ND
    .renamed("SpaceToBatch")
    .inputs(&["input: T", "paddings: Tpaddings"])
    .attrs(&[ANY_T, index_type("Tpaddings"), BLOCK_SIZE])
    .gradient(|cx| inverse(cx, &BATCH_TO_SPACE));

static BATCH_TO_SPACE: Op = BATCH_TO_SPACE_ND
    .renamed("BatchToSpace")
    .inputs(&["input: T", "crops: Tidx"])
    .attrs(&[ANY_T, BLOCK_SIZE, index_type("Tidx")])
    .gradient(|cx| inverse(cx, &SPACE_TO_BATCH));

/// The first versions of the ops have square blocks, given by an attribute.
fn square_block(attrs: &Attrs) -> Option<Tensor> {
    attrs.get::<i64>("block_size").ok().map(|side| [side, side].into())
}

fn block_of(block_shape: &Tensor, rank: usize) -> Result<Shape> {
    let block = vector(block_shape, "block_shape")?;
    let fits = block.len() < rank && block.iter().all(|&side| side > 0);
    ensure!(fits, InvalidArgument, "block_shape {block:?} does not fit a tensor of rank {rank}");
    Shape::from_signed(&block)
}

fn batch_shape(dims: &[Dim], block: &Shape, margins: Option<&Margins>, direction: Direction) -> Result<PartialShape> {
    let (mut dims, count) = (dims.to_vec(), block.element_count()?);
    dims[0] = if direction == Direction::FromSpace { dims[0] * count.into() } else { divided(dims[0], count)? };
    for (axis, (dim, &side)) in dims[1..].iter_mut().zip(block.iter()).enumerate() {
        *dim = match (margins, direction) {
            (None, _) => Dim::UNKNOWN,
            (Some(margins), Direction::FromSpace) => divided(grown(*dim, margins[axis])?, side)?,
            (Some(margins), Direction::ToSpace) => shrunk(*dim * side.into(), margins[axis])?,
        };
    }
    Ok(PartialShape::new(dims))
}

fn static_batch_shape(cx: &ShapeContext<'_>, direction: Direction) -> Result<Vec<PartialShape>> {
    let Some(dims) = cx.input(0).dims() else { return Ok(Vec::new()) };
    let Some(block) = square_block(cx.attrs()).or_else(|| cx.constant(1).cloned()) else {
        let blocked = cx.input(1).dim(0).get().map_or(dims.len(), |count| dims.len().min(count + 1));
        return Ok(vec![PartialShape::of_rank(blocked).concat(&cx.input(0).skip(blocked))]);
    };
    let block = block_of(&block, dims.len())?;
    let margins = cx.constant(cx.input_count() - 1).map(|paddings| margins(paddings, block.rank())).transpose()?;
    Ok(vec![batch_shape(dims, &block, margins.as_ref(), direction)?])
}

/// How elements move between space and batch: the padded tensor is seen as `split`, and its axes are put in `order`.
struct BatchMoves {
    /// For all axes.
    margins: Margins,
    split: Shape,
    order: Shape,
    /// The shape of the result, and that before it is cropped.
    shapes: [Shape; 2],
}

impl BatchMoves {
    fn new(input: &Shape, block_shape: &Tensor, paddings: &Tensor, direction: Direction) -> Result<BatchMoves> {
        let block = block_of(block_shape, input.rank())?;
        let (count, mut margins) = (block.rank(), margins(paddings, block.rank())?);
        let dims: Vec<_> = input.iter().map(|&size| Dim::from(size)).collect();
        let shape = settled(&batch_shape(&dims, &block, Some(&margins), direction)?)?;
        margins.insert(0, [0, 0]);
        margins.resize(input.rank(), [0, 0]);
        let (batch, grid) = if direction == Direction::FromSpace { (input[0], &shape) } else { (shape[0], input) };
        let (cells, rest) = (&grid[1..=count], if shape.contains(&0) { 0 } else { product(&grid[count + 1..]) });
        if direction == Direction::FromSpace {
            let spatial = cells.iter().zip(block.iter()).flat_map(|(&cells, &side)| [cells, side]);
            let split = [batch].into_iter().chain(spatial).chain([rest]).collect();
            let (sides, others) = ((1..=count).map(|axis| 2 * axis), (0..=count).map(|axis| 2 * axis + 1));
            let order = sides.chain([0]).chain(others).collect();
            return Ok(BatchMoves { margins, split, order, shapes: [shape.clone(), shape] });
        }
        let split = [&block[..], &[batch], cells, &[rest]].concat().into();
        let spatial = (0..count).flat_map(|axis| [count + 1 + axis, axis]);
        let order = [count].into_iter().chain(spatial).chain([2 * count + 1]).collect();
        let uncropped = shape.iter().zip(&margins).map(|(size, [before, after])| size + before + after).collect();
        Ok(BatchMoves { margins, split, order, shapes: [shape, uncropped] })
    }
}

fn batch_kernel(setup: &KernelSetup<'_>, direction: Direction) -> Kernel {
    let square = square_block(setup.attrs());
    Kernel::single(move |cx| {
        let (x, workers, block) = (cx.input(0), &workers(cx), square.as_ref().unwrap_or(cx.input(1)));
        let BatchMoves { margins, split, order, shapes: [shape, uncropped] } =
            BatchMoves::new(x.shape(), block, cx.input(cx.input_count() - 1), direction)?;
        if shape.contains(&0) {
            Tensor::for_overwrite(x.dtype(), shape)
        } else if direction == Direction::FromSpace {
            permuted(workers, &padded(workers, x, &margins, None)?.reshape(split)?, &order)?.reshape(shape)
        } else {
            interior(&uncropped, &margins).read(workers, &permuted(workers, &x.clone().reshape(split)?, &order)?, shape)
        }
    })
}

fn lower_batch<'b>(cx: &Lowering<'_, 'b>, direction: Direction) -> Result<hlo::Value<'b>> {
    let block = square_block(cx.attrs()).map_or_else(|| cx.constant(1).cloned(), Ok)?;
    let BatchMoves { margins, split, order, shapes: [_, uncropped] } =
        BatchMoves::new(&cx.shape(0), &block, cx.constant(cx.input_count() - 1)?, direction)?;
    let moved = |x: hlo::Value<'b>| x.reshape(split).transpose(&order).reshape(uncropped);
    Ok(match direction {
        Direction::FromSpace => moved(cx.input(0).pad(0, &edges(&margins, 1))),
        Direction::ToSpace => moved(cx.input(0)).pad(0, &edges(&margins, -1)),
    })
}

/// Images `[batch, height, width, channels]` with each square of `block_size` pixels a side made into one pixel.
#[track_caller]
pub fn space_to_depth(images: Output<'_>, block_size: usize) -> Output<'_> {
    images.apply(&SPACE_TO_DEPTH).attr("block_size", block_size).output()
}

/// The inverse of [`space_to_depth`].
#[track_caller]
pub fn depth_to_space(images: Output<'_>, block_size: usize) -> Output<'_> {
    images.apply(&DEPTH_TO_SPACE).attr("block_size", block_size).output()
}

/// Pads the dimensions after the first, cuts them into blocks, and makes one batch of each position within a block.
#[track_caller]
pub fn space_to_batch<'g>(x: Output<'g>, block_shape: impl Operand<'g>, paddings: impl Operand<'g>) -> Output<'g> {
    x.apply(&SPACE_TO_BATCH_ND).input(block_shape).input(paddings).output()
}

/// The inverse of [`space_to_batch`], with `crops` for its paddings.
#[track_caller]
pub fn batch_to_space<'g>(x: Output<'g>, block_shape: impl Operand<'g>, crops: impl Operand<'g>) -> Output<'g> {
    x.apply(&BATCH_TO_SPACE_ND).input(block_shape).input(crops).output()
}
