use super::super::bundle::tests::bundle;
use super::*;

#[test]
fn the_listing_serves_without_a_warning() {
    let (sample, code) = (Sample::open("gemm"), code_with(&[]));
    let place = sample.locate(&code, sample.entry);
    assert_eq!(rows(&code.program()), listed_rows(sample.origin().recording.listing.as_ref().unwrap()));
    assert_eq!((place.function, place.line.map(|line| line.index())), (Some(0), Some(0)));
    assert!(!code.program().loops.is_empty());
    assert!(code.provenance(0).ends_with("code.json"));
    assert_eq!(code.warnings(), [""; 0]);
}

#[test]
fn listings_of_one_process_share_their_lines() {
    let (mut sample, code) = (Sample::open("gemm").with_objects([]), code_with(&[]));
    let (first, program) = (sample.locate(&code, sample.entry), code.program());
    let listing = &mut sample.gpu.recordings[0].listing;
    *listing = Some(Source::memory("copy", listing.as_ref().unwrap().read().unwrap()));
    assert_eq!(sample.locate(&code, sample.entry), first);
    assert!(Arc::ptr_eq(&program, &code.program()));

    sample.gpu.process += 1;
    assert_eq!(sample.locate(&code, sample.entry).function, Some(1));
}

#[test]
fn with_no_listing_either_the_symbol_is_left() {
    let (sample, code) = (Sample::open("gemm").without_listing(), code_with(&[]));
    let inside = Pc { address: sample.entry.address + 256, ..sample.entry };
    assert_eq!(code.kernel_name(&sample.origin(), inside).as_deref(), Some("gemm_bf16"));
    assert!(code.program().functions.is_empty());
    for pc in [sample.entry, inside] {
        assert_eq!(sample.locate(&code, pc), Place { function: Some(0), line: None });
    }
    assert_eq!(rows(&code.program()).len(), 1);
    assert_one_warning(&code, &["llvm-objdump was not found", "TT2PERFETTO_OBJDUMP"]);
}

#[test]
fn missing_code_names_the_flag() {
    let sample = Sample::open("gemm").without_listing().with_objects([]);
    for (object, advice) in [(2, "--code-object FILE"), (0, "--code-object FILE@ADDRESS")] {
        let code = code_with(&[]);
        assert_eq!(sample.locate(&code, Pc::default()), Place::default());
        assert_eq!(code.warnings(), [""; 0]);
        assert_eq!(sample.locate(&code, Pc { object, ..sample.entry }), Place::default());
        assert_one_warning(&code, &[advice]);
    }
}

#[test]
fn a_file_without_an_id_is_taken_only_if_it_alone_fits() {
    let sample = Sample::open("gemm").without_listing();
    let (bytes, entry) = (sample.object(), sample.entry);
    let inside = Pc { address: entry.address + 8, ..entry };
    let (sample, code) = (sample.with_objects([object("a", bytes.clone(), None, None)]), code_with(&[]));
    assert_eq!(code.kernel_name(&sample.origin(), inside), None);
    assert_eq!(code.locate(&sample.origin(), &[inside, entry]), [Place { function: Some(0), line: None }; 2]);

    let (sample, code) =
        (sample.with_objects(["a", "b"].map(|name| object(name, bytes.clone(), None, None))), code_with(&[]));
    assert_eq!(code.kernel_name(&sample.origin(), entry), None);
    assert_one_warning(&code, &["a and b"]);
}

#[test]
fn a_raw_address_belongs_to_the_nearest_object_that_contains_it() {
    let sample = Sample::open("gemm").without_listing();
    let (bytes, address) = (sample.object(), 0x7000_0000 + sample.entry.address);
    let objects = [(1, 0x6fff_fff0), (2, 0x7000_0000), (3, address - 4)];
    let sample =
        sample.with_objects(objects.map(|(id, base)| object("a", bytes.clone(), Some(id), Some(base))));
    let code = code_with(&[]);
    sample.locate(&code, Pc { object: 0, address });
    assert_eq!(code.program().functions[0].object, 2);
}

#[test]
fn the_chip_is_the_first_of_the_right_family() {
    let mut sample = Sample::open("gemm");
    sample.gpu.chip = "gfx90a".parse().ok();
    let chip = |sample: &Sample, flag: &str| {
        Code::new(flag.parse().ok()).chip(&sample.origin()).unwrap().to_string()
    };
    assert_eq!(chip(&sample, "gfx942"), "gfx950");
    assert_eq!(chip(&sample, "gfx1100"), "gfx950");
    let mut sample = sample.with_objects([]);
    assert_eq!(chip(&sample, "gfx942"), "gfx90a");
    sample.gpu.chip = None;
    assert_eq!(chip(&sample, "gfx942"), "gfx942");
}

#[test]
fn a_bundle_gives_the_code_of_the_traced_family() {
    let (rdna3, rdna4) = (Sample::open("gfx11"), Sample::open("gfx12"));
    let both = object("both", bundle(&[&rdna3.object(), &rdna4.object()]), Some(2), None);
    for sample in [rdna3, rdna4] {
        let expected = code_with(&[]).kernel_name(&sample.origin(), sample.entry).unwrap();
        let sample = sample.without_listing().with_objects([both.clone()]);
        assert_eq!(code_with(&[]).kernel_name(&sample.origin(), sample.entry), Some(expected));
    }
    let (sample, code) = (Sample::open("gemm").with_objects([both]), code_with(&[]));
    assert!(sample.locate(&code, sample.entry).line.is_some());
    assert_one_warning(&code, &["both: built for gfx1100, gfx1201", "gfx9"]);
}

#[test]
fn a_damaged_object_leaves_the_listing() {
    let mut sample = Sample::open("gemm");
    let intact = sample.object();
    let mut rng = fastrand::Rng::with_seed(5);
    for _ in 0..300 {
        let mut bytes = intact.clone();
        for _ in 0..30 {
            let near = rng.choice([0, intact.len() - 1500]).unwrap();
            bytes[near + rng.usize(..1500)] = rng.choice([0, 1, 0x7f, 0xff]).unwrap();
        }
        bytes.truncate(rng.usize(..8 * intact.len()));
        let image = super::super::elf::Image::parse(bytes.clone().into());
        let mut instructions = super::super::disassembly::parse("\ts_nop 0 // 1400: BF800000");
        let _ = image.map(|image| super::super::dwarf::add_sources(&image, instructions.iter_mut()));

        sample = sample.with_objects([object("damaged", bytes, Some(2), None)]);
        let code = code_with(&[]);
        assert!(sample.locate(&code, sample.entry).line.is_some(), "{:?}", code.warnings());
    }
}

#[cfg(unix)]
#[test]
fn a_disassembler_that_fails_costs_one_warning() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    let script = |name: &str, body: &str| {
        let path = folder.path().join(name);
        // A file that this process has had open for writing may still be open in a forked child,
        // and could then not be run.
        let mut write = std::process::Command::new("sh");
        write.args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0""#]).arg(&path).arg(body);
        assert!(write.status().unwrap().success());
        std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
        path
    };
    let old = script("old", "echo \"'gfx950' is not a recognized processor\" >&2; exit 1");
    let sample = Sample::open("gemm").without_listing();
    for (program, milliseconds, cause) in [
        (old.clone(), 60_000, "is too old for gfx950"),
        (script("crash", "kill -KILL $$"), 60_000, "SIGKILL"),
        (script("mute", "true"), 60_000, "gave no disassembly"),
        (script("hang", "exec sleep 100"), 50, "did not finish"),
        (folder.path().join("absent"), 60_000, "absent failed"),
    ] {
        let code = Code::with_objdump(Objdump::among(vec![program], Duration::from_millis(milliseconds)));
        assert_eq!(sample.locate(&code, sample.entry), Place { function: Some(0), line: None });
        assert_one_warning(&code, &[cause]);
    }

    let new = script("new", r"printf 'LLVM version 99.1\nDisassembly of\n\ts_endpgm // 1400: BF810000\n'");
    let code = code_with(&[&old, &new]);
    assert!(sample.locate(&code, Pc { object: 2, address: 0x1400 }).line.is_some());
    assert!(code.provenance(0).ends_with("new (LLVM 99.1)"));
    assert_eq!(code.warnings(), [""; 0]);
}
