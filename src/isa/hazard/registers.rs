//! The registers that an operand names.

use std::fmt;

/// A set of registers that are numbered together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum File<'a> {
    Vgpr,
    Agpr,
    Sgpr,
    /// The trap handler's SGPRs.
    Ttmp,
    Vcc,
    Exec,
    M0,
    /// What `s_getreg` and `s_setreg` name, such as `HW_REG_MODE`.
    Hardware(&'a str),
}

/// Consecutive 32-bit registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Registers<'a> {
    pub file: File<'a>,
    pub first: u16,
    pub last: u16,
}

impl<'a> Registers<'a> {
    pub const EXEC: Self = Self { file: File::Exec, first: 0, last: 1 };
    pub const VCC: Self = Self { file: File::Vcc, first: 0, last: 1 };

    /// The registers in an operand such as `-|v3|` or `s[4:7]`. A constant has none.
    pub fn parse(operand: &'a str) -> Option<Self> {
        let single = |file, number| Some(Self { file, first: number, last: number });
        if let Some(fields) = operand.strip_prefix("hwreg(") {
            return single(File::Hardware(fields.split([',', ')']).next()?), 0);
        }
        let inside_calls = operand.rsplit('(').next()?;
        let name = inside_calls.trim_matches(['-', '|', ')']);
        let (prefix, numbers) =
            name.split_at(name.find(|c: char| c == '[' || c.is_ascii_digit()).unwrap_or(name.len()));
        let file = match (prefix, numbers) {
            ("v", _) => File::Vgpr,
            ("a", _) => File::Agpr,
            ("s", _) => File::Sgpr,
            ("ttmp", _) => File::Ttmp,
            ("m", "0") => File::M0,
            ("vcc", "") => return Some(Self::VCC),
            ("vcc_lo", "") => return single(File::Vcc, 0),
            ("vcc_hi", "") => return single(File::Vcc, 1),
            ("exec", "") => return Some(Self::EXEC),
            ("exec_lo", "") => return single(File::Exec, 0),
            ("exec_hi", "") => return single(File::Exec, 1),
            _ => return None,
        };
        let numbers = numbers.trim_matches(['[', ']']);
        let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
        let (first, last) = (first.parse().ok()?, last.parse().ok()?);
        (first <= last).then_some(Self { file, first, last })
    }

    /// The registers that are in both.
    pub fn shared_with(self, other: Self) -> Option<Self> {
        let (first, last) = (self.first.max(other.first), self.last.min(other.last));
        (first <= last && self.file == other.file).then_some(Self { file: self.file, first, last })
    }
}

impl fmt::Display for Registers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { file, first, last } = *self;
        let half = match (first, last) {
            (0, 0) => "_lo",
            (1, 1) => "_hi",
            _ => "",
        };
        let prefix = match file {
            File::Vgpr => "v",
            File::Agpr => "a",
            File::Sgpr => "s",
            File::Ttmp => "ttmp",
            File::M0 => "m",
            File::Vcc => return write!(f, "vcc{half}"),
            File::Exec => return write!(f, "exec{half}"),
            File::Hardware(name) => return f.write_str(name),
        };
        if first == last { write!(f, "{prefix}{first}") } else { write!(f, "{prefix}[{first}:{last}]") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::isa::text::Text;

    fn random_registers(rng: &mut fastrand::Rng) -> Registers<'static> {
        let (file, count) = rng
            .choice([
                (File::Vgpr, 256),
                (File::Agpr, 256),
                (File::Sgpr, 102),
                (File::Ttmp, 16),
                (File::Vcc, 2),
                (File::Exec, 2),
                (File::M0, 1),
            ])
            .unwrap();
        let first = rng.u16(..count);
        Registers { file, first, last: rng.u16(first..count.min(first + 4)) }
    }

    #[test]
    fn printed_operands_are_read_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (mut printed, mut expected) = (Vec::new(), Vec::new());
            for _ in 0..rng.usize(1..6) {
                let registers = random_registers(&mut rng);
                let (text, parsed) = match rng.u8(..7) {
                    0 => (format!("-|{registers}|"), Some(registers)),
                    1 => (format!("sext({registers})"), Some(registers)),
                    2 => (rng.choice(["off", "-1.0", "0x7f", "src_scc", "neg(2)"]).unwrap().to_owned(), None),
                    3 => {
                        let mode = Registers { file: File::Hardware("HW_REG_MODE"), first: 0, last: 0 };
                        ("hwreg(HW_REG_MODE, 2, 4)".to_owned(), Some(mode))
                    }
                    _ => (registers.to_string(), Some(registers)),
                };
                printed.push(text);
                expected.push(parsed);
            }
            let text = format!("v_op_f16_e64 {} op_sel_hi:[1,1] op_sel:[0,1] clamp", printed.join(", "));
            let words = Text::new(&text);
            let parsed: Vec<_> = words.operands().map(Registers::parse).collect();
            assert_eq!((words.opcode, words.encoding, parsed), ("v_op_f16", "e64", expected), "{text}");
            assert!(words.has("clamp") && words.bits("op_sel").eq([false, true]), "{text}");
        }
    }

    #[test]
    fn shared_registers_are_those_in_both() {
        let mut rng = fastrand::Rng::with_seed(2);
        let has = |set: Registers, file, number| set.file == file && (set.first..=set.last).contains(&number);
        for _ in 0..5000 {
            let (a, b) = (random_registers(&mut rng), random_registers(&mut rng));
            for number in a.first.saturating_sub(1)..=a.last + 1 {
                let shared = a.shared_with(b).is_some_and(|both| has(both, a.file, number));
                assert_eq!(shared, has(a, a.file, number) && has(b, a.file, number), "{a} {b}");
            }
        }
    }

    #[test]
    fn malformed_registers_are_not_registers() {
        for operand in ["", "v", "v[3:1]", "v[1:", "v99999999", "s1x", "vcc3", "m1", "é", "(", "abs()"] {
            assert_eq!(Registers::parse(operand), None, "{operand}");
        }
    }
}
