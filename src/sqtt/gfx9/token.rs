//! Splits a gfx9 stream into tokens and keeps its clock.

use std::hint::select_unpredictable;

use crate::sqtt::bits::{Field, Reader, bit, bits};
use crate::sqtt::damage::Look;
use crate::sqtt::engine::LATEST_TIME;
use crate::sqtt::{Cycles, RawToken};

/// A SIMD has a turn every fourth cycle, so the stream counts time in these steps.
pub const STEP: Cycles = 4;
pub const SLOTS: usize = 10;
const HEADER_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Misc,
    Timestamp,
    Register,
    WaveStart,
    WaveAlloc,
    ComputeRegister,
    WaveEnd,
    Event,
    Instruction,
    NewPc,
    ShaderData,
    Issue,
    Counters,
}

/// By a token's low four bits: its kind, its length in bytes and its name.
const TYPES: [(Kind, u8, &str); 16] = [
    (Kind::Misc, 2, "MISC"),
    (Kind::Timestamp, 8, "TIMESTAMP"),
    (Kind::Register, 8, "REGISTER"),
    (Kind::WaveStart, 4, "WAVE_START"),
    (Kind::WaveAlloc, 2, "WAVE_ALLOC"),
    (Kind::ComputeRegister, 6, "COMPUTE_REGISTER_PRIVILEGED"),
    (Kind::WaveEnd, 2, "WAVE_END"),
    (Kind::Event, 2, "EVENT"),
    (Kind::Event, 2, "EVENT_COMPUTE"),
    (Kind::Event, 2, "EVENT_GRAPHICS"),
    (Kind::Instruction, 2, "INSTRUCTION"),
    (Kind::NewPc, 8, "NEW_PC"),
    (Kind::ShaderData, 6, "SHADER_DATA"),
    (Kind::Issue, 4, "ISSUE"),
    (Kind::Counters, 8, "COUNTERS"),
    (Kind::ComputeRegister, 6, "COMPUTE_REGISTER"),
];

/// The types that make up nearly all of a busy stream.
pub const MISC: usize = 0;
pub const INSTRUCTION: usize = 10;
pub const ISSUE: usize = 13;

/// What [`Tokens::peek`] gives for a token that it cannot read: one of none of these types.
const UNUSUAL: u64 = 1;

/// A token's time step.
const fn step_of(token_type: usize) -> Field {
    if token_type == MISC { bits(4, 11) } else { bit(4) }
}

/// What [`Tokens::skim`] needs to know of a type. The masks apply to a token's first two bytes.
#[derive(Clone, Copy)]
#[repr(align(8))]
struct Skim {
    step: u16,
    /// It stops at a token in which these bits are more than `most`.
    checked: u16,
    most: u16,
}

const SKIMS: [Skim; 16] = {
    const fn skim(token_type: usize, checked: Field, most: u64) -> Skim {
        Skim {
            step: step_of(token_type).in_place(u64::MAX),
            checked: checked.in_place(u64::MAX),
            most: checked.in_place(most),
        }
    }
    let mut skims = [Skim { step: 0, checked: u16::MAX, most: 0 }; 16];
    skims[MISC] = skim(MISC, misc::KIND, misc::TIME_PASSES);
    skims[INSTRUCTION] = skim(INSTRUCTION, traced::SLOT, SLOTS as u64 - 1);
    skims[ISSUE] = skim(ISSUE, Field::ABSENT, 0);
    skims
};

/// What a MISC token says, besides that time has passed.
pub mod misc {
    pub const KIND: super::Field = super::bits(13, 15);
    pub const TIME_PASSES: u64 = 0;
    pub const TIME_RESET: u64 = 1;
    pub const PACKET_LOSS: u64 = 2;
    pub const STALL_BEGIN: u64 = 4;
    pub const STALL_END: u64 = 5;
    pub const CONTEXT_SAVE: u64 = 6;
}

/// Fields of the tokens that name any slot of the engine.
pub mod place {
    use super::{Field, bit, bits};
    pub const ARRAY: Field = bit(5);
    pub const CU: Field = bits(6, 9);
    pub const SLOT: Field = bits(10, 13);
    pub const SIMD: Field = bits(14, 15);
}

/// Fields of INSTRUCTION and NEW_PC, which always belong to the traced CU.
pub mod traced {
    use super::{Field, bits};
    pub const SLOT: Field = bits(5, 8);
    pub const SIMD: Field = bits(9, 10);
    pub const TYPE: Field = bits(11, 15);
    pub const SIMD_AND_SLOT: Field = bits(5, 10);
}

#[derive(Clone, Copy)]
pub struct Token {
    pub kind: Kind,
    /// Bits past the token's length are those of the next tokens.
    pub bits: u64,
}

impl Token {
    fn is_time_reset(self) -> bool {
        self.kind == Kind::Misc && misc::KIND.of(self.bits) == misc::TIME_RESET
    }

    /// A slot that does not exist is the only sign of damage that a token can show.
    pub fn look(self) -> Look {
        let slot = match self.kind {
            Kind::Misc if self.bits as u16 == 0 => return Look::Padding,
            Kind::WaveStart | Kind::WaveAlloc | Kind::WaveEnd | Kind::ShaderData => place::SLOT,
            Kind::Instruction | Kind::NewPc => traced::SLOT,
            _ => Field::ABSENT,
        };
        if slot.of(self.bits) < SLOTS as u64 { Look::Plausible } else { Look::Impossible }
    }
}

#[derive(Clone, Copy)]
pub struct Tokens<'a> {
    reader: Reader<'a>,
    pub offset: usize,
    pub clock: Cycles,
    /// The hardware's cycle counter when `clock` was 0.
    origin: Option<Cycles>,
    /// The next timestamp has been applied already, at its reset.
    timestamp_claimed: bool,
    /// A timestamp was so far off that it was not applied.
    pub bad_timestamp: bool,
}

impl<'a> Tokens<'a> {
    pub fn new(reader: Reader<'a>) -> Self {
        Self {
            reader,
            offset: HEADER_BYTES,
            clock: 0,
            origin: None,
            timestamp_claimed: false,
            bad_timestamp: false,
        }
    }

    /// The same place in a stream whose [`Self::peek`] ends at `stop`.
    pub fn until(self, stop: usize) -> Self {
        Self { reader: self.reader.until(stop), ..self }
    }

    /// Moves past up to two tokens that only pad or let time pass, and gives at least the 32 bits that
    /// follow. Such tokens come in no order, so this has no branch on whether there are any.
    #[inline(always)]
    pub fn peek(&mut self) -> u64 {
        const BOTH: u32 = 0x1_0001;
        let both = |field: Field| u32::from(field.in_place(u64::MAX)) * BOTH;
        let Some(word) = self.reader.word(self.offset) else { return UNUSUAL };
        let other_types = word as u32 & (15 * BOTH);
        let passed = word as u32 & other_types.wrapping_sub(1);
        if passed & both(misc::KIND) != 0 {
            return UNUSUAL;
        }
        let length = other_types.trailing_zeros() & !15;
        self.offset += length as usize / 8;
        self.clock += STEP * Cycles::from((passed & both(step_of(MISC))).wrapping_mul(BOTH) >> 20);
        word >> length
    }

    /// Moves towards `stop` past all tokens that only concern traced waves or let time pass. It has no
    /// branch on their types: it takes every two bytes alike, and the second half of an ISSUE as padding.
    #[inline(never)]
    pub fn skim(&mut self, stop: usize) {
        let pairs = self.reader.until(stop).pairs(self.offset);
        // The last might start an ISSUE that is cut off.
        let count = pairs.len().saturating_sub(1);
        let (mut passed, mut steps, mut in_issue) = (0, 0, 0);
        for pair in pairs.take(count).map(u64::from) {
            let token = pair & !in_issue;
            let skim = &SKIMS[token as usize & 15];
            if token as u16 & skim.checked > skim.most {
                break;
            }
            in_issue = !in_issue & select_unpredictable(pair as usize & 15 == ISSUE, u64::MAX, 0);
            steps += token & u64::from(skim.step);
            passed += 1;
        }
        self.offset += 2 * (passed + usize::from(in_issue != 0));
        self.clock += STEP * (steps >> 4) as Cycles;
    }

    /// Moves past a token of this type, by its length and its time step.
    #[inline(always)]
    pub fn pass(&mut self, token_type: usize, token: u64) {
        self.offset += usize::from(TYPES[token_type].1);
        self.clock += STEP * step_of(token_type).of(token) as Cycles;
    }

    /// The next token, with no regard to timestamps. One that is cut off is dropped.
    pub fn next_untimed(&mut self) -> Option<Token> {
        let bits = self.reader.padded(self.offset) as u64;
        let token_type = bits as usize & 15;
        let (kind, length, _) = TYPES[token_type];
        (self.offset + usize::from(length) <= self.reader.len()).then(|| {
            self.pass(token_type, bits);
            Token { kind, bits }
        })
    }

    pub fn next(&mut self) -> Option<Token> {
        let before = self.clock;
        let token = self.next_untimed()?;
        if token.is_time_reset() {
            self.claim_timestamp();
        } else if token.kind == Kind::Timestamp && std::mem::take(&mut self.timestamp_claimed) {
            self.clock = before;
        }
        Some(token)
    }

    /// After a long silence the hardware writes a reset, and a few tokens later the time of that reset.
    fn claim_timestamp(&mut self) {
        // Steps and timestamps disagree a little, but by nothing like this.
        const FURTHEST_BACK: Cycles = 1 << 20;
        let mut ahead = *self;
        let found = std::iter::from_fn(|| ahead.next_untimed())
            .find(|token| token.kind == Kind::Timestamp || token.is_time_reset());
        let Some(Token { kind: Kind::Timestamp, bits }) = found else { return };
        self.timestamp_claimed = true;
        let counter = (bits >> 16) as Cycles;
        let elapsed = counter - *self.origin.get_or_insert(counter - self.clock + STEP);
        if elapsed <= 0 {
            return;
        }
        if (self.clock - FURTHEST_BACK..LATEST_TIME).contains(&elapsed) {
            self.clock = elapsed - elapsed % STEP;
        } else {
            self.origin = Some(counter - self.clock);
            self.bad_timestamp = true;
        }
    }
}

pub fn raw_tokens(reader: Reader<'_>) -> impl Iterator<Item = RawToken> {
    let raw = move |offset: usize, end: usize, time, name| {
        let length = 8 * (end - offset) as u32;
        RawToken {
            position: 8 * offset,
            length,
            time,
            name,
            bits: reader.padded(offset) & ((1 << length) - 1),
        }
    };
    let mut tokens = Tokens::new(reader);
    std::iter::once(raw(0, HEADER_BYTES, 0, "HEADER")).chain(std::iter::from_fn(move || {
        let offset = tokens.offset;
        let token = tokens.next()?;
        let name = if token.look() == Look::Padding { "PAD" } else { TYPES[token.bits as usize & 15].2 };
        Some(raw(offset, tokens.offset, tokens.clock, name))
    }))
}
