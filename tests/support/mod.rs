//! What the integration tests share.
#![allow(dead_code)] // Each test binary uses a part.

pub mod reading;
pub mod reference;
pub mod sql;

use std::path::{Path, PathBuf};

/// The path in an environment variable that an ignored test cannot do without.
pub fn required(variable: &str) -> PathBuf {
    let path = PathBuf::from(std::env::var_os(variable).unwrap_or_else(|| panic!("set {variable}")));
    assert!(path.exists(), "{variable} names {}, which does not exist", path.display());
    path
}

pub fn captures() -> PathBuf {
    required("TT2PERFETTO_CAPTURES")
}

pub fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("samples").join(name)
}

/// The files below `folder` whose names end in `suffix`, sorted.
pub fn files_ending(folder: &Path, suffix: &str) -> Vec<PathBuf> {
    let walk = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    walk.map(|entry| entry.unwrap().into_path())
        .filter(|path| path.to_str().unwrap().ends_with(suffix))
        .collect()
}

pub fn read_zstd_text(path: &Path) -> String {
    String::from_utf8(zstd::decode_all(std::fs::File::open(path).unwrap()).unwrap()).unwrap()
}
