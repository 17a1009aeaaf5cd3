//! Turns code objects into the program that the traced waves ran.

mod program;

pub use program::*;
