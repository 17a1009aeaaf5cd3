//! The portions in which a decoder hands over its results.

use std::ops::Range;

use super::{Anchor, Cycles, Instruction, Location, Record, Span, Wave};

/// What a stretch of a stream decodes to. Everything in it is final.
///
/// A wave can last as long as the trace, so its instructions come as one [`Run`] in each batch.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Batch {
    /// In stream order.
    pub records: Vec<Record>,
    /// The runs of one slot are in order of time.
    pub runs: Vec<Run>,
    /// The instructions of all runs.
    pub instructions: Vec<Instruction>,
    /// The anchors of all runs. Without instructions, the targets of all indirect jumps.
    pub anchors: Vec<Anchor>,
    /// The spans of all runs, if [`Options::states`](super::Options::states) asks for them.
    pub spans: Vec<Span>,
    /// The clock at the end of the stretch.
    pub clock: Cycles,
    /// No later batch has an instruction that starts before this, unless a gfx9 timestamp sets the
    /// clock back, or a stall reaches back past a trap or an MI400 replay.
    pub settled: Cycles,
    /// The stream has been read up to here.
    pub offset: usize,
    /// What the stream has said about itself so far.
    pub settings: Settings,
    /// With a selection in time: what waves did before it.
    pub(crate) lead_in: LeadIn,
}

/// What explains the start of a selection in time, but is not part of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct LeadIn {
    /// They come before the batch's own runs in their slots. Only their waves and instructions count.
    pub runs: Vec<Run>,
    pub instructions: Vec<Instruction>,
    /// By [`Wave::id`]: the last of those instructions, cut to the selection. It may have no cycles left.
    pub in_progress: Vec<(u64, Instruction)>,
}

impl Batch {
    /// The instructions of `run`.
    pub fn instructions_of(&self, run: &Run) -> &[Instruction] {
        &self.instructions[run.instructions.clone()]
    }

    /// What the wave was in when the selection began, if `run` is its first and it had done anything.
    #[inline]
    pub(crate) fn in_progress(&self, run: &Run) -> Option<&Instruction> {
        let found = self.lead_in.in_progress.iter().find(|(wave, _)| run.first && *wave == run.wave.id);
        found.map(|(_, instruction)| instruction)
    }

    pub(super) fn clear(&mut self) {
        self.records.clear();
        self.runs.clear();
        self.instructions.clear();
        self.anchors.clear();
        self.spans.clear();
    }
}

/// How a trace was set up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// The CU or WGP whose instructions are traced.
    pub traced_cu: u8,
    /// Its one traced SIMD. On gfx9 any of the four may be traced.
    pub traced_simd: Option<u8>,
    /// The rate of the constant-rate clock, if it is announced.
    pub realtime_hz: Option<u64>,
    /// The cycles between a CU's counter samples, if they are announced.
    pub counter_interval: Option<Cycles>,
}

impl Settings {
    /// Whether the instructions of a wave at `location` can be in the trace.
    pub fn traces(&self, location: Location) -> bool {
        location.cu == self.traced_cu && self.traced_simd.is_none_or(|simd| simd == location.simd)
    }
}

/// Consecutive instructions of one wave.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Run {
    /// The wave.
    pub wave: Wave,
    /// This is the wave's first run. It may have no instructions.
    pub first: bool,
    /// What comes after the instructions.
    pub then: Then,
    /// Its part of [`Batch::instructions`].
    pub instructions: Range<usize>,
    /// Its part of [`Batch::anchors`]. Their positions count from the run's first instruction.
    pub anchors: Range<usize>,
    /// Its part of [`Batch::spans`].
    pub spans: Range<usize>,
}

/// What follows a [`Run`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Then {
    /// Another run, which starts at this time.
    More(Cycles),
    /// The wave ended at this time.
    End(Cycles),
    /// The trace lacks the wave's end.
    CutOff {
        /// Just after its last instruction, or 0 if it has none.
        end: Cycles,
        /// When another wave took its slot, if one did.
        replaced: Option<Cycles>,
    },
}

impl Run {
    /// The wave's end, if this is its last run. It is no earlier than the wave's begin, and no
    /// later than that of the slot's next wave.
    pub fn end(&self) -> Option<Cycles> {
        (!matches!(self.then, Then::More(_))).then(|| self.limit())
    }

    /// The time at which the run's last instruction has to give way.
    pub(crate) fn limit(&self) -> Cycles {
        self.wave.begin.max(match self.then {
            Then::More(time) | Then::End(time) => time,
            Then::CutOff { end, replaced } => replaced.map_or(end, |replaced| replaced.min(end)),
        })
    }
}
