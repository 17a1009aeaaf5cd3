//! The slot tracks: waves, their instructions, and what is wrong with them.

use super::activity::Activity;
use super::canvas::Canvas;
use super::drawing::shows_stall;
use super::painter::Subject;
use super::track::Row;
use super::{Arg, Extra, Label, Style, Track};
use crate::analysis::Extents;
use crate::isa::Program;
use crate::sqtt::{Batch, Category, Instruction, Run, Then};

#[derive(Default)]
pub(super) struct Waves {
    pub count: u64,
    /// The dispatch of the latest wave, and its label.
    latest: Option<(Option<u32>, Label)>,
    extras: Vec<Extra>,
}

impl Waves {
    pub fn run(
        &mut self,
        subject: &Subject,
        canvas: &mut Canvas,
        activity: &mut Activity,
        batch: &Batch,
        run: &Run,
        program: &Program,
    ) {
        let slot = Track::of_slot(run.wave.location);
        let (track, problems) =
            (subject.lane.track(Row::Slot, slot), subject.lane.track(Row::Problems, slot));
        if run.first {
            self.begin(subject, canvas, track, run);
        }
        if let Some(instruction) = batch.in_progress(run).filter(|it| it.duration > 0) {
            let mut extents = Extents::new(run, instruction.time);
            extents.next = instruction.end();
            activity.add_instructions(run.wave.location.simd, &[*instruction], &mut extents);
            let name = instruction.line.map_or(instruction.category.name(), |line| &program[line].text);
            let label = canvas.names.label(Style::EVENT, &format!("rest of {name}"));
            canvas.slice(track, instruction.time..instruction.end(), label);
        }
        let mut extents = Extents::new(run, canvas.cursor(track));
        let (limit, mut rest) = (extents.next, run.instructions.clone());
        while !rest.is_empty() {
            // An instruction makes at most two slices.
            let now = rest.start..rest.end.min(rest.start.saturating_add((canvas.room() / 2) as usize));
            rest.start = now.end;
            extents.next = rest.clone().next().map_or(limit, |next| batch.instructions[next].time);
            let (instructions, before) = (&batch.instructions[now.clone()], extents);
            activity.add_instructions(run.wave.location.simd, instructions, &mut extents);
            let stalls = instructions.iter().filter(|instruction| shows_stall(instruction)).count();
            canvas.instructions(track, now, before, (instructions.len() + stalls) as u64, extents.floor);
        }
        if !program.lines.is_empty() {
            mark_unnamed(canvas, problems, batch.instructions_of(run));
        }
        let Some(end) = run.end() else { return };
        let is_cut_off = matches!(run.then, Then::CutOff { .. });
        let flags = [(Arg::CUT_OFF, is_cut_off.into()), (Arg::CLIPPED, run.wave.clipped.into())];
        self.extras.clear();
        self.extras.extend(unless_zero(
            flags.into_iter().chain([(Arg::CONTEXT_SWITCHES, run.wave.context_switches.into())]),
        ));
        canvas.end(track, end, &self.extras);
        canvas.end(problems, end, &[]);
        if is_cut_off {
            let label = canvas.names.label(Style::PROBLEM, "wave cut off");
            canvas.instant(problems, end, label, &[]);
        }
    }

    fn begin(&mut self, subject: &Subject, canvas: &mut Canvas, track: Track, run: &Run) {
        let (wave, launch) = (&run.wave, run.wave.launch);
        let launched = subject.facts.launched(launch.dispatch);
        self.latest.take_if(|(dispatch, _)| *dispatch != launch.dispatch);
        let &mut (_, label) = self.latest.get_or_insert_with(|| {
            let kernel = launched.and_then(|launched| launched.kernel.as_deref());
            (
                launch.dispatch,
                kernel.map_or(Label::plain(Style::WAVE), |name| canvas.names.label(Style::WAVE, name)),
            )
        });
        self.count += 1;
        self.extras.clear();
        self.extras.extend([
            Extra::Arg(Arg::SE, subject.stream.engine.se.into()),
            Extra::Arg(Arg::CU, wave.location.cu.into()),
            Extra::Arg(Arg::SIMD, wave.location.simd.into()),
            Extra::Arg(Arg::SLOT, wave.location.slot.into()),
        ]);
        self.extras.extend(launched.map(|launched| Extra::Arg(Arg::DISPATCH, launched.number as i64)));
        self.extras.extend(launch.workgroup.map(|workgroup| Extra::Arg(Arg::WORKGROUP, workgroup.into())));
        self.extras.extend(unless_zero([
            (Arg::CLUSTER, launch.cluster.into()),
            (Arg::START_MISSED, wave.start_missed.into()),
        ]));
        canvas.begin(track, wave.begin, label, &self.extras);
    }
}

pub(super) fn unless_zero(args: impl IntoIterator<Item = (Arg, i64)>) -> impl Iterator<Item = Extra> {
    args.into_iter().filter(|&(_, value)| value != 0).map(|(arg, value)| Extra::Arg(arg, value))
}

/// Keeps a slice open for as long as instructions have no line.
fn mark_unnamed(canvas: &mut Canvas, track: Track, instructions: &[Instruction]) {
    let (mut is_marked, mut rest) = (canvas.depth(track) > 0, instructions.iter());
    while let Some(change) =
        rest.find(|it| it.line.is_some() == is_marked && it.category != Category::Context)
    {
        is_marked = !is_marked;
        if is_marked {
            let label = canvas.names.label(Style::PROBLEM, "not matched to code");
            canvas.begin(track, change.time, label, &[]);
        } else {
            canvas.end(track, change.time, &[]);
        }
    }
}
