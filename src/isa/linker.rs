//! Adds functions to the program, and links their lines to each other and to earlier ones.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::classify::classify;
use super::explore::Draft;
use super::readers::Names;
use super::text::Text;
use super::{Function, Line, Place, Program, hazard, loops};
use crate::Chip;
use crate::sqtt::{Family, LineId};

/// The part of the program that came from one code object.
pub(super) struct Unit {
    /// The id of the code object, or 0.
    object: u64,
    /// By address, with `None` where code was expected but cannot be read.
    lines: FxHashMap<u64, Option<LineId>>,
    /// By the address of their start.
    functions: FxHashMap<u64, usize>,
}

impl Unit {
    pub fn new(object: u64) -> Self {
        Self { object, lines: FxHashMap::default(), functions: FxHashMap::default() }
    }

    /// Whether `address` has been read, with success or without.
    pub fn knows(&self, address: u64) -> bool {
        self.lines.contains_key(&address)
    }

    fn line_at(&self, address: u64) -> Option<LineId> {
        *self.lines.get(&address)?
    }

    /// Where `address` is, given the `start` of the function around it.
    pub fn place(&self, program: &Program, address: u64, start: Option<u64>) -> Place {
        let line = self.line_at(address);
        let function =
            line.map(|line| program[line].function).or_else(|| self.functions.get(&start?).copied());
        Place { function, line }
    }

    /// Lines cannot be inserted, so code that is found late in a known function becomes a second
    /// function of the same name.
    pub fn add(
        &mut self,
        program: &mut Arc<Program>,
        drafts: Vec<Draft>,
        names: impl Fn(u64) -> Option<Names>,
        family: Family,
        chip: Option<Chip>,
    ) {
        let first_loop = program.loops.len();
        let mut ids = (program.lines.len()..).map(LineId::new);
        for (&address, instruction) in drafts.iter().flat_map(|draft| &draft.instructions) {
            self.lines.insert(address, instruction.as_ref().and_then(|_| ids.next()));
        }
        for Draft { start, instructions } in drafts {
            if instructions.values().all(Option::is_none) && self.functions.contains_key(&start) {
                continue;
            }
            let program = Arc::make_mut(program);
            let (function, first) = (program.functions.len(), program.lines.len());
            program.lines.extend(instructions.into_values().flatten().map(|instruction| {
                let (class, role) = classify(&instruction.text, family, chip);
                let target = Text::new(&instruction.text).branch_target(instruction.address);
                Line {
                    address: instruction.address,
                    text: instruction.text,
                    source: instruction.source,
                    function,
                    next: instruction.end.and_then(|next| self.line_at(next)),
                    target: target.and_then(|target| self.line_at(target)),
                    innermost_loop: None,
                    class,
                    role,
                }
            }));
            let lines = first..program.lines.len();
            loops::find(&mut program.lines, lines.clone(), &mut program.loops);
            if let Some(chip) = chip {
                let nops = hazard::explain_nops(chip, &program.lines[lines.clone()], first);
                program.nops.extend(nops.into_iter().map(|nop| (nop.line, nop)));
            }
            let Names { symbol, name } = names(start).unwrap_or_else(|| Names::of_address(start));
            let (symbol, name) = (symbol.into(), name.into());
            program.functions.push(Function {
                symbol,
                name,
                object: self.object,
                address: start,
                lines,
                chip,
            });
            self.functions.entry(start).or_insert(function);
        }
        if program.steps.len() < program.lines.len() {
            Arc::make_mut(program).add_steps(first_loop, family);
        }
    }
}
