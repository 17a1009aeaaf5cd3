//! Turns AMD GPU thread traces into Perfetto traces.

mod analysis;
pub mod capture;
mod chip;
pub mod dump;
mod error;
pub mod isa;
pub mod sqtt;
pub mod summary;
mod trace;

pub use chip::Chip;
pub use error::{Error, Result};
pub use summary::{Diff, Statistics, Summary};
pub use trace::{Diagnosis, Numbers, Options, Ruler, Selection, Stream, Time, Trace};
