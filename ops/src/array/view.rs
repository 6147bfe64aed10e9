//! Strided views of a tensor's elements, and copying between them. Most ops that only move data come down to this.

use smallvec::SmallVec;
use tensorweir_cpu::{Workers, for_each_chunk};

use crate::support::prelude::*;

/// Copies of fewer elements stay on the calling thread.
const FEWEST_SHARED: usize = 1 << 16;
/// An axis shorter than this is too coarse to divide among threads.
const SHORTEST_SHARED_AXIS: usize = 16;

/// Some of the elements of a buffer. An empty view may point anywhere, so its arithmetic wraps.
#[derive(Clone)]
pub(crate) struct View {
    offset: usize,
    /// The size and stride of each axis.
    axes: SmallVec<[(usize, isize); 6]>,
}

impl View {
    /// All elements of a tensor of this shape.
    pub fn dense(shape: &[usize]) -> View {
        let mut axes: SmallVec<_> = shape.iter().map(|&size| (size, 0)).collect();
        let mut step = 1_isize;
        for (size, stride) in axes.iter_mut().rev() {
            *stride = step;
            step = step.wrapping_mul(*size as isize);
        }
        View { offset: 0, axes }
    }

    pub(super) fn new(offset: usize, axes: impl IntoIterator<Item = (usize, isize)>) -> View {
        View { offset, axes: axes.into_iter().collect() }
    }

    /// A tensor of shape `from`, repeated to fill `to`.
    pub fn broadcast(from: &Shape, to: &Shape) -> Result<View> {
        let fits = from.rank() <= to.rank() && from.iter().rev().zip(to.iter().rev()).all(|(a, b)| a == b || *a == 1);
        ensure!(fits, InvalidArgument, "cannot broadcast {from} to {to}");
        let mut view = View::new(0, to.iter().map(|&size| (size, 0)));
        for (axis, own) in view.axes.iter_mut().rev().zip(View::dense(from).axes.iter().rev()) {
            axis.1 = if own.0 == 1 { 0 } else { own.1 };
        }
        Ok(view)
    }

    pub(super) fn axes(&self) -> &[(usize, isize)] {
        &self.axes
    }

    pub(super) fn shape(&self) -> Shape {
        self.axes.iter().map(|axis| axis.0).collect()
    }

    /// Keeps `count` positions of an axis, from `start` in steps of `step`.
    pub(super) fn narrow(&mut self, axis: usize, start: usize, count: usize, step: isize) {
        let stride = self.axes[axis].1;
        self.offset = self.offset.wrapping_add_signed(stride.wrapping_mul(start as isize));
        self.axes[axis] = (count, stride.wrapping_mul(step));
    }

    /// Like `narrow`, for consecutive positions.
    pub(super) fn narrowed(&self, axis: usize, start: usize, count: usize) -> View {
        let mut view = self.clone();
        view.narrow(axis, start, count, 1);
        view
    }

    /// Drops an axis of size one.
    pub(super) fn remove_axis(&mut self, axis: usize) {
        self.axes.remove(axis);
    }

    /// Adds an axis of size one.
    pub(super) fn insert_axis(&mut self, axis: usize) {
        self.axes.insert(axis, (1, 0));
    }

    /// The elements of `source` that the view covers, as a tensor of `shape`. A long run shares its memory.
    pub fn read(&self, workers: &dyn Workers, source: &Tensor, shape: Shape) -> Result<Tensor> {
        let count = shape.element_count()?;
        if count > 0 && self.is_run() && (count == source.len() || count >= 256) {
            let whole = source.clone().reshape([source.len()])?;
            let run = if count == source.len() { whole } else { whole.rows(self.offset..self.offset + count)? };
            return run.reshape(shape);
        }
        let mut result = Tensor::for_overwrite(source.dtype(), shape)?;
        View::dense(&self.shape()).copy(workers, &mut result, source, self)?;
        Ok(result)
    }

    /// Overwrites the elements of `target` that the view covers with all those of `source`.
    pub(super) fn write(&self, workers: &dyn Workers, target: &mut Tensor, source: &Tensor) -> Result<()> {
        self.copy(workers, target, source, &View::dense(&self.shape()))
    }

    /// Overwrites the elements of `target` that the view covers with those that `from` covers in `source`.
    /// The views have one shape, and each axis of this one steps over all that the later ones span.
    pub fn copy(&self, workers: &dyn Workers, target: &mut Tensor, source: &Tensor, from: &View) -> Result<()> {
        if self.axes.iter().any(|axis| axis.0 == 0) {
            return Ok(());
        }
        let (mut read_at, mut write_at) = (from.offset as isize, self.offset as isize);
        let mut loops = Loops::new();
        for (&(size, mut write), &(_, mut read)) in self.axes.iter().zip(&from.axes).filter(|(axis, _)| axis.0 > 1) {
            if write < 0 {
                read_at += read * (size as isize - 1);
                write_at += write * (size as isize - 1);
                (read, write) = (-read, -write);
            }
            let next = Loop { size, read, write: write as usize };
            match loops.last_mut() {
                Some(outer) if outer.read == read * size as isize && outer.write == next.write * size => {
                    *outer = Loop { size: outer.size * size, ..next };
                }
                _ => loops.push(next),
            }
        }
        dispatch_cells!(source.dtype(), T => {
            let target = &mut target.cells_mut::<T>()?[write_at as usize..];
            copy_shared(workers, &loops, source.cells::<T>()?, read_at, target);
        });
        Ok(())
    }

    fn is_run(&self) -> bool {
        let mut spanning = self.axes.iter().rev().filter(|axis| axis.0 != 1);
        spanning.try_fold(1, |step, &(size, stride)| (stride == step).then(|| step * size as isize)).is_some()
    }
}

#[derive(Clone, Copy)]
struct Loop {
    size: usize,
    read: isize,
    write: usize,
}

type Loops = SmallVec<[Loop; 6]>;

fn copy_shared<T: Element>(workers: &dyn Workers, loops: &[Loop], source: &[T], at: isize, target: &mut [T]) {
    let count: usize = loops.iter().map(|level| level.size).product();
    let Some((outer, inner)) = loops.split_first().filter(|_| count >= FEWEST_SHARED) else {
        return copy_serial(loops, source, at, target);
    };
    // The last position may not own a whole stride of the target, so it is never among those shared out.
    let shared = if outer.size < SHORTEST_SHARED_AXIS { 0 } else { outer.size - 1 };
    for_each_chunk(workers, shared, count / outer.size, &mut target[..shared * outer.write], |rows, target| {
        let mut loops = Loops::from_slice(loops);
        loops[0].size = rows.len();
        copy_serial(&loops, source, at + rows.start as isize * outer.read, target);
    });
    for index in shared..outer.size {
        copy_shared(workers, inner, source, at + index as isize * outer.read, &mut target[index * outer.write..]);
    }
}

fn copy_serial<T: Element>(loops: &[Loop], source: &[T], at: isize, target: &mut [T]) {
    match loops {
        [] => target[0] = source[at as usize].clone(),
        [line] => copy_line(*line, source, at as usize, target),
        [outer, line] => {
            for index in 0..outer.size {
                let at = (at + index as isize * outer.read) as usize;
                copy_line(*line, source, at, &mut target[index * outer.write..]);
            }
        }
        [outer, inner @ ..] => {
            for index in 0..outer.size {
                copy_serial(inner, source, at + index as isize * outer.read, &mut target[index * outer.write..]);
            }
        }
    }
}

#[inline(always)]
fn copy_line<T: Element>(Loop { size, read, write }: Loop, source: &[T], at: usize, target: &mut [T]) {
    match (read, write) {
        (1, 1) => target[..size].clone_from_slice(&source[at..at + size]),
        (0, 1) => target[..size].fill(source[at].clone()),
        (-1, 1) => target.iter_mut().zip(source[at + 1 - size..=at].iter().rev()).for_each(|(to, x)| to.clone_from(x)),
        _ => (0..size).for_each(|i| target[i * write].clone_from(&source[at.wrapping_add_signed(i as isize * read)])),
    }
}
