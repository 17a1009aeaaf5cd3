//! A tinygrad profile, after its first two bytes.
#![no_main]

use tt2perfetto::capture::Capture;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(capture) = Capture::from_bytes("profile.pkl", [b"\x80\x04", bytes].concat()) else { return };
    assert!(!capture.gpus.is_empty() && capture.gpus.iter().all(|gpu| !gpu.recordings.is_empty()));
    let mut size = 0;
    for recording in capture.gpus.iter().flat_map(|gpu| &gpu.recordings) {
        assert!(recording.stem.len() < 100 && !recording.stem.contains(['/', '\\', '\0']));
        assert!(
            !recording.engines.is_empty() && recording.engines.is_sorted_by(|one, next| one.se < next.se)
        );
        size += recording.engines.iter().map(|engine| engine.source.read().unwrap().len()).sum::<usize>();
    }
    assert!(size <= bytes.len());
});
