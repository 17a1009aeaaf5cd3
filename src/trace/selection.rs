//! What part of a capture the user wants.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use regex::Regex;

use crate::capture::{Capture, Engine, Share};
use crate::sqtt::Location;
use crate::{Error, Result};

/// A part of a capture. The default is all of it, and each field narrows it further.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// By the numbers that the profiler gave them.
    pub dispatches: Option<Numbers>,
    /// Matches anywhere in the demangled name.
    pub kernel: Option<Regex>,
    /// Shader engines.
    pub engines: Option<Numbers>,
    /// SIMDs of the traced CU.
    pub simds: Option<Numbers>,
    /// Wave slots of those SIMDs.
    pub slots: Option<Numbers>,
    /// Instructions that start before this timestamp are left out.
    pub from: Option<i64>,
    /// Instructions that start at or after this timestamp are left out.
    pub to: Option<i64>,
}

impl Selection {
    /// The engines that may hold something selected, as far as that shows without reading them.
    /// Each comes with the indices of its GPU and its recording.
    #[doc(hidden)]
    pub fn engines_of<'a>(&self, capture: &'a Capture) -> impl Iterator<Item = (usize, usize, &'a Engine)> {
        capture.gpus.iter().enumerate().flat_map(move |(gpu_index, gpu)| {
            gpu.recordings.iter().enumerate().flat_map(move |(index, recording)| {
                let engines =
                    recording.engines.iter().filter(move |it| self.may_hold(gpu.dispatches(index), it));
                engines.map(move |engine| (gpu_index, index, engine))
            })
        })
    }

    /// Whether `share` has such an engine.
    #[doc(hidden)]
    pub fn may_match(&self, share: &Share) -> bool {
        self.engines_of(&share.capture).any(|(_, _, engine)| self.may_hold(share.dispatches.clone(), engine))
    }

    /// `capture` with only those engines. It fails if there are none.
    #[doc(hidden)]
    pub fn narrow(&self, mut capture: Capture) -> Result<Capture> {
        for gpu in &mut capture.gpus {
            for index in 0..gpu.recordings.len() {
                let dispatches = gpu.dispatches(index);
                gpu.recordings[index].engines.retain(|engine| self.may_hold(dispatches.clone(), engine));
            }
            gpu.recordings.retain(|recording| !recording.engines.is_empty());
        }
        capture.gpus.retain(|gpu| !gpu.recordings.is_empty());
        if capture.gpus.is_empty() {
            let inventory = "without it, each stream's first line gives its numbers".to_owned();
            return Err(Error::NothingSelected { file: capture.path.display().to_string(), inventory });
        }
        Ok(capture)
    }

    fn may_hold(&self, dispatches: RangeInclusive<u64>, engine: &Engine) -> bool {
        allows(&self.engines, engine.se.into())
            && self.dispatches.as_ref().is_none_or(|numbers| numbers.overlaps(dispatches))
    }

    pub(super) fn has_slot(&self, location: Location) -> bool {
        allows(&self.simds, location.simd.into()) && allows(&self.slots, location.slot.into())
    }

    pub(super) fn has_dispatch(&self, number: u64, kernel: Option<&str>) -> bool {
        allows(&self.dispatches, number)
            && self.kernel.as_ref().is_none_or(|pattern| kernel.is_some_and(|name| pattern.is_match(name)))
    }

    pub(crate) fn picks_dispatches(&self) -> bool {
        self.dispatches.is_some() || self.kernel.is_some()
    }

    /// Whether it can leave out some of a stream's traced instructions.
    pub(super) fn picks_instructions(&self) -> bool {
        self.picks_dispatches()
            || self.simds.is_some()
            || self.slots.is_some()
            || self.from.or(self.to).is_some()
    }
}

fn allows(numbers: &Option<Numbers>, number: u64) -> bool {
    numbers.as_ref().is_none_or(|numbers| numbers.has(number))
}

/// A set of numbers, written as `0,2-5,8-`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Numbers(Vec<RangeInclusive<u64>>);

impl Numbers {
    /// Whether `number` is in the set.
    pub fn has(&self, number: u64) -> bool {
        self.overlaps(number..=number)
    }

    /// The numbers that are in either set.
    pub fn union(self, other: Self) -> Self {
        Self([self.0, other.0].concat())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn overlaps(&self, other: RangeInclusive<u64>) -> bool {
        self.0.iter().any(|range| range.start() <= other.end() && other.start() <= range.end())
    }
}

impl FromIterator<u64> for Numbers {
    fn from_iter<T: IntoIterator<Item = u64>>(numbers: T) -> Self {
        let mut numbers = Vec::from_iter(numbers);
        numbers.sort_unstable();
        let runs = numbers.chunk_by(|&one, &next| next - one <= 1);
        Self(runs.map(|run| run[0]..=run[run.len() - 1]).collect())
    }
}

impl FromStr for Numbers {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let first = first.trim().parse().ok()?;
            let last = if last.trim().is_empty() { u64::MAX } else { last.trim().parse().ok()? };
            (first <= last).then_some(first..=last)
        };
        let ranges = text.split(',').map(range).collect::<Option<_>>();
        ranges.map(Self).ok_or_else(|| "expected numbers and ranges, such as 0,2-5".to_owned())
    }
}

impl fmt::Display for Numbers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, range) in self.0.iter().enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, range.start())?;
            match *range.end() {
                end if end == *range.start() => {}
                u64::MAX => f.write_str("-")?,
                end => write!(f, "-{end}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_set_reads_back_as_it_was_written() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let members: Vec<_> = (0..rng.usize(1..20)).map(|_| rng.u64(0..30)).collect();
            let numbers: Numbers = Numbers::from_iter(members.clone()).to_string().parse().unwrap();
            assert!((0..40).all(|number| numbers.has(number) == members.contains(&number)));
        }
    }

    #[test]
    fn a_range_may_be_open_but_not_backwards() {
        assert_eq!(" 1, 4-".parse::<Numbers>().unwrap().to_string(), "1,4-");
        for text in ["", "3-1", "-2", "1,,2", "a", "1-2-3"] {
            assert!(text.parse::<Numbers>().is_err(), "{text}");
        }
    }
}
