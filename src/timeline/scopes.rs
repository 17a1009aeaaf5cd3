//! Markers as nested scopes and points, and other shader data as plain values.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::canvas::Canvas;
use super::painter::Subject;
use super::track::Row;
use super::{Arg, Extra, Label, Style, Track};
use crate::analysis::markers::{Markers, Meaning, Table};
use crate::sqtt::{Change, Cycles, Occupancy, Pc, ShaderData};

/// Deeper scopes are counted, but not drawn. Perfetto stops at about this depth too.
const MAX_DEPTH: usize = 200;
/// Beyond this many, markers that have no name share one, and their ids become arguments.
const MOST_NAMES: usize = 1 << 14;

#[derive(Default)]
pub(super) struct Scopes {
    /// By [`Location::index`](crate::sqtt::Location::index): the entry of the wave that started there last, and its end.
    residents: Vec<(Pc, Option<Cycles>)>,
    /// The same, for those that have written something.
    writers: FxHashMap<usize, Writer>,
    /// By [`table_key`].
    tables: FxHashMap<Pc, Option<Arc<Table>>>,
    labels: FxHashMap<(Pc, u32), Label>,
    value_label: Option<Label>,
}

struct Writer {
    track: Track,
    markers: Markers,
    /// Scopes that began before the selected time, and wait to be drawn from its start.
    early: Vec<Label>,
    too_deep: usize,
    point: Option<Label>,
}

impl Scopes {
    #[inline]
    pub fn occupancy(&mut self, subject: &Subject, canvas: &mut Canvas, it: &Occupancy) {
        let index = it.location.index();
        if self.residents.len() <= index {
            self.residents.resize(index + 1, Default::default());
        }
        match it.change {
            // A wave's last words can come after its end, so its scopes stay open until now.
            Change::Start => {
                let (_, end) = std::mem::replace(&mut self.residents[index], (it.launch.entry, None));
                if !self.writers.is_empty()
                    && let Some(mut writer) = self.writers.remove(&index)
                {
                    writer.close_all(subject, canvas, end.unwrap_or(it.time));
                }
            }
            Change::End => self.residents[index].1 = Some(it.time),
            _ => {}
        }
    }

    /// After a loss, a payload word could be taken for a marker.
    pub fn lose(&mut self, subject: &Subject, canvas: &mut Canvas, time: Cycles) {
        self.close_all(subject, canvas, time);
        self.residents.clear();
    }

    pub fn finish(&mut self, subject: &Subject, canvas: &mut Canvas, time: Cycles) {
        self.close_all(subject, canvas, time);
        canvas.end(subject.lane.track(Row::Markers, 0), 0, &[]);
    }

    fn close_all(&mut self, subject: &Subject, canvas: &mut Canvas, time: Cycles) {
        let mut writers = Vec::from_iter(self.writers.drain());
        writers.sort_unstable_by_key(|&(index, _)| index);
        for (index, mut writer) in writers {
            let end = self.residents.get(index).and_then(|&(_, end)| end);
            writer.close_all(subject, canvas, end.unwrap_or(time));
        }
    }

    pub fn word(
        &mut self,
        subject: &Subject,
        canvas: &mut Canvas,
        &ShaderData { time, location, value, privileged, .. }: &ShaderData,
    ) {
        let entry = self.residents.get(location.index()).map_or(Pc::default(), |&(entry, _)| entry);
        let is_traced = subject.facts.settings.traces(location);
        let writer = self.writers.entry(location.index()).or_insert_with(|| {
            let table = self.tables.entry(table_key(entry)).or_insert_with(|| table_of(subject, entry));
            let (row, index) = if is_traced {
                (Row::SlotMarkers, Track::of_slot(location))
            } else {
                (Row::OtherMarkers, location.index())
            };
            let (track, markers) = (subject.lane.track(row, index), Markers::new(table.clone()));
            Writer { track, markers, early: Vec::new(), too_deep: 0, point: None }
        });
        let meaning = if privileged { Meaning::Value } else { writer.markers.read(value) };
        let id = match meaning {
            Meaning::Point(id) | Meaning::Scope { enter: Some(id), .. } => Some(id),
            _ => None,
        };
        let label = id.map(|id| match self.labels.get(&(entry, id)) {
            Some(&label) => label,
            None if self.labels.len() >= MOST_NAMES => Label::plain(Style::MARKER),
            None => {
                let name = writer.markers.table.as_ref().and_then(|table| table.name(id));
                let name = name.map_or_else(|| format!("marker {id}"), str::to_owned);
                *self.labels.entry((entry, id)).or_insert(canvas.names.label(Style::MARKER, &name))
            }
        });
        writer.point = label.or(writer.point);
        if time < subject.stream.window.start {
            return writer.follow_early(meaning, label);
        }
        writer.draw_early(subject, canvas);
        if !is_traced {
            canvas.extend_group(subject.lane.track(Row::Markers, 0), time, "markers written");
        }
        let word = [Extra::Arg(Arg::VALUE, value.into()), Extra::Arg(Arg::PRIVILEGED, 1)];
        let id_if_unnamed = &word[..usize::from(label == Some(Label::plain(Style::MARKER)))];
        match (meaning, writer.point) {
            (Meaning::Scope { exit, .. }, _) => writer.scope(canvas, time, exit, label, id_if_unnamed),
            // A point with one word of data is drawn once that has come.
            (Meaning::Point(_), Some(_)) if writer.markers.awaits_sole_word() => {}
            (Meaning::Point(_), Some(point)) => canvas.instant(writer.track, time, point, id_if_unnamed),
            (Meaning::Payload { sole: true }, Some(point)) => {
                canvas.instant(writer.track, time, point, &word[..1])
            }
            (Meaning::Payload { .. }, _) => {}
            _ => {
                let label =
                    *self.value_label.get_or_insert_with(|| canvas.names.label(Style::MARKER, "shader data"));
                canvas.instant(writer.track, time, label, &word[..1 + usize::from(privileged)]);
            }
        }
    }
}

/// All entries of a code object share its table.
fn table_key(entry: Pc) -> Pc {
    if entry.object == 0 { entry } else { Pc { address: 0, ..entry } }
}

fn table_of(subject: &Subject, entry: Pc) -> Option<Arc<Table>> {
    let code = subject.trace.code_of(subject.stream).filter(|_| entry != Pc::default())?;
    Some(
        Table::parse(&code.marker_table(&subject.trace.origin(subject.stream, &subject.facts), entry)?)
            .into(),
    )
}

impl Writer {
    fn scope(
        &mut self,
        canvas: &mut Canvas,
        time: Cycles,
        exit: bool,
        enter: Option<Label>,
        extras: &[Extra],
    ) {
        match self.too_deep {
            _ if !exit => {}
            0 => canvas.end(self.track, time, &[]),
            _ => self.too_deep -= 1,
        }
        match enter {
            Some(label) if canvas.depth(self.track) < MAX_DEPTH => {
                canvas.begin(self.track, time, label, extras)
            }
            Some(_) => self.too_deep += 1,
            None => {}
        }
    }

    fn follow_early(&mut self, meaning: Meaning, label: Option<Label>) {
        if let Meaning::Scope { exit, .. } = meaning {
            self.early.pop_if(|_| exit);
            self.early.extend(label.filter(|_| self.early.len() < MAX_DEPTH));
        }
    }

    fn draw_early(&mut self, subject: &Subject, canvas: &mut Canvas) {
        for label in self.early.drain(..) {
            canvas.begin(self.track, subject.stream.window.start, label, &[Extra::Arg(Arg::CLIPPED, 1)]);
        }
    }

    fn close_all(&mut self, subject: &Subject, canvas: &mut Canvas, time: Cycles) {
        if time > subject.stream.window.start {
            self.draw_early(subject, canvas);
        }
        while canvas.depth(self.track) > 0 {
            canvas.end(self.track, time, &[Extra::Arg(Arg::UNCLOSED, 1)]);
        }
    }
}
