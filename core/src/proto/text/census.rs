//! Holding a binary message to the limits before it is decoded, which takes many times its size.

use super::schemas::NODE;
use super::{Kind, MAX_DEPTH, Schema};
use crate::proto::wire::{self, Value};
use crate::{Limit, Result};

/// Fails if the message has too many nodes, or nests too deeply.
pub fn check_limits(binary: &[u8], schema: &Schema) -> Result<()> {
    visit(binary, schema, 0, &mut 0)
}

fn visit(binary: &[u8], schema: &Schema, depth: usize, nodes: &mut usize) -> Result<()> {
    Limit::Nesting.check(depth)?;
    *nodes += usize::from(std::ptr::eq(schema, &NODE));
    Limit::Nodes.check(*nodes)?;
    for (number, value) in wire::fields(binary).take_while(|_| depth <= MAX_DEPTH) {
        let kind = schema.0.iter().find(|field| field.number == number).map(|field| field.kind);
        if let (Some(Kind::Message(inner)), Value::Bytes(bytes)) = (kind, value) {
            visit(bytes, inner, depth + 1, nodes)?;
        }
    }
    Ok(())
}
