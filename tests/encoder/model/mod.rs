//! A seeded model of a shader engine that runs one dispatch and traces it.
//!
//! Every CU runs the program, in workgroups of four waves, one on each SIMD. Scalar instructions are
//! interpreted, so loops, calls and markers do what the code says; vector instructions only take time.
//! The timing is believable, but it is not that of any real chip.

mod compute_unit;
mod program;
mod random;
mod scalar;
mod step;
mod wave;

pub use program::{Line, Program};
pub use wave::{Instruction, Wave};

use super::{Cycles, Dispatch, Event, Family, Header, Location, Stream};
use compute_unit::ComputeUnit;

/// The counters that gfx9 samples, in the order of `rocprofv3 --att-activity`.
pub const COUNTER_NAMES: [&str; 8] = [
    "SQ_BUSY_CU_CYCLES",
    "SQ_VALU_MFMA_BUSY_CYCLES",
    "SQ_ACTIVE_INST_VALU",
    "SQ_ACTIVE_INST_LDS",
    "SQ_ACTIVE_INST_VMEM",
    "SQ_ACTIVE_INST_FLAT",
    "SQ_ACTIVE_INST_SCA",
    "SQ_ACTIVE_INST_MISC",
];

/// The rate of the realtime clock.
pub const REALTIME_MHZ: u32 = 100;

/// What to run it on, and how.
#[derive(Clone, Debug)]
pub struct Engine {
    pub header: Header,
    pub seed: u64,
    /// The number of CUs or WGPs.
    pub cus: u8,
    /// The waves that each SIMD holds at a time.
    pub slots: u8,
    /// The waves that each slot runs, one after the other.
    pub rounds: u32,
    /// The kernel's arguments, as the words that `s_load` reads.
    pub arguments: Vec<u32>,
    /// The id, load address and size of the code object.
    pub object_id: u64,
    pub load_address: u64,
    pub load_size: u64,
    /// The two resource words of the dispatch.
    pub resources: [u32; 2],
    pub lanes: u32,
    /// When the dispatch is launched: a multiple of 4, and at least 1000.
    pub launch: Cycles,
    /// The realtime count at the launch, which is the same for all engines of a GPU.
    pub launch_realtime: u64,
    pub clock_mhz: u32,
    /// gfx9: the cycles between counter samples, at most 2000; `None` for no counters.
    pub counter_interval: Option<Cycles>,
}

/// A trace and what it means.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub bytes: Vec<u8>,
    /// The waves whose instructions are traced, in order of their ends.
    pub waves: Vec<Wave>,
    /// The stays of all waves in their slots, as the times of their start and end tokens.
    pub stays: Vec<(Location, Cycles, Cycles)>,
    /// What `s_ttracedata` wrote. As with AMD's instrumentation, only CUs 0 and 1 write.
    pub shader_data: Vec<(Cycles, Location, u32)>,
    /// The time, the CU and the counts of each sample, in the order of [`COUNTER_NAMES`].
    pub counters: Vec<(Cycles, u8, [u16; 8])>,
    /// Times and their realtime counts.
    pub realtime: Vec<(Cycles, u64)>,
}

impl Engine {
    /// Two CUs, of which the first is traced, with two waves on each SIMD.
    pub fn new(family: Family, seed: u64) -> Self {
        Self {
            header: Header::new(family),
            seed,
            cus: 2,
            slots: 2,
            rounds: 1,
            arguments: Vec::new(),
            object_id: 1,
            load_address: 0x7f3a_5c20_0000,
            load_size: 0x10_0000,
            resources: [0, 0],
            lanes: if family == Family::Gfx9 { 64 } else { 32 },
            launch: 2400,
            launch_realtime: 0x9_2b41_7000,
            clock_mhz: 2000,
            counter_interval: None,
        }
    }

    /// The launch of `program`, whose first line is its entry.
    pub fn dispatch(&self, program: &Program) -> Dispatch {
        Dispatch {
            entry: self.load_address + program.lines[0].address,
            workgroup: [4 * self.lanes, 1, 1],
            resources: self.resources,
            initiator: 1 | u32::from(self.lanes == 32) << 15,
        }
    }

    pub fn run(&self, program: &Program) -> Run {
        self.run_into(Stream::with_header(self.header), program)
    }

    /// The same, among the tokens that `stream` already has.
    pub fn run_into(&self, mut stream: Stream, program: &Program) -> Run {
        let mut run = Run::default();
        let first_sample = self.launch - 800;
        stream.at(first_sample).realtime_rate(REALTIME_MHZ * 1000);
        if let Some(interval) = self.counter_interval {
            stream.counter_interval(interval as u32);
        }
        stream.at(self.launch - 600).code_object(self.object_id, self.load_address, self.load_size);
        stream.at(self.launch).dispatch(&self.dispatch(program));

        let steps = step::compile(program, self.header.family);
        let mut rng = fastrand::Rng::with_seed(self.seed);
        for cu in 0..self.cus {
            ComputeUnit::new(self, &steps, cu, rng.fork(), &mut stream, &mut run).run();
        }
        run.waves.sort_by_key(|wave| wave.end);

        let end = run.stays.iter().map(|&(_, _, end)| end).max().unwrap_or(self.launch);
        stream.at(end + 200).event(Event::PartialFlush);
        // On gfx9 the profiler reads the clock at both ends; later chips sample it themselves.
        let period = if self.header.family == Family::Gfx9 { usize::MAX } else { 4000 };
        for time in (first_sample..end).step_by(period).chain([end + 1600]) {
            let ticks = ((time - self.launch) * Cycles::from(REALTIME_MHZ)).div_euclid(self.clock_mhz.into());
            let count = self.launch_realtime.saturating_add_signed(ticks);
            let count = if self.header.family == Family::Gfx11 { count % (1 << 36) } else { count };
            stream.at(time).realtime(count);
            run.realtime.push((time, count));
        }
        Run { bytes: stream.finish(), ..run }
    }
}
