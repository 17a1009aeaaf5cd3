//! Each rule, and its near misses, on each chip.

use super::Rule::*;
use super::*;

const CMP: &str = "v_cmp_eq_u32_e32 vcc, v0, v1";
const CMPX: &str = "v_cmpx_eq_u32_e64 s[8:9], v0, v1";
const TO_SGPR: &str = "v_readfirstlane_b32 s4, v9";
const TO_V0: &str = "v_mov_b32_e32 v0, 1";
const FROM_V0: &str = "v_add_f32_e32 v40, -|v0|, v41";
const LOAD_V0: &str = "ds_read_b32 v0, v50";
const STORE_V0: &str = "global_store_dword v[50:51], v0, off";
const TO_M0: &str = "s_mov_b32 m0, s0";
const DPP: &str = "v_add_f32_dpp v2, v0, v1 quad_perm:[1,0,3,2] row_mask:0xf bank_mask:0xf";
const WIDE_STORE: &str = "global_store_dwordx3 v[50:51], v[0:2], off";
const DOT: &str = "v_dot4_u32_u8 v0, v1, v2, v0";

// The pass counts are free here, so that one opcode can stand for its class.
const XDL: &str = "v_mfma_f32_16x16x16_f16";
const F32: &str = "v_mfma_f32_16x16x4_f32";
const F64: &str = "v_mfma_f64_16x16x4_f64";
const ONTO_ITSELF: &str = "v[0:3], v[20:21], v[22:23], v[0:3]";
const ONTO_PART: &str = "v[30:33], v[20:21], v[22:23], v[2:5]";
const MULTIPLIES: &str = "v[30:33], v[20:21], v[0:1], 0";
const KEEPS_C: &str = "a[0:3], v[20:21], v[22:23], v[0:3]";

/// Checks the wait states that a pair must have, and the most that it explains, on gfx90a, gfx942 and gfx950.
#[track_caller]
fn check(rule: Option<Rule>, producer: &str, consumer: &str, required: [u8; 3], justified: [u8; 3]) {
    for (column, chip) in CHIPS.into_iter().enumerate() {
        let context = format!("{chip}: {producer}; {consumer}");
        let expected = |states: u8| Some((rule?, states)).filter(|_| states > 0);
        let with_gap =
            |gap: u8| function(&format!("{producer}; {}{consumer}", "s_nop 0;".repeat(gap.into())));

        let short = shortfalls(chip, &with_gap(0), FIRST).pop();
        assert_eq!(
            short.map(|short| (short.hazard.rule, short.needed)),
            expected(required[column]),
            "{context}"
        );
        if let Some(one_short) = required[column].checked_sub(1) {
            assert_eq!(shortfalls(chip, &with_gap(one_short), FIRST)[0].distance, one_short, "{context}");
            assert_eq!(shortfalls(chip, &with_gap(one_short + 1), FIRST), [], "{context}");
        }
        let nop = explain_nops(chip, &with_gap(32), FIRST).remove(0);
        assert_eq!(
            nop.hazard.map(|hazard| (hazard.rule, nop.needed)),
            expected(justified[column]),
            "{context}"
        );
    }
}

const FIRM: &[(Rule, &str, &str, [u8; 3])] = &[
    (G1, TO_SGPR, "buffer_load_dword v1, v2, s[4:7], 0 offen", [5; 3]),
    (G1, "v_mad_u64_u32 v[0:1], s[4:5], v2, v3, 0", "global_load_dword v7, v8, s[4:5]", [5; 3]),
    (G3, TO_SGPR, "v_readlane_b32 s0, v1, s4", [4; 3]),
    (G3, TO_SGPR, "v_writelane_b32 v1, 0, s4", [4; 3]),
    (G4, "v_div_scale_f32 v0, vcc, v1, v1, v2", "v_div_fmas_f32 v3, v4, v5, v6", [4; 3]),
    (G5, TO_V0, DPP, [2; 3]),
    (G6, CMPX, DPP, [5; 3]),
    (G7, CMPX, TO_SGPR, [0, 4, 4]),
    (G8, CMPX, "v_mov_b32_e32 v1, exec_hi", [0, 2, 2]),
    (G9, TO_V0, "v_readlane_b32 s0, v0, 3", [0, 1, 1]),
    (G10, "v_rcp_iflag_f32_e32 v0, v1", FROM_V0, [0, 1, 1]),
    (G10, "v_exp_f32_e32 v0, v1", "v_fmac_f32_e32 v0, v2, v3", [0, 1, 1]),
    (G11, "v_cvt_f16_f32_sdwa v0, v1 dst_sel:WORD_1 dst_unused:UNUSED_PAD src0_sel:DWORD", TO_V0, [0, 1, 1]),
    (G11, "v_fma_f16 v0, v1, v2, v3 op_sel:[0,0,0,1]", FROM_V0, [0, 1, 1]),
    (G11, "v_cvt_sr_fp8_f32 v0, v1, v2 op_sel:[0,0,1,0]", FROM_V0, [0, 1, 1]),
    (G11, "v_cvt_scalef32_pk_fp4_f32 v0, v1, v2, v3", FROM_V0, [0, 1, 1]),
    (G13, WIDE_STORE, TO_V0, [1, 2, 2]),
    (G13, WIDE_STORE, LOAD_V0, [1; 3]),
    (G13, "buffer_store_dwordx4 v[0:3], v9, s[0:3], 0 offen", TO_V0, [1, 2, 2]),
    (G13, "flat_atomic_cmpswap_x2 v[6:7], v[8:9], v[0:3] sc0", TO_V0, [1, 2, 2]),
    (G14, "buffer_store_dwordx4 v[0:3], v9, s[0:3], s8 offen", TO_V0, [0, 1, 1]),
    (G15, TO_M0, "s_ttracedata", [1; 3]),
    (G15, TO_M0, "s_sendmsg sendmsg(MSG_INTERRUPT)", [1; 3]),
    (G15, TO_M0, "ds_read_addtid_b32 v0", [1; 3]),
    (G15, TO_M0, "global_load_lds_dword v[0:1], off", [1; 3]),
    (G16, "s_setreg_b32 hwreg(HW_REG_MODE, 0, 4), s0", "s_getreg_b32 s1, hwreg(HW_REG_MODE)", [2; 3]),
    (G16, "s_setreg_b32 hwreg(HW_REG_MODE), s0", "s_setreg_imm32_b32 hwreg(HW_REG_MODE), 1", [2; 3]),
    (G17, "s_setreg_b32 hwreg(HW_REG_TRAPSTS), s0", "s_rfe_b64 ttmp[0:1]", [1; 3]),
    (G18, TO_V0, "v_permlane32_swap_b32_e32 v0, v1", [0, 0, 2]),
    (G18, "v_swap_b32 v5, v1", "v_permlane16_swap_b32_e32 v0, v1", [0, 0, 2]),
    (G19, CMPX, "v_permlane16_swap_b32_e32 v0, v1", [0, 0, 4]),
    (G20, CMP, "v_mov_b32_e32 v1, src_vccz", [5; 3]),
    (G20, CMPX, "v_mov_b32_e32 v1, src_execz", [5; 3]),
    (D2, DOT, "v_dot4_u32_u8 v0, v0, v2, v0", [3; 3]),
    (D4, DOT, "v_dot4_i32_i8 v5, v1, v2, v0", [3; 3]),
    (D4, "v_dot4_i32_i8 v0, v1, v2, v0", "v_dot4c_i32_i8_e32 v0, v1, v2", [3; 3]),
    (D5, DOT, FROM_V0, [3; 3]),
    (D5, DOT, TO_V0, [3; 3]),
    (D5, DOT, STORE_V0, [3; 3]),
    (D5, DOT, LOAD_V0, [3; 3]),
    (D6, DOT, "v_mfma_f32_4x4x1_16b_f32 a[0:3], v0, v1, 0/2", [3; 3]),
    (M1, "v_accvgpr_write_b32 a3, 0", "v_smfmac_f32_16x16x32_f16 a[0:3], v[0:1], v[2:5], v6/4", [2; 3]),
    (M1, TO_V0, "v_mfma_scale_f32_16x16x128_f8f6f4 a[0:3], v[4:7], v[8:11], 0, v1, v0 cbsz:4/8", [2; 3]),
    (M2, CMPX, "v_mfma_f32_4x4x1_16b_f32 a[0:3], v0, v1, 0/2", [4; 3]),
];

const SOFT: &[(Rule, &str, &str, [u8; 3])] = &[
    (G1, CMPX, STORE_V0, [5; 3]),
    (G2, CMP, "v_cndmask_b32_e32 v2, v3, v4, vcc", [1, 2, 2]),
    (G2, "v_add_co_u32_e32 v0, vcc, v1, v2", "v_addc_co_u32_e32 v3, vcc, 0, v4, vcc", [1, 2, 2]),
    (G5, "v_mov_b32_e32 v1, 0", DPP, [2; 3]),
    (G5, "v_mov_b32_e32 v2, 0", DPP, [2; 3]),
    (G9, TO_V0, "v_readfirstlane_b32 s0, v0", [0, 1, 1]),
    (G12, "v_pk_add_f32 v[0:1], v[2:3], v[4:5] op_sel:[0,1]", FROM_V0, [0, 1, 1]),
    (G12, "v_fma_mix_f32 v0, v1, v2, v3 op_sel_hi:[1,0,0]", TO_V0, [0, 1, 1]),
    (G12, "v_dot2_f32_f16 v0, v1, v2, v0", "v_dot2_f32_f16 v0, v3, v4, v0", [0, 1, 1]),
    (G15, TO_M0, "buffer_load_dword v1, s[4:7], 0 offen lds", [1; 3]),
    (G21, "s_load_dword s4, s[0:1], 0x0", "s_load_dwordx2 s[0:1], s[0:1], 0x8", [1; 3]),
    (G21, "flat_load_dword v3, v[0:1]; flat_load_dword v4, v[6:7]", "flat_load_dword v0, v[8:9]", [1; 3]),
    (G21, "global_load_dword v9, v[2:3], off", STORE_V0, [1; 3]),
];

const HARMLESS: &[(&str, &str)] = &[
    (TO_V0, FROM_V0),
    (TO_SGPR, "s_add_u32 s0, s4, 1"),
    (TO_SGPR, "v_readfirstlane_b32 s4, v1"),
    ("s_mov_b32 s4, 0", "v_mov_b32_e32 v0, s4"),
    ("v_exp_f32_e32 v0, v1", "v_log_f32_e32 v2, v0"),
    ("v_or_b32_sdwa v0, v1, v2 dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:WORD_1", FROM_V0),
    ("v_fma_f16 v0, v1, v2, v3 op_sel:[1,0,0,0]", FROM_V0),
    ("v_pk_mul_f32 v[0:1], v[2:3], v[4:5] op_sel:[0,1] op_sel_hi:[0,1]", FROM_V0),
    ("v_fma_mix_f32 v0, v1, v2, v3", FROM_V0),
    ("global_store_dwordx2 v[50:51], v[0:1], off", TO_V0),
    ("global_store_dwordx4 v[0:1], v[4:7], off", TO_V0),
    ("ds_write_b128 v9, v[0:3]", TO_V0),
    ("s_cmp_eq_u32 m0, 0", "s_ttracedata"),
    ("s_setreg_b32 hwreg(HW_REG_MODE), s0", "s_getreg_b32 s1, hwreg(HW_REG_HW_ID)"),
    ("s_load_dword s4, s[0:1], 0x0", "s_load_dword s5, s[0:1], 0x8"),
    (STORE_V0, STORE_V0),
    // The same dot product may accumulate onto its result or overwrite it, and its sources are free.
    (DOT, "v_dot4_u32_u8 v5, v3, v4, v0"),
    (DOT, "v_dot4_u32_u8 v0, v3, v4, 0"),
    ("v_dot4c_i32_i8_e32 v0, v1, v2", "v_dot4c_i32_i8_e32 v0, v3, v4"),
    ("v_dot4_u32_u8 v0, v1, v2, v0; v_dot8_u32_u4 v5, v1, v2, v5", DOT),
    ("v_dot4_u32_u8 v1, v0, v2, v3", TO_V0),
    ("v_mfma_f32_16x16x16_f16 a[0:3], v[4:5], v[6:7], 0/4", FROM_V0),
    ("v_mfma_f64_16x16x4_f64 v[0:7], v[8:9], v[8:9], 0/8", "v_mfma_f32_4x4x4_16b_f16 a[0:3], 0, 0, v[0:3]/2"),
    ("v_mfma_f64_16x16x4_f64 a[0:7], v[8:9], v[8:9], v[0:7]/8", TO_V0),
];

#[test]
fn firm_rules_are_explained_and_reported() {
    for &(rule, producer, consumer, states) in FIRM {
        check(Some(rule), producer, consumer, states, states);
    }
    check(Some(G2), CMP, "v_mov_b32_e32 v2, vcc_hi", [0, 2, 2], [1, 2, 2]);
    check(Some(G2), TO_SGPR, "v_cndmask_b32_e64 v2, s4, v3, vcc", [0, 2, 2], [1, 2, 2]);
    check(Some(G13), WIDE_STORE, &format!("{XDL} v[0:3], v[8:9], v[8:9], 0/4"), [1; 3], [1, 2, 2]);
}

#[test]
fn soft_rules_are_explained_but_not_reported() {
    for &(rule, producer, consumer, states) in SOFT {
        check(Some(rule), producer, consumer, [0; 3], states);
    }
}

#[test]
fn near_misses_are_not_hazards() {
    for &(producer, consumer) in HARMLESS {
        check(None, producer, consumer, [0; 3], [0; 3]);
    }
}

#[test]
fn waits_after_an_mfma_follow_its_class_and_passes() {
    // The result, then C in XDL, f32 and f64 MFMAs, then an overwritten C with and without a margin.
    for (opcode, passes, result, into_xdl, into_f32, into_f64, input, cautious) in [
        (XDL, 2, [5, 5, 5], [2, 3, 4], [2, 3, 3], [3, 3, 3], [1, 1, 1], [1, 1, 1]),
        (XDL, 4, [7, 7, 8], [4, 5, 6], [4, 5, 6], [5, 5, 6], [3, 3, 3], [7, 3, 3]),
        (XDL, 8, [11, 11, 12], [8, 9, 10], [8, 9, 10], [9, 9, 10], [7, 7, 7], [11, 7, 7]),
        ("v_mfma_f32_32x32x4_xf32", 8, [11, 11, 12], [8, 9, 10], [8, 9, 10], [9, 9, 10], [7; 3], [11, 7, 7]),
        (XDL, 16, [19, 19, 20], [16, 17, 18], [16, 17, 18], [17, 17, 18], [15; 3], [19, 15, 15]),
        (F32, 2, [5, 4, 4], [2, 2, 2], [2, 2, 2], [3, 2, 2], [1, 0, 0], [1, 0, 0]),
        (F32, 8, [11, 10, 10], [8, 8, 8], [8, 8, 8], [9, 8, 8], [7, 0, 0], [11, 0, 0]),
        (F32, 16, [19, 18, 18], [16; 3], [16; 3], [17, 16, 16], [15, 0, 0], [19, 0, 0]),
    ] {
        let producer = &format!("{opcode} {ONTO_ITSELF}/{passes}");
        let firm = |rule, consumer: &str, states| check(Some(rule), producer, consumer, states, states);
        firm(M3, producer, if passes == 2 { [0, 2, 2] } else { [0; 3] });
        firm(M4, &format!("{XDL} {ONTO_PART}/{passes}"), into_xdl);
        firm(M4, &format!("{XDL} {ONTO_ITSELF}/{}", if passes == 8 { 4 } else { 8 }), into_xdl);
        firm(M5, &format!("{F32} {ONTO_PART}/8"), into_f32);
        firm(M6, &format!("{F64} {ONTO_PART}/8"), into_f64);
        firm(M7, &format!("{XDL} {MULTIPLIES}/4"), result);
        for consumer in [FROM_V0, TO_V0, STORE_V0] {
            firm(M8, consumer, result);
        }
        check(Some(M8), producer, LOAD_V0, [0; 3], result);
        let producer = &format!("{opcode} {KEEPS_C}/{passes}");
        check(Some(M9), producer, TO_V0, input, cautious);
        check(Some(M9), producer, LOAD_V0, [0; 3], cautious);
    }
}

#[test]
fn waits_after_an_f64_mfma_follow_its_passes() {
    for (passes, chained, partial, read, write, stored, margin) in
        [(4, 4, 4, 6, 6, 9, 9), (8, 0, 9, 11, 11, 18, 18), (16, 0, 17, 19, 11, 18, 19)]
    {
        let producer = &format!("{F64} {ONTO_ITSELF}/{passes}");
        let firm = |rule, consumer: &str, states| check(Some(rule), producer, consumer, states, states);
        firm(F1, producer, [chained; 3]);
        firm(F2, &format!("{F64} {ONTO_PART}/{passes}"), [partial; 3]);
        firm(F2, &format!("{F32} {ONTO_ITSELF}/8"), [0, partial, partial]);
        firm(F4, &format!("{XDL} {MULTIPLIES}/4"), [read; 3]);
        firm(F5, FROM_V0, [read; 3]);
        check(Some(F6), producer, TO_V0, [write; 3], [read; 3]);
        check(Some(F6), producer, LOAD_V0, [0; 3], [read; 3]);
        check(Some(F7), producer, STORE_V0, [stored; 3], [margin; 3]);
        check(Some(F8), producer, "v_fmac_f64_e32 v[40:41], v[42:43], v[44:45]", [0; 3], [2; 3]);
    }
}

#[test]
fn an_f64_mfma_between_a_write_and_a_store_matters_on_gfx90a() {
    let found = |chip, between: &str| {
        let lines = function(&format!("{TO_V0}; {between}; {STORE_V0}"));
        shortfalls(chip, &lines, FIRST).pop().map(|short| (short.hazard.rule, short.needed, short.distance))
    };
    let mfma = format!("{F64} a[0:7], v[8:9], v[8:9], 0/8");
    assert_eq!(found(Chip::GFX90A, &mfma), Some((F9, 2, 1)));
    assert_eq!(found(Chip::GFX90A, &format!("{mfma}; s_nop 0")), None);
    assert_eq!(found(Chip::GFX90A, "s_barrier"), None);
    assert_eq!(found(Chip::GFX942, &mfma), None);
}

#[test]
fn unknown_passes_get_the_benefit_of_the_doubt() {
    check(Some(M8), &format!("{XDL} {ONTO_ITSELF}/?"), FROM_V0, [5; 3], [19, 19, 20]);
}

#[test]
fn the_docs_list_every_rule() {
    let docs = include_str!("../../../../docs/hazards.md");
    for rule in Rule::ALL {
        assert!(docs.contains(&format!("| {} | {} |", rule.id(), rule.description())), "{rule:?}");
    }
}
