//! What the targets need besides the product: inputs made from bytes, and checks of the results.

mod case;
mod decoding;
mod nesting;

pub use case::Case;
pub use decoding::decode;
pub use nesting::assert_nested;

/// Makes coverage depend on the input alone.
pub fn use_one_thread() {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
}
