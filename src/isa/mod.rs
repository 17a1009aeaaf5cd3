//! Turns code objects into the program that the traced waves ran.

pub(crate) mod hazard;
mod program;

pub use program::*;
