//! The `tt2perfetto` command. `docs/command.md` is its reference.

mod cli;

fn main() -> std::process::ExitCode {
    cli::run()
}
