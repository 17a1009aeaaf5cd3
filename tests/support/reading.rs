//! Whole captures, read through [`Trace`].

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tt2perfetto::capture::Capture;
use tt2perfetto::isa::{Line, Program};
use tt2perfetto::sqtt::{Dispatch, Instruction, Record};
use tt2perfetto::{Diagnosis, Options, Result, Stream, Trace};

use super::reference::Decoded;

pub struct Reading {
    pub streams: Vec<(Stream, Decoded)>,
    pub program: Arc<Program>,
    pub diagnosis: Diagnosis,
}

impl Reading {
    #[track_caller]
    pub fn of(path: &Path) -> Self {
        Self::with(path, |_| {}).unwrap()
    }

    pub fn with(path: &Path, set: impl FnOnce(&mut Options)) -> Result<Self> {
        let mut options = Options::default();
        set(&mut options);
        let trace = Trace::new(Capture::open(path)?, &options)?;
        let mut streams: Vec<_> = trace.streams().iter().map(|it| (it.clone(), Decoded::default())).collect();
        let diagnosis = trace.read(|stream, batch, _| {
            streams[trace.streams().iter().position(|it| std::ptr::eq(it, stream)).unwrap()].1.add(batch);
        })?;
        Ok(Self { streams, program: trace.program(), diagnosis })
    }

    pub fn line(&self, instruction: &Instruction) -> Option<&Line> {
        Some(&self.program[instruction.line?])
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.streams.iter().flat_map(|(_, decoded)| decoded.instructions())
    }

    /// Checks that there is a warning for each entry of `expected`, with all of its parts.
    #[track_caller]
    pub fn assert_warnings(&self, expected: &[&[&str]]) {
        let warnings = &self.diagnosis.warnings;
        let fits = |(warning, parts): (&String, &&[&str])| parts.iter().all(|part| warning.contains(part));
        assert!(warnings.len() == expected.len() && warnings.iter().zip(expected).all(fits), "{warnings:#?}");
    }
}

pub fn dispatches(decoded: &Decoded) -> impl Iterator<Item = &Dispatch> {
    decoded.records.iter().filter_map(|it| if let Record::Dispatch(it) = it { Some(&**it) } else { None })
}

/// The name of each assembled real capture, and what a user would pass: its pickle or its folder.
pub fn full_captures() -> Vec<(String, PathBuf)> {
    let folders = walkdir::WalkDir::new(super::required("TT2PERFETTO_FULL_CAPTURES"));
    let folders = folders.min_depth(1).max_depth(1).sort_by_file_name().into_iter().map(|it| it.unwrap());
    let input = |folder: walkdir::DirEntry| {
        let name = folder.file_name().to_str().unwrap().to_owned();
        (name, super::files_ending(folder.path(), ".pkl").pop().unwrap_or(folder.into_path()))
    };
    folders.filter(|it| it.file_type().is_dir()).map(input).collect()
}
