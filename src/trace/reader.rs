//! Reads one stream: decodes it, names its instructions and applies the selection.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use super::facts::Facts;
use super::filter::{Filter, is_selected};
use super::{Stream, Trace};
use crate::isa::{Origin, Program, Stitcher, demangle};
use crate::sqtt::{self, Batch, Category, Cycles, Decoder, Family, LineId, Pc};
use crate::{Error, Result};

/// The launches in one stream. `--att-consecutive-kernels` rarely asks for more than a thousand.
const MAX_DISPATCHES: usize = 1 << 18;
/// Beyond this many, jump targets are looked up afresh. Only a damaged stream has so many.
const MOST_CACHED_PCS: usize = 1 << 18;

pub(crate) struct Reader<'a> {
    trace: &'a Trace,
    stream: &'a Stream,
    decoder: Decoder<'a>,
    facts: Facts,
    filter: Option<Filter<'a>>,
    stitcher: Stitcher,
    program: Arc<Program>,
    lines: FxHashMap<Pc, Option<LineId>>,
    kernels: FxHashMap<Pc, Option<Arc<str>>>,
    /// The part of the stream's size that has been counted as read.
    counted: u64,
    length: usize,
    done: bool,
}

impl Trace {
    /// A reader for `bytes`, which are those of `stream`.
    pub(crate) fn reader<'a>(
        &'a self,
        stream: &'a Stream,
        bytes: &'a [u8],
        batch_bytes: usize,
    ) -> Result<Reader<'a>> {
        Reader::new(self, stream, bytes, sqtt::Options { batch_bytes, ..sqtt::Options::default() })
    }

    pub(super) fn surveyor<'a>(&'a self, stream: &'a Stream, bytes: &'a [u8]) -> Result<Reader<'a>> {
        Reader::new(self, stream, bytes, sqtt::Options { instructions: false, ..sqtt::Options::default() })
    }

    /// How many files had to be left out.
    pub(crate) fn unread_files(&self) -> usize {
        self.capture.warnings.len() + self.left_out.len()
    }

    pub(crate) fn origin(&self, stream: &Stream, facts: &Facts) -> Origin<'_> {
        let wave64 = facts.dispatches.last().is_some_and(|last| last.dispatch.wave_size == 64);
        Origin { gpu: self.gpu(stream), recording: self.recording(stream), family: facts.family, wave64 }
    }
}

impl<'a> Reader<'a> {
    fn new(trace: &'a Trace, stream: &'a Stream, bytes: &'a [u8], options: sqtt::Options) -> Result<Self> {
        let unusable = |cause| Error::unusable(stream.name(), cause);
        let facts = Facts::new(Family::detect(bytes).map_err(unusable)?);
        let (chip, traced_cu) = (trace.chip(stream, &facts), stream.engine.traced_cu);
        let selection = &trace.options.selection;
        Ok(Self {
            trace,
            stream,
            decoder: Decoder::with_options(bytes, sqtt::Options { chip, traced_cu, ..options })
                .map_err(unusable)?,
            facts,
            filter: selection.picks_instructions().then(|| Filter::new(selection, stream.window.clone())),
            stitcher: Stitcher::default(),
            program: trace.program(),
            lines: FxHashMap::default(),
            kernels: FxHashMap::default(),
            counted: 0,
            length: bytes.len(),
            done: false,
        })
    }

    /// Has the lines of all batches so far.
    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    /// Includes the latest batch.
    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    pub fn into_facts(self) -> Facts {
        self.facts
    }

    pub(super) fn is_selected(&self, dispatch: Option<u32>) -> bool {
        is_selected(&self.trace.options.selection, &self.facts, dispatch)
    }

    /// Replaces `batch` with the next one, or gives `false` at the end. The last one is settled up
    /// to [`Cycles::MAX`].
    pub fn next_batch(&mut self, batch: &mut Batch) -> Result<bool> {
        if !self.next_decoded(batch)? {
            return Ok(false);
        }
        if let Some(filter) = &mut self.filter {
            filter.waves(batch, &self.facts);
        }
        self.stitch(batch);
        if let Some(filter) = &mut self.filter {
            filter.times(batch);
            // A stream with no dispatch may yet turn out to be unrelated memory.
            let may_stop = !self.done && !self.facts.dispatches.is_empty();
            if may_stop && batch.settled >= self.stream.window.end && filter.has_ended_all() {
                (self.done, batch.settled) = (true, Cycles::MAX);
                self.facts.finish(false);
            }
        }
        self.facts.instructions += batch.instructions.len() as u64;
        if self.stitcher.left_unnamed {
            let unnamed =
                batch.instructions.iter().filter(|it| it.line.is_none() && it.category != Category::Context);
            self.facts.unnamed += unnamed.count() as u64;
        }
        let share = if self.done { 1.0 } else { batch.offset as f64 / self.length as f64 };
        let counted = (self.stream.size as f64 * share) as u64;
        self.trace.bytes_read.fetch_add(counted.saturating_sub(self.counted), Relaxed);
        self.counted = counted.max(self.counted);
        Ok(true)
    }

    /// The next batch as the decoder gives it.
    pub(super) fn next_decoded(&mut self, batch: &mut Batch) -> Result<bool> {
        let Self { trace, stream, decoder, facts, kernels, .. } = self;
        if self.done || !decoder.next_batch(batch).map_err(|cause| Error::unusable(stream.name(), cause))? {
            return Ok(false);
        }
        let origin = trace.origin(stream, facts);
        facts.add(batch, |dispatch| {
            let in_code = || trace.code_of(stream)?.kernel_name(&origin, dispatch.entry);
            let noted =
                || Some(demangle(origin.recording.kernel.as_ref().filter(|_| dispatch.index == 0)?).into());
            let kernel = kernels.entry(dispatch.entry).or_insert_with(|| in_code().or_else(noted)).clone();
            let number = stream.first_dispatch.saturating_add(dispatch.index.into());
            let selected = trace.options.selection.has_dispatch(number, kernel.as_deref());
            (number, kernel, selected)
        });
        if facts.dispatches.len() > MAX_DISPATCHES {
            let cause = format!("has more dispatches than the limit of {MAX_DISPATCHES}");
            return Err(Error::unusable(stream.name(), cause));
        }
        if batch.settled == Cycles::MAX {
            self.done = true;
            facts.finish(true);
        }
        Ok(true)
    }

    fn stitch(&mut self, batch: &mut Batch) {
        let Some(code) = self.trace.code_of(self.stream) else { return };
        if self.lines.len() > MOST_CACHED_PCS {
            self.lines.clear();
        }
        let anchors = batch.runs.iter().flat_map(|run| &batch.anchors[run.anchors.clone()]);
        let mut new: Vec<_> =
            anchors.filter_map(|anchor| anchor.pc).filter(|pc| !self.lines.contains_key(pc)).collect();
        if !new.is_empty() {
            new.sort_unstable();
            new.dedup();
            // Letting go of the program spares the code a copy of it.
            self.program = Arc::default();
            let places = code.locate(&self.trace.origin(self.stream, &self.facts), &new);
            self.lines.extend(new.into_iter().zip(places.iter().map(|place| place.line)));
            self.program = code.program();
        }
        if !self.program.lines.is_empty() {
            self.stitcher.stitch(batch, &self.program, |pc| *self.lines.get(&pc)?);
            self.facts.first_misfit = self.stitcher.first_misfit;
        }
    }
}
