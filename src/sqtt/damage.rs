//! Decides how much of a stream to distrust after an impossible token.
//!
//! Streams have no checksums, and almost any bytes read as tokens. A lone impossible token is
//! passed over. Several close together mean that the plausible ones between them are noise too.

/// Noise has an impossible token among every few dozen; a real stream has none.
const CLEAN_RUN: usize = 1024;
const FAULTS_IN_NOISE: usize = 4;
/// Impossible tokens in a row are one fault, unless they are this many. Each one that is not passed
/// over as noise has the rest looked through again.
const IMPOSSIBLE_IN_NOISE: usize = 16;

/// How a token looks, for [`end_of_noise`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Look {
    Padding,
    Plausible,
    Impossible,
}

/// `tokens` follow an impossible one, each with the position after it. If they are noise, this
/// gives the position at which it ends.
pub(super) fn end_of_noise(tokens: impl Iterator<Item = (Look, usize)>) -> Option<usize> {
    let (mut faults, mut impossible, mut clean, mut end) = (0, 0, 0, 0);
    for (look, after) in tokens {
        match look {
            Look::Padding => {}
            Look::Plausible if clean == CLEAN_RUN => break,
            Look::Plausible => clean += 1,
            Look::Impossible => {
                faults += usize::from(clean > 0);
                impossible += 1;
                (clean, end) = (0, after);
            }
        }
    }
    (faults >= FAULTS_IN_NOISE || impossible >= IMPOSSIBLE_IN_NOISE).then_some(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_faults_at(faults: &[usize]) -> Option<usize> {
        let look = |at| if faults.contains(&at) { Look::Impossible } else { Look::Plausible };
        end_of_noise((0..10_000).map(|at| (look(at), at + 1)))
    }

    #[test]
    fn a_few_faults_are_not_noise() {
        assert_eq!(with_faults_at(&[0, 1, 2, 3, 4, 50, 5000, 5010, 5020, 5030]), None);
    }

    #[test]
    fn a_long_row_of_impossible_tokens_is_noise() {
        assert_eq!(with_faults_at(&Vec::from_iter(0..3000)), Some(3000));
    }

    #[test]
    fn noise_ends_at_its_last_fault() {
        assert_eq!(with_faults_at(&[5, 20, 60, 700, 1500, 9000]), Some(1501));
    }
}
