//! Appends packets to a buffer.
//!
//! Building a prost message for each event would cost ten times as much as all else here. So events
//! are put together from fields that prost encoded once, and a few numbers.

use prost::Message;

use super::SEQUENCE;
use super::interning::{arg_id, style_id};
use super::proto::track_event::Type;
use super::proto::{Trace, TracePacket};
use crate::output::wire::at_least;
use crate::timeline::Extra;

/// The keys of the fields in `protos/perfetto.proto` that are written here.
mod key {
    const VARINT: u16 = 0;
    const FIXED64: u16 = 1;
    const LENGTH: u16 = 2;

    const fn short(field: u16, wire_type: u16) -> u8 {
        (field << 3 | wire_type) as u8
    }

    const fn long(field: u16, wire_type: u16) -> [u8; 2] {
        [short(field, wire_type) | 0x80, (field >> 4) as u8]
    }

    pub const PACKET: u8 = short(1, LENGTH);
    pub const TIMESTAMP: u8 = short(8, VARINT);
    pub const SEQUENCE: u8 = short(10, VARINT);
    pub const EVENT: u8 = short(11, LENGTH);
    pub const ANNOTATION: u8 = short(4, LENGTH);
    pub const TYPE: u8 = short(9, VARINT);
    pub const NAME: u8 = short(10, VARINT);
    pub const TRACK: u8 = short(11, VARINT);
    pub const COUNT: [u8; 2] = long(30, VARINT);
    pub const FRACTION: [u8; 2] = long(44, FIXED64);
    pub const FLOW_START: [u8; 2] = long(47, FIXED64);
    pub const FLOW_END: [u8; 2] = long(48, FIXED64);
    pub const COLOUR: [u8; 2] = long(54, VARINT);
    pub const ANNOTATION_NAME: u8 = short(1, VARINT);
    pub const ANNOTATION_NUMBER: u8 = short(4, VARINT);
}

/// An event is shorter than this: the longest are waits on all twelve counters, with 400 bytes.
const EVENT_BYTES: usize = 1024;
/// The most that is written at once.
const HEAD_BYTES: usize = 32;
/// This compresses to well below the 512 KB that Perfetto asks a packet to stay under.
const LARGE: usize = 1 << 20;

/// Encoded fields of a `TrackEvent`.
pub struct Template {
    /// Copying a fixed number of bytes is faster, and nearly all templates fit.
    head: [u8; HEAD_BYTES],
    length: usize,
    tail: Box<[u8]>,
}

impl Template {
    pub fn new(bytes: Vec<u8>) -> Self {
        let mut head = [0; HEAD_BYTES];
        let (first, rest) = bytes.split_at(bytes.len().min(head.len()));
        head[..first.len()].copy_from_slice(first);
        Self { head, length: first.len(), tail: rest.into() }
    }
}

#[derive(Default)]
pub struct Packets {
    /// Only the first `length` bytes count.
    buffer: Vec<u8>,
    length: usize,
    timestamp: i64,
}

impl Packets {
    /// For the packets that are rare.
    pub fn add(&mut self, packet: TracePacket) {
        let bytes = Trace { packet: vec![packet] }.encode_to_vec();
        at_least(&mut self.buffer, self.length + bytes.len())[self.length..][..bytes.len()]
            .copy_from_slice(&bytes);
        self.length += bytes.len();
    }

    /// Sets the sequence's clock back to 0. It wraps, so a step can be negative.
    pub fn rewind(&mut self) {
        if let step @ 1.. = std::mem::take(&mut self.timestamp) {
            self.add(TracePacket { timestamp: Some(-step as u64), ..super::header::on_sequence() });
        }
    }

    pub fn is_large(&self) -> bool {
        self.length > LARGE
    }

    pub fn take(&mut self) -> &[u8] {
        &self.buffer[..std::mem::take(&mut self.length)]
    }

    /// Starts a packet with an event.
    #[inline(always)]
    pub fn event(&mut self, timestamp: i64) -> Event<'_> {
        if self.buffer.len() < self.length + size_of::<Window>() {
            self.grow();
        }
        let bytes = self.buffer[self.length..].first_chunk_mut().expect("the buffer has grown");
        let step = timestamp - std::mem::replace(&mut self.timestamp, timestamp);
        let mut event = Event { bytes, length: 0, start: 0, total: &mut self.length };
        event.put([key::PACKET, 0, key::TIMESTAMP]);
        event.varint(step as u64);
        event.put([key::SEQUENCE, SEQUENCE as u8, key::EVENT, 0]);
        event.start = event.length;
        event
    }

    #[cold]
    fn grow(&mut self) {
        self.buffer.resize(self.length + self.length / 4 + 16 * size_of::<Window>(), 0);
    }
}

/// With its size known, writing at a position modulo [`EVENT_BYTES`] needs no check.
type Window = [u8; EVENT_BYTES + HEAD_BYTES];

/// A packet that is being written, with one byte left open for its length and one for its event's.
pub struct Event<'a> {
    bytes: &'a mut Window,
    length: usize,
    /// Where the event's fields start.
    start: usize,
    total: &'a mut usize,
}

impl Event<'_> {
    #[inline(always)]
    fn put<const N: usize>(&mut self, bytes: [u8; N]) {
        self.bytes[self.length % EVENT_BYTES..][..N].copy_from_slice(&bytes);
        self.length += N;
    }

    #[inline(always)]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.put([value as u8 | 0x80]);
            value >>= 7;
        }
        self.put([value as u8]);
    }

    #[inline(always)]
    pub fn template(&mut self, template: &Template) {
        self.put(template.head);
        self.length -= template.head.len() - template.length;
        if let tail @ [_, ..] = &*template.tail {
            self.bytes[self.length..][..tail.len()].copy_from_slice(tail);
            self.length += tail.len();
        }
    }

    #[inline(always)]
    pub fn name(&mut self, id: u64) {
        self.put([key::NAME]);
        self.varint(id);
    }

    #[inline(always)]
    pub fn value(&mut self, value: f64) {
        if value as i64 as f64 == value {
            self.put(key::COUNT);
            self.varint(value as i64 as u64);
        } else {
            self.put(key::FRACTION);
            self.put(value.to_le_bytes());
        }
    }

    /// What differs from wave to wave comes last, so that all before it can repeat another wave's.
    #[inline(always)]
    pub fn finish(mut self, kind: Type, track: u64, extras: &[Extra]) {
        self.put([key::TYPE, kind as u8, key::TRACK]);
        self.varint(track);
        for &extra in extras {
            match extra {
                Extra::Arg(arg, value) => {
                    let start = self.length + 2;
                    self.put([
                        key::ANNOTATION,
                        0,
                        key::ANNOTATION_NAME,
                        arg_id(arg) as u8,
                        key::ANNOTATION_NUMBER,
                    ]);
                    self.varint(value as u64);
                    self.bytes[(start - 1) % EVENT_BYTES] = (self.length - start) as u8;
                }
                Extra::Flow { starts, id, short_id } => {
                    self.put(if starts { key::FLOW_START } else { key::FLOW_END });
                    self.put(if short_id == 0 { id } else { short_id.into() }.to_le_bytes());
                }
                Extra::Colour(style) => {
                    self.put(key::COLOUR);
                    self.varint(style_id(style));
                }
            }
        }
        if self.length - 2 < 0x80 {
            (self.bytes[1], self.bytes[(self.start - 1) % EVENT_BYTES]) =
                ((self.length - 2) as u8, (self.length - self.start) as u8);
            *self.total += self.length;
        } else {
            let length = set_length(self.bytes, self.start, self.length);
            *self.total += set_length(self.bytes, 2, length);
        }
    }
}

/// Writes the length of `bytes[start..end]` in front of it, where there is one byte for that, and
/// gives its new end.
#[cold]
fn set_length(bytes: &mut [u8], start: usize, end: usize) -> usize {
    let mut length = Vec::new();
    prost::encoding::encode_varint((end - start) as u64, &mut length);
    bytes.copy_within(start..end, start - 1 + length.len());
    bytes[start - 1..][..length.len()].copy_from_slice(&length);
    end - 1 + length.len()
}

#[cfg(test)]
mod tests {
    use super::super::header::on_sequence;
    use super::super::proto::{DebugAnnotation, TrackEvent};
    use super::*;
    use crate::timeline::Arg;

    #[test]
    fn prost_reads_events_of_any_length_as_they_were_meant() {
        let (mut rng, mut packets, mut expected, mut now) =
            (fastrand::Rng::with_seed(1), Packets::default(), Vec::new(), 0);
        for _ in 0..500 {
            let mut number = || rng.i64(..) >> rng.u32(8..64);
            let (timestamp, track, value, flow) =
                (number().abs(), number().unsigned_abs(), number(), number() as u64);
            let shared = TrackEvent { category_iids: (0..rng.u64(0..40)).collect(), ..TrackEvent::default() };
            let count = rng.usize(0..8);
            let extras = [
                Extra::Arg(Arg::STALL, value),
                Extra::Flow { starts: true, id: flow, short_id: 0 },
                Extra::Flow { starts: false, id: flow, short_id: 7 },
            ]
            .repeat(count);
            let mut event = packets.event(timestamp);
            event.template(&Template::new(shared.encode_to_vec()));
            event.name(track);
            event.value(0.5);
            event.finish(Type::Instant, track, &extras);

            let annotation = DebugAnnotation {
                name_iid: Some(arg_id(Arg::STALL)),
                int_value: Some(value),
                ..Default::default()
            };
            let event = TrackEvent {
                r#type: Some(Type::Instant.into()),
                track_uuid: Some(track),
                name_iid: Some(track),
                double_counter_value: Some(0.5),
                debug_annotations: vec![annotation; count],
                flow_ids: vec![flow; count],
                terminating_flow_ids: vec![7; count],
                ..shared
            };
            let step = timestamp - std::mem::replace(&mut now, timestamp);
            expected.push(TracePacket {
                timestamp: Some(step as u64),
                track_event: Some(event),
                ..on_sequence()
            });
        }
        assert_eq!(Trace::decode(packets.take()).unwrap().packet, expected);
    }
}
