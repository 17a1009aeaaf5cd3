//! A diff on one screen.

use std::fmt::{self, Display, Formatter};

use super::text::{SOURCE_WIDTH, TEXT_WIDTH};
use super::words::{Table, count, kernel_name, number, paragraph, percent, shorten, source_name, time};
use super::{Change, Diff, Identity, NamedChange, Pair};

const MOST_PAIRS: usize = 8;
const MOST_CAUSES: usize = 6;
const MOST_LOOPS: usize = 2;
const MOST_LINES: usize = 5;
const MOST_MNEMONICS: usize = 3;
const HEADINGS: [&str; 4] = ["before", "after", "change", ""];

impl Display for Diff {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let mut pairs = Vec::from_iter(&self.pairs);
        let size = |pair: &Pair| pair.headline().0.change.map_or(0.0, f64::abs);
        pairs.sort_by(|one, other| size(other).total_cmp(&size(one)));
        if pairs.len() > 1 {
            writeln!(f, "{} of dispatches", count(pairs.len() as u64, "pair"))?;
            let mut table = comparison("Duration in cycles");
            for pair in pairs.iter().take(MOST_PAIRS) {
                let remark = if pair.comparable { "" } else { " (caveats)" };
                table.row(pair.duration_cycles.row(pair.name(30) + remark, number));
            }
            writeln!(
                f,
                "{table}\nThe largest change follows. Choose another with --kernel, or see all with --json.\n"
            )?;
        }
        match pairs.iter().find(|pair| !pair.causes.is_empty()).or(pairs.first()) {
            Some(pair) => pair.fmt(f)?,
            None => writeln!(f, "No dispatches to compare.")?,
        }
        for (side, unpaired) in [("before", &self.only_before), ("after", &self.only_after)] {
            if let Some(first) = unpaired.first() {
                let (all, kernel) =
                    (count(unpaired.len() as u64, "dispatch"), kernel_name(first.kernel.as_deref(), 56));
                writeln!(f, "\nOnly {side}: {all}, starting with {kernel}")?;
            }
        }
        Ok(())
    }
}

fn comparison(title: &str) -> Table {
    Table::new("<>>>>", &[&[title][..], &HEADINGS].concat())
}

impl Display for Pair {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "{}", self.name(56))?;
        paragraph(f, &self.answer())?;
        for caveat in &self.caveats {
            paragraph(f, &format!("Not like for like: {caveat}."))?;
        }
        let tables = [
            self.figures(),
            ranked("Cause, cycles a wave", &self.causes, MOST_CAUSES, str::to_owned),
            self.loop_table(),
            ranked("Source line, exposed cycles a wave", &self.source_lines, MOST_LINES, |it| {
                source_name(it, TEXT_WIDTH)
            }),
            ranked("Instruction, exposed cycles a wave", &self.instructions, MOST_LINES, |it| {
                shorten(it, TEXT_WIDTH)
            }),
            ranked("Mnemonic, exposed cycles a wave", &self.mnemonics, MOST_MNEMONICS, |it| {
                shorten(it, TEXT_WIDTH)
            }),
        ];
        tables.iter().try_for_each(|table| table.fmt(f))?;
        let is_one_sided = |line: &NamedChange| [line.cycles.before, line.cycles.after].contains(&Some(0.0));
        if self.source_lines.iter().take(MOST_LINES).any(is_one_sided) {
            writeln!(
                f,
                "\nSource lines are matched by number, so a line that an edit has moved shows as two."
            )?;
        }
        Ok(())
    }
}

impl Pair {
    fn name(&self, most: usize) -> String {
        let sides = [&self.before, &self.after];
        let kernels = sides.map(|it| kernel_name(it.kernel.as_deref(), most));
        let number = |it: &Identity| it.number.map_or("unknown".into(), |number| number.to_string());
        format!("{}, dispatch {}", either(kernels), either(sides.map(number)))
    }

    fn headline(&self) -> (Change, &'static str) {
        match self.duration_cycles.change {
            Some(_) => (self.duration_cycles, "The dispatch"),
            None => (self.cycles_per_wave, "A wave"),
        }
    }

    fn answer(&self) -> String {
        let (cycles, subject) = self.headline();
        let headline = cycles.factor().map(|change| match change {
            0.0 => format!("{subject} takes as many cycles as before."),
            ..0.0 => format!("{subject} takes {} fewer cycles.", percent(-change)),
            _ => format!("{subject} takes {} more cycles.", percent(change)),
        });
        let cause = self.causes.first().and_then(|it| {
            let change = it.cycles.change.filter(|&change| change != 0.0)?;
            Some(format!("The largest change in a wave is {} cycles of {}.", signed(change, number), it.name))
        });
        Vec::from_iter([headline, cause].into_iter().flatten()).join(" ")
    }

    fn figures(&self) -> Table {
        let mut table = comparison("Dispatch");
        let mut add = |name: &str, change: Change, format: fn(f64) -> String, if_same: bool| {
            if change.is_something() && (if_same || change.before != change.after) {
                table.row(change.row(name.into(), format));
            }
        };
        add("cycles", self.duration_cycles, number, true);
        add("time", self.duration_ns, time, true);
        add("matrix utilisation", self.matrix_utilisation, percent, true);
        add("cycles a wave", self.cycles_per_wave, number, true);
        add("instructions a wave", self.instructions_per_wave, number, true);
        add("waves a SIMD", self.waves_per_simd, number, true);
        add("VGPRs", self.vgprs, number, false);
        add("LDS bytes", self.lds_bytes, number, false);
        table
    }

    fn loop_table(&self) -> Table {
        let mut table = comparison("Loop");
        for hot in self.loops.iter().take(MOST_LOOPS) {
            let names = [&hot.before, &hot.after]
                .map(|it| it.as_ref().map_or("none".into(), |it| source_name(it, SOURCE_WIDTH)));
            table.row([either(names)]);
            table.row(hot.cycles_per_iteration.row("  cycles an iteration".into(), number));
            for (name, change) in [
                ("  instructions in it", hot.instructions_per_iteration),
                ("  iterations a wave", hot.iterations_per_wave),
            ] {
                if change.before.map(number) != change.after.map(number) {
                    table.row(change.row(name.into(), number));
                }
            }
        }
        table
    }
}

/// One name if both are the same.
fn either([before, after]: [String; 2]) -> String {
    if before == after { before } else { format!("{before} / {after}") }
}

fn ranked(title: &str, changes: &[NamedChange], most: usize, name: impl Fn(&str) -> String) -> Table {
    let mut table = comparison(title);
    for it in changes.iter().take(most).filter(|it| it.cycles.before != it.cycles.after) {
        table.row(it.cycles.row(name(&it.name), number));
    }
    table
}

fn signed(value: f64, format: fn(f64) -> String) -> String {
    let size = format(value.abs());
    let sign = match value {
        _ if size == format(0.0) => "",
        ..0.0 => "-",
        _ => "+",
    };
    format!("{sign}{size}")
}

impl Change {
    fn is_something(self) -> bool {
        [self.before, self.after].into_iter().flatten().any(|value| value != 0.0)
    }

    /// The change as a share of the figure before.
    fn factor(self) -> Option<f64> {
        Some(self.change? / self.before.filter(|&before| before > 0.0)?)
    }

    fn row(self, name: String, format: fn(f64) -> String) -> [String; 5] {
        let [before, after] = [self.before, self.after].map(|value| value.map_or("-".into(), format));
        let change = self.change.map(|change| signed(change, format)).unwrap_or_default();
        // A change that rounds to nothing has no sign, and one of a share is in percentage points.
        let factor = self.factor().filter(|_| change.starts_with(['+', '-']));
        let factor = factor.map(|factor| format!("({})", signed(factor, percent))).unwrap_or_default();
        let change = change.replace('%', " points");
        [name, before, after, change, factor]
    }
}
