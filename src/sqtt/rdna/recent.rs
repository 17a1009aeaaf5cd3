//! MI400's list of the five slots that last issued a vector ALU instruction.
//!
//! A VALU_ISSUE is one byte there. Its code gives a position in this list and a clock delta.

use crate::sqtt::Cycles;
use crate::sqtt::bits::{Field, bits};

const CODE: Field = bits(4, 7);
const POSITIONS: [u8; 16] = [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4, 4];
const DELTAS: [u8; 16] = [1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 1, 2];
pub const EMPTY: u8 = 0xff;

/// One byte for each position, the most recent lowest, so that a move is a few shifts.
#[derive(Clone, Copy)]
pub struct RecentWaves(u64);

impl RecentWaves {
    pub const NEW: Self = Self(u64::MAX);

    #[inline(always)]
    pub fn delta(token: u64) -> Cycles {
        DELTAS[CODE.of(token) as usize].into()
    }

    /// The slot that a VALU_ISSUE selects. Only damage selects an empty position.
    #[inline(always)]
    pub fn selected(self, token: u64) -> Use {
        let shift = 8 * POSITIONS[CODE.of(token) as usize];
        Use { slot: (self.0 >> shift) as u8, moved: !(u64::MAX << 8 << shift) }
    }

    /// The slot that an ISSUE names, if its opcode is one that uses the list.
    #[inline(always)]
    pub fn named(self, slot: u8) -> Use {
        const ONES: u64 = 0x0101_0101;
        // The lowest byte of `difference` that is zero has its top bit set in `found`.
        let difference = self.0 ^ (u64::from(slot) * ONES);
        let found = difference.wrapping_sub(ONES) & !difference & (ONES << 7) | 1 << 39;
        Use { slot, moved: found ^ (found - 1) }
    }

    /// Moves a slot to the front.
    #[inline(always)]
    pub fn apply(&mut self, Use { slot, moved }: Use) {
        self.0 = self.0 & !moved | (self.0 << 8 | u64::from(slot)) & moved;
    }

    /// Once it is, no VALU_ISSUE can select an empty position.
    pub fn is_full(self) -> bool {
        (self.0 >> 32) as u8 != EMPTY
    }
}

/// What a token does to the list.
#[derive(Clone, Copy)]
pub struct Use {
    /// [`EMPTY`] if it selects an empty position.
    pub slot: u8,
    /// The bytes from the front to the slot's position.
    moved: u64,
}

impl Use {
    /// Leaves the list as it is.
    #[inline(always)]
    pub fn unlisted(slot: u8) -> Self {
        Self { slot, moved: 0 }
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
                recent.apply(recent.named(slot));
                recent.apply(Use::unlisted(1));
                Some(slot)
            } else {
                let code = random.usize(0..16);
                let expected = plain.get(usize::from(POSITIONS[code])).copied();
                let selected = recent.selected((code as u64) << 4);
                assert_eq!(selected.slot, expected.unwrap_or(EMPTY));
                if expected.is_some() {
                    recent.apply(selected);
                }
                expected
            };
            if let Some(slot) = slot {
                plain.retain(|&other| other != slot);
                plain.insert(0, slot);
                plain.truncate(5);
            }
            assert_eq!(recent.is_full(), plain.len() == 5);
        }
    }
}
