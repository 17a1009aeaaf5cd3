//! The matrix pipe of one SIMD, and how busy it was during each pass of a loop.
//!
//! Instructions come wave by wave, so they wait here until no earlier one can follow.

use super::Findings;
use super::loops::{Crossing, Passes};
use crate::isa::{PipeTime, SCALE_LOAD_CYCLES};
use crate::sqtt::{Cycles, Instruction, LineId, Run};

/// How long one silent wave may hold up the others. It bounds memory.
const PATIENCE: Cycles = 1 << 18;

/// A matrix instruction while it holds the pipe.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PipeUse {
    pub simd: u8,
    pub start: Cycles,
    pub end: Cycles,
    pub line: Option<LineId>,
    pub dispatch: Option<u32>,
}

/// How long a matrix instruction holds the pipe, from gfx12 on.
#[inline]
pub(crate) fn traced_pipe_cycles(instruction: &Instruction) -> Cycles {
    instruction.duration - instruction.stall - Cycles::from(instruction.scaled)
}

/// All that the pipe has done up to some time.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    pub time: Cycles,
    pub busy: Cycles,
    pub untimed: u64,
}

#[derive(Clone, Copy)]
enum Pending {
    Matrix { cycles: Option<u16>, line: Option<LineId>, dispatch: Option<u32> },
    Crossing(Crossing),
}

#[derive(Default)]
pub(super) struct Pipe {
    simd: u8,
    pending: Vec<(Cycles, Pending)>,
    /// Everything before this time has been passed on.
    settled: Cycles,
    free_from: Cycles,
    busy: Cycles,
    untimed: u64,
    passes: Passes,
}

impl Pipe {
    #[inline]
    pub fn issue(&mut self, run: &Run, instruction: &Instruction, time: PipeTime) {
        let scaled = Cycles::from(instruction.scaled);
        let (scale_load, cycles) = match time {
            PipeTime::Cycles(cycles) => (scaled * SCALE_LOAD_CYCLES, Some(cycles.into())),
            PipeTime::Traced => (scaled, u16::try_from(traced_pipe_cycles(instruction)).ok()),
            PipeTime::Unknown => (0, None),
        };
        let matrix = Pending::Matrix { cycles, line: instruction.line, dispatch: run.wave.launch.dispatch };
        self.simd = run.wave.location.simd;
        self.pending.push((instruction.issue() + scale_load, matrix));
    }

    pub fn cross(&mut self, time: Cycles, crossing: Crossing) {
        self.pending.push((time, Pending::Crossing(crossing)));
    }

    /// Passes on what happened before `settled`.
    pub fn settle(&mut self, settled: Cycles, clock: Cycles, findings: &mut Findings) {
        let is_overdue = settled < clock - PATIENCE;
        let settled = if is_overdue { clock - PATIENCE / 2 } else { settled };
        // Sorting again for every batch would take long while one wave holds up the rest.
        if settled <= self.settled || is_overdue && self.settled >= clock - PATIENCE {
            return;
        }
        self.settled = settled;
        self.pending.sort_by_key(|&(time, _)| time);
        let count = self.pending.partition_point(|&(time, _)| time < settled);
        for (time, pending) in self.pending.drain(..count) {
            match pending {
                Pending::Matrix { cycles: Some(cycles), line, dispatch } => {
                    let start = time.max(self.free_from);
                    self.free_from = start + Cycles::from(cycles);
                    self.busy += Cycles::from(cycles);
                    findings.pipe.push(PipeUse {
                        simd: self.simd,
                        start,
                        end: self.free_from,
                        line,
                        dispatch,
                    });
                }
                Pending::Matrix { cycles: None, dispatch, .. } => {
                    self.untimed += 1;
                    findings.untimed.push(dispatch);
                }
                Pending::Crossing(crossing) => {
                    let busy = self.busy - (self.free_from - time).max(0);
                    findings
                        .loops
                        .extend(self.passes.add(crossing, Reading { time, busy, untimed: self.untimed }));
                }
            }
        }
    }
}
