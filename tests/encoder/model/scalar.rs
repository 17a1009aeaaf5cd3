//! Interprets the scalar instructions that steer a wave.
//!
//! Only the low word of a 64-bit value is kept, and the program runs at its ELF addresses.

use super::program::{Line, number};

const M0: usize = 124;
const EXEC: usize = 126;

/// A wave's scalar registers.
pub struct Scalars {
    registers: [u32; 128],
    condition: bool,
}

impl Scalars {
    pub fn new() -> Self {
        let mut registers = [0; 128];
        registers[EXEC] = u32::MAX;
        Self { registers, condition: false }
    }

    pub fn m0(&self) -> u32 {
        self.registers[M0]
    }

    pub fn has_active_lanes(&self) -> bool {
        self.registers[EXEC] != 0
    }

    /// Where `line` jumps to, if it does.
    pub fn target(&self, line: &Line) -> Option<u64> {
        let operand = || self.read(line.operands().last().expect("a jump has an operand"));
        let taken = match line.mnemonic() {
            "s_setpc_b64" | "s_swappc_b64" | "s_set_pc_i64" | "s_swap_pc_i64" => {
                return Some(operand().into());
            }
            "s_branch" => true,
            "s_cbranch_scc0" => !self.condition,
            "s_cbranch_scc1" => self.condition,
            "s_cbranch_execz" => !self.has_active_lanes(),
            "s_cbranch_execnz" => self.has_active_lanes(),
            _ => false,
        };
        taken.then(|| (line.address + 4).wrapping_add_signed(4 * i64::from(operand() as i16)))
    }

    /// Carries out `line`. Instructions that are not listed here change nothing.
    pub fn execute(&mut self, line: &Line, arguments: &[u32]) {
        let Some(name) = line.mnemonic().strip_prefix("s_") else { return };
        let operands = line.operands();
        let [first, a, b] = [0, 1, 2].map(|i| operands.get(i).map_or(0, |operand| self.read(operand)));
        let value = match name.replace("_co_", "_").rsplit_once('_').map_or(name, |(operation, _)| operation)
        {
            "mov" | "movk" => a,
            "add" => a.wrapping_add(b),
            "sub" => a.wrapping_sub(b),
            "mul" => a.wrapping_mul(b),
            "and" => a & b,
            "lshl" => a.wrapping_shl(b),
            "lshr" => a.wrapping_shr(b),
            "bfm" => (1u32.wrapping_shl(a) - 1).wrapping_shl(b),
            "getpc" | "get_pc" | "swappc" | "swap_pc" => line.address as u32 + 4,
            "cmp_eq" => return self.condition = first == a,
            "cmp_lg" => return self.condition = first != a,
            "cmp_lt" => return self.condition = first < a,
            "cmp_gt" => return self.condition = first > a,
            "load" => return self.load(operands[0], arguments.get(b as usize / 4..).unwrap_or_default()),
            _ => return,
        };
        if let Some((register, _)) = registers(operands[0]) {
            self.registers[register] = value;
        }
    }

    fn load(&mut self, destination: &str, words: &[u32]) {
        let (first, last) = registers(destination).expect("a scalar load has a destination");
        for (register, &word) in self.registers[first..=last].iter_mut().zip(words) {
            *register = word;
        }
    }

    fn read(&self, operand: &str) -> u32 {
        registers(operand).map(|(first, _)| self.registers[first]).or(number(operand)).unwrap_or(0)
    }
}

/// The first and last register of an operand such as `s4` or `s[4:7]`.
fn registers(operand: &str) -> Option<(usize, usize)> {
    match operand {
        "m0" => Some((M0, M0)),
        "exec" | "exec_lo" => Some((EXEC, EXEC)),
        _ => {
            let range = operand.strip_prefix('s')?.trim_matches(['[', ']']);
            let (first, last) = range.split_once(':').unwrap_or((range, range));
            Some((first.parse().ok()?, last.parse().ok()?))
        }
    }
}
