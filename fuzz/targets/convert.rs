//! The whole conversion, and the summaries.
#![no_main]

use tt2perfetto::{Diff, Format, Statistics, Summary, Trace};
use tt2perfetto_fuzz::{Case, assert_nested, use_one_thread};

libfuzzer_sys::fuzz_target!(init: use_one_thread(), |bytes: &[u8]| {
    let Some(Case { capture, options, write_options }) = Case::of(bytes) else { return };
    let Ok(trace) = Trace::new(capture, &options) else { return };
    let folder = tempfile::tempdir().unwrap();
    let Ok(written) = trace.write(&folder.path().join("out"), &write_options) else { return };
    assert!(written.bytes < 100_000 + 2000 * bytes.len() as u64, "{} bytes written", written.bytes);
    if write_options.format == Format::Chrome {
        written.files.iter().for_each(|file| assert_nested(&std::fs::read(file).unwrap()));
    }
    let summary = Summary::with_hazards(&trace).unwrap();
    assert_eq!((summary.totals.waves, summary.totals.all.instructions), (written.waves, written.instructions));
    let reports = [summary.to_string(), Diff::between(&summary, &summary).to_string()];
    assert!(!reports.concat().contains(|c: char| c.is_control() && c != '\n'));
    _ = Statistics::of(&trace).map(|statistics| statistics.write_csv(std::io::sink()));
});
