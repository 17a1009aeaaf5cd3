//! Lets the targets in `fuzz/` reach the parsers that are private.

use crate::analysis::markers::{Markers, Meaning, Table};
pub use crate::isa::fuzzing::link;

/// Reads `words` as markers, and gives the names that `table` has for them.
pub fn marker_names(table: &str, words: impl Iterator<Item = u32>) -> Vec<String> {
    let table = std::sync::Arc::new(Table::parse(table));
    let mut markers = Markers::new(Some(table.clone()));
    let ids = words.filter_map(|word| match markers.read(word) {
        Meaning::Point(id) | Meaning::Scope { enter: Some(id), .. } => Some(id),
        _ => None,
    });
    ids.filter_map(|id| Some(table.name(id)?.to_owned())).collect()
}
