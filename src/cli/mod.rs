//! Does what the command line asks for.

mod args;
mod batch;
mod console;
mod convert;
mod inspect;
mod job;
mod json;
mod progress;
mod reading;
mod signals;
mod viewer;

use std::io::ErrorKind;
use std::process::ExitCode;

use tt2perfetto::Error;

use self::args::Args;
use self::console::Console;
use self::job::Job;
use self::reading::Reading;

pub fn run() -> ExitCode {
    let args = Args::of(std::env::args_os());
    let job = Job::of(&args).unwrap_or_else(|usage| usage.exit());
    let console = Console::new(args.quiet);
    let reading = Reading::new(&args, &console);
    let outcome = match job {
        Job::Convert { input, output, open } => convert::run(&reading, input, &output, &args.writing, open),
        Job::Batch { inputs, folder } => batch::run(&reading, inputs, folder, &args.writing),
        Job::Summary(summary) => inspect::summary(&reading, summary),
        Job::Diff(diff) => inspect::diff(&reading, diff),
        Job::Dump(dump) => inspect::dump(&reading, dump),
        Job::Completions(shell) => inspect::completions(shell),
    };
    match outcome {
        Ok(()) => {}
        // The reader has seen all that it wants, as with `| head`.
        Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::BrokenPipe => {}
        Err(error) => console.error(error),
    }
    console.exit_code(args.strict)
}
