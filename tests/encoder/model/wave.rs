//! What a wave did, in the terms in which its trace tells it.

use crate::encoder::{Category, Cycles, Family, Location};

/// One instruction of a wave.
///
/// The times are those of the tokens. They lack what only the code can tell: the first half of a
/// `v_mfma_scale` and the second cycle of a `v_mov_b64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub category: Category,
    /// When the wave first tried to issue it.
    pub time: Cycles,
    pub stall: Cycles,
    /// Includes the stall.
    pub duration: Cycles,
    /// Its ELF address. On gfx9 an `s_barrier` gives two instructions with one address.
    pub address: u64,
}

impl Instruction {
    pub fn end(&self) -> Cycles {
        self.time + self.duration
    }
}

/// One wave, from start to end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Wave {
    pub location: Location,
    pub begin: Cycles,
    pub end: Cycles,
    pub instructions: Vec<Instruction>,
    /// For the start and each indirect jump, the position and ELF address of the next instruction.
    pub anchors: Vec<(usize, u64)>,
    /// For each `s_barrier_wait` that left no token, the position of the next instruction and its own address.
    pub unreported_waits: Vec<(usize, u64)>,
}

/// Builds a [`Wave`] as it runs.
pub(super) struct Log {
    pub wave: Wave,
    family: Family,
    /// gfx10 and gfx11: the last instruction is a barrier, which lasts until the wave's next token.
    in_barrier: bool,
}

impl Log {
    pub fn new(family: Family, location: Location, begin: Cycles, entry: u64) -> Self {
        Self {
            wave: Wave { location, begin, anchors: vec![(0, entry)], ..Wave::default() },
            family,
            in_barrier: false,
        }
    }

    pub fn stall_begins(&mut self, now: Cycles) {
        self.leave_barrier(now - 1);
    }

    /// An instruction that was ready at `time` issues at `now`.
    pub fn issue(&mut self, address: u64, category: Category, time: Cycles, now: Cycles, cycles: Cycles) {
        self.leave_barrier(now);
        let stall = now - time;
        self.wave.instructions.push(Instruction { category, time, stall, duration: stall + cycles, address });
    }

    /// A wait has its last turn at `now`. It counts from the end of the instruction before.
    pub fn wait_ends(&mut self, address: u64, now: Cycles) {
        self.leave_barrier(now);
        let time = self.last_end().unwrap_or(now).min(now);
        let (stall, duration) = match self.family {
            Family::Gfx9 => (now + 4 - time, now + 4 - time),
            _ => (now - time, now + 1 - time),
        };
        self.wave.instructions.push(Instruction {
            category: Category::Immed,
            time,
            stall,
            duration,
            address,
        });
    }

    pub fn barrier_token(&mut self, address: u64, now: Cycles) {
        self.wait_ends(address, now);
        self.in_barrier = self.family < Family::Gfx12;
    }

    /// The end token comes at `now`, after the `s_endpgm` at `address`.
    pub fn finish(mut self, address: u64, now: Cycles) -> Wave {
        self.wave.end = if self.family == Family::Gfx9 { now + 4 } else { now };
        // From gfx10 on, s_endpgm has no token and takes the rest of the wave's time.
        if let Some(time) = self.last_end().filter(|_| self.family != Family::Gfx9) {
            let rest =
                Instruction { category: Category::Message, time, stall: 0, duration: now - time, address };
            self.wave.instructions.push(rest);
        }
        self.wave
    }

    fn last_end(&self) -> Option<Cycles> {
        self.wave.instructions.last().map(Instruction::end)
    }

    fn leave_barrier(&mut self, now: Cycles) {
        if let (true, Some(barrier)) =
            (std::mem::take(&mut self.in_barrier), self.wave.instructions.last_mut())
        {
            barrier.category = Category::Message;
            barrier.duration = now - barrier.time;
        }
    }
}
