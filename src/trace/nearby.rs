//! Tries out the code objects that merely lie beside a stream, so that none gives a wrong name.

use super::{Options, Stream, Trace};
use crate::Result;
use crate::capture::{Capture, CodeObject, Found, Recording};

/// Takes from `capture` the nearby code objects that its instructions do not bear out. Says whether
/// that left a recording without code.
pub(super) fn keep_proven_code(capture: &mut Capture, options: &Options) -> Result<bool> {
    let is_unproven =
        |recording: &Recording| recording.code_objects.iter().any(|it| it.found == Found::Nearby);
    if options.no_isa || !capture.gpus.iter().flat_map(|gpu| &gpu.recordings).any(is_unproven) {
        return Ok(false);
    }
    let trial =
        Trace::with_trusted_code(capture.clone(), &Options { chip: options.chip, ..Options::default() })?;
    let mut left_without = false;
    for streams in trial.recordings().map(|indices| &trial.streams[indices]) {
        let recording = &mut capture.gpus[streams[0].gpu].recordings[streams[0].recording];
        if is_unproven(recording) {
            let fits = trial.fits_its_code(streams);
            let ran =
                |object: &&CodeObject| fits && trial.code.iter().any(|code| code.has_adopted(&object.source));
            recording.code_objects = recording.code_objects.iter().filter(ran).cloned().collect();
            left_without |= recording.code_objects.is_empty();
        }
    }
    Ok(left_without)
}

impl Trace {
    /// Whether the code names some instructions of `streams`, and none contradicts it.
    fn fits_its_code(&self, streams: &[Stream]) -> bool {
        let mut names_some = false;
        let all_agree = streams.iter().all(|stream| {
            let facts = self.read_stream(stream, |batch, _| {
                names_some |= batch.instructions.iter().any(|instruction| instruction.line.is_some());
            });
            facts.is_ok_and(|facts| facts.first_misfit.is_none_or(|misfit| misfit.found.is_none()))
        });
        all_agree && names_some
    }
}
