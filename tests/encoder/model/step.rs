//! Works out from an instruction's text what it waits for and what it leaves in the trace.

use super::program::{Line, Program, number};
use crate::encoder::{Category, Cycles, Family};
use Family::{Gfx9, Gfx10, Gfx11, Gfx12, Mi400};

/// A wait counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    Load,
    Store,
    Lds,
    Scalar,
}

/// What must hold before a step can be taken.
#[derive(Clone, Debug)]
pub enum Gate {
    Open,
    /// This many of the SIMD's turns have passed.
    Turns(Cycles),
    /// No counter is above its limit.
    Counters(Vec<(Counter, usize)>),
    /// The whole workgroup has reached the barrier.
    Barrier,
}

/// An instruction that goes to an execution unit.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub category: Category,
    /// The opcode or gfx9 instruction type; `None` for the family's ordinary vector ALU token.
    pub opcode: Option<u16>,
    /// How long the trace says that it takes to issue.
    pub cycles: Cycles,
    /// How long it holds the matrix pipe.
    pub matrix_cycles: Cycles,
    /// Whether a scale load comes first (MI400).
    pub scaled: bool,
    /// The counter that is raised until it completes.
    pub counter: Option<Counter>,
}

/// What a step leaves in the trace.
#[derive(Clone, Copy, Debug)]
pub enum Report {
    Nothing,
    Immediate,
    /// The barrier opcode of gfx10 and later.
    Barrier,
    Issue(Operation),
    /// A branch, whose opcode depends on whether it is taken.
    Branch,
}

/// An instruction, or half of an `s_barrier`: the arrival or the wait.
#[derive(Clone, Debug)]
pub struct Step<'a> {
    pub line: &'a Line,
    pub gate: Gate,
    pub report: Report,
    pub arrives_at_barrier: bool,
}

pub fn compile(program: &Program, family: Family) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    for line in &program.lines {
        let step = |gate, report| Step { line, gate, report, arrives_at_barrier: false };
        let arrival = |report| Step { arrives_at_barrier: true, ..step(Gate::Open, report) };
        let issue = || Report::Issue(operation(line, family));
        let last = match line.mnemonic() {
            "s_barrier" if family == Gfx9 => {
                steps.push(arrival(issue()));
                step(Gate::Barrier, Report::Immediate)
            }
            "s_barrier" => {
                steps.push(arrival(Report::Barrier));
                step(Gate::Barrier, Report::Nothing)
            }
            "s_barrier_signal" => arrival(issue()),
            "s_barrier_wait" => step(Gate::Barrier, Report::Barrier),
            "s_endpgm" if family != Gfx9 => step(Gate::Open, Report::Nothing),
            // No real capture shows whether this one leaves a token, so the model does it both ways.
            "s_waitcnt_depctr" if family == Gfx10 => step(Gate::Turns(2), Report::Immediate),
            "s_waitcnt_depctr" | "s_delay_alu" | "s_wait_alu" => step(Gate::Turns(2), Report::Nothing),
            "s_set_vgpr_msb" => step(Gate::Open, Report::Nothing),
            "s_waitcnt_vscnt" if family == Gfx11 => step(limits(line, family), issue()),
            "s_nop" => step(Gate::Turns(last_number(line).into()), Report::Immediate),
            "s_ttracedata" | "s_ttracedata_imm" | "s_clause" | "s_setprio" => {
                step(Gate::Open, Report::Immediate)
            }
            name if name.starts_with("s_wait") => step(limits(line, family), Report::Immediate),
            name if name == "s_branch" || name.starts_with("s_cbranch") => step(Gate::Open, Report::Branch),
            _ => step(Gate::Open, issue()),
        };
        steps.push(last);
    }
    steps
}

pub fn last_number(line: &Line) -> u32 {
    line.operands().last().and_then(|text| number(text)).expect("the last operand is a number")
}

fn limits(line: &Line, family: Family) -> Gate {
    let limit = |name: &str, count: u32| {
        let counter = match name {
            "vmcnt" | "loadcnt" => Counter::Load,
            "vscnt" | "storecnt" => Counter::Store,
            "lgkmcnt" | "dscnt" => Counter::Lds,
            "kmcnt" if family >= Gfx12 => Counter::Scalar,
            _ => return None,
        };
        Some((counter, count as usize))
    };
    let names: Vec<&str> = line.mnemonic().split('_').skip(2).collect();
    let limits: Vec<_> = match names[..] {
        [name] => vec![limit(name, last_number(line))],
        [first, second] => {
            vec![limit(first, last_number(line) >> 8), limit(second, last_number(line) & 0x3f)]
        }
        _ => (line.operands().iter().filter_map(|operand| operand.strip_suffix(')')?.split_once('(')))
            .map(|(name, count)| limit(name, number(count)?))
            .collect(),
    };
    Gate::Counters(limits.into_iter().flatten().collect())
}

impl Operation {
    fn new(category: Category, opcode: u16, cycles: Cycles) -> Self {
        Self { category, opcode: Some(opcode), cycles, matrix_cycles: 0, scaled: false, counter: None }
    }

    pub fn branch(family: Family, taken: bool) -> Self {
        let category = if taken { Category::Jump } else { Category::Next };
        match family {
            Gfx9 => Self::new(category, 13 - u16::from(taken), 4),
            _ => Self::new(category, 4 - u16::from(taken), 1),
        }
    }
}

fn operation(line: &Line, family: Family) -> Operation {
    let name = line.mnemonic();
    let stores = name.contains("_store") || name.contains("_write");
    let operation =
        if family == Gfx9 { gfx9_operation(name, stores) } else { later_operation(name, stores, family) };
    let counter = match operation.category {
        Category::Smem if family >= Gfx12 => Some(Counter::Scalar),
        Category::Smem | Category::Lds => Some(Counter::Lds),
        Category::Vmem | Category::Flat if stores && family != Gfx9 => Some(Counter::Store),
        Category::Vmem | Category::Flat => Some(Counter::Load),
        _ => None,
    };
    Operation { counter, ..operation }
}

fn starts(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

const TRANSCENDENTAL: &[&str] = &["v_exp_", "v_log_", "v_rcp_", "v_rsq_", "v_sqrt_"];
const INDIRECT_JUMP: &[&str] = &["s_setpc", "s_swappc", "s_set_pc", "s_swap_pc"];

fn gfx9_operation(name: &str, stores: bool) -> Operation {
    use Category::*;
    let new = Operation::new;
    match name {
        "s_barrier" | "s_endpgm" | "s_sendmsg" => new(Message, 15, 4),
        _ if starts(name, INDIRECT_JUMP) => new(Salu, 7, 8),
        _ if name.starts_with("s_load") => new(Smem, 0, 4),
        _ if name.starts_with("s_") => new(Salu, if name.ends_with("64") { 17 } else { 1 }, 4),
        _ if name.starts_with("v_mfma") => {
            // Right for the 16-bit and 4-bit inputs of gfx950.
            Operation { matrix_cycles: if name.contains("_32x32") { 32 } else { 16 }, ..new(Valu, 28, 4) }
        }
        _ if starts(name, TRANSCENDENTAL) => new(Valu, 5, 16),
        _ if name.starts_with("v_") => new(Valu, if name.contains("_b64") { 18 } else { 5 }, 4),
        _ if name.starts_with("ds_") => new(Lds, 6, if stores { 8 } else { 4 }),
        _ if name.starts_with("buffer_") => new(Vmem, if stores { 3 } else { 2 }, 8),
        _ if starts(name, &["global_", "flat_"]) => new(Flat, if stores { 4 } else { 14 }, 8),
        _ => panic!("the model does not know {name}"),
    }
}

fn later_operation(name: &str, stores: bool, family: Family) -> Operation {
    use Category::*;
    let new = Operation::new;
    let plain_valu = Operation { opcode: None, ..new(Valu, 0, 1) };
    let matrix = |opcode, cycles| Operation { matrix_cycles: cycles, ..new(Valu, opcode, cycles) };
    let pick = |load, store| if stores { store } else { load };
    match (name, family) {
        ("s_barrier_signal", _) => new(Message, 122, 1),
        ("s_sendmsg", _) => new(Message, 9, 1),
        _ if starts(name, INDIRECT_JUMP) => new(Salu, 5, 1),
        _ if name.starts_with("s_load") => new(Smem, 1, 1),
        _ if name.starts_with("s_") => new(Salu, 0, 1),
        (_, Gfx11) if name.starts_with("v_wmma") => Operation { matrix_cycles: 32, ..plain_valu },
        (_, Gfx12) if name.starts_with("v_wmma") => matrix(141, 16),
        (_, Mi400) if name.starts_with("v_wmma_scale") => Operation { scaled: true, ..matrix(179, 16) },
        (_, Mi400) if name.starts_with("v_wmma") => matrix(178, 8),
        _ if starts(name, TRANSCENDENTAL) => new(Valu, 11, 4),
        _ if name.starts_with("v_") => plain_valu,
        _ if name.starts_with("ds_") => pick(new(Lds, 41, 1), new(Lds, 43, 2)),
        _ if name.starts_with("buffer_") => pick(new(Vmem, 47, 1), new(Vmem, 50, 2)),
        (_, Gfx10) if name.starts_with("global_") => pick(new(Vmem, 35, 1), new(Vmem, 37, 2)),
        _ if name.starts_with("global_") => pick(new(Vmem, 33, 1), new(Vmem, 36, 2)),
        (_, Gfx10) if name.starts_with("flat_") => pick(new(Flat, 30, 1), new(Flat, 32, 3)),
        _ if name.starts_with("flat_") => pick(new(Flat, 28, 2), new(Flat, 29, 3)),
        _ => panic!("the model does not know {name}"),
    }
}
