//! A band of a matrix's diagonals, and how it is packed with one diagonal per row.

use tensorweir_cpu::Workers;

use super::ints::ints;
use super::view::View;
use crate::support::prelude::*;

/// The diagonals `lower..=upper`, where 0 is the main one and positive numbers lie above it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Band {
    lower: i64,
    upper: i64,
}

/// Whether diagonals shorter than the longest start their row, or end it.
#[derive(Clone, Copy)]
pub(super) struct Alignment {
    left_above: bool,
    left_below: bool,
}

impl Alignment {
    /// The versions of the ops without the attribute align everything to the left.
    pub fn of(attrs: &Attrs) -> Alignment {
        let name = attrs.get::<String>("align").unwrap_or_else(|_| "LEFT_LEFT".into());
        Alignment { left_above: name.starts_with("LEFT"), left_below: name.ends_with("LEFT") }
    }

    /// Where each diagonal `k` of a matrix of `size` starts in its row, and its length.
    fn place<'b>(self, k: hlo::Value<'b>, size: &[usize], longest: usize) -> [hlo::Value<'b>; 2] {
        let length = (k.min(0) + size[0]).min(-k.max(0) + size[1]);
        let is_left = (k.ge(0) & self.left_above) | (k.le(0) & self.left_below);
        [is_left.select(k.like(0), -length + longest), length]
    }
}

/// Splits the last `N` dimensions off a shape.
fn split_last<const N: usize>(shape: &PartialShape) -> Result<(PartialShape, [Dim; N])> {
    let Some(dims) = shape.dims() else { return Ok((PartialShape::UNKNOWN, [Dim::UNKNOWN; N])) };
    let Some((batch, last)) = dims.split_last_chunk() else {
        bail!(InvalidArgument, "shape {shape} must have rank {N} or more");
    };
    Ok((batch.iter().copied().collect(), *last))
}

impl Band {
    pub const MAIN: Band = Band { lower: 0, upper: 0 };

    pub fn of(k: &Tensor) -> Result<Band> {
        match ints(k)?[..] {
            [only] if k.rank() <= 1 => Ok(Band { lower: only, upper: only }),
            [lower, upper] if k.rank() == 1 && lower <= upper => Ok(Band { lower, upper }),
            _ => bail!(InvalidArgument, "k must be one diagonal or a rising pair of them, not {}", k.summary(4)),
        }
    }

    fn count(self) -> usize {
        (self.upper - self.lower + 1) as usize
    }

    /// The shape of this band of matrices of `shape`, packed.
    pub fn packed_shape(self, shape: &PartialShape) -> Result<PartialShape> {
        let (batch, [rows, columns]) = split_last(shape)?;
        let mut longest = Dim::UNKNOWN;
        if let (rows @ 0.., columns @ 0..) = (rows.to_signed(), columns.to_signed()) {
            let Band { lower, upper } = self;
            let fits = [lower, upper].iter().all(|&k| k == 0 || (-rows < k && k < columns));
            ensure!(fits, InvalidArgument, "a {rows} by {columns} matrix has no diagonals {lower} to {upper}");
            longest = Dim::from_signed((rows + upper.min(0)).min(columns - lower.max(0)));
        }
        let count = (self.count() > 1).then(|| self.count().into());
        Ok(batch.concat(&count.into_iter().chain([longest]).collect()))
    }

    /// The shape of the matrices that hold a packed band. A size of -1 is the least that fits; both make a square.
    pub fn matrix_shape(self, packed: &PartialShape, sizes: Option<[i64; 2]>) -> Result<PartialShape> {
        let (mut batch, [longest]) = split_last(packed)?;
        if self.count() > 1 {
            let (rest, [count]) = split_last(&batch)?;
            ensure!(count.may_equal(self.count()), InvalidArgument, "k names {} diagonals, not {count}", self.count());
            batch = rest;
        }
        let sizes = match (sizes, longest.to_signed()) {
            (Some(sizes), longest @ 0..) => self.fitted(sizes, longest)?,
            (sizes, _) => sizes.unwrap_or([-1, -1]),
        };
        Ok(batch.concat(&sizes.into()))
    }

    fn fitted(self, given: [i64; 2], longest: i64) -> Result<[i64; 2]> {
        let least = [longest.saturating_sub(self.upper.min(0)), longest.saturating_add(self.lower.max(0))];
        let [rows, columns] = match given {
            [-1, -1] => [least[0].max(least[1]); 2],
            _ => [0, 1].map(|axis| if given[axis] == -1 { least[axis] } else { given[axis] }),
        };
        let fits = rows >= least[0] && columns >= least[1] && (rows == least[0] || columns == least[1]);
        ensure!(fits, InvalidArgument, "diagonals of length {longest} do not fit a {rows} by {columns} matrix");
        Ok([rows, columns])
    }

    /// Overwrites the band of `matrices`.
    pub fn unpack(self, workers: &dyn Workers, align: Alignment, packed: &Tensor, matrices: &mut Tensor) -> Result<()> {
        let mut diagonals = self.diagonals(align, matrices.shape(), packed.shape());
        diagonals.try_for_each(|(in_matrix, in_row)| in_matrix.copy(workers, matrices, packed, &in_row))
    }

    /// Copies the band of `matrices`, and leaves the rest of `packed` as it is.
    pub fn pack(self, workers: &dyn Workers, align: Alignment, matrices: &Tensor, packed: &mut Tensor) -> Result<()> {
        let mut diagonals = self.diagonals(align, matrices.shape(), packed.shape());
        diagonals.try_for_each(|(in_matrix, in_row)| in_row.copy(workers, packed, matrices, &in_matrix))
    }

    /// `matrices` with their band replaced, in XLA.
    pub fn lower_unpack<'b>(
        self,
        align: Alignment,
        packed: hlo::Value<'b>,
        matrices: hlo::Value<'b>,
    ) -> hlo::Value<'b> {
        let shape = matrices.shape();
        let (batch, size) = shape.split_at(shape.rank() - 2);
        let [row, column] = [0, 1].map(|axis| matrices.builder().iota(DType::I32, size, axis));
        let (k, longest) = (column - row, packed.shape()[packed.rank() - 1]);
        let unpacked = if self == Band::MAIN {
            packed.expand_dims(batch.len() + usize::from(longest == size[0]))
        } else {
            let places = (-k + self.upper) * longest + align.place(k, size, longest)[0] + row.min(column);
            packed.reshape([batch, &[self.count() * longest]].concat()).take(places, batch.len())
        };
        (k.ge(self.lower) & k.le(self.upper)).select(unpacked, matrices)
    }

    /// The band of `matrices` packed into `shape`, in XLA.
    pub fn lower_pack<'b>(
        self,
        align: Alignment,
        matrices: hlo::Value<'b>,
        shape: Shape,
        padding: hlo::Value<'b>,
    ) -> hlo::Value<'b> {
        let (own, longest) = (matrices.shape(), shape[shape.rank() - 1]);
        let (batch, size) = own.split_at(own.rank() - 2);
        let cells = matrices.reshape([batch, &[size[0] * size[1]]].concat());
        if self == Band::MAIN {
            let diagonal = (0..(longest - 1) * (size[1] + 1) + 1, size[1] + 1);
            return cells.slice(&Vec::from_iter(batch.iter().map(|&size| (0..size, 1)).chain([diagonal])));
        }
        let [row, place] = [0, 1].map(|axis| matrices.builder().iota(DType::I32, [self.count(), longest], axis));
        let k = -row + self.upper;
        let [start, length] = align.place(k, size, longest);
        let step = place - start;
        let picked = cells.take((step - k.min(0)) * size[1] + step + k.max(0), batch.len());
        (step.ge(0) & step.lt(length)).select(picked, padding).reshape(shape)
    }

    /// Each diagonal of all the matrices: where it lies in them, and where in the packed band.
    fn diagonals(
        self,
        align: Alignment,
        matrices: &Shape,
        packed: &Shape,
    ) -> impl Iterator<Item = (View, View)> + use<> {
        let (batch, size) = matrices.split_at(matrices.rank() - 2);
        let (batch, rows, columns) = (batch.iter().product(), size[0] as i64, size[1] as i64);
        let longest = packed[packed.rank() - 1];
        let count = if packed.contains(&0) || matrices.contains(&0) { 0 } else { self.count() };
        (0..count).map(move |row| {
            let k = self.upper - row as i64;
            let length = (rows + k.min(0)).min(columns - k.max(0)).max(0) as usize;
            let is_left = (k >= 0 && align.left_above) || (k <= 0 && align.left_below);
            let corner = if k >= 0 { k } else { (-k).wrapping_mul(columns) };
            let in_matrix = [(batch, (rows * columns) as isize), (length, columns as isize + 1)];
            let start = row * longest + if is_left { 0 } else { longest - length };
            (
                View::new(corner as usize, in_matrix),
                View::new(start, [(batch, (count * longest) as isize), (length, 1)]),
            )
        })
    }
}
