//! The language of the hazard table, and how a row is matched against two instructions.

use super::instruction::{Gemm, Instruction, Kind, Trait, Use, Valu};
use super::registers::{File, Registers};
use super::rule::Rule;
use crate::Chip;

/// The chips whose hazards are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Gfx90a,
    Gfx942,
    Gfx950,
}

impl Target {
    pub fn of(chip: Chip) -> Option<Self> {
        match chip {
            Chip::GFX90A => Some(Self::Gfx90a),
            Chip::GFX942 => Some(Self::Gfx942),
            Chip::GFX950 => Some(Self::Gfx950),
            _ => None,
        }
    }
}

/// A set of instructions. MFMAs do not count as VALU instructions.
#[derive(Clone, Copy)]
pub(super) enum Who {
    Anyone,
    Opcode(&'static str),
    With(Trait),
    ScalarAlu,
    AnyValu,
    Only(Valu),
    /// Any other VALU instruction.
    Except(Valu),
    LaneAccess,
    VectorMemory,
    /// Vector memory without a scalar offset in a register.
    PlainStore,
    /// Vector memory or LDS.
    Memory,
    AnyMfma,
    Mfma(Gemm),
    /// Any MFMA but those of f64.
    NarrowMfma,
}

impl Who {
    fn includes(self, instruction: &Instruction) -> bool {
        let kind = instruction.kind;
        match self {
            Self::Anyone => true,
            Self::Opcode(opcode) => instruction.opcode == opcode,
            Self::With(property) => instruction.is(property),
            Self::ScalarAlu => kind == Kind::Scalar,
            Self::AnyValu => matches!(kind, Kind::Valu(_)),
            Self::Only(valu) => kind == Kind::Valu(valu),
            Self::Except(valu) => matches!(kind, Kind::Valu(other) if other != valu),
            Self::LaneAccess => {
                matches!(kind, Kind::Valu(Valu::ReadLane | Valu::ReadFirstLane | Valu::WriteLane))
            }
            Self::VectorMemory => kind == Kind::VectorMemory,
            Self::PlainStore => kind == Kind::VectorMemory && !instruction.is(Trait::RegisterOffset),
            Self::Memory => matches!(kind, Kind::VectorMemory | Kind::DataShare),
            Self::AnyMfma => matches!(kind, Kind::Matrix(..)),
            Self::Mfma(class) => matches!(kind, Kind::Matrix(other, _) if other == class),
            Self::NarrowMfma => matches!(kind, Kind::Matrix(Gemm::Xdl | Gemm::Single, _)),
        }
    }
}

/// The operand of the producer that a row is about: a result, except for the last two.
#[derive(Clone, Copy)]
pub(super) enum Subject {
    /// An SGPR or VCC.
    Scalar,
    Vector,
    Vcc,
    Exec,
    M0,
    Hardware,
    TrapStatus,
    /// More than 64 bits on their way to memory.
    WideData,
    Accumulator,
}

impl Subject {
    fn includes(self, usage: Use, registers: Registers) -> bool {
        match self {
            Self::WideData => usage == Use::Data && registers.last - registers.first >= 2,
            Self::Accumulator => usage == Use::Accumulator,
            _ if usage != Use::Write => false,
            Self::Scalar => matches!(registers.file, File::Sgpr | File::Ttmp | File::Vcc),
            Self::Vector => matches!(registers.file, File::Vgpr | File::Agpr),
            Self::Vcc => registers.file == File::Vcc,
            Self::Exec => registers.file == File::Exec,
            Self::M0 => registers.file == File::M0,
            Self::Hardware => matches!(registers.file, File::Hardware(_)),
            Self::TrapStatus => matches!(registers.file, File::Hardware(name) if name.ends_with("TRAPSTS")),
        }
    }
}

/// What else must be true for a row to apply.
#[derive(Clone, Copy)]
pub(super) enum Condition {
    SameOpcode,
    OtherOpcode,
    /// The consumer's C is exactly the producer's D, and the two MFMAs take equally long.
    Forwarded,
    NotForwarded,
    FromGfx942,
    AcrossF64Mfma,
}

impl Condition {
    fn holds(self, pair: &Pair) -> bool {
        let Pair { producer, consumer, .. } = pair;
        match self {
            Self::SameOpcode => producer.opcode == consumer.opcode,
            Self::OtherOpcode => !Self::SameOpcode.holds(pair),
            Self::Forwarded => {
                let in_step = match (producer.kind, consumer.kind) {
                    (Kind::Matrix(Gemm::Double, _), _) => Self::SameOpcode.holds(pair),
                    (Kind::Matrix(_, Some(before)), Kind::Matrix(_, Some(after))) => before == after,
                    _ => true,
                };
                in_step && producer.registers(&[Use::Write]).eq(consumer.registers(&[Use::Accumulator]))
            }
            Self::NotForwarded => !Self::Forwarded.holds(pair),
            Self::FromGfx942 => pair.target != Target::Gfx90a,
            Self::AcrossF64Mfma => pair.across_f64_mfma,
        }
    }
}

/// A number of wait states.
#[derive(Clone, Copy)]
pub(super) enum States {
    Always(u8),
    /// On gfx90a, gfx942 and gfx950.
    ByChip([u8; 3]),
    /// After an MFMA of 2, 4, 8 and 16 passes. From gfx942 on, those with f32 inputs have their own figures.
    ByPasses {
        gfx90a: [u8; 4],
        gfx942: [u8; 4],
        gfx950: [u8; 4],
        f32: [u8; 4],
    },
    /// After an f64 MFMA of 4, 8 and 16 passes.
    AfterF64([u8; 3]),
}

impl States {
    /// The figure for this pair, or every figure that it could be if the producer's passes are not known.
    fn candidates(&self, pair: &Pair) -> &[u8] {
        let (class, passes) = match pair.producer.kind {
            Kind::Matrix(class, passes) => (Some(class), passes),
            _ => (None, None),
        };
        let (figures, columns): (&[u8], &[u8]) = match self {
            Self::Always(states) => return std::slice::from_ref(states),
            Self::ByChip(figures) => return std::slice::from_ref(&figures[pair.target as usize]),
            Self::AfterF64(figures) => (figures, &[4, 8, 16]),
            Self::ByPasses { gfx90a, gfx942, gfx950, f32 } => {
                let figures = match pair.target {
                    Target::Gfx90a => gfx90a,
                    _ if class == Some(Gemm::Single) => f32,
                    Target::Gfx942 => gfx942,
                    Target::Gfx950 => gfx950,
                };
                (figures, &[2, 4, 8, 16])
            }
        };
        let column = columns.iter().position(|&column| Some(column) == passes);
        column.map_or(figures, |column| &figures[column..=column])
    }
}

/// An earlier and a later instruction of one wave.
pub(super) struct Pair<'a> {
    pub target: Target,
    pub producer: &'a Instruction<'a>,
    pub consumer: &'a Instruction<'a>,
    /// Whether an f64 MFMA lies between them.
    pub across_f64_mfma: bool,
}

/// What one rule asks of a pair.
#[derive(Clone, Copy)]
pub(super) struct Demand<'a> {
    pub rule: Rule,
    pub registers: Registers<'a>,
    /// Fewer wait states than this are reported.
    pub required: u8,
    /// More than this are not explained.
    pub justified: u8,
}

pub(super) struct Row {
    rule: Rule,
    is_firm: bool,
    producer: (Who, Subject),
    consumer: (Who, &'static [Use]),
    condition: Option<Condition>,
    states: States,
}

pub(super) const fn firm(
    rule: Rule,
    producer: (Who, Subject),
    consumer: (Who, &'static [Use]),
    states: States,
) -> Row {
    Row { rule, is_firm: true, producer, consumer, condition: None, states }
}

pub(super) const fn soft(
    rule: Rule,
    producer: (Who, Subject),
    consumer: (Who, &'static [Use]),
    states: States,
) -> Row {
    Row { is_firm: false, ..firm(rule, producer, consumer, states) }
}

impl Row {
    pub const fn when(self, condition: Condition) -> Self {
        Self { condition: Some(condition), ..self }
    }

    /// The operands of `producer` that this row protects; none if it is about other instructions.
    pub fn subjects<'a>(&self, producer: &Instruction<'a>) -> impl Iterator<Item = Registers<'a>> {
        let (who, subject) = self.producer;
        let operands = if who.includes(producer) { &producer.operands[..] } else { &[] };
        operands.iter().filter(move |operand| subject.includes(operand.0, operand.1)).map(|operand| operand.1)
    }

    /// What it asks of a pair for one of its producer's [`subjects`](Self::subjects).
    pub fn demand<'a>(&self, pair: &Pair<'a>, subject: Registers<'a>) -> Option<Demand<'a>> {
        let (who, uses) = self.consumer;
        if !who.includes(pair.consumer) {
            return None;
        }
        let registers = match uses {
            [] => subject,
            _ => pair.consumer.registers(uses).find_map(|used| used.shared_with(subject))?,
        };
        if self.condition.is_some_and(|condition| !condition.holds(pair)) {
            return None;
        }
        let candidates = self.states.candidates(pair).iter().copied();
        let required = if self.is_firm { candidates.clone().min()? } else { 0 };
        Some(Demand { rule: self.rule, registers, required, justified: candidates.max()? })
    }
}
