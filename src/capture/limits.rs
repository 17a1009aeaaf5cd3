//! The sizes past which an input is refused.

/// The bytes in one file, packed or unpacked. The largest trace buffer has 2 GB.
pub(super) const MAX_FILE_BYTES: u64 = 16 << 30;
/// A compressed file may always unpack to this much data, not counting runs of zeros.
pub(super) const FREELY_UNPACKED_BYTES: u64 = 512 << 20;
/// Beyond that, it may unpack to this many times its own size. Real traces stay below 20.
pub(super) const MAX_UNPACK_RATIO: u64 = 1000;
/// The runs of zeros in a compressed file, as when a whole trace buffer was saved.
pub(super) const MAX_UNPACKED_ZEROS: u64 = 4 << 30;
/// The bytes in `agent_info.csv`, `filenames.json` or `_kernel.txt`.
pub(super) const MAX_TEXT_BYTES: usize = 256 << 20;
/// Engine numbers lie below this. The largest GPUs have 32 engines.
pub(super) const MAX_ENGINES: u64 = 1024;
/// The files and folders below one input.
pub(super) const MAX_FOLDER_ENTRIES: usize = 2_000_000;
/// The containers of a pickle that are being filled at one time. tinygrad needs fewer than 10.
pub(super) const MAX_PICKLE_NESTING: usize = 1000;
/// The values of a pickle that have to be remembered. A profile of a few kernels has about 5,000.
pub(super) const MAX_PICKLE_VALUES: usize = 20_000_000;
/// Names in a pickle are cut to this many bytes, since any number of events may repeat one.
pub(super) const MAX_PICKLE_NAME_BYTES: usize = 1024;
