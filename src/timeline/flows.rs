//! What the analyses add to single instructions: arrows to waits, latency bounds, last arrivals.

use super::painter::Subject;
use super::track::Row;
use super::{Arg, Extra, Track};
use crate::analysis::{Findings, Load};
use crate::isa::Counter;
use crate::sqtt::{Batch, Location};

pub(super) struct Flows {
    stream: u64,
    /// By slot and counter: for each reusable id, the number of the wait that last ended it.
    ended_at: Vec<Vec<u64>>,
}

impl Flows {
    pub fn new(stream: usize) -> Self {
        Self { stream: stream as u64, ended_at: Vec::new() }
    }

    /// `first_number` is the [`Load::number`] of the batch's first instruction.
    pub fn note(
        &mut self,
        subject: &Subject,
        batch: &Batch,
        findings: &Findings,
        first_number: u64,
        notes: &mut Vec<(u32, Extra)>,
    ) {
        for link in &findings.links {
            let id = match link.index_of_load {
                Some(index) => {
                    let id = self.reusable_id(
                        subject,
                        link.location,
                        link.counter,
                        link.load,
                        first_number + link.wait as u64,
                    );
                    notes.push((index as u32, Extra::FlowStart(id)));
                    id
                }
                None => self.unique_id(link.counter, link.load),
            };
            let bound = batch.instructions[link.wait].end() - link.load.issue;
            notes.push((link.wait as u32, Extra::FlowEnd(id)));
            notes.push((link.wait as u32, Extra::Arg(Arg::latency_bound(link.counter), bound)));
        }
        // These are written before it is known which of them a wait is for. A flow that never ends
        // is not shown.
        for &(_, counter, load) in &findings.in_flight {
            notes
                .push(((load.number - first_number) as u32, Extra::FlowStart(self.unique_id(counter, load))));
        }
        for last in &findings.last_arrivals {
            notes.push((last.index as u32, Extra::Arg(Arg::LAST_SIMD, last.location.simd.into())));
            notes.push((last.index as u32, Extra::Arg(Arg::LAST_SLOT, last.location.slot.into())));
        }
        notes.sort_by_key(|&(index, _)| index);
    }

    fn unique_id(&self, counter: Counter, load: Load) -> u64 {
        1 << 63 | self.stream << 42 | load.number << 4 | counter as u64
    }

    /// The lowest id that is free. Each pass of a loop then has the same ones, which compresses well.
    fn reusable_id(
        &mut self,
        subject: &Subject,
        location: Location,
        counter: Counter,
        load: Load,
        wait: u64,
    ) -> u64 {
        let slot = Track::of_slot(location);
        let list = slot * Counter::ALL.len() + counter as usize;
        if self.ended_at.len() <= list {
            self.ended_at.resize(list + 1, Vec::new());
        }
        let ended_at = &mut self.ended_at[list];
        let free = ended_at.iter().position(|&ended| ended < load.number).unwrap_or_else(|| {
            ended_at.push(0);
            ended_at.len() - 1
        });
        ended_at[free] = wait;
        subject.lane.track(Row::Slot, slot).id() << 16 | (counter as u64) << 8 | free as u64
    }
}
