//! Chrome's trace JSON.
//!
//! It has two levels of tracks, so an engine becomes a process and each track below it a thread.
//! Slices are pairs of `B` and `E`: with `X`, one of length 0 would nest under its neighbour.

use std::io;

use rustc_hash::FxHashMap;
use serde_json::json;

use super::wire::{self, Contents, Scene};
use crate::sqtt::{LineId, RealtimeSample};
use crate::timeline::{Arg, Extra, Label, Layout, LineLook, Name, Pen, Phase, Sheet, Style, Track, Value};

/// Keeps the ids of threads apart from those of processes.
const FIRST_THREAD: u64 = 10_000;
/// Texts are cut to this many characters, since every slice repeats its own.
const MOST_CHARACTERS: usize = 4096;

pub(super) struct Encoder<'a> {
    layout: &'a Layout<'a>,
    text: Vec<u8>,
    /// By [`Arg::index`], as a key.
    args: Vec<String>,
    /// A line's name and arguments, and a counter's name, as JSON.
    lines: FxHashMap<LineId, [String; 2]>,
    counters: FxHashMap<Track, String>,
    gzip: Option<(libdeflater::Compressor, Vec<u8>)>,
}

fn shortened(text: &str) -> String {
    format!("{text:.MOST_CHARACTERS$}")
}

fn quoted(text: &str) -> String {
    json!(shortened(text)).to_string()
}

impl<'a> Encoder<'a> {
    pub fn new(layout: &'a Layout<'a>, gzip: bool) -> Self {
        Self {
            layout,
            text: Vec::new(),
            args: Arg::all().map(|arg| format!("{}:", quoted(&arg.name()))).collect(),
            lines: FxHashMap::default(),
            counters: FxHashMap::default(),
            gzip: gzip.then(|| (wire::deflater(), Vec::new())),
        }
    }

    /// Members of a gzip file can be joined as they are.
    fn piece(&mut self) -> io::Result<&[u8]> {
        let Some((deflater, out)) = &mut self.gzip else { return Ok(&self.text) };
        let out = wire::at_least(out, deflater.gzip_compress_bound(self.text.len()));
        let length = deflater.gzip_compress(&self.text, out).map_err(io::Error::other)?;
        Ok(&out[..length])
    }
}

impl wire::Encoder for Encoder<'_> {
    fn sheet(&mut self, scene: Scene, sheet: &Sheet) -> io::Result<&[u8]> {
        self.text.clear();
        let mut pen = Writer { encoder: self, scene, names: FxHashMap::default() };
        scene.drawing.play(sheet, scene.instructions, scene.program, scene.ruler, &mut pen);
        self.piece()
    }

    fn header(&mut self, contents: &Contents) -> io::Result<Vec<u8>> {
        let (mut events, mut groups) = (Vec::new(), rustc_hash::FxHashSet::default());
        for (track, info) in self.layout.describe_all(contents.tracks.iter().copied()) {
            let (pid, tid) = (track.group(), FIRST_THREAD + track.id());
            let about = |name: &str, args| {
                json!({"ph": "M", "pid": pid, "tid": tid, "name": name, "args": args}).to_string()
            };
            let about_group =
                |name: &str, args| json!({"ph": "M", "pid": pid, "name": name, "args": args}).to_string();
            if groups.insert(pid) {
                events.push(about_group("process_name", json!({"name": self.layout.group_name(track)})));
                events.push(about_group("process_sort_index", json!({"sort_index": pid})));
            }
            if info.unit.is_none() {
                events.push(about("thread_name", json!({"name": info.long_name})));
            }
        }
        self.text = format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}", events.join(",\n")).into();
        self.piece().map(Vec::from)
    }

    fn footer(&mut self) -> io::Result<&[u8]> {
        self.text = b"\n]}\n".into();
        self.piece()
    }

    fn lines(&self) -> Vec<LineId> {
        Vec::new()
    }
}

struct Writer<'a, 'b> {
    encoder: &'a mut Encoder<'b>,
    scene: Scene<'a>,
    /// The drawing's own names, as JSON.
    names: FxHashMap<u32, String>,
}

fn put(text: &mut Vec<u8>, parts: &[&str]) {
    parts.iter().for_each(|part| text.extend_from_slice(part.as_bytes()));
}

fn put_number(text: &mut Vec<u8>, before: &str, number: impl itoa::Integer) {
    put(text, &[before, itoa::Buffer::new().format(number)]);
}

/// Starts an event. Timestamps are microseconds, so three decimals keep each cycle.
fn start(text: &mut Vec<u8>, phase: &str, track: Track, timestamp: i64) {
    put(text, &[",\n{\"ph\":\"", phase]);
    put_number(text, "\",\"pid\":", track.group());
    put_number(text, ",\"tid\":", FIRST_THREAD + track.id());
    put_number(text, ",\"ts\":", timestamp / 1000);
    put(text, &[".", &itoa::Buffer::new().format(1000 + timestamp % 1000)[1..]]);
}

impl Writer<'_, '_> {
    /// Ends an event whose `args` are open, each followed by a comma.
    fn finish(&mut self, track: Track, timestamp: i64, extras: &[Extra]) {
        let Encoder { text, args, .. } = self.encoder;
        for &extra in extras {
            if let Extra::Arg(arg, value) = extra {
                put_number(text, &args[arg.index()], value);
                text.push(b',');
            }
        }
        text.pop_if(|last| *last == b',');
        put(text, &["}}"]);
        for &extra in extras {
            let Extra::Flow { starts, id, .. } = extra else { continue };
            start(text, if starts { "s" } else { "f" }, track, timestamp);
            put(
                text,
                &[",\"bp\":\"e\",\"cat\":\"wait\",\"name\":\"wait\",\"id\":\"", &format!("{id:#x}"), "\"}"],
            );
        }
    }
}

impl Pen for Writer<'_, '_> {
    fn open(
        &mut self,
        phase: Phase,
        track: Track,
        timestamp: i64,
        Label { style, name }: Label,
        extras: &[Extra],
    ) {
        let Encoder { text, args, lines, .. } = self.encoder;
        start(text, if phase == Phase::Begin { "B" } else { "i" }, track, timestamp);
        put(text, &[",\"cat\":\"", style.category(), "\",\"name\":"]);
        match name {
            Name::OfStyle => put(text, &["\"", style.category(), "\",\"args\":{"]),
            Name::Own(number) => {
                let name = self
                    .names
                    .entry(number)
                    .or_insert_with(|| quoted(&self.scene.drawing.names[number as usize]));
                put(text, &[name, ",\"args\":{"]);
            }
            Name::Line(line) => {
                let [name, shared] = lines
                    .entry(line)
                    .or_insert_with(|| line_text(LineLook::of(self.scene.program, line), args));
                put(text, &[name, ",\"args\":{", shared]);
            }
        }
        if Style::is_instruction(style) {
            put(text, &[&args[Arg::CATEGORY.index()], "\"", style.category(), "\","]);
        }
        self.finish(track, timestamp, extras);
    }

    fn close(&mut self, track: Track, timestamp: i64, extras: &[Extra]) {
        start(&mut self.encoder.text, "E", track, timestamp);
        if extras.is_empty() {
            return self.encoder.text.push(b'}');
        }
        put(&mut self.encoder.text, &[",\"args\":{"]);
        self.finish(track, timestamp, extras);
    }

    fn count(&mut self, track: Track, timestamp: i64, value: f64) {
        let Encoder { layout, text, counters, .. } = self.encoder;
        start(text, "C", track, timestamp);
        let name = counters.entry(track).or_insert_with(|| {
            let info = layout.describe(track);
            format!(
                ",\"name\":{},\"args\":{{{}:",
                quoted(&info.long_name),
                quoted(info.unit.unwrap_or_default())
            )
        });
        put(text, &[name, &value.to_string(), "}}"]);
    }

    /// The format has no clocks.
    fn sample_clocks(&mut self, _: i64, _: RealtimeSample) {}
}

fn line_text(look: LineLook, keys: &[String]) -> [String; 2] {
    let mut shared = String::new();
    for (arg, value) in look.args {
        let value = match value {
            Value::Number(number) => json!(number),
            Value::Address(address) => json!(address),
            Value::Text(text) => json!(shortened(&text)),
        };
        shared += &format!("{}{value},", keys[arg.index()]);
    }
    if let Some(source) = look.source {
        shared += &format!(
            "\"source\":{},",
            json!({"file_name": shortened(&source.file), "line_number": source.line})
        );
    }
    [quoted(look.name), shared]
}
