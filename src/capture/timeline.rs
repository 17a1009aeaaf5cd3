//! Recognises Perfetto and Chrome traces, so that nothing else is ever overwritten.

use std::io::Read;

use prost::Message;
use serde::de::IgnoredAny;
use serde_json::{Deserializer, Map, Value};

use super::source::Packing;

const MAX_UNPACKED_HEAD: u64 = 64 << 10;
/// Field 1, with a length: a packet of a trace. It is also a line feed.
const PACKET_TAG: u8 = 0x0a;

/// Whether the file that starts with `head` is surely a Perfetto or Chrome trace, plain or gzipped.
pub(crate) fn is_timeline(head: &[u8]) -> bool {
    let mut unpacked = Vec::new();
    let head = if Packing::of(head) == Some(Packing::Gzip) {
        // A head ends in the middle of the data, so an error is expected. What came before it is kept.
        let _ = Packing::Gzip
            .reader(head)
            .and_then(|reader| reader.take(MAX_UNPACKED_HEAD).read_to_end(&mut unpacked));
        &unpacked
    } else {
        head
    };
    is_perfetto(head) || is_chrome_object(head) || is_chrome_array(head)
}

/// The fields of Perfetto's `TracePacket` that tell it from other messages.
#[derive(Message)]
struct Packet {
    /// Nearly every other message has a field 1, and no trace starts with it.
    #[prost(bytes = "vec", optional, tag = "1")]
    ftrace_events: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "6")]
    clock_snapshot: Option<Vec<u8>>,
    #[prost(uint32, optional, tag = "10")]
    sequence_id: Option<u32>,
    #[prost(bytes = "vec", optional, tag = "50")]
    compressed_packets: Option<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "60")]
    track_descriptor: Option<Vec<u8>>,
}

fn is_perfetto(head: &[u8]) -> bool {
    // Text can be well-formed protobuf by chance, but it has no bytes below the tab.
    if !head.iter().any(|&byte| byte < b'\t') {
        return false;
    }
    let mut rest = head;
    let mut recognised = false;
    while let Some((&tag, mut body)) = rest.split_first() {
        if tag != PACKET_TAG {
            return false;
        }
        let length = prost::decode_length_delimiter(&mut body).unwrap_or(usize::MAX);
        let Some((packet, after)) = body.split_at_checked(length) else { break };
        let Ok(packet) = Packet::decode(packet) else { return false };
        let payload = packet.clock_snapshot.or(packet.compressed_packets).or(packet.track_descriptor);
        recognised |= packet.ftrace_events.is_none() && (payload.is_some() || packet.sequence_id.is_some());
        if !recognised {
            return false;
        }
        rest = after;
    }
    recognised
}

fn is_chrome_object(head: &[u8]) -> bool {
    const KEY: &str = "\"traceEvents\"";
    let text = String::from_utf8_lossy(head);
    let Some((before, after)) = text.split_once(KEY) else { return false };
    // Closing the object at once gives valid JSON only if the key is at the top level.
    after.trim_start().strip_prefix(':').is_some_and(|value| value.trim_start().starts_with('['))
        && serde_json::from_str::<IgnoredAny>(&format!("{before}{KEY}:0}}")).is_ok()
}

fn is_chrome_array(head: &[u8]) -> bool {
    let Some(events) = head.trim_ascii_start().strip_prefix(b"[") else { return false };
    let first = Deserializer::from_slice(events).into_iter::<Map<String, Value>>().next();
    matches!(first, Some(Ok(event)) if event.get("ph").is_some_and(Value::is_string) && event.contains_key("pid"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SNAPSHOT: &[u8] = b"\x0a\x0a\x32\x06\x0a\x04\x08\x06\x10\x00\x50\x01";
    const CHROME: &[u8] = br#"{"displayTimeUnit":"ns","traceEvents":[{"ph":"X","#;

    #[test]
    fn traces_are_recognised_from_a_head_that_ends_anywhere() {
        let trace = [SNAPSHOT, b"\x0a\x80\x80\x10\x92\x03 and so on"].concat();
        for length in SNAPSHOT.len()..=trace.len() {
            assert!(is_timeline(&trace[..length]), "{length}");
        }
        assert!(is_timeline(CHROME));
        assert!(is_timeline(b" [\n{\"ph\": \"M\", \"pid\": 1},"));
    }

    #[test]
    fn a_gzipped_trace_is_recognised_without_its_end() {
        let mut rng = fastrand::Rng::with_seed(2);
        let json: Vec<u8> = CHROME.iter().copied().chain((0..20_000).map(|_| rng.u8(b'a'..=b'z'))).collect();
        let mut packed = Vec::new();
        flate2::read::GzEncoder::new(&json[..], Default::default()).read_to_end(&mut packed).unwrap();
        assert!(is_timeline(&packed[..2000]));
    }

    #[test]
    fn other_files_are_not() {
        for head in [
            &b""[..],
            b"\n",
            b"\n\nP1P2P3P4P5\n",
            b"\x11\x80\x0f\0\0\0\0\0",
            b"\x80\x04\x95\"traceEvents\":[",
            b"\x0a\x07\x0a\x01a\x32\x02\x08\x01",
            br#"{"code":[["s_nop 0",0,1,"\"traceEvents\":[",1,2]]}"#,
            br#"{"settings":{"traceEvents":[]}}"#,
            br#"[{"ph":7,"pid":1}]"#,
        ] {
            assert!(!is_timeline(head), "{head:?}");
        }
    }

    #[test]
    fn text_that_starts_with_a_line_feed_is_not() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..20_000 {
            let rest = (0..rng.usize(0..40)).map(|_| *rng.choice(b"\n\n\t P2").unwrap());
            assert!(!is_timeline(&[b'\n'].into_iter().chain(rest).collect::<Vec<_>>()));
        }
    }
}
