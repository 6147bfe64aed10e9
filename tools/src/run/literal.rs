//! Feeds that are written on the command line.

use serde_json::Value;
use tensorweir::custom::{bail, ensure, error};
use tensorweir::{Bytes, DType, Result, Tensor};

/// A tensor of this type from JSON: a number, a boolean, a quoted string, or nested lists of them.
pub fn tensor_of(json: &Value, dtype: DType) -> Result<Tensor> {
    let (mut shape, mut cells) = (Vec::new(), vec![json]);
    while let Some(Value::Array(first)) = cells.first() {
        shape.push(first.len());
        let is_even = cells.iter().all(|row| row.as_array().is_some_and(|row| row.len() == first.len()));
        ensure!(is_even, InvalidArgument, "the rows of the list differ in length");
        cells = cells.into_iter().flat_map(|row| row.as_array().into_iter().flatten()).collect();
    }
    fn all<T>(cells: &[&Value], dtype: DType, read: impl Fn(&Value) -> Option<T>) -> Result<Vec<T>> {
        cells.iter().map(|cell| read(cell).ok_or_else(|| error!(InvalidArgument, "{cell} is not {dtype}"))).collect()
    }
    let shape = &shape[..];
    match dtype {
        DType::Resource | DType::Variant => bail!(InvalidArgument, "a {dtype} cannot be written out"),
        DType::String => {
            Tensor::from_vec(shape, all(&cells, dtype, |cell| Some(Bytes::from(cell.as_str()?.to_owned())))?)
        }
        DType::Bool => Tensor::from_vec(shape, all(&cells, dtype, Value::as_bool)?),
        DType::U64 => Tensor::from_vec(shape, all(&cells, dtype, Value::as_u64)?),
        DType::F16 | DType::BF16 | DType::F32 | DType::F64 => {
            Tensor::from_vec(shape, all(&cells, dtype, Value::as_f64)?)?.convert(dtype)
        }
        _ => {
            let wide = Tensor::from_vec(shape, all(&cells, dtype, Value::as_i64)?)?;
            let narrow = wide.convert(dtype)?;
            ensure!(narrow.convert(DType::I64)? == wide, InvalidArgument, "a value does not fit {dtype}");
            Ok(narrow)
        }
    }
}
