//! Checks that the files in `samples/` are what the encoder writes. `UPDATE_SAMPLES=1` rewrites them.

mod encoder;

use std::collections::HashMap;
use std::fs;

use encoder::model::{COUNTER_NAMES, Engine, Program, Run};
use encoder::sample::*;
use encoder::{Category, Cycles, Family};
use serde_json::json;

impl Sample {
    /// Every file that the encoder writes, by its path below `samples/`.
    fn files(&self) -> Vec<(String, Vec<u8>)> {
        let runs = self.runs();
        let host = format!("{}/host/{}", self.name, self.pid);
        let ui = format!("{}/ui_output_agent_{AGENT}_dispatch_{DISPATCH}", self.name);
        let mut files = vec![
            (format!("{host}_agent_info.csv"), self.agent_info().into()),
            (format!("{ui}/code.json"), code_json(&self.program(), &runs).into()),
            (format!("{ui}/filenames.json"), self.filenames_json().into()),
        ];
        for (se, run) in runs.into_iter().enumerate() {
            files.push((format!("{host}_{AGENT}_shader_engine_{se}_{DISPATCH}.att"), run.bytes));
        }
        files
    }

    fn agent_info(&self) -> String {
        let Engine { cus, clock_mhz, .. } = self.engine(0);
        let cu_count = cus * self.engines * if self.family == Family::Gfx9 { 1 } else { 2 };
        let gpu = self.gpu;
        format!(
            r#""Node_Id","Logical_Node_Id","Agent_Type","Cu_Count","Max_Engine_Clk_Fcompute","Name","Product_Name"
0,0,"CPU",16,0,"Synthetic CPU","Synthetic CPU"
1,1,"GPU",{cu_count},{clock_mhz},"{gpu}","Synthetic GPU"
"#
        )
    }

    fn filenames_json(&self) -> String {
        let generation = match self.family {
            Family::Gfx9 => 9,
            Family::Gfx10 => 10,
            Family::Gfx11 => 11,
            _ => 12,
        };
        let names: &[&str] = if self.counters { &COUNTER_NAMES } else { &[] };
        format!(
            "{}\n",
            json!({"counter_names": names, "gfxip": generation, "version": "3.0.0", "wave_filenames": {}})
        )
    }
}

/// The hits, latency, stall and idle time of each address, as rocprofv3 adds them up.
fn totals(runs: &[Run]) -> HashMap<u64, [Cycles; 4]> {
    let mut totals = HashMap::<u64, [Cycles; 4]>::new();
    for wave in runs.iter().flat_map(|run| &run.waves) {
        let mut busy_until = wave.begin;
        for instruction in &wave.instructions {
            let [hits, latency, stall, idle] = totals.entry(instruction.address).or_default();
            *hits += 1;
            *latency += instruction.duration;
            *stall += instruction.stall;
            *idle += (instruction.time - busy_until).max(0);
            busy_until = busy_until.max(instruction.end());
        }
    }
    totals
}

/// rocprofv3's disassembly, with a row to a line so that changes are easy to review.
fn code_json(program: &Program, runs: &[Run]) -> String {
    let totals = totals(runs);
    let mut rows = Vec::new();
    for line in &program.lines {
        let name_row = line.function.iter().map(|name| (format!("; {name}"), name, [0; 4]));
        let own_row =
            (line.text.clone(), &line.source, totals.get(&line.address).copied().unwrap_or_default());
        for (text, source, [hits, latency, stall, idle]) in name_row.chain([own_row]) {
            let row =
                json!([text, 0, rows.len(), source, OBJECT_ID, line.address, hits, latency, stall, idle]);
            rows.push(row.to_string());
        }
    }
    let header = "ISA, _, LineNumber, Source, Codeobj, Vaddr, Hit, Latency, Stall, Idle";
    format!("{{\"code\":[\n{}\n],\"header\":\"{header}\",\"version\":\"3.0.0\"}}\n", rows.join(",\n"))
}

/// The sum of one column of [`totals`] over the lines that start with `text`.
fn total_of(sample: &Sample, runs: &[Run], text: &str, column: usize) -> Cycles {
    let (program, totals) = (sample.program(), totals(runs));
    let lines = program.lines.iter().filter(|line| line.text.starts_with(text));
    lines.map(|line| totals[&line.address][column]).sum()
}

#[test]
fn committed_files_are_what_the_encoder_writes() {
    let update = std::env::var_os("UPDATE_SAMPLES").is_some();
    for (name, bytes) in SAMPLES.iter().flat_map(Sample::files) {
        let path = samples_folder().join(&name);
        if update {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, &bytes).unwrap();
        }
        assert!(
            fs::read(path).is_ok_and(|committed| committed == bytes),
            "{name} differs; set UPDATE_SAMPLES=1"
        );
    }
}

#[test]
fn matrix_counter_of_the_traced_cu_adds_up_to_its_instructions() {
    let runs = GEMM.runs();
    let samples = runs.iter().flat_map(|run| &run.counters).filter(|&&(_, cu, _)| cu == 1);
    let counted: Cycles = samples.map(|(_, _, counts)| Cycles::from(counts[1])).sum();
    // 32 waves with 4 tiles of 32 instructions.
    assert_eq!(total_of(&GEMM, &runs, "v_mfma", 0), 32 * 4 * 32);
    assert_eq!(counted, 16 * 32 * 4 * 32);
}

#[test]
fn prefetching_more_than_halves_the_wait_for_memory_and_ends_sooner() {
    let [slow, fast] =
        [0, 1].map(|i| SAMPLES[i].runs()[0].waves.last().unwrap().end - SAMPLES[i].engine(0).launch);
    assert!(10 * fast < 9 * slow, "{slow} cycles became {fast}");
    let [before, after] =
        [0, 1].map(|i| total_of(&SAMPLES[i], &SAMPLES[i].runs()[..1], "s_waitcnt vmcnt", 2));
    assert!(2 * after < before, "{before} cycles became {after}");
}

#[test]
fn small_samples_have_the_cases_that_are_hard_to_match_to_code() {
    for sample in &SAMPLES[2..] {
        let (program, waves) = (sample.program(), sample.runs().remove(0).waves);
        assert!(waves.iter().all(|wave| wave.anchors.len() == 3), "{}: a call and a return", sample.name);
        let load = program.lines.iter().rfind(|line| line.text.starts_with("global_load")).unwrap();
        let skipped =
            waves[0].instructions.iter().any(|i| (i.address, i.category) == (load.address, Category::Immed));
        assert_eq!(skipped, sample.family != Family::Gfx9, "{}", sample.name);
        // The gfx12 kernel has eight barrier waits.
        let mixed = waves.iter().any(|wave| (1..8).contains(&wave.unreported_waits.len()));
        assert_eq!(mixed, sample.family == Family::Gfx12, "{}", sample.name);
    }
}
