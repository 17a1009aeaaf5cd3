//! A traced wave while it is being decoded, and the handing over of what has become final.

use super::{Anchor, Batch, Cycles, Instruction, Pc, Run, Span, State, Then, Wave};

/// The most instructions of a wave that are held back for a token that may never come.
const MOST_HELD: usize = 4096;

#[derive(Default)]
pub(super) struct OpenWave {
    pub wave: Wave,
    /// Those not yet handed over. Once there has been one, there is always one.
    pub instructions: Vec<Instruction>,
    /// Positions count from the start of `instructions`.
    pub anchors: Vec<Anchor>,
    has_had_anchor: bool,
    pub spans: Vec<Span>,
    /// When the first of `spans` starts.
    pub spans_begin: Cycles,
    /// The latest end of an instruction that has been handed over.
    latest_end: Option<Cycles>,
    announced: bool,
}

impl OpenWave {
    /// Starts another wave, keeping the buffers.
    pub fn restart(&mut self, wave: Wave) {
        self.wave = wave;
        self.spans_begin = wave.begin;
        self.latest_end = None;
        self.announced = false;
        self.has_had_anchor = false;
        if wave.launch.entry != Pc::default() {
            self.add_anchor(0, Some(wave.launch.entry));
        }
    }

    pub fn add_anchor(&mut self, position: usize, pc: Option<Pc>) {
        self.has_had_anchor = true;
        // Of several anchors for one instruction only the last counts, so they need not pile up.
        if self.anchors.len() > self.instructions.len() + MOST_HELD {
            self.anchors.pop();
        }
        self.anchors.push(Anchor { position, pc });
    }

    /// The first of the anchors at the end of the list that still wait for their PC.
    fn oldest_pending_anchor(&self) -> usize {
        let pending = self.anchors.iter().rev().take(MOST_HELD).take_while(|anchor| anchor.pc.is_none());
        self.anchors.len() - pending.count()
    }

    /// The target of an indirect jump has arrived, some cycles after the jump.
    pub fn jumped_to(&mut self, pc: Pc) {
        if !self.has_had_anchor {
            return;
        }
        let pc = (pc != Pc::default()).then_some(pc);
        let oldest = self.oldest_pending_anchor();
        match self.anchors.get_mut(oldest) {
            Some(anchor) => anchor.pc = pc,
            None => self.add_anchor(self.instructions.len(), pc),
        }
    }

    /// Adds cycles to the state timeline, joining them to the last span if that has the same state.
    pub fn extend_span(&mut self, state: State, cycles: Cycles) {
        match self.spans.last_mut() {
            Some(last) if last.state == state => last.cycles += cycles,
            _ => self.spans.push(Span { state, cycles }),
        }
    }

    /// Hands over the first `count` instructions, but none that lacks its anchor, and never the last.
    /// Gives the time from which the wave is still open.
    pub fn release(&mut self, count: usize, batch: &mut Batch) -> Cycles {
        let unanchored =
            self.anchors.get(self.oldest_pending_anchor()).map_or(count, |anchor| anchor.position);
        let held = self.instructions.len();
        let count = count.min(unanchored).max(held.saturating_sub(MOST_HELD)).min(held.saturating_sub(1));
        let open_from = self.instructions.get(count).map_or(self.wave.begin, |next| next.time);
        if count > 0 || !self.announced {
            // No instruction outlasts this many later ones.
            let recent = self.instructions[..count].iter().rev().take(64);
            self.latest_end = recent.map(Instruction::end).max().max(self.latest_end);
            let anchors = self.anchors.iter().take_while(|anchor| anchor.position < count).count();
            let mut spans = 0;
            while spans + 1 < self.spans.len() && self.spans_begin + self.spans[spans].cycles + 1 < open_from
            {
                self.spans_begin += self.spans[spans].cycles;
                spans += 1;
            }
            self.hand_over([count, anchors, spans], Then::More(open_from), batch);
            for anchor in &mut self.anchors {
                anchor.position = anchor.position.saturating_sub(count);
            }
        }
        open_from
    }

    /// Hands over all the rest of a wave that ended.
    pub fn finish(&mut self, end: Cycles, batch: &mut Batch) {
        self.hand_over_all(Then::End(end), batch);
    }

    /// Hands over all the rest of a wave whose end the trace lacks.
    pub fn cut_off(&mut self, at_least: Cycles, replaced: Option<Cycles>, batch: &mut Batch) {
        let latest = self.instructions.iter().map(Instruction::end).max().max(self.latest_end);
        let end = latest.map_or(0, |end| end + 4).max(at_least);
        self.hand_over_all(Then::CutOff { end, replaced }, batch);
    }

    fn hand_over_all(&mut self, then: Then, batch: &mut Batch) {
        // A trap can point an anchor past a placeholder that is later dropped.
        for anchor in &mut self.anchors {
            anchor.position = anchor.position.min(self.instructions.len());
        }
        self.hand_over([self.instructions.len(), self.anchors.len(), self.spans.len()], then, batch);
    }

    #[inline]
    fn hand_over(&mut self, [instructions, anchors, spans]: [usize; 3], then: Then, batch: &mut Batch) {
        batch.runs.push(Run {
            wave: self.wave,
            first: !self.announced,
            then,
            instructions: move_front(&mut self.instructions, instructions, &mut batch.instructions),
            anchors: move_front(&mut self.anchors, anchors, &mut batch.anchors),
            spans: move_front(&mut self.spans, spans, &mut batch.spans),
        });
        self.announced = true;
    }
}

#[inline]
fn move_front<T: Copy>(from: &mut Vec<T>, count: usize, to: &mut Vec<T>) -> std::ops::Range<usize> {
    let start = to.len();
    if count > 0 {
        to.extend_from_slice(&from[..count]);
        from.drain(..count);
    }
    start..to.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_anchor_lies_beyond_the_end_of_its_wave() {
        let (mut open, mut batch) = (OpenWave::default(), Batch::default());
        open.add_anchor(2, None);
        open.finish(0, &mut batch);
        assert_eq!(batch.anchors, [Anchor { position: 0, pc: None }]);
    }
}
