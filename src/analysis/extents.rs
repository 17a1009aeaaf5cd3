//! Lays a wave's instructions end to end, so that each cycle of its life belongs to at most one.

use crate::sqtt::{Cycles, Instruction, Run};

/// The cycles that an instruction has to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub start: Cycles,
    /// The end of its stall.
    pub issue: Cycles,
    pub end: Cycles,
}

impl Extent {
    /// That of an instruction which overlaps no other.
    pub fn whole(instruction: &Instruction) -> Self {
        Self { start: instruction.time, issue: instruction.issue(), end: instruction.end() }
    }
}

/// Cuts an instruction short where the next one starts. One that would start before its
/// predecessor starts with it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extents {
    /// Nothing starts before this: at first the wave's begin, then the last extent's end.
    pub floor: Cycles,
    /// The time of the instruction after the last.
    pub next: Cycles,
    /// The wave's end, if that is known.
    ceiling: Cycles,
}

impl Extents {
    /// `floor` is what the previous run in the same slot left.
    #[inline]
    pub fn new(run: &Run, floor: Cycles) -> Self {
        let floor = floor.max(run.wave.begin);
        Self { floor, next: run.limit(), ceiling: run.end().map_or(Cycles::MAX, |end| end.max(floor)) }
    }

    /// Visits the next `instructions` in order.
    #[inline(always)]
    pub fn for_each(&mut self, instructions: &[Instruction], mut visit: impl FnMut(&Instruction, Extent)) {
        let (Self { mut floor, next, ceiling }, mut rest) = (*self, instructions);
        while let Some(instruction) = rest.split_off_first() {
            let start = instruction.time.min(ceiling).max(floor);
            floor =
                instruction.end().min(rest.first().map_or(next, |after| after.time)).min(ceiling).max(start);
            visit(
                instruction,
                Extent { start, issue: instruction.issue().min(floor).max(start), end: floor },
            );
            if rest.first().is_some_and(|after| after.time < floor) {
                continue;
            }
            // Nearly all lose at most some cycles after their stall, and need no look at the one before.
            while let [instruction, after, ..] = rest {
                let (start, issue, end) =
                    (instruction.time, instruction.issue(), instruction.end().min(after.time));
                if issue > end || end > ceiling {
                    break;
                }
                (floor, rest) = (end, &rest[1..]);
                visit(instruction, Extent { start, issue, end });
            }
        }
        self.floor = floor;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sqtt::Category;

    #[test]
    fn instructions_never_overlap_or_outlast_the_wave() {
        let times = [(8, 0, 4), (20, 6, 10), (24, 0, 4), (22, 0, 8), (38, 1, 9), (45, 0, 1)];
        let instructions =
            times.map(|(time, stall, duration)| Instruction::new(Category::Valu, time, stall, duration));
        let mut found = Vec::new();
        Extents { floor: 10, next: 40, ceiling: 40 }
            .for_each(&instructions, |_, it| found.push((it.start, it.issue, it.end)));
        assert_eq!(
            found,
            [(10, 10, 12), (20, 24, 24), (24, 24, 24), (24, 24, 30), (38, 39, 40), (40, 40, 40)]
        );
    }
}
