//! The program being written, and the handles to its values.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::{self, Write};

use super::types::{Type, joined, literal};
use crate::{DType, Error, Result, Shape, Tensor, error};

/// A larger constant becomes a parameter, since text is a slow and bulky way to hand it over.
const MOST_INLINE_BYTES: usize = 1024;

/// Writes one program.
pub struct Builder {
    state: RefCell<State>,
    pub(super) replicas: usize,
    pub(super) multiplies_in_bfloat16: bool,
    is_for_cpu: bool,
}

#[derive(Default)]
struct State {
    types: Vec<Type>,
    /// The text of the function, and then of each region that is open.
    blocks: Vec<String>,
    /// Each with its value, if it stands for a constant.
    parameters: Vec<(usize, Option<Tensor>)>,
    /// By id, for integer vectors of which some elements are known.
    elements: HashMap<usize, Vec<Option<i64>>>,
    mistake: Option<Error>,
}

/// A tensor in the program.
#[derive(Clone, Copy)]
pub struct Value<'b> {
    pub(super) builder: &'b Builder,
    id: usize,
}

/// Ops that have been written aside, to become the body of a loop, a branch or a reduction.
pub struct Region<'b> {
    args: Vec<Value<'b>>,
    text: String,
    pub(super) results: Vec<Value<'b>>,
}

/// A finished program.
pub struct Module {
    /// The StableHLO.
    pub text: String,
    /// The [id](Value::id) of each parameter, with its value if it stands for a constant.
    pub parameters: Vec<(usize, Option<Tensor>)>,
}

impl Builder {
    /// A program for `replicas` devices. With `multiplies_in_bfloat16`, the `float32` operands of matrix products and
    /// convolutions are rounded to `bfloat16`.
    pub fn new(replicas: usize, multiplies_in_bfloat16: bool) -> Builder {
        let state = State { blocks: vec![String::new()], ..State::default() };
        Builder { state: RefCell::new(state), replicas, multiplies_in_bfloat16, is_for_cpu: false }
    }

    /// Sets [`is_for_cpu`](Builder::is_for_cpu).
    #[must_use]
    pub fn for_cpu(self, is_for_cpu: bool) -> Builder {
        Builder { is_for_cpu, ..self }
    }

    /// Whether to avoid the forms that XLA's CPU backend runs badly. An emulated TPU gets the program of a real one.
    pub fn is_for_cpu(&self) -> bool {
        self.is_for_cpu
    }

    /// The number of devices that run the program side by side.
    pub fn replicas(&self) -> usize {
        self.replicas
    }

    /// Adds a parameter. It can be used in every region.
    pub fn parameter(&self, kind: Type) -> Value<'_> {
        let value = self.declare(kind);
        self.state.borrow_mut().parameters.push((value.id, None));
        value
    }

    /// A constant with exactly these elements.
    pub fn constant(&self, tensor: impl Into<Tensor>) -> Value<'_> {
        let tensor = tensor.into();
        self.try_constant(&tensor).unwrap_or_else(|error| self.fail(error))
    }

    /// A scalar of the given type.
    pub fn scalar(&self, dtype: DType, value: impl Into<Tensor>) -> Value<'_> {
        let converted = match value.into() {
            number if dtype == DType::Bool && number.dtype() != dtype => {
                number.convert(DType::F64).and_then(|number| number.scalar::<f64>()).map(|x| Tensor::from(x != 0.0))
            }
            value => value.convert(dtype),
        };
        converted.map_or_else(|error| self.fail(error), |value| self.constant(value))
    }

    /// Zeros, or all false.
    pub fn zeros(&self, dtype: DType, shape: impl Into<Shape>) -> Value<'_> {
        self.scalar(dtype, 0).broadcast_to(shape)
    }

    fn try_constant(&self, tensor: &Tensor) -> Result<Value<'_>> {
        let (bytes, dtype) = (tensor.as_bytes()?, tensor.dtype());
        let width = dtype.width().unwrap_or(1);
        if tensor.len() > 1 && bytes[width..] == bytes[..bytes.len() - width] {
            let element = Tensor::from_bytes(dtype, Shape::SCALAR, &bytes[..width])?;
            return Ok(self.constant(element).broadcast_to(tensor.shape()));
        }
        if bytes.len() > MOST_INLINE_BYTES {
            return Ok(self.hoisted(tensor, bytes));
        }
        let flat = if tensor.rank() > 1 { tensor.clone().reshape([tensor.len()])? } else { tensor.clone() };
        let kind = Type::of(&flat);
        let value = format!("value = dense<{}> : {kind}", literal(&flat)?);
        Ok(self.op("stablehlo.constant", &[], &value, kind).reshape(tensor.shape()))
    }

    fn hoisted(&self, tensor: &Tensor, bytes: &[u8]) -> Value<'_> {
        let is_same = |other: &Tensor| {
            Type::of(other) == Type::of(tensor) && other.as_bytes().is_ok_and(|other| std::ptr::eq(other, bytes))
        };
        let parameters =
            |state: &State| state.parameters.iter().find(|(_, own)| own.as_ref().is_some_and(is_same)).map(|own| own.0);
        let known = parameters(&self.state.borrow());
        known.map(|id| Value { builder: self, id }).unwrap_or_else(|| {
            let value = self.declare(Type::of(tensor));
            self.state.borrow_mut().parameters.push((value.id, Some(tensor.clone())));
            value
        })
    }

    /// Has `build` write into a new region with arguments of these types. It may use the values around it.
    pub fn region<'b, R>(&'b self, args: &[Type], build: impl FnOnce(&[Value<'b>]) -> R) -> (Region<'b>, R) {
        let args: Vec<_> = args.iter().map(|kind| self.declare(kind.clone())).collect();
        let mut region = Region { args: args.clone(), text: String::new(), results: Vec::new() };
        let outcome = self.reopen(&mut region, || build(&args));
        (region, outcome)
    }

    /// Has `build` write more at the end of a region.
    pub fn reopen<R>(&self, region: &mut Region<'_>, build: impl FnOnce() -> R) -> R {
        self.state.borrow_mut().blocks.push(std::mem::take(&mut region.text));
        let outcome = build();
        region.text = self.state.borrow_mut().blocks.pop().unwrap_or_default();
        outcome
    }

    /// A region that gives what `build` returns.
    pub fn function<'b>(&'b self, args: &[Type], build: impl FnOnce(&[Value<'b>]) -> Vec<Value<'b>>) -> Region<'b> {
        let (region, results) = self.region(args, build);
        region.giving(results)
    }

    /// Gives and forgets the first mistake since the last call.
    pub fn check(&self) -> Result<()> {
        self.state.borrow_mut().mistake.take().map_or(Ok(()), Err)
    }

    /// Ends the program. Each of `donations` is a parameter, and the position of the result that may take its memory.
    pub fn finish(&self, results: &[Value<'_>], donations: &[(Value<'_>, usize)]) -> Result<Module> {
        self.check()?;
        let state = self.state.borrow();
        let parameter = |&(id, _): &(usize, _)| {
            let heir = donations.iter().find(|(donor, _)| donor.id == id);
            let alias = heir.map(|(_, result)| format!(" {{tf.aliasing_output = {result} : i32}}"));
            format!("%{id}: {}{}", state.types[id], alias.unwrap_or_default())
        };
        let (parameters, types) = (joined(state.parameters.iter().map(parameter)), types_of(results));
        let (replicas, body, results) = (self.replicas, &state.blocks[0], joined(results));
        let text = format!(
            "module @cluster attributes {{mhlo.num_replicas = {replicas} : i32, mhlo.num_partitions = 1 : i32}} {{\n\
             func.func public @main({parameters}) -> ({types}) {{\n{body}  \"func.return\"({results}) : ({types}) -> ()\n}}\n}}\n"
        );
        Ok(Module { text, parameters: state.parameters.clone() })
    }

    /// Keeps a mistake, and gives a stand-in for the value that could not be made.
    pub fn fail(&self, mistake: Error) -> Value<'_> {
        self.state.borrow_mut().mistake.get_or_insert(mistake);
        self.declare(Type::new(DType::F32, Shape::SCALAR))
    }

    pub(super) fn refuse(&self, cause: fmt::Arguments<'_>) -> Value<'_> {
        self.fail(error!(InvalidArgument, "{cause}"))
    }

    fn declare(&self, kind: Type) -> Value<'_> {
        let mut state = self.state.borrow_mut();
        if !Type::supports(kind.dtype) {
            state.mistake.get_or_insert(error!(Unimplemented, "XLA has no {} tensors", kind.dtype));
        } else if let Err(error) = kind.shape.element_count() {
            state.mistake.get_or_insert(error);
        }
        state.types.push(kind);
        Value { builder: self, id: state.types.len() - 1 }
    }

    pub(super) fn op<'b>(&'b self, name: &str, operands: &[Value<'b>], attrs: &str, result: Type) -> Value<'b> {
        self.op_with_regions(name, operands, &[], attrs, vec![result])[0]
    }

    /// Writes any op, in MLIR's generic form.
    pub(super) fn op_with_regions<'b>(
        &'b self,
        name: &str,
        operands: &[Value<'b>],
        regions: &[Region<'b>],
        attrs: &str,
        results: Vec<Type>,
    ) -> Vec<Value<'b>> {
        let results: Vec<_> = results.into_iter().map(|kind| self.declare(kind)).collect();
        let mut line = if results.is_empty() { "  ".to_owned() } else { format!("  {} = ", joined(&results)) };
        let _ = write!(line, "\"{name}\"({})", joined(operands));
        if !regions.is_empty() {
            let _ = write!(line, " ({})", joined(regions));
        }
        if !attrs.is_empty() {
            let _ = write!(line, " {{{attrs}}}");
        }
        let _ = writeln!(line, " : ({}) -> ({})", types_of(operands), types_of(&results));
        self.state.borrow_mut().blocks.last_mut().into_iter().for_each(|block| block.push_str(&line));
        results
    }
}

fn types_of(values: &[Value<'_>]) -> String {
    joined(values.iter().map(|value| value.kind()))
}

impl<'b> Region<'b> {
    /// Sets the results.
    #[must_use]
    pub fn giving(self, results: Vec<Value<'b>>) -> Region<'b> {
        Region { results, ..self }
    }
}

impl fmt::Display for Region<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{{\n  ^body({}):", joined(self.args.iter().map(|arg| format!("{arg}: {}", arg.kind()))))?;
        self.text.lines().try_for_each(|line| writeln!(f, "  {line}"))?;
        write!(f, "    \"stablehlo.return\"({}) : ({}) -> ()\n  }}", joined(&self.results), types_of(&self.results))
    }
}

impl<'b> Value<'b> {
    /// The program that the value is in.
    pub fn builder(self) -> &'b Builder {
        self.builder
    }

    /// A number that no other value of the program has.
    pub fn id(self) -> usize {
        self.id
    }

    /// The element type and the shape.
    pub fn kind(self) -> Type {
        self.builder.state.borrow().types[self.id].clone()
    }

    /// The element type.
    pub fn dtype(self) -> DType {
        self.builder.state.borrow().types[self.id].dtype
    }

    /// The shape.
    pub fn shape(self) -> Shape {
        self.kind().shape
    }

    /// The number of axes.
    pub fn rank(self) -> usize {
        self.shape().rank()
    }

    /// The number of elements.
    pub fn len(self) -> usize {
        self.shape().element_count().unwrap_or(0)
    }

    /// Keeps what is known of the elements of an integer vector.
    pub fn note_elements(self, elements: Vec<Option<i64>>) {
        self.builder.state.borrow_mut().elements.insert(self.id, elements);
    }

    /// What has been [noted](Value::note_elements).
    pub fn known_elements(self) -> Option<Vec<Option<i64>>> {
        self.builder.state.borrow().elements.get(&self.id).cloned()
    }

    /// Whether there are no elements.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.id)
    }
}
