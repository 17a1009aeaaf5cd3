//! The decoder against the records of AMD's, on real and synthetic streams.

mod support;

use std::path::{Path, PathBuf};

use support::reference::{Decoded, Lines};
use tt2perfetto::Chip;
use tt2perfetto::sqtt::{Family, Options};

const SUFFIX: &str = ".bare.txt.zst";

fn stream_of(expected: &Path) -> PathBuf {
    let name = expected.file_name().unwrap().to_str().unwrap();
    expected.parent().unwrap().with_file_name(name.strip_suffix(SUFFIX).unwrap())
}

fn difference(expected_path: &Path, batch_bytes: usize) -> Option<String> {
    let bytes = std::fs::read(stream_of(expected_path)).unwrap();
    let family = Family::detect(&bytes).unwrap();
    // The reference takes every gfx9 chip's LDS unit to be that of gfx942.
    let options = Options { states: true, batch_bytes, chip: Some(Chip::GFX942), ..Options::default() };
    let mut ours = Decoded::with(&bytes, options).lines(family);
    let mut expected = Lines::parse(&support::read_zstd_text(expected_path));
    for lines in [&mut ours, &mut expected] {
        if family == Family::Gfx9 {
            lines.edit("wave", |fields| fields[8].clear());
        }
    }
    let difference = ours.first_difference(&expected)?;
    Some(format!("{}: {difference}", expected_path.display()))
}

#[test]
#[ignore = "needs real captures in TT2PERFETTO_CAPTURES"]
fn every_record_equals_the_reference() {
    let files = support::files_ending(&support::captures(), SUFFIX);
    assert!(!files.is_empty());
    for batch_bytes in [Options::default().batch_bytes, 300] {
        let differences: Vec<_> = files.iter().filter_map(|file| difference(file, batch_bytes)).collect();
        assert!(differences.is_empty(), "in batches of {batch_bytes} bytes:\n{}", differences.join("\n"));
    }
}
