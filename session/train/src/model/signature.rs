//! The named inputs and outputs through which a model is called.

use std::collections::BTreeMap;

use tensorweir_core::proto::{SignatureDef, TensorInfoProto, dtype_from_number};
use tensorweir_core::wording::{listing, suggestion};
use tensorweir_core::{DType, Error, Output, PartialShape, Result, Tensor, ensure, error};

/// One way to call a model: its inputs and outputs, under names that do not depend on the graph's.
///
/// A sparse tensor `x` appears as `x/indices`, `x/values` and `x/dense_shape`, and the parts of a ragged one as `x/0`,
/// `x/1` and so on.
#[derive(Clone, Debug)]
pub struct Signature {
    pub(super) def: SignatureDef,
    inputs: BTreeMap<String, TensorInfo>,
    outputs: BTreeMap<String, TensorInfo>,
}

/// An input or output of a [`Signature`].
#[derive(Clone, Debug, PartialEq)]
pub struct TensorInfo {
    name: String,
    dtype: Option<DType>,
    shape: PartialShape,
}

impl TensorInfo {
    /// The name of the tensor in the graph, such as `StatefulPartitionedCall:0`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type, unless the file gives none, or one that is not supported.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// The declared shape.
    pub fn shape(&self) -> &PartialShape {
        &self.shape
    }
}

impl Default for Signature {
    fn default() -> Signature {
        Signature::from_def(SignatureDef { method_name: "tensorflow/serving/predict".into(), ..<_>::default() })
    }
}

impl Signature {
    /// The name under which TensorFlow's tools look for a signature unless they are told another.
    pub const DEFAULT: &str = "serving_default";

    /// A signature to export, so far without inputs and outputs.
    pub fn new() -> Signature {
        Signature::default()
    }

    /// Adds an input.
    #[must_use]
    pub fn input(mut self, name: &str, tensor: Output<'_>) -> Signature {
        self.def.inputs.insert(name.to_owned(), describe(tensor));
        Signature::from_def(self.def)
    }

    /// Adds an output.
    #[must_use]
    pub fn output(mut self, name: &str, tensor: Output<'_>) -> Signature {
        self.def.outputs.insert(name.to_owned(), describe(tensor));
        Signature::from_def(self.def)
    }

    /// The inputs by name.
    pub fn inputs(&self) -> &BTreeMap<String, TensorInfo> {
        &self.inputs
    }

    /// The outputs by name.
    pub fn outputs(&self) -> &BTreeMap<String, TensorInfo> {
        &self.outputs
    }

    /// The input with this name. The error suggests another.
    pub fn find_input(&self, name: &str) -> Result<&TensorInfo> {
        find("input", &self.inputs, name)
    }

    /// The output with this name. The error suggests another.
    pub fn find_output(&self, name: &str) -> Result<&TensorInfo> {
        find("output", &self.outputs, name)
    }

    /// What TensorFlow Serving does with it, such as `tensorflow/serving/predict`.
    pub fn method_name(&self) -> &str {
        &self.def.method_name
    }

    pub(super) fn from_def(def: SignatureDef) -> Signature {
        let flat = |side: &BTreeMap<String, TensorInfoProto>| {
            let mut parts = BTreeMap::new();
            side.iter().for_each(|(key, info)| flatten(key, info, &mut parts));
            parts
        };
        Signature { inputs: flat(&def.inputs), outputs: flat(&def.outputs), def }
    }

    /// The values of one call by the names of their tensors, with the signature's defaults. Any other input may be
    /// left out only if the graph can compute it.
    pub(super) fn bind<T>(
        &self,
        given: impl IntoIterator<Item = (impl AsRef<str>, T)>,
        from_default: impl Fn(Tensor) -> T,
        is_required: impl Fn(&str) -> bool,
    ) -> Result<BTreeMap<&str, T>> {
        let mut bound = BTreeMap::new();
        for (key, value) in given {
            let is_new = bound.insert(self.find_input(key.as_ref())?.name(), value).is_none();
            ensure!(is_new, InvalidArgument, "input {:?} is given twice", key.as_ref());
        }
        let mut missing = Vec::new();
        for (key, info) in &self.inputs {
            match self.def.defaults.get(key) {
                _ if bound.contains_key(info.name()) => {}
                Some(default) => _ = bound.insert(info.name(), from_default(default.to_tensor()?)),
                None if is_required(info.name()) => {
                    missing.push(format!("{key:?} ({}{})", info.dtype.map_or("", DType::name), info.shape));
                }
                None => {}
            }
        }
        let noun = if missing.len() == 1 { "input" } else { "inputs" };
        ensure!(missing.is_empty(), InvalidArgument, "the call lacks {noun} {}", listing(missing, 100));
        Ok(bound)
    }
}

pub(super) fn describe(tensor: Output<'_>) -> TensorInfoProto {
    let (dtype, tensor_shape) = (tensor.dtype().number(), Some((&tensor.shape()).into()));
    TensorInfoProto { name: tensor.name(), dtype, tensor_shape, ..TensorInfoProto::default() }
}

fn flatten(key: &str, info: &TensorInfoProto, parts: &mut BTreeMap<String, TensorInfo>) {
    let dtype = dtype_from_number(info.dtype).ok();
    if let Some(sparse) = &info.coo_sparse {
        for (part, name, dtype, rank) in [
            ("indices", &sparse.indices_tensor_name, Some(DType::I64), 2),
            ("values", &sparse.values_tensor_name, dtype, 1),
            ("dense_shape", &sparse.dense_shape_tensor_name, Some(DType::I64), 1),
        ] {
            let shape = (0..rank).map(|_| tensorweir_core::Dim::from_signed(-1)).collect();
            parts.insert(format!("{key}/{part}"), TensorInfo { name: name.clone(), dtype, shape });
        }
    } else if let Some(composite) = &info.composite_tensor {
        (0..).zip(&composite.components).for_each(|(index, part)| flatten(&format!("{key}/{index}"), part, parts));
    } else {
        let shape = info.tensor_shape.as_ref().map_or(PartialShape::UNKNOWN, |shape| shape.to_partial());
        parts.insert(key.to_owned(), TensorInfo { name: info.name.clone(), dtype, shape });
    }
}

pub(super) fn find<'a, T>(what: &str, items: &'a BTreeMap<String, T>, name: &str) -> Result<&'a T> {
    items.get(name).ok_or_else(|| not_among(what, items, name))
}

fn not_among<T>(what: &str, items: &BTreeMap<String, T>, name: &str) -> Error {
    let error = error!(NotFound, "there is no {what} {name:?}{}", suggestion(name, items.keys().map(|key| &**key)));
    match listing(items.keys().map(|key| format!("{key:?}")), 20) {
        names if names.is_empty() => error.note(format!("there are no {what}s")),
        names => error.note(format!("the {what}s are {names}")),
    }
}

/// The outputs of a signature by name: values from [`Model::call`](super::Model::call), or tensors of a graph from
/// [`Model::apply`](super::Model::apply).
#[derive(Clone, Debug, PartialEq)]
pub struct Outputs<T>(pub(super) BTreeMap<String, T>);

impl<T: Clone> Outputs<T> {
    /// The output with this name. The error suggests another.
    pub fn get(&self, name: &str) -> Result<T> {
        find("output", &self.0, name).cloned()
    }

    /// The output of a signature that has just one, whatever its name.
    pub fn single(&self) -> Result<T> {
        match self.0.first_key_value() {
            Some((_, output)) if self.0.len() == 1 => Ok(output.clone()),
            _ => Err(error!(InvalidArgument, "the signature has not one output but [{}]", listing(self.0.keys(), 20))),
        }
    }
}

/// In the order of the names.
impl<T> IntoIterator for Outputs<T> {
    type Item = (String, T);
    type IntoIter = std::collections::btree_map::IntoIter<String, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
