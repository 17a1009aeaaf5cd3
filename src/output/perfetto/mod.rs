//! Perfetto's protobuf format.
//!
//! All events are on one sequence, with interned strings and timestamps that count from the packet
//! before. Each piece starts from 0 and goes back to 0, so that pieces can be joined in any way.

mod header;
mod interning;
mod packets;

#[allow(clippy::all)]
mod proto {
    include!(concat!(env!("OUT_DIR"), "/perfetto.rs"));
}

use std::io;

use prost::Message;

use self::interning::Templates;
use self::packets::Packets;
use self::proto::clock_snapshot::Clock;
use self::proto::track_event::Type;
use self::proto::{ClockSnapshot, TracePacket};
use super::Compression;
use super::wire::{self, Contents, Scene};
use crate::sqtt::{LineId, RealtimeSample};
use crate::timeline::{Extra, Label, Layout, Name, Pen, Phase, Sheet, Track};
use crate::{Time, Trace};

const SEQUENCE: u32 = 1;
/// BOOTTIME, which is the trace's own clock.
const TRACE_CLOCK: u32 = 6;
/// The first id of a clock that belongs to one sequence.
const INCREMENTAL_CLOCK: u32 = 64;
/// The clock of engine 0 of the first GPU.
const FIRST_ENGINE_CLOCK: u32 = 128;
const CLOCKS_PER_GPU: u32 = 1024;
const ZSTD_LEVEL: i32 = 1;

pub(super) struct Encoder<'a> {
    trace: &'a Trace,
    layout: &'a Layout<'a>,
    templates: Templates,
    packets: Packets,
    compressor: Compressor,
    compressed: Vec<u8>,
    piece: Vec<u8>,
}

enum Compressor {
    Deflate(libdeflater::Compressor),
    Zstd(zstd::bulk::Compressor<'static>),
    None,
}

impl<'a> Encoder<'a> {
    pub fn new(trace: &'a Trace, layout: &'a Layout<'a>, compression: Compression) -> io::Result<Self> {
        let compressor = match compression {
            Compression::Deflate => Compressor::Deflate(wire::deflater()),
            Compression::Zstd => Compressor::Zstd(zstd::bulk::Compressor::new(ZSTD_LEVEL)?),
            Compression::None => Compressor::None,
        };
        let templates = Templates::new(trace.streams().len() + 1);
        Ok(Self {
            trace,
            layout,
            templates,
            packets: Packets::default(),
            compressor,
            compressed: Vec::new(),
            piece: Vec::new(),
        })
    }

    /// Takes the packets that have been written.
    fn compress(&mut self) -> io::Result<&[u8]> {
        let plain = self.packets.take();
        let packet = match &mut self.compressor {
            _ if plain.is_empty() => return Ok(plain),
            Compressor::None => return Ok(plain),
            Compressor::Deflate(deflater) => {
                let out = wire::at_least(&mut self.compressed, deflater.zlib_compress_bound(plain.len()));
                let length = deflater.zlib_compress(plain, out).map_err(io::Error::other)?;
                TracePacket { compressed_packets: Some(out[..length].to_vec()), ..TracePacket::default() }
            }
            Compressor::Zstd(zstd) => {
                let out = wire::at_least(&mut self.compressed, zstd::compress_bound(plain.len()));
                let length = zstd.compress_to_buffer(plain, out)?;
                TracePacket {
                    zstd_compressed_packets: Some(out[..length].to_vec()),
                    ..TracePacket::default()
                }
            }
        };
        self.piece.clear();
        proto::Trace { packet: vec![packet] }.encode(&mut self.piece)?;
        Ok(&self.piece)
    }
}

impl wire::Encoder for Encoder<'_> {
    fn sheet(&mut self, scene: Scene, sheet: &Sheet) -> io::Result<&[u8]> {
        let mut pen = Writer {
            trace: self.trace,
            scene,
            templates: &mut self.templates,
            packets: std::mem::take(&mut self.packets),
        };
        scene.drawing.play(sheet, scene.instructions, scene.program, scene.ruler, &mut pen);
        self.packets = pen.packets;
        self.packets.rewind();
        self.compress()
    }

    fn header(&mut self, contents: &Contents) -> io::Result<Vec<u8>> {
        // The first packet stays plain, so that the file can be recognised.
        let mut header = proto::Trace { packet: vec![header::first_packet()] }.encode_to_vec();
        let packets = header::tracks(self.layout, &contents.tracks)
            .chain(self.templates.interned(contents))
            .chain(contents.first_view.iter().flat_map(header::first_view));
        for packet in packets {
            self.packets.add(packet);
            if self.packets.is_large() {
                header.extend_from_slice(self.compress()?);
            }
        }
        header.extend_from_slice(self.compress()?);
        Ok(header)
    }

    fn footer(&mut self) -> io::Result<&[u8]> {
        Ok(&[])
    }

    fn lines(&self) -> Vec<LineId> {
        self.templates.lines()
    }
}

struct Writer<'a> {
    trace: &'a Trace,
    scene: Scene<'a>,
    templates: &'a mut Templates,
    packets: Packets,
}

impl Pen for Writer<'_> {
    #[inline(always)]
    fn open(&mut self, phase: Phase, track: Track, timestamp: i64, label: Label, extras: &[Extra]) {
        let kind = if phase == Phase::Begin { Type::SliceBegin } else { Type::Instant };
        let mut event = self.packets.event(timestamp);
        match label.name {
            Name::OfStyle => event.name(interning::style_id(label.style)),
            Name::Own(number) => event.name(self.templates.own_id(self.scene.author, number)),
            Name::Line(line) => event.template(self.templates.of_line(line, self.scene.program)),
        }
        event.template(self.templates.of_style(label.style));
        event.finish(kind, track.id(), extras);
    }

    #[inline(always)]
    fn close(&mut self, track: Track, timestamp: i64, extras: &[Extra]) {
        self.packets.event(timestamp).finish(Type::SliceEnd, track.id(), extras);
    }

    fn count(&mut self, track: Track, timestamp: i64, value: f64) {
        let mut event = self.packets.event(timestamp);
        event.value(value);
        event.finish(Type::Counter, track.id(), &[]);
    }

    /// No event uses these clocks: Perfetto would only shift by them, and never scale.
    fn sample_clocks(&mut self, timestamp: i64, sample: RealtimeSample) {
        const NS: u64 = 1_000_000_000;
        let (stream, hz) = (&self.trace.streams()[self.scene.author], self.scene.realtime_hz as u64);
        // Perfetto keeps each reading in nanoseconds, as a signed number.
        let (reading, unit) = match self.trace.options.time {
            Time::Real => (sample.time as u64, None),
            Time::Cycles if NS.is_multiple_of(hz) => {
                (sample.ticks.min(i64::MAX as u64 / (NS / hz)), Some(NS / hz))
            }
            Time::Cycles => (
                (u128::from(sample.ticks) * u128::from(NS) / u128::from(hz)).min(i64::MAX as u128) as u64,
                None,
            ),
        };
        let id = FIRST_ENGINE_CLOCK + CLOCKS_PER_GPU * stream.gpu as u32 + stream.engine.se;
        let clocks = vec![
            clock(TRACE_CLOCK, timestamp as u64),
            Clock { unit_multiplier_ns: unit, ..clock(id, reading) },
        ];
        let clock_snapshot = Some(ClockSnapshot { clocks, primary_trace_clock: None });
        self.packets.add(TracePacket { clock_snapshot, ..TracePacket::default() });
    }
}

fn clock(id: u32, reading: u64) -> Clock {
    Clock { clock_id: Some(id), timestamp: Some(reading), ..Clock::default() }
}
