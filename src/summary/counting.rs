//! Goes through the batches of a stream, and adds them and their findings to the tallies.

use std::borrow::Cow;

use super::hidden::{Charge, Overlap, Unit};
use super::tally::{Release, Tallies, Tally};
use crate::analysis::{Analysis, Extent, Extents, Link, is_wait, pipe_time, traced_pipe_cycles};
use crate::isa::{PipeTime, Program};
use crate::sqtt::{Batch, Category, Cycles, Family, Instruction, LineId, Location, Record, Run, Then};
use crate::trace::Facts;
use crate::{Result, Stream, Trace};

/// How long one silent wave may hold up the hidden latency of the others. It bounds memory, and is
/// longer than the findings about the matrix pipe can trail.
const PATIENCE: Cycles = 1 << 19;

pub(super) fn count(trace: &Trace, stream: &Stream) -> Result<(Tallies, Facts)> {
    let mut counting = Counting::new(trace.code_of(stream).is_some(), stream.window.end);
    let facts =
        trace.read_stream(stream, |batch, reader| counting.add(batch, reader.program(), reader.facts()))?;
    Ok((counting.tallies, facts))
}

/// How far the wave in a slot has been counted.
#[derive(Clone, Copy, Default)]
struct Slot {
    has_begun: bool,
    /// Its cycles up to here have a cause.
    floor: Cycles,
    /// The limit of its last run.
    resident_until: Cycles,
    /// As in [`Cost::add`](super::cost::Cost::add).
    busy_until: Cycles,
    /// The end of its last instruction, unless it has ended itself.
    previous_end: Option<Cycles>,
}

impl Slot {
    /// Counts the run's wave, and tells whether it has had an instruction yet.
    ///
    /// An engine that records no instructions still has waves. Their time must not dilute the others'.
    #[inline]
    fn admit(&mut self, batch: &Batch, run: &Run, tally: &mut Tally) -> bool {
        if run.first {
            tally.causes.waves += 1;
            self.has_begun = false;
        }
        let in_progress = batch.in_progress(run);
        if !self.has_begun && (!run.instructions.is_empty() || in_progress.is_some()) {
            let begin = run.wave.begin;
            let floor = in_progress.map_or(begin, |instruction| tally.add_in_progress(instruction));
            *self = Self {
                has_begun: true,
                floor,
                resident_until: begin,
                busy_until: floor,
                previous_end: Some(floor),
            };
            tally.causes.waves_with_instructions += 1;
        }
        self.has_begun
    }

    #[inline]
    fn add_residence(&mut self, run: &Run, tally: &mut Tally, settled: Cycles) {
        let stretch = self.resident_until..run.limit().max(self.resident_until);
        self.resident_until = stretch.end;
        tally.residence[usize::from(run.wave.location.simd & 3)].add(stretch, settled);
    }
}

/// One stream while it is read.
struct Counting {
    has_code: bool,
    /// The end of the selected time.
    until: Cycles,
    tallies: Tallies,
    /// By [`Location::slot_index`].
    slots: [Slot; Location::SLOTS],
    analysis: Analysis,
    /// By SIMD.
    overlaps: [Overlap; 4],
    /// [`Batch::settled`] of the batch before.
    settled: Cycles,
}

impl Counting {
    fn new(has_code: bool, until: Cycles) -> Self {
        Self {
            has_code,
            until,
            tallies: Tallies::default(),
            slots: [Slot::default(); Location::SLOTS],
            analysis: Analysis::default(),
            overlaps: Default::default(),
            settled: 0,
        }
    }

    fn add(&mut self, batch: &Batch, program: &Program, facts: &Facts) {
        if self.has_code {
            self.add_named(batch, program, facts);
        } else {
            self.add_bare(batch, facts);
        }
        self.settled = batch.settled;
    }

    /// Without code, the matrix pipe's time is known only where the trace has it.
    fn add_bare(&mut self, batch: &Batch, facts: &Facts) {
        for run in &batch.runs {
            let slot = &mut self.slots[run.wave.location.slot_index()];
            let (tally, mut pipe_cycles) = (self.tallies.at(run.wave.launch.dispatch), 0);
            if !slot.admit(batch, run, tally) {
                continue;
            }
            if facts.family >= Family::Gfx12 {
                slot.add_residence(run, tally, self.settled);
                tally.add_run(batch, run, &mut slot.floor, self.until, |_, instruction, _| {
                    pipe_cycles += Cycles::from(instruction.matrix) * traced_pipe_cycles(instruction);
                });
                tally.pipe_cycles += pipe_cycles;
            } else {
                tally.add_run(batch, run, &mut slot.floor, self.until, |_, _, _| {});
            }
        }
    }

    fn add_named(&mut self, batch: &Batch, program: &Program, facts: &Facts) {
        let findings = self.analysis.add(batch, program, facts);
        self.tallies.add_findings(findings);
        let mut links = Cow::from(&findings.links);
        if !findings.links_from_before.is_empty() {
            links.to_mut().extend(&findings.links_from_before);
            links.to_mut().sort_by_key(|link| link.wait);
        }
        let mut links = &links[..];
        for run in &batch.runs {
            let slot = &mut self.slots[run.wave.location.slot_index()];
            let tally = self.tallies.at(run.wave.launch.dispatch);
            if !slot.admit(batch, run, tally) {
                continue;
            }
            slot.add_residence(run, tally, self.settled);
            if let Some(instruction) = batch.in_progress(run)
                && let Some(line) = instruction.line
            {
                let released = findings.released_before[run.wave.location.slot_index()];
                tally.causes.explain(instruction, Extent::whole(instruction), &program[line].role, released);
            }
            let mut wave = NamedWave {
                program,
                family: facts.family,
                dispatch: run.wave.launch.dispatch,
                overlap: &mut self.overlaps[usize::from(run.wave.location.simd & 3)],
                busy_until: slot.busy_until,
                previous_end: slot.previous_end.unwrap_or(run.wave.begin),
            };
            let mut index = run.instructions.start;
            tally.add_run(batch, run, &mut slot.floor, self.until, |tally, instruction, extent| {
                let own = links.iter().take_while(|link| link.wait == index).count();
                wave.add(tally, instruction, extent, links.split_off(..own).unwrap_or_default());
                index += 1;
            });
            slot.busy_until = wave.busy_until;
            slot.previous_end = run.end().is_none().then_some(wave.previous_end);
        }

        for held in &findings.pipe {
            self.overlaps[usize::from(held.simd & 3)].work(Unit::Matrix, held.start, held.end - held.start);
        }
        for record in &batch.records {
            if let Record::OtherSimd(other) = record {
                self.overlaps[usize::from(other.traced.simd & 3)].work(
                    Unit::Memory,
                    other.time,
                    other.cycles,
                );
            }
        }
        let settled = batch.settled.max(batch.clock - PATIENCE);
        for (overlap, slots) in self.overlaps.iter_mut().zip(self.slots.chunks(Location::SLOTS / 4)) {
            let oldest = slots.iter().filter_map(|slot| slot.previous_end).fold(batch.settled, Cycles::min);
            overlap.settle(settled, oldest, |charge, hidden| {
                self.tallies.at(charge.dispatch).line(charge.line).hidden += &hidden;
            });
        }
    }
}

/// From gfx10 on, the time from a wave's last token to its end comes as its `s_endpgm`.
fn is_ending(instruction: &Instruction) -> bool {
    instruction.inferred && instruction.category == Category::Message
}

impl Tally {
    /// Counts the cycles of a [`Batch::in_progress`], and gives its end.
    #[cold]
    fn add_in_progress(&mut self, instruction: &Instruction) -> Cycles {
        self.causes.wave_cycles += instruction.duration;
        if is_ending(instruction) {
            self.causes.ending += instruction.duration;
        } else {
            self.causes.add_in_progress(instruction);
        }
        instruction.end()
    }

    /// Counts what needs no code, and visits each instruction. `floor` is that of the run's [`Slot`].
    #[inline(always)]
    fn add_run(
        &mut self,
        batch: &Batch,
        run: &Run,
        floor: &mut Cycles,
        until: Cycles,
        mut visit: impl FnMut(&mut Self, &Instruction, Extent),
    ) {
        let mut extents = Extents::new(run, *floor);
        let (from, mut last_start) = (extents.floor, extents.floor);
        extents.for_each(
            batch.instructions_of(run),
            #[inline(always)]
            |instruction, extent| {
                last_start = extent.start;
                self.causes.add(instruction, extent);
                visit(self, instruction, extent);
            },
        );
        if batch.instructions_of(run).last().is_some_and(is_ending) {
            self.causes.end_instead_of_issue(extents.floor - last_start);
        }
        *floor = extents.floor.max(run.end().unwrap_or(from));
        self.causes.wave_cycles += *floor - from;
        match run.then {
            Then::More(_) => {}
            Then::End(_) => {
                self.incomplete_waves += u64::from(run.wave.start_missed);
                self.causes.ending +=
                    if run.wave.clipped && *floor >= until { 0 } else { *floor - extents.floor };
            }
            Then::CutOff { .. } => self.incomplete_waves += 1,
        }
    }
}

/// A wave of a stream that has code, during one run.
struct NamedWave<'a> {
    program: &'a Program,
    family: Family,
    dispatch: Option<u32>,
    overlap: &'a mut Overlap,
    busy_until: Cycles,
    previous_end: Cycles,
}

impl NamedWave<'_> {
    #[inline]
    fn add(&mut self, tally: &mut Tally, instruction: &Instruction, extent: Extent, links: &[Link]) {
        let matters = |line: &LineId| self.program.steps[line.index()].has_role || is_wait(instruction);
        let line = instruction.line.filter(matters).map(|line| &self.program[line]);
        let is_plain = instruction.line.is_some() && line.is_none();
        let pipe_time = if is_plain { None } else { pipe_time(instruction, line, self.family) };
        tally.has_untimed |= pipe_time == Some(PipeTime::Unknown);
        let is_matrix = pipe_time.is_some() && (line.is_some() || instruction.matrix);
        let (role, unit) = (line.map(|line| &line.role), Unit::of(instruction.category, is_matrix));
        let (issue, cycles) = (instruction.issue(), instruction.duration - instruction.stall);
        if unit == Some(Unit::Matrix) {
            self.overlap.work(Unit::Valu, issue, cycles * 3 / 4);
        }
        // A matrix instruction that can be timed comes with the findings.
        if let Some(unit) = unit.filter(|&unit| unit != Unit::Matrix || pipe_time == Some(PipeTime::Unknown))
        {
            self.overlap.work(unit, issue, cycles);
        }

        let previous_end = std::mem::replace(&mut self.previous_end, instruction.end());
        if instruction.line.is_none() && instruction.category == Category::Context {
            return;
        }
        tally.line(instruction.line).cost.add(instruction, &mut self.busy_until);
        self.overlap.charge(Charge::new(self.dispatch, unit, previous_end, instruction));
        let Some(line) = instruction.line else { return };
        if let Some(role) = role.filter(|_| extent.issue > extent.start) {
            let released = links.iter().map(|link| 1 << link.counter as u16).sum();
            tally.causes.explain(instruction, extent, role, released);
        }
        for &Link { counter, load, .. } in links {
            let cycles = instruction.end() - load.issue;
            tally.releases.at(line).add(Release { counter, load: load.line, hits: 1, cycles });
        }
    }
}
