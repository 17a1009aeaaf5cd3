//! The two ways to get instructions: from a code object, and from a listing.

use std::ops::Range;
use std::path::PathBuf;

use super::disassembly::Instruction;
use super::elf::Image;
use super::explore::{Extent, Reader};
use super::listing::Listing;
use super::objdump::{Failure, Objdump, Piece};
use super::{Origin, demangle};
use crate::sqtt::Family;

/// A function is read no further than this, which is some four million instructions.
const MAX_FUNCTION_BYTES: u64 = 32 << 20;

/// An ELF header counts its sections in 16 bits.
const MAX_PIECES_PER_RUN: usize = 1 << 15;

/// A function's symbol, and its demangled form.
pub(super) struct Names {
    pub symbol: String,
    pub name: String,
}

impl Names {
    fn of(symbol: String) -> Self {
        Self { name: demangle(&symbol), symbol }
    }

    /// For code that has no symbol.
    pub fn of_address(address: u64) -> Self {
        Self::of(format!("{address:#x}"))
    }

    pub fn in_image(image: &Image, address: u64, origin: &Origin) -> Option<Self> {
        match image.function_at(address)?.1 {
            Some(symbol) => image.name_of(symbol),
            // tinygrad's bare files hold one kernel, which its profile names.
            None => origin.recording.kernel.clone().filter(|_| !image.has_symbols()),
        }
        .map(Self::of)
    }

    pub fn in_listing(listing: &Listing, object: u64, address: u64) -> Option<Self> {
        let (_, function) = listing.function_at(object, address)?;
        match (function.symbol.clone(), function.name.clone()) {
            (symbol, _) if symbol.is_empty() => None,
            (symbol, name) if name.is_empty() => Some(Self::of(symbol)),
            (symbol, name) => Some(Self { symbol, name }),
        }
    }
}

pub(super) struct ImageReader<'a> {
    pub image: &'a Image,
    pub origin: &'a Origin<'a>,
    /// LLVM's name for the chip.
    pub target: &'a str,
    pub objdump: &'a mut Objdump,
    /// The program that did the reading.
    pub program: Option<PathBuf>,
}

impl ImageReader<'_> {
    /// Whether LLVM must be told of 64 lanes, which change the operands that it prints.
    fn is_wave64(&self, address: u64) -> bool {
        let is_wave32 = self.image.function_at(address).and_then(|(_, symbol)| symbol?.is_wave32);
        let has_both_sizes = !matches!(self.origin.family, Family::Gfx9 | Family::Mi400);
        has_both_sizes && is_wave32.map_or(self.origin.wave64, |is_wave32| !is_wave32)
    }
}

impl Reader for ImageReader<'_> {
    fn function_at(&self, address: u64) -> Option<Extent> {
        let (range, symbol) = self.image.function_at(address)?;
        Some(Extent { range, starts_with_code: symbol.is_some() })
    }

    fn read(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Instruction>, Failure> {
        let mut instructions = Vec::new();
        for wave64 in [false, true] {
            let pieces: Vec<_> = (ranges.iter())
                .filter(|range| self.is_wave64(range.start) == wave64)
                .filter_map(|range| {
                    let end = range.end.min(range.start.saturating_add(MAX_FUNCTION_BYTES));
                    Some(Piece { address: range.start, bytes: self.image.code(range.start..end)? })
                })
                .collect();
            for pieces in pieces.chunks(MAX_PIECES_PER_RUN) {
                let (found, program) = self.objdump.disassemble(pieces, self.target, wave64)?;
                instructions.extend(found);
                self.program = Some(program);
            }
        }
        Ok(instructions)
    }
}

pub(super) struct ListingReader<'a> {
    pub listing: &'a Listing,
    pub object: u64,
}

impl Reader for ListingReader<'_> {
    fn function_at(&self, address: u64) -> Option<Extent> {
        let (range, _) = self.listing.function_at(self.object, address)?;
        Some(Extent { range, starts_with_code: true })
    }

    fn read(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Instruction>, Failure> {
        let functions = ranges.iter().filter_map(|range| self.listing.function_at(self.object, range.start));
        Ok(functions.flat_map(|(_, function)| function.instructions.iter().cloned()).collect())
    }
}
