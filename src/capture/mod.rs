//! Finds what a profiler left on disk: engines, dispatches and code.

mod assemble;
mod describe;
mod folder;
mod kind;
mod limits;
mod names;
mod open;
mod pickle;
mod rocprofv2;
mod rocprofv3;
mod scan;
mod source;
mod split;
mod text;
mod timeline;
mod tinygrad;

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

pub use self::open::open_all;
pub use self::source::Source;
#[doc(hidden)]
pub use self::split::{Share, split};
#[doc(hidden)]
pub use self::text::is_unprintable;
pub(crate) use self::timeline::is_timeline;
use crate::Chip;

/// Everything below one input path.
#[derive(Clone, Debug)]
pub struct Capture {
    /// The input as the user named it.
    pub path: PathBuf,
    /// One for each GPU of each process, in a stable order. Never empty.
    pub gpus: Vec<Gpu>,
    /// Files that were left out, each with its name and the cause.
    pub warnings: Vec<String>,
    /// Those of the warnings that cost a whole recording, and not just some of its engines.
    pub losses: Vec<String>,
    /// The files beside a single stream that are named as other engines of its recording.
    other_engines: Vec<PathBuf>,
}

impl Capture {
    /// Whether a folder has several streams whose names tell neither their engine nor their dispatch.
    pub(crate) fn has_stray_streams(&self) -> bool {
        let is_stray = |it: &Recording| it.dispatch.is_none() && it.kernel.is_none() && it.engines.len() == 1;
        let mut homes = HashSet::new();
        self.gpus.iter().filter(|gpu| gpu.recordings.iter().all(is_stray)).any(|gpu| !homes.insert(&gpu.home))
    }
}

/// What one process recorded on one GPU.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gpu {
    /// Tells it from the capture's other GPUs and processes.
    pub label: String,
    /// The same for all GPUs of one process, and different otherwise.
    pub process: usize,
    /// The model, if a file name, the pickle or `agent_info.csv` gives it.
    pub chip: Option<Chip>,
    /// The highest shader clock, from `agent_info.csv`.
    pub top_clock_mhz: Option<f64>,
    /// In the order of their dispatch numbers. Never empty.
    pub recordings: Vec<Recording>,
    /// The canonical path of the folder with its streams, or of their profile; empty for a pipe.
    home: PathBuf,
}

impl Gpu {
    /// The numbers that the dispatches of a recording may have: up to the first of the next one.
    pub(crate) fn dispatches(&self, recording: usize) -> RangeInclusive<u64> {
        let first_of = |index: usize| Some(self.recordings.get(index)?.dispatch.unwrap_or(index as u64 + 1));
        let first = first_of(recording).unwrap_or_default();
        first..=first_of(recording + 1).map_or(u64::MAX, |next| next.saturating_sub(1).max(first))
    }
}

/// The streams that were recorded together: one dispatch, or a few consecutive ones.
#[derive(Clone, Debug, Default)]
pub struct Recording {
    /// A readable name of under 100 bytes that is safe in file names. Two recordings may share it.
    pub stem: String,
    /// The number that the profiler gave the first dispatch.
    pub dispatch: Option<u64>,
    /// The kernel's name as the profiler noted it, perhaps mangled.
    pub kernel: Option<String>,
    /// tinygrad made it, and not one of AMD's profilers.
    pub by_tinygrad: bool,
    /// rocprofv2 made it.
    pub by_rocprofv2: bool,
    /// The names of the hardware counters, four to a bank.
    pub counter_names: Vec<String>,
    /// The code objects that its waves may have run.
    pub code_objects: Arc<[CodeObject]>,
    /// rocprofv3's `code.json`, which can stand in for code objects.
    pub listing: Option<Source>,
    /// In the order of their numbers, which differ. Never empty.
    pub engines: Vec<Engine>,
}

/// The stream of one shader engine.
#[derive(Clone, Debug)]
pub struct Engine {
    /// The engine's number.
    pub se: u32,
    /// Its bytes.
    pub source: Source,
    /// The traced CU, where the producer is known to put a wrong one in the header.
    pub traced_cu: Option<u8>,
}

/// An ELF file or offload bundle that a process loaded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CodeObject {
    /// The id by which the trace announces it.
    pub id: Option<u64>,
    /// Where it was loaded, for traces that do not say.
    pub load_address: Option<u64>,
    /// Its bytes.
    pub source: Source,
    pub(crate) found: Found,
}

/// How a code object came to be offered to a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Found {
    ByProfiler,
    ByUser,
    /// It merely lies beside the streams, and has yet to prove that it ran.
    Nearby,
}

/// The value that all of `values` have, if there are any and they agree.
fn unanimous<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values = values.into_iter();
    let first = values.next()?;
    values.all(|value| value == first).then_some(first)
}
