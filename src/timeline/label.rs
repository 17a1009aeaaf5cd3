//! What slices are called, how they look, and which arguments they can have.

use std::sync::Arc;

use crate::isa::{Counter, Program, Role, SourceLocation};
use crate::sqtt::{Category, LineId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label {
    pub style: Style,
    pub name: Name,
}

impl Label {
    pub(super) const fn plain(style: Style) -> Self {
        Self { style, name: Name::OfStyle }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Name {
    OfStyle,
    /// It brings the arguments of its [`LineLook`].
    Line(LineId),
    /// An index into [`Drawing::names`](super::Drawing).
    Own(u32),
}

pub(crate) type OwnName = Arc<str>;

/// A slice's category and colour: an index into [`STYLES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Style(u8);

/// Perfetto takes a colour from the hash of a string, and these numbers were searched for to get
/// green for vector work, blue for scalar, orange and yellow for memory, purple for matrix work,
/// red for waiting, and pale colours for what is only context.
const STYLES: [(&str, &str); 29] = [
    ("SMEM", "SMEM706"),
    ("SALU", "SALU55"),
    ("VMEM", "VMEM513"),
    ("FLAT", "FLAT1009"),
    ("LDS", "LDS90"),
    ("VALU", "VALU576"),
    ("JUMP", "JUMP97"),
    ("NEXT", "NEXT4206"),
    ("IMMED", "WAIT721"),
    ("CONTEXT", "CONTEXT341"),
    ("MESSAGE", "MESSAGE1244"),
    ("BVH", "BVH926"),
    ("UNFINISHED", "UNFINISHED136"),
    ("VALU", "MFMA274"),
    ("stall", "stall2653"),
    ("wave", "wave4785"),
    ("dispatch", "dispatch93"),
    ("matrix", "MFMA274"),
    ("loop", "loop58"),
    ("marker", "marker1785"),
    ("event", "event1666"),
    ("event", "problem2231"),
    ("iteration", ""),
    ("iteration", "iteration3002"),
    ("iteration", "slow348"),
    ("iteration", "pipe0-186"),
    ("iteration", "pipe25-133"),
    ("iteration", "pipe50-2201"),
    ("iteration", "pipe75-321"),
];

impl Style {
    pub(super) const MATRIX_INSTRUCTION: Self = Self(13);
    pub(super) const STALL: Self = Self(14);
    pub(super) const WAVE: Self = Self(15);
    pub(super) const DISPATCH: Self = Self(16);
    pub(super) const PIPE: Self = Self(17);
    pub(super) const LOOP: Self = Self(18);
    pub(super) const MARKER: Self = Self(19);
    pub(super) const EVENT: Self = Self(20);
    pub(super) const PROBLEM: Self = Self(21);
    /// It gets one of the following colours at its end.
    pub(super) const ITERATION: Self = Self(22);
    pub(super) const PLAIN_PASS: Self = Self(23);
    pub(super) const SLOW_PASS: Self = Self(24);

    pub const COUNT: usize = STYLES.len();

    pub fn all() -> impl Iterator<Item = Self> {
        (0..STYLES.len() as u8).map(Self)
    }

    pub(super) fn of(category: Category) -> Self {
        Self(category as u8)
    }

    /// Darker, the busier the matrix pipe was.
    pub(super) fn of_pass(percent: i64) -> Self {
        Self(25 + (percent / 25).clamp(0, 3) as u8)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }

    /// This is also the name of a slice that has no other.
    pub fn category(self) -> &'static str {
        STYLES[self.index()].0
    }

    pub fn colour(self) -> Option<&'static str> {
        Some(STYLES[self.index()].1).filter(|colour| !colour.is_empty())
    }

    /// Instructions repeat their category as an argument.
    pub fn is_instruction(self) -> bool {
        self.0 <= Self::MATRIX_INSTRUCTION.0
    }
}

macro_rules! args {
    ($($constant:ident $name:literal)*) => {
        const ARGS: &[&str] = &[$($name),*];

        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Position { $($constant),* }

        impl Arg {
            $(pub const $constant: Self = Self(Position::$constant as u8);)*
        }
    };
}

/// The name of an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Arg(u8);

args! {
    CATEGORY "category" STALL "stall" LATENCY "latency" PC "pc" INLINED_AT "inlined_at"
    SKIPPED "skipped" INFERRED "inferred" LAST_SIMD "last_arrival_simd" LAST_SLOT "last_arrival_slot"
    VERDICT "verdict" HAZARD "hazard" PRODUCER "producer" CONSUMER "consumer" REGISTER "register"
    WAIT_STATES "wait_states" WAIT_STATES_NEEDED "wait_states_needed"
    SE "se" CU "cu" SIMD "simd" SLOT "slot" DISPATCH "dispatch" WORKGROUP "workgroup" CLUSTER "cluster"
    START_MISSED "start_missed" CUT_OFF "cut_off" CLIPPED "clipped" CONTEXT_SWITCHES "context_switches"
    CONTINUED "continued" CONTINUES "continues"
    WORKGROUP_X "workgroup_x" WORKGROUP_Y "workgroup_y" WORKGROUP_Z "workgroup_z" WAVE_SIZE "wave_size"
    VGPRS "vgprs" SGPRS "sgprs" LDS_BYTES "lds_bytes" SCRATCH "scratch" WAVES "waves" GAP_ASSUMED "gap_assumed"
    ITERATION "iteration" ITERATIONS "iterations" MATRIX_UTILISATION "matrix_utilisation"
    VALUE "value" PRIVILEGED "privileged" UNCLOSED "unclosed"
    CODE_OBJECT "code_object" OFFSET "offset" BYTES "bytes" PART "part"
}

impl Arg {
    /// Its number is below 127, so that it takes one byte.
    pub const COUNT: usize = ARGS.len() + Counter::ALL.len();

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u8).map(Self)
    }

    pub(super) fn latency_bound(counter: Counter) -> Self {
        Self(ARGS.len() as u8 + counter as u8)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }

    pub fn name(self) -> String {
        match ARGS.get(self.index()) {
            Some(&name) => name.to_owned(),
            None => format!("{}_latency_bound", Counter::ALL[self.index() - ARGS.len()].name()),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Number(i64),
    Address(u64),
    Text(String),
}

/// What every slice of one line has in common.
pub(crate) struct LineLook<'a> {
    pub name: &'a str,
    pub source: Option<&'a SourceLocation>,
    pub args: Vec<(Arg, Value)>,
}

impl<'a> LineLook<'a> {
    pub const MOST_ARGS: usize = 16;

    pub fn of(program: &'a Program, id: LineId) -> Self {
        let (line, text) = (&program[id], |text: &str| Value::Text(text.to_owned()));
        let source = line.source.as_deref();
        let mut args = vec![(Arg::PC, Value::Address(line.address))];
        let callers = source.and_then(|source| source.chain.split_once(SourceLocation::SEPARATOR));
        args.extend(callers.map(|(_, callers)| (Arg::INLINED_AT, text(callers))));
        if let Some(nop) = program.nops.get(&id).filter(|_| line.role == Role::Nop) {
            args.push((Arg::VERDICT, text(nop.verdict.name())));
            args.push((Arg::WAIT_STATES, Value::Number(nop.given.into())));
            args.push((Arg::WAIT_STATES_NEEDED, Value::Number(nop.needed.into())));
            args.extend(nop.habit.map(|habit| (Arg::HAZARD, text(habit.description()))));
            if let Some(hazard) = &nop.hazard {
                args.push((
                    Arg::HAZARD,
                    text(&format!("{}: {}", hazard.rule.id(), hazard.rule.description())),
                ));
                args.push((Arg::PRODUCER, text(&program[hazard.producer].text)));
                args.push((Arg::CONSUMER, text(&program[hazard.consumer].text)));
                args.push((Arg::REGISTER, text(&hazard.register)));
            }
        }
        Self { name: &line.text, source, args }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_category_has_its_style() {
        for category in Category::ALL {
            assert_eq!(Style::of(category).category(), category.name());
        }
        let styles =
            [Style::MATRIX_INSTRUCTION, Style::STALL, Style::PIPE, Style::PROBLEM, Style::of_pass(100)];
        assert_eq!(styles.map(Style::category), ["VALU", "stall", "matrix", "event", "iteration"]);
    }
}
