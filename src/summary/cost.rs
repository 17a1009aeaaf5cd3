//! The four totals that rocprofv3 keeps for each instruction of a program.

use std::ops::AddAssign;

use crate::sqtt::{Cycles, Instruction};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Cost {
    pub hits: u64,
    /// It includes the stall.
    pub latency: Cycles,
    pub stall: Cycles,
    /// The gaps before it.
    pub idle: Cycles,
}

impl Cost {
    /// `busy_until` is the latest end of the wave's named instructions so far, or the wave's begin.
    #[inline]
    pub fn add(&mut self, instruction: &Instruction, busy_until: &mut Cycles) {
        self.hits += 1;
        self.latency += instruction.duration;
        self.stall += instruction.stall;
        self.idle += (instruction.time - *busy_until).max(0);
        *busy_until = instruction.end().max(*busy_until);
    }
}

impl AddAssign<&Self> for Cost {
    fn add_assign(&mut self, other: &Self) {
        self.hits += other.hits;
        self.latency += other.latency;
        self.stall += other.stall;
        self.idle += other.idle;
    }
}
