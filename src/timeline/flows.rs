//! What the analyses add to single instructions: arrows to waits, latency bounds, last arrivals.

use super::painter::Subject;
use super::{Arg, Extra, Track};
use crate::analysis::{Findings, Link, Load};
use crate::isa::Counter;
use crate::sqtt::Batch;

pub(super) struct Flows {
    stream: u64,
    /// By slot and counter: for each short id, the number of the wait that last ended it.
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
            let (id, mut short_id) = (self.id(link.counter, link.load), 0);
            if let Some(index) = link.index_of_load {
                short_id = self.short_id(subject, link, first_number + link.wait as u64);
                notes.push((index as u32, Extra::Flow { starts: true, id, short_id }));
            }
            let bound = batch.instructions[link.wait].end() - link.load.issue;
            notes.push((link.wait as u32, Extra::Flow { starts: false, id, short_id }));
            notes.push((link.wait as u32, Extra::Arg(Arg::latency_bound(link.counter), bound)));
        }
        // These are written before it is known which of them a wait is for. A flow that never ends
        // is not shown.
        for &(counter, load) in &findings.in_flight {
            let start = Extra::Flow { starts: true, id: self.id(counter, load), short_id: 0 };
            notes.push(((load.number - first_number) as u32, start));
        }
        for last in &findings.last_arrivals {
            notes.push((last.index as u32, Extra::Arg(Arg::LAST_SIMD, last.location.simd.into())));
            notes.push((last.index as u32, Extra::Arg(Arg::LAST_SLOT, last.location.slot.into())));
        }
        notes.sort_by_key(|&(index, _)| index);
    }

    /// The fields have room for a stream of 16 GiB, and keep these ids above the short ones.
    fn id(&self, counter: Counter, load: Load) -> u64 {
        (self.stream + 1) << 42 | load.number << 4 | counter as u64
    }

    /// The lowest one that is free from the load to the wait with this number.
    fn short_id(&mut self, subject: &Subject, link: &Link, wait: u64) -> u32 {
        let list = Track::of_slot(link.location) * Counter::ALL.len() + link.counter as usize;
        if self.ended_at.len() <= list {
            self.ended_at.resize(list + 1, Vec::new());
        }
        let ended_at = &mut self.ended_at[list];
        let free = ended_at.iter().position(|&ended| ended < link.load.number).unwrap_or_else(|| {
            ended_at.push(0);
            ended_at.len() - 1
        });
        ended_at[free] = wait;
        // At most 4,096 lanes, 128 slots with 12 counters each, and 65 instructions in flight.
        subject.lane.number() << 19 | (list as u32) << 8 | (free as u32 + 1)
    }
}
