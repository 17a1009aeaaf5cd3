//! What the hazard rules need to know about one instruction.

use super::registers::Registers;
use crate::isa::text::Text;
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
        let text = Text::new(&line.text);
        let mut this = Self { opcode: text.opcode, kind: Kind::Scalar, operands: Vec::new(), traits: 0 };
        match text.opcode.split('_').next().unwrap_or_default() {
            "v" if text.is(&["v_mfma", "v_smfmac"]) => this.read_matrix(text, line.role),
            "v" => this.read_valu(text),
            "buffer" | "tbuffer" | "image" => this.read_vector_memory(text, true),
            "global" | "flat" | "scratch" => this.read_vector_memory(text, false),
            "ds" => this.read_data_share(text),
            _ => this.read_scalar(text),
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
    fn add(&mut self, text: Text<'a>, usage: impl Fn(usize) -> Option<Use>) {
        let operands = text.operands().enumerate().filter_map(|(position, word)| {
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
    fn add_plain(&mut self, text: Text<'a>, has_result: bool) {
        self.add(text, |position| Some(if has_result && position == 0 { Use::Write } else { Use::Source }));
    }

    fn read_matrix(&mut self, text: Text<'a>, role: Role) {
        let class = match text.opcode {
            name if name.ends_with("f64") => Gemm::Double,
            name if name.ends_with("f32") && !name.ends_with("xf32") => Gemm::Single,
            _ => Gemm::Xdl,
        };
        let passes = if let Role::Matrix(PipeTime::Cycles(cycles)) = role { Some(cycles / 4) } else { None };
        self.kind = Kind::Matrix(class, passes);
        // A sparse MFMA adds to its destination, and has an index where the others have C.
        let accumulator = if text.opcode.starts_with("v_smfmac") { 0 } else { 3 };
        self.add(text, |position| (position == 0).then_some(Use::Write));
        self.add(text, |position| match position {
            _ if position == accumulator => Some(Use::Accumulator),
            0 => None,
            _ => Some(Use::Source),
        });
    }

    fn read_valu(&mut self, text: Text<'a>) {
        let valu = classify_valu(text);
        self.kind = Kind::Valu(valu);
        self.set(Trait::Dpp, text.encoding == "dpp");
        self.set(Trait::PartialWrite, writes_part(text));
        self.set(Trait::Packed, first_op_sel_hi(text) == Some(true));

        let swaps = valu == Valu::SwapLanes || text.opcode == "v_swap_b32";
        let has_carry_out = text.contains_any(&["_co_", "v_div_scale", "v_mad_u64_u32", "v_mad_i64_i32"]);
        let results = if swaps || has_carry_out { 2 } else { 1 };
        let has_mask = text.is(&["v_cndmask", "v_addc_", "v_subb"]);
        let last = text.operands().count().saturating_sub(1);
        self.add(text, |position| {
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
            || text.contains_any(&["_fmac_", "_mac_"])
            || text.modifier("dst_unused") == Some("UNUSED_PRESERVE");
        self.add(text, |position| match position {
            0 if valu == Valu::Dot && text.opcode.contains("c_") => Some(Use::Accumulator),
            0 if reads_result => Some(Use::Source),
            0 | 1 if swaps => Some(Use::Source),
            _ => None,
        });
        if valu == Valu::CompareToExec {
            self.operands.push((Use::Write, Registers::EXEC));
        }
    }

    /// Buffer and image instructions have a descriptor and put their data first; the others, their address.
    fn read_vector_memory(&mut self, text: Text<'a>, has_descriptor: bool) {
        self.kind = Kind::VectorMemory;
        let atomic = text.opcode.contains("atomic");
        let stores = atomic || text.opcode.contains("store");
        let uses_lds = text.has("lds") || text.opcode.contains("_lds_");
        let has_result = if atomic { text.has("sc0") || text.has("glc") } else { !stores && !uses_lds };
        self.set(Trait::Stores, stores);
        self.set(if has_descriptor { Trait::BufferLoadToLds } else { Trait::ReadsM0 }, uses_lds);
        let offset = text.operands().nth(3).and_then(Registers::parse);
        self.set(Trait::RegisterOffset, has_descriptor && offset.is_some());

        let data = if has_descriptor { 0 } else { 1 + usize::from(has_result) };
        self.add(text, |position| (has_result && position == 0).then_some(Use::Write));
        self.add(text, |position| match position {
            _ if stores && !uses_lds && position == data => Some(Use::Data),
            0 if has_result => None,
            _ => Some(Use::Source),
        });
    }

    fn read_data_share(&mut self, text: Text<'a>) {
        self.kind = Kind::DataShare;
        self.set(Trait::ReadsM0, text.has("gds") || text.contains_any(&["_addtid_", "_gws_"]));
        self.add_plain(text, text.contains_any(&["read", "_rtn", "permute", "swizzle", "append", "consume"]));
    }

    fn read_scalar(&mut self, text: Text<'a>) {
        let stores = text.contains_any(&["_store_", "_atomic_"]);
        self.kind = if text.opcode == "s_nop" {
            Kind::Nop(nop_states(text.operands().next().unwrap_or_default()))
        } else if !text.falls_through() {
            Kind::Leave
        } else if stores || text.contains_any(&["_load_", "s_mem", "s_dcache"]) {
            Kind::ScalarMemory
        } else {
            Kind::Scalar
        };
        self.set(Trait::Stores, stores);
        let reads_m0 = text.opcode == "s_ttracedata" || text.is(&["s_sendmsg", "s_movrel"]);
        self.set(Trait::ReadsM0, reads_m0);
        let only_reads = stores || text.is(&["s_cmp", "s_bitcmp", "s_set_gpr_idx"]);
        self.add_plain(text, !only_reads && self.kind != Kind::Leave);
    }
}

fn classify_valu(text: Text) -> Valu {
    let name = text.opcode.split('_').nth(1).unwrap_or_default();
    match name {
        "exp" | "log" | "rcp" | "rsq" | "sqrt" | "sin" | "cos" => Valu::Transcendental,
        "readlane" => Valu::ReadLane,
        "readfirstlane" => Valu::ReadFirstLane,
        "writelane" => Valu::WriteLane,
        "permlane16" | "permlane32" => Valu::SwapLanes,
        "cmpx" => Valu::CompareToExec,
        "div" if text.opcode.starts_with("v_div_fmas") => Valu::DivFmas,
        "fma" | "fmac" if text.opcode.ends_with("_f64") => Valu::Fma64,
        _ if name.starts_with("dot") => Valu::Dot,
        _ => Valu::Plain,
    }
}

/// The first element of `op_sel_hi`, printed or default, if the instruction has that modifier.
fn first_op_sel_hi(text: Text) -> Option<bool> {
    let default = text.is(&["v_pk_", "v_dot2_"]);
    (default || text.opcode.starts_with("v_fma_mix"))
        .then(|| text.bits("op_sel_hi").next().unwrap_or(default))
}

fn writes_part(text: Text) -> bool {
    if let Some(part) = text.modifier("dst_sel") {
        part != "DWORD"
    } else if text.opcode.starts_with("v_cvt") && text.contains_any(&["_fp8_", "_bf8_", "_fp4_"]) {
        // A type in the middle of the name is the result's. The elements after the second pick its byte.
        text.opcode.contains("_fp4_") || text.bits("op_sel").skip(2).any(|bit| bit)
    } else {
        // Where there is an `op_sel_hi`, `op_sel` has no element for the result.
        text.bits("op_sel").next_back() == Some(true) && first_op_sel_hi(text).is_none()
    }
}

/// The hardware looks only at the low four bits of the count.
fn nop_states(count: &str) -> u8 {
    let count = count.strip_prefix("0x").map_or_else(|| count.parse(), |hex| u16::from_str_radix(hex, 16));
    (count.unwrap_or(0) & 15) as u8 + 1
}
