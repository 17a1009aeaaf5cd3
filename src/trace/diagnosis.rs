//! Tells the user what is wrong with a capture, and what to change.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::advice::{self, Advice};
use super::facts::Facts;
use super::{Numbers, Options, Selection, Stream, Trace};
use crate::capture::Source;
use crate::isa::Misfit;
use crate::sqtt::{Batch, Decoder, Family, Location};
use crate::{Error, Result};

/// How many streams with the same trouble, or kernels in a list, are named.
const MOST_NAMED: usize = 3;
/// Trace stalls above this share of a stream's time distort it.
const TOLERATED_STALL_SHARE: f64 = 0.01;

/// Describes one kind of trouble, if a stream has it.
type Trouble<'a> = &'a dyn Fn(&Stream, &Facts, &Advice) -> Option<String>;

/// What the user should know about a capture, one line each.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Something is missing or distorted.
    pub warnings: Vec<String>,
    /// Something was assumed, or more could be shown with more input.
    pub notes: Vec<String>,
}

impl Trace {
    /// Judges the streams by their `facts`. It fails if there is nothing to show.
    pub(crate) fn diagnose(&self, facts: &[Facts]) -> Result<Diagnosis> {
        let total = |count: fn(&Facts) -> u64| facts.iter().map(count).sum::<u64>();
        let selection = &self.options.selection;
        let has_dispatch = facts.iter().flat_map(|facts| &facts.dispatches).any(|launched| launched.selected);
        if selection.picks_dispatches() && !has_dispatch
            || total(|facts| facts.instructions) == 0 && total(|facts| facts.traced_instructions) > 0
            || total(|facts| facts.instructions) == 0 && selection.to.is_some()
        {
            return Err(self.nothing_selected(facts));
        }
        if total(|facts| facts.waves + facts.traced_waves) == 0 {
            let (advice, hint) = (self.advice(&self.streams[0]).no_waves, self.sibling_hint());
            if let Some(stream) = self.streams.iter().find(|stream| stream.engine.source.is_cut_off()) {
                return Err(Error::unusable(
                    stream.name(),
                    "is cut off before its first wave; copy it again",
                ));
            }
            // The waves may be in a stream that could not be read.
            let unread = self.left_out.first().map(|first| format!("; {first}")).unwrap_or_default();
            // A stream has no end mark, so one that is cut off early looks the same.
            let advice = format!("{advice}; if instead the file is cut off, copy it again{hint}{unread}");
            return Err(Error::NoWaves { file: self.subject(), advice });
        }

        let mut warnings = [&self.capture.warnings[..], &self.left_out].concat();
        if total(|facts| facts.traced_instructions) == 0 {
            warnings.push(self.no_instructions(facts));
        }
        let unused_flags =
            self.streams.iter().zip(facts).filter_map(|(stream, facts)| self.unused_chip(stream, facts));
        warnings.extend(BTreeSet::from_iter(unused_flags));
        let troubles: [Trouble; 6] =
            [&packed_short, &damaged, &cut_off, &lossy, &stalled, &|_, facts, _| self.unnamed(facts)];
        for trouble in troubles {
            let streams = self.streams.iter().zip(facts);
            let mut found = streams.filter_map(|(stream, facts)| {
                Some(format!("{}: {}", stream.name(), trouble(stream, facts, self.advice(stream))?))
            });
            warnings.extend(found.by_ref().take(MOST_NAMED));
            if let more @ 1.. = found.count() {
                warnings.push(format!("the same goes for {}", counted(more as u64, "more stream")));
            }
        }
        warnings.extend(self.code.iter().flat_map(|code| code.warnings()));
        Ok(Diagnosis { warnings, notes: self.notes(facts) })
    }

    fn advice(&self, stream: &Stream) -> &'static Advice {
        if self.recording(stream).by_tinygrad { &advice::TINYGRAD } else { &advice::ROCPROFV3 }
    }

    fn unused_chip(&self, stream: &Stream, facts: &Facts) -> Option<String> {
        let flag = self.options.chip?;
        match self.chip(stream, facts) {
            Some(chip) => {
                (chip != flag).then(|| format!("--gpu {flag} is not used: the capture is from a {chip}"))
            }
            None => Some(format!("--gpu {flag} is not used: the trace is from a {} GPU", facts.family)),
        }
    }

    fn no_code(&self, stream: &Stream) -> &'static str {
        if self.refused_nearby_code {
            "the code objects beside the trace could not be shown to be those that ran, so instructions are \
             named by category; pass the right one with --code-object"
        } else if self.recording(stream).by_rocprofv2 {
            "no code was found, so instructions are named by category; rocprofv2's code.json has no addresses \
             and cannot serve: keep *_kernel.txt and the code objects that it lists beside the trace, or pass \
             --code-object FILE@ADDRESS"
        } else {
            "no code was found, so instructions are named by category; keep the code objects (*.out) or \
             ui_output_* beside the trace, or pass --code-object"
        }
    }

    fn notes(&self, facts: &[Facts]) -> Vec<String> {
        let streams = || self.streams.iter().zip(facts);
        let lacks_code =
            |&(stream, facts): &(&Stream, &Facts)| facts.instructions > 0 && self.code_of(stream).is_none();
        let lacks_chip = |facts: &Facts| facts.dispatches.iter().any(|it| it.dispatch.lds_bytes.is_none());
        let began_early = |facts: &Facts| facts.missed_a_start && facts.unnamed > 0 && !facts.has_gaps();
        let assumed = self.assumptions;
        let notes = [
            streams().find(lacks_code).filter(|_| self.code.is_some()).map(|(stream, _)| self.no_code(stream)),
            self.capture.has_stray_streams().then_some(
                "the names of some streams do not say which belong together, so each counts as a GPU of its own; \
                 name the engines of one dispatch NAME_se0.att, NAME_se1.att and so on",
            ),
            facts.iter().any(began_early).then_some(
                "some waves began before the trace did, so their instructions are not named; \
                 --att-serialize-all keeps other kernels out",
            ),
            facts
                .iter()
                .any(lacks_chip)
                .then_some("the LDS size depends on the chip and is left out; name it with --gpu"),
            assumed
                .unaligned_engines
                .then_some("some engines are not lined up: they have no realtime sample and no launch"),
            assumed
                .end_to_end
                .then_some("some dispatches are laid end to end: no realtime samples give the gaps"),
        ];
        let clock =
            assumed.clock_mhz.map(|mhz| format!("with too few realtime samples, {mhz:.0} MHz is assumed"));
        notes.into_iter().flatten().map(str::to_owned).chain(clock).collect()
    }

    fn no_instructions(&self, facts: &[Facts]) -> String {
        let path = self.subject();
        let busy = || facts.iter().flat_map(Facts::busy_simds);
        let index = facts.iter().position(|facts| facts.waves > 0).unwrap_or(0);
        let (Facts { family, settings, .. }, advice) = (&facts[index], self.advice(&self.streams[index]));
        let simds =
            Numbers::from_iter(busy().filter(|it| it.cu == settings.traced_cu).map(|it| it.simd.into()));
        let cause = if busy().any(|location| settings.traces(location)) {
            format!(
                "waves ran on the traced unit, but none left any; unless the kernel is empty, {}",
                advice.no_detail
            )
        } else if let Some(simd) = settings.traced_simd.filter(|_| !simds.is_empty()) {
            format!("waves ran on SIMD {simds}, but not on the traced SIMD {simd}; {}", advice.other_simd)
        } else {
            let (unit, cu) = (if *family == Family::Gfx9 { "CU" } else { "WGP" }, settings.traced_cu);
            // Only the first shader array can be traced.
            let cus = Numbers::from_iter(busy().map(|location| location.cu.into()).filter(|&cu| cu < 128));
            let others =
                if cus.is_empty() { "the other shader array".to_owned() } else { format!("{unit} {cus}") };
            format!("waves ran on {others}, but not on the traced {unit} {cu}; {}", advice.other_cu)
        };
        format!("{path}: holds no instructions: {cause}{}", self.sibling_hint())
    }

    fn sibling_hint(&self) -> String {
        let has_instructions = |source: &Source| {
            let bytes = source.read().ok()?;
            let (mut decoder, mut batch) = (Decoder::new(&bytes).ok()?, Batch::default());
            while batch.instructions.is_empty() {
                decoder.next_batch(&mut batch).ok()?.then_some(())?;
            }
            Some(format!("; {} has instructions: pass it, or the whole folder", source.name()))
        };
        self.capture.siblings().iter().find_map(has_instructions).unwrap_or_default()
    }

    fn unnamed(&self, facts: &Facts) -> Option<String> {
        let count = Some(facts.unnamed).filter(|&count| count > 0)?;
        let (Misfit { time, line, found }, code) = (facts.first_misfit?, self.code.as_ref()?);
        let line = &code.program()[line];
        let (text, address, code) = (&line.text, line.address, code.provenance(line.function));
        let cause = match found.map(|category| category.name()) {
            Some(found) => format!(
                "at cycle {time} the trace has {found} where the code has `{text}` ({address:#x} of {code}){}",
                if facts.has_gaps() {
                    ""
                } else {
                    "; if that is from another build, the names before this place may be wrong too"
                }
            ),
            None => format!("the code cannot be read after `{text}`, at {address:#x} of {code}"),
        };
        Some(format!("{} could not be named: {cause}", counted(count, "instruction")))
    }

    /// Lists what there is. `facts` are those of the streams that were read, if any were.
    pub(super) fn nothing_selected(&self, facts: &[Facts]) -> Error {
        let inventory = |selection| {
            Trace::new(self.capture.clone(), &Options { selection, ..self.options.clone() })
                .map(|it| it.inventory())
        };
        // Timestamps count from the start of what else is selected, so a window is judged against that.
        let Selection { from, to, dispatches, kernel, engines, .. } = &self.options.selection;
        let is_relative =
            from.or(*to).is_some() && (dispatches.is_some() || kernel.is_some() || engines.is_some());
        let (subject, scope) = if is_relative {
            (
                "without --from and --to it",
                Selection { from: None, to: None, ..self.options.selection.clone() },
            )
        } else {
            ("it", Selection::default())
        };
        let inventory = match inventory(scope) {
            Ok(inventory) => inventory,
            Err(error) => return error,
        };
        let slots = facts.iter().fold(0, |slots, facts| slots | facts.traced_slots);
        let traced =
            || (0..Location::SLOTS).filter(move |index| slots >> index & 1 == 1).map(Location::of_index);
        let [simds, slots] = [|it: Location| it.simd, |it: Location| it.slot]
            .map(|field| Numbers::from_iter(traced().map(field).map(u64::from)));
        let traced = if slots.is_empty() { String::new() } else { format!("; SIMDs {simds}; slots {slots}") };
        let file = self.capture.path.display().to_string();
        let cause = self.hidden_cause(facts).map(|cause| cause + "; ").unwrap_or_default();
        Error::NothingSelected { file, inventory: format!("{cause}{subject} has {inventory}{traced}") }
    }

    /// What leaves out all instructions, where the inventory would seem to say that some match.
    fn hidden_cause(&self, facts: &[Facts]) -> Option<String> {
        let (stream, selection) = (self.streams.first()?, &self.options.selection);
        if selection.from.or(selection.to).is_some()
            && let Some((first, last)) = self.starts_without_window()
        {
            return Some(format!(
                "no instruction starts in that window: the first starts at {first}, and the last at {last}"
            ));
        }
        let is_there = facts.iter().flat_map(|facts| &facts.dispatches).any(|launched| launched.selected);
        (is_there && selection.simds.is_none() && selection.slots.is_none()).then(|| {
            format!(
                "what is selected ran, but left no instructions on the traced unit ({})",
                self.advice(stream).other_cu
            )
        })
    }

    /// The timestamps of the first and the last instruction that the rest of the selection has.
    fn starts_without_window(&self) -> Option<(i64, i64)> {
        let selection = Selection { from: None, to: None, ..self.options.selection.clone() };
        let trace = Trace::new(self.capture.clone(), &Options { selection, ..self.options.clone() }).ok()?;
        let (mut first, mut last) = (i64::MAX, i64::MIN);
        let read = trace.read(|stream, batch, _| {
            for time in batch.instructions.iter().map(|instruction| stream.ruler.timestamp(instruction.time))
            {
                (first, last) = (first.min(time), last.max(time));
            }
        });
        (read.is_ok() && first <= last).then_some((first, last))
    }

    fn inventory(&self) -> String {
        let survey =
            |stream: &Stream| stream.survey.clone().or_else(|| self.survey(stream).ok().map(Into::into));
        let surveys: Vec<_> =
            self.streams.par_iter().filter_map(|stream| Some((stream, survey(stream)?))).collect();
        let dispatches = || surveys.iter().flat_map(|(_, survey)| &survey.facts.dispatches);
        let numbers = Numbers::from_iter(dispatches().map(|launched| launched.number));
        let engines = Numbers::from_iter(self.streams.iter().map(|stream| stream.engine.se.into()));
        let end = surveys.iter().map(|(stream, survey)| stream.ruler.timestamp(survey.facts.clock)).max();

        let kernels: BTreeSet<_> = dispatches().filter_map(|launched| launched.kernel.as_deref()).collect();
        let mut names: Vec<_> =
            kernels.iter().take(10 * MOST_NAMED).map(|name| format!("{name:.100}")).collect();
        names.extend((kernels.len() > names.len()).then(|| "...".to_owned()));
        let kernels = if names.is_empty() {
            "no kernel names".to_owned()
        } else {
            format!("kernels {}", names.join(", "))
        };
        let numbers =
            if numbers.is_empty() { "no dispatches".to_owned() } else { format!("dispatches {numbers}") };
        format!("{numbers}; {kernels}; engines {engines}; timestamps 0 to {}", end.unwrap_or(0))
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn packed_short(stream: &Stream, _: &Facts, _: &Advice) -> Option<String> {
    let warning = "the compressed file is cut off, so only what unpacks is used; copy it again";
    stream.engine.source.is_cut_off().then(|| warning.to_owned())
}

fn damaged(_: &Stream, facts: &Facts, _: &Advice) -> Option<String> {
    let (first, bytes) = (facts.first_damage?, counted(facts.damaged_bytes as u64, "damaged byte"));
    Some(format!(
        "passed over {bytes}, from offset {} (cycle {}) on; after that, times may be off and instructions \
         are not named; copy or capture it again",
        first.offset, first.time
    ))
}

fn cut_off(_: &Stream, facts: &Facts, advice: &Advice) -> Option<String> {
    let waves = Some(facts.cut_off_waves.max(facts.unended_waves)).filter(|&waves| waves > 0)?;
    let waves = counted(waves, "wave");
    Some(format!(
        "is cut off: it lacks the end of {waves}; if the trace buffer filled up, {}",
        advice.larger_buffer
    ))
}

fn lossy(_: &Stream, facts: &Facts, advice: &Advice) -> Option<String> {
    let places = counted(Some(facts.losses).filter(|&losses| losses > 0)?, "place");
    Some(format!(
        "the hardware lost packets in {places}, so some instructions are missing and those after them are \
         not named; {}",
        advice.fewer_tokens
    ))
}

fn stalled(_: &Stream, facts: &Facts, advice: &Advice) -> Option<String> {
    let share = facts.trace_stall_cycles as f64 / facts.clock.max(1) as f64;
    (share > TOLERATED_STALL_SHARE).then(|| {
        format!("tracing held up the shaders for {:.0}% of the time; {}", 100.0 * share, advice.fewer_tokens)
    })
}
