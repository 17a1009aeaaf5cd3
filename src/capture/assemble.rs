//! Joins streams into recordings and recordings into GPUs.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::scan::Stream;
use super::source::printable;
use super::{Engine, Gpu, Recording, is_unprintable};
use crate::Chip;
use crate::sqtt::Family;

/// The streams of one recording.
pub(super) struct Group {
    /// In the order of their engine numbers. Never empty.
    pub streams: Vec<Stream>,
    /// 0, unless other runs left streams with the same names, such as `x.att` and `x (1).att`.
    pub run: usize,
}

impl Group {
    pub fn first(&self) -> &Stream {
        &self.streams[0]
    }

    pub fn engines(&self) -> Vec<Engine> {
        let engine =
            |stream: &Stream| Engine { se: stream.se, source: stream.source.clone(), traced_cu: None };
        self.streams.iter().map(engine).collect()
    }
}

/// Sorts `streams` into recordings, in a stable order, and drops second copies of an engine.
pub(super) fn group(mut streams: Vec<Stream>) -> Vec<Group> {
    // Copying and compressing lengthen a name, so originals come first.
    streams.sort_by_cached_key(|stream| (stream.place.path.as_os_str().len(), stream.place.path.clone()));
    let mut recordings: BTreeMap<_, BTreeMap<u32, Vec<Stream>>> = BTreeMap::new();
    for stream in streams {
        let key = (stream.place.folder.clone(), stream.title.folded(), stream.family);
        recordings.entry(key).or_default().entry(stream.se).or_default().push(stream);
    }
    let mut groups = Vec::new();
    for engines in recordings.into_values() {
        let mut runs: Vec<Group> = Vec::new();
        for (run, stream) in engines.into_values().flat_map(|rivals| distinct(rivals).enumerate()) {
            match runs.get_mut(run) {
                Some(group) => group.streams.push(stream),
                None => runs.push(Group { streams: vec![stream], run }),
            }
        }
        groups.append(&mut runs);
    }
    groups
}

/// One of each set of copies: the longest, in case another was cut short.
fn distinct(streams: Vec<Stream>) -> impl Iterator<Item = Stream> {
    let mut kept: Vec<Stream> = Vec::new();
    for stream in streams {
        match kept.iter_mut().find_map(|rival| Some((compare_copies(&stream, rival)?, rival))) {
            Some((Ordering::Greater, rival)) => *rival = stream,
            Some(_) => {}
            None => kept.push(stream),
        }
    }
    kept.into_iter()
}

/// If one stream is the start or the whole of the other, which of them is the better to read.
fn compare_copies(one: &Stream, other: &Stream) -> Option<Ordering> {
    if one.fingerprint != other.fingerprint {
        return None;
    }
    // One that cannot be unpacked is kept, so that it gets its warning.
    let (bytes, others) = (one.source.read().ok()?, other.source.read().ok()?);
    (bytes.starts_with(&others) || others.starts_with(&bytes))
        .then(|| (bytes.len(), one.is_plain).cmp(&(others.len(), other.is_plain)))
}

/// Tells the GPUs of a capture apart, and orders them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Owner {
    pub process: ProcessKey,
    pub gpu: String,
    /// Streams of different families never share a GPU, whatever their names say.
    pub family: Option<Family>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ProcessKey {
    pub folder: Option<PathBuf>,
    pub name: String,
    pub run: usize,
}

/// A recording, and what is known of the GPU that made it.
pub(super) struct Described {
    pub owner: Owner,
    pub home: PathBuf,
    pub chip: Option<Chip>,
    pub top_clock_mhz: Option<f64>,
    pub recording: Recording,
}

/// The GPUs that made `recordings`. Their labels name folders relative to the canonical path `root`.
pub(super) fn gpus(recordings: Vec<Described>, root: Option<&Path>) -> Vec<Gpu> {
    let mut gpus: BTreeMap<Owner, Gpu> = BTreeMap::new();
    for Described { owner, home, chip, top_clock_mhz, recording } in recordings {
        let new = Gpu { label: String::new(), process: 0, chip, top_clock_mhz, recordings: Vec::new(), home };
        let gpu = gpus.entry(owner).or_insert(new);
        gpu.chip = gpu.chip.or(chip);
        gpu.recordings.push(recording);
    }
    let mut processes = BTreeMap::new();
    let mut label_uses: HashMap<String, usize> = HashMap::new();
    let finish = |(owner, mut gpu): (Owner, Gpu)| {
        gpu.label = label(&owner, root);
        let uses = label_uses.entry(gpu.label.clone()).or_default();
        *uses += 1;
        if *uses > 1 {
            gpu.label += &format!(" #{uses}");
        }
        let next = processes.len();
        gpu.process = *processes.entry(owner.process).or_insert(next);
        gpu.recordings.sort_by_key(|recording| recording.dispatch);
        gpu
    };
    gpus.into_iter().map(finish).collect()
}

fn label(owner: &Owner, root: Option<&Path>) -> String {
    let folder =
        owner.process.folder.as_deref().zip(root).and_then(|(folder, root)| folder.strip_prefix(root).ok());
    let parts = [&folder.map(printable).unwrap_or_default(), &owner.process.name, &owner.gpu];
    let parts: Vec<&str> = parts.into_iter().map(String::as_str).filter(|part| !part.is_empty()).collect();
    if parts.is_empty() { "GPU".to_owned() } else { parts.join(", ").replace(is_unprintable, " ") }
}
