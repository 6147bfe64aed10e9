//! Huffman decoding. Stuffed bytes are removed beforehand, so the inner loop has almost no branch to guess.

use super::idct::{BlockGroup, LANES};

/// Codes up to this long take one look-up. It is what two of the longest symbols leave of a full window.
const QUICK_BITS: u32 = 64 - 2 * 27;
/// The step of the symbol that ends a block. It is beyond any position that a run can reach.
const END_OF_BLOCK: u8 = 128;

/// How many codes there are of each length, and their symbols.
pub(super) type Definition<'f> = (&'f [u8; 16], &'f [u8]);

/// What a code stands for.
#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
struct Symbol {
    /// The bits of the code and of the number after it: at most 27, or 0 in a table that lacks the code.
    length: u8,
    /// How far the coefficient is from the one before.
    step: u8,
    /// Ones for the bits of the number.
    mask: u16,
}

pub(super) struct Code {
    quick: Box<[Symbol; 1 << QUICK_BITS]>,
    /// The longer codes, by their 16 bits from `first_long` on.
    long: Vec<Symbol>,
    first_long: usize,
}

impl Code {
    pub fn for_dc(definition: Definition<'_>) -> Option<Code> {
        Code::new(definition, |size| (size <= 11).then_some((0, size)))
    }

    pub fn for_ac(definition: Definition<'_>) -> Option<Code> {
        Code::new(definition, |symbol| match (symbol >> 4, symbol & 15) {
            (..15, 0) => Some((END_OF_BLOCK, 0)),
            (run, size) => (size <= 11).then_some((run + 1, size)),
        })
    }

    /// `meaning` gives a symbol's step and the size of its number.
    fn new((counts, mut symbols): Definition<'_>, meaning: impl Fn(u8) -> Option<(u8, u8)>) -> Option<Code> {
        let mut code = Code { quick: Box::new([Symbol::default(); 1 << QUICK_BITS]), long: Vec::new(), first_long: 0 };
        let mut next = 0;
        for (length, &count) in (1..).zip(counts) {
            for &symbol in symbols.split_off(..usize::from(count))? {
                let ((step, size), end) = (meaning(symbol)?, next + (1 << (16 - length)));
                // No code is all ones.
                (end < 1 << 16).then_some(())?;
                let symbol = Symbol { length: length + size, step, mask: (1 << size) - 1 };
                if u32::from(length) <= QUICK_BITS {
                    code.quick[next >> (16 - QUICK_BITS)..end >> (16 - QUICK_BITS)].fill(symbol);
                    code.first_long = end;
                } else {
                    code.long.resize(end - code.first_long, symbol);
                }
                next = end;
            }
        }
        Some(code)
    }

    #[cold]
    fn long_symbol(&self, window: u64) -> Option<Symbol> {
        self.long.get(((window >> 48) as usize).wrapping_sub(self.first_long)).copied()
    }
}

/// A position in a segment. Beyond its end there are zeros.
#[derive(Clone, Copy, Default)]
pub(super) struct Bits {
    /// The next bits, from the top. `count` of them are from before byte `next`.
    window: u64,
    count: u32,
    next: usize,
}

impl Bits {
    pub fn is_within(self, data: &[u8]) -> bool {
        self.bytes_begun() <= data.len()
    }

    pub fn is_at_end(self, data: &[u8]) -> bool {
        self.bytes_begun() == data.len()
    }

    fn bytes_begun(self) -> usize {
        self.next - self.count as usize / 8
    }

    /// Fills the window. That is enough for two symbols and the look-up of a third.
    #[inline(always)]
    fn refill(&mut self, data: &[u8]) {
        #[cold]
        fn padded(rest: &[u8]) -> [u8; 8] {
            std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0))
        }
        let bytes = match data.get(self.next..self.next.wrapping_add(8)).and_then(<[u8]>::first_chunk) {
            Some(bytes) => *bytes,
            None => padded(data.get(self.next..).unwrap_or_default()),
        };
        self.window |= u64::from_be_bytes(bytes) >> self.count;
        self.next += (63 - self.count as usize) / 8;
        self.count |= 56;
    }

    #[inline(always)]
    fn quick_index(self) -> usize {
        (self.window >> (64 - QUICK_BITS)) as usize
    }

    /// The step to a coefficient, and its value.
    #[inline(always)]
    fn read(&mut self, code: &Code, index: usize) -> Option<(usize, i16)> {
        let mut symbol = code.quick[index];
        if symbol.length == 0 {
            symbol = code.long_symbol(self.window)?;
        }
        let (length, mask) = (u32::from(symbol.length), i32::from(symbol.mask));
        let number = self.window.rotate_left(length) as i32 & mask;
        (self.window, self.count) = (self.window << length, self.count - length);
        // A number with a leading zero is negative.
        Some((symbol.step.into(), (number - (mask & ((2 * number - mask) >> 31))) as i16))
    }

    /// Puts the coefficients that are not zero in one lane of `group`.
    #[inline(always)]
    pub fn read_block(
        &mut self,
        data: &[u8],
        [dc, ac]: [&Code; 2],
        last_dc: &mut i16,
        group: &mut BlockGroup,
        lane: usize,
    ) -> Option<()> {
        self.refill(data);
        *last_dc = last_dc.wrapping_add(self.read(dc, self.quick_index())?.1);
        let (lane, mut position) = (lane % LANES, 0);
        group.0[0][lane] = *last_dc;
        loop {
            for is_second in [false, true] {
                // The look-up needs only bits that are there already, so it need not wait for the refill.
                let index = self.quick_index();
                if is_second {
                    self.refill(data);
                }
                let (step, value) = self.read(ac, index)?;
                position += step;
                if position >= 63 {
                    if position == 63 {
                        group.0[63][lane] = value;
                    }
                    return (position == 63 || step == END_OF_BLOCK.into()).then_some(());
                }
                group.0[position][lane] = value;
            }
        }
    }
}

/// The coded data, in the pieces between its restart markers.
pub(super) struct Segments<'f> {
    rest: &'f [u8],
    current: Vec<u8>,
    begun: usize,
}

impl<'f> Segments<'f> {
    pub fn new(scan: &'f [u8]) -> Segments<'f> {
        Segments { rest: scan, current: Vec::with_capacity(scan.len()), begun: 0 }
    }

    pub fn current(&self) -> &[u8] {
        &self.current
    }

    pub fn is_last(&self) -> bool {
        self.rest.starts_with(b"\xff\xd9")
    }

    /// Moves on to the next segment, and drops the zero that follows each 0xff in it.
    pub fn advance(&mut self) -> Option<()> {
        if self.begun > 0 {
            self.rest = self.rest.strip_prefix(&[0xff, 0xd0 + ((self.begun - 1) % 8) as u8])?;
        }
        self.begun += 1;
        self.current.clear();
        loop {
            let is_clear = |chunk: &&[u8; 16]| chunk.iter().fold(true, |clear, &byte| clear & (byte != 0xff));
            let skipped = 16 * self.rest.as_chunks().0.iter().take_while(is_clear).count();
            let at = skipped + self.rest[skipped..].iter().position(|&byte| byte == 0xff)?;
            self.current.extend_from_slice(self.rest.split_off(..at)?);
            let Some(rest) = self.rest.strip_prefix(&[0xff, 0]) else { return Some(()) };
            self.current.push(0xff);
            self.rest = rest;
        }
    }
}
