//! A capture made ready to read: its streams selected, lined up in time and matched with their code.

mod advice;
mod diagnosis;
mod facts;
mod filter;
mod nearby;
mod placement;
mod reader;
mod ruler;
mod selection;
mod survey;
#[cfg(test)]
pub(crate) mod tests;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use rayon::prelude::*;

pub use self::diagnosis::Diagnosis;
pub(crate) use self::facts::{Facts, Launched};
pub(crate) use self::placement::{Assumptions, realtime_hz, ticks_between};
pub(crate) use self::reader::Reader;
pub use self::ruler::Ruler;
pub use self::selection::{Numbers, Selection};
use self::survey::Survey;
use crate::capture::{Capture, Engine, Gpu, Recording};
use crate::isa::{Code, Program};
use crate::sqtt::{self, Batch, Cycles};
use crate::{Chip, Error, Result};

/// The unit of timestamps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Time {
    /// Shader cycles, which Perfetto shows as nanoseconds. Nothing is rounded.
    #[default]
    Cycles,
    /// True nanoseconds.
    Real,
}

/// How a capture is to be read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The unit of timestamps, those of the selection included.
    pub time: Time,
    /// The shader clock of recordings that have no realtime samples.
    pub clock_mhz: Option<f64>,
    /// The GPU's model, for captures that do not name it.
    pub chip: Option<Chip>,
    /// Look for no code, and leave instructions unnamed.
    pub no_isa: bool,
    /// What to read.
    pub selection: Selection,
}

/// A capture that is ready to be read, summarised or written. Work is spread over rayon's current pool.
pub struct Trace {
    pub(crate) capture: Capture,
    pub(crate) options: Options,
    pub(crate) assumptions: Assumptions,
    code: Option<Code>,
    streams: Vec<Stream>,
    /// The streams that could not be read.
    left_out: Vec<String>,
    /// Code objects lay beside a recording that has no other code, but were not shown to have run.
    refused_nearby_code: bool,
    /// Keeps a lone compressed stream unpacked between passes.
    _unpacked: Option<Bytes>,
    bytes_read: AtomicU64,
}

/// What one shader engine recorded of one recording.
#[derive(Clone, Debug)]
pub struct Stream {
    /// Its index in [`Capture::gpus`].
    pub gpu: usize,
    /// Its index in [`Gpu::recordings`].
    pub recording: usize,
    /// Its engine's number and its bytes.
    pub engine: Engine,
    /// Turns its cycles into the trace's timestamps.
    pub ruler: Ruler,
    /// Added to its cycles, this gives those that all engines of the recording share.
    pub(crate) shift: Cycles,
    /// The selected cycles.
    pub(crate) window: Range<Cycles>,
    /// Its realtime samples are the recording's best.
    pub(crate) keeps_time: bool,
    /// It is there for every stream of a trace that has several.
    pub(crate) survey: Option<Arc<Survey>>,
    first_dispatch: u64,
    size: u64,
}

impl Stream {
    /// Names it in messages.
    pub fn name(&self) -> &str {
        self.engine.source.name()
    }
}

impl Trace {
    /// Selects the streams of `capture` and lines them up. If there are several, or real time is
    /// asked for, that takes a quick pass over each.
    pub fn new(mut capture: Capture, options: &Options) -> Result<Self> {
        let refused_nearby_code = nearby::keep_proven_code(&mut capture, options)?;
        Ok(Self { refused_nearby_code, ..Self::with_trusted_code(capture, options)? })
    }

    fn with_trusted_code(capture: Capture, options: &Options) -> Result<Self> {
        let streams = selected_streams(&capture, &options.selection);
        let mut trace = Self {
            code: (!options.no_isa).then(|| Code::new(options.chip)),
            _unpacked: if let [lone] = &streams[..] { Some(lone.engine.source.read()?) } else { None },
            capture,
            options: options.clone(),
            assumptions: Assumptions::default(),
            streams,
            left_out: Vec::new(),
            refused_nearby_code: false,
            bytes_read: AtomicU64::new(0),
        };
        if trace.streams.len() > 1 || options.time == Time::Real {
            trace.survey_all()?;
            trace.place()?;
        }
        trace.select_window();
        if trace.streams.is_empty() {
            return Err(trace.nothing_selected(&[]));
        }
        trace.load_code();
        Ok(trace)
    }

    /// By GPU, recording and engine. Never empty.
    pub fn streams(&self) -> &[Stream] {
        &self.streams
    }

    /// The capture that it was made from.
    pub fn capture(&self) -> &Capture {
        &self.capture
    }

    /// The code that the waves read so far have run.
    pub fn program(&self) -> Arc<Program> {
        self.code.as_ref().map(Code::program).unwrap_or_default()
    }

    /// Goes through all selected records and instructions, stream by stream.
    ///
    /// An instruction's `line` is an index into the program that comes with its batch. Times are the
    /// stream's own cycles: [`Stream::ruler`] turns them into timestamps.
    pub fn read(&self, mut visit: impl FnMut(&Stream, &Batch, &Program)) -> Result<Diagnosis> {
        let read = |stream| self.read_stream(stream, |batch, reader| visit(stream, batch, reader.program()));
        let facts = self.streams.iter().map(read).collect::<Result<Vec<_>>>()?;
        self.diagnose(&facts)
    }

    /// How many bytes of the selected streams have been read, and how many they have as stored.
    pub fn progress(&self) -> (u64, u64) {
        let size = self.streams.iter().map(|stream| stream.size).sum();
        (self.bytes_read.load(Relaxed).min(size), size)
    }

    pub(crate) fn read_stream(
        &self,
        stream: &Stream,
        mut visit: impl FnMut(&Batch, &Reader),
    ) -> Result<Facts> {
        let bytes = self.bytes(stream)?;
        let mut reader = self.reader(stream, &bytes, sqtt::Options::default().batch_bytes)?;
        let mut batch = Batch::default();
        while reader.next_batch(&mut batch)? {
            visit(&batch, &reader);
        }
        Ok(reader.into_facts())
    }

    /// The indices of the streams of each recording.
    pub(crate) fn recordings(&self) -> impl Iterator<Item = Range<usize>> {
        let recordings =
            self.streams.chunk_by(|one, next| (one.gpu, one.recording) == (next.gpu, next.recording));
        recordings.scan(0, |end, streams| Some(std::mem::replace(end, *end + streams.len())..*end))
    }

    pub(crate) fn bytes(&self, stream: &Stream) -> Result<Bytes> {
        stream.engine.source.read()
    }

    pub(crate) fn gpu(&self, stream: &Stream) -> &Gpu {
        &self.capture.gpus[stream.gpu]
    }

    pub(crate) fn recording(&self, stream: &Stream) -> &Recording {
        &self.gpu(stream).recordings[stream.recording]
    }

    /// The code, unless the stream has none or it is not wanted.
    pub(crate) fn code_of(&self, stream: &Stream) -> Option<&Code> {
        let recording = self.recording(stream);
        self.code.as_ref().filter(|_| !recording.code_objects.is_empty() || recording.listing.is_some())
    }

    pub(crate) fn chip(&self, stream: &Stream, facts: &Facts) -> Option<Chip> {
        match &self.code {
            Some(code) => code.chip(&self.origin(stream, facts)),
            None => [self.gpu(stream).chip, self.options.chip]
                .into_iter()
                .flatten()
                .find(|chip| chip.family() == Some(facts.family)),
        }
    }

    /// Names it in messages. A capture that goes by its first stream goes by the first selected one.
    fn subject(&self) -> String {
        let path = self.capture.path.display().to_string();
        let recordings = self.capture.gpus.iter().flat_map(|gpu| &gpu.recordings);
        let is_a_stream = recordings.flat_map(|it| &it.engines).any(|engine| engine.source.name() == path);
        self.streams.first().filter(|_| is_a_stream).map_or(path, |first| first.name().to_owned())
    }

    /// One dead stream costs a warning, unless no other is left.
    fn survey_all(&mut self) -> Result<()> {
        let surveys: Vec<_> = self.streams.par_iter().map(|stream| self.survey(stream)).collect();
        let (mut errors, mut any_read) = (Vec::new(), false);
        for (stream, survey) in std::mem::take(&mut self.streams).into_iter().zip(surveys) {
            let Ok(survey) = survey.map_err(|error| errors.push(error)) else { continue };
            any_read = true;
            let dispatches = &survey.facts.dispatches;
            if !self.options.selection.picks_dispatches()
                || dispatches.iter().any(|launched| launched.selected)
            {
                self.streams.push(Stream { survey: Some(Arc::new(survey)), ..stream });
            }
        }
        self.left_out = errors.iter().map(|error| format!("{error}; it is left out")).collect();
        errors.into_iter().next().filter(|_| !any_read).map_or(Ok(()), Err)
    }

    fn place(&mut self) -> Result<()> {
        let subject = self.subject();
        for streams in self.streams.chunk_by_mut(|one, next| one.gpu == next.gpu) {
            let surveys: Vec<_> = streams.iter().filter_map(|stream| stream.survey.clone()).collect();
            let mhz = [self.options.clock_mhz, self.capture.gpus[streams[0].gpu].top_clock_mhz];
            placement::place(streams, &surveys, self.options.time, mhz, &mut self.assumptions).map_err(|_| {
                let cause = "has no realtime samples to give the clock rate; pass --clock-mhz, or use --time cycles";
                Error::unusable(&subject, cause)
            })?;
        }
        Ok(())
    }

    fn select_window(&mut self) {
        let Selection { from, to, .. } = self.options.selection;
        self.streams.retain_mut(|stream| {
            let cycle =
                |timestamp: Option<i64>| timestamp.map(|timestamp| stream.ruler.first_cycle_at(timestamp));
            stream.window = cycle(from).unwrap_or(Cycles::MIN)..cycle(to).unwrap_or(Cycles::MAX);
            let clock = stream.survey.as_ref().map_or(Cycles::MAX, |survey| survey.facts.clock);
            stream.window.start <= clock && stream.window.end > stream.window.start.max(0)
        });
    }

    /// Streams are read in parallel, but lines must get the same ids on every run.
    fn load_code(&self) {
        for stream in &self.streams {
            if let (Some(code), Some(survey)) = (self.code_of(stream), &stream.survey) {
                code.locate(&self.origin(stream, &survey.facts), &Vec::from_iter(survey.pcs.iter().copied()));
            }
        }
    }
}

/// The streams that may hold something selected, as far as that shows without reading them.
fn selected_streams(capture: &Capture, selection: &Selection) -> Vec<Stream> {
    let stream = |(gpu, recording, engine): (usize, usize, &Engine)| Stream {
        gpu,
        recording,
        engine: engine.clone(),
        ruler: Ruler::default(),
        shift: 0,
        window: Cycles::MIN..Cycles::MAX,
        keeps_time: true,
        survey: None,
        first_dispatch: *capture.gpus[gpu].dispatches(recording).start(),
        size: engine.source.size_hint(),
    };
    selection.engines_of(capture).map(stream).collect()
}
