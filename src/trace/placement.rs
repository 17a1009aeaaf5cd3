//! Lines up the engines of a recording, and the recordings of a GPU.
//!
//! Every stream counts cycles from its own start. What they share is the constant-rate clock of
//! their realtime samples and, failing that, the moment of the launch.

use std::sync::Arc;

use super::ruler::{Curve, LATEST_TIMESTAMP, Rate, Ruler, scale};
use super::survey::Survey;
use super::{Stream, Time};
use crate::sqtt::{Cycles, Family};

const USUAL_REALTIME_HZ: u64 = 100_000_000;
/// Room between recordings whose true distance is unknown, for what outlasts a stream's clock.
const MARGIN: i64 = 1024;

/// The rate of a stream's constant-rate clock.
pub(crate) fn realtime_hz(announced: Option<u64>) -> i64 {
    announced.unwrap_or(USUAL_REALTIME_HZ) as i64
}

/// How many ticks `to` is after `from`. gfx11's counter has 36 bits, and wraps every 11 minutes.
pub(crate) fn ticks_between(family: Family, from: u64, to: u64) -> i64 {
    let unused_bits = if family == Family::Gfx11 { 64 - 36 } else { 0 };
    (to.wrapping_sub(from) as i64) << unused_bits >> unused_bits
}

fn ns_between(survey: &Survey, from: u64, to: u64) -> i64 {
    let ticks = ticks_between(survey.facts.family, from, to);
    scale(ticks, 1_000_000_000, realtime_hz(survey.facts.settings.realtime_hz))
}

/// What had to be assumed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Assumptions {
    /// Some real times, or the gaps between recordings, rest on this clock rate.
    pub clock_mhz: Option<f64>,
    /// Some engines have neither realtime samples nor a launch.
    pub unaligned_engines: bool,
    /// The gaps between some recordings are unknown.
    pub end_to_end: bool,
}

/// Real time was asked for, but nothing gives a clock rate.
pub(super) struct NoClockRate;

/// Sets the rulers of one GPU's streams, which come recording by recording.
pub(super) fn place(
    streams: &mut [Stream],
    surveys: &[Arc<Survey>],
    time: Time,
    [given_mhz, top_mhz]: [Option<f64>; 2],
    assumed: &mut Assumptions,
) -> Result<(), NoClockRate> {
    let measured =
        surveys.iter().filter_map(|survey| mean_rate(&points(survey, None))).reduce(|sum, rate| Rate {
            cycles: (sum.cycles + rate.cycles).min(LATEST_TIMESTAMP),
            ns: (sum.ns + rate.ns).min(LATEST_TIMESTAMP),
        });
    let usual = given_mhz.map(Rate::of_mhz).or(measured).or(top_mhz.map(Rate::of_mhz));
    let mut surveys = surveys;
    let mut placed = Vec::<(&mut [Stream], Extent, i64)>::new();
    for streams in streams.chunk_by_mut(|one, next| one.recording == next.recording) {
        let own = surveys.split_off(..streams.len()).unwrap_or_default();
        let extent = align(streams, own, time, usual, assumed)?;
        let start = placed.last().map_or(0, |(_, before, start)| {
            let gap = before.ns_until(&extent).and_then(|ns| match time {
                Time::Real => Some(ns),
                Time::Cycles => measured.or(usual).map(|rate| rate.cycles_in(ns)),
            });
            assumed.end_to_end |= gap.is_none();
            if gap.is_some() && measured.is_none() {
                assumed.clock_mhz = usual.map(Rate::mhz);
            }
            (start + before.length + gap.unwrap_or(MARGIN)).min(LATEST_TIMESTAMP)
        });
        placed.push((streams, extent, start));
    }
    let mut next_start = LATEST_TIMESTAMP;
    for (streams, extent, start) in placed.into_iter().rev() {
        streams.iter_mut().for_each(|stream| stream.ruler.place(start - extent.first, (start, next_start)));
        next_start = start;
    }
    Ok(())
}

/// A recording on its own rulers.
struct Extent {
    first: i64,
    length: i64,
    /// A survey with samples, and the nanoseconds from its first sample to the start and the end.
    real: Option<(Arc<Survey>, [i64; 2])>,
}

impl Extent {
    fn ns_until(&self, next: &Self) -> Option<i64> {
        let ((own, [_, end]), (other, [start, _])) = (self.real.as_ref()?, next.real.as_ref()?);
        let apart = ns_between(own, own.samples[0].ticks, other.samples[0].ticks);
        // The ends are extrapolated, and so may overlap a little.
        (apart > 0).then(|| (apart + start - end).max(0))
    }
}

fn align(
    streams: &mut [Stream],
    surveys: &[Arc<Survey>],
    time: Time,
    usual: Option<Rate>,
    assumed: &mut Assumptions,
) -> Result<Extent, NoClockRate> {
    let best = (0..surveys.len()).rev().max_by_key(|&index| surveys[index].samples.len()).unwrap_or(0);
    let reference = &surveys[best];
    let origin = reference.samples.first().map(|sample| sample.ticks);
    let own_rate = mean_rate(&points(reference, origin));
    let curve = |survey: &Survey| {
        let points = points(survey, origin);
        let outside = mean_rate(&points).or(own_rate).or(usual)?;
        (!points.is_empty()).then(|| Arc::new(Curve { points, outside }))
    };
    let shared = curve(reference);
    // An idle RDNA engine takes too few samples to follow the clock's changes.
    let own_curve = |survey: &Survey| curve(survey).filter(|_| survey.facts.family == Family::Gfx9);
    let launch = |survey: &Survey| survey.facts.dispatches.first().map(|first| first.dispatch.time);
    let meeting = surveys.iter().find_map(|survey| launch(survey));
    let meeting = launch(reference).or(meeting).or(reference.samples.first().map(|sample| sample.time));

    let mut shifts = Vec::new();
    for (index, survey) in surveys.iter().enumerate() {
        let by_realtime = || Some(own_curve(survey)?.cycle(shared.as_ref()?.ns(meeting?)));
        let own_meeting = if index == best { meeting } else { by_realtime().or(launch(survey)) };
        assumed.unaligned_engines |= own_meeting.is_none() && index != best;
        shifts.push(meeting.zip(own_meeting).map_or(0, |(meeting, own)| meeting - own));
    }
    let least = shifts.iter().copied().min().unwrap_or(0);
    let ends = surveys.iter().zip(&shifts).map(|(survey, shift)| survey.facts.clock + shift);
    let cycles = [least, ends.max().unwrap_or(0)];
    let real = shared.as_ref().map(|curve| (reference.clone(), cycles.map(|cycle| curve.ns(cycle))));

    if time == Time::Real && own_rate.is_none() {
        assumed.clock_mhz = Some(usual.ok_or(NoClockRate)?.mhz());
    }
    let shared = shared.or(usual.map(|outside| Arc::new(Curve { points: vec![(0, 0)], outside })));
    for (index, (stream, survey)) in streams.iter_mut().zip(surveys).enumerate() {
        stream.keeps_time = index == best;
        stream.shift = shifts[index] - least;
        stream.ruler = match (time, own_curve(survey)) {
            (Time::Cycles, _) => Ruler::cycles(stream.shift),
            (Time::Real, Some(curve)) => Ruler::real(curve, 0),
            (Time::Real, None) => Ruler::real(shared.clone().ok_or(NoClockRate)?, shifts[index]),
        };
    }
    let first = streams.iter().map(|stream| stream.ruler.timestamp(0)).min().unwrap_or(0);
    let lasts =
        streams.iter().zip(surveys).map(|(stream, survey)| stream.ruler.timestamp(survey.facts.clock));
    Ok(Extent { first, length: lasts.max().unwrap_or(first) - first, real })
}

/// The samples as cycles and nanoseconds since the tick `origin`, less those that go back in time.
fn points(survey: &Survey, origin: Option<u64>) -> Vec<(Cycles, i64)> {
    let (family, hz) = (survey.facts.family, realtime_hz(survey.facts.settings.realtime_hz));
    let Some(first) = survey.samples.first() else { return Vec::new() };
    let (mut points, mut last, mut ticks) =
        (Vec::<(Cycles, i64)>::new(), origin.unwrap_or(first.ticks), 0i64);
    for sample in &survey.samples {
        let step = ticks_between(family, last, sample.ticks);
        if points.last().is_none_or(|point| sample.time > point.0 && step >= 0) {
            (last, ticks) = (sample.ticks, ticks.saturating_add(step));
            points.push((sample.time, scale(ticks, 1_000_000_000, hz)));
        }
    }
    points
}

fn mean_rate(points: &[(Cycles, i64)]) -> Option<Rate> {
    let (first, last) = (points.first()?, points.last()?);
    (last.1 > first.1).then_some(Rate { cycles: last.0 - first.0, ns: last.1 - first.1 })
}
