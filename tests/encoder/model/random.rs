//! Random programs that always end. They are only text, with 4 bytes to a line and no real operands.

use super::Program;
use crate::encoder::Family::{self, Gfx9, Gfx10, Gfx11, Gfx12, Mi400};

const ENTRY: u64 = 0x1000;

impl Program {
    /// A few hundred instructions' worth of loops, branches, calls, barriers and waits.
    pub fn random(family: Family, rng: &mut fastrand::Rng) -> Self {
        let mut writer = Writer { family, rng, lines: Vec::new() };
        writer.block(0);
        // A barrier just before the end would never be seen to open on gfx10 and gfx11.
        writer.add(&["v_mov_b32 v0, 0", "s_endpgm"]);
        Self::new((ENTRY..).step_by(4).zip(writer.lines))
    }
}

struct Writer<'a> {
    family: Family,
    rng: &'a mut fastrand::Rng,
    lines: Vec<String>,
}

impl Writer<'_> {
    fn add(&mut self, lines: &[&str]) {
        self.lines.extend(lines.iter().map(|&line| line.to_owned()));
    }

    fn block(&mut self, depth: u8) {
        for _ in 0..self.rng.usize(if depth == 0 { 20..40 } else { 2..10 }) {
            match self.rng.u8(..24) {
                0 | 1 if depth < 2 => self.counted_loop(depth),
                2 if depth < 2 => self.conditional(depth),
                3 => self.call(),
                4 if self.family < Gfx12 => self.add(&["s_barrier"]),
                4 => self.add(&["s_barrier_signal -1", "s_barrier_wait 0xffff"]),
                5 => {
                    let value = self.rng.u32(..);
                    self.add(&[&format!("s_mov_b32 m0, {value:#x}"), "s_ttracedata"]);
                }
                6 => self.add(&["s_mov_b32 exec_lo, 0", "v_add_f32 v0, v0, v0", "s_mov_b32 exec_lo, -1"]),
                7..12 => self.add(&["v_add_f32 v0, v0, v0"; 3]),
                _ => self.plain_line(),
            }
        }
    }

    fn counted_loop(&mut self, depth: u8) {
        let (counter, trips) = (format!("s{}", 20 + depth), self.rng.u8(1..5));
        self.add(&[&format!("s_mov_b32 {counter}, {trips}")]);
        let head = self.lines.len();
        self.block(depth + 1);
        self.add(&[&format!("s_sub_i32 {counter}, {counter}, 1"), &format!("s_cmp_gt_i32 {counter}, 0")]);
        let offset = head.wrapping_sub(self.lines.len() + 1) as u16;
        self.add(&[&format!("s_cbranch_scc1 {offset}")]);
    }

    fn conditional(&mut self, depth: u8) {
        let value = self.rng.u8(..2);
        self.add(&[&format!("s_cmp_eq_u32 0, {value}"), ""]);
        let body = self.lines.len();
        self.block(depth + 1);
        self.lines[body - 1] = format!("s_cbranch_scc1 {}", self.lines.len() - body);
    }

    /// A call to a function that lies in line, behind a branch around it.
    fn call(&mut self) {
        self.add(&["s_getpc_b64 s[10:11]", "s_add_u32 s10, s10, 12", "s_swappc_b64 s[30:31], s[10:11]"]);
        self.add(&["s_branch 2"]);
        self.plain_line();
        self.add(&["s_setpc_b64 s[30:31]"]);
    }

    fn plain_line(&mut self) {
        let everywhere = [
            "s_mov_b32 s2, 1",
            "s_nop 0",
            "s_nop 7",
            "s_load_dword s3, s[0:1], 0x0",
            "v_exp_f32 v0, v0",
            "ds_read_b32 v0, v1",
            "ds_write_b32 v1, v0",
            "global_load_dword v0, v1, s[4:5]",
            "global_store_dword v1, v0, s[4:5]",
            "buffer_load_dword v0, v1, s[4:7], 0 offen",
            "buffer_store_dword v0, v1, s[4:7], 0 offen",
            "flat_load_dword v0, v[2:3]",
            "flat_store_dword v[2:3], v0",
        ];
        let waits: &[&str] = match self.family {
            Gfx9 | Gfx10 | Gfx11 => &["s_waitcnt vmcnt(0)", "s_waitcnt vmcnt(1) lgkmcnt(0)"],
            Gfx12 | Mi400 => &["s_wait_loadcnt 0x1", "s_wait_kmcnt 0x0", "s_wait_loadcnt_dscnt 0x0"],
        };
        let special: &[&str] = match self.family {
            Gfx9 => &["v_mfma_f32_16x16x32_bf16 v[0:3], v[4:7], v[8:11], v[0:3]", "s_mov_b64 s[2:3], 0"],
            Gfx10 => &["s_waitcnt_depctr 0xffe3", "s_waitcnt_vscnt null, 0x0"],
            Gfx11 => &[
                "v_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]",
                "s_delay_alu instid0(VALU_DEP_1)",
                "s_waitcnt_vscnt null, 0x0",
            ],
            Gfx12 => &[
                "v_wmma_f32_16x16x16_f16 v[0:7], v[8:11], v[12:15], v[0:7]",
                "s_wait_alu 0xfffe",
                "s_ttracedata_imm 0x2a",
            ],
            Mi400 => &[
                "v_wmma_f32_16x16x32_bf16 v[0:7], v[8:15], v[16:23], v[0:7]",
                "v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], v[0:7], v40, v41",
                "s_ttracedata_imm 0x2a",
            ],
        };
        let choices = [&everywhere, waits, special, special].concat();
        let line = choices[self.rng.usize(..choices.len())];
        self.add(&[line]);
    }
}
