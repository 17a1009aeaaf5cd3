//! Builds one gfx9 wave's instructions from its tokens.
//!
//! An ISSUE token says when an instruction left the wave, and leaves a placeholder here. The
//! INSTRUCTION token that follows a few cycles later says what it was.

use std::hint::select_unpredictable;

use super::token::{STEP, traced};
use crate::sqtt::wave::OpenWave;
use crate::sqtt::{Batch, Category, Cycles, Instruction, Span, State, Wave};

const WRITES_PC: usize = 7;
const MATRIX: usize = 28;
const TRAP: usize = 29;
const FIRST_REPLAY: usize = 19;
/// The types that the replay types stand for.
const REPLAYED: [usize; 6] = [0, 16, 2, 3, 4, 14];

/// By instruction type: its category, and the cycles by which its token trails the issue.
const TYPES: [(Option<Category>, u8); 32] = {
    use Category::*;
    let rows: [(&[usize], Category, u8); 11] = [
        (&[0, 16], Smem, 5),
        (&[1, 17], Salu, 5),
        (&[2, 3], Vmem, 0),
        (&[4, 14], Flat, 0),
        (&[5, 18, MATRIX], Valu, 2),
        (&[6], Lds, 1),
        (&[WRITES_PC], Salu, 0),
        (&[12], Jump, 1),
        (&[13], Next, 1),
        (&[15], Message, 1),
        (&[TRAP], Context, 0),
    ];
    let mut types = [(None, 0); 32];
    let mut row = 0;
    while row < rows.len() {
        let (mut numbers, category, delay) = rows[row];
        while let [number, rest @ ..] = numbers {
            types[*number] = (Some(category), delay);
            numbers = rest;
        }
        row += 1;
    }
    types
};

/// In place of the time of a stall.
const NO_STALL: Cycles = Cycles::MIN;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Vacant,
    Running,
    SaveRequested,
    Saved,
    /// In the trap handler, whose instructions are not shown.
    AwaitingReturn,
}

/// What the waves of a stream have in common.
pub struct Shared {
    /// An estimate of how the SIMDs' turns line up with the stream's steps. A wrong one makes
    /// instructions overlap, and each overlap moves it on.
    pub phase: u64,
    pub seen_replay: bool,
}

/// Its size is a power of two, so that a token finds it with a shift.
#[derive(Default)]
#[repr(align(512))]
pub struct Slot {
    pub mode: Mode,
    pub open: OpenWave,
    /// Bit *n* is set if the instruction *n* places before the last is a placeholder. In place of its
    /// stall, that has the time of the stall code before it.
    placeholders: u64,
    /// The times of the last two stall codes that no instruction has taken, the latest first.
    stalls: [Cycles; 2],
    /// By type: one more than the position of its latest instruction, which a replay would stretch.
    latest: [usize; 32],
    timeline: Option<Timeline>,
}

/// The state that a wave is in, and since when.
#[derive(Clone, Copy)]
struct Timeline {
    state: State,
    mark: Cycles,
}

impl Slot {
    pub fn start(&mut self, wave: Wave, keeps_states: bool) {
        self.open.restart(wave);
        self.mode = Mode::Running;
        self.placeholders = 0;
        self.stalls = [NO_STALL; 2];
        self.latest = [0; 32];
        self.timeline = keeps_states.then_some(Timeline { state: State::Idle, mark: wave.begin });
    }

    #[inline(always)]
    fn push(&mut self, instruction: Instruction, placeholder: bool) {
        if self.placeholders >> 63 == 1 {
            self.give_up_placeholders(63);
        }
        self.placeholders = self.placeholders << 1 | u64::from(placeholder);
        self.open.instructions.push(instruction);
    }

    /// Leaves the placeholders that are at least this many places before the last unfinished for good.
    #[cold]
    fn give_up_placeholders(&mut self, age: u32) {
        while self.placeholders >> age != 0
            && let Some(oldest) = self.oldest_placeholder()
        {
            self.open.instructions[oldest].stall = 0;
            self.placeholders ^= 1 << self.placeholders.ilog2();
        }
    }

    #[inline(always)]
    fn enter(&mut self, state: State, time: Cycles) {
        if self.timeline.is_some() {
            self.extend_timeline(state, time);
        }
    }

    #[cold]
    #[inline(never)]
    fn extend_timeline(&mut self, state: State, time: Cycles) {
        if let Some(timeline) = &mut self.timeline {
            if time > timeline.mark {
                self.open.extend_span(timeline.state, time - timeline.mark);
            }
            *timeline = Timeline { state, mark: timeline.mark.max(time) };
        }
    }

    /// An instruction is ready, but its unit is busy.
    #[inline(always)]
    pub fn stalled(&mut self, time: Cycles) {
        if self.stalls[0] != time {
            self.stalls = [time, self.stalls[0]];
        }
        self.enter(State::Stall, time);
    }

    #[inline(always)]
    pub fn issued(&mut self, time: Cycles) {
        let [latest, earlier] = self.stalls;
        let (stall, left) = if latest < time { (latest, NO_STALL) } else { (earlier, latest) };
        self.stalls = [left, NO_STALL];
        self.push(Instruction::new(Category::Unfinished, time, stall, 0), true);
        self.enter(State::Exec, time);
    }

    /// An instruction that the sequencer handles itself has completed. It covers the whole wait.
    #[inline(always)]
    pub fn waited(&mut self, time: Cycles) {
        let start = match self.open.instructions.last_mut() {
            Some(last) if self.placeholders & 1 == 0 => {
                trim(last, time);
                last.end().min(time)
            }
            _ => time,
        };
        let duration = time + STEP - start;
        self.push(Instruction::new(Category::Immed, start, duration, duration), false);
        self.enter(State::Exec, start);
        if let Some(timeline) = &mut self.timeline
            && time + STEP > timeline.mark
        {
            self.open.spans.push(Span { state: State::Wait, cycles: time + STEP - timeline.mark });
            timeline.mark = time + STEP;
        }
    }

    fn oldest_placeholder(&self) -> Option<usize> {
        self.open.instructions.len().checked_sub(self.placeholders.checked_ilog2()? as usize + 1)
    }

    /// Completes the oldest placeholder.
    #[inline(always)]
    pub fn executed(&mut self, token: u64, time: Cycles, shared: &mut Shared) {
        let instruction_type = traced::TYPE.of(token) as usize;
        let Some(age) = self.placeholders.checked_ilog2() else { return };
        self.placeholders ^= 1 << age;
        let list = &mut self.open.instructions[..];
        let position = list.len().wrapping_sub(age as usize + 1);
        let Instruction { time: issue, stall: stalled_since, .. } = list[position];
        let free_from = match list.get(position.wrapping_sub(1)).map(Instruction::end) {
            Some(end) if end <= issue && age < 2 => end,
            _ => make_room(list, position, shared),
        };
        let (Some(category), delay) = TYPES[instruction_type] else {
            return self.discard(position, instruction_type, time, shared);
        };
        let delay = ((shared.phase + traced::SIMD.of(token)) % 4 + u64::from(delay)) as Cycles & -STEP;
        let start = select_unpredictable(stalled_since == NO_STALL, issue, stalled_since.max(free_from));
        let issue = issue.max(start);
        let end = (time - delay).max(issue) + STEP;
        let it = &mut list[position];
        (it.time, it.stall, it.duration) = (start, issue - start, end - start);
        (it.category, it.matrix) = (category, instruction_type == MATRIX);
        self.latest[instruction_type] = position + 1;
        if matches!(instruction_type, WRITES_PC | TRAP) {
            self.left_its_path(position, instruction_type);
        }
    }

    #[cold]
    fn left_its_path(&mut self, position: usize, instruction_type: usize) {
        if instruction_type == WRITES_PC {
            return self.open.add_anchor(position + 1, None);
        }
        self.mode = Mode::AwaitingReturn;
        let last = self.open.instructions.len() - 1;
        for anchor in self.open.anchors.iter_mut().rev().take_while(|anchor| anchor.position >= last) {
            anchor.position = last + 1;
        }
    }

    /// Drops a placeholder that turned out to be no instruction of the program, such as a replay.
    #[cold]
    fn discard(&mut self, position: usize, instruction_type: usize, time: Cycles, shared: &mut Shared) {
        let list = &mut self.open.instructions;
        let stalled_since = list.remove(position).stall;
        let length = list.len();
        let inherited = match self.placeholders.checked_ilog2() {
            Some(age) => &mut list[length - 1 - age as usize].stall,
            None => &mut self.stalls[0],
        };
        *inherited = stalled_since.max(*inherited);
        for anchor in self.open.anchors.iter_mut().rev().take_while(|anchor| anchor.position > position) {
            anchor.position -= 1;
        }

        let Some(&original) = REPLAYED.get(instruction_type.wrapping_sub(FIRST_REPLAY)) else { return };
        shared.seen_replay = true;
        let latest = std::mem::take(&mut self.latest[original]).checked_sub(1);
        if let Some(latest) = latest.filter(|latest| latest + 2 <= position) {
            let extra = (time + STEP - list[latest].end()).max(0);
            list[latest].duration += extra;
            list[latest].stall += extra;
        }
    }

    /// An INSTRUCTION token for a wave that is not running: only the handler's return counts.
    pub fn executed_in_handler(&mut self, token: u64, time: Cycles) {
        if (self.mode, traced::TYPE.of(token) as usize) != (Mode::AwaitingReturn, WRITES_PC) {
            return;
        }
        self.mode = Mode::Running;
        self.open.add_anchor(self.open.instructions.len(), None);
        if let Some(last) =
            self.open.instructions.last_mut().filter(|last| last.category == Category::Context)
        {
            last.duration = (time + STEP - last.time).max(0);
        }
    }

    /// The start token that a wave writes when it is saved, and again when it is restored.
    pub fn switched(&mut self, time: Cycles) {
        match self.mode {
            Mode::SaveRequested => {
                self.mode = Mode::Saved;
                self.push(Instruction::new(Category::Context, time, 0, STEP), false);
                self.open.wave.context_switches = self.open.wave.context_switches.saturating_add(1);
            }
            Mode::Saved => self.mode = Mode::AwaitingReturn,
            _ => {}
        }
    }

    /// Hands over the instructions that ended by `horizon`, and gives the time from which it is open.
    pub fn release(&mut self, horizon: Cycles, batch: &mut Batch) -> Cycles {
        let list = &self.open.instructions;
        let trimmable = self.oldest_placeholder().map_or(list.len(), |oldest| oldest.saturating_sub(1));
        let count = list[..trimmable].partition_point(|instruction| instruction.end() <= horizon);
        let held = list.len();
        let open_from = self.open.release(count, batch);
        let released = held - self.open.instructions.len();
        self.latest = self.latest.map(|latest| latest.saturating_sub(released));
        open_from
    }

    pub fn end(&mut self, time: Cycles, batch: &mut Batch) {
        let end = time + STEP;
        if let Some(Timeline { state, mark }) = self.timeline
            && end > mark
            && !self.open.instructions.is_empty()
            && !self.open.spans.is_empty()
        {
            self.open.spans.push(Span { state, cycles: end - mark });
        }
        self.mode = Mode::Vacant;
        self.give_up_placeholders(0);
        self.open.finish(end, batch);
    }

    pub fn cut_off(&mut self, batch: &mut Batch) {
        self.mode = Mode::Vacant;
        self.give_up_placeholders(0);
        self.open.cut_off(0, None, batch);
    }
}

/// Deals with instructions that overlap the placeholder at `position`, and gives its predecessor's end.
#[cold]
fn make_room(list: &mut [Instruction], position: usize, shared: &mut Shared) -> Cycles {
    let issue = list[position].time;
    if let [.., second_to_last, _] = list {
        shared.phase += u64::from(issue < second_to_last.end());
    }
    list[..position].last_mut().map_or(Cycles::MIN, |predecessor| {
        trim(predecessor, issue);
        predecessor.end()
    })
}

/// Shortens an instruction that would still be running at `time`.
#[inline(always)]
fn trim(instruction: &mut Instruction, time: Cycles) {
    if instruction.end() > time {
        instruction.duration = (time - instruction.time).max(STEP);
        instruction.stall = instruction.stall.min(instruction.duration);
    }
}
