//! One code object: its chip, its code and its functions.

use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{ElfFile64, Sym, SymbolTable};
use object::{LittleEndian as LE, Object, ObjectSection, SymbolIndex, pod};
use rustc_hash::FxHashMap;

use crate::Chip;
use crate::sqtt::Family;

/// LLVM's targets by the low byte of `e_flags`.
#[rustfmt::skip]
const TARGETS: &[(u8, &str)] = &[
    (0x2c, "gfx900"), (0x2d, "gfx902"), (0x2e, "gfx904"), (0x2f, "gfx906"), (0x30, "gfx908"),
    (0x31, "gfx909"), (0x3f, "gfx90a"), (0x32, "gfx90c"), (0x40, "gfx940"), (0x4b, "gfx941"),
    (0x4c, "gfx942"), (0x4f, "gfx950"), (0x51, "gfx9-generic"), (0x5f, "gfx9-4-generic"),
    (0x33, "gfx1010"), (0x34, "gfx1011"), (0x35, "gfx1012"), (0x42, "gfx1013"), (0x36, "gfx1030"),
    (0x37, "gfx1031"), (0x38, "gfx1032"), (0x39, "gfx1033"), (0x3e, "gfx1034"), (0x3d, "gfx1035"),
    (0x45, "gfx1036"), (0x52, "gfx10-1-generic"), (0x53, "gfx10-3-generic"),
    (0x41, "gfx1100"), (0x46, "gfx1101"), (0x47, "gfx1102"), (0x44, "gfx1103"), (0x43, "gfx1150"),
    (0x4a, "gfx1151"), (0x55, "gfx1152"), (0x58, "gfx1153"), (0x54, "gfx11-generic"),
    (0x48, "gfx1200"), (0x4e, "gfx1201"), (0x59, "gfx12-generic"), (0x49, "gfx1250"), (0x5a, "gfx1251"),
];

const DESCRIPTOR_BYTES: u64 = 64;

/// An ELF file for an AMD GPU.
pub(super) struct Image {
    bytes: Bytes,
    /// LLVM's name for what it was built for, if the header has one that is known.
    pub target: Option<&'static str>,
    /// The executable sections, by address.
    code: Vec<(u64, Bytes)>,
    symbols: OnceLock<Vec<Symbol>>,
}

/// A function symbol.
#[derive(Clone, Copy)]
pub(super) struct Symbol {
    pub address: u64,
    /// 0 in most hand-written code.
    pub size: u64,
    /// What the kernel descriptor says, if there is one. gfx9 leaves the bit clear.
    pub is_wave32: Option<bool>,
    index: SymbolIndex,
}

impl Image {
    /// Reads the headers only. It asks little of them, since the files that tinygrad makes for
    /// hand-assembled kernels have no magic, no machine, no symbols and no null section.
    pub fn parse(bytes: Bytes) -> Result<Self, &'static str> {
        const FOREIGN: &str = "neither a code object for an AMD GPU nor an offload bundle";
        const DAMAGED: &str = "the code object is damaged or cut off";
        let (header, _) = pod::from_bytes::<FileHeader64<LE>>(&bytes).map_err(|()| FOREIGN)?;
        let is_bare = header.e_machine.get(LE) == elf::EM_NONE && header.e_shnum.get(LE) > 0;
        match header.e_ident.magic {
            elf::ELFMAG if is_bare || header.e_machine.get(LE) == elf::EM_AMDGPU => {}
            [0, 0, 0, 0] if is_bare => {}
            _ => return Err(FOREIGN),
        }
        let from = |offset: u64| bytes.get(usize::try_from(offset).ok()?..);
        let (sections, _) = from(header.e_shoff.get(LE))
            .and_then(|table| {
                pod::slice_from_bytes::<SectionHeader64<LE>>(table, header.e_shnum.get(LE).into()).ok()
            })
            .ok_or(DAMAGED)?;
        let mut code = Vec::new();
        for section in
            sections.iter().filter(|section| section.sh_flags.get(LE).0 & elf::SHF_EXECINSTR.0 != 0)
        {
            let (address, size) = (section.sh_addr.get(LE), section.sh_size.get(LE));
            address.checked_add(size).ok_or(DAMAGED)?;
            let data =
                from(section.sh_offset.get(LE)).and_then(|rest| rest.get(..usize::try_from(size).ok()?));
            code.push((address, bytes.slice_ref(data.ok_or(DAMAGED)?)));
        }
        code.sort_by_key(|(address, data)| (*address, data.len()));
        let machine = header.e_flags.get(LE).0 as u8;
        let target = TARGETS.iter().find(|(number, _)| *number == machine).map(|(_, name)| *name);
        Ok(Self { bytes, target, code, symbols: OnceLock::new() })
    }

    /// The chip, unless the code is for a whole generation.
    pub fn chip(&self) -> Option<Chip> {
        self.target?.parse().ok()
    }

    pub fn family(&self) -> Option<Family> {
        // `gfx11-generic` is of the family of gfx1100.
        let first_of_generation = || format!("{}00", self.target?.split_once('-')?.0).parse().ok();
        self.chip().or_else(first_of_generation)?.family()
    }

    /// The file with its tables, unless it is bare or they are damaged.
    pub fn file(&self) -> Option<ElfFile64<'_, LE>> {
        ElfFile64::parse(&*self.bytes).ok()
    }

    /// The addresses and the bytes of the executable section around `address`.
    fn section_at(&self, address: u64) -> Option<(Range<u64>, &[u8])> {
        let (start, data) = self.code[..self.code.partition_point(|(start, _)| *start <= address)].last()?;
        let range = *start..start + data.len() as u64;
        range.contains(&address).then_some((range, data))
    }

    pub fn has_code_at(&self, address: u64) -> bool {
        self.section_at(address).is_some()
    }

    pub fn code(&self, range: Range<u64>) -> Option<&[u8]> {
        let (section, data) = self.section_at(range.start)?;
        data.get((range.start - section.start) as usize..(range.end - section.start) as usize)
    }

    /// The extent and the symbol of the function around `address`. One of size 0 reaches to the
    /// next. Code that no symbol covers counts as one function for each gap.
    pub fn function_at(&self, address: u64) -> Option<(Range<u64>, Option<Symbol>)> {
        let (section, _) = self.section_at(address)?;
        let symbols = self.symbols();
        let (before, after) = symbols.split_at(symbols.partition_point(|symbol| symbol.address <= address));
        let limit = after.first().map_or(section.end, |next| next.address.min(section.end));
        let Some(&symbol) = before.last().filter(|symbol| symbol.address >= section.start) else {
            return Some((section.start..limit, None));
        };
        let end =
            if symbol.size == 0 { limit } else { symbol.address.saturating_add(symbol.size).min(limit) };
        Some(if address < end { (symbol.address..end, Some(symbol)) } else { (end..limit, None) })
    }

    pub fn has_symbols(&self) -> bool {
        !self.symbols().is_empty()
    }

    pub fn name_of(&self, symbol: Symbol) -> Option<String> {
        let file = self.file()?;
        let table = symbol_table(&file);
        let name = table.symbol_name(LE, table.symbol(symbol.index).ok()?).ok()?;
        Some(String::from_utf8_lossy(name).into_owned())
    }

    /// The names of the markers that AMD's compiler plug-in has put into the code.
    pub fn marker_table(&self) -> Option<String> {
        Some(
            String::from_utf8_lossy(self.file()?.section_by_name(".sqtt_funcmap")?.data().ok()?).into_owned(),
        )
    }

    /// By address, one for each. No name is read, since names are most of a large library.
    fn symbols(&self) -> &[Symbol] {
        self.symbols.get_or_init(|| {
            let Some(file) = self.file() else { return Vec::new() };
            let table = symbol_table(&file);
            let kernels: FxHashMap<u64, bool> =
                table.iter().filter_map(|raw| descriptor(&file, raw)).collect();
            let mut symbols = Vec::new();
            for (index, raw) in
                table.enumerate().filter(|(_, raw)| !raw.is_undefined(LE) && !raw.is_absolute(LE))
            {
                let address = raw.st_value(LE);
                let is_wave32 = kernels.get(&address).copied();
                // A kernel that was written without `.type` looks like any other label.
                let is_function = raw.st_type() == elf::STT_FUNC;
                if (is_function || is_wave32.is_some()) && self.has_code_at(address) {
                    let rank = (!is_function, raw.is_local());
                    symbols.push((rank, Symbol { address, size: raw.st_size(LE), is_wave32, index }));
                }
            }
            symbols.sort_by_key(|(rank, symbol)| (symbol.address, *rank));
            symbols.dedup_by_key(|(_, symbol)| symbol.address);
            symbols.into_iter().map(|(_, symbol)| symbol).collect()
        })
    }
}

/// The full table, or the dynamic one in a stripped file.
fn symbol_table<'a, 'data>(file: &'a ElfFile64<'data, LE>) -> &'a SymbolTable<'data, FileHeader64<LE>> {
    if file.elf_symbol_table().is_empty() { file.elf_dynamic_symbol_table() } else { file.elf_symbol_table() }
}

/// The entry of the kernel that `symbol` describes, if it may be a kernel descriptor, and whether
/// its waves have 32 lanes.
fn descriptor(file: &ElfFile64<LE>, symbol: &elf::Sym64<LE>) -> Option<(u64, bool)> {
    if symbol.st_type() != elf::STT_OBJECT || symbol.st_size(LE) != DESCRIPTOR_BYTES {
        return None;
    }
    let address = symbol.st_value(LE);
    let section = file.section_by_index(object::SectionIndex(symbol.st_shndx(LE).0.into())).ok()?;
    let data = section.data_range(address, DESCRIPTOR_BYTES).ok()??;
    let entry_offset = i64::from_le_bytes(*data[16..].first_chunk()?);
    let properties = u16::from_le_bytes(*data[56..].first_chunk()?);
    // The offset is 0 until the file is linked.
    (entry_offset != 0).then_some((address.checked_add_signed(entry_offset)?, properties >> 10 & 1 == 1))
}
