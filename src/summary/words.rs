//! Names, numbers and tables as people read them.

use std::fmt;

use crate::capture::is_unprintable;
use crate::isa::SourceLocation;

/// Lines of prose are broken to fit in this many columns.
const WIDTH: usize = 110;

/// `text` without the characters that a terminal would act on.
pub(super) fn printable(text: &str) -> String {
    text.replace(is_unprintable, " ")
}

/// Printable, and no longer than `most` characters.
pub(super) fn shorten(text: &str, most: usize) -> String {
    let text = printable(text);
    if text.chars().count() <= most { text } else { format!("{text:.*}...", most - 3) }
}

/// A long C++ name loses its parameters and template arguments before it loses its end.
pub(super) fn kernel_name(name: Option<&str>, most: usize) -> String {
    let name = name.unwrap_or("unnamed kernel");
    if name.len() <= most {
        return printable(name);
    }
    let (mut bare, mut depth) = (String::new(), 0usize);
    for c in name.strip_prefix("void ").unwrap_or(name).replace("(anonymous namespace)::", "").chars() {
        match c {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => bare.push(c),
            _ => {}
        }
    }
    let unqualified = bare.rsplit("::").next().filter(|_| bare.len() > most).unwrap_or(&bare);
    shorten(if unqualified.is_empty() { name } else { unqualified }, most)
}

/// A chain of source locations with only the names of its files.
pub(super) fn without_folders(chain: &str) -> String {
    let links = chain.split(SourceLocation::SEPARATOR).filter_map(|link| link.rsplit(['/', '\\']).next());
    Vec::from_iter(links).join(SourceLocation::SEPARATOR)
}

/// The two ends of a chain of source locations. Each keeps its line number.
pub(super) fn source_name(chain: &str, most: usize) -> String {
    let chain = printable(&without_folders(chain));
    let mut links = chain.split(SourceLocation::SEPARATOR);
    let ends = Vec::from_iter([links.next(), links.last()].into_iter().flatten());
    let whole = ends.join(SourceLocation::SEPARATOR);
    if whole.chars().count() <= most {
        return whole;
    }
    let each = (most - SourceLocation::SEPARATOR.len() * (ends.len() - 1)) / ends.len();
    let end_of = |link: &&str| match link.chars().count() {
        length if length > each => format!("...{}", String::from_iter(link.chars().skip(length + 3 - each))),
        _ => (*link).to_owned(),
    };
    Vec::from_iter(ends.iter().map(end_of)).join(SourceLocation::SEPARATOR)
}

/// `part` / `whole` to four decimals, if there is a whole.
pub(super) fn ratio(part: i64, whole: i64) -> Option<f64> {
    (whole > 0).then(|| rounded(part as f64 / whole as f64))
}

pub(super) fn rounded(value: f64) -> f64 {
    (value * 1e4).round() / 1e4
}

/// With commas between the thousands, and a decimal only if it is small.
pub(super) fn number(value: f64) -> String {
    if value.abs() < 100.0 {
        let tenths = (value * 10.0).round() / 10.0;
        return if tenths == 0.0 { "0".into() } else { tenths.to_string() };
    }
    let mut digits = format!("{:.0}", value.abs());
    (1..digits.len()).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, ','));
    if value < 0.0 { format!("-{digits}") } else { digits }
}

pub(super) fn count(value: u64, noun: &str) -> String {
    let plural = match value {
        1 => "",
        _ if noun.ends_with(['h', 's']) => "es",
        _ => "s",
    };
    format!("{} {noun}{plural}", number(value as f64))
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub(super) fn time(ns: f64) -> String {
    if ns < 1e6 { format!("{} us", number(ns / 1e3)) } else { format!("{:.2} ms", ns / 1e6) }
}

/// Writes `text` on as many lines as it needs.
pub(super) fn paragraph(f: &mut fmt::Formatter, text: &str) -> fmt::Result {
    let mut column = 0;
    for word in text.split_whitespace() {
        let gap = match column {
            0 => "",
            _ if column + 1 + word.len() > WIDTH => "\n  ",
            _ => " ",
        };
        column = word.len() + if gap.starts_with('\n') { 2 } else { column + gap.len() };
        write!(f, "{gap}{word}")?;
    }
    writeln!(f)
}

/// Columns of text. It prints as nothing without rows, and otherwise after an empty line.
pub(super) struct Table {
    /// For each column, `<` or `>`.
    alignments: &'static str,
    /// The headings come first.
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(alignments: &'static str, headings: &[&str]) -> Self {
        Self { alignments, rows: vec![headings.iter().map(|&heading| heading.to_owned()).collect()] }
    }

    /// The first cell is indented below its heading.
    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        let mut cells = Vec::from_iter(cells);
        cells[0].insert_str(0, "  ");
        self.rows.push(cells);
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.rows.len() == 1 {
            return Ok(());
        }
        let widths = |column: usize| {
            self.rows.iter().map(move |row| row.get(column).map_or(0, |it| it.chars().count()))
        };
        // A column with only its heading is left out.
        let columns = self.alignments.chars().enumerate();
        let columns: Vec<_> = (columns.filter(|&(column, _)| widths(column).skip(1).any(|width| width > 0)))
            .map(|(column, alignment)| (column, alignment, widths(column).max().unwrap_or(0)))
            .collect();
        writeln!(f)?;
        for row in &self.rows {
            let cells = columns.iter().map(|&(column, alignment, width)| {
                let cell = row.get(column).map_or("", String::as_str);
                if alignment == '<' { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
            });
            writeln!(f, "{}", Vec::from_iter(cells).join("  ").trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped_and_rounded() {
        let numbers = [0.0, -0.01, 4.0, 12.34, 99.99, 999.6, -123456.0, 1234567.0].map(number);
        assert_eq!(numbers, ["0", "0", "4", "12.3", "100", "1,000", "-123,456", "1,234,567"]);
    }

    #[test]
    fn long_names_keep_what_tells_them_apart() {
        let name = Some("void at::(anonymous namespace)::fill<float, f(int)>(float*, int)");
        assert_eq!([20, 6].map(|most| kernel_name(name, most)), ["at::fill", "fill"]);
        assert_eq!(source_name("/a/b.h:1 -> /c.h:2 -> C:\\d\\k.hip:30", 40), "b.h:1 -> k.hip:30");
        assert_eq!(source_name("/a/a_very_long_name.py:214", 14), "...name.py:214");
    }

    #[test]
    fn any_text_comes_out_short_and_printable() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pieces = ["é", "\x1b[2J", "\n", "\u{9b}", "<", ")", "::", " -> ", "/", "name"];
        for _ in 0..2000 {
            let text: String = (0..rng.usize(..30)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            for short in [shorten(&text, 20), kernel_name(Some(&text), 20), source_name(&text, 20)] {
                assert!(short.chars().count() <= 20 && !short.contains(char::is_control), "{short:?}");
            }
        }
    }
}
