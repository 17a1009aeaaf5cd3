//! Everything that goes to standard error, and the exit status that follows from it.

use std::collections::HashSet;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use tt2perfetto::Diagnosis;
use tt2perfetto::capture::is_unprintable;

use super::progress::Progress;

const FAILED: u8 = 1;
const WARNED: u8 = 3;

pub struct Console {
    pub progress: Progress,
    quiet: bool,
    warned: AtomicBool,
    errors: AtomicU64,
    /// The dispatches of a batch often have the same trouble.
    said: Mutex<HashSet<String>>,
}

impl Console {
    pub fn new(quiet: bool) -> Self {
        let progress = Progress::new(!quiet && io::stderr().is_terminal());
        Self { progress, quiet, warned: false.into(), errors: 0.into(), said: Mutex::default() }
    }

    pub fn error(&self, message: impl Display) {
        self.errors.fetch_add(self.say(format_args!("error: {message}")).into(), Relaxed);
    }

    pub fn errors(&self) -> u64 {
        self.errors.load(Relaxed)
    }

    pub fn warning(&self, message: impl Display) {
        self.warned.store(true, Relaxed);
        self.say(format_args!("warning: {message}"));
    }

    pub fn note(&self, message: impl Display) {
        self.report(format_args!("note: {message}"));
    }

    pub fn diagnosis(&self, diagnosis: &Diagnosis) {
        diagnosis.warnings.iter().for_each(|warning| self.warning(warning));
        diagnosis.notes.iter().for_each(|note| self.note(note));
    }

    /// Prints a line, unless the run is to be quiet.
    pub fn report(&self, line: impl Display) {
        if !self.quiet {
            self.say(line);
        }
    }

    /// Prints a line, unless it has been printed before, and says whether it did.
    pub fn say(&self, line: impl Display) -> bool {
        let line = printable(&line.to_string()) + "\n";
        let is_new = self.said.lock().unwrap_or_else(PoisonError::into_inner).insert(line.clone());
        if is_new {
            // If standard error is closed, there is nobody left to tell.
            self.progress.suspend(|| _ = io::stderr().write_all(line.as_bytes()));
        }
        is_new
    }

    pub fn exit_code(&self, strict: bool) -> ExitCode {
        self.progress.finish();
        if self.errors() > 0 {
            FAILED.into()
        } else if strict && self.warned.load(Relaxed) {
            WARNED.into()
        } else {
            ExitCode::SUCCESS
        }
    }
}

/// `text` without the characters that a terminal would act on.
pub fn printable(text: &str) -> String {
    text.replace(is_unprintable, "\u{fffd}")
}

/// `1 wave`, `1,024 waves`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_move_the_cursor_or_turn_a_line_round() {
        assert_eq!(printable("\x1b[2J\u{202e}é"), "\u{fffd}[2J\u{fffd}é");
    }
}
