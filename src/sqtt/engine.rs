//! What the decoders of all families keep about the engine as a whole.

use super::registers::Registers;
use super::{
    Anchor, Batch, Change, Cycles, Damage, Event, EventKind, Launch, Location, Occupancy, Pc, Record, Wave,
};

/// Eight hours at 2.4 GHz. A token that takes the clock further is damage, so sums cannot overflow.
pub(super) const LATEST_TIME: Cycles = 1 << 46;

/// What is remembered of a wave on any CU until its end.
#[derive(Clone, Copy, Default)]
pub(super) struct Resident {
    pub entry: Pc,
    pub dispatch: Option<u32>,
}

impl From<Launch> for Resident {
    fn from(Launch { entry, dispatch, .. }: Launch) -> Self {
        Self { entry, dispatch }
    }
}

impl From<Resident> for Launch {
    fn from(Resident { entry, dispatch }: Resident) -> Self {
        Self { entry, dispatch, ..Self::default() }
    }
}

pub(super) struct Engine {
    pub registers: Registers,
    /// The batch that is being filled.
    pub batch: Batch,
    /// By [`Location::index`]. It grows on demand, since most traces use a small part.
    residents: Vec<Option<Resident>>,
    traced_waves: u64,
    pub traces_instructions: bool,
    pub keeps_states: bool,
    /// Some tokens were lost, so starts and ends may be unpaired.
    pub lossy: bool,
    /// How many wave ends followed a start, and how many did not.
    paired_ends: usize,
    lone_ends: usize,
    began_with_noise: bool,
}

impl Engine {
    pub fn new(registers: Registers, options: &super::Options) -> Self {
        Self {
            registers,
            batch: Batch::default(),
            residents: Vec::new(),
            traced_waves: 0,
            traces_instructions: options.instructions,
            keeps_states: options.states,
            lossy: false,
            paired_ends: 0,
            lone_ends: 0,
            began_with_noise: false,
        }
    }

    #[inline]
    pub fn resident(&mut self, location: Location) -> &mut Option<Resident> {
        if self.residents.len() <= location.index() {
            self.residents.resize(location.index() + 1, None);
        }
        &mut self.residents[location.index()]
    }

    pub fn has_residents(&self) -> bool {
        self.residents.iter().any(Option::is_some)
    }

    /// Frees a slot, and gives the wave that was known to be in it.
    #[inline]
    pub fn vacate(&mut self, location: Location) -> Option<Resident> {
        let resident = self.resident(location).take();
        *if resident.is_some() { &mut self.paired_ends } else { &mut self.lone_ends } += 1;
        resident
    }

    #[inline]
    pub fn occupancy(&mut self, time: Cycles, change: Change, location: Location, launch: Launch) {
        self.batch.records.push(Record::Occupancy(Occupancy { time, change, location, launch }));
    }

    /// The PC at which a traced wave has arrived. With no waves to hold it, the batch does.
    pub fn jump_target(&mut self, address: u64) -> Pc {
        let pc = self.registers.resolve(address);
        if !self.traces_instructions {
            self.batch.anchors.push(Anchor { position: 0, pc: Some(pc) });
        }
        pc
    }

    pub fn event(&mut self, kind: EventKind, time: Cycles) {
        self.batch.records.push(Record::Event(Event::new(kind, time)));
    }

    /// Reports that the bytes from `offset` to `end` were passed over.
    pub fn damage(&mut self, time: Cycles, offset: usize, end: usize, noise: bool) {
        self.began_with_noise |= noise && self.paired_ends == 0;
        match self.batch.records.last_mut() {
            Some(Record::Damage(last)) if last.offset + last.bytes >= offset => {
                last.bytes = end - last.offset
            }
            _ => self.batch.records.push(Record::Damage(Damage { time, offset, bytes: end - offset })),
        }
    }

    /// Whether the header was followed by something other than a trace.
    pub fn is_foreign(&self) -> bool {
        // Small numbers make no impossible token, but end the same wave again and again.
        let ends_from_nowhere = self.lone_ends > Location::CUS * Location::SLOTS + self.paired_ends;
        (self.began_with_noise || ends_from_nowhere) && self.registers.dispatches() == 0
    }

    /// The next traced wave. With no launch, it is one whose start was missed.
    pub fn new_wave(&mut self, location: Location, begin: Cycles, launch: Option<Launch>) -> Wave {
        self.traced_waves += 1;
        Wave {
            id: self.traced_waves - 1,
            location,
            begin,
            start_missed: launch.is_none(),
            launch: launch.unwrap_or_default(),
            context_switches: 0,
            clipped: false,
        }
    }

    /// Gives the batch's raw addresses a second try.
    pub fn resolve_again(&mut self) {
        if self.registers.preloaded() == 0 {
            return;
        }
        let Batch { records, runs, anchors, .. } = &mut self.batch;
        let entries = records.iter_mut().filter_map(|record| match record {
            Record::Occupancy(occupancy) => Some(&mut occupancy.launch.entry),
            _ => None,
        });
        entries
            .chain(runs.iter_mut().map(|run| &mut run.wave.launch.entry))
            .chain(anchors.iter_mut().filter_map(|anchor| anchor.pc.as_mut()))
            .for_each(|pc| self.registers.resolve_again(pc));
    }
}
