//! rocprofv3's statistics file.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use super::cost::Cost;
use super::per_line::PerLine;
use super::read_all;
use super::words::printable;
use crate::isa::Program;
use crate::sqtt::{LineId, Location};
use crate::trace::Facts;
use crate::{Diagnosis, Error, Result, Stream, Trace};

const COLUMNS: [&str; 8] =
    ["CodeObj", "Vaddr", "Instruction", "Hitcount", "Latency", "Stall", "Idle", "Source"];

/// Hits, latency, stall and idle cycles of every instruction of the functions that traced waves entered.
pub struct Statistics {
    program: Arc<Program>,
    costs: PerLine<Cost>,
    diagnosis: Diagnosis,
}

impl Statistics {
    /// Sums over the selected dispatches, which must have code and belong to one process.
    pub fn of(trace: &Trace) -> Result<Self> {
        let unusable = |cause: &str| Error::unusable(trace.capture.path.display(), cause);
        let processes: BTreeSet<_> = trace.streams().iter().map(|stream| trace.gpu(stream).process).collect();
        if processes.len() > 1 {
            return Err(unusable(&format!(
                "holds {} processes, and each numbers its code objects in its own way; pass one \
                 .att file, or a folder with the files of one process",
                processes.len()
            )));
        }
        let (costs, facts) = read_all(trace.streams(), |stream| read(trace, stream))?;
        let diagnosis = trace.diagnose(&facts)?;
        if costs.iter().next().is_none() && facts.iter().any(|facts| facts.instructions > 0) {
            let code = trace.streams().iter().find_map(|stream| trace.code_of(stream));
            let troubles = code.map(|code| code.warnings());
            let cure = match troubles.as_deref() {
                _ if trace.options.no_isa => "drop --no-isa",
                Some([trouble, ..]) => trouble,
                Some([]) => "no instruction could be matched to it; the summary without --csv says why",
                _ => "keep the code objects (*.out) or ui_output_* beside the trace, or pass --code-object",
            };
            return Err(unusable(&format!("statistics need the kernel's code; {cure}")));
        }
        Ok(Self { program: trace.program(), costs, diagnosis })
    }

    /// What is wrong with the capture.
    pub fn diagnosis(&self) -> &Diagnosis {
        &self.diagnosis
    }

    /// Writes the file as rocprofv3 does.
    pub fn write_csv(&self, out: impl io::Write) -> io::Result<()> {
        let mut csv = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out);
        let mut write = || {
            csv.write_record(COLUMNS)?;
            for ((object, _, symbol, address), (text, source, cost)) in self.rows() {
                let (address, text) = match address {
                    Row::Name(address) => (address, format!("; {}", printable(symbol))),
                    Row::Instruction(address) => (address, cell(text)),
                };
                let Cost { hits, latency, stall, idle } = cost;
                csv.serialize((object, address, text, hits, latency, stall, idle, cell(source)))?;
            }
            Ok(csv.flush()?)
        };
        // The caller has to be able to tell a closed pipe.
        write().map_err(|error: csv::Error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        })
    }

    /// By code object, function and row. The listings of two dispatches can both have a function.
    #[expect(clippy::type_complexity)]
    fn rows(&self) -> BTreeMap<(u64, u64, &str, Row), (&str, &str, Cost)> {
        let hit = self.costs.iter().filter(|(_, cost)| cost.hits > 0);
        let entered: BTreeSet<_> = hit.map(|(line, _)| self.program[line].function).collect();
        let mut rows = BTreeMap::new();
        for function in entered.into_iter().map(|index| &self.program.functions[index]) {
            let key = |row| (function.object, function.address, &*function.symbol, row);
            let demangled = if function.name == function.symbol { "" } else { &function.name };
            rows.insert(key(Row::Name(function.address)), ("", demangled, Cost::default()));
            for id in function.lines.clone().map(LineId::new) {
                let line = &self.program[id];
                let source = line.source.as_ref().map_or("", |source| &source.chain);
                let row = rows.entry(key(Row::Instruction(line.address)));
                row.or_insert((&*line.text, source, Cost::default())).2 +=
                    self.costs.get(id).unwrap_or(&Cost::default());
            }
        }
        rows
    }
}

/// With its address.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Row {
    Name(u64),
    Instruction(u64),
}

fn read(trace: &Trace, stream: &Stream) -> Result<(PerLine<Cost>, Facts)> {
    let (mut costs, mut slots) = (PerLine::<Cost>::default(), [0; Location::SLOTS]);
    let facts = trace.read_stream(stream, |batch, _| {
        for run in &batch.runs {
            let slot = &mut slots[run.wave.location.slot_index()];
            let mut busy_until = if run.first { run.wave.begin } else { *slot };
            busy_until = batch.in_progress(run).map_or(busy_until, |instruction| instruction.end());
            for instruction in batch.instructions_of(run) {
                if let Some(line) = instruction.line {
                    costs.at(line).add(instruction, &mut busy_until);
                }
            }
            *slot = busy_until;
        }
    })?;
    Ok((costs, facts))
}

/// Keeps a spreadsheet from taking text from the capture for a formula.
fn cell(text: &str) -> String {
    let guard = if text.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", printable(text))
}
