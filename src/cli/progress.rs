//! A progress bar, for runs that last long enough to need one.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tt2perfetto::Trace;

const DELAY: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);
const TEMPLATE: &str = "{wide_bar} {percent:>3}% of {total_bytes}, {bytes_per_sec}, {eta} left";
/// Until the first instructions are read, there is nothing to estimate from.
const WAITING_TEMPLATE: &str = "{spinner} preparing, {elapsed}";

/// Counts the bytes of streams, as they are stored.
#[derive(Clone)]
pub struct Progress {
    bar: ProgressBar,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    done: u64,
    /// Each with the bytes that it stands for.
    running: Vec<(Arc<Trace>, u64)>,
}

impl Progress {
    pub fn new(visible: bool) -> Self {
        let progress = Self { bar: ProgressBar::hidden(), state: Arc::default() };
        if visible {
            let progress = progress.clone();
            thread::spawn(move || progress.show());
        }
        progress
    }

    pub fn set_total(&self, bytes: u64) {
        self.bar.set_length(bytes);
    }

    /// Counts `bytes` as done bit by bit, while `work` reads `trace`.
    pub fn follow<T>(&self, trace: Trace, bytes: u64, work: impl FnOnce(&Trace) -> T) -> T {
        let trace = Arc::new(trace);
        self.state().running.push((Arc::clone(&trace), bytes));
        let result = work(&trace);
        let mut state = self.state();
        state.running.retain(|(other, _)| !Arc::ptr_eq(other, &trace));
        state.done += bytes;
        result
    }

    /// Counts `bytes` as done.
    pub fn skip(&self, bytes: u64) {
        self.state().done += bytes;
    }

    /// Takes the bar off the screen while `print` runs.
    pub fn suspend(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }

    /// Takes the bar off the screen for good.
    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn show(&self) {
        let style = |template| ProgressStyle::with_template(template).expect("the templates are valid");
        while !self.bar.is_finished() {
            let position = self.state().position();
            self.bar.set_style(style(if position == 0 { WAITING_TEMPLATE } else { TEMPLATE }));
            if self.bar.is_hidden() && self.bar.elapsed() >= DELAY {
                self.bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            self.bar.set_position(position);
            thread::sleep(TICK);
        }
    }
}

impl State {
    fn position(&self) -> u64 {
        let share = |(trace, bytes): &(Arc<Trace>, u64)| {
            let (read, size) = trace.progress();
            (*bytes as f64 * read as f64 / size.max(1) as f64) as u64
        };
        self.done + self.running.iter().map(share).sum::<u64>()
    }
}
