//! gfx9 has no token for the constant-rate clock, so the profiler copies it into a register.

const FULL_READING: u32 = 5;
const LOW_HALF: u32 = 7;

/// Puts the words of userdata 3 together.
#[derive(Default)]
pub struct RealtimePackets {
    opcode: u32,
    words: u32,
    received: u32,
    earlier_low: u32,
    high: u32,
    fresh_low: u32,
}

impl RealtimePackets {
    /// Takes a word, and gives the clock's reading if it completes one.
    pub fn push(&mut self, word: u32) -> Option<u64> {
        if self.received == self.words {
            self.opcode = word & 0xff;
            self.received = 0;
            self.words = match (word >> 12, self.opcode) {
                (0, FULL_READING) => 3,
                (0, LOW_HALF) => 1,
                (words, _) => words,
            };
            return None;
        }
        match (self.opcode, self.received) {
            (FULL_READING, 0) => self.earlier_low = word,
            (FULL_READING, 1) => self.high = word,
            (FULL_READING, 2) => self.fresh_low = word,
            (LOW_HALF, 0) => self.earlier_low = std::mem::replace(&mut self.fresh_low, word),
            _ => {}
        }
        self.received += 1;
        if self.received < self.words
            || !matches!((self.opcode, self.words), (FULL_READING, 3..) | (LOW_HALF, _))
        {
            return None;
        }
        if self.fresh_low < self.earlier_low {
            self.high = self.high.wrapping_add(1);
        }
        Some(u64::from(self.high) << 32 | u64::from(self.fresh_low))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn readings(words: &[u32]) -> Vec<u64> {
        let mut packets = RealtimePackets::default();
        words.iter().filter_map(|&word| packets.push(word)).collect()
    }

    #[test]
    fn a_low_half_that_wrapped_carries() {
        assert_eq!(readings(&[5, 0xffff_fff0, 2, 0xffff_fff8, 7, 3]), [0x2_ffff_fff8, 0x3_0000_0003]);
    }

    #[test]
    fn a_longer_packet_is_read_from_the_front() {
        assert_eq!(readings(&[5 | 4 << 12, 10, 2, 11, 99]), [0x2_0000_000b]);
    }

    #[test]
    fn the_payload_of_an_unknown_packet_is_skipped() {
        assert_eq!(readings(&[9 | 2 << 12, 7, 5, 7, 8]), [8]);
    }
}
