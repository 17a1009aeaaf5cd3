//! What is learnt about a stream as a whole while it is read.

use std::sync::Arc;

use super::placement::{realtime_hz, ticks_between};
use crate::isa::Misfit;
use crate::sqtt::{
    Batch, Change, Cycles, Damage, Dispatch, EventKind, Family, Location, Occupancy, RealtimeSample, Record,
    Settings, Then,
};

const SLOTS_OF_A_SIMD: usize = Location::SLOTS / 4;

/// A dispatch, and what its waves did on one engine.
#[derive(Clone, Debug)]
pub(crate) struct Launched {
    pub dispatch: Dispatch,
    /// The number that the profiler gave it.
    pub number: u64,
    pub kernel: Option<Arc<str>>,
    pub selected: bool,
    /// The last end of its waves, or the launch if it had none.
    pub end: Cycles,
    /// Its waves on all CUs.
    pub waves: u64,
    /// The sum of their lifetimes.
    pub wave_cycles: Cycles,
    /// A bit for each [`Location::cu_index`] that ran one.
    pub cus: u32,
}

#[derive(Clone, Copy, Debug)]
enum Slot {
    Unseen,
    Vacant,
    Taken { since: Cycles, dispatch: Option<u32> },
}

#[derive(Clone, Debug)]
pub(crate) struct Facts {
    pub family: Family,
    pub settings: Settings,
    /// How far the stream has been read.
    pub clock: Cycles,
    /// By [`Dispatch::index`], selected or not.
    pub dispatches: Vec<Launched>,
    /// The waves of all CUs.
    pub waves: u64,
    /// The slots whose wave was there before the trace began.
    pub resident_at_start: Vec<Location>,
    /// The waves of all CUs that have no end.
    pub unended_waves: u64,
    /// Of the traced waves, before selection: all, those with no end, and their instructions.
    pub traced_waves: u64,
    pub cut_off_waves: u64,
    pub traced_instructions: u64,
    /// Some of those instructions are of a wave whose start the trace lacks.
    pub missed_a_start: bool,
    /// A bit for each [`Location::slot_index`] that had a traced wave.
    pub traced_slots: u128,
    /// Selected instructions, and those of them that have no line although there is code.
    pub instructions: u64,
    pub unnamed: u64,
    pub first_misfit: Option<Misfit>,
    pub losses: u64,
    pub first_damage: Option<Damage>,
    pub damaged_bytes: usize,
    /// How long tracing held up the shaders.
    pub trace_stall_cycles: Cycles,
    stalled_since: Option<Cycles>,
    /// The first and the last.
    realtime: Option<[RealtimeSample; 2]>,
    /// By [`Location::index`], until the end: a capture can have thousands of streams.
    slots: Vec<Slot>,
    /// From then on: a bit for each SIMD that ran a wave.
    busy_simds: u128,
}

impl Facts {
    pub(super) fn new(family: Family) -> Self {
        Self {
            family,
            settings: Settings::default(),
            clock: 0,
            dispatches: Vec::new(),
            waves: 0,
            resident_at_start: Vec::new(),
            unended_waves: 0,
            traced_waves: 0,
            cut_off_waves: 0,
            traced_instructions: 0,
            missed_a_start: false,
            traced_slots: 0,
            instructions: 0,
            unnamed: 0,
            first_misfit: None,
            losses: 0,
            first_damage: None,
            damaged_bytes: 0,
            trace_stall_cycles: 0,
            stalled_since: None,
            realtime: None,
            slots: Vec::new(),
            busy_simds: 0,
        }
    }

    /// The dispatch of a wave, if the trace has it.
    #[inline]
    pub fn launched(&self, dispatch: Option<u32>) -> Option<&Launched> {
        self.dispatches.get(dispatch? as usize)
    }

    /// Whether some of it was lost or damaged.
    pub fn has_gaps(&self) -> bool {
        self.losses > 0 || self.first_damage.is_some()
    }

    /// The mean shader clock between the first and the last realtime sample.
    pub fn clock_mhz(&self) -> Option<f64> {
        let [first, last] = self.realtime?;
        self.mhz_between(first, last)
    }

    pub fn mhz_between(&self, from: RealtimeSample, to: RealtimeSample) -> Option<f64> {
        let ticks = ticks_between(self.family, from.ticks, to.ticks);
        let ticks_per_us = realtime_hz(self.settings.realtime_hz) as f64 / 1e6;
        (ticks > 0 && to.time > from.time).then(|| (to.time - from.time) as f64 * ticks_per_us / ticks as f64)
    }

    /// The CUs and SIMDs that ran a wave.
    pub(super) fn busy_simds(&self) -> impl Iterator<Item = Location> {
        let simds = (0..u128::BITS as usize).filter(|simd| self.busy_simds >> simd & 1 == 1);
        simds.map(|simd| Location::of_index(simd * SLOTS_OF_A_SIMD))
    }

    /// Takes in a batch. `describe` gives a dispatch's number, its kernel and whether it is selected.
    pub(super) fn add(
        &mut self,
        batch: &Batch,
        mut describe: impl FnMut(&Dispatch) -> (u64, Option<Arc<str>>, bool),
    ) {
        (self.settings, self.clock) = (batch.settings, batch.clock);
        for record in &batch.records {
            match record {
                Record::Occupancy(occupancy) => self.occupancy(occupancy),
                Record::Dispatch(dispatch) => {
                    let (number, kernel, selected) = describe(dispatch);
                    let (dispatch, end) = (Dispatch::clone(dispatch), dispatch.time);
                    let launched = Launched {
                        dispatch,
                        number,
                        kernel,
                        selected,
                        end,
                        waves: 0,
                        wave_cycles: 0,
                        cus: 0,
                    };
                    self.dispatches.push(launched);
                }
                Record::Event(event) => match event.kind {
                    EventKind::PacketLoss => self.losses += 1,
                    EventKind::TraceStallBegin => _ = self.stalled_since.get_or_insert(event.time),
                    EventKind::TraceStallEnd => {
                        self.trace_stall_cycles +=
                            self.stalled_since.take().map_or(0, |since| event.time - since);
                    }
                    _ => {}
                },
                Record::Realtime(sample) => self.realtime.get_or_insert([*sample; 2])[1] = *sample,
                Record::Damage(damage) => {
                    self.first_damage.get_or_insert(*damage);
                    self.damaged_bytes += damage.bytes;
                }
                _ => {}
            }
        }
        self.traced_instructions += batch.instructions.len() as u64;
        for run in &batch.runs {
            self.traced_waves += u64::from(run.first);
            self.cut_off_waves += u64::from(matches!(run.then, Then::CutOff { .. }));
            self.missed_a_start |= run.wave.start_missed && !run.instructions.is_empty();
            self.traced_slots |= 1 << run.wave.location.slot_index();
        }
    }

    #[inline]
    fn occupancy(&mut self, &Occupancy { time, change, location, launch }: &Occupancy) {
        if self.slots.len() <= location.index() {
            self.slots.resize(location.index() + 1, Slot::Unseen);
        }
        let now = if change.occupies() {
            Slot::Taken { since: time, dispatch: launch.dispatch }
        } else {
            Slot::Vacant
        };
        match std::mem::replace(&mut self.slots[location.index()], now) {
            Slot::Taken { since, dispatch } => self.lived(dispatch, since, time),
            // After a loss, the start may be among the lost tokens.
            Slot::Unseen if change == Change::MissedStart && !self.has_gaps() => {
                self.resident_at_start.push(location);
            }
            _ => {}
        }
        if matches!(change, Change::Start | Change::MissedStart) {
            self.waves += 1;
            if let Some(launched) = launch.dispatch.and_then(|index| self.dispatches.get_mut(index as usize))
            {
                launched.waves += 1;
                launched.cus |= 1 << location.cu_index();
            }
        }
    }

    #[inline]
    fn lived(&mut self, dispatch: Option<u32>, since: Cycles, until: Cycles) {
        if let Some(launched) = dispatch.and_then(|index| self.dispatches.get_mut(index as usize)) {
            launched.end = launched.end.max(until);
            launched.wave_cycles = launched.wave_cycles.saturating_add((until - since).max(0));
        }
    }

    /// Ends the waves that are still resident. `whole` says that the stream was read to its end.
    pub(super) fn finish(&mut self, whole: bool) {
        for (index, slot) in std::mem::take(&mut self.slots).into_iter().enumerate() {
            self.busy_simds |= u128::from(!matches!(slot, Slot::Unseen)) << (index / SLOTS_OF_A_SIMD);
            if let Slot::Taken { since, dispatch } = slot {
                self.lived(dispatch, since, self.clock);
                self.unended_waves += u64::from(whole && dispatch.is_some());
            }
        }
    }
}
