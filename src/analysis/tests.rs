//! Checks the analyses against the hardware's counters, rocprofv3's lists and plain recounts.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde_json::Value;

use super::*;
use crate::isa::Line;
use crate::sqtt::{self, LineId, Record, Wave};
use crate::trace::tests::{SAMPLES, full_captures, open, read, sample};
use crate::trace::{Options, Stream, Trace};

/// A wave's id, and the position of one of its instructions.
type At = (u64, usize);

/// All that was found in one stream.
#[derive(Default)]
struct Found {
    waves: BTreeMap<u64, (Wave, Vec<Instruction>)>,
    /// By the wait and the counter: the position of the load.
    links: BTreeMap<(At, Counter), usize>,
    last_arrivals: BTreeMap<At, Location>,
    pipe: Vec<PipeUse>,
    loops: Vec<LoopEdge>,
    /// The second hardware counter of the traced CU.
    matrix_counter: Cycles,
}

impl Found {
    fn new(trace: &Trace, stream: &Stream, batch_bytes: usize) -> Self {
        let (mut found, mut analysis, mut places) = (Self::default(), Analysis::default(), Vec::<At>::new());
        read(trace, stream, batch_bytes, |batch, reader| {
            let first = places.len();
            for run in &batch.runs {
                assert_eq!(first + run.instructions.start, places.len());
                let (_, instructions) = found.waves.entry(run.wave.id).or_insert((run.wave, Vec::new()));
                places
                    .extend((instructions.len()..).take(run.instructions.len()).map(|at| (run.wave.id, at)));
                instructions.extend_from_slice(batch.instructions_of(run));
            }
            let findings = analysis.add(batch, reader.program(), reader.facts());
            for link in &findings.links {
                let (wait, load) = (places[first + link.wait], places[link.load.number as usize]);
                assert_eq!(wait.0, load.0);
                found.links.insert((wait, link.counter), load.1);
            }
            found
                .last_arrivals
                .extend(findings.last_arrivals.iter().map(|it| (places[first + it.index], it.location)));
            found.pipe.extend(&findings.pipe);
            found.loops.extend(&findings.loops);
            for record in &batch.records {
                if let Record::Counters(it) = record
                    && (it.cu, it.bank) == (batch.settings.traced_cu, 0)
                {
                    found.matrix_counter += Cycles::from(it.counts[1]);
                }
            }
        });
        found
    }

    fn of(path: &Path) -> (Vec<Self>, Trace) {
        let (trace, batch_bytes) = (open(path, &Options::default()), sqtt::Options::default().batch_bytes);
        (trace.streams().iter().map(|stream| Self::new(&trace, stream, batch_bytes)).collect(), trace)
    }

    fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.waves.values().flat_map(|(_, instructions)| instructions)
    }

    fn line<'a>(&self, program: &'a Program, (wave, position): At) -> &'a Line {
        &program[self.waves[&wave].1[position].line.unwrap()]
    }
}

#[test]
fn findings_do_not_depend_on_the_size_of_batches() {
    for name in SAMPLES {
        let trace = open(&sample(name), &Options::default());
        let [small, whole] = [40, 1 << 30].map(|size| {
            let mut found = Found::new(&trace, &trace.streams()[0], size);
            found.pipe.sort_by_key(|it| (it.simd, it.start));
            found.loops.sort_by_key(|it| it.location);
            (found.links, format!("{:?}", found.pipe), format!("{:?}", found.loops))
        });
        assert!(small.0 == whole.0, "{name}: links");
        assert!(small.1 == whole.1, "{name}: pipe");
        assert!(small.2 == whole.2, "{name}: loops");
    }
}

#[test]
fn a_wave_without_names_makes_the_matrix_work_of_its_neighbours_loops_unknown() {
    for name in ["gemm", "gfx11"] {
        let trace = open(&sample(name), &Options::default());
        let unknown_passes = |unnamed_wave: Option<u64>| {
            let (mut analysis, mut count) = (Analysis::default(), 0);
            read(&trace, &trace.streams()[0], 1 << 30, |batch, reader| {
                let mut batch = batch.clone();
                for run in batch.runs.iter().filter(|run| Some(run.wave.id) == unnamed_wave) {
                    batch.instructions[run.instructions.clone()].iter_mut().for_each(|it| it.line = None);
                }
                let edges = analysis.add(&batch, reader.program(), reader.facts()).loops.iter();
                count += edges
                    .filter(|it| matches!(it.edge, Edge::Repeat(Pass { pipe_cycles: None, .. })))
                    .count();
            });
            count
        };
        assert!(unknown_passes(None) == 0 && unknown_passes(Some(0)) > 0, "{name}");
    }
}

#[test]
fn a_wait_is_linked_to_the_newest_instruction_that_it_released() {
    let (found, trace) = Found::of(&sample("gfx12"));
    let program = trace.program();
    let describe = |(&(wait, counter), &load): (&(At, Counter), &usize)| {
        let [wait, load] = [wait, (wait.0, load)].map(|at| found[0].line(&program, at).mnemonic());
        (wait, counter.name(), load)
    };
    assert_eq!(
        Vec::from_iter(std::collections::BTreeSet::from_iter(found[0].links.iter().map(describe))),
        [
            ("s_wait_dscnt", "dscnt", "ds_store_b128"),
            ("s_wait_kmcnt", "kmcnt", "s_load_b64"),
            // Not the `global_load_b32` that was skipped.
            ("s_wait_loadcnt", "loadcnt", "global_load_b128"),
            ("s_wait_loadcnt_dscnt", "dscnt", "ds_load_b128"),
            ("s_wait_storecnt", "storecnt", "global_store_b32"),
        ]
    );
}

/// The waits of one of rocprofv3's wave files, each with the newest instruction of one of its lists.
fn listed_links(wave: &Value, code: &Value) -> Vec<[u64; 2]> {
    let address = |row: &Value| code[row[0].as_u64().unwrap() as usize][5].as_u64().unwrap();
    let link = |list: &Value| [address(list), address(list[1].as_array().unwrap().last().unwrap())];
    wave["waitcnt"].as_array().unwrap().iter().map(link).collect()
}

#[test]
#[ignore = "needs the real captures, assembled with their code, and LLVM"]
fn full_wait_links_are_those_of_rocprofv3() {
    let json = |path: &Path| serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).unwrap();
    let (mut links, mut waves) = (0, 0);
    for path in ["aster", "aiter-gemm", "hipkittens", "wave-gemm"].into_iter().flat_map(full_captures) {
        let (found, trace) = Found::of(&path);
        let program = trace.program();
        for (stream, found) in trace.streams().iter().zip(&found).filter(|(_, it)| !it.waves.is_empty()) {
            let listing = Path::new(trace.recording(stream).listing.as_ref().unwrap().name());
            let (code, mut counts) = (json(listing)["code"].take(), HashMap::new());
            for (&id, (Wave { location, .. }, _)) in &found.waves {
                let count = counts.entry(location).and_modify(|count| *count += 1).or_insert(0);
                let name =
                    format!("se{}_sm{}_sl{}_wv{count}.json", stream.engine.se, location.simd, location.slot);
                let mut theirs = listed_links(&json(&listing.with_file_name(name))["wave"], &code);
                let ours = found.links.range(((id, 0), Counter::Vm)..((id + 1, 0), Counter::Vm));
                let addresses = |places: [At; 2]| places.map(|at| found.line(&program, at).address);
                let mut ours: Vec<_> =
                    ours.map(|(&(wait, _), &load)| addresses([wait, (id, load)])).collect();
                ours.sort_unstable();
                theirs.sort_unstable();
                assert!(ours == theirs, "{}: wave {id}", stream.name());
                (links, waves) = (links + ours.len(), waves + 1);
            }
        }
    }
    println!("{links} links of {waves} waves agree");
    assert!(links > 0);
}

fn assert_pipe_equals_counter(path: &Path) -> Cycles {
    let (found, _) = Found::of(path);
    for found in &found {
        assert_eq!(found.pipe.iter().map(|it| it.end - it.start).sum::<Cycles>(), found.matrix_counter);
    }
    found.iter().map(|found| found.matrix_counter).sum()
}

#[test]
fn the_matrix_pipe_is_as_busy_as_the_counter_says() {
    assert_eq!(assert_pipe_equals_counter(&sample("gemm")), 16 * 32 * 4 * 32);
}

#[test]
#[ignore = "needs the real captures, assembled with their code, and LLVM"]
fn full_matrix_pipe_is_as_busy_as_the_hardware_counted() {
    let cycles = assert_pipe_equals_counter(&full_captures("gfx950-wave-gemm")[0]);
    println!("{cycles} cycles");
    assert!(cycles > 0);
}

#[test]
fn every_matrix_instruction_has_the_pipe_to_itself() {
    for (name, lengths) in [("gfx950", &[16][..]), ("gfx11", &[32]), ("gfx12", &[16]), ("mi400", &[8, 16])] {
        let (mut found, trace) = Found::of(&sample(name));
        let (mut found, program) = (found.remove(0), trace.program());
        let is_matrix = |it: &&Instruction| matches!(program[it.line.unwrap()].role, Role::Matrix(_));
        assert_eq!(found.pipe.len(), found.instructions().filter(is_matrix).count(), "{name}");
        found.pipe.sort_by_key(|it| (it.simd, it.start));
        assert!(
            found.pipe.is_sorted_by(|one, next| (one.simd, one.end) <= (next.simd, next.start)),
            "{name}"
        );
        let seen = std::collections::BTreeSet::from_iter(found.pipe.iter().map(|it| it.end - it.start));
        assert_eq!(Vec::from_iter(seen), lengths, "{name}");
    }
}

/// Gives the number of passes.
fn assert_iterations_equal_hits(path: &Path) -> u64 {
    let (found, trace) = Found::of(path);
    let program = trace.program();
    let mut hits = HashMap::<Option<LineId>, u64>::new();
    for (_, instructions) in found.iter().flat_map(|found| found.waves.values()) {
        // gfx9's barrier gives two records.
        let is_one = |one: &Instruction, next: &Instruction| {
            one.line == next.line && one.category == Category::Message
        };
        instructions.chunk_by(is_one).for_each(|records| *hits.entry(records[0].line).or_default() += 1);
    }
    let mut passes = vec![[0; 2]; program.loops.len()];
    for edge in found.iter().flat_map(|found| &found.loops) {
        match edge.edge {
            Edge::Leave { iterations, .. } => passes[edge.index][0] += iterations,
            _ => passes[edge.index][1] += 1,
        }
    }
    for (found, passes) in program.loops.iter().zip(&passes) {
        let hits = hits.get(&program.past_silent(Some(found.header))).copied().unwrap_or(0);
        assert_eq!(*passes, [hits; 2], "{path:?}: {:?}", program[found.header]);
    }
    passes.iter().map(|passes| passes[0]).sum()
}

#[test]
fn a_loop_has_as_many_iterations_as_its_head_has_hits() {
    for name in SAMPLES {
        assert!(assert_iterations_equal_hits(&sample(name)) > 0, "{name}");
    }
}

#[test]
#[ignore = "needs the real captures, assembled with their code, and LLVM"]
fn full_loops_have_as_many_iterations_as_their_heads_have_hits() {
    let passes: u64 = full_captures("gfx").iter().map(|path| assert_iterations_equal_hits(path)).sum();
    println!("{passes} iterations");
    assert!(passes > 0);
}

/// Recounts by the order of each wave's barriers. Gives how many waits name a wave, and how many there are.
fn check_last_arrivals(path: &Path) -> [usize; 2] {
    let (found, trace) = Found::of(path);
    let (program, mut counts) = (trace.program(), [0; 2]);
    for found in &found {
        // Waves are in the order of their starts, and a workgroup has its slot until all of them end.
        let mut groups = Vec::<(Option<u8>, Cycles, Vec<Vec<(Cycles, At, Location)>>)>::new();
        for (&id, (wave, instructions)) in &found.waves {
            let waits = instructions.iter().enumerate();
            let waits =
                waits.filter(|(_, it)| program[it.line.unwrap()].role == Role::Barrier && is_wait(it));
            let waits = waits.map(|(position, it)| (it.time, (id, position), wave.location)).collect();
            match groups.iter_mut().find(|group| group.0 == wave.launch.workgroup && wave.begin < group.1) {
                Some(group) => group.2.push(waits),
                None => groups.push((wave.launch.workgroup, instructions.last().unwrap().time, vec![waits])),
            }
        }
        for (_, _, waves) in &groups {
            for barrier in 0..waves[0].len() {
                let waits = || waves.iter().map(|waits| waits[barrier]);
                let last = waits().map(|wait| wait.0).max().unwrap();
                for named in waits().filter_map(|wait| found.last_arrivals.get(&wait.1)) {
                    assert!(
                        waits().any(|(time, _, location)| (time, location) == (last, *named)),
                        "{path:?}"
                    );
                    counts[0] += 1;
                }
                counts[1] += waves.len();
            }
        }
    }
    counts
}

#[test]
fn barriers_name_the_wave_that_arrived_last() {
    let [named, all] = check_last_arrivals(&sample("gemm"));
    assert!(all > 0 && 100 * named >= 95 * all, "{named} of {all}");
}

#[test]
#[ignore = "needs the real captures, assembled with their code"]
fn full_barriers_name_the_wave_that_arrived_last() {
    for path in full_captures("aiter-gemm") {
        let [named, all] = check_last_arrivals(&path);
        println!("{path:?}: {named} of {all}");
        assert!(all > 0 && 100 * named >= 95 * all);
    }
}
