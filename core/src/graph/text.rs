//! A `GraphDef` in the text form of protocol buffers.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use prost::Message;

use super::GraphDef;
use crate::proto::{
    ArgDef, AttrProto, AttrProtoValue as Wire, FunctionDef, NameAttrList, NodeDef, TensorProto, TensorShapeProto,
};

/// The text form, which TensorFlow reads as a `.pbtxt` file. Hints on imported functions are left out.
impl Display for GraphDef {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut text = Text { f, depth: 0 };
        self.proto.node.iter().try_for_each(|node| text.node("node", node))?;
        if let Some(library) = self.proto.library.as_ref().filter(|library| !library.function.is_empty()) {
            let mut functions = library.function.iter().filter_map(|bytes| FunctionDef::decode(bytes.clone()).ok());
            text.block("library", |text| functions.try_for_each(|function| text.function(&function)))?;
        }
        self.proto
            .versions
            .iter()
            .try_for_each(|versions| text.block("versions", |text| text.field("producer", versions.producer)))
    }
}

struct Text<'a, 'f> {
    f: &'a mut Formatter<'f>,
    depth: usize,
}

impl Text<'_, '_> {
    fn field(&mut self, name: &str, value: impl Display) -> fmt::Result {
        writeln!(self.f, "{:indent$}{name}: {value}", "", indent = 2 * self.depth)
    }

    fn fields(&mut self, name: &str, values: &[impl fmt::Debug]) -> fmt::Result {
        values.iter().try_for_each(|value| self.field(name, format_args!("{value:?}")))
    }

    fn string(&mut self, name: &str, bytes: impl AsRef<[u8]>) -> fmt::Result {
        // Octal escapes have a fixed length, so a digit after one cannot be taken as part of it.
        let escaped = bytes.as_ref().iter().map(|&byte| match byte {
            b'"' | b'\\' => format!("\\{}", char::from(byte)),
            b' '..=b'~' => char::from(byte).to_string(),
            _ => format!("\\{byte:03o}"),
        });
        self.field(name, format_args!("\"{}\"", escaped.collect::<String>()))
    }

    fn dtype(&mut self, name: &str, number: i32) -> fmt::Result {
        match crate::DType::from_number(number).map(crate::DType::name) {
            Some("float16") => self.field(name, "DT_HALF"),
            Some("float32") => self.field(name, "DT_FLOAT"),
            Some("float64") => self.field(name, "DT_DOUBLE"),
            Some(other) => self.field(name, format_args!("DT_{}", other.to_uppercase())),
            None => self.field(name, number),
        }
    }

    fn block(&mut self, name: &str, inside: impl FnOnce(&mut Self) -> fmt::Result) -> fmt::Result {
        writeln!(self.f, "{:indent$}{name} {{", "", indent = 2 * self.depth)?;
        self.depth += 1;
        inside(self)?;
        self.depth -= 1;
        writeln!(self.f, "{:indent$}}}", "", indent = 2 * self.depth)
    }

    fn node(&mut self, name: &str, node: &NodeDef) -> fmt::Result {
        self.block(name, |text| {
            text.string("name", &node.name)?;
            text.string("op", &node.op)?;
            node.input.iter().try_for_each(|input| text.string("input", input))?;
            Some(&node.device)
                .filter(|device| !device.is_empty())
                .map_or(Ok(()), |device| text.string("device", device))?;
            text.attrs(&node.attr)
        })
    }

    fn attrs(&mut self, attrs: &BTreeMap<String, AttrProto>) -> fmt::Result {
        attrs.iter().try_for_each(|(key, attr)| {
            self.block("attr", |text| {
                text.string("key", key)?;
                text.block("value", |text| attr.value.as_ref().map_or(Ok(()), |value| text.value(value)))
            })
        })
    }

    fn value(&mut self, value: &Wire) -> fmt::Result {
        match value {
            Wire::S(bytes) => self.string("s", bytes),
            Wire::I(value) => self.field("i", value),
            Wire::F(value) => self.fields("f", &[value]),
            Wire::B(value) => self.field("b", value),
            Wire::Type(number) => self.dtype("type", *number),
            Wire::Shape(shape) => self.shape("shape", shape),
            Wire::Tensor(tensor) => self.tensor(tensor),
            Wire::Placeholder(name) => self.string("placeholder", name),
            Wire::Func(function) => self.reference(function),
            Wire::List(list) => self.block("list", |text| {
                list.s.iter().try_for_each(|bytes| text.string("s", bytes))?;
                text.fields("i", &list.i).and(text.fields("f", &list.f)).and(text.fields("b", &list.b))?;
                list.r#type.iter().try_for_each(|&number| text.dtype("type", number))?;
                list.shape.iter().try_for_each(|shape| text.shape("shape", shape))?;
                list.tensor.iter().try_for_each(|tensor| text.tensor(tensor))?;
                list.func.iter().try_for_each(|function| text.reference(function))
            }),
        }
    }

    fn reference(&mut self, function: &NameAttrList) -> fmt::Result {
        self.block("func", |text| text.string("name", &function.name).and(text.attrs(&function.attr)))
    }

    fn shape(&mut self, name: &str, shape: &TensorShapeProto) -> fmt::Result {
        self.block(name, |text| {
            shape.dim.iter().try_for_each(|dim| text.block("dim", |text| text.field("size", dim.size)))?;
            if shape.unknown_rank { text.field("unknown_rank", true) } else { Ok(()) }
        })
    }

    fn tensor(&mut self, tensor: &TensorProto) -> fmt::Result {
        self.block("tensor", |text| {
            text.dtype("dtype", tensor.dtype)?;
            tensor.tensor_shape.iter().try_for_each(|shape| text.shape("tensor_shape", shape))?;
            // The commonest small constants are shown as numbers.
            let small = (1..=32).contains(&tensor.tensor_content.len()).then(|| tensor.to_tensor().ok()).flatten();
            match small.as_ref().map(|small| (small.as_slice::<f32>(), small.as_slice::<i32>())) {
                Some((Ok(floats), _)) => text.fields("float_val", floats)?,
                Some((_, Ok(integers))) => text.fields("int_val", integers)?,
                _ if tensor.tensor_content.is_empty() => {}
                _ => text.string("tensor_content", &tensor.tensor_content)?,
            }
            tensor.string_val.iter().try_for_each(|bytes| text.string("string_val", bytes))?;
            text.fields("float_val", &tensor.float_val).and(text.fields("double_val", &tensor.double_val))?;
            text.fields("int_val", &tensor.int_val).and(text.fields("int64_val", &tensor.int64_val))?;
            text.fields("uint32_val", &tensor.uint32_val).and(text.fields("uint64_val", &tensor.uint64_val))?;
            text.fields("scomplex_val", &tensor.scomplex_val).and(text.fields("dcomplex_val", &tensor.dcomplex_val))?;
            text.fields("bool_val", &tensor.bool_val).and(text.fields("half_val", &tensor.half_val))
        })
    }

    fn function(&mut self, function: &FunctionDef) -> fmt::Result {
        let signature = &function.signature;
        self.block("function", |text| {
            text.block("signature", |text| {
                text.string("name", &signature.name)?;
                signature.input_arg.iter().try_for_each(|arg| text.arg("input_arg", arg))?;
                signature.output_arg.iter().try_for_each(|arg| text.arg("output_arg", arg))?;
                signature.control_output.iter().try_for_each(|name| text.string("control_output", name))?;
                text.field("is_stateful", signature.is_stateful)
            })?;
            function.node_def.iter().try_for_each(|node| text.node("node_def", node))?;
            let entries = function
                .ret
                .iter()
                .map(|entry| ("ret", entry))
                .chain(function.control_ret.iter().map(|entry| ("control_ret", entry)));
            entries.into_iter().try_for_each(|(name, (key, value))| {
                text.block(name, |text| text.string("key", key).and(text.string("value", value)))
            })
        })
    }

    fn arg(&mut self, name: &str, arg: &ArgDef) -> fmt::Result {
        self.block(name, |text| {
            text.string("name", &arg.name)?;
            if arg.type_attr.is_empty() {
                text.dtype("type", arg.r#type)
            } else {
                text.string("type_attr", &arg.type_attr)
            }
        })
    }
}
