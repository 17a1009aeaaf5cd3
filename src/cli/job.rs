//! What a command line means, once the parts that depend on each other are checked.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;

use super::args::{Args, Command, DiffArgs, DumpArgs, SelectionArgs, SummaryArgs};
use super::console::printable;

pub const EXTENSION: &str = "pftrace";

const COMMAND_COMES_FIRST: &str = "a command comes before its inputs, as in `tt2perfetto summary INPUT`";

pub enum Job<'a> {
    Convert { input: &'a Path, output: PathBuf, open: bool },
    Batch { inputs: &'a [PathBuf], folder: &'a Path },
    Summary(&'a SummaryArgs),
    Diff(&'a DiffArgs),
    Dump(&'a DumpArgs),
    Completions(Shell),
}

type Checked<T> = Result<T, clap::Error>;

impl<'a> Job<'a> {
    pub fn of(args: &'a Args) -> Checked<Self> {
        let SelectionArgs { from, to, .. } = args.selection;
        refuse(from.zip(to).is_some_and(|(from, to)| from >= to), "--from must be below --to")?;
        let job = match (&args.command, &args.output_dir) {
            (Some(command), _) => Self::of_command(args, command)?,
            (None, _) if args.paths.is_empty() => return Err(usage("no INPUT was given")),
            (None, Some(folder)) => Self::batch(&args.paths, folder)?,
            (None, None) => Self::conversion(&args.paths, args.open)?,
        };
        let reads_stdin = job.inputs().into_iter().any(is_standard_stream);
        refuse(
            reads_stdin && io::stdin().is_terminal(),
            "`-` reads a trace, but standard input is a terminal",
        )?;
        Ok(job)
    }

    fn of_command(args: &Args, command: &'a Command) -> Checked<Self> {
        refuse(!args.paths.is_empty(), COMMAND_COMES_FIRST)?;
        refuse(
            args.output_dir.is_some() || args.open,
            "-o and --open are for conversions; a command only prints",
        )?;
        Ok(match command {
            Command::Summary(summary) => Self::Summary(summary),
            Command::Diff(diff) => {
                let both_piped = is_standard_stream(&diff.before) && is_standard_stream(&diff.after);
                refuse(both_piped, "only one of the two can be standard input")?;
                Self::Diff(diff)
            }
            Command::Dump(dump) => {
                let SelectionArgs { kernel, simd, slot, from, to, .. } = &args.selection;
                let cuts = kernel.is_some() || !simd.is_empty() || !slot.is_empty() || from.or(*to).is_some();
                refuse(cuts, "dump prints whole streams; pick them with --dispatch and --se")?;
                Self::Dump(dump)
            }
            Command::Completions { shell } => Self::Completions(*shell),
        })
    }

    fn batch(inputs: &'a [PathBuf], folder: &'a Path) -> Checked<Self> {
        let name = folder.to_string_lossy().to_ascii_lowercase();
        let names_a_trace = [".pftrace", ".json", ".json.gz"].iter().any(|ending| name.ends_with(ending));
        refuse(
            is_standard_stream(folder) || names_a_trace && !folder.is_dir(),
            format_args!("-o takes a folder; for one file, write `tt2perfetto INPUT {}`", folder.display()),
        )?;
        refuse(folder.is_file(), format_args!("-o takes a folder, and {} is a file", folder.display()))?;
        Ok(Self::Batch { inputs, folder })
    }

    fn conversion(paths: &'a [PathBuf], open: bool) -> Checked<Self> {
        refuse(
            paths.iter().filter_map(|path| path.to_str()).any(Command::has_subcommand),
            COMMAND_COMES_FIRST,
        )?;
        if let Some(command) = misspelt_command(&paths[0]) {
            let word = paths[0].display();
            return Err(usage(format_args!("`{word}` is no file and no command; did you mean `{command}`?")));
        }
        let output = match paths {
            [input] => default_output(input),
            [_, output] => output.clone(),
            _ => {
                return Err(usage(format_args!(
                    "{} paths, but no -o; to convert them all, add -o DIR",
                    paths.len()
                )));
            }
        };
        refuse(is_terminal(&output), "a trace is binary, and is not written to a terminal; name a file")?;
        let is_stream =
            is_standard_stream(&output) || output.exists() && !output.is_file() && !output.is_dir();
        refuse(open && is_stream, "--open needs OUTPUT to be a file")?;
        Ok(Self::Convert { input: &paths[0], output, open })
    }

    fn inputs(&self) -> Vec<&Path> {
        match self {
            Self::Convert { input, .. } => vec![input],
            Self::Batch { inputs, .. } => inputs.iter().map(PathBuf::as_path).collect(),
            Self::Summary(SummaryArgs { input, .. }) | Self::Dump(DumpArgs { file: input, .. }) => {
                vec![input]
            }
            Self::Diff(DiffArgs { before, after, .. }) => vec![before, after],
            Self::Completions(_) => Vec::new(),
        }
    }
}

pub fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// The command that is a slip of the finger away from `word`, unless that is a file.
fn misspelt_command(word: &Path) -> Option<String> {
    let word = word.to_str().filter(|_| !word.exists())?.to_lowercase();
    let is_near = |name: &&str| strsim::osa_distance(&word, name) <= name.len() / 3;
    Args::command().get_subcommands().map(clap::Command::get_name).find(is_near).map(str::to_owned)
}

fn is_terminal(output: &Path) -> bool {
    // Only devices are tried: opening and closing a named pipe would end its reader's input.
    #[cfg(unix)]
    if output.metadata().is_ok_and(|it| std::os::unix::fs::FileTypeExt::is_char_device(&it.file_type())) {
        return std::fs::File::options().write(true).open(output).is_ok_and(|device| device.is_terminal());
    }
    is_standard_stream(output) && io::stdout().is_terminal()
}

fn default_output(input: &Path) -> PathBuf {
    // `.` and `..` have no name of their own.
    let named =
        if input.file_name().is_some() { input.into() } else { input.canonicalize().unwrap_or_default() };
    let mut name = match named.file_name() {
        Some(name) if !is_standard_stream(input) => PathBuf::from(name),
        _ => PathBuf::from("trace"),
    };
    // Other endings may be all that tells two inputs apart, as in `run.1` and `run.2`.
    for known in [["gz", "zst", "zstd"], ["att", "pkl", "pickle"]] {
        if !input.is_dir()
            && name.extension().is_some_and(|it| known.iter().any(|known| it.eq_ignore_ascii_case(known)))
        {
            name.set_extension("");
        }
    }
    name.as_mut_os_string().push(format!(".{EXTENSION}"));
    name
}

fn refuse(condition: bool, message: impl Display) -> Checked<()> {
    if condition { Err(usage(message)) } else { Ok(()) }
}

fn usage(message: impl Display) -> clap::Error {
    Args::command().error(ErrorKind::ArgumentConflict, printable(&message.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_output_is_named_after_the_input() {
        for (input, output) in [
            ("a/in.att", "in.pftrace"),
            ("in.att.gz", "in.pftrace"),
            ("IN.ATT.ZST", "IN.pftrace"),
            ("profile.pkl", "profile.pftrace"),
            ("run.1", "run.1.pftrace"),
            ("in.pftrace", "in.pftrace.pftrace"),
            ("samples/gemm/", "gemm.pftrace"),
            ("samples/gemm/.", "gemm.pftrace"),
            ("samples/gemm/host/..", "gemm.pftrace"),
            ("/", "trace.pftrace"),
            ("-", "trace.pftrace"),
        ] {
            assert_eq!(default_output(Path::new(input)), Path::new(output), "{input}");
        }
    }
}
