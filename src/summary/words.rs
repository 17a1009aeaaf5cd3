//! Names and numbers as people read them.

/// `text` without the characters that a terminal would act on.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
