//! The one place in which a stream's cycles become timestamps.

use std::ops::Range;
use std::sync::Arc;

use crate::sqtt::Cycles;

/// Far beyond any real time, and far enough from overflow for sums of damaged ones.
pub(super) const LATEST_TIMESTAMP: i64 = 1 << 56;

/// A number of nanoseconds, and the cycles that pass in them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rate {
    pub cycles: Cycles,
    pub ns: i64,
}

impl Rate {
    pub fn of_mhz(mhz: f64) -> Self {
        Self { cycles: ((mhz * 1000.0).round() as Cycles).max(1), ns: 1_000_000 }
    }

    pub fn mhz(self) -> f64 {
        1000.0 * self.cycles as f64 / self.ns as f64
    }

    #[inline]
    fn ns_in(self, cycles: Cycles) -> i64 {
        scale(cycles, self.ns, self.cycles)
    }

    pub fn cycles_in(self, ns: i64) -> Cycles {
        scale(ns, self.cycles, self.ns)
    }
}

/// `value` × `times` / `over`, rounded down.
#[inline]
pub(super) fn scale(value: i64, times: i64, over: i64) -> i64 {
    match value.checked_mul(times) {
        Some(product) => product.div_euclid(over).clamp(-LATEST_TIMESTAMP, LATEST_TIMESTAMP),
        None => {
            let wide = (i128::from(value) * i128::from(times)).div_euclid(over.into());
            wide.clamp((-LATEST_TIMESTAMP).into(), LATEST_TIMESTAMP.into()) as i64
        }
    }
}

/// Nanoseconds by cycle: straight between the points, and at one rate outside them.
#[derive(Debug)]
pub(super) struct Curve {
    /// Never empty. Cycles rise, and nanoseconds never fall.
    pub points: Vec<(Cycles, i64)>,
    pub outside: Rate,
}

#[derive(Clone, Debug)]
struct Segment {
    cycles: Range<Cycles>,
    through: (Cycles, i64),
    rate: Rate,
}

impl Segment {
    #[inline]
    fn ns(&self, cycle: Cycles) -> i64 {
        self.through.1 + self.rate.ns_in(cycle - self.through.0)
    }
}

impl Curve {
    fn segment(&self, cycle: Cycles) -> Segment {
        let after = self.points.partition_point(|point| point.0 <= cycle);
        let through = self.points[after.saturating_sub(1)];
        let (cycles, rate) = match self.points.get(after) {
            _ if after == 0 => (Cycles::MIN..through.0, self.outside),
            None => (through.0..Cycles::MAX, self.outside),
            Some(next) => (through.0..next.0, Rate { cycles: next.0 - through.0, ns: next.1 - through.1 }),
        };
        Segment { cycles, through, rate }
    }

    pub fn ns(&self, cycle: Cycles) -> i64 {
        self.segment(cycle).ns(cycle)
    }

    /// The cycle at `ns`, rounded down.
    pub fn cycle(&self, ns: i64) -> Cycles {
        let after = self.points.partition_point(|point| point.1 <= ns);
        let through = self.points[after.saturating_sub(1)];
        let rate = if after == 0 { self.outside } else { self.segment(through.0).rate };
        through.0 + rate.cycles_in(ns - through.1)
    }
}

/// Gives the timestamp of each cycle of one stream. Timestamps never fall as cycles rise.
#[derive(Clone, Debug)]
pub struct Ruler {
    /// With real time: the curve, what to add to a cycle to be on it, and the segment used last.
    real: Option<(Arc<Curve>, Cycles, Segment)>,
    offset: i64,
    /// The part of the timeline that belongs to the stream's recording.
    bounds: (i64, i64),
}

impl Default for Ruler {
    fn default() -> Self {
        Self::cycles(0)
    }
}

impl Ruler {
    pub(super) fn cycles(offset: Cycles) -> Self {
        Self { real: None, offset, bounds: (0, LATEST_TIMESTAMP) }
    }

    pub(super) fn real(curve: Arc<Curve>, shift: Cycles) -> Self {
        let segment = curve.segment(0);
        Self { real: Some((curve, shift, segment)), offset: 0, bounds: (Cycles::MIN, LATEST_TIMESTAMP) }
    }

    /// Moves it by `offset`, and keeps it out of the time of other recordings.
    pub(super) fn place(&mut self, offset: i64, bounds: (i64, i64)) {
        (self.offset, self.bounds) = (self.offset + offset, bounds);
    }

    /// The timestamp of `cycle`.
    pub fn timestamp(&self, cycle: Cycles) -> i64 {
        self.bounded(self.real.as_ref().map_or(cycle, |(curve, shift, _)| curve.ns(cycle + shift)))
    }

    /// The same, but faster for cycles that lie close together.
    #[inline(always)]
    pub(crate) fn seek(&mut self, cycle: Cycles) -> i64 {
        if self.real.is_none() { self.bounded(cycle) } else { self.seek_real(cycle) }
    }

    fn seek_real(&mut self, cycle: Cycles) -> i64 {
        let Some((curve, shift, segment)) = &mut self.real else { return self.bounded(cycle) };
        let cycle = cycle + *shift;
        if !segment.cycles.contains(&cycle) {
            *segment = curve.segment(cycle);
        }
        let ns = segment.ns(cycle);
        self.bounded(ns)
    }

    #[inline]
    fn bounded(&self, value: i64) -> i64 {
        (value + self.offset).max(self.bounds.0).min(self.bounds.1)
    }

    /// The first cycle whose timestamp is at least `timestamp`.
    pub(super) fn first_cycle_at(&self, timestamp: i64) -> Cycles {
        let (mut low, mut high) = (0, LATEST_TIMESTAMP);
        while low < high {
            let middle = low.midpoint(high);
            if self.timestamp(middle) < timestamp { low = middle + 1 } else { high = middle }
        }
        low
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn curve() -> Curve {
        Curve {
            points: vec![(100, 1000), (400, 1100), (500, 1100), (600, 1300)],
            outside: Rate::of_mhz(2000.0),
        }
    }

    #[test]
    fn time_is_interpolated_and_rounded_down() {
        assert_eq!(
            [0, 99, 100, 105, 450, 550, 611].map(|cycle| curve().ns(cycle)),
            [950, 999, 1000, 1001, 1100, 1200, 1305]
        );
        assert_eq!([950, 1050, 1100, 1200, 1305].map(|ns| curve().cycle(ns)), [0, 250, 500, 550, 610]);
    }

    #[test]
    fn seeking_gives_the_same_timestamps_in_any_order() {
        let (mut ruler, mut rng) = (Ruler::real(Arc::new(curve()), 7), fastrand::Rng::with_seed(1));
        for cycle in (0..1000).map(|_| rng.i64(0..800)) {
            assert_eq!(ruler.seek(cycle), ruler.timestamp(cycle));
            assert!(ruler.timestamp(cycle) <= ruler.timestamp(cycle + 1));
            assert!(ruler.first_cycle_at(ruler.timestamp(cycle)) <= cycle);
        }
    }
}
