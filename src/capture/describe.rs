//! Pairs the streams of a recording with the code and the facts that lie around them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::assemble::{Described, Group, Owner, ProcessKey};
use super::folder::{Folder, Folders, find_file};
use super::names::{Title, stem};
use super::rocprofv3::{self, Process};
use super::source::printable;
use super::{Recording, rocprofv2, unanimous};
use crate::Error;

pub(super) struct Describer<'a> {
    folders: &'a mut Folders,
    /// For each `ui_output` folder, the prefix of the process that it is about, unless several claim it.
    claims: HashMap<PathBuf, Option<String>>,
}

impl<'a> Describer<'a> {
    /// Prepares to describe any of `groups`.
    pub fn new(groups: &[Group], folders: &'a mut Folders) -> Self {
        let mut claims = HashMap::new();
        for stream in groups.iter().map(Group::first) {
            if let Title::Rocprofv3 { prefix, agent, dispatch } = stream.title.folded()
                && let Some(folder) = &stream.place.folder
                && let Some(ui_output) = rocprofv3::find_ui_output(&folders.get(folder), agent, dispatch)
            {
                let claim = claims.entry(ui_output).or_insert_with(|| Some(prefix.clone()));
                claim.take_if(|claimant| *claimant != prefix);
            }
        }
        Self { folders, claims }
    }

    pub fn describe(&mut self, group: &Group, warnings: &mut Vec<String>) -> Described {
        let place = &group.first().place;
        let mut described = self.describe_in(place.folder.as_deref(), group, warnings);
        // A link that was made by itself has left the code behind, with the file that it stands for.
        if !has_code(&described.recording)
            && let Some(target) = &place.target
        {
            let there = self.describe_in(target.parent(), group, warnings);
            if has_code(&there.recording) {
                described = there;
            }
        }
        if !has_code(&described.recording)
            && let Some(folder) = &place.folder
        {
            described.recording.code_objects = self.folders.get(folder).nearby_code();
        }
        described
    }

    fn describe_in(&mut self, folder: Option<&Path>, group: &Group, warnings: &mut Vec<String>) -> Described {
        let mut described = from_names(group);
        let Some(folder) = folder.map(|path| self.folders.get(path)) else { return described };
        let title = &group.first().title;
        match title {
            Title::Rocprofv3 { prefix, agent, dispatch } => {
                if let Some(files) = folder.processes.get(&prefix.to_lowercase()) {
                    add_process(&mut described, files.read(&folder.path, warnings), group);
                }
                let ui_output = rocprofv3::find_ui_output(&folder, *agent, *dispatch);
                match ui_output.or_else(|| rocprofv3::listing_beside(&folder, title)) {
                    Some(path) if !self.is_contested(&path, &folder, *agent, *dispatch) => {
                        add_ui_output(&mut described.recording, &path, warnings);
                    }
                    Some(path) if !has_code(&described.recording) => {
                        let cause = "left out, because several processes have this agent and dispatch number";
                        warnings.push(Error::unusable(printable(&path), cause).to_string());
                    }
                    _ => {}
                }
            }
            Title::Rocprofv2 { kernel, rank, capture } => {
                let name = format!("{}_kernel.txt", rocprofv2_base(kernel, *rank, *capture));
                match find_file(&folder.path, &name).map(|source| rocprofv2::read(&source, &folder.path)) {
                    Some(Ok(info)) => add_kernel_info(&mut described, info),
                    Some(Err(error)) => warnings.push(error.to_string()),
                    None => {}
                }
            }
            Title::Kernel { .. } | Title::Other(_) => {
                self.add_surroundings(&mut described, &folder, group, warnings)
            }
        }
        if !has_code(&described.recording) {
            add_profile(&mut described, &folder, group);
        }
        described
    }

    /// Processes can have the same agent handle, and then overwrite each other's `ui_output` folders.
    fn is_contested(&self, ui_output: &Path, folder: &Folder, agent: u64, dispatch: u64) -> bool {
        let prefixes = folder.streams_numbered(dispatch).iter().filter_map(|stream| match &stream.title {
            Title::Rocprofv3 { prefix, agent: other, .. } if *other == agent => Some(prefix),
            _ => None,
        });
        self.claims.get(ui_output) == Some(&None) || prefixes.clone().min() != prefixes.max()
    }

    /// A stream that has lost its name belongs to the process around it, if there is only one.
    fn add_surroundings(
        &mut self,
        described: &mut Described,
        folder: &Folder,
        group: &Group,
        warnings: &mut Vec<String>,
    ) {
        let mut ui_output = rocprofv3::listing_beside(folder, &group.first().title);
        if let Some(prefix) = unanimous(folder.processes.keys())
            && folder
                .all_streams()
                .all(|s| matches!(&s.title, Title::Rocprofv3 { prefix: p, .. } if p == prefix))
        {
            let process = folder.processes[prefix].read(&folder.path, warnings);
            if process.used(group.first().family) {
                add_process(described, process, group);
                ui_output = ui_output.or_else(|| rocprofv3::only_ui_output(folder, self.folders));
            }
        }
        if let Some(path) = ui_output {
            add_ui_output(&mut described.recording, &path, warnings);
        }
    }
}

fn has_code(recording: &Recording) -> bool {
    !recording.code_objects.is_empty() || recording.listing.is_some()
}

fn from_names(group: &Group) -> Described {
    let first = group.first();
    let (mut process, mut gpu) = (String::new(), String::new());
    let (text, dispatch, kernel) = match &first.title {
        Title::Rocprofv3 { prefix, agent, dispatch } => {
            (process, gpu) = (format!("process {}", prefix.to_lowercase()), format!("agent {agent}"));
            (format!("{prefix}_{agent}"), Some(*dispatch), None)
        }
        Title::Kernel { dispatch, kernel } => (kernel.clone(), Some(*dispatch), Some(kernel.clone())),
        Title::Rocprofv2 { kernel, rank, capture } => {
            process = rank.map(|rank| format!("rank {rank}")).unwrap_or_default();
            (rocprofv2_base(kernel, *rank, *capture), None, Some(kernel.clone()))
        }
        Title::Other(name) => {
            process.clone_from(name);
            (name.clone(), None, None)
        }
    };
    let process = ProcessKey { folder: first.place.folder.clone(), name: process, run: group.run };
    let (stem, by_rocprofv2) = (stem(&text, dispatch), matches!(first.title, Title::Rocprofv2 { .. }));
    Described {
        owner: Owner { process, gpu, family: Some(first.family) },
        home: first.place.folder.clone().unwrap_or_default(),
        chip: None,
        top_clock_mhz: None,
        recording: Recording {
            stem,
            dispatch,
            kernel,
            by_rocprofv2,
            engines: group.engines(),
            ..Recording::default()
        },
    }
}

fn rocprofv2_base(kernel: &str, rank: Option<u64>, capture: u64) -> String {
    match rank {
        Some(rank) => format!("{kernel}_rank{rank}_v{capture}"),
        None => format!("{kernel}_v{capture}"),
    }
}

fn add_process(described: &mut Described, process: &Process, group: &Group) {
    (described.chip, described.top_clock_mhz) = process.gpu(group.first().family);
    described.recording.code_objects = process.code_objects.clone();
}

fn add_ui_output(recording: &mut Recording, ui_output: &Path, warnings: &mut Vec<String>) {
    recording.listing = find_file(ui_output, "code.json");
    match find_file(ui_output, "filenames.json").map(|source| rocprofv3::read_counter_names(&source)) {
        Some(Ok(names)) => recording.counter_names = names,
        Some(Err(error)) => warnings.push(error.to_string()),
        None => {}
    }
}

fn add_kernel_info(described: &mut Described, info: rocprofv2::KernelInfo) {
    let Described { owner, recording, .. } = described;
    if let Some(id) = info.process_id {
        owner.process.name = format!("{} process {id}", owner.process.name).trim_start().to_owned();
    }
    owner.gpu = format!("GPU {}", info.gpu_handle);
    recording.dispatch = Some(info.dispatch);
    recording.kernel = info.kernel.or(recording.kernel.take());
    recording.code_objects = info.code_objects.into();
}

/// A stream that was taken out of a tinygrad profile finds its program there.
fn add_profile(described: &mut Described, folder: &Folder, group: &Group) {
    if let Some((chip, original)) = folder.profiles().origin_of(group.first()) {
        described.chip = *chip;
        let recording = &mut described.recording;
        recording.kernel.clone_from(&original.kernel);
        recording.by_tinygrad = true;
        recording.code_objects = original.code_objects.clone();
        recording.engines.iter_mut().for_each(|engine| engine.traced_cu = Some(0));
    }
}
