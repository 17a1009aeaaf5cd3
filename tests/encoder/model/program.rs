//! A program as disassembled text.

/// One instruction.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    /// Its ELF address.
    pub address: u64,
    /// As `llvm-objdump` prints it.
    pub text: String,
    /// `file:line`, or empty.
    pub source: String,
    /// The name of the function that starts here.
    pub function: Option<String>,
}

impl Line {
    pub fn mnemonic(&self) -> &str {
        self.text.split(' ').next().unwrap_or_default()
    }

    pub fn operands(&self) -> Vec<&str> {
        self.text.split([' ', ',']).filter(|word| !word.is_empty()).skip(1).collect()
    }
}

/// Instructions in order of address. The first is the entry, at a multiple of 256.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub lines: Vec<Line>,
}

impl Program {
    /// From pairs of an address and a text.
    pub fn new<T: Into<String>>(lines: impl IntoIterator<Item = (u64, T)>) -> Self {
        let line = |(address, text): (u64, T)| Line { address, text: text.into(), ..Line::default() };
        Self { lines: lines.into_iter().map(line).collect() }
    }

    /// Reads a listing of `samples/build.sh`: rows of a hexadecimal address, a text and a source location
    /// if there is one, separated by tabs, with a row `name:` in front of each function.
    pub fn parse(listing: &str) -> Self {
        let mut function = None;
        let mut lines = Vec::new();
        for row in listing.lines() {
            let Some((address, rest)) = row.split_once('\t') else {
                function = row.strip_suffix(':').map(String::from);
                continue;
            };
            let (text, source) = rest.split_once('\t').unwrap_or((rest, ""));
            let address = u64::from_str_radix(address, 16).expect("a row starts with its address");
            lines.push(Line { address, text: text.into(), source: source.into(), function: function.take() });
        }
        Self { lines }
    }
}

/// A decimal or hexadecimal operand, which for gfx1250 may be printed as `lit(0x24)`.
pub(super) fn number(text: &str) -> Option<u32> {
    let text = text.trim_start_matches("lit(").trim_end_matches(')');
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok().map(|value| value as u32),
        None => text.parse::<i64>().ok().map(|value| value as u32),
    }
}
