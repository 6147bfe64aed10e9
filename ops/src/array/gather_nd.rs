//! Picking slices by their coordinates.

use tensorweir_cpu::Workers;

use super::fill::zeroed;
use super::ints::{index_tensor, index_type, ints, settled, vector};
use super::rows::{NO_ROW, Picks, Rows, fetch_rows, product, wide_indices};
use super::scatter_nd::SCATTER_ND;
use super::{math, shape_as, squeeze};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&GATHER_ND, &UNRAVEL_INDEX];

pub(crate) const BAD_INDICES_POLICY: Attr =
    Attr::choice_or("bad_indices_policy", &["", "DEFAULT", "ERROR", "IGNORE"], "");

/// What to do about coordinates outside the tensor.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BadIndices {
    Fail,
    Ignore,
}

impl BadIndices {
    pub fn of(attrs: &Attrs) -> BadIndices {
        let is_lenient = attrs.get::<String>("bad_indices_policy").is_ok_and(|policy| policy == "IGNORE");
        if is_lenient { BadIndices::Ignore } else { BadIndices::Fail }
    }

    /// The row-major position within `sizes` of each of the `count` lists of coordinates in `indices`.
    pub(super) fn rows(self, indices: &Tensor, count: usize, sizes: &[usize]) -> Result<Rows> {
        let coordinates = ints(indices)?;
        let locate = |index: usize| {
            let point = &coordinates[index * sizes.len()..][..sizes.len()];
            let step = |row, (&at, &size): (&i64, &usize)| ((at as usize) < size).then(|| row * size + at as usize);
            let row = point.iter().zip(sizes).try_fold(0, step).or((self == BadIndices::Ignore).then_some(NO_ROW));
            row.ok_or_else(|| error!(InvalidArgument, "indices[{index}] = {point:?} is outside {sizes:?}"))
        };
        let mut rows = Rows::with_capacity(count);
        (0..count).try_for_each(|index| locate(index).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// In XLA, whether each list of coordinates lies within `sizes`. It gives nothing where they must.
    pub fn screen<'b>(
        self,
        cx: &Lowering<'_, 'b>,
        points: hlo::Value<'b>,
        sizes: &[usize],
    ) -> Result<Option<hlo::Value<'b>>> {
        let limits = cx.builder().constant(index_tensor(points.dtype(), [sizes.len()], sizes)?);
        let is_inside = points.ge(0) & points.lt(limits);
        if self == BadIndices::Fail {
            cx.require(is_inside, format_args!("some indices are outside {sizes:?}"));
        }
        Ok((self == BadIndices::Ignore).then(|| is_inside.reduce(&[points.rank() - 1], Reducer::Min)))
    }
}

pub(super) static GATHER_ND: Op = Op::new("GatherNd")
    .inputs(&["params: Tparams", "indices: Tindices"])
    .outputs(&["output: Tparams"])
    .attrs(&[
        Attr::dtype("Tparams", DTypes::ANY),
        Attr::dtype("Tindices", DTypes::INDEX.with(DType::I16)),
        BAD_INDICES_POLICY,
    ])
    .shape(|cx| Ok(vec![slices_shape(cx.input(0), cx.input(1))?]))
    .kernel(|setup| {
        let policy = BadIndices::of(setup.attrs());
        Ok(Kernel::single(move |cx| slices_at(&workers(cx), cx.input(0), cx.input(1), policy)))
    })
    .lowering(|cx| lower_slices_at(cx, cx.input(0), BadIndices::of(cx.attrs())))
    .gradient(|cx| Ok(vec![slices_gradient(cx, shape_as(cx.input(0), DType::I64))]));

/// The shape of all the slices of `params` that `indices` name.
pub(crate) fn slices_shape(params: &PartialShape, indices: &PartialShape) -> Result<PartialShape> {
    ensure!(indices.rank() != Some(0), InvalidArgument, "indices must not be a scalar");
    let Some((leading, depth)) =
        indices.dims().and_then(<[Dim]>::split_last).and_then(|(n, rest)| Some((rest, n.get()?)))
    else {
        return Ok(PartialShape::UNKNOWN);
    };
    let fits = params.rank().is_none_or(|rank| depth <= rank);
    ensure!(fits, InvalidArgument, "{depth} coordinates are too many for shape {params}");
    Ok(PartialShape::new(leading.iter().copied()).concat(&params.skip(depth)))
}

pub(crate) fn slices_at(
    workers: &dyn Workers,
    params: &Tensor,
    indices: &Tensor,
    policy: BadIndices,
) -> Result<Tensor> {
    let shape = settled(&slices_shape(&params.shape().into(), &indices.shape().into())?)?;
    let (count, depth) = (product(&indices.shape()[..indices.rank() - 1]), indices.shape()[indices.rank() - 1]);
    if depth == 0 || shape.contains(&0) {
        return match shape.element_count()? {
            0 => Tensor::for_overwrite(params.dtype(), shape),
            _ => super::view::View::broadcast(params.shape(), &shape)?.read(workers, params, shape),
        };
    }
    let (indexed, each) = params.shape().split_at(depth);
    let (rows, width) = (&policy.rows(indices, count, indexed)?, product(each));
    if policy == BadIndices::Fail {
        return Picks { rows, batches: 1, size: product(indexed), width }.take(workers, params, shape);
    }
    let mut result = zeroed(workers, params.dtype(), shape)?;
    fetch_rows(&mut result, rows, width, params)?;
    Ok(result)
}

/// Picks from `params` by input 1.
pub(crate) fn lower_slices_at<'b>(
    cx: &Lowering<'_, 'b>,
    params: hlo::Value<'b>,
    policy: BadIndices,
) -> Result<hlo::Value<'b>> {
    let (points, shape) =
        (wide_indices(cx.input(1)), settled(&slices_shape(&params.shape().into(), &cx.shape(1).into())?)?);
    let (depth, leading) = (points.shape()[points.rank() - 1], Vec::from_iter(0..points.rank() - 1));
    if shape.contains(&0) {
        return Ok(cx.builder().zeros(params.dtype(), shape));
    } else if depth == 0 {
        return Ok(params.broadcast_to(shape));
    }
    let (is_inside, slices) = (policy.screen(cx, points, &params.shape()[..depth])?, params.take_nd(points));
    Ok(is_inside.map_or(slices, |is_inside| is_inside.broadcast_along(shape, &leading).select(slices, 0)))
}

/// The gradient of picking the slices `cx.input(1)` from a tensor of `int64` `shape`.
pub(crate) fn slices_gradient<'g>(cx: &GradientContext<'g>, shape: Output<'g>) -> Grad<'g> {
    let (grad, indices) = (cx.upstream(0), math::cast(cx.input(1), DType::I64));
    let picks_rows = indices.shape().rank() == Some(2) && indices.shape().dim(1).get() == Some(1);
    if picks_rows && BadIndices::of(&cx.node().attrs()) == BadIndices::Fail {
        return IndexedSlices::new(grad, squeeze(indices, &[1]), shape).into();
    }
    indices.apply(&SCATTER_ND).input(grad).input(shape).attrs_like(cx.node()).output().into()
}

static UNRAVEL_INDEX: Op = Op::new("UnravelIndex")
    .inputs(&["indices: Tidx", "dims: Tidx"])
    .outputs(&["output: Tidx"])
    .attrs(&[index_type("Tidx")])
    .shape(|cx| Ok(vec![PartialShape::new(cx.input(1).with_rank::<1>()?).concat(cx.input(0))]))
    .kernel(|_| Ok(Kernel::single(|cx| unravel(cx.input(0), cx.input(1)))))
    .lowering(|cx| {
        let (indices, sizes) = (cx.input(0), cx.input(1));
        ensure!(indices.rank() <= 1, InvalidArgument, "cannot unravel indices of shape {}", indices.shape());
        let (coordinates, rest) = lower_unravel(indices, sizes);
        cx.require(sizes.gt(0), "dims must be positive");
        cx.require(indices.ge(0) & rest.eq(0), "some index is outside dims");
        Ok(cx.builder().stack(&coordinates, 0))
    });

/// The coordinates of row-major positions within the vector `sizes`, and what is left over.
pub(crate) fn lower_unravel<'b>(
    mut positions: hlo::Value<'b>,
    sizes: hlo::Value<'b>,
) -> (Vec<hlo::Value<'b>>, hlo::Value<'b>) {
    let mut coordinates = Vec::new();
    for size in (0..sizes.len()).rev().map(|axis| sizes.at(0, axis)) {
        coordinates.insert(0, positions % size);
        positions = positions / size;
    }
    (coordinates, positions)
}

fn unravel(indices: &Tensor, dims: &Tensor) -> Result<Tensor> {
    let sizes = Shape::from_signed(&vector(dims, "dims")?)?;
    let fits = indices.rank() <= 1 && !sizes.contains(&0);
    ensure!(fits, InvalidArgument, "cannot unravel indices of shape {} within {sizes}", indices.shape());
    let mut stride = sizes.element_count()?;
    let positions = super::rows::checked_rows(indices, stride)?;
    let mut coordinates = Vec::new();
    for &size in sizes.iter() {
        stride /= size;
        coordinates.extend(positions.iter().map(|position| position / stride % size));
    }
    index_tensor(dims.dtype(), [&[sizes.rank()], &indices.shape()[..]].concat(), &coordinates)
}

/// The slices of `params` whose leading coordinates are listed along the last dimension of `indices`.
#[track_caller]
pub fn gather_nd<'g>(params: Output<'g>, indices: impl Operand<'g>) -> Output<'g> {
    params.apply(&GATHER_ND).input(indices).output()
}

/// The coordinates within `shape` of row-major positions, with one row for each dimension.
#[track_caller]
pub fn unravel_index<'g>(indices: Output<'g>, shape: impl Operand<'g>) -> Output<'g> {
    indices.apply(&UNRAVEL_INDEX).input(shape).output()
}
