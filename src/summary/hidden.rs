//! Works out how many of an instruction's cycles did not matter, because its SIMD did other work.
//!
//! Instructions come wave by wave, so each waits here until all the work that can overlap it is known.

use std::collections::VecDeque;
use std::ops::{AddAssign, Range};

use crate::sqtt::{Category, Cycles, Instruction, LineId};

/// Older history is thinned out. Only a wave that is silent for all that time needs it.
const MOST_READINGS: usize = 1 << 16;

/// A kind of work. The earlier ones rank higher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unit {
    Matrix,
    Valu,
    Memory,
    Scalar,
}

impl Unit {
    pub fn of(category: Category, is_matrix: bool) -> Option<Self> {
        match category {
            Category::Valu if is_matrix => Some(Self::Matrix),
            Category::Valu => Some(Self::Valu),
            Category::Vmem | Category::Flat | Category::Lds => Some(Self::Memory),
            Category::Salu | Category::Smem => Some(Self::Scalar),
            _ => None,
        }
    }
}

/// The sets of units whose busy time is counted, with a bit for each [`Unit`]: first each alone, then
/// the highest two, three and four together.
const SETS: [u8; 7] = [0b0001, 0b0010, 0b0100, 0b1000, 0b0011, 0b0111, 0b1111];

/// An instruction, and the cycles that it is charged with.
#[derive(Clone, Copy, Debug)]
pub(super) struct Charge {
    pub line: Option<LineId>,
    pub dispatch: Option<u32>,
    unit: Option<Unit>,
    /// Where its idle part, its stall and its issue start, and where it ends.
    times: [Cycles; 4],
}

impl Charge {
    pub fn new(
        dispatch: Option<u32>,
        unit: Option<Unit>,
        previous_end: Cycles,
        instruction: &Instruction,
    ) -> Self {
        let (time, issue) = (instruction.time, instruction.issue());
        Self {
            line: instruction.line,
            dispatch,
            unit,
            times: [previous_end.min(time), time, issue, instruction.end().max(issue)],
        }
    }
}

/// The hidden cycles of an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Hidden {
    pub idle: Cycles,
    pub latency: Cycles,
}

impl AddAssign<&Self> for Hidden {
    fn add_assign(&mut self, other: &Self) {
        self.idle += other.idle;
        self.latency += other.latency;
    }
}

/// How long each of [`SETS`] has been busy up to some time.
#[derive(Clone, Copy, Default)]
struct Reading {
    time: Cycles,
    /// The units that work from then on.
    working: u8,
    busy: [Cycles; SETS.len()],
}

impl Reading {
    #[inline]
    fn busy_at(&self, set: usize, time: Cycles) -> Cycles {
        self.busy[set] + Cycles::from(self.working & SETS[set] != 0) * (time - self.time).max(0)
    }
}

/// The work of one unit. What overlaps is queued, so that lengths add up.
#[derive(Default)]
struct Queue {
    /// Starts and lengths, in any order.
    unsorted: Vec<(Cycles, Cycles)>,
    busy: VecDeque<Range<Cycles>>,
}

impl Queue {
    fn settle(&mut self, settled: Cycles) {
        self.unsorted.sort_by_key(|&(start, _)| start);
        let count = self.unsorted.partition_point(|&(start, _)| start < settled);
        for (start, cycles) in self.unsorted.drain(..count) {
            match self.busy.back_mut() {
                Some(last) if start <= last.end => last.end += cycles,
                _ => self.busy.push_back(start..start + cycles),
            }
        }
    }

    /// Whether the unit works at `now`, and until when that stays so. `now` never falls.
    fn state_at(&mut self, now: Cycles) -> (bool, Cycles) {
        while let Some(next) = self.busy.front() {
            if next.end > now {
                return if next.start <= now { (true, next.end) } else { (false, next.start) };
            }
            self.busy.pop_front();
        }
        (false, Cycles::MAX)
    }
}

/// Follows the work of one SIMD.
#[derive(Default)]
pub(super) struct Overlap {
    /// By [`Unit`].
    queues: [Queue; 4],
    /// One for each change in the units that work, up to `settled`.
    history: Vec<Reading>,
    settled: Cycles,
    charges: Vec<Charge>,
    /// [`Self::backlog`] after the last time of settling.
    left_over: usize,
}

impl Overlap {
    #[inline]
    pub fn work(&mut self, unit: Unit, start: Cycles, cycles: Cycles) {
        if cycles > 0 {
            self.queues[unit as usize].unsorted.push((start, cycles));
        }
    }

    #[inline]
    pub fn charge(&mut self, charge: Charge) {
        self.charges.push(charge);
    }

    fn backlog(&self) -> usize {
        self.charges.len() + self.queues.iter().map(|queue| queue.unsorted.len()).sum::<usize>()
    }

    /// Visits the charges that end by `settled`, before which no later work starts. No later charge
    /// starts before `oldest`.
    pub fn settle(&mut self, settled: Cycles, oldest: Cycles, mut visit: impl FnMut(&Charge, Hidden)) {
        // Going through a long backlog for every batch would take quadratic time.
        if self.backlog() <= 2 * self.left_over && settled != Cycles::MAX {
            return;
        }
        self.extend_history(settled);
        let (history, mut near, mut oldest) = (&self.history, 0, oldest.min(settled));
        self.charges.retain(|charge| {
            let is_final = charge.times[3] <= settled;
            if is_final {
                visit(charge, hide(charge, charge.times.map(|time| reading_at(history, time, &mut near))));
            } else {
                oldest = oldest.min(charge.times[0]);
            }
            !is_final
        });
        self.forget(oldest);
        self.left_over = self.backlog();
    }

    fn extend_history(&mut self, settled: Cycles) {
        self.queues.iter_mut().for_each(|queue| queue.settle(settled));
        if self.history.is_empty() {
            self.history.push(Reading::default());
        }
        while self.settled < settled {
            let (time, mut working, mut until) = (self.settled, 0, settled);
            for (unit, queue) in self.queues.iter_mut().enumerate() {
                let (works, change) = queue.state_at(time);
                (working, until) = (working | u8::from(works) << unit, until.min(change));
            }
            if let Some(last) = self.history.last().filter(|last| last.working != working) {
                let busy = std::array::from_fn(|set| last.busy_at(set, time));
                self.history.push(Reading { time, working, busy });
            }
            self.settled = until;
        }
    }

    fn forget(&mut self, oldest: Cycles) {
        let needed = self.history.partition_point(|reading| reading.time <= oldest).saturating_sub(1);
        self.history.drain(..needed);
        while self.history.len() > MOST_READINGS {
            let (old, mut index) = (self.history.len() - MOST_READINGS / 2, 0);
            self.history.retain(|_| {
                index += 1;
                index > old || index % 2 == 1
            });
        }
    }
}

/// The last reading at or before `time`. `near` is the index of the one that was found last.
#[inline]
fn reading_at<'a>(history: &'a [Reading], time: Cycles, near: &mut usize) -> &'a Reading {
    let is_last = |&index: &usize| history.get(index + 1).is_none_or(|next| next.time > time);
    let close = (*near..*near + 8).find(is_last).filter(|&index| history[index].time <= time);
    *near = close.unwrap_or_else(|| history.partition_point(|it| it.time <= time).saturating_sub(1));
    &history[*near]
}

/// Of two candidates, takes the one that hides more, and the first on a tie.
fn hide(&Charge { unit, times, .. }: &Charge, readings: [&Reading; 4]) -> Hidden {
    let up_to = |last: usize, set: usize| {
        let between = |from: usize, to: usize| {
            let busy = readings[to].busy_at(set, times[to]) - readings[from].busy_at(set, times[from]);
            // Thinned history can overshoot.
            busy.clamp(0, times[to] - times[from])
        };
        Hidden { idle: between(0, 1), latency: between(1, last) }
    };
    // An instruction's own unit is busy with it while it issues.
    let own = |unit: Unit| up_to(2, unit as usize);
    let highest = |units: usize| up_to(3, if units == 1 { 0 } else { units + 2 });
    let [first, second] = match unit {
        Some(Unit::Matrix) => [own(Unit::Matrix), own(Unit::Valu)],
        Some(Unit::Valu) => [highest(1), own(Unit::Valu)],
        Some(Unit::Memory) => [own(Unit::Memory), highest(2)],
        Some(Unit::Scalar) => [own(Unit::Scalar), highest(3)],
        None => return highest(4),
    };
    if second.idle + second.latency > first.idle + first.latency { second } else { first }
}

#[cfg(test)]
mod tests {
    use super::Unit::*;
    use super::*;

    fn charge(unit: Option<Unit>, times: [Cycles; 4]) -> Charge {
        Charge { line: None, dispatch: None, unit, times }
    }

    /// Of an instruction that is idle from 10, stalls from 20 and issues from 30 to 34.
    fn hidden(unit: Option<Unit>, work: &[(Unit, Cycles, Cycles)]) -> (Cycles, Cycles) {
        let (mut overlap, mut found) = (Overlap::default(), Vec::new());
        work.iter().for_each(|&(unit, start, cycles)| overlap.work(unit, start, cycles));
        overlap.charge(charge(unit, [10, 20, 30, 34]));
        overlap.settle(Cycles::MAX, Cycles::MAX, |_, hidden| found.push((hidden.idle, hidden.latency)));
        assert_eq!(found.len(), 1);
        found[0]
    }

    #[test]
    fn any_work_hides_a_wait_and_overlapping_units_count_once() {
        assert_eq!(hidden(None, &[]), (0, 0));
        assert_eq!(hidden(None, &[(Scalar, 8, 4), (Matrix, 22, 4), (Memory, 24, 4), (Valu, 33, 4)]), (2, 7));
    }

    #[test]
    fn the_work_of_one_unit_queues_up() {
        assert_eq!(hidden(None, &[(Valu, 19, 4), (Valu, 18, 4), (Valu, 19, 4)]), (2, 10));
    }

    #[test]
    fn only_higher_units_hide_an_issue_and_lower_ones_hide_nothing() {
        let all_along = |unit| hidden(Some(Memory), &[(unit, 0, 100)]);
        assert_eq!([Matrix, Valu, Memory, Scalar].map(all_along), [(10, 14), (10, 14), (10, 10), (0, 0)]);
        let all_along = |unit| hidden(Some(Matrix), &[(unit, 0, 100)]);
        assert_eq!([Matrix, Valu, Memory, Scalar].map(all_along), [(10, 10), (10, 10), (0, 0), (0, 0)]);
    }

    #[test]
    fn candidates_do_not_add_up_and_ties_have_a_winner() {
        assert_eq!(hidden(Some(Valu), &[(Valu, 10, 5), (Matrix, 20, 4)]), (5, 0));
        assert_eq!(hidden(Some(Valu), &[(Valu, 10, 4), (Matrix, 20, 4)]), (0, 4));
        assert_eq!(hidden(Some(Scalar), &[(Scalar, 10, 4), (Matrix, 20, 4)]), (4, 0));
    }

    #[test]
    fn a_very_long_wait_is_measured_in_bounded_memory() {
        let (mut overlap, mut found, end) = (Overlap::default(), Hidden::default(), 4_000_000);
        for batch in (0..end).step_by(10_000) {
            (batch..batch + 10_000).step_by(10).for_each(|start| overlap.work(Valu, start, 4));
            overlap.settle(batch + 10_000, 1002, |_, _| {});
            assert!(overlap.history.len() <= MOST_READINGS && overlap.backlog() == 0);
        }
        overlap.charge(charge(None, [1002, 1002, end, end]));
        overlap.settle(Cycles::MAX, Cycles::MAX, |_, hidden| found = hidden);
        assert_eq!(found, Hidden { idle: 0, latency: (end - 1000) / 10 * 4 - 2 });
    }
}
