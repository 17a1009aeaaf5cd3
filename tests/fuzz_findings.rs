//! Small inputs that once caused a panic, a long run, a large allocation or a huge output.

mod encoder;

use std::io::Write;
use std::process::{Command, Stdio};

use encoder::{Dispatch, FAMILIES, Family, Location, Stream};
use serde_json::{Value, json};
use tt2perfetto::capture::{Capture, Source};
use tt2perfetto::sqtt::{Batch, Decoder, Record};
use tt2perfetto::{Format, Options, Trace, WriteOptions, Written};
use wait4::Wait4;

const BASE: u64 = 1 << 32;
/// The word that opens the scope with the id 1.
const ENTER: u32 = 1 << 2 | 2;

/// A stream that has launched the code at the start of code object 1.
fn launched(family: Family) -> Stream {
    let mut stream = Stream::new(family);
    stream.load_code_object(1, BASE, 1 << 30).dispatch(&Dispatch::new(BASE));
    stream
}

fn trace(stream: &Stream, listing: Value) -> Trace {
    let mut capture = Capture::from_bytes("in.att", stream.finish()).unwrap();
    capture.gpus[0].recordings[0].listing = Some(Source::memory("code.json", listing.to_string()));
    Trace::new(capture, &Options::default()).unwrap()
}

fn write(trace: &Trace, format: Format, max_slices: u64) -> Written {
    let (folder, mut options) = (tempfile::tempdir().unwrap(), WriteOptions::default());
    (options.format, options.max_slices) = (format, max_slices);
    trace.write(folder.path().join("out"), &options).unwrap()
}

/// The end of a wave in slot 15, or the header of another family, again and again.
fn impossible_tokens(family: Family, bytes: usize) -> Vec<u8> {
    (if family == Family::Gfx9 { [0x06, 0x3c] } else { [0x11, 0x11] }).repeat(bytes / 2)
}

/// The length of each piece of damage in `tail`, which comes while a wave runs.
fn damage_in(family: Family, tail: &[u8]) -> Vec<usize> {
    let bytes = [&launched(family).wave_start(Location::slot(0)).finish(), tail].concat();
    let (mut decoder, mut batch, mut lengths) = (Decoder::new(&bytes).unwrap(), Batch::default(), Vec::new());
    while decoder.next_batch(&mut batch).unwrap() {
        for record in &batch.records {
            let Record::Damage(damage) = record else { continue };
            lengths.push(damage.bytes);
        }
    }
    lengths
}

/// Each token of such a stretch had the rest looked through again, which would take many minutes here.
#[test]
fn a_megabyte_of_impossible_tokens_is_one_piece_of_damage() {
    for family in FAMILIES {
        assert_eq!(damage_in(family, &impossible_tokens(family, 1 << 20)), [1 << 20], "{family}");
    }
}

#[test]
fn zeros_in_the_middle_of_noise_are_part_of_it() {
    for family in FAMILIES {
        let noise = impossible_tokens(family, 1024);
        let lengths = damage_in(family, &[&noise[..], &[0; 1024], &noise].concat());
        assert_eq!(lengths, [3072], "{family}");
    }
}

#[test]
fn small_parts_do_not_multiply_the_slices_that_stay_open() {
    let mut stream = launched(Family::Gfx12);
    for wave in (0..64).map(|number| Location::new(number / 16, 1, number % 16)) {
        stream.wave_start(wave);
        (0..200).for_each(|_| _ = stream.shader_data(wave, ENTER));
    }
    let trace = trace(&stream, json!({"sqtt_funcmap": [[1, 1, "U", "scope"]]}));
    let [whole, in_parts] = [0, 500].map(|max_slices| write(&trace, Format::default(), max_slices).slices);
    assert!(whole > 64 * 200 && in_parts < 4 * whole, "{whole} slices became {in_parts}");
}

#[test]
fn chrome_json_does_not_repeat_a_huge_text_for_every_slice() {
    let (wave, mut stream) = (Location::slot(0), launched(Family::Gfx12));
    for time in (100..2100).step_by(20) {
        stream.at(time).wave_start(wave).at(time + 5).valu(wave).at(time + 6).wave_end(wave);
    }
    let long = "x".repeat(100_000);
    let code = json!([
        ["; kernel", 0, 0, long, 1, 0],
        [format!("v_mov_b32 {long}"), 0, 0, format!("{long}:1 -> {long}:2"), 1, 0],
    ]);
    let written = write(&trace(&stream, json!({"code": code})), Format::Chrome, 0);
    assert!((100 * 16_000..100 * 20_000).contains(&written.bytes), "{} bytes", written.bytes);
}

/// Each stream once kept a table of all slots up to the last that it used.
#[test]
fn thousands_of_tiny_streams_take_little_memory() {
    let (wave, mut stream) = (Location::new(143, 3, 15), Stream::new(Family::Gfx12));
    let blob = stream.wave_start(wave).wave_end(wave).finish();
    let event =
        [b"cm\nProfileSQTTEvent\n)\x81}(\x8c\x02seK\0\x8c\x04blobC", &[blob.len() as u8][..], &blob, b"ub"];
    let mut profile = tempfile::NamedTempFile::new().unwrap();
    profile.write_all(&[b"\x80\x04](", &event.concat().repeat(5000)[..], b"e."].concat()).unwrap();

    let mut command = Command::new(env!("CARGO_BIN_EXE_tt2perfetto"));
    command.arg("summary").arg(profile.path()).stdout(Stdio::null()).stderr(Stdio::null());
    let used = command.spawn().unwrap().wait4().unwrap();
    assert!(used.status.success() && used.rusage.maxrss < 200 << 20, "{used:?}");
}

#[test]
fn unrelated_memory_is_refused_whatever_time_is_selected() {
    let (wave, mut stream) = (Location::slot(0), Stream::new(Family::Gfx9));
    stream.at(100).wave_start(wave).at(120).valu(wave).at(200).wave_end(wave);
    (1000..100_000).for_each(|step| _ = stream.at(4 * step).wave_end(Location::new(5, 0, 0)));
    let mut options = Options::default();
    options.selection.to = Some(500);
    let trace = Trace::new(Capture::from_bytes("in.att", stream.finish()).unwrap(), &options).unwrap();
    assert!(trace.read(|_, _, _| {}).unwrap_err().to_string().contains("unrelated memory"));
}
