//! JSON that is safe to print on a terminal.

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use tt2perfetto::capture::is_unprintable;

pub fn write_json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    // serde writes a few bytes at a time, and the buffer splits none of its writes.
    let mut out = BufWriter::new(Escaping(out));
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

/// Escapes what JSON allows in a string, but terminals act on. Each write has to be whole characters.
struct Escaping<'a>(&'a mut dyn Write);

impl Write for Escaping<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.iter().copied().max() <= Some(b'~') {
            return self.0.write(bytes);
        }
        let mut rest = str::from_utf8(bytes).map_err(io::Error::other)?;
        // Those below the space are escaped already, or are the layout's line feeds.
        while let Some((at, c)) = rest.char_indices().find(|&(_, c)| c > '~' && is_unprintable(c)) {
            write!(self.0, "{}\\u{:04x}", &rest[..at], u32::from(c))?;
            rest = &rest[at + c.len_utf8()..];
        }
        self.0.write_all(rest.as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_unprintable_character_is_escaped() {
        let mut out = Vec::new();
        write_json(&mut out, &["\x1b\x7f\u{9b}é\u{202e}"]).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "[\n  \"\\u001b\\u007f\\u009bé\\u202e\"\n]\n");
    }
}
