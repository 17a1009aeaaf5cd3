//! The jobs that print their result.

use std::io::{self, BufWriter, Write};

use clap::CommandFactory;
use clap_complete::Shell;
use tt2perfetto::{Diagnosis, Diff, Error, Result, Statistics, Summary, dump};

use super::args::{Args, DiffArgs, DumpArgs, SummaryArgs};
use super::json::write_json;
use super::reading::Reading;

pub const STANDARD_OUTPUT: &str = "standard output";
/// Standard output makes two system calls for each buffer of lines.
const BUFFER_BYTES: usize = 64 << 10;

pub fn summary(reading: &Reading, args: &SummaryArgs) -> Result<()> {
    if args.csv {
        let statistics = reading.read_only(&args.input, Statistics::of)?;
        reading.console.diagnosis(statistics.diagnosis());
        return print(|out| statistics.write_csv(out));
    }
    let summary =
        reading.read_only(&args.input, if args.hazards { Summary::with_hazards } else { Summary::of })?;
    reading.console.diagnosis(summary.diagnosis());
    print(|out| if args.json { write_json(out, &summary) } else { write!(out, "{summary}") })
}

pub fn diff(reading: &Reading, args: &DiffArgs) -> Result<()> {
    let (before, after) = (reading.open(&args.before)?, reading.open(&args.after)?);
    reading.start([&before, &after])?;
    let (before, after) =
        rayon::join(|| reading.read(before, Summary::of), || reading.read(after, Summary::of));
    reading.console.progress.finish();
    let (before, after) = (before?, after?);
    let (diff, mut diagnosis) = (Diff::between(&before, &after), Diagnosis::default());
    (diagnosis.warnings, diagnosis.notes) = (diff.warnings.clone(), diff.notes.clone());
    reading.console.diagnosis(&diagnosis);
    print(|out| if args.json { write_json(out, &diff) } else { write!(out, "{diff}") })
}

pub fn dump(reading: &Reading, args: &DumpArgs) -> Result<()> {
    reading.console.progress.finish();
    let capture = reading.open(&args.file)?;
    capture.warnings.iter().for_each(|warning| reading.console.warning(warning));
    let capture = reading.options.selection.narrow(capture)?;
    let out = &mut io::stdout().lock();
    if args.tokens { dump::tokens(&capture, out) } else { dump::records(&capture, reading.options.chip, out) }
}

pub fn completions(shell: Shell) -> Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), env!("CARGO_BIN_NAME"), &mut script);
    print(|out| out.write_all(&script))
}

fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, io::stdout().lock());
    let written = write(&mut out).and_then(|()| out.flush());
    written.map_err(|cause| Error::Io { file: STANDARD_OUTPUT.to_owned(), cause })
}
