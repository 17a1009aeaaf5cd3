//! Finds and reads what rocprofv3 writes beside its streams.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::folder::{Folder, Folders, find_file};
use super::names::{FileName, Title, last_component};
use super::{CodeObject, Found, Source, is_unprintable, unanimous};
use crate::sqtt::Family;
use crate::{Chip, Result};

/// How many folders `-o` may put between a `ui_output` folder and its streams. The default is one.
const MAX_PREFIX_DEPTH: usize = 3;
/// Virtual machines report a top clock of 0.
const PLAUSIBLE_MHZ: Range<f64> = 100.0..100_000.0;

/// The files in one folder that have the prefix of one process.
#[derive(Default)]
pub(super) struct ProcessFiles {
    /// With the id and the chip in their names.
    pub code_objects: Vec<(u64, Option<Chip>, OsString)>,
    pub agent_infos: Vec<OsString>,
    process: OnceCell<Process>,
}

/// What is known of one process.
pub(super) struct Process {
    pub code_objects: Arc<[CodeObject]>,
    code_chips: Vec<Chip>,
    /// The machine's GPUs, with their top clocks in MHz.
    agents: Vec<(Chip, Option<f64>)>,
}

impl ProcessFiles {
    /// Reads them, the first time. They lie in `folder`.
    pub fn read(&self, folder: &Path, warnings: &mut Vec<String>) -> &Process {
        self.process.get_or_init(|| {
            // Of several copies, the one with the shortest name is the original.
            let mut files: Vec<_> = self.code_objects.iter().collect();
            files.sort_by_key(|(id, _, name)| (id, name.len(), name));
            files.dedup_by_key(|(id, ..)| *id);
            let mut code_chips: Vec<_> = files.iter().filter_map(|(_, chip, _)| *chip).collect();
            code_chips.dedup();
            let code_objects = files.iter().map(|(id, _, name)| CodeObject {
                found: Found::ByProfiler,
                id: Some(*id),
                load_address: None,
                source: Source::file(&folder.join(name)),
            });
            let agent_info = self.agent_infos.iter().min_by_key(|name| (name.len(), *name));
            let agents = agent_info.and_then(|name| {
                let agents = read_agents(&Source::file(&folder.join(name)));
                agents.map_err(|error| warnings.push(error.to_string())).ok()
            });
            Process { code_objects: code_objects.collect(), code_chips, agents: agents.unwrap_or_default() }
        })
    }
}

impl Process {
    /// The chip that wrote a stream of `family`, and its top clock, as far as there is no doubt.
    pub fn gpu(&self, family: Family) -> (Option<Chip>, Option<f64>) {
        let fits = |chip: &Chip| chip.family() == Some(family);
        let agents = self.agents.iter().filter(|(chip, _)| fits(chip));
        let chip = unanimous(self.code_chips.iter().copied().filter(fits))
            .or_else(|| unanimous(agents.clone().map(|(chip, _)| *chip)));
        let candidates = agents.filter(|(agent, _)| chip.is_none_or(|chip| chip == *agent));
        (chip, unanimous(candidates.map(|(_, clock)| *clock)).flatten())
    }

    /// Whether it ran on a GPU of `family`.
    pub fn used(&self, family: Family) -> bool {
        let mut chips = self.code_chips.iter().chain(self.agents.iter().map(|(chip, _)| chip));
        chips.any(|chip| chip.family() == Some(family))
    }
}

fn read_agents(source: &Source) -> Result<Vec<(Chip, Option<f64>)>> {
    let text = source.text()?;
    // A spreadsheet saves with the delimiter of its user's language, or with tabs.
    b",;\t"
        .iter()
        .find_map(|&delimiter| agents_in(&text, delimiter))
        .ok_or_else(|| source.unusable("left out: expected the columns Name and Max_Engine_Clk_Fcompute"))
}

fn agents_in(table: &str, delimiter: u8) -> Option<Vec<(Chip, Option<f64>)>> {
    let mut format = csv::ReaderBuilder::new();
    format.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
    let mut rows = format.from_reader(table.as_bytes()).into_records().flatten();
    let (name, clock) = rows.find_map(|header| {
        let column = |name| header.iter().position(|field| field.eq_ignore_ascii_case(name));
        Some((column("Name")?, column("Max_Engine_Clk_Fcompute")?))
    })?;
    // The rows of CPUs drop out because their names are no chips.
    let agents = rows.filter_map(|row| Some((row.get(name)?.parse().ok()?, megahertz(row.get(clock)?))));
    Some(agents.collect())
}

/// The profiler writes a whole number, which a spreadsheet may turn into `2,200.00`, `2.200` or `2 200,0`.
fn megahertz(text: &str) -> Option<f64> {
    let whole = match text.rsplit_once(['.', ',']) {
        Some((whole, fraction)) if fraction.len() < 3 => whole,
        _ => text,
    };
    let digits = whole.replace(|c: char| ".,'’".contains(c) || c.is_whitespace(), "");
    digits.parse().ok().filter(|mhz| PLAUSIBLE_MHZ.contains(mhz))
}

/// The names of the hardware counters in a `filenames.json`.
pub(super) fn read_counter_names(source: &Source) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Filenames {
        counter_names: Option<Vec<String>>,
    }
    let parsed: Filenames = serde_json::from_str(&source.text()?)
        .map_err(|cause| source.unusable(format!("cannot read the names of the counters: {cause}")))?;
    let on_one_line = |name: String| name.replace(is_unprintable, " ").trim().to_owned();
    Ok(parsed.counter_names.into_iter().flatten().map(on_one_line).collect())
}

/// The `ui_output` folder of a dispatch whose streams lie in `folder`.
pub(super) fn find_ui_output(folder: &Folder, agent: u64, dispatch: u64) -> Option<PathBuf> {
    if let Some(path) = folder.ui_outputs.get(&(agent, dispatch)) {
        return Some(path.clone());
    }
    // The folders above may be huge and unrelated, so they are asked for one name and not listed.
    let name = format!("ui_output_agent_{agent}_dispatch_{dispatch}");
    let above = folder.path.ancestors().skip(1).take(MAX_PREFIX_DEPTH);
    above.flat_map(|above| [above.join(&name), above.join(name.to_uppercase())]).find(|path| path.is_dir())
}

/// The only `ui_output` folder in or next to `folder`, for a stream that has lost its name.
pub(super) fn only_ui_output(folder: &Folder, folders: &mut Folders) -> Option<PathBuf> {
    let parent = folders.get(folder.path.parent()?);
    unanimous(folder.ui_outputs.values().chain(parent.ui_outputs.values())).cloned()
}

/// `folder` itself, if someone put a `code.json` beside the streams of the one recording `title`.
pub(super) fn listing_beside(folder: &Folder, title: &Title) -> Option<PathBuf> {
    find_file(&folder.path, "code.json")?;
    let folded = title.folded();
    let decodes_another = match (FileName::new(&last_component(&folder.path)).ui_output(), title) {
        (Some(numbers), &Title::Rocprofv3 { agent, dispatch, .. }) => numbers != (agent, dispatch),
        _ => false,
    };
    (!decodes_another && folder.all_streams().all(|stream| stream.title == folded))
        .then(|| folder.path.clone())
}
