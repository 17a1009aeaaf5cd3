//! Applies tokens to the traced SIMD and to the engine around it, for gfx10 and later.

use std::hint::select_unpredictable;

use rustc_hash::FxHashMap;

use super::layout::{Kind, Layout, Place};
use super::opcode::{Action, Opcode, Opcodes, USES_RECENT_LIST};
use super::recent::{EMPTY, RecentWaves, Use};
use super::slot::Slot;
use super::token::{Stamp, Token, is_valu_issue};
use crate::sqtt::bits::{Field, bit, bits};
use crate::sqtt::engine::{Engine, Resident};
use crate::sqtt::registers::{USERDATA_2, USERDATA_3};
use crate::sqtt::{
    Change, Cycles, Event, EventKind, Family, Launch, Location, OtherSimd, Queue, RealtimeSample, Record,
    ShaderData,
};

pub struct Simd {
    pub slots: [Slot; 32],
    opcodes: Opcodes,
    header: u64,
    /// The traced SIMD, with slot 0.
    traced: Location,
    saved: FxHashMap<Location, Resident>,
    cluster: u8,
    cluster_ends: bool,
    /// The last sample, which the next may still be merged into.
    pub realtime: Option<RealtimeSample>,
}

impl Place {
    #[inline(always)]
    fn of(self, token: u64) -> Location {
        let cu = self.array.byte(token) << 7 | self.wgp.byte(token);
        Location { cu, simd: self.simd.byte(token), slot: self.slot.byte(token) }
    }
}

impl Simd {
    pub fn new(layout: &Layout) -> Self {
        Self {
            slots: std::array::from_fn(|_| Slot::default()),
            opcodes: Opcodes::new(layout, 0),
            header: 0,
            traced: Location::default(),
            saved: FxHashMap::default(),
            cluster: 0,
            cluster_ends: false,
            realtime: None,
        }
    }

    #[inline(always)]
    fn slot(&mut self, number: u8) -> &mut Slot {
        &mut self.slots[usize::from(number) % 32]
    }

    #[inline(always)]
    fn traces(&self, location: Location) -> bool {
        Location { slot: 0, ..location } == self.traced
    }

    /// The slot at `location`, if that is on the traced SIMD.
    #[inline(always)]
    fn traced_slot(&mut self, location: Location, engine: &Engine) -> Option<&mut Slot> {
        (self.traces(location) && engine.traces_instructions).then(|| self.slot(location.slot))
    }

    #[inline(always)]
    fn for_each_in_mask(&mut self, token: u64, mut apply: impl FnMut(&mut Slot)) {
        let mut mask = bits(8, 23).of(token);
        while mask != 0 {
            apply(self.slot(mask.trailing_zeros() as u8));
            mask &= mask - 1;
        }
    }

    /// The slot and the opcode of a VALU_ISSUE or an ISSUE. They can alternate at random, so there is
    /// no branch on which it is.
    #[inline(always)]
    fn operands(
        &self,
        layout: &Layout,
        recent: RecentWaves,
        Token { bits: token, kind, .. }: Token,
    ) -> (Use, Opcode) {
        let plain =
            if layout.family == Family::Mi400 { is_valu_issue(token) } else { kind == Kind::ValuIssue };
        let (number, slot) = (layout.issue_opcode.of(token) as usize, layout.issue_slot.byte(token));
        let used = if layout.family != Family::Mi400 {
            Use::unlisted(if plain { bits(7, 11).byte(token) } else { slot })
        } else if USES_RECENT_LIST.contains(&select_unpredictable(plain, 0, number)) {
            recent.named(slot)
        } else {
            select_unpredictable(plain, recent.selected(token), Use::unlisted(slot))
        };
        (used, *select_unpredictable(plain, &Opcode::PLAIN_VALU, &self.opcodes.0[number % 512]))
    }

    /// Applies a VALU_ISSUE or an ISSUE if it is an ordinary one, and says whether it was.
    #[inline(always)]
    pub fn try_issue(
        &mut self,
        layout: &Layout,
        traced: bool,
        recent: &mut RecentWaves,
        engine: &mut Engine,
        token: Token,
    ) -> bool {
        let (used, opcode) = self.operands(layout, *recent, token);
        // Without traced waves, the list serves only to show damage.
        let listing = traced || layout.family == Family::Mi400 && !recent.is_full();
        if listing && used.slot == EMPTY {
            return false;
        }
        let slot = self.slot(used.slot);
        if traced && opcode.action == Action::Issue && slot.is_ordinary(layout, token.time) {
            slot.push(opcode, token.time);
        } else if opcode.action == Action::OtherSimd {
            let (cycles, category) = (opcode.cycles.into(), opcode.category);
            let other = OtherSimd { time: token.time, cycles, category, traced: self.traced };
            engine.batch.records.push(Record::OtherSimd(other));
        } else if traced {
            return false;
        }
        if listing {
            recent.apply(used);
        }
        true
    }

    /// Applies any VALU_ISSUE or ISSUE, or gives `false` if it selects an empty position of `recent`.
    #[inline(always)]
    pub fn issue(
        &mut self,
        layout: &Layout,
        traced: bool,
        recent: &mut RecentWaves,
        engine: &mut Engine,
        token: Token,
    ) -> bool {
        if self.try_issue(layout, traced, recent, engine, token) {
            return true;
        }
        let (used, opcode) = self.operands(layout, *recent, token);
        if used.slot == EMPTY {
            return false;
        }
        recent.apply(used);
        match token.kind {
            Kind::ValuIssue => self.slot(used.slot).valu_issued(token.time, engine),
            _ => self.slot(used.slot).issued(opcode, token.time, layout.barrier_is_arrival, engine),
        }
        true
    }

    /// Applies an IMMED_ONE if it is an ordinary one, and says whether it was.
    #[inline(always)]
    pub fn try_wait(&mut self, layout: &Layout, Token { bits, time, .. }: Token) -> bool {
        let slot = self.slot(layout.immed_slot.byte(bits));
        slot.is_ordinary(layout, time) && {
            slot.push_wait(time);
            true
        }
    }

    #[inline(always)]
    pub fn ready(&mut self, layout: &Layout, Token { bits, time, .. }: Token) {
        self.for_each_in_mask(bits, |slot| slot.ready(layout, time));
    }

    /// Whether a token can change a traced wave.
    #[inline(always)]
    pub fn concerns_a_slot(&self, layout: &Layout, token: Token) -> bool {
        match token.kind {
            Kind::WaveStart | Kind::WaveStartLong => self.traces(layout.start.of(token.bits)),
            Kind::WaveEnd => self.traces(layout.end.of(token.bits)),
            kind => {
                matches!(kind, Kind::ValuIssue | Kind::Issue | Kind::ImmedOne | Kind::ImmedMask | Kind::NewPc)
            }
        }
    }

    /// Applies any token but an issue or a WAVE_READY.
    #[inline(always)]
    pub fn apply(&mut self, layout: &Layout, engine: &mut Engine, token: Token) {
        let Token { bits: fields, time, kind, .. } = token;
        match kind {
            Kind::ImmedOne => self.slot(layout.immed_slot.byte(fields)).waited(time, engine),
            Kind::ImmedMask => self.for_each_in_mask(fields, |slot| slot.waited(time, engine)),
            Kind::WaveStart | Kind::WaveStartLong => self.wave_start(layout, engine, token),
            Kind::WaveEnd => self.wave_end(engine, layout.end.of(fields), time),
            Kind::Header => self.header(layout, engine, fields),
            Kind::Stamp => self.stamp(layout, engine, token),
            Kind::Status => self.status(layout, engine, token),
            Kind::NewPc => {
                let high = if layout.is_gfx12_or_later() { token.ninth_byte & 0x7f } else { 0 };
                let address = 4 * (u64::from(high) << 48 | layout.new_pc_target.of(fields));
                let target = engine.jump_target(address);
                self.slot(bits(11, 15).byte(fields)).jumped_to(target, time);
            }
            Kind::Data | Kind::DataShort => shader_data(layout, engine, token),
            Kind::Event => pipeline_event(engine, token),
            Kind::RegWrite => register(layout, engine, token),
            Kind::Initiator => {
                const COMPUTE: u64 = 2;
                let value = bits(20, 51).of(fields);
                if bits(18, 19).of(fields) == COMPUTE && value & 1 == 1 {
                    let dispatch = engine.registers.dispatch(time, queue_of_command(fields), value);
                    engine.batch.records.push(dispatch);
                }
            }
            _ => {}
        }
    }

    fn header(&mut self, layout: &Layout, engine: &mut Engine, header: u64) {
        if std::mem::replace(&mut self.header, header) == header {
            return;
        }
        self.opcodes = Opcodes::new(layout, header);
        let place = Place { array: bit(19), simd: bits(13, 14), wgp: layout.header_wgp, slot: Field::ABSENT };
        self.traced = place.of(header);
        engine.registers.settings.traced_cu = self.traced.cu;
        engine.registers.settings.traced_simd = Some(self.traced.simd);
    }

    fn stamp(&mut self, layout: &Layout, engine: &mut Engine, Token { bits, time, .. }: Token) {
        match Stamp::of(layout, bits) {
            Stamp::Gap { after_loss: true, .. } => {
                engine.lossy = true;
                engine.event(EventKind::PacketLoss, time);
            }
            Stamp::Realtime(ticks @ 1..) => match &mut self.realtime {
                Some(last) if layout.is_gfx12_or_later() && (time <= last.time || ticks <= last.ticks) => {
                    *last =
                        RealtimeSample { time: last.time.midpoint(time), ticks: last.ticks.midpoint(ticks) };
                }
                Some(last) => {
                    let kept = std::mem::replace(last, RealtimeSample { time, ticks });
                    engine.batch.records.push(Record::Realtime(kept));
                }
                None => self.realtime = Some(RealtimeSample { time, ticks }),
            },
            _ => {}
        }
    }

    fn status(&mut self, layout: &Layout, engine: &mut Engine, Token { bits: flags, time, .. }: Token) {
        let status = &layout.status;
        let nth = |n| bit(status.first_of_five + n);
        let events = [
            (status.lost, EventKind::PacketLoss),
            (nth(0), EventKind::ContextSave),
            (nth(1), EventKind::TraceStallBegin),
            (nth(2), EventKind::TraceStallEnd),
            (nth(3), EventKind::PowerStallBegin),
            (nth(4), EventKind::PowerStallEnd),
            (status.rinse, EventKind::CacheRinse),
            (status.monitor_sample, EventKind::MonitorSample),
        ];
        for (flag, kind) in events {
            if flag.is_set(flags) {
                engine.event(kind, time);
            }
        }
        if nth(0).is_set(flags) {
            self.slots.iter_mut().for_each(Slot::suspend);
        }
        if status.cluster_first.is_set(flags) || status.cluster_last.is_set(flags) {
            (self.cluster, self.cluster_ends) =
                (status.cluster.byte(flags), status.cluster_last.is_set(flags));
        }
    }

    fn wave_start(
        &mut self,
        layout: &Layout,
        engine: &mut Engine,
        Token { bits: token, time, kind, .. }: Token,
    ) {
        let location = layout.start.of(token);
        let queue = Queue { engine: layout.start_engine.byte(token), pipe: layout.start_pipe.byte(token) };
        let has_workgroup =
            kind == Kind::WaveStartLong && layout.is_gfx12_or_later() && !bit(32).is_set(token);
        let workgroup = has_workgroup.then(|| bits(33, 37).byte(token));
        let resumed = |resident: Resident| Launch { queue, workgroup, ..resident.into() };
        match bits(25, 31).of(token) {
            // A context save.
            66 | 67 | 70 | 71 => {
                if let Some(slot) = self.traced_slot(location, engine) {
                    slot.saved(time);
                }
                if let Some(resident) = *engine.resident(location) {
                    engine.occupancy(time, Change::Save, location, resumed(resident));
                    self.saved.insert(location, resident);
                }
            }
            // A context restore.
            68 | 69 | 72..=75 => {
                if let Some(slot) = self.traced_slot(location, engine) {
                    if !slot.is_live() {
                        slot.start(
                            engine.new_wave(location, time, Some(resumed(Resident::default()))),
                            engine,
                        );
                    }
                    slot.restored(time);
                }
                let resident = self.saved.remove(&location).unwrap_or_default();
                *engine.resident(location) = Some(resident);
                engine.occupancy(time, Change::Restore, location, resumed(resident));
            }
            // Reserved.
            76..=89 => {}
            _ => {
                let launch = Launch { workgroup, cluster: self.cluster, ..engine.registers.launch(queue) };
                self.launch(engine, location, launch, time);
            }
        }
    }

    fn launch(&mut self, engine: &mut Engine, location: Location, launch: Launch, time: Cycles) {
        if self.cluster_ends {
            self.cluster = 0;
        }
        if engine.resident(location).replace(launch.into()).is_some() && engine.lossy {
            engine.occupancy(time - 1, Change::End, location, Launch::default());
        }
        engine.occupancy(time, Change::Start, location, launch);
        if let Some(slot) = self.traced_slot(location, engine) {
            slot.start(engine.new_wave(location, time, Some(launch)), engine);
        }
    }

    fn wave_end(&mut self, engine: &mut Engine, location: Location, time: Cycles) {
        if let Some(slot) = self.traced_slot(location, engine) {
            slot.ended(time);
        }
        let resident = engine.vacate(location);
        if resident.is_none() {
            engine.occupancy(0, Change::MissedStart, location, Launch::default());
        }
        engine.occupancy(time, Change::End, location, resident.unwrap_or_default().into());
    }
}

/// The queue of an EVENT or an INITIATOR.
fn queue_of_command(token: u64) -> Queue {
    Queue { engine: bit(16).byte(token), pipe: bits(14, 15).byte(token) }
}

fn shader_data(layout: &Layout, engine: &mut Engine, Token { bits: token, time, kind, .. }: Token) {
    if layout.data_is_exec_mask.is_set(token) {
        return;
    }
    let immediate = kind == Kind::DataShort;
    let (value, origin) = match immediate {
        true => (layout.short_data_value, layout.short_data_origin),
        false => (layout.data_value, layout.data_origin),
    };
    engine.batch.records.push(Record::ShaderData(ShaderData {
        time,
        location: layout.data.of(token),
        value: value.of(token) as u32,
        immediate,
        privileged: origin.is_set(token),
    }));
}

fn pipeline_event(engine: &mut Engine, Token { bits: token, time, .. }: Token) {
    // The command processor's own event numbers.
    let kind = match bits(18, 23).of(token) {
        7 => EventKind::PartialFlush,
        40 => EventKind::Timestamp,
        4 | 6 | 20 | 22 => EventKind::CacheFlush,
        54 => EventKind::TraceFlush,
        _ => return,
    };
    let event =
        Event { time, kind, queue: Some(queue_of_command(token)), bottom_of_pipe: bit(11).is_set(token) };
    engine.batch.records.push(Record::Event(event));
}

fn register(layout: &Layout, engine: &mut Engine, Token { bits: token, time, .. }: Token) {
    let queue = Queue { engine: bit(9).byte(token), pipe: bits(7, 8).byte(token) };
    let (register, value) = (bits(16, 31).of(token), bits(32, 63).of(token) as u32);
    let compute = bit(15).is_set(token);
    if compute {
        engine.registers.write_compute(queue, register, value);
    }
    // gfx10 may mark userdata as a compute register.
    if !compute || layout.family == Family::Gfx10 {
        match register {
            USERDATA_2 => engine.batch.records.extend(engine.registers.announce(time, queue, value)),
            USERDATA_3 => _ = engine.registers.is_protocol(register, value),
            _ => {}
        }
    }
}
