//! Distances in wait states along a function's control flow.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::instruction::{Gemm, Instruction, Kind};
use crate::isa::{Line, Role};
use crate::sqtt::LineId;

/// A walk stops after this many lines. Only a thicket of branches has more within a hazard's reach.
const MOST_REACHED: usize = 128;

/// One function. Lines are known by their index in it, and parsed when they are first looked at.
pub(super) struct Flow<'a> {
    pub lines: &'a [Line],
    first: usize,
    parsed: Vec<OnceCell<Box<Instruction<'a>>>>,
    branches_by_target: FxHashMap<usize, Vec<usize>>,
}

/// A line that a walk came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Reached {
    /// The wait states strictly between it and the start, on the shortest path.
    pub distance: u8,
    pub index: usize,
    /// Whether an f64 MFMA is among them.
    pub across_f64_mfma: bool,
}

impl Reached {
    pub const fn neighbour(index: usize) -> Self {
        Self { distance: 0, index, across_f64_mfma: false }
    }
}

impl<'a> Flow<'a> {
    pub fn new(lines: &'a [Line], first: usize) -> Self {
        let parsed = lines.iter().map(|_| OnceCell::new()).collect();
        let mut flow = Self { lines, first, parsed, branches_by_target: FxHashMap::default() };
        for (index, line) in lines.iter().enumerate() {
            if let Some(target) = flow.index_of(line.target) {
                flow.branches_by_target.entry(target).or_default().push(index);
            }
        }
        flow
    }

    pub fn id(&self, index: usize) -> LineId {
        LineId::new(self.first + index)
    }

    fn index_of(&self, id: Option<LineId>) -> Option<usize> {
        id?.index().checked_sub(self.first).filter(|&index| index < self.lines.len())
    }

    pub fn instruction(&self, index: usize) -> &Instruction<'a> {
        self.parsed[index].get_or_init(|| Box::new(Instruction::parse(&self.lines[index])))
    }

    pub fn branches_to(&self, index: usize) -> &[usize] {
        self.branches_by_target.get(&index).map_or(&[], Vec::as_slice)
    }

    /// The line that comes after this one if it does not branch.
    pub fn falls_to(&self, index: usize) -> Option<usize> {
        self.index_of(self.lines[index].next).filter(|_| self.instruction(index).kind != Kind::Leave)
    }

    /// The line that comes to this one without a branch.
    pub fn falls_from(&self, index: usize) -> Option<usize> {
        index.checked_sub(1).filter(|&previous| self.falls_to(previous) == Some(index))
    }

    /// The runs of `s_nop`. A branch target starts a new one, since some paths skip what is before it.
    pub fn nop_runs(&self) -> impl Iterator<Item = Range<usize>> {
        let is_nop = |&index: &usize| self.lines[index].role == Role::Nop;
        let mut nops = (0..self.lines.len()).filter(is_nop).peekable();
        std::iter::from_fn(move || {
            let start = nops.next()?;
            let mut last = start;
            while let Some(next) =
                nops.next_if(|&next| self.falls_to(last) == Some(next) && self.branches_to(next).is_empty())
            {
                last = next;
            }
            Some(start..last + 1)
        })
    }

    /// The lines that can run fewer than `limit` wait states before this one, nearest first.
    pub fn before(&self, index: usize, limit: u8) -> Vec<Reached> {
        self.walk(index, limit, |at| {
            self.falls_from(at).into_iter().chain(self.branches_to(at).iter().copied().take(MOST_REACHED))
        })
    }

    /// The lines that can run fewer than `limit` wait states after this one, nearest first.
    pub fn after(&self, index: usize, limit: u8) -> Vec<Reached> {
        self.walk(index, limit, |at| {
            self.falls_to(at).into_iter().chain(self.index_of(self.lines[at].target))
        })
    }

    /// Dijkstra's algorithm, except that a loop can lead back to the start.
    fn walk<I>(&self, start: usize, limit: u8, neighbours: impl Fn(usize) -> I) -> Vec<Reached>
    where
        I: Iterator<Item = usize>,
    {
        let mut queue: BinaryHeap<_> = neighbours(start).map(Reached::neighbour).map(Reverse).collect();
        let mut seen = FxHashSet::with_capacity_and_hasher(limit.into(), Default::default());
        let mut found = Vec::with_capacity(limit.into());
        while found.len() < MOST_REACHED
            && let Some(Reverse(here)) = queue.pop().filter(|nearest| nearest.0.distance < limit)
        {
            if seen.insert(here.index) {
                found.push(here);
                let passed = self.instruction(here.index);
                let distance = here.distance + passed.wait_states();
                let across_f64_mfma =
                    here.across_f64_mfma || matches!(passed.kind, Kind::Matrix(Gemm::Double, _));
                queue.extend(
                    neighbours(here.index).map(|index| Reverse(Reached { distance, index, across_f64_mfma })),
                );
            }
        }
        found
    }
}
