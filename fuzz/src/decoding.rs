//! Checks what the decoder promises of any stream.

use std::collections::BTreeMap;

use tt2perfetto::sqtt::{Batch, Category, Cycles, Decoder, Family, Instruction, Options, Record, Run, Then};

/// The instructions of each wave, by its id, as far as the options must not change them.
pub fn decode(bytes: &[u8], options: Options) -> BTreeMap<u64, Vec<(Category, Cycles)>> {
    let (mut decoder, mut batch) = (Decoder::with_options(bytes, options).unwrap(), Batch::default());
    let (mut waves, mut latest_runs) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    let (mut settled, mut offset, mut damaged_until, mut items) = (0, 0, 0, 0);
    let is_gfx9 = decoder.family() == Family::Gfx9;
    loop {
        match decoder.next_batch(&mut batch) {
            Ok(true) => {}
            Ok(false) => break,
            Err(_) => return BTreeMap::new(),
        }
        for run in &batch.runs {
            let before = latest_runs.insert(run.wave.location, run.clone());
            let instructions = batch.instructions_of(run);
            assert!(follows(before.as_ref(), run), "{run:?} after {before:?}");
            assert!(instructions.iter().all(|it| it.stall >= 0 && it.duration >= 0), "{instructions:?}");
            assert!(batch.anchors[run.anchors.clone()].iter().all(|it| it.position <= instructions.len()));
            assert!(batch.spans[run.spans.clone()].iter().all(|span| span.cycles >= 0));
            // A gfx9 timestamp can set the clock back, and an MI400 replay an instruction.
            if !is_gfx9 && decoder.family() != Family::Mi400 {
                assert!(!run.first || before.and_then(|it| it.end()) <= Some(run.wave.begin), "{run:?}");
                assert!(instructions.iter().all(|it| it.issue() >= settled), "{run:?} before {settled}");
            }
            // Stalls can depend on the batches: with a gfx9 stream's first replay, or two instructions in a cycle.
            let firm = |it: &Instruction| (it.category, if is_gfx9 { it.time } else { it.issue() });
            waves.entry(run.wave.id).or_default().extend(instructions.iter().map(firm));
        }
        for record in &batch.records {
            let Record::Damage(damage) = record else { continue };
            let before = std::mem::replace(&mut damaged_until, damage.offset + damage.bytes);
            assert!((before..=bytes.len()).contains(&damaged_until), "{damage:?} after {before}");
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
fn follows(before: Option<&Run>, run: &Run) -> bool {
    match before {
        Some(Run { then: Then::More(_), wave, .. }) => !run.first && wave.id == run.wave.id,
        _ => run.first,
    }
}
