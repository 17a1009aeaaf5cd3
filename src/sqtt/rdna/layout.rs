//! Where the tokens of gfx10, gfx11, gfx12 and MI400 keep what. Each family lists what it changed.

use crate::sqtt::Family;
use crate::sqtt::bits::{Field, bit, bits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Pad,
    /// An ALU carried out an instruction that was issued earlier.
    AluExec,
    /// A memory pipe did.
    MemExec,
    ShortGap,
    ValuIssue,
    Issue,
    /// One wave finished a wait-like instruction.
    ImmedOne,
    /// Several did.
    ImmedMask,
    /// Waves that want to issue, but cannot.
    WaveReady,
    WaveStart,
    WaveEnd,
    MediumGap,
    /// A long gap, a realtime sample or a loss.
    Stamp,
    Status,
    Header,
    WaveStartLong,
    /// A byte that continues a `WaveStartLong`.
    Extension,
    WaveAlloc,
    NewPc,
    Data,
    DataShort,
    LanesOne,
    LanesThree,
    Utilisation,
    LdsSplit,
    Event,
    EventLong,
    RegWrite,
    Initiator,
    Unassigned,
}

impl Kind {
    const COUNT: usize = Self::Unassigned as usize + 1;

    pub fn name(self) -> &'static str {
        #[rustfmt::skip]
        const NAMES: [&str; Kind::COUNT] = [
            "PAD", "ALU_EXEC", "MEM_EXEC", "SHORT_GAP", "VALU_ISSUE", "ISSUE", "IMMED_ONE", "IMMED_MASK", "WAVE_READY",
            "WAVE_START", "WAVE_END", "MEDIUM_GAP", "STAMP", "STATUS", "HEADER", "WAVE_START_LONG", "EXTENSION",
            "WAVE_ALLOC", "NEW_PC", "DATA", "DATA_SHORT", "LANES_ONE", "LANES_THREE", "UTILISATION", "LDS_SPLIT",
            "EVENT", "EVENT_LONG", "REG_WRITE", "INITIATOR", "UNASSIGNED",
        ];
        NAMES[self as usize]
    }
}

/// How far a token moves the position and the clock.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The low bits that tell its kind, and their value.
    prefix: (Field, u64),
    pub length: u8,
    pub delta: Field,
    pub bias: u8,
}

/// A token's low bits (the rightmost digit is bit 0), its length in bits, and its clock delta.
/// An empty prefix takes the token away from a family.
struct Row(Kind, &'static str, u8, Field);

/// The low eight bits of any token decide its kind.
#[derive(Clone, Copy)]
pub struct Framing {
    pub kinds: [Kind; 256],
    shapes: [Shape; Kind::COUNT],
    /// Bit *n* is set if a token that starts with nibble *n* is a VALU_ISSUE or an ISSUE.
    issue_nibbles: u32,
}

impl Framing {
    const EMPTY: Self = Self {
        kinds: [Kind::Unassigned; 256],
        shapes: [Shape { prefix: (Field::ABSENT, 1), length: 4, delta: Field::ABSENT, bias: 0 }; Kind::COUNT],
        issue_nibbles: 0,
    };

    const fn with(mut self, mut rows: &[Row]) -> Self {
        while let [Row(kind, prefix, length, delta), rest @ ..] = rows {
            let prefix = match u64::from_str_radix(prefix, 2) {
                Ok(value) => (bits(0, prefix.len() as u32 - 1), value),
                Err(_) => (Field::ABSENT, 1),
            };
            self.shapes[*kind as usize] = Shape { prefix, length: *length, delta: *delta, bias: 0 };
            let mut byte = 0;
            while byte < 256 {
                if self.is(*kind, byte as u64) {
                    self.kinds[byte] = *kind;
                } else if self.kinds[byte] as u8 == *kind as u8 {
                    self.kinds[byte] = Kind::Unassigned;
                }
                byte += 1;
            }
            rows = rest;
        }
        let mut nibble = 16;
        self.issue_nibbles = 0;
        while nibble > 0 {
            nibble -= 1;
            self.issue_nibbles |=
                (matches!(self.kinds[nibble], Kind::ValuIssue | Kind::Issue) as u32) << nibble;
        }
        self
    }

    const fn with_shortest_gap(mut self, cycles: u8) -> Self {
        self.shapes[Kind::ShortGap as usize].bias = cycles;
        self
    }

    /// Whether a token has the prefix of `kind`.
    #[inline(always)]
    pub const fn is(&self, kind: Kind, token: u64) -> bool {
        let (field, value) = self.shape(kind).prefix;
        field.of(token) == value
    }

    /// Whether a token is a VALU_ISSUE or an ISSUE, in one test.
    #[inline(always)]
    pub fn is_any_issue(&self, token: u64) -> bool {
        self.issue_nibbles >> (token & 15) & 1 == 1
    }

    #[inline(always)]
    pub const fn shape(&self, kind: Kind) -> Shape {
        self.shapes[kind as usize]
    }
}

/// The fields that name a slot of the engine.
#[derive(Clone, Copy)]
pub struct Place {
    pub array: Field,
    pub simd: Field,
    pub wgp: Field,
    pub slot: Field,
}

/// The flags of a STATUS token.
#[derive(Clone, Copy)]
pub struct Status {
    pub lost: Field,
    pub monitor_sample: Field,
    pub rinse: Field,
    /// Context save, and the begin and end of a trace stall and of a power stall, from this bit up.
    pub first_of_five: u32,
    pub cluster_first: Field,
    pub cluster_last: Field,
    pub cluster: Field,
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub family: Family,
    pub framing: Framing,
    /// A WAVE_READY describes the cycle before its own.
    pub ready_is_late: bool,
    /// The barrier token marks the arrival, not the end of the wait.
    pub barrier_is_arrival: bool,
    pub header_wgp: Field,
    pub header_double_rate: Field,
    pub stamp_is_realtime: Field,
    pub stamp_lost: Field,
    pub stamp_value: Field,
    pub status: Status,
    pub start: Place,
    pub start_pipe: Field,
    pub start_engine: Field,
    pub end: Place,
    pub issue_slot: Field,
    pub issue_opcode: Field,
    pub immed_slot: Field,
    /// The part of the target that lies in the first 64 bits.
    pub new_pc_target: Field,
    pub data: Place,
    pub data_is_exec_mask: Field,
    pub data_value: Field,
    pub data_origin: Field,
    pub short_data_value: Field,
    pub short_data_origin: Field,
}

const NONE: Field = Field::ABSENT;

pub const GFX10: Layout = Layout {
    family: Family::Gfx10,
    framing: Framing::EMPTY
        .with(&[
            Row(Kind::Pad, "0000", 4, NONE),
            Row(Kind::Header, "0010001", 64, NONE),
            Row(Kind::ShortGap, "1000", 8, bits(4, 7)),
            Row(Kind::Stamp, "0000001", 64, NONE),
            Row(Kind::Status, "1010001", 24, bits(7, 15)),
            Row(Kind::WaveStart, "01100", 32, bits(5, 6)),
            Row(Kind::WaveStartLong, "11100", 48, bits(5, 6)),
            Row(Kind::WaveEnd, "10101", 20, bits(5, 7)),
            Row(Kind::WaveAlloc, "00101", 20, bits(5, 7)),
            Row(Kind::Issue, "010", 20, bits(4, 6)),
            Row(Kind::ValuIssue, "011", 12, bits(3, 5)),
            Row(Kind::ImmedOne, "1101", 12, bits(4, 6)),
            Row(Kind::ImmedMask, "00100", 24, bits(5, 7)),
            Row(Kind::WaveReady, "10100", 24, bits(5, 7)),
            Row(Kind::NewPc, "0100001", 64, bits(8, 10)),
            Row(Kind::AluExec, "1110", 8, bits(4, 5)),
            Row(Kind::MemExec, "1111", 8, bits(4, 5)),
            Row(Kind::Data, "00110", 52, bits(5, 7)),
            Row(Kind::DataShort, "10110", 28, bits(5, 7)),
            Row(Kind::Utilisation, "0110001", 64, bits(7, 8)),
            Row(Kind::Event, "01100001", 24, bits(8, 10)),
            Row(Kind::EventLong, "11100001", 32, bits(8, 10)),
            Row(Kind::RegWrite, "1001", 64, bits(4, 6)),
            Row(Kind::Initiator, "1110001", 64, bits(7, 9)),
        ])
        .with_shortest_gap(4),
    ready_is_late: true,
    barrier_is_arrival: true,
    header_wgp: bits(15, 17),
    header_double_rate: bits(28, 31),
    // gfx10 has a mode instead, in bits 14 and 15.
    stamp_is_realtime: NONE,
    stamp_lost: NONE,
    stamp_value: bits(16, 63),
    status: Status {
        lost: bit(16),
        monitor_sample: NONE,
        rinse: bit(17),
        first_of_five: 19,
        cluster_first: NONE,
        cluster_last: NONE,
        cluster: NONE,
    },
    start: Place { array: bit(7), simd: bits(8, 9), wgp: bits(10, 12), slot: bits(13, 17) },
    start_pipe: bits(21, 22),
    start_engine: bit(23),
    end: Place { array: bit(8), simd: bits(9, 10), wgp: bits(11, 13), slot: bits(15, 19) },
    issue_slot: bits(8, 12),
    issue_opcode: bits(13, 19),
    immed_slot: bits(7, 11),
    new_pc_target: bits(16, 61),
    data: Place { array: bit(8), simd: bits(9, 10), wgp: bits(11, 13), slot: bits(15, 19) },
    data_is_exec_mask: NONE,
    data_value: bits(20, 51),
    data_origin: NONE,
    short_data_value: bits(20, 27),
    short_data_origin: NONE,
};

pub const GFX11: Layout = Layout {
    family: Family::Gfx11,
    framing: GFX10
        .framing
        .with(&[Row(Kind::Stamp, "0000001", 48, NONE), Row(Kind::Utilisation, "0110001", 48, bits(7, 8))]),
    header_double_rate: bits(28, 30),
    stamp_is_realtime: bit(9),
    stamp_lost: bit(8),
    stamp_value: bits(12, 47),
    status: Status { lost: NONE, monitor_sample: bit(16), ..GFX10.status },
    data_is_exec_mask: bit(14),
    ..GFX10
};

pub const GFX12: Layout = Layout {
    family: Family::Gfx12,
    framing: GFX11.framing.with(&[
        Row(Kind::Stamp, "0000001", 64, NONE),
        Row(Kind::WaveStartLong, "11100", 40, bits(5, 6)),
        Row(Kind::Extension, "", 8, NONE),
        Row(Kind::WaveAlloc, "00101", 24, bits(5, 7)),
        Row(Kind::Issue, "010", 20, bits(3, 5)),
        Row(Kind::NewPc, "0100001", 72, bits(8, 10)),
        Row(Kind::Data, "0000110", 56, bits(7, 9)),
        Row(Kind::DataShort, "1000110", 32, bits(7, 9)),
        Row(Kind::LanesOne, "1100110", 24, bits(7, 9)),
        Row(Kind::LanesThree, "010110", 48, bits(6, 8)),
    ]),
    ready_is_late: false,
    barrier_is_arrival: false,
    stamp_is_realtime: bit(7),
    stamp_value: bits(12, 63),
    start: Place { wgp: bits(10, 13), slot: bits(15, 19), ..GFX11.start },
    start_pipe: bits(20, 21),
    start_engine: bit(22),
    end: Place { wgp: bits(11, 14), ..GFX11.end },
    issue_slot: bits(7, 11),
    issue_opcode: bits(12, 19),
    new_pc_target: bits(16, 63),
    data: Place { array: bit(10), simd: bits(11, 12), wgp: bits(13, 16), slot: bits(17, 21) },
    data_is_exec_mask: NONE,
    data_value: bits(22, 53),
    data_origin: bits(54, 55),
    short_data_value: bits(22, 29),
    short_data_origin: bits(30, 31),
    ..GFX11
};

pub const MI400: Layout = Layout {
    family: Family::Mi400,
    framing: GFX12
        .framing
        .with(&[
            Row(Kind::Pad, "0000", 8, NONE),
            Row(Kind::Unassigned, "", 8, NONE),
            Row(Kind::AluExec, "", 8, NONE),
            Row(Kind::MemExec, "", 8, NONE),
            Row(Kind::ShortGap, "1110", 8, bits(4, 7)),
            Row(Kind::MediumGap, "10100110", 16, bits(8, 15)),
            Row(Kind::Status, "1010001", 24, bits(7, 9)),
            Row(Kind::WaveEnd, "1000001", 24, bits(7, 9)),
            Row(Kind::Issue, "0010", 24, bits(4, 5)),
            // Its delta shares a code with its slot: see `RecentWaves`.
            Row(Kind::ValuIssue, "011", 8, NONE),
            Row(Kind::ImmedOne, "1101", 16, bits(7, 9)),
            Row(Kind::LdsSplit, "00100110", 24, bits(8, 9)),
        ])
        .with_shortest_gap(1),
    header_wgp: bits(15, 18),
    status: Status {
        lost: NONE,
        monitor_sample: bit(10),
        rinse: bit(11),
        first_of_five: 12,
        cluster_first: bit(18),
        cluster_last: bit(19),
        cluster: bits(20, 23),
    },
    end: GFX12.data,
    issue_opcode: bits(12, 20),
    immed_slot: bits(10, 14),
    ..GFX12
};

impl Layout {
    pub fn of(family: Family) -> &'static Self {
        match family {
            Family::Gfx9 | Family::Gfx10 => &GFX10,
            Family::Gfx11 => &GFX11,
            Family::Gfx12 => &GFX12,
            Family::Mi400 => &MI400,
        }
    }

    /// gfx12 and MI400 share most of what sets them apart from gfx10 and gfx11.
    #[inline(always)]
    pub fn is_gfx12_or_later(&self) -> bool {
        self.family >= Family::Gfx12
    }
}
