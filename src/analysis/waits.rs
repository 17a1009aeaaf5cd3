//! Tells which memory instruction a wait was for.
//!
//! The trace has no completions. But a wait for *n* cannot end before all but the newest *n* in-order
//! instructions of its counter are done, and the newest of those is the likely cause.

use crate::isa::Counter;
use crate::sqtt::{Cycles, LineId, Location};

/// No counter goes higher, so no wait reaches further back.
const DEPTH: usize = 64;

/// An executed memory instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Load {
    pub line: LineId,
    pub issue: Cycles,
    /// Counts the stream's instructions, in the order of batches and their indices.
    pub number: u64,
    /// Otherwise it came before the selected time, and `number` counts only such instructions.
    pub is_selected: bool,
}

/// A wait, and the newest instruction that it released from one counter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Link {
    pub location: Location,
    pub counter: Counter,
    pub load: Load,
    /// Unless it was in an earlier batch.
    pub index_of_load: Option<usize>,
    /// The wait's index.
    pub wait: usize,
}

/// The memory instructions of one wave that no wait has released.
#[derive(Default)]
pub(super) struct InFlight {
    lists: [List; Counter::ALL.len()],
    /// A bit for each list that may have entries.
    used: u16,
}

#[derive(Default)]
struct List {
    /// The newest in-order entries, by their count modulo [`DEPTH`].
    ring: Vec<Load>,
    added: usize,
    released: usize,
    /// Of those that may complete in any order, only the newest can ever be the cause.
    unordered: Option<Load>,
}

impl InFlight {
    #[inline]
    pub fn clear(&mut self) {
        for counter in counters(std::mem::take(&mut self.used)) {
            let list = &mut self.lists[counter as usize];
            (list.released, list.unordered) = (list.added, None);
        }
    }

    #[inline]
    pub fn add(&mut self, counter: Counter, in_order: bool, load: Load) {
        self.used |= 1 << counter as u8;
        let list = &mut self.lists[counter as usize];
        if !in_order {
            list.unordered = Some(load);
            return;
        }
        match list.ring.get_mut(list.added % DEPTH) {
            Some(oldest) => *oldest = load,
            None => list.ring.push(load),
        }
        list.added += 1;
    }

    /// Applies a wait, and visits the newest instruction that it releases from each counter.
    #[inline]
    pub fn release(
        &mut self,
        limits: &[Option<u8>; Counter::ALL.len()],
        mut visit: impl FnMut(Counter, Load),
    ) {
        for counter in counters(self.used) {
            let Some(limit) = limits[counter as usize].map(usize::from) else { continue };
            let list = &mut self.lists[counter as usize];
            let mut newest = list.unordered.take_if(|_| limit == 0);
            if list.added - list.released > limit && limit < DEPTH {
                list.released = list.added - limit;
                let order = |load: &Load| (load.is_selected, load.number);
                let ordered = list.ring[(list.released - 1) % DEPTH];
                newest = newest.filter(|unordered| order(unordered) > order(&ordered)).or(Some(ordered));
            }
            if let Some(load) = newest {
                visit(counter, load);
            }
        }
    }

    /// The selected entries whose number is at least `number`.
    pub fn since(&self, number: u64) -> impl Iterator<Item = (Counter, Load)> {
        counters(self.used).flat_map(move |counter| {
            let list = &self.lists[counter as usize];
            let ordered = (list.released..list.added).rev().take(DEPTH).map(|count| list.ring[count % DEPTH]);
            ordered
                .chain(list.unordered)
                .filter(move |load| load.is_selected && load.number >= number)
                .map(move |load| (counter, load))
        })
    }
}

#[inline]
fn counters(mut bits: u16) -> impl Iterator<Item = Counter> {
    std::iter::from_fn(move || {
        let counter = *Counter::ALL.get(bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(counter)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_flight(in_order: impl IntoIterator<Item = bool>) -> InFlight {
        let mut in_flight = InFlight::default();
        for (number, in_order) in (0..).zip(in_order) {
            in_flight.add(
                Counter::Lgkm,
                in_order,
                Load { line: LineId::new(0), issue: 0, number, is_selected: true },
            );
        }
        in_flight
    }

    fn wait(in_flight: &mut InFlight, limit: u8) -> Option<u64> {
        let mut newest = None;
        in_flight.release(&[Some(limit); Counter::ALL.len()], |_, load| newest = Some(load.number));
        newest
    }

    #[test]
    fn a_wait_releases_all_but_the_newest() {
        let list = &mut in_flight([true; 200]);
        assert_eq!(
            [63, 2, 2, 3, 0, 0].map(|limit| wait(list, limit)),
            [Some(136), Some(197), None, None, Some(199), None]
        );
    }

    #[test]
    fn only_a_wait_for_zero_releases_what_is_out_of_order() {
        let list = &mut in_flight([true, false, true, false]);
        assert_eq!([1, 1, 0].map(|limit| wait(list, limit)), [Some(0), None, Some(3)]);
    }
}
