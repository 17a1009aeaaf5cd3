//! Disassembled code, with everything that depends only on the PC worked out once.

use std::ops::{Index, Range};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Step;
use super::hazard::Nop;
use crate::Chip;
use crate::sqtt::{Category, LineId};

/// The functions that waves have entered so far. It only grows, so ids stay valid.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Function by function, each in address order.
    pub lines: Vec<Line>,
    /// In the order in which they were needed.
    pub functions: Vec<Function>,
    /// An outer loop comes before the loops inside it.
    pub loops: Vec<Loop>,
    /// One for each line.
    pub(crate) steps: Vec<Step>,
    /// Why each `s_nop` is there, on the chips whose hazards are known.
    pub(crate) nops: FxHashMap<LineId, Nop>,
}

impl Program {
    /// Where a loop is in the source. Compilers give the branch back the line of the loop statement,
    /// and the header that of any statement.
    pub(crate) fn loop_source(&self, index: usize) -> Option<&SourceLocation> {
        let Loop { header, latch, .. } = self.loops[index];
        let mut sources = [latch, header].into_iter().filter_map(|line| self[line].source.as_deref());
        sources.find(|source| source.line != 0)
    }
}

impl Index<LineId> for Program {
    type Output = Line;

    fn index(&self, id: LineId) -> &Line {
        &self.lines[id.index()]
    }
}

/// A kernel, or a function that one calls.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Function {
    /// The symbol, as it is in the code object.
    pub symbol: Arc<str>,
    /// The demangled symbol.
    pub name: Arc<str>,
    /// The id of its code object, or 0 if that has none.
    pub object: u64,
    /// The ELF address of its start.
    pub address: u64,
    /// Its part of [`Program::lines`]; empty if it could not be disassembled.
    pub lines: Range<usize>,
    /// The chip that it was built for.
    pub chip: Option<Chip>,
}

/// One instruction of the program.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Line {
    /// Its ELF address.
    pub address: u64,
    /// Mnemonic and operands, as rocprofv3 prints them.
    pub text: Arc<str>,
    /// Where it came from.
    pub source: Option<Arc<SourceLocation>>,
    /// Its index in [`Program::functions`].
    pub function: usize,
    /// The line after it in memory, unless the code ends or cannot be read there.
    pub next: Option<LineId>,
    /// Where it goes if it is a branch that is taken.
    pub target: Option<LineId>,
    /// The index in [`Program::loops`] of the innermost loop around it.
    pub innermost_loop: Option<usize>,
    pub(crate) class: Class,
    pub(crate) role: Role,
}

impl Line {
    /// The text without the operands.
    pub fn mnemonic(&self) -> &str {
        self.text.split_whitespace().next().unwrap_or_default()
    }

    /// Whether it leaves a MESSAGE record, although its class is IMMED.
    pub(crate) fn is_message(&self) -> bool {
        super::classify::is_message(self.mnemonic())
    }
}

/// A line of source code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct SourceLocation {
    /// The path of the innermost file.
    pub file: String,
    /// The line in it, or 0 if the compiler gave none.
    pub line: u32,
    /// rocprofv3's form: `inner:line -> outer:line` for inlined code, otherwise `file:line`.
    pub chain: String,
}

impl SourceLocation {
    /// What stands between the links of [`chain`](Self::chain).
    pub(crate) const SEPARATOR: &str = " -> ";
}

/// A cycle in a function's control flow.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loop {
    /// The line at which each pass starts.
    pub header: LineId,
    /// The last line that jumps or falls back to the header.
    pub latch: LineId,
    /// The index of the loop around it.
    pub parent: Option<usize>,
}

/// What a line leaves in the trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// One record of this category.
    Plain(Category),
    /// One record of either category, depending on the hardware.
    Either(Category, Category),
    /// JUMP if it is taken, and NEXT if not.
    Branch,
    /// gfx9's `s_barrier`: a MESSAGE for the arrival, if there are other waves, and an IMMED.
    ArriveAndWait,
    /// `s_barrier_wait`: an IMMED, or nothing although the wave may have waited.
    BarrierWait,
    /// `s_waitcnt_depctr`: an IMMED, or nothing.
    MaybeSilent,
    /// gfx9's `v_mfma_scale_`: a VALU record that times only the second of two operations.
    ScaledMatrix,
    /// `v_mov_b64` from gfx12 on: a VALU record that shows one of its two cycles.
    WideMove,
    /// Nothing.
    Silent,
}

/// What a line means to the analyses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Nothing special.
    Plain,
    /// Holds the matrix pipe.
    Matrix(PipeTime),
    /// Adds 1 to each of these counters, and takes it off when it completes.
    Memory { counters: [Option<Counter>; 2], in_order: bool },
    /// Holds the wave until each counter is at most its number here, by [`Counter`].
    Wait([Option<u8>; Counter::ALL.len()]),
    /// Waits for the other waves of the workgroup.
    Barrier,
    /// Sends a message and so gives a MESSAGE, not an IMMED, but counts nowhere.
    Signal,
    /// `s_nop`.
    Nop,
    /// `s_endpgm`.
    End,
}

/// How long a matrix instruction holds the pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PipeTime {
    /// From the chip's timing table.
    Cycles(u8),
    /// The trace has it: the duration less the stall.
    Traced,
    /// It depends on a chip that is not known, or the table lacks it.
    Unknown,
}

/// A count of a wave's memory instructions that are still in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Counter {
    Vm,
    Vs,
    Lgkm,
    Exp,
    Load,
    Store,
    Sample,
    Bvh,
    Ds,
    Km,
    Async,
    Tensor,
}

impl Counter {
    pub const ALL: [Self; 12] = {
        use Counter::*;
        [Vm, Vs, Lgkm, Exp, Load, Store, Sample, Bvh, Ds, Km, Async, Tensor]
    };

    pub const fn name(self) -> &'static str {
        match self {
            Self::Vm => "vmcnt",
            Self::Vs => "vscnt",
            Self::Lgkm => "lgkmcnt",
            Self::Exp => "expcnt",
            Self::Load => "loadcnt",
            Self::Store => "storecnt",
            Self::Sample => "samplecnt",
            Self::Bvh => "bvhcnt",
            Self::Ds => "dscnt",
            Self::Km => "kmcnt",
            Self::Async => "asynccnt",
            Self::Tensor => "tensorcnt",
        }
    }
}
