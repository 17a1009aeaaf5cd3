//! Opens captures laid out as profilers write them and as people keep them.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tt2perfetto::Chip;
use tt2perfetto::capture::{Capture, Recording, Source, open_all, split};

const ELF: &[u8] = b"\x7fELF\x02\x01\x01\x40";
const FIRST: &str = "host/382_77_shader_engine_0_1.att";
const UI_OUTPUT: &str = "ui_output_agent_77_dispatch_1";
const AGENTS: &str = "\"Max_Engine_Clk_Fcompute\",\"Name\"\n0,\"AMD EPYC, 64 cores\"\n2100,\"gfx942\"\n";

/// A gfx9 header, followed by `content` to tell it from other streams.
fn stream(content: u8) -> Vec<u8> {
    vec![0x11, 0x80, 0x0f, 0, 0, 0, 0, 0, content]
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

/// A profile with one program, and for each of its `dispatches` the streams of two engines.
fn profile(dispatches: u8, numbered: bool) -> Vec<u8> {
    let text = |text: &str| [&[0x8c, text.len() as u8], text.as_bytes()].concat();
    let bytes = |bytes: &[u8]| [&[b'C', bytes.len() as u8], bytes].concat();
    let number = |number: u32| [&b"J"[..], &number.to_le_bytes()].concat();
    let dict = |entries: Vec<(&str, Vec<u8>)>| {
        let entries = entries.into_iter().flat_map(|(key, value)| [text(key), value]).flatten();
        [&b"}("[..], &entries.collect::<Vec<_>>(), b"u"].concat()
    };
    let event = |class: &str, mut fields: Vec<(&str, Vec<u8>)>| {
        fields.push(("device", text("AMD")));
        [text("tinygrad.device"), text(class), b"\x93)\x81".to_vec(), dict(fields), b"b".to_vec()].concat()
    };
    let mut pickle = b"\x80\x04](".to_vec();
    pickle.extend(event(
        "ProfileDeviceEvent",
        vec![("props", dict(vec![("gfx_target_version", number(90010))]))],
    ));
    let program =
        vec![("name", text("../add")), ("tag", number(9)), ("lib", bytes(ELF)), ("base", number(4096))];
    pickle.extend(event("ProfileProgramEvent", program));
    for (dispatch, se) in (1..=dispatches).flat_map(|dispatch| [(dispatch, 0), (dispatch, 1)]) {
        let mut fields = vec![("se", number(se.into())), ("blob", bytes(&stream(dispatch * 10 + se)))];
        fields.push(("kern", if numbered { number(9) } else { text("../add") }));
        fields.extend(numbered.then(|| ("exec_tag", number(dispatch.into()))));
        pickle.extend(event("ProfileSQTTEvent", fields));
    }
    pickle.extend(b"e.");
    pickle
}

struct Tree(TempDir);

impl Tree {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// One dispatch on two engines, with all that rocprofv3 writes about it.
    fn rocprofv3() -> Self {
        let tree = Self::new();
        tree.add(FIRST, stream(0));
        tree.add("host/382_77_shader_engine_1_1.att", stream(1));
        tree.add("host/382_gfx942_code_object_id_10.out", ELF);
        tree.add("host/382_gfx942_code_object_id_2.out", ELF);
        tree.add("host/382_agent_info.csv", AGENTS);
        tree.add(&format!("{UI_OUTPUT}/code.json"), "{}");
        tree.add(&format!("{UI_OUTPUT}/filenames.json"), r#"{"counter_names":["SQ_WAVES"]}"#);
        tree
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn add(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn replace(&self, old: &str, new: &str, change: fn(&[u8]) -> Vec<u8>) {
        let content = change(&fs::read(self.path(old)).unwrap());
        fs::remove_file(self.path(old)).unwrap();
        self.add(new, content);
    }

    fn open(&self, name: &str) -> Capture {
        Capture::open(self.path(name)).unwrap()
    }

    fn refusal(&self, name: &str) -> String {
        Capture::open(self.path(name)).unwrap_err().to_string()
    }
}

fn recordings(capture: &Capture) -> Vec<&Recording> {
    capture.gpus.iter().flat_map(|gpu| &gpu.recordings).collect()
}

/// The stem of each recording, with the number and the last byte of each engine.
fn outline(capture: &Capture) -> Vec<String> {
    let line = |recording: &Recording| {
        let content = |source: &Source| *source.read().unwrap().last().unwrap();
        let engines =
            recording.engines.iter().map(|engine| format!(" {}={}", engine.se, content(&engine.source)));
        recording.stem.clone() + &engines.collect::<String>()
    };
    recordings(capture).into_iter().map(line).collect()
}

fn code_ids(recording: &Recording) -> Vec<Option<u64>> {
    recording.code_objects.iter().map(|code| code.id).collect()
}

#[track_caller]
fn assert_has_everything(capture: &Capture) {
    let gpu = &capture.gpus[0];
    let recording = &gpu.recordings[0];
    assert_eq!((gpu.chip, gpu.top_clock_mhz), (Some(Chip::GFX942), Some(2100.0)));
    assert_eq!(code_ids(recording), [Some(2), Some(10)]);
    assert_eq!(recording.code_objects[0].source.read().unwrap(), ELF);
    assert_eq!(recording.listing.as_ref().unwrap().read().unwrap(), "{}");
    assert_eq!(recording.counter_names, ["SQ_WAVES"]);
    assert_eq!(capture.warnings, [""; 0]);
}

#[test]
fn a_rocprofv3_capture_can_be_entered_at_any_level() {
    let tree = Tree::rocprofv3();
    for level in ["", "host", UI_OUTPUT] {
        let capture = tree.open(level);
        assert_eq!(outline(&capture), ["382_77_dispatch_1 0=0 1=1"]);
        assert_has_everything(&capture);
    }
    let single = tree.open(FIRST);
    assert_eq!(outline(&single), ["382_77_dispatch_1 0=0"]);
    assert_has_everything(&single);
    let siblings = single.siblings();
    assert!(matches!(&siblings[..], [only] if only.name().ends_with("engine_1_1.att")), "{siblings:?}");
}

#[test]
fn processes_and_gpus_keep_their_own_code() {
    let tree = Tree::rocprofv3();
    tree.add("host/382_77_shader_engine_0_10.att", stream(2));
    tree.add("host/382_78_shader_engine_0_2.att", stream(3));
    tree.add("host/9_382_55_shader_engine_0_1.att", stream(4));
    tree.add("host/9_382_gfx950_code_object_id_3.out", ELF);
    tree.add("other/382_55_shader_engine_0_2.att", stream(5));
    let capture = tree.open("");
    let gpus = capture.gpus.iter().map(|gpu| (&*gpu.label, gpu.process, code_ids(&gpu.recordings[0])));
    assert_eq!(
        gpus.collect::<Vec<_>>(),
        [
            ("host, process 382, agent 77", 0, vec![Some(2), Some(10)]),
            ("host, process 382, agent 78", 0, vec![Some(2), Some(10)]),
            ("host, process 9_382, agent 55", 1, vec![Some(3)]),
            ("other, process 382, agent 55", 2, vec![]),
        ]
    );
    let listed = recordings(&capture).into_iter().map(|r| (r.dispatch.unwrap(), r.listing.is_some()));
    assert_eq!(listed.collect::<Vec<_>>(), [(1, true), (10, false), (2, false), (1, false), (2, false)]);
}

#[test]
fn a_listing_that_two_processes_could_have_written_is_left_out() {
    for rival in ["host/383_77_shader_engine_0_1.att", "other/383_77_shader_engine_0_1.att"] {
        let tree = Tree::rocprofv3();
        tree.add(rival, stream(2));
        let capture = tree.open("");
        assert!(recordings(&capture).iter().all(|recording| recording.listing.is_none()));
        assert!(capture.warnings[0].contains("several processes"));
    }
}

#[test]
fn a_chip_or_clock_that_is_in_doubt_is_not_given() {
    let tree = Tree::new();
    tree.add(FIRST, stream(0));
    for (more, chip, clock) in [
        ("2500,gfx1100\n", Some(Chip::GFX942), Some(2100.0)),
        ("1700,gfx942\n", Some(Chip::GFX942), None),
        ("1700,gfx90a\n", None, None),
    ] {
        tree.add("host/382_agent_info.csv", format!("\u{feff}{AGENTS}{more}"));
        let gpu = &tree.open("").gpus[0];
        assert_eq!((gpu.chip, gpu.top_clock_mhz), (chip, clock), "{more}");
    }
}

#[test]
fn compressed_copied_and_capitalised_files_give_the_clean_result() {
    let tree = Tree::rocprofv3();
    tree.add(&format!("{FIRST}.zst"), zstd(&stream(0)));
    tree.add("host/382_77_shader_engine_0_1 copy.att", stream(0));
    tree.add("host/._382_77_shader_engine_0_1.att", b"\0\x05\x16\x07");
    tree.add(&format!("__MACOSX/{FIRST}"), b"\0\x05\x16\x07");
    tree.replace("host/382_77_shader_engine_1_1.att", "host/382_77_SHADER_ENGINE_1_1 (1).ATT.GZ", gzip);
    tree.replace("host/382_gfx942_code_object_id_2.out", "host/382_gfx942_code_object_id_2.out.zst", zstd);
    tree.replace("host/382_agent_info.csv", "host/382_agent_info.csv.gz", gzip);
    tree.replace(&format!("{UI_OUTPUT}/code.json"), &format!("{UI_OUTPUT}/code.json.gz"), gzip);
    let capture = tree.open("");
    assert_eq!(outline(&capture), ["382_77_dispatch_1 0=0 1=1"]);
    assert_has_everything(&capture);
}

#[test]
fn another_run_under_the_same_name_is_kept_apart() {
    let tree = Tree::rocprofv3();
    tree.add("host/382_77_shader_engine_0_1 (1).att", stream(9));
    let capture = tree.open("");
    assert_eq!(outline(&capture), ["382_77_dispatch_1 0=0 1=1", "382_77_dispatch_1 0=9"]);
    assert_ne!(capture.gpus[0].label, capture.gpus[1].label);
}

#[test]
fn streams_that_start_alike_are_copies_only_if_one_holds_the_other() {
    let tree = Tree::new();
    let ending_in = |end: &[u8]| [&stream(1)[..], &[1; 8192], end].concat();
    tree.add(FIRST, ending_in(&[2]));
    tree.add(&format!("{FIRST}.gz"), gzip(&ending_in(&[2, 3])));
    tree.add("host/382_77_shader_engine_0_1 (1).att", ending_in(&[4]));
    assert_eq!(outline(&tree.open("")), ["382_77_dispatch_1 0=3", "382_77_dispatch_1 0=4"]);
}

#[test]
fn agents_saved_by_a_spreadsheet_give_the_clean_result() {
    for (delimiter, clock) in [
        (',', "\"2,100.00\""),
        (';', "2100"),
        (';', "2.100"),
        (';', "2\u{a0}100,0"),
        ('\t', "2100"),
        ('\t', "2'100"),
    ] {
        let tree = Tree::rocprofv3();
        let table = format!("\u{feff}Name{delimiter}Max_Engine_Clk_Fcompute\r\ngfx942{delimiter}{clock}\r\n");
        tree.add("host/382_agent_info.csv", table);
        assert_has_everything(&tree.open(""));
    }
}

#[test]
fn counter_names_lose_padding_and_control_characters() {
    let tree = Tree::rocprofv3();
    tree.add(&format!("{UI_OUTPUT}/filenames.json"), r#"{"counter_names":[" SQ_WAVES\u0000\n"]}"#);
    assert_eq!(recordings(&tree.open(""))[0].counter_names, ["SQ_WAVES"]);
}

#[test]
fn a_renamed_stream_finds_the_code_only_if_there_is_one_process() {
    let tree = Tree::rocprofv3();
    tree.replace(FIRST, "host/mesure d'été.bin", <[u8]>::to_vec);
    assert_has_everything(&tree.open("host/mesure d'été.bin"));
    tree.add("host/383_gfx942_code_object_id_1.out", ELF);
    let capture = tree.open("host/mesure d'été.bin");
    assert_eq!(outline(&capture), ["mesure_d_été 0=0"]);
    assert!(recordings(&capture)[0].code_objects.is_empty() && recordings(&capture)[0].listing.is_none());
}

#[test]
fn streams_are_told_from_files_that_start_like_them() {
    let tree = Tree::new();
    tree.add("third", [0x11, 0x80, 0x0f, 3 << 2, 0, 0, 0, 0, 7]);
    tree.add("third.gz", gzip(&fs::read(tree.path("third")).unwrap()));
    tree.add("attached.att.txt", stream(8));
    tree.add("picture.png", stream(0));
    tree.add("weights.bin", [0, 0x80, 9, 9, 9, 9, 9, 9]);
    tree.add("model.pkl", b"\x80\x04N.");
    let capture = tree.open("");
    assert_eq!(outline(&capture), ["attached_att 0=8", "third 3=7"]);
    assert_eq!(capture.warnings, [""; 0]);
}

#[test]
fn each_dead_stream_costs_one_warning() {
    let tree = Tree::rocprofv3();
    tree.add("host/382_77_shader_engine_2_1.att", [0; 4096]);
    tree.add("host/382_77_shader_engine_3_1.att", "");
    tree.add("host/382_77_shader_engine_4_1.att", "version https://git-lfs.github.com/spec/v1\n");
    tree.add("host/382_77_shader_engine_5_1.att.gz", &gzip(&stream(5))[..12]);
    tree.add("host/382_77_shader_engine_6000_1.att", stream(6));
    let capture = tree.open("");
    assert_eq!(outline(&capture), ["382_77_dispatch_1 0=0 1=1"]);
    let causes = ["zeros", "empty", "Git LFS", "cannot unpack", "limit of 1023"];
    assert_eq!(capture.warnings.len(), causes.len());
    for (warning, cause) in capture.warnings.iter().zip(causes) {
        assert!(warning.contains(cause) && warning.contains("_shader_engine_"), "{warning}");
    }
    assert_eq!(tree.open(FIRST).siblings().len(), 1);
}

#[test]
fn a_folder_without_streams_says_why() {
    let tree = Tree::new();
    assert!(tree.refusal("").contains("--kernel-include-regex"));
    tree.add(&format!("{UI_OUTPUT}/code.json"), "{}");
    assert!(tree.refusal("").contains("not the .att files"));
    tree.add(FIRST, [0; 64]);
    assert!(tree.refusal("").contains("zeros"));
}

#[test]
fn other_formats_are_named() {
    let tar = [&[b'x'; 257][..], b"ustar\0"].concat();
    for (content, what) in [
        (&b"PK\x03\x04"[..], "zip archive"),
        (&gzip(&tar), "tar archive"),
        (b"\xfd7zXZ\0", "xz archive"),
        (&gzip(&zstd(&stream(0))), "compressed twice"),
        (ELF, "--code-object"),
        (b"B00P\x01\0\0\0", ".rgp file"),
        (b"\x0a\x06\x32\x02\x10\x06\x50\x01", "Perfetto"),
        (&gzip(b"{\"traceEvents\":[]}"), "Chrome"),
        (b"SQLite format 3\0", "database"),
        (b"\"CodeObj\",\"Vaddr\",\"Instruction\"\n", "CSV"),
        (b"{\"code\":null}", "JSON"),
        (b"\x80\x04].", "VIZ=2"),
        (b"\x80\x04]", "cut off"),
    ] {
        let error = Capture::from_bytes("x.att", content.to_vec()).unwrap_err().to_string();
        assert!(error.starts_with("x.att: ") && error.contains(what), "{error}");
    }
}

#[test]
fn rocprofv2_names_the_kernel_and_says_where_code_was_loaded() {
    let tree = Tree::new();
    tree.add("run/mla_v1_se0.att", stream(0));
    tree.add("run/mla_v1_se7.att", stream(7));
    tree.add("run/mla_v1_ui/code.json", "{}");
    tree.add("run/memory5#offset=0x10&size=8.out", ELF);
    tree.add("outside.out", ELF);
    tree.add(
        "run/mla_v1_kernel.txt",
        "mla dispatch[112] GPU[42]: _Z3mlav.kd\r\n0x7f00 0x8 13 memory5#offset=0x10&size=8.out\r\n\
         0x8f00 0x8 14 gone.out\r\n0x9f00 0x8 15 ../outside.out\r\n",
    );
    for level in ["run", "run/mla_v1_ui"] {
        let capture = tree.open(level);
        let recording = recordings(&capture)[0];
        assert_eq!(outline(&capture), ["mla_v1 0=0 7=7"]);
        assert_eq!((recording.dispatch, recording.kernel.as_deref()), (Some(112), Some("_Z3mlav")));
        assert_eq!(code_ids(recording), [Some(13)]);
        assert_eq!(recording.code_objects[0].load_address, Some(0x7f00));
        assert!(recording.listing.is_none());
    }
}

#[test]
fn old_and_new_tinygrad_profiles_give_their_programs() {
    for bytes in [profile(2, true), profile(2, false), zstd(&profile(2, true))] {
        let capture = Capture::from_bytes("profile.pkl", bytes).unwrap();
        assert_eq!(outline(&capture), ["add_dispatch_1 0=10 1=11", "add_dispatch_2 0=20 1=21"]);
        assert_eq!(capture.gpus[0].chip, Some(Chip::GFX90A));
        let recording = recordings(&capture)[1];
        let [code] = &recording.code_objects[..] else { panic!("{recording:?}") };
        assert_eq!((&code.source.read().unwrap()[..], code.load_address), (ELF, Some(4096)));
        assert_eq!(recording.engines[1].traced_cu, Some(0));
    }
}

#[test]
fn a_profile_that_is_cut_off_gives_its_whole_events() {
    let mut bytes = profile(2, true);
    bytes.truncate(bytes.len() - 10);
    let capture = Capture::from_bytes("profile.pkl", bytes).unwrap();
    assert_eq!(outline(&capture), ["add_dispatch_1 0=10 1=11", "add_dispatch_2 0=20"]);
    assert!(capture.warnings[0].contains("cut off"));
}

#[test]
fn a_damaged_profile_is_refused_or_gives_a_well_formed_capture() {
    let mut rng = fastrand::Rng::with_seed(6);
    let whole = profile(2, true);
    for _ in 0..10_000 {
        let mut bytes = whole.clone();
        for _ in 0..rng.usize(1..4) {
            bytes[rng.usize(..whole.len())] = rng.u8(..);
        }
        match Capture::from_bytes("profile.pkl", bytes) {
            Ok(capture) => assert!(recordings(&capture).iter().all(|recording| {
                !recording.engines.is_empty() && recording.engines.is_sorted_by(|a, b| a.se < b.se)
            })),
            Err(error) => assert!(error.to_string().starts_with("profile.pkl: ")),
        }
    }
}

#[test]
fn streams_taken_from_a_profile_are_one_gpu_and_count_once() {
    let tree = Tree::new();
    tree.add("r_2_8_shader_engine_0_1.att", stream(10));
    tree.add("E_32_4_shader_engine_1_2.att", stream(21));
    let capture = tree.open("");
    assert_eq!(outline(&capture), ["r_2_8_dispatch_1 0=10", "E_32_4_dispatch_2 1=21"]);
    assert_eq!(capture.gpus.len(), 1);

    tree.add("profile.pkl", profile(2, true));
    tree.add("profile.pkl.gz", gzip(&profile(2, true)));
    assert_eq!(outline(&tree.open("")), ["add_dispatch_1 0=10 1=11", "add_dispatch_2 0=20 1=21"]);
    let single = tree.open("E_32_4_shader_engine_1_2.att");
    assert_eq!(recordings(&single)[0].code_objects[0].load_address, Some(4096));
}

#[test]
fn a_batch_joins_engines_and_reports_each_failure() {
    let tree = Tree::rocprofv3();
    tree.add("host/382_77_shader_engine_0_2.att", stream(2));
    tree.add("profile.pkl", profile(1, true));
    let names = [
        "host/382_77_shader_engine_0_2.att",
        "profile.pkl",
        FIRST,
        "missing.att",
        "host/382_agent_info.csv",
        "host/../host/382_77_shader_engine_1_1.att",
        "profile.pkl",
    ];
    let (captures, errors) = open_all(&names.map(|name| tree.path(name)));
    assert_eq!(
        captures.iter().map(outline).collect::<Vec<_>>(),
        [["382_77_dispatch_2 0=2"], ["add_dispatch_1 0=10 1=11"], ["382_77_dispatch_1 0=0 1=1"]]
    );
    assert_has_everything(&captures[2]);
    assert_eq!(errors.len(), 2);
}

#[test]
fn overlapping_inputs_give_each_recording_once() {
    let tree = Tree::rocprofv3();
    tree.add("more/profile.pkl", profile(1, true));
    tree.add("host/382_77_shader_engine_2_1.att", [0; 64]);
    let mut names = [FIRST, "more/../more/profile.pkl", UI_OUTPUT, "host", "", "host/..", "more"];
    for _ in 0..names.len() {
        names.rotate_left(1);
        let (captures, errors) = open_all(&names.map(|name| tree.path(name)));
        let mut outlines: Vec<_> = captures.iter().flat_map(outline).collect();
        outlines.sort();
        assert_eq!(outlines, ["382_77_dispatch_1 0=0 1=1", "add_dispatch_1 0=10 1=11"], "{names:?}");
        assert!(errors.is_empty() && captures.iter().all(|it| it.losses.is_empty()), "{names:?}: {errors:?}");
    }
}

#[test]
fn a_dead_stream_is_a_loss_only_if_no_other_engine_is_left() {
    let tree = Tree::rocprofv3();
    tree.add("host/382_77_shader_engine_2_1.att", "");
    tree.add("host/382_77_shader_engine_0_2.att", "");
    let Capture { warnings, losses, .. } = tree.open("");
    assert_eq!((warnings.len(), losses.len()), (2, 1));
    assert!(losses[0].contains("engine_0_2.att"), "{losses:?}");
}

fn share_names(tree: &Tree, inputs: &[&str]) -> Vec<String> {
    let (captures, errors) = open_all(&Vec::from_iter(inputs.iter().map(|name| tree.path(name))));
    assert!(errors.is_empty(), "{errors:?}");
    split(&captures).into_iter().map(|share| share.name).collect()
}

#[test]
fn shares_are_named_from_the_input_down_and_from_above_where_they_must() {
    let tree = Tree::rocprofv3();
    tree.add("a/run.1/profile.pkl", profile(1, true));
    tree.add("a/run.2/profile.pkl", profile(1, false));
    tree.add("b/x.att", stream(1));
    tree.add("b/X.part2.att", stream(2));
    tree.add("b/x part2.att", stream(3));
    assert_eq!(share_names(&tree, &[FIRST, "b/x.att"]), ["382_77_dispatch_1", "x"]);
    assert_eq!(share_names(&tree, &["host"]), ["host_382_77_dispatch_1"]);
    assert_eq!(share_names(&tree, &["a/run.1/profile.pkl"]), ["profile_add_dispatch_1"]);
    assert_eq!(
        share_names(&tree, &["a/run.1/profile.pkl", "a/run.2/profile.pkl"]),
        ["run_1_profile_add_dispatch_1", "run_2_profile_add_dispatch_1"]
    );
    assert_eq!(share_names(&tree, &["b"]), ["b_X_part2", "b_x", "b_x_part2+2"]);
}

#[test]
fn any_paths_give_shares_short_names_that_differ() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (tree, long) = (Tree::new(), "é".repeat(40));
    let words = ["a", "A", "a_a", "a.a", "a+2", "-", "ß", "SS", &long, &long];
    for index in 0..100 {
        let folders = Vec::from_iter((0..rng.usize(1..6)).map(|_| rng.choice(words).unwrap()));
        tree.add(&format!("{}/{}.att", folders.join("/"), rng.choice(words).unwrap()), stream(index));
    }
    let names = share_names(&tree, &[""]);
    let folded = std::collections::HashSet::<_>::from_iter(names.iter().map(|name| name.to_uppercase()));
    assert!(names.len() > 50 && folded.len() == names.len());
    assert!(
        names.iter().all(|name| name.len() < 220 && !name.contains(['.', '/']) && !name.starts_with('-'))
    );
}

#[test]
fn added_code_goes_in_front() {
    let tree = Tree::rocprofv3();
    let mut bare_elf = [0; 128];
    (bare_elf[40], bare_elf[60]) = (64, 1);
    tree.add("kernel.elf", bare_elf);
    tree.add("1_gfx942_code_object_id_7.out", ELF);
    let mut capture = tree.open("");
    capture.add_code_object(&tree.path("kernel.elf"), Some(0x1000)).unwrap();
    capture.add_code_object(&tree.path("1_gfx942_code_object_id_7.out"), None).unwrap();
    for unusable in ["missing.out", FIRST, "host"] {
        assert!(capture.add_code_object(&tree.path(unusable), None).is_err());
    }
    assert_eq!(code_ids(recordings(&capture)[0]), [Some(7), None, Some(2), Some(10)]);
    assert_eq!(recordings(&capture)[0].code_objects[1].load_address, Some(0x1000));
}

#[cfg(unix)]
#[test]
fn links_are_followed_once() {
    use std::os::unix::fs::symlink;
    let (tree, elsewhere) = (Tree::rocprofv3(), Tree::new());
    symlink("..", tree.path("host/up")).unwrap();
    symlink("host", tree.path("again")).unwrap();
    symlink(FIRST, tree.path("best.att")).unwrap();
    assert_eq!(outline(&tree.open("")), ["382_77_dispatch_1 0=0 1=1"]);
    symlink(tree.path(FIRST), elsewhere.path("best.att")).unwrap();
    assert_has_everything(&elsewhere.open("best.att"));
}

#[cfg(target_os = "linux")]
#[test]
fn pipes_and_names_that_are_not_text_can_be_read() {
    use std::os::{fd::AsRawFd, unix::ffi::OsStrExt};
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(&gzip(&stream(5))).unwrap();
    drop(writer);
    let piped = Capture::open(Path::new(&format!("/dev/fd/{}", reader.as_raw_fd()))).unwrap();
    assert_eq!(recordings(&piped)[0].engines[0].source.read().unwrap(), stream(5));

    let tree = Tree::new();
    for byte in [0xe8, 0xe9] {
        fs::write(tree.path("").join(std::ffi::OsStr::from_bytes(&[b'a', byte])), stream(byte)).unwrap();
    }
    let capture = tree.open("");
    assert_eq!(outline(&capture), ["a 0=232", "a 0=233"]);
    assert_ne!(
        recordings(&capture)[0].engines[0].source.name(),
        recordings(&capture)[1].engines[0].source.name()
    );
}

/// Opens each capture in the folder that `variable` names, and checks that it has every `.att` file once.
fn open_real_captures(variable: &str) -> Vec<Capture> {
    let root = std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set"));
    let folders = Path::new(&root).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let captures: Vec<_> =
        folders.filter(|path| path.is_dir()).map(|path| Capture::open(&path).unwrap()).collect();
    assert!(!captures.is_empty());
    for capture in &captures {
        let files = [capture.path.clone(), capture.path.join("host")].map(|folder| folder.read_dir());
        let files = files.into_iter().flatten().flatten().map(|entry| entry.unwrap().path());
        let streams = files.filter(|path| path.extension() == Some("att".as_ref())).count();
        let engines: usize = recordings(capture).iter().map(|recording| recording.engines.len()).sum();
        assert_eq!((engines, &capture.warnings[..]), (streams, &[][..]), "{:?}", capture.path);
    }
    captures
}

#[test]
#[ignore = "needs the real captures in TT2PERFETTO_CAPTURES"]
fn each_real_capture_is_one_gpu() {
    for capture in open_real_captures("TT2PERFETTO_CAPTURES") {
        let is_a_collection = capture.path.to_string_lossy().contains("synthetic");
        assert!(capture.gpus.len() == 1 || is_a_collection, "{:?}", capture.path);
    }
}

#[test]
#[ignore = "needs the assembled captures in TT2PERFETTO_FULL_CAPTURES"]
fn full_captures_have_their_code() {
    for capture in open_real_captures("TT2PERFETTO_FULL_CAPTURES") {
        let name = capture.path.file_name().unwrap().to_string_lossy();
        let [gpu] = &capture.gpus[..] else { panic!("{name} has several GPUs") };
        for recording in &gpu.recordings {
            assert!(recording.dispatch.is_some(), "{name}");
            if !name.contains("-v2-") {
                assert!(recording.listing.is_some() || !recording.code_objects.is_empty(), "{name}");
                assert!(name.starts_with(&gpu.chip.unwrap().to_string()), "{name}");
            }
        }
    }
}
