//! Many inputs to a folder, with a trace for each dispatch.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, iter};

use tt2perfetto::capture::{self, Capture, Share};
use tt2perfetto::{Error, Result, Trace, WriteOptions, Written};

use super::args::WritingArgs;
use super::console::{Console, counted};
use super::job::EXTENSION;
use super::reading::Reading;
use super::{convert, signals};

/// If a selection matches nothing, this many inputs list what they have.
const MOST_LISTED: usize = 5;

pub fn run(reading: &Reading, inputs: &[PathBuf], folder: &Path, writing: &WritingArgs) -> Result<()> {
    signals::clean_up_when_stopped()?;
    let console = reading.console;
    let (mut captures, errors) = capture::open_all(inputs);
    errors.iter().for_each(|error| console.error(error));
    for capture in &mut captures {
        reading.add_code(capture)?;
        let losses: HashSet<_> = capture.losses.iter().collect();
        for problem in &capture.warnings {
            if losses.contains(problem) { console.error(problem) } else { console.warning(problem) }
        }
    }
    let mut shares = capture::split(&captures);
    shares.retain(|share| reading.options.selection.may_match(share));
    if !shares.is_empty() {
        fs::create_dir_all(folder)
            .map_err(|cause| Error::Io { file: folder.display().to_string(), cause })?;
    }
    reading.start(shares.iter().map(|share| &share.capture))?;
    let options = writing.options(Path::new(EXTENSION));
    let outcomes = convert_all(reading, &shares, folder, &options);
    console.progress.finish();

    if outcomes.iter().all(|outcome| matches!(outcome, Err(Error::NothingSelected { .. }))) {
        report_no_match(reading, captures, outcomes);
        return Ok(());
    }
    report_empty(console, &shares, &outcomes);
    let traces: Vec<_> = outcomes.into_iter().flatten().collect();
    let subject = match &traces[..] {
        [] => return Ok(()),
        [Written { files, .. }] if files.len() == 1 => files[0].display().to_string(),
        _ => format!("{} in {}", counted(traces.len() as u64, "trace"), folder.display()),
    };
    convert::report(console, &subject, &traces, &options);
    if let errors @ 1.. = console.errors() {
        console
            .report(format_args!("not everything was converted: see the {} above", counted(errors, "error")));
    }
    Ok(())
}

/// The outcomes are in the order of `shares`.
fn convert_all(
    reading: &Reading,
    shares: &[Share],
    folder: &Path,
    options: &WriteOptions,
) -> Vec<Result<Written>> {
    let convert = |share: &Share| {
        let path = folder.join(format!("{}.{EXTENSION}", share.name));
        let outcome = reading.read(share.capture.clone(), |trace| trace.write(&path, options));
        match &outcome {
            Ok(written) => reading.console.diagnosis(&written.diagnosis),
            // Whether these are failures depends on how the others fare.
            Err(Error::NoWaves { .. } | Error::NothingSelected { .. }) => {}
            Err(error) => reading.console.error(error),
        }
        outcome
    };
    // A parallel iterator would let a thread that waits start further traces, without bound. This
    // way each has one at most, and helps with those of the others once none is left.
    let next = AtomicUsize::new(0);
    let mut outcomes: Vec<_> = rayon::broadcast(|_| {
        let indices = iter::repeat_with(|| next.fetch_add(1, Relaxed));
        Vec::from_iter(indices.map_while(|index| Some((index, convert(shares.get(index)?)))))
    })
    .into_iter()
    .flatten()
    .collect();
    outcomes.sort_by_key(|&(index, _)| index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

/// Reports the dispatches without waves.
///
/// A profiler that traces every kernel also meets some that are too small to reach a traced engine.
/// That is no failure, unless it goes for the whole process.
fn report_empty(console: &Console, shares: &[Share], outcomes: &[Result<Written>]) {
    let pairs = || shares.iter().zip(outcomes);
    let has_waves = |outcome: &Result<_>| matches!(outcome, Ok(_) | Err(Error::NothingSelected { .. }));
    let fruitful: HashSet<_> =
        pairs().filter(|(_, it)| has_waves(it)).map(|(share, _)| share.process).collect();
    for (share, outcome) in pairs() {
        let Err(error @ Error::NoWaves { .. }) = outcome else { continue };
        if fruitful.contains(&share.process) {
            console.warning(format_args!("{error}; it is left out"));
        } else {
            console.error(error);
        }
    }
}

/// Lists what the inputs have. A window of time can match in a whole input, where dispatches follow
/// each other, and still in none of them alone. Then their own errors are given.
fn report_no_match(reading: &Reading, captures: Vec<Capture>, outcomes: Vec<Result<Written>>) {
    let read = |capture| Trace::new(capture, &reading.options)?.read(|_, _, _| {});
    let of_inputs = captures.into_iter().filter_map(|capture| read(capture).err());
    let mut errors: Vec<_> = of_inputs.take(MOST_LISTED).collect();
    if errors.is_empty() {
        errors.extend(outcomes.into_iter().filter_map(Result::err).take(MOST_LISTED));
    }
    errors.iter().for_each(|error| reading.console.error(error));
}
