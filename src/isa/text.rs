//! Splits a line of disassembly into its mnemonic, operands and modifiers.

/// The text of one instruction.
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    pub mnemonic: &'a str,
    /// The mnemonic, less the suffix that names its encoding.
    pub opcode: &'a str,
    /// That suffix, such as `dpp`, or nothing.
    pub encoding: &'a str,
    rest: &'a str,
}

impl<'a> Text<'a> {
    pub fn new(text: &'a str) -> Self {
        let (mnemonic, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let (opcode, encoding) = mnemonic
            .rsplit_once('_')
            .filter(|(_, suffix)| matches!(*suffix, "e32" | "e64" | "dpp" | "sdwa"))
            .unwrap_or((mnemonic, ""));
        Self { mnemonic, opcode, encoding, rest }
    }

    /// Whether the mnemonic starts with one of `prefixes`.
    pub fn is(self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.mnemonic.starts_with(prefix))
    }

    pub fn contains_any(self, parts: &[&str]) -> bool {
        parts.iter().any(|part| self.opcode.contains(part))
    }

    /// The operands and modifiers, with their commas. `hwreg(HW_REG_MODE, 0, 4)` is one word.
    fn words(self) -> impl Iterator<Item = &'a str> {
        let mut in_parentheses = false;
        let is_gap = move |c: char| {
            in_parentheses = c == '(' || (in_parentheses && c != ')');
            c.is_ascii_whitespace() && !in_parentheses
        };
        self.rest.split(is_gap).filter(|word| !word.is_empty())
    }

    /// The words that commas separate.
    pub fn operands(self) -> impl Iterator<Item = &'a str> {
        self.words().scan(true, |is_operand, word| {
            std::mem::replace(is_operand, word.ends_with(',')).then(|| word.trim_end_matches(','))
        })
    }

    /// Whether it has a modifier without a value, such as `lds`.
    pub fn has(self, flag: &str) -> bool {
        self.words().any(|word| word == flag)
    }

    /// The value of a modifier such as `cbsz:4`.
    pub fn modifier(self, name: &str) -> Option<&'a str> {
        self.words().find_map(|word| word.strip_prefix(name)?.strip_prefix(':'))
    }

    /// The elements of a modifier such as `op_sel:[0,1]`; none if it is absent.
    pub fn bits(self, name: &str) -> impl DoubleEndedIterator<Item = bool> + use<'a> {
        self.modifier(name).unwrap_or_default().bytes().filter(u8::is_ascii_digit).map(|digit| digit == b'1')
    }

    /// The name and the value of each word such as `vmcnt(2)`.
    pub fn fields(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.words().filter_map(|word| word.trim_end_matches(',').strip_suffix(')')?.split_once('('))
    }

    /// The last operand, if it is a 16-bit number.
    pub fn immediate(self) -> Option<u16> {
        let operand = self.operands().last()?;
        match operand.strip_prefix("0x") {
            Some(digits) => u16::from_str_radix(digits, 16).ok(),
            None => operand.parse().or_else(|_| operand.parse().map(i16::cast_unsigned)).ok(),
        }
    }

    pub fn is_branch(self) -> bool {
        self.is(&["s_branch", "s_cbranch_"])
    }

    /// Where it goes if it is a branch at `address`. The operand counts words from the next one.
    pub fn branch_target(self, address: u64) -> Option<u64> {
        let words = self.is_branch().then(|| self.immediate())??.cast_signed();
        address.checked_add_signed(4 + 4 * i64::from(words))
    }

    /// Whether the instruction after it in memory can be the next to run.
    pub fn falls_through(self) -> bool {
        !self.is(&["s_branch", "s_endpgm", "s_setpc", "s_set_pc", "s_rfe", "s_code_end"])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn branch_operands_are_signed_words() {
        let target = |text| Text::new(text).branch_target(0x100);
        assert_eq!(target("s_branch 2"), Some(0x10c));
        assert_eq!(target("s_cbranch_scc1 65535"), Some(0x100));
        assert_eq!(target("s_cbranch_scc1 -2"), Some(0xfc));
        assert_eq!(target("s_branch 32768"), None);
        assert_eq!(target("s_cbranch_join s4"), None);
        assert_eq!(target("s_nop 2"), None);
    }
}
