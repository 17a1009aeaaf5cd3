//! What a stream decodes to. The records are the same for every family.

/// A time or a duration in shader clock cycles. Times count from the start of their own stream.
pub type Cycles = i64;

/// The kind of an instruction, as the hardware reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u8)]
pub enum Category {
    /// Scalar memory.
    Smem,
    /// Scalar ALU.
    Salu,
    /// Vector memory.
    Vmem,
    /// Flat addressing; on gfx9 also global and scratch accesses.
    Flat,
    /// Local data share.
    Lds,
    /// Vector ALU, matrix instructions included.
    Valu,
    /// A branch that was taken.
    Jump,
    /// A branch that was not taken.
    Next,
    /// Done inside the sequencer: waits, no-ops and the like.
    Immed,
    /// A trap or a context switch.
    Context,
    /// Messages, barriers and the end of the program.
    Message,
    /// Ray tracing.
    Bvh,
    /// Issued, but the trace never said what it was (gfx9).
    Unfinished,
}

impl Category {
    /// Every category, in the order of their numbers.
    pub const ALL: [Self; 13] = {
        use Category::*;
        [Smem, Salu, Vmem, Flat, Lds, Valu, Jump, Next, Immed, Context, Message, Bvh, Unfinished]
    };

    /// The name that AMD's tools use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Smem => "SMEM",
            Self::Salu => "SALU",
            Self::Vmem => "VMEM",
            Self::Flat => "FLAT",
            Self::Lds => "LDS",
            Self::Valu => "VALU",
            Self::Jump => "JUMP",
            Self::Next => "NEXT",
            Self::Immed => "IMMED",
            Self::Context => "CONTEXT",
            Self::Message => "MESSAGE",
            Self::Bvh => "BVH",
            Self::Unfinished => "UNFINISHED",
        }
    }
}

/// A place in a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Pc {
    /// The id of a code object, or 0 if the trace announced none at this address.
    pub object: u64,
    /// An ELF address in that object, or a raw GPU address if `object` is 0.
    pub address: u64,
}

/// The number of a line of a [`Program`](crate::isa::Program).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LineId(std::num::NonZeroU32);

impl LineId {
    pub(crate) fn new(index: usize) -> Self {
        Self(std::num::NonZeroU32::MIN.saturating_add(index as u32))
    }

    /// Its position among the program's lines.
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}
