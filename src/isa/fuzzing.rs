//! Makes a program from text alone, with no code object and no disassembler.

use std::ops::Range;
use std::sync::Arc;

use super::disassembly::{self, Instruction};
use super::explore::{Extent, Reader, explore};
use super::linker::Unit;
use super::listing::Listing;
use super::objdump::Failure;
use super::readers::{ListingReader, Names};
use super::{Program, hazard};
use crate::Chip;

/// The id of the samples' code objects.
const OBJECT: u64 = 2;

/// Links `text`, which is a `code.json` or the output of `llvm-objdump`, and looks for its hazards.
pub fn link(text: &str, chip: Chip) -> Arc<Program> {
    let program = match Listing::parse(text.as_bytes()) {
        Ok(listing) => {
            let numbers = text.split(',').filter_map(|number| number.trim().parse().ok()).collect();
            let names = |start| Names::in_listing(&listing, OBJECT, start);
            link_from(ListingReader { listing: &listing, object: OBJECT }, numbers, names, chip)
        }
        Err(_) => {
            let instructions = disassembly::parse(text);
            let addresses = instructions.iter().map(|instruction| instruction.address).collect();
            link_from(Printed(instructions), addresses, |_| None, chip)
        }
    };
    for function in &program.functions {
        hazard::shortfalls(chip, &program.lines[function.lines.clone()], function.lines.start);
    }
    program
}

/// Adds the `roots` one by one, as waves would come upon them.
fn link_from(
    mut reader: impl Reader,
    roots: Vec<u64>,
    names: impl Fn(u64) -> Option<Names>,
    chip: Chip,
) -> Arc<Program> {
    let (mut unit, mut program) = (Unit::new(OBJECT), Arc::default());
    for root in roots {
        let drafts = explore(&mut reader, &[root], |address| unit.knows(address)).unwrap_or_default();
        unit.add(&mut program, drafts, &names, chip.family().expect("the chip is known"), Some(chip));
    }
    program
}

/// Printed instructions, with a function every 4 KiB.
struct Printed(Vec<Instruction>);

impl Reader for Printed {
    fn function_at(&self, address: u64) -> Option<Extent> {
        let start = address & !0xfff;
        Some(Extent { range: start..start.checked_add(0x1000)?, starts_with_code: false })
    }

    fn read(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Instruction>, Failure> {
        let is_wanted = |it: &&Instruction| ranges.iter().any(|range| range.contains(&it.address));
        Ok(self.0.iter().filter(is_wanted).cloned().collect())
    }
}
