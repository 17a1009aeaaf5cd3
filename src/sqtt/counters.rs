//! Fills the gaps that an idle CU leaves in its hardware counters.

use std::collections::BTreeMap;

use super::{CounterSample, Cycles};

/// An idle CU reports nothing, so a plot would hold its last counts. This adds the zeros.
#[derive(Default)]
pub(crate) struct CounterGaps {
    /// The time of the latest sample, by CU and bank.
    latest: BTreeMap<(u8, u8), Cycles>,
}

impl CounterGaps {
    /// Takes a sample, and gives the zeros that belong before it if it comes after a gap.
    pub fn before(&mut self, sample: &CounterSample, interval: Option<Cycles>) -> Option<CounterSample> {
        let previous = self.latest.insert((sample.cu, sample.bank), sample.time)?;
        let time = previous + interval?;
        (previous > 0 && sample.time > time).then_some(CounterSample { time, counts: [0; 4], ..*sample })
    }

    /// The time since the previous sample of the same CU and bank.
    pub fn since_previous(&self, sample: &CounterSample) -> Option<Cycles> {
        Some(sample.time - self.latest.get(&(sample.cu, sample.bank))?)
    }

    /// The zeros that end every series.
    pub fn close(&mut self, interval: Cycles) -> impl Iterator<Item = CounterSample> + use<> {
        let latest = std::mem::take(&mut self.latest).into_iter().filter(|&(_, time)| time > 0);
        latest.map(move |((cu, bank), time)| CounterSample {
            time: time + interval,
            cu,
            bank,
            counts: [0; 4],
        })
    }
}
