//! Checks a trace in Chrome's format.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow, rename = "traceEvents")]
    events: Vec<Event<'a>>,
}

#[derive(Debug, Deserialize)]
struct Event<'a> {
    ph: char,
    tid: Option<u64>,
    /// As text, since a float would lose the last digits.
    #[serde(borrow)]
    ts: Option<&'a RawValue>,
}

/// The events of each track are in order, and each slice that begins also ends.
pub fn assert_nested(json: &[u8]) {
    let mut tracks = BTreeMap::<_, (u64, u64)>::new();
    for event in serde_json::from_slice::<Document>(json).unwrap().events {
        let Some(ts) = event.ts else { continue };
        let time = ts.get().replace('.', "").parse().unwrap();
        let (latest, depth) = tracks.entry(event.tid).or_default();
        assert!(time >= std::mem::replace(latest, time), "{event:?} goes back");
        match event.ph {
            'B' => *depth += 1,
            'E' => *depth = depth.checked_sub(1).unwrap_or_else(|| panic!("{event:?} ends nothing")),
            _ => {}
        }
    }
    assert!(tracks.values().all(|&(_, depth)| depth == 0), "a slice never ends");
}
