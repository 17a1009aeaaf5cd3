//! Deals pieces out to files: whole recordings where they fit, then whole engines, then stretches of time.

use std::ops::Range;

use super::pipeline::Piece;
use crate::timeline::SheetRole;

/// Consecutive pieces of one stream. It may start with an opening piece and end with a closing one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Stretch {
    pub stream: usize,
    pub pieces: Range<usize>,
}

impl Stretch {
    /// The pieces to write: a seam is left out unless the cut is there.
    pub fn used<'a>(&self, pieces: &'a [Vec<Piece>]) -> impl Iterator<Item = &'a Piece> + use<'a> {
        let (pieces, last) = (&pieces[self.stream][self.pieces.clone()], self.pieces.len().saturating_sub(1));
        pieces.iter().enumerate().filter_map(move |(index, piece)| match piece.role {
            SheetRole::Body => Some(piece),
            SheetRole::Opening => (index == 0).then_some(piece),
            SheetRole::Closing => (index == last).then_some(piece),
        })
    }
}

/// `recordings` are ranges of streams. A file is only ever fuller than `room` if one seam is.
pub(super) fn deal(
    pieces: &[Vec<Piece>],
    recordings: impl Iterator<Item = Range<usize>>,
    room: u64,
) -> Vec<Vec<Stretch>> {
    let whole = |stream: usize| Stretch { stream, pieces: 0..pieces[stream].len() };
    let size = |stream| whole(stream).used(pieces).map(|piece| piece.slices).sum::<u64>();
    let mut dealer = Dealer { parts: vec![Vec::new()], filled: 0, room };
    for streams in recordings {
        dealer.make_room(streams.clone().map(size).sum());
        for stream in streams {
            let slices = size(stream);
            dealer.make_room(slices);
            dealer.add(stream, &pieces[stream], slices);
        }
    }
    dealer.parts
}

struct Dealer {
    parts: Vec<Vec<Stretch>>,
    filled: u64,
    room: u64,
}

impl Dealer {
    /// Starts a new file if `slices` would not fit in this one, and says whether it did.
    fn make_room(&mut self, slices: u64) -> bool {
        let is_full = self.filled > 0 && self.filled + slices > self.room;
        if is_full {
            self.parts.push(Vec::new());
            self.filled = 0;
        }
        is_full
    }

    /// `left` is the stream's size if it is not cut.
    fn add(&mut self, stream: usize, pieces: &[Piece], mut left: u64) {
        let (mut start, mut next) = (0, 0);
        for between_seams in pieces.split_inclusive(|piece| piece.role == SheetRole::Closing) {
            let slices = |role| {
                between_seams.iter().filter(|piece| piece.role == role).map(|piece| piece.slices).sum::<u64>()
            };
            let part = self.parts.len() - 1;
            let needed = left.min(slices(SheetRole::Body) + slices(SheetRole::Closing));
            if next > 0 && self.make_room(needed) {
                self.parts[part].push(Stretch { stream, pieces: start..next });
                (start, self.filled) = (next, slices(SheetRole::Opening));
            }
            self.filled += slices(SheetRole::Body);
            left -= slices(SheetRole::Body);
            next += between_seams.len();
        }
        let part = self.parts.len() - 1;
        self.parts[part].push(Stretch { stream, pieces: start..next });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Bodies of these sizes, with seams of one slice between them.
    fn stream(bodies: &[u64]) -> Vec<Piece> {
        let piece = |role, slices| Piece { role, slices, until: 0, place: 0..0 };
        let each = |&slices| {
            [piece(SheetRole::Closing, 0), piece(SheetRole::Opening, 1), piece(SheetRole::Body, slices)]
        };
        bodies.iter().flat_map(each).skip(2).collect()
    }

    #[test]
    fn cuts_go_between_recordings_then_engines_then_seams() {
        let pieces = [&[3][..], &[4], &[2, 2], &[6], &[5], &[4, 4, 4, 4, 4]].map(stream);
        let parts = deal(&pieces, [0..1, 1..3, 3..6].into_iter(), 10);
        let slices = |stretch: &Stretch| stretch.used(&pieces).map(|piece| piece.slices).sum::<u64>();
        let found: Vec<Vec<_>> =
            parts.iter().map(|part| part.iter().map(|it| (it.stream, slices(it))).collect()).collect();
        assert_eq!(
            found,
            [&[(0, 3)][..], &[(1, 4), (2, 4)], &[(3, 6)], &[(4, 5)], &[(5, 8)], &[(5, 9)], &[(5, 5)]]
        );
    }
}
