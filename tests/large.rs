//! The largest captures that users bring, in bounded memory. These take minutes and 6 GB of disk:
//!
//!     cargo test --release --test large -- --ignored --nocapture --test-threads 1

mod encoder;
mod support;

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::process::Command;
use std::time::Instant;

use encoder::{Family, Location, Stream};
use tempfile::TempDir;
use tt2perfetto::sqtt::{self, Cycles};
use wait4::Wait4;

const MEMORY_BESIDE_THE_INPUT: u64 = 512 << 20;

/// Converts a gfx9 `stream` in which the tokens of `cycles` are repeated until they fill `bytes`.
fn convert_enlarged(stream: &[u8], cycles: Range<Cycles>, bytes: usize, flags: &[String]) {
    let offset = |time| sqtt::tokens(stream).unwrap().find(|token| token.time >= time).unwrap().position / 8;
    let (from, to, folder) = (offset(cycles.start), offset(cycles.end), TempDir::new().unwrap());
    let mut input = File::create(folder.path().join("in.att")).unwrap();
    let middle = std::iter::repeat_n(&stream[from..to], bytes.div_ceil(to - from));
    for part in [&stream[..from]].into_iter().chain(middle).chain([&stream[to..]]) {
        input.write_all(part).unwrap();
    }
    for command in [&["in.att"][..], &["summary", "in.att", "--json"]] {
        let (start, mut tool) = (Instant::now(), Command::new(env!("CARGO_BIN_EXE_tt2perfetto")));
        tool.current_dir(&folder)
            .args(command)
            .args(flags)
            .stdout(File::create(folder.path().join("out")).unwrap());
        let used = tool.spawn().unwrap().wait4().unwrap();
        let beside = used.rusage.maxrss.saturating_sub(bytes as u64);
        println!(
            "{command:?} of {bytes} bytes: {:.1?}, {} MiB beside the input",
            start.elapsed(),
            beside >> 20
        );
        assert!(used.status.success() && beside <= MEMORY_BESIDE_THE_INPUT);
    }
}

/// A stream of `waves` that do `step` every 16 cycles from cycle 1,600 to cycle 160,000.
fn steady(waves: &[Location], mut step: impl FnMut(&mut Stream, &mut fastrand::Rng)) -> Vec<u8> {
    let (mut stream, mut rng) = (Stream::new(Family::Gfx9), fastrand::Rng::with_seed(1));
    waves.iter().for_each(|&wave| _ = stream.at(1000).wave_start(wave));
    (100..=10_000).for_each(|number| step(stream.at(16 * number), &mut rng));
    waves.iter().for_each(|&wave| _ = stream.at(170_000).wave_end(wave));
    stream.finish()
}

#[test]
#[ignore = "takes minutes"]
fn full_buffer_of_2_gb() {
    let folder = support::sample("gemm/host");
    let stream = std::fs::read(folder.join("4100_31337_shader_engine_0_1.att")).unwrap();
    let times =
        |name| sqtt::tokens(&stream).unwrap().filter(move |token| token.name == name).map(|token| token.time);
    let cycles = times("WAVE_START").next().unwrap()..times("WAVE_END").last().unwrap() + 1;
    let code = format!("--code-object={}", folder.join("4100_gfx950_code_object_id_2.out").display());
    convert_enlarged(&stream, cycles, 2_000_000_000, &[code]);
}

#[test]
#[ignore = "takes minutes"]
fn full_buffer_of_one_wave() {
    let wave = Location::slot(0);
    let stream = steady(&[wave], |stream, rng| {
        _ = if rng.u8(0..8) == 0 { stream.wait_end(wave) } else { stream.valu(wave) }
    });
    convert_enlarged(&stream, 3200..144_000, 256_000_000, &[]);
}

#[test]
#[ignore = "takes minutes"]
fn full_buffer_of_30_million_shader_data_records() {
    const BYTES_PER_RECORD: usize = 8;
    let waves: Vec<_> =
        (0..64).map(|number| Location::new(number % 8, number / 8 % 4, number / 32)).collect();
    let stream =
        steady(&waves, |stream, rng| _ = stream.shader_data(*rng.choice(&waves).unwrap(), rng.u32(..)));
    convert_enlarged(&stream, 3200..144_000, 30_000_000 * BYTES_PER_RECORD, &[]);
}
