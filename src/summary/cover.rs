//! Measures the time that some overlapping stretches cover.

use std::ops::Range;

use crate::sqtt::Cycles;

/// Stretches that nothing can overlap any more are forgotten in portions of at least this many.
const PORTION: usize = 16;

#[derive(Default)]
pub(super) struct Cover {
    /// Apart from each other, and in order.
    recent: Vec<Range<Cycles>>,
    forgotten: Cycles,
}

impl Cover {
    /// Neither `new` nor any later stretch starts before `settled`.
    #[inline]
    pub fn add(&mut self, new: Range<Cycles>, settled: Cycles) {
        match self.recent.last_mut() {
            Some(last) if (last.start..=last.end).contains(&new.start) => last.end = last.end.max(new.end),
            _ => self.insert(new, settled),
        }
    }

    fn insert(&mut self, mut new: Range<Cycles>, settled: Cycles) {
        if self.recent.get(PORTION).is_some_and(|old| old.end < settled) {
            let past = self.recent.partition_point(|old| old.end < settled);
            self.forgotten += self.recent.drain(..past).map(|old| old.end - old.start).sum::<Cycles>();
        }
        let first = self.recent.partition_point(|old| old.end < new.start);
        let after = self.recent.partition_point(|old| old.start <= new.end);
        for old in self.recent.drain(first..after) {
            new = new.start.min(old.start)..new.end.max(old.end);
        }
        self.recent.insert(first, new);
    }

    pub fn cycles(&self) -> Cycles {
        self.forgotten + self.recent.iter().map(|it| it.end - it.start).sum::<Cycles>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cycle_counts_once_and_the_past_is_forgotten() {
        let (mut cover, mut rng) = (Cover::default(), fastrand::Rng::with_seed(1));
        let mut covered = std::collections::BTreeSet::new();
        for settled in (0..50_000).step_by(10) {
            let start = settled + rng.i64(0..100);
            let stretch = start..start + rng.i64(0..20);
            covered.extend(stretch.clone());
            cover.add(stretch, settled);
            assert!(cover.recent.len() < 2 * PORTION);
        }
        assert_eq!(cover.cycles(), covered.len() as Cycles);
    }
}
