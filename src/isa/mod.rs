//! Turns code objects into the program that the traced waves ran.

mod bundle;
mod classify;
mod code;
mod counters;
mod demangle;
mod disassembly;
mod dwarf;
mod elf;
mod explore;
mod files;
#[cfg(fuzzing)]
pub(crate) mod fuzzing;
pub(crate) mod hazard;
mod linker;
mod listing;
mod loops;
mod matrix;
mod objdump;
mod program;
mod readers;
mod step;
mod stitch;
#[cfg(test)]
mod tests;
mod text;

pub(crate) use code::{Code, Origin, Place};
pub(crate) use demangle::demangle;
pub use program::*;
pub(crate) use step::Step;
pub(crate) use stitch::{Misfit, SCALE_LOAD_CYCLES, Stitcher};
