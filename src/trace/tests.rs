//! Checks that the size of batches changes nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Options, Reader, Stream, Trace};
use crate::capture::Capture;
use crate::sqtt::{Batch, Cycles, Instruction, Then};

pub const SAMPLES: [&str; 7] = ["gemm", "gemm-prefetch", "gfx950", "gfx10", "gfx11", "gfx12", "mi400"];

pub fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("samples").join(name)
}

/// The assembled real captures whose names contain `part`.
pub fn full_captures(part: &str) -> Vec<PathBuf> {
    let folder = std::env::var_os("TT2PERFETTO_FULL_CAPTURES").expect("set TT2PERFETTO_FULL_CAPTURES");
    let mut paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    let name = |path: &Path| path.file_name().unwrap().to_string_lossy().into_owned();
    // That one holds no trace.
    paths.retain(|path| name(path).contains(part) && name(path) != "gfx942-aiter-v2-mla-long");
    paths.sort();
    assert!(!paths.is_empty());
    paths
}

pub fn open(path: &Path, options: &Options) -> Trace {
    Trace::new(Capture::open(path).unwrap(), options).unwrap()
}

pub fn read(trace: &Trace, stream: &Stream, batch_bytes: usize, mut visit: impl FnMut(&Batch, &Reader)) {
    let bytes = trace.bytes(stream).unwrap();
    let (mut reader, mut batch) = (trace.reader(stream, &bytes, batch_bytes).unwrap(), Batch::default());
    while reader.next_batch(&mut batch).unwrap() {
        visit(&batch, &reader);
    }
}

fn waves(trace: &Trace, stream: &Stream, batch_bytes: usize) -> BTreeMap<u64, (Vec<Instruction>, Then)> {
    let (mut waves, mut settled) = (BTreeMap::new(), Cycles::MIN);
    read(trace, stream, batch_bytes, |batch, _| {
        assert!(batch.instructions.iter().all(|it| it.time >= settled), "{}", stream.name());
        settled = batch.settled.max(settled);
        for run in &batch.runs {
            assert_eq!(run.first, !waves.contains_key(&run.wave.id));
            let (instructions, then) = waves.entry(run.wave.id).or_insert((Vec::new(), run.then));
            instructions.extend_from_slice(batch.instructions_of(run));
            *then = run.then;
        }
    });
    assert!(waves.values().all(|(_, then)| !matches!(then, Then::More(_))), "{}", stream.name());
    waves
}

fn assert_same_in_any_batches(trace: &Trace, sizes: &[usize]) {
    for stream in trace.streams() {
        let whole = waves(trace, stream, 1 << 30);
        for &size in sizes {
            assert!(waves(trace, stream, size) == whole, "{} in batches of {size}", stream.name());
        }
    }
}

#[test]
fn samples_read_the_same_in_any_batches() {
    for name in SAMPLES {
        assert_same_in_any_batches(&open(&sample(name), &Options::default()), &[1, 7, 64, 1000]);
    }
}

#[test]
fn windows_read_the_same_in_any_batches() {
    let mut rng = fastrand::Rng::with_seed(1);
    for name in &SAMPLES[2..] {
        for round in 0..30 {
            let (mut options, from) =
                (Options { no_isa: round % 3 == 0, ..Options::default() }, rng.i64(2000..6000));
            (options.selection.from, options.selection.to) = (Some(from), Some(from + rng.i64(1..500)));
            assert_same_in_any_batches(&open(&sample(name), &options), &[1, 50]);
        }
    }
}

#[test]
#[ignore = "needs the real captures, assembled with their code, and LLVM"]
fn full_captures_read_the_same_in_any_batches() {
    for path in full_captures("gfx") {
        assert_same_in_any_batches(&open(&path, &Options::default()), &[16, 1000]);
    }
}
