//! Compares the sample GEMMs with each other and with other kernels.

mod support;

use support::sample;
use tt2perfetto::capture::Capture;
use tt2perfetto::summary::NamedChange;
use tt2perfetto::{Diff, Options, Summary, Trace};

fn summary(name: &str, no_isa: bool) -> Summary {
    let mut options = Options::default();
    options.no_isa = no_isa;
    Summary::of(&Trace::new(Capture::open(sample(name)).unwrap(), &options).unwrap()).unwrap()
}

fn diff(before: &str, after: &str) -> Diff {
    Diff::between(&summary(before, false), &summary(after, false))
}

fn largest(changes: &[NamedChange]) -> (&str, bool) {
    (&changes[0].name, changes[0].cycles.change.unwrap() < 0.0)
}

#[test]
fn prefetching_shortens_the_wait_for_memory() {
    // The second has half the waves, and its addresses have moved.
    let diff = diff("gemm", "gemm-prefetch");
    let [pair] = &diff.pairs[..] else { panic!("{diff}") };
    assert!(pair.comparable && pair.instructions.is_empty(), "{diff}");
    assert_eq!(largest(&pair.causes), ("memory wait: vmcnt", true));
    assert_eq!(largest(&pair.source_lines), ("gemm.hip:31", true));
    assert_eq!(largest(&pair.mnemonics), ("s_waitcnt", true));
    assert_eq!(pair.matrix_cycles_per_wave.change, Some(0.0));
    let all_causes: f64 = pair.causes.iter().map(|cause| cause.cycles.change.unwrap()).sum();
    assert!((all_causes - pair.cycles_per_wave.change.unwrap()).abs() < 0.01);

    let outer = &pair.loops[0];
    assert_eq!([outer.before.as_deref(), outer.after.as_deref()], [Some("gemm.hip:24"); 2]);
    assert!(
        outer.iterations_per_wave.change == Some(0.0) && outer.cycles_per_iteration.change < Some(-500.0)
    );

    let text = diff.to_string();
    assert!(text.lines().nth(1).unwrap().contains("fewer cycles"), "{text}");
    assert!(text.lines().any(|it| it.contains("matrix utilisation") && it.contains(" points")), "{text}");
    assert!(text.lines().count() <= 45, "{text}");
}

#[test]
fn a_capture_does_not_differ_from_itself() {
    let diff = diff("", "");
    assert!(diff.pairs.len() == 7 && diff.only_before.is_empty() && diff.only_after.is_empty());
    for pair in &diff.pairs {
        let mut changes = [&pair.causes, &pair.source_lines, &pair.instructions].into_iter().flatten();
        assert!(pair.comparable && changes.all(|it| it.cycles.change == Some(0.0)), "{pair}");
    }
}

#[test]
fn dispatches_are_paired_by_name_before_order() {
    let diff = diff("", "gemm-prefetch");
    assert_eq!((diff.pairs.len(), diff.only_before.len()), (1, 6));
    assert_eq!(diff.pairs[0].before.kernel, diff.pairs[0].after.kernel);
    assert!(diff.to_string().contains("Only before: 6 dispatches"));
}

#[test]
fn different_work_is_not_comparable() {
    let diff = diff("gemm", "gfx950");
    assert!(!diff.pairs[0].comparable);
    let text = diff.to_string();
    assert!(text.contains("paired by order") && text.contains("different work"), "{text}");
}

#[test]
fn without_source_lines_instructions_are_compared() {
    let folder = tempfile::TempDir::new().unwrap();
    let sources = regex::bytes::Regex::new(r"gemm\.hip:\d+").unwrap();
    for file in
        [".att", "code.json"].map(|suffix| support::files_ending(&sample("gemm-prefetch"), suffix).remove(0))
    {
        let copy = folder.path().join(file.strip_prefix(sample("gemm-prefetch")).unwrap());
        let bytes = std::fs::read(&file).unwrap();
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::write(copy, sources.replace_all(&bytes, b"")).unwrap();
    }
    let pair = &diff("gemm", folder.path().to_str().unwrap()).pairs[0];
    assert!(pair.source_lines.is_empty());
    assert_eq!(largest(&pair.instructions), ("s_waitcnt vmcnt(4)", true));
    assert_eq!(pair.loops[0].iterations_per_wave.change, Some(0.0));
}

#[test]
fn without_code_only_causes_are_compared() {
    let pair = &Diff::between(&summary("gemm", true), &summary("gemm-prefetch", true)).pairs[0];
    assert_eq!(largest(&pair.causes), ("unnamed wait", true));
    assert!(pair.comparable && pair.loops.is_empty() && pair.mnemonics.is_empty());

    let pair = &Diff::between(&summary("gemm", false), &summary("gemm", true)).pairs[0];
    assert!(!pair.comparable && pair.caveats[0].starts_with("after: instructions without code"), "{pair}");
}

#[test]
fn a_chip_that_is_not_known_is_no_other_chip() {
    let mut capture = Capture::open(sample("gemm")).unwrap();
    capture.gpus[0].chip = None;
    let mut options = Options::default();
    options.no_isa = true;
    let unknown = Summary::of(&Trace::new(capture, &options).unwrap()).unwrap();
    let known = summary("gemm", true);
    assert_ne!(known.dispatches[0].chip, unknown.dispatches[0].chip);
    assert!(Diff::between(&known, &unknown).pairs[0].comparable);
}
