//! Follows a wave into, round and out of the program's loops.

use super::pipe::{Pipe, Reading};
use crate::isa::{Class, Line, Program, Step};
use crate::sqtt::{Category, Cycles, Instruction, LineId, Location, Run};

/// Only functions that call each other in turn can nest deeper.
const MAX_DEPTH: usize = 64;

/// A wave entered a loop, started another pass, or left it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LoopEdge {
    pub location: Location,
    pub dispatch: Option<u32>,
    /// The index in [`Program::loops`].
    pub index: usize,
    pub time: Cycles,
    pub edge: Edge,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Edge {
    Enter,
    /// With the pass that has ended.
    Repeat(Pass),
    Leave {
        last: Pass,
        whole: Pass,
        iterations: u64,
        /// The first pass began before the selected time.
        began_earlier: bool,
    },
}

/// A stretch of time in a loop.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pass {
    pub cycles: Cycles,
    /// For how many of them the SIMD's matrix pipe worked, for any wave, if that is known.
    pub pipe_cycles: Option<Cycles>,
    /// The wave's own, with those of calls.
    pub instructions: u32,
    /// Its true start or end is not seen.
    pub is_partial: bool,
}

impl Pass {
    fn between(start: Mark, end: Mark) -> Self {
        let (from, to) = (start.reading, end.reading);
        let cycles = (to.time - from.time).max(0);
        Self {
            cycles,
            pipe_cycles: (from.untimed == to.untimed).then(|| (to.busy - from.busy).clamp(0, cycles)),
            instructions: end.position.wrapping_sub(start.position),
            is_partial: start.is_cut || end.is_cut,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Crossing {
    location: Location,
    way: Way,
    position: u32,
    index: u32,
    dispatch: Option<u32>,
}

#[derive(Clone, Copy)]
enum Way {
    In,
    /// The wave was in the loop when the selected time began.
    Resumed,
    Round,
    Out,
    /// The wave cannot be followed any further.
    Lost,
}

/// The loops that one wave is in.
#[derive(Default)]
pub(super) struct Nest {
    /// The outermost first. Those of a caller stay open during a call.
    open: Vec<usize>,
    /// [`Step::in_loop`] of the last instruction.
    current: u32,
    at_barrier: bool,
    latest: Cycles,
    /// Counts the slot's instructions, and wraps.
    pub position: u32,
}

impl Nest {
    #[inline]
    pub fn stays(&self, step: &Step) -> bool {
        step.in_loop == self.current && step.heads == 0
    }

    /// Enters the loops around the instruction that was in progress when the selected time began.
    pub fn resume(&mut self, run: &Run, instruction: &Instruction, program: &Program, pipe: &mut Pipe) {
        let Some(id) = instruction.line else { return };
        let line = &program[id];
        (self.current, self.at_barrier) = (program.steps[id.index()].in_loop, is_arrival(line, instruction));
        for index in Vec::from_iter(loops_around(line, program)).into_iter().rev() {
            self.open.push(index);
            self.cross(run, Way::Resumed, index, instruction.time, pipe);
        }
    }

    pub fn follow(
        &mut self,
        run: &Run,
        instruction: &Instruction,
        id: LineId,
        program: &Program,
        pipe: &mut Pipe,
    ) {
        let (line, step, time) = (&program[id], program.steps[id.index()], instruction.time);
        // gfx9's barrier gives two records, and only the first starts a pass.
        let is_second_record = std::mem::take(&mut self.at_barrier);
        self.at_barrier = is_arrival(line, instruction);
        if is_second_record && line.class == Class::ArriveAndWait && instruction.category == Category::Immed {
            return;
        }
        self.current = step.in_loop;
        let around = || loops_around(line, program);
        let mut to_enter = around().count();
        while let Some(&innermost) = self.open.last() {
            if let Some(outwards) = around().position(|index| index == innermost) {
                to_enter = outwards;
                if outwards < step.heads.into() {
                    self.cross(run, Way::Round, innermost, time, pipe);
                }
                break;
            }
            let is_callers = program[program.loops[innermost].header].function != line.function;
            if is_callers && self.open.len() < MAX_DEPTH {
                break;
            }
            self.open.pop();
            self.cross(run, Way::Out, innermost, time, pipe);
        }
        for index in (0..to_enter).rev().filter_map(|outwards| around().nth(outwards)) {
            self.open.push(index);
            self.cross(run, Way::In, index, time, pipe);
        }
    }

    #[inline]
    pub fn leave_all(&mut self, run: &Run, time: Cycles, is_lost: bool, pipe: &mut Pipe) {
        (self.current, self.at_barrier) = (0, false);
        while let Some(index) = self.open.pop() {
            self.cross(run, if is_lost { Way::Lost } else { Way::Out }, index, time, pipe);
        }
    }

    fn cross(&mut self, run: &Run, way: Way, index: usize, time: Cycles, pipe: &mut Pipe) {
        // The pipe sorts by time, which must not reorder the crossings of one slot.
        self.latest = time.min(run.end().unwrap_or(time)).max(run.wave.begin).max(self.latest);
        let (location, dispatch) = (run.wave.location, run.wave.launch.dispatch);
        pipe.cross(
            self.latest,
            Crossing { location, way, position: self.position, index: index as u32, dispatch },
        );
    }
}

fn is_arrival(line: &Line, instruction: &Instruction) -> bool {
    line.class == Class::ArriveAndWait && instruction.category == Category::Message
}

/// The innermost first.
fn loops_around(line: &Line, program: &Program) -> impl Iterator<Item = usize> {
    std::iter::successors(line.innermost_loop, |&index| program.loops[index].parent)
}

/// Where a pass starts or ends.
#[derive(Clone, Copy)]
struct Mark {
    reading: Reading,
    position: u32,
    is_cut: bool,
}

/// Measures the passes of all waves of a SIMD.
#[derive(Default)]
pub(super) struct Passes([Vec<Open>; 32]);

struct Open {
    entered: Mark,
    repeated: Mark,
    iterations: u64,
}

impl Passes {
    pub fn add(
        &mut self,
        Crossing { location, way, position, index, dispatch }: Crossing,
        reading: Reading,
    ) -> Option<LoopEdge> {
        let now = Mark { reading, position, is_cut: matches!(way, Way::Resumed | Way::Lost) };
        let open = &mut self.0[usize::from(location.slot & 31)];
        let edge = match way {
            Way::In | Way::Resumed => {
                open.push(Open { entered: now, repeated: now, iterations: 1 });
                Edge::Enter
            }
            Way::Round => {
                let innermost = open.last_mut()?;
                innermost.iterations += 1;
                Edge::Repeat(Pass::between(std::mem::replace(&mut innermost.repeated, now), now))
            }
            Way::Out | Way::Lost => {
                let Open { entered, repeated, iterations } = open.pop()?;
                Edge::Leave {
                    last: Pass::between(repeated, now),
                    whole: Pass::between(entered, now),
                    iterations,
                    began_earlier: entered.is_cut,
                }
            }
        };
        Some(LoopEdge { location, dispatch, index: index as usize, time: reading.time, edge })
    }
}
