//! What the hazard rules need to know about one instruction.

use super::syntax::{Registers, Words};
use crate::isa::{Line, PipeTime, Role};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// `s_nop`, and the wait states that it gives.
    Nop(u8),
    /// Never goes on to the line after it.
    Leave,
    Scalar,
    ScalarMemory,
    VectorMemory,
    DataShare,
    Valu(Valu),
    /// An MFMA, and its passes if they are known.
    Matrix(Gemm, Option<u8>),
}

/// The vector ALU instructions that have rules of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Valu {
    Plain,
    Transcendental,
    Dot,
    ReadLane,
    ReadFirstLane,
    WriteLane,
    SwapLanes,
    CompareToExec,
    DivFmas,
    Fma64,
}

/// The class of an MFMA, by the type of its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Gemm {
    /// f64.
    Double,
    /// f32.
    Single,
    /// Anything narrower, xf32 included.
    Xdl,
}

/// What an instruction does with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Use {
    Write,
    /// The source that DPP moves across lanes.
    FirstSource,
    /// Any read that has no name of its own here.
    Source,
    /// The C of an MFMA or a dot product.
    Accumulator,
    /// A carry-in, or the mask of `v_cndmask_b32`.
    Mask,
    /// The lane number of `v_readlane` or `v_writelane`.
    Lane,
    /// What a store or an atomic sends to memory.
    Data,
    /// VCCZ or EXECZ, which stand for VCC and EXEC.
    ZeroFlag,
}

/// Properties that cut across the kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trait {
    Dpp,
    /// Its result goes to a part of a register other than the bottom.
    PartialWrite,
    /// The first element of its `op_sel_hi` is 1.
    Packed,
    /// A store or an atomic.
    Stores,
    /// A buffer instruction whose scalar offset is a register.
    RegisterOffset,
    /// Reads M0 although it does not name it. Buffer loads are told apart, as code often ignores their rule.
    ReadsM0,
    BufferLoadToLds,
}

#[derive(Debug)]
pub(super) struct Instruction<'a> {
    pub opcode: &'a str,
    pub kind: Kind,
    /// An operand that is both read and written is here twice.
    pub operands: Vec<(Use, Registers<'a>)>,
    traits: u8,
}

impl<'a> Instruction<'a> {
    pub fn parse(line: &'a Line) -> Self {
        let words = Words::split(&line.text);
        let mut this = Self { opcode: words.opcode, kind: Kind::Scalar, operands: Vec::new(), traits: 0 };
        match words.opcode.split('_').next().unwrap_or_default() {
            "v" if words.starts_with_any(&["v_mfma", "v_smfmac"]) => this.read_matrix(&words, line.role),
            "v" => this.read_valu(&words),
            "buffer" | "tbuffer" | "image" => this.read_vector_memory(&words, true),
            "global" | "flat" | "scratch" => this.read_vector_memory(&words, false),
            "ds" => this.read_data_share(&words),
            _ => this.read_scalar(&words),
        }
        this
    }

    pub fn is(&self, property: Trait) -> bool {
        self.traits & 1 << property as u8 != 0
    }

    /// How far it keeps the instructions on either side of it apart.
    pub fn wait_states(&self) -> u8 {
        if let Kind::Nop(states) = self.kind { states } else { 1 }
    }

    pub fn registers(&self, uses: &[Use]) -> impl Iterator<Item = Registers<'a>> {
        self.operands.iter().filter(|(usage, _)| uses.contains(usage)).map(|&(_, registers)| registers)
    }

    fn set(&mut self, property: Trait, holds: bool) {
        self.traits |= u8::from(holds) << property as u8;
    }

    /// Adds the register operands to which `usage` gives a use, by position.
    fn add(&mut self, words: &Words<'a>, usage: impl Fn(usize) -> Option<Use>) {
        let operands = words.operands.iter().enumerate().filter_map(|(position, &word)| {
            let usage = usage(position)?;
            match word {
                "src_vccz" | "vccz" => Some((Use::ZeroFlag, Registers::VCC)),
                "src_execz" | "execz" => Some((Use::ZeroFlag, Registers::EXEC)),
                _ => Some((usage, Registers::parse(word)?)),
            }
        });
        self.operands.extend(operands);
    }

    /// Adds the operands of an instruction whose first one may be its result.
    fn add_plain(&mut self, words: &Words<'a>, has_result: bool) {
        self.add(words, |position| Some(if has_result && position == 0 { Use::Write } else { Use::Source }));
    }

    fn read_matrix(&mut self, words: &Words<'a>, role: Role) {
        let class = match words.opcode {
            name if name.ends_with("f64") => Gemm::Double,
            name if name.ends_with("f32") && !name.ends_with("xf32") => Gemm::Single,
            _ => Gemm::Xdl,
        };
        let passes = if let Role::Matrix(PipeTime::Cycles(cycles)) = role { Some(cycles / 4) } else { None };
        self.kind = Kind::Matrix(class, passes);
        // A sparse MFMA adds to its destination, and has an index where the others have C.
        let accumulator = if words.opcode.starts_with("v_smfmac") { 0 } else { 3 };
        self.add(words, |position| (position == 0).then_some(Use::Write));
        self.add(words, |position| match position {
            _ if position == accumulator => Some(Use::Accumulator),
            0 => None,
            _ => Some(Use::Source),
        });
    }

    fn read_valu(&mut self, words: &Words<'a>) {
        let valu = classify_valu(words);
        self.kind = Kind::Valu(valu);
        self.set(Trait::Dpp, words.encoding == "dpp");
        self.set(Trait::PartialWrite, writes_part(words));
        self.set(Trait::Packed, first_op_sel_hi(words) == Some(true));

        let swaps = valu == Valu::SwapLanes || words.opcode == "v_swap_b32";
        let has_carry_out = words.contains_any(&["_co_", "v_div_scale", "v_mad_u64_u32", "v_mad_i64_i32"]);
        let results = if swaps || has_carry_out { 2 } else { 1 };
        let has_mask = words.starts_with_any(&["v_cndmask", "v_addc_", "v_subb"]);
        let last = words.operands.len().saturating_sub(1);
        self.add(words, |position| {
            Some(match (position, valu) {
                _ if position < results => Use::Write,
                _ if position == results => Use::FirstSource,
                _ if position == last && has_mask => Use::Mask,
                (2, Valu::ReadLane | Valu::WriteLane) => Use::Lane,
                (3, Valu::Dot) => Use::Accumulator,
                _ => Use::Source,
            })
        });

        let reads_result = self.is(Trait::Dpp)
            || valu == Valu::WriteLane
            || words.contains_any(&["_fmac_", "_mac_"])
            || words.value("dst_unused") == Some("UNUSED_PRESERVE");
        self.add(words, |position| match position {
            0 if valu == Valu::Dot && words.opcode.contains("c_") => Some(Use::Accumulator),
            0 if reads_result => Some(Use::Source),
            0 | 1 if swaps => Some(Use::Source),
            _ => None,
        });
        if valu == Valu::CompareToExec {
            self.operands.push((Use::Write, Registers::EXEC));
        }
    }

    /// Buffer and image instructions have a descriptor and put their data first; the others, their address.
    fn read_vector_memory(&mut self, words: &Words<'a>, has_descriptor: bool) {
        self.kind = Kind::VectorMemory;
        let atomic = words.opcode.contains("atomic");
        let stores = atomic || words.opcode.contains("store");
        let uses_lds = words.has("lds") || words.opcode.contains("_lds_");
        let has_result = if atomic { words.has("sc0") || words.has("glc") } else { !stores && !uses_lds };
        self.set(Trait::Stores, stores);
        self.set(if has_descriptor { Trait::BufferLoadToLds } else { Trait::ReadsM0 }, uses_lds);
        let offset = words.operands.get(3).and_then(|word| Registers::parse(word));
        self.set(Trait::RegisterOffset, has_descriptor && offset.is_some());

        let data = if has_descriptor { 0 } else { 1 + usize::from(has_result) };
        self.add(words, |position| (has_result && position == 0).then_some(Use::Write));
        self.add(words, |position| match position {
            _ if stores && !uses_lds && position == data => Some(Use::Data),
            0 if has_result => None,
            _ => Some(Use::Source),
        });
    }

    fn read_data_share(&mut self, words: &Words<'a>) {
        self.kind = Kind::DataShare;
        self.set(Trait::ReadsM0, words.has("gds") || words.contains_any(&["_addtid_", "_gws_"]));
        self.add_plain(
            words,
            words.contains_any(&["read", "_rtn", "permute", "swizzle", "append", "consume"]),
        );
    }

    fn read_scalar(&mut self, words: &Words<'a>) {
        let stores = words.contains_any(&["_store_", "_atomic_"]);
        self.kind = if words.opcode == "s_nop" {
            Kind::Nop(nop_states(words.operands.first().unwrap_or(&"")))
        } else if words.starts_with_any(&["s_branch", "s_endpgm", "s_setpc", "s_rfe"]) {
            Kind::Leave
        } else if stores || words.contains_any(&["_load_", "s_mem", "s_dcache"]) {
            Kind::ScalarMemory
        } else {
            Kind::Scalar
        };
        self.set(Trait::Stores, stores);
        let reads_m0 = words.opcode == "s_ttracedata" || words.starts_with_any(&["s_sendmsg", "s_movrel"]);
        self.set(Trait::ReadsM0, reads_m0);
        let only_reads = stores || words.starts_with_any(&["s_cmp", "s_bitcmp", "s_set_gpr_idx"]);
        self.add_plain(words, !only_reads && self.kind != Kind::Leave);
    }
}

fn classify_valu(words: &Words) -> Valu {
    let name = words.opcode.split('_').nth(1).unwrap_or_default();
    match name {
        "exp" | "log" | "rcp" | "rsq" | "sqrt" | "sin" | "cos" => Valu::Transcendental,
        "readlane" => Valu::ReadLane,
        "readfirstlane" => Valu::ReadFirstLane,
        "writelane" => Valu::WriteLane,
        "permlane16" | "permlane32" => Valu::SwapLanes,
        "cmpx" => Valu::CompareToExec,
        "div" if words.opcode.starts_with("v_div_fmas") => Valu::DivFmas,
        "fma" | "fmac" if words.opcode.ends_with("_f64") => Valu::Fma64,
        _ if name.starts_with("dot") => Valu::Dot,
        _ => Valu::Plain,
    }
}

/// The first element of `op_sel_hi`, printed or default, if the instruction has that modifier.
fn first_op_sel_hi(words: &Words) -> Option<bool> {
    let default = words.starts_with_any(&["v_pk_", "v_dot2_"]);
    (default || words.opcode.starts_with("v_fma_mix"))
        .then(|| words.bits("op_sel_hi").next().unwrap_or(default))
}

fn writes_part(words: &Words) -> bool {
    if let Some(part) = words.value("dst_sel") {
        part != "DWORD"
    } else if words.opcode.starts_with("v_cvt") && words.contains_any(&["_fp8_", "_bf8_", "_fp4_"]) {
        // A type in the middle of the name is the result's. The elements after the second pick its byte.
        words.opcode.contains("_fp4_") || words.bits("op_sel").skip(2).any(|bit| bit)
    } else {
        // Where there is an `op_sel_hi`, `op_sel` has no element for the result.
        words.bits("op_sel").next_back() == Some(true) && first_op_sel_hi(words).is_none()
    }
}

/// The hardware looks only at the low four bits of the count.
fn nop_states(count: &str) -> u8 {
    let count = count.strip_prefix("0x").map_or_else(|| count.parse(), |hex| u16::from_str_radix(hex, 16));
    (count.unwrap_or(0) & 15) as u8 + 1
}
