//! The output of `llvm-objdump`, or a `code.json`. Its length picks the chip.
#![no_main]

const CHIPS: [&str; 8] = ["gfx90a", "gfx942", "gfx950", "gfx908", "gfx1030", "gfx1100", "gfx1201", "gfx1250"];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let program = tt2perfetto::fuzzing::link(&text, CHIPS[bytes.len() % CHIPS.len()].parse().unwrap());
    for (index, line) in program.lines.iter().enumerate() {
        assert!(program.functions[line.function].lines.contains(&index));
        assert!(line.next.is_none_or(|next| program[next].address > line.address));
        assert!(line.target.is_none_or(|target| target.index() < program.lines.len()));
    }
    for (index, found) in program.loops.iter().enumerate() {
        assert!(found.parent < Some(index) && program[found.header].innermost_loop == Some(index));
    }
});
