//! Runs the command as people and scripts do.

mod support;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use support::sample;
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_tt2perfetto");
const STREAM: &str = "host/4100_31337_shader_engine_0_1.att";
const CODE: &str = "host/4100_gfx950_code_object_id_2.out";
const LISTING: &str = "ui_output_agent_31337_dispatch_1";
const GFX9_HEADER_BYTES: usize = 8;

/// A working folder, with a copy of the GEMM sample in `gemm` and one of its streams as `in.att`.
struct Desk(TempDir);

struct Run {
    status: Option<i32>,
    stdout: Vec<u8>,
    stderr: String,
}

impl Desk {
    fn new() -> Self {
        let desk = Self(TempDir::new().unwrap());
        desk.copy_sample("gemm");
        desk.add("in.att", stream());
        desk
    }

    fn copy_sample(&self, name: &str) {
        for file in files_below(&sample(name)) {
            self.add(&format!("{name}/{file}"), fs::read(sample(name).join(file)).unwrap());
        }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn add(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    fn files(&self, folder: &str) -> Vec<String> {
        files_below(&self.path(folder))
    }

    fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env_remove("TT2PERFETTO_OBJDUMP");
        command
    }

    /// With no LLVM on the path, so that machines give the same result.
    fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(arguments.split_whitespace()).env("PATH", "");
        command
    }

    fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// Waves, instructions, stall and latency.
    #[track_caller]
    fn totals(&self, arguments: &str) -> [u64; 4] {
        totals(&self.run(&format!("summary --json {arguments}")).expect(0, ""))
    }
}

impl Run {
    fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    #[track_caller]
    fn expect(self, status: i32, message: &str) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert!(self.stderr.contains(message), "{message:?} is not in {:?}", self.stderr);
        self
    }

    fn text(&self) -> &str {
        std::str::from_utf8(&self.stdout).unwrap()
    }

    fn lines(&self, kind: &str) -> usize {
        self.stderr.lines().filter(|line| line.starts_with(kind)).count()
    }
}

impl From<std::process::Output> for Run {
    fn from(output: std::process::Output) -> Self {
        let stderr = String::from_utf8(output.stderr).unwrap();
        Self { status: output.status.code(), stdout: output.stdout, stderr }
    }
}

fn files_below(folder: &Path) -> Vec<String> {
    let files = support::files_ending(folder, "").into_iter().filter(|path| path.is_file());
    files.map(|path| path.strip_prefix(folder).unwrap().to_str().unwrap().replace('\\', "/")).collect()
}

fn totals(run: &Run) -> [u64; 4] {
    let summary: Value = serde_json::from_slice(&run.stdout).unwrap();
    ["waves", "instructions", "stall_cycles", "latency_cycles"].map(|key| summary[key].as_u64().unwrap())
}

fn stream() -> Vec<u8> {
    fs::read(sample("gemm").join(STREAM)).unwrap()
}

/// The start of the stream, from before its first wave.
fn stream_without_waves() -> Vec<u8> {
    stream()[..GFX9_HEADER_BYTES + 8].to_vec()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn holds(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}

#[test]
fn every_sample_converts_without_a_warning() {
    let desk = Desk::new();
    for name in ["gemm", "gemm-prefetch", "gfx950", "gfx10", "gfx11", "gfx12", "mi400"] {
        let run = Run::of(desk.command("--strict --compress none").arg(sample(name)));
        assert!(run.expect(0, &format!("wrote {name}.pftrace: ")).stdout.is_empty());
        assert!(holds(&desk.read(&format!("{name}.pftrace")), "s_endpgm"), "{name}");
    }
}

#[test]
fn the_default_output_is_in_the_current_folder() {
    let desk = Desk::new();
    desk.run(&format!("gemm/{STREAM}")).expect(0, "wrote 4100_31337_shader_engine_0_1.pftrace");
    desk.run("gemm/").expect(0, "wrote gemm.pftrace");
    Run::of(desk.command(".").current_dir(desk.path("gemm"))).expect(0, "");
    assert!(desk.read("gemm/gemm.pftrace") == desk.read("gemm.pftrace"));
}

#[test]
fn the_name_of_the_output_picks_its_format() {
    let desk = Desk::new();
    desk.run("gemm out.json").expect(0, "");
    desk.run("gemm out.json.gz").expect(0, "");
    let [plain, mut unpacked] = [desk.read("out.json"), Vec::new()];
    flate2::read::MultiGzDecoder::new(&desk.read("out.json.gz")[..]).read_to_end(&mut unpacked).unwrap();
    assert!(plain == unpacked);
    assert!(serde_json::from_slice::<Value>(&plain).unwrap()["traceEvents"].is_array());

    desk.run("gemm out.pftrace").expect(0, "");
    assert!(desk.run("gemm -").expect(0, "standard output").stdout == desk.read("out.pftrace"));
    desk.run("gemm --compress zstd --strict").expect(0, "note: Perfetto before v58");
}

#[test]
fn the_output_does_not_depend_on_the_number_of_threads() {
    let desk = Desk::new();
    desk.copy_sample("gemm-prefetch");
    let outputs = [1, 2, 7].map(|jobs| {
        desk.run(&format!("gemm gemm-prefetch -o {jobs} --jobs {jobs}")).expect(0, "");
        desk.run(&format!("gemm {jobs}/parts.pftrace --max-slices 9000 --jobs {jobs}")).expect(0, "");
        desk.run(&format!("gemm {jobs}/out.json.gz --time real --jobs {jobs}")).expect(0, "");
        desk.add(&format!("{jobs}/summary"), desk.run(&format!("summary gemm --json -j {jobs}")).stdout);
        let files = desk.files(&jobs.to_string()).into_iter();
        Vec::from_iter(files.map(|name| (desk.read(&format!("{jobs}/{name}")), name)))
    });
    assert!(outputs[0].len() > 5 && outputs[0] == outputs[1] && outputs[0] == outputs[2]);
}

#[test]
fn the_report_names_the_parts_and_a_new_trace_replaces_them_all() {
    let desk = Desk::new();
    fs::create_dir(desk.path("out")).unwrap();
    let run = desk.run("gemm out/a.pftrace --max-slices 9000").expect(0, "out/a.part2.pftrace");
    assert_eq!(run.lines("  out"), desk.files("out").len());
    desk.run("gemm out/a.pftrace").expect(0, "");
    assert_eq!(desk.files("out"), ["a.pftrace"]);
}

#[test]
fn each_bad_input_gets_one_line_and_no_output() {
    let desk = Desk::new();
    desk.run("in.att done.pftrace").expect(0, "");
    let mut rng = fastrand::Rng::with_seed(1);
    let mut future = fs::read(sample("gfx12/host/4600_31337_shader_engine_0_1.att")).unwrap();
    future[..2].copy_from_slice(&[0x91, 0x1f]);
    let inputs: [(Vec<u8>, &str); 13] = [
        (Vec::new(), "empty"),
        (vec![0; 4096], "zeros"),
        (b"Hello".repeat(100), "not a thread trace"),
        ((0..5000).map(|_| rng.u8(..)).collect(), "not a thread trace"),
        (future, "version"),
        (stream_without_waves(), "--att-shader-engine-mask"),
        (b"version https://git-lfs.github.com/spec/v1\n".to_vec(), "git lfs pull"),
        (b"PK\x03\x04\x14\0\0\0".to_vec(), "zip archive"),
        (gzip(&[&[b'a'; 257][..], b"ustar"].concat()), "tar archive"),
        (gzip(&stream())[..12].to_vec(), "cut off"),
        (desk.read(&format!("gemm/{CODE}")), "--code-object"),
        (b"B00P\x01\0\0\0".to_vec(), ".rgp"),
        (desk.read("done.pftrace"), "trace already"),
    ];
    desk.add("bad.att", "");
    let before = desk.files("");
    for (content, cause) in inputs {
        desk.add("bad.att", content);
        for job in ["bad.att", "bad.att -", "bad.att -o out", "summary bad.att", "diff in.att bad.att"] {
            let run = desk.run(job).expect(1, cause).expect(1, "error: bad.att: ");
            assert!(run.stdout.is_empty() && run.stderr.lines().count() == 1, "{job}: {}", run.stderr);
        }
        assert_eq!(desk.files(""), before);
    }
    desk.run("missing.att").expect(1, "error: missing.att: ");
}

#[test]
fn a_cut_off_trace_is_written_with_a_warning_that_strict_counts() {
    let desk = Desk::new();
    desk.add("cut.att", &stream()[..30_000]);
    desk.run("cut.att").expect(0, "warning: cut.att: is cut off").expect(0, "--att-buffer-size");
    desk.run("cut.att strict.pftrace --strict").expect(3, "");
    assert!(desk.read("strict.pftrace") == desk.read("cut.pftrace"));
    for job in ["cut.att", "cut.att -o out", "summary cut.att", "diff in.att cut.att"] {
        let run = desk.run(&format!("{job} --strict --quiet")).expect(3, "is cut off");
        assert_eq!(run.lines("warning: "), run.stderr.lines().count());
    }
}

#[test]
fn a_cut_off_compressed_stream_gives_what_unpacks() {
    let desk = Desk::new();
    let (whole, packed) = (stream(), gzip(&stream()));
    desk.add("start.att", &whole[..30_000]);
    let frames = [&whole[..30_000], &whole[30_000..]].map(|part| zstd::encode_all(part, 1).unwrap());
    desk.add("start.att.zst", [&frames[0][..], &frames[1][..20]].concat());
    desk.add("trailer.att.gz", &packed[..packed.len() - 8]);
    desk.add("half.att.gz", &packed[..packed.len() / 2]);
    assert_eq!(desk.totals("trailer.att.gz"), desk.totals("in.att"));
    assert_eq!(desk.totals("start.att.zst"), desk.totals("start.att"));
    assert!((1..desk.totals("in.att")[1]).contains(&desk.totals("half.att.gz")[1]));
    for name in ["start.att.zst", "trailer.att.gz", "half.att.gz"] {
        desk.run(&format!("{name} --strict")).expect(3, &format!("{name}: the compressed file is cut off"));
    }
    desk.add("checksum.att.gz", [&packed[..packed.len() - 8], &[0; 8]].concat());
    desk.run("checksum.att.gz").expect(1, "damaged");
    desk.add("early.att", stream_without_waves());
    desk.run("early.att").expect(1, "the file is cut off");
}

#[test]
fn a_file_named_like_a_part_stays_unless_its_trace_is_replaced() {
    let desk = Desk::new();
    desk.run("in.att keep.part2.pftrace").expect(0, "");
    desk.run("in.att keep.pftrace").expect(0, "");
    assert!(desk.path("keep.part2.pftrace").exists());
}

#[test]
fn the_gpu_flag_counts_only_if_the_capture_names_no_chip() {
    let desk = Desk::new();
    let dispatches = |run: Run| serde_json::from_slice::<Value>(&run.stdout).unwrap()["dispatches"].clone();
    for job in ["summary gemm --json", "summary gemm --json --no-isa"] {
        let run = desk.run(&format!("{job} --gpu gfx942 --strict"));
        let run = run.expect(3, "--gpu gfx942 is not used: the capture is from a gfx950");
        assert_eq!(dispatches(run), dispatches(desk.run(job)));
    }
    desk.run("in.att --gpu gfx1100 --strict")
        .expect(3, "--gpu gfx1100 is not used: the trace is from a gfx9");
    desk.run("in.att --gpu gfx942 --strict").expect(0, "");
    desk.run("gemm --gpu gfx950 --strict").expect(0, "");
}

#[test]
fn renamed_engines_stay_together_if_their_names_allow() {
    let desk = Desk::new();
    let rename = |from: &str, to: &str| fs::rename(desk.path(from), desk.path(to)).unwrap();
    rename(&format!("gemm/{STREAM}"), "gemm/host/se0.att");
    rename("gemm/host/4100_31337_shader_engine_1_1.att", "gemm/host/SE_1.att");
    assert_eq!(desk.run("gemm -o out").expect(0, "wrote out").lines("note: "), 0);
    assert_eq!(desk.files("out").len(), 1);
    assert_eq!(desk.totals("gemm --se 0"), desk.totals("in.att"));
    rename("gemm/host/SE_1.att", "gemm/host/other.att");
    desk.run("gemm").expect(0, "note: the names of some streams do not say which belong together");
}

#[test]
#[ignore = "needs LLVM's disassembler in TT2PERFETTO_OBJDUMP"]
fn a_renamed_code_object_is_used_only_if_the_instructions_fit_it() {
    let desk = Desk::new();
    let convert = || {
        let mut command = desk.command("in.att - --compress none --strict");
        Run::of(command.env("TT2PERFETTO_OBJDUMP", support::required("TT2PERFETTO_OBJDUMP")))
    };
    desk.add("other.co", fs::read(sample("gfx12/host/4600_gfx1201_code_object_id_2.out")).unwrap());
    desk.add("k.hsaco", desk.read(&format!("gemm/{CODE}")));
    assert!(holds(&convert().expect(0, "").stdout, "v_mfma"));
    desk.add("k.hsaco", fs::read(sample("gemm-prefetch/host/4200_gfx950_code_object_id_2.out")).unwrap());
    assert!(!holds(&convert().expect(0, "could not be shown").stdout, "s_load"));
}

#[test]
fn a_code_object_that_goes_unused_says_why() {
    let desk = Desk::new();
    desk.add("1_gfx950_code_object_id_3.out", desk.read(&format!("gemm/{CODE}")));
    desk.add("sub/in.att", stream());
    desk.run("sub --code-object 1_gfx950_code_object_id_3.out")
        .expect(0, "id_3.out is code object 3, by its name");
}

#[test]
fn rocprofv2_gets_advice_of_its_own() {
    let desk = Desk::new();
    desk.add("gemm_v1_se0.att", stream());
    desk.run("gemm_v1_se0.att").expect(0, "rocprofv2's code.json has no addresses");
}

#[test]
fn a_batch_names_a_stream_that_is_selected() {
    let desk = Desk::new();
    desk.add("gemm/host/4100_31337_shader_engine_1_1.att", stream_without_waves());
    desk.run("gemm -o out --se 1").expect(1, "shader_engine_1_1.att: holds no waves");
}

#[test]
fn an_empty_window_says_when_instructions_start() {
    let desk = Desk::new();
    let run = desk.run("in.att --to 1").expect(1, "no instruction starts in that window");
    let first = run.stderr.split("the first starts at ").nth(1).unwrap().split(',').next().unwrap();
    desk.run(&format!("in.att --to {first}")).expect(1, "no instruction starts");
    desk.run(&format!("in.att --to {}", first.parse::<u64>().unwrap() + 1)).expect(0, "");
}

#[test]
#[ignore = "needs the real captures in TT2PERFETTO_CAPTURES"]
fn a_dispatch_without_a_traced_wave_says_so() {
    let (desk, capture) = (Desk::new(), support::captures().join("gfx942-aiter-v2-mla"));
    Run::of(desk.command("--dispatch 1").arg(capture)).expect(1, "ran, but left no instructions");
}

#[test]
fn a_note_is_no_warning() {
    let desk = Desk::new();
    desk.run("in.att --strict").expect(0, "note: no code was found");
    assert_eq!(desk.run("in.att --strict --quiet").expect(0, "").stderr, "");
}

#[test]
fn nothing_but_a_trace_is_replaced() {
    let desk = Desk::new();
    desk.add("second.att", stream());
    desk.add("notes.json", "{\"kernel\": 1}");
    desk.add("out/in.pftrace", stream());
    for (job, victim) in [
        ("in.att second.att", "second.att"),
        ("in.att in.att", "in.att"),
        ("in.att notes.json", "notes.json"),
        ("in.att -o out", "out/in.pftrace"),
    ] {
        let before = desk.read(victim);
        desk.run(job).expect(1, "is not replaced");
        assert!(desk.read(victim) == before, "{job}");
    }
    desk.run("in.att gemm").expect(1, "is a folder").expect(1, "-o with a new folder");
}

#[test]
fn streams_as_people_keep_them_give_the_clean_result() {
    let desk = Desk::new();
    let clean = desk.totals("in.att");
    for (name, content) in [
        ("Größe 2 (copy).BIN", stream()),
        ("in.att.gz", gzip(&stream())),
        ("in.att.zst", zstd::encode_all(&stream()[..], 1).unwrap()),
        ("buffer.att", [stream(), vec![0; 16 << 20]].concat()),
    ] {
        desk.add(name, content);
        let by_name = Run::of(desk.command("summary --json --strict").arg(name));
        let piped =
            Run::of(desk.command("summary - --json --strict").stdin(File::open(desk.path(name)).unwrap()));
        assert_eq!([by_name, piped].map(|run| totals(&run.expect(0, ""))), [clean; 2], "{name}");
    }
    Run::of(desk.command("-").stdin(File::open(desk.path("in.att")).unwrap()))
        .expect(0, "wrote trace.pftrace");
}

#[test]
fn clutter_in_a_folder_changes_nothing() {
    let desk = Desk::new();
    let clean = desk.run("gemm -").stdout;
    desk.add("gemm/host/._4100_31337_shader_engine_0_1.att", b"\0\x05\x16\x07\0\x02\0\0");
    desk.add(&format!("gemm/{STREAM}.gz"), gzip(&stream()));
    assert!(desk.run("gemm - --strict").expect(0, "").stdout == clean);

    let clean = desk.totals("gemm");
    desk.add("gemm/host/4100_31337_shader_engine_2_1.att", [0; 4096]);
    assert_eq!(desk.totals("gemm"), clean);
    desk.run("gemm -o out").expect(0, "warning: gemm");
}

#[test]
fn mistakes_in_usage_exit_with_2() {
    let desk = Desk::new();
    let before = desk.files("");
    for (arguments, message) in [
        ("", "Usage"),
        ("--strict", "no INPUT"),
        ("in.att a.att b.att", "add -o DIR"),
        ("in.att -o out.pftrace", "tt2perfetto INPUT out.pftrace"),
        ("gemm -o in.att", "is a file"),
        ("gemm summary", "comes before"),
        ("sumary gemm", "did you mean `summary`"),
        ("dif gemm gemm", "did you mean `diff`"),
        ("in.att --clock-mhz 0", "--clock-mhz"),
        ("in.att --clock-mhz nan", "--clock-mhz"),
        ("in.att --clock-mhz inf", "--clock-mhz"),
        ("in.att --from 5 --to 5", "--from must be below --to"),
        ("summary in.att --from 6 --to 5", "--from must be below --to"),
        ("in.att --jobs 0", "--jobs"),
        ("in.att --se 3-1", "--se"),
        ("in.att --kernel (", "--kernel"),
        ("in.att --gpu mi300", "such as gfx942"),
        ("in.att --code-object k.out@12z", "address"),
        ("in.att - --open", "--open"),
        ("in.att -o out --open", "--open"),
        ("summary in.att --json --csv", "--csv"),
        ("diff - -", "standard input"),
        ("dump in.att --kernel gemm", "whole streams"),
    ] {
        assert!(desk.run(arguments).expect(2, message).stdout.is_empty());
    }
    assert_eq!(desk.files(""), before);
}

#[test]
fn flags_may_stand_anywhere_and_harmless_ones_are_ignored() {
    let desk = Desk::new();
    let expected = desk.totals(&format!("gemm/{STREAM}"));
    for arguments in [
        "--se 0 --jobs 1 summary gemm --json",
        "summary --json --se 0 gemm",
        "summary --se 0 gemm --json --se 5",
        "summary gemm --se 0 --json --json --compress none --max-slices 5 --gpu gfx950 --clock-mhz 2000 -q",
    ] {
        assert_eq!(totals(&desk.run(arguments).expect(0, "")), expected, "{arguments}");
    }
}

#[test]
fn a_failure_comes_with_the_warnings_that_may_explain_it() {
    let desk = Desk::new();
    desk.add("gemm/host/4100_agent_info.csv", "no table");
    // The second realtime sample is at the end.
    desk.add(&format!("gemm/{STREAM}"), &stream()[..2000]);
    for (flag, error) in [("--time real", "--clock-mhz"), ("--simd 7", "nothing matches")] {
        let run = desk.run(&format!("gemm/{STREAM} {flag}")).expect(1, error);
        assert_eq!(run.expect(1, "agent_info.csv: left out").lines("warning"), 1);
    }
}

#[test]
fn selections_divide_the_instructions() {
    let desk = Desk::new();
    let instructions = |selection| desk.totals(&format!("gemm {selection}"))[1];
    let all = instructions("--kernel gemm --dispatch 1");
    for halves in [
        ["--se 0", "--se 1-"],
        ["--simd 0,2", "--simd 1 --simd 3"],
        ["--slot 0", "--slot 1-9"],
        ["--to 6000", "--from 6000"],
    ] {
        assert_eq!(halves.map(instructions).iter().sum::<u64>(), all, "{halves:?}");
    }
    desk.run("gemm --kernel softmax").expect(1, "nothing matches the selection").expect(1, "gemm_");
}

#[test]
fn the_commands_print_to_standard_output() {
    let desk = Desk::new();
    desk.copy_sample("gemm-prefetch");
    for (arguments, expected) in [
        ("summary gemm", "instructions"),
        ("summary gemm --hazards", "instructions"),
        ("summary gemm --csv", "\"CodeObj\",\"Vaddr\",\"Instruction\""),
        ("diff gemm gemm-prefetch", "instructions"),
        ("diff gemm gemm-prefetch --json", "\"before\""),
        ("dump in.att", "stream gfx9"),
        ("dump in.att --tokens", "stream gfx9"),
        ("completions bash", "--max-slices"),
        ("--help", "Examples:"),
        ("--version", env!("CARGO_PKG_VERSION")),
    ] {
        assert!(desk.run(arguments).expect(0, "").text().contains(expected), "{arguments}");
    }
    assert_eq!(desk.run("dump gemm --se 1").text().matches("stream gfx9").count(), 1);
    desk.run("dump gemm --se 7").expect(1, "nothing matches");
}

#[test]
fn control_characters_stay_out_of_the_terminal() {
    let desk = Desk::new();
    let listing = String::from_utf8(desk.read(&format!("gemm/{LISTING}/code.json"))).unwrap();
    desk.add(&format!("gemm/{LISTING}/code.json"), listing.replace("gemm", r"ge\u001b[2J\u009b\u0007mm"));
    fs::remove_file(desk.path(&format!("gemm/{CODE}"))).unwrap();
    for arguments in [
        "summary gemm",
        "summary gemm --json",
        "summary gemm --csv",
        "diff gemm gemm",
        "gemm --kernel x$",
        "a\x1b.att",
    ] {
        let run = desk.run(arguments);
        let all = [run.text(), &run.stderr].concat();
        assert!(
            !all.is_empty() && !all.contains(|c: char| c.is_control() && c != '\n'),
            "{arguments}: {all:?}"
        );
    }
}

#[test]
fn a_batch_writes_each_dispatch_once() {
    let desk = Desk::new();
    desk.add("gemm/host/4100_31337_shader_engine_0_2.att", stream());
    desk.run(&format!("gemm/{STREAM} gemm gemm/host ./gemm in.att -o a/b"))
        .expect(0, "wrote 3 traces in a/b");
    let names = ["gemm_host_4100_31337_dispatch_1", "gemm_host_4100_31337_dispatch_2", "in"];
    assert_eq!(desk.files("a/b"), names.map(|name| format!("{name}.pftrace")));
    assert!(desk.read(&format!("a/b/{}.pftrace", names[0])) == desk.run("gemm - --dispatch 1").stdout);
}

#[test]
fn a_batch_goes_on_after_a_bad_input_and_remembers_it() {
    let desk = Desk::new();
    desk.add("bad.att", "Hello");
    desk.add("idle.att", stream_without_waves());
    let run =
        desk.run("bad.att missing.att idle.att gemm in.att -o out --strict").expect(1, "wrote 2 traces");
    assert_eq!((run.lines("error: "), desk.files("out").len()), (3, 2));
    let run = desk.run(". -o again").expect(1, "wrote 2 traces");
    assert_eq!(run.lines("error: "), 2);
}

#[test]
fn a_dispatch_without_waves_is_no_failure_if_its_process_has_others() {
    let desk = Desk::new();
    desk.add("gemm/host/4100_31337_shader_engine_0_2.att", stream_without_waves());
    desk.run("gemm -o out").expect(0, "holds no waves").expect(0, "it is left out");
    assert_eq!(desk.files("out").len(), 1);
    desk.run("gemm/host/4100_31337_shader_engine_0_2.att -o out").expect(1, "holds no waves");
}

#[test]
fn a_selection_fails_a_batch_only_if_nothing_matches() {
    let desk = Desk::new();
    desk.copy_sample("gfx12");
    for selection in ["--se 1", "--kernel ^gemm_"] {
        desk.run(&format!("gemm gfx12 -o out --strict {selection}")).expect(0, "");
        assert_eq!(desk.files("out"), ["gemm_host_4100_31337_dispatch_1.pftrace"]);
    }
    for selection in ["--se 9", "--kernel nothing", "--slot 30"] {
        let run = desk.run(&format!("gemm gfx12 -o none {selection}")).expect(1, "nothing matches");
        assert_eq!(
            (run.lines("error: "), desk.path("none").read_dir().into_iter().flatten().count()),
            (2, 0)
        );
    }
}

#[test]
#[ignore = "needs the real captures in TT2PERFETTO_CAPTURES"]
fn all_real_captures_convert_with_one_command() {
    let desk = Desk::new();
    let run = Run::of(desk.command("-o out").arg(support::captures())).expect(1, "unrelated memory");
    let inputs = support::files_ending(&support::captures(), ".att");
    let folders = inputs.iter().map(|path| path.parent().unwrap().file_name().unwrap().to_str().unwrap());
    let written = desk.files("out").concat();
    let missing: BTreeSet<_> = folders.filter(|folder| !written.contains(&format!("_{folder}_"))).collect();
    assert_eq!((run.lines("error: "), missing), (1, ["gfx942-aiter-v2-mla-long"].into()));
}

#[test]
fn a_closed_pipe_is_a_quiet_end() {
    let desk = Desk::new();
    for arguments in [
        "gemm -",
        "summary gemm",
        "summary gemm --csv",
        "diff gemm gemm --json",
        "dump gemm",
        "completions zsh",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(Run::of(desk.command(arguments).stdout(writer)).expect(0, "").stderr, "", "{arguments}");
    }
}

#[test]
fn without_llvm_the_names_are_lost_but_not_the_trace() {
    let desk = Desk::new();
    fs::remove_dir_all(desk.path(&format!("gemm/{LISTING}"))).unwrap();
    let run = Run::of(desk.command("gemm - --compress none").env("TT2PERFETTO_OBJDUMP", "missing"));
    let run = run.expect(0, "warning: instructions are not named");
    assert!(holds(&run.stdout, "VALU") && !holds(&run.stdout, "s_endpgm"));
    desk.run("gemm --no-isa --strict").expect(0, "");
}

#[test]
#[ignore = "needs LLVM's disassembler in TT2PERFETTO_OBJDUMP"]
fn a_code_object_can_be_named() {
    let desk = Desk::new();
    let mut command = desk.command(&format!("summary in.att --csv --strict --code-object gemm/{CODE}"));
    let run = Run::of(command.env("TT2PERFETTO_OBJDUMP", support::required("TT2PERFETTO_OBJDUMP")));
    assert!(run.expect(0, "").text().contains("v_mfma"));
}

#[test]
fn a_code_object_that_is_none_is_refused() {
    let desk = Desk::new();
    desk.run("gemm --code-object in.att@0x1000").expect(1, "in.att: not a code object");
    desk.run("gemm -o out --code-object missing.out").expect(1, "missing.out");
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    impl Desk {
        /// Runs `script` with the command as `$0`.
        fn shell(&self, script: &str) -> Run {
            Run::of(self.program("sh").args(["-c", script, BINARY]))
        }

        /// Leaves the GEMM's names to a disassembler that runs `script`.
        fn with_disassembler(&self, script: &str, arguments: &str) -> Command {
            _ = fs::remove_dir_all(self.path(&format!("gemm/{LISTING}")));
            // A shell writes it: while this process had it open, another test's child could keep it busy.
            self.add("script", format!("#!/bin/sh\n{script}\n"));
            self.shell("cp script objdump").expect(0, "");
            fs::set_permissions(self.path("objdump"), fs::Permissions::from_mode(0o755)).unwrap();
            let mut command = self.program(BINARY);
            command.args(arguments.split_whitespace()).env("TT2PERFETTO_OBJDUMP", self.path("objdump"));
            command
        }
    }

    #[test]
    fn a_disassembler_that_crashes_costs_a_warning() {
        let desk = Desk::new();
        let run = Run::of(&mut desk.with_disassembler("kill -KILL $$", "gemm"));
        run.expect(0, "gave no disassembly").expect(0, "wrote gemm.pftrace");
    }

    #[test]
    fn a_signal_ends_the_run_and_spares_the_earlier_output() {
        let desk = Desk::new();
        desk.add("out/old.pftrace", desk.run("in.att -").stdout);
        let old = desk.read("out/old.pftrace");
        for (name, number) in [("INT", 2), ("TERM", 15)] {
            // The disassembler is called in mid-run. It stays until its caller is gone.
            let script = format!("kill -{name} $PPID; while kill -0 $PPID; do sleep 0.1; done");
            let status = desk.with_disassembler(&script, "gemm out/old.pftrace").status().unwrap();
            assert_eq!(status.signal(), Some(number));
            assert!(desk.files("out") == ["old.pftrace"] && desk.read("out/old.pftrace") == old);
        }
    }

    #[test]
    fn ctrl_c_removes_the_files_that_are_being_written() {
        let desk = Desk::new();
        fs::create_dir(desk.path("out")).unwrap();
        let mut child =
            desk.command("gemm out/a.pftrace --max-slices 100").stderr(Stdio::null()).spawn().unwrap();
        while desk.path("out").read_dir().unwrap().count() < 2 && child.try_wait().unwrap().is_none() {}
        desk.shell(&format!("kill -INT {}", child.id()));
        child.wait().unwrap();
        // If the run was quicker than the signal, all of it is there.
        let files = desk.files("out");
        assert!(files.is_empty() || files.contains(&"a.pftrace".into()), "{files:?}");
        assert!(files.iter().all(|name| name.starts_with("a.")), "{files:?}");
    }

    #[test]
    fn there_may_be_more_parts_than_open_files() {
        let desk = Desk::new();
        desk.shell("ulimit -n 32; mkdir out; exec \"$0\" gemm out/a.pftrace --max-slices 800")
            .expect(0, "parts");
        assert!(desk.files("out").len() > 32);
    }

    #[test]
    fn a_file_that_cannot_grow_is_an_error_and_spares_the_earlier_output() {
        let desk = Desk::new();
        desk.add("out/old.pftrace", desk.run("in.att -").stdout);
        let old = desk.read("out/old.pftrace");
        desk.shell("ulimit -f 40; exec \"$0\" gemm out/old.pftrace").expect(1, "error: out/old.pftrace: ");
        assert!(desk.files("out") == ["old.pftrace"] && desk.read("out/old.pftrace") == old);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_full_disk_is_an_error() {
        let desk = Desk::new();
        for arguments in [
            "gemm -",
            "gemm /dev/full",
            "summary gemm",
            "summary gemm --csv",
            "dump gemm",
            "completions fish",
        ] {
            let full = File::options().write(true).open("/dev/full").unwrap();
            Run::of(desk.command(arguments).stdout(full)).expect(1, "No space left");
        }
    }

    #[test]
    fn a_pipe_can_be_named() {
        let desk = Desk::new();
        let run = desk.shell("cat in.att | \"$0\" summary /dev/stdin --json").expect(0, "");
        assert_eq!(totals(&run), desk.totals("in.att"));
    }
}
