//! Says where the time of a capture went, and how two captures differ.
//!
//! `docs/summary.md` explains the figures.
//!
//! ```
//! use tt2perfetto::{Options, Summary, Trace, capture::Capture};
//!
//! let trace = Trace::new(Capture::open("samples/gemm")?, &Options::default())?;
//! let summary = Summary::of(&trace)?;
//! let costliest = &summary.dispatches[0].costliest_instructions[0];
//! assert!(costliest.place.text.starts_with("s_waitcnt"));
//! println!("{summary}");
//! # Ok::<(), tt2perfetto::Error>(())
//! ```

mod causes;
mod cost;
mod counting;
mod cover;
mod diff;
mod diff_text;
mod dispatch;
mod hazards;
mod hidden;
mod per_line;
mod ranking;
mod report;
mod statistics;
mod tally;
mod text;
mod words;

use std::collections::BTreeSet;

use rayon::prelude::*;
use serde::Serialize;

pub use self::diff::{Change, Diff, Identity, LoopChange, NamedChange, Pair};
pub use self::report::*;
pub use self::statistics::Statistics;
use crate::trace::Facts;
use crate::{Diagnosis, Result, Stream, Trace};

/// Where the time of a capture went. It prints as text, and serialises as `summary --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Of all dispatches together.
    #[serde(flatten)]
    pub totals: Totals,
    #[serde(flatten, with = "DiagnosisKeys")]
    diagnosis: Diagnosis,
    /// By GPU, recording and launch.
    pub dispatches: Vec<DispatchSummary>,
    /// Only [`Self::with_hazards`] gives them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hazards: Option<Hazards>,
}

#[derive(Serialize)]
#[serde(remote = "Diagnosis")]
struct DiagnosisKeys {
    warnings: Vec<String>,
    notes: Vec<String>,
}

impl Summary {
    /// Reads all selected streams, in parallel.
    pub fn of(trace: &Trace) -> Result<Self> {
        let recordings: Vec<_> = trace.recordings().map(|indices| &trace.streams()[indices]).collect();
        let parts: Vec<_> = recordings.into_par_iter().map(|streams| summarise(trace, streams)).collect();
        let (mut dispatches, mut facts) = (Vec::new(), Vec::new());
        for part in parts {
            let part = part?;
            dispatches.extend(part.0);
            facts.extend(part.1);
        }
        let mut totals = Totals::default();
        dispatches.iter().for_each(|dispatch| totals += &dispatch.totals);
        Ok(Self { totals, diagnosis: trace.diagnose(&facts)?, dispatches, hazards: None })
    }

    /// The same, with the instructions that come sooner than a hazard rule allows.
    pub fn with_hazards(trace: &Trace) -> Result<Self> {
        let summary = Self::of(trace)?;
        let entered: BTreeSet<_> =
            summary.dispatches.iter().flat_map(|dispatch| &dispatch.functions).copied().collect();
        Ok(Self { hazards: Some(Hazards::of(&trace.program(), entered)), ..summary })
    }

    /// What is wrong with the capture. The text leaves this to the caller.
    pub fn diagnosis(&self) -> &Diagnosis {
        &self.diagnosis
    }
}

/// The tallies of a recording are large, so they are boiled down before the next one is read.
fn summarise(trace: &Trace, streams: &[Stream]) -> Result<(Vec<DispatchSummary>, Vec<Facts>)> {
    let (tallies, facts) = read_all(streams, |stream| counting::count(trace, stream))?;
    Ok((dispatch::summarise(trace, streams, &facts, &tallies), facts))
}

/// The sum of what `read` gives for each stream, and their facts. Of several errors, the first is given.
fn read_all<T: Default + Send + for<'a> std::ops::AddAssign<&'a T>>(
    streams: &[Stream],
    read: impl Fn(&Stream) -> Result<(T, Facts)> + Sync,
) -> Result<(T, Vec<Facts>)> {
    let parts = streams.par_iter().map(|stream| read(stream).map(|(part, facts)| (part, vec![facts])));
    let sum = parts.reduce_with(|earlier, later| {
        let ((mut sum, mut facts), later) = (earlier?, later?);
        sum += &later.0;
        facts.extend(later.1);
        Ok((sum, facts))
    });
    Ok(sum.transpose()?.unwrap_or_default())
}
