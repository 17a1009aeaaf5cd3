//! The ids of interned strings, and the fields that slices of one style or line have in common.
//!
//! Ids follow from what they name, so that encoders need not agree on them, and a file's header can
//! be written last.

use std::sync::Arc;

use prost::Message;
use rustc_hash::FxHashMap;

use super::header::on_sequence;
use super::packets::Template;
use super::proto::{self, DebugAnnotation, InternedData, InternedString, TracePacket, TrackEvent};
use crate::isa::{Program, SourceLocation};
use crate::output::wire::Contents;
use crate::sqtt::LineId;
use crate::timeline::{Arg, LineLook, Style, Value};

/// Ids from here on are those of lines if they are even, and of a drawing's own names if they are odd.
const FIRST_FREE_ID: u64 = (Style::COUNT as u64 + 2) & !1;
const LINES_PER_PACKET: usize = 1024;

#[inline]
pub fn style_id(style: Style) -> u64 {
    style.index() as u64 + 1
}

#[inline]
pub fn arg_id(arg: Arg) -> u64 {
    arg.index() as u64 + 1
}

fn line_id(line: LineId) -> u64 {
    FIRST_FREE_ID + 2 * line.index() as u64
}

fn text_id(line: LineId, position: usize) -> u64 {
    FIRST_FREE_ID + (line.index() * LineLook::MOST_ARGS + position) as u64
}

pub struct Templates {
    authors: u64,
    styles: Vec<Template>,
    /// Each is made when it is first used.
    lines: Vec<Option<Template>>,
    /// By line: the number of its source location, in the order of the program.
    sources: Vec<u64>,
    source_ids: FxHashMap<Arc<SourceLocation>, u64>,
}

impl Templates {
    pub fn new(authors: usize) -> Self {
        let of_style = |style: Style| {
            let category = DebugAnnotation {
                name_iid: Some(arg_id(Arg::CATEGORY)),
                string_value_iid: Some(style_id(style)),
                ..DebugAnnotation::default()
            };
            Template::new(
                TrackEvent {
                    category_iids: vec![style_id(style)],
                    debug_annotations: Vec::from_iter(style.is_instruction().then_some(category)),
                    correlation_id_str_iid: style.colour().map(|_| style_id(style)),
                    ..TrackEvent::default()
                }
                .encode_to_vec(),
            )
        };
        let styles = Style::all().map(of_style).collect();
        Self {
            authors: authors as u64,
            styles,
            lines: Vec::new(),
            sources: Vec::new(),
            source_ids: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn own_id(&self, author: usize, number: u32) -> u64 {
        FIRST_FREE_ID + 1 + 2 * (u64::from(number) * self.authors + author as u64)
    }

    #[inline]
    pub fn of_style(&self, style: Style) -> &Template {
        &self.styles[style.index()]
    }

    #[inline]
    pub fn of_line(&mut self, line: LineId, program: &Program) -> &Template {
        if self.lines.len() <= line.index() {
            self.catch_up(program);
        }
        let source = &self.sources[line.index()];
        self.lines[line.index()].get_or_insert_with(|| line_template(line, *source, program))
    }

    #[cold]
    fn catch_up(&mut self, program: &Program) {
        self.lines.resize_with(program.lines.len(), || None);
        for line in &program.lines[self.sources.len()..] {
            let next = self.source_ids.len() as u64 + 1;
            self.sources.push(
                line.source
                    .as_ref()
                    .map_or(0, |source| *self.source_ids.entry(source.clone()).or_insert(next)),
            );
        }
    }

    pub fn lines(&self) -> Vec<LineId> {
        self.lines
            .iter()
            .enumerate()
            .filter(|(_, template)| template.is_some())
            .map(|(index, _)| LineId::new(index))
            .collect()
    }

    /// The packets that give every id in a file its meaning.
    pub fn interned(&mut self, contents: &Contents) -> Vec<TracePacket> {
        self.catch_up(contents.program);
        let categories: Vec<_> =
            Style::all().map(|style| string(style_id(style), style.category())).collect();
        let mut tables = vec![InternedData {
            event_categories: categories.clone(),
            event_names: categories.clone(),
            debug_annotation_string_values: categories,
            debug_annotation_names: Arg::all().map(|arg| string(arg_id(arg), &arg.name())).collect(),
            correlation_id_str: Style::all()
                .filter_map(|style| Some(string(style_id(style), style.colour()?)))
                .collect(),
            source_locations: Vec::new(),
        }];
        for &(author, names) in &contents.names {
            let names = (0..).zip(names).map(|(number, name)| string(self.own_id(author, number), name));
            tables.push(InternedData { event_names: names.collect(), ..InternedData::default() });
        }
        let mut is_declared = vec![false; self.source_ids.len() + 1];
        for lines in contents.lines.chunks(LINES_PER_PACKET) {
            let mut table = InternedData::default();
            for &line in lines {
                let (look, id) = (LineLook::of(contents.program, line), self.sources[line.index()]);
                table.event_names.push(string(line_id(line), look.name));
                for (position, (_, value)) in look.args.iter().enumerate() {
                    if let Value::Text(text) = value {
                        table.debug_annotation_string_values.push(string(text_id(line, position), text));
                    }
                }
                if let Some(source) =
                    look.source.filter(|_| !std::mem::replace(&mut is_declared[id as usize], true))
                {
                    let (file_name, line_number) = (Some(source.file.clone()), Some(source.line));
                    table.source_locations.push(proto::SourceLocation {
                        iid: Some(id),
                        file_name,
                        function_name: None,
                        line_number,
                    });
                }
            }
            tables.push(table);
        }
        tables.into_iter().map(|table| TracePacket { interned_data: Some(table), ..on_sequence() }).collect()
    }
}

fn string(id: u64, text: &str) -> InternedString {
    InternedString { iid: Some(id), str: Some(text.to_owned()) }
}

#[cold]
fn line_template(line: LineId, source: u64, program: &Program) -> Template {
    let annotation = |(position, (arg, value))| {
        let named = DebugAnnotation { name_iid: Some(arg_id(arg)), ..DebugAnnotation::default() };
        match value {
            Value::Number(number) => DebugAnnotation { int_value: Some(number), ..named },
            Value::Address(address) => DebugAnnotation { pointer_value: Some(address), ..named },
            Value::Text(_) => DebugAnnotation { string_value_iid: Some(text_id(line, position)), ..named },
        }
    };
    let event = TrackEvent {
        name_iid: Some(line_id(line)),
        debug_annotations: LineLook::of(program, line).args.into_iter().enumerate().map(annotation).collect(),
        source_location_iid: (source != 0).then_some(source),
        ..TrackEvent::default()
    };
    Template::new(event.encode_to_vec())
}
