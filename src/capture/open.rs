//! Turns the paths that a user names into captures.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::assemble::{self, Described, Group, Owner, ProcessKey};
use super::describe::Describer;
use super::folder::Folders;
use super::kind::Kind;
use super::limits::MAX_ENGINES;
use super::names::{FileName, last_component};
use super::scan::{Findings, Place, Stream};
use super::source::{HEAD_BYTES, Packing, printable};
use super::tinygrad::{self, Profiles};
use super::{Capture, CodeObject, Found, Gpu, Source};
use crate::{Error, Result};

impl Capture {
    /// Opens a stream, a tinygrad profile, or a folder with any number of them. `-` is standard input.
    ///
    /// Content decides what a file is, and it may be compressed with gzip or zstd. Streams and code
    /// are not read yet. For many paths, [`open_all`] is faster.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let mut folders = Folders::default();
        Ok(Input::open(path.as_ref(), &mut folders)?.into_capture(&mut folders))
    }

    /// Opens one stream or tinygrad profile that is in memory. `name` stands for its file name.
    pub fn from_bytes(name: &str, bytes: impl Into<Bytes>) -> Result<Self> {
        let place = Place { path: name.into(), ..Place::default() };
        Ok(Input::of_file(place, Source::memory(name, bytes))?.into_capture(&mut Folders::default()))
    }

    /// Offers every recording an ELF file or offload bundle, ahead of those that were found.
    pub fn add_code_object(&mut self, path: &Path, load_address: Option<u64>) -> Result<()> {
        let source = Source::file(path);
        match Kind::of(&source.head()?.bytes) {
            Kind::CodeObject => {}
            Kind::LfsPointer => return Err(source.unusable(Kind::LfsPointer.objection())),
            _ => return Err(source.unusable("not a code object: expected an ELF file or an offload bundle")),
        }
        let id = FileName::new(&last_component(path)).code_object().map(|(_, _, id)| id);
        let added = CodeObject { found: Found::ByUser, id, load_address, source };
        // Recordings that shared a list go on sharing one. The old list is kept so that its address is not reused.
        let mut lists: HashMap<_, (_, Arc<[CodeObject]>)> = HashMap::new();
        for recording in self.gpus.iter_mut().flat_map(|gpu| &mut gpu.recordings) {
            let old = &recording.code_objects;
            // The user knows better than a guess from what lies nearby.
            let kept = old.iter().filter(|object| object.found != Found::Nearby);
            let extend = || (old.clone(), [&added].into_iter().chain(kept).cloned().collect());
            recording.code_objects = lists.entry(old.as_ptr()).or_insert_with(extend).1.clone();
        }
        Ok(())
    }

    /// If streams were opened one by one, the other engines of their recording that lie beside them.
    #[doc(hidden)]
    pub fn siblings(&self) -> Vec<Source> {
        let is_stream = |source: &Source| {
            source.head().is_ok_and(|head| matches!(Kind::of(&head.bytes), Kind::Stream(_)))
        };
        self.other_engines.iter().map(|path| Source::file(path)).filter(is_stream).collect()
    }
}

/// Opens many inputs, listing each folder around them only once.
///
/// A folder or profile gives one capture. So do the single streams of one recording, together. A
/// file that several inputs lead to belongs to the first folder among them, or else to the first input.
/// Captures and errors, one for each input that fails, are in the order of `paths`.
pub fn open_all(paths: &[PathBuf]) -> (Vec<Capture>, Vec<Error>) {
    let (mut folders, mut taken) = (Folders::default(), HashSet::new());
    let (mut captures, mut streams, mut errors) = (Vec::new(), Vec::new(), BTreeMap::new());
    let positions: HashMap<_, _> = paths.iter().map(PathBuf::as_path).zip(0..paths.len()).rev().collect();
    let mut inputs: Vec<_> =
        positions.iter().map(|(&path, &position)| (!path.is_dir(), position, path)).collect();
    inputs.sort_unstable();
    for (is_file, position, path) in inputs {
        let input = if is_file {
            Place::of_file(path).claim(&mut taken).then(|| Input::open(path, &mut folders)).transpose()
        } else {
            of_rest_of_folder(path, &mut folders, &mut taken).map(|rest| rest.map(Input::Whole))
        };
        match input {
            Ok(Some(Input::Whole(capture))) => captures.push(capture),
            Ok(Some(Input::Stream(stream))) => streams.push(stream),
            Ok(None) => {}
            Err(error) => _ = errors.insert(position, error),
        }
    }
    captures.extend(of_streams(streams, &mut folders));
    captures.sort_by_key(|capture| positions.get(capture.path.as_path()));
    (captures, errors.into_values().collect())
}

enum Input {
    Whole(Capture),
    /// It may yet be joined by other engines.
    Stream(Stream),
}

impl Input {
    fn open(path: &Path, folders: &mut Folders) -> Result<Self> {
        if path == Path::new("-") {
            return Self::of_pipe(path, "standard input", io::stdin().lock());
        }
        let source = Source::file(path);
        let metadata = path.metadata().map_err(|cause| source.failed(cause))?;
        if metadata.is_dir() {
            of_folder(path, Findings::below(path, folders)?, folders).map(Self::Whole)
        } else if metadata.is_file() {
            Self::of_file(Place::of_file(path), source)
        } else {
            Self::of_pipe(path, source.name(), File::open(path).map_err(|cause| source.failed(cause))?)
        }
    }

    fn of_pipe(path: &Path, name: &str, mut pipe: impl Read) -> Result<Self> {
        let mut head = Vec::new();
        let read = pipe.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head);
        read.map_err(|cause| Error::Io { file: name.to_owned(), cause })?;
        // What will be refused anyway may never end, so it is not waited for.
        let kind = Kind::of(&head);
        if Packing::of(&head).is_none() && !matches!(kind, Kind::Stream(_) | Kind::Pickle) {
            return Err(Error::unusable(name, kind.objection()));
        }
        let place = Place { path: path.to_owned(), ..Place::default() };
        Self::of_file(place, Source::spooled(name, head.chain(pipe))?)
    }

    fn of_file(place: Place, source: Source) -> Result<Self> {
        let head = source.head()?;
        match Kind::of(&head.bytes) {
            Kind::Stream(family) => Stream::new(place, source, &head, family).map(Self::Stream),
            Kind::Pickle => {
                let mut warnings = Vec::new();
                let gpus = tinygrad::read(&source, &mut warnings)?;
                let gpus = assemble::gpus(describe_profile(&place, &gpus), None);
                Ok(Self::Whole(Capture {
                    path: place.path,
                    gpus,
                    warnings,
                    losses: Vec::new(),
                    other_engines: Vec::new(),
                }))
            }
            other => Err(source.unusable(other.objection())),
        }
    }

    fn into_capture(self, folders: &mut Folders) -> Capture {
        match self {
            Self::Whole(capture) => capture,
            Self::Stream(stream) => of_streams(vec![stream], folders).swap_remove(0),
        }
    }
}

/// A capture for each recording that `streams` belong to.
fn of_streams(streams: Vec<Stream>, folders: &mut Folders) -> Vec<Capture> {
    let groups = assemble::group(streams);
    let other_engines: Vec<_> = groups.iter().map(|group| other_engines(group, folders)).collect();
    let mut describer = Describer::new(&groups, folders);
    let capture = |(group, other_engines): (&Group, _)| {
        let mut warnings = Vec::new();
        let gpus = assemble::gpus(vec![describer.describe(group, &mut warnings)], None);
        Capture { path: group.first().place.path.clone(), gpus, warnings, losses: Vec::new(), other_engines }
    };
    groups.iter().zip(other_engines).map(capture).collect()
}

fn other_engines(group: &Group, folders: &mut Folders) -> Vec<PathBuf> {
    let Stream { place, title, .. } = group.first();
    let Some(folder) = place.folder.as_ref().map(|path| folders.get(path)) else { return Vec::new() };
    let mut files: Vec<_> = folder.engines_of(title).collect();
    files.sort_by_key(|file| (file.se, file.file_name.len(), &file.file_name));
    let mut seen: HashSet<u64> = group.streams.iter().map(|stream| stream.se.into()).collect();
    files.retain(|file| file.se < MAX_ENGINES && seen.insert(file.se));
    files.iter().map(|file| place.path.with_file_name(&file.file_name)).collect()
}

/// The capture of those files below `path` that are not `taken`; none if they all are.
fn of_rest_of_folder(
    path: &Path,
    folders: &mut Folders,
    taken: &mut HashSet<PathBuf>,
) -> Result<Option<Capture>> {
    let mut findings = Findings::below(path, folders)?;
    let overlaps = findings.claim(taken);
    if overlaps && findings.streams.is_empty() && findings.profiles.is_empty() && findings.dead.is_empty() {
        return Ok(None);
    }
    of_folder(path, findings, folders).map(Some)
}

fn of_folder(path: &Path, findings: Findings, folders: &mut Folders) -> Result<Capture> {
    let Findings { mut streams, profiles: pickles, dead, mut warnings } = findings;
    let living: HashSet<_> = streams.iter().filter_map(|stream| stream.place.recording()).collect();
    let mut losses = Vec::new();
    for (place, error) in dead {
        warnings.push(error.to_string());
        if place.recording().is_none_or(|recording| !living.contains(&recording)) {
            losses.push(error.to_string());
        }
    }
    let (mut recordings, mut profiles) = (Vec::new(), Profiles::default());
    for (place, source) in pickles {
        match tinygrad::read(&source, &mut warnings) {
            Ok(gpus) if profiles.add(&gpus) => recordings.extend(describe_profile(&place, &gpus)),
            Ok(_) => {}
            Err(error) => {
                warnings.push(error.to_string());
                losses.push(error.to_string());
            }
        }
    }
    streams.retain(|stream| profiles.origin_of(stream).is_none());
    let groups = assemble::group(streams);
    let mut describer = Describer::new(&groups, folders);
    recordings.extend(groups.iter().map(|group| describer.describe(group, &mut warnings)));
    if recordings.is_empty() {
        return Err(Error::unusable(printable(path), why_empty(path, &warnings, folders)));
    }
    let mut said = HashSet::new();
    warnings.retain(|warning| said.insert(warning.clone()));
    let gpus = assemble::gpus(recordings, path.canonicalize().ok().as_deref());
    Ok(Capture { path: path.to_owned(), gpus, warnings, losses, other_engines: Vec::new() })
}

fn describe_profile(place: &Place, gpus: &[Gpu]) -> Vec<Described> {
    let process =
        ProcessKey { folder: place.folder.clone(), name: last_component(&place.path).into(), run: 0 };
    let recordings = gpus.iter().flat_map(|gpu| gpu.recordings.iter().map(move |recording| (gpu, recording)));
    recordings
        .map(|(gpu, recording)| Described {
            owner: Owner { process: process.clone(), gpu: gpu.label.clone(), family: None },
            home: place.folder.as_ref().map(|folder| folder.join(&process.name)).unwrap_or_default(),
            chip: gpu.chip,
            top_clock_mhz: None,
            recording: recording.clone(),
        })
        .collect()
}

fn why_empty(path: &Path, warnings: &[String], folders: &mut Folders) -> String {
    let holds_a_decoding = path.canonicalize().is_ok_and(|path| {
        FileName::new(&last_component(&path)).ui_output().is_some()
            || !folders.get(&path).ui_outputs.is_empty()
    });
    match warnings {
        [only] => format!("no usable thread trace: {only}"),
        [first, rest @ ..] => format!("no usable thread trace: {first} (and {} more)", rest.len()),
        [] if holds_a_decoding => {
            "found AMD's decoding (ui_output) but not the .att files that it was made from; \
                                   copy those too, from the folder that is named after the host"
                .to_owned()
        }
        [] => {
            "no thread traces (.att files) found; if `rocprofv3 --att` wrote none, it selected no dispatch: \
               check --kernel-include-regex, --kernel-iteration-range and --att-gpu-index"
                .to_owned()
        }
    }
}
