//! The decoder for gfx9: Vega, MI200, MI300 and MI350.

mod realtime;
mod slot;
mod token;

pub(super) use token::raw_tokens;

use super::bits::{Reader, bit, bits};
use super::damage::{Look, end_of_noise};
use super::engine::Engine;
use super::registers::{Registers, USERDATA_2, USERDATA_3};
use super::{
    Change, CounterGaps, CounterSample, Cycles, Event, EventKind, Family, Launch, Location, Options, Queue,
    Reached, RealtimeSample, Record, ShaderData,
};
use crate::Chip;
use realtime::RealtimePackets;
use slot::{Mode, Shared, Slot};
use token::{Kind, STEP, Token, Tokens, misc, place, traced};

pub(super) struct Stream<'a> {
    tokens: Tokens<'a>,
    /// Sixteen to a SIMD, so that any token's slot field is in range.
    slots: [Slot; 64],
    shared: Shared,
    realtime: RealtimePackets,
    counter_gaps: CounterGaps,
}

impl<'a> Stream<'a> {
    pub fn open(reader: Reader<'a>, options: &Options) -> (Self, Engine) {
        let header = reader.padded(0) as u64;
        // Older profilers write generation 4 whatever the chip is.
        let lds_unit = match (options.chip, bits(13, 15).of(header)) {
            (Some(Chip::GFX950), _) | (None, 6) => Some(1280),
            (Some(_), _) | (None, 5) => Some(512),
            (None, _) => None,
        };
        let mut registers = Registers::new(Family::Gfx9, options.chip, lds_unit);
        // The field has a fifth bit, but only tinygrad sets it: with the low bit of the engine's number.
        registers.settings.traced_cu = options.traced_cu.unwrap_or(bits(20, 23).byte(header));
        let stream = Self {
            tokens: Tokens::new(reader),
            slots: std::array::from_fn(|_| Slot::default()),
            shared: Shared { phase: 15, seen_replay: false },
            realtime: RealtimePackets::default(),
            counter_gaps: CounterGaps::default(),
        };
        (stream, Engine::new(registers, options))
    }

    pub fn read(&mut self, engine: &mut Engine, bytes: usize) -> Reached {
        let stop = self.tokens.offset.saturating_add(bytes);
        loop {
            if engine.traces_instructions {
                self.read_ordinary(stop);
            } else {
                self.tokens.skim(stop);
            }
            let (offset, clock) = (self.tokens.offset, self.tokens.clock);
            if offset >= stop {
                return Reached { offset, clock, end: false };
            }
            let Some(token) = self.tokens.next() else {
                return Reached { offset, clock, end: true };
            };
            if token.look() == Look::Impossible || std::mem::take(&mut self.tokens.bad_timestamp) {
                self.pass_damage(engine, offset);
            } else {
                self.apply(engine, token, self.tokens.clock);
            }
        }
    }

    /// Runs for as long as tokens are of the commonest types, and instructions are those of running waves.
    /// Naming the type in each arm lets the processor run ahead to the next token.
    #[inline(never)]
    fn read_ordinary(&mut self, stop: usize) {
        let mut tokens = self.tokens.until(stop);
        let mut next = tokens.peek();
        loop {
            let token = next;
            let slot = &mut self.slots[traced::SIMD_AND_SLOT.of(token) as usize];
            // Each arm first asks for the next token, so that a wrong guess at its type shows early.
            match token as usize & 15 {
                token::INSTRUCTION if slot.mode == Mode::Running => {
                    tokens.pass(token::INSTRUCTION, token);
                    let time = tokens.clock;
                    next = tokens.peek();
                    slot.executed(token, time, &mut self.shared);
                }
                token::ISSUE => {
                    tokens.pass(token::ISSUE, token);
                    let time = tokens.clock;
                    next = tokens.peek();
                    self.issue(token, time);
                }
                token::MISC => next = tokens.peek(),
                _ => break,
            }
        }
        (self.tokens.offset, self.tokens.clock) = (tokens.offset, tokens.clock);
    }

    fn pass_damage(&mut self, engine: &mut Engine, offset: usize) {
        let mut ahead = self.tokens;
        let noise = end_of_noise(std::iter::from_fn(|| Some((ahead.next_untimed()?.look(), ahead.offset))));
        self.tokens.offset = noise.unwrap_or(self.tokens.offset);
        engine.lossy = true;
        engine.damage(self.tokens.clock, offset, self.tokens.offset, noise.is_some());
    }

    fn apply(&mut self, engine: &mut Engine, Token { kind, bits: token }: Token, time: Cycles) {
        let location = Location {
            cu: place::CU.byte(token),
            simd: place::SIMD.byte(token),
            slot: place::SLOT.byte(token),
        };
        let on_target = engine.traces_instructions
            && location.cu == engine.registers.settings.traced_cu
            && !place::ARRAY.is_set(token);
        // Register tokens give compute queues the engine code 1, and wave starts give them 0.
        let queue = Queue { engine: (bits(7, 8).byte(token) + 1) % 2, pipe: bits(5, 6).byte(token) };
        match kind {
            Kind::Instruction => self.instruction(engine, token, time),
            Kind::Issue => self.issue(token, time),
            Kind::Misc => self.misc(engine, token, time),
            Kind::WaveStart => self.wave_start(engine, token, time, location, on_target),
            Kind::WaveEnd => self.wave_end(engine, time, location, on_target),
            Kind::NewPc => {
                let target = engine.jump_target(bits(16, 63).of(token) * 4);
                let slot = self.slot(traced::SIMD.of(token), traced::SLOT.of(token));
                if slot.mode == Mode::Running {
                    slot.open.jumped_to(target);
                }
            }
            Kind::Register if bit(15).is_set(token) => self.register(engine, token, time, queue),
            Kind::ComputeRegister => compute_register(engine, token, time, queue),
            Kind::ShaderData => {
                let value = bits(16, 47).of(token) as u32;
                let data = ShaderData { time, location, value, immediate: false, privileged: false };
                engine.batch.records.push(Record::ShaderData(data));
            }
            Kind::Counters if !place::ARRAY.is_set(token) => {
                let sample = CounterSample {
                    // The CUs report one after another.
                    time: time - STEP * Cycles::from(location.cu),
                    cu: location.cu,
                    bank: bits(10, 11).byte(token),
                    counts: [12, 25, 38, 51].map(|low| bits(low, low + 12).of(token) as u16),
                };
                let zeros = self.counter_gaps.before(&sample, engine.registers.settings.counter_interval);
                engine.batch.records.extend(zeros.into_iter().chain([sample]).map(Record::Counters));
            }
            Kind::Register | Kind::Counters | Kind::Timestamp | Kind::WaveAlloc | Kind::Event => {}
        }
    }

    #[inline(always)]
    fn slot(&mut self, simd: u64, slot: u64) -> &mut Slot {
        &mut self.slots[(simd << 4 | slot) as usize % 64]
    }

    #[inline(always)]
    fn issue(&mut self, token: u64, time: Cycles) {
        // Each slot has a code of two bits: 1 if it stalls, 2 if it issues, and 3 if it ends a wait.
        const LOW_BITS: u32 = 0x5_5555;
        let codes = (token >> 8) as u32;
        let (low, high) = (codes & LOW_BITS, codes >> 1 & LOW_BITS);
        let slots = &mut self.slots.as_chunks_mut().0[bits(5, 6).of(token) as usize];
        for_each_running(slots, high & !low, |slot| slot.issued(time));
        if low != 0 {
            for_each_running(slots, low & !high, |slot| slot.stalled(time));
            for_each_running(slots, low & high, |slot| slot.waited(time));
        }
    }

    fn instruction(&mut self, engine: &mut Engine, token: u64, time: Cycles) {
        let (simd, number) = (traced::SIMD.byte(token), traced::SLOT.byte(token));
        let slot = &mut self.slots[traced::SIMD_AND_SLOT.of(token) as usize];
        if slot.mode == Mode::Running {
            slot.executed(token, time, &mut self.shared);
        } else if slot.mode != Mode::Vacant {
            slot.executed_in_handler(token, time);
        } else if engine.traces_instructions {
            let location = Location { cu: engine.registers.settings.traced_cu, simd, slot: number };
            slot.start(engine.new_wave(location, time, None), engine.keeps_states);
        }
    }

    fn misc(&mut self, engine: &mut Engine, token: u64, time: Cycles) {
        let kind = match misc::KIND.of(token) {
            misc::PACKET_LOSS => {
                engine.lossy = true;
                EventKind::PacketLoss
            }
            misc::STALL_BEGIN => EventKind::TraceStallBegin,
            misc::STALL_END => EventKind::TraceStallEnd,
            misc::CONTEXT_SAVE => {
                self.live_slots().for_each(|slot| slot.mode = Mode::SaveRequested);
                EventKind::ContextSave
            }
            _ => return,
        };
        engine.event(kind, time);
    }

    fn wave_start(
        &mut self,
        engine: &mut Engine,
        token: u64,
        time: Cycles,
        location: Location,
        on_target: bool,
    ) {
        let queue = Queue { engine: bits(18, 19).byte(token), pipe: bits(16, 17).byte(token) };
        let launch = Launch { workgroup: Some(bits(29, 31).byte(token)), ..engine.registers.launch(queue) };
        if on_target {
            let slot = self.slot(location.simd.into(), location.slot.into());
            // More lanes than a wave has signal a save or a restore.
            if bits(22, 28).of(token) > 64 {
                return slot.switched(time);
            }
            if slot.mode == Mode::Vacant {
                slot.start(engine.new_wave(location, time, Some(launch)), engine.keeps_states);
            }
        }
        if engine.resident(location).replace(launch.into()).is_none() {
            engine.occupancy(time, Change::Start, location, launch);
        }
    }

    fn wave_end(&mut self, engine: &mut Engine, time: Cycles, location: Location, on_target: bool) {
        if on_target {
            let slot = self.slot(location.simd.into(), location.slot.into());
            match slot.mode {
                Mode::Running => slot.end(time, &mut engine.batch),
                Mode::Vacant => {
                    engine.vacate(location);
                    return;
                }
                _ => return,
            }
        }
        let resident = engine.vacate(location);
        if resident.is_none() {
            if engine.lossy {
                return;
            }
            engine.occupancy(0, Change::MissedStart, location, Launch::default());
        }
        engine.occupancy(time, Change::End, location, resident.unwrap_or_default().into());
    }

    fn register(&mut self, engine: &mut Engine, token: u64, time: Cycles, queue: Queue) {
        let word = bits(32, 63).of(token) as u32;
        let record = match bits(16, 31).of(token) {
            USERDATA_2 => engine.registers.announce(time, queue, word),
            USERDATA_3 if engine.registers.is_protocol(USERDATA_3, word) => {
                self.realtime.push(word).map(|ticks| Record::Realtime(RealtimeSample { time, ticks }))
            }
            _ => None,
        };
        engine.batch.records.extend(record);
    }

    fn live_slots(&mut self) -> impl Iterator<Item = &mut Slot> {
        self.slots.iter_mut().filter(|slot| slot.mode != Mode::Vacant)
    }

    /// Hands over what can no longer change, and gives the time up to which that is everything.
    pub fn release(&mut self, engine: &mut Engine, reached: Reached) -> Cycles {
        if reached.end {
            self.live_slots().for_each(|slot| slot.cut_off(&mut engine.batch));
            if let Some(interval) = engine.registers.settings.counter_interval {
                engine.batch.records.extend(self.counter_gaps.close(interval).map(Record::Counters));
            }
        }
        // A replay stretches an earlier instruction. Few traces have any, so most get by with a
        // short memory. One horizon for all waves also keeps those at a barrier in the same batch.
        let horizon = reached.clock - if self.shared.seen_replay { 1 << 20 } else { 1 << 11 };
        self.live_slots()
            .map(|slot| slot.release(horizon, &mut engine.batch))
            .fold(reached.clock, Cycles::min)
    }
}

/// Bit 2*n* of `chosen` stands for slot *n*.
#[inline(always)]
fn for_each_running(slots: &mut [Slot; 16], mut chosen: u32, apply: impl Fn(&mut Slot)) {
    while chosen != 0 {
        let slot = &mut slots[chosen.trailing_zeros() as usize / 2];
        if slot.mode == Mode::Running {
            apply(slot);
        }
        chosen &= chosen - 1;
    }
}

fn compute_register(engine: &mut Engine, token: u64, time: Cycles, queue: Queue) {
    const INITIATOR: u64 = 0x00;
    const EVENT_NUMBER: u64 = 0x7f;
    const PARTIAL_FLUSH: u64 = 7;
    let record = match (bits(9, 15).of(token), bits(16, 47).of(token)) {
        (INITIATOR, value) if value & 1 == 1 => engine.registers.dispatch(time, queue, value),
        (EVENT_NUMBER, PARTIAL_FLUSH) => {
            Record::Event(Event { queue: Some(queue), ..Event::new(EventKind::PartialFlush, time) })
        }
        (register, value) => return engine.registers.write_compute(queue, register, value as u32),
    };
    engine.batch.records.push(record);
}
