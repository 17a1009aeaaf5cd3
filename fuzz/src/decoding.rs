//! Checks what the decoder promises of any stream.

use std::collections::BTreeMap;

use tt2perfetto::sqtt::{Batch, Decoder, Instruction, Options, Run, Then};

/// The instructions of each wave, by its id.
pub fn decode(bytes: &[u8], options: Options) -> BTreeMap<u64, Vec<Instruction>> {
    let (mut decoder, mut batch) = (Decoder::with_options(bytes, options).unwrap(), Batch::default());
    let (mut waves, mut latest_runs) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    let (mut settled, mut offset, mut items) = (0, 0, 0);
    loop {
        match decoder.next_batch(&mut batch) {
            Ok(true) => {}
            Ok(false) => break,
            Err(_) => return BTreeMap::new(),
        }
        for run in &batch.runs {
            assert_follows(latest_runs.insert(run.wave.location, run.clone()), run);
            let instructions = batch.instructions_of(run);
            assert!(instructions.iter().all(|it| it.stall >= 0 && it.duration >= 0), "{instructions:?}");
            assert!(instructions.iter().all(|it| it.time >= settled), "{instructions:?} before {settled}");
            assert!(batch.anchors[run.anchors.clone()].iter().all(|it| it.position <= instructions.len()));
            assert!(batch.spans[run.spans.clone()].iter().all(|span| span.cycles >= 0));
            waves.entry(run.wave.id).or_default().extend(instructions);
        }
        assert!((offset..=bytes.len()).contains(&batch.offset));
        (settled, offset) = (batch.settled.max(settled), batch.offset);
        items += batch.records.len() + batch.instructions.len();
    }
    assert!(latest_runs.values().all(|run| run.end().is_some()), "a wave never ends");
    assert!(items <= 16 * bytes.len(), "{items} records and instructions");
    waves
}

/// A slot has one wave at a time.
fn assert_follows(before: Option<Run>, run: &Run) {
    let follows = match &before {
        Some(Run { then: Then::More(_), wave, .. }) => !run.first && wave.id == run.wave.id,
        Some(before) => run.first && before.end() <= Some(run.wave.begin),
        None => run.first,
    };
    assert!(follows, "{run:?} after {before:?}");
}
