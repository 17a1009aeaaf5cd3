//! A table of marker names, the byte 0xff, and words of shader data.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (table, words) = bytes.split_at(bytes.iter().position(|&byte| byte == 0xff).unwrap_or(bytes.len()));
    let table = String::from_utf8_lossy(table);
    let words = words.as_rchunks().1.iter().map(|&word| u32::from_le_bytes(word));
    for name in tt2perfetto::fuzzing::marker_names(&table, words) {
        assert!(table.contains(&name) || table.contains("_Z") && name.len() < 1 << 17);
    }
});
