//! The hardware counters of gfx9.

use super::canvas::Canvas;
use super::painter::Subject;
use super::track::Row;
use crate::sqtt::{CounterGaps, CounterSample, Cycles};

#[derive(Default)]
pub(super) struct Hardware {
    /// The latest counts, by counter and CU.
    counts: [[u16; 16]; 16],
    /// For streams that do not announce their interval, and so get no zeros from the decoder.
    gaps: CounterGaps,
    shortest_gap: Option<Cycles>,
}

impl Hardware {
    pub fn sample(&mut self, subject: &Subject, canvas: &mut Canvas, sample: &CounterSample) {
        if subject.facts.settings.counter_interval.is_none() {
            let gap = self.gaps.since_previous(sample).filter(|&gap| gap > 0);
            self.shortest_gap = self.shortest_gap.into_iter().chain(gap).min();
            // Intervals vary a little, but an idle CU leaves out whole samples.
            let interval = self.shortest_gap.filter(|shortest| gap > Some(3 * shortest / 2));
            if let Some(zeros) = self.gaps.before(sample, interval) {
                self.draw(subject, canvas, &zeros);
            }
        }
        self.draw(subject, canvas, sample);
    }

    fn draw(&mut self, subject: &Subject, canvas: &mut Canvas, sample: &CounterSample) {
        let (lane, time, cu) = (subject.lane, sample.time, usize::from(sample.cu & 15));
        canvas.extend_group(lane.track(Row::Counters, 0), time, "counters sampled");
        // A bank always has four counts, however few counters were asked for.
        let named = subject.trace.recording(subject.stream).counter_names.len();
        for (counter, count) in (4 * usize::from(sample.bank & 3)..).zip(sample.counts) {
            if named == 0 || counter < named {
                self.counts[counter][cu] = count;
                canvas.count(lane.track(Row::CounterOnCu, 16 * counter + cu), time, count.into());
                canvas.count(
                    lane.track(Row::Counter, counter),
                    time,
                    self.counts[counter].map(f64::from).iter().sum(),
                );
            }
        }
    }

    pub fn finish(&mut self, subject: &Subject, canvas: &mut Canvas) {
        if let Some(interval) = self.shortest_gap {
            self.gaps.close(interval).for_each(|zeros| self.draw(subject, canvas, &zeros));
        }
        canvas.end(subject.lane.track(Row::Counters, 0), 0, &[]);
    }
}
