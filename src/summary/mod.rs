//! Says where the time of a capture went, and how two captures differ.

mod cost;
mod per_line;
mod statistics;
mod words;

use std::fmt;

use rayon::prelude::*;
use serde::Serialize;

pub use self::statistics::Statistics;
use crate::sqtt::Cycles;
use crate::{Diagnosis, Result, Trace};

/// The totals of a capture.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Traced waves.
    pub waves: u64,
    /// Their instructions.
    pub instructions: u64,
    /// The sum of those instructions' stalls.
    pub stall_cycles: Cycles,
    /// The sum of their durations.
    pub latency_cycles: Cycles,
    warnings: Vec<String>,
    dispatches: Vec<u64>,
    #[serde(skip)]
    diagnosis: Diagnosis,
}

impl Summary {
    /// Reads all selected streams.
    pub fn of(trace: &Trace) -> Result<Self> {
        let read = |stream| {
            let mut part = Self::default();
            let facts = trace.read_stream(stream, |batch, _| {
                for run in &batch.runs {
                    part.waves += u64::from(run.first);
                    for instruction in batch.instructions_of(run) {
                        part.instructions += 1;
                        part.stall_cycles += instruction.stall;
                        part.latency_cycles += instruction.duration;
                    }
                }
            })?;
            Ok((part, facts))
        };
        let (parts, facts): (Vec<_>, Vec<_>) = trace.streams().par_iter().map(read).collect::<Result<_>>()?;
        let diagnosis = trace.diagnose(&facts)?;
        let launched = facts.iter().flat_map(|facts| &facts.dispatches).filter(|it| it.selected);
        Ok(Self {
            waves: parts.iter().map(|part| part.waves).sum(),
            instructions: parts.iter().map(|part| part.instructions).sum(),
            stall_cycles: parts.iter().map(|part| part.stall_cycles).sum(),
            latency_cycles: parts.iter().map(|part| part.latency_cycles).sum(),
            warnings: diagnosis.warnings.clone(),
            dispatches: Vec::from_iter(std::collections::BTreeSet::from_iter(launched.map(|it| it.number))),
            diagnosis,
        })
    }

    /// The same as [`Self::of`] so far.
    pub fn with_hazards(trace: &Trace) -> Result<Self> {
        Self::of(trace)
    }

    /// What is wrong with the capture.
    pub fn diagnosis(&self) -> &Diagnosis {
        &self.diagnosis
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { waves, instructions, stall_cycles, latency_cycles, .. } = self;
        writeln!(
            f,
            "{waves} waves, {instructions} instructions, {stall_cycles} of {latency_cycles} cycles stalled"
        )
    }
}

/// The totals of two captures.
#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    before: Summary,
    after: Summary,
}

impl Diff {
    /// Compares two captures.
    pub fn between(before: &Summary, after: &Summary) -> Self {
        Self { before: before.clone(), after: after.clone() }
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "before: {}after: {}", self.before, self.after)
    }
}
