//! Explains each `s_nop`, and finds waits that look too short.
//!
//! CDNA GPUs leave some dependencies between instructions to the program, which must put enough *wait states*
//! between the producer and the consumer: `s_nop N` gives N + 1, and any other instruction gives 1. The code
//! has to be right on its shortest path, so this looks at the control flow and not at the trace.

mod flow;
mod habit;
mod instruction;
mod pattern;
mod registers;
mod rule;
mod search;
mod table;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::ops::Range;

pub(crate) use habit::Habit;
pub(crate) use rule::Rule;

use self::flow::{Flow, Reached};
use self::pattern::Target;
use self::search::Found;
use self::table::MATRIX_REACH;
use super::Line;
use crate::Chip;
use crate::sqtt::LineId;

/// Why an `s_nop` is there. Consecutive ones are judged together, as a run, and differ only in `line`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Nop {
    pub line: LineId,
    /// The wait states that its run gives.
    pub given: u32,
    /// The wait states that would be lacking without the run. A soft rule never takes this above `given`.
    pub needed: u8,
    /// The hazard that needs the most.
    pub hazard: Option<Hazard>,
    /// If there is no hazard, the pattern that it is part of.
    pub habit: Option<Habit>,
    pub verdict: Verdict,
}

/// How a run of `s_nop` compares with what the rules ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Verdict {
    Exact,
    Longer,
    Shorter,
    NoKnownHazard,
}

impl Verdict {
    /// What users see.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Exact => "needed",
            Self::Longer => "longer than needed",
            Self::Shorter => "possibly too short",
            Self::NoKnownHazard => "no known hazard",
        }
    }
}

/// Two instructions that must be kept apart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Hazard {
    pub rule: Rule,
    pub producer: LineId,
    pub consumer: LineId,
    /// The registers that link them, such as `vcc` or `v[4:7]`.
    pub register: String,
}

/// A firm rule that some path does not meet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Shortfall {
    pub hazard: Hazard,
    /// The wait states that the rule asks for.
    pub needed: u8,
    /// The wait states on the shortest path.
    pub distance: u8,
}

/// Whether the hazards of `chip` are known.
pub(crate) fn has_rules(chip: Chip) -> bool {
    Target::of(chip).is_some()
}

/// Judges each `s_nop` of one function, in order. `first` is the index of its first line in the program.
///
/// Gives nothing for a chip other than gfx90a, gfx942 and gfx950.
pub(crate) fn explain_nops(chip: Chip, lines: &[Line], first: usize) -> Vec<Nop> {
    let Some(target) = Target::of(chip) else { return Vec::new() };
    let flow = Flow::new(lines, first);
    let mut nops = Vec::new();
    for run in flow.nop_runs() {
        let nop = judge(target, &flow, &run);
        nops.extend(run.map(|index| Nop { line: flow.id(index), ..nop.clone() }));
    }
    nops
}

fn judge(target: Target, flow: &Flow, run: &Range<usize>) -> Nop {
    let states = run.clone().map(|index| u32::from(flow.instruction(index).wait_states()));
    let given = states.fold(0, u32::saturating_add);
    let producers = flow.before(run.start, MATRIX_REACH);
    let reach = producers.iter().map(|producer| search::remaining_reach(flow, producer)).max();
    let consumers = flow.after(run.end - 1, reach.unwrap_or(0));

    let needs =
        |found: &Found| found.required().max(found.justified().min(given.try_into().unwrap_or(u8::MAX)));
    // Of those that need as much, prefer a firm rule, then a soft one that is met in full, then the nearest.
    let worst = search::spanning(target, flow, &producers, &consumers).into_iter().min_by_key(|found| {
        (Reverse(needs(found)), Reverse(found.required()), found.justified(), found.distance)
    });
    let needed = worst.as_ref().map_or(0, needs);
    let verdict = match u32::from(needed) {
        0 => Verdict::NoKnownHazard,
        needed if needed < given => Verdict::Longer,
        needed if needed > given => Verdict::Shorter,
        _ => Verdict::Exact,
    };
    let habit = if worst.is_none() { Habit::of(flow, run) } else { None };
    let hazard = worst.map(|found| found.hazard(flow));
    Nop { line: flow.id(run.start), given, needed, hazard, habit, verdict }
}

/// For each line of one function that comes too soon for a firm rule, the rule that it misses by most.
///
/// Takes the same arguments as [`explain_nops`], but has to parse every line.
pub(crate) fn shortfalls(chip: Chip, lines: &[Line], first: usize) -> Vec<Shortfall> {
    let Some(target) = Target::of(chip) else { return Vec::new() };
    let flow = Flow::new(lines, first);
    let shortfall = |index| {
        let producers = flow.before(index, MATRIX_REACH);
        let worst = search::spanning(target, &flow, &producers, &[Reached::neighbour(index)])
            .into_iter()
            .filter(|found| found.required() > 0)
            .min_by_key(|found| Reverse(found.required()))?;
        Some(Shortfall {
            hazard: worst.hazard(&flow),
            needed: worst.demand.required,
            distance: worst.distance,
        })
    };
    (0..lines.len()).filter_map(shortfall).collect()
}
