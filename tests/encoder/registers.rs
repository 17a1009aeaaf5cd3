//! What the command processor and the profiler write: dispatches, code objects and clock readings.

use super::{Family, Stream, gfx9, rdna};

/// The register through which the profiler describes the run.
const PROTOCOL_REGISTER: u16 = 0xc342;
/// The register through which it passes on gfx9's realtime clock.
const REALTIME_REGISTER: u16 = 0xc343;
const PROTOCOL_ON: u32 = 0x434f_5200;

/// Where work comes from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Queue {
    pub engine: u8,
    pub pipe: u8,
}

/// The registers of a kernel launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dispatch {
    /// The GPU address of the first instruction, a multiple of 256.
    pub entry: u64,
    pub workgroup: [u32; 3],
    /// The two resource words, which give the register counts and the LDS size.
    pub resources: [u32; 2],
    /// Bit 0 launches; from gfx10 on, bit 15 asks for waves of 32 lanes.
    pub initiator: u32,
}

impl Dispatch {
    /// A launch with 64 threads to a workgroup and the least of every resource.
    pub fn new(entry: u64) -> Self {
        Self { entry, workgroup: [64, 1, 1], resources: [0, 0], initiator: 1 }
    }
}

impl Stream {
    /// Writes one of the registers that describe a dispatch.
    pub fn compute_register(&mut self, register: u16, value: u32) -> &mut Self {
        let queue = self.queue;
        self.push_either(
            || gfx9::compute_write(queue, register, value),
            |_| rdna::register_write(queue, true, register, value),
        )
    }

    /// Writes any other register.
    pub fn register(&mut self, register: u16, value: u32) -> &mut Self {
        let queue = self.queue;
        self.push_either(
            || gfx9::user_data_write(queue, register, value),
            |_| rdna::register_write(queue, false, register, value),
        )
    }

    /// Sets up a dispatch and launches it.
    pub fn dispatch(&mut self, dispatch: &Dispatch) -> &mut Self {
        assert!(dispatch.entry.is_multiple_of(256), "a kernel starts at a multiple of 256");
        let [x, y, z] = dispatch.workgroup;
        let [low, high] = halves(dispatch.entry / 256);
        let [first, second] = dispatch.resources;
        for (register, value) in
            [(7, x), (8, y), (9, z), (0xc, low), (0xd, high), (0x12, first), (0x13, second)]
        {
            self.compute_register(register, value);
        }
        let queue = self.queue;
        self.push_either(
            || gfx9::compute_write(queue, 0, dispatch.initiator),
            |_| rdna::compute_initiator(queue, dispatch.initiator),
        )
    }

    /// Sends words of the profiler's protocol, switching it on first if need be.
    pub fn user_data(&mut self, words: &[u32]) -> &mut Self {
        if self.protocol_start.is_none_or(|start| self.now < start) {
            self.protocol_start = Some(self.now);
            self.register(PROTOCOL_REGISTER, PROTOCOL_ON);
        }
        words.iter().fold(self, |stream, &word| stream.register(PROTOCOL_REGISTER, word))
    }

    /// Announces a code object that was loaded before the trace began.
    pub fn code_object(&mut self, id: u64, address: u64, size: u64) -> &mut Self {
        self.code_range(address, size).commit(id, 0b10)
    }

    /// Announces a code object that is being loaded now.
    pub fn load_code_object(&mut self, id: u64, address: u64, size: u64) -> &mut Self {
        self.code_range(address, size).commit(id, 0b00)
    }

    pub fn unload_code_object(&mut self, id: u64) -> &mut Self {
        self.commit(id, 0b01)
    }

    pub fn realtime_rate(&mut self, kilohertz: u32) -> &mut Self {
        self.user_data(&[kilohertz << 12 | 0x006])
    }

    /// Announces the cycles between two counter samples.
    pub fn counter_interval(&mut self, cycles: u32) -> &mut Self {
        self.user_data(&[cycles << 12 | 0x106])
    }

    /// A reading of the constant-rate clock.
    pub fn realtime(&mut self, count: u64) -> &mut Self {
        let [low, high] = halves(count);
        match self.family() {
            Family::Gfx9 => self.realtime_packet(&[5, low, high, low]),
            family => self.push(rdna::realtime(family, count)),
        }
    }

    /// gfx9: a later reading of the low half alone.
    pub fn realtime_low(&mut self, low: u32) -> &mut Self {
        self.realtime_packet(&[7, low])
    }

    fn realtime_packet(&mut self, words: &[u32]) -> &mut Self {
        words.iter().fold(self.user_data(&[]), |stream, &word| stream.register(REALTIME_REGISTER, word))
    }

    fn code_range(&mut self, address: u64, size: u64) -> &mut Self {
        let ([address_low, address_high], [size_low, size_high]) = (halves(address), halves(size));
        self.user_data(&[0x204, address_low, 0x304, address_high, 0x104, size_low, 0x404, size_high])
    }

    fn commit(&mut self, id: u64, flags: u32) -> &mut Self {
        match halves(id) {
            [low @ 1..0x4000_0000, 0] => self.user_data(&[0x004, low << 2 | flags]),
            [low, high] => self.user_data(&[0x504, low, 0x604, high, 0x004, flags]),
        }
    }
}

fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}
