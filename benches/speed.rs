//! Prints the tables of `docs/speed.md`, which says what the inputs are:
//!
//!     TT2PERFETTO_LARGE=DIR TT2PERFETTO_FULL_CAPTURES=DIR cargo bench --bench speed

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::Value;
use tempfile::TempDir;
use wait4::Wait4;

const RUNS: usize = 7;
/// Seconds for `gzip -6` of `gfx9.att` on the machine on which AMD's decoder was timed.
const YARDSTICK: f64 = 2.828;
const SMALL_CAPTURES: usize = 1000;

struct Large {
    name: &'static str,
    /// The seconds of AMD's decoder without the program, and with it.
    bare: f64,
    stitched: Option<f64>,
    /// The capture and the stream that it was enlarged from.
    origin: (&'static str, &'static str),
    /// For conversion with deflate and with zstd.
    goals: Option<[f64; 2]>,
}

const HIPKITTENS: (&str, &str) = ("gfx950-hipkittens-randn-copy", "host/382_26423_shader_engine_0_1.att");
const GEMM: &str = "r_2_8_16_4_4_16_4_shader_engine_0_3.att";
const LARGE: [Large; 5] = [
    Large { name: "gfx9", bare: 0.654, stitched: Some(0.825), origin: HIPKITTENS, goals: Some([1.2, 2.0]) },
    Large {
        name: "gfx11",
        bare: 0.523,
        stitched: Some(0.738),
        origin: ("gfx1100-tinygrad-gemm-1", GEMM),
        goals: Some([0.8, 1.3]),
    },
    Large {
        name: "gfx12",
        bare: 0.371,
        stitched: Some(0.566),
        origin: ("gfx1200-tinygrad-gemm-2", GEMM),
        goals: Some([0.8, 1.3]),
    },
    Large {
        name: "short-waves",
        bare: 1.777,
        stitched: Some(0.869),
        origin: ("gfx1100-tinygrad-gemm-1", "E_32_32_4_shader_engine_0_1.att"),
        goals: None,
    },
    Large { name: "mi400", bare: 0.580, stitched: None, origin: ("", ""), goals: None },
];

/// The least of several runs, in seconds and MiB.
#[derive(Clone, Copy)]
struct Cost {
    wall: f64,
    cpu: f64,
    memory: f64,
}

fn measure(runs: usize, command: &mut Command) -> Cost {
    let once = |_| {
        let start = Instant::now();
        let used = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap().wait4().unwrap();
        assert!(used.status.success(), "{command:?}");
        let (wall, cpu) =
            (start.elapsed().as_secs_f64(), (used.rusage.utime + used.rusage.stime).as_secs_f64());
        Cost { wall, cpu, memory: used.rusage.maxrss as f64 / f64::from(1 << 20) }
    };
    let least = |a: Cost, b: Cost| Cost {
        wall: a.wall.min(b.wall),
        cpu: a.cpu.min(b.cpu),
        memory: a.memory.min(b.memory),
    };
    (0..runs).map(once).reduce(least).unwrap()
}

fn tool(words: &str, paths: &[OsString]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tt2perfetto"));
    command.args(words.split_whitespace()).args(paths);
    command
}

fn gzip(path: &Path) -> f64 {
    measure(3, Command::new("gzip").args(["-6", "-c"]).arg(path)).cpu
}

fn folder(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("set {variable}; see docs/speed.md")).into()
}

/// The arguments that give `stream` the code of the one that it was made from.
fn with_code(stream: &Path, (capture, name): (&str, &str), scratch: &Path) -> Vec<OsString> {
    let capture = folder("TT2PERFETTO_FULL_CAPTURES").join(capture);
    if let Ok(json) = fs::read(capture.join("capture.json")) {
        let about = &serde_json::from_slice::<Value>(&json).unwrap()["traces"][name];
        let [elf, base] = ["elf", "load_base"].map(|key| about[key].as_str().unwrap());
        return vec![stream.into(), "--code-object".into(), capture.join(format!("{elf}@{base}")).into()];
    }
    let original = capture.join(name);
    for file in original.parent().unwrap().read_dir().unwrap().map(Result::unwrap) {
        let from = if file.path() == original { stream.to_owned() } else { file.path() };
        fs::copy(from, scratch.join(file.file_name())).unwrap();
    }
    vec![scratch.join(original.file_name().unwrap()).into()]
}

fn instructions(input: &Path) -> f64 {
    let json = tool("summary --json --no-isa", &[input.into()]).output().unwrap().stdout;
    serde_json::from_slice::<Value>(&json).unwrap()["instructions"].as_f64().unwrap()
}

fn row(what: &str, seconds: f64, result: String, goal: &str) {
    println!("| {what} | {:.1} | {result} | {goal} |", 1000.0 * seconds);
}

/// Gives the cost, and the size of all parts.
fn convert(flags: &str, input: &[OsString]) -> (Cost, f64) {
    let out = TempDir::new().unwrap();
    let cost = measure(RUNS, tool(flags, input).arg(out.path().join("out.pftrace")));
    (cost, out.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len() as f64).sum())
}

fn large_file(large: &Large, scale: f64) {
    let (name, scratch) = (large.name, TempDir::new().unwrap());
    let stream = folder("TT2PERFETTO_LARGE").join(format!("{name}.att"));
    let times = |amd: f64, ours: f64| format!("{:.2}x", scale * amd / ours);
    let summary = measure(RUNS, &mut tool("summary --json --no-isa --jobs 1", &[stream.clone().into()])).cpu;
    row(
        &format!("`{name}`: summary"),
        summary,
        times(large.bare.min(large.stitched.unwrap_or(f64::MAX)), summary),
        "5x",
    );

    let Some(stitched) = large.stitched else { return };
    let input = with_code(&stream, large.origin, scratch.path());
    let csv = measure(RUNS, &mut tool("summary --csv --jobs 1", &input)).cpu;
    row(&format!("`{name}`: CSV"), csv, times(stitched, csv), "4x");

    let Some(goals) = large.goals else { return };
    for ((compression, most_bytes), goal) in [("deflate", 5.0), ("zstd", 3.5)].into_iter().zip(goals) {
        let (cost, bytes) = convert(&format!("--jobs 2 --compress {compression}"), &input);
        let (speed, bytes) = (times(stitched, cost.wall), bytes / instructions(&stream));
        let result = format!("{speed}, {bytes:.2} bytes, {:.0} MiB", cost.memory);
        row(
            &format!("`{name}`: conversion, {compression}"),
            cost.wall,
            result,
            &format!("{goal}x, {most_bytes} bytes"),
        );
    }
    if large.origin == HIPKITTENS {
        let [one, two, bare] =
            ["--jobs 1", "--jobs 2", "--jobs 2 --no-isa"].map(|flags| convert(flags, &input).0.wall);
        row("`gfx9`: conversion on one core", one, format!("two are {:.2}x as fast", one / two), "1.8x");
        let rate = scale * instructions(&stream) / bare / 1e6;
        row(
            "`gfx9`: conversion without code",
            bare,
            format!("{rate:.1} million instructions/s, scaled"),
            "8 million",
        );
    }
}

fn real_files(scale: f64) {
    const AMD_BARE: f64 = 0.030;
    let captures = folder("TT2PERFETTO_FULL_CAPTURES");
    let stream = captures.join(HIPKITTENS.0).join(HIPKITTENS.1);
    let summary = measure(RUNS, &mut tool("summary --json --no-isa --jobs 1", &[stream.clone().into()])).cpu;
    row("HipKittens, unchanged: summary", summary, format!("{:.2}x", scale * AMD_BARE / summary), "");
    let (cost, bytes) = convert("--jobs 2", &[stream.clone().into()]);
    let result =
        format!("{:.2} of `gzip -6`, {:.2} bytes", cost.wall / gzip(&stream), bytes / instructions(&stream));
    row("HipKittens, unchanged: conversion", cost.wall, result, "3 of `gzip -6`");

    let (small, many) = (captures.join("gfx950-tinygrad-gemm-1").join(GEMM), TempDir::new().unwrap());
    let (cost, _) = convert("--no-isa", &[small.clone().into()]);
    row(
        &format!("A file of {} KB: conversion without code", small.metadata().unwrap().len() / 1000),
        cost.wall,
        String::new(),
        "10 ms",
    );
    for dispatch in 1..=SMALL_CAPTURES {
        fs::copy(&small, many.path().join(format!("1_1_shader_engine_0_{dispatch}.att"))).unwrap();
    }
    let [one, two] = ["--jobs 1", "--jobs 2"].map(|jobs| {
        let out = TempDir::new().unwrap();
        measure(3, tool(jobs, &[many.path().into()]).arg("-o").arg(out.path())).wall / SMALL_CAPTURES as f64
    });
    row(
        &format!("{SMALL_CAPTURES} such files: each, on two cores"),
        two,
        format!("{:.2}x as fast as on one", one / two),
        "10 ms, 1.8x",
    );
}

fn main() {
    let yardstick = gzip(&folder("TT2PERFETTO_LARGE").join("gfx9.att"));
    let scale = yardstick / YARDSTICK;
    println!("`gzip -6` of `gfx9.att` takes {yardstick:.2} s, so AMD's times are scaled by {scale:.3}.\n");
    println!("| What | ms | Result | Goal |\n|---|---:|---|---|");
    LARGE.iter().for_each(|large| large_file(large, scale));
    real_files(scale);
}
