//! Reads the text that `llvm-objdump --disassemble` prints.

use std::sync::Arc;

use super::SourceLocation;

/// An instruction that is not yet part of the program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Instruction {
    pub address: u64,
    /// The address after it, if its length is known.
    pub end: Option<u64>,
    pub text: Arc<str>,
    pub source: Option<Arc<SourceLocation>>,
}

/// The instructions in `output`, without the words that LLVM refused.
pub(super) fn parse(output: &str) -> Vec<Instruction> {
    output.lines().filter_map(parse_line).collect()
}

/// A line is `<tab>s_branch 58   // 000000001614: BF82003A <.text+0x100>`.
fn parse_line(line: &str) -> Option<Instruction> {
    let (text, comment) = line.strip_prefix('\t')?.split_once("//")?;
    let (address, encoding) = comment.split_once(':')?;
    let address = u64::from_str_radix(address.trim(), 16).ok()?;
    let is_word = |word: &&str| word.len() == 8 && word.bytes().all(|digit| digit.is_ascii_hexdigit());
    let words = encoding.split_whitespace().take_while(is_word).count() as u64;
    let text = text.trim();
    // A refused word is printed as `.long` or `<unknown>`.
    let is_instruction = words > 0 && text.starts_with(|c: char| c.is_ascii_lowercase());
    is_instruction.then(|| Instruction {
        address,
        end: address.checked_add(4 * words),
        text: text.into(),
        source: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const OUTPUT: &str = "\n<stdin>:\tfile format elf64-amdgpu\n\n0000000000001600 <.text>:\n\
        \ts_load_dword s2, s[0:1], 0x0   // 000000001600: C0020080 00000000\r\n\
        \t.long 0xffffffff               // 000000001608: FFFFFFFF\n\
        \ts_branch 58// 00000000160C: BF82003A <.text+0xf8>\n\
        \t.byte 0x01, 0x02               // 000000001610: 01 02\n";

    #[test]
    fn instructions_have_text_and_extent() {
        let found = parse(OUTPUT);
        let found: Vec<_> = found.iter().map(|one| (one.address, one.end, &*one.text)).collect();
        assert_eq!(
            found,
            [(0x1600, Some(0x1608), "s_load_dword s2, s[0:1], 0x0"), (0x160c, Some(0x1610), "s_branch 58")]
        );
    }

    #[test]
    fn damaged_output_never_gives_an_empty_instruction() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..5000 {
            let mut output: Vec<char> = OUTPUT.chars().collect();
            for _ in 0..8 {
                let at = rng.usize(..output.len());
                output[at] = rng.choice(['\t', '\n', ' ', '/', ':', 'F', 'é']).unwrap();
            }
            for one in parse(&String::from_iter(output)) {
                assert!(!one.text.is_empty() && one.end.is_none_or(|end| end > one.address));
            }
        }
    }
}
