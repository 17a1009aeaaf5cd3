//! Why a capture could not be read or a result could not be written.

use std::fmt::Display;
use std::io;
use std::path::Path;

/// The result of anything in this crate that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure. It prints as one line that names the file and the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused to read or write a file.
    #[error("{file}: {cause}")]
    Io {
        /// The file's path.
        file: String,
        /// What the operating system said.
        cause: io::Error,
    },
    /// A file is not what the job needs.
    #[error("{file}: {cause}")]
    Unusable {
        /// The file's path.
        file: String,
        /// What is wrong with it and, where known, what to do.
        cause: String,
    },
    /// A capture is sound, but no wave ran on a traced engine.
    #[error("{file}: holds no waves: the grid did not reach the traced engine; {advice}")]
    NoWaves {
        /// The capture's path.
        file: String,
        /// What to change.
        advice: String,
    },
    /// The selection leaves out all of a capture.
    #[error("{file}: nothing matches the selection; {inventory}")]
    NothingSelected {
        /// The capture's path.
        file: String,
        /// What there is to select.
        inventory: String,
    },
}

impl Error {
    /// For `map_err` on an operation on the file at `path`.
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { file: path.display().to_string(), cause }
    }

    pub(crate) fn unusable(file: impl Display, cause: impl Display) -> Self {
        Self::Unusable { file: file.to_string(), cause: cause.to_string() }
    }
}
