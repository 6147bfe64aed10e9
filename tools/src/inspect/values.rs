//! The values of tensors.

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use tensorweir::{Bytes, DType, Element, Tensor};

use super::page::{Described, Page, Report, grouped};

#[derive(Serialize)]
pub struct Values {
    tensors: Vec<Named>,
}

struct Named(String, Tensor);

impl Values {
    pub fn new(tensors: Vec<(String, Tensor)>) -> Values {
        Values { tensors: tensors.into_iter().map(|(name, tensor)| Named(name, tensor)).collect() }
    }
}

impl Report for Values {
    fn print(&self, page: &Page) {
        for Named(name, tensor) in &self.tensors {
            let described = Described::new(name, Some(tensor.dtype()), &tensor.shape().clone().into());
            page.heading(format_args!("{name}: {}", described.type_text()));
            statistics(tensor).iter().for_each(|line| page.line(line));
            let text = if page.abridges { format!("{tensor}") } else { format!("{tensor:#}") };
            text.lines().for_each(|line| page.line(line));
        }
    }
}

/// For a tensor of numbers that is too large to take in at a glance.
fn statistics(tensor: &Tensor) -> Option<String> {
    let wide = Some(tensor).filter(|tensor| tensor.len() > 16)?.convert(DType::F64).ok()?;
    let finite = || wide.as_slice::<f64>().into_iter().flatten().copied().filter(|value| value.is_finite());
    let (least, most, count) = (finite().reduce(f64::min)?, finite().reduce(f64::max)?, finite().count());
    let short = |value: f64| if tensor.dtype() == DType::F32 { (value as f32).to_string() } else { value.to_string() };
    let range =
        format!("min {}, max {}, mean {}", short(least), short(most), short(finite().sum::<f64>() / count as f64));
    Some(match tensor.len() - count {
        0 => range,
        others => format!("{range}, without {} that are NaN or infinite", grouped(others as u64)),
    })
}

impl Serialize for Named {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Named(name, tensor) = self;
        let mut fields = serializer.serialize_struct("Tensor", 4)?;
        fields.serialize_field("name", name)?;
        fields.serialize_field("dtype", tensor.dtype().name())?;
        fields.serialize_field("shape", &tensor.shape()[..])?;
        fields.serialize_field("values", &flat_values(tensor))?;
        fields.end()
    }
}

fn flat_values(tensor: &Tensor) -> Option<Vec<Value>> {
    fn each<T: Element>(tensor: &Tensor, to_json: impl Fn(&T) -> Value) -> Option<Vec<Value>> {
        let converted = if tensor.dtype() == T::DTYPE { tensor.clone() } else { tensor.convert(T::DTYPE).ok()? };
        Some(converted.as_slice().ok()?.iter().map(to_json).collect())
    }
    match tensor.dtype() {
        DType::String => each(tensor, |bytes: &Bytes| match str::from_utf8(bytes) {
            Ok(text) => json!(text),
            Err(_) => json!({"bytes": bytes[..]}),
        }),
        DType::Bool => each(tensor, |&flag: &bool| json!(flag)),
        DType::U64 => each(tensor, |&value: &u64| json!(value)),
        DType::F16 | DType::BF16 | DType::F32 | DType::F64 => each(tensor, |&value: &f64| number(value)),
        _ => each(tensor, |&value: &i64| json!(value)),
    }
}

/// JSON has no NaN or infinity, so those are strings.
pub fn number(value: f64) -> Value {
    if value.is_finite() { json!(value) } else { json!(value.to_string()) }
}
