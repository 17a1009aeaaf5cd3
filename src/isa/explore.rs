//! Decides which of the instructions that a disassembler offers can be trusted.
//!
//! Instructions differ in length, so after a word that it refuses a disassembler may be out of
//! step. An instruction counts only if it is a function's first, a wave was there, a branch leads
//! there, or it follows one that counts.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::disassembly::Instruction;
use super::objdump::Failure;
use super::text::Text;

/// One read is usual. It takes another for each branch into a further function, or to where the
/// disassembler was out of step. What is not reached by the last stays unnamed.
const MAX_READS: usize = 32;

/// The addresses of a function.
pub(super) struct Extent {
    pub range: Range<u64>,
    /// Whether an instruction is known to start the range.
    pub starts_with_code: bool,
}

/// A code object or a listing.
pub(super) trait Reader {
    fn function_at(&self, address: u64) -> Option<Extent>;

    /// The instructions from the start of each range on. A range is the rest of one function.
    fn read(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Instruction>, Failure>;
}

/// What was found of one function.
pub(super) struct Draft {
    pub start: u64,
    /// By address, with `None` where code was expected but cannot be read.
    pub instructions: BTreeMap<u64, Option<Instruction>>,
}

/// The functions around `roots`, in that order, and then those that they branch to. Addresses that
/// are `known` are left out.
pub(super) fn explore(
    reader: &mut impl Reader,
    roots: &[u64],
    known: impl Fn(u64) -> bool,
) -> Result<Vec<Draft>, Failure> {
    let mut drafts = Vec::<Draft>::new();
    let mut draft_at = FxHashMap::default();
    let mut offered = FxHashMap::<u64, Instruction>::default();
    let mut read_from = FxHashSet::default();
    let mut pending = std::collections::VecDeque::from(roots.to_vec());

    for reads in 0.. {
        // For each function, by its end, the first address that has yet to be read.
        let mut wanted = BTreeMap::<u64, u64>::new();
        let mut postponed = Vec::new();
        while let Some(address) = pending.pop_front() {
            let Some(extent) = reader.function_at(address).filter(|_| address % 4 == 0 && !known(address))
            else {
                continue;
            };
            let Range { start, end } = extent.range;
            let index = *draft_at.entry(start).or_insert_with(|| {
                pending.extend(extent.starts_with_code.then_some(start));
                drafts.push(Draft { start, instructions: BTreeMap::new() });
                drafts.len() - 1
            });
            if drafts[index].instructions.contains_key(&address) {
                continue;
            }
            let instruction = offered.remove(&address);
            if let Some(instruction) = &instruction {
                let text = Text::new(&instruction.text);
                // Padding does not lead into the next function.
                let runs_on = || text.falls_through() && !text.is(&["s_nop", "s_trap"]);
                pending.extend(instruction.end.filter(|&next| next < end || runs_on()));
                pending.extend(text.branch_target(address));
            } else if !read_from.contains(&address) && reads < MAX_READS {
                wanted.entry(end).and_modify(|first| *first = address.min(*first)).or_insert(address);
                postponed.push(address);
                continue;
            }
            drafts[index].instructions.insert(address, instruction);
        }
        if wanted.is_empty() {
            break;
        }
        let ranges: Vec<_> = wanted.into_iter().map(|(end, start)| start..end).collect();
        let instructions = reader.read(&ranges)?;
        // The disassembler has tried the word after each instruction too: no need to ask again.
        read_from.extend(ranges.iter().map(|range| range.start));
        read_from
            .extend(instructions.iter().filter_map(|one| one.end).filter(|&next| is_inside(&ranges, next)));
        offered.extend(instructions.into_iter().map(|instruction| (instruction.address, instruction)));
        pending.extend(postponed);
    }
    Ok(drafts)
}

fn is_inside(sorted: &[Range<u64>], address: u64) -> bool {
    sorted
        .get(sorted.partition_point(|range| range.end <= address))
        .is_some_and(|range| range.contains(&address))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Functions of four words each. `?` is refused, and `long` takes the next word with it.
    struct Words(&'static [&'static str], usize);

    impl Reader for Words {
        fn function_at(&self, address: u64) -> Option<Extent> {
            let start = address / 16 * 16;
            (address / 4 < self.0.len() as u64)
                .then_some(Extent { range: start..start + 16, starts_with_code: true })
        }

        fn read(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Instruction>, Failure> {
            self.1 += 1;
            let mut found = Vec::new();
            for Range { start: mut address, end: limit } in ranges.iter().cloned() {
                while address < limit {
                    let text = self.0[address as usize / 4];
                    let end = address + if text == "long" { 8 } else { 4 };
                    found.extend((text != "?").then(|| Instruction {
                        address,
                        end: Some(end),
                        text: text.into(),
                        source: None,
                    }));
                    address = end;
                }
            }
            Ok(found)
        }
    }

    /// The numbers of the trusted words of each function, and how many reads it took.
    fn trusted(words: &'static [&'static str], roots: &[u64]) -> (Vec<Vec<u64>>, usize) {
        let mut reader = Words(words, 0);
        let drafts = explore(&mut reader, roots, |_| false).unwrap();
        let numbers =
            |draft: Draft| draft.instructions.into_values().flatten().map(|one| one.address / 4).collect();
        (drafts.into_iter().map(numbers).collect(), reader.1)
    }

    #[test]
    fn a_function_is_read_whole_from_any_entry() {
        assert_eq!(trusted(&["long", "x", "s_endpgm", "s_nop 0", "x"], &[8]), (vec![vec![0, 2, 3]], 1));
    }

    #[test]
    fn code_after_a_refused_word_needs_a_branch_or_a_wave() {
        assert_eq!(trusted(&["x", "?", "x", "s_endpgm"], &[0]), (vec![vec![0]], 1));
        assert_eq!(trusted(&["x", "?", "x", "s_endpgm"], &[12]), (vec![vec![0, 3]], 1));
        assert_eq!(trusted(&["s_branch 2", "?", "long", "s_endpgm"], &[0]), (vec![vec![0, 3]], 2));
    }

    #[test]
    fn branches_and_open_ends_lead_into_other_functions() {
        let branch = &["x", "x", "x", "s_endpgm", "s_branch 65532", "?", "?", "?"];
        assert_eq!(trusted(branch, &[16]), (vec![vec![4], vec![0, 1, 2, 3]], 2));
        let open = &["x", "x", "x", "x", "s_endpgm", "?", "?", "?"];
        assert_eq!(trusted(open, &[0]), (vec![vec![0, 1, 2, 3], vec![4]], 2));
    }
}
