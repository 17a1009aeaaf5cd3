//! Opens and reads captures as the flags say, for every job.

use std::io;
use std::num::NonZeroUsize;
use std::path::Path;
use std::thread;

use tt2perfetto::capture::Capture;
use tt2perfetto::{Error, Options, Result, Trace};

use super::args::{Args, CodeObjectArg};
use super::console::Console;

/// A thread with less to read than this costs more than it saves.
const BYTES_PER_THREAD: u64 = 32 << 10;
/// More threads than this only cost memory, whatever `--jobs` says.
const MOST_THREADS: usize = 512;

pub struct Reading<'a> {
    pub console: &'a Console,
    pub options: Options,
    code_objects: &'a [CodeObjectArg],
    jobs: Option<NonZeroUsize>,
}

impl<'a> Reading<'a> {
    pub fn new(args: &'a Args, console: &'a Console) -> Self {
        let code_objects = if args.reading.no_isa { &[] } else { &args.reading.code_object[..] };
        Self { console, options: args.options(), code_objects, jobs: args.jobs }
    }

    pub fn open(&self, path: &Path) -> Result<Capture> {
        let mut capture = Capture::open(path)?;
        self.add_code(&mut capture)?;
        Ok(capture)
    }

    pub fn add_code(&self, capture: &mut Capture) -> Result<()> {
        // Each goes ahead of those before it, and the first one named is to come first.
        let mut objects = self.code_objects.iter().rev();
        objects.try_for_each(|object| capture.add_code_object(&object.path, object.load_address))
    }

    /// Gets ready to read `captures`. This is called once, and makes its thread one of the pool's.
    pub fn start<'c>(&self, captures: impl IntoIterator<Item = &'c Capture>) -> Result<()> {
        let bytes = captures.into_iter().map(|capture| self.bytes(capture)).sum();
        self.console.progress.set_total(bytes);
        let cores = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        let threads =
            (bytes / BYTES_PER_THREAD).clamp(1, self.jobs.unwrap_or(cores).get().min(MOST_THREADS) as u64);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads as usize).use_current_thread();
        pool.build_global()
            .map_err(|cause| Error::Io { file: "--jobs".into(), cause: io::Error::other(cause) })
    }

    /// Lets `work` read the selected part of one of those captures.
    pub fn read<T>(&self, capture: Capture, work: impl FnOnce(&Trace) -> Result<T>) -> Result<T> {
        let (progress, bytes) = (&self.console.progress, self.bytes(&capture));
        // A result has these in its diagnosis. An error has none, and they may be its cause.
        let warnings = capture.warnings.clone();
        Trace::new(capture, &self.options)
            .inspect_err(|_| progress.skip(bytes))
            .and_then(|trace| progress.follow(trace, bytes, work))
            .inspect_err(|_| warnings.iter().for_each(|warning| self.console.warning(warning)))
    }

    /// Lets `work` read the run's only input.
    pub fn read_only<T>(&self, path: &Path, work: impl FnOnce(&Trace) -> Result<T>) -> Result<T> {
        let capture = self.open(path)?;
        self.start([&capture])?;
        let result = self.read(capture, work);
        self.console.progress.finish();
        result
    }

    fn bytes(&self, capture: &Capture) -> u64 {
        self.options.selection.engines_of(capture).map(|(_, _, engine)| engine.source.size_hint()).sum()
    }
}
