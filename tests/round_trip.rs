//! What the test encoder writes must decode to what it meant, in every family.

mod encoder;

use std::collections::BTreeMap;

use encoder::model::{self, Engine, Program, Run};
use encoder::{Category, Cycles, Dispatch, Event, FAMILIES, Family, Header, Location, Stream};
use fastrand::Rng;
use tt2perfetto::sqtt::{self, Batch, Change, Decoder, EventKind, Options, Pc, Queue, Record, Then};

const SEEDS: u64 = 12;

/// The category, time, stall and duration of an instruction.
type Timing = (Category, Cycles, Cycles, Cycles);

#[derive(Clone, Debug, Default, PartialEq)]
struct Wave {
    location: Location,
    begin: Cycles,
    /// `None` if the trace lacks it.
    end: Option<Cycles>,
    instructions: Vec<Timing>,
    anchors: Vec<(usize, Option<Pc>)>,
}

#[derive(Default)]
struct Decoded {
    /// In order of their starts.
    waves: Vec<Wave>,
    records: Vec<Record>,
}

/// Decodes in batches of a random size, which must make no difference.
fn decode(bytes: &[u8], rng: &mut Rng) -> Decoded {
    let options = Options { batch_bytes: 1 << rng.u8(..16), ..Options::default() };
    let (mut decoder, mut batch) = (Decoder::with_options(bytes, options).unwrap(), Batch::default());
    let (mut waves, mut records) = (BTreeMap::<u64, Wave>::new(), Vec::new());
    while decoder.next_batch(&mut batch).unwrap() {
        records.append(&mut batch.records);
        for run in &batch.runs {
            let wave = waves.entry(run.wave.id).or_default();
            (wave.location, wave.begin) = (location(run.wave.location), run.wave.begin);
            wave.end = if let Then::End(end) = run.then { Some(end) } else { None };
            let (anchors, earlier) = (&batch.anchors[run.anchors.clone()], wave.instructions.len());
            wave.anchors.extend(anchors.iter().map(|anchor| (earlier + anchor.position, anchor.pc)));
            let instructions = batch.instructions_of(run).iter();
            wave.instructions.extend(instructions.map(|i| (i.category, i.time, i.stall, i.duration)));
        }
    }
    assert!(!records.iter().any(|record| matches!(record, Record::Damage(_))), "damage in a sound trace");
    Decoded { waves: waves.into_values().collect(), records }
}

fn location(sqtt::Location { cu, simd, slot }: sqtt::Location) -> Location {
    Location { cu, simd, slot }
}

/// The fields of one kind of record.
macro_rules! pick {
    ($decoded:expr, $pattern:pat => $fields:expr) => {
        ($decoded.records.iter())
            .filter_map(|record| match record {
                $pattern => Some($fields),
                _ => None,
            })
            .collect::<Vec<_>>()
    };
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    items.sort();
    items
}

/// Runs `check` with each family and seed. A failure's output ends with the pair that caused it.
fn for_each_case(check: impl Fn(Family, &mut Rng)) {
    for (family, seed) in FAMILIES.into_iter().flat_map(|family| (0..SEEDS).map(move |seed| (family, seed))) {
        println!("{family}, seed {seed}");
        check(family, &mut Rng::with_seed(seed));
    }
}

fn random_run(family: Family, rng: &mut Rng) -> (Engine, Program, Run) {
    let engine = Engine {
        header: Header { cu: rng.u8(..2), simd: rng.u8(..4), ..Header::new(family) },
        // More than five slots overflow MI400's list of recent waves.
        slots: rng.u8(1..=8),
        rounds: 2,
        counter_interval: (family == Family::Gfx9).then(|| 4 * rng.i64(50..500)),
        ..Engine::new(family, rng.u64(..))
    };
    let program = Program::random(family, rng);
    let run = engine.run(&program);
    (engine, program, run)
}

fn expected(wave: &model::Wave, object: u64) -> Wave {
    Wave {
        location: wave.location,
        begin: wave.begin,
        end: Some(wave.end),
        instructions: wave.instructions.iter().map(|i| (i.category, i.time, i.stall, i.duration)).collect(),
        anchors: wave.anchors.iter().map(|&(at, address)| (at, Some(Pc { object, address }))).collect(),
    }
}

#[test]
fn waves_decode_to_what_the_model_ran() {
    for_each_case(|family, rng| {
        let (engine, _, mut run) = random_run(family, rng);
        let mut waves = decode(&run.bytes, rng).waves;
        waves.sort_by_key(|wave| (wave.begin, wave.location));
        run.waves.sort_by_key(|wave| (wave.begin, wave.location));
        assert_eq!(waves.len(), usize::from(engine.slots) * if family == Family::Gfx9 { 8 } else { 2 });
        for (wave, meant) in waves.iter().zip(&run.waves) {
            let meant = expected(meant, engine.object_id);
            // One by one first, for a short message.
            for (position, (got, meant)) in wave.instructions.iter().zip(&meant.instructions).enumerate() {
                assert_eq!(got, meant, "instruction {position} at {:?}", wave.location);
            }
            assert_eq!(*wave, meant);
        }
    });
}

#[test]
fn records_decode_to_what_the_model_ran() {
    for_each_case(|family, rng| {
        let (engine, program, run) = random_run(family, rng);
        let decoded = decode(&run.bytes, rng);
        let entry = Pc { object: engine.object_id, address: program.lines[0].address };

        let dispatches =
            pick!(decoded, Record::Dispatch(d) => (d.time, d.entry, d.workgroup_size, d.wave_size));
        assert_eq!(dispatches, [(engine.launch, entry, [4 * engine.lanes, 1, 1], engine.lanes)]);

        let changes = pick!(decoded, Record::Occupancy(o) =>
            (location(o.location), o.time, o.change == Change::End, o.launch.entry));
        let stays = run
            .stays
            .iter()
            .flat_map(|&(at, begin, end)| [(at, begin, false, entry), (at, end, true, entry)]);
        assert_eq!(sorted(changes), sorted(stays));

        let data =
            pick!(decoded, Record::ShaderData(data) => (data.time, location(data.location), data.value));
        assert_eq!(sorted(data), sorted(run.shader_data));

        let samples = pick!(decoded, Record::Counters(s) => (s.time, s.cu, s.bank, s.counts.to_vec()));
        // Zeros follow wherever a CU reports nothing in the next interval.
        let idle = run.counters.iter().filter_map(|&(time, cu, _)| {
            let due = time + engine.counter_interval?;
            (!run.counters.iter().any(|next| (next.0, next.1) == (due, cu))).then_some((due, cu, [0; 8]))
        });
        let banks = run.counters.iter().copied().chain(idle).flat_map(|(time, cu, counts)| {
            [(time, cu, 0, counts[..4].to_vec()), (time, cu, 1, counts[4..].to_vec())]
        });
        assert_eq!(sorted(samples), sorted(banks));

        assert_eq!(pick!(decoded, Record::Realtime(sample) => (sample.time, sample.ticks)), run.realtime);
    });
}

#[test]
fn a_prefix_of_a_trace_gives_a_prefix_of_its_finished_waves() {
    for_each_case(|family, rng| {
        let (_, _, run) = random_run(family, rng);
        let cuts = sorted((0..12).map(|_| rng.usize(8..run.bytes.len())).chain([run.bytes.len()]));
        let all = decode(&run.bytes, rng).waves;
        let mut count = 0;
        for cut in cuts {
            let mut finished = decode(&run.bytes[..cut], rng).waves;
            finished.retain(|wave| wave.end.is_some());
            assert!(
                finished.iter().all(|wave| all.contains(wave)),
                "a wave changed in the first {cut} bytes"
            );
            // Of the waves that end in the same cycle, the cut may keep only some.
            let latest = finished.iter().map(|wave| wave.end).max().flatten();
            let earlier = |waves: &[Wave]| waves.iter().filter(|wave| wave.end < latest).count();
            assert_eq!(earlier(&finished), earlier(&all), "a wave is missing from the first {cut} bytes");
            assert!(finished.len() >= count);
            count = finished.len();
        }
        assert_eq!(count, run.waves.len());
    });
}

/// Times that are apart by anything from nothing to millions of cycles, so that every kind of gap occurs.
fn random_times(family: Family, rng: &mut Rng) -> impl Iterator<Item = Cycles> + use<> {
    let (mut rng, tick) = (rng.fork(), if family == Family::Gfx9 { 4 } else { 1 });
    (0..200).scan(0, move |time, _| {
        let bits = if rng.u8(..8) == 0 { 24 } else { rng.u8(..11) };
        *time += tick * rng.i64(0..1 << bits);
        Some(*time)
    })
}

fn random_location(family: Family, rng: &mut Rng) -> Location {
    let (cu, slots) = match family {
        Family::Gfx9 => (rng.u8(..16), 10),
        Family::Gfx10 | Family::Gfx11 => (128 * rng.u8(..2) + rng.u8(..8), 16),
        Family::Gfx12 | Family::Mi400 => (128 * rng.u8(..2) + rng.u8(..16), 16),
    };
    Location::new(cu, rng.u8(..4), rng.u8(..slots))
}

fn random_queue(stream: &mut Stream, rng: &mut Rng) -> Queue {
    let queue = Queue { engine: rng.u8(..2), pipe: rng.u8(..4) };
    stream.on_queue(queue.engine, queue.pipe);
    queue
}

#[test]
fn events_keep_their_times_across_any_gap() {
    // With the first family that has it, and whether it belongs to a queue.
    const EVENTS: [(Event, EventKind, Family, bool); 12] = [
        (Event::PacketLoss, EventKind::PacketLoss, Family::Gfx9, false),
        (Event::SaveContext, EventKind::ContextSave, Family::Gfx9, false),
        (Event::TraceStallBegin, EventKind::TraceStallBegin, Family::Gfx9, false),
        (Event::TraceStallEnd, EventKind::TraceStallEnd, Family::Gfx9, false),
        (Event::PartialFlush, EventKind::PartialFlush, Family::Gfx9, true),
        (Event::BottomOfPipeTimestamp, EventKind::Timestamp, Family::Gfx10, true),
        (Event::CacheFlush, EventKind::CacheFlush, Family::Gfx10, true),
        (Event::TraceFlush, EventKind::TraceFlush, Family::Gfx10, true),
        (Event::PowerStallBegin, EventKind::PowerStallBegin, Family::Gfx10, false),
        (Event::PowerStallEnd, EventKind::PowerStallEnd, Family::Gfx10, false),
        (Event::CacheRinse, EventKind::CacheRinse, Family::Gfx10, false),
        (Event::CounterSample, EventKind::MonitorSample, Family::Gfx11, false),
    ];
    for_each_case(|family, rng| {
        let (mut stream, mut meant) = (Stream::new(family), Vec::new());
        let events: Vec<_> = EVENTS.into_iter().filter(|event| event.2 <= family).collect();
        stream.dispatch(&Dispatch::new(0x1000));
        for time in random_times(family, rng) {
            let (event, kind, _, has_queue) = events[rng.usize(..events.len())];
            let queue = has_queue.then_some(random_queue(&mut stream, rng));
            let bottom_of_pipe = has_queue && family != Family::Gfx9 && rng.bool();
            match bottom_of_pipe {
                true => stream.at(time).event_at_bottom(event),
                false => stream.at(time).event(event),
            };
            meant.push(sqtt::Event { time, kind, queue, bottom_of_pipe });
        }
        assert_eq!(pick!(decode(&stream.finish(), rng), Record::Event(event) => *event), meant);
    });
}

#[test]
fn starts_and_shader_data_keep_every_field() {
    for_each_case(|family, rng| {
        let (mut stream, mut starts, mut data) = (Stream::new(family), Vec::new(), Vec::new());
        for time in random_times(family, rng) {
            let (wave, queue) = (random_location(family, rng), random_queue(stream.at(time), rng));
            // Ids of 30 bits or more are announced in another way.
            let (object, address) = (rng.u64(1..) >> rng.choice([0, 40]).unwrap() | 1, 256 * rng.u64(..64));
            let base = rng.u64(1..1 << 27) << 20;
            stream.load_code_object(object, base, 0x4000).dispatch(&Dispatch::new(base + address));
            let cluster = if family == Family::Mi400 { rng.u8(..16) } else { 0 };
            if cluster > 0 {
                stream.cluster(cluster, true);
            }
            let number = rng.u8(..8);
            stream.wave_start_in_group(wave, number);
            let workgroup = (!matches!(family, Family::Gfx10 | Family::Gfx11)).then_some(number);
            starts.push((time, wave, Pc { object, address }, queue, workgroup, cluster));

            let (value, form) = (rng.u32(..), rng.u8(..3));
            let (immediate, privileged) =
                (form == 1 && family != Family::Gfx9, form == 2 && family >= Family::Gfx12);
            match (immediate, privileged) {
                (true, _) => stream.short_shader_data(wave, value as u8),
                (_, true) => stream.privileged_shader_data(wave, value),
                _ => stream.shader_data(wave, value),
            };
            data.push((time, wave, if immediate { value & 0xff } else { value }, immediate, privileged));
            stream.wave_end(wave).unload_code_object(object);
        }
        let decoded = decode(&stream.finish(), rng);
        let got = pick!(decoded, Record::Occupancy(sqtt::Occupancy { time, change: Change::Start, location: at, launch }) =>
            (*time, location(*at), launch.entry, launch.queue, launch.workgroup, launch.cluster));
        assert_eq!(got, starts);
        let got = pick!(decoded, Record::ShaderData(d) =>
            (d.time, location(d.location), d.value, d.immediate, d.privileged));
        assert_eq!(got, data);
        let loads = starts.iter().map(|start| start.2.object);
        let loads: Vec<_> =
            loads.flat_map(|id| [EventKind::CodeObjectLoad(id), EventKind::CodeObjectUnload(id)]).collect();
        assert_eq!(pick!(decoded, Record::Event(event) => event.kind), loads);
    });
}

#[test]
fn a_trap_or_a_context_switch_is_one_long_instruction() {
    for_each_case(|family, rng| {
        let (wave, tick) = (Location::slot(rng.u8(..10)), if family == Family::Gfx9 { 4 } else { 1 });
        let (switches, back) = (rng.bool(), 4 * rng.i64(200..100_000));
        let mut stream = Stream::new(family);
        stream.dispatch(&Dispatch::new(0x1000)).at(100).wave_start(wave).at(120).valu(wave);
        match switches {
            true => {
                stream.at(160).event(Event::SaveContext).at(200).wave_save(wave).at(600).wave_restore(wave)
            }
            false => stream.at(200).trap(wave),
        };
        // The handler's own instructions are not the wave's.
        stream.at(700).valu(wave).at(720).wait_end(wave);
        stream.at(back).trap_return(wave).at(back + 8).new_pc(wave, 0x1004);
        stream.at(back + 40).valu(wave).at(back + 80).wave_end(wave);

        let waves = decode(&stream.finish(), rng).waves;
        let valu = |time| (Category::Valu, time, 0, tick);
        let context = (Category::Context, 200, 0, back + tick - 200);
        assert_eq!(waves.len(), 1);
        assert_eq!(waves[0].instructions[..3], [valu(120), context, valu(back + 40)]);
        let raw = |address| Some(Pc { object: 0, address });
        assert_eq!(waves[0].anchors, [(0, raw(0x1000)), (2, raw(0x1004))]);
    });
}

#[test]
fn a_replay_on_mi400_turns_the_first_attempt_into_a_stall() {
    const GLOBAL_LOAD: u16 = 33;
    let (wave, mut stream) = (Location::slot(3), Stream::new(Family::Mi400));
    stream.dispatch(&Dispatch::new(0x1000)).at(100).wave_start(wave).at(110).valu(wave);
    stream.at(120).issue(wave, GLOBAL_LOAD).at(130).wait_end(wave);
    stream.at(400).replay(wave).at(450).issue(wave, GLOBAL_LOAD).at(451).wave_end(wave);
    for seed in 0..SEEDS {
        let waves = decode(&stream.finish(), &mut Rng::with_seed(seed)).waves;
        assert_eq!(waves[0].instructions, [(Category::Valu, 110, 0, 1), (Category::Vmem, 119, 331, 332)]);
    }
}

#[test]
fn tokens_without_a_record_change_no_instruction() {
    for_each_case(|family, rng| {
        let (wave, mut stream) = (Location::slot(1), Stream::new(family));
        stream.dispatch(&Dispatch::new(0x1000)).wave_start(wave);
        let times: Vec<Cycles> = (1..).zip(random_times(family, rng)).map(|(i, time)| time + 8 * i).collect();
        for &time in &times {
            stream.at(time).valu(wave).at(time + 4 * rng.i64(0..4));
            match (family, rng.u8(..3)) {
                (Family::Gfx10 | Family::Gfx11 | Family::Gfx12, 0) => stream.alu_execution(rng.bool()),
                (Family::Gfx9, _) | (_, 1) => stream.raw(0, 16),
                _ => stream.later_header(Header::new(family)),
            };
        }
        let waves = decode(&stream.finish(), rng).waves;
        assert_eq!(waves[0].instructions.iter().map(|timing| timing.1).collect::<Vec<_>>(), times);
    });
}

#[test]
fn a_short_realtime_reading_on_gfx9_carries_into_the_high_half() {
    let mut stream = Stream::new(Family::Gfx9);
    stream.dispatch(&Dispatch::new(0x1000)).at(100).realtime(0x7_ffff_fff0).at(900).realtime_low(0x18);
    let decoded = decode(&stream.finish(), &mut Rng::with_seed(0));
    let samples = pick!(decoded, Record::Realtime(sample) => (sample.time, sample.ticks));
    assert_eq!(samples, [(100, 0x7_ffff_fff0), (900, 0x8_0000_0018)]);
}

#[test]
fn an_issue_that_never_gets_its_type_stays_unfinished_on_gfx9() {
    let (wave, mut stream) = (Location::slot(2), Stream::new(Family::Gfx9));
    stream.dispatch(&Dispatch::new(0x1000)).at(100).wave_start(wave);
    // More than a slot remembers.
    let times = (0..70).map(|n| 200 + 16 * n);
    for time in times.clone() {
        stream.at(time - 8).ready(&[wave]).at(time).issue_only(wave);
    }
    let cut_off = stream.finish();
    for bytes in [cut_off, stream.at(2000).wave_end(wave).finish()] {
        let unfinished: Vec<_> = times.clone().map(|time| (Category::Unfinished, time, 0, 0)).collect();
        assert_eq!(decode(&bytes, &mut Rng::with_seed(0)).waves[0].instructions, unfinished);
    }
}

/// States send every instruction the long way round, so this compares the two ways on odd input.
#[test]
fn flipped_bits_give_the_same_instructions_with_and_without_states() {
    for_each_case(|family, rng| {
        let mut bytes = random_run(family, rng).2.bytes;
        for _ in 0..1 << rng.u8(..7) {
            let at = rng.usize(bytes.len() / 4..bytes.len());
            bytes[at] ^= 1 << rng.u8(..8);
        }
        let [without, with] = [false, true].map(|states| {
            let options = Options { states, batch_bytes: usize::MAX, ..Options::default() };
            let mut batch = Batch::default();
            assert_eq!(Decoder::with_options(&bytes, options).unwrap().next_batch(&mut batch), Ok(true));
            batch.instructions
        });
        assert!(!without.is_empty() && without == with);
        assert!(without.iter().all(|it| it.stall >= 0 && it.duration >= 0));
    });
}
