//! The decoder for gfx10, gfx11, gfx12 and MI400: one loop, and a [`Layout`] for each family.

mod layout;
mod opcode;
mod recent;
mod simd;
mod slot;
mod token;

pub(super) use token::raw_tokens;

use super::bits::Reader;
use super::damage::end_of_noise;
use super::engine::Engine;
use super::registers::Registers;
use super::{Cycles, Family, Options, Reached, Record};
use layout::{Kind, Layout};
use simd::Simd;
use token::{Token, Tokens};

/// How many tokens are put in order at a time, where they need to be.
const WINDOW: usize = 256;

pub(super) struct Stream<'a> {
    family: Family,
    tokens: Tokens<'a>,
    simd: Simd,
    /// Tokens that a late WAVE_READY may still have to go in front of.
    held: Vec<Token>,
}

impl<'a> Stream<'a> {
    pub fn open(reader: Reader<'a>, family: Family, options: &Options) -> (Self, Engine) {
        let lds_unit = if family == Family::Mi400 { 1024 } else { 512 };
        let stream = Self {
            family,
            tokens: Tokens::new(reader),
            simd: Simd::new(Layout::of(family)),
            held: Vec::new(),
        };
        (stream, Engine::new(Registers::new(family, options.chip, Some(lds_unit)), options))
    }

    pub fn read(&mut self, engine: &mut Engine, bytes: usize) -> Reached {
        let stop = self.tokens.position.saturating_add(bytes.saturating_mul(8));
        // Each arm gets its own copy of the loop, in which the layout is constants.
        let end = match self.family {
            Family::Gfx9 | Family::Gfx10 => self.read_as(&layout::GFX10, engine, stop),
            Family::Gfx11 => self.read_as(&layout::GFX11, engine, stop),
            Family::Gfx12 => self.read_as(&layout::GFX12, engine, stop),
            Family::Mi400 => self.read_as(&layout::MI400, engine, stop),
        };
        if std::mem::take(&mut self.simd.selected_nothing) {
            let offset = self.tokens.position / 8;
            engine.damage(self.tokens.clock, offset - 1, offset, false);
        }
        Reached { offset: self.tokens.position / 8, clock: self.tokens.clock, end }
    }

    /// Gives whether the stream has ended.
    #[inline(always)]
    fn read_as(&mut self, layout: &Layout, engine: &mut Engine, stop: usize) -> bool {
        let mut end = false;
        while !end && self.tokens.position < stop && !self.simd.selected_nothing {
            if !self.tokens.extending {
                self.read_common(layout, engine, stop);
            }
            let position = self.tokens.position;
            match self.tokens.next(layout) {
                None => end = true,
                Some(Token { kind: Kind::Unassigned, .. }) => self.pass_damage(layout, engine, position),
                Some(token) => self.deliver(layout, engine, token),
            }
            if layout.ready_is_late {
                self.apply_held(layout, engine, end);
            }
        }
        end
    }

    /// Runs for as long as tokens are of the commonest kinds. Naming the kind in each arm lets the
    /// processor find the next token without waiting for this one.
    #[inline(always)]
    fn read_common(&mut self, layout: &Layout, engine: &mut Engine, stop: usize) {
        let mut tokens = self.tokens;
        let stop = if layout.ready_is_late { stop.min(tokens.position + 16 * WINDOW) } else { stop };
        macro_rules! by_kind {
            ($bits:ident: $($passed:ident),*; $($delivered:ident),*) => {
                match layout.framing.kinds[$bits as usize % 256] {
                    $(Kind::$passed => _ = tokens.pass(layout, Kind::$passed, $bits),)*
                    $(Kind::$delivered => self.deliver(layout, engine, tokens.pass(layout, Kind::$delivered, $bits)),)*
                    _ => break,
                }
            };
        }
        while tokens.position < stop
            && let Some(bits) = tokens.peek(layout)
        {
            by_kind!(bits: Pad, AluExec, MemExec, ShortGap;
                ValuIssue, Issue, ImmedOne, ImmedMask, WaveReady, WaveStart, WaveEnd);
        }
        self.tokens = tokens;
    }

    #[inline(always)]
    fn deliver(&mut self, layout: &Layout, engine: &mut Engine, token: Token) {
        if !layout.ready_is_late {
            self.simd.apply(layout, engine, token);
        } else if token.kind == Kind::WaveReady {
            let mut at = self.held.len();
            self.held.push(token);
            while at > 0 && self.held[at - 1].time > token.time {
                self.held[at] = self.held[at - 1];
                at -= 1;
            }
            self.held[at] = token;
        } else {
            self.held.push(token);
        }
    }

    /// Applies the held tokens but those of the current cycle, or `all` of them.
    #[inline(always)]
    fn apply_held(&mut self, layout: &Layout, engine: &mut Engine, all: bool) {
        let current = self.held.iter().rev().take_while(|token| token.time == self.tokens.clock).count();
        let count = self.held.len() - if all || current > WINDOW { 0 } else { current };
        for &token in &self.held[..count] {
            self.simd.apply(layout, engine, token);
        }
        self.held.drain(..count);
    }

    #[cold]
    fn pass_damage(&mut self, layout: &Layout, engine: &mut Engine, position: usize) {
        let mut ahead = self.tokens;
        let noise = end_of_noise(std::iter::from_fn(|| Some((ahead.next(layout)?.look(), ahead.position))));
        self.tokens.position = noise.unwrap_or(self.tokens.position);
        engine.damage(self.tokens.clock, position / 8, self.tokens.position.div_ceil(8), noise.is_some());
    }

    /// Hands over what can no longer change, and gives the time up to which that is everything.
    pub fn release(&mut self, engine: &mut Engine, reached: Reached) -> Cycles {
        let batch = &mut engine.batch;
        if reached.end {
            self.simd.slots.iter_mut().for_each(|slot| slot.retire(None, batch));
            batch.records.extend(self.simd.realtime.take().map(Record::Realtime));
        }
        let may_replay = self.family == Family::Mi400;
        let slots = self.simd.slots.iter_mut();
        // A late WAVE_READY or a scale load can still name the cycle before.
        slots
            .map(|slot| slot.release(reached.clock - 1, may_replay, batch))
            .fold(reached.clock - 1, Cycles::min)
    }
}
