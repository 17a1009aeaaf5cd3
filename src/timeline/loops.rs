//! The matrix pipe, and the loops that it was busy for.

use rustc_hash::FxHashMap;

use super::activity::{Activity, Measure};
use super::canvas::Canvas;
use super::painter::Subject;
use super::track::Row;
use super::{Arg, Extra, Label, Style, Track};
use crate::analysis::{Edge, LoopEdge, Pass, PipeUse, percent};
use crate::isa::Program;
use crate::sqtt::{Cycles, LineId, Location};

/// How many passes of a loop have to be seen before one can be called slow.
const PASSES_FOR_A_MEAN: Cycles = 8;

#[derive(Default)]
pub(super) struct Loops {
    mnemonics: FxHashMap<LineId, Label>,
    /// By the index in [`Program::loops`].
    seen: FxHashMap<usize, Seen>,
    /// By slot: the number of the current pass of each open loop.
    passes: Vec<Vec<i64>>,
    has_matrix_work: bool,
}

struct Seen {
    label: Label,
    passes: Cycles,
    cycles: Cycles,
}

impl Loops {
    pub fn pipe(
        &mut self,
        subject: &Subject,
        canvas: &mut Canvas,
        activity: &mut Activity,
        uses: &[PipeUse],
        program: &Program,
    ) {
        self.has_matrix_work |= !uses.is_empty();
        for &PipeUse { simd, start, end, line, .. } in uses {
            let label = line.map_or(Label::plain(Style::PIPE), |line| {
                *self
                    .mnemonics
                    .entry(line)
                    .or_insert_with(|| canvas.names.label(Style::PIPE, program[line].mnemonic()))
            });
            canvas.slice(subject.lane.track(Row::Pipe, usize::from(simd & 3)), start..end, label);
            activity.add(Measure::Matrix, start..end);
        }
    }

    pub fn edges(&mut self, subject: &Subject, canvas: &mut Canvas, edges: &[LoopEdge], program: &Program) {
        for &LoopEdge { location, index, time, edge, .. } in edges {
            self.passes.resize(Location::SLOTS, Vec::new());
            let slot = Track::of_slot(location);
            let (track, passes) = (subject.lane.track(Row::Loops, slot), &mut self.passes[slot]);
            let seen = self.seen.entry(index).or_insert_with(|| Seen {
                label: canvas.names.label(Style::LOOP, &loop_name(program, index)),
                passes: 0,
                cycles: 0,
            });
            let utilisation =
                |pass: Pass| Some(percent(pass.pipe_cycles.filter(|_| self.has_matrix_work)?, pass.cycles));
            let end = |canvas: &mut Canvas, pass: Pass, first: Extra| {
                let (mut extras, mut count) = ([first; 3], 1);
                let args = [
                    (Arg::MATRIX_UTILISATION, utilisation(pass)),
                    (Arg::CLIPPED, pass.is_partial.then_some(1)),
                ];
                for (arg, value) in args {
                    if let Some(value) = value {
                        extras[count] = Extra::Arg(arg, value);
                        count += 1;
                    }
                }
                canvas.end(track, time, &extras[..count]);
            };
            let number = match edge {
                Edge::Enter => {
                    canvas.begin(track, time, seen.label, &[]);
                    0
                }
                Edge::Repeat(pass) | Edge::Leave { last: pass, .. } => {
                    let number = passes.pop().unwrap_or(0);
                    end(canvas, pass, Extra::Colour(seen.colour(pass.cycles, utilisation(pass))));
                    // The first and the last pass are often shorter.
                    if number > 0 && matches!(edge, Edge::Repeat(_)) {
                        (seen.passes, seen.cycles) = (seen.passes + 1, seen.cycles + pass.cycles);
                    }
                    number + 1
                }
            };
            if let Edge::Leave { whole, iterations, .. } = edge {
                end(canvas, whole, Extra::Arg(Arg::ITERATIONS, iterations as i64));
            } else {
                passes.push(number);
                canvas.begin(
                    track,
                    time,
                    Label::plain(Style::ITERATION),
                    &[Extra::Arg(Arg::ITERATION, number)],
                );
            }
        }
    }
}

/// Tells a loop from the others: the address of its start, and its place in the source.
fn loop_name(program: &Program, index: usize) -> String {
    let place = program.loop_source(index).map(|source| {
        format!(" ({}:{})", source.file.rsplit(['/', '\\']).next().unwrap_or_default(), source.line)
    });
    format!("loop {:#x}{}", program[program.loops[index].header].address, place.unwrap_or_default())
}

impl Seen {
    /// A pass stands out if it takes half as long again as those before it.
    fn colour(&self, cycles: Cycles, utilisation: Option<i64>) -> Style {
        let is_slow = self.passes >= PASSES_FOR_A_MEAN && 2 * cycles > 3 * (self.cycles / self.passes);
        if is_slow { Style::SLOW_PASS } else { utilisation.map_or(Style::PLAIN_PASS, Style::of_pass) }
    }
}
