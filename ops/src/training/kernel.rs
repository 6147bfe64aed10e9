//! What every update does around its arithmetic: checking operands and locking variables.

use smallvec::SmallVec;
use tensorweir_cpu::{Serial, Workers};

use super::lower::Step;
use super::rows::update_rows;
use crate::state::{VariableCell, pass_on_reference};
use crate::support::prelude::*;

/// One step on slices of equal length.
pub(super) struct Update<'a, 's, T> {
    pub workers: &'a dyn Workers,
    /// The variable, then its slots.
    pub state: &'a mut [&'s mut [T]],
    pub gradient: &'a [T],
    /// In the order of the op's inputs.
    pub scalars: &'a [T],
    pub flag: bool,
}

/// It may refuse the scalars, but only before it changes anything.
type Arithmetic<T> = fn(Update<'_, '_, T>) -> Result<()>;

pub(super) struct Rule {
    pub single: Arithmetic<f32>,
    pub double: Arithmetic<f64>,
    /// Gives the new variable and slots.
    pub lowered: for<'b> fn(&Step<'_, 'b>) -> Vec<hlo::Value<'b>>,
    pub variables: &'static [&'static str],
    pub scalars: &'static [&'static str],
    pub scalars_before_gradient: usize,
    pub flag: Option<&'static str>,
}

impl Rule {
    pub fn gradient_input(&self) -> usize {
        self.variables.len() + self.scalars_before_gradient
    }

    pub fn is_sparse(&self, input_count: usize) -> bool {
        input_count > self.variables.len() + self.scalars.len() + 1
    }

    /// The position and the name of each scalar among the inputs.
    pub fn scalar_inputs(&self, input_count: usize) -> impl Iterator<Item = (usize, &'static str)> {
        let after_gradient = self.gradient_input() + 1 + usize::from(self.is_sparse(input_count));
        (self.variables.len()..self.gradient_input()).chain(after_gradient..).zip(self.scalars.iter().copied())
    }

    pub fn flag_of(&self, setup: &KernelSetup<'_>) -> Result<bool> {
        self.flag.map_or(Ok(false), |name| setup.attr(name))
    }

    pub fn shape(&self, cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
        let gradient = cx.input(self.gradient_input());
        let any_rows = || PartialShape::of_rank(1).concat(&gradient.skip(1));
        let needed = if self.is_sparse(cx.input_count()) { any_rows() } else { gradient.clone() };
        Ok(vec![(0..self.variables.len()).try_fold(needed, |shape, index| cx.variable_shape(index).merge(&shape))?])
    }
}

/// Marks a sparse update in which each repeat of an index has the same gradient, and is not to be applied again. That
/// lets the gradients of equal indices be summed without a shape that depends on them.
pub const REPEATS_ARE_COPIES: &str = "_repeats_are_copies";

pub(super) fn repeats_are_copies(setup: &KernelSetup<'_>) -> bool {
    setup.attrs().value(REPEATS_ARE_COPIES) == Some(&true.into())
}

pub(super) fn update_kernel(setup: &KernelSetup<'_>, rule: &'static Rule) -> Result<Kernel> {
    let (flag, skips_repeats) = (rule.flag_of(setup)?, repeats_are_copies(setup));
    let dtype: DType = setup.attr("T")?;
    Ok(Kernel::new(move |cx| {
        match dtype {
            DType::F64 => update(cx, rule, rule.double, flag, skips_repeats, dtype)?,
            _ => update(cx, rule, rule.single, flag, skips_repeats, dtype)?,
        }
        pass_on_reference(cx)
    }))
}

/// Variables of half precision are widened to `T` and narrowed again.
fn update<T: Element + bytemuck::Pod>(
    cx: &KernelContext<'_>,
    rule: &Rule,
    arithmetic: Arithmetic<T>,
    flag: bool,
    skips_repeats: bool,
    dtype: DType,
) -> Result<()> {
    let gradient_input = rule.gradient_input();
    let indices = rule.is_sparse(cx.input_count()).then(|| cx.input(gradient_input + 1));
    let mut scalars: SmallVec<[T; 8]> = SmallVec::new();
    for (input, name) in rule.scalar_inputs(cx.input_count()) {
        let value = cx.input(input);
        check_scalar(name, value.shape())?;
        scalars.push(value.convert(T::DTYPE)?.scalar()?);
    }
    let gradient = cx.input(gradient_input).convert(T::DTYPE)?;
    let mut locked = lock_all(cx, rule.variables.len(), dtype)?;
    let shape = locked[0].shape().clone();
    locked.iter().zip(rule.variables).try_for_each(|(slot, name)| check_slot(name, slot.shape(), &shape))?;
    check_gradient(indices.map(Tensor::shape), gradient.shape(), &shape)?;
    let rows = indices.map(|indices| rows_of(indices, shape[0])).transpose()?;
    let widen = |value: &Tensor| value.convert(T::DTYPE);
    let mut widened =
        locked.iter().filter(|_| dtype != T::DTYPE).map(|value| widen(value)).collect::<Result<Vec<_>>>()?;
    let tensors = widened.iter_mut().chain(locked.iter_mut().filter(|_| dtype == T::DTYPE).map(|value| &mut **value));
    let mut state = tensors.map(Tensor::as_mut_slice::<T>).collect::<Result<SmallVec<[_; 4]>>>()?;
    let (gradient, scalars) = (gradient.as_slice::<T>()?, &scalars[..]);
    match rows {
        None => arithmetic(Update { workers: &workers(cx), state: &mut state, gradient, scalars, flag })?,
        Some(rows) => {
            let step = |state: &mut [&mut [T]], gradient: &[T]| {
                arithmetic(Update { workers: &Serial, state, gradient, scalars, flag })
            };
            let state = state.iter_mut().map(|all| &mut **all).collect();
            update_rows(&workers(cx), state, &rows, gradient, skips_repeats, &step)?;
        }
    }
    drop(state);
    locked.iter_mut().zip(&widened).try_for_each(|(value, wide)| wide.convert(dtype).map(|narrow| **value = narrow))
}

type Locked<'a> = parking_lot::MappedRwLockWriteGuard<'a, Tensor>;

/// Locks in the order of addresses, so that two updates which share variables cannot deadlock.
fn lock_all<'a>(cx: &'a KernelContext<'_>, count: usize, dtype: DType) -> Result<SmallVec<[Locked<'a>; 4]>> {
    let cell = |input| Ok((input, VariableCell::of(cx.input(input))?));
    let mut cells = (0..count).map(cell).collect::<Result<SmallVec<[_; 4]>>>()?;
    cells.sort_unstable_by_key(|&(_, cell)| std::ptr::from_ref(cell));
    if let Some(pair) = cells.windows(2).find(|pair| std::ptr::eq(pair[0].1, pair[1].1)) {
        bail!(InvalidArgument, "variable {:?} is given twice", pair[0].1.name());
    }
    let lock = |(input, cell): (usize, &'a VariableCell)| Ok((input, cell.write(dtype)?));
    let mut locked = cells.into_iter().map(lock).collect::<Result<SmallVec<[_; 4]>>>()?;
    locked.sort_unstable_by_key(|&(input, _)| input);
    Ok(locked.into_iter().map(|(_, value)| value).collect())
}

#[inline]
pub(super) fn check_scalar(name: &str, shape: &Shape) -> Result<()> {
    ensure!(shape.rank() == 0, InvalidArgument, "{name} must be a scalar, but has shape {shape}");
    Ok(())
}

#[inline]
pub(super) fn check_slot(name: &str, slot: &Shape, variable: &Shape) -> Result<()> {
    ensure!(slot == variable, InvalidArgument, "{name} has shape {slot}, but var has {variable}");
    Ok(())
}

pub(super) fn check_gradient(indices: Option<&Shape>, gradient: &Shape, variable: &Shape) -> Result<()> {
    let Some(indices) = indices else { return check_slot("the gradient", gradient, variable) };
    let [count] = indices[..] else { bail!(InvalidArgument, "indices must be a vector, but have shape {indices}") };
    let fits = variable.rank() > 0 && gradient.first() == Some(&count) && gradient[1..] == variable[1..];
    ensure!(
        fits,
        InvalidArgument,
        "a gradient of shape {gradient} is not {count} rows of a variable of shape {variable}"
    );
    Ok(())
}

fn rows_of(indices: &Tensor, count: usize) -> Result<Vec<usize>> {
    let row = |index: i64| {
        let row = usize::try_from(index).ok().filter(|&row| row < count);
        row.ok_or_else(|| error!(InvalidArgument, "index {index} is not in [0, {count})"))
    };
    indices.to_i64s()?.into_iter().map(row).collect()
}
