//! Gives each instruction its line, by walking the program beside a wave's records.
//!
//! The walk never guesses. Where a record does not fit, names stop until the next anchor.

use std::collections::VecDeque;

use super::{Class, Program};
use crate::sqtt::{Batch, Category, Cycles, EventKind, Instruction, LineId, Location, Pc, Record, Run, Then};

/// How many lines after a wait that may be silent are counted to decide whether it was.
const MOST_COUNTED: usize = 64;
const MOST_PENDING_LOSSES: usize = 4096;
/// The first of the two operations of gfx9's `v_mfma_scale`.
pub(crate) const SCALE_LOAD_CYCLES: Cycles = 4;

/// A place at which the trace and the code part ways.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Misfit {
    pub time: Cycles,
    pub line: LineId,
    /// What the trace has in place of the line, or `None` if the code cannot be read after it.
    pub found: Option<Category>,
}

/// Walks all waves of one stream.
#[derive(Default)]
pub(crate) struct Stitcher {
    /// By [`Location::slot_index`].
    walkers: Vec<Walker>,
    /// Positions in the run at hand, each with the line there, or none if that is unknown.
    anchors: Vec<(usize, Option<LineId>)>,
    stitched: Vec<Instruction>,
    pub first_misfit: Option<Misfit>,
    /// The latest batch has instructions that got no line.
    pub left_unnamed: bool,
}

impl Stitcher {
    /// Names the instructions of `batch`, adds the waits that left no token, and uses up its anchors.
    pub fn stitch(&mut self, batch: &mut Batch, program: &Program, line_at: impl Fn(Pc) -> Option<LineId>) {
        self.walkers.resize_with(Location::SLOTS, Walker::default);
        let losses: Vec<_> =
            batch.records.iter().filter_map(time_of_loss).take(MOST_PENDING_LOSSES).collect();
        for walker in self.walkers.iter_mut().filter(|walker| walker.is_live) {
            walker.expect_losses(&losses);
        }
        self.stitched.clear();
        self.left_unnamed = false;
        for run in &mut batch.runs {
            let walker = &mut self.walkers[run.wave.location.slot_index()];
            if run.first {
                walker.restart(run.wave.begin, &losses);
            }
            let mut held = std::mem::take(&mut walker.held);
            let mut records = &batch.instructions[run.instructions.clone()];
            self.anchors.clear();
            self.anchors.append(&mut walker.held_anchors);
            self.anchors.extend(batch.anchors[std::mem::take(&mut run.anchors)].iter().map(|anchor| {
                (held.len() + anchor.position, program.past_silent(anchor.pc.and_then(&line_at)))
            }));
            if !held.is_empty() {
                held.extend_from_slice(records);
                records = &held;
            }
            walker.place_losses(records, &mut self.anchors);

            let first = self.stitched.len();
            let mut walk = Walk {
                walker,
                program,
                records,
                run,
                out: &mut self.stitched,
                first,
                misfit: None,
                left_unnamed: false,
            };
            let done = walk.all(&self.anchors);
            self.first_misfit = self.first_misfit.or(walk.misfit);
            self.left_unnamed |= walk.left_unnamed;
            run.instructions = first..self.stitched.len();
            walker.hold(run, program, &records[done..], done, &self.anchors);
        }
        let open_from = self.walkers.iter().filter_map(|walker| walker.open_from).min();
        if batch.settled != Cycles::MAX {
            batch.settled = (batch.settled - SCALE_LOAD_CYCLES).min(open_from.unwrap_or(Cycles::MAX));
        }
        batch.anchors.clear();
        std::mem::swap(&mut batch.instructions, &mut self.stitched);
    }
}

fn time_of_loss(record: &Record) -> Option<Cycles> {
    match record {
        Record::Event(event) if event.kind == EventKind::PacketLoss => Some(event.time),
        Record::Damage(damage) => Some(damage.time),
        _ => None,
    }
}

/// How far one wave has come.
#[derive(Default)]
struct Walker {
    is_live: bool,
    /// The line of its next record.
    line: Option<LineId>,
    /// The line of its last record, if that had one.
    previous: Option<LineId>,
    /// The end of its last record, or its begin.
    previous_end: Cycles,
    /// It has given the first of a gfx9 barrier's two records.
    arrived: bool,
    /// Records that cannot be named without those that follow.
    held: Vec<Instruction>,
    held_anchors: Vec<(usize, Option<LineId>)>,
    /// Its next run may start this early, whatever the decoder says.
    open_from: Option<Cycles>,
    /// Times at which tokens were lost, and which it has yet to reach.
    losses: VecDeque<Cycles>,
}

impl Walker {
    fn restart(&mut self, begin: Cycles, losses: &[Cycles]) {
        *self = Self { is_live: true, previous_end: begin, ..Self::default() };
        self.losses.extend(losses.iter().filter(|&&time| time > begin));
    }

    fn expect_losses(&mut self, losses: &[Cycles]) {
        if !losses.is_empty() {
            self.losses.truncate(MOST_PENDING_LOSSES);
            self.losses.extend(losses);
        }
    }

    /// Any number of instructions may be missing at a loss, so it is an anchor to nowhere.
    fn place_losses(&mut self, records: &[Instruction], anchors: &mut Vec<(usize, Option<LineId>)>) {
        let (count, mut position) = (anchors.len(), 0);
        while let Some(&time) = self.losses.front()
            && let Some(further) = records[position..].iter().position(|record| record.issue() >= time)
        {
            position += further;
            anchors.push((position, None));
            self.losses.pop_front();
        }
        if anchors.len() > count {
            anchors.sort_by_key(|&(position, _)| position);
        }
    }

    /// Keeps `rest`, which starts at position `from` of the run, for the wave's next run.
    fn hold(
        &mut self,
        run: &mut Run,
        program: &Program,
        rest: &[Instruction],
        from: usize,
        anchors: &[(usize, Option<LineId>)],
    ) {
        let Then::More(next) = &mut run.then else {
            (self.is_live, self.open_from) = (false, None);
            return;
        };
        self.held.extend_from_slice(rest);
        let later = anchors.iter().filter(|&&(position, _)| position > from);
        self.held_anchors.extend(later.map(|&(position, line)| (position - from, line)));
        *next = rest.first().map_or(*next, |first| first.time);
        // A wait that is inserted in front of the next record starts where the last one ended.
        let may_insert = !rest.is_empty() || self.line.is_some_and(|line| may_be_silent(program[line].class));
        self.open_from = may_insert.then(|| self.previous_end.min(*next));
    }
}

fn may_be_silent(class: Class) -> bool {
    matches!(class, Class::BarrierWait | Class::MaybeSilent)
}

/// One run on its way through the program.
struct Walk<'a> {
    walker: &'a mut Walker,
    program: &'a Program,
    records: &'a [Instruction],
    run: &'a Run,
    out: &'a mut Vec<Instruction>,
    /// Where the run starts in `out`.
    first: usize,
    misfit: Option<Misfit>,
    left_unnamed: bool,
}

impl Walk<'_> {
    /// Gives the number of records that were used.
    fn all(&mut self, anchors: &[(usize, Option<LineId>)]) -> usize {
        let (mut at, mut anchors) = (0, anchors.iter().peekable());
        while at < self.records.len() {
            while let Some(&(_, line)) = anchors.next_if(|&&(position, _)| position <= at) {
                (self.walker.line, self.walker.previous, self.walker.arrived) = (line, None, false);
            }
            let stop = anchors.peek().map_or(usize::MAX, |anchor| anchor.0).min(self.records.len());
            if !self.walker.arrived {
                at += self.plain(at, stop);
            }
            if at < stop {
                let Some(used) = self.unusual(at, stop) else { break };
                at += used;
            }
        }
        self.walker.previous_end = self.previous_end();
        at
    }

    fn previous_end(&self) -> Cycles {
        self.out[self.first..].last().map_or(self.walker.previous_end, Instruction::end)
    }

    /// Goes on for as long as records simply fit, and gives their number.
    fn plain(&mut self, from: usize, stop: usize) -> usize {
        let (steps, before) = (&self.program.steps[..], self.out.len());
        let mut line = self.walker.line;
        self.out.extend(self.records[from..stop].iter().map_while(|record| {
            let (id, step) = (line?, steps[line?.index()]);
            step.fits(record.category).then(|| {
                line = if record.category == Category::Jump { step.target } else { step.next };
                Instruction { line: Some(id), ..*record }
            })
        }));
        self.walker.line = line;
        if let Some(last) = self.out[before..].last() {
            self.walker.previous = last.line;
        }
        self.out.len() - before
    }

    /// Deals with the record at `at`, and gives how many were used, or `None` if more are needed.
    fn unusual(&mut self, at: usize, stop: usize) -> Option<usize> {
        let mut record = self.records[at];
        if record.category == Category::Context {
            self.out.push(record);
            return Some(1);
        }
        let Some(id) = self.walker.line else {
            if let Some(line) = self.walker.previous.take() {
                self.misfit.get_or_insert(Misfit { time: record.time, line, found: None });
            }
            self.left_unnamed = true;
            self.out.extend_from_slice(&self.records[at..stop]);
            return Some(stop - at);
        };
        let next = self.program.steps[id.index()].next;
        let arrived = std::mem::take(&mut self.walker.arrived);
        match (self.program[id].class, record.category) {
            (Class::ArriveAndWait, Category::Immed) => {}
            (Class::ArriveAndWait, _) if arrived => return self.pass_to(next),
            (Class::ArriveAndWait, Category::Message) => self.walker.arrived = true,
            (Class::WideMove, Category::Valu) => record.duration = record.duration.max(record.stall + 2),
            (Class::ScaledMatrix, Category::Valu) => self.add_scale_load(&mut record, at),
            (class, _) if may_be_silent(class) => {
                if !self.has_record(id, at)? {
                    return self.pass_silent_wait(id, at);
                }
            }
            (_, found) => {
                // An unfinished record is the trace's fault, not the code's.
                if found != Category::Unfinished {
                    self.misfit.get_or_insert(Misfit { time: record.time, line: id, found: Some(found) });
                }
                self.walker.previous = None;
                return self.pass_to(None);
            }
        }
        self.out.push(Instruction { line: Some(id), ..record });
        self.walker.previous = Some(id);
        self.walker.line = if self.walker.arrived { Some(id) } else { next };
        Some(1)
    }

    fn pass_to(&mut self, line: Option<LineId>) -> Option<usize> {
        self.walker.line = line;
        Some(0)
    }

    /// Whether the wait at `id` left a record: if so, there is one more IMMED than the lines after
    /// it account for.
    fn has_record(&self, id: LineId, at: usize) -> Option<bool> {
        let after = |line: &LineId| self.program.steps[line.index()].next;
        let is_immed = |&line: &LineId| {
            let line = &self.program[line];
            line.class == Class::Plain(Category::Immed) && !line.is_message()
        };
        let needed =
            1 + std::iter::successors(after(&id), after).take(MOST_COUNTED).take_while(is_immed).count();
        let ahead = &self.records[at..];
        let found = ahead.iter().take(needed).take_while(|record| record.category == Category::Immed).count();
        let may_grow = found == ahead.len() && self.run.end().is_none();
        (found == needed || !may_grow).then_some(found == needed)
    }

    /// A barrier wait without a token lasted for the gap before the record at `at`.
    fn pass_silent_wait(&mut self, id: LineId, at: usize) -> Option<usize> {
        let next = self.program.steps[id.index()].next;
        let follows_record = self.walker.previous.is_some() || !self.run.first || at > 0;
        let was_inserted = self.out[self.first..].last().is_some_and(|last| last.inferred);
        if self.program[id].class != Class::BarrierWait || !follows_record || was_inserted {
            return self.pass_to(next);
        }
        let (start, record) = (self.previous_end(), self.records[at]);
        // The wait gets the first cycle of a record that follows at once.
        let taken = Cycles::from(record.time == start && record.duration > 1);
        let cycles = (record.time + taken - start).max(0);
        let wait = Instruction::new(Category::Immed, start.min(record.time), cycles, cycles);
        self.out.push(Instruction { line: Some(id), inferred: true, ..wait });
        (self.walker.previous, self.walker.line) = (Some(id), next);

        let position = self.out.len();
        let used = match self.plain(at, at + 1) {
            0 => self.unusual(at, at + 1)?,
            used => used,
        };
        if let Some(record) = self.out.get_mut(position) {
            (record.time, record.duration) = (record.time + taken, record.duration - taken);
            record.stall = record.stall.min(record.duration);
        }
        Some(used)
    }

    /// The trace times only the second of the two operations.
    fn add_scale_load(&self, record: &mut Instruction, at: usize) {
        let after = self.records.get(at + 1).map_or(self.run.limit(), |next| next.time);
        let has_room = if record.time > self.previous_end() {
            record.time -= SCALE_LOAD_CYCLES;
            record.duration += SCALE_LOAD_CYCLES;
            record.scaled = true;
            record.end() < after
        } else {
            record.end() + SCALE_LOAD_CYCLES <= after
        };
        if has_room {
            record.duration += SCALE_LOAD_CYCLES;
        }
    }
}
