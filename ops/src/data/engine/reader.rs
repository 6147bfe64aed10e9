//! One pass over one stage.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use tensorweir_core::op::catch_panic;

use super::crew::stopped;
use super::{Context, Item, Next, Tape};
use crate::support::prelude::*;

/// What a stage does in one pass.
pub trait Cursor: Send {
    /// It is not called again once it has given the end.
    fn next(&mut self) -> Next;

    /// Saves the position, or restores it into a cursor that has just been opened.
    fn transfer(&mut self, tape: &mut Tape) -> Result<()>;
}

/// A cursor with all that stages have in common: measuring, cancellation, and naming the stage in errors.
pub struct Reader {
    /// Dropped at the end, with its files and threads.
    cursor: Option<Box<dyn Cursor>>,
    cx: Context,
}

impl Reader {
    pub(super) fn new(cursor: Box<dyn Cursor>, cx: Context) -> Reader {
        Reader { cursor: Some(cursor), cx }
    }

    pub fn next(&mut self) -> Next {
        let Some(cursor) = &mut self.cursor else { return Ok(None) };
        if self.cx.cancel.is_cancelled() {
            return Err(stopped());
        }
        let meter = &self.cx.meter;
        let next = meter.measure(|| catch_panic(|| cursor.next()));
        match &next {
            Ok(Some(_)) => _ = meter.elements.fetch_add(1, Relaxed),
            Ok(None) => self.cursor = None,
            Err(error) if error.node().is_none() => {
                return Err(error.clone().at_node(&meter.name).note(format!("in the dataset {:?}", meter.name)));
            }
            Err(_) => {}
        }
        next
    }

    pub fn has_ended(&self) -> bool {
        self.cursor.is_none()
    }

    /// Gives up the rest of the pass.
    pub fn end(&mut self) {
        self.cursor = None;
    }

    /// The next `count` elements or errors, or fewer if the pass ends or turns out to be one that may stall.
    pub fn take_up_to(&mut self, count: usize, cx: &Context) -> VecDeque<Result<Item>> {
        let mut chunk = VecDeque::with_capacity(count);
        while chunk.len() < count && (chunk.is_empty() || !cx.may_stall()) {
            let Some(item) = self.next().transpose() else { break };
            chunk.push_back(item);
        }
        chunk
    }

    pub fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        tape.label(self.cx.meter.kind)?;
        if tape.value(self.has_ended())? {
            self.end();
        }
        self.cursor.as_mut().map_or(Ok(()), |cursor| cursor.transfer(tape))
    }
}
