//! Checks that instructions get the right lines of code, and no line where that cannot be known.
//!
//! The comparison with AMD's decoder needs the real captures, their code and LLVM 22:
//!
//!     TT2PERFETTO_CAPTURES=DIR TT2PERFETTO_FULL_CAPTURES=DIR cargo test --test stitch full_ -- --ignored

mod encoder;
mod support;

use std::fs;

use encoder::model::{self, Program};
use encoder::sample::*;
use encoder::{Cycles, Event, Family, Stream};
use serde_json::json;
use support::reading::{Reading, full_captures};
use support::reference::WholeWave;
use tt2perfetto::sqtt::{Category, Instruction};

/// The waves of one stream, each with the model's account of it.
fn pairs<'a>(reading: &'a Reading, se: usize, run: &'a model::Run) -> Vec<(&'a WholeWave, &'a model::Wave)> {
    let waves = &reading.streams[se].1.waves;
    assert_eq!(waves.len(), run.waves.len());
    let place = |it: &WholeWave| (it.wave.begin, it.wave.location.simd, it.wave.location.slot);
    let model =
        |at| run.waves.iter().find(|it| (it.begin, it.location.simd, it.location.slot) == at).unwrap();
    waves.values().map(|wave| (wave, model(place(wave)))).collect()
}

fn addresses(reading: &Reading, wave: &WholeWave) -> Vec<Option<u64>> {
    wave.instructions.iter().map(|it| Some(reading.line(it)?.address)).collect()
}

fn true_addresses(wave: &model::Wave) -> Vec<Option<u64>> {
    let mut addresses: Vec<_> = wave.instructions.iter().map(|it| Some(it.address)).collect();
    for &(position, address) in wave.unreported_waits.iter().rev() {
        addresses.insert(position, Some(address));
    }
    addresses
}

/// A barrier wait that left no token.
fn is_inserted(instruction: &Instruction) -> bool {
    instruction.inferred && instruction.category == Category::Immed
}

#[test]
fn every_sample_gets_the_addresses_that_its_waves_ran() {
    for sample in &SAMPLES {
        let reading = Reading::of(&support::sample(sample.name));
        assert_eq!(reading.diagnosis, Default::default());
        for (se, run) in sample.runs().iter().enumerate() {
            for (wave, model) in pairs(&reading, se, run) {
                assert_eq!(addresses(&reading, wave), true_addresses(model), "{}", sample.name);
            }
        }
    }
}

#[test]
fn only_what_the_code_tells_changes_times() {
    let mut changed = Vec::new();
    for sample in &SAMPLES[2..] {
        let (reading, run) = (Reading::of(&support::sample(sample.name)), sample.runs().remove(0));
        for (wave, model) in pairs(&reading, 0, &run) {
            let mut tokens = model.instructions.iter().peekable();
            for (index, ours) in wave.instructions.iter().enumerate() {
                let mnemonic = reading.line(ours).unwrap().mnemonic();
                let before = index.checked_sub(1).map(|index| wave.instructions[index]);
                if is_inserted(ours) {
                    let gap = (before.unwrap().end(), wave.instructions[index + 1].time);
                    assert_eq!((ours.time, ours.end(), ours.stall), (gap.0.min(gap.1), gap.1, ours.duration));
                    changed.push(mnemonic.to_owned());
                    continue;
                }
                let token = tokens.next().unwrap();
                let (mut time, mut end) = (token.time, token.end());
                if mnemonic.starts_with("v_mfma_scale") {
                    time -= 4 * Cycles::from(time > before.unwrap().end());
                    end += 4 * Cycles::from(end < tokens.peek().unwrap().time);
                } else if mnemonic.starts_with("v_mov_b64") && sample.family == Family::Mi400 {
                    end += 1;
                } else if before.is_some_and(|wait| is_inserted(&wait) && wait.time == time) {
                    time += Cycles::from(token.duration > 1);
                }
                assert_eq!((ours.time, ours.end()), (time, end), "{}: {mnemonic}", sample.name);
                changed.extend(((time, end) != (token.time, token.end())).then(|| mnemonic.to_owned()));
            }
        }
    }
    for kind in ["s_barrier_wait", "v_mov_b64"] {
        assert!(changed.iter().any(|mnemonic| mnemonic.starts_with(kind)), "{kind}");
    }
}

fn listing_of(program: &Program) -> String {
    let rows = program.lines.iter().map(|line| (line.text.as_str(), line.address));
    let rows = [("; kernel", program.lines[0].address)].into_iter().chain(rows);
    let rows: Vec<_> = rows.map(|(text, address)| json!([text, 0, 0, "", OBJECT_ID, address])).collect();
    json!({"code": rows}).to_string()
}

#[test]
fn a_scaled_matrix_instruction_grows_into_the_room_around_it() {
    let program = Program::new((0x1000..).step_by(16).zip(["v_mfma_scale_f32_16x16x128_f8f6f4"; 5]));
    let (mut stream, wave) = (Stream::new(Family::Gfx9), encoder::Location::slot(0));
    stream.code_object(OBJECT_ID, 0x10_0000, 0x2000).dispatch(&encoder::Dispatch::new(0x10_1000));
    stream.at(1000).wave_start(wave);
    for time in [1020, 1040, 1044, 1048, 1080] {
        stream.at(time).issue(wave, 28);
    }
    let bytes = stream.at(1200).wave_end(wave).finish();
    let reading = Reading::of(folder_of(&listing_of(&program), &[(0, 1, &bytes)]).path());
    let times: Vec<_> = reading.instructions().map(|it| (it.time, it.end())).collect();
    assert_eq!(times, [(1016, 1028), (1036, 1044), (1044, 1048), (1048, 1056), (1076, 1088)]);
}

#[test]
fn waits_that_may_be_silent_are_told_from_their_neighbours() {
    let (depctr, wait) = ("s_waitcnt_depctr 0xffe3", "s_barrier_wait 0xffff");
    let before_gfx12 = [
        &[depctr, "s_barrier"][..],
        &[depctr, depctr, "s_nop 0"],
        &[depctr, "s_nop 0", depctr, "s_nop 0"],
        &[depctr, "s_waitcnt_vscnt null, 0x0"],
    ];
    let signal = "s_barrier_signal -1";
    let gfx12 =
        [&[signal, wait, "s_nop 0", "s_wait_alu 0xfffe", "s_nop 0"][..], &[signal, wait, signal, wait]];
    for (sample, cases) in [(3, &before_gfx12[..]), (4, &before_gfx12), (5, &gfx12), (6, &gfx12)] {
        for &case in cases {
            let moves = ["v_mov_b32_e32 v0, 0"];
            let texts = [&moves, case, &moves, &["s_endpgm"]].concat();
            let program = Program::new((0x1000..).step_by(4).zip(texts));
            let run = SAMPLES[sample].engine(0).run(&program);
            let folder = folder_of(&listing_of(&program), &[(0, 1, &run.bytes)]);
            let reading = Reading::of(folder.path());
            for (wave, model) in pairs(&reading, 0, &run) {
                assert_eq!(addresses(&reading, wave), true_addresses(model), "{case:?} in sample {sample}");
            }
        }
    }
}

#[test]
fn code_from_another_build_leaves_instructions_unnamed_up_to_the_next_anchor() {
    for sample in &SAMPLES[2..] {
        let (program, run) = (sample.program(), sample.runs().remove(0));
        let changed = program.lines.iter().find(|line| line.text.starts_with("v_")).unwrap();
        let folder =
            folder_of(&sample.listing().replacen(&changed.text, "s_mov_b32 s0, 0", 1), &[(0, 1, &run.bytes)]);
        let reading = Reading::of(folder.path());
        let mut unnamed = 0;
        for (wave, model) in pairs(&reading, 0, &run) {
            let misfit = model.instructions.iter().position(|it| it.address == changed.address).unwrap();
            let lost = misfit..model.anchors[1].0;
            let expected = model.instructions.iter().enumerate();
            let expected = expected.map(|(index, it)| (!lost.contains(&index)).then_some(it.address));
            let ours = wave.instructions.iter().filter(|it| !is_inserted(it));
            assert!(ours.map(|it| Some(reading.line(it)?.address)).eq(expected), "{}", sample.name);
            unnamed += lost.len();
        }
        let count = format!(": {unnamed} instructions could not be named");
        reading.assert_warnings(&[&[&count, "VALU", "s_mov_b32 s0, 0", "code.json", "another build"]]);
    }
}

/// Checks that a wave has names before `time` and from its call on, and none in between.
fn assert_unnamed_from(reading: &Reading, time: Cycles) {
    let mut interrupted = 0;
    for wave in reading.streams[0].1.waves.values().filter(|wave| wave.wave.begin < time) {
        let in_callee = |it: &Instruction| reading.line(it).is_some_and(|line| line.function == 1);
        let call = wave.instructions.iter().position(in_callee).unwrap();
        for it in wave.instructions[..call].iter().filter(|it| !is_inserted(it)) {
            assert_eq!(it.line.is_some(), it.issue() < time, "{it:?}");
            interrupted += usize::from(it.line.is_none());
        }
        assert!(wave.instructions[call..].iter().all(|it| it.line.is_some()));
    }
    assert!(interrupted > 0);
}

#[test]
fn packet_loss_leaves_instructions_unnamed_up_to_the_next_anchor() {
    for sample in &SAMPLES[2..] {
        let engine = sample.engine(0);
        let (mut stream, time) = (Stream::with_header(engine.header), engine.launch + 1000);
        stream.at(time).event(Event::PacketLoss);
        let run = engine.run_into(stream, &sample.program());
        let reading = Reading::of(folder_of(&sample.listing(), &[(0, 1, &run.bytes)]).path());
        assert_unnamed_from(&reading, time);
        reading.assert_warnings(&[&["lost packets", "not named", "--att-shader-engine-mask"]]);
    }
}

#[test]
fn a_wave_whose_start_was_missed_gets_no_names() {
    let (sample, early) = (&SAMPLES[2], encoder::Location::new(1, 3, 9));
    let mut stream = Stream::with_header(sample.engine(0).header);
    stream.at(100).valu(early).at(120).valu(early).at(200).wave_end(early);
    let run = sample.engine(0).run_into(stream, &sample.program());
    let reading = Reading::of(folder_of(&sample.listing(), &[(0, 1, &run.bytes)]).path());
    assert!(reading.instructions().all(|it| it.line.is_none() == (it.time < 200)));
    assert!(reading.instructions().any(|it| it.time < 200));
    assert!(matches!(&reading.diagnosis.notes[..], [note] if note.contains("began before the trace")));
}

#[test]
fn damage_is_reported_and_names_stop_there() {
    let mut rng = fastrand::Rng::with_seed(1);
    for sample in &SAMPLES[2..] {
        let (clean, mut noticed) = (sample.runs().remove(0).bytes, 0);
        for _ in 0..20 {
            let (mut bytes, at) = (clean.clone(), rng.usize(clean.len() / 4..clean.len() / 2));
            bytes[at..at + 256].fill_with(|| rng.u8(..));
            let Ok(reading) = Reading::with(folder_of(&sample.listing(), &[(0, 1, &bytes)]).path(), |_| {})
            else {
                continue;
            };
            let decoded = &reading.streams[0].1;
            let Some(damage) = decoded.records.iter().find_map(|it| match it {
                tt2perfetto::sqtt::Record::Damage(damage) => Some(damage.time),
                _ => None,
            }) else {
                continue;
            };
            noticed += 1;
            assert!(reading.diagnosis.warnings.iter().any(|warning| warning.contains("damaged byte")));
            for wave in decoded.waves.values().filter(|wave| wave.wave.begin < damage) {
                let next = wave.instructions.iter().find(|it| it.issue() >= damage && !is_inserted(it));
                assert!(next.is_none_or(|it| it.line.is_none()), "{}: {next:?}", sample.name);
            }
        }
        assert!(noticed > 0, "{}", sample.name);
    }
}

/// Time, stall, duration, category, and the code object and address.
type Row = (Cycles, Cycles, Cycles, String, Option<(u64, u64)>);

fn reference_waves(text: &str) -> Vec<Vec<Row>> {
    let hex = |word: &str| u64::from_str_radix(&word[2..], 16).unwrap();
    let (mut waves, mut base) = (Vec::<Vec<Row>>::new(), 0);
    for line in text.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["load_base", address] => base = hex(address),
            ["wave", ..] => waves.push(Vec::new()),
            ["inst", time, stall, duration, category, object, address] => {
                let [time, stall, duration] = [time, stall, duration].map(|word| word.parse().unwrap());
                let pc = (hex(address) > 0).then(|| (object.parse().unwrap(), hex(address) - base));
                waves.last_mut().unwrap().push((time, stall, duration, category.to_owned(), pc));
            }
            _ => {}
        }
    }
    waves
}

fn compare(reading: &Reading, wave: &WholeWave, expected: &[Row], name: &str) {
    let refused = wave.instructions.iter().any(|it| it.line.is_none());
    for (ours, theirs) in wave.instructions.iter().zip(expected) {
        let (Some(line), Some((object, address))) = (reading.line(ours), theirs.4) else { continue };
        let own_object = reading.program.functions[line.function].object;
        assert!(
            line.address == address && (object == own_object || object == 0),
            "{name}: {line:?}, {theirs:?}"
        );
        // The reference gives an inserted wait no stall, and lets its duration be negative.
        let times = match *theirs {
            (time, _, cycles, ..) if is_inserted(ours) => {
                (time + cycles.min(0), cycles.max(0), cycles.max(0))
            }
            (time, stall, duration, ..) => (time, stall, duration),
        };
        assert_eq!(
            ((ours.time, ours.stall, ours.duration), ours.category.name()),
            (times, &*theirs.3),
            "{name}"
        );
    }
    assert!(refused || wave.instructions.len() == expected.len(), "{name}");
}

#[test]
#[ignore = "needs the real captures, assembled with their code, and LLVM"]
fn full_captures_get_the_addresses_and_times_of_the_reference() {
    let (mut files, mut instructions) = (0, 0);
    for (name, input) in full_captures() {
        let folder = support::captures().join(&name);
        let expected = support::files_ending(&folder, ".isa.txt.zst");
        if expected.is_empty() {
            continue;
        }
        let reading = Reading::of(&input);
        for path in expected {
            let file = path.file_name().unwrap().to_str().unwrap().strip_suffix(".isa.txt.zst").unwrap();
            let bytes = fs::read(folder.join(file)).unwrap();
            let is_it =
                |(stream, _): &&(tt2perfetto::Stream, _)| stream.engine.source.read().unwrap() == bytes;
            let waves = reading.streams.iter().find(is_it).unwrap().1.waves_by_begin();
            let expected = reference_waves(&support::read_zstd_text(&path));
            assert_eq!(waves.len(), expected.len(), "{name}/{file}");
            // The reference inserts barrier waits that these waves do not have.
            if !name.starts_with("gfx1201-tinygrad-wave-sync") {
                waves.iter().zip(&expected).for_each(|(wave, rows)| compare(&reading, wave, rows, &name));
            }
            files += 1;
        }
        let waves = reading.streams.iter().flat_map(|(_, decoded)| decoded.waves.values());
        for wave in waves.filter(|wave| !wave.instructions.is_empty()) {
            let named: Vec<_> = wave.instructions.iter().map_while(|it| reading.line(it)).collect();
            let last = named.last().unwrap_or_else(|| panic!("{name}: {:?}", reading.diagnosis));
            if named.len() == wave.instructions.len() {
                assert_eq!(last.mnemonic(), "s_endpgm", "{name}");
            } else {
                println!("{name}: {} of {} are named", named.len(), wave.instructions.len());
                assert!(name.contains("tinygrad") && last.next.is_none(), "{name}: {:?}", reading.diagnosis);
                reading.assert_warnings(&[&["cannot be read", "LLVM"]]);
            }
            instructions += named.len();
        }
    }
    println!("{instructions} instructions are named; {files} files were compared");
    assert_eq!(files, support::files_ending(&support::captures(), ".isa.txt.zst").len());
}
