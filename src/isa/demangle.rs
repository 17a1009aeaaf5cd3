//! Readable names for C++ symbols.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, mpsc};
use std::time::Duration;
use std::{fmt, thread};

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use regex::Regex;

/// Back references let a short symbol stand for a name of exponential length.
const MAX_NAME_BYTES: usize = 1 << 16;

/// The templates of PyTorch and Composable Kernel nest deeper than the demangler's default.
const MAX_DEPTH: u32 = 256;

/// The longest real names take milliseconds.
const PATIENCE: Duration = Duration::from_secs(3);

/// Turn the demangler's spelling into that of GNU's, which rocprofv3 uses.
static RESPELLINGS: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
    [
        (r"\(unsigned int\)([0-9]+)", "${1}u"),
        (r"\(unsigned long\)([0-9]+)", "${1}ul"),
        (r"\(long\)(-?[0-9]+)", "${1}l"),
        // It puts the `const` of a lambda on the lambda's last parameter.
        (r" const(\)#[0-9]+\})", "$1 const"),
    ]
    .map(|(pattern, replacement)| (Regex::new(pattern).expect("the pattern is valid"), replacement))
});

/// The name that `symbol` stands for, or `symbol` itself if it is not mangled. The `.kd` of a
/// kernel descriptor is dropped.
pub(crate) fn demangle(symbol: &str) -> String {
    static IS_STUCK: AtomicBool = AtomicBool::new(false);
    let symbol = symbol.strip_suffix(".kd").unwrap_or(symbol);
    expand_in_time(symbol, PATIENCE, &IS_STUCK).unwrap_or_else(|| symbol.to_owned())
}

/// A damaged symbol can make the demangler backtrack for years, and it cannot be stopped. So it gets
/// a thread, and once one is stuck no other is started.
fn expand_in_time(symbol: &str, patience: Duration, is_stuck: &AtomicBool) -> Option<String> {
    // The demangler also takes bare types, and would call a kernel `f` "float".
    if !symbol.starts_with("_Z") || is_stuck.load(Relaxed) {
        return None;
    }
    let ((sender, receiver), symbol) = (mpsc::channel(), symbol.to_owned());
    thread::Builder::new().stack_size(8 << 20).spawn(move || sender.send(expand(&symbol))).ok()?;
    let outcome = receiver.recv_timeout(patience);
    is_stuck.fetch_or(outcome == Err(mpsc::RecvTimeoutError::Timeout), Relaxed);
    outcome.ok()?
}

fn expand(symbol: &str) -> Option<String> {
    let parsed =
        Symbol::new_with_options(symbol, &ParseOptions::default().recursion_limit(MAX_DEPTH)).ok()?;
    let print = |options: DemangleOptions| {
        let mut name = BoundedName(String::new());
        parsed.structured_demangle(&mut name, &options.recursion_limit(MAX_DEPTH)).ok().map(|()| name.0)
    };

    // GNU prints only the outermost return type, which for a kernel is `void`.
    let mut name = print(DemangleOptions::new())?;
    if name.starts_with("void ") {
        name = format!("void {}", print(DemangleOptions::new().no_return_type())?);
    }
    Some(RESPELLINGS.iter().fold(name, |name, (pattern, to)| pattern.replace_all(&name, *to).into_owned()))
}

struct BoundedName(String);

impl fmt::Write for BoundedName {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        self.0.push_str(part);
        if self.0.len() > MAX_NAME_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mangled_names_change() {
        assert_eq!(demangle("_Z4gemmILi64EEvPfi.kd"), "void gemm<64>(float*, int)");
        assert_eq!(demangle("_Z1kILj4ELln1EEvj"), "void k<4u, -1l>(unsigned int)");
        assert_eq!(
            demangle("_Z1kIZ1fIiEvvEUlfE_EvRKT_"),
            "void k<f<int>()::{lambda(float)#1}>(f<int>()::{lambda(float)#1} const&)"
        );
        assert_eq!(demangle("gemm.kd"), "gemm");
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("_Z9short"), "_Z9short");
    }

    #[test]
    fn a_symbol_that_takes_for_ever_is_given_up() {
        let (symbol, is_stuck) = (format!("_Z3add{}", "IiinL1EIi".repeat(24)), AtomicBool::new(false));
        assert_eq!(expand_in_time(&symbol, Duration::from_millis(300), &is_stuck), None);
        assert_eq!(expand_in_time("_Z1fv", PATIENCE, &is_stuck), None);
    }

    #[test]
    fn names_that_are_too_deep_or_too_long_stay_mangled() {
        let deep = format!("_Z1f{}i", "P".repeat(100_000));
        let doubling: String = ('0'..='9').chain('A'..='Z').map(|n| format!("S_IS{n}_S{n}_E")).collect();
        for symbol in [deep, format!("_Z1f1aIiE{doubling}")] {
            assert_eq!(demangle(&symbol), symbol);
        }
    }
}
