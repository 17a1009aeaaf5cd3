//! Recognises the usual reasons for an `s_nop` that covers no hazard.

use std::ops::Range;

use super::flow::Flow;
use super::instruction::{Kind, Use, Valu};
use super::registers::File;

/// Kernels start at multiples of this many bytes.
const KERNEL_ALIGNMENT: u64 = 256;
/// The smallest boundary to which LLVM aligns a loop.
const LOOP_ALIGNMENT: u64 = 32;

/// A pattern in which compilers and people put an `s_nop` that no rule asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Habit {
    /// It cannot be reached, or it brings a loop's start to a boundary.
    Padding,
    /// It is between two `v_writelane_b32` of consecutive SGPRs. LLVM seems to take the first as a write of
    /// the whole range of SGPRs that it is spilling.
    Spill,
    /// It is directly between two MFMAs, where it leaves the matrix pipe to other waves.
    Pacing,
}

impl Habit {
    /// What was seen, in a few words.
    pub fn description(self) -> &'static str {
        match self {
            Self::Padding => "alignment padding",
            Self::Spill => "inside an SGPR spill",
            Self::Pacing => "between independent MFMAs",
        }
    }

    pub(super) fn of(flow: &Flow, run: &Range<usize>) -> Option<Self> {
        let (previous, next) = (flow.falls_from(run.start), flow.falls_to(run.end - 1));
        let is_matrix = |index| matches!(flow.instruction(index).kind, Kind::Matrix(..));
        if is_padding(flow, run, previous, next) {
            Some(Self::Padding)
        } else if is_matrix(previous?) && is_matrix(next?) {
            Some(Self::Pacing)
        } else {
            let expected = spilled_sgpr(flow, next?)?.checked_sub(1)?;
            // G2, which LLVM applies here, reaches two instructions back.
            let mut earlier = flow.before(run.start, 2).into_iter();
            earlier.any(|line| spilled_sgpr(flow, line.index) == Some(expected)).then_some(Self::Spill)
        }
    }
}

fn is_padding(flow: &Flow, run: &Range<usize>, previous: Option<usize>, next: Option<usize>) -> bool {
    let is_aligned = |index: usize, bytes| flow.lines[index].address.is_multiple_of(bytes);
    if run.start > 0 && previous.is_none() && flow.branches_to(run.start).is_empty() {
        // If nothing else leads to the code after it, a computed jump must come to the run itself.
        return next
            .is_none_or(|next| !flow.branches_to(next).is_empty() || is_aligned(next, KERNEL_ALIGNMENT));
    }
    let starts_loop = |next| flow.branches_to(next).iter().any(|&branch| branch >= next);
    next.is_some_and(|next| starts_loop(next) && is_aligned(next, LOOP_ALIGNMENT))
        && run.clone().all(|index| flow.instruction(index).wait_states() == 1)
}

fn spilled_sgpr(flow: &Flow, index: usize) -> Option<u16> {
    let instruction = flow.instruction(index);
    let source = instruction.registers(&[Use::FirstSource]).next()?;
    (instruction.kind == Kind::Valu(Valu::WriteLane) && source.file == File::Sgpr).then_some(source.first)
}
