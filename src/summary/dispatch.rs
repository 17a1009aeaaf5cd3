//! Puts together what the engines of a recording know about each of its dispatches.

use super::ranking::Ranking;
use super::tally::{Tallies, Tally};
use super::words::ratio;
use super::{DispatchSummary, Sizes, Trust};
use crate::sqtt::{Category, Cycles, Dispatch, Family};
use crate::trace::{Facts, Launched};
use crate::{Stream, Trace};

/// Both a CU and a WGP have this many.
const SIMDS: i64 = 4;

pub(super) fn summarise(
    trace: &Trace,
    streams: &[Stream],
    facts: &[Facts],
    tallies: &Tallies,
) -> Vec<DispatchSummary> {
    let (common, program, nothing) = (common(trace, streams, facts), trace.program(), Tally::default());
    let engines = || streams.iter().zip(facts);
    let clock_mhz = engines().find(|(stream, _)| stream.keeps_time).and_then(|(_, facts)| facts.clock_mhz());
    let count = facts.iter().map(|facts| facts.dispatches.len() as u32).max().unwrap_or(0);
    let summarise = |index: Option<u32>| {
        let launches: Vec<_> =
            engines().filter_map(|(it, facts)| Some((it, facts.launched(index)?))).collect();
        let tally = tallies.get(index).unwrap_or(&nothing);
        let is_selected = |(stream, launched): &(&Stream, &Launched)| {
            launched.selected
                && launched.dispatch.time < stream.window.end
                && launched.end >= stream.window.start
        };
        if tally.causes.waves == 0 && !launches.iter().any(is_selected) {
            return None;
        }
        let named: u64 = tally.lines.iter().map(|(_, line)| line.cost.hits).sum();
        // Code that fits so little may have given wrong names before it stopped fitting.
        let by_code = named > 0 && named >= tally.unnamed.cost.hits;
        let mut summary = DispatchSummary { totals: tally.causes.totals(by_code), ..common.clone() };
        summary.add_launches(&launches, clock_mhz);
        summary.assumed_clock_mhz = trace.assumptions.clock_mhz.filter(|_| clock_mhz.is_none());
        summary.add_tally(tally, named, by_code || facts[0].family >= Family::Gfx12);
        summary.code_fits_in_part = named > 0 && !by_code;
        if by_code {
            Ranking::new(&program, tally).add_to(&mut summary);
        }
        Some(summary)
    };
    (0..count).map(Some).chain([None]).filter_map(summarise).collect()
}

/// What is the same for all dispatches of a recording.
fn common(trace: &Trace, streams: &[Stream], facts: &[Facts]) -> DispatchSummary {
    let selection = &trace.options.selection;
    let sum = |cycles: fn(&Facts) -> Cycles| facts.iter().map(cycles).sum::<Cycles>();
    let trust = Trust {
        engines: streams.len(),
        unread_files: trace.unread_files(),
        packet_losses: facts.iter().map(|facts| facts.losses).sum(),
        damaged_bytes: facts.iter().map(|facts| facts.damaged_bytes).sum(),
        trace_stall_share: ratio(sum(|it| it.trace_stall_cycles), sum(|it| it.clock)).unwrap_or(0.0),
        slots_selected: selection.slots.is_some(),
        time_selected: selection.from.or(selection.to).is_some(),
        ..Trust::default()
    };
    let chip = trace.chip(&streams[0], &facts[0]);
    DispatchSummary {
        gpu: (trace.capture.gpus.len() > 1).then(|| trace.gpu(&streams[0]).label.clone()),
        chip: chip.map_or_else(|| facts[0].family.to_string(), |chip| chip.to_string()),
        family: Some(facts[0].family),
        trust,
        ..DispatchSummary::default()
    }
}

impl DispatchSummary {
    fn add_launches(&mut self, launches: &[(&Stream, &Launched)], clock_mhz: Option<f64>) {
        let Some((_, first)) = launches.first() else { return };
        let Dispatch { workgroup_size, wave_size, vgprs, sgprs, lds_bytes, uses_scratch, .. } =
            first.dispatch;
        self.number = Some(first.number);
        self.kernel = launches.iter().find_map(|(_, launched)| launched.kernel.clone());
        self.sizes = Some(Sizes { workgroup_size, wave_size, vgprs, sgprs, lds_bytes, uses_scratch });
        self.trust.engines = launches.len();
        // Reading stops at the end of the selection, and the dispatch may go on.
        if launches.iter().any(|(stream, launched)| launched.end >= stream.window.end) {
            return;
        }
        let sum = |count: fn(&Launched) -> i64| launches.iter().map(|(_, it)| count(it)).sum::<i64>();
        let waves = sum(|launched| launched.waves as i64);
        self.trust.launched_waves = Some(waves as u64);
        self.trust.traced_share = ratio(self.totals.waves_with_instructions as i64, waves);

        let busy = || launches.iter().filter(|(_, launched)| launched.waves > 0);
        let start = busy().map(|(stream, launched)| launched.dispatch.time + stream.shift).min();
        let end = busy().map(|(stream, launched)| launched.end + stream.shift).max();
        let Some(duration) = end.zip(start).map(|(end, start)| end - start) else { return };
        self.duration_cycles = Some(duration);
        self.duration_ns = clock_mhz.map(|mhz| (duration as f64 * 1000.0 / mhz).round() as i64);
        let simds = SIMDS * sum(|launched| launched.cus.count_ones().into());
        self.waves_per_simd = ratio(sum(|launched| launched.wave_cycles), duration.saturating_mul(simds));
    }

    /// Before gfx12, only the code tells how long an instruction holds the pipe.
    fn add_tally(&mut self, tally: &Tally, named: u64, can_time_pipe: bool) {
        let traps = self.totals.categories.get(Category::Context.name()).map_or(0, |it| it.instructions);
        self.trust.unnamed_instructions = self.totals.all.instructions.saturating_sub(named + traps);
        self.trust.incomplete_waves = tally.incomplete_waves;
        // An engine without code does not note which of its instructions it could not time.
        let all_seen =
            self.trust.unnamed_instructions == tally.unnamed.cost.hits || self.family >= Some(Family::Gfx12);
        if can_time_pipe && all_seen && !tally.has_untimed && self.totals.all.instructions > 0 {
            self.matrix_cycles = Some(tally.pipe_cycles);
            self.matrix_utilisation = ratio(tally.pipe_cycles, tally.simd_cycles());
        }
    }
}
