//! Turns AMD GPU thread traces into Perfetto traces.

mod analysis;
pub mod capture;
mod chip;
pub mod dump;
mod error;
pub mod isa;
mod output;
pub mod sqtt;
pub mod summary;
mod timeline;
mod trace;

pub use chip::Chip;
pub use error::{Error, Result};
pub use output::{Compression, DEFAULT_MAX_SLICES, Format, WriteOptions, Written, abandon_outputs};
pub use summary::{Diff, Statistics, Summary};
pub use trace::{Diagnosis, Numbers, Options, Ruler, Selection, Stream, Time, Trace};
