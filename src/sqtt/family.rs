//! Tells the stream formats apart by their first eight bytes.

use std::fmt;

/// A generation of GPUs with a stream format of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Family {
    /// Vega, MI200, MI300 and MI350.
    Gfx9,
    /// RDNA1 and RDNA2.
    Gfx10,
    /// RDNA3 and RDNA3.5.
    Gfx11,
    /// RDNA4.
    Gfx12,
    /// gfx1250.
    Mi400,
}

/// Why some bytes cannot be decoded at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NotATrace {
    /// There are no bytes.
    #[error("the file is empty")]
    Empty,
    /// There is less than a header.
    #[error("not a thread trace: {0} bytes are less than its 8-byte header")]
    TooShort(usize),
    /// The header is all zeros.
    #[error("not a thread trace: it starts with zeros, like a buffer that the GPU never wrote to")]
    Zeros,
    /// The first bytes are no header.
    #[error("not a thread trace: it does not start with a trace header")]
    NoHeader,
    /// The header is that of a format that this release does not know.
    #[error("thread trace of unknown version {0}; known are gfx9, gfx10, gfx11, gfx12 and MI400")]
    UnknownVersion(u8),
    /// A valid header is followed by something else.
    #[error("not a thread trace: a valid header is followed by unrelated memory; capture it again")]
    Foreign,
}

impl Family {
    /// The family that wrote `stream`.
    pub fn detect(stream: &[u8]) -> Result<Self, NotATrace> {
        let header = match stream.first_chunk() {
            Some(bytes) => u64::from_le_bytes(*bytes),
            None if stream.is_empty() => return Err(NotATrace::Empty),
            None => return Err(NotATrace::TooShort(stream.len())),
        };
        let (signature, generation) = (header & 0x1fff, header >> 13 & 7);
        if matches!((signature, generation), (0 | 0x11, 4..=6)) {
            Ok(Self::Gfx9)
        } else if header == 0 {
            Err(NotATrace::Zeros)
        } else if header & 0x7f != 0x11 {
            Err(NotATrace::NoHeader)
        } else {
            let version = (header >> 7 & 0x3f) as u8;
            Self::of_version(version).ok_or(NotATrace::UnknownVersion(version))
        }
    }

    /// The family whose header token has this version number.
    pub(super) fn of_version(version: u8) -> Option<Self> {
        match version {
            1 | 2 => Some(Self::Gfx10),
            3 => Some(Self::Gfx11),
            4 => Some(Self::Gfx12),
            5 => Some(Self::Mi400),
            _ => None,
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Gfx9 => "gfx9",
            Self::Gfx10 => "gfx10",
            Self::Gfx11 => "gfx11",
            Self::Gfx12 => "gfx12",
            Self::Mi400 => "MI400",
        })
    }
}
