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
pub(crate) mod hazard;
mod linker;
mod listing;
mod loops;
mod matrix;
mod objdump;
mod program;
mod readers;
#[cfg(test)]
mod tests;

pub use code::Code;
pub(crate) use code::{Origin, Place};
pub(crate) use demangle::demangle;
pub use program::*;
