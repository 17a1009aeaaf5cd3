//! Runs the waves of one CU or WGP, turn by turn.

use std::ops::Range;

use super::scalar::Scalars;
use super::step::{Counter, Gate, Operation, Report, Step, last_number};
use super::wave::Log;
use super::{Engine, Run};
use crate::encoder::{Category, Cycles, Family, Location, Stream};

const SIMDS: u8 = 4;
/// Cycles from a wave's start to its first instruction, and from its `s_endpgm` to its end.
const START_UP: Range<Cycles> = 60..140;
const WIND_DOWN: Range<Cycles> = 40..120;
/// Cycles until a slot gets its next workgroup.
const RELAUNCH: Range<Cycles> = 200..400;
/// Cycles to fetch the target of a jump.
const FETCH: Cycles = 20;
/// Cycles from an indirect jump to the token with its target.
const NEW_PC_DELAY: Cycles = 12;
/// Cycles from the last arrival at a barrier to its release.
const BARRIER_RELEASE: Cycles = 8;
/// Stops a program that never ends before it fills the memory.
const LONGEST_RUN: Cycles = 5_000_000;

/// Something that takes one instruction at a time. All but the last two exist once for each SIMD.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Unit {
    Scalar,
    Vector,
    Matrix,
    Sequencer,
    Lds,
    Memory,
}

struct Resident {
    log: Log,
    scalars: Scalars,
    step: usize,
    /// When it got to that step.
    reached: Cycles,
    stalled_since: Option<Cycles>,
    /// The memory accesses on their way, with the times at which they complete.
    in_flight: Vec<(Counter, Cycles)>,
    /// How many barriers it has arrived at.
    barriers: u32,
}

/// The waves with one slot number, which form a workgroup.
#[derive(Default)]
struct Group {
    rounds: u32,
    running: u8,
    /// When the slot is free for the next round.
    free_at: Cycles,
    arrivals: u32,
    released_at: Cycles,
}

/// The waves of a SIMD that share a mask token in this turn.
#[derive(Default)]
struct Masks {
    ready: Vec<Location>,
    waited: Vec<Location>,
}

pub struct ComputeUnit<'a> {
    engine: &'a Engine,
    steps: &'a [Step<'a>],
    cu: u8,
    rng: fastrand::Rng,
    stream: &'a mut Stream,
    run: &'a mut Run,
    family: Family,
    /// The cycles between two turns of a SIMD.
    turn: Cycles,
    now: Cycles,
    groups: Vec<Group>,
    /// By SIMD and unit; the shared units are those of SIMD 0.
    free_at: [[Cycles; 6]; SIMDS as usize],
    counts: [u16; 8],
}

impl<'a> ComputeUnit<'a> {
    pub fn new(
        engine: &'a Engine,
        steps: &'a [Step<'a>],
        cu: u8,
        rng: fastrand::Rng,
        stream: &'a mut Stream,
        run: &'a mut Run,
    ) -> Self {
        let family = engine.header.family;
        // The dispatcher deals workgroups out to the CUs in turn.
        let first_start =
            |slot: u8| 400 + 32 * (Cycles::from(slot) * Cycles::from(engine.cus) + Cycles::from(cu));
        let group = |slot| Group { free_at: engine.launch + first_start(slot), ..Group::default() };
        Self {
            engine,
            steps,
            cu,
            rng,
            stream,
            run,
            family,
            turn: if family == Family::Gfx9 { 4 } else { 1 },
            now: engine.launch,
            groups: (0..engine.slots).map(group).collect(),
            free_at: Default::default(),
            counts: [0; 8],
        }
    }

    pub fn run(mut self) {
        // Oldest first, which is also their priority.
        let mut simds: [Vec<Resident>; SIMDS as usize] = Default::default();
        while self.groups.iter().any(|group| group.running > 0 || group.rounds < self.engine.rounds)
            || self.is_busy()
            || self.counts != [0; 8]
        {
            assert!(self.now < self.engine.launch + LONGEST_RUN, "the program does not end");
            self.launch(&mut simds);
            // The SIMDs take turns in having the first claim on the shared units.
            for simd in 0..simds.len() {
                let mut masks = Masks::default();
                let waves = &mut simds[(simd + (self.now / self.turn) as usize) % SIMDS as usize];
                for wave in waves.extract_if(.., |wave| self.advance(wave, &mut masks)).collect::<Vec<_>>() {
                    self.retire(wave);
                }
                self.stream.at(self.now).waits_end(&masks.waited).ready(&masks.ready);
            }
            self.count();
        }
    }

    fn launch(&mut self, simds: &mut [Vec<Resident>]) {
        for slot in 0..self.engine.slots {
            let group = &mut self.groups[usize::from(slot)];
            let pause = if group.rounds == 0 { 0 } else { self.rng.i64(RELAUNCH) };
            if group.running > 0 || group.rounds == self.engine.rounds || self.now < group.free_at + pause {
                continue;
            }
            *group = Group { rounds: group.rounds + 1, running: SIMDS, ..Group::default() };
            for (simd, waves) in (0..).zip(&mut *simds) {
                let (location, begin) =
                    (Location::new(self.cu, simd, slot), self.now + 4 * Cycles::from(simd));
                match self.family {
                    Family::Gfx9 | Family::Mi400 => {
                        self.stream.at(begin).wave_start_in_group(location, slot % 8)
                    }
                    _ => self.stream.at(begin).wave_start(location),
                };
                waves.push(Resident {
                    log: Log::new(self.family, location, begin, self.steps[0].line.address),
                    scalars: Scalars::new(),
                    step: 0,
                    reached: begin + self.draw(START_UP),
                    stalled_since: None,
                    in_flight: Vec::new(),
                    barriers: 0,
                });
            }
        }
    }

    fn retire(&mut self, wave: Resident) {
        let end = self.now + self.draw(WIND_DOWN);
        let wave = wave.log.finish(self.steps[wave.step].line.address, end);
        self.stream.at(end).wave_end(wave.location);
        let group = &mut self.groups[usize::from(wave.location.slot)];
        group.running -= 1;
        group.free_at = group.free_at.max(end);
        self.run.stays.push((wave.location, wave.begin, end));
        if self.engine.header.traces(wave.location) {
            self.run.waves.push(wave);
        }
    }

    /// Gives the wave its turn, and tells whether that was its last.
    fn advance(&mut self, wave: &mut Resident, masks: &mut Masks) -> bool {
        let step = &self.steps[wave.step];
        if self.now < wave.reached || !self.is_open(&step.gate, wave) {
            return false;
        }
        let target = wave.scalars.target(step.line);
        let Some(cycles) = self.take(step, target.is_some(), wave, masks) else { return false };
        wave.reached = self.now + cycles;
        wave.scalars.execute(step.line, &self.engine.arguments);
        self.write_shader_data(step, wave);
        if step.arrives_at_barrier {
            let group = &mut self.groups[usize::from(wave.log.wave.location.slot)];
            wave.barriers += 1;
            group.arrivals += 1;
            if group.arrivals.is_multiple_of(SIMDS.into()) {
                group.released_at = self.now + BARRIER_RELEASE;
            }
        }
        match target {
            Some(address) => self.jump(step, address, wave),
            None if step.line.mnemonic() == "s_endpgm" => return true,
            None => wave.step += 1,
        }
        false
    }

    fn is_open(&self, gate: &Gate, wave: &mut Resident) -> bool {
        match gate {
            Gate::Open => true,
            Gate::Turns(turns) => self.now >= wave.reached + turns * self.turn,
            Gate::Counters(limits) => {
                wave.in_flight.retain(|&(_, done)| done > self.now);
                let count = |counter| wave.in_flight.iter().filter(|access| access.0 == counter).count();
                limits.iter().all(|&(counter, limit)| count(counter) <= limit)
            }
            Gate::Barrier => {
                let group = &self.groups[usize::from(wave.log.wave.location.slot)];
                group.arrivals >= wave.barriers * u32::from(SIMDS) && self.now >= group.released_at
            }
        }
    }

    /// Takes a step and returns the cycles until the next, unless the wave has to stall.
    fn take(&mut self, step: &Step, jumps: bool, wave: &mut Resident, masks: &mut Masks) -> Option<Cycles> {
        let (location, address) = (wave.log.wave.location, step.line.address);
        let traced = self.engine.header.traces(location);
        // From gfx10 on, a vector instruction with no active lanes is skipped and looks like a wait.
        let skipped = self.family != Family::Gfx9
            && !wave.scalars.has_active_lanes()
            && !step.line.text.starts_with("s_");
        match if skipped { Report::Immediate } else { step.report } {
            Report::Nothing => {}
            Report::Immediate => {
                wave.log.wait_ends(address, self.now);
                masks.waited.extend(traced.then_some(location));
            }
            // Real captures with this setting have waits with a token and waits without.
            Report::Barrier if self.engine.header.no_barrier_wait && self.rng.bool() => {
                wave.log.wave.unreported_waits.push((wave.log.wave.instructions.len(), address));
            }
            Report::Barrier => {
                wave.log.barrier_token(address, self.now);
                if traced {
                    self.stream.at(self.now).barrier(location);
                }
            }
            Report::Issue(operation) => return self.issue(operation, address, wave, masks),
            Report::Branch => return self.issue(Operation::branch(self.family, jumps), address, wave, masks),
        }
        Some(self.turn)
    }

    fn issue(
        &mut self,
        operation: Operation,
        address: u64,
        wave: &mut Resident,
        masks: &mut Masks,
    ) -> Option<Cycles> {
        let (now, location) = (self.now, wave.log.wave.location);
        let scale_cycles = Cycles::from(operation.scaled);
        let is_matrix = operation.matrix_cycles > 0;
        // A wave goes on while its matrix instruction runs.
        let cycles = if is_matrix { self.turn + scale_cycles } else { operation.cycles };
        let (unit, owner) = match operation.category {
            Category::Salu | Category::Smem => (Unit::Scalar, location.simd),
            Category::Valu => (Unit::Vector, location.simd),
            Category::Lds => (Unit::Lds, 0),
            Category::Vmem | Category::Flat => (Unit::Memory, 0),
            _ => (Unit::Sequencer, location.simd),
        };
        let free_at = &mut self.free_at[usize::from(owner)];
        if now < free_at[unit as usize] || is_matrix && now < free_at[Unit::Matrix as usize] {
            if wave.stalled_since.is_none() {
                wave.stalled_since = Some(now);
                wave.log.stall_begins(now);
                masks.ready.extend(self.engine.header.traces(location).then_some(location));
            }
            return None;
        }
        free_at[unit as usize] = now + cycles;
        if is_matrix {
            free_at[Unit::Matrix as usize] = now + scale_cycles + operation.matrix_cycles;
        }
        let time = wave.stalled_since.take().unwrap_or(now);
        wave.log.issue(address, operation.category, time, now, operation.cycles + scale_cycles);
        if let Some(counter) = operation.counter {
            let latency = self.draw(match operation.category {
                Category::Lds => 56..88,
                Category::Smem => 140..260,
                _ => 700..1100,
            });
            // Accesses complete in the order of their issue.
            let earlier = wave.in_flight.iter().filter(|access| access.0 == counter).map(|access| access.1);
            wave.in_flight.push((counter, earlier.fold(now + latency, Cycles::max)));
        }
        self.write_issue(operation, location);
        self.count_issue(operation);
        Some(cycles)
    }

    fn write_issue(&mut self, operation: Operation, wave: Location) {
        let header = &self.engine.header;
        let stream = self.stream.at(self.now);
        if header.traces(wave) {
            match operation.opcode {
                None => stream.valu(wave),
                Some(kind) if self.family == Family::Gfx9 => {
                    stream.issue_lasting(wave, kind, operation.cycles)
                }
                Some(opcode) if operation.scaled => {
                    stream.scale_load(wave).at(self.now + 1).issue(wave, opcode)
                }
                Some(opcode) => stream.issue(wave, opcode),
            };
        } else if self.family >= Family::Gfx11 && header.traces(Location { simd: wave.simd ^ 1, ..wave }) {
            // The traced SIMD's partner shows when it uses the paths that they share.
            let one_cycle_opcode = match operation.category {
                Category::Lds => 80,
                Category::Vmem if self.family == Family::Gfx11 => 90,
                Category::Vmem => 188,
                _ => return,
            };
            stream.issue(wave, one_cycle_opcode + operation.cycles as u16 - 1);
        }
    }

    fn write_shader_data(&mut self, step: &Step, wave: &Resident) {
        if self.cu > 1 || !step.line.text.starts_with("s_ttracedata") {
            return;
        }
        let location = wave.log.wave.location;
        let immediate = step.line.mnemonic().ends_with("_imm");
        let value = if immediate { last_number(step.line) } else { wave.scalars.m0() };
        match immediate {
            true => self.stream.at(self.now).short_shader_data(location, value as u8),
            false => self.stream.at(self.now).shader_data(location, value),
        };
        self.run.shader_data.push((self.now, location, value));
    }

    fn jump(&mut self, from: &Step, address: u64, wave: &mut Resident) {
        wave.step = self.steps.partition_point(|step| step.line.address < address);
        assert_eq!(self.steps[wave.step].line.address, address, "{} leads to no instruction", from.line.text);
        wave.reached += FETCH;
        if !matches!(from.report, Report::Branch) {
            let wave = &mut wave.log.wave;
            wave.anchors.push((wave.instructions.len(), address));
            if self.engine.header.traces(wave.location) {
                self.stream
                    .at(self.now + NEW_PC_DELAY)
                    .new_pc(wave.location, self.engine.load_address + address);
            }
        }
    }

    fn is_busy(&self) -> bool {
        self.groups.iter().any(|group| group.running > 0 || group.rounds > 0 && self.now < group.free_at)
    }

    /// The `SQ_ACTIVE_INST` counters count turns, not cycles.
    fn count_issue(&mut self, operation: Operation) {
        if self.engine.counter_interval.is_some() {
            let counter = match operation.category {
                Category::Valu => 2,
                Category::Lds => 3,
                Category::Vmem => 4,
                Category::Flat => 5,
                Category::Salu | Category::Smem => 6,
                _ => 7,
            };
            self.counts[counter] += (operation.cycles / self.turn) as u16;
        }
    }

    /// Ends the turn, with a counter sample if one is due. An idle CU sends none.
    fn count(&mut self) {
        let busy_pipes = self.free_at.iter().filter(|units| self.now < units[Unit::Matrix as usize]).count();
        let busy = self.is_busy();
        self.now += self.turn;
        let Some(interval) = self.engine.counter_interval else { return };
        self.counts[0] += u16::from(busy) * self.turn as u16;
        self.counts[1] += busy_pipes as u16 * self.turn as u16;
        if self.now % interval == 0 && self.counts != [0; 8] {
            let counts = std::mem::take(&mut self.counts);
            for (bank, &four) in (0..).zip(counts.as_chunks().0) {
                self.stream.at(self.now).counters(self.cu, bank, four);
            }
            self.run.counters.push((self.now, self.cu, counts));
        }
    }

    /// A random time within `range` that is a whole number of turns.
    fn draw(&mut self, range: Range<Cycles>) -> Cycles {
        self.rng.i64(range) / self.turn * self.turn
    }
}
