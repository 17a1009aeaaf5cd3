//! Prints what a capture's streams hold, a line for each thing. `docs/formats.md` lists the fields.

use std::io::{self, Write};

use crate::capture::{Capture, Engine, Gpu, Recording, is_unprintable};
use crate::sqtt::{
    self, Batch, Change, Decoder, Dispatch, Event, EventKind, Family, Launch, Location, NotATrace, Options,
    Pc, Queue, RawToken, Record, Run, Settings, State, Then,
};
use crate::{Chip, Error, Result};

/// Prints every record of every stream. `chip` serves if the capture names none.
pub fn records(capture: &Capture, chip: Option<Chip>, out: &mut impl Write) -> Result<()> {
    for_each_stream(capture, out, |text, gpu, engine, stream| {
        let (chip, traced_cu) = (gpu.chip.or(chip), engine.traced_cu);
        let options = Options { chip, traced_cu, states: true, ..Options::default() };
        let mut decoder = Decoder::with_options(stream, options).map_err(refused(engine))?;
        let (mut batch, mut settings) = (Batch::default(), None);
        while decoder.next_batch(&mut batch).map_err(refused(engine))? {
            if settings.replace(batch.settings) != Some(batch.settings) {
                text.settings(batch.settings)?;
            }
            batch.records.iter().try_for_each(|record| text.record(record))?;
            batch.runs.iter().try_for_each(|run| text.run(run, &batch))?;
        }
        Ok(())
    })
}

/// Prints every token of every stream, with its offset.
pub fn tokens(capture: &Capture, out: &mut impl Write) -> Result<()> {
    for_each_stream(capture, out, |text, _, engine, stream| {
        sqtt::tokens(stream).map_err(refused(engine))?.try_for_each(|token| text.token(token))
    })
}

fn for_each_stream(
    capture: &Capture,
    out: &mut dyn Write,
    print: impl Fn(&mut Text, &Gpu, &Engine, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut text = Text { buffer: Vec::new(), out };
    for gpu in &capture.gpus {
        for recording in &gpu.recordings {
            for engine in &recording.engines {
                let stream = engine.source.read()?;
                let family = check(&stream).map_err(refused(engine))?;
                text.stream(family, recording, engine)?;
                print(&mut text, gpu, engine, &stream)?;
                text.flush()?;
            }
        }
    }
    Ok(())
}

/// Only its end shows that a stream is noise, and by then that would have been printed.
fn check(stream: &[u8]) -> std::result::Result<Family, NotATrace> {
    let mut decoder = Decoder::with_options(stream, Options { instructions: false, ..Options::default() })?;
    let mut batch = Batch::default();
    while decoder.next_batch(&mut batch)? {}
    Ok(decoder.family())
}

fn refused(engine: &Engine) -> impl Fn(NotATrace) -> Error {
    |cause| Error::unusable(engine.source.name(), cause)
}

/// Prints a line: its kind, and each field after a space.
macro_rules! line {
    ($text:expr, $kind:literal $(, $field:expr)* $(,)?) => {{
        $text.buffer.extend_from_slice($kind.as_bytes());
        $($field.print(&mut $text.buffer);)*
        $text.end_line()
    }};
}

struct Text<'a> {
    buffer: Vec<u8>,
    out: &'a mut dyn Write,
}

impl Text<'_> {
    fn end_line(&mut self) -> Result<()> {
        self.buffer.push(b'\n');
        if self.buffer.len() < 64 << 10 { Ok(()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<()> {
        let written = self.out.write_all(&self.buffer).and_then(|()| self.out.flush());
        self.buffer.clear();
        written.map_err(|cause: io::Error| Error::Io { file: "standard output".to_owned(), cause })
    }

    fn stream(&mut self, family: Family, recording: &Recording, engine: &Engine) -> Result<()> {
        let name = engine.source.name().replace(is_unprintable, "?");
        line!(self, "stream", family.to_string(), recording.dispatch, engine.se, name)
    }

    fn settings(&mut self, it: Settings) -> Result<()> {
        line!(self, "settings", it.traced_cu, it.traced_simd, it.realtime_hz, it.counter_interval)
    }

    fn token(&mut self, it: RawToken) -> Result<()> {
        line!(self, "token", it.position / 8, it.position % 8, it.length, it.time, it.name, Hex(it.bits))
    }

    fn record(&mut self, record: &Record) -> Result<()> {
        match record {
            Record::Occupancy(it) => {
                let change = match it.change {
                    Change::Start => "start",
                    Change::MissedStart => "missed_start",
                    Change::End => "end",
                    Change::Save => "save",
                    Change::Restore => "restore",
                };
                line!(self, "occupancy", it.time, change, it.location, it.launch)
            }
            Record::Dispatch(it) => self.dispatch(it),
            Record::Event(it) => self.event(it),
            Record::Realtime(it) => line!(self, "realtime", it.time, it.ticks),
            Record::ShaderData(it) => {
                let flags = Flags([(it.immediate, "immediate"), (it.privileged, "privileged")]);
                line!(self, "shaderdata", it.time, it.location, flags, Hex(it.value.into()))
            }
            Record::Counters(it) => line!(self, "perf", it.time, it.cu, it.bank, it.counts),
            Record::OtherSimd(it) => {
                line!(self, "other_simd", it.time, it.cycles, it.category.name(), it.traced.cu)
            }
            Record::Damage(it) => line!(self, "damage", it.time, it.offset, it.bytes),
        }
    }

    fn dispatch(&mut self, it: &Dispatch) -> Result<()> {
        let registers = [it.vgprs, it.sgprs, it.user_sgprs];
        let flags = Flags([
            (it.invalidates_scalar_cache, "invalidates_scalar_cache"),
            (it.invalidates_vector_cache, "invalidates_vector_cache"),
            (it.restores_context, "restores_context"),
            (it.uses_scratch, "uses_scratch"),
        ]);
        let (size, lds) = (it.workgroup_size, it.lds_bytes);
        line!(
            self,
            "dispatch",
            it.time,
            it.queue,
            size,
            registers,
            lds,
            flags,
            it.entry,
            it.wave_size,
            it.index
        )
    }

    fn event(&mut self, it: &Event) -> Result<()> {
        let object = match it.kind {
            EventKind::CodeObjectLoad(id) | EventKind::CodeObjectUnload(id) => Some(id),
            _ => None,
        };
        let flags = Flags([(it.bottom_of_pipe, "bottom_of_pipe")]);
        line!(self, "event", it.time, it.kind.name().replace(' ', "_"), it.queue, flags, object)
    }

    fn run(&mut self, run: &Run, batch: &Batch) -> Result<()> {
        let wave = &run.wave;
        if run.first {
            let flags = Flags([(wave.start_missed, "start_missed")]);
            line!(self, "wave", wave.begin, wave.location, wave.launch, flags, wave.id)?;
        }
        let mut anchors = batch.anchors[run.anchors.clone()].iter().peekable();
        for (position, it) in batch.instructions_of(run).iter().enumerate() {
            while let Some(anchor) = anchors.next_if(|anchor| anchor.position <= position) {
                line!(self, "pc", anchor.pc, wave.id)?;
            }
            let flags = Flags([(it.matrix, "matrix"), (it.scaled, "scaled")]);
            line!(self, "inst", it.time, it.stall, it.duration, it.category.name(), flags, wave.id)?;
        }
        anchors.try_for_each(|anchor| line!(self, "pc", anchor.pc, wave.id))?;
        for span in &batch.spans[run.spans.clone()] {
            let state = match span.state {
                State::Empty => "EMPTY",
                State::Idle => "IDLE",
                State::Exec => "EXEC",
                State::Wait => "WAIT",
                State::Stall => "STALL",
            };
            line!(self, "state", state, span.cycles, wave.id)?;
        }
        let Some(end) = run.end() else { return Ok(()) };
        let flags = Flags([(matches!(run.then, Then::CutOff { .. }), "cut_off")]);
        line!(self, "wave_end", end, wave.location, wave.context_switches, flags, wave.id)
    }
}

/// One or more fields of a line.
trait Fields {
    /// How many they are. If they are absent, each is a dash.
    const COUNT: usize = 1;

    fn print(&self, line: &mut Vec<u8>);
}

impl Fields for str {
    fn print(&self, line: &mut Vec<u8>) {
        line.push(b' ');
        line.extend_from_slice(self.as_bytes());
    }
}

macro_rules! decimal {
    ($($number:ty),*) => {$(
        impl Fields for $number {
            fn print(&self, line: &mut Vec<u8>) {
                itoa::Buffer::new().format(*self).print(line);
            }
        }
    )*};
}

decimal!(u8, u16, u32, u64, usize, i64);

struct Hex(u128);

impl Fields for Hex {
    fn print(&self, line: &mut Vec<u8>) {
        "0x".print(line);
        let digits = (0..=self.0.max(1).ilog2() / 4).rev();
        line.extend(digits.map(|digit| b"0123456789abcdef"[(self.0 >> (4 * digit)) as usize % 16]));
    }
}

/// The names of those that are set, joined by commas.
struct Flags<const N: usize>([(bool, &'static str); N]);

impl<const N: usize> Fields for Flags<N> {
    fn print(&self, line: &mut Vec<u8>) {
        let mut names = self.0.iter().filter(|(set, _)| *set).map(|(_, name)| *name);
        names.next().unwrap_or("-").print(line);
        for name in names {
            line.push(b',');
            line.extend_from_slice(name.as_bytes());
        }
    }
}

impl<T: Fields> Fields for Option<T> {
    fn print(&self, line: &mut Vec<u8>) {
        match self {
            Some(fields) => fields.print(line),
            None => (0..T::COUNT).for_each(|_| "-".print(line)),
        }
    }
}

impl<T: Fields, const N: usize> Fields for [T; N] {
    const COUNT: usize = N * T::COUNT;

    fn print(&self, line: &mut Vec<u8>) {
        self.iter().for_each(|fields| fields.print(line));
    }
}

impl Fields for Location {
    const COUNT: usize = 3;

    fn print(&self, line: &mut Vec<u8>) {
        [self.cu, self.simd, self.slot].print(line);
    }
}

impl Fields for Queue {
    const COUNT: usize = 2;

    fn print(&self, line: &mut Vec<u8>) {
        [self.engine, self.pipe].print(line);
    }
}

impl Fields for Pc {
    const COUNT: usize = 2;

    fn print(&self, line: &mut Vec<u8>) {
        self.object.print(line);
        Hex(self.address.into()).print(line);
    }
}

impl Fields for Launch {
    const COUNT: usize = 7;

    fn print(&self, line: &mut Vec<u8>) {
        self.queue.print(line);
        self.workgroup.print(line);
        self.cluster.print(line);
        self.entry.print(line);
        self.dispatch.print(line);
    }
}
