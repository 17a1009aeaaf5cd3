//! Splits a stream of gfx10 or later into tokens and keeps its clock.

use std::hint::select_unpredictable;

use super::layout::{Kind, Layout};
use super::recent::RecentWaves;
use crate::sqtt::bits::{Reader, bits};
use crate::sqtt::damage::Look;
use crate::sqtt::engine::LATEST_TIME;
use crate::sqtt::{Cycles, Family, RawToken};

#[derive(Clone, Copy)]
pub struct Token {
    /// The first 64 bits. Those past the token's length mean nothing.
    pub bits: u64,
    pub time: Cycles,
    pub kind: Kind,
    /// The ninth byte, which only the NEW_PC of gfx12 and MI400 has.
    pub ninth_byte: u8,
}

/// What a STAMP token says.
pub enum Stamp {
    Gap { cycles: u64, after_loss: bool },
    Realtime(u64),
    Nothing,
}

impl Stamp {
    pub fn of(layout: &Layout, token: u64) -> Self {
        let value = layout.stamp_value.of(token);
        let (realtime, lost) = (layout.stamp_is_realtime.is_set(token), layout.stamp_lost.is_set(token));
        match (layout.family, bits(14, 15).of(token)) {
            (Family::Gfx10, 2) => Self::Realtime(value),
            (Family::Gfx10, 0 | 3) => Self::Nothing,
            _ if !realtime => Self::Gap { cycles: value, after_loss: lost },
            _ if !lost => Self::Realtime(value),
            _ => Self::Nothing,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Tokens<'a> {
    reader: Reader<'a>,
    /// In bits.
    pub position: usize,
    pub clock: Cycles,
    /// After a WAVE_START_LONG, bytes that start with a 1 continue it.
    pub extending: bool,
}

impl<'a> Tokens<'a> {
    pub fn new(reader: Reader<'a>) -> Self {
        Self { reader, position: 0, clock: 0, extending: false }
    }

    /// The same place in a stream whose [`Self::peek`] ends at bit `stop`.
    pub fn until(self, stop: usize) -> Self {
        Self { reader: self.reader.until(stop.div_ceil(8)), ..self }
    }

    /// At least the next 60 bits, unless the stream ends within them.
    #[inline(always)]
    pub fn peek(&self, layout: &Layout) -> Option<u64> {
        let word = self.reader.word(self.position / 8)?;
        // Tokens are whole bytes on MI400, and whole nibbles before.
        Some(if layout.family == Family::Mi400 { word } else { word >> (self.position % 8) })
    }

    /// Moves past the PAD tokens with which the bits from [`Self::peek`] start.
    #[inline(always)]
    pub fn pass_padding(&mut self, layout: &Layout, bits: u64) {
        let length = u32::from(layout.framing.shape(Kind::Pad).length);
        self.position += ((bits.trailing_zeros().min(24) / length).max(1) * length) as usize;
    }

    /// Moves past a token of this kind, and the PAD that mostly follows one that is not whole bytes.
    #[inline(always)]
    pub fn pass_with_pad(&mut self, layout: &Layout, kind: Kind, bits: u64) -> Token {
        let (token, length) = (self.pass(layout, kind, bits), layout.framing.shape(kind).length);
        if length % 8 != 0 && layout.framing.is(Kind::Pad, bits >> length) {
            self.position += 4;
        }
        token
    }

    /// Moves past a token of this kind, by its length and its delta.
    #[inline(always)]
    pub fn pass(&mut self, layout: &Layout, kind: Kind, bits: u64) -> Token {
        let shape = layout.framing.shape(kind);
        self.position += usize::from(shape.length);
        self.clock += match (layout.family, kind) {
            (Family::Mi400, Kind::ValuIssue) => RecentWaves::delta(bits),
            _ => shape.delta.of(bits) as Cycles + Cycles::from(shape.bias),
        };
        let late = kind == Kind::WaveReady && layout.ready_is_late;
        Token { bits, time: self.clock - Cycles::from(late), kind, ninth_byte: 0 }
    }

    /// Moves past a VALU_ISSUE or an ISSUE, with no branch on which it is.
    #[inline(always)]
    pub fn pass_any_issue(&mut self, layout: &Layout, bits: u64) -> Token {
        let (mut valu, mut other) = (*self, *self);
        valu.pass(layout, Kind::ValuIssue, bits);
        other.pass(layout, Kind::Issue, bits);
        let is_valu = is_valu_issue(bits);
        self.position = other.position - usize::from(is_valu) * (other.position - valu.position);
        self.clock = select_unpredictable(is_valu, valu.clock, other.clock);
        Token { bits, time: self.clock, kind: Kind::Issue, ninth_byte: 0 }
    }

    /// The next token; one that no GPU writes comes as `Unassigned`. The hardware writes whole blocks,
    /// so a last token that is cut off is normal, and is dropped.
    #[inline(always)]
    pub fn next(&mut self, layout: &Layout) -> Option<Token> {
        let wide = self.reader.padded(self.position / 8) >> (self.position % 8);
        let bits = wide as u64;
        let kind = match layout.framing.kinds[bits as usize % 256] {
            _ if self.extending && bits & 1 == 1 => Kind::Extension,
            kind => kind,
        };
        if self.position + usize::from(layout.framing.shape(kind).length) > 8 * self.reader.len() {
            return None;
        }
        let mut token = Token { ninth_byte: (wide >> 64) as u8, ..self.pass(layout, kind, bits) };
        match kind {
            Kind::Pad | Kind::Extension => return Some(token),
            Kind::Header if Family::of_version(version(bits)) != Some(layout.family) => {
                token.kind = Kind::Unassigned;
            }
            Kind::Stamp => match Stamp::of(layout, bits) {
                Stamp::Gap { cycles, .. } if self.clock + cycles as Cycles > LATEST_TIME => {
                    token.kind = Kind::Unassigned;
                }
                Stamp::Gap { cycles, .. } => {
                    self.clock += cycles as Cycles;
                    token.time = self.clock;
                }
                _ => {}
            },
            _ => {}
        }
        self.extending = kind == Kind::WaveStartLong && layout.is_gfx12_or_later();
        Some(token)
    }
}

/// Tells a VALU_ISSUE from an ISSUE.
#[inline(always)]
pub fn is_valu_issue(token: u64) -> bool {
    token & 1 == 1
}

fn version(header: u64) -> u8 {
    bits(7, 12).byte(header)
}

impl Token {
    pub fn look(self) -> Look {
        match self.kind {
            Kind::Pad => Look::Padding,
            Kind::Unassigned => Look::Impossible,
            _ => Look::Plausible,
        }
    }
}

pub fn raw_tokens(reader: Reader<'_>, family: Family) -> impl Iterator<Item = RawToken> {
    let mut tokens = Tokens::new(reader);
    std::iter::from_fn(move || {
        let position = tokens.position;
        let token = tokens.next(Layout::of(family))?;
        let length = (tokens.position - position) as u32;
        let bits = (u128::from(token.ninth_byte) << 64 | u128::from(token.bits)) & ((1 << length) - 1);
        Some(RawToken { position, length, time: token.time, name: token.kind.name(), bits })
    })
}
