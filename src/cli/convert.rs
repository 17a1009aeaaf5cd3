//! One input to one trace.

use std::io::{self, BufWriter};
use std::path::Path;

use indicatif::HumanBytes;
use tt2perfetto::{Compression, Format, Result, WriteOptions, Written};

use super::args::WritingArgs;
use super::console::{Console, counted};
use super::inspect::STANDARD_OUTPUT;
use super::job::is_standard_stream;
use super::reading::Reading;
use super::{signals, viewer};

/// The closing report names the first few files and the last.
const MOST_NAMED: usize = 12;

pub fn run(reading: &Reading, input: &Path, output: &Path, writing: &WritingArgs, open: bool) -> Result<()> {
    signals::clean_up_when_stopped()?;
    let options = writing.options(output);
    let (written, tracks) = reading.read_only(input, |trace| {
        let written = if is_standard_stream(output) {
            trace.write_to(BufWriter::new(io::stdout()), STANDARD_OUTPUT, &options)
        } else {
            trace.write(output, &options)
        };
        Ok((written?, open.then(|| viewer::tracks_to_expand(trace))))
    })?;
    reading.console.diagnosis(&written.diagnosis);
    let subject = match written.files.len() {
        _ if is_standard_stream(output) => format!("to {STANDARD_OUTPUT}"),
        0 | 1 => output.display().to_string(),
        parts => format!("{parts} parts"),
    };
    report(reading.console, &subject, &[written], &options);
    tracks.map_or(Ok(()), |tracks| viewer::show(output, &tracks, reading.console))
}

/// The closing report of `traces`, which together are `subject`.
pub fn report(console: &Console, subject: &str, traces: &[Written], options: &WriteOptions) {
    if options.format == Format::Perfetto(Compression::Zstd) {
        console.note(
            "Perfetto before v58 shows a zstd trace as empty; every Perfetto opens the default, deflate",
        );
    }
    let total = |count: fn(&Written) -> u64| traces.iter().map(count).sum();
    console.report(format_args!(
        "wrote {subject}: {}, {}, {}",
        counted(total(|it| it.waves), "wave"),
        counted(total(|it| it.instructions), "instruction"),
        HumanBytes(total(|it| it.bytes)),
    ));
    let files: Vec<_> = traces.iter().flat_map(|trace| &trace.files).collect();
    if files.len() > 1 {
        for (index, file) in files.iter().enumerate() {
            if index + 2 < MOST_NAMED || index + 1 == files.len() || files.len() <= MOST_NAMED {
                console.report(format_args!("  {}", file.display()));
            } else if index + 2 == MOST_NAMED {
                console.report(format_args!("  ({} more)", files.len() - MOST_NAMED + 1));
            }
        }
    }
}
