//! Source lines from a code object's debug information.

use std::borrow::Cow;
use std::sync::Arc;

use addr2line::Context;
use addr2line::gimli::{self, DwarfSections, EndianSlice, SectionId};
use object::{Object, ObjectKind, ObjectSection};
use rustc_hash::FxHashSet;

use super::SourceLocation;
use super::bundle::MAX_UNPACKED_BYTES;
use super::disassembly::Instruction;
use super::elf::Image;

type Reader<'a> = EndianSlice<'a, gimli::LittleEndian>;

/// Gives each of `instructions` its source, as far as `image` says.
pub(super) fn add_sources<'a>(
    image: &Image,
    instructions: impl Iterator<Item = &'a mut Instruction>,
) -> Result<(), Box<dyn std::error::Error>> {
    // Until a file is linked, its debug information has blanks for addresses and names.
    let usable = |file: &_| Object::has_debug_symbols(file) && Object::kind(file) != ObjectKind::Relocatable;
    let Some(file) = image.file().filter(usable) else { return Ok(()) };
    let sections = DwarfSections::load(|id| -> Result<_, Box<dyn std::error::Error>> {
        // The places of variables are often the largest part.
        let is_needed = !matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists);
        let Some(section) = file.section_by_name(id.name()).filter(|_| is_needed) else {
            return Ok(Cow::default());
        };
        let data = section.compressed_data()?;
        if data.uncompressed_size > MAX_UNPACKED_BYTES {
            return Err(format!("{} is larger than {} GiB", id.name(), MAX_UNPACKED_BYTES >> 30).into());
        }
        Ok(data.decompress()?)
    })?;
    let context = Context::from_dwarf(sections.borrow(|data| Reader::new(data, gimli::LittleEndian)))?;

    let mut distinct = FxHashSet::<Arc<SourceLocation>>::default();
    for instruction in instructions {
        instruction.source = source_at(&context, instruction.address)?.map(|source| {
            let shared = distinct.get(&source).cloned().unwrap_or_else(|| Arc::new(source));
            distinct.insert(shared.clone());
            shared
        });
    }
    Ok(())
}

fn source_at(context: &Context<Reader>, address: u64) -> gimli::Result<Option<SourceLocation>> {
    let mut frames = context.find_frames(address).skip_all_loads()?;
    let mut source: Option<SourceLocation> = None;
    while let Some(frame) = frames.next()? {
        let Some((file, line)) = frame.location.and_then(|at| Some((at.file?, at.line.unwrap_or(0)))) else {
            break;
        };
        let link = if line == 0 { format!("{file}:?") } else { format!("{file}:{line}") };
        match &mut source {
            Some(inner) => inner.chain.extend([SourceLocation::SEPARATOR, &link]),
            None => source = Some(SourceLocation { file: file.to_owned(), line, chain: link }),
        }
    }
    Ok(source)
}
