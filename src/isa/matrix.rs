//! How long each matrix instruction holds its SIMD's matrix pipe.

use super::PipeTime;
use super::text::Text;
use crate::Chip;
use crate::sqtt::Family;

const CYCLES_PER_PASS: u8 = 4;

/// The columns of the tables below, in which 0 means that the chip lacks the instruction.
const CHIPS: [Chip; 4] = [Chip::new(9, 0, 8), Chip::GFX90A, Chip::GFX942, Chip::GFX950];

/// Input types, shapes, and the passes on each chip. `fp8` stands for any pair of 8-bit floats.
type Timing = (&'static [&'static str], &'static [&'static str], [u8; 4]);

const DENSE: &[Timing] = &[
    (&["f32"], &["4x4x1"], [2, 2, 2, 2]),
    (&["f32"], &["16x16x1", "16x16x4"], [8, 8, 8, 8]),
    (&["f32"], &["32x32x1", "32x32x2"], [16, 16, 16, 16]),
    (&["f64"], &["4x4x4"], [0, 4, 4, 4]),
    (&["f64"], &["16x16x4"], [0, 8, 8, 16]),
    (&["xf32"], &["16x16x8"], [0, 0, 4, 0]),
    (&["xf32"], &["32x32x4"], [0, 0, 8, 0]),
    (&["f16", "bf16", "i8"], &["4x4x4"], [2, 2, 2, 2]),
    (&["f16", "bf16", "i8"], &["16x16x4"], [8, 8, 8, 8]),
    (&["f16", "bf16", "i8"], &["32x32x4"], [16, 16, 16, 16]),
    (&["f16", "bf16"], &["16x16x16"], [8, 8, 4, 4]),
    (&["f16", "bf16"], &["32x32x8"], [16, 16, 8, 8]),
    (&["f16", "bf16"], &["16x16x32"], [0, 0, 0, 4]),
    (&["f16", "bf16"], &["32x32x16"], [0, 0, 0, 8]),
    (&["bf16"], &["4x4x2"], [2, 2, 0, 0]),
    (&["bf16"], &["16x16x2", "16x16x8"], [8, 8, 0, 0]),
    (&["bf16"], &["32x32x2"], [16, 16, 0, 0]),
    (&["i8"], &["16x16x16"], [8, 8, 0, 0]),
    (&["i8"], &["32x32x8"], [16, 16, 0, 0]),
    (&["i8", "fp8"], &["16x16x32"], [0, 0, 4, 4]),
    (&["i8", "fp8"], &["32x32x16"], [0, 0, 8, 8]),
    (&["i8"], &["16x16x64"], [0, 0, 0, 4]),
    (&["i8"], &["32x32x32"], [0, 0, 0, 8]),
    (&["f8f6f4"], &["16x16x128"], [0, 0, 0, 8]),
    (&["f8f6f4"], &["32x32x64"], [0, 0, 0, 16]),
];

const SPARSE: &[Timing] = &[
    (&["f16", "bf16"], &["16x16x32"], [0, 0, 4, 4]),
    (&["f16", "bf16"], &["32x32x16"], [0, 0, 8, 8]),
    (&["f16", "bf16"], &["16x16x64"], [0, 0, 0, 4]),
    (&["f16", "bf16"], &["32x32x32"], [0, 0, 0, 8]),
    (&["i8", "fp8"], &["16x16x64"], [0, 0, 4, 4]),
    (&["i8", "fp8"], &["32x32x32"], [0, 0, 8, 8]),
    (&["i8", "fp8"], &["16x16x128"], [0, 0, 0, 4]),
    (&["i8", "fp8"], &["32x32x64"], [0, 0, 0, 8]),
];

/// The time that `text` holds the pipe, or `None` if it is no matrix instruction.
pub(super) fn pipe_time(text: Text, family: Family, chip: Option<Chip>) -> Option<PipeTime> {
    if !text.is(&["v_mfma", "v_smfmac", "v_wmma", "v_swmmac"]) || text.mnemonic.contains("_ld_scale") {
        return None;
    }
    Some(match family {
        Family::Gfx9 => {
            passes(text, chip).map_or(PipeTime::Unknown, |n| PipeTime::Cycles(n * CYCLES_PER_PASS))
        }
        Family::Gfx10 => PipeTime::Unknown,
        Family::Gfx11 => PipeTime::Cycles(if text.mnemonic.contains("iu4") { 16 } else { 32 }),
        Family::Gfx12 | Family::Mi400 => PipeTime::Traced,
    })
}

fn passes(text: Text, chip: Option<Chip>) -> Option<u8> {
    let from_shape = ["_4x", "_16x", "_32x"].iter().find_map(|start| text.mnemonic.find(start))? + 1;
    let rest = &text.mnemonic[from_shape..];
    let (shape, suffix) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != 'x')?);
    // The parts that start with a digit are a block count, as in `_4b_f16`, or the `1k` of `bf16_1k`.
    let input = match suffix.split('_').find(|part| part.starts_with(char::is_alphabetic))? {
        "bf8" => "fp8",
        input => input,
    };
    let table = if text.is(&["v_smfmac"]) { SPARSE } else { DENSE };
    let (_, _, by_chip) =
        table.iter().find(|(inputs, shapes, _)| inputs.contains(&input) && shapes.contains(&shape))?;

    let candidates = match CHIPS.iter().position(|&known| Some(known) == chip) {
        Some(column) => &by_chip[column..=column],
        // The underscore after the shape came with gfx942.
        None if suffix.starts_with('_') => &by_chip[2..],
        None => &by_chip[..2],
    };
    let mut candidates = candidates.iter().copied().filter(|&passes| passes > 0);
    let passes = candidates.next().filter(|&first| candidates.all(|other| other == first))?;

    // Formats 0 and 1 have eight bits. With neither input in one of them, the rate doubles.
    let is_narrow = |format| matches!(text.modifier(format), Some("2" | "3" | "4"));
    Some(if input == "f8f6f4" && is_narrow("cbsz") && is_narrow("blgp") { passes / 2 } else { passes })
}

#[cfg(test)]
mod tests {
    use super::*;
    use PipeTime::*;

    #[test]
    fn cycles_depend_on_shape_type_and_chip() {
        for (chip, text, expected) in [
            ("gfx90a", "v_mfma_f32_16x16x16bf16_1k a[0:3]", Cycles(32)),
            ("gfx908", "v_mfma_f32_32x32x4bf16 a[0:15]", Cycles(64)),
            ("gfx942", "v_mfma_f32_16x16x16_bf16 a[0:3]", Cycles(16)),
            ("gfx942", "v_mfma_f32_32x32x1_2b_f32 a[0:31]", Cycles(64)),
            ("gfx942", "v_mfma_f32_16x16x8_xf32 a[0:3]", Cycles(16)),
            ("gfx942", "v_mfma_f32_32x32x16_bf8_fp8 a[0:15]", Cycles(32)),
            ("gfx942", "v_smfmac_f32_16x16x32_f16 a[0:3]", Cycles(16)),
            ("gfx942", "v_mfma_f32_16x16x32_f16 a[0:3]", Unknown),
            ("gfx950", "v_mfma_f64_16x16x4_f64 a[0:7]", Cycles(64)),
            ("gfx950", "v_mfma_scale_f32_16x16x128_f8f6f4 a[0:3] cbsz:4 blgp:2", Cycles(16)),
            ("gfx950", "v_mfma_f32_32x32x64_f8f6f4 a[0:15] cbsz:4", Cycles(64)),
            ("gfx1100", "v_wmma_i32_16x16x16_iu4 v[0:7]", Cycles(16)),
            ("gfx1100", "v_wmma_f32_16x16x16_f16 v[0:7]", Cycles(32)),
            ("gfx1201", "v_swmmac_f32_16x16x32_f16 v[0:7]", Traced),
        ] {
            let chip: Chip = chip.parse().unwrap();
            assert_eq!(
                pipe_time(Text::new(text), chip.family().unwrap(), Some(chip)),
                Some(expected),
                "{text}"
            );
        }
    }

    #[test]
    fn without_a_chip_all_chips_that_have_the_mnemonic_must_agree() {
        let time = |text| pipe_time(Text::new(text), Family::Gfx9, None);
        assert_eq!(time("v_mfma_f32_16x16x16f16"), Some(Cycles(32)));
        assert_eq!(time("v_mfma_f32_16x16x16_f16"), Some(Cycles(16)));
        assert_eq!(time("v_mfma_f32_16x16x32_bf16"), Some(Cycles(16)));
        assert_eq!(time("v_mfma_f64_16x16x4_f64"), Some(Unknown));
        assert_eq!(time("v_mfma_ld_scale_b32 v0, v1"), None);
    }
}
