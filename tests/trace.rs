//! Checks how streams are lined up and selected, and what users are told about them.

mod encoder;
mod support;

use std::collections::BTreeSet;
use std::path::Path;

use encoder::model::Engine;
use encoder::sample::*;
use encoder::{Cycles, Dispatch, Event, FAMILIES, Family, Header, Location, Stream};
use support::reading::{Reading, dispatches, full_captures};
use tempfile::TempDir;
use tt2perfetto::capture::{Capture, Source};
use tt2perfetto::sqtt::Record;
use tt2perfetto::{Options, Selection, Time, Trace};

fn timed(path: &Path, time: Time) -> Reading {
    Reading::with(path, |options| options.time = time).unwrap()
}

fn selected(path: &Path, select: impl FnOnce(&mut Selection)) -> tt2perfetto::Result<Reading> {
    Reading::with(path, |options| select(&mut options.selection))
}

/// The timestamp of each stream's first launch.
fn launches(reading: &Reading) -> Vec<i64> {
    let streams = reading.streams.iter();
    streams
        .map(|(stream, decoded)| stream.ruler.timestamp(dispatches(decoded).next().unwrap().time))
        .collect()
}

fn spread(times: &[i64]) -> i64 {
    times.iter().max().unwrap() - times.iter().min().unwrap()
}

/// Two dispatches of `sample` on two engines, whose launches are `ticks` apart.
fn two_dispatches(sample: &Sample, first_tick: u64, ticks: u64) -> TempDir {
    let stream = |launch, launch_realtime| {
        Engine { launch, launch_realtime, ..sample.engine(0) }.run(&sample.program()).bytes
    };
    let second_tick = first_tick + ticks;
    let [a, b, c, d] = [(2400, first_tick), (4000, first_tick), (3200, second_tick), (2000, second_tick)]
        .map(|(launch, tick)| stream(launch, tick));
    folder_of(&sample.listing(), &[(0, 3, &a), (1, 3, &b), (0, 7, &c), (1, 7, &d)])
}

/// A launch at `launch` with one wave at `wave`, and no realtime sample.
fn one_wave(header: Header, launch: Cycles, wave: Location) -> Stream {
    let mut stream = Stream::with_header(header);
    stream.at(launch).dispatch(&Dispatch::new(0x1000)).at(launch + 100).wave_start(wave);
    stream.at(launch + 1000).wave_end(wave);
    stream
}

fn bare_folder(streams: &[(u32, u32, &Stream)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (se, dispatch, stream) in streams {
        let name = format!("1_1_shader_engine_{se}_{dispatch}.att");
        std::fs::write(folder.path().join(name), stream.finish()).unwrap();
    }
    folder
}

#[test]
fn one_engine_keeps_its_own_cycles() {
    for sample in &SAMPLES[1..] {
        let reading = Reading::of(&support::sample(sample.name));
        assert_eq!([0, 12345].map(|cycle| reading.streams[0].0.ruler.timestamp(cycle)), [0, 12345]);
    }
}

#[test]
fn engines_meet_at_the_launch_and_dispatches_keep_their_distance() {
    for sample in &SAMPLES[2..] {
        // gfx11's counter wraps between the dispatches, or during the first.
        for first_tick in [1 << 30, (1 << 36) - 50_000, (1 << 36) - 110] {
            let folder = two_dispatches(sample, first_tick, 100_000);
            // A tick is 10 ns or 20 cycles, and the mean rate is known to a tick in a few hundred.
            for (time, tick) in [(Time::Real, 10), (Time::Cycles, 20)] {
                let reading = timed(folder.path(), time);
                let [a, b, c, d] = launches(&reading)[..] else { panic!() };
                let slack = if time == Time::Real { tick } else { 300 * tick };
                assert!(
                    (a - b).abs() <= tick && (c - d).abs() <= tick,
                    "{}: {:?}",
                    sample.name,
                    [a, b, c, d]
                );
                assert!((c - a - 100_000 * tick).abs() <= slack, "{}, {time:?}: {}", sample.name, c - a);
                assert_eq!(reading.diagnosis, Default::default());
            }
        }
    }
}

#[test]
fn without_realtime_samples_what_is_assumed_is_said() {
    let [early, late] = [400, 2000].map(|at| one_wave(Header::new(Family::Gfx12), at, Location::slot(0)));
    let folder = bare_folder(&[(0, 1, &early), (1, 1, &late), (0, 2, &early)]);
    let reading = Reading::of(folder.path());
    let [a, b, c] = launches(&reading)[..] else { panic!() };
    assert!(a == 2000 && b == 2000 && c > 3400, "{a} {b} {c}");
    assert!(matches!(&reading.diagnosis.notes[..], [note] if note.contains("end to end")));

    let real =
        |mhz| Reading::with(folder.path(), |options| (options.time, options.clock_mhz) = (Time::Real, mhz));
    assert!(real(None).err().unwrap().to_string().contains("--clock-mhz"));
    let reading = real(Some(500.0)).unwrap();
    assert_eq!(launches(&reading)[..2], [4000, 4000]);
    assert!(reading.diagnosis.notes.iter().any(|note| note.contains("500 MHz is assumed")));

    let agents = "\"Agent_Type\",\"Max_Engine_Clk_Fcompute\",\"Name\"\n\"GPU\",2000,\"gfx1201\"\n";
    std::fs::write(folder.path().join("1_agent_info.csv"), agents).unwrap();
    let reading = real(None).unwrap();
    assert_eq!(launches(&reading)[..2], [1000, 1000]);
    assert!(reading.diagnosis.notes.iter().any(|note| note.contains("2000 MHz is assumed")));
}

/// Every instruction, with the stream and the wave that it is of, sorted.
fn inventory(reading: &Reading) -> Vec<String> {
    let mut all = Vec::new();
    for (stream, decoded) in &reading.streams {
        for (id, wave) in &decoded.waves {
            assert!(wave.end() >= wave.wave.begin);
            all.extend(wave.instructions.iter().map(|it| {
                let address = reading.line(it).map(|line| line.address);
                format!("{} {id} {} {} {address:?}", stream.name(), it.time, it.duration)
            }));
        }
    }
    all.sort();
    all
}

/// Checks that the selections, of which some may be empty, hold each instruction once.
fn assert_partition(path: &Path, time: Time, parts: usize, select: impl Fn(usize, &mut Selection)) {
    let read = |part| {
        let set = |options: &mut Options| {
            options.time = time;
            select(part, &mut options.selection);
        };
        Reading::with(path, set).map(|it| inventory(&it)).unwrap_or_else(|error| {
            assert!(error.to_string().contains("nothing matches"), "{error}");
            Vec::new()
        })
    };
    let parts: Vec<_> = (0..parts).map(read).collect();
    let mut joined = parts.concat();
    joined.sort();
    assert!(parts.iter().filter(|part| !part.is_empty()).count() > 1, "{path:?}");
    assert!(joined == inventory(&timed(path, time)), "{path:?}, {time:?}");
}

fn assert_windows_partition(path: &Path, rng: &mut fastrand::Rng) {
    for time in [Time::Cycles, Time::Real] {
        let whole = timed(path, time);
        let starts = whole
            .streams
            .iter()
            .flat_map(|(stream, decoded)| decoded.instructions().map(|it| stream.ruler.timestamp(it.time)));
        let starts: Vec<_> = starts.collect();
        let mut cuts: Vec<_> = (0..8).map(|_| Some(rng.choice(&starts).unwrap() + rng.i64(0..2))).collect();
        cuts.push(None);
        cuts.sort();
        cuts.push(None);
        assert_partition(path, time, 9, |part, it| (it.from, it.to) = (cuts[part], cuts[part + 1]));
    }
}

#[test]
fn adjacent_windows_hold_each_instruction_once() {
    let mut rng = fastrand::Rng::with_seed(1);
    assert_windows_partition(&support::sample("gemm"), &mut rng);
    for sample in &SAMPLES[2..] {
        assert_windows_partition(two_dispatches(sample, 1 << 30, 5000).path(), &mut rng);
    }
}

#[test]
fn dispatches_engines_simds_and_slots_divide_the_instructions() {
    let folder = two_dispatches(&SAMPLES[2], 1 << 30, 5000);
    let one = |number: usize| Some([number as u64].into_iter().collect());
    assert_partition(folder.path(), Time::Cycles, 9, |part, it| it.dispatches = one(part));
    assert_partition(folder.path(), Time::Cycles, 3, |part, it| it.engines = one(part));
    assert_partition(folder.path(), Time::Cycles, 4, |part, it| it.simds = one(part));
    assert_partition(folder.path(), Time::Real, 3, |part, it| it.slots = one(part));

    let part = selected(folder.path(), |it| {
        (it.dispatches, it.engines, it.simds, it.slots) = (one(7), one(1), one(2), one(1))
    });
    let [(stream, decoded)] = &part.unwrap().streams[..] else { panic!() };
    assert!(stream.name().ends_with("engine_1_7.att"));
    let places =
        BTreeSet::from_iter(decoded.waves.values().map(|it| (it.wave.location.simd, it.wave.location.slot)));
    assert_eq!(places, [(2, 1)].into());
}

#[test]
fn a_kernel_is_selected_by_any_part_of_its_name() {
    let folder = two_dispatches(&SAMPLES[2], 1 << 30, 5000);
    let other = SAMPLES[2].listing().replace("mxfp4_product", "other");
    std::fs::write(folder.path().join(format!("ui_output_agent_{AGENT}_dispatch_7/code.json")), other)
        .unwrap();
    let reading = selected(folder.path(), |it| it.kernel = "fp4".parse().ok()).unwrap();
    assert_eq!(reading.streams.len(), 2);
    assert!(reading.streams.iter().all(|(stream, _)| stream.name().ends_with("_3.att")));
}

#[test]
fn a_selection_that_matches_nothing_lists_what_there_is() {
    let folder = two_dispatches(&SAMPLES[2], 1 << 30, 5000);
    let selections: [fn(&mut Selection); 7] = [
        |it| it.dispatches = "4".parse().ok(),
        |it| it.kernel = "none".parse().ok(),
        |it| it.engines = "2-".parse().ok(),
        |it| it.from = Some(1 << 40),
        |it| it.to = Some(100),
        |it| (it.from, it.to) = (Some(5000), Some(4000)),
        |it| it.slots = "9".parse().ok(),
    ];
    let errors = selections.map(|select| selected(folder.path(), select).err().unwrap().to_string());
    for error in &errors {
        assert!(
            error.contains("dispatches 3,7; kernels mxfp4_product; engines 0-1; timestamps 0 to "),
            "{error}"
        );
    }
    let late = selected(folder.path(), |it| (it.dispatches, it.from) = ("7".parse().ok(), Some(100_000)));
    let error = late.err().unwrap().to_string();
    let end: i64 = error.rsplit(' ').next().unwrap().parse().unwrap();
    assert!(error.contains("without --from and --to it has dispatches 7;") && end < 100_000, "{error}");
    assert!(errors[6].ends_with("SIMDs 0-3; slots 0-1"), "{}", errors[6]);
}

#[test]
fn an_empty_trace_names_the_flag_to_change() {
    for family in FAMILIES {
        let header = Header::new(family);
        let read = |stream: &Stream| Reading::with(bare_folder(&[(0, 1, stream)]).path(), |_| {});
        let error =
            read(Stream::new(family).at(400).dispatch(&Dispatch::new(0x1000))).err().unwrap().to_string();
        assert!(error.contains("no waves") && error.contains("--att-shader-engine-mask"), "{error}");
        let elsewhere = |cu, simd| read(&one_wave(header, 400, Location::new(cu, simd, 0))).unwrap();
        elsewhere(2, 0).assert_warnings(&[&["no instructions", " 2, but not", "--att-target-cu"]]);
        elsewhere(0, 0).assert_warnings(&[&["no instructions", "--att-no-detail"]]);
        if family != Family::Gfx9 {
            elsewhere(0, 1).assert_warnings(&[&["no instructions", "SIMD 1, but not", "--att-simd-select"]]);
        }
    }
}

#[test]
fn a_lone_file_without_instructions_points_to_one_that_has_some() {
    let idle = one_wave(Header::new(Family::Gfx9), 400, Location::new(2, 0, 0)).finish();
    let folder = folder_of(&SAMPLES[2].listing(), &[(0, 1, &idle), (1, 1, &SAMPLES[2].runs()[0].bytes)]);
    Reading::of(folder.path()).assert_warnings(&[]);
    let lone = Reading::of(&folder.path().join(format!("1_{AGENT}_shader_engine_0_1.att")));
    lone.assert_warnings(&[&["engine_1_1.att has instructions"]]);
}

#[test]
fn a_full_buffer_and_trace_stalls_name_the_flag_to_change() {
    for sample in &SAMPLES[2..] {
        let read = |bytes: &[u8]| Reading::of(folder_of(&sample.listing(), &[(0, 1, bytes)]).path());
        let (engine, whole) = (sample.engine(0), sample.runs().remove(0).bytes);
        for share in 3..9 {
            read(&whole[..whole.len() * share / 10]).assert_warnings(&[&["cut off", "--att-buffer-size"]]);
        }
        let mut stream = Stream::with_header(engine.header);
        stream.at(3000).event(Event::TraceStallBegin).at(4000).event(Event::TraceStallEnd);
        read(&engine.run_into(stream, &sample.program()).bytes)
            .assert_warnings(&[&["held up", "--att-simd-select"]]);
    }
}

#[test]
#[ignore = "needs the real captures, assembled with their code, and LLVM"]
fn full_captures_raise_no_false_alarm() {
    for (name, input) in full_captures() {
        let reading = match Reading::with(&input, |_| {}) {
            Ok(reading) => reading,
            Err(error) => {
                assert_eq!(name, "gfx942-aiter-v2-mla-long", "{error}");
                continue;
            }
        };
        println!("{name}: {:?}", reading.diagnosis);
        if reading.instructions().next().is_none() {
            reading.assert_warnings(&[&["no instructions", "SQTT_"]]);
        } else if name.contains("tinygrad-ops") {
            reading.assert_warnings(&[&["could not be named", "LLVM"]]);
        } else {
            reading.assert_warnings(&[]);
            // rocprofv2's captures were published without their code.
            assert!(reading.instructions().all(|it| it.line.is_none() == name.contains("-v2-")), "{name}");
        }
    }
}

#[test]
#[ignore = "needs the real captures, assembled with their code, and LLVM"]
fn full_engines_of_all_dies_are_lined_up() {
    let path = support::required("TT2PERFETTO_FULL_CAPTURES").join("gfx950-wave-gemm");
    // A cycle is shorter than a nanosecond by this much at most.
    for (time, per_ns) in [(Time::Real, 1.0), (Time::Cycles, 2.4)] {
        let reading = timed(&path, time);
        let launches = launches(&reading);
        let (in_die, in_all) = (launches.chunks(4).map(spread).max().unwrap(), spread(&launches));
        println!("{time:?}: launches differ by {in_die} within a die and by {in_all} in all");
        assert_eq!(launches.len(), 32);
        assert!(in_die as f64 <= 5.0 * per_ns && in_all as f64 <= 125.0 * per_ns);
        assert!(reading.streams.iter().all(|(_, it)| dispatches(it).all(|it| it.entry.object != 0)));
    }
}

#[test]
#[ignore = "needs the real captures, assembled with their code, and LLVM"]
fn full_dispatches_follow_each_other() {
    for (name, input) in full_captures().into_iter().filter(|(name, _)| !name.contains("-v2-")) {
        let read = |time| Reading::with(&input, |it| (it.time, it.clock_mhz) = (time, Some(2000.0))).unwrap();
        for (time, reading) in [Time::Cycles, Time::Real].map(|time| (time, read(time))) {
            let mut previous_end = -1;
            let (launches, mut first) = (launches(&reading), 0);
            for streams in reading.streams.chunk_by(|one, next| one.0.recording == next.0.recording) {
                let times = streams.iter().flat_map(|(stream, decoded)| {
                    let changes = decoded.records.iter().filter_map(|it| match it {
                        Record::Occupancy(it) => Some(it.time),
                        _ => None,
                    });
                    changes.map(|cycle| stream.ruler.timestamp(cycle))
                });
                let launches = &launches[first..first + streams.len()];
                assert!(launches.iter().all(|&launch| launch > previous_end), "{name}, {time:?}");
                assert!(spread(launches) < 300, "{name}");
                (previous_end, first) = (times.max().unwrap(), first + streams.len());
            }
        }
    }
}

#[test]
#[ignore = "needs the real captures, assembled with their code, and LLVM"]
fn full_windows_hold_each_instruction_once() {
    for name in
        ["gfx950-wave-gemm", "gfx1100-tinygrad-gemm-1", "gfx1151-tinygrad-gemm-1", "gfx942-aster-load-x1-w4"]
    {
        let path = support::required("TT2PERFETTO_FULL_CAPTURES").join(name);
        assert_windows_partition(&path, &mut fastrand::Rng::with_seed(1));
    }
}

#[test]
fn a_gap_that_rests_on_a_given_clock_rate_says_so() {
    let [first, second] = [1000, 2000].map(|ticks| {
        let mut stream = one_wave(Header::new(Family::Gfx12), 400, Location::slot(0));
        stream.at(404).realtime(ticks);
        stream
    });
    let folder = bare_folder(&[(0, 1, &first), (0, 2, &second)]);
    let reading = Reading::with(folder.path(), |options| options.clock_mhz = Some(1000.0)).unwrap();
    assert_eq!(launches(&reading), [400, 10_400]);
    assert!(matches!(&reading.diagnosis.notes[..], [note] if note.contains("1000 MHz is assumed")));
}

#[test]
fn a_capture_without_waves_names_a_stream_that_could_not_be_read() {
    let mut idle = Stream::new(Family::Gfx12);
    idle.at(400).dispatch(&Dispatch::new(0x1000));
    let folder = bare_folder(&[(0, 1, &idle), (1, 1, &idle)]);
    let mut capture = Capture::open(folder.path()).unwrap();
    capture.gpus[0].recordings[0].engines[1].source = Source::memory("empty.att", Vec::new());
    let error = Trace::new(capture, &Options::default()).unwrap().read(|_, _, _| {}).unwrap_err().to_string();
    assert!(error.contains("holds no waves") && error.contains("empty.att"), "{error}");
}
