//! The kinds of tracks, and their ids. An id follows from what it names, so threads need not agree on any.

use super::activity::Measure;
use crate::sqtt::Location;

const TRACKS_PER_LANE: u64 = 1 << 13;
/// How many dispatches can be drawn side by side, besides the first.
pub(super) const OVERLAP_ROWS: usize = 64;

macro_rules! rows {
    ($($(#[$doc:meta])* $row:ident: $count:expr,)*) => {
        /// A kind of track. Siblings are shown in this order.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub(super) enum Row { $($(#[$doc])* $row,)* }

        const COUNTS: &[usize] = &[$($count,)*];
    };
}

// The busiest come first, and so get the shortest ids.
rows! {
    Pipe: 4,
    /// By [`Track::of_slot`], as are the next three.
    Slot: Location::SLOTS,
    Loops: Location::SLOTS,
    SlotMarkers: Location::SLOTS,
    Problems: Location::SLOTS,
    OtherSimd: 4,
    Simd: 4,
    Occupancy: 1,
    Counters: 1,
    Markers: 1,
    /// By [`Location::cu_index`].
    Cu: Location::CUS,
    Counter: 16,
    /// By counter and CU.
    CounterOnCu: 16 * 16,
    Gpu: 1,
    Dispatches: 1,
    Overlap: OVERLAP_ROWS,
    Files: 1,
    Clock: 1,
    Events: 1,
    TraceStalls: 1,
    PowerStalls: 1,
    /// These stand in for the next two's [`Measure::Matrix`] when some of the work is unknown.
    LeastOverview: 1,
    LeastActivity: 1,
    /// By [`Measure`], as is the next.
    Overview: Measure::ALL.len(),
    Activity: Measure::ALL.len(),
    Engine: 1,
    /// By [`Location::index`].
    OtherMarkers: Location::CUS * Location::SLOTS,
}

const FIRST_NUMBERS: [u16; COUNTS.len()] = {
    let (mut firsts, mut row) = ([1; COUNTS.len()], 1);
    while row < COUNTS.len() {
        firsts[row] = firsts[row - 1] + COUNTS[row - 1] as u16;
        row += 1;
    }
    assert!((firsts[row - 1] as usize + COUNTS[row - 1]) < TRACKS_PER_LANE as usize);
    firsts
};

impl Row {
    /// The [`Track::number`] of its first track.
    #[inline]
    pub(super) fn first_number(self) -> usize {
        FIRST_NUMBERS[self as usize].into()
    }

    /// Whether a GPU has it once, and not once for each engine.
    pub(super) fn is_shared(self) -> bool {
        matches!(
            self,
            Self::Gpu | Self::Dispatches | Self::Overlap | Self::Clock | Self::LeastOverview | Self::Overview
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Track {
    /// The engine, among those of all GPUs.
    pub(super) lane: u16,
    pub(super) row: Row,
    pub(super) index: u16,
}

impl Track {
    /// Keeps the slots that real waves use, which are the low ones, among the short ids.
    pub(super) fn of_slot(location: Location) -> usize {
        usize::from((location.slot & 31) << 2 | location.simd & 3)
    }

    /// Its number within its lane.
    #[inline]
    pub(super) fn number(self) -> usize {
        self.row.first_number() + usize::from(self.index)
    }

    #[inline]
    pub fn id(self) -> u64 {
        u64::from(self.lane) * TRACKS_PER_LANE + self.number() as u64
    }

    /// For formats with only two levels: the group that it is in.
    pub fn group(self) -> u64 {
        2 * u64::from(self.lane) + if self.row.is_shared() { 1 } else { 2 }
    }
}

/// One engine of one GPU, which all its recordings share.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lane {
    pub own: u16,
    /// The GPU's first, which has the shared rows.
    pub first: u16,
}

impl Lane {
    pub fn number(self) -> u32 {
        self.own.into()
    }

    #[inline]
    pub fn track(self, row: Row, index: usize) -> Track {
        Track { lane: if row.is_shared() { self.first } else { self.own }, row, index: index as u16 }
    }
}
