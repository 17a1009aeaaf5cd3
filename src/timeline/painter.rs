//! Paints one stream, batch by batch.

use std::sync::Arc;

use super::activity::Activity;
use super::canvas::Canvas;
use super::engine::Engine;
use super::flows::Flows;
use super::hardware::Hardware;
use super::loops::Loops;
use super::scopes::Scopes;
use super::track::Lane;
use super::waves::Waves;
use super::{Drawing, Layout, OwnName, Track};
use crate::analysis::Analysis;
use crate::isa::Program;
use crate::sqtt::{Batch, Cycles, EventKind, Family, Record};
use crate::trace::Facts;
use crate::{Stream, Trace};

/// The stream that is being painted.
pub(super) struct Subject<'a> {
    pub trace: &'a Trace,
    pub stream: &'a Stream,
    pub lane: Lane,
    /// Only its family, settings and dispatches are up to date.
    pub facts: Facts,
}

pub(crate) struct Painter<'a> {
    subject: Subject<'a>,
    canvas: Canvas,
    analysis: Analysis,
    engine: Engine,
    hardware: Hardware,
    scopes: Scopes,
    waves: Waves,
    loops: Loops,
    flows: Flows,
    activity: Activity,
}

/// What is left of a stream once it has been painted.
pub(crate) struct Painted {
    pub tracks: Vec<Track>,
    pub names: Arc<Vec<OwnName>>,
    pub waves: u64,
    pub(super) activity: Activity,
}

impl<'a> Painter<'a> {
    /// For the stream with this `index` and `size`. `facts` are those of its survey, if it has had one.
    pub fn new(
        trace: &'a Trace,
        layout: &Layout,
        index: usize,
        size: usize,
        facts: &Facts,
        max_slices: u64,
    ) -> Self {
        let stream = &trace.streams()[index];
        let mut painter = Self {
            subject: Subject { trace, stream, lane: layout.lane(stream), facts: facts.clone() },
            canvas: Canvas::new(max_slices),
            analysis: Analysis::default(),
            engine: Engine::default(),
            hardware: Hardware::default(),
            scopes: Scopes::default(),
            waves: Waves::default(),
            loops: Loops::default(),
            flows: Flows::new(index),
            activity: Activity::new(trace, stream, size, max_slices),
        };
        // They are of no known dispatch, so a choice of dispatches leaves out their ends.
        if !trace.options.selection.picks_dispatches() {
            painter.engine.expect_residents(&facts.resident_at_start);
        }
        painter
    }

    /// Catches up with a reader, so that the reader can go on while the batch is painted. It gives
    /// `false` if waves have turned up that should have been counted from the start.
    pub fn learn(&mut self, facts: &Facts) -> bool {
        let own = &mut self.subject.facts;
        own.settings = facts.settings;
        own.dispatches.extend_from_slice(facts.dispatches.get(own.dispatches.len()..).unwrap_or_default());
        facts.resident_at_start.len() <= own.resident_at_start.len()
    }

    pub fn paint(&mut self, batch: &Batch, program: &Program, drawing: &mut Drawing) {
        let Self { subject, canvas, engine, hardware, scopes, activity, .. } = self;
        canvas.start(drawing);
        for record in &batch.records {
            match record {
                Record::Occupancy(it) => {
                    engine.occupancy(subject, canvas, it);
                    scopes.occupancy(subject, canvas, it);
                }
                Record::Event(it) => {
                    engine.event(subject, canvas, it);
                    if it.kind == EventKind::PacketLoss {
                        scopes.lose(subject, canvas, it.time);
                    }
                }
                Record::Damage(it) => {
                    engine.damage(subject, canvas, it);
                    scopes.lose(subject, canvas, it.time);
                }
                Record::Realtime(it) => engine.realtime(subject, canvas, *it),
                Record::OtherSimd(it) => engine.other_simd(subject, canvas, it),
                Record::ShaderData(it) => scopes.word(subject, canvas, it),
                Record::Counters(it) => hardware.sample(subject, canvas, it),
                // The overview has them, since they span engines.
                Record::Dispatch(_) => {}
            }
        }

        let first_number = self.analysis.next_number();
        let findings = self.analysis.add(batch, program, &subject.facts);
        self.flows.note(subject, batch, findings, first_number, &mut canvas.drawing.notes);
        for run in &batch.runs {
            self.waves.run(subject, canvas, activity, batch, run, program);
        }
        let needs_code = subject.facts.family < Family::Gfx12 && !batch.instructions.is_empty();
        activity.has_untimed |= !findings.untimed.is_empty() || needs_code && program.lines.is_empty();
        self.loops.pipe(subject, canvas, activity, &findings.pipe, program);
        self.loops.edges(subject, canvas, &findings.loops, program);

        let clock = batch.clock.min(subject.stream.window.end);
        if batch.settled == Cycles::MAX {
            engine.finish(subject, canvas, clock);
            hardware.finish(subject, canvas);
            scopes.finish(subject, canvas, clock);
            canvas.end_all(clock);
        }
        canvas.finish(batch.settled.min(clock), drawing);
    }

    pub fn finish(self) -> Painted {
        Painted {
            tracks: self.canvas.tracks(),
            names: self.canvas.names.list,
            waves: self.waves.count,
            activity: self.activity,
        }
    }
}
