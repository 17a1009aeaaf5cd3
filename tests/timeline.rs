//! Properties of the timeline for any input, read back from Chrome JSON.

mod encoder;
mod support;

use std::collections::HashMap;
use std::path::Path;

use encoder::{Dispatch, Family, Location, Stream};
use serde_json::Value;
use support::{files_ending, sample};
use tempfile::TempDir;
use tt2perfetto::capture::{Capture, Recording};
use tt2perfetto::{Format, Options, Time, Trace, WriteOptions, Written};

#[derive(Debug)]
struct Slice {
    category: String,
    name: String,
    start: i64,
    end: i64,
    depth: usize,
    args: serde_json::Map<String, Value>,
}

impl Slice {
    fn is_instruction(&self) -> bool {
        self.category == self.category.to_uppercase()
    }
}

/// The slices of a file, each track of which must be in order and properly nested.
fn slices(path: &Path) -> Vec<Slice> {
    let json: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let (mut slices, mut tracks) = (Vec::new(), HashMap::<u64, (i64, Vec<Slice>)>::new());
    for event in json["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] != "M") {
        let time = (event["ts"].as_f64().unwrap() * 1000.0).round() as i64;
        let (cursor, open) = tracks.entry(event["tid"].as_u64().unwrap()).or_default();
        assert!(time >= std::mem::replace(cursor, time), "{event} goes back");
        let (phase, args) =
            (event["ph"].as_str().unwrap(), event["args"].as_object().cloned().unwrap_or_default());
        if phase == "B" || phase == "i" {
            let [category, name] = ["cat", "name"].map(|key| event[key].as_str().unwrap().to_owned());
            open.push(Slice {
                category,
                name,
                start: time,
                end: time,
                depth: open.len(),
                args: args.clone(),
            });
        }
        if phase == "E" || phase == "i" {
            let mut slice = open.pop().unwrap_or_else(|| panic!("{event} ends nothing"));
            slice.args.extend(args);
            slices.push(Slice { end: time, ..slice });
        }
    }
    assert!(tracks.values().all(|(_, open)| open.is_empty()));
    slices
}

fn convert(
    capture: Capture,
    options: &Options,
    max_slices: u64,
) -> tt2perfetto::Result<(Written, Vec<Slice>)> {
    let (folder, mut write_options) = (TempDir::new().unwrap(), WriteOptions::default());
    (write_options.format, write_options.max_slices) = (Format::Chrome, max_slices);
    let written = Trace::new(capture, options)?.write(folder.path().join("out.json"), &write_options);
    if written.is_err() {
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
    let slices = written.iter().flat_map(|written| &written.files).flat_map(|file| slices(file)).collect();
    Ok((written?, slices))
}

/// The values of the counter with this name, in order.
fn counter(capture: Capture, options: &Options, name: &str) -> Vec<f64> {
    let (mut json, mut write_options) = (Vec::new(), WriteOptions::default());
    write_options.format = Format::Chrome;
    Trace::new(capture, options).unwrap().write_to(&mut json, "memory", &write_options).unwrap();
    let json: Value = serde_json::from_slice(&json).unwrap();
    let samples =
        json["traceEvents"].as_array().unwrap().iter().filter(|it| it["ph"] == "C" && it["name"] == name);
    samples.flat_map(|it| it["args"].as_object().unwrap().values()).map(|it| it.as_f64().unwrap()).collect()
}

/// A sample with its code, but with other bytes in its first stream.
fn sample_with(name: &str, change: impl FnOnce(&mut Vec<u8>)) -> Capture {
    let (mut capture, path) = (Capture::open(sample(name)).unwrap(), &files_ending(&sample(name), ".att")[0]);
    let mut bytes = std::fs::read(path).unwrap();
    change(&mut bytes);
    let engines = &mut capture.gpus[0].recordings[0].engines;
    engines.truncate(1);
    engines[0].source = tt2perfetto::capture::Source::memory("changed.att", bytes);
    capture
}

#[test]
fn any_bytes_give_an_error_or_nested_slices() {
    let (mut rng, mut converted) = (fastrand::Rng::with_seed(7), 0);
    for round in 0..120 {
        let capture = sample_with(["gfx950", "gfx10", "gfx11", "gfx12", "mi400"][round % 5], |bytes| {
            for _ in 0..rng.usize(1..20) {
                let (at, length) = (rng.usize(8..bytes.len()), rng.usize(1..40));
                let range = at..bytes.len().min(at + length);
                match rng.u8(0..4) {
                    0 => bytes[at] ^= 1 << rng.u8(0..8),
                    1 => rng.fill(&mut bytes[range]),
                    2 if at > 100 => _ = bytes.drain(range),
                    _ => bytes.extend_from_within(at..bytes.len().min(at + 20 * length)),
                }
            }
        });
        let mut options = Options::default();
        options.time = if rng.bool() { Time::Real } else { Time::Cycles };
        options.selection.from = rng.bool().then(|| rng.i64(0..6000));
        if let Ok((written, slices)) = convert(capture, &options, [0, 1500][rng.usize(0..2)]) {
            assert_eq!(
                slices.iter().filter(|it| it.is_instruction() && it.depth == 1).count() as u64,
                written.instructions
            );
            converted += 1;
        }
    }
    assert!(converted > 60);
}

#[test]
fn a_cut_is_drawn_where_the_trace_ends() {
    let capture = sample_with("gemm", |bytes| bytes.truncate(bytes.len() / 2));
    let (written, slices) = convert(capture, &Options::default(), 0).unwrap();
    assert!(written.diagnosis.warnings[0].contains("--att-buffer-size"));
    let ends = |wanted: fn(&Slice) -> bool| {
        let mut ends: Vec<_> = slices.iter().filter(|slice| wanted(slice)).map(|slice| slice.end).collect();
        ends.sort_unstable();
        ends
    };
    let marks = ends(|slice| slice.name == "wave cut off");
    assert!(!marks.is_empty());
    assert_eq!(marks, ends(|slice| slice.args.contains_key("cut_off")));
}

fn damaged_gemm() -> Capture {
    sample_with("gemm", |bytes| {
        let middle = bytes.len() / 4 * 2;
        fastrand::Rng::with_seed(1).fill(&mut bytes[middle..middle + 2000]);
    })
}

#[test]
fn damage_is_drawn_with_the_instructions_that_it_leaves_unnamed() {
    let (_, slices) = convert(damaged_gemm(), &Options::default(), 0).unwrap();
    let damage = slices.iter().find(|slice| slice.name == "damaged data").unwrap();
    let unnamed: Vec<_> =
        slices.iter().filter(|slice| slice.is_instruction() && slice.name == slice.category).collect();
    let marks: Vec<_> = slices.iter().filter(|slice| slice.name == "not matched to code").collect();
    assert!(unnamed.iter().any(|it| it.start >= damage.start));
    assert!(unnamed.iter().all(|it| marks.iter().any(|mark| mark.start <= it.start && it.end <= mark.end)));
}

#[test]
fn parts_have_the_instructions_of_the_whole() {
    let instructions = |max_slices| {
        let (written, slices) =
            convert(Capture::open(sample("gemm")).unwrap(), &Options::default(), max_slices).unwrap();
        assert_eq!(written.diagnosis.warnings, [""; 0]);
        let mut found: Vec<_> =
            slices.into_iter().filter(Slice::is_instruction).map(|it| (it.start, it.end, it.name)).collect();
        found.sort_unstable();
        (written.files.len(), found)
    };
    let ((one, whole), (many, parts)) = (instructions(0), instructions(2000));
    assert!(one == 1 && many > 15 && whole == parts);
}

#[test]
fn a_trace_replaces_all_parts_of_the_one_before_and_nothing_else() {
    let (folder, mut options) = (TempDir::new().unwrap(), WriteOptions::default());
    let trace = Trace::new(Capture::open(sample("gemm")).unwrap(), &Options::default()).unwrap();
    let path = |name: &str| folder.path().join(name);
    options.max_slices = 5000;
    assert!(trace.write(path("out.pftrace"), &options).unwrap().files.contains(&path("out.part5.pftrace")));
    std::fs::remove_file(path("out.part2.pftrace")).unwrap();
    std::fs::write(path("out.part3.pftrace"), "notes").unwrap();

    let before = std::fs::read(path("out.pftrace")).unwrap();
    assert!(
        trace.write(path("out.pftrace"), &options).unwrap_err().to_string().contains("out.part3.pftrace")
    );
    assert_eq!(std::fs::read(path("out.pftrace")).unwrap(), before);

    trace.write(path("out.pftrace"), &WriteOptions::default()).unwrap();
    assert_eq!(files_ending(folder.path(), "")[1..], [path("out.part3.pftrace"), path("out.pftrace")]);
}

#[test]
fn a_selection_in_time_draws_nothing_outside_it() {
    let mut options = Options::default();
    (options.selection.from, options.selection.to) = (Some(9000), Some(12_000));
    let (_, slices) = convert(Capture::open(sample("gemm")).unwrap(), &options, 0).unwrap();
    let rests = Vec::from_iter(slices.iter().filter(|it| it.name.starts_with("rest of s_waitcnt")));
    assert!(!rests.is_empty() && rests.iter().all(|it| (it.start, it.depth) == (9000, 1)));
    let mut first_passes = slices.iter().filter(|it| it.category == "loop" && it.start == 9000);
    assert!(first_passes.any(|it| it.args.contains_key("clipped")));
    for category in ["dispatch", "wave", "VALU", "marker", "iteration"] {
        let of_category = || slices.iter().filter(|slice| slice.category == category);
        assert!(
            of_category().count() > 0 && of_category().all(|it| it.start >= 9000 && it.end <= 12_000),
            "{category}"
        );
    }
}

#[test]
fn zeros_are_damage_among_running_waves_but_not_after_the_end() {
    for name in ["gemm", "gfx12"] {
        let slices =
            |change: fn(&mut Vec<u8>)| convert(sample_with(name, change), &Options::default(), 0).unwrap().1;
        let holed = slices(|bytes| {
            let middle = bytes.len() / 1024 * 512;
            bytes[middle..middle + 512].fill(0);
        });
        assert!(
            holed.iter().any(|slice| slice.name == "damaged data" && slice.args["bytes"] == 512),
            "{name}"
        );
        let padded = slices(|bytes| bytes.resize(bytes.len() + (1 << 20), 0));
        assert_eq!(format!("{padded:?}"), format!("{:?}", slices(|_| {})));
    }
}

#[test]
fn waves_from_before_the_trace_are_counted_unless_dispatches_are_picked() {
    let (mut stream, [early, own]) = (Stream::new(Family::Gfx12), [0, 1].map(Location::slot));
    stream.at(100).dispatch(&Dispatch::new(0x1000)).at(200).wave_start(own).at(300).valu(own);
    stream.at(400).wave_end(early).at(500).wave_end(own);
    let waves = |dispatches: Option<&str>| {
        let mut options = Options::default();
        options.selection.dispatches = dispatches.map(|numbers| numbers.parse().unwrap());
        counter(sample_with("gfx12", |bytes| *bytes = stream.finish()), &options, "SE 0")
    };
    assert_eq!(waves(None), [1.0, 2.0, 1.0, 0.0]);
    assert_eq!(waves(Some("1")), [1.0, 0.0]);
}

#[test]
fn a_matrix_overview_that_lacks_some_work_says_so() {
    let rows = |capture: Capture, options: &Options| {
        ["Overview: matrix pipe", "Overview: matrix pipe (at least)"]
            .map(|name| !counter(capture.clone(), options, name).is_empty())
    };
    let (whole, mut options) = (Capture::open(sample("gemm")).unwrap(), Options::default());
    assert_eq!(rows(whole.clone(), &options), [true, false]);
    assert_eq!(rows(damaged_gemm(), &options), [false, true]);

    let mut half_without_code = whole.clone();
    let recordings = &mut half_without_code.gpus[0].recordings;
    let engines = recordings[0].engines.clone();
    recordings.push(Recording { engines, dispatch: Some(2), ..Recording::default() });
    assert_eq!(rows(half_without_code, &options), [false, true]);

    options.selection.slots = Some("0".parse().unwrap());
    assert_eq!(rows(whole, &options), [false, true]);
}
