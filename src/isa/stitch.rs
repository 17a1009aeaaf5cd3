//! Gives each instruction its line, by walking the program beside a wave's records.
//!
//! The walk never guesses. Where a record does not fit, names stop until the next anchor.

use std::collections::VecDeque;

use super::{Class, Line, Program, Step};
use crate::sqtt::{Batch, Category, Cycles, EventKind, Instruction, LineId, Location, Pc, Record, Run, Then};

/// How many lines after a wait that may be silent are counted to decide whether it was.
const MOST_COUNTED: usize = 64;
const COPIED_AT_ONCE: usize = 32;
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
            // A wave may have begun before there was any code.
            if run.first || !walker.is_live {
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
    /// Some of its records have been used.
    has_begun: bool,
    /// The line of its next record.
    line: Option<LineId>,
    /// The line of its last record, if that had one.
    previous: Option<LineId>,
    /// The end of its last record, or its begin.
    previous_end: Cycles,
    /// It has given the first of a gfx9 barrier's two records.
    arrived: bool,
    /// A wait has just been inserted, and takes this many cycles from the start of the next record.
    inserted: Option<Cycles>,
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
        // An inserted wait or a scale load may start as soon as the last record has ended.
        let reaches_back =
            |line| matches!(program[line].class, Class::ScaledMatrix) || may_be_silent(program[line].class);
        self.open_from = self.line.is_some_and(reaches_back).then(|| self.previous_end.min(*next));
        *next = self.open_from.unwrap_or(*next);
    }
}

/// Names records from `next` on for as long as they simply fit, and gives their number.
#[inline]
fn name_plainly(records: &mut [Instruction], steps: &[Step], next: &mut Option<LineId>) -> usize {
    let mut line = *next;
    let misfit = records.iter_mut().position(|record| {
        let Some(step) = line.map(|id| &steps[id.index()]).filter(|step| step.fits(record.category)) else {
            return true;
        };
        record.line = line;
        line = if record.category == Category::Jump { taken(step) } else { step.next };
        false
    });
    *next = line;
    misfit.unwrap_or(records.len())
}

/// Keeping this out of line makes the choice a branch, past which the processor can run ahead.
#[cold]
#[inline(never)]
fn taken(step: &Step) -> Option<LineId> {
    step.target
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
            let (inserted, position) = (self.walker.inserted, self.out.len());
            let used = match if self.walker.arrived { 0 } else { self.plain(at, stop) } {
                0 => self.unusual(at, stop),
                used => Some(used),
            };
            let Some(used) = used else { break };
            at += used;
            if let (Some(taken), Some(record)) = (inserted, self.out.get_mut(position)) {
                (record.time, record.duration) = (record.time + taken, record.duration - taken);
                record.stall = record.stall.min(record.duration);
                self.walker.inserted = None;
            }
        }
        self.walker.previous_end = self.previous_end();
        self.walker.has_begun |= at > 0;
        at
    }

    fn previous_end(&self) -> Cycles {
        self.out[self.first..].last().map_or(self.walker.previous_end, Instruction::end)
    }

    /// Goes on for as long as records simply fit, and gives their number.
    fn plain(&mut self, from: usize, stop: usize) -> usize {
        let (steps, before) = (&self.program.steps[..], self.out.len());
        let mut line = self.walker.line;
        // Copying a few at a time and naming them in place is faster than copying one by one.
        for records in self.records[from..stop].chunks(COPIED_AT_ONCE) {
            let first = self.out.len();
            self.out.extend_from_slice(records);
            let named = name_plainly(&mut self.out[first..], steps, &mut line);
            self.out.truncate(first + named);
            if named < records.len() {
                break;
            }
        }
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
                    self.pass_silent_wait(id, at);
                    return Some(0);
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
        let ahead = &self.records[at..];
        let found = ahead.iter().take(MOST_COUNTED).take_while(|it| it.category == Category::Immed).count();
        if found == ahead.len() && found < MOST_COUNTED && self.run.end().is_none() {
            return None;
        }
        let ends_with = ahead.get(found).map(|record| record.category);
        let gives_immed = |line: &&Line| match line.class {
            Class::Plain(Category::Immed) => !line.is_message(),
            Class::Either(Category::Immed, other) => ends_with != Some(other),
            _ => false,
        };
        let after = |line: &LineId| self.program.steps[line.index()].next;
        let lines =
            std::iter::successors(after(&id), after).take(MOST_COUNTED - 1).map(|id| &self.program[id]);
        Some(found > lines.filter(|line| !may_be_silent(line.class)).take_while(gives_immed).count())
    }

    /// A barrier wait without a token lasted for the gap before the record at `at`.
    fn pass_silent_wait(&mut self, id: LineId, at: usize) {
        self.walker.line = self.program.steps[id.index()].next;
        let is_first = !self.walker.has_begun && at == 0;
        if self.program[id].class != Class::BarrierWait || is_first || self.walker.inserted.is_some() {
            return;
        }
        let (start, record) = (self.previous_end(), self.records[at]);
        // The wait gets the first cycle of a record that follows at once.
        let taken = Cycles::from(record.time == start && record.duration > 1);
        let cycles = (record.time + taken - start).max(0);
        let wait = Instruction::new(Category::Immed, start.min(record.time), cycles, cycles);
        self.out.push(Instruction { line: Some(id), inferred: true, ..wait });
        (self.walker.previous, self.walker.inserted) = (Some(id), Some(taken));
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
