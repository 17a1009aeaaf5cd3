//! Gives each cycle of a wave's life exactly one cause.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use super::{InstructionTotals, Totals};
use crate::analysis::{Extent, Link, is_wait};
use crate::isa::{Counter, Role};
use crate::sqtt::{Category, Cycles, Instruction};

/// What the code tells about a stall, beyond its instruction's category.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    /// With a bit for each [`Counter`].
    Memory(u16),
    Barrier,
    Matrix,
    Nop,
    OtherWait,
}

impl Cause {
    /// `links` are those of this execution.
    fn of(instruction: &Instruction, role: &Role, links: &[Link]) -> Option<Self> {
        match role {
            Role::Wait(limits) => {
                let bit = |counter: Counter| 1 << counter as u16;
                let named = Counter::ALL.into_iter().filter(|&counter| limits[counter as usize].is_some());
                let named: u16 = named.map(bit).sum();
                // A counter with nothing in flight cannot have held the wave.
                let released = links.iter().map(|link| bit(link.counter)).sum();
                let counters = if named.is_power_of_two() { named } else { released };
                Some(if counters == 0 { Self::OtherWait } else { Self::Memory(counters) })
            }
            Role::Barrier => Some(Self::Barrier),
            Role::Nop => Some(Self::Nop),
            _ if is_wait(instruction) => Some(Self::OtherWait),
            Role::Matrix(_) => Some(Self::Matrix),
            _ => None,
        }
    }

    fn name(self) -> String {
        match self {
            Self::Memory(bits) => {
                let counters = Counter::ALL.into_iter().filter(|&counter| bits >> counter as u16 & 1 == 1);
                format!("memory wait: {}", Vec::from_iter(counters.map(Counter::name)).join("+"))
            }
            Self::Barrier => "barrier".into(),
            Self::Matrix => "stall: matrix".into(),
            Self::Nop => "s_nop".into(),
            Self::OtherWait => "other wait".into(),
        }
    }
}

/// The cause of the waits whose instruction is not known.
pub(super) const UNNAMED_WAIT: &str = "unnamed wait";

type ByCategory = [i64; Category::ALL.len()];

#[derive(Default)]
pub(super) struct Causes {
    pub waves: u64,
    pub waves_with_instructions: u64,
    pub wave_cycles: Cycles,
    /// From the ends of waves' last instructions to their own.
    pub ending: Cycles,
    // As neighbours, a category's sums would be added as one vector, which is slower to read back.
    instructions: ByCategory,
    stalls: ByCategory,
    latencies: ByCategory,
    /// The stalled cycles that belong to another instruction, or have a [`Cause`].
    stalls_elsewhere: ByCategory,
    /// The cycles after the stalls: those of traps and context switches, and all others.
    in_handler: Cycles,
    issue: Cycles,
    explained: Vec<(Cause, Cycles)>,
}

impl Causes {
    /// Takes an instruction, which has only the cycles of its `extent` to itself.
    #[inline(always)]
    pub fn add(&mut self, instruction: &Instruction, extent: Extent) {
        let category = instruction.category as usize;
        self.instructions[category] += 1;
        self.stalls[category] += instruction.stall;
        self.latencies[category] += instruction.duration;
        if extent.issue - extent.start != instruction.stall || instruction.category == Category::Context {
            self.add_unusual(instruction, extent);
        } else {
            self.issue += extent.end - extent.issue;
        }
    }

    #[cold]
    fn add_unusual(&mut self, instruction: &Instruction, extent: Extent) {
        let category = instruction.category;
        self.stalls_elsewhere[category as usize] += instruction.stall - (extent.issue - extent.start);
        *if category == Category::Context { &mut self.in_handler } else { &mut self.issue } +=
            extent.end - extent.issue;
    }

    /// From gfx10 on, the time from a wave's last token to its end comes as its `s_endpgm`.
    pub fn end_instead_of_issue(&mut self, cycles: Cycles) {
        self.issue -= cycles;
        self.ending += cycles;
    }

    /// Moves the stall of an instruction that was added to the cause that its `role` gives.
    pub fn explain(&mut self, instruction: &Instruction, extent: Extent, role: &Role, links: &[Link]) {
        if let Some(cause) = Cause::of(instruction, role, links) {
            self.stalls_elsewhere[instruction.category as usize] += extent.issue - extent.start;
            self.charge(cause, extent.issue - extent.start);
        }
    }

    fn charge(&mut self, cause: Cause, cycles: Cycles) {
        match self.explained.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, sum)) => *sum += cycles,
            None => self.explained.push((cause, cycles)),
        }
    }

    pub fn totals(&self) -> Totals {
        let mut totals = Totals {
            waves: self.waves,
            waves_with_instructions: self.waves_with_instructions,
            wave_cycles: self.wave_cycles,
            ..Totals::default()
        };
        let mut causes = BTreeMap::from_iter(self.explained.iter().map(|&(it, cycles)| (it.name(), cycles)));
        for (index, category) in Category::ALL.into_iter().enumerate() {
            let records = InstructionTotals {
                instructions: self.instructions[index] as u64,
                stall_cycles: self.stalls[index],
                latency_cycles: self.latencies[index],
            };
            if records.instructions > 0 {
                totals.all += &records;
                totals.categories.insert(category.name(), records);
                let stall = records.stall_cycles - self.stalls_elsewhere[index];
                let (cause, cycles) = match category {
                    Category::Immed => (UNNAMED_WAIT.into(), stall),
                    Category::Context => ("trap or context switch".into(), stall + self.in_handler),
                    _ => (format!("stall: {}", category.name()), stall),
                };
                causes.insert(cause, cycles);
            }
        }
        causes.insert("issue".into(), self.issue);
        causes.insert("idle: wave end".into(), self.ending);
        causes.insert("idle".into(), self.wave_cycles - causes.values().sum::<Cycles>());
        causes.retain(|_, cycles| *cycles != 0);
        Totals { causes, ..totals }
    }
}

impl AddAssign<&Self> for Causes {
    fn add_assign(&mut self, other: &Self) {
        self.waves += other.waves;
        self.waves_with_instructions += other.waves_with_instructions;
        self.wave_cycles += other.wave_cycles;
        self.ending += other.ending;
        self.in_handler += other.in_handler;
        self.issue += other.issue;
        for index in 0..Category::ALL.len() {
            self.instructions[index] += other.instructions[index];
            self.stalls[index] += other.stalls[index];
            self.latencies[index] += other.latencies[index];
            self.stalls_elsewhere[index] += other.stalls_elsewhere[index];
        }
        other.explained.iter().for_each(|&(cause, cycles)| self.charge(cause, cycles));
    }
}
