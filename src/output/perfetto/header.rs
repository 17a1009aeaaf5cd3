//! The packets that set up a file's clock, tracks and first view.

use std::ops::Range;

use super::proto::clock_snapshot::Clock;
use super::proto::track_descriptor::ChildTracksOrdering;
use super::proto::{
    ClockSnapshot, CounterDescriptor, TracePacket, TracePacketDefaults, TracingServiceEvent, TrackDescriptor,
};
use super::{INCREMENTAL_CLOCK, SEQUENCE, TRACE_CLOCK, clock};
use crate::timeline::{Layout, Track};

pub fn on_sequence() -> TracePacket {
    TracePacket { trusted_packet_sequence_id: Some(SEQUENCE), ..TracePacket::default() }
}

pub fn first_packet() -> TracePacket {
    let clocks =
        vec![clock(TRACE_CLOCK, 0), Clock { is_incremental: Some(true), ..clock(INCREMENTAL_CLOCK, 0) }];
    TracePacket {
        sequence_flags: Some(1),
        trace_packet_defaults: Some(TracePacketDefaults { timestamp_clock_id: Some(INCREMENTAL_CLOCK) }),
        clock_snapshot: Some(ClockSnapshot { clocks, primary_trace_clock: Some(TRACE_CLOCK) }),
        ..on_sequence()
    }
}

pub fn tracks(layout: &Layout, tracks: &[Track]) -> impl Iterator<Item = TracePacket> + use<> {
    layout.describe_all(tracks.iter().copied()).into_iter().map(|(track, info)| {
        let counter = info.unit.map(|unit| CounterDescriptor {
            unit_name: Some(unit.to_owned()),
            y_axis_share_key: info.scale.map(str::to_owned),
        });
        let descriptor = TrackDescriptor {
            uuid: Some(track.id()),
            name: Some(info.name),
            parent_uuid: info.parent.map(Track::id),
            counter,
            child_ordering: Some(ChildTracksOrdering::Explicit.into()),
            sibling_order_rank: Some(info.rank),
            description: (!info.description.is_empty()).then(|| info.description.to_owned()),
        };
        TracePacket { track_descriptor: Some(descriptor), ..on_sequence() }
    })
}

pub fn first_view(timestamps: &Range<i64>) -> [TracePacket; 2] {
    let started = TracingServiceEvent { tracing_started: Some(true), tracing_disabled: None };
    let disabled = TracingServiceEvent { tracing_started: None, tracing_disabled: Some(true) };
    [(timestamps.start, started), (timestamps.end, disabled)].map(|(timestamp, event)| TracePacket {
        timestamp: Some(timestamp as u64),
        timestamp_clock_id: Some(TRACE_CLOCK),
        service_event: Some(event),
        ..on_sequence()
    })
}
