//! What the traced waves were doing, summed over buckets of time that grow with the stream.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::analysis::{Extents, is_wait};
use crate::sqtt::{Category, Cycles, Instruction};
use crate::{Stream, Trace};

/// A small stream gets fewer buckets, so that they do not outweigh its instructions.
const BYTES_PER_BUCKET: u64 = 2048;
const USUAL_BUCKETS: Range<u64> = 160..2048;
/// At most this share of a file goes to the overview.
const SHARE_OF_A_FILE: u64 = 8;
const MOST_SAMPLES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Measure {
    Matrix,
    Issuing,
    Stalled,
    Waiting,
}

impl Measure {
    pub const ALL: [Self; 4] = [Self::Matrix, Self::Issuing, Self::Stalled, Self::Waiting];

    pub fn name(self) -> &'static str {
        ["matrix pipe", "waves issuing", "waves stalled", "waves waiting"][self as usize]
    }

    pub fn unit(self) -> &'static str {
        if self == Self::Matrix { "%" } else { "waves" }
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Matrix => "How much of the time the matrix pipes of the traced SIMDs worked",
            Self::Issuing => "The mean number of traced waves that were issuing an instruction",
            Self::Stalled => "The mean number of traced waves that were held up by a busy unit",
            Self::Waiting => "The mean number of traced waves in a wait, a barrier or an s_nop",
        }
    }
}

/// By [`Measure`].
type Sums = [Cycles; Measure::ALL.len()];

#[derive(Clone, Debug)]
pub(super) struct Activity {
    /// By the recording's cycle, shifted right by `order`.
    buckets: BTreeMap<i64, Sums>,
    order: u32,
    most_buckets: usize,
    /// From the stream's cycles to the recording's.
    shift: Cycles,
    /// The stream's cycles in the bucket at hand, and what has not been added to it yet.
    current: (Range<Cycles>, Sums),
    /// A bit for each SIMD that has instructions.
    pub simds: u8,
    /// Some instructions may have held a matrix pipe for an unknown time.
    pub has_untimed: bool,
}

impl Activity {
    /// `size` is that of the stream, unpacked.
    pub fn new(trace: &Trace, stream: &Stream, size: usize, max_slices: u64) -> Self {
        // Each bucket is drawn for its engine and for the GPU, and may be followed by a zero.
        let samples_per_bucket = 4 * Measure::ALL.len() as u64 * trace.streams().len() as u64;
        let affordable = (max_slices / SHARE_OF_A_FILE).min(MOST_SAMPLES) / samples_per_bucket;
        let wanted = (size as u64 / BYTES_PER_BUCKET).clamp(USUAL_BUCKETS.start, USUAL_BUCKETS.end);
        let most_buckets = wanted.min(affordable) as usize;
        Self {
            buckets: BTreeMap::new(),
            order: 2,
            most_buckets,
            shift: stream.shift,
            current: Default::default(),
            simds: 0,
            has_untimed: false,
        }
    }

    #[inline(never)]
    pub fn add_instructions(&mut self, simd: u8, instructions: &[Instruction], extents: &mut Extents) {
        self.simds |= 1 << (simd & 3);
        let (mut cycles, [mut issuing, mut stalled, mut waiting]) = (self.current.0.clone(), [0; 3]);
        extents.for_each(
            instructions,
            #[inline(always)]
            |instruction, extent| {
                // A barrier of gfx10 and gfx11 is a long MESSAGE, as is the end of a program.
                let waits = is_wait(instruction) || instruction.category == Category::Message;
                if extent.start >= cycles.start && extent.end <= cycles.end {
                    waiting += if waits { extent.end - extent.start } else { 0 };
                    stalled += if waits { 0 } else { extent.issue - extent.start };
                    issuing += if waits { 0 } else { extent.end - extent.issue };
                    return;
                }
                add_to(&mut self.current.1, [0, issuing, stalled, waiting]);
                [issuing, stalled, waiting] = [0; 3];
                self.add(if waits { Measure::Waiting } else { Measure::Stalled }, extent.start..extent.issue);
                self.add(if waits { Measure::Waiting } else { Measure::Issuing }, extent.issue..extent.end);
                cycles = self.current.0.clone();
            },
        );
        add_to(&mut self.current.1, [0, issuing, stalled, waiting]);
    }

    #[inline]
    pub fn add(&mut self, measure: Measure, Range { mut start, end }: Range<Cycles>) {
        while start < end {
            if !self.current.0.contains(&start) {
                self.move_to(start..end);
            }
            let until = end.min(self.current.0.end);
            self.current.1[measure as usize] += until - start;
            start = until;
        }
    }

    #[inline(never)]
    fn move_to(&mut self, cycles: Range<Cycles>) {
        self.flush();
        while self.buckets.len() + ((cycles.end - cycles.start) >> self.order) as usize
            >= self.most_buckets.max(2)
        {
            self.coarsen(self.order + 1);
        }
        let start = ((cycles.start + self.shift) >> self.order << self.order) - self.shift;
        self.current.0 = start..start + (1 << self.order);
    }

    fn flush(&mut self) {
        let (cycles, sums) = std::mem::take(&mut self.current);
        if sums != Sums::default() {
            add_to(self.buckets.entry((cycles.start + self.shift) >> self.order).or_default(), sums);
        }
    }

    fn coarsen(&mut self, order: u32) {
        for (index, sums) in std::mem::take(&mut self.buckets) {
            add_to(self.buckets.entry(index >> (order - self.order)).or_default(), sums);
        }
        self.order = order;
    }

    /// Gives the engines of one recording buckets of one size, and gives their sum.
    pub fn sum(engines: &mut [Self]) -> Option<Self> {
        let order = engines.iter().map(|engine| engine.order).max()?;
        let mut sum = Self { buckets: BTreeMap::new(), order, ..engines[0].clone() };
        for engine in engines {
            engine.flush();
            engine.coarsen(order);
            engine
                .buckets
                .iter()
                .for_each(|(&index, &sums)| add_to(sum.buckets.entry(index).or_default(), sums));
        }
        // With so little room in a file, there is none for an overview.
        (sum.most_buckets >= 2).then_some(sum)
    }

    /// The steps of a counter: from each of the recording's cycles on, the mean number at work.
    pub fn steps(&self, measure: Measure) -> Vec<(Cycles, f64)> {
        let mut steps = Vec::new();
        for (&index, sums) in self.buckets.iter().filter(|(_, sums)| sums[measure as usize] > 0) {
            steps.pop_if(|(end, _)| *end == index << self.order);
            steps.push((index << self.order, sums[measure as usize] as f64 / (1i64 << self.order) as f64));
            steps.push(((index + 1) << self.order, 0.0));
        }
        steps
    }
}

#[inline]
fn add_to(sums: &mut Sums, more: Sums) {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
}
