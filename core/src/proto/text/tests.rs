use prost::Message;
use rand::Rng;
use rand::rngs::SmallRng;

use super::*;
use crate::formats::samples::{flips, random_bytes, rng, truncations};
use crate::proto::wire::descend;
use crate::proto::{AttrProtoValue, GraphProto};

const BY_HAND: &str = r#"# Written by hand.
node < name: 'a' "b", op "Const"; input: ["x", '^y'] input: []
  experimental_type { type_id: TFT_PRODUCT args: [{ i: - 1 }, < s: "}" >] [some.extension]: 1 }
  attr: [{ key: "l" value { list {
    i: [0x1F, 017, -9223372036854775808, - 2] f: [1.5f, -inf, Infinity, 1e-3, .5, 2] b: [true, f, 1]
    type: [DT_FLOAT_REF, 9, DT_HALF] s: "\a\x41\101\0\u00e9\ud83d\ude00\U0001F600\'\"\\ # é"
  } } }]
>
versions { producer: 27 } # The end."#;

fn graph(bytes: &[u8]) -> crate::Result<GraphProto> {
    Ok(GraphProto::decode(&to_binary(&as_text(bytes).unwrap(), &GRAPH_DEF)?[..]).unwrap())
}

#[test]
fn the_whole_syntax_is_read() {
    let proto = graph(BY_HAND.as_bytes()).unwrap();
    let node = &proto.node[0];
    assert_eq!((&*node.name, &*node.op, node.input.join(" ")), ("ab", "Const", "x ^y".into()));
    let Some(AttrProtoValue::List(list)) = &node.attr["l"].value else { panic!("not a list") };
    assert_eq!(list.i, [31, 15, i64::MIN, -2]);
    assert_eq!(list.f, [1.5, f32::NEG_INFINITY, f32::INFINITY, 1e-3, 0.5, 2.0]);
    assert_eq!((&list.b[..], &list.r#type[..]), (&[true, false, true][..], &[101, 9, 19][..]));
    assert_eq!(list.s, ["\x07AA\0é😀😀'\"\\ # é"]);
    assert_eq!(proto.versions.unwrap().producer, 27);
}

#[test]
fn encodings_and_line_ends_do_not_matter() {
    let marked = format!("\u{feff}{}", BY_HAND.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let others = [BY_HAND.replace('\n', "\r").into_bytes(), format!("\n{BY_HAND}").into_bytes()];
    for bytes in [marked.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)].iter().chain(&others) {
        assert_eq!(graph(bytes), graph(BY_HAND.as_bytes()));
    }
}

#[test]
fn an_any_block_is_packed() {
    let text = br#"collection_def { key: "assets" value { any_list {
        value { [type.googleapis.com/tensorflow.AssetFileDef] { filename: "words.txt" } }
        value { [type.googleapis.com/some.Other]: { anything: 1 } } } } }"#;
    let binary = to_binary(text, &META_GRAPH_DEF).unwrap();
    assert_eq!(descend(&binary, &[4, 2, 5, 1, 1]).unwrap(), b"type.googleapis.com/tensorflow.AssetFileDef");
    assert_eq!(descend(&binary, &[4, 2, 5, 1, 2, 2]).unwrap(), b"words.txt");
}

#[test]
fn mistakes_are_located() {
    let deep = "other {".repeat(100_000);
    for (text, expected) in [
        ("node {\n  name: a }", "line 2, column 9: expected a quoted string for \"name\", found \"a\""),
        ("node { name: 'a\n' }", "line 1, column 14: this string is not closed"),
        ("node { name: 'é\\q' }", "line 1, column 16: this escape is not valid"),
        ("node {}\nnode { name: 'a'", "line 2, column 6: this block is never closed"),
        ("node { name: 'a' >", "expected the name of a field, found '>'"),
        ("node { name: 'a' name: 'b' }", "column 18: \"name\" is given twice"),
        ("node { inptu: 'a' }", "did you mean \"input\"?"),
        ("node { input: ['a' 3] }", "expected ',' or ']'"),
        ("versions { producer: 2147483648 }", "expected a 32-bit integer for \"producer\", found 2147483648"),
        ("node { attr { value { type: DT_FLOAT32 } } }", "a type such as DT_FLOAT for \"type\", found DT_FLOAT32"),
        (&deep, "nested more than 100 deep"),
    ] {
        let error = graph(text.as_bytes()).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }
}

#[test]
fn damage_never_panics() {
    for damaged in truncations(BY_HAND.as_bytes()).chain(flips(BY_HAND.as_bytes())) {
        if let Err(error) = to_binary(&damaged, &GRAPH_DEF) {
            assert!(error.message().starts_with("line "), "{error}");
        }
    }
}

/// Random values for random fields. Tensors hold no bytes, which would be printed as numbers.
fn random_message(rng: &mut SmallRng, schema: &Schema, depth: usize) -> Vec<u8> {
    use prost::encoding::{bytes, double, float, int32, uint64};
    let mut binary = Vec::new();
    for field in schema.0.iter().filter(|field| field.name != "tensor_content") {
        for _ in 0..rng.random_range(0..=1 + usize::from(field.repeated)) {
            let (number, binary) = (field.number, &mut binary);
            match field.kind {
                Kind::Message(_) if depth == 0 => {}
                Kind::Message(inner) => bytes::encode(number, &random_message(rng, inner, depth - 1), binary),
                Kind::Bytes => bytes::encode(number, &random_bytes(rng, 8), binary),
                // Of the NaNs, text keeps only the usual one.
                Kind::Float => float::encode(number, &f32::from_bits(rng.random()).max(f32::NEG_INFINITY), binary),
                Kind::Double => double::encode(number, &f64::from_bits(rng.random()).min(f64::INFINITY), binary),
                Kind::Bool => uint64::encode(number, &rng.random_range(0..2), binary),
                Kind::Int32 => int32::encode(number, &rng.random(), binary),
                Kind::Uint32 => uint64::encode(number, &rng.random::<u32>().into(), binary),
                Kind::Int64 | Kind::Uint64 => uint64::encode(number, &rng.random(), binary),
                Kind::Enum(_) | Kind::DataType => int32::encode(number, &rng.random_range(-1..140), binary),
            }
        }
    }
    binary
}

#[test]
fn what_is_printed_is_read_back_exactly() {
    let mut rng = rng();
    for schema in [&GRAPH_DEF, &SAVED_MODEL].repeat(100) {
        let (binary, mut text) = (random_message(&mut rng, schema, 9), String::new());
        print(&binary, schema, &mut text).unwrap();
        assert!(to_binary(text.as_bytes(), schema) == Ok(binary), "{text}");
    }
}
