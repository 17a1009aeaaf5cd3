//! Decodes the bytes of one shader engine's trace into records.
//!
//! This layer knows nothing of files, code or Perfetto. `docs/formats.md` describes the streams.

mod batch;
mod bits;
mod counters;
mod damage;
mod engine;
mod family;
mod gfx9;
mod rdna;
mod record;
mod registers;
mod wave;

pub(crate) use batch::LeadIn;
pub use batch::{Batch, Run, Settings, Then};
pub(crate) use counters::CounterGaps;
pub use family::{Family, NotATrace};
pub use record::*;

use crate::Chip;
use bits::Reader;
use engine::Engine;

/// What a [`Decoder`] is told from outside the stream, and what it is to produce.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The chip, on which the units of a dispatch's sizes depend.
    pub chip: Option<Chip>,
    /// Replaces the traced CU of a gfx9 header.
    pub traced_cu: Option<u8>,
    /// Whether to decode traced waves. Without them, decoding is faster.
    pub instructions: bool,
    /// Whether to give each wave's [`Span`]s.
    pub states: bool,
    /// About how many bytes of the stream go into one [`Batch`].
    pub batch_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        // A batch this small stays in the processor's cache.
        Self { chip: None, traced_cu: None, instructions: true, states: false, batch_bytes: 32 << 10 }
    }
}

/// Decodes a stream batch by batch, in memory that does not grow with its length.
///
/// ```
/// use tt2perfetto::sqtt::{Batch, Decoder};
///
/// let bytes = std::fs::read("samples/gemm/host/4100_31337_shader_engine_0_1.att")?;
/// let (mut decoder, mut batch) = (Decoder::new(&bytes)?, Batch::default());
/// let mut stalled = 0;
/// while decoder.next_batch(&mut batch)? {
///     stalled += batch.instructions.iter().map(|instruction| instruction.stall).sum::<i64>();
/// }
/// assert!(stalled > 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Decoder<'a> {
    family: Family,
    stream: Stream<'a>,
    engine: Engine,
    reader: Reader<'a>,
    /// How far the stream has been read, and searched for zeros.
    offset: usize,
    searched: usize,
    batch_bytes: usize,
    done: bool,
}

enum Stream<'a> {
    Gfx9(Box<gfx9::Stream<'a>>),
    Rdna(Box<rdna::Stream<'a>>),
}

/// How far a stream has been read.
#[derive(Clone, Copy)]
struct Reached {
    offset: usize,
    clock: Cycles,
    end: bool,
}

impl<'a> Decoder<'a> {
    /// A decoder with the default options.
    pub fn new(stream: &'a [u8]) -> Result<Self, NotATrace> {
        Self::with_options(stream, Options::default())
    }

    /// A decoder for whichever family wrote `stream`.
    pub fn with_options(stream: &'a [u8], options: Options) -> Result<Self, NotATrace> {
        let (family, reader) = (Family::detect(stream)?, Reader::new(stream));
        let (stream, engine) = if family == Family::Gfx9 {
            let (stream, engine) = gfx9::Stream::open(reader, &options);
            (Stream::Gfx9(Box::new(stream)), engine)
        } else {
            let (stream, engine) = rdna::Stream::open(reader, family, &options);
            (Stream::Rdna(Box::new(stream)), engine)
        };
        let batch_bytes = options.batch_bytes.max(1);
        Ok(Self { family, stream, engine, reader, offset: 0, searched: 0, batch_bytes, done: false })
    }

    /// The family that wrote the stream.
    pub fn family(&self) -> Family {
        self.family
    }

    /// Replaces `batch` with the next one, or gives `false` at the end.
    ///
    /// Damage is a [`Record`]. The only error comes at the end of a stream that has turned out to be
    /// no trace at all: its batches were noise.
    pub fn next_batch(&mut self, batch: &mut Batch) -> Result<bool, NotATrace> {
        batch.clear();
        if self.done {
            return Ok(false);
        }
        std::mem::swap(batch, &mut self.engine.batch);
        let reached = self.read();
        self.done = reached.end;
        let engine = &mut self.engine;
        let settled = match &mut self.stream {
            Stream::Gfx9(stream) => stream.release(engine, reached),
            Stream::Rdna(stream) => stream.release(engine, reached),
        };
        engine.resolve_again();
        std::mem::swap(batch, &mut engine.batch);
        batch.settled = if reached.end { Cycles::MAX } else { settled };
        (batch.clock, batch.offset, batch.settings) =
            (reached.clock, reached.offset, engine.registers.settings);
        if reached.end && engine.is_foreign() { Err(NotATrace::Foreign) } else { Ok(true) }
    }

    /// Reads one batch's bytes, and on while code objects from before the trace are being announced:
    /// the waves so far may run their code.
    fn read(&mut self) -> Reached {
        const MOST_EXTRA_BYTES: usize = 1 << 20;
        let mut extra = 0;
        loop {
            let announced = self.engine.registers.preloaded();
            let bytes = if extra == 0 { self.batch_bytes } else { 1024 };
            let reached = self.read_up_to_zeros(bytes);
            extra += bytes;
            if reached.end || self.engine.registers.preloaded() == announced || extra > MOST_EXTRA_BYTES {
                return reached;
            }
        }
    }

    /// Zeros read as padding. But the hardware pads only a few bytes at a time, so a whole block of
    /// them among running waves is data that a copy has lost.
    fn read_up_to_zeros(&mut self, bytes: usize) -> Reached {
        let stop = self.offset.saturating_add(bytes);
        let zeros = self.reader.zero_blocks(self.searched..stop);
        self.searched = zeros.as_ref().map_or(stop, |zeros| zeros.end).max(self.searched);
        let bytes = zeros.as_ref().map_or(bytes, |zeros| zeros.start.saturating_sub(self.offset).max(1));
        let reached = match &mut self.stream {
            Stream::Gfx9(stream) => stream.read(&mut self.engine, bytes),
            Stream::Rdna(stream) => stream.read(&mut self.engine, bytes),
        };
        // Zeros that were passed over with the noise around them have been reported with it.
        if let Some(zeros) = zeros.filter(|zeros| reached.offset < zeros.end && self.engine.has_residents()) {
            self.engine.lossy = true;
            self.engine.damage(reached.clock, zeros.start, zeros.end, false);
        }
        self.offset = reached.offset;
        reached
    }
}

/// The length of `stream` without the zeros that a saved buffer ends in.
pub(crate) fn used_length(stream: &[u8]) -> usize {
    stream[..Reader::new(stream).len()].iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)
}

/// One token of a stream, for people who study the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawToken {
    /// Where it starts, in bits from the start of the stream.
    pub position: usize,
    /// Its length in bits.
    pub length: u32,
    /// Its time.
    pub time: Cycles,
    /// Its kind.
    pub name: &'static str,
    /// All of its bits.
    pub bits: u128,
}

/// The tokens of `stream`, padding included.
pub fn tokens(stream: &[u8]) -> Result<Box<dyn Iterator<Item = RawToken> + '_>, NotATrace> {
    let reader = Reader::new(stream);
    Ok(match Family::detect(stream)? {
        Family::Gfx9 => Box::new(gfx9::raw_tokens(reader)),
        family => Box::new(rdna::raw_tokens(reader, family)),
    })
}
