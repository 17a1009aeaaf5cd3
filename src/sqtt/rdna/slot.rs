//! Builds one wave's instructions from its tokens, for gfx10 and later.

use std::hint::select_unpredictable;

use super::layout::Layout;
use super::opcode::{Action, Opcode};
use crate::sqtt::engine::Engine;
use crate::sqtt::wave::OpenWave;
use crate::sqtt::{Batch, Category, Cycles, Instruction, Pc, State, Wave};

/// For this long after a wave's end, tokens for its slot still belong to it. Later ones can only be
/// those of a wave whose start was lost.
const AFTERLIFE: Cycles = 1 << 16;

/// What can keep a token from taking the short way. One byte, so that one test covers them all.
mod flag {
    /// No wave has been here.
    pub const UNUSED: u8 = 1;
    pub const ENDED: u8 = 2;
    /// Ended, and handed over.
    pub const GONE: u8 = 4;
    /// In the trap handler, whose instructions are not shown.
    pub const SUSPENDED: u8 = 8;
    /// The last instruction is a barrier, which lasts until the wave's next token.
    pub const AT_BARRIER: u8 = 16;
    pub const SCALE_LOADED: u8 = 32;
    pub const REPLAYING: u8 = 64;
    pub const KEEPS_STATES: u8 = 128;
}

/// Its size is a power of two, so that a token finds it with a shift.
#[repr(align(256))]
pub struct Slot {
    flags: u8,
    state: State,
    /// The time up to which the wave's states are settled. A stall counts from here.
    cut: Cycles,
    /// The time of the WAVE_END, or of an ISSUE that came later or was taken back.
    end: Cycles,
    /// A replay's stall lasts up to here, whatever WAVE_READY tokens say.
    replayed_until: Cycles,
    pub open: OpenWave,
}

impl Default for Slot {
    fn default() -> Self {
        Self {
            flags: flag::UNUSED,
            state: State::Empty,
            cut: 0,
            end: 0,
            replayed_until: Cycles::MIN,
            open: OpenWave::default(),
        }
    }
}

impl Slot {
    #[inline(always)]
    fn is(&self, flags: u8) -> bool {
        self.flags & flags != 0
    }

    /// Clears a flag, and says whether it was set.
    fn take(&mut self, flag: u8) -> bool {
        let was_set = self.is(flag);
        self.flags &= !flag;
        was_set
    }

    pub fn is_live(&self) -> bool {
        !self.is(flag::UNUSED | flag::GONE | flag::ENDED)
    }

    /// Whether a token at `time` belongs to the wave here.
    fn has_wave(&self, time: Cycles) -> bool {
        self.is_live() || !self.is(flag::UNUSED | flag::GONE) && time - self.end <= AFTERLIFE
    }

    pub fn start(&mut self, wave: Wave, engine: &mut Engine) {
        self.retire(Some(wave.begin), &mut engine.batch);
        self.open.restart(wave);
        (self.flags, self.state) = (if engine.keeps_states { flag::KEEPS_STATES } else { 0 }, State::Idle);
        (self.cut, self.end, self.replayed_until) = (wave.begin, 0, Cycles::MIN);
    }

    /// Finds the wave for an instruction. A slot that never had one drops it.
    fn claim(&mut self, time: Cycles, engine: &mut Engine) -> bool {
        if !self.has_wave(time) && !self.is(flag::UNUSED) {
            self.start(engine.new_wave(self.open.wave.location, time, None), engine);
        }
        !self.is(flag::UNUSED)
    }

    #[inline(always)]
    fn enter(&mut self, state: State, time: Cycles) {
        if self.is(flag::KEEPS_STATES) && time > self.cut {
            self.open.extend_span(self.state, time - self.cut);
        }
        (self.state, self.cut) = (state, self.cut.max(time));
    }

    /// Whether an instruction at `time` needs nothing but to be pushed: no more memory, and no more
    /// than [`Self::ready`] can put right if a late WAVE_READY follows.
    #[inline(always)]
    pub fn is_ordinary(&self, layout: &Layout, time: Cycles) -> bool {
        let list = &self.open.instructions;
        let in_order = || match layout.ready_is_late {
            true => time > self.cut || list.last().is_some_and(|last| is_wait_until(last, time - 1)),
            false => time >= self.cut,
        };
        self.flags == 0 && list.len() != list.capacity() && in_order()
    }

    #[inline(always)]
    pub fn push(&mut self, opcode: Opcode, time: Cycles) {
        let start = select_unpredictable(self.state == State::Stall, self.cut.min(time), time);
        let stall = time - start;
        self.enter(State::Exec, time);
        self.open.instructions.push(Instruction {
            matrix: opcode.matrix,
            ..Instruction::new(opcode.category, start, stall, stall + Cycles::from(opcode.cycles))
        });
    }

    /// The token marks a wait's end. Its start is taken to be the end of the instruction before.
    #[inline(always)]
    pub fn push_wait(&mut self, time: Cycles) {
        let start = self.open.instructions.last().map_or(time, |last| last.end().min(time));
        self.enter(State::Wait, start);
        self.enter(State::Exec, time + 1);
        self.open.instructions.push(Instruction::new(Category::Immed, start, time - start, time - start + 1));
    }

    fn close_barrier(&mut self, time: Cycles) {
        if self.take(flag::AT_BARRIER)
            && let Some(last) =
                self.open.instructions.last_mut().filter(|last| last.category == Category::Immed)
        {
            let arrived = last.end();
            (last.category, last.duration) = (Category::Message, (time - last.time).max(0));
            self.enter(State::Wait, arrived);
            self.enter(State::Exec, time + 1);
        }
    }

    /// Does what an instruction needs first, and says whether it counts.
    fn admit(&mut self, time: Cycles, engine: &mut Engine) -> bool {
        self.claim(time, engine) && {
            self.close_barrier(time);
            !self.is(flag::SUSPENDED)
        }
    }

    pub fn valu_issued(&mut self, time: Cycles, engine: &mut Engine) {
        if self.admit(time, engine) {
            self.push(Opcode::PLAIN_VALU, time);
        }
    }

    pub fn waited(&mut self, time: Cycles, engine: &mut Engine) {
        if self.admit(time, engine) {
            self.push_wait(time);
        }
    }

    /// The wave wants to issue, but cannot.
    #[inline(always)]
    pub fn ready(&mut self, layout: &Layout, time: Cycles) {
        if layout.ready_is_late
            && self.cut > time
            && let [before @ .., next] = &mut self.open.instructions[..]
            && next.issue() > time
        {
            // The next cycle's ordinary instruction was applied first. It stalled, unless a wait took the cycle.
            if next.category != Category::Immed && !before.last().is_some_and(|it| is_wait_until(it, time)) {
                (next.time, next.stall, next.duration) = (time, 1, next.end() - time);
            }
        } else if self.flags == 0 {
            self.stall(time);
        } else {
            self.ready_unusually(time);
        }
    }

    #[cold]
    fn ready_unusually(&mut self, time: Cycles) {
        if self.has_wave(time) && !self.is(flag::REPLAYING) {
            self.close_barrier(time - 1);
            self.stall(time);
        }
    }

    #[inline(always)]
    fn stall(&mut self, time: Cycles) {
        if time > self.replayed_until {
            self.enter(State::Stall, time);
        }
    }

    pub fn issued(
        &mut self,
        mut opcode: Opcode,
        mut time: Cycles,
        barrier_is_arrival: bool,
        engine: &mut Engine,
    ) {
        if !self.claim(time, engine) {
            return;
        }
        match opcode.action {
            Action::Scale => return self.flags |= flag::SCALE_LOADED,
            Action::Replay => return self.replay(),
            _ => {}
        }
        let scaled = self.take(flag::SCALE_LOADED);
        if scaled {
            time -= 1;
            opcode.cycles += 1;
        }
        self.close_barrier(time);
        match opcode.action {
            Action::Trap => return self.suspend_in_context(time),
            Action::TrapReturn => {
                self.flags &= !flag::SUSPENDED;
                self.open.add_anchor(self.open.instructions.len(), None);
                return self.stretch_context(time);
            }
            _ if self.is(flag::SUSPENDED) => return,
            _ => self.end = time,
        }
        match opcode.action {
            Action::Barrier => {
                self.push_wait(time);
                self.flags |= if barrier_is_arrival { flag::AT_BARRIER } else { 0 };
            }
            Action::Issue | Action::IndirectJump => {
                if self.state == State::Stall && self.cut < time && self.take(flag::REPLAYING) {
                    self.replayed_until = time;
                }
                self.push(opcode, time);
                let count = self.open.instructions.len();
                self.open.instructions[count - 1].scaled = scaled;
                if opcode.action == Action::IndirectJump {
                    self.open.add_anchor(count, None);
                }
            }
            _ => {}
        }
    }

    /// Takes back the memory instruction that will be issued again, and the waits after it.
    fn replay(&mut self) {
        let list = &mut self.open.instructions;
        while list.pop_if(|last| last.category == Category::Immed).is_some() {}
        if let Some(last) = list.last() {
            let back_to = last.time - 1;
            let memory = [Category::Vmem, Category::Lds, Category::Smem];
            if let Some(taken_back) = list.pop_if(|last| memory.contains(&last.category)) {
                self.end = self.end.max(taken_back.issue());
            }
            self.rewind_states(back_to);
        }
        self.state = State::Stall;
        self.flags |= flag::REPLAYING;
    }

    fn rewind_states(&mut self, time: Cycles) {
        let begin = self.open.wave.begin;
        let mut end = self.cut;
        while let Some(last) = self.open.spans.last_mut() {
            end -= last.cycles;
            if end <= time {
                last.cycles = time - end;
                break;
            }
            self.open.spans.pop();
        }
        if self.cut > begin {
            self.cut = time.max(begin);
        }
    }

    pub fn jumped_to(&mut self, pc: Pc, time: Cycles) {
        if self.has_wave(time) {
            self.close_barrier(time);
            if !self.is(flag::SUSPENDED) {
                self.open.jumped_to(pc);
            }
        }
    }

    pub fn suspend(&mut self) {
        self.flags |= flag::SUSPENDED;
    }

    fn suspend_in_context(&mut self, time: Cycles) {
        self.suspend();
        self.open.instructions.push(Instruction::new(Category::Context, time, 0, 1));
    }

    fn stretch_context(&mut self, time: Cycles) {
        if let Some(last) =
            self.open.instructions.last_mut().filter(|last| last.category == Category::Context)
        {
            last.duration = last.duration.max(time + 1 - last.time);
        }
    }

    fn count_switch(&mut self) {
        self.open.wave.context_switches = self.open.wave.context_switches.saturating_add(1);
    }

    pub fn saved(&mut self, time: Cycles) {
        if self.has_wave(time) {
            self.suspend_in_context(time);
            self.count_switch();
        }
    }

    pub fn restored(&mut self, time: Cycles) {
        self.stretch_context(time);
        self.suspend();
        self.count_switch();
    }

    /// `s_endpgm` has no token, so the time since the last instruction becomes one.
    #[inline]
    pub fn ended(&mut self, time: Cycles) {
        if !self.has_wave(time) {
            return;
        }
        self.enter(State::Empty, time);
        self.end = time;
        self.flags |= flag::ENDED;
        if let Some(idle_from) = self.open.instructions.last().map(Instruction::end)
            && idle_from < time
            && !self.is(flag::SUSPENDED)
        {
            let end = Instruction::new(Category::Message, idle_from, 0, time - idle_from);
            self.open.instructions.push(Instruction { inferred: true, ..end });
        }
    }

    /// Hands over what can no longer change, and gives the time from which the wave is open.
    pub fn release(&mut self, clock: Cycles, may_replay: bool, batch: &mut Batch) -> Cycles {
        if !self.has_wave(clock) {
            self.retire(None, batch);
            return clock;
        }
        let list = &self.open.instructions;
        let mut count = list.len();
        if may_replay {
            // Each replay takes back the waits at the end and one more instruction.
            let mut firm = list.iter().enumerate().rev().filter(|(_, it)| it.category != Category::Immed);
            count = firm.nth(8).map_or(0, |(position, _)| position);
        }
        self.open.release(count, batch)
    }

    /// Hands over all the rest of the wave, if there is one.
    #[inline]
    pub fn retire(&mut self, replaced: Option<Cycles>, batch: &mut Batch) {
        if self.is(flag::UNUSED | flag::GONE) {
            return;
        }
        if self.is(flag::ENDED) {
            self.open.finish(self.end, batch);
        } else {
            self.open.cut_off(self.end, replaced, batch);
        }
        self.flags = flag::GONE;
    }
}

#[inline(always)]
fn is_wait_until(instruction: &Instruction, time: Cycles) -> bool {
    instruction.category == Category::Immed && instruction.issue() == time
}
