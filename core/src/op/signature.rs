//! An op's declared inputs and outputs, and the tensors that they stand for on one node.

use smallvec::SmallVec;

use super::{AttrValue, Attrs};
use crate::{DType, Result, ensure};

/// A count in a file decides how much is allocated, so it has a limit.
pub(crate) const MOST_TENSORS_PER_NODE: usize = 1 << 20;

/// One declaration, such as `values: N * T`.
#[derive(Clone, Copy)]
pub(crate) struct Arg {
    pub name: &'static str,
    pub count_attr: Option<&'static str>,
    /// The name of a dtype, or of an attribute that holds one or a list of them.
    pub dtype: &'static str,
    pub is_ref: bool,
}

impl Arg {
    pub fn parse(declaration: &'static str) -> Arg {
        let (name, rest) = declaration.split_once(':').unwrap_or((declaration, ""));
        let rest = rest.trim_ascii();
        let referent = rest.strip_prefix("Ref(").and_then(|inner| inner.strip_suffix(')'));
        let rest = referent.unwrap_or(rest);
        let (count_attr, dtype) = rest.split_once('*').map_or((None, rest), |(count, dtype)| (Some(count), dtype));
        Arg { name, count_attr: count_attr.map(str::trim_ascii), dtype: dtype.trim_ascii(), is_ref: referent.is_some() }
    }

    /// The type of the tensor at `position` within the argument, if the attributes settle it.
    pub fn dtype_at(&self, position: usize, attrs: &Attrs) -> Option<DType> {
        let value = match attrs.value(self.dtype) {
            Some(AttrValue::List(items)) => items.get(position)?,
            Some(value) => value,
            None => return DType::from_name(self.dtype),
        };
        if let AttrValue::DType(dtype) = value { Some(*dtype) } else { None }
    }

    /// How many tensors the argument stands for.
    pub fn count(&self, attrs: &Attrs) -> Result<usize> {
        let count = match (self.count_attr, attrs.value(self.dtype)) {
            (Some(name), _) => attrs.get(name)?,
            (None, Some(AttrValue::List(items))) => items.len(),
            (None, _) => 1,
        };
        let fits = count <= MOST_TENSORS_PER_NODE;
        ensure!(fits, InvalidArgument, "{} cannot be {count} tensors; the limit is {MOST_TENSORS_PER_NODE}", self.name);
        Ok(count)
    }
}

/// One input or output tensor of a node.
#[derive(Clone, Copy)]
pub(crate) struct ArgTensor {
    pub name: &'static str,
    pub dtype: DType,
    pub is_ref: bool,
}

pub(crate) fn expand(declarations: &[&'static str], attrs: &Attrs) -> Result<SmallVec<[ArgTensor; 4]>> {
    let mut tensors = SmallVec::new();
    for arg in declarations.iter().map(|declaration| Arg::parse(declaration)) {
        for position in 0..arg.count(attrs)? {
            let dtype = arg.dtype_at(position, attrs).map_or_else(|| attrs.get(arg.dtype), Ok)?;
            tensors.push(ArgTensor { name: arg.name, dtype, is_ref: arg.is_ref });
        }
    }
    Ok(tensors)
}
