//! rocprofv3's `code.json`, which lists every function that a traced wave entered.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;

use super::SourceLocation;
use super::disassembly::Instruction;

/// Rows that are further apart than the longest instruction have something missing between them.
const MAX_INSTRUCTION_BYTES: u64 = 20;

/// A listing of this size has millions of instructions.
const MAX_FILE_BYTES: usize = 512 << 20;

#[derive(Deserialize)]
struct Document {
    /// Text, unused, number, source, code object, address, and totals that vary with the release.
    code: Option<Vec<Vec<Value>>>,
    /// Code object, marker, kind, name, source.
    sqtt_funcmap: Option<Vec<Vec<Value>>>,
    /// Code object, marker, number of payload words.
    sqtt_funcmap_payloads: Option<Vec<Vec<Value>>>,
    /// Code object, bits of the clock, its shift.
    sqtt_funcmap_layout: Option<Vec<Vec<Value>>>,
}

/// The content of one `code.json`.
#[derive(Default)]
pub(super) struct Listing {
    /// By code object and address.
    functions: BTreeMap<(u64, u64), Listed>,
    /// By code object, in the form of the section that the rows were copied from.
    pub marker_tables: FxHashMap<u64, String>,
}

/// One function of a listing.
#[derive(Default)]
pub(super) struct Listed {
    pub symbol: String,
    /// The demangled symbol, or nothing.
    pub name: String,
    /// By address.
    pub instructions: Vec<Instruction>,
}

impl Listing {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() > MAX_FILE_BYTES {
            return Err(format!("larger than the limit of {} MiB", MAX_FILE_BYTES >> 20));
        }
        let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
        let document: Document =
            serde_json::from_str(&text).map_err(|error| format!("not rocprofv3's listing: {error}"))?;
        let mut listing = Self { marker_tables: marker_tables(&document), ..Self::default() };

        let mut instructions = BTreeMap::new();
        let mut sources = FxHashMap::default();
        for (number, row) in document.code.iter().flatten().enumerate() {
            let (text, source, object, address) =
                fields(row).ok_or_else(|| format!("row {number} of `code` is not an instruction"))?;
            if address % 4 != 0 {
                return Err("it has no addresses, like the listings of rocprofv2".to_owned());
            } else if let Some(symbol) = text.strip_prefix(';') {
                let function =
                    Listed { symbol: symbol.trim().into(), name: source.into(), ..Listed::default() };
                listing.functions.insert((object, address), function);
            } else if !text.is_empty() {
                let source = sources.entry(source).or_insert_with(|| parse_source(source)).clone();
                instructions
                    .insert((object, address), Instruction { address, end: None, text: text.into(), source });
            }
        }

        for ((object, address), instruction) in instructions {
            let mut functions = listing.functions.range((object, 0)..=(object, address));
            let start = functions.next_back().map_or((object, address), |(&start, _)| start);
            let function = listing.functions.entry(start).or_default();
            if let Some(previous) = function.instructions.last_mut() {
                previous.end = (address - previous.address <= MAX_INSTRUCTION_BYTES).then_some(address);
            }
            function.instructions.push(instruction);
        }
        Ok(listing)
    }

    /// The function around `address` in the code object `object`, and its extent.
    pub fn function_at(&self, object: u64, address: u64) -> Option<(Range<u64>, &Listed)> {
        let (&(_, start), function) = self.functions.range((object, 0)..=(object, address)).next_back()?;
        let extent = start..function.instructions.last()?.address.checked_add(4)?;
        extent.contains(&address).then_some((extent, function))
    }

    pub fn has_instruction(&self, object: u64, address: u64) -> bool {
        let Some((_, function)) = self.function_at(object, address) else { return false };
        function.instructions.binary_search_by_key(&address, |instruction| instruction.address).is_ok()
    }
}

fn fields(row: &[Value]) -> Option<(&str, &str, u64, u64)> {
    let [text, _, _, source, object, address, ..] = row else { return None };
    Some((text.as_str()?.trim(), source.as_str().unwrap_or_default(), object.as_u64()?, address.as_u64()?))
}

fn parse_source(chain: &str) -> Option<Arc<SourceLocation>> {
    let innermost = chain.split(SourceLocation::SEPARATOR).next().filter(|link| !link.is_empty())?;
    let (file, line) = match innermost.rsplit_once(':') {
        Some((file, "?")) => (file, 0),
        Some((file, line)) => line.parse().map_or((innermost, 0), |line| (file, line)),
        None => (innermost, 0),
    };
    Some(Arc::new(SourceLocation { file: file.to_owned(), line, chain: chain.to_owned() }))
}

fn marker_tables(document: &Document) -> FxHashMap<u64, String> {
    let mut tables = FxHashMap::<u64, String>::default();
    let mut add = |rows: &Option<Vec<Vec<Value>>>, format: fn(&[Value]) -> Option<String>| {
        for (object, rest) in rows.iter().flatten().filter_map(|row| row.split_first()) {
            if let (Some(object), Some(row)) = (object.as_u64(), format(rest)) {
                let _ = writeln!(tables.entry(object).or_default(), "{row}");
            }
        }
    };
    add(&document.sqtt_funcmap, |row| {
        let [id, kind, name, rest @ ..] = row else { return None };
        let (kind, name) = (kind.as_str()?.chars().next()?.to_ascii_uppercase(), name.as_str()?);
        let source = rest.first().and_then(Value::as_str).filter(|source| !source.is_empty());
        let source = source.map(|source| format!("@{source}")).unwrap_or_default();
        Some(if kind == 'K' { format!("K:{name}{source}") } else { format!("{kind}:{id}:{name}{source}") })
    });
    add(&document.sqtt_funcmap_payloads, |row| {
        Some(format!("R:{}:extra_payload_count={}", row.first()?, row.get(1)?))
    });
    add(&document.sqtt_funcmap_layout, |row| {
        Some(format!("M:shader_clock_bits={};shader_clock_shift={}", row.first()?, row.get(1)?))
    });
    tables
}

#[cfg(test)]
mod tests {
    use super::*;

    const JSON: &str = r#"{"code": [
        ["s_nop 0", 0, 1, "C:\\é.h:7 -> k.hip:20", 2, 256, 0, 0],
        ["s_endpgm", 0, 3, "k.hip:?", 2, 512, 0, 0],
        ["; _Z1kv", 0, 0, "k()", 2, 256, 0, 0],
        ["v_nop", 0, 2, "", 2, 264, 0, 0, 0, 0]],
        "sqtt_funcmap": [[2, 7, "F", "f", "k.hip:1", 0], [2, 0, "K", "k", "", 0], [2, 8, "P", "p"], []],
        "sqtt_funcmap_payloads": [[2, 8, 1]]}"#;

    #[test]
    fn rows_become_functions_however_the_file_was_saved() {
        let resaved = format!("\u{feff}{}", JSON.replace('\n', "\r\n"));
        let utf16 = resaved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [JSON.into(), resaved.into_bytes(), utf16] {
            let listing = Listing::parse(&bytes).unwrap();
            let (extent, function) = listing.function_at(2, 264).unwrap();
            assert_eq!((extent, &*function.symbol, &*function.name), (256..516, "_Z1kv", "k()"));
            let rows = function.instructions.iter();
            let rows: Vec<_> =
                rows.map(|row| (row.end, row.source.as_ref().map(|at| (&*at.file, at.line)))).collect();
            assert_eq!(rows, [(Some(264), Some(("C:\\é.h", 7))), (None, None), (None, Some(("k.hip", 0)))]);
            assert!(listing.function_at(2, 516).is_none() && listing.function_at(3, 256).is_none());
            assert_eq!(listing.marker_tables[&2], "F:7:f@k.hip:1\nK:k\nP:8:p\nR:8:extra_payload_count=1\n");
        }
    }

    #[test]
    fn empty_listings_pass_and_those_of_rocprofv2_do_not() {
        assert!(Listing::parse(br#"{"code": null}"#).unwrap().functions.is_empty());
        let numbered = br#"{"code": [["s_nop 0", 1, 2, "", 1, 1, 32, 144]]}"#;
        assert!(Listing::parse(numbered).err().unwrap().contains("rocprofv2"));
    }

    #[test]
    fn damaged_listings_keep_their_rows_in_order() {
        let mut rng = fastrand::Rng::with_seed(4);
        for _ in 0..3000 {
            let mut bytes = JSON.as_bytes().to_vec();
            bytes[rng.usize(..JSON.len())] = *rng.choice(b"0248 ;:-\"\xff").unwrap();
            for function in Listing::parse(&bytes).unwrap_or_default().functions.values() {
                assert!(function.instructions.is_sorted_by(|a, b| a.address < b.address));
            }
        }
    }
}
