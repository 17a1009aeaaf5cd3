//! A summary on one screen.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};

use super::causes::UNNAMED_WAIT;
use super::words::{Table, count, kernel_name, number, paragraph, percent, shorten, source_name, time};
use super::{DispatchSummary, Hazards, InstructionCost, Place, Sizes, Summary, Totals, Trust};
use crate::sqtt::Cycles;

const MOST_DISPATCHES: usize = 8;
/// Up to this many are all shown, if their numbers do not tell them apart.
const MOST_NAMESAKES: usize = 4;
const MOST_CAUSES: usize = 7;
const MOST_LOOPS: usize = 3;
const MOST_INSTRUCTIONS: usize = 5;
const MOST_SOURCE_LINES: usize = 4;
const MOST_PLACES_OF_A_RULE: usize = 3;
const GPU_WIDTH: usize = 80;
const BAR_WIDTH: f64 = 40.0;
pub(super) const TEXT_WIDTH: usize = 48;
pub(super) const SOURCE_WIDTH: usize = 32;

impl Display for Summary {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let traced = Vec::from_iter(self.dispatches.iter().filter(|it| it.totals.all.instructions > 0));
        let longest = traced.iter().rev().max_by_key(|it| it.weight());
        let numbers = BTreeSet::from_iter(traced.iter().map(|it| it.number));
        let (shown, lead) = match longest {
            None if self.dispatches.len() == 1 => (vec![&self.dispatches[0]], ""),
            None => (Vec::new(), "None of them has a traced instruction."),
            Some(&only) if traced.len() == 1 => (vec![only], "The only traced one follows."),
            Some(&longest) if numbers.len() == traced.len() => (
                vec![longest],
                "The longest traced one follows. Choose another with --dispatch, or see all with --json.",
            ),
            Some(_) if traced.len() <= MOST_NAMESAKES => (traced, "Each traced one follows."),
            Some(&longest) => (
                vec![longest],
                "The longest traced one follows. For another, pass one of its .att files, or see all with --json.",
            ),
        };
        if self.dispatches.len() > 1 {
            let (waves, instructions) = (self.totals.waves_with_instructions, self.totals.all.instructions);
            writeln!(
                f,
                "{} with {} and {}",
                count(self.dispatches.len() as u64, "dispatch"),
                count(waves, "traced wave"),
                count(instructions, "instruction")
            )?;
            write!(f, "{}", overview(&self.dispatches))?;
            writeln!(f, "\n{lead}")?;
        } else if self.dispatches.is_empty() {
            writeln!(f, "No dispatch and no traced wave is in the selection.")?;
        }
        let gap = if self.dispatches.len() > 1 { "\n" } else { "" };
        shown.iter().try_for_each(|dispatch| write!(f, "{gap}{dispatch}"))?;
        self.hazards.as_ref().map_or(Ok(()), |hazards| hazards.fmt(f))
    }
}

/// A row for each dispatch or, if they are many, for each kernel.
fn overview(dispatches: &[DispatchSummary]) -> Table {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (index, dispatch) in dispatches.iter().enumerate() {
        let own_row = (dispatches.len() <= MOST_DISPATCHES).then_some(index);
        groups.entry((own_row, &dispatch.kernel)).or_default().push(dispatch);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|group| Reverse(group.iter().map(|it| it.weight()).sum::<Cycles>()));
    let mut table = Table::new("<>>><<", &["Kernel", "dispatch", "cycles", "matrix", "main cause", "GPU"]);
    for group in groups.iter().take(MOST_DISPATCHES) {
        let mut totals = Totals::default();
        group.iter().for_each(|dispatch| totals += &dispatch.totals);
        let cycles = group.iter().filter_map(|it| it.duration_cycles).reduce(Cycles::saturating_add);
        let timed = || group.iter().filter_map(|it| Some((it.matrix_utilisation?, it.weight() as f64)));
        let matrix = timed().map(|(utilisation, weight)| utilisation * weight).sum::<f64>()
            / timed().map(|(_, weight)| weight).sum::<f64>().max(1.0);
        let first = group[0].number.map_or("unknown".into(), |number| number.to_string());
        table.row([
            kernel_name(group[0].kernel.as_deref(), 40),
            if group.len() == 1 { first } else { format!("{first} and {} more", group.len() - 1) },
            cycles.map(|cycles| number(cycles as f64)).unwrap_or_default(),
            if matrix > 0.0 { percent(matrix) } else { String::new() },
            (totals.ranked_causes().first())
                .map(|&(cause, cycles)| format!("{} {cause}", share(cycles, totals.wave_cycles)))
                .unwrap_or_else(|| "no instructions traced".into()),
            group[0]
                .gpu
                .as_ref()
                .filter(|_| group.len() == 1)
                .map(|it| shorten(it, GPU_WIDTH))
                .unwrap_or_default(),
        ]);
    }
    if groups.len() > MOST_DISPATCHES {
        table.row([format!("and {} more", groups.len() - MOST_DISPATCHES)]);
    }
    table
}

fn share(part: Cycles, whole: Cycles) -> String {
    percent(part as f64 / whole.max(1) as f64)
}

impl Totals {
    fn ranked_causes(&self) -> Vec<(&str, Cycles)> {
        let mut causes = Vec::from_iter(self.causes.iter().map(|(cause, &cycles)| (cause.as_str(), cycles)));
        causes.sort_by_key(|&(_, cycles)| Reverse(cycles));
        causes
    }

    fn per_wave(&self, sum: i64) -> String {
        number(sum as f64 / self.waves_with_instructions.max(1) as f64)
    }
}

impl Display for DispatchSummary {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "{}", self.title())?;
        if let Some(gpu) = &self.gpu {
            writeln!(f, "GPU: {}", shorten(gpu, GPU_WIDTH))?;
        }
        paragraph(f, &self.answer())?;
        if let Some(sizes) = self.sizes {
            let occupancy =
                self.waves_per_simd.map(|waves| format!("; {} waves a SIMD on average", number(waves)));
            paragraph(f, &format!("{sizes}{}.", occupancy.unwrap_or_default()))?;
        }
        if self.totals.all.instructions > 0 {
            let rest =
                if self.exposed_cycles.is_some() { self.source_table() } else { self.category_table() };
            write!(f, "{}{}{}{rest}", self.cause_table(), self.loop_table(), self.instruction_table())?;
        }
        writeln!(f)?;
        self.nops().map_or(Ok(()), |nops| paragraph(f, &nops))?;
        paragraph(f, &self.coverage())
    }
}

impl DispatchSummary {
    pub(super) fn weight(&self) -> Cycles {
        self.duration_cycles
            .unwrap_or(self.totals.wave_cycles / self.totals.waves_with_instructions.max(1) as Cycles)
    }

    fn title(&self) -> String {
        let Some(dispatch) = self.number else {
            return format!("Waves of no known dispatch, on {}", self.chip);
        };
        let cycles = self.duration_cycles.map(|cycles| format!(": {}", count(cycles as u64, "cycle")));
        let assumed = self.duration_cycles.zip(self.assumed_clock_mhz).map(|(cycles, mhz)| {
            format!(", {} at an assumed {mhz:.0} MHz", time(cycles as f64 * 1000.0 / mhz))
        });
        let time = self.duration_ns.map(|ns| format!(", {}", time(ns as f64))).or(assumed);
        let (kernel, duration) =
            (kernel_name(self.kernel.as_deref(), 56), [cycles, time].into_iter().flatten());
        format!("{kernel}, dispatch {dispatch} on {}{}", self.chip, String::from_iter(duration))
    }

    fn answer(&self) -> String {
        let causes = self.totals.ranked_causes();
        if self.totals.all.instructions == 0 || causes.is_empty() {
            return "None of its instructions were traced.".into();
        }
        let largest = causes.iter().take(2);
        let largest =
            largest.map(|&(cause, cycles)| format!("{} {cause}", share(cycles, self.totals.wave_cycles)));
        let matrix = self.matrix_utilisation.filter(|&utilisation| utilisation > 0.0);
        let matrix = matrix.map(|it| format!(" The matrix pipe was busy {} of the time.", percent(it)));
        format!("Wave time: {}.{}", Vec::from_iter(largest).join(", "), matrix.unwrap_or_default())
    }

    fn cause_table(&self) -> Table {
        let (totals, mut causes) = (&self.totals, self.totals.ranked_causes());
        if causes.len() > MOST_CAUSES + 1 {
            let rest = causes.drain(MOST_CAUSES..).map(|(_, cycles)| cycles).sum();
            causes.push(("the rest", rest));
        }
        let title = format!("Cause of a wave's {} cycles", totals.per_wave(totals.wave_cycles));
        let mut table = Table::new("<>><", &[&title, "cycles", "share"]);
        for (cause, cycles) in causes {
            let bar = (BAR_WIDTH * cycles as f64 / totals.wave_cycles as f64).round() as usize;
            table.row([
                cause.into(),
                totals.per_wave(cycles),
                share(cycles, totals.wave_cycles),
                "#".repeat(bar),
            ]);
        }
        table
    }

    fn category_table(&self) -> Table {
        let mut categories = Vec::from_iter(&self.totals.categories);
        categories.sort_by_key(|(_, totals)| Reverse(totals.latency_cycles));
        let mut table = Table::new("<>>>", &["Category", "instructions", "latency", "stall"]);
        for (&name, totals) in categories {
            let figures = [totals.instructions as i64, totals.latency_cycles, totals.stall_cycles];
            table.row([name.into()].into_iter().chain(figures.map(|figure| number(figure as f64))));
        }
        table
    }

    fn loop_table(&self) -> Table {
        let headings = ["Loop", "wave time", "iterations/wave", "cycles each", "instructions", "matrix"];
        let mut table = Table::new("<>>>>>", &headings);
        for hot in self.loops.iter().take(MOST_LOOPS) {
            table.row([
                format!(
                    "{:#x} {}",
                    hot.header.pc,
                    hot.source.as_deref().map(|it| source_name(it, SOURCE_WIDTH)).unwrap_or_default()
                ),
                share(hot.cycles, self.totals.wave_cycles),
                self.totals.per_wave(hot.iterations as i64),
                hot.cycles_per_iteration.map_or("-".into(), number),
                hot.instructions_per_iteration.map_or("-".into(), number),
                hot.matrix_utilisation
                    .filter(|_| self.matrix_cycles > Some(0))
                    .map(percent)
                    .unwrap_or_default(),
            ]);
        }
        table
    }

    fn instruction_table(&self) -> Table {
        let mut table = Table::new("<>>><", &["Instruction", "exposed", "a hit", "pc", "source"]);
        for InstructionCost { place, costs, waited_for, nop } in
            self.costliest_instructions.iter().take(MOST_INSTRUCTIONS)
        {
            let exposed = share(costs.exposed_cycles, self.exposed_cycles.unwrap_or(0));
            let each = number(costs.exposed_cycles as f64 / costs.hits as f64);
            let remark = match nop {
                Some(nop) => format!(" ({})", nop.verdict),
                None if costs.idle_cycles > costs.latency_cycles => " (gap before it)".into(),
                None => String::new(),
            };
            let text = shorten(&place.text, TEXT_WIDTH - remark.len()) + &remark;
            table.row([text, exposed, each].into_iter().chain(place.cells()));
            for load in waited_for {
                let bound = format!(", done within {}", number(load.latency_bound_cycles));
                let mnemonic = load.place.text.split(' ').next().unwrap_or_default();
                let text = format!("  for {}{bound}", shorten(mnemonic, 26));
                table.row([text, String::new(), String::new()].into_iter().chain(load.place.cells()));
            }
        }
        table
    }

    fn source_table(&self) -> Table {
        let mut table = Table::new("<>>", &["Source line", "exposed", "cycles/wave"]);
        for line in self.costliest_source_lines.iter().take(MOST_SOURCE_LINES) {
            table.row([
                source_name(&line.source, 2 * SOURCE_WIDTH),
                share(line.costs.exposed_cycles, self.exposed_cycles.unwrap_or(0)),
                self.totals.per_wave(line.costs.exposed_cycles),
            ]);
        }
        table
    }

    fn nops(&self) -> Option<String> {
        let verdicts = self.nop_verdicts.iter();
        let verdicts = verdicts
            .map(|(verdict, costs)| format!("{} {verdict}", self.totals.per_wave(costs.latency_cycles)));
        (!self.nop_verdicts.is_empty())
            .then(|| format!("s_nop cycles a wave: {}.", Vec::from_iter(verdicts).join(", ")))
    }

    fn coverage(&self) -> String {
        let Trust { engines, launched_waves, unnamed_instructions, .. } = self.trust;
        let waves = match launched_waves {
            Some(all) => {
                format!("{} of {}", number(self.totals.waves_with_instructions as f64), count(all, "wave"))
            }
            None => count(self.totals.waves_with_instructions, "wave"),
        };
        let mut doubts = self.trust.doubts();
        if self.exposed_cycles.is_some() && unnamed_instructions > 0 {
            doubts.push(format!("{} not matched to code", count(unnamed_instructions, "instruction")));
        } else if self.exposed_cycles.is_none() && self.code_fits_in_part {
            doubts.push("most were not matched to code, so the code is not used".into());
        } else if self.totals.causes.contains_key(UNNAMED_WAIT) {
            doubts.push("no code to tell the waits apart".into());
        }
        if self.exposed_cycles.is_some() && self.matrix_cycles.is_none() {
            doubts.push(
                "no matrix figures, as some instructions may have held the pipe for an unknown time".into(),
            );
        }
        let doubts = if doubts.is_empty() { String::new() } else { format!("; {}", doubts.join("; ")) };
        let instructions = count(self.totals.all.instructions, "instruction");
        format!("Traced: {waves} on {}, {instructions}{doubts}.", count(engines as u64, "engine"))
    }
}

impl Trust {
    /// What is missing or distorted, in a few words each.
    pub(super) fn doubts(&self) -> Vec<String> {
        let some = |value: u64, noun| (value > 0).then(|| count(value, noun));
        let doubts = [
            some(self.unread_files as u64, "unreadable file"),
            some(self.incomplete_waves, "incomplete wave"),
            some(self.packet_losses, "packet loss"),
            some(self.damaged_bytes as u64, "damaged byte"),
            (self.trace_stall_share >= 0.001).then(|| {
                format!("tracing stalled the shaders {} of the time", percent(self.trace_stall_share))
            }),
            self.slots_selected.then(|| "only the selected slots count as work of the SIMD".into()),
            self.time_selected.then(|| "only the selected time counts".into()),
        ];
        doubts.into_iter().flatten().collect()
    }
}

impl Place {
    fn cells(&self) -> [String; 2] {
        [
            format!("{:#x}", self.pc),
            self.source.as_ref().map(|it| source_name(it, SOURCE_WIDTH)).unwrap_or_default(),
        ]
    }
}

impl Display for Sizes {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let Self { workgroup_size: [x, y, z], vgprs, sgprs, .. } = self;
        write!(f, "Workgroups of {x}x{y}x{z}, {vgprs} VGPRs, {sgprs} SGPRs")?;
        if let Some(bytes) = self.lds_bytes {
            write!(f, ", {} of LDS", count(bytes.into(), "byte"))?;
        }
        f.write_str(if self.uses_scratch { ", scratch memory" } else { "" })
    }
}

impl Display for Hazards {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let places = self.rules.iter().map(|rule| rule.places.len() as u64).sum();
        match self.checked_functions {
            0 => writeln!(f, "\nHazards were not checked: that needs code for gfx90a, gfx942 or gfx950.")?,
            functions => writeln!(
                f,
                "\nWaits that look too short: {} in {}.",
                count(places, "place"),
                count(functions as u64, "function")
            )?,
        }
        for rule in &self.rules {
            writeln!(
                f,
                "\n{}, {}: {}",
                rule.rule,
                count(rule.places.len() as u64, "place"),
                rule.description
            )?;
            for short in rule.places.iter().take(MOST_PLACES_OF_A_RULE) {
                let (given, needed) = (short.wait_states, short.wait_states_needed);
                writeln!(f, "  {given} of {needed} wait states for {}", shorten(&short.hazard.register, 20))?;
                for place in [&short.hazard.producer, &short.hazard.consumer] {
                    let [pc, source] = place.cells();
                    writeln!(f, "    {}", [pc, shorten(&place.text, 60), source].join("  ").trim_end())?;
                }
            }
            if rule.places.len() > MOST_PLACES_OF_A_RULE {
                writeln!(f, "  and {} more, which --json lists", rule.places.len() - MOST_PLACES_OF_A_RULE)?;
            }
        }
        Ok(())
    }
}
