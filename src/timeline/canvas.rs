//! Keeps each track of a stream in order and properly nested, whatever the stream says, and puts
//! in the seams at which the trace can be cut into parts.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::drawing::Item;
use super::{Arg, Drawing, Extra, Label, Name, OwnName, Phase, SheetRole, Style, Track};
use crate::analysis::Extents;
use crate::sqtt::{Cycles, RealtimeSample};

/// Gives each distinct name a number.
#[derive(Default)]
pub(super) struct Names {
    pub list: Arc<Vec<OwnName>>,
    numbers: FxHashMap<OwnName, u32>,
}

impl Names {
    pub fn label(&mut self, style: Style, name: &str) -> Label {
        let number = self.numbers.get(name).copied().unwrap_or_else(|| {
            let (name, list) = (OwnName::from(name), Arc::make_mut(&mut self.list));
            self.numbers.insert(name.clone(), list.len() as u32);
            list.push(name);
            list.len() as u32 - 1
        });
        Label { style, name: Name::Own(number) }
    }
}

#[derive(Default)]
struct TrackState {
    /// It is there once the track has been used.
    track: Option<Track>,
    /// Nothing more can be drawn before this.
    cursor: Cycles,
    /// The open slices, each with where its part of `extras` starts.
    open: Vec<(Label, usize)>,
    extras: Vec<Extra>,
    /// A counter's value, and the number of the item that set it.
    value: Option<(f64, u64)>,
}

pub(super) struct Canvas {
    pub drawing: Drawing,
    pub names: Names,
    /// By [`Track::number`].
    tracks: Vec<TrackState>,
    /// How many items earlier drawings had, and the number of the sheet's first.
    earlier_items: u64,
    sheet_start: u64,
    sheet_slices: u64,
    since_seam: u64,
    /// The slices that the last seam opened again. As many come before the next, or seams could
    /// outweigh all else.
    repeated: u64,
    /// The size of a part.
    max_slices: u64,
    /// About how far the drawing has come.
    now: Cycles,
}

impl Canvas {
    pub fn new(max_slices: u64) -> Self {
        Self {
            drawing: Drawing::default(),
            names: Names::default(),
            tracks: Vec::new(),
            earlier_items: 0,
            sheet_start: 0,
            sheet_slices: 0,
            since_seam: 0,
            repeated: 0,
            max_slices,
            now: 0,
        }
    }

    #[inline]
    fn state(&mut self, track: Track) -> &mut TrackState {
        if self.tracks.len() <= track.number() {
            self.tracks.resize_with(track.number() + 1, TrackState::default);
        }
        &mut self.tracks[track.number()]
    }

    pub fn cursor(&mut self, track: Track) -> Cycles {
        self.state(track).cursor
    }

    pub fn depth(&mut self, track: Track) -> usize {
        self.state(track).open.len()
    }

    /// Moves the track's cursor up to `time`, and gives where it then is.
    #[inline]
    fn advance(&mut self, track: Track, time: Cycles) -> Cycles {
        let state = self.state(track);
        (state.track, state.cursor) = (Some(track), state.cursor.max(time));
        state.cursor
    }

    /// How many more slices may come before a seam has to. There is one first if that is none.
    #[inline]
    pub fn room(&mut self) -> u64 {
        let most = (self.max_slices / 4).max(self.repeated).max(2);
        if self.since_seam + 2 > most {
            self.seam();
        }
        most - self.since_seam
    }

    #[inline]
    fn add(&mut self, item: Item, slices: u64) {
        self.drawing.items.push(item);
        self.sheet_slices += slices;
        self.since_seam += slices;
    }

    #[inline]
    fn open(&mut self, phase: Phase, track: Track, time: Cycles, label: Label, extras: &[Extra]) {
        self.room();
        let (time, extras) = (self.advance(track, time), self.drawing.keep(extras.iter().copied()));
        self.add(Item::Open(phase, track, time, label, extras), 1);
    }

    pub fn begin(&mut self, track: Track, time: Cycles, label: Label, extras: &[Extra]) {
        self.open(Phase::Begin, track, time, label, extras);
        let state = self.state(track);
        state.open.push((label, state.extras.len()));
        state.extras.extend_from_slice(extras);
    }

    /// Ends the innermost slice, if there is one.
    pub fn end(&mut self, track: Track, time: Cycles, extras: &[Extra]) {
        let state = self.state(track);
        if let Some((_, first)) = state.open.pop() {
            state.extras.truncate(first);
            self.close(track, time, extras);
        }
    }

    #[inline]
    fn close(&mut self, track: Track, time: Cycles, extras: &[Extra]) {
        let (time, extras) = (self.advance(track, time), self.drawing.keep(extras.iter().copied()));
        self.add(Item::Close(track, time, extras), 0);
    }

    #[inline]
    pub fn slice(&mut self, track: Track, times: Range<Cycles>, label: Label) {
        self.open(Phase::Begin, track, times.start, label, &[]);
        self.close(track, times.end, &[]);
    }

    /// Keeps one slice going from the first call to the latest, so that a collapsed row is not blank.
    pub fn extend_group(&mut self, track: Track, time: Cycles, name: &str) {
        if self.depth(track) == 0 {
            let label = self.names.label(Style::EVENT, name);
            self.begin(track, time, label, &[]);
        }
        self.advance(track, time);
    }

    pub fn instant(&mut self, track: Track, time: Cycles, label: Label, extras: &[Extra]) {
        self.open(Phase::Instant, track, time, label, extras);
    }

    /// Of several values for one time, only the last is kept.
    #[inline]
    pub fn count(&mut self, track: Track, time: Cycles, value: f64) {
        self.room();
        let (sheet_start, earlier, next) = (self.sheet_start, self.earlier_items, self.drawing.items.len());
        let state = self.state(track);
        let replaced =
            state.value.map(|(_, item)| item).filter(|&item| time <= state.cursor && item >= sheet_start);
        state.value = Some((value, replaced.unwrap_or(earlier + next as u64)));
        let item = Item::Count(track, self.advance(track, time), value);
        match replaced {
            Some(number) => self.drawing.items[(number - earlier) as usize] = item,
            None => self.add(item, 1),
        }
    }

    pub fn sample_clocks(&mut self, sample: RealtimeSample) {
        self.add(Item::Clocks(sample), 0);
    }

    /// The instructions make `slices`, which there is [room](Self::room) for, and end at `until`.
    pub fn instructions(
        &mut self,
        track: Track,
        indices: Range<usize>,
        extents: Extents,
        slices: u64,
        until: Cycles,
    ) {
        self.advance(track, until);
        self.add(Item::Instructions(track, indices.start as u32..indices.end as u32, extents), slices);
    }

    /// Ends all slices that are still open.
    pub fn end_all(&mut self, time: Cycles) {
        for track in self.tracks() {
            while self.depth(track) > 0 {
                self.end(track, time, &[Extra::Arg(Arg::UNCLOSED, 1)]);
            }
        }
    }

    pub fn tracks(&self) -> Vec<Track> {
        self.tracks.iter().filter_map(|state| state.track).collect()
    }

    fn end_sheet(&mut self, role: SheetRole) {
        self.drawing.end_sheet(role, std::mem::take(&mut self.sheet_slices), self.now);
        self.sheet_start = self.earlier_items + self.drawing.items.len() as u64;
    }

    #[cold]
    fn seam(&mut self) {
        self.end_sheet(SheetRole::Body);
        let used = || self.tracks.iter().filter_map(|state| Some((state.track?, state)));
        let continues = self.drawing.keep([Extra::Arg(Arg::CONTINUES, 1)]);
        let mut zeros = 0;
        for (track, state) in used() {
            // A counter would otherwise seem to hold its value for as long as the overview goes on.
            if state.value.is_some_and(|(value, _)| value != 0.0) {
                self.drawing.items.push(Item::Count(track, state.cursor.max(self.now), 0.0));
                zeros += 1;
            }
            self.drawing
                .items
                .extend(state.open.iter().map(|_| Item::Close(track, state.cursor, continues.clone())));
        }
        self.drawing.end_sheet(SheetRole::Closing, zeros, self.now);
        let first = self.drawing.items.len();
        for (track, state) in used() {
            for (depth, &(label, first)) in state.open.iter().enumerate() {
                let last = state.open.get(depth + 1).map_or(state.extras.len(), |inner| inner.1);
                let extras = state.extras[first..last].iter().copied().chain([Extra::Arg(Arg::CONTINUED, 1)]);
                let extras = self.drawing.keep(extras);
                self.drawing.items.push(Item::Open(Phase::Begin, track, state.cursor, label, extras));
            }
            self.drawing.items.extend(state.value.map(|(value, _)| Item::Count(track, state.cursor, value)));
        }
        self.repeated = (self.drawing.items.len() - first) as u64;
        self.sheet_slices = self.repeated;
        self.end_sheet(SheetRole::Opening);
        self.since_seam = 0;
    }

    /// Starts a drawing with the buffers of `spare`. Seams are best between batches, where all waves
    /// have come about equally far.
    pub fn start(&mut self, spare: &mut Drawing) {
        spare.clear();
        std::mem::swap(&mut self.drawing, spare);
        if self.since_seam > (self.max_slices / 32).max(self.repeated) {
            self.seam();
        }
    }

    /// Swaps the drawing, which has got to `now`, with `finished`.
    pub fn finish(&mut self, now: Cycles, finished: &mut Drawing) {
        self.now = now.max(self.now);
        self.end_sheet(SheetRole::Body);
        self.earlier_items = self.sheet_start;
        self.drawing.names = self.names.list.clone();
        std::mem::swap(&mut self.drawing, finished);
    }
}
