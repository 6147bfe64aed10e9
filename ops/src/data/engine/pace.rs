//! How many threads a stage has, how many elements each takes at once, and how far they run ahead.

use std::sync::atomic::Ordering::Relaxed;

use tensorweir_core::proto::PortableVariant;

use super::{Context, Item};
use crate::support::prelude::*;

/// The count that asks for tuning.
pub const AUTOTUNE: i64 = -1;
const MOST_THREADS: usize = 256;
/// Handing work between threads costs microseconds, so cheap elements go in chunks of about this much work.
const CHUNK_NANOS: u64 = 150_000;
const MOST_CHUNK_ELEMENTS: usize = 256;
const MOST_CHUNK_BYTES: usize = 256 << 10;
/// A longer buffer smooths nothing that this one does not.
const MOST_TUNED_CHUNKS: usize = 16;
/// A tuned map stays on its reader's thread until it has done this much work, at this much for each element.
const WORTH_THREADS_NANOS: (u64, u64) = (200_000, 500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Fixed(usize),
    Tuned,
}

impl Amount {
    pub fn of(count: i64, least: i64, what: &str) -> Result<Amount> {
        ensure!(count >= least || count == AUTOTUNE, InvalidArgument, "{what} is {count}; the least is {least}");
        Ok(usize::try_from(count).map_or(Amount::Tuned, Amount::Fixed))
    }
}

enum Buffer {
    Elements(usize),
    /// Two chunks for each thread.
    Double,
    /// Grows when it runs empty after having been full, as far as the memory budget allows.
    Tuned {
        chunks: usize,
        was_full: bool,
        elements: usize,
        bytes: usize,
    },
}

pub struct Pace {
    cx: Context,
    threads: usize,
    most_threads: usize,
    chunk: usize,
    buffer: Buffer,
    /// The elements computed on the reader's thread, and the time that took.
    alone: (u64, u64),
}

const TUNED: Buffer = Buffer::Tuned { chunks: 2, was_full: false, elements: 1, bytes: 0 };

impl Pace {
    fn new(cx: &Context, threads: usize, most_threads: usize, buffer: Buffer) -> Pace {
        let [threads, most_threads] = [threads, most_threads].map(|count| count.min(MOST_THREADS));
        let pace = Pace { cx: cx.clone(), threads, most_threads, chunk: 1, buffer, alone: (0, 0) };
        pace.report();
        pace
    }

    /// All work is done by the reader, when it asks.
    pub fn on_demand(cx: &Context) -> Pace {
        Pace::new(cx, 0, 0, Buffer::Elements(0))
    }

    pub fn prefetching(cx: &Context, elements: Amount) -> Pace {
        Pace::new(cx, 1, 1, if let Amount::Fixed(count) = elements { Buffer::Elements(count) } else { TUNED })
    }

    /// Calls with effects run no further ahead than they were asked to.
    pub fn mapping(cx: &Context, calls: Amount, is_pure: bool) -> Pace {
        match calls {
            Amount::Fixed(n) => Pace::new(cx, n, n, if is_pure { Buffer::Double } else { Buffer::Elements(n) }),
            Amount::Tuned => Pace::new(cx, 0, cx.cores(), TUNED),
        }
    }

    /// Lanes mostly wait for storage, so a tuned stage may have more threads than there are cores.
    pub fn interleaving(cx: &Context, calls: Amount, lanes: usize) -> Pace {
        match calls {
            Amount::Fixed(n) => Pace::new(cx, n.min(lanes), n.min(lanes), Buffer::Double),
            Amount::Tuned => Pace::new(cx, 1, lanes.min(cx.cores().max(16)), Buffer::Double),
        }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// How many elements to take at once.
    pub fn chunk(&self) -> usize {
        let room = self.capacity() / self.threads.max(2);
        if self.cx.may_stall() { 1 } else { self.chunk.min(room).max(1) }
    }

    /// How many elements may be ready or under way before they are asked for.
    pub fn capacity(&self) -> usize {
        match self.buffer {
            _ if self.threads == 0 => 0,
            Buffer::Elements(elements) | Buffer::Tuned { elements, .. } => elements,
            Buffer::Double => 2 * self.threads * self.chunk,
        }
    }

    /// Learns from a chunk that took `nanos` in all, and `own_nanos` in this stage's function.
    pub fn observe<'a>(&mut self, items: impl ExactSizeIterator<Item = &'a Result<Item>>, nanos: u64, own_nanos: u64) {
        let count = items.len();
        if self.most_threads == 0 || count == 0 {
            return;
        }
        if self.threads == 0 {
            self.alone = (self.alone.0 + count as u64, self.alone.1 + own_nanos);
            if self.alone.1 < WORTH_THREADS_NANOS.0.max(self.alone.0 * WORTH_THREADS_NANOS.1) {
                return;
            }
            self.threads = 1;
        }
        let bytes_each = (items.flatten().flatten().map(footprint).sum::<usize>() / count).max(1);
        let by_time = (CHUNK_NANOS * count as u64 / nanos.max(1)) as usize;
        self.chunk = by_time.min(MOST_CHUNK_BYTES / bytes_each).min(2 * self.chunk).clamp(1, MOST_CHUNK_ELEMENTS);
        if let Buffer::Tuned { chunks, elements, bytes, .. } = &mut self.buffer {
            let wanted = (*chunks).max(2 * self.threads) * self.chunk;
            *bytes = self.cx.exchange_bytes(*bytes, wanted.saturating_mul(bytes_each));
            *elements = (*bytes / bytes_each).max(1);
        }
        self.report();
    }

    /// The buffer has no room for another chunk.
    pub fn note_full(&mut self) {
        if let Buffer::Tuned { was_full, .. } = &mut self.buffer {
            *was_full = true;
        }
    }

    /// The reader has had to wait.
    pub fn note_starved(&mut self) {
        if let Buffer::Tuned { chunks, was_full, .. } = &mut self.buffer
            && std::mem::take(was_full)
        {
            *chunks = (2 * *chunks).min(MOST_TUNED_CHUNKS);
        }
        if self.threads > 0 {
            self.threads = (self.threads + 1).min(self.most_threads);
        }
    }

    fn report(&self) {
        self.cx.meter.threads.store(self.threads, Relaxed);
        self.cx.meter.capacity.store(self.capacity(), Relaxed);
    }
}

impl Drop for Pace {
    fn drop(&mut self) {
        if let Buffer::Tuned { bytes, .. } = self.buffer {
            self.cx.exchange_bytes(bytes, 0);
        }
    }
}

fn footprint(tensor: &Tensor) -> usize {
    let contents = match tensor.dtype() {
        DType::String => tensor.as_slice::<Bytes>().into_iter().flatten().map(Bytes::len).sum(),
        DType::Variant => {
            let variants = tensor.as_slice::<tensorweir_core::Variant>().into_iter().flatten();
            let portable = variants.filter(|variant| variant.is::<PortableVariant>()).flat_map(|variant| variant.get());
            portable.flat_map(|value: &PortableVariant| &value.tensors).map(footprint).sum()
        }
        _ => 0,
    };
    size_of::<Tensor>() + tensor.len() * tensor.dtype().width().unwrap_or(size_of::<Bytes>()) + contents
}
