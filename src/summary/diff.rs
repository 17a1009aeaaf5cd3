//! Compares two summaries by what outlasts a rebuild: causes, loops and source lines, not addresses.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use serde::Serialize;

use super::report::{Profile, Ranked};
use super::words::{number, ratio, rounded, without_folders};
use super::{DispatchSummary, LoopSummary, Summary};
use crate::Diagnosis;

const SIDES: [&str; 2] = ["before", "after"];
/// The length of each list of changes.
const MOST_LISTED: usize = 20;
/// By what factor figures may differ before waves count as doing different work.
const SAME_MATRIX_WORK: f64 = 1.05;
const SAME_INSTRUCTIONS: f64 = 1.5;
/// The same for the number of waves on an engine, and on a SIMD at one time.
const SAME_WAVES: f64 = 1.25;

/// How two captures differ. It prints as text, and serialises as `diff --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diff {
    /// In the order of the first capture.
    pub pairs: Vec<Pair>,
    /// The dispatches of the first capture that have no partner.
    pub only_before: Vec<Identity>,
    /// Those of the second.
    pub only_after: Vec<Identity>,
    /// Those of both summaries, each after `before: ` or `after: `. The text leaves them to the caller.
    pub warnings: Vec<String>,
    /// Likewise.
    pub notes: Vec<String>,
}

/// Names a dispatch.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Identity {
    /// The number that the profiler gave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<u64>,
    /// Demangled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<Arc<str>>,
}

/// A figure in both captures. It is `None` where it is not known.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// In the first.
    pub before: Option<f64>,
    /// In the second.
    pub after: Option<f64>,
    /// The second less the first.
    pub change: Option<f64>,
}

/// A row of a comparison, in cycles per wave.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NamedChange {
    /// A cause, a source line, an instruction or a mnemonic.
    pub name: String,
    /// Its cycles.
    #[serde(flatten)]
    pub cycles: Change,
}

/// A loop in both captures, or in one.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LoopChange {
    /// Its source line or else its address, in the first capture.
    pub before: Option<String>,
    /// The same in the second.
    pub after: Option<String>,
    /// The time that a wave spends in it.
    pub cycles_per_wave: Change,
    /// A wave's passes.
    pub iterations_per_wave: Change,
    /// As in [`LoopSummary`], like the next two.
    pub cycles_per_iteration: Change,
    /// Inner loops and calls included.
    pub instructions_per_iteration: Change,
    /// For any wave of the SIMD.
    pub matrix_utilisation: Change,
}

/// A dispatch of each capture. Lists have the largest changes first.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Pair {
    /// The one in the first capture.
    pub before: Identity,
    /// The one in the second.
    pub after: Identity,
    /// There are no caveats.
    pub comparable: bool,
    /// Why some figures do not compare like with like.
    pub caveats: Vec<String>,
    /// As in [`DispatchSummary`], like the next five.
    pub duration_cycles: Change,
    /// Where it was measured.
    pub duration_ns: Change,
    /// Of the traced SIMDs.
    pub matrix_utilisation: Change,
    /// The mean occupancy.
    pub waves_per_simd: Change,
    /// Vector registers.
    pub vgprs: Change,
    /// For each workgroup.
    pub lds_bytes: Change,
    /// The mean lifetime of a traced wave.
    pub cycles_per_wave: Change,
    /// What such a wave executes.
    pub instructions_per_wave: Change,
    /// For how long it holds the matrix pipe.
    pub matrix_cycles_per_wave: Change,
    /// They add up to [`Self::cycles_per_wave`].
    pub causes: Vec<NamedChange>,
    /// In the order of the first capture's.
    pub loops: Vec<LoopChange>,
    /// Exposed cycles, if both have source lines.
    pub source_lines: Vec<NamedChange>,
    /// Exposed cycles by instruction text, if they do not.
    pub instructions: Vec<NamedChange>,
    /// Exposed cycles by mnemonic, which no edit of the source can move.
    pub mnemonics: Vec<NamedChange>,
}

impl Diff {
    /// Pairs dispatches by the names of their kernels, and the rest by order.
    pub fn between(before: &Summary, after: &Summary) -> Self {
        let lines = |part: fn(&Diagnosis) -> &Vec<String>| {
            let sides = SIDES.into_iter().zip([before, after]);
            sides
                .flat_map(|(side, it)| part(it.diagnosis()).iter().map(move |line| format!("{side}: {line}")))
                .collect()
        };
        let (warnings, notes) = (lines(|it| &it.warnings), lines(|it| &it.notes));
        let mut diff =
            Self { pairs: Vec::new(), only_before: Vec::new(), only_after: Vec::new(), warnings, notes };
        // A capture's stray waves must not take the place of a dispatch.
        let sides = [before, after].map(|summary| {
            let ran = |it: &&DispatchSummary| it.totals.waves > 0 || it.duration_cycles.is_some();
            let mut dispatches = Vec::from_iter(summary.dispatches.iter().filter(ran));
            dispatches.sort_by_key(|it| it.number.is_none());
            dispatches
        });
        for pair in pair_up(sides, |dispatch| dispatch.kernel.clone()) {
            match pair {
                [Some(before), Some(after)] => diff.pairs.push(Pair::of([before, after])),
                [before, after] => {
                    diff.only_before.extend(before.map(Identity::of));
                    diff.only_after.extend(after.map(Identity::of));
                }
            }
        }
        diff
    }
}

/// Pairs those with the same key in order, and then the others in order.
fn pair_up<T: Copy, K: Ord>(
    [before, after]: [Vec<T>; 2],
    key: impl Fn(T) -> Option<K>,
) -> Vec<[Option<T>; 2]> {
    let mut positions = BTreeMap::<_, VecDeque<_>>::new();
    after.iter().enumerate().for_each(|(index, &it)| positions.entry(key(it)).or_default().push_back(index));
    positions.remove(&None);
    let mut free = Vec::from_iter(after.into_iter().map(Some));
    let mut namesake = |it| free[positions.get_mut(&key(it))?.pop_front()?].take();
    let mut pairs = Vec::from_iter(before.into_iter().map(|it| [Some(it), namesake(it)]));
    let mut free = free.into_iter().flatten();
    pairs.iter_mut().filter(|pair| pair[1].is_none()).for_each(|pair| pair[1] = free.next());
    pairs.extend(free.map(|it| [None, Some(it)]));
    pairs
}

impl Identity {
    fn of(dispatch: &DispatchSummary) -> Self {
        Self { number: dispatch.number, kernel: dispatch.kernel.clone() }
    }
}

impl Change {
    fn of([before, after]: [Option<f64>; 2]) -> Self {
        Self { before, after, change: before.zip(after).map(|(before, after)| rounded(after - before)) }
    }

    /// Both figures, if one is more than `factor` times the other.
    fn beyond(self, factor: f64) -> Option<String> {
        let (before, after) = self.before.zip(self.after)?;
        (before.max(after) > factor * before.min(after))
            .then(|| format!("{} and {}", number(before), number(after)))
    }
}

type Both<'a> = [&'a DispatchSummary; 2];

fn per_wave(dispatch: &DispatchSummary, sum: i64) -> Option<f64> {
    ratio(sum, dispatch.totals.waves_with_instructions as i64)
}

impl Pair {
    fn of(both: Both) -> Self {
        let change = |figure: fn(&DispatchSummary) -> Option<f64>| Change::of(both.map(figure));
        let has_code = both.map(|it| it.exposed_cycles.is_some());
        // What is missing from such a side may be among its unnamed instructions.
        let has_gaps = both.map(|it| has_code == [true; 2] && it.trust.unnamed_instructions > 0);
        let exposed = |part: fn(&Profile) -> &Ranked| {
            let sides = both.map(|it| part(&it.profile));
            let rows = sides.map(|side| side.rows.iter().map(|(name, cycles)| (&**name, *cycles)).collect());
            let mut changes =
                changes(both, rows, [0, 1].map(|side| sides[side].is_cut_short || has_gaps[side]));
            changes.truncate(MOST_LISTED);
            changes
        };
        let causes = both.map(|it| {
            let is_alone = it.exposed_cycles.is_some() && has_code != [true; 2];
            let causes = if is_alone { &it.profile.causes_without_code } else { &it.totals.causes };
            causes.iter().map(|(name, &cycles)| (&**name, cycles)).collect()
        });
        let source_lines = exposed(|profile| &profile.by_source);
        let mut pair = Self {
            before: Identity::of(both[0]),
            after: Identity::of(both[1]),
            comparable: true,
            caveats: Vec::new(),
            duration_cycles: change(|it| Some(it.duration_cycles? as f64)),
            duration_ns: change(|it| Some(it.duration_ns? as f64)),
            matrix_utilisation: change(|it| it.matrix_utilisation),
            waves_per_simd: change(|it| it.waves_per_simd),
            vgprs: change(|it| Some(it.sizes?.vgprs.into())),
            lds_bytes: change(|it| Some(it.sizes?.lds_bytes?.into())),
            cycles_per_wave: change(|it| per_wave(it, it.totals.wave_cycles)),
            instructions_per_wave: change(|it| per_wave(it, it.totals.all.instructions as i64)),
            matrix_cycles_per_wave: change(|it| per_wave(it, it.matrix_cycles?)),
            causes: changes(both, causes, has_gaps),
            loops: loops(both),
            instructions: if source_lines.is_empty() {
                exposed(|profile| &profile.by_text)
            } else {
                Vec::new()
            },
            source_lines,
            mnemonics: exposed(|profile| &profile.by_mnemonic),
        };
        pair.caveats = pair.find_caveats(both);
        pair.comparable = pair.caveats.is_empty();
        pair
    }

    fn find_caveats(&self, both: Both) -> Vec<String> {
        let [before, after] = both;
        let launched =
            Change::of(both.map(|it| ratio(it.trust.launched_waves? as i64, it.trust.engines as i64)));
        let names_chip = |it: &DispatchSummary| it.family.is_some_and(|family| family.to_string() != it.chip);
        let has_matrix_work = both.iter().all(|it| it.matrix_cycles > Some(0));
        let work = if has_matrix_work {
            self.matrix_cycles_per_wave
                .beyond(SAME_MATRIX_WORK)
                .map(|it| format!("do different work: {it} matrix cycles"))
        } else {
            (self.instructions_per_wave.beyond(SAME_INSTRUCTIONS))
                .map(|it| format!("may do different work: {it} instructions"))
        };
        let caveats = [
            (before.kernel.is_some() && after.kernel.is_some() && before.kernel != after.kernel)
                .then(|| "the kernels have different names, and were paired by order".into()),
            (before.family != after.family || before.chip != after.chip && both.into_iter().all(names_chip))
                .then(|| format!("the GPUs are a {} and a {}", before.chip, after.chip)),
            work.map(|work| format!("the waves {work} each, so figures per wave do not compare")),
            (launched.beyond(SAME_WAVES)).map(|it| {
                format!("each traced engine ran {it} waves, so the grids or their shares of them differ")
            }),
            (self.waves_per_simd.beyond(SAME_WAVES))
                .map(|it| format!("{it} waves share a SIMD, which changes how long each one takes")),
        ];
        let mut caveats = Vec::from_iter(caveats.into_iter().flatten());
        for (side, dispatch) in SIDES.into_iter().zip(both) {
            let mut doubts = dispatch.trust.doubts();
            if dispatch.totals.all.instructions == 0 {
                doubts.push("no instructions were traced".into());
            } else if dispatch.trust.unnamed_instructions > 0
                && both.iter().any(|it| it.exposed_cycles.is_some())
            {
                doubts.push("instructions without code, whose waits cannot be told apart".into());
            }
            caveats.extend(doubts.into_iter().map(|doubt| format!("{side}: {doubt}")));
        }
        caveats
    }
}

/// Compares sums of cycles by name, if both sides have any. A missing name had none, unless its side is cut short.
fn changes(both: Both, sides: [BTreeMap<&str, i64>; 2], is_cut_short: [bool; 2]) -> Vec<NamedChange> {
    if sides.iter().any(BTreeMap::is_empty) {
        return Vec::new();
    }
    let compare = |name: &str| {
        let cycles = |side: usize| sides[side].get(name).copied().or((!is_cut_short[side]).then_some(0));
        NamedChange {
            name: name.into(),
            cycles: Change::of([0, 1].map(|side| per_wave(both[side], cycles(side)?))),
        }
    };
    let names = BTreeSet::from_iter(sides.iter().flat_map(BTreeMap::keys).copied());
    let mut changes = Vec::from_iter(names.into_iter().map(compare));
    // What fell off a list is cheap, so the other side's figure is about the change.
    let size = |&Change { before, after, .. }: &Change| (after.unwrap_or(0.0) - before.unwrap_or(0.0)).abs();
    changes.sort_by(|one, other| size(&other.cycles).total_cmp(&size(&one.cycles)));
    changes
}

/// Loops are paired by their source lines, and the rest by their rank in time.
fn loops(both: Both) -> Vec<LoopChange> {
    if both.iter().any(|it| it.exposed_cycles.is_none()) {
        return Vec::new();
    }
    let source = |hot: &LoopSummary| hot.source.as_deref().map(without_folders);
    let compare = |pair: [Option<&LoopSummary>; 2]| {
        let change = |figure: fn(&DispatchSummary, &LoopSummary) -> Option<f64>| {
            Change::of([0, 1].map(|side| figure(both[side], pair[side]?)))
        };
        let [before, after] =
            pair.map(|hot| hot.map(|hot| source(hot).unwrap_or_else(|| format!("{:#x}", hot.header.pc))));
        LoopChange {
            before,
            after,
            cycles_per_wave: change(|it, hot| per_wave(it, hot.cycles)),
            iterations_per_wave: change(|it, hot| per_wave(it, hot.iterations as i64)),
            cycles_per_iteration: change(|_, hot| hot.cycles_per_iteration),
            instructions_per_iteration: change(|_, hot| hot.instructions_per_iteration),
            matrix_utilisation: change(|_, hot| hot.matrix_utilisation),
        }
    };
    pair_up(both.map(|it| it.loops.iter().collect()), source).into_iter().map(compare).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn namesakes_are_paired_first_and_the_rest_in_order() {
        let sides = ["a b a ? c", "b ? a d"].map(|side| side.split(' ').collect());
        let pairs = pair_up(sides, |name: &str| Some(name).filter(|&name| name != "?"));
        let pairs = Vec::from_iter(pairs.iter().map(|pair| pair.map(|it| it.unwrap_or("-")).concat()));
        assert_eq!(pairs, ["aa", "bb", "a?", "?d", "c-"]);
    }
}
