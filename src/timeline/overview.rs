//! What spans engines and files: dispatches, the first screen's counters, and the list of parts.

use std::ops::Range;

use super::activity::{Activity, Measure};
use super::canvas::Names;
use super::drawing::Item;
use super::track::{Lane, OVERLAP_ROWS, Row};
use super::waves::unless_zero;
use super::{Arg, Drawing, Extra, Label, Layout, Painted, Phase, SheetRole, Style, Track};
use crate::trace::{Facts, Launched};
use crate::{Stream, Trace};

/// A dispatch on all its engines.
struct Span<'a> {
    launched: &'a Launched,
    /// The indices of its recording's streams.
    streams: Range<usize>,
    track: Track,
    lane: Lane,
    timestamps: Range<i64>,
    waves: u64,
}

/// What one file holds, from one stream on. Those of one engine do not overlap.
pub(crate) struct FileSpan {
    pub name: String,
    pub part: usize,
    pub stream: usize,
    pub timestamps: Range<i64>,
}

pub(crate) struct Overview<'a> {
    trace: &'a Trace,
    layout: &'a Layout<'a>,
    dispatches: Vec<Span<'a>>,
    counts: Vec<Item>,
}

impl<'a> Overview<'a> {
    pub fn new(trace: &'a Trace, layout: &'a Layout<'a>, facts: &'a [Facts], painted: &[Painted]) -> Self {
        let mut overview = Self { trace, layout, dispatches: Vec::new(), counts: Vec::new() };
        let lacks_matrix_work = trace.options.selection.slots.is_some()
            || facts.iter().any(Facts::has_gaps)
            || painted.iter().any(|painted| painted.activity.has_untimed);
        for streams in trace.recordings() {
            overview.add_dispatches(streams.clone(), &facts[streams.clone()]);
            overview.add_activity(&trace.streams()[streams.clone()], &painted[streams], lacks_matrix_work);
        }
        overview.add_gpus();
        overview
    }

    fn add_dispatches(&mut self, indices: Range<usize>, facts: &'a [Facts]) {
        let streams = &self.trace.streams()[indices.clone()];
        let (lane, mut row_ends) = (self.layout.lane(&streams[0]), Vec::new());
        for index in 0..facts.iter().map(|facts| facts.dispatches.len()).max().unwrap_or(0) {
            let shares = || {
                streams
                    .iter()
                    .zip(facts)
                    .filter_map(|(stream, facts)| Some((stream, facts.dispatches.get(index)?)))
            };
            let selected = || {
                let clipped = shares().map(|(stream, it)| {
                    (stream, it.dispatch.time.max(stream.window.start), it.end.min(stream.window.end), it)
                });
                clipped.filter(|&(_, start, end, it)| it.selected && start <= end)
            };
            let start = selected().map(|(stream, start, ..)| stream.ruler.timestamp(start)).min();
            let end = selected().map(|(stream, _, end, _)| stream.ruler.timestamp(end)).max();
            let launched = shares().map(|(_, it)| it).min_by_key(|it| it.kernel.is_none());
            let (Some(start), Some(end), Some(launched)) = (start, end, launched) else { continue };

            let row = row_ends
                .iter()
                .position(|&taken_until| taken_until <= start)
                .unwrap_or(row_ends.len())
                .min(OVERLAP_ROWS);
            row_ends.resize(row_ends.len().max(row + 1), start);
            let start = start.max(row_ends[row]);
            row_ends[row] = end.max(start);
            self.dispatches.push(Span {
                launched,
                streams: indices.clone(),
                track: row
                    .checked_sub(1)
                    .map_or(lane.track(Row::Dispatches, 0), |row| lane.track(Row::Overlap, row)),
                lane,
                timestamps: start..row_ends[row],
                waves: shares().map(|(_, it)| it.waves).sum(),
            });
        }
    }

    fn add_activity(&mut self, streams: &[Stream], painted: &[Painted], lacks_matrix_work: bool) {
        let mut engines: Vec<_> = painted.iter().map(|painted| painted.activity.clone()).collect();
        let Some(sum) = Activity::sum(&mut engines) else { return };
        let all_simds = engines.iter().map(|engine| engine.simds.count_ones()).sum();
        let each = streams
            .iter()
            .zip(&engines)
            .map(|(stream, engine)| (stream, Row::Activity, engine, engine.simds.count_ones()));
        for (stream, row, activity, simds) in each.chain([(&streams[0], Row::Overview, &sum, all_simds)]) {
            for measure in Measure::ALL {
                let row = match row {
                    _ if measure != Measure::Matrix || !lacks_matrix_work => row,
                    Row::Overview => Row::LeastOverview,
                    _ => Row::LeastActivity,
                };
                let track = self.layout.lane(stream).track(row, measure as usize);
                let factor = if measure == Measure::Matrix { 100.0 / f64::from(simds) } else { 1.0 };
                self.counts.extend(activity.steps(measure).into_iter().map(|(cycle, mean)| {
                    // Eighths are exact in binary, and so compress well.
                    Item::Count(
                        track,
                        stream.ruler.timestamp(cycle - stream.shift),
                        (8.0 * factor * mean).round() / 8.0,
                    )
                }));
            }
        }
    }

    /// Keeps the rows of several GPUs from being blank while they are collapsed.
    fn add_gpus(&mut self) {
        let streams = self.trace.streams();
        if streams.iter().all(|stream| stream.gpu == streams[0].gpu) {
            return;
        }
        let edges = |span: &Span| {
            [(span.timestamps.start, 1), (span.timestamps.end, -1)]
                .map(|it| (span.lane.track(Row::Gpu, 0), it))
        };
        let mut changes: Vec<_> = self.dispatches.iter().flat_map(edges).collect();
        changes.sort_unstable();
        let mut running = 0;
        for same in changes.chunk_by(|one, next| (one.0, one.1.0) == (next.0, next.1.0)) {
            running += same.iter().map(|(_, (_, change))| change).sum::<i32>();
            self.counts.push(Item::Count(same[0].0, same[0].1.0, running.into()));
        }
    }

    /// Its slices and counter samples, without the list of parts.
    pub fn slices(&self) -> u64 {
        (1 + self.dispatches.len() + self.counts.len()) as u64
    }

    /// What to show first: all dispatches or, if they would be slivers, the longest.
    pub fn first_view(&self) -> Option<Range<i64>> {
        let times = || self.dispatches.iter().map(|span| span.timestamps.clone());
        let all = times().map(|it| it.start).min()?..times().map(|it| it.end).max()?;
        let busy = times().fold(0i64, |busy, it| busy.saturating_add(it.end - it.start));
        if busy < (all.end - all.start) / 10 { times().max_by_key(|it| it.end - it.start) } else { Some(all) }
    }

    /// For the first file.
    pub fn whole(&self, files: &[FileSpan]) -> Drawing {
        let mut sketch = self.sketch();
        sketch.drawing.items.extend_from_slice(&self.counts);
        self.dispatches.iter().for_each(|span| self.draw_dispatch(&mut sketch, span));
        for FileSpan { name, part, stream, timestamps } in files {
            let track = self.layout.lane(&self.trace.streams()[*stream]).track(Row::Files, 0);
            let label = sketch.names.label(Style::EVENT, name);
            sketch.slice(track, timestamps.clone(), label, [Extra::Arg(Arg::PART, *part as i64)]);
        }
        sketch.finish()
    }

    /// For a later file: up to `most` of the dispatches of these streams and timestamps.
    pub fn excerpt(&self, streams: Range<usize>, timestamps: Range<i64>, most: usize) -> Drawing {
        let mut sketch = self.sketch();
        let from = self.dispatches.partition_point(|span| span.streams.end <= streams.start);
        let spans = self.dispatches[from..].iter().take_while(|span| span.streams.start < streams.end);
        let inside = spans.filter(|span| {
            span.timestamps.start <= timestamps.end && span.timestamps.end >= timestamps.start
        });
        inside.take(most.saturating_sub(1)).for_each(|span| self.draw_dispatch(&mut sketch, span));
        sketch.finish()
    }

    /// Perfetto's ruler counts from a file's first event. With one at 0, it shows the timestamps.
    fn sketch(&self) -> Sketch {
        let mut sketch = Sketch::default();
        if self.trace.options.selection.from.is_none() {
            let track = self.layout.lane(&self.trace.streams()[0]).track(Row::Events, 0);
            let label = sketch.names.label(Style::EVENT, "start of the timeline");
            sketch.drawing.items.push(Item::Open(Phase::Instant, track, 0, label, 0..0));
        }
        sketch
    }

    fn draw_dispatch(&self, sketch: &mut Sketch, span: &Span) {
        let (launched, dispatch) = (span.launched, &span.launched.dispatch);
        let name =
            launched.kernel.as_deref().map_or_else(|| format!("dispatch {}", launched.number), str::to_owned);
        let [x, y, z] = dispatch.workgroup_size.map(i64::from);
        let args = [
            (Arg::DISPATCH, launched.number as i64),
            (Arg::WORKGROUP_X, x),
            (Arg::WORKGROUP_Y, y),
            (Arg::WORKGROUP_Z, z),
            (Arg::WAVE_SIZE, dispatch.wave_size.into()),
            (Arg::VGPRS, dispatch.vgprs.into()),
            (Arg::SGPRS, dispatch.sgprs.into()),
            (Arg::SCRATCH, dispatch.uses_scratch.into()),
            (Arg::WAVES, span.waves as i64),
        ];
        let args = args.into_iter().chain(dispatch.lds_bytes.map(|bytes| (Arg::LDS_BYTES, bytes.into())));
        let assumed = unless_zero([(Arg::GAP_ASSUMED, self.trace.assumptions.end_to_end.into())]);
        let label = sketch.names.label(Style::DISPATCH, &name);
        sketch.slice(
            span.track,
            span.timestamps.clone(),
            label,
            args.map(|(arg, value)| Extra::Arg(arg, value)).chain(assumed),
        );
    }
}

/// A drawing of one sheet, whose times are timestamps.
#[derive(Default)]
struct Sketch {
    drawing: Drawing,
    names: Names,
}

impl Sketch {
    fn slice(
        &mut self,
        track: Track,
        timestamps: Range<i64>,
        label: Label,
        extras: impl IntoIterator<Item = Extra>,
    ) {
        let extras = self.drawing.keep(extras);
        self.drawing.items.push(Item::Open(Phase::Begin, track, timestamps.start, label, extras));
        self.drawing.items.push(Item::Close(track, timestamps.end, 0..0));
    }

    fn finish(mut self) -> Drawing {
        let slices = self.drawing.items.iter().filter(|item| !matches!(item, Item::Close(..))).count();
        self.drawing.end_sheet(SheetRole::Body, slices as u64, 0);
        Drawing { names: self.names.list, ..self.drawing }
    }
}
