//! The tree of tracks: what each is called, and where it is shown.

use std::collections::{BTreeMap, BTreeSet};

use super::activity::Measure;
use super::track::{Lane, Row, Track};
use crate::sqtt::{Family, Location};
use crate::{Error, Result, Stream, Time, Trace};

/// The engines of all GPUs and processes in one trace.
const MAX_LANES: usize = 4096;

/// How a track is shown.
pub(crate) struct TrackInfo {
    pub parent: Option<Track>,
    pub name: String,
    /// A name that is unique within its [`Track::group`].
    pub long_name: String,
    pub rank: i32,
    /// It has one if it is a counter.
    pub unit: Option<&'static str>,
    /// Sibling counters with the same key have the same scale.
    pub scale: Option<&'static str>,
    pub description: &'static str,
}

struct LaneInfo<'a> {
    lane: Lane,
    gpu: usize,
    se: u32,
    family: Family,
    counter_names: &'a [String],
}

/// The lanes of a trace.
pub(crate) struct Layout<'a> {
    trace: &'a Trace,
    /// By GPU and engine.
    lanes: Vec<LaneInfo<'a>>,
}

impl<'a> Layout<'a> {
    pub fn new(trace: &'a Trace) -> Result<Self> {
        let mut engines = BTreeMap::<_, Vec<&Stream>>::new();
        for stream in trace.streams() {
            engines.entry((stream.gpu, stream.engine.se)).or_default().push(stream);
        }
        if engines.len() > MAX_LANES {
            let cause = format!(
                "has more engines than the limit of {MAX_LANES} for one trace; convert it with -o DIR"
            );
            return Err(Error::unusable(trace.capture.path.display(), cause));
        }
        let mut lanes = Vec::<LaneInfo>::new();
        for (own, ((gpu, se), streams)) in (0..).zip(engines) {
            let family = match &streams[0].survey {
                Some(survey) => survey.facts.family,
                None => Family::detect(&trace.bytes(streams[0])?)
                    .map_err(|cause| Error::unusable(streams[0].name(), cause))?,
            };
            let first = lanes.last().filter(|last| last.gpu == gpu).map_or(own, |last| last.lane.first);
            let names = streams.iter().map(|stream| &trace.recording(stream).counter_names[..]);
            let counter_names = names.max_by_key(|names| names.len()).unwrap_or_default();
            lanes.push(LaneInfo { lane: Lane { own, first }, gpu, se, family, counter_names });
        }
        Ok(Self { trace, lanes })
    }

    pub(super) fn lane(&self, stream: &Stream) -> Lane {
        self.lanes[self.lanes.partition_point(|lane| (lane.gpu, lane.se) < (stream.gpu, stream.engine.se))]
            .lane
    }

    fn has_several_gpus(&self) -> bool {
        self.lanes.last().is_some_and(|last| last.lane.first > 0)
    }

    /// `tracks` and all above them, parents first.
    pub fn describe_all(&self, tracks: impl IntoIterator<Item = Track>) -> Vec<(Track, TrackInfo)> {
        let (mut described, mut seen) = (Vec::new(), BTreeSet::new());
        for track in tracks {
            let (first, mut next) = (described.len(), Some(track));
            while let Some(track) = next.filter(|&track| seen.insert(track)) {
                let info = self.describe(track);
                next = info.parent;
                described.push((track, info));
            }
            described[first..].reverse();
        }
        described
    }

    /// The name of the track's [`Track::group`].
    pub fn group_name(&self, track: Track) -> String {
        let info = &self.lanes[usize::from(track.lane)];
        let name = if track.row.is_shared() { self.dispatches_name() } else { self.engine_name(info) };
        if self.has_several_gpus() {
            format!("{}: {name}", self.trace.capture.gpus[info.gpu].label)
        } else {
            name
        }
    }

    fn dispatches_name(&self) -> String {
        match (self.trace.options.time, self.trace.assumptions.clock_mhz) {
            (Time::Cycles, _) => "Dispatches (1 ns = 1 cycle)".to_owned(),
            (Time::Real, None) => "Dispatches".to_owned(),
            (Time::Real, Some(mhz)) => format!("Dispatches ({mhz:.0} MHz assumed)"),
        }
    }

    /// Top-level tracks sort by name, so numbers are padded where there are several lengths.
    fn engine_name(&self, info: &LaneInfo) -> String {
        let highest = self.lanes[self.lanes.partition_point(|lane| lane.gpu <= info.gpu) - 1].se;
        format!("SE {:01$}", info.se, highest.to_string().len())
    }

    pub fn describe(&self, track: Track) -> TrackInfo {
        let (info, index) = (&self.lanes[usize::from(track.lane)], usize::from(track.index));
        let under = |row, index| Some(info.lane.track(row, index));
        let top = under(Row::Gpu, 0).filter(|_| self.has_several_gpus());
        let (simd, slot, engine) = (index & 3, index >> 2, self.engine_name(info));
        let cu = |index: usize| match (info.family, Location::of_index(index * Location::SLOTS).cu) {
            (Family::Gfx9, cu) => format!("CU {cu}"),
            (_, wgp) => format!("SA {} WGP {}", wgp >> 7, wgp & 127),
        };
        let counter = |index: usize| {
            info.counter_names.get(index).cloned().unwrap_or_else(|| format!("counter {index}"))
        };
        let measure = || Measure::ALL[index];
        let (parent, name, unit, description) = match track.row {
            Row::Gpu => (
                None,
                self.trace.capture.gpus[info.gpu].label.clone(),
                Some("dispatches"),
                "Dispatches in flight",
            ),
            Row::Dispatches => {
                (top, self.dispatches_name(), None, "From each launch to the end of its last wave")
            }
            Row::Overlap => (under(Row::Dispatches, 0), "overlapping dispatches".into(), None, ""),
            Row::Files => (under(Row::Dispatches, 0), "files".into(), None, "Which file holds what"),
            Row::Clock => {
                (under(Row::Dispatches, 0), "shader clock".into(), Some("MHz"), "Between realtime samples")
            }
            Row::Events => (under(Row::Dispatches, 0), "events".into(), None, ""),
            Row::TraceStalls => {
                (under(Row::Dispatches, 0), "trace stalls".into(), None, "Tracing held up the shaders")
            }
            Row::PowerStalls => {
                (under(Row::Dispatches, 0), "power stalls".into(), None, "Throttling against current spikes")
            }
            Row::LeastOverview => (
                top,
                format!("Overview: {} (at least)", measure().name()),
                Some(measure().unit()),
                "It lacks matrix work that was lost, not selected or of unknown length",
            ),
            Row::LeastActivity => (
                under(Row::LeastOverview, 0),
                format!("{} (at least), {engine}", measure().name()),
                Some(measure().unit()),
                "",
            ),
            Row::Overview => (
                top,
                format!("Overview: {}", measure().name()),
                Some(measure().unit()),
                measure().description(),
            ),
            Row::Activity => (
                under(Row::Overview, index),
                format!("{}, {engine}", measure().name()),
                Some(measure().unit()),
                "",
            ),
            Row::Engine => (top, engine, Some("waves"), "The waves on all CUs of this shader engine"),
            Row::Simd => (
                under(Row::Engine, 0),
                format!("SIMD {index}"),
                Some("waves"),
                "The waves on this SIMD of the traced CU",
            ),
            Row::Pipe => (
                under(Row::Simd, index),
                "matrix pipe".into(),
                None,
                "Each matrix instruction while it holds the pipe",
            ),
            Row::Slot => (under(Row::Simd, simd), format!("slot {slot}"), None, ""),
            Row::Loops => (under(Row::Simd, simd), format!("slot {slot} loops"), None, ""),
            Row::SlotMarkers => (under(Row::Simd, simd), format!("slot {slot} markers"), None, ""),
            Row::Problems => (under(Row::Simd, simd), format!("slot {slot} problems"), None, ""),
            Row::OtherSimd => (
                under(Row::Simd, index),
                "other SIMD's memory".into(),
                Some("busy"),
                "Its partner uses their shared memory path",
            ),
            Row::Occupancy => (
                under(Row::Engine, 0),
                "Occupancy".into(),
                Some("busy units"),
                "The CUs or WGPs that have a wave",
            ),
            Row::Cu => (under(Row::Occupancy, 0), cu(index), Some("waves"), ""),
            Row::Counters => (
                under(Row::Engine, 0),
                "Counters".into(),
                None,
                "Each sample counts the events since the one before",
            ),
            Row::Counter => (under(Row::Counters, 0), counter(index), Some("events"), "The sum of all CUs"),
            Row::CounterOnCu => (
                under(Row::Counter, index / 16),
                format!("{}, {}", counter(index / 16), cu(index % 16)),
                Some("events"),
                "",
            ),
            Row::Markers => {
                (under(Row::Engine, 0), "Markers".into(), None, "Of the waves that are not traced")
            }
            Row::OtherMarkers => {
                let Location { simd, slot, .. } = Location::of_index(index);
                (
                    under(Row::Markers, 0),
                    format!("{} SIMD {simd} slot {slot}", cu(index / Location::SLOTS)),
                    None,
                    "",
                )
            }
        };
        let of_slot = matches!(track.row, Row::Slot | Row::Loops | Row::SlotMarkers | Row::Problems);
        let rank = match track.row {
            Row::Engine | Row::Activity | Row::LeastActivity => {
                track.row.first_number() as i32 + info.se as i32
            }
            _ if of_slot => (Row::Slot.first_number() + 4 * slot + track.row as usize) as i32,
            _ => track.number() as i32,
        };
        let long_name = if parent.is_some_and(|it| it.row == Row::Simd) {
            format!("SIMD {simd} {name}")
        } else {
            name.clone()
        };
        let scale = match track.row {
            Row::Counter | Row::Gpu => None,
            // The few traced waves would look flat on the scale of an engine's.
            Row::Overview if measure() != Measure::Matrix => Some("traced"),
            _ => unit,
        };
        TrackInfo { parent, name, long_name, rank, unit, scale, description }
    }
}
