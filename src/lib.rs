//! Turns AMD GPU thread traces (SQTT, `.att`) into Perfetto traces.
//!
//! This program opens a capture, goes through its instructions, writes a trace and gets a summary.
//! In a checkout, `cargo run --example tour` runs it.
//!
//! ```standalone_crate
#![doc = include_str!("../examples/tour.rs")]
//! ```
//!
//! A [`capture::Capture`] lists what is on disk, and a [`Trace`] is the part of it that [`Options`]
//! select, matched with its code. Everything else starts from a `Trace`:
//!
//! - [`Trace::read`] gives the records of [`sqtt`] with the program of [`isa`];
//! - [`Trace::write`] and [`Trace::write_to`] write Perfetto's format or Chrome's;
//! - [`Summary`], [`Diff`] and [`Statistics`] say where the time went.
//!
//! [`sqtt::Decoder`] decodes the bytes of one stream by itself, with no files and no code.

#![warn(missing_docs)]

mod analysis;
pub mod capture;
mod chip;
pub mod dump;
mod error;
#[cfg(fuzzing)]
pub mod fuzzing;
pub mod isa;
mod output;
pub mod sqtt;
pub mod summary;
mod timeline;
mod trace;

// Public items use these types.
#[doc(no_inline)]
pub use bytes::Bytes;
#[doc(no_inline)]
pub use regex::Regex;

pub use chip::Chip;
pub use error::{Error, Result};
pub use output::{Compression, DEFAULT_MAX_SLICES, Format, WriteOptions, Written, abandon_outputs};
pub use summary::{Diff, Statistics, Summary};
pub use trace::{Diagnosis, Numbers, Options, Ruler, Selection, Stream, Time, Trace};
