//! Runs, control flow and the patterns that are not hazards.

use super::Verdict::*;
use super::*;

/// Needs 3 wait states before [`ADD`].
const DOT: &str = "v_dot4_u32_u8 v0, v1, v2, v0";
const ADD: &str = "v_add_u32_e32 v5, v0, v6";

fn explain(code: &str) -> Vec<Nop> {
    explain_nops(Chip::GFX942, &function(code), FIRST)
}

/// The verdict on each `s_nop`, with the wait states given and needed.
fn verdicts(code: &str) -> Vec<(Verdict, u32, u8)> {
    explain(code).iter().map(|nop| (nop.verdict, nop.given, nop.needed)).collect()
}

fn id(position: usize) -> LineId {
    LineId::new(FIRST + position)
}

#[test]
fn a_nop_names_its_hazard_even_if_the_consumer_comes_later() {
    let mfma = "v_mfma_f32_16x16x16_f16 v[0:3], v[8:9], v[8:9], 0/4";
    let code = format!("{mfma}; s_barrier; s_nop 4; s_barrier; ds_write_b64 v9, v[2:3]");
    let hazard = Hazard { rule: Rule::M8, producer: id(0), consumer: id(4), register: "v[2:3]".into() };
    let nop = Nop { line: id(2), given: 5, needed: 5, hazard: Some(hazard), habit: None, verdict: Exact };
    assert_eq!(explain(&code), [nop]);
}

#[test]
fn a_run_is_compared_with_what_is_needed() {
    assert_eq!(verdicts(&format!("{DOT}; s_nop 2; {ADD}")), [(Exact, 3, 3)]);
    assert_eq!(verdicts(&format!("{DOT}; s_nop 0; s_nop 1; {ADD}")), [(Exact, 3, 3); 2]);
    assert_eq!(verdicts(&format!("{DOT}; s_nop 15; {ADD}")), [(Longer, 16, 3)]);
    assert_eq!(verdicts(&format!("{DOT}; s_nop 0x51; {ADD}")), [(Shorter, 2, 3)]);
    assert_eq!(verdicts(&format!("{ADD}; s_nop 1; {ADD}")), [(NoKnownHazard, 2, 0)]);
    assert_eq!(verdicts(&format!("{DOT}; s_nop 0; s_barrier; s_nop 0; {ADD}")), [(Exact, 1, 1); 2]);
}

#[test]
fn a_soft_rule_never_makes_a_nop_too_short() {
    let code = "v_cmp_eq_u32_e32 vcc, v0, v1; s_nop 0; v_cndmask_b32_e32 v2, v3, v4, vcc";
    assert_eq!(verdicts(code), [(Exact, 1, 1)]);
}

#[test]
fn the_shortest_path_counts() {
    let skipped = format!("{DOT}; s_cbranch_scc1 5; s_barrier; s_barrier; s_barrier; s_nop 1; {ADD}");
    assert_eq!(verdicts(&skipped), [(Exact, 2, 2)]);
    let taken = format!("{DOT}; s_nop 1; s_cbranch_scc1 4; s_endpgm; {ADD}");
    assert_eq!(verdicts(&taken), [(Exact, 2, 2)]);
    let back_edge = format!("s_nop 1; {ADD}; {DOT}; s_cbranch_scc1 0");
    assert_eq!(verdicts(&back_edge), [(Exact, 2, 2)]);
}

#[test]
fn a_branch_into_a_run_splits_it() {
    let code = format!("{DOT}; s_cbranch_scc1 3; s_nop 3; s_nop 1; {ADD}");
    assert_eq!(verdicts(&code), [(NoKnownHazard, 4, 0), (Exact, 2, 2)]);
}

#[test]
fn a_line_in_a_loop_can_be_its_own_producer() {
    let lines = function("v_dot4_u32_u8 v0, v0, v1, 0; s_cbranch_scc1 0");
    let hazard = Hazard { rule: Rule::D2, producer: id(0), consumer: id(0), register: "v0".into() };
    assert_eq!(shortfalls(Chip::GFX950, &lines, FIRST), [Shortfall { hazard, needed: 3, distance: 1 }]);
}

#[test]
fn nothing_falls_through_a_jump_or_into_another_function() {
    for jump in ["s_endpgm", "s_setpc_b64 s[30:31]", "s_branch -5", "s_branch 50"] {
        assert_eq!(verdicts(&format!("{DOT}; {jump}; s_nop 0; {ADD}")), [(NoKnownHazard, 1, 0)]);
        assert_eq!(shortfalls(Chip::GFX942, &function(&format!("{DOT}; {jump}; {ADD}")), FIRST), []);
    }
}

#[test]
fn habits_are_named_only_where_they_show() {
    let mfma = |d| format!("v_mfma_f32_16x16x16_f16 {d}, v[0:1], v[2:3], 0/4");
    let spill = |second| format!("v_writelane_b32 v9, s4, 0; s_nop 1; v_writelane_b32 v9, {second}, 1");
    let looped = |lead| format!("{} s_nop 0; {ADD}; s_cbranch_scc1 {}", "s_barrier;".repeat(lead), lead + 1);
    for (code, habit) in [
        ("s_endpgm; s_nop 0; s_nop 0".to_owned(), Some(Habit::Padding)),
        (format!("s_setpc_b64 s[0:1]; s_nop 0; {ADD}"), None),
        (looped(7), Some(Habit::Padding)),
        (looped(6), None),
        (spill("s5"), Some(Habit::Spill)),
        (spill("s9"), None),
        (format!("{}; s_nop 3; {}", mfma("a[0:3]"), mfma("a[4:7]")), Some(Habit::Pacing)),
        (format!("{}; s_nop 3; {ADD}", mfma("a[0:3]")), None),
    ] {
        let nop = explain(&code).remove(0);
        assert_eq!((nop.verdict, nop.habit), (NoKnownHazard, habit), "{code}");
    }
}

#[test]
fn other_chips_are_left_alone() {
    let lines = function(&format!("{DOT}; s_nop 0; {ADD}"));
    for chip in [Chip::new(9, 0, 8), Chip::new(11, 0, 0), Chip::new(12, 5, 0)] {
        assert_eq!((explain_nops(chip, &lines, FIRST), shortfalls(chip, &lines, FIRST)), (vec![], vec![]));
    }
}

/// The two analyses walk differently, so each checks the other. Some lines are cut short, as damaged text.
#[test]
fn a_nop_that_is_too_short_leaves_a_shortfall() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut too_short = 0;
    for _ in 0..1000 {
        let line = |_| {
            let [a, b] = [rng.u8(..6), rng.u8(..6)];
            let mut text = match rng.u8(..8) {
                0 | 1 => format!("s_nop {}", rng.u8(..16)),
                2 => format!("s_cbranch_scc0 {}", rng.i8(-2..14)),
                3 => format!("v_mfma_f32_16x16x16_f16 v[{a}:{}], v[8:9], v[8:9], v[0:3]/4", a + 3),
                4 => format!("v_dot4_u32_u8 v{a}, v{b}, v9, v{a}"),
                5 => format!("v_readlane_b32 s{a}, v{b}, s{b}"),
                6 => format!("buffer_store_dwordx4 v[{a}:{}], off, s[4:7], s{b}", a + 3),
                _ => format!("v_exp_f32_e32 v{a}, s{b}"),
            };
            text.truncate(rng.usize(1..200));
            text
        };
        let code = (0..12).map(line).collect::<Vec<_>>().join(";");
        let (chip, lines) = (rng.choice(CHIPS).unwrap(), function(&code));
        let (nops, short) = (explain_nops(chip, &lines, FIRST), shortfalls(chip, &lines, FIRST));
        assert_eq!(nops.len(), code.matches("s_nop").count(), "{code}");
        for nop in nops.into_iter().filter(|nop| nop.verdict == Shorter) {
            let consumer = nop.hazard.unwrap().consumer;
            let short = short.iter().find(|short| short.hazard.consumer == consumer).expect(&code);
            assert!(short.needed - short.distance >= nop.needed - nop.given as u8, "{code}");
            too_short += 1;
        }
    }
    assert!(too_short > 50, "{too_short}");
}

#[test]
fn a_thicket_of_branches_is_not_searched_to_its_end() {
    let tree: String = (0..4000).map(|at| format!("s_cbranch_scc0 {};", (2 * at + 1) % 4000)).collect();
    let lines = function(&tree);
    let flow = Flow::new(&lines, FIRST);
    assert_eq!([flow.before(7, MATRIX_REACH).len(), flow.after(7, MATRIX_REACH).len()], [128; 2]);
}
