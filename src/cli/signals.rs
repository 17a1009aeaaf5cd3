//! Leaves no half-written file behind when the run is stopped.

use std::io;

use tt2perfetto::{Error, Result, abandon_outputs};

pub fn clean_up_when_stopped() -> Result<()> {
    install().map_err(|cause| Error::Io { file: "the handler of Ctrl-C".to_owned(), cause })
}

#[cfg(unix)]
fn install() -> io::Result<()> {
    use std::io::IsTerminal;

    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

    // `nohup` takes the terminal away, and a handler would undo its work.
    let hang_up = io::stderr().is_terminal().then_some(SIGHUP);
    let mut signals =
        signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGXFSZ].into_iter().chain(hang_up))?;
    std::thread::Builder::new().spawn(move || {
        // With SIGXFSZ caught, a write past the limit on file size fails as on a full disk.
        if let Some(signal) = signals.forever().find(|&signal| signal != SIGXFSZ) {
            abandon_outputs();
            // A shell ends its loop only if the signal itself ends the command.
            _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    Ok(())
}

#[cfg(not(unix))]
fn install() -> io::Result<()> {
    const INTERRUPTED: i32 = 130;
    let stop = || {
        abandon_outputs();
        std::process::exit(INTERRUPTED)
    };
    ctrlc::set_handler(stop).map_err(io::Error::other)
}
