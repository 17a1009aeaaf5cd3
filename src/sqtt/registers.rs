//! Follows register writes: what the next dispatch will be, and what the profiler announces.

use std::collections::BTreeMap;

use super::bits::{bit, bits};
use super::{Cycles, Dispatch, Event, EventKind, Family, Launch, Pc, Queue, Record, Settings};
use crate::Chip;

/// The register through which the profiler sends its announcements.
pub(super) const USERDATA_2: u64 = 0xc342;
/// The register into which the profiler copies the realtime clock on gfx9.
pub(super) const USERDATA_3: u64 = 0xc343;

const PROTOCOL_ON: u32 = 0x434f_5200;
const FIRST_ANNOUNCEMENT: u32 = 0x204;
const FIRST_REALTIME_PACKET: u32 = 5;
/// Far more than a process loads. It bounds the time that resolving an address can take.
const MOST_CODE_OBJECTS: usize = 1 << 14;

#[derive(Clone, Copy, Default)]
struct Pipe {
    workgroup_size: [u32; 3],
    /// The program's address divided by 256.
    program: u64,
    resources: [u64; 2],
    /// `program` as a PC, until it or the loaded code changes.
    entry: Option<Pc>,
    dispatch: Option<u32>,
    announced: Loaded,
}

#[derive(Clone, Copy, Default)]
struct Loaded {
    id: u64,
    address: u64,
    size: u64,
}

/// Code objects by load address and id, with their sizes.
#[derive(Default)]
struct AddressMap(BTreeMap<(u64, u64), u64>);

impl AddressMap {
    fn insert(&mut self, object: Loaded) {
        if self.0.len() < MOST_CODE_OBJECTS {
            self.0.insert((object.address, object.id), object.size);
        }
    }

    /// rocprofv2 announces sizes that overlap, so the highest load address wins.
    fn resolve(&self, address: u64) -> Pc {
        const MOST_OVERLAPS: usize = 64;
        let mut below = self.0.range(..=(address, u64::MAX)).rev().take(MOST_OVERLAPS);
        match below.find(|&(&(start, _), &size)| address - start < size) {
            Some((&(start, object), _)) => Pc { object, address: address - start },
            None => Pc { object: 0, address },
        }
    }
}

pub(super) struct Registers {
    family: Family,
    chip: Option<Chip>,
    lds_unit: Option<u32>,
    pipes: [Pipe; 8],
    dispatches: u32,
    /// `None` until the first write to a userdata register.
    protocol_on: Option<bool>,
    /// The type of the announcement whose payload is the next word.
    awaited: Option<u64>,
    addresses: BTreeMap<u64, u64>,
    loaded: AddressMap,
    /// Everything that was loaded before the trace began, unloaded since or not.
    preloaded: AddressMap,
    pub settings: Settings,
}

impl Registers {
    pub fn new(family: Family, chip: Option<Chip>, lds_unit: Option<u32>) -> Self {
        Self {
            family,
            chip,
            lds_unit,
            pipes: Default::default(),
            dispatches: 0,
            protocol_on: None,
            awaited: None,
            addresses: BTreeMap::new(),
            loaded: AddressMap::default(),
            preloaded: AddressMap::default(),
            settings: Settings::default(),
        }
    }

    fn pipe(&mut self, queue: Queue) -> &mut Pipe {
        &mut self.pipes[usize::from((queue.engine & 1) << 2 | queue.pipe & 3)]
    }

    pub fn dispatches(&self) -> u32 {
        self.dispatches
    }

    pub fn preloaded(&self) -> usize {
        self.preloaded.0.len()
    }

    pub fn resolve(&self, address: u64) -> Pc {
        self.loaded.resolve(address)
    }

    /// Announcements take time, and a wave may start before that of its code object.
    pub fn resolve_again(&self, pc: &mut Pc) {
        if pc.object == 0 && pc.address != 0 {
            *pc = self.preloaded.resolve(pc.address);
        }
    }

    /// What a wave that starts on `queue` now would run.
    #[inline]
    pub fn launch(&mut self, queue: Queue) -> Launch {
        let Pipe { entry, program, dispatch, .. } = *self.pipe(queue);
        let entry = entry.unwrap_or_else(|| self.resolve(bits(0, 47).of(program << 8)));
        self.pipe(queue).entry = Some(entry);
        Launch { entry, dispatch, queue, workgroup: None, cluster: 0 }
    }

    pub fn write_compute(&mut self, queue: Queue, register: u64, value: u32) {
        let pipe = self.pipe(queue);
        match register {
            0x07..=0x09 => pipe.workgroup_size[register as usize - 7] = value,
            0x0c | 0x0d => {
                set_half(&mut pipe.program, register == 0x0d, value);
                pipe.entry = None;
            }
            0x12 | 0x13 => pipe.resources[register as usize - 0x12] = value.into(),
            _ => {}
        }
    }

    /// `initiator` is the value whose write launches the kernel.
    pub fn dispatch(&mut self, time: Cycles, queue: Queue, initiator: u64) -> Record {
        let index = self.dispatches;
        self.dispatches = index.saturating_add(1);
        self.pipe(queue).dispatch = Some(index);
        let Pipe { workgroup_size, resources: [first, second], .. } = *self.pipe(queue);
        let gfx9 = self.family == Family::Gfx9;
        let wave32 = self.family == Family::Mi400 || !gfx9 && bit(15).is_set(initiator);
        let vgpr_unit = match self.family {
            Family::Mi400 => 16,
            Family::Gfx9 if self.chip.is_none_or(|chip| chip >= Chip::GFX90A) => 8,
            _ if wave32 => 8,
            _ => 4,
        };
        let lds_units = bits(15, 23).of(second) as u32;
        Record::Dispatch(Box::new(Dispatch {
            index,
            time,
            queue,
            entry: self.launch(queue).entry,
            workgroup_size,
            wave_size: if wave32 { 32 } else { 64 },
            vgprs: (bits(0, 5).of(first) as u32 + 1) * vgpr_unit,
            sgprs: if gfx9 { (bits(7, 9).of(first) as u32 + 1) * 16 } else { 128 },
            user_sgprs: bits(1, 5).of(second) as u32,
            lds_bytes: if lds_units == 0 { Some(0) } else { self.lds_unit.map(|unit| unit * lds_units) },
            invalidates_scalar_cache: bit(10).is_set(initiator),
            invalidates_vector_cache: bit(11).is_set(initiator),
            restores_context: bit(14).is_set(initiator),
            uses_scratch: bit(0).is_set(second),
        }))
    }

    /// Whether a word written to a userdata register is the profiler's: other tools use them too.
    pub fn is_protocol(&mut self, register: u64, word: u32) -> bool {
        // rocprofv3 may send the word that switches the protocol on to only one engine of each die.
        let opens = matches!(
            (register, word),
            (USERDATA_2, FIRST_ANNOUNCEMENT) | (USERDATA_3, FIRST_REALTIME_PACKET)
        );
        let on = *self.protocol_on.get_or_insert(opens);
        if (register, word) == (USERDATA_2, PROTOCOL_ON) {
            self.protocol_on = Some(true);
        }
        on
    }

    /// Takes a word of userdata 2. It gives an event if it completes a load or an unload.
    pub fn announce(&mut self, time: Cycles, queue: Queue, word: u32) -> Option<Record> {
        const CODE_OBJECT: u64 = 4;
        const SETTING: u64 = 6;
        if !self.is_protocol(USERDATA_2, word) {
            return None;
        }
        let Some(kind) = self.awaited.take() else {
            let word = u64::from(word);
            let data = bits(12, 31).of(word);
            match (bits(0, 7).of(word), bits(8, 11).of(word)) {
                (CODE_OBJECT, kind) if data == 0 && kind != 7 => self.awaited = Some(kind),
                (SETTING, 0) if data != 0 => self.settings.realtime_hz = Some(data * 1000),
                (SETTING, 1) if data != 0 => self.settings.counter_interval = Some(data as Cycles),
                _ => {}
            }
            return None;
        };
        let announced = &mut self.pipe(queue).announced;
        match kind {
            0 => {
                let event = Event::new(self.commit(queue, word.into())?, time);
                return Some(Record::Event(Event { queue: Some(queue), ..event }));
            }
            1 | 4 => set_half(&mut announced.size, kind == 4, word),
            2 | 3 => set_half(&mut announced.address, kind == 3, word),
            5 | 6 => set_half(&mut announced.id, kind == 6, word),
            _ => {}
        }
        None
    }

    fn commit(&mut self, queue: Queue, word: u64) -> Option<EventKind> {
        let (unload, before_trace, id) = (bit(0).is_set(word), bit(1).is_set(word), word >> 2);
        let mut object = self.pipe(queue).announced;
        if id != 0 {
            object.id = id;
        }
        self.pipes.iter_mut().for_each(|pipe| pipe.entry = None);
        if unload {
            let address = self.addresses.remove(&object.id)?;
            self.loaded.0.remove(&(address, object.id));
            return Some(EventKind::CodeObjectUnload(object.id));
        }
        if self.addresses.contains_key(&object.id) || self.addresses.len() == MOST_CODE_OBJECTS {
            return None;
        }
        self.addresses.insert(object.id, object.address);
        self.loaded.insert(object);
        if before_trace {
            self.preloaded.insert(object);
        }
        Some(EventKind::CodeObjectLoad(object.id))
    }
}

fn set_half(whole: &mut u64, high: bool, half: u32) {
    let shift = if high { 32 } else { 0 };
    *whole = *whole & !(0xffff_ffff << shift) | u64::from(half) << shift;
}
