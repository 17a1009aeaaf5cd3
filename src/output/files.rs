//! Makes output files appear whole or not at all, and never in the place of anything but a trace.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::TempPath;

use crate::capture::is_timeline;
use crate::{Error, Result};

/// How many of an earlier trace's parts may be missing in a row before the rest are overlooked.
const MOST_MISSING_PARTS: usize = 32;

/// The temporary files of all threads.
static UNFINISHED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn unfinished() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the files that are being written, and makes their writers wait for ever. This is for a
/// process that is about to exit, as on Ctrl-C.
pub fn abandon_outputs() {
    let paths = unfinished();
    paths.iter().for_each(|path| _ = fs::remove_file(path));
    std::mem::forget(paths);
}

/// `out.pftrace`, then `out.part2.pftrace` and so on.
pub(super) fn part_path(path: &Path, part: usize) -> PathBuf {
    if part == 1 {
        return path.to_owned();
    }
    let is_gzipped = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
    let inner = if is_gzipped { path.with_extension("") } else { path.to_owned() };
    let mut name = OsString::from(inner.file_stem().unwrap_or_default());
    name.push(format!(".part{part}"));
    for extension in inner.extension().into_iter().chain(path.extension().filter(|_| is_gzipped)) {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}

/// The files of one trace while they are written.
pub(super) struct Outputs<'a> {
    path: &'a Path,
    /// Each with the file that it is to become. They are not kept open, since there can be thousands.
    files: Vec<(TempPath, PathBuf)>,
}

impl<'a> Outputs<'a> {
    /// Gives `None` for a pipe or a device, which can only be written to as it is.
    pub fn new(path: &'a Path) -> Result<Option<Self>> {
        if path.is_dir() {
            return Err(Error::unusable(
                path.display(),
                "is a folder, but OUTPUT must be a file; to convert several inputs, add -o with a new folder",
            ));
        }
        if path.exists() && !path.is_file() {
            return Ok(None);
        }
        // Creating the first file now finds a missing or read-only folder before any work is done.
        let mut outputs = Self { path, files: Vec::new() };
        outputs.create()?;
        outputs.discard();
        Ok(Some(outputs))
    }

    pub fn folder(&self) -> &Path {
        folder_of(self.path)
    }

    /// The next part, and its name.
    pub fn create(&mut self) -> Result<(File, PathBuf)> {
        let path = part_path(self.path, self.files.len() + 1);
        if !is_replaceable(&path)? {
            let cause = "exists and is not a Perfetto or Chrome trace, so it is not replaced; to convert several inputs, use -o DIR";
            return Err(Error::unusable(path.display(), cause));
        }
        // A symbolic link stays one.
        let target =
            if path.is_symlink() { path.canonicalize().map_err(Error::io(&path))? } else { path.clone() };
        let mut unfinished = unfinished();
        // Made this way, it has the usual permissions and not those of a private temporary file.
        let create = |path: &Path| File::create_new(path);
        let file = tempfile::Builder::new().prefix(".tt2perfetto-").make_in(folder_of(&target), create);
        let (file, temporary) = file.map_err(Error::io(&path))?.into_parts();
        unfinished.insert(temporary.to_path_buf());
        self.files.push((temporary, target));
        Ok((file, path))
    }

    /// Gives the files their names, and removes the further parts of the trace that they replace.
    pub fn commit(mut self) -> Result<Vec<PathBuf>> {
        let count = self.files.len();
        // With no earlier trace of this name, a file that is named like a part is something else.
        let replaces_a_trace = self.path.metadata().is_ok_and(|metadata| metadata.len() > 0);
        let mut unfinished = unfinished();
        while let Some((file, target)) = self.files.pop() {
            unfinished.remove(&*file);
            file.persist(&target).map_err(|failure| Error::io(&target)(failure.error))?;
        }
        let (mut part, mut last_found) = (count, count);
        while replaces_a_trace && part < last_found + MOST_MISSING_PARTS {
            part += 1;
            let old = part_path(self.path, part);
            if old.is_file() && is_replaceable(&old)? {
                fs::remove_file(&old).map_err(Error::io(&old))?;
                last_found = part;
            }
        }
        Ok((1..=count).map(|part| part_path(self.path, part)).collect())
    }

    fn discard(&mut self) {
        for (file, _) in self.files.drain(..) {
            let path = file.to_path_buf();
            drop(file);
            unfinished().remove(&path);
        }
    }
}

impl Drop for Outputs<'_> {
    fn drop(&mut self) {
        self.discard();
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn is_replaceable(path: &Path) -> Result<bool> {
    const HEAD_BYTES: u64 = 4096;
    match path.metadata() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(true),
        Ok(metadata) if !metadata.is_file() => return Ok(false),
        _ => {}
    }
    let mut head = Vec::new();
    File::open(path)
        .and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head))
        .map_err(Error::io(path))?;
    Ok(head.is_empty() || is_timeline(&head))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_keeps_the_extension() {
        for (path, part) in
            [("a/b.c.pftrace", "a/b.c.part2.pftrace"), ("b.json.gz", "b.part2.json.gz"), ("b", "b.part2")]
        {
            assert_eq!(part_path(Path::new(path), 2), Path::new(part));
        }
    }
}
