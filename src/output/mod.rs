//! Writes a trace as Perfetto's protobuf or as Chrome's JSON.
//!
//! Streams are painted, encoded and compressed in pieces, on all cores, into a spool. Once their
//! sizes are known, the pieces are dealt out to as many files as they need.

mod assemble;
mod chrome;
mod files;
mod parts;
mod perfetto;
mod pipeline;
mod spool;
mod wire;

use std::io::Write;
use std::path::{Path, PathBuf};

use self::assemble::Assembly;
use self::files::Outputs;
pub use self::files::abandon_outputs;
use self::pipeline::Conversion;
use crate::{Diagnosis, Error, Result, Trace};

/// How many slices and counter samples a browser opens in about a minute.
pub const DEFAULT_MAX_SLICES: u64 = 5_000_000;

/// The kind of file to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Perfetto's own.
    Perfetto(Compression),
    /// Chrome's trace JSON.
    Chrome,
    /// The same, gzipped.
    ChromeGzip,
}

/// How the packets of a Perfetto trace are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Every Perfetto opens it.
    #[default]
    Deflate,
    /// Faster and smaller, but Perfetto before v58 shows the trace as empty.
    Zstd,
    /// About 15 times as large.
    None,
}

impl Default for Format {
    fn default() -> Self {
        Self::Perfetto(Compression::default())
    }
}

impl Format {
    /// Chrome's for a name that ends in `.json` or `.json.gz`, and otherwise Perfetto's.
    pub fn of_path(path: &Path, compression: Compression) -> Self {
        match path.to_string_lossy().to_ascii_lowercase() {
            name if name.ends_with(".json") => Self::Chrome,
            name if name.ends_with(".json.gz") => Self::ChromeGzip,
            _ => Self::Perfetto(compression),
        }
    }
}

/// How a trace is to be written.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct WriteOptions {
    /// The kind of file.
    pub format: Format,
    /// Above this many slices and counter samples, the trace is cut into parts. 0 means no limit.
    pub max_slices: u64,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self { format: Format::default(), max_slices: DEFAULT_MAX_SLICES }
    }
}

/// What was written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Written {
    /// The file that was asked for, and then its further parts. It is empty for [`Trace::write_to`].
    pub files: Vec<PathBuf>,
    /// The size of all of them.
    pub bytes: u64,
    /// The traced waves.
    pub waves: u64,
    /// Their instructions.
    pub instructions: u64,
    /// The slices and counter samples.
    pub slices: u64,
    /// What the user should know.
    pub diagnosis: Diagnosis,
}

impl Trace {
    /// Writes the trace to `path` and, if it is too large for one file, to `NAME.part2.EXT` and so on.
    ///
    /// The files appear whole or not at all. They replace an earlier trace with all its parts, but
    /// no other file that has content.
    pub fn write(&self, path: impl AsRef<Path>, options: &WriteOptions) -> Result<Written> {
        let path = path.as_ref();
        let Some(mut outputs) = Outputs::new(path)? else {
            let device = std::fs::OpenOptions::new().write(true).open(path).map_err(Error::io(path))?;
            return self.write_to(device, &path.display().to_string(), options);
        };
        let max_slices = if options.max_slices == 0 { u64::MAX } else { options.max_slices };
        let conversion =
            Conversion::run(self, options.format, max_slices, outputs.folder(), &path.display().to_string())?;
        let mut assembly = Assembly::new(&conversion, max_slices, |part| files::part_path(path, part))?;
        for part in 0..assembly.parts() {
            let (file, path) = outputs.create()?;
            assembly.write(part, file).map_err(Error::io(&path))?;
        }
        Ok(Written { files: outputs.commit()?, ..assembly.finish() })
    }

    /// Writes the whole trace to `out`, which errors call `name`. If that exceeds
    /// [`WriteOptions::max_slices`], it warns.
    pub fn write_to(&self, out: impl Write, name: &str, options: &WriteOptions) -> Result<Written> {
        let folder = std::env::temp_dir();
        let conversion =
            Conversion::run(self, options.format, u64::MAX, &folder, &folder.display().to_string())?;
        let mut assembly = Assembly::new(&conversion, u64::MAX, |_| PathBuf::new())?;
        assembly.write(0, out).map_err(|cause| Error::Io { file: name.to_owned(), cause })?;
        let mut written = assembly.finish();
        if options.max_slices != 0 && written.slices > options.max_slices {
            written.diagnosis.warnings.push(format!(
                "{name}: {} slices may be too many for a browser; write to a file to get parts, or select less",
                written.slices
            ));
        }
        Ok(written)
    }
}
