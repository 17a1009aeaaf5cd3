//! Whole decoded streams, and the text in which the records of AMD's decoder are kept.

use std::collections::BTreeMap;

use tt2perfetto::sqtt::*;

#[derive(Clone, Debug)]
pub struct WholeWave {
    pub wave: Wave,
    pub then: Then,
    pub instructions: Vec<Instruction>,
    pub anchors: Vec<Anchor>,
    pub spans: Vec<Span>,
}

impl WholeWave {
    pub fn end(&self) -> Cycles {
        match self.then {
            Then::End(end) | Then::CutOff { end, .. } => end,
            Then::More(_) => panic!("{:?} never got its last run", self.wave),
        }
    }
}

#[derive(Debug, Default)]
pub struct Decoded {
    pub records: Vec<Record>,
    pub waves: BTreeMap<u64, WholeWave>,
    pub settings: Settings,
    settled: Option<Cycles>,
}

impl Decoded {
    pub fn of(stream: &[u8]) -> Self {
        Self::with(stream, Options { states: true, ..Options::default() })
    }

    pub fn with(stream: &[u8], options: Options) -> Self {
        let mut decoder = Decoder::with_options(stream, options).unwrap();
        let (mut decoded, mut batch) = (Self::default(), Batch::default());
        while decoder.next_batch(&mut batch).unwrap() {
            decoded.add(&batch);
        }
        decoded
    }

    pub fn add(&mut self, batch: &Batch) {
        self.records.extend_from_slice(&batch.records);
        self.settings = batch.settings;
        for run in &batch.runs {
            assert_eq!(run.first, !self.waves.contains_key(&run.wave.id));
            let whole = self.waves.entry(run.wave.id).or_insert(WholeWave {
                wave: run.wave,
                then: run.then,
                instructions: Vec::new(),
                anchors: Vec::new(),
                spans: Vec::new(),
            });
            (whole.wave, whole.then) = (run.wave, run.then);
            let before = whole.instructions.len();
            let anchors = batch.anchors[run.anchors.clone()].iter();
            whole
                .anchors
                .extend(anchors.map(|anchor| Anchor { position: before + anchor.position, ..*anchor }));
            whole.instructions.extend_from_slice(batch.instructions_of(run));
            whole.spans.extend_from_slice(&batch.spans[run.spans.clone()]);
        }
        assert!(batch.instructions.iter().all(|instruction| Some(instruction.time) >= self.settled));
        self.settled = Some(batch.settled);
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.waves.values().flat_map(|wave| &wave.instructions)
    }

    pub fn waves_by_begin(&self) -> Vec<&WholeWave> {
        let mut waves: Vec<_> = self.waves.values().collect();
        waves.sort_by_key(|whole| (whole.wave.begin, whole.wave.location.simd, whole.wave.location.slot));
        waves
    }

    /// The records in the reference's words, by kind.
    pub fn lines(&self, family: Family) -> Lines {
        let mut lines = Lines::default();
        let gfxip = [Family::Gfx9, Family::Gfx10, Family::Gfx11].iter().position(|&known| known == family);
        lines.push(format!("gfxip {}", 9 + gfxip.unwrap_or(3)));
        if self.waves.values().any(|wave| matches!(wave.then, Then::CutOff { .. })) {
            lines.push("info wave_incomplete".into());
        }
        if self
            .records
            .iter()
            .any(|it| matches!(it, Record::Event(Event { kind: EventKind::PacketLoss, .. })))
        {
            lines.push("info data_lost".into());
        }
        if let Some(hz) = self.settings.realtime_hz {
            lines.push(format!("rt_frequency {hz}"));
        }
        // The reference puts each missed start in front of everything before it.
        let missed =
            |it: &&Record| matches!(it, Record::Occupancy(Occupancy { change: Change::MissedStart, .. }));
        let records = self.records.iter();
        for record in records.clone().rev().filter(missed).chain(records.filter(|it| !missed(it))) {
            lines.push(record_line(record, family));
        }
        for whole in self.waves_by_begin() {
            let Wave { begin, location, launch, context_switches, .. } = whole.wave;
            lines.push(format!(
                "wave {begin} {} {} {} {} {} {} {context_switches} {} {}",
                whole.end(),
                place(location),
                launch.queue.engine,
                launch.queue.pipe,
                launch.workgroup.unwrap_or(0),
                launch.cluster,
                whole.instructions.len(),
                whole.spans.len(),
            ));
            for it in &whole.instructions {
                lines.push(format!(
                    "inst {} {} {} {} 0 0x0",
                    it.time,
                    it.stall,
                    it.duration,
                    it.category.name()
                ));
            }
            for span in &whole.spans {
                lines.push(format!("state {} {}", format!("{:?}", span.state).to_uppercase(), span.cycles));
            }
        }
        lines
    }
}

fn place(Location { cu, simd, slot }: Location) -> String {
    format!("{cu} {simd} {slot}")
}

fn record_line(record: &Record, family: Family) -> String {
    match record {
        Record::Realtime(sample) => format!("realtime {} {}", sample.time, sample.ticks),
        Record::Dispatch(it) => {
            let [x, y, z] = it.workgroup_size;
            let flags = [
                it.invalidates_scalar_cache,
                it.invalidates_vector_cache,
                it.restores_context,
                it.uses_scratch,
            ];
            let flags: u32 = (0..).zip(flags).map(|(bit, set)| u32::from(set) << bit).sum();
            format!(
                "dispatch {} {} {} {x} {y} {z} {} {} {} {} {flags} {} {:#x}",
                it.time,
                it.queue.engine,
                it.queue.pipe,
                it.vgprs,
                it.sgprs,
                it.user_sgprs,
                it.lds_bytes.unwrap(),
                it.entry.object,
                it.entry.address,
            )
        }
        Record::Event(event) => {
            let (number, payload) = event_number(event.kind);
            // The reference flags an event as a pipe's by where it came from.
            let per_pipe = event.queue.is_some() && (family == Family::Gfx9) == matches!(number, 7 | 8);
            let flags = u8::from(per_pipe) | u8::from(event.bottom_of_pipe) << 1;
            let queue = event.queue.unwrap_or_default();
            format!("event {} {number} {} {} {flags} {payload}", event.time, queue.engine, queue.pipe)
        }
        Record::Occupancy(Occupancy { time, change, location, launch }) => format!(
            "occupancy {time} {} {} {} {} {} {} {} {} {:#x}",
            if change.occupies() { "start" } else { "end" },
            place(*location),
            launch.queue.engine,
            launch.queue.pipe,
            u8::from(launch.workgroup.is_some() || family == Family::Gfx9),
            launch.workgroup.unwrap_or(0),
            launch.cluster,
            launch.entry.object,
            launch.entry.address,
        ),
        Record::ShaderData(data) => {
            let flags = u8::from(data.immediate) | u8::from(data.privileged) << 1;
            format!("shaderdata {} {} {flags} {:#x}", data.time, place(data.location), data.value)
        }
        Record::Counters(CounterSample { time, cu, bank, counts: [a, b, c, d] }) => {
            format!("perf {time} {cu} {bank} {a} {b} {c} {d}")
        }
        Record::OtherSimd(it) => {
            format!("other_simd {} {} {} {}", it.time, it.cycles, it.category.name(), it.traced.cu)
        }
        other => format!("unexpected {other:?}"),
    }
}

fn event_number(kind: EventKind) -> (u8, u32) {
    let number = match kind {
        EventKind::CodeObjectLoad(id) => return (7, id as u32),
        EventKind::CodeObjectUnload(id) => return (8, id as u32),
        EventKind::PartialFlush => 1,
        EventKind::Timestamp => 2,
        EventKind::ContextSave => 3,
        EventKind::CacheFlush => 5,
        EventKind::PacketLoss => 6,
        EventKind::TraceStallBegin => 9,
        EventKind::TraceStallEnd => 10,
        EventKind::TraceFlush => 11,
        EventKind::PowerStallBegin => 12,
        EventKind::PowerStallEnd => 13,
        EventKind::CacheRinse => 16,
        EventKind::MonitorSample => 17,
        other => panic!("{other:?} has no number"),
    };
    (number, 0)
}

/// Lines of text by their first word. A wave's `inst` and `state` lines stay with its `wave` line.
#[derive(Debug, Default)]
pub struct Lines(pub BTreeMap<String, Vec<String>>);

impl Lines {
    pub fn parse(text: &str) -> Self {
        let mut lines = Self::default();
        text.lines().for_each(|line| lines.push(line.to_owned()));
        lines
    }

    fn push(&mut self, line: String) {
        let kind = match line.split(' ').next().unwrap() {
            "inst" | "state" => "wave",
            kind => kind,
        };
        self.0.entry(kind.to_owned()).or_default().push(line);
    }

    /// Rewrites the fields of each line that starts with `word`; the word is field 0.
    pub fn edit(&mut self, word: &str, mut edit: impl FnMut(&mut Vec<String>)) {
        for line in self.0.get_mut(word).into_iter().flatten().filter(|line| line.starts_with(word)) {
            let mut fields = line.split(' ').map(String::from).collect();
            edit(&mut fields);
            *line = fields.join(" ");
        }
    }

    pub fn first_difference(&self, expected: &Self) -> Option<String> {
        self.0.keys().chain(expected.0.keys()).find_map(|kind| {
            let [ours, theirs] =
                [self, expected].map(|lines| lines.0.get(kind).map_or(&[][..], Vec::as_slice));
            let at = (0..ours.len().max(theirs.len())).find(|&at| ours.get(at) != theirs.get(at))?;
            Some(format!("{kind} line {at}: {:?}, expected {:?}", ours.get(at), theirs.get(at)))
        })
    }
}
