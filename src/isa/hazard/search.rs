//! Finds the hazards that span a point of the code.

use std::iter::successors;

use super::Hazard;
use super::flow::{Flow, Reached};
use super::instruction::{Kind, Trait};
use super::pattern::{Demand, Pair, Target};
use super::rule::Rule;
use super::table::{MATRIX_REACH, PLAIN_REACH, READS, ROWS, WRITES};

/// LLVM looks no further back than this for the start of a memory clause.
const LONGEST_CLAUSE: usize = 20;

/// A rule that applies to two lines.
#[derive(Clone, Copy)]
pub(super) struct Found<'a> {
    pub demand: Demand<'a>,
    pub producer: usize,
    pub consumer: usize,
    /// The wait states between the two, without those of the point itself.
    pub distance: u8,
}

impl Found<'_> {
    /// How many more wait states there have to be.
    pub fn required(&self) -> u8 {
        self.demand.required.saturating_sub(self.distance)
    }

    /// How many more it would explain.
    pub fn justified(&self) -> u8 {
        self.demand.justified.saturating_sub(self.distance)
    }

    pub fn hazard(&self, flow: &Flow) -> Hazard {
        Hazard {
            rule: self.demand.rule,
            producer: flow.id(self.producer),
            consumer: flow.id(self.consumer),
            register: self.demand.registers.to_string(),
        }
    }
}

/// How many wait states past the start of its walk a producer can still matter.
pub(super) fn remaining_reach(flow: &Flow, producer: &Reached) -> u8 {
    let is_matrix = matches!(flow.instruction(producer.index).kind, Kind::Matrix(..));
    (if is_matrix { MATRIX_REACH } else { PLAIN_REACH }).saturating_sub(producer.distance)
}

/// Every hazard that would justify a wait at the point from which both walks started.
pub(super) fn spanning<'a>(
    target: Target,
    flow: &'a Flow,
    producers: &[Reached],
    consumers: &[Reached],
) -> Vec<Found<'a>> {
    let mut found = Vec::new();
    for before in producers {
        let reach = remaining_reach(flow, before);
        let consumers = &consumers[..consumers.partition_point(|after| after.distance < reach)];
        if consumers.is_empty() {
            continue;
        }
        let producer = flow.instruction(before.index);
        let mut note = |after: &Reached, demand: Option<Demand<'a>>| {
            let distance = before.distance + after.distance;
            if let Some(demand) = demand.filter(|demand| demand.justified > distance) {
                found.push(Found { demand, producer: before.index, consumer: after.index, distance });
            }
        };
        for row in ROWS {
            for subject in row.subjects(producer) {
                for after in consumers {
                    let consumer = flow.instruction(after.index);
                    let across_f64_mfma = before.across_f64_mfma || after.across_f64_mfma;
                    note(after, row.demand(&Pair { target, producer, consumer, across_f64_mfma }, subject));
                }
            }
        }
        if before.distance == 0 {
            note(&consumers[0], clause_break(flow, before.index, consumers[0].index));
        }
    }
    found
}

/// With XNACK, a page fault replays a whole run of memory instructions, which therefore must not overwrite
/// its inputs or store after it has loaded. The code does not say whether XNACK is on, so this is soft.
fn clause_break<'a>(flow: &'a Flow, last: usize, next: usize) -> Option<Demand<'a>> {
    let next = flow.instruction(next);
    if !matches!(next.kind, Kind::ScalarMemory | Kind::VectorMemory) {
        return None;
    }
    let clause = successors(Some(last), |&index| flow.falls_from(index))
        .map(|index| flow.instruction(index))
        .take_while(|member| member.kind == next.kind)
        .take(LONGEST_CLAUSE);
    let loaded = clause.clone().flat_map(|member| member.registers(WRITES)).next()?;
    let registers = if next.is(Trait::Stores) {
        loaded
    } else {
        let joined = clause.chain([next]);
        joined.clone().flat_map(|member| member.registers(WRITES)).find_map(|written| {
            joined
                .clone()
                .flat_map(|member| member.registers(READS))
                .find_map(|read| read.shared_with(written))
        })?
    };
    Some(Demand { rule: Rule::G21, registers, required: 0, justified: 1 })
}
