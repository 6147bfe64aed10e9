//! Ops that change a part of a variable. All operands are checked first, so a failed update changes nothing.

use super::handle::lower_read;
use super::{Variable, VariableCell, pass_on_reference};
use crate::array::Subscripts;
use crate::array::combine::Combine;
use crate::array::gather_nd::{BAD_INDICES_POLICY, BadIndices};
use crate::array::rows::checked_rows;
use crate::array::scatter_nd::{lower_operands, scatter_into};
use crate::array::slice_spec::Masks;
use crate::array::strided_slice::{SLICING_ATTRS, assign_part};
use crate::array::subscript::subscripted;
use crate::array::view::View;
use crate::support::prelude::*;

const INDICES: Attr = Attr::dtype("Tindices", DTypes::INDEX);

/// A kernel that calls `change` on the locked value of the variable, which must be of the last input's type.
fn changing(change: impl Fn(&KernelContext<'_>, &mut Tensor) -> Result<()> + Send + Sync + 'static) -> Kernel {
    Kernel::new(move |cx| {
        let dtype = cx.input(cx.input_count() - 1).dtype();
        change(cx, &mut *VariableCell::of(cx.input(0))?.write(dtype)?)?;
        pass_on_reference(cx)
    })
}

/// The shape of the rows of `value` at `indices`, which the updates must have unless they are a scalar.
fn rows_shape(value: &Shape, indices: &Shape, given: &Shape) -> Result<Shape> {
    let Some((_, each)) = value.split_first() else { bail!(InvalidArgument, "a scalar has no rows") };
    let expected: Shape = indices.iter().chain(each).copied().collect();
    let fits = given.rank() == 0 || *given == expected;
    ensure!(fits, InvalidArgument, "updates must be a scalar or have shape {expected}, not {given}");
    Ok(expected)
}

fn row_kernel(combine: Combine) -> Kernel {
    changing(move |cx, value| {
        let (indices, updates) = (cx.input(1), cx.input(2));
        let (given, expected) = (updates.shape(), rows_shape(value.shape(), indices.shape(), updates.shape())?);
        let rows = checked_rows(indices, value.shape()[0])?;
        if given.rank() > 0 {
            return combine.apply(&workers(cx), value, &rows, updates);
        }
        let repeated = View::broadcast(given, &expected)?.read(&workers(cx), updates, expected)?;
        combine.apply(&workers(cx), value, &rows, &repeated)
    })
}

fn slice_kernel(setup: &KernelSetup<'_>, combine: Combine) -> Kernel {
    let policy = BadIndices::of(setup.attrs());
    changing(move |cx, value| scatter_into(&workers(cx), value, [cx.input(1), cx.input(2)], combine, policy))
}

fn lower_rows<'b>(cx: &Lowering<'_, 'b>, combine: Combine) -> Result<Vec<Item<'b>>> {
    let (indices, updates) = (cx.input(1), cx.input(2));
    let value = lower_read(cx, updates.dtype())?.shape();
    let rows = updates.broadcast_to(rows_shape(&value, &indices.shape(), &updates.shape())?);
    lower_slices(
        cx,
        [indices.reshape([indices.len()]), rows.reshape([&[indices.len()], &value[1..]].concat())],
        combine,
    )
}

fn lower_slices<'b>(cx: &Lowering<'_, 'b>, operands: [hlo::Value<'b>; 2], combine: Combine) -> Result<Vec<Item<'b>>> {
    let (variable, value) = (cx.variable(0)?, lower_read(cx, operands[1].dtype())?);
    let ([points, updates], merge) =
        (lower_operands(cx, &value.shape(), operands, combine)?, |old, new| combine.lower(old, new));
    // Without coordinates there is no way to point outside the variable, which is how a failed step leaves it alone.
    if points.is_empty() {
        variable.write(value.scatter_nd(points, updates, merge));
    } else {
        variable.scatter_nd(points, updates, merge)?;
    }
    Ok(cx.reference())
}

const FOR_RESOURCE: Op = Op::new("").stateful().no_gradient();

const FOR_REF: Op = FOR_RESOURCE
    .inputs(&["ref: Ref(T)", "indices: Tindices", "updates: T"])
    .outputs(&["output_ref: Ref(T)"])
    .shape(shapes::unchanged);

const fn allowed(combine: Combine) -> DTypes {
    if matches!(combine, Combine::Replace) { DTypes::ANY } else { DTypes::NUMBER }
}

/// Updates always lock the variable, so this is only declared.
const fn use_locking(combine: Combine) -> Attr {
    Attr::flag("use_locking", matches!(combine, Combine::Replace))
}

/// The resource and the reference form of an op.
struct Forms([Op; 2]);

macro_rules! by_rows {
    ($name:literal, $combine:expr) => {
        Forms([
            FOR_RESOURCE
                .renamed(concat!("Resource", $name))
                .inputs(&["resource: resource", "indices: Tindices", "updates: dtype"])
                .attrs(&[Attr::dtype("dtype", allowed($combine)), INDICES])
                .kernel(|_| Ok(row_kernel($combine)))
                .lowering_all(|cx| lower_rows(cx, $combine)),
            FOR_REF
                .renamed($name)
                .attrs(&[Attr::dtype("T", allowed($combine)), INDICES, use_locking($combine)])
                .kernel(|_| Ok(row_kernel($combine)))
                .lowering_all(|cx| lower_rows(cx, $combine)),
        ])
    };
}

macro_rules! by_slices {
    ($name:literal, $combine:expr) => {
        Forms([
            FOR_RESOURCE
                .renamed(concat!("Resource", $name))
                .inputs(&["ref: resource", "indices: Tindices", "updates: T"])
                .attrs(&[Attr::dtype("T", DTypes::ANY), INDICES, Attr::flag("use_locking", true), BAD_INDICES_POLICY])
                .kernel(|setup| Ok(slice_kernel(setup, $combine)))
                .lowering_all(|cx| lower_slices(cx, [cx.input(1), cx.input(2)], $combine)),
            FOR_REF
                .renamed($name)
                .attrs(&[Attr::dtype("T", allowed($combine)), INDICES, use_locking($combine), BAD_INDICES_POLICY])
                .kernel(|setup| Ok(slice_kernel(setup, $combine)))
                .lowering_all(|cx| lower_slices(cx, [cx.input(1), cx.input(2)], $combine)),
        ])
    };
}

macro_rules! scatters {
    ($($(#[$doc:meta])* $method:ident: $forms:ident = $declare:ident($name:literal, $combine:ident);)*) => {
        pub(super) static OPS: &[&Op] = &[$(&$forms.0[0], &$forms.0[1],)* &RESOURCE_SLICE_ASSIGN, &SLICE_ASSIGN];

        $(static $forms: Forms = $declare!($name, Combine::$combine);)*

        impl<'g> Variable<'g> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self, indices: impl Operand<'g>, updates: impl Operand<'g>) -> Operation<'g> {
                self.node(&$forms.0[0], &$forms.0[1]).input(indices).input(self.like_value(updates)).operation()
            }
        )*}
    };
}

scatters! {
    /// A node that replaces the rows at `indices` with `updates`, or with one scalar. The last of equal indices wins.
    scatter_update: UPDATE = by_rows("ScatterUpdate", Replace);
    /// A node that adds to the rows at `indices`. Updates with equal indices all count.
    scatter_add: ADD = by_rows("ScatterAdd", Add);
    /// A node that subtracts from the rows at `indices`.
    scatter_sub: SUB = by_rows("ScatterSub", Sub);
    /// A node that multiplies the rows at `indices`.
    scatter_mul: MUL = by_rows("ScatterMul", Mul);
    /// A node that divides the rows at `indices`.
    scatter_div: DIV = by_rows("ScatterDiv", Div);
    /// A node that lowers the rows at `indices` to `updates` where those are less.
    scatter_min: MIN = by_rows("ScatterMin", Min);
    /// A node that raises the rows at `indices` to `updates` where those are greater.
    scatter_max: MAX = by_rows("ScatterMax", Max);
    /// A node that replaces the slices whose leading coordinates are listed along the last dimension of `indices`.
    scatter_nd_update: ND_UPDATE = by_slices("ScatterNdUpdate", Replace);
    /// A node that adds to the slices at the coordinates in `indices`.
    scatter_nd_add: ND_ADD = by_slices("ScatterNdAdd", Add);
    /// A node that subtracts from the slices at the coordinates in `indices`.
    scatter_nd_sub: ND_SUB = by_slices("ScatterNdSub", Sub);
    /// A node that lowers the slices at the coordinates in `indices` to `updates` where those are less.
    scatter_nd_min: ND_MIN = by_slices("ScatterNdMin", Min);
    /// A node that raises the slices at the coordinates in `indices` to `updates` where those are greater.
    scatter_nd_max: ND_MAX = by_slices("ScatterNdMax", Max);
}

static RESOURCE_SLICE_ASSIGN: Op = FOR_RESOURCE
    .renamed("ResourceStridedSliceAssign")
    .inputs(&["ref: resource", "begin: Index", "end: Index", "strides: Index", "value: T"])
    .attrs(SLICING_ATTRS)
    .kernel(|setup| {
        let masks = Masks::of(setup.attrs())?;
        Ok(changing(move |cx, value| assign_part(&workers(cx), &masks.view(value.shape(), cx)?, value, cx.input(4))))
    })
    .lowering_all(|cx| {
        let value = lower_read(cx, cx.attr("T")?)?;
        cx.variable(0)?.write(Masks::of(cx.attrs())?.part(&value.shape(), None, cx)?.replace(value, cx.input(4)));
        Ok(cx.reference())
    });

static SLICE_ASSIGN: Op = RESOURCE_SLICE_ASSIGN
    .renamed("StridedSliceAssign")
    .inputs(&["ref: Ref(T)", "begin: Index", "end: Index", "strides: Index", "value: T"])
    .outputs(&["output_ref: Ref(T)"])
    .shape(shapes::unchanged);

impl<'g> Variable<'g> {
    /// A node that replaces the part that [`strided_slice`](crate::array::strided_slice()) would give with `value`,
    /// which is broadcast to it.
    #[track_caller]
    pub fn assign_slice(self, subscripts: impl Subscripts<'g>, value: impl Operand<'g>) -> Operation<'g> {
        let node = self.node(&RESOURCE_SLICE_ASSIGN, &SLICE_ASSIGN);
        subscripted(self.graph(), node, &subscripts.into_subscripts()).input(self.like_value(value)).operation()
    }

    /// The operand as a tensor of the variable's type.
    #[track_caller]
    fn like_value(self, operand: impl Operand<'g>) -> Output<'g> {
        let (graph, dtype) = (self.graph(), self.dtype());
        let tensor = match operand.into_input() {
            _ if self.handle().is_poisoned() => return self.handle(),
            tensorweir_core::graph::Input::Literal(value) => graph.constant(value.convert(dtype).unwrap_or(value)),
            input => graph.operand(input),
        };
        if tensor.is_poisoned() || tensor.dtype() == dtype {
            return tensor;
        }
        graph.mistake(error!(InvalidArgument, "variable {:?} holds {dtype}, which {tensor:?} is not", self.name()))
    }
}
