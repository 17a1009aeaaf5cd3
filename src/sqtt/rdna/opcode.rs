//! What the opcode of an ISSUE token means. It names a class of instructions, not one of the ISA's.

use std::ops::RangeInclusive;

use super::layout::Layout;
use crate::sqtt::Category::{self, Bvh, Context, Flat, Jump, Lds, Message, Next, Salu, Smem, Valu, Vmem};
use crate::sqtt::Family;
use crate::sqtt::bits::{bit, bits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// An ordinary instruction.
    Issue,
    /// An instruction that a NEW_PC will follow.
    IndirectJump,
    /// A memory instruction of the SIMD that shares its memory paths with the traced one.
    OtherSimd,
    Barrier,
    Trap,
    TrapReturn,
    /// The last memory instruction failed address translation and will be issued again (MI400).
    Replay,
    /// The scales of the next matrix instruction are loaded (MI400).
    Scale,
    Nothing,
}

#[derive(Clone, Copy)]
pub struct Opcode {
    pub action: Action,
    pub category: Category,
    pub matrix: bool,
    /// How long it occupies its unit. For memory that is the hand-over, not the latency.
    pub cycles: u32,
}

impl Opcode {
    /// What a VALU_ISSUE token stands for.
    pub const PLAIN_VALU: Self = Self { action: Action::Issue, category: Valu, matrix: false, cycles: 1 };
}

/// MI400's opcodes that put their slot on the list of recent waves.
pub const USES_RECENT_LIST: RangeInclusive<usize> = 10..=14;

pub struct Opcodes(pub [Opcode; 512]);

impl Opcodes {
    /// The table for the settings in `header`.
    pub fn new(layout: &Layout, header: u64) -> Self {
        let double = 1 << layout.header_double_rate.of(header).saturating_sub(1);
        let mut table = Self([Opcode { action: Action::Nothing, ..Opcode::PLAIN_VALU }; 512]);
        table.all_families();
        if layout.family >= Family::Gfx11 {
            table.since_gfx11();
        }
        if layout.family >= Family::Gfx12 {
            table.since_gfx12();
        }
        match layout.family {
            Family::Gfx9 | Family::Gfx10 => table.gfx10(double),
            Family::Gfx11 => table.gfx11(double),
            Family::Gfx12 => table.gfx12(double, 1 << bits(33, 35).of(header)),
            Family::Mi400 => table.mi400(if bit(60).is_set(header) { 2 } else { 4 }),
        }
        table
    }

    /// Consecutive opcodes from `first`, one for each number of cycles.
    fn rows(&mut self, first: usize, like: Opcode, cycles: impl IntoIterator<Item = u32>) {
        for (opcode, cycles) in self.0[first..].iter_mut().zip(cycles) {
            *opcode = Opcode { cycles, ..like };
        }
    }

    fn issue(&mut self, first: usize, category: Category, cycles: impl IntoIterator<Item = u32>) {
        self.rows(first, Opcode { category, ..Opcode::PLAIN_VALU }, cycles);
    }

    fn matrix(&mut self, first: usize, cycles: impl IntoIterator<Item = u32>) {
        self.rows(first, Opcode { matrix: true, ..Opcode::PLAIN_VALU }, cycles);
    }

    fn other(&mut self, first: usize, category: Category, cycles: impl IntoIterator<Item = u32>) {
        self.rows(first, Opcode { action: Action::OtherSimd, category, ..Opcode::PLAIN_VALU }, cycles);
    }

    fn special(&mut self, opcode: usize, action: Action) {
        self.rows(opcode, Opcode { action, category: Salu, ..Opcode::PLAIN_VALU }, [1]);
    }

    fn all_families(&mut self) {
        self.issue(0, Salu, [1]);
        self.issue(1, Smem, [1, 1]); // load, store
        self.issue(3, Jump, [1]);
        self.issue(4, Next, [1]);
        self.special(5, Action::IndirectJump);
        self.special(6, Action::Trap);
        self.issue(7, Salu, [1]); // not executed
        self.issue(8, Context, [1]); // fatal halt
        self.issue(9, Message, [1]);
        self.issue(18, Valu, [1]); // interpolation
        self.special(19, Action::Barrier);
        self.issue(41, Lds, [1, 1, 2, 3, 4, 5]); // a load, then stores
        self.issue(47, Vmem, [1, 2, 1, 2, 3, 4, 5, 6]); // two buffer loads, then stores
        self.issue(55, Vmem, 1..=12); // image sample
        self.issue(68, Vmem, 1..=4); // image load
        self.issue(72, Vmem, 2..=8); // image store
        self.issue(103, Bvh, [8, 9, 11, 12]);
        self.issue(110, Lds, [1, 1]); // direct load, parameter load
        self.special(117, Action::TrapReturn);
    }

    fn gfx10(&mut self, double: u32) {
        self.issue(10, Valu, [1, 4]); // plain, transcendental
        self.issue(12, Valu, [1, 2, 4, 16, 1, 1].map(|passes| passes * double));
        self.issue(30, Flat, 1..=5); // a load, then stores
        self.issue(35, Vmem, [1, 1, 2, 3, 4, 5]); // a global load, then stores
        self.issue(112, Salu, [1, 1]); // subvector loop
    }

    fn since_gfx11(&mut self) {
        self.issue(28, Flat, 2..=6); // a load, then stores
        self.issue(33, Vmem, [1, 2, 1, 2, 3, 4, 5, 6]); // two global loads, then stores
        self.other(80, Lds, 1..=5);
        self.other(85, Flat, 2..=6);
        self.issue(114, Salu, [1]); // writes EXEC
        self.issue(115, Valu, [1, 2]); // write EXEC
        self.other(119, Lds, [6]); // ray-tracing stack
    }

    fn gfx11(&mut self, double: u32) {
        self.issue(10, Valu, [double, 4, 1, 2, 4, double, 1, 1]);
        self.other(90, Vmem, 1..=12);
        self.issue(112, Salu, [1, 1]); // subvector loop
        self.issue(118, Lds, [6]); // ray-tracing stack
    }

    fn since_gfx12(&mut self) {
        self.other(120, Lds, [10]); // ray-tracing stack
        self.issue(122, Message, [1]); // barrier signal
        self.issue(135, Salu, [1, 1, 1]); // register allocation, lock, unlock
        self.issue(138, Message, [1]); // barrier join
        self.issue(150, Smem, [1, 1]); // prefetches
        self.issue(152, Salu, [3]); // floating point
        self.issue(153, Valu, [1]); // transcendental of a scalar
        self.issue(155, Salu, [2, 5]);
        self.other(188, Vmem, 1..=34);
        self.issue(222, Vmem, 1..=290); // block store
    }

    fn gfx12(&mut self, double: u32, derate: u32) {
        self.issue(10, Valu, [1, 4, 1, 2, 4, 16]);
        self.issue(118, Bvh, [6]); // ray-tracing stack
        self.issue(121, Bvh, [10]);
        self.matrix(140, [8, 16, 32, 64]);
        self.issue(146, Valu, [double, double * derate]);
    }

    fn mi400(&mut self, transcendental: u32) {
        self.issue(10, Valu, [1, transcendental, 1, 2, 4, 16, 32, 8]);
        self.issue(26, Flat, [1, 2]); // loads
        self.special(79, Action::Replay);
        self.issue(157, Vmem, [1, 1]); // multicast loads
        self.issue(159, Vmem, [1, 2, 2, 3, 5]); // two asynchronous loads, then stores
        self.issue(169, Valu, [1]); // not executed
        self.issue(170, Vmem, [1, 1]); // prefetch, tensor data mover
        self.issue(173, Lds, [1]); // asynchronous barrier
        self.issue(174, Message, [1]); // cluster barrier signal
        self.issue(175, Valu, [16, 32]);
        self.matrix(177, [16, 8, 16]);
        self.issue(180, Valu, [1, 4, 2]);
        self.special(183, Action::Scale);
        self.matrix(184, [4]);
        self.issue(187, Valu, [32]); // double-precision multiply-accumulate
    }
}
