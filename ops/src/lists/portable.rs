//! Lists and optionals in the form in which TensorFlow sends and stores them.

use tensorweir_core::Variant;
use tensorweir_core::proto::{Message, PortableVariant, TensorShapeProto, VariantCodec, dtype_from_number};
use tensorweir_core::proto::{decode_varint, encode_varint};

use super::list::List;
use super::optional::Optional;
use super::slots::Slots;
use crate::support::prelude::*;

/// Items that are not set take no memory here, but each is written out by its index.
const MOST_UNSET: usize = 1 << 26;

const CODECS: [VariantCodec; 2] = [
    VariantCodec {
        type_name: "tensorflow::TensorList",
        holds: Variant::is::<List>,
        split: split_list,
        join: join_list,
    },
    VariantCodec {
        type_name: "tensorflow::data::Optional",
        holds: Variant::is::<Optional>,
        split: split_optional,
        join: join_optional,
    },
];

/// The metadata is varints (the number of unset items, their indices, the dtype, the most items) and then the shape.
fn split_list(variant: &Variant) -> Result<(Bytes, Vec<Tensor>)> {
    let List { dtype, item_shape, most_items, items } = variant.get()?;
    let tensors: Vec<Tensor> = items.values().cloned().collect();
    let unset = items.len() - tensors.len();
    ensure!(unset <= MOST_UNSET, ResourceExhausted, "a list with {unset} unset items is too long to serialize");
    let indices = (0..items.len()).filter(|&index| items.get(index).is_none());
    let numbers = [unset].into_iter().chain(indices).map(|number| number as u64);
    let mut metadata = Vec::new();
    for number in numbers.chain([dtype.number() as u64, most_items.map_or(u64::MAX, |most| most as u64)]) {
        encode_varint(number, &mut metadata);
    }
    metadata.extend(TensorShapeProto::from(item_shape).encode_to_vec());
    Ok((metadata.into(), tensors))
}

fn join_list(mut metadata: Bytes, tensors: Vec<Tensor>) -> Result<Variant> {
    let damaged = || error!(InvalidArgument, "the stored list is damaged");
    let mut next = || decode_varint(&mut metadata).map_err(|_| damaged());
    let unset = (0..next()?).map(|_| next()).collect::<Result<Vec<u64>>>()?;
    let dtype = dtype_from_number(i32::try_from(next()?).map_err(|_| damaged())?)?;
    let most_items = usize::try_from(next()? as i64).ok();
    let item_shape = TensorShapeProto::decode(metadata).map_err(|_| damaged())?.to_partial();
    let len = unset.len() + tensors.len();
    if !unset.is_sorted_by(|a, b| a < b) || unset.last().is_some_and(|&last| last >= len as u64) {
        return Err(damaged());
    }
    let mut list = List { dtype, item_shape, most_items, items: Slots::unset(len) };
    let positions = (0..len).filter(|&position| unset.binary_search(&(position as u64)).is_err());
    positions.zip(tensors).try_for_each(|(position, item)| list.set(position, item))?;
    Ok(Variant::new(list))
}

/// The metadata is one byte that says whether there is a value.
fn split_optional(variant: &Variant) -> Result<(Bytes, Vec<Tensor>)> {
    let Optional(value) = variant.get()?;
    Ok((vec![u8::from(value.is_some())].into(), value.iter().flatten().cloned().collect()))
}

fn join_optional(metadata: Bytes, tensors: Vec<Tensor>) -> Result<Variant> {
    let [has_value] = metadata[..] else { bail!(InvalidArgument, "the stored optional is damaged") };
    Ok(Variant::new(Optional((has_value != 0).then(|| tensors.into()))))
}

pub(crate) fn register_codecs() {
    CODECS.into_iter().for_each(PortableVariant::register);
}
