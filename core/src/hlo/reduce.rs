//! Reductions over axes and windows, and sorting.

use super::shaping::are_distinct_axes;
use super::types::{array, pairs};
use super::{Builder, Region, Type, Value};
use crate::{DType, DTypes, Shape};

/// How elements are combined. For booleans, `Max` is "any" and `Min` is "all".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Reducer {
    Sum,
    Product,
    Max,
    Min,
}

impl Reducer {
    /// Combines two values.
    pub fn apply<'b>(self, a: Value<'b>, b: Value<'b>) -> Value<'b> {
        match (self, a.dtype()) {
            (Reducer::Max | Reducer::Sum, DType::Bool) => a | b,
            (_, DType::Bool) => a & b,
            (Reducer::Sum, _) => a + b,
            (Reducer::Product, _) => a * b,
            (Reducer::Max, _) => a.max(b),
            (Reducer::Min, _) => a.min(b),
        }
    }

    /// The scalar that changes nothing.
    pub fn identity(self, builder: &Builder, dtype: DType) -> Value<'_> {
        let unused_bits = 64 - 8 * dtype.width().unwrap_or(8).min(8);
        let is_signed = DTypes::SIGNED.contains(dtype);
        match self {
            Reducer::Max if dtype.is_float() => builder.scalar(dtype, f64::NEG_INFINITY),
            Reducer::Min if dtype.is_float() => builder.scalar(dtype, f64::INFINITY),
            Reducer::Max if is_signed => builder.scalar(dtype, i64::MIN >> unused_bits),
            Reducer::Min if is_signed => builder.scalar(dtype, i64::MAX >> unused_bits),
            Reducer::Min => builder.scalar(dtype, u64::MAX >> unused_bits),
            Reducer::Sum | Reducer::Max => builder.scalar(dtype, 0),
            Reducer::Product => builder.scalar(dtype, 1),
        }
    }

    pub(super) fn region(self, builder: &Builder, dtype: DType) -> Region<'_> {
        builder.function(&scalars([dtype; 2]), |args| vec![self.apply(args[0], args[1])])
    }
}

pub(super) fn scalars(dtypes: impl IntoIterator<Item = DType>) -> Vec<Type> {
    dtypes.into_iter().map(|dtype| Type::new(dtype, Shape::SCALAR)).collect()
}

/// How a window moves along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The number of its elements.
    pub size: usize,
    /// The distance between its positions.
    pub stride: usize,
    /// The padding before and after the input. It may be negative.
    pub padding: [i64; 2],
    /// The distance between its elements.
    pub dilation: usize,
    /// The distance to which the input's elements are spread first.
    pub input_dilation: usize,
}

impl Window {
    /// The window that leaves its axis as it is.
    pub const UNIT: Window = Window { size: 1, stride: 1, padding: [0; 2], dilation: 1, input_dilation: 1 };

    /// The number of its positions on an axis of this size.
    pub fn positions(&self, size: usize) -> usize {
        let spread =
            |size: usize, distance: usize| if size == 0 { 0 } else { (size as i128 - 1) * distance as i128 + 1 };
        let padded = spread(size, self.input_dilation) + i128::from(self.padding[0]) + i128::from(self.padding[1]);
        let room = padded - spread(self.size, self.dilation);
        if room < 0 || padded == 0 { 0 } else { (room / self.stride.max(1) as i128 + 1) as usize }
    }
}

pub(super) fn window_attr(windows: &[Window], field: fn(&Window) -> usize) -> String {
    array(windows.iter().map(field))
}

pub(super) fn padding_attr(windows: &[Window]) -> String {
    pairs(&windows.iter().map(|window| window.padding).collect::<Vec<_>>())
}

fn moving_attrs(windows: &[Window]) -> String {
    let (sizes, strides) = (window_attr(windows, |window| window.size), window_attr(windows, |window| window.stride));
    format!("window_dimensions = {sizes}, window_strides = {strides}, padding = {}", padding_attr(windows))
}

impl Builder {
    /// Reduces tensors of one shape together. `combine` gets a scalar of each from both sides, and may be called in any
    /// order, so `starts` must change nothing.
    pub fn reduce<'b>(
        &'b self,
        inputs: &[Value<'b>],
        starts: &[Value<'b>],
        axes: &[usize],
        combine: impl FnOnce(&[Value<'b>], &[Value<'b>]) -> Vec<Value<'b>>,
    ) -> Vec<Value<'b>> {
        let own = inputs[0].shape();
        if !are_distinct_axes(axes, own.rank()) || inputs.iter().any(|input| input.shape() != own) {
            return vec![self.refuse(format_args!("cannot reduce axes {axes:?} of {own}")); inputs.len()];
        }
        let shape: Shape = (0..own.rank()).filter(|axis| !axes.contains(axis)).map(|axis| own[axis]).collect();
        let args = scalars(inputs.iter().chain(inputs).map(|input| input.dtype()));
        let region = self.function(&args, |args| combine(&args[..inputs.len()], &args[inputs.len()..]));
        let results = inputs.iter().map(|input| Type::new(input.dtype(), &shape)).collect();
        let attrs = format!("dimensions = {}", array(axes));
        self.op_with_regions("stablehlo.reduce", &[inputs, starts].concat(), &[region], &attrs, results)
    }

    /// Like [`reduce`](Builder::reduce), under each position of a window that has an entry for each axis.
    pub fn reduce_window<'b>(
        &'b self,
        inputs: &[Value<'b>],
        starts: &[Value<'b>],
        windows: &[Window],
        combine: impl FnOnce(&[Value<'b>], &[Value<'b>]) -> Vec<Value<'b>>,
    ) -> Vec<Value<'b>> {
        let shape: Shape =
            windows.iter().zip(inputs[0].shape().iter()).map(|(window, &size)| window.positions(size)).collect();
        let attrs = format!(
            "{}, window_dilations = {}, base_dilations = {}",
            moving_attrs(windows),
            window_attr(windows, |window| window.dilation),
            window_attr(windows, |window| window.input_dilation),
        );
        let args = scalars(inputs.iter().chain(inputs).map(|input| input.dtype()));
        let region = self.function(&args, |args| combine(&args[..inputs.len()], &args[inputs.len()..]));
        let results = inputs.iter().map(|input| Type::new(input.dtype(), &shape)).collect();
        self.op_with_regions("stablehlo.reduce_window", &[inputs, starts].concat(), &[region], &attrs, results)
    }

    /// Sorts tensors of one shape together along `axis`, and keeps equal elements in their order. `precedes` gets a
    /// scalar of each tensor at two positions.
    pub fn sort<'b>(
        &'b self,
        inputs: &[Value<'b>],
        axis: usize,
        precedes: impl FnOnce(&[Value<'b>], &[Value<'b>]) -> Value<'b>,
    ) -> Vec<Value<'b>> {
        let region = self.function(&scalars(inputs.iter().flat_map(|input| [input.dtype(); 2])), |args| {
            let (first, second): (Vec<_>, Vec<_>) = args.chunks(2).map(|pair| (pair[0], pair[1])).unzip();
            vec![precedes(&first, &second)]
        });
        let (attrs, results) =
            (format!("dimension = {axis} : i64, is_stable = true"), inputs.iter().map(|input| input.kind()));
        self.op_with_regions("stablehlo.sort", inputs, &[region], &attrs, results.collect())
    }
}

impl<'b> Value<'b> {
    /// Combines the elements along `axes`, which go away.
    pub fn reduce(self, axes: &[usize], reducer: Reducer) -> Value<'b> {
        if axes.is_empty() {
            return self;
        }
        let start = reducer.identity(self.builder, self.dtype());
        self.builder.reduce(&[self], &[start], axes, |a, b| vec![reducer.apply(a[0], b[0])])[0]
    }

    /// Like [`reduce`](Value::reduce), but the axes stay with size one.
    pub fn reduce_keeping(self, axes: &[usize], reducer: Reducer) -> Value<'b> {
        let size = |(axis, &size): (usize, &usize)| if axes.contains(&axis) { 1 } else { size };
        self.reduce(axes, reducer).reshape(self.shape().iter().enumerate().map(size).collect::<Shape>())
    }

    /// Combines all elements into a scalar.
    pub fn reduce_all(self, reducer: Reducer) -> Value<'b> {
        self.reduce(&(0..self.rank()).collect::<Vec<_>>(), reducer)
    }

    /// Combines the elements under each position of a window, which has an entry for each axis. Padding does not count.
    pub fn reduce_window(self, windows: &[Window], reducer: Reducer) -> Value<'b> {
        let start = reducer.identity(self.builder, self.dtype());
        self.builder.reduce_window(&[self], &[start], windows, |a, b| vec![reducer.apply(a[0], b[0])])[0]
    }

    /// The `int32` positions of the first `k` elements of each row along the last axis, in the order of
    /// [`follows`](Value::follows). Equal elements keep their order.
    pub fn top_k(self, k: usize) -> Value<'b> {
        let mut shape = self.shape();
        match shape.last_mut() {
            Some(length) if k <= *length => *length = k,
            _ => return self.builder.refuse(format_args!("{shape} has no rows of {k} elements")),
        }
        let results = vec![Type::new(self.dtype(), &shape), Type::new(DType::I32, shape)];
        self.builder.op_with_regions("chlo.top_k", &[self], &[], &format!("k = {k} : i64"), results)[1]
    }

    /// Adds each of `shares` at a largest element under its position of a window without dilation. NaN is
    /// largest, and which of equal ones is taken is up to the backend.
    pub fn scatter_to_maxima(self, windows: &[Window], shares: Value<'b>) -> Value<'b> {
        let (builder, dtype) = (self.builder, self.dtype());
        let keeps_first =
            builder.function(&scalars([dtype; 2]), |args| vec![args[0].ge(args[1]) | args[0].ne(args[0])]);
        let (operands, regions) = ([self, shares, self.like(0)], [keeps_first, Reducer::Sum.region(builder, dtype)]);
        builder.op_with_regions(
            "stablehlo.select_and_scatter",
            &operands,
            &regions,
            &moving_attrs(windows),
            vec![self.kind()],
        )[0]
    }
}
