//! What is counted for each dispatch. The tallies of several engines add up.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use super::causes::Causes;
use super::cost::Cost;
use super::cover::Cover;
use super::hidden::Hidden;
use super::per_line::PerLine;
use crate::analysis::{Edge, Findings, Pass};
use crate::isa::Counter;
use crate::sqtt::{Cycles, LineId};

/// What the traced waves of one dispatch did.
#[derive(Default)]
pub(super) struct Tally {
    pub causes: Causes,
    pub incomplete_waves: u64,
    pub lines: PerLine<LineTally>,
    /// Of the instructions that have no line, in streams that have code.
    pub unnamed: LineTally,
    /// By the line of the wait.
    pub releases: PerLine<Releases>,
    /// By the index in [`Program::loops`](crate::isa::Program::loops).
    pub loops: BTreeMap<usize, LoopTally>,
    pub pipe_cycles: Cycles,
    /// Some of its matrix instructions held the pipe for an unknown time.
    pub has_untimed: bool,
    /// When each SIMD had one of its waves. It is followed only where the pipe's time can be known.
    pub residence: [Cover; 4],
    /// [`Self::simd_cycles`] of the tallies that were added to it.
    other_simd_cycles: Cycles,
}

impl Tally {
    #[inline]
    pub fn line(&mut self, line: Option<LineId>) -> &mut LineTally {
        match line {
            Some(line) => self.lines.at(line),
            None => &mut self.unnamed,
        }
    }

    /// For how long SIMDs had one of its waves.
    pub fn simd_cycles(&self) -> Cycles {
        self.other_simd_cycles + self.residence.iter().map(Cover::cycles).sum::<Cycles>()
    }
}

#[derive(Default)]
pub(super) struct LineTally {
    pub cost: Cost,
    pub hidden: Hidden,
}

/// What one wait released.
#[derive(Default)]
pub(super) struct Releases(pub Vec<Release>);

#[derive(Clone, Copy)]
pub(super) struct Release {
    pub counter: Counter,
    pub load: LineId,
    pub hits: u64,
    /// The sum of the times from the load's issue to the wait's end.
    pub cycles: Cycles,
}

#[derive(Default)]
pub(super) struct LoopTally {
    pub entries: u64,
    pub iterations: u64,
    pub cycles: Cycles,
    pub pipe_cycles: Cycles,
    pub has_untimed: bool,
    /// The rest is of the passes that are seen from start to end.
    pub whole_passes: i64,
    pub whole_cycles: Cycles,
    pub whole_instructions: i64,
    pub slowest: Cycles,
}

impl LoopTally {
    fn add_pass(&mut self, pass: Pass) {
        if !pass.is_partial {
            self.whole_passes += 1;
            self.whole_cycles += pass.cycles;
            self.whole_instructions += i64::from(pass.instructions);
            self.slowest = self.slowest.max(pass.cycles);
        }
    }
}

/// First the waves of no known dispatch, then by [`Dispatch::index`](crate::sqtt::Dispatch::index).
#[derive(Default)]
pub(super) struct Tallies(Vec<Tally>);

impl Tallies {
    pub fn get(&self, dispatch: Option<u32>) -> Option<&Tally> {
        self.0.get(Self::position(dispatch))
    }

    #[inline]
    pub fn at(&mut self, dispatch: Option<u32>) -> &mut Tally {
        if Self::position(dispatch) >= self.0.len() {
            self.grow(Self::position(dispatch) + 1);
        }
        &mut self.0[Self::position(dispatch)]
    }

    #[cold]
    fn grow(&mut self, length: usize) {
        self.0.resize_with(length.max(self.0.len()), Tally::default);
    }

    fn position(dispatch: Option<u32>) -> usize {
        dispatch.map_or(0, |index| index as usize + 1)
    }

    pub fn add_findings(&mut self, findings: &Findings) {
        findings.pipe.iter().for_each(|it| self.at(it.dispatch).pipe_cycles += it.end - it.start);
        findings.untimed.iter().for_each(|&dispatch| self.at(dispatch).has_untimed = true);
        for edge in &findings.loops {
            let tally = self.at(edge.dispatch).loops.entry(edge.index).or_default();
            match edge.edge {
                Edge::Enter => {}
                Edge::Repeat(pass) => tally.add_pass(pass),
                Edge::Leave { last, whole, iterations, began_earlier } => {
                    tally.add_pass(last);
                    *tally += &LoopTally {
                        entries: u64::from(!began_earlier),
                        iterations: iterations - u64::from(began_earlier),
                        cycles: whole.cycles,
                        pipe_cycles: whole.pipe_cycles.unwrap_or(0),
                        has_untimed: whole.pipe_cycles.is_none(),
                        ..LoopTally::default()
                    }
                }
            }
        }
    }
}

impl Releases {
    pub fn add(&mut self, new: Release) {
        match self.0.iter_mut().find(|known| (known.counter, known.load) == (new.counter, new.load)) {
            Some(known) => (known.hits, known.cycles) = (known.hits + new.hits, known.cycles + new.cycles),
            None => self.0.push(new),
        }
    }
}

impl AddAssign<&Self> for Releases {
    fn add_assign(&mut self, other: &Self) {
        other.0.iter().for_each(|&release| self.add(release));
    }
}

impl AddAssign<&Self> for LineTally {
    fn add_assign(&mut self, other: &Self) {
        self.cost += &other.cost;
        self.hidden += &other.hidden;
    }
}

impl AddAssign<&Self> for LoopTally {
    fn add_assign(&mut self, other: &Self) {
        self.entries += other.entries;
        self.iterations += other.iterations;
        self.cycles += other.cycles;
        self.whole_passes += other.whole_passes;
        self.whole_cycles += other.whole_cycles;
        self.whole_instructions += other.whole_instructions;
        self.slowest = self.slowest.max(other.slowest);
        self.pipe_cycles += other.pipe_cycles;
        self.has_untimed |= other.has_untimed;
    }
}

impl AddAssign<&Self> for Tallies {
    fn add_assign(&mut self, other: &Self) {
        self.grow(other.0.len());
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            own.causes += &other.causes;
            own.incomplete_waves += other.incomplete_waves;
            own.lines += &other.lines;
            own.unnamed += &other.unnamed;
            own.releases += &other.releases;
            other.loops.iter().for_each(|(&index, tally)| *own.loops.entry(index).or_default() += tally);
            own.pipe_cycles += other.pipe_cycles;
            own.has_untimed |= other.has_untimed;
            own.other_simd_cycles += other.simd_cycles();
        }
    }
}
