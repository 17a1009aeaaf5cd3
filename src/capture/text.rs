//! Keeps text from a capture from acting on whatever shows it.

/// Whether `c` is a control character or changes the direction of writing. Names in a capture can
/// have any characters, so leave these out of what goes to a terminal.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
