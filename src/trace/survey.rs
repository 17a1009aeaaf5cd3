//! A cheap first pass over a stream, for what has to be known before its first slice is drawn.

use std::collections::BTreeSet;

use super::facts::Facts;
use super::{Stream, Trace};
use crate::Result;
use crate::sqtt::{Batch, Pc, RealtimeSample, Record};

/// Beyond this many, every other realtime sample is left out of the interpolation.
const MOST_SAMPLES: usize = 1 << 21;
/// Far more than the entries and jump targets of a real program.
const MOST_PCS: usize = 1 << 16;

#[derive(Debug)]
pub(crate) struct Survey {
    pub facts: Facts,
    pub(super) samples: Vec<RealtimeSample>,
    /// Where traced waves start and jump to.
    pub(super) pcs: BTreeSet<Pc>,
}

impl Trace {
    pub(crate) fn survey(&self, stream: &Stream) -> Result<Survey> {
        let bytes = self.bytes(stream)?;
        let (mut reader, mut batch) = (self.surveyor(stream, &bytes)?, Batch::default());
        let (mut samples, mut pcs) = (Vec::new(), BTreeSet::new());
        let (mut seen, mut stride, mut latest, mut last_entry) = (0usize, 1, None, None);
        while reader.next_decoded(&mut batch)? {
            let mut add = |pc| pcs.len() < MOST_PCS && pcs.insert(pc);
            for record in &batch.records {
                match record {
                    Record::Realtime(sample) => {
                        latest = Some(*sample);
                        samples.extend(latest.take_if(|_| seen.is_multiple_of(stride)));
                        seen += 1;
                    }
                    Record::Occupancy(wave)
                        if batch.settings.traces(wave.location) && last_entry != Some(wave.launch) =>
                    {
                        last_entry = Some(wave.launch);
                        if reader.is_selected(wave.launch.dispatch) {
                            add(wave.launch.entry);
                        }
                    }
                    _ => {}
                }
            }
            batch.anchors.iter().filter_map(|anchor| anchor.pc).for_each(|pc| _ = add(pc));
            if samples.len() > MOST_SAMPLES {
                (samples, stride) = (samples.into_iter().step_by(2).collect(), 2 * stride);
            }
        }
        samples.extend(latest);
        Ok(Survey { facts: reader.into_facts(), samples, pcs })
    }
}
