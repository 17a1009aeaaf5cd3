//! Holds finished pieces until it is known which file each goes to.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use tempfile::SpooledTempFile;

/// Beyond this, pieces go to a file that has no name, and so cannot be left behind.
const BYTES_IN_MEMORY: usize = 48 << 20;

pub(super) struct Spool(Mutex<SpooledTempFile>);

impl Spool {
    pub fn new(folder: &Path) -> Self {
        Self(Mutex::new(tempfile::spooled_tempfile_in(BYTES_IN_MEMORY, folder)))
    }

    pub fn add(&self, piece: &[u8]) -> io::Result<Range<u64>> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(piece)?;
        Ok(start..start + piece.len() as u64)
    }

    pub fn read(&self, place: &Range<u64>, piece: &mut Vec<u8>) -> io::Result<()> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        piece.resize((place.end - place.start) as usize, 0);
        file.seek(SeekFrom::Start(place.start))?;
        file.read_exact(piece)
    }
}
