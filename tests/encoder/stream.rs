//! One shader engine's trace, written token by token.

use std::collections::HashMap;

use super::gfx9::{self, IssueCode};
use super::rdna::{self, StartTag};
use super::registers::Queue;
use super::token::{Packer, Token};
use super::{Cycles, Family};

/// A wave slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    /// The CU or WGP, plus 128 in the second shader array.
    pub cu: u8,
    pub simd: u8,
    pub slot: u8,
}

impl Location {
    pub const fn new(cu: u8, simd: u8, slot: u8) -> Self {
        Self { cu, simd, slot }
    }

    /// A slot of the SIMD that [`Stream::new`] traces.
    pub const fn slot(slot: u8) -> Self {
        Self::new(0, 0, slot)
    }

    pub(super) fn array(self) -> u8 {
        self.cu / 128
    }

    /// The number of the CU within its shader array.
    pub(super) fn index(self) -> u8 {
        self.cu % 128
    }
}

/// The settings at the start of a trace.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub family: Family,
    /// The CU or WGP whose instructions are traced.
    pub cu: u8,
    /// The SIMD whose instructions are traced. gfx9 traces all four.
    pub simd: u8,
    /// gfx9: 4 up to MI200, 5 for MI300 and 6 for MI350.
    pub generation: u8,
    /// From gfx10 on: double precision takes 2 to the power `dp_code - 1` cycles.
    pub dp_code: u8,
    /// gfx12 and MI400: `s_barrier_wait` may leave no token.
    pub no_barrier_wait: bool,
    /// MI400: transcendentals take 2 cycles, not 4.
    pub fast_transcendentals: bool,
}

impl Header {
    /// Traces SIMD 0 of CU 0, with the settings that real captures have.
    pub fn new(family: Family) -> Self {
        Self {
            family,
            cu: 0,
            simd: 0,
            generation: 4,
            dp_code: 6,
            no_barrier_wait: family == Family::Gfx12,
            fast_transcendentals: false,
        }
    }

    /// Whether the trace has the instructions of the waves at `wave`.
    pub fn traces(&self, wave: Location) -> bool {
        wave.cu == self.cu && (self.family == Family::Gfx9 || wave.simd == self.simd)
    }

    fn token(&self) -> Token {
        if self.family == Family::Gfx9 { gfx9::header(self) } else { rdna::header(self) }
    }
}

/// Something that happens to the whole engine or to a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    PacketLoss,
    /// Asks every wave to save its context.
    SaveContext,
    TraceStallBegin,
    TraceStallEnd,
    PartialFlush,
    // gfx9 has none of the rest.
    BottomOfPipeTimestamp,
    CacheFlush,
    TraceFlush,
    PowerStallBegin,
    PowerStallEnd,
    CacheRinse,
    /// From gfx11 on.
    CounterSample,
}

/// A trace under construction.
///
/// Each method adds tokens at the time last given to [`at`](Self::at). Times may come in any order;
/// tokens of one time stay in the order of the calls. On gfx9 all times are multiples of 4. Asking for
/// something that the family cannot express panics.
pub struct Stream {
    header: Header,
    tokens: Vec<(Cycles, Token)>,
    pub(super) now: Cycles,
    pub(super) queue: Queue,
    /// When the user-data protocol was switched on.
    pub(super) protocol_start: Option<Cycles>,
    /// gfx9: the times of each wave's latest issue and of the token that says what it was.
    latest_issue: HashMap<Location, (Cycles, Cycles)>,
}

impl Stream {
    /// A trace with the instructions of SIMD 0 of CU 0 (gfx9: of all its SIMDs).
    pub fn new(family: Family) -> Self {
        Self::with_header(Header::new(family))
    }

    pub fn with_header(header: Header) -> Self {
        let (queue, latest_issue) = Default::default();
        Self { header, tokens: Vec::new(), now: 0, queue, protocol_start: None, latest_issue }
    }

    pub fn family(&self) -> Family {
        self.header.family
    }

    /// Sets the time of the tokens that follow.
    pub fn at(&mut self, time: Cycles) -> &mut Self {
        assert!(time >= 0, "a trace starts at time 0");
        self.now = time;
        self
    }

    /// Sets the micro engine (0 or 1) and pipe of the starts, register writes and events that follow.
    pub fn on_queue(&mut self, engine: u8, pipe: u8) -> &mut Self {
        self.queue = Queue { engine, pipe };
        self
    }

    /// The bytes of the trace, with whatever tokens it takes to pass the time.
    pub fn finish(&self) -> Vec<u8> {
        let mut tokens = self.tokens.clone();
        tokens.sort_by_key(|&(time, _)| time);
        let mut out = Packer::default();
        out.push(self.header.token(), 0);
        match self.family() {
            Family::Gfx9 => gfx9::pack(tokens, &mut out),
            family => rdna::pack(family, tokens, &mut out),
        }
        out.finish()
    }

    /// Any `length` bits, a multiple of 4. If they move the clock, all later tokens move with it.
    pub fn raw(&mut self, bits: u128, length: u32) -> &mut Self {
        self.push(Token::new(bits, length))
    }

    /// From gfx10 on: a further header, which replaces the settings.
    pub fn later_header(&mut self, header: Header) -> &mut Self {
        self.since(Family::Gfx10).push(header.token())
    }

    pub fn wave_start(&mut self, wave: Location) -> &mut Self {
        self.start(wave, StartTag::Launch, None)
    }

    /// A start in the long form, which on gfx10 and gfx11 has no room for the workgroup.
    pub fn wave_start_in_group(&mut self, wave: Location, workgroup: u8) -> &mut Self {
        self.start(wave, StartTag::Launch, Some(workgroup))
    }

    /// The wave leaves its slot after an [`Event::SaveContext`].
    pub fn wave_save(&mut self, wave: Location) -> &mut Self {
        self.start(wave, StartTag::Save, None)
    }

    /// The wave is back in its slot. It runs again after [`trap_return`](Self::trap_return).
    pub fn wave_restore(&mut self, wave: Location) -> &mut Self {
        self.start(wave, StartTag::Restore, None)
    }

    /// On gfx9 a traced wave's end time is 4 cycles after this token.
    pub fn wave_end(&mut self, wave: Location) -> &mut Self {
        self.push_either(|| gfx9::wave_end(wave), |family| rdna::wave_end(family, wave))
    }

    /// MI400: the starts that follow belong to cluster `number`; with `last`, only the next one does.
    pub fn cluster(&mut self, number: u8, last: bool) -> &mut Self {
        self.since(Family::Mi400).push(rdna::cluster(number, last))
    }

    /// An instruction leaves the wave. On gfx9 `opcode` is the instruction type, and it takes 4 cycles.
    pub fn issue(&mut self, wave: Location, opcode: u16) -> &mut Self {
        match self.family() {
            Family::Gfx9 => self.issue_lasting(wave, opcode, gfx9::TICK),
            family => self.push(rdna::issue(family, wave.slot, opcode)),
        }
    }

    /// gfx9: an issue, and the later instruction token that makes it last `cycles`.
    pub fn issue_lasting(&mut self, wave: Location, kind: u16, cycles: Cycles) -> &mut Self {
        let told = self.now + gfx9::pipeline_delay(wave.simd, kind) + cycles - gfx9::TICK;
        if let Some((issued_before, told_before)) = self.latest_issue.insert(wave, (self.now, told)) {
            assert!(
                self.now < issued_before || told >= told_before,
                "the instruction at {} would overtake the one before; issue it 4 cycles later",
                self.now
            );
        }
        self.issue_only(wave).push_at(told, gfx9::instruction(wave, kind))
    }

    /// gfx9: an issue without the token that says what it was.
    pub fn issue_only(&mut self, wave: Location) -> &mut Self {
        self.only_gfx9().push(gfx9::issue_code(wave, IssueCode::Issued))
    }

    /// gfx9: the token that gives the type of the wave's oldest issue that has none.
    pub fn instruction_type(&mut self, wave: Location, kind: u16) -> &mut Self {
        self.only_gfx9().push(gfx9::instruction(wave, kind))
    }

    /// An ordinary vector ALU instruction, in the family's shortest form.
    pub fn valu(&mut self, wave: Location) -> &mut Self {
        match self.family() {
            Family::Gfx9 => self.issue(wave, 5),
            family => self.push(rdna::valu(family, wave.slot)),
        }
    }

    /// The last cycle of an `s_waitcnt`, `s_nop` or the like.
    pub fn wait_end(&mut self, wave: Location) -> &mut Self {
        self.push_either(
            || gfx9::issue_code(wave, IssueCode::Immediate),
            |family| rdna::immediate(family, wave.slot),
        )
    }

    /// The same for any number of waves, as a mask if there are several.
    pub fn waits_end(&mut self, waves: &[Location]) -> &mut Self {
        if self.family() != Family::Gfx9 && waves.len() > 1 {
            return self.push(rdna::immediate_mask(waves));
        }
        waves.iter().fold(self, |stream, &wave| stream.wait_end(wave))
    }

    /// These waves begin to stall: each has an instruction whose unit is busy.
    pub fn ready(&mut self, waves: &[Location]) -> &mut Self {
        match self.family() {
            _ if waves.is_empty() => self,
            Family::Gfx9 => waves
                .iter()
                .fold(self, |stream, &wave| stream.push(gfx9::issue_code(wave, IssueCode::Stalled))),
            // These two write the mask a cycle late.
            Family::Gfx10 | Family::Gfx11 => self.push_at(self.now + 1, rdna::ready_mask(waves)),
            _ => self.push(rdna::ready_mask(waves)),
        }
    }

    /// gfx10 and gfx11: the arrival at `s_barrier`. Later families: the end of `s_barrier_wait`.
    pub fn barrier(&mut self, wave: Location) -> &mut Self {
        self.since(Family::Gfx10).issue(wave, rdna::BARRIER)
    }

    /// The GPU address that an indirect jump or a return from a trap went to.
    pub fn new_pc(&mut self, wave: Location, address: u64) -> &mut Self {
        self.push_either(|| gfx9::new_pc(wave, address), |family| rdna::new_pc(family, wave.slot, address))
    }

    /// The wave enters the trap handler.
    pub fn trap(&mut self, wave: Location) -> &mut Self {
        self.issue(wave, if self.family() == Family::Gfx9 { gfx9::TRAP } else { rdna::TRAP })
    }

    /// The trap handler returns. A [`new_pc`](Self::new_pc) should follow.
    pub fn trap_return(&mut self, wave: Location) -> &mut Self {
        match self.family() {
            Family::Gfx9 => self.instruction_type(wave, gfx9::SET_PC),
            _ => self.issue(wave, rdna::TRAP_RETURN),
        }
    }

    /// MI400: the scale load in the cycle before a scaled matrix instruction.
    pub fn scale_load(&mut self, wave: Location) -> &mut Self {
        self.since(Family::Mi400).issue(wave, rdna::SCALE_LOAD)
    }

    /// MI400: the last memory instruction will be issued again. On gfx9, issue types 19 to 24.
    pub fn replay(&mut self, wave: Location) -> &mut Self {
        self.since(Family::Mi400).issue(wave, rdna::REPLAY)
    }

    /// gfx10 to gfx12: the scalar or vector ALU carries out an instruction that was issued earlier.
    pub fn alu_execution(&mut self, vector: bool) -> &mut Self {
        assert!(self.family() != Family::Mi400, "MI400 has no execution tokens");
        self.since(Family::Gfx10).push(rdna::alu_execution(vector))
    }

    /// What `s_ttracedata` writes.
    pub fn shader_data(&mut self, wave: Location, value: u32) -> &mut Self {
        self.push_either(
            || gfx9::shader_data(wave, value),
            |family| rdna::shader_data(family, wave, value, 32, false),
        )
    }

    /// From gfx10 on: what `s_ttracedata_imm` writes.
    pub fn short_shader_data(&mut self, wave: Location, value: u8) -> &mut Self {
        let token = rdna::shader_data(self.family(), wave, value.into(), 8, false);
        self.since(Family::Gfx10).push(token)
    }

    /// From gfx12 on: what `s_ttracedata` writes in the trap handler.
    pub fn privileged_shader_data(&mut self, wave: Location, value: u32) -> &mut Self {
        self.push(rdna::shader_data(self.family(), wave, value, 32, true))
    }

    /// gfx9: a sample of four counters. The CUs report in turn, so the token comes `4 * cu` cycles later.
    pub fn counters(&mut self, cu: u8, bank: u8, counts: [u16; 4]) -> &mut Self {
        let time = self.now + gfx9::TICK * Cycles::from(cu);
        self.only_gfx9().push_at(time, gfx9::counters(cu, bank, counts))
    }

    pub fn event(&mut self, event: Event) -> &mut Self {
        self.any_event(event, false)
    }

    /// From gfx10 on: a flush or a timestamp event, seen at the bottom of its pipe.
    pub fn event_at_bottom(&mut self, event: Event) -> &mut Self {
        self.since(Family::Gfx10).any_event(event, true)
    }

    fn any_event(&mut self, event: Event, bottom: bool) -> &mut Self {
        let family = self.family();
        let token = match family {
            Family::Gfx9 => gfx9::event(event, self.queue),
            _ => rdna::event(family, event, self.queue, bottom),
        };
        self.push(token.unwrap_or_else(|| panic!("{family} has no {event:?}")))
    }

    fn start(&mut self, wave: Location, tag: StartTag, workgroup: Option<u8>) -> &mut Self {
        let queue = self.queue;
        let lanes = if matches!(tag, StartTag::Launch) { 64 } else { gfx9::CONTEXT_SWITCH_LANES };
        self.push_either(
            || gfx9::wave_start(wave, queue, lanes, workgroup.unwrap_or(0)),
            |family| rdna::wave_start(family, wave, queue, tag, workgroup),
        )
    }

    fn since(&mut self, first: Family) -> &mut Self {
        assert!(self.family() >= first, "{} has no such token", self.family());
        self
    }

    fn only_gfx9(&mut self) -> &mut Self {
        assert!(self.family() == Family::Gfx9, "only gfx9 has this token");
        self
    }

    pub(super) fn push_either(
        &mut self,
        gfx9: impl FnOnce() -> Token,
        later: impl FnOnce(Family) -> Token,
    ) -> &mut Self {
        self.push(if self.family() == Family::Gfx9 { gfx9() } else { later(self.family()) })
    }

    pub(super) fn push(&mut self, token: Token) -> &mut Self {
        self.push_at(self.now, token)
    }

    fn push_at(&mut self, time: Cycles, token: Token) -> &mut Self {
        self.tokens.push((time, token));
        self
    }
}
