//! MI400's list of the five slots that last issued a vector ALU instruction.
//!
//! A VALU_ISSUE is one byte there. Its code gives a position in this list and a clock delta.

use crate::sqtt::Cycles;
use crate::sqtt::bits::{Field, bits};

const CODE: Field = bits(4, 7);
const POSITIONS: [u8; 16] = [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 4];
const DELTAS: [u8; 16] = [1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 1, 2];
const EMPTY: u8 = 0xff;

/// One byte for each position, the most recent lowest, so that a move is a few shifts.
#[derive(Clone, Copy)]
pub struct RecentWaves(u64);

impl RecentWaves {
    pub const NEW: Self = Self(u64::MAX);

    #[inline(always)]
    pub fn delta(token: u64) -> Cycles {
        DELTAS[CODE.of(token) as usize].into()
    }

    /// Uses the slot that a VALU_ISSUE selects. Only damage selects an empty position.
    #[inline(always)]
    pub fn select(&mut self, token: u64) -> Option<u8> {
        let position = u32::from(POSITIONS[CODE.of(token) as usize]);
        let slot = (self.0 >> (8 * position)) as u8;
        (slot != EMPTY).then(|| {
            self.move_to_front(position, slot);
            slot
        })
    }

    /// Uses the slot that an ISSUE names.
    #[inline(always)]
    pub fn name(&mut self, slot: u8) {
        const ONES: u64 = 0x01_0101_0101;
        // The lowest byte of `difference` that is zero has its top bit set in `found`.
        let difference = self.0 ^ (u64::from(slot) * ONES);
        let found = difference.wrapping_sub(ONES) & !difference & (ONES << 7);
        self.move_to_front((found.trailing_zeros() / 8).min(4), slot);
    }

    #[inline(always)]
    fn move_to_front(&mut self, position: u32, slot: u8) {
        let behind = u64::MAX << 8 << (8 * position);
        self.0 = self.0 & behind | self.0 << 8 & !behind | u64::from(slot);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_behaves_like_a_plain_list() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut recent, mut plain) = (RecentWaves::NEW, Vec::new());
        for _ in 0..2000 {
            let slot = if random.bool() {
                let slot = random.u8(0..8) * 4;
                recent.name(slot);
                Some(slot)
            } else {
                let code = random.usize(0..16);
                let expected = plain.get(usize::from(POSITIONS[code])).copied();
                assert_eq!(recent.select((code as u64) << 4), expected);
                expected
            };
            if let Some(slot) = slot {
                plain.retain(|&other| other != slot);
                plain.insert(0, slot);
                plain.truncate(5);
            }
        }
    }
}
