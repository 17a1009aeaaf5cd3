//! The tokens of gfx9, and how it counts time.

use super::registers::Queue;
use super::token::{Packer, Role, Token};
use super::{Cycles, Event, Header, Location};

/// Cycles in one unit of a time field.
pub const TICK: Cycles = 4;
/// The instruction type that writes the PC, which is also how a trap handler returns.
pub const SET_PC: u16 = 7;
/// The instruction type that enters the trap handler.
pub const TRAP: u16 = 29;
/// A lane count that no wave has: it turns a start into a context save or restore.
pub const CONTEXT_SWITCH_LANES: u8 = 96;
/// The hardware's cycle counter when the trace's clock is 0. Any value would do.
const COUNTER_ORIGIN: Cycles = 0x0245_a28c_0000;

/// What a slot did in one turn of its SIMD.
#[derive(Clone, Copy)]
pub enum IssueCode {
    Stalled = 1,
    Issued = 2,
    Immediate = 3,
}

fn typed(kind: u128, bytes: u32) -> Token {
    Token::new(kind, 8 * bytes).step(4..=4)
}

fn miscellaneous(kind: u8) -> Token {
    Token::new(0, 16).step(4..=11).field(13..=15, kind)
}

fn located(token: Token, wave: Location) -> Token {
    token
        .field(5..=5, wave.array())
        .field(6..=9, wave.index())
        .field(10..=13, wave.slot)
        .field(14..=15, wave.simd)
}

fn on_target(token: Token, wave: Location) -> Token {
    token.field(5..=8, wave.slot).field(9..=10, wave.simd)
}

fn routed(token: Token, queue: Queue) -> Token {
    token.field(5..=6, queue.pipe).field(7..=8, queue.engine ^ 1)
}

pub fn header(header: &Header) -> Token {
    Token::new(0x11, 64).field(13..=15, header.generation).field(16..=19, 0xfu8).field(20..=24, header.cu)
}

pub fn wave_start(wave: Location, queue: Queue, lanes: u8, workgroup: u8) -> Token {
    located(typed(3, 4), wave)
        .field(16..=17, queue.pipe)
        .field(18..=19, queue.engine)
        .field(22..=28, lanes)
        .field(29..=31, workgroup)
}

pub fn wave_end(wave: Location) -> Token {
    located(typed(6, 2), wave)
}

pub fn issue_code(wave: Location, code: IssueCode) -> Token {
    let at = 8 + 2 * u32::from(wave.slot);
    typed(13, 4).field(5..=6, wave.simd).field(at..=at + 1, code as u8).role(Role::IssueCodes)
}

pub fn instruction(wave: Location, kind: u16) -> Token {
    on_target(typed(10, 2), wave).field(11..=15, kind)
}

/// How long after its issue the token of a 4-cycle instruction is written.
pub fn pipeline_delay(simd: u8, kind: u16) -> Cycles {
    let offset = match kind {
        0 | 1 | 16 | 17 => 5,
        5 | 18 | 28 => 2,
        6 | 12 | 13 | 15 => 1,
        _ => 0,
    };
    let phase = (Cycles::from(simd) + 3) % 4;
    (phase + offset) / TICK * TICK
}

pub fn new_pc(wave: Location, address: u64) -> Token {
    on_target(typed(11, 8), wave).field(16..=63, address / 4)
}

pub fn shader_data(wave: Location, value: u32) -> Token {
    located(typed(12, 6), wave).field(16..=47, value)
}

pub fn counters(cu: u8, bank: u8, counts: [u16; 4]) -> Token {
    let token = typed(14, 8).field(6..=9, cu).field(10..=11, bank);
    (0..).zip(counts).fold(token, |token, (i, count)| token.field(12 + 13 * i..=24 + 13 * i, count))
}

pub fn compute_write(queue: Queue, register: u16, value: u32) -> Token {
    routed(typed(15, 6), queue).field(9..=15, register).field(16..=47, value)
}

pub fn user_data_write(queue: Queue, register: u16, value: u32) -> Token {
    routed(typed(2, 8), queue)
        .field(10..=12, 3u8)
        .flag(15, true)
        .field(16..=31, register)
        .field(32..=63, value)
}

pub fn event(event: Event, queue: Queue) -> Option<Token> {
    Some(match event {
        Event::PacketLoss => miscellaneous(2),
        Event::TraceStallBegin => miscellaneous(4),
        Event::TraceStallEnd => miscellaneous(5),
        Event::SaveContext => miscellaneous(6),
        Event::PartialFlush => compute_write(queue, 0x7f, 7),
        _ => return None,
    })
}

/// Packs tokens that are in order of time.
pub fn pack(mut tokens: Vec<(Cycles, Token)>, out: &mut Packer) {
    tokens.dedup_by(|(time, token), (earlier_time, earlier)| {
        let joins = time == earlier_time && can_join(token, earlier);
        if joins {
            earlier.bits |= token.bits;
        }
        joins
    });
    let (idle, reset) = (miscellaneous(0), miscellaneous(1));
    let reach = idle.longest_step as Cycles * TICK;
    let timestamp = |time: Cycles| typed(1, 8).field(16..=63, (COUNTER_ORIGIN + time) as u64);
    let (mut clock, mut has_origin) = (0, false);
    for (time, token) in tokens {
        assert!(time % TICK == 0, "gfx9 counts in steps of 4 cycles and cannot express {time}");
        if time - clock > reach && !has_origin {
            // The first timestamp only ties the counter to the clock, one tick short of the reset's step.
            (clock, has_origin) = (clock + reach - TICK, true);
            out.push(reset, reset.longest_step);
            out.push(timestamp(clock), 0);
        }
        let ticks = ((time - clock) / TICK) as u64;
        if ticks > idle.longest_step {
            // Like the hardware, tell the time of a reset only after what follows it.
            out.push(reset, reset.longest_step);
            out.push(token, 0);
            out.push(timestamp(time), 0);
        } else if ticks > token.longest_step {
            out.push(idle, ticks);
            out.push(token, 0);
        } else {
            out.push(token, ticks);
        }
        clock = time;
    }
}

/// Whether both are issue codes for different slots of one SIMD.
fn can_join(a: &Token, b: &Token) -> bool {
    let slots = |token: &Token| (token.bits >> 8 | token.bits >> 9) & 0x5_5555;
    (a.role, b.role) == (Role::IssueCodes, Role::IssueCodes)
        && a.bits as u8 == b.bits as u8
        && slots(a) & slots(b) == 0
}
