//! Reports what the hazard rules say about the code.

use std::collections::{BTreeMap, BTreeSet};

use super::{BrokenRule, Dependency, Hazards, NopVerdict, Place, ShortWait};
use crate::isa::Program;
use crate::isa::hazard::{Habit, Hazard, Nop, Shortfall, has_rules, shortfalls};

impl Hazards {
    /// Checks the functions with these indices.
    pub(super) fn of(program: &Program, functions: BTreeSet<usize>) -> Self {
        // The listings of two dispatches can both have a function.
        let functions: BTreeMap<_, _> = (functions.into_iter().map(|index| &program.functions[index]))
            .filter_map(|it| {
                let chip = it.chip.filter(|&chip| has_rules(chip))?;
                Some(((it.object, program.lines[it.lines.start].address, &it.symbol), (chip, &it.lines)))
            })
            .collect();
        let mut rules = BTreeMap::<_, Vec<_>>::new();
        for &(chip, lines) in functions.values() {
            for Shortfall { hazard, needed, distance } in
                shortfalls(chip, &program.lines[lines.clone()], lines.start)
            {
                rules.entry(hazard.rule).or_default().push(ShortWait {
                    hazard: Dependency::of(program, &hazard),
                    wait_states: distance,
                    wait_states_needed: needed,
                });
            }
        }
        let rules = rules.into_iter().map(|(rule, places)| BrokenRule {
            rule: rule.id(),
            description: rule.description(),
            places,
        });
        Self { checked_functions: functions.len(), rules: rules.collect() }
    }
}

impl NopVerdict {
    pub(super) fn of(program: &Program, nop: &Nop) -> Self {
        Self {
            verdict: nop.verdict.name(),
            wait_states: nop.given,
            wait_states_needed: nop.needed,
            hazard: nop.hazard.as_ref().map(|hazard| Dependency::of(program, hazard)),
            pattern: nop.habit.map(Habit::description),
        }
    }
}

impl Dependency {
    fn of(program: &Program, hazard: &Hazard) -> Self {
        Self {
            rule: hazard.rule.id(),
            register: hazard.register.clone(),
            producer: Place::of(program, hazard.producer),
            consumer: Place::of(program, hazard.consumer),
        }
    }
}
