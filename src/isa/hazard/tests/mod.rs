mod rules;
mod verdicts;

use super::*;
use crate::isa::{Class, PipeTime, Role};
use crate::sqtt::Category;

const CHIPS: [Chip; 3] = [Chip::GFX90A, Chip::GFX942, Chip::GFX950];
/// Other functions come before the one under test.
const FIRST: usize = 100;

/// Builds a function from instructions that `;` separates, 4 bytes each. A branch names its target by its
/// position, and an MFMA is followed by `/` and its passes.
fn function(code: &str) -> Vec<Line> {
    let line = |(index, text): (usize, &str)| {
        let (text, role) = match text.split_once('/') {
            Some((text, passes)) => {
                let time =
                    passes.parse().map_or(PipeTime::Unknown, |passes: u8| PipeTime::Cycles(4 * passes));
                (text, Role::Matrix(time))
            }
            None => (text, if text.starts_with("s_nop") { Role::Nop } else { Role::Plain }),
        };
        let target = text.split_once(' ').filter(|(mnemonic, _)| mnemonic.contains("branch"));
        let target = target.and_then(|(_, position)| FIRST.checked_add_signed(position.parse().ok()?));
        Line {
            address: 4 * index as u64,
            text: text.into(),
            source: None,
            function: 1,
            next: Some(LineId::new(FIRST + index + 1)),
            target: target.map(LineId::new),
            innermost_loop: None,
            class: Class::Plain(Category::Valu),
            role,
        }
    };
    code.split(';').map(str::trim).filter(|text| !text.is_empty()).enumerate().map(line).collect()
}
