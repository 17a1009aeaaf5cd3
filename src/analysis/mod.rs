//! Works out why waves took the time that they did. Each analysis streams, and serves both the
//! timeline and the summary.

mod barriers;
mod extents;
mod loops;
pub(crate) mod markers;
mod pipe;
#[cfg(test)]
mod tests;
mod waits;

use self::barriers::Barriers;
pub(crate) use self::barriers::LastArrival;
pub(crate) use self::extents::{Extent, Extents};
use self::loops::Nest;
pub(crate) use self::loops::{Edge, LoopEdge, Pass};
use self::pipe::Pipe;
pub(crate) use self::pipe::{PipeUse, traced_pipe_cycles};
use self::waits::InFlight;
pub(crate) use self::waits::{Link, Load};
use crate::isa::{Counter, Line, PipeTime, Program, Role};
use crate::sqtt::{Batch, Category, Cycles, Family, Instruction, Location, Run, Then};
use crate::trace::Facts;

/// What the analyses found in one batch. Indices are those of [`Batch::instructions`].
#[derive(Default)]
pub(crate) struct Findings {
    /// In the order of the waits.
    pub links: Vec<Link>,
    /// The same, for loads that came before the selected time.
    pub links_from_before: Vec<Link>,
    /// By [`Location::slot_index`]: a bit for each counter that its [`Batch::in_progress`] released from.
    pub released_before: Vec<u16>,
    /// Memory instructions of this batch that a wait of a later one may release.
    pub in_flight: Vec<(Counter, Load)>,
    pub last_arrivals: Vec<LastArrival>,
    /// In order of time for each SIMD, as are the loops. Both trail the instructions by a batch or so.
    pub pipe: Vec<PipeUse>,
    pub loops: Vec<LoopEdge>,
    /// Instructions that may have held the pipe for an unknown time, by [`Launch::dispatch`](crate::sqtt::Launch).
    pub untimed: Vec<Option<u32>>,
}

impl Findings {
    fn clear(&mut self) {
        let Self {
            links,
            links_from_before,
            released_before: _,
            in_flight,
            last_arrivals,
            pipe,
            loops,
            untimed,
        } = self;
        links.clear();
        links_from_before.clear();
        in_flight.clear();
        last_arrivals.clear();
        pipe.clear();
        loops.clear();
        untimed.clear();
    }
}

/// Follows the traced waves of one stream.
#[derive(Default)]
pub(crate) struct Analysis {
    /// By [`Location::slot_index`].
    waves: Vec<WaveState>,
    pipes: [Pipe; 4],
    barriers: Barriers,
    findings: Findings,
    /// The instructions of all earlier batches.
    seen: u64,
    /// Those that came before the selected time.
    seen_before: u64,
}

#[derive(Default)]
struct WaveState {
    in_flight: InFlight,
    nest: Nest,
}

impl Analysis {
    /// Takes the next batch of a [`Reader`](crate::trace::Reader).
    pub fn add(&mut self, batch: &Batch, program: &Program, facts: &Facts) -> &Findings {
        self.findings.clear();
        if !program.lines.is_empty() {
            self.waves.resize_with(Location::SLOTS, WaveState::default);
            self.findings.released_before.resize(Location::SLOTS, 0);
            for run in &batch.lead_in.runs {
                self.lead_in(run, &batch.lead_in.instructions[run.instructions.clone()], program);
            }
            batch.runs.iter().for_each(|run| self.add_named(batch, run, program, facts.family));
            self.barriers.settle(facts, &mut self.findings.last_arrivals);
        } else if facts.family >= Family::Gfx12 {
            for run in &batch.runs {
                for matrix in batch.instructions_of(run).iter().filter(|instruction| instruction.matrix) {
                    self.pipes[usize::from(run.wave.location.simd & 3)].issue(run, matrix, PipeTime::Traced);
                }
            }
        }
        for pipe in &mut self.pipes {
            pipe.settle(batch.settled, batch.clock, &mut self.findings);
        }
        self.seen += batch.instructions.len() as u64;
        &self.findings
    }

    /// Waits in the selected time can be for loads from before it.
    fn lead_in(&mut self, run: &Run, instructions: &[Instruction], program: &Program) {
        let slot = run.wave.location.slot_index();
        let (in_flight, released) =
            (&mut self.waves[slot].in_flight, &mut self.findings.released_before[slot]);
        if run.first {
            in_flight.clear();
        }
        for instruction in instructions {
            (*released, self.seen_before) = (0, self.seen_before + 1);
            let Some(line) = instruction.line else {
                if instruction.category != Category::Context {
                    in_flight.clear();
                }
                continue;
            };
            match &program[line].role {
                Role::Wait(limits) => {
                    in_flight.release(limits, |counter, _| *released |= 1 << counter as u16)
                }
                &Role::Memory { counters, in_order } if !program[line].is_skipped(instruction.category) => {
                    let load = Load {
                        line,
                        issue: instruction.issue(),
                        number: self.seen_before,
                        is_selected: false,
                    };
                    counters.into_iter().flatten().for_each(|counter| in_flight.add(counter, in_order, load));
                }
                _ => {}
            }
        }
    }

    fn add_named(&mut self, batch: &Batch, run: &Run, program: &Program, family: Family) {
        let location = run.wave.location;
        let WaveState { in_flight, nest } = &mut self.waves[location.slot_index()];
        let pipe = &mut self.pipes[usize::from(location.simd & 3)];
        match batch.in_progress(run) {
            Some(instruction) => nest.resume(run, instruction, program, pipe),
            None if run.first => in_flight.clear(),
            None => {}
        }
        let first_position = nest.position.wrapping_sub(run.instructions.start as u32);
        for (index, instruction) in run.instructions.clone().zip(batch.instructions_of(run)) {
            nest.position = first_position.wrapping_add(index as u32);
            let Some(id) = instruction.line else {
                if instruction.category != Category::Context {
                    in_flight.clear();
                    nest.leave_all(run, instruction.time, true, pipe);
                }
                if let Some(time) = pipe_time(instruction, None, family) {
                    pipe.issue(run, instruction, time);
                }
                continue;
            };
            let step = &program.steps[id.index()];
            if !nest.stays(step) {
                nest.follow(run, instruction, id, program, pipe);
            }
            if !step.has_role {
                continue;
            }
            let line = &program[id];
            if let Some(time) = pipe_time(instruction, Some(line), family) {
                pipe.issue(run, instruction, time);
                continue;
            }
            match &line.role {
                Role::Wait(limits) => in_flight.release(limits, |counter, load| {
                    let index_of_load = load.number.checked_sub(self.seen).map(|index| index as usize);
                    let Findings { links, links_from_before, .. } = &mut self.findings;
                    let links = if load.is_selected { links } else { links_from_before };
                    links.push(Link { location, counter, load, index_of_load, wait: index });
                }),
                _ if line.is_skipped(instruction.category) => {}
                &Role::Memory { counters, in_order } => {
                    let load = Load {
                        line: id,
                        issue: instruction.issue(),
                        number: self.seen + index as u64,
                        is_selected: true,
                    };
                    counters.into_iter().flatten().for_each(|counter| in_flight.add(counter, in_order, load));
                }
                // Only gfx9 traces every SIMD that a workgroup runs on.
                Role::Barrier if family == Family::Gfx9 && is_wait(instruction) => {
                    self.barriers.add(&run.wave, index, instruction);
                }
                _ => {}
            }
        }
        nest.position = first_position.wrapping_add(run.instructions.end as u32);
        match run.end() {
            Some(end) => {
                nest.leave_all(run, end, run.wave.clipped || matches!(run.then, Then::CutOff { .. }), pipe)
            }
            None => self.findings.in_flight.extend(in_flight.since(self.seen)),
        }
    }

    /// The number that the first instruction of the next batch will have.
    pub fn next_number(&self) -> u64 {
        self.seen
    }
}

/// How long the instruction holds the matrix pipe, if it may do so at all.
#[inline]
pub(crate) fn pipe_time(instruction: &Instruction, line: Option<&Line>, family: Family) -> Option<PipeTime> {
    match line {
        Some(line) => match line.role {
            Role::Matrix(time) if !line.is_skipped(instruction.category) => Some(time),
            _ => None,
        },
        None if instruction.matrix && family >= Family::Gfx12 => Some(PipeTime::Traced),
        // Only the code tells gfx11's matrix instructions from its other vector ones.
        None => (instruction.matrix || family == Family::Gfx11 && instruction.category == Category::Valu)
            .then_some(PipeTime::Unknown),
    }
}

/// Whether the instruction is itself a wait, so that its stall is no news.
#[inline]
pub(crate) fn is_wait(instruction: &Instruction) -> bool {
    instruction.category == Category::Immed
}

/// `part` as a percentage of `whole`, rounded.
pub(crate) fn percent(part: Cycles, whole: Cycles) -> i64 {
    (200 * part + whole) / (2 * whole).max(1)
}
