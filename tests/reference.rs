//! The decoder against the records of AMD's, on real and synthetic streams.
//!
//! Where AMD's decoder is known to be wrong, the field is left out of the comparison and has a test
//! of its own for the right value.

mod support;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use support::reference::{Decoded, Lines};
use tt2perfetto::Chip;
use tt2perfetto::sqtt::{self, Batch, Change, Decoder, Dispatch, Family, NotATrace, Options, Pc, Record};

const SUFFIX: &str = ".bare.txt.zst";

/// Each file of expected records, with the stream that it describes.
fn cases() -> impl Iterator<Item = (PathBuf, Vec<u8>)> {
    let files = support::files_ending(&support::captures(), SUFFIX);
    assert!(!files.is_empty());
    files.into_iter().map(|expected| {
        let name = expected.file_name().unwrap().to_str().unwrap().strip_suffix(SUFFIX).unwrap();
        let stream = std::fs::read(expected.parent().unwrap().with_file_name(name)).unwrap();
        (expected, stream)
    })
}

/// The reference ignores announcements that lack the word that switches them on. Spoiling the first
/// one makes ours do the same.
fn spoil_unswitched_announcements(stream: &mut [u8]) {
    let is_userdata = |token: &sqtt::RawToken| {
        token.name == "REGISTER" && (token.bits >> 17) as u16 & 0x7fff == 0xc342 >> 1
    };
    let first = sqtt::tokens(stream).unwrap().find(is_userdata);
    if let Some(first) = first.filter(|first| matches!(first.bits >> 32, 0x204 | 5)) {
        stream[first.position / 8 + 7] = 0xff;
    }
}

/// The reference gives the zeros that mark a gap in a counter the time of the sample after the gap.
fn forget_times_of_zero_counts(fields: &mut [String]) {
    if fields[4..] == ["0"; 4] {
        fields[1].clear();
    }
}

fn difference(expected_path: &Path, mut stream: Vec<u8>, batch_bytes: usize) -> Option<String> {
    let family = Family::detect(&stream).unwrap();
    spoil_unswitched_announcements(&mut stream);
    // The reference takes every gfx9 chip's LDS unit to be that of gfx942.
    let options = Options { states: true, batch_bytes, chip: Some(Chip::GFX942), ..Options::default() };
    let mut ours = Decoded::with(&stream, options).lines(family);
    let mut expected = Lines::parse(&support::read_zstd_text(expected_path));
    for lines in [&mut ours, &mut expected] {
        // Of a dispatch's flags, it reads only the one for scratch memory from the right word.
        lines.edit("dispatch", |fields| fields[11] = (fields[11].parse::<u8>().unwrap() & 8).to_string());
        if family == Family::Gfx9 {
            // It gives the lane count as the workgroup.
            lines.edit("wave", |fields| fields[8].clear());
            lines.edit("perf", |fields| forget_times_of_zero_counts(fields));
        }
    }
    Some(format!("{}: {}", expected_path.display(), ours.first_difference(&expected)?))
}

fn dispatches(decoded: &Decoded) -> impl Iterator<Item = &Dispatch> {
    decoded.records.iter().filter_map(|record| match record {
        Record::Dispatch(dispatch) => Some(&**dispatch),
        _ => None,
    })
}

#[test]
#[ignore = "needs real captures in TT2PERFETTO_CAPTURES"]
fn every_record_equals_the_reference() {
    for batch_bytes in [Options::default().batch_bytes, 300] {
        let differences: Vec<_> =
            cases().filter_map(|(path, stream)| difference(&path, stream, batch_bytes)).collect();
        assert!(differences.is_empty(), "in batches of {batch_bytes} bytes:\n{}", differences.join("\n"));
    }
}

#[test]
#[ignore = "needs real captures in TT2PERFETTO_CAPTURES"]
fn leaving_out_states_or_instructions_changes_nothing_else() {
    for (path, stream) in cases() {
        let whole = Decoded::of(&stream);
        for batch_bytes in [Options::default().batch_bytes, 50] {
            let options = Options { batch_bytes, ..Options::default() };
            let plain = Decoded::with(&stream, options);
            let ends =
                |decoded: &Decoded| decoded.waves.values().map(|it| (it.wave, it.then)).collect::<Vec<_>>();
            assert!(plain.instructions().eq(whole.instructions()), "{}", path.display());
            assert_eq!(ends(&plain), ends(&whole), "{}", path.display());
            let bare = Decoded::with(&stream, Options { instructions: false, ..options });
            assert!(bare.records == whole.records && bare.waves.is_empty(), "{}", path.display());
        }
    }
}

#[test]
#[ignore = "needs real captures in TT2PERFETTO_CAPTURES"]
fn dispatch_flags_come_from_the_launch() {
    let mut flagged = 0;
    for (path, stream) in cases() {
        let launches = sqtt::tokens(&stream).unwrap().filter_map(|token| match token.name {
            "INITIATOR" if token.bits >> 18 & 3 == 2 => Some(token.bits >> 20),
            name if name.starts_with("COMPUTE_REGISTER") && token.bits >> 9 & 0x7f == 0 => {
                Some(token.bits >> 16)
            }
            _ => None,
        });
        let expected: Vec<_> = launches
            .filter(|value| value & 1 == 1)
            .map(|value| [10, 11, 14].map(|bit| value >> bit & 1 == 1))
            .collect();
        let ours: Vec<_> = dispatches(&Decoded::of(&stream))
            .map(|it| [it.invalidates_scalar_cache, it.invalidates_vector_cache, it.restores_context])
            .collect();
        assert_eq!(ours, expected, "{}", path.display());
        flagged += ours.iter().filter(|flags| flags.contains(&true)).count();
    }
    assert!(flagged > 0);
}

#[test]
#[ignore = "needs real captures in TT2PERFETTO_CAPTURES"]
fn a_wave_has_the_workgroup_of_its_start() {
    for (path, stream) in cases().filter(|(_, stream)| Family::detect(stream) == Ok(Family::Gfx9)) {
        let decoded = Decoded::of(&stream);
        for wave in decoded.waves.values().map(|whole| whole.wave) {
            let start = decoded.records.iter().find_map(|record| match record {
                Record::Occupancy(it)
                    if (it.change, it.time, it.location) == (Change::Start, wave.begin, wave.location) =>
                {
                    Some(it)
                }
                _ => None,
            });
            assert_eq!(wave.launch.workgroup, start.unwrap().launch.workgroup, "{}", path.display());
        }
    }
}

#[test]
#[ignore = "needs real captures in TT2PERFETTO_CAPTURES"]
fn every_engine_of_a_gfx950_has_its_code_clock_and_lds() {
    let engines = support::files_ending(&support::captures().join("gfx950-wave-gemm"), ".att");
    assert_eq!(engines.len(), 32);
    for engine in engines {
        let stream = std::fs::read(&engine).unwrap();
        let decoded = Decoded::with(&stream, Options { chip: Some(Chip::GFX950), ..Options::default() });
        let launches: Vec<_> =
            dispatches(&decoded).map(|dispatch| (dispatch.entry, dispatch.lds_bytes)).collect();
        assert_eq!(launches, [(Pc { object: 3, address: 0x1700 }, Some(29 * 1280))], "{}", engine.display());
        assert_eq!(decoded.records.iter().filter(|record| matches!(record, Record::Realtime(_))).count(), 2);
        assert_eq!(dispatches(&Decoded::of(&stream)).next().unwrap().lds_bytes, None, "without the chip");
    }
}

#[test]
#[ignore = "needs real captures in TT2PERFETTO_CAPTURES"]
fn an_idle_counter_drops_to_zero_one_interval_after_its_last_sample() {
    let mut added = 0;
    for (path, stream) in cases().filter(|(_, stream)| Family::detect(stream) == Ok(Family::Gfx9)) {
        let decoded = Decoded::of(&stream);
        let Some(interval) = decoded.settings.counter_interval else { continue };
        let (mut reported, mut ours) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for token in sqtt::tokens(&stream).unwrap().filter(|it| it.name == "COUNTERS" && it.bits & 32 == 0) {
            let (cu, bank) = ((token.bits >> 6 & 15) as u8, (token.bits >> 10 & 3) as u8);
            let time = token.time - 4 * i64::from(cu);
            reported.entry((cu, bank)).or_default().push((time, token.bits >> 12 == 0));
        }
        for record in &decoded.records {
            if let Record::Counters(it) = record {
                ours.entry((it.cu, it.bank)).or_default().push((it.time, it.counts == [0; 4]));
            }
        }
        for series in reported.values_mut() {
            for at in (0..series.len()).rev() {
                let due = series[at].0 + interval;
                if series.get(at + 1).is_none_or(|next| next.0 > due) {
                    series.insert(at + 1, (due, true));
                    added += 1;
                }
            }
        }
        assert_eq!(ours, reported, "{}", path.display());
    }
    assert!(added > 0);
}

/// How many places of a stream are damaged.
fn damage(path: &Path) -> Result<usize, NotATrace> {
    let stream = std::fs::read(path).unwrap();
    let (mut decoder, mut batch, mut places) = (Decoder::new(&stream)?, Batch::default(), 0);
    while decoder.next_batch(&mut batch)? {
        places += batch.records.iter().filter(|record| matches!(record, Record::Damage(_))).count();
    }
    Ok(places)
}

fn assert_only_one_capture_is_foreign_and_none_damaged(captures: &Path) {
    let foreign = captures.join("gfx942-aiter-v2-mla-long");
    let streams = support::files_ending(captures, ".att");
    assert!(streams.iter().any(|path| path.starts_with(&foreign)));
    for path in streams {
        let expected = if path.starts_with(&foreign) { Err(NotATrace::Foreign) } else { Ok(0) };
        assert_eq!(damage(&path), expected, "{}", path.display());
    }
}

#[test]
#[ignore = "needs real captures in TT2PERFETTO_CAPTURES"]
fn unrelated_memory_is_refused_and_sound_streams_show_no_damage() {
    assert_only_one_capture_is_foreign_and_none_damaged(&support::captures());
}

#[test]
#[ignore = "needs the assembled captures in TT2PERFETTO_FULL_CAPTURES"]
fn full_captures_show_no_damage() {
    assert_only_one_capture_is_foreign_and_none_damaged(&support::required("TT2PERFETTO_FULL_CAPTURES"));
}
