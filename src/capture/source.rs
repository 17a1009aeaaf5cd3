//! Gets at the bytes of files, pipes and compressed data without holding them in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::{env, fmt};

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use memmap2::Mmap;

use super::limits::{
    FREELY_UNPACKED_BYTES, MAX_FILE_BYTES, MAX_TEXT_BYTES, MAX_UNPACK_RATIO, MAX_UNPACKED_ZEROS,
};
use crate::{Error, Result};

/// How much of a file is looked at to tell what it is.
pub(super) const HEAD_BYTES: usize = 4096;
/// With less than this left of a compressed file, there is no telling what it was.
const LEAST_SALVAGED_BYTES: usize = 8;
const CHUNK_BYTES: usize = 256 << 10;

/// Bytes that are read only when they are needed.
#[derive(Clone)]
pub struct Source(Arc<Inner>);

struct Inner {
    name: String,
    origin: Origin,
    /// Weak, so that a batch does not keep everything that it has unpacked on disk.
    unpacked: Mutex<Weak<Mmap>>,
    is_cut_off: AtomicBool,
}

enum Origin {
    File(PathBuf),
    Memory(Bytes),
}

/// The first bytes of a source, after unpacking.
pub(super) struct Head {
    pub bytes: Vec<u8>,
    /// The source is not compressed.
    pub is_plain: bool,
}

impl Source {
    /// The file at `path`.
    pub fn file(path: &Path) -> Self {
        Self::new(printable(path), Origin::File(path.to_owned()))
    }

    /// Bytes that are in memory already. They may be compressed.
    pub fn memory(name: impl Into<String>, bytes: impl Into<Bytes>) -> Self {
        Self::new(name.into(), Origin::Memory(bytes.into()))
    }

    /// All that `pipe` delivers, kept in a temporary file.
    pub(super) fn spooled(name: &str, pipe: impl Read) -> Result<Self> {
        let map = spool(pipe, u64::MAX).map_err(|cause| Error::Io { file: name.to_owned(), cause })?;
        Ok(Self::memory(name, Bytes::from_owner(map)))
    }

    fn new(name: String, origin: Origin) -> Self {
        Self(Arc::new(Inner { name, origin, unpacked: Mutex::default(), is_cut_off: false.into() }))
    }

    /// Names it in messages. Sources with the same name have the same bytes.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its size as stored, compressed or not; 0 if the file is gone.
    pub fn size_hint(&self) -> u64 {
        match &self.0.origin {
            Origin::File(path) => path.metadata().map_or(0, |metadata| metadata.len()),
            Origin::Memory(bytes) => bytes.len() as u64,
        }
    }

    /// Maps the bytes, unpacking them if they are compressed. Of data that is cut off, it gives what is there.
    ///
    /// Unpacking is not repeated while the result of an earlier call is alive.
    pub fn read(&self) -> Result<Bytes> {
        let stored = self.stored()?;
        let Some(packing) = Packing::of(&stored) else { return Ok(stored) };
        let mut unpacked = self.0.unpacked.lock().unwrap_or_else(PoisonError::into_inner);
        let map = match unpacked.upgrade() {
            Some(map) => map,
            None => {
                let limit = FREELY_UNPACKED_BYTES.max(stored.len() as u64 * MAX_UNPACK_RATIO);
                let map = self.unpacker(packing, &stored).and_then(|reader| spool(reader, limit));
                Arc::new(map.map_err(|cause| self.failed(cause))?)
            }
        };
        *unpacked = Arc::downgrade(&map);
        Ok(Bytes::from_owner(SharedMap(map)))
    }

    pub(super) fn head(&self) -> Result<Head> {
        let stored = self.stored()?;
        let Some(packing) = Packing::of(&stored) else {
            let bytes = stored[..stored.len().min(HEAD_BYTES)].to_vec();
            return Ok(Head { bytes, is_plain: true });
        };
        let mut bytes = Vec::new();
        let unpacked = self
            .unpacker(packing, &stored)
            .and_then(|reader| reader.take(HEAD_BYTES as u64).read_to_end(&mut bytes));
        unpacked.map_err(|cause| self.failed(cause))?;
        if self.is_cut_off() && bytes.len() < LEAST_SALVAGED_BYTES {
            return Err(self.unusable("cannot unpack it: it is cut off; copy it again"));
        }
        Ok(Head { bytes, is_plain: false })
    }

    /// Whether it is compressed, and unpacking has met an early end.
    pub(crate) fn is_cut_off(&self) -> bool {
        self.0.is_cut_off.load(Relaxed)
    }

    fn unpacker(&self, packing: Packing, packed: &[u8]) -> io::Result<impl Read> {
        Ok(Unpacker { decoder: packing.reader(packed)?, is_cut_off: &self.0.is_cut_off })
    }

    pub(super) fn text(&self) -> Result<String> {
        let bytes = self.read()?;
        if bytes.len() > MAX_TEXT_BYTES {
            return Err(self.unusable(format!("larger than the limit of {} MiB", MAX_TEXT_BYTES >> 20)));
        }
        Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    }

    pub(super) fn unusable(&self, cause: impl fmt::Display) -> Error {
        Error::unusable(self.name(), cause)
    }

    pub(super) fn failed(&self, cause: io::Error) -> Error {
        Error::Io { file: self.name().to_owned(), cause }
    }

    fn stored(&self) -> Result<Bytes> {
        match &self.0.origin {
            Origin::File(path) => map_path(path).map(Bytes::from_owner).map_err(|cause| self.failed(cause)),
            Origin::Memory(bytes) => Ok(bytes.clone()),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Source").field(&self.name()).finish()
    }
}

/// `path` on one line. Escapes keep apart paths that differ only in bytes that are not UTF-8.
pub(super) fn printable(path: &Path) -> String {
    match path.to_str() {
        Some(text) if !text.contains(super::is_unprintable) => text.to_owned(),
        _ => format!("{path:?}"),
    }
}

struct SharedMap(Arc<Mmap>);

impl AsRef<[u8]> for SharedMap {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// A compression format that is unpacked on the fly.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Packing {
    Gzip,
    Zstd,
}

impl Packing {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            // The second is a skippable frame, with which pzstd begins.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn reader(self, packed: &[u8]) -> io::Result<impl Read> {
        let decoder: Box<dyn Read> = match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(packed)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
        };
        Ok(decoder)
    }
}

/// Ends where the packed data is cut off. Other errors stay errors, since what came before may be wrong.
struct Unpacker<'a, R> {
    decoder: R,
    is_cut_off: &'a AtomicBool,
}

impl<R: Read> Read for Unpacker<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).or_else(|cause| {
            if cause.kind() != io::ErrorKind::UnexpectedEof {
                return Err(io::Error::other(format!("cannot unpack it; it is damaged ({cause})")));
            }
            self.is_cut_off.store(true, Relaxed);
            Ok(0)
        })
    }
}

fn map_path(path: &Path) -> io::Result<Mmap> {
    // Checked first, because opening a named pipe would block.
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    check_size(metadata.len())?;
    map(&File::open(path)?)
}

fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: the map is read-only. As with any mapped input, other programs must leave the file alone.
    unsafe { Mmap::map(file) }
}

fn check_size(size: u64) -> io::Result<()> {
    if size > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("larger than the limit of {} GiB", MAX_FILE_BYTES >> 30)));
    }
    Ok(())
}

/// Copies `reader` to an unnamed file. Runs of zeros become holes, and do not count as data.
fn spool(mut reader: impl Read, max_data: u64) -> io::Result<Mmap> {
    static ZEROS: [u8; CHUNK_BYTES] = [0; CHUNK_BYTES];
    let in_temp_dir = |cause: io::Error| {
        let folder = env::temp_dir();
        io::Error::new(cause.kind(), format!("cannot keep a temporary copy in {}: {cause}", folder.display()))
    };
    let mut file = tempfile::tempfile().map_err(in_temp_dir)?;
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    let (mut data, mut zeros) = (0, 0);
    while reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? > 0 {
        if chunk == ZEROS {
            zeros += chunk.len() as u64;
            file.seek(SeekFrom::Start(data + zeros)).map_err(in_temp_dir)?;
        } else {
            data += chunk.len() as u64;
            file.write_all(&chunk).map_err(in_temp_dir)?;
        }
        chunk.clear();
        check_size(data + zeros)?;
        if data > max_data {
            return Err(io::Error::other(format!(
                "unpacks to more than {MAX_UNPACK_RATIO} times its size; if it is a trace, unpack it first"
            )));
        }
        if zeros > MAX_UNPACKED_ZEROS {
            let limit = MAX_UNPACKED_ZEROS >> 30;
            return Err(io::Error::other(format!("holds more zeros than the limit of {limit} GiB")));
        }
    }
    file.set_len(data + zeros).map_err(in_temp_dir)?;
    map(&file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spooling_keeps_zeros_wherever_they_are() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..10 {
            let mut bytes = Vec::new();
            for _ in 0..rng.usize(0..5) {
                bytes.resize(bytes.len() + rng.usize(0..=4) * CHUNK_BYTES / 2, rng.u8(0..2));
            }
            assert!(*spool(&bytes[..], u64::MAX).unwrap() == bytes);
        }
    }

    #[test]
    fn endless_input_is_refused() {
        let data = spool(io::repeat(1), 1 << 20).unwrap_err().to_string();
        assert!(data.contains("times its size"), "{data}");
        let zeros = spool(io::repeat(0), 1 << 20).unwrap_err().to_string();
        assert!(zeros.contains("more zeros"), "{zeros}");
    }

    #[test]
    fn readers_share_one_unpacked_copy() {
        let source = Source::memory("packed", zstd::encode_all(&b"content"[..], 1).unwrap());
        let (first, second) = (source.read().unwrap(), source.clone().read().unwrap());
        assert_eq!((&first[..], first.as_ptr()), (&b"content"[..], second.as_ptr()));
    }
}
