//! A stream of any family, or only of the one that the variable `FAMILY` names.
#![no_main]

use libfuzzer_sys::{Corpus, fuzz_target};
use tt2perfetto::sqtt::{self, Family, Options};
use tt2perfetto_fuzz::decode;

fuzz_target!(|bytes: &[u8]| -> Corpus {
    let is_wanted = |family: Family| std::env::var("FAMILY").map_or(true, |name| name == family.to_string());
    if !Family::detect(bytes).is_ok_and(is_wanted) {
        return Corpus::Reject;
    }
    let whole = decode(bytes, Options { states: true, ..Options::default() });
    let in_small_batches =
        decode(bytes, Options { batch_bytes: 1 + bytes.len() % 300, ..Options::default() });
    assert_eq!(whole, in_small_batches);
    decode(bytes, Options { instructions: false, ..Options::default() });
    assert!(sqtt::tokens(bytes).unwrap().map(|token| token.position).is_sorted_by(|one, next| one < next));
    Corpus::Keep
});
