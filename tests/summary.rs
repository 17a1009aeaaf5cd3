//! Checks the summary and the statistics file against the records that they add up.

mod encoder;
mod support;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use encoder::{Family, Location, Stream};
use serde_json::Value;
use support::reading::{Reading, full_captures};
use support::reference::{Decoded, WholeWave};
use support::{files_ending, sample};
use tempfile::TempDir;
use tt2perfetto::capture::Capture;
use tt2perfetto::sqtt::{Category, Cycles, Instruction, Record};
use tt2perfetto::summary::{DispatchSummary, Totals};
use tt2perfetto::{Options, Statistics, Summary, Trace};

const SAMPLES: [&str; 7] = ["gemm", "gemm-prefetch", "gfx950", "gfx10", "gfx11", "gfx12", "mi400"];

fn trace(path: &Path, set: impl FnOnce(&mut Options)) -> Trace {
    let mut options = Options::default();
    set(&mut options);
    Trace::new(Capture::open(path).unwrap(), &options).unwrap()
}

fn summary(path: &Path) -> Summary {
    Summary::of(&trace(path, |_| {})).unwrap()
}

fn waves(reading: &Reading) -> impl Iterator<Item = &WholeWave> {
    reading.streams.iter().flat_map(|(_, decoded)| decoded.waves.values())
}

/// A copy of a sample, in which `edit` can change the name and the bytes of each file.
fn copy_of(name: &str, edit: impl Fn(&mut String, &mut Vec<u8>)) -> TempDir {
    let folder = TempDir::new().unwrap();
    copy_into(folder.path(), name, edit);
    folder
}

fn copy_into(folder: &Path, name: &str, edit: impl Fn(&mut String, &mut Vec<u8>)) {
    for file in [".att", ".json", ".csv"].into_iter().flat_map(|suffix| files_ending(&sample(name), suffix)) {
        let mut relative = file.strip_prefix(sample(name)).unwrap().to_str().unwrap().to_owned();
        let mut bytes = std::fs::read(&file).unwrap();
        edit(&mut relative, &mut bytes);
        std::fs::create_dir_all(folder.join(&relative).parent().unwrap()).unwrap();
        std::fs::write(folder.join(relative), bytes).unwrap();
    }
}

fn replace_in_listing(from: &str, to: &str) -> TempDir {
    copy_of("gemm", |name, bytes| {
        if name.ends_with("code.json") {
            *bytes = std::str::from_utf8(bytes).unwrap().replace(from, to).into_bytes();
        }
    })
}

/// The cycles of issue, of stall and of neither, when each cycle goes to the last instruction that started.
fn cycle_by_cycle(wave: &WholeWave) -> [Cycles; 3] {
    let (mut cycles, mut rest, mut current) = ([0; 3], &wave.instructions[..], None::<&Instruction>);
    for cycle in wave.wave.begin..wave.end() {
        while rest.first().is_some_and(|next| next.time <= cycle) {
            current = rest.split_off_first();
        }
        let is_ending = |it: &Instruction| it.inferred && it.category == Category::Message;
        cycles[current
            .filter(|it| cycle < it.end() && !is_ending(it))
            .map_or(2, |it| usize::from(cycle < it.issue()))] += 1;
    }
    cycles
}

#[track_caller]
fn assert_totals_fit(totals: &Totals, reading: &Reading) {
    let sum = |value: fn(&Instruction) -> i64| reading.instructions().map(value).sum::<i64>();
    let all = totals.all;
    assert_eq!(
        [totals.waves as i64, all.instructions as i64, all.stall_cycles, all.latency_cycles],
        [waves(reading).count() as i64, sum(|_| 1), sum(|it| it.stall), sum(|it| it.duration)]
    );
    for category in Category::ALL {
        let counted = totals.categories.get(category.name()).map_or(0, |it| it.instructions as usize);
        assert_eq!(counted, reading.instructions().filter(|it| it.category == category).count());
    }
    let mut found = [0; 3];
    for (cause, cycles) in &totals.causes {
        assert!(*cycles > 0, "{cause}");
        found[if cause.starts_with("idle") { 2 } else { usize::from(cause != "issue") }] += cycles;
    }
    let expected = waves(reading).filter(|wave| !wave.instructions.is_empty()).map(cycle_by_cycle);
    assert_eq!(found, expected.fold([0; 3], |sum, wave| [0, 1, 2].map(|part| sum[part] + wave[part])));
    assert_eq!(totals.wave_cycles, found.iter().sum::<Cycles>());
}

#[test]
fn totals_equal_the_records_and_causes_add_up_to_the_lifetimes() {
    let settings: [fn(&mut Options); 4] = [
        |_| {},
        |options| options.no_isa = true,
        |options| options.selection.slots = "0".parse().ok(),
        |options| options.selection.to = Some(4000),
    ];
    for (path, set) in SAMPLES.map(sample).iter().flat_map(|path| settings.map(|set| (path, set))) {
        let summary = Summary::of(&trace(path, set)).unwrap();
        assert_totals_fit(&summary.totals, &Reading::with(path, set).unwrap());
    }
}

#[test]
fn each_kind_of_wait_has_its_own_cause() {
    let (reading, causes) = (Reading::of(&sample("gemm")), summary(&sample("gemm")).totals.causes);
    for (cause, text) in [
        ("memory wait: vmcnt", "s_waitcnt vmcnt"),
        ("memory wait: lgkmcnt", "s_waitcnt lgkmcnt"),
        ("barrier", "s_barrier"),
        ("s_nop", "s_nop"),
        ("stall: matrix", "v_mfma"),
        ("stall: LDS", "ds_"),
    ] {
        let own = reading.instructions().filter(|it| reading.line(it).unwrap().text.starts_with(text));
        assert_eq!(causes[cause], own.map(|it| it.stall).sum::<Cycles>(), "{cause}");
    }
}

#[test]
fn the_gemm_is_explained() {
    let summary = summary(&sample("gemm"));
    let [gemm] = &summary.dispatches[..] else { panic!("{summary}") };
    assert_eq!((gemm.number, gemm.kernel.as_deref()), (Some(1), Some("gemm_bf16")));
    assert_eq!((gemm.trust.engines, gemm.trust.traced_share), (2, Some(0.125)));
    assert_eq!(Vec::from_iter(gemm.loops.iter().map(|it| (it.depth, it.iterations))), [(0, 128), (1, 256)]);

    let wait = &gemm.costliest_instructions[0];
    assert_eq!(
        (&*wait.place.text, wait.place.source.as_deref()),
        ("s_waitcnt vmcnt(4)", Some("gemm.hip:31"))
    );
    let load = &wait.waited_for[0];
    assert_eq!((load.counter, load.hits, load.place.source.as_deref()), ("vmcnt", 128, Some("gemm.hip:27")));
    assert!(load.latency_bound_cycles > (wait.costs.latency_cycles / 128) as f64);
    assert_eq!(gemm.nop_verdicts["longer than needed"].latency_cycles, 1024);

    let text = summary.to_string();
    assert!(text.lines().nth(1).unwrap().contains("memory wait: vmcnt"), "{text}");
    assert!(text.lines().count() <= 45 && text.lines().all(|line| line.len() <= 110), "{text}");
}

#[test]
fn matrix_utilisation_counts_the_time_in_which_a_simd_had_a_wave() {
    let reading = Reading::of(&sample("gemm"));
    let pipe: Cycles = reading.instructions().filter_map(|it| pipe_cycles(&reading, it)).sum();
    let mut resident = BTreeSet::new();
    for (stream, decoded) in &reading.streams {
        for it in decoded.waves.values() {
            resident.extend(
                (it.wave.begin..it.end()).map(|cycle| (stream.engine.se, it.wave.location.simd, cycle)),
            );
        }
    }
    let gemm = &summary(&sample("gemm")).dispatches[0];
    assert_eq!(gemm.matrix_cycles, Some(pipe));
    assert!((gemm.matrix_utilisation.unwrap() - pipe as f64 / resident.len() as f64).abs() < 1e-4);
}

#[test]
fn without_code_what_needs_it_is_left_out() {
    let bare = |name| Summary::of(&trace(&sample(name), |options| options.no_isa = true)).unwrap();
    let json = serde_json::to_value(bare("gemm")).unwrap();
    for key in ["matrix_utilisation", "exposed_cycles", "loops", "costliest_instructions"] {
        assert_eq!(json["dispatches"][0].get(key), None);
    }
    assert!(json["causes"]["unnamed wait"].as_i64() > Some(0));
    // From gfx12 on, the trace itself times the pipe.
    let utilisation = bare("gfx12").dispatches[0].matrix_utilisation;
    assert!(
        utilisation > Some(0.0) && utilisation == summary(&sample("gfx12")).dispatches[0].matrix_utilisation
    );
}

/// For the matrix instructions of the samples and of the real captures that are checked.
fn pipe_cycles(reading: &Reading, instruction: &Instruction) -> Option<Cycles> {
    let mnemonic = reading.line(instruction).filter(|_| instruction.category == Category::Valu)?.mnemonic();
    match mnemonic {
        "v_mfma_f32_16x16x32_bf16" => Some(16),
        "v_mfma_f32_32x32x16_bf16" => Some(32),
        _ if mnemonic.starts_with("v_mfma") => panic!("{mnemonic}"),
        _ if !mnemonic.starts_with("v_wmma") => None,
        _ if instruction.matrix => {
            Some(instruction.duration - instruction.stall - Cycles::from(instruction.scaled))
        }
        _ => Some(32),
    }
}

/// 0 is matrix, 1 VALU, 2 memory and 3 scalar.
fn unit(reading: &Reading, instruction: &Instruction) -> Option<usize> {
    match instruction.category {
        Category::Valu => Some(usize::from(pipe_cycles(reading, instruction).is_none())),
        Category::Vmem | Category::Flat | Category::Lds => Some(2),
        Category::Salu | Category::Smem => Some(3),
        _ => None,
    }
}

/// The cycles in which each unit of each SIMD is busy.
fn busy_cycles(reading: &Reading, decoded: &Decoded) -> BTreeSet<(u8, usize, Cycles)> {
    let mut busy = BTreeSet::new();
    let mut occupy = |simd, unit, start, cycles: Cycles| {
        (start..).filter(|&cycle| busy.insert((simd, unit, cycle))).take(cycles as usize).for_each(drop);
    };
    for wave in decoded.waves.values() {
        for it in &wave.instructions {
            let (simd, cycles) = (wave.wave.location.simd, it.duration - it.stall);
            if let Some(pipe) = pipe_cycles(reading, it) {
                occupy(simd, 0, it.issue() + Cycles::from(it.scaled), pipe);
                occupy(simd, 1, it.issue(), cycles * 3 / 4);
            } else if let Some(unit) = unit(reading, it) {
                occupy(simd, unit, it.issue(), cycles);
            }
        }
    }
    for record in &decoded.records {
        if let Record::OtherSimd(other) = record {
            occupy(other.traced.simd, 2, other.time, other.cycles);
        }
    }
    busy
}

/// The exposed cycles of each address, worked out cycle by cycle on the whole trace.
fn naive_exposure(reading: &Reading) -> BTreeMap<u64, Cycles> {
    let mut sums = BTreeMap::<u64, [Cycles; 2]>::new();
    for (_, decoded) in &reading.streams {
        let busy = busy_cycles(reading, decoded);
        for wave in decoded.waves.values() {
            let (mut previous_end, mut busy_until) = (wave.wave.begin, wave.wave.begin);
            for it in &wave.instructions {
                let hidden = |units: std::ops::Range<usize>, until| {
                    let is_busy = |&cycle: &Cycles| {
                        units.clone().any(|unit| busy.contains(&(wave.wave.location.simd, unit, cycle)))
                    };
                    [previous_end..it.time, it.time..until].map(|part| part.filter(is_busy).count() as Cycles)
                };
                let (own, higher) =
                    (|unit| hidden(unit..unit + 1, it.issue()), |unit| hidden(0..unit, it.end()));
                // The last wins a tie.
                let candidates = match unit(reading, it) {
                    Some(0) => vec![own(1), own(0)],
                    Some(1) => vec![own(1), higher(1)],
                    Some(unit) => vec![higher(unit), own(unit)],
                    None => vec![higher(4)],
                };
                let [idle, latency] = candidates.into_iter().max_by_key(|[idle, rest]| idle + rest).unwrap();
                let sum = sums.entry(reading.line(it).unwrap().address).or_default();
                *sum = [sum[0] + (it.time - busy_until).max(0) - idle, sum[1] + it.duration - latency];
                (previous_end, busy_until) = (it.end(), busy_until.max(it.end()));
            }
        }
    }
    sums.into_iter().map(|(address, [idle, latency])| (address, idle.max(0) + latency)).collect()
}

#[track_caller]
fn assert_exposure_is_the_naive_one(path: &Path) {
    let (naive, summary) = (naive_exposure(&Reading::of(path)), summary(path));
    let dispatch = &summary.dispatches[0];
    assert_eq!(dispatch.exposed_cycles, Some(naive.values().sum()), "{}", path.display());
    assert_eq!(dispatch.costliest_instructions[0].costs.exposed_cycles, *naive.values().max().unwrap());
    for instruction in &dispatch.costliest_instructions {
        assert_eq!(instruction.costs.exposed_cycles, naive[&instruction.place.pc]);
    }
}

#[test]
fn exposed_cost_equals_a_count_of_single_cycles() {
    for name in ["gemm", "gemm-prefetch", "gfx10", "gfx11", "gfx12", "mi400"] {
        assert_exposure_is_the_naive_one(&sample(name));
    }
}

#[test]
fn the_number_of_threads_changes_nothing() {
    let json = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| serde_json::to_string(&summary(&sample(""))).unwrap())
    };
    assert_eq!(json(1), json(5));
}

fn in_memory(stream: &Stream) -> Summary {
    let capture = Capture::from_bytes("test.att", stream.finish()).unwrap();
    Summary::of(&Trace::new(capture, &Options::default()).unwrap()).unwrap()
}

#[test]
fn many_dispatches_and_stray_waves_are_kept_apart_and_the_text_stays_short() {
    let (mut stream, wave) = (Stream::new(Family::Gfx12), Location::slot(0));
    stream.at(10).wave_start(wave).at(20).valu(wave).at(30).wave_end(wave);
    for time in (100..).step_by(100).take(500) {
        stream.at(time).dispatch(&encoder::Dispatch::new(0x1000)).at(time + 10).wave_start(wave);
        stream.at(time + 20).valu(wave).at(time + 30).valu(wave).at(time + 50).wave_end(wave);
    }
    let summary = in_memory(&stream);
    let outline =
        |it: &DispatchSummary| (it.number, it.duration_cycles, it.duration_ns, it.totals.all.instructions);
    // A wave's end counts as an instruction.
    let expected = (1..=500).map(|number| (Some(number), Some(50), None, 3)).chain([(None, None, None, 2)]);
    assert_eq!(Vec::from_iter(summary.dispatches.iter().map(outline)), Vec::from_iter(expected));
    assert!(summary.to_string().lines().count() < 30, "{summary}");
}

#[test]
fn waves_without_instructions_dilute_nothing() {
    let (mut stream, [busy, silent]) = (Stream::new(Family::Gfx9), [0, 1].map(Location::slot));
    stream.at(100).wave_start(busy).wave_start(silent).at(120).valu(busy).at(200).wave_end(busy);
    let totals = in_memory(stream.at(9000).wave_end(silent)).totals;
    // On gfx9 a wave lasts one tick beyond its end token.
    assert_eq!((totals.waves, totals.waves_with_instructions, totals.wave_cycles), (2, 1, 104));
    assert_eq!(["idle", "issue", "idle: wave end"].map(|cause| totals.causes[cause]), [20, 4, 80]);
}

#[test]
fn a_cut_off_capture_says_so() {
    let folder = copy_of("gemm", |name, bytes| {
        bytes.truncate(if name.ends_with(".att") { 20_000 } else { usize::MAX })
    });
    let summary = summary(folder.path());
    assert!(
        summary.dispatches[0].trust.incomplete_waves > 0 && summary.to_string().contains("incomplete waves")
    );
    assert!(serde_json::to_value(&summary).unwrap()["warnings"][0].as_str().unwrap().contains("cut off"));
}

#[test]
fn damaged_streams_still_add_up() {
    let mut rng = fastrand::Rng::with_seed(7);
    for name in SAMPLES.into_iter().cycle().take(140) {
        let seed = rng.u64(..);
        let folder = copy_of(name, |name, bytes| {
            let mut rng = fastrand::Rng::with_seed(seed);
            for _ in 0..if name.ends_with(".att") { 8 } else { 0 } {
                let at = rng.usize(bytes.len() / 4..bytes.len());
                bytes[at] = rng.u8(..);
            }
        });
        let summary = summary(folder.path());
        let causes = &summary.totals.causes;
        assert!(causes.values().all(|&cycles| cycles > 0), "{name} {seed}: {summary}");
        assert_eq!(causes.values().sum::<Cycles>(), summary.totals.wave_cycles);
        assert!(summary.to_string().contains("Traced: "));
    }
}

#[test]
fn hazards_are_listed_on_request() {
    let with_hazards = |path: &Path| Summary::with_hazards(&trace(path, |_| {})).unwrap();
    let hasty = replace_in_listing("s_nop 1", "s_nop 0");
    assert!(summary(hasty.path()).hazards.is_none());
    assert!(with_hazards(&sample("gemm")).hazards.unwrap().rules.is_empty());
    let found = with_hazards(hasty.path());
    let rule = &found.hazards.as_ref().unwrap().rules[0];
    assert!(rule.places[0].wait_states < rule.places[0].wait_states_needed);
    assert!(found.to_string().contains(rule.description));
    assert!(with_hazards(&sample("gfx12")).to_string().contains("not checked"));
}

#[test]
fn text_from_the_capture_stays_text() {
    let folder = replace_in_listing("gemm", &format!("=\\u001b[2J\\\"{}", "é".repeat(300)));
    let text = summary(folder.path()).to_string();
    assert!(
        text.lines().all(|line| !line.contains(char::is_control) && line.chars().count() <= 120),
        "{text}"
    );
    let rows = rows(&statistics(&trace(folder.path(), |_| {})));
    assert!(rows[1]["Source"].starts_with("'= [2J\"é"), "{rows:?}");
}

#[test]
fn every_json_key_is_documented() {
    let hasty = replace_in_listing("s_nop 1", "s_nop 0");
    let hasty = Summary::with_hazards(&trace(hasty.path(), |_| {})).unwrap();
    let all = summary(&sample(""));
    let mut values = vec![serde_json::json!([hasty, all, tt2perfetto::Diff::between(&hasty, &all)])];
    while let Some(value) = values.pop() {
        match value {
            Value::Array(items) => values.extend(items),
            Value::Object(fields) => {
                for (key, value) in fields {
                    assert!(include_str!("../docs/summary.md").contains(&format!("`{key}`")), "{key}");
                    let is_keyed_by_data = ["causes", "categories", "nop_verdicts"].contains(&&*key);
                    match value {
                        Value::Object(fields) if is_keyed_by_data => values.extend(fields.into_values()),
                        value => values.push(value),
                    }
                }
            }
            _ => {}
        }
    }
}

fn statistics(trace: &Trace) -> Vec<u8> {
    let mut csv = Vec::new();
    Statistics::of(trace).unwrap().write_csv(&mut csv).unwrap();
    csv
}

fn rows(csv: &[u8]) -> Vec<BTreeMap<String, String>> {
    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::Headers).from_reader(csv);
    reader.deserialize().map(Result::unwrap).collect()
}

#[test]
fn the_statistics_equal_the_totals_of_the_listing() {
    for path in ["gemm", "gemm-prefetch"].map(sample) {
        let listing: Value =
            serde_json::from_slice(&std::fs::read(&files_ending(&path, "code.json")[0]).unwrap()).unwrap();
        let mut expected =
            String::from(r#""CodeObj","Vaddr","Instruction","Hitcount","Latency","Stall","Idle","Source""#);
        for row in listing["code"].as_array().unwrap() {
            let mut cells = [4, 5, 0, 6, 7, 8, 9, 3].map(|column| row[column].to_string());
            // Only a mangled name has another one as its source.
            if cells[2] == "\"; gemm_bf16\"" {
                cells[7] = "\"\"".into();
            }
            expected += &format!("\n{}", cells.join(","));
        }
        assert_eq!(String::from_utf8(statistics(&trace(&path, |_| {}))).unwrap(), expected + "\n");
    }
}

#[test]
fn the_statistics_are_summed_over_dispatches() {
    let folder = copy_of("gemm", |_, _| {});
    copy_into(folder.path(), "gemm", |name, _| {
        *name = name.replace("_1.att", "_2.att").replace("dispatch_1", "dispatch_2")
    });
    let hits = |path: &Path| {
        let rows = rows(&statistics(&trace(path, |_| {})));
        Vec::from_iter(rows.iter().map(|row| row["Hitcount"].parse::<u64>().unwrap()))
    };
    assert_eq!(hits(folder.path()), Vec::from_iter(hits(&sample("gemm")).iter().map(|hits| 2 * hits)));
}

#[test]
fn the_statistics_need_code_and_one_process() {
    let error = |path: &Path, no_isa| {
        Statistics::of(&trace(path, |it| it.no_isa = no_isa)).err().unwrap().to_string()
    };
    assert!(error(&sample(""), false).contains("7 processes"));
    assert!(error(&sample("gemm"), true).ends_with("drop --no-isa"));
    let bare = copy_of("gemm", |name, _| *name = name.replace("code.json", "other.json"));
    assert!(error(bare.path(), false).ends_with("pass --code-object"));
}

/// A published statistics file, and its dispatch read by each route that the capture has.
fn published() -> Vec<(String, Vec<u8>, Trace)> {
    let mut found = Vec::new();
    for (name, path) in full_captures().into_iter().filter(|(_, path)| path.is_dir()) {
        for file in files_ending(&path, ".csv") {
            let Some((_, number)) = file.to_str().unwrap().rsplit_once("_dispatch_") else { continue };
            let mut options = Options::default();
            options.selection.dispatches =
                number.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().ok();
            for route in ["code objects", "listing"] {
                let mut capture = Capture::open(&path).unwrap();
                let recordings = &mut capture.gpus[0].recordings;
                recordings.iter_mut().for_each(|recording| match route {
                    "listing" => recording.code_objects = [].into(),
                    _ => recording.listing = None,
                });
                if route == "listing" || !recordings[0].code_objects.is_empty() {
                    let trace = Trace::new(capture, &options).unwrap();
                    found.push((format!("{name} by {route}"), std::fs::read(&file).unwrap(), trace));
                }
            }
        }
    }
    assert!(found.len() >= 23 + 11, "only {} published files and routes", found.len());
    found
}

/// Older releases count these differently.
fn is_exempt(text: &str) -> bool {
    text.contains("s_barrier") || text.contains("s_endpgm")
}

#[test]
#[ignore = "needs the full captures and LLVM"]
fn full_statistics_equal_the_published_ones() {
    for (name, published, trace) in published() {
        let ours = statistics(&trace);
        let (our_rows, their_rows) = (rows(&ours), rows(&published));
        assert_eq!(our_rows.len(), their_rows.len(), "{name}");
        for (ours, theirs) in
            our_rows.iter().zip(&their_rows).filter(|(row, _)| !is_exempt(&row["Instruction"]))
        {
            assert!(theirs.iter().all(|(column, cell)| ours[column] == *cell), "{name}: {ours:?} {theirs:?}");
        }
        if their_rows[0].contains_key("Idle") {
            let lines = |csv: &[u8]| {
                Vec::from_iter(
                    String::from_utf8_lossy(csv).split('\n').filter(|it| !is_exempt(it)).map(String::from),
                )
            };
            assert!(lines(&ours) == lines(&published), "{name}: the bytes differ");
        }
    }
}

#[test]
#[ignore = "needs the full captures and LLVM"]
fn full_iterations_equal_the_published_hit_counts() {
    let mut loops = 0;
    for (name, published, trace) in published() {
        let rows = rows(&published);
        for hot in Summary::of(&trace).unwrap().dispatches.iter().flat_map(|dispatch| &dispatch.loops) {
            let header = rows.iter().rfind(|row| row["Vaddr"] == hot.header.pc.to_string()).unwrap();
            assert_eq!(header["Hitcount"], hot.iterations.to_string(), "{name}: {hot:?}");
            loops += 1;
        }
    }
    assert!(loops > 12);
}

#[test]
#[ignore = "needs the full captures and LLVM"]
fn full_causes_add_up_and_exposed_cost_equals_a_count_of_single_cycles() {
    // That one is no thread trace.
    for (name, path) in full_captures().into_iter().filter(|(name, _)| name != "gfx942-aiter-v2-mla-long") {
        println!("{name}");
        assert_totals_fit(&summary(&path).totals, &Reading::of(&path));
        if ["gfx942-aster-load-mixed-w4", "gfx1201-tinygrad-gemm-1", "gfx1100-tinygrad-lds-sync-1"]
            .contains(&&*name)
        {
            assert_exposure_is_the_naive_one(&path);
        }
    }
}

#[test]
fn a_loop_whose_branch_has_no_line_is_named_after_its_header() {
    let folder = copy_of("gemm", |name, bytes| {
        if name.ends_with("code.json") {
            *bytes = String::from_utf8_lossy(bytes).replace("gemm.hip:24", "gemm.hip:?").into_bytes();
        }
    });
    let text = summary(folder.path()).to_string();
    assert!(text.contains("0x1530 gemm.hip:25"), "{text}");
}

fn window(name: &str, from: Option<i64>, to: Option<i64>) -> Summary {
    Summary::of(&trace(&sample(name), |it| (it.selection.from, it.selection.to) = (from, to))).unwrap()
}

#[test]
fn the_causes_and_iterations_of_two_windows_add_up() {
    let figures = |parts: &[Summary]| {
        let mut sums = BTreeMap::<String, i64>::new();
        for part in parts {
            // A window that ends after a wave's last instruction does not know that it was the last.
            let causes =
                part.totals.causes.iter().map(|(it, &cycles)| (it.replace(": wave end", ""), cycles));
            let loops = part.dispatches.iter().flat_map(|it| &it.loops).flat_map(|it| {
                [("passes", it.iterations as i64), ("cycles", it.cycles)]
                    .map(|(figure, value)| (format!("{figure} at {}", it.header.pc), value))
            });
            let instructions = ("instructions".to_owned(), part.totals.all.instructions as i64);
            for (name, value) in causes.chain(loops).chain([instructions]) {
                *sums.entry(name).or_default() += value;
            }
        }
        sums
    };
    for name in SAMPLES {
        let whole = [summary(&sample(name))];
        for cut in [5000, 6000].map(Some) {
            let parts = [window(name, None, cut), window(name, cut, None)];
            assert_eq!(figures(&parts), figures(&whole), "{name} at {cut:?}");
        }
    }
}

#[test]
fn a_partial_iteration_counts_in_no_mean() {
    let outer =
        |summary: Summary| summary.dispatches[0].loops.iter().find(|it| it.depth == 0).unwrap().clone();
    let (whole, part) = (outer(summary(&sample("gemm"))), outer(window("gemm", Some(5000), Some(9000))));
    assert_eq!(part.instructions_per_iteration, whole.instructions_per_iteration);
    let factor = part.cycles_per_iteration.unwrap() / whole.cycles_per_iteration.unwrap();
    assert!((0.9..1.1).contains(&factor), "{factor}");
    assert_eq!(outer(window("gemm", Some(5000), Some(6000))).cycles_per_iteration, None);
}

#[test]
fn code_that_hardly_fits_is_not_used() {
    let other_build = replace_in_listing("ds_read", "s_load");
    let (misfit, bare) =
        (summary(other_build.path()), Summary::of(&trace(&sample("gemm"), |it| it.no_isa = true)).unwrap());
    assert_eq!(misfit.totals.causes, bare.totals.causes);
    let text = misfit.to_string();
    assert!(
        text.contains("Category") && !text.contains("exposed") && text.contains("most were not"),
        "{text}"
    );
    let diff = tt2perfetto::Diff::between(&summary(&sample("gemm")), &misfit);
    assert!(diff.pairs[0].mnemonics.is_empty() && diff.warnings[0].starts_with("after: "));
    assert!(diff.pairs[0].causes.iter().all(|it| it.cycles.change == Some(0.0)), "{diff}");
}

#[test]
fn unnamed_instructions_keep_their_exposed_cost_and_the_matrix_figures() {
    let (whole, folder) = (summary(&sample("gemm")), replace_in_listing("s_endpgm", "v_nop"));
    let (whole, most) = (&whole.dispatches[0], &summary(folder.path()).dispatches[0]);
    assert!(most.trust.unnamed_instructions > 0 && whole.matrix_cycles.is_some());
    assert_eq!((most.exposed_cycles, most.matrix_cycles), (whole.exposed_cycles, whole.matrix_cycles));
}

#[test]
fn dispatches_without_instructions_say_so() {
    let (mut stream, wave) = (Stream::new(Family::Gfx12), Location::slot(0));
    for time in [100, 200] {
        stream.at(time).dispatch(&encoder::Dispatch::new(0x1000));
        stream
            .at(time + 10)
            .wave_start(Location { cu: 3, ..wave })
            .at(time + 50)
            .wave_end(Location { cu: 3, ..wave });
    }
    let text = in_memory(&stream).to_string();
    assert!(text.matches("no instructions traced").count() == 2 && !text.contains("follows"), "{text}");
}

#[test]
fn processes_that_share_a_dispatch_number_are_both_shown() {
    let folder = TempDir::new().unwrap();
    ["one", "two"].iter().for_each(|name| copy_into(&folder.path().join(name), "gemm", |_, _| {}));
    let text = summary(folder.path()).to_string();
    assert!(text.contains("GPU: one") && text.contains("GPU: two") && !text.contains("--dispatch"), "{text}");
}

#[test]
fn a_stream_that_cannot_be_read_spoils_a_comparison() {
    let folder = copy_of("gemm", |_, _| {});
    std::fs::write(&files_ending(folder.path(), ".att")[1], [0xff; 4096]).unwrap();
    let diff = tt2perfetto::Diff::between(&summary(&sample("gemm")), &summary(folder.path()));
    assert_eq!(diff.pairs[0].caveats, ["after: 1 unreadable file"]);
}

#[test]
fn a_time_that_rests_on_an_assumed_clock_says_so() {
    let (mut stream, wave, mut options) = (Stream::new(Family::Gfx12), Location::slot(0), Options::default());
    stream.at(100).dispatch(&encoder::Dispatch::new(0x1000)).at(110).wave_start(wave);
    stream.at(120).valu(wave).at(4100).wave_end(wave);
    (options.time, options.clock_mhz) = (tt2perfetto::Time::Real, Some(2000.0));
    let capture = Capture::from_bytes("test.att", stream.finish()).unwrap();
    let text = Summary::of(&Trace::new(capture, &options).unwrap()).unwrap().to_string();
    assert!(text.contains("4,000 cycles, 2 us at an assumed 2000 MHz"), "{text}");
}
