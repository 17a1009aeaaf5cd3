//! The decoder for gfx10, gfx11, gfx12 and MI400: the same code, and a [`Layout`] for each family.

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
use recent::RecentWaves;
use simd::Simd;
use token::{Token, Tokens};

const LAYOUTS: [&Layout; 4] = [&layout::GFX10, &layout::GFX11, &layout::GFX12, &layout::MI400];

pub(super) struct Stream<'a> {
    family: Family,
    tokens: Tokens<'a>,
    recent: RecentWaves,
    simd: Simd,
    /// The WAVE_READY tokens before this position have been applied ahead of their turn.
    readied: usize,
}

impl<'a> Stream<'a> {
    pub fn open(reader: Reader<'a>, family: Family, options: &Options) -> (Self, Engine) {
        let lds_unit = if family == Family::Mi400 { 1024 } else { 512 };
        let stream = Self {
            family,
            tokens: Tokens::new(reader),
            recent: RecentWaves::NEW,
            simd: Simd::new(Layout::of(family)),
            readied: 0,
        };
        (stream, Engine::new(Registers::new(family, options.chip, Some(lds_unit)), options))
    }

    pub fn read(&mut self, engine: &mut Engine, bytes: usize) -> Reached {
        let stop = self.tokens.position.saturating_add(bytes.saturating_mul(8));
        let end = match (self.family, engine.traces_instructions) {
            (Family::Gfx9 | Family::Gfx10, true) => self.read_as::<0, true>(engine, stop),
            (Family::Gfx9 | Family::Gfx10, false) => self.read_as::<0, false>(engine, stop),
            (Family::Gfx11, true) => self.read_as::<1, true>(engine, stop),
            (Family::Gfx11, false) => self.read_as::<1, false>(engine, stop),
            (Family::Gfx12, true) => self.read_as::<2, true>(engine, stop),
            (Family::Gfx12, false) => self.read_as::<2, false>(engine, stop),
            (Family::Mi400, true) => self.read_as::<3, true>(engine, stop),
            (Family::Mi400, false) => self.read_as::<3, false>(engine, stop),
        };
        Reached { offset: self.tokens.position / 8, clock: self.tokens.clock, end }
    }

    /// Gives whether the stream has ended. Each of the [`LAYOUTS`] gets its own copy of the loops, in which it is
    /// constants, and another that leaves out the `TRACED` waves.
    #[inline(never)]
    fn read_as<const LAYOUT: usize, const TRACED: bool>(&mut self, engine: &mut Engine, stop: usize) -> bool {
        let layout = LAYOUTS[LAYOUT];
        let mut end = false;
        while !end && self.tokens.position < stop {
            if !self.tokens.extending && self.tokens.position >= self.readied {
                self.read_ordinary::<LAYOUT, TRACED>(engine, stop);
            }
            let position = self.tokens.position;
            match self.tokens.next(layout) {
                None => end = true,
                Some(Token { kind: Kind::Unassigned, .. }) => self.pass_damage(layout, engine, position),
                Some(token) => self.apply(layout, TRACED, engine, token),
            }
        }
        if layout.ready_is_late && TRACED {
            self.apply_late_readies(layout);
        }
        end
    }

    /// Runs for as long as tokens are of the commonest kinds and find their waves in no special state.
    ///
    /// A chain of tests is predicted better than a jump by kind, and naming the kind in each arm lets the
    /// processor run ahead to the next token.
    #[inline(never)]
    fn read_ordinary<const LAYOUT: usize, const TRACED: bool>(&mut self, engine: &mut Engine, stop: usize) {
        let (layout, simd) = (LAYOUTS[LAYOUT], &mut self.simd);
        let (mut tokens, mut recent) = (self.tokens.until(stop), self.recent);
        let mi400 = layout.family == Family::Mi400;
        let mut bits = tokens.peek(layout).unwrap_or_default();
        while let Some(fresh) = tokens.peek(layout) {
            let (is, mut after) = (|kind| layout.framing.is(kind, bits), tokens);
            let applied = if is(Kind::AluExec) || is(Kind::MemExec) {
                // The two have the same shape.
                after.pass(layout, Kind::AluExec, bits);
                true
            } else if mi400 && layout.framing.is_any_issue(bits) {
                let token = after.pass_any_issue(layout, bits);
                simd.try_issue(layout, TRACED, &mut recent, engine, token)
            } else if !mi400 && is(Kind::ValuIssue) {
                let token = after.pass_with_pad(layout, Kind::ValuIssue, bits);
                simd.try_issue(layout, TRACED, &mut recent, engine, token)
            } else if !mi400 && is(Kind::Issue) {
                let token = after.pass_with_pad(layout, Kind::Issue, bits);
                simd.try_issue(layout, TRACED, &mut recent, engine, token)
            } else if is(Kind::WaveReady) {
                let token = after.pass(layout, Kind::WaveReady, bits);
                if TRACED {
                    simd.ready(layout, token);
                }
                true
            } else if is(Kind::ImmedOne) {
                let token = after.pass_with_pad(layout, Kind::ImmedOne, bits);
                !TRACED || simd.try_wait(layout, token)
            } else if is(Kind::ShortGap) {
                after.pass(layout, Kind::ShortGap, bits);
                true
            } else if is(Kind::Pad) {
                after.pass_padding(layout, bits);
                true
            } else {
                false
            };
            if !applied {
                break;
            }
            // None of these is longer than 24 bits, so the next one has been read with it. That takes
            // the wait for memory out of every second step.
            (bits, tokens) = (fresh >> (after.position - tokens.position), after);
        }
        (self.tokens.position, self.tokens.clock, self.recent) = (tokens.position, tokens.clock, recent);
    }

    #[inline(always)]
    fn apply(&mut self, layout: &Layout, traced: bool, engine: &mut Engine, token: Token) {
        if layout.ready_is_late && traced && self.simd.concerns_a_slot(layout, token) {
            self.apply_late_readies(layout);
        }
        match token.kind {
            Kind::ValuIssue | Kind::Issue => {
                if !self.simd.issue(layout, traced, &mut self.recent, engine, token) {
                    let end = self.tokens.position / 8;
                    engine.damage(token.time, end - 1, end, false);
                }
            }
            Kind::WaveReady if self.tokens.position > self.readied => self.simd.ready(layout, token),
            _ => self.simd.apply(layout, engine, token),
        }
    }

    /// Applies the WAVE_READY tokens in the rest of this cycle, since they describe the cycle before.
    #[inline(always)]
    fn apply_late_readies(&mut self, layout: &Layout) {
        if self.tokens.position <= self.readied {
            return;
        }
        let mut ahead = self.tokens;
        while let Some(token) = ahead.next(layout)
            && ahead.clock == self.tokens.clock
            && token.kind != Kind::Unassigned
        {
            if token.kind == Kind::WaveReady {
                self.simd.ready(layout, token);
            }
            self.readied = ahead.position;
        }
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
