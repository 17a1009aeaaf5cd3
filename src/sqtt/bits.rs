//! Reads bits from a stream, and fields from tokens.

use std::ops::Range;

/// A range of a token's bits.
#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    low: u32,
    mask: u64,
}

/// Bits `low` to `high`, both included.
pub(super) const fn bits(low: u32, high: u32) -> Field {
    Field { low, mask: u64::MAX >> (63 - (high - low)) }
}

pub(super) const fn bit(position: u32) -> Field {
    bits(position, position)
}

impl Field {
    /// A field that a family lacks. It reads as 0.
    pub const ABSENT: Self = Self { low: 0, mask: 0 };

    #[inline(always)]
    pub const fn of(self, token: u64) -> u64 {
        token >> self.low & self.mask
    }

    /// The bits of a two-byte token that has `value` in this field and nothing else.
    pub const fn in_place(self, value: u64) -> u16 {
        ((value & self.mask) << self.low) as u16
    }

    #[inline(always)]
    pub const fn byte(self, token: u64) -> u8 {
        self.of(token) as u8
    }

    #[inline(always)]
    pub const fn is_set(self, token: u64) -> bool {
        self.of(token) != 0
    }
}

/// The one place where a stream's bytes are read. Bit *n* is bit *n* % 8 of byte *n* / 8.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// Leaves out the zeros at the end, of which a saved buffer has megabytes.
    pub fn new(stream: &'a [u8]) -> Self {
        // The last token may itself end in zeros, but none is longer than a block.
        const BLOCK: [u8; 64] = [0; 64];
        let blank = stream.rchunks_exact(BLOCK.len()).take_while(|block| **block == BLOCK).count();
        Self(&stream[..stream.len() - blank.saturating_sub(1) * BLOCK.len()])
    }

    pub fn len(self) -> usize {
        self.0.len()
    }

    /// The first run of aligned blocks of zeros that starts at one of `offsets`.
    pub fn zero_blocks(self, offsets: Range<usize>) -> Option<Range<usize>> {
        const SIZE: usize = 256;
        let is_blank = |block: &[u8; SIZE]| block[..8] == [0; 8] && *block == [0; SIZE];
        let (blocks, first) = (self.0.as_chunks().0, offsets.start.div_ceil(SIZE));
        let start = first
            + blocks.get(first..offsets.end.div_ceil(SIZE).min(blocks.len()))?.iter().position(is_blank)?;
        let count = blocks[start..].iter().take_while(|block| is_blank(block)).count();
        Some(start * SIZE..(start + count) * SIZE)
    }

    /// A reader whose [`Self::word`]s start before `stop`, so that one test ends a loop either way.
    pub fn until(self, stop: usize) -> Self {
        Self(&self.0[..self.len().min(stop.saturating_add(7))])
    }

    /// The eight bytes at `offset`, unless the stream ends within them.
    #[inline(always)]
    pub fn word(self, offset: usize) -> Option<u64> {
        // The mask tells the compiler that the sum cannot overflow, which leaves one test.
        let offset = offset & (usize::MAX >> 1);
        self.0.get(offset..offset + 8)?.try_into().ok().map(u64::from_le_bytes)
    }

    /// The pairs of bytes from `offset` on.
    #[inline(always)]
    pub fn pairs(self, offset: usize) -> impl ExactSizeIterator<Item = u16> {
        self.0.get(offset..).unwrap_or_default().as_chunks().0.iter().copied().map(u16::from_le_bytes)
    }

    /// The sixteen bytes at `offset`, with zeros for those past the end.
    #[inline]
    pub fn padded(self, offset: usize) -> u128 {
        let rest = self.0.get(offset..).unwrap_or_default();
        u128::from_le_bytes(rest.first_chunk().copied().unwrap_or_else(|| {
            let mut bytes = [0; 16];
            bytes[..rest.len()].copy_from_slice(rest);
            bytes
        }))
    }
}
