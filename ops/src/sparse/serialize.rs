//! A sparse tensor as three strings or variants, which can be stacked and queued like any dense tensor.

use tensorweir_core::Variant;
use tensorweir_core::proto::PortableVariant;

use super::SparseTensor;
use super::entries::{ANY_VALUES, Entries, index_matrix};
use crate::data::Structure;
use crate::lists::pieces::concatenated;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&SERIALIZE, &SERIALIZE_MANY, &DESERIALIZE, &DESERIALIZE_MANY];

const PART_TYPE: &str = "tensorflow::Tensor";
const CONTAINERS: DTypes = DTypes::of(&[DType::String, DType::Variant]);
const VALUE_TYPE: Attr = Attr::dtype("dtype", DTypes::ANY);

static SERIALIZE: Op = Op::new("SerializeSparse")
    .inputs(&["sparse_indices: int64", "sparse_values: T", "sparse_shape: int64"])
    .outputs(&["serialized_sparse: out_type"])
    .attrs(&[ANY_VALUES, Attr::dtype_or("out_type", CONTAINERS, DType::String)])
    .shape(|_| Ok(vec![[3].into()]))
    .kernel(|setup| {
        let container = setup.attr("out_type")?;
        Ok(Kernel::single(move |cx| Entries::input(cx, 0).and_then(|_| wrapped(container, cx.inputs()))))
    })
    .no_gradient();

static SERIALIZE_MANY: Op =
    SERIALIZE.renamed("SerializeManySparse").shape(|_| Ok(vec![[-1, 3].into()])).kernel(|setup| {
        let container = setup.attr("out_type")?;
        Ok(Kernel::single(move |cx| {
            let rows = SparseRows::new(cx.input(0), cx.input(1), cx.input(2))?;
            ensure!(cx.input(2).len() > 1, InvalidArgument, "a batch of sparse tensors needs two axes or more");
            let mut all = Tensor::try_zeros(container, [rows.count, 3])?;
            dispatch_cells!(container, T => for (index, cells) in all.cells_mut::<T>()?.chunks_mut(3).enumerate() {
                cells.clone_from_slice(wrapped(container, rows.row(index)?.iter())?.cells()?);
            });
            Ok(all)
        }))
    });

static DESERIALIZE: Op = Op::new("DeserializeSparse")
    .inputs(&["serialized_sparse: Tserialized"])
    .outputs(&["sparse_indices: int64", "sparse_values: dtype", "sparse_shape: int64"])
    .attrs(&[VALUE_TYPE, Attr::dtype_or("Tserialized", CONTAINERS, DType::String)])
    .shape(|_| Ok([2, 1, 1].map(PartialShape::of_rank).into()))
    .kernel(|setup| deserializing(setup, None))
    .no_gradient();

static DESERIALIZE_MANY: Op = DESERIALIZE
    .renamed("DeserializeManySparse")
    .inputs(&["serialized_sparse: string"])
    .attrs(&[VALUE_TYPE])
    .kernel(|setup| deserializing(setup, Some(2)));

fn deserializing(setup: &KernelSetup<'_>, rank: Option<usize>) -> Result<Kernel> {
    let dtype = setup.attr("dtype")?;
    Ok(Kernel::new(move |cx| {
        let shape = cx.input(0).shape();
        ensure!(rank.is_none_or(|rank| rank == shape.rank()), InvalidArgument, "shape {shape} is not that of a matrix");
        let parts = deserialized(cx.input(0), dtype)?;
        set_outputs(cx, parts)
    }))
}

/// A vector with one string or variant for each part.
pub(crate) fn wrapped<'t>(container: DType, parts: impl Iterator<Item = &'t Tensor>) -> Result<Tensor> {
    if container == DType::String {
        return Tensor::from_vec([3], parts.map(|part| part.to_proto_bytes().map(Bytes::from)).collect::<Result<_>>()?);
    }
    let wrap = |part: &Tensor| {
        Variant::new(PortableVariant {
            type_name: PART_TYPE.into(),
            metadata: Bytes::new(),
            tensors: vec![part.clone()],
        })
    };
    Tensor::from_vec([3], parts.map(wrap).collect())
}

fn unwrapped(serialized: &Tensor, index: usize) -> Result<Tensor> {
    if let Ok(strings) = serialized.as_slice::<Bytes>() {
        return Tensor::from_proto_bytes(strings[index].clone()).map_err(|cause| {
            error!(InvalidArgument, "string {index} is no part of a sparse tensor: {}", cause.message())
        });
    }
    match &PortableVariant::of(&serialized.as_slice()?[index], PART_TYPE)?.tensors[..] {
        [part] => Ok(part.clone()),
        _ => bail!(InvalidArgument, "variant {index} does not hold one tensor"),
    }
}

/// The one sparse tensor whose first axes are those of the batch.
pub(crate) fn deserialized(serialized: &Tensor, dtype: DType) -> Result<[Tensor; 3]> {
    let Some((3, batch)) = serialized.shape().split_last().filter(|_| !serialized.is_empty()) else {
        bail!(InvalidArgument, "shape {} holds no sparse tensors, which have 3 parts each", serialized.shape())
    };
    let parts = (0..serialized.len()).map(|index| unwrapped(serialized, index)).collect::<Result<Vec<_>>>()?;
    let (mut coordinates, mut lengths, mut widest) = (Vec::new(), Vec::new(), None::<Shape>);
    for (number, part) in parts.chunks(3).enumerate() {
        let ((entries, shape), own) = (Entries::of(&part[0], &part[1], &part[2])?, part[1].dtype());
        ensure!(own == dtype, InvalidArgument, "sparse tensor {number} has values of {own}, not {dtype}");
        let widest = widest.get_or_insert_with(|| shape.clone());
        ensure!(widest.rank() == shape.rank(), InvalidArgument, "shapes {widest} and {shape} differ in rank");
        widest.iter_mut().zip(shape.iter()).for_each(|(size, &own)| *size = own.max(*size));
        let (mut place, mut rest) = (vec![0; batch.len()], number);
        for (at, &size) in place.iter_mut().zip(batch).rev() {
            (*at, rest) = ((rest % size) as i64, rest / size);
        }
        entries.iter().for_each(|cell| coordinates.extend(place.iter().chain(cell).copied()));
        lengths.push(entries.count as i64);
    }
    let shape: Vec<i64> = batch.iter().chain(widest.iter().flat_map(|shape| shape.iter())).map(|&n| n as i64).collect();
    let values = concatenated(dtype, &lengths, &Shape::SCALAR, |index| Some(&parts[3 * index + 1]))?;
    Ok([Tensor::from_vec([values.len(), shape.len()], coordinates)?, values, shape.into()])
}

/// A sparse tensor that is cut along its first axis.
pub(crate) struct SparseRows {
    indices: Tensor,
    values: Tensor,
    row_shape: Tensor,
    pub count: usize,
}

impl SparseRows {
    pub fn new(indices: &Tensor, values: &Tensor, dense_shape: &Tensor) -> Result<SparseRows> {
        let (entries, shape) = Entries::of(indices, values, dense_shape)?;
        ensure!(shape.rank() > 0, InvalidArgument, "a scalar has no rows to take apart");
        entries.check_bounds(&shape)?;
        ensure!(entries.iter().is_sorted_by_key(|cell| cell[0]), InvalidArgument, "the rows are out of order");
        let row_shape = dense_shape.rows(1..shape.rank())?;
        Ok(SparseRows { indices: indices.clone(), values: values.clone(), row_shape, count: shape[0] })
    }

    pub fn row(&self, row: usize) -> Result<[Tensor; 3]> {
        let entries = Entries::new(&self.indices)?;
        let start_of = |row: usize| {
            let (mut low, mut high) = (0, entries.count);
            while low < high {
                let middle = low.midpoint(high);
                if (entries.at(middle)[0] as usize) < row { low = middle + 1 } else { high = middle }
            }
            low
        };
        let cells = start_of(row)..start_of(row + 1);
        let coordinates = cells.clone().flat_map(|entry| &entries.at(entry)[1..]).copied();
        let indices = index_matrix(cells.len(), entries.rank - 1, coordinates)?;
        Ok([indices, self.values.rows(cells)?, self.row_shape.clone()])
    }
}

/// A batch of them has one more axis, and is as large as the largest along the others.
impl<'g> Structure<'g> for SparseTensor<'g> {
    fn pack(&self, components: &mut Vec<Output<'g>>) {
        components.push(self.apply(&SERIALIZE).attr("out_type", DType::Variant).output());
    }

    fn pack_rows(&self, components: &mut Vec<Output<'g>>) {
        components.push(self.apply(&SERIALIZE_MANY).attr("out_type", DType::Variant).output());
    }

    fn unpack(&self, next: &mut dyn FnMut() -> Output<'g>) -> Self {
        SparseTensor::of(next().apply(&DESERIALIZE).attr("dtype", self.values.dtype()).outputs())
    }
}
