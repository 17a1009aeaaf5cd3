//! The lines of `dump`, which scripts depend on.

mod encoder;
mod support;

use std::io;

use encoder::{Dispatch, Event, FAMILIES, Family, Location, Stream};
use support::reference::Decoded;
use tt2perfetto::capture::Capture;
use tt2perfetto::{Chip, Error, dump};

fn capture(stream: Vec<u8>) -> Capture {
    Capture::from_bytes("k_shader_engine_2_7.att", stream).unwrap()
}

fn records(capture: &Capture, chip: Option<Chip>) -> String {
    let mut text = Vec::new();
    dump::records(capture, chip, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

fn lines_of<'a>(kind: &'a str, text: &'a str) -> impl Iterator<Item = Vec<&'a str>> {
    text.lines().map(|line| line.split(' ').collect::<Vec<_>>()).filter(move |fields| fields[0] == kind)
}

fn one_wave(family: Family) -> Vec<u8> {
    let (wave, mut stream) = (Location::slot(3), Stream::new(family));
    stream.load_code_object(5, 0x10_0000, 0x4000).dispatch(&Dispatch::new(0x10_0100));
    stream.at(100).wave_start(wave).at(120).valu(wave).at(160).wait_end(wave);
    stream.at(168).shader_data(wave, 0xbeef).at(172).realtime(9000).at(180).event(Event::PartialFlush);
    stream.at(200).wave_end(wave).at(220).wave_start(Location::slot(4));
    stream.finish()
}

#[test]
fn each_record_is_a_line() {
    let expected = "\
stream gfx12 7 2 k_shader_engine_2_7.att
settings 0 0 - -
event 0 code_object_load 0 0 - 5
dispatch 0 0 0 64 1 1 4 128 0 0 - 5 0x100 64 0
occupancy 100 start 0 0 3 0 0 - 0 5 0x100 0
shaderdata 168 0 0 3 - 0xbeef
event 180 partial_flush 0 0 - -
occupancy 200 end 0 0 3 0 0 - 0 5 0x100 0
occupancy 220 start 0 0 4 0 0 - 0 5 0x100 0
realtime 172 9000
wave 100 0 0 3 0 0 - 0 5 0x100 0 - 0
pc 5 0x100 0
inst 120 0 1 VALU - 0
inst 121 39 40 IMMED - 0
inst 161 0 39 MESSAGE - 0
state IDLE 20 0
state EXEC 1 0
state WAIT 40 0
state EXEC 39 0
wave_end 200 0 0 3 0 - 0
wave 220 0 0 4 0 0 - 0 5 0x100 0 - 1
pc 5 0x100 1
wave_end 220 0 0 4 0 cut_off 1
";
    assert_eq!(records(&capture(one_wave(Family::Gfx12)), None), expected);
}

#[test]
fn every_instruction_and_state_of_a_sample_is_printed_with_its_wave() {
    for family in ["gfx950", "gfx10", "gfx11", "gfx12", "mi400"] {
        let path = support::files_ending(&support::sample(family), ".att").remove(0);
        let text = records(&Capture::open(&path).unwrap(), None);
        let decoded = Decoded::of(&std::fs::read(&path).unwrap());
        assert_eq!(lines_of("wave_end", &text).count(), decoded.waves.len());
        let (id, whole) = decoded.waves.last_key_value().unwrap();
        let of_wave = |kind| lines_of(kind, &text).filter(|fields| fields.last().unwrap().parse() == Ok(*id));
        let printed: Vec<_> = of_wave("inst").map(|fields| fields[1..5].join(" ")).collect();
        let instructions = whole.instructions.iter();
        let meant =
            instructions.map(|i| format!("{} {} {} {}", i.time, i.stall, i.duration, i.category.name()));
        assert_eq!(printed, meant.collect::<Vec<_>>());
        assert_eq!(of_wave("state").count(), whole.spans.len());
    }
}

#[test]
fn the_chip_and_the_traced_cu_come_from_the_capture() {
    let mut capture = Capture::open(support::sample("gemm")).unwrap();
    let lds = |capture: &Capture, chip| {
        lines_of("dispatch", &records(capture, chip)).next().unwrap()[10].parse::<u32>().unwrap()
    };
    let own = lds(&capture, None);
    assert!(own > 0 && lds(&capture, Some(Chip::GFX942)) == own);
    capture.gpus[0].chip = None;
    assert_eq!(lds(&capture, Some(Chip::GFX942)) * 1280, own * 512);

    capture.gpus[0].recordings[0].engines[1].traced_cu = Some(9);
    let text = records(&capture, None);
    assert_eq!(lines_of("stream", &text).map(|fields| fields[3]).collect::<Vec<_>>(), ["0", "1"]);
    assert_eq!(lines_of("settings", &text).last().unwrap()[1], "9");
}

#[test]
fn tokens_lie_end_to_end() {
    for family in FAMILIES {
        let (stream, mut text) = (one_wave(family), Vec::new());
        dump::tokens(&capture(stream.clone()), &mut text).unwrap();
        let text = String::from_utf8(text).unwrap();
        let mut position = 0;
        for fields in lines_of("token", &text) {
            let [byte, bit, length] = [1, 2, 3].map(|at| fields[at].parse::<usize>().unwrap());
            assert_eq!(8 * byte + bit, position);
            let stored =
                (0..length).map(|n| u128::from(stream[(position + n) / 8] >> ((position + n) % 8) & 1) << n);
            assert_eq!(fields[6], format!("{:#x}", stored.sum::<u128>()));
            position += length;
        }
        let ends = lines_of("token", &text).filter(|fields| fields[5] == "WAVE_END");
        assert_eq!(ends.map(|fields| fields[4]).collect::<Vec<_>>(), ["200"], "{family}");
    }
}

#[test]
fn a_write_error_keeps_its_kind() {
    let error = dump::records(&capture(one_wave(Family::Gfx9)), None, &mut &mut [0; 10][..]).unwrap_err();
    let Error::Io { file, cause } = error else { panic!("{error}") };
    assert_eq!((file.as_str(), cause.kind()), ("standard output", io::ErrorKind::WriteZero));
}

#[test]
fn unrelated_memory_is_refused_before_anything_is_printed() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(80_000).collect();
    for memory in [noise, 0x406_u64.to_le_bytes().repeat(10_000)] {
        let (stream, mut text) = ([&one_wave(Family::Gfx9)[..8], &memory].concat(), Vec::new());
        let error = dump::records(&capture(stream), None, &mut text).unwrap_err().to_string();
        assert!(error.starts_with("k_shader_engine_2_7.att: not a thread trace"), "{error}");
        assert!(text.is_empty());
    }
}
