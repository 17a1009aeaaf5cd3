//! The parts of a [`Summary`](super::Summary). Their field names are the keys of the JSON.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::Arc;

use serde::Serialize;

use crate::sqtt::{Cycles, Family};

/// Sums over traced waves.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// The traced waves.
    pub waves: u64,
    /// Those that have any instruction. All other figures are about these.
    pub waves_with_instructions: u64,
    /// Of all their instructions.
    #[serde(flatten)]
    pub all: InstructionTotals,
    /// The sum of their lifetimes.
    pub wave_cycles: Cycles,
    /// What those cycles were spent on. They add up exactly.
    pub causes: BTreeMap<String, Cycles>,
    /// By [`Category::name`](crate::sqtt::Category::name).
    pub categories: BTreeMap<&'static str, InstructionTotals>,
}

impl AddAssign<&Self> for Totals {
    fn add_assign(&mut self, other: &Self) {
        self.waves += other.waves;
        self.waves_with_instructions += other.waves_with_instructions;
        self.all += &other.all;
        self.wave_cycles += other.wave_cycles;
        for (cause, cycles) in &other.causes {
            match self.causes.get_mut(cause) {
                Some(sum) => *sum += cycles,
                None => _ = self.causes.insert(cause.clone(), *cycles),
            }
        }
        for (category, totals) in &other.categories {
            *self.categories.entry(category).or_default() += totals;
        }
    }
}

/// Plain sums of instruction records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct InstructionTotals {
    /// How many they are.
    pub instructions: u64,
    /// Their stalls.
    pub stall_cycles: Cycles,
    /// Their durations, which include the stalls.
    pub latency_cycles: Cycles,
}

impl AddAssign<&Self> for InstructionTotals {
    fn add_assign(&mut self, other: &Self) {
        self.instructions += other.instructions;
        self.stall_cycles += other.stall_cycles;
        self.latency_cycles += other.latency_cycles;
    }
}

/// One launch on all traced engines, or the waves of a recording whose launch is not in the trace.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct DispatchSummary {
    /// The number that the profiler gave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<u64>,
    /// Demangled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<Arc<str>>,
    /// Tells its GPU and process from others, if the capture has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<String>,
    /// The chip or, failing that, its family.
    pub chip: String,
    #[serde(skip)]
    pub(super) family: Option<Family>,
    /// What the launch asked for.
    #[serde(flatten)]
    pub sizes: Option<Sizes>,
    /// From the launch to the last end of a wave on a traced engine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_cycles: Option<Cycles>,
    /// The same at the measured mean clock rate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ns: Option<i64>,
    /// Without that, the rate which [`Time::Real`](crate::Time::Real) assumes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assumed_clock_mhz: Option<f64>,
    /// Resident waves, averaged over the duration and the SIMDs of the CUs that ran any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waves_per_simd: Option<f64>,
    /// For how long the traced SIMDs' matrix pipes worked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matrix_cycles: Option<Cycles>,
    /// That as a share of the time for which those SIMDs had one of its waves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matrix_utilisation: Option<f64>,
    /// Of its traced waves.
    #[serde(flatten)]
    pub totals: Totals,
    /// The exposed cost of all its instructions, if at least half of them are named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exposed_cycles: Option<Cycles>,
    /// Those with the most cycles first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub loops: Vec<LoopSummary>,
    /// By exposed cost, as are the next three.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub costliest_instructions: Vec<InstructionCost>,
    /// Each with all the instructions that came from it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub costliest_source_lines: Vec<SourceCost>,
    /// The waits that released a memory instruction.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub costliest_waits: Vec<InstructionCost>,
    /// The `s_nop` that have a verdict.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub costliest_nops: Vec<InstructionCost>,
    /// All executed `s_nop`, by verdict.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub nop_verdicts: BTreeMap<&'static str, Costs>,
    /// How much of it the trace shows.
    pub trust: Trust,
    /// Some of its instructions were matched to code, but too few to rely on.
    #[serde(skip)]
    pub(super) code_fits_in_part: bool,
    /// What a diff needs beyond the above.
    #[serde(skip)]
    pub(super) profile: Profile,
    /// The indices of the functions that its waves entered.
    #[serde(skip)]
    pub(super) functions: Vec<usize>,
}

/// Exposed cycles under names that can outlast a rebuild.
#[derive(Clone, Debug, Default)]
pub(super) struct Profile {
    pub by_source: Ranked,
    pub by_text: Ranked,
    pub by_mnemonic: Ranked,
    /// To compare with a dispatch that has no code.
    pub causes_without_code: BTreeMap<String, Cycles>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Ranked {
    pub rows: Vec<(Arc<str>, Cycles)>,
    /// Cheap rows were dropped, so a name that is missing may yet have a cost.
    pub is_cut_short: bool,
}

/// What was allocated for a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Sizes {
    /// Threads in x, y and z.
    pub workgroup_size: [u32; 3],
    /// Threads in a wave.
    pub wave_size: u32,
    /// Vector registers, accumulation registers included.
    pub vgprs: u32,
    /// Scalar registers.
    pub sgprs: u32,
    /// For each workgroup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lds_bytes: Option<u32>,
    /// The kernel uses scratch memory.
    pub uses_scratch: bool,
}

/// How far the figures of a dispatch can be trusted.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Trust {
    /// The engines that recorded it.
    pub engines: usize,
    /// The files of the capture that had to be left out.
    pub unread_files: usize,
    /// Its waves on all CUs of those engines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launched_waves: Option<u64>,
    /// The share of those whose instructions are counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traced_share: Option<f64>,
    /// Traced waves that lack their start or their end.
    pub incomplete_waves: u64,
    /// Instructions that were not matched to code.
    pub unnamed_instructions: u64,
    /// How often the hardware dropped tokens, in the whole recording.
    pub packet_losses: u64,
    /// The bytes of the recording that could not be decoded.
    pub damaged_bytes: usize,
    /// The share of the recording's time for which tracing held up the shaders.
    pub trace_stall_share: f64,
    /// Only some slots were selected, so the work of the others is missing.
    pub slots_selected: bool,
    /// Only a stretch of time was selected.
    pub time_selected: bool,
}

/// An instruction of the program.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Place {
    /// Mnemonic and operands.
    pub text: Arc<str>,
    /// The id of its code object, or 0 if that has none.
    pub code_object: u64,
    /// Its ELF address.
    pub pc: u64,
    /// `file:line`, or `inner:line -> outer:line` for inlined code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

/// Sums over the executions of some instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Costs {
    /// How many they are.
    pub hits: u64,
    /// Their durations, which include the stalls.
    pub latency_cycles: Cycles,
    /// Their stalls.
    pub stall_cycles: Cycles,
    /// The gaps before them.
    pub idle_cycles: Cycles,
    /// Latency and idle cycles, less those in which the SIMD did other work.
    pub exposed_cycles: Cycles,
}

impl AddAssign<&Self> for Costs {
    fn add_assign(&mut self, other: &Self) {
        self.hits += other.hits;
        self.latency_cycles += other.latency_cycles;
        self.stall_cycles += other.stall_cycles;
        self.idle_cycles += other.idle_cycles;
        self.exposed_cycles += other.exposed_cycles;
    }
}

/// What one instruction cost.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct InstructionCost {
    /// Which it is.
    #[serde(flatten)]
    pub place: Place,
    /// Over all traced waves.
    #[serde(flatten)]
    pub costs: Costs,
    /// For a wait: from each counter, the instruction that it most often waited for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waited_for: Vec<Awaited>,
    /// For an `s_nop`: why it is there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nop: Option<Box<NopVerdict>>,
}

/// What the instructions of one source line cost.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SourceCost {
    /// As in [`Place::source`].
    pub source: String,
    /// Over all traced waves.
    #[serde(flatten)]
    pub costs: Costs,
}

/// The newest memory instruction that a wait released from a counter.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Awaited {
    /// Such as `vmcnt`.
    pub counter: &'static str,
    /// Which it is.
    #[serde(flatten)]
    pub place: Place,
    /// How often it was the one.
    pub hits: u64,
    /// The mean time from its issue to the wait's end. Its latency is no more than that.
    pub latency_bound_cycles: f64,
}

/// How an `s_nop` compares with the rules of `docs/hazards.md`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NopVerdict {
    /// Such as `longer than needed`.
    pub verdict: &'static str,
    /// What it gives, together with the `s_nop` next to it.
    pub wait_states: u32,
    /// What would be lacking without them.
    pub wait_states_needed: u8,
    /// The hazard that needs the most.
    #[serde(flatten)]
    pub hazard: Option<Dependency>,
    /// Without a hazard, the pattern that it is part of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<&'static str>,
}

/// Two instructions that must be kept apart.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Dependency {
    /// The rule's id in `docs/hazards.md`.
    pub rule: &'static str,
    /// The registers that link them.
    pub register: String,
    /// The earlier one.
    pub producer: Place,
    /// The later one.
    pub consumer: Place,
}

/// The passes of all traced waves through one loop.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LoopSummary {
    /// Where each pass starts.
    pub header: Place,
    /// The last instruction that leads back there.
    pub latch: Place,
    /// That of one of those two.
    #[serde(skip)]
    pub(super) source: Option<String>,
    /// How many loops of its function are around it.
    pub depth: usize,
    /// How often a wave came to it from outside.
    pub entries: u64,
    /// The passes that began in the selected time.
    pub iterations: u64,
    /// Their time, inner loops and calls included.
    pub cycles: Cycles,
    /// The mean of the passes that are seen from start to end, if there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cycles_per_iteration: Option<f64>,
    /// The longest of those.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slowest_iteration_cycles: Option<Cycles>,
    /// Their mean, inner loops and calls included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions_per_iteration: Option<f64>,
    /// The share of its cycles in which the SIMD's matrix pipe worked, for any wave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matrix_utilisation: Option<f64>,
}

/// The instructions that come sooner than a firm rule allows.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Hazards {
    /// The functions that waves entered and whose chip has known rules.
    pub checked_functions: usize,
    /// In the order of `docs/hazards.md`.
    pub rules: Vec<BrokenRule>,
}

/// A rule, and the places that fall short of it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BrokenRule {
    /// Its id.
    pub rule: &'static str,
    /// What it is about.
    pub description: &'static str,
    /// Function by function, in address order.
    pub places: Vec<ShortWait>,
}

/// Two instructions that are too close on some path.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ShortWait {
    /// Which they are.
    #[serde(flatten)]
    pub hazard: Dependency,
    /// Between them, on the shortest path.
    pub wait_states: u8,
    /// What the rule asks for.
    pub wait_states_needed: u8,
}
