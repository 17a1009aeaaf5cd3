//! Reads shader data as the markers of AMD's compiler plug-in: scopes and points, with names.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::isa::demangle;

/// What the section `.sqtt_funcmap` of a code object says.
#[derive(Debug, Default)]
pub struct Table {
    names: FxHashMap<u32, String>,
    payload_words: FxHashMap<u32, u32>,
    /// The top bits of each marker are a clock, which is not decoded.
    has_clock: bool,
}

impl Table {
    /// Rows that do not parse are skipped, and of those with the same id the last counts.
    pub fn parse(text: &str) -> Self {
        let mut table = Self::default();
        for (kind, rest) in
            text.split(['\n', '\0']).filter_map(|row| row.trim_end_matches('\r').split_once(':'))
        {
            table.has_clock |= kind == "M" && !rest.contains("shader_clock_bits=0");
            let Some((Ok(id), rest)) = rest.split_once(':').map(|(id, rest)| (id.parse(), rest)) else {
                continue;
            };
            // A source location may follow.
            let name = rest.split_once('@').map_or(rest, |(name, _)| name);
            match kind {
                "F" => _ = table.names.insert(id, demangle(name)),
                "U" | "P" => _ = table.names.insert(id, name.to_owned()),
                "R" => {
                    let words =
                        rest.strip_prefix("extra_payload_count=").and_then(|count| count.parse().ok());
                    table.payload_words.extend(words.map(|words| (id, words)));
                }
                _ => {}
            }
        }
        table
    }

    pub fn name(&self, id: u32) -> Option<&str> {
        self.names.get(&id).map(String::as_str)
    }
}

/// What one word of shader data means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// It is no marker.
    Value,
    /// It belongs to a point that came before: its only word, or one of many.
    Payload {
        sole: bool,
    },
    Point(u32),
    /// Closes the innermost scope, opens one, or both in that order.
    Scope {
        exit: bool,
        enter: Option<u32>,
    },
}

/// Reads the words of one wave.
#[derive(Clone, Debug, Default)]
pub struct Markers {
    /// Without one, every word is a plain value.
    pub table: Option<Arc<Table>>,
    payload_words: u32,
    payload_left: u32,
}

impl Markers {
    pub fn new(table: Option<Arc<Table>>) -> Self {
        Self { table: table.filter(|table| !table.has_clock), ..Self::default() }
    }

    /// Whether the latest marker has one word of data, which is yet to come.
    pub fn awaits_sole_word(&self) -> bool {
        (self.payload_words, self.payload_left) == (1, 1)
    }

    pub fn read(&mut self, word: u32) -> Meaning {
        let Some(table) = &self.table else { return Meaning::Value };
        if self.payload_left > 0 {
            self.payload_left -= 1;
            return Meaning::Payload { sole: self.payload_words == 1 };
        }
        let (exit, enter, id) = (word & 1 == 1, word & 2 == 2, word >> 2);
        if id != 0 && (enter || !exit) {
            self.payload_words = table.payload_words.get(&id).copied().unwrap_or(0);
            self.payload_left = self.payload_words;
        }
        match (exit, enter) {
            _ if id == 0 && word != 1 => Meaning::Value,
            (false, false) => Meaning::Point(id),
            _ => Meaning::Scope { exit, enter: enter.then_some(id) },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_row_of_an_id_counts() {
        let table = Table::parse("U:1:old\0F:1:_Z3addii@a.hip:3\r\nK:kernel\nP:x:bad\nU:2\n");
        assert_eq!(table.name(1), Some("add(int, int)"));
        assert_eq!(table.names.len(), 1);
    }

    #[test]
    fn payload_words_are_not_taken_for_markers() {
        let mut markers = Markers::new(Some(Table::parse("P:3:data\nR:3:extra_payload_count=2").into()));
        assert_eq!(
            [6, 12, 1, 1, 11, 1].map(|word| markers.read(word)),
            [
                Meaning::Scope { exit: false, enter: Some(1) },
                Meaning::Point(3),
                Meaning::Payload { sole: false },
                Meaning::Payload { sole: false },
                Meaning::Scope { exit: true, enter: Some(2) },
                Meaning::Scope { exit: true, enter: None },
            ]
        );
    }

    #[test]
    fn markers_with_a_clock_stay_plain_values() {
        let table = Table::parse("U:1:scope\nM:shader_clock_bits=12;shader_clock_shift=4");
        assert_eq!(Markers::new(Some(table.into())).read(6), Meaning::Value);
    }

    #[test]
    fn any_text_gives_only_names_that_it_has() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let pieces = ["U:", "P:", "R:", "1", "7:", "@", "\n", "\0", "é", "extra_payload_count="];
            let text: String = (0..rng.usize(0..20)).map(|_| rng.choice(pieces).unwrap()).collect();
            assert!(Table::parse(&text).names.values().all(|name| text.contains(name)));
        }
    }
}
