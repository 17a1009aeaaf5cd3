//! Tests of [`Code`] as a whole.

mod llvm;
mod real;
mod without_llvm;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::objdump::Objdump;
use super::{Code, Origin, Place, Program};
use crate::capture::{Capture, CodeObject, Found, Gpu, Source};
use crate::sqtt::{Family, Pc};

fn variable(name: &str) -> PathBuf {
    std::env::var_os(name).unwrap_or_else(|| panic!("{name} is not set")).into()
}

fn code_with(programs: &[&Path]) -> Code {
    Code::with_objdump(Objdump::among(programs.iter().map(PathBuf::from).collect(), Duration::from_secs(60)))
}

fn code_with_llvm() -> Code {
    code_with(&[&variable("TT2PERFETTO_OBJDUMP")])
}

/// One of the project's sample captures, to take apart.
struct Sample {
    gpu: Gpu,
    family: Family,
    wave64: bool,
    /// The kernel's entry.
    entry: Pc,
}

impl Sample {
    fn open(name: &str) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples").join(name);
        let gpu = Capture::open(&folder).unwrap().gpus.remove(0);
        let entry = listed_entries(gpu.recordings[0].listing.as_ref().unwrap())[0];
        Self { family: gpu.chip.unwrap().family().unwrap(), gpu, wave64: false, entry }
    }

    fn origin(&self) -> Origin<'_> {
        Origin {
            gpu: &self.gpu,
            recording: &self.gpu.recordings[0],
            family: self.family,
            wave64: self.wave64,
        }
    }

    fn object(&self) -> Vec<u8> {
        self.gpu.recordings[0].code_objects[0].source.read().unwrap().to_vec()
    }

    fn without_listing(mut self) -> Self {
        self.gpu.recordings[0].listing = None;
        self
    }

    fn with_objects(mut self, objects: impl IntoIterator<Item = CodeObject>) -> Self {
        self.gpu.recordings[0].code_objects = Arc::from_iter(objects);
        self
    }

    fn locate(&self, code: &Code, pc: Pc) -> Place {
        code.locate(&self.origin(), &[pc])[0]
    }
}

fn object(name: &str, bytes: Vec<u8>, id: Option<u64>, load_address: Option<u64>) -> CodeObject {
    CodeObject { found: Found::ByProfiler, id, load_address, source: Source::memory(name, bytes) }
}

/// Code object, address, text and source.
type Row = (u64, u64, String, String);

fn listed_rows(listing: &Source) -> Vec<Row> {
    let document: serde_json::Value = serde_json::from_slice(&listing.read().unwrap()).unwrap();
    let row = |row: &serde_json::Value| {
        let (number, text) =
            (|at: usize| row[at].as_u64().unwrap(), |at: usize| row[at].as_str().unwrap().into());
        (number(4), number(5), text(0), text(3))
    };
    document["code"].as_array().unwrap().iter().map(row).collect()
}

fn listed_entries(listing: &Source) -> Vec<Pc> {
    let names = listed_rows(listing).into_iter().filter(|row| row.2.starts_with(';'));
    names.map(|(object, address, ..)| Pc { object, address }).collect()
}

/// The program as rocprofv3 would list it.
fn rows(program: &Program) -> Vec<Row> {
    let mut rows = Vec::new();
    for function in &program.functions {
        rows.push((
            function.object,
            function.address,
            format!("; {}", function.symbol),
            function.name.to_string(),
        ));
        rows.extend(program.lines[function.lines.clone()].iter().map(|line| {
            let source = line.source.as_ref().map(|source| source.chain.clone()).unwrap_or_default();
            (function.object, line.address, line.text.to_string(), source)
        }));
    }
    rows
}

#[track_caller]
fn assert_one_warning(code: &Code, parts: &[&str]) {
    let warnings = code.warnings();
    let fits = |warning: &String| parts.iter().all(|part| warning.contains(part)) && !warning.contains('\n');
    assert!(matches!(&warnings[..], [warning] if fits(warning)), "{warnings:?}");
}
