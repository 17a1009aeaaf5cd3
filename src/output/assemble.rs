//! Puts files together from the pieces of a conversion.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::PathBuf;

use super::Written;
use super::parts::{Stretch, deal};
use super::pipeline::Conversion;
use super::wire::{Contents, Scene};
use crate::timeline::{FileSpan, Overview, SheetRole};
use crate::{Numbers, Result, Ruler};

pub(super) struct Assembly<'a> {
    conversion: &'a Conversion<'a>,
    overview: Overview<'a>,
    parts: Vec<Vec<Stretch>>,
    files: Vec<FileSpan>,
    max_slices: u64,
    fullest: u64,
    written: Written,
}

impl<'a> Assembly<'a> {
    /// `path_of` names the parts, which count from 1.
    pub fn new(
        conversion: &'a Conversion<'a>,
        max_slices: u64,
        path_of: impl Fn(usize) -> PathBuf,
    ) -> Result<Self> {
        let Conversion { trace, layout, pieces, facts, painted, .. } = conversion;
        let diagnosis = trace.diagnose(facts)?;
        let overview = Overview::new(trace, layout, facts, painted);
        let bodies = pieces.iter().flatten().filter(|piece| piece.role == SheetRole::Body);
        let slices = bodies.map(|piece| piece.slices).sum::<u64>();
        // The first file also lists the parts, each of which is at least half full or followed by a fuller one.
        let listed =
            if slices + overview.slices() > max_slices { 4 * slices.div_ceil(max_slices) + 2 } else { 0 };
        let room = max_slices.saturating_sub(overview.slices() + listed).max(max_slices / 2);
        let parts = deal(pieces, trace.recordings(), room);
        let written = Written {
            files: Vec::new(),
            bytes: 0,
            waves: painted.iter().map(|painted| painted.waves).sum(),
            instructions: facts.iter().map(|facts| facts.instructions).sum(),
            slices: 0,
            diagnosis,
        };
        let mut assembly =
            Self { conversion, overview, parts, files: Vec::new(), max_slices, fullest: 0, written };
        if assembly.parts() > 1 {
            assembly.files = assembly.file_spans(path_of);
        }
        Ok(assembly)
    }

    pub fn parts(&self) -> usize {
        self.parts.len()
    }

    fn timestamps(&self, part: usize) -> Range<i64> {
        let range = |stretch: &Stretch| {
            let (stream, pieces) =
                (&self.conversion.trace.streams()[stretch.stream], &self.conversion.pieces[stretch.stream]);
            let start = stream.ruler.timestamp(stream.window.start.max(0));
            let until =
                |count: usize| count.checked_sub(1).map_or(start, |last| pieces[last].until.max(start));
            until(stretch.pieces.start)..until(stretch.pieces.end)
        };
        let ranges = || self.parts[part].iter().map(range);
        ranges().map(|it| it.start).min().unwrap_or(0)..ranges().map(|it| it.end).max().unwrap_or(0)
    }

    fn file_spans(&self, path_of: impl Fn(usize) -> PathBuf) -> Vec<FileSpan> {
        let (streams, mut track_ends) = (self.conversion.trace.streams(), HashMap::new());
        let span = |(index, stretches): (usize, &Vec<Stretch>)| {
            let (part, stream) = (index + 1, stretches[0].stream);
            let engines = Numbers::from_iter(stretches.iter().map(|it| streams[it.stream].engine.se.into()));
            let name = format!("{}: SE {engines}", path_of(part).file_name().unwrap_or_default().display());
            // A file's last stream may go on in the next, and have started before the others ended.
            let taken_until = track_ends.entry((streams[stream].gpu, streams[stream].engine.se)).or_insert(0);
            let Range { start, end } = self.timestamps(index);
            let timestamps = start.max(*taken_until)..end.max(*taken_until);
            *taken_until = timestamps.end;
            FileSpan { name, part, stream, timestamps }
        };
        self.parts.iter().enumerate().map(span).collect()
    }

    /// Writes the file with this index.
    pub fn write(&mut self, part: usize, out: impl Write) -> io::Result<()> {
        let Conversion { trace, format, layout, spool, pieces, painted, lines, .. } = self.conversion;
        let (stretches, program, author) = (&self.parts[part], &*trace.program(), trace.streams().len());
        let used = || stretches.iter().flat_map(|stretch| stretch.used(pieces));
        let mut slices = used().map(|piece| piece.slices).sum::<u64>();
        let (drawing, first_view) = if part == 0 {
            (self.overview.whole(&self.files), self.overview.first_view())
        } else {
            let streams = stretches[0].stream..stretches[stretches.len() - 1].stream + 1;
            let spare = self.max_slices.saturating_sub(slices).try_into().unwrap_or(usize::MAX);
            (self.overview.excerpt(streams, self.timestamps(part), spare), Some(self.timestamps(part)))
        };
        let tracks = stretches.iter().flat_map(|stretch| painted[stretch.stream].tracks.iter().copied());
        let tracks = tracks.chain(drawing.tracks()).collect::<BTreeSet<_>>().into_iter().collect();
        let names = stretches.iter().map(|stretch| (stretch.stream, &painted[stretch.stream].names[..]));
        let names = names.chain([(author, &drawing.names[..])]).collect();

        let (mut encoder, mut out) = (format.encoder(trace, layout)?, BufWriter::new(out));
        let mut put = |bytes: &[u8]| {
            self.written.bytes += bytes.len() as u64;
            out.write_all(bytes)
        };
        put(&encoder.header(&Contents { tracks, names, lines, program, first_view })?)?;
        let scene = Scene {
            drawing: &drawing,
            instructions: &[],
            program,
            ruler: &Ruler::default(),
            author,
            realtime_hz: 1,
        };
        for sheet in &drawing.sheets {
            put(encoder.sheet(scene, sheet)?)?;
            slices += sheet.slices;
        }
        let mut bytes = Vec::new();
        for piece in used() {
            spool.read(&piece.place, &mut bytes)?;
            put(&bytes)?;
        }
        put(encoder.footer()?)?;
        (self.written.slices, self.fullest) = (self.written.slices + slices, self.fullest.max(slices));
        out.flush()
    }

    pub fn finish(mut self) -> Written {
        if self.fullest > self.max_slices {
            let warning = format!(
                "--max-slices is too low for what each part has to repeat: one has {} slices",
                self.fullest
            );
            self.written.diagnosis.warnings.push(warning);
        }
        self.written
    }
}
