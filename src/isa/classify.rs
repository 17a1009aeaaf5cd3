//! Tells from an instruction's text what it leaves in the trace and what it means.

use super::text::Text;
use super::{Class, Role, counters, matrix};
use crate::Chip;
use crate::sqtt::{Category, Family};

const SILENT: &[&str] = &["s_delay_alu", "s_wait_alu", "s_wait_dep", "s_set_vgpr_msb", "buffer_nop"];
const MESSAGES: &[&str] = &["s_barrier_signal", "s_barrier_join", "s_sendmsg", "s_endpgm"];
const IMMEDIATE: &[&str] = &[
    "s_barrier",
    "s_clause",
    "s_decperflevel",
    "s_endpgm",
    "s_icache_inv",
    "s_incperflevel",
    "s_inst_prefetch",
    "s_monitor",
    "s_nop",
    "s_sendmsg",
    "s_set_inst",
    "s_sethalt",
    "s_setkill",
    "s_setprio",
    "s_setvskip",
    "s_sleep",
    "s_trap",
    "s_ttracedata",
    "s_version",
    "s_wait",
    "s_wakeup",
];
const SCALAR_MEMORY: &[&str] = &[
    "s_atc",
    "s_atomic",
    "s_buffer",
    "s_dcache",
    "s_load",
    "s_memrealtime",
    "s_prefetch",
    "s_scratch",
    "s_store",
];
const VECTOR_MEMORY: &[&str] =
    &["buffer_", "cluster_", "dds_", "global_", "image_", "scratch_", "tbuffer_", "tensor_"];

/// The class and the role of the instruction `text`.
pub(super) fn classify(text: &str, family: Family, chip: Option<Chip>) -> (Class, Role) {
    let text = Text::new(text);
    let class = class(text, family);
    (class, role(text, class, family, chip))
}

pub(super) fn is_message(mnemonic: &str) -> bool {
    mnemonic == "s_barrier" || Text::new(mnemonic).is(MESSAGES)
}

fn class(text: Text, family: Family) -> Class {
    use Category::*;
    let (gfx9, gfx12) = (family == Family::Gfx9, family >= Family::Gfx12);
    match text.mnemonic {
        _ if gfx9 && text.is(&["v_mfma_scale_"]) => Class::ScaledMatrix,
        _ if gfx12 && text.is(&["v_mov_b64"]) => Class::WideMove,
        _ if text.is(&["v_"]) => Class::Plain(Valu),
        _ if text.is_branch() => Class::Branch,
        _ if text.is(SILENT) => Class::Silent,
        "s_barrier" if gfx9 => Class::ArriveAndWait,
        "s_barrier_wait" => Class::BarrierWait,
        "s_waitcnt_depctr" => Class::MaybeSilent,
        // These have a register operand, and gfx11 hardware reports them as scalar ALU work.
        _ if text.is(&["s_waitcnt_"]) => Class::Either(Immed, Salu),
        // Scalar memory by their encoding, but SALU to AMD's decoder.
        "s_memtime" | "s_gl1_inv" => Class::Either(Smem, Salu),
        _ if text.is(&["s_setprio_inc"]) => Class::Plain(Salu),
        _ if text.is(IMMEDIATE) => Class::Plain(Immed),
        _ if text.is(SCALAR_MEMORY) => Class::Plain(Smem),
        _ if text.is(&["s_"]) => Class::Plain(Salu),
        _ if text.is(&["image_bvh"]) || gfx12 && text.is(&["ds_bvh"]) => Class::Plain(Bvh),
        _ if text.is(VECTOR_MEMORY) => Class::Plain(Vmem),
        _ if text.is(&["flat_"]) => Class::Plain(Flat),
        _ if text.is(&["ds_", "lds_"]) => Class::Plain(Lds),
        _ => Class::Silent,
    }
}

fn role(text: Text, class: Class, family: Family, chip: Option<Chip>) -> Role {
    match text.mnemonic {
        _ if text.is(&["v_"]) => matrix::pipe_time(text, family, chip).map_or(Role::Plain, Role::Matrix),
        "s_nop" => Role::Nop,
        "s_barrier" | "s_barrier_wait" => Role::Barrier,
        "s_barrier_signal" | "s_barrier_join" => Role::Signal,
        _ if text.is(&["s_endpgm"]) => Role::End,
        _ if text.is(&["s_wait"]) && class != Class::Silent => Role::Wait(counters::limits(text, family)),
        _ => counters::memory_role(text, class, family).unwrap_or(Role::Plain),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Category::*;
    use Family::*;

    #[test]
    fn classes_and_roles() {
        for (family, text, expected) in [
            (Gfx9, "s_barrier", (Class::ArriveAndWait, Role::Barrier)),
            (Gfx11, "s_barrier", (Class::Plain(Immed), Role::Barrier)),
            (Gfx12, "s_barrier_wait 0xffff", (Class::BarrierWait, Role::Barrier)),
            (Gfx12, "s_barrier_signal -1", (Class::Plain(Immed), Role::Signal)),
            (Gfx9, "v_mov_b64_e32 v[0:1], 0", (Class::Plain(Valu), Role::Plain)),
            (Mi400, "v_mov_b64_e32 v[0:1], 0", (Class::WideMove, Role::Plain)),
            (Gfx12, "s_wait_alu 0xfffd", (Class::Silent, Role::Plain)),
            (Gfx10, "s_waitcnt_depctr 0xffe3", (Class::MaybeSilent, Role::Wait([None; 12]))),
            (Gfx11, "s_waitcnt_vscnt s0, 0x0", (Class::Either(Immed, Salu), Role::Wait([None; 12]))),
            (Mi400, "s_setprio_inc_wg 1", (Class::Plain(Salu), Role::Plain)),
            (Gfx9, "s_setprio 1", (Class::Plain(Immed), Role::Plain)),
            (Gfx9, "s_setpc_b64 s[30:31]", (Class::Plain(Salu), Role::Plain)),
            (Gfx9, "s_cbranch_scc1 3", (Class::Branch, Role::Plain)),
            (Gfx9, "s_nop 3", (Class::Plain(Immed), Role::Nop)),
            (Gfx9, "s_endpgm", (Class::Plain(Immed), Role::End)),
        ] {
            assert_eq!(classify(text, family, None), expected, "{text}");
        }
    }

    #[test]
    fn any_text_has_a_role_that_suits_its_class() {
        let starts = ["s_waitcnt", "s_wait_", "v_mfma_f32_", "v_wmma_", "flat_", "s_branch", ""];
        let parts = [" ", "vmcnt(", ")", "16x", "4", "_", "loadcnt", "0x", "99999", "é", "null,", "cbsz:"];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut text = rng.choice(starts).unwrap().to_owned();
            text.extend((0..rng.usize(..8)).map(|_| rng.choice(parts).unwrap()));
            match classify(&text, rng.choice([Gfx9, Gfx10, Gfx11, Gfx12, Mi400]).unwrap(), None) {
                (class, Role::Matrix(_)) => assert_eq!(class, Class::Plain(Valu), "{text}"),
                (class, Role::Wait(_)) => assert_ne!(class, Class::Silent, "{text}"),
                _ => {}
            }
        }
    }
}
