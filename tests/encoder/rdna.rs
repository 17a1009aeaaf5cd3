//! The tokens of gfx10, gfx11, gfx12 and MI400, and how they count time.

use super::registers::Queue;
use super::token::{Bits, Packer, Role, Token};
use super::{Cycles, Event, Family, Header, Location};
use Family::{Gfx10, Gfx11, Gfx12, Mi400};

/// Opcodes that are not ordinary instructions.
pub const TRAP: u16 = 6;
pub const BARRIER: u16 = 19;
pub const REPLAY: u16 = 79;
pub const TRAP_RETURN: u16 = 117;
pub const SCALE_LOAD: u16 = 183;

/// What a wave-start token announces.
#[derive(Clone, Copy)]
pub enum StartTag {
    Save = 66,
    Restore = 68,
    Launch = 96,
}

pub fn header(header: &Header) -> Token {
    let family = header.family;
    let version: u8 = match family {
        Gfx10 => 2,
        Gfx11 => 3,
        Gfx12 => 4,
        _ => 5,
    };
    let traced = Location::new(header.cu, header.simd, 0);
    Token::new(0b001_0001, 64)
        .field(7..=12, version)
        .field(13..=14, traced.simd)
        .field(if family == Mi400 { 15..=18 } else { 15..=17 }, traced.index())
        .field(19..=19, traced.array())
        .field(28..=30, header.dp_code)
        .flag(59, header.no_barrier_wait)
        .flag(60, header.fast_transcendentals)
}

/// Adds a location in the layout of wave ends and shader data, from bit `at` on.
fn located(token: Token, family: Family, at: u32, wave: Location) -> Token {
    let wgp_bits = if family < Gfx12 { 3 } else { 4 };
    token
        .field(at..=at, wave.array())
        .field(at + 1..=at + 2, wave.simd)
        .field(at + 3..=at + 2 + wgp_bits, wave.index())
        .field(at + 7..=at + 11, wave.slot)
}

pub fn wave_start(
    family: Family,
    wave: Location,
    queue: Queue,
    tag: StartTag,
    workgroup: Option<u8>,
) -> Token {
    let token = match workgroup {
        None => Token::new(0b0_1100, 32),
        Some(_) if family < Gfx12 => Token::new(0b1_1100, 48),
        Some(number) => Token::new(0b1_1100, 40).field(33..=37, number).role(Role::LongStart),
    };
    let [wgp, slot, pipe, engine]: [Bits; 4] = if family < Gfx12 {
        [10..=12, 13..=17, 21..=22, 23..=23]
    } else {
        [10..=13, 15..=19, 20..=21, 22..=22]
    };
    token
        .step(5..=6)
        .field(7..=7, wave.array())
        .field(8..=9, wave.simd)
        .field(wgp, wave.index())
        .field(slot, wave.slot)
        .field(pipe, queue.pipe)
        .field(engine, queue.engine)
        .field(25..=31, tag as u8)
}

pub fn wave_end(family: Family, wave: Location) -> Token {
    match family {
        Mi400 => located(Token::new(0b100_0001, 24).step(7..=9), family, 10, wave),
        _ => located(Token::new(0b1_0101, 20).step(5..=7), family, 8, wave),
    }
}

pub fn issue(family: Family, slot: u8, opcode: u16) -> Token {
    match family {
        Mi400 => Token::new(0b0010, 24)
            .step(4..=5)
            .field(7..=11, slot)
            .field(12..=20, opcode)
            .role(if (10..=14).contains(&opcode) { Role::UsesSlot(slot) } else { Role::Plain }),
        Gfx12 => Token::new(0b010, 20).step(3..=5).field(7..=11, slot).field(12..=19, opcode),
        _ => Token::new(0b010, 20).step(4..=6).field(8..=12, slot).field(13..=19, opcode),
    }
}

pub fn valu(family: Family, slot: u8) -> Token {
    match family {
        Mi400 => issue(family, slot, 10).role(Role::PlainValu(slot)),
        _ => Token::new(0b011, 12).step(3..=5).field(7..=11, slot),
    }
}

pub fn immediate(family: Family, slot: u8) -> Token {
    match family {
        Mi400 => Token::new(0b1101, 16).step(7..=9).field(10..=14, slot),
        _ => Token::new(0b1101, 12).step(4..=6).field(7..=11, slot),
    }
}

fn with_mask(prefix: u128, waves: &[Location]) -> Token {
    let mask = waves.iter().fold(0u32, |mask, wave| mask | 1 << wave.slot);
    Token::new(prefix, 24).step(5..=7).field(8..=23, mask)
}

pub fn immediate_mask(waves: &[Location]) -> Token {
    with_mask(0b0_0100, waves)
}

pub fn ready_mask(waves: &[Location]) -> Token {
    with_mask(0b1_0100, waves)
}

pub fn new_pc(family: Family, slot: u8, address: u64) -> Token {
    let (length, target) = if family < Gfx12 { (64, 16..=61) } else { (72, 16..=70) };
    Token::new(0b010_0001, length).step(8..=10).field(11..=15, slot).field(target, address / 4)
}

/// The token that tells when an ALU carried out an instruction.
pub fn alu_execution(vector: bool) -> Token {
    Token::new(0b1110, 8).step(4..=5).flag(6, !vector).flag(7, vector)
}

/// Shader data of `width` bits, which is 8 or 32.
pub fn shader_data(family: Family, wave: Location, value: u32, width: u32, privileged: bool) -> Token {
    let short = u128::from(width == 8);
    if family < Gfx12 {
        assert!(!privileged, "{family} does not mark the trap handler's shader data");
        let token = Token::new(short << 4 | 0b0110, 20 + width).step(5..=7);
        located(token, family, 8, wave).field(20..=19 + width, value)
    } else {
        let token = Token::new(short << 6 | 0b00_0110, 24 + width).step(7..=9);
        located(token, family, 10, wave).field(22..=21 + width, value).flag(22 + width, privileged)
    }
}

pub fn register_write(queue: Queue, compute: bool, register: u16, value: u32) -> Token {
    Token::new(0b1001, 64)
        .step(4..=6)
        .field(7..=8, queue.pipe)
        .field(9..=10, queue.engine)
        .flag(15, compute)
        .field(16..=31, register)
        .field(32..=63, value)
}

pub fn compute_initiator(queue: Queue, value: u32) -> Token {
    Token::new(0b111_0001, 64)
        .step(7..=9)
        .field(14..=15, queue.pipe)
        .field(16..=17, queue.engine)
        .field(18..=19, 2u8)
        .field(20..=51, value)
}

fn status(family: Family) -> Token {
    Token::new(0b101_0001, 24).step(if family == Mi400 { 7..=9 } else { 7..=15 })
}

pub fn cluster(number: u8, last: bool) -> Token {
    status(Mi400).flag(18, !last).flag(19, last).field(20..=23, number)
}

/// A stamp with no meaning yet, and the place of its value.
fn stamp(family: Family) -> (Token, Bits) {
    match family {
        Gfx10 => (Token::new(1, 64), 16..=63),
        Gfx11 => (Token::new(1, 48), 12..=47),
        _ => (Token::new(1, 64), 12..=63),
    }
}

fn long_gap(family: Family) -> Token {
    let (token, value) = stamp(family);
    token.flag(14, family == Gfx10).step(value)
}

pub fn realtime(family: Family, count: u64) -> Token {
    let (token, value) = stamp(family);
    let mark = match family {
        Gfx10 => 15,
        Gfx11 => 9,
        _ => 7,
    };
    token.flag(mark, true).field(value, count)
}

pub fn event(family: Family, event: Event, queue: Queue, bottom: bool) -> Option<Token> {
    let flag = |bit, mi400_bit| status(family).flag(if family == Mi400 { mi400_bit } else { bit }, true);
    let pipeline = |id: u8| {
        Token::new(0b0110_0001, 24)
            .step(8..=10)
            .flag(11, bottom)
            .field(14..=15, queue.pipe)
            .field(16..=17, queue.engine)
            .field(18..=23, id)
    };
    Some(match event {
        Event::PacketLoss if family == Gfx10 => status(family).flag(16, true),
        Event::PacketLoss => long_gap(family).flag(8, true),
        Event::CounterSample if family == Gfx10 => return None,
        Event::CounterSample => flag(16, 10),
        Event::CacheRinse => flag(17, 11),
        Event::SaveContext => flag(19, 12),
        Event::TraceStallBegin => flag(20, 13),
        Event::TraceStallEnd => flag(21, 14),
        Event::PowerStallBegin => flag(22, 15),
        Event::PowerStallEnd => flag(23, 16),
        Event::PartialFlush => pipeline(7),
        Event::CacheFlush => pipeline(20),
        Event::BottomOfPipeTimestamp => pipeline(40),
        Event::TraceFlush => pipeline(54),
    })
}

/// Packs tokens that are in order of time.
pub fn pack(family: Family, tokens: Vec<(Cycles, Token)>, out: &mut Packer) {
    let mut writer = Writer { family, out, recent: Vec::new(), after_long_start: false };
    let mut clock = 0;
    for (time, token) in tokens {
        writer.write(token, (time - clock) as u64);
        clock = time;
    }
}

struct Writer<'a> {
    family: Family,
    out: &'a mut Packer,
    /// MI400: the slots that last issued a vector ALU instruction, latest first.
    recent: Vec<u8>,
    after_long_start: bool,
}

impl Writer<'_> {
    fn write(&mut self, token: Token, gap: u64) {
        if gap > 0 {
            // The hardware starts each cycle's tokens on a byte.
            self.out.end_byte();
        }
        if let Role::UsesSlot(slot) | Role::PlainValu(slot) = token.role {
            let position = self.recent.iter().position(|&recent| recent == slot);
            self.recent.retain(|&recent| recent != slot);
            self.recent.insert(0, slot);
            self.recent.truncate(5);
            if let (Role::PlainValu(_), Some(position), 1..) = (token.role, position, gap) {
                return self.write_short_valu(position, gap);
            }
        }
        if gap > token.longest_step {
            self.pass(gap);
            self.push(token, 0);
        } else {
            self.push(token, gap);
        }
    }

    /// One code stands for both the position on the list and the gap, which cannot be 0.
    fn write_short_valu(&mut self, position: usize, gap: u64) {
        let (first_code, longest) = [(0, 4), (4, 4), (8, 4), (12, 2), (14, 2)][position];
        let step = gap.min(longest);
        if gap > step {
            self.pass(gap - step);
        }
        self.push(Token::new(0b011, 8).field(4..=7, first_code + step - 1), 0);
    }

    /// Lets `gap` cycles go by, in the shortest token that can.
    fn pass(&mut self, gap: u64) {
        match (self.family, gap) {
            (Mi400, 1..=16) => self.push(Token::new(0b1110, 8).step(4..=7), gap - 1),
            (Mi400, ..=255) => self.push(Token::new(0b1010_0110, 16).step(8..=15), gap),
            (Mi400, _) | (_, 512..) => self.push(long_gap(self.family), gap),
            (_, 4..=19) => self.push(Token::new(0b1000, 8).step(4..=7), gap - 4),
            _ => self.push(status(self.family), gap),
        }
    }

    fn push(&mut self, token: Token, step: u64) {
        if self.after_long_start && token.bits & 1 == 1 {
            // An empty mask means nothing, and keeps the token from being read as part of the start.
            self.out.push(immediate_mask(&[]), 0);
        }
        self.after_long_start = token.role == Role::LongStart;
        self.out.push(token, step);
    }
}
