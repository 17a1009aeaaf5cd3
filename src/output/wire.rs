//! What the pipeline needs of a file format.

use std::io;
use std::ops::Range;

use super::{Format, chrome, perfetto};
use crate::isa::Program;
use crate::sqtt::{Instruction, LineId};
use crate::timeline::{Drawing, Layout, OwnName, Sheet, Track};
use crate::{Ruler, Trace};

/// A drawing, and all that is needed to play it.
#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    pub drawing: &'a Drawing,
    pub instructions: &'a [Instruction],
    pub program: &'a Program,
    pub ruler: &'a Ruler,
    /// The stream's index, or the number of streams for the overview. Each has its own names.
    pub author: usize,
    pub realtime_hz: i64,
}

/// What a file has to declare before its first piece.
pub(super) struct Contents<'a> {
    pub tracks: Vec<Track>,
    /// By [`Scene::author`].
    pub names: Vec<(usize, &'a [OwnName])>,
    pub lines: &'a [LineId],
    pub program: &'a Program,
    pub first_view: Option<Range<i64>>,
}

/// Makes pieces of a file. Each stands alone, so they can be made in any order, and one encoder's
/// are the same as another's.
pub(super) trait Encoder: Send {
    fn sheet(&mut self, scene: Scene, sheet: &Sheet) -> io::Result<&[u8]>;
    fn header(&mut self, contents: &Contents) -> io::Result<Vec<u8>>;
    fn footer(&mut self) -> io::Result<&[u8]>;
    /// The lines that its pieces leave to the header.
    fn lines(&self) -> Vec<LineId>;
}

impl Format {
    pub(super) fn encoder<'a>(
        self,
        trace: &'a Trace,
        layout: &'a Layout<'a>,
    ) -> io::Result<Box<dyn Encoder + 'a>> {
        Ok(match self {
            Self::Perfetto(compression) => Box::new(perfetto::Encoder::new(trace, layout, compression)?),
            Self::Chrome | Self::ChromeGzip => {
                Box::new(chrome::Encoder::new(layout, self == Self::ChromeGzip))
            }
        })
    }
}

/// The fastest level of libdeflate. It already finds the long repeats that a trace is made of.
pub(super) fn deflater() -> libdeflater::Compressor {
    libdeflater::Compressor::new(libdeflater::CompressionLvl::new(1).unwrap_or_default())
}

/// `buffer`, with at least `length` bytes. It never shrinks, so they are zeroed only once.
pub(super) fn at_least(buffer: &mut Vec<u8>, length: usize) -> &mut [u8] {
    if buffer.len() < length {
        buffer.resize(length, 0);
    }
    buffer
}
