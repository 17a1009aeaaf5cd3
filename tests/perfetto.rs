//! What Perfetto's own engine finds in our traces.

mod support;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use support::sql::{Table, number, query, query_all};
use support::{captures, sample};
use tempfile::TempDir;
use tt2perfetto::capture::Capture;
use tt2perfetto::sqtt::Record;
use tt2perfetto::{Compression, Format, Options, Time, Trace, WriteOptions, Written};

const IS_INSTRUCTION: &str = "category = upper(category)";

struct Converted {
    trace: Trace,
    written: Written,
    _folder: TempDir,
}

impl Converted {
    fn new(input: &Path, time: Time, format: Format, max_slices: u64) -> Self {
        let (mut options, mut write_options) = (Options::default(), WriteOptions::default());
        (options.time, options.clock_mhz) = (time, Some(2000.0));
        (write_options.format, write_options.max_slices) = (format, max_slices);
        let (trace, folder) =
            (Trace::new(Capture::open(input).unwrap(), &options).unwrap(), TempDir::new().unwrap());
        let written = trace.write(folder.path().join("out"), &write_options).unwrap();
        Self { trace, written, _folder: folder }
    }

    fn plain(input: &Path) -> Self {
        Self::new(input, Time::Cycles, Format::default(), 0)
    }

    fn path(&self) -> &Path {
        &self.written.files[0]
    }
}

/// By category: the number of instructions, and their stall and latency.
type Totals = BTreeMap<String, [i64; 3]>;

fn totals_query() -> String {
    format!(
        "select category, count(*), sum(ifnull(extract_arg(arg_set_id, 'debug.stall'), 0)),
         sum(ifnull(extract_arg(arg_set_id, 'debug.latency'), dur)) from slice
         where {IS_INSTRUCTION} and depth = 1 and extract_arg(arg_set_id, 'debug.category') = category group by 1"
    )
}

fn add_totals(totals: &mut Totals, table: &Table) {
    for row in table {
        let sums = totals.entry(row[0].clone()).or_default();
        sums.iter_mut().zip(&row[1..]).for_each(|(sum, text)| *sum += text.parse::<i64>().unwrap());
    }
}

/// The totals, the waves and the realtime samples in the records.
fn recorded(trace: &Trace) -> (Totals, i64, i64) {
    let (mut totals, mut waves, mut samples) = (Totals::new(), 0, 0);
    let read = trace.read(|_, batch, _| {
        waves += batch.runs.iter().filter(|run| run.first).count() as i64;
        samples += batch.records.iter().filter(|record| matches!(record, Record::Realtime(_))).count() as i64;
        for it in &batch.instructions {
            let [count, stall, latency] = totals.entry(it.category.name().into()).or_default();
            (*count, *stall, *latency) = (*count + 1, *stall + it.stall, *latency + it.duration);
        }
    });
    read.unwrap();
    (totals, waves, samples)
}

fn assert_shows_its_records(input: PathBuf) {
    for time in [Time::Cycles, Time::Real] {
        let converted = Converted::new(&input, time, Format::default(), 0);
        let [totals, waves, snapshots, misplaced, slices] = query(converted.path(), [
            &totals_query(),
            "select count(*) from slice where category = 'wave' and depth = 0",
            "select count(*) from clock_snapshot where clock_id between 128 and 1 << 20",
            "select count(*) from slice s left join slice p on p.id = s.parent_id where s.category = 'stall'
             and (s.depth != 2 or s.ts != p.ts or p.category = 'IMMED')",
            "select (select count(*) from slice) + (select count(*) from counter)",
        ]);
        let mut found = Totals::new();
        add_totals(&mut found, &totals);
        assert!(!found.is_empty());
        assert_eq!(
            (found, number(&waves), number(&snapshots)),
            recorded(&converted.trace),
            "{input:?} in {time:?}"
        );
        assert_eq!(
            (number(&misplaced), number(&slices) as u64),
            (0, converted.written.slices),
            "{input:?} in {time:?}"
        );
    }
}

#[test]
#[ignore = "needs Perfetto's engine in TT2PERFETTO_SQL"]
fn the_samples_show_their_records() {
    ["gemm", "gfx950", "gfx10", "gfx11", "gfx12", "mi400"]
        .map(sample)
        .into_iter()
        .for_each(assert_shows_its_records);
}

#[test]
#[ignore = "needs TT2PERFETTO_CAPTURES and Perfetto's engine in TT2PERFETTO_SQL"]
fn real_captures_show_their_records() {
    for name in
        ["gfx942-aster-load-x4-w4", "gfx950-wave-gemm", "gfx1100-tinygrad-gemm-1", "gfx1200-tinygrad-gemm-2"]
    {
        assert_shows_its_records(captures().join(name));
    }
}

#[test]
#[ignore = "needs TT2PERFETTO_CAPTURES and Perfetto's engine in TT2PERFETTO_SQL"]
fn synthetic_streams_show_their_records() {
    let streams = ["synthetic-gfx10", "synthetic-mi400"]
        .map(|name| support::files_ending(&captures().join(name), ".att"));
    assert!(streams.iter().all(|streams| !streams.is_empty()));
    streams.into_iter().flatten().for_each(assert_shows_its_records);
}

#[test]
#[ignore = "needs Perfetto's engine in TT2PERFETTO_SQL"]
fn a_lone_engine_keeps_its_own_cycles() {
    let converted = Converted::plain(&sample("gemm/host/4100_31337_shader_engine_1_1.att"));
    let mut times = Vec::new();
    converted.trace.read(|_, batch, _| times.extend(batch.instructions.iter().map(|it| it.time))).unwrap();
    times.sort_unstable();
    let [found] =
        query(converted.path(), [&format!("select ts from slice where {IS_INSTRUCTION} order by ts")]);
    assert!(found.iter().map(|row| row[0].parse::<i64>().unwrap()).eq(times));
}

#[test]
#[ignore = "needs Perfetto's engine in TT2PERFETTO_SQL"]
fn every_format_has_the_same_content() {
    let content = |format| {
        let converted = Converted::new(&sample("gemm"), Time::Cycles, format, 0);
        query(converted.path(), [
            "select ts, dur, depth, category, name from slice order by 1, 2, 3, 4, 5",
            "select ts, replace(replace(key, 'debug.', ''), 'args.', ''), ifnull(string_value, int_value)
             from slice join args using (arg_set_id) where key not in ('correlation_id', 'source.function_name', 'source_location_iid') order by 1, 2, 3",
            "select ts, value from counter order by 1, 2",
            "select o.ts, o.name, i.ts, i.name from flow join slice o on o.id = slice_out
             join slice i on i.id = slice_in order by 1, 2, 3, 4",
        ])
    };
    let expected = content(Format::default());
    assert!(expected.iter().all(|table| table.len() > 1000));
    for format in [
        Format::Perfetto(Compression::Zstd),
        Format::Perfetto(Compression::None),
        Format::Chrome,
        Format::ChromeGzip,
    ] {
        for (found, expected) in content(format).iter().zip(&expected) {
            assert_eq!(
                found.iter().zip(expected).find(|(found, expected)| found != expected),
                None,
                "{format:?}"
            );
            assert_eq!(found.len(), expected.len(), "{format:?}: {:?}", found[0]);
        }
    }
}

fn assert_parts_hold_each_instruction_once(input: &Path, format: Format, max_slices: u64) {
    let converted = Converted::new(input, Time::Cycles, format, max_slices);
    let (files, mut totals, mut waves) = (&converted.written.files, Totals::new(), 0);
    assert!(files.len() > 2);
    for (index, file) in files.iter().enumerate() {
        let (totals_query, prefix) =
            (totals_query(), if format == Format::Chrome { "args." } else { "debug." });
        let queries = [
            &totals_query,
            "select count(*) from slice where category = 'wave' and extract_arg(arg_set_id, 'debug.continued') is null",
            "select (select count(*) from slice) + (select count(*) from counter)",
            "select count(*) from slice where extract_arg(arg_set_id, 'debug.part')",
        ];
        let [found, begun, slices, listed] =
            query(file, queries.map(|it| it.replace("debug.", prefix)).each_ref().map(String::as_str));
        add_totals(&mut totals, &found);
        waves += number(&begun);
        assert!(number(&slices) as u64 <= max_slices);
        assert_eq!(number(&listed) as usize, if index == 0 { files.len() } else { 0 });
    }
    let expected = recorded(&converted.trace);
    assert_eq!((totals, waves), (expected.0, expected.1));
}

#[test]
#[ignore = "needs Perfetto's engine in TT2PERFETTO_SQL"]
fn parts_hold_each_instruction_once() {
    assert_parts_hold_each_instruction_once(&sample("gemm"), Format::default(), 9000);
    assert_parts_hold_each_instruction_once(&sample("gemm-prefetch"), Format::Chrome, 7000);
}

#[test]
#[ignore = "needs TT2PERFETTO_CAPTURES and Perfetto's engine in TT2PERFETTO_SQL"]
fn parts_of_a_real_capture_hold_each_instruction_once() {
    assert_parts_hold_each_instruction_once(
        &captures().join("gfx950-hipkittens-randn-copy"),
        Format::default(),
        300_000,
    );
}

#[test]
#[ignore = "needs Perfetto's engine in TT2PERFETTO_SQL"]
fn the_analyses_are_drawn() {
    let converted = Converted::plain(&sample("gemm"));
    let [pipe, bad_flows, bounds, nops, loops, barriers, markers, tracks] = query(converted.path(), [
        "select (select sum(dur) from slice where category = 'matrix') = (select sum(value) from counter c
         join counter_track t on t.id = c.track_id where t.name = 'SQ_VALU_MFMA_BUSY_CYCLES, CU 1')",
        "select count(*) from flow join slice o on o.id = slice_out join slice i on i.id = slice_in
         where o.track_id != i.track_id or o.ts >= i.ts or i.name not glob 's_waitcnt*'",
        "select (select count(*) from flow) = count(*) from slice join args using (arg_set_id)
         where key glob 'debug.*_latency_bound'",
        "select distinct name, extract_arg(arg_set_id, 'debug.verdict') from slice where name glob 's_nop*' order by 1",
        "select sum(extract_arg(arg_set_id, 'debug.iterations')) = (select count(*) from slice where
         category = 'iteration' and extract_arg(arg_set_id, 'debug.matrix_utilisation') <= 100) from slice
         where category = 'loop'",
        "select count(*) from slice where name = 's_barrier' and category = 'IMMED'
         and extract_arg(arg_set_id, 'debug.last_arrival_simd') is null",
        "select count(*) from slice where category = 'marker' and (name glob 'marker*' or name = 'shader data')",
        "select name from track where parent_id is null and type not like '%clock%' order by 1",
    ]);
    assert_eq!([&pipe, &bounds, &loops].map(number), [1; 3]);
    assert_eq!([&bad_flows, &markers].map(number), [0; 2]);
    assert!(number(&barriers) <= 8, "only a barrier between two batches lacks its last wave");
    assert_eq!(nops, [["s_nop 0", "needed"], ["s_nop 1", "needed"], ["s_nop 7", "longer than needed"]]);
    assert_eq!(
        tracks.concat(),
        [
            "Dispatches (1 ns = 1 cycle)",
            "Overview: matrix pipe",
            "Overview: waves issuing",
            "Overview: waves stalled",
            "Overview: waves waiting",
            "SE 0",
            "SE 1"
        ]
    );
}

#[test]
#[ignore = "needs Perfetto's engine in TT2PERFETTO_SQL"]
fn the_documented_queries_have_answers() {
    let queries: Vec<_> = include_str!("../docs/sql.md")
        .split("```sql")
        .skip(1)
        .map(|it| it.split_once("```").unwrap().0)
        .collect();
    assert!(queries.len() >= 12);
    for (query, rows) in queries.iter().zip(query_all(Converted::plain(&sample("gemm")).path(), &queries)) {
        assert!(rows.first().is_some_and(|row| !row.contains(&"NULL".to_owned())), "{query} gives {rows:?}");
    }
}

#[test]
#[ignore = "needs Perfetto's engine in TT2PERFETTO_SQL"]
fn counters_end_where_their_part_does() {
    let converted = Converted::new(&sample("gemm-prefetch"), Time::Cycles, Format::default(), 9000);
    let last = "select value from counter c join counter_track t on t.id = track_id where name = 'SE 0'
                order by ts desc, c.id desc limit 1";
    assert!(converted.written.files.len() > 1);
    assert_eq!(number(&query(converted.path(), [last])[0]), 0);
}
