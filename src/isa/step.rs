//! What the loops over executed instructions need of each line, packed to stay in the cache.

use super::{Class, Line, Program, Role};
use crate::sqtt::{Category, Family, LineId};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    /// A bit for each [`Category`] that the line can give with nothing else to decide or adjust.
    fits: u16,
    /// Its role is one that an analysis has to follow.
    pub has_role: bool,
    /// At how many of the loops around it, from the innermost outwards, each pass starts here.
    pub heads: u8,
    /// One more than [`Line::innermost_loop`], or 0.
    pub in_loop: u32,
    /// Like [`Line::next`] and [`Line::target`], but past silent lines.
    pub next: Option<LineId>,
    pub target: Option<LineId>,
}

impl Step {
    #[inline]
    pub fn fits(self, category: Category) -> bool {
        self.fits >> category as u8 & 1 == 1
    }
}

impl Line {
    /// Whether a record of `category` means that the wave skipped it, as RDNA does with no lane active.
    pub(crate) fn is_skipped(&self, category: Category) -> bool {
        use Category::*;
        category == Immed
            && matches!(self.class, Class::Plain(Valu | Vmem | Flat | Lds | Smem | Bvh) | Class::WideMove)
    }

    fn plain_fits(&self, family: Family) -> u16 {
        use Category::*;
        let fits = |category| match self.class {
            _ if family != Family::Gfx9 && self.is_skipped(category) => true,
            // gfx9 reports global and scratch accesses as flat.
            Class::Plain(own) => {
                own == category || matches!((own, category), (Vmem, Flat) | (Immed, Message))
            }
            Class::Either(one, other) => category == one || category == other,
            Class::Branch => matches!(category, Jump | Next),
            Class::ArriveAndWait => category == Immed,
            _ => false,
        };
        Category::ALL.into_iter().map(|category| u16::from(fits(category)) << category as u8).sum()
    }
}

impl Program {
    /// The first line from `id` on that can leave a record.
    pub(crate) fn past_silent(&self, id: Option<LineId>) -> Option<LineId> {
        if self[id?].class == Class::Silent { self.steps[id?.index()].next } else { id }
    }

    /// Adds the steps of the lines that have none yet, given the first of their loops.
    pub(super) fn add_steps(&mut self, first_loop: usize, family: Family) {
        let new = self.steps.len()..self.lines.len();
        self.steps.extend(self.lines[new.clone()].iter().map(|line| Step {
            fits: line.plain_fits(family),
            has_role: matches!(
                line.role,
                Role::Matrix(_) | Role::Memory { .. } | Role::Wait(_) | Role::Barrier
            ),
            heads: 0,
            in_loop: line.innermost_loop.map_or(0, |index| index as u32 + 1),
            next: line.next,
            target: None,
        }));
        // Backwards, so that a run of silent lines is passed in one step.
        for index in new.clone().rev() {
            self.steps[index].next = self.past_silent(self.lines[index].next);
        }
        for index in new {
            self.steps[index].target = self.past_silent(self.lines[index].target);
        }
        for index in first_loop..self.loops.len() {
            if let Some(head) = self.past_silent(Some(self.loops[index].header)) {
                self.steps[head.index()].heads += 1;
            }
        }
    }
}
