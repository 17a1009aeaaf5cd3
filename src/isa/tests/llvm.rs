use std::process::Command;

use super::super::objdump::{Piece, wrap};
use super::*;

/// Assembles and links `source` with the tools beside llvm-objdump, and makes it the sample's code.
fn assembled(sample: &str, source: &str) -> Sample {
    let sample = Sample::open(sample).without_listing();
    let objdump = which::which(variable("TT2PERFETTO_OBJDUMP")).unwrap().canonicalize().unwrap();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.s"), source).unwrap();
    let assemble =
        format!("-triple=amdgcn-amd-amdhsa -mcpu={} -filetype=obj k.s -o k.o", sample.gpu.chip.unwrap());
    for (tool, arguments) in [("llvm-mc", &*assemble), ("ld.lld", "-shared -Ttext=0x10000 k.o -o k.out")] {
        let mut command = Command::new(objdump.with_file_name(tool));
        assert!(command.args(arguments.split(' ')).current_dir(&folder).status().unwrap().success());
    }
    let bytes = std::fs::read(folder.path().join("k.out")).unwrap();
    Sample {
        entry: Pc { object: 2, address: 0x10000 },
        ..sample.with_objects([object("k.out", bytes, Some(2), None)])
    }
}

fn texts(code: &Code) -> Vec<String> {
    rows(&code.program()).into_iter().map(|row| row.2).collect()
}

#[test]
#[ignore = "needs LLVM"]
fn every_sample_object_equals_its_listing() {
    for name in ["gemm", "gemm-prefetch", "gfx950", "gfx10", "gfx11", "gfx12", "mi400"] {
        let (sample, code) = (Sample::open(name), code_with_llvm());
        let listing = sample.gpu.recordings[0].listing.clone().unwrap();
        let mut sample = sample.without_listing();
        sample.wave64 = name == "gfx10";
        code.locate(&sample.origin(), &listed_entries(&listing));
        let (found, expected) = (rows(&code.program()), listed_rows(&listing));
        assert_eq!(found.len(), expected.len(), "{name}");
        for (found, expected) in found.into_iter().zip(expected) {
            assert_eq!((found.1, found.2), (expected.1, expected.2), "{name}");
            assert!(found.3.ends_with(&expected.3), "{name}: {} is not {}", found.3, expected.3);
        }
        assert_eq!(code.warnings(), [""; 0]);
    }
}

#[test]
#[ignore = "needs LLVM"]
fn hand_written_code_is_followed_across_labels_and_functions() {
    let source = ".type a,@function; \n a: s_nop 1 \n label: s_cbranch_scc0 label \n s_branch c
        .type b,@function \n b: s_nop 2 \n s_endpgm
        .type c,@function \n c: s_endpgm
        .section .sqtt_funcmap,\"a\" \n .ascii \"U:1:x\"";
    let (sample, code) = (assembled("gemm", source), code_with_llvm());
    sample.locate(&code, sample.entry);
    assert_eq!(texts(&code), ["; a", "s_nop 1", "s_cbranch_scc0 65535", "s_branch 2", "; c", "s_endpgm"]);
    let targets: Vec<_> = code.program().lines.iter().map(|line| line.target.map(|to| to.index())).collect();
    assert_eq!(targets, [None, Some(1), Some(3), None]);
    assert_eq!(code.marker_table(&sample.origin(), sample.entry).as_deref(), Some("U:1:x"));
    assert!(
        code.provenance(1).starts_with("k.out, disassembled by") && code.provenance(1).contains("(LLVM ")
    );
}

#[test]
#[ignore = "needs LLVM"]
fn a_refused_word_ends_the_code_until_a_wave_is_seen_beyond_it() {
    let source = ".type k,@function \n k: s_nop 1 \n .long 0xffffffff \n s_nop 2 \n s_branch k";
    let (sample, code) = (assembled("gfx12", source), code_with_llvm());
    let first = sample.locate(&code, sample.entry).line.unwrap();
    assert_eq!((texts(&code).len(), code.program()[first].next), (2, None));
    let refused = sample.locate(&code, Pc { address: 0x10004, ..sample.entry });
    assert_eq!(refused, Place { function: Some(0), line: None });
    sample.locate(&code, Pc { address: 0x10008, ..sample.entry });
    assert_eq!(texts(&code), ["; k", "s_nop 1", "; k", "s_nop 2", "s_branch 65532"]);
    assert_eq!(code.program().lines[2].target, Some(first));
}

#[test]
#[ignore = "needs LLVM"]
fn the_kernel_descriptor_gives_the_wave_size_and_marks_an_untyped_kernel() {
    let source = "k: v_cmp_eq_u32 vcc_lo, v1, v2 \n s_endpgm
        .rodata \n .type k.kd,@object \n .size k.kd,64 \n k.kd: .zero 16 \n .quad k-k.kd \n .zero 40";
    let (sample, code) = (assembled("gfx11", source), code_with_llvm());
    sample.locate(&code, sample.entry);
    assert_eq!(texts(&code), ["; k", "v_cmp_eq_u32_e32 vcc, v1, v2", "s_endpgm"]);
}

#[test]
#[ignore = "needs LLVM"]
fn a_bare_file_takes_its_chip_and_name_from_the_capture() {
    let mut bare = wrap(&[Piece { address: 0x100, bytes: &0xbfb0_0000_u32.to_le_bytes() }]);
    bare[..40].fill(0);
    bare[48..60].fill(0);
    let mut sample =
        Sample::open("gfx11").without_listing().with_objects([object("bare", bare, None, Some(0x8000))]);
    sample.gpu.recordings[0].kernel = Some("mine".into());
    let (code, entry) = (code_with_llvm(), Pc { object: 0, address: 0x8100 });
    sample.locate(&code, entry);
    assert_eq!(texts(&code), ["; mine", "s_endpgm"]);

    sample.gpu.chip = None;
    let code = code_with_llvm();
    sample.locate(&code, entry);
    assert_one_warning(&code, &["bare", "--gpu"]);
}

#[test]
#[ignore = "needs LLVM"]
fn inlined_code_has_its_chain() {
    // A compile unit, a function, and inside it a call from line 20 of the first file.
    let source = ".file 1 \"/src/k.hip\" \n .file 2 \"/src/inner.h\" \n .type k,@function
        k: .loc 1 0 \n s_nop 0 \n .loc 2 7 \n s_nop 1 \n .loc 1 21 \n s_endpgm
        .section .debug_abbrev
        .byte 1,0x11,1, 0x10,0x17, 0x11,1, 0x12,6, 0,0
        .byte 2,0x2e,1, 0x11,1, 0x12,6, 0,0
        .byte 3,0x1d,0, 0x11,1, 0x12,6, 0x58,0xb, 0x59,0xb, 0,0, 0
        .section .debug_info \n .long 2f-1f \n 1: .short 4 \n .long 0 \n .byte 8
        .byte 1 \n .long 0 \n .quad k \n .long 12
        .byte 2 \n .quad k \n .long 12
        .byte 3 \n .quad k+4 \n .long 4 \n .byte 1,20, 0,0 \n 2:";
    let (sample, code) = (assembled("gemm", source), code_with_llvm());
    sample.locate(&code, sample.entry);
    let sources: Vec<_> = rows(&code.program()).into_iter().skip(1).map(|row| row.3).collect();
    assert_eq!(sources, ["/src/k.hip:?", "/src/inner.h:7 -> /src/k.hip:20", "/src/k.hip:21"]);
}

#[test]
#[ignore = "needs LLVM"]
fn the_listing_is_preferred_if_it_has_a_word_that_llvm_refuses() {
    let (mut sample, code) =
        (assembled("gfx12", ".type k,@function \n k: s_nop 1 \n .long -1"), code_with_llvm());
    let listing =
        r#"{"code": [["; k",0,0,"",2,65536], ["s_nop 1",0,1,"",2,65536], ["v_new",0,2,"",2,65540]]}"#;
    sample.gpu.recordings[0].listing = Some(Source::memory("code.json", listing));
    assert_eq!(sample.locate(&code, sample.entry), sample.locate(&code, sample.entry));
    assert_eq!(texts(&code), ["; k", "s_nop 1", "v_new"]);
}
