//! Picks the loops, instructions and source lines that cost a dispatch the most.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::report::{Profile, Ranked};
use super::tally::{LineTally, Release, Tally};
use super::words::{ratio, without_folders};
use super::{Awaited, Costs, DispatchSummary, InstructionCost, LoopSummary, NopVerdict, Place, SourceCost};
use crate::isa::{Counter, Line, Program};
use crate::sqtt::LineId;

/// The length of each list. The statistics file has every instruction.
const MOST_LISTED: usize = 20;
/// The rows that are kept for a diff, of each kind.
const MOST_COMPARED: usize = 256;

impl Place {
    pub(super) fn of(program: &Program, id: LineId) -> Self {
        let line = &program[id];
        Self {
            text: line.text.clone(),
            code_object: program.functions[line.function].object,
            pc: line.address,
            source: source_of(line).map(str::to_owned),
        }
    }
}

fn source_of(line: &Line) -> Option<&str> {
    line.source.as_ref().map(|source| source.chain.as_str())
}

impl Costs {
    fn of(&LineTally { cost, hidden }: &LineTally) -> Self {
        Self {
            hits: cost.hits,
            latency_cycles: cost.latency,
            stall_cycles: cost.stall,
            idle_cycles: cost.idle,
            // Hidden gaps count from the previous instruction's end, which need not be the latest.
            exposed_cycles: cost.latency - hidden.latency + (cost.idle - hidden.idle).max(0),
        }
    }
}

pub(super) struct Ranking<'a> {
    program: &'a Program,
    tally: &'a Tally,
    /// The lines that were executed, the costliest first.
    lines: Vec<(LineId, Costs)>,
}

impl<'a> Ranking<'a> {
    pub fn new(program: &'a Program, tally: &'a Tally) -> Self {
        let executed = tally.lines.iter().filter(|(_, line)| line.cost.hits > 0);
        let mut lines: Vec<_> = executed.map(|(id, line)| (id, Costs::of(line))).collect();
        lines.sort_by_key(|&(id, costs)| (Reverse(costs.exposed_cycles), program[id].address));
        Self { program, tally, lines }
    }

    pub fn add_to(&self, summary: &mut DispatchSummary) {
        let program = self.program;
        let named: i64 = self.lines.iter().map(|(_, costs)| costs.exposed_cycles).sum();
        summary.exposed_cycles = Some(named + Costs::of(&self.tally.unnamed).exposed_cycles);
        summary.loops = self.loops(summary.matrix_cycles.is_some());
        summary.costliest_instructions = self.costliest(|_| true);
        summary.costliest_waits = self.costliest(|id| !self.releases(id).is_empty());
        summary.costliest_nops = self.costliest(|id| program.nops.contains_key(&id));
        summary.nop_verdicts =
            self.group(|id| Some(program.nops.get(&id)?.verdict.name())).into_iter().collect();

        let sources = self.group(|id| source_of(&program[id]));
        let listed = sources.iter().take(MOST_LISTED);
        summary.costliest_source_lines =
            listed.map(|&(source, costs)| SourceCost { source: source.into(), costs }).collect();
        summary.profile = Profile {
            // Two builds are rarely in the same folder.
            by_source: ranked(rank(sources.iter().map(|&(source, costs)| (without_folders(source), costs)))),
            by_text: ranked(self.group(|id| Some(program[id].text.clone()))),
            by_mnemonic: ranked(self.group(|id| Some(program[id].mnemonic()))),
            causes_without_code: self.tally.causes.totals(false).causes,
        };
        let functions = BTreeSet::from_iter(self.lines.iter().map(|&(id, _)| program[id].function));
        summary.functions = functions.into_iter().collect();
    }

    fn group<K: Ord>(&self, key: impl Fn(LineId) -> Option<K>) -> Vec<(K, Costs)> {
        rank(self.lines.iter().filter_map(|&(id, costs)| Some((key(id)?, costs))))
    }

    fn costliest(&self, is_wanted: impl Fn(LineId) -> bool) -> Vec<InstructionCost> {
        let describe = |&(id, costs)| InstructionCost {
            place: Place::of(self.program, id),
            costs,
            waited_for: Counter::ALL.into_iter().filter_map(|counter| self.awaited(id, counter)).collect(),
            nop: self.program.nops.get(&id).map(|nop| NopVerdict::of(self.program, nop).into()),
        };
        self.lines.iter().filter(|&&(id, _)| is_wanted(id)).take(MOST_LISTED).map(describe).collect()
    }

    fn releases(&self, wait: LineId) -> &[Release] {
        self.tally.releases.get(wait).map_or(&[], |releases| &releases.0)
    }

    fn awaited(&self, wait: LineId, counter: Counter) -> Option<Awaited> {
        let releases = self.releases(wait).iter().filter(|release| release.counter == counter);
        let usual = releases.max_by_key(|it| (it.hits, it.cycles, self.program[it.load].address))?;
        Some(Awaited {
            counter: counter.name(),
            place: Place::of(self.program, usual.load),
            hits: usual.hits,
            latency_bound_cycles: ratio(usual.cycles, usual.hits as i64)?,
        })
    }

    fn loops(&self, pipe_is_known: bool) -> Vec<LoopSummary> {
        let program = self.program;
        let outwards =
            |from: Option<usize>| std::iter::successors(from, |&index| program.loops[index].parent);
        let mut loops: Vec<_> = self.tally.loops.iter().collect();
        loops.sort_by_key(|&(&index, tally)| {
            (Reverse(tally.cycles), program[program.loops[index].header].address)
        });
        let summaries = loops.into_iter().filter(|(_, tally)| tally.cycles > 0 || tally.iterations > 0).map(
            |(&index, tally)| {
                let code = &program.loops[index];
                LoopSummary {
                    header: Place::of(program, code.header),
                    latch: Place::of(program, code.latch),
                    source: program.loop_source(index).map(|source| source.chain.clone()),
                    depth: outwards(code.parent).count(),
                    entries: tally.entries,
                    iterations: tally.iterations,
                    cycles: tally.cycles,
                    cycles_per_iteration: ratio(tally.whole_cycles, tally.whole_passes),
                    slowest_iteration_cycles: (tally.whole_passes > 0).then_some(tally.slowest),
                    instructions_per_iteration: ratio(tally.whole_instructions, tally.whole_passes),
                    matrix_utilisation: ratio(tally.pipe_cycles, tally.cycles)
                        .filter(|_| pipe_is_known && !tally.has_untimed),
                }
            },
        );
        summaries.take(MOST_LISTED).collect()
    }
}

/// Adds up the costs of each key, and puts the costliest first.
fn rank<K: Ord>(costs: impl Iterator<Item = (K, Costs)>) -> Vec<(K, Costs)> {
    let mut sums = BTreeMap::<K, Costs>::new();
    costs.for_each(|(key, costs)| *sums.entry(key).or_default() += &costs);
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, costs)| Reverse(costs.exposed_cycles));
    sums
}

fn ranked(all: Vec<(impl Into<Arc<str>>, Costs)>) -> Ranked {
    let is_cut_short = all.len() > MOST_COMPARED;
    let rows = all.into_iter().take(MOST_COMPARED).map(|(name, costs)| (name.into(), costs.exposed_cycles));
    let mut rows = Vec::from_iter(rows);
    // Collecting may have reused the long list's memory.
    rows.shrink_to_fit();
    Ranked { rows, is_cut_short }
}
