//! Tells what a file is from its first bytes.

use super::is_timeline;
use super::source::Packing;
use crate::sqtt::{Family, NotATrace};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Stream(Family),
    Pickle,
    CodeObject,
    LfsPointer,
    /// A format that users mistake for an input: what it is and what to do.
    Mistaken(&'static str),
    Unknown(NotATrace),
}

const ARCHIVE_SIGNATURES: [(&[u8], &str); 5] = [
    (b"PK\x03\x04", "this is a zip archive; unpack it and pass the folder"),
    (b"7z\xbc\xaf\x27\x1c", "this is a 7z archive; unpack it and pass the folder"),
    (b"Rar!\x1a\x07", "this is a RAR archive; unpack it and pass the folder"),
    (b"\xfd7zXZ\0", "this is an xz archive; unpack it first (only gzip and zstd are read directly)"),
    (b"BZh", "this is a bzip2 archive; unpack it first (only gzip and zstd are read directly)"),
];

impl Kind {
    /// The kind of the file that, once unpacked, starts with `head`.
    pub fn of(head: &[u8]) -> Self {
        let not_a_trace = match Family::detect(head) {
            Ok(family) => return Self::Stream(family),
            Err(cause) => cause,
        };
        if matches!(head, [0x80, 2..=5, ..]) {
            Self::Pickle
        } else if is_code_object(head) {
            Self::CodeObject
        } else if head.starts_with(b"version https://git-lfs") {
            Self::LfsPointer
        } else {
            mistaken(head).map_or(Self::Unknown(not_a_trace), Self::Mistaken)
        }
    }

    /// Why a file of this kind cannot be decoded as a stream.
    pub fn objection(self) -> String {
        match self {
            Self::Stream(family) => format!("this is a {family} thread trace"),
            Self::Pickle => "this is a Python pickle, not a thread trace".to_owned(),
            Self::CodeObject => "this is a code object or program, not a thread trace; \
                                 pass the .att file, and code with --code-object"
                .to_owned(),
            Self::LfsPointer => {
                "this is a Git LFS pointer, not the file itself; run `git lfs pull`".to_owned()
            }
            Self::Mistaken(advice) => advice.to_owned(),
            Self::Unknown(cause) => cause.to_string(),
        }
    }
}

fn is_code_object(head: &[u8]) -> bool {
    // tinygrad's assembler fills in little of the ELF header but where the sections are and how many.
    let bare_elf = || {
        let is_set = |field: std::ops::Range<usize>| head[field].iter().any(|&byte| byte != 0);
        head.len() > 64 && !is_set(0..4) && is_set(40..44) && !is_set(44..48) && is_set(60..62)
    };
    [&b"\x7fELF"[..], b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"].iter().any(|magic| head.starts_with(magic))
        || bare_elf()
}

/// Whether a code object is for a GPU, as a compiler's other files are not.
pub(super) fn is_gpu_code(head: &[u8]) -> bool {
    const ELF_MACHINE: std::ops::Range<usize> = 18..20;
    const AMDGPU: [u8; 2] = [224, 0];
    is_code_object(head) && (!head.starts_with(b"\x7fELF") || head.get(ELF_MACHINE) == Some(&AMDGPU))
}

fn mistaken(head: &[u8]) -> Option<&'static str> {
    if let Some((_, advice)) = ARCHIVE_SIGNATURES.iter().find(|(magic, _)| head.starts_with(magic)) {
        return Some(advice);
    }
    let text = encoding_rs::UTF_8.decode(head).0;
    let is_text = !text.contains(|c: char| c.is_control() && !c.is_whitespace());
    Some(if head.get(257..262) == Some(b"ustar") {
        "this is a tar archive; unpack it and pass the folder"
    } else if Packing::of(head).is_some() {
        "this file is compressed twice; unpack it first"
    } else if head.starts_with(b"B00P") || head.starts_with(b"AMD_RDF ") {
        "this is an .rgp file, which is not supported; open it in Radeon GPU Profiler, \
         or record with `rocprofv3 --att`"
    } else if head.starts_with(b"\0\x05\x16\x07") {
        "this is macOS's metadata about another file; pass the file without `._` in its name"
    } else if head.starts_with(b"SQLite format 3\0") {
        "this is a database, such as rocprofv3's results, and holds no thread trace; \
         pass the folder with the .att files"
    } else if is_timeline(head) {
        "this is a Perfetto or Chrome trace already; open it at https://ui.perfetto.dev"
    } else if is_text && text.trim_start().starts_with(['{', '[']) {
        "this is JSON, such as rocprofv3's results or decoding, not a thread trace; \
         pass the folder with the .att files"
    } else if is_text && text.lines().next()?.matches(',').count() >= 2 {
        "this is a CSV table, such as rocprofv3's statistics, not a thread trace; \
         pass the folder with the .att files"
    } else {
        return None;
    })
}

/// Whether the bits that a gfx9 header reserves are clear, which chance would hardly bring about.
pub(super) fn is_clean_gfx9_header(head: &[u8]) -> bool {
    matches!(head, [_, _, _, _, 0 | 1, 0, 0, 0, ..])
}

/// The engine number in a gfx9 header, where 0 may also mean that it was not filled in.
pub(super) fn gfx9_engine(head: &[u8]) -> u8 {
    // It belongs at bit 26. Only tinygrad, which puts it at bit 24, sets the two bits between.
    head.get(3).map_or(0, |&byte| if byte & 3 == 0 { byte >> 2 } else { byte })
}
