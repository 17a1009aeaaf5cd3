//! Turns streams into compressed pieces, on all cores.
//!
//! Reading and painting a stream have to be done in order, but they are the smaller part. Each
//! worker takes one batch through both, under one lock for each, and then encodes it by itself.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

use super::Format;
use super::spool::Spool;
use super::wire::{Encoder, Scene};
use crate::sqtt::{Batch, LineId, used_length};
use crate::timeline::{Drawing, Layout, Painted, Painter, SheetRole};
use crate::trace::{Facts, Reader, realtime_hz};
use crate::{Error, Result, Trace};

/// Each wave then has several passes of its loop in a piece, which compresses better and faster.
const BATCH_BYTES: usize = 128 << 10;
/// More would only wait for their turn to read.
const MOST_WORKERS_ON_A_STREAM: usize = 16;

/// An encoded sheet.
#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub role: SheetRole,
    pub slices: u64,
    /// About the timestamp at which it ends.
    pub until: i64,
    /// Where it is in the spool.
    pub place: Range<u64>,
}

/// A whole trace in pieces. The lists are by stream.
pub(super) struct Conversion<'a> {
    pub trace: &'a Trace,
    pub format: Format,
    pub layout: Layout<'a>,
    pub spool: Spool,
    pub pieces: Vec<Vec<Piece>>,
    pub facts: Vec<Facts>,
    pub painted: Vec<Painted>,
    /// The lines that any piece uses.
    pub lines: Vec<LineId>,
}

impl<'a> Conversion<'a> {
    /// The spool goes in `folder`, and its errors are blamed on `name`.
    pub fn run(trace: &'a Trace, format: Format, max_slices: u64, folder: &Path, name: &str) -> Result<Self> {
        let (layout, spool) = (Layout::new(trace)?, Spool::new(folder));
        let job =
            Job { trace, format, layout: &layout, spool: &spool, max_slices, name, idle: Mutex::default() };
        let streams =
            (0..trace.streams().len()).into_par_iter().with_max_len(1).map(|index| job.stream(index));
        let (pieces, (facts, painted)) = streams.collect::<Vec<_>>().into_iter().collect::<Result<_>>()?;
        let mut lines: Vec<_> = lock(&job.idle).iter().flat_map(|worker| worker.encoder.lines()).collect();
        lines.sort_unstable();
        lines.dedup();
        drop(job);
        Ok(Self { trace, format, layout, spool, pieces, facts, painted, lines })
    }
}

struct Job<'a> {
    trace: &'a Trace,
    format: Format,
    layout: &'a Layout<'a>,
    spool: &'a Spool,
    max_slices: u64,
    name: &'a str,
    /// Their buffers and tables are worth keeping from one stream to the next.
    idle: Mutex<Vec<Worker<'a>>>,
}

struct Worker<'a> {
    batch: Batch,
    drawing: Drawing,
    encoder: Box<dyn Encoder + 'a>,
}

/// What the workers on one stream share.
struct Shared<'a> {
    index: usize,
    is_surveyed: bool,
    /// With the number of the next batch, or `None` once there is to be no other.
    reader: Mutex<(Reader<'a>, Option<usize>)>,
    painter: Mutex<Painter<'a>>,
    pieces: Mutex<Vec<(usize, Piece)>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn unwrap<T>(mutex: Mutex<T>) -> T {
    mutex.into_inner().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Job<'a> {
    fn stream(&self, index: usize) -> Result<(Vec<Piece>, (Facts, Painted))> {
        let stream = &self.trace.streams()[index];
        let bytes = self.trace.bytes(stream)?;
        // Small parts need seams that are close together.
        let batch_bytes = (self.max_slices / 32).clamp(64, BATCH_BYTES as u64) as usize;
        let (size, mut survey) = (used_length(&bytes), stream.survey.clone());
        // Reading stops at the selection's end, and waves from before the trace may show only later.
        let mut needs_survey = self.trace.options.selection.to.is_some();
        loop {
            if needs_survey && survey.is_none() {
                survey = Some(self.trace.survey(stream)?.into());
            }
            let reader = self.trace.reader(stream, &bytes, batch_bytes)?;
            let known = survey.as_ref().map_or(reader.facts(), |survey| &survey.facts);
            let painter = Painter::new(self.trace, self.layout, index, size, known, self.max_slices);
            let shared = Shared {
                index,
                is_surveyed: survey.is_some(),
                reader: Mutex::new((reader, Some(0))),
                painter: painter.into(),
                pieces: Mutex::default(),
            };
            let workers = size
                .div_ceil(batch_bytes)
                .clamp(1, MOST_WORKERS_ON_A_STREAM)
                .min(rayon::current_num_threads());
            let outcomes: Vec<_> =
                (0..workers).into_par_iter().with_max_len(1).map(|_| self.work(&shared)).collect();
            needs_survey = outcomes.into_iter().collect::<Result<Vec<_>>>()?.contains(&Outcome::NeedsSurvey);
            if needs_survey {
                continue;
            }
            let mut pieces = unwrap(shared.pieces);
            pieces.sort_by_key(|&(batch, _)| batch);
            let (facts, painted) = (unwrap(shared.reader).0.into_facts(), unwrap(shared.painter).finish());
            return Ok((pieces.into_iter().map(|(_, piece)| piece).collect(), (facts, painted)));
        }
    }

    fn work(&self, shared: &Shared) -> Result<Outcome> {
        let idle = lock(&self.idle).pop();
        let mut worker = idle.map_or_else(|| self.new_worker(), Ok).map_err(|cause| self.failed(cause))?;
        let outcome = self.take_batches(shared, &mut worker);
        lock(&shared.reader).1 = None;
        lock(&self.idle).push(worker);
        outcome
    }

    fn new_worker(&self) -> io::Result<Worker<'a>> {
        let encoder = self.format.encoder(self.trace, self.layout)?;
        Ok(Worker { batch: Batch::default(), drawing: Drawing::default(), encoder })
    }

    fn failed(&self, cause: io::Error) -> Error {
        Error::Io { file: self.name.to_owned(), cause }
    }

    fn take_batches(
        &self,
        shared: &Shared,
        Worker { batch, drawing, encoder }: &mut Worker,
    ) -> Result<Outcome> {
        let ruler = &self.trace.streams()[shared.index].ruler;
        loop {
            let mut reading = lock(&shared.reader);
            let (reader, next) = &mut *reading;
            let Some(number) = next.take() else { return Ok(Outcome::Done) };
            if !reader.next_batch(batch)? {
                return Ok(Outcome::Done);
            }
            // Taking the second lock before the first is given up keeps the batches in order.
            let (mut painter, program) = (lock(&shared.painter), reader.program().clone());
            if !painter.learn(reader.facts()) && !shared.is_surveyed {
                return Ok(Outcome::NeedsSurvey);
            }
            *next = Some(number + 1);
            drop(reading);
            painter.paint(batch, &program, drawing);
            drop(painter);

            let (instructions, realtime_hz) =
                (&batch.instructions[..], realtime_hz(batch.settings.realtime_hz));
            let scene =
                Scene { drawing, instructions, program: &program, ruler, author: shared.index, realtime_hz };
            for sheet in &drawing.sheets {
                let place = encoder.sheet(scene, sheet).and_then(|bytes| self.spool.add(bytes));
                let (place, until) =
                    (place.map_err(|cause| self.failed(cause))?, ruler.timestamp(sheet.until));
                lock(&shared.pieces)
                    .push((number, Piece { role: sheet.role, slices: sheet.slices, until, place }));
            }
        }
    }
}

#[derive(PartialEq)]
enum Outcome {
    Done,
    /// Waves were running before the trace began. Few streams have any, so a lone one is not
    /// surveyed for them until one turns up.
    NeedsSurvey,
}
