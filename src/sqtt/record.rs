//! What a stream decodes to. The records are the same for every family.

/// A time or a duration in shader clock cycles. Times count from the start of their own stream.
pub type Cycles = i64;

/// The kind of an instruction, as the hardware reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u8)]
pub enum Category {
    /// Scalar memory.
    Smem,
    /// Scalar ALU.
    Salu,
    /// Vector memory.
    Vmem,
    /// Flat addressing; on gfx9 also global and scratch accesses.
    Flat,
    /// Local data share.
    Lds,
    /// Vector ALU, matrix instructions included.
    Valu,
    /// A branch that was taken.
    Jump,
    /// A branch that was not taken.
    Next,
    /// Done inside the sequencer: waits, no-ops and the like.
    Immed,
    /// A trap or a context switch.
    Context,
    /// Messages, barriers and the end of the program.
    Message,
    /// Ray tracing.
    Bvh,
    /// Issued, but the trace never said what it was (gfx9).
    Unfinished,
}

impl Category {
    /// Every category, in the order of their numbers.
    pub const ALL: [Self; 13] = {
        use Category::*;
        [Smem, Salu, Vmem, Flat, Lds, Valu, Jump, Next, Immed, Context, Message, Bvh, Unfinished]
    };

    /// The name that AMD's tools use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Smem => "SMEM",
            Self::Salu => "SALU",
            Self::Vmem => "VMEM",
            Self::Flat => "FLAT",
            Self::Lds => "LDS",
            Self::Valu => "VALU",
            Self::Jump => "JUMP",
            Self::Next => "NEXT",
            Self::Immed => "IMMED",
            Self::Context => "CONTEXT",
            Self::Message => "MESSAGE",
            Self::Bvh => "BVH",
            Self::Unfinished => "UNFINISHED",
        }
    }
}

/// A place in a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Pc {
    /// The id of a code object, or 0 if the trace announced none at this address.
    pub object: u64,
    /// An ELF address in that object, or a raw GPU address if `object` is 0.
    pub address: u64,
}

/// The number of a line of a [`Program`](crate::isa::Program).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LineId(std::num::NonZeroU32);

impl LineId {
    pub(crate) fn new(index: usize) -> Self {
        Self(std::num::NonZeroU32::MIN.saturating_add(index as u32))
    }

    /// Its position among the program's lines.
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// One executed instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// When the wave first tried to issue it.
    pub time: Cycles,
    /// How long it was held up before it issued.
    pub stall: Cycles,
    /// How long until the wave could go on. This includes the stall.
    pub duration: Cycles,
    /// Its line of the program, once it has been matched to one.
    pub line: Option<LineId>,
    /// Its kind.
    pub category: Category,
    /// The trace itself shows that it is a matrix instruction. gfx11 traces never do.
    pub matrix: bool,
    /// It starts with a scale load, which comes before the operation itself.
    pub scaled: bool,
    /// It left no token: its times are those of the gap between its neighbours.
    pub inferred: bool,
}

impl Instruction {
    pub(crate) fn new(category: Category, time: Cycles, stall: Cycles, duration: Cycles) -> Self {
        Self { time, stall, duration, line: None, category, matrix: false, scaled: false, inferred: false }
    }

    /// When it left the wave for its unit.
    pub fn issue(&self) -> Cycles {
        self.time + self.stall
    }

    /// When the wave could go on.
    pub fn end(&self) -> Cycles {
        self.time + self.duration
    }
}

/// A wave slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    /// The CU on gfx9; otherwise the WGP, plus 128 in the second shader array.
    pub cu: u8,
    /// 0 to 3.
    pub simd: u8,
    /// 0 to 31.
    pub slot: u8,
}

impl Location {
    /// How many different values [`Self::cu_index`] has.
    pub(crate) const CUS: usize = 32;
    /// The slots of a CU.
    pub(crate) const SLOTS: usize = 4 * 32;

    /// The CU's number without the gap between the shader arrays.
    pub(crate) fn cu_index(self) -> usize {
        usize::from(self.cu >> 7 << 4 | self.cu & 15)
    }

    /// The slot's number within its CU.
    pub(crate) fn slot_index(self) -> usize {
        usize::from((self.simd & 3) << 5 | self.slot & 31)
    }

    /// The reverse of [`Self::index`].
    pub(crate) fn of_index(index: usize) -> Self {
        let cu = (index / Self::SLOTS) as u8;
        Self { cu: cu >> 4 << 7 | cu & 15, simd: (index >> 5 & 3) as u8, slot: (index & 31) as u8 }
    }

    /// The slot's number within its engine.
    pub(crate) fn index(self) -> usize {
        self.cu_index() * Self::SLOTS + self.slot_index()
    }
}

/// The part of the command processor that launched something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Queue {
    /// The micro engine.
    pub engine: u8,
    /// Its pipe.
    pub pipe: u8,
}

/// Where a wave came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// Its first PC; zero if the trace does not say.
    pub entry: Pc,
    /// The [`Dispatch::index`] of the latest dispatch on its queue.
    pub dispatch: Option<u32>,
    /// The queue.
    pub queue: Queue,
    /// The slot that its workgroup has on the CU.
    pub workgroup: Option<u8>,
    /// Its cluster of workgroups (MI400), or 0.
    pub cluster: u8,
}

/// A wave whose instructions were traced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wave {
    /// Counts a stream's traced waves from 0, in the order of their starts.
    pub id: u64,
    /// Where it ran.
    pub location: Location,
    /// When it started or, if `start_missed`, when it was first seen.
    pub begin: Cycles,
    /// The trace lacks its start.
    pub start_missed: bool,
    /// Where it came from.
    pub launch: Launch,
    /// How often it has been saved (and, from gfx10 on, restored) so far.
    pub context_switches: u32,
    /// A selection in time has cut off its start or, in its last run, its end.
    pub clipped: bool,
}

/// What a wave is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It has ended.
    Empty,
    /// It has not issued anything yet.
    Idle,
    /// It is issuing, or between instructions for no reported reason.
    Exec,
    /// It is in a wait or at a barrier.
    Wait,
    /// It is ready to issue, but held up.
    Stall,
}

/// A stretch of a wave's life. A wave's spans lie end to end from its begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// What it was doing.
    pub state: State,
    /// For how long.
    pub cycles: Cycles,
}

/// The PC of one instruction. Only a wave's entry and the targets of indirect jumps are traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Anchor {
    /// The instruction's position among those delivered with it.
    pub position: usize,
    /// `None` if the wave jumped, but the trace does not say where.
    pub pc: Option<Pc>,
}

/// Anything in a stream but the instructions of traced waves.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Record {
    /// A wave of any CU started or ended.
    Occupancy(Occupancy),
    /// A kernel was launched.
    Dispatch(Box<Dispatch>),
    /// Something happened to the engine or the trace.
    Event(Event),
    /// A reading of the constant-rate clock.
    Realtime(RealtimeSample),
    /// A wave wrote a value with `s_ttracedata`.
    ShaderData(ShaderData),
    /// A CU reported its hardware counters.
    Counters(CounterSample),
    /// The SIMD that shares its memory paths with the traced one used them.
    OtherSimd(OtherSimd),
    /// Some bytes could not be decoded.
    Damage(Damage),
}

/// A wave took or left a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occupancy {
    /// When.
    pub time: Cycles,
    /// Which of the two.
    pub change: Change,
    /// Where.
    pub location: Location,
    /// An end has only the entry and the dispatch.
    pub launch: Launch,
}

/// How a slot's occupancy changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// A wave started.
    Start,
    /// The trace lacks the start of the wave whose end comes next. The time is 0.
    MissedStart,
    /// A wave ended.
    End,
    /// A wave left its slot for a context switch.
    Save,
    /// A wave came back from a context switch.
    Restore,
}

impl Change {
    /// Whether the slot is occupied afterwards.
    pub fn occupies(self) -> bool {
        !matches!(self, Self::End | Self::Save)
    }
}

/// A kernel launch. Sizes are what was allocated, and so rounded up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dispatch {
    /// Counts a stream's dispatches from 0.
    pub index: u32,
    /// When.
    pub time: Cycles,
    /// From where.
    pub queue: Queue,
    /// The kernel's first PC.
    pub entry: Pc,
    /// Threads in x, y and z.
    pub workgroup_size: [u32; 3],
    /// Threads in a wave: 32 or 64.
    pub wave_size: u32,
    /// Vector registers, accumulation registers included.
    pub vgprs: u32,
    /// Scalar registers.
    pub sgprs: u32,
    /// Scalar registers that the launch fills.
    pub user_sgprs: u32,
    /// `None` if it depends on the chip and that is not known.
    pub lds_bytes: Option<u32>,
    /// The launch invalidated the scalar cache.
    pub invalidates_scalar_cache: bool,
    /// The launch invalidated the vector cache.
    pub invalidates_vector_cache: bool,
    /// The launch restores saved waves.
    pub restores_context: bool,
    /// The kernel uses scratch memory.
    pub uses_scratch: bool,
}

/// Something that happened to the engine or the trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// When.
    pub time: Cycles,
    /// What.
    pub kind: EventKind,
    /// The queue, if it belongs to one.
    pub queue: Option<Queue>,
    /// It was seen at the bottom of the pipe.
    pub bottom_of_pipe: bool,
}

impl Event {
    pub(crate) fn new(kind: EventKind, time: Cycles) -> Self {
        Self { time, kind, queue: None, bottom_of_pipe: false }
    }
}

/// The kinds of [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// A queue waits for its waves to end.
    PartialFlush,
    /// The command processor took a timestamp at the bottom of the pipe.
    Timestamp,
    /// The waves were asked to save their context.
    ContextSave,
    /// Caches were flushed.
    CacheFlush,
    /// The hardware dropped an unknown number of tokens.
    PacketLoss,
    /// The code object with this id was loaded.
    CodeObjectLoad(u64),
    /// The code object with this id was unloaded.
    CodeObjectUnload(u64),
    /// Tracing began to hold up the shaders.
    TraceStallBegin,
    /// Tracing stopped holding up the shaders.
    TraceStallEnd,
    /// The trace buffer was flushed.
    TraceFlush,
    /// Throttling against current spikes began.
    PowerStallBegin,
    /// Throttling against current spikes ended.
    PowerStallEnd,
    /// The graphics cache wrote some lines back.
    CacheRinse,
    /// A sample went to the separate stream of the performance monitor.
    MonitorSample,
}

impl EventKind {
    /// A few words for it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::PartialFlush => "partial flush",
            Self::Timestamp => "timestamp",
            Self::ContextSave => "context save",
            Self::CacheFlush => "cache flush",
            Self::PacketLoss => "packet loss",
            Self::CodeObjectLoad(_) => "code object load",
            Self::CodeObjectUnload(_) => "code object unload",
            Self::TraceStallBegin => "trace stall begin",
            Self::TraceStallEnd => "trace stall end",
            Self::TraceFlush => "trace flush",
            Self::PowerStallBegin => "power stall begin",
            Self::PowerStallEnd => "power stall end",
            Self::CacheRinse => "cache rinse",
            Self::MonitorSample => "monitor sample",
        }
    }
}

/// Pairs the shader clock with the constant-rate clock that all engines of a GPU share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RealtimeSample {
    /// The shader clock.
    pub time: Cycles,
    /// The constant-rate clock.
    pub ticks: u64,
}

/// A value that a wave of any CU wrote into the trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShaderData {
    /// When.
    pub time: Cycles,
    /// The wave's slot.
    pub location: Location,
    /// The value.
    pub value: u32,
    /// It came from `s_ttracedata_imm`, and has 8 bits.
    pub immediate: bool,
    /// The trap handler wrote it.
    pub privileged: bool,
}

/// Four hardware counters of a CU (gfx9). An idle CU reports nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterSample {
    /// The end of the period that was counted.
    pub time: Cycles,
    /// The CU.
    pub cu: u8,
    /// Bank *n* has counters 4*n* to 4*n* + 3.
    pub bank: u8,
    /// Events since the CU's previous sample.
    pub counts: [u16; 4],
}

/// A memory instruction of the traced SIMD's partner (gfx11 and later).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OtherSimd {
    /// When it issued.
    pub time: Cycles,
    /// How long it used the shared path.
    pub cycles: Cycles,
    /// LDS, FLAT or VMEM.
    pub category: Category,
    /// The traced SIMD, with slot 0.
    pub traced: Location,
}

/// Bytes that were passed over because no GPU writes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The clock at that place.
    pub time: Cycles,
    /// Where they start in the stream.
    pub offset: usize,
    /// How many they are.
    pub bytes: usize,
}
