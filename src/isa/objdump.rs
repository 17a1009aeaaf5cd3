//! Finds `llvm-objdump` and runs it on pieces of code.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{env, fs};

use bytes::BufMut;
use rustc_hash::FxHashMap;
use wait_timeout::ChildExt;

use super::disassembly::{self, Instruction};

const VARIABLE: &str = "TT2PERFETTO_OBJDUMP";
const NAME: &str = "llvm-objdump";

/// The releases that are looked for under names such as `llvm-objdump-22`.
const VERSIONS: std::ops::RangeInclusive<u32> = 11..=40;

/// The time that a run gets, and gets again for each megabyte of code: some twenty times its need.
const PATIENCE: Duration = Duration::from_secs(10);

const MOST_REMEMBERED_BYTES: usize = 32 << 20;

/// Code to disassemble from its first byte on.
pub(super) struct Piece<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
}

/// Why there is no disassembly.
#[derive(Clone, Debug)]
pub(super) enum Failure {
    /// LLVM is absent, or older than the chip.
    Unavailable(String),
    /// It crashed, hung or could not be started.
    Fault(String),
    /// Nothing says which chip the code object with this name is for.
    UnknownChip(Arc<str>),
}

/// The disassemblers of this machine, looked for when the first is needed.
pub(super) struct Objdump {
    candidates: Option<Vec<PathBuf>>,
    /// Failures that would only be repeated, by program and target.
    unfit: FxHashMap<(PathBuf, String), Failure>,
    patience: Duration,
}

impl Default for Objdump {
    fn default() -> Self {
        Self { candidates: None, unfit: FxHashMap::default(), patience: PATIENCE }
    }
}

impl Objdump {
    #[cfg(test)]
    pub fn among(candidates: Vec<PathBuf>, patience: Duration) -> Self {
        Self { candidates: Some(candidates), patience, ..Self::default() }
    }

    /// The instructions of `pieces`, and the program that read them: the first that is able to.
    pub fn disassemble(
        &mut self,
        pieces: &[Piece],
        target: &str,
        wave64: bool,
    ) -> Result<(Vec<Instruction>, PathBuf), Failure> {
        let input = wrap(pieces);
        let patience = self.patience * (1 + (input.len() >> 20) as u32);
        let processor = format!("--mcpu={target}");
        let mut arguments = vec!["--disassemble", "--disassemble-zeroes", &processor, "-"];
        arguments.extend(wave64.then_some("--mattr=+wavefrontsize64"));

        let mut first_failure = None;
        for program in self.candidates.get_or_insert_with(candidates).iter() {
            let key = (program.clone(), target.to_owned());
            if let Some(failure) = self.unfit.get(&key) {
                first_failure.get_or_insert_with(|| failure.clone());
                continue;
            }
            let request = (program.clone(), arguments.join(" "), input.clone());
            if let Some(text) = remembered().get(&request) {
                return Ok((disassembly::parse(text), program.clone()));
            }
            let name = program.display();
            let (failure, is_lasting) = match run(program, &arguments, &input, patience) {
                Ok(run) if run.errors.contains("not a recognized processor") => {
                    (Failure::Unavailable(format!("{name} is too old for {target}")), true)
                }
                Ok(run) if run.status.success() && run.output.contains("Disassembly of") => {
                    let instructions = disassembly::parse(&run.output);
                    remember(request, run.output);
                    return Ok((instructions, program.clone()));
                }
                // LLVM crashes on some bytes, and may still read the next function.
                Ok(run) => {
                    let reason = run.errors.lines().find(|line| line.to_lowercase().contains("error"));
                    let reason = reason.map(|line| format!(": {line:.200}")).unwrap_or_default();
                    (Failure::Fault(format!("{name} gave no disassembly ({}{reason})", run.status)), false)
                }
                Err(error) => (Failure::Fault(format!("{name} failed ({error})")), true),
            };
            if is_lasting {
                self.unfit.insert(key, failure.clone());
            }
            first_failure.get_or_insert(failure);
        }
        Err(first_failure.unwrap_or_else(|| Failure::Unavailable(format!("{NAME} was not found"))))
    }
}

/// A program, its arguments and its input.
type Request = (PathBuf, String, Vec<u8>);

/// The dispatches of a batch often run the same kernel, and starting LLVM takes longer than converting one.
fn remembered() -> MutexGuard<'static, BTreeMap<Request, String>> {
    static OUTPUTS: Mutex<BTreeMap<Request, String>> = Mutex::new(BTreeMap::new());
    OUTPUTS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn remember(request: Request, output: String) {
    let mut outputs = remembered();
    if outputs.values().map(String::len).sum::<usize>() > MOST_REMEMBERED_BYTES {
        outputs.clear();
    }
    outputs.insert(request, output);
}

impl Failure {
    /// The warning for instructions that stay unnamed because of it.
    pub fn advice(&self) -> String {
        let advice = match self {
            Self::Unavailable(cause) | Self::Fault(cause) => {
                format!("{cause}; install ROCm or a recent LLVM, or set {VARIABLE} to its {NAME}")
            }
            Self::UnknownChip(file) => format!("{file} does not say which chip it is for; pass --gpu"),
        };
        format!("instructions are not named: {advice}")
    }
}

/// Names `program` with its release, which costs a run.
pub(super) fn describe(program: &Path) -> String {
    let version = run(program, &["--version"], &[], PATIENCE).ok().and_then(|run| {
        Some(format!(" (LLVM {})", run.output.split_once("LLVM version ")?.1.split_whitespace().next()?))
    });
    format!("{}{}", program.display(), version.unwrap_or_default())
}

/// The program that the user named; otherwise ROCm's, then those on the path, newest first.
fn candidates() -> Vec<PathBuf> {
    if let Some(program) = env::var_os(VARIABLE).filter(|value| !value.is_empty()) {
        return vec![program.into()];
    }
    let mut releases: Vec<(Vec<u32>, PathBuf)> = (fs::read_dir("/opt").into_iter().flatten().flatten())
        .filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let release = name.strip_prefix("rocm-")?.split('.').map_while(|number| number.parse().ok());
            Some((release.collect(), entry.path()))
        })
        .collect();
    releases.sort();
    let roots = (env::var_os("ROCM_PATH").map(PathBuf::from).into_iter())
        .chain(["/opt/rocm".into()])
        .chain(releases.into_iter().rev().map(|(_, root)| root));
    roots
        .flat_map(|root| ["llvm/bin", "lib/llvm/bin"].map(|folder| root.join(folder).join(NAME)))
        .chain(VERSIONS.rev().map(|version| format!("{NAME}-{version}").into()))
        .chain([NAME.into()])
        .filter_map(|name| which::which(name).ok())
        .collect()
}

struct Run {
    status: std::process::ExitStatus,
    output: String,
    errors: String,
}

/// Files stand in for pipes, so that nothing blocks while the time runs.
fn run(program: &Path, arguments: &[&str], input: &[u8], patience: Duration) -> io::Result<Run> {
    let (mut stdin, stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
    stdin.write_all(input)?;
    stdin.rewind()?;
    let mut child = Command::new(program)
        .args(arguments)
        // A backtrace with symbols takes LLVM seconds.
        .env("LLVM_DISABLE_SYMBOLIZATION", "1")
        .stdin(stdin)
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?)
        .spawn()?;
    let Some(status) = child.wait_timeout(patience)? else {
        child.kill()?;
        child.wait()?;
        return Err(io::Error::other("it did not finish in time"));
    };
    let text = |mut file: fs::File| {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        io::Result::Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(Run { status, output: text(stdout)?, errors: text(stderr)? })
}

/// An ELF file with a code section for each piece, and nothing else. LLVM then has no large symbol
/// table to sort, and no labels to print in place of branch offsets.
pub(super) fn wrap(pieces: &[Piece]) -> Vec<u8> {
    use object::elf::{EM_AMDGPU, ET_DYN, SHF_ALLOC, SHF_EXECINSTR, SHT_PROGBITS, SHT_STRTAB};
    const HEADER_SIZE: u16 = 64;
    const NAMES: &[u8] = b"\0.text\0\0";
    let sections = pieces.len() + 2;

    // 64 bits, little-endian, version 1, for HSA code objects of version 4.
    let mut file = b"\x7fELF\x02\x01\x01\x40\x02\0\0\0\0\0\0\0".to_vec();
    file.put_u16_le(ET_DYN.0);
    file.put_u16_le(EM_AMDGPU.0);
    file.put_u32_le(1);
    file.put_bytes(0, 16); // No entry point and no segments.
    file.put_u64_le(HEADER_SIZE.into());
    file.put_u32_le(0x2c); // gfx900, which every LLVM knows; the command line overrides it.
    for field in [HEADER_SIZE, 0, 0, HEADER_SIZE, sections as u16, 1] {
        file.put_u16_le(field);
    }

    let code =
        pieces.iter().map(|piece| (SHT_PROGBITS, SHF_ALLOC.0 | SHF_EXECINSTR.0, piece.address, piece.bytes));
    let mut contents = Vec::new();
    file.put_bytes(0, HEADER_SIZE.into());
    for (kind, flags, address, bytes) in [(SHT_STRTAB, 0, 0, NAMES)].into_iter().chain(code) {
        let offset = (1 + sections) * usize::from(HEADER_SIZE) + contents.len();
        file.put_u32_le(1); // Every name is `.text`.
        file.put_u32_le(kind.0);
        for field in [flags, address, offset as u64, bytes.len() as u64, 0, 0, 0] {
            file.put_u64_le(field);
        }
        contents.extend_from_slice(bytes);
    }
    file.append(&mut contents);
    file
}
