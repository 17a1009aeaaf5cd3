//! A finished stretch of timeline, and how it is played to a wire format.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::{Arg, Label, Name, OwnName, Style, Track};
use crate::Ruler;
use crate::analysis::{Extent, Extents, is_wait};
use crate::isa::{Program, Role};
use crate::sqtt::{Category, Cycles, Instruction, RealtimeSample};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Begin,
    Instant,
}

/// Something that only this one slice has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extra {
    Arg(Arg, i64),
    /// One end of an arrow. No other has the same `id`. If `short_id` is not 0, no other has it at
    /// the same time, and it is the same in each pass of a loop, which compresses well.
    Flow {
        starts: bool,
        id: u64,
        short_id: u32,
    },
    Colour(Style),
}

/// A wire format. An end closes the innermost open slice of its track.
pub(crate) trait Pen {
    fn open(&mut self, phase: Phase, track: Track, timestamp: i64, label: Label, extras: &[Extra]);
    fn close(&mut self, track: Track, timestamp: i64, extras: &[Extra]);
    fn count(&mut self, track: Track, timestamp: i64, value: f64);
    fn sample_clocks(&mut self, timestamp: i64, sample: RealtimeSample);
}

/// Times are those of the stream, and ranges are parts of [`Drawing::extras`].
#[derive(Clone, Debug)]
pub(super) enum Item {
    Open(Phase, Track, Cycles, Label, Range<u32>),
    Close(Track, Cycles, Range<u32>),
    Count(Track, Cycles, f64),
    Clocks(RealtimeSample),
    /// A part of the batch's instructions.
    Instructions(Track, Range<u32>, Extents),
}

/// A trace can be cut at a seam: a closing sheet followed by an opening one. The two are used only
/// if it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SheetRole {
    Body,
    /// Ends the slices that are open, and the counters.
    Closing,
    /// Begins them again, and restates the counters.
    Opening,
}

/// Items that are always written together.
#[derive(Clone, Debug)]
pub(crate) struct Sheet {
    pub role: SheetRole,
    pub(super) items: Range<usize>,
    /// Slices and counter samples.
    pub slices: u64,
    /// About when it ends.
    pub until: Cycles,
}

#[derive(Default)]
pub(crate) struct Drawing {
    pub sheets: Vec<Sheet>,
    /// What [`Name::Own`] refers to.
    pub names: Arc<Vec<OwnName>>,
    pub(super) items: Vec<Item>,
    pub(super) extras: Vec<Extra>,
    /// For the batch's instructions, by their indices and in that order.
    pub(super) notes: Vec<(u32, Extra)>,
}

impl Drawing {
    pub(super) fn clear(&mut self) {
        self.sheets.clear();
        self.items.clear();
        self.extras.clear();
        self.notes.clear();
    }

    #[inline]
    pub(super) fn keep(&mut self, extras: impl IntoIterator<Item = Extra>) -> Range<u32> {
        let first = self.extras.len() as u32;
        self.extras.extend(extras);
        first..self.extras.len() as u32
    }

    /// Makes a sheet of the items that are in none yet.
    pub(super) fn end_sheet(&mut self, role: SheetRole, slices: u64, until: Cycles) {
        let items = self.sheets.last().map_or(0, |last| last.items.end)..self.items.len();
        if !items.is_empty() || role != SheetRole::Body {
            self.sheets.push(Sheet { role, items, slices, until });
        }
    }

    pub fn tracks(&self) -> BTreeSet<Track> {
        let track = |item: &Item| match *item {
            Item::Open(_, track, ..) | Item::Count(track, ..) => Some(track),
            _ => None,
        };
        self.items.iter().filter_map(track).collect()
    }

    /// `instructions` are those of the batch that it was painted from.
    pub fn play(
        &self,
        sheet: &Sheet,
        instructions: &[Instruction],
        program: &Program,
        ruler: &Ruler,
        pen: &mut impl Pen,
    ) {
        let (mut ruler, mut scratch) = (ruler.clone(), Vec::new());
        let extras = |range: &Range<u32>| &self.extras[range.start as usize..range.end as usize];
        for item in &self.items[sheet.items.clone()] {
            match *item {
                Item::Open(phase, track, time, label, ref range) => {
                    pen.open(phase, track, ruler.seek(time), label, extras(range))
                }
                Item::Close(track, time, ref range) => pen.close(track, ruler.seek(time), extras(range)),
                Item::Count(track, time, value) => pen.count(track, ruler.seek(time), value),
                Item::Clocks(sample) => pen.sample_clocks(ruler.seek(sample.time), sample),
                Item::Instructions(track, ref range, mut extents) => {
                    let mut notes = &self.notes[self.notes.partition_point(|note| note.0 < range.start)..];
                    let mut index = range.start;
                    extents.for_each(
                        &instructions[range.start as usize..range.end as usize],
                        #[inline(always)]
                        |instruction, extent| {
                            scratch.clear();
                            while let [(noted, extra), rest @ ..] = notes
                                && *noted == index
                            {
                                scratch.push(*extra);
                                notes = rest;
                            }
                            index += 1;
                            play_instruction(
                                track,
                                instruction,
                                extent,
                                program,
                                &mut ruler,
                                &mut scratch,
                                pen,
                            );
                        },
                    );
                }
            }
        }
    }
}

/// Whether the instruction gets a slice for its stall.
#[inline]
pub(super) fn shows_stall(instruction: &Instruction) -> bool {
    instruction.stall > 0 && !is_wait(instruction)
}

#[inline(always)]
fn play_instruction(
    track: Track,
    instruction: &Instruction,
    extent: Extent,
    program: &Program,
    ruler: &mut Ruler,
    extras: &mut Vec<Extra>,
    pen: &mut impl Pen,
) {
    let (start, end) = (ruler.seek(extent.start), ruler.seek(extent.end));
    let mut is_matrix = instruction.matrix;
    if let Some(id) = instruction.line {
        if instruction.category == Category::Immed {
            extras.extend(program[id].is_skipped(Category::Immed).then_some(Extra::Arg(Arg::SKIPPED, 1)));
        } else if program.steps[id.index()].has_role {
            is_matrix |= matches!(program[id].role, Role::Matrix(_));
        }
    }
    if instruction.inferred {
        extras.push(Extra::Arg(Arg::INFERRED, 1));
    }
    if instruction.stall != 0 {
        extras.push(Extra::Arg(Arg::STALL, instruction.stall));
    }
    if instruction.duration != end - start {
        extras.push(Extra::Arg(Arg::LATENCY, instruction.duration));
    }
    let style = if is_matrix { Style::MATRIX_INSTRUCTION } else { Style::of(instruction.category) };
    pen.open(
        Phase::Begin,
        track,
        start,
        Label { style, name: instruction.line.map_or(Name::OfStyle, Name::Line) },
        extras,
    );
    if shows_stall(instruction) {
        pen.open(Phase::Begin, track, start, Label::plain(Style::STALL), &[]);
        pen.close(track, ruler.seek(extent.issue), &[]);
    }
    pen.close(track, end, &[]);
}
