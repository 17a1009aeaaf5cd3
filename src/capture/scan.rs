//! Searches folders for streams and profiles.

use std::collections::{BTreeSet, HashSet};
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustc_hash::FxBuildHasher;

use super::folder::{Folders, NamedStream, is_clutter};
use super::kind::{self, Kind};
use super::limits::{MAX_ENGINES, MAX_FOLDER_ENTRIES};
use super::names::{FileName, Title, last_component};
use super::source::{Head, printable};
use super::{Source, tinygrad};
use crate::sqtt::Family;
use crate::{Error, Result};

/// With more neighbours than this, a `ui_output` folder has been moved away from its streams.
const MAX_FOLDERS_BESIDE: usize = 256;

/// Where a file lies.
#[derive(Clone, Default)]
pub(super) struct Place {
    /// As the user would write it.
    pub path: PathBuf,
    /// The canonical path of its folder; none for data that is not a file.
    pub folder: Option<PathBuf>,
    /// The canonical path of the file that it stands for, if it is a symbolic link.
    pub target: Option<PathBuf>,
}

impl Place {
    pub fn of_file(path: &Path) -> Self {
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        Self {
            path: path.to_owned(),
            folder: parent.unwrap_or(Path::new(".")).canonicalize().ok(),
            target: path.is_symlink().then(|| path.canonicalize().ok()).flatten(),
        }
    }

    /// Adds the file to those that are `taken`, and says whether it is new to them.
    pub fn claim(&self, taken: &mut HashSet<PathBuf>) -> bool {
        self.identity().is_none_or(|identity| taken.insert(identity))
    }

    fn identity(&self) -> Option<PathBuf> {
        self.target.clone().or_else(|| Some(self.folder.as_ref()?.join(self.path.file_name()?)))
    }

    /// The same for the files that are named as engines of one recording.
    pub fn recording(&self) -> Option<(PathBuf, Title)> {
        Some((self.folder.clone()?, self.stream_name()?.0.folded()))
    }

    fn stream_name(&self) -> Option<(Title, u64)> {
        let parse = |path: &PathBuf| FileName::new(&last_component(path)).stream();
        let renamed = || FileName::new(&last_component(&self.path)).renamed_stream();
        parse(&self.path).or_else(|| parse(self.target.as_ref()?)).or_else(renamed)
    }
}

/// A file that starts with a trace header.
pub(super) struct Stream {
    pub place: Place,
    pub source: Source,
    pub title: Title,
    pub se: u32,
    pub family: Family,
    pub fingerprint: u64,
    pub is_plain: bool,
}

impl Stream {
    pub fn new(place: Place, source: Source, head: &Head, family: Family) -> Result<Self> {
        let (title, se) = place.stream_name().unwrap_or_else(|| {
            let name = FileName::new(&last_component(&place.path)).without_extension().to_owned();
            (
                Title::Other(name),
                if family == Family::Gfx9 { kind::gfx9_engine(&head.bytes).into() } else { 0 },
            )
        });
        let se = engine_number(se).map_err(|cause| source.unusable(cause))?;
        Ok(Self { place, source, title, se, family, fingerprint: fingerprint(head), is_plain: head.is_plain })
    }
}

/// The same for copies of a stream. Cycle counts make even the heads of two runs differ.
pub(super) fn fingerprint(head: &Head) -> u64 {
    FxBuildHasher.hash_one(&head.bytes)
}

pub(super) fn engine_number(number: u64) -> std::result::Result<u32, String> {
    if number >= MAX_ENGINES {
        return Err(format!("engine number {number} is above the limit of {}", MAX_ENGINES - 1));
    }
    Ok(number as u32)
}

/// What a search turned up.
#[derive(Default)]
pub(super) struct Findings {
    pub streams: Vec<Stream>,
    pub profiles: Vec<(Place, Source)>,
    /// The files that are named as streams but are none, each with the reason.
    pub dead: Vec<(Place, Error)>,
    pub warnings: Vec<String>,
}

impl Findings {
    /// Searches the folder `root` and all below it.
    pub fn below(root: &Path, folders: &mut Folders) -> Result<Self> {
        let mut findings = Self::default();
        let mut files = walk(root, &mut findings.warnings)?;
        files.extend(decoded_into(root, folders).iter().map(|path| Place::of_file(path)));
        // Of several ways to one file, the first counts: one with a telling name, and not a link.
        files.sort_by_cached_key(|file| {
            let telling = FileName::new(&last_component(&file.path)).stream().is_some();
            (!telling, file.target.is_some(), file.path.clone())
        });
        let mut seen = HashSet::new();
        for file in files {
            if file.claim(&mut seen) {
                findings.examine(file);
            }
        }
        Ok(findings)
    }

    /// Claims the streams and profiles, and drops those that are `taken`, with the dead engines of
    /// their recordings. Says whether there were such.
    pub fn claim(&mut self, taken: &mut HashSet<PathBuf>) -> bool {
        let found = self.streams.len() + self.profiles.len();
        let repeats = self.streams.extract_if(.., |stream| !stream.place.claim(taken));
        let recordings: HashSet<_> = repeats.filter_map(|stream| stream.place.recording()).collect();
        self.dead.retain(|(place, _)| place.recording().is_none_or(|it| !recordings.contains(&it)));
        self.profiles.retain(|(place, _)| place.claim(taken));
        self.streams.len() + self.profiles.len() < found
    }

    fn examine(&mut self, place: Place) {
        let promises_a_stream = FileName::new(&last_component(&place.path)).extension() == "att";
        if let Err(error) = self.add(place.clone(), promises_a_stream)
            && promises_a_stream
        {
            self.dead.push((place, error));
        }
    }

    fn add(&mut self, place: Place, promises_a_stream: bool) -> Result<()> {
        let source = Source::file(&place.path);
        let head = source.head()?;
        match Kind::of(&head.bytes) {
            Kind::Stream(Family::Gfx9) if !promises_a_stream && !kind::is_clean_gfx9_header(&head.bytes) => {}
            Kind::Stream(family) => self.streams.push(Stream::new(place, source, &head, family)?),
            Kind::Pickle if tinygrad::looks_like_profile(&head.bytes) => self.profiles.push((place, source)),
            other => return Err(source.unusable(other.objection())),
        }
        Ok(())
    }
}

/// The files below `root` that may be traces. Each folder is entered once, whatever links lead to it.
fn walk(root: &Path, warnings: &mut Vec<String>) -> Result<Vec<Place>> {
    let failed = |path: &Path, cause| Error::Io { file: printable(path), cause };
    let mut files = Vec::new();
    let mut entered = HashSet::new();
    let mut count = 0;
    // Ordered so that a folder is met under its own name before a link leads to it.
    let mut pending = BTreeSet::from([(false, root.to_owned())]);
    while let Some((linked, path)) = pending.pop_first() {
        let (folder, entries) = match enter(&path) {
            Ok(listing) => listing,
            Err(cause) if path == root => return Err(failed(root, cause)),
            Err(cause) => {
                warnings.push(failed(&path, cause).to_string());
                continue;
            }
        };
        // A link to a folder above would bring in everything that lies beside the input.
        let leads_up = linked && root.canonicalize().is_ok_and(|root| root.starts_with(&folder));
        if leads_up || !entered.insert(folder.clone()) {
            continue;
        }
        for entry in entries.flatten() {
            count += 1;
            if count > MAX_FOLDER_ENTRIES {
                let cause = format!(
                    "holds more than the limit of {MAX_FOLDER_ENTRIES} files; pass a folder inside it"
                );
                return Err(Error::unusable(printable(root), cause));
            }
            let (path, Ok(file_type)) = (entry.path(), entry.file_type()) else { continue };
            let (name, is_link) = (last_component(&path), file_type.is_symlink());
            if is_clutter(&name) {
                continue;
            } else if file_type.is_dir() || is_link && path.is_dir() {
                pending.insert((linked || is_link, path));
            } else if !FileName::new(&name).rules_out_a_trace() {
                let target = is_link.then(|| path.canonicalize().ok()).flatten();
                files.push(Place { path, folder: Some(folder.clone()), target });
            }
        }
    }
    Ok(files)
}

fn enter(path: &Path) -> io::Result<(PathBuf, fs::ReadDir)> {
    Ok((path.canonicalize()?, path.read_dir()?))
}

/// If `root` holds AMD's decoding of a dispatch, the files nearby that are named as its streams.
fn decoded_into(root: &Path, folders: &mut Folders) -> Vec<PathBuf> {
    let Ok(root) = root.canonicalize() else { return Vec::new() };
    let Some(parent) = root.parent() else { return Vec::new() };
    let name = last_component(&root);
    let name = FileName::new(&name);
    if let Some(title) = name.rocprofv2_ui() {
        return folders.get(parent).engines_of(&title).map(|stream| parent.join(&stream.file_name)).collect();
    }
    let Some(numbers @ (_, dispatch)) = name.ui_output() else { return Vec::new() };
    let belongs = |stream: &&NamedStream| matches!(stream.title, Title::Rocprofv3 { agent, dispatch, .. } if (agent, dispatch) == numbers);
    let mut paths = Vec::new();
    for path in [parent.to_owned()].into_iter().chain(host_folders(parent)) {
        let folder = folders.get(&path);
        let streams = folder.streams_numbered(dispatch).iter().filter(belongs);
        paths.extend(streams.map(|stream| path.join(&stream.file_name)));
    }
    paths
}

/// The folders in `parent` in which rocprofv3 may have put streams.
fn host_folders(parent: &Path) -> Vec<PathBuf> {
    let entries = parent.read_dir().into_iter().flatten().flatten().take(MAX_FOLDER_ENTRIES);
    let folders: Vec<_> = entries
        .filter(|entry| entry.file_type().is_ok_and(|file_type| !file_type.is_file()))
        .map(|entry| entry.path())
        .filter(|path| FileName::new(&last_component(path)).ui_output().is_none())
        .take(MAX_FOLDERS_BESIDE + 1)
        .collect();
    if folders.len() > MAX_FOLDERS_BESIDE { Vec::new() } else { folders }
}
