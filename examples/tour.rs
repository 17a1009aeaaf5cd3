use std::env;
use std::path::PathBuf;

use tt2perfetto::capture::Capture;
use tt2perfetto::{Options, Summary, Trace, WriteOptions};

fn main() -> tt2perfetto::Result<()> {
    // A capture folder, one `.att` file or a tinygrad pickle.
    let input = PathBuf::from(env::args_os().nth(1).unwrap_or("samples/gemm".into()));
    let trace = Trace::new(Capture::open(&input)?, &Options::default())?;

    // Instructions come in batches, so that a capture of any length fits in memory.
    let mut instructions = 0;
    let diagnosis = trace.read(|stream, batch, program| {
        for run in &batch.runs {
            for instruction in batch.instructions_of(run) {
                instructions += 1;
                // There is no line where the capture lacks its code.
                let Some(line) = instruction.line.map(|id| &program[id]) else { continue };
                if instruction.stall >= 1000 {
                    let source = line.source.as_ref().map_or("no source line", |source| &source.chain);
                    let (se, wave, stall) = (stream.engine.se, run.wave.id, instruction.stall);
                    println!("SE {se} wave {wave} stalls {stall} cycles at {:?} ({source:?})", line.text);
                }
            }
        }
    })?;
    for warning in &diagnosis.warnings {
        eprintln!("warning: {warning}");
    }

    let output = env::temp_dir().join("tour.pftrace");
    let written = trace.write(&output, &WriteOptions::default())?;
    println!("wrote {} slices to {}", written.slices, output.display());
    assert_eq!(written.instructions, instructions);

    let summary = Summary::of(&trace)?;
    println!("{} waves stalled for {} cycles", summary.totals.waves, summary.totals.all.stall_cycles);
    Ok(())
}
