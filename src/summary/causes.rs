//! Gives each cycle of a wave's life exactly one cause.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use super::{InstructionTotals, Totals};
use crate::analysis::{Extent, is_wait};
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
    /// `released` has a bit for each counter that this execution released something from.
    fn of(instruction: &Instruction, role: &Role, released: u16) -> Option<Self> {
        match role {
            Role::Wait(limits) => {
                let bit = |counter: Counter| 1 << counter as u16;
                let named = Counter::ALL.into_iter().filter(|&counter| limits[counter as usize].is_some());
                let named: u16 = named.map(bit).sum();
                // A counter with nothing in flight cannot have held the wave.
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
    /// The stalled cycles that belong to another instruction.
    stalls_elsewhere: ByCategory,
    /// Those that have a [`Cause`].
    stalls_explained: ByCategory,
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

    /// Takes the cycles of an instruction that began before the selected time, but does not count it.
    pub fn add_in_progress(&mut self, instruction: &Instruction) {
        self.add_unusual(&Instruction { stall: 0, ..*instruction }, Extent::whole(instruction));
    }

    /// From gfx10 on, the time from a wave's last token to its end comes as its `s_endpgm`.
    pub fn end_instead_of_issue(&mut self, cycles: Cycles) {
        self.issue -= cycles;
        self.ending += cycles;
    }

    /// Moves the stall of an instruction that was added to the cause that its `role` gives.
    pub fn explain(&mut self, instruction: &Instruction, extent: Extent, role: &Role, released: u16) {
        if let Some(cause) = Cause::of(instruction, role, released) {
            self.stalls_explained[instruction.category as usize] += extent.issue - extent.start;
            self.charge(cause, extent.issue - extent.start);
        }
    }

    fn charge(&mut self, cause: Cause, cycles: Cycles) {
        match self.explained.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, sum)) => *sum += cycles,
            None => self.explained.push((cause, cycles)),
        }
    }

    /// Without `by_code`, the causes are those that the trace alone gives.
    pub fn totals(&self, by_code: bool) -> Totals {
        let mut totals = Totals {
            waves: self.waves,
            waves_with_instructions: self.waves_with_instructions,
            wave_cycles: self.wave_cycles,
            ..Totals::default()
        };
        let explained = self.explained.iter().filter(|_| by_code);
        let mut causes = BTreeMap::from_iter(explained.map(|&(it, cycles)| (it.name(), cycles)));
        for (index, category) in Category::ALL.into_iter().enumerate() {
            let records = InstructionTotals {
                instructions: self.instructions[index] as u64,
                stall_cycles: self.stalls[index],
                latency_cycles: self.latencies[index],
            };
            if records.instructions > 0 {
                totals.all += &records;
                totals.categories.insert(category.name(), records);
            }
            let explained = if by_code { self.stalls_explained[index] } else { 0 };
            let in_handler = if category == Category::Context { self.in_handler } else { 0 };
            let cycles = records.stall_cycles - self.stalls_elsewhere[index] - explained + in_handler;
            if cycles != 0 {
                let cause = match category {
                    Category::Immed => UNNAMED_WAIT.into(),
                    Category::Context => "trap or context switch".into(),
                    _ => ["stall: ", category.name()].concat(),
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
            self.stalls_explained[index] += other.stalls_explained[index];
        }
        other.explained.iter().for_each(|&(cause, cycles)| self.charge(cause, cycles));
    }
}
