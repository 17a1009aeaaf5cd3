//! Finds the wave that kept the others waiting at a barrier.

use crate::sqtt::{Cycles, Instruction, Location, Wave};
use crate::trace::Facts;

/// For the barrier wait at `index`: the wave of its workgroup that arrived last.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LastArrival {
    pub index: usize,
    pub location: Location,
}

struct Waiting {
    /// The dispatch, and the slot that the workgroup has on the CU.
    workgroup: (u32, u8),
    arrival: Cycles,
    release: Cycles,
    index: usize,
    location: Location,
}

#[derive(Default)]
pub(super) struct Barriers(Vec<Waiting>);

impl Barriers {
    pub fn add(&mut self, wave: &Wave, index: usize, wait: &Instruction) {
        if let Some(workgroup) = wave.launch.dispatch.zip(wave.launch.workgroup) {
            self.0.push(Waiting {
                workgroup,
                arrival: wait.time,
                release: wait.end(),
                index,
                location: wave.location,
            });
        }
    }

    /// Names a wave only where the batch has the waits of a whole workgroup.
    pub fn settle(&mut self, facts: &Facts, found: &mut Vec<LastArrival>) {
        self.0.sort_unstable_by_key(|wait| (wait.workgroup, wait.arrival, wait.index));
        let mut rest = &self.0[..];
        while let Some(first) = rest.first() {
            // Nobody leaves a barrier before everybody has arrived, but the last one's wait may start just then.
            let together =
                |wait: &&Waiting| wait.workgroup == first.workgroup && wait.arrival <= first.release;
            let group =
                rest.split_off(..1 + rest[1..].iter().take_while(together).count()).unwrap_or_default();
            let waves = facts.launched(Some(first.workgroup.0)).map(|launched| {
                let threads =
                    launched.dispatch.workgroup_size.map(u64::from).into_iter().fold(1, u64::saturating_mul);
                threads.div_ceil(launched.dispatch.wave_size.into())
            });
            if let [_, .., last] = group
                && waves == Some(group.len() as u64)
            {
                found.extend(
                    group.iter().map(|wait| LastArrival { index: wait.index, location: last.location }),
                );
            }
        }
        self.0.clear();
    }
}
