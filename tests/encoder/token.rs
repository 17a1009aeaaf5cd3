//! Tokens as strings of bits, and the buffer that they are packed into.

use std::ops::RangeInclusive;

/// A range of bits, counted from the lowest.
pub type Bits = RangeInclusive<u32>;

/// What a token means for the tokens around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// gfx9: shares a token with the other slots of its SIMD.
    IssueCodes,
    /// gfx12 and MI400: the bytes after it count as its own while they start with a 1 bit.
    LongStart,
    /// MI400: puts this slot at the front of the recent-wave list.
    UsesSlot(u8),
    /// MI400: the same, and shrinks to one byte if the slot is on the list already.
    PlainValu(u8),
}

/// A token that is complete but for the time since the one before.
#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub bits: u128,
    pub length: u32,
    pub role: Role,
    step_start: u32,
    /// The most that its own time field can hold; 0 if it has none.
    pub longest_step: u64,
}

impl Token {
    /// A token of `length` bits whose lowest ones are `prefix`.
    pub fn new(prefix: u128, length: u32) -> Self {
        Self { bits: prefix, length, role: Role::Plain, step_start: 0, longest_step: 0 }
    }

    /// Says where its time field is.
    pub fn step(self, bits: Bits) -> Self {
        Self { step_start: *bits.start(), longest_step: (1 << bits.count()) - 1, ..self }
    }

    pub fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    pub fn field(mut self, bits: Bits, value: impl Into<u64>) -> Self {
        let value = u128::from(value.into());
        assert!(value >> bits.clone().count() == 0, "{value:#x} does not fit in bits {bits:?}");
        self.bits |= value << bits.start();
        self
    }

    pub fn flag(self, bit: u32, on: bool) -> Self {
        self.field(bit..=bit, on)
    }
}

/// Bytes that are filled four bits at a time, low half first.
#[derive(Default)]
pub struct Packer {
    bytes: Vec<u8>,
    half_full: bool,
}

impl Packer {
    /// Appends `token` with `step` in its time field.
    pub fn push(&mut self, token: Token, step: u64) {
        assert!(step <= token.longest_step);
        let bits = token.bits | u128::from(step) << token.step_start;
        for shift in (0..token.length).step_by(4) {
            let nibble = (bits >> shift) as u8 & 0xf;
            match self.bytes.last_mut() {
                Some(last) if self.half_full => *last |= nibble << 4,
                _ => self.bytes.push(nibble),
            }
            self.half_full = !self.half_full;
        }
    }

    /// Leaves the rest of the last byte zero, which is padding in every family.
    pub fn end_byte(&mut self) {
        self.half_full = false;
    }

    /// Pads to a whole number of the 32-byte blocks that the hardware writes.
    pub fn finish(mut self) -> Vec<u8> {
        self.bytes.resize(self.bytes.len().next_multiple_of(32), 0);
        self.bytes
    }
}
