//! Reads a fuzzer's bytes as a capture and its options.

use tt2perfetto::capture::{Capture, Engine, Recording, Source};
use tt2perfetto::{Compression, DEFAULT_MAX_SLICES, Format, Numbers, Options, Time, WriteOptions};

/// One conversion.
pub struct Case {
    pub capture: Capture,
    pub options: Options,
    pub write_options: WriteOptions,
}

impl Case {
    /// `bytes` are four of settings, a `code.json`, and streams that each follow the word `NEXT`.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let (&[flags, kinds, from, to], mut rest) = bytes.split_first_chunk()?;
        let flag = |bit: u8| flags >> bit & 1 == 1;
        let mut streams = Vec::new();
        while let Some(at) = rest.windows(4).rposition(|word| word == b"NEXT") {
            streams.insert(0, rest[at + 4..].to_vec());
            rest = &rest[..at];
        }

        let mut capture = Capture::from_bytes("0.att", streams.first()?.clone()).ok()?;
        let engine =
            |(se, bytes)| Engine { se, source: Source::memory(format!("{se}.att"), bytes), traced_cu: None };
        let engines: Vec<_> = (0..).zip(streams).map(engine).collect();
        let listing = Some(Source::memory("code.json", rest.to_vec()));
        let recording = |engines: &[Engine]| Recording {
            engines: engines.to_vec(),
            listing: listing.clone(),
            ..Recording::default()
        };
        capture.gpus[0].recordings = engines.chunks(if flag(0) { 1 } else { 2 }).map(recording).collect();

        let mut options = Options::default();
        options.time = if flag(1) { Time::Real } else { Time::Cycles };
        options.clock_mhz = flag(2).then_some(2400.0);
        options.chip = flag(3).then(|| "gfx950".parse().unwrap());
        options.selection.dispatches = flag(4).then(|| Numbers::from_iter([1, 3]));
        options.selection.slots = flag(5).then(|| Numbers::from_iter([0, 2]));
        options.selection.from = flag(6).then_some(i64::from(from).pow(2));
        options.selection.to = flag(7).then_some(i64::from(to).pow(2));

        let mut write_options = WriteOptions::default();
        write_options.format =
            if kinds & 1 == 1 { Format::Chrome } else { Format::Perfetto(Compression::None) };
        write_options.max_slices = if kinds & 2 == 2 { 1000 } else { DEFAULT_MAX_SLICES };
        Some(Self { capture, options, write_options })
    }
}
