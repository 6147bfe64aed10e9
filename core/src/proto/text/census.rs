//! Holding a binary message to the limits before it is decoded, which takes many times its size.

use std::ptr;

use super::schemas::{META_GRAPH_DEF, NODE, TENSOR};
use super::{Kind, MAX_DEPTH, Schema};
use crate::proto::wire::{self, Value};
use crate::{Limit, Result, ensure};

#[derive(Default)]
struct Census {
    nodes: usize,
    /// Roughly what the elements of lists take once decoded, with the room that growing lists leave.
    bytes: usize,
}

/// Fails if the message has too many nodes or nests too deeply, or if there is no memory to decode it in.
pub fn check_limits(binary: &[u8], schema: &Schema) -> Result<()> {
    let mut census = Census::default();
    census.visit(binary, schema, 0)?;
    // The decoder would abort on a refusal, so the system is asked first.
    let mut trial = Vec::<u8>::new();
    let has_room = trial.try_reserve_exact(census.bytes).is_ok();
    std::hint::black_box(trial);
    ensure!(
        has_room,
        ResourceExhausted,
        "not enough memory to decode it, which takes about {} MiB",
        census.bytes >> 20
    );
    Ok(())
}

impl Census {
    fn visit(&mut self, binary: &[u8], schema: &Schema, depth: usize) -> Result<()> {
        Limit::Nesting.check(depth)?;
        self.nodes += usize::from(ptr::eq(schema, &NODE));
        Limit::Nodes.check(self.nodes)?;
        for (number, value) in wire::fields(binary).take_while(|_| depth <= MAX_DEPTH) {
            let field = schema.0.iter().find(|field| field.number == number);
            let (Some(field), Value::Bytes(bytes)) = (field, value) else { continue };
            self.bytes = self.bytes.saturating_add(match field.kind {
                _ if !field.repeated => 0,
                Kind::Message(inner) if ptr::eq(inner, &TENSOR) || ptr::eq(inner, &META_GRAPH_DEF) => 1024,
                Kind::Message(_) => 256,
                _ => 64,
            });
            if let Kind::Message(inner) = field.kind {
                self.visit(bytes, inner, depth + 1)?;
            }
        }
        Ok(())
    }
}
