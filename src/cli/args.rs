//! The command line as it is typed.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{
    Arg, ArgAction, ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum, ValueHint,
};
use clap_complete::Shell;
use regex::Regex;
use tt2perfetto::{Chip, Compression, DEFAULT_MAX_SLICES, Format, Numbers, Options, Time, WriteOptions};

/// Outside this, the rate was given in another unit.
const CLOCK_MHZ: RangeInclusive<f64> = 1.0..=100_000.0;

const USAGE: &str = "\
tt2perfetto [OPTIONS] INPUT [OUTPUT]
       tt2perfetto [OPTIONS] INPUT... -o DIR
       tt2perfetto [OPTIONS] COMMAND ...";

const EXAMPLES: &str = "\
Examples:
  tt2perfetto capture/                  write capture.pftrace, with every engine and dispatch
  tt2perfetto capture/ --open           and show it in ui.perfetto.dev
  tt2perfetto in.att out.json.gz        write one engine as Chrome JSON
  tt2perfetto capture/ --kernel gemm --se 0 --from 10000 --to 50000
  tt2perfetto run*/ -o traces/          write a trace for each dispatch
  tt2perfetto summary capture/          say where the time went
  tt2perfetto diff before/ after/       say what changed

Exit status: 0 done; 1 something failed; 2 usage; 3 done, but --strict met a warning.";

/// Turns AMD GPU thread traces (SQTT, .att) into Perfetto traces.
#[derive(Parser)]
#[command(version, override_usage = USAGE, after_help = EXAMPLES, arg_required_else_help = true)]
#[command(args_override_self = true, max_term_width = 110)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// INPUT is a capture folder, an .att file or a tinygrad profile. OUTPUT defaults to INPUT's name +
    /// .pftrace in the current folder; one that ends in .json or .json.gz is Chrome JSON. `-` is standard
    /// input or output
    #[arg(value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub paths: Vec<PathBuf>,

    /// Take every PATH as an input, and write a trace for each dispatch into this folder
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub output_dir: Option<PathBuf>,

    /// Show the trace in ui.perfetto.dev
    #[arg(long, conflicts_with = "output_dir")]
    pub open: bool,

    /// Use at most this many threads [default: one for each core]
    #[arg(short, long, global = true, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,

    /// Exit with status 3 if there was a warning
    #[arg(long, global = true)]
    pub strict: bool,

    /// Print only warnings and errors
    #[arg(short, long, global = true)]
    pub quiet: bool,

    #[command(flatten)]
    pub selection: SelectionArgs,

    #[command(flatten)]
    pub reading: ReadingArgs,

    #[command(flatten)]
    pub writing: WritingArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Say where the time of a capture went
    Summary(SummaryArgs),
    /// Say what changed between two captures
    Diff(DiffArgs),
    /// Print the decoded records, or the tokens, as text
    Dump(DumpArgs),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(tt2perfetto completions bash)")]
    Completions { shell: Shell },
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tt2perfetto summary capture/ --kernel gemm
  tt2perfetto summary capture/ --json | jq .stall_cycles
  tt2perfetto summary capture/ --csv > stats.csv")]
pub struct SummaryArgs {
    /// A capture folder, an .att file or a tinygrad profile
    #[arg(value_hint = ValueHint::AnyPath)]
    pub input: PathBuf,

    /// Print JSON
    #[arg(long, conflicts_with = "csv")]
    pub json: bool,

    /// Print rocprofv3's statistics file: a row for each instruction of the code
    #[arg(long, conflicts_with = "hazards")]
    pub csv: bool,

    /// Also check the code for hazards and the wait states that they need
    #[arg(long)]
    pub hazards: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tt2perfetto diff before/ after/ --kernel gemm")]
pub struct DiffArgs {
    /// The earlier capture
    #[arg(value_hint = ValueHint::AnyPath)]
    pub before: PathBuf,

    /// The later capture
    #[arg(value_hint = ValueHint::AnyPath)]
    pub after: PathBuf,

    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
#[command(after_help = "Of the selections, only --dispatch and --se apply, and pick whole streams.

Example:\n  tt2perfetto dump in.att --tokens | less")]
pub struct DumpArgs {
    /// An .att file, a capture folder or a tinygrad profile
    #[arg(value_hint = ValueHint::AnyPath)]
    pub file: PathBuf,

    /// Print the tokens, with their offsets
    #[arg(long)]
    pub tokens: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Selection (a LIST is such as 0,2-5,8-)")]
pub struct SelectionArgs {
    /// Dispatches, by the numbers that the profiler gave them
    #[arg(long, global = true, value_name = "LIST")]
    pub dispatch: Vec<Numbers>,

    /// Dispatches whose kernel's name has a match
    #[arg(long, global = true, value_name = "REGEX")]
    pub kernel: Option<Regex>,

    /// Shader engines
    #[arg(long, global = true, value_name = "LIST")]
    pub se: Vec<Numbers>,

    /// SIMDs of the traced CU
    #[arg(long, global = true, value_name = "LIST")]
    pub simd: Vec<Numbers>,

    /// Wave slots
    #[arg(long, global = true, value_name = "LIST")]
    pub slot: Vec<Numbers>,

    /// Instructions that start at or after this timestamp, in the unit of --time
    #[arg(long, global = true, value_name = "TIME")]
    pub from: Option<i64>,

    /// Instructions that start before this timestamp
    #[arg(long, global = true, value_name = "TIME")]
    pub to: Option<i64>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct ReadingArgs {
    /// With `cycles`, 1 ns on Perfetto's ruler is 1 shader cycle; `real` is true nanoseconds
    #[arg(long, global = true, value_name = "UNIT", default_value = "cycles")]
    time: TimeArg,

    /// The shader clock, for a capture with no realtime samples
    #[arg(long, global = true, value_name = "N", value_parser = clock_mhz)]
    clock_mhz: Option<f64>,

    /// The chip, such as gfx942, if the capture does not name it
    #[arg(long, global = true, value_name = "gfxNNN")]
    gpu: Option<Chip>,

    /// Code that was not found, with its load address if the trace announces none; repeatable
    #[arg(long, global = true, value_name = "FILE[@ADDRESS]", value_hint = ValueHint::FilePath)]
    #[arg(action = ArgAction::Append, value_parser = OsStringValueParser::new().try_map(code_object))]
    pub code_object: Vec<CodeObjectArg>,

    /// Look for no code, and name instructions by their category
    #[arg(long, global = true)]
    pub no_isa: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Writing a trace")]
pub struct WritingArgs {
    /// Before v58, Perfetto shows a zstd trace as empty
    #[arg(long, global = true, value_name = "METHOD", default_value = "deflate")]
    compress: CompressionArg,

    /// Above this many slices, go on in NAME.part2.pftrace and so on; 0 for no limit
    #[arg(long, global = true, value_name = "N", default_value_t = DEFAULT_MAX_SLICES)]
    max_slices: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum TimeArg {
    Cycles,
    Real,
}

#[derive(Clone, Copy, ValueEnum)]
enum CompressionArg {
    Deflate,
    Zstd,
    None,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CodeObjectArg {
    pub path: PathBuf,
    pub load_address: Option<u64>,
}

impl Args {
    /// Parses `words`, or exits with a usage error or the help.
    ///
    /// Clap lets a global flag after a command's name replace the same flag before it. Repeatable
    /// ones have to add up, so each side gets its own.
    pub fn of(words: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> Self {
        let is_repeatable =
            |flag: &Arg| flag.is_global_set() && matches!(flag.get_action(), ArgAction::Append);
        let root = Self::command();
        let repeatable: Vec<_> = root
            .get_arguments()
            .filter(|flag| is_repeatable(flag))
            .map(|flag| flag.clone().global(false))
            .collect();
        let matches = root
            .mut_args(|flag| if is_repeatable(&flag) { flag.global(false) } else { flag })
            .mut_subcommands(|command| command.args(&repeatable))
            .get_matches_from(words);
        let mut args = Self::from_arg_matches(&matches).unwrap_or_else(|usage| usage.exit());
        if let Some((_, later)) = matches.subcommand() {
            args.add_repeated(later);
        }
        args
    }

    fn add_repeated(&mut self, later: &ArgMatches) {
        let SelectionArgs { dispatch, se, simd, slot, .. } = &mut self.selection;
        for (name, lists) in [("dispatch", dispatch), ("se", se), ("simd", simd), ("slot", slot)] {
            lists.extend(later.get_many::<Numbers>(name).into_iter().flatten().cloned());
        }
        let code_objects = later.get_many::<CodeObjectArg>("code_object");
        self.reading.code_object.extend(code_objects.into_iter().flatten().cloned());
    }

    pub fn options(&self) -> Options {
        let ReadingArgs { time, clock_mhz, gpu, no_isa, .. } = self.reading;
        let mut options = Options::default();
        options.time = match time {
            TimeArg::Cycles => Time::Cycles,
            TimeArg::Real => Time::Real,
        };
        (options.clock_mhz, options.chip, options.no_isa) = (clock_mhz, gpu, no_isa);

        let SelectionArgs { dispatch, kernel, se, simd, slot, from, to } = &self.selection;
        let selection = &mut options.selection;
        [selection.dispatches, selection.engines, selection.simds, selection.slots] =
            [dispatch, se, simd, slot].map(|lists| lists.iter().cloned().reduce(Numbers::union));
        (selection.kernel, selection.from, selection.to) = (kernel.clone(), *from, *to);
        options
    }
}

impl WritingArgs {
    /// For a trace that is to be called `path`.
    pub fn options(&self, path: &Path) -> WriteOptions {
        let compression = match self.compress {
            CompressionArg::Deflate => Compression::Deflate,
            CompressionArg::Zstd => Compression::Zstd,
            CompressionArg::None => Compression::None,
        };
        let mut options = WriteOptions::default();
        (options.format, options.max_slices) = (Format::of_path(path, compression), self.max_slices);
        options
    }
}

fn clock_mhz(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|mhz| CLOCK_MHZ.contains(mhz)).ok_or_else(|| {
        format!("expected megahertz from {} to {}, such as 2100", CLOCK_MHZ.start(), CLOCK_MHZ.end())
    })
}

fn code_object(argument: OsString) -> Result<CodeObjectArg, String> {
    // A path may have an @ of its own, such as a login's in the name of a folder.
    let has_address = |&(_, address): &(&str, &str)| {
        address.starts_with(|c: char| c.is_ascii_digit())
            && address.chars().all(|c| c.is_ascii_alphanumeric())
            && !Path::new(&argument).exists()
    };
    let Some((path, address)) = argument.to_str().and_then(|text| text.rsplit_once('@')).filter(has_address)
    else {
        return Ok(CodeObjectArg { path: argument.into(), load_address: None });
    };
    let address = match address.to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => address.parse(),
    };
    let address = address.map_err(|_| "expected an address such as 0x7f3a5c200000 after the @")?;
    Ok(CodeObjectArg { path: path.into(), load_address: Some(address) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Args::command().debug_assert();
    }

    #[test]
    fn an_address_follows_the_last_at_sign() {
        for (text, path, load_address) in [
            ("k.out", "k.out", None),
            ("k.out@0X7F00", "k.out", Some(0x7f00)),
            ("me@host/k.out@4096", "me@host/k.out", Some(4096)),
            ("me@10.0.0.1/k.out", "me@10.0.0.1/k.out", None),
        ] {
            assert_eq!(code_object(text.into()), Ok(CodeObjectArg { path: path.into(), load_address }));
        }
        assert!(code_object("k.out@7f00".into()).is_err());
    }

    #[test]
    fn repeated_lists_add_up() {
        for words in
            ["in.att --se 0 --se 2-3", "--se 0 summary in.att --se 2-3", "--se 0 --se 2-3 dump in.att"]
        {
            let args = Args::of(["tt2perfetto"].into_iter().chain(words.split(' ')));
            assert_eq!(args.options().selection.engines.unwrap().to_string(), "0,2-3", "{words}");
        }
        let args = Args::of("tt2perfetto --code-object a summary in.att --code-object b".split(' '));
        assert_eq!(
            Vec::from_iter(args.reading.code_object.iter().map(|it| &it.path)),
            [Path::new("a"), Path::new("b")]
        );
    }
}
