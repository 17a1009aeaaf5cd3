//! Takes what is not selected out of a batch.

use std::ops::Range;

use super::Selection;
use super::facts::Facts;
use crate::sqtt::{Batch, Cycles, Instruction, LeadIn, Location, Record, Run, Then};

pub(super) struct Filter<'a> {
    selection: &'a Selection,
    window: Range<Cycles>,
    /// By [`Location::slot_index`]: where its wave is in relation to the window.
    stages: [Stage; Location::SLOTS],
    /// By the same: when its wave's last instruction started.
    latest: [Cycles; Location::SLOTS],
    /// By the same: its wave's last instruction before the window.
    last_before: Vec<Option<Instruction>>,
    /// By [`Location::index`]: the wave that started last is of a selected dispatch.
    selected: Vec<bool>,
    kept: Vec<Instruction>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Before,
    Inside,
    After,
}

impl<'a> Filter<'a> {
    pub fn new(selection: &'a Selection, window: Range<Cycles>) -> Self {
        let selected = vec![!selection.picks_dispatches(); Location::CUS * Location::SLOTS];
        Self {
            selection,
            window,
            stages: [Stage::After; Location::SLOTS],
            latest: [0; Location::SLOTS],
            last_before: vec![None; Location::SLOTS],
            selected,
            kept: Vec::new(),
        }
    }

    /// Drops whole waves. This comes before stitching, which they are spared.
    pub fn waves(&mut self, batch: &mut Batch, facts: &Facts) {
        batch.runs.retain(|run| {
            self.selection.has_slot(run.wave.location)
                && is_selected(self.selection, facts, run.wave.launch.dispatch)
        });
        batch.records.retain_mut(|record| match record {
            // Earlier changes give the occupancy at the window's start.
            Record::Occupancy(it) => {
                let selected = is_selected(self.selection, facts, it.launch.dispatch);
                self.selected[it.location.index()] = selected;
                it.time = it.time.max(self.window.start);
                selected && it.time < self.window.end
            }
            // Earlier markers open the scopes that reach into it.
            Record::ShaderData(it) => {
                self.selected[it.location.index()]
                    && self.selection.has_slot(it.location)
                    && it.time < self.window.end
            }
            Record::Dispatch(it) => is_selected(self.selection, facts, Some(it.index)),
            _ => true,
        });
    }

    /// Drops what lies outside the window. This comes after stitching, which needs every instruction.
    pub fn times(&mut self, batch: &mut Batch) {
        batch.records.retain(|record| match record {
            Record::Event(it) => self.window.contains(&it.time),
            Record::Realtime(it) => self.window.contains(&it.time),
            Record::Counters(it) => self.window.contains(&it.time),
            Record::Damage(it) => self.window.contains(&it.time),
            Record::OtherSimd(it) => {
                self.window.contains(&it.time)
                    && self.selection.simds.as_ref().is_none_or(|simds| simds.has(it.traced.simd.into()))
            }
            _ => true,
        });
        self.kept.clear();
        batch.lead_in.runs.clear();
        batch.lead_in.instructions.clear();
        batch.lead_in.in_progress.clear();
        batch.runs.retain_mut(|run| {
            let keep = self.clip(run, &batch.instructions, &mut batch.lead_in);
            if run.end().is_some() {
                self.stages[run.wave.location.slot_index()] = Stage::After;
            }
            keep
        });
        std::mem::swap(&mut batch.instructions, &mut self.kept);
    }

    /// Whether every wave so far has had its last run.
    pub fn has_ended_all(&self) -> bool {
        self.stages.iter().all(|&stage| stage == Stage::After)
    }

    fn clip(&mut self, run: &mut Run, instructions: &[Instruction], lead_in: &mut LeadIn) -> bool {
        let Range { start: from, end: to } = self.window;
        let slot = run.wave.location.slot_index();
        let (stage, latest) = (&mut self.stages[slot], &mut self.latest[slot]);
        if run.first {
            (*latest, self.last_before[slot]) = (run.wave.begin, None);
            *stage = if run.wave.begin < to { Stage::Before } else { Stage::After };
        }
        if *stage == Stage::After {
            return false;
        }
        // An instruction that would start before its predecessor starts with it.
        let mut rest = &instructions[run.instructions.clone()];
        let [before, inside] = [from, to].map(|bound| {
            let count = rest.iter().take_while(|it| {
                *latest = it.time.max(*latest);
                *latest < bound
            });
            rest.split_off(..count.count()).unwrap_or_default()
        });
        if let Some(&last) = before.last().filter(|_| run.end().is_none_or(|end| end >= from)) {
            let instructions = append(&mut lead_in.instructions, before);
            let first = self.last_before[slot].replace(last).is_none();
            lead_in.runs.push(Run { instructions, first, ..run.clone() });
        }
        run.instructions = append(&mut self.kept, inside);
        let limit = run.limit();
        if *stage == Stage::Before && run.instructions.is_empty() && limit <= from && run.wave.begin < from {
            return false;
        }
        run.first = std::mem::replace(stage, Stage::Inside) == Stage::Before;
        run.wave.clipped = run.wave.begin < from;
        run.wave.begin = run.wave.begin.max(from);
        if limit > to || limit == to && run.end().is_none() {
            (run.then, run.wave.clipped) = (Then::End(to), true);
        }
        if let Some(last) = self.last_before[slot].take() {
            let next = inside.first().map_or(run.limit(), |next| next.time);
            let duration = (last.end().min(next).min(run.end().unwrap_or(to)) - from).max(0);
            let stall = (last.issue() - from).clamp(0, duration);
            lead_in.in_progress.push((run.wave.id, Instruction { time: from, stall, duration, ..last }));
        }
        true
    }
}

fn append(list: &mut Vec<Instruction>, more: &[Instruction]) -> Range<usize> {
    list.extend_from_slice(more);
    list.len() - more.len()..list.len()
}

/// A wave whose dispatch is unknown is left out when dispatches are picked.
pub(super) fn is_selected(selection: &Selection, facts: &Facts, dispatch: Option<u32>) -> bool {
    facts.launched(dispatch).map_or(!selection.picks_dispatches(), |launched| launched.selected)
}
