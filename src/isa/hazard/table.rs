//! The hazards between two instructions, as data.
//!
//! The numbers are those of LLVM 22's hazard pass, corrected where AMD's MI300 manual or a later LLVM asks
//! for more. A soft row can explain an `s_nop`, but working code is known to ignore it.

use super::instruction::Gemm::{Double, Single, Xdl};
use super::instruction::{Trait, Use, Valu};
use super::pattern::Condition::*;
use super::pattern::States::{self, *};
use super::pattern::Subject::*;
use super::pattern::Who::*;
use super::pattern::{Row, firm, soft};
use super::rule::Rule::*;

/// No row asks for more wait states than this after an MFMA.
pub(super) const MATRIX_REACH: u8 = 20;
/// Nor for more than this after any other instruction.
pub(super) const PLAIN_REACH: u8 = 5;

/// The consumer need not name the register.
const REGARDLESS: &[Use] = &[];
pub(super) const WRITES: &[Use] = &[Use::Write];
pub(super) const READS: &[Use] = TOUCHES.split_at(1).1;
const TOUCHES: &[Use] =
    &[Use::Write, Use::FirstSource, Use::Source, Use::Accumulator, Use::Mask, Use::Lane, Use::Data];
/// As an ordinary source: for a matrix or dot product, anything but C.
const SOURCES: &[Use] = &[Use::FirstSource, Use::Source];
const AS_C: &[Use] = &[Use::Accumulator];

const MATRIX_RESULT: States =
    ByPasses { gfx90a: [5, 7, 11, 19], gfx942: [5, 7, 11, 19], gfx950: [5, 8, 12, 20], f32: [4, 6, 10, 18] };
const MATRIX_INPUT: States =
    ByPasses { gfx90a: [1, 3, 7, 15], gfx942: [1, 3, 7, 15], gfx950: [1, 3, 7, 15], f32: [0; 4] };
/// What AMD's rocRoller generator leaves instead.
const CAUTIOUS_MATRIX_INPUT: States =
    ByPasses { gfx90a: [1, 7, 11, 19], gfx942: [0; 4], gfx950: [0; 4], f32: [0; 4] };
const SAME_ACCUMULATOR: States =
    ByPasses { gfx90a: [0; 4], gfx942: [2, 0, 0, 0], gfx950: [2, 0, 0, 0], f32: [2, 0, 0, 0] };
const INTO_XDL: States =
    ByPasses { gfx90a: [2, 4, 8, 16], gfx942: [3, 5, 9, 17], gfx950: [4, 6, 10, 18], f32: [2, 4, 8, 16] };
const INTO_F32: States =
    ByPasses { gfx90a: [2, 4, 8, 16], gfx942: [3, 5, 9, 17], gfx950: [3, 6, 10, 18], f32: [2, 4, 8, 16] };
const INTO_F64: States =
    ByPasses { gfx90a: [3, 5, 9, 17], gfx942: [3, 5, 9, 17], gfx950: [3, 6, 10, 18], f32: [2, 4, 8, 16] };

/// Each row: the rule, the producer and which of its operands, the consumer and how it uses that operand,
/// and the wait states. G21 is not here, because it is about more than two instructions.
#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    firm(G1,  (AnyValu, Scalar),        (VectorMemory, READS),                     Always(5)),
    soft(G1,  (AnyValu, Exec),          (VectorMemory, REGARDLESS),                Always(5)),
    firm(G2,  (AnyValu, Scalar),        (AnyValu, SOURCES),                        ByChip([0, 2, 2])),
    soft(G2,  (AnyValu, Scalar),        (AnyValu, READS),                          ByChip([1, 2, 2])),
    firm(G3,  (AnyValu, Scalar),        (AnyValu, &[Use::Lane]),                   Always(4)),
    firm(G4,  (AnyValu, Vcc),           (Only(Valu::DivFmas), REGARDLESS),         Always(4)),
    firm(G5,  (AnyValu, Vector),        (With(Trait::Dpp), &[Use::FirstSource]),   Always(2)),
    soft(G5,  (AnyValu, Vector),        (With(Trait::Dpp), READS),                 Always(2)),
    firm(G6,  (AnyValu, Exec),          (With(Trait::Dpp), REGARDLESS),            Always(5)),
    firm(G7,  (AnyValu, Exec),          (LaneAccess, REGARDLESS),                  ByChip([0, 4, 4])),
    firm(G8,  (AnyValu, Exec),          (AnyValu, READS),                          ByChip([0, 2, 2])),
    firm(G9,  (AnyValu, Vector),        (Only(Valu::ReadLane), READS),             ByChip([0, 1, 1])),
    soft(G9,  (AnyValu, Vector),        (Only(Valu::ReadFirstLane), READS),        ByChip([0, 1, 1])),
    firm(G10, (Only(Valu::Transcendental), Vector), (Except(Valu::Transcendental), READS), ByChip([0, 1, 1])),
    firm(G11, (With(Trait::PartialWrite), Vector),  (AnyValu, TOUCHES),            ByChip([0, 1, 1])),
    soft(G12, (With(Trait::Packed), Vector),        (AnyValu, TOUCHES),            ByChip([0, 1, 1])),
    firm(G13, (PlainStore, WideData),   (AnyValu, WRITES),                         ByChip([1, 2, 2])),
    firm(G13, (PlainStore, WideData),   (Anyone, WRITES),                          Always(1)),
    soft(G13, (PlainStore, WideData),   (AnyMfma, WRITES),                         ByChip([1, 2, 2])),
    firm(G14, (With(Trait::RegisterOffset), WideData), (AnyValu, WRITES),          ByChip([0, 1, 1])),
    firm(G15, (ScalarAlu, M0),          (With(Trait::ReadsM0), REGARDLESS),        Always(1)),
    soft(G15, (ScalarAlu, M0),          (With(Trait::BufferLoadToLds), REGARDLESS), Always(1)),
    firm(G16, (ScalarAlu, Hardware),    (ScalarAlu, TOUCHES),                      Always(2)),
    firm(G17, (ScalarAlu, TrapStatus),  (Opcode("s_rfe_b64"), REGARDLESS),         Always(1)),
    firm(G18, (AnyValu, Vector),        (Only(Valu::SwapLanes), READS),            ByChip([0, 0, 2])),
    firm(G19, (Only(Valu::CompareToExec), Exec), (Only(Valu::SwapLanes), REGARDLESS), ByChip([0, 0, 4])),
    firm(G20, (AnyValu, Vcc),           (AnyValu, &[Use::ZeroFlag]),               Always(5)),
    firm(G20, (AnyValu, Exec),          (AnyValu, &[Use::ZeroFlag]),               Always(5)),

    // A dot product's result is forwarded only to the accumulator input of the same opcode.
    firm(D2, (Only(Valu::Dot), Vector), (Only(Valu::Dot), SOURCES), Always(3)).when(SameOpcode),
    firm(D4, (Only(Valu::Dot), Vector), (Only(Valu::Dot), TOUCHES), Always(3)).when(OtherOpcode),
    firm(D5, (Only(Valu::Dot), Vector), (Except(Valu::Dot), TOUCHES), Always(3)),
    firm(D5, (Only(Valu::Dot), Vector), (Memory, TOUCHES),          Always(3)),
    firm(D6, (Only(Valu::Dot), Vector), (AnyMfma, READS),           Always(3)),

    firm(M1, (AnyValu, Vector),         (AnyMfma, READS),           Always(2)),
    firm(M2, (AnyValu, Exec),           (AnyMfma, REGARDLESS),      Always(4)),
    firm(M3, (NarrowMfma, Vector),      (AnyMfma, AS_C),            SAME_ACCUMULATOR).when(Forwarded),
    firm(M4, (NarrowMfma, Vector),      (Mfma(Xdl), AS_C),          INTO_XDL).when(NotForwarded),
    firm(M5, (NarrowMfma, Vector),      (Mfma(Single), AS_C),       INTO_F32).when(NotForwarded),
    firm(M6, (NarrowMfma, Vector),      (Mfma(Double), AS_C),       INTO_F64).when(NotForwarded),
    firm(M7, (NarrowMfma, Vector),      (AnyMfma, SOURCES),         MATRIX_RESULT),
    firm(M8, (NarrowMfma, Vector),      (AnyValu, TOUCHES),         MATRIX_RESULT),
    firm(M8, (NarrowMfma, Vector),      (Memory, READS),            MATRIX_RESULT),
    soft(M8, (NarrowMfma, Vector),      (Memory, WRITES),           MATRIX_RESULT),
    firm(M9, (NarrowMfma, Accumulator), (AnyValu, WRITES),          MATRIX_INPUT),
    soft(M9, (NarrowMfma, Accumulator), (Memory, WRITES),           MATRIX_INPUT),
    soft(M9, (NarrowMfma, Accumulator), (AnyValu, WRITES),          CAUTIOUS_MATRIX_INPUT),
    soft(M9, (NarrowMfma, Accumulator), (Memory, WRITES),           CAUTIOUS_MATRIX_INPUT),

    firm(F1, (Mfma(Double), Vector),    (Mfma(Double), AS_C),       AfterF64([4, 0, 0])).when(Forwarded),
    firm(F2, (Mfma(Double), Vector),    (Mfma(Double), AS_C),       AfterF64([4, 9, 17])).when(NotForwarded),
    firm(F2, (Mfma(Double), Vector),    (Mfma(Single), AS_C),       AfterF64([4, 9, 17])).when(FromGfx942),
    firm(F4, (Mfma(Double), Vector),    (AnyMfma, SOURCES),         AfterF64([6, 11, 19])),
    firm(F5, (Mfma(Double), Vector),    (AnyValu, READS),           AfterF64([6, 11, 19])),
    // LLVM's figures for F6 and F7 did not grow with gfx950's 16 passes, so up to F5's 19 is accepted.
    firm(F6, (Mfma(Double), Vector),    (AnyValu, WRITES),          AfterF64([6, 11, 11])),
    soft(F6, (Mfma(Double), Vector),    (AnyValu, WRITES),          AfterF64([6, 11, 19])),
    soft(F6, (Mfma(Double), Vector),    (Memory, WRITES),           AfterF64([6, 11, 19])),
    firm(F7, (Mfma(Double), Vector),    (Memory, READS),            AfterF64([9, 18, 18])),
    soft(F7, (Mfma(Double), Vector),    (Memory, READS),            AfterF64([9, 18, 19])),
    soft(F8, (Mfma(Double), Vector),    (Only(Valu::Fma64), REGARDLESS), Always(2)),
    firm(F9, (AnyValu, Vector),         (Memory, READS),            ByChip([2, 0, 0])).when(AcrossF64Mfma),
];
