//! Writes thread traces for tests and benchmarks, which include it with `mod encoder;`.
//!
//! It shares no tables with the decoder, so a mistake in either shows as a disagreement.
//!
//! [`Stream`] writes single tokens:
//!
//! ```ignore
//! let wave = Location::slot(2);
//! let mut stream = Stream::new(Family::Gfx12);
//! stream.at(100).wave_start(wave);
//! stream.at(110).issue(wave, 1);
//! stream.at(150).wait_end(wave);
//! stream.at(170).wave_end(wave);
//! let bytes = stream.finish();
//! ```
//!
//! [`model::Engine`] runs a program and returns its trace along with what the trace means.

// Each test binary uses a different part.
#![allow(dead_code, unused_imports)]

mod gfx9;
pub mod model;
mod rdna;
mod registers;
pub mod sample;
mod stream;
mod token;

pub use registers::Dispatch;
pub use stream::{Event, Header, Location, Stream};
pub use tt2perfetto::sqtt::{Category, Cycles, Family};

/// Every stream format.
pub const FAMILIES: [Family; 5] = [Family::Gfx9, Family::Gfx10, Family::Gfx11, Family::Gfx12, Family::Mi400];
