//! The tracks of an engine as a whole: occupancy, events and the clock.

use super::canvas::Canvas;
use super::painter::Subject;
use super::track::Row;
use super::{Arg, Extra, Style};
use crate::sqtt::{Change, Cycles, Damage, Event, EventKind, Location, Occupancy, OtherSimd, RealtimeSample};
use crate::trace::ticks_between;

/// A tick is worth 1% of the clock rate over this many.
const TICKS_FOR_A_RATE: i64 = 100;

#[derive(Default)]
pub(super) struct Engine {
    /// By CU: a bit for each slot that has a wave.
    taken: [u128; Location::CUS],
    waves: u32,
    busy_cus: u32,
    /// The waves that were there before the trace began, until they have been drawn.
    residents: Vec<Location>,
    latest_snapshot: Cycles,
    /// The sample from which the clock rate has yet to be drawn.
    rate_from: Option<RealtimeSample>,
    /// The traced SIMD, and when its partner's latest memory instruction ends.
    other_simd: Option<(u8, Cycles)>,
}

impl Engine {
    pub fn expect_residents(&mut self, residents: &[Location]) {
        self.residents = residents.to_vec();
    }

    pub fn occupancy(&mut self, subject: &Subject, canvas: &mut Canvas, it: &Occupancy) {
        for location in std::mem::take(&mut self.residents) {
            self.set(subject, canvas, subject.stream.window.start.max(0), location, true);
        }
        if it.change != Change::MissedStart {
            self.set(subject, canvas, it.time, it.location, it.change.occupies());
        }
    }

    fn set(&mut self, subject: &Subject, canvas: &mut Canvas, time: Cycles, location: Location, taken: bool) {
        let (slots, bit) = (&mut self.taken[location.cu_index()], 1 << location.slot_index());
        if (*slots & bit != 0) == taken {
            return;
        }
        *slots ^= bit;
        let (lane, step, on_cu) = (subject.lane, if taken { 1 } else { -1 }, slots.count_ones());
        self.waves = self.waves.wrapping_add_signed(step);
        canvas.count(lane.track(Row::Engine, 0), time, self.waves.into());
        canvas.count(lane.track(Row::Cu, location.cu_index()), time, on_cu.into());
        if on_cu == u32::from(taken) {
            self.busy_cus = self.busy_cus.wrapping_add_signed(step);
            canvas.count(lane.track(Row::Occupancy, 0), time, self.busy_cus.into());
        }
        let simds = &subject.trace.options.selection.simds;
        if subject.facts.settings.traces(location)
            && simds.as_ref().is_none_or(|simds| simds.has(location.simd.into()))
        {
            let simd = usize::from(location.simd & 3);
            canvas.count(
                lane.track(Row::Simd, simd),
                time,
                ((*slots >> (32 * simd)) as u32).count_ones().into(),
            );
        }
    }

    pub fn event(&mut self, subject: &Subject, canvas: &mut Canvas, &Event { time, kind, .. }: &Event) {
        let se = Extra::Arg(Arg::SE, subject.stream.engine.se.into());
        let (row, name, begins) = match kind {
            EventKind::TraceStallBegin | EventKind::TraceStallEnd => {
                (Row::TraceStalls, "trace stall", kind == EventKind::TraceStallBegin)
            }
            EventKind::PowerStallBegin | EventKind::PowerStallEnd => {
                (Row::PowerStalls, "power stall", kind == EventKind::PowerStallBegin)
            }
            _ => {
                let style = if kind == EventKind::PacketLoss { Style::PROBLEM } else { Style::EVENT };
                let (track, label) =
                    (subject.lane.track(Row::Events, 0), canvas.names.label(style, kind.name()));
                return match kind {
                    EventKind::CodeObjectLoad(id) | EventKind::CodeObjectUnload(id) => {
                        canvas.instant(track, time, label, &[se, Extra::Arg(Arg::CODE_OBJECT, id as i64)])
                    }
                    _ => canvas.instant(track, time, label, &[se]),
                };
            }
        };
        let track = subject.lane.track(row, 0);
        if !begins {
            canvas.end(track, time, &[]);
        } else if canvas.depth(track) == 0 {
            let label = canvas.names.label(Style::PROBLEM, name);
            canvas.begin(track, time, label, &[se]);
        }
    }

    pub fn damage(&mut self, subject: &Subject, canvas: &mut Canvas, damage: &Damage) {
        let args = [
            (Arg::SE, subject.stream.engine.se.into()),
            (Arg::OFFSET, damage.offset as i64),
            (Arg::BYTES, damage.bytes as i64),
        ];
        let label = canvas.names.label(Style::PROBLEM, "damaged data");
        canvas.instant(
            subject.lane.track(Row::Events, 0),
            damage.time,
            label,
            &args.map(|(arg, value)| Extra::Arg(arg, value)),
        );
    }

    pub fn realtime(&mut self, subject: &Subject, canvas: &mut Canvas, sample: RealtimeSample) {
        // Perfetto refuses a snapshot that goes back in the trace's own time.
        self.latest_snapshot = self.latest_snapshot.max(sample.time);
        canvas.sample_clocks(RealtimeSample { time: self.latest_snapshot, ..sample });
        let from = *self.rate_from.get_or_insert(sample);
        if subject.stream.keeps_time
            && !(0..TICKS_FOR_A_RATE).contains(&ticks_between(subject.facts.family, from.ticks, sample.ticks))
        {
            if let Some(mhz) = subject.facts.mhz_between(from, sample) {
                canvas.count(subject.lane.track(Row::Clock, 0), from.time, mhz.round());
            }
            self.rate_from = Some(sample);
        }
    }

    pub fn other_simd(&mut self, subject: &Subject, canvas: &mut Canvas, it: &OtherSimd) {
        let simd = it.traced.simd & 3;
        if self.other_simd.is_some_and(|(earlier, until)| earlier != simd || until < it.time) {
            self.end_other_simd(subject, canvas);
        }
        let (_, until) = self.other_simd.get_or_insert_with(|| {
            canvas.count(subject.lane.track(Row::OtherSimd, simd.into()), it.time, 1.0);
            (simd, it.time)
        });
        *until = (it.time + it.cycles).max(*until);
    }

    fn end_other_simd(&mut self, subject: &Subject, canvas: &mut Canvas) {
        if let Some((simd, until)) = self.other_simd.take() {
            canvas.count(subject.lane.track(Row::OtherSimd, simd.into()), until, 0.0);
        }
    }

    /// Nothing is known of the waves that are still there at `time`.
    pub fn finish(&mut self, subject: &Subject, canvas: &mut Canvas, time: Cycles) {
        self.end_other_simd(subject, canvas);
        if self.waves > 0 && time < subject.stream.window.end {
            let label = canvas.names.label(Style::PROBLEM, "trace ends with waves running");
            let args = [
                Extra::Arg(Arg::SE, subject.stream.engine.se.into()),
                Extra::Arg(Arg::WAVES, self.waves.into()),
            ];
            canvas.instant(subject.lane.track(Row::Events, 0), time, label, &args);
        }
        for cu in 0..Location::CUS {
            while self.taken[cu] != 0 {
                let location =
                    Location::of_index(cu * Location::SLOTS + self.taken[cu].trailing_zeros() as usize);
                self.set(subject, canvas, time, location, false);
            }
        }
    }
}
