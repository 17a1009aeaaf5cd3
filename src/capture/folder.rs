//! Sorts the names in a folder by what they stand for, once, however many inputs lie in it.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::kind::is_gpu_code;
use super::limits::MAX_FOLDER_ENTRIES;
use super::names::{FileName, Title};
use super::rocprofv3::ProcessFiles;
use super::tinygrad::{self, Profiles};
use super::{CodeObject, Found, Source};

/// With more pickles than this, a folder is a collection and not the place that a stream came from.
const MAX_PROFILES_BESIDE: usize = 8;
/// The same for code objects that have lost their names.
const MAX_CODE_BESIDE: usize = 256;

/// The folders that have been listed, by their canonical paths.
#[derive(Default)]
pub(super) struct Folders(HashMap<PathBuf, Rc<Folder>>);

impl Folders {
    pub fn get(&mut self, path: &Path) -> Rc<Folder> {
        Rc::clone(self.0.entry(path.to_owned()).or_insert_with(|| Rc::new(Folder::list(path))))
    }
}

#[derive(Default)]
pub(super) struct Folder {
    pub path: PathBuf,
    /// By the dispatch or capture number in their names, which is quicker to index than titles.
    streams: HashMap<u64, Vec<NamedStream>>,
    /// By rocprofv3's prefix, in lowercase.
    pub processes: HashMap<String, ProcessFiles>,
    /// With their agent and dispatch.
    pub ui_outputs: HashMap<(u64, u64), PathBuf>,
    pickles: Vec<PathBuf>,
    profiles: OnceCell<Profiles>,
    code_files: Vec<PathBuf>,
    nearby_code: OnceCell<Arc<[CodeObject]>>,
}

pub(super) struct NamedStream {
    /// In folded form.
    pub title: Title,
    pub se: u64,
    pub file_name: OsString,
}

impl Folder {
    /// A folder that cannot be listed counts as empty: what lies beside a stream is optional.
    fn list(path: &Path) -> Self {
        let mut folder = Self { path: path.to_owned(), ..Self::default() };
        for entry in path.read_dir().into_iter().flatten().flatten().take(MAX_FOLDER_ENTRIES) {
            folder.add(entry.file_name());
        }
        folder
    }

    fn add(&mut self, file_name: OsString) {
        let text = file_name.to_string_lossy();
        if is_clutter(&text) {
            return;
        }
        let name = FileName::new(&text);
        if let Some((title, se)) = name.stream() {
            let stream = NamedStream { title: title.folded(), se, file_name };
            self.streams.entry(number(&title)).or_default().push(stream);
        } else if let Some((prefix, target, id)) = name.code_object() {
            let (process, chip) = (self.processes.entry(prefix.to_lowercase()), target.parse().ok());
            process.or_default().code_objects.push((id, chip, file_name));
        } else if let Some(prefix) = name.agent_info() {
            self.processes.entry(prefix.to_lowercase()).or_default().agent_infos.push(file_name);
        } else if let Some(numbers) = name.ui_output() {
            if name.extension().is_empty() {
                let path = self.path.join(&file_name);
                let kept = self.ui_outputs.entry(numbers).or_insert_with(|| path.clone());
                *kept = path.min(kept.clone());
            }
        } else if name.is_pickle() {
            self.pickles.push(self.path.join(&file_name));
        } else if name.suggests_code() {
            self.code_files.push(self.path.join(&file_name));
        }
    }

    /// The code objects here whose names say nothing of a process.
    pub fn nearby_code(&self) -> Arc<[CodeObject]> {
        let list = || {
            let mut paths =
                if self.code_files.len() > MAX_CODE_BESIDE { Vec::new() } else { self.code_files.clone() };
            paths.sort();
            (paths.iter().map(|path| Source::file(path)))
                .filter(|source| source.head().is_ok_and(|head| is_gpu_code(&head.bytes)))
                .map(|source| CodeObject { id: None, load_address: None, source, found: Found::Nearby })
                .collect()
        };
        self.nearby_code.get_or_init(list).clone()
    }

    /// The files whose names have the form of a stream's, with this dispatch or capture number.
    pub fn streams_numbered(&self, number: u64) -> &[NamedStream] {
        self.streams.get(&number).map_or(&[], Vec::as_slice)
    }

    pub fn all_streams(&self) -> impl Iterator<Item = &NamedStream> {
        self.streams.values().flatten()
    }

    /// The files that are named as engines of the recording `title`.
    pub fn engines_of(&self, title: &Title) -> impl Iterator<Item = &NamedStream> {
        let folded = title.folded();
        self.streams_numbered(number(title)).iter().filter(move |stream| stream.title == folded)
    }

    /// The tinygrad profiles that lie here.
    pub fn profiles(&self) -> &Profiles {
        self.profiles.get_or_init(|| {
            let pickles = if self.pickles.len() > MAX_PROFILES_BESIDE { &[] } else { &self.pickles[..] };
            let mut profiles = Profiles::default();
            for source in pickles.iter().map(|path| Source::file(path)) {
                if source.head().is_ok_and(|head| tinygrad::looks_like_profile(&head.bytes)) {
                    profiles.add(&tinygrad::read(&source, &mut Vec::new()).unwrap_or_default());
                }
            }
            profiles
        })
    }
}

fn number(title: &Title) -> u64 {
    match *title {
        Title::Rocprofv3 { dispatch, .. } | Title::Kernel { dispatch, .. } => dispatch,
        Title::Rocprofv2 { capture, .. } => capture,
        Title::Other(_) => 0,
    }
}

/// Whether `name` is that of something that macOS or Git keeps beside a user's files.
pub(super) fn is_clutter(name: &str) -> bool {
    name.starts_with("._") || matches!(name, "__MACOSX" | ".git")
}

/// The file `name` in `folder`, which may have been compressed or put in capitals.
pub(super) fn find_file(folder: &Path, name: &str) -> Option<Source> {
    let spellings = [name.to_owned(), name.to_ascii_uppercase()];
    let names =
        spellings.iter().flat_map(|name| ["", ".gz", ".zst"].map(|packing| format!("{name}{packing}")));
    names.map(|name| folder.join(name)).find(|path| path.is_file()).map(|path| Source::file(&path))
}
