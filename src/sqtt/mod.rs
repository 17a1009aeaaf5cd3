//! Decodes the bytes of one shader engine's trace into records.

mod family;
mod record;

pub use family::{Family, NotATrace};
pub use record::*;
