//! Splits captures into their recordings, and names those so that they can lie in one folder.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::{Component, Path};

use super::names::{FileName, stem};
use super::{Capture, Gpu, Recording, unanimous};

/// File systems allow 255 bytes. The rest is for a number, a part and the extension.
const MAX_NAME_BYTES: usize = 200;

/// One recording, as a capture of its own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Share {
    /// Safe in file names and without dots. No other share has it, even if case is ignored.
    pub name: String,
    /// The same for the shares that one process recorded for one input, and different otherwise.
    pub process: usize,
    /// The numbers that its dispatches may have.
    pub dispatches: RangeInclusive<u64>,
    /// It has the recording and no warnings, and its path names the first stream.
    pub capture: Capture,
}

/// The recordings of `captures`, in order.
///
/// A name is made of the path from the input down to the recording. Where that is not enough,
/// folders above the input go in front, and as a last resort a number follows.
pub fn split(captures: &[Capture]) -> Vec<Share> {
    let (mut shares, mut above, mut processes) = (Vec::new(), Vec::new(), HashMap::new());
    for (input, capture) in captures.iter().enumerate() {
        let root = capture.path.canonicalize().unwrap_or_default();
        for gpu in &capture.gpus {
            let next = processes.len();
            let process = *processes.entry((input, gpu.process)).or_insert(next);
            let (outer, inner) = words_around(&gpu.home, &root);
            for (index, recording) in gpu.recordings.iter().enumerate() {
                let dispatches = gpu.dispatches(index);
                let name = [&inner[..], std::slice::from_ref(&recording.stem)].concat().join("_");
                let capture = alone(
                    capture,
                    gpu,
                    Recording { dispatch: Some(*dispatches.start()), ..recording.clone() },
                );
                shares.push(Share { name, process, dispatches, capture });
                above.push(outer.clone());
            }
        }
    }
    add_folders_to_rivals(&mut shares, &above);
    shares.iter_mut().for_each(|share| shorten(&mut share.name));
    number_rivals(&mut shares);
    shares
}

fn alone(capture: &Capture, gpu: &Gpu, recording: Recording) -> Capture {
    let path = recording.engines[0].source.name().into();
    let (label, home) = (gpu.label.clone(), gpu.home.clone());
    let gpu = Gpu { label, home, process: 0, recordings: vec![recording], ..*gpu };
    Capture {
        path,
        gpus: vec![gpu],
        warnings: Vec::new(),
        losses: Vec::new(),
        other_engines: capture.other_engines.clone(),
    }
}

/// The components of `home` that lie above the input `root`, and those from it on.
fn words_around(home: &Path, root: &Path) -> (Vec<String>, Vec<String>) {
    let words = |path: &Path| {
        let names = path.components().filter(|it| matches!(it, Component::Normal(_)));
        Vec::from_iter(names.map(|name| word(&name.as_os_str().to_string_lossy())))
    };
    let mut outer = words(home);
    let above = if home.starts_with(root) { words(root).len().saturating_sub(1) } else { outer.len() };
    let inner = outer.split_off(above);
    (outer, inner)
}

fn word(component: &str) -> String {
    let name = FileName::new(component);
    stem(if name.is_pickle() { name.without_extension() } else { component }, None)
}

fn add_folders_to_rivals(shares: &mut [Share], above: &[Vec<String>]) {
    let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
    shares
        .iter()
        .enumerate()
        .for_each(|(index, share)| by_name.entry(folded(&share.name)).or_default().push(index));
    for rivals in by_name.into_values().filter(|rivals| rivals.len() > 1) {
        let agree = |depth: &usize| {
            unanimous(rivals.iter().map(|&index| above[index].get(*depth))).flatten().is_some()
        };
        let common = (0..).take_while(agree).count();
        for index in rivals {
            let name = &mut shares[index].name;
            *name = [&above[index][common..], std::slice::from_ref(name)].concat().join("_");
        }
    }
}

/// The end of a name says most.
fn shorten(name: &mut String) {
    if let Some((start, _)) = name.char_indices().find(|&(at, _)| name.len() - at <= MAX_NAME_BYTES) {
        *name = name[start..].trim_start_matches(['-', '_']).to_owned();
    }
}

fn number_rivals(shares: &mut [Share]) {
    let mut uses = HashMap::new();
    for share in shares {
        let count = uses.entry(folded(&share.name)).or_insert(0);
        *count += 1;
        // No name has a plus sign yet.
        if *count > 1 {
            share.name += &format!("+{count}");
        }
    }
}

/// The same for all names that some file system takes for one.
fn folded(name: &str) -> String {
    name.to_lowercase().to_uppercase()
}
