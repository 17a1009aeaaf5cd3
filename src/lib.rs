//! Turns AMD GPU thread traces into Perfetto traces.

pub mod capture;
mod chip;
pub mod dump;
mod error;
pub mod isa;
pub mod sqtt;

pub use chip::Chip;
pub use error::{Error, Result};
