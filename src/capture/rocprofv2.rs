//! Reads the `_kernel.txt` that rocprofv2 writes beside the streams of a dispatch.

use std::path::Path;

use super::folder::find_file;
use super::names::leading_number;
use super::{CodeObject, Found, Source};
use crate::Result;

pub(super) struct KernelInfo {
    /// Mangled.
    pub kernel: Option<String>,
    pub dispatch: u64,
    pub gpu_handle: u64,
    pub process_id: Option<u64>,
    /// Those that are still there.
    pub code_objects: Vec<CodeObject>,
}

/// Reads `source`, which lies in `folder`.
pub(super) fn read(source: &Source, folder: &Path) -> Result<KernelInfo> {
    let text = source.text()?;
    let mut lines = text.split(['\n', '\r']).map(str::trim);
    let mut info = lines.find_map(heading).ok_or_else(|| {
        source.unusable("left out: expected a line `<kernel> dispatch[<number>] GPU[<handle>]: <symbol>`")
    })?;
    for (load_address, id, file_name) in lines.filter_map(code_object) {
        // Code that was loaded from memory is saved as `memory<pid>#offset=...`.
        let process_id = file_name.strip_prefix("memory").and_then(leading_number);
        info.process_id = info.process_id.or(process_id.map(|(id, _)| id));
        if let Some(source) = find_file(folder, file_name) {
            info.code_objects.push(CodeObject {
                found: Found::ByProfiler,
                id: Some(id),
                load_address: Some(load_address),
                source,
            });
        }
    }
    Ok(info)
}

fn heading(line: &str) -> Option<KernelInfo> {
    let (dispatch, rest) = leading_number(line.rsplit_once("dispatch[")?.1)?;
    let (gpu_handle, rest) = leading_number(rest.split_once("GPU[")?.1)?;
    let symbol = rest.strip_prefix("]:")?.trim();
    let kernel = symbol.strip_suffix(".kd").unwrap_or(symbol);
    Some(KernelInfo {
        kernel: (!kernel.is_empty()).then(|| kernel.to_owned()),
        dispatch,
        gpu_handle,
        process_id: None,
        code_objects: Vec::new(),
    })
}

/// The address, id and file name in `<address> <size> <id> <file>`.
fn code_object(line: &str) -> Option<(u64, u64, &str)> {
    let (address, rest) = first_word(line)?;
    let (_size, rest) = first_word(rest)?;
    let (id, path) = first_word(rest)?;
    let address = u64::from_str_radix(address.to_ascii_lowercase().trim_start_matches("0x"), 16).ok()?;
    // Only the last component counts, so that a capture cannot point at files outside its folder.
    Some((address, id.parse().ok()?, Path::new(path).file_name()?.to_str()?))
}

fn first_word(text: &str) -> Option<(&str, &str)> {
    text.split_once(char::is_whitespace).map(|(word, rest)| (word, rest.trim_start()))
}
